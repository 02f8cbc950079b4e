"""The commands, their reports and the files they write."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_support import read_csv_cells, run_cli, run_failing_cli

import eigenmeans as em
from eigenmeans.cli import main
from eigenmeans.cli.input.formats import open_table
from eigenmeans.cli.input.records import ReadOptions

GROUPS = np.arange(90) % 3
X = (
    np.array([[150, 50, 20_000], [170, 90, 30_000], [190, 60, 60_000]])[GROUPS]
    + np.random.default_rng(0).standard_normal((90, 3)) * [1, 1, 500]
).round(2)
COLUMNS = ["height", "weight", "income"]
PEOPLE = pd.DataFrame({"id": [f"{7 * i:04}" for i in range(90)], "name": "Roe, Bo"}).join(
    pd.DataFrame(X, columns=COLUMNS)
)


@pytest.fixture(autouse=True)
def _write_people_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PEOPLE.to_csv("people.csv", index=False)


@pytest.mark.parametrize(
    ("option", "scale"),
    [("", X.std(axis=0, ddof=1)), ("--scale range", np.ptp(X, axis=0)), ("--scale none", 1)],
)
def test_cluster_reports_centers_in_original_units(option, scale):
    result = run_cli(f"cluster people.csv -k 3 -o out.npy {option}")
    labels = np.load("out.npy")
    means = np.array([X[labels == j].mean(axis=0) for j in range(3)])
    assert len(set(zip(labels, GROUPS, strict=True))) == 3
    assert (result["k"], result["sizes"], result["columns"]) == (3, [30, 30, 30], COLUMNS)
    np.testing.assert_allclose(result["centers"], means)
    assert result["distortion"] == pytest.approx((((X - means[labels]) / scale) ** 2).sum(axis=1).mean())


def test_report_names_columns_and_scaling(capsys):
    assert main(["cluster", "people.csv", "-k", "3", "--threads", "1"]) == 0
    stdout = capsys.readouterr().out
    assert "Columns used: height, weight, income" in stdout
    assert "Columns left out: id (an ID), name (not numbers)" in stdout
    assert "standardized" in stdout
    assert f"{X[GROUPS == 0, 0].mean():.6g}" in stdout


def test_possible_serial_dates_add_a_note():
    PEOPLE.assign(joined=45_000 + 3 * np.arange(90)).to_csv("dated.csv", index=False)
    (note,) = run_cli("cluster dated.csv -k 3")["notes"]
    assert "numbers in joined could be a spreadsheet's dates" in note
    assert run_cli("cluster dated.csv -k 3 --columns height,joined")["notes"] == []


@pytest.mark.parametrize("command", ["cluster people.csv -k auto", "choose-k people.csv"])
def test_automatic_k_finds_three_clusters(command):
    result = run_cli(f"{command} --max-k 6")
    assert (result["k"], result["ks"], result["sizes"]) == (3, [1, 2, 3, 4, 5, 6], [30, 30, 30])
    assert len(result["scores"]) == len(result["distortions"]) == 6
    assert (result["natural_groups"], result["candidates"][0]) == (True, 3)
    assert result["p_value"] < 0.001


@pytest.mark.parametrize("options", ["--max-k 6", "--min-k 2 --max-k 6"])
def test_automatic_k_segments_rows_without_natural_groups(options, capsys):
    pd.DataFrame(np.random.default_rng(0).gamma(3, size=(400, 3)), columns=COLUMNS).to_csv(
        "a.csv", index=False
    )
    choice = run_cli(f"choose-k a.csv {options}")
    assert (choice["k"], choice["natural_groups"]) == (choice["ks"][0], False)
    result = run_cli(f"cluster a.csv -k auto {options} -o labels.npy")
    assert (result["k"], result["natural_groups"]) == (choice["candidates"][0], False)
    assert np.bincount(np.load("labels.npy")).tolist() == result["sizes"]
    assert "segments, not natural groups" in result["notes"][0]
    assert main(["cluster", "a.csv", "-k", "auto", *options.split()]) == 0
    assert f"These {result['k']} clusters are segments, not natural groups" in capsys.readouterr().out


def test_scale_note_names_the_option():
    notes = run_cli("choose-k people.csv --max-k 4 --scale none")["notes"]
    assert any(note.endswith("pass --scale std.") for note in notes)


def test_pca_matches_an_svd():
    standardized = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    U, S, _ = np.linalg.svd(standardized, full_matrices=False)
    result = run_cli("pca people.csv --variance 0.99 -o out.csv --drop-features")
    written = pd.read_csv("out.csv")
    assert list(written) == ["id", "name", "pc1", "pc2"]
    np.testing.assert_allclose(result["explained_variance_ratio"], (S**2 / (S**2).sum())[:2], rtol=1e-6)
    np.testing.assert_allclose(abs(written[["pc1", "pc2"]]), abs(U * S)[:, :2], atol=1e-6)
    assert run_cli("pca people.csv --components 1")["n_components"] == 1
    assert run_cli("pca people.csv --variance 1")["n_components"] == 3


def test_output_keeps_every_cell_and_row():
    incomplete = PEOPLE.assign(cluster="old", height=PEOPLE["height"].mask(PEOPLE.index == 4))
    incomplete.to_csv("incomplete.csv", index=False, float_format="%.3f")
    result = run_cli("cluster incomplete.csv -k 3 -o out.csv --drop-missing")
    written = read_csv_cells("out.csv")
    assert (result["rows"], result["dropped_rows"]) == (89, 1)
    assert [row[:-1] for row in written] == read_csv_cells("incomplete.csv")
    assert written[0][-1] == "cluster_2"
    assert [line for line, row in enumerate(written) if not row[-1]] == [5]
    run_cli("pca incomplete.csv -o out.csv --drop-missing")
    assert read_csv_cells("out.csv")[5][-2:] == ["", ""]


def test_rows_keep_their_order_across_blocks():
    groups = np.random.default_rng(0).integers(2, size=300_000)
    Path("long.csv").write_text("id,x\n" + "".join(f"{i},{g}\n" for i, g in enumerate(groups)))
    centers = np.ravel(run_cli("cluster long.csv -k 2 -o out.csv --threads 2")["centers"])
    written = pd.read_csv("out.csv")
    np.testing.assert_array_equal(written["id"], np.arange(len(groups)))
    np.testing.assert_allclose(centers[written["cluster"]], groups, atol=1e-9)


def test_parquet_and_tsv_round_trip():
    first = run_cli("cluster people.csv -k 3 -o out.parquet")
    second = run_cli("cluster out.parquet -k 3 -o out.tsv")
    assert second["centers"] == first["centers"]
    written = pd.read_csv("out.tsv", sep="\t", dtype={"id": str})
    pd.testing.assert_frame_equal(written[list(PEOPLE)], PEOPLE)
    assert written["cluster"].equals(written["cluster_2"])


@pytest.mark.parametrize("dtype", ["<f4", ">f8", "u2", "f2", "g"])
def test_arrays_are_not_scaled(dtype):
    array = X[:, :2].astype(dtype)
    np.save("array.npy", array)
    result = run_cli("cluster array.npy -k 1 -o out.csv")
    assert result["scaling"] == "none"
    assert result["distortion"] == pytest.approx(array.astype(float).var(axis=0).sum(), rel=1e-4)
    np.testing.assert_allclose(pd.read_csv("out.csv")[["column1", "column2"]], array, rtol=1e-6)


def test_formulas_are_escaped_in_text_output():
    texts = ["=1+1", "@SUM(A1)", "-2+3", "+A1", "-5", "-", "plain", "x", "y"]
    PEOPLE.assign(name=texts * 10).rename(columns={"height": '=a"; DROP'}).to_csv("special.csv", index=False)
    assert "apostrophe" in run_cli("cluster special.csv -k 3 -o out.csv")["notes"][0]
    written = read_csv_cells("out.csv")
    assert written[0][2] == "'=a\"; DROP"
    assert [row[1] for row in written[1:10]] == [f"'{text}" for text in texts[:4]] + texts[4:]
    run_cli("cluster special.csv -k 3 -o out.csv --verbatim")
    assert [row[:-1] for row in read_csv_cells("out.csv")] == read_csv_cells("special.csv")


@pytest.mark.parametrize("command", ["cluster people.csv -k 3", "pca people.csv"])
def test_apply_uses_the_training_columns_and_scaling(command):
    run_cli(f"{command} --save model -o all.npy")
    # One group alone has another mean and spread, so refitting the scaling would change the results.
    PEOPLE[GROUPS == 1].iloc[:, ::-1].rename(columns=str.upper).assign(age=1.5).to_csv("new.csv", index=False)
    run_cli("apply model new.csv -o new.npy --threads 1")
    np.testing.assert_allclose(np.load("new.npy"), np.load("all.npy")[GROUPS == 1], atol=1e-12)


@pytest.mark.parametrize("scaling", ["std", "range", "none"])
@pytest.mark.parametrize("command", ["cluster -k 5", "cluster -k auto --max-k 4", "choose-k --max-k 4"])
def test_saved_model_labels_raw_rows_in_python_as_in_apply(command, scaling):
    run_cli(f"{command} people.csv --scale {scaling} --save model -o fitted.npy")
    model = em.load("model")
    assert model.metadata_ == {"columns": COLUMNS, "scaling": scaling}
    np.testing.assert_array_equal(model.predict(PEOPLE[COLUMNS]), np.load("fitted.npy"))

    new_rows = np.random.default_rng(1).uniform(X.min(axis=0), X.max(axis=0), size=(50, 3))
    pd.DataFrame(new_rows, columns=COLUMNS).to_csv("new.csv", index=False)
    run_cli("apply model new.csv -o applied.npy")
    scale = {"std": X.std(axis=0, ddof=1), "range": np.ptp(X, axis=0), "none": 1}[scaling]
    expected = (((new_rows[:, None] - model.cluster_centers_) / scale) ** 2).sum(axis=2).argmin(axis=1)
    np.testing.assert_array_equal(np.load("applied.npy"), expected)
    np.testing.assert_array_equal(model.predict(pd.DataFrame(new_rows, columns=COLUMNS)), expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("path", ["people.csv", "people.parquet"])
@pytest.mark.parametrize("command", ["cluster -k 3", "choose-k --max-k 4", "pca"])
def test_saved_model_checks_dataframe_columns(command, path):
    PEOPLE.to_parquet("people.parquet")
    notes = run_cli(f"{command} {path} --save model -o out.npy")["notes"]
    assert not any("feature names" in note for note in notes)
    assert run_cli(f"apply model {path} -o out.npy")["notes"] == []
    model = em.load("model")
    assert model.feature_names_in_.tolist() == COLUMNS
    assert len(model.transform(PEOPLE[COLUMNS])) == len(X)
    with pytest.raises(ValueError, match="same order"):
        model.transform(PEOPLE[COLUMNS[::-1]])


@pytest.mark.parametrize("source", ["rows.npy", "rows.csv", "rows.csv --columns column3,column1"])
@pytest.mark.parametrize("command", ["cluster -k 3", "pca"])
def test_saved_model_has_no_generated_feature_names(command, source):
    np.save("rows.npy", X)
    np.savetxt("rows.csv", X, delimiter=",")
    run_cli(f"{command} {source} --save model")
    assert not hasattr(em.load("model"), "feature_names_in_")


def test_apply_rejects_scaling_metadata_on_a_model_without_scale():
    em.save(em.KMeans(3).fit(X / X.std(axis=0)), "model", metadata={"columns": COLUMNS, "scaling": "std"})
    assert "does not scale its input" in run_failing_cli("apply model people.csv")


def test_apply_reproduces_the_fit_report():
    fit_report = run_cli("cluster people.csv -k 3 --save model")
    apply_report = run_cli("apply model people.csv")
    assert (apply_report["sizes"], apply_report["centers"]) == (fit_report["sizes"], fit_report["centers"])
    assert apply_report["distortion"] == pytest.approx(fit_report["distortion"])


@pytest.mark.parametrize("training", [X, PEOPLE[COLUMNS[::-1]]], ids=["array", "frame"])
def test_apply_accepts_a_model_saved_from_python(training):
    model = em.KMeans(3, random_state=0).fit(training)
    em.save(model, "model.npz")
    run_cli("apply model.npz people.csv -o out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), model.labels_)


def test_apply_rejects_mismatched_columns_and_invalid_models():
    run_cli("cluster people.csv -k 3 --save model")
    PEOPLE.drop(columns="weight").to_csv("new.csv", index=False)
    np.save("narrow.npy", X[:, :2])
    em.save(em.KMeans(3), "unfitted")
    assert "no column 'weight'" in run_failing_cli("apply model new.csv")
    assert "needs 3 columns" in run_failing_cli("apply model narrow.npy")
    assert "not a model" in run_failing_cli("apply people.csv new.csv")
    assert "never fitted" in run_failing_cli("apply unfitted new.csv")


@pytest.mark.parametrize("command", ["cluster -k 3 --exclude income", "choose-k --max-k 4", "pca"])
def test_plot_is_written(command):
    PEOPLE.rename(columns={"height": r"$\nonsense{$"}).to_csv("special.csv", index=False)
    run_cli(f"{command} special.csv --plot out.PNG")
    assert Path("out.PNG").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("command", "status", "cause"),
    [
        ("cluster people.csv -k 0", 2, "positive integer"),
        ("cluster nowhere.csv -k 2", 2, "does not exist"),
        ("cluster people.csv -k 2 -o out.xlsx", 2, ".parquet"),
        ("cluster people.csv -k 2 --skip-lines 3-1", 2, "line numbers"),
        ("cluster people.csv -k 2 --separator ab", 2, "one character"),
        ("pca people.csv --variance 0.9 --components 2", 2, "not both"),
        ("cluster people.csv -k 2 --criterion gap", 2, "need -k auto"),
        ("cluster people.csv -k 2 --max-k 15", 2, "need -k auto"),
        ("pca people.csv --skip-lines 3-91 --save model", 1, "no variance"),
        ("pca people.csv --variance 99", 2, "--variance"),
        ("pca people.csv --components 4", 1, "at most 3"),
        ("choose-k people.csv --min-k 9 --max-k 3", 1, "--min-k"),
        ("cluster people.csv -k 91 -o out.csv", 1, "90 rows"),
        ("cluster people.csv -k 2 --columns hight", 1, "The columns are: id, name, height"),
        ("cluster people.csv -k 2 --columns name", 1, "'Roe, Bo'"),
        ("cluster people.csv -k 2 -o ./people.csv", 1, "is an input"),
        ("cluster people.csv -k 2 -o out.csv --save out.csv", 1, "two outputs"),
        ("cluster people.csv -k 2 -o out.csv --save nowhere/model", 1, "directory does not exist"),
    ],
)
def test_errors_are_one_line_and_change_no_file(command, status, cause):
    assert cause in run_failing_cli(command, status)


def test_symlink_to_the_input_is_not_overwritten():
    Path("link.csv").symlink_to("people.csv")
    assert "is an input" in run_failing_cli("cluster people.csv -k 2 -o link.csv")


@pytest.mark.parametrize("option", ["-o old.csv", "--save old.csv", "--plot old.png"])
def test_read_only_output_is_not_replaced(option):
    path = Path(option.split()[1])
    path.write_text("earlier")
    path.chmod(0o444)
    status = 1 if os.access(path, os.W_OK) else 2  # click rejects it first, except for root.
    assert path.name in run_failing_cli(f"cluster people.csv -k 3 {option}", status)


def test_replaced_output_keeps_its_mode_and_owner():
    path = Path("out.csv")
    path.touch(0o600)
    if os.geteuid() == 0:
        os.chown(path, 1234, 2345)
    before = path.stat()
    run_cli("cluster people.csv -k 3 -o out.csv")
    after = path.stat()
    assert (after.st_mode, after.st_uid, after.st_gid) == (before.st_mode, before.st_uid, before.st_gid)
    assert after.st_size > 0


def test_failure_in_last_output_keeps_existing_files(monkeypatch):
    def raise_disk_full(*_arguments, **_options):
        raise OSError("No space left on device")

    Path("out.csv").write_text("earlier")
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", raise_disk_full)
    assert "No space" in run_failing_cli("cluster people.csv -k 3 -o out.csv --save model --plot out.png")


def test_help_and_version(capsys):
    assert main(["--version"]) == main(["pca", "--help"]) == 0
    stdout = capsys.readouterr().out
    assert em.__version__ in stdout
    assert "--variance" in stdout


def test_missing_extra_error_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    assert "pip install 'eigenmeans[cli]'" in run_failing_cli("--help")


def test_csv_run_imports_no_optional_library():
    script = (
        "import sys; from eigenmeans.cli import main;"
        "assert main('cluster people.csv -k 3 -o out.csv'.split()) == 0;"
        "assert not {'matplotlib', 'sklearn', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_pipe_is_rejected(capsys):
    os.mkfifo("pipe")
    assert main(["pca", "pipe"]) == 1
    assert "pipe or device" in capsys.readouterr().err


def test_interrupted_query_exits_with_130(monkeypatch):
    def raise_interrupt(*_arguments):
        raise RuntimeError("Query interrupted")  # as DuckDB reports it

    monkeypatch.setattr("eigenmeans.cli.input.table.Table.read_values", raise_interrupt)
    assert "interrupted" in run_failing_cli("pca people.csv -o out.csv", 130)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_termination_signal_removes_temporary_files(name, run_python):
    Path("scratch").mkdir()
    code = f"""
        import signal
        from eigenmeans.cli import main

        signal.signal(signal.{name}, signal.SIG_DFL)
        em.save = lambda *_, **__: signal.raise_signal(signal.{name})
        print(main("cluster people.csv -k 3 -o out.csv --save model".split()))
        assert signal.getsignal(signal.{name}) == signal.SIG_DFL
    """
    assert run_python(code, env=os.environ | {"TMPDIR": str(Path("scratch").resolve())}) == "130"
    assert sorted(path.name for path in Path().rglob("*")) == ["people.csv", "scratch", "script.py"]


def test_ignored_sighup_stays_ignored(monkeypatch):
    monkeypatch.setattr(
        "eigenmeans.cli.context.CommandContext.save_model",
        lambda *_, **__: signal.raise_signal(signal.SIGHUP),
    )
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        assert run_cli("cluster people.csv -k 3")["k"] == 3
    finally:
        signal.signal(signal.SIGHUP, before)


def test_reader_thread_count_is_limited_to_core_count():
    with open_table(Path("people.csv"), ReadOptions(), os.cpu_count() + 3) as table:
        assert table.connection.execute("SELECT current_setting('threads')").fetchall() == [(os.cpu_count(),)]


def test_error_mentions_skip_lines_once():
    assert run_failing_cli("cluster people.csv -k 2 --columns name").count("--skip-lines") == 1
