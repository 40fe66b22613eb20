"""A finding as the numbers that its report draws, with what the model adds to it."""

from contextlib import suppress
from dataclasses import asdict, astuple
from statistics import fmean
from typing import Literal

import numpy as np

from ...datasets.catalog import is_builtin
from ...datasets.manifest import Manifest
from ...distances.compute import compute_distances
from ...distances.matrix import DistanceMatrix
from ...errors import InputError
from ...measures import MEASURES
from ...orders.order import Order
from ...progress import quietly
from ...results.intervals import Interval
from ...results.verdict import (
    MOST_VALUES,
    Confirmed,
    GroupResult,
    Histogram,
    Insight,
    ModelCheck,
    SearchRun,
)
from ...surrogate.fitted.classwise import Layout
from ...surrogate.fitted.predictor import fit_predictor
from ...surrogate.standard import make_order
from .finding import Finding, Group
from .rounds import Comparison

PREDICTED_SHUFFLES = 1_000


def confirmed_of(finding: Finding, manifest: Manifest) -> Confirmed:
    question, searched, subject = finding.question, finding.searched, finding.subject
    groups = [finding.worst, finding.shuffles, finding.best, *finding.given]
    return Confirmed(
        method=subject.label,
        baseline=subject.baseline_label,
        measure=question.measure,
        verdict=finding.verdict,
        worst=finding.interval(finding.worst),
        best=finding.interval(finding.best),
        spread=finding.spread,
        worst_order_id=finding.worst.order.id,
        best_order_id=finding.best.order.id,
        search_runs=len(searched.runs),
        searched_on=_searched_on(finding),
        level=finding.level,
        exact=finding.deterministic,
        over=finding.over,
        look=finding.look or 1,
        groups=[_group_result(finding, group) for group in groups if finding.verdict],
        lowest=finding.lowest,
        computed=Histogram.of(finding.computed) if finding.computed else None,
        worse_shuffles=_worse_shuffles(finding),
        gain_left=finding.gain_left if question.gain else None,
        ease=finding.ease,
        errors=finding.errors,
        search=[_search_run(run, question.measure) for run in searched.runs],
        description=searched.description,
        by_guide=searched.by_guide,
        optimal=searched.extremes.optimal,
        proved_identical=searched.extremes.identical,
        rules=[str(rule) for rule in question.space.rules],
        insight=_insight(finding, manifest),
    )


def _searched_on(finding: Finding) -> Literal["train", "val", "test"]:
    subject = finding.subject
    if not (finding.searched.runs or subject.saw_test):
        return "train"
    return "val" if subject.has_val else "test"


def _group_result(finding: Finding, group: Group) -> GroupResult:
    values, interval, shuffles = finding.values(group), finding.interval(group), finding.shuffles
    assert interval
    return GroupResult(
        family=group.family,
        label=group.label,
        values=Histogram.of(values) if len(values) > MOST_VALUES else values,
        interval=interval,
        against_shuffles=None if group is shuffles else finding.advantage(group, shuffles),
        runs=len(group.runs),
        other_measure=fmean(group.values(MEASURES[finding.question.measure].other.name)),
        behind_best=finding.advantage(finding.best, group) if group.family == "given" else None,
        breaks_rules=finding.breaks_rules(group),
    )


def _worse_shuffles(finding: Finding) -> int:
    if not (finding.deterministic and finding.verdict):
        return 0
    sign, [worst] = finding.question.sign, finding.values(finding.worst)
    return sum(round(sign * (value - worst), 6) < 0 for value in finding.values(finding.shuffles))


def _search_run(run: Comparison, measure: str) -> SearchRun:
    return SearchRun(
        shuffle=run.shuffle,
        stands_in=run.stands_in,
        seed=run.trial.seed,
        value=run.observed.value(measure),
        outdated=next((task.outdated for task in run.tasks if task.outdated), None),
        kept=next((task.kept for task in run.tasks if task.kept), None),
    )


def _insight(finding: Finding, manifest: Manifest) -> Insight | None:
    """None where the verdict is withheld, no order differs, or too few orders were trained."""
    if finding.verdict in (None, "identical"):
        return None
    question = finding.question
    runs, shuffles = ([run.observed for run in some] for some in finding.runs_for_the_model)
    try:
        predictor = fit_predictor(runs, question.measure, shuffles, finding.searched.distances)
    except InputError:
        return None
    why = predictor.explain(finding.worst.order)
    insight = Insight(
        check=ModelCheck(**asdict(predictor.check)),
        classes=[astuple(cost) for cost in why.classes],
        pairs=[astuple(cost) for cost in why.pairs],
    )
    if finding.formula:
        known, insight.edge_source = _known_orders(finding, manifest)
        values = finding.formula.on_test(list(known.values()), 0).tolist() if known else []
        insight.known = dict(zip(known, map(Interval, values), strict=True))
    elif insight.check.earned:
        known, insight.edge_source = _known_orders(finding, manifest)
        insight.known = {k: Interval(*astuple(predictor.predict(one))) for k, one in known.items()}
        space = question.space
        drawn = [Order(space.names(phase)) for phase in space.shuffles(PREDICTED_SHUFFLES, 0)]
        insight.shuffles = Histogram.of(predictor.means(drawn))
    return insight


def _known_orders(finding: Finding, manifest: Manifest) -> tuple[dict[str, Order], str | None]:
    """Those that exist for this data set and obey the constraints."""
    question, known = finding.question, {}
    assert question.dataset is not None
    source, distances = _similarity(finding, manifest)
    families = {"EDGE-style hard": "edge-hard", "EDGE-style easy": "edge-easy"} if source else {}
    if is_builtin(question.dataset):
        families["iCaRL (seed 1993)"] = "icarl"
    if manifest.superclasses:
        families["By superclass"] = "coarse"
    for name, family in families.items():
        with suppress(InputError), quietly():
            order = make_order(family, question.dataset, distances=distances, phases=question.sizes)
            if not (question.constraints and question.constraints.broken_by(order)):
                known[name] = order
    return known, source if any(name.startswith("EDGE") for name in known) else None


def _similarity(finding: Finding, manifest: Manifest) -> tuple[str | None, DistanceMatrix | None]:
    if (borrowed := finding.searched.distances) is not None:
        return f"the {borrowed.metric or 'given'} distances", borrowed
    if manifest.hypernyms:
        tree = compute_distances(metric="wu-palmer", dataset=finding.question.dataset)
        return "Wu-Palmer similarity", tree
    layout = Layout(manifest.classes, finding.question.sizes)
    runs, _ = finding.runs_for_the_model
    amounts = np.sum([layout.confusion(run.observed.outcome) for run in runs], axis=0)
    if not amounts.sum(axis=0).all():
        return None, None
    shares = amounts / amounts.sum(axis=0)
    distances = (1 - (shares + shares.T) / 2) * (1 - np.eye(len(shares)))
    return "the learner's own confusion", DistanceMatrix(manifest.classes, distances)
