"""The inputs and fitted models that the calls of `api_calls` need."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..datasets.catalog import Matrix, normalize_rows
from ..datasets.input_formats import ALL_FORMATS, DASK_FORMATS
from ..libraries import numpy_baseline


@dataclass
class ApiFixture:
    """One matrix in one input format, for eigenmeans or its peer. Properties are computed once, untimed."""

    is_eigenmeans: bool
    input_format: str
    X: Matrix  # float64, before conversion to `input_format`
    k: int
    directory: Path  # for temporary files

    @cached_property
    def library(self) -> Any:
        """A namespace with the public names of eigenmeans, or the peer's equivalents."""
        if self.is_eigenmeans:
            return import_module("eigenmeans")
        if self.input_format in DASK_FORMATS:
            cluster, decomposition = map(import_module, ("dask_ml.cluster", "dask_ml.decomposition"))
            return SimpleNamespace(KMeans=cluster.KMeans, PCA=decomposition.PCA)
        return import_module("..libraries.sklearn_baseline", __package__)

    @cached_property
    def input(self) -> Any:
        """`X` converted to `input_format`."""
        return ALL_FORMATS[self.input_format](self.X, self.directory)

    @cached_property
    def matrix(self) -> Matrix:
        """`input` if it is an array or a sparse matrix, else `X`. The roofline time counts its bytes."""
        return self.input if isinstance(self.input, np.ndarray) or hasattr(self.input, "nnz") else self.X

    @cached_property
    def float_values(self) -> Matrix:
        """The values of `matrix` as a floating-point array, or `X` if that is sparse."""
        if not isinstance(self.X, np.ndarray):
            return self.X
        dense = self.matrix.toarray() if hasattr(self.matrix, "nnz") else self.matrix
        return np.asarray(dense, np.float32 if dense.dtype == np.float32 else np.float64)

    @cached_property
    def weights(self) -> np.ndarray:
        return np.random.default_rng(0).uniform(0.5, 2, self.X.shape[0])

    @cached_property
    def centers(self) -> np.ndarray:
        return numpy_baseline.select_initial_centers(self.float_values, self.k)

    @cached_property
    def labels(self) -> np.ndarray:
        return numpy_baseline.find_nearest_centers(self.float_values, self.centers)

    @cached_property
    def axes(self) -> np.ndarray:
        """The principal axes, as columns."""
        return numpy_baseline.fit_pca(self.float_values, self.X.shape[1]).components_.T

    @cached_property
    def fitted_kmeans(self) -> Any:
        return self.bind_input(self.create_lloyd().fit)()

    @cached_property
    def fitted_pca(self) -> Any:
        return self.bind_input(self.library.PCA(self.k).fit)()

    def create_lloyd(self, **options: Any) -> Any:
        """Return a K-means estimator that runs the same Lloyd iterations in each library."""
        centers = normalize_rows(self.centers) if options.get("metric") == "cosine" else self.centers
        tol = 1e-30 if self.input_format in DASK_FORMATS else 0  # with 0, dask-ml iterates past convergence
        return self.library.KMeans(self.k, init=centers, n_init=1, max_iter=10, tol=tol, **options)

    def create_seeded(self, class_name: str) -> Any:
        """Return a K-means estimator with default parameters and a fixed seed."""
        return getattr(self.library, class_name)(self.k, random_state=0)

    def bind_input(self, method: Callable[..., Any], **options: Any) -> Callable[[], Any]:
        """Return a function that calls `method` on `input`, and computes the result if it is lazy."""
        X = self.input
        if self.input_format not in DASK_FORMATS:
            return lambda: method(X, **options)
        # dask-ml needs an array with known chunk lengths.
        needs_array = self.input_format == "Dask frame" and not self.is_eigenmeans

        def compute_output() -> Any:
            output = method(X.to_dask_array(lengths=True) if needs_array else X, **options)
            return output.compute() if hasattr(output, "compute") else output

        return compute_output
