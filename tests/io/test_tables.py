import datetime
import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from genoval.common.errors import InputError, SizeError
from genoval.io.output import write_table
from genoval.io.tables import read_ids, read_table

CLEAN = "id,herd,born,y\n007,Café,2024-01-31,1234.5\n7,North,2024-02-01,0\nA3,North,2023-12-25,NA\n"
EXPECTED = {
    "id": ["007", "7", "A3"],
    "herd": ["Café", "North", "North"],
    "born": list(pd.to_datetime(["2024-01-31", "2024-02-01", "2023-12-25"])),
    "y": [1234.5, 0, None],
}
SAVED_AS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned blanks": "  " + CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and blanks": CLEAN.replace(",", " ").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1234.5", '"1234,5"'),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "thousands points": CLEAN.replace(",", ";").replace("1234.5", "1.234,5"),
    "thousands blanks": CLEAN.replace(",", ";").replace("1234.5", "1\xa0234,5"),
    "Fortran exponent": CLEAN.replace("1234.5", ".12345D+04"),
    "padded cells": CLEAN.replace(",", " , "),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.strip(),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "separate accent": CLEAN.replace("é", "e\u0301"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n") + ",,,\n,,,\n  \n",
    "title": "Animal weights 2024\n\n" + CLEAN,
    "title with commas": "Weights, herds, 2024\n" + CLEAN,
    "title and decimal commas": "Trial 2024, site B\n\n" + CLEAN.replace(",", " ").replace(".", ","),
    "padded title": "Weights,,,\n,,,\n" + CLEAN,
    "comments": "# exported 2024-03-01\n# by herd, date, and weight, kg\n" + CLEAN,
    "details above": "Report for herd 12,,,\nDate,2024-01-01,by hand,\n" + CLEAN,
    "comment between rows": CLEAN.replace("\nA3", "\n# weighed, late, by, hand\nA3"),
    "header as a comment": "# " + CLEAN.replace(",", " "),
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "row of groups": "Details,,,Values\n" + CLEAN,
    "separator at line ends": CLEAN.replace("\n", ",\n"),
    "separator after rows only": CLEAN.replace("\n", ",\n").replace("y,", "y"),
    "write.table": CLEAN.replace(",", " ").replace("id ", ""),
    "write.csv": CLEAN.replace("id,", '"",'),
    "day first": CLEAN.replace("2024-01-31", "31.01.2024")
    .replace("2024-02-01", "1.2.2024")
    .replace("2023-12-25", "25.12.2023"),
    "month first": CLEAN.replace("2024-01-31", "1/31/2024")
    .replace("2024-02-01", "2/1/2024")
    .replace("2023-12-25", "12/25/2023"),
    "month names": CLEAN.replace("2024-01-31", "31 Jan 2024").replace("2024-02-01", "01FEB2024"),
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


def cells(table):
    return {name: [None if pd.isna(cell) else cell for cell in column] for name, column in table.items()}


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_as_people_save_them(saved, form):
    assert cells(read_table(saved(SAVED_AS[form]))) == EXPECTED


def test_compressed(saved):
    assert cells(read_table(saved(gzip.compress(CLEAN.encode()), "T.CSV.GZ"))) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("name", ["é", "µ°", "Š–ž", "Ærø", "½"])
def test_one_odd_character_is_decoded_rightly(saved, encoding, name):
    assert read_table(saved(f"id,y\n{name},1\n".encode(encoding)))["id"][0] == name


def test_typographic_numbers(saved):
    assert list(read_table(saved("id,y\na,−0.5\nb,−1.5\nc,２\n"))["y"]) == [-0.5, -1.5, 2]


def test_units_and_day_numbers_are_remarked_on(saved):
    with pytest.warns(UserWarning, match="left out as units"):
        assert list(read_table(saved("id,y\n,kg\n1,2\n2,3\n"))["y"]) == [2, 3]
    with pytest.warns(UserWarning, match="day numbers"):
        assert list(read_table(saved("id,born\n1,44931\n"))["born"]) == [44931]


def test_named_encoding(saved):
    assert read_table(saved("id,y\nŘíp,1\n".encode("cp1250")), encoding="cp1250")["id"][0] == "Říp"


def test_another_encoding_than_utf8_is_noted(saved):
    assert read_table(saved(CLEAN.encode("cp1252"))).attrs["reading"] == {"encoding of the records": "cp1252"}
    assert "reading" not in read_table(saved(CLEAN)).attrs
    assert list(read_ids(saved("Říp\nŽofka\n".encode("cp1250")), encoding="cp1250")) == ["Říp", "Žofka"]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_workbook(tmp_path):
    rows = [["Weights"], [], list(EXPECTED), *zip(*EXPECTED.values(), strict=True)]
    rows[4] = (7, "North", datetime.date(2024, 2, 1), 0)
    assert cells(read_table(workbook(tmp_path / "t.xlsx", notes=[["Read me"]], data=rows))) == EXPECTED


def test_workbook_numbers_are_never_thousands(tmp_path):
    path = workbook(tmp_path / "t.xlsx", data=[["id", "y", "typed"], [1, 1.234, "2,5"], [2, 5.678, "3,5"]])
    assert cells(read_table(path)) == {"id": ["1", "2"], "y": [1.234, 5.678], "typed": [2.5, 3.5]}


def test_sheets_are_not_guessed(tmp_path):
    path = workbook(tmp_path / "t.xlsx", old=[["id", "y"], [1, 2]], new=[["id", "y"], [1, 3], [2, 4]])
    with pytest.raises(InputError, match="several sheets: 'old', 'new'"):
        read_table(path)
    assert list(read_table(path, sheet="new")["y"]) == list(read_table(path, sheet=2)["y"]) == [3, 4]


@pytest.mark.parametrize("name", ["id", "cow"])
@pytest.mark.parametrize(
    "ids",
    [
        ["007", "7"],
        ["840003123456789012", "840003123456789013"],
        ["1E5", "100000"],
        ["12.1", "12.10"],
        ["276 123 456", "1"],
    ],
)
def test_ids_are_never_damaged(saved, name, ids):
    assert list(read_table(saved(f"{name},y\n{ids[0]},1\n{ids[1]},2\n"))[name]) == ids


def test_ids_respelled_by_r_or_pandas_match(saved):
    table = read_table(saved("id,sire,dam\n100000,NA,\n1200000,1e+05,3.0\n3,1.2e+06,100000.0\n"))
    assert cells(table)["sire"] == [None, "100000", "1200000"]
    assert cells(table)["dam"] == [None, "3", "100000"]


def test_ids_rounded_by_a_spreadsheet_are_refused(saved):
    with pytest.raises(InputError, match=r"'8.40003E\+14' in column 'sire'.*rounded"):
        read_table(saved("id,sire\n1,8.40003E+14\n"))


def test_text_columns_ignore_case_and_headers_keep_it(saved):
    assert cells(read_table(saved("Cow,Y\n1,2\n"), text="cow")) == {"Cow": ["1"], "Y": [2]}


def test_a_missing_code_spares_the_animal_of_that_number(saved):
    table = read_table(saved("id,dam,y\n999,-9,999\n"), missing=[999, -9])
    assert cells(table) == {"id": ["999"], "dam": [None], "y": [None]}


def test_zeros_are_data_and_codes_are_declared(saved):
    path = saved("id,y,z\na,0,-9\nb,-9.00,1\nc,.,2\n")
    assert cells(read_table(path))["y"] == [0, -9, None]
    assert cells(read_table(path, missing=-9)) == {"id": list("abc"), "y": [0, None, None], "z": [None, 1, 2]}


@pytest.mark.parametrize("stray", ["dead", "#DIV/0!", "inf", "*****"])
def test_a_stray_word_leaves_numbers_as_text(saved, stray):
    assert list(read_table(saved(f"id;y\na;1,5\nb;{stray}\nc;2\n"))["y"]) == ["1.5", stray, "2"]


@pytest.mark.parametrize(
    ("content", "option", "value"),
    [
        ("id;x\na;1.234\n", {"decimal": ","}, 1234),
        ("id\tx\na\t1,234\n", {"decimal": ","}, 1.234),
        ("id,x\na,01/02/2024\n", {"dates": "%d/%m/%Y"}, pd.Timestamp("2024-02-01")),
        ("id,x\na,31/01/24\n", {"dates": "%d/%m/%y"}, pd.Timestamp("2024-01-31")),
    ],
)
def test_two_readings_are_not_guessed(saved, content, option, value):
    with pytest.warns(UserWarning, match=f"column 'x'.*{next(iter(option))}="):
        assert list(read_table(saved(content))) == ["id", "x (ambiguous)"]
    assert read_table(saved(content), **option)["x"][0] == value


def test_other_columns_settle_the_decimal_mark(saved):
    assert read_table(saved("id;x;y\na;1,234;0,5\n"))["x"][0] == 1.234
    assert read_table(saved("id;x;y\na;1.234;0.5\n"))["x"][0] == 1.234
    assert read_table(saved("id,x\na,1.234\n"))["x"][0] == 1.234


def test_without_a_header(saved):
    path = saved("A1  M  39081.  .5\n 2  F  1d-2  NaN\n 3  F  1  2\n")
    assert cells(read_table(path, columns=["id", "sex"])) == {
        "id": ["A1", "2", "3"],
        "sex": ["M", "F", "F"],
        "V3": [39081, 0.01, 1],
        "V4": [0.5, None, 2],
    }


@pytest.mark.parametrize("title", ["My report", "Trial 2024, site B"])
@pytest.mark.parametrize(("header", "names"), [("", ["V1", "V2", "V3"]), ("cow x y\n", ["cow", "x", "y"])])
def test_a_title_is_not_a_header(saved, title, header, names):
    table = read_table(saved(f"{title}\n\n{header}1 2 3\n4 5 6\n"))
    assert (list(table), len(table)) == (names, 2)


def test_numbers_as_column_names(saved):
    assert list(read_table(saved("id,2020,2021\n1,5,6\n"))) == ["id", "2020", "2021"]
    assert list(read_table(saved("cow,2020,2021\n1,5,6\n"), header=True)) == ["cow", "2020", "2021"]


def test_row_numbers_do_not_become_ids(saved):
    assert list(read_table(saved('"cow" "y"\n"1" 9 1.5\n"2" 8 2.5\n'))) == ["row", "cow", "y"]
    assert list(read_table(saved('"animal" "y"\n"4" 9 1.5\n"7" 8 2.5\n'))) == ["row", "animal", "y"]


@pytest.mark.parametrize(
    "content",
    [
        '"","Line","Yield"\n"1","A",1.5\n"2","B",2\n',
        ",Line,Yield\n0,A,1.5\n1,B,2\n",
        '"","Line","Yield"\n"4","A",1.5\n"9","B",2\n',
    ],
)
def test_a_header_that_starts_with_a_blank(saved, content):
    assert cells(read_table(saved(content)).iloc[:, 1:]) == {"Line": ["A", "B"], "Yield": [1.5, 2]}


def test_a_line_that_may_be_a_comment_or_a_record(saved):
    assert list(read_table(saved("id,y\n# 1,2\n# 2,3\n"))["id"]) == ["# 1", "# 2"]
    assert list(read_table(saved('"# 1",2\n3,4\n'))["V1"]) == ["# 1", "3"]
    with pytest.raises(InputError, match="'# 2,3' .* may be a comment or a record"):
        read_table(saved("id,y\n1,1\n# 2,3\n3,4\n"))


def test_ditto_marks_swallow_no_rows(saved):
    with pytest.raises(InputError, match="swallows rows"):
        read_table(saved('id herd y\n1 A 1\n2 " 2\n3 " 3\n4 B 4\n5 B 5\n'))
    with pytest.raises(InputError, match="swallows rows"):
        read_ids(saved('a1\n"\nb2\nb3\n"\nc3\n'))


@pytest.mark.parametrize("mark", ".,")
def test_january_and_october_stay_apart(saved, mark):
    table = read_table(saved("id;ym;y\na;2020.1;1.5\nb;2020.10;1.50\nc;2020.2;3.05\n".replace(".", mark)))
    assert cells(table[["ym", "y"]]) == {"ym": ["2020.1", "2020.10", "2020.2"], "y": [1.5, 1.5, 3.05]}


def test_totals_are_left_out(saved):
    with pytest.warns(UserWarning, match="'Total', is a summary"):
        assert list(read_table(saved("id,y\n1,2\n2,3\nTotal,5\n"))["y"]) == [2, 3]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows of data"),
        ("id,y\n", "no rows of data"),
        ("id,x,y\n1,2,3\n2,3\n3,4,5\n", "Line 3 .* has 2 fields"),
        ("id,x,y\n1,2,3,5\n2,3,4\n3,4,5\n", "Line 2 .* has 4 fields"),
        ("id x y\n1 2 3\n2   4\n3 4 5\n", "Line 3 .* has 2 fields"),
        ("1 2\n2 3 4\n3 4 5\n", "Line 1 .* has 2 fields"),
        ("id body weight\n1 2\n2 3\n", "header .* has 3 names, but its rows have 2"),
        ("id,y\n1,1,5\n2,2,5\n", "decimal comma"),
        ("A\nB\nC A B\nD A B\nE A B\n", "Line 1 .* has 1 fields"),
        ("id,y,y\n1,2,3\n", "several columns named 'y'"),
        ('id,x,y\n1,"a,2\n2,b,3\n3,"c,4\n4,d,5\n5,e,6\n', "quote"),
        (b"\x00\x01\x02", "not a text table"),
    ],
)
def test_refusals(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(content))


def test_absent_and_damaged_files(saved, tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="Check that it is whole"):
        read_table(saved(gzip.compress(CLEAN.encode())[:-10], "t.csv.gz"))
    with pytest.raises(InputError, match="cannot be read as a workbook"):
        read_table(saved(CLEAN, "t.xlsx"))


def test_memory_is_estimated_first(saved, monkeypatch):
    monkeypatch.setenv("GENOVAL_MEMORY_GB", "0.001")
    with pytest.raises(SizeError, match="Reading .* needs about"):
        read_table(saved(CLEAN))


@pytest.mark.parametrize(
    "content",
    [
        "007\n7\n100000\n",
        "ID\r\n007\r\n\r\n7 \r\n1e+05\r\n7",
        "007, 7, 100000",
        '"x"\n"1" "007"\n"2" "7"\n"3" "100000"\n',
        '"x"\n"007"\n"7"\n"100000"\n',
        "Focal cows\n\n007\n7\n100000\n",
        "# focal animals\n007\n7\n100000\n",
        "Focal animals\n\nid\n007\n7\n100000\n",
        "#FID IID\nf 007\nf 7\ng 100000\n",
        "007 007\n7 7\n100000 100000\n",
        "sex;Animal\nM;007\nF;7\nF;100000\n",
    ],
)
def test_id_lists(saved, content):
    assert list(read_ids(saved(content))) == ["007", "7", "100000"]


def test_a_first_id_is_not_taken_for_a_header(saved):
    assert list(read_ids(saved("Bella\nDaisy\n"))) == ["Bella", "Daisy"]
    assert list(read_ids(saved("Bella\n1\n2\n"))) == ["Bella", "1", "2"]
    with pytest.raises(InputError, match="not clear which holds the ids"):
        read_ids(saved("1 5\n2 6\n"))


def test_formulas_stay_text_in_spreadsheets(tmp_path):
    texts = ["=1+1", "+a", "-a", "@a", "'=b", 'say "a,b"', "a\nb", "<b>x</b>", "a|b", "{{ x }}", "-5"]
    write_table(pd.DataFrame({"id": texts, "=y": -1.5}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().startswith("id,'=y\n'=1+1,-1.5\n'+a,-1.5\n'-a,-1.5\n'@a,")
    assert cells(read_table(tmp_path / "t.csv")) == {"id": texts, "=y": [-1.5] * len(texts)}


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(
            st.text("ab01 ,;|\"'=é#", min_size=1).filter(lambda text: text == text.strip()),
            st.floats(allow_infinity=False),
            st.integers(-(10**14), 10**14),
        ),
        min_size=1,
    )
)
def test_what_is_written_reads_back(tmp_path_factory, rows):
    table, path = pd.DataFrame(rows, columns=["id", "y", "count"]), tmp_path_factory.mktemp("t") / "t.csv"
    write_table(table, path)
    assert cells(read_table(path)) == cells(table)


def test_mouse_records_agree_with_their_original(shared):
    text, original = (read_table(shared / "data/mouse" / name) for name in ("phenotypes.csv", "mouseqtl.rds"))
    assert cells(text[["id", "sire", "sex"]]) == cells(original[["id", "sire", "sex"]])
    np.testing.assert_allclose(text["BW"], original["BW"])
