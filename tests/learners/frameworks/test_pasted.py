"""Each export, pasted as its text says into the real framework, trains the order's classes."""

import ast
import json
import os
import pickle
import re
import subprocess
import textwrap
from pathlib import Path

import numpy as np
import pytest

from classorder import Order, export_order, make_order
from classorder.results.reading.logged import read_logs

pytestmark = pytest.mark.frameworks

HERE = Path(__file__).parent
STAND_INS = {"PYTHONPATH": str(HERE / "stand_ins")}
SEED = 7


def write_cifar(folder, per_class=1):
    """CIFAR-100's layout. Each image's pixels are its class's id."""
    (folder := folder / "cifar-100-python").mkdir(parents=True)
    for split, count in (("train", per_class), ("test", 1)):
        labels = list(range(100)) * count
        data = np.repeat(np.array(labels, np.uint8)[:, None], 3072, axis=1)
        (folder / split).write_bytes(pickle.dumps({"data": data, "fine_labels": labels}))
    (folder / "meta").write_bytes(pickle.dumps({"fine_label_names": list(map(str, range(100)))}))


def paste(file, lines, where, at, after=""):
    """Put `lines` above, below or instead of the first line, after `after`, that holds `at`."""
    source = file.read_text()
    line = re.compile(rf"^( *).*{re.escape(at)}.*\n", re.M).search(source, source.index(after))
    pasted = textwrap.indent(lines.strip("\n") + "\n", line[1])
    new = {"above": pasted + line[0], "below": line[0] + pasted, "instead": pasted}[where]
    file.write_text(source[: line.start()] + new + source[line.end() :])


def parts(text):
    """An export's one line that is no comment, its indented additions, and its `anchors`."""
    (line,) = re.findall(r"^[^#\n].*", text, re.M)
    return line, re.findall(r"^#     (.*)", text, re.M), re.findall(r"`(.*?)`", text)


@pytest.fixture
def check(python):
    def check(order, folder, *arguments, **env):
        done = subprocess.run(
            [python, "-B", HERE / "watched.py", *arguments],
            cwd=folder,
            env=os.environ | (STAND_INS if folder.name in ("pilot", "mammoth") else {}) | env,
            capture_output=True,
            text=True,
        )
        trained = [ast.literal_eval(x) for x in re.findall(r"^trained: (.*)", done.stdout, re.M)]
        phases = [sorted(Order([phase]).ids("cifar100")) for phase in order.phases]
        assert trained == [(SEED, phase) for phase in phases], done.stderr[-2000:]
        return done

    return check


def quick_pycil(path, **settings):
    write_cifar(path / "data")
    model = path / "models/finetune.py"
    model.write_text(
        re.sub(r"^(init_epoch|epochs) = \d+", r"\1 = 1", model.read_text(), flags=re.M)
    )
    config = json.loads((path / "exps/finetune.json").read_text())
    config |= {"device": [-1], "seed": [SEED], "init_epoch": 1, "epochs": 1} | settings
    (path / "quick.json").write_text(json.dumps(config))


@pytest.mark.parametrize("name", ["pycil", "pilot"])
def test_pycil_and_pilot(fork, check, name):
    path, order = fork(name), make_order("random", "cifar100", phases="50,30,20")
    text = export_order(order, name)
    line, (seed,), anchors = parts(text)
    if name == "pycil":
        paste(path / "utils/data.py", line, "instead", "class_order", after="class iCIFAR100")
    else:
        paste(path / "utils/data_manager.py", line, "instead", anchors[0])
    paste(path / "trainer.py", seed, "below", "_set_random(")
    quick_pycil(path, **json.loads("{" + re.search("JSON file: (.*)", text)[1] + "}"))
    done = check(order, path, "main.py", "--config=quick.json")
    (path / "job.out").write_text(done.stderr + done.stdout)
    (logged,), (captured,) = (read_logs([path / own]).runs for own in ("logs", "job.out"))
    assert logged.order.phases == captured.order.phases == order.phases
    assert logged.outcome.accuracy == captured.outcome.accuracy
    assert Order.load(path / "job.out").phases == order.phases


def test_facil_on_a_subset(fork, check):
    path, order = fork("facil"), make_order("random", "cifar25", phases="12,7,6")
    text = export_order(order, "facil", "cifar100")
    line, (repair,), (anchor,) = parts(text)
    config = path / "src/datasets/dataset_config.py"
    paste(config, line, "above", "'normalize'", after="'cifar100': {")
    paste(path / "src/datasets/memory_dataset.py", repair, "above", anchor)
    write_cifar(path / "data/cifar100", per_class=6)
    options = [*re.search("Run with: (.*)", text)[1].split(), "--nepochs=1", f"--seed={SEED}"]
    assert check(order, path / "src", "main_incremental.py", *options).returncode == 0
    assert [run.sizes for run in read_logs([path / "results"]).runs] == [order.sizes]


def test_mammoth(fork, check):
    path, order = fork("mammoth"), make_order("random", "cifar100", phases="50,20,30")
    line, (repair, *sizes), (anchor,) = parts(export_order(order, "mammoth"))
    paste(path / "datasets/utils/continual_dataset.py", repair, "below", anchor)
    for size in sizes:
        paste(path / "datasets/seq_cifar100.py", size, "instead", f"{size.split()[0]} = ")
    (path / "datasets/seq_8vision.py").unlink()  # importing it downloads CLIP
    write_cifar(path / "data/CIFAR100")
    options = "--model=sgd --dataset=seq-cifar100 --lr=0.1 --n_epochs=1 --num_filters=4"
    done = check(order, path, "main.py", *line.split(), *options.split(), f"--seed={SEED}")
    assert done.returncode == 0
    (logged,) = read_logs([path / "data/results"]).runs
    assert (logged.start.ids, logged.sizes) == (order.ids(), None)  # it logs no sizes
