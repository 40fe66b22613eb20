"""Reading PyCIL's logs, one large and many small: python benchmarks/logs.py"""

import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import in_own_process, peak_megabytes, print_markdown

BAR = "\rTask 0, Epoch 1/200 => Loss 3.21, Train_accy 10.00:  50%|#####     | 100/200 [01:01<01:01]"


def start(seed, bars=0):
    """The lines of ten phases of ten, with PyCIL's 200 and then 170 epochs."""

    def line(file, text):
        return f"2030-01-02 03:04:05,678 [{file}.py] => {text}\n"

    settings = {"dataset": "cifar100", "init_cls": 10, "increment": 10, "model_name": "icarl"}
    yield from (line("trainer", f"{k}: {v}") for k, v in (settings | {"seed": seed}).items())
    yield line("data_manager", np.random.RandomState(seed).permutation(100).tolist())
    for phase in range(10):
        yield line("icarl", f"Learning on {10 * phase}-{10 * phase + 10}")
        for epoch in range(epochs := 170 if phase else 200):
            yield BAR * bars
            yield line("icarl", f"Task {phase}, Epoch {epoch}/{epochs} => Loss 0.2, Train_accy 91")
        groups = {f"{10 * k:02}-{10 * k + 9:02}": 50.0 for k in range(phase + 1)}
        for name in ("CNN", "NME"):
            yield line("trainer", f"{name}: {groups}")
            yield line("trainer", f"{name} top1 curve: {[50.0] * (phase + 1)}")


def read(folder):
    from classorder.results.reading.logged import read_logs

    before, started = peak_megabytes(), time.process_time()
    runs = read_logs([folder]).runs
    return {
        "runs": len(runs),
        "CPU seconds": time.process_time() - started,
        "more peak memory (MB)": peak_megabytes() - before,
    }


def main():
    rows = []
    for files, bars in ((1, 320), (1, 3_200), (1_000, 0)):
        with tempfile.TemporaryDirectory() as folder:
            for seed in range(files):
                with Path(folder, f"{seed}.log").open("w") as file:
                    file.writelines(start(seed, bars))
            megabytes = round(sum(file.stat().st_size for file in Path(folder).iterdir()) / 1e6)
            rows.append({"logs": files, "MB": megabytes} | in_own_process(read, Path(folder)))
    print_markdown(rows)


if __name__ == "__main__":
    main()
