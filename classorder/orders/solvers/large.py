"""Two sums of distances that plain annealing is too slow for among many classes."""

import numpy as np

from ..constraints.space import OrderSpace
from ..objectives import Ints
from .annealing import anneal
from .problem import Clock, Problem

BLOCKS = 25
SORTS = 6
COOL_HEATS = (0.02, 0.03)  # a swap that is made costs a pass over all classes, so few should be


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
