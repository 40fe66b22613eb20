"""One order against another: the difference, and which old classes lose at each phase."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from ..errors import InputError
from ..learners.outcome import UNSEEN, Outcome, Predictions
from ..measures import MEASURES
from . import intervals
from .analysis import Analysis
from .estimates import TIED, Estimate, are_identical
from .evidence import Evidence, RunKey
from .intervals import ALPHA, Floats, Ints, Runs

LOSERS = 3


@dataclass(frozen=True)
class Difference:
    """An order minus the baseline order, signed so that positive is better."""

    method: str
    order: int
    estimate: Estimate
    over: Literal["seeds", "test images"] | None  # what its interval is taken over


def find_order(evidence: Evidence, label: str) -> int | None:
    orders = evidence.labelled_orders
    named = (orders["order"].str.casefold() == label.casefold()) | (orders["order_id"] == label)
    keys = orders["order_id"][named].unique()
    if len(keys) > 1:
        raise InputError(
            f"--baseline-order: several orders are labelled {label!r}. Give the order_id of one: "
            f"{' or '.join(keys)}."
        )
    return evidence.place[keys[0]] if len(keys) else None


def differences(analysis: Analysis, baseline: int) -> list[Difference]:
    evidence, found = analysis.evidence, []
    keys: dict[tuple[str, int], RunKey] = {}
    for key in evidence.folders:
        keys.setdefault((key[0], evidence.place[key[1]]), key)
    for method, runs in analysis.every.items():
        runs = replace(runs, values=analysis.better * runs.values)
        base = runs.where(runs.order == baseline)
        if not len(base.order):
            continue
        base_shares = _shares(evidence, keys.get((method, baseline)), base)
        for order in runs.orders[runs.orders != baseline].tolist():
            own = runs.where(runs.order == order)
            estimate = _over_seeds(own, base)
            difference = Difference(method, order, estimate, "seeds" if estimate.interval else None)
            if base_shares and not estimate.interval:
                shares = _shares(evidence, keys.get((method, order)), own)
                if paired := shares and _paired_by_image(shares, base_shares):
                    difference = _over_images(difference, [analysis.better * p for p in paired])
            possible = difference.estimate.within(MEASURES[analysis.measure].bounds(1))
            found.append(replace(difference, estimate=possible))
    return found


def _over_images(found: Difference, classes: list[Floats]) -> Difference:
    low, high = bootstrap(classes).tolist()
    if high - low < TIED:
        return replace(found, estimate=replace(found.estimate, identical=True))
    estimate = replace(found.estimate, interval=(low, high), identical=False)
    return replace(found, estimate=estimate, over="test images")


def between_orders(first: Runs, second: Runs) -> intervals.Mean | None:
    """Paired where most runs of the two orders have the same seeds; else Welch's."""
    both = intervals.paired(*(replace(r, order=np.zeros_like(r.order)) for r in (first, second)))
    counts = len(first.order), len(second.order)
    if len(both.order) > 1 and 2 * len(both.order) > max(counts):
        return intervals.student(both.values)
    return intervals.welch(first.values, second.values) if min(counts) > 1 else None


def _over_seeds(first: Runs, second: Runs) -> Estimate:
    count = min(len(first.order), len(second.order))
    if (mean := between_orders(first, second)) is None:
        return Estimate(float(first.values.mean() - second.values.mean()), count)
    alike = are_identical(first.values) and are_identical(second.values)
    if alike or mean.half_width() < TIED:
        return Estimate(mean.value.item(), count, identical=True)
    return Estimate.of(mean, count)


def bootstrap(classes: list[Floats]) -> Floats:
    """The 95% interval of the sum of a value for each test image, resampled within each class.

    The variance of a sum over all resamples has a closed form, so none is drawn: a fixed draw
    would make the same error in every study. A class of one image shows no variance, so its square
    stands in. A few images often agree by chance, so one more is taken to have differed.
    """
    variance = sum(len(own) * own.var(ddof=1) if len(own) > 1 else own @ own for own in classes)
    variance += max(np.abs(own).max() for own in classes) ** 2
    freedom = sum(max(1, len(own) - 1) for own in classes)
    total = sum(own.sum() for own in classes)
    half = stdtrit(freedom, 1 - ALPHA / 2) * np.sqrt(variance)
    return np.array([total - half, total + half])


def image_shares(predictions: Predictions, measure: str) -> Floats:
    """What each test image adds to the measure, in points."""
    right, seen = predictions.predicted == predictions.labels, predictions.predicted != UNSEEN
    if MEASURES[measure].is_accuracy:
        each = 100 * right / seen.sum(axis=1, keepdims=True)
        return np.asarray(MEASURES[measure].weights(len(each)) @ each)
    shares, arrival, earlier = np.zeros(right.shape[1]), seen.argmax(axis=0), len(right) - 1
    for phase in range(earlier):
        own = arrival == phase
        peak = phase + right[phase:-1, own].sum(axis=1).argmax()
        shares[own] = 100 * (right[peak, own].astype(float) - right[-1, own]) / own.sum() / earlier
    return shares


def _shares(evidence: Evidence, key: RunKey | None, runs: Runs) -> dict[str, Floats] | None:
    """By class, for an order whose runs are one run or alike, and which left its predictions."""
    if key is None or (len(runs.order) > 1 and not are_identical(runs.values)):
        return None
    if (predictions := Predictions.find(evidence.folders[key])) is None or predictions.seeded:
        return None
    shares = image_shares(predictions, evidence.measure)
    if abs(shares.sum() - getattr(evidence.results[key], evidence.measure)) > 0.01:
        return None
    labels = predictions.labels
    return {predictions.classes[label]: shares[labels == label] for label in np.unique(labels)}


def _paired_by_image(ours: dict[str, Floats], theirs: dict[str, Floats]) -> list[Floats] | None:
    if any(len(ours[name]) != len(theirs[name]) for name in ours.keys() & theirs.keys()):
        return None
    return [np.asarray(ours.get(name, 0) - theirs.get(name, 0)) for name in sorted(ours | theirs)]


@dataclass(frozen=True)
class Loss:
    """An old class's fall at one phase, with seeds averaged."""

    phase: int  # from 1
    name: str
    before: float
    after: float
    taken_for: list[tuple[str, float]]  # the commonest mistakes, with their share in percent
    at_the_end: bool  # those are the mistakes after the last phase, not this phase's new ones


def losses(evidence: Evidence, method: str, order: int) -> list[Loss]:
    """For each phase after the first, the old classes that lose most."""
    keys = [
        key
        for key, outcome in evidence.results.items()
        if key[0] == method and evidence.place[key[1]] == order and outcome.per_class
    ]
    if not keys:
        return []
    outcomes = [evidence.results[key] for key in keys]
    curves = [outcome.per_class for outcome in outcomes if outcome.per_class]
    predictions = [run for key in keys if (run := Predictions.find(evidence.folders[key]))]
    found = []
    for phase in range(1, len(curves[0])):
        before, after = (
            {name: float(np.mean([c[at][name] for c in curves])) for name in curves[0][phase - 1]}
            for at in (phase - 1, phase)
        )
        falls = sorted((after[name] - before[name], name) for name in before)
        for name in [name for fall, name in falls[:LOSERS] if fall <= -TIED]:
            if predictions:
                mistakes = _new_mistakes(predictions, phase, name)
            else:
                mistakes = _last_mistakes(outcomes, name, set(curves[0][phase]))
            shares = [(other, 100 * n / mistakes.total()) for other, n in mistakes.most_common(2)]
            found.append(Loss(phase + 1, name, before[name], after[name], shares, not predictions))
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
