"""The manual's links, anchors, commands and options, checked against the product."""

import re
from collections import Counter
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from classorder.cli import cil_run, main

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
CURRENT = [page for page in PAGES if page.name != "CHANGELOG.md"]  # that names removed options
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
OPTION = re.compile(r"(?<![\w-])--[a-z][\w-]*")
# Of pip, sbatch, FACIL and Mammoth.
FOREIGN = {
    *("--no-deps", "--array", "--wrap", "--gres", "--time"),
    *("--approach", "--batch-size", "--datasets", "--num-tasks", "--use-valid-only"),
    *("--batch_size", "--custom_class_order", "--eval_future", "--permute_classes", "--validation"),
}

COMMANDS = {f"classorder {name}": one for name, one in get_command(main.app).commands.items()}
COMMANDS["cil-run"] = get_command(cil_run.app)
OPTIONS = {
    name: {"--help", *(word for p in one.params for word in (*p.opts, *p.secondary_opts))}
    for name, one in COMMANDS.items()
}


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=[str(p.relative_to(ROOT)) for p in pages])


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def inline_code(page):
    return [" ".join(code.split()) for code in re.findall(r"`([^`]+)`", prose(page))]


def code_lines(page):
    blocks = (  # in a session, a line without the prompt is output
        re.sub(r"(?m)^classorder .*", "", text) if kind == "console" else text
        for kind, text in FENCE.findall(page.read_text("utf-8"))
    )
    return inline_code(page) + [
        line for text in blocks for line in re.sub(r"\\\n|\n(?= +\[)", " ", text).splitlines()
    ]


def anchors(page):
    """As GitHub makes them."""
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    titles = [re.sub(r"\]\(.*?\)", "", title).lower() for title in titles]
    counts = Counter(re.sub(r"[^\w\- ]", "", title).replace(" ", "-") for title in titles)
    return {name + f"-{k}" * bool(k) for name, count in counts.items() for k in range(count)}


def links(page):
    """Each local link's file and anchor."""
    text = re.sub(r"`[^`]+`", "", prose(page))
    for target in map("".join, re.findall(r'\]\(([^)\s]+)\)|src="([^"]+)"', text)):
        if not re.match(r"https?:", target):
            file, _, anchor = target.partition("#")
            yield (page.parent / file).resolve() if file else page, anchor


def unknown_words(line):
    """Commands that classorder lacks, and options that their command lacks."""
    pattern = (
        r"(?:^|\$ |&& |Next: |--wrap ')(classorder [a-z]+|cil-run)\b(.*?)(?= -- | # | \| |'|$)"
    )
    for name, rest in re.findall(pattern, line.strip()):
        if name not in OPTIONS:
            yield name
        else:
            yield from (f"{name} {w}" for w in OPTION.findall(rest) if w not in OPTIONS[name])


@each(PAGES)
def test_links_lead_to_a_file_and_a_heading(page):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert not broken


def test_every_page_and_picture_can_be_reached_from_the_readme():
    reached, waiting = set(), [ROOT / "README.md"]
    while waiting:
        if (file := waiting.pop()) not in reached:
            reached.add(file)
            waiting += [target for target, _ in links(file)] if file in PAGES else []
    assert not set((ROOT / "docs").rglob("*.*")) - reached


def test_pages_that_the_code_names_exist():
    folders = ("classorder", "cli", "benchmarks", "examples", "data_manifests")
    files = [file for name in folders for file in (ROOT / name).rglob("*.py")] + [ROOT / "Makefile"]
    named = {page for file in files for page in re.findall(r"docs/[\w/-]+\.md", file.read_text())}
    assert named and not [page for page in named if not (ROOT / page).exists()]


@each(CURRENT)
def test_commands_have_the_options_that_are_shown(page):
    lines = code_lines(page)
    # `study --from` stands for `classorder study --from`.
    lines += [f"classorder {x}" for x in lines if re.match(r"[a-z]+ --", x) and _is_ours(x)]
    assert not [word for line in lines for word in unknown_words(line)]


def _is_ours(line):
    return f"classorder {line.split()[0]}" in OPTIONS


@each(CURRENT)
def test_an_option_that_stands_alone_exists(page):
    scripts = "".join(file.read_text() for file in (ROOT / "benchmarks").glob("*.py"))
    known = FOREIGN.union(*OPTIONS.values(), re.findall(r'"(--[\w-]+)"', scripts), ["--version"])
    alone = (code for code in inline_code(page) if code.startswith("--"))
    assert not [word for code in alone for word in OPTION.findall(code) if word not in known]


@each(CURRENT)
def test_make_targets_and_scripts_exist(page):
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    text = "\n".join(code_lines(page))
    assert not set(re.findall(r"^make ([\w-]+)", text, re.MULTILINE)) - set(targets)
    scripts = re.findall(r"(?<![\w/])(?:benchmarks|examples|tests)/[\w/-]+\.\w+", text)
    assert not [name for name in scripts if not (ROOT / name).exists() and "/out/" not in name]


def test_the_check_finds_a_wrong_command_and_a_wrong_option():
    assert list(unknown_words("$ classorder studie mine.toml")) == ["classorder studie"]
    line = "sbatch --array=0-9 --wrap 'classorder work mine --job 1'"
    assert list(unknown_words(line)) == ["classorder work --job"]
    assert not list(unknown_words("classorder study --plan -- python train.py --lr 1"))


def test_help_shows_every_command_with_an_example_that_it_takes():
    shown = CliRunner().invoke(main.app, ["--help"]).output
    examples = re.findall(r"^ +(classorder .*)", shown, re.MULTILINE)
    assert {" ".join(line.split()[:2]) for line in examples} == COMMANDS.keys() - {"cil-run"}
    assert not [word for line in examples for word in unknown_words(line)]


def test_the_tutorial_and_the_recipes_stay_short():
    pages = [ROOT / "docs/tutorial.md", *(ROOT / "docs/how-to").glob("*.md")]
    assert sum(len(page.read_text("utf-8").split()) for page in pages) < 6000
