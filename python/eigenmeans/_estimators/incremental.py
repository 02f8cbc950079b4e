"""PCA of a stream of batches."""

from contextlib import suppress
from typing import Any, Self

import numpy as np

from .._data.dataframes import get_column_names
from .._data.matrix import Csr, Matrix, as_matrix, as_weights
from .._data.operations import take_rows
from .._parameters import validate_boolean, validate_integer, validate_option
from .._pca.accuracy import DecompositionSpec
from .._pca.assigned_attributes import (
    SUMMARY_ATTRIBUTES,
    compute_checksums,
    summarize_attributes,
    validate_attribute,
)
from .._pca.config import SCALES, PcaConfig, validate_n_components
from .._pca.input_precision import get_input_epsilon
from .._pca.moments import Moments, check_finite_values
from .._pca.solvers.covariance import decompose_moments
from .._pca.solvers.gram import StoredFactor, decompose_by_gram
from .._pca.stream import (
    add_batch,
    canonicalize_summary,
    has_few_rows,
    merge_all,
    merge_column_statistics,
    triangularize_factor,
)
from .._persistence.schema import encode_state
from .._progress import Callback, Reporter, open_reporter
from .._runtime.resources import resolve_thread_count
from .base_pca import BasePCA, build_fitted_attributes

# The attributes that are computed when one of them is first accessed.
_LAZY_ATTRIBUTES = (
    "components_",
    "explained_variance_",
    "explained_variance_ratio_",
    "singular_values_",
    "scale_",
    "noise_variance_",
    "n_components_",
    "solver_",
)
_ENTRIES_PER_STEP = 2**25  # of `fit`, between two reports of progress


class IncrementalPCA(BasePCA):
    """PCA from batches of rows. It merges summaries, so it equals `PCA` on the same rows in any order.

    The summary is a float64 matrix of d x d entries for d columns, and a fit holds up to six of those,
    or a few more in a long stream. If six do not fit in memory, it raises MemoryError. The axes are computed
    when they are first used, not after every batch. A saved or pickled model contains only what follows
    from the mean and covariance, and no training rows.

    Parameters
    ----------
    n_components, whiten, scale, n_threads, verbose
        As for `PCA`. Until enough rows have arrived, there are fewer components than requested, and
        ``"mle"`` keeps them all.
    copy, batch_size
        Accepted for programs written for scikit-learn. They change no result.
    callback : callable, optional
        Receives a `Progress` during `fit`. If it returns True, the model covers only the rows read so far.

    Attributes
    ----------
    n_samples_seen_ : int
    var_ : ndarray of shape (n_features,)
        The variance of each column, with divisor n.
    batch_size_ : int
        Set by `fit`, as in scikit-learn.

    The others are those of `PCA`.
    """

    _extra_fitted_names = BasePCA._extra_fitted_names + _LAZY_ATTRIBUTES

    n_samples_seen_: int
    var_: np.ndarray
    # Dicts and lists, not named tuples, because `save` stores them.
    _moments: dict[str, Any]
    _pending_moments: list[dict[str, Any]]  # of batches that are not yet merged into `_moments`
    _config: dict[str, Any]
    _checksums: dict[str, int]  # of the attributes as they were computed, to detect the user's edits

    def __init__(
        self,
        n_components: float | str | None = None,
        *,
        whiten: bool = False,
        copy: bool = True,
        batch_size: int | None = None,
        scale: str | None = None,
        n_threads: int | None = None,
        verbose: int = 0,
        callback: Callback | None = None,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.copy = copy
        self.batch_size = batch_size
        self.scale = scale
        self.n_threads = n_threads
        self.verbose = verbose
        self.callback = callback

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Discard earlier batches, and fit all rows of `X`. The parameters are those of `PCA.fit`."""
        matrix = as_matrix(X)
        n_rows, n_columns = matrix.shape
        config, weights = self._validate_config(X, n_columns), as_weights(sample_weight, n_rows)
        batch_size = (
            5 * n_columns if self.batch_size is None else validate_integer("batch_size", self.batch_size, 1)
        )
        with open_reporter(self.verbose, self.callback) as report:
            if report is None:
                parts = add_batch([], matrix, weights, config)[0]
            else:
                parts = _summarize_in_steps(matrix, weights, config, report)
        moments = merge_all(parts, config.thread_count)
        state = _build_fitted_state(parts, moments, config, **_compute_decomposed_attributes(moments, config))
        self._set_fitted(get_column_names(X), n_columns, batch_size_=batch_size, **state)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return exactly what `transform` returns for `X`."""
        # A subclass written for scikit-learn has a `fit` without `sample_weight`.
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return self.fit(X, y, **weights).transform(X)

    def partial_fit(self, X: Any, y: Any = None, check_input: bool = True, sample_weight: Any = None) -> Self:
        """Add a batch of rows.

        If fitted attributes were copied in or edited, the model continues from them, as scikit-learn's does.
        That requires `components_`, `singular_values_`, `mean_`, `var_` and `n_samples_seen_`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Any number of rows, from one on.
        y, check_input : ignored
            Input is always checked.
        sample_weight : array-like of shape (n_samples,), optional
            As for `PCA.fit`. A batch whose weights are all zero changes nothing.

        Returns
        -------
        self
        """
        matrix, earlier, names = as_matrix(X), self._get_resumed_parts(), get_column_names(X)
        n_rows, n_columns = matrix.shape
        if earlier:
            self._check_feature_names(names)
            self._check_feature_count(n_columns, len(earlier[0].shift))
            names = getattr(self, "feature_names_in_", None)
        config, weights = (
            self._validate_config(X, n_columns),
            as_weights(sample_weight, n_rows, allow_all_zero=True),
        )
        if earlier and earlier[0].component_limit is not None:
            config = _limit_component_count(config, earlier[0].component_limit)
        if weights is not None and not weights.any():
            check_finite_values(matrix, config.thread_count)
            return self
        self._set_fitted(
            names, n_columns, **_build_fitted_state(*add_batch(earlier, matrix, weights, config), config)
        )
        return self

    def __getattr__(self, name: str) -> Any:
        state = vars(self)  # A batch that arrives meanwhile replaces it, and so gets no stale axes.
        if name not in _LAZY_ATTRIBUTES or "_moments" not in state:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        config = PcaConfig(**state["_config"], thread_count=resolve_thread_count(self.n_threads))
        moments = merge_all(_get_partial_summaries(state), config.thread_count)
        if isinstance(config.n_components, int):
            config = config._replace(n_components=min(config.n_components, moments.sample_count))
        elif config.n_components == "mle" and moments.sample_count < len(moments.shift):
            config = config._replace(n_components=None)
        fitted = _compute_decomposed_attributes(moments, config)
        state["_checksums"] = state["_checksums"] | compute_checksums(fitted)
        # What the user has assigned stays.
        state.update(fitted | state)
        return state[name]

    def __dir__(self) -> set[str]:
        return {*super().__dir__(), *(_LAZY_ATTRIBUTES if "_moments" in vars(self) else ())}

    def __getstate__(self) -> dict[str, Any]:
        """Return the state for `save`, pickle and copy, with a summary that reveals no training row."""
        if "_moments" not in vars(self):
            return super().__getstate__()
        # The canonical summary rounds differently, so the axes are stored for the copy to give the same bits.
        # Rows whose squares underflow have no axes yet, but can be saved.
        with suppress(ValueError):
            _ = self.solver_
        keep_range = "range" in (self._config["scale"], self.scale)
        moments = canonicalize_summary(
            _get_partial_summaries(vars(self)), keep_range, resolve_thread_count(self.n_threads)
        )
        summary = encode_state(type(self), {"_moments": moments._asdict(), "_pending_moments": []})
        return super().__getstate__() | summary

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state)
        if "_moments" in vars(self):
            factor = triangularize_factor(self._moments["factor"], resolve_thread_count(None))
            self._moments = self._moments | {"factor": factor}
            if "_checksums" not in vars(self):  # Older files have none.
                self._checksums = compute_checksums(vars(self))

    def _copy_for_workers(self) -> Self:
        worker_model = super()._copy_for_workers()
        for name in ("_moments", "_pending_moments"):  # Workers need only the axes.
            vars(worker_model).pop(name, None)
        return worker_model

    def _get_resumed_parts(self) -> list[Moments]:
        """Return the partial summaries that the next batch is added to, following any assigned attributes."""
        state = vars(self)
        parts = _get_partial_summaries(state)
        if not (edited := _find_edited_attributes(state)):
            return parts
        if np.array_equal(state.get("n_samples_seen_", -1), 0):  # scikit-learn's state before the first batch
            return []
        thread_count = resolve_thread_count(self.n_threads)
        if parts:
            _ = self.solver_  # computes the remaining attributes, and their checksums
            if not (edited := _find_edited_attributes(state)):
                return parts
            if edited == {"mean_"}:
                mean = validate_attribute(state, "mean_", parts[0].shift.shape)
                return [merge_all(parts, thread_count)._replace(shift=mean, offset=np.zeros_like(mean))]
        attributes = {name: state[name] for name in SUMMARY_ATTRIBUTES if state.get(name) is not None}
        # Either of these two determines the other, so an edited one takes precedence.
        if "explained_variance_" not in edited:
            attributes.pop("explained_variance_", None)
        elif "singular_values_" not in edited:
            attributes.pop("singular_values_", None)
        moments = summarize_attributes(attributes, thread_count)
        if parts:
            totals = merge_column_statistics(parts)
            if not totals.has_integer_weights:
                raise ValueError(
                    f"partial_fit cannot continue from the edited {', '.join(sorted(edited))}, because "
                    "n_samples_seen_ does not describe a fractional sample_weight. Edit a copy of the model, "
                    "or call fit to start again."
                )
            moments = moments._replace(
                column_min=totals.column_min, column_max=totals.column_max, input_epsilon=totals.input_epsilon
            )
        return [moments]

    def _validate_config(self, X: Any, n_columns: int) -> PcaConfig:
        validate_boolean("whiten", self.whiten)
        validate_boolean("copy", self.copy)
        requested = validate_n_components(self.n_components)
        if isinstance(requested, int) and requested > n_columns:
            raise ValueError(f"n_components={requested} invalid for n_features={n_columns}. Reduce it.")
        scale = validate_option("scale", self.scale, SCALES)
        return PcaConfig(requested, scale, resolve_thread_count(self.n_threads), get_input_epsilon(X))


def _find_edited_attributes(state: dict[str, Any]) -> set[str]:
    checksums = state.get("_checksums", {})
    return {name for name, value in compute_checksums(state).items() if value != checksums.get(name)}


def _limit_component_count(config: PcaConfig, component_limit: int) -> PcaConfig:
    """Return `config` for a stream that continues from only `component_limit` assigned components."""
    if config.n_components is None:
        return config._replace(n_components=component_limit)
    if isinstance(config.n_components, int) and config.n_components <= component_limit:
        return config
    raise ValueError(
        f"n_components={config.n_components!r} needs more than the {component_limit} components that "
        f"this model continues from. Set n_components to at most {component_limit}, or call fit again."
    )


def _summarize_in_steps(
    matrix: Matrix, weights: np.ndarray | None, config: PcaConfig, report: Reporter
) -> list[Moments]:
    """Return the partial summaries of all rows, or of the rows until `report` requests a stop."""
    n_rows, n_columns = matrix.shape
    parts: list[Moments] = []
    step = max(n_columns, _ENTRIES_PER_STEP // n_columns)
    for first in range(0, n_rows, step):
        end = min(first + step, n_rows)
        batch = take_rows(matrix, np.arange(first, end)) if isinstance(matrix, Csr) else matrix[first:end]
        try:
            if weights is None or weights[first:end].any():
                parts = add_batch(parts, batch, None if weights is None else weights[first:end], config)[0]
            else:
                check_finite_values(batch, config.thread_count)
        except ValueError:
            check_finite_values(matrix, config.thread_count)  # to report the global row index
            raise
        if report("rows", end, n_rows) and parts:
            break
    return parts


def _compute_decomposed_attributes(moments: Moments, config: PcaConfig) -> dict[str, Any]:
    decomposition, is_complete = None, moments.component_limit is None
    if moments.factor is not None and is_complete and has_few_rows(moments.row_count, len(moments.shift)):
        spec = DecompositionSpec(moments, config)
        decomposition = decompose_by_gram(StoredFactor(moments.factor, spec), spec)
    decomposition = decomposition or decompose_moments(moments, config, final=True)
    assert decomposition is not None
    if not is_complete:  # The omitted components are part of the total variance, but not of the factor.
        decomposition = decomposition._replace(
            residual_squares=max(decomposition.spec.total - float(decomposition.values.sum()), 0)
        )
    return build_fitted_attributes(decomposition)


def _get_partial_summaries(state: dict[str, Any]) -> list[Moments]:
    saved = [state["_moments"], *state.get("_pending_moments", [])] if "_moments" in state else []
    return [Moments(**part) for part in saved]


def _build_fitted_state(
    parts: list[Moments], totals: Moments, config: PcaConfig, **fitted: Any
) -> dict[str, Any]:
    fitted.update(
        mean_=totals.mean, var_=totals.squared_deviations / totals.weight, n_samples_seen_=totals.sample_count
    )
    return fitted | {
        "_moments": parts[0]._asdict(),
        "_pending_moments": [part._asdict() for part in parts[1:]],
        "_config": {"n_components": config.n_components, "scale": config.scale},
        "_checksums": compute_checksums(fitted),
    }
