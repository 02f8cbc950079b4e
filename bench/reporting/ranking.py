"""Stores the results of the `random_shapes` and `api_coverage` suites, and ranks them by speed-up."""

from collections.abc import Iterable
from statistics import geometric_mean
from typing import NamedTuple

from ..harness.environment import BenchEnvironment
from ..harness.result_store import ResultStore
from .tables import format_milliseconds, format_ratio, format_table

LOW_SPEEDUP = 2  # comparisons below this speed-up are counted, and shown with their roofline time
SHORT_CALL_SECONDS = 20e-6  # below this time, the interpreter and input validation dominate a call
SHORT_CALL_TEXT = f"{1e6 * SHORT_CALL_SECONDS:.0f} µs"


class Comparison(NamedTuple):
    """The times of eigenmeans and of one peer, for one call on one input."""

    call: str
    input: str
    seconds: float
    roofline_seconds: float
    peer: str
    peer_seconds: float

    @property
    def speedup(self) -> float:
        return self.peer_seconds / self.seconds

    @property
    def is_short_call(self) -> bool:
        return self.seconds < SHORT_CALL_SECONDS

    def format_roofline(self) -> str:
        """Return the roofline time and its fraction of `seconds`, if the speed-up is below `LOW_SPEEDUP`."""
        if self.speedup >= LOW_SPEEDUP:
            return ""
        if self.is_short_call:
            return f"under {SHORT_CALL_TEXT}"
        return f"{format_milliseconds(self.roofline_seconds)} ({self.roofline_seconds / self.seconds:.0%})"


def save_comparisons(
    store: ResultStore, section: str, key: str, comparisons: list[Comparison], *, merge: bool = False
) -> None:
    """Replace the comparisons under `key`. With `merge`, keep stored ones for other calls and inputs."""
    stored = store.sections[section].get(key, {}).get("rows", []) if merge else []
    by_call_and_input = {(row[0], row[1]): row for row in (*stored, *comparisons)}
    store.save_rows(section, key, list(by_call_and_input.values()))


def load_comparisons(store: ResultStore, section: str) -> list[Comparison]:
    """Return the comparisons under all keys of `section`."""
    return [Comparison(*row) for entry in store.sections[section].values() for row in entry["rows"]]


def format_ranking(comparisons: Iterable[Comparison], max_rows: int | None = None) -> str:
    """Return a table of at most `max_rows` comparisons, lowest speed-up first."""
    header = ("Speed-up", "Call", "Input", "eigenmeans, ms", "Peer", "Peer, ms", "Roofline, ms (efficiency)")
    rows = [
        (
            format_ratio(comparison.speedup),
            comparison.call,
            comparison.input,
            format_milliseconds(comparison.seconds),
            comparison.peer,
            format_milliseconds(comparison.peer_seconds),
            comparison.format_roofline(),
        )
        for comparison in sorted(comparisons, key=lambda comparison: comparison.speedup)[:max_rows]
    ]
    return format_table(header, rows)


def format_summary(comparisons: list[Comparison]) -> str:
    """Return the geometric mean of the speed-ups, and how many are below `LOW_SPEEDUP`."""
    low = [comparison for comparison in comparisons if comparison.speedup < LOW_SPEEDUP]
    mean = format_ratio(geometric_mean(comparison.speedup for comparison in comparisons))
    text = f"geometric mean {mean}; {len(low)} of {len(comparisons)} are under {format_ratio(LOW_SPEEDUP)}."
    if short_call_speedups := [comparison.speedup for comparison in low if comparison.is_short_call]:
        count, lowest = len(short_call_speedups), format_ratio(min(short_call_speedups))
        text += f" Of those, {count} take under {SHORT_CALL_TEXT} (lowest speed-up {lowest})."
    return text


def print_comparisons(
    comparisons: list[Comparison], failures: list[str], environment: BenchEnvironment
) -> None:
    """Print the ranking, the summary and the failures of a run."""
    if comparisons:
        print(f"{format_ranking(comparisons)}\n\nWith {environment}: {format_summary(comparisons)}")
    print("".join(f"Failed: {failure}\n" for failure in failures), flush=True)
