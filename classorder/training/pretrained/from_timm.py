"""Networks that timm builds."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, Self

from torch import nn

from ...errors import InputError, suggest
from .base import WEIGHTS, Inputs, ModelFiles, Pretrained

_OPEN_CLIP = {"open_clip_pytorch_model.bin": "open_clip_model.safetensors"}


class TimmModel(Pretrained):
    def __init__(
        self,
        name: str,
        architecture: str,
        config: Mapping[str, Any],
        arguments: Mapping[str, Any],
        files: ModelFiles | None,
    ) -> None:
        self.name, self._config, self._files = name, config, files
        self.architecture: tuple[str, Mapping[str, Any]] = (architecture, arguments)

    @classmethod
    def named(cls, name: str) -> Self:
        timm = _timm()
        name = timm.models.get_deprecated_models().get(name) or name
        architecture = name.partition(".")[0]
        try:
            config = timm.models.get_pretrained_cfg(name) if timm.is_model(name) else None
        except RuntimeError:  # an unknown tag
            config = None
        if config is None:
            raise InputError(
                f"timm has no model {name!r}.{suggest(name, timm.list_pretrained())} For a Hugging "
                "Face repository write OWNER/NAME, and for a folder its path."
            )
        # A bare architecture stands for weights that may change with timm's version.
        name = f"{architecture}.{config.tag}" if config.tag else architecture
        files = ModelFiles(config.hf_hub_id) if config.hf_hub_id else None
        model = cls(name, architecture, config.to_dict(remove_null=False), {}, files)
        model.is_timm_name = True
        return model

    @classmethod
    def saved(cls, files: ModelFiles, content: Mapping[str, Any]) -> Self:
        timm, architecture = _timm(), str(content["architecture"])
        if not timm.is_model(architecture):
            raise InputError(f"{files.place}: timm has no {architecture!r}. Upgrade timm.")
        known = {field.name for field in fields(timm.models.PretrainedCfg)}
        known -= {"url", "file", "state_dict", "source", "hf_hub_id", "hf_hub_filename"}
        config = {k: v for k, v in content.get("pretrained_cfg", content).items() if k in known}
        config = timm.models.PretrainedCfg(**config).to_dict(remove_null=False)
        return cls(str(files.place), architecture, config, content.get("model_args") or {}, files)

    @property
    def inputs(self) -> Inputs:
        channels, height, width = self._config["input_size"]
        if channels != 3 or height != width:
            raise InputError(f"{self.name} does not take square RGB images. Choose another model.")
        return Inputs(
            image_size=int(height / (self._config["crop_pct"] or 1)),
            crop_size=height,
            filter="bilinear" if self._config["interpolation"] == "bilinear" else "bicubic",
            mean=tuple(255.0 * value for value in self._config["mean"]),
            std=tuple(255.0 * value for value in self._config["std"]),
        )

    @property
    def keeps_aspect(self) -> bool:
        return self._config["crop_mode"] in (None, "center")

    def weight_files(self) -> list[Path]:
        if self._files is None:
            raise InputError(
                f"timm has no safetensors weights for {self.name}, and pickled ones are never "
                "loaded. Choose another model, or save this one in a folder and name that."
            )
        return self._files.weights(_OPEN_CLIP.get(self._config["hf_hub_filename"], WEIGHTS))

    def network(self, side: int | None = None, *, weights: bool = True) -> tuple[nn.Module, int]:
        architecture, arguments = self.architecture
        config = {**self._config, "custom_load": False}
        if weights:
            config["file"] = str(self.weight_files()[0])
        if config["fixed_input_size"] and side not in (None, self.inputs.crop_size):
            arguments = {**arguments, "img_size": side}  # timm resamples the position embeddings
        try:
            model = _timm().create_model(
                architecture,
                pretrained=weights,
                pretrained_cfg=config,
                checkpoint_path=None,  # so that a config.json cannot name one
                **{**arguments, "num_classes": 0},
            )
        except Exception as error:  # timm checks its arguments and weights in many ways
            raise InputError(
                f"{self.name}: timm could not build it for {side or self.inputs.crop_size} pixels "
                f"({error}). Check its files, or leave the size as the model has it."
            ) from error
        return model, getattr(model, "head_hidden_size", model.num_features)


def _timm() -> Any:
    try:
        import timm
    except ImportError as error:
        raise InputError("This network needs timm. Run: pip install 'classorder[timm]'") from error
    return timm
