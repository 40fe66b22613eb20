"""The real frameworks, and a small data set for them. See docs/reference/frameworks.md."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from classorder.datasets.catalog import load_manifest, resolve
from classorder.hashing import file_sha256
from classorder.learners.frameworks.known import KNOWN

TRAIN, TEST = 20, 8  # images a class


def contents(folder):
    return {path: path.is_file() and file_sha256(path) for path in folder.rglob("*")}


@pytest.fixture(scope="session")
def python():
    return os.environ.get("CLASSORDER_FRAMEWORKS_PYTHON", sys.executable)


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    """A folder with the four checkouts, from NAME/ or NAME.tar.gz, or else cloned."""
    given, folder = os.environ.get("CLASSORDER_FRAMEWORKS"), tmp_path_factory.mktemp("checkouts")
    for name, known in KNOWN.items():
        if not given:
            url = f"https://github.com/{known.repository}"
            subprocess.run(
                ["git", "clone", "-q", "--filter=blob:none", url, folder / name], check=True
            )
            subprocess.run(["git", "checkout", "-q", known.commit], cwd=folder / name, check=True)
        elif Path(given, name).is_dir():
            shutil.copytree(Path(given, name), folder / name, ignore=shutil.ignore_patterns(".git"))
        else:
            shutil.unpack_archive(Path(given, f"{name}.tar.gz"), folder, filter="data")
    return folder


@pytest.fixture
def checkouts(originals):
    """The test fails if it changes them in any way."""
    before = contents(originals)
    yield originals
    assert contents(originals) == before


@pytest.fixture
def fork(originals, tmp_path):
    """Make a copy of a checkout, which the test may edit."""
    return lambda name: shutil.copytree(originals / name, tmp_path / name)


@pytest.fixture(scope="session")
def small_cifar25(tmp_path_factory):
    """A user's folder with the first images of cifar25; tinted noise without the reference data."""
    beside_checkout = Path(__file__).parents[4] / "shared" / "data"
    sheets = Path(os.environ.get("CLASSORDER_REFERENCE_DATA", beside_checkout), "cifar100")
    folder, rng = tmp_path_factory.mktemp("data") / "small-cifar25", np.random.default_rng(0)
    for name in load_manifest("cifar25").classes:
        tint = rng.integers(0, 128, 3)
        for split, count in (("train", TRAIN), ("test", TEST)):
            if sheets.is_dir():
                row = np.asarray(Image.open(next(sheets.glob(f"{split}/{name}.*"))).convert("RGB"))
            else:
                row = (tint + rng.integers(0, 128, (32, 32 * count, 3))).astype(np.uint8)
            (folder / split / name).mkdir(parents=True)
            for k in range(count):
                image = Image.fromarray(row[:32, 32 * k : 32 * k + 32])
                image.save(folder / split / name / f"{k:02}.png")
    return resolve(folder)
