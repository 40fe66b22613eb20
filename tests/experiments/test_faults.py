"""Cut-off files, a full disk and a wrong option lose nothing, and block nothing."""

import errno
import json
import os
from pathlib import Path

import pandas as pd
import pytest

from classorder import InputError, run_study
from classorder.experiments.task import StoredTask

SEARCHED = '[{ solver = "greedy", embeddings = "toy.npz" }]'


@pytest.mark.parametrize(
    "pattern",
    [
        "study.json",
        "journal.json",
        "runs/*/result.json",
        "cache/wd-*.npz",
        "cache/order-*.json",
        "runs/*/run.json runs/*/result.json",
        "runs/*/phase-2.pt runs/*/result.json",
    ],
)
def test_a_cut_off_file_is_set_aside_and_rebuilt(write_study, caplog, pattern):
    study = write_study(orders=SEARCHED)
    whole = run_study(study)
    paths = [next(Path("toy").glob(one)) for one in pattern.split()]
    for path in paths:
        path.write_bytes(path.read_bytes()[:100])
    pd.testing.assert_frame_equal(run_study(study), whole)
    for path in paths:
        assert f"{path.name}.damaged" in caplog.text
        assert path.with_name(f"{path.name}.damaged").stat().st_size == 100 < path.stat().st_size


def test_a_newer_releases_file_is_refused_and_left(write_study):
    run_study(write_study())
    journal = Path("toy/journal.json")
    journal.write_text(json.dumps(json.loads(journal.read_text()) | {"version": 2}))
    with pytest.raises(InputError, match="Upgrade"):
        run_study(write_study())


def test_a_plan_does_not_blank_a_trained_study(write_study):
    run_study(write_study())
    before = pd.read_csv("toy/results.csv")
    assert run_study(write_study(), plan=True).attrs["done"]
    pd.testing.assert_frame_equal(pd.read_csv("toy/results.csv")[before.columns], before)


def test_a_full_disk_stops_the_study_and_it_resumes(write_study, classorder, monkeypatch):
    study = write_study(draws=3)
    expected, started, run = run_study(study, out="roomy"), [], StoredTask.run

    def sync(_):
        if len(started) > 1:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as full:
        full.setattr(StoredTask, "run", lambda *given: started.append(1) or run(*given))
        full.setattr(os, "fsync", sync)
        assert "space" in classorder("study", study, exit_code=2).stderr
    assert len(started) == 2
    pd.testing.assert_frame_equal(run_study(study), expected)


def test_checkpoints_are_dropped_if_asked(write_study):
    kept = run_study(write_study(draws=1))
    assert any(Path("toy").rglob("*.pt"))
    dropped = run_study(write_study(keep_checkpoints="false"))
    assert not any(Path("toy").rglob("*.pt"))
    assert dropped["final_accuracy"][0] == kept["final_accuracy"][0]


def test_labels_with_one_slug_get_a_matrix_each(write_study):
    scores = ", ".join(
        f'{{ label = "{label}", embeddings = "toy.npz", metric = "{metric}" }}'
        for label, metric in (("wd (a)", "wd"), ("wd [a]", "cosine"))
    )
    run_study(write_study(scores=f"[{scores}]"), plan=True)
    assert len(set(json.loads(Path("toy/study.json").read_text())["matrices"].values())) == 2
