import base64
import json
import os
import re
import shutil
import subprocess
import threading
import tracemalloc
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from classorder import DistanceMatrix, InputError, Order, plot, run_study, write_report
from classorder.learners.outcome import Outcome
from classorder.report import class_figures
from classorder.report.markup import Table

V1 = Path(__file__).parents[1] / "fixtures" / "v1" / "study"
HOSTILE = ["<script>alert(1)</script>", "$x^2_{$", r"\input{a} 5% & #1", "=1+1", "a|b*c", "_猫"]


def grid(path, *, draws=5, seeds=2, gain=0.0, even=0.0, **columns):
    rng = np.random.default_rng(0)
    rows = [
        {"method": method, "order": f"{family}-{draw}", "seed": seed, "final_accuracy": value}
        for method, level in (("wa", 50), ("mine", 50 + gain))
        for family, shift in (("even", even), ("group", 0))
        for draw in range(draws)
        for seed, value in enumerate(rng.normal(level + shift, 0.5, seeds))
    ]
    pd.DataFrame(rows).assign(**columns).to_csv(path, index=False)
    return path


def said(*paths, **options):
    found = write_report(paths, out=Path(paths[0]).parent / "report.md", **options)
    return {title: " ".join(sentences) for title, sentences in found.items()}


@pytest.fixture
def numbers(classorder, workspace):
    def numbers(*paths):
        printed = classorder("report", *paths, "--baseline", "wa", "--out", "r.md", "--json").stdout
        return json.loads(printed)["numbers"]

    return numbers


def p_values():
    """Of "the order has no effect", for each method."""
    table = Path("r.md").read_text().split("### Variance")[1].split("###")[0]
    return [float(p) for p in re.findall(r"% \|[ \\<]+([\d.]+) \|", table)]


def test_planted_effects_are_found(numbers):
    [found] = numbers(grid("a.csv", gain=2, even=3, seeds=4))
    assert 0 < found["gains"][0]["low"] < 2 < found["gains"][0]["high"]
    assert [0 < own["low"] < 3 < own["high"] for own in found["even_minus_group"]] == [True] * 2
    assert p_values() == [0.001, 0.001]
    assert "| 10 of 10 |" in Path("r.md").read_text()


def test_without_effects_nothing_is_claimed(numbers):
    """Seeds differ and orders do not. How often chance misleads is test_statistics' subject."""
    runs = pd.read_csv(grid("a.csv"))
    order_means = runs.groupby(["method", "order"])["final_accuracy"].transform("mean")
    runs["final_accuracy"] += 50 - order_means
    runs.to_csv("a.csv", index=False)
    [found] = numbers("a.csv")
    assert all(own["low"] <= 0 <= own["high"] for own in found["gains"])
    assert all(abs(own["mean"]) < 1e-9 for own in found["even_minus_group"])
    assert p_values() == [1, 1]
    assert "The order matters" not in Path("r.md").read_text()


def test_many_seeds_do_not_make_up_for_few_orders(numbers):
    [found] = numbers(grid("a.csv", draws=1, seeds=50, gain=9, even=9))
    assert [own["low"] for own in found["gains"] + found["even_minus_group"]] == [None] * 3
    assert "The order matters" not in Path("r.md").read_text()


def test_data_sets_and_protocols_are_never_pooled(numbers):
    gains = {("cub", "10x10"): 3, ("cub", "20x5"): -3, ("cars", "10x10"): 0}
    found = numbers(
        *(grid(f"gain{g}.csv", gain=g, dataset=d, protocol=p) for (d, p), g in gains.items())
    )
    assert {(f["dataset"], f["protocol"]): round(f["gains"][0]["mean"]) for f in found} == gains


def test_blank_rows_are_counted_and_never_taken_for_zero(tmp_path, no_figures):
    path = tmp_path / "a.csv"
    path.write_text("method,order,average_accuracy\nwa,a,50\nwa,b,\nwa,c,54\nmine,b,60\nnew,a,\n")
    text = said(path, baseline="wa")["Results"]
    assert "wa has no result on any order that mine ran" in text
    assert "average accuracy of 3 runs" in text
    assert "with no result: 2 runs" in text
    assert "| wa | all orders | 2 | 52.00 |" in (tmp_path / "report.md").read_text()
    write_report(path, baseline="new", out=tmp_path / "report.html")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": "aw"}, "Unknown baseline method 'aw'"),
        ({"measure": "average_accuracy"}, "no row gives average_accuracy"),
        ({"out": "a.csv"}, "must end in .html, .md or .tex"),
    ],
)
def test_bad_options_write_nothing(workspace, options, message):
    with pytest.raises(InputError, match=message):
        write_report(grid("a.csv"), **options)
    assert not Path("report.html").exists()


def test_studies_that_use_one_label_for_two_methods_are_not_joined(write_study):
    run_study(write_study(draws=1), out="first")
    run_study(write_study(draws=1, seeds=[1]), out="second")
    assert "and 2 seeds" in said("first", "second")["toy, 3x2"]
    run_study(write_study(draws=1, seeds=[1], set="{ epochs = 1 }"), out="second")
    with pytest.raises(InputError, match="the method 'wa' has other settings"):
        said("first", "second")


def test_published_figures_stand_beside_ours(write_study):
    paper = '{ source = "Table 9", measure = "average_accuracy", accuracy.3x2.wa.random = [40, 1] }'
    ours = run_study(write_study(published=paper))["average_accuracy"]
    assert "average accuracy of 2 runs" in said("toy")["toy, 3x2"]
    row = f"| 2 | {ours.mean():.2f} ± {ours.std(ddof=0):.2f} | 40 ± 1 | {ours.mean() - 40:+.2f} |"
    assert row in Path("report.md").read_text(encoding="utf-8")


def test_an_unfilled_plan_shows_its_scores(write_study, no_figures):
    paper = '{ source = "Table 9", scores.3x2.wd-toy.random = 40 }'
    study = write_study(scores='{ embeddings = "toy.npz" }', published=paper, set=None)
    scores = run_study(study, plan=True)["score:wd-toy"]
    assert write_report("toy")["toy, 3x2"][0].startswith("None of the 2 runs has a result")
    assert f"{scores.mean():.5g} ±" in Path("report.html").read_text(encoding="utf-8")


def test_table_cells_stay_text():
    table = Table("T", "N", ["a", "b"], [[r"[x] \y_1 & 5% ~--", "-1.5 ± 2"], ["a|<b>\n*", "-"]])
    assert r"{[}x{]} \textbackslash{}y\_1 \& 5\% \textasciitilde{}-{}- & $-$1.5 $\pm$ 2" in (
        table.latex()
    )
    assert table.markdown().endswith(r"| a\|\<b\> \* | - |")


def test_long_latex_tables_continue_and_keep_every_row():
    text = Table("T", "N", ["λ≥1"], [[f"row{k}"] for k in range(61)]).latex()
    assert text.count(r"$\lambda$$\geq$1") == 3
    assert re.findall(r"row(\d+)", text) == [str(k) for k in range(61)]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no pdflatex")
def test_the_latex_report_compiles_and_fits_its_pages(tmp_path):
    greek = "".join(map(chr, range(0x3B1, 0x3CA)))
    methods = [*HOSTILE[:-1], greek, "ΓΔΘΛΞΠΣΦΨΩ ≤≥≠≈∞", "[é]†"]
    rng = np.random.default_rng(0)
    rows = [(m, f"even-{k}", rng.normal(50)) for m in methods for k in range(70)]
    pd.DataFrame(rows, columns=["method", "order", "final_accuracy"]).to_csv(tmp_path / "r.csv")
    write_report(tmp_path / "r.csv", baseline="=1+1", out=tmp_path / "report.tex")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}"
        r"\begin{document}\sloppy\input{report}\end{document}"
    )
    command = ["pdflatex", "-draftmode", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout
    assert not re.search(rb"Overfull|too large", done.stdout)


@pytest.fixture
def hostile_report(write_study):
    arrays = dict(np.load("toy.npz"))
    arrays["labels"] = np.repeat(HOSTILE, 40)
    np.savez("toy.npz", **arrays)
    methods = """["wa", { label = '<img src=x onerror="1"> $_{', method = "replay" }]"""
    run_study(write_study(methods=methods, scores='{ embeddings = "toy.npz" }'))
    write_report("toy", baseline="wa")
    return Path("report.html").read_text(encoding="utf-8")


def test_names_stay_text_in_the_page_and_its_figures(hostile_report):
    assert "&lt;script&gt;alert(1)" in hostile_report
    assert "<script" not in hostile_report
    assert "<img src=x" not in hostile_report
    figures = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', hostile_report)
    assert len(figures) == hostile_report.count("<img ") == 5
    for kind, start in (("pdf", b"%PDF"), ("svg", b"<?xml"), ("png", b"\x89PNG")):
        saved = re.findall(rf'download="figure.{kind}" href="data:[^,]+,([^"]+)"', hostile_report)
        assert [base64.b64decode(file)[: len(start)] for file in saved] == [start] * 5
    lead, _ = hostile_report.split('<details class="section">', 1)
    assert (lead.count("<table>"), lead.count("<img ")) == (1, 1)
    heat_map = ElementTree.fromstring(base64.b64decode(figures[-1]))
    assert set(HOSTILE[1:]) <= set(heat_map.itertext())


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_page_loads_in_chromium_with_no_error_and_no_request(hostile_report):
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    # The page's policy forbids every request, and the browser logs each one that it stops. A
    # copy with one more image, in a second frame, shows that we would see that.
    Path("control.html").write_text(hostile_report + '<img src="absent.png">', encoding="utf-8")
    frames = '<iframe src="report.html"></iframe><iframe src="control.html"></iframe>'
    Path("both.html").write_text(f'<link rel="icon" href="data:,">{frames}')
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync "
    flags += "--disable-background-networking --disable-component-update --enable-logging=stderr"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=".")) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = f"http://127.0.0.1:{server.server_port}/both.html"
        command = ["chromium", *flags.split(), f"--user-data-dir={Path('profile').resolve()}"]
        try:
            done = subprocess.run(
                [*command, "--dump-dom", page], capture_output=True, text=True, timeout=180
            )
        finally:
            server.shutdown()
    assert sorted(requests) == ["/both.html", "/control.html", "/report.html"]
    console = [line for line in done.stderr.splitlines() if "CONSOLE" in line]
    assert len(console) == 1
    assert "absent.png" in console[0]


def test_a_version_1_study_opens_whole(tmp_path):
    findings = write_report(V1, baseline="wa", out=tmp_path / "report.tex")
    assert "final accuracy of 4 runs" in findings["toy, 3x2"][-1]
    text = (tmp_path / "report.tex").read_text(encoding="utf-8")
    for title in ("Per-class order disparity", "beside Table 9", "Score of each order"):
        assert title in text


def test_plot_draws_each_kind_of_file(workspace, classorder):
    Order([HOSTILE[:2], HOSTILE[2:5]]).save("order.json")
    DistanceMatrix("ab", [[0, 1], [1, 0]]).save("matrix.npz")
    classorder("plot", "order.json")
    classorder("plot", "matrix.npz", "--out", "matrix.pdf")
    classorder("plot", next((V1 / "runs").iterdir()), "--out", "run.svg")
    assert Path("order.png").read_bytes().startswith(b"\x89PNG")
    assert Path("matrix.pdf").read_bytes().startswith(b"%PDF")
    assert "old classes" in Path("run.svg").read_text(encoding="utf-8")
    assert "must end in" in classorder("plot", "order.json", "--out", "a.json", exit_code=2).stderr


def test_plot_gives_the_reports_figure_of_a_study(write_study, classorder):
    frame = run_study(write_study(methods='["ncm"]', set=None))
    for subject in (frame, "toy"):
        dots = plot(subject).axes[0].lines[0].get_xdata()
        assert list(dots) == pytest.approx(frame["final_accuracy"].tolist())
    classorder("plot", "toy")
    assert Path("toy.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(InputError, match="no folder"):
        plot(pd.DataFrame())


def test_a_family_keeps_its_colour_whatever_else_is_drawn(workspace):
    def colours(*families):
        rows = [("wa", f"{family}-{k}", 50 + k) for family in families for k in range(3)]
        folder = Path(shutil.copytree(V1, "-".join(families)))
        frame = pd.DataFrame(rows, columns=["method", "order", "final_accuracy"])
        frame.to_csv(folder / "results.csv", index=False)
        legend = plot(folder).legends[0]
        pairs = zip(legend.texts, legend.get_lines(), strict=True)
        return {text.get_text().strip(): line.get_color() for text, line in pairs}

    first, second = colours("worst", "best", "random"), colours("mine", "random", "best", "worst")
    assert first.items() < second.items() and len(set(second.values())) == len(second)


def test_plot_overlays_runs_of_any_learner(workspace, classorder):
    Outcome(phases=[["a", "b"], ["c"]], accuracy=[90, 70]).save(Path("my-script"))
    trained = sorted((V1 / "runs").iterdir())[::2]
    figure = plot([*trained, "my-script"])
    assert figure.axes[0].lines[2].get_xydata().tolist() == [[2, 90], [3, 70]]
    assert [text.get_text().strip() for text in figure.legends[0].texts][2] == "my-script"
    assert not list(workspace.glob("*.png"))
    assert classorder("plot", *trained).stdout == "Wrote runs.png.\n"
    order = V1 / "orders" / "3x2" / "random-0.json"
    classorder("plot", order, trained[0], exit_code=2)


def test_a_large_heat_map_averages_blocks_without_copying_the_matrix(monkeypatch):
    monkeypatch.setattr(class_figures, "MOST_CELLS", 30)
    kind = np.random.default_rng(0).permutation(1200) % 2
    matrix = DistanceMatrix(range(1200), 1.0 + (kind[:, None] != kind) - np.eye(1200))
    tracemalloc.start()
    cells = plot(matrix).axes[0].images[0].get_array()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < matrix.distances.nbytes / 2
    assert cells.tolist() == np.kron([[1, 2], [2, 1]], np.ones((15, 15))).tolist()


def test_an_orders_cells_are_coloured_by_superclass():
    (axes,) = plot(Order([["shark", "rose"], ["trout", "bed"]]), dataset="cifar25").axes
    assert [text.get_text() for text in axes.texts] == ["shark", "rose", "trout", "bed"]
    shark, rose, trout, bed = (bar.get_facecolor() for bar in axes.patches)
    assert shark == trout
    assert len({shark, rose, bed}) == 3
