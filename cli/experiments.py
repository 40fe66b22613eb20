"""`classorder study`, `stress` and `work`."""

import shlex
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Exit, Option
from typer.core import TyperCommand

from ..errors import InputError
from ..progress import span
from .common import (
    Base,
    DatasetName,
    Device,
    Download,
    GuideName,
    Json,
    PerPhase,
    Phases,
    RecipeName,
    Root,
    Seed,
    Settings,
    command,
    print_json,
    print_next,
    print_table,
)
from .results import print_chapters

if TYPE_CHECKING:
    from pandas import DataFrame

    from ..experiments.plan import Plan, Status
    from ..experiments.stress.stress_plan import StressPlan
    from ..report.write import Chapter

_COMMAND = "classorder.command"
_LARGEST_ARRAY = 1_000  # Slurm's default limit of an index

StudyFile = Annotated[
    Path | None, Argument(metavar="[STUDY.toml]", help="Its methods; the options amend it.")
]
Methods = Annotated[
    list[str] | None,
    Option(
        help="A name from 'classorder list methods', MODULE:CLASS, or a label of the study. "
        "Repeatable.",
        show_default="post-scaling; with --backbone, ncm",
    ),
]
Backbone = Annotated[
    str | None, Option(metavar="NAME", help="A timm name, Hugging Face repository or folder.")
]
Code = Annotated[
    list[Path] | None,
    Option(metavar="PATH", help="A file or folder that the command reads outside Python."),
]
From = Annotated[
    list[Path] | None,
    Option("--from", metavar="PATH", help="Take the runs in a framework's logs. Repeatable."),
]
Rules = Annotated[Path | None, Option(metavar="FILE", help="Rules that every order must obey.")]
Workers = Annotated[
    int | None, Option(help="Local processes, with one thread each; they share out the GPUs.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Send the runs to this Dask scheduler.")
]
PlanOnly = Annotated[
    bool, Option("--plan", help="Train nothing: store the runs, and print the sbatch line.")
]
KeepResults = Annotated[
    bool, Option("--keep-results", help="Accept finished runs although your code has changed.")
]
Retrain = Annotated[
    bool, Option("--retrain", help="Repeat the runs that a change of classorder has outdated.")
]
DryRun = Annotated[
    bool, Option("--dry-run", help="Count the runs and estimate their time on this machine.")
]


class EndsWithCommand(TyperCommand):
    """Sets aside all that follows `--`, which the parser would mix up with the study file."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "--" in args:
            place = args.index("--")
            args, ctx.meta[_COMMAND] = args[:place], args[place + 1 :]
        return super().parse_args(ctx, args)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


@command
def study(
    context: Context,
    study: StudyFile = None,
    dataset: DatasetName = None,
    root: Root = None,
    per_phase: PerPhase = None,
    base: Base = None,
    phases: Phases = None,
    method: Methods = None,
    baseline: Annotated[
        str | None, Option(metavar="METHOD", help="Run this one too, and report gains over it.")
    ] = None,
    backbone: Backbone = None,
    code: Code = None,
    recipe: RecipeName = None,
    settings: Settings = None,
    orders: Annotated[
        str | None,
        Option(metavar="NAME,FILE", help="Families, solvers and files.", show_default="standard"),
    ] = None,
    guide: GuideName = None,
    from_: From = None,
    draws: Annotated[
        int | None, Option(help="Orders of each family.", show_default="5; of balanced, 3")
    ] = None,
    seeds: Annotated[
        str | None, Option(metavar="0,1,2", help="Training seeds.", show_default="one a run")
    ] = None,
    constraints: Rules = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    plan: PlanOnly = False,
    device: Device = "auto",
    download: Download = False,
    keep_results: KeepResults = False,
    retrain: Retrain = False,
    dry_run: DryRun = False,
    out: Annotated[
        Path | None, Option(help="The study's folder.", show_default="STUDY, or study")
    ] = None,
    as_json: Json = False,
) -> None:
    """Run each method on each order: by default, the five standard ones.

    The same command resumes a study, or extends it. To run a program of your own, end with, for
    example: -- python train.py {order} {seed} {result}
    """
    keywords = _keywords(locals())
    from ..api import plan_study
    from ..experiments.folder import REPORT
    from ..experiments.plan import carry_out

    if not all(seed.isdecimal() for seed in _parts(seeds)):
        raise InputError(f"--seeds {seeds}: give whole numbers with commas, such as 0,1,2.")
    keywords.update(orders=_parts(orders), seeds=list(map(int, _parts(seeds))) or None)
    made = plan_study(**keywords)
    if dry_run:
        return _show_cost(made, as_json)
    status = carry_out(made)
    rows, finished = status.rows, int(status.rows["final_accuracy"].count())
    chapters, baselines = [], [made.baseline.name] if made.baseline else []
    blank = len(rows) - finished if made.elsewhere else 0
    if finished and not (status.pending or blank):
        from ..report.write import write_chapters

        chapters = write_chapters([made.out], made.out / REPORT, baselines)
    if as_json:
        records = rows.astype(object).where(rows.notna(), None).to_dict("records")
        summary = {"out": str(made.out), "runs": records, "failed": len(status.failed)}
        print_json(summary | (status.tasks if plan else {}))
    else:
        _print_results(rows, made.out)
        if blank:
            print(f"Runs to train: {blank}. Paste their orders from {made.out / 'orders'}.")
            print(
                "Then fill in results.csv, in percent, or give 'report' logs that name the order."
            )
        again = ["classorder", "report", str(made.out), *(f"--baseline={b}" for b in baselines)]
        if not (plan and _print_jobs(made, status, shlex.join(again))):
            print_next(*again, *["--paper", "paper"] * bool(chapters))
        if chapters:
            print(f"Report: {made.out / REPORT}")
        print_chapters(chapters)
    if status.failed and not status.pending:
        raise Exit(1)


@command
def stress(
    context: Context,
    study: StudyFile = None,
    dataset: DatasetName = None,
    root: Root = None,
    per_phase: PerPhase = None,
    base: Base = None,
    phases: Phases = None,
    method: Methods = None,
    baseline: Annotated[
        str | None, Option(metavar="METHOD", help="Find where the gain over this one is least.")
    ] = None,
    backbone: Backbone = None,
    code: Code = None,
    recipe: RecipeName = None,
    settings: Settings = None,
    constraints: Rules = None,
    seed: Seed = 0,
    measure: Annotated[
        str, Option(help="average_accuracy, final_accuracy or forgetting.")
    ] = "average_accuracy",
    guide: GuideName = None,
    from_: From = None,
    runs: Annotated[
        int | None,
        Option(
            help="Runs of the search, on the val split. 0 only confirms the guide's orders.",
            show_default="4, or 8 with --guide none",
        ),
    ] = None,
    confirm: Annotated[int, Option(help="Test runs of the worst and of the best order.")] = 3,
    shuffles: Annotated[
        int | None, Option(help="Fresh shuffles to test.", show_default="as --confirm")
    ] = None,
    orders: Annotated[
        list[Path] | None, Option("--order", metavar="FILE", help="Confirm this order too.")
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    plan: PlanOnly = False,
    device: Device = "auto",
    download: Download = False,
    keep_results: KeepResults = False,
    retrain: Retrain = False,
    dry_run: DryRun = False,
    out: Annotated[Path, Option(help="The folder for the orders and the report.")] = Path("stress"),
    as_json: Json = False,
) -> None:
    """Search for the worst and best order; confirm them on new seeds.

    The same command resumes, and a larger --runs or --confirm extends. To test a program of your
    own, end with, for example: -- python train.py {order} {seed} {split} {result}
    """
    keywords = _keywords(locals())
    from ..api import plan_stress_test, run_stress_test

    made = plan_stress_test(**keywords)
    if dry_run:
        return _show_cost(made, as_json)
    status, chapters = run_stress_test(made)
    if as_json:
        print_json(made.summary() | (status.tasks if plan else {}))
    else:
        _print_findings(made, chapters)
        if plan:
            _print_jobs(made, status, "this command again")
    if (status.failed or made.failures) and not status.pending:
        raise Exit(1)


@command
def work(
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder that --plan has written.")],
    task: Annotated[
        int | None, Option(metavar="N", help="The run's number.", show_default="all pending")
    ] = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Do the runs that --plan has stored, as a cluster job does.

    Many may work in one folder, on any hosts. It runs the folder's commands and code, so use it
    on folders that you trust.
    """
    from ..experiments.work import work_on

    ended = work_on(folder, task=task, device=device)
    if as_json:
        print_json(ended)
    if ended["failed"]:
        raise Exit(1)


def _keywords(given: dict[str, Any]) -> dict[str, Any]:
    """A command's options as `run_study` and `stress_test` take them."""
    from ..training.recipe import parse_settings

    keywords = {k: v for k, v in given.items() if k not in ("context", "dry_run", "as_json")}
    settings = parse_settings(given["settings"] or [])
    return keywords | {"settings": settings, "command": given["context"].meta.get(_COMMAND)}


def _parts(text: str | None) -> list[str]:
    return [part.strip() for part in (text or "").split(",") if part.strip()]


def _print_jobs(plan: "Plan", status: "Status", then: str) -> bool:
    """The sbatch line for the pending tasks, or else for the failed ones. False if none is left."""
    if not (numbers := status.pending or status.failed):
        return False
    job, array = shlex.join(["classorder", "work", str(plan.out)]), []
    for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        first, *rest = (number for _, number in run)
        array.append(f"{first}-{rest[-1]}" if rest else str(first))
    if numbers[-1] <= _LARGEST_ARRAY or not status.pending:
        job += " --task $SLURM_ARRAY_TASK_ID"
    else:  # each job takes whichever tasks are pending
        array = [f"1-{min(len(numbers), _LARGEST_ARRAY)}"]
    print(f"Runs: {len(status.pending)} pending, {len(status.failed)} failed. Next:")
    print(f"  sbatch --array={','.join(array)} --wrap {shlex.quote(job)}")
    print(f"When they have ended: {then}")
    return True


def _print_results(frame: "DataFrame", out: Path) -> None:
    failed, done = frame[frame["error"].notna()], frame[frame["final_accuracy"].notna()]
    print(f"{out / 'results.csv'}: {len(done)} of {len(frame)} runs finished.")
    if len(failed):
        print(f"{len(failed)} failed:")
        columns = ["protocol", "method", "order", "seed", "error"]
        print_table(columns, failed[columns].to_numpy().tolist())


def _print_findings(plan: "StressPlan", chapters: list["Chapter"]) -> None:
    from ..experiments.folder import REPORT

    print_chapters(chapters)
    print()
    for finding in plan.ended:
        print("Orders:", *(plan.path(finding, group) for group in (finding.worst, finding.best)))
    if chapters:
        print(f"Report: {plan.out / REPORT}")
    else:
        for label, error in plan.failures.items():
            print(f"{label} has no result. {error}")


def _show_cost(plan: "Plan", as_json: bool) -> None:
    from ..experiments.cost import cost_of

    cost = cost_of(plan)
    if as_json:
        return print_json(asdict(cost))
    rows = [
        [run.protocol, run.method, run.order, run.seed, _time(run.finished, run.seconds)]
        for run in cost.runs
    ]
    print_table(["protocol", "method", "order", "seed", "time"], rows)
    print(f"{sum(not run.finished for run in cost.runs)} of {len(rows)} runs are still to do.")
    if cost.seconds:
        together = f", or at best {span(cost.seconds / cost.at_once)} with {cost.at_once} at once"
        print(f"About {span(cost.seconds)} ({cost.device}){together * (cost.at_once > 1)}.")
    if untimed := dict.fromkeys(run.method for run in cost.runs if run.seconds is None):
        print(f"Not counted: {', '.join(untimed)}, which a dry run does not start.")
    if cost.distances_to_compute:
        print(f"Not counted: the distances to compute ({', '.join(cost.distances_to_compute)}).")


def _time(finished: bool, seconds: float | None) -> str:
    return "finished" if finished else "unknown" if seconds is None else span(seconds)
