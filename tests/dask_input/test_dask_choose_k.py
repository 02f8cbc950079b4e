"""Choosing K for Dask input."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import eigenmeans as em
from eigenmeans._choose_k import sweep_input
from eigenmeans._dask import sampling
from eigenmeans._dask.blocks import Blocks


def generate_four_clusters(n_rows):
    corners = np.repeat(10 * np.eye(4), n_rows // 4, axis=0)
    return corners + np.random.default_rng(0).normal(size=corners.shape)


@pytest.mark.parametrize("criterion", ["auto", "elbow", "calinski_harabasz", "bic", "gap", "silhouette"])
def test_each_criterion(criterion):
    X = generate_four_clusters(800)
    choice = em.choose_k(da.from_array(X, ((300, 0, 1, 499), 2)), range(1, 8), criterion, random_state=0)
    assert choice.k == 4
    assert (np.diff(choice.distortions) <= 0).all()
    for model, distortion in zip(choice.models, choice.distortions, strict=True):
        assert distortion == pytest.approx(-model.score(X) / len(X))
        assert_array_equal(model.labels_.compute(), model.predict(X))


def test_sorted_rows_match_in_memory_sweep():
    X = generate_four_clusters(100_000)
    choice = em.choose_k(da.from_array(X, (20_000, -1)), range(1, 7), random_state=0)
    assert choice.k == 4
    assert_allclose(choice.distortions, em.choose_k(X, range(1, 7), random_state=0).distortions, rtol=0.01)


def test_single_cluster_data_gives_k_1():
    X = da.random.default_rng(0).normal(size=(3000, 3), chunks=(1000, 3))
    assert em.choose_k(X, range(1, 7), random_state=0).k == 1


def test_weighted_dataframe():
    frame = pd.DataFrame(generate_four_clusters(800), columns=list("abcd")).assign(
        w=np.repeat([1, 0, 2, 1], 200)
    )
    collection = dd.from_pandas(frame, npartitions=4)
    choice = em.choose_k(collection[list("abcd")], range(1, 7), sample_weight=collection.w, random_state=0)
    assert choice.k == 3
    assert list(choice.model.feature_names_in_) == list("abcd")


def test_sample_repeats_rows_by_integer_weight():
    X, weights = np.arange(12.0)[:, None], np.array([0, 0, 0, 1, 2, 0, 0, 0, 0, 3, 1, 0])
    rows = da.from_array(X, 3)
    assert_array_equal(sampling.sample_rows(Blocks(rows), 0, 100), X)
    assert_array_equal(sampling.sample_rows(Blocks(rows, weights), 0, 100), X.repeat(weights, axis=0))
    for uneven in (weights / 7, weights * 1e-200):
        assert sampling.compute_effective_sample_size(Blocks(rows, uneven)) == pytest.approx(
            sweep_input.compute_effective_sample_size(12, uneven)
        )
