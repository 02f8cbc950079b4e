"""How eigenmeans scales with threads and rows, and its peak memory, import time and install time."""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from ..datasets import catalog
from ..harness.benchmark import Case, GoalCheck
from ..harness.environment import BenchEnvironment
from ..harness.runner import Measurement, measure_case
from ..harness.worker_process import REPOSITORY_ROOT, WorkerProcess
from ..libraries.eigenmeans_adapter import EigenmeansAdapter

MB = 1e6


def _measure_eigenmeans(worker: WorkerProcess, operation: str, case: Case) -> Measurement:
    return worker.run(measure_case, EigenmeansAdapter(), operation, case, {})[""]


def _check_thread_scaling(environment: BenchEnvironment) -> list[GoalCheck]:
    workloads = [
        ("lloyd", Case("pixels", 64)), ("lloyd", Case("blobs", 50)), ("lloyd", Case("patches", 256)),
        ("fit", Case("blobs", 50)), ("predict", Case("patches", 256)),
        ("pca", Case("blobs-2m", 8)), ("pca", Case("patches", 0.99)),
    ]  # fmt: skip
    checks = []
    with (
        WorkerProcess(environment._replace(thread_count=1)) as serial_worker,
        WorkerProcess(environment._replace(thread_count=2)) as parallel_worker,
    ):
        for operation, case in workloads:
            serial_seconds = _measure_eigenmeans(serial_worker, operation, case).seconds
            speedup = serial_seconds / _measure_eigenmeans(parallel_worker, operation, case).seconds
            title = f"Speed-up of two threads over one: {operation} {case.name}"
            checks.append(GoalCheck(title, f"{speedup:.2f}x", "at least 1.7x", speedup >= 1.7))
    return checks


def _check_row_scaling(environment: BenchEnvironment) -> list[GoalCheck]:
    with WorkerProcess(environment) as worker:
        runs = [_measure_eigenmeans(worker, "lloyd", Case(name, 50)) for name in ("blobs-200k", "blobs-2m")]
    small_seconds, large_seconds = (run.seconds / run.outputs[0].n_iter_ for run in runs)
    title, ratio = "Time per iteration, blobs-2m/50 over blobs-200k/50", large_seconds / small_seconds
    return [GoalCheck(title, f"{ratio:.1f}x", "at most 12x", ratio <= 12)]


def _read_process_status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _measure_peak_memory(operation: str, case: Case) -> int:
    """Return the peak resident bytes of a fit, less those in use before it. Linux only."""
    fit = EigenmeansAdapter().prepare(operation, catalog.load_dataset(case.dataset), case.k)[""]
    bytes_before = _read_process_status_bytes("VmRSS")
    fit(0)
    return _read_process_status_bytes("VmHWM") - bytes_before


def _check_peak_memory(environment: BenchEnvironment) -> list[GoalCheck]:
    workloads = [
        ("default_fit", Case("blobs-2m", 50)), ("default_fit", Case("patches", 256)),
        ("fit", Case("words", 2048)), ("pca", Case("blobs-2m", 8)), ("pca", Case("patches", 0.99)),
    ]  # fmt: skip
    checks = []
    for operation, case in workloads:
        X = catalog.load_dataset(case.dataset)
        n, d = X.shape
        if operation == "pca":
            max_bytes = 8 * (8 * d * d) + 16 * MB  # eight float64 d x d matrices
        else:
            center_bytes = 8 * case.k * d
            max_bytes = 0.6 * X.nbytes + 32 * n + 64 * MB + 4 * center_bytes
        with WorkerProcess(environment) as worker:
            used_bytes = worker.run(_measure_peak_memory, operation, case)
        title = f"Peak memory beyond the input: {operation.replace('_', ' ')} {case.name}"
        goal = f"at most {max_bytes / MB:.0f} MB"
        checks.append(GoalCheck(title, f"{used_bytes / MB:.0f} MB", goal, used_bytes <= max_bytes))
    return checks


def _check_import_time(_: BenchEnvironment) -> list[GoalCheck]:
    code = "import numpy, time; t = time.perf_counter(); import eigenmeans; print(time.perf_counter() - t)"
    seconds = min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5))
    title = "`import eigenmeans` after NumPy"
    return [GoalCheck(title, f"{1e3 * seconds:.1f} ms", "at most 30 ms", seconds <= 0.03)]


def _check_install_time(_: BenchEnvironment) -> list[GoalCheck]:
    with tempfile.TemporaryDirectory() as directory:
        subprocess.check_call(["git", "clone", "-q", REPOSITORY_ROOT, f"{directory}/clone"])
        subprocess.check_call([sys.executable, "-m", "venv", f"{directory}/venv"])
        start = time.perf_counter()
        subprocess.check_call([f"{directory}/venv/bin/pip", "install", "-q", f"{directory}/clone"])
        seconds = time.perf_counter() - start
    title = "`pip install .` from a clean clone"
    return [GoalCheck(title, f"{seconds:.0f} s", "at most 300 s", seconds <= 300)]


CHECKS: dict[str, Callable[[BenchEnvironment], list[GoalCheck]]] = {
    "threads": _check_thread_scaling,
    "rows": _check_row_scaling,
    "memory": _check_peak_memory,
    "import": _check_import_time,
    "install": _check_install_time,  # takes minutes, so it runs only if --job names it
}
