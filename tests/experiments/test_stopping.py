"""However a study is stopped, and wherever it runs, its scripts end and its results stay."""

import json
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest

from classorder import run_study

# With seed 1 it hangs, beside a child that has left its session, for as long as `hang` exists.
SCRIPT = """
import json, os, subprocess, sys, time
if sys.argv[2] == "1" and os.path.exists("hang"):
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    open("pids.partial", "w").write(f"{os.getpid()} {child.pid}")
    os.rename("pids.partial", "pids")
    time.sleep(600)
json.dump({"accuracy": [90, 50 + int(sys.argv[2])]}, open(sys.argv[1], "w"))
"""


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def has_ended(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize(
    ("where", "stop"), [("here", "SIGTERM"), ("workers", "SIGKILL"), ("dask", "SIGKILL")]
)
def test_stopping_a_study_ends_its_scripts_and_it_resumes(write_study, where, stop):
    Path("train.py").write_text(SCRIPT)
    Path("hang").touch()
    command = json.dumps([sys.executable, "train.py", "{result}", "{seed}", "{ids}"])
    methods = f'[{{ label = "mine", command = {command} }}]'
    study = write_study(methods=methods, seeds=[0, 1], draws=1, set=None)
    with ExitStack() as stack:
        options = {"workers": 2} if where == "workers" else {}
        if where == "dask":
            cluster = pytest.importorskip("distributed").LocalCluster(
                n_workers=1,
                threads_per_worker=1,
                processes=False,
                protocol="tcp://",
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
            )
            options = {"scheduler": stack.enter_context(cluster).scheduler_address}
        program = f"import classorder; classorder.run_study({study!r}, **{options})"
        process = subprocess.Popen([sys.executable, "-c", program])
        stack.callback(process.kill)
        wait_until(lambda: Path("pids").exists() and any(Path().glob("toy/runs/*/result.json")))
        family = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
        process.send_signal(getattr(signal, stop))
        process.wait(60)
        family += map(int, Path("pids").read_text().split())
        wait_until(lambda: all(map(has_ended, family)))
        if stop == "SIGTERM":
            assert process.returncode == 143
            assert pd.read_csv("toy/results.csv")["final_accuracy"].count() == 1
        Path("hang").unlink()
        options.pop("workers", None)
        assert run_study(study, **options)["final_accuracy"].tolist() == [50, 51]
