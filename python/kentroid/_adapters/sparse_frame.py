"""Sparse columns of pandas, which store some values and have one fill value for all others."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from .._core import Array
from .names import to_name_key

if TYPE_CHECKING:
    from pandas.arrays import SparseArray


class SparseColumn(NamedTuple):
    """The values of a column that may be nonzero."""

    row_indices: Array
    values: Array


def is_sparse_type(dtype: object) -> bool:
    return type(dtype).__name__ == "SparseDtype"


def _has_missing_fill(array: "SparseArray") -> bool:
    return to_name_key(array.fill_value) is None


def to_dense_array(array: "SparseArray") -> Array:
    """Returns all values, with a mask if the fill value is missing.

    pandas' ``to_dense`` casts the fill value to the stored type, which makes NaN True or −2**63.
    """
    if not _has_missing_fill(array):
        return np.asarray(array.to_dense())
    values, mask = np.zeros(len(array), array.sp_values.dtype), np.ones(len(array), bool)
    values[array.sp_index.indices] = array.sp_values
    mask[array.sp_index.indices] = False
    return np.ma.array(values, mask=mask)


def to_sparse_column(array: "SparseArray") -> SparseColumn | None:
    """Returns the stored values if they are numbers and the fill value is zero."""
    is_numeric = array.sp_values.dtype.kind in "biuf"
    if not is_numeric or _has_missing_fill(array) or array.fill_value != 0:
        return None
    return SparseColumn(array.sp_index.indices, array.sp_values)


def stack_sparse_columns(columns: Sequence[SparseColumn], row_count: int) -> sparse.csc_array:
    offsets = np.cumsum([0, *(len(column.values) for column in columns)])
    index_type = np.int32 if max(row_count, offsets[-1]) < 2**31 else np.int64
    values = np.concatenate([column.values for column in columns])
    row_indices = np.concatenate([column.row_indices for column in columns], dtype=index_type)
    # SciPy has no sparse matrices of float16.
    values = values.astype(float) if values.dtype == np.float16 else values
    shape = row_count, len(columns)
    return sparse.csc_array((values, row_indices, offsets.astype(index_type)), shape)
