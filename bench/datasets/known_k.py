"""Data with a known number of clusters: real sets, planted mixtures, and data without clusters."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist, pdist
from scipy.special import ndtr
from sklearn import datasets

from .synthetic_clusters import CLUSTER_COUNTS as SIPU_CLUSTER_COUNTS

COLUMN_COUNTS = (2, 3, 5, 10, 20, 50, 100, 200)
CLUSTER_COUNTS = (2, 3, 4, 5, 7, 10, 15, 25, 50, 100, 200)
# The distance between the two closest centers, in standard deviations, and the largest ratios of the
# clusters' sizes, of their widths, and of one cluster's axes.
MIXTURE_KINDS = {
    "separated": (7, 1, 1, 1),
    "overlapping": (4, 2, 1, 1),
    "unequal sizes": (6, 10, 1, 1),
    "unequal widths": (6, 3, 2, 1),
    "elongated": (6, 3, 1, 3),
}
# The accepted K of the files NAME.csv, which hold only the feature columns. See docs/choosing-k.md.
PUBLIC_SETS = {
    "engytime": {2}, "hepta": {7}, "tetra": {4}, "twodiamonds": {2}, "wingnut": {2}, "dense": {2},
    "d31": {31}, "r15": {8, 15}, "mk1": {3}, "mk3": {3}, "x1": {3}, "x3": {3, 4}, "z3": {4},
}  # fmt: skip
REAL_SETS = {"mall": {5}, "wheat_seeds": {3}, "old_faithful": {2}}


class KnownK(NamedTuple):
    """Rows, the numbers of clusters that count as right, and the rows of the report that they count for."""

    X: np.ndarray
    accepted_ks: set[int]
    groups: tuple[str, ...]
    labels: np.ndarray | None = None


def _standardize(X: np.ndarray) -> np.ndarray:
    return (X - X.mean(axis=0)) / X.std(axis=0)


def load_real_sets(directories: Sequence[Path]) -> Iterator[KnownK]:
    """Yield scikit-learn's labeled sets, and the files NAME.csv or SIPU's NAME.data.gz in `directories`."""
    real = ("real: measurements",)
    yield KnownK(datasets.load_iris().data, {2, 3}, real)
    yield KnownK(_standardize(datasets.load_wine().data), {3}, real)
    yield KnownK(_standardize(datasets.load_breast_cancer().data), {2}, real)
    yield KnownK(datasets.load_digits().data, {10}, real)
    for path in sorted(path for directory in directories for path in directory.iterdir()):
        name = path.name.removesuffix(".csv").removesuffix(".data.gz")
        if name in REAL_SETS:
            X = np.loadtxt(path, delimiter=",")
            yield KnownK(X if name == "old_faithful" else _standardize(X), REAL_SETS[name], real)
        elif name in PUBLIC_SETS:
            yield KnownK(np.loadtxt(path, delimiter=","), PUBLIC_SETS[name], ("public benchmark sets",))
        elif name in SIPU_CLUSTER_COUNTS:
            yield KnownK(np.loadtxt(path), {SIPU_CLUSTER_COUNTS[name]}, ("public benchmark sets",))


def generate_mixture(seed: int) -> KnownK:
    """Return Gaussian clusters of a random number, dimension and kind."""
    rng = np.random.default_rng([0, seed])
    d, k = rng.choice(COLUMN_COUNTS), rng.choice(CLUSTER_COUNTS)
    kind = list(MIXTURE_KINDS)[seed % len(MIXTURE_KINDS)]
    min_distance, size_ratio, width_ratio, axis_ratio = MIXTURE_KINDS[kind]
    centers = rng.random((1, d))
    while len(centers) < k:  # The farthest of a few candidates, so that many pairs are nearly the closest.
        candidates = rng.random((4, d))
        centers = np.vstack([centers, candidates[cdist(candidates, centers).min(axis=1).argmax()]])
    centers *= min_distance / pdist(centers).min()
    sizes = rng.integers(40, 80 if k > 25 else 300) * size_ratio ** (rng.random(k) - 0.3)
    labels = np.arange(k).repeat(sizes.astype(int))
    X = rng.standard_normal((len(labels), d))
    for label in range(k):
        axes = width_ratio ** -rng.random() * axis_ratio ** -rng.random(d)
        rotation = np.linalg.qr(rng.standard_normal((d, d)))[0] if axis_ratio > 1 else np.eye(d)
        X[labels == label] = (X[labels == label] * axes) @ rotation + centers[label]
    columns = "2 to 5" if d <= 5 else "10 to 20" if d <= 20 else "50 to 200"
    clusters = "2 to 5" if k <= 5 else "7 to 25" if k <= 25 else "50 to 200"
    groups = tuple(f"mixtures: {name}" for name in ("all", kind, f"d = {columns}", f"K = {clusters}"))
    return KnownK(X.astype(np.float32), {int(k)}, groups, labels)


type Marginal = Callable[[np.random.Generator, np.ndarray], np.ndarray]

# Each maps correlated standard normal values to one family of unimodal distributions.
_SKEWED: list[Marginal] = [
    lambda rng, z: (-np.log(ndtr(z))) ** (1 / rng.uniform(0.7, 2)),  # Weibull
    lambda rng, z: rng.gamma(rng.uniform(0.5, 4), np.exp(z / 3)),
    lambda rng, z: ndtr(z) ** rng.uniform(1.5, 3),  # beta(a < 1, 1)
]
_INTEGER: list[Marginal] = [
    lambda rng, z: rng.negative_binomial(rng.integers(1, 5), ndtr(z / 3)),
    lambda rng, z: rng.binomial(rng.integers(3, 11), ndtr(z / 3 + 0.3)),
    lambda rng, z: np.digitize(z, [-2, -1.4, -0.7, 0.2]),  # ratings, most of them high
]
_UNCLUSTERED_KINDS: dict[str, list[Marginal]] = {
    "Gaussian": [lambda rng, z: z],
    "uniform": [
        lambda rng, z: rng.random(z.shape),
        lambda rng, z: rng.random(z.shape) @ _draw_mixing(rng, z),
    ],
    "skewed": _SKEWED,
    "heavy-tailed": [
        lambda rng, z: np.sinh(z * rng.uniform(0.8, 1.5)),
        lambda rng, z: z * rng.lognormal(size=(len(z), 1)),
        lambda rng, z: (1 / ndtr(z) - 1) ** (1 / rng.uniform(1.5, 3)),  # log-logistic
    ],
    "integer-valued": _INTEGER,
    "more columns than rows": [lambda rng, z: z, *_SKEWED, *_INTEGER],
}


def _draw_mixing(rng: np.random.Generator, z: np.ndarray) -> np.ndarray:
    d = z.shape[1]
    return rng.standard_normal((d, d)) / np.arange(1, d + 1)[:, None]


def generate_unclustered(seed: int) -> KnownK:
    """Return one unimodal distribution, whose columns are independent or autocorrelated."""
    rng = np.random.default_rng([1, seed])
    kind = list(_UNCLUSTERED_KINDS)[seed % len(_UNCLUSTERED_KINDS)]
    n, d = rng.choice((100, 150, 300, 1000, 10_000)), rng.choice((1, 2, 2, 3, 5, 10, 20, 50))
    if kind == "more columns than rows":
        n, d = rng.choice((50, 150, 300)), rng.choice((400, 2000))
    z, correlation = rng.standard_normal((d, n)), rng.choice((0, 0.5, 0.8))
    for column in range(1, d):
        z[column] = correlation * z[column - 1] + np.sqrt(1 - correlation**2) * z[column]
    marginals = _UNCLUSTERED_KINDS[kind]
    X = marginals[rng.integers(len(marginals))](rng, z.T)
    return KnownK(np.ascontiguousarray(X, np.float32), {1}, (f"no clusters: {kind}",))
