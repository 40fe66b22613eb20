"""What is settled before a framework starts, on checkouts that only have the right files."""

import ast

import numpy as np
import pytest

from classorder import InputError, make_order
from classorder.datasets.catalog import resolve
from classorder.learners.frameworks.checkout import LAUNCHERS
from classorder.learners.frameworks.framework import Framework, visible_gpu
from classorder.learners.frameworks.known import KNOWN, as_flags
from classorder.learners.learner import Trial
from classorder.learners.outcome import Predictions


def write_images(file, side):
    images = np.random.default_rng(0).integers(0, 256, (60, side, side, 3), np.uint8)
    np.savez(file, images=images, labels=np.repeat(list("abcdef"), 10))


@pytest.fixture
def learner(tmp_path):
    for name, known in KNOWN.items():
        for file in (*known.entry, "exps/a.json", "models/config/er.yaml"):
            (tmp_path / name / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name / file).write_text('{"dataset": "cifar100"}')
    write_images(tmp_path / "toy.npz", 8)

    def make(framework="pycil", **keys):
        config = None if framework in ("facil", "mammoth") else "exps/a.json"
        keys = {
            "path": framework,
            "config": config,
            "dataset": resolve(tmp_path / "toy.npz"),
        } | keys
        return Framework(framework=framework, base=tmp_path, **keys)

    return make


def identity(learner, phases="2,2,2", split="test"):
    return learner.identity(Trial(make_order("random", learner.dataset, phases=phases), 0, split))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"framework": "pycl"}, "Did you mean 'pycil'"),
        ({"config": None}, "needs its JSON file"),
        ({"config": "exps/b.json"}, "is neither in"),
        ({"classifier": "ncm"}, "Unknown classifier"),
        ({"path": "facil"}, "has no main.py.*commit f3509b8"),
        ({"python": "env/bin/python"}, "is no program"),
        ({"set": {"seed": 3}}, "'seed' cannot be given"),
        ({"set": {"dataset": "mine"}}, "Give `image_size`"),
        ({"code": ("../toy.npz",)}, "inside the checkout"),
        ({"framework": "facil", "args": ("--num-tasks", "5")}, "'num_tasks' cannot be given"),
        ({"framework": "facil", "args": ("--datasets", "svhn", "cifar100")}, "one name"),
        ({"framework": "facil", "classifier": "nme"}, "takes no `classifier`"),
        ({"framework": "mammoth", "args": ("--validation=10",)}, "'validation' cannot be given"),
    ],
)
def test_refusals(learner, keys, message):
    with pytest.raises(InputError, match=message):
        identity(learner(**keys))


@pytest.mark.parametrize("framework", ["pycil", "pilot", "facil"])
def test_phases_that_it_cannot_cut_are_refused(learner, framework):
    with pytest.raises(InputError, match=f"{KNOWN[framework].title} cannot run"):
        identity(learner(framework), "2,1,3")


def test_the_settings_and_the_data_as_fed_name_a_run(learner):
    changes = [{}, {"classifier": "nme"}, {"set": {"epochs": 1}}, {"image_size": 16}]
    keys = [identity(learner(**change)).key for change in changes]
    assert len({*keys, identity(learner(), split="val").key}) == 5
    assert identity(learner(classifier="cnn", timeout=5)).key == keys[0]


@pytest.mark.parametrize(
    ("dataset", "own_side", "served"),
    [("cifar100", 80, 32), ("imagenetr", 8, 256), ("cifar224", 8, 8), ("cifar224", 80, 256)],
)
def test_images_have_the_size_that_the_transforms_expect(
    learner, tmp_path, dataset, own_side, served
):
    write_images(tmp_path / "toy.npz", own_side)
    chosen = identity(learner("pilot", set={"dataset": dataset}))
    assert chosen.data == identity(learner("pilot", image_size=served)).data


def test_settings_become_flags():
    settings = {"fix_bn": True, "pretrained": False, "lr_milestones": [3, 5], "lr": 0.1}
    assert " ".join(as_flags(settings, facil=True)) == "--fix-bn --lr-milestones 3 5 --lr=0.1"
    assert as_flags(settings, facil=False)[:3] == [
        "--fix_bn=1",
        "--pretrained=0",
        "--lr_milestones",
    ]


def test_the_runs_gpu_is_the_only_one_visible():
    assert visible_gpu("cpu", {"CUDA_VISIBLE_DEVICES": "3"}) == ""
    assert visible_gpu("cuda:1", {}) == "1"
    assert visible_gpu("cuda:1", {"CUDA_VISIBLE_DEVICES": "3,5"}) == "5"


def test_launchers_need_neither_classorder_nor_a_new_python():
    for file in LAUNCHERS.glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(), feature_version=(3, 7))):
            if isinstance(node, ast.ImportFrom):
                assert node.level <= 1 and "classorder" not in node.module


def test_predictions_are_marked_as_those_of_one_seed(learner, tmp_path, monkeypatch):
    """Otherwise a report takes one run's test images for all of its noise."""

    def launch(self, out, env):
        (out / "result.json").write_text('{"accuracy": [100, 100]}')
        predicted = [[0, 1, 2, -1, -1, -1], range(6)]
        np.savez(out / "predicted.npz", labels=range(6), predicted=predicted)

    monkeypatch.setattr(Framework, "_launch", launch)
    pycil, folder = learner(), tmp_path / "run"
    folder.mkdir()
    pycil.run(Trial(make_order("random", pycil.dataset, phases="3,3"), 0), folder, "cpu", None)
    assert Predictions.find(folder).seeded
