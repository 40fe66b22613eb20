"""A study's orders: each entry of `orders` under each protocol."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..distances.matrix import DistanceMatrix
from ..errors import InputError
from ..hashing import digest
from ..orders.constraints.rules import with_pins
from ..orders.families import BALANCED_SET, FIXED, GUIDED
from ..orders.order import Order
from ..orders.phases import PhaseOptions, protocol_label
from ..orders.published import NAMED
from ..orders.search import checked_solver, search_order
from ..progress import log
from ..surrogate.standard import STANDARD_GUIDED, make_order, orders_of
from .matrices import CACHE, Matrices, content_key, slug
from .spec import MATRIX_KEYS, SEARCH_KEYS, OrderSpec, Study

_GUIDED_SEEDS = {"hard-first": 3, "clumped": 4, "easy-first": 5, "spread": 6}


@dataclass(frozen=True)
class LabelledOrder:
    family: str
    label: str
    order: Order
    stand_in: bool = False  # the right sizes only: the real order waits for its distances
    given_file: str | None = None

    @property
    def protocol(self) -> str:
        return protocol_label(self.order.sizes)

    @property
    def own_seed(self) -> int:
        """Where a study lists no seeds. Each standard order has another, so that the spread of a
        balanced set holds the seeds' too."""
        origin = self.order.origin
        if origin.get("family") == "balanced" and {"seed", "count", "index"} <= origin.keys():
            return int(origin["seed"] * origin["count"] + origin["index"]) % 2**32
        return _GUIDED_SEEDS.get(str(origin.get("family")), 0)

    @property
    def file(self) -> str:
        """In the experiment's folder."""
        return self.given_file or f"orders/{slug(self.protocol)}/{slug(self.label)}.json"


def expanded(study: Study) -> list[OrderSpec]:
    """Its entries, with the standard set as its three families."""
    specs = []
    for spec in study.orders or [OrderSpec(family="standard")]:
        if (spec.family or "").lower() != "standard":
            specs.append(spec)
            continue
        if stray := spec.model_fields_set - {"family"}:
            raise InputError(
                f"the standard orders take no {min(stray)}. Give it to balanced, hard-first or "
                "clumped."
            )
        specs += [OrderSpec(family=family) for family in ("balanced", *STANDARD_GUIDED)]
    return specs


def study_orders(study: Study, matrices: Matrices) -> list[LabelledOrder]:
    made: list[LabelledOrder] = []
    for spec in expanded(study):
        try:
            if spec.file:
                made += _from_files(spec, spec.file, study, matrices)
                continue
            for phases in study.phase_options:
                if spec.family:
                    made += _drawn(spec, spec.family.lower(), phases, matrices)
                else:
                    made += _searched(spec, phases, matrices)
        except InputError as error:
            raise InputError(f"order {spec.name!r}: {error}") from error
    files: set[str] = set()
    for entry in made:
        if entry.file.casefold() in files:
            raise InputError(
                f"two orders under the protocol {entry.protocol} would share the file "
                f"{entry.file}. Give each order its own label, and each protocol once."
            )
        files.add(entry.file.casefold())
    protocols = list(dict.fromkeys(entry.protocol for entry in made))
    return sorted(made, key=lambda entry: protocols.index(entry.protocol))


def _drawn(
    spec: OrderSpec, family: str, phases: dict[str, Any], matrices: Matrices
) -> list[LabelledOrder]:
    """Draw k is that of `classorder order --count`. A fixed or optimised order counts once."""
    if family in FIXED and (stray := spec.given("draws", "seed")):
        raise InputError(f"{family} is one fixed order, so {min(stray)} has no effect. Remove it.")
    study = matrices.study
    draws = BALANCED_SET if family == "balanced" and not study.given("draws") else study.draws
    count = spec.draws or (1 if family in (*FIXED, *NAMED) else draws)
    draw = partial(
        orders_of,
        count=count,
        options=PhaseOptions(**phases),
        dataset=matrices.ref,
        seed=spec.seed,
        constraints=study.constraints,
    )
    labels = _numbered(spec.name, count)
    clustered = family in ("even", "group") and not matrices.manifest.superclasses
    if (family in NAMED or clustered) and not study.constraints:  # else it refuses them
        options = [family, count, spec.seed]
        return _from_matrix(
            spec, labels, draw("random"), options, lambda m: draw(family, distances=m), matrices
        )
    if stray := spec.given(*MATRIX_KEYS):
        raise InputError(f"{family} uses no distances here, so put {min(stray)} under scores.")
    if family in GUIDED:
        [shuffle] = draw("random")
        order = matrices.guided(family, shuffle)
        stand_in = Order(shuffle.phases, shuffle.dataset, {"family": family})
        return [LabelledOrder(spec.name, spec.name, order or stand_in, stand_in=not order)]
    return [LabelledOrder(spec.name, *pair) for pair in zip(labels, draw(family), strict=True)]


def _searched(spec: OrderSpec, phases: dict[str, Any], matrices: Matrices) -> list[LabelledOrder]:
    options = spec.model_dump(include={*SEARCH_KEYS, "seed"})
    rules = matrices.study.constraints
    # These two refuse what the search would, before a proxy is trained for it.
    pinned = with_pins(rules, spec.pins, "its pins")
    shuffle = make_order("random", matrices.ref, constraints=pinned, **phases)
    checked_solver(spec.solver, spec.beam, spec.objective, spec.maximize, pinned, spec.time_limit)

    def search(matrix: DistanceMatrix) -> list[Order]:
        return [search_order(matrix, phases=shuffle.sizes, constraints=rules, **options)]

    key = options | ({"constraints": rules.to_dict()} if rules else {})
    return _from_matrix(spec, [spec.name], [shuffle], key, search, matrices)


def _from_matrix(
    spec: OrderSpec,
    labels: list[str],
    stand_ins: list[Order],
    options: object,
    make: Callable[[DistanceMatrix], list[Order]],
    matrices: Matrices,
) -> list[LabelledOrder]:
    """Orders that take a search. They are kept, so a resumed study has the same ones."""
    orders = None
    if (matrix := matrices.find(spec)) is not None:
        key = digest([content_key(matrix), stand_ins[0].sizes, options])[:12]
        paths = [matrices.folder / CACHE / f"order-{key}-{k}.json" for k in range(len(labels))]
        read = partial(Order.load, dataset=matrices.ref)
        if all(matrices.is_cached(path, read) for path in paths):
            orders = [read(path) for path in paths]
        elif matrices.may_compute:
            log.info("Searching for the order %s.", spec.name)
            orders = make(matrix)
            for order, path in zip(orders, paths, strict=True):
                order.save(path)
    return [
        LabelledOrder(spec.name, label, order, stand_in=orders is None)
        for label, order in zip(labels, orders or stand_ins, strict=True)
    ]


def _numbered(name: str, count: int) -> list[str]:
    return [name] if count == 1 else [f"{name}-{number}" for number in range(count)]


def _from_files(
    spec: OrderSpec, files: Sequence[str], study: Study, matrices: Matrices
) -> list[LabelledOrder]:
    """A flat list is cut by each protocol. A file with phases runs under the one that it fits."""
    made = []
    for label, file in zip(_numbered(spec.name, len(files)), files, strict=True):
        misfits = []
        for phases in study.phase_options:
            try:
                order = Order.load(file, dataset=matrices.ref, entries=spec.entries, **phases)
            except InputError as error:
                misfits.append(error)
            else:
                if study.constraints and (broken := study.constraints.broken_by(order)):
                    raise InputError(f"{file}: breaks the constraints: {'; '.join(broken[:3])}.")
                made.append(LabelledOrder(spec.name, label, order))
        if len(misfits) == len(study.phase_options):
            raise misfits[0]
        if misfits and matrices.may_compute:
            log.warning(
                "%s is left out of the %d protocols that it does not fit.", file, len(misfits)
            )
    return made
