"""In a real PyCIL fork, an edit repeats the runs that read the file, and no others."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from classorder.cli.main import app

pytestmark = pytest.mark.frameworks

MINE = """
import torch
from models.finetune import Finetune
class Mine(Finetune):
    def _train(self, *loaders):
        self._network.fc.bias.data[torch.load({weights!r})] = 1e9
"""
FACTORY = """
_theirs = get_model
def get_model(name, args):
    if name != "mine":
        return _theirs(name, args)
    from models.mine import Mine
    return Mine(args)
"""
STUDY = """
dataset = {data}
orders = ["random"]
phases = [15, 10]
draws = 1
[[methods]]
framework = "pycil"
path = "pycil"
python = {python}
config = "exps/mine.json"
set = {{ num_workers = 0 }}
[[methods]]
framework = "pycil"
path = "pycil"
python = {python}
config = "exps/finetune.json"
set = {{ init_epoch = 1, epochs = 1, num_workers = 0 }}
"""


def test_only_the_edited_method_is_repeated(fork, small_cifar25, python, tmp_path, monkeypatch):
    import torch

    monkeypatch.chdir(tmp_path)
    pycil, weights = fork("pycil"), tmp_path / "weights" / "mine.pt"
    weights.parent.mkdir()
    torch.save(torch.tensor(0), weights)
    (pycil / "models/mine.py").write_text(MINE.format(weights=str(weights)))
    with (pycil / "utils/factory.py").open("a") as factory:
        factory.write(FACTORY)
    config = json.loads((pycil / "exps/finetune.json").read_text())
    (pycil / "exps/mine.json").write_text(json.dumps(config | {"model_name": "mine"}))
    names = {"data": json.dumps(small_cifar25.name), "python": json.dumps(python)}
    Path("fork.toml").write_text(STUDY.format(**names))

    def study():
        """The number of runs so far, and the classes that `mine` gets right."""
        result = CliRunner().invoke(app, ["study", "fork.toml"], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        mine = json.loads(Path("fork/study.json").read_text())["runs"][0]["folder"]
        last = json.loads(Path("fork", mine, "result.json").read_text())["per_class"][-1]
        return len(list(Path("fork/runs").iterdir())), [name for name in last if last[name]]

    runs, first = study()
    assert runs == 2
    (pycil / "models/der.py").write_text("# no run reads this")
    assert study() == (2, first)
    with (pycil / "models/mine.py").open("a") as file:
        file.write("# a comment\n")
    assert study() == (3, first)
    torch.save(torch.tensor(1), weights)
    runs, second = study()
    assert runs == 4 and second != first
