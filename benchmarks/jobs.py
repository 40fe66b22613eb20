"""How long `classorder work --task` takes to reach a script, on a plan of 10,000 tasks."""

import subprocess
import sys
import time
from contextlib import chdir
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from measuring import print_markdown

from classorder import run_study

SCRIPT = """
import json, sys, time
print(time.time())
json.dump({"accuracy": [50] * 10}, open(sys.argv[1], "w"))
"""


def seconds_to_start(task):
    started = time.time()
    work = [Path(sys.executable).with_name("classorder"), "work", "study", "--task", str(task)]
    subprocess.run(work, check=True, capture_output=True)
    return max(float(file.read_text()) for file in Path().glob("study/runs/*/output.txt")) - started


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, chdir(scratch):
        Path("train.py").write_text(SCRIPT)
        command = [sys.executable, "train.py", "{result}", "{order}", "{seed}"]
        started = time.perf_counter()
        run_study(
            dataset="cifar100",
            per_phase=10,
            command=command,
            orders="random",
            draws=100,
            seeds=range(100),
            plan=True,
        )
        planning = time.perf_counter() - started
        starting = median(map(seconds_to_start, range(9_995, 10_000)))
    print_markdown([{"tasks": 10_000, "--plan, s": planning, "start of a job, s": starting}])
