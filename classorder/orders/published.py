"""The papers' orders: He et al.'s even and group, Masana et al.'s, EDGE's and PODNet's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..datasets.catalog import load_manifest
from ..datasets.names import match_names
from ..errors import InputError
from .objectives import Floats, phase_weights

Groups = list[list[str]]

# Each is the optimum of a weighted sum of distances. Both papers work on similarities. Here
# similarity = largest distance - distance, so their minimum is our maximum.
NAMED = (
    "max-confusion",
    "min-confusion",
    "equal-task-confusion",
    "increasing-task-confusion",
    "decreasing-task-confusion",
    "min-task-confusion",
    "edge-hard",
    "edge-easy",
)
MAX_POSITIONS = 2_000

# PODNet's three orders of CIFAR-100, as label ids: from Douillard, Cord, Ollion, Robert and Valle,
# 2020 (arXiv 2004.13513), as published in arthurdouillard/incremental_learning.pytorch. The first
# is that of iCaRL's own script.
PODNET = {
    "podnet-1": """
        87 0 52 58 44 91 68 97 51 15 94 92 10 72 49 78 61 14 8 86 84 96 18 24 32 45 88 11 4 67 69
        66 77 47 79 93 29 50 57 83 17 81 41 12 37 59 25 20 80 73 1 28 6 46 62 82 53 9 31 75 38 63
        33 74 27 22 36 3 16 21 60 19 70 90 89 43 5 42 65 76 40 30 23 85 2 95 56 48 71 64 98 13 99
        7 34 55 54 26 35 39
    """,
    "podnet-2": """
        58 30 93 69 21 77 3 78 12 71 65 40 16 49 89 46 24 66 19 41 5 29 15 73 11 70 90 63 67 25 59
        72 80 94 54 33 18 96 2 10 43 9 57 81 76 50 32 6 37 7 68 91 88 95 85 4 60 36 22 27 39 42 34
        51 55 28 53 48 38 17 83 86 56 35 45 79 99 84 97 82 98 26 47 44 62 13 31 0 75 14 52 74 8 20
        1 92 87 23 64 61
    """,
    "podnet-3": """
        71 54 45 32 4 8 48 66 1 91 28 82 29 22 80 27 86 23 37 47 55 9 14 68 25 96 36 90 58 21 57
        81 12 26 16 89 79 49 31 38 46 20 92 88 40 39 98 94 19 95 72 24 64 18 60 50 63 61 83 76 69
        35 0 52 7 65 42 73 74 30 41 3 6 53 13 56 70 77 34 97 75 2 17 93 33 84 99 51 62 87 5 15 10
        78 67 44 59 85 43 11
    """,
}


def even_phases(groups: Groups, sizes: Sequence[int], random: np.random.RandomState) -> Groups:
    """Spread each superclass over the phases.

    Of N classes, a phase of k takes n k / N from a superclass of n, rounded up or down. Roundings
    that keep every total are the corners of a transport polytope; random costs pick one.
    """
    from scipy import sparse
    from scipy.optimize import linprog

    members = np.array([len(group) for group in groups])
    counts, fraction = np.divmod(np.outer(members, sizes), members.sum())
    group, phase = np.nonzero(fraction)
    if cells := len(group):
        totals: Any = sparse.coo_array(  # linprog's stubs leave out sparse matrices
            (np.ones(2 * cells), (np.r_[group, len(groups) + phase], np.tile(np.arange(cells), 2))),
            shape=(len(groups) + len(sizes), cells),
        )
        missing = np.r_[members - counts.sum(axis=1), sizes - counts.sum(axis=0)]
        costs = random.random_sample(cells)
        rounded_up = linprog(costs, A_eq=totals, b_eq=missing, bounds=(0, 1), method="highs-ds").x
        assert rounded_up is not None
        counts[group, phase] += np.rint(rounded_up).astype(int)
    phases: Groups = [[] for _ in sizes]
    for names, shares in zip(groups, counts, strict=True):
        places = random.permutation(np.repeat(np.arange(len(sizes)), shares))
        for name, place in zip(names, places, strict=True):
            phases[place].append(name)
    return phases


def group_phases(groups: Groups, sizes: Sequence[int], random: np.random.RandomState) -> Groups:
    """Keep superclasses together: of up to 100 random packings, the one that splits fewest."""
    best, fewest = _pack(groups, sizes, random)
    for _ in range(99):
        if fewest == 0:
            break
        phases, splits = _pack(groups, sizes, random)
        if splits < fewest:
            best, fewest = phases, splits
    return best


def named_problem(name: str, sizes: Sequence[int]) -> tuple[tuple[int, ...], Floats, float]:
    """The slot sizes, the weights between slots, and the sign of the sum of distances to minimise.

    Masana, Twardowski and van de Weijer (2020) weigh the confusion of positions i and j by
    |i - j| + floor((i + j) / N) for max- and min-confusion. The others weigh N - 0.1 across
    phases, and inside a phase 0 (equal, min-task), the number of classes after it (increasing) or
    the number before it (decreasing). Theirs has N = 100.

    EDGE (Lai et al., 2026): hard has the least similar adjacent phases, easy the most similar.
    """
    count, ends = sum(sizes), np.cumsum(sizes)
    if name.startswith("edge"):
        weights = phase_weights("adjacent", sizes)
        assert weights is not None
        return tuple(sizes), weights, -1.0 if name == "edge-hard" else 1.0
    sign = 1.0 if name.startswith("min") else -1.0
    if "task" not in name:
        if count > MAX_POSITIONS:
            raise InputError(
                f"{name} places each class on its own, and takes up to {MAX_POSITIONS:,} classes, "
                f"not {count:,}. Use equal-task-confusion or min-task-confusion."
            )
        i, j = np.ogrid[:count, :count]
        return (1,) * count, (abs(i - j) + (i + j) // count).astype(np.float64), sign
    inside = {"increasing": count - ends, "decreasing": ends - sizes}.get(name.split("-")[0], 0)
    # Taking the weight across phases off every pair changes all orders' sums alike.
    return tuple(sizes), np.eye(len(sizes)) * (inside - (count - 0.1)), sign


def podnet_classes(family: str, classes: Sequence[str]) -> list[str]:
    """The order's classes, as `classes` spells them."""
    cifar100 = load_manifest("cifar100").classes
    if len(classes) != len(cifar100):
        raise InputError(
            f"{family} is an order of CIFAR-100's 100 classes, and there are {len(classes)} here. "
            "Give --dataset cifar100, or use the random order."
        )
    names = [cifar100[int(label)] for label in PODNET[family].split()]
    return match_names(names, classes, f"{family} needs CIFAR-100's class names")


def _pack(
    groups: Groups, sizes: Sequence[int], random: np.random.RandomState
) -> tuple[Groups, int]:
    """Fill each phase with whole superclasses that fit, then with part of one that runs on."""
    waiting = [groups[index] for index in random.permutation(len(groups))]
    phases: Groups = []
    running_on: list[str] = []
    splits = 0
    for size in sizes:
        phase: list[str] = []
        while room := size - len(phase):
            if not running_on:
                fitting = (index for index, group in enumerate(waiting) if len(group) <= room)
                group = waiting.pop(next(fitting, 0))
                running_on = [group[index] for index in random.permutation(len(group))]
            phase, running_on = phase + running_on[:room], running_on[room:]
        splits += bool(running_on)
        phases.append(phase)
    return phases, splits
