"""What one learner's stress test found. Every figure but a prediction is the confirmation's."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from statistics import fmean, stdev
from typing import Any

from ...learners.outcome import Predictions
from ...measures import MEASURES
from ...orders.order import Order
from ...results.intervals import (
    DECIMALS,
    Interval,
    Sample,
    Shares,
    all_equal,
    are_identical,
    difference_interval,
    ignores_seed,
    image_shares,
    mean_interval,
    student_t,
)
from ...results.verdict import Lowest, Over, Verdict, level_if_picked, level_of, verdict_of
from ...surrogate.exact_search import ExactSearch
from ...surrogate.fitted.explanation import ease_spread
from ...surrogate.question import Question
from ..task import Task
from .rounds import Comparison, LearnerUnderTest, Searched, tasks_of


@dataclass(frozen=True)
class Group:
    """The confirmation's runs of one order, or of its shuffles."""

    family: str  # worst, best, random or given
    label: str
    runs: list[Comparison]

    @property
    def order(self) -> Order:
        return self.runs[0].trial.order

    def values(self, measure: str) -> list[float]:
        return [run.observed.value(measure) for run in self.runs]


@dataclass(frozen=True, kw_only=True)
class Finding:
    """Where a run of the confirmation failed, `look` and every figure are None."""

    subject: LearnerUnderTest
    question: Question
    searched: Searched
    worst: Group
    best: Group
    shuffles: Group
    given: list[Group]
    look: int | None  # how many verdicts on this question there have been, with this one
    formula: ExactSearch | None = None  # gives any order's value, where no seed matters
    computed: list[float] = field(default_factory=list)  # the values of shuffles that need no run

    @property
    def groups(self) -> list[Group]:
        return [self.worst, self.best, self.shuffles, *self.given]

    @property
    def runs(self) -> list[Comparison]:
        return [run for group in self.groups for run in group.runs]

    @property
    def tasks(self) -> list[Task]:
        return tasks_of(self.runs)

    @property
    def errors(self) -> list[str]:
        return [error for run in self.runs for error in run.errors]

    @property
    def runs_for_the_model(self) -> tuple[list[Comparison], list[Comparison]]:
        """Those to fit, and the shuffles that set the level. An exact search has left no runs."""
        if not self.look:
            return [], []
        return (self.searched.runs, self.shuffles.runs) if self.searched.runs else (self.runs, [])

    @property
    def level(self) -> float:
        return level_of(self.look or 1)

    @property
    def deterministic(self) -> bool:
        return self.formula is not None

    def values(self, group: Group) -> list[float]:
        if group is self.shuffles and self.computed:
            return self.computed
        return group.values(self.question.measure)

    @cached_property
    def identical(self) -> bool:
        """Whether no two values on one split differed."""
        confirmed, searched = (
            [run.observed.value(self.question.measure) for run in runs]
            for runs in (self.runs, self.searched.runs)
        )
        return all_equal(confirmed + self.computed) and all_equal(searched or [0])

    @cached_property
    def seedless(self) -> bool:
        """Whether some learner leaves no predictions, and its seeds change next to nothing."""
        measure, ends = self.question.measure, (self.worst, self.best)
        for side, task in enumerate(self.worst.runs[0].tasks):
            own = [[getattr(run.tasks[side].outcome, measure) for run in g.runs] for g in ends]
            alone = ignores_seed(own) and not ignores_seed([own[0] + own[1]])
            if not self._shares[task.name] and (alone or ignores_seed(map(self.values, ends))):
                return True
        return False

    @property
    def over(self) -> Over | None:
        """What the spread's interval is taken over."""
        if not self.look:
            return None
        if self.seedless:
            return None if self._margin is None else "shuffles"
        if not all(self._shares.values()):
            return "seeds"
        return "test images" if self.deterministic else "seeds and test images"

    def interval(self, group: Group, level: float | None = None) -> Interval | None:
        if not self.look:
            return None
        found = mean_interval(self._sample(group), level or self.level)
        if self.seedless:
            return Interval(mean=found.mean)
        return found.within(MEASURES[self.question.measure].bounds(self.question.gain))

    def advantage(self, group: Group, over: Group) -> Interval | None:
        """Positive where the first is better."""
        if not self.look:
            return None
        if self.identical:
            return Interval(mean=0, low=0, high=0)
        first, second = map(self._sample, (group, over)[:: self.question.sign])
        # Opposite orders can be off in opposite ways, so their margins add up.
        margin = (self._margin or 0) * (1 if over is self.shuffles else 2)
        found = difference_interval(first, second, self.level, margin)
        if self.over is None:
            return Interval(mean=found.mean)
        return found.within(MEASURES[self.question.measure].bounds(1 + self.question.gain))

    @cached_property
    def spread(self) -> Interval | None:
        return self.advantage(self.best, self.worst)

    @property
    def verdict(self) -> Verdict | None:
        if self.spread is None:
            return None
        return "identical" if self.identical else verdict_of(self.spread)

    def breaks_rules(self, group: Group) -> bool:
        rules = self.question.constraints
        return bool(rules and rules.broken_by(group.order))

    @cached_property
    def lowest(self) -> Lowest | None:
        """None unless the search failed: something else did worse than its worst order."""
        if not self.look:
            return None
        sign = self.question.sign
        allowed = [group for group in self.groups if not self.breaks_rules(group)]
        group = min(allowed, key=lambda one: round(sign * fmean(self.values(one)), DECIMALS))
        level = level_if_picked(self.level, len(allowed))
        if group is self.worst or (value := self.interval(group, level)) is None:
            return None
        return Lowest(family=group.family, label=group.label, value=value, level=level)

    @property
    def gain_left(self) -> bool | None:
        """Whether a gain is shown on every confirmed order, and on whatever did worst."""
        if not self.look:
            return None
        gains = [self.interval(group) for group in (self.worst, self.best, *self.given)]
        gains += [self.lowest.value] if self.lowest else []
        return all(gain and gain.sign == 1 for gain in gains)

    @cached_property
    def ease(self) -> float | None:
        if not self.look:
            return None
        runs = [run.observed for run in self.runs]
        ease = ease_spread(self.worst.order, self.best.order, runs, self.question.measure)
        return ease and round(ease, DECIMALS)

    @cached_property
    def _margin(self) -> float | None:
        """How far chance may move one order of a seedless learner: all that shuffles differ by.

        None if they do not differ, or if the search saw the very same numbers.
        """
        measure = self.question.measure
        repeated = any(
            ignores_seed([[run.observed.value(measure), group.values(measure)[0]]])
            for group in (self.worst, self.best)
            for run in self.searched.runs
            if run.trial.order.id == group.order.id
        )
        shuffles = self.values(self.shuffles)
        if not (self.seedless and self.subject.has_val) or repeated or are_identical(shuffles):
            return None
        return student_t(len(shuffles) - 1, self.level) * stdev(shuffles)

    def _sample(self, group: Group) -> Sample:
        """The shuffles that ran stand for the computed ones in what the images add."""
        sign = MEASURES[self.question.measure].sign if self.question.gain else 1
        images = [
            (side * sign / len(group.runs), shares)
            for run in group.runs
            for side, task in zip((1, -1), run.tasks, strict=False)
            if (shares := self._shares[task.name])
        ]
        return Sample(self.values(group), images)

    @cached_property
    def _shares(self) -> dict[str, Shares]:
        """By task; empty for one that left no predictions."""
        measure = self.question.measure
        found = ((task.name, Predictions.find(task.folder)) for task in self.tasks)
        return {name: image_shares(own, measure) if own else {} for name, own in found}


def summary_of(finding: Finding, path: Callable[[Group], str]) -> dict[str, Any]:
    found = finding.searched.extremes

    def chosen(group: Group, predicted: float | None) -> dict[str, Any]:
        figures = _figures(finding.interval(group))
        return {"order": path(group), "predicted": predicted, **figures, "optimal": found.optimal}

    summary: dict[str, Any] = {
        "measure": finding.question.measure,
        "verdict": finding.verdict,
        "runs": {"search": len(finding.searched.runs), "confirm": len(finding.runs)},
        "worst": chosen(finding.worst, found.worst_predicted),
        "best": chosen(finding.best, found.best_predicted),
        "random": _figures(finding.interval(finding.shuffles)),
        "spread": _figures(finding.spread),
        "ease": finding.ease,
        "over": finding.over,
    }
    if replaced := sum(run.stands_in for run in finding.searched.runs):
        summary["runs"]["replaced"] = replaced
    if lowest := finding.lowest:
        group = next(group for group in finding.groups if group.label == lowest.label)
        order = None if group is finding.shuffles else path(group)
        named = {"label": lowest.label, "order": order, "level": lowest.level}
        summary["search_failed"] = named | _figures(lowest.value)
    if ends := finding.deterministic and finding.spread and finding.spread.ends:
        summary["spread_over_images"] = {"low": ends[0], "high": ends[1]}
    if finding.question.gain:
        summary["gain_left"] = finding.gain_left
    if finding.given:
        summary["orders"] = [
            {"label": group.label, "order": path(group), **_figures(finding.interval(group))}
            for group in finding.given
        ]
    if finding.errors:
        summary["failed"] = finding.errors
    return summary


def _figures(interval: Interval | None) -> dict[str, float | None]:
    return asdict(interval) if interval else {"mean": None, "low": None, "high": None}
