"""Each framework's logs: real ones, and small ones whose right numbers are known."""

import json
import re
import shutil

import numpy as np
import pytest
from log_tools import REAL, mammoth, pycil, shuffled, write

from classorder import InputError, Order, make_order
from classorder.results.reading.logged import read_logs

MATRIX = [[80], [50, 70], [30, 40, 80]]  # with phases weighted equally, the curve is 80, 60, 50
SQUARE = [[80, 0, 0], [50, 70, 0], [30, 40, 80]]
STAMP = "2030-01-02-03-04"


def causes(logs):
    return [start.problem.partition(":")[0] for start in logs.left_out]


def finals(logs):
    found = {}
    for run in logs.runs:
        found.setdefault(run.method, []).append(run.outcome.final_accuracy)
    return found


def test_aborted_diverged_and_repeated_starts_are_left_out(tmp_path):
    lines = pycil("lwf", 0, 20)[:7] + pycil("lwf", 0, 20, done=0) + pycil("lwf", 0, 20, done=4)
    lines += pycil("lwf", 0, 70, day=2) + pycil("lwf", 0, 80, day=3)
    write(tmp_path / "a.log", lines + pycil("lwf", 1, 50, loss="nan") + pycil("lwf", 2, 20)[:7])
    write(tmp_path / "z/slurm-1.out", pycil("lwf", 0, 70, day=2))
    logs = read_logs([tmp_path])
    assert finals(logs) == {"lwf": [40]}
    assert sorted(causes(logs)) == ["aborted"] * 4 + ["diverged"] + ["repeat"] * 2
    assert logs.runs[0].outcome.seconds == 5 * 3600


def test_two_runs_that_wrote_to_one_file_at_once_give_no_number(tmp_path):
    first, second = pycil("lwf", 0, 80), pycil("lwf", 0, 60, lr=1)
    mixed = [line for pair in zip(first[8:], second[9:], strict=True) for line in pair]
    logs = read_logs([write(tmp_path / "a.log", first[:8] + second[:9] + mixed)])
    assert (logs.runs, causes(logs)) == ([], ["aborted", "mixed up"])


def test_runs_are_labelled_by_the_settings_that_differ_and_matter(tmp_path):
    lines = []
    for seed in (1, 2):
        same = {"device": [seed], "prefix": f"run_{seed}", "num_workers": seed}
        lines += pycil("wa", seed, 80, memory_size=500, **same)
        lines += pycil("wa", seed, 90, memory_size=2000, **same)
        lines += pycil("lwf", seed, 70, trained=seed, **same)
        lines += pycil("der", seed, 70, prefix="full" if seed == 1 else "ablation")
    assert finals(read_logs([write(tmp_path / "a.log", lines)])) == {
        "wa (memory_size=500)": [40, 40],
        "wa (memory_size=2000)": [50, 50],
        "lwf (logged epochs=1)": [30],
        "lwf (logged epochs=2)": [30],
        "der (prefix=full)": [30],
        "der (prefix=ablation)": [30],
    }


@pytest.mark.parametrize(
    ("picks", "wanted"), [([], (50, 40)), (["nme"], (54, 44)), (["iCaRL=NME"], (54, 40))]
)
def test_the_user_picks_the_classifier(tmp_path, picks, wanted):
    lines = pycil("icarl", 0, 90, nme=True) + pycil("wa", 0, 80, nme=True) + pycil("lwf", 0, 70)
    logs = read_logs([write(tmp_path / "a.log", lines)], picks)
    assert finals(logs) == {"icarl": [wanted[0]], "wa": [wanted[1]], "lwf": [30]}
    with pytest.raises(InputError, match="no log of 'lwf' has NME"):
        read_logs([tmp_path], ["lwf=nme"])


def real_pycil():
    return (REAL / "pycil/icarl.log").read_text()


def test_a_real_log_of_pycil_has_the_order_and_the_figures_that_it_printed():
    (run,) = read_logs([REAL / "pycil/icarl.log"], ["nme"]).runs
    assert run.order.phases == make_order("icarl", "cifar100", per_phase=20).phases
    assert (run.dataset, run.protocol, run.drawn[0]) == ("cifar100", "20x5", "seed-1993")
    printed = float(re.findall(r"Average Accuracy \(NME\): (.*)", real_pycil())[-1])
    assert run.outcome.average_accuracy == pytest.approx(printed)
    # Its groups are tens, so each phase is two of them.
    assert list(map(np.mean, run.outcome.matrix)) == pytest.approx(run.outcome.accuracy, abs=0.01)


BAR = "\rTask 0, Epoch 1/7 => Loss nan:  50%|\u2588\u2588  | 1/2 [00:01<00:01]"
VARIANTS = {
    "Windows line ends": lambda text: text.replace("\n", "\r\n"),
    "progress bars": lambda text: text.replace("\n", f"\n{BAR}{BAR}"),
    "a launcher's prefix": lambda text: re.sub("(?m)^", "0: ", text),
    "NumPy 1": lambda text: re.sub(r"np\.float64\((.*?)\)", r"\1", text),
    "a cut-off last line": lambda text: text[:-15],
    "after an aborted start": lambda text: text[: text.index("\n", len(text) // 2) + 1] + text,
    "after a killed start": lambda text: text[: len(text) // 2] + text,
}


@pytest.mark.parametrize("name", VARIANTS)
def test_ordinary_variants_give_the_clean_result(tmp_path, name):
    (tmp_path / "job.out").write_bytes(VARIANTS[name](real_pycil()).encode())
    (clean,), (run,) = (read_logs([one]).runs for one in (REAL / "pycil/icarl.log", tmp_path))
    assert (run.outcome, run.start.settings) == (clean.outcome, clean.start.settings)


@pytest.mark.parametrize(
    "name", ["pycil/icarl.log", "mammoth/logs.pyd", "avalanche/eval_results.csv"]
)
def test_a_log_that_is_cut_anywhere_gives_its_whole_result_or_none(tmp_path, name):
    text, (clean,) = (REAL / name).read_text(), read_logs([REAL / name]).runs
    file, whole = tmp_path / name.partition("/")[2], 0
    for end in range(len(text), max(100, len(text) - 1200), -7):
        file.write_text(text[:end])
        for run in read_logs([file]).runs:
            assert run.outcome.accuracy == clean.outcome.accuracy
            whole += 1
    assert 0 < whole < 100


def test_pilots_groups_are_its_phases_and_pycils_tens_may_not_be():
    (pilot,), (uneven,) = (read_logs([REAL / n]).runs for n in ("pilot", "pycil/uneven.log"))
    assert pilot.sizes == uneven.sizes == (8, 5, 4)
    assert np.average(pilot.outcome.matrix[-1], weights=(8, 5, 4)) == pytest.approx(25, abs=0.01)
    assert (uneven.outcome.matrix, uneven.outcome.forgetting) == (None, None)
    assert pilot.dataset == "cifar224 (17 classes)"  # so it is not CIFAR-100


def test_a_real_folder_of_facil_weights_classes(tmp_path):
    (run,) = read_logs([REAL / "facil"]).runs
    assert (run.dataset, run.sizes, run.order) == ("cifar100", (50, 17, 17, 16), None)
    last = np.average(run.outcome.matrix[-1], weights=run.sizes)
    assert (run.outcome.final_accuracy, run.weighs) == (pytest.approx(last, abs=1e-4), "images")
    copy = shutil.copytree(REAL / "facil", tmp_path / "copy")
    next(copy.glob("stdout-*")).unlink()
    assert read_logs(copy.glob("results/acc_tag-*")).runs[0].sizes == run.sizes
    file = next(copy.glob("args-*"))
    file.write_text(json.dumps(json.loads(file.read_text()) | {"nc_first_task": 10}))
    assert read_logs([copy]).runs[0].sizes is None  # those do not give its weighted means


@pytest.mark.parametrize(
    ("rows", "given", "cause"),
    [
        (SQUARE, {}, []),
        ([*SQUARE[:2], [0, 0, 0]], {}, ["aborted"]),
        ([[80, 0], [50, 70]], {"stop_at_task": 2}, ["aborted"]),
        (SQUARE, {"use_valid_only": True}, ["not on the test set"]),
    ],
)
def test_facil_with_only_its_matrix(tmp_path, rows, given, cause):
    lines = ["\t".join(f"{value / 100:.6f}" for value in row) for row in rows]
    write(tmp_path / f"results/acc_tag-{STAMP}.txt", lines)
    given = {"approach": "icarl", "datasets": ["cifar10"], "num_tasks": 3, "seed": 0} | given
    write(tmp_path / f"args-{STAMP}.txt", [json.dumps(given)])
    logs = read_logs([tmp_path])
    assert causes(logs) == cause
    for run in logs.runs:
        assert (run.method, run.order, run.weighs) == ("icarl", None, "phases")
        assert (*run.outcome.accuracy, run.outcome.forgetting) == pytest.approx((80, 60, 50, 40))


def test_mammoths_real_order_is_the_inverse_of_what_it_logs():
    (run,) = read_logs([REAL / "mammoth"]).runs
    assert run.order.ids() == np.argsort(shuffled(5, 100)).tolist()
    means = re.findall(
        r"accmean_task\d': np.float64\((.*?)\)", (REAL / "mammoth/logs.pyd").read_text()
    )
    assert run.outcome.accuracy == pytest.approx(list(map(float, means)))


def test_mammoth_is_read_and_never_run(tmp_path):
    marker = tmp_path / "ran"
    lines = [mammoth([np.add(row, seed) for row in MATRIX], seed=seed) for seed in range(3)]
    lines = [line.replace("0.1", f"open({str(marker)!r}, 'w')") for line in lines]
    by_epoch = [[1], [80], [2, 3], [50, 70], [4, 5, 6], [30, 40, 80]]
    lines += [mammoth(by_epoch, model="der", eval_epochs=1), mammoth(MATRIX[:2], stop_after=2)]
    lines += [mammoth([*MATRIX, [1, 2, 3]], model="validated")]
    write(tmp_path / "class-il/logs.pyd", lines)
    write(tmp_path / "task-il/logs.pyd", [mammoth([[99], [99, 99], [99, 99, 99]])])
    logs = read_logs([tmp_path])
    assert finals(logs) == {"er": [50, 51, 52], "der": [50]}
    assert len({run.order_id for run in logs.runs}) == 1
    assert causes(logs) == ["aborted", "not on the test set", "not class-incremental"]
    assert not marker.exists()


def test_mammoths_rows_may_be_padded_with_zeros(tmp_path):
    means = "'accmean_task1': 80.0, 'accmean_task2': 25.0, 'accmean_task3': 50.0}"
    line = mammoth([[80, 0, 0], [50, 0, 0], MATRIX[2]])[:-1] + ", " + means
    (run,) = read_logs([write(tmp_path / "logs.pyd", [line])]).runs
    assert run.outcome.accuracy == pytest.approx([80, 25, 50])


def test_pilots_later_seeds_are_of_the_first_seeds_method(tmp_path):
    left = {"backbone_type": "vit", "later_lr": 0.025, "nb_classes": 10, "nb_tasks": 5}
    lines = pycil("ease", 0, 80, backbone_type="vit", later_lr=0)
    lines += pycil("ease", 1, 81, **left) + pycil("ease", 2, 82, **left)
    lines += pycil("ease", 0, 90, backbone_type="vit", later_lr=0.5)  # another process
    assert finals(read_logs([write(tmp_path / "a.log", lines)])) == {
        "ease (later_lr=0)": [40, 41, 42],
        "ease (later_lr=0.5)": [50],
    }


def test_mammoths_phases_are_equal_only_where_its_accuracies_allow(tmp_path):
    equal, large_first = [[80.02], [50.5, 70]], [[100 * 5601 / 7000], [50.5, 70]]
    lines = [mammoth(equal), mammoth(large_first, model="der")]
    assert [run.sizes for run in read_logs([write(tmp_path / "logs.pyd", lines)]).runs] == [
        (5, 5),
        None,
    ]


def test_avalanches_experiences_count_once_they_are_trained(tmp_path):
    rows = [f"{j},{t},{SQUARE[t][j] / 100 or 0.1:.4f},1.5,0" for t in range(3) for j in range(3)]
    head = "eval_exp,training_exp,eval_accuracy,eval_loss,forgetting"
    write(tmp_path / "replay/eval_results.csv", [head, "0,None,0.5,1,0", *rows])
    write(tmp_path / "stopped/eval_results.csv", [head, *rows[:6]])
    write(tmp_path / "two-streams/eval_results.csv", [head, *rows, "0,2,0.99,1,0"])
    logs = read_logs([tmp_path])
    assert [(run.method, *run.outcome.accuracy) for run in logs.runs] == [("replay", 80, 60, 50)]
    assert causes(logs) == ["aborted", "unreadable"]


def test_a_log_is_an_order_file(tmp_path, classorder):
    file = write(tmp_path / "a.log", pycil("lwf", 5, 20, done=1) + pycil("lwf", 0, 80))
    exported = classorder("export", file, "--to", "txt", "--dataset", "digits")
    assert exported.stdout.split() == list("2849167305")
    order = Order.load(file)
    assert (order.ids(), order.sizes, order.dataset.name) == (shuffled(0), (2,) * 5, "cifar10")
    write(file, pycil("lwf", 0, 80) + pycil("lwf", 1, 80))
    with pytest.raises(InputError, match="Pick one"):
        Order.load(file)
    assert Order.load(f"{file}#2").ids() == shuffled(1)
    assert Order.load(write(file, map(str, shuffled(3))), dataset="digits").ids() == shuffled(3)
