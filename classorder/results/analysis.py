"""Every statistic of one data set and protocol, computed once for the sentences and the tables."""

from dataclasses import dataclass
from itertools import combinations
from typing import TypeVar

import pandas as pd

from . import statistics as st
from .evidence import Evidence
from .rows import SCORE

Key = TypeVar("Key")
Value = TypeVar("Value")


@dataclass(frozen=True)
class Analysis:
    """Each dict is by method or pair, and leaves out those that lack the runs."""

    evidence: Evidence
    baseline: str | None
    gains: dict[str, st.Gain]
    even_minus_group: dict[str, st.Estimate]
    spreads: dict[str, st.Spread]
    swaps: dict[tuple[str, str], st.Swaps]
    disparities: dict[str, tuple[st.Disparity, st.Disparity | None, st.Disparity | None]]
    correlations: dict[tuple[str, str], st.Estimate]  # by (method, score label)
    labels: dict[str, str]  # order_id -> what to call it


def analyse(evidence: Evidence, baseline: str | None) -> Analysis:
    runs, methods = evidence.runs, evidence.methods
    others = [method for method in methods if method != baseline]
    return Analysis(
        evidence=evidence,
        baseline=baseline,
        gains=_known({name: st.gain(runs, name, baseline) for name in others if baseline}),
        even_minus_group=_known({name: st.even_minus_group(runs, name) for name in methods}),
        spreads=_known({name: st.spread(runs, name) for name in methods}),
        swaps=_known({pair: st.rank_swaps(runs, *pair) for pair in combinations(methods, 2)}),
        disparities=_known(
            {name: st.order_disparity(_per_class(evidence, name)) for name in methods}
        ),
        correlations=_known(
            {
                (name, score.removeprefix(SCORE)): st.score_correlation(runs, name, score)
                for name in methods
                for score in evidence.scores
            }
        ),
        labels=_order_labels(evidence),
    )


def _known(values: dict[Key, Value | None]) -> dict[Key, Value]:
    return {key: value for key, value in values.items() if value is not None}


def _per_class(evidence: Evidence, method: str) -> pd.DataFrame:
    finals = {
        (order_id, seed): result.per_class[-1]
        for (name, order_id, seed), result in evidence.results.items()
        if name == method and result.per_class
    }
    if not finals:
        return pd.DataFrame()
    index = pd.MultiIndex.from_tuples(list(finals), names=["order_id", "seed"])
    return pd.DataFrame(list(finals.values()), index)


def _order_labels(evidence: Evidence) -> dict[str, str]:
    labels = evidence.labelled_orders.groupby("order_id", sort=False)["order"].agg(" = ".join)
    # Joined studies may each have an "even-1" of their own.
    shared = set(labels[labels.duplicated()])
    return {
        str(key): f"{label} ({key})" if label in shared else label for key, label in labels.items()
    }
