"""What keeps finished runs right when classorder changes: frozen defaults, and corrections.

released/ holds the defaults and the built-in recipes of release 0.1, and never changes. A recipe
enters a run's identity against that table, so a new setting or default renames no run.
"""

import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ..training.recipe import Recipe
from .local_modules import is_ours

RELEASED = Path(__file__).with_name("released")
# Each setting added since, with the value that keeps the old behaviour.
ADDED: dict[str, Any] = {"crop_area": None, "freeze": False, "input_size": None}
# Added settings that cannot change a number beyond its rounding, as the device can.
IDLE = {"eval_batch_size"}

Values = Mapping[str, Any]
USERS = "a user's method"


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
