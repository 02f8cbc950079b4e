"""The K-means estimator."""

from typing import Any, Self

import numpy as np

from .._data.dataframes import get_column_names
from .._data.matrix import as_matrix, as_weights, get_working_dtype
from .._data.validation import is_dask
from .._exceptions import warn_convergence
from .._kmeans.dataset import as_centers, validate_finite_centers
from .._kmeans.initialization import count_restarts, get_user_centers_per_seed, is_center_array
from .._kmeans.problem import (
    InMemoryKMeans,
    KMeansBackend,
    KMeansConfig,
    KMeansResult,
)
from .._kmeans.scaling import validate_scale_option
from .._parameters import derive_seeds, validate_boolean, validate_integer, validate_option, validate_real
from .._progress import Callback, open_reporter
from .._runtime.native import core
from .._runtime.resources import resolve_thread_count
from .base_kmeans import BaseKMeans, convert_rows_for_init
lazy from .._dask.blocks import Blocks
lazy from .._dask.kmeans import DaskKMeans

_EMPTY_CLUSTER_POLICIES = {"reseed": core.EmptyClusterPolicy.RESEED, "drop": core.EmptyClusterPolicy.DROP}
_REFINEMENT_MODES = {
    "auto": core.RefinementMode.BUDGETED,
    "thorough": core.RefinementMode.THOROUGH,
    False: core.RefinementMode.NONE,
}
_METRICS = ("euclidean", "cosine")


class KMeans(BaseKMeans):
    """K-means clustering with exact labels.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"k-means++", "random"}, array of shape (n_clusters, n_features) or callable, default="k-means++"
        Greedy k-means++, rows drawn at random, the initial centers, or a function
        ``init(X, n_clusters, random_state)`` that returns them.
    n_init : "auto" or int, default="auto"
        The number of restarts, of which the one with the lowest inertia is kept. ``"auto"`` is 10 for
        ``"random"`` or a function, and 1 otherwise.
    max_iter : int, default=300
        The maximum number of iterations of each Lloyd run.
    tol : float, default=1e-4
        A run ends when the centers' squared shifts add up to at most `tol` times the mean variance of the
        columns.
    verbose : int or bool, default=0
        Show progress bars.
    random_state : int, RandomState, Generator or None, default=None
        One seed gives the same bits on any number of threads.
    copy_x, algorithm
        Accepted for programs written for scikit-learn. They change nothing, and `X` is never modified.
    refine : {"auto", "thorough", False}, default="auto"
        Search for a better optimum within a budget, until trials stop improving it, or not at all. The result
        is never worse than with False. One column gets the optimal clustering. With an array as `init`,
        ``"auto"`` means False.
    empty_cluster : {"reseed", "drop"}, default="reseed"
        Move the center of an empty cluster to the row that is farthest from its center, or remove it.
    metric : {"euclidean", "cosine"}, default="euclidean"
        With ``"cosine"``, rows and centers are normalized to unit length, so a squared distance is 2 - 2 cos.
    scale : {None, "std", "range"}, default=None
        Divide each column by its weighted standard deviation or its range, as `PCA` does. A constant column
        keeps scale 1. `init` and `cluster_centers_` stay in the original units. Distances and inertia are in
        scaled units.
    n_threads : int, optional
        By default, as many as OpenMP's setting, threadpoolctl, the affinity and the container allow.
    callback : callable, optional
        Gets a `Progress` after each step, and stops the fit by returning True.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters_, n_features)
    scale_ : float64 ndarray of shape (n_features,)
        Each column's divisor. Only with `scale`.
    labels_ : ndarray of shape (n_samples,)
        After a fit to Dask input, a lazy Dask array, which is not saved or pickled.
    inertia_ : float
        The weighted sum of squared distances from the rows to their centers.
    distortion_ : float
        J, the weighted mean of those.
    history_ : ndarray of shape (n_iter_,)
        J after each iteration of the run that gave the result.
    restart_distortions_ : ndarray
        The final J of each restart. Only the best one is refined.
    n_iter_, n_clusters_, n_features_in_ : int
    feature_names_in_ : ndarray
        Only if `X` had names for its columns.

    Examples
    --------
    >>> import eigenmeans as em
    >>> model = em.KMeans(2, random_state=0).fit([[1.0], [2.0], [10.0], [12.0]])
    >>> model.cluster_centers_.ravel().tolist()
    [1.5, 11.0]
    >>> model.predict([[0.0], [9.0]]).tolist()
    [0, 1]
    """

    inertia_: float
    distortion_: float
    history_: np.ndarray
    restart_distortions_: np.ndarray
    n_iter_: int
    n_clusters_: int

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        refine: str | bool = "auto",
        empty_cluster: str = "reseed",
        metric: str = "euclidean",
        scale: str | None = None,
        n_threads: int | None = None,
        callback: Callback | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.refine = refine
        self.empty_cluster = empty_cluster
        self.metric = metric
        self.scale = scale
        self.n_threads = n_threads
        self.callback = callback

    @classmethod
    def from_centers(cls, centers: Any, **parameters: Any) -> Self:
        """Return a model that is ready to predict.

        Parameters
        ----------
        centers : array-like of shape (n_clusters, n_features)
            They are copied. The column names of a data frame are kept.
        **parameters
            Any others of `KMeans`, such as `metric`. The model has no `scale_` unless one is assigned.
        """
        values = as_centers(centers, "centers")
        values = np.array(values, get_working_dtype(values), order="C")
        validate_finite_centers(values, "centers")
        model = cls(len(values), **parameters)
        model._set_fitted(
            get_column_names(centers), values.shape[1], cluster_centers_=values, n_clusters_=len(values)
        )
        return model

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of `X`.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            Weight 0 acts as a deleted row, and an integer weight as a repeated one.

        Returns
        -------
        self
        """
        settings = self._create_config()
        k, restart_seeds = settings.n_clusters, derive_seeds(self.random_state, settings.restarts)
        backend, init_rows = _create_backend(X, sample_weight, settings)
        initial_centers = get_user_centers_per_seed(self.init, init_rows, backend.shape[1], restart_seeds, k)
        with open_reporter(self.verbose, self.callback) as report:
            result = backend.solve(k, restart_seeds, initial_centers, report)
        if result.nonempty_count < len(result.centers):
            warn_convergence(
                f"Number of distinct clusters ({result.nonempty_count}) found smaller than n_clusters ({k}). "
                "X may have too few distinct rows."
            )
        return self._set_result(result, get_column_names(X))

    def _create_config(self) -> KMeansConfig:
        validate_boolean("copy_x", self.copy_x)
        validate_option("algorithm", self.algorithm, ("lloyd", "elkan"))
        refinement = _REFINEMENT_MODES[validate_option("refine", self.refine, _REFINEMENT_MODES)]
        if is_center_array(self.init) and refinement == core.RefinementMode.BUDGETED:
            refinement = core.RefinementMode.NONE
        return KMeansConfig(
            validate_integer("n_clusters", self.n_clusters, 1),
            self.init,
            count_restarts(self.init, self.n_init, 10),
            validate_integer("max_iter", self.max_iter, 1),
            validate_real("tol", self.tol, 0),
            refinement,
            _EMPTY_CLUSTER_POLICIES[
                validate_option("empty_cluster", self.empty_cluster, _EMPTY_CLUSTER_POLICIES)
            ],
            self._is_spherical(),
            resolve_thread_count(self.n_threads),
            validate_scale_option(self.scale),
        )

    def _set_result(self, result: KMeansResult, names: np.ndarray | None) -> Self:
        inertia = float(result.inertias[-1])
        self._set_fitted(
            names,
            result.centers.shape[1],
            cluster_centers_=result.centers,
            labels_=result.labels,
            inertia_=inertia,
            distortion_=inertia / result.weight,
            history_=result.inertias / result.weight,
            restart_distortions_=result.restart_inertias / result.weight,
            n_iter_=len(result.inertias),
            n_clusters_=len(result.centers),
            **({} if result.scale is None else {"scale_": result.scale.copy()}),
        )
        return self

    def _is_spherical(self) -> bool:
        return self.metric != "euclidean" and validate_option("metric", self.metric, _METRICS) == "cosine"


def _create_backend(X: Any, sample_weight: Any, settings: KMeansConfig) -> tuple[KMeansBackend, Any]:
    """Return the backend for `X`, and the rows to give to a function passed as `init`."""
    if is_dask(X):
        blocks = Blocks(X, sample_weight)
        return DaskKMeans(blocks, settings), blocks.float_rows
    matrix = as_matrix(X)
    backend = InMemoryKMeans(matrix, as_weights(sample_weight, matrix.shape[0]), settings)
    return backend, convert_rows_for_init(X, matrix) if callable(settings.init) else None
