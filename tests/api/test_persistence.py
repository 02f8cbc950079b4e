"""Saving and loading."""

import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from kmeans_cases import ESTIMATOR_NAMES, assert_same_fit, generate_noise
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import eigenmeans as em

each_estimator = pytest.mark.parametrize("name", ESTIMATOR_NAMES)
DATAFRAME = pd.DataFrame(generate_noise(200, 3, np.float32), columns=["a", "b", "größe"])
# The files in data/version1 hold each estimator with n_clusters or n_components = 2, fitted on these rows.
VERSION_1_ROWS = pd.DataFrame({"x": [-4.0, -4, 4, 4], "y": [-1.0, 1, -1, 1]})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


def save_and_load(model, path, **options):
    em.save(model, path, **options)
    return em.load(path)


def edit_model_file(path, edit):
    with np.load(path, allow_pickle=False) as file:
        arrays = dict(file)
    header = json.loads(arrays["eigenmeans"].tobytes())
    edit(header, arrays)
    with path.open("wb") as file:
        np.savez(file, **arrays | {"eigenmeans": np.frombuffer(json.dumps(header).encode(), np.uint8)})


@each_estimator
def test_loaded_model_is_bit_identical(name, path):
    model = getattr(em, name)(2).set_output(transform="pandas")
    assert save_and_load(model, path).get_params() == model.get_params()
    loaded = save_and_load(model.fit(DATAFRAME), path)
    assert type(loaded) is type(model)
    assert_same_fit(loaded, model)
    assert loaded.transform(DATAFRAME).equals(model.transform(DATAFRAME))
    assert os.listdir(path.parent) == ["model"]


def test_minibatch_partial_fit_resumes_after_loading(path):
    model = em.MiniBatchKMeans(3, reassignment_ratio=0.9).partial_fit(DATAFRAME[:50])
    loaded = model
    for start in (50, 100, 150):
        loaded = save_and_load(loaded, path).partial_fit(DATAFRAME[start : start + 50])
        assert_same_fit(loaded, model.partial_fit(DATAFRAME[start : start + 50]))


def test_incremental_pca_resumes_after_loading_up_to_rounding(path):
    """The saved summary is re-centered and rotated so that it holds no row, which changes its last bits."""
    model = em.IncrementalPCA(3).partial_fit(DATAFRAME[:50])
    loaded = model
    for start in (50, 100, 150):
        loaded = save_and_load(loaded, path).partial_fit(DATAFRAME[start : start + 50])
        model.partial_fit(DATAFRAME[start : start + 50])
        assert loaded.n_samples_seen_ == model.n_samples_seen_
        for name in ("mean_", "var_", "explained_variance_", "components_"):
            np.testing.assert_allclose(getattr(loaded, name), getattr(model, name), rtol=1e-12, atol=1e-14)


@each_estimator
def test_files_of_version_1_still_load(name):
    model = em.load(Path(__file__).parents[1] / "data" / "version1" / f"{name}.npz")
    assert type(model).__name__ == name
    if "PCA" in name:
        assert_allclose(model.transform(VERSION_1_ROWS), VERSION_1_ROWS, atol=1e-12)
    else:
        assert_allclose(np.sort(model.transform(VERSION_1_ROWS)), [[1, np.sqrt(65)]] * 4)
    if name == "IncrementalPCA":
        assert_allclose(model.partial_fit(VERSION_1_ROWS).explained_variance_, [128 / 7, 8 / 7])
    if name == "MiniBatchKMeans":
        assert_allclose(np.abs(model.partial_fit(2 * VERSION_1_ROWS).cluster_centers_), [[6, 0], [6, 0]])


@pytest.mark.parametrize(
    "options",
    [
        {"random_state": np.random.RandomState(1)},
        {"random_state": np.random.default_rng(1)},
        {"random_state": np.uint64(2**63), "metric": "cosine", "refine": False},
        {"init": DATAFRAME[:2]},
        {"init": [[0, 0, 1], [1, 0, 0]]},
        {"init": sparse.csr_array(np.eye(2, 3))},
    ],
    ids=["RandomState", "Generator", "scalars", "frame", "list", "sparse"],
)
def test_parameters_round_trip(options, path):
    model = em.KMeans(2, **options)
    assert_same_fit(save_and_load(model, path).fit(DATAFRAME), model.fit(DATAFRAME))


@pytest.mark.parametrize(
    "array",
    [
        *(np.arange(6).astype(dtype).reshape(2, 3) for dtype in ("?", "u1", ">i4", "f2", "f8", "c16", "U3")),
        np.asfortranarray(generate_noise(3, 2)),
        np.array(0.5),
        np.empty((0, 3)),
        np.arange(2**18),
    ],
    ids=lambda array: f"{array.dtype}{array.shape}",
)
def test_array_attributes_round_trip(array, path):
    model = em.KMeans()
    model.extra = array
    loaded = save_and_load(model, path).extra
    assert_array_equal(loaded, array, strict=True)
    assert loaded.flags.writeable
    assert loaded.flags.aligned


def test_callable_parameters_are_omitted(path):
    model = em.KMeans(2, init=lambda X, k, random_state: X[:k], callback=lambda state: False).fit(DATAFRAME)
    with pytest.warns(UserWarning, match="function cannot be saved"):
        loaded = save_and_load(model, path)
    assert (loaded.init, loaded.callback) == ("k-means++", None)
    assert_array_equal(loaded.predict(DATAFRAME), model.labels_)


def test_fit_removes_metadata(path):
    metadata = {"unit": "cm", "array": [1, {"tuple": None}]}
    loaded = save_and_load(em.KMeans(2).fit(DATAFRAME), path, metadata=metadata)
    assert loaded.metadata_ == metadata
    assert not hasattr(loaded.fit(DATAFRAME), "metadata_")


def test_truncated_or_corrupted_file_is_rejected(path):
    model = em.KMeans(2).fit(DATAFRAME)
    em.save(model, path)
    original_bytes = path.read_bytes()
    corrupted_bytes = bytearray(original_bytes)
    corrupted_bytes[original_bytes.index(model.cluster_centers_.tobytes())] ^= 1
    for content in (
        *(original_bytes[:size] for size in range(0, len(original_bytes), 97)),
        corrupted_bytes,
        b"a,b\n1,2\n",
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged or is not a model"):
            em.load(path)


@pytest.mark.parametrize("write", [np.save, np.savez])
def test_other_numpy_files_are_rejected(write, path):
    with path.open("wb") as file:
        write(file, np.eye(2))
    with pytest.raises(ValueError, match="not a model"):
        em.load(path)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda header, arrays: header.update(version=3), "version 3.*Upgrade"),
        (lambda header, arrays: header.update({"class": "load"}), "unknown estimator"),
        (lambda header, arrays: header["attributes"].update(predict=1), "hide a method"),
        (lambda header, arrays: arrays.clear(), "damaged"),
        (lambda header, arrays: arrays.update(dict.fromkeys(arrays, np.array([None]))), "pickle"),
    ],
)
def test_newer_and_edited_files_are_rejected(edit, message, path):
    em.save(em.KMeans(2).fit(DATAFRAME), path)
    edit_model_file(path, edit)
    with pytest.raises(ValueError, match=message):
        em.load(path)


COMMAND_LINE_METADATA = {"mean": [1.0] * 3, "scale": [2.0] * 3, "columns": ["a", "b", "c"], "scaling": "std"}


@pytest.mark.parametrize(
    ("model", "metadata", "version"),
    [
        (em.KMeans(2, random_state=0, verbose=False), COMMAND_LINE_METADATA, 2),
        (em.KMeans(2, random_state=0), COMMAND_LINE_METADATA, 1),
        (em.MiniBatchKMeans(2, random_state=0, verbose=False), COMMAND_LINE_METADATA, 1),
        (em.PCA(2, random_state=0, verbose=False), COMMAND_LINE_METADATA, 1),
        *(
            (em.KMeans(2, random_state=0, verbose=False), metadata, 1)
            for metadata in (
                {"mean": [1.0] * 3, "scale": [2.0] * 3},
                COMMAND_LINE_METADATA | {"scaling": "robust"},
                COMMAND_LINE_METADATA | {"scale": "metric"},
                COMMAND_LINE_METADATA | {"mean": [1.0]},
                COMMAND_LINE_METADATA | {"columns": 3},
            )
        ),
    ],
)
def test_user_metadata_with_command_line_keys_is_not_migrated(model, metadata, version, path):
    X = DATAFRAME.to_numpy()
    em.save(model.fit(X), path, metadata=metadata)
    edit_model_file(path, lambda header, arrays: header.update(version=version))
    loaded = em.load(path)
    assert loaded.metadata_ == metadata
    assert loaded.get_params() == model.get_params()
    assert not hasattr(loaded, "feature_names_in_")
    assert_array_equal(loaded.transform(X), model.transform(X))


@pytest.mark.parametrize("scaling", ["std", "none"])
@pytest.mark.parametrize("name", ["KMeans", "PCA"])
@pytest.mark.parametrize(
    ("columns", "has_names"), [(["a", "column2", "c"], True), (["column4", "column1", "column2"], False)]
)
def test_version_1_command_line_model_gets_feature_names(columns, has_names, name, scaling, path):
    model, metadata = getattr(em, name)(2, random_state=0, verbose=False), COMMAND_LINE_METADATA
    if name == "PCA":
        model, metadata = model.set_params(scale=None if scaling == "none" else scaling), {}
    em.save(
        model.fit(DATAFRAME.to_numpy()), path, metadata=metadata | {"columns": columns, "scaling": scaling}
    )
    edit_model_file(path, lambda header, arrays: header.update(version=1))
    assert list(getattr(em.load(path), "feature_names_in_", [])) == (columns if has_names else [])


@pytest.mark.parametrize("d", [3, 200_000])
@pytest.mark.parametrize("rows", [b"(3, ", b"(1, "])
def test_entry_whose_size_differs_from_its_shape_is_rejected(rows, d, path):
    em.save(em.KMeans.from_centers(np.eye(2, d)), path)
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content.replace(b"(2, ", rows))
    with pytest.raises(ValueError, match="damaged"):
        em.load(path)


def test_failed_save_keeps_existing_file(path, monkeypatch):
    def raise_disk_full(file, **arrays):
        file.write(b"half")
        raise OSError("No space left on device")

    path.write_text("earlier")
    with pytest.raises(TypeError, match="save takes"):
        em.save(object(), path)
    with pytest.raises(TypeError, match="JSON"):
        em.save(em.KMeans(), path, metadata={"a": object()})
    monkeypatch.setattr(np, "savez", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        em.save(em.KMeans(), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["earlier"]
