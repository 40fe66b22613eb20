"""Any order's value from one matrix of scores.

A class that outscores a sample's own is its *rival*. The sample is right until the first of its
rivals arrives, so an order's errors are unions of one bit set a class.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...learners.frozen.classifier import Scores
from ...measures import MEASURES
from ...orders.objectives import Floats, Ints
from ...orders.solvers.kernels import compiled

Bits = NDArray[np.uint64]

UNIT = 1 << 32  # a test sample's weight. Whole numbers add up faster, and the same in any order.


class Rivals(NamedTuple):
    """A bit for each sample that has a rival. The 64 samples of a word are of one class."""

    beats: Bits  # (classes, words): the samples whose rival this class is
    used: Bits  # (words,): the bits that stand for a sample
    owner: Ints  # (words,)
    weight: Ints  # (words,): of each of its samples; negative for a baseline's
    totals: Ints  # (classes,): the weight of all samples, with or without a rival

    @classmethod
    def of(cls, by_class: Iterable[Scores], tested: Ints) -> Self:
        """From the scores of each class's samples. Class c weighs as `tested[c]` test samples."""
        beats, counts = [], []
        for label, scores in enumerate(by_class):
            own = scores[:, label, None]
            wins = scores > own
            wins[:, :label] |= scores[:, :label] == own
            wins = wins[wins.any(1)]
            padded = np.pad(wins, ((0, -len(wins) % 64), (0, 0)))
            beats.append(np.ascontiguousarray(np.packbits(padded, axis=0).T).view(np.uint64))
            counts.append(len(scores))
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


@compiled
def _ones(word: np.uint64) -> np.int64:
    """The compiler knows this way of counting bits, and puts one instruction in its place."""
    twos, fours = np.uint64(0x5555555555555555), np.uint64(0x3333333333333333)
    word = word - ((word >> np.uint64(1)) & twos)
    word = (word & fours) + ((word >> np.uint64(2)) & fours)
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56))
