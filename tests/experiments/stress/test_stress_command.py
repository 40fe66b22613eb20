"""`classorder stress` and `predict`, as users run them."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import planted_script
import pytest

from classorder import InputError, Order, predict_accuracy, run_study, stress_test, write_report
from classorder.learners import revisions

FLAGS = ["--dataset", "classes.txt", "--per-phase", 2]
SMALL = {"runs": 2, "confirm": 2}
CORRECTION = revisions.Revision(("wa",), "a correction")
STORED = Path(__file__).parents[2] / "fixtures" / "stress-v1"


def program(kind="planted", split="{split}"):
    arguments = [kind, "{ids}", "{sizes}", "{seed}", split, "{result}"]
    return [sys.executable, "learner.py", *arguments]


def calls():
    return Path("calls.txt").read_text().splitlines() if Path("calls.txt").exists() else []


def record():
    return json.loads(Path("stress/study.json").read_text())


def page():
    return Path("stress/report.html").read_text()


def stress(kind="planted", **options):
    return stress_test(dataset="classes.txt", per_phase=2, command=program(kind), **SMALL | options)


@pytest.fixture
def project(workspace):
    shutil.copy(planted_script.__file__, "learner.py")
    Path("classes.txt").write_text("\n".join(planted_script.CLASSES))
    Path("plan.txt").write_text("\n".join(planted_script.CLASSES))


@pytest.fixture
def quick(no_figures, rough_insight):
    pass


def test_a_command_is_searched_confirmed_reported_and_predicted(project, classorder):
    options = ["--runs", 6, "--order", "plan.txt", "--json"]
    found = json.loads(classorder("stress", *FLAGS, *options, "--", *program()).stdout)
    assert list(found) == [
        "measure",
        "verdict",
        "runs",
        "worst",
        "best",
        "random",
        "spread",
        "ease",
        "over",
        "orders",
    ]
    assert list(found["worst"]) == ["order", "predicted", "mean", "low", "high", "optimal"]
    assert (found["verdict"], found["runs"]) == ("matters", {"search": 6, "confirm": 12})
    assert not found["worst"]["optimal"] and 0 < found["ease"] < 1.1 * found["spread"]["mean"]

    rows = pd.read_csv("stress/results.csv")
    assert set(rows["seed"]) == {int(call.split()[2]) for call in calls() if call.endswith("test")}
    means = rows.groupby("family")["average_accuracy"].mean()
    for family, figures in (found | {"given": found["orders"][0]}).items():
        if family in means:
            assert figures["mean"] == pytest.approx(means[family])
    assert set(rows[rows["family"] == "worst"]["order_id"]) == {Order.load("stress/worst.json").id}
    [verdict] = record()["confirmed"]
    assert verdict["insight"]["pairs"][0][:3:2] == ["bee", "eel"]  # the planted script's worst harm
    spread, harm = (
        f"{v:.2f}" for v in (found["spread"]["mean"], verdict["insight"]["pairs"][0][4])
    )
    assert page().index(spread) < page().index("<figure>") < page().rindex(f">{harm}<")

    classorder("report", "stress", "--measure", "average_accuracy", "--out", "all.md")
    assert f"{found['worst']['mean']:.1f}"[:-1] in Path("all.md").read_text()

    predicted = predict_accuracy("stress", ["plan.txt", "stress/worst.json"])["predictions"]
    for one, confirmed in zip(predicted, [found["orders"][0], found["worst"]], strict=True):
        assert one["mean"] == pytest.approx(confirmed["mean"], abs=2.5)  # val is 4 points higher
    assert len(calls()) == 18


def test_killed_in_the_search_and_in_the_confirmation_it_ends_the_same(project, quick):
    expected = stress(runs=5, out="whole")
    Path("calls.txt").unlink()
    # Each child is a fork, so that it need not import everything again.
    script = f"""
import os, pathlib, classorder.api
for call in (3, 10):
    if not os.fork():
        pathlib.Path("pid.txt").write_text(str(os.getpid()))
        pathlib.Path("faults.json").write_text('{{"kill": %d}}' % call)
        classorder.stress_test(
            dataset="classes.txt", per_phase=2, command={program()!r}, runs=5, confirm=2,
            keep_results=True,  # faults.json is one of its inputs
        )
        os._exit(0)
    assert os.wait()[1] == 9
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    with pytest.raises(InputError, match="unfinished"):
        write_report("stress")
    assert predict_accuracy("stress", "plan.txt")["check"]["runs"] == 4
    assert json.dumps(stress(runs=5, keep_results=True)) == json.dumps(expected).replace(
        "whole", "stress"
    )
    assert Path("stress/results.csv").read_text() == Path("whole/results.csv").read_text()
    assert len(calls()) == 5 + 6 + 2


def test_a_failed_confirmation_exits_with_1_and_no_verdict(project, quick, classorder):
    Path("faults.json").write_text('{"fail": [4]}')
    arguments = ["stress", *FLAGS, "--runs", 2, "--confirm", 2, "--json", "--", *program()]
    found = json.loads(classorder(*arguments, exit_code=1).stdout)
    assert found["verdict"] is found["spread"]["mean"] is None
    assert "out of memory" in found["failed"][0]
    assert "withheld" in page()
    assert json.loads(classorder(*arguments).stdout)["verdict"] == "matters"
    assert len(calls()) == 9


def test_an_edit_repeats_the_runs_unless_they_are_kept(project, quick, classorder, caplog):
    def dry_run(*options):
        small = ["--runs", 2, "--confirm", 2, "--dry-run", "--json", *options]
        runs = json.loads(classorder("stress", *FLAGS, *small, "--", *program()).stdout)["runs"]
        return len(runs), sum(run["finished"] for run in runs)

    assert dry_run() == (8, 0) and not calls() and not Path("stress").exists()
    first = stress()
    assert dry_run("--confirm", 3) == (11, 8)
    Path("learner.py").write_text(Path("learner.py").read_text() + "EDITED = True\n")
    assert dry_run() == (8, 0)
    assert re.search(r"'learner\.py'\D+8\b.*--keep-results", caplog.text)
    assert stress(keep_results=True) == first and len(calls()) == 8
    assert re.search(r"--keep-results.*learner\.py", page()) and all(
        run["kept"] for run in record()["runs"]
    )
    stress(confirm=3)
    [verdict] = record()["confirmed"]
    assert (verdict["look"], verdict["level"]) == (2, 0.975) and "97.5%" in page()


def test_a_verdict_of_the_old_code_is_not_reported_when_the_new_code_fails(
    project, quick, classorder
):
    stress()
    Path("learner.py").write_text("raise SystemExit(1)")
    classorder("stress", *FLAGS, "--", *program(), exit_code=1)
    classorder("report", "stress", exit_code=2)
    assert not Path("stress/worst.json").exists() and not Path("stress/report.html").exists()


def test_a_second_question_keeps_the_first_ones_results(project, quick, classorder, caplog):
    stress()
    first = Path("stress/results.csv").read_text(), Order.load("stress/worst.json")
    stress()
    assert not Path("stress/earlier").exists() and "Reusing 8" in caplog.text
    stress(measure="final_accuracy")
    kept = Path("stress/earlier/1")
    assert str(kept) in caplog.text
    assert ((kept / "results.csv").read_text(), Order.load(kept / "worst.json")) == first
    assert "missing" not in classorder("report", kept, "--out", "first.md").stderr


def test_a_studys_learners_are_tested_in_turn_beside_its_order_files(
    project, quick, write_study, classorder
):
    labels = {"<b>a</b>": "planted", "broken": "absent", "curve": "curve", "base": "steady"}
    commands = {label: program(kind, split="test") for label, kind in labels.items()}
    commands["broken"].append("one argument too many")
    entries = [
        f"{{label = {json.dumps(k)}, command = {json.dumps(v)}}}" for k, v in commands.items()
    ]
    keys = {
        "dataset": '"classes.txt"',
        "per_phase": 2,
        "set": None,
        "orders": '["random", "plan.txt"]',
    }
    study = write_study(methods=f"[{', '.join(entries)}]", **keys)
    options = ["--baseline", "BASE", "--runs", 2, "--confirm", 2, "--json"]
    learners = json.loads(classorder("stress", study, *options, exit_code=1).stdout)["learners"]
    assert learners["curve"]["verdict"] and learners["broken"]["verdict"] is None
    assert "TypeError" in learners["broken"]["failed"][0]
    assert set(pd.read_csv("stress/results.csv")["method"]) == {"<b>a</b>", "curve", "base"}

    write_study(methods=f"[{', '.join(entries[:1] + entries[2:])}]", **keys)
    before, learners = len(calls()), stress_test(study, baseline="base", **SMALL)["learners"]
    assert list(learners) == ["<b>a</b>", "curve"] and len(calls()) == before
    for found in learners.values():
        assert found["orders"][0]["label"] == "plan" and found["gain_left"] in (True, False)
        assert Order.load(found["worst"]["order"]).origin["baseline"] == "base"
    assert not pd.read_csv("stress/results.csv").duplicated(["method", "order", "seed"]).any()
    assert {one["searched_on"] for one in record()["confirmed"]} == {"test"}
    assert "<b>a</b>" not in page() and "{split}" in page()
    with pytest.raises(InputError, match="Choose one with --method"):
        predict_accuracy("stress", "plan.txt")

    assert stress_test(study, method="curve", baseline="base", **SMALL)["spread"] == found["spread"]
    assert Path("stress/worst.json").exists() and not Path(found["worst"]["order"]).exists()


def test_a_trained_method_gives_the_same_here_and_on_dask(write_study, quick, monkeypatch):
    distributed = pytest.importorskip("distributed")
    study = write_study(orders=None, per_phase=2, tables="[constraints]\npins = { ant = 1 }")
    expected = stress_test(study, out="here", **SMALL)
    assert "ant" in Order.load("here/best.json").phases[0]
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False}
    with distributed.LocalCluster(n_workers=1, protocol="tcp", **loopback) as cluster:
        found = stress_test(study, scheduler=cluster.scheduler_address, device="cpu", **SMALL)
    assert json.dumps(found) == json.dumps(expected).replace("here", "stress")

    monkeypatch.setattr(revisions, "REVISIONS", [*revisions.REVISIONS, CORRECTION])
    assert stress_test(study, **SMALL) == found
    assert "outdated" in page() and all(run["outdated"] for run in record()["runs"])
    with pytest.raises(InputError, match="never averaged with new ones"):
        stress_test(study, runs=2, confirm=3)
    stress_test(study, retrain=True, **SMALL)
    assert "outdated" not in page()


def test_outdated_runs_of_a_guides_orders_are_kept(write_study, quick, monkeypatch):
    study = write_study(orders=None, per_phase=2)
    found = stress_test(study, runs=0, confirm=2)
    monkeypatch.setattr(revisions, "REVISIONS", [*revisions.REVISIONS, CORRECTION])
    assert stress_test(study, runs=0, confirm=2) == found
    assert all(run["outdated"] for run in record()["runs"])


def test_flags_amend_a_study(write_study, quick):
    methods = '[{ method = "wa", set = { epochs = 9, memory_per_class = 1 } }, "ncm"]'
    study = write_study(
        methods=methods, per_phase=None, protocols="[{per_phase = 2}, {per_phase = 3}]"
    )
    with pytest.raises(InputError, match="a stress test takes one"):
        stress_test(study)
    flags = {"recipe": "tiny", "settings": {"epochs": 1, "memory": 6}}
    assert len(stress_test(study, per_phase=3, **flags, runs=1, confirm=2)["learners"]) == 2
    recipe = json.loads(next(Path("stress/runs").glob("wa-*/result.json")).read_text())["recipe"]
    assert (recipe["epochs"], recipe["memory"], recipe["lr"]) == (1, 6, 0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"confirm": 1}, "--confirm must be from 2"),
        ({"runs": 0}, "--runs 0 confirms the guide"),
        ({"measure": "average"}, "Unknown measure"),
        ({"method": "wa"}, "--method cannot go with a command"),
        ({"command": []}, "list of arguments"),
        ({"command": ["python", "learner.py", "{result}"]}, "never gets the order"),
        ({"dataset": None}, "Give a study file, or --dataset"),
        ({"per_phase": 6}, "only one order"),
        ({"phases": "1,5", "per_phase": None, "constraints": {"pins": {"ant": 1}}}, "only one"),
        ({"constraints": {"together": [["ant", "bee", "cat"]]}}, "no order in 3 phases"),
        ({"orders": Order([["ant", "bee"], ["cat", "dog"]])}, "lacks 'eel'"),
        ({"orders": "stress/worst.json"}, "inside --out"),
        ({"out": "."}, "holds other files"),
        ({"settings": {"epochs": 1}}, "none of the methods has a setting"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(project, options, message):
    with pytest.raises(InputError, match=message):
        stress_test(**{"dataset": "classes.txt", "per_phase": 2, "command": program()} | options)
    assert not calls() and not Path("stress").exists()


def test_a_stored_stress_test_goes_on_and_predicts_without_torch(workspace, quick):
    shutil.copytree(STORED, workspace, dirs_exist_ok=True)
    Path("own_methods.py").unlink()  # it would count as the script's code
    expected = json.loads(Path("printed.json").read_text())
    script = "import sys, classorder.cli.main as m; m.app(standalone_mode=False); "
    script += "assert 'torch' not in sys.modules"
    arguments = [sys.executable, "-c", script, "predict", "stress", "stress/best.json", "--json"]
    printed = json.loads(subprocess.run(arguments, check=True, capture_output=True).stdout)
    [prediction] = printed["predictions"]
    assert prediction["low"] < expected["best"]["mean"] < prediction["high"]
    assert list(printed["check"]) == ["r", "error", "runs"]

    command = ["python", "-S", *program()[1:]]
    found = stress_test(dataset="classes.txt", per_phase=2, command=command, runs=4, confirm=2)
    assert found["spread"] == pytest.approx(expected["spread"]) and not calls()
    Path("stress/results.csv").write_text("my notes")
    with pytest.raises(InputError, match="has been edited"):
        stress()


def test_a_study_predicts_other_orders(project, write_study):
    methods = f'[{{ label = "mine", command = {json.dumps(program("steady"))} }}]'
    run_study(write_study(dataset='"classes.txt"', per_phase=2, set=None, methods=methods, draws=5))
    Path("ids.txt").write_text("5 4 3 2 1 0")
    found = predict_accuracy("toy", ["plan.txt", "ids.txt"])
    # Easy classes first: the means of 2, 4 and 6 classes, less 5 and 2 a phase.
    assert [one["mean"] for one in found["predictions"]] == pytest.approx([76, 64], abs=1.5)
    assert found["check"]["runs"] == 5 and found["check"]["r"] > 0.9
    with pytest.raises(InputError, match="has 2 phases of 3, but the trained runs have 3 phases"):
        predict_accuracy("toy", Order([["ant", "bee", "cat"], ["dog", "eel", "fox"]]))
