"""Corrections of built-in methods. Each retires the finished runs whose numbers it changes.

To correct a method, append a Revision. A method's revision number counts those that name it or one
of its ancestors, so users' subclasses follow.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Values = Mapping[str, Any]


@dataclass(frozen=True)
class Revision:
    methods: tuple[str, ...]  # "method" is the ancestor of all
    reason: str
    # Whether it changes a run that has this recipe, and these results of its phases.
    changes: Callable[[Values, Sequence[Values]], bool] = lambda recipe, phases: True


REVISIONS: list[Revision] = []


def revisions(ancestors: Sequence[str]) -> list[Revision]:
    return [revision for revision in REVISIONS if set(revision.methods) & set(ancestors)]
