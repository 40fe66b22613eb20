"""Any order's value from one matrix of scores.

A class that outscores a sample's own is its *rival*. The sample is right until the first of its
rivals arrives, so an order's errors are unions of one bit set a class.
"""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..learners.frozen.classifier import Scores
from ..measures import MEASURES
from ..orders.constraints.moves import Links, compiled, exchange
from ..orders.constraints.space import OrderSpace
from ..orders.objectives import Floats, Ints
from ..progress import progress_bar

Bits = NDArray[np.uint64]

UNIT = 1 << 32  # a test sample's weight. Whole numbers add up faster, and the same in any order.

STEPS_PER_CLASS = 3000
MOST_WORK = 2e11  # operations on words, for one extreme: about a minute
CHAINS = 8  # at most; a chain has at least `STEPS_PER_CLASS`
LEAST_WORK = 2e9
HOT, COLD = 0.3, 0.003  # temperatures, as shares of what a random swap changes
STRETCHES = 50  # of a chain, between which an interruption is noticed


def outscoring(scores: Scores, label: int) -> NDArray[np.bool_]:
    """By (sample, class), for samples of one class: their rivals. Of equals, the first wins."""
    own = scores[:, label, None]
    wins = scores > own
    wins[:, :label] |= scores[:, :label] == own
    return wins


class Rivals(NamedTuple):
    """A bit for each sample that has a rival. The 64 samples of a word are of one class."""

    beats: Bits  # (classes, words): the samples whose rival this class is
    used: Bits  # (words,): the bits that stand for a sample
    owner: Ints  # (words,)
    weight: Ints  # (words,): of each of its samples; negative for a baseline's
    totals: Ints  # (classes,): the weight of all samples, with or without a rival

    @classmethod
    def of(cls, by_class: Iterable[NDArray[np.bool_]], tested: Ints) -> Self:
        """From `outscoring` of each class's samples. Class c weighs as `tested[c]` test samples."""
        beats, counts = [], []
        for wins in by_class:
            counts.append(len(wins))
            wins = wins[wins.any(1)]
            padded = np.pad(wins, ((0, -len(wins) % 64), (0, 0)))
            beats.append(np.ascontiguousarray(np.packbits(padded, axis=0).T).view(np.uint64))
        owner = np.repeat(np.arange(len(beats)), [words.shape[1] for words in beats])
        table = np.ascontiguousarray(np.hstack(beats))
        weight = UNIT * tested // counts
        return cls(table, np.bitwise_or.reduce(table), owner, weight[owner], weight * counts)

    def minus(self, baseline: Self) -> Self:
        """Its loss is this one's less the baseline's. Both must be of the same samples."""
        both = zip(self[:4], (*baseline[:3], -baseline.weight), strict=True)
        beats, used, owner, weight = (np.concatenate(pair, axis=-1) for pair in both)
        return type(self)(beats, used, owner, weight, self.totals)


class PhaseLoss(NamedTuple):
    """A measure as a weighted sum, over the phases, of a share of the samples. Lower is better."""

    weights: Floats
    is_forgetting: bool  # the new samples that will be lost later, and not the wrong ones

    @classmethod
    def of(cls, measure: str, phases: int) -> Self:
        return cls(MEASURES[measure].weights(phases), not MEASURES[measure].is_accuracy)


@compiled
def losses(rivals: Rivals, loss: PhaseLoss, orders: Ints) -> Floats:
    """Of each line of `orders`, which gives every class's phase."""
    totals, wrong = np.zeros(len(orders)), np.empty_like(rivals.used)
    for index in range(len(orders)):
        wrong[:] = 0
        for number in range(len(loss.weights)):
            add_phase(rivals, orders[index], number, wrong)
            totals[index] += phase_loss(rivals, loss, orders[index], number, wrong)
    return totals


@compiled
def add_phase(rivals: Rivals, phase: Ints, number: int, wrong: Bits) -> None:
    """Mark the samples that have a rival in that phase."""
    for label in range(len(phase)):
        if phase[label] == number:
            beats = rivals.beats[label]
            for word in range(len(wrong)):
                wrong[word] |= beats[word]


@compiled
def phase_loss(rivals: Rivals, loss: PhaseLoss, phase: Ints, number: int, wrong: Bits) -> float:
    """That phase's term, given the samples whose rival has arrived by then."""
    _, used, owner, weight, totals = rivals
    lost = samples = 0
    if loss.is_forgetting:
        for word in range(len(wrong)):
            lost += (phase[owner[word]] == number) * weight[word] * _ones(used[word] & ~wrong[word])
    else:
        for word in range(len(wrong)):
            lost += (phase[owner[word]] <= number) * weight[word] * _ones(wrong[word])
    first = number if loss.is_forgetting else 0
    for label in range(len(phase)):
        samples += ((first <= phase[label]) & (phase[label] <= number)) * totals[label]
    return float(loss.weights[number] * lost / samples)


def anneal(
    rivals: Rivals, loss: PhaseLoss, space: OrderSpace, sign: int, seed: int, effort: float = 1
) -> Ints:
    """An order with a low `sign` times its loss. Work is counted, so a seed fixes the result."""
    random, classes = np.random.default_rng([seed, sign + 1]), len(space.classes)
    step_work = (len(rivals.used) + 16) * (max(space.sizes) + 2 * len(space.sizes)) + 20 * classes
    steps = int(min(STEPS_PER_CLASS * classes, effort * MOST_WORK / step_work))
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
def _ones(word: np.uint64) -> np.int64:
    """The compiler knows this way of counting bits, and puts one instruction in its place."""
    twos, fours = np.uint64(0x5555555555555555), np.uint64(0x3333333333333333)
    word = word - ((word >> np.uint64(1)) & twos)
    word = (word & fours) + ((word >> np.uint64(2)) & fours)
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56))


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
