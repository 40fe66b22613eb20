"""Numbers and lists as the sentences and the tables print them."""

import math
from collections.abc import Sequence

from ..results.estimates import Estimate, OverOrders
from ..results.evidence import Evidence
from ..results.record import Computed, Interval

NOTHING = "-"
MOST_NAMED = 4


def number(value: float | None, form: str = ".2f") -> str:
    return NOTHING if value is None or math.isnan(value) else format(value, form)


def ends(interval: tuple[float, float], sign: str = "+") -> tuple[str, str]:
    """With two decimals, or as many more as keep the ends apart, and each from zero."""
    low, high = interval
    marks = {low, high, 0}
    digits = next((k for k in range(2, 5) if len({round(x, k) for x in marks}) == len(marks)), 2)
    return f"{low:{sign}.{digits}f}", f"{high:{sign}.{digits}f}"


def in_cell(estimate: Estimate | None, sign: str = "+") -> str:
    if estimate is None:
        return NOTHING
    text = f"{estimate.value:{sign}z.2f}"
    if estimate.interval is None:
        return f"{text} (identical)" if estimate.identical else text
    return f"{text} ({', '.join(ends(estimate.interval, sign))})"


def in_words(estimate: Estimate, unit: str = "", sign: str = "+", level: float = 0.95) -> str:
    text = f"{estimate.value:{sign}z.2f}{unit}"
    if estimate.interval is None:
        return text
    return f"{text}, {100 * level:.4g}% interval {' to '.join(ends(estimate.interval, sign))}"


def confirmed_estimate(part: Interval) -> Estimate:
    if part.low is None or part.high is None:
        return Estimate(part.mean, 1)
    return Estimate(part.mean, 1, (part.low, part.high))


def computed_range(shuffles: Computed, sign: str) -> str:
    mean, low, high = (
        f"{x:{sign}z.2f}" for x in (shuffles.mean, shuffles.lowest, shuffles.highest)
    )
    return f"{mean} (from {low} to {high})"


def lowest_order(evidence: Evidence, values: OverOrders) -> str:
    """Which order has the lowest value. Of orders that tie, none is named."""
    first, *tied = values.lowest_orders
    return f"{len(tied) + 1} orders alike" if tied else evidence.labels[first]


def listed(names: Sequence[str], comma: str = ", ", rest: str = "more in the table") -> str:
    if len(names) > MOST_NAMED + 1:
        names = [*names[:MOST_NAMED], f"{len(names) - MOST_NAMED} {rest}"]
    if len(names) == 1:
        return names[0]
    return comma.join(names[:-1]) + (" and " if comma == ", " else comma) + names[-1]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def mix(evidence: Evidence) -> str:
    """The orders that the means are over, such as "6 class orders (3 even and 3 group)"."""
    runs = evidence.runs[evidence.runs["family"].isin(evidence.pooled)]
    counts = runs.groupby("family", sort=False)["order_id"].nunique()
    total = runs["order_id"].nunique()
    if len(counts) == 1 and str(counts.index[0]).casefold() in ("random", "even", "group"):
        return counted(total, f"{counts.index[0]} class order")
    if not 1 < len(counts) <= MOST_NAMED + 1 or counts.max() == 1:
        return counted(total, "class order")
    return f"{total} class orders ({listed([f'{n} {family}' for family, n in counts.items()])})"
