"""`study --from`, on a checkout that only has the right files. No framework is started."""

import json
import pickle
import shlex
import subprocess
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from log_tools import mammoth, pycil, write

from classorder import InputError, Order, run_study, write_report
from classorder.experiments.task import StoredTask
from classorder.learners.frameworks.known import KNOWN
from classorder.learners.outcome import Outcome
from classorder.results.reading.gather import gather

pytestmark = pytest.mark.usefixtures("checkout", "no_figures")

CONFIG = {"model_name": "wa", "dataset": "cifar10", "memory_size": 2000}


@pytest.fixture
def checkout(workspace):
    for name in (*KNOWN["pycil"].entry, *KNOWN["mammoth"].entry):
        write(name, [])
    write("exps/wa.json", [json.dumps(CONFIG)])
    (folder := Path("data/cifar-10-batches-py")).mkdir(parents=True)
    for number, name in enumerate(["test_batch", *(f"data_batch_{k}" for k in range(1, 6))]):
        images = np.random.default_rng(number).integers(0, 256, (10, 3072), np.uint8)
        (folder / name).write_bytes(pickle.dumps({"data": images, "labels": list(range(10))}))
    write("logs/wa.log", pycil("wa", 1993, 80, nme=True, memory_size=2000))


def plan(method='framework = "pycil", path = ".", config = "exps/wa.json"', **keywords):
    keys = ['dataset = "cifar10"', 'root = "data"', "per_phase = 2", 'from = "logs"']
    write("mine.toml", [*keys, f'methods = [{{ label = "wa", {method} }}]'])
    keywords = {"orders": ["icarl", "random"], "draws": 1} | keywords
    return run_study("mine.toml", plan=True, **keywords)


def finish(number, logged):
    """Leave what a job would, with these lines as the framework's log."""
    task = list(StoredTask.read(Path("mine")))[number]
    folder = task.folder(Path("mine"))
    job = {"classifier": "cnn", "given": [], "config": CONFIG, "set": {}, "args": []}
    write(folder / "out/job.json", [json.dumps(job)])
    write(folder / "out/logs/a.log", logged)
    Outcome(phases=task.phases, accuracy=(70, 60, 50, 40, 30)).save(folder)


def finals(*sources):
    (results,) = gather(list(map(Path, sources)))
    return {(m, o): a for m, o, a in results.runs[["method", "order", "accuracy"]].to_numpy()}


def test_a_logged_run_fills_its_task_under_its_own_orders_name():
    rows = plan()
    assert len(rows.attrs["pending"]) == 1
    (row,) = pd.read_csv("mine/results.csv").dropna(subset="final_accuracy").itertuples()
    assert (row.method, row.order, row.seed, row.final_accuracy) == ("wa", "seed-1993", 1993, 40)
    finish(0, pycil("wa", 0, 70, shuffle=False, memory_size=2000))
    Path("logs").rename("moved")
    assert finals("mine") == {("wa", "seed-1993"): 40, ("wa", "random"): 30}
    assert finals("mine", "moved") == finals("mine")
    assert gather([Path("mine")])[0].classifiers == {"wa": "CNN"}


@pytest.mark.parametrize(("seeds", "pending"), [([0], 2), ([0, 1993], 3)])
def test_seeds_that_are_asked_for_must_match(seeds, pending):
    rows = plan(seeds=seeds)
    assert (len(rows.attrs["pending"]), rows["final_accuracy"].count()) == (pending, 1)


PYCIL = 'framework = "pycil", path = ".", config = "exps/wa.json", '


def test_the_studys_classifier_is_taken():
    assert plan(PYCIL + 'classifier = "nme"')["final_accuracy"].max() == 44


@pytest.mark.parametrize(
    "method",
    [
        PYCIL + "set = { memory_size = 500 }",
        PYCIL + "set = { epochs = 1 }",  # a constant, of which the log has no word
        PYCIL + "image_size = 64",
        'framework = "mammoth", path = ".", set = { model = "wa", dataset = "seq-cifar10" }',
        'method = "wa", recipe = "tiny"',
    ],
)
def test_a_log_of_other_settings_stands_apart_and_fills_nothing(method):
    assert len(plan(method).attrs["pending"]) == 2
    assert finals("mine") == {("wa (logged)", "seed-1993"): 40}


def test_the_first_own_run_shows_what_no_config_states():
    plan()
    finish(0, pycil("wa", 0, 70, shuffle=False, memory_size=2000, trained=20))
    assert finals("mine") == {("wa (logged)", "seed-1993"): 40, ("wa", "random"): 30}
    assert plan().attrs["pending"] == [1]


def test_a_log_whose_test_batches_voted_is_pooled_only_with_runs_that_vote(caplog):
    write("exps/wa.json", [json.dumps(CONFIG | {"batchwise_prompt": True})])
    write("logs/wa.log", pycil("wa", 1993, 80, memory_size=2000, batchwise_prompt=True))
    assert set(plan()["method"]) == {"wa", "wa (logged)"}
    assert "switches batchwise_prompt off" in caplog.text
    assert set(plan(PYCIL + "set = { batchwise_prompt = true }")["method"]) == {"wa"}


def test_of_two_logs_that_a_method_could_be_it_takes_neither():
    matrix = [[80] * count for count in range(1, 6)]
    write("logs/logs.pyd", [mammoth(matrix, lr=0.1), mammoth(matrix, lr=0.5, shift=-1)])
    method = 'framework = "mammoth", path = ".", args = ["--model", "er", "--dataset=seq-cifar10"]'
    found = plan(method).dropna(subset="final_accuracy")
    first = "er (lr=0.1, shift=unset)"
    assert set(found["method"]) == {"wa (logged)", first, "er (lr=0.5, shift=-1)"}
    found = plan(method + ", set = { lr = 0.5, shift = -1 }").dropna(subset="final_accuracy")
    assert set(found["method"]) == {"wa (logged)", first, "wa"}


def test_logs_of_other_phases_are_refused_before_any_job():
    with pytest.raises(InputError, match="they are of 'cifar10, 2x5'"):
        plan(per_phase=5)


def test_logs_fill_the_blank_rows_of_a_method_that_is_trained_elsewhere():
    keywords = {"dataset": "cifar10", "per_phase": 2, "orders": "random", "draws": 2}
    run_study(method="foster", plan=True, **keywords)
    pasted = Order.load("study/orders/2x5/random-1.json").ids()
    write("new/a.log", pycil("foster", 7, 80, shuffle=False, ids=pasted))
    (results,) = gather([Path("study"), Path("new")])
    assert (len(results.rows), *results.runs["order"], *results.runs["role"]) == (
        *(2, "random-1", "random"),
    )
    rows = run_study(method="foster", plan=True, from_="new", **keywords)
    assert list(rows["final_accuracy"].fillna(0)) == [0, 40]


def facil(folder, seed, data="cifar10"):
    given = {"approach": "bic", "datasets": [data], "num_tasks": 2, "seed": seed}
    write(f"{folder}/args-2025-01-01-10-00.txt", [json.dumps(given)])
    rows = ["0.800000\t0.000000", "0.500000\t0.700000"]
    write(f"{folder}/results/acc_tag-2025-01-01-10-00.txt", rows)


def test_a_log_without_an_order_never_stands_for_a_pasted_one():
    facil("old", 0)
    facil("new", 3)
    run_study(dataset="cifar10", per_phase=5, method="bic", orders="random", plan=True, from_="old")
    assert finals("study", "old") == {("bic", "facil-seed-0"): 60}
    with pytest.raises(InputError, match="names no class order"):
        finals("study", "new")


def test_orders_that_are_only_planned_are_in_no_mean_and_no_paper():
    facil("old", 0, "cifar100_icarl")
    run_study(dataset="cifar100", per_phase=50, method="bic", plan=True, from_="old")
    write_report("study", paper="paper")
    table, text = (Path(f"paper/{name}.tex").read_text() for name in ("table", "paragraph"))
    assert "60.00" in table and "balanced" not in table and "standard orders" not in text


def test_the_lines_that_the_report_prints_plan_a_study_of_the_same_method(classorder):
    write("exps/wa.json", [json.dumps(CONFIG | {"memory_size": 5})])  # edited since the run
    numbers = json.loads(classorder("report", "logs", "--json").stdout)["numbers"][0]
    writing, _, planning = numbers["logs"]["command"].rpartition("\n")
    subprocess.run(["sh", "-c", writing], check=True)
    quick = ["--orders=balanced", "--json"]  # CIFAR-10's guide would have to be trained
    planned = json.loads(classorder(*shlex.split(planning)[1:], *quick).stdout)
    assert len(planned["pending"]) == 3
    assert {run["method"] for run in planned["runs"]} == {"wa"}


def test_logs_of_one_config_far_from_their_checkout_keep_what_differs(classorder, tmp_path_factory):
    far = tmp_path_factory.mktemp("far")
    for size in (500, 2000):
        write(far / f"{size}.log", pycil("wa", 1993, size / 50 + 40, memory_size=size))
    numbers = json.loads(classorder("report", far, "--json").stdout)["numbers"][0]
    text = "\n".join(numbers["logs"]["command"].splitlines()[1:-2])
    methods = {entry["label"]: entry["set"] for entry in tomllib.loads(text)["methods"]}
    assert methods == {f"wa (memory_size={size})": {"memory_size": size} for size in (500, 2000)}


def test_two_labels_of_one_learner_are_refused():
    twice = f'{PYCIL} classifier = "cnn" }}, {{ label = "other", {PYCIL} classifier = "cnn"'
    with pytest.raises(InputError, match="'wa' and 'other' differ only"):
        plan(twice)


def test_typed_rows_join_logs_only_by_a_classifier_that_the_user_names():
    write("new/a.log", pycil("foster", 1993, 80, nme=True))
    keywords = {"dataset": "cifar10", "per_phase": 2, "orders": "random", "draws": 1}
    run_study(method="foster", plan=True, from_="new", **keywords)
    rows = pd.read_csv(path := Path("study/results.csv"), dtype={"order_id": str})
    rows["final_accuracy"] = rows["final_accuracy"].fillna(45)
    rows.to_csv(path, index=False)
    with pytest.raises(InputError, match="--classifier foster=nme"):
        gather([path.parent])
    for pick, logged in ("cnn", 40), ("nme", 44):
        (results,) = gather([path.parent], classifier=[pick])
        assert sorted(results.runs["accuracy"]) == [logged, 45]
    rows[rows["order"] != "seed-1993"].to_csv(path, index=False)  # a deleted row stays away
    assert list(finals("study").values()) == [45]
