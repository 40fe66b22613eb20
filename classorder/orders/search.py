"""Search for the order with the lowest, or the highest, score."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..datasets.catalog import load_manifest
from ..distances.matrix import DistanceMatrix
from ..errors import InputError, unknown
from ..files import PathLike
from ..progress import log
from .constraints.rules import Constraints, ConstraintsLike, Pins, with_pins
from .constraints.space import OrderSpace
from .objectives import Ints, check_objective, phase_weights
from .order import Order
from .phases import PhaseOptions
from .score import score_order
from .solvers.annealing import anneal, anneal_longer, grow_forest
from .solvers.greedy import STARTS, reverse_greedy, sklearn_extra_model
from .solvers.problem import Clock, Problem, rows_by_name
from .solvers.proofs import by_enumeration, by_milp

SOLVERS = ("greedy", "global")
MAX_BEAM = 1_000


def search_order(
    distances: DistanceMatrix | PathLike,
    *,
    solver: str | None = None,
    beam: int = 1,
    objective: str = "sigma-min",
    maximize: bool = False,
    pins: Pins | None = None,
    constraints: ConstraintsLike | None = None,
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
    unless `objective`, `maximize` or `constraints` needs global. `constraints` is a `Constraints`,
    or its file or table, and `pins` adds to its pins. Without `time_limit`, in seconds, a seed
    always gives the same order.
    """
    seed %= 2**64  # numpy takes no negative one
    clock, rules = Clock(time_limit), with_pins(constraints, pins)
    solver = checked_solver(solver, beam, objective, maximize, rules, time_limit, kmedoids)
    options = PhaseOptions(per_phase, base, phases)
    if not isinstance(distances, DistanceMatrix):
        distances = DistanceMatrix.load(distances)
    sizes = options.sizes(len(distances.classes), None if options.given else _protocol(distances))
    classes, matrix = rows_by_name(distances, distances.classes)
    space = OrderSpace(classes, sizes, rules)
    problem = Problem(matrix, space, phase_weights(objective, sizes), -1.0 if maximize else 1.0)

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
        "pins": dict(sorted((r.classes[0], r.first) for r in space.rules if r.fixes_phase)),
        **({"constraints": rules.to_dict()} if rules else {}),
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
    if problem.is_paper_objective:
        best = _low_start(problem, seed, clock, beam, kmedoids)
        if problem.is_ruled and problem.cost(best) > problem.target:
            best = anneal(problem, best, seed, clock)  # `by_milp` gives up on a poor order
        if (cost := problem.cost(best)) <= problem.target or not clock.left:
            return best, None
        if (arrival := by_milp(problem, cost, clock)) is not None:
            return min(best, arrival, key=problem.cost), "milp"
    else:
        best = problem.random_arrival(np.random.default_rng(seed))
    if not (problem.is_paper_objective and problem.is_ruled):
        best = anneal(problem, best, seed, clock)
    return anneal_longer(problem, best, seed, clock), None


def _low_start(problem: Problem, seed: int, clock: Clock, beam: int, kmedoids: str) -> Ints:
    """The better of the forest's order and the greedy one."""
    if problem.is_ruled:
        # Both know only pins, so each class that a rule names stays where one shuffle puts it.
        space = problem.space
        phase_of = dict(zip(space.classes, space.shuffles(1, seed)[0] + 1, strict=True))
        pins = {name: phase_of[name] for rule in space.rules for name in rule.classes}
        problem = replace(problem, space=OrderSpace(space.classes, space.sizes, {"pins": pins}))
    start = grow_forest(problem)
    if not clock.left:
        return start
    return min(reverse_greedy(problem, beam, kmedoids, seed, clock), start, key=problem.cost)


def checked_solver(
    solver: str | None,
    beam: int,
    objective: str,
    maximize: bool,
    constraints: Constraints,
    time_limit: float | None,
    kmedoids: str = "builtin",
) -> str:
    """The solver to use, once the options are known to go together."""
    check_objective(objective)
    if solver is not None and solver not in SOLVERS:
        raise unknown("solver", solver, SOLVERS)
    if kmedoids not in STARTS:
        raise unknown("k-medoids back end", kmedoids, STARTS)
    if not 1 <= beam <= MAX_BEAM:
        raise InputError(f"--beam must be from 1 to {MAX_BEAM:,}, not {beam}.")
    if time_limit is not None and not 0 < time_limit < math.inf:
        raise InputError(f"--time-limit must be a number of seconds above 0, not {time_limit}.")
    if kmedoids == "sklearn-extra" and (constraints or time_limit):
        option = "--pin or --constraints" if constraints else "--time-limit"
        raise InputError(f"--kmedoids sklearn-extra cannot honour {option}. Leave one of them out.")
    if objective == "sigma-min" and not maximize:
        if kmedoids == "sklearn-extra":
            sklearn_extra_model()  # Say at once if it is missing.
        beyond_greedy = next((rule for rule in constraints.rules if not rule.fixes_phase), None)
        if beyond_greedy and solver == "greedy":
            raise InputError(
                f"{constraints.source}: --solver greedy cannot honour {beyond_greedy}, only pins "
                "to one phase. Use --solver global."
            )
        return solver or ("global" if beyond_greedy else "greedy")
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
