"""Model files and pickles written by version 0.1.0, and the stored keys that keep them loadable.

data/released holds each model as a file and as a pickle. Its expected.npz has their inputs and outputs.
data/command_line_v1 holds the models that the command line fitted to its rows.npy, one for each --scale.
"""

import copy
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from kmeans_cases import ESTIMATOR_NAMES, generate_noise
from numpy.testing import assert_allclose, assert_array_equal

import eigenmeans as em
from eigenmeans._persistence import schema

DIRECTORY = Path(__file__).parents[1] / "data" / "released"
with np.load(DIRECTORY / "expected.npz") as archive:
    EXPECTED = dict(archive)
MODEL_NAMES = sorted(key.removesuffix("/input") for key in EXPECTED if key.endswith("/input"))


def load_model(name, suffix):
    path = DIRECTORY / f"{name}.{suffix}"
    return em.load(path) if suffix == "npz" else pickle.loads(path.read_bytes())


@pytest.mark.parametrize("suffix", ["npz", "pickle"])
@pytest.mark.parametrize("name", MODEL_NAMES)
def test_released_model_transforms_and_resumes_training(name, suffix):
    model, X = load_model(name, suffix), EXPECTED[f"{name}/input"]
    if hasattr(model, "feature_names_in_"):
        X = pd.DataFrame(X, columns=model.feature_names_in_)
    tolerance = 1e-4 if EXPECTED[f"{name}/transform"].dtype == np.float32 else 1e-9
    assert_allclose(model.transform(X), EXPECTED[f"{name}/transform"], rtol=tolerance, atol=tolerance)
    assert model.get_params().keys() == type(model)().get_params().keys()
    if suffix == "npz":
        assert model.metadata_ == {"case": name}
    if name.startswith("kmeans"):
        assert_array_equal(model.predict(X), model.labels_)
    if name.startswith("incremental"):
        expected = EXPECTED[f"{name}/transform_after_partial_fit"]
        assert_allclose(model.partial_fit(X[:5] * 2).transform(X), expected, rtol=tolerance, atol=tolerance)
    if name.startswith("minibatch"):
        centers, step_count = model.cluster_centers_.copy(), model.n_steps_
        assert 0 < np.abs(model.partial_fit(X[:30]).cluster_centers_ - centers).max() < 0.5
        assert model.n_steps_ == step_count + 1
    assert model.fit(X).n_features_in_ == X.shape[1]


def test_released_choice_pickle_loads():
    choice = load_model("choice", "pickle")
    assert (choice.k, choice.elbow, choice.ks) == (3, 3, (1, 2, 3, 4, 5))
    assert "chosen" in str(choice)
    assert choice.model.get_params().keys() == em.KMeans().get_params().keys()


@pytest.mark.parametrize("scaling", ["std", "range", "none"])
def test_command_line_model_is_migrated_to_predict_raw_rows(scaling, tmp_path):
    path = DIRECTORY.with_name("command_line_v1") / f"{scaling}.npz"
    X = np.load(path.with_name("rows.npy")).astype(np.float64)
    with np.load(path) as archive:
        metadata = json.loads(archive["eigenmeans"].tobytes())["attributes"]["metadata_"]["dict"]
        scaled_centers = archive["cluster_centers_.0"]
    expected = np.linalg.norm(((X - metadata["mean"]) / metadata["scale"])[:, None] - scaled_centers, axis=2)

    em.save(em.load(path), tmp_path / "version2.npz")
    for model in (em.load(path), em.load(tmp_path / "version2.npz")):
        assert model.metadata_ == {"columns": metadata["columns"], "scaling": scaling}
        assert model.scale == (None if scaling == "none" else scaling)
        assert_allclose(model.transform(X), expected, rtol=1e-9)
        for dtype in (np.float32, np.float64):
            assert_array_equal(model.predict(X.astype(dtype)), model.labels_)
        assert -model.score(X) == pytest.approx(model.inertia_, rel=1e-5)
        assert not hasattr(model.set_params(scale=None).fit(X), "scale_")


@pytest.mark.filterwarnings("error")
def test_released_command_line_model_checks_dataframe_columns():
    model = em.load(DIRECTORY / "command_line.npz")
    frame = pd.read_csv(DIRECTORY / "table.csv")[model.metadata_["columns"]]
    assert_array_equal(model.predict(frame), EXPECTED["command_line/labels"])
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame.iloc[:, ::-1])


def test_apply_command_reproduces_labels_of_released_model(tmp_path):
    arguments = [DIRECTORY / "command_line.npz", DIRECTORY / "table.csv", "-o", tmp_path / "labels.npy"]
    subprocess.run([sys.executable, "-m", "eigenmeans.cli", "apply", *arguments], check=True, timeout=120)
    assert_array_equal(np.load(tmp_path / "labels.npy"), EXPECTED["command_line/labels"])


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_schema_lists_every_private_key(name):
    model = getattr(em, name)(2).set_output(transform="pandas").fit(generate_noise(30, 3))
    if hasattr(model, "partial_fit"):
        model.partial_fit(generate_noise(5, 3))
    state = model.__getstate__()
    listed_keys = schema.ATTRIBUTE_NAMES["Estimator"] | schema.ATTRIBUTE_NAMES.get(name, {})
    assert {key for key in [*state, *state["_fitted_names"]] if key.startswith("_")} <= listed_keys.keys()
    for key in state.keys() & schema.FIELD_NAMES.keys():
        for fields in state[key] if isinstance(state[key], list) else [state[key]]:
            assert fields.keys() <= schema.FIELD_NAMES[key].keys()


def test_renamed_attributes_and_fields_keep_their_stored_keys(monkeypatch):
    monkeypatch.setitem(schema.ATTRIBUTE_NAMES["IncrementalPCA"], "_recent", "_renamed")
    monkeypatch.setitem(schema.FIELD_NAMES["_recent"], "whole", "renamed_field")
    state = {"_recent": [{"whole": True}], "_fitted_names": ("mean_", "_recent"), "mean_": 0}
    attributes = {"_renamed": [{"renamed_field": True}], "_fitted_names": ("mean_", "_renamed"), "mean_": 0}
    assert schema.decode_state(em.IncrementalPCA, state) == attributes
    assert schema.encode_state(em.IncrementalPCA, attributes) == state
    assert schema.decode_state(em.KMeans, state) == state


class SubclassWithOwnParameters(em.PCA):
    def __init__(self, size, unstored=1):
        super().__init__(size)
        self.size = size


class SubclassWithSlots(em.PCA):
    __slots__ = ("extra",)


class CacheMixin:
    def __getstate__(self):
        return {key: value for key, value in vars(self).items() if key != "cache"}

    def __setstate__(self, state):
        vars(self).update(state, cache="empty")


class SubclassWithMixin(em.PCA, CacheMixin):
    pass


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_missing_parameter_gets_its_default(name):
    model = getattr(em, name)(2, verbose=1)
    del model.verbose
    assert pickle.loads(pickle.dumps(model)).get_params() == getattr(em, name)(2).get_params()


def test_subclass_gets_defaults_of_library_parameters_only():
    model = SubclassWithOwnParameters(2, unstored=5)
    expected = vars(model).copy()
    del model.whiten
    assert vars(pickle.loads(pickle.dumps(model))) == expected


def test_subclass_slots_and_mixin_state_methods_are_respected():
    model = SubclassWithSlots(2)
    model.extra = 7
    assert pickle.loads(pickle.dumps(model)).extra == copy.copy(model).extra == 7
    model = SubclassWithMixin(2)
    model.cache = lambda: None
    restored = pickle.loads(pickle.dumps(model))
    assert (restored.cache, restored.n_components) == ("empty", 2)
