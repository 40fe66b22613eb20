"""A stress test's verdict: its rules, and all that the test stores of it for the report."""

from collections.abc import Sequence
from statistics import fmean
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel

from .intervals import Interval

Verdict = Literal["matters", "reversed", "not-shown", "identical"]
Over = Literal["seeds", "test images", "seeds and test images", "shuffles"]

BINS = 20
MOST_VALUES = 60  # of a group; of more, only a histogram is kept


def level_of(look: int) -> float:
    """95%, 97.5%, 98.75% and so on.

    A claim needs an interval wholly above zero, so look k makes a false one with a chance of at
    most 5% / 2^k, and all looks together with at most 5%.
    """
    return 1 - 0.1 / 2.0**look


def level_if_picked(level: float, candidates: int) -> float:
    """Bonferroni's: the intervals of all the candidates hold at once, so the picked one's does."""
    return 1 - (1 - level) / candidates


def verdict_of(spread: Interval) -> Verdict:
    return "matters" if spread.sign == 1 else "reversed" if spread.sign == -1 else "not-shown"


class Histogram(BaseModel):
    """Of shuffles that were computed or predicted, and so are no rows of results.csv."""

    count: int
    mean: float
    lowest: float
    highest: float
    bins: list[int] = []  # counts, in equal steps from the lowest to the highest

    @classmethod
    def of(cls, values: Sequence[float]) -> Self:
        low, high = min(values), max(values)
        bins = np.histogram(values, BINS, (low - 1e-6, high + 1e-6))[0].tolist()
        return cls(count=len(values), mean=fmean(values), lowest=low, highest=high, bins=bins)


class GroupResult(BaseModel):
    """The confirmation of one order, or of the shuffles."""

    family: str  # worst, random, best or given
    label: str
    values: list[float] | Histogram
    interval: Interval
    against_shuffles: Interval | None  # positive is better; None for the shuffles themselves
    runs: int  # fewer than the values, where those were computed
    other_measure: float  # the runs' mean in the accuracy that is shown beside the test's measure
    behind_best: Interval | None = None  # of a given order: what the search's best gains on it
    breaks_rules: bool = False  # a given order, which the search was not allowed to try

    @property
    def count(self) -> int:
        return self.values.count if isinstance(self.values, Histogram) else len(self.values)


class Lowest(BaseModel):
    """What did worst in a confirmation, where that was not the search's worst order."""

    family: str  # best, random or given
    label: str
    value: Interval
    level: float  # raised, since it was picked


class SearchRun(BaseModel):
    shuffle: bool
    stands_in: bool = False  # for a run that failed
    seed: int
    value: float
    outdated: str | None = None  # these two as in `RunEntry`
    kept: str | None = None


class ModelCheck(BaseModel):
    """The fitted model on `runs` shuffles that were left out of its fit."""

    r: float | None
    error: float | None
    runs: int
    mean_error: float | None  # of guessing the other shuffles' mean
    earned: bool


class Insight(BaseModel):
    """What the model adds. It has no predictions unless it has earned them."""

    check: ModelCheck
    # Why the worst order is bad: a class, its phase, and the points lost; and so for a rival.
    classes: list[tuple[str, int, float]]
    pairs: list[tuple[str, int, str, int, float]]
    shuffles: Histogram | None = None
    known: dict[str, Interval] = {}  # orders from the literature; no ends where they are computed
    edge_source: str | None = None  # the class similarity behind the EDGE-style orders


class Confirmed(BaseModel):
    """What a stress test confirmed for one learner, in its measure or its gain over a baseline."""

    method: str
    baseline: str | None = None
    measure: str
    verdict: Verdict | None  # None where it is withheld
    worst: Interval | None
    best: Interval | None
    spread: Interval | None
    worst_order_id: str
    best_order_id: str
    search_runs: int
    searched_on: Literal["train", "val", "test"] = "val"
    level: float = 0.95  # of its intervals; a later look at the same question has a higher one
    exact: bool = False  # the learner has no randomness
    outdated: bool = False  # its verdict was given by a rule that we no longer trust
    # Version 0.2 stored none of the rest.
    over: Over | None = "seeds"  # what the spread's interval is over; None where it has none
    look: int = 1
    groups: list[GroupResult] = []  # the worst order, the shuffles, the best, then the given ones
    lowest: Lowest | None = None  # only where the search failed
    computed: Histogram | None = None
    worse_shuffles: int = 0  # than the worst order, for a learner with no randomness
    gain_left: bool | None = None
    ease: float | None = None
    errors: list[str] = []  # of the confirmation's runs
    search: list[SearchRun] = []
    description: str | None = None  # of a search that needed no runs
    by_guide: bool = False  # there was no search: the orders are the guide's
    optimal: bool = False  # both orders are proved the extremes on the search's split
    proved_identical: bool = False
    rules: list[str] = []
    insight: Insight | None = None

    @property
    def shuffles(self) -> GroupResult | None:
        return self.groups[1] if self.groups else None

    @property
    def seedless(self) -> bool:
        """Whether neither its seeds nor its test images gave an interval."""
        return self.over in (None, "shuffles")
