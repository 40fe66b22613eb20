import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from classorder import InputError, Order, make_order
from classorder.datasets.catalog import load_manifest
from classorder.datasets.dataset import DatasetRef
from classorder.orders.order import Score

PHASES = (("cat", "ant"), ("bee b",))  # label ids 2, 0, 1: not its own inverse
V1 = Path(__file__).parents[1] / "fixtures" / "v1" / "order.json"


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("orders")

    def load(text, classes=("ant", "bee b", "cat"), **options):
        (folder / "order.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        if classes:
            options["dataset"] = folder / "data.json"
            options["dataset"].write_text(json.dumps({"classes": classes}))
        return Order.load(folder / "order.txt", **options)

    return load


@pytest.mark.parametrize(
    ("options", "classes", "sizes"),
    [
        ({"per_phase": 4}, 10, (4, 4, 2)),
        ({"per_phase": 2, "base": 5}, 10, (5, 2, 2, 1)),
        ({"phases": "5, 1,3,1"}, 10, (5, 1, 3, 1)),
        ({}, 19, (2,) * 9 + (1,)),
        ({}, 100, (10,) * 10),
        ({}, 102, (11,) * 9 + (3,)),
        ({}, 7, (3, 4)),
    ],
)
def test_phase_sizes(load, tmp_path, options, classes, sizes):
    """The data set's protocol holds only for all of its classes."""
    names = [f"c{number}" for number in range(classes)]
    whole = {"classes": [f"c{number}" for number in range(7 if classes == 7 else 200)]}
    whole["protocol"] = [3, len(whole["classes"]) - 3]
    (tmp_path / "set.json").write_text(json.dumps(whole))
    assert load("\n".join(names), None, dataset=tmp_path / "set.json", **options).sizes == sizes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"phases": "5,4"}, "adds up to 9, but there are 10"),
        ({"phases": "5,0,5"}, "whole numbers from 1"),
        ({"phases": "5.5,4.5"}, "whole numbers from 1"),
        ({"phases": [5.5, 4.5]}, r"phases must be .*5\.5"),
        ({"phases": "5,5", "per_phase": 5}, "--phases and --per-phase"),
        ({"base": 5}, "--base needs --per-phase"),
        ({"per_phase": 0}, "1 or more"),
        ({"per_phase": 2, "base": 11}, "--base 11 is more than the 10"),
    ],
)
def test_bad_phase_options(options, message):
    with pytest.raises(InputError, match=message):
        make_order("random", "digits", **options)


@pytest.mark.parametrize(
    "text",
    [
        '{"phases": [["cat", "ant"], ["bee b"]]}',
        "{'phases': [[2, 0], [1]]}",
        "[[2, 0], [1]]",
        '["cat", "ant", "bee b"]',
        "order = [\n  'cat',  # first\n  'ant',\n  'bee b',\n]\n",
        "('cat', 'ant', 'bee b')",
        "['cat' 'ant'\n 'bee b']",
        "array(['cat', 'ant', 'bee b'], dtype='<U5')",
        "cat\nant\nbee b",
        "\ufeff\r\n Cat \r\n\r\nANT\r\nbee\u00a0b\r\n",
        "cat\rant\rbee b\r",
        '"cat";;\n;;\n"ant";;\n"bee b";;\n',
        "My order\n\nClass name\ncat\nant\nbee b\n",
        "My order\ncat\nant\nbee b\n",
        "# a comment\ncat, ant, bee b\n",
        "Class;Remarks\ncat;first\nant;\nbee b;1,5\n",
        "My order,,\nid,class_name,phase\n7,cat,1\n8,ant,1\n9,bee b,2\n",
        '```json\n// pasted\n["cat", "ant", "bee b"]\n```\n',
        "# seed=1\nclass,phase\ncat,1\nant,1\nbee b,2\n",
        "Class\n1. cat\n2. ant\n3. bee b\n",
        "2\n0\n1\n",
        "class_id\n2\n0\n1\n",
        "2,0,1",
        "2 0\n1",
        "[2 0\n 1]",
        "2.000000000000000000e+00\n0.000000000000000000e+00\n1.000000000000000000e+00\n",
        "[np.int64(2), np.int64(0), np.int64(1)]",
        "array([2, 0, 1], dtype=int32)",
        "tensor([2, 0, 1])",
        "'class_order': [2, 0, 1],",
        "--custom_class_order=1,2,0",
    ],
)
def test_forms_of_one_order(load, text):
    assert load(text, per_phase=2).phases == PHASES


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "is empty"),
        ("cta\nant\nbee b", {}, "unknown class 'cta'.*'cat'"),
        ("zebra\nant,bee b\n", {}, "unknown class 'zebra'"),
        ("cat\nant\nCAT", {}, "repeats 'cat'"),
        ("2\n0\n2", {}, "repeats '2'"),
        ("1\n2\n3", {}, "3 is not a label id"),
        ("-1\n0\n1", {}, "-1 is not a label id"),
        ("cat\n0\n1", {}, "mixes names"),
        ('["cat", 0, 1]', {}, "mixes names"),
        ("[2.5, 0, 1]", {}, "2.5 is neither"),
        ("[true, false]", {}, "True is neither"),
        ("0,2\n1,0\n2,1", {}, "row numbers"),
        ("class,order\nant,2\ncat,1\n", {}, "Sort the rows"),
        ("class,phase\ncat,1\nant,\n", {}, "line 3 has no 'phase'"),
        ("class,task\ncat,0\nant,1\n", {"per_phase": 2}, "has 2 phases of 1, but"),
        ("2,0\n0,0\n1,0", {}, "repeats '0'"),
        ("1\n0", {"entries": "positions"}, "one for each of the 3"),
        ("cat\nant", {"entries": "ids"}, "needs whole numbers"),
        ("2\n0\n1", {"classes": None}, "need a data set"),
        ('{"phases": [["2"], ["0"]]}', {}, "unknown class '2'"),
        ('{"phases": [["cat"], []]}', {}, "Phase 2 is empty"),
        ('{"phases": [["cat"], ["ant"]]}', {"per_phase": 2}, "has 2 phases of 1, but"),
        ('{"phases": [["cat"]], "version": 2}', {}, "Upgrade"),
        ('{"format": "classorder-result"}', {}, "'classorder-result' file"),
        ('["cat", "ant"', {}, "not valid JSON"),
        ("[__import__('os').getcwd()]", {}, "not valid JSON"),
    ],
)
def test_refusals_name_the_file_and_the_cause(load, text, options, message):
    with pytest.raises(InputError, match=r"^\S*order\.txt: .*" + message):
        load(text, **options)


def test_numbers_that_could_be_names_or_ids(load):
    folders = sorted(map(str, range(12)))  # 0, 1, 10, 11, 2, ...
    with pytest.raises(InputError, match="--entries names or --entries ids"):
        load("2\n0\n1", folders)
    assert load("2\n0\n1", folders, entries="names").classes == ("2", "0", "1")
    assert load("2\n0\n1", folders, entries="ids").classes == ("10", "0", "1")
    assert load("1\n0", folders).classes == ("1", "0")
    assert load('{"phases": [["2"], ["0"]]}', folders).classes == ("2", "0")
    assert load("3\n1\n2", ["1", "2", "3"]).classes == ("3", "1", "2")
    assert load("002\n001", ["001", "002", "003"]).classes == ("002", "001")
    assert load("1\n2\n0", entries="positions", per_phase=2).phases == PHASES


def test_a_class_may_be_named_like_a_heading_or_hold_a_comma(load):
    names = ["class", "tench, Tinca tinca", "#1", "(other)"]
    assert load("\n".join(names), sorted(names)).classes == tuple(names)
    assert load("\n".join(names[::-1]), sorted(names)).classes == tuple(names[::-1])


def test_classes_named_like_headings_are_not_dropped(load):
    phases = (("label", "box"), ("cat", "ant"))
    assert load("label,box\ncat,ant\n", ["ant", "box", "cat", "label"]).phases == phases
    assert load('["label", "box", "cat", "ant"]', None).phases == phases


def test_a_quoted_name_keeps_its_comma_in_a_list_on_one_line(load):
    assert load('cat,"tench, Tinca",ant', None).classes == ("cat", "tench, Tinca", "ant")


def test_id_is_blind_only_to_the_order_inside_a_phase():
    assert Order(PHASES).id == Order([["ant", "cat"], ["bee b"]]).id
    assert len({Order(p).id for p in (PHASES, PHASES[::-1], [["cat"], ["ant", "bee b"]])}) == 3


@given(st.lists(st.text(min_size=1).filter(str.strip), min_size=2, max_size=6, unique=True))
def test_what_is_written_reads_back(tmp_path_factory, names):
    absent = DatasetRef(name="/no/such/data", root="/nor/this")
    order = Order([names[:1], names[1:]], absent, {"seed": 1}, Score(value=0.1))
    path = tmp_path_factory.getbasetemp() / "written.json"
    order.save(path)
    assert Order.load(path) == order


@settings(max_examples=200)
@given(
    st.sampled_from(
        [
            V1.read_bytes(),
            b"order = [2, 0, 1]",
            b'id\n"cat"\nant\n',
            b"[[2,0],[1]]",
            b"class,phase\ncat,1\nant,2\n",
        ]
    ),
    st.floats(0, 1),
    st.sampled_from([0, 1, 5, 10_000]),
    st.binary(max_size=2) | st.sampled_from([b"[", b"{}", b"null", b'"', b"1e99", b"\\ud800"]),
    st.sampled_from([None, ("ant", "bee b", "cat")]),
)
def test_a_damaged_file_loads_or_gets_our_message(load, whole, where, length, patch, classes):
    at = int(where * len(whole))
    try:
        order = load(whole[:at] + patch + whole[at + length :], classes)
    except InputError as error:
        assert "order.txt: " in str(error)
    else:
        assert json.dumps(order.to_dict(), allow_nan=False, ensure_ascii=False).encode()


def test_version_1_file_opens_whole():
    order, stored = Order.load(V1), json.loads(V1.read_text())
    assert order.ids() == [1, 5, 8, 3, 4, 6, 7, 9, 0, 2]
    assert order.to_dict() | {"written_by": stored["written_by"]} == stored


@pytest.mark.parametrize("dataset", ["cifar100", "group-imagenet", "group-inat"])
def test_published_orders_load_as_they_are(reference_data, dataset):
    paths = list((reference_data / "orders" / dataset).iterdir())
    assert len(paths) >= 6
    for path in paths:
        order = Order.load(path, dataset=dataset)
        lines = path.read_text(encoding="utf-8").splitlines()
        assert sorted(order.classes) == sorted(load_manifest(dataset).classes)
        assert list(map(str, order.ids() if dataset == "cifar100" else order.classes)) == lines


@pytest.mark.parametrize(
    "head", ["class,task_id", "Class,Phase no.", "sep=,\nclass,phase", "A,B\nclass,phase"]
)
@pytest.mark.parametrize("separator", ",|")
def test_a_spreadsheet_keeps_its_phases(load, head, separator):
    text = f"{head}\ncat,1\nant,2\nbee b,2\n".replace(",", separator)
    assert load(text).sizes == (1, 2)


def test_a_column_that_may_hold_phases_is_not_dropped_silently(load, caplog):
    load("class,round\ncat,1\nant,2\nbee b,2\n", per_phase=2)
    assert "'round'" in caplog.text
