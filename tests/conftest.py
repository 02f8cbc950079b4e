import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("kmeans_reference", "kmeans_cases", "pca_cases", "cli_support")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_configure(config):
    if config.getoption("numprocesses", None):
        # The workers inherit these. Idle OpenMP and BLAS threads would otherwise spin on each other's cores.
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    config.addinivalue_line("markers", "kernel: tests compiled code, so it runs on every SIMD level")
    config.addinivalue_line("markers", "no_sanitizer: limits or measures memory, which a sanitizer distorts")


@pytest.fixture(autouse=True)
def _seed_global_random_state():
    """Make `random_state=None`, which draws from NumPy's global state, the same in every run."""
    np.random.seed(0)


@pytest.fixture
def run_python(tmp_path):
    """A function that runs code, with `np` and `em` imported, in a new process and returns what it prints."""

    def run(code, *, before="", **options):
        script = tmp_path / "script.py"
        script.write_text(f"{before}\nimport numpy as np\nimport eigenmeans as em\n{textwrap.dedent(code)}")
        # The timeout only keeps a hang from stopping the suite.
        child = subprocess.run(
            [sys.executable, script], capture_output=True, text=True, timeout=120, check=False, **options
        )
        assert child.returncode == 0, child.stdout + child.stderr
        return child.stdout.strip()

    return run
