"""Wall-clock timing of a call."""

import time
from collections.abc import Callable
from typing import Any

_MIN_RUNS_TIMEOUT_SECONDS = 1.5  # after this time, no further run starts just to reach `min_runs`


def wait_until_idle() -> None:
    """Wait until this process uses no CPU time: BLAS threads spin after a call, and would slow the next."""
    for _ in range(25):
        cpu_time_before = time.process_time()
        time.sleep(0.012)  # longer than a scheduler tick, at which other threads' CPU time is accounted
        if time.process_time() - cpu_time_before < 0.002:
            return


def measure_best_time(call: Callable[[], Any], repeat_seconds: float, min_runs: int = 2) -> tuple[float, Any]:
    """Repeat `call` for `repeat_seconds` and `min_runs` runs. Return the best time and the last output."""
    best_seconds, remaining_runs, first_start = float("inf"), min_runs, time.perf_counter()
    while True:
        start = time.perf_counter()
        output = call()
        end = time.perf_counter()
        best_seconds, remaining_runs = min(best_seconds, end - start), remaining_runs - 1
        if end - first_start > (repeat_seconds if remaining_runs <= 0 else _MIN_RUNS_TIMEOUT_SECONDS):
            return best_seconds, output
        del output  # deallocate it outside the timed interval of the next run
