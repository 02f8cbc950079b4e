"""Initial centers: the `init` and `n_init` parameters, and k-means++ on its own."""

from typing import Any

import numpy as np

from .._data.matrix import as_matrix, as_weights, get_working_dtype
from .._exceptions import warn
from .._parameters import derive_seeds, validate_integer, validate_option
from .._progress import Callback, open_reporter
from .._runtime.resources import resolve_thread_count
from .dataset import as_centers, create_fit_dataset, reject_non_finite

_MAX_LOCAL_TRIALS = 10_000


def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    x_squared_norms: Any = None,
    random_state: Any = None,
    n_local_trials: int | None = None,
    n_threads: int | None = None,
    verbose: int = 0,
    callback: Callback | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Choose initial centers by greedy k-means++.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    n_clusters : int
    sample_weight : array-like of shape (n_samples,), optional
    x_squared_norms : ignored
        Accepted for programs written for scikit-learn.
    random_state : int, RandomState, Generator or None, default=None
    n_local_trials : int, optional
        The number of candidate rows for each center, at most 10,000. The one that lowers the inertia most is
        kept. The default is ``2 + int(log(n_clusters))``.
    n_threads, verbose, callback
        As for `KMeans`, but the callback cannot stop the work, as all centers are needed.

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
    indices : ndarray of shape (n_clusters,)
        The index in `X` of each center.
    """
    k = validate_integer("n_clusters", n_clusters, 1)
    trials = 0 if n_local_trials is None else validate_integer("n_local_trials", n_local_trials, 1)
    if trials > _MAX_LOCAL_TRIALS:
        raise ValueError(f"n_local_trials must be at most {_MAX_LOCAL_TRIALS}, not {trials}.")
    matrix = as_matrix(X)
    dataset = create_fit_dataset(
        matrix, as_weights(sample_weight, matrix.shape[0]), False, resolve_thread_count(n_threads), k
    )
    with open_reporter(verbose, callback) as report:
        report_center = None if report is None else lambda center_count: report("seeding", center_count, k)
        indices = dataset.run_kmeans_plusplus(
            k, trial_count=trials, rng_seed=derive_seeds(random_state, 1)[0], report=report_center
        )
    centers = dataset.read_rows(indices).astype(get_working_dtype(matrix), copy=False)
    if k == 1:
        reject_non_finite(dataset)  # For k > 1, sampling the second center has read all rows.
    return centers, indices


def is_center_array(init: Any) -> bool:
    """Return whether `init` is an array of centers, and not a method name or a function."""
    return not isinstance(init, str) and not callable(init)


def count_restarts(init: Any, n_init: Any, random_restart_count: int) -> int:
    """Return the number of restarts. ``"auto"`` is 1 for k-means++ and for an array of centers."""
    if isinstance(init, str):
        validate_option("init", init, ("k-means++", "random"))
    if isinstance(n_init, str):
        validate_option("n_init", n_init, ("auto",))
        return 1 if is_center_array(init) or init == "k-means++" else random_restart_count
    restarts = validate_integer("n_init", n_init, 1)
    if restarts > 1 and is_center_array(init):
        warn(f"Explicit initial center position passed: running once, not n_init={restarts}.", RuntimeWarning)
        return 1
    return restarts


def get_user_centers_per_seed(
    init: Any, X: Any, n_columns: int, seeds: list[int], k: int
) -> list[np.ndarray]:
    """Return the user's initial centers for each random seed, or an empty list if `init` names a method."""
    return (
        [] if isinstance(init, str) else [get_user_centers(init, X, (k, n_columns), seed) for seed in seeds]
    )


def get_user_centers(init: Any, X: Any, shape: tuple[int, int], seed: int) -> np.ndarray:
    """Return the initial centers from an array or a function passed as `init`, with `shape` validated."""
    if callable(init):
        init = init(X, shape[0], random_state=np.random.RandomState(seed % 2**32))
    centers = as_centers(init, "init")
    for axis, axis_name in enumerate(("clusters", "features of the data")):
        if centers.shape[axis] != shape[axis]:
            raise ValueError(
                f"The shape of the initial centers {centers.shape} does not match the number of {axis_name} "
                f"{shape[axis]}."
            )
    return centers
