"""Compare eigenmeans with the fastest peer on random shapes not used for tuning; lowest speed-up first."""

import sys
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple, Self

import numpy as np

from ..datasets.catalog import make_blobs, make_low_rank, normalize_rows
from ..harness.environment import (
    CPU_COUNT,
    BenchEnvironment,
    add_older_python_option,
    create_parser,
    parse_positive_integer,
)
from ..harness.result_store import ResultStore
from ..harness.runner import format_error, get_machine_rates
from ..harness.timing import measure_best_time, wait_until_idle
from ..harness.worker_process import WorkerProcess
from ..libraries.adapter import LibraryAdapter
from ..libraries.eigenmeans_adapter import EigenmeansAdapter
from ..libraries.faiss_adapter import FaissAdapter
from ..libraries.intelex_adapter import IntelexAdapter
from ..libraries.registry import select_installed
from ..libraries.sklearn_adapter import SklearnAdapter
from ..libraries.superkmeans_adapter import SuperKMeansAdapter
from ..metrics import roofline
from ..reporting import ranking
from ..reporting.ranking import Comparison

DEFAULT_CASE_COUNTS = {"kmeans": 40, "pca": 20}
OPERATIONS = {  # for each family: operation -> (title, work estimator)
    "kmeans": {
        "lloyd": ("20 Lloyd iterations", roofline.estimate_lloyd),
        "default_fit": ("default K-means fit", roofline.estimate_lloyd),
        "predict": ("KMeans.predict", roofline.estimate_assignment),
        "distances": ("KMeans.transform", roofline.estimate_product),
    },
    "pca": {
        "pca": ("PCA.fit", roofline.estimate_pca_fit),
        "transform": ("PCA.transform", roofline.estimate_transform),
    },
}
# Generators by name. Each takes n, d, the cluster count and the dtype.
DISTRIBUTIONS: dict[str, Callable[[int, int, int, str], np.ndarray]] = {
    "clusters": make_blobs,
    # Two centers are about four standard deviations of the noise apart, or less if d < 32.
    "weak clusters": lambda n, d, k, dtype: make_blobs(n, d, k, dtype, center_std=(8 / max(d, 32)) ** 0.5),
    "decaying spectrum": lambda n, d, _, dtype: (
        make_low_rank(n, d, dtype, rank=300) + make_blobs(n, d, 1, dtype) / 100
    ),
    "embeddings": lambda n, d, _, dtype: normalize_rows(make_low_rank(n, d, dtype, decay=0.5)),
    "noise": lambda n, d, _, dtype: make_blobs(n, d, 1, dtype),
}


class RandomCase(NamedTuple):
    """The shape, k, dtype and distribution of one random input."""

    n: int
    d: int
    k: float
    dtype: str
    distribution: str

    def __str__(self) -> str:
        return f"{self.n:,} x {self.d:,}, k = {self.k}, {self.dtype}, {self.distribution}"

    def limit_rows(self, operation: str) -> Self:
        """Return the case with a smaller n if `operation` would take a peer minutes, or return gigabytes."""
        max_rows = {"default_fit": 5e8 / ((self.d + 40) * (self.k + 16)), "distances": 2e7 / self.k}
        return self._replace(n=int(min(self.n, max(max_rows.get(operation, self.n), 2 * self.k))))


class VariantTiming(NamedTuple):
    """The time of one variant of one library. Instances order by `seconds`."""

    seconds: float
    roofline_seconds: float
    library: str


def _sample_log_stratified(low: int, high: int, count: int, rng: np.random.Generator) -> list[int]:
    """Return `low`, `high` and a random value from each inner one of `count` log-spaced strata, shuffled."""
    fractions = np.concatenate([[0, 1], (np.arange(count) + rng.random(count))[1:-1] / count])
    return rng.permutation(np.rint(low * (high / low) ** fractions)).astype(int).tolist()


def sample_cases(family: str, count: int, seed: int) -> list[RandomCase]:
    """Return `count` cases that cover the ranges of n, d and k, with n limited to bound the peers' time."""
    rng = np.random.default_rng(seed)
    column_counts = _sample_log_stratified(*((1, 1536) if family == "kmeans" else (2, 5000)), count, rng)
    row_counts = _sample_log_stratified(100, 4_000_000, count, rng)
    cluster_counts = _sample_log_stratified(2, 4096, count, rng)
    cases = []
    for index, (n, d, k) in enumerate(zip(row_counts, column_counts, cluster_counts, strict=True)):
        distribution = list(DISTRIBUTIONS)[index % len(DISTRIBUTIONS)]
        d = max(d, 16) if distribution == "embeddings" else d
        if family == "kmeans":
            n = max(100, min(max(n, 2 * k), int(2e7 / d), int(4e9 / ((d + 40) * (k + 16)))))
            k = min(k, n // 2)
        else:
            n = min(n, int(2e7 / d), max(600, int(5e9 / d**2)))
            k = 0.95 if rng.random() < 0.3 else int(min(n, d) ** rng.uniform(0, 0.8))
        cases.append(RandomCase(n, d, k, ("float32", "float64")[index % 2], distribution))
    return cases[:count]


@lru_cache(maxsize=2)
def _generate_matrix(case: RandomCase) -> np.ndarray:
    cluster_count = min(int(case.k), 200) if case.k >= 1 else 20
    return DISTRIBUTIONS[case.distribution](case.n, case.d, cluster_count, case.dtype)


def _time_variants(
    library: LibraryAdapter, family: str, operation: str, case: RandomCase, rates: roofline.MachineRates
) -> list[VariantTiming]:
    """Time each variant of `operation`. Runs in the worker process."""
    if not library.supports(operation) or (library.float32_only and case.dtype != "float32"):
        return []
    X, timings, (_, estimate_work) = _generate_matrix(case), [], OPERATIONS[family][operation]
    with library.open_session():
        for call in library.prepare(operation, X, case.k).values():
            wait_until_idle()
            seconds, output = measure_best_time(partial(call, 0), 0.04)
            roofline_seconds = roofline.compute_seconds(estimate_work(X, case.k, output), X, rates)
            timings.append(VariantTiming(seconds, roofline_seconds, library.name))
    return timings


def _compare_libraries(
    family: str, cases: list[RandomCase], store: ResultStore
) -> tuple[list[Comparison], list[str]]:
    """Return a comparison for each operation and case, and the messages of the calls that failed."""
    workloads = [
        (operation, case.limit_rows(operation)) for case in cases for operation in OPERATIONS[family]
    ]
    libraries = [
        EigenmeansAdapter(),
        SklearnAdapter(),
        IntelexAdapter(),
        FaissAdapter(),
        SuperKMeansAdapter(),
    ]
    own_timings, peer_timings = defaultdict(list), defaultdict(list)
    failures, rates = [], get_machine_rates(store)
    for library in select_installed(libraries, store.environment):
        timings = peer_timings if library.is_peer else own_timings
        with WorkerProcess(store.environment, library.needs_older_python) as worker:
            for operation, case in workloads:
                try:
                    timings[operation, case] += worker.run(
                        _time_variants, library, family, operation, case, rates
                    )
                except Exception as error:
                    failures.append(f"{library.name}, {operation}, {case}: {format_error(error)}")
    comparisons = []
    for operation, case in workloads:
        if own_timings[operation, case] and peer_timings[operation, case]:
            own, peer = min(own_timings[operation, case]), min(peer_timings[operation, case])
            title, _ = OPERATIONS[family][operation]
            comparisons.append(
                Comparison(title, str(case), own.seconds, own.roofline_seconds, peer.library, peer.seconds)
            )
    return comparisons, failures


def main() -> int:
    """Run the families that the command line selects. Return 1 if a library raised an error."""
    parser = create_parser("bench.suites.random_shapes", __doc__)
    add = parser.add_argument
    add("--job", nargs="+", choices=OPERATIONS, default=list(OPERATIONS))
    add("--seed", type=int, default=0, help="the seed for sampling the shapes")
    add("--cells", type=parse_positive_integer, help="shapes per job (default: 40 for kmeans, 20 for pca)")
    add_older_python_option(parser)
    options = parser.parse_args()

    store = ResultStore(BenchEnvironment(options.threads or CPU_COUNT, options.simd, options.older_python))
    has_failures = False
    for family in options.job:
        cases = sample_cases(family, options.cells or DEFAULT_CASE_COUNTS[family], options.seed)
        comparisons, failures = _compare_libraries(family, cases, store)
        ranking.save_comparisons(store, "sweep", family, comparisons)
        ranking.print_comparisons(comparisons, failures, store.environment)
        has_failures |= bool(failures)
    return int(has_failures)


if __name__ == "__main__":
    sys.exit(main())
