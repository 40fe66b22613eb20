"""What keeps finished runs right when classorder changes: frozen defaults, and corrections.

released/ holds the defaults and the built-in recipes of release 0.1, and never changes. A recipe
enters a run's identity against that table, so a new setting or default renames no run.
"""

import inspect
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ..files import read_json, read_text
from ..training.recipe import Recipe
from .frameworks.known import flag_names, within_tables
from .frameworks.launchers.hooks import VOTING
from .local_modules import is_ours

RELEASED = Path(__file__).with_name("released")
# Each setting added since, with the value that keeps the old behaviour.
ADDED: dict[str, Any] = {"crop_area": None, "freeze": False, "input_size": None}
# Added settings that cannot change a number beyond its rounding, as the device can.
IDLE = {"eval_batch_size"}

Values = Mapping[str, Any]
USERS = "a user's method"

LAUNCHERS_REVISION = 2  # raise it when they can change a result, and say below where
# Release 0.2 did not note whether a model of Mammoth asked for the classes' names.
_READS_NAMES = re.compile("clip|cgil|moe.adapters|zscl|tak|llava|idefics|starprompt")
_NEVER_FLIPS = re.compile("(?<!seq.)svhn|seq.mnist")  # FACIL's and Mammoth's data sets


def changed_settings(values: Mapping[str, Any], kind: type[Recipe]) -> dict[str, Any]:
    """Those that differ from the table. The settings of a user's own method are not in it."""
    table = frozen_defaults(kind)
    return {k: v for k, v in without_unused(values, kind).items() if table.get(k, ...) != v}


def without_unused(values: Mapping[str, Any], kind: type[Recipe] = Recipe) -> dict[str, Any]:
    """Without the added settings that keep the old behaviour. A user's own key is never one."""
    own = users_settings(kind)
    return {
        k: v for k, v in values.items() if k in own or (k not in IDLE and ADDED.get(k, ...) != v)
    }


def users_settings(kind: type[Recipe]) -> set[str]:
    """The settings that a user's own class adds, or gives another default."""
    bases = [b for b in kind.__mro__ if issubclass(b, Recipe) and not is_ours(b.__module__)]
    return {key for base in bases for key in inspect.get_annotations(base)}


@cache
def frozen_defaults(kind: type[Recipe]) -> dict[str, Any]:
    by_class = json.loads((RELEASED / "defaults.json").read_bytes())
    ours = [base.__name__ for base in reversed(kind.__mro__) if is_ours(base.__module__)]
    table = {key: value for name in ours for key, value in by_class.get(name, {}).items()}
    return {key: value for key, value in table.items() if key not in users_settings(kind)}


@dataclass(frozen=True)
class Revision:
    """A correction of built-in methods. It retires the finished runs whose numbers it changes.

    To correct a method, append one. A method's revision number counts those that name it or one of
    its ancestors, so users' subclasses follow.
    """

    methods: tuple[str, ...]  # "method" is the ancestor of all, and USERS of users' own
    reason: str
    # Whether it changes a run that has this recipe, and these results of its phases.
    changes: Callable[[Values, Sequence[Values]], bool] = lambda recipe, phases: True


REVISIONS = [
    Revision(
        ("cosine", "embedding", "topic", USERS),
        "its later phases trained in bfloat16, whose rounding can swamp small losses",
        lambda recipe, phases: (
            recipe["precision"] == "auto" and any(phase["bfloat16"] for phase in phases[1:])
        ),
    ),
]


def revisions(ancestors: Sequence[str]) -> list[Revision]:
    return [revision for revision in REVISIONS if set(revision.methods) & set(ancestors)]


def launcher_correction(
    out: Path, revision: int, flip: bool, words: Mapping[str, str | None]
) -> str | None:
    """Why the run that wrote `out` would be another now, on a data set with this flip and words."""
    if not (out / "job.json").exists():
        return (
            "classorder's launchers have been corrected since"
            if revision < LAUNCHERS_REVISION
            else None
        )
    job = read_json(out / "job.json")
    settings = {**job["config"], **job["set"], **_mammoths_settings(out)}
    read_names = revision == 1 and _READS_NAMES.search(str(settings.get("model")))

    if job.get("flip", True) != flip and not _NEVER_FLIPS.search(str(job["args"])):
        return f"it had {'no ' * flip}flips, and the data set has flip = {str(flip).lower()}"
    if read_names or (out / "class_names.json").exists():
        for name in (name for phase in job["phases"] for name in phase):
            if (called := job.get("words", {}).get(name, name)) != words.get(name):
                return f"its prompts called a class {called!r}"
    if revision > 1:
        return None
    if settings.get("fitting_mode") == "early_stopping":
        return "its early stopping chose the epoch on the test images"
    if within_tables(job["config"], job["set"]) != job["config"]:
        return "its `set` did not reach the tables of its config"
    given = {*job["set"], *flag_names(job["args"])}
    votes = {name for name in VOTING if settings.get(name)}
    is_dualprompt = "dualprompt" in (settings.get("model_name"), settings.get("model"))
    if votes - given or (is_dualprompt and not votes and not settings.get("use_permute_fix")):
        return "a test image's prompt depended on the other images of its batch"
    return None


def _mammoths_settings(out: Path) -> dict[str, Any]:
    """Its words and switches, with those from its configuration files. The log is no literal."""
    text = "".join(map(read_text, out.rglob("logs.pyd")))
    found = re.findall(r"'(\w+)': '?([\w-]+)", text)
    return {name: value not in ("0", "False", "None") and value for name, value in found}
