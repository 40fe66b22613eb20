"""Orders in YAML, .npy, .xlsx and rows without a header, and files that hold several."""

import json
import os
import pickle
import shlex
import subprocess
import sys

import numpy as np
import pytest
from openpyxl import Workbook

from classorder import InputError, Order

CLASSES = ["ant", "bee", "cat", "no", "owl", "yak"]
PHASES = (("cat", "ant", "yak"), ("no", "bee"), ("owl",))
IDS, OTHER = [2, 0, 5, 3, 1, 4], [5, 4, 3, 2, 1, 0]
NAMES = sum(PHASES, ())


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "classes.json").write_text(json.dumps(CLASSES))

    def load(name, content=None, **options):
        file = tmp_path / name.partition("#")[0]
        if isinstance(content, str):
            file.write_text(content)
        elif content is not None:
            np.save(file, content)
        return Order.load(name, **({"dataset": "classes.json"} | options))

    return load


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("o.yaml", f"lr: 0.1\nborder: [1, 2]\ndata:\n  class_order: {IDS}\nday: 2024-01-01"),
        ("o.YML", "".join(f"- {name}\n" for name in NAMES)),
        ("o.yaml", f"order:\n  - {IDS}\nseed: [1]"),
        ("o.yaml#2", f"order:\n  - {OTHER}\n  - {IDS}"),
        ("o.yaml#order_b", f"order_a: {OTHER}\norder_b: {IDS}"),
        ("o.json#a.mine#1", json.dumps({"a": {"mine": [IDS, OTHER]}})),
        ("o.npy", IDS),
        ("o.npy", [NAMES]),
        ("o.npy#2", [OTHER, IDS]),
        ("o.txt#2", "5 4 3 2 1 0\n2 0 5 3 1 4"),
        ("o.txt", "2, 0, 5, 3,\n1, 4"),
        ("o.txt", "My order\n2, 0, 5, 3,\n1, 4"),
        ("o.txt", "".join(f"{k}. {name}\n" for k, name in enumerate(NAMES, 1))),
        ("o.txt", "".join(f"{k}) {label}\n" for k, label in enumerate(IDS, 1))),
        ("o.csv", "".join(f"{k};{name}\n" for k, name in enumerate(NAMES))),
    ],
)
def test_flat_orders(load, name, content):
    order = load(name, content)
    assert (order.classes, order.sizes) == (NAMES, (2, 2, 2))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("o.yaml", "phases:\n- [cat, ant, yak]\n- [no, bee]\n- [owl]"),
        ("o.yaml#2", f"orders:\n- [{OTHER}]\n- [[2, 0, 5], [3, 1], [4]]"),
        ("o.txt", "2 0 5\n3 1\n4"),
        ("o.csv", "2,0,5\n3,1,\n4,,"),
        ("o.txt", "cat, ant, yak\nno, bee\nowl"),
        ("o.csv", "1;cat;ant;yak\n2;no;bee;\n3;owl;;"),
        ("o.csv", "cat,1\nant,1\nyak,1\nno,2\nbee,2\nowl,3"),
        ("o.csv", 'My order,,\n\n"2","0","5",\n"3","1",,\n"4",,,'),
        ("o.csv", "0,2\n0,0\n0,5\n1,3\n1,1\n2,4"),
    ],
)
def test_disjoint_rows_are_phases(load, name, content):
    assert load(name, content).phases == PHASES


def test_phase_options_still_cut_a_list_that_is_broken_into_lines(load, caplog):
    assert load("o.txt", "2 0 5 3\n1 4", phases="3,2,1").phases == PHASES
    assert "not by its lines" in caplog.text
    assert load("o.txt", "0,3\n1,4\n2,5").ids() == [0, 3, 1, 4, 2, 5]


@pytest.mark.parametrize("head", [[], [["Class", "Phase"]]])
def test_a_workbook(load, head):
    book = Workbook()
    for row in head + [[name, k] for k, phase in enumerate(PHASES, 1) for name in phase]:
        book.active.append(row)
    book.save("o.xlsx")
    assert load("o.xlsx").phases == PHASES


def test_mammoths_key_needs_entries(load):
    with pytest.raises(InputError, match=r"--entries positions.*--entries ids"):
        load("o.yaml", f"custom_class_order: {IDS}")
    assert load("o.yaml", entries="ids").ids() == IDS
    assert load("o.yaml", entries="positions").ids() == np.argsort(IDS).tolist()


BOMB = "a0: &a0 [1, 2]\n" + "".join(f"a{k + 1}: &a{k + 1} [{f'*a{k},' * 9}]\n" for k in range(20))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("o.yaml", f"order: [{IDS}, {OTHER}]", "2 orders .* o.yaml#1 to o.yaml#2"),
        ("o.npy#3", [IDS, OTHER], "2 orders"),
        ("o.npy#0", [IDS, OTHER], "2 orders"),
        ("o.txt#2", "cat\nant", "holds one order"),
        ("o.txt#key", "cat\nant", "has no keys"),
        ("o.yaml", f"order_a: {IDS}\norder_b: {OTHER}", "FILE#order_a"),
        ("o.yaml", f"seeds: {IDS}", "Its lists are 'seeds'"),
        ("o.yaml", "order: [1, 2", "not valid YAML"),
        ("o.yaml", BOMB + "order: *a20", "must hold lists of classes"),
        ("o.yaml", "order: !!python/object/apply:os.getcwd []", "lists no classes"),
        ("o.csv", "1,5\n2,0\n3,2", "first column could be row numbers or classes"),
        ("o.csv", "5,1\n4,2", "last column could be row numbers or classes"),
        ("o.npy", [0.5, 1], "0.5 is neither"),
        ("o.csv", "caat\nant,bee\nowl,yak", "unknown class 'caat'"),
        ("o.npy", 3, "of shape"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals(load, name, content, cause):
    with pytest.raises(InputError, match=cause):
        load(name, content)


class Trap:
    def __reduce__(self):
        return os.mkdir, ("opened",)


def test_a_pickle_is_never_opened(load, tmp_path):
    for name, protocol in (("o.pkl", 0), ("o.txt", 4)):
        (tmp_path / name).write_bytes(pickle.dumps(Trap(), protocol))
    np.save("o.npy", np.array([Trap()]))
    for name in ("o.pkl", "o.txt", "o.npy"):
        with pytest.raises(InputError, match="is a pickle"):
            load(name)
    assert not (tmp_path / "opened").exists()


def test_the_offered_line_converts_a_pickle(load, tmp_path):
    (tmp_path / "my o.pkl").write_bytes(pickle.dumps(np.array(IDS)))
    with pytest.raises(InputError) as refusal:
        load("my o.pkl")
    _, *arguments, _, target = shlex.split(str(refusal.value).splitlines()[-1])
    printed = subprocess.check_output([sys.executable, *arguments], text=True)
    assert load(target, printed).ids() == IDS


@pytest.mark.parametrize("to", ["avalanche", "continuum", "facil", "pycil", "mammoth", "txt"])
def test_export_as_json_reads_back_with_its_phases(load, classorder, to):
    order = load("o.json", json.dumps(IDS), phases="4,1,1")
    order.save("o.json")
    printed = classorder("export", "o.json", "--to", to, "--json").stdout
    assert load("export.json", printed).phases == order.phases
