"""The input's columns reach the output with their values and types."""

from datetime import datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cli_support import read_csv_cells, run_cli, temporary_working_directory, write_file  # noqa: F401

IDS = [2**60 + 1, 2**60 + 3, None, 2**63 - 1]
DECIMALS = [Decimal(f"{'1234567890' * 3}{i}.{'0123456789' * 2}") for i in range(4)]
NANOSECONDS = [1_700_000_000_123_456_789, 1_690_000_000_000_000_001, None, 0]
TABLE = pa.table(
    {
        "x": pa.array([1, 1.5, 9, 9.5], pa.float32()),
        "count": pa.array([1, 2, 30, 31], pa.int8()),
        "text_number": ["1.50", "2", "30", "31"],
        "tweetid": IDS,
        "hash_id": pa.array([2**64 - 1 - i for i in range(4)], pa.uint64()),
        "balance": pa.array(DECIMALS, pa.decimal256(60, 20)),
        "narrow": pa.array([Decimal(f"1234567890123456789{i}.123456789") for i in range(4)]),
        "elapsed": pa.array([90_000_000_000_001, -1_500_000_000, None, 0], pa.duration("ns")),
        "timeout": pa.array([100, 60, 0, None], pa.duration("s")),
        "local": pa.array(NANOSECONDS, pa.timestamp("ns", "Europe/Berlin")),
        "naive": pa.array(NANOSECONDS, pa.timestamp("ns")),
        "clock": pa.array([1, 86_399_999_999_999, None, 0], pa.time64("ns")),
        "kind": pa.array(["b", "a", "b", None]).dictionary_encode(),
        "vector": pa.array([[1, 2]] * 4, pa.list_(pa.float32(), 2)),
        "nested": pa.array([{"wait": i} for i in range(4)], pa.struct({"wait": pa.duration("ms")})),
        "blob": [b"\xff", b"", None, b"a"],
        "nothing": pa.nulls(4),
    }
)
COLUMNS = "--columns x,count,text_number"


@pytest.mark.parametrize(
    "command",
    [f"cluster {{}} -k 2 {COLUMNS}", f"choose-k {{}} {COLUMNS}", f"pca {{}} {COLUMNS}", "apply model.npz {}"],
)
def test_parquet_output_keeps_every_type(command):
    pq.write_table(TABLE, "table.parquet", row_group_size=3)
    run_cli(f"cluster table.parquet -k 2 {COLUMNS} --save model.npz")
    run_cli(command.format("table.parquet"), "-o", "out.parquet")
    run_cli(command.format("table.parquet"), "-o", "out.npy")
    written = pq.read_table("out.parquet")
    assert written.select(TABLE.column_names).equals(pq.read_table("table.parquet"))
    results = written.drop_columns(TABLE.column_names).to_pandas()
    np.testing.assert_array_equal(results, np.load("out.npy").reshape(4, -1))


@pytest.mark.parametrize(("name", "separator"), [("out.csv", ","), ("out.tsv", "\t")])
def test_text_output_keeps_parquet_values(name, separator):
    pq.write_table(TABLE, "table.parquet", row_group_size=3)
    run_cli(f"cluster table.parquet -k 2 {COLUMNS} -o {name}")
    header, *rows = read_csv_cells(name, separator)
    written = dict(zip(header, map(list, zip(*rows, strict=True)), strict=True))
    for column in ("tweetid", "hash_id", "balance", "narrow"):
        assert [Decimal(cell) if cell else None for cell in written[column]] == TABLE[column].to_pylist()
    assert written["elapsed"] == ["PT90000.000000001S", "-PT1.5S", "", "PT0S"]
    assert written["timeout"] == ["PT100S", "PT60S", "PT0S", ""]
    assert written["local"][:2] == [
        "2023-11-14 23:13:20.123456789+0100",
        "2023-07-22 06:26:40.000000001+0200",
    ]
    assert written["naive"][0] == "2023-11-14 22:13:20.123456789"
    assert written["clock"][1] == "23:59:59.999999999"


def test_wide_decimals_are_features_and_durations_are_not():
    pq.write_table(TABLE.select(["x", "balance", "elapsed"]), "table.parquet")
    report = run_cli("cluster table.parquet -k 1")
    assert report["left_out"] == {"elapsed": "a duration"}
    assert report["centers"][0] == pytest.approx([5.25, float(DECIMALS[0])])


def test_parquet_types_without_arrow_equivalent_are_kept():
    query = "SELECT x::DOUBLE AS x, to_months(x::INTEGER) AS term FROM unnest([1, 2, 9]) AS t(x)"
    duckdb.sql(query).write_parquet("table.parquet")
    run_cli("cluster table.parquet -k 2 -o out.parquet")
    assert duckdb.sql("SELECT x, term FROM 'out.parquet'").fetchall() == duckdb.sql(query).fetchall()


def test_int96_timestamps_do_not_overflow():
    table = pa.table({"x": [1.5, 9.0], "valid_to": [datetime(9999, 12, 31), datetime(2024, 1, 1)]})
    pq.write_table(table, "table.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    run_cli("cluster table.parquet -k 2 -o out.parquet")
    assert pq.read_table("out.parquet")["valid_to"].to_pylist() == table["valid_to"].to_pylist()


@pytest.mark.parametrize("option", ["", "--drop-features"])
def test_pandas_reads_output_with_its_dtypes(option):
    table = pd.DataFrame({0: [1.5, 2, 9], 1: pd.array(IDS[:3], "Int64"), 2: pd.Categorical(list("bab"))})
    table.to_parquet("table.parquet")
    run_cli(f"cluster table.parquet -k 2 -o out.parquet {option}")
    written = pd.read_parquet("out.parquet")
    pd.testing.assert_frame_equal(
        written[["1", "2"]], table[[1, 2]].rename(columns=str), check_column_type=False
    )


@pytest.mark.parametrize("title", ["", "Survey\n"])
def test_text_cells_are_written_unchanged(title):
    rows = [["x", "tweetid", "offset", "note"]]
    rows += [
        [f"{i}.50", str(2**63 + i), ["+02:00", "-1 days +23:00:00"][i % 2], " padded "] for i in range(4)
    ]
    write_file(title + "".join(",".join(row) + "\n" for row in rows))
    run_cli("pca table.csv -o out.csv")
    assert [row[:-1] for row in read_csv_cells("out.csv")] == rows
    run_cli("pca table.csv -o out.parquet")
    assert pd.read_parquet("out.parquet").iloc[:, 1:4].to_numpy().tolist() == [row[1:] for row in rows[1:]]


@pytest.mark.parametrize(
    ("cells", "expected_type"),
    [
        (["0.30000000000000004", "1.000000000000000000e+02"], pa.float64()),
        ([str(2**60 + 1), "5"], pa.int64()),
        (["12345678901234567890.123456789", "-1.5"], pa.decimal128(38, 9)),
        ([str(DECIMALS[0]), "1"], pa.string()),
    ],
)
def test_text_feature_keeps_its_digits_in_parquet(cells, expected_type):
    write_file("x\n" + "\n".join(cells))
    run_cli("cluster table.csv -k 2 --columns x -o out.parquet")
    written = pq.read_table("out.parquet")["x"]
    assert written.type == expected_type
    assert [Decimal(str(value)) for value in written.to_pylist()] == [*map(Decimal, cells)]


@pytest.mark.parametrize(
    ("content", "options", "expected_header"),
    [
        ("a\n1.5\n2\n9\n", "", "a,cluster"),
        ("1.5\n2\n9\n", "", "column1,cluster"),
        ("a\n1\n2\n9\n", "--decimal comma", "a;cluster"),
        ("a\n1,5\n2\n9\n", "--separator ;", "a;cluster"),
        ("a;b\n1;2\n2;3\n9;7\n", "", "a;b;cluster"),
    ],
)
def test_csv_output_has_semicolons_only_if_the_input_implies_them(content, options, expected_header):
    run_cli(f"cluster {write_file(content)} -k 2 -o out.csv {options}")
    assert Path("out.csv").read_text().splitlines()[0] == expected_header
