"""The manual's ways onto a real Slurm cluster. `make test-slurm`, where `sbatch` works."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import planted_script
import pytest

from classorder import run_study, stress_test

pytestmark = pytest.mark.slurm

MANUAL = Path(__file__).parents[2] / "docs" / "reference" / "cluster.md"
FLAGS = ["--dataset", "classes.txt", "--per-phase", 2]
PLANTED = ["python", "learner.py", "planted", "{ids}", "{sizes}", "{seed}", "{split}", "{result}"]


@pytest.fixture(autouse=True)
def project(workspace, monkeypatch):
    shutil.copy(planted_script.__file__, "learner.py")
    Path("classes.txt").write_text("\n".join(planted_script.CLASSES))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


def send(printed, *options):
    """The sbatch line as it was printed."""
    sbatch, *rest = shlex.split(re.search(r"sbatch .*", printed)[0])
    return subprocess.check_output([sbatch, "--parsable", *options, *rest], text=True).strip()


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.5)


def test_a_stress_test_goes_round_by_round(classorder):
    arguments, rounds = ["stress", *FLAGS, "--runs", 6, "--confirm", 2, "--plan"], 0
    while "sbatch" in (printed := classorder(*arguments, "--", *PLANTED).stdout):
        send(printed, "--wait")
        rounds += 1
    found = json.loads(classorder(*arguments, "--json", "--", *PLANTED).stdout)
    options = {"dataset": "classes.txt", "per_phase": 2, "runs": 6, "confirm": 2}
    expected = stress_test(**options, command=PLANTED, out="here")
    assert (rounds, found["done"], found["spread"]) == (3, True, expected["spread"])


RESUMING = """
import json, pathlib, sys, time
checkpoint = pathlib.Path(sys.argv[1], "checkpoint")
if not checkpoint.exists():
    checkpoint.write_text("61.4")
    time.sleep(600)
json.dump({"accuracy": [90, 80, float(checkpoint.read_text())]}, open(sys.argv[2], "w"))
"""


def test_a_job_that_is_cancelled_and_sent_again_resumes(classorder):
    Path("slow.py").write_text(RESUMING)
    arguments = ["study", *FLAGS, "--orders", "random", "--draws", 1, "--plan"]
    command = ["--", "python", "slow.py", "{out}", "{result}", "{ids}"]
    job = send(classorder(*arguments, *command).stdout)
    wait_until(lambda: any(Path().glob("study/runs/*/out/checkpoint")))
    subprocess.run(["scancel", job], check=True)
    wait_until(lambda: not subprocess.check_output(["squeue", "--noheader", "--jobs", job]))
    assert not any(Path().glob("study/runs/*/.lease"))  # so no other node need wait
    assert json.loads(classorder(*arguments, "--json", *command).stdout)["pending"] == [0]
    send(classorder(*arguments, *command).stdout, "--wait")
    [run] = json.loads(classorder(*arguments, "--json", *command).stdout)["runs"]
    assert run["final_accuracy"] == 61.4


def test_an_unedited_pycil_runs_as_an_array_job(classorder):
    shutil.unpack_archive(Path(os.environ["CLASSORDER_FRAMEWORKS"], "pycil.tar.gz"), filter="data")
    images = np.random.default_rng(0).integers(0, 256, (100, 32, 32, 3), np.uint8)
    np.savez("images.npz", images=images, labels=np.repeat(list("abcdefghij"), 10))
    Path("mine.toml").write_text(
        'dataset = "images.npz"\norders = "random"\ndraws = 2\nper_phase = 5\n[[methods]]\n'
        'framework = "pycil"\npath = "pycil"\nconfig = "exps/finetune.json"\n'
        f"python = {json.dumps(os.environ['CLASSORDER_FRAMEWORKS_PYTHON'])}\n"
        "set = { init_epoch = 1, epochs = 1, num_workers = 0 }"
    )
    send(classorder("study", "mine.toml", "--plan").stdout, "--wait")
    classorder("report", "mine", "--out", "report.md")
    found = run_study("mine.toml", plan=True)
    here = run_study("mine.toml", draws=1, out="here")
    assert found.attrs["done"] and found["average_accuracy"][0] == here["average_accuracy"][0]


def test_the_manuals_dask_jobqueue_example(write_study):
    """As printed, less the GPU and the memory that a test's cluster lacks."""
    Path(write_study()).rename("mine.toml")
    example = re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    local = f'job_directives_skip=["--mem", "--cpus"], scheduler_options={loopback}'
    local += ', worker_extra_args=["--host", "127.0.0.1", "--no-dashboard"]'
    example = example.replace('job_extra_directives=["--gres=gpu:1"]', local)
    subprocess.run([sys.executable, "-c", example.replace('"cuda"', '"cpu"')], check=True)
    found, here = run_study("mine.toml", plan=True), run_study("mine.toml", out="here")
    assert found["average_accuracy"].tolist() == here["average_accuracy"].tolist()
