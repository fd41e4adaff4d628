"""Opens X as the kind of input that a metric takes."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy import sparse

from .arrays import to_object_array, widen_numbers
from .items import has_items
from .matrix import read_matrix, to_contiguous
from .rows import Distances, to_dense
from .sequences import list_series, list_strings
from .table import ItemTable, Table, open_table

#: A matrix of numbers, a table of any column types, the items of a callable metric, precomputed
#: distances, or either kind of sequence.
InputKind: TypeAlias = Literal["matrix", "table", "objects", "distances", "strings", "series"]
SEQUENCE_KINDS = ("strings", "series")
#: The kinds whose rows are `Items`.
ITEM_KINDS = ("objects", *SEQUENCE_KINDS)


def open_input(kind: InputKind, X: Any) -> Table:
    if kind in SEQUENCE_KINDS and not isinstance(X, Table):
        items = list_strings(X) if kind == "strings" else list_series(X)
        return open_table(X) if items is None else ItemTable(items, (len(items), 1), None)
    if kind == "distances" and _is_one_dimensional(X):
        X = X.astype(float).filled(np.nan) if np.ma.is_masked(X) else np.asarray(X)
        row_count = (1 + math.isqrt(1 + 8 * len(X))) // 2
        if row_count * (row_count - 1) // 2 != len(X):
            raise ValueError(
                f"A 1-D X must be a condensed distance matrix, but none has {len(X)} values. "
                "Reshape your data: X.reshape(1, -1) makes it the distances of one row."
            )
        return ItemTable(X, (row_count, row_count), None)
    return open_items(X) if kind == "objects" and has_items(X) else open_table(X)


def open_items(X: Any) -> Table:
    """Opens the elements along the first axis of X as items."""
    items = np.asarray(X) if isinstance(X, np.ndarray) and X.ndim > 1 else to_object_array(list(X))
    return ItemTable(items, (len(X), 1), None)


def _is_one_dimensional(X: object) -> bool:
    if isinstance(X, list | tuple):
        return len(X) > 0 and np.isscalar(X[0])
    return len(getattr(X, "shape", ())) == 1


def read_distances(table: Table, owner: str) -> Distances:
    """Borrows a matrix of 32-bit or 64-bit floats or signed integers, and converts any other."""
    shape = table.row_count, table.column_count
    matrix = table.data if isinstance(table, ItemTable) else table.get_matrix()
    if sparse.issparse(matrix):
        raise TypeError("Sparse data was passed for precomputed X, but dense data is required.")
    if type(matrix) is not np.ndarray:
        return Distances(to_dense(read_matrix(table, owner, keeps_sparse=False)), shape)
    matrix = widen_numbers(matrix)
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"Precomputed X must hold numbers, not {matrix.dtype}.")
    dtype = matrix.dtype.newbyteorder("=")
    if dtype.kind not in "if" or dtype.itemsize not in (4, 8):
        dtype = np.dtype("f4" if dtype.itemsize < 4 else "f8")
    return Distances(to_contiguous(matrix, dtype), shape)


@contextmanager
def rename_input(name: str) -> Iterator[None]:
    """Replaces X with `name` in the messages of input errors."""
    try:
        yield
    except (TypeError, ValueError) as error:
        # A quoted X is the name of a column.
        error.args = (re.sub(r"(?<!')\bX\b(?!')", name, str(error)),)
        raise
