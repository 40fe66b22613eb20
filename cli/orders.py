"""`classorder order`, `search`, `score` and `export`."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..errors import InputError
from .common import (
    Base,
    DatasetName,
    Device,
    Entries,
    GuideName,
    Json,
    PerPhase,
    Phases,
    RecipeName,
    Root,
    Seed,
    Settings,
    command,
    print_json,
    print_next,
    print_table,
)

if TYPE_CHECKING:
    from ..orders.order import Order

Objective = Annotated[str, Option(help="sigma-min, adjacent or within-phase.")]
ConstraintsFile = Annotated[
    Path | None,
    Option("--constraints", help="A TOML file of rules: together, apart, before and pins."),
]
Pin = Annotated[
    list[str] | None,
    Option(metavar="CLASS=PHASE", help="Hold a class in a phase (from 1), or a range such as 2-4."),
]

NOT_AN_ACCURACY = (
    "A score is not an accuracy. For your learner's worst and best orders, run classorder stress."
)

_PROOFS = {
    "bound": "it reaches the bound",
    "enumeration": "every order was tried",
    "milp": "proved by integer programming",
    "only order": "there is no other order",
}


@command
def order(
    family: Annotated[
        str,
        Argument(
            help="standard (five files), balanced, hard-first, easy-first, clumped or spread; "
            "even, group, random, icarl or coarse; for CIFAR-100, podnet-1, podnet-2 or "
            "podnet-3; or, from --distances: max-confusion, "
            "min-confusion, equal-task-confusion, increasing-task-confusion, "
            "decreasing-task-confusion, min-task-confusion, edge-hard or edge-easy."
        ),
    ],
    dataset: DatasetName = None,
    root: Root = None,
    distances: Annotated[
        Path | None,
        Option(help="A distance matrix. [default: distances.npz, if there is no --dataset]"),
    ] = None,
    per_phase: PerPhase = None,
    base: Base = None,
    phases: Phases = None,
    constraints: ConstraintsFile = None,
    pin: Pin = None,
    count: Annotated[
        int | None, Option(help="Distinct draws: draw k, from 0, uses seed + k and FILE-k.json.")
    ] = None,
    seed: Seed = 0,
    guide: GuideName = None,
    recipe: RecipeName = None,
    settings: Settings = None,
    device: Device = "auto",
    out: Annotated[
        Path | None, Option(help="[default: FAMILY.json; for standard, the current folder]")
    ] = None,
    as_json: Json = False,
) -> None:
    """Make the standard orders, one from the literature, or a shuffle.

    --recipe, --set and --device are those of a guide that has to be computed.
    """
    from ..distances.matrix import DistanceMatrix
    from ..files import check_outputs
    from ..orders.constraints.rules import with_pins
    from ..orders.families import BALANCED_SET, FIXED, MAX_COUNT
    from ..orders.phases import PhaseOptions
    from ..progress import log
    from ..surrogate.standard import STANDARD, orders_of
    from ..training.recipe import parse_settings

    if dataset is None and distances is None:
        if Path("distances.npz").is_file():
            distances = Path("distances.npz")
        else:
            dataset = "digits"
        log.info("No --dataset: using the classes of %s.", distances or dataset)
    if family in FIXED and seed:
        log.warning("%s is one fixed order: --seed has no effect.", family)
    if family == "standard":
        paths = [(out or Path()) / f"{name}.json" for name in STANDARD]
    else:
        out = out or Path(f"{family}.json")
        count = BALANCED_SET if family == "balanced" and count is None else count
        numbers = range(min(count or 0, MAX_COUNT))
        paths = [out.parent / f"{out.stem}-{k}{out.suffix}" for k in numbers] or [out]
    check_outputs(paths, [distances, dataset, constraints, guide])
    proxy = {"recipe": recipe, "settings": parse_settings(settings or [])}
    orders = orders_of(
        family,
        count,
        PhaseOptions(per_phase, base, phases),
        dataset,
        root=root,
        distances=DistanceMatrix.load(distances) if distances else None,
        constraints=with_pins(constraints, _parse_pins(pin)),
        guide=guide,
        seed=seed,
        proxy={key: value for key, value in proxy.items() if value},
        device=device,
    )
    as_set = count or family == "standard"
    for made, path in zip(orders, paths, strict=True):
        made.save(path)
        if not as_json:
            _print_summary(made, path, show_phases=not as_set)
    if as_json and as_set:
        print_json({"files": list(map(str, paths)), "orders": [made.to_dict() for made in orders]})
    elif as_json:
        print_json(orders[0].to_dict())
    else:
        more = [] if orders[0].dataset else ["--dataset", "DATASET"]
        print_next("cil-run", "--order", paths[0], *more)


@command
def search(
    distances: Annotated[Path, Option(help="The distance matrix.")] = Path("distances.npz"),
    per_phase: PerPhase = None,
    base: Base = None,
    phases: Phases = None,
    solver: Annotated[
        str | None,
        Option(help="greedy or global. [default: greedy, or global where it is needed]"),
    ] = None,
    beam: Annotated[int, Option(help="Partial orders that greedy search keeps.")] = 1,
    objective: Objective = "sigma-min",
    maximize: Annotated[bool, Option("--maximize", help="Find the highest score.")] = False,
    constraints: ConstraintsFile = None,
    pin: Pin = None,
    time_limit: Annotated[
        float | None, Option(metavar="SECONDS", help="Stop by then; global anneals until then.")
    ] = None,
    kmedoids: Annotated[
        str, Option(help="The greedy step's back end: builtin or sklearn-extra.")
    ] = "builtin",
    seed: Seed = 0,
    out: Annotated[Path | None, Option(help="[default: greedy.json or global.json]")] = None,
    as_json: Json = False,
) -> None:
    """Search for the order with the lowest (or highest) distance score."""
    from ..files import check_outputs
    from ..orders.search import search_order

    check_outputs([out], [distances, constraints])
    order = search_order(
        distances,
        solver=solver,
        beam=beam,
        objective=objective,
        maximize=maximize,
        pins=_parse_pins(pin),
        constraints=constraints,
        time_limit=time_limit,
        per_phase=per_phase,
        base=base,
        phases=phases,
        kmedoids=kmedoids,
        seed=seed,
    )
    out = out or Path(f"{order.origin['solver']}.json")
    order.save(out)
    if as_json:
        print_json(order.to_dict())
        return
    _print_summary(order, out)
    print(NOT_AN_ACCURACY)
    print_next("cil-run", "--order", out, *([] if order.dataset else ["--dataset", "DATASET"]))


@command
def score(
    orders: Annotated[list[Path], Argument(help="Order files, or flat lists of classes.")],
    distances: Annotated[Path, Option(help="The distance matrix.")] = Path("distances.npz"),
    dataset: DatasetName = None,
    root: Root = None,
    per_phase: PerPhase = None,
    base: Base = None,
    phases: Phases = None,
    entries: Entries = None,
    objective: Objective = "sigma-min",
    constraints: ConstraintsFile = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Score orders, rank them among shuffles, and check their rules."""
    from ..distances.matrix import DistanceMatrix
    from ..orders.constraints.rules import as_constraints
    from ..orders.objectives import check_objective
    from ..orders.order import read_order
    from ..orders.phases import PhaseOptions, sizes_text
    from ..orders.score import rank_among_random, score_order
    from ..progress import log

    check_objective(objective)
    options, matrix = PhaseOptions(per_phase, base, phases), DistanceMatrix.load(distances)
    rules, results, protocols = as_constraints(constraints), [], set()
    for path in orders:
        order = read_order(
            path,
            options,
            dataset=dataset,
            root=root,
            entries=entries,
            matrix_classes=matrix.classes,
            matrix_dataset=matrix.dataset,
        )
        try:
            scored = score_order(order, matrix, objective=objective)
            broken = rules.broken_by(order) if constraints else _own_rules_broken(order, path)
            standing = rank_among_random(
                order, matrix, objective=objective, seed=seed, constraints=rules
            )
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        if len(order.classes) < len(matrix.classes):
            log.warning("%s uses %d of the matrix's classes.", path, len(order.classes))
        results.append((str(path), scored, standing, broken))
        protocols.add((order.sizes, frozenset(order.classes)))
    if len(protocols) > 1:
        log.warning("These orders differ in classes or phase sizes: their scores do not compare.")

    if as_json:
        rows = [
            {"order": p, **s.model_dump(), "random": asdict(r), "broken": b}
            for p, s, r, b in results
        ]
        print_json({"scores": rows})
        return
    print_table(
        ["order", objective, "bound", "gap", "random orders", "score lower", "by phase"],
        (
            [
                name,
                f"{scored.value:.6g}",
                None if scored.bound is None else f"{scored.bound:.6g}",
                None if scored.gap is None else f"{scored.gap:.2%}",
                f"{standing.mean:.6g} +- {standing.std:.3g}",
                f"{standing.percentile:.1f}% of {standing.draws}",
                " ".join(f"{share:.4g}" for share in scored.per_phase),
            ]
            for name, scored, standing, _ in results
        ),
    )
    for name, _, _, broken in results:
        if broken:
            print(
                f"{name} breaks {len(broken)} rule{'s' * (len(broken) > 1)}:", *broken, sep="\n  "
            )
        elif rules:
            print(f"{name} obeys every rule.")
    print(NOT_AN_ACCURACY)
    same = ["--distances", distances, "--objective", objective, "--phases", sizes_text(order.sizes)]
    same += ["--constraints", constraints] if constraints else []
    if len(order.classes) == len(matrix.classes):
        print_next("classorder", "search", "--solver", "global", *same)


@command
def export(
    order: Annotated[Path, Argument(help="An order file, or a flat list of classes.")],
    to: Annotated[str, Option(help="avalanche, continuum, facil, pycil, pilot, mammoth or txt.")],
    dataset: DatasetName = None,
    root: Root = None,
    per_phase: PerPhase = None,
    base: Base = None,
    phases: Phases = None,
    entries: Entries = None,
    out: Annotated[Path | None, Option(help="Write to this file. [default: stdout]")] = None,
    as_json: Json = False,
) -> None:
    """Write an order the way another framework takes it."""
    from ..files import check_outputs, write_text
    from ..orders.export import build_export
    from ..orders.order import Order

    check_outputs([out], [order, dataset])
    loaded = Order.load(
        order,
        dataset=dataset,
        root=root,
        per_phase=per_phase,
        base=base,
        phases=phases,
        entries=entries,
    )
    exported = build_export(loaded, to)
    if out:
        write_text(out, exported.text)
    if as_json:
        print_json({"to": to, **exported.settings, "sizes": loaded.sizes, "text": exported.text})
    else:
        print(f"Wrote {out}.\n" if out else exported.text, end="")


def _parse_pins(words: list[str] | None) -> dict[str, list[int]]:
    pins: dict[str, list[int]] = {}
    for word in words or ():
        name, _, phases = (part.strip() for part in word.rpartition("="))
        if not name or not (match := re.fullmatch(r"(\d{1,99})(?:-(\d{1,99}))?", phases)):
            raise InputError(f"--pin takes CLASS=PHASE, such as apple=1 or pear=2-4, not {word!r}.")
        span = [int(match[1]), int(match[2] or match[1])]
        if pins.setdefault(name, span) != span:
            raise InputError(f"--pin puts {name!r} in two phases. Pin it once.")
    return pins


def _print_summary(made: "Order", path: Path, *, show_phases: bool = True) -> None:
    from ..orders.phases import describe_sizes

    print(f"Wrote {path}: {len(made.classes)} classes in {describe_sizes(made.sizes)}.")
    shown = made.phases[:12] if show_phases else ()
    for number, phase in enumerate(shown, 1):
        rest = f" and {len(phase) - 5} more" if len(phase) > 5 else ""
        print(f"  {number:>2}  {', '.join(phase[:5])}{rest}")
    if 0 < len(shown) < len(made.phases):
        print(f"      and {len(made.phases) - len(shown)} more phases")
    if (score := made.score) is None:
        return
    if score.objective == "average_accuracy":
        return print(
            f"The guide ({score.proxy}) has an average accuracy of {score.value:.1f}% on it."
        )
    goal = score.objective + (f" of {score.metric}" if score.metric else "")
    goal += ", maximized" if score.maximize else ""
    bound = "none known" if score.bound is None else f"{score.bound:.6g}"
    gap = "unknown" if score.gap is None else f"{score.gap:.2%}"
    side = "upper" if score.maximize else "lower"
    print(f"Score {score.value:.6g} ({goal}), {side} bound {bound}, gap {gap}.")
    if "proof" in made.origin:
        under = " under the constraints" if "constraints" in made.origin else ""
        proof = _PROOFS.get(made.origin["proof"])
        print(f"Optimal{under}: {proof}." if proof else "Not proved optimal.")


def _own_rules_broken(order: "Order", path: Path) -> list[str]:
    """An edit may break the rules that an order records, or take away a class that they name."""
    from ..orders.constraints.rules import as_constraints
    from ..progress import log

    try:
        recorded = order.origin.get("constraints") or {"pins": order.origin.get("pins")}
        return as_constraints(dict(recorded), "origin.constraints").broken_by(order)
    except (TypeError, ValueError) as error:
        log.warning("%s: the rules that it records were not checked. %s", path, error)
        return []
