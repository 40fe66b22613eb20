"""What recording its reads adds to a script that opens and decodes 100,000 images, once each."""

import argparse
import io
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from measuring import print_markdown
from PIL import Image

from classorder.learners.recording import Recording

SCRIPT = """
from torchvision.datasets import ImageFolder
for image, label in ImageFolder("images"):
    pass
"""


def write_images(folder, count, side):
    coarse = np.random.default_rng(0).integers(0, 256, (side // 8, side // 8, 3), np.uint8)
    encoded = io.BytesIO()
    Image.fromarray(coarse).resize((side, side)).save(encoded, "JPEG")
    for number in range(count):
        (folder / str(number % 100)).mkdir(parents=True, exist_ok=True)
        (folder / str(number % 100) / f"{number}.jpg").write_bytes(encoded.getvalue())


def seconds(project, recorded):
    """With the work of storing reads.json."""
    started, recording, env = time.perf_counter(), Recording(project / "run", project), {}
    if recorded:
        recording.begin()
        env = recording.environment({})
    subprocess.run([sys.executable, "train.py"], cwd=project, env=os.environ | env, check=True)
    if recorded:
        assert len(recording.end().states["files"]) == 100
    return time.perf_counter() - started


def measure(count, side, rounds):
    with TemporaryDirectory() as scratch:
        project = Path(scratch)
        write_images(project / "images", count, side)
        (project / "train.py").write_text(SCRIPT)
        (project / "run").mkdir()
        # Side by side, since a shared machine's speed drifts by more than is being measured.
        with ThreadPoolExecutor(2) as pool:
            turns = [list(pool.map(seconds, [project] * 2, [False, True])) for _ in range(rounds)]
    plain, recorded = map(median, zip(*turns, strict=True))
    added = [100 * (second / first - 1) for first, second in turns]
    row = {"pixels": side, "plain, s": plain, "recorded, s": recorded, "added, %": median(added)}
    return row | {"least": min(added), "most": max(added)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=100_000)
    parser.add_argument("--sides", type=int, nargs="+", default=[32, 224])
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    print_markdown([measure(given.images, side, given.rounds) for side in given.sides])
