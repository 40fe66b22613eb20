"""The result file that a user's program writes, checked against the order that it was given."""

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from statistics import fmean
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..cil.result import forgetting
from ..datasets.names import match_names
from ..errors import InputError, invalid, some
from ..files import read_json
from ..orders.order import Order
from .outcome import Outcome

ROUNDING = 1.0  # points by which a program's own figures may disagree

Percent = Annotated[float, Field(ge=0, le=100.001)]  # a float32 mean can pass 100


class _Reported(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    accuracy: list[Percent]
    per_class: list[dict[str, Percent]] | None = None
    confusion: dict[str, dict[str, Annotated[float, Field(ge=0)]]] | None = None


def read_reported(path: Path, order: Order) -> Outcome:
    if not path.exists():
        raise InputError(f"The command wrote no result to {path}.")
    content = read_json(path)
    if not isinstance(content, dict):
        raise InputError(f'{path}: must be an object such as {{"accuracy": [91.0, 74.5]}}.')
    try:
        reported = _Reported.model_validate(content)
    except ValidationError as error:
        raise invalid(path, error) from error
    _check_length(path, "accuracy", reported.accuracy, order)
    if 0 < max(reported.accuracy) <= 1:
        raise InputError(f"{path}: accuracy looks like fractions. Write percent, such as 74.5.")

    per_class = confusion = forgotten = None
    if reported.per_class is not None:
        _check_length(path, "per_class", reported.per_class, order)
        per_class = [
            _by_class(f"{path}: per_class, phase {number}", given, order.classes[:seen], accuracy)
            for number, (given, seen, accuracy) in enumerate(
                zip(reported.per_class, accumulate(order.sizes), reported.accuracy, strict=True), 1
            )
        ]
        forgotten = forgetting(
            [
                [fmean(row[name] for name in phase) for phase in order.phases[:number]]
                for number, row in enumerate(per_class, 1)
            ]
        )
    if reported.confusion:
        source, rows = f"{path}: confusion", reported.confusion
        used = list({*rows, *(name for row in rows.values() for name in row)})
        named = dict(zip(used, match_names(used, order.classes, source), strict=True))
        confusion = {
            named[true]: {named[guess]: amount for guess, amount in row.items() if amount}
            for true, row in rows.items()
        }
    return Outcome(
        phases=order.phases,
        accuracy=tuple(min(value, 100) for value in reported.accuracy),
        per_class=None if per_class is None else tuple(per_class),
        confusion=confusion,
        forgetting=forgotten,
    )


def _check_length(path: Path, key: str, entries: Sequence[object], order: Order) -> None:
    if len(entries) != len(order.phases):
        raise InputError(
            f"{path}: {key} has {len(entries)} entries, and the order has {len(order.phases)} "
            "phases. Give one for each phase."
        )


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
        advice = "They look like fractions; write percent." if high <= 1 else "Check both."
        raise InputError(
            f"{source}: runs from {low:g} to {high:g}, so accuracy cannot be {accuracy:g}. {advice}"
        )
    return {name: min(values[name], 100) for name in seen}
