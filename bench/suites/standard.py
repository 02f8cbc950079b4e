"""The standard benchmarks: their operations, data sets and goals."""

from ..datasets.synthetic_clusters import CLUSTER_COUNTS
from ..harness.benchmark import Benchmark, Case, HitGoals, MetricSet, QualityRequirement
from ..metrics import quality, roofline


def _require_inertia_ratio(library: str, max_ratio: float, description: str) -> QualityRequirement:
    return QualityRequirement(
        description, lambda inertia, inertias, _: inertia <= max_ratio * inertias[library], library
    )


def _require_no_higher_inertia(library: str) -> QualityRequirement:
    max_ratio = 1 + 1e-9  # accepts equality up to rounding
    return _require_inertia_ratio(library, max_ratio, f"inertia no higher than that of {library}")


COMPARABLE_INERTIA = _require_inertia_ratio("scikit-learn", 1.01, "inertia within 1% of scikit-learn's")
EXACT_LABELS = QualityRequirement("no wrong label", lambda error_count, *_: error_count == 0)
TRUE_K = QualityRequirement("the true K", lambda is_correct, *_: is_correct == 1)
ACCURATE_VARIANCES = QualityRequirement(
    "variances within 1e-4 (float32) or 1e-7 (float64)",
    lambda error, _, dtype: error <= (1e-4 if dtype == "float32" else 1e-7),
)

LLOYD = MetricSet("inertia", quality.evaluate_inertia, roofline.estimate_lloyd)
RESTARTS = MetricSet("inertia", quality.evaluate_inertia, roofline.estimate_restarts)
# For algorithms other than Lloyd, whose roofline time is that of one assignment pass.
OTHER_FIT = MetricSet("inertia", quality.evaluate_inertia, roofline.estimate_assignment)
PREDICT = MetricSet("wrong labels", quality.evaluate_labels, roofline.estimate_assignment)
SILHOUETTE = MetricSet("error", quality.evaluate_silhouette, roofline.estimate_pairwise_distances)
K_SWEEP = MetricSet("mean inertia", quality.evaluate_sweep_inertia, roofline.estimate_k_sweep)
CHOSEN_K = MetricSet("K", quality.evaluate_chosen_k, roofline.estimate_k_sweep)
HITS = MetricSet("hits", quality.evaluate_hits, roofline.estimate_lloyd)
PCA_FIT = MetricSet("error of variances, axes", quality.evaluate_pca, roofline.estimate_pca_fit)
TRANSFORM = MetricSet("relative error", quality.evaluate_transform, roofline.estimate_transform)
INVERSE = MetricSet("relative error", quality.evaluate_inverse_transform, roofline.estimate_inverse_transform)


def _parse_cases(names: str, speedup_goal: float | None, seed_count: int = 1) -> list[Case]:
    """Return a case for each "dataset/k" in the space-separated `names`."""
    pairs = (name.split("/") for name in names.split())
    return [Case(dataset, float(k) if "." in k else int(k), speedup_goal, seed_count) for dataset, k in pairs]


def _create_fit_cases(speedup_goal: float) -> list[Case]:
    # On iris, one seed in a hundred nearly doubles the inertia in any library, so the mean needs many seeds.
    return (
        _parse_cases("iris/3", speedup_goal, seed_count=500)
        + _parse_cases("digits/10", speedup_goal, seed_count=20)
        + _parse_cases("pixels/64 blobs/50 mnist/50 words/256", speedup_goal, seed_count=3)
    )


def create_benchmarks(family: str = "planted") -> list[Benchmark]:
    """Return all standard benchmarks. `family` selects the labeled data sets: "planted" or "sipu"."""
    labeled_sets = {f"{family}-{name}": k for name, k in CLUSTER_COUNTS.items()}
    choose_k_sets = {name: k for name, k in labeled_sets.items() if "birch" not in name}
    choose_k_sets |= {"gaussian": 2, "uniform": 2}
    transform_cases = _parse_cases("tiles/0.99 blobs/8 patches/0.99", 2)
    # fmt: off
    return [
        Benchmark("lloyd", "20 Lloyd iterations from given centers", "lloyd", LLOYD,
            _parse_cases("iris/3 digits/10 pixels/64 tiles/8 tiles/100 blobs/50 noise/128 mnist/10 "
                         "patches/256 words/256 words/2048", 3), mean_speedup_goal=5),
        Benchmark("fit", "Full fit: k-means++, then Lloyd", "fit", LLOYD,
            _create_fit_cases(4), COMPARABLE_INERTIA, mean_speedup_goal=10),
        Benchmark("default", "Default K-means fit", "default_fit", LLOYD,
            _create_fit_cases(2), _require_no_higher_inertia("scikit-learn"), mean_speedup_goal=4,
            peer_results_from="fit"),
        Benchmark("predict", "K-means predict", "predict", PREDICT,
            _parse_cases("pixels/64 tiles/8 blobs/50 patches/256 words/2048", 2), EXACT_LABELS,
            mean_speedup_goal=3),
        Benchmark("predict-one", "K-means predict, one row", "predict", PREDICT,
            [Case("blobs-30k", 50, sklearn_speedup_goal=40)], EXACT_LABELS, options={"row_count": 1}),
        Benchmark("restarts", "100 restarts from random rows", "restarts", RESTARTS,
            _parse_cases("digits/10", 8)),
        Benchmark("sparse-fit", "Sparse full fit", "fit", LLOYD, _parse_cases("text/50", 8, seed_count=2)),
        Benchmark("minibatch", "MiniBatchKMeans", "minibatch", OTHER_FIT,
            _parse_cases("patches/256", 4, seed_count=3), _require_no_higher_inertia("scikit-learn")),
        Benchmark("silhouette", "Exact silhouette", "silhouette", SILHOUETTE,
            _parse_cases("blobs-30k/50", 10)),
        Benchmark("choose-k", "choose_k against a loop of default fits", "k_sweep", K_SWEEP,
            _parse_cases("blobs-30k/30", 4)),
        Benchmark("hits", "Default fits that find the true clusters", "default_fit", HITS,
            [Case(name, k, seed_count=20) for name, k in labeled_sets.items()],
            hit_goals=HitGoals(hit_rate=0.98, sklearn_speedup=2)),
        Benchmark("thorough", "Thorough refinement", "thorough_fit", OTHER_FIT,
            _parse_cases("pixels/64 mnist/50", 10, seed_count=2) + _parse_cases("blobs/50", 10),
            _require_no_higher_inertia("bkmeans")),
        Benchmark("one-column", "Optimal clustering of one column", "optimal_1d", OTHER_FIT,
            _parse_cases("column/8 column/50", None), _require_no_higher_inertia("ckmeans")),
        Benchmark("true-k", "choose_k finds the true K", "choose_k", CHOSEN_K,
            [Case(name, k + 10) for name, k in choose_k_sets.items()], TRUE_K),
        Benchmark("pca", "PCA fit", "pca", PCA_FIT,
            [*_parse_cases("iris/2 pixels/2 tiles/0.99 blobs/8 wide/0.99", 5),
             *_parse_cases("digits/0.99 mnist/50 wide/100 square/20", 2),
             *_parse_cases("patches/0.99 words/50", 1.2),
             Case("mnist", 0.99, 1, sklearn_speedup_goal=4)], ACCURATE_VARIANCES, mean_speedup_goal=3),
        Benchmark("pca-large", "PCA from 10,000 features to 1,000", "pca", PCA_FIT,
            _parse_cases("images/1000", 1), ACCURATE_VARIANCES),
        Benchmark("sparse-pca", "Sparse PCA fit", "pca", PCA_FIT,
            _parse_cases("text/50", 3), ACCURATE_VARIANCES),
        Benchmark("incremental", "IncrementalPCA", "incremental_pca", PCA_FIT,
            [Case("patches", 20, sklearn_speedup_goal=30)], ACCURATE_VARIANCES),
        Benchmark("transform", "PCA transform", "transform", TRANSFORM, transform_cases, roofline_goal=0.85),
        Benchmark("inverse", "PCA inverse_transform", "inverse_transform", INVERSE,
            transform_cases, roofline_goal=0.85),
        Benchmark("transform-one", "PCA transform, one row", "transform", TRANSFORM,
            [Case("blobs-30k", 8, sklearn_speedup_goal=30)], options={"row_count": 1}),
        Benchmark("dask-lloyd", "Dask: 20 Lloyd iterations", "dask_lloyd", LLOYD,
            _parse_cases("blobs-2m/50", 8)),
        Benchmark("dask-pca", "Dask: PCA fit", "dask_pca", PCA_FIT,
            _parse_cases("blobs-2m/8", 5), ACCURATE_VARIANCES),
    ]
    # fmt: on
