"""One start of a framework, as its log tells it: in its own words and with its own label ids."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from ..datasets.dataset import DatasetRef
from ..datasets.manifest import builtin_manifest
from ..errors import InputError

OURS = "classorder"  # as the framework of a single run's folder
TITLES = {"pycil": "PyCIL", "pilot": "PILOT", "facil": "FACIL", "mammoth": "Mammoth"}
TITLES |= {"avalanche": "Avalanche", OURS: OURS}
# The frameworks' names for our data sets, where the label ids are known to be ours too.
_NAMES = {
    "cifar10": "cifar10 cifar10_aa seq-cifar10 seq-cifar10-224 seq-cifar10-224-rs",
    "cifar100": "cifar100 cifar100_aa cifar224 cifar100_icarl seq-cifar100 seq-cifar100-224 "
    "seq-cifar100-224-rs",
    "imagenet-1k": "imagenet1000",
    "imagenet-r": "imagenetr",
    "cub200": "cub",
}
DATA_SETS = {word: name for name, words in _NAMES.items() for word in words.split()}
CIFAR = ("cifar10", "cifar100")  # each has 10,000 test images, equally many of each class

# Settings that change no accuracy, or that the order, the phases and the seed already tell.
_INCIDENTAL = re.compile(
    r"seed|shuffle|init_cls|increment|num_tasks|nc_first_task|num_classes|permute_classes"
    r"|nb_(classes|tasks)|(custom_)?class_order|custom_task_order|stop_after|stop_at_task|start_from"
    r"|config|model_config|load_best_args|device|gpu|num_workers|pin_memory"
    r"|(base|results?|checkpoint|log|save|out|output)_(path|dir)|cache_path_\w+|ckpt_name"
    r"|log|logfilename|time_str|timestamp|save_(models|checkpoint_mode|after_interrupt)|savecheck"
    r"|conf_\w+|wandb_\w+|nowand|non_verbose|disable_log|print_forget|last_layer_analysis"
    r"|eval_(on_train|epochs)|enable_other_metrics|code_optimization"
)
_BLOCK = 1 << 20  # characters


class Scores(BaseModel):
    """In percent."""

    curve: list[float] = []
    matrix: list[list[float]] | None = None  # row t: on each phase so far, after phase t


class Classes(BaseModel):
    """A data set as we know it. A class's position in `names` is its label id."""

    title: str
    names: tuple[str, ...]
    ref: DatasetRef | None = None


class Start(BaseModel):
    source: str  # the file, and the line where it holds several
    framework: str
    method: str = ""
    dataset: str = ""
    adopted: Classes | None = None  # what a study has said that this name stands for
    settings: dict[str, Any] = {}  # those that matter
    config: str | None = None  # the file that held them
    seed: int | None = None
    ids: list[int] | None = None  # the label ids, as they arrived
    sizes: list[int] | None = None
    scores: dict[str, Scores] = {}  # by classifier: "cnn" and "nme", or "" where there is no choice
    weighs: Literal["images", "classes", "phases"] = "images"  # equally, in the curve
    began: str = ""  # the date and the time, as text that sorts
    seconds: float | None = None
    problem: str | None = None  # why it is no finished run: a kind, a colon and the cause

    @property
    def count(self) -> int:
        """Of its classes, or 0."""
        return len(self.ids or ()) or sum(self.sizes or ())

    @property
    def builtin(self) -> str | None:
        """Our name for its data set. A fork may have cut the classes down under the old name."""
        is_whole = self.count in (0, class_count(self.dataset))
        return DATA_SETS.get(self.dataset.lower()) if is_whole else None

    @property
    def classes(self) -> Classes:
        """Where the data set is not known, they are named by their label ids."""
        if name := self.builtin:
            names = builtin_manifest(name).classes
            return Classes(title=name, names=names, ref=DatasetRef(name=name))
        title = self.dataset + f" ({self.count} classes)" * (self.dataset.lower() in DATA_SETS)
        return self.adopted or Classes(title=title, names=tuple(map(str, range(self.count))))

    @property
    def shuffle(self) -> tuple[str, dict[str, Any]] | None:
        """The usual name and the origin of its order, if a seed gives it."""
        for seed in (1993, self.seed):
            if self.ids and seed is not None and 0 <= seed < 2**32:
                drawn = np.random.RandomState(seed).permutation(len(self.ids))
                if self.ids == drawn.tolist():
                    return f"seed-{seed}", {"family": "random", "seed": seed}
                if self.framework == "mammoth" and self.ids == drawn.argsort().tolist():
                    return f"mammoth-seed-{seed}", {"family": "random", "mammoth_seed": seed}
        return None


def class_count(word: str) -> int | None:
    name = DATA_SETS.get(word.lower())
    return len(builtin_manifest(name).classes) if name else None


def mattering(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if not _INCIDENTAL.fullmatch(key)}


def aborted(done: int, phases: object) -> str:
    return f"aborted: it has {done} of {phases} phases"


def lines(path: Path) -> Iterator[str]:
    """In constant memory. Each state of a progress bar is a line, and its bytes do not matter."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            while block := file.read(_BLOCK) + file.readline(_BLOCK):
                yield from block.splitlines(keepends=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from error


def triangle(rows: Sequence[Sequence[float]]) -> list[list[float]]:
    """From fractions with the phases that are still to come, to percent without them."""
    return [[100 * value for value in row[:count]] for count, row in enumerate(rows, 1)]
