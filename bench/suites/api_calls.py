"""Each public call that has an equivalent in a peer: its setup, work estimate and input formats."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..datasets.input_formats import (
    ALL_FORMATS,
    DASK_FORMATS,
    DENSE_FORMATS,
    FLOAT_FORMATS,
    IN_MEMORY_FORMATS,
    SPARSE_FORMATS,
    InputFormats,
)
from ..metrics.roofline import (
    Work,
    WorkEstimator,
    estimate_assignment,
    estimate_inverse_transform,
    estimate_k_sweep,
    estimate_lloyd,
    estimate_pairwise_distances,
    estimate_pca_fit,
    estimate_product,
    estimate_scatter_matrix,
    estimate_single_pass,
)
from . import command_line
from .api_fixture import ApiFixture
from .command_line import MAX_K


class ApiCall(NamedTuple):
    """A public call, and how it is benchmarked."""

    prepare: Callable[[ApiFixture], Callable[[], Any]]  # does the untimed setup, and returns the timed call
    estimate_work: WorkEstimator
    formats: InputFormats | None = None  # those that both libraries accept; None if the call takes no matrix
    peer: str = "scikit-learn"
    max_rows: int | None = None

    def get_peer(self, input_format: str) -> str:
        return "dask-ml" if input_format in DASK_FORMATS else self.peer


def _prepare_weighted_pca(fixture: ApiFixture) -> Callable[[], Any]:
    fit = fixture.library.PCA(fixture.k).fit if fixture.is_eigenmeans else fixture.library.fit_weighted_pca
    return fixture.bind_input(fit, sample_weight=fixture.weights)


def _prepare_reconstruction_error(fixture: ApiFixture) -> Callable[[], Any]:
    if fixture.is_eigenmeans:
        return fixture.bind_input(fixture.fitted_pca.reconstruction_error)
    return fixture.bind_input(partial(fixture.library.compute_reconstruction_error, fixture.fitted_pca))


def _prepare_save(fixture: ApiFixture) -> Callable[[], Any]:
    return partial(fixture.library.save, fixture.fitted_kmeans, fixture.directory / "kmeans.npz")


def _prepare_load(fixture: ApiFixture) -> Callable[[], Any]:
    _prepare_save(fixture)()
    return partial(fixture.library.load, fixture.directory / "kmeans.npz")


def _estimate_model_copy(X: np.ndarray, k: float, _: Any) -> Work:
    model_bytes = 4 * len(X) + k * X[0].nbytes  # the labels and the centers
    return Work(0, model_bytes, model_bytes)


def _estimate_model_covariance(X: np.ndarray, k: float, matrix: np.ndarray) -> Work:
    return Work(matrix.size * k, 0, matrix.nbytes)


def _estimate_reconstruction(X: np.ndarray, k: int, output: np.ndarray) -> Work:
    return estimate_inverse_transform(output, k, (None, output[:, :k]))


def _estimate_covariance(X: np.ndarray, k: float, output: Any) -> Work:
    return estimate_scatter_matrix(X, X.shape[1], output)


def _estimate_choose_k(X: np.ndarray, k: float, choice: Any) -> Work:
    return estimate_k_sweep(X, MAX_K, choice)


def _estimate_no_work(*_: Any) -> Work:
    return Work(0, 0)


def _create_step_entry(
    name: str, get_arguments: Callable[[ApiFixture], tuple[Any, ...]], estimate_work: WorkEstimator
) -> tuple[str, ApiCall]:
    """Return the item of `CALLS` for the function `name` of ``eigenmeans.steps``."""

    def prepare(fixture: ApiFixture) -> Callable[[], Any]:
        return partial(getattr(fixture.library.steps, name), *get_arguments(fixture))

    return f"steps.{name}", ApiCall(prepare, estimate_work, FLOAT_FORMATS, "NumPy")


# In the lambdas, `f` is the `ApiFixture`.
# fmt: off
PRIMARY_CALLS = {  # timed in all of their formats by default; the other calls only in float64
    "KMeans.fit": ApiCall(lambda f: f.bind_input(f.create_lloyd().fit), estimate_lloyd, ALL_FORMATS),
    "KMeans.predict": ApiCall(
        lambda f: f.bind_input(f.fitted_kmeans.predict), estimate_assignment, ALL_FORMATS),
    "KMeans.transform": ApiCall(
        lambda f: f.bind_input(f.fitted_kmeans.transform), estimate_product, ALL_FORMATS),
    "KMeans.score": ApiCall(
        lambda f: f.bind_input(f.fitted_kmeans.score), estimate_product, IN_MEMORY_FORMATS),
    "PCA.fit": ApiCall(lambda f: f.bind_input(f.library.PCA(f.k).fit), estimate_pca_fit, ALL_FORMATS),
    "PCA.transform": ApiCall(lambda f: f.bind_input(f.fitted_pca.transform), estimate_product, ALL_FORMATS),
}
CALLS = PRIMARY_CALLS | {
    **{f"{name} of 40 rows": PRIMARY_CALLS[name]._replace(formats=IN_MEMORY_FORMATS, max_rows=40)
       for name in ("KMeans.predict", "KMeans.transform", "PCA.transform")},
    "KMeans.fit with defaults": ApiCall(
        lambda f: f.bind_input(f.create_seeded("KMeans").fit), estimate_lloyd, ALL_FORMATS),
    "KMeans.fit with weights": ApiCall(
        lambda f: f.bind_input(f.create_lloyd().fit, sample_weight=f.weights),
        estimate_lloyd, IN_MEMORY_FORMATS),
    "KMeans.fit by cosine": ApiCall(
        lambda f: f.bind_input(f.create_lloyd(metric="cosine").fit), estimate_lloyd, IN_MEMORY_FORMATS),
    "KMeans.predict by cosine": ApiCall(
        lambda f: f.bind_input(f.create_lloyd(metric="cosine").fit(f.input).predict),
        estimate_assignment, IN_MEMORY_FORMATS),
    "KMeans.fit_predict": ApiCall(
        lambda f: f.bind_input(f.create_lloyd().fit_predict), estimate_assignment, IN_MEMORY_FORMATS),
    "KMeans.fit_transform": ApiCall(
        lambda f: f.bind_input(f.create_lloyd().fit_transform), estimate_product, IN_MEMORY_FORMATS),
    "MiniBatchKMeans.fit": ApiCall(
        lambda f: f.bind_input(f.create_seeded("MiniBatchKMeans").fit),
        estimate_assignment, IN_MEMORY_FORMATS),
    "MiniBatchKMeans.partial_fit": ApiCall(
        lambda f: f.bind_input(f.create_seeded("MiniBatchKMeans").partial_fit),
        estimate_assignment, IN_MEMORY_FORMATS),
    "kmeans_plusplus": ApiCall(
        lambda f: f.bind_input(f.library.kmeans_plusplus, n_clusters=f.k, random_state=0),
        estimate_product, FLOAT_FORMATS | SPARSE_FORMATS),
    "choose_k": ApiCall(
        lambda f: f.bind_input(f.library.choose_k, ks=range(1, MAX_K + 1), random_state=0),
        _estimate_choose_k, DENSE_FORMATS),
    "silhouette_score": ApiCall(
        lambda f: f.bind_input(f.library.silhouette_score, labels=f.labels),
        estimate_pairwise_distances, IN_MEMORY_FORMATS, max_rows=5000),
    "silhouette_samples": ApiCall(
        lambda f: f.bind_input(f.library.silhouette_samples, labels=f.labels),
        estimate_pairwise_distances, IN_MEMORY_FORMATS, max_rows=5000),
    "PCA.fit with scaling": ApiCall(
        lambda f: f.bind_input(f.library.PCA(f.k, scale="std").fit), estimate_pca_fit, DENSE_FORMATS),
    "PCA.fit with weights": ApiCall(_prepare_weighted_pca, estimate_pca_fit, DENSE_FORMATS, "NumPy"),
    "PCA.fit_transform": ApiCall(
        lambda f: f.bind_input(f.library.PCA(f.k).fit_transform), estimate_scatter_matrix, ALL_FORMATS),
    "PCA.inverse_transform": ApiCall(
        lambda f: partial(f.fitted_pca.inverse_transform, f.fitted_pca.transform(f.input)),
        _estimate_reconstruction, FLOAT_FORMATS),
    "PCA.reconstruction_error": ApiCall(_prepare_reconstruction_error, estimate_product, DENSE_FORMATS),
    "PCA.score": ApiCall(lambda f: f.bind_input(f.fitted_pca.score), estimate_product, DENSE_FORMATS),
    "PCA.score_samples": ApiCall(
        lambda f: f.bind_input(f.fitted_pca.score_samples), estimate_product, DENSE_FORMATS),
    "PCA.get_covariance": ApiCall(lambda f: f.fitted_pca.get_covariance, _estimate_model_covariance),
    "PCA.get_precision": ApiCall(lambda f: f.fitted_pca.get_precision, _estimate_model_covariance),
    "IncrementalPCA.fit": ApiCall(
        lambda f: f.bind_input(f.library.IncrementalPCA(f.k).fit), _estimate_covariance, IN_MEMORY_FORMATS),
    "IncrementalPCA.partial_fit": ApiCall(
        lambda f: f.bind_input(f.library.IncrementalPCA(f.k).partial_fit),
        _estimate_covariance, DENSE_FORMATS),
    "save": ApiCall(_prepare_save, _estimate_model_copy, peer="joblib"),
    "load": ApiCall(_prepare_load, _estimate_model_copy, peer="joblib"),
    **dict([
        _create_step_entry("init_centroids", lambda f: (f.input, f.k), _estimate_no_work),
        _create_step_entry("closest_centroids", lambda f: (f.input, f.centers), estimate_assignment),
        _create_step_entry("compute_centroids", lambda f: (f.input, f.labels, f.k), estimate_single_pass),
        _create_step_entry("distortion", lambda f: (f.input, f.centers, f.labels), estimate_single_pass),
        _create_step_entry("normalize_features", lambda f: (f.input,), estimate_single_pass),
        _create_step_entry("covariance", lambda f: (f.input,), _estimate_covariance),
        _create_step_entry("pca", lambda f: (f.input,), _estimate_covariance),
        _create_step_entry(
            "components_for_variance", lambda f: (np.sort(f.float_values.var(axis=0))[::-1], 0.99),
            _estimate_no_work),
        _create_step_entry("project", lambda f: (f.input, f.axes, f.k), estimate_product),
        _create_step_entry(
            "recover", lambda f: (f.input @ f.axes[:, : f.k], f.axes, f.k), _estimate_reconstruction),
    ]),
    **{f"command line: {command}": ApiCall(
        partial(command_line.prepare_command, command), estimate_single_pass, peer="pandas, scikit-learn")
       for command in command_line.ARGUMENTS},
}
# fmt: on
