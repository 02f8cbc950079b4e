"""A masked value is rejected in every container and in every array argument."""

from collections import deque

import numpy as np
import pandas as pd
import pytest
from kmeans_cases import generate_noise
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal

import eigenmeans as em
from eigenmeans._data.matrix import as_matrix

pytestmark = pytest.mark.filterwarnings("error")


class Variable:
    """An array-like that returns a masked array from ``__array__``, as a netCDF4 variable does."""

    def __init__(self, values):
        self.values, self.read_count = values, 0

    def __array__(self, dtype=None, copy=None):
        self.read_count += 1
        return self.values


class UnregisteredSequence:
    def __init__(self, values):
        self.values = values

    def __len__(self):
        return len(self.values)

    def __getitem__(self, index):
        return self.values[index]


def to_nested_lists(array):
    return [to_nested_lists(row) for row in array] if array.ndim > 1 else list(array)


def to_object_array(array):
    result = np.empty(array.shape, object)
    for index in np.ndindex(array.shape):
        result[index] = array[index]
    return result


CONTAINERS = {
    "masked array": lambda array: array,
    "__array__": Variable,
    "list": list,
    "tuple": tuple,
    "deque": deque,
    "sequence": UnregisteredSequence,
    "list of __array__": lambda array: [Variable(array[index, ...]) for index in range(len(array))],
    "nested lists": to_nested_lists,
    "object array": to_object_array,
}
each_container = pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)


def mask_value(values, *index):
    array = np.ma.array(values, mask=False)
    array[index] = np.ma.masked
    return array


@each_container
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "bool"])
def test_masked_value_in_rows_is_reported_with_its_position(container, dtype):
    X = np.arange(12).reshape(4, 3).astype(dtype)
    assert_array_equal(as_matrix(container(np.ma.array(X, mask=False))), X)
    with pytest.raises(ValueError, match="X has a masked value at row 2, column 1"):
        as_matrix(container(mask_value(X, 2, 1)))


@each_container
def test_masked_weights_labels_and_centers_are_rejected(container):
    X = generate_noise(6, 2)
    vector, centers = container(mask_value([1, 1, 1, 2, 2, 2], 4)), container(mask_value(X[:2], 1, 0))
    for estimator in (em.KMeans, em.MiniBatchKMeans, em.PCA, em.IncrementalPCA):
        with pytest.raises(ValueError, match="sample_weight has a masked value at row 4"):
            estimator(2).fit(X, sample_weight=vector)
    with pytest.raises(ValueError, match="labels has a masked value at row 4"):
        em.silhouette_score(X, vector)
    with pytest.raises(ValueError, match="init has a masked value at row 1, column 0"):
        em.KMeans(2, init=centers).fit(X)
    with pytest.raises(ValueError, match="centers has a masked value at row 1, column 0"):
        em.KMeans.from_centers(centers)


@each_container
def test_plots_reject_masked_rows_labels_and_paths(container):
    X, labels, ax = generate_noise(6, 2), np.arange(6) % 2, Figure().add_subplot()
    masked_rows, path = container(mask_value(X, 4, 1)), X.reshape(3, 2, 2)
    for plot, arguments, message in [
        (em.plot.clusters, (masked_rows, labels), "X has a masked value at row 4, column 1"),
        (em.plot.centroid_paths, (masked_rows, path), "X has a masked value at row 4, column 1"),
        (em.plot.biplot, (em.PCA(2).fit(X), masked_rows), "X has a masked value at row 4, column 1"),
        (em.plot.clusters, (X, container(mask_value(labels, 3))), "labels has a masked value at row 3"),
        (em.plot.centroid_paths, (X, container(mask_value(path, 2, 1, 0))), r"path .* at index \(2, 1, 0\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            plot(*arguments, ax=ax)
    assert not ax.has_data()
    em.plot.centroid_paths(
        container(np.ma.array(X, mask=False)), container(np.ma.array(path, mask=False)), ax=ax
    )
    assert_array_equal(ax.lines[1].get_xydata(), path[:, 1])


def test_masked_scalar_and_dataframe_cell_are_rejected():
    with pytest.raises(ValueError, match="sample_weight has a masked value"):
        em.PCA().fit(generate_noise(6, 2), sample_weight=np.ma.masked)
    with pytest.raises(ValueError, match="Column 'a' of X has a masked value at row 1"):
        as_matrix(pd.DataFrame({"a": to_object_array(mask_value([1.0, 2.0], 1))}))


def test_save_does_not_discard_a_mask(tmp_path):
    with pytest.raises(ValueError, match="init has a masked value"):
        em.save(em.KMeans(2, init=mask_value(np.eye(2), 0, 0)), tmp_path / "model")


def test_array_likes_are_read_once():
    variable, rows = Variable(np.ma.ones((2, 2))), [Variable(np.ma.ones(2)) for _ in range(2)]
    assert_array_equal(as_matrix(variable), as_matrix(rows))
    assert [item.read_count for item in (variable, *rows)] == [1, 1, 1]
