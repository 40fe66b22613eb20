"""The quick form of benchmarks/calibration.py, and the same check through the whole report."""

import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

script = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "calibration.py"))
over_images = script["over_images"]


def test_no_claim_is_false_more_often_than_it_says_and_real_effects_are_found():
    table = script["simulate"](1500, orders=(3, 12), seeds=(1, 2, 5), luck=(1,), order_effects=(0,))
    assert table["claim"].nunique() == len(script["CLAIMS"])
    assert table["false"].max() <= script["most_by_chance"](1500, len(table))
    assert table[(table["orders"] == 12) & (table["seeds"] == 5)]["power"].min() > 25


def test_a_stress_test_seldom_says_matters_of_luck_and_still_finds_an_effect():
    found, limit = script["scripts"](100), script["most_by_chance"](100, 5)
    assert max(found[kind][0] for kind in script["SCRIPTS"]) <= limit
    assert found["script with seed noise"][1] > 90 and found["seedless script, 20 shuffles"][1] > 80
    assert script["verdicts_over_images"](300, images=2, classes=6) <= 5


def test_the_interval_has_the_width_of_the_images_true_variance():
    """Each class has 10 images for either order, and 80 on which the two agree."""
    images = np.repeat([-1.0, 0, 1], [10, 80, 10])
    half = 1.961 * np.sqrt(20 * 20 * 100 / 99 + 1)
    assert over_images([images] * 20) == pytest.approx([-half, half], rel=1e-3)
    low, high = over_images([np.ones(1)] * 3)  # three lone images prove nothing
    assert low < 0 < high


def test_two_test_images_a_class_make_few_false_claims():
    studies = np.random.default_rng(0).choice([-1.0, 0, 1], (2000, 4, 2), p=[0.25, 0.5, 0.25])
    ends = np.array([over_images(classes) for classes in studies])
    assert np.mean((ends[:, 0] > 0) | (ends[:, 1] < 0)) <= 0.05


def test_a_seeds_effect_is_taken_for_a_gain_in_one_report_of_twenty(workspace, classorder):
    """Each data set is a study of 8 orders by 5 seeds. Ignoring seeds errs in half."""
    rng, studies = np.random.default_rng(0), 24
    values = 50 + rng.normal(size=(studies, 2, 1, 5)) + rng.normal(size=(studies, 2, 8, 5))
    levels = [range(studies), ["base", "mine"], [f"random-{k}" for k in range(8)], range(5)]
    index = pd.MultiIndex.from_product(levels, names=["dataset", "method", "order", "seed"])
    pd.DataFrame({"final_accuracy": values.ravel()}, index).to_csv("r.csv")
    printed = classorder("report", "r.csv", "--baseline", "base", "--out", "r.md", "--json").stdout
    gains = [own["gains"][0] for own in json.loads(printed)["numbers"]]
    claims = sum(not gain["low"] < 0 < gain["high"] for gain in gains)
    assert claims <= stats.binom.ppf(0.99, studies, 0.05)
