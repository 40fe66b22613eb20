"""The definitions written out naively, and small matrices to try them on."""

from itertools import accumulate, combinations, pairwise

import numpy as np
from hypothesis import strategies as st

from classorder import DistanceMatrix

OBJECTIVES = ("sigma-min", "within-phase", "adjacent")


def cut(classes, sizes):
    return [classes[start:end] for start, end in pairwise([0, *accumulate(sizes)])]


def naive_value(matrix, phases, objective="sigma-min"):
    row = {name: index for index, name in enumerate(matrix.classes)}

    def d(one, other):
        return matrix.distances[row[one], row[other]]

    if objective == "within-phase":
        return sum(d(a, b) for phase in phases for a, b in combinations(phase, 2))
    if objective == "adjacent":
        pairs = [d(a, b) for early, late in pairwise(phases) for a in early for b in late]
        return sum(pairs) / len(pairs) if pairs else 0.0
    # Eq. 4 and 5, in which Y_t holds every class seen up to phase t.
    seen = [[name for phase in phases[: t + 1] for name in phase] for t in range(len(phases))]
    return sum(min(d(i, j) for i in old) for old, new in pairwise(seen) for j in new)


def every_order(classes, sizes):
    if not sizes:
        yield []
        return
    for first in combinations(classes, sizes[0]):
        for rest in every_order([name for name in classes if name not in first], sizes[1:]):
            yield [first, *rest]


def random_matrix(count, seed=0, kind="points"):
    """`grid` has ties and duplicate classes; `uniform` breaks the triangle inequality."""
    random = np.random.default_rng(seed)
    if kind == "uniform":
        upper = np.triu(random.random((count, count)), 1)
        distances = upper + upper.T
    else:
        points = (
            random.integers(3, size=(count, 2)) if kind == "grid" else random.random((count, 5))
        )
        distances = np.linalg.norm(points[:, None] - points[None], axis=2)
    return DistanceMatrix([f"c{index}" for index in random.permutation(count)], distances)


@st.composite
def cases(draw, most=7):
    """A matrix and uneven phase sizes for it."""
    count = draw(st.integers(2, most))
    cuts = sorted(draw(st.sets(st.integers(1, count - 1), min_size=1, max_size=3)))
    kind = draw(st.sampled_from(["points", "grid", "uniform"]))
    sizes = tuple(end - start for start, end in pairwise([0, *cuts, count]))
    return random_matrix(count, draw(st.integers(0, 999)), kind), sizes


def naive_obeys(table, phases):
    at = {name: number for number, phase in enumerate(phases, 1) for name in phase}
    spans = {name: np.atleast_1d(span) for name, span in table.get("pins", {}).items()}
    return (
        all(at[a] == at[b] for rule in table.get("together", []) for a, b in combinations(rule, 2))
        and all(at[a] != at[b] for rule in table.get("apart", []) for a, b in combinations(rule, 2))
        and all(at[a] < at[b] for rule in table.get("before", []) for a, b in combinations(rule, 2))
        and all(span[0] <= at[name] <= span[-1] for name, span in spans.items())
    )


@st.composite
def ruled_cases(draw, most=9):
    """A matrix, phase sizes, and a table of rules that may or may not be possible."""
    matrix, sizes = draw(cases(most))
    name, phase = st.sampled_from(sorted(matrix.classes)), st.integers(1, len(sizes))
    rules = st.lists(st.lists(name, min_size=2, max_size=3, unique=True), max_size=2)
    table = {kind: draw(rules) for kind in ("together", "apart", "before") if draw(st.booleans())}
    span = phase | st.lists(phase, min_size=2, max_size=2).map(sorted)
    return matrix, sizes, table | {"pins": draw(st.dictionaries(name, span, max_size=2))}


def planted_rules(classes, sizes, count, seed=0):
    """`count` rules, a quarter of each kind, that one hidden order obeys."""
    random = np.random.default_rng(seed)
    phases = np.split(random.permutation(sorted(classes)), np.cumsum(sizes[:-1]))
    table = {"together": [], "apart": [], "before": [], "pins": {}}
    for index in range(count):
        kind, width = list(table)[index % 4], min(int(random.integers(2, 4)), len(sizes))
        numbers = np.sort(random.choice(len(sizes), width, replace=False)).tolist()
        number = int(random.integers(len(sizes)))
        if kind == "pins":
            span = [max(1, number + 1 - index % 3), min(len(sizes), number + 1 + index % 3)]
            table[kind][str(random.choice(phases[number]))] = span
        elif kind == "together":
            table[kind].append(random.choice(phases[number], width, replace=False).tolist())
        else:
            table[kind].append([str(random.choice(phases[number])) for number in numbers])
    return table
