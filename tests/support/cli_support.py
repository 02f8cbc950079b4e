"""Helpers for the tests of the command line."""

import csv
import io
import json
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pytest

from eigenmeans.cli import main
from eigenmeans.cli.input.features import read_features
from eigenmeans.cli.input.formats import open_table
from eigenmeans.cli.input.records import ReadOptions


def _capture_main(arguments):
    with redirect_stdout(io.StringIO()) as stdout, redirect_stderr(io.StringIO()) as stderr:
        return main(arguments), stdout.getvalue(), stderr.getvalue()


def run_cli(command, *arguments):
    """Run `command`, split at spaces, with --json. Assert success and return the parsed report."""
    status, stdout, stderr = _capture_main([*command.split(), *arguments, "--json"])
    assert (status, stderr) == (0, ""), stderr
    return json.loads(stdout, parse_constant=pytest.fail)


def run_failing_cli(command, expected_status=1):
    """Run `command`, assert that it fails with one line and changes no file, and return that line."""
    files_before = {path: path.read_bytes() for path in Path().iterdir()}
    status, stdout, stderr = _capture_main(command.split())
    assert (status, stdout, stderr.count("\n")) == (expected_status, "", 1), stdout + stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == files_before
    return stderr


def load_features(path, columns=(), drop_missing=False, **read_options):
    """Return the features that a command would fit for the file at `path`."""
    with open_table(Path(path), ReadOptions(**read_options), thread_count=1) as table:
        return read_features(table, columns, drop_missing=drop_missing)


def write_file(content, name="table.csv"):
    """Write text or bytes, without newline translation, and return the path."""
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read_csv_cells(path, separator=","):
    """Return the rows of a CSV file as lists of strings."""
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.reader(file, delimiter=separator))


@pytest.fixture(autouse=True)
def temporary_working_directory(tmp_path, monkeypatch):
    """Run each test of the importing module in an empty directory."""
    monkeypatch.chdir(tmp_path)
