"""The estimators are drop-in replacements for scikit-learn's, and work without it."""

import inspect
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from kmeans_cases import ESTIMATOR_NAMES, assert_same_fit, generate_noise
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import cluster, datasets, decomposition
from sklearn.base import TransformerMixin, clone, is_clusterer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from sklearn.utils.metadata_routing import get_routing_for_object

import eigenmeans as em

each_estimator = pytest.mark.parametrize("name", ESTIMATOR_NAMES)
IRIS, SPECIES = datasets.load_iris(return_X_y=True)


def get_sklearn_equivalent(name):
    return getattr(decomposition if "PCA" in name else cluster, name)


def get_expected_failures(model):
    """The checks that scikit-learn's own K-means fails too."""
    checks = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    return dict.fromkeys(checks, "random draws agree only in distribution") if is_clusterer(model) else {}


@pytest.mark.filterwarnings("ignore")
@each_estimator
def test_estimator_checks(name):
    model = getattr(em, name)()
    results = estimator_checks.check_estimator(
        model, expected_failed_checks=get_expected_failures(model), on_fail=None
    )
    assert not {
        result["check_name"]: result["exception"] for result in results if result["status"] == "failed"
    }
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@each_estimator
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
        "check_global_set_output_transform_polars",
        "check_inplace_ensure_writeable",
    ],
)
def test_sklearn_checks_outside_check_estimator(name, check):
    getattr(estimator_checks, check)(name, getattr(em, name)(2))


@pytest.mark.parametrize("name", ESTIMATOR_NAMES[:2])
def test_sklearn_clusterer_checks(name):
    model = getattr(em, name)()
    estimator_checks.check_clustering(name, model)
    estimator_checks.check_clustering(name, model, readonly_memmap=True)
    estimator_checks.check_clusterer_compute_labels_predict(name, model)
    estimator_checks.check_estimators_partial_fit_n_features(name, model)
    estimator_checks.check_non_transformer_estimators_n_iter(name, model)


def assert_compatible_signature(implementation, reference):
    parameters = inspect.signature(implementation).parameters
    for position, expected in enumerate(inspect.signature(reference).parameters.values()):
        if expected.kind is not expected.VAR_KEYWORD:
            assert parameters[expected.name].default == expected.default, (implementation, expected)
        if expected.kind is expected.POSITIONAL_OR_KEYWORD:
            assert list(parameters.values())[position].replace(annotation=expected.annotation) == expected


@pytest.mark.parametrize("name", [*ESTIMATOR_NAMES, "kmeans_plusplus"])
def test_parameters_match_sklearn(name):
    assert_compatible_signature(getattr(em, name), get_sklearn_equivalent(name))


@each_estimator
def test_methods_and_attributes_match_sklearn(name):
    frame = pd.DataFrame(IRIS, columns=list("abcd"))
    implementation, reference = getattr(em, name)(2).fit(frame), get_sklearn_equivalent(name)(2).fit(frame)
    for member in dir(reference):
        if not member.startswith("_"):
            value, expected = getattr(implementation, member), getattr(reference, member)
            if member.endswith("_"):
                assert np.shape(value) == np.shape(expected), member
            elif callable(expected) and not member.endswith("_request"):
                assert_compatible_signature(value, expected)


def test_algorithm_and_copy_x_do_not_change_result():
    configured = em.KMeans(3, algorithm="elkan", copy_x=False, random_state=0)
    assert_same_fit(configured.fit(IRIS), em.KMeans(3, random_state=0).fit(IRIS))


def test_grid_search_over_pipeline():
    steps = em.PCA(2), em.KMeans(random_state=0), LogisticRegression(max_iter=1000)
    pipeline = make_pipeline(*steps).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"kmeans__n_clusters": [1, 6]}, cv=3).fit(IRIS, SPECIES)
    assert search.best_params_ == {"kmeans__n_clusters": 6}
    assert search.best_score_ > 0.9
    assert list(search.best_estimator_[:-1].transform(IRIS).columns) == [f"kmeans{i}" for i in range(6)]
    assert "KMeans" in sklearn.utils.estimator_html_repr(search.best_estimator_)


def test_weights_are_routed_through_a_cloned_pipeline():
    weights = np.arange(150.0)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = clone(make_pipeline(em.KMeans(1).set_fit_request(sample_weight=True)))
        pipeline.fit(IRIS, sample_weight=weights)
        assert_allclose(pipeline[0].cluster_centers_[0], np.average(IRIS, axis=0, weights=weights))


@pytest.mark.parametrize("name", ESTIMATOR_NAMES[:2])
@pytest.mark.parametrize("auto_requests", [True, False])
@pytest.mark.parametrize("alias", ["unset", True, False, None, "other_name"])
@pytest.mark.parametrize("method", ["fit", "partial_fit", "score"])
def test_weight_requests_of_kmeans_match_sklearn(name, auto_requests, alias, method):
    def get_requests(model):
        if alias != "unset" and hasattr(model, method):
            getattr(model, f"set_{method}_request")(sample_weight=alias)
        routing = get_routing_for_object(clone(model))
        return [getattr(routing, key).requests for key in ("fit", "partial_fit", "score", "fit_transform")]

    with sklearn.config_context(enable_metadata_routing=True, enable_metadata_auto_requests=auto_requests):
        assert get_requests(getattr(em, name)()) == get_requests(get_sklearn_equivalent(name)())


@pytest.mark.parametrize("name", ESTIMATOR_NAMES[:2])
def test_routed_weights_reach_kmeans_without_a_request(name):
    weights = np.arange(150.0)
    expected = getattr(em, name)(3, random_state=0).fit(IRIS, sample_weight=weights)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(getattr(em, name)(3, random_state=0)).fit(IRIS, sample_weight=weights)
        assert_same_fit(pipeline[0], expected)
        assert pipeline.score(IRIS, sample_weight=weights) == expected.score(IRIS, sample_weight=weights)


@pytest.mark.parametrize("estimator", [em.PCA, em.IncrementalPCA])
def test_pca_receives_routed_weights_only_on_request(estimator):
    weights = np.arange(150.0)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(estimator(2), em.KMeans(1).set_fit_request(sample_weight=True))
        assert_allclose(pipeline.fit(IRIS, sample_weight=weights)[0].mean_, IRIS.mean(axis=0))
        pipeline[0].set_fit_request(sample_weight=True)
        expected = np.average(IRIS, axis=0, weights=weights)
        assert_allclose(pipeline.fit(IRIS, sample_weight=weights)[0].mean_, expected)


@each_estimator
def test_fit_keeps_attributes_set_by_subclass(name):
    class Centered(getattr(em, name)):
        def fit(self, X, y=None):
            self.median_ = np.median(X, axis=0)
            return super().fit(X - self.median_)

    model = Centered(2).fit(pd.DataFrame(IRIS, columns=list("abcd"))).fit(IRIS)
    assert_array_equal(model.median_, np.median(IRIS, axis=0))
    assert not hasattr(model, "feature_names_in_")


def test_a_subclass_may_annotate_with_names_that_are_not_imported():
    class Typed(em.PCA):
        def __init__(self, n_components: OnlyForTypeCheckers = 2):  # noqa: F821
            super().__init__(n_components)

    assert Typed(3).get_params() == {"n_components": 3}


@each_estimator
def test_fit_transform_calls_the_overrides_that_scikit_learn_calls(name):
    def record_calls(estimator):
        calls = []

        class CallRecorder(estimator):
            def fit(self, X, y=None, **weights):
                calls.append(("fit", *weights))
                return super().fit(X, y, **weights)

            def transform(self, X):
                calls.append("transform")
                return super().transform(X)

        assert CallRecorder(2).fit_transform(IRIS).shape == (150, 2)
        return calls

    assert record_calls(getattr(em, name)) == record_calls(get_sklearn_equivalent(name))


def test_transformer_mixin_output_config_is_not_shared():
    class Mixed(TransformerMixin, em.PCA):
        def transform(self, X):
            return np.asarray(super().transform(X))

    model = Mixed(2).set_output(transform="pandas")
    clone(model).set_output(transform="polars")
    assert isinstance(model.fit(IRIS).transform(IRIS), pd.DataFrame)
    assert isinstance(em.PCA(2).fit_transform(IRIS), np.ndarray)


@pytest.mark.parametrize("name", ESTIMATOR_NAMES[2:])
def test_attributes_copied_from_sklearn_define_a_fitted_model(name):
    reference, implementation = get_sklearn_equivalent(name)(2).fit(IRIS), getattr(em, name)(2)
    for attribute in ("components_", "mean_", "explained_variance_", "noise_variance_"):
        setattr(implementation, attribute, getattr(reference, attribute))
    scores = reference.transform(IRIS)
    for rows in (IRIS, sparse.csr_array(IRIS)):
        assert_allclose(implementation.transform(rows), scores, atol=1e-12)
    assert_allclose(implementation.inverse_transform(scores), reference.inverse_transform(scores))
    assert_allclose(implementation.get_covariance(), reference.get_covariance())
    assert_allclose(implementation.get_precision(), reference.get_precision())


def test_the_noise_variance_is_a_numpy_scalar():
    assert em.PCA(2).fit(IRIS).noise_variance_.round(4) == get_sklearn_equivalent("PCA")(2).fit(
        IRIS
    ).noise_variance_.round(4)


def test_dir_lists_lazily_computed_attributes():
    assert "components_" not in dir(em.IncrementalPCA())
    assert "components_" in dir(em.IncrementalPCA().partial_fit(IRIS))


@pytest.mark.parametrize(
    "model", [em.KMeans(2), em.MiniBatchKMeans(2), em.MiniBatchKMeans(2, init_size=20)], ids=repr
)
@pytest.mark.parametrize(
    ("container", "expected"),
    [(np.array, np.ndarray), (sparse.coo_matrix, sparse.csr_matrix), (sparse.csc_array, sparse.csr_array)],
)
def test_callable_init_receives_indexable_float_matrix(model, container, expected):
    seen = set()

    def init(X, k, random_state):
        seen.add((type(X), X.dtype.name, X.shape[0]))
        return X[:k]

    model.set_params(init=init).fit(container((10 * IRIS).astype(np.uint8)))
    assert seen == {(expected, "float32", getattr(model, "init_size", None) or 150)}


@each_estimator
def test_clone_pickle_and_joblib(name, tmp_path):
    model = getattr(em, name)(3, n_threads=1).fit(IRIS)
    assert vars(clone(model)) == model.get_params()
    joblib.dump(model, tmp_path / "model")
    for restored in (pickle.loads(pickle.dumps(model)), joblib.load(tmp_path / "model", mmap_mode="r")):
        assert_same_fit(restored, model)
        assert_array_equal(restored.transform(IRIS), model.transform(IRIS))
        if hasattr(restored, "partial_fit"):
            assert restored.partial_fit(generate_noise(9, 4)).transform(IRIS).shape == (150, 3)


def test_everything_works_without_scikit_learn_or_scipy(run_python):
    code = f"""
        import pickle
        X = np.random.default_rng(0).random((40, 3))
        for name in {ESTIMATOR_NAMES}:
            model = getattr(em, name)(2)
            try:
                model.transform(X)
            except ValueError as error:
                print(type(error).__name__, pickle.loads(pickle.dumps(model.fit(X))).transform(X).shape)
    """
    output = run_python(code, before="import sys; sys.modules.update(sklearn=None, scipy=None)")
    assert output.splitlines() == ["NotFittedError (40, 2)"] * len(ESTIMATOR_NAMES)
