import json
import shutil
from contextlib import nullcontext
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from simulated_cuda import simulated_cards

from classorder import ClassStatistics, InputError, Order, compute_statistics, load_model, run_order
from classorder.cli.cil_run import app as cil_run
from classorder.datasets.load import load_dataset
from classorder.features.backbone import FrozenBackbone
from classorder.features.training_data import training_data
from classorder.learners.learner import Trial
from classorder.learners.single import method_learner
from classorder.training.pretrained.from_transformers import TransformersModel
from classorder.training.recipe import load_recipe

pytestmark = pytest.mark.usefixtures("no_earlier_fits")
CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CLASSORDER_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def embedded_blocks(monkeypatch):
    """The size of each block that any backbone embeds. A None put in first makes the third fail."""
    blocks, start = [], FrozenBackbone.start

    def counting(self, device):
        embed, width = start(self, device)

        def counted(stored):
            if blocks[:1] == [None] and len(blocks) == 3:
                raise KeyboardInterrupt
            blocks.append(len(stored))
            return embed(stored)

        return counted, width

    monkeypatch.setattr(FrozenBackbone, "start", counting)
    return blocks


def embeddings(folder, **sizes):
    backbone = FrozenBackbone.named(str(folder), **sizes)
    return np.array(backbone.embedded(backbone.images("images.json", None), CPU).train.inputs)


def run(**options):
    return run_order(
        Order.load("order.json"), **{"dataset": "images.json", "device": "cpu"} | options
    )


def test_a_timm_model_sees_what_its_own_transform_gives(images, timm_folder):
    import timm

    weights = timm_folder / "model.safetensors"
    model = timm.create_model(f"local-dir:{timm_folder}", checkpoint_path=weights).eval()
    model.reset_classifier(0)
    transform = timm.data.create_transform(**timm.data.resolve_data_config({}, model=model))
    expected = model(torch.stack([transform(Image.fromarray(image)) for image in images[:80]]))
    np.testing.assert_allclose(embeddings(timm_folder), expected.detach(), atol=0.01)


def test_a_transformers_model_gives_what_its_own_classifier_reads(images, transformers_folder):
    from transformers import AutoImageProcessor, ViTForImageClassification

    model = ViTForImageClassification.from_pretrained(transformers_folder)
    model.classifier = torch.nn.Identity()
    pictures = [Image.fromarray(image) for image in images[:80]]
    inputs = AutoImageProcessor.from_pretrained(transformers_folder)(pictures, return_tensors="pt")
    expected = model(**inputs).logits.detach()
    np.testing.assert_allclose(embeddings(transformers_folder), expected, atol=0.01)
    assert embeddings(transformers_folder, image_size=24).shape == (80, 12)


@pytest.fixture
def oblong_photos(workspace):
    """Smooth pictures, wide and tall, in class folders."""
    random, files = np.random.default_rng(0), []
    for split, name, size in product(("train", "test", "val"), "ab", ((120, 60), (60, 120))):
        files.append(workspace / "photos" / split / name / f"{size[0]}.png")
        files[-1].parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (4, 4, 3), np.uint8)).resize(size).save(files[-1])
    return {split: sorted(f for f in files if f.parts[-3] == split) for split in ("train", "val")}


def seen_by(backbone, split):
    data = load_dataset(backbone.images("photos", None), split=split)
    part = data.train if split == "test" else data.test
    return backbone.prepared(torch.from_numpy(np.array(part.inputs)), CPU)


def assert_same_pictures(ours, theirs):
    gaps = (ours[:, None] - theirs[None]).abs().mean((2, 3, 4))
    assert gaps.min(0).values.max() < 0.02


@pytest.mark.parametrize("mode", ["center", "squash"])
def test_an_oblong_photo_is_cut_or_stretched_as_timm_does(oblong_photos, timm_folder, mode):
    import timm

    folder = Path(shutil.copytree(timm_folder, "model"))
    config = json.loads((folder / "config.json").read_text())
    config["pretrained_cfg"]["crop_mode"] = mode
    (folder / "config.json").write_text(json.dumps(config))
    model = timm.create_model("local-dir:model")
    transform = timm.data.create_transform(**timm.data.resolve_data_config({}, model=model))
    load_dataset("photos", image_size=40)  # a stretched copy in the cache must not be taken for it
    for split, files in ("test", oblong_photos["train"]), ("val", oblong_photos["val"]):
        theirs = torch.stack([transform(Image.open(file)) for file in files])
        assert_same_pictures(seen_by(FrozenBackbone.named("./model"), split), theirs)


@pytest.mark.parametrize(
    ("kind", "sizes"),
    [
        ("Bit", {"size": {"shortest_edge": 40}, "crop_size": 32}),
        ("ConvNext", {"size": {"shortest_edge": 32}, "crop_pct": 0.8}),
        ("ConvNext", {"size": {"shortest_edge": 384}}),
        ("DeiT", {"size": {"height": 40, "width": 40}, "crop_size": 32}),
        ("ViT", {"size": {"height": 40, "width": 40}}),
        ("Levit", {"size": {"shortest_edge": 28}, "crop_size": 28}),
        ("PoolFormer", {"size": {"shortest_edge": 32}, "crop_size": 32, "crop_pct": 0.8}),
        ("EfficientNet", {"size": {"height": 40, "width": 40}}),
    ],
)
def test_an_oblong_photo_is_cut_or_stretched_as_transformers_does(
    oblong_photos, transformers_folder, kind, sizes
):
    import transformers

    processor = getattr(transformers, f"{kind}ImageProcessor")(**sizes)
    processor.save_pretrained(shutil.copytree(transformers_folder, "model"))
    pictures = [Image.open(file) for file in oblong_photos["train"]]
    theirs = processor(pictures, return_tensors="pt")["pixel_values"]
    assert_same_pictures(seen_by(FrozenBackbone.named("./model"), "test"), theirs)


@pytest.mark.parametrize("side", [8, 48], ids=["enlarged", "decoded"])
@pytest.mark.parametrize("filter", ["BILINEAR", "BICUBIC", "NEAREST", "LANCZOS"])
def test_images_are_resized_by_the_processors_filter(workspace, transformers_folder, filter, side):
    shutil.copytree(transformers_folder, "model")
    processor, resample = Path("model/preprocessor_config.json"), Image.Resampling[filter]
    processor.write_text(json.dumps(json.loads(processor.read_text()) | {"resample": resample}))
    noise = np.random.default_rng(0).integers(256, size=(4, side, side, 3), dtype=np.uint8)
    np.savez("n.npz", images=noise, labels=list("abab"), split=["train"] * 2 + ["test"] * 2)
    Path("n.json").write_text(
        json.dumps({"classes": ["a", "b"], "root": "n.npz", "image_size": side})
    )
    load_dataset("n.json", image_size=16)  # a bicubic copy in the cache must not be taken for it
    backbone = FrozenBackbone.named("./model")
    stored = torch.from_numpy(np.array(backbone.images("n.json", None).train.inputs))
    ours = 127.5 * (backbone.prepared(stored, CPU).permute(0, 2, 3, 1) + 1)
    theirs = [Image.fromarray(image).resize((16, 16), resample) for image in noise[:2]]
    np.testing.assert_allclose(ours, np.array(theirs), atol=1.01)


@pytest.mark.parametrize("library", ["timm", "transformers"])
def test_a_card_embeds_in_float32_as_the_cpu_does(images, request, library):
    folder = request.getfixturevalue(f"{library}_folder")
    expected = embeddings(folder)
    shutil.rmtree("cache/embeddings")
    with simulated_cards():
        run(method="ncm", backbone=folder, device="cuda:1")
    np.testing.assert_allclose(embeddings(folder), expected, atol=1e-5)


@pytest.mark.parametrize("family", ["CLIP", "Siglip"])
def test_a_fine_tuned_vision_tower_gives_what_its_classifier_reads(images, family):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 12, "intermediate_size": 16, "num_attention_heads": 2}
    sizes |= {"num_hidden_layers": 1, "image_size": 16, "patch_size": 4}
    config = getattr(transformers, f"{family}Config")(vision_config=sizes)
    model = getattr(transformers, f"{family}ForImageClassification")(config).eval()
    model.save_pretrained("tuned")
    processor = transformers.CLIPImageProcessor(size={"shortest_edge": 16}, crop_size=16)
    both = {"image_processor": processor.to_dict(), "processor_class": f"{family}Processor"}
    Path("tuned/processor_config.json").write_text(json.dumps(both))
    model.classifier = torch.nn.Identity()
    inputs = processor([Image.fromarray(image) for image in images[:80]], return_tensors="pt")
    np.testing.assert_allclose(embeddings("./tuned"), model(**inputs).logits.detach(), atol=0.01)
    assert embeddings("./tuned", image_size=24).shape == (80, 12)


def test_an_older_name_of_timms_is_the_model_that_timm_maps_it_to():
    pytest.importorskip("timm")
    model = FrozenBackbone.named("vit_base_patch16_224_in21k").model
    assert model.name == "vit_base_patch16_224.augreg_in21k"


@pytest.mark.parametrize("library", ["timm", "transformers"])
def test_a_loaded_model_cuts_a_photo_as_in_training(oblong_photos, request, library):
    folder = request.getfixturevalue(f"{library}_folder")
    run_order(Order([["a"], ["b"]]), dataset="photos", method="ncm", backbone=folder, out="run")
    stored = FrozenBackbone.named(str(folder)).images("photos", None).train.inputs
    model = load_model("run", device="cpu")
    again = [model._pixels(file).tobytes() for file in oblong_photos["train"]]
    assert sorted(again) == sorted(image.tobytes() for image in stored)


@pytest.mark.parametrize("kind", ["ViT", "Levit"])
def test_runs_from_before_a_corrected_resizing_are_flagged_and_kept(
    oblong_photos, transformers_folder, classorder, embedded_blocks, monkeypatch, caplog, kind
):
    import transformers

    sizes = {"size": {"shortest_edge": 16}, "crop_size": 16} if kind == "Levit" else {"size": 16}
    processor = getattr(transformers, f"{kind}ImageProcessor")(**sizes)
    processor.save_pretrained(shutil.copytree(transformers_folder, "net"))
    Path("s.toml").write_text(
        'dataset = "photos"\nper_phase = 1\norders = ["random"]\ndraws = 1\nmethods = [\n'
        '{ method = "ncm", backbone = "net" },\n'
        '{ method = "wa", backbone = "net", set = { freeze = true, epochs = 1 } }]\n'
    )

    def runs(*options):
        classorder("study", "s.toml", "--out", "out", *options)
        return len(list(Path("out").glob("runs/*/result.json")))

    with monkeypatch.context() as earlier:
        earlier.setattr(FrozenBackbone, "photo_filter", "bicubic")
        earlier.setattr(TransformersModel, "inputs", property(lambda self: self.stated_inputs))
        assert runs() == 2
    assert (runs(), embedded_blocks) == (2, [4, 4])
    assert all(run["outdated"] for run in json.loads(Path("out/study.json").read_text())["runs"])
    assert "--retrain" in caplog.text
    assert (runs("--retrain"), embedded_blocks) == (4, [4, 4] * 2)


def test_a_timm_proxy_sees_the_whole_image(images, timm_folder, classorder):
    classorder("features", "--dataset", "images.json", "--proxy", f"pretrained:{timm_folder}")
    network, inputs = FrozenBackbone.named(str(timm_folder)).model.network()[0], images[:80:4] / 255
    inputs = torch.tensor((inputs - [0.5, 0.4, 0.3]) / [0.5, 0.25, 0.2]).permute(0, 3, 1, 2).float()
    expected = network.eval()(torch.nn.functional.interpolate(inputs, 32, mode="bicubic")).mean(0)
    np.testing.assert_allclose(
        ClassStatistics.load("stats.npz").means[0], expected.detach(), atol=1e-4
    )


def test_every_command_shares_one_embedding(images, timm_folder, classorder, embedded_blocks):
    sizes, copy = {"image_size": 16}, shutil.copytree(timm_folder, "copy")
    learner = method_learner(
        method="wa", dataset="images.json", backbone=copy, settings=sizes | {"freeze": True}
    )
    learner.identity(Trial(Order.load("order.json"), 0, "val"))
    assert embedded_blocks == []
    run(method="ncm", backbone=timm_folder, settings=sizes)
    run(method="slda", backbone=copy, settings=sizes, split="val")
    run(method="wa", backbone=copy, settings=sizes | {"freeze": True, "epochs": 1}, split="val")
    proxy = ["--proxy", "pretrained:copy", "--set", "image_size=16"]
    classorder("features", "--dataset", "images.json", *proxy)
    assert embedded_blocks == [80, 20]
    run(method="ncm", backbone=timm_folder)
    assert embedded_blocks == [80, 20] * 2


def test_bfloat16_is_near_float32_and_never_taken_for_it(images, timm_folder, classorder):
    single, half = embeddings(timm_folder), embeddings(timm_folder, precision="bfloat16")
    assert 1e-4 < np.abs(half - single).max() < 0.05 * np.abs(single).max()
    assert classorder("cache", "embeddings", "--json").stdout.count("pixels in bfloat16") == 2
    options = {"method": "ncm", "backbone": timm_folder, "out": "run"}
    assert run(**options) == run(settings={"precision": "float32"}, **options)
    with pytest.raises(InputError, match="holds a different run"):
        run(settings={"precision": "bfloat16"}, **options)


def test_every_use_of_a_frozen_network_follows_its_precision(images, timm_folder, monkeypatch):
    started, start = [], FrozenBackbone.start
    monkeypatch.setattr(
        FrozenBackbone, "start", lambda self, on: started.append(self.bfloat16) or start(self, on)
    )
    half = {"precision": "bfloat16", "image_size": 16}
    for method, settings in ("ncm", half), ("wa", half | {"freeze": True, "epochs": 1}):
        run(method=method, backbone=timm_folder, settings=settings, out=method)
        load_model(method, device="cpu")
    proxy = {"proxy": f"pretrained:{timm_folder}", "cache": "stats.npz", "device": "cpu"}
    compute_statistics("images.json", settings=half, **proxy)
    assert started == [True] * 3  # one embedding for all, and the two loaded models
    compute_statistics("images.json", settings={"image_size": 16}, **proxy)
    assert started[3:] == [False]


def test_an_interrupted_embedding_resumes(images, timm_folder, embedded_blocks, monkeypatch):
    monkeypatch.setattr("classorder.features.backbone.BLOCK", 24)
    expected = embeddings(timm_folder)
    shutil.rmtree("cache/embeddings")
    embedded_blocks[:] = [None]
    with pytest.raises(KeyboardInterrupt):
        embeddings(timm_folder)
    with next(Path("cache").rglob("vectors")).open("ab") as file:
        file.write(b"half a block" * 100)
    embedded_blocks.clear()
    np.testing.assert_array_equal(embeddings(timm_folder), expected)
    assert embedded_blocks == [24, 8, 20]


@pytest.mark.parametrize("method", ["ncm", "wa"])
def test_other_weights_under_the_same_name_are_another_run(images, timm_folder, method):
    from safetensors.torch import load_file, save_file

    shutil.copytree(timm_folder, "copy")
    options = {"method": method, "backbone": "copy", "out": "run"}
    options["settings"] = {"epochs": 1} if method == "wa" else {}
    assert run(**options) == run(**options)
    weights = load_file(timm_folder / "model.safetensors")
    save_file(weights | {"norm.bias": weights["norm.bias"] + 1}, "copy/model.safetensors")
    with pytest.raises(InputError, match="other data"):
        run(**options)


@pytest.mark.parametrize("method", ["wa", "icarl", "lucir"])
def test_freeze_equals_training_on_the_saved_embeddings(images, timm_folder, classorder, method):
    proxy = ["--proxy", f"pretrained:{timm_folder}", "--set", "crop_size=32"]
    classorder("features", "--dataset", "images.json", *proxy, "--save-embeddings", "e.npz")
    frozen = run(method=method, backbone=timm_folder, settings={"freeze": True, "epochs": 2})
    saved = run(method=method, dataset="e.npz", settings={"epochs": 2})
    assert frozen.confusion == saved.confusion


@pytest.mark.parametrize(
    ("method", "settings"),
    [("wa", {"epochs": 2}), ("wa", {"epochs": 2, "freeze": True}), ("fecam", {"shots": 5})],
)
def test_a_loaded_model_predicts_as_it_was_tested(images, timm_folder, method, settings):
    result = run(method=method, backbone=timm_folder, settings=settings, out="run")
    guesses = load_model("run", device="cpu").predict(images[80:])
    confusion = {name: {} for name in "abcd"}
    for name, guess in zip("abcd" * 5, guesses, strict=True):
        confusion[name][guess] = confusion[name].get(guess, 0) + 1
    assert confusion == result.confusion
    assert set(load_model("run", phase=1, device="cpu").predict(images)) <= {"a", "c"}


def followed(network, recipe=None, dataset="images.json", **settings):
    values = load_recipe(recipe, settings | {"network": f"pretrained:{network}"})
    values, data = training_data(values, settings, dataset, None, device=CPU)
    return values, data.train.inputs.shape[1]


def test_a_trained_network_brings_its_own_normalisation_and_size(images, timm_folder):
    values, side = followed(timm_folder, "cifar100-resnet32")
    assert (values.mean, values.std) == ((127.5, 102, 76.5), (127.5, 63.75, 51))
    assert (side, values.input_size) == (8, 32)
    values, side = followed(timm_folder, mean=[1, 2, 3], image_size=16)
    assert (values.mean, values.std[0], values.input_size, side) == ((1, 2, 3), 127.5, None, 16)


def test_large_images_are_decoded_at_the_size_of_the_network(images):
    noise = np.random.default_rng(0).integers(256, size=(10, 100, 100, 3), dtype=np.uint8)
    np.savez("large.npz", images=noise, labels=["a", "b"] * 5)
    values, side = followed("resnet18", dataset="large.npz")
    assert (side, values.image_size, values.input_size) == (224, 224, None)
    # Release 0.1 decoded them at 64, and its run is found by that.
    learner = method_learner(method="wa", dataset="large.npz", backbone="resnet18", settings={})
    released = learner.identity(Trial(Order([["a"], ["b"]]), 0)).run_json
    assert released["data"] == load_dataset("large.npz").fingerprint
    assert (released["input_shape"], released["recipe"]["image_size"]) == ([64, 64, 3], None)


def test_the_recipes_of_the_papers_are_followed_as_written(images):
    assert followed("resnet18.a1_in1k", "cub200")[0] == load_recipe("cub200")


def test_a_study_passes_its_feature_settings_and_finds_a_folder_beside_it(
    images, timm_folder, classorder, embedded_blocks
):
    shutil.copytree(timm_folder, "plans/net")
    Path("plans/s.toml").write_text(
        'dataset = "../images.json"\nper_phase = 2\n'
        'set = { image_size = 16, precision = "bfloat16" }\n'
        'methods = [{ method = "ncm", backbone = "net" }]\n'
        'orders = [{ solver = "greedy", metric = "cosine", proxy = "pretrained:net" }]\n'
        '[features]\nset = { image_size = 16, precision = "bfloat16", epochs = 1 }\n'
    )
    classorder("study", "plans/s.toml", "--out", "out")
    assert ClassStatistics.load(next(Path("out").rglob("stats-*.npz"))).settings["network"][
        "input_size"
    ] == [16, 16]
    assert embedded_blocks == [80, 20]


def test_cil_run_prints_a_result(images, timm_folder):
    from typer.testing import CliRunner

    line = (
        f"--order order.json --dataset images.json --method ridge --backbone {timm_folder} --json"
    )
    result = json.loads(CliRunner().invoke(cil_run, line.split(), catch_exceptions=False).stdout)
    assert (result["method"], result["recipe"]["backbone"]) == ("ridge", str(timm_folder))
    assert len(list(Path("runs").glob("ridge-seed0-*/predictions.npz"))) == 1


def pickled(folder):
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")


def blue_first(folder):
    from transformers import MobileViTImageProcessor

    MobileViTImageProcessor().save_pretrained(folder)


def configured(**keys):
    def edit(folder):
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | keys))

    return edit


@pytest.mark.parametrize(
    ("library", "damage", "message"),
    [
        ("timm", pickled, "Pickled weights"),
        ("transformers", pickled, "Pickled weights"),
        ("transformers", configured(auto_map={"AutoModel": "net.Net"}), "code of its own"),
        ("transformers", configured(num_hidden_layers=2), "its weights lack"),
        ("transformers", configured(model_type="newer"), "cannot serve as an image backbone"),
        ("transformers", lambda f: (f / "preprocessor_config.json").unlink(), "image processor"),
        ("transformers", blue_first, "does more than resize"),
        ("timm", configured(model_args={"checkpoint_path": "x.pth"}), "could not build"),
        ("timm", lambda f: (f / "model.safetensors").write_text("cut"), "could not build"),
        ("timm", lambda f: (f / "config.json").unlink(), "has no config.json"),
        ("timm", shutil.rmtree, "is not a folder"),
    ],
)
def test_a_model_that_cannot_be_trusted_is_refused(images, request, library, damage, message):
    damage(Path(shutil.copytree(request.getfixturevalue(f"{library}_folder"), "copy")))
    with pytest.raises(InputError, match=message):
        run(method="ncm", backbone="./copy")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "ncm", "backbone": "resnet18.a1_in1"}, "Did you mean 'resnet18.a1_in1k'"),
        ({"method": "wa", "settings": {"freeze": True}}, "freeze=true needs a pretrained network"),
        ({"method": "ncm", "backbone": "resnet18", "dataset": "toy.npz"}, "holds embeddings"),
        ({"backbone": "resnet18", "settings": {"network": "quick"}}, "Give one of them"),
    ],
)
def test_a_backbone_that_makes_no_sense_is_refused(images, options, message):
    with pytest.raises(InputError, match=message):
        run(**options)


@pytest.mark.parametrize(("proxy", "leaks"), [("supervised", True), ("rotation", False)])
def test_embeddings_that_saw_every_label_are_refused(images, classorder, proxy, leaks):
    line = f"features --dataset images.json --proxy {proxy} --epochs 1 --save-embeddings e.npz"
    classorder(*line.split())
    assert json.loads(str(np.load("e.npz")["meta"]))["origin"]["saw_labels"] == leaks
    for method, settings in ("ncm", {}), ("wa", {"epochs": 1}):
        with pytest.raises(InputError, match="all classes at once") if leaks else nullcontext():
            run(method=method, dataset="e.npz", settings=settings)
