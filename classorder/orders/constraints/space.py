"""The orders of given classes and phase sizes that obey the rules, or which rules conflict."""

import math
import time
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations, pairwise

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ..objectives import Ints
from ..phases import describe_sizes
from .moves import links_of, walk
from .rules import Constraints, ConstraintsLike, Rule, as_constraints, rules_among

MAX_LISTED_PAIRS = 50_000_000  # orders times pairs of classes: nine classes always fit
# A walk's steps for each class that it moves: before the first shuffle, and between two.
FIRST_STEPS, NEXT_STEPS = 500, 40
SHOWN_RULES = 12

SOLVING_SECONDS = 30.0
EXPLAINING_SECONDS = 4.0
MAX_VARIABLES = 1_000_000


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
            phases = phases[rule.holds(phases[:, [self._row_of[c] for c in rule.classes]] + 1)]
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


class Undecided(Exception):
    """The solver stopped with neither an order nor a proof that there is none."""


def place(
    rules: Sequence[Rule], sizes: Sequence[int], seconds: float = SOLVING_SECONDS
) -> dict[str, int] | None:
    """A phase, from 0, for each class that the rules name. None if they cannot be met.

    The other classes fit into whatever room is left.
    """
    blocks = _Blocks(rules, sizes)
    if not blocks.narrow():
        return None
    phases = blocks.first_fit()
    if phases is None:
        phases = blocks.solve(seconds)
    return None if phases is None else {name: int(phases[at]) for name, at in blocks.of.items()}


def conflict(rules: Sequence[Rule], sizes: Sequence[int]) -> list[Rule]:
    """Of rules that cannot be met, some that cannot: given the time, none of them to spare."""
    kept, end = list(rules), time.monotonic() + EXPLAINING_SECONDS
    width = len(kept)
    while width > 1:
        width, at = -(-width // 2), 0
        while at < len(kept) and (left := end - time.monotonic()) > 0:
            rest = kept[:at] + kept[at + width :]
            try:
                needed = place(rest, sizes, left / 4) is not None
            except Undecided:
                needed = True
            kept, at = (kept, at + width) if needed else (rest, at)
    return kept


class _Blocks:
    """The rules as they bear on blocks: the classes that `together` joins, or single ones."""

    def __init__(self, rules: Sequence[Rule], sizes: Sequence[int]) -> None:
        joined = {name: [name] for rule in rules for name in rule.classes}
        for rule in rules:
            for one, other in pairwise(rule.classes if rule.kind == "together" else ()):
                small, large = sorted((joined[one], joined[other]), key=len)
                if small is not large:
                    large += small
                    joined.update(dict.fromkeys(small, large))
        blocks = [block for name, block in joined.items() if block[0] == name]
        self.of = {name: at for at, block in enumerate(blocks) for name in block}
        self.weights = np.array([len(block) for block in blocks], np.int64)
        self.sizes = np.array(sizes, np.int64)
        self.lowest = np.zeros(len(blocks), np.int64)
        self.highest = np.full(len(blocks), len(sizes) - 1, np.int64)
        self.apart: list[list[int]] = []
        before: list[tuple[int, int]] = []
        for rule in rules:
            named = [self.of[name] for name in rule.classes]
            if rule.kind == "pins":
                self.lowest[named] = np.maximum(self.lowest[named], rule.first - 1)
                self.highest[named] = np.minimum(self.highest[named], rule.last - 1)
            elif rule.kind == "apart":
                self.apart.append(named)
            elif rule.kind == "before":
                before += pairwise(named)
        self.earlier, self.later = np.array(before, np.int64).reshape(-1, 2).T

    def narrow(self) -> bool:
        """Narrow each block's range by `before`. False if that shows the rules to conflict."""
        if any(
            len(set(named)) < len(named) or len(named) > len(self.sizes) for named in self.apart
        ):
            return False
        earlier, later, lowest, highest = self.earlier, self.later, self.lowest, self.highest
        while (lowest <= highest).all():
            if (lowest[earlier] < lowest[later]).all() & (highest[earlier] < highest[later]).all():
                return bool((self.weights <= self.sizes.max()).all())
            np.maximum.at(lowest, later, lowest[earlier] + 1)
            np.minimum.at(highest, earlier, highest[later] - 1)
        return False

    def first_fit(self) -> Ints | None:
        """Each block, the most urgent first, in the earliest phase that takes it. It may fail."""
        phases, room = np.full(len(self.weights), -1), self.sizes.copy()
        rivals: list[list[list[int]]] = [[] for _ in phases]
        for named in self.apart:
            for block in named:
                rivals[block].append(named)
        for block in np.lexsort((-self.weights, -self.lowest, self.highest)):
            soonest = max(
                self.lowest[block], phases[self.earlier[self.later == block]].max(initial=-1) + 1
            )
            taken = {phase for named in rivals[block] for phase in phases[named].tolist()}
            roomy = soonest + np.flatnonzero(
                room[soonest : self.highest[block] + 1] >= self.weights[block]
            )
            phases[block] = next((phase for phase in roomy if phase not in taken), -1)
            if phases[block] < 0:
                return None
            room[phases[block]] -= self.weights[block]
        return phases

    def solve(self, seconds: float) -> Ints | None:
        """By integer programming: a variable counts the blocks of one kind in one phase."""
        from scipy import sparse
        from scipy.optimize import Bounds, LinearConstraint, milp

        # Blocks that nothing tells apart are one kind, or the solver would try each in each place.
        own = np.full(len(self.weights), -1)
        linked = [*self.earlier, *self.later, *(at for named in self.apart for at in named)]
        own[linked] = linked
        traits = np.c_[self.weights, self.lowest, self.highest, own]
        traits, kind, counts = np.unique(traits, axis=0, return_inverse=True, return_counts=True)
        kind, numbers = kind.ravel(), np.arange(len(self.sizes))
        if len(counts) * len(numbers) > MAX_VARIABLES:
            raise Undecided
        kinds, phases = sparse.eye(len(counts), format="csr"), sparse.eye(len(numbers))
        constraints = [
            LinearConstraint(sparse.kron(kinds, np.ones((1, len(numbers)))), counts, counts),
            LinearConstraint(sparse.kron(traits[:, :1].T, phases), ub=self.sizes),
        ]
        if self.apart:
            rule, block = np.array([(i, at) for i, ats in enumerate(self.apart) for at in ats]).T
            members = sparse.coo_array(
                (np.ones(len(rule)), (rule, kind[block])), (len(self.apart), len(counts))
            )
            constraints.append(LinearConstraint(sparse.kron(members, phases), ub=1))
        if len(self.earlier):
            gaps = kinds[kind[self.later]] - kinds[kind[self.earlier]]
            constraints.append(LinearConstraint(sparse.kron(gaps, numbers[None]), lb=1))
        allowed = (traits[:, 1:2] <= numbers) & (numbers <= traits[:, 2:3])
        result = milp(
            np.zeros(allowed.size),
            integrality=np.ones(allowed.size, int),
            bounds=Bounds(0, (allowed * counts[:, None]).ravel()),
            constraints=constraints,
            options={"time_limit": seconds},
        )
        if result.status == 2:
            return None
        if result.x is None:
            raise Undecided
        found = np.empty_like(self.weights)
        places = np.repeat(np.tile(numbers, len(counts)), np.rint(result.x).astype(int))
        found[np.argsort(kind, kind="stable")] = places
        return found
