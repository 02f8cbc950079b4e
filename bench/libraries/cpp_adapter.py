"""The adapter for the C++ core of eigenmeans without Python, through the program ``eigenmeans_bench``."""

import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from ..datasets.catalog import Matrix
from .adapter import ExternalTiming, LibraryAdapter, Variants, is_eigendecomposition_feasible
from .numpy_baseline import compute_fitted_centers, fit_pca, select_initial_centers


@dataclass
class CppAdapter(LibraryAdapter):
    program: Path
    name = "C++"
    is_peer = False

    def _make_variants(
        self, operation: str, X: Matrix, k: int, centers: np.ndarray | None = None
    ) -> Variants:
        @cache  # the program repeats the operation itself
        def run_program(_: int) -> ExternalTiming:
            with tempfile.TemporaryDirectory() as directory:
                X.tofile(f"{directory}/rows")
                command = [self.program, operation, f"{directory}/rows", X.dtype.name, *X.shape, k]
                if centers is not None:
                    centers.astype(np.float64).tofile(f"{directory}/centers")
                    command.append(f"{directory}/centers")
                return ExternalTiming(float(subprocess.check_output(list(map(str, command)))))

        return {"": run_program}

    def prepare_lloyd(self, X: Matrix, k: int) -> Variants:
        return self._make_variants("lloyd", X, k, select_initial_centers(X, k))

    def prepare_predict(self, X: Matrix, k: int, row_count: int | None = None) -> Variants:
        return {} if row_count else self._make_variants("predict", X, k, compute_fitted_centers(X, k))

    def prepare_pca(self, X: Matrix, k: float) -> Variants:
        if not is_eigendecomposition_feasible(X) or X.shape[1] > X.shape[0]:
            return {}
        return self._make_variants("pca", X, len(fit_pca(X, k).components_))
