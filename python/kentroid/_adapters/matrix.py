"""Matrices of numbers, for k-means and the metrics that take no other type."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from .. import _kentroid
from .._core import Array, Job, Rows
from .._job import INLINE_JOB
from .arrays import is_narrow, widen_numbers
from .sparse_frame import SparseColumn, stack_sparse_columns
from .table import Table

#: The largest magnitude whose square, summed over any table, stays finite.
MAX_MAGNITUDE = 1e150


def read_matrix(
    table: Table, owner: str, job: Job = INLINE_JOB, *, keeps_sparse: bool = True
) -> Rows:
    """Returns a dense matrix or a canonical CSR matrix, without a copy if the core can read it.

    With `keeps_sparse`, a dataframe in which most columns are sparse also gives a CSR matrix.
    """
    matrix = table.get_matrix()
    if matrix is None and keeps_sparse:
        matrix = _read_sparse_frame(table, owner)
    if matrix is None:
        columns = list(map(table.get_column, range(table.column_count)))
        return _kentroid.stack_columns(columns, table.names, owner, job)
    if type(matrix) is np.ndarray and is_narrow(matrix.dtype):
        return to_contiguous(matrix, matrix.dtype)
    matrix = widen_numbers(matrix)
    is_float32 = matrix.dtype.kind == "f" and matrix.dtype.itemsize == 4
    dtype = np.dtype(np.float32 if is_float32 else float)
    if isinstance(matrix, np.ma.MaskedArray):
        matrix = np.ma.filled(matrix.astype(dtype), np.nan)
    is_dense = isinstance(matrix, np.ndarray)
    return to_contiguous(matrix, dtype) if is_dense else _to_canonical_csr(matrix, dtype)


def read_booleans(table: Table) -> Array | None:
    """Returns a boolean matrix if `table` holds booleans, or integers that are all 0 or 1."""
    matrix = table.get_matrix()
    if type(matrix) is not np.ndarray or matrix.dtype.kind not in "biu" or matrix.size == 0:
        return None
    if matrix.dtype.kind != "b" and not 0 <= matrix.min() <= matrix.max() <= 1:
        return None
    return to_contiguous(matrix.view(bool) if matrix.itemsize == 1 else matrix, np.dtype(bool))


def _read_sparse_frame(table: Table, owner: str) -> sparse.csc_array | None:
    sparse_columns = table.get_sparse_columns()
    if 2 * len(sparse_columns) <= table.column_count:
        return None

    def read_column(index: int) -> SparseColumn:
        if index in sparse_columns:
            return sparse_columns[index]
        column, name = table.get_column(index), table.get_name(index)
        values = _kentroid.stack_columns([column], [name], owner, INLINE_JOB).ravel()
        row_indices = np.flatnonzero(values)
        return SparseColumn(row_indices, values[row_indices])

    return stack_sparse_columns(list(map(read_column, range(table.column_count))), table.row_count)


def to_contiguous(array: Array, dtype: np.dtype[Any]) -> Array:
    """Returns `array` if the core can borrow it as `dtype`, and otherwise a copy."""
    flags = array.flags
    if array.dtype == dtype and flags.aligned and (flags.c_contiguous or flags.f_contiguous):
        return array
    return np.array(array, dtype, order="F" if flags.fnc else "C")


def _to_canonical_csr(matrix: sparse.sparray, dtype: np.dtype[Any]) -> sparse.csr_array:
    # SciPy caches its checks on the matrix, so a new wrapper leaves the user's object unchanged.
    matrix = sparse.csr_array(matrix, dtype=dtype)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    for name in ("data", "indices", "indptr"):
        setattr(matrix, name, np.require(getattr(matrix, name), requirements=("C", "A")))
    return matrix


def has_invalid_values(rows: Rows) -> bool:
    """Whether a dense or sparse matrix holds NaN or a value that is too large to square."""
    values = rows.data if isinstance(rows, sparse.csr_array) else rows
    if not isinstance(values, np.ndarray):
        return False
    values = widen_numbers(values)
    low, high = float(values.min(initial=0)), float(values.max(initial=0))
    return not -MAX_MAGNITUDE <= low <= high <= MAX_MAGNITUDE


def find_invalid_values(rows: Rows) -> Iterator[tuple[int, float]]:
    """Yields the column index and the value of matrix elements that are NaN or too large."""
    if isinstance(rows, sparse.csr_array):
        column_indices, values = rows.indices, rows.data
    elif isinstance(rows, np.ndarray) and rows.ndim == 2:
        matrix = widen_numbers(rows)
        # Both extremes of a column are NaN if any of its values is.
        values = np.concatenate([matrix.min(0, initial=0), matrix.max(0, initial=0)])
        column_indices = np.tile(np.arange(matrix.shape[1]), 2)
    else:
        return
    for index in np.flatnonzero(~(np.abs(values, dtype=float) <= MAX_MAGNITUDE)):
        yield int(column_indices[index]), float(values[index])
