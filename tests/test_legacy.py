"""Folders that a release stored open, report and resume, and nothing finished is run again.

In fixtures/release-0.2, `whole.csv` and `printed.json` are what that release gave when it was not
stopped. Its folders were made somewhere else, so they have been moved too.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

from classorder import InputError, predict_accuracy, run_study, stress_test, write_report

FIXTURES = Path(__file__).parent / "fixtures"
MEASURED = ["method", "order_id", "seed", "final_accuracy", "average_accuracy", "forgetting"]
COMMAND = ["python", "train.py", "mine", "{ids}", "{seed}", "{split}", "{result}"]
SCRIPT = {"dataset": "classes.txt", "per_phase": 2, "command": COMMAND, "device": "cpu"}

pytestmark = pytest.mark.usefixtures("no_figures", "rough_insight")


@pytest.fixture(autouse=True)
def unpack(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    yield lambda name: shutil.copytree(FIXTURES / name, tmp_path, dirs_exist_ok=True)
    sys.modules.pop("steady", None)


@pytest.fixture(params=["here", "as jobs"])
def finish(request, classorder):
    """It runs `run_study` or `stress_test` to the end."""

    def as_jobs(start, out, **options):
        for _ in range(4):
            found = start(out=out, plan=True, **options)
            if getattr(found, "attrs", found)["done"]:
                return found
            classorder("work", out, "--device", "cpu")
        pytest.fail("Tasks are left.")

    return as_jobs if request.param == "as jobs" else lambda start, **options: start(**options)


def calls():
    """The label and the split of each start of train.py."""
    lines = Path("calls.txt").read_text().splitlines() if Path("calls.txt").exists() else []
    return sorted(tuple(line.split()[::3]) for line in lines)


def results(folder):
    return {path: path.read_bytes() for path in Path(folder).glob("runs/*/result.json")}


def assert_whole(frame):
    whole = pd.read_csv("whole.csv")
    pd.testing.assert_frame_equal(frame[MEASURED], whole[MEASURED], check_dtype=False)


def gains_over_wa(classorder, *paths):
    printed = classorder("report", *paths, "--baseline", "wa", "--json").stdout
    return {one["method"]: one["mean"] for one in json.loads(printed)["numbers"][0]["gains"]}


def test_a_study_of_the_first_release_resumes_two_steps_before_its_end(unpack, finish, steps):
    unpack("v1/stopped-study")
    before = results("toy")
    frame = finish(run_study, study="toy.toml", out="toy", device="cpu")
    assert frame["final_accuracy"].tolist() == [35, 45, 35, 45]  # as when it is not stopped
    assert len(steps) == 2 and results("toy").items() > before.items()


def test_a_stopped_study_is_reported_as_it_is(unpack, classorder):
    unpack("release-0.2")
    expected = dict.fromkeys(["listed", "guessed"], 76.5 - (42.5 + 40.83) / 2)
    assert gains_over_wa(classorder, "toy") == pytest.approx(expected, abs=0.01)


def test_a_stopped_study_resumes_and_keeps_what_was_accepted(unpack, finish, steps):
    """It was stopped in the last phase of wa's third order, and train.py had one edit before."""
    unpack("release-0.2")
    before = results("toy")
    assert_whole(finish(run_study, study="toy.toml", out="toy", device="cpu"))
    assert len(steps) == 3 and calls() == [("guessed", "test"), ("listed", "test")]
    assert results("toy").items() > before.items()
    runs = json.loads(Path("toy/study.json").read_text())["runs"]
    assert [bool(run["kept"]) for run in runs] == [False] * 3 + [True, False, False] * 2
    assert not any(run["outdated"] for run in runs)


@pytest.mark.parametrize(
    ("edited", "repeated"),
    [
        ("train.py", {"guessed", "listed"}),
        ("ease.json", {"listed"}),  # which `code` lists
        ("plots.py", {"guessed"}),  # without `code`, every Python file beside the script counted
        ("notes.txt", set()),
    ],
)
def test_an_edit_repeats_old_runs_by_the_rule_of_their_release(unpack, edited, repeated):
    unpack("release-0.2")
    with Path(edited).open("a") as file:
        file.write("\n")
    frame = run_study("toy.toml", draws=2, device="cpu")
    assert calls() == sorted([(label, "test") for label in repeated] * 2)
    assert frame["error"].isna().all()


def test_a_plan_that_was_filled_in_elsewhere_is_reported(unpack, classorder):
    unpack("release-0.2")
    rows = pd.read_csv("plan/results.csv")
    rows = rows.assign(final_accuracy=50 + rows["task"])
    rows[:4].to_csv("plan/task-0.csv", index=False)
    rows[4:].to_csv("plan/task-1.csv", index=False)
    expected = {"listed": 3, "guessed": 6}
    assert gains_over_wa(classorder, "plan", "plan/task-0.csv", "plan/task-1.csv") == expected
    rows.to_csv("plan/results.csv", index=False)
    assert gains_over_wa(classorder, "plan") == expected
    with pytest.raises(InputError, match="edited"):
        run_study("toy.toml", out="plan", plan=True)


def test_a_plan_without_tasks_is_planned_again_and_run(unpack, finish, classorder):
    unpack("release-0.2")
    assert "--plan" in classorder("work", "plan", exit_code=2).stderr
    assert_whole(finish(run_study, study="toy.toml", out="plan", device="cpu"))


@pytest.mark.parametrize(
    ("out", "searched", "confirmed"), [("in-search", 2, 0), ("in-confirmation", 5, 2)]
)
def test_a_stopped_stress_test_ends_as_its_release_would_have(
    unpack, finish, out, searched, confirmed
):
    """The first was interrupted, and the second killed."""
    unpack("release-0.2")
    with pytest.raises(InputError, match="unfinished"):
        write_report(out)
    before, expected = results(out), json.loads(Path("printed.json").read_text())
    found = finish(stress_test, out=out, runs=5, confirm=2, **SCRIPT)
    assert calls() == [("mine", "test")] * (6 - confirmed) + [("mine", "val")] * (5 - searched)
    assert results(out).items() > before.items()
    assert (found["verdict"], found["runs"]) == (expected["verdict"], expected["runs"])
    for key in "worst", "best", "random", "spread":
        assert found[key]["mean"] == pytest.approx(expected[key]["mean"])
    assert write_report(out, out="report.md")
    [best] = predict_accuracy(out, f"{out}/best.json")["predictions"]
    assert best["low"] < expected["best"]["mean"] < best["high"]


@pytest.mark.parametrize(("edit", "pending"), [("", []), ("\n", [3])])
def test_stored_jobs_are_worked_off_without_planning_again(unpack, classorder, edit, pending):
    """Task 0 has finished, and read ease.json. Task 1 has failed, and task 2 is pending."""
    unpack("jobs-v1")
    for path in Path("study/tasks").iterdir():  # a job needs the project where it was planned
        path.write_text(path.read_text().replace("/home/user/project", Path.cwd().as_posix()))
    write_report("study", out="report.md")
    assert "FileNotFoundError" in Path("report.md").read_text()
    with Path("ease.json").open("a") as file:
        file.write(edit)
    for options, task in ([], 2), (["--task", 1], 1):
        printed = classorder("work", "study", "--device", "cpu", "--json", *options).stdout
        assert json.loads(printed) == {"finished": [task], "failed": []}
    frame = run_study(**SCRIPT, orders="random", draws=3, plan=True)
    assert len(calls()) == 2 and frame.attrs["pending"] == pending
    assert frame["average_accuracy"][1:].tolist() == pytest.approx([80.167, 76.167], abs=0.001)
