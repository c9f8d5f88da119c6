"""Files as people save them give the clean file's table, or a message."""

import gzip
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from bayes_egm.data import as_binary, as_ordinal, read_table
from bayes_egm.data.framing import Hints
from bayes_egm.data.sources import load
from bayes_egm.errors import InputError

NAMES = ("sleep", "ánimo", "worry")
VALUES = np.array([[0, 1, 1], [1, 0, 1], [1, 1, 0], [0, 0, 0], [1, 0, 0]])
HEADER = ",".join(NAMES)
ROWS = [",".join(map(str, row)) for row in VALUES]
CLEAN = "\n".join([HEADER, *ROWS]) + "\n"
FRAME = pd.DataFrame(VALUES, columns=NAMES)


@pytest.fixture
def read(tmp_path):
    def read_text(text, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(path, **options)

    return read_text


def assert_clean(table):
    assert table.names == NAMES
    np.testing.assert_array_equal(table.values, VALUES)


SAME_IN_SILENCE = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": " " + CLEAN.replace(",", "   ").replace("\n", " \n "),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "blank lines": "\n\n" + CLEAN.replace("\n", "\n \n"),
    "empty rows at the end": CLEAN + ",,\n,,\n",
    "padded": CLEAN.replace(",", " ,\u00a0 "),
    "quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "quoted and padded": CLEAN.replace(HEADER, '"sleep" , "ánimo" , "worry" '),
    "numpy.savetxt": "# " + CLEAN.replace(",", " "),
    "separator ends each row": CLEAN.replace("\n", ",\n"),
    "separator ends the data rows": HEADER + "\n" + ",\n".join(ROWS) + ",\n",
    "separator ends the header": CLEAN.replace("worry", "worry,"),
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "decimal points": CLEAN.replace("0", "0.0").replace("1", "1.000"),
    "decimal commas": CLEAN.replace(",", ";").replace("0", "0,0").replace("1", "1,000"),
    "accent as two characters": CLEAN.replace("á", "a\u0301"),
}


@pytest.mark.parametrize("form", SAME_IN_SILENCE)
def test_harmless_forms_read_as_the_clean_file(read, form):
    table = read(SAME_IN_SILENCE[form])
    assert_clean(table)
    assert table.notices == ()


def with_first_column(name, cells):
    return "\n".join([name + HEADER, *(f"{c},{row}" for c, row in zip(cells, ROWS, strict=True))])


SAME_WITH_A_NOTICE = {
    "title": ("Sleep study\n\n" + CLEAN, "line 1 ('Sleep study') above"),
    "padded title": ("Sleep study,,\n,,\n" + CLEAN, "line 1 ('Sleep study') above"),
    "title with a comma": ("Sleep study, wave 2\n" + CLEAN, "line 1"),
    "title over semicolons": ("A, B, C\n" + CLEAN.replace(",", ";"), "line 1 ('A, B, C')"),
    "footer": (CLEAN + "\nSource: our survey\n", "line 8 ('Source: our survey') below"),
    "totals": (with_first_column("who,", "abcde") + "\nTotal,3,2,2", "line 7 ('Total')"),
    "empty row": (CLEAN.replace("1,1,0", ",,\n1,1,0"), "1 empty row (the first is line 4)"),
    "write.csv": (with_first_column('"",', range(1, 6)), "column 1 (unnamed): it holds row"),
    "write.table": (with_first_column("", range(1, 6)), "column 1 (unnamed): it holds row"),
    "read.csv": (with_first_column("X,", range(1, 6)), "column 'X': it holds row"),
    "id": (with_first_column("subject_id,", [17, 4, 99, 23, 8]), "'subject_id'"),
    "repeated id": (with_first_column("ID,", [1, 1, 2, 2, 3]), "'ID': it holds row"),
    "free text": (
        with_first_column("note,", ['"late, tired"', "no", '"two\nlines"', "ok", "left early"]),
        "column 'note': it holds text",
    ),
    "empty column": (with_first_column("spare,", ["", "NA", "", "", ""]), "'spare': it is empty"),
}


@pytest.mark.parametrize("form", SAME_WITH_A_NOTICE)
def test_what_is_skipped_is_named(read, form):
    text, expected = SAME_WITH_A_NOTICE[form]
    table = read(text)
    assert_clean(table)
    assert expected in " ".join(table.notices)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        (CLEAN.replace("1,1,0", "1,1"), "Line 4 has 2 cells.*3 columns"),
        (CLEAN.replace("1,1,0", "1,1,0,1"), "Line 4 has 4 cells"),
        (CLEAN.replace("1,1,0", '1,1,"0'), "Line 4 cannot be split.*quote"),
        (CLEAN.replace("1,1,0", "1,l,0"), "'ánimo' has 'l' in line 4.*missing_codes="),
        (CLEAN + "O,,\n", "'sleep' has 'O' in line 7"),
        (CLEAN + CLEAN, "line 7.*repeats the header"),
        (CLEAN.replace("1,1,0", "1,1,inf"), "'worry' has inf in line 4"),
        (CLEAN.replace("worry", " sleep"), "Columns 1 and 3 share the name 'sleep'"),
        ('a,b\n"1,234",1\n7,0\n', "'a' has '1,234' in line 2.*thousands"),
        ("a;b\n1.234;1\n7;0\n", "'a' has '1.234' in line 2.*thousands"),
        ("a,b\n<5,1\n<6,0\n<7,1\n<8,0\n9,0\n", "'a' has '<5' in line 2"),
        ("who,why\nAnn,late\nBo,ill\n", "No column is left.*'who'"),
    ],
)
def test_a_broken_file_is_refused_with_its_place(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_lines_are_counted_as_an_editor_counts_them(read):
    with pytest.raises(InputError, match="'b' has 'yy' in line 8"):
        read('Title\n\nnote,a,b\n"one\ntwo",y,n\n\nthree,n,y\nfour,y,yy\n')


def test_local_ways_to_write_numbers(read):
    table = read("a;b;c\n1,234;1 200;−1\n0,5;7;+1\n")
    np.testing.assert_array_equal(table.values, [[1.234, 1200, -1], [0.5, 7, 1]])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_are_named_not_guessed(read, encoding):
    with pytest.raises(InputError, match=f"--encoding {encoding[:6]}"):
        read(CLEAN.encode(encoding))
    assert_clean(read(CLEAN.encode(encoding), encoding=encoding))


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ({"encoding": "utf-9"}, "encoding="),
        ({"separator": ";;"}, "separator="),
        ({"sheet": "Data"}, "sheet="),
    ],
)
def test_bad_file_options(read, options, flag):
    with pytest.raises(InputError, match=flag):
        read(CLEAN, **options)


def test_a_byte_order_mark_under_plain_utf8(read):
    assert_clean(read("\ufeff" + SAME_IN_SILENCE["quoted"], encoding="utf-8"))


def test_a_named_separator(read):
    assert_clean(read(CLEAN.replace(",", ":"), separator=":"))
    assert_clean(read(CLEAN.replace(",", "\t"), separator="tab"))


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(ROWS),
        "\n".join(ROWS).replace("1", "Yes").replace("0", "No"),
        "\n".join(f"P{i},{row}" for i, row in enumerate(ROWS)),
        "\n".join(f"{'ab'[i % 2]},{row}" for i, row in enumerate(ROWS)),
    ],
)
def test_a_file_without_a_header_keeps_its_first_row(read, text):
    table = read(text)
    np.testing.assert_array_equal(table.values, VALUES)
    assert "no header" in table.notices[0]


def test_ordered_labels_in_the_first_row_are_data(read):
    assert read("low,high\nmid,mid\nmid,mid\n", order="low,mid,high").num_rows == 3


def test_a_first_row_of_labels_that_never_recur_is_not_lost_in_silence(read):
    with pytest.raises(InputError, match="No column is left"):
        read("low,high\nmid,mid\nmid,mid\n")


@pytest.mark.parametrize("first", ["0,1,2", "2019,2020,2022", "1.1,1.2,2.1", "0,l,1"])
def test_a_doubtful_first_row_needs_a_flag(read, first):
    text = "\n".join([first, *ROWS])
    with pytest.raises(InputError, match=r"Line 1 .*header=True.*header=False"):
        read(text)
    assert read(text, header=True).names == tuple(first.split(","))


def test_no_header_overrides_the_doubt(read):
    assert read("\n".join(["0,1,2", *ROWS]), header=False).num_rows == 6


def test_columns_named_like_answers(read):
    table = read("y,n\n0,1\n1,1\n")
    assert (table.names, table.notices) == (("y", "n"), ())


def test_the_house_votes():
    path = Path(__file__).parents[2] / "examples" / "housevotes84.csv"
    table = as_binary(read_table(path))
    expected = pd.read_csv(path).drop(columns="Class").map({"y": 1, "n": 0}.get)
    np.testing.assert_array_equal(table.values, expected.to_numpy(float))
    assert table.describe_coding() == ["Coded 'n' as 0, 'y' as 1 in every column."]
    assert "'Class'" in table.notices[0]
    assert table.drop_incomplete().num_rows == 232


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("data.xlsx", lambda path: FRAME.to_excel(path, index=False, startrow=2, startcol=1)),
        ("data.parquet", FRAME.to_parquet),
        ("data.dta", lambda path: FRAME.to_stata(path, write_index=False, version=118)),
        ("data.SAV", lambda path: pyreadstat.write_sav(FRAME, str(path))),
        ("data.csv.gz", lambda path: path.write_bytes(gzip.compress(CLEAN.encode()))),
    ],
)
def test_other_formats(tmp_path, name, write):
    write(tmp_path / name)
    assert_clean(read_table(tmp_path / name))
    (tmp_path / f"bad{name}").write_text(CLEAN)
    with pytest.raises(InputError, match="cannot be read"):
        read_table(tmp_path / f"bad{name}")


def test_a_saved_array(tmp_path):
    np.save(tmp_path / "data.npy", VALUES)
    np.testing.assert_array_equal(read_table(tmp_path / "data.npy").values, VALUES)


def test_sheets_and_excel_row_numbers(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        FRAME.to_excel(book, sheet_name="Wave 1", index=False)
        pd.DataFrame({"a": [1.234, 7]}).to_excel(book, sheet_name="Number", index=False)
        pd.DataFrame({"a": ["1.234", 7]}).to_excel(book, sheet_name="Text", index=False, startrow=3)
    assert "--sheet" in read_table(path).notices[0]
    assert read_table(path, sheet="Number").values[0, 0] == 1.234
    with pytest.raises(InputError, match=r"'1\.234' in row 5"):
        read_table(path, sheet=2)
    with pytest.raises(InputError, match=r"no sheet 'Wave 2'.*'Wave 1'"):
        read_table(path, sheet="Wave 2")


@pytest.mark.parametrize("suffix", [".sav", ".dta"])
def test_value_labels_set_the_sign_and_codes_the_order(tmp_path, suffix):
    codes = pd.DataFrame({"smokes": [1, 2, 2, 9], "pain": [3, 1, 2, 3], "sex": [2, 1, 1, 2]})
    labels = {
        "smokes": {1: "Yes", 2: "No", 9: "Refused"},
        "pain": {1: "never", 3: "always"},
        "sex": {1: "male", 2: "female"},
    }
    path = tmp_path / f"survey{suffix}"
    if suffix == ".sav":
        pyreadstat.write_sav(codes, str(path), variable_value_labels=labels)
    else:
        codes.to_stata(path, write_index=False, value_labels=labels)
    with pytest.raises(InputError, match="'smokes' has 'Refused' in row 4"):
        as_binary(read_table(path))
    for missing in (9, "refused"):
        table = as_ordinal(read_table(path, missing_codes=missing, group="sex"))
        np.testing.assert_array_equal(table.values, [[1, 2], [0, 0], [0, 1], [np.nan, 2]])
        assert table.coding["pain"] == {"never": 0, "2": 1, "always": 2}
        assert list(table.groups) == ["female", "male", "male", "female"]


@pytest.mark.parametrize("version", [114, 118])
def test_stata_labels_may_be_shared_by_codes_and_named_unlike_their_column(tmp_path, version):
    codes = pd.DataFrame(
        {"ache": [2, 1, 2, 7, 8], "mood": [1, 1, 2, 3, 8], "days": [1, 2, 3, 2, 1]}
    )
    labels = {"ache": {1: "Yes", 2: "No", 7: "gone", 8: "gone"}, "mood": {1: "low", 3: "high"}}
    path, long_text = tmp_path / "survey.dta", {"convert_strl": ["note"]} if version > 114 else {}
    codes.assign(note=list("vwxyz")).to_stata(
        path, write_index=False, value_labels=labels, version=version, **long_text
    )
    # The first mention of a name is the column's, and the later ones are its set of labels'.
    start, name, rest = path.read_bytes().partition(b"ache")
    path.write_bytes(start + name + rest.replace(b"ache", b"lbl1"))
    assert [column.labels for column in load(path, Hints()).columns] == [*labels.values(), {}, {}]


def test_a_missing_extra_gives_the_install_command(tmp_path, monkeypatch):
    (tmp_path / "data.sav").touch()
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match=r"pip install pyreadstat"):
        read_table(tmp_path / "data.sav")


def test_paths_that_are_not_tables(tmp_path):
    (tmp_path / "data.rds").touch()
    for name, message in [("", "is a folder"), ("no.csv", "not exist"), ("data.rds", "as CSV")]:
        with pytest.raises(InputError, match=message):
            read_table(tmp_path / name)


def test_a_very_wide_file_is_refused_unless_columns_are_chosen(read):
    text = "\n".join(",".join(f"{cell}{j}" for j in range(20_000)) for cell in ("g", "", "1"))
    with pytest.raises(InputError, match=r"20,000 columns.*columns="):
        read(text)
    np.testing.assert_array_equal(read(text, columns="g7,g3").values, [[7, 3], [17, 13]])


def test_a_long_file_is_read_in_blocks(read, monkeypatch):
    monkeypatch.setattr("bayes_egm.data.framing._CELLS_PER_BLOCK", 2**12)
    values = np.random.default_rng(0).integers(0, 2, (4096, 16))
    text = pd.DataFrame(np.where(values, "yes", "no")).add_prefix("q").to_csv(index=False)
    tracemalloc.start()
    table = read(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(table.values, values)
    # Holding every cell as a Python string would take 7 times the size of the result.
    assert peak < 6 * table.values.nbytes
