"""Tables, orders and data sets, shaped as people keep them, through the commands."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from classorder import InputError, Order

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


IDS = [3, 1, 4, 0, 9, 2, 6, 5, 8, 7]
PHASES = [IDS[k : k + 2] for k in range(0, 10, 2)]


@pytest.fixture
def ids(classorder):
    def ids(file, *options, exit_code=0):
        line = ["export", file, "--dataset", "digits", "--to", "txt", *options]
        result = classorder(*line, exit_code=exit_code)
        return result.stderr if exit_code else list(map(int, result.stdout.split()))

    return ids


def test_two_labelled_orders_in_a_note(ids):
    write("two.txt", "For ten classes:", f"Hard: {PHASES}", f"Easy: {PHASES[::-1]}")
    assert ids("two.txt#1") == ids("two.txt#Hard") == IDS
    assert ids("two.txt#2")[:2] == [8, 7]
    assert "two.txt#1 to two.txt#2" in ids("two.txt", exit_code=2)


@pytest.mark.parametrize(
    "code",
    [
        f"config = {{\n    'mean': [0.5, 0.5, 0.5],\n    'class_order': {IDS},\n}}",
        f"size = (n, 32)\nclass A:\n    class_order = np.array({IDS}).tolist()  # ours [1]",
        f"steps = [1] * 3\nrun(lr=0.1, order={IDS}, seeds=[0, 1])",
    ],
)
def test_the_order_in_a_python_file_which_is_not_run(ids, code):
    write("config.py", "open('ran', 'w')", code)
    assert ids("config.py", "--per-phase", 2) == IDS
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("lr = 0.1\nmilestones = [3, 5]", "'milestones'"),
        (f"order = {IDS}[::-1]", "plain Python list"),
        (f"order = np.array({IDS})[::-1]", "plain Python list"),
        (f"a = {{'class_order': {IDS}}}\nb = {{'class_order': [1, 0]}}", "'class_order.2'"),
        (f"lr = 0.1\ncustom_class_order = {IDS}", "--entries positions"),
    ],
)
def test_a_list_that_may_not_be_the_order_is_refused(ids, code, cause):
    write("config.py", code)
    assert cause in ids("config.py", exit_code=2)


def shuffle(classorder, dataset, exit_code=0):
    line = ["order", "random", "--dataset", dataset, "--per-phase", 1, "--out", "o.json"]
    result = classorder(*line, exit_code=exit_code)
    return result.stderr if exit_code else sorted(Order.load("o.json").classes)


@pytest.mark.parametrize("mark", ["\t", " ", ". "])
def test_a_name_that_two_classes_share(classorder, mark):
    names = ["kite", "crane", "heron", "crane"]
    write("twice.txt", *(f"{k}{mark}{name}" for k, name in enumerate(names)))
    assert re.search("'crane'.*lines 2 and 4", shuffle(classorder, "twice.txt", exit_code=2))


@pytest.mark.parametrize(
    "text",
    ["lr = 0.1\nepochs = 3", "pie/1\npie/2\nramen/1", "{0: tench\n1: goldfish}", "'a'\n'b',"],
)
def test_other_text_never_becomes_class_names(classorder, text):
    write("any.txt", text)
    assert "one class on each line" in shuffle(classorder, "any.txt", exit_code=2)
    if "'" not in text:  # an order may quote its names
        with pytest.raises(InputError):
            Order.load("any.txt", per_phase=1)


DISHES = ["pie", "ramen", "salad", "tacos"]


@pytest.fixture
def food():
    write("food/meta/train.txt", *(f"{dish}/{n}" for dish in DISHES for n in range(5)))
    for k, dish in enumerate(DISHES):
        Path("food/images", dish).mkdir(parents=True)
        for n in range(5):
            Image.new("RGB", (4, 4), (60 * k, n, 90)).save(f"food/images/{dish}/{n}.jpg")


def test_folders_that_are_no_classes(classorder, food):
    assert "'meta'" in shuffle(classorder, "food", exit_code=2)
    assert shuffle(classorder, "food/images") == DISHES
    Path("flowers").mkdir()
    Path("food/images/pie").rename("flowers/jpg")
    assert "no class folders" in shuffle(classorder, "flowers", exit_code=2)


def test_a_list_of_images_without_labels(classorder, food):
    images = [f"images/{dish}/{n}.jpg" for dish in DISHES[:2] for n in range(5)]
    write("food/session_1.txt", *images)
    assert shuffle(classorder, "food/session_1.txt") == DISHES[:2]
    for lines in images[:5], ["train/0.jpg", "test/1.jpg"], [*images, "images/tacos/0.jpg 3"]:
        write("food/other.txt", *lines)
        assert "its label" in shuffle(classorder, "food/other.txt", exit_code=2)


def test_a_long_tailed_training_set(classorder, rough_insight):
    rng = np.random.default_rng(1)
    centres, test = rng.normal(0, 0.55, (20, 16)), np.repeat(np.arange(20), 100)
    train = np.repeat(np.arange(20), (500 * 0.01 ** np.linspace(0, 1, 20)).astype(int))
    labels, split = np.r_[train, test], ["train"] * len(train) + ["test"] * len(test)
    features = (centres[labels] + rng.normal(size=(len(labels), 16))).astype("float32")
    np.savez("tail.npz", features=features, labels=labels, split=split)
    line = ["stress", "--dataset", "tail.npz", "--method", "fecam", "--per-phase", 5, "--json"]
    found = json.loads(classorder(*line).stdout)
    shuffles = json.loads(Path("stress/study.json").read_text())["confirmed"][0]["computed"]
    edges = np.linspace(shuffles["lowest"], shuffles["highest"], len(shuffles["bins"]) + 1)
    below = np.r_[0, np.cumsum(shuffles["bins"])] / shuffles["count"]
    worst, best = (np.interp(found[end]["mean"], edges, below) for end in ("worst", "best"))
    assert worst < 0.01 and best > 0.99
