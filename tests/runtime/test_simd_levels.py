"""The tests marked `kernel`, in all directories, pass at every SIMD level that this processor supports."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import eigenmeans as em

BUILD_INFO = em.build_info()
TESTS_DIRECTORY = Path(__file__).parents[1]


def run_python_at_level(level, *arguments):
    environment = os.environ | {"EIGENMEANS_SIMD": level}
    return subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, check=False
    )


@pytest.mark.kernel
def test_active_level_is_requested_or_highest():
    assert BUILD_INFO["simd"] == (os.environ.get("EIGENMEANS_SIMD") or BUILD_INFO["levels"][0])
    assert BUILD_INFO.keys() == {"simd", "levels", "threads", "eigen", "compiler"}


@pytest.mark.parametrize("level", [level for level in BUILD_INFO["levels"] if level != BUILD_INFO["simd"]])
def test_kernel_tests_pass_at_other_level(level):
    options = ("-q", "-m", "kernel and not slow", "-p", "no:cacheprovider")
    child = run_python_at_level(level, "-m", "pytest", *options, TESTS_DIRECTORY)
    assert child.returncode == 0, child.stdout + child.stderr


def test_unknown_level_error_lists_usable_levels():
    assert ", ".join(BUILD_INFO["levels"]) in run_python_at_level("unknown", "-c", "import eigenmeans").stderr
