"""A learner that is the user's own program: it gets an order, and writes a result file."""

import os
import re
import shutil
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path

from ..datasets.catalog import load_manifest
from ..datasets.names import match_names
from ..datasets.reference import DatasetRef
from ..errors import InputError, some
from ..hashing import digest
from ..orders.order import Order
from ..orders.phases import cut, sizes_text
from ..progress import log
from .files_code import files_below, hash_files, is_installed_program
from .identity import Identity
from .learner import Learner, Trial
from .process import failure, run_process
from .reported import read_reported

PLACEHOLDERS = ("order", "ids", "sizes", "seed", "device", "split", "out", "result")
_BRACED = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True, kw_only=True)
class Command(Learner):
    arguments: tuple[str, ...]
    dataset: DatasetRef
    base: Path  # the study file's folder, absolute; `cwd` and `code` start from it
    cwd: str = "."
    code: tuple[str, ...] | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    timeout: float | None = None

    def __post_init__(self) -> None:
        for name in sorted(self._braced - set(PLACEHOLDERS)):  # other braces are the program's own
            if meant := get_close_matches(name.lower(), PLACEHOLDERS, n=1, cutoff=0.8):
                raise InputError(f"The command has {{{name}}}. Did you mean {{{meant[0]}}}?")
        if not self._braced & {"order", "ids"}:
            raise InputError("The command never gets the order. Give it {order} or {ids}.")
        if not self._braced & {"result", "out"}:
            raise InputError("The command needs {result}, the file that it must write.")
        if not self._folder.is_dir():
            raise InputError(f"cwd: {self._folder} is not a folder.")

    @property
    def has_val(self) -> bool:
        return "split" in self._braced

    def describe(self, label: str) -> None:
        log.info("The runs of %s are named by %s.", label, some(self._hashes, 8))
        if "seed" not in self._braced:
            log.warning("The command of %s has no {seed}, so our seeds do not reach it.", label)

    def identity(self, trial: Trial) -> Identity:
        return Identity(
            method="command",
            seed=trial.seed,
            split=trial.split if self.has_val else "test",
            phases=[list(phase) for phase in self._named(trial.order).phases],
            data=digest(self._classes),  # the program reads the samples itself
            settings={"command": self.arguments, "cwd": self.cwd, "env": dict(self.env)},
            code=self._hashes,
        )

    def run(self, trial: Trial, folder: Path, device: str, shared: Path | None) -> None:
        order, before = self._named(trial.order), self._hashes
        # A folder of its own, so that no file of the program can be taken for one of ours.
        out, output = folder / "out", folder / "output.txt"
        out.mkdir(exist_ok=True)
        (out / "result.json").unlink(missing_ok=True)
        order.save(folder / "order.json")
        values = {
            "order": folder / "order.json",
            "ids": ",".join(map(str, order.ids())),
            "sizes": sizes_text(order.sizes),
            "seed": trial.seed,
            "device": device,
            "split": trial.split,
            "out": out,
            "result": out / "result.json",
        }

        def filled(text: str) -> str:
            return _BRACED.sub(lambda found: str(values.get(found[1], found[0])), text)

        started = time.monotonic()
        run_process(
            [filled(argument) for argument in self.arguments],
            cwd=self._folder,
            env={name: filled(value) for name, value in self.env.items()},
            timeout=self.timeout,
            log=output,
        )
        try:
            outcome = read_reported(out / "result.json", order)
        except InputError as error:
            raise failure(str(error), output) from error
        now = hash_files((self.base / name for name in before), self.base)
        if edited := [name for name in before if now[name] != before[name]]:
            raise InputError(
                f"{some(edited)} changed during the run, so it is not known which code ran. Its "
                f"result is in {out}. If that file is an output, list the real code under `code`."
            )
        outcome.model_copy(update={"seconds": round(time.monotonic() - started, 3)}).save(folder)

    @property
    def _braced(self) -> set[str]:
        return set(_BRACED.findall(" ".join([*self.arguments, *self.env.values()])))

    @property
    def _folder(self) -> Path:
        return self.base / Path(self.cwd).expanduser()

    @cached_property
    def _classes(self) -> tuple[str, ...]:
        return load_manifest(self.dataset).classes

    def _named(self, order: Order) -> Order:
        names = match_names(order.classes, self._classes, f"The order, on {self.dataset.name}")
        return Order(cut(names, order.sizes), self.dataset)

    @cached_property
    def _hashes(self) -> dict[str, str]:
        files: list[Path] = []
        if self.code is None:
            files = self._file_arguments()
            if not files:
                raise InputError(
                    f"No argument of the command is a file in {self._folder}. Check the script's "
                    'name, or say which files are its code: code = ["src"].'
                )
            for folder in {file.parent for file in files}:
                files += files_below(folder, ".py")
        for name in self.code or ():
            path = self.base / Path(name).expanduser()
            found = [path] if path.is_file() else list(files_below(path))
            if not found:
                raise InputError(f"code: {path} is no file, and no folder that holds one.")
            files += found
        return hash_files(files, self.base)

    def _file_arguments(self) -> list[Path]:
        program, *rest = self.arguments
        paths = [self._folder / word for text in rest for word in {text, text.partition("=")[2]}]
        if not shutil.which(program) or os.sep in program:
            paths += [path for path in [self._folder / program] if not is_installed_program(path)]
        # os.path, since Path.is_file raises on an argument that is too long to be a name.
        return [path for path in paths if os.path.isfile(path)]  # noqa: PTH113
