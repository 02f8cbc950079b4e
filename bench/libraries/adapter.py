"""The base classes of the library adapters."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..datasets.catalog import Matrix

# The timed calls by variant name, such as a solver. Each takes a seed, and returns the output that
# `bench.metrics.quality` evaluates.
type Variants = dict[str, Callable[[int], Any]]

LLOYD_ITERATIONS = 20
RESTART_COUNT = 100


@dataclass
class ExternalTiming:
    """The output of a variant that measures its own time and returns no result to evaluate."""

    seconds: float


class LibraryAdapter:
    """A benchmarked library.

    A subclass has a method ``prepare_<operation>(X, k)`` for each operation that it supports. The method
    does the untimed setup and returns `Variants`, which are empty if the library is skipped for that input.
    """

    name: str  # of the distribution
    module: str
    is_peer = True  # whether speed-ups are computed against this library
    float32_only = False
    needs_older_python = False

    def supports(self, operation: str) -> bool:
        return hasattr(self, f"prepare_{operation}")

    def prepare(self, operation: str, X: Matrix, k: float, **options: Any) -> Variants:
        return getattr(self, f"prepare_{operation}")(X, k, **options)

    @contextmanager
    def open_session(self) -> Iterator[None]:
        """Configure the library and hold its resources for the duration of one measurement."""
        yield


class DaskAdapter(LibraryAdapter):
    """A library that can run on a local Dask cluster of two single-threaded workers."""

    @contextmanager
    def open_session(self) -> Iterator[None]:
        with ExitStack() as self._resources:
            yield

    @cached_property
    def _client(self) -> Any:
        from distributed import Client

        options = {"n_workers": 2, "threads_per_worker": 1, "silence_logs": "ERROR"}
        return self._resources.enter_context(
            Client(
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                **options,
            )
        )

    def _to_dask_array(self, X: Matrix) -> Any:
        """Return `X` as a Dask array of eight blocks, persisted in the workers' memory."""
        import dask.array as da
        from distributed import wait

        blocks = np.array_split(X, 8)
        futures = self._client.scatter(blocks)
        parts = [da.from_delayed(f, b.shape, b.dtype) for f, b in zip(futures, blocks, strict=True)]
        array = da.concatenate(parts).persist()
        wait(array)
        return array


def is_eigendecomposition_feasible(X: Matrix) -> bool:
    """Return whether `X` is dense, with a covariance or Gram matrix small enough to decompose fully."""
    return isinstance(X, np.ndarray) and min(X.shape) <= 1000
