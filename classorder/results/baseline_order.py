"""One order against another: the difference, and which old classes lose at each phase."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ..errors import InputError, some, suggest
from ..learners.outcome import Outcome, Predictions
from .analysis import Analysis
from .intervals import (
    ALPHA,
    TIED,
    Ints,
    Mean,
    Sample,
    Shares,
    are_identical,
    difference_interval,
    image_shares,
    student,
    welch,
)
from .over_orders import Estimate, Runs, paired
from .result_set import ResultSet, RunKey

MOST_DROPS = 3


@dataclass(frozen=True)
class Difference:
    """An order minus the baseline order, signed so that positive is better."""

    method: str
    order: int
    estimate: Estimate
    over: Literal["seeds", "test images"] | None  # what its interval is taken over


def find_order(gathered: Sequence[ResultSet], label: str | None) -> list[int | None]:
    """Its number in each, where it is there."""
    found = [None if label is None else _find_order(results, label) for results in gathered]
    if label is not None and all(order is None for order in found):
        labels = dict.fromkeys(name for own in gathered for name in own.labelled_orders["order"])
        raise InputError(
            f"--baseline-order: no order is labelled {label!r}.{suggest(label, labels)} "
            f"The labels are {some(labels, 12)}."
        )
    return found


def _find_order(results: ResultSet, label: str) -> int | None:
    orders = results.labelled_orders
    named = (orders["order"].str.casefold() == label.casefold()) | (orders["order_id"] == label)
    keys = orders["order_id"][named].unique()
    if len(keys) > 1:
        raise InputError(
            f"--baseline-order: several orders are labelled {label!r}. Give the order_id of one: "
            f"{' or '.join(keys)}."
        )
    return results.place[keys[0]] if len(keys) else None


def differences(analysis: Analysis, baseline: int) -> list[Difference]:
    results, found = analysis.results, []
    keys: dict[tuple[str, int], RunKey] = {}
    for key in results.folders:
        keys.setdefault((key[0], results.place[key[1]]), key)
    for method, runs in analysis.every.items():
        runs = replace(runs, values=analysis.measure.sign * runs.values)
        base = runs.where(runs.order == baseline)
        if not len(base.order):
            continue
        base_shares = _shares(results, keys.get((method, baseline)), base)
        for order in runs.orders[runs.orders != baseline].tolist():
            own = runs.where(runs.order == order)
            estimate = _over_seeds(own, base)
            difference = Difference(method, order, estimate, "seeds" if estimate.ends else None)
            shares = base_shares and _shares(results, keys.get((method, order)), own)
            if base_shares and shares and not estimate.ends:
                difference = _over_images(difference, shares, base_shares, analysis.measure.sign)
            possible = difference.estimate.within(analysis.measure.bounds(1))
            found.append(replace(difference, estimate=possible))
    return found


def _over_images(found: Difference, ours: Shares, theirs: Shares, sign: int) -> Difference:
    if ours.keys() == theirs.keys() and all(np.allclose(ours[k], theirs[k]) for k in ours):
        return replace(found, estimate=replace(found.estimate, identical=True))
    first, second = Sample([found.estimate.mean], [(sign, ours)]), Sample([0], [(sign, theirs)])
    interval = difference_interval(first, second, 1 - ALPHA)
    estimate = Estimate(**vars(interval), count=found.estimate.count)
    return replace(found, estimate=estimate, over="test images")


def between_orders(first: Runs, second: Runs) -> Mean | None:
    """Paired where most runs of the two orders have the same seeds; else Welch's."""
    both = paired(*(replace(r, order=np.zeros_like(r.order)) for r in (first, second)))
    counts = len(first.order), len(second.order)
    if len(both.order) > 1 and 2 * len(both.order) > max(counts):
        return student(both.values)
    return welch(first.values, second.values) if min(counts) > 1 else None


def _over_seeds(first: Runs, second: Runs) -> Estimate:
    count = min(len(first.order), len(second.order))
    if (mean := between_orders(first, second)) is None:
        return Estimate(float(first.values.mean() - second.values.mean()), count=count)
    alike = are_identical(first.values) and are_identical(second.values)
    if alike or mean.half_width() < TIED:
        return Estimate(mean.value.item(), count=count, identical=True)
    return Estimate.of(mean, count)


def _shares(results: ResultSet, key: RunKey | None, runs: Runs) -> Shares | None:
    """By class, for an order whose runs are one run or alike, and which left its predictions."""
    if key is None or (len(runs.order) > 1 and not are_identical(runs.values)):
        return None
    predictions = Predictions.find(results.folders[key])
    if predictions is None or (predictions.seeded and len(runs.order) == 1):
        return None
    shares = image_shares(predictions, results.measure.name)
    total = sum(own.sum() for own in shares.values())
    return (
        None if abs(total - getattr(results.outcomes[key], results.measure.name)) > 0.01 else shares
    )


@dataclass(frozen=True)
class ClassDrop:
    """An old class's fall at one phase, with seeds averaged."""

    phase: int  # from 1
    name: str
    before: float
    after: float
    taken_for: list[tuple[str, float]]  # the commonest mistakes, with their share in percent
    at_the_end: bool  # those are the mistakes after the last phase, not this phase's new ones


def class_drops(results: ResultSet, method: str, order: int) -> list[ClassDrop]:
    """For each phase after the first, the old classes that lose most."""
    keys = [
        key
        for key, outcome in results.outcomes.items()
        if key[0] == method and results.place[key[1]] == order and outcome.per_class
    ]
    if not keys:
        return []
    outcomes = [results.outcomes[key] for key in keys]
    curves = [outcome.per_class for outcome in outcomes if outcome.per_class]
    predictions = [run for key in keys if (run := Predictions.find(results.folders[key]))]
    found = []
    for phase in range(1, len(curves[0])):
        before, after = (
            {name: float(np.mean([c[at][name] for c in curves])) for name in curves[0][phase - 1]}
            for at in (phase - 1, phase)
        )
        falls = sorted((after[name] - before[name], name) for name in before)
        for name in [name for fall, name in falls[:MOST_DROPS] if fall <= -TIED]:
            if predictions:
                mistakes = _new_mistakes(predictions, phase, name)
            else:
                mistakes = _last_mistakes(outcomes, name, set(curves[0][phase]))
            shares = [(other, 100 * n / mistakes.total()) for other, n in mistakes.most_common(2)]
            found.append(
                ClassDrop(phase + 1, name, before[name], after[name], shares, not predictions)
            )
    return found


def _new_mistakes(runs: list[Predictions], phase: int, name: str) -> Counter[str]:
    """What the class's images that were right before this phase, and are not now, are taken for."""
    mistakes: Counter[str] = Counter()
    for run in runs:
        label = run.classes.index(name)
        before, after = run.predicted[phase - 1 : phase + 1, run.labels == label]
        lost: Ints = after[(before == label) & (after != label)]
        mistakes.update(run.classes[other] for other in lost)
    return mistakes


def _last_mistakes(outcomes: list[Outcome], name: str, seen: set[str]) -> Counter[str]:
    """Its mistakes after the last phase, among the classes that had arrived by this one."""
    mistakes: Counter[str] = Counter()
    for outcome in outcomes:
        row = (outcome.confusion or {}).get(name, {})
        wrong = {other: amount for other, amount in row.items() if other != name and other in seen}
        mistakes.update({other: amount for other, amount in wrong.items() if amount})
    return mistakes
