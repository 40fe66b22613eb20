"""classorder order, and what the commands that write orders share."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..errors import InputError
from .options import Base, DatasetName, Json, PerPhase, Phases, Root, Seed
from .output import command, print_json, print_next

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
            help="even, group, random, icarl or coarse; for CIFAR-100, podnet-1, podnet-2 or "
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
    out: Annotated[Path | None, Option(help="[default: FAMILY.json]")] = None,
    as_json: Json = False,
) -> None:
    """Make an order from the literature, or a shuffle that obeys constraints."""
    from ..distances.matrix import DistanceMatrix
    from ..files import check_outputs
    from ..orders.constraints.rules import with_pins
    from ..orders.families import FIXED, MAX_COUNT, make_orders
    from ..orders.phases import PhaseOptions
    from ..progress import log

    if dataset is None and distances is None:
        if Path("distances.npz").is_file():
            distances = Path("distances.npz")
        else:
            dataset = "digits"
        log.info("No --dataset: using the classes of %s.", distances or dataset)
    if family in FIXED and seed:
        log.warning("%s is one fixed order: --seed has no effect.", family)
    out = out or Path(f"{family}.json")
    numbered = (
        out.parent / f"{out.stem}-{k}{out.suffix}" for k in range(min(count or 0, MAX_COUNT))
    )
    paths = list(numbered) or [out]
    check_outputs(paths, [distances, dataset, constraints])
    orders = make_orders(
        family,
        1 if count is None else count,
        PhaseOptions(per_phase, base, phases),
        dataset,
        root=root,
        distances=DistanceMatrix.load(distances) if distances else None,
        constraints=with_pins(constraints, parse_pins(pin)),
        seed=seed,
    )
    for made, path in zip(orders, paths, strict=True):
        made.save(path)
        if not as_json:
            print_summary(made, path, show_phases=count is None)
    if as_json and count:
        print_json({"files": list(map(str, paths)), "orders": [made.to_dict() for made in orders]})
    elif as_json:
        print_json(orders[0].to_dict())
    else:
        more = [] if orders[0].dataset else ["--dataset", "DATASET"]
        print_next("cil-run", "--order", paths[0], *more)


def parse_pins(words: list[str] | None) -> dict[str, list[int]]:
    pins: dict[str, list[int]] = {}
    for word in words or ():
        name, _, phases = (part.strip() for part in word.rpartition("="))
        if not name or not (match := re.fullmatch(r"(\d{1,99})(?:-(\d{1,99}))?", phases)):
            raise InputError(f"--pin takes CLASS=PHASE, such as apple=1 or pear=2-4, not {word!r}.")
        span = [int(match[1]), int(match[2] or match[1])]
        if pins.setdefault(name, span) != span:
            raise InputError(f"--pin puts {name!r} in two phases. Pin it once.")
    return pins


def print_summary(made: "Order", path: Path, *, show_phases: bool = True) -> None:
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
