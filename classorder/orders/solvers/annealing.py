"""Simulated annealing on swaps between phases, with several chains side by side."""

import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import repeat

import numba
import numpy as np

from ...progress import progress_bar
from ..objectives import Ints
from .problem import FREE, Clock, Problem
from .swaps import pairwise_swaps, sigma_min_swaps

# Temperatures, as shares of the mean effect of a swap at the start.
HEATS = (0.04, 0.1)  # Chains take turns: one refines a good start, the next leaves it.
HEATS_FROM_RANDOM = (0.2, 0.5)
COLD = 0.004
ROUND = 20_000  # swaps that each chain tries at one temperature
FEW = 300  # up to so many classes, many short chains beat a few long ones
NEIGHBOURLY = 5  # one swap in so many is between near neighbours


class _Chain:
    def __init__(self, problem: Problem, start: Ints, seed: np.random.SeedSequence) -> None:
        self.problem, self.random = problem, np.random.default_rng(seed)
        self.free = np.flatnonzero(problem.pinned == FREE).astype(np.int64)
        self.arrival, self.best = start.copy(), start.copy()
        self.record = math.inf
        ruled = np.isin(np.arange(len(start)), problem.space.ruled)
        rules = problem.space.links, ruled, self.random
        if problem.weights is None:
            neighbours = problem.neighbours
            by_listed = np.argsort(neighbours, axis=None, kind="stable")
            listers_from = np.searchsorted(neighbours.flat[by_listed], np.arange(len(start) + 1))
            self.swaps = partial(
                sigma_min_swaps,
                problem.matrix,
                neighbours,
                by_listed // neighbours.shape[1],
                listers_from,
                problem.sign,
                problem.phase_at,
                problem.target,
                *rules,
            )
        else:
            self.swaps = partial(
                pairwise_swaps,
                problem.matrix,
                problem.sign * problem.weights,
                int(abs(np.subtract(*np.nonzero(problem.weights))).max(initial=0)),
                problem.to_phase(start),
                problem.phase_at,
                *rules,
            )

    def run(self, temperature: float, moves: int) -> float:
        """Try `moves` swaps. Returns the mean size of their effects."""
        problem, random = self.problem, self.random
        ones, others = self.free[random.integers(len(self.free), size=(2, moves))]
        if problem.is_paper_objective:
            some = slice(0, moves, NEIGHBOURLY)
            ranks = random.integers(min(6, problem.neighbours.shape[1]), size=len(ones[some]))
            close = problem.neighbours[ones[some], ranks]
            others[some] = np.where(problem.pinned[close] == FREE, close, others[some])
        allowance = temperature * random.standard_exponential(moves)
        self.record, effect = self.swaps(
            self.arrival, ones, others, allowance, self.best, self.record
        )
        return effect


def anneal(
    problem: Problem, start: Ints, seed: int, clock: Clock, heats: Sequence[float] = ()
) -> Ints:
    """The cheapest arrival that any chain visits, or `start`.

    The chains and their swaps are fixed in advance and move in step, so the result depends on
    neither the cores nor a time limit that is long enough. `heats` can name each chain's own.
    """
    heats = heats or _heats(problem, 8 if len(start) <= FEW else 4)
    return _cool(problem, start, np.random.SeedSequence(seed), heats, _rounds(problem), clock)


def anneal_longer(problem: Problem, best: Ints, seed: int, clock: Clock) -> Ints:
    """Spend the rest of a time limit on new chains, one a core."""
    seeds, heats = np.random.SeedSequence([seed, 1]), _heats(problem, max(2, _cores()))
    random, rounds = np.random.default_rng(seed), _rounds(problem)
    while clock.limited and clock.left and problem.cost(best) > problem.target:
        start, rounds = (
            (problem.random_arrival(random), rounds) if len(best) <= FEW else (best, 2 * rounds)
        )
        best = min(best, _cool(problem, start, seeds, heats, rounds, clock), key=problem.cost)
    return best


def _cool(
    problem: Problem,
    start: Ints,
    seeds: np.random.SeedSequence,
    heats: Sequence[float],
    rounds: int,
    clock: Clock,
) -> Ints:
    starts, own_seeds = [start] * len(heats), seeds.spawn(len(heats))
    if problem.is_ruled and len(start) <= FEW:  # tight rules may cut a start off from the best
        starts[1:] = [problem.random_arrival(np.random.default_rng(own)) for own in own_seeds[1:]]
    chains = [_Chain(problem, *own) for own in zip(starts, own_seeds, strict=True)]
    scale = chains[0].run(0.0, 2_000)
    with ThreadPoolExecutor(_cores()) as pool, progress_bar("Annealing", 100) as advance:
        shown = 0
        for done in _schedule(rounds, clock):
            temperatures = [scale * h * (COLD / h) ** done * (done < 0.98) for h in heats]
            list(pool.map(_Chain.run, chains, temperatures, repeat(ROUND)))
            if min(chain.record for chain in chains) <= problem.target:
                break
            advance(int(100 * done) - shown)
            shown = int(100 * done)
    return min(start, min(chains, key=lambda chain: chain.record).best, key=problem.cost)


def _heats(problem: Problem, chains: int) -> Sequence[float]:
    return ((HEATS if problem.is_paper_objective else HEATS_FROM_RANDOM) * chains)[:chains]


def _rounds(problem: Problem) -> int:
    return min(max(len(problem.matrix) * 6 // 10, 10), 120)


def _cores() -> int:
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def _schedule(rounds: int, clock: Clock) -> Iterator[float]:
    """The share of the cooling that is done before each round.

    Rounds are skipped only when, even at the pace of the quickest so far, they would not all fit.
    """
    at, quickest = 0.0, math.inf
    while at < rounds and clock.left:
        began = time.perf_counter()
        yield min(at / (rounds - 1), 1.0)
        quickest = min(quickest, time.perf_counter() - began)
        at += max(1.0, (rounds - 1 - at) / max(1.0, clock.left / max(quickest, 1e-9)))
