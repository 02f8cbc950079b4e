"""Numerically difficult inputs for K-means, and overrides that force each assignment path of the core."""

from contextlib import contextmanager, nullcontext
from functools import partial
from unittest import mock

import numpy as np
import pytest
from hypothesis import strategies as st

import eigenmeans as em
from eigenmeans._kmeans import dataset as kmeans_data
from eigenmeans._runtime.native import core

ESTIMATOR_NAMES = ("KMeans", "MiniBatchKMeans", "PCA", "IncrementalPCA")
FLOAT_DTYPES = (np.float32, np.float64)
FLOAT32_FILTER, INT16_FILTER, INT8_FILTER = core.Precision.FLOAT32, core.Precision.INT16, core.Precision.INT8
BISECTION, AXIS_PARTITION = core.PartitionKind.BISECTION, core.PartitionKind.AXIS_PARTITION
# The filter precision, the centers per group, whether bounds have memory, and any hyperplane partition.
ASSIGNMENT_PATHS = [
    (None, 0, True),
    (FLOAT32_FILTER, 3, True),
    (FLOAT32_FILTER, 100, True),
    (INT16_FILTER, 5, True),
    (INT8_FILTER, 1, True),
    (INT8_FILTER, 16, True),
    (None, 4, True, BISECTION),
    (None, 1, False, BISECTION),
    (INT8_FILTER, 3, True, AXIS_PARTITION),
    (None, 2, False, AXIS_PARTITION),
    (FLOAT32_FILTER, 0, False),
    (INT8_FILTER, 8, False),
]

ignore_distinct_cluster_warning = pytest.mark.filterwarnings("ignore:Number of distinct clusters")
seeds = st.integers(0, 2**32 - 1)


@contextmanager
def force_path(path):
    precision, group_size, has_memory, *partition = path
    plan_override = core.PlanOverride(
        precision=precision,
        group_size=group_size,
        partition=partition[0] if partition else core.PartitionKind.NONE,
    )
    no_memory = mock.patch.multiple(kmeans_data, get_available_memory=lambda: 0, _MIN_SIZE_FOR_MEMORY_QUERY=0)
    with _override_plan(plan_override), nullcontext() if has_memory else no_memory:
        yield


def disable_small_batch_paths():
    """Make small batches go through a dataset, as large ones do."""
    return _override_plan(core.PlanOverride())


def _override_plan(plan_override):
    """Pass `plan_override` to every entry point of the core that takes one."""
    names = ("Dataset", "find_nearest", "assign_and_compute_inertia", "compute_distances")
    return mock.patch.multiple(
        core, **{name: partial(getattr(core, name), plan_override=plan_override) for name in names}
    )


def generate_noise(n, d, dtype=np.float64, seed=0):
    return np.random.default_rng(seed).standard_normal((n, d), dtype)


def make_column(*values, dtype=np.float64):
    return np.array(values, dtype)[:, None]


def _generate_blobs(rng, n, d):
    return 3 * rng.standard_normal((7, d))[rng.integers(7, size=n)] + rng.standard_normal((n, d))


def _generate_with_outlier(rng, n, d, is_float32):
    X = _generate_blobs(rng, n, d)
    X[rng.integers(n)] *= 10.0 ** rng.choice([4, 9, 17, 30] if is_float32 else [4, 17, 40, 140])
    return X


def _generate_near_ties(rng, n, d, is_float32):
    perturbations = rng.integers(-2, 3, (n, d)) * 2.0 ** (-21 if is_float32 else -45)
    return rng.integers(3, size=(n, d)) + perturbations


DATA_GENERATORS = {
    "blobs": lambda rng, n, d, is_float32: _generate_blobs(rng, n, d),
    "ties": lambda rng, n, d, is_float32: rng.integers(3, size=(n, d)),
    "ties but for rounding": lambda rng, n, d, is_float32: 0.1 * rng.integers(4, size=(n, d)),
    "near ties": _generate_near_ties,
    "duplicates": lambda rng, n, d, is_float32: _generate_blobs(rng, 11, d)[rng.integers(11, size=n)],
    "offset": lambda rng, n, d, is_float32: _generate_blobs(rng, n, d) + (1e6 if is_float32 else 1e14),
    "far apart": lambda rng, n, d, is_float32: (
        _generate_blobs(rng, n, d) + 1e5 * rng.integers(3, size=(n, 1))
    ),
    "outlier": _generate_with_outlier,
    "unequal columns": lambda rng, n, d, is_float32: (
        _generate_blobs(rng, n, d) * 10.0 ** rng.integers(-9, 10, d)
    ),
    "unequal rows": lambda rng, n, d, is_float32: (
        _generate_blobs(rng, n, d) * 10.0 ** rng.integers(-12, 13, (n, 1))
    ),
    "tiny": lambda rng, n, d, is_float32: _generate_blobs(rng, n, d) * (1e-30 if is_float32 else 1e-200),
    "huge": lambda rng, n, d, is_float32: _generate_blobs(rng, n, d) * (1e30 if is_float32 else 1e140),
}


@st.composite
def problems(draw, kind, columns=(1, 2, 3, 5, 8, 17, 33, 70), max_rows=700):
    """Draw rows from the generator named `kind`, and a cluster count. Most sizes leave a partial tile."""
    rng = np.random.default_rng(draw(seeds))
    dtype, d = draw(st.sampled_from(FLOAT_DTYPES)), draw(st.sampled_from(columns))
    n = int(rng.integers(1, rng.choice([40, max_rows, max_rows])))
    k = int(min(n, rng.choice([1, 2, 3, 7, 9, 17, 33, 40, 67, 131])))
    return DATA_GENERATORS[kind](rng, n, d, dtype is np.float32).astype(dtype), k


def sample_rows(X, k, seed=0):
    return X[np.random.default_rng(seed).choice(X.shape[0], k, replace=False)]


def create_lloyd_model(start, **parameters):
    """Return a model that runs Lloyd's iteration from `start` to a fixed point."""
    return em.KMeans(np.shape(start)[0], **{"init": start, "tol": 0, **parameters})


def assert_same_fit(model, other):
    """Every fitted attribute has the same type and bits."""
    names = {name for name in vars(model) if name.endswith("_")}
    assert names == {name for name in vars(other) if name.endswith("_")}
    assert names
    for name in names:
        np.testing.assert_array_equal(getattr(model, name), getattr(other, name), name, strict=True)
