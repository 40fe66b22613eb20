"""What a stress test may claim, and that its JSON, its page and its paper agree."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from classorder import plot, stress_test, write_report
from classorder.learners.outcome import Outcome, Predictions
from classorder.results.intervals import image_shares

STORED = Path(__file__).parents[1] / "fixtures" / "stress-v1"
# Its accuracy is a formula of `ease` (from -2 to 2, by its first two classes), `luck` (of the
# order on this split), `noise` (of the seed) and `test` (1 on the test split, else 0).
SCRIPT = """
import json, random, sys
formula, ids, seed, split, out = sys.argv[1:]
first = sorted(map(int, ids.split(",")[:2]))
ease, test = sum(first) - 3, int(split == "test")
luck = random.Random(f"{first} {split}").gauss(0, 1)
noise = random.Random(seed + formula).gauss(0, 1)
json.dump({"accuracy": [eval(formula)] * 2}, open(out, "w"))
"""


@pytest.fixture(autouse=True)
def project(workspace, no_figures, rough_insight):
    Path("learner.py").write_text(SCRIPT)
    Path("classes.txt").write_text("a\nb\nc\nd")


def command(formula, split="{split}"):
    return [sys.executable, "learner.py", formula, "{ids}", "{seed}", split, "{result}"]


def stress(formula, split="{split}", **options):
    options = {"runs": 4} | options
    return stress_test(
        dataset="classes.txt", per_phase=2, command=command(formula, split), **options
    )


def study_of(write_study, formulas):
    methods = [
        f"{{label = '{k}', command = {json.dumps(command(v))}}}" for k, v in formulas.items()
    ]
    return write_study(
        dataset='"classes.txt"',
        per_phase=2,
        set=None,
        orders=None,
        methods=f"[{','.join(methods)}]",
    )


def on_noise(seed, images, **options):
    labels = np.repeat(np.arange(6), 10 + images)
    features = np.random.default_rng(seed).normal(size=(len(labels), 4))
    split = np.tile(["train"] * 10 + ["test"] * images, 6)
    np.savez(f"noise{seed}.npz", features=features, labels=labels, split=split)
    return stress_test(
        dataset=f"noise{seed}.npz", per_phase=2, shuffles=2, out=f"s{seed}", **options
    )


def published(folder="stress"):
    write_report(folder, out="r.md", paper="paper")
    return Path("paper/paragraph.tex").read_text().replace("$-$", "-").replace(r"\%", "%")


def claims_that_it_matters(text):
    return "the order matters" in text.lower()


@pytest.mark.parametrize(("images", "baseline"), [(2, None), (30, "ridge")])
def test_on_pure_noise_a_closed_form_learner_seldom_matters_or_gains(monkeypatch, images, baseline):
    monkeypatch.setattr("classorder.report.write.write_chapters", lambda *_: [])
    monkeypatch.setattr("classorder.experiments.stress.stored_finding._insight", lambda *_: None)
    found = [on_noise(seed, images, method="ncm", baseline=baseline) for seed in range(8)]
    assert sum(one["verdict"] == "matters" for one in found) <= 1
    assert sum(one.get("gain_left", False) for one in found) <= 1
    for one in found:
        assert (one["verdict"] == "matters") == (one["spread"]["low"] > 0)
        assert one["spread_over_images"] == {key: one["spread"][key] for key in ("low", "high")}


def test_the_page_and_the_paper_say_what_the_interval_does():
    found = on_noise(1, 30, method="ncm")
    spread, text = found["spread"], published("s1")
    assert spread["low"] < 0 < spread["mean"] and found["verdict"] == "not-shown"
    assert f"{spread['low']:+.2f} to {spread['high']:+.2f}" in text
    drawn = [x for line in plot(found).axes[0].lines for x in line.get_xdata()]
    assert pytest.approx(found["worst"]["mean"]) in drawn
    assert "training samples" in text and "validation" not in text
    assert not claims_that_it_matters(text + Path("s1/report.html").read_text())


@pytest.mark.parametrize(
    ("method", "settings"), [("ranpac", {"width": 100}), ("replay", {"epochs": 1, "memory": 60})]
)
def test_a_learner_with_seeds_and_predictions_has_an_interval_over_both(method, settings):
    spread = on_noise(0, 10, method=method, settings=settings, runs=1)["spread"]
    for folder in Path("s0/runs").iterdir():
        shares = image_shares(Predictions.find(folder), "average_accuracy")
        assert sum(map(sum, shares.values())) == pytest.approx(
            Outcome.load(folder).average_accuracy
        )
    values = pd.read_csv("s0/results.csv").groupby("family")["average_accuracy"].apply(list)
    seeds = stats.ttest_ind(values["best"], values["worst"], equal_var=False).confidence_interval()
    assert spread["low"] < seeds.low - 1 and spread["high"] > seeds.high + 1


def test_no_gain_is_bold_that_the_test_images_may_explain():
    found = on_noise(0, 30, method="ncm", baseline="ridge", confirm=8)
    record = json.loads(Path("s0/study.json").read_text())
    rows = pd.read_csv("s0/results.csv")
    rows.loc[rows["method"] == "ncm", "average_accuracy"] += 20  # beyond doubt over the orders
    rows.to_csv("s0/results.csv", index=False)
    assert found["random"]["low"] < 0 < found["random"]["high"]
    published("s0")
    assert "**" not in Path("r.md").read_text()
    record["confirmed"][0]["groups"][1]["interval"] = {"mean": 20, "low": 15, "high": 25}
    Path("s0/study.json").write_text(json.dumps(record))
    published("s0")
    assert "**" in Path("r.md").read_text()


def test_the_page_is_redrawn_from_the_folder_alone():
    stress("50 + 3 * ease + 0.1 * noise", runs=6, constraints={"pins": {"a": 1}})
    shutil.move("stress", "moved")
    for name in ("learner.py", "classes.txt"):
        Path(name).unlink()
    script = """
import sys, classorder, classorder.report.drawing as drawing
drawing.Picture.file = lambda *_: b""
classorder.write_report("moved")
unwanted = ("torch", "classorder.surrogate", "classorder.experiments.stress")
assert not [name for name in sys.modules if name.startswith(unwanted)]
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    page = Path("report.html").read_text()
    assert page == Path("moved/report.html").read_text()
    [found] = json.loads(Path("moved/study.json").read_text())["confirmed"]
    assert len(found["search"]) == 6 and len(found["rules"]) == 1
    assert all(f">{run['value']:.2f}<" in page for run in found["search"])
    assert all(f">{group['interval']['mean']:.2f} (" in page for group in found["groups"])


def test_a_learner_whose_search_failed_is_named(write_study):
    formulas = {"mine": "50 + ease + 0.1 * noise", "broken": "1 / 0"}
    found = stress_test(study_of(write_study, formulas), runs=2, confirm=2)
    assert found["learners"]["broken"]["verdict"] is None
    assert "<li>broken " in Path("stress/report.html").read_text()


def test_a_new_look_at_a_closed_form_learner_is_counted():
    first = on_noise(1, 30, method="ncm")["spread"]
    second = on_noise(1, 30, method="ncm", confirm=4)["spread"]
    assert second == first  # the same runs
    again = stress_test(dataset="noise1.npz", per_phase=2, method="ncm", out="s1", seed=1)["spread"]
    assert again["mean"] == first["mean"] and again["low"] < first["low"]


@pytest.mark.parametrize(
    ("formula", "split"),
    [
        ("50 + 1e-6 * ease", "{split}"),
        ("50 + 0.1 * ease + luck * test + 1e-4 * noise", "{split}"),
        ("50 + luck", "test"),
    ],
)
def test_seeds_that_change_nothing_confirm_nothing(formula, split):
    found = stress(formula, split, seed=1)
    assert found["spread"]["mean"] != 0 and found["verdict"] == "not-shown"
    assert found["worst"]["low"] is None
    text = published()
    assert "fresh seeds" not in text
    assert not claims_that_it_matters(text + Path("stress/report.html").read_text())


def test_a_seedless_script_is_judged_against_its_shuffles():
    found = stress("50 + ease + test", shuffles=5)
    shuffles = pd.read_csv("stress/results.csv").query("family == 'random'")["average_accuracy"]
    half = 2 * stats.t.ppf(0.975, 4) * shuffles.std()
    assert found["spread"]["high"] - found["spread"]["mean"] == pytest.approx(half)
    more = stress("50 + ease + test", shuffles=6)  # is a second look
    assert more["over"] == "shuffles" and "97.5% interval" in published()


def test_a_failed_search_is_called_one_and_the_lowest_value_is_given(write_study):
    formulas = {"mine": "50 + ease * (1 - 2 * test) + 0.1 * noise", "base": "50 + 0.1 * noise"}
    found = stress_test(study_of(write_study, formulas), method="mine", baseline="base", runs=4)
    assert found["worst"]["low"] > 0 > found["best"]["high"] and found["spread"]["high"] < 0
    assert found["gain_left"] is False and found["verdict"] == "reversed"
    best, lowest = found["best"], found["search_failed"]
    assert (lowest["order"], lowest["mean"]) == (best["order"], best["mean"])
    wider = stats.t.ppf(1 - 0.025 / 3, 2) / stats.t.ppf(0.975, 2)
    assert lowest["high"] - best["mean"] == pytest.approx(wider * (best["high"] - best["mean"]))
    text = published()
    assert "failed" in text and f"{lowest['low']:+.2f} to {lowest['high']:+.2f}" in text
    assert not re.search("no effect|not shown to matter", text + Path("r.md").read_text())
    assert "{mean:+.2f} ({low:+.2f}, {high:+.2f})".format(**lowest) in Path("r.md").read_text()
    assert "The search failed" in Path("stress/report.html").read_text()


def test_a_given_plan_and_its_losses_are_on_the_first_screen(classorder):
    """Class 4 lies on class 1, and so takes about half of it when it arrives."""
    labels = np.tile(np.arange(6), 80)
    features = 9 * np.eye(6)[[0, 1, 2, 3, 1, 5]][labels]
    features += np.random.default_rng(0).normal(size=features.shape)
    np.savez("e.npz", features=features, labels=labels, split=np.repeat(["train", "test"], 240))
    Path("ours.csv").write_text("0,1\n2,3\n4,5\n")
    options = ["--dataset", "e.npz", "--method", "ncm", "--order", "ours.csv", "--shuffles", 2]
    printed = classorder("stress", *options).stdout
    found = json.loads(classorder("stress", *options, "--json").stdout)
    gap = found["best"]["mean"] - found["orders"][0]["mean"]
    assert re.search(rf"\(ours\).* {found['orders'][0]['mean']:.2f}%.*{gap:.2f} points", printed)
    assert re.search(r"\n3 +4 and 5 +1 100 to [3-6]\d +4 \(100%\)", printed)
    assert "<td>4 (100%)</td>" in Path("stress/report.html").read_text().split("<img")[0]


def test_a_cell_from_fewer_orders_than_its_table_says_so():
    rows = {"method": [*"aaab"], "order": [f"random-{k}" for k in (0, 1, 2, 0)]}
    pd.DataFrame(rows | {"final_accuracy": [50, 52, 54, 60]}).to_csv("r.csv", index=False)
    assert "1 to 3 class orders" in published("r.csv")
    table = Path("paper/table.tex").read_text()
    assert r"52.00 $\pm$ 2.00 " in table and "60.00 {[}1 order{]}" in table


def test_an_accuracys_interval_ends_at_100():
    found = stress("min(100, 97 + ease + 2 * noise)", confirm=2)
    assert max(found[key]["high"] for key in ("worst", "best", "random")) == 100
    assert min(found[key]["low"] for key in ("worst", "best", "random")) >= 0


@pytest.mark.parametrize("fault", [None, "exact", "seedless", "predictions"])
def test_a_stored_verdict_is_republished_only_if_it_was_sound(fault):
    shutil.copytree(STORED / "stress", "stress")
    record = json.loads(Path("stress/study.json").read_text())
    [found] = record["confirmed"]
    if fault == "predictions":
        Path("stress", record["runs"][0]["folder"], "predictions.npz").touch()
    elif fault:
        mean = found["spread"]["mean"]
        found |= {"exact": fault == "exact", "spread": {"mean": mean, "low": mean, "high": mean}}
    Path("stress/study.json").write_text(json.dumps(record))
    [sentences] = write_report("stress", out="r.md").values()
    assert claims_that_it_matters(" ".join(sentences)) is (fault is None)
