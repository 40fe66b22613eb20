"""Users' data that has more than one reading, and the manifest keys that choose."""

import json
import re

import numpy as np
import pytest
from openpyxl import Workbook

from classorder import InputError, from_torch
from classorder.datasets.catalog import load_manifest
from classorder.datasets.embeddings import load_embeddings
from classorder.datasets.load import load_dataset

CLASSES = ("fern", "old oak")


@pytest.fixture
def table(tmp_path, coded):
    """Writes ten images, five a class, and a file with one line for each."""

    def write(name, head, row):
        lines = [head]
        for k in range(10):
            coded.save(tmp_path / f"my images/{k}.PNG", k // 5)
            fields = {"k": k, "id": k // 5, "name": CLASSES[k // 5], "fold": k % 5}
            lines.append(row.format(file=f"my images/{k}.PNG", **fields))
        (tmp_path / name).write_text("\n".join(lines))
        return tmp_path / name

    return write


def manifest(folder, **keys):
    (folder / "m.json").write_text(json.dumps(keys))
    return folder / "m.json"


@pytest.mark.parametrize(
    ("name", "head", "row"),
    [
        ("t.csv", "image_id,label", "{file},{name}"),
        ("t.csv", "image_id,label,fold", "{file},{name},{fold}"),
        ("t.csv", "path,label,box1,box2,box3,box4", "{file},{name},0.{k}5,2,30,2{k}"),
        ("t.csv", "id;name;species;kfold", "{k};{file};{name};{fold}"),
        ("t.csv", "mask,image,class,width", "m{k}.png,{file},{name},4"),
        ("t.csv", "photo,label,group,title", "{file},{name},{fold},Picture {k}"),
        ("t.csv", "", "{file},{name}"),
        ("t.txt", "", "{file} {id}"),
        ("t.txt", "My list\n\n# path and name", "{file} {name}"),
        ("t.txt", "label path", "{id} {file}"),
        ("t.txt", "", '"{file}" {id} 7'),
        ("t.lst", "", "{k}\t{id}\t{file}"),
    ],
)
def test_a_column_of_image_files_makes_a_table_of_images(table, coded, name, head, row):
    data = load_dataset(table(name, head, row))
    assert data.classes == (("0", "1") if "{id}" in row else CLASSES)
    coded.check(data, 4, 1, own_split=False)


def test_a_table_whose_images_are_elsewhere_is_not_taken_for_embeddings(table, tmp_path):
    path = table("t.csv", "image_id,label,ratio,fold", "{k}.PNG,{name},1.5,{fold}")
    with pytest.raises(InputError, match="cannot be read"):
        load_dataset(path)
    assert not load_dataset(path, tmp_path / "my images").is_embeddings


def test_embeddings_beside_their_images(table, tmp_path, caplog):
    wide = ",".join(f"e{i}" for i in range(16))
    assert load_dataset(
        table("w.csv", f"path,label,{wide}", "{file},{name}" + ",1" * 16)
    ).is_embeddings
    assert re.search(r"w\.csv\D+16\b", caplog.text)
    assert not load_dataset(
        manifest(tmp_path, root="w.csv", columns={"path": "path"})
    ).is_embeddings

    narrow = table("n.csv", "path,label,e0,e1,e2", "{file},{name},{k},0,1")
    assert load_embeddings(narrow).train.inputs[3].tolist() == [3, 0, 1]
    chosen = manifest(tmp_path, root="n.csv", columns={"features": ["e2", "e0"]})
    assert load_embeddings(chosen).train.inputs[3].tolist() == [1, 3]
    assert load_dataset(chosen).is_embeddings


def test_a_manifest_names_the_columns_and_the_test_fold(table, tmp_path, coded):
    path = table("t.csv", "photo,genus,label,fold", "{k},{name},x,{fold}")
    with pytest.raises(InputError, match=r"has no column 'genre'. Did you mean 'genus'"):
        load_dataset(manifest(tmp_path, root=path.name, columns={"label": "genre"}))
    columns = {"path": "my images/{photo}.PNG", "label": "Genus", "split": "fold"}
    for splits, train in (({"test": [0, 1]}, 3), ({"train": 4, "test": [0, 1], "val": 2}, 1)):
        data = load_dataset(manifest(tmp_path, root=path.name, columns=columns, splits=splits))
        assert data.classes == CLASSES
        coded.check(data, train, 2, own_split=False)
    for splits, cause in (
        ({"test": 7}, "no row has the split '7'"),
        ({"test": 1, "val": 1}, "twice"),
    ):
        with pytest.raises(InputError, match=cause):
            load_dataset(manifest(tmp_path, root=path.name, columns=columns, splits=splits))


def test_another_choice_of_splits_is_not_served_from_the_cache(tmp_path, coded):
    images = [coded.pixels(0, blue) for blue in (coded.TRAIN, coded.TEST)]
    np.savez(tmp_path / "i.npz", images=images, labels=["a", "a"], split=[0, 1])
    for fold, blue in enumerate((coded.TRAIN, coded.TEST)):
        data = load_dataset(manifest(tmp_path, root="i.npz", splits={"test": fold}))
        assert data.test.inputs[0, 0, 0, 2] == blue


def test_a_file_for_each_split(tmp_path):
    for name, text in {
        "a": "label,x,y\ncat,1,2",
        "b": "label,x,y\ncat,3,4",
        "c": "label,y,x\ncat,4,3",
    }.items():
        (tmp_path / f"{name}.csv").write_text(text)
    data = load_dataset(manifest(tmp_path, root=".", splits={"train": "a.csv", "test": "b.csv"}))
    assert (data.train.inputs.tolist(), data.test.inputs.tolist()) == ([[1, 2]], [[3, 4]])
    with pytest.raises(InputError, match="other columns"):
        load_dataset(manifest(tmp_path, root=".", splits={"train": "a.csv", "test": "c.csv"}))


def test_an_image_in_two_lists_is_refused(table):
    table("test.txt", "", "{file} {id}")
    with pytest.raises(InputError, match="both trained and tested on"):
        load_dataset(table("train.txt", "", "{file} {id}"))


@pytest.mark.parametrize(
    ("layout", "parts", "counts"),
    [
        ("{part}/{name}", ("Drawing", "Photo"), (8, 2)),
        ("{part}/{name}", ("leaf_train", "leaf_test"), (5, 5)),
        ("{part}/{name}", ("train/Photo", "train/Sketch"), (8, 2)),
        ("{name}/{part}", ("train", "test"), (5, 5)),
    ],
)
def test_recurring_subfolders_get_a_notice_with_the_manifest_for_the_other_reading(
    tmp_path, coded, caplog, layout, parts, counts
):
    for part, blue in zip(parts, (coded.TRAIN, coded.TEST), strict=True):
        for label, name in enumerate(CLASSES):
            for k in range(5):
                place = layout.format(part=part, name=name)
                coded.save(tmp_path / "data" / place / f"{k}.png", label, blue)
    tops = CLASSES if layout.startswith("{name}") else {part.split("/")[-1] for part in parts}
    assert set(load_manifest(tmp_path / "data").classes) == set(tops)
    offered = re.search(r"recur under .* save (\{.*\}) as", caplog.text)[1]
    data = load_dataset(manifest(tmp_path, **json.loads(offered)))
    assert data.classes == CLASSES
    coded.check(data, *counts, own_split=counts == (5, 5))


def test_tiny_imagenets_layout(tmp_path, coded, caplog):
    notes = []
    for label, name in enumerate(("n01443537", "n01629819")):
        coded.save(tmp_path / f"train/{name}/images/0.JPEG", label)
        coded.save(tmp_path / f"val/images/val_{1 - label}.JPEG", label, coded.TEST)
        coded.save(tmp_path / f"test/images/test_{label}.JPEG", 9)
        notes.append(f"val_{1 - label}.JPEG\t{name}\t0\t0\t3\t3\n")
    (tmp_path / "val/val_annotations.txt").write_text("".join(notes))
    coded.check(load_dataset(tmp_path), 1, 1)
    assert "recur" not in caplog.text


@pytest.mark.parametrize(
    ("name", "text", "classes"),
    [
        ("a.txt", "1 001.fern\n2 002.oak\n", ("001.fern", "002.oak")),
        ("a.txt", "Classes:\n1. fern\n2. old oak\n", CLASSES),
        ("a.txt", "0\tfern\n1\told oak\n", CLASSES),
        ("a.txt", "0: fern\n1: old oak\n", CLASSES),
        ("a.csv", "0;fern\n1;old oak\n", CLASSES),
        ("a.txt", "1 star\n2 stars\n3 stars", ("1 star", "2 stars", "3 stars")),
        ("a.txt", "1.fern\n2.oak", ("1.fern", "2.oak")),
        ("a.csv", "name,picture\noak,o.png\nfern,f.png", ("oak", "fern")),
    ],
)
def test_numbered_class_lists(tmp_path, name, text, classes):
    (tmp_path / name).write_text(text)
    assert load_manifest(tmp_path / name).classes == classes


def test_numbers_stay_in_the_names_of_numbered_folders(tmp_path, coded):
    (tmp_path / "a.txt").write_text("1 fern\n2 oak")
    root = coded.folders(tmp_path / "images", ("1 fern", "2 oak"))
    coded.check(load_dataset(tmp_path / "a.txt", root), 2, 2)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "xlsx"])
def test_a_class_table_as_excel_saves_it(tmp_path, encoding):
    rows = [["id", "name", "superclass"], [1, "chêne", "arbre"], [0, "blé, dur", "herbe"]]
    if encoding == "xlsx":
        book, path = Workbook(), tmp_path / "a.XLSX"
        for row in (["My classes"], [], *rows):
            book.active.append([None, *row])
        book.save(path)
    else:
        path = tmp_path / "a.csv"
        path.write_text("\r\n".join(";".join(map(str, row)) for row in rows), encoding)
    read = load_manifest(path)
    assert (read.classes, read.superclasses["chêne"]) == (("blé, dur", "chêne"), "arbre")


def test_a_damaged_workbook_or_one_of_several_sheets_gets_our_message(tmp_path):
    book = Workbook()  # its first sheet stays empty
    book.create_sheet("Notes").append(["Exported today"])
    book.create_sheet("Classes").append(["fern"])
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="has the sheets 'Notes', 'Classes'"):
        load_manifest(tmp_path / "a.xlsx")
    book["Notes"].sheet_state = "hidden"
    book.save(tmp_path / "a.xlsx")
    assert load_manifest(tmp_path / "a.xlsx").classes == ("fern",)
    (tmp_path / "a.xlsx").write_text("name\ncat")
    with pytest.raises(InputError, match="Save it as CSV"):
        load_manifest(tmp_path / "a.xlsx")


def test_classes_that_are_named_by_numbers(tmp_path):
    def value_of_class_10(labels, classes):
        np.savez(
            tmp_path / "e.npz", features=np.arange(12)[:, None], labels=labels, classes=classes
        )
        return value_in(tmp_path / "e.npz")

    def value_in(path):
        data = load_embeddings(path)
        return data.train.inputs[data.train.labels == data.classes.index("10")].item()

    ids, names = np.arange(12), sorted(map(str, range(12)))
    assert value_of_class_10(ids, names) == 2
    assert value_of_class_10(ids.astype(str), names) == 10
    assert value_of_class_10(ids + 1, (ids + 1).astype(str)) == 9
    with pytest.raises(InputError, match=r"could be the class named '10', or classes\[10\]"):
        value_of_class_10(ids, list(map(int, names)))
    for kind, value in ((int, 2), (str, 10)):
        copied = from_torch([(np.array([k]), kind(k)) for k in range(12)], classes=names)
        assert value_in(copied.name) == value
