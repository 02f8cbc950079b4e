"""Ill-conditioned matrices for PCA, and the check of a model against a float64 SVD."""

import numpy as np

MATRIX_KINDS = (
    "decaying",
    "flat",
    "offset",
    "scales",
    "dependent",
    "nearly",
    "constant",
    "repeated",
    "coarse",
    "outlier",
)


def make_matrix(kind, n, d, dtype, seed):
    random = np.random.default_rng(seed)
    X = random.standard_normal((n, d))
    if kind == "repeated":
        X = np.linalg.qr(X - X.mean(0))[0] if n > d else X
        X = X * np.where(np.arange(d) < d // 2, 3, 1) @ np.linalg.qr(random.standard_normal((d, d)))[0]
    elif kind != "flat":
        X = X * np.arange(1, d + 1) ** -0.7 @ random.standard_normal((d, d))
    if kind == "offset":
        X += random.uniform(-1, 1, d) * (1e4 if dtype == np.float32 else 1e10)
    elif kind == "scales":
        X *= 10.0 ** random.integers(-5, 5, d)
    elif kind in ("dependent", "nearly") and d > 2:
        X[:, -1] = X[:, 0] - 2 * X[:, 1]
        X[:, -1] += (kind == "nearly") * np.finfo(dtype).eps ** 0.66 * random.standard_normal(n)
    elif kind == "constant":
        X[:, random.random(d) < 0.4] = 0.1
    elif kind == "coarse":
        X = np.round(X / X.std())[random.integers(max(2, n // 20), size=n) % n] * 0.3
    elif kind == "outlier":
        X[random.integers(n)] *= 1e4
    return X.astype(dtype)


def assert_exact(model, X, scale=None):
    """Assert the documented tolerance, against an SVD of the centered data with columns sorted by norm."""
    eps, tolerance = np.finfo(X.dtype).eps.item(), 1e-4 if X.dtype == np.float32 else 1e-7
    X = X.astype(np.float64)
    centered = X - X[0]
    centered -= centered.mean(0)
    np.testing.assert_allclose(
        model.mean_, X.mean(0), rtol=1e-14, atol=tolerance / 10 * centered.std(0).max()
    )
    if scale:
        X, centered = X / model.scale_, centered / model.scale_
    order = np.argsort(-np.linalg.norm(centered, axis=0))
    _, singular, right = np.linalg.svd(centered[:, order], full_matrices=False)
    right, expected = right[:, np.argsort(order)], singular / np.sqrt(max(1, len(X) - 1))
    expected[len({row.tobytes() for row in X}) - 1 :] = 0  # Beyond the rank, LAPACK gives its own rounding.
    k, axes = model.n_components_, model.components_.astype(np.float64)
    np.testing.assert_allclose(axes @ axes.T, np.eye(k), atol=tolerance)

    def compute_axis_rms(data):
        return np.linalg.norm(axes * np.sqrt((data**2).mean(0)), axis=1)

    deviations = np.sqrt(model.explained_variance_.astype(np.float64))
    allowed = (
        tolerance / 2 * expected[:k]
        + 4 * np.finfo(float).eps * compute_axis_rms(centered)
        + 1e-15 * expected[0]
    )
    # Only a variance of 0 may also be off by the rounding of the input.
    allowed = np.where(deviations == 0, allowed + 4 * eps * compute_axis_rms(X), allowed)
    assert (np.abs(deviations - expected[:k]) <= allowed).all(), (model.solver_, deviations, expected[:k])
    # An axis may overlap another only as far as the gap between their variances allows.
    for axis, deviation, error_bound in zip(axes[deviations > 0], expected, allowed, strict=False):
        overlap = np.abs(right @ axis)
        gaps = np.abs(expected - deviation)
        assert ((overlap - 4 * eps - 1e-13) * gaps <= 4 * error_bound + 4 * eps * expected).all(), (
            model.solver_
        )
