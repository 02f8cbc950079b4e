"""`IncrementalPCA` resumes from a saved summary without training rows, or from assigned attributes."""

import copy
import pickle

import numpy as np
import pytest
from kmeans_cases import FLOAT_DTYPES, generate_noise
from numpy.testing import assert_allclose, assert_array_equal
from pca_cases import MATRIX_KINDS, assert_exact, make_matrix
from sklearn import decomposition

import eigenmeans as em

X = generate_noise(90, 6) @ generate_noise(6, 6, seed=1) + 100
SKLEARN_STATE = ("components_", "singular_values_", "mean_", "var_", "n_samples_seen_")


def fit_in_batches(rows, batch_size, n_components=2, **parameters):
    model = em.IncrementalPCA(n_components, **parameters)
    for start in range(0, len(rows), batch_size):
        model.partial_fit(rows[start : start + batch_size])
    return model


@pytest.fixture(params=["npz", "pickle"])
def reload_model(request, tmp_path):
    def reload_npz(model):
        em.save(model, tmp_path / "model")
        return em.load(tmp_path / "model")

    return reload_npz if request.param == "npz" else lambda model: pickle.loads(pickle.dumps(model))


def collect_arrays(value, path=""):
    """Return all arrays in a nested state, by their path."""
    if isinstance(value, (dict, list)):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {
            name: array
            for key, item in items
            for name, array in collect_arrays(item, f"{path}/{key}").items()
        }
    return {path: value} if isinstance(value, np.ndarray) else {}


def assert_same_arrays(model, other, tolerance):
    arrays, other_arrays = (collect_arrays(each.__getstate__()) for each in (model, other))
    assert arrays.keys() == other_arrays.keys()
    for name, array in arrays.items():
        assert_allclose(array, other_arrays[name], rtol=tolerance, atol=tolerance, err_msg=name)


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize("is_rank_deficient", [False, True])
@pytest.mark.parametrize(
    ("n", "d", "batch_size"), [(201, 5, 4), (31, 420, 10), (12, 420, 12), (4, 9, 1), (9, 9, 9)]
)
def test_saved_state_depends_only_on_mean_and_covariance(dtype, is_rank_deficient, n, d, batch_size):
    rows = generate_noise(n, d) + 3
    if is_rank_deficient:
        rows[:, 1] = rows[:, 0]
    # A reflection along a direction whose entries sum to 0 changes every row, but not the mean or covariance.
    direction = generate_noise(n, 1, seed=1) - generate_noise(n, 1, seed=1).mean()
    other_rows = rows - 2 * direction @ (direction.T @ rows) / (direction**2).sum()
    model, other = fit_in_batches(rows.astype(dtype), batch_size), fit_in_batches(other_rows.astype(dtype), n)
    assert_same_arrays(model, other, 1e-3 if dtype == np.float32 else 1e-9)


def test_saved_factor_is_unique_for_equal_variances():
    rows = np.linalg.qr(generate_noise(420, 8))[0].T
    first, second = (fit_in_batches(each, 8).__getstate__()["_moments"] for each in (rows, rows[::-1]))
    assert_allclose(first["factor"], second["factor"], atol=1e-12)


@pytest.mark.parametrize("name", ["PCA", "IncrementalPCA"])
@pytest.mark.parametrize("shape", [(3, 5), (200, 5), (20, 420)])
def test_saved_state_contains_no_training_value(name, shape):
    rows = generate_noise(*shape) + 3
    model = em.PCA(2).fit(rows) if name == "PCA" else fit_in_batches(rows, len(rows) - 1)
    stored = np.concatenate([array.ravel() for array in collect_arrays(model.__getstate__()).values()])
    for values in (rows, rows - rows.mean(axis=0), rows[:-1] - rows[:-1].mean(axis=0)):
        assert not np.isin(np.abs(stored).round(11), np.abs(values).round(11)).any()


def test_state_with_training_rows_is_stripped_when_saved_again():
    rows = generate_noise(20, 420)
    model, loaded = fit_in_batches(rows, 20), object.__new__(em.IncrementalPCA)
    # Earlier releases stored the live summary, whose last field was the batch count.
    state = {name: value for name, value in vars(model).items() if name != "_checksums"}
    loaded.__setstate__(state | {"_moments": dict(list(state["_moments"].items())[:14])})
    assert_allclose(vars(loaded)["_moments"]["factor"], rows - rows.mean(axis=0), atol=1e-12)
    assert_same_arrays(loaded, fit_in_batches(rows[::-1], 3), 1e-9)


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize("kind", MATRIX_KINDS)
@pytest.mark.parametrize(("n", "d"), [(150, 12), (40, 410)])
def test_resumed_stream_is_exact(reload_model, dtype, kind, n, d):
    rows, model = make_matrix(kind, n, d, dtype, 0), em.IncrementalPCA()
    for batch in np.split(rows, [1, 2, 9, 13, 30, n - 1]):
        model = reload_model(model).partial_fit(batch)
    assert_exact(model, rows)


def test_many_saves_add_no_component():
    batch, model = generate_noise(3, 6) + 5, em.IncrementalPCA()
    for _ in range(400):
        model = copy.copy(model.partial_fit(batch))
    assert np.count_nonzero(model.partial_fit(batch).explained_variance_) == 2


def test_saving_does_not_change_the_model(reload_model):
    model, unsaved = fit_in_batches(X[:70], 2), fit_in_batches(X[:70], 2)
    assert_array_equal(reload_model(model).transform(X), unsaved.transform(X))
    assert_array_equal(model.partial_fit(X[70:]).components_, unsaved.partial_fit(X[70:]).components_)


def copy_attributes(source, names, n_components):
    model = em.IncrementalPCA(n_components)
    for name in names:
        setattr(model, name, copy.copy(getattr(source, name)))
    return model


def assert_matches_sklearn(model, reference):
    for name in (*SKLEARN_STATE, "explained_variance_", "explained_variance_ratio_"):
        assert_allclose(getattr(model, name), getattr(reference, name), rtol=1e-7, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("spectrum_name", ["singular_values_", "explained_variance_"])
@pytest.mark.parametrize(
    ("d", "copied_count", "n_components"), [(6, 2, 2), (6, 2, None), (6, 6, 6), (420, 3, 3)]
)
def test_partial_fit_continues_from_copied_attributes(
    reload_model, spectrum_name, d, copied_count, n_components
):
    rows = generate_noise(60, d) * np.linspace(3, 1, d) + 5
    reference = decomposition.IncrementalPCA(copied_count).fit(rows[:40])
    names = {*SKLEARN_STATE, spectrum_name} - ({"singular_values_"} - {spectrum_name})
    model = reload_model(copy_attributes(reference, names, n_components)).partial_fit(rows[40:50])
    assert_matches_sklearn(reload_model(model).partial_fit(rows[50:]), reference.partial_fit(rows[40:]))
    omitted_variance = rows[:50].var(axis=0, ddof=1).sum() - model.explained_variance_.sum()
    assert_allclose(model.noise_variance_ * (min(50, d) - copied_count), omitted_variance, atol=1e-9)


def test_all_components_of_a_scaled_model_suffice_without_var():
    source = em.IncrementalPCA(scale="std").fit(X[:40])
    model = copy_attributes(source, {*SKLEARN_STATE, "scale_"} - {"var_"}, None).set_params(scale="std")
    assert_exact(model.partial_fit(X[40:]), X, "std")


@pytest.mark.parametrize("missing", SKLEARN_STATE)
def test_missing_attribute_is_named_and_the_model_is_unchanged(missing):
    names = set(SKLEARN_STATE) - {missing}
    model = copy_attributes(decomposition.IncrementalPCA(2).fit(X), names, 2)
    with pytest.raises(ValueError, match=f"without {missing}"):
        model.partial_fit(X)
    assert {name for name in vars(model) if name.endswith("_")} == names
    assert_exact(model.fit(X), X)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("mean_", np.zeros(5), r"mean_, which has shape \(5,\), expected \(6,\)"),
        ("var_", np.full(6, np.nan), "var_, which contains NaN"),
        ("var_", -np.ones(6), "negative value -1"),
        ("n_samples_seen_", 2.5, "must be an integer"),
        ("components_", np.ones(6), "2D array"),
        ("explained_variance_", np.ones(2), "explained_variance_ is not"),
        ("n_components", 3, "at most 2"),
        ("n_components", 0.9, "at most 2"),
        ("scale", "range", "before the first batch"),
    ],
)
def test_unusable_attributes_raise(name, value, message):
    model = copy_attributes(decomposition.IncrementalPCA(2).fit(X), SKLEARN_STATE, 2)
    setattr(model, name, value)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(X)


@pytest.mark.parametrize("name", SKLEARN_STATE)
def test_partial_fit_follows_edits_of_a_fitted_model(reload_model, name):
    n_components = 6 if name == "mean_" else 2  # An edited mean keeps all components of the summary.
    model, reference = (
        em.IncrementalPCA(n_components).fit(X[:40]),
        decomposition.IncrementalPCA(n_components, batch_size=40).fit(X[:40]),
    )
    for each in (model, reference):
        if name == "n_samples_seen_":
            each.n_samples_seen_ = 60
        else:
            getattr(each, name)[:] = (
                getattr(each, name)[::-1] if name == "components_" else 1.01 * getattr(each, name)
            )
    assert_matches_sklearn(reload_model(model).partial_fit(X[40:]), reference.partial_fit(X[40:]))


def test_flipped_or_reassigned_axes_keep_the_exact_summary():
    model = fit_in_batches(X[:40], 40)
    model.components_[0] *= -1
    assert_exact(model.partial_fit(X[40:60]), X[:60])
    model.partial_fit(X[60:70])
    model.components_ = fit_in_batches(X[:40], 40).partial_fit(X[40:60]).partial_fit(X[60:70]).components_
    assert_exact(model.partial_fit(X[70:]), X)


def test_edits_of_a_model_with_fractional_weights_raise():
    model = em.IncrementalPCA(2).fit(X, sample_weight=0.3)
    model.components_ = np.eye(2, 6)
    with pytest.raises(ValueError, match=r"edited components_.*fractional sample_weight"):
        model.partial_fit(X)
