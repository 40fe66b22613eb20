"""A frozen pretrained network, and a data set's embeddings by it, which are cached."""

import os
from collections.abc import Callable, Mapping
from dataclasses import astuple, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import interpolate

from ..cache import may_be_tf32, using_entry
from ..datasets.catalog import load_manifest
from ..datasets.dataset import Dataset, DatasetRef, Split, SplitName
from ..datasets.load import load_dataset
from ..datasets.source import RawImage, decode
from ..datasets.store import StoredSplit
from ..errors import InputError
from ..files import PathLike, header, locked, read_json, write_json
from ..hashing import digest
from ..progress import log, progress_bar, warn_once
from ..training.device import has_bfloat16, tune_for_training
from ..training.feed import PIXELS_PER_CUDA_EVALUATION, PIXELS_PER_EVALUATION
from ..training.networks import channels_last, find_pretrained, resized
from ..training.pretrained.base import Inputs, Pretrained

BLOCK = 256  # images: what an interruption can lose
_INDEX = "index.json"

Embed = Callable[[NDArray[Any]], NDArray[np.float32]]

DataOrName = PathLike | DatasetRef | Dataset

SIZES = ("image_size", "crop_size")
SETTINGS = (*SIZES, "precision")  # all that a frozen network has
SMALL_IMAGES = 32  # data sets of this side or less are enlarged batch by batch, not in the cache
_VERSION = 1  # part of every key: raise it when the same images would give other vectors


@dataclass(frozen=True)
class FrozenBackbone:
    model: Pretrained
    inputs: Inputs
    bfloat16: bool = False
    stated: Inputs | None = None  # where they differ: see Pretrained.stated_inputs

    @classmethod
    def named(
        cls,
        name: str,
        image_size: int | None = None,
        crop_size: int | None = None,
        precision: str = "float32",
    ) -> Self:
        """With its own size and crop, unless told otherwise. `image_size` alone crops nothing."""
        model = find_pretrained(name)
        own, stated = (
            _sized(inputs, image_size, crop_size) for inputs in (model.inputs, model.stated_inputs)
        )
        return cls(model, own, precision == "bfloat16", None if stated == own else stated)

    @property
    def fingerprint(self) -> str:
        """All that decides a stored image's vector. The device is not part of it."""
        size, crop, kind, mean, std = astuple(self.inputs)
        levels = [round(value, 4) for value in (*mean, *std)]
        parts = (_VERSION, self.model.fingerprint, size, crop, kind, levels)
        return digest((*parts, "bfloat16") if self.bfloat16 else parts)

    @property
    def photo_filter(self) -> str:
        return self.inputs.filter.replace("sharp", "bicubic")

    @property
    def keeps_aspect(self) -> bool:
        """As the model's own transform does, unless `image_size` alone asks for the whole image."""
        return self.inputs.filter != "sharp" and self.model.keeps_aspect

    def images(self, dataset: DataOrName, root: PathLike | None, **loading: Any) -> Dataset:
        """The data set, decoded at the size that this network needs."""
        own = None if isinstance(dataset, Dataset) else load_manifest(dataset, root).image_size
        keep = isinstance(dataset, Dataset) or (own is not None and own <= SMALL_IMAGES)
        if not keep:
            side = (self.stated or self.inputs).image_size
            loading |= {"image_size": side, "keep_aspect": self.keeps_aspect}
            if (stored_as := (self.inputs.image_size, self.photo_filter)) != (side, "bicubic"):
                loading["stored_as"] = stored_as
        data = load_dataset(dataset, root, **loading)
        if data.is_embeddings:
            raise InputError(
                f"{data.ref.name}: holds embeddings, and {self.model.name} needs images. "
                "Leave the backbone out; to 'features', give the file as --embeddings."
            )
        return data

    def fingerprint_of(self, images: Dataset) -> str:
        """That of `embedded(images)`, without computing anything. See `as_identity`."""
        stated = replace(self, inputs=self.stated or self.inputs)
        name = digest((images.fingerprint, stated.fingerprint))
        if self.stated or images.stored_as:
            return f"{name}+{digest((self.fingerprint, images.stored_as))}"
        return name

    def embedded(self, images: Dataset, device: torch.device, *, test: bool = True) -> Dataset:
        """The data set with vectors in place of its images. Only what is not cached is computed.

        Without `test`, the test split is left as it is.
        """
        start = cache(lambda: self.start(device))

        def convert(split: Split, name: str, fingerprint: str = images.fingerprint) -> Split:
            about = {"dataset": images.ref.name, "split": name, "backbone": self.model.name}
            about["pixels"] = str(self.inputs.crop_size)
            about["precision"] = "bfloat16" if self.bfloat16 else "float32"
            about["device"] = device.type
            key = digest((fingerprint, name, self.fingerprint, *(images.stored_as or ())))
            return stored_embeddings(split, key, about, start)

        def own_val() -> tuple[Split, str]:
            assert images.own_val is not None
            split, fingerprint = images.own_val()
            return convert(split, "validation", fingerprint), fingerprint

        return replace(
            images,
            train=convert(images.train, "training"),
            test=convert(images.test, "test") if test else images.test,
            fingerprint=self.fingerprint_of(images),
            flip=False,
            own_val=images.own_val and own_val,
        )

    def when_read(self, images: Dataset, split: SplitName, device: torch.device) -> Dataset:
        """That split's form of `embedded(images)`, with nothing computed until a row is read."""
        form = load_dataset(images, split=split)
        embedded = cache(lambda: load_dataset(self.embedded(images, device), split=split))

        def later(part: Split, computed: Callable[[], Split]) -> Split:
            inputs: Any = _Later((len(part.labels), self.model.width), computed)
            return Split(inputs, part.labels)

        return replace(
            form,
            train=later(form.train, lambda: embedded().train),
            test=later(form.test, lambda: embedded().test),
            fingerprint=self.fingerprint_of(form),
            flip=False,
            own_val=None,
        )

    def start(self, device: torch.device) -> tuple[Embed, int]:
        """The function from stored images to vectors, in float32, and their width."""
        side = self.inputs.crop_size
        with torch.random.fork_rng([]):  # building draws weights before it loads them
            network, width = self.model.network(side)
        network = channels_last(network).eval().requires_grad_(False).to(device)
        tune_for_training(device)
        if self.bfloat16 and not has_bfloat16(device):  # the cache's key promises these numbers
            warn_once(f"{device} emulates bfloat16, which may be far slower than float32.")
        pixels = PIXELS_PER_CUDA_EVALUATION if device.type == "cuda" else PIXELS_PER_EVALUATION

        @torch.no_grad()
        def embed(stored: NDArray[Any]) -> NDArray[np.float32]:
            batches = torch.split(torch.from_numpy(stored), max(8, pixels // side**2))
            with torch.autocast(device.type, torch.bfloat16, enabled=self.bfloat16):
                vectors = [network(self.prepared(batch, device)) for batch in batches]
            return torch.cat(vectors).float().cpu().numpy()

        return embed, width

    def prepared(self, stored: Tensor, device: torch.device) -> Tensor:
        """From uint8 (n, h, w, 3) on the CPU to the network's input."""
        size, crop, kind, mean, std = astuple(self.inputs)
        images = stored.permute(0, 3, 1, 2)
        if kind in ("bicubic", "bilinear") and images.shape[2:] != (size, size):
            # Only the CPU resizes bytes, and so rounds as Pillow does. Networks notice that.
            images = interpolate(images, size, mode=kind, antialias=True)
        elif kind != "sharp" and images.shape[2:] != (size, size):  # torch lacks the other filters
            each = (
                decode(RawImage(image, "", None), size, filter=kind) for image in stored.numpy()
            )
            pixels = torch.frombuffer(bytearray().join(each), dtype=torch.uint8)
            images = pixels.view(-1, size, size, 3).permute(0, 3, 1, 2)
        images = resized(images.to(device).float(), size)
        edge = round((size - crop) / 2)
        images = images[:, :, edge : edge + crop, edge : edge + crop]
        mean, std = (images.new_tensor(values).view(3, 1, 1) for values in (mean, std))
        prepared: Tensor = (images - mean) / std
        return prepared.contiguous(memory_format=torch.channels_last)


def as_identity(fingerprint: str) -> tuple[str, dict[str, str]]:
    """A fingerprint as a run's `data`, and a setting where the resizing was once another.

    A run that was finished back then has the same `data`, so it is found, and flagged as outdated.
    """
    data, _, resizing = fingerprint.partition("+")
    return data, {"resizing": resizing} if resizing else {}


@dataclass(frozen=True)
class _Later:
    """Stands in for an array of embeddings until it is indexed."""

    shape: tuple[int, int]
    computed: Callable[[], Split]
    ndim = 2

    @property
    def nbytes(self) -> int:
        return 4 * self.shape[0] * self.shape[1]

    def __getitem__(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        return self.computed().read(rows)


def stored_embeddings(
    split: Split, key: str, about: Mapping[str, Any], start: Callable[[], tuple[Embed, int]]
) -> Split:
    """The split's embeddings, computed as far as they are not cached under `key`.

    An entry is one flat float32 file, which grows block by block.
    `start` gives the function that embeds, and its width. It is called only if there is work.
    """
    count = len(split.labels)
    with using_entry("embeddings", key) as entry:
        width, done = _progress(entry)
        if not width or done < count:
            with locked(entry.parent, name=f"{key}.lock", waiting_for="embedding these images"):
                width, done = _progress(entry)
                if not width or done < count:
                    embed, width = start()
                    index = header("embedding-cache") | {**about, "count": count, "width": width}
                    _extend(entry, index, split, embed, done)
    if about.get("device") == "cuda" and may_be_tf32(read_json(entry / _INDEX)):
        warn_once(
            f"An earlier classorder made the cached embeddings by {about['backbone']}, in TF32 if "
            "it used a card. 'classorder cache --prune embeddings' has them made again in float32."
        )
    if not count:
        return Split(np.empty((0, width), np.float32), split.labels)
    file = entry / "vectors"
    return StoredSplit(np.memmap(file, "<f4", "r", shape=(count, width)), split.labels, file)


def _progress(entry: Path) -> tuple[int, int]:
    """The width and the number of whole rows; zeros if the entry is absent or damaged."""
    try:
        width = int(read_json(entry / _INDEX)["width"])
        return width, (entry / "vectors").stat().st_size // (4 * width)
    except (OSError, ValueError, LookupError, TypeError, ZeroDivisionError):
        return 0, 0


def _extend(entry: Path, index: dict[str, Any], split: Split, embed: Embed, done: int) -> None:
    count, done = index["count"], done - done % BLOCK  # the same batches as in one go
    what = f"{count:,} {index['split']} images with {index['backbone']}"
    log.info("Embedding %s%s.", what, f", resuming after {done:,}" if done else "")
    entry.mkdir(exist_ok=True)
    (entry / "vectors").touch()
    if not done:  # rows of unknown making must not be vouched for
        write_json(entry / _INDEX, index)
    # Written in place and in order: without locks, two processes write the same bytes.
    with (entry / "vectors").open("r+b") as file, progress_bar("Embedding", count) as advance:
        file.seek(4 * index["width"] * done)
        advance(done)
        for first in range(done, count, BLOCK):
            vectors = embed(split.read(np.arange(first, min(first + BLOCK, count))))
            if not np.isfinite(vectors).all():
                raise InputError(f"{index['backbone']}: gives NaN or infinity. Check its weights.")
            file.write(vectors.astype("<f4").tobytes())
            file.flush()
            os.fsync(file.fileno())
            advance(len(vectors))


def _sized(own: Inputs, image_size: int | None, crop_size: int | None) -> Inputs:
    if crop_size:
        image_size = image_size or crop_size * own.image_size // own.crop_size
        if crop_size > image_size:
            raise InputError(f"crop_size is {crop_size}, but image_size only {image_size}.")
        return replace(own, image_size=image_size, crop_size=crop_size)
    if image_size:
        return replace(own, image_size=image_size, crop_size=image_size, filter="sharp")
    return own
