"""classorder export"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import Base, DatasetName, Entries, Json, PerPhase, Phases, Root
from .output import command, print_json


@command
def export(
    order: Annotated[Path, Argument(help="An order file, or a flat list of classes.")],
    to: Annotated[str, Option(help="avalanche, continuum, facil, pycil, pilot, mammoth or txt.")],
    dataset: DatasetName = None,
    root: Root = None,
    per_phase: PerPhase = None,
    base: Base = None,
    phases: Phases = None,
    entries: Entries = None,
    out: Annotated[Path | None, Option(help="Write to this file. [default: stdout]")] = None,
    as_json: Json = False,
) -> None:
    """Write an order the way another framework takes it."""
    from ..files import check_outputs, write_text
    from ..orders.export import build_export
    from ..orders.order import Order

    check_outputs([out], [order, dataset])
    loaded = Order.load(
        order,
        dataset=dataset,
        root=root,
        per_phase=per_phase,
        base=base,
        phases=phases,
        entries=entries,
    )
    exported = build_export(loaded, to)
    if out:
        write_text(out, exported.text)
    if as_json:
        print_json({"to": to, **exported.settings, "sizes": loaded.sizes, "text": exported.text})
    else:
        print(f"Wrote {out}.\n" if out else exported.text, end="")
