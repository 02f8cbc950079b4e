"""Variants of a file give the same features as the clean file, or an error that names the cause."""

import csv
import re

import numpy as np
import polars as pl
import pytest
from cli_support import load_features, temporary_working_directory, write_file  # noqa: F401
from hypothesis import given, settings
from hypothesis import strategies as st

from eigenmeans.cli.input.formats import open_table
from eigenmeans.cli.input.records import ReadOptions

X = np.array([[150.5 + 3 * i, 1000.25 + 37 * (i * i % 11)] for i in range(10)])
HEADER = "name,height,pay\n"
ROWS = [f"p{i},{height},{pay}\n" for i, (height, pay) in enumerate(X)]
BODY = "".join(ROWS)
CLEAN = HEADER + BODY
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
ALIGNED = re.sub(r"([^,\n]+),?", lambda cell: cell[1].rjust(12), CLEAN)
NUMBERS = re.sub(r"p\d,", "", BODY)


def insert_line(line, index):
    return HEADER + "".join([*ROWS[:index], line, *ROWS[index:]])


EQUIVALENT_FILES = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "aligned right": ALIGNED,
    "aligned left": re.sub(r"([^,\n]+),?", lambda cell: cell[1].ljust(12), CLEAN),
    "space after the comma": CLEAN.replace(",", ", "),
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "byte order mark": "\ufeff" + CLEAN,
    "byte order mark on a blank line": "\ufeff,,\n" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 4),
    "blank rows": "\n" + insert_line("\n,,\n", 3) + "\n",
    "a line of spaces": insert_line("  \n", 3),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": HEADER + BODY.replace("\n", ",\n"),
    "title": "Staff, 2024\n\n" + CLEAN,
    "padded title": "Staff,,\n,,\n" + CLEAN,
    "export details": "# Exported: 2024-01-05\nsep=,\n" + CLEAN,
    "group names": ",body,body\n" + CLEAN,
    "units": insert_line(",cm,EUR\n", 0),
    "decimal comma": EUROPEAN,
    "line break in a cell": CLEAN.replace("p3", '"p\n3"'),
    "hash in a cell": CLEAN.replace("p3", "#3"),
    "inch mark in a cell": CLEAN.replace("p3", 'p 3"'),
}


@pytest.mark.parametrize("content", EQUIVALENT_FILES.values(), ids=EQUIVALENT_FILES)
def test_equivalent_files_give_the_same_features(content):
    features = load_features(write_file(content))
    assert features.names == ["height", "pay"]
    np.testing.assert_array_equal(features.X, X)


@pytest.mark.parametrize("content", [NUMBERS, BODY, NUMBERS.replace(",", ";").replace(".", ",")])
def test_no_header(content):
    np.testing.assert_array_equal(load_features(write_file(content)).X, X)


TOTALS = CLEAN + "Total,{},{}\n".format(*X.sum(axis=0))
GROUPED = re.sub(r";1(\d{3},)", r";1.\1", EUROPEAN)
YEARS = "name,2019,2020\n" + BODY
INDIAN_GROUPING = 'age,pay\n31,"1,23,456.5"\n45,"1,02,03,000"\n'
INVALID_FILES = {
    "invalid cell": (insert_line("\nq,about 5,1\n", 3), "line 6, column 'height': 'about 5'"),
    "invalid first cell": (insert_line("q,tall,1\n", 0), "line 2, column 'height': 'tall'"),
    "invalid cell, no header": ("tall,1100.25\n" + NUMBERS, "line 1, column 'column1': 'tall'.*--header"),
    "spreadsheet errors": (insert_line("q,#REF!,#REF!\n", 0), "line 2, column 'height': '#REF!'"),
    "infinity": (insert_line("q,inf,1\n", 3), "line 5, column 'height': 'inf'"),
    "empty cell": (insert_line("q,1,\n", 3), "line 5, column 'pay'.*--drop-missing"),
    "missing first row": (insert_line("q,NA,NA\n", 0), "line 2.*--drop-missing"),
    "short row": (CLEAN + "q,1", "line 12, column 'pay'"),
    "footnote": (CLEAN + "Source: us\n", "line 12, which starts with 'Source: us'.*--skip-lines 12"),
    "missing cell in aligned columns": (ALIGNED + "q      1\n", "line 12 has 2 of the table's 3 cells"),
    "missing cell in two aligned columns": (
        "a   b\n1.5   2\n3   4.5\n9   8\n4\n",
        "line 5 has 1 of the table's 2 cells",
    ),
    "one column with spaces in its numbers": ("pay\n1 234\n2 500\n12 000\n950\n", "'1 234'.*--decimal"),
    "missing cell between single spaces": (
        insert_line("q,,1\n", 3).replace(",", " "),
        "line 5, column 'height'",
    ),
    "dashes as units": (insert_line(",-,-\n", 0), "line 2, which starts with '-'.*--skip-lines 2"),
    "typographic minus": (insert_line("q,\u22125,1\n", 3), r"line 5.*U\+2212 minus sign"),
    "no-break space": (insert_line("q,5\u00a0,1\n", 3), "line 5.*no-break space"),
    "Indian digit grouping": (INDIAN_GROUPING, "'1,23,456.5'.*--decimal"),
    "long row": (insert_line("q,1,2,3\n", 1), "line 3 has 4 cells"),
    "open quote": (insert_line('"q,1,2\n', 8), "line 10 has a quote"),
    "totals": (TOTALS, "line 12 contains the totals"),
    "currency": (CLEAN.replace(",1", ",$1"), r"line 2, column 'height': '\$150.5'"),
    "unit in each cell": (HEADER + BODY.replace("\n", " kg\n"), "'1000.25 kg'"),
    "thousands": (GROUPED, "'1.000,25'.*--decimal"),
    "one decimal comma": (insert_line('q,"1,234",1\n', 3), "'1,234'.*--decimal"),
    "point or thousands": ("a;b\n1.234;5\n2.500;7\n", "--decimal"),
    "one column of decimal commas": ("a\n1,5\n2,25\n3,5\n", "--separator"),
    "header too wide": ("# x y\n" + NUMBERS.replace(",", " "), "line 1 names 3"),
    "years as names": (YEARS, "--header"),
    "years as names under a title": ("Staff,,\n" + YEARS, "line 2 .*--header"),
    "numbered by pandas": (",0\n0,1.5\n1,2.5\n", "--header"),
    "no numbers": ("a,b\nx,y\n", r"a \(not numbers\), b \(not numbers\)"),
    "header only": (HEADER, "no rows"),
    "empty": ("\n", "empty"),
    "latin-1": (CLEAN.replace("p3", "José").encode("latin-1"), "UTF-8"),
    "latin-1 below the sample": ((CLEAN + BODY * 200 + "José,1,2\n").encode("latin-1"), "UTF-8"),
    "invalid cell below the sample": (CLEAN + BODY * 200 + "q,1,x\n", "line 2012, column 'pay'"),
}


@pytest.mark.parametrize(("content", "cause"), INVALID_FILES.values(), ids=INVALID_FILES)
def test_invalid_file_error_names_the_cause(content, cause):
    with pytest.raises(ValueError, match=cause):
        load_features(write_file(content))


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (TOTALS, {"skip_lines": frozenset([12])}),
        (GROUPED, {"decimal": ","}),
        (re.sub(r",1(\d{3}\.25)", r',"1,\1"', CLEAN), {"decimal": "."}),
        (YEARS, {"header": True}),
        (CLEAN.replace(",", ":"), {"separator": ":"}),
        (insert_line("q,NaN,1\nr,1, n/a\n", 3), {"drop_missing": True}),
    ],
)
def test_options_resolve_ambiguous_files(content, options):
    np.testing.assert_array_equal(load_features(write_file(content), **options).X, X)


@pytest.mark.parametrize("cell", ["1_0", "1.5_5", "1e1_0", "_1", "-_1", "1._5", "1e_5"])
def test_cell_with_underscore_is_not_a_number(cell):
    with pytest.raises(ValueError, match="is not a plain, finite number"):
        load_features(write_file(insert_line(f"q,{cell},1\n", 3)))


def test_indian_digit_grouping():
    np.testing.assert_array_equal(
        load_features(write_file(INDIAN_GROUPING), decimal=".").X, [[31, 123_456.5], [45, 10_203_000]]
    )


@pytest.mark.parametrize(
    "missing_value", ["", " ", "NA", "n/a", "#N/A", "<NA>", "NaN", "NULL", "None", "\\N", *"-?."]
)
def test_missing_value_markers(missing_value):
    np.testing.assert_array_equal(
        load_features(write_file(insert_line(f"q,{missing_value},1\n", 3)), drop_missing=True).X, X
    )


def test_missing_values_are_tracked_per_column():
    array = np.random.default_rng(0).normal(size=(60, 40))
    array[np.arange(40), np.arange(40)[::-1]] = np.nan
    lines = [",".join(f"x{j},note{j}" for j in range(40))]
    lines += [",".join(f"{x},{'-' if j % 2 else 'yes'}" for j, x in enumerate(row)) for row in array]
    features = load_features(write_file("\n".join(lines)), drop_missing=True)
    np.testing.assert_array_equal(features.X, array[40:])
    assert features.excluded_reasons == {f"note{j}": "empty" if j % 2 else "not numbers" for j in range(40)}


def test_drop_missing_still_rejects_invalid_cells():
    with pytest.raises(ValueError, match="'12o'"):
        load_features(write_file(insert_line("q,12o,1\n", 3)), drop_missing=True)


def test_excluded_columns_have_reasons():
    header = ",CustomerID,rank,order date,day,batch,blank,grid,index\n"
    rows = (
        f"{5 * i},{i * i},{7 * i % 10},{45000 + 2 * i},1.{i}.2024,2024_{i},,{i % 3},1.{i}\n"
        for i in range(10)
    )
    path = write_file(header + "".join(rows))
    features = load_features(path)
    assert features.names == ["grid", "index"]
    assert features.excluded_reasons == {
        "column1": "an ID",
        "CustomerID": "an ID",
        "rank": "row numbers",
        "order date": "a date",
        "day": "not numbers",
        "batch": "not numbers",
        "blank": "empty",
    }
    assert load_features(path, columns=["Rank", "customerid"]).names == ["rank", "CustomerID"]


@pytest.mark.parametrize("name", ["t*.csv", "t[1].csv", "it's.CSV", "http:/t.csv", "c1=5/t.csv", "t.gz"])
def test_file_names_are_not_globs_or_urls(name):
    write_file("other\n1\n", "t1.csv")
    write_file(CLEAN, name)
    np.testing.assert_array_equal(load_features(name).X, X)


def test_duckdb_extension_autoloading_is_disabled():
    with open_table(write_file(CLEAN), ReadOptions(), thread_count=1) as table:
        for setting in ("autoinstall_known_extensions", "autoload_known_extensions"):
            assert table.connection.sql(f"SELECT current_setting('{setting}')").fetchall() == [(False,)]


def test_parquet_types(tmp_path):
    columns = {"a": [1, 5, None], "b": [0.5, 1.5, 2.5], "c": ["1.5", "2", "3"], "d": [True, False, True]}
    frame = pl.DataFrame(columns | {"e": [[1.0], [2.0], [3.0]]})
    frame.with_columns(f=pl.date(2024, 1, 1)).write_parquet(tmp_path / "t.parquet")
    with pytest.raises(ValueError, match="row 3, column 'a'"):
        load_features(tmp_path / "t.parquet")
    features = load_features(tmp_path / "t.parquet", drop_missing=True)
    np.testing.assert_array_equal(features.X, [[1, 0.5, 1.5], [5, 1.5, 2]])
    assert list(features.excluded_reasons) == ["d", "e", "f"]


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([[1, 2], [3, np.nan]]), "row 2, column 'column2'.*--drop-missing"),
        (np.array([1, np.inf]), "row 2.*'inf'"),
        (np.zeros((2, 2, 2)), "one row per sample"),
        (np.zeros((2, 2), complex), "real numbers"),
        (np.array([{}]), "not a .npy array of numbers"),
    ],
)
def test_invalid_arrays_are_rejected(tmp_path, array, cause):
    np.save(tmp_path / "t.npy", array)
    with pytest.raises(ValueError, match=cause):
        load_features(tmp_path / "t.npy")


@pytest.mark.parametrize("name", ["t.npy", "t.parquet"])
def test_wrong_extension(name):
    with pytest.raises(ValueError, match="damaged"):
        load_features(write_file(CLEAN, name))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    rows=st.lists(
        st.tuples(st.text(" ,;\t|\"'\n#aé", max_size=5), st.floats(-1e30, 1e30), st.floats(0.1, 0.9)),
        min_size=2,
        max_size=7,
    ),
    separator=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n"]),
)
def test_csv_writer_output_round_trips(tmp_path_factory, rows, separator, line_end):
    path = tmp_path_factory.mktemp("written") / "t.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator, lineterminator=line_end).writerows([("text", "a", "b"), *rows])
    np.testing.assert_array_equal(load_features(path).X, [row[1:] for row in rows])
