"""A new release of ours keeps finished runs, and says if they are outdated."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from classorder import InputError, Order, run_order, run_study, write_report
from classorder.cil.methods.rescaling import WeightAligning
from classorder.learners import revisions
from classorder.learners.single import default_folder, single_run
from classorder.training import recipe

STOPPED = Path(__file__).parents[1] / "fixtures" / "v1" / "stopped-study"
ORDER = Order([["ant", "bee", "cat"], ["dog", "eel", "fox"]])


@pytest.fixture
def released(workspace):
    """Release 0.1 finished three of its four runs, and was stopped two steps short of the end."""
    shutil.copytree(STOPPED, workspace, dirs_exist_ok=True)
    yield Path("toy.toml")
    sys.modules.pop("steady", None)


def extend(study):
    study.write_text(study.read_text().replace("draws = 2", "draws = 3"))


def test_a_released_study_is_extended_without_repeating_a_step(released, steps):
    extend(released)
    assert run_study(released, device="cpu")["error"].isna().all()
    assert len(steps) == 2 + 2 * 6
    write_report(["toy", STOPPED / "toy"], out="both.md")  # their labels mean the same


def test_a_study_with_a_journal_and_a_script_keeps_its_runs(workspace):
    """Release 0.2 wrote it. This fails if a run's identity is hashed in another way."""
    shutil.copytree(STOPPED.with_name("mixed-study"), workspace, dirs_exist_ok=True)
    shutil.copy(STOPPED / "toy.npz", workspace)
    Path("own_methods.py").unlink()  # beside the script, it would name its runs
    folders = sorted(Path("toy/runs").iterdir())
    assert run_study("toy.toml")["final_accuracy"].tolist() == [35, 55]
    Path("train.py").write_text("raise SystemExit(1)")
    assert run_study("toy.toml", keep_results=True)["final_accuracy"].tolist() == [35, 55]
    assert sorted(Path("toy/runs").iterdir()) == folders


def test_cil_run_finds_the_folder_that_the_release_named(released):
    """This fails if a new setting is missing from `revisions.ADDED`."""
    for key, name in json.loads(Path("default-folders.json").read_text()).items():
        method, chosen = key.split()
        Path("runs", name).mkdir(parents=True)
        options = {"dataset": "toy.npz", "method": method, "recipe": chosen, "settings": {}}
        run = single_run(ORDER, seed=0, split="test", **options)
        assert default_folder(*run).name == name, key


@pytest.fixture(params=["revision", "recipe", "default"])
def upgrade(request, monkeypatch):
    """Call it to change wa as a later release might."""

    def revise():
        corrected = [*revisions.REVISIONS, revisions.Revision(("wa",), "its norms were wrong")]
        monkeypatch.setattr(revisions, "REVISIONS", corrected)

    def change_recipe():
        read = recipe._read

        def changed(path):
            is_quick = path == recipe.BUILTIN / "quick.toml"
            return read(path) | ({"wa": {"temperature": 3.0}} if is_quick else {})

        monkeypatch.setattr(recipe, "_read", changed)

    def change_default():
        class Changed(WeightAligning.recipe_type):
            __module__ = WeightAligning.__module__
            align_bias: bool = False

        monkeypatch.setattr(WeightAligning, "recipe_type", Changed)

    return {"revision": revise, "recipe": change_recipe, "default": change_default}[request.param]


def test_outdated_runs_are_kept_flagged_and_never_averaged(write_study, upgrade, steps, caplog):
    run_study(write_study())
    upgrade()
    steps.clear()
    assert run_study(write_study())["method"].tolist() == ["wa"] * 2
    assert not steps
    assert all(run["outdated"] for run in json.loads(Path("toy/study.json").read_text())["runs"])
    assert re.search(r"\b2\b.*outdated.*--retrain", caplog.text)
    write_report("toy", out="report.md")
    assert "outdated" in Path("report.md").read_text(encoding="utf-8")

    assert run_study(write_study(draws=3))["method"].tolist() == ["wa (outdated)"] * 2 + ["wa"]
    assert run_study(write_study(draws=3), retrain=True)["method"].tolist() == ["wa"] * 3
    assert len(list(Path("toy/runs").glob("*/result.json"))) == 5


def test_a_released_run_is_outdated_too_and_a_stopped_one_starts_again(released, upgrade):
    upgrade()
    assert run_study(released)["method"][2:].tolist() == ["wa (outdated)", "wa"]


def test_a_single_outdated_run_is_shown_with_a_warning(workspace, upgrade, caplog):
    options = {"dataset": "toy.npz", "method": "wa", "settings": {"epochs": 1}, "out": "run"}
    first = run_order(ORDER, **options)
    upgrade()
    assert run_order(ORDER, **options) == first
    assert "outdated" in caplog.text
    Path("run/result.json").unlink()
    with pytest.raises(InputError, match="it is unfinished"):
        run_order(ORDER, **options)


def test_a_new_setting_repeats_nothing(released, steps, monkeypatch):
    class Wider(WeightAligning.recipe_type):
        __module__ = WeightAligning.__module__
        novel: float = 0.0

    run_study(released)
    steps.clear()
    monkeypatch.setattr(WeightAligning, "recipe_type", Wider)
    monkeypatch.setitem(revisions.ADDED, "novel", 0.0)
    run_study(released)
    assert len(list(Path("toy/runs").iterdir())) == 4  # shared/ could spare a new run its steps
    assert not steps
    assert not any(
        run["outdated"] for run in json.loads(Path("toy/study.json").read_text())["runs"]
    )


@pytest.mark.parametrize(
    ("method", "rounded", "outdated"),
    [
        ("spb", [True, True], True),
        ("lwf-e", [True, True], True),
        ("own_methods:Fragile", [True, True], True),
        ("spb", [True, False], False),
        ("wa", [True, True], False),
    ],
)
def test_runs_whose_later_phases_were_rounded_are_outdated(
    write_study, monkeypatch, steps, method, rounded, outdated
):
    study = write_study(methods=f'["{method}"]', draws=1, set="{ epochs = 1 }")
    with monkeypatch.context() as release:
        release.setattr(revisions, "REVISIONS", [])
        run_study(study)
    [path] = Path("toy/runs").glob("*/result.json")
    result = json.loads(path.read_text())
    for phase, flag in zip(result["phases"], rounded, strict=True):
        phase["bfloat16"] = flag
    path.write_text(json.dumps(result))
    steps.clear()
    run_study(study)
    [run] = json.loads(Path("toy/study.json").read_text())["runs"]
    assert not steps
    assert ("bfloat16" in (run["outdated"] or "")) == outdated
