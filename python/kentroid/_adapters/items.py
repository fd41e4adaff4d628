"""Inputs for a callable metric, which receives each item in the user's own representation."""

from collections.abc import Callable, Sized
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .. import _kentroid
from .._core import Array, Job
from .arrays import to_object_array, widen_numbers
from .rows import CallableItems
from .table import ItemTable, Table, to_eager_frame


def has_items(X: object) -> bool:
    """Whether X lists objects such as strings, sets or images, and not rows of equal length."""
    if isinstance(X, list | tuple):
        return not all(map(_is_row, X)) or len(set(map(len, X))) > 1
    if isinstance(X, np.ndarray):
        return X.ndim > 2 or (X.ndim == 1 and X.dtype.names is None)
    series = nw.from_native(X, pass_through=True, series_only=True)
    return isinstance(series, nw.Series) and not series.dtype.is_numeric()


def _is_row(item: Any) -> bool:
    if isinstance(item, np.ndarray):
        return item.ndim == 1
    return isinstance(item, list | tuple) and not any(
        isinstance(value, Sized) and not isinstance(value, str | bytes) for value in item
    )


def read_items(table: Table, function: Callable[[object, object], float]) -> CallableItems:
    return CallableItems(table.data if isinstance(table, ItemTable) else _to_rows(table), function)


def _to_rows(table: Table) -> Array:
    """Returns the rows in the common type of the columns if they are numeric, else as objects."""
    matrix = table.get_matrix()
    if type(matrix) is np.ndarray:
        return widen_numbers(matrix)
    columns = list(map(table.get_column, range(table.column_count)))
    rows = np.empty((table.row_count, table.column_count), object)
    kinds, has_missing, is_integer = set(), False, True
    for index, column in enumerate(columns):
        codes, values, kind = _kentroid.factorize_column(column, table.get_name(index))
        rows[:, index] = to_object_array([None, *values])[codes]
        has_zone = kind == "time" and values and getattr(values[0], "tzinfo", None)
        if has_zone and (frame := to_eager_frame(table.data)) is not None:
            # A raw column is in UTC, but the function may read the local time.
            rows[codes > 0, index] = to_object_array(frame[:, index].to_list())[codes > 0]
        kinds.add("category" if column.is_categorical else kind)
        has_missing |= not codes.all()
        is_integer &= getattr(column.values, "dtype", None) != "O" and all(
            type(value) is int and abs(value) < 2**63 for value in values
        )
    if kinds <= {"number", "missing"}:
        if is_integer and not has_missing:
            return rows.astype(np.int64)
        return _kentroid.stack_columns(columns, table.names, "metric", Job())
    if has_missing or not kinds <= {"number", "boolean"}:
        return rows
    return rows.astype(bool if kinds == {"boolean"} else float)
