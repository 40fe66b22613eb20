import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from classorder import InputError, Order, write_report
from classorder.learners.outcome import UNSEEN, Outcome, Predictions
from classorder.measures import forgetting
from classorder.results.intervals import image_shares
from classorder.results.record import OrderEntry, Record, RunEntry

CLASSES = ("ant", "bee", "cat", "dog", "eel", "fox")
PLANS = {"ours": [[0, 1], [2, 3], [4, 5]], "proposed": [[0, 2], [3, 5], [1, 4]]}
LABELS = np.repeat(np.arange(6), 200)


def nearest_mean_run(phases):
    """A learner with no randomness. Many bees look like eels."""
    scores = np.random.default_rng(0).normal(size=(len(LABELS), 6)) + 2.5 * np.eye(6)[LABELS]
    scores[LABELS == 1, 4] += 2.5
    seen = [np.concatenate(phases[: k + 1]) for k in range(len(phases))]
    predicted = [np.where(np.isin(LABELS, s), s[scores[:, s].argmax(axis=1)], UNSEEN) for s in seen]
    right = 100.0 * (np.array(predicted) == LABELS)
    groups = [[row[np.isin(LABELS, own)].mean() for own in phases] for row in right]
    outcome = Outcome(
        phases=[[CLASSES[k] for k in phase] for phase in phases],
        accuracy=[row[np.isin(LABELS, s)].mean() for row, s in zip(right, seen, strict=True)],
        per_class=[
            {CLASSES[k]: row[k == LABELS].mean() for k in s}
            for row, s in zip(right, seen, strict=True)
        ],
        confusion={"bee": {"bee": 50, "eel": 30, "fox": 10}},
        forgetting=forgetting(groups),
    )
    return outcome, Predictions(CLASSES, LABELS, np.array(predicted))


@pytest.fixture
def plans(workspace):
    folder, rows, record = Path("plans"), [], Record(dataset="toy", orders=[])
    for label, phases in PLANS.items():
        outcome, predictions = nearest_mean_run(phases)
        outcome.save(folder / label)
        predictions.save(folder / label)
        order = Order(outcome.phases)
        order.save(folder / f"{label}.json")
        names = {"protocol": "2x3", "order": label, "order_id": order.id}
        record.orders.append(OrderEntry(**names, family=label, file=f"{label}.json"))
        record.runs.append(RunEntry(**names, method="ncm", seed=0, folder=label))
        measures = ("final_accuracy", "average_accuracy", "forgetting", "backward_transfer")
        numbers = {name: getattr(outcome, name) for name in measures}
        rows.append({"dataset": "toy", "method": "ncm", "seed": 0, **names, **numbers})
    record.save(folder)
    pd.DataFrame(rows).to_csv(folder / "results.csv", index=False)
    return folder


def difference(classorder, source, *options):
    arguments = ["report", source, "--baseline-order", "Ours", "--out", "r.md", "--json", *options]
    return json.loads(classorder(*arguments).stdout)["numbers"][0]["orders"][0]


@pytest.mark.parametrize(
    "measure", ["final_accuracy", "average_accuracy", "forgetting", "backward_transfer"]
)
def test_the_images_shares_add_up_to_the_measure(measure):
    outcome, predictions = nearest_mean_run(PLANS["ours"])
    shares = image_shares(predictions, measure)
    assert sum(map(sum, shares.values())) == pytest.approx(getattr(outcome, measure))


def test_one_run_an_order_gets_a_paired_bootstrap_over_test_images(plans, classorder):
    found = difference(classorder, plans, "--measure", "average_accuracy")
    (_, ours), (_, proposed) = map(nearest_mean_run, PLANS.values())
    rng, resampled = np.random.default_rng(1), []
    for _ in range(600):
        images = 200 * LABELS + rng.integers(200, size=len(LABELS))
        taken = [run.predicted[:, images] for run in (proposed, ours)]
        means = [((own == LABELS).sum(1) / (own != UNSEEN).sum(1)).mean() for own in taken]
        resampled.append(100 * (means[0] - means[1]))
    assert (found["order"], found["baseline"], found["over"]) == ("proposed", "ours", "test images")
    expected = np.quantile(resampled, [0.025, 0.975])
    assert [found["low"], found["high"]] == pytest.approx(expected, abs=0.1 * np.ptp(expected))
    # Every order ends with the same classifier, so pairing the images leaves nothing.
    assert difference(classorder, plans)["high"] is None


def test_the_class_that_loses_is_named_with_what_it_is_taken_for(plans):
    write_report(plans, baseline_order="ours", out="r.md")
    before, after = (own["bee"] for own in nearest_mean_run(PLANS["ours"])[0].per_class[1:])
    row = f"| 3 | eel and fox | bee {before:.0f} to {after:.0f} |"
    assert f"{row} eel (100%) |" in Path("r.md").read_text()
    for path in plans.glob("*/predictions.npz"):
        path.unlink()
    said = write_report(plans, baseline_order="ours", out="r.md")["toy, 2x3"]
    assert "needs 2 seeds" in said[0]
    assert f"{row} eel (75%), fox (25%) |" in Path("r.md").read_text()
    assert "no confusion matrix before the last" in Path("r.md").read_text()


@pytest.mark.parametrize("shared", [True, False])
def test_seeds_give_a_paired_interval_if_they_are_the_same(workspace, classorder, shared):
    ours, theirs = [20.0, 25.5, 31, 22], [18.2, 23, 29.5, 19]
    seeds = [0, 1, 2, 3, *np.arange(4) + 4 * (not shared)]
    frame = {"order": ["ours"] * 4 + ["new"] * 4, "seed": seeds, "forgetting": ours + theirs}
    pd.DataFrame(frame).assign(method="wa").to_csv("r.csv", index=False)
    found = difference(classorder, "r.csv")
    test = (
        stats.ttest_rel(ours, theirs) if shared else stats.ttest_ind(ours, theirs, equal_var=False)
    )
    assert found["mean"] == pytest.approx(2.2)  # it forgets less
    assert (found["low"], found["high"]) == pytest.approx(test.confidence_interval())
    with pytest.raises(InputError, match=r"no order is labelled 'our'\. Did you mean 'ours'"):
        write_report("r.csv", baseline_order="our")
