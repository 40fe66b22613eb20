"""What the report says of frameworks' logs: what it took, what it left out, and the next step."""

import json
import os
import re
import shlex
from ast import literal_eval
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from ..learners.frameworks.known import KNOWN
from ..learners.learner import numbered
from ..logs.pycil import EPOCHS
from ..logs.start import OURS, TITLES
from ..progress import span
from ..results.reading.logged import LoggedRun
from ..results.result_set import ResultSet
from .markup import NOTHING, Table, counted, listed
from .sections import Section

STANDARD_ORDERS = 5
_CIFAR_FOLDERS = {"cifar10": "cifar-10-batches-py", "cifar100": "cifar-100-python"}


def about_the_logs(results: ResultSet) -> Iterator[str]:
    runs = [run for run in results.logs.runs if run.start.framework != OURS]
    kinds = Counter(str(start.problem).partition(":")[0] for start in results.logs.left_out)
    if runs:
        frameworks = listed(list(dict.fromkeys(TITLES[run.start.framework] for run in runs)))
        yield f"The logs of {frameworks} give {counted(len(runs), 'finished run')}."
    if kinds:
        counts = "; ".join(f"{count} {kind}" for kind, count in kinds.items())
        yield f"Left out of the logs: {counts}. The section on the logs gives each one's cause."
    by_method: dict[str, list[LoggedRun]] = defaultdict(list)
    for run in runs:
        by_method[run.method].append(run)
    notes: dict[str, list[str]] = defaultdict(list)  # sentences, where {} stands for the methods
    for method, own in by_method.items():
        for sentence in _notes(own, results):
            notes[sentence].append(method)
    for sentence, methods in notes.items():
        yield sentence.replace("{}", listed(methods, rest="more"), 1)


def _notes(runs: Sequence[LoggedRun], results: ResultSet) -> Iterator[str]:
    """On the logged runs of one method."""
    run, title = runs[0], TITLES[runs[0].start.framework]
    ran = results.runs[results.runs["method"] == run.method]
    if len(run.start.scores) > 1:
        other = "nme" if run.classifier == "cnn" else "cnn"
        how = f"--classifier {other} (or METHOD={other})"
        yield (
            f"The logs of {{}} have CNN and NME accuracies, and these are {run.classifier.upper()}."
            + f" {how} takes the others." * (len(ran) == len(runs))
        )
    if len(runs) > 1 and len({one.order_id for one in runs}) == 1:
        yield (
            f"The {len(runs)} logged seeds of {{}} share one order ({run.drawn[0]}), so they count "
            "as one order, and say nothing of others."
        )
    if len(runs) > 1 and run.start.framework == "pycil":
        yield (
            "Unless you have edited it, PyCIL gives torch the seed 1 in every run, so the logs of "
            "{} understate seed noise."
        )
    if not run.start.ids:
        shuffles = " Each seed counts as a shuffle, unless you have set a class_order."
        yield f"The order of {{}} is unknown: {title} logs none." + shuffles * bool(run.drawn[1])
    elif not run.sizes:
        yield f"The phase sizes of {{}} are unknown: {title} logs none."
    if run.weighs != "images":
        yield (
            f"The accuracies of {{}} weight {run.weighs} equally, where classorder's own runs "
            "weight test images equally."
        )
    if run.apart:
        yield f"The logs of {{}} are not pooled with the study's {run.start.method}: {run.apart}."
    elif len(ran) > len(runs):
        yield "The runs of {} include logged ones. No log shows edited code."


def logs_summary(results: ResultSet) -> dict[str, Any]:
    """For --json."""
    runs = [
        {"method": run.method, "order": run.drawn[0], "seed": run.seed}
        | {"classifier": run.classifier or None, "accuracy": run.outcome.accuracy}
        | {"weighs": run.weighs, "seconds": run.start.seconds, "source": run.start.source}
        for run in results.logs.runs
    ]
    left_out = [{"source": one.source, "cause": one.problem} for one in results.logs.left_out]
    return {"runs": runs, "left_out": left_out}


def logs_section(results: ResultSet) -> Section:
    taken = [
        [
            *(run.method, run.drawn[0], run.seed, run.classifier.upper() or NOTHING),
            *(run.start.source, f"{run.outcome.final_accuracy:.2f}"),
            f"{run.outcome.average_accuracy:.2f}",
            span(run.start.seconds) if run.start.seconds else NOTHING,
        ]
        for run in results.logs.runs
    ]
    columns = ["Method", "Order", "Seed", "Classifier", "Source", "Final", "Average", "Time"]
    left_out = [[start.source, str(start.problem)] for start in results.logs.left_out]
    return Section(
        "The logs",
        [
            Table("Runs taken", "Accuracies are in percent.", columns, taken, names=5),
            Table("Left out", "The last repeat counts.", ["Source", "Cause"], left_out, names=2),
        ],
    )


def next_step(results: ResultSet, sources: Sequence[Path]) -> tuple[str, str]:
    """Where all runs are logged ones, on few orders: a sentence, and the lines for a shell."""
    runs = [run for run in results.logs.runs if run.start.framework in KNOWN]
    if not runs or len(runs) < len(results.rows) or len(results.place) >= STANDARD_ORDERS:
        return "", ""
    seconds: dict[str, list[float]] = defaultdict(list)
    for run in runs:
        seconds[run.method] += filter(None, [run.start.seconds])
    cost = counted(STANDARD_ORDERS * len(seconds), "run")
    if all(seconds.values()):
        total = STANDARD_ORDERS * sum(map(fmean, seconds.values()))
        cost += f", about {span(total)} in all by the logs' own times"
    name = next(one for one in numbered("mine") if not any(Path().glob(f"{one}*")))
    keys = _study_keys(runs[0])
    text = "\n".join(
        [
            f"cat > {name}.toml <<'END'",
            *(f"{key} = {_toml(value)}" for key, value in keys.items()),
            *(
                line
                for entry in (_method(run, runs) for run in {r.method: r for r in runs}.values())
                for line in ["[[methods]]", *(f"{k} = {_toml(v)}" for k, v in entry.items())]
            ),
            "END",
            f"classorder study {name}.toml --plan "
            + shlex.join(word for source in sources for word in ("--from", str(source))),
        ]
    )
    fill = ", once you have filled in each '...'" * ('"..."' in text)
    return f"The lines below add the standard orders{fill}: {cost}.", text


def _study_keys(run: LoggedRun) -> dict[str, Any]:
    sizes, checkout = run.sizes or (), _checkout(run)
    keys: dict[str, Any] = {"dataset": run.start.builtin or "..."}
    mark = _CIFAR_FOLDERS.get(keys["dataset"])
    found = [*checkout.glob(f"data/{mark}"), *checkout.glob(f"data/*/{mark}")] if checkout else []
    keys["root"] = os.path.relpath(found[0].parent) if found else "..."
    if sizes and len(set(sizes)) == 1:
        return keys | {"per_phase": sizes[0]}
    return keys | {"phases": list(sizes) or "..."}


def _method(run: LoggedRun, others: Sequence[LoggedRun]) -> dict[str, Any]:
    start, checkout = run.start, _checkout(run)
    entry: dict[str, Any] = {"label": run.method, "framework": start.framework}
    entry["path"] = os.path.relpath(checkout) if checkout else "..."
    if KNOWN[start.framework].data_flag:
        free = (key for key in start.settings if key not in KNOWN[start.framework].imposed)
        given = {key: value for key in free if (value := start.settings[key]) not in (None, [])}
        if "buffer_size" not in given:  # Mammoth then logs this, and has no such option
            given.pop("minibatch_size", None)
        return entry | {"set": given}
    entry |= {"config": start.config or "...", "classifier": run.classifier}
    try:  # the file may have been edited since, as for another run
        now = json.loads(Path(checkout or "", start.config or "").read_bytes())
        versions = [{key: str(now[key]) for key in now}]
    except (OSError, TypeError, ValueError):
        versions = []
    versions += [other.start.settings for other in others if other.start.config == start.config]
    edited = {
        key: _typed(value)
        for key, value in start.settings.items()
        if key != EPOCHS and any(version.get(key, value) != value for version in versions)
    }
    return entry | ({"set": edited} if edited else {})


def _checkout(run: LoggedRun) -> Path | None:
    """Each framework writes its logs below its own top folder."""
    above = Path(re.sub(r", line \d+$", "", run.start.source)).absolute().parents
    entry = KNOWN[run.start.framework].entry
    return next((one for one in above if all((one / name).exists() for name in entry)), None)


def _typed(text: str) -> object:
    try:
        return literal_eval(text)
    except (SyntaxError, ValueError):
        return text


def _toml(value: object) -> str:
    if isinstance(value, dict):
        keys = (key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _toml(key) for key in value)
        pairs = map("{} = {}".format, keys, map(_toml, value.values()))
        return f"{{ {', '.join(pairs)} }}"
    return json.dumps(value, ensure_ascii=False, default=str)
