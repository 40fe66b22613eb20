"""The time of `classorder report --paper` on large results files: python benchmarks/report.py"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

SIZES = [(100, 40, 5), (200, 40, 5), (3, 3_000, 1), (3, 6_000, 1)]  # methods, orders, seeds


def results(methods, orders, seeds):
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product(map(range, (methods, orders, seeds)))
    method, order, seed = (index.get_level_values(level).to_numpy() for level in range(3))
    final = 40 + 20 * method / methods + rng.normal(size=orders)[order] + rng.normal(size=len(seed))
    families = np.array(["even", "group", "random"])[order % 3]
    return pd.DataFrame(
        {
            "method": [f"method-{k}" for k in method],
            "order": [f"{family}-{k}" for family, k in zip(families, order, strict=True)],
            "seed": seed,
            "final_accuracy": final,
            "average_accuracy": final + rng.normal(15, 1, len(seed)),
            "score:wd": rng.normal(100, 5, orders)[order],
        }
    )


def main():
    command = [Path(sys.executable).with_name("classorder"), "report", "results.csv"]
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            results(*size).to_csv(Path(folder) / "results.csv", index=False)
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            options = ["--baseline", "method-0", "--paper", "paper"]
            subprocess.run([*command, *options], cwd=folder, check=True, capture_output=True)
            seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
            megabytes = (Path(folder) / "report.html").stat().st_size / 1e6
        print("{} methods, {} orders, {} seeds:".format(*size), end=" ")
        print(f"{seconds:.1f} CPU seconds, {megabytes:.1f} MB")


if __name__ == "__main__":
    main()
