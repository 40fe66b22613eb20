"""The table of methods by orders, and what the report says and stores about it."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from classorder import Order, write_report
from classorder.results.record import OrderEntry, Record

BALANCED = {"balanced-0": (50, 2.0), "balanced-1": (51, 2.2), "balanced-2": (49.5, 1.9)}
# By order: the baseline's final accuracy, and the method's gain. Averages are ten points higher.
STANDARD = {"seed-1993": (50.5, 2.1), **BALANCED, "hard-first": (40, 2.0), "clumped": (49, -1)}


def origin_of(label):
    family, _, number = label.rpartition("-")
    if family == "seed":
        return {"family": "random", "seed": int(number)}
    if family.startswith("balanced"):
        return {"family": "balanced", "seed": family, "count": 3, "version": "toy/v1"}
    return {"family": family if number.isdecimal() else label}


@pytest.fixture
def report(workspace, classorder):
    """Of a study's folder in which each order has its own seed."""

    def report(values, *options, without=(), as_json=True):
        record, rows, random = Record(dataset="toy", orders=[]), [], np.random.default_rng(0)
        for seed, (label, (level, gain)) in enumerate(values.items()):
            phases = random.permutation(list("abcdefghijkl")).reshape(3, 4).tolist()
            (order := Order(phases, None, origin_of(label))).save(f"s/{label}.json")
            family = re.sub(r"-\d+$", "", label)
            names = {"protocol": "4x3", "family": family, "order": label, "order_id": order.id}
            record.orders.append(OrderEntry(**names, file=f"{label}.json"))
            for method, final in (("base", level), ("mine", level + gain)):
                run = names | {"dataset": "toy", "method": method, "seed": seed}
                numbers = {"final_accuracy": final, "average_accuracy": final + 10}
                rows.append(run if (method, label) in without else run | numbers)
        record.save(Path("s"))
        pd.DataFrame(rows).to_csv("s/results.csv", index=False)
        arguments = ["report", "s", "--baseline", "base", "--out", "r.md", *options]
        printed = classorder(*arguments, *["--json"] * as_json).stdout
        if not as_json:
            return printed
        found = json.loads(printed)
        return " ".join(*found["findings"].values()), found["numbers"][0]

    return report


def student(values):
    return pytest.approx([np.mean(values), *stats.ttest_1samp(values, 0).confidence_interval()])


def figures(entry, first="mean"):
    return [entry[key] for key in (first, "low", "high")]


def test_the_mean_is_of_the_balanced_orders_and_the_others_are_set_against_it(report):
    _, numbers = report(STANDARD | {f"even-{k}": (60 + k, 9) for k in range(3)})
    levels, gains = np.transpose(list(BALANCED.values()))
    assert figures(numbers["means"][0]) == student(levels) and numbers["means"][0]["runs"] == 3
    assert figures(numbers["gains"][0]) == student(gains)
    by_order = {own["order"]: own for own in numbers["by_order"] if own["method"] == "base"}
    half = stats.t.ppf(0.975, 2) * levels.std(ddof=1) * np.sqrt(1 + 1 / 3)
    for label in ("seed-1993", "hard-first", "clumped"):
        gap = STANDARD[label][0] - levels.mean()
        assert by_order[label]["value"] == STANDARD[label][0]
        assert figures(by_order[label], "against_mean") == pytest.approx(
            [gap, gap - half, gap + half]
        )
    assert by_order["balanced-0"]["low"] is None  # it is part of the mean


def test_the_terminal_ends_with_methods_by_orders_in_both_accuracies(report):
    lines = report(STANDARD, as_json=False).splitlines()
    header, _, *average, _, base, mine, gain = (re.split(r"  +", line) for line in lines[-9:])
    assert header[1:] == ["seed-1993", "Mean of 3 balanced", "hard-first", "clumped"]
    assert base == ["base", "50.50", "50.17 (48.27, 52.06)", "40.00*", "49.00"]
    assert [mine[-1], average[1][-1]] == ["48.00", "58.00"]
    assert gain[1:] == ["+2.10", "+2.03 (+1.65, +2.41)", "+2.00", "-1.00*"]
    assert sum(-(-len(line) // 100) or 1 for line in lines) < 40


def test_a_gain_that_vanishes_is_named_and_judged_against_noise(report):
    text, _ = report(STANDARD)
    assert re.search(r"clumped, the gain of mine over base turns into a loss[^:]*: beyond", text)
    text, _ = report(STANDARD | {"balanced-0": (50, 6), "balanced-1": (51, 0.5)})
    assert re.search(r"clumped, the gain of mine over base turns into a loss[^:]*: within", text)
    assert "over base vanishes" in report(STANDARD | {"clumped": (49, 0)})[0]
    assert not re.search("vanishes|a loss", report(STANDARD | {"clumped": (49, 1)})[0])


def test_hard_first_is_not_said_to_lower_an_average_that_it_raised(report):
    assert re.search(r"hard-first is made to [^(]*base -10.17[^(]*\(beyond", report(STANDARD)[0])
    text, _ = report(STANDARD | {"hard-first": (49, 5)})
    assert re.search(r"does not for mine[^(]*base -1.17[^(]*\(within", text)


@pytest.mark.parametrize("usual", [1993, 42])
def test_a_shuffle_that_one_method_ran_leaves_the_users_own_order_out(workspace, classorder, usual):
    rows = [("base", "seed-7", 45, 7)]
    for seed, (label, (level, gain)) in enumerate({**BALANCED, f"seed-{usual}": (55, 9)}.items()):
        rows += [("base", label, level, seed), ("mine", label, level + gain, seed)]
    pd.DataFrame(rows, columns=["method", "order", "final_accuracy", "seed"]).to_csv("r.csv")
    printed = classorder("report", "r.csv", "--baseline", "base", "--out", "r.md", "--json").stdout
    [numbers] = json.loads(printed)["numbers"]
    levels, gains = np.transpose(list(BALANCED.values()))
    assert figures(numbers["gains"][0]) == student(gains)
    assert figures(numbers["means"][0]) == student(levels)


def test_seed_1993_stays_out_of_a_mean_that_other_shuffles_join(report):
    _, numbers = report(STANDARD | {"seed-1994": (47, 1), "seed-1995": (53, 3)})
    assert figures(numbers["gains"][0]) == student([2.0, 2.2, 1.9, 1, 3])


@pytest.mark.parametrize("hard", ["hard-first", "Hard_First", "hard first"])
def test_typed_labels_of_seeds_and_of_standard_orders_are_known(workspace, classorder, hard):
    rows = [f"a,seed-{k},{k},{60 + k}" for k in range(3)]
    Path("r.csv").write_text(
        "\n".join(["method,order,seed,average_accuracy", *rows, f"a,{hard},3,40"])
    )
    found = json.loads(classorder("report", "r.csv", "--out", "r.md", "--json").stdout)
    assert figures(found["numbers"][0]["means"][0]) == student([60, 61, 62])
    assert "a -21.00 (beyond" in " ".join(*found["findings"].values())


def test_forgetting_that_may_be_a_fraction_is_not_compared(workspace, classorder):
    rows = "method,order,final_accuracy,forgetting\na,x,50,{}\nb,x,55,15\nb,y,55,0.5\n"
    asked = "report", "r.csv", "--out", "r.md", "--measure", "forgetting"
    Path("r.csv").write_text(rows.format("0.21"))
    assert "line 2" in classorder(*asked, exit_code=2).stderr
    classorder(*asked[:-2])
    Path("r.csv").write_text(rows.format("0.21%"))
    assert "0.21" in classorder(*asked).stdout


def test_plain_shuffles_join_a_set_and_a_missing_run_is_left_out_of_both_sides_of_a_gain(report):
    values = BALANCED | {"random-0": (47, 1), "random-1": (53, 3)}
    text, numbers = report(values, without=[("mine", "balanced-1")])
    levels, gains = np.transpose(list(values.values()))
    assert figures(numbers["means"][0]) == student(levels)
    assert figures(numbers["means"][1]) == student(np.delete(levels + gains, 1))
    assert figures(numbers["gains"][0]) == student(np.delete(gains, 1))
    assert "lacks a run of mine." in text


@pytest.mark.parametrize("sets", [4, 5])
def test_five_sets_are_five_independent_means(report, sets):
    levels = np.random.default_rng(0).normal([47, 50, 53], 0.5, (sets, 3))
    values = {f"balanced{s}-{k}": (v, v / 10) for (s, k), v in np.ndenumerate(levels)}
    _, numbers = report(values)
    units = levels.mean(axis=1) if sets == 5 else levels.ravel()
    assert figures(numbers["means"][0]) == student(units)
    assert figures(numbers["gains"][0]) == student(units / 10)


def test_an_order_with_one_seed_is_judged_by_single_runs(workspace, classorder):
    runs = [(f"random-{k}", s, 50 + k / 10 + 3 * s) for k in range(3) for s in (-1, 0, 1)]
    frame = pd.DataFrame([*runs, ("mine", 7, 55)], columns=["order", "seed", "final_accuracy"])
    frame.assign(method="a", seed=frame["seed"] + 1).to_csv("r.csv", index=False)
    found = json.loads(classorder("report", "r.csv", "--out", "r.md", "--json").stdout)
    mine = found["numbers"][0]["by_order"][-1]
    assert mine["low"] < 0 < mine["against_mean"] == pytest.approx(4.9)


def test_one_order_gives_the_usual_table(workspace, classorder):
    Path("r.csv").write_text(
        "method,order,seed,average_accuracy,final_accuracy\n"
        "a,x,0,65,50\na,x,1,66,52\nb,x,0,68.5,55\nb,x,1,68.5,55\n"
    )
    printed = classorder("report", "r.csv", "--baseline", "a", "--out", "r.md").stdout
    assert [re.split(r"  +", line) for line in printed.splitlines()[-3:]] == [
        ["a", "65.50 ± 0.71", "51.00 ± 1.41"],
        ["b", "68.50 ± 0.00", "55.00 ± 0.00"],
        ["b vs. a", "+3.00", "+4.00"],
    ]


def test_the_paragraph_names_the_runs_and_cites_what_it_used(report, no_figures):
    report(STANDARD, "--paper", ".")
    text = Path("paragraph.tex").read_text()
    assert "12 runs (seeds 0, 1, 2, 3, 4, 5)" in text and "toy/v1" in text
    assert len(text.split()) < 200
    cited = re.findall(r"classorder:([a-z]+)", text)
    assert cited == ["rebuffi", "mckay", "masana", "he"]
    if not (shutil.which("pdflatex") and shutil.which("bibtex")):
        return
    Path("main.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\sloppy\input{table}"
        r"\input{paragraph}\bibliographystyle{plain}\bibliography{references}\end{document}"
    )
    latex = ["pdflatex", "-draftmode", "-interaction=nonstopmode", "main"]
    for command in (latex, ["bibtex", "main"], latex, latex):
        done = subprocess.run(command, capture_output=True, check=True)
    assert not re.search(rb"Overfull|undefined", done.stdout)


@pytest.mark.parametrize(
    "run",
    [
        {"recipe": {"readout": "nme"}},
        {"identity": {"method": "pycil", "settings": {"classifier": "nme"}}},
    ],
)
def test_the_paragraph_names_the_classifier_of_a_studys_runs(workspace, no_figures, run):
    folder = shutil.copytree(Path(__file__).parents[1] / "fixtures" / "v1" / "study", "old")
    for path in Path(folder).glob("runs/wa*/result.json"):
        path.with_name("run.json").write_text(json.dumps(run))
    write_report(folder, out="r.md", paper="paper")
    assert "NME for wa." in Path("paper/paragraph.tex").read_text()
