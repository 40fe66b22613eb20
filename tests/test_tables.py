import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from classorder import InputError, tables
from classorder.tables import parse_numbers, read_rows, write_rows


@pytest.mark.parametrize(
    "text",
    [
        ",a,b\na,0,1.5\nb,1.5,0",
        "\ufeff,a,b\r\n\r\na, 0 ,1.5 \r\n,,\r\nb,1.5,0\r\n\r\n",
        ";a;b\na;0;1,5\nb;1,5;0\n",
        "sep=;\n;a;b\na;0;1,5\nb;1,5;0\n",
        ',a,b\na,0,"1,5"\nb,"1,5",0\n',
        "Distances, second try\n\n\ta\tb\na\t0\t1.5\nb\t1.5\t0\n",
        "Distances;;;;\n;;;;\n;;a;b;\n;a;0;1,5;\n;b;1,5;0;\n",
        ",a,b\ra,0,1.5\rb,1.5,0\r",
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    header, *rows = read_rows(tmp_path / "t.csv")
    assert (header, [row[0] for row in rows]) == (["", "a", "b"], ["a", "b"])
    assert parse_numbers([cell for row in rows for cell in row[1:]], str) == [0, 1.5, 1.5, 0]


def test_rows_know_their_line(tmp_path):
    (tmp_path / "t.csv").write_text("Title\n\na,b\n\n1,2\n")
    assert [row.line for row in read_rows(tmp_path / "t.csv")] == [3, 5]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.234", "2"], [1.234, 2]),
        (["1.234", "0,5"], [1234, 0.5]),
        (["1,234", "0.5"], [1234, 0.5]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["1 234,5", "\u22122,5e-1", "inf"], [1234.5, -0.25, math.inf]),
    ],
)
def test_numbers_are_read_the_way_the_file_writes_them(cells, values):
    assert parse_numbers(cells, str) == values


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["2", "1,234"], r"1: '1,234' could be 1234 or 1\.234"),
        (["0.5", "0,5"], "1: '0,5' has a decimal comma"),
        (["1", "n/a"], "1: 'n/a' is not a number"),
        (["1", "1_0"], "1: '1_0' is not a number"),
    ],
)
def test_a_doubtful_number_is_refused(cells, cause):
    with pytest.raises(InputError, match=cause):
        parse_numbers(cells, str)


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    write_rows(tmp_path / "t.csv", [["=1+1", "@a", "-b", -1.5, None, "x;=2"]])
    assert (tmp_path / "t.csv").read_text() == """"'=1+1","'@a","'-b","-1.5","","x;=2"\n"""


CELLS = st.text("ab =+-@'\",;|\t\né", min_size=1, max_size=5).map(str.strip).filter(bool)


@given(
    st.integers(1, 4).flatmap(
        lambda n: st.lists(st.lists(CELLS, min_size=n, max_size=n), min_size=1)
    )
)
def test_written_rows_read_back_the_same(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "rows.csv"
    write_rows(path, rows)
    assert read_rows(path) == rows


def test_an_empty_or_oversized_table_is_refused(tmp_path, monkeypatch):
    (tmp_path / "t.csv").write_text(",,\n\n")
    with pytest.raises(InputError, match="is empty"):
        read_rows(tmp_path / "t.csv")
    monkeypatch.setattr(tables, "MAX_TABLE_BYTES", 2)
    with pytest.raises(InputError, match=r"Save large arrays as \.npz"):
        read_rows(tmp_path / "t.csv")
