"""Raw columns from the arrays of NumPy, pandas, polars and pyarrow."""

from collections.abc import Hashable
from typing import Any, NoReturn

import narwhals.stable.v2 as nw
import numpy as np

from .._core import Array, RawColumn
from .._kentroid import ArrowColumn
from .arrays import to_object_array, widen_numbers
from .sparse_frame import is_sparse_type, to_dense_array

#: The most frequent types that the core reads without conversion.
_NATIVE_TYPES = frozenset(map(np.dtype, "O?bBhHiIlLqQefd"))
#: The nearest supported unit for each time unit that the core lacks.
_TIME_UNITS = {"Y": "D", "M": "D", "ps": "ns", "fs": "ns", "as": "ns", "generic": "s"}


def convert_numpy_column(name: Hashable, array: Array) -> RawColumn:
    """Borrows `array` if the core supports its type, and otherwise converts it."""
    if type(array) is np.ndarray and array.ndim == 1 and array.dtype in _NATIVE_TYPES:
        return RawColumn(array)
    array = widen_numbers(array)
    dtype = array.dtype
    if dtype.kind == "V" or array.ndim != 1:
        _reject_nested_values(name)
    if dtype.kind == "c":
        raise ValueError(f"Complex data not supported: Column {name!r} holds complex numbers.")
    mask = np.ascontiguousarray(np.ma.getmask(array)) if np.ma.is_masked(array) else None
    values = np.asarray(array)
    if dtype.kind in "OT":
        values = values.astype(object, copy=False)
        return RawColumn(values if mask is None else np.where(mask, np.array(None), values))
    if dtype.kind in "mM":
        unit = np.datetime_data(dtype)[0]
        if dtype.kind == "m" and unit in ("Y", "M"):
            raise ValueError(f"Column {name!r} counts months or years, which vary in length.")
        dtype = np.dtype(f"{dtype.kind}8[{_TIME_UNITS.get(unit, unit)}]")
    elif dtype.type is np.longdouble:
        dtype = np.dtype(np.float64)
    return RawColumn(values.astype(dtype.newbyteorder("="), copy=False), mask)


def convert_pandas_column(name: Hashable, series: Any) -> RawColumn:
    """Converts a Series or an Index. Only a column that is stored in Arrow needs pyarrow."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return convert_numpy_column(name, series.to_numpy())
    array = series.array
    if hasattr(dtype, "pyarrow_dtype") or getattr(dtype, "storage", "").startswith("pyarrow"):
        return convert_arrow_column(name, array.__arrow_array__())
    if dtype.name == "category":
        codes, categories = array.codes, array.categories
        if len(codes) < len(categories) // 16 and not array.ordered:
            # The core converts every object in a dictionary, so unused ones are dropped first.
            categories = categories.take(codes)
            codes = np.where(codes < 0, -1, np.arange(len(codes)))
        dictionary = convert_pandas_column(name, categories)
        return RawColumn(codes, None, dictionary, is_categorical=True, is_ordered=array.ordered)
    if is_sparse_type(dtype):
        return convert_numpy_column(name, to_dense_array(array))
    if dtype.kind == "M" and hasattr(dtype, "tz"):
        return RawColumn(np.asarray(array, dtype.base), is_utc=True)
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        mask = np.ascontiguousarray(array.isna())
        values = array.to_numpy(dtype.numpy_dtype, na_value=dtype.type(0))
        return RawColumn(values, mask if mask.any() else None)
    if dtype.name.startswith("period"):
        codes, periods = array.factorize()
        return RawColumn(codes, dictionary=RawColumn(np.asarray(periods, object)))
    return convert_numpy_column(name, np.asarray(array, object))


def convert_arrow_column(name: Hashable, series: Any) -> RawColumn:
    """Converts a polars Series or a pyarrow ChunkedArray, to objects if the core lacks its type."""
    # polars would export the addresses of its objects.
    is_object = type(getattr(series, "dtype", None)).__name__ == "Object"
    if not is_object and hasattr(series, "__arrow_c_stream__"):
        column = ArrowColumn.from_stream(series.__arrow_c_stream__())
        if column is not None:
            return RawColumn(column)
    if getattr(getattr(series, "type", None), "ordered", False):
        array = series.combine_chunks()
        indices = array.indices.cast("int64").fill_null(-1).to_numpy()
        dictionary = RawColumn(to_object_array(array.dictionary.to_pylist()))
        return RawColumn(indices, None, dictionary, is_categorical=True, is_ordered=True)
    return convert_narwhals_column(name, nw.from_native(series, series_only=True))


def convert_narwhals_column(name: Hashable, series: nw.Series[Any]) -> RawColumn:
    """Converts a column of any library. This is slower than the functions above."""
    if series.dtype.is_nested():
        _reject_nested_values(name)
    if series.implementation.is_pandas_like():
        return convert_pandas_column(name, series.to_pandas())
    is_categorical = series.dtype in (nw.Categorical, nw.Enum)
    return RawColumn(to_object_array(series.to_list()), is_categorical=is_categorical)


def _reject_nested_values(name: Hashable) -> NoReturn:
    raise TypeError(
        f"Column {name!r} holds nested values. Give each a column of its own or, if they are "
        "vectors of numbers, pass that column alone."
    )
