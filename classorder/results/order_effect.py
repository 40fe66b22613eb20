"""Whether the order matters: variance, changes of rank, per-class disparity and score links."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import fdtrc, ndtri

from .intervals import ALPHA, DECIMALS, TIED, Floats, are_identical
from .over_orders import ORDERS_FOR_A_CLAIM, Estimate, Runs, anova, gain, paired

ORDERS_FOR_A_CORRELATION = 5
MOST_SUBSETS = 200


@dataclass(frozen=True)
class OrderEffect:
    """Standard deviations of one run's accuracy, and the p-value of "the order has no effect"."""

    from_order: float
    from_seed: float
    p_value: float
    orders: int

    @property
    def order_share(self) -> float | None:
        total = self.from_order**2 + self.from_seed**2
        return self.from_order**2 / total if total else None

    @property
    def matters(self) -> bool | None:
        return self.p_value < ALPHA if self.orders >= ORDERS_FOR_A_CLAIM else None


def order_variance(runs: Runs) -> tuple[Floats, Floats] | None:
    """The variance from the order and its F test's p-value; None without repeats of an order.

    The seeds' effect is taken out first, so that it neither hides the orders' differences nor
    passes for them. That of a seed that ran only one order is part of the noise.
    """
    fit = anova(Runs(runs.order, np.where(runs.shares_seed, runs.seed + 1, 0), runs.values))
    if not fit.order_freedom or not fit.noise_freedom:
        return None
    between = (fit.orders / fit.order_freedom).round(DECIMALS)
    noise = (fit.noise / fit.noise_freedom).round(DECIMALS)
    with np.errstate(divide="ignore", invalid="ignore"):  # a method may draw nothing at random
        p_value = np.nan_to_num(fdtrc(fit.order_freedom, fit.noise_freedom, between / noise), nan=1)
    return np.maximum(0, between - noise) * fit.order_freedom / fit.order_weight, p_value


def order_effect(runs: Runs) -> OrderEffect | None:
    """Random-effects analysis of variance; None without repeats that differ."""
    if runs.ignores_seed or (effect := order_variance(runs)) is None:
        return None
    inside = runs.values - runs.order_means[np.searchsorted(runs.orders, runs.order)]
    within = float((inside.round(DECIMALS) ** 2).sum()) / (len(inside) - len(runs.orders))
    variance, p_value = effect
    # Orders that differ only by round-off do not matter, however alike their seeds' runs are.
    p = 1.0 if are_identical(runs.order_means) else p_value.item()
    return OrderEffect(math.sqrt(variance.item()), math.sqrt(within), p, len(runs.orders))


@dataclass(frozen=True)
class Swaps:
    """How often two methods change places."""

    first_ahead: int  # orders, seeds averaged
    second_ahead: int
    orders: int
    between_orders: float | None  # share of pairs of single runs that rank them oppositely
    between_seeds: float | None


def rank_swaps(first: Runs, second: Runs) -> Swaps | None:
    """None where the two methods have no order in common."""
    if (overall := gain(first, second)) is None:
        return None
    lead = paired(first, second)
    ahead = np.bincount(lead.order, lead.values[:, 0] >= TIED)
    behind = np.bincount(lead.order, lead.values[:, 0] <= -TIED)
    seed_pairs = sum(math.comb(count, 2) for count in np.bincount(lead.order))
    order_pairs = math.comb(len(lead.order), 2) - seed_pairs
    seed_swaps = int((ahead * behind).sum())
    order_swaps = int(ahead.sum() * behind.sum()) - seed_swaps
    return Swaps(
        first_ahead=overall.wins,
        second_ahead=int((overall.per_order <= -TIED).sum()),
        orders=len(overall.orders),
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


def rank_link(families: Sequence[tuple[Floats, Floats]]) -> tuple[Floats, Floats, Floats]:
    """Spearman's correlation within families of (scores, accuracies), with its interval's ends.

    Ranks are taken inside each family, so that differences between families do not count. The
    interval is Bonett and Wright's (2000), tanh(atanh r ± z √((1 + r² / 2) / (n - 3))), with
    two orders less for each further family: one for its mean, one for its coarse ranks.
    """
    x, y = (
        np.concatenate([_ranks(side) / (len(side) + 1) - 0.5 for side in sides])
        for sides in zip(*families, strict=True)
    )
    value = (x * y).sum(axis=0) / np.sqrt((x**2).sum(axis=0) * (y**2).sum(axis=0))
    count = max(4, len(x) - 2 * (len(families) - 1))
    # A perfect ranking of a few orders is not certainty: step halfway to the next possible value.
    limit = 1 - 6 / (count * (count**2 - 1))
    centre = np.arctanh(value.clip(-limit, limit))
    half = ndtri(1 - ALPHA / 2) * np.sqrt((1 + value**2 / 2) / (count - 3))
    return value, np.fmin(np.tanh(centre - half), value), np.fmax(np.tanh(centre + half), value)


def _ranks(values: Floats) -> Floats:
    return pd.DataFrame(values).rank().to_numpy(float)


def rank_correlation(families: Sequence[tuple[Floats, Floats]]) -> Estimate | None:
    """`rank_link` of the families that have three orders and no constant side; None without any."""
    usable = [
        (scores, accuracies.round(DECIMALS))
        for scores, accuracies in families
        if len(scores) >= 3 and np.ptp(scores) > 0 and not are_identical(accuracies)
    ]
    if not usable:
        return None
    value, low, high = (part.item() for part in rank_link(usable))
    count = sum(len(scores) for scores, _ in usable)
    enough = count - 2 * (len(usable) - 1) >= ORDERS_FOR_A_CORRELATION
    return Estimate(value, low, high, count=count) if enough else Estimate(value, count=count)
