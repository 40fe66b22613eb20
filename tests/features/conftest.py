import json

import numpy as np
import pytest
import torch


@pytest.fixture(scope="session")
def timm_folder(tmp_path_factory):
    """A tiny ViT with random weights, saved as timm saves one: 32 pixels, cut from 40."""
    timm = pytest.importorskip("timm")
    from safetensors.torch import save_file

    folder, arguments = tmp_path_factory.mktemp("tiny-timm"), {"img_size": 32, "depth": 1}
    torch.manual_seed(0)
    save_file(timm.create_model("test_vit", **arguments).state_dict(), folder / "model.safetensors")
    inputs = {"input_size": [3, 32, 32], "fixed_input_size": True, "crop_pct": 0.8}
    inputs |= {"mean": [0.5, 0.4, 0.3], "std": [0.5, 0.25, 0.2], "num_classes": 1000}
    inputs |= {"first_conv": "patch_embed.proj", "classifier": "head"}
    config = {"architecture": "test_vit", "model_args": arguments, "pretrained_cfg": inputs}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture(scope="session")
def transformers_folder(tmp_path_factory):
    """A tiny ViT classifier with random weights: 16 pixels, not cut."""
    transformers = pytest.importorskip("transformers")
    folder = tmp_path_factory.mktemp("tiny-transformers")
    sizes = {"hidden_size": 12, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.ViTConfig(image_size=16, patch_size=4, num_hidden_layers=1, **sizes)
    torch.manual_seed(0)
    transformers.ViTForImageClassification(config).save_pretrained(folder)
    transformers.ViTImageProcessor(size={"height": 16, "width": 16}).save_pretrained(folder)
    return folder


@pytest.fixture
def images(workspace):
    """images.json: four overlapping classes of 8 pixels, with an order of them in order.json."""
    random, labels = np.random.default_rng(0), np.tile(np.arange(4), 25)
    pixels = random.uniform(60, 200, (4, 8, 8, 3))[labels] + random.normal(0, 60, (100, 8, 8, 3))
    pixels, names = pixels.clip(0, 255).astype(np.uint8), np.array(list("abcd"))
    split = np.where(np.arange(100) < 80, "train", "test")
    np.savez("images.npz", images=pixels, labels=names[labels], split=split)
    manifest = {"classes": names.tolist(), "root": "images.npz", "image_size": 8}
    (workspace / "images.json").write_text(json.dumps(manifest))
    (workspace / "order.json").write_text('{"phases": [["c", "a"], ["d", "b"]]}')
    return pixels
