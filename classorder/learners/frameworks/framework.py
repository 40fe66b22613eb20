"""A learner that is a method of PyCIL, PILOT, FACIL or Mammoth, in the user's own checkout."""

import json
import os
import shutil
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ...datasets.catalog import load_manifest
from ...datasets.dataset import Dataset, DatasetRef, SplitName, require_new_samples
from ...datasets.load import load_dataset
from ...errors import InputError, some, unknown
from ...files import Npz, read_json, read_text, write_json
from ...orders.order import Order, as_spelled
from ...progress import log
from .. import legacy
from ..command import run_process, visible_gpu
from ..learner import Basis, Identity, Learner, Trial
from ..outcome import Predictions
from ..reads import Input, changed_inputs
from ..recorder.sitecustomize import file_state
from ..recording import Recording
from ..reported import read_reported
from ..revisions import LAUNCHERS_REVISION, launcher_correction
from .checkout import PACKAGE, class_words, code_files, copied, serve
from .known import (
    ENLARGED,
    KNOWN,
    Known,
    as_flags,
    as_launched,
    flag_names,
    flag_values,
    within_tables,
)

_SHRUNK = 64  # from this side on, a data set's default size may be less than its files have
_LARGE = 256


@dataclass(frozen=True, kw_only=True)
class Framework(Learner):
    framework: str
    path: str
    dataset: DatasetRef
    base: Path  # the study file's folder, absolute; `path` and `python` start from it
    config: str | None = None
    args: tuple[str, ...] = ()
    set: Mapping[str, Any] = field(default_factory=dict)
    python: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    timeout: float | None = None
    classifier: str | None = None
    image_size: int | None = None
    code: tuple[str, ...] = ()
    download: bool = False
    skip_unreadable: bool = False

    def __post_init__(self) -> None:
        if self.framework not in KNOWN:
            raise unknown("framework", self.framework, KNOWN)
        known = self._known
        if self.classifier not in (None, "cnn", "nme"):
            raise unknown("classifier", str(self.classifier), ["cnn", "nme"])
        if known.data_flag and (self.config or self.classifier):
            raise InputError(
                f"{known.title} takes no `{'config' if self.config else 'classifier'}`. Give its "
                "options under `args` or `set`."
            )
        if not known.data_flag and not self.config:
            raise InputError(f'{known.title} needs its JSON file: config = "exps/icarl.json".')
        given = flag_names(self.args) | {name.replace("-", "_") for name in self.set}
        if imposed := [name for name in known.imposed if name in given]:
            raise InputError(
                f"{some(imposed)} cannot be given to {known.title}: the study decides the order, "
                "the phases, the split, the seed and the device. Remove it."
            )
        try:
            json.dumps(dict(self.set), allow_nan=False)
        except (TypeError, ValueError) as error:
            raise InputError(f"set: takes numbers, text, lists and tables ({error}).") from error

    def describe(self, label: str) -> None:
        shown = "" if self._known.data_flag else f", {(self.classifier or 'cnn').upper()} accuracy"
        log.info(
            "%s is %s with the transforms of its %s, on images of %d pixels%s.",
            *(label, self._known.title, self._their_data, self._data.train.inputs.shape[1], shown),
        )

    def identity(self, trial: Trial) -> Identity:
        self._known.check_sizes(trial.order.sizes)
        _ = self._files, self._config
        self._interpreter()
        settings = {"path": self.path, "config": self.config, "python": self.python}
        settings |= {"classifier": self.classifier or "cnn"}
        return Identity(
            method=self.framework,
            seed=trial.seed,
            split=trial.split,
            phases=[list(phase) for phase in self._named(trial.order).phases],
            data=self._split(trial.split).fingerprint,
            settings={"args": self.args, "set": dict(self.set), "env": dict(self.env), **settings},
            revision=LAUNCHERS_REVISION,
        )

    def check_can_start(self) -> None:
        if self._lacks_classifier:
            raise InputError(
                f'{self._known.title}\'s iCaRL logs two accuracies. Give classifier = "nme" for '
                'the nearest mean of exemplars, which is the paper\'s, or "cnn" for its head.'
            )

    def outdated(self, earlier: Basis, now: Basis, folder: Path) -> str | None:
        if self._lacks_classifier:
            return 'it has the accuracy of iCaRL\'s head; give classifier = "nme" or "cnn"'
        return launcher_correction(folder / "out", earlier.revision, self._data.flip, self._words)

    def data(self) -> Dataset:
        return self._data

    def code_as_in(self, earlier: Basis, now: Basis) -> dict[str, str]:
        return self._guessed if earlier.code else {}

    def changed_inputs(self, folder: Path, known: dict[Input, str]) -> dict[str, str]:
        return changed_inputs(folder, self.base, self._listed, known)

    def run(self, trial: Trial, folder: Path, device: str, shared: Path | None) -> None:
        known, order, folder = self._known, self._named(trial.order), folder.resolve()
        out, recording = folder / "out", Recording(folder, self.base, self._listed)
        recording.log.unlink(missing_ok=True)  # a stopped run starts from its first phase
        recording.copies = {str(out / f.relative_to(self._checkout)): str(f) for f in self._files}
        recording.begin(cwd=out, named=[*self._arguments, *_texts([self._config, dict(self.set)])])
        if device == "auto":
            from ...training.device import choose_device

            device = str(choose_device())
        gpu = self.env.get("CUDA_VISIBLE_DEVICES", visible_gpu(device, os.environ))
        job = {
            "phases": order.phases,
            "seed": trial.seed,
            "cuda": bool(gpu),
            "mps": device == "mps",
            "flip": self._data.flip,
            "words": self._words,
            "given": self._given,
            "image_size": self.image_size,
            "served": str(serve(self._split(trial.split), order.classes)),
            "out": str(out),
            "config": within_tables(self._config, self.set),
            "args": self._arguments,
            "set": dict(self.set),
            "classifier": self.classifier or "cnn",
            "tested": f"{known.title} at commit {known.commit} of {known.repository}",
        }
        started = time.monotonic()
        with copied(self._checkout, self._files, out):
            write_json(out / "job.json", job)
            self._launch(out, recording.environment({**self.env, "CUDA_VISIBLE_DEVICES": gpu}))
            if not recording.was_watched:  # Python 3.7 cannot tell, so all of the copy counts
                for copy in recording.copies:
                    recording.note("file", copy, file_state(copy))
        outcome = read_reported(out / "result.json", order)
        if (file := out / "predicted.npz").exists():
            arrays = Npz(file)
            labels, predicted = arrays["labels"], arrays["predicted"]
            Predictions(order.classes, labels, predicted, seeded=True).save(folder)
            file.unlink()
        recording.end()
        seconds, copies = round(time.monotonic() - started, 3), self._split(trial.split).duplicates
        outcome.model_copy(update={"seconds": seconds, "duplicates": copies}).save(folder)

    def stated(self) -> dict[str, Any]:
        """The settings that it gives the framework, by the names that a log has for them."""
        flags = flag_names(self._arguments)
        settings = {**within_tables(self._config, self.set), **self.set}
        settings = {name: flag_values(self._arguments, name) or True for name in flags} | {
            key: value for key, value in settings.items() if key.replace("-", "_") not in flags
        }
        return as_launched(settings, self._given, self.image_size)

    @property
    def _given(self) -> list[str]:
        return [*self.set, *flag_names(self.args)]

    def _launch(self, out: Path, env: Mapping[str, str]) -> None:
        module, output = f"{PACKAGE}.{self._known.launcher}", out.with_name("output.txt")
        try:
            run_process(
                [self._interpreter(), "-m", module, str(out / "job.json")],
                cwd=out,
                env=env,
                timeout=self.timeout,
                log=output,
            )
        except InputError as error:
            if not (refusal := out / "refusal.txt").exists():
                raise
            raise InputError(f"{read_text(refusal)} The run's output is in {output}.") from error

    @property
    def _known(self) -> Known:
        return KNOWN[self.framework]

    @property
    def _checkout(self) -> Path:
        return Path(os.path.normpath(self.base / Path(self.path).expanduser()))

    @cached_property
    def _files(self) -> list[Path]:
        known = self._known
        if missing := [name for name in known.entry if not (self._checkout / name).is_file()]:
            raise InputError(
                f"path: {self._checkout} has no {missing[0]}. Give the top folder of a checkout "
                f"of {known.title}; commit {known.commit} of {known.repository} is the tested one."
            )
        return code_files(self._checkout, self.code)

    @property
    def _listed(self) -> list[str]:
        """What counts although the run is not seen to read it, from the study's folder."""
        paths = [self._checkout / name for name in self.code]
        paths += [self._config_file()] if self.config else []
        return [os.path.relpath(path, self.base) for path in paths]

    @cached_property
    def _guessed(self) -> dict[str, str]:
        config = [self._config_file()] if self.config else []
        return legacy.code_hashes([*self._files, *config], self.base)

    def _config_file(self) -> Path:
        name = Path(self.config or "").expanduser()
        found = [file for file in (self._checkout / name, self.base / name) if file.is_file()]
        if not found:
            raise InputError(f"config: {name} is neither in {self._checkout} nor in {self.base}.")
        if not found[0].samefile(found[-1]):
            raise InputError(f"config: {name} could be {found[0]} or {found[-1]}. Rename one.")
        return found[0]

    @cached_property
    def _config(self) -> dict[str, Any]:
        config = read_json(self._config_file()) if self.config else {}
        if not isinstance(config, dict):
            raise InputError(f"{self._config_file()}: must be an object of settings.")
        return config

    @cached_property
    def _arguments(self) -> list[str]:
        known = self._known
        if not known.data_flag:
            return list(self.args)
        arguments = [*self.args, *as_flags(self.set, facil=self.framework == "facil")]
        if known.data_flag not in flag_names(arguments):
            arguments.append(f"--{known.data_flag}={known.default_data}")
        return arguments

    @property
    def _lacks_classifier(self) -> bool:
        return not self.classifier and {**self._config, **self.set}.get("model_name") == "icarl"

    @cached_property
    def _words(self) -> dict[str, str | None]:
        return class_words(load_manifest(self.dataset))

    @property
    def _their_data(self) -> str:
        """The framework's data set. Its transforms are kept, and its samples replaced."""
        if not self._known.data_flag:
            return str(self.set.get("dataset", self._config.get("dataset")))
        names = flag_values(self._arguments, self._known.data_flag)
        if len(names) != 1:
            raise InputError(f"--{self._known.data_flag}: give one name. It picks the transforms.")
        return names[0]

    @cached_property
    def _data(self) -> Dataset:
        sides, name = self._known.sides, self._their_data
        side = self.image_size or sides.get(name.lower())
        if side is None:
            raise InputError(
                f"It is not known what size of image {self._known.title}'s {name!r} expects. Give "
                f"`image_size`, or use one of: {', '.join(sides)}."
            )
        data = self._load(None if side == ENLARGED else side)
        if data.is_embeddings:
            raise InputError(
                f"{self.dataset.name}: holds embeddings, and a framework needs images."
            )
        if side == ENLARGED and data.train.inputs.shape[1] >= _SHRUNK:
            return self._load(_LARGE)
        return data

    @cached_property
    def _val(self) -> Dataset:
        return load_dataset(self._data, split="val")

    def _split(self, split: SplitName) -> Dataset:
        data = self._val if split == "val" else self._data
        require_new_samples(data)
        return data

    def _load(self, side: int | None) -> Dataset:
        return load_dataset(
            self.dataset,
            image_size=side,
            download=self.download,
            skip_unreadable=self.skip_unreadable,
        )

    def _named(self, order: Order) -> Order:
        return as_spelled(order, self._data.classes, self.dataset)

    def _interpreter(self) -> str:
        if self.python is None:
            return sys.executable
        # Links are not followed: an environment's python is one.
        beside = self.base / Path(self.python).expanduser()
        name = str(beside) if os.sep in self.python else self.python
        if found := shutil.which(name, path=self.env.get("PATH")):
            return found
        raise InputError(f"python: {name} is no program. Give the path of an interpreter.")


def _texts(value: object) -> list[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [text for item in items for text in _texts(item)]
    return [value] if isinstance(value, str) else []
