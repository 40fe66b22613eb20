import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from classorder import DistanceMatrix, InputError, Order, run_order, run_study, score_order
from classorder.experiments.task import StoredTask
from classorder.files import held
from classorder.training import fit

SEARCHED = '[{ solver = "greedy", embeddings = "toy.npz" }]'


@pytest.fixture
def trained(monkeypatch):
    """The titles of the runs that were started."""
    titles, run = [], StoredTask.run
    monkeypatch.setattr(
        StoredTask, "run", lambda task, *a: titles.append(task.title) or run(task, *a)
    )
    return titles


def test_a_study_gives_the_numbers_of_single_runs(write_study):
    methods = '["wa", { label = "=plain", method = "wa", set = { distill = false } }, "finetune"]'
    orders = '["random", { solver = "greedy", embeddings = "toy.npz" }]'
    frame = run_study(write_study(methods=methods, orders=orders, draws=1, seeds=[4], per_phase=2))
    assert frame["order"].tolist() == ["random", "greedy"] * 3
    assert frame["error"].isna().all()
    matrix = DistanceMatrix.load("toy/distances/wd-toy.npz")
    own = {"wa": {"memory": 12}, "=plain": {"memory": 12, "distill": False}, "finetune": {}}
    for row in frame.to_dict("records"):
        order = Order.load(f"toy/orders/2x3/{row['order']}.json")
        method, settings = row["method"].replace("=plain", "wa"), {"epochs": 3, "lr": 0.1}
        alone = run_order(order, method=method, settings=settings | own[row["method"]], seed=4)
        assert (row["order_id"], row["protocol"], row["seed"]) == (order.id, "2x3", 4)
        assert row["average_accuracy"] == alone.average_accuracy
        assert row["forgetting"] == alone.forgetting
        assert row["score:wd-toy"] == score_order(order, matrix).value
    saved = pd.read_csv("toy/results.csv")
    assert saved["final_accuracy"].tolist() == pytest.approx(frame["final_accuracy"].tolist())
    assert saved["method"][2] == "'=plain"


def test_extending_or_relabelling_keeps_finished_runs(write_study, trained):
    first = run_study(write_study())
    assert len(trained) == 2
    pd.testing.assert_frame_equal(run_study(write_study()), first)
    shutil.move("toy", "moved")
    methods = '[{ label = "aligned", method = "wa" }]'
    longer = run_study(write_study(methods=methods, draws=3), out="moved")
    assert trained[2:] == ["aligned on random-2 (3x2), seed 0"]
    assert longer["average_accuracy"][:2].tolist() == first["average_accuracy"].tolist()


def test_a_changed_study_reuses_nothing_stale(write_study, trained):
    def rerun(**keys):
        before = len(trained)
        frame = run_study(write_study(**{"draws": 1} | keys))
        return len(trained) - before, frame.iloc[0]

    rerun()
    assert rerun(set="{ epochs = 4 }")[0] == 1
    assert rerun()[0] == 0  # the first version's run is still there

    for epochs in (1, 2):
        Path("mine.toml").write_text(f"epochs = {epochs}")
        assert rerun(recipe='"mine.toml"', set=None)[0] == 1
    for classes in ("ant bee cat dog eel fox", "fox bee cat dog eel ant"):
        Path("mine.txt").write_text(classes.replace(" ", "\n"))
        assert rerun(orders='["mine.txt"]', seeds=[1])[0] == 1
    assert not Path("toy/orders/3x2/random.json").exists()

    _, before = rerun(orders=SEARCHED)
    arrays = dict(np.load("toy.npz"))
    arrays["features"] = 2 * arrays["features"]
    np.savez("toy.npz", **arrays)
    count, after = rerun(orders=SEARCHED)
    assert count == 1
    assert after["score:wd-toy"] == pytest.approx(4 * before["score:wd-toy"], rel=1e-3)


def test_features_are_computed_again_only_when_their_settings_change(write_study):
    def plan(dims):
        frame = run_study(write_study(f"[features]\ndims = {dims}", orders='"greedy"'), plan=True)
        return frame, {path.name: path.stat().st_mtime_ns for path in Path("toy/cache").glob("*-*")}

    (first, two), (_, again), (_, three), (last, back) = map(plan, (2, 2, 3, 2))
    assert two == again and two.items() < three.items() and three == back
    assert sorted(name.split("-")[0] for name in back) == sorted(["order", "stats", "wd"] * 2)
    pd.testing.assert_frame_equal(first, last)


def test_a_failed_run_is_listed_and_tried_again(write_study, classorder, trained):
    Path("fault").touch()
    study = write_study(methods='["own_methods:Faulty", "replay"]', draws=1)
    output = classorder("study", study, exit_code=1).stdout
    assert "1 of 2" in output
    assert "ZeroDivisionError: a bug" in output
    assert "train_phase" in next(Path("toy/errors").iterdir()).read_text()
    classorder("report", "toy", "--out", "report.md")
    assert "ZeroDivisionError: a bug" in Path("report.md").read_text(encoding="utf-8")

    Path("fault").unlink()
    faulty, plain = json.loads(classorder("study", study, "--json").stdout)["runs"]
    assert len(trained) == 3
    assert faulty["average_accuracy"] == plain["average_accuracy"]
    assert not any(Path("toy/errors").iterdir())


def test_a_recipe_edited_during_a_study_fails_the_run(write_study, monkeypatch):
    Path("mine.toml").write_text("epochs = 1")
    run = StoredTask.run
    edit = Path("mine.toml").write_text
    monkeypatch.setattr(StoredTask, "run", lambda *given: edit("epochs = 2") and run(*given))
    frame = run_study(write_study(recipe='"mine.toml"', set=None, draws=1))
    assert "recipe" in frame["error"][0]
    assert frame["final_accuracy"].isna().all()


def test_a_dry_run_foretells_the_time_of_the_real_runs(write_study, classorder, monkeypatch):
    """On a clock that moves one second for each image that is trained on."""
    images, step = [], fit.step

    def counted(loss, batch, *arguments):
        images.append(len(batch.labels))
        return step(loss, batch, *arguments)

    monkeypatch.setattr(fit, "step", counted)
    monkeypatch.setattr(
        "classorder.learners.trained.time", SimpleNamespace(perf_counter=lambda: sum(images))
    )
    methods = '["replay", "post-scaling", "finetune"]'  # the first two share all their training
    study = write_study(methods=methods, set="{ epochs = 12, batch_size = 16, memory = 12 }")
    found = json.loads(classorder("study", study, "--dry-run", "--json").stdout)
    assert sum(images) < found["seconds"] / 4
    images.clear()
    run_study(study)
    assert found["seconds"] == sum(images)


def test_a_dry_run_lists_the_runs_and_writes_nothing(write_study, classorder):
    study = write_study(methods='["replay", "wa"]', orders='["random", "greedy"]')
    found = json.loads(classorder("study", study, "--dry-run", "--json").stdout)
    assert not Path("toy").exists()
    assert found["distances_to_compute"] == ["wd-supervised"]
    assert [run["order"] for run in found["runs"]] == ["random-0", "random-1", "greedy"] * 2

    run_study(write_study())
    output = classorder("study", write_study(draws=3), "--dry-run").stdout
    assert output.count("finished") == 2
    assert "1 of 3" in output


def test_a_plan_needs_no_data_and_no_known_method(write_study, classorder):
    study = write_study(
        dataset='"cifar100"',
        methods='["foster", "der"]',
        orders='["even", "icarl"]',
        scores='"wu-palmer"',
        protocols="[{ per_phase = 20 }, { base = 50, per_phase = 10 }]",
        per_phase=None,
        set=None,
    )
    assert "Runs to train: 12" in classorder("study", study, "--plan").stdout
    rows = pd.read_csv("toy/results.csv")
    assert rows["task"].tolist() == list(range(12))
    assert rows["final_accuracy"].isna().all()
    assert rows["score:wu-palmer"].notna().all()
    assert set(rows["protocol"]) == {"20x5", "50+10x5"}
    order = Path("toy", rows["order_file"][2])
    assert Order.load(order).ids()[:3] == [68, 56, 78]
    assert "class_order = [68, 56, 78" in order.with_suffix(".pycil.txt").read_text()

    rows.assign(final_accuracy=50 + rows["task"]).to_csv("toy/results.csv", index=False)
    filled = Path("toy/results.csv").read_bytes()
    assert "has been edited" in classorder("study", study, "--plan", exit_code=2).stderr
    assert Path("toy/results.csv").read_bytes() == filled
    report = classorder("report", "toy", "--baseline", "DER", "--json", "--out", "r.md")
    (gain,) = json.loads(report.stdout)["numbers"][0]["gains"]
    assert (gain["method"], gain["baseline"], gain["mean"]) == ("foster", "der", -6)


def test_a_file_with_phases_runs_under_the_protocol_that_it_fits(write_study):
    Order([["ant", "bee"], ["cat", "dog"], ["eel", "fox"]]).save("cut.json")
    Path("flat.txt").write_text("fox\neel\ndog\ncat\nbee\nant")
    keys = {"orders": '["cut.json", "flat.txt"]', "per_phase": None, "set": None}
    frame = run_study(
        write_study(protocols="[{per_phase = 3}, {per_phase = 2}]", **keys), plan=True
    )
    assert frame[["protocol", "order"]].to_numpy().tolist() == [
        ["2x3", "cut"],
        ["2x3", "flat"],
        ["3x2", "flat"],
    ]


def test_paths_are_relative_to_the_study_file(write_study, monkeypatch):
    study = Path(write_study(orders=SEARCHED)).resolve()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert len(run_study(study, plan=True)) == 1
    assert Path("toy/results.csv").exists()


def test_protocol_labels(workspace):
    sizes = [(10,) * 10, (50, 25, 25), (40, 40, 20), (50, 10, 30, 10), (100,)]
    Path("all.toml").write_text(
        'dataset = "cifar100"\nmethods = ["theirs"]\norders = ["icarl"]\n'
        + "".join(f"[[protocols]]\nphases = {list(one)}\n" for one in sizes)
    )
    labels = run_study("all.toml", plan=True)["protocol"].tolist()
    assert labels == ["10x10", "50+25x2", "40x2+20", "50+10+30+10", "100x1"]


def test_keys_and_names_may_be_typed_loosely(write_study):
    clean = run_study(write_study(), plan=True)
    keys = {"per_phase": None, "orders": None, "Per-Phase": 3, "Orders": '"Random"'}
    loose = run_study(write_study(**keys), plan=True)
    assert loose["order_id"].tolist() == clean["order_id"].tolist()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"seed": 1}, "unknown key 'seed'. Did you mean 'seeds'"),
        ({"seeds": 3}, "seeds: must be a list"),
        ({"seeds": [1, 1]}, "seed '1' appears more than once"),
        ({"draws": 0}, "draws: Input should be greater"),
        ({"draws": 900, "per_phase": 3}, "only 20 distinct random"),
        ({"methods": None}, "methods: is missing"),
        ({"methods": "[wa]"}, "not valid TOML"),
        ({"methods": '["wa", "WA"]'}, "Give each its own label"),
        ({"methods": '["foster"]'}, "Unknown method 'foster'.*use --plan"),
        ({"methods": '[{ method = "wa", set = { distil = false } }]'}, "Did you mean 'distill'"),
        ({"methods": '"lsil"'}, "method 'lsil': The memory is too small"),
        ({"set": "{ epoch = 3 }"}, "none of the methods has a setting 'epoch'"),
        ({"set": None, "tables": "[set]\nepochs = 1\nseeds = [0]"}, r"seeds is inside \[set\]"),
        ({"orders": '["rnadom"]'}, "entry 1: Unknown order 'rnadom'. Did you mean 'random'"),
        ({"orders": '["absent.json"]'}, "absent.json: no such file"),
        ({"orders": '[{ label = "x" }]'}, "needs one of family, solver and file"),
        ({"orders": '[{ solver = "greedy", draws = 2 }]'}, "solver cannot go with draws"),
        ({"orders": '[{ solver = "greedy", maximize = true }]'}, "cannot go with --maximize"),
        ({"orders": '[{ solver = "greedy", metric = "w" }]'}, "Unknown metric 'w'"),
        ({"orders": '[{ solver = "global", pins = { cow = 1 } }]'}, "cow"),
        ({"orders": '[{ solver = "global", pins = { ant = [1, 9] } }]'}, "phases count from 1"),
        ({"orders": '[{ solver = "global", pins = { ant = "1-2" } }]'}, "pin ant takes a phase"),
        ({"orders": '[{ solver = "greedy", pins = { ant = [1, 2] } }]'}, "greedy cannot honour"),
        ({"orders": '[{ family = "random", metric = "wd" }]'}, "put metric under scores"),
        ({"orders": '[{ family = "icarl", draws = 2 }]'}, "one fixed order"),
        ({"scores": '[{ metric = "wu-palmer", proxy = "rotation" }]'}, "cannot go with proxy"),
        ({"protocols": "[{ per_phase = 2 }]"}, "protocols cannot go with per_phase"),
        ({"protocols": "[{ per_phase = 3 }, { phases = [3, 3] }]", "per_phase": None}, "once"),
        ({"per_phase": 7}, "more than the 6 classes"),
        ({"features": "{ epochs = 1 }"}, r"\[features\] has no effect"),
        ({"published": '{ source = "x", accuracy.3x2.aw.random = 1 }'}, "Unknown method 'aw'"),
    ],
)
def test_a_faulty_study_is_refused_before_anything_is_written(write_study, keys, message):
    with pytest.raises(InputError, match=f"^toy.toml: .*{message}"):
        run_study(write_study(**keys))
    assert not Path("toy").exists()


def test_conflicting_options_are_named(write_study, classorder):
    for options in (["--workers", 2, "--plan"], ["--dry-run", "--plan"]):
        message = classorder("study", write_study(), *options, exit_code=2).stderr
        assert options[0] in message
        assert "--plan" in message


def test_a_folder_in_other_use_is_refused(write_study):
    with pytest.raises(InputError, match="holds other files"):
        run_study(write_study(), out=".")
    with held(Path("toy")), pytest.raises(InputError, match="is running in it"):
        run_study(write_study())


def test_runs_go_order_by_order_and_show_the_time_left(write_study, trained, caplog):
    caplog.set_level("INFO", "classorder")
    run_study(write_study(methods='["wa", "finetune"]'))
    assert [title.split(" (")[0] for title in trained] == [
        f"{method} on random-{draw}" for draw in (0, 1) for method in ("wa", "finetune")
    ]
    assert "[1/4, about " in caplog.text


def test_every_order_of_a_study_obeys_its_constraints(write_study):
    rules = '[constraints]\ntogether = [["ant", "fox"]]\npins = { bee = 3 }'
    orders = '["random", { solver = "global", embeddings = "toy.npz" }]'
    run_study(write_study(rules, orders=orders, per_phase=2, draws=4), plan=True)
    made = [Order.load(path).phases for path in Path("toy/orders/2x3").glob("*.json")]
    assert len(made) == 5
    assert all({"ant", "fox"} in map(set, phases) and "bee" in phases[2] for phases in made)
    with pytest.raises(InputError, match="icarl"):
        run_study(write_study(rules, orders='"icarl"', per_phase=2), plan=True)


@pytest.mark.parametrize("span", [[1, 2], [2, 3]])
def test_a_searched_order_takes_a_range_of_phases_as_a_pin(write_study, span):
    pins = f"{{ ant = {span}, bee = {span}, cat = {span}, dog = {span} }}"
    orders = f'[{{ solver = "global", embeddings = "toy.npz", pins = {pins} }}]'
    run_study(write_study(orders=orders, per_phase=2), plan=True)
    phases = Order.load("toy/orders/2x3/global.json").phases
    assert set(phases[2 if span == [1, 2] else 0]) == {"eel", "fox"}
