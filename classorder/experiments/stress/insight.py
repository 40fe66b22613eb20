"""What the model adds to a finding: orders that were never trained, and why the worst is bad."""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from ...datasets.catalog import is_builtin
from ...datasets.manifest import Manifest
from ...distances.compute import compute_distances
from ...distances.matrix import DistanceMatrix
from ...errors import InputError
from ...orders.families import make_order
from ...orders.order import Order
from ...progress import quietly
from ...surrogate.fitted.explanation import Explanation
from ...surrogate.fitted.observed import Layout
from ...surrogate.fitted.predictor import Check, Prediction, fit_predictor
from .finding import Finding

PREDICTED_SHUFFLES = 1_000


@dataclass(frozen=True)
class Insight:
    """The predictions are empty unless the model has earned them."""

    check: Check
    why: Explanation
    shuffles: list[float] = field(default_factory=list)
    known: dict[str, Prediction] = field(default_factory=dict)  # orders from the literature
    edge_source: str | None = None  # the class similarity behind the EDGE-style orders


def insight_into(finding: Finding, manifest: Manifest) -> Insight | None:
    """None where the verdict is withheld, no order differs, or too few orders were trained."""
    if finding.verdict in (None, "identical"):
        return None
    question = finding.question
    runs, shuffles = ([run.observed for run in some] for some in finding.runs_for_the_model)
    try:
        predictor = fit_predictor(runs, question.measure, shuffles, finding.searched.distances)
    except InputError:
        return None
    check, why = predictor.check, predictor.explain(finding.worst.order)
    if finding.formula:
        known, source = _known_orders(finding, manifest)
        values = finding.formula.on_test(list(known.values()), 0).tolist() if known else []
        computed = {name: Prediction(v, v, v) for name, v in zip(known, values, strict=True)}
        return Insight(check, why, [], computed, source)
    if not check.earned:
        return Insight(check, why)
    space = question.space
    drawn = [Order(space.names(phase)) for phase in space.shuffles(PREDICTED_SHUFFLES, 0)]
    known, source = _known_orders(finding, manifest)
    predicted = {name: predictor.predict(order) for name, order in known.items()}
    return Insight(check, why, predictor.means(drawn), predicted, source)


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
