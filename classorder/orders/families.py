"""Drawing orders of a family, for any data set and phase sizes, and each family's role."""

from collections.abc import Callable, Mapping, Sequence
from itertools import count as count_from
from statistics import multimode
from typing import Any, Literal

import numpy as np

from ..datasets.catalog import load_manifest, resolve
from ..datasets.manifest import Manifest
from ..datasets.names import match_names
from ..distances.matrix import DistanceMatrix
from ..errors import InputError, unknown
from ..files import PathLike
from ..progress import log
from .constraints.rules import Constraints, ConstraintsLike, as_constraints
from .objectives import Floats, Ints
from .order import DatasetLike, Order
from .phases import PhaseOptions, cut, equal_sizes
from .published import NAMED, PODNET, even_phases, group_phases, named_problem, podnet_classes
from .score import score_order

GUIDED = ("hard-first", "easy-first", "clumped", "spread")  # made in surrogate/
FAMILIES = (
    *("standard", "balanced", *GUIDED),
    *("even", "group", "random", "icarl", *PODNET, "coarse", *NAMED),
)
BALANCED_SET = 3
FIXED = ("icarl", *PODNET, "coarse", *GUIDED)  # one order each, whatever the seed
ICARL_SEED = 1993
MAX_COUNT = 10_000
PLAIN_SEQUENCE, PLAIN_CLUSTERS = 200, 2_000  # the most classes for which plain annealing is quick

Draw = Callable[[int], Sequence[Sequence[str]]]

# After the four ways to draw one: optimised or fixed by a rule; picked for its accuracy; and
# listed in a file that does not say where it came from.
Role = Literal["random", "balanced", "even", "group", "chosen", "stress", "listed"]
DRAWN: tuple[Role, ...] = ("random", "balanced", "even", "group")

_BY_NAME: dict[str, Role] = {
    **{role: role for role in DRAWN},
    **dict.fromkeys(("given", "greedy", "global", "exact", "coarse", *NAMED, *GUIDED), "chosen"),
    **dict.fromkeys(("worst", "best", "search"), "stress"),
    "icarl": "random",
}


def make_orders(
    family: str,
    count: int,
    options: PhaseOptions,
    dataset: DatasetLike | None = None,
    *,
    root: PathLike | None = None,
    distances: DistanceMatrix | None = None,
    constraints: ConstraintsLike | None = None,
    seed: int = 0,
) -> list[Order]:
    """`count` distinct orders. Draw k has the seed `seed` + k; a repeat takes a later seed."""
    if family not in FAMILIES:
        raise unknown("order family", family, FAMILIES)
    if not 1 <= count <= MAX_COUNT:
        raise InputError(f"--count must be from 1 to {MAX_COUNT:,}, not {count}.")
    if count > 1 and family in FIXED:
        raise InputError(f"{family} is one fixed order, so --count {count} cannot be met.")
    if (rules := as_constraints(constraints)) and family != "random":
        raise InputError(
            f"{rules.source}: the {family} order cannot honour constraints. Use random, "
            "hard-first, easy-first, clumped, spread or the global search, which can."
        )
    source = dataset or (distances.dataset if distances else None)
    if source is None and root is not None:
        raise InputError("--root has no data set to belong to. Give --dataset too.")
    manifest = load_manifest(source, root) if source else None
    classes = _classes(manifest, distances, whole_dataset=dataset is not None)
    sizes = options.sizes(len(classes), manifest.protocol if manifest else None)
    ref = resolve(source, root) if source else None

    def order_of(phases: Sequence[Sequence[str]], origin: Mapping[str, Any]) -> Order:
        score = score_order(Order(phases), distances).stored() if distances else None
        return Order(phases, ref, origin, score)

    if family == "balanced":
        # A repeat stays, since a set without it would no longer be balanced.
        the_set = {"family": family, "seed": seed, "count": count}
        return [
            order_of(cut([classes[label] for label in labels], sizes), the_set | {"index": index})
            for index, labels in enumerate(balanced_labels(len(classes), count, seed))
        ]
    if rules:
        draw, origin = _ruled_drawer(classes, sizes, rules)
    else:
        draw, origin = _drawer(family, classes, sizes, manifest, distances)

    def drawn(own_seed: int) -> Order:
        own_seed = ICARL_SEED if family == "icarl" else own_seed % 2**32
        seeded = {} if family in (*PODNET, "coarse") else {"seed": own_seed}
        return order_of(draw(own_seed), origin | seeded)

    orders: dict[str, Order] = {}
    spare_seeds, patience = count_from(seed + count), 3 if family in NAMED else 1_000
    for index in range(count):
        order, repeats = drawn(seed + index), 0
        while order.id in orders:
            if repeats == patience:
                raise InputError(
                    f"Found only {len(orders)} distinct {family} order(s) for these classes and "
                    f"phases{' and rules' if rules else ''}, not {count}. Lower --count."
                )
            order, repeats = drawn(next(spare_seeds)), repeats + 1
        if repeats:
            log.warning("Draw %d was a repeat, so it uses seed %d.", index, order.origin["seed"])
        orders[order.id] = order
    return list(orders.values())


def balanced_labels(classes: int, count: int, seed: int) -> Ints:
    """`count` orders, one a line, in which each class comes about once in each `count`-th.

    It is a Latin hypercube: a line's keys are independent and uniform, so it is a uniform shuffle.
    The stream of a `RandomState` never changes, and the standard orders rest on that.
    """
    random = np.random.RandomState(seed % 2**32)
    strata = random.random_sample((count, classes)).argsort(0)
    return np.argsort(strata + random.random_sample((count, classes)), axis=1)


def role_of(origin: Mapping[str, Any]) -> Role:
    """An order's role in the statistics, which comes from how it was drawn."""
    if "stress" in origin:
        return "stress"
    return "chosen" if "solver" in origin else role_named(str(origin.get("family")))


def role_named(family: str) -> Role:
    """The role of our own family of this name."""
    return _BY_NAME.get(plain_family(family), "listed")


def plain_family(label: str) -> str:
    """As we spell a family that was typed as Hard_First."""
    return "-".join(label.casefold().replace("_", " ").split())


def is_usual(origin: Mapping[str, Any]) -> bool:
    """Whether it is the shuffle of seed 1993, on which the field tunes its methods."""
    return (origin.get("family"), origin.get("seed")) == ("random", ICARL_SEED)


def _classes(
    manifest: Manifest | None, distances: DistanceMatrix | None, *, whole_dataset: bool
) -> Sequence[str]:
    """The classes to order, by label id."""
    if distances is None:
        if manifest is None:
            raise InputError("An order needs classes. Give --dataset or --distances.")
        return manifest.classes
    if manifest is None:
        return distances.classes
    if whole_dataset:
        match_names(manifest.classes, distances.classes, f"{manifest.name}, on the distance matrix")
        return manifest.classes
    measured = set(match_names(distances.classes, manifest.classes, "The distance matrix"))
    return [name for name in manifest.classes if name in measured]


def _ruled_drawer(
    classes: Sequence[str], sizes: tuple[int, ...], constraints: Constraints
) -> tuple[Draw, dict[str, Any]]:
    from .constraints.space import OrderSpace  # imports numba, which other shuffles do without

    space = OrderSpace(classes, sizes, constraints)

    def shuffled(seed: int) -> Sequence[Sequence[str]]:
        random = np.random.default_rng(seed)
        phases = space.names(space.shuffles(1, random)[0])
        for phase in phases:
            random.shuffle(phase)
        return phases

    return shuffled, {"family": "random", "constraints": constraints.to_dict()}


def _drawer(
    family: str,
    classes: Sequence[str],
    sizes: tuple[int, ...],
    manifest: Manifest | None,
    distances: DistanceMatrix | None,
) -> tuple[Draw, dict[str, Any]]:
    """The function from a seed to phases, and what to record about it."""
    origin: dict[str, Any] = {"family": family}
    if family in ("random", "icarl"):

        def shuffled(seed: int) -> Sequence[Sequence[str]]:
            labels = np.random.RandomState(seed).permutation(len(classes))
            return cut([classes[label] for label in labels], sizes)

        return shuffled, origin

    if family in PODNET:
        return lambda _: cut(podnet_classes(family, classes), sizes), origin

    if family in NAMED:
        if distances is None:
            raise InputError(f"{family} is computed from a distance matrix. Give --distances.")
        goal = named_problem(family, sizes)
        return lambda seed: cut(optimised(distances, classes, *goal, seed, family), sizes), origin

    if manifest is not None and manifest.superclasses:
        members: dict[str, list[str]] = {}
        for name in classes:
            members.setdefault(manifest.superclasses[name], []).append(name)
        groups = [members[superclass] for superclass in sorted(members)]
    elif distances is None or family == "coarse":
        remedy = "" if family == "coarse" else ", or give --distances to cluster the classes"
        raise InputError(
            f"The {family} order needs superclasses, and this data set has none. Add them to a "
            f"manifest{remedy}."
        )
    else:
        # An even phase takes one class of each cluster; a group phase is one whole cluster.
        usual = min(multimode(sizes))
        parts = equal_sizes(len(classes), usual if family == "group" else -(-len(classes) // usual))
        clustered = optimised(distances, classes, parts, np.eye(len(parts)), 1.0, 0, family)
        groups = sorted(sorted(cluster) for cluster in cut(clustered, parts))
        origin["clusters"] = groups
        log.warning("No superclasses: %d clusters of the distances stand in for them.", len(groups))
    if family == "coarse":
        return lambda _: cut([name for group in groups for name in group], sizes), origin
    spread = even_phases if family == "even" else group_phases
    return lambda seed: spread(groups, sizes, np.random.RandomState(seed)), origin


def optimised(
    distances: DistanceMatrix,
    classes: Sequence[str],
    sizes: tuple[int, ...],
    weights: Floats,
    sign: float,
    seed: int,
    family: str,
    rules: Constraints | None = None,
) -> list[str]:
    """The classes as they arrive, for the least `sign` times the weighted sum of distances."""
    from .constraints.space import OrderSpace
    from .search import search_globally
    from .solvers.annealing import clusters_by_growing, sequence_by_blocks
    from .solvers.problem import Clock, Problem, rows_by_name

    names, matrix = rows_by_name(distances, classes)
    problem = Problem(matrix, OrderSpace(names, sizes, rules), weights, sign)
    clusters = family in ("even", "group", "equal-task-confusion", "clumped") and not rules
    if family in ("max-confusion", "min-confusion") and len(names) > PLAIN_SEQUENCE:
        arrival = sequence_by_blocks(problem, seed)
    elif clusters and len(names) > PLAIN_CLUSTERS:
        arrival = clusters_by_growing(problem, seed)
    else:
        arrival, _ = search_globally(problem, seed, Clock(None))
    return [names[row] for slot in problem.split(arrival) for row in sorted(slot)]
