"""Notices and progress bars. Both go to stderr, so stdout holds results alone."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

# `warning` is for what changes the meaning of a result: Python users see it by default.
log = logging.getLogger("classorder")
_display: list[Progress] = []


@cache
def warn_once(message: str) -> None:
    """For a notice about an input, which one command may read several times."""
    log.warning(message)


@contextmanager
def progress_bar(description: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar. Nothing is drawn unless stderr is a terminal."""
    with ExitStack() as stack:
        if not _display:  # a bar inside another joins its display
            console = Console(stderr=True)
            text = TextColumn("{task.description}", markup=False)
            columns = text, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
            bars = Progress(
                *columns,
                console=console,
                transient=True,
                redirect_stdout=False,
                disable=not console.is_terminal,
                speed_estimate_period=math.inf,  # a step may take hours
            )
            _display.append(stack.enter_context(bars))
            stack.callback(_display.clear)
        bars = _display[0]
        task = bars.add_task(description, total=total, completed=done)
        stack.callback(bars.remove_task, task)
        yield lambda steps: bars.advance(task, steps)


@contextmanager
def quietly(level: int = logging.ERROR) -> Iterator[None]:
    """For work that repeats what the user has been told already."""
    before = log.level
    log.setLevel(max(level, log.getEffectiveLevel()))
    try:
        yield
    finally:
        log.setLevel(before)


def span(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
