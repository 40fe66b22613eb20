import json
import os
import re
import shutil
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
from simulated_cuda import simulated_cards

from classorder import Order, run_order
from classorder.datasets.dataset import Split
from classorder.features.backbone import FrozenBackbone, stored_embeddings
from classorder.files import locked
from classorder.learners.outcome import UNSEEN, Predictions

pytestmark = pytest.mark.usefixtures("no_earlier_fits")
STORED = Path(__file__).parents[1] / "fixtures" / "v1" / "frozen"


@pytest.fixture
def filled(images, timm_folder, monkeypatch):
    monkeypatch.setenv("CLASSORDER_CACHE", "cache")

    def run():
        order = Order.load("order.json")
        return run_order(
            order, dataset="images.json", method="ncm", backbone=timm_folder, device="cpu"
        )

    run()
    return run


def listed(classorder, *arguments):
    shown = json.loads(classorder("cache", *arguments, "--json").stdout)
    return shown.get("entries", shown.get("removed"))


def test_it_shows_what_each_entry_holds(filled, classorder, timm_folder):
    text = classorder("cache").stdout
    assert "100 images of" in text and f"by {timm_folder} at 32 pixels" in text
    vectors = max(Path("cache").rglob("vectors"), key=lambda path: path.stat().st_size)
    os.truncate(vectors, 7 * 64 * 4)
    assert "7 of 80" in classorder("cache", vectors.parent.name[:8]).stdout
    (vectors.parent / "index.json").write_text("[]")
    assert "damaged" in classorder("cache", "embeddings").stdout
    assert "Did you mean 'images'" in classorder("cache", "image", exit_code=2).stderr


def test_pruning_removes_only_what_is_old_or_named(filled, classorder):
    Path("cache/images/notes.txt").write_text("mine")
    Path("cache/python").mkdir()
    Path("cache/python", "0" * 32 + ".npz").touch()
    assert listed(classorder, "--prune") == []
    for path in Path("cache").glob("*/*"):
        os.utime(path, (time.time() - 40 * 86_400,) * 2)
    assert listed(classorder, "--prune", "--older-than", 50) == []
    with locked(Path("cache/images"), name=f"{listed(classorder, 'images')[0]['key']}.lock"):
        assert [entry["kind"] for entry in listed(classorder, "--prune")] == ["embeddings"] * 2
    assert [entry["kind"] for entry in listed(classorder, "images", "--prune")] == ["images"]
    assert [entry["kind"] for entry in listed(classorder)] == ["python"]
    assert Path("cache/images/notes.txt").exists()


def test_stored_embeddings_are_read_and_never_computed_again(tmp_path, monkeypatch, classorder):
    monkeypatch.setenv("CLASSORDER_CACHE", str(shutil.copytree(STORED, tmp_path / "cache")))
    images = Split(np.zeros((3, 8, 8, 3)), np.arange(3))
    split = stored_embeddings(images, "a" * 32, {}, start=pytest.fail)
    assert split.read(np.arange(3)).tolist() == [[0, 0.5], [1, 1.5], [2, 2.5]]
    assert re.match(r"3 training.* toy\b.* net\b.* 8 .*TF32", listed(classorder)[0]["about"])


def test_rows_that_may_be_tf32_are_never_recorded_as_float32(
    filled, classorder, caplog, timm_folder
):
    assert "TF32" not in classorder("cache").stdout
    vectors = max(Path("cache").rglob("vectors"), key=lambda path: path.stat().st_size)
    index = json.loads((vectors.parent / "index.json").read_text())
    assert index.pop("device") == "cpu"
    (vectors.parent / "index.json").write_text(json.dumps(index))
    os.truncate(vectors, 32 * 64 * 4)
    backbone = FrozenBackbone.named(str(timm_folder))
    with simulated_cards(), patch("classorder.features.backbone.BLOCK", 16):
        backbone.embedded(backbone.images("images.json", None), torch.device("cuda:1"))
    assert vectors.stat().st_size == 80 * 64 * 4
    assert classorder("cache").stdout.count("TF32") == caplog.text.count("TF32") == 1


def test_stored_predictions_are_read():
    stored = Predictions.find(STORED)
    assert (stored.classes, stored.labels.tolist()) == (("a", "b"), [0, 0, 1])
    assert stored.predicted.tolist() == [[0, 0, UNSEEN], [0, 1, 1]]
