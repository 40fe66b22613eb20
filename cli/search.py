"""classorder search"""

from pathlib import Path
from typing import Annotated

from typer import Option

from .options import Base, Json, PerPhase, Phases, Seed
from .order import NOT_AN_ACCURACY, ConstraintsFile, Objective, Pin, parse_pins, print_summary
from .output import command, print_json, print_next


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
    """Search for the order with the lowest (or highest) score, and say how good it is."""
    from ..files import check_outputs
    from ..orders.search import search_order

    check_outputs([out], [distances, constraints])
    order = search_order(
        distances,
        solver=solver,
        beam=beam,
        objective=objective,
        maximize=maximize,
        pins=parse_pins(pin),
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
    print_summary(order, out)
    print(NOT_AN_ACCURACY)
    print_next("cil-run", "--order", out, *([] if order.dataset else ["--dataset", "DATASET"]))
