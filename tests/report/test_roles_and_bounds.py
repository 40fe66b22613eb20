"""What a study's report and `predict` may claim, whatever the labels, the seeds and the bounds."""

import json
import re
import shutil
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import planted_script
import pytest

from classorder import InputError, Order, make_order, predict_accuracy, run_study, write_report

CLASSES = planted_script.CLASSES


@pytest.fixture
def report(workspace, classorder):
    def report(source, *options):
        printed = classorder("report", source, "--out", "r.md", "--json", *options).stdout
        found = json.loads(printed)
        return " ".join(*found["findings"].values()), found["numbers"][0]

    return report


@pytest.fixture
def study(write_study):
    """Runs planted scripts on the orders, which are TOML."""
    shutil.copy(planted_script.__file__, "learner.py")
    Path("classes.txt").write_text("\n".join(CLASSES))

    def run(orders, kinds=("planted", "blind")):
        rest = ["{ids}", "{sizes}", "{seed}", "{split}", "{result}"]
        commands = {k: json.dumps([sys.executable, "learner.py", k, *rest]) for k in kinds}
        methods = ", ".join(f'{{ label = "{k}", command = {c} }}' for k, c in commands.items())
        keys = {"dataset": '"classes.txt"', "per_phase": 2, "set": None, "draws": 3}
        return run_study(write_study(methods=f"[{methods}]", orders=f"[{orders}]", **keys))

    return run


def order_files(origin, label, seeds=(11, 12, 13)):
    """An entry of `orders`: order files with this origin, or else flat lists."""
    names = [f"{label}{seed}.{'json' if origin else 'txt'}" for seed in seeds]
    for name, seed in zip(names, seeds, strict=True):
        order = make_order("random", "classes.txt", per_phase=2, seed=seed)
        if origin:
            Order(order.phases, None, origin).save(name)
        else:
            Path(name).write_text("\n".join(order.classes))
    return f'{{ label = "{label}", file = {json.dumps(names)} }}'


def gain_on(frame, family):
    means = frame[frame["family"] == family].groupby("method")["final_accuracy"].mean()
    return pytest.approx(means["planted"] - means["blind"])


@pytest.mark.parametrize(
    "origin", [{"solver": "global"}, {"stress": "worst"}, {"family": "edge-hard"}, None]
)
def test_a_label_does_not_make_an_order_a_draw(study, report, origin):
    frame = study(f'{{ family = "random", label = "even" }}, {order_files(origin, "group")}')
    _, numbers = report("toy", "--baseline", "blind")
    assert numbers["gains"][0]["mean"] == gain_on(frame, "even")
    assert numbers["even_minus_group"] == []


def test_a_draw_is_one_under_any_label(study, report):
    even, group = (order_files({"family": "even"}, "worst"), {"family": "group"})
    frame = study(f"{even}, {order_files(group, 'hard', (14, 15, 16))}")
    distinct = frame.drop_duplicates(["method", "order_id"])
    _, numbers = report("toy", "--baseline", "blind")
    assert numbers["gains"][0]["mean"] == gain_on(distinct.assign(family="all"), "all")
    means = frame[frame["method"] == "planted"].groupby("family")["final_accuracy"].mean()
    assert numbers["even_minus_group"][0]["mean"] == pytest.approx(means["worst"] - means["hard"])


def test_labels_alone_are_taken_at_their_word_and_the_report_says_so(study, report):
    study('"random"')
    shutil.copy("toy/results.csv", "bare.csv")
    (text, numbers), (bare, same) = (report(s, "--baseline", "blind") for s in ("toy", "bare.csv"))
    assert numbers == same
    assert "Nothing records" in bare and "Nothing records" not in text


@pytest.mark.parametrize("origin", [None, {"solver": "global"}])
def test_a_model_is_checked_on_orders_from_files(study, caplog, origin):
    study(order_files(origin, "mine", range(11, 17)), ["steady"])
    check = predict_accuracy("toy", "classes.txt")["check"]
    assert check["runs"] == 6 and check["r"] > 0.9
    assert "not shown" not in caplog.text


def results(values, measure="final_accuracy", orders=("random-0", "random-1", "random-2")):
    """`values` are by method, order and seed."""
    values = np.asarray(values, float)
    rows = product(["mine", "base"], orders, range(values.shape[2]))
    frame = pd.DataFrame(rows, columns=["method", "order", "seed"])
    frame.assign(**{measure: values.ravel()}).to_csv("r.csv", index=False)
    return "r.csv"


@pytest.mark.parametrize(("measure", "most"), [("final_accuracy", 100), ("forgetting", 200)])
def test_no_interval_passes_what_its_measure_can_be(report, measure, most):
    mine = np.array([[99, 10], [100, 98], [20, 97]] * 2)
    orders = [f"{family}-{k}" for family in ("even", "group") for k in range(3)]
    file = results([mine, 105 - mine], measure, orders)
    _, numbers = report(file, "--baseline", "base", "--baseline-order", "even-0")
    found = [*numbers["gains"], *numbers["even_minus_group"], *numbers["orders"]]
    ends = [own[end] for own in found for end in ("low", "high") if own[end] is not None]
    assert max(map(abs, ends)) == most
    assert re.search(r"mine \| all orders \| 6 \| 70.67 \(.*, 100.00\)", Path("r.md").read_text())


def test_a_predicted_forgetting_stays_within_its_bounds(study):
    study('"random"', ["planted"])
    for path, level in zip(Path("toy/runs").glob("*/result.json"), (99, 5, 60), strict=True):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"forgetting": level}))
    [found] = predict_accuracy("toy", "classes.txt", measure="forgetting")["predictions"]
    assert found["low"] >= -100 and found["high"] == 100


@pytest.mark.parametrize("jitter", [0, 1e-6, 0.01])
def test_seeds_that_change_nothing_are_no_replicates(report, jitter):
    rng = np.random.default_rng(0)
    values = rng.normal(50, 1, (2, 3, 1)) + rng.uniform(0, jitter, (2, 3, 4))
    text, _ = report(results(values), "--baseline", "base")
    assert "over orders and seeds" not in Path("r.md").read_text()
    assert "order matters" not in text and "seeds change nothing for mine and base" in text
    assert "< 0.001" not in Path("r.md").read_text()
    text, _ = report(results(10 * values - 450 + rng.normal(0, 0.3, values.shape)))
    assert "order matters" in text and "change nothing" not in text


@pytest.mark.parametrize(
    ("column", "stated"),
    [("final_accuracy", 90), ("average_accuracy", 90), ("average_accuracy", 9)],
)
def test_a_stated_accuracy_that_its_curve_contradicts_is_refused(workspace, column, stated):
    Path("r.csv").write_text(
        f"method,order,{column},step 1,step 2,step 3\na,x,{stated},95,70,56.5\n"
    )
    with pytest.raises(InputError, match="line 2"):
        write_report("r.csv", out="r.md")


def test_an_average_without_the_first_phase_is_not_mixed_with_one_that_has_it(report):
    Path("r.csv").write_text(
        "method,order,average_accuracy,step 1,step 2,step 3\na,x,60,90,70,50\nb,x,,90,70,50"
    )
    _, numbers = report("r.csv", "--baseline", "a", "--measure", "average_accuracy")
    assert numbers["gains"][0]["mean"] == 0
