"""A start for annealing that follows the spanning forest behind the lower bound.

An order reaches the bound if every class comes after its parent in that forest. Swaps alone are
slow to find the long chains that this needs among thousands of classes.
"""

import numpy as np

from ..objectives import Floats, Ints, spanning_tree
from .problem import FREE, Problem, arrival_of


def grow_forest(problem: Problem) -> Ints:
    """Fill the phases from the first: with classes whose parent is placed, tallest branch first."""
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
