"""What the report may say, and what --json and --paper hold."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from classorder import InputError, Order, write_report
from classorder.report.markup import ends
from classorder.results.intervals import Interval
from classorder.results.record import OrderEntry, Record, RunEntry
from classorder.results.verdict import Confirmed

V1 = Path(__file__).parents[1] / "fixtures" / "v1" / "study"
SHUFFLES = [f"random-{k}" for k in range(6)]


def runs(levels, orders=SHUFFLES, seeds=4, noise=0.5):
    index = pd.MultiIndex.from_product([levels, orders, range(seeds)])
    frame = index.to_frame(index=False, name=["method", "order", "seed"])
    drawn = np.random.default_rng(0).normal(0, noise, len(frame))
    return frame.assign(final_accuracy=frame["method"].map(levels) + drawn)


@pytest.fixture
def report(workspace, classorder):
    def report(frame, *options):
        frame.to_csv("r.csv", index=False)
        found = json.loads(
            classorder("report", "r.csv", "--out", "r.md", "--json", *options).stdout
        )
        return " ".join(next(iter(found["findings"].values()))), found["numbers"][0]

    return report


def test_each_baseline_has_its_gains_once(report):
    options = ["--baseline", "a", "--baseline", "B", "--baseline", "b"]
    text, numbers = report(runs({"a": 50, "b": 53, "mine": 58}), *options)
    assert list(numbers)[3:] == ["gains", "even_minus_group", "means", "by_order"]
    gains = {(own["method"], own["baseline"]): round(own["mean"]) for own in numbers["gains"]}
    assert gains == {("b", "a"): 3, ("mine", "a"): 8, ("a", "b"): -3, ("mine", "b"): 5}
    assert len(numbers["gains"]) == 4
    assert "mine is ahead of a" in text
    assert "mine is ahead of b" in text
    assert "lowest gain seen" in text
    assert "classorder stress" in text


def test_less_forgetting_is_a_positive_gain(report):
    frame = runs({"a": 30, "mine": 20}).rename(columns={"final_accuracy": "forgetting"})
    text, numbers = report(
        frame.assign(final_accuracy=50), "--baseline", "a", "--measure", "forgetting"
    )
    assert 9 < numbers["gains"][0]["low"] < numbers["gains"][0]["high"] < 11
    assert "mine is ahead of a" in text
    assert f"| mine vs. a | +0.00 (identical) | **{numbers['gains'][0]['mean']:+.2f} (" in (
        Path("r.md").read_text()
    )


def test_identical_runs_are_called_so_and_no_tie_is_named(report):
    text, numbers = report(runs({"a": 50, "mine": 51.7}, noise=1e-4), "--baseline", "a")
    assert "identical in every run: +1.70 points" in text
    assert "The runs are identical in final accuracy" in text
    assert (numbers["gains"][0]["low"], numbers["gains"][0]["high"]) == (None, None)
    assert "order matters" not in text
    assert "+1.70 on 6 orders alike" in Path("r.md").read_text()


def test_one_seed_and_measures_that_disagree_are_said(report):
    frame = runs({"a": 50, "mine": 55}, seeds=1)
    text, _ = report(
        frame.assign(average_accuracy=120 - frame["final_accuracy"]), "--baseline", "a"
    )
    assert "hold for that seed only" in text
    assert "disagree in their verdict on the gain of mine over a (in average accuracy, -" in text
    text, _ = report(frame.assign(average_accuracy=frame["final_accuracy"] + 9), "--baseline", "a")
    assert "disagree" not in text


def test_renaming_draws_or_repeating_an_order_under_another_label_changes_nothing(report):
    orders = [f"{family}-{k}" for family in ("even", "group") for k in range(4)]
    frame = runs({"a": 50, "mine": 52}, orders)
    frame["final_accuracy"] += 3 * frame["order"].str[-1].astype(int)
    frame["order_id"] = frame["order"]
    _, numbers = report(frame, "--baseline", "a")
    renamed = frame.replace({"order": {"group-0": "group-3", "group-3": "group-0"}})
    again = frame[frame["order"] == "even-0"].assign(order="even-9")
    _, same = report(pd.concat([renamed, again]), "--baseline", "a")
    assert same | {"by_order": []} == numbers | {"by_order": []}


def test_a_link_or_a_gain_that_comes_from_the_family_is_told_so(report):
    orders = [f"{family}-{k}" for family in ("even", "group") for k in range(8)]
    frame = runs({"a": 50, "mine": 50}, orders)
    group = frame["order"].str.startswith("group")
    frame["final_accuracy"] -= 10 * group * (1 + (frame["method"] == "mine"))
    frame["score:wd (a)"] = frame["order"].str[-1].astype(int) + 100 * group
    frame["score:wd [a]"] = -frame["score:wd (a)"]
    text, _ = report(frame, "--baseline", "a")
    assert re.search(r"A lower score goes with[^A-Z]* a on wd \(a\)", text)
    assert re.search(r"A higher score goes with[^A-Z]* a on wd \[a\]", text)
    assert "Within families no link is shown" in text
    assert re.search(r"larger on even than on group orders for mine over a \(\+(9|10)\.", text)


@pytest.mark.parametrize(
    "chosen", [["worst", "best"], ["greedy"], ["my plan"], ["edge-hard-0", "edge-hard-1"]]
)
def test_chosen_orders_enter_no_interval_over_shuffles(report, chosen):
    shuffles = runs({"a": 50, "mine": 52})
    _, alone = report(shuffles, "--baseline", "a")
    text, numbers = report(
        pd.concat([shuffles, runs({"a": 50, "mine": 20}, chosen)]), "--baseline", "a"
    )
    assert numbers | {"by_order": []} == alone | {"by_order": []}
    assert "chosen, not drawn" in text


def test_a_gain_that_may_be_a_seeds_luck_is_named(report):
    frame = runs({"a": 50, "mine": 50}, seeds=3, noise=0.1)
    frame["final_accuracy"] += 4 * ((frame["method"] == "mine") & (frame["seed"] == 0))
    assert "gain of mine over a stands out over the orders" in report(frame, "--baseline", "a")[0]


def test_an_end_of_an_interval_is_not_rounded_to_zero():
    assert ends((0.003, 0.4)) == ("+0.003", "+0.400")
    assert ends((0, 12.5), "") == ("0.00", "12.50")


def test_bold_needs_holms_correction(report):
    frame = runs(dict.fromkeys(["base", "clear", "narrow", "x", "y", "z"], 50), seeds=1, noise=0)
    gains = {"clear": 5, "narrow": 1.3, "x": 0, "y": 0, "z": 0, "base": 0}
    wobbles = {"clear": 1.5, "narrow": 1, "x": -1, "y": 0.5, "z": 2, "base": 0}
    wobble = np.tile([1, -1], len(frame) // 2) * frame["method"].map(wobbles)
    frame["final_accuracy"] += frame["method"].map(gains) + wobble

    def bold():
        return re.findall(r"^\| (\w+) .*\*\*", Path("r.md").read_text(), re.MULTILINE)

    text, numbers = report(frame, "--baseline", "base")
    assert numbers["gains"][1]["low"] > 0
    assert bold() == ["clear"]
    assert "no longer tell base apart from narrow" in text
    report(frame)
    assert bold() == ["clear"]
    report(frame[frame["method"].isin(["base", "x", "narrow"])])
    assert bold() == []


@pytest.fixture
def stress_folder(workspace):
    folder = Path("stress")
    orders = {
        "worst": "abcd",
        "best": "cdab",
        "random-0": "acbd",
        "random-1": "adbc",
        "random-2": "bcad",
    }
    record, ids = Record(dataset="toy", orders=[]), {}
    for label, classes in orders.items():
        origin = {"family": label.split("-")[0], "constraints": {"pins": {"a": [1, 2]}}}
        order = Order([list(classes[:2]), list(classes[2:])], None, origin)
        order.save(folder / f"{label}.json")
        ids[label] = order.id
        names = {"order": label, "order_id": order.id, "file": f"{label}.json"}
        record.orders.append(OrderEntry(protocol="2x2", family=label.split("-")[0], **names))
    record.confirmed = [
        Confirmed(
            method="mine",
            measure="average_accuracy",
            verdict="matters",
            worst=Interval(mean=40.5, low=38.25, high=42.75),
            best=Interval(mean=70.5, low=68, high=73),
            spread=Interval(mean=30, low=27, high=33),
            worst_order_id=ids["worst"],
            best_order_id=ids["best"],
            search_runs=8,
        )
    ]
    record.save(folder)
    labels = ["worst", "worst", "best", "best", "random-0", "random-1", "random-2"]
    frame = pd.DataFrame({"order": labels, "average_accuracy": [40, 41, 70, 71, 54, 55, 56]})
    frame = frame.assign(dataset="toy", protocol="2x2", method="mine", seed=range(7))
    frame = frame.assign(order_id=frame["order"].map(ids), final_accuracy=30)
    frame.to_csv(folder / "results.csv", index=False)
    return folder


def test_a_stress_tests_paper_has_its_shuffles_and_its_confirmed_worst(stress_folder):
    write_report(stress_folder, out="r.md", paper="paper")
    table, text, orders = (
        Path(f"paper/{k}.tex").read_text() for k in ("table", "paragraph", "orders")
    )
    assert r"55.00 $\pm$ 1.00 & 30.00 $\pm$ 0.00 & 40.50 (38.25, 42.75) \\" in table
    assert "(tasks) of 2 classes with 3 random class orders and a new seed for each" in text
    assert "obey given constraints" in text
    assert r"55.00\% over the drawn orders (from 54.00 to 56.00)" in text
    assert r"40.50\%, 95\% interval 38.25 to 42.75" in text
    assert "\\textbf{best.}\n\\textbf{(1)}~c; d.\n\\textbf{(2)}~a; b." in orders


def test_a_stored_interval_is_cut_at_100(stress_folder):
    record = Record.find(stress_folder)
    record.confirmed[0].worst = Interval(mean=98, low=93, high=103)
    record.save(stress_folder)
    write_report(stress_folder, out="r.md")
    assert "(93.00, 100.00)" in Path("r.md").read_text()


def test_outdated_and_kept_runs_are_flagged_and_never_averaged_with_new_ones(workspace):
    old = shutil.copytree(V1, Path("old"))
    record = Record.find(old)
    flags = {"wa": {"outdated": "wa clips its weights now"}, "finetune": {"kept": "mine.py"}}
    record.runs = [RunEntry(**run.model_dump() | flags[run.method]) for run in record.runs]
    record.save(old)
    text = " ".join(write_report(old, out="r.md")["toy, 3x2"])
    assert "outdated by a change in classorder: 2 runs of wa (wa clips its weights now)" in text
    assert "after an edit: 2 runs of finetune (mine.py)" in text
    assert "| wa† |" in Path("r.md").read_text()
    record.runs[0].outdated = None
    record.save(old)
    with pytest.raises(InputError, match="cannot be averaged"):
        write_report(old, out="r.md")


@pytest.mark.parametrize(("methods", "datasets"), [(40, 1), (3, 7)])
def test_the_paragraph_stays_under_200_words(workspace, monkeypatch, methods, datasets):
    monkeypatch.setattr("classorder.report.drawing.Picture.file", lambda *_: b"")
    one = runs({f"a long name for method {k}": 50 + k for k in range(methods)}, SHUFFLES[:3])
    pd.concat(one.assign(dataset=k) for k in range(datasets)).to_csv("r.csv", index=False)
    write_report("r.csv", baseline="a long name for method 0", out="r.md", paper="paper")
    text = Path("paper/paragraph.tex").read_text()
    assert len(text.split()) < 200
    assert f"Of {(methods - 1) * datasets} comparisons" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no pdflatex")
def test_the_paper_compiles_in_two_columns_with_awkward_names(workspace):
    names = [r"\input{a} 5% & #1", "[x]_2^~ $", "λ=0.1 猫 🙂 é Ж", "=1+1 <b>|"]
    frame = runs({name: 50 + 3 * k for k, name in enumerate(names)})
    pd.concat(frame.assign(dataset=name) for name in names[1:3]).to_csv("r.csv", index=False)
    write_report("r.csv", baseline=names[2], out="r.md", paper=".")
    Path("main.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}\sloppy"
        r"\input{table}\input{paragraph}\begin{figure}\includegraphics{figure}\end{figure}"
        r"\input{orders}\listoftables\end{document}"
    )
    for _ in range(2):
        command = ["pdflatex", "-draftmode", "-interaction=nonstopmode", "main.tex"]
        done = subprocess.run(command, capture_output=True, check=False)
        assert done.returncode == 0, done.stdout
    assert not re.search(rb"Overfull|too large|undefined", done.stdout)
    assert Path("table.tex").read_text(encoding="utf-8").count(r"\begin{tabular}") == 1
    figure = Path("figure.pdf").read_bytes()
    assert b"/FontFile2" in figure
    assert not re.search(rb"/Type3|/Subtype /Image", figure)


def paper_on(rows):
    Path("r.csv").write_text("\n".join(["method,order,seed,final_accuracy", *rows]))
    write_report("r.csv", baseline="base", out="r.md", paper="paper")
    return [Path(name).read_text() for name in ("r.md", "paper/table.tex", "paper/paragraph.tex")]


def test_a_gain_that_leaves_out_a_run_says_so_and_shows_its_own_accuracies(workspace):
    rows = [
        f"{method},random-{order},{seed},{50 + 9 * seed + (2 + order / 10) * (method == 'mine')}"
        for method in ("base", "mine")
        for order in range(3)
        for seed in range(2)
    ]
    assert not any("leaves out the runs" in text for text in paper_on(rows))
    texts = paper_on(rows[:-1])
    assert all("leaves out the runs" in text for text in texts)
    assert "55.10 against 53.00" in texts[0]


def test_a_paragraph_claims_no_order_or_seed_for_a_method_that_lacks_it(workspace):
    rows = [f"{m},balanced-{k},{k // 2},{50 + k}" for m in ("base", "mine") for k in range(3)]
    text = paper_on([*rows, "base,clumped,4,40"])[2]
    assert "and one run on each, and some of them also with clumped" in text
