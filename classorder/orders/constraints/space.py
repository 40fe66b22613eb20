"""The orders of given classes and phase sizes that obey the constraints."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ..objectives import Ints
from ..phases import describe_sizes
from .feasibility import Undecided, conflict, place
from .moves import links_of, walk
from .rules import Constraints, ConstraintsLike, Rule, as_constraints, rules_among

MAX_LISTED_PAIRS = 50_000_000  # orders times pairs of classes: nine classes always fit
# A walk's steps for each class that it moves: before the first shuffle, and between two.
FIRST_STEPS, NEXT_STEPS = 500, 40
SHOWN_RULES = 12


class OrderSpace:
    """Row r is `classes[r]`, and an order is `phase`: each row's phase, counted from 0.

    Rules that name unknown classes, or that no order can obey, are refused here.
    """

    def __init__(
        self, classes: Sequence[str], sizes: Sequence[int], constraints: ConstraintsLike | None
    ) -> None:
        self.classes, self.sizes = tuple(classes), tuple(sizes)
        self.constraints: Constraints = as_constraints(constraints)
        self.rules = rules_among(self.constraints, classes)
        self._row_of = {name: row for row, name in enumerate(classes)}
        placed = self._placed()
        self.links = links_of(self.rules, self._row_of, sizes)
        self._start = np.array([placed.get(name, -1) for name in classes], np.int64)
        self._unruled = np.flatnonzero(self._start < 0)
        self._start[self._unruled] = np.repeat(np.arange(len(sizes)), self._room(self._start >= 0))
        self.fixed = self.links.lowest == self.links.highest
        # The rows that can move, but not freely.
        self.ruled = np.flatnonzero(~self.fixed & [name in placed for name in classes])

    def shuffles(self, count: int, seed: int | np.random.Generator) -> Ints:
        """`count` orders, one a line, with each order that obeys the rules as likely as any.

        That is exact where the orders can be listed or the only rules are pins to one phase.
        Elsewhere the orders are far-apart stops of a random walk.
        """
        random, phase = np.random.default_rng(seed), self._start.copy()
        ruled = self.ruled.astype(np.int64)
        if len(ruled) and self.listed is not None:
            return self.listed[random.integers(len(self.listed), size=count)].astype(np.int64)
        drawn = np.empty((count, len(phase)), np.int64)
        for index in range(count):
            if len(ruled):
                steps = (NEXT_STEPS if index else FIRST_STEPS) * max(len(ruled), 20)
                walk(self.links, phase, ruled, steps, random)
            phase[self._unruled] = random.permutation(phase[self._unruled])
            drawn[index] = phase
        return drawn

    @cached_property
    def listed(self) -> NDArray[np.int16] | None:
        """Every order that obeys the rules, one a line. None if there are too many to try."""
        room = self._room(self.fixed).tolist()
        orders, unplaced = 1, sum(room)
        for size in room:
            orders, unplaced = orders * math.comb(unplaced, size), unplaced - size
            if orders > 1 and orders * len(self.classes) ** 2 > MAX_LISTED_PAIRS:
                return None
        arranged = np.zeros((1, 0), dtype=np.int16)  # each line: the phases of the free rows
        for phase, size in enumerate(room):
            if size:
                width = arranged.shape[1] + size
                blocks = []
                for places in combinations(range(width), size):
                    blocks.append(np.full((len(arranged), width), phase, dtype=np.int16))
                    blocks[-1][:, np.setdiff1d(range(width), places)] = arranged
                arranged = np.concatenate(blocks)
        phases = np.tile(self._start.astype(np.int16), (orders, 1))
        phases[:, ~self.fixed] = arranged
        for rule in self.rules:
            phases = phases[_holds(rule, phases[:, [self._row_of[c] for c in rule.classes]])]
        return phases

    def names(self, phase: Ints) -> list[list[str]]:
        """The classes of each phase, as `Order` takes them."""
        phases: list[list[str]] = [[] for _ in self.sizes]
        for name, own in zip(self.classes, phase.tolist(), strict=True):
            phases[own].append(name)
        return phases

    def _room(self, taken: NDArray[np.bool_]) -> Ints:
        return self.links.sizes - np.bincount(self._start[taken], minlength=len(self.sizes))

    def _placed(self) -> dict[str, int]:
        source, phases = self.constraints.source, describe_sizes(self.sizes)
        for rule in self.rules:
            if rule.kind == "pins" and not 1 <= rule.first <= rule.last <= len(self.sizes):
                raise InputError(f"{source}: {rule}: the phases count from 1 to {len(self.sizes)}.")
        try:
            placed = place(self.rules, self.sizes)
        except Undecided:
            raise InputError(
                f"{source}: found no order in {phases} that obeys these rules, and no proof that "
                "there is none. They are very tight: drop some, or pin some of their classes."
            ) from None
        if placed is not None:
            return placed
        rules = conflict(self.rules, self.sizes)
        lines = [f"  {rule}" for rule in rules[:SHOWN_RULES]]
        lines += [f"  and {len(rules) - SHOWN_RULES} more"] * (len(rules) > SHOWN_RULES)
        these, one = ("this rule", "it") if len(rules) == 1 else ("all of these rules", "one")
        raise InputError(
            f"{source}: no order in {phases} obeys {these}. Change {one}, or the phase sizes.\n"
            + "\n".join(lines)
        )


def _holds(rule: Rule, phases: NDArray[np.int16]) -> NDArray[np.bool_]:
    """`Rule.holds` for many orders at once: one a line, with phases from 0."""
    if rule.kind == "pins":
        fine = (rule.first <= phases + 1) & (phases < rule.last)
    else:
        steps = np.diff(np.sort(phases) if rule.kind == "apart" else phases)
        fine = steps == 0 if rule.kind == "together" else steps > 0
    return np.asarray(fine.all(axis=1))
