"""The interface of the compiled modules `_core_<level>`. `threads=0` follows OpenMP."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Protocol

import numpy as np

from ._core_pca import *  # noqa: F403
from ._data.matrix import Matrix

eigen: str
compiler: str

def get_default_thread_count() -> int: ...
def limit_default_threads(threads: int, /) -> None: ...
def convert_nested_lists(rows: list, /) -> np.ndarray | None: ...
def is_canonical(sparse: Matrix, /) -> bool: ...
def gather_dense_rows(matrix: np.ndarray, rows: np.ndarray, threads: int, /) -> np.ndarray:
    """Return a copy of ``matrix[rows]`` in the working type."""

def gather_sparse_rows(
    sparse: Matrix, rows: np.ndarray, threads: int, /
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the data, indices and indptr of a copy of ``sparse[rows]``."""

MAX_DENSIFIED_COLUMNS: int  # the exact distance converts sparse rows of at most this many columns to dense

# These enums are not subclasses of Enum at run time: compare them with ==. They belong to the module of one
# SIMD level, so they must not be pickled for another machine.
class EmptyClusterPolicy(Enum):
    RESEED = ...
    DROP = ...
    KEEP = ...

class RefinementMode(Enum):
    NONE = ...
    BUDGETED = ...
    THOROUGH = ...

class Precision(Enum):
    FLOAT32 = ...
    INT16 = ...
    INT8 = ...

class PartitionKind(Enum):
    NONE = ...
    BISECTION = ...
    AXIS_PARTITION = ...

class PlanOverride:
    """Fixes choices of the assignment plan, for tests. A default leaves the choice to the cost model."""

    def __init__(
        self, *, precision: Precision | None = None, group_size: int = 0, partition: PartitionKind = ...
    ) -> None: ...

class LloydOptions:
    def __init__(self, max_iter: int, tol: float, empty_cluster: EmptyClusterPolicy) -> None: ...

class FitOptions:
    def __init__(
        self,
        cluster_count: int,
        rng_seeds: Sequence[int],
        use_random_init: bool,
        lloyd: LloydOptions,
        refinement: RefinementMode,
    ) -> None:
        """`rng_seeds` has one seed per restart. Without `use_random_init`, k-means++ selects the centers."""

class LloydResult:
    centers: np.ndarray
    inertia_history: np.ndarray  # after each iteration
    nonempty_cluster_count: int

class FitResult(LloydResult):
    labels: np.ndarray
    restart_inertias: np.ndarray  # for the best restart, the value after refinement

class ClusterSummary(Protocol):
    @property
    def weights(self) -> np.ndarray: ...
    @property
    def means(self) -> np.ndarray:
        """In float64. An empty cluster has its center."""
    @property
    def inertias(self) -> np.ndarray:
        """About the centers, not the means."""

class Dataset:
    """Rows that are prepared for K-means. An inertia is a weighted sum of squared distances."""

    def __init__(
        self,
        matrix: Matrix,
        weights: np.ndarray | None = None,
        spherical: bool = False,
        threads: int = 0,
        memory_limit_bytes: int = ...,
        centers: np.ndarray | None = None,
        avoid_underflow: bool = True,
        shift: np.ndarray | None = None,
        factor: np.ndarray | None = None,
        plan_override: PlanOverride | None = None,
    ) -> None:
        """`memory_limit_bytes` limits the optional bounds and caches.

        With `avoid_underflow`, the core works on a rescaled copy if the rows and `centers` are all tiny. The
        methods still use the original units. With `shift` and `factor`, which require it to be False, dense
        rows are read as (x - shift) * factor in float64.
        """
    @property
    def may_underflow(self) -> bool:
        """Whether squared distances between the rows may underflow in the original units."""
    def fit(
        self,
        options: FitOptions,
        initial_centers: Sequence[np.ndarray] = (),
        report: Callable[..., bool] | None = None,
    ) -> FitResult:
        """`initial_centers` is empty, or has one matrix per restart.

        `report` receives the stage, step and total and, after initialization, the inertia and the centers. It
        returns True to stop.
        """
    def run_kmeans_plusplus(
        self,
        cluster_count: int,
        *,
        trial_count: int = 0,
        rng_seed: int,
        report: Callable[[int], object] | None = None,
    ) -> np.ndarray:
        """Return the row indices of the centers. `trial_count=0` means 2 + ln(cluster_count)."""
    def find_nearest(self, centers: np.ndarray) -> np.ndarray: ...
    def find_unambiguous_labels(self, centers: np.ndarray, min_gap: float) -> np.ndarray:
        """As `find_nearest`, but -1 unless float32 proves the other centers farther by over `min_gap`."""
    def assign_with_cached_bounds(self, centers: np.ndarray) -> np.ndarray:
        """As `find_nearest`, for centers of the working dtype. Keeps distance bounds for the next call."""
    def assign_and_compute_inertia(self, centers: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the labels of the nearest centers and their inertia, from one pass."""
    def compute_inertia(self, centers: np.ndarray, labels: np.ndarray) -> float: ...
    def summarize_clusters(self, centers: np.ndarray, labels: np.ndarray) -> ClusterSummary: ...
    def find_farthest_rows(self, centers: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
        """Return the indices of up to `count` distinct rows, by decreasing distance from their centers."""
    def compute_distances(self, centers: np.ndarray, out: np.ndarray) -> None: ...
    def compute_silhouettes(
        self,
        labels: np.ndarray,
        *,
        cluster_count: int,
        squared: bool = False,
        report: Callable[[int], object] | None = None,
    ) -> np.ndarray: ...
    def read_rows(self, indices: np.ndarray) -> np.ndarray:
        """Return the rows at the given indices as dense float64, normalized if spherical."""
    def get_quantized_precision(self) -> Precision | None:
        """Return the precision of the cached copy of the rows, for tests."""

class RemoteRows(Protocol):
    """Rows that the core cannot read itself."""

    def assign_and_summarize(self, centers: np.ndarray, /) -> ClusterSummary:
        """Assign each row to its nearest center, and summarize the clusters."""
    def find_reseed_rows(self, next_centers: np.ndarray, count: int, /) -> np.ndarray:
        """Return up to `count` distinct rows, by decreasing distance from their cluster's next center."""

def run_remote_lloyd(
    rows: RemoteRows,
    initial_centers: np.ndarray,
    *,
    is_float32: bool,
    spherical: bool,
    options: LloydOptions,
    should_stop: Callable[[int, float, np.ndarray], bool],
) -> LloydResult:
    """Run Lloyd's algorithm. `should_stop` receives each iteration's number, inertia and centers."""

# The next three functions use the direct kernels for a small batch, and otherwise the `Dataset` method of the
# same name. Any `plan_override` selects the `Dataset`. One-row calls pass their arguments by position.
def find_nearest(
    matrix: Matrix,
    centers: np.ndarray,
    spherical: bool,
    threads: int,
    plan_override: PlanOverride | None = None,
) -> np.ndarray: ...
def assign_and_compute_inertia(
    matrix: Matrix,
    weights: np.ndarray | None,
    centers: np.ndarray,
    spherical: bool,
    threads: int,
    plan_override: PlanOverride | None = None,
) -> tuple[np.ndarray, float]: ...
def compute_distances(
    matrix: Matrix,
    centers: np.ndarray,
    spherical: bool,
    threads: int,
    out: np.ndarray,
    plan_override: PlanOverride | None = None,
) -> None: ...
def uses_direct_kernels(matrix: Matrix, centers: np.ndarray, spherical: bool = False) -> bool:
    """Return whether the direct kernels produce both the labels and the distances, for tests."""

def update_minibatch_centers(
    batch: Matrix,
    weights: np.ndarray | None,
    labels: np.ndarray,
    centers: np.ndarray,
    cluster_weights: np.ndarray,
    threads: int,
) -> None:
    """Take one mini-batch step. Updates `centers` and the float64 `cluster_weights` in place."""

def compute_silhouettes_from_sums(
    distance_sums: np.ndarray, labels: np.ndarray, cluster_sizes: np.ndarray
) -> np.ndarray:
    """Return each row's silhouette from its summed distance to each cluster, or 0 if a sum is NaN."""

def sample_row_indices(
    row_count: int, sample_count: int, *, weights: np.ndarray | None = None, rng_seed: int
) -> np.ndarray:
    """Sample without replacement, with probability proportional to `weights`."""

def compute_optimal_1d_centers(
    sorted_values: np.ndarray, *, weights: np.ndarray | None, cluster_count: int
) -> np.ndarray:
    """Return the optimal centers, or the distinct values if there are at most `cluster_count`."""
