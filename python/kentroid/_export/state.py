"""Converts an estimator to and from a document of the format in ``docs/format.md``.

The core writes the model. The ``python`` member holds only what the model does not determine.
"""

import inspect
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from .. import _kentroid
from .._adapters.arrays import to_object_array
from .._adapters.inputs import SEQUENCE_KINDS
from .._core import Array, Floats
from .._encoder import Encoder
from .._model import Model
from .files import FilePath, write_atomically
from .migrations import FORMAT_VERSION, migrate_pickle
from .values import UnsupportedValueError, to_json

#: The fields of `Encoder` that `_infer_encoder_fields` may not reproduce.
_INPUT_FIELDS = (
    "kind",
    "takes_items",
    "keeps_sparse",
    "keeps_booleans",
    "center_type",
    "is_float32",
    "function",
    "library",
)
_INPUT_KINDS = {"levenshtein": "strings", "dtw": "series", "external": "distances"}
_SPARSE_METRICS = ("euclidean", "sqeuclidean", "manhattan", "cosine", "jaccard")


def to_pickle_state(estimator: Any) -> dict[str, Any]:
    """Returns the document under ``_document``, and beside it the attributes that it lacks."""
    attributes = dict(vars(estimator), _format=FORMAT_VERSION)
    # Lazy labels belong to their Dask graph.
    if not isinstance(attributes.get("labels_"), np.ndarray):
        attributes.pop("labels_", None)
    if not attributes.pop("_models", None) or "cluster_centers_" not in attributes:
        attributes.pop("_stream", None)
        return attributes
    # This applies any edit of the attributes. An invalid one is stored as an attribute.
    with suppress(TypeError, ValueError):
        estimator.model_  # noqa: B018
    (model,) = vars(estimator)["_models"]
    if model.encoder.kind == "matrix":
        document = _build_columnar_document(estimator, model, attributes)
    else:
        document = _build_document(estimator, model, attributes)
    return {**document["python"].pop("attributes"), "_document": document}


def restore_pickle_state(estimator: Any, state: dict[str, Any]) -> None:
    attributes = migrate_pickle(state)
    if document := attributes.pop("_document", None):
        restore_estimator(
            estimator, document | {"python": document["python"] | {"attributes": attributes}}
        )
    else:
        vars(estimator).update(attributes)


def save_estimator(estimator: Any, path: FilePath, keeps_sample: bool) -> None:
    model = estimator.model_
    attributes = dict(vars(estimator))
    for name in ("labels_", "_models"):
        attributes.pop(name, None)
    if not keeps_sample and attributes.pop("_stream", None):
        core = model.core.with_schema(model.encoder.schema.downsample())
        model = Model.from_core(model.encoder, core, model.items)
    document = _build_document(estimator, model, attributes)
    document["python"] = {key: _encode_member(key, it) for key, it in document["python"].items()}
    write_atomically(path, _kentroid.format_document(document) + "\n")


def restore_estimator(estimator: Any, document: dict[str, Any]) -> None:
    """Sets the parameters and the fitted attributes of `estimator` from `document`."""
    document = dict(document)
    python = document.pop("python")
    attributes = python.get("attributes", {})
    clusters = document["clusters"]
    if is_columnar := isinstance(clusters, dict):
        document["clusters"] = [{"size": 0}]
    core, stream = _kentroid.read_document(document, python.get("objects", []))
    if is_columnar:
        core = _replace_clusters(core, **clusters)
    assert core.schema is not None
    encoder = Encoder(
        owner=type(estimator).__name__,
        schema=core.schema,
        objective=core.objective,
        window=document["objective"].get("window"),
        **_infer_encoder_fields(document) | python.get("input", {}),
    )
    vars(estimator).update(python.get("parameters", {}))
    if "categorical" in python:
        vars(estimator)["_categorical"] = python["categorical"]
    _set_core(estimator, encoder, core, attributes.get("cluster_centers_"))
    if stream is not None:
        vars(estimator)["_stream"] = stream
    # `model_` treats centers and offsets that differ from those of the model as an edit.
    vars(estimator).update(_select_changed(attributes, vars(estimator)))


def _build_columnar_document(
    estimator: Any, model: Model, attributes: dict[str, Any]
) -> dict[str, Any]:
    """Returns the document of a matrix model, with arrays as its ``clusters``.

    Pickle copies an array many times faster than the core encodes a record for each cluster.
    """
    core, centers = model.core, attributes["cluster_centers_"]
    if model.snapshot is not None or not model.has_centers(centers):
        centers = core.copy_centers()
    first_cluster = _replace_clusters(core, centers[:1], core.sizes[:1], core.medoids[:1])
    document = _build_document(estimator, Model.from_core(model.encoder, first_cluster), attributes)
    return document | {
        "clusters": {"centers": centers, "sizes": core.sizes, "medoids": core.medoids}
    }


def _replace_clusters(
    core: _kentroid.Model, centers: Array, sizes: Floats, medoids: list[int]
) -> _kentroid.Model:
    centers = np.require(centers, centers.dtype.newbyteorder("="), ["C", "A", "E"])
    result = _kentroid.Model.from_centers(core.objective, centers)
    result = result.with_sizes(sizes.tolist()).with_medoids(medoids)
    if core.schema is not None:
        result = result.with_schema(core.schema)
    return result if core.training is None else result.with_training(core.training)


def _build_document(estimator: Any, model: Model, attributes: dict[str, Any]) -> dict[str, Any]:
    """Returns the document of `model` and `attributes`, with Python values as they are."""
    attributes = dict(attributes)
    stream, categorical = attributes.pop("_stream", None), attributes.pop("_categorical", None)
    document, objects = _kentroid.write_document(model.core, stream)
    base_class = next(each for each in type(estimator).__mro__ if each.__module__ == "kentroid")
    names = filter(attributes.__contains__, _list_parameter_names(base_class))
    parameters = {name: attributes.pop(name) for name in names}
    # `restored` has the attributes that loading derives from the model.
    restored: Any = object.__new__(base_class)
    vars(restored).update(parameters, _categorical=categorical)
    _set_core(restored, model.encoder, model.core, model.items)
    if model.encoder.kind == "objects":
        del restored.cluster_centers_
    encoder_fields = {name: getattr(model.encoder, name) for name in _INPUT_FIELDS}
    document["python"] = {
        "parameters": parameters,
        "attributes": _select_changed(attributes, vars(restored)),
        "input": _select_changed(encoder_fields, _infer_encoder_fields(document)),
        "objects": objects,
    }
    if categorical is not None:
        document["python"]["categorical"] = categorical
    return document


@cache
def _list_parameter_names(estimator_class: type) -> list[str]:
    return list(inspect.signature(estimator_class).parameters)


def _encode_member(key: str, member: Any) -> Any:
    """Converts a member of ``python`` to JSON. An error names the value that JSON cannot hold."""
    if isinstance(member, dict) and key != "categorical":
        return {name: _encode_value(f"{name} holds", value) for name, value in member.items()}
    return _encode_value("its columns hold" if key == "objects" else f"{key} holds", member)


def _encode_value(location: str, value: Any) -> Any:
    try:
        return to_json(value)
    except UnsupportedValueError as error:
        raise TypeError(
            f"This model cannot be saved as JSON, since {location} {error}. Use pickle instead."
        ) from None


def _infer_encoder_fields(document: dict[str, Any]) -> dict[str, Any]:
    objective = document["objective"]
    metric = objective.get("metric")
    kind = "table" if document.get("features") else _INPUT_KINDS.get(metric, "matrix")
    return {
        "kind": kind,
        "takes_items": kind in SEQUENCE_KINDS,
        "keeps_sparse": metric in _SPARSE_METRICS,
        "keeps_booleans": False,
        "center_type": "",
        "is_float32": objective.get("is_float32", False),
        "function": None,
        "library": "",
    }


def _set_core(estimator: Any, encoder: Encoder, core: _kentroid.Model, centers: Any) -> None:
    """Sets the model of `estimator`. Under a callable metric only `centers` has the medoids."""
    items = None
    if encoder.kind in SEQUENCE_KINDS:
        items = _decode_sequences(core, is_text=encoder.kind == "strings")
    elif encoder.kind == "objects":
        is_array = isinstance(centers, np.ndarray)
        items = centers.copy() if is_array else np.full(core.cluster_count, None)
    estimator._set_model(Model.from_core(encoder, core, items))


def _decode_sequences(core: _kentroid.Model, is_text: bool) -> Array:
    assert core.sequences is not None
    values, spans, channel_count, _ = core.sequences
    sequences = [values[start:end] for start, end in spans]
    if is_text:
        return to_object_array(["".join(map(chr, each.tolist())) for each in sequences])
    if channel_count > 1:
        sequences = [each.reshape(-1, channel_count) for each in sequences]
    is_ragged = len(set(map(len, sequences))) > 1
    return to_object_array(sequences) if is_ragged else np.array(sequences)


def _select_changed(values: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in values.items()
        if name not in defaults or not _are_identical(value, defaults[name])
    }


def _are_identical(first: Any, second: Any) -> bool:
    """Whether two values are equal and have the same types. NaN equals NaN."""
    if first is second or type(first) is not type(second):
        return first is second
    if not isinstance(first, np.ndarray):
        return bool(first == second or (first != first and second != second))
    if (first.shape, first.dtype) != (second.shape, second.dtype):
        return False
    if first.dtype == object:
        return all(map(_are_identical, first.flat, second.flat))
    # The comparison without `equal_nan` is several times faster.
    may_have_nan = first.dtype.kind in "fmM"
    return np.array_equal(first, second) or np.array_equal(first, second, equal_nan=may_have_nan)
