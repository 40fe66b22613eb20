"""The standard orders: a balanced set, and those that a guide chooses. Shipped ones are stored."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from ..distances.matrix import DistanceMatrix
from ..errors import InputError
from ..files import PathLike, read_json
from ..orders.constraints.rules import Constraints, ConstraintsLike, as_constraints
from ..orders.families import BALANCED_SET, GUIDED, make_orders
from ..orders.order import DatasetLike, Order, Score
from ..orders.phases import PhaseOptions, cut, sizes_text
from .guide_sources import SHIPPED, VERSIONS, GuideSource

if TYPE_CHECKING:
    from .guide import Guide

STANDARD_GUIDED = ("hard-first", "clumped")
STANDARD = (*(f"balanced-{k}" for k in range(BALANCED_SET)), *STANDARD_GUIDED)


def make_order(
    family: str,
    dataset: DatasetLike | None = None,
    *,
    root: PathLike | None = None,
    distances: DistanceMatrix | None = None,
    per_phase: int | None = None,
    base: int | None = None,
    phases: str | Sequence[int] | None = None,
    constraints: ConstraintsLike | None = None,
    guide: PathLike | None = None,
    seed: int = 0,
) -> Order:
    """One order of a family, over the classes of `dataset`, or else of `distances`.

    `distances` also scores the order, and is what Masana's and EDGE's orders optimise. It stands
    in for superclasses where the data set has none. `guide` is that of `hard-first`, `easy-first`,
    `clumped` and `spread`. Only those and `random` take `constraints`.
    """
    if family in ("standard", "balanced"):
        raise InputError(f"{family} is a set of orders. Call standard_orders, or take random.")
    options = PhaseOptions(per_phase, base, phases)
    more: Any = {"distances": distances, "constraints": constraints, "guide": guide, "seed": seed}
    return orders_of(family, None, options, dataset, root=root, **more)[0]


def standard_orders(
    dataset: DatasetLike,
    *,
    root: PathLike | None = None,
    per_phase: int | None = None,
    base: int | None = None,
    phases: str | Sequence[int] | None = None,
    guide: PathLike | None = None,
) -> dict[str, Order]:
    """balanced-0, balanced-1, balanced-2, hard-first and clumped, by those names."""
    options = PhaseOptions(per_phase, base, phases)
    made = orders_of("standard", None, options, dataset, root=root, guide=guide)
    return dict(zip(STANDARD, made, strict=True))


def orders_of(
    family: str,
    count: int | None,
    options: PhaseOptions,
    dataset: DatasetLike | None,
    *,
    root: PathLike | None = None,
    distances: DistanceMatrix | None = None,
    constraints: ConstraintsLike | None = None,
    guide: PathLike | None = None,
    seed: int = 0,
    proxy: Mapping[str, Any] | None = None,
    device: str = "auto",
) -> list[Order]:
    """Of any family, or of the standard set. `proxy` has the guide's `recipe` and `settings`."""
    common: Any = {"root": root, "distances": distances, "constraints": constraints, "seed": seed}
    if family != "standard" and family not in GUIDED:
        if guide or proxy:
            raise InputError(f"The {family} order uses no guide. Leave its options out.")
        count = (BALANCED_SET if family == "balanced" else 1) if count is None else count
        return [versioned(made) for made in make_orders(family, count, options, dataset, **common)]
    if count not in (None, 1):
        raise InputError(f"{family} is fixed, so --count {count} cannot be met.")
    is_set = family == "standard"
    made = orders_of("balanced", None, options, dataset, **common) if is_set else []
    [shuffle] = make_orders("random", 1, options, dataset, **common)
    if shuffle.dataset is None:
        raise InputError(f"{family} needs a guide, and a guide needs --dataset.")
    source = GuideSource(
        str(guide) if guide else None, shuffle.dataset, device=device, **proxy or {}
    )
    if proxy and source.version:
        raise InputError(f"The guide {source.version} is ready made. To train one: --guide proxy.")
    the_guide, rules = cache(source.guide), as_constraints(constraints)
    for name in STANDARD_GUIDED if is_set else [family]:
        order = stored_order(name, shuffle, None if rules else source.version)
        made.append(order or guided_order(name, shuffle, rules, the_guide(), source.found.saw_test))
    return made


def versioned(order: Order) -> Order:
    """The standard balanced set of a data set with shipped orders carries their version."""
    origin, version = order.origin, VERSIONS.get(order.dataset.name if order.dataset else "")
    drawn = origin.get("family"), origin.get("seed"), origin.get("count")
    if drawn == ("balanced", 0, BALANCED_SET) and stored_order("clumped", order, version):
        return Order(order.phases, order.dataset, {**origin, "version": version}, order.score)
    return order


def guided_order(
    family: str, like: Order, rules: Constraints, guide: "Guide", saw_test: bool = False
) -> Order:
    """With the classes and phase sizes of `like`."""
    from ..orders.constraints.space import OrderSpace  # imports numba

    # By name, so that the data set's label ids cannot sway the search.
    own = guide.among(sorted(like.classes))
    phases = own.phases(family, OrderSpace(own.classes, like.sizes, rules))
    origin: dict[str, Any] = {"family": family, "guide": own.name}
    origin |= {"constraints": rules.to_dict()} if rules else {}
    origin |= {"saw_test": True} if saw_test else {}
    return Order(phases, like.dataset, origin, _score(own.name, own.accuracy(phases)))


def stored_order(family: str, like: Order, version: str | None) -> Order | None:
    if version is None:
        return None
    stored = read_json(SHIPPED / f"{version.replace('/', '-')}.json")["orders"]
    if not (found := stored.get(sizes_text(like.sizes), {}).get(family)):
        return None
    classes = found["classes"].split()
    if set(classes) != set(like.classes):
        return None
    origin = {"family": family, "guide": version, "version": version}
    return Order(cut(classes, like.sizes), like.dataset, origin, _score(version, found["accuracy"]))


def _score(guide: str, accuracy: float) -> Score:
    return Score(proxy=guide, objective="average_accuracy", value=round(accuracy, 2))
