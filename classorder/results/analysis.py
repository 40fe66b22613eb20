"""Every statistic of one data set and protocol, computed once for the sentences and the tables."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations, pairwise
from typing import TypeVar

import numpy as np
import pandas as pd

from ..measures import MEASURES
from . import statistics as st
from .estimates import (
    Estimate,
    OverOrders,
    comparable,
    family_difference,
    gain,
    ignores_seed,
    mean_over_orders,
    shown_together,
)
from .evidence import Evidence
from .intervals import Floats, Runs
from .rows import ACCURACIES, SCORE

Key = TypeVar("Key")
Value = TypeVar("Value")
Pair = tuple[str, str]

ALL = "all orders"
WITHIN = "within families"
MOST_FOR_ALL_PAIRS = 10  # methods; of more, only neighbours in the ranking are compared
MOST_FAMILIES = 20  # of more, only the largest have rows of their own


class Analysis:
    """Each dict is by method or pair, and leaves out those that lack the runs."""

    def __init__(self, evidence: Evidence, baselines: Sequence[str], measure: str = "") -> None:
        self.evidence, self.baselines = evidence, baselines
        self.measure = measure or evidence.measure
        self.better = MEASURES[self.measure].sign
        self.every = evidence.table(self.measure)
        self.pooled = evidence.table(self.measure, evidence.pooled)

    @cached_property
    def by_measure(self) -> dict[str, "Analysis"]:
        return {
            name: self if name == self.measure else Analysis(self.evidence, self.baselines, name)
            for name in self.evidence.measures
        }

    @property
    def other(self) -> "Analysis | None":
        """That of average accuracy, where this is of final accuracy; and the reverse."""
        if self.measure not in ACCURACIES:
            return None
        return self.by_measure.get(ACCURACIES[self.measure == ACCURACIES[0]])

    @cached_property
    def by_family(self) -> dict[str, dict[str, Runs]]:
        """The pooled orders, unless they are one family; then each family."""
        evidence, families = self.evidence, self.evidence.families
        tables = {}
        if len(evidence.pooled) > 1:
            whole = len(evidence.pooled) == len(families)
            tables[ALL if whole else "all but the chosen"] = self.pooled
        largest = sorted(families, key=lambda family: -len(families[family]))[:MOST_FAMILIES]
        for family, orders in families.items():
            if len(families) <= MOST_FAMILIES or (family in largest and len(orders) > 1):
                tables[family] = evidence.table(self.measure, [family])
        return tables

    @cached_property
    def levels(self) -> dict[str, OverOrders]:
        possible = MEASURES[self.measure].bounds()
        return {name: OverOrders.of(runs).within(possible) for name, runs in self.pooled.items()}

    def family_level(self, family: str, method: str) -> Estimate | None:
        if (runs := self.by_family[family].get(method)) is None:
            return None
        return mean_over_orders(runs).within(MEASURES[self.measure].bounds())

    @cached_property
    def seedless(self) -> list[str]:
        """The methods whose seeds changed nothing, and so are one run and not several."""
        return [method for method, runs in self.pooled.items() if ignores_seed(runs)]

    @cached_property
    def ranking(self) -> list[str]:
        """The best method first."""
        return sorted(self.levels, key=lambda name: -self.better * self.levels[name].mean.value)

    @cached_property
    def gains(self) -> dict[Pair, OverOrders]:
        """By (method, baseline). Positive is better, for forgetting too."""
        return self.gains_on(self.pooled)

    def gains_on(self, table: dict[str, Runs]) -> dict[Pair, OverOrders]:
        pairs = [(m, b) for b in self.baselines if b in table for m in table if m != b]
        return self._gains(table, pairs)

    @cached_property
    def leads(self) -> dict[Pair, OverOrders]:
        """The best method's gain over each other."""
        return self._gains(self.pooled, [(self.ranking[0], other) for other in self.ranking[1:]])

    def _gains(self, table: dict[str, Runs], pairs: list[Pair]) -> dict[Pair, OverOrders]:
        signed = {name: replace(r, values=self.better * r.values) for name, r in table.items()}
        found = _known({pair: gain(signed[pair[0]], signed[pair[1]]) for pair in pairs})
        return {pair: own.within(MEASURES[self.measure].bounds(1)) for pair, own in found.items()}

    @cached_property
    def _even_and_group(self) -> dict[str, tuple[Runs, Runs]]:
        evidence = self.evidence
        even, group = (evidence.table(self.measure, evidence.of_role(k)) for k in ("even", "group"))
        return {method: (even[method], group[method]) for method in even if method in group}

    @cached_property
    def even_minus_group(self) -> dict[str, Estimate]:
        found = _known({m: family_difference(*both) for m, both in self._even_and_group.items()})
        return {
            method: own.within(MEASURES[self.measure].bounds(1)) for method, own in found.items()
        }

    @cached_property
    def gain_even_minus_group(self) -> dict[Pair, Estimate]:
        """The gain on even orders minus that on group orders, where the methods share seeds."""
        runs, found = self._even_and_group, {}
        for method, baseline in (pair for pair in self.gains if set(pair) <= runs.keys()):
            ahead, behind = (method, baseline)[:: self.better]
            even, group = map(comparable, runs[ahead], runs[behind])
            if isinstance(even, Runs) and isinstance(group, Runs):
                found[method, baseline] = family_difference(even, group)
        return {
            pair: own.within(MEASURES[self.measure].bounds(2))
            for pair, own in _known(found).items()
        }

    @cached_property
    def spreads(self) -> dict[str, st.Spread]:
        return _known({method: st.spread(runs) for method, runs in self.pooled.items()})

    @cached_property
    def swaps(self) -> dict[Pair, st.Swaps]:
        table = self.pooled
        few = len(table) <= MOST_FOR_ALL_PAIRS
        pairs = combinations(table, 2) if few else pairwise(self.ranking)
        found = _known({(a, b): st.rank_swaps(table[a], table[b]) for a, b in pairs})
        return {pair: swaps for pair, swaps in found.items() if swaps.orders > 1}

    @cached_property
    def disparities(
        self,
    ) -> dict[str, tuple[st.Disparity, st.Disparity | None, st.Disparity | None]]:
        finals: dict[str, dict[Pair, dict[str, float]]] = {}
        for (method, order_id, seed), outcome in self.evidence.results.items():
            if outcome.per_class:
                finals.setdefault(method, {})[order_id, seed] = outcome.per_class[-1]
        tables = {
            method: pd.DataFrame(
                list(own.values()), pd.MultiIndex.from_tuples(list(own), names=["order_id", "seed"])
            )
            for method, own in finals.items()
        }
        return _known({method: st.order_disparity(table) for method, table in tables.items()})

    @cached_property
    def correlations(self) -> dict[Pair, dict[str, Estimate]]:
        """By (method, score): over ALL orders, WITHIN families, and in each family.

        An order that was picked for its score counts, and one picked for its accuracy does not.
        """
        evidence, found = self.evidence, {}
        if not evidence.scores:
            return {}
        families = {
            family: orders
            for family, orders in evidence.families.items()
            if evidence.roles[family] != "stress"
        }
        table = evidence.table(self.measure, list(families))
        # An order with two labels counts in one family.
        first = {int(o): family for family, own in reversed(families.items()) for o in own}
        family_of = np.array([first.get(order, "") for order in evidence.place.values()])
        large = [family for family, orders in families.items() if len(orders) >= 3]
        by_id = evidence.labelled_orders.groupby("order_id", sort=False)[evidence.scores].first()
        for column in evidence.scores:
            scores = by_id[column].reindex(list(evidence.place)).to_numpy(float)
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
                links = _known({name: st.rank_correlation(part) for name, part in groups.items()})
                if ALL in links:
                    found[method, column.removeprefix(SCORE)] = links
        return found


def supported(analyses: Sequence[Analysis]) -> list[set[Pair]]:
    """For each analysis, the gains that hold after Holm's correction over those of all.

    Without a baseline, the gains are the best method's over the others. It was picked on the same
    runs, so the only claim to take from them is that it is ahead of them all.
    """
    claims: dict[tuple[int, frozenset[str]], Estimate] = {}
    compared = [own.gains if own.baselines else own.leads for own in analyses]
    for number, gains in enumerate(compared):
        claims |= {(number, frozenset(pair)): found.mean for pair, found in gains.items()}
    shown = shown_together(claims)
    return [
        {pair for pair in gains if (number, frozenset(pair)) in shown}
        for number, gains in enumerate(compared)
    ]


def _known(values: dict[Key, Value | None]) -> dict[Key, Value]:
    return {key: value for key, value in values.items() if value is not None}
