import errno
import json

import numpy as np
import pytest

from classorder.datasets.dataset import Dataset, DatasetRef, Split
from classorder.learners.frameworks.checkout import serve
from classorder.learners.frameworks.launchers.witness import RefusalError, Witness

CLASSES = ("ant", "bee", "cat", "dog")
PHASES = [["cat", "ant"], ["dog"]]


def split(first_pixel):
    pixels = np.arange(first_pixel, first_pixel + 8, dtype=np.uint8)
    return Split(np.tile(pixels[:, None, None, None], (1, 2, 2, 3)), np.arange(8) % 4)


@pytest.fixture
def witness(tmp_path):
    # The test images 7 to 14 begin with an ant that is also a training image of a dog.
    data = Dataset(DatasetRef(name="toy"), CLASSES, split(0), split(7), "witness")
    served = serve(data, ["cat", "ant", "dog"])
    return Witness({"out": tmp_path, "served": served, "phases": PHASES})


def train(witness, *labels):
    images, served = witness.serve("train")
    witness.given(images[np.isin(served, labels)])


def examine(witness, seen, guess, relabel=lambda labels: labels, off_by=0):
    images, labels = witness.serve("test")
    images, labels = images[labels < seen], relabel(labels[labels < seen])
    guesses = np.full(len(labels), guess)
    witness.tested(images, labels, labels, guesses, 100 * np.mean(labels == guess) + off_by)


def test_labels_are_positions_and_other_classes_are_left_out(witness):
    images, labels = witness.serve("train")
    assert images[:, 0, 0, 0].tolist() == [0, 2, 3, 4, 6, 7]
    assert labels.tolist() == [1, 0, 2, 1, 0, 2]


def test_without_flock_a_dead_process_does_not_block_the_serving(monkeypatch):
    def absent(*_):
        raise OSError(errno.ENOSYS, "no locks")

    monkeypatch.setattr("fcntl.flock", absent)
    data = Dataset(DatasetRef(name="toy"), CLASSES, split(0), split(7), "no locks")
    folder = serve(data, CLASSES)
    folder.with_suffix(".lock").write_text("1\nanother-host\n")
    (folder / "classes.json").unlink()
    assert (serve(data, CLASSES) / "classes.json").exists()


def test_the_result_is_by_class_name(witness, tmp_path):
    for new, guess in (([0, 1], 0), ([2], 1)):
        train(witness, *new)
        witness.given([witness.serve("test")[0][0], np.full((2, 2, 3), 99, np.uint8)])
        examine(witness, new[-1] + 1, guess)
        witness.end_phase()
    witness.write()
    assert json.loads((tmp_path / "result.json").read_text()) == {
        "accuracy": [50, pytest.approx(100 / 3)],
        "per_class": [{"cat": 100, "ant": 0}, {"cat": 0, "ant": 100, "dog": 0}],
        "confusion": {name: {"ant": 2} for name in ("cat", "ant", "dog")},
    }


@pytest.mark.parametrize(
    ("trained", "test", "message"),
    [
        ([0, 1, 2], {}, "given training images of 'dog'"),
        ([0], {}, "no training image of 'ant'"),
        ([0, 1], {"seen": 1}, "not tested on 'ant'"),
        ([0, 1], {"seen": 3}, "test images of label 2"),
        ([0, 1], {"relabel": lambda labels: 1 - labels}, "test images of label 0"),
        ([0, 1], {"off_by": 0.01}, "reports 50.01%"),
    ],
)
def test_any_difference_is_refused(witness, trained, test, message):
    with pytest.raises(RefusalError, match=message):
        train(witness, *trained)
        examine(witness, **{"seen": 2, "guess": 0} | test)
        witness.end_phase()
