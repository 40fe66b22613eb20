import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from classorder.api import plan_study
from classorder.cil.registry import find_method, method_recipe
from classorder.experiments.matrices import Matrices

PAPERS = Path(__file__).parents[2] / "benchmarks" / "papers"
FILES = sorted(PAPERS.glob("*.toml"))


@pytest.fixture
def plan_of(monkeypatch, tmp_path):
    monkeypatch.setattr(Matrices, "_data", SimpleNamespace(fingerprint="not here", flip=True))
    return lambda path: plan_study(study=path, out=tmp_path, plan=True, draws=None, seeds=None)


def test_every_table_has_a_study():
    tables = {path.stem[: len("he2022-table1")] for path in FILES}
    assert tables == {f"{paper}-table{n}" for paper in ("he2022", "wu2021") for n in range(1, 5)}


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_papers_study_is_valid_and_has_a_figure_for_each_cell(path, plan_of):
    plan = plan_of(path)
    study, published = plan.study, plan.study.published
    meanings = {
        (method.method, method_recipe(find_method(method.method), study.recipe, method.set))
        for method in study.methods
    }
    assert len(meanings) == len(study.methods)  # every ablation changes something
    if published.accuracy:
        for row in plan.rows:
            assert row.order.family in published.accuracy[row.order.protocol][row.method]
        assert re.search(r"(\d+) runs", path.read_text())[1] == str(len(plan.rows))
    else:
        assert sum(len(row) for table in published.scores.values() for row in table.values()) == 45


def test_the_flowers_are_the_first_hundred_of_seed_1993(plan_of):
    order = plan_of(PAPERS / "wu2021-table2-flowers102.toml").orders[0].order
    assert order.ids() == np.random.RandomState(1993).permutation(102)[:100].tolist()
