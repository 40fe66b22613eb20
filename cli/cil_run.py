"""The `cil-run` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from .common import (
    Base,
    DatasetName,
    Device,
    Download,
    Entries,
    Epochs,
    Json,
    PerPhase,
    Phases,
    RecipeName,
    Root,
    Settings,
    SkipUnreadable,
    Version,
    command,
    new_app,
    print_json,
    print_table,
)

if TYPE_CHECKING:
    from ..cil.result import RunResult

app = new_app()
EXAMPLE = "cil-run --order greedy.json --method icarl"


@app.command(no_args_is_help=True, epilog=f"\b\nExample:\n  {EXAMPLE}")
@command
def cil_run(
    order: Annotated[Path, Option(help="An order file, or a flat list of classes.")],
    per_phase: PerPhase = None,
    base: Base = None,
    phases: Phases = None,
    entries: Entries = None,
    dataset: DatasetName = None,
    root: Root = None,
    method: Annotated[
        str, Option(help="A name from 'classorder list methods', or MODULE:CLASS.")
    ] = "post-scaling",
    backbone: Annotated[
        str | None,
        Option(help="A pretrained network: a timm name, a Hugging Face repository or a folder."),
    ] = None,
    recipe: RecipeName = None,
    assignments: Settings = None,
    epochs: Epochs = None,
    memory: Annotated[
        int | None, Option(min=0, help="Exemplars in total. Default: 20 for each class.")
    ] = None,
    shots: Annotated[
        int | None, Option(min=1, help="Training images a class, after the first phase.")
    ] = None,
    distances: Annotated[
        Path | None, Option(help="A distance matrix, for --set adaptive_distill=true.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="The training seed. It never changes the order.")] = 0,
    split: Annotated[
        str, Option(help="Measure on test, or on val: samples that are left out of training.")
    ] = "test",
    device: Device = "auto",
    download: Download = False,
    skip_unreadable: SkipUnreadable = False,
    out: Annotated[
        Path | None, Option(help="The run's folder. Default: one under runs/, named for the run.")
    ] = None,
    as_json: Json = False,
    version: Version = False,
) -> None:
    """Train a class-incremental method on an order. The same command again resumes the run."""
    from ..distances.matrix import DistanceMatrix
    from ..orders.order import Order
    from ..training.recipe import parse_settings

    settings = parse_settings(assignments or [], epochs=epochs, memory=memory, shots=shots)
    loaded = Order.load(
        order,
        dataset=dataset,
        root=root,
        per_phase=per_phase,
        base=base,
        phases=phases,
        entries=entries,
    )
    matrix = DistanceMatrix.load(distances) if distances else None

    # Last, because importing torch delays any message above.
    from ..learners.single import default_folder, run_alone, single_run

    learner, trial = single_run(
        loaded,
        root=root,
        method=method,
        backbone=backbone,
        recipe=recipe,
        settings=settings,
        distances=matrix,
        seed=seed,
        split=split,
        download=download,
        skip_unreadable=skip_unreadable,
    )
    out = out or default_folder(learner, trial)
    result = run_alone(learner, trial, out, device)
    if as_json:
        print_json(result.to_dict())
    else:
        _print_result(result, out)


def _print_result(result: "RunResult", out: Path) -> None:
    def percent(value: float | None) -> str:
        return "-" if value is None else f"{value:.2f}"

    print_table(
        ["phase", "classes", "accuracy", "old", "new", "top-5", "seconds"],
        (
            [
                number,
                len(phase.per_class),
                *map(percent, (phase.accuracy, phase.old_accuracy, phase.new_accuracy)),
                percent(phase.top5_accuracy),
                f"{phase.seconds:.1f}",
            ]
            for number, phase in enumerate(result.phases, 1)
        ),
    )
    on = " on val" * (result.split == "val")
    print(
        f"{result.method}{on}: final accuracy {percent(result.final_accuracy)}%, "
        f"average {percent(result.average_accuracy)}%, forgetting {percent(result.forgetting)}"
    )
    print(f"Result: {out / 'result.json'}")
