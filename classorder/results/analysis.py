"""Every statistic of one data set and protocol, computed once for the sentences and the tables."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations, pairwise
from typing import TypeVar

import numpy as np
import pandas as pd

from ..errors import unknown
from ..measures import AVERAGE, FINAL, MEASURES, Measure
from .intervals import Floats, Ints, Mean, holm
from .order_effect import (
    Disparity,
    OrderEffect,
    Swaps,
    order_disparity,
    order_effect,
    rank_correlation,
    rank_swaps,
)
from .over_orders import (
    Estimate,
    OverOrders,
    Runs,
    against_shuffles,
    behind_gain,
    comparable,
    family_difference,
    gain,
    mean_over_orders,
)
from .reading.results_file import SCORE
from .result_set import ResultSet
from .verdict import Confirmed

Key = TypeVar("Key")
Value = TypeVar("Value")
Pair = tuple[str, str]

ALL = "all orders"
WITHIN = "within families"
MOST_FOR_ALL_PAIRS = 10  # methods; of more, only neighbours in the ranking are compared
MOST_FAMILIES = 20  # of more, only the largest have rows of their own


class Analysis:
    """Each dict is by method or pair, and leaves out those that lack the runs."""

    def __init__(
        self, results: ResultSet, baselines: Sequence[str], measure: Measure | None = None
    ) -> None:
        self.results, self.baselines = results, baselines
        self.measure = measure or results.measure
        self.every = results.table(self.measure.name)
        self.pooled = results.table(self.measure.name, results.pooled)
        self.held: set[Pair] = set()  # those of `compared` that hold after Holm's correction

    @cached_property
    def by_measure(self) -> dict[str, "Analysis"]:
        others = (MEASURES[name] for name in self.results.measures)
        return {
            one.name: self if one is self.measure else Analysis(self.results, self.baselines, one)
            for one in others
        }

    @property
    def accuracies(self) -> list["Analysis"]:
        """Those of average and of final accuracy, where the runs give them."""
        return [self.by_measure[m.name] for m in (AVERAGE, FINAL) if m.name in self.by_measure]

    @property
    def other(self) -> "Analysis | None":
        """That of average accuracy, where this is of final accuracy; and the reverse."""
        return self.by_measure.get(self.measure.other.name) if self.measure.is_accuracy else None

    @cached_property
    def confirmed(self) -> dict[str, Confirmed]:
        """By method, the stress tests in this measure."""
        found = self.results.confirmed
        return {own.method: own for own in found if own.measure == self.measure.name}

    @property
    def is_stress_test(self) -> bool:
        """Whether it has only stress tests' runs, and asks of them what those tests asked."""
        asked = {(own.measure, own.baseline or "") for own in self.results.confirmed}
        ours = {(self.measure.name, baseline) for baseline in self.baselines or [""]}
        return self.results.only_stress and asked == ours

    @cached_property
    def by_family(self) -> dict[str, dict[str, Runs]]:
        """The pooled orders, unless they are one family; then each family."""
        results, families = self.results, self.results.families
        tables = {}
        if len(results.pooled) > 1:
            some = "all shuffles" if results.has_balanced else "all but the chosen"
            tables[ALL if len(results.pooled) == len(families) else some] = self.pooled
        largest = sorted(families, key=lambda family: -len(families[family]))[:MOST_FAMILIES]
        for family, orders in families.items():
            if len(families) <= MOST_FAMILIES or (family in largest and len(orders) > 1):
                tables[family] = results.table(self.measure.name, [family])
        return tables

    @cached_property
    def levels(self) -> dict[str, OverOrders]:
        return {method: self._level(runs) for method, runs in self.pooled.items()}

    def _level(self, runs: Runs) -> OverOrders:
        return mean_over_orders(runs, self.results.sets).within(self.measure.bounds())

    @cached_property
    def _shuffles(self) -> Ints:
        return self.results.orders_of(self.results.shuffles)

    def over_shuffles(self, method: str) -> tuple[OverOrders, int] | None:
        """Its mean over the shuffles and balanced orders alone, and the number of their runs."""
        runs = self.runs_on(self._shuffles, method)
        return None if runs is None else (self._level(runs), len(runs.order))

    def runs_on(self, orders: Ints, method: str, baseline: str | None = None) -> Runs | None:
        """Its runs on these orders, or with a baseline their gains; None where there are none."""
        if not {method, baseline or method} <= self.every.keys():
            return None
        runs = self.every[method].on(orders)
        if baseline and len(runs.order):
            both = comparable(runs, self.every[baseline])
            if not isinstance(both, Runs):  # the methods have seeds of their own
                common = both[0].orders
                if not len(common):
                    return None
                both = Runs(common, 0 * common, both[0].order_means - both[1].order_means)
            runs = replace(both, values=self.measure.sign * both.values)
        return runs if len(runs.order) else None

    def against_mean(self, order: int, method: str, baseline: str | None = None) -> Estimate | None:
        """Its value or its gain on one order, against that on the shuffles. Positive is better."""
        both = (self.runs_on(on, method, baseline) for on in (np.array([order]), self._shuffles))
        sign = 1 if baseline else self.measure.sign
        found = [replace(runs, values=sign * runs.values) for runs in both if runs is not None]
        possible = self.measure.bounds(2 if baseline else 1)
        return against_shuffles(*found).within(possible) if len(found) == 2 else None

    @cached_property
    def on_every_order(self) -> dict[str, OverOrders]:
        """Chosen orders too, so only the values count, and not their mean."""
        return {method: mean_over_orders(runs) for method, runs in self.every.items()}

    def gains_on_every_order(self, baseline: str) -> dict[str, OverOrders]:
        return {m: found for (m, b), found in self.gains_on(self.every).items() if b == baseline}

    def family_level(self, family: str, method: str) -> Estimate | None:
        runs = self.by_family[family].get(method)
        return None if runs is None else self._level(runs)

    @cached_property
    def seedless(self) -> list[str]:
        """The methods whose seeds changed nothing, and so are one run and not several."""
        return [method for method, runs in self.pooled.items() if runs.ignores_seed]

    @cached_property
    def ranking(self) -> list[str]:
        """The best method first."""
        return sorted(self.levels, key=lambda name: -self.measure.sign * self.levels[name].mean)

    @cached_property
    def gains(self) -> dict[Pair, OverOrders]:
        """By (method, baseline). Positive is better, for forgetting too."""
        return self.gains_on(self.pooled)

    def gains_on(self, table: dict[str, Runs]) -> dict[Pair, OverOrders]:
        pairs = [(m, b) for b in self.baselines if b in table for m in table if m != b]
        return self._gains(table, pairs)

    @property
    def compared(self) -> dict[Pair, OverOrders]:
        """The gains that a paper would claim."""
        return self.gains if self.baselines else self.leads

    @cached_property
    def drops_runs(self) -> bool:
        """Whether a gain leaves out runs that the means take, on an order that both ran."""
        pairs = ((self.pooled[a], self.pooled[b]) for a, b in self.gains)
        return any(
            len(kept.order) < len(own.on(other.orders).order)
            for pair in pairs
            for kept, own, other in zip(behind_gain(*pair), pair, pair[::-1], strict=True)
        )

    @property
    def has_clear_best(self) -> bool:
        """Without a baseline: whether the best method is ahead of every other one."""
        ahead = [pair for pair in self.held if self.compared[pair].mean > 0]
        return not self.baselines and len(ahead) == len(self.levels) - 1 > 0

    @cached_property
    def leads(self) -> dict[Pair, OverOrders]:
        """The best method's gain over each other."""
        return self._gains(self.pooled, [(self.ranking[0], other) for other in self.ranking[1:]])

    def _gains(self, table: dict[str, Runs], pairs: list[Pair]) -> dict[Pair, OverOrders]:
        signed = {
            name: replace(r, values=self.measure.sign * r.values) for name, r in table.items()
        }
        found = _known({(a, b): gain(signed[a], signed[b], self.results.sets) for a, b in pairs})
        return {pair: own.within(self.measure.bounds(1)) for pair, own in found.items()}

    @cached_property
    def _even_and_group(self) -> dict[str, tuple[Runs, Runs]]:
        results = self.results
        even, group = (
            results.table(self.measure.name, results.of_role(k)) for k in ("even", "group")
        )
        return {method: (even[method], group[method]) for method in even if method in group}

    @cached_property
    def even_minus_group(self) -> dict[str, Estimate]:
        found = _known({m: family_difference(*both) for m, both in self._even_and_group.items()})
        return {method: own.within(self.measure.bounds(1)) for method, own in found.items()}

    @cached_property
    def gain_even_minus_group(self) -> dict[Pair, Estimate]:
        """The gain on even orders minus that on group orders, where the methods share seeds."""
        runs, found = self._even_and_group, {}
        for method, baseline in (pair for pair in self.gains if set(pair) <= runs.keys()):
            ahead, behind = (method, baseline)[:: self.measure.sign]
            even, group = map(comparable, runs[ahead], runs[behind])
            if isinstance(even, Runs) and isinstance(group, Runs):
                found[method, baseline] = family_difference(even, group)
        return {pair: own.within(self.measure.bounds(2)) for pair, own in _known(found).items()}

    @cached_property
    def order_effects(self) -> dict[str, OrderEffect]:
        return _known({method: order_effect(runs) for method, runs in self.pooled.items()})

    @property
    def pairs(self) -> list[Pair]:
        """The methods that may change places."""
        few = len(self.pooled) <= MOST_FOR_ALL_PAIRS
        return list(combinations(self.pooled, 2) if few else pairwise(self.ranking))

    @cached_property
    def swaps(self) -> dict[Pair, Swaps]:
        found = _known({(a, b): rank_swaps(self.pooled[a], self.pooled[b]) for a, b in self.pairs})
        return {pair: swaps for pair, swaps in found.items() if swaps.orders > 1}

    @cached_property
    def disparities(
        self,
    ) -> dict[str, tuple[Disparity, Disparity | None, Disparity | None]]:
        finals: dict[str, dict[Pair, dict[str, float]]] = {}
        for (method, order_id, seed), outcome in self.results.outcomes.items():
            if outcome.per_class:
                finals.setdefault(method, {})[order_id, seed] = outcome.per_class[-1]
        tables = {
            method: pd.DataFrame(
                list(own.values()), pd.MultiIndex.from_tuples(list(own), names=["order_id", "seed"])
            )
            for method, own in finals.items()
        }
        return _known({method: order_disparity(table) for method, table in tables.items()})

    @cached_property
    def correlations(self) -> dict[Pair, dict[str, Estimate]]:
        """By (method, score): over ALL orders, WITHIN families, and in each family.

        An order that was picked for its score counts, and one picked for its accuracy does not.
        """
        results, found = self.results, {}
        if not results.scores:
            return {}
        families = {
            family: orders
            for family, orders in results.families.items()
            if results.roles[family] != "stress"
        }
        table = results.table(self.measure.name, list(families))
        # An order with two labels counts in one family.
        first = {int(o): family for family, own in reversed(families.items()) for o in own}
        family_of = np.array([first.get(order, "") for order in results.place.values()])
        large = [family for family, orders in families.items() if len(orders) >= 3]
        by_id = results.labelled_orders.groupby("order_id", sort=False)[results.scores].first()
        for column in results.scores:
            scores = by_id[column].reindex(list(results.place)).to_numpy(float)
            for method, every in table.items():
                runs = every.where(~np.isnan(scores[every.order]))
                if not len(runs.order):
                    continue
                x, y, own = scores[runs.orders, None], runs.order_means, family_of[runs.orders]
                groups: dict[str, list[tuple[Floats, Floats]]] = {ALL: [(x, y)]}
                if len(set(own)) > 1 and large:
                    parts = {name: (x[own == name], y[own == name]) for name in large}
                    groups[WITHIN] = list(parts.values())
                    groups |= {name: [part] for name, part in parts.items()}
                links = _known({name: rank_correlation(part) for name, part in groups.items()})
                if ALL in links:
                    found[method, column.removeprefix(SCORE)] = links
        return found


def analyse(gathered: Sequence[ResultSet], baselines: Sequence[str] = ()) -> list[Analysis]:
    """A stress test's baseline is the default. Holm's correction is over the gains of all.

    Without a baseline, the gains are the best method's over the others. It was picked on the same
    runs, so the only claim to take from them is that it is ahead of them all.
    """
    methods = {m.casefold(): str(m) for own in gathered for m in own.rows["method"].unique()}
    stressed = [found.baseline for own in gathered for found in own.confirmed if found.baseline]
    for name in (baselines := baselines or stressed):
        if name.casefold() not in methods:
            raise unknown("baseline method", name, methods.values())
    baselines = list(dict.fromkeys(methods[name.casefold()] for name in baselines))
    analyses = [Analysis(results, baselines) for results in gathered]
    claims: dict[tuple[Analysis, frozenset[str]], Mean] = {
        (own, frozenset(pair)): found.parts
        for own in analyses
        for pair, found in own.compared.items()
        if found.parts
    }
    shown = dict(zip(claims, holm(list(claims.values())), strict=True)) if claims else {}
    for own in analyses:
        own.held = {pair for pair in own.compared if shown.get((own, frozenset(pair)))}
        for found in own.confirmed.values() if own.is_stress_test else []:
            # Its own interval for the shuffles also covers the test images, and earlier looks.
            if found.baseline and found.shuffles and found.shuffles.interval.sign == 0:
                own.held.discard((found.method, found.baseline))
    return analyses


def _known(values: dict[Key, Value | None]) -> dict[Key, Value]:
    return {key: value for key, value in values.items() if value is not None}
