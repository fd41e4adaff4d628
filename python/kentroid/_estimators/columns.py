"""A fitted model as tables: the treatment of each column, and the centers."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .._core import Array, Feature, Floats
from .._frames import build_frame, find_backend
from .._model import Model

_ZERO_WEIGHT_NOTE = "its weight is 0"


class _ColumnRow(NamedTuple):
    """A row of ``columns_``. The defaults are those of a column that is not used."""

    role: str = "left out"
    scale: str = ""
    divisor: float = np.nan
    weight: float = 0.0
    note: str = ""


def build_columns_table(model: Model) -> Any:
    """A row for each column of the input."""
    encoder = model.encoder
    weights = encoder.objective.column_weights or [1.0] * encoder.column_count
    if encoder.kind == "table":
        scales, centers = encoder.objective.list_column_scales(), model.core.copy_centers()
        rows = [
            _describe_feature(model, index, weight, *scales[index], centers[:, index])
            for index, weight in enumerate(weights)
        ]
    else:
        role = "number" if encoder.function is None else "as given"
        rows = [
            _ColumnRow(role, "none", 1.0, weight) if weight else _ColumnRow(note=_ZERO_WEIGHT_NOTE)
            for weight in weights
        ]
    for index in encoder.schema.possible_identifiers:
        rows[index] = rows[index]._replace(note=encoder.schema.get_note(index))
    columns: dict[str, Any] = {"column": list(map(str, encoder.column_labels))}
    columns |= {name: [getattr(row, name) for row in rows] for name in _ColumnRow._fields}
    columns |= {name: np.array(columns[name], float) for name in ("divisor", "weight")}
    return build_frame(columns, find_backend(encoder.library))


def _describe_feature(
    model: Model,
    index: int,
    weight: float,
    divisor: float,
    robust_transform: dict[str, Any] | None,
    centers: Array,
) -> _ColumnRow:
    encoder = model.encoder
    feature = encoder.features[index]
    role, note = feature.role, feature.note
    if feature.details.get("is_identifier"):
        return _ColumnRow(note=note)
    if not (weight and feature.has_values):
        return _ColumnRow(note="every value is missing" if feature.weight else _ZERO_WEIGHT_NOTE)
    if feature.is_categorical and encoder.objective.kind == "gower" and feature.order:
        codes = encoder.schema.find_codes(index, feature.order)
        ranks = [rank for rank, code in enumerate(codes) if feature.category_weights[code - 1]]
        role, divisor = "rank", float(max(ranks[-1] - ranks[0], 1))
        scale = f"ranks ÷ {divisor:.6g}"
    elif feature.is_categorical:
        divisor, scale = np.nan, f"a mismatch costs {encoder.objective.gamma:.6g}"
    else:
        unit = {"rank": "ranks", "number": "values"}.get(role, "seconds")
        scale = _format_scale(unit, divisor, robust_transform)
    if feature.type == "ordinal":
        # `cluster_centers_` has only the nearest categories.
        note += ", from 0. The centres are at " + ", ".join(f"{rank:.6g}" for rank in centers)
    return _ColumnRow(role, scale, divisor, weight, note)


def _format_scale(unit: str, divisor: float, transform: dict[str, Any] | None) -> str:
    """The steps that are applied to a numeric column before its values are compared."""
    steps = [unit]
    if transform:
        if transform["linear_below"] is not None:
            steps.append(f"eighth root (a line below {transform['linear_below']:.6g})")
        steps.append(f"squeezed outside {transform['lower']:.9g} to {transform['upper']:.9g},")
    return f"{', '.join(steps)} ÷ {divisor:.6g}"


def list_frequencies(model: Model) -> dict[Hashable, dict[Any, Floats]]:
    """For each categorical column that is used, each category's frequency in every center."""
    encoder, centers, count = model.encoder, model.core.copy_centers(), model.cluster_count
    tables = {
        index: np.zeros((len(feature.categories) + 2, count))
        for index, feature in enumerate(encoder.features)
        if feature.is_categorical and feature.is_used
    }
    for index, table in tables.items():
        # In a center without frequencies for a column, the mode has frequency 1.
        table[centers[:, index].astype(np.intp), range(count)] = 1
    for (cluster, index, code), frequency in model.core.list_frequencies():
        tables[index][code, cluster] = frequency
    return {
        encoder.column_labels[index]: {
            category: table[code]
            for code, category in enumerate(encoder.features[index].categories, 1)
            if not encoder.features[index].is_redacted[code - 1]
        }
        for index, table in tables.items()
    }


def build_centers_table(model: Model, centers: Array) -> Any:
    """``cluster_centers_``, with the names and the types of the input's columns."""
    encoder = model.encoder
    backend = find_backend(encoder.library)
    keys = list(map(str, encoder.column_labels))
    # pandas distinguishes the label 1 from "1", and gets the original labels below.
    keys = keys if len(set(keys)) == len(keys) else list(map(repr, encoder.column_labels))
    if encoder.kind == "table":
        encoded = model.core.copy_centers().T
        columns = [_decode_centers(model, index, values) for index, values in enumerate(encoded)]
    else:
        columns = list(np.array(centers).T)
    table = build_frame(dict(zip(keys, columns, strict=True)), backend)
    if backend is None:
        return table
    for key, feature in zip(keys, encoder.features, strict=False):
        if feature.type == "ordinal" or feature.details.get("has_categorical_type"):
            table = _cast_to_categorical(table, key, feature)
    if backend == "pandas":
        table.columns = nw.dependencies.get_pandas().Index(list(encoder.column_labels))
    return table


def _decode_centers(model: Model, index: int, encoded: Array) -> Any:
    """One column of the centers. Means of integers are floats, but medoids keep their type."""
    values = model.encoder.decode_column(index, encoded)
    if values.dtype == object:
        return values.tolist()
    dtype = np.dtype(model.encoder.features[index].type_name)
    is_integer = dtype.kind in "iu" and model.core.medoids and not np.isnan(values).any()
    return values.astype(dtype) if is_integer or dtype == np.float32 else values


def _cast_to_categorical(table: Any, key: str, feature: Feature) -> Any:
    """`table`, in which the column `key` has a categorical type with the order of `feature`."""
    order = feature.order or None
    if nw.dependencies.is_pandas_dataframe(table):
        dtype = nw.dependencies.get_pandas().CategoricalDtype(order, bool(order))
        return table.astype({key: dtype})
    if nw.dependencies.is_polars_dataframe(table):
        polars = nw.dependencies.get_polars()
        return table.cast({key: polars.Enum(order) if order else polars.Categorical})
    arrow, column = nw.dependencies.get_pyarrow(), table[key].combine_chunks()
    encoded = column.dictionary_encode()
    if order:
        indices = [None if value is None else order.index(value) for value in column.to_pylist()]
        encoded = arrow.DictionaryArray.from_arrays(
            arrow.array(indices, "int32"), order, ordered=True
        )
    return table.set_column(table.column_names.index(key), key, encoded)
