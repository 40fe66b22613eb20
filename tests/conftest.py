import gc
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from typer.testing import CliRunner

os.environ.setdefault("OMP_NUM_THREADS", "1")
# Or each of the many child processes would compile all that it imports of ours.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["CLASSORDER_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def little_overhead(monkeypatch):
    """Beside toy data, these two take longer than the training."""
    gc.collect()
    gc.freeze()  # so that no collection walks through torch's million objects again
    monkeypatch.setattr("traceback.format_stack", list)  # twice in each torch.manual_seed


@pytest.fixture(scope="session")
def reference_data():
    """Real data that is not part of the repository: published orders, matrices and WordNet."""
    beside_checkout = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("CLASSORDER_REFERENCE_DATA", beside_checkout))
    if not folder.is_dir():
        pytest.skip("no reference data: set CLASSORDER_REFERENCE_DATA")
    return folder


@pytest.fixture
def no_figures(monkeypatch):
    """For tests that look at none. Drawing one takes longer than a whole test."""
    monkeypatch.setattr("classorder.report.drawing.Picture.file", lambda *_: b"")


@pytest.fixture
def rough_insight(monkeypatch):
    """For stress tests that ignore the model's part of the page, whose 30 fits take seconds.

    The search, the verdict and `predict` keep the real fit.
    """
    from classorder.experiments.stress import stored_finding

    def rough(*arguments, real=stored_finding._insight):
        with monkeypatch.context() as patch:
            patch.setattr("classorder.surrogate.fitted.rivalry.STEPS", 6)
            patch.setattr("classorder.surrogate.fitted.target.JUDGED_CLASSES", 1)
            return real(*arguments)

    monkeypatch.setattr(stored_finding, "_insight", rough)


@pytest.fixture
def no_earlier_fits(monkeypatch):
    """A closed-form learner remembers its last ones, and they may be another test's."""
    monkeypatch.setattr("classorder.learners.frozen.closed_form._recent", {})


@pytest.fixture
def steps(monkeypatch):
    """A list that grows by one with each training step of this process."""
    from classorder.training import fit

    taken, step = [], fit.step
    monkeypatch.setattr(fit, "step", lambda *arguments: taken.append(1) or step(*arguments))
    return taken


OWN_METHODS = '''
import os
from pathlib import Path

from classorder import Replay


class Fragile(Replay):
    """Replay whose process dies in phase 2, once for each file named die-*."""

    def train_phase(self, phase):
        for marker in Path(__file__).parent.glob("die-*") if phase.number == 2 else []:
            try:
                marker.unlink()
            except FileNotFoundError:  # the other worker took it
                continue
            os._exit(9)
        super().train_phase(phase)


class Faulty(Replay):
    def train_phase(self, phase):
        if phase.number == 2 and Path(__file__).with_name("fault").exists():
            raise ZeroDivisionError("a bug")
        super().train_phase(phase)
'''


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """The current folder, with toy.npz (six overlapping classes) and own_methods.py."""
    import numpy as np  # only after OMP_NUM_THREADS is set

    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(6), 40)
    features = rng.normal(size=(6, 5))[labels] + rng.normal(0, 0.8, (240, 5))
    names = np.array(["ant", "bee", "cat", "dog", "eel", "fox"])
    split = np.tile(["train", "test"], 120)
    np.savez(tmp_path / "toy.npz", features=features, labels=names[labels], split=split)
    (tmp_path / "own_methods.py").write_text(OWN_METHODS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield tmp_path
    sys.modules.pop("own_methods", None)


@pytest.fixture
def write_study(workspace):
    """Write toy.toml. Each keyword is a key with its value as TOML text; None removes the key."""

    def write(tables="", **keys):
        keys = {
            "dataset": '"toy.npz"',
            "methods": '["wa"]',
            "orders": '["random"]',
            "per_phase": 3,
            "draws": 2,
            "set": "{ epochs = 3, lr = 0.1, memory = 12 }",
        } | keys
        lines = [f"{key} = {value}\n" for key, value in keys.items() if value is not None]
        (workspace / "toy.toml").write_text("".join(lines) + tables, encoding="utf-8")
        return "toy.toml"

    return write


@pytest.fixture
def classorder():
    from classorder.cli.main import app

    def invoke(*arguments, exit_code=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    return invoke
