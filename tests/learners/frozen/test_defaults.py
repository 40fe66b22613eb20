"""What the closed-form learners choose for themselves, and what they refuse."""

import json
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import formulas
import numpy as np
import pandas as pd
import psutil
import pytest
import torch
from formulas import blobs
from toys import dataset_of, order_of

from classorder import InputError, load_model, run_order
from classorder.learners.frozen.closed_form import Frozen
from classorder.learners.learner import Trial

pytestmark = pytest.mark.usefixtures("no_earlier_fits", "no_figures", "rough_insight")
ORDER = order_of("ab", "cd", "ef", "gh")


def curve(data, method, **settings):
    result = run_order(ORDER, dataset=data, method=method, settings=settings)
    return np.array([phase.accuracy for phase in result.phases])


def embeddings(count, width=64, scales=1.0):
    """Classes that differ along 16 correlated directions, under noise along all."""
    fixed = np.random.default_rng(0)
    means, mixing = fixed.normal(size=(8, 16)), fixed.normal(0, 0.25, (16, width))

    def inputs_of(label, count, random):
        signal = (means[label] + random.normal(size=(count, 16))) @ mixing
        return ((1 + signal + random.normal(0, 0.5, (count, width))) * scales).astype(np.float32)

    data = dataset_of(inputs_of, "abcdefgh", count, 200)
    return replace(data, fingerprint=repr((count, width, scales)))


@pytest.mark.parametrize(
    ("method", "settings"),
    [("ridge", {}), ("slda", {}), ("ridge", {"width": 64}), ("ranpac", {"width": 64})],
)
@pytest.mark.parametrize("count", [8, 11, 16, 32])
def test_no_phase_collapses_at_as_many_samples_as_features(method, settings, count):
    data = embeddings(count)
    assert (curve(data, "ncm") - curve(data, method, **settings)).max() < (12 if settings else 5)


@pytest.mark.parametrize("method", ["ridge", "slda"])
def test_the_choice_follows_the_scale_and_is_not_misled_by_one_huge_feature(method):
    plain = curve(embeddings(16), method)
    for scale in 2.0**-30, 2.0**30:
        assert curve(embeddings(16, scales=scale), method) == pytest.approx(plain)
    assert (plain - curve(embeddings(16, scales=np.r_[1000, np.ones(63)]), method)).max() < 4


def test_a_share_of_many_features_chooses_as_well_as_all(monkeypatch):
    whole = curve(embeddings(64), "ranpac", width=256)
    monkeypatch.setattr("classorder.learners.frozen.penalty.MOST_FEATURES", 52)
    assert curve(embeddings(64), "ranpac", width=256) == pytest.approx(whole, abs=1.5)


@pytest.mark.parametrize("method", ["ridge", "slda"])
@pytest.mark.parametrize("width", [12, 40])  # fewer, and more, than the samples
def test_the_choice_is_cross_validation_on_the_classes_seen(method, width):
    data, seen = blobs(8, (9, 7, 5, 12, 11, 8, 6, 9), width=width, spread=0.5), [1, 3, 4]
    fit = Frozen(method=method, dataset=data).fit(Trial(ORDER, 0), "cpu")
    x, y = fit.classifier.samples(*seen), fit.classifier.labels(seen)
    chosen = formulas.penalty(x, y, intercept=method == "slda")
    assert chosen < 1.9 * x.var(0).sum()

    def formula(x, y, queries):
        if method == "ridge":
            return formulas.ridge(x, y, queries, chosen)
        share = chosen / (len(x) + chosen)
        return (1 - share) * formulas.slda(x, y, queries, share)

    expected = formulas.left_out(formula, x, y)
    np.testing.assert_allclose(fit.classifier.left_out(seen, seen), expected, rtol=1e-5, atol=1e-6)
    expected = formula(x, y, fit.queries[np.isin(fit.labels, seen)])
    found = fit.test_scores(seen, seen) * (2 if method == "slda" else 1)
    np.testing.assert_allclose(np.diff(found), np.diff(expected), rtol=1e-4, atol=1e-4)


def test_ridges_random_features_are_drawn_as_a_torch_layers_weights():
    learner = Frozen(method="ridge", dataset=embeddings(2), settings={"width": 500})
    ours, shares = learner.fit(Trial(ORDER, 0), "cpu").classifier.projection, np.linspace(0, 1, 9)
    torch.manual_seed(0)
    theirs = torch.nn.Linear(64, 500).weight.detach().numpy()
    assert np.quantile(ours, shares) == pytest.approx(np.quantile(theirs, shares), abs=0.004)


def wide(width):
    return dataset_of(
        lambda label, n, random: random.normal(label, 1, (n, width)), "abcdefgh", 2, 1
    )


def test_sixty_thousand_dimensions_are_learnt_or_refused():
    data = wide(60_000)
    for method, settings in ("ncm", {}), ("ridge", {}), ("ranpac", {"width": 20}):
        assert len(curve(data, method, **settings)) == 4
    for method in "slda", "fecam":
        with pytest.raises(InputError, match=rf"{method} on toy: .*60,000.*20,000.*use ncm"):
            curve(data, method)


@pytest.mark.parametrize("method", ["slda", "fecam", "ranpac"])
def test_what_the_memory_cannot_hold_is_refused(monkeypatch, method):
    monkeypatch.setattr(psutil, "virtual_memory", partial(SimpleNamespace, available=10**8))
    with pytest.raises(InputError, match=r"needs about 0\.\d GB of memory, and 0\.1 GB is free"):
        curve(replace(wide(2000), fingerprint="2000"), method)


@pytest.fixture
def stored(workspace):
    """A study of the release in which the papers' values were the defaults."""
    shutil.copytree(Path(__file__).parents[2] / "fixtures/frozen-v1", workspace, dirs_exist_ok=True)
    return workspace / "out"


def results(folder):
    return {path: path.read_text() for path in folder.glob("runs/*/result.json")}


def outdated(folder):
    runs = json.loads((folder / "study.json").read_text())["runs"]
    return {run["method"] for run in runs if run.get("outdated")}


def test_runs_of_the_old_defaults_are_flagged_and_kept_until_asked(stored, classorder):
    before = results(stored)
    classorder("study", "study.toml", "--out", "out")
    assert results(stored) == before
    assert outdated(stored) == {"ridge", "slda", "ranpac", "fecam", "widened"}
    classorder("study", "study.toml", "--out", "out", "--retrain")
    assert len(results(stored)) == len(before) + 5 and not outdated(stored)


def test_the_papers_values_find_the_old_runs_and_give_their_numbers(stored, classorder):
    before, study = results(stored), Path("study.toml")
    papers = "\n[set]\nridge = 0.1\nshrinkage = 1e-4\n"
    study.write_text(study.read_text().replace("width = 30", 'width = 30, form = "paper"') + papers)
    classorder("study", study, "--out", "out")
    assert len(results(stored)) == len(before) and outdated(stored) == {"fecam", "widened"}
    classorder("study", study, "--out", "again")
    old, new = (pd.read_csv(f"{out}/results.csv", index_col="method") for out in ("out", "again"))
    same = ["ncm", "ridge", "slda", "ranpac"]
    assert old.average_accuracy[same].tolist() == new.average_accuracy[same].tolist()


def test_outdated_runs_never_stand_beside_computed_shuffles(workspace, classorder, monkeypatch):
    line = ["stress", "--dataset", "toy.npz", "--per-phase", 3, "--method", "ncm"]
    classorder(*line)
    monkeypatch.setattr("classorder.learners.frozen.classifier.Settings.revision", 2)
    assert "--retrain" in classorder(*line, exit_code=2).output
    classorder(*line, "--retrain")


def test_an_old_run_is_loaded_as_it_was_or_refused(stored):
    points = np.load("points.npz")
    queries, truth = (points[key][points["split"] == "test"] for key in ("features", "labels"))
    for path, text in results(stored).items():
        run = json.loads(text)
        if run["method"] == "fecam" or run["recipe"].get("width") == 20:
            with pytest.raises(InputError, match="corrected"):
                load_model(path.parent)
        else:
            right = np.array(load_model(path.parent).predict(queries)) == truth
            assert 100 * right.mean() == pytest.approx(run["final_accuracy"])
