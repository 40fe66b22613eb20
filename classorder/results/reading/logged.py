"""From the starts in frameworks' logs to finished runs, each with a method's label and an order."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ...errors import InputError, unknown
from ...files import read_json
from ...learners.frameworks.launchers.hooks import VOTING
from ...learners.outcome import Outcome
from ...logs.facil import FIXED_ORDER
from ...logs.search import find_starts
from ...logs.start import CIFAR, OURS, TITLES, Start, aborted
from ...orders.families import BALANCED_SET, make_orders
from ...orders.order import Order
from ...orders.phases import PhaseOptions, cut, protocol_label, sizes_text
from .results_file import plain_label

CLASSIFIERS = ("cnn", "nme")
_RUN_NAMES = ("prefix", "exp_name", "notes")  # often all that tells of an edit to the code
_SHOWN = 3  # settings in a label, unless it takes more to tell the runs apart


@dataclass(frozen=True, eq=False)
class LoggedRun:
    method: str  # its label
    seed: str
    classifier: str  # "cnn" or "nme"; empty where its framework has no such choice
    start: Start
    apart: str | None = None  # why it is not pooled with the study's method of that name

    @cached_property
    def dataset(self) -> str:
        return plain_label(self.start.classes.title)

    @property
    def sizes(self) -> tuple[int, ...] | None:
        return tuple(self.start.sizes) if self.start.sizes else None

    @cached_property
    def protocol(self) -> str:
        phases = len(self.start.scores[self.classifier].curve)
        return protocol_label(self.sizes) if self.sizes else f"{phases} phases"

    @cached_property
    def order(self) -> Order | None:
        return self._bare and Order(self._bare.phases, self._bare.dataset, self.drawn[1])

    @cached_property
    def _bare(self) -> Order | None:
        if not (self.start.ids and self.sizes):
            return None
        classes = self.start.classes
        return Order(cut([classes.names[k] for k in self.start.ids], self.sizes), classes.ref)

    @cached_property
    def drawn(self) -> tuple[str, dict[str, Any]]:
        """Its order's label and origin."""
        start = self.start
        if start.ids and start.ids == sorted(start.ids):
            return "unshuffled", {}
        if shuffle := start.shuffle:
            return shuffle
        if start.ids:
            other = f"order-{'-'.join(map(str, start.ids[:4]))}", dict[str, Any]()
            if not (self._bare and start.builtin):
                return other
            return _standard(start.builtin, self._bare.sizes).get(self._bare.id, other)
        if start.framework == "facil" and start.dataset not in FIXED_ORDER:
            return f"facil-seed-{self.seed}", {"family": "random"}
        return f"unknown ({TITLES[start.framework]})", {}

    @cached_property
    def order_id(self) -> str:
        return self.order.id if self.order else self.drawn[0]

    @cached_property
    def outcome(self) -> Outcome:
        """Without an order, its `phases` hold blank names; without sizes, one each."""
        if self.start.framework == OURS:
            return Outcome.load(Path(self.start.source))
        scores = self.start.scores[self.classifier]
        blanks = [[""] * size for size in self.sizes or [1] * len(scores.curve)]
        fields = {"accuracy": scores.curve, "matrix": scores.matrix, "seconds": self.start.seconds}
        return Outcome.model_validate(
            {"phases": self.order.phases if self.order else blanks, **fields}
        )

    @property
    def weighs(self) -> str:
        """What counts equally in its accuracies: "images", wherever the others come to the same."""
        is_even = self.start.weighs == "classes" or len(set(self.sizes or ())) == 1
        return "images" if is_even and self.start.builtin in CIFAR else self.start.weighs


@dataclass(frozen=True)
class Logs:
    runs: list[LoggedRun]
    left_out: list[Start]  # each with its `source` and its `problem`


class StudyMethod(BaseModel):
    """A study's method in a framework. A logged run is one of its runs if the settings agree."""

    label: str
    framework: str
    classifier: str
    settings: dict[str, Any]
    is_whole: bool = False  # they are from its own log; else they are only those that it states

    def differences(self, run: LoggedRun) -> list[str]:
        theirs = run.start.settings
        keys = (self.settings | theirs if self.is_whole else self.settings).keys() - {*_RUN_NAMES}
        found = [key for key in sorted(keys) if not _same(self.settings.get(key), theirs.get(key))]
        if self.classifier not in run.start.scores:
            found.append("the classifier")
        if run.weighs != "images":
            found.append("the weighting of accuracies")
        # Other images reach a framework resized, and a benchmark may be split in another way.
        return found + ["how the images are read"] * (run.dataset not in CIFAR)


def read_logs(paths: Iterable[Path], classifier: Sequence[str] = ()) -> Logs:
    """The runs in these files and folders. `classifier` holds "nme", or "METHOD=nme"."""
    return logged_runs(find_starts(paths), classifier)


def logged_runs(
    starts: Sequence[Start],
    classifier: Sequence[str] = (),
    methods: Sequence[StudyMethod] = (),
    taken: Collection[str] = (),
) -> Logs:
    """`taken`: the labels of a study's learners. `methods` are those that run in a framework."""
    taken = {label.casefold() for label in [*taken, *(method.label for method in methods)]}
    picks, left_out = _picks(classifier, starts), [start for start in starts if start.problem]
    groups: dict[tuple[str, ...], list[LoggedRun]] = defaultdict(list)
    finished = sorted((start for start in starts if not start.problem), key=lambda s: s.began)
    numbers: dict[str, int] = {}  # a copy of an unseeded run is no new seed
    for start in finished:
        wanted = picks.get(start.method.casefold(), picks.get("", "cnn"))
        picked = wanted if wanted in start.scores else next(iter(start.scores))
        seed = str(start.seed)
        if start.seed is None:
            content = repr((start.began, start.ids, start.scores))
            seed = f"unseeded-{numbers.setdefault(content, len(numbers))}"
        run = LoggedRun(plain_label(start.method), seed, picked, start)
        phases = len(start.sizes or start.scores[picked].curve)
        if (done := min(len(own.curve) for own in start.scores.values())) < phases:
            left_out.append(with_problem(start, aborted(done, phases)))
        else:
            groups[run.dataset, run.protocol, run.method.casefold()].append(run)

    newest: dict[tuple[str, ...], LoggedRun] = {}
    for same_name in groups.values():
        for run in _joined(_variants(same_name), methods, taken):
            key = run.dataset, run.protocol, run.method, run.order_id, run.seed
            if earlier := newest.get(key):
                how = "copied in" if earlier.start.scores == run.start.scores else "run again in"
                left_out.append(with_problem(earlier.start, f"repeat: {how} {run.start.source}"))
            newest[key] = run
    return Logs(list(newest.values()), left_out)


@cache
def _standard(dataset: str, sizes: tuple[int, ...]) -> dict[str, tuple[str, dict[str, Any]]]:
    """By id, the label and the origin of each standard order, which a user may have pasted."""
    balanced = make_orders("balanced", BALANCED_SET, PhaseOptions(phases=sizes), dataset)
    known = {one.id: (f"balanced-{k}", dict(one.origin)) for k, one in enumerate(balanced)}
    for file in Path(str(files("classorder.manifests"))).glob(f"standard/{dataset}-v*.json"):
        for family, found in read_json(file)["orders"].get(sizes_text(sizes), {}).items():
            known[Order(cut(found["classes"].split(), sizes)).id] = family, {"family": family}
    return known


def _picks(classifier: Sequence[str], starts: Sequence[Start]) -> dict[str, str]:
    """By the method's name in its log; under "" for all others."""
    picks = {}
    for method, _, pick in (text.casefold().rpartition("=") for text in classifier):
        if pick not in CLASSIFIERS:
            raise unknown("classifier", pick, CLASSIFIERS)
        if not any(pick in one.scores and method in ("", one.method.casefold()) for one in starts):
            whose = f" of {method!r}" if method else ""
            raise InputError(f"--classifier: no log{whose} has {pick.upper()}. Leave it out.")
        picks[method] = pick
    return picks


def _variants(runs: Sequence[LoggedRun]) -> dict[str, list[LoggedRun]]:
    """The runs of one name, by a label that says how they differ."""
    raw = [
        {"": TITLES[run.start.framework], "classifier": run.classifier, "weighting": run.weighs}
        | {key: str(value) for key, value in run.start.settings.items()}
        for run in runs
    ]
    parts: list[list[str]] = [[] for _ in runs]
    for key in dict.fromkeys(key for own in raw for key in own):
        values = [own.get(key, "unset") for own in raw]
        if key in _RUN_NAMES and len(set(values)) > 1:  # base_0 and base_1 are two seeds of base
            values = [
                re.sub(rf"[_-]?(?<![\d.]){run.seed}(?![\d.])", "", value)
                for value, run in zip(values, runs, strict=True)
            ]
        more = [[*own, f"{key}={v}" if key else v] for own, v in zip(parts, values, strict=True)]
        splits = len(set(map(tuple, more))) > len(set(map(tuple, parts)))
        is_one_framework = len({own[""] for own in raw}) == 1
        if splits or (len(set(values)) > 1 and is_one_framework and len(parts[0]) < _SHOWN):
            parts = more
    variants = defaultdict(list)
    for run, own in zip(runs, parts, strict=True):
        variants[plain_label(runs[0].method + f" ({', '.join(own)})" * bool(own))].append(run)
    return variants


def _joined(
    variants: Mapping[str, list[LoggedRun]], methods: Sequence[StudyMethod], taken: Collection[str]
) -> Iterable[LoggedRun]:
    """Under the label of each study's method that exactly one variant is, or else their own."""
    first = {label: runs[0] for label, runs in variants.items()}
    joined, reasons = set(), dict[str, str]()
    for method in methods:
        differing = {
            label: method.differences(run)
            for label, run in first.items()
            if run.start.framework == method.framework
        }
        fitting = [label for label, keys in differing.items() if not keys]
        if len(fitting) > 1:
            fitting = [label for label in fitting if _has_the_names(first[label], method)]
        for label in fitting if len(fitting) == 1 else []:
            joined.add(label)
            for run in variants[label]:
                yield replace(run, method=method.label, classifier=method.classifier)
        for label, keys in differing.items():
            if method.label.casefold() in (label.casefold(), first[label].method.casefold()):
                why = f"they differ in {', '.join(keys[:5])}" if keys else "other logs fit it too"
                for vote in set(VOTING).intersection(keys):
                    why += f" (classorder switches {vote} off unless the method's `set` gives it)"
                reasons[label] = why
    for label in (label for label in variants if label not in joined):
        is_taken = label.casefold() in taken
        apart = reasons.get(label, "that is another learner" if is_taken else None)
        for run in variants[label]:
            yield replace(run, method=label + " (logged)" * is_taken, apart=apart)


def _has_the_names(run: LoggedRun, method: StudyMethod) -> bool:
    return all(_same(run.start.settings.get(key), method.settings.get(key)) for key in _RUN_NAMES)


def _same(ours: object, theirs: object) -> bool:
    """A setting as a study file, a command line or a log spells it."""

    def plain(value: object) -> object:
        if isinstance(value, list) and len(value) == 1:
            return plain(value[0])
        text = str(value)
        try:
            return float({"True": "1", "False": "0"}.get(text, text))
        except ValueError:
            return re.sub(r"[\s'\"]", "", text)

    return plain(ours) == plain(theirs)


def with_problem(start: Start, problem: str) -> Start:
    return start.model_copy(update={"problem": problem})
