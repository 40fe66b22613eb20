"""Real processes and a real Dask scheduler, each with a worker that dies on the way."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from simulated_cuda import simulated_cards

from classorder import run_study
from classorder.experiments.devices import own_device

METHODS = '["own_methods:Fragile", "wa", "post-scaling"]'


def test_local_workers_give_the_same_numbers_though_one_dies(write_study, caplog):
    study = write_study(methods=METHODS)
    expected = run_study(study, out="here")
    Path("die-1").touch()
    pd.testing.assert_frame_equal(run_study(study, workers=2, device="cpu"), expected)
    assert "A worker died" in caplog.text
    assert expected["average_accuracy"].nunique() > 2


def test_dask_gives_the_same_numbers_though_a_worker_dies_or_the_code_is_edited(write_study):
    distributed = pytest.importorskip("distributed")
    study = write_study(methods=METHODS)
    expected = run_study(study, out="here")
    Path("die-1").touch()
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=0, scheduler_kwargs={"dashboard": False}, **loopback
    ) as cluster:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard"]
        command += ["--no-nanny", "--nthreads=1", "--memory-limit=0"]
        Path("node").mkdir()  # a worker's current folder is not the study's
        processes = [subprocess.Popen(command, cwd="node") for _ in range(2)]
        try:
            cluster.wait_for_workers(2, timeout=120)
            found = run_study(study, scheduler=cluster.scheduler_address, device="cpu")
            assert not Path("die-1").exists()
            processes[0].kill()
            with Path("own_methods.py").open("a") as file:
                file.write("Fragile.predict = lambda self, inputs: -self.logits(inputs)\n")
            edited = run_study(study, scheduler=cluster.scheduler_address, device="cpu")
        finally:
            for process in processes:
                process.kill()
                process.wait()
    pd.testing.assert_frame_equal(found, expected)
    pd.testing.assert_frame_equal(edited, run_study(study, out="here"))
    assert edited["final_accuracy"][0] < found["final_accuracy"][0]


def test_the_processes_of_one_machine_take_its_cards_in_turn(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with simulated_cards():
        assert [own_device("auto") for _ in range(3)] == ["cuda", "cuda:1", "cuda:0"]
        assert own_device("cuda:1") == own_device("cuda:1") == "cuda:1"
