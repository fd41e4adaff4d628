"""The user's containers: sampling lazy input, selecting columns, and building result tables."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._adapters.names import to_name_key, to_name_keys
from .._adapters.table import open_table
from .._adapters.table import to_eager_frame as to_eager_frame
from .._core import Array, Floats
from .._frames import build_frame, find_backend
from .._sources.queries import open_query
from .._sources.samples import draw_sample
from .._sources.samples import is_lazy as is_lazy


@dataclass(frozen=True)
class LazySample:
    """Random rows of a scan or a Dask collection, in memory and in their original order."""

    X: Any
    #: The weight that each sampled row represents.
    weights: Floats
    #: The index of each sampled row among all rows.
    indices: Array
    total_row_count: int

    @classmethod
    def draw(cls, X: Any, sample_weight: Any = None) -> "LazySample":
        """Runs the query once. The seed is fixed, so every analysis sees the same rows."""
        return cls(*draw_sample(X, sample_weight))

    @property
    def is_complete(self) -> bool:
        return len(self.indices) == self.total_row_count


@dataclass(frozen=True)
class TableSchema:
    """The columns of an input. Creating it runs no query, and encodes nothing."""

    #: 0 for a Dask array.
    column_count: int
    names: Sequence[Hashable] | None

    @classmethod
    def from_input(cls, X: Any, owner: str) -> "TableSchema":
        if is_lazy(X):
            query = open_query(X)
            names = list(getattr(X if query is None else query.empty_frame, "columns", ()))
            return cls(len(names), names or None)
        table = open_table(X).require_values(owner)
        return cls(table.column_count, table.names)

    def find_column(self, name: Hashable) -> int | None:
        keys = to_name_keys(self.names or ())
        return keys.index(to_name_key(name)) if to_name_key(name) in keys else None

    def select_columns(self, X: Any, indices: list[int]) -> Any:
        """The columns at `indices` of an in-memory X that has this schema."""
        if len(indices) == self.column_count:
            return X
        frame = to_eager_frame(X)
        return (
            open_table(X).select_columns(indices)
            if frame is None
            else frame[:, indices].to_native()
        )


def get_index(X: Any) -> Any:
    """The pandas index of X, or None."""
    frame = to_eager_frame(X)
    return None if frame is None else nw.maybe_get_index(frame)


def get_column(table: Any, name: str, row_indices: Array | None = None) -> Array:
    """One column of a result table, or its values at `row_indices`."""
    frame = to_eager_frame(table)
    column = table[name] if frame is None else frame.get_column(name)
    return np.asarray(column if row_indices is None else column[row_indices])


def build_table_like(X: Any, columns: dict[str, Any], *, keep_index: bool = False) -> Any:
    """A table in X's dataframe library; for other X in one that is installed, or a record array."""
    frame = to_eager_frame(X)
    table = build_frame(columns, find_backend("") if frame is None else frame.implementation)
    if keep_index and (index := get_index(X)) is not None:
        table.index = index
    return table
