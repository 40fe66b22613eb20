import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import squareform

from classorder import DistanceMatrix, InputError

FIXTURES = Path(__file__).parents[1] / "fixtures" / "v1"
NAMES = ("cat", "dog", "café")
VALUES = [[0, 1.5, 2000.25], [1.5, 0, 3], [2000.25, 3, 0]]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("matrices")


@st.composite
def matrices(draw):
    name = st.text("abcAB019 ,;\t'\"=+-|é", min_size=1, max_size=6).map(str.strip).filter(bool)
    names = draw(st.lists(name, min_size=1, max_size=5, unique=True))
    pairs = len(names) * (len(names) - 1) // 2
    values = draw(st.lists(st.floats(0, 1e300), min_size=pairs, max_size=pairs))
    return DistanceMatrix(names, squareform(values))


@pytest.mark.parametrize("suffix", [".npz", ".csv"])
@given(matrix=matrices())
def test_what_is_written_reads_back_the_same(folder, suffix, matrix):
    matrix.save(folder / f"matrix{suffix}")
    loaded = DistanceMatrix.load(folder / f"matrix{suffix}")
    assert loaded.classes == matrix.classes
    assert (loaded.distances == matrix.distances).all()


@pytest.mark.parametrize("suffix", [".npz", ".csv"])
@settings(max_examples=200)
@given(data=st.data())
def test_a_damaged_file_loads_or_gets_our_message(folder, suffix, data):
    path = folder / f"damaged{suffix}"
    content = bytearray((FIXTURES / f"distances{suffix}").read_bytes())
    places = st.integers(0, len(content) - 1)
    for place, byte in data.draw(st.dictionaries(places, st.integers(0, 255), max_size=3)).items():
        content[place] = byte
    path.write_bytes(content[: data.draw(st.none() | places)])
    try:
        loaded = DistanceMatrix.load(path)
    except InputError as error:
        assert path.name in str(error)
    else:
        assert (loaded.distances == loaded.distances.T).all() and loaded.distances.min() == 0


def test_version_1_files_open():
    matrix = DistanceMatrix.load(FIXTURES / "distances.npz")
    assert (matrix.metric, matrix.proxy) == ("md-led", "supervised")
    assert (matrix.dataset.name, matrix.dataset.root) == ("pets", "data")
    assert matrix.settings == {"shrinkage": "none", "md_weight": 1.0}
    for loaded in matrix, DistanceMatrix.load(FIXTURES / "distances.csv"):
        assert loaded.classes == NAMES and loaded.distances.tolist() == VALUES


def test_subset_and_nearest_go_by_name():
    matrix = DistanceMatrix(NAMES, VALUES, metric="wd")
    chosen = matrix.subset(["café", "cat"])
    assert (chosen.distances[0, 1], chosen.metric) == (2000.25, "wd")
    assert matrix.nearest("café") == [("dog", 3), ("cat", 2000.25)]
    with pytest.raises(InputError, match=r"unknown class 'dgo'.*Did you mean 'dog'"):
        matrix.subset(["cat", "dgo"])


def changed(**entries):
    values = np.array(VALUES)
    for key, value in entries.items():
        values[int(key[1]), int(key[2])] = value
    return values


@pytest.mark.parametrize(
    ("classes", "values", "message"),
    [
        (NAMES, changed(d12=np.nan), "from 'dog' to 'café' is nan"),
        (NAMES, changed(d21=np.inf), "from 'café' to 'dog' is inf"),
        (NAMES, changed(d12=-3, d21=-3), "from 'dog' to 'café' is -3, which is negative"),
        (NAMES, changed(d12=3.1), "not symmetric.* 'dog' to 'café' is 3.1.* 'café' to 'dog' is 3"),
        (NAMES, 2001 - np.array(VALUES), "similarities"),
        (NAMES, VALUES[:2], r"not square.*\(2, 3\)"),
        (NAMES[:2], VALUES, "3 rows but 2 class names"),
        (("cat", "dog", "cat"), VALUES, "'cat' appears more than once"),
        (NAMES, np.array(VALUES).astype(str), "real numbers"),
    ],
)
def test_a_faulty_matrix_is_refused_with_its_cause(tmp_path, classes, values, message):
    np.savez(tmp_path / "m.npz", classes=classes, distances=values)
    with pytest.raises(InputError, match=f"m.npz: .*{message}"):
        DistanceMatrix.load(tmp_path / "m.npz")


def test_round_off_is_mended_and_a_stray_diagonal_is_announced(caplog):
    matrix = DistanceMatrix(NAMES, changed(d01=1.5000001, d11=-1e-9))
    assert matrix.distances[0, 1] == matrix.distances[1, 0] and not caplog.text
    assert DistanceMatrix(NAMES, changed(d11=0.2)).distances.tolist() == VALUES
    [notice] = caplog.messages
    assert notice.count("'dog'") == 2 and "0.2" in notice


def test_a_newer_version_is_refused(tmp_path):
    meta = json.dumps({"format": "classorder-distances", "version": 2})
    np.savez(tmp_path / "m.npz", classes=NAMES, distances=VALUES, meta=meta)
    with pytest.raises(InputError, match="Upgrade"):
        DistanceMatrix.load(tmp_path / "m.npz")


@pytest.mark.parametrize(
    "text",
    [
        ",cat,dog,café\ncat,0,1.5,2000.25\ndog,1.5,0,3\ncafé,2000.25,3,0\n",
        "\ufeffMy distances;;;\r\n\r\n;cat;dog;café\r\ncat;0;1,5;2.000,25\r\n;;;\r\n"
        "dog ;1,5;0;3\r\ncafé;2.000,25;3;0",
        '"cat","dog","café"\n"cat",0,1.5,2000.25\n"dog",1.5,0,3\n"café",2000.25,3,0\n',
        "x\tcat\tdog\tcafé\nCAFÉ\t2000.25\t3\t0\nCat\t0\t1.5\t2000.25\nDog\t1.5\t0\t3\n",
    ],
    ids=["pandas", "spreadsheet", "no corner cell", "sorted rows in another case"],
)
def test_csv_as_people_save_it(tmp_path, text):
    (tmp_path / "m.CSV").write_bytes(text.encode())
    matrix = DistanceMatrix.load(tmp_path / "m.CSV")
    assert matrix.classes == NAMES and matrix.distances.tolist() == VALUES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1,2\n1,0,3\n2,3,0\n", "column must both name every class"),
        ("a,b,c\n0,1,2\n1,0,3\n2,3,0\n", "column must both name every class"),
        (",a,b,c\na,0,1,2\nb,1,0,3\n", "not square: column 'c' has no row"),
        (",a,b\na,0,1\nb,one,0\n", "from 'b' to 'a': 'one' is not a number"),
        (",a,b,c\na,0,,2\nb,1,0,3\nc,2,3,0\n", "from 'a' to 'b' is nan"),
        (",a,b,c\na,0,1,2\nb,1,0\nc,2,3,0\n", "line 3: row 'b' has 2 values"),
    ],
)
def test_a_faulty_csv_names_its_cause(tmp_path, text, message):
    (tmp_path / "m.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        DistanceMatrix.load(tmp_path / "m.csv")


def test_a_triangle_of_distances_gets_our_message():
    with pytest.raises(InputError, match="differ in length"):
        DistanceMatrix(["a", "b"], [[0], [1, 0]])
