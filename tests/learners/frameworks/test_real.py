"""The launchers on the real frameworks, with schedules cut to one epoch. `make test-frameworks`."""

import shutil
from itertools import count
from pathlib import Path

import framework_tools
import numpy as np
import pytest

from classorder import InputError, make_order
from classorder.learners.frameworks import checkout
from classorder.learners.frameworks.framework import Framework
from classorder.learners.learner import Trial
from classorder.learners.outcome import Outcome, Predictions
from classorder.logs.search import launched_start
from classorder.measures import curve_of
from classorder.results.reading.logged import read_logs

pytestmark = pytest.mark.frameworks

EPOCH = {"init_epoch": 1, "epochs": 1, "batch_size": 10, "num_workers": 0}
PYCIL = {"set": EPOCH | {"init_lr": 0.01, "lrate": 0.01, "memory_size": 50}}
PILOT = {"env": {"PYTHONPATH": str(Path(__file__).with_name("stand_ins"))}}
FACIL = {"set": {"nepochs": 1, "batch_size": 10, "lr": 0.01, "num_workers": 0}}
MAMMOTH = {
    "set": {"n_epochs": 1, "batch_size": 10, "lr": 0.03, "num_workers": 0}
    | {"backbone": "resnet18", "num_filters": 4},
    "env": {"PYTHONPATH": str(Path(__file__).with_name("stand_ins"))},
}
METHODS = {
    "pycil-icarl": PYCIL | {"config": "exps/icarl.json", "classifier": "nme"},
    "pycil-finetune": PYCIL | {"config": "exps/finetune.json"},
    "pilot-icarl": PILOT
    | {"config": "exps/icarl.json", "set": EPOCH | {"memory_size": 50}}
    | {"classifier": "cnn"},
    "pilot-simplecil": PILOT | {"config": "exps/simplecil.json", "set": {"num_workers": 0}},
    "facil-icarl": FACIL | {"args": ("--approach", "icarl", "--num-exemplars", "50")},
    "facil-finetuning": FACIL,
    "mammoth-er": MAMMOTH | {"args": ("--model", "er", "--buffer_size", "50")},
    "mammoth-sgd": MAMMOTH | {"args": ("--model", "sgd")},
}
WITH_REPLAY = ["pycil-icarl", "pilot-icarl", "facil-icarl", "mammoth-er"]
QUICKEST = ["pycil-finetune", "pilot-simplecil", "facil-finetuning", "mammoth-sgd"]


@pytest.fixture
def run(checkouts, small_cifar25, python, tmp_path):
    numbers = count()

    def run(method, seed=0, phases="5,5,5,5,5", split="test", **keys):
        name = method.partition("-")[0]
        keys = {"path": name, "dataset": small_cifar25, **METHODS[method], **keys}
        learner = Framework(framework=name, base=checkouts, python=python, **keys)
        order = make_order("random", small_cifar25, phases=phases)
        assert order.ids() != np.argsort(order.ids()).tolist()
        folder = tmp_path / f"run-{next(numbers)}"
        folder.mkdir()
        learner.identity(Trial(order, seed, split))
        learner.run(Trial(order, seed, split), folder, "cpu", tmp_path)
        outcome = Outcome.load(folder)
        assert outcome.phases == order.phases
        check_its_log(folder, outcome, keys.get("classifier", "cnn"))
        return outcome, folder

    return run


def check_its_log(folder, outcome, classifier):
    """Our reader of the framework's own files against what the launcher saw it predict."""
    start, sizes = launched_start(folder), list(map(len, outcome.phases))
    scores = start.scores.get(classifier) or start.scores[""]
    assert start.ids == (None if start.framework == "facil" else list(range(25)))  # as served
    assert start.sizes == sizes or (start.framework == "mammoth" and len(set(sizes)) > 1)
    curve = curve_of(outcome.matrix) if start.framework == "mammoth" else outcome.accuracy
    assert scores.curve == pytest.approx(curve, abs=0.0051)
    assert scores.matrix or start.framework == "pycil"  # whose groups are tens
    for row, wanted in zip(scores.matrix or outcome.matrix, outcome.matrix, strict=True):
        assert row == pytest.approx(wanted, abs=0.0051)
    assert not read_logs([folder / "out"]).runs  # it has the served ids, and not the order


def logged(method, folder):
    classifier = METHODS[method].get("classifier", "cnn")
    return framework_tools.logged(method.partition("-")[0], folder, classifier)


@pytest.mark.parametrize("method", WITH_REPLAY)
def test_accuracies_are_the_frameworks_own_and_follow_the_seed(run, method):
    (first, folder), (again, _), (other, _) = run(method), run(method), run(method, seed=1)
    print(method, first.accuracy, list(logged(method, folder)), other.accuracy)
    assert first.accuracy == pytest.approx(logged(method, folder), abs=0.0051)
    assert (again.per_class, again.confusion) == (first.per_class, first.confusion)
    assert other.accuracy != first.accuracy
    assert {sum(row.values()) for row in first.confusion.values()} == {8}
    predictions = Predictions.find(folder)
    right = predictions.predicted[-1] == predictions.labels
    assert 100 * right.mean() == pytest.approx(first.final_accuracy)
    assert not list(folder.rglob("*.py"))


DEFAULT_ORDER = {
    "pycil": ('"shuffle": False', '"shuffle": True'),
    "facil": ("list(range(len(witness.classes)))", "None"),
    "mammoth": ("dict.fromkeys(_OFF, False)", "{'permute_classes': True}"),
}


@pytest.mark.parametrize("method", QUICKEST)
def test_a_launcher_that_leaves_the_default_order_is_caught(run, method, tmp_path, monkeypatch):
    name = method.partition("-")[0].replace("pilot", "pycil")
    broken = shutil.copytree(checkout.LAUNCHERS, tmp_path / "broken")
    source, (right, wrong) = (broken / f"{name}.py").read_text(), DEFAULT_ORDER[name]
    assert source.count(right) == 1
    (broken / f"{name}.py").write_text(source.replace(right, wrong))
    monkeypatch.setattr(checkout, "LAUNCHERS", broken)
    with pytest.raises(InputError, match="left the order in phase 1: it was given training images"):
        run(method)


@pytest.mark.parametrize("method", QUICKEST)
def test_the_val_split_and_unequal_phases(run, method):
    outcome, folder = run(method, phases="10,8,7", split="val")
    assert {sum(row.values()) for row in outcome.confusion.values()} == {2}
    ours = outcome.accuracy
    if method.startswith("mammoth"):  # it weights its tasks equally
        ours = [
            np.mean([np.mean([row[name] for name in phase]) for phase in outcome.phases[:count]])
            for count, row in enumerate(outcome.per_class, 1)
        ]
    print(method, ours, list(logged(method, folder)))
    assert ours == pytest.approx(logged(method, folder), abs=0.0051)


def test_pycils_closing_crash_and_its_top_five_do_not_lose_the_result(run):
    outcome, folder = run("pycil-finetune", phases="3,22")
    assert "could not broadcast" in (folder / "output.txt").read_text()
    assert outcome.accuracy == pytest.approx(logged("pycil-finetune", folder), abs=0.0051)


def test_a_forks_own_method_is_scored_by_class_name(run, fork):
    path = fork("pycil")
    (path / "models/first.py").write_text(
        "from pathlib import Path\n"
        "from models.finetune import Finetune\n"
        "guess = None\n"
        "class Constant(Finetune):\n"
        "    def _train(self, *loaders):\n"
        "        Path('models/note.txt').write_text(Path('weights/note.txt').read_text())\n"
        "        self._network.fc.bias.data[guess] = 1e9\n"
    )
    with (path / "utils/factory.py").open("a") as factory:
        factory.write(
            "\ndef get_model(name, args):\n"
            "    from models.first import Constant\n"
            "    return Constant(args)\n"
        )
    (path / "weights").mkdir()
    (path / "weights/note.txt").write_text("read")
    keys = {"path": str(path), "set": {"guess": 2, "num_workers": 0}, "code": ("weights",)}
    outcome, folder = run("pycil-finetune", phases="15,10", **keys)
    chosen = outcome.phases[0][2]
    assert all(row == {chosen: 8} for row in outcome.confusion.values())
    assert [name for name, percent in outcome.per_class[-1].items() if percent] == [chosen]
    assert (folder / "out/models/note.txt").exists()
    assert not (path / "models/note.txt").exists()


def test_a_checkout_without_the_hooks_names_the_tested_commit(run, fork):
    file = fork("pycil") / "utils/data_manager.py"
    file.write_text(file.read_text().replace("_get_idata", "_data_by_name"))
    with pytest.raises(InputError, match=r"has no _get_idata.*commit f3509b8"):
        run("pycil-finetune", path=str(file.parents[1]))


def test_a_misspelt_setting_stops_the_run_before_it_trains(run):
    with pytest.raises(InputError, match="Did you mean 'init_epoch'"):
        run("pycil-finetune", set={"init_epochs": 1})
