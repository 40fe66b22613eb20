"""No old number comes back as a new one, and no finished run is repeated without cause."""

import importlib
import json
import re
import shutil
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from toys import SMALL, colours, order_of, vectors

from classorder import InputError, Replay, run_order, run_study

METHOD = """
from classorder import Replay
from signs import Scaled, sign

class Mine(Scaled, Replay):
    def predict(self, inputs):
        from late import LATE
        return +1 * LATE * sign() * self.scale * self.logits(inputs)
"""
HELPER = """
SIGN = float(+1)
def sign():
    return +1 * SIGN
class Scaled:
    scale = +1
"""
FILES = {"mine.py": METHOD, "signs.py": HELPER, "late.py": "LATE = +1"}
# Each keeps the file's size, which is all that Python checks of an edit within one second.
NEGATIONS = [
    ("mine.py", "+1 * LATE"),
    ("signs.py", "+1 * SIGN"),
    ("signs.py", "+1)"),
    ("signs.py", "+1\n"),
    ("late.py", "+1"),
]
ONE_RUN = {
    "order": order_of("ab", "cd"),
    "dataset": vectors(np.eye(4), 8),
    "settings": SMALL | {"epochs": 20, "lr": 0.1},
}


def forget_modules():
    for name in FILES:
        sys.modules.pop(Path(name).stem, None)


def negate(file, text):
    Path(file).write_text(FILES[file].replace(text, text.replace("+", "-")))


def finished():
    return len(list(Path("toy/runs").glob("*/result.json")))


@pytest.fixture
def study(write_study):
    for name, text in FILES.items():
        Path(name).write_text(text)
    yield write_study(methods='["mine:Mine"]', set="{ epochs = 20, lr = 0.1 }", draws=1)
    forget_modules()


def accuracy(study, **options):
    frame = run_study(study, **options)
    assert frame["error"].isna().all(), frame["error"][0]
    return frame["final_accuracy"][0]


@pytest.mark.parametrize(("file", "text"), NEGATIONS)
def test_an_edit_gives_the_new_codes_number_in_this_process_and_the_next(study, file, text):
    assert accuracy(study) > 50
    negate(file, text)
    assert accuracy(study) < 5
    forget_modules()
    assert accuracy(study) < 5
    assert finished() == 2


def test_an_edit_is_announced_and_its_old_results_may_be_kept(study, caplog):
    before = accuracy(study)
    negate("signs.py", "+1 * SIGN")
    assert accuracy(study, keep_results=True) == before
    assert accuracy(study) == before  # the acceptance is recorded
    assert json.loads(Path("toy/study.json").read_text())["runs"][0]["kept"] == "'signs.py'"
    Path("signs.py").write_text(HELPER)
    negate("late.py", "+1")
    assert accuracy(study) < 5
    assert re.search(r"'late\.py'\D+1\b.*--keep-results", caplog.text)


def test_an_unrelated_file_and_a_move_repeat_nothing(study, monkeypatch, workspace):
    accuracy(study)
    Path("plots.py").write_text("import mine")
    forget_modules()
    shutil.copytree(workspace, workspace / "moved", ignore=shutil.ignore_patterns("moved"))
    sys.path.remove(str(workspace))
    monkeypatch.chdir("moved")
    accuracy(study)
    assert finished() == 1


@pytest.mark.parametrize(("file", "text"), [NEGATIONS[0], NEGATIONS[1], NEGATIONS[3]])
def test_a_class_that_is_older_than_its_file_is_not_stored_as_that_file(study, file, text, caplog):
    sys.path.append(str(Path.cwd()))
    old = importlib.import_module("mine").Mine
    negate(file, text)
    assert run_order(**ONE_RUN, method=old, out="run").final_accuracy == 100
    forget_modules()
    shutil.rmtree("__pycache__", ignore_errors=True)
    with pytest.raises(InputError, match="holds a different run"):
        run_order(**ONE_RUN, method="mine:Mine", out="run")
    assert file in caplog.text


PLACES = ["factor", "helper", "method", "default"]
CELL = """
from classorder import Replay
FACTOR = {factor}
def scaled(scores):
    return {helper} * FACTOR * scores
class Mine(Replay):
    class Recipe(Replay.recipe_type):
        weight: float = {default}
    recipe_type = Recipe
    def predict(self, inputs):
        return {method} * self.recipe.weight * scaled(self.logits(inputs))
"""


@pytest.mark.parametrize("place", PLACES)
def test_a_class_that_is_redefined_in_a_notebook_is_another_run(tmp_path, monkeypatch, place):
    notebook = ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", notebook)

    def run_cell(**values):
        exec(CELL.format(**dict.fromkeys(PLACES, 1) | values), vars(notebook))
        return run_order(**ONE_RUN, method=notebook.Mine, out=tmp_path)

    assert run_cell() == run_cell()  # the same seconds too, so it was not trained again
    with pytest.raises(InputError, match="holds a different run"):
        run_cell(**{place: -1})


def scaled_by(factor):
    class Scaled(Replay):
        def predict(self, inputs):
            return factor * self.logits(inputs)

    return Scaled


def test_a_class_that_a_function_makes_is_known_by_its_closure(tmp_path):
    first = run_order(**ONE_RUN, method=scaled_by(1), out=tmp_path)
    assert run_order(**ONE_RUN, method=scaled_by(1), out=tmp_path) == first
    with pytest.raises(InputError, match="holds a different run"):
        run_order(**ONE_RUN, method=scaled_by(-1), out=tmp_path)


def test_a_manifests_flip_is_part_of_the_data(write_study):
    images = colours("abcdef").train
    np.savez("images.npz", images=images.inputs, labels=np.array(list("abcdef"))[images.labels])
    study = write_study(dataset='"set.json"', draws=1, set="{ epochs = 1 }")
    for flip, runs in ((True, 1), (False, 2), (True, 2)):
        manifest = {"classes": list("abcdef"), "root": "images.npz", "flip": flip}
        Path("set.json").write_text(json.dumps(manifest))
        accuracy(study)
        assert finished() == runs


def test_a_run_on_val_is_another_run_and_trains_on_less(tmp_path):
    data = ONE_RUN | {"dataset": vectors(np.eye(4), 20)}
    on_val = run_order(**data, split="val", out=tmp_path)
    assert (on_val.split, on_val.phases[0].train_images) == ("val", 36)
    assert json.loads((tmp_path / "result.json").read_text())["split"] == "val"
    with pytest.raises(InputError, match="split is 'val' there and 'test' here"):
        run_order(**data, out=tmp_path)
