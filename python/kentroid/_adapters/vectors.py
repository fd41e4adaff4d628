"""Reads a column of numeric vectors, such as embeddings, as a matrix.

The functions return None for any other column. A missing vector becomes a row of missing values.
"""

from collections.abc import Hashable
from itertools import repeat
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._core import Array
from .arrays import stack_rows
from .names import to_name_key


def read_array_vectors(name: Hashable, values: Array) -> Array | None:
    """Reads the vectors in an array of objects, or in one field of a structured array."""
    if values.ndim == 2:
        return values
    if values.dtype.kind != "O" or values.ndim != 1:
        return None
    if not _is_vector(next((value for value in values if not _is_missing(value)), None)):
        return None
    is_present = np.fromiter(map(isinstance, values, repeat((list, tuple, np.ndarray))), bool)
    if not all(map(_is_missing, values[~is_present])):
        return None
    vectors = values[is_present].tolist()
    _get_common_length(name, np.fromiter(map(len, vectors), int), is_present)
    return _insert_missing_rows(stack_rows(vectors), is_present)


def _is_missing(value: object) -> bool:
    return value is np.ma.masked or (isinstance(value, Hashable) and to_name_key(value) is None)


def _is_vector(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 1 and (
            np.can_cast(value.dtype, np.longdouble) or _is_vector(value.tolist())
        )
    if isinstance(value, tuple) and not any(
        isinstance(element, float | np.floating) for element in value
    ):
        # A tuple can be a category, and one of integers or text usually is.
        return False
    return isinstance(value, list | tuple) and all(
        element is None or isinstance(element, Real | np.bool_) for element in value
    )


def read_series_vectors(name: Hashable, series: nw.Series[Any]) -> Array | None:
    """Reads the vectors in a column of polars or pyarrow, or in an Arrow column of pandas."""
    native = series.to_native()
    if series.implementation.is_polars():
        if series.dtype == nw.Object:
            return read_array_vectors(name, np.fromiter(native, object, len(native)))
        if series.dtype not in (nw.List, nw.Array):
            return None
        vectors = native.drop_nulls()
        lengths = (vectors.list if series.dtype == nw.List else vectors.arr).len().to_numpy()
        flatten = vectors.explode
    elif series.implementation.is_pyarrow() or hasattr(native.dtype, "pyarrow_dtype"):
        import pyarrow as pa
        import pyarrow.compute as pc

        column = native if series.implementation.is_pyarrow() else native.array.__arrow_array__()
        if isinstance(column.type, pa.FixedShapeTensorType) and len(column.type.shape) == 1:
            column = column.cast(column.type.storage_type)
        if not hasattr(column.type, "value_field"):
            return None
        lengths = pc.list_value_length(column).drop_null().to_numpy()

        def flatten() -> pa.ChunkedArray:
            return pc.list_flatten(column)
    else:
        return None
    if len(lengths) == 0:
        return None
    elements = nw.from_native(flatten(), series_only=True)
    if not (elements.dtype.is_numeric() or elements.dtype == nw.Boolean):
        return None
    is_present = ~series.is_null().to_numpy()
    shape = len(lengths), _get_common_length(name, lengths, is_present)
    is_nullable_boolean = elements.dtype == nw.Boolean and elements.null_count() > 0
    if is_nullable_boolean or elements.dtype in (nw.Decimal, nw.Int128, nw.UInt128):
        elements = elements.cast(nw.Float64)
    return _insert_missing_rows(elements.to_numpy().reshape(shape), is_present)


def _get_common_length(name: Hashable, lengths: Array, is_present: Array) -> int:
    if lengths.min() != lengths.max():
        index, row_indices = (lengths != lengths[0]).argmax(), np.flatnonzero(is_present)
        raise ValueError(
            f"The vectors in column {name!r} differ in length: row {row_indices[0]} has "
            f"{lengths[0]} values, and row {row_indices[index]} has {lengths[index]}."
        )
    if lengths[0] == 0:
        raise ValueError(f"The vectors in column {name!r} are empty.")
    return int(lengths[0])


def _insert_missing_rows(matrix: Array, is_present: Array) -> Array:
    if is_present.all():
        return matrix
    result = np.ma.array(np.zeros((len(is_present), matrix.shape[1]), matrix.dtype), mask=True)
    result[is_present] = matrix
    return result
