"""The sentences that read the main table across: what changes from one order to another."""

from collections import Counter
from collections.abc import Iterator
from itertools import product

import numpy as np

from ..measures import AVERAGE, FINAL
from ..results.analysis import Analysis
from ..results.intervals import TIED
from ..results.over_orders import Estimate
from .markup import counted, listed

# By whether an order lies outside the shuffles' prediction interval.
_NOISE = {
    True: "beyond the shuffles' scatter",
    False: "within the shuffles' scatter, so it may be noise",
    None: "with no scatter of shuffles to judge by",
}


def changes_of_place(analysis: Analysis) -> Iterator[str]:
    """Where a single order takes away a lead that the shuffles give."""
    changes: dict[bool | None, list[str]] = {verdict: [] for verdict in _NOISE}
    singles = [(name, on) for name, on in analysis.results.columns.items() if len(on) == 1]
    compared = {}
    for own in dict.fromkeys([analysis, *analysis.accuracies]):
        pairs = [*own.gains, *(pair for pair in own.pairs if not set(pair) & set(own.baselines))]
        for (name, on), (a, b) in product(singles, pairs):
            against, runs = own.against_mean(on[0], a, b), own.runs_on(on, a, b)
            if against is None or runs is None:
                continue
            here = float(runs.values.mean())
            if abs(mean := here - against.mean) < TIED:
                continue
            compared[name] = True
            if here * np.sign(mean) < TIED:
                what = f"{a} and {b} {'change places' if abs(here) >= TIED else 'draw level'}"
                if b in own.baselines and mean > 0:
                    ends = "turns into a loss" if abs(here) >= TIED else "vanishes"
                    what = f"the gain of {a} over {b} {ends}"
                figures = f"{here:+z.2f}, against {mean:+.2f} on the shuffles"
                order = "the order " * (name in analysis.results.methods) + name
                text = f"on {order}, {what} in {own.measure.words} ({figures})"
                changes[_beyond(against)].append(text)
    for verdict, named in changes.items():
        if named:
            yield f"O{listed(named, '; ', 'more like these')[1:]}: {_NOISE[verdict]}."
    if compared and not any(changes.values()):
        yield f"The methods rank the same on {listed(list(compared))} as in the shuffles' mean."


def standard_orders(analysis: Analysis) -> Iterator[str]:
    """What `hard-first` and `clumped` are for, and what they did to these methods."""
    if falls := _against_mean(analysis, "hard-first", AVERAGE.name):
        spared = [method for method, own in falls.items() if own.mean > -TIED]
        rest = f", but does not for {listed(spared)}" if spared else ""
        yield (
            f"The order hard-first is made to lower every learner's average accuracy{rest}: "
            f"{_by_noise(falls)}."
        )
    if falls := _against_mean(analysis, "clumped", FINAL.name):
        yield (
            "Final accuracy on clumped, where confused classes share a phase (task), is the test "
            f"of the method: {_by_noise(falls)}."
        )


def _by_noise(falls: dict[str, Estimate]) -> str:
    moved = {method: own for method, own in falls.items() if abs(own.mean) >= TIED}
    parts = [
        f"{listed(named)} ({words})"
        for verdict, words in _NOISE.items()
        if (named := [f"{m} {f.mean:+.2f}" for m, f in moved.items() if _beyond(f) is verdict])
    ]
    if unmoved := [method for method in falls if method not in moved]:
        parts.append(f"no change for {listed(unmoved)}")
    return f"against the shuffles, {'; '.join(parts)}"


def incomplete_sets(analysis: Analysis) -> Iterator[str]:
    results, short = analysis.results, []
    for method, runs in analysis.pooled.items():
        ran = Counter(results.sets[runs.orders].tolist())
        if any(ran[results.sets[k]] < results.origins[k].get("count", 0) for k in runs.orders):
            short.append(method)
    if short:
        yield (
            f"A balanced set lacks a run of {listed(short)}. Each of its orders is a shuffle, so "
            "the mean is still unbiased, but it is less precise."
        )


def swaps(analysis: Analysis) -> Iterator[str]:
    compared, methods = analysis.swaps, len(analysis.pooled)
    changing = [
        f"{first} and {second} ({counted(own.first_ahead, 'order')} to {own.second_ahead})"
        for (first, second), own in compared.items()
        if own.first_ahead and own.second_ahead
    ]
    which = "methods" if 2 * len(compared) == methods * (methods - 1) else "the methods compared"
    if changing:
        yield (
            f"{len(changing)} of {counted(len(compared), 'pair')} of {which} changed places among "
            f"the mean's orders, which seed noise can also cause: {listed(changing, '; ')}."
        )
    elif compared and not analysis.results.has_balanced:
        yield "No two methods changed places among the mean's orders."


def _against_mean(analysis: Analysis, family: str, measure: str) -> dict[str, Estimate]:
    """By method, the lowest first."""
    own, orders = analysis.by_measure.get(measure), analysis.results.of_origin(family)
    if own is None or len(orders) != 1:
        return {}
    found = [(m, fall) for m in own.every if (fall := own.against_mean(orders[0], m))]
    return dict(sorted(found, key=lambda pair: pair[1].mean))


def _beyond(against: Estimate) -> bool | None:
    return None if against.sign is None else bool(against.sign)
