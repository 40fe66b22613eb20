"""A finding as `stress --json` prints it."""

from collections.abc import Callable
from typing import Any

from ..results.record import Interval
from .finding import Finding, Group


def summary_of(finding: Finding, path: Callable[[Group], str]) -> dict[str, Any]:
    found = finding.searched.extremes

    def chosen(group: Group, predicted: float, optimal: bool) -> dict[str, Any]:
        figures = _figures(finding.interval(group))
        return {"order": path(group), "predicted": predicted, **figures, "optimal": optimal}

    summary: dict[str, Any] = {
        "measure": finding.question.measure,
        "verdict": finding.verdict,
        "runs": {"search": len(finding.searched.runs), "confirm": len(finding.runs)},
        "worst": chosen(finding.worst, found.worst_predicted, found.worst_optimal),
        "best": chosen(finding.best, found.best_predicted, found.best_optimal),
        "random": _figures(finding.interval(finding.shuffles)),
        "spread": _figures(finding.spread),
        "ease": finding.ease,
        "over": finding.over,
    }
    if lowest := finding.lowest:
        group = next(group for group in finding.groups if group.label == lowest.label)
        order = None if group is finding.shuffles else path(group)
        named = {"label": lowest.label, "order": order, "level": lowest.level}
        summary["search_failed"] = named | _figures(lowest.value)
    if ends := finding.spread_over_images:
        summary["spread_over_images"] = {"low": ends[0], "high": ends[1]}
    if finding.question.gain:
        summary["gain_left"] = finding.gain_left
    if finding.given:
        summary["orders"] = [
            {"label": group.label, "order": path(group), **_figures(finding.interval(group))}
            for group in finding.given
        ]
    if finding.errors:
        summary["failed"] = finding.errors
    return summary


def _figures(interval: Interval | None) -> dict[str, float | None]:
    return interval.model_dump() if interval else dict.fromkeys(Interval.model_fields)
