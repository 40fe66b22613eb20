"""What a user's program or function reports, checked against the order that it was given."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from statistics import fmean
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from ..datasets.names import match_names
from ..errors import InputError, some, validated
from ..files import read_json
from ..orders.objectives import Floats
from ..orders.order import Order
from .outcome import Outcome

ROUNDING = 1.0  # points by which a program's own figures may disagree
MOST_UNEVEN = 1000  # how many times more test images one class is taken to have than another

Percent = Annotated[float, Field(ge=0, le=100.001)]  # a float32 mean can pass 100


class _Reported(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    accuracy: list[Percent]
    accuracy_matrix: list[list[Annotated[float, Field(allow_inf_nan=True)] | None]] | None = None
    per_class: list[dict[str, Percent]] | None = None
    confusion: dict[str, dict[str, Annotated[float, Field(ge=0)]]] | None = None


def read_reported(path: Path, order: Order) -> Outcome:
    if not path.exists():
        raise InputError(f"The command wrote no result to {path}.")
    content = read_json(path)
    if not isinstance(content, dict):
        raise InputError(f'{path}: must be an object such as {{"accuracy": [91.0, 74.5]}}.')
    return checked_outcome(path, content, order)


def checked_outcome(source: object, content: Mapping[str, object], order: Order) -> Outcome:
    reported = validated(source, _Reported, content)
    _check_length(source, "accuracy", reported.accuracy, order)

    per_class = confusion = matrix = None
    if reported.per_class is not None:
        _check_length(source, "per_class", reported.per_class, order)
        per_class = [
            _by_class(f"{source}: per_class, phase {number}", given, order.classes[:seen], accuracy)
            for number, (given, seen, accuracy) in enumerate(
                zip(reported.per_class, accumulate(order.sizes), reported.accuracy, strict=True), 1
            )
        ]
    if reported.accuracy_matrix is not None:
        _check_length(source, "accuracy_matrix", reported.accuracy_matrix, order)
        matrix = _matrix(source, reported.accuracy_matrix, reported.accuracy)
    if reported.confusion:
        rows = reported.confusion
        used = list({*rows, *(name for row in rows.values() for name in row)})
        named = dict(
            zip(used, match_names(used, order.classes, f"{source}: confusion"), strict=True)
        )
        confusion = {
            named[true]: {named[guess]: amount for guess, amount in row.items() if amount}
            for true, row in rows.items()
        }
    outcome = Outcome(
        phases=order.phases,
        accuracy=tuple(min(value, 100) for value in reported.accuracy),
        per_class=None if per_class is None else tuple(per_class),
        confusion=confusion,
        matrix=matrix,
    )
    _check_percent(source, outcome, order)
    _check_agreement(source, outcome, order)
    return outcome


def _check_percent(source: object, outcome: Outcome, order: Order) -> None:
    """Up to 1 is a percentage only near chance on many classes, or if `per_class` bears it out."""
    for phase, seen in enumerate(accumulate(order.sizes)):
        value = outcome.accuracy[phase]
        near_chance = value >= 75 / seen and max(outcome.accuracy) > 1
        borne_out = outcome.per_class and max(outcome.per_class[phase].values()) > 1
        if 0 < value <= 1 and not (near_chance or borne_out):
            raise InputError(
                f"{source}: accuracy looks like fractions, with {value:g} after phase {phase + 1}. "
                "Write percent, such as 74.5. If it is that low, give per_class too."
            )


def _check_agreement(source: object, outcome: Outcome, order: Order) -> None:
    """Each accuracy must be the mean of its classes', weighted equally or by their test images."""
    rows, key = dict(enumerate(outcome.per_class or ())), "per_class"
    last, confusion = len(order.phases) - 1, outcome.confusion or {}
    totals = {name: sum(row.values()) for name, row in confusion.items() if row}
    recalls = {name: 100 * confusion[name].get(name, 0) / total for name, total in totals.items()}
    for name in recalls if rows else ():
        stated, diagonal = rows[last][name], confusion[name].get(name, 0)
        # A row of rounded percentages or fractions need not add up.
        if min(abs(stated - own) for own in (recalls[name], diagonal, 100 * diagonal)) > ROUNDING:
            raise InputError(
                f"{source}: confusion has {recalls[name]:.1f}% of {name!r} right, and per_class "
                f"{stated:g}%. Give it after the last phase, with a row for each true class."
            )
    is_whole = len(totals) == len(order.classes)
    if is_whole and not rows:
        rows, key = {last: recalls}, "confusion"
    if not rows:
        return
    # By phase and class: how far the class is from the phase's accuracy; NaN until it arrives.
    gaps = np.array([[row.get(name, np.nan) for name in order.classes] for row in rows.values()])
    gaps -= np.array(outcome.accuracy)[list(rows), None]
    off = np.nanmean(gaps, axis=1)
    if abs(off).max() <= ROUNDING:
        return
    sizes = np.array([totals.get(name, 0) for name in order.classes])
    if is_whole and not any(np.allclose(sizes, whole, rtol=0.15) for whole in (1, 100)):
        agrees = _fit(gaps, sizes, sizes)
    else:
        ones = np.ones(len(sizes))
        agrees = not _is_newest_only(gaps, order) and _fit(gaps, ones, MOST_UNEVEN * ones)
    if not agrees:
        phase = list(rows)[abs(off).argmax()]
        raise InputError(
            f"{source}: accuracy is {outcome.accuracy[phase]:g} after phase {phase + 1}, and its "
            f"{key} gives {fmean(rows[phase].values()):.1f}. Report the accuracy on all classes "
            "seen so far, not only on the newest. If some classes have far more test images than "
            "others, give confusion in images."
        )


def _fit(gaps: Floats, least: Floats, most: Floats) -> bool:
    """Whether test images for each class, between these bounds, explain every phase at once."""
    from scipy.optimize import linprog  # slow to import, and a balanced test set never needs it

    sides = np.nan_to_num(np.r_[gaps - ROUNDING, -gaps - ROUNDING])
    found = linprog(np.zeros(len(least)), sides, np.zeros(len(sides)), bounds=np.c_[least, most])
    return bool(found.status != 2)  # which is "infeasible"


def _is_newest_only(gaps: Floats, order: Order) -> bool:
    """Whether the accuracies are far from all classes' means, and all but equal the newest's."""
    ends = list(accumulate(order.sizes))[-len(gaps) :]
    sizes = order.sizes[-len(gaps) :]
    newest = [row[end - n : end].mean() for row, end, n in zip(gaps, ends, sizes, strict=True)]
    from_all = abs(np.nanmean(gaps, axis=1)).sum()
    return bool(from_all > max(10 * ROUNDING, 100 * np.abs(newest).sum()))


def _check_length(source: object, key: str, entries: Sequence[object], order: Order) -> None:
    if len(entries) != len(order.phases):
        raise InputError(
            f"{source}: {key} has {len(entries)} entries, and the order has {len(order.phases)} "
            "phases. Give one for each phase."
        )


def _matrix(
    source: object, given: list[list[float | None]], accuracy: list[float]
) -> tuple[tuple[float, ...], ...]:
    rows = []
    for t, (cells, stated) in enumerate(zip(given, accuracy, strict=True), 1):
        row = np.array(cells, float)
        seen, later = row[:t], row[t:]
        if len(seen) < t or not ((seen >= 0) & (seen <= 100.001)).all() or (later > 0).any():
            raise InputError(
                f"{source}: row {t} of accuracy_matrix must have the percentages, after phase {t}, "
                "on each phase so far, and no others. If it has a row for each task, transpose it."
            )
        if not seen.min() - ROUNDING <= stated <= seen.max() + ROUNDING:
            raise InputError(
                f"{source}: row {t} of accuracy_matrix runs from {seen.min():g} to {seen.max():g}, "
                f"so accuracy cannot be {stated:g}. Write both in percent."
            )
        rows.append(tuple(seen.clip(max=100).tolist()))
    is_newest = np.allclose(accuracy, [row[-1] for row in rows], atol=0.01)
    if is_newest and abs(accuracy[-1] - fmean(rows[-1])) > 10 * ROUNDING:
        raise InputError(
            f"{source}: accuracy is the diagonal of accuracy_matrix. Report the accuracy on all "
            "classes seen so far, not only on the newest."
        )
    return tuple(rows)


def _by_class(
    source: str, given: dict[str, float], seen: Sequence[str], accuracy: float
) -> dict[str, float]:
    try:
        values = dict(zip(match_names(given, seen, source), given.values(), strict=True))
    except InputError as error:
        raise InputError(
            f"{error} Check that the program follows the order, and names only classes seen so far."
        ) from error
    if missing := [name for name in seen if name not in values]:
        raise InputError(f"{source}: lacks {some(missing)}. Give every class seen so far.")
    low, high = min(values.values()), max(values.values())
    if not low - ROUNDING <= accuracy <= high + ROUNDING:
        advice = "Write percent, not fractions." if min(high, accuracy) <= 1 else "Check both."
        raise InputError(
            f"{source}: runs from {low:g} to {high:g}, so accuracy cannot be {accuracy:g}. {advice}"
        )
    return {name: min(values[name], 100) for name in seen}
