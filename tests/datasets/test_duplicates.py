"""Test samples that are copies of training samples are counted, said, and refused if most."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from classorder import InputError, Order, run_order, run_study, stress_test, write_report

ORDER = Order([["a", "b"], ["c", "d"]])
BRIEF = {"epochs": 1, "memory": 8}


def noise(kind, copies, val_from=None):
    """toy.npz, with 20 samples in each split. The first `copies` of the test set are trained on."""
    shape = (60, 8, 8, 3) if kind == "images" else (60, 30)
    values = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    values[20 : 20 + copies] = values[:copies]
    if val_from is not None:
        values[40:] = values[val_from : val_from + 20]
    split = np.repeat(["train", "test", "val"], 20)
    np.savez("toy.npz", **{kind: values}, labels=list("abcd") * 15, split=split)
    return "toy.npz"


@pytest.mark.parametrize("kind", ["images", "features"])
def test_a_test_set_of_mostly_copies_is_refused(workspace, kind):
    with pytest.raises(InputError, match="11 of the 20 test"):
        run_order(ORDER, dataset=noise(kind, 11), settings=BRIEF)


def test_a_closed_form_learner_refuses_it_too(workspace):
    with pytest.raises(InputError, match="20 of the 20 test"):
        run_order(ORDER, dataset=noise("features", 20), method="ncm")


@pytest.mark.parametrize("start", [0, 20], ids=["training", "test"])
def test_a_validation_set_that_copies_another_split_is_refused(workspace, start):
    with pytest.raises(InputError, match="20 of the 20 validation"):
        run_order(ORDER, dataset=noise("features", 0, start), method="ncm", split="val")


@pytest.mark.parametrize("kind", ["images", "features"])
def test_a_few_copies_are_stored_with_the_run_and_stated(write_study, kind):
    noise(kind, 3)
    run_study(write_study(per_phase=2, draws=1, set="{ epochs = 1, memory = 8 }"))
    [result] = Path("toy/runs").glob("*/result.json")
    assert json.loads(result.read_text())["duplicates"] == [3, 20]
    assert "20 test samples, 3 (15.00%)" in " ".join(*write_report("toy", out="r.md").values())


def test_a_stress_test_of_a_closed_form_learner_states_them(workspace, no_figures, rough_insight):
    stress_test(dataset=noise("features", 3), method="ncm", per_phase=2)
    assert "20 test samples, 3 (15.00%)" in Path("stress/report.html").read_text(encoding="utf-8")


def test_images_that_an_earlier_release_cached_are_counted(workspace, monkeypatch):
    monkeypatch.setenv("CLASSORDER_CACHE", str(workspace / "cache"))
    first = run_order(ORDER, dataset=noise("images", 2), settings=BRIEF)
    [kept] = Path(os.environ["CLASSORDER_CACHE"]).glob("images/*/copies.txt")
    kept.unlink()
    assert first.duplicates == run_order(ORDER, dataset="toy.npz", settings=BRIEF).duplicates
    assert first.duplicates == (2, 20)
