import json
import subprocess
import sys
from pathlib import Path

import pytest
from orders.order_helpers import random_matrix
from typer.testing import CliRunner

from classorder import DistanceMatrix, Order
from classorder.cli.main import app
from classorder.datasets.catalog import load_manifest, resolve


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Rows in another order than the label ids, so that a lookup by position would show.
    classes, distances = load_manifest("cifar25").classes[::-1], random_matrix(25).distances
    DistanceMatrix(classes, distances, metric="wd", dataset=resolve("cifar25")).save(
        "distances.npz"
    )


def run(line):
    result = CliRunner().invoke(app, line)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in line else result.stdout


def test_search_then_score_then_export():
    found = run("search --beam 4 --pin trout=2 --json")
    assert found == json.loads(Path("greedy.json").read_text())
    assert [len(phase) for phase in found["phases"]] == [5] * 5
    assert "trout" in found["phases"][1]
    assert found["dataset"] == {"name": "cifar25", "root": None}
    assert list(found["score"]) == [
        *("metric", "proxy", "objective", "maximize"),
        *("value", "bound", "gap", "optimal"),
    ]

    Path("ids.txt").write_text(str(run("export greedy.json --to pycil --json")["class_order"]))
    for scored in run("score greedy.json ids.txt --json")["scores"]:
        assert [scored[key] for key in ("value", "bound", "gap")] == pytest.approx(
            [found["score"][key] for key in ("value", "bound", "gap")]
        )
        assert sum(scored["per_phase"]) == pytest.approx(scored["value"])
        assert scored["random"]["percentile"] < 2
    assert f"{found['score']['value']:.6g}" in run("score greedy.json")


def test_search_prints_score_bound_gap_and_the_next_command():
    printed, score = run("search --solver global --phases 10,15"), Order.load("global.json").score
    for part in (f"Score {score.value:.6g}", f"bound {score.bound:.6g}", f"gap {score.gap:.2%}"):
        assert part in printed
    assert "Optimal" in printed and Order.load("global.json").origin["proof"] == "milp"
    assert printed.endswith("Next: cil-run --order global.json\n")


def test_constraints_from_a_file_to_an_order_and_its_check():
    a, b, c, d, e = load_manifest("cifar25").classes[:5]
    Path("rules.toml").write_text(
        f'together = [["{a}", "{b}"]]\nbefore = [["{b}", "{c}"]]\npins = {{ {d} = [2, 4] }}'
    )
    shuffle = run(f"order random --constraints rules.toml --pin {d}=4-5 --pin {e}=1 --json")
    assert shuffle["origin"]["constraints"]["pins"] == {d: 4, e: 1}
    assert (d in shuffle["phases"][3], e in shuffle["phases"][0]) == (True, True)
    assert "not an accuracy" in run("search --constraints rules.toml")
    line = "score random.json global.json --constraints rules.toml"
    assert [one["broken"] for one in run(f"{line} --json")["scores"]] == [[], []]
    assert (printed := run(line)).count("obeys") == 2
    assert "classorder stress" in printed

    shuffle["phases"].reverse()
    Path("edited.json").write_text(json.dumps(shuffle))
    by_file, by_record = (
        [
            rule.split(":")[0]
            for rule in run(f"score edited.json {more} --json")["scores"][0]["broken"]
        ]
        for more in ("--constraints rules.toml", "")
    )
    assert by_file == [f'before ["{b}", "{c}"]']
    assert by_record == [*by_file, f"pin {d} = 4", f"pin {e} = 1"]
    assert f"edited.json breaks 3 rules:\n  {by_file[0]}: in phases" in run("score edited.json")


def test_count_numbers_the_files():
    assert run("order random --count 2 --seed 3 --json")["files"] == [
        "random-0.json",
        "random-1.json",
    ]
    run("order random --dataset cifar25 --seed 4")
    assert Order.load("random-1.json").phases == Order.load("random.json").phases


def test_ids_are_never_taken_for_rows_of_a_matrix():
    random_matrix(4).save("bare.npz")
    Path("ids.txt").write_text("2\n0\n1\n3\n")
    result = CliRunner().invoke(app, "score ids.txt --distances bare.npz")
    assert result.exit_code == 2
    assert "Give --dataset" in result.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("search --distances none.npz", "none.npz: no such file"),
        ("search --phases 5,5", "adds up to 10"),
        ("search --pin trout", "CLASS=PHASE"),
        ("search --pin trout=1 --pin trout=2", "two phases"),
        ("search --out distances.npz", "would replace an input"),
        ("search --solver greedy --pin trout=1-2", "cannot honour pin trout = [1, 2]"),
        ("search --constraints none.toml", "none.toml: no such file"),
        ("order even --pin trout=1", "the even order cannot honour constraints"),
        ("order icarl --count 2", "one fixed order"),
        ("order random --count 0", "--count"),
        ("order random --dataset cifar100 --distances distances.npz", "unknown class 'apple'"),
        ("score none.json", "none.json: no such file"),
        ("export distances.npz --to txt", "distances.npz: "),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(line, message):
    result = CliRunner().invoke(app, line)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert [path.name for path in Path().iterdir()] == ["distances.npz"]


def test_commands_stay_light():
    script = """
import sys
from classorder.cli.main import app
def run(line, heavy):
    app(line.split(), standalone_mode=False)
    assert not heavy & set(sys.modules), line
for line in ("order random", "score random.json", "export random.json --to pycil"):
    run(line, {"torch", "numba", "pandas", "sklearn", "scipy"})
for line in ("order even", "search"):
    run(line, {"torch"})
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
