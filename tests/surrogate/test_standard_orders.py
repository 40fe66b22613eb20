"""The balanced and the guided orders, and what a guide is made from."""

import hashlib
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import stats

from classorder import (
    InputError,
    Order,
    make_order,
    run_order,
    run_study,
    standard_orders,
    write_report,
)
from classorder.datasets.catalog import load_manifest
from classorder.orders.constraints.space import OrderSpace
from classorder.orders.families import GUIDED, balanced_labels
from classorder.surrogate.guide import Guide
from classorder.surrogate.guide_sources import SHIPPED

IDS = {
    "balanced-0": "7d55335d62fa",
    "balanced-1": "8665663a497e",
    "balanced-2": "0ab31d6b93fe",
    "hard-first": "5d24b4aa36ce",
    "clumped": "dcb2ee89381d",
}
PAIRS = [{"ant", "bee"}, {"cat", "dog"}, {"eel", "fox"}]  # from the most confused to the least
NAMES = sorted(name for pair in PAIRS for name in pair)


def sets_of(order):
    return [set(phase) for phase in order.phases]


def by_label(order, seed):
    seen = [order.classes[: 2 * count] for count in range(1, 6)]
    rows = [{name: 50 + 5 * int(name) - seed / 10 for name in names} for names in seen]
    return {"accuracy": [np.mean(list(row.values())) for row in rows], "per_class": rows}


def write_pairs(path, test_noise=1.0):
    """Three far-apart pairs of classes, whose members are 0.5, 2 and 4 deviations apart."""
    random, labels = np.random.default_rng(0), np.repeat(np.arange(6), 300)
    means = np.zeros((6, 6))
    for pair, gap in enumerate((0.5, 2, 4)):
        means[2 * pair : 2 * pair + 2, pair] = 12
        means[2 * pair + 1, 3 + pair] = gap
    is_test = np.arange(len(labels)) % 3 == 0
    noise = random.normal(size=(len(labels), 6)) * np.where(is_test, test_noise, 1)[:, None]
    split = np.where(is_test, "test", "train")
    np.savez(path, features=means[labels] + noise, labels=np.array(NAMES)[labels], split=split)
    return path


@pytest.fixture
def pairs(workspace):
    Path("classes.txt").write_text("\n".join(NAMES))
    return write_pairs("pairs.npz")


@given(st.integers(2, 5), st.integers(0, 2**20))
def test_each_order_of_a_balanced_set_is_a_uniform_shuffle(count, first):
    sets = [balanced_labels(3, count, seed) for seed in range(first, first + 300)]
    for index in range(count):
        seen = Counter(tuple(own[index]) for own in sets)
        assert len(seen) == 6
        assert stats.chisquare(list(seen.values())).pvalue > 1e-6


@given(st.integers(2, 6), st.integers(0, 2**32 - 1))
def test_each_class_comes_about_once_in_each_part_of_a_balanced_set(count, seed):
    positions = np.argsort(balanced_labels(3000, count, seed), axis=1) / 3000
    beyond = np.abs(np.sort(positions, 0) - (np.arange(count)[:, None] + 0.5) / count) - 0.5 / count
    assert beyond.max() < 0.05


def test_the_released_orders_never_change():
    ids = {name: order.id for name, order in standard_orders("cifar100").items()}
    assert ids == IDS
    files = sorted(SHIPPED.iterdir())
    contents = b"".join(file.read_bytes().replace(b"\r\n", b"\n") for file in files)
    assert hashlib.sha256(contents).hexdigest()[:16] == "8b926ac0074c2551"
    assert sum(file.stat().st_size for file in files) < 1_000_000


@pytest.mark.parametrize(
    ("per_phase", "base"), [(5, None), (10, None), (20, None), (2, 50), (5, 50), (10, 50)]
)
def test_the_usual_protocols_are_stored_with_their_guides_accuracy(per_phase, base):
    guide = Guide.load(SHIPPED / "cifar100-v1.npz")
    made = {name: make_order(name, "cifar100", per_phase=per_phase, base=base) for name in GUIDED}
    for order in made.values():
        assert order.origin["version"] == "cifar100/v1"
        assert order.score.value == pytest.approx(guide.accuracy(order.phases), abs=0.01)
    drawn = standard_orders("cifar100", per_phase=per_phase, base=base)["balanced-0"]
    assert drawn.origin["version"] == "cifar100/v1"
    usual = guide.accuracy(drawn.phases)
    assert made["hard-first"].score.value + 4 < usual < made["easy-first"].score.value - 4


def test_the_shipped_orders_need_no_images_and_no_torch(tmp_path):
    program = (
        "import sys; from classorder.cli.main import app; "
        "app(['order', 'standard', '--dataset', 'cifar100'], standalone_mode=False); "
        "assert not {'torch', 'numba'} & sys.modules.keys(); "
        "app(['order', 'hard-first', '--dataset', 'digits', '--phases', '8,2'], "
        "standalone_mode=False); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert {
        name: Order.load(tmp_path / f"{name}.json").id for name in IDS if "hard" not in name
    } == {name: own for name, own in IDS.items() if "hard" not in name}
    computed = Order.load(tmp_path / "hard-first.json")
    assert computed.origin == {"family": "hard-first", "guide": "digits/v1"}
    assert computed.sizes == (8, 2)


def test_guided_orders_follow_what_is_confused(pairs):
    made = {name: sets_of(make_order(name, pairs, per_phase=2)) for name in GUIDED}
    assert made["hard-first"] == PAIRS
    assert made["clumped"] == PAIRS[::-1]
    assert not any(phase in PAIRS for phase in made["spread"])
    assert made["easy-first"][0] not in PAIRS[:2] and made["easy-first"][-1] & PAIRS[0]


def test_an_orders_score_is_the_guides_average_accuracy():
    random = np.random.default_rng(0)
    scores = [random.normal(size=(count, 5)) + 2 * np.eye(5)[c] for c, count in enumerate([70] * 5)]
    guide, phases = Guide.of("any", "abcde", scores), [["d", "a"], ["e"], ["b", "c"]]
    curve = [
        np.mean([np.mean(np.array(seen)[scores[c][:, seen].argmax(1)] == c) for c in seen])
        for seen in ([3, 0], [3, 0, 4], [3, 0, 4, 1, 2])
    ]
    assert guide.accuracy(phases) == pytest.approx(100 * np.mean(curve))


def test_annealing_beats_a_thousand_shuffles():
    guide = Guide.load(SHIPPED / "cifar25-v1.npz")
    space = OrderSpace(guide.classes, (13, 4, 4, 4), None)
    usual = [guide.accuracy(space.names(phase)) for phase in space.shuffles(1000, 0)]
    assert make_order("hard-first", "cifar25", phases=space.sizes).score.value < min(usual)
    assert make_order("easy-first", "cifar25", phases=space.sizes).score.value > max(usual)


def test_a_guide_never_sees_test_samples(pairs):
    other = write_pairs("other.npz", test_noise=50)
    one, two = (make_order("hard-first", data, per_phase=2) for data in (pairs, other))
    assert (one.phases, one.score) == (two.phases, two.score)


@pytest.mark.parametrize("family", GUIDED)
@pytest.mark.parametrize("dataset", ["digits", "cifar25"])
def test_guided_orders_obey_constraints(family, dataset):
    free = make_order(family, dataset)
    one, other = free.phases[0][:2]
    rules = {"apart": [[one, other]], "pins": {free.phases[-1][0]: 1}}
    order = make_order(family, dataset, constraints=rules)
    assert free.phases[-1][0] in order.phases[0]
    assert not any({one, other} <= phase for phase in sets_of(order))
    assert "version" not in order.origin
    assert sorted(order.classes) == sorted(load_manifest(dataset).classes)


def test_embeddings_and_runs_guide_a_list_of_classes(pairs):
    by_vectors = make_order("hard-first", "classes.txt", per_phase=2, guide=pairs)
    assert sets_of(by_vectors) == PAIRS and "saw_test" not in by_vectors.origin
    run_order(make_order("spread", pairs, per_phase=2), method="ncm", out="run")
    run_study(dataset=pairs, per_phase=2, method=["ncm", "slda"], orders="balanced")
    for folder in ("run", "study"):
        by_runs = make_order("hard-first", "classes.txt", per_phase=2, guide=folder)
        assert sets_of(by_runs)[:2] == PAIRS[:2] and by_runs.origin["saw_test"]


def test_runs_on_other_classes_make_no_guide_together(pairs):
    orders = [Order([sorted(pair) for pair in own]) for own in (PAIRS[:2], PAIRS[1:3])]
    run_study(dataset=pairs, method="ncm", orders=orders)
    with pytest.raises(InputError, match="same classes"):
        make_order("hard-first", pairs, per_phase=2, guide="study")


def test_the_paragraph_tells_the_stored_orders_from_those_of_another_guide(workspace, no_figures):
    def paragraph(**options):
        run_study(dataset="digits", method=by_label, **options)
        write_report(options["out"], paper="paper")
        return Path("paper/paragraph.tex").read_text()

    assert "digits/v1" in paragraph(out="first")
    own = paragraph(out="second", guide="first")
    assert "digits/v1" not in own and "saw test accuracy" in own


def test_a_stored_guide_opens():
    guide = Guide.load(Path(__file__).parents[1] / "fixtures" / "guide-v1.npz")
    assert guide.accuracy(["18", "29", "35", "47", "06"]) == pytest.approx(93.1, abs=0.01)


def test_a_folder_of_images_is_guided_by_a_proxy_that_did_not_see_them(workspace, steps):
    """Two classes are the same noise. A network could only tell apart images that it had learnt."""
    random = np.random.default_rng(0)
    for name, colour in {"a": 128, "b": 128, "c": (250, 5, 5), "d": (5, 5, 250)}.items():
        Path("photos", name).mkdir(parents=True)
        for number in range(40):
            pixels = (colour + random.normal(0, 30, (8, 8, 3))).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(f"photos/{name}/{number}.png")
    Path("study.toml").write_text(
        'dataset = "photos"\nper_phase = 2\nmethods = ["wa"]\n'
        "[features]\nepochs = 20\nset = { batch_size = 32, padding = 0, flip = false }\n"
    )
    run_study("study.toml", plan=True)
    order, trained = Order.load("study/orders/2x2/hard-first.json"), len(steps)
    assert sets_of(order) == [{"a", "b"}, {"c", "d"}]
    assert order.score.value == pytest.approx((50 + 75) / 2, abs=12)
    run_study("study.toml", plan=True, phases=[3, 1])
    assert len(steps) == trained > 0


def test_a_study_runs_the_standard_orders_with_a_seed_each(pairs):
    rows = run_study(dataset=pairs, per_phase=2, method=["ncm", "slda"])
    made = standard_orders(pairs, per_phase=2)
    expected = [[name, order.id, seed] for seed, (name, order) in enumerate(made.items())]
    assert rows[["order", "order_id", "seed"]].to_numpy().tolist() == expected * 2
    crossed = run_study(dataset=pairs, per_phase=2, method="ncm", seeds=[7, 8])
    assert list(crossed["seed"]) == [7, 8] * 5
    more = run_study(dataset=pairs, per_phase=2, method="ncm", draws=4)
    assert list(more["family"]) == ["balanced"] * 4 + ["hard-first", "clumped"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("order hard-first --dataset classes.txt", "balanced"),
        ("order balanced --dataset digits --pin 0=1", "cannot honour constraints"),
        ("order standard --dataset digits --count 4", "--count"),
        ("order random --dataset digits --guide pairs.npz", "no guide"),
        ("order clumped --dataset digits --guide pairs.npz", "digits"),
        ("order clumped --dataset digits --guide absent.npz", "no such file"),
        ("order clumped --dataset digits --guide .", "no finished run"),
        ("order clumped --dataset digits --recipe tiny", "--guide proxy"),
        ("study --dataset digits --orders random --guide proxy", "no effect"),
        ("stress --dataset digits --guide none --runs 0", "--runs 0"),
    ],
)
def test_what_cannot_be_guided_is_refused(pairs, classorder, arguments, cause):
    before = set(Path().iterdir())
    assert cause in " ".join(classorder(*arguments.split(), exit_code=2).output.split())
    assert set(Path().iterdir()) == before


def test_a_set_is_written_as_numbered_files(workspace, classorder):
    found = json.loads(classorder("order", "balanced", "--dataset", "cifar100", "--json").stdout)
    assert [Order.load(file).id for file in found["files"]] == list(IDS.values())[:3]
    with pytest.raises(InputError, match="standard_orders"):
        make_order("balanced", "cifar100")
