"""Which images reach which phase, read off the pixels themselves."""

import pytest
import torch
from toys import SMALL, brief, colours, numbered, numbers, order_of

from classorder import InputError, Method, run_order
from classorder.cil.registry import METHODS
from classorder.cil.run import Run
from classorder.training.feed import Feed

NAMES = "abcdef"
ORDER = order_of("ec", "a", "fb")  # leaves d out, and is not its own inverse
RAW = SMALL | {"padding": 0, "mean": [0, 0, 0], "std": [1, 1, 1], "epochs": 1}
SIX = ["icarl", "eeil", "lsil", "il2m", "wa", "post-scaling"]


@pytest.fixture
def served(monkeypatch):
    """For each phase, the (class, image number) pairs served for training, reading and testing."""
    phases, batches, start_phase = [], Feed.batches, Run.start_phase

    def start(run, number, saved, train, stages):
        phases.append({"train": set(), "read": set(), "test": set(), "feed": train, "head": {}})
        return start_phase(run, number, saved, train, stages)

    def spy(feed, plan, *, augment):
        now = phases[-1]
        use = "test" if feed is not now["feed"] else "train" if augment else "read"
        for batch in batches(feed, plan, augment=augment):
            pixels = batch.inputs[:, :2, 0, 0].long().tolist()
            for (red, green), label in zip(pixels, batch.labels.tolist(), strict=True):
                now[use].add((NAMES[red], green))
                assert now["head"].setdefault(label, NAMES[red]) == NAMES[red]
            yield batch

    monkeypatch.setattr(Run, "start_phase", start)
    monkeypatch.setattr(Feed, "batches", spy)
    return phases


def every(names, count):
    return {(name, number) for name in names for number in range(count)}


def of(name, images):
    return {image for image in images if image[0] == name}


def test_a_phase_trains_on_its_classes_and_memory_and_is_tested_on_those_seen(served):
    result = run_order(ORDER, dataset=numbered(NAMES, 9), settings=RAW | {"memory": 12})
    first, second, third = (phase["train"] for phase in served)
    assert first == every("ce", 9)
    assert second - every("ce", 9) == every("a", 9)
    assert [len(of(name, second)) for name in "ce"] == [6, 6]
    assert third - every("cea", 9) == every("bf", 9)
    assert [len(of(name, third)) for name in "cea"] == [4, 4, 4]
    assert third - every("bf", 9) <= second
    assert [phase["test"] for phase in served] == [every(s, 5) for s in ("ce", "cea", "ceabf")]
    assert served[2]["head"] == dict(enumerate("ceabf"))
    assert [list(phase.per_class) for phase in result.phases] == [[*"ce"], [*"cea"], [*"ceabf"]]
    assert [phase.train_images for phase in result.phases] == [18, 21, 30]


def test_a_fixed_count_per_class_and_shots(served):
    settings = RAW | {"memory_per_class": 2, "shots": 3}
    run_order(ORDER, dataset=numbered(NAMES, 9), settings=settings)
    run_order(ORDER, dataset=numbered(NAMES, 9), settings=settings, seed=1)
    assert len(served[0]["train"]) == 18
    assert [len(of(name, served[2]["train"])) for name in "ceabf"] == [2, 2, 2, 3, 3]
    assert of("b", served[2]["train"]) == of("b", served[5]["train"])


def test_joint_trains_on_everything_seen(served):
    run_order(ORDER, dataset=numbered(NAMES, 9), method="joint", settings=RAW)
    assert [phase["train"] for phase in served] == [every(s, 9) for s in ("ce", "cea", "ceabf")]


@pytest.mark.parametrize(
    "method", ["finetune", "spb", "spb-i", "spb-m", "lwf-e", "ewc-e", "mas-e", "sdc", "lucir"]
)
def test_exemplar_free_methods_never_read_an_old_image(served, method):
    settings = RAW | ({"memory": 0} if method == "lucir" else {})
    run_order(ORDER, dataset=numbered(NAMES, 9), method=method, settings=settings)
    read = [{name for name, _ in phase["train"] | phase["read"]} for phase in served]
    assert read == [set(phase) for phase in ORDER.phases]


def test_a_method_cannot_read_outside_its_phase_and_memory():
    class Peeker(Method):
        def train_phase(self, phase):
            phase.fit(self.loss, torch.arange(48))

    with pytest.raises(InputError, match="neither new nor in its memory"):
        run_order(order_of("ab", "cd"), dataset=colours(), method=Peeker, settings=SMALL)


def test_the_order_inside_a_phase_changes_nothing():
    one, other = (
        run_order(order, dataset=colours(noise=200), settings=SMALL)
        for order in (order_of("ab", "cd"), order_of("ba", "dc"))
    )
    assert numbers(one) == numbers(other)


ODD_CASES = {
    "phases 5,1,3,1": (colours("abcdefghij", 20), order_of("jbdfh", "a", "ige", "c")),
    "one class first, numeric names": (
        colours(["3", "10", "42", "99"], 20),
        order_of(["42"], ["3", "99"], ["10"]),
    ),
    # 17 and then 33 images in batches of 16, and classes far below their quota.
    "small classes, a last batch of one": (colours("abcd", [11, 6, 9, 7]), order_of("ab", "cd")),
}


@pytest.mark.parametrize("case", ODD_CASES)
@pytest.mark.parametrize("method", METHODS)
def test_odd_orders_and_sizes(small_network, method, case):
    data, order = ODD_CASES[case]
    settings = SMALL | brief(method) | {"epochs": 12 if method in SIX else 1}
    result = run_order(order, dataset=data, method=method, settings=settings)
    assert [set(phase.classes) for phase in result.phases] == [set(p) for p in order.phases]
    assert sum(sum(row.values()) for row in result.confusion.values()) == 5 * len(order.classes)
    if method in SIX:
        assert result.final_accuracy > 70


def test_finetune_forgets_and_replay_does_not(small_network):
    def final(method):
        settings = SMALL | {"epochs": 15}
        order = order_of("ab", "cd", "ef")
        return run_order(order, dataset=colours(NAMES, 32), method=method, settings=settings)

    assert final("replay").final_accuracy == 100
    assert final("finetune").phases[-1].old_accuracy < 50


@pytest.mark.parametrize(
    ("method", "memory", "minimum"), [("wa", 4, 5), ("icarl", 0, 5), ("lsil", 29, 30)]
)
def test_a_memory_too_small_is_refused_before_training(tmp_path, method, memory, minimum):
    arguments = {"dataset": colours(NAMES), "method": method, "out": tmp_path / "run"}
    with pytest.raises(InputError, match=f"--memory {minimum},"):
        run_order(ORDER, settings=SMALL | {"memory": memory}, **arguments)
    assert not (tmp_path / "run").exists()
    run_order(ORDER, settings=SMALL | brief(method) | {"memory": minimum}, **arguments)
