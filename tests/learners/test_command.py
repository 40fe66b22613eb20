"""A user's own program as a learner."""

import json
import sys
from pathlib import Path

import psutil
import pytest

from classorder import InputError, Order, run_study, write_report
from classorder.learners.outcome import Outcome
from classorder.learners.reported import read_reported

SCRIPT = """
import json, os, subprocess, sys, time
result, order, *words = sys.argv[1:]
phases = json.load(open(order))["phases"]
print("started with", json.dumps([*words, os.environ.get("TAG")]))
if words[:1] == ["fail"]:
    sys.exit("it broke")
if words[:1] == ["hang"]:
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    open("pids", "w").write(f"{os.getpid()} {child.pid}")
    time.sleep(600)
if words[:1] == ["edit"]:
    open(__file__, "a").write("#")
if words[:1] != ["silent"]:
    json.dump({"accuracy": [90, 50 + ord(phases[0][0][0]) % 9]}, open(result, "w"))
"""
ORDER = Order([["cat", "dog"], ["fox"]])


def command(*words, label="mine", more=""):
    arguments = json.dumps([sys.executable, "train.py", "{result}", "{order}", *words])
    return f'{{ label = "{label}", command = {arguments}{more} }}'


@pytest.fixture
def study_of(write_study):
    Path("own_methods.py").unlink()
    Path("train.py").write_text(SCRIPT)
    Path("classes.txt").write_text("ant\nbee\ncat\ndog\neel\nfox\n")

    def write(*methods, **keys):
        keys = {"dataset": '"classes.txt"', "set": None, "draws": 1} | keys
        return write_study(methods=f"[{', '.join(methods)}]", **keys)

    return write


def outputs():
    return [path.read_text() for path in Path("toy/runs").glob("*/output.txt")]


def test_placeholders_are_filled_and_all_else_stays_text(study_of):
    words = ["{ids}", "{sizes}", "--seed={seed}", "{split}", "{device}", "$(ls); {a: 1} {name}"]
    study = study_of(command(*words, more=', env = { TAG = "s{seed}" }'), seeds=[7])
    frame = run_study(study, device="cpu")
    order = Order.load("toy/orders/3x2/random.json")
    ids = ",".join(map(str, order.ids()))
    given = json.loads(outputs()[0].removeprefix("started with"))
    assert given == [ids, "3,3", "--seed=7", "test", "cpu", words[-1], "s7"]
    final = 50 + ord(order.classes[0][0]) % 9
    assert (frame["final_accuracy"][0], frame["average_accuracy"][0]) == (final, (90 + final) / 2)
    write_report("toy", out="report.md")


def test_each_failure_is_its_own_runs_and_shows_the_output(study_of):
    methods = [command(word, label=word) for word in ("fail", "silent", "good")]
    frame = run_study(study_of(*methods, command("hang", label="hang", more=", timeout = 3")))
    errors = dict(zip(frame["method"], frame["error"], strict=True))
    assert "exited with code 1" in errors["fail"] and "it broke" in errors["fail"]
    assert "wrote no result" in errors["silent"] and "started with" in errors["silent"]
    assert "timeout of 3 s" in errors["hang"]
    assert errors["good"] is None
    assert not any(psutil.pid_exists(int(pid)) for pid in Path("pids").read_text().split())


def test_a_run_whose_code_changes_meanwhile_is_one_of_the_old_code(study_of):
    run_study(study_of(command("edit")))
    run_study(study_of(command("edit")))
    assert len(outputs()) == 2
    Path("train.py").write_text(SCRIPT)
    run_study(study_of(command("edit")))
    assert len(outputs()) == 2


def test_a_plan_and_a_dry_run_start_nothing(study_of, classorder):
    study = study_of(command("edit"))
    assert "Not counted: mine" in classorder("study", study, "--dry-run").stdout
    classorder("study", study, "--plan")
    assert Path("train.py").read_text() == SCRIPT


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ('{ label = "a", command = "python train.py" }', "without a shell"),
        ('{ command = ["python", "train.py"] }', "needs a label"),
        ('{ label = "a", command = ["python", "train.py", "{result}"] }', "never gets the order"),
        ('{ label = "a", command = ["python", "train.py", "{ids}"] }', "needs {result}"),
        ('{ label = "a", command = ["sh", "go.sh", "{ids}", "{result}"] }', "code = "),
        ('{ label = "a", command = ["python", "tran.py", "{ids}", "{result}"] }', "no such file"),
        (command("{seeed}"), "Did you mean {seed}"),
        (command(more=', code = "src"'), "src is no file"),
        (command(more=', cwd = "nowhere"'), "not a folder"),
        (command(more=', recipe = "quick"'), "command cannot go with recipe"),
    ],
)
def test_a_command_that_cannot_work_is_refused(study_of, method, message):
    with pytest.raises(InputError, match=message):
        run_study(study_of(method))
    assert not Path("toy").exists()


GOOD = {
    "accuracy": [91, 70],
    "per_class": [{"cat": 90, "dog": 92}, {"Cat": 61, "dog": 70, "fox": 79}],
    "confusion": {"cat": {"cat": 61, "fox": 39, "dog": 0}},
}


def test_a_full_result_is_read_and_stored(tmp_path):
    (tmp_path / "given.json").write_text(json.dumps(GOOD | {"loss": 3}))
    outcome = read_reported(tmp_path / "given.json", ORDER)
    assert outcome.forgetting == 91 - 65.5
    assert outcome.per_class[1] == {"cat": 61, "dog": 70, "fox": 79}
    assert outcome.confusion == {"cat": {"cat": 61, "fox": 39}}
    assert Outcome.load(Path(__file__).parents[1] / "fixtures" / "v1" / "outcome") == outcome


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"accuracy": [91]}, "1 entries, and the order has 2"),
        ({"accuracy": [0.91, 0.7]}, "fractions"),
        ({"accuracy": [91, float("nan")]}, "finite"),
        ({"accuracy": [91, 170]}, "less than"),
        ({"accuracy": [91, True]}, "valid number"),
        ({"per_class": [{"cat": 90, "fox": 92}, {}]}, "unknown class 'fox'"),
        ({"per_class": [{"cat": 90, "dog": 92}, {"fox": 70}]}, "lacks 'cat', 'dog'"),
        ({"per_class": [{"cat": 0.9, "dog": 0.92}, {}]}, "fractions"),
        ({"confusion": {"cat": {"owl": 1}}}, "unknown class 'owl'"),
    ],
)
def test_a_bad_result_is_refused_with_its_cause(tmp_path, change, message):
    (tmp_path / "given.json").write_text(json.dumps(GOOD | change))
    with pytest.raises(InputError, match=message):
        read_reported(tmp_path / "given.json", ORDER)
