"""The commands as a user types them."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import classorder
from classorder.cli import cil_run, main


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def invoke(line):
    program, *words = shlex.split(line)
    return CliRunner().invoke({"classorder": main.app, "cil-run": cil_run.app}[program], words)


def output_of(line):
    result = invoke(line)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_a_head_on_embeddings_from_a_flat_list():
    labels = np.repeat(["ant", "bee", "cat"], 20)
    features = np.eye(3).repeat(20, axis=0) + np.random.default_rng(0).normal(0, 0.01, (60, 3))
    np.savez("vectors.npz", features=features, labels=labels)
    Path("order.txt").write_text("cat\nant\nbee\n")
    line = "cil-run --order order.txt --phases 2,1 --dataset vectors.npz --method icarl"
    result = json.loads(output_of(f"{line} --memory 6 --set lr=0.1 --out run --json"))
    assert [phase["classes"] for phase in result["phases"]] == [["ant", "cat"], ["bee"]]
    assert (result["final_accuracy"], result["recipe"]["memory"]) == (100, 6)
    on_val = invoke(f"{line} --memory 6 --set lr=0.1 --split val")
    assert re.search(r"\bval\b.*100\.00%", on_val.stdout)
    assert re.search(r"1 of 2\D+100\.00%.*'ant', 'cat'", on_val.stderr)


@pytest.mark.parametrize(
    ("order", "options", "cause"),
    [
        (None, "", "no such file"),
        ('{"phases": [["0", "1"], ["2", "ten"]]}', "", "'ten'"),
        ('{"phases": [["0", "1"], ["2", "1"]]}', "", "repeats '1'"),
        ('["0", "1", "2", "3"]', "--phases 2,3", "5"),
        ('{"phases": [["0", "1"]]}', "--method wa --set distil=false", "'distill'"),
        ('{"phases": [["0", "1"]]}', "--set adaptive_distill=true", "--distances"),
        ('{"phases": [["0", "1"]]}', "--set network=resnet33", "'resnet32'"),
        ('{"phases": [["0", "1"]]}', "--set crop_size=500", "crop_size"),
        ('{"phases": [["0", "1"]]}', "--recipe he2020", "'he2022'"),
        ('{"phases": [["0", "1"]]}', "--memory 1", "--memory 2"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(order, options, cause):
    if order:
        Path("order.json").write_text(order)
    result = invoke(f"cil-run --order order.json --dataset digits {options}")
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr
    assert {path.name for path in Path().iterdir()} <= {"order.json"}


@pytest.mark.parametrize(
    ("kind", "name"),
    [("datasets", "cifar25"), ("methods", "spb-m"), ("recipes", "he2022"), ("metrics", "md-led")],
)
def test_list(kind, name):
    assert name in output_of(f"classorder list {kind}")
    assert name in json.loads(output_of(f"classorder list {kind} --json"))[kind]


@pytest.mark.parametrize("program", ["classorder", "cil-run"])
def test_version(program):
    assert output_of(f"{program} --version") == f"classorder {classorder.__version__}\n"


def test_a_terminal_without_unicode_gets_escapes_and_no_traceback():
    Path("names.txt").write_text("chèvre\n猫\n", "utf-8")
    program = (
        "import sys; sys.stdout.reconfigure(encoding='ascii'); import classorder.cli.main as m"
    )
    words = ["order", "random", "--dataset", "names.txt", "--per-phase", "1", "--out", "猫.json"]
    done = subprocess.run(
        [sys.executable, "-c", f"{program}; m.app()", *words], capture_output=True
    )
    assert done.returncode == 0, done.stderr
    assert b"\\u732b" in done.stdout


def test_every_public_name_is_documented():
    manual = (Path(__file__).parents[1] / "docs" / "reference" / "python.md").read_text("utf-8")
    for name in classorder.__all__:
        assert getattr(classorder, name)
        assert f"`{name}" in manual
