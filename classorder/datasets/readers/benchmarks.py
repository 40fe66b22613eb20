"""Finding a benchmark under its root, in any layout that it is downloaded in."""

import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

from ...errors import InputError, some, unknown
from ...progress import log
from ..manifest import Manifest
from ..own import folders
from ..source import Source
from . import annotated, imagenet, packed

# The benchmark, if this very folder holds it in the function's layout.
Layout = Callable[[Path, Manifest], Source | None]


_MINI_IMAGENET = (
    "mini-ImageNet as packaged for few-shot class-incremental learning (see "
    "github.com/icoz69/CEC-CVPR2021), with images/ and split/"
)


@dataclass(frozen=True)
class Reader:
    layouts: tuple[Layout, ...]
    folder_names: str  # folders that may lead to it, as a pattern over their letters and digits
    fetch: str  # what to get by hand
    torchvision: str | None = None  # the class that can download it


READERS = {
    "cifar100": Reader(
        (packed.cifar100, folders.split_source),
        "cifar(100(python)?)?",
        "cifar-100-python.tar.gz from www.cs.toronto.edu/~kriz/cifar.html",
        "CIFAR100",
    ),
    "cifar10": Reader(
        (packed.cifar10, folders.split_source),
        "cifar(10(python|batchespy)?)?",
        "cifar-10-python.tar.gz from www.cs.toronto.edu/~kriz/cifar.html",
        "CIFAR10",
    ),
    "fashion-mnist": Reader(
        (packed.fashion_mnist,),
        "fashion(mnist)?|raw",
        "the four idx files from github.com/zalandoresearch/fashion-mnist",
        "FashionMNIST",
    ),
    "flowers102": Reader(
        (annotated.flowers,),
        "(oxford)?(102)?flowers(102)?",
        "102flowers.tgz, imagelabels.mat and setid.mat from "
        "www.robots.ox.ac.uk/~vgg/data/flowers/102",
        "Flowers102",
    ),
    "cub200": Reader(
        (annotated.cub, folders.split_source),
        "cub(200(2011)?)?",
        "CUB_200_2011.tgz from Caltech's page for CUB-200-2011",
    ),
    "imagenet": Reader(
        (imagenet.folder_source, imagenet.downsampled_source),
        "(imagenet|ilsvrc)(1k|2012|8|16|32|64|32x32|64x64)?",
        "ILSVRC 2012's training images, validation images and devkit, or the downsampled batches, "
        "from image-net.org",
    ),
    "imagenet-r": Reader(
        (imagenet.renditions,),
        "imagenetr",
        "imagenet-r.tar from github.com/hendrycks/imagenet-r, or a copy with train/ and test/,",
    ),
    "tiny-imagenet": Reader(
        (imagenet.tiny,),
        "tinyimagenet(200)?",
        "tiny-imagenet-200.zip from cs231n.stanford.edu",
    ),
    "inaturalist": Reader(
        (annotated.inaturalist, folders.split_source),
        r"inat(uralist)?(20\d\d)?",
        "the images and bounding boxes of iNaturalist 2017 from github.com/visipedia/inat_comp",
    ),
    "mini-imagenet": Reader((imagenet.mini_few_shot,), "miniimagenet", _MINI_IMAGENET),
    "mini-imagenet-full": Reader((imagenet.mini,), "miniimagenet", _MINI_IMAGENET),
}


def find_source(manifest: Manifest, root: Path, *, download: bool) -> Source:
    reader = READERS.get(manifest.reader or "")
    if reader is None:
        raise unknown("reader", str(manifest.reader), READERS)
    source = _search(reader, manifest, root)
    if source is not None and download:
        log.info("%s is in %s already: nothing to download.", manifest.name, source.location)
    if source is None and download and reader.torchvision:
        _download(reader.torchvision, reader, root)
        source = _search(reader, manifest, root)
    if source is None:
        problem = f"does not hold {manifest.name}" if root.is_dir() else "no such folder"
        remedy = "add --download, or fetch" if reader.torchvision else "fetch"
        aside = " --download cannot get it." if download and not reader.torchvision else ""
        raise InputError(
            f"{root}: {problem}. Pass the data set's folder or its parent as --root, or {remedy} "
            f"{reader.fetch} and unpack it there.{aside}"
        )
    return source


def _search(reader: Reader, manifest: Manifest, root: Path) -> Source | None:
    """The nearest copy, looking only into folders whose names suggest it."""
    pattern = re.compile(f"{reader.folder_names}|{_letters(manifest.name)}")
    level = [root] if root.is_dir() else []
    for _ in range(4):
        found = [source for folder in level if (source := _read(reader, manifest, folder))]
        if len(found) > 1:
            raise InputError(
                f"{root}: holds {manifest.name} more than once, in "
                f"{some(source.location for source in found)}. Pass one of them as --root."
            )
        if found:
            return found[0]
        children = (child for folder in level for child in folders.subfolders(folder))
        level = [child for child in children if pattern.fullmatch(_letters(child.name))]
    return None


def _read(reader: Reader, manifest: Manifest, folder: Path) -> Source | None:
    return next(filter(None, (layout(folder, manifest) for layout in reader.layouts)), None)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _download(name: str, reader: Reader, root: Path) -> None:
    import torchvision.datasets

    log.info("Downloading %s into %s.", name, root)
    try:
        with redirect_stdout(sys.stderr):
            getattr(torchvision.datasets, name)(str(root), download=True)
    except (OSError, RuntimeError, HTTPException) as error:
        raise InputError(
            f"{root}: the download failed ({error}). Try again, or fetch {reader.fetch} and "
            "unpack it there."
        ) from error
