"""A stress test's stored verdict, as the sentences of a report or a paper."""

from collections.abc import Iterable, Iterator

from ..results.record import Confirmed, Interval, Lowest
from .wording import computed_range, ends

OVER = {
    "seeds": "over seeds on this test set",
    "test images": "over test images",
    "seeds and test images": "over seeds and test images",
    "shuffles": "by the scatter of shuffles",
}
NO_INTERVAL = "with no interval, since the seed changes next to nothing"
_SEARCHED = {"train": "the training samples", "val": "validation accuracy", "test": "test accuracy"}
_VERDICTS = {
    "matters": "the order matters",
    "reversed": "the two differ, the wrong way round",
    "not-shown": "the order is not shown to matter",
}


def what_did_worst(lowest: Lowest) -> str:
    known = {"best": "the order that the search took for the best", "random": "the shuffles"}
    return known.get(lowest.family, f"the order {lowest.label}")


def confirmed(stressed: Iterable[Confirmed]) -> Iterator[str]:
    for found in stressed:
        measure = found.measure.replace("_", " ")
        what = f"gain over {found.baseline} in {measure}" if found.baseline else measure
        if found.outdated:
            yield (
                f"The stress test of {found.method} has no verdict, since an earlier version "
                "judged it. Its command judges the finished runs again."
            )
        elif found.verdict is None:
            yield f"A run of the stress test of {found.method} failed, so it has no verdict."
        elif found.verdict == "identical":
            yield f"A stress test found the {what} of {found.method} identical on every order."
        else:
            yield from _judged(found, what)


def _judged(found: Confirmed, what: str) -> Iterator[str]:
    assert found.worst and found.spread and found.verdict
    sign, search = "+" if found.baseline else "", f"search on {_SEARCHED[found.searched_on]}"
    if lowest := found.lowest:
        picked = ", allowing for having picked it" * (lowest.value.low is not None)
        yield (
            f"A {search} failed to find the worst order for {found.method}: its {what} is "
            f"{found.worst.mean:{sign}z.2f} on the order found, but "
            f"{_with_ends(lowest.value, sign, found.level)}{picked}, on {what_did_worst(lowest)}."
        )
    else:
        fresh = " with fresh seeds" * ("seeds" in (found.over or ""))
        yield (
            f"On the worst order that a {search} found for {found.method}, run on the test "
            f"set{fresh}, its {what} is {_with_ends(found.worst, sign, found.level)}."
        )
    spread = f"{found.spread.mean:+z.2f} points, {NO_INTERVAL}"
    if found.over:
        spread = _with_ends(found.spread, "+", found.level, " points", f"{OVER[found.over]} ")
    yield f"The search's best order beats its worst by {spread}: {_VERDICTS[found.verdict]}."
    if found.computed:
        yield (
            f"Over {found.computed.count:,} shuffles, computed on the test set, it averages "
            f"{computed_range(found.computed, sign)}."
        )


def _with_ends(part: Interval, sign: str, level: float, unit: str = "", over: str = "") -> str:
    text = f"{part.mean:{sign}z.2f}{unit}"
    if part.low is None or part.high is None:
        return text
    low, high = ends((part.low, part.high), sign)
    return f"{text}, {100 * level:.4g}% interval {over}{low} to {high}"
