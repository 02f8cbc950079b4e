"""Each example runs, and produces the result that it describes."""

import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["example"])
    yield lambda name: runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    plt.close("all")


def test_every_example_has_a_test():
    assert all(f"test_{path.stem}" in globals() for path in EXAMPLES.glob("*.py"))


def test_quickstart(run_example):
    result = run_example("quickstart")
    assert result["choice"].k == 5
    assert result["Z"].shape == (10_000, 3)


def test_tshirt_sizes(run_example):
    result = run_example("tshirt_sizes")
    heights = [
        result["height"][result["assigned_sizes"] == size].mean() for size in ("XS", "S", "M", "L", "XL")
    ]
    assert heights == sorted(heights)
    assert Path("tshirt_sizes.png").exists()


def test_photo_colors(run_example):
    result = run_example("photo_colors")
    assert len(np.unique(result["reduced"] @ [65536, 256, 1])) == 16
    assert np.abs(result["reduced"] - result["photo"].astype(float)).mean() < 12


def test_compress_images(run_example):
    result = run_example("compress_images")
    assert result["Z"].shape[1] < 64
    assert 0 < result["lost_variance"] <= 0.01


def test_faster_classifier(run_example, capsys):
    result = run_example("faster_classifier")
    timed_steps = [line.split(":")[0] for line in capsys.readouterr().out.splitlines()[:3]]
    assert timed_steps == ["raw pixels", "PCA", "after PCA"]
    assert result["pca"].n_components_ < 64
    assert result["reduced_accuracy"] >= result["raw_accuracy"] - 0.01
