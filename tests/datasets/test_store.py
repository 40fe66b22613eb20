"""The cache: reused while the files stay the same, and never left half written."""

import errno
import fcntl
import logging
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from classorder import InputError
from classorder.datasets import store
from classorder.datasets.load import load_dataset
from classorder.files import locked


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CLASSORDER_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def folder(tmp_path, coded, cache):
    return coded.folders(tmp_path / "images", ("a", "b"))


@pytest.fixture
def decodes(caplog):
    caplog.set_level(logging.INFO)
    return lambda: caplog.text.count(" once, at ")


def test_decoded_once_until_a_file_changes(folder, coded, decodes):
    first = load_dataset(folder).fingerprint
    assert (load_dataset(folder).fingerprint, decodes()) == (first, 1)
    moved = shutil.move(folder, folder.with_name("moved"))
    assert load_dataset(moved).fingerprint == first
    coded.save(moved / "train/a/0.png", 0, blue=41, side=30)
    assert load_dataset(moved).fingerprint != first


def test_read_gives_the_rows_in_the_order_asked(folder):
    train = load_dataset(folder).train
    assert train.read(np.array([3, 0, 3]))[:, 0, 0, 0].tolist() == [1, 0, 1]
    assert train.read(np.array([], np.int64)).shape == (0, 4, 4, 3)
    with pytest.raises(IndexError):
        train.read(np.array([4]))


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.EIO, "I/O error")])
def test_an_interrupted_decode_leaves_nothing(folder, cache, coded, monkeypatch, fault):
    def interrupt(*arguments):
        raise fault

    with monkeypatch.context() as patch, pytest.raises((KeyboardInterrupt, InputError)):
        patch.setattr(store, "decode", interrupt)
        load_dataset(folder)
    assert not list(cache.rglob("*.pixels"))
    coded.check(load_dataset(folder), 2, 2)


@pytest.mark.parametrize("file", ["index.json", "train.pixels", "test.labels"])
def test_what_a_killed_process_left_is_rebuilt(folder, cache, coded, decodes, file):
    load_dataset(folder)
    damaged = next(cache.rglob(file))
    damaged.write_bytes(damaged.read_bytes()[:16])
    coded.check(load_dataset(folder), 2, 2)
    assert decodes() == 2


def test_concurrent_loads_decode_once(folder, coded, decodes):
    with ThreadPoolExecutor(4) as pool:
        for dataset in pool.map(load_dataset, [folder] * 4):
            coded.check(dataset, 2, 2)
    assert decodes() == 1


def test_the_size_is_announced_and_a_full_disk_refused(folder, cache, decodes, caplog, monkeypatch):
    load_dataset(folder, image_size=500)
    assert "about 6.0 MB" in caplog.text
    assert sum(file.stat().st_size for file in cache.rglob("*.pixels")) == 6_000_000
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=10**6))
    with pytest.raises(InputError, match=r"takes 3\.8 MB.*1\.0 MB free.*CLASSORDER_CACHE"):
        load_dataset(folder, image_size=400)


def test_an_unwritable_cache_names_the_remedy(folder, cache):
    cache.touch()
    with pytest.raises(InputError, match="CLASSORDER_CACHE"):
        load_dataset(folder)


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_without_flock_a_lock_file_blocks_nothing(tmp_path, folder, coded, monkeypatch, code):
    def absent(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", absent)
    load_dataset(folder)
    next(tmp_path.rglob("*.lock")).write_text("1\nanother-host\n")
    next(tmp_path.rglob("index.json")).unlink()
    coded.check(load_dataset(folder), 2, 2)
    with locked(tmp_path) as held:
        assert not held


PEAK = """
import sys, numpy as np
from classorder.datasets.load import load_dataset
train = load_dataset(sys.argv[1], image_size=256).train
for rows in np.array_split(np.arange(len(train.labels)), len(train.labels) // 16):
    train.read(rows)
print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_peak_memory_is_flat_when_the_data_grows_tenfold(tmp_path, coded, cache):
    peaks = []
    for count in (50, 500):  # 20 MB and 200 MB, decoded
        folder = coded.folders(tmp_path / str(count), ("a", "b"), ("",), count)
        run = subprocess.run([sys.executable, "-c", PEAK, folder], capture_output=True, check=True)
        peaks.append(int(run.stdout) / 1024)
    shutil.rmtree(cache)
    assert peaks[1] - peaks[0] < 40
