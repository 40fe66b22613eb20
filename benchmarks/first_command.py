"""Does the effect that the README's first command shows hold on seeds that did not choose it?

    python benchmarks/first_command.py    # 50 runs; writes results/first-command.csv

The methods and the recipe were chosen among about twenty candidates, on seeds below 55. Two claims
were then judged for each method and each of five new seeds: average accuracy on hard-first is
below that on clumped, and it is below the balanced orders' mean. The README makes only the first,
since the second failed once in ten.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

HERE = Path(__file__).parent
SEEDS = "101,102,103,104,105"


def main() -> None:
    readme = (HERE.parent / "README.md").read_text("utf-8")
    _, *words = shlex.split(re.findall(r"^classorder study .*", readme, re.MULTILINE)[0], True)
    with TemporaryDirectory() as folder:
        program = Path(sys.executable).with_name("classorder")
        subprocess.run([program, *words, "--seeds", SEEDS, "--out", folder], check=True)
        runs = pd.read_csv(Path(folder, "results.csv"))
    table = runs.pivot_table("average_accuracy", ["method", "seed"], "family")
    for other in ("clumped", "balanced"):
        table[f"below {other}"] = table["hard-first"] < table[other]
    table.round(2).to_csv(HERE / "results" / "first-command.csv")
    print(table.round(2), table.groupby("method").mean().round(2), sep="\n\n")


if __name__ == "__main__":
    main()
