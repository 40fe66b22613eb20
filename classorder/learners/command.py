"""A learner that is the user's own program: it gets an order, and writes a result file."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from ..datasets.catalog import load_manifest
from ..datasets.dataset import DatasetRef
from ..errors import InputError
from ..hashing import digest
from ..orders.order import Order, as_spelled
from ..orders.phases import sizes_text
from ..progress import log
from . import legacy
from .learner import Basis, Identity, Learner, Trial
from .reads import Input, changed_inputs, code_paths
from .recording import Recording
from .reported import read_reported

PLACEHOLDERS = ("order", "ids", "sizes", "seed", "device", "split", "out", "result")
_BRACED = re.compile(r"\{(\w+)\}")
_PYTHON = re.compile(r"python[\d.]*(\.exe)?")
_LIST_THEM = 'List its code and inputs with --code, or in the study file: code = ["src"].'

TAIL_LINES, TAIL_BYTES = 10, 2000


@dataclass(frozen=True, kw_only=True)
class Command(Learner):
    arguments: tuple[str, ...]
    dataset: DatasetRef
    base: Path  # the study file's folder, absolute; `cwd` and `code` start from it
    cwd: str = "."
    code: tuple[str, ...] = ()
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
        code_paths(self.code, self.base)

    @property
    def has_val(self) -> bool:
        return "split" in self._braced

    def describe(self, label: str) -> None:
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
        )

    def check_can_start(self) -> None:
        for word in self.arguments[:2]:
            if word.endswith(".py") and "{" not in word and not (self._folder / word).is_file():
                raise InputError(f"{self._folder / word}: no such file. Check the command.")
        if not (self.code or self._runs_python):
            raise InputError(f"It cannot be seen which files the command reads. {_LIST_THEM}")

    def code_as_in(self, earlier: Basis, now: Basis) -> dict[str, str]:
        return self._guessed if earlier.code else {}

    def changed_inputs(self, folder: Path, known: dict[Input, str]) -> dict[str, str]:
        return changed_inputs(folder, self.base, self.code, known)

    def run(self, trial: Trial, folder: Path, device: str, shared: Path | None) -> None:
        order, recording = self._named(trial.order), Recording(folder, self.base, self.code)
        # A folder of its own, so that no file of the program can be taken for one of ours.
        out, output = folder / "out", folder / "output.txt"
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

        arguments = list(map(filled, self.arguments))
        env = {name: filled(value) for name, value in self.env.items()}
        if "device" not in self._braced and device.startswith("cuda:"):  # it would take card 0
            env = {"CUDA_VISIBLE_DEVICES": visible_gpu(device, os.environ), **env}
        # PYTHONPATH and its like name places to search, not inputs.
        named = [*arguments, *(value for name, value in env.items() if not name.endswith("PATH"))]
        recording.begin(cwd=self._folder, named=named)
        out.mkdir(exist_ok=True)
        (out / "result.json").unlink(missing_ok=True)
        order.save(folder / "order.json")
        started, env = time.monotonic(), recording.environment(env)
        run_process(arguments, cwd=self._folder, env=env, timeout=self.timeout, log=output)
        try:
            outcome = read_reported(out / "result.json", order)
        except InputError as error:
            raise failure(str(error), output) from error
        if not (self.code or recording.was_watched):
            raise InputError(
                f"The command's Python did not record what it read. {_LIST_THEM} This run's result "
                f"is in {out}."
            )
        recording.end()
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
        return as_spelled(order, self._classes, self.dataset)

    @cached_property
    def _guessed(self) -> dict[str, str]:
        return legacy.guessed_code(self.arguments, self._folder, self.code, self.base)

    @property
    def _program(self) -> Path:
        found = os.sep not in self.arguments[0] and shutil.which(self.arguments[0])
        return Path(found) if found else self._folder / self.arguments[0]

    @property
    def _runs_python(self) -> bool:
        """And one that starts the recorder. A shell's or another language's reads are unseen."""
        for place, word in enumerate(self.arguments):
            if _PYTHON.fullmatch(Path(word).name):
                flags = takewhile(lambda flag: flag[:1] == "-", self.arguments[place + 1 :])
                return not any(re.match(r"-[a-zA-VYZ]*[EIS]", flag) for flag in flags)
        if any(word.endswith(".py") for word in self.arguments):
            return True
        with suppress(OSError), self._program.open("rb") as file:  # such as torchrun
            return bool(re.match(rb"#!.*python", file.read(200)))
        return False


def run_process(
    arguments: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout: float | None,
    log: Path,
) -> None:
    """Run without a shell, with `env` added to ours and both output streams going to `log`.

    The program, and all that it starts, ends when we do.
    """
    environment = os.environ | {"PYTHONUNBUFFERED": "1"} | dict(env)
    request = json.dumps({"args": list(arguments), "cwd": str(cwd), "env": environment})
    guard = [sys.executable, "-P", str(Path(__file__).with_name("guard.py"))]
    started, code = time.monotonic(), None
    with log.open("wb") as output:
        # In a session of its own, the guard outlives a signal to our group, and then cleans up.
        process = subprocess.Popen(
            guard, stdin=subprocess.PIPE, stdout=output, stderr=output, start_new_session=True
        )
    assert process.stdin is not None
    try:
        process.stdin.write(request.encode() + b"\n")
        process.stdin.flush()
        while code is None and (timeout is None or time.monotonic() - started < timeout):
            time.sleep(0.02)  # a blocking wait could not be interrupted in a Dask worker's thread
            code = process.poll()
    finally:
        process.stdin.close()
        process.wait()
    if code is None:
        raise failure(f"The command was ended after its timeout of {timeout:g} s.", log)
    if code:
        raise failure(f"The command exited with code {code}.", log)


def failure(cause: str, log: Path) -> InputError:
    """The error for a program's run, with the end of its output."""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - TAIL_BYTES))
        lines = [line for line in file.read().decode(errors="replace").splitlines() if line.strip()]
    if not lines:
        return InputError(f"{cause} It printed nothing.")
    shown = ("".join(filter(str.isprintable, line)) for line in lines[-TAIL_LINES:])
    return InputError("\n  ".join([f"{cause} The end of {log}:", *shown]))


def visible_gpu(device: str, environment: Mapping[str, str]) -> str:
    """The run's GPU as CUDA_VISIBLE_DEVICES names it: programs often assume device 0."""
    kind, _, index = device.partition(":")
    if kind != "cuda":
        return ""
    visible = environment.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[int(index or 0)].strip() if visible else index or "0"
