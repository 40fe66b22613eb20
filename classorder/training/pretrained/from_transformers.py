"""Networks that Hugging Face's transformers builds."""

import inspect
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from ...errors import InputError, some
from .base import Inputs, ModelFiles, Pretrained

# The second is what a processor of both images and text saves.
PROCESSORS = ("preprocessor_config.json", "processor_config.json")
_COLOUR = (200, 120, 40)
_UNUSED = ("pooler.dense", "num_batches_tracked", "mask_token")  # weights that may be missing
# Keys by which a config.json could choose code to fetch, or other files to load.
_IGNORED = ("_", "attn_implementation", "experts_impl", "quantization_config", "transformers_")


class TransformersModel(Pretrained):
    def __init__(self, files: ModelFiles, content: Mapping[str, Any]) -> None:
        if "auto_map" in content:
            raise InputError(
                f"{files.place}: comes with code of its own, which is never run. Choose a model "
                "that transformers has built in, or give its embeddings as --dataset."
            )
        self.name, self._files = str(files.place), files
        self.architecture: dict[str, Any] = json.loads(json.dumps(content), object_hook=_harmless)

    @cached_property
    def _processor(self) -> Any:
        name = next(filter(self._files.find, PROCESSORS), PROCESSORS[0])
        self._files.json(name)
        folder = Path(str(self._files.find(name))).parent
        with _transformers(self.name) as library:
            return library.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)

    @cached_property
    def inputs(self) -> Inputs:
        """What the processor does to a plain square, which some settings do not tell."""
        own, inputs = self._processor, self.stated_inputs
        square = Image.new("RGB", (inputs.image_size,) * 2, _COLOUR)
        with _transformers(self.name):
            inputs = replace(inputs, filter=Image.Resampling(own.resample).name.lower())
            if getattr(own, "do_center_crop", False):  # LeViT and PoolFormer add a margin to cut
                uncut = own(square, do_center_crop=False, return_tensors="pt").pixel_values
                inputs = replace(inputs, image_size=max(uncut.shape[-1], inputs.crop_size))
            if getattr(own, "include_top", False):  # EfficientNet divides twice
                inputs = replace(inputs, std=tuple((np.array(inputs.std) * own.image_std).tolist()))
            theirs = own(square, return_tensors="pt").pixel_values[0].permute(1, 2, 0)
        ours = (np.array(_COLOUR) - inputs.mean) / inputs.std
        if theirs.shape[:2] != (inputs.crop_size,) * 2 or not np.allclose(theirs, ours, atol=1e-3):
            raise InputError(
                f"{self.name}: its processor does more than resize, crop and normalise RGB pixels. "
                "Use timm's version, or give its embeddings as --dataset."
            )
        return inputs

    @cached_property
    def stated_inputs(self) -> Inputs:
        own = self._processor
        with _transformers(self.name):
            resized = crop = _side(own.size)
            if getattr(own, "do_center_crop", False):
                crop = _side(own.crop_size)
            elif getattr(own, "crop_pct", None) and crop < 384:  # ConvNeXt's and ResNet's rule
                resized = int(crop / own.crop_pct)
            unit = 1 / own.rescale_factor if own.do_rescale else 1.0
            normalises = getattr(own, "do_normalize", False)
            mean, std = (own.image_mean, own.image_std) if normalises else (0, 1)
            mean, std = (torch.tensor(v, dtype=torch.float64).expand(3) * unit for v in (mean, std))
        kind = "bilinear" if own.resample == Image.Resampling.BILINEAR else "bicubic"
        return Inputs(max(resized, crop), crop, kind, tuple(mean.tolist()), tuple(std.tolist()))

    @property
    def keeps_aspect(self) -> bool:
        own, inputs = self._processor, self.inputs
        is_cut = inputs.crop_size < inputs.image_size or getattr(own, "do_center_crop", False)
        return bool(is_cut and own.size.get("shortest_edge"))

    def weight_files(self) -> list[Path]:
        return self._files.weights()

    def network(self, side: int | None = None, *, weights: bool = True) -> tuple[nn.Module, int]:
        side = side or self.inputs.crop_size
        folder = self.weight_files()[0].parent if weights else None
        with _transformers(self.name) as library:
            config = library.AutoConfig.for_model(**self.architecture)
            if hasattr(config, "mask_ratio"):
                config.mask_ratio = 0.0  # a masked autoencoder would hide patches at random
            options = {"trust_remote_code": False, "dtype": torch.float32}
            # CLIP and its kin, once fine-tuned to classify, have lost their text tower.
            is_tower = "vision_config" in self.architecture and any(
                name.endswith("ForImageClassification") for name in config.architectures or ()
            )
            kind = library.AutoModelForImageClassification if is_tower else library.AutoModel
            if folder is None:
                model, missing = kind.from_config(config, **options), []
            else:
                model, loading = kind.from_pretrained(
                    folder, config=config, use_safetensors=True, output_loading_info=True, **options
                )
                missing = sorted(loading["missing_keys"])
            if missing := [key for key in missing if not any(part in key for part in _UNUSED)]:
                raise ValueError(f"its weights lack {some(missing, 3)}")
            network = _Pooled(getattr(model, "vision_model", model), is_tower).eval()
            with torch.no_grad():
                width = network(torch.zeros(1, 3, side, side)).shape[1]
        return network.train(), width


class _Pooled(nn.Module):
    """The vector that the model's own classifier reads: its pooled output, or its class token."""

    def __init__(self, model: Any, averages_patches: bool) -> None:
        super().__init__()
        self.averages_patches = averages_patches
        if hasattr(getattr(model, "pooler", None), "dense"):
            model.pooler = None  # ViT's is a layer that most checkpoints leave untrained
        self.model = model
        can_resize = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if can_resize else {}

    def forward(self, images: Tensor) -> Tensor:
        outputs = self.model(pixel_values=images, **self.options)
        vectors: Tensor | None = getattr(outputs, "pooler_output", None)
        if self.averages_patches:
            first = int(hasattr(self.model.embeddings, "class_embedding"))
            vectors = outputs.last_hidden_state[:, first:].mean(1)
        if vectors is None and hasattr(getattr(self.model, "embeddings", None), "cls_token"):
            vectors = outputs.last_hidden_state[:, 0]
        if vectors is None:
            raise ValueError("it has neither a pooled output nor a class token")
        return vectors.flatten(1)


def _harmless(table: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if not key.startswith(_IGNORED)}


def _side(size: Mapping[str, Any]) -> int:
    if size.get("height") != size.get("width"):
        raise ValueError("it does not take square images")
    return int(size.get("shortest_edge") or size["height"])


@contextmanager
def _transformers(name: str) -> Iterator[Any]:
    """The library, without its reports on a classifier that is left out, and with our errors."""
    try:
        import transformers
    except ImportError as error:
        raise InputError(
            f"{name} needs transformers. Run: pip install 'classorder[transformers]'"
        ) from error
    logging: Any = transformers.logging
    verbosity, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield transformers
    except Exception as error:  # a model of another kind fails in ways of its own
        cause = str(error).strip().partition("\n")[0][:300]
        raise InputError(
            f"{name}: cannot serve as an image backbone ({cause}). Check its files and the image "
            "size, or choose another model."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if has_bars:
            logging.enable_progress_bar()
