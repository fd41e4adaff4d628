"""The migrations from each released format to the next, on plain Python and NumPy values.

Formats 1 and 2 held the attributes of an estimator, so the string keys here are their names.
A change to what a document holds needs a new format version and a migration here.
"""

import hashlib
import json
import math
from base64 import b64encode
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from .._core import Array, Floats
from .._metric import Metric
from .._params import is_integer, resolve_feature_weights
from .values import from_json

FORMAT_VERSION = 3

_Record: TypeAlias = dict[str, Any]

#: In format 1, the low bits of a key in the statistics of a stream held a category code.
_CODE_BITS = 32
#: In format 2, the prefix of a redacted category. Its hash may follow.
_REDACTED_PREFIX = "\0forgotten"
_INPUT_KINDS = {"numbers": "matrix"}
_SUPPLIED_METRICS = {"strings": "levenshtein", "series": "dtw"}
_METRIC_NAMES = {"squaredeuclidean": "sqeuclidean"}
#: The fields of format 2's `Verdict` that have another name in `KSelector`.
_SELECTOR_FIELDS = {"asked": "requested_criterion", "groups": "mode_count", "rows": "row_count"}


def migrate_pickle(state: _Record) -> _Record:
    """Returns a copy of the pickled `state` in the current format, without its format version."""
    state = dict(state)
    version = state.pop("_format")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This model was pickled in format {version}, by a later release of kentroid. "
            "Upgrade it."
        )
    if version <= 1:
        state = _migrate_format_1(state)
    if version <= 2:
        state = _migrate_format_2(state)
    return state


def migrate_file(content: bytes) -> _Record | None:
    """Returns the document for a file of format 2, or None if `content` is no such file."""
    try:
        file = json.loads(content)
    except (ValueError, RecursionError):
        return None
    if not isinstance(file, dict) or "kentroid" not in file or file.get("format") != 2:
        return None
    checksum = file.pop("kentroid")
    if checksum != hashlib.sha256(json.dumps(file, sort_keys=True).encode()).hexdigest():
        raise ValueError("it was edited or damaged after it was saved")
    file = json.loads(content, object_hook=_rename_array_values)
    attributes = _migrate_format_2(from_json(file["model"]))
    if "_document" not in attributes:
        # A KMeans whose centers were assigned, and never fitted.
        attributes = _migrate_format_2(_add_default_measure(attributes))
    document: _Record = attributes.pop("_document")
    document["python"]["attributes"] = attributes
    return document


def migrate_choice(state: _Record) -> _Record:
    """Returns the pickled `state` of a `Choice`, with its selector as a dict of current fields."""
    if "_verdict" not in state:
        return state
    state = dict(state)
    fields = vars(state.pop("_verdict"))
    state["_selector"] = {_SELECTOR_FIELDS.get(name, name): fields[name] for name in fields}
    return state


def _rename_array_values(members: _Record) -> _Record:
    if members.keys() == {"dtype", "shape", "cells"}:
        members["values"] = members.pop("cells")
    return members


def _add_default_measure(state: _Record) -> _Record:
    centers = state["cluster_centers_"]
    is_float32 = getattr(centers, "dtype", None) == np.float32
    reader = {"form": "numbers", "names": None, "width": np.shape(centers)[-1], "encoding": None}
    cost = {"means": {"geometry": state["metric"], "single": is_float32}}
    return state | {"_measure": {"reader": reader | {"single": is_float32}, "cost": cost}}


# Format 1 (commit 8f9de56) to format 2.


def _migrate_format_1(state: _Record) -> _Record:
    state = state | {"effort": "normal"} | dict.fromkeys(["size_min", "size_max", "fixed"])
    if "missing" in state:
        state["prototype"] = "modes"
    if "method" in state:
        state["candidates"] = None
    reader, sizes, missing_costs = (state.pop(key, None) for key in ("_reader", "_sizes", "_gaps"))
    if "n_features_in_" not in state and not state.get("_stream"):
        return state
    is_float32 = getattr(state["cluster_centers_"], "dtype", None) == np.float32
    reader = reader | {"single": reader["form"] == "numbers" and is_float32}
    cost: object = "supplied"
    if encoding := reader["encoding"]:
        fields = [field | {"retypes": False} for field in encoding["fields"]]
        reader["encoding"] = encoding | {"fields": fields}
        cost = _build_table_cost(encoding, "method" in state, missing_costs or {})
        reader["encoding"]["refuses_missing"] = (
            "method" in state and _parse_metric(state).name == "hamming"
        )
    elif "method" not in state:
        cost = {"means": {"geometry": state["metric"], "single": is_float32}}
    elif (metric := _parse_metric(state)).function is not None:
        reader["function"] = partial(metric.function, **metric.params)
    elif reader["form"] == "numbers":
        weights = resolve_feature_weights(metric.feature_weights, reader["names"], reader["width"])
        name = (
            {"minkowski": metric.params.get("p", 2)} if metric.name == "minkowski" else metric.name
        )
        column_weights = None if weights is None else weights.tolist()
        cost = {"metric": {"metric": name, "column_weights": column_weights}}
    state |= {"_measure": {"reader": reader, "cost": cost}, "_census": _build_census(state, sizes)}
    if state.get("_stream"):
        state["_stream"] = _migrate_stream_1(state["_stream"], reader)
    return state


def _parse_metric(state: _Record) -> Metric:
    names = ("metric", "metric_params", "categorical", "feature_weights")
    return Metric.parse("KMedoids", *(state[name] for name in names))


def _build_table_cost(
    encoding: _Record, has_medoids: bool, missing_costs: dict[int, float]
) -> _Record:
    """The model keeps the scales and the gamma of its fit, whatever the current defaults are."""
    columns = zip(encoding["fields"], encoding["weights"], encoding["spreads"], strict=True)
    features = [
        {"weight": weight, "spread": scale, "warp": None, "middle": field.get("mean")}
        for field, weight, scale in columns
    ]
    schema = {key: encoding[key] for key in ("gamma", "variance")}
    schema |= {"features": features, "prototype": "modes"}
    if not has_medoids:
        return {"prototypes": schema}
    return {"gower": {"schema": schema, "gaps": list(map(missing_costs.get, range(len(features))))}}


def _build_census(state: _Record, sizes: Floats | None) -> _Record | None:
    labels = state.get("labels_")
    if sizes is None:
        if labels is None:
            return None
        cluster_count = len(state["medoid_indices_"])
        sizes = np.bincount(labels[labels >= 0], minlength=cluster_count).astype(float)
    weight, row_weight = float(sizes.sum()), 1.0
    if labels is not None and state.get("_stream"):
        weight = len(labels)
    elif labels is not None:
        row_weight = weight / int(np.count_nonzero(labels >= 0))
    return {"sizes": sizes, "row_weight": row_weight, "mean_cost": state["inertia_"] / weight}


def _migrate_stream_1(stream: _Record, reader: _Record) -> _Record:
    reserve = stream.get("reserve")
    phase: object = "averaging"
    samples = []
    if stream["kept"] is not None:
        phase, samples = {"buffering": {"fitted": stream["searched"]}}, stream["kept"]
    elif reserve is not None:
        phase, samples = {"sampling": {"size": reserve["size"]}}, reserve["pieces"]
    statistics = _migrate_statistics_1(stream["totals"], reader)
    weight, cost = sum(statistics["sizes"]), reserve["cost"] if reserve else 0.0
    return {
        "totals": statistics,
        "pieces": [_migrate_sample_1(rows, weights) for rows, weights in samples],
        "phase": phase,
        "drift": {
            "sizes": statistics["sizes"],
            "usual_cost": cost / (weight or 1),
            "cost": cost,
            "excess": reserve["far"] if reserve else 0.0,
        },
        "restarted_weight": weight,
        "rows": sum(len(weights) for _, weights in samples),
    }


def _migrate_statistics_1(statistics: tuple[Array, ...], reader: _Record) -> _Record:
    sizes, present_weights, means, keys, weights = statistics
    if reader["encoding"] is None:
        present_weights = np.zeros(0)
    else:
        is_numeric = ["levels" not in field for field in reader["encoding"]["fields"]]
        present_weights = present_weights * np.array(is_numeric)
    clusters, columns = np.divmod(keys >> _CODE_BITS, reader["width"])
    keys = np.column_stack([clusters, columns, keys & (1 << _CODE_BITS) - 1])
    return {
        "sizes": sizes.tolist(),
        "present": {"cells": present_weights},
        "means": {"cells": means},
        "levels": list(zip(keys.tolist(), weights.tolist(), strict=True)),
        "warps": [],
    }


def _migrate_sample_1(rows: Array | tuple[Array, ...], weights: Floats) -> _Record:
    if not isinstance(rows, tuple):
        return {"rows": {"dense": {"cells": rows}}, "weights": weights}
    parts = zip(("values", "columns", "starts"), (part.tolist() for part in rows), strict=True)
    return {"rows": {"sparse": dict(parts)}, "weights": weights}


# Format 2 (commit db22eb3) to format 3.


def _migrate_format_2(state: _Record) -> _Record:
    """Only a table had its encoded centers. Other models get theirs from ``cluster_centers_``."""
    attributes = dict(state)
    measure, table, census, stream = (
        attributes.pop(key, None) for key in ("_measure", "_table", "_census", "_stream")
    )
    attributes.pop("_numbers_first", None)
    if measure is None or "cluster_centers_" not in attributes:
        return attributes
    reader, objects = measure["reader"], list[object]()
    cost = table["core"]["cost"] if table else measure["cost"]
    sizes = census["sizes"] if census else [0] * _count_clusters(attributes)
    document = {
        "format_version": 3,
        "column_count": reader["width"],
        "column_names": reader["names"] and _migrate_values(reader["names"], objects),
        "objective": _migrate_objective(cost, reader, attributes),
        "clusters": [{"size": float(size)} for size in sizes],
        "training": {"possible_identifiers": list(reader.get("suspects", ()))},
        "stream": stream and _migrate_stream_2(stream),
    }
    if census:
        document["training"]["result"] = {
            "cost": float(attributes.get("inertia_", math.inf)),
            "iteration_count": int(attributes.get("n_iter_", 0)),
            "method": attributes.get("method_"),
            "mean_row_weight": census["row_weight"],
            "mean_cost": census["mean_cost"],
            "unweighted_label_cost": census.get("plain_cost"),
        }
    for cluster, index in zip(
        document["clusters"], attributes.get("medoid_indices_", ()), strict=False
    ):
        cluster["medoid_index"] = int(index) if is_integer(index) and index >= 0 else None
    if reader["encoding"]:
        _add_features(document, reader["encoding"], cost, objects)
    if table:
        _add_centers(document, table["core"])
    elif reader["encoding"]:
        # The hamming metric rejects the missing values of the default placeholder.
        for cluster in document["clusters"]:
            cluster["center"] = [
                0 if each.get("categories") else None for each in document["features"]
            ]
    python = {"input": _migrate_reader(reader), "objects": objects}
    if "_categorical" in attributes:
        python["categorical"] = attributes.pop("_categorical")
    # The parameters come first, as they do in an estimator.
    names = [name for name in attributes if not name.endswith("_") and not name.startswith("_")]
    python["parameters"] = {name: attributes.pop(name) for name in names}
    return attributes | {"_document": document | {"python": python}}


def _count_clusters(attributes: _Record) -> int:
    name = "medoid_indices_" if "medoid_indices_" in attributes else "cluster_centers_"
    return len(attributes[name])


def _migrate_reader(reader: _Record) -> _Record:
    new_names = {"keeps_flags": "keeps_booleans", "single": "is_float32"}
    names = ("takes_items", "keeps_sparse", "center_type", "function", "library", *new_names)
    fields = {new_names.get(name, name): reader[name] for name in names if name in reader}
    return fields | {"kind": _INPUT_KINDS.get(reader["form"], reader["form"])}


def _migrate_objective(cost: Any, reader: _Record, attributes: _Record) -> _Record:
    if cost == "supplied":
        metric = _SUPPLIED_METRICS.get(reader["form"], "external")
        return {"type": "k_medoids", "metric": metric, "window": reader.get("window")}
    if means := cost.get("means"):
        return {"type": "k_means", "metric": means["geometry"], "is_float32": bool(means["single"])}
    if prototypes := cost.get("prototypes"):
        return {
            "type": "k_prototypes" if "scale" in attributes else "k_modes",
            "gamma": float(prototypes["gamma"]),
            "has_frequencies": prototypes["prototype"] == "frequencies",
        }
    if "gower" in cost:
        is_hamming = reader["encoding"]["refuses_missing"]
        return {"type": "k_medoids", "metric": "hamming" if is_hamming else "gower"}
    objective = {"type": "k_medoids", "column_weights": cost["metric"]["column_weights"]}
    match cost["metric"]["metric"]:
        case {"minkowski": math.inf}:
            return objective | {"metric": "chebyshev"}
        case {"minkowski": p}:
            return objective | {"metric": "minkowski", "p": float(p)}
        case {"greatcircle": {"longitude_first": is_longitude_first}}:
            return objective | {"metric": "great_circle", "is_longitude_first": is_longitude_first}
        case name:
            return objective | {"metric": _METRIC_NAMES.get(name, name)}


def _add_features(
    document: _Record, encoding: _Record, cost: _Record, objects: list[object]
) -> None:
    table_metric = cost["gower"]["schema"] if "gower" in cost else cost["prototypes"]
    missing_costs = cost["gower"]["gaps"] if "gower" in cost else [None] * len(encoding["fields"])
    columns = zip(
        encoding["fields"],
        encoding["weights"],
        table_metric["features"],
        missing_costs,
        strict=True,
    )
    document["features"] = [
        {
            **_migrate_feature_type(field, objects),
            **(_migrate_distribution(field, metric) if field.get("weight") else {}),
            "weight": float(metric["weight"]),
            "initial_weight": float(initial_weight),
            "value_type": _migrate_dtype(np.dtype(field["dtype"])),
            "missing_medoid_cost": missing_cost,
        }
        for field, initial_weight, metric, missing_cost in columns
    ]
    document["training"] |= {
        "total_weight": float(encoding.get("row_weight", math.inf)),
        "mean_scaled_variance": float(table_metric["variance"]),
    }


def _migrate_dtype(dtype: np.dtype[Any]) -> str:
    return {"U": "str", "S": "bytes"}.get(dtype.kind, dtype.name)


def _migrate_feature_type(field: _Record, objects: list[object]) -> _Record:
    reading = field.get("reading", "")
    if reading in ("identifier", "idle"):
        return {
            "type": "excluded",
            "is_identifier": reading == "identifier",
            "is_categorical": "levels" in field,
        }
    if "levels" in field:
        row_counts = field.get("rows")
        return {
            "type": "categorical",
            "categories": _migrate_values(field["levels"], objects),
            "category_weights": field["counts"].tolist(),
            "category_row_counts": None if row_counts is None else row_counts.tolist(),
            "order": _migrate_values(field["order"] or [], objects),
            "missing_is_category": bool(field["keeps_missing"]),
            "merges_spellings": reading in ("text", "spellings"),
            "converts_types": field["retypes"],
            "had_categorical_type": field["kind"] == "category",
            "had_only_0_and_1": reading == "flag",
            "had_several_spellings": reading == "spellings",
        }
    if "order" in field:
        return {"type": "ordinal", "categories": _migrate_values(field["order"], objects)}
    if field["kind"] == "duration":
        return {"type": "duration"}
    if field["kind"] in ("date", "instant"):
        return {
            "type": "datetime",
            "has_time_zone": field["kind"] == "instant",
            "is_day_first": {"day first": True, "month first": False}.get(field["mark"]),
            "had_text": reading == "dates",
            "had_only_iso_text": bool(field.get("is_iso", True)),
        }
    return {
        "type": "numeric",
        "decimal_separator": field["mark"] or None,
        "unit": field.get("unit", ""),
        "had_words": reading == "numbers",
    }


def _migrate_values(values: list[Any], objects: list[object]) -> list[Any]:
    """Returns references to `objects`, whose elements the core converts to its own values."""

    def migrate_value(value: Any) -> _Record:
        if isinstance(value, str) and value.startswith(_REDACTED_PREFIX):
            return {"hash": value.removeprefix(_REDACTED_PREFIX) or None}
        objects.append(value)
        return {"object": len(objects) - 1}

    return list(map(migrate_value, values))


def _migrate_distribution(field: _Record, metric: _Record) -> _Record:
    histogram = field.get("histogram")
    return {
        "scaling": {
            "location": float(metric["middle"]),
            "scale": float(metric["spread"]),
            "transform": _migrate_transform(metric["warp"]),
        },
        "statistics": {
            **{key: float(field[key]) for key in ("weight", "mean", "variance")},
            "minimum": float(field["low"]),
            "maximum": float(field["high"]),
            "histogram": histogram
            and {"dropped_bits": histogram[0], "buckets": _encode_floats(histogram[1])},
        },
    }


def _migrate_transform(transform: _Record | None) -> _Record | None:
    names = {"root_from": "root_linear_below", "low": "lower", "high": "upper", "slack": "margin"}
    return transform and {names[name]: value for name, value in transform.items()}


def _add_centers(document: _Record, core: _Record) -> None:
    """Format 2 had category codes from 1, and format 3 has indices from 0."""
    is_categorical = [feature["type"] == "categorical" for feature in document["features"]]
    centers = np.reshape(core["centers"]["numbers"]["cells"], (-1, len(is_categorical)))
    centers = np.where((centers == 0) & is_categorical, np.nan, centers - is_categorical)
    for cluster, center in zip(document["clusters"], centers.tolist(), strict=True):
        cluster["center"] = [None if math.isnan(value) else value for value in center]
        cluster["frequencies"] = []
    for (cluster_index, column_index, code), frequency in core["shares"]:
        document["clusters"][cluster_index]["frequencies"] += [[column_index, code - 1, frequency]]


def _migrate_stream_2(stream: _Record) -> _Record:
    statistics, drift = stream["totals"], stream["drift"]
    phase = stream["phase"] if isinstance(stream["phase"], dict) else {}
    return {
        "buffered_row_count": phase.get("buffering", {}).get("fitted"),
        "sample_size": phase.get("sampling", {}).get("size"),
        "row_count": stream["rows"],
        "weight_at_restart": stream["restarted_weight"],
        "sizes": statistics["sizes"],
        "means": _encode_floats(statistics["means"]["cells"]),
        "present_weights": _encode_floats(statistics["present"]["cells"]),
        "transforms": list(map(_migrate_transform, statistics["warps"])),
        "category_weights": [
            [cluster_index, column_index, code - 1, weight]
            for (cluster_index, column_index, code), weight in statistics["levels"]
        ],
        "samples": list(map(_migrate_sample_2, stream["pieces"])),
        "drift": {
            "sizes": drift["sizes"],
            "expected_unit_cost": drift["usual_cost"],
            "cost": drift["cost"],
            "excess_cost": drift["excess"],
        },
    }


def _migrate_sample_2(sample: _Record) -> _Record:
    weights = _encode_floats(sample["weights"])
    if dense := sample["rows"].get("dense"):
        return {"weights": weights, "values": _encode_floats(dense["cells"])}
    sparse = sample["rows"]["sparse"]
    return {
        "weights": weights,
        "values": _encode_floats(sparse["values"]),
        "sparse_indices": [sparse["starts"], sparse["columns"]],
    }


def _encode_floats(values: Any) -> str:
    return b64encode(np.asarray(values, "<f8").tobytes()).decode()
