"""The silhouette of a clustering."""

from contextlib import suppress
from typing import Any

import numpy as np
lazy from scipy.spatial.distance import cdist

from .._data.masks import as_unmasked_array
from .._data.matrix import Csr, Matrix, as_matrix, get_working_dtype
from .._data.operations import take_rows
from .._parameters import derive_seeds, validate_integer, validate_option
from .._progress import Callback, Reporter, StoppedError, open_reporter
from .._runtime.native import core
from .._runtime.resources import require_memory, resolve_thread_count
from .dataset import create_dataset, validate_finite_centers

_CORE_METRICS = ("euclidean", "l2", "sqeuclidean", "cosine")
# SciPy defines these on Boolean vectors, and returns meaningless values for other numbers.
_BOOLEAN_METRICS = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
_PAIRS_PER_BLOCK = 2**22  # 32 MiB of float64 distances.


def silhouette_samples(
    X: Any,
    labels: Any,
    *,
    metric: Any = "euclidean",
    n_threads: int | None = None,
    verbose: int = 0,
    callback: Callback | None = None,
    **kwds: Any,
) -> np.ndarray:
    """Return each row's silhouette, from all pairs of rows but with no n x n matrix.

    The silhouette is ``(b - a) / max(a, b)``, where ``a`` is the row's mean distance to the rest of its
    cluster and ``b`` its smallest mean distance to another cluster. It is 0 in a cluster of one row.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        With ``metric="precomputed"``, the dense n x n distances.
    labels : array-like of shape (n_samples,)
        Any sortable values, from 2 to ``n_samples - 1`` different ones.
    metric : str or callable, default="euclidean"
        ``"euclidean"``, ``"sqeuclidean"`` and ``"cosine"`` run in the core. ``"precomputed"`` takes `X` as
        the distances. Any other is passed to ``scipy.spatial.distance.cdist`` with `kwds`, block by block.
        As in scikit-learn, Boolean metrics such as ``"dice"`` treat nonzero values as True, and the distance
        from a row to itself is 0 unless `metric` is a callable. Where the distance between two all-zero rows
        is undefined, their silhouette is 0.
    n_threads, verbose, callback
        As for `KMeans`. If the callback stops the work, the result is all NaN.

    Returns
    -------
    ndarray of shape (n_samples,)
    """
    matrix = as_matrix(X)
    return _compute_silhouettes(
        matrix, _validate_labels(labels, matrix), metric, n_threads, verbose, callback, kwds
    )


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: Any = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    n_threads: int | None = None,
    verbose: int = 0,
    callback: Callback | None = None,
    **kwds: Any,
) -> float:
    """Return the mean of `silhouette_samples`.

    Parameters
    ----------
    sample_size : int, optional
        Use only this many rows, drawn with `random_state`. By default all rows are used.
    X, labels, metric, n_threads, verbose, callback
        As for `silhouette_samples`.
    """
    matrix = as_matrix(X)
    labels, n_rows = _validate_labels(labels, matrix), matrix.shape[0]
    if sample_size is not None and validate_integer("sample_size", sample_size, 1) < n_rows:
        rows = np.sort(
            core.sample_row_indices(n_rows, sample_size, rng_seed=derive_seeds(random_state, 1)[0])
        )
        is_square = metric == "precomputed" and isinstance(matrix, np.ndarray) and matrix.shape[1] == n_rows
        matrix, labels = (
            np.asarray(matrix)[np.ix_(rows, rows)] if is_square else take_rows(matrix, rows),
            labels[rows],
        )
    return float(
        _compute_silhouettes(matrix, labels, metric, n_threads, verbose, callback, kwds).mean(dtype=float)
    )


def _validate_labels(labels: Any, matrix: Matrix) -> np.ndarray:
    labels = as_unmasked_array(labels, "labels")
    if labels.shape not in ((matrix.shape[0],), (matrix.shape[0], 1)):
        raise ValueError(
            f"labels has shape {labels.shape}, but X has {matrix.shape[0]} rows: pass one label per row."
        )
    if labels.dtype.kind == "f" and np.isnan(labels).any():
        raise ValueError(f"labels contains NaN at row {np.isnan(labels).argmax()}. Label or drop such rows.")
    return labels.ravel()


def _compute_silhouettes(
    matrix: Matrix,
    labels: np.ndarray,
    metric: Any,
    n_threads: int | None,
    verbose: int,
    callback: Callback | None,
    kwds: dict[str, Any],
) -> np.ndarray:
    n_rows, n_columns = matrix.shape
    unique_labels, cluster_indices = np.unique(labels, return_inverse=True)
    if not 1 < len(unique_labels) < n_rows:
        raise ValueError(
            f"Number of labels is {len(unique_labels)}. Valid values are 2 to n_samples - 1 (inclusive)"
        )
    for ignored_keyword in ("n_jobs", "working_memory"):
        kwds.pop(ignored_keyword, None)
    if metric in ("euclidean", "l2") and kwds.pop("squared", False):
        metric = "sqeuclidean"
    values = np.full(n_rows, np.nan)
    with open_reporter(verbose, callback) as report, suppress(StoppedError):
        if metric in _CORE_METRICS and not kwds:
            if isinstance(matrix, Csr):
                required_bytes = 16 * len(matrix.data) + 16 * n_columns
            else:
                required_bytes = 8 * n_rows * (n_columns + min(n_columns + 32, len(unique_labels)))
            require_memory(required_bytes, "the rows sorted by cluster", "Pass sample_size.")
            data = create_dataset(matrix, None, metric == "cosine", resolve_thread_count(n_threads))
            on_progress = (
                None
                if report is None
                else lambda completed_rows: _report_progress(report, completed_rows, n_rows)
            )
            values = data.compute_silhouettes(
                cluster_indices,
                cluster_count=len(unique_labels),
                squared=metric == "sqeuclidean",
                report=on_progress,
            )
        else:
            if isinstance(matrix, Csr):
                validate_option("metric", metric, _CORE_METRICS)
                raise TypeError(f"For sparse X, metric={metric!r} takes no keywords, but got {sorted(kwds)}.")
            values = _compute_silhouettes_in_blocks(np.asarray(matrix), cluster_indices, metric, kwds, report)
    return values.astype(get_working_dtype(matrix), copy=False)


def _report_progress(report: Reporter | None, completed_rows: int, total: int) -> None:
    if report is not None and report("silhouette", completed_rows, total):
        raise StoppedError


def _compute_silhouettes_in_blocks(
    X: np.ndarray, cluster_indices: np.ndarray, metric: Any, kwds: dict[str, Any], report: Reporter | None
) -> np.ndarray:
    """Return the silhouettes for distances that the core does not compute."""
    is_scipy_metric = isinstance(metric, str) and metric != "precomputed"
    if is_scipy_metric:  # Some metrics, such as "hamming" and the Boolean ones, would not propagate NaN.
        validate_finite_centers(X, "X")
    if metric in _BOOLEAN_METRICS:
        X = X != 0
    elif metric != "precomputed":
        X = X.astype(get_working_dtype(X), copy=False)  # Integer differences in a callable would wrap around.
    elif X.shape[0] != X.shape[1] or np.abs(X.diagonal()).max() > 1e-5:
        raise ValueError("Precomputed distances must be a square matrix with zeros on the diagonal.")
    is_zero_row = ~X.any(axis=1) if is_scipy_metric else np.zeros(len(X), bool)
    order, cluster_sizes = np.argsort(cluster_indices, kind="stable"), np.bincount(cluster_indices)
    values = np.empty(len(X))
    block_size = max(1, _PAIRS_PER_BLOCK // len(X))
    for start in range(0, len(X), block_size):
        rows = slice(start, start + block_size)
        distances = _compute_distance_block(X, rows, metric, kwds)
        if is_scipy_metric:  # "russellrao" has a positive diagonal, and others have 0 / 0 for a zero row.
            np.fill_diagonal(distances[:, rows], 0)
        is_valid = np.isfinite(distances)
        is_valid[np.ix_(is_zero_row[rows], is_zero_row)] = True
        if not is_valid.all():
            row, other_row = np.argwhere(~is_valid)[0]
            raise ValueError(
                f"The distance between rows {start + row} and {other_row} of X is NaN or infinity with "
                f"metric={metric!r}. Drop such rows, or choose another metric."
            )
        if metric == "precomputed" and distances.min() < -1e-5:
            raise ValueError("Precomputed distances must not be negative. Turn similarities into distances.")
        distance_sums = np.add.reduceat(
            distances[:, order], np.cumsum(cluster_sizes) - cluster_sizes, axis=1, dtype=float
        )
        values[rows] = core.compute_silhouettes_from_sums(distance_sums, cluster_indices[rows], cluster_sizes)
        _report_progress(report, start + len(distance_sums), len(X))
    return values


def _compute_distance_block(X: np.ndarray, rows: slice, metric: Any, kwds: dict[str, Any]) -> np.ndarray:
    if metric == "precomputed":
        return X[rows]
    # Without V or VI, cdist would estimate them again for each block, from different rows.
    if metric == "seuclidean" and "V" not in kwds:
        kwds["V"] = X.var(axis=0, ddof=1, dtype=np.float64)
    if metric == "mahalanobis" and "VI" not in kwds:
        kwds["VI"] = np.linalg.inv(np.atleast_2d(np.cov(X.T)))
    return cdist(X[rows], X, "cityblock" if metric in ("manhattan", "l1") else metric, **kwds)
