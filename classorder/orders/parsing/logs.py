"""A framework's log as an order file."""

from pathlib import Path

from ...errors import InputError
from ...logs.search import find_starts
from ..phases import sizes_text
from .lists import Listing


def logged_listing(path: Path, number: int | None) -> Listing:
    """Its finished runs' order, or else its aborted starts'. `number` picks one of several."""
    starts = find_starts([path])
    known = [start for start in starts if start.ids]
    if not known:
        cause = f" ({starts[0].problem})" if starts[0].problem else ""
        raise InputError(f"is a log without a class order{cause}. Give the order as a list.")
    known = [start for start in known if not start.problem] or known
    distinct = {str((start.ids, start.sizes)): start for start in known}
    if (number is None and len(distinct) > 1) or not 1 <= (number or 1) <= len(distinct):
        raise InputError(
            f"holds {len(distinct)} order(s). Pick one by its number: {path}#1 to #{len(distinct)}."
        )
    start = list(distinct.values())[(number or 1) - 1]
    keys = {"dataset": start.builtin, "origin": start.shuffle and start.shuffle[1]}
    return Listing(start.ids or [], keys, "ids", sizes_text(start.sizes or ()) or None)
