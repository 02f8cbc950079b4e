"""Roofline times: the larger of operation count / peak rate and byte count / memory bandwidth.

Each ``estimate_`` function returns the work of the brute-force algorithm, given the input `X`, `k` and the
output of the timed call.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..datasets.catalog import Matrix
from ..harness.environment import get_worker_thread_count
from ..harness.timing import measure_best_time
from ..libraries.adapter import RESTART_COUNT

_BUFFER_BYTES = [2**power for power in (18, 20, 22, 24, 25, 26, 28)]  # from cache-resident to main memory


class Work(NamedTuple):
    """The arithmetic and the memory traffic of a call."""

    flop_count: float
    bytes_read: float
    bytes_written: float = 0  # to newly allocated memory


type WorkEstimator = Callable[[Any, float, Any], Work]
# "float32" and "float64": peak FLOP/s. "read" and "written": bytes per second for each of `_BUFFER_BYTES`.
type MachineRates = dict[str, Any]


def measure_machine_rates() -> MachineRates:
    """Measure the peak rate of matrix multiplication and the memory bandwidth."""
    rates: MachineRates = {}
    for dtype in ("float32", "float64"):
        A, B, product = np.ones((3, 1920, 1920), dtype)
        rates[dtype] = 2 * len(A) ** 3 / measure_best_time(partial(np.matmul, A, B, out=product), 0.7)[0]
    vectors = (np.ones(size // 8) for size in _BUFFER_BYTES)
    rates["read"] = [x.nbytes / measure_best_time(partial(np.dot, x, x), 0.05)[0] for x in vectors]

    thread_count = get_worker_thread_count()
    with ThreadPoolExecutor(thread_count) as pool:

        def fill_new_buffer(size: int, mapper: Any) -> None:
            # Allocating on each call includes the page faults, at the sizes where the allocator causes them.
            list(mapper(lambda part: part.fill(1), np.array_split(np.empty(size, np.uint8), thread_count)))

        def measure_fill_time(size: int, mapper: Any) -> float:
            return measure_best_time(partial(fill_new_buffer, size, mapper), 0.08)[0]

        rates["written"] = [
            size / min(measure_fill_time(size, mapper) for mapper in (map, pool.map))
            for size in _BUFFER_BYTES
        ]
    return rates


def compute_seconds(work: Work, X: Matrix, rates: MachineRates) -> float:
    """Return the roofline time of `work`. The size and dtype of `X` select the bandwidth and peak rate."""
    read_seconds = work.bytes_read / np.interp(_count_input_bytes(X), _BUFFER_BYTES, rates["read"])
    write_seconds = work.bytes_written / np.interp(work.bytes_written, _BUFFER_BYTES, rates["written"])
    peak_rate = rates["float32" if np.can_cast(X.dtype, np.float32) else "float64"]
    return float(max(work.flop_count / peak_rate, read_seconds + write_seconds))


def _count_input_bytes(X: Matrix) -> int:
    return X.nbytes if isinstance(X, np.ndarray) else X.data.nbytes + X.indices.nbytes


def _count_output_bytes(output: Any) -> int:
    return (
        sum(map(_count_output_bytes, output)) if isinstance(output, tuple) else getattr(output, "nbytes", 0)
    )


def estimate_single_pass(X: Matrix, k: float, output: Any) -> Work:
    """Read `X` once and write `output`."""
    return Work(0, _count_input_bytes(X), _count_output_bytes(output))


def estimate_product(X: Matrix, k: float, output: Any) -> Work:
    """Multiply `X` by `k` vectors."""
    return estimate_single_pass(X, k, output)._replace(flop_count=2 * X.size * k)


def estimate_assignment(X: Matrix, k: float, output: Any, pass_count: float = 1) -> Work:
    """Compute the distance from each row to each of `k` centers `pass_count` times; write int32 labels."""
    return Work(pass_count * 2 * X.size * k, pass_count * _count_input_bytes(X), 4 * X.shape[0])


def estimate_lloyd(X: Matrix, k: float, model: Any) -> Work:
    """Run one assignment pass for each of ``model.n_iter_`` iterations."""
    return estimate_assignment(X, k, model, model.n_iter_)


def estimate_restarts(X: Matrix, k: float, model: Any) -> Work:
    """Run `RESTART_COUNT` fits, each with the iteration count of the best one."""
    return estimate_assignment(X, k, model, RESTART_COUNT * model.n_iter_)


def estimate_k_sweep(X: Matrix, k: float, output: Any) -> Work:
    """Run one assignment pass for each cluster count from 1 to `k`."""
    return estimate_assignment(X, (k + 1) / 2, output, k)


def estimate_pairwise_distances(X: Matrix, k: float, output: Any) -> Work:
    """Compute the distance of each unordered pair of rows."""
    return estimate_assignment(X, X.shape[0] / 2, output)


def estimate_scatter_matrix(X: Matrix, k: float, output: Any) -> Work:
    """Compute one triangle of the covariance or Gram matrix, or X'(X V) for `k` axes V if that is cheaper."""
    return estimate_single_pass(X, k, output)._replace(flop_count=X.size * min(*X.shape, 4 * k))


def estimate_pca_fit(X: Matrix, k: float, model: Any) -> Work:
    """Apply `estimate_scatter_matrix` to the component count of `model`."""
    return estimate_scatter_matrix(X, len(model.components_), model.components_)


def estimate_transform(X: Matrix, k: float, output: Any) -> Work:
    """Multiply `X` by the axes. ``output[1]`` is the projected matrix."""
    return estimate_product(X, output[1].shape[1], output[1])


def estimate_inverse_transform(X: Matrix, k: float, output: Any) -> Work:
    """Do the work of `estimate_transform`, with the input and the output exchanged."""
    forward = estimate_transform(X, k, output)
    return Work(forward.flop_count, bytes_read=forward.bytes_written, bytes_written=forward.bytes_read)
