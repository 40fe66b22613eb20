"""Finding and trusting what earlier releases stored: runs, matrices and verdicts.

Release 0.1 named a run by a hash of its run.json, and recorded no identity. Release 0.2 guessed
a program's files from its arguments. Their finished runs stand by their own rules.
"""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import Field

from ..cil.registry import ancestor_names
from ..cil.result import RunFolder
from ..datasets.dataset import Dataset
from ..errors import InputError, validated
from ..files import PathLike
from ..hashing import digest, file_sha256
from ..measures import find_measure
from ..progress import log, quietly
from ..training.recipe import Recipe, load_recipe
from .learner import Basis, Identity, first_difference
from .local_modules import file_of, is_ours
from .outcome import PREDICTIONS
from .reads import code_paths, files_below, is_tool
from .revisions import (
    ADDED,
    RELEASED,
    changed_settings,
    frozen_defaults,
    users_settings,
    without_unused,
)

if TYPE_CHECKING:
    from ..cil.method import Method


class Released(NamedTuple):
    """A trained learner as release 0.1 understood it."""

    recipe: dict[str, Any]
    settings: dict[str, Any]  # as in `Basis`
    code: str | None  # a hash of the files of the user's Method classes


class ReleasedIdentity(Identity):
    """Of a run that release 0.1 could have made too."""

    then: Released = Field(exclude=True)
    data_then: tuple[str, list[int]] = Field(exclude=True)  # its fingerprint, and an input's shape

    @property
    def run_json(self) -> dict[str, Any]:
        """The keys come in the order in which they were hashed."""
        return {
            "method": self.method,
            "seed": self.seed,
            "recipe": self.then.recipe,
            "phases": self.phases,
            "data": self.data_then[0],
            "input_shape": self.data_then[1],
            "novelty": self.novelty,
            "code": self.then.code,
        }

    @property
    def basis_then(self) -> Basis:
        """What such a run is taken to have had: it recorded only part of this."""
        return self.basis.model_copy(update={"settings": self.then.settings, "revision": 1})


class ClosedFormIdentity(Identity):
    @property
    def request(self) -> str:
        """As in release 0.2, where what was asked stood as the settings."""
        return Identity(**dict(self) | {"settings": self.asked, "asked": None}).request


def as_released(
    kind: "type[Method]", source: PathLike | None, settings: Mapping[str, Any], in_memory: bool
) -> Released | None:
    """None if 0.1 had no such recipe, or if the files that it hashed are not what runs."""
    from ..cil.method import Method

    own = [b for b in kind.__mro__ if issubclass(b, Method) and not is_ours(b.__module__)]
    sources = [file.read_bytes() for base in own if (file := file_of(base.__module__))]
    recipe = _released_values(source, settings, kind.recipe_type, ancestor_names(kind))
    if recipe is None or (sources and in_memory):
        return None
    code = digest(sources) if sources else None
    return Released(recipe, changed_settings(recipe, kind.recipe_type), code)


def with_release(
    identity: Identity, then: Released | None, data: Dataset, resized: bool, skip_unreadable: bool
) -> Identity:
    """Release 0.1 had no val split, and never `resized` images for a pretrained network."""
    from ..datasets.load import load_dataset

    if then is None or identity.split != "test":
        return identity
    if resized:
        with quietly():
            data = load_dataset(data.ref, skip_unreadable=skip_unreadable)
    data_then = data.fingerprint, list(data.train.inputs.shape[1:])
    return ReleasedIdentity(**dict(identity), then=then, data_then=data_then)


def study_runs(identity: Identity) -> dict[str, Basis]:
    """The name that a study of release 0.1 gave this run, if any, with that run's basis."""
    if not isinstance(identity, ReleasedIdentity):
        return {}
    return {identity.folder_name(digest(identity.run_json)[:12]): identity.basis_then}


def default_folder(identity: Identity) -> Path | None:
    """The one that its `cil-run` made, unless that has since been taken for other data or code."""
    if not isinstance(identity, ReleasedIdentity):
        return None
    folder = RunFolder(Path("runs", identity.folder_name(digest(identity.run_json)[:8])))
    stored = folder.read_identity() if folder.identity.exists() else {}
    is_taken = "identity" in stored and identity.difference(
        validated(folder.identity, Identity, stored["identity"])
    )
    return folder.path if folder.path.is_dir() and not is_taken else None


def difference(stored: Mapping[str, Any], identity: Identity) -> str | None:
    """What tells this run from the one of a run.json that has no identity."""
    if not isinstance(identity, ReleasedIdentity):
        return "its method, split or settings are others"
    return first_difference(stored, identity.run_json)


def adopted(folder: Path, stored: Mapping[str, Any], identity: Identity) -> Identity:
    """The identity that such a run gets, if there is no `difference`."""
    assert isinstance(identity, ReleasedIdentity)
    if identity.code:
        log.warning(
            "%s was begun by %s, which did not record what %s imports. It is taken to be of the "
            "code as it is now.",
            folder,
            stored.get("written_by"),
            identity.method,
        )
    return identity.model_copy(update=dict(identity.basis_then))


def method_key(identity: Identity, basis: Basis) -> str | None:
    """What 0.1's study.json says of the method, if it would have made the run of `basis` too."""
    if not isinstance(identity, ReleasedIdentity) or basis != identity.basis_then:
        return None
    return digest([identity.run_json[key] for key in ("method", "recipe", "data", "code")])[:12]


def same_method(record: Any, label: str, other: Any, other_label: str) -> bool:
    """Whether two studies' `Record`s mean the same by a label, whichever release wrote each."""
    ours, theirs = record.methods[label], other.methods[other_label]
    if record.released_methods is None and other.released_methods is not None:
        return ours in (theirs, other.released_methods.get(other_label))
    if other.released_methods is None and record.released_methods is not None:
        return theirs in (ours, record.released_methods.get(label))
    return bool(ours == theirs)


def mend_verdict(found: Any, runs: Iterable[Path]) -> None:
    """Withdraw a stress test's `Confirmed` if it is unsound, and keep it in the measure's bounds.

    One without `over` was judged on seeds alone, even where they changed nothing.
    """
    if "over" not in found.model_fields_set and found.verdict not in (None, "identical"):
        spread, has_predictions = found.spread, any((run / PREDICTIONS).exists() for run in runs)
        # Runs that are identical (within 0.05) give no half-width above 0.025 / (1 - level).
        moved = spread and (spread.mean - (spread.low or 0)) * (1 - found.level) > 0.025
        if found.verdict != "matters" or found.exact or has_predictions or not moved:
            found.verdict = found.worst = found.best = found.spread = None
            found.outdated = True
    for name, differences in ("worst", 0), ("best", 0), ("spread", 1):
        if interval := getattr(found, name):
            bounds = find_measure(found.measure).bounds(differences + bool(found.baseline))
            setattr(found, name, interval.within(bounds))


def matrix_inputs(inputs: Sequence[object], options: Mapping[str, Any]) -> list[object]:
    """What named a trained proxy's cached matrix. The last of `inputs` is the recipe."""
    return [*inputs[:-1], _released_values(options["recipe"], options["settings"], Recipe, ())]


def is_guessed(earlier: Basis, now: Basis) -> bool:
    """Whether a run stands by guessed files, where a new one records what it reads."""
    return bool(earlier.code and not now.code)


def guessed_code(
    arguments: Sequence[str], cwd: Path, code: Sequence[str], base: Path
) -> dict[str, str]:
    """By 0.2's rule: `code`; or the arguments that are files, and the Python files by them."""
    if code:
        return code_hashes(_expanded(code_paths(code, base)), base)
    program, *rest = arguments
    paths = [cwd / word for text in rest for word in {text, text.partition("=")[2]}]
    if (not shutil.which(program) or os.sep in program) and not is_tool(cwd / program):
        paths.append(cwd / program)
    files = [path for path in paths if os.path.isfile(path)]
    return code_hashes(
        [*files, *(f for file in files for f in files_below(file.parent, ".py"))], base
    )


def code_hashes(paths: Iterable[Path | str], base: Path) -> dict[str, str]:
    found = {Path(os.path.relpath(p, base)).as_posix(): Path(p) for p in paths if os.path.isfile(p)}
    return {name: file_sha256(found[name])[:16] for name in sorted(found)}


def _expanded(paths: Iterable[Path]) -> Iterator[Path | str]:
    for path in paths:
        yield from [path] if path.is_file() else files_below(path)


def _released_values(
    source: PathLike | None,
    settings: Mapping[str, Any],
    kind: type[Recipe],
    sections: Sequence[str],
) -> dict[str, Any] | None:
    """The values that release 0.1 gave this recipe, or None if it had no such recipe."""
    try:
        with quietly():
            recipe = load_recipe(
                source, settings, kind=kind, sections=sections, builtin=RELEASED, spelt=str
            )
    except InputError:
        return None
    table, given = ADDED | frozen_defaults(kind), recipe.model_fields_set | users_settings(kind)
    values = {
        k: v if k in given else table.get(k, v) for k, v in recipe.model_dump(mode="json").items()
    }
    return without_unused(values, kind)
