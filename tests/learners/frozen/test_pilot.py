"""PILOT's own learners, on the same features, with a backbone that passes them through."""

import importlib
import sys
import tarfile
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from formulas import blobs
from torch.utils.data import DataLoader, TensorDataset

from classorder import Order
from classorder.learners.frozen.closed_form import Frozen
from classorder.learners.learner import Trial

pytestmark = pytest.mark.filterwarnings("ignore:Importing from timm")


@pytest.fixture
def pilot(no_earlier_fits, reference_data, tmp_path, monkeypatch):
    moved = pytest.importorskip("timm.layers.weight_init")  # PILOT was written for an older timm
    monkeypatch.setitem(sys.modules, "timm.models.layers.weight_init", moved)
    if not (archive := reference_data.parent / "peers" / "pilot.tar.gz").exists():
        pytest.skip("no copy of PILOT beside the reference data")
    with tarfile.open(archive) as packed:
        packed.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "pilot")
    yield
    for name in list(sys.modules):
        if name.partition(".")[0] in ("models", "utils", "backbone"):
            del sys.modules[name]


def guesses_of_both(data, size, theirs, ours, settings):
    """After each phase of `size` classes, in the data set's order."""
    phases = [data.classes[first : first + size] for first in range(0, len(data.classes), size)]
    learner = Frozen(method=ours, dataset=data, settings=settings)
    fit = learner.fit(Trial(Order(phases), 0), "cpu")
    classifier = fit.classifier

    def get_dataset(classes, source, mode):
        inputs, labels = (part[fit.labels <= classes[-1]] for part in (fit.queries, fit.labels))
        if source == "train":
            rows = classifier.shuffled(classes.tolist()) if ours == "ranpac" else slice(None)
            inputs, labels = classifier.samples(*classes)[rows], classifier.labels(classes)[rows]
        samples = TensorDataset(*map(torch.tensor, (labels, inputs.astype(np.float32), labels)))
        samples.labels = labels
        return samples

    backbone = torch.nn.Identity()
    backbone.out_dim, backbone.unused = classifier.width, torch.nn.Parameter(torch.zeros(1))
    importlib.import_module("utils.inc_net").get_backbone = lambda *_: backbone
    module = importlib.import_module(f"models.{theirs}")
    module.DataLoader = lambda samples, **_: DataLoader(samples, 256)
    arguments = {"memory_size": 0, "device": ["cpu"], "backbone_type": "vit", "model_name": theirs}
    arguments |= {"batch_size": 48, "init_lr": 0.1, "weight_decay": 0, "min_lr": 0}
    arguments |= {"optimizer": "sgd", "tuned_epoch": 1, "use_RP": True, "M": settings.get("width")}
    arguments |= {
        "dataset": "",
        "init_cls": size,
        "increment": size,
        "nb_classes": len(fit.classes),
    }
    model = module.Learner(arguments)
    model._init_train = model.save_checkpoint = lambda *_: None  # no adapter
    if ours == "ranpac":
        draw = model.setup_RP
        model.setup_RP = lambda: draw() or model.W_rand.copy_(torch.tensor(classifier.projection))

    manager = SimpleNamespace(get_dataset=get_dataset, get_task_size=lambda _: size)
    for count in range(size, len(fit.classes) + 1, size):
        model.incremental_train(manager)
        seen = list(range(count))
        with torch.no_grad():
            guessed = model._eval_cnn(model.test_loader)[0][:, 0]
        yield guessed, fit.test_scores(seen, seen[-size:]).argmax(1)
        model.after_task()


@pytest.mark.parametrize(
    ("theirs", "ours", "settings"),
    [
        ("simplecil", "ncm", {}),
        ("fecam", "fecam", {"form": "pilot"}),
        ("ranpac", "ranpac", {"width": 120, "form": "pilot"}),
    ],
)
def test_every_guess_is_pilots(pilot, theirs, ours, settings):
    data = blobs(15, 40, width=16, spread=3, test_count=20)
    phases = list(guesses_of_both(data, 5, theirs, ours, settings))
    assert len(phases) == 3
    for their_guesses, our_guesses in phases:
        assert their_guesses.tolist() == our_guesses.tolist()
