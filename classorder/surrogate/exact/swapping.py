"""Annealing on swaps between phases, for the lowest or highest loss under `Rivals`."""

from functools import partial

import numpy as np

from ...orders.constraints.moves import Links, exchange
from ...orders.constraints.space import OrderSpace
from ...orders.objectives import Floats, Ints
from ...orders.solvers.kernels import compiled
from ...progress import progress_bar
from .rivals import Bits, PhaseLoss, Rivals, add_phase, losses, phase_loss

STEPS_PER_CLASS = 3000
MOST_WORK = 2e11  # operations on words, for one extreme: about a minute
CHAINS = 8  # at most; a chain has at least `STEPS_PER_CLASS`
LEAST_WORK = 2e9
HOT, COLD = 0.3, 0.003  # temperatures, as shares of what a random swap changes
STRETCHES = 50  # of a chain, between which an interruption is noticed


def anneal(rivals: Rivals, loss: PhaseLoss, space: OrderSpace, sign: int, seed: int) -> Ints:
    """An order with a low `sign` times its loss. Work is counted, so a seed fixes the result."""
    random, classes = np.random.default_rng([seed, sign + 1]), len(space.classes)
    step_work = (len(rivals.used) + 16) * (max(space.sizes) + 2 * len(space.sizes)) + 20 * classes
    steps = int(min(STEPS_PER_CLASS * classes, MOST_WORK / step_work))
    starts = space.shuffles(int(np.clip(LEAST_WORK / (steps * step_work), 1, CHAINS)), random)
    ends = []
    with progress_bar("Searching orders", len(starts) * STRETCHES) as advance:
        for phase in starts:
            best, lowest = phase.copy(), sign * losses(rivals, loss, phase[None])[0]
            walk = partial(_walk, rivals, loss, space.links, phase, best)
            lowest, change = walk(lowest, sign, np.full(500, np.inf), random)
            heats = change * np.geomspace(HOT, COLD, max(steps, STRETCHES))
            for stretch in np.array_split(heats, STRETCHES):
                lowest, _ = walk(lowest, sign, stretch, random)
                advance(1)
            ends.append(best)
    found: Ints = ends[int(np.argmin(sign * losses(rivals, loss, np.array(ends))))]
    return found


@compiled
def _walk(
    rivals: Rivals,
    loss: PhaseLoss,
    rules: Links,
    phase: Ints,
    best: Ints,
    lowest: float,
    sign: int,
    heats: Floats,
    random: np.random.Generator,
) -> tuple[float, float]:
    """One step at each heat, from `phase`. An order below `lowest` is copied to `best`.

    Returns the new lowest, and the mean size of a change.
    """
    classes, phases, words = len(phase), len(loss.weights), len(rivals.used)
    # own[t]: the samples with a rival in phase t. before[t]: with one in an earlier phase.
    own, before = np.zeros((phases, words), np.uint64), np.zeros((phases + 1, words), np.uint64)
    new_own, new_before = np.zeros(words, np.uint64), np.zeros((phases + 1, words), np.uint64)
    terms, new_terms, total = np.zeros(phases), np.zeros(phases), 0.0
    for number in range(phases):
        add_phase(rivals, phase, number, own[number])
        _unite(before[number], own[number], before[number + 1])
        terms[number] = sign * phase_loss(rivals, loss, phase, number, before[number + 1])
        total += terms[number]
    pairs, changes, moves = np.zeros((2, classes), np.int64), 0.0, 0

    for heat in heats:
        one, other = int(random.random() * classes), int(random.random() * classes)
        first, last = min(phase[one], phase[other]), max(phase[one], phase[other])
        swaps = exchange(rules, phase, one, other, random, pairs)
        if swaps == 0:
            continue
        _swap(phase, pairs, swaps)
        new_own[:] = 0
        add_phase(rivals, phase, first, new_own)
        change = 0.0
        for number in range(first, last + 1):
            wrong = before[last + 1] if number == last else new_before[number + 1]
            if number < last:
                earlier = before[first] if number == first else new_before[number]
                _unite(earlier, new_own if number == first else own[number], wrong)
            new_terms[number] = sign * phase_loss(rivals, loss, phase, number, wrong)
            change += new_terms[number] - terms[number]
        changes, moves = changes + abs(change), moves + 1
        if change > 0 and change >= -heat * np.log(1 - random.random()):
            _swap(phase, pairs, swaps)
            continue
        for number in range(first, last + 1):
            terms[number] = new_terms[number]
            for word in range(words if number < last else 0):
                before[number + 1, word] = new_before[number + 1, word]
        for word in range(words):
            own[first, word], own[last, word] = new_own[word], 0
        add_phase(rivals, phase, last, own[last])
        total += change
        if total < lowest:
            lowest = total
            for label in range(classes):
                best[label] = phase[label]
    return lowest, changes / max(moves, 1)


@compiled
def _unite(one: Bits, other: Bits, union: Bits) -> None:
    for word in range(len(union)):
        union[word] = one[word] | other[word]


@compiled
def _swap(phase: Ints, pairs: Ints, count: int) -> None:
    for index in range(count):
        one, other = pairs[0, index], pairs[1, index]
        phase[one], phase[other] = phase[other], phase[one]
