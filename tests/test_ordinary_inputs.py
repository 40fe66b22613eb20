"""Tables, orders and data sets, shaped as people keep them, through the commands."""

import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, *lines):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("\n".join(lines) + "\n")


@pytest.fixture
def page(classorder):
    def page(*arguments):
        classorder("report", *arguments, "--out", "r.md")
        return Path("r.md").read_text()

    return page


def test_a_matrix_in_a_table(page):
    matrix = [[80], [50, 70], [30, 40, 80]]
    rows = [
        f"icarl,s{k},{t}," + ",".join([str(a + k) for a in row] + [""] * (3 - t))
        for k in range(3)
        for t, row in enumerate(matrix, 1)
    ]
    write("matrix.csv", "method,order,after,task 1,task 2,task 3", *rows)
    text = page("matrix.csv")
    assert "51.00 ± 1.00" in text and "tasks equally" in text
    assert "| 40.00 ± 0.00" in page("matrix.csv", "--measure", "forgetting")
    assert "-40.00 ± 0.00" in page("matrix.csv", "--measure", "backward_transfer")


def test_each_tasks_final_accuracy_is_not_taken_for_a_curve(classorder):
    ends = {"replay": (10, 15, 25, 70), "lwf": (2, 3, 4, 75)}
    rows = [f"{m},s{k}," + ",".join(str(a + k) for a in ends[m]) for m in ends for k in range(3)]
    write("by-task.csv", "method,order,Task 0,Task 1,Task 2,Task 3", *rows)
    options = ["--baseline", "replay", "--out", "r.md", "--json"]
    assert "by-task.csv#final" in classorder("report", "by-task.csv", *options, exit_code=2).stderr
    for reading, gain in ("final", -9), ("curve", 5):
        printed = classorder("report", f"by-task.csv#{reading}", *options).stdout
        assert json.loads(printed)["numbers"][0]["gains"][0]["mean"] == gain


def test_numbers_as_numpy_prints_them(page):
    write("r.csv", "method,order,final_accuracy", *(f"a,s{k},np.float64(9{k}.5)" for k in range(3)))
    assert "91.50 ± 1.00" in page("r.csv")


def test_a_mean_over_fewer_orders_says_so(classorder):
    head = "method,order,final_accuracy,average_accuracy"
    write("partial.csv", head, "a,s0,40,90", "a,s1,42,", "a,s2,44,")
    classorder("report", "partial.csv", "--paper", "paper", "--out", "r.md")
    [row] = [line for line in Path("paper/table.tex").read_text().splitlines() if "42.00" in line]
    assert "90.00" not in row or "1 order" in row


def test_labels_that_look_like_one_method(page, caplog):
    rows = ["base,s0,40", "base,s1,41", "Base ,s2,42", "base.,s3,43", "der,s0,9", "der++,s0,9"]
    write("labels.csv", "method,order,final_accuracy", *rows)
    assert "41.00 ± 1.00" in page("labels.csv")
    assert "'base', 'base.' look like one method" in caplog.text
    assert "der++" not in caplog.text
