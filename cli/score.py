"""classorder score"""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..errors import InputError
from .options import Base, DatasetName, Entries, Json, PerPhase, Phases, Root, Seed
from .order import NOT_AN_ACCURACY, ConstraintsFile, Objective
from .output import command, print_json, print_next, print_table

if TYPE_CHECKING:
    from ..orders.order import Order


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
    """Score orders against a distance matrix, rank them among shuffles, and check their rules."""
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
