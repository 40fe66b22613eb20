"""Rules as arrays, and compiled moves between the orders that obey them.

Here a class is a row, and an order is `phase`: each row's phase, counted from 0.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise, permutations
from typing import NamedTuple, ParamSpec, TypeVar

import numba
import numpy as np

from ..objectives import Ints
from .rules import Rule

P = ParamSpec("P")
R = TypeVar("R")

TOGETHER, APART, EARLIER, LATER = range(4)  # what a row must be to the row that it is linked to
REDEAL = 0.1  # the share of a walk's steps that deal a few rows anew


def compiled(function: Callable[P, R]) -> Callable[P, R]:
    """Compile on first use, keep the machine code on disk, and let threads run side by side."""
    try:
        kernel: Callable[P, R] = numba.njit(cache=True, nogil=True)(function)
    except RuntimeError:  # neither the install nor the home folder can be written
        kernel = numba.njit(nogil=True)(function)
    return kernel


class Links(NamedTuple):
    """Row r lies from phase `lowest[r]` to `highest[r]`, and has `links[start[r] : start[r + 1]]`.

    A link is another row and a kind.
    """

    sizes: Ints
    lowest: Ints
    highest: Ints
    start: Ints
    links: Ints


def links_of(rules: Sequence[Rule], row_of: Mapping[str, int], sizes: Sequence[int]) -> Links:
    count = len(row_of)
    lowest, highest = np.zeros(count, np.int64), np.full(count, len(sizes) - 1, np.int64)
    found: list[tuple[int, int, int]] = []
    for rule in rules:
        rows = [row_of[name] for name in rule.classes]
        if rule.kind == "pins":
            lowest[rows] = np.maximum(lowest[rows], rule.first - 1)
            highest[rows] = np.minimum(highest[rows], rule.last - 1)
        elif rule.kind == "apart":
            found += [(one, other, APART) for one, other in permutations(rows, 2)]
        else:
            there, back = (TOGETHER, TOGETHER) if rule.kind == "together" else (EARLIER, LATER)
            for one, other in pairwise(rows):
                found += [(one, other, there), (other, one, back)]
    table = np.unique(np.array(found, np.int64).reshape(-1, 3), axis=0)
    start = np.searchsorted(table[:, 0], np.arange(count + 1)).astype(np.int64)
    return Links(np.array(sizes, np.int64), lowest, highest, start, table[:, 1:].copy())


@compiled
def obeys(rules: Links, phase: Ints, rows: Ints) -> bool:
    """Whether every rule about these rows holds."""
    for row in rows:
        own = phase[row]
        if not rules.lowest[row] <= own <= rules.highest[row]:
            return False
        for link in range(rules.start[row], rules.start[row + 1]):
            other, kind = phase[rules.links[link, 0]], rules.links[link, 1]
            if not (own == other, own != other, own < other, own > other)[kind]:
                return False
    return True


@compiled
def exchange(
    rules: Links, phase: Ints, one: int, other: int, random: np.random.Generator, pairs: Ints
) -> int:
    """Widen the swap of rows `one` and `other` to a move that keeps every rule and phase size.

    Returns n, and the move is to swap `pairs[0, i]`, from the phase of `one`, with `pairs[1, i]`
    for every i < n. With n = 0 there is no move. `pairs` has the shape (2, rows). `phase` must
    obey the rules, and is left as it was.

    A row takes along its `together` group, and sends back the rows that it must stay `apart`
    from. Random rows even out the two sides. A move is as likely as the one that undoes it.
    """
    sizes, lowest, highest, start, links = rules
    here, there = phase[one], phase[other]
    if here == there:
        return 0
    # A row that is taken has its phase inverted, as a mark.
    pairs[0, 0], pairs[1, 0], phase[one], phase[other] = one, other, ~here, ~there
    going, coming, seen_going, seen_coming, odds = 1, 1, 0, 0, 1.0
    while odds > 0:
        if seen_going < going:
            row, to, seen_going = pairs[0, seen_going], there, seen_going + 1
        elif seen_coming < coming:
            row, to, seen_coming = pairs[1, seen_coming], here, seen_coming + 1
        elif going == coming:
            break
        else:
            short, full = (here, there) if going < coming else (there, here)
            taken = min(going, coming)
            if max(going, coming) > sizes[short]:
                odds = 0.0
                break
            # The way back would draw this row from the other phase, which may be larger.
            odds *= (sizes[short] - taken) / (sizes[full] - taken)
            row = int(random.random() * len(phase))
            while phase[row] != short:
                row = int(random.random() * len(phase))
            phase[row] = ~short
            if short == here:
                pairs[0, going], going = row, going + 1
            else:
                pairs[1, coming], coming = row, coming + 1
            continue

        if not lowest[row] <= to <= highest[row]:
            odds = 0.0
        for link in range(start[row], start[row + 1]):
            linked, kind = links[link, 0], links[link, 1]
            at = phase[linked]
            if kind >= EARLIER:
                at = max(at, ~at)
                if (to >= at) if kind == EARLIER else (to <= at):
                    odds = 0.0
            elif at == here:
                pairs[0, going], going, phase[linked] = linked, going + 1, ~at
            elif at == there:
                pairs[1, coming], coming, phase[linked] = linked, coming + 1, ~at

    for index in range(going):
        phase[pairs[0, index]] = here
    for index in range(coming):
        phase[pairs[1, index]] = there
    return going if odds >= 1 or (odds > 0 and random.random() < odds) else 0


@compiled
def walk(rules: Links, phase: Ints, ruled: Ints, steps: int, random: np.random.Generator) -> None:
    """Move `phase` at random, each step starting at one of the `ruled` rows.

    Every step is as likely as its reverse, so all orders are equally likely in the long run.
    Exchanges between two phases cannot reach every order under tight rules. Dealing any number
    of rows anew can.
    """
    count = len(phase)
    pairs = np.empty((2, count), np.int64)
    for _ in range(steps):
        one = ruled[int(random.random() * len(ruled))]
        if random.random() >= REDEAL:
            other = int(random.random() * count)
            for index in range(exchange(rules, phase, one, other, random, pairs)):
                one, other = pairs[0, index], pairs[1, index]
                phase[one], phase[other] = phase[other], phase[one]
            continue
        dealt = 0
        while dealt < count and (dealt < 3 or random.random() < 0.5):
            if one not in pairs[0, :dealt]:
                pairs[0, dealt], pairs[1, dealt], dealt = one, phase[one], dealt + 1
            one = int(random.random() * count)
        for index in range(1, dealt):
            one, other = pairs[0, index], pairs[0, int(random.random() * (index + 1))]
            phase[one], phase[other] = phase[other], phase[one]
        if not obeys(rules, phase, pairs[0, :dealt]):
            for index in range(dealt):
                phase[pairs[0, index]] = pairs[1, index]
