"""Every row of data reaches the fit or the output, and no header is taken for one."""

import csv

import numpy as np
import pandas as pd
import pytest
from cli_support import (
    load_features,
    read_csv_cells,
    run_cli,
    run_failing_cli,
    temporary_working_directory,  # noqa: F401
    write_file,
)
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

X = np.random.default_rng(0).normal([5, 3, 8], 1, size=(30, 3)).round(2) + 0.001
ROWS = [f"s{i},{x:.3f},{y:.3f},{z:.3f}\n" for i, (x, y, z) in enumerate(X)]
HEADER, BODY = "site,x,y,z\n", "".join(ROWS)
READERS = {"regular file": "", "normalized copy": "Survey\n"}  # A short title line is irregular CSV.


@pytest.mark.parametrize("skip_lines", [frozenset(), frozenset([99])], ids=READERS)
@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x,y\n1,2.5\n,\n3,4\n", [True, False, True]),
        ("x,y\n,\n1,2.5\n3,4\n", [False, True, True]),
        ("x,y\n1,2.5\n\n  \n3,4\n,\n\n,\n", [True, True]),
        (',\nx,y\n1,2.5\n"",""\n , \n3,4\n', [True, False, False, True]),
        ("x;y\r\n1;2,5\r\n;\r\n3;4\r\n;\r\n", [True, False, True]),
        ("x\ty\n1\t2.5\n\t\n3\t4\n\t\n", [True, False, True]),
        ("x\ty\tz\n1\t2.5\t7\n\t\n3\t4\t1\n", [True, True]),
        ('x\n1.5\n""\n\n \n3\n""\n', [True, False, True]),
    ],
)
def test_empty_rows_count_only_before_the_last_row_of_data(skip_lines, content, expected):
    assert load_features(write_file(content), skip_lines=skip_lines).is_complete.tolist() == expected


@pytest.mark.parametrize("source", ["table.csv", "table.tsv", "table.parquet"])
@pytest.mark.parametrize(
    "command", ["cluster {} -k 2", "choose-k {} --max-k 3", "pca {}", "apply model.npz {}"]
)
def test_empty_row_keeps_its_position_in_every_output(source, command):
    clean = pd.DataFrame(X, columns=list("xyz")).assign(site="a")
    table = clean.set_axis([*range(4), *range(5, 31)]).reindex(range(31))
    table.to_csv("table.csv", index=False)
    table.to_csv("table.tsv", sep="\t", index=False)
    table.to_parquet("table.parquet")
    clean.to_csv("clean.csv", index=False)
    run_cli("cluster clean.csv -k 2 --save model.npz")
    run_cli(command.format("clean.csv"), "-o", "expected.npy")
    expected = np.insert(np.load("expected.npy").reshape(30, -1).astype(float), 4, np.nan, axis=0)
    for name, read_output in [("out.csv", pd.read_csv), ("out.parquet", pd.read_parquet)]:
        report = run_cli(command.format(source), "-o", name)
        assert (report["rows"], report["dropped_rows"]) == (30, 1)
        np.testing.assert_allclose(read_output(name).iloc[:, 4:].astype(float), expected, atol=1e-12)


def test_empty_row_is_not_a_blank_line_in_one_column_output():
    write_file("x,y\n1,1\n,\n9,9\n")
    run_cli("cluster table.csv -k 2 -o out.csv --drop-features")
    assert pd.read_csv("out.csv")["cluster"].isna().tolist() == [False, True, False]


@pytest.mark.parametrize("title", READERS.values(), ids=READERS)
def test_error_after_empty_row_reports_its_own_line(title):
    write_file(title + HEADER + ROWS[0] + ",,,\n\n" + "q,,,\n" + BODY)
    assert f"line {5 + bool(title)}, which starts with 'q'" in run_failing_cli("pca table.csv")


@pytest.mark.parametrize("header", [HEADER, ",x,y,z\n"])
@pytest.mark.parametrize(
    "row",
    [
        "A,ND,ND,3.5",
        "A,ND,BDL,ND",
        ",ND,ND,ND",
        ",n/d,n/d,",
        "A,low,high,low",
        ",low,high,",
        "A,m,g,",
        ",m,g,3.5",
    ],
)
def test_first_row_with_text_is_not_skipped_as_units(header, row):
    with pytest.raises(ValueError, match="line 2"):
        load_features(write_file(f"{header}{row}\n{BODY}"))


@pytest.mark.parametrize("row", ["A,ND,ND,8.5", "A,ND,BDL,ND", "A,low,high,8.5", "A,#REF!,#DIV/0!,#REF!"])
def test_first_row_with_text_is_not_taken_for_the_header(row):
    with pytest.raises(ValueError, match=r"line 1.*--no-header"):
        load_features(write_file(f"{row}\n{BODY}"))


@pytest.mark.parametrize("header", [HEADER, ",x,y,z\n"])
@pytest.mark.parametrize("row", [",cm,kg,EUR", "units,mg/L,µS/cm,°C", "-,(m),[m/s^2],-", ",years,%,widgets"])
def test_units_row_is_skipped(header, row):
    features = load_features(write_file(f"{header}{row}\n{BODY}"))
    assert features.names == ["x", "y", "z"]
    np.testing.assert_allclose(features.X, X)


@pytest.mark.parametrize(
    "header",
    [
        "country,2023,2022,2021",
        "Land,1990,2005,2023",
        ",2021,2019,2020",
        "x,400,410.5,425",
        "Probe,0.1,1,10",
        "s,202301,202302,202303",
        "gene,3,7,5",
        ",0,1,2",
        "t,0,6,24",
        "Stadt,10115,80331,20095",
        "country,2023,2022,total",
    ],
)
def test_numeric_header_needs_an_option(header):
    path = write_file(f"{header}\n{BODY}")
    with pytest.raises(ValueError, match=r"line 1.*--header"):
        load_features(path)
    np.testing.assert_allclose(load_features(path, header=True).X, X)


@pytest.mark.parametrize(
    "content",
    [
        "2023,2021\n" + "".join(f"{1000 + 137 * i},{4000 - 91 * i}\n" for i in range(30)),
        "2023\n" + "".join(f"{x}\n" for x in X[:, 0]),
        "id,2023,2021\n" + "".join(f"{i},{x},{y}\n" for i, (x, y, _) in enumerate(X)),
        ",GDP,debt,trade\ncountry,2023,2023,2022\n" + BODY,
        "country,2023,2022\na,1.5,2.5\nb,3.5,1.5\n",
    ],
)
def test_header_of_years_is_detected_in_other_layouts(content):
    with pytest.raises(ValueError, match="--header"):
        load_features(write_file(content))


@pytest.mark.parametrize(
    "row",
    [
        "s,5,3,8",
        "s99,0,0,0",
        "s99,3,4,7",
        "s99,12.5,14.1,19.2",
        "s99,500.1,3.2,8.4",
        "control,5.1,3.3,7.9",
        "s99,-1,2.5,9",
    ],
    ids=str,
)
def test_unusual_first_row_without_header_is_data(row):
    assert len(load_features(write_file(f"{row}\n{BODY}")).X) == 31


@pytest.mark.parametrize("distribution", ["normal", "lognormal", "poisson", "sorted", "years"])
def test_random_files_without_header_are_read(distribution):
    rng = np.random.default_rng(0)
    for shape in [(4, 2), (10, 3), (40, 1), (40, 2), (40, 5), (100, 12)]:
        values = {
            "normal": rng.normal(size=shape),
            "lognormal": np.sort(rng.lognormal(size=shape), axis=0)[::-1],
            "poisson": rng.poisson(30, size=shape),
            "sorted": np.sort(rng.normal(size=shape), axis=1),
            "years": rng.integers(1950, 2020, size=shape),
        }[distribution]
        np.savetxt("table.csv", values, delimiter=",", fmt="%.17g")
        np.testing.assert_array_equal(load_features("table.csv").X, values)


@pytest.mark.parametrize("row_offset", [0, 300], ids=["in the sample", "below the sample"])
@pytest.mark.parametrize("text_column", [0, 1, 2])
@pytest.mark.parametrize(
    "texts",
    [
        ['"open', "plain", 'close"'],
        ['"', '"', "a"],
        ['"Hi" she said', "b", '"never closed'],
        ['"a', '"b', '5"'],
    ],
    ids=str,
)
def test_stray_quotes_in_tsv_are_text(texts, text_column, row_offset):
    rows = [["x", "y"]] + [[f"{i}.5", f"{i % 7}.25"] for i in range(row_offset + 4)]
    for row, text in zip(rows, ["note", *["a"] * row_offset, *texts, "z"], strict=True):
        row.insert(text_column, text)
    write_file("".join("\t".join(row) + "\n" for row in rows), "table.tsv")
    report = run_cli("cluster table.tsv -k 2 -o out.csv")
    assert report["rows"] == row_offset + 4
    assert "Stray quotes" in report["notes"][0]
    assert [row[:-1] for row in read_csv_cells("out.csv")] == rows


@pytest.mark.parametrize(
    "content",
    [
        'a\tx\tb\ty\n"p\t1.5\tq\t2\nr\t3\ts"\t4\n',
        'a\tx\tb\ty\n"p\t1.5\tq"\t2\nr\t3\ts\t4\n',
        '"a\tx\tb\ty\np"\t1.5\tq\t2\nr\t3\ts\t4\n',
        'a\tx\ty\tb\n"p\t1.5\t2\nr"\t3\t4\n',
    ],
    ids=["across columns", "within a line", "from the header", "short rows"],
)
def test_stray_quotes_in_tsv_do_not_merge_cells(content):
    assert load_features(write_file(content.replace("\tb\n", "\n"))).X.tolist() == [[1.5, 2], [3, 4]]


def test_rows_joined_by_quotes_in_csv_need_an_option():
    write_file(HEADER + "".join(ROWS).replace("s3,", '"s3,').replace("s6,", 's6",'))
    assert "lines 5 to 8 look like separate rows" in run_failing_cli("pca table.csv")
    assert run_cli("pca table.csv --no-quotes")["rows"] == 30
    assert run_cli("pca table.csv --quotes")["rows"] == 27
    assert run_cli("pca table.csv --skip-lines 5")["rows"] == 29


@pytest.mark.parametrize("title", READERS.values(), ids=READERS)
@pytest.mark.parametrize("row_index", [0, 250])
@pytest.mark.parametrize("length", [200_000, 2_500_000])
def test_long_cell_is_read_on_any_line(title, row_index, length):
    rows = ROWS * 10
    rows[row_index] = '"' + "é, " * (length // 3) + '",1.5,2.5,3.5\n'
    previous_limit = csv.field_size_limit()
    features = load_features(write_file(title + HEADER + "".join(rows)))
    assert (len(features.X), features.X[row_index].tolist()) == (300, [1.5, 2.5, 3.5])
    assert csv.field_size_limit() == previous_limit


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    texts=st.lists(
        st.lists(st.sampled_from(["a", "\n", "\r\n", "\r", '"', ", ", "\t", "b c"]), max_size=4).map("".join),
        min_size=3,
        max_size=5,
    ),
    text_column=st.integers(0, 2),
    separator=st.sampled_from(",;\t"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    has_title=st.booleans(),
)
def test_quoted_line_breaks_reach_the_output(texts, text_column, separator, line_end, has_title):
    rows = [["x", "y"]] + [[f"{i}.5", f"{i * i}.25"] for i in range(len(texts))]
    for row, text in zip(rows, ["note", *(f"t{text}" for text in texts)], strict=True):
        row.insert(text_column, text)
    with open("table.csv", "w", newline="") as file:
        csv.writer(file, delimiter=separator, lineterminator=line_end).writerows(
            [["Title"]] * has_title + rows
        )
    run_cli("cluster table.csv -k 1 -o out.tsv")
    assert [row[:-1] for row in read_csv_cells("out.tsv", "\t")] == rows
