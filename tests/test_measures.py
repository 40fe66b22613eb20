"""Backward transfer and the worst class, from every kind of run, stored ones too."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

from classorder import InputError, predict_accuracy, run_study, stress_test
from classorder.learners.outcome import Outcome

FIXTURES = Path(__file__).parent / "fixtures"
MATRIX = [[80], [90, 70], [30, 40, 80]]  # forgetting 45, backward transfer -40
CURVE = [80, 80, 50]
TOY = {"dataset": "toy.npz", "per_phase": 2, "orders": ["random"], "draws": 1}

pytestmark = pytest.mark.usefixtures("no_figures")


def study_of(result):
    def learner(order, seed):
        return result

    return run_study(method=learner, out="s", **TOY)


@pytest.mark.parametrize("above", [[], [0], [None], [np.nan]])
def test_a_function_gives_its_matrix(workspace, above):
    matrix = [row + above * (3 - len(row)) for row in MATRIX]
    [run] = study_of({"accuracy": CURVE, "accuracy_matrix": matrix}).itertuples()
    assert (run.forgetting, run.backward_transfer) == (45, -40)
    assert np.isnan(run.worst_class_accuracy)
    assert Outcome.load(next(Path("s/runs").glob("*/result.json")).parent).matrix == tuple(
        map(tuple, MATRIX)
    )


@pytest.mark.parametrize(
    ("accuracy", "matrix", "cause"),
    [
        (CURVE, [[80, 90, 30], [0, 70, 40], [0, 0, 80]], "transpose"),
        (CURVE, [[0.8], [0.9, 0.7], [0.3, 0.4, 0.8]], "percent"),
        (CURVE, [[80], [90], [30, 40, 80]], "row 2"),
        ([80, 70, 80], MATRIX, "newest"),
    ],
)
def test_a_matrix_that_cannot_be_the_runs_is_refused(workspace, accuracy, matrix, cause):
    assert cause in study_of({"accuracy": accuracy, "accuracy_matrix": matrix})["error"][0]


def test_a_stored_run_weighs_its_images_as_it_did_for_forgetting(workspace):
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(6), [20, 90, 30, 70, 15, 50])
    points = rng.normal(size=(6, 3))[labels] + rng.normal(size=(len(labels), 3))
    data = {"dataset": (points, labels, points + 0.1, labels)}
    [run] = run_study(method=GaussianNB(), out="s", **TOY | data).itertuples()
    [path] = Path("s/runs").glob("*/result.json")
    stored = json.loads(path.read_text())
    matrix = stored.pop("matrix")
    path.write_text(json.dumps(stored))
    expected = np.mean([matrix[2][j] - matrix[j][j] for j in range(2)])
    assert Outcome.load(path.parent).backward_transfer == pytest.approx(expected)
    assert run.backward_transfer == pytest.approx(expected)
    assert run.worst_class_accuracy == min(stored["per_class"][-1].values())


@pytest.mark.parametrize("measure", ["backward_transfer", "worst_class_accuracy"])
def test_an_earlier_releases_study_is_reported_in_the_new_measures(workspace, classorder, measure):
    folder = shutil.copytree(FIXTURES / "v1/study", "old")
    before = Path(folder, "results.csv").read_bytes()
    values = {}
    for run in json.loads(Path(folder, "study.json").read_text())["runs"]:
        phases = json.loads(Path(folder, run["folder"], "result.json").read_text())["phases"]
        first, last = phases
        values.setdefault(run["method"], []).append(
            last["phase_accuracies"][0] - first["accuracy"]
            if measure == "backward_transfer"
            else min(last["per_class"].values())
        )
    classorder("report", folder, "--measure", measure, "--out", "r.md")
    for own in values.values():
        assert f"{np.mean(own):.2f}" in Path("r.md").read_text()
    assert Path(folder, "results.csv").read_bytes() == before

    with pytest.raises(InputError, match="can be reported"):
        predict_accuracy(folder, "any.txt", measure=measure)
    with pytest.raises(InputError, match="can be reported"):
        stress_test(dataset="toy.npz", per_phase=2, method="ncm", measure=measure)


def test_more_backward_transfer_is_a_gain_and_a_worst_class_may_be_at_one_percent(
    workspace, classorder
):
    rows = [(m, k, 50, bwt - k, k) for m, bwt in (("a", -30), ("b", -20)) for k in range(3)]
    columns = ["method", "order", "final_accuracy", "backward_transfer", "worst_class_accuracy"]
    pd.DataFrame(rows, columns=columns).to_csv("r.csv", index=False)
    options = ["--measure", "backward_transfer", "--baseline", "a", "--json"]
    [numbers] = json.loads(classorder("report", "r.csv", *options).stdout)["numbers"]
    assert numbers["gains"][0]["mean"] == 10
