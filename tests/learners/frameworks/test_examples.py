import os
import shutil
import tomllib
from pathlib import Path

import pandas as pd
import pytest

from classorder.learners.frameworks.known import KNOWN

pytestmark = pytest.mark.frameworks

EXAMPLES = Path(__file__).parents[3] / "examples" / "frameworks"


@pytest.mark.parametrize("name", [*KNOWN, "three-icarls"])
def test_the_studies_can_be_planned(name, checkouts, small_cifar25, tmp_path, classorder):
    for framework, known in KNOWN.items():
        (tmp_path / Path(known.repository).name).symlink_to(checkouts / framework)
    text = (EXAMPLES / f"{name}.toml").read_text()
    methods = text[text.index("[[methods]]") :]
    study = f"dataset = '{small_cifar25.name}'\norders = ['random']\nper_phase = 5\n{methods}"
    (tmp_path / "study.toml").write_text(study)
    shown = classorder("study", tmp_path / "study.toml", "--dry-run").output
    assert all(method.get("label", "icarl") in shown for method in tomllib.loads(text)["methods"])


def test_avalanche_as_a_command(tmp_path, classorder, python, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLES, tmp_path / "examples"))
    monkeypatch.setenv("PATH", str(Path(python).parent), prepend=os.pathsep)
    study = Path("avalanche.toml")
    study.write_text(study.read_text().replace("draws = 3", "draws = 1"))
    classorder("study", study)
    assert pd.read_csv("avalanche/results.csv")["final_accuracy"].item() > 60  # one phase is 20
