"""Networks that Hugging Face's transformers builds."""

import inspect
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ...errors import InputError, some
from .files import ModelFiles
from .model import Inputs, Pretrained

PROCESSOR = "preprocessor_config.json"
_UNUSED = ("pooler.dense", "num_batches_tracked", "mask_token")  # weights that may be missing
_BILINEAR = 2  # Pillow's number for it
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
        self._files.json(PROCESSOR)
        folder = Path(str(self._files.find(PROCESSOR))).parent
        with _transformers(self.name) as library:
            return library.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)

    @cached_property
    def inputs(self) -> Inputs:
        own = self._processor
        with _transformers(self.name):
            resized = crop = _side(own.size)
            if getattr(own, "do_center_crop", False):
                crop = _side(own.crop_size)
            elif getattr(own, "crop_pct", None) and crop < 384:  # ConvNeXt's and ResNet's rule
                resized = int(crop / own.crop_pct)
            unit = 1 / own.rescale_factor if own.do_rescale else 1.0
            mean, std = (own.image_mean, own.image_std) if own.do_normalize else (0, 1)
            mean, std = (torch.tensor(v, dtype=torch.float64).expand(3) * unit for v in (mean, std))
        if getattr(own, "do_flip_channel_order", False) or getattr(own, "rescale_offset", False):
            raise InputError(f"{self.name}: its pixels are not plain RGB. Use timm's version.")
        kind: Any = "bilinear" if own.resample == _BILINEAR else "bicubic"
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
            if folder is None:
                model, missing = library.AutoModel.from_config(config, **options), []
            else:
                model, loading = library.AutoModel.from_pretrained(
                    folder, config=config, use_safetensors=True, output_loading_info=True, **options
                )
                missing = sorted(loading["missing_keys"])
            if missing := [key for key in missing if not any(part in key for part in _UNUSED)]:
                raise ValueError(f"its weights lack {some(missing, 3)}")
            network = _Pooled(getattr(model, "vision_model", model)).eval()
            with torch.no_grad():
                width = network(torch.zeros(1, 3, side, side)).shape[1]
        return network.train(), width


class _Pooled(nn.Module):
    """The vector that the model's own classifier reads: its pooled output, or its class token."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        if hasattr(getattr(model, "pooler", None), "dense"):
            model.pooler = None  # ViT's is a layer that most checkpoints leave untrained
        self.model = model
        can_resize = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if can_resize else {}

    def forward(self, images: Tensor) -> Tensor:
        outputs = self.model(pixel_values=images, **self.options)
        vectors: Tensor | None = getattr(outputs, "pooler_output", None)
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
