"""`classorder study`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from ..errors import InputError
from ..progress import span
from . import options
from .output import command, print_json, print_next, print_table

if TYPE_CHECKING:
    from pandas import DataFrame

    from ..studies.estimate import DryRun


KeepResults = Annotated[
    bool, Option("--keep-results", help="Accept finished runs although your code has changed.")
]
Retrain = Annotated[
    bool, Option("--retrain", help="Repeat the runs that a change of classorder has outdated.")
]


@command
def study(
    file: Annotated[Path, Argument(metavar="STUDY.toml", help="The methods, orders and seeds.")],
    workers: Annotated[
        int | None, Option(help="Local processes, with one thread each; they share out the GPUs.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Send the runs to this Dask scheduler.")
    ] = None,
    plan: Annotated[
        bool, Option("--plan", help="Write the orders and a results.csv to fill in elsewhere.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="List the runs and estimate their time on this machine.")
    ] = False,
    out: Annotated[Path | None, Option(help="The study's folder.", show_default="STUDY")] = None,
    root: options.Root = None,
    device: options.Device = "auto",
    keep_results: KeepResults = False,
    retrain: Retrain = False,
    as_json: options.Json = False,
) -> None:
    """Run methods x orders x seeds. The same command resumes a study, or extends it."""
    common: dict[str, Any] = {"root": root, "workers": workers, "device": device}
    common |= {"keep_results": keep_results, "retrain": retrain}
    if dry_run:
        if plan or scheduler:
            other = "--plan" if plan else "--scheduler"
            raise InputError(f"--dry-run times runs on this machine. Leave out {other}.")
        from ..studies import estimate

        found = estimate.dry_run(file, out=out, **common)
        if as_json:
            print_json(asdict(found))
        else:
            _print_dry_run(found)
        return

    from ..studies.study import run_study

    out = out or Path(file.stem)
    frame = run_study(file, out=out, scheduler=scheduler, plan=plan, **common)
    failed = 0 if plan else int(frame["error"].notna().sum())
    if as_json:
        rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
        print_json({"out": str(out), "runs": rows, "failed": failed})
    else:
        if plan:
            print(f"{out / 'results.csv'}: tasks 0 to {len(frame) - 1}, to fill in (in percent).")
            print(f"The orders and their exports are in {out / 'orders'}.")
        else:
            _print_results(frame, out)
        print_next("classorder", "report", out)
    if failed:
        raise Exit(1)


def _print_results(frame: "DataFrame", out: Path) -> None:
    failed, done = frame[frame["error"].notna()], frame[frame["error"].isna()]
    print(f"{out / 'results.csv'}: {len(done)} of {len(frame)} runs finished.")
    families = list(done["family"].unique())
    means = done.groupby(["protocol", "method", "family"])["final_accuracy"].mean()
    cells = means.map("{:.2f}".format)
    if rows := [
        (*names, *(cells.get((*names, family)) for family in families))
        for names in done[["protocol", "method"]].drop_duplicates().itertuples(index=False)
    ]:
        print("Mean final accuracy (%):")
        print_table(["protocol", "method", *families], rows)
    if len(failed):
        print(f"{len(failed)} failed; the same command tries them again:")
        columns = ["protocol", "method", "order", "seed", "error"]
        print_table(columns, failed[columns].to_numpy().tolist())


def _print_dry_run(found: "DryRun") -> None:
    names = ["protocol", "method", "order", "seed"]
    rows = [
        [*(run[name] for name in names), _time(run["finished"], run["seconds"])]
        for run in found.runs
    ]
    print_table([*names, "time"], rows)
    to_do = sum(not run["finished"] for run in found.runs)
    print(f"{to_do} of {len(found.runs)} runs are still to do.")
    if found.seconds:
        together = f", or {span(found.seconds / found.at_once)} with {found.at_once} at once"
        print(f"About {span(found.seconds)} ({found.device}){together * (found.at_once > 1)}.")
    if untimed := dict.fromkeys(run["method"] for run in found.runs if run["seconds"] is None):
        print(f"Not counted: {', '.join(untimed)}, which a dry run does not start.")
    if found.distances_to_compute:
        print(f"Not counted: the distances to compute ({', '.join(found.distances_to_compute)}).")


def _time(finished: bool, seconds: float | None) -> str:
    return "finished" if finished else "unknown" if seconds is None else span(seconds)
