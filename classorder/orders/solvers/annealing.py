"""Simulated annealing on swaps between phases, and the starts that many classes need."""

import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import repeat

import numba
import numpy as np

from ...progress import progress_bar
from ..constraints.space import OrderSpace
from ..objectives import Floats, Ints, spanning_tree
from .problem import FREE, Clock, Problem, arrival_of
from .swaps import pairwise_swaps, sigma_min_swaps

# Temperatures, as shares of the mean effect of a swap at the start.
HEATS = (0.04, 0.1)  # Chains take turns: one refines a good start, the next leaves it.
HEATS_FROM_RANDOM = (0.2, 0.5)
COLD = 0.004
ROUND = 20_000  # swaps that each chain tries at one temperature
FEW = 300  # up to so many classes, many short chains beat a few long ones
NEIGHBOURLY = 5  # one swap in so many is between near neighbours

BLOCKS = 25
SORTS = 6
COOL_HEATS = (0.02, 0.03)  # a swap that is made costs a pass over all classes, so few should be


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


def grow_forest(problem: Problem) -> Ints:
    """Fill the phases from the first: with classes whose parent is placed, tallest branch first.

    An order reaches the lower bound if every class comes after its parent in the spanning forest.
    Swaps alone are slow to find the long chains that this needs among thousands of classes.
    """
    matrix, phase = problem.matrix, problem.pinned.copy()
    to_parent, height = _rooted_forest(problem)
    nearest = np.full(len(matrix), matrix.max() + 1)
    for number, room in enumerate(problem.free_sizes):
        waiting = np.flatnonzero(phase == FREE)
        # Roots come first. After them, what a class would cost now beyond its forest edge.
        excess = np.maximum(nearest - to_parent, 0) if number else np.isfinite(to_parent)
        phase[waiting[np.lexsort((-height[waiting], excess[waiting]))[:room]]] = number
        for row in np.flatnonzero(phase == number):
            np.minimum(nearest, matrix[row], out=nearest)
    return arrival_of(phase)


def sequence_by_blocks(problem: Problem, seed: int) -> Ints:
    """For one class a phase, with weights that grow as the distance between two positions.

    Anneal the classes into blocks, then sort each block by what a step later would cost.
    """
    assert problem.weights is not None
    count = len(problem.matrix)
    block_at = np.arange(count) * BLOCKS // count
    sizes, starts = np.bincount(block_at), np.searchsorted(block_at, np.arange(BLOCKS))
    summed = np.add.reduceat(np.add.reduceat(problem.weights, starts), starts, axis=1)
    space = OrderSpace(problem.space.classes, sizes.tolist(), None)
    coarse = Problem(problem.matrix, space, summed / np.outer(sizes, sizes), problem.sign)
    start = coarse.random_arrival(np.random.default_rng(seed))
    tried = [anneal(coarse, start, seed, Clock(None))]
    for _ in range(SORTS):
        position = np.argsort(tried[-1])
        slope = (problem.matrix * np.sign(position[:, None] - position)).sum(axis=1)
        tried.append(np.lexsort((-problem.sign * slope, block_at[position])))
    return min(tried, key=problem.cost)


def clusters_by_growing(problem: Problem, seed: int) -> Ints:
    """For the least sum inside phases: fill each around the most remote class left, then anneal."""
    matrix, clusters = problem.matrix, []
    left, remoteness = np.arange(len(matrix), dtype=np.int64), matrix.sum(axis=1)
    for size in problem.sizes:
        to_cluster = matrix[left[remoteness[left].argmax()]]
        for _ in range(2):  # the second time, around the centre of the first choice
            nearest = np.argsort(to_cluster[left], kind="stable")[:size]
            to_cluster = sum(matrix[row] for row in left[nearest])
        clusters.append(left[nearest])
        left, remoteness = np.delete(left, nearest), remoteness - to_cluster
    return anneal(problem, np.concatenate(clusters), seed, Clock(None), COOL_HEATS)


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


def _rooted_forest(problem: Problem) -> tuple[Floats, Ints]:
    """Each row's distance to its parent (infinite for a root), and the height of its branch.

    Peeling off leaves, layer by layer, roots each tree at its centre, where it is lowest.
    """
    count = len(problem.matrix)
    ends, lengths = spanning_tree(problem.matrix, np.arange(count, dtype=np.int64))
    linked: list[set[int]] = [set() for _ in range(count)]
    for one, other in ends[np.argsort(lengths, kind="stable")[: count - problem.sizes[0]]].tolist():
        linked[one].add(other)
        linked[other].add(one)
    to_parent, height = np.full(count, np.inf), np.zeros(count, dtype=np.int64)
    leaves = [row for row in range(count) if len(linked[row]) == 1]
    for leaf in leaves:  # The list grows as parents become leaves.
        if linked[leaf]:
            parent = linked[leaf].pop()
            linked[parent].remove(leaf)
            to_parent[leaf] = problem.matrix[leaf, parent]
            height[parent] = max(height[parent], height[leaf] + 1)
            if len(linked[parent]) == 1:
                leaves.append(parent)
    return to_parent, height
