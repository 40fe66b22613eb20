import json
import subprocess
import sys
import unicodedata
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from classorder import InputError
from classorder.datasets.catalog import builtin_datasets, load_manifest, resolve
from classorder.datasets.manifest import Manifest
from classorder.datasets.names import clean, match_names
from classorder.datasets.readers.benchmarks import READERS

FIXTURES = Path(__file__).parents[1] / "fixtures" / "v1"
NAMES = st.text(min_size=1, max_size=6).map(clean).filter(bool)


@pytest.mark.parametrize("name", builtin_datasets())
def test_a_builtin_manifest_is_complete(name):
    manifest = load_manifest(name)
    assert manifest.name == name
    assert manifest.source
    assert manifest.protocol
    assert manifest.reader in {*READERS, "digits"}
    if manifest.synsets:
        nodes = {*manifest.synsets.values(), *sum(manifest.hypernyms.values(), [])}  # noqa: RUF017
        assert nodes == manifest.hypernyms.keys()
        assert [node for node in nodes if not manifest.hypernyms[node]] == ["entity.n.01"]
        assert len(set(manifest.synsets.values())) == len(manifest.classes)


@pytest.mark.parametrize(
    ("name", "groups", "size"),
    [("cifar100", 20, 5), ("cifar25", 5, 5), ("group-imagenet", 10, 10), ("group-inat", 9, 9)],
)
def test_superclasses_are_even(name, groups, size):
    assert list(Counter(load_manifest(name).superclasses.values()).values()) == [size] * groups


def test_imagenet_subset_is_the_draw_of_seed_1993():
    drawn = np.random.RandomState(1993).choice(load_manifest("imagenet-1k").classes, 100, False)
    assert drawn[:2].tolist() == ["n01729322", "n01514668"]
    assert tuple(sorted(drawn)) == load_manifest("imagenet-subset").classes


@pytest.mark.parametrize(("name", "size"), [("group-imagenet", 10), ("group-inat", 9)])
def test_the_authors_group_orders_follow_our_superclasses(reference_data, name, size):
    groups = load_manifest(name).superclasses
    for number in range(1, 6):
        order = (reference_data / "orders" / name / f"group-{number}.txt").read_text().splitlines()
        assert sorted(order) == sorted(groups)
        assert all(groups[order[i]] == groups[order[i - i % size]] for i in range(len(order)))


def test_resolve(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "digits").mkdir()
    assert resolve("digits").name == "digits"
    assert resolve("./digits").name == str(tmp_path / "digits")
    assert resolve("CIFAR-100", "data").model_dump() == {
        "name": "cifar100",
        "root": str(tmp_path / "data"),
    }
    assert resolve(resolve("cifar100", "old"), "new").root == str(tmp_path / "new")
    with pytest.raises(InputError, match="Did you mean 'cifar100'"):
        resolve("cifra100")


def test_manifests_load_without_heavy_imports():
    code = (
        "import sys; from classorder.datasets.catalog import load_manifest as load; "
        "load('imagenet-1k'); load(sys.argv[1]); "
        "print({'torch', 'scipy', 'sklearn', 'pandas', 'nltk'} & set(sys.modules))"
    )
    run = subprocess.run(
        [sys.executable, "-c", code, FIXTURES / "manifest.json"], capture_output=True
    )
    assert run.stdout.strip() == b"set()"


def test_match_names():
    known = ["Café", "cat", "Cat", "sea lion"]
    assert match_names(["cafe\u0301", "Cat", " SEA  lion"], known, "f") == [
        "Café",
        "Cat",
        "sea lion",
    ]
    with pytest.raises(InputError, match="'CAT' could be any of the classes 'cat', 'Cat'"):
        match_names(["CAT"], known, "f")
    with pytest.raises(InputError, match=r"f: unknown class 'sea loin'\. Did you mean 'sea lion'"):
        match_names(["sea loin"], known, "f")


def test_a_version_1_manifest_opens_whole():
    assert load_manifest(FIXTURES / "manifest.json") == Manifest(
        name="pets",
        description="Three pets",
        source="Our own photographs",
        reader="imagenet",
        root="images",
        image_size=48,
        flip=False,
        protocol=(2, 1),
        classes=("dog", "cat", "carp"),
        titles={"carp": "Koi"},
        superclasses={"dog": "mammal", "cat": "mammal", "carp": "fish"},
        synsets={"dog": "dog.n.01", "cat": "cat.n.01", "carp": "carp.n.02"},
        hypernyms={"dog.n.01": ["pet"], "cat.n.01": ["pet"], "carp.n.02": ["pet"], "pet": []},
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "sea lion\ncat\ndog, small"),
        ("a.txt", "\ufeff# Animals\r\n\r\nsea lion  \r\n\r\ncat\r\n\r\ndog, small\r\n\r\n"),
        ("a.txt", "My classes:\nsea lion\ncat\ndog, small\n"),
        ("a.csv", 'Animals\n\nClass\nsea lion\ncat\n"dog, small"\n'),
        ("a.csv", "id;name;superclass\n2;dog, small;land\n0;sea lion;sea\n1;cat;land\n"),
        ("a.csv", 'name,images\nsea lion,10\ncat,12\n"dog, small",9\n'),
        ("a.json", '["sea lion", "cat ", "dog, small"]'),
    ],
)
def test_class_lists_as_people_save_them(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert load_manifest(tmp_path / name).classes == ("sea lion", "cat", "dog, small")


def test_a_list_of_synset_ids_gets_imagenets_hypernyms(tmp_path):
    (tmp_path / "a.txt").write_text("n01443537 goldfish, Carassius auratus\nN01440764\n")
    manifest = load_manifest(tmp_path / "a.txt")
    assert manifest.synsets == {"n01443537": "goldfish.n.01", "n01440764": "tench.n.01"}
    assert manifest.titles == {"n01443537": "goldfish, Carassius auratus", "n01440764": "tench"}
    assert manifest.hypernyms["tench.n.01"] == ["cyprinid.n.01"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "", "has no classes"),
        ("a.txt", "a\nb\na", "'a' more than once"),
        ("a.txt", "Animals\n\ncat\ndog\nfox", "'Animals' stands apart"),
        ("a.txt", "box\nlabel\ncat\ndog", "'box', 'label' may be classes"),
        ("a.txt", "box\n\nlabel\n\ncat\n\ndog", "'box', 'label' may be classes"),
        ("a.txt", "cat\ndog\n\nVehicles:\ncar\nbus", "'cat', 'dog', 'Vehicles:' may be"),
        ("a.txt", "Fish\nn01443537\nn01440764", "but also 'Fish'"),
        ("a.csv", "id,name\n1,a\n2,b", "count from 0"),
        ("a.txt", "cat, dog, fox", "one class on each line"),
        ("a.zip", "", "unpack"),
        ("a.json", {"clases": ["a"]}, "Did you mean 'classes'"),
        ("a.json", {"classes": ["a"], "version": 2}, "Upgrade"),
        ("a.json", {"classes": ["a", "b"], "protocol": [1, 2]}, "add up to 3"),
        ("a.json", {"classes": ["a", "b"], "superclasses": {"a": "x"}}, "none for 'b'"),
        ("a.json", {"classes": ["cat"], "titles": {"cta": "x"}}, "unknown class 'cta'"),
        ("a.json", {"classes": ["a"], "hypernyms": {"a": "x", "x": "a"}}, "its own ancestor"),
        ("a.json", {"classes": list(range(25_001))}, "limit is 25,000"),
    ],
)
def test_a_bad_manifest_is_refused(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        load_manifest(tmp_path / name)


@given(st.lists(NAMES, min_size=1, max_size=6, unique=True), st.data())
def test_a_saved_manifest_reads_back_the_same(tmp_path_factory, classes, data):
    manifest = Manifest(
        name=data.draw(NAMES),
        classes=classes,
        flip=data.draw(st.booleans()),
        protocol=(1,) * len(classes),
        titles=data.draw(st.dictionaries(st.sampled_from(classes), NAMES)),
        superclasses={name: data.draw(NAMES) for name in classes},
        hypernyms={name: ["everything"] for name in classes},
    )
    path = tmp_path_factory.getbasetemp() / "saved.json"
    manifest.save(path)
    assert load_manifest(path) == manifest


SAMPLES = {
    "manifest.json": (FIXTURES / "manifest.json").read_bytes(),
    "embeddings.npz": (FIXTURES / "embeddings-dataset.npz").read_bytes(),
    "classes.csv": b'id,name,superclass\n0,"a, b",x\n1,c,y\n',
    "images.csv": b"path;label;split\na.png;a;train\nb.png;b;test\n",
    "classes.txt": b"n01443537 goldfish\nn01440764 tench\n",
}


@pytest.mark.parametrize("name", SAMPLES)
@given(data=st.data())
def test_a_damaged_file_loads_or_gets_our_message(tmp_path_factory, name, data):
    content = SAMPLES[name]
    start = data.draw(st.integers(0, len(content)))
    stop = start + data.draw(st.sampled_from([0, 1, 5, len(content)]))
    junk = data.draw(st.binary(max_size=3) | st.text('",;\n[]{}0-', max_size=3).map(str.encode))
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(content[:start] + junk + content[stop:])
    try:
        assert load_manifest(path).classes
    except InputError as error:
        assert name in str(error)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)


@given(st.dictionaries(st.sampled_from(list(Manifest.model_fields)), JSON, max_size=2))
def test_any_value_under_any_key_loads_or_gets_our_message(tmp_path_factory, fields):
    path = tmp_path_factory.getbasetemp() / "any.json"
    path.write_text(json.dumps({"classes": ["a", "b"]} | fields))
    try:
        assert load_manifest(path).classes
    except InputError as error:
        assert "any.json" in str(error)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("c.csv", "name,superclass\ncat,pet\ndog,Pet\n", "both 'Pet' and 'pet'"),
        ("c.csv", "name,superclass\ncat,pet\ndog,pet.\n", "both 'pet' and 'pet.'"),
        ("c.json", '{"classes": ["a", "b"], "hypernyms": {"a": "x", "b": "X"}}', "'X' and 'x'"),
        ("c.json", '{"classes": ["a"], "hypernyms": {"a": "x", "a": "y"}}', "'a' has two values"),
        ("c.txt", "['cat',\n 'dog',\n 'ant']\n", "without quotes"),
        ("c.csv", "label,name\n1,cat\n0,dog\n", "either 'label' or 'name'"),
        ("c.csv", "x,y,species\n1,2,cat\n3,0.25,dog\n", "no 'label' column"),
    ],
)
def test_a_file_that_would_give_other_classes_than_meant_is_refused(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        load_manifest(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "classes"),
    [
        ("index,name\n1,cat\n0,dog\n", ("dog", "cat")),
        ("x,y\n0.5,10.0\n0.5,2.0\n0.5,10.0\n", ("2.0", "10.0")),
    ],
)
def test_label_ids_follow_a_tables_numbers(tmp_path, text, classes):
    (tmp_path / "c.csv").write_text(text)
    assert load_manifest(tmp_path / "c.csv").classes == classes


def test_spaces_and_unicode_forms_do_not_split_a_superclass(tmp_path):
    groups = {"a": "crème", "b": unicodedata.normalize("NFD", " crème ")}
    (tmp_path / "c.json").write_text(json.dumps({"classes": ["a", "b"], "superclasses": groups}))
    assert set(load_manifest(tmp_path / "c.json").superclasses.values()) == {"crème"}
