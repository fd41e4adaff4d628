"""NumPy arrays from lists of rows, and from number types that other packages define."""

from collections.abc import Sequence
from itertools import chain, repeat
from operator import attrgetter, length_hint
from typing import Any

import numpy as np
from scipy import sparse

from .._core import Array

#: The value of ``dtype.isbuiltin`` for a type that another package adds to NumPy.
_USER_DEFINED = 2
_NARROW_TYPES = frozenset(map(np.dtype, ("f2", "i1", "u1")))


def is_extension_number(dtype: np.dtype[Any]) -> bool:
    """Whether `dtype` is a narrow number from a package such as ml_dtypes, like bfloat16."""
    return dtype.isbuiltin == _USER_DEFINED and np.can_cast(dtype, np.float32)


def is_narrow(dtype: np.dtype[Any]) -> bool:
    """Whether `dtype` is a type of 8 or 16 bits that the core reads without a copy."""
    return dtype in _NARROW_TYPES or (dtype.itemsize == 2 and dtype.name == "bfloat16")


def widen_numbers(array: Array) -> Array:
    """Converts extension numbers to float32, and returns any other array unchanged."""
    return array.astype(np.float32) if is_extension_number(array.dtype) else array


def to_object_array(values: Sequence[object]) -> Array:
    """Returns a 1-D array of `values`, even if they are sequences."""
    return np.fromiter(values, object, len(values))


def stack_rows(rows: Sequence[Any]) -> Array:
    """Returns an array in which numbers stay numbers beside text, and booleans stay booleans."""
    if len(rows) == 0:
        return np.zeros((0, 0))
    first = rows[0]
    if isinstance(first, (np.void, np.ma.mvoid)) and first.dtype.names:
        is_masked = any(map(isinstance, rows, repeat(np.ma.mvoid)))
        return np.ma.stack(rows) if is_masked else np.array(rows)
    if not isinstance(first, (np.ndarray, list, tuple)):
        if sparse.issparse(first):
            raise TypeError("X is a list of sparse rows. Join them with scipy.sparse.vstack.")
        return np.array(rows, dtype=object)
    if len(set(map(length_hint, rows, repeat(-1)))) > 1:
        raise ValueError("The rows of X differ in length: it has an inhomogeneous shape.")
    row_types = set(map(type, rows))
    if all(issubclass(row_type, np.ndarray) for row_type in row_types):
        types = {dtype.type for dtype in set(map(attrgetter("dtype"), rows))}
    else:
        types = set(map(type, chain.from_iterable(rows)))
    if len(types) == 1 and issubclass(value_type := types.pop(), int | float | np.generic):
        is_masked = any(issubclass(row_type, np.ma.MaskedArray) for row_type in row_types)
        matrix = widen_numbers(np.ma.stack(rows) if is_masked else np.asarray(rows))
        # Integers on both sides of 2**63 would be rounded to floats.
        if matrix.dtype.kind in ("biu" if value_type is int else "biufmM"):
            return matrix
    if any(issubclass(row_type, np.ndarray) for row_type in row_types):
        rows = list(map(_box_row, rows))
    return np.array(rows, dtype=object)


def _box_row(row: Sequence[object] | Array) -> Sequence[object] | Array:
    """Converts an array to a list. A cast to objects drops masks and makes nanoseconds integers."""
    if not isinstance(row, np.ndarray) or row.ndim != 1:
        return row
    return list(row) if row.dtype.kind in "mM" else widen_numbers(row).tolist()
