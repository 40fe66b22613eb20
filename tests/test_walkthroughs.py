"""The commands of the README and the tutorial, run as they are printed.

classorder runs in this process. `sbatch` is stood in for by a loop, which runs the wrapped line
once for each index of the array; `make test-slurm` sends the same line to a real Slurm. `pip` is
skipped, and any other line goes to the shell. Output that a page shows must be what is printed.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from classorder import plot
from classorder.cli import cil_run, main

ROOT = Path(__file__).parents[1]
PROGRAMS = {"classorder": main.app, "cil-run": cil_run.app}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def blocks(page, *kinds):
    found = re.findall(r"^```(\w*)\n(.*?)^```$", (ROOT / page).read_text("utf-8"), re.M | re.S)
    return [text for kind, text in found if kind in kinds]


def run(line):
    """What it prints, on stdout and stderr together."""
    line = line.replace("/path/to/classorder", shlex.quote(str(ROOT)))
    program, *words = shlex.split(line, comments=True)
    if program in PROGRAMS:
        result = CliRunner().invoke(PROGRAMS[program], words, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output
    if program == "sbatch":
        first, last, job = re.fullmatch(r"sbatch --array=(\d+)-(\d+) --wrap '(.*)'", line).groups()
        for index in range(int(first), int(last) + 1):
            run(job.replace("$SLURM_ARRAY_TASK_ID", str(index)))
    elif program == "cd":
        os.chdir(*words)
    elif program != "pip":
        return subprocess.check_output(line, shell=True, text=True)
    return ""


def follow(block):
    """Run each line. After a `$ ` line stands its output, where `...` is any text."""
    if not block.startswith("$ "):
        return [run(line) for line in block.splitlines()]
    line, _, shown = block.removeprefix("$ ").partition("\n")
    parts = (" ".join(part.split()) for part in re.split(r"^\.\.\.$", shown, flags=re.M))
    printed = run(line)
    assert re.fullmatch(".*".join(map(re.escape, parts)), " ".join(printed.split())), printed
    return [printed]


def test_the_first_command_fits_a_screen_and_ends_with_the_table():
    *_, printed = follow(blocks("README.md", "sh")[0])
    lines = printed.splitlines()
    assert sum(len(line) // 100 + 1 for line in lines) < 45  # wrapped at 100 columns, too
    assert lines[-9].split()[-2:] == ["hard-first", "clumped"]
    runs = pd.read_csv("study/results.csv").set_index(["method", "order"])
    assert len(runs) == 10 and runs["final_accuracy"].min() > 75
    gain = runs["final_accuracy"]["icarl"] - runs["final_accuracy"]["joint"]
    assert lines[-1].rstrip("* ").endswith(f"{gain['clumped']:+.2f}")
    assert Path("study/report.html").exists()


@pytest.mark.usefixtures("no_figures")
def test_the_four_lines_for_logs():
    """Built-in methods stand in for a checkout's, so the logged runs keep rows of their own."""
    shutil.copytree(ROOT / "examples/tutorial/logs", "logs")
    study = 'dataset = "digits"\nrecipe = "tiny"\nmethods = ["icarl", "wa"]\nset = { epochs = 1 }\n'
    Path("mine.toml").write_text(study)
    block = blocks("README.md", "sh")[1]
    _, planned, _, reported = follow(block)
    assert block.splitlines()[2] in planned
    assert all(name in reported for name in ("seed-1993", "hard-first", "wa vs. icarl"))
    assert "12 runs" in Path("paper/paragraph.tex").read_text()


def test_the_papers_four_commands():
    features, _, search, table = follow(blocks("README.md", "sh")[2])
    assert float(features.split("test accuracy ")[1].split("%")[0]) > 90
    assert "bound" in search
    (path,) = Path("runs").glob("*/result.json")
    result = json.loads(path.read_text())
    assert result["final_accuracy"] > 80
    assert f"{result['final_accuracy']:.2f}" in table and str(path) in table
    ordered = json.loads(Path("greedy.json").read_text())["phases"]
    assert [sorted(p["classes"]) for p in result["phases"]] == [sorted(p) for p in ordered]
    assert json.loads(run("cil-run --order greedy.json --json").splitlines()[-1]) == result


def test_the_tutorial():
    for block in blocks("docs/tutorial.md", "sh", "console"):
        follow(block)
    [legend] = plot(["mine", "new-logs"]).legends
    named = {text.get_text().strip() for text in legend.get_texts()}
    assert named > {"seed-1993", "balanced", "hard-first", "clumped"} and "random" not in named
    [document] = blocks("docs/tutorial.md", "latex")
    for name in re.findall(r"\{paper/(\w+)\}", document):
        assert next(Path("paper").glob(f"{name}.*")).stat().st_size
    [cited] = re.findall(r"\\cite\{(.*?)\}", Path("paper/paragraph.tex").read_text())
    papers = {"rebuffi2017", "mckay1979", "masana2020", "he2022"}
    assert set(cited.split(",")) == {f"classorder:{key}" for key in papers}
    assert all(f"{{{key}," in Path("paper/references.bib").read_text() for key in cited.split(","))


@pytest.mark.usefixtures("no_figures")
def test_the_spreadsheet():
    table, session = blocks("docs/how-to/report-a-spreadsheet.md", "csv", "console")
    Path("runs.csv").write_text(table)
    follow(session)


def test_other_output_than_a_page_shows_is_noticed():
    follow("$ echo one two three\none\n...\nthree\n")
    with pytest.raises(AssertionError):
        follow("$ echo one two three\none\n...\ntwo\n")


def test_make_demo_runs_only_commands_that_these_pages_show():
    pages = "".join((ROOT / page).read_text("utf-8") for page in ("README.md", "docs/tutorial.md"))
    lines = re.findall(r"cd demo && \$\(BIN\)/(.*)", (ROOT / "Makefile").read_text())
    assert len(lines) == 8 and all(line in pages for line in lines)
