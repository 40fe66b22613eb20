"""Functions and estimators as learners, through the public API."""

import argparse
import importlib
import json
import runpy
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from classorder import InputError, Order, Replay, run_study, stress_test

RNG = np.random.default_rng(0)
Y = np.tile([3, 4, 5, 7, 8, 9], 20)
X, X_TEST = (RNG.normal(size=(10, 5))[Y] + RNG.normal(size=(2, 120, 5))).astype(np.float32)
DATA = X, Y, X_TEST, Y
ORDER = Order([["9", "4"], ["3", "8"], ["7", "5"]])

pytestmark = pytest.mark.usefixtures("workspace")


def study(method, **options):
    return run_study(**{"dataset": DATA, "method": method, "orders": ORDER} | options)


def results():
    return [json.loads(path.read_text()) for path in sorted(Path().glob("*/runs/*/result.json"))]


@pytest.mark.parametrize("wrap", [lambda inner: inner, OneVsRestClassifier])
def test_an_estimator_gives_what_a_loop_by_hand_gives(wrap):
    trained = wrap(SGDClassifier(random_state=99)).fit(X, Y)  # neither may reach the runs
    frame = study(trained, seeds=[4])

    model, seen, expected = wrap(SGDClassifier(random_state=4)), [], []
    for phase in ([9, 4], [3, 8], [7, 5]):
        seen += phase
        model.partial_fit(X[np.isin(Y, phase)], Y[np.isin(Y, phase)], classes=np.unique(Y))
        expected.append(100 * model.score(X_TEST[np.isin(Y, seen)], Y[np.isin(Y, seen)]))
    (result,) = results()
    assert result["accuracy"] == pytest.approx(expected)
    assert frame.average_accuracy.item() == pytest.approx(np.mean(expected))
    guesses = model.predict(X_TEST[Y == 9])
    assert result["per_class"][-1]["9"] == pytest.approx(100 * np.mean(guesses == 9))
    assert result["confusion"]["9"] == {str(k): int(sum(guesses == k)) for k in set(guesses)}


class SaysFive:
    """No scikit-learn class. It always answers with a class of the last phase."""

    def partial_fit(self, x, y):
        self.seen = {*getattr(self, "seen", ()), *y}
        assert np.array_equal(x, X[np.isin(Y, y)]) and len(set(y)) == 2

    def predict(self, x):
        assert np.array_equal(x, X_TEST[np.isin(Y, list(self.seen))])
        return [5] * len(x)


def test_an_estimator_meets_no_later_class_and_gains_nothing_by_naming_one():
    study(SaysFive())
    assert results()[0]["accuracy"] == pytest.approx([0, 0, 100 / 6])


class NoisyMeans:
    def __init__(self, noise):
        self.noise, self.means = noise, {}

    def partial_fit(self, x, y):
        for label in set(y):
            self.means[label] = x[y == label].mean(0) + self.noise * np.random.randn(5)  # noqa: NPY002

    def predict(self, x):
        return [min(self.means, key=lambda k: np.sum((self.means[k] - row) ** 2)) for row in x]


def test_a_plain_estimator_that_has_learnt_is_refused():
    used = NoisyMeans(0)
    used.partial_fit(X, Y)
    with pytest.raises(InputError, match="learnt 'means'"):
        study(used)


def test_the_seed_decides_the_global_generator_and_leaves_the_callers_alone():
    before = np.random.get_state()[1:3]  # noqa: NPY002
    first, again = (study(NoisyMeans(2), seeds=[1, 2], out=out) for out in "ab")
    assert first.average_accuracy.tolist() == again.average_accuracy.tolist()
    assert first.average_accuracy.nunique() == 2
    np.testing.assert_equal(np.random.get_state()[1:3], before)  # noqa: NPY002


def test_a_learner_cannot_take_settings_from_the_command_line():
    def parses(order, seed, words):
        parser = argparse.ArgumentParser()
        parser.add_argument("--value", type=float, default=50)
        return [parser.parse_known_args(words)[0].value] * 3

    assert study(partial(parses, words=["--value=60"])).final_accuracy.item() == 60
    for learner in (partial(parses, words=None), lambda order, seed: [len(sys.argv[1:])] * 3):
        assert "reads the command line" in study(learner).error.item()


def test_an_edit_counts_in_a_function_that_is_reached_by_its_name():
    cell = "def one(): return {}\ndef learner(order, seed): return [globals()['o' + 'ne']()] * 3"
    for value in (50, 60):
        exec(cell.format(value), notebook := {"__name__": "__main__"})
        assert study(notebook["learner"]).final_accuracy.item() == value


@pytest.mark.parametrize(
    "form", [list, np.array, torch.tensor, iter, lambda values: {"accuracy": np.float32(values)}]
)
def test_a_function_gives_accuracies_in_any_form(form):
    frame = study(lambda order, seed: form([10.0 * int(order.classes[0]), 60.0, 30.0 + seed]))
    assert (frame.final_accuracy.item(), frame.average_accuracy.item()) == (30, 60)


@pytest.mark.parametrize("given", [None, 50.0, [90, 80], [0.9, 0.8, 0.7], [90, np.nan, 70]])
def test_a_function_that_gives_something_else_fails_its_run(given):
    frame = study(lambda order, seed: given)
    assert frame.final_accuracy.isna().all()
    assert "returned" in frame.error.item()


@pytest.mark.parametrize(
    "given", [SGDClassifier, SVC(), SGDRegressor(), 3, lambda order: [], [print, None]]
)
def test_what_is_no_learner_is_refused(given):
    with pytest.raises(InputError):
        study(given)


def constant(order, seed, value):
    return [value] * 3


def test_learners_of_one_name_stay_apart():
    low, middle, high = (partial(constant, value=value) for value in (20, 30, 40))
    study(low)
    frame = study([low, middle], baseline=high, keep_results=True)
    assert frame.final_accuracy.tolist() == [20, 30, 40]
    assert frame.method.nunique() == 3
    assert study({"wa": low, "mine": high}, baseline="wa").final_accuracy.tolist() == [40, 20]


def test_a_backbone_is_not_silently_left_out():
    with pytest.raises(InputError, match="backbone"):
        study(SGDClassifier(), backbone="resnet18")


CELL = """
import os, pathlib, helper
from sklearn.preprocessing import FunctionTransformer

calls, BIG = [], __import__("numpy").zeros(200_000)
step = FunctionTransformer(lambda x: x + 0)

def plus(amount):
    return lambda f: __import__("functools").wraps(f)(lambda *a: [v + amount for v in f(*a)])

@plus(0)
def learner(order, seed):
    calls.append(seed)
    read = int(pathlib.Path("value.txt").read_text()) + int(os.environ.get("EXTRA", 0))
    return [step.func(read + BIG[99_999] + helper.value() + 0 * seed)] * 3
"""


def test_a_notebooks_run_stands_until_anything_that_it_uses_changes(monkeypatch):
    Path("value.txt").write_text("10")
    Path("helper.py").write_text("KNOBS = {'k': 0}\ndef value():\n    return KNOBS['k'] + 0\n")
    sys.path.append(str(Path.cwd()))
    monkeypatch.delitem(sys.modules, "helper", raising=False)
    cell = CELL

    def run(then=""):
        exec(cell + then, notebook := {"__name__": "__main__"})
        frame = study(notebook["learner"], seeds=[0, 1])
        return frame.final_accuracy.mean(), len(notebook["calls"])

    assert [run(), run()] == [(10, 2), (10, 0)]
    for old, new in [("0 * seed", "1"), ("x + 0", "x + 1"), ("plus(0)", "plus(1)")]:
        before, cell = run()[0], cell.replace(old, new)
        assert run() == (before + 1, 2)
    assert run("BIG[99_999] = 1") == (14, 2)
    assert run("helper.KNOBS['k'] = 2") == (15, 2)
    Path("value.txt").write_text("20")
    assert run() == (25, 2)
    monkeypatch.setenv("EXTRA", "5")
    assert run() == (30, 2)
    Path("helper.py").write_text("def value():\n    return 10\n")
    importlib.reload(sys.modules["helper"])
    assert [run(), run()] == [(38, 2), (38, 0)]
    del sys.modules["helper"]


SCRIPT = """
import sys, numpy as np, helper
from sklearn.linear_model import SGDClassifier
from classorder import Replay, run_study

data = np.load("toy.npz")
X, y, calls = data["features"], data["labels"], 0
helper.KNOBS["k"] = 7

def of_the_script(order, seed):
    global calls
    calls += 1
    return [50 + X[y == order.classes[0]].mean(), 40 + seed]

def make():
    class Mine(Replay):
        def after_phase(self, phase):
            global calls
            calls += 1
            super().after_phase(phase)
    return Mine

methods = [SGDClassifier(), of_the_script, helper.of_a_module, make()]
for out, where in eval(sys.argv[1]).items():
    frame = run_study(
        dataset=(X, y), method=methods, per_phase=3, orders="random", draws=2, out=out, **where,
        settings={"epochs": 1, "memory": 12},
    )
    print(frame[["method", "order", "average_accuracy", "error"]].to_json(orient="values"))
"""
HELPER = """
import threading
KNOBS, LOCK = {"k": 0}, threading.Lock()

def of_a_module(order, seed):
    with LOCK:
        return [50, KNOBS["k"] + int(open("value.txt").read())]
"""


def test_a_scripts_learners_give_the_same_here_on_workers_and_in_jobs(tmp_path_factory):
    for name, text in {"script.py": SCRIPT, "helper.py": HELPER, "value.txt": "3"}.items():
        Path(name).write_text(text)

    def python(*arguments, cwd=None):
        done = subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    ways = {"jobs": {"plan": True}, "workers": {"workers": 2}, "here": {}}
    _, on_workers, here = map(json.loads, python("script.py", repr(ways)))
    work = "from classorder.cli.main import app; app()"
    python("-c", work, "work", Path("jobs").resolve(), cwd=tmp_path_factory.mktemp("elsewhere"))
    (in_jobs,) = map(json.loads, python("script.py", repr({"jobs": {"plan": True}})))
    assert here == on_workers == in_jobs
    assert all(row[2] for row in here) and len(here) == 8
    assert [row[2] for row in here if row[0] == "of_a_module"] == [30, 30]


def test_a_stress_test_chooses_on_val_and_confirms_on_test(no_figures, rough_insight):
    def learner(order, seed, split):
        with Path("splits.txt").open("a") as file:
            print(split, file=file)
        return [10.0 * int(order.classes[0]), 60, 50]

    stress_test(dataset=DATA, method=learner, per_phase=2, runs=4, confirm=2)
    splits = Path("splits.txt").read_text().split()
    assert (splits[0], splits[-1]) == ("val", "test")


def test_a_stress_test_takes_a_method_class():
    class Mine(Replay):
        pass

    plan = stress_test(dataset=DATA, method=Mine, per_phase=2, runs=4, plan=True)
    assert (len(plan["pending"]), plan["done"]) == (3, False)  # the guide's orders


def test_the_example_gives_a_frame_and_a_figure():
    frame = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "arrays.py"))["frame"]
    final = frame.groupby("method").final_accuracy
    assert final.min()["joint"] > 90 and final.max()["SGDClassifier"] < 50
    assert final.nunique()["joint"] == 1  # the same classes, whatever their order
    assert Path("arrays.png").stat().st_size > 5000
