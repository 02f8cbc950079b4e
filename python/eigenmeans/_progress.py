"""Progress reporting through progress bars and the user's callback."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
lazy from tqdm.auto import tqdm

from ._parameters import create_parameter_error, validate_integer


class Progress(NamedTuple):
    """The state of a running fit. A ``callback`` receives it, and stops the fit by returning True.

    Attributes
    ----------
    stage : str
        The name of the running stage.
    step : int
        The number of completed steps in this stage.
    total : int or None
        The maximum number of steps in this stage, if known.
    distortion : float or None
        The weighted mean squared distance from a row to its center, if the stage computes it.
    centers : ndarray of shape (n_clusters, n_features) or None
        The current centers, if the stage has any.
    """

    stage: str
    step: int
    total: int | None = None
    distortion: float | None = None
    centers: np.ndarray | None = None


type Callback = Callable[[Progress], object]


class StoppedError(Exception):
    """The callback returned True, which requests a stop."""


class Reporter:
    """A callable that takes the fields of `Progress` and returns whether the work should stop."""

    def __init__(self, verbose: bool, callback: Callback | None) -> None:
        self._verbose = verbose
        self._callback = callback
        self._bars: dict[str, Any] = {}

    def __enter__(self) -> Reporter:
        return self

    def __exit__(self, exception_type: object, *exception_info: object) -> None:
        for bar in self._bars.values():
            if exception_type is None:  # Show a stage that ended before `total` steps as complete.
                bar.total = bar.n
            bar.close()

    def __call__(
        self,
        stage: str,
        step: int,
        total: int | None = None,
        distortion: float | None = None,
        centers: np.ndarray | None = None,
    ) -> bool:
        progress = Progress(stage, step, total, distortion, centers)
        if self._verbose:
            self._update_bar(progress)
        return self._callback is not None and bool(self._callback(progress))

    def _update_bar(self, progress: Progress) -> None:
        if progress.stage not in self._bars:
            self._bars[progress.stage] = tqdm(desc=progress.stage, total=progress.total)
        bar = self._bars[progress.stage]
        bar.total = progress.total
        if progress.step < bar.n:  # The stage has started again, for example in a restart.
            bar.reset()
        if progress.distortion is not None:
            bar.set_postfix_str(f"J={progress.distortion:.6g}", refresh=False)
        bar.update(progress.step - bar.n)


_NO_REPORTER = nullcontext()


def open_reporter(verbose: object, callback: Callback | None) -> AbstractContextManager[Reporter | None]:
    """Return a context manager for a `Reporter`, or for None if there is no `verbose` or `callback`."""
    if not isinstance(verbose, (bool, np.bool_)):
        validate_integer("verbose", verbose, 0)
    if callback is not None and not callable(callback):
        raise create_parameter_error("callback", callback, "None or a function of one argument")
    return Reporter(bool(verbose), callback) if verbose or callback is not None else _NO_REPORTER
