"""The PCA estimator."""

import operator
from typing import Any, Self

import numpy as np

from .._data.dataframes import get_column_names
from .._data.matrix import as_matrix, as_weights
from .._data.validation import is_dask
from .._parameters import derive_seeds, validate_boolean, validate_integer, validate_option, validate_real
from .._pca.accuracy import Decomposition
from .._pca.config import SCALES, PcaConfig, validate_n_components
from .._pca.input_precision import get_input_epsilon
from .._pca.row_reducer import InMemoryRowReducer
from .._pca.solver_selection import PcaDriver
from .._progress import Callback, Reporter, StoppedError, open_reporter
from .._runtime.resources import resolve_thread_count
from .base_pca import BasePCA, build_fitted_attributes
lazy from .._dask.blocks import Blocks
lazy from .._dask.pca import DaskRowReducer

_SOLVERS = ("auto", "jacobi", "full", "covariance_eigh", "arpack", "randomized")


class PCA(BasePCA):
    """Principal component analysis with exact axes, for dense and sparse data of any shape.

    Parameters
    ----------
    n_components : int, float, "mle" or None, default=None
        A count; a fraction between 0 and 1, for the fewest components that keep at least that much of the
        variance; Minka's choice; or all.
    whiten : bool, default=False
        Divide the scores by their standard deviations. A component with no variance whitens to 0.
    svd_solver : str, default="auto"
        ``"jacobi"`` decomposes the covariance of up to 256 columns with Eigen's JacobiSVD. ``"auto"`` and
        scikit-learn's names all choose the cheapest solver that is exact.
    scale : {None, "std", "range"}, default=None
        Divide each column by its standard deviation or its range, as learned in `fit`. A constant column
        keeps scale 1.
    copy, tol, iterated_power, n_oversamples, power_iteration_normalizer, random_state
        Accepted for programs written for scikit-learn. They change nothing, and `X` is never modified.
    n_threads : int, optional
        By default, as many as OpenMP's setting, threadpoolctl, the affinity and the container allow.
    verbose : int or bool, default=0
        Show a progress bar.
    callback : callable, optional
        Gets a `Progress` after each pass over the rows. If it returns True, `fit` returns at once and leaves
        the estimator as it was, since half-converged axes would not be exact.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
        The axes, in scaled units. The largest entry of each is positive.
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray of shape (n_components_,)
    loadings_ : ndarray of shape (n_features, n_components_)
    mean_, scale_ : float64 ndarray of shape (n_features,)
    noise_variance_ : float
        The mean variance of the components omitted.
    solver_ : str
        The solver that gave the result: ``"covariance"``, ``"jacobi"``, ``"gram"``, ``"krylov"``, or for
        ill-conditioned input ``"graded"``, ``"qr"`` or ``"svd"``.
    n_components_, n_samples_, n_features_in_ : int
    feature_names_in_ : ndarray
        Only if `X` had names for its columns.

    Examples
    --------
    >>> import eigenmeans as em
    >>> pca = em.PCA(0.99).fit([[0.0, 0.0], [3.0, 4.0], [6.0, 8.0]])
    >>> pca.components_.round(6).tolist()
    [[0.6, 0.8]]
    >>> pca.transform([[9.0, 12.0]]).round(6).tolist()
    [[10.0]]
    """

    n_samples_: int

    def __init__(
        self,
        n_components: float | str | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
        scale: str | None = None,
        n_threads: int | None = None,
        verbose: int = 0,
        callback: Callback | None = None,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state
        self.scale = scale
        self.n_threads = n_threads
        self.verbose = verbose
        self.callback = callback

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the principal axes of the rows of `X`.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            Weight 0 acts as a deleted row, and an integer weight as a repeated one. Variances divide by
            ``sum(w) - 1`` for integer weights, and by ``sum(w) - sum(w**2) / sum(w)`` for others.

        Returns
        -------
        self
        """
        validate_boolean("whiten", self.whiten)
        if any(map(operator.is_not, _get_ignored_parameters(self), _IGNORED_DEFAULTS, strict=True)):
            self._validate_ignored_parameters()
        jacobi = validate_option("svd_solver", self.svd_solver, _SOLVERS) == "jacobi"
        scale = validate_option("scale", self.scale, SCALES)
        config = PcaConfig(
            validate_n_components(self.n_components), scale, resolve_thread_count(self.n_threads)
        )
        try:
            with open_reporter(self.verbose, self.callback) as report:
                decomposition, factor = _create_driver(X, sample_weight, config, report).decompose(jacobi)
        except StoppedError:
            return self
        return self._set_result(decomposition, get_column_names(X), factor)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return exactly what `transform` returns for `X`."""
        # scikit-learn's PCA calls no override of either method, so subclasses override this one too.
        return PCA.transform(PCA.fit(self, X, y, sample_weight), X)

    def _validate_ignored_parameters(self) -> None:
        validate_boolean("copy", self.copy)
        validate_real("tol", self.tol, 0)
        if not (isinstance(self.iterated_power, str) and self.iterated_power == "auto"):
            validate_integer("iterated_power", self.iterated_power, 0)
        validate_integer("n_oversamples", self.n_oversamples, 1)
        validate_option(
            "power_iteration_normalizer", self.power_iteration_normalizer, ("auto", "QR", "LU", "none")
        )
        # Checking a generator would advance it.
        if not isinstance(self.random_state, (type(None), np.random.RandomState, np.random.Generator)):
            derive_seeds(self.random_state, 0)

    def _set_result(self, decomposition: Decomposition, names: np.ndarray | None, factor: float = 1) -> Self:
        """Set the fitted attributes from the `decomposition` of the rows times `factor`."""
        fitted = build_fitted_attributes(decomposition)
        if factor != 1:
            is_scaled = decomposition.spec.scale is not None
            for name in ("mean_", "scale_" if is_scaled else "singular_values_"):
                fitted[name] = fitted[name] / factor
            for name in () if is_scaled else ("explained_variance_", "noise_variance_"):
                fitted[name] = fitted[name] / factor / factor  # The factor's square could overflow.
        self._set_fitted(
            names, len(fitted["mean_"]), n_samples_=decomposition.spec.moments.sample_count, **fitted
        )
        return self


# The ignored parameters are validated only if they differ from their defaults, to keep small fits fast.
_get_ignored_parameters = operator.attrgetter(
    "copy", "tol", "iterated_power", "n_oversamples", "power_iteration_normalizer", "random_state"
)
_IGNORED_DEFAULTS = _get_ignored_parameters(PCA())


def _create_driver(X: Any, sample_weight: Any, config: PcaConfig, report: Reporter | None) -> PcaDriver:
    if is_dask(X):
        return PcaDriver(DaskRowReducer(Blocks(X, sample_weight), get_input_epsilon(X)), config, report)
    matrix = as_matrix(X)
    if matrix is not X:
        config = config._replace(input_epsilon=get_input_epsilon(X))
    rows = InMemoryRowReducer(matrix, as_weights(sample_weight, matrix.shape[0]), config.thread_count)
    return PcaDriver(rows, config, report)
