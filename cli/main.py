"""The `classorder` command, with `cache` and `list`.

Commands import the library when they run, to keep --help quick.
"""

from collections.abc import Callable
from typing import Annotated, Any

from typer import Argument, Option
from typer.core import TyperGroup

from ..errors import unknown
from .common import Json, Version, command, new_app, print_json, print_table
from .distances import distances, features
from .experiments import EndsWithCommand, stress, study, work
from .orders import export, order, score, search
from .results import plot, predict, report

IDLE_DAYS = 30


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


# In the order in which a user needs them, each with an example.
GROUPS: dict[str, dict[Callable[..., None], str]] = {
    "Compare methods over class orders": {
        report: "report logs/ --baseline icarl --paper paper",
        study: "study --dataset digits --recipe demo --method icarl",
        work: "work study --task 0",
        plot: "plot study --out study.pdf",
    },
    "Find a learner's worst order": {
        stress: "stress --dataset digits --recipe tiny",
        predict: "predict stress stress/worst.json",
    },
    "Take an order to your own code": {
        order: "order standard --dataset cifar100 --per-phase 10",
        export: "export hard-first.json --to pycil",
    },
    "Build an order from the distances between classes": {
        features: "features --dataset digits",
        distances: "distances --metric md-led",
        search: "search --beam 4",
        score: "score greedy.json",
    },
    "Look things up": {list_names: "list methods", cache: "cache --prune"},
}


class InGroups(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, examples in GROUPS.items():
            with formatter.section(title):
                for function, example in examples.items():
                    summary = (function.__doc__ or "").partition("\n")[0]
                    formatter.write(f"  {example.split()[0]:<11}{summary}\n")
                    formatter.write(f"{'':<15}classorder {example}\n")


app = new_app(
    "Measure how the class order changes the results of class-incremental learning.\n\n"
    "A phase is the group of classes that arrive together: a task, step or session. "
    "To train on one order, use cil-run.",
    InGroups,
)


@app.callback()
def main_options(version: Version = False) -> None:
    pass


for _examples in GROUPS.values():
    for _function, _example in _examples.items():
        app.command(
            _example.split()[0],
            cls=EndsWithCommand if _function in (study, stress) else None,
            epilog=f"\b\nExample:\n  classorder {_example}",
        )(_function)
