"""The frozen table of defaults, against which a recipe enters a run's identity.

released/ holds the defaults and the built-in recipes of release 0.1, and never changes. So a new
setting renames no run, and a run of that release is found whatever our recipes say now.
"""

import inspect
import json
from functools import cache
from pathlib import Path
from typing import Any

from ..training.recipe import Recipe

RELEASED = Path(__file__).with_name("released")
# Each setting added since, with the value that keeps the old behaviour.
ADDED: dict[str, Any] = {
    "crop_area": None,
    "eval_batch_size": None,
    "freeze": False,
    "input_size": None,
}
# Settings that cannot change a number beyond its rounding, as the device can.
IDLE = {"eval_batch_size"}


def changed_settings(values: dict[str, Any], kind: type[Recipe]) -> dict[str, Any]:
    """Those that differ from the table. The settings of a user's own method are not in it."""
    table = _released_defaults(kind) | {key: ADDED[key] for key in _added(kind)}
    return {
        key: value
        for key, value in values.items()
        if key not in IDLE and (key not in table or value != table[key])
    }


def stable_values(recipe: Recipe) -> dict[str, Any]:
    """All values, but for added settings that change nothing: what a stored hash is made from."""
    values = recipe.model_dump(mode="json", exclude=IDLE)
    return {key: value for key, value in values.items() if ADDED.get(key, ...) != value}


def released_values(recipe: Recipe) -> dict[str, Any] | None:
    """The values that release 0.1 had for a recipe that was read from RELEASED, if it had any."""
    kind, values = type(recipe), recipe.model_dump(mode="json")
    table, added, given = _released_defaults(kind), _added(kind), recipe.model_fields_set
    if any(values[key] != ADDED[key] for key in (given & added) - IDLE):
        return None
    return {
        key: value if key in given else table.get(key, value)
        for key, value in values.items()
        if key not in added
    }


@cache
def _released_defaults(kind: type[Recipe]) -> dict[str, Any]:
    by_class, table = json.loads((RELEASED / "defaults.json").read_bytes()), {}
    for base in reversed(kind.__mro__):
        if base.__module__.startswith("classorder."):
            table |= by_class.get(base.__name__, {})
        else:
            table = {key: value for key, value in table.items() if key not in _declared(base)}
    return table


def _added(kind: type[Recipe]) -> set[str]:
    """A user's own setting stays theirs, even if we later add one of that name."""
    foreign = (base for base in kind.__mro__ if not base.__module__.startswith("classorder."))
    return (ADDED.keys() & kind.model_fields.keys()) - set().union(*map(_declared, foreign))


def _declared(base: type) -> set[str]:
    return set(inspect.get_annotations(base))
