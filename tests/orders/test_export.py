import json

import pytest
from orders.order_helpers import cut

from classorder import InputError, Order, export_order, make_order
from classorder.datasets.catalog import load_manifest, resolve

IDS = [2, 0, 1, 5, 3, 4, 9, 6, 7, 8]


def digits_order(*sizes):
    return Order(cut([str(label) for label in IDS], sizes), resolve("digits"))


@pytest.mark.parametrize(
    ("to", "sizes", "settings"),
    [
        ("continuum", (5, 1, 4), {"class_order": IDS, "increment": [5, 1, 4]}),
        ("facil", (4, 3, 3), {"class_order": IDS, "num_tasks": 3}),
        ("facil", (5, 3, 2), {"class_order": IDS, "num_tasks": 3, "nc_first_task": 5}),
        ("pycil", (5, 4, 1), {"class_order": IDS, "shuffle": False, "init_cls": 5, "increment": 4}),
        (
            "avalanche",
            (5, 1),
            {"fixed_class_order": IDS[:6], "n_experiences": 2, "per_exp_classes": {"0": 5, "1": 1}},
        ),
        (
            "mammoth",
            (5, 5),
            {
                "custom_class_order": [1, 2, 0, 4, 5, 3, 7, 8, 9, 6],
                "permute_classes": 1,
                "N_TASKS": 2,
                "N_CLASSES_PER_TASK": 5,
                "N_CLASSES": 10,
            },
        ),
    ],
)
def test_settings(tmp_path, classorder, to, sizes, settings):
    digits_order(*sizes).save(tmp_path / "o.json")
    printed = json.loads(classorder("export", tmp_path / "o.json", "--to", to, "--json").stdout)
    assert printed.pop("text") == export_order(digits_order(*sizes), to)
    assert printed == settings | {"to": to, "sizes": list(sizes)}


@pytest.mark.parametrize(
    ("to", "sizes", "message"),
    [
        ("facil", (3, 3, 3, 1), "FACIL cannot run 4 phases of 3,3,3,1"),
        ("pycil", (5, 1, 4), "PyCIL cannot run"),
        ("pilot", (5, 1, 4), "PILOT cannot run"),
        ("continuum", (2, 2), "all 10 classes"),
        ("mammoth", (2, 2), "all 10 classes"),
        ("pycl", (10,), "Did you mean 'pycil'"),
    ],
)
def test_refuses_what_would_run_as_another_order(to, sizes, message):
    with pytest.raises(InputError, match=message):
        export_order(digits_order(*sizes), to)


@pytest.mark.parametrize(
    "to", ["avalanche", "continuum", "facil", "pycil", "pilot", "mammoth", "txt"]
)
def test_exports_read_back(tmp_path, to):
    # Classes named 0 to 11 and sorted as text: ids taken for names would give another order.
    (tmp_path / "data.json").write_text(f'{{"classes": {sorted(range(12), key=str)}}}')
    order = Order(cut(list(map(str, [*IDS, 11, 10])), (6, 3, 3)), resolve(tmp_path / "data.json"))
    (tmp_path / "export").write_text(export_order(order, to))
    options = {"entries": "names", "phases": "6,3,3"} if to == "txt" else {}
    assert Order.load(tmp_path / "export", dataset=order.dataset, **options).phases == order.phases


def test_ids_are_those_of_the_given_dataset():
    order = Order([["trout"], ["bed"]], resolve("cifar25"))
    assert order.ids("cifar100") == [91, 5]
    assert [load_manifest("cifar25").classes[label] for label in order.ids()] == ["trout", "bed"]
    assert "[91, 5]" in export_order(order, "avalanche", "cifar100")
    with pytest.raises(InputError, match="--dataset"):
        export_order(Order([["trout"]]), "avalanche")


def test_ids_that_a_frameworks_own_loader_does_not_share_are_pointed_out():
    subset = make_order("random", "cifar25")
    for to in ("facil", "pycil", "pilot", "mammoth"):
        assert "not CIFAR-100's ids" in export_order(subset, to)
    assert "not CIFAR-100's ids" not in export_order(subset, "facil", "cifar100")
    assert "train.txt" in export_order(make_order("random", "imagenet-subset"), "facil")


def test_names_stay_text(tmp_path):
    (tmp_path / "data.json").write_text('{"classes": ["a\\nraise SystemExit", "b"]}')
    order = Order([["b"], ["a\nraise SystemExit"]], resolve(tmp_path / "data.json"))
    code = [line for line in export_order(order, "continuum").splitlines() if line[0] != "#"]
    assert code == ["class_order = [1, 0]", "increment = [1, 1]"]
    with pytest.raises(InputError, match="line break"):
        export_order(order, "txt")
