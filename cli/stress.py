"""`classorder stress`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Exit, Option
from typer.core import TyperCommand

from ..progress import span
from . import options
from .output import command, print_json, print_table
from .study import KeepResults, Retrain

if TYPE_CHECKING:
    from ..stress.cost import Cost
    from ..stress.folder import StressFolder

_COMMAND = "classorder.stress.command"


class StressCommand(TyperCommand):
    """Sets aside all that follows `--`, which the parser would mix up with the study file."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "--" in args:
            place = args.index("--")
            args, ctx.meta[_COMMAND] = args[:place], args[place + 1 :]
        return super().parse_args(ctx, args)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


@command
def stress(
    context: Context,
    study: Annotated[
        Path | None, Argument(metavar="[STUDY.toml]", help="Its methods are tested in turn.")
    ] = None,
    dataset: options.DatasetName = None,
    root: options.Root = None,
    per_phase: options.PerPhase = None,
    base: options.Base = None,
    phases: options.Phases = None,
    method: Annotated[
        str | None,
        Option(
            help="A name from 'classorder list methods', MODULE:CLASS, or a label of the study.",
            show_default="post-scaling; with --backbone, ncm",
        ),
    ] = None,
    backbone: Annotated[
        str | None, Option(metavar="NAME", help="A timm name, Hugging Face repository or folder.")
    ] = None,
    code: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="A file or folder that the command reads outside Python."),
    ] = None,
    recipe: options.RecipeName = None,
    assignments: options.Settings = None,
    baseline: Annotated[
        str | None, Option(metavar="METHOD", help="Find where the gain over this one is least.")
    ] = None,
    constraints: Annotated[
        Path | None, Option(metavar="FILE", help="Rules that every order must obey.")
    ] = None,
    seed: options.Seed = 0,
    measure: Annotated[
        str, Option(help="average_accuracy, final_accuracy or forgetting.")
    ] = "average_accuracy",
    runs: Annotated[int, Option(help="Runs of the search, on the val split.")] = 8,
    confirm: Annotated[int, Option(help="Test runs of the worst and of the best order.")] = 3,
    shuffles: Annotated[
        int | None, Option(help="Fresh shuffles to test.", show_default="as --confirm")
    ] = None,
    orders: Annotated[
        list[Path] | None, Option("--order", metavar="FILE", help="Confirm this order too.")
    ] = None,
    workers: Annotated[
        int | None, Option(help="Local processes, with one thread each; they share out the GPUs.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Send the runs to this Dask scheduler.")
    ] = None,
    device: options.Device = "auto",
    download: options.Download = False,
    keep_results: KeepResults = False,
    retrain: Retrain = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Count the runs and estimate their time on this machine.")
    ] = False,
    out: Annotated[Path, Option(help="The folder for the orders and the report.")] = Path("stress"),
    as_json: options.Json = False,
) -> None:
    """Find a learner's worst and best order, and confirm them on fresh seeds.

    The same command resumes, and a larger --runs or --confirm extends. To test a program of your
    own, end with, for example: -- python train.py {order} {seed} {split} {result}
    """
    from ..stressing import StressRequest, summary
    from ..training.recipe import parse_settings

    request = StressRequest(
        study=study,
        dataset=dataset,
        root=root,
        per_phase=per_phase,
        base=base,
        phases=phases,
        method=method,
        backbone=backbone,
        command=context.meta.get(_COMMAND),
        code=code or [],
        recipe=recipe,
        settings=parse_settings(assignments or []),
        baseline=baseline,
        constraints=constraints,
        seed=seed,
        measure=measure,
        runs=runs,
        confirm=confirm,
        shuffles=shuffles,
        orders=orders or [],
        workers=workers,
        scheduler=scheduler,
        device=device,
        download=download,
        keep_results=keep_results,
        retrain=retrain,
        out=out,
    )
    if dry_run:
        cost = request.cost()
        return print_json(asdict(cost)) if as_json else _print_cost(cost)
    folder, failures = request.run()
    if as_json:
        print_json(summary(folder, failures))
    else:
        _print_findings(folder)
        for label, error in failures.items():
            print(f"{label} has no result. {error}")
    if failures or any(finding.errors for finding in folder.findings):
        raise Exit(1)


def _print_findings(folder: "StressFolder") -> None:
    from ..report.stress_tables import confirmed_table
    from ..report.stress_words import cautions, headline
    from ..stress.folder import REPORT

    for finding in folder.findings:
        print(*headline(finding), *cautions(finding), sep="\n")
        if finding.verdict:
            table = confirmed_table(finding)
            print_table(table.columns, table.rows)
        for group in (finding.worst, finding.best):
            print(f"The {group.family} order: {folder.out / folder.file(finding, group)}")
        print()
    print(f"Report: {folder.out / REPORT}")


def _print_cost(cost: "Cost") -> None:
    rows = [
        [one.method, one.search, one.confirm, one.finished, _time(one.seconds)]
        for one in cost.learners
    ]
    print_table(["method", "search runs", "confirmation runs", "finished", "time left"], rows)
    total = sum(one.search + one.confirm for one in cost.learners)
    print(f"{total - sum(one.finished for one in cost.learners)} of {total} runs are still to do.")
    if cost.seconds:
        together = f", or at best {span(cost.seconds / cost.at_once)} with {cost.at_once} at once"
        print(f"About {span(cost.seconds)} ({cost.device}){together * (cost.at_once > 1)}.")
    if untimed := [one.method for one in cost.learners if one.seconds is None]:
        print(f"Not counted: {', '.join(untimed)}, which a dry run does not start.")


def _time(seconds: float | None) -> str:
    return "unknown" if seconds is None else span(seconds)
