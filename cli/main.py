"""The `classorder` command, with `cache` and `list`.

Commands import the library when they run, to keep --help quick.
"""

from collections.abc import Callable
from typing import Annotated

from typer import Argument, Option

from ..errors import unknown
from .common import Json, Version, command, new_app, print_json, print_table
from .distances import distances, features
from .experiments import EndsWithCommand, stress, study, work
from .orders import export, order, score, search
from .results import plot, predict, report

IDLE_DAYS = 30

app = new_app("Choose, stress and report class orders for class-incremental learning.")


@command
def cache(
    which: Annotated[
        list[str] | None, Argument(help="Only these: images, embeddings, or keys as listed.")
    ] = None,
    prune: Annotated[
        bool,
        Option("--prune", help=f"Remove those named, or else those unused for {IDLE_DAYS} days."),
    ] = False,
    older_than: Annotated[
        float | None, Option(min=0, metavar="DAYS", help="Only those unused for so many days.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show or prune the cache of decoded images and embeddings."""
    from rich.filesize import decimal

    from ..cache import cache_entries, cache_folder, remove

    if older_than is None:
        older_than = IDLE_DAYS if prune and not which else 0
    entries = [entry for entry in cache_entries(which or ()) if entry.idle_days >= older_than]
    if prune:  # a copy of a torch Dataset cannot be rebuilt, so it goes only when it is named
        entries = [
            entry for entry in entries if (which or entry.kind != "python") and remove(entry)
        ]
    total = sum(entry.bytes for entry in entries)
    if as_json:
        keys = ("kind", "key", "bytes", "idle_days", "about")
        listed = [{key: getattr(entry, key) for key in keys} for entry in entries]
        name = "removed" if prune else "entries"
        print_json({"folder": str(cache_folder()), "bytes": total, name: listed})
        return
    if entries:
        print_table(
            ["key", "kind", "size", "days unused", "holds"],
            ([e.key[:8], e.kind, decimal(e.bytes), int(e.idle_days), e.about] for e in entries),
        )
    count = f"{len(entries)} {'entry' if len(entries) == 1 else 'entries'}"
    idle = f" unused for {older_than:g} days" * bool(older_than)
    print(f"{cache_folder()}: {'removed ' * prune}{count}{idle}, {decimal(total)}.")
    if prune and not entries and older_than:
        print("To remove newer ones, name them, or add --older-than DAYS.")


@command
def list_names(
    kind: Annotated[str, Argument(help="datasets, methods, recipes or metrics.")],
    as_json: Json = False,
) -> None:
    """List the built-in data sets, methods, recipes or metrics."""
    from ..cil.registry import CLOSED_FORM, METHODS
    from ..datasets.catalog import builtin_datasets
    from ..distances.metrics import METRICS
    from ..training.recipe import builtin_recipes

    kinds: dict[str, Callable[[], dict[str, str]]] = {
        "datasets": builtin_datasets,
        "methods": lambda: {name: about for name, (_, about) in METHODS.items()} | CLOSED_FORM,
        "recipes": builtin_recipes,
        "metrics": lambda: {name: metric.description for name, metric in METRICS.items()},
    }
    if kind not in kinds:
        raise unknown("list", kind, kinds)
    descriptions = kinds[kind]()
    if as_json:
        print_json({kind: descriptions})
    else:
        print_table(["name", "description"], descriptions.items())


@app.callback()
def main_options(version: Version = False) -> None:
    pass


app.command(cls=EndsWithCommand)(study)
app.command(cls=EndsWithCommand)(stress)
app.command()(work)
app.command()(predict)
app.command()(features)
app.command()(distances)
app.command()(search)
app.command()(order)
app.command()(score)
app.command()(export)
app.command()(plot)
app.command()(report)
app.command()(cache)
app.command("list")(list_names)
