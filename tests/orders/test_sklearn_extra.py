"""`make test-sklearn-extra` runs these under numpy 1.26, where the back end imports."""

import json

import numpy as np
import pytest
from orders.order_helpers import every_order, naive_value, random_matrix
from typer.testing import CliRunner

from classorder import InputError, search_order
from classorder.cli.main import app


@pytest.fixture
def fits(monkeypatch):
    """The method of each call that reaches scikit-learn-extra."""
    if not np.__version__.startswith("1."):
        pytest.skip("needs numpy 1: run make test-sklearn-extra")
    model, calls = pytest.importorskip("sklearn_extra.cluster").KMedoids, []
    fit = model.fit
    monkeypatch.setattr(model, "fit", lambda self, x: calls.append(self.method) or fit(self, x))
    return calls


@pytest.mark.skipif(np.__version__.startswith("1."), reason="is about numpy 2")
@pytest.mark.parametrize("solver", ["greedy", "global"])
def test_numpy_2_is_told_how_to_get_it(solver):
    with pytest.raises(InputError, match=r"pip install '\.\[sklearn-extra\]'"):
        search_order(random_matrix(6), solver=solver, kmedoids="sklearn-extra")


@pytest.mark.parametrize("sizes", [(1, 9), (3, 7), (8, 2)])
def test_two_phases_come_near_the_optimum(fits, sizes):
    matrix = random_matrix(10)
    optimum = min(naive_value(matrix, phases) for phases in every_order(matrix.classes, sizes))
    order = search_order(matrix, phases=sizes, kmedoids="sklearn-extra")
    assert fits == ["pam"]
    assert order.score.value == pytest.approx(optimum, rel=0.02)


@pytest.mark.parametrize("kind", ["points", "grid"])
def test_is_level_with_the_built_in_back_end(fits, kind):
    matrix, sizes = random_matrix(40, kind=kind), (5, 1, 14, 20)
    greedy = search_order(matrix, phases=sizes, kmedoids="sklearn-extra")
    beam = search_order(matrix, phases=sizes, kmedoids="sklearn-extra", beam=3)
    assert greedy.sizes == beam.sizes == sizes
    assert beam.score.value <= greedy.score.value
    assert greedy.score.value <= 1.05 * search_order(matrix, phases=sizes).score.value


def test_command(fits, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random_matrix(12).save("distances.npz")
    result = CliRunner().invoke(app, "search --kmedoids sklearn-extra --per-phase 4 --json")
    assert json.loads(result.stdout)["origin"]["kmedoids"] == "sklearn-extra"
    assert fits == ["pam", "pam"]
