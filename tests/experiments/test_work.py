"""`--plan` and `classorder work`: an experiment as jobs, with no driver."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import planted_script
import pytest
from simulated_cuda import simulated_cards

from classorder import InputError, predict_accuracy, run_study, stress_test, write_report
from classorder.files import held

WORK = [sys.executable, "-c", "from classorder.cli.main import app; app()", "work"]
PLANTED = [sys.executable, "learner.py", "planted", "{ids}", "{sizes}", "{seed}", "{split}"]
LEARNER = {"dataset": "classes.txt", "per_phase": 2, "command": [*PLANTED, "{result}"]}
FLAGS = ["--dataset", "classes.txt", "--per-phase", 2]
MEASURED = ["method", "order_id", "seed", "final_accuracy", "average_accuracy", "forgetting"]


@pytest.fixture(autouse=True)
def project(workspace, no_figures, rough_insight):
    shutil.copy(planted_script.__file__, "learner.py")
    Path("classes.txt").write_text("\n".join(planted_script.CLASSES))


def calls():
    return Path("calls.txt").read_text().splitlines() if Path("calls.txt").exists() else []


def test_every_kind_of_learner_gives_the_same_through_work_from_another_folder(write_study):
    command = json.dumps(LEARNER["command"])
    methods = f'["wa", "ncm", "own_methods:Fragile", {{ label = "mine", command = {command} }}]'
    study = write_study(methods=methods, draws=1)
    expected = run_study(study, out="here")
    assert run_study(study, plan=True).attrs["pending"] == [0, 1, 2, 3]
    Path("node").mkdir()
    subprocess.run([*WORK, "../toy"], cwd="node", check=True)
    found = run_study(study, plan=True)
    assert found.attrs["done"]
    pd.testing.assert_frame_equal(found[MEASURED], expected[MEASURED])


def test_reports_see_what_jobs_have_finished_and_numbers_never_change(classorder, caplog):
    def plan(*options):
        return classorder(
            "study", *FLAGS, "--orders", "random", "--plan", *options, "--", *LEARNER["command"]
        ).stdout

    assert "sbatch --array=0-3 --wrap 'classorder work study --task $SLURM" in plan("--draws", 4)
    assert not calls()
    for task in (3, 0, 1, 1):
        classorder("work", "study", "--task", task)
    assert len(calls()) == 3
    write_report("study", out="jobs.md")
    assert "1 task is still pending" in caplog.text
    assert predict_accuracy("study", "classes.txt")["check"]["runs"] == 3
    assert "--array=2,4-7 " in plan("--draws", 4, "--seeds", "1,0")
    assert json.loads(plan("--draws", 2, "--json"))["done"]
    classorder("work", "study", "--task", 2)  # no longer in the plan
    assert len(calls()) == 3
    classorder("work", "study", "--task", 8, exit_code=2)
    assert json.loads(plan("--draws", 4, "--json"))["pending"] == [2]
    write_report("study", out="planned.md")
    assert Path("planned.md").read_text() == Path("jobs.md").read_text()


def test_a_failed_task_is_stored_and_tried_again_only_by_its_number(classorder):
    Path("faults.json").write_text('{"fail": [2]}')
    run_study(**LEARNER, orders="random", draws=3, plan=True)
    ended = json.loads(classorder("work", "study", "--json", exit_code=1).stdout)
    assert ended == {"finished": [0, 2], "failed": [1]}
    write_report("study", out="report.md")
    assert "out of memory" in Path("report.md").read_text()
    assert run_study(**LEARNER, orders="random", draws=3, plan=True).attrs["failed"] == [1]
    classorder("work", "study")
    assert len(calls()) == 3
    classorder("work", "study", "--task", 1)
    assert run_study(**LEARNER, orders="random", draws=3, plan=True).attrs["done"]


def test_jobs_from_before_and_after_an_edit_are_not_reported_together(classorder):
    run_study(**LEARNER, orders="random", draws=2, plan=True)
    classorder("work", "study", "--task", 0)
    Path("learner.py").write_text(Path("learner.py").read_text().replace("92", "12"))
    classorder("work", "study", "--task", 1)
    write_report("study", out="report.md")
    assert "changed while the runs were going on" in Path("report.md").read_text()
    assert run_study(**LEARNER, orders="random", draws=2, plan=True).attrs["pending"] == [2]


def test_a_stress_test_goes_round_by_round_to_the_same_verdict(classorder):
    options = LEARNER | {"runs": 5, "confirm": 2}
    Path("faults.json").write_text('{"fail": [2]}')
    expected = stress_test(**options, out="here")
    Path("calls.txt").unlink()
    sizes = []
    while not (found := stress_test(**options, plan=True))["done"]:
        assert found["verdict"] is None
        assert stress_test(**options, plan=True) == found  # pending is not taken for failed
        with pytest.raises(InputError, match="unfinished"):
            write_report("stress")
        sizes.append(len(found["pending"]))
        classorder("work", "stress", exit_code=int(len(sizes) == 1))
    assert sizes == [4, 1, 1, 6]  # the second replaces the run that failed
    expected = json.loads(json.dumps(expected).replace("here", "stress"))
    assert found == expected | {"pending": [], "failed": [], "done": True}


def test_a_folder_that_was_not_planned_for_jobs_is_refused(classorder):
    assert "--plan" in classorder("work", ".", exit_code=2).stderr


SLOW = """
import json, os, sys, time
seed = sys.argv[2]
open("calls.txt", "a").write(f"start {seed}\\n")
if int(seed) % 10 == 0 and not os.path.exists("killed"):
    open("hanging.txt", "a").write(seed + "\\n")
    time.sleep(600)
json.dump({"accuracy": [90, 80, 50 + int(seed)]}, open(sys.argv[1], "w"))
open("calls.txt", "a").write(f"end {seed}\\n")
"""
# Forks, so that twenty processes need not each import everything.
TWENTY = """
import os, classorder.experiments.work, classorder.learners.command
from classorder.cli.main import app
for _ in range(20):
    if not os.fork():
        app(["work", "study", "--device", "cpu"])
while True:
    try:
        os.wait()
    except ChildProcessError:
        break
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_twenty_workers_do_each_task_once_though_some_are_killed(classorder, monkeypatch):
    Path("slow.py").write_text(SLOW)
    slow = LEARNER | {"command": [sys.executable, "slow.py", "{result}", "{seed}", "{ids}"]}
    run_study(**slow, orders="random", draws=1, seeds=range(30), plan=True)
    no_flock = "import fcntl; fcntl.flock = None\n"
    with ExitStack() as stack:
        workers = subprocess.Popen([sys.executable, "-c", no_flock + TWENTY], process_group=0)
        stack.callback(lambda: workers.poll() is None and os.killpg(workers.pid, signal.SIGKILL))
        deadline, hanging = time.monotonic() + 180, Path("hanging.txt")
        while len(list(Path().glob("study/runs/*/result.json"))) < 27 or not (
            hanging.exists() and len(hanging.read_text().split()) == 3
        ):
            assert time.monotonic() < deadline
            time.sleep(0.1)
        Path("killed").touch()
        for lease in Path().glob("study/runs/command-seed*0-*/.lease"):
            os.kill(int(re.search(r"pid=(\d+)", lease.read_text())[1]), signal.SIGKILL)
        workers.wait(120)
    classorder("work", "study")
    counts = Counter(calls())
    assert [counts[f"end {seed}"] for seed in range(30)] == [1] * 30
    assert [counts[f"start {seed}"] for seed in range(30)] == [1 + (s % 10 == 0) for s in range(30)]
    found = run_study(**slow, orders="random", draws=1, seeds=range(30), plan=True)
    assert found["final_accuracy"].tolist() == list(range(50, 80))


def test_the_task_of_a_host_that_died_is_taken_over_when_its_lease_runs_out(
    classorder, monkeypatch
):
    monkeypatch.setattr("classorder.files.LEASE_SECONDS", 1.5)
    run_study(**LEARNER, orders="random", draws=1, plan=True)
    folder = Path("study", json.loads(Path("study/study.json").read_text())["runs"][0]["folder"])
    with held(folder):
        lease = (folder / ".lease").read_text()
        classorder("work", "study", "--task", 0)  # its holder is alive
        assert not calls()
    (folder / ".lease").write_text(re.sub("host=.*", "host=another", lease))
    classorder("work", "study", "--task", 0)
    assert len(calls()) == 1


def test_a_script_without_a_device_sees_only_its_card(classorder, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    Path("learner.py").write_text(
        "import json, os, sys\n"
        "card = int(os.environ['CUDA_VISIBLE_DEVICES'])\n"
        "json.dump({'accuracy': [90, 80, 50 + card]}, open(sys.argv[-1], 'w'))"
    )
    with simulated_cards():
        assert (
            run_study(**LEARNER, orders="random", draws=1, device="cuda:1")["final_accuracy"][0]
            == 55
        )


def test_a_process_whose_card_is_lost_leaves_the_other_tasks_pending(classorder, monkeypatch):
    Path("faults.json").write_text('{"fail": [1]}')
    run_study(**LEARNER, orders="random", draws=3, plan=True)
    monkeypatch.setattr("classorder.training.device.cuda_is_poisoned", lambda _: True)
    with simulated_cards():
        classorder("work", "study", "--device", "cuda:1", exit_code=1)
    state = run_study(**LEARNER, orders="random", draws=3, plan=True).attrs
    assert (state["failed"], state["pending"]) == ([0], [1, 2])
