"""K-means from small batches of rows."""

from typing import Any, Self

import numpy as np

from .._data.dataframes import get_column_names
from .._data.matrix import Csr, Matrix, as_matrix, as_weights, get_working_dtype
from .._data.operations import take_dense_rows, take_rows
from .._kmeans.dataset import create_dataset, create_fit_dataset, reject_non_finite, report_global_row_index
from .._kmeans.initialization import count_restarts, get_user_centers
from .._kmeans.minibatch import BatchSampler, MiniBatchState, run_final_iteration
from .._kmeans.prediction import compute_labels_and_inertia, find_labels
from .._kmeans.scaling import ColumnScaling, fit_scaling, validate_scale_option
from .._parameters import derive_seeds, validate_boolean, validate_integer, validate_real
from .._progress import Callback, Reporter, open_reporter
from .._runtime.native import core
from .._runtime.resources import resolve_thread_count
from .base_kmeans import BaseKMeans, convert_rows_for_init


class MiniBatchKMeans(BaseKMeans):
    """Mini-batch K-means (Sculley, 2010), for streams and for approximate results on very many rows.

    Parameters
    ----------
    n_clusters, init, verbose, random_state, n_threads, callback
        As for `KMeans`.
    max_iter : int, default=100
        The maximum total size of the batches of `fit`, in passes over the rows.
    batch_size : int, default=1024
    compute_labels : bool, default=True
        End `fit` with one Lloyd iteration over all rows, which sets `labels_` and an exact `inertia_`.
    tol : float, default=0.0
        Stop when a step's squared shifts add up to at most `tol` times the mean variance of the columns.
    max_no_improvement : int or None, default=10
        Stop after this many consecutive steps that do not lower the smoothed inertia.
    init_size : int, optional
        The rows sampled for initialization. By default, three times `batch_size` or `n_clusters`.
    n_init : "auto" or int, default="auto"
        The number of initializations tried, of which the one with the lowest inertia is used. ``"auto"`` is 3
        for ``"random"`` or a function, and 1 otherwise.
    reassignment_ratio : float, default=0.01
        A center that has received less than this fraction of the largest center's weight moves to a random
        row, unless removing it would add more inertia than the move saves.
    scale : {None, "std", "range"}, default=None
        As for `KMeans`. `partial_fit` learns the scales from its first batch, and keeps them.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    scale_ : float64 ndarray of shape (n_features,)
        Each column's divisor. Only with `scale`.
    labels_ : ndarray of shape (n_samples,)
        Of the rows of the last call, if `compute_labels`.
    inertia_ : float
        Of those rows, or an estimate from the batches without `compute_labels`.
    n_iter_, n_steps_ : int
        The number of passes over the rows, rounded up, and the number of batches.
    n_features_in_, feature_names_in_
    """

    inertia_: float
    n_iter_: int
    n_steps_: int
    _cluster_weights: np.ndarray  # the total weight that each center has received
    _rows_since_check: int  # since the last reassignment check; negative while the checks back off
    _seed: int

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Any = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
        scale: str | None = None,
        n_threads: int | None = None,
        callback: Callback | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio
        self.scale = scale
        self.n_threads = n_threads
        self.callback = callback

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of `X` from batches drawn at random, in proportion to `sample_weight`."""
        matrix = as_matrix(X)
        n_rows = matrix.shape[0]
        sampler = BatchSampler(
            matrix, as_weights(sample_weight, n_rows), resolve_thread_count(self.n_threads)
        )
        batch_size = min(validate_integer("batch_size", self.batch_size, 1), n_rows)
        max_steps = validate_integer("max_iter", self.max_iter, 1) * n_rows // batch_size
        scaling = self._fit_scaling(sampler)
        state = self._initialize_state(X, sampler, scaling)
        state.set_training_rows(sampler, centers_are_rows=isinstance(self.init, str))
        with open_reporter(self.verbose, self.callback) as report:
            distortion = self._run_steps(state, sampler, scaling, batch_size, max_steps, report)

        if validate_boolean("compute_labels", self.compute_labels):
            state.centers, labels, inertia = run_final_iteration(sampler, state.centers, scaling)
            results = {"labels_": labels, "inertia_": inertia}
        else:
            reject_non_finite(
                create_dataset(matrix, None, False, sampler.thread_count)
            )  # in the rows that no batch drew
            results = {"inertia_": distortion * sampler.total_weight}
        n_iter = -(-state.step_count * batch_size // n_rows)
        self._set_fitted(
            get_column_names(X), matrix.shape[1], n_iter_=n_iter, **state.get_attributes(), **results
        )
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take one step with all rows of `X` as the batch. The first call also initializes the centers."""
        is_fitted = self.__sklearn_is_fitted__()
        matrix = self._validate_input(X) if is_fitted else as_matrix(X)
        if is_fitted and get_working_dtype(self._get_centers()) == np.float64:
            matrix = _convert_to_float64(matrix)
        sampler = BatchSampler(
            matrix, as_weights(sample_weight, matrix.shape[0]), resolve_thread_count(self.n_threads)
        )
        if is_fitted:
            state = self._restore_state(sampler)
        else:
            state = self._initialize_state(X, sampler, self._fit_scaling(sampler))
        labels = find_labels(matrix, state.centers, False, sampler.thread_count, state.scale)
        state.update(matrix, sampler.weights, labels, sampler.thread_count)
        results: dict[str, Any] = {}
        if validate_boolean("compute_labels", self.compute_labels):
            results["labels_"], results["inertia_"] = compute_labels_and_inertia(
                matrix, sampler.weights, state.centers, False, sampler.thread_count, state.scale
            )
        if hasattr(self, "n_iter_"):
            results["n_iter_"] = self.n_iter_
        names = getattr(self, "feature_names_in_", None) if is_fitted else get_column_names(X)
        self._set_fitted(names, matrix.shape[1], **state.get_attributes(), **results)
        return self

    def _fit_scaling(self, sampler: BatchSampler) -> ColumnScaling | None:
        kind = validate_scale_option(self.scale)
        if kind is None:
            return None
        return fit_scaling(sampler.matrix, sampler.weights, kind, False, sampler.thread_count)

    def _initialize_state(
        self, X: Any, sampler: BatchSampler, scaling: ColumnScaling | None
    ) -> MiniBatchState:
        """Initialize the centers `n_init` times on a sample, and keep those with the lowest inertia on it."""
        k, (n_rows, n_columns) = validate_integer("n_clusters", self.n_clusters, 1), sampler.matrix.shape
        size = self._compute_init_size(k)
        seed, *init_seeds = derive_seeds(self.random_state, 1 + count_restarts(self.init, self.n_init, 3))
        sample, weights = sampler.matrix, sampler.weights
        if size < n_rows:
            rows = sampler.draw_rows(size, np.random.default_rng(seed))
            sample, weights = take_rows(sampler.matrix, rows), None
            if callable(self.init) and isinstance(sample, Csr):
                X = X.tocsr()[rows]
        init_rows = convert_rows_for_init(X, sample) if callable(self.init) else None
        scale = None if scaling is None else scaling.scale
        with report_global_row_index(sampler.matrix, False, sampler.thread_count):
            dataset = create_fit_dataset(sample, weights, False, sampler.thread_count, k, scaling)

            def choose_initial_centers(init_seed: int) -> np.ndarray:
                if not isinstance(self.init, str):
                    return get_user_centers(self.init, init_rows, (k, n_columns), init_seed)
                if self.init == "random":
                    rows = core.sample_row_indices(sample.shape[0], k, weights=weights, rng_seed=init_seed)
                    return take_dense_rows(sample, rows)
                return take_dense_rows(sample, dataset.run_kmeans_plusplus(k, rng_seed=init_seed))

            def compute_inertia(centers: np.ndarray) -> float:
                scaled_centers = centers if scaling is None else scaling.transform(centers)
                return dataset.assign_and_compute_inertia(scaled_centers)[1]

            candidates = [choose_initial_centers(init_seed) for init_seed in init_seeds]
            best = candidates[0] if len(candidates) == 1 else min(candidates, key=compute_inertia)
        centers, ratio = (
            best.astype(get_working_dtype(sample), order="C"),
            self._validate_reassignment_ratio(),
        )
        return MiniBatchState(centers, np.zeros(k), 0, 0, seed, ratio, scale)

    def _compute_init_size(self, k: int) -> int:
        size = 3 * validate_integer("batch_size", self.batch_size, 1)
        if self.init_size is not None:
            size = validate_integer("init_size", self.init_size, 1)
        return size if size >= k else 3 * k

    def _restore_state(self, sampler: BatchSampler) -> MiniBatchState:
        centers, scale = (
            self._get_centers().astype(get_working_dtype(sampler.matrix), order="C"),
            self._get_scale(),
        )
        if scale is None and (scaling := self._fit_scaling(sampler)) is not None:
            scale = scaling.scale
        ratio = self._validate_reassignment_ratio()
        if len(getattr(self, "_cluster_weights", ())) != len(centers):  # The user assigned the centers.
            seed = derive_seeds(self.random_state, 1)[0]
            return MiniBatchState(centers, np.zeros(len(centers)), 0, 0, seed, ratio, scale)
        return MiniBatchState(
            centers,
            self._cluster_weights.copy(),
            self.n_steps_,
            self._rows_since_check,
            self._seed,
            ratio,
            scale,
        )

    def _validate_reassignment_ratio(self) -> float:
        return validate_real("reassignment_ratio", self.reassignment_ratio, 0)

    def _run_steps(
        self,
        state: MiniBatchState,
        sampler: BatchSampler,
        scaling: ColumnScaling | None,
        batch_size: int,
        max_steps: int,
        report: Reporter | None,
    ) -> float:
        """Take steps until one of the stopping rules holds, and return the smoothed distortion."""
        max_no_improvement = max_steps
        if self.max_no_improvement is not None:
            max_no_improvement = validate_integer("max_no_improvement", self.max_no_improvement, 0)
        tol = validate_real("tol", self.tol, 0)
        shift_tolerance = tol * sampler.compute_mean_variance(scaling) if tol > 0 else 0
        rng = np.random.default_rng([state.seed, 1])
        # An exponential average over about one pass.
        smoothing = min(1.0, 2 * batch_size / (sampler.matrix.shape[0] + 1))
        smoothed_distortion, best_distortion, best_step = 0.0, np.inf, 0
        with report_global_row_index(sampler.matrix, False, sampler.thread_count):
            for step in range(1, max_steps + 1):
                previous_centers = state.centers.copy() if tol > 0 else None
                batch = take_rows(sampler.matrix, sampler.draw_rows(batch_size, rng), sampler.thread_count)
                labels, batch_inertia = compute_labels_and_inertia(
                    batch, None, state.centers, False, sampler.thread_count, state.scale
                )
                state.update(batch, None, labels, sampler.thread_count)
                # The first batch measures only the initial centers, so the average restarts at the second.
                smoothed_distortion += (1 if step <= 2 else smoothing) * (
                    batch_inertia / batch_size - smoothed_distortion
                )
                if step <= 2 or smoothed_distortion < best_distortion:
                    best_distortion, best_step = smoothed_distortion, step
                should_stop = report is not None and report(
                    "minibatch", step, max_steps, smoothed_distortion, state.centers.copy()
                )
                shift = np.inf
                if previous_centers is not None:
                    divisor = 1 if scaling is None else scaling.scale
                    shift = np.square((state.centers - previous_centers) / divisor, dtype=float).sum()
                if (
                    should_stop
                    or shift <= shift_tolerance
                    or (step > 1 and step - best_step >= max_no_improvement)
                ):
                    break
        return smoothed_distortion


def _convert_to_float64(matrix: Matrix) -> Matrix:
    """Return a batch that is computed in float64, so that it does not round float64 centers to float32."""
    if get_working_dtype(matrix) == np.float64:
        return matrix
    if isinstance(matrix, Csr):
        return matrix._replace(data=matrix.data.astype(np.float64))
    return matrix.astype(np.float64)
