"""Times each library in its own process, then evaluates the quality of its outputs."""

import sys
from collections.abc import Callable
from functools import partial
from statistics import mean
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ..datasets import catalog
from ..libraries.adapter import ExternalTiming, LibraryAdapter
from ..metrics import roofline
from .benchmark import Benchmark, Case
from .result_store import RUN_TIMESTAMP, Result, ResultStore, get_case_key
from .timing import measure_best_time, wait_until_idle
from .worker_process import WorkerProcess

_REPEAT_SECONDS = 0.4  # the time spent on repetitions of one variant on one case
_EVALUATED_ATTRIBUTES = (
    "cluster_centers_", "n_iter_", "components_", "explained_variance_", "mean_", "k", "elbow", "models",
)  # fmt: skip


class Measurement(NamedTuple):
    """The mean time over the seeds, and the output for each seed."""

    seconds: float
    outputs: list[Any]


def _to_plain_objects(output: Any) -> Any:
    """Reduce `output` to `_EVALUATED_ATTRIBUTES`, so that unpickling it does not import its library."""
    if isinstance(output, np.ndarray | np.generic | int | float | None):
        return output
    if isinstance(output, tuple | list):
        return [_to_plain_objects(item) for item in output]
    attributes = {name: getattr(output, name) for name in _EVALUATED_ATTRIBUTES if hasattr(output, name)}
    return SimpleNamespace(**{name: _to_plain_objects(value) for name, value in attributes.items()})


def _measure_variant(call: Callable[[int], Any], seed_count: int) -> Measurement:
    wait_until_idle()
    min_runs = 3 if seed_count == 1 else 1  # a mean over several seeds reduces noise as repetitions do
    timings = [
        measure_best_time(partial(call, seed), _REPEAT_SECONDS / seed_count, min_runs)
        for seed in range(seed_count)
    ]
    times, outputs = zip(*timings, strict=True)
    if isinstance(outputs[0], ExternalTiming):
        return Measurement(outputs[0].seconds, [])
    return Measurement(mean(times), _to_plain_objects(outputs))


def measure_case(
    library: LibraryAdapter, operation: str, case: Case, options: dict[str, Any]
) -> dict[str, Measurement]:
    """Warm up on a small input, then time each variant of `operation`. Runs in the worker process."""
    X = catalog.load_dataset(case.dataset)
    if library.float32_only and X.dtype != np.float32:
        return {}
    prepare = partial(library.prepare, operation, **options)
    with library.open_session():
        for call in prepare(catalog.make_blobs(2000, 16, 5, X.dtype), 5).values():
            call(0)
        variants = prepare(X, case.k)
        return {name: _measure_variant(call, case.seed_count) for name, call in variants.items()}


def _run_case(
    worker: WorkerProcess, library: LibraryAdapter, benchmark: Benchmark, case: Case, store: ResultStore
) -> list[Result]:
    wait_until_idle()  # evaluating the previous case may have left BLAS threads spinning in this process
    measurements = worker.run(measure_case, library, benchmark.operation, case, benchmark.options)
    metrics, results = benchmark.metrics, []
    for variant, (seconds, outputs) in measurements.items():
        evaluation: tuple[Any, ...] = ()
        if outputs:
            X, rates = catalog.load_dataset(case.dataset), store.sections["about"]["rates"]
            X = X[: benchmark.options["row_count"]] if "row_count" in benchmark.options else X
            roofline_seconds = mean(
                roofline.compute_seconds(metrics.estimate_work(X, case.k, output), X, rates)
                for output in outputs
            )
            evaluation = (roofline_seconds, *metrics.evaluate_quality(case.dataset, case.k, outputs))
        results.append(Result(library.name, variant, seconds, *evaluation))
    return results


def get_machine_rates(store: ResultStore, remeasure: bool = False) -> roofline.MachineRates:
    """Return the stored rates for the roofline model. Measure them first if absent, or if `remeasure`."""
    if remeasure or "rates" not in store.sections["about"]:
        with WorkerProcess(store.environment) as worker:
            store.save("about", "rates", worker.run(roofline.measure_machine_rates))
    return store.sections["about"]["rates"]


def format_error(error: Exception) -> str:
    """Return an exception's type and the first line of its message."""
    return f"{type(error).__name__}: {error}".splitlines()[0]


def run_and_store(store: ResultStore, section: str, key: str, compute_rows: Callable[[], list[Any]]) -> None:
    """Store the rows that `compute_rows` returns, or its error, so that one failure does not end the run."""
    if sys.stderr.isatty():
        print(f"{key}\033[K", end="\r", file=sys.stderr)
    try:
        rows, message = compute_rows(), None
    except Exception as error:
        rows, message = [], format_error(error)
    store.save_rows(section, key, rows, message)


def run_benchmarks(
    library: LibraryAdapter, benchmarks: list[Benchmark], store: ResultStore, reuse_saved: bool
) -> None:
    """Run the benchmarks that `library` supports. With `reuse_saved`, skip the cases that have a result."""
    with WorkerProcess(store.environment, library.needs_older_python) as worker:
        for benchmark in benchmarks:
            if not library.supports(benchmark.operation):
                continue
            for case in benchmark.cases:
                saved = store.get_case_entry(benchmark, case, library.name)
                if not (saved and not saved["error"] and (reuse_saved or saved["run"] == RUN_TIMESTAMP)):
                    compute_rows = partial(_run_case, worker, library, benchmark, case, store)
                    run_and_store(store, "races", get_case_key(benchmark, case, library.name), compute_rows)
