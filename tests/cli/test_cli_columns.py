"""Which columns become features, and how columns are matched by name."""

import dask.dataframe as dd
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

ROW_COUNT = 60
RNG = np.random.default_rng(0)
MEASUREMENTS = RNG.normal(50, 10, ROW_COUNT).round(2)
DISTINCT = RNG.choice(5000, ROW_COUNT, replace=False)
COUNTS = RNG.integers(5, size=ROW_COUNT)
LONG_IDS = 2**60 + RNG.integers(10**12, size=ROW_COUNT)
SERIAL_DATES = 45_000 + RNG.integers(900, size=ROW_COUNT)
WIDE_DISTINCT = 7 + 1999 * DISTINCT
REPEATED = np.random.default_rng(1).integers(1, 90, ROW_COUNT)

NON_FEATURES = {
    "an ID": {
        **dict.fromkeys(["tweetid", "snowflake"], LONG_IDS),
        **dict.fromkeys(["customer_no", "CustomerNo", "userid", "jobid", "Order Number", "empno"], DISTINCT),
        **dict.fromkeys(["passengerid", "loan_nr", "SKU", "subject", "Invoice #", "user.id"], DISTINCT),
        **dict.fromkeys(["store_no", "movieid", "country_code"], COUNTS),
        **dict.fromkeys(["phone", "tracking_number"], 5_550_000_000 + DISTINCT),
        **dict.fromkeys(["id1", "ID2", "user_id2", "key1", "ticket", "Invoice", "booking"], WIDE_DISTINCT),
        **dict.fromkeys(["No", "id3"], np.sort(DISTINCT)),
        "no": np.random.default_rng(1).permutation(80)[:ROW_COUNT],
        "Nr": DISTINCT,
        "index": np.arange(ROW_COUNT) % 20,
    },
    "a class label": {
        **dict.fromkeys(["target", "Label", "class", "true_label", "ClassLabel", "species"], COUNTS),
        "Class": 2 + 2 * (COUNTS % 2),
        "labels": COUNTS % 2 * 2.0 - 1,
        "fine_label": RNG.integers(40, size=ROW_COUNT),
    },
    "a date": {
        **dict.fromkeys(["order_date", "OrderDate", "date_of_birth", "valid_to_date"], SERIAL_DATES),
        "ship date": 20_240_101 + COUNTS,
        "created_at": 1_700_000_000 + 1000 * DISTINCT,
        "timestamp": MEASUREMENTS,
    },
}
FEATURES = {
    **dict.fromkeys(["paid", "grid", "humid", "amount_paid", "uric_acid", "bid", "covid", "lipid"], DISTINCT),
    **dict.fromkeys(["lines_of_code", "reynolds_number", "num_orders", "sales_target", "target"], DISTINCT),
    **dict.fromkeys(["no_of_children", "children_no", "copy_number", "class_size", "order_num", "y"], COUNTS),
    **dict.fromkeys(["target_weight", "label", "NO", "index", "code", "spend_to_date"], MEASUREMENTS),
    **dict.fromkeys(["days_to_due_date", "students_per_class", "mobile"], COUNTS),
    "sales_to_date": SERIAL_DATES,
    "weekly_target": 1000 * (1 + COUNTS),
    "prepaid": 1000 + DISTINCT,
    "visits": np.sort(DISTINCT),
    "age": np.arange(18, 18 + ROW_COUNT),
    "revenue": 10**9 + 10**6 * DISTINCT,
    "molecules": 1e22 * MEASUREMENTS,
}


def save_table(table, suffix):
    if suffix == "parquet":
        table.to_parquet("table.parquet")
    else:
        table.to_csv(f"table.{suffix}", sep="\t" if suffix == "tsv" else ",", index=False)
    return f"table.{suffix}"


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet"])
@pytest.mark.parametrize("reason", NON_FEATURES)
def test_non_features_are_left_out_unless_requested(reason, suffix):
    columns = NON_FEATURES[reason]
    path = save_table(pd.DataFrame({"x": MEASUREMENTS} | columns), suffix)
    assert load_features(path).excluded_reasons == dict.fromkeys(columns, reason)
    assert load_features(path, list(columns)).names == list(columns)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_measurements_with_similar_names_are_features(suffix):
    assert load_features(save_table(pd.DataFrame(FEATURES), suffix)).excluded_reasons == {}


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(DISTINCT),
        pd.Index(MEASUREMENTS),
        pd.Index(MEASUREMENTS, name="depth"),
        pd.MultiIndex.from_arrays([COUNTS, DISTINCT]),
        pd.MultiIndex.from_arrays([COUNTS, DISTINCT], names=["block", "plot"]),
    ],
)
def test_stored_pandas_index_is_left_out_and_restored(index):
    table = pd.DataFrame({"x": MEASUREMENTS}, index)
    table.to_parquet("table.parquet")
    assert run_cli("cluster table.parquet -k 2 -o out.parquet")["columns"] == ["x"]
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet").drop(columns="cluster"), table)
    if not any(index.names):
        table.to_csv("table.csv")
        assert load_features("table.csv").names == ["x"]


def test_stored_dask_index_is_left_out():
    table = dd.from_pandas(pd.DataFrame({"x": MEASUREMENTS}, np.sort(DISTINCT)), 1)
    table.to_parquet("parts")
    table.to_csv("table.csv", single_file=True)
    assert run_cli("pca parts/part.0.parquet -o out.csv")["columns"] == ["x"]
    assert load_features("table.csv").names == ["x"]
    assert load_features("out.csv").names == ["x", "pc1"]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet"])
def test_names_that_differ_in_case_are_different_columns(suffix):
    table = pd.DataFrame({"t": MEASUREMENTS, "T": DISTINCT + 0.5, "Cluster": "a"})
    path = save_table(table, suffix)
    np.testing.assert_array_equal(load_features(path, ["T", "t"]).X, table[["T", "t"]])
    assert run_cli(f"pca {path} --exclude T")["columns"] == ["t"]
    run_cli(f"cluster {path} -k 2 -o out.parquet --save model.npz")
    written = pd.read_parquet("out.parquet")
    assert list(written) == ["t", "T", "Cluster", "cluster"]

    run_cli(f"apply model.npz {save_table(table[['T', 't']], suffix)} -o out.csv")
    assert read_csv_cells("out.csv")[0] == ["T", "t", "cluster"]
    np.testing.assert_array_equal(pd.read_csv("out.csv")["cluster"], written["cluster"])
    assert "no exact match for T" in run_failing_cli(f"apply model.npz {save_table(table[['t']], suffix)}")


def test_inexact_name_must_match_one_column():
    path = write_file("Temp,TEMP,Wind Speed\n1.5,2,3\n4,5.5,9\n")
    assert load_features(path, ["wind_speed"]).names == ["Wind Speed"]
    with pytest.raises(ValueError, match="'temp' matches the columns 'Temp' and 'TEMP'"):
        load_features(path, ["temp"])


def test_numbered_duplicate_does_not_shadow_another_column():
    features = load_features(write_file("a,a,a_2\n1.5,2,3\n4,5.5,9\n"), ["a_2", "a_3"])
    assert features.X.tolist() == [[3, 2], [9, 5.5]]


@pytest.mark.parametrize(
    ("name", "values", "expects_note"),
    [
        *((name, WIDE_DISTINCT, False) for name in ("income", "SalePrice", "population", "ticket_price")),
        *((name, REPEATED, False) for name in ("NO", "NO2", "ticket")),
        ("NO2", DISTINCT, False),
        ("NO", DISTINCT, True),
        ("NO", np.sort(REPEATED), True),
        ("ID1", REPEATED, True),
        ("index", REPEATED, True),
        ("ticket", DISTINCT, True),
        ("ticket", 100 * WIDE_DISTINCT, True),
        ("xref", WIDE_DISTINCT, True),
    ],
)
def test_integer_feature_gets_a_note_only_if_it_could_be_an_id(name, values, expects_note):
    path = save_table(pd.DataFrame({"x": MEASUREMENTS, name: values}), "csv")
    result = run_cli(f"pca {path}")
    assert result["columns"] == ["x", name]
    assert result["notes"] == [f"The numbers in {name} could be IDs. If so, use --exclude."] * expects_note
    assert run_cli(f"pca {path} --columns x,{name}")["notes"] == []
