"""What a grid of runs says about class orders.

Every function takes the runs of one data set under one protocol: a frame with the columns
`method`, `family`, `order`, `order_id`, `seed` and `accuracy`. The unit of evidence is the order.
Seeds repeat an order, so they are averaged before any interval is taken, and two labels for the
same phases (`order_id`) are one order.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import stats

LEVEL = 0.95
# From two orders, an interval's width would rest on a single difference.
ORDERS_FOR_A_CLAIM = 3
ORDERS_FOR_A_CORRELATION = 5
# Accuracies that agree to this many decimals are tied; the rest is round-off from averaging.
DECIMALS = 9
MOST_SUBSETS = 200


@dataclass(frozen=True)
class Estimate:
    """A value over `orders` orders, with its 95% interval where they are enough for one."""

    value: float
    orders: int
    interval: tuple[float, float] | None = None

    @property
    def sign(self) -> int | None:
        """1 or -1 if the interval excludes zero, else 0. None with too few orders for a claim."""
        if self.interval is None:
            return None
        return (self.interval[0] > 0) - (self.interval[1] < 0)


def mean_over_orders(values: ArrayLike) -> Estimate:
    """Student's interval, mean ± t(n - 1) s / √n, from one value an order."""
    values = np.asarray(values, dtype=float)
    count, mean = len(values), float(values.mean())
    if count < ORDERS_FOR_A_CLAIM:
        return Estimate(mean, count)
    half = float(stats.t.ppf((1 + LEVEL) / 2, count - 1) * values.std(ddof=1) / math.sqrt(count))
    return Estimate(mean, count, (mean - half, mean + half))


def single_runs(runs: pd.DataFrame) -> pd.DataFrame:
    """Accuracy with a row for each (order_id, seed) and a column for each method."""
    return runs.groupby(["order_id", "seed", "method"])["accuracy"].mean().unstack()


def order_means(runs: pd.DataFrame) -> pd.DataFrame:
    """Accuracy with a row for each order_id and a column for each method, seeds averaged."""
    return single_runs(runs).groupby("order_id").mean()


@dataclass(frozen=True)
class Gain:
    """A method minus the baseline, on each order (by order_id) that both have run."""

    per_order: "pd.Series[float]"

    @property
    def mean(self) -> Estimate:
        return mean_over_orders(self.per_order)

    @property
    def wins(self) -> int:
        return int((self.per_order > 0).sum())


def gain(runs: pd.DataFrame, method: str, baseline: str) -> Gain | None:
    """None where the two methods have no order in common."""
    means = order_means(runs).reindex(columns=[method, baseline]).dropna()
    return Gain((means[method] - means[baseline]).round(DECIMALS)) if len(means) else None


def even_minus_group(runs: pd.DataFrame, method: str) -> Estimate | None:
    """The mean of (even order k) - (group order k); None without a pair.

    Orders are paired by their labels' natural order, never by row, so that sorting a spreadsheet
    by accuracy cannot narrow the interval.
    """
    means = order_means(runs)[method]

    def draws(family: str) -> list[float]:
        rows = runs[runs["family"].str.casefold() == family].drop_duplicates(["order", "order_id"])
        labelled = sorted(zip(map(_natural, rows["order"]), rows["order_id"], strict=True))
        return [means[key] for key in dict.fromkeys(key for _, key in labelled)]

    pairs = zip(draws("even"), draws("group"), strict=False)
    differences = np.array([even - group for even, group in pairs]).round(DECIMALS)
    differences = differences[~np.isnan(differences)]
    return mean_over_orders(differences) if len(differences) else None


def _natural(label: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), label)


@dataclass(frozen=True)
class Spread:
    """Standard deviations of one run's accuracy, and the p-value of "the order has no effect"."""

    from_order: float
    from_seed: float
    p_value: float
    orders: int

    @property
    def order_share(self) -> float | None:
        total = self.from_order**2 + self.from_seed**2
        return self.from_order**2 / total if total else None


def spread(runs: pd.DataFrame, method: str) -> Spread | None:
    """Random-effects analysis of variance; None without two orders and a repeated one.

    With a orders, n_i runs of order i and N runs in all:
        var(seed) = MS_within,    var(order) = max(0, MS_between - MS_error) / n_0,
        n_0 = (N - sum n_i² / N) / (a - 1),    F = MS_between / MS_error.
    MS_error is MS_within, unless every order has the same seeds. It is then the two-way residual,
    so that luck which a seed brings to all orders alike cannot hide their differences.
    """
    values = single_runs(runs)[method].dropna()
    by_order = values.groupby("order_id")
    counts, orders, total = by_order.size(), by_order.ngroups, len(values)
    if orders < 2 or total == orders:
        return None
    inside = values - by_order.transform("mean")
    within = _squares(inside) / (total - orders)
    between = _squares(by_order.transform("mean") - values.mean()) / (orders - 1)
    error, freedom, by_seed = within, total - orders, inside.groupby("seed")
    if by_seed.ngroups * orders == total:
        freedom = (orders - 1) * (by_seed.ngroups - 1)
        error = _squares(inside - by_seed.transform("mean")) / freedom
    # A method that draws nothing at random has no error at all.
    p_value = float(stats.f.sf(between / error, orders - 1, freedom) if error else not between)
    typical_count = (total - float((counts**2).sum()) / total) / (orders - 1)
    from_order = math.sqrt(max(0.0, between - error) / typical_count)
    return Spread(from_order, math.sqrt(within), p_value, orders)


def _squares(deviations: "pd.Series[float]") -> float:
    return float((deviations.round(DECIMALS) ** 2).sum())


@dataclass(frozen=True)
class Swaps:
    """How often two methods change places."""

    first_ahead: int  # orders, seeds averaged
    second_ahead: int
    orders: int
    between_orders: float | None  # share of pairs of single runs that rank them oppositely
    between_seeds: float | None


def rank_swaps(runs: pd.DataFrame, first: str, second: str) -> Swaps | None:
    """None where the two methods have no order in common."""
    if (overall := gain(runs, first, second)) is None:
        return None
    both = single_runs(runs)[[first, second]].dropna()
    lead = (both[first] - both[second]).round(DECIMALS)
    ahead, behind = (lead > 0).groupby("order_id").sum(), (lead < 0).groupby("order_id").sum()
    seed_pairs = sum(math.comb(count, 2) for count in lead.groupby("order_id").size())
    order_pairs = math.comb(len(lead), 2) - seed_pairs
    seed_swaps = int((ahead * behind).sum())
    order_swaps = int(ahead.sum() * behind.sum()) - seed_swaps
    return Swaps(
        first_ahead=overall.wins,
        second_ahead=int((overall.per_order < 0).sum()),
        orders=len(overall.per_order),
        between_orders=order_swaps / order_pairs if order_pairs else None,
        between_seeds=seed_swaps / seed_pairs if seed_pairs else None,
    )


@dataclass(frozen=True)
class Disparity:
    """The mean (AOPD) and the largest (MOPD) range of a class's accuracy over `runs` runs."""

    average: float
    maximum: float
    runs: int


def disparity(groups: Sequence[NDArray[np.float64]], size: int) -> Disparity:
    """Yoon et al.'s (2020) order disparity, with a class in place of a task.

    Each group is (runs, classes): the orders of one seed, or the seeds of one order.
        OPD_c = max over runs - min over runs,    AOPD = mean_c OPD_c,    MOPD = max_c OPD_c.
    A range grows with the number of runs, so it is taken over `size` runs at a time, and
    averaged over those subsets (a fixed sample of them, where they are many) and the groups.
    """
    rng, ranges = np.random.default_rng(0), []
    for group in groups:
        if math.comb(len(group), size) <= MOST_SUBSETS:
            subsets = [list(rows) for rows in combinations(range(len(group)), size)]
        else:
            subsets = [list(rng.permutation(len(group))[:size]) for _ in range(MOST_SUBSETS)]
        ranges += [np.ptp(group[rows], axis=0) for rows in subsets]
    return Disparity(float(np.mean(ranges)), float(np.max(ranges, axis=1).mean()), size)


def order_disparity(
    per_class: pd.DataFrame,
) -> tuple[Disparity, Disparity | None, Disparity | None] | None:
    """Disparity over all the orders; then over as many orders as seeds, and over those seeds.

    `per_class` has one method's final accuracies: a row for each (order_id, seed), a column for
    each class. None unless some seed has run two orders with a class in common.
    """
    common = per_class.dropna(axis=1)
    if common.empty:
        return None
    orders = [group.to_numpy(float) for _, group in common.groupby("seed")]
    seeds = [group.to_numpy(float) for _, group in common.groupby("order_id")]
    most_orders, most_seeds = max(map(len, orders)), max(map(len, seeds))
    if most_orders < 2:
        return None
    size = min(most_orders, most_seeds)
    if size < 2:
        return disparity(orders, most_orders), None, None
    return disparity(orders, most_orders), disparity(orders, size), disparity(seeds, size)


def rank_correlation(scores: ArrayLike, accuracies: ArrayLike) -> Estimate | None:
    """Spearman's correlation over orders; None with under three, or where a side is constant.

    The interval is Bonett and Wright's (2000): tanh(atanh r ± z √((1 + r² / 2) / (n - 3))).
    """
    sides = [np.asarray(scores, dtype=float), np.asarray(accuracies, dtype=float).round(DECIMALS)]
    count = len(sides[0])
    if count < 3 or any(np.ptp(side) == 0 for side in sides):
        return None
    value = float(stats.spearmanr(sides[0], sides[1]).statistic)
    if count < ORDERS_FOR_A_CORRELATION:
        return Estimate(value, count)
    # A perfect ranking of a few orders is not certainty: step halfway to the next possible value.
    limit = 1 - 6 / (count * (count**2 - 1))
    centre = math.atanh(max(-limit, min(limit, value)))
    half = float(stats.norm.ppf((1 + LEVEL) / 2)) * math.sqrt((1 + value**2 / 2) / (count - 3))
    low, high = math.tanh(centre - half), math.tanh(centre + half)
    return Estimate(value, count, (min(low, value), max(high, value)))


def score_correlation(runs: pd.DataFrame, method: str, score: str) -> Estimate | None:
    """The rank correlation of the column `score` with one method's accuracy, over orders."""
    scores = runs.groupby("order_id")[score].first()
    both = pd.concat([scores, order_means(runs)[method]], axis=1).dropna()
    return rank_correlation(both.iloc[:, 0], both.iloc[:, 1])
