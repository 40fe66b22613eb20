"""What one learner's stress test found. Every figure but a prediction is the confirmation's."""

from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Literal

from ..orders.order import Order
from ..results.record import Interval
from .exact.interval import image_interval
from .exact.search import ExactSearch
from .intervals import DECIMALS, all_equal, difference_interval, level_of, mean_interval
from .model.ease import ease_spread
from .model.observed import better
from .question import Question
from .runner import Part, Run, Subject, parts_of
from .search import Searched

Verdict = Literal["matters", "not-shown", "identical"]


@dataclass(frozen=True)
class Group:
    """The confirmation's runs of one order, or of its shuffles."""

    family: str  # worst, best, random or given
    label: str
    runs: list[Run]

    @property
    def order(self) -> Order:
        return self.runs[0].trial.order

    def values(self, measure: str) -> list[float]:
        return [run.observed.value(measure) for run in self.runs]


@dataclass(frozen=True, kw_only=True)
class Finding:
    """Where a run of the confirmation failed, `look` and every figure are None."""

    subject: Subject
    question: Question
    searched: Searched
    worst: Group
    best: Group
    shuffles: Group
    given: list[Group]
    look: int | None  # how many verdicts on this question there have been, with this one
    identical: bool = False  # no two runs on one split differed
    exact: ExactSearch | None = None
    computed: list[float] = field(default_factory=list)  # the values of shuffles that need no run

    @property
    def groups(self) -> list[Group]:
        return [self.worst, self.best, self.shuffles, *self.given]

    @property
    def runs(self) -> list[Run]:
        return [run for group in self.groups for run in group.runs]

    @property
    def parts(self) -> list[Part]:
        return parts_of(self.runs)

    @property
    def errors(self) -> list[str]:
        return [error for run in self.runs for error in run.errors]

    @property
    def runs_for_the_model(self) -> tuple[list[Run], list[Run]]:
        """Those to fit, and the shuffles that set the level. An exact search has left no runs."""
        if not self.look:
            return [], []
        return (self.searched.runs, self.shuffles.runs) if self.searched.runs else (self.runs, [])

    @property
    def level(self) -> float:
        """With no randomness there is no chance to spend."""
        return level_of(1 if self.deterministic else self.look or 1)

    @property
    def deterministic(self) -> bool:
        return bool(self.exact and self.exact.deterministic)

    def values(self, group: Group) -> list[float]:
        if group is self.shuffles and self.computed:
            return self.computed
        return group.values(self.question.measure)

    def interval(self, group: Group) -> Interval | None:
        return mean_interval(self.values(group), self.level) if self.look else None

    def mean(self, group: Group, measure: str) -> float:
        """Of the group's runs, in any measure."""
        return fmean(group.values(measure))

    def advantage(self, group: Group, over: Group) -> Interval | None:
        """Positive where the first is better."""
        if not self.look:
            return None
        first, second = (group, over)[:: self.question.sign]
        return difference_interval(self.values(first), self.values(second), self.level)

    @property
    def spread(self) -> Interval | None:
        return self.advantage(self.best, self.worst)

    @cached_property
    def spread_over_images(self) -> tuple[float, float] | None:
        """Where no seed matters: the 95% interval for the spread on other such test images."""
        if not (self.look and self.deterministic):
            return None
        measure = self.question.measure
        signed = [
            (better(measure) * end * whose, part.job.folder)
            for end, group in ((1, self.best), (-1, self.worst))
            for whose, part in zip((1, -1), group.runs[0].parts, strict=False)
        ]
        return image_interval(signed, measure)

    @property
    def verdict(self) -> Verdict | None:
        if (spread := self.spread) is None:
            return None
        if self.identical and all_equal([*self.computed, *self.values(self.worst)]):
            return "identical"
        return "matters" if _is_above_zero(spread) else "not-shown"

    @property
    def gain_left(self) -> bool | None:
        gain = self.interval(self.worst)
        return None if gain is None else _is_above_zero(gain)

    @cached_property
    def ease(self) -> float | None:
        if not self.look:
            return None
        runs = [run.observed for run in self.runs]
        ease = ease_spread(self.worst.order, self.best.order, runs, self.question.measure)
        return ease and round(ease, DECIMALS)


def _is_above_zero(interval: Interval) -> bool:
    return interval.low is not None and interval.low > 0
