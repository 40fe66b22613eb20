"""What the benchmarks of searches and constraints share."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from measuring import OUT, print_markdown

from classorder.files import write_json


def run_command(line, folder):
    """A classorder command's JSON, and its seconds by the clock and on all cores together."""
    command = [Path(sys.executable).with_name("classorder"), *line.split(), "--json"]
    start, used = time.perf_counter(), sum(os.times()[2:4])
    printed = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout
    times = {"seconds": time.perf_counter() - start, "CPU s": sum(os.times()[2:4]) - used}
    return json.loads(printed), times


def cell(column, value):
    if not isinstance(value, float):
        return "-" if value is None else str(value)
    return f"{value:.2f}" if column.endswith((" s", "%", "GB", "seconds")) else f"{value:.6g}"


def run_parts(name, description, parts, parser=None):
    """A part takes the options, and returns its rows and whether each target is met."""
    parser = parser or argparse.ArgumentParser()
    parser.description = description.splitlines()[0]
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    results = {}
    for part in options.parts:
        rows, targets = parts[part](options)
        results[part] = {"rows": rows, "targets": {k: bool(met) for k, met in targets.items()}}
        if not rows:
            print(f"\n{part}: skipped, since it needs --data")
            continue
        print_markdown([{key: cell(key, value) for key, value in row.items()} for row in rows])
        print("", *(f"{'met' if met else 'MISSED'}: {k}" for k, met in targets.items()), sep="\n")
    write_json(OUT / f"{name}.json", results)
    sys.exit(not all(met for part in results.values() for met in part["targets"].values()))
