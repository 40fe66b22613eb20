"""`classorder cache`."""

from typing import Annotated

from typer import Argument, Option

from . import options
from .output import command, print_json, print_table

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
    as_json: options.Json = False,
) -> None:
    """Show or prune the cache of decoded images and embeddings."""
    from rich.filesize import decimal

    from ..datasets.store import cache_folder
    from ..features.cache import cache_entries, remove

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
