"""Logs in a report, a plot and a prediction, and beside other results."""

import json
from pathlib import Path

import pytest
from log_tools import mammoth, pycil, shuffled, write
from typer.testing import CliRunner

from classorder import RunResult, plot, predict_accuracy, standard_orders
from classorder.cli.cil_run import app as cil_run

pytestmark = pytest.mark.usefixtures("workspace", "no_figures")


@pytest.fixture
def logs():
    for seed in range(3):
        aborted = pycil("lwf", seed, 20, done=1)
        write(f"logs/lwf/run_{seed}.log", aborted + pycil("lwf", seed, 80 + seed))
        write(f"logs/icarl/run_{seed}.log", pycil("icarl", seed, 90 + 2 * seed, nme=True))
    return "logs"


@pytest.fixture
def report(classorder):
    def report(*arguments):
        found = json.loads(classorder("report", *arguments, "--json").stdout)
        return found["numbers"], " ".join(s for own in found["findings"].values() for s in own)

    return report


@pytest.mark.parametrize(("classifier", "gain"), [("cnn", 11), ("nme", 15)])
def test_a_report_on_logs(logs, report, classifier, gain):
    (numbers,), said = report(logs, "--baseline", "lwf", "--classifier", classifier)
    assert (numbers["dataset"], numbers["protocol"]) == ("cifar10", "2x5")
    assert numbers["gains"][0]["mean"] == pytest.approx(gain)
    assert {run["order"] for run in numbers["logs"]["runs"]} == {"seed-0", "seed-1", "seed-2"}
    assert len(numbers["logs"]["left_out"]) == 3
    assert f"these are {classifier.upper()}" in said
    assert "10 runs, about 50.0 h" in said


def test_three_seeds_without_a_shuffle_are_one_order(report):
    for seed in range(3):
        write(f"logs/{seed}.log", pycil("lwf", seed, 80 + seed, shuffle=False))
    _, said = report("logs")
    assert "1 distinct order" in said
    (curve,) = plot("logs").axes[0].lines
    assert curve.get_xydata().tolist() == [[2, 81], [4, 71], [6, 61], [8, 51], [10, 41]]
    assert "3 logged seeds of lwf share one order" in said


def test_standard_orders_that_were_pasted_keep_their_names_and_roles(report):
    finals = {"balanced-0": 40, "balanced-1": 41, "balanced-2": 42, "hard-first": 10, "clumped": 20}
    sizes = {"dataset": "cifar100", "init_cls": 20, "increment": 20, "shuffle": False}
    for name, order in standard_orders("cifar100", per_phase=20).items():
        write(f"logs/{name}.log", pycil("lwf", 1, finals[name] + 40, ids=order.ids(), **sizes))
    (numbers,), _ = report("logs")
    assert {run["order"]: run["accuracy"][-1] for run in numbers["logs"]["runs"]} == finals
    assert numbers["means"][0]["mean"] == pytest.approx(41)


def test_a_paper_says_whose_accuracies_weight_phases_equally(report):
    write("logs/logs.pyd", [mammoth([[100 * 5601 / 7000], [50.5, 70]], seed=None)])
    report("logs", "--paper", "paper")
    for name in ("table", "paragraph"):
        text = Path(f"paper/{name}.tex").read_text()
        assert "er weight phases equally" in text and "unseeded" not in text


def test_a_paper_does_not_pass_pycils_seeds_off_as_torchs(logs, report):
    report(logs, "--paper", "paper")
    assert "gives torch the seed 1" in Path("paper/paragraph.tex").read_text()


def test_a_copy_of_an_unseeded_run_is_no_new_seed(report):
    for folder in ("logs", "copy"):
        write(f"{folder}/logs.pyd", [mammoth([[80], [50, k]], seed=None) for k in (70, 72)])
    said = report("logs", "copy")[1]
    assert "give 2 finished runs" in said and "2 repeat" in said


def test_logs_without_a_finished_run_say_why(classorder):
    write("logs/a.log", pycil("lwf", 0, 20, done=1))
    assert "1 of 5 phases" in classorder("report", "logs", exit_code=2).stderr
    write("notes/a.txt", ["Nothing."])
    assert "no log of PyCIL" in classorder("report", "notes", exit_code=2).stderr


def test_a_file_with_the_minimum_columns_joins_the_only_setting_that_fits(logs, report):
    write("mine.csv", ["method,order,final_accuracy", *(f"ours,seed-{k},6{k}" for k in range(3))])
    (numbers,), _ = report(logs, "mine.csv", "--baseline", "lwf")
    assert {gain["method"]: gain["mean"] for gain in numbers["gains"]} == {"icarl": 11, "ours": 20}
    for seed in range(3):
        write(f"logs/other/{seed}.log", pycil("lwf", seed, 80, dataset="svhn"))
    assert [own["dataset"] for own in report(logs, "mine.csv")[0]] == ["", "cifar10", "svhn"]


def test_a_curve_of_other_length_joins_nothing(logs, report):
    write("mine.csv", ["method,order,phase 1,phase 2", "ours,seed-0,90,60"])
    assert len(report(logs, "mine.csv")[0]) == 2


def test_a_single_runs_folder(classorder, report):
    for out, lr in (("first", 0.1), ("second", 0.2)):
        classorder("order", "random", "--dataset", "toy.npz", "--per-phase", 3, "--out", "o.json")
        settings = ["--set", "epochs=2", "--set", f"lr={lr}", "--set", "memory=12"]
        CliRunner().invoke(
            cil_run, ["--order", "o.json", "--method", "wa", *settings, "--out", out]
        )
    wanted = RunResult.load("first").final_accuracy
    (numbers,), _ = report("first")
    assert [run["accuracy"][-1] for run in numbers["logs"]["runs"]] == [wanted]
    (numbers,), _ = report("first", "second")
    assert [run["method"] for run in numbers["logs"]["runs"]] == ["wa (lr=0.1)", "wa (lr=0.2)"]


def test_a_plot_and_a_prediction_from_logs(logs):
    for seed in range(3, 6):
        write(f"logs/icarl/run_{seed}.log", pycil("icarl", seed, 92, nme=True))
    assert plot(logs).axes
    order = write("next.txt", map(str, shuffled(9)))
    cnn, nme = (
        predict_accuracy(logs, order, method="icarl", classifier=pick)["predictions"][0]["mean"]
        for pick in ("cnn", "nme")
    )
    assert (cnn, nme - cnn) == (pytest.approx(72, abs=2), pytest.approx(4, abs=0.5))
