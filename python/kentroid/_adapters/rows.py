"""The row formats that the core reads, other than dense and sparse matrices."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Self, cast

import numpy as np
from scipy import sparse

from .._core import Array, Floats, Rows
from .arrays import is_extension_number, is_narrow, widen_numbers


@dataclass(frozen=True)
class Columns:
    """An encoded table: numbers or codes for each column, or None for one that was not read."""

    columns: list[Array | None]
    row_count: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.row_count, len(self.columns)

    def __getitem__(self, row_indices: Array) -> "Columns":
        columns = [None if column is None else column[row_indices] for column in self.columns]
        return Columns(columns, len(row_indices))


@dataclass(frozen=True)
class Distances:
    """Precomputed distances: a full matrix, or a condensed one as from SciPy's ``pdist``."""

    matrix: Array
    shape: tuple[int, int]

    def __getitem__(self, row_indices: Array) -> "Distances":
        column_count = self.shape[1]
        shape = len(row_indices), column_count
        if self.matrix.ndim == 2:
            return Distances(self.matrix[row_indices], shape)
        pairs = row_indices[:, None], np.arange(column_count)
        low, high = np.minimum(*pairs), np.maximum(*pairs)
        indices = low * (2 * column_count - low - 3) // 2 + high - 1
        return Distances(np.where(low < high, self.matrix[indices], 0), shape)


@dataclass(frozen=True)
class Items(ABC):
    """The user's items, such as strings or images, along the first axis of `values`."""

    values: Array
    #: The items to which distances are computed. None means `values`.
    references: Array | None = field(default=None, kw_only=True)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def pair_counts(self) -> tuple[int, int]:
        """The number of query items and the number of reference items."""
        return len(self.values), len(self.values if self.references is None else self.references)

    @property
    def is_slow(self) -> bool:
        """Whether a distance is so expensive that an analysis should use smaller samples."""
        return True

    @property
    def value_count(self) -> int:
        """The size of a matrix whose distances would take equally long."""
        return self.values.size

    @property
    def cache_bytes(self) -> int:
        return 0

    @abstractmethod
    def __getitem__(self, row_indices: Array) -> Self: ...

    @abstractmethod
    def with_values(self, values: Array) -> Self:
        """Returns other items with the same metric."""

    @abstractmethod
    def with_references(self, references: Array) -> Self: ...

    def with_cache(self, max_bytes: int) -> Self:
        """Returns items that cache their distances, if that pays and fits in `max_bytes`."""
        return self

    def copy_values(self, row_indices: Array) -> Array:
        """Returns the items at `row_indices` for a model to store."""
        return self.values[row_indices]


@dataclass(frozen=True)
class CallableItems(Items):
    """Items with the user's distance function."""

    function: Callable[[object, object], float]
    #: A matrix of distances, and a mask of those that have been computed.
    cache: tuple[Floats, Array] | None = None

    @property
    def cache_bytes(self) -> int:
        return 0 if self.cache is None else sum(array.nbytes for array in self.cache)

    def __getitem__(self, row_indices: Array) -> Self:
        return self.with_values(self.values[row_indices])

    def with_values(self, values: Array) -> Self:
        return replace(self, values=values, cache=None)

    def with_references(self, references: Array) -> Self:
        return replace(self, references=references, cache=None)

    def with_cache(self, max_bytes: int) -> Self:
        shape = self.pair_counts
        if 9 * math.prod(shape) > max_bytes:
            return self
        # The operating system allocates zeroed pages only when they are written.
        return replace(self, cache=(np.zeros(shape), np.zeros(shape, bool)))

    def compute_distances(self, query_indices: list[int], reference_indices: list[int]) -> Floats:
        """Returns the distance of each pair, flattened from a row for each query."""
        # Indexing copies, so the function cannot modify the input.
        queries = list(self.values[query_indices])
        references = list(
            (self.values if self.references is None else self.references)[reference_indices]
        )
        if self.cache is None:
            return _to_distances([self.function(a, b) for a in queries for b in references])
        distances, is_cached = self.cache
        block = np.ix_(query_indices, reference_indices)
        rows, columns = np.nonzero(~is_cached[block])
        # An index may be listed twice.
        flat_indices = block[0][rows, 0] * is_cached.shape[1] + block[1][0, columns]
        flat_indices, first_indices = np.unique(flat_indices, return_index=True)
        pairs = zip(rows[first_indices].tolist(), columns[first_indices].tolist(), strict=True)
        results = [self.function(queries[a], references[b]) for a, b in pairs]
        distances.flat[flat_indices] = _to_distances(results)
        is_cached.flat[flat_indices] = True
        return distances[block].ravel()


def _to_distances(results: list[float]) -> Floats:
    """Converts a callable's `results` to floats. A cast would accept text and complex numbers."""
    try:
        values = np.array(results).reshape(len(results))
        if values.dtype.kind in "biufO":
            return np.asarray(values, np.float64)
    except (TypeError, ValueError):
        pass
    invalid = next((result for result in results if not isinstance(result, Real)), results[0])
    raise TypeError(f"metric must return one number, not {invalid!r}.")


def is_slow(rows: Rows) -> bool:
    return isinstance(rows, Items) and rows.is_slow


def count_values(rows: Rows) -> int:
    if isinstance(rows, Items):
        return rows.value_count
    return int(rows.nnz if isinstance(rows, sparse.csr_array) else math.prod(rows.shape))


def is_float32(rows: Rows) -> bool:
    """Whether `rows` are a matrix of float32 or bfloat16, so that results are float32."""
    dtype = getattr(rows, "dtype", None)
    return dtype is not None and (dtype == np.float32 or is_extension_number(dtype))


def concatenate_rows(parts: Sequence[Rows]) -> Rows:
    """Concatenates `parts`, which must come from the same encoder."""
    first = parts[0]
    if isinstance(first, Columns):
        chunk_lists = zip(*(cast(Columns, part).columns for part in parts), strict=True)
        columns = [None if chunks[0] is None else np.concatenate(chunks) for chunks in chunk_lists]
        return Columns(columns, sum(part.shape[0] for part in parts))
    if isinstance(first, Items):
        return first.with_values(np.concatenate([cast(Items, part).values for part in parts]))
    if any(map(sparse.issparse, parts)):
        return cast(Rows, sparse.vstack(list(map(sparse.csr_array, parts)), "csr"))
    return np.concatenate(cast(Sequence[Array], parts))


def to_dense(rows: Rows) -> Array:
    """Returns `rows` as a matrix of float32 or float64."""
    matrix = np.asarray(rows.toarray() if isinstance(rows, sparse.csr_array) else rows)
    matrix = widen_numbers(matrix)
    return matrix.astype(float) if matrix.dtype == bool or is_narrow(matrix.dtype) else matrix
