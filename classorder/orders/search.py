"""Search for the order with the lowest, or the highest, score."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..datasets.catalog import load_manifest
from ..datasets.names import match_names
from ..distances.matrix import DistanceMatrix
from ..errors import InputError, some, unknown
from ..files import PathLike
from ..progress import log
from .objectives import Ints, check_objective, phase_weights
from .order import Order
from .phases import PhaseOptions
from .score import score_order
from .solvers.annealing import anneal
from .solvers.exact import by_enumeration, by_milp
from .solvers.forest import grow_forest
from .solvers.greedy import STARTS, reverse_greedy
from .solvers.medoids import sklearn_extra_model
from .solvers.problem import FREE, Clock, Problem, rows_by_name

SOLVERS = ("greedy", "global")
MAX_BEAM = 1_000


def search_order(
    distances: DistanceMatrix | PathLike,
    *,
    solver: str | None = None,
    beam: int = 1,
    objective: str = "sigma-min",
    maximize: bool = False,
    pins: Mapping[str, int] | None = None,
    time_limit: float | None = None,
    per_phase: int | None = None,
    base: int | None = None,
    phases: str | Sequence[int] | None = None,
    kmedoids: str = "builtin",
    seed: int = 0,
) -> Order:
    """The best order found for the classes of a matrix, or of a matrix file, with its score.

    `solver` is "greedy" (He et al.'s reverse search, keeping `beam` partial orders) or "global"
    (exact where that is quick, else annealing; never worse than greedy). The default is greedy,
    unless `objective` or `maximize` needs global. `pins` maps a class to its phase, counted from
    1. Without `time_limit`, in seconds, a seed always gives the same order.
    """
    clock = Clock(time_limit)
    solver = _checked_solver(solver, beam, objective, maximize, bool(pins), time_limit, kmedoids)
    options = PhaseOptions(per_phase, base, phases)
    if not isinstance(distances, DistanceMatrix):
        distances = DistanceMatrix.load(distances)
    sizes = options.sizes(len(distances.classes), None if options.given else _protocol(distances))
    classes, matrix = rows_by_name(distances, distances.classes)
    pinned = _pinned(pins or {}, classes, sizes)
    problem = Problem(
        matrix, sizes, pinned, phase_weights(objective, sizes), -1.0 if maximize else 1.0
    )

    if np.count_nonzero(problem.free_sizes) <= 1:
        arrival, proof = problem.random_arrival(np.random.default_rng(seed)), "only order"
    elif solver == "greedy":
        arrival, proof = reverse_greedy(problem, beam, kmedoids, seed, clock), None
    else:
        arrival, proof = search_globally(problem, seed, clock, beam, kmedoids)

    found = [[classes[row] for row in sorted(phase)] for phase in problem.split(arrival)]
    score = score_order(Order(found), distances, objective=objective).stored()
    if maximize:
        score = score.model_copy(update={"maximize": True, "bound": None, "gap": None})
    proof = "bound" if score.gap == 0 else proof
    origin: dict[str, Any] = {
        "solver": solver,
        "beam": beam,
        "kmedoids": kmedoids,
        "pins": {classes[row]: int(pinned[row]) + 1 for row in np.flatnonzero(pinned != FREE)},
        "time_limit": time_limit,
        "seed": seed,
        "proof": proof,
    }
    return Order(
        found, distances.dataset, origin, score.model_copy(update={"optimal": bool(proof)})
    )


def search_globally(
    problem: Problem, seed: int, clock: Clock, beam: int = 1, kmedoids: str = "builtin"
) -> tuple[Ints, str | None]:
    """The best arrival found, and the name of the method that proved it optimal, if one did."""
    if (arrival := by_enumeration(problem)) is not None:
        return arrival, "enumeration"
    if not problem.is_paper_objective:
        start = problem.random_arrival(np.random.default_rng(seed))
        return anneal(problem, start, seed, clock), None
    start = grow_forest(problem)
    if clock.left:
        start = min(reverse_greedy(problem, beam, kmedoids, seed, clock), start, key=problem.cost)
    if (cost := problem.cost(start)) <= problem.target or not clock.left:
        return start, None
    if (arrival := by_milp(problem, cost, clock)) is not None:
        return min(start, arrival, key=problem.cost), "milp"
    return anneal(problem, start, seed, clock), None


def _checked_solver(
    solver: str | None,
    beam: int,
    objective: str,
    maximize: bool,
    pinned: bool,
    time_limit: float | None,
    kmedoids: str,
) -> str:
    check_objective(objective)
    if solver is not None and solver not in SOLVERS:
        raise unknown("solver", solver, SOLVERS)
    if kmedoids not in STARTS:
        raise unknown("k-medoids back end", kmedoids, STARTS)
    if not 1 <= beam <= MAX_BEAM:
        raise InputError(f"--beam must be from 1 to {MAX_BEAM:,}, not {beam}.")
    if time_limit is not None and not 0 < time_limit < math.inf:
        raise InputError(f"--time-limit must be a number of seconds above 0, not {time_limit}.")
    if kmedoids == "sklearn-extra" and (pinned or time_limit):
        option = "--pin" if pinned else "--time-limit"
        raise InputError(f"--kmedoids sklearn-extra cannot honour {option}. Leave one of them out.")
    if objective == "sigma-min" and not maximize:
        if kmedoids == "sklearn-extra":
            sklearn_extra_model()  # Say at once if it is missing.
        return solver or "greedy"
    goal = "--maximize" if maximize else f"--objective {objective}"
    for option, given in (
        ("--solver greedy", solver == "greedy"),
        (f"--beam {beam}", beam > 1),
        (f"--kmedoids {kmedoids}", kmedoids != "builtin"),
    ):
        if given:
            raise InputError(
                f"{option} cannot go with {goal}: greedy search only minimises sigma-min. "
                f"Leave out {option}, and --solver global is used."
            )
    return "global"


def _protocol(distances: DistanceMatrix) -> tuple[int, ...] | None:
    try:
        return load_manifest(distances.dataset).protocol if distances.dataset else None
    except InputError as error:
        log.warning("Default phase sizes are used, as the data set cannot be read. %s", error)
        return None


def _pinned(pins: Mapping[str, int], classes: Sequence[str], sizes: Sequence[int]) -> Ints:
    phase_of: dict[str, int] = {}
    for name, phase in zip(
        match_names(map(str, pins), classes, "--pin"), pins.values(), strict=True
    ):
        if phase not in range(1, len(sizes) + 1):
            raise InputError(f"--pin {name}={phase}: the phases count from 1 to {len(sizes)}.")
        if phase_of.setdefault(name, phase) != phase:
            raise InputError(f"--pin puts {name!r} in two phases. Pin it once.")
    for phase in set(phase_of.values()):
        names = [name for name in phase_of if phase_of[name] == phase]
        if len(names) > sizes[phase - 1]:
            raise InputError(
                f"--pin puts {len(names)} classes ({some(names)}) in phase {phase}, which holds "
                f"{sizes[phase - 1]}. Pin fewer, or make the phase larger."
            )
    return np.array([phase_of[c] - 1 if c in phase_of else FREE for c in classes], dtype=np.int64)
