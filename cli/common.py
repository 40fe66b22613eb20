"""What the commands share: options, and the printing of results, notices and errors."""

import io
import json
import logging
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, ParamSpec

import typer
from typer import Option
from typer.core import TyperGroup

from ..errors import InputError, RunsFailedError
from ..version import __version__

GuideName = Annotated[
    str | None,
    Option(
        "--guide",
        metavar="SOURCE",
        help="What chooses the hard orders: proxy, a backbone, embeddings, or a folder of runs.",
        show_default="shipped for cifar100, cifar25 and digits, else proxy",
    ),
]
Json = Annotated[bool, Option("--json", help="Print one JSON object on stdout, and nothing else.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="Fixes everything random.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
DatasetName = Annotated[
    str | None,
    Option("--dataset", help="A name from 'classorder list datasets', or your own folder or file."),
]
Root = Annotated[Path | None, Option(help="The data set's folder, or its parent.")]
Download = Annotated[bool, Option("--download", help="Fetch the data set into --root.")]
SkipUnreadable = Annotated[
    bool, Option("--skip-unreadable", help="Go on without unreadable images, and list them.")
]
RecipeName = Annotated[
    str | None, Option("--recipe", help="A name from 'classorder list recipes', or a TOML file.")
]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a value of the recipe.")
]
Epochs = Annotated[int | None, Option(min=0, help="Of every phase: --set epochs=N.")]
PerPhase = Annotated[int | None, Option(help="Classes in each phase (task).")]
Base = Annotated[int | None, Option(help="Classes in the first phase, with --per-phase.")]
Phases = Annotated[str | None, Option(help="The size of every phase, such as 5,1,3,1.")]
Entries = Annotated[
    str | None, Option(help="What the integers of a flat list are: names, ids or positions.")
]

P = ParamSpec("P")


def new_app(description: str | None = None, group: type[TyperGroup] | None = None) -> typer.Typer:
    return typer.Typer(
        cls=group,
        help=description,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def _print_version(asked: bool) -> None:
    if asked:
        print(f"classorder {__version__}")
        raise typer.Exit


Version = Annotated[
    bool,
    Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
]


class _Notices(logging.Handler):
    """On sys.stderr as it is at the time, which a progress bar replaces to keep lines above it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr, flush=True)


def command(function: Callable[P, None]) -> Callable[P, None]:
    """Show the library's notices on stderr, and turn bad input into one message and exit 2."""

    @wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a class's name may be outside its encoding
            sys.stdout.reconfigure(errors="backslashreplace")
        log, handler = logging.getLogger("classorder"), _Notices()
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        try:
            function(*args, **kwargs)
        except InputError as error:
            print(f"Error: {error}", file=sys.stderr)
            raise typer.Exit(1 if isinstance(error, RunsFailedError) else 2) from error
        finally:
            log.removeHandler(handler)

    return run


def print_json(content: Mapping[str, Any]) -> None:
    print(json.dumps(content, allow_nan=False))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*("-" if cell is None else str(cell) for cell in row))
    # Names stay text (no markup), and a number is never cut to fit a log's 80 columns.
    width = None if sys.stdout.isatty() else 10_000
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


def print_next(*words: object) -> None:
    """Suggest the next command, quoted so that it can be pasted."""
    print(f"Next: {shlex.join(str(word) for word in words)}")
