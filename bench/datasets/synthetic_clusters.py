"""Two-column data sets with known clusters: the public SIPU sets, or synthetic ("planted") equivalents."""

from pathlib import Path

import numpy as np

CLUSTER_COUNTS = {
    "s1": 15, "s2": 15, "s3": 15, "s4": 15, "a1": 20, "a2": 35, "a3": 50,
    "unbalance": 8, "birch1": 100, "birch2": 100,
}  # fmt: skip


def _sample_centers(k: int, min_distance: float, rng: np.random.Generator) -> np.ndarray:
    """Return `k` points in a square that are at least `min_distance` apart, by rejection sampling."""
    centers = np.empty((0, 2))
    while len(centers) < k:
        candidate = rng.random(2) * 1.4 * min_distance * np.sqrt(k)
        if np.all(np.linalg.norm(centers - candidate, axis=1) >= min_distance):
            centers = np.vstack([centers, candidate])
    return centers


def _make_planted_dataset(sipu_name: str) -> dict[str, np.ndarray]:
    """Return unit-variance Gaussian clusters that are arranged like those of the SIPU set `sipu_name`."""
    k = CLUSTER_COUNTS[sipu_name]
    rng = np.random.default_rng(list(sipu_name.encode()))
    index = np.arange(k)
    if sipu_name == "birch1":  # a grid
        centers, sizes = 4.0 * np.column_stack(divmod(index, 10)), 1000
    elif sipu_name == "birch2":  # a sine curve
        centers, sizes = np.column_stack([6.0 * index, 60 * np.sin(index * np.pi / 12.5)]), 1000
    elif sipu_name == "unbalance":  # three large clusters, far from five small ones
        centers, sizes = _sample_centers(k, 10, rng) + np.outer(index >= 3, [60, 0]), [2000] * 3 + [100] * 5
    elif sipu_name.startswith("a"):  # a1 to a3: increasing cluster count
        centers, sizes = _sample_centers(k, 4.5, rng), 150
    else:  # s1 to s4: increasing overlap
        centers, sizes = _sample_centers(k, {"s1": 7, "s2": 5, "s3": 3.8, "s4": 3.2}[sipu_name], rng), 333
    labels = index.repeat(sizes)
    return {"X": centers[labels] + rng.standard_normal((len(labels), 2)), "labels": labels}


def load_labeled_dataset(name: str, sipu_directory: Path | None) -> dict[str, np.ndarray]:
    """Return ``X`` and ``labels`` for a name such as "planted-s1", or "sipu-s1" from `sipu_directory`."""
    family, sipu_name = name.split("-")
    if family == "planted":
        return _make_planted_dataset(sipu_name)
    if sipu_directory is None:
        raise ValueError(f"{name} is not in the cache: pass its directory as --sipu")
    labels = np.loadtxt(sipu_directory / f"{sipu_name}.labels0.gz", dtype=int) - 1
    return {"X": np.loadtxt(sipu_directory / f"{sipu_name}.data.gz"), "labels": labels}
