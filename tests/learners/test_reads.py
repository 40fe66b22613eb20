"""A finished run stands while all that it read is unchanged, and no longer."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from classorder import InputError, run_study, write_report

START = "import json, os, shutil, subprocess, sys\nfrom pathlib import Path\n"
END = """
open("calls.log", "a").write("x")
json.dump({"accuracy": [90, float(value)]}, open(sys.argv[1], "w"))
"""
# `cat` stands for native code, whose reads Python does not see.
NATIVE = "subprocess.check_output(['sh', '-c', 'cat %s' % {}])"


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(str(text))


def calls():
    return len(Path("calls.log").read_text())


@pytest.fixture
def script(write_study):
    """Write a script that sets `value`, and give a function that runs its study."""
    Path("classes.txt").write_text("ant\nbee\ncat\ndog\neel\nfox\n")

    def make(body, *words, start=(sys.executable, "train.py"), file="train.py", more=""):
        write(file, START + body + END)
        command = json.dumps([*start, "{result}", "{ids}", "{seed}", *words])
        methods = f'[{{ label = "mine", command = {command}{more} }}]'

        def run(seeds=(0,), **options):
            keys = {"dataset": '"classes.txt"', "set": None, "draws": 1, "seeds": list(seeds)}
            frame = run_study(write_study(methods=methods, **keys), device="cpu", **options)
            assert frame["error"].isna().all(), frame["error"].dropna().iloc[0]
            return frame["final_accuracy"].mean()

        return run

    return make


IN_A_CHILD = """
import multiprocessing
with multiprocessing.get_context("fork").Pool(1) as pool:
    value = pool.apply(Path.read_text, [Path("inputs/value.txt")])
"""
INPUTS = {
    "opened": ("value = open('inputs/value.txt').read()", []),
    "forked": (IN_A_CHILD, []),
    "another python": (
        "value = subprocess.check_output("
        "[sys.executable, '-c', 'print(open(\"inputs/value.txt\").read())'])",
        [],
    ),
    "copied first": (
        "shutil.copy('inputs/value.txt', 'copy.txt'); value = open('copy.txt').read()",
        [],
    ),
    "an argument": (f"value = {NATIVE.format('sys.argv[4][7:]')}", ["--data=inputs/value.txt"]),
    "a folder argument": (
        f"value = {NATIVE.format('(sys.argv[4] + chr(47) + chr(42))')}",
        ["inputs"],
    ),
    "named in a config": (
        "value = " + NATIVE.format("json.load(open('config.json'))['weights']"),
        [],
    ),
    "listed": ("value = " + NATIVE.format("next(Path('inputs').iterdir())"), []),
}


@pytest.mark.parametrize("way", INPUTS)
def test_a_changed_input_gives_the_new_number_and_changing_back_the_old(script, way):
    write("config.json", '{"weights": "inputs/value.txt"}')
    write("inputs/value.txt", 61.4)
    run = script(INPUTS[way][0], *INPUTS[way][1])
    assert run() == run() == 61.4 and calls() == 1
    write("inputs/value.txt", 21.4)
    assert run(seeds=[0, 1]) == 21.4 and calls() == 3
    if way != "listed":  # that one is known by size and time
        write("inputs/value.txt", 61.4)
        assert run() == 61.4 and calls() == 3


@pytest.mark.parametrize(
    "body",
    [
        "value = 21.4 if os.path.exists('extra.py') else 61.4",
        "value = 21.4 if Path('extra.py').is_file() else 61.4",
        "try:\n    from extra import value\nexcept ImportError:\n    value = 61.4",
    ],
)
def test_a_file_that_was_missed_counts_once_it_is_there(script, body):
    run = script(f"{body}\nif not os.path.isfile('model.pt'): os.system('echo 1 > model.pt')")
    assert run() == run() == 61.4 and calls() == 1
    write("extra.py", "value = 21.4")
    assert run() == 21.4


def test_a_module_counts_wherever_it_lies_however_quick_the_edit(script, tmp_path_factory):
    module = tmp_path_factory.mktemp("elsewhere") / "common.py"
    write(module, "value = 61.4")
    run = script(f"sys.path.append({str(module.parent)!r})\nfrom common import value")
    assert run() == 61.4
    before = module.stat()
    write(module, "value = 21.4")
    os.utime(module, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run() == 21.4


def test_a_module_that_is_run_with_dash_m_counts(script):
    write("configs/a.yaml", "lr: 1")
    start = {"start": (sys.executable, "-m", "pkg.train"), "file": "pkg/train.py"}
    assert script("value = 61.4", "--config", "configs/a.yaml", **start)() == 61.4
    assert script("value = 21.4", "--config", "configs/a.yaml", **start)() == 21.4


def test_many_data_files_count_when_replaced_added_or_given_another_class(script):
    for number in range(450):
        write(f"data/{'ab'[number % 2]}/{number}.txt", 10)
    run = script("value = sum(int(p.read_text()) for p in Path('data').glob('*/*.txt')) / 100")
    assert run() == 45
    write("data/b/notes.md", "unread")
    assert run() == 45 and calls() == 1
    for name, value in (("b/449", 45.1), ("a/450", 45.3), ("c/451", 45.5)):
        write(f"data/{name}.txt", 20)
        assert run() == value


def test_an_output_among_many_inputs_of_its_kind_does_not_count(script):
    for number in range(250):
        write(f"data/{number}.json", 10)
    write("config.json", 100)
    run = script(
        "total = sum(json.load(open(f'data/{n}.json')) for n in range(250))\n"
        "value = total / json.load(open('config.json'))\n"
        "json.dump(value, open(f'data/result-{sys.argv[3]}.json', 'w'))"
    )
    assert run(seeds=[0, 1]) == 25
    write("unrelated.json", 0)
    assert run(seeds=[0, 1]) == 25 and calls() == 2
    write("data/249.json", 110)
    assert run() == 26


def test_only_variables_that_the_script_asked_for_count_and_none_is_stored(script, monkeypatch):
    run = script(
        "everything = dict(os.environ), os.environ.copy(), os.getenv('SLURM_JOB_ID')\n"
        "value = os.environ.get('MY_SECRET', 61.4)"
    )
    monkeypatch.setenv("UNRELATED", "a")
    assert run() == 61.4
    monkeypatch.setenv("UNRELATED", "b")
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    assert run() == 61.4 and calls() == 1
    monkeypatch.setenv("MY_SECRET", "21.4000")
    assert run() == 21.4
    assert not any("21.4000" in p.read_text() for p in Path("toy").rglob("*") if p.is_file())


BACKUP = """
logs = Path("logs", str(len(os.listdir("logs"))))
shutil.copytree(".", logs, ignore=shutil.ignore_patterns("logs", "toy"))
shutil.copy(__file__, logs / "again.py")
subprocess.run(["sh", "-c", "echo 61.4 > best.pt"])
Path(f"made_{sys.argv[3]}.py").write_text(f"value = {open('best.pt').read()}")
value = __import__(f"made_{sys.argv[3]}").value
os.remove(f"made_{sys.argv[3]}.py")
"""


def test_what_a_script_wrote_copied_or_never_read_does_not_count(script, caplog, monkeypatch):
    Path("logs").mkdir()
    write("plots.py", "")
    run = script(BACKUP, "--log-dir", "logs", "--root", ".")
    assert run(seeds=[0, 1]) == 61.4
    write("plots.py", "# edited")
    write("new.py", "")
    shutil.rmtree("logs/0")
    shutil.copytree(".", "../moved-project")
    monkeypatch.chdir("../moved-project")
    assert run(seeds=[0, 1]) == 61.4 and calls() == 2
    assert "Reusing 2" in caplog.text


def test_runs_from_before_and_after_an_edit_are_never_averaged(script):
    write("value.txt", 61.4)
    edit = "subprocess.run(['sh', '-c', 'echo 21.4 > value.txt; touch -d 2001-01-01 value.txt'])"
    run = script(f"value = open('value.txt').read()\n{edit}")
    with pytest.raises(AssertionError, match="changed while the runs were going on"):
        run(seeds=[0, 1])
    assert run(seeds=[0, 1]) == 21.4 and calls() == 3


def test_two_studies_of_other_inputs_are_not_pooled(script):
    run = script("value = open('value.txt').read()")
    for value, seed in ((61.4, 0), (21.4, 1)):
        write("value.txt", value)
        run(seeds=[seed], out=f"study-{seed}")
    with pytest.raises(InputError, match="another label"):
        write_report(["study-0", "study-1"], out="report.md")


def test_kept_results_stay_kept_until_the_next_edit(script):
    write("value.txt", 61.4)
    run = script("value = open('value.txt').read()")
    run()
    write("value.txt", 21.4)
    assert run(keep_results=True) == run() == 61.4
    write("value.txt", 11.4)
    assert run() == 11.4


RESUMING = """
saved = Path(sys.argv[1]).with_name("checkpoint")
if not saved.exists():
    saved.write_text(open("value.txt").read())
    sys.exit("stopped")
value = saved.read_text()
"""


@pytest.mark.parametrize("edited", [False, True])
def test_a_stopped_run_resumes_only_if_its_inputs_stand(script, edited):
    write("value.txt", 61.4)
    run = script(RESUMING)
    for _ in range(1 + edited):
        with pytest.raises(AssertionError, match="stopped"):
            run()
        write("value.txt", 21.4 if edited else 61.4)
    assert run() == (21.4 if edited else 61.4)
    write("value.txt", 11.4)  # it was read only before the stop
    with pytest.raises(AssertionError, match="stopped"):
        run()


def test_a_stopped_run_starts_again_if_its_variable_changed_and_logs_no_other(script, monkeypatch):
    run = script(RESUMING.replace('open("value.txt").read()', 'os.environ["MY_VALUE"]'))
    monkeypatch.setenv("MY_PASSWORD", "unread")
    for value in ("61.4", "21.4"):
        monkeypatch.setenv("MY_VALUE", value)
        with pytest.raises(AssertionError, match="stopped"):
            run()
    assert "MY_PASSWORD" not in next(Path("toy/runs").glob("*/reads.log")).read_text()
    assert run() == 21.4


@pytest.mark.parametrize("start", [("sh", "go.sh"), (sys.executable, "-I", "train.py")])
def test_where_reads_are_unseen_code_is_required_and_counts(script, start):
    write("go.sh", f'exec {sys.executable} train.py "$@"')
    write("inputs/value.txt", 61.4)
    body = "value = " + NATIVE.format("'inputs/*'")
    with pytest.raises(InputError, match="--code"):
        script(body, start=start)()
    run = script(body, start=start, more=', code = "inputs"')
    assert run() == run() == 61.4 and calls() == 1
    write("inputs/value.txt", 21.4)
    assert run() == 21.4


def test_the_environments_own_sitecustomize_still_runs(script):
    write("site/sitecustomize.py", "VALUE = 61.4")
    more = ', env = { PYTHONPATH = "site" }'
    assert script("from sitecustomize import VALUE as value", more=more)() == 61.4


METHOD = """
import importlib, os
from classorder import Replay
EARLY = float(open("early.txt").read()) * importlib.import_module("first").SIGN
class Mine(Replay):
    def predict(self, inputs):
        late = float(open("late.txt").read()) * float(os.getenv("MY_SIGN", 1))
        late *= importlib.import_module("second").SIGN
        return EARLY * late * self.logits(inputs)
"""


@pytest.mark.parametrize("place", ["early.txt", "late.txt", "MY_SIGN", "first.py", "second.py"])
def test_what_a_method_class_reads_counts_too(write_study, monkeypatch, place):
    for name, text in {"reader.py": METHOD, "early.txt": 1, "late.txt": 1}.items():
        write(name, text)
    for name in ("first", "second"):
        write(f"{name}.py", "SIGN = 1")
    for name in ("reader", "first", "second"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    study = write_study(methods='["reader:Mine"]', set="{ epochs = 20, lr = 0.1 }", draws=1)
    assert run_study(study)["final_accuracy"][0] == run_study(study)["final_accuracy"][0] > 50
    assert len(list(Path("toy/runs").iterdir())) == 1
    if place == "MY_SIGN":
        monkeypatch.setenv(place, "-1")
    else:
        write(place, "SIGN = -1" if place.endswith(".py") else -1)
    assert run_study(study)["final_accuracy"][0] < 5
    del sys.modules["reader"]


def test_a_default_that_a_learner_sets_is_no_change_and_overriding_it_is(workspace, monkeypatch):
    def learner(order, seed):
        return [90, float(os.environ.setdefault("MY_DEFAULT", "61.4"))]

    monkeypatch.setenv("MY_DEFAULT", "")  # so that it is removed afterwards
    monkeypatch.delenv("MY_DEFAULT")
    options = {"dataset": "toy.npz", "per_phase": 3, "method": learner}
    options |= {"orders": "random", "draws": 2}
    assert run_study(**options)["final_accuracy"].tolist() == [61.4] * 2
    del os.environ["MY_DEFAULT"]  # as in a new process
    assert run_study(**options, plan=True).attrs["done"]
    os.environ["MY_DEFAULT"] = "21.4"
    assert run_study(**options)["final_accuracy"].tolist() == [21.4] * 2
