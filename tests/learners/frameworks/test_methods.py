"""What the real frameworks' methods are given, and what they must not see."""

import json
import re
from itertools import count
from pathlib import Path

import pytest
from framework_tools import write_noise, write_study

from classorder import run_study

pytestmark = pytest.mark.frameworks

STAND_INS = {"PYTHONPATH": str(Path(__file__).with_name("stand_ins"))}
MAMMOTH = {"n_epochs": 1, "lr": 0.03, "batch_size": 12, "num_workers": 0}
RESNET = MAMMOTH | {"backbone": "resnet18", "num_filters": 4}


@pytest.fixture
def run(checkouts, python, tmp_path):
    """One run in two phases. Returns its folder, or why it failed."""
    numbers = count()

    def run(framework, classes="abcdefghij", manifest=None, **keys):
        folder = tmp_path / str(next(numbers))
        folder.mkdir()
        write_noise(folder / "noise.npz", list(classes), 6, 6)
        (folder / "noise.json").write_text(json.dumps({"root": "noise.npz"} | (manifest or {})))
        entry = {"framework": framework, "path": str(checkouts / framework), "python": python}
        entry |= {"env": STAND_INS} if framework == "mammoth" else {}
        entry |= {"timeout": 300} | keys
        write_study(folder / "study.toml", "noise.json", len(classes) // 2, [entry])
        error = run_study(folder / "study.toml", out=folder / "out", device="cpu")["error"].item()
        return error or next(folder.glob("out/runs/*/"))

    return run


def test_clip_is_prompted_with_words_and_stays_off_a_macs_gpu(run, fork):
    main = fork("mammoth") / "main.py"
    mac = "from torch.backends import mps\nmps.is_available = mps.is_built = lambda: True\n"
    main.write_text(mac + main.read_text())
    classes = ["n01616318", "001.Black_footed_Albatross", "aquarium_fish", "17"]
    titles = {"titles": {"17": "teapot"}}
    settings = RESNET | {"model": "clip"}
    folder = run("mammoth", classes, manifest=titles, path=str(main.parent), set=settings)
    words = ["vulture", "black footed albatross", "aquarium_fish", "teapot"]
    phases = json.loads((folder / "result.json").read_text())["phases"]
    wanted = [words[classes.index(name)] for phase in phases for name in phase]
    assert re.findall("prompt: a photo of a (.*)", (folder / "output.txt").read_text()) == wanted


def test_clip_is_refused_classes_that_have_only_numbers(run):
    assert "is no word" in run("mammoth", "0123", set=RESNET | {"model": "clip"})


def test_early_stopping_is_refused_also_from_a_configuration_file(run, fork):
    path = fork("mammoth")
    (path / "models/config/sgd.yaml").write_text("default:\n  fitting_mode: early_stopping\n")
    assert "on the test images" in run("mammoth", path=str(path), set=RESNET | {"model": "sgd"})


def test_a_configuration_file_cannot_undo_the_phases(run, fork):
    path = fork("mammoth")
    (path / "models/config/sgd.yaml").write_text("default:\n  joint: 1\n  validation: 50\n")
    folder = run("mammoth", path=str(path), set=RESNET | {"model": "sgd"})
    assert len(json.loads((folder / "result.json").read_text())["accuracy"]) == 2


IN_OTHER_COMPANY = """
def forward(self, images, forward=DualPrompt.forward):
    scores = forward(self, images)
    again = forward(self, torch.cat([images[:1], -images[-1:].expand_as(images[1:])]))
    print("depends:", not torch.allclose(scores[0], again[0], atol=1e-5))
    return scores
DualPrompt.forward = forward
"""


@pytest.mark.parametrize("asked", [{}, {"batchwise_prompt": True}])
def test_a_test_image_chooses_its_own_prompt_unless_the_vote_is_asked_for(run, fork, asked):
    path = fork("mammoth")
    with (path / "models/dualprompt.py").open("a") as file:
        file.write(IN_OTHER_COMPANY)
    settings = MAMMOTH | {"model": "dualprompt", "dataset": "seq-cifar100-224"} | asked
    printed = (run("mammoth", "abcd", path=str(path), set=settings) / "output.txt").read_text()
    assert "depends: " in printed
    assert ("depends: True" in printed) == bool(asked)


WATCHING = """
import torch
from models.finetune import Finetune
class Watching(Finetune):
    def _train(self, train_loader, test_loader):
        self._network.batchwise_prompt = True
        self._network.register_forward_hook(lambda net, *_: print("vote:", net.batchwise_prompt))
        (flip,) = [t for t in train_loader.dataset.trsf.transforms if "Flip" in repr(t)]
        image = torch.rand(3, 4, 4)
        print("flips:", sum(not torch.equal(flip(image), image) for _ in range(50)) > 0)
def get_model(name, args):
    return Watching(args)
"""


def test_pycils_launcher_stops_the_vote_and_the_flips(run, fork):
    path = fork("pycil")
    (path / "utils/factory.py").write_text(WATCHING)
    keys = {"path": str(path), "config": "exps/finetune.json", "set": {"num_workers": 0}}
    printed = (run("pycil", manifest={"flip": False}, **keys) / "output.txt").read_text()
    seen = set(re.findall(r"(?:vote|flips): \w+", printed))
    assert seen == {"vote: False", "flips: False"}


@pytest.mark.parametrize("method", ["acil", "ds-al"])
def test_set_reaches_the_tables_of_acil(run, method):
    settings = {"init_epochs": 1, "buffer_size": 40, "num_workers": 0}
    folder = run("pycil", config=f"exps/{method}.json", set=settings)
    printed = (folder / "output.txt").read_text()
    assert set(re.findall(r"epoch (\d+)/(\d+)", printed, re.IGNORECASE)) == {("1", "1")}


def test_a_setting_that_only_other_methods_read_is_refused(run):
    assert "'batch_size'" in run("pycil", config="exps/acil.json", set={"batch_size": 4})


def test_a_setting_that_the_method_overwrites_is_refused(run, tmp_path, checkouts):
    config = json.loads((checkouts / "pycil/exps/acil.json").read_text())
    (tmp_path / "acil.json").write_text(json.dumps(config | {"gamma": 1}))
    error = run("pycil", config=str(tmp_path / "acil.json"), set={"gamma": 5})
    assert "replaces 'gamma' with 0.1" in error
