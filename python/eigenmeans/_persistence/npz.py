"""Saving and loading of models as ``.npz`` files, without pickle.

The entry ``eigenmeans`` is a JSON header in UTF-8, with the format version, the class, its parameters and its
attributes. A value with no JSON type is an object ``{type_tag: content}``. Arrays are separate entries.
"""

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any
lazy import json
lazy import zipfile

import numpy as np

from .._data.masks import as_unmasked_array
from .._data.validation import is_dask
from .._estimators.base import Estimator
from .._estimators.incremental import IncrementalPCA
from .._estimators.kmeans import KMeans
from .._estimators.minibatch import MiniBatchKMeans
from .._estimators.pca import PCA
from .._estimators.sklearn_protocol import get_parameter_defaults
from .._exceptions import warn
from .._kmeans.dataset import as_centers
from .atomic_write import atomic_write
from .migration import migrate_version_1
from .schema import FORMAT_VERSION

_HEADER_ENTRY = "eigenmeans"
_ESTIMATORS = {cls.__name__: cls for cls in (KMeans, MiniBatchKMeans, PCA, IncrementalPCA)}
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def save(model: Estimator, path: str | os.PathLike[str], metadata: Mapping[str, Any] | None = None) -> None:
    """Write a model to a file that holds data only, never code.

    Functions are therefore omitted: ``callback`` is stored as None and, with a warning, a callable ``init``
    as the default. Neither affects what a fitted model predicts. Lazy Dask ``labels_`` are omitted too.

    Parameters
    ----------
    model : KMeans, MiniBatchKMeans, PCA or IncrementalPCA
        The estimator, fitted or not.
    path : str or path-like
        The file to write; no suffix is added. An existing file is replaced atomically, and keeps its owner,
        group and mode. A read-only file raises PermissionError.
    metadata : dict, optional
        JSON-serializable values. The loaded model has it as ``metadata_`` until it is fitted again.

    See Also
    --------
    load : Read the model back.
    """
    name = type(model).__name__
    if type(model) is not _ESTIMATORS.get(name):
        raise TypeError(f"save takes eigenmeans' {', '.join(_ESTIMATORS)}, not {type(model)}. Use pickle.")
    parameters = _get_storable_parameters(model)
    attributes = {
        key: value
        for key, value in model.__getstate__().items()
        if key not in parameters and not is_dask(value)
    }
    if metadata is not None:
        try:
            attributes["metadata_"] = json.loads(json.dumps(dict(metadata)))
        except (TypeError, ValueError) as error:
            raise TypeError(f"metadata must be a JSON-serializable dict: {error}") from error

    arrays: dict[str, Any] = {}
    header = {
        "version": FORMAT_VERSION,
        "class": name,
        "parameters": {key: _encode_value(value, key, arrays) for key, value in parameters.items()},
        "attributes": {key: _encode_value(value, key, arrays) for key, value in attributes.items()},
    }
    arrays[_HEADER_ENTRY] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with atomic_write(path) as temporary_path, open(temporary_path, "wb") as file:
        np.savez(file, **arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model written by `save`. Nothing in the file is run as code.

    Parameters
    ----------
    path : str or path-like
        The file to read.

    Returns
    -------
    KMeans, MiniBatchKMeans, PCA or IncrementalPCA
        A model that predicts the same bits as the saved one, and can continue with ``partial_fit``.
        A K-means model that the command line of version 0.1.0 saved is converted to one that scales raw
        rows by itself, and its ``metadata_`` no longer has ``mean`` and ``scale``.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model, or is in a newer format.
    """
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                read_entry = partial(_read_array, archive)
                header = json.loads(read_entry(_HEADER_ENTRY).tobytes())
                version = header["version"]
                if version in (1, FORMAT_VERSION):
                    return _restore_model(header, read_entry)
        except MemoryError:
            raise
        except Exception as error:  # zipfile, zlib, NumPy and json raise many exception types.
            raise ValueError(
                f"{os.fspath(path)!r} is damaged or is not a model written by eigenmeans.save: {error}"
            ) from error
    raise ValueError(
        f"{os.fspath(path)!r} has format version {version!r}, and this eigenmeans reads versions up to "
        f"{FORMAT_VERSION}. Upgrade eigenmeans to read a newer file."
    )


def _get_storable_parameters(model: Estimator) -> dict[str, Any]:
    parameters = model.get_params(deep=False)
    for key, value in parameters.items():
        if callable(value):
            parameters[key] = get_parameter_defaults(type(model).__init__)[key]
            if key != "callback":
                warn(f"A function cannot be saved, so the loaded model will have {key}={parameters[key]!r}.")
        elif hasattr(value, "toarray"):  # A sparse `init` is stored dense, as `fit` would use it.
            parameters[key] = as_centers(value, key)
    return parameters


def _read_array(archive: zipfile.ZipFile, key: str) -> np.ndarray:
    with archive.open(f"{key}.npy") as entry:
        array = np.lib.format.read_array(entry, allow_pickle=False)
        # NumPy reads only as many bytes as the shape needs, and zipfile verifies the CRC only at the end.
        if entry.read(1):
            raise ValueError(f"the entry {key!r} has more bytes than its shape needs")
        return array


def _restore_model(header: dict[str, Any], read_entry: Callable[[str], np.ndarray]) -> Estimator:
    if header["class"] not in _ESTIMATORS:
        raise ValueError(f"unknown estimator {header['class']!r}")
    parameters = {key: _decode_value(value, read_entry) for key, value in header["parameters"].items()}
    model = _ESTIMATORS[header["class"]](**parameters)
    attributes = {key: _decode_value(value, read_entry) for key, value in header["attributes"].items()}
    for key in attributes:
        if callable(getattr(type(model), key, None)):
            raise ValueError(f"the attribute {key!r} would hide a method")
    state = parameters | attributes
    model.__setstate__(migrate_version_1(header["class"], state) if header["version"] == 1 else state)
    return model


def _encode_value(value: Any, name: str, arrays: dict[str, Any]) -> Any:
    """Return a JSON-serializable form of `value`, and add the arrays in it to `arrays`."""
    if value is None or (isinstance(value, (bool, int, float, str)) and not isinstance(value, np.generic)):
        return value
    if isinstance(value, (list, tuple)):
        items = [_encode_value(item, name, arrays) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"dict": {key: _encode_value(item, name, arrays) for key, item in value.items()}}
    if isinstance(value, np.random.RandomState):
        return {"RandomState": _encode_value(value.get_state(legacy=False), name, arrays)}
    if isinstance(value, np.random.Generator):
        return {"Generator": _encode_value(value.bit_generator.state, name, arrays)}
    if hasattr(value, "__array__"):
        array = as_unmasked_array(value, name)
        if array.dtype.hasobject:
            return {"objects": _encode_value(array.tolist(), name, arrays)}
        key = f"{name}.{len(arrays)}"
        arrays[key] = array
        return {"scalar" if isinstance(value, np.generic) else "array": key}
    raise TypeError(
        f"{name} contains a {type(value).__name__}, which cannot be saved. Remove it, or use pickle."
    )


def _decode_value(value: Any, read_entry: Callable[[str], np.ndarray]) -> Any:
    match value:
        case list():
            return [_decode_value(item, read_entry) for item in value]
        case {"tuple": items}:
            return tuple(_decode_value(items, read_entry))
        case {"dict": items}:
            return {key: _decode_value(item, read_entry) for key, item in items.items()}
        case {"objects": items}:
            return np.array(_decode_value(items, read_entry), dtype=object)
        case {"array": key}:
            return read_entry(key)
        case {"scalar": key}:
            return read_entry(key)[()]
        case {"Generator": state}:
            return np.random.Generator(_restore_bit_generator(_decode_value(state, read_entry)))
        case {"RandomState": encoded}:
            state = _decode_value(encoded, read_entry)
            random_state = np.random.RandomState(_restore_bit_generator(state))
            random_state.set_state(state)  # This also restores the cached normal deviate.
            return random_state
        case dict():
            raise ValueError(f"unknown type tag {list(value)}")
    return value


def _restore_bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    # NumPy uses these positions as offsets into its buffers without checking them.
    is_in_bounds = 0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4
    if state["bit_generator"] not in _BIT_GENERATORS or not is_in_bounds:
        raise ValueError("invalid random state")
    generator = getattr(np.random, state["bit_generator"])()
    generator.state = state
    return generator
