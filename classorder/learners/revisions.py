"""Corrections of built-in methods. Each retires the finished runs whose numbers it changes.

To correct a method, append a Revision. A method's revision number counts those that name it or one
of its ancestors, so users' subclasses follow.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Values = Mapping[str, Any]
USERS = "a user's method"


@dataclass(frozen=True)
class Revision:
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
