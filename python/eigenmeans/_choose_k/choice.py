"""Chooses the number of clusters."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy import pandas

from .._data.dataframes import get_column_names
from .._estimators.kmeans import KMeans
from .._kmeans.initialization import is_center_array
from .._kmeans.problem import KMeansResult
from .._parameters import derive_seeds, validate_option
from .._progress import open_reporter
from . import criteria
from .auto_criterion import CANDIDATE_COUNT, SIGNIFICANCE_LEVEL, AutoCriterion
from .notes import describe_column_scales, describe_decision, describe_sweep
from .results import CriterionResult
from .sweep import NO_LABELS, Sweep
from .sweep_input import prepare_sweep_input

_CRITERIA = {
    "elbow": criteria.score_elbow,
    "calinski_harabasz": criteria.score_calinski_harabasz,
    "bic": criteria.score_bic,
    "gap": criteria.score_gap,
    "silhouette": criteria.score_silhouette,
}


@dataclass(frozen=True, eq=False, repr=False)
class KChoice:
    """The result of `choose_k`. It prints as a table.

    Attributes
    ----------
    k : int
        The chosen number of clusters.
    model : KMeans
        The fitted model for `k`.
    ks : tuple of int
        The numbers that were tried, in rising order.
    models : tuple of KMeans
        One for each of `ks`. If their labels would fill over 256 MiB, only `model` has ``labels_``.
    distortions : ndarray
        J for each of `ks`. It never rises.
    scores : ndarray
        The criterion for each of `ks`: higher is better, and NaN is undefined.
    elbow : int or None
        Where the curve of J bends, if it clearly does.
    criterion : str
        The name of the criterion.
    notes : tuple of str
        What to know before trusting `k`.
    candidates : tuple of int
        Up to three K above 1, best first. If `k` is 1, they divide the rows into segments, which are not
        natural groups.
    p_value : float
        The evidence against a single cluster, adjusted for the search over K. ``"auto"`` finds clusters below
        0.025. It does not depend on the criterion, and is NaN if no K above 1 could be tested.
    """

    k: int
    model: KMeans
    ks: tuple[int, ...]
    models: tuple[KMeans, ...]
    distortions: np.ndarray
    scores: np.ndarray
    elbow: int | None
    criterion: str
    notes: tuple[str, ...]
    candidates: tuple[int, ...] = ()
    p_value: float = math.nan

    @property
    def is_unclustered(self) -> bool:
        """Whether the criterion compared a single cluster with larger K, and found no natural groups."""
        if self.k != self.ks[0] or self.ks[-1] == 1:
            return False
        if self.criterion == "auto":  # If `ks` excludes 1, `k` is its minimum, and only `p_value` decides.
            return self.k == 1 or self.p_value >= SIGNIFICANCE_LEVEL
        return self.criterion in ("bic", "gap") and self.k == 1 and not self.p_value < SIGNIFICANCE_LEVEL

    def to_frame(self) -> Any:
        """Return a pandas frame with one row for each of `ks`.

        Its columns are ``k``, ``distortion``, ``score``, and the Boolean ``chosen``, ``elbow`` and
        ``candidate``.
        """
        ks = np.array(self.ks)
        marks = {"chosen": ks == self.k, "elbow": ks == self.elbow, "candidate": np.isin(ks, self.candidates)}
        return pandas.DataFrame({"k": ks, "distortion": self.distortions, "score": self.scores, **marks})

    def __repr__(self) -> str:
        width = max(12, len(self.criterion))
        lines = [f"{'K':>5}  {'distortion':>12}  {self.criterion:>{width}}"]
        for k, distortion, score in zip(self.ks, self.distortions, self.scores, strict=True):
            marks = ", ".join(name for name, at in (("chosen", self.k), ("elbow", self.elbow)) if at == k)
            shown = "-" if np.isnan(score) else f"{score:.6g}"
            lines.append(f"{k:>5}  {distortion:>12.6g}  {shown:>{width}}  {marks}".rstrip())
        return "\n".join([*lines, *self.notes])


def choose_k(
    X: Any,
    ks: Iterable[int] | None = None,
    criterion: str | Callable[[KMeans], float] = "auto",
    *,
    sample_weight: Any = None,
    **kmeans_options: Any,
) -> KChoice:
    """Fit K-means for each number of clusters in `ks`, and choose one.

    Parameters
    ----------
    X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
    ks : iterable of int, optional
        The numbers to try, in any order. The default is 1 to 20, or to half the rows if that is less.
    criterion : {"auto", "elbow", "calinski_harabasz", "bic", "gap", "silhouette"} or callable, default="auto"
        ``"auto"`` takes the sharpest elbow among the K whose clusters are separated by low density, and 1 if
        there is none. A function gets each fitted `KMeans` and returns a number, of which the highest wins.
        The smallest K wins a tie.
    sample_weight : array-like of shape (n_samples,), optional
    **kmeans_options
        Any parameters of `KMeans` but `n_clusters` and an array as `init`. `callback` is called after each K,
        and if it stops the sweep, the choice is among those fitted so far.

    Returns
    -------
    KChoice
        With `k`, `model`, `ks`, `models`, `distortions`, `scores`, `elbow`, `criterion`, `notes`,
        `candidates` and `p_value`.

    Examples
    --------
    >>> import numpy as np
    >>> import eigenmeans as em
    >>> X = np.random.default_rng(0).normal(size=(300, 2)) + np.repeat([[0, 0], [9, 0], [0, 9]], 100, axis=0)
    >>> em.choose_k(X, range(1, 9), random_state=0).k
    3
    """
    if not callable(criterion):
        criterion = validate_option("criterion", criterion, ("auto", *_CRITERIA))
    template = _create_template(kmeans_options)
    settings = template._create_config()
    restart_seeds = derive_seeds(template.random_state, settings.restarts)
    sweep_input = prepare_sweep_input(X, sample_weight, ks, settings, restart_seeds)
    requested = sweep_input.requested
    with open_reporter(template.verbose, template.callback) as report:
        fits = Sweep(
            sweep_input.problem, sweep_input.ks, restart_seeds, sweep_input.starts, sweep_input.keep_labels
        ).run(report, requested)
    sweep = sweep_input.summarize_fits(fits, restart_seeds[0])
    tried, fits = tuple(sweep.ks[requested].tolist()), fits[requested]
    names = get_column_names(X)

    def create_model(index: int, needs_labels: bool) -> KMeans:
        return _create_model(kmeans_options, tried[index], fits[index], names, X if needs_labels else None)

    auto = AutoCriterion(sweep)
    if callable(criterion):
        result = CriterionResult(np.full(len(sweep.ks), np.nan))
        result.scores[requested] = [
            _call_criterion(criterion, create_model(index, True)) for index in range(len(tried))
        ]
    else:
        result = auto.get_result() if criterion == "auto" else _CRITERIA[criterion](sweep)
    scores = result.scores[requested]
    # NaN sorts last, and the smallest K wins a tie. The answer "no clusters" may lie below the range.
    by_score = np.argsort(-scores, kind="stable")
    best = int(by_score[0]) if result.k is None else tried.index(max(result.k, tried[0]))
    elbow = auto.find_elbow()

    if criterion == "auto":
        candidates = auto.rank_candidates()
        notes = describe_decision(sweep, auto, candidates)
    else:
        ranked = (tried[index] for index in (best, *by_score) if not np.isnan(scores[index]))
        candidates, notes = tuple(dict.fromkeys(k for k in ranked if k > 1))[:CANDIDATE_COUNT], []
    notes += describe_sweep(sweep, result, tried[best], elbow)
    if template.scale is None:
        notes += describe_column_scales(sweep, names)
    if len(tried) < len(sweep_input.ks[requested]):
        notes.append(f"The callback stopped the sweep after K = {tried[-1]}.")
    if not sweep_input.keep_labels:
        notes.append("To save memory, only the chosen model has labels_. The others can predict them.")
    models = tuple(create_model(index, index == best) for index in range(len(tried)))
    return KChoice(
        k=tried[best],
        model=models[best],
        ks=tried,
        models=models,
        distortions=np.array([model.distortion_ for model in models]),
        scores=scores,
        elbow=elbow,
        criterion=criterion if isinstance(criterion, str) else getattr(criterion, "__name__", "custom"),
        notes=tuple(notes),
        candidates=candidates,
        p_value=auto.p_value,
    )


def _create_template(options: dict[str, Any]) -> KMeans:
    if "n_clusters" in options:
        raise TypeError("choose_k takes no n_clusters. Pass the numbers to try as ks, such as range(1, 11).")
    template = KMeans().set_params(**options)
    if is_center_array(template.init):
        raise ValueError("Centers passed as init fit only one K. Pass 'k-means++', 'random' or a function.")
    return template


def _create_model(
    options: dict[str, Any], k: int, fit: KMeansResult, names: np.ndarray | None, X: Any
) -> KMeans:
    """Return the estimator for a fit. Labels that were not kept are found again if `X` is given."""
    model = KMeans(k, **options)._set_result(fit, names)
    if fit.labels is NO_LABELS:
        del model.labels_
        if X is not None:
            model.labels_ = model.predict(X)
    return model


def _call_criterion(criterion: Callable[[KMeans], float], model: KMeans) -> float:
    score = criterion(model)
    if np.ndim(score) != 0 or np.asarray(score).dtype.kind not in "biuf":
        raise TypeError(
            f"criterion must return one number, but for K = {model.n_clusters} it gave {score!r}."
        )
    return float(score)
