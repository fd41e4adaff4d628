"""The operations that every kind of partitioned input implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from scipy import sparse

from .._adapters.rows import Columns
from .._core import Array, Floats, Job
from .._diagnostics import Diagnostics
from .._encoder import Encoder
from .._params import validate_sample_weight

T = TypeVar("T")
#: Computes one result for each of the raw rows of a partition, and appends its diagnostics.
RowFunction: TypeAlias = Callable[[Any, Job, Diagnostics], Array]

NO_ROWS_MESSAGE = "Found array with 0 sample(s) while a minimum of 1 is required."
ZERO_WEIGHT_MESSAGE = "sample_weight is zero for every row: at least one must be non-zero."


class Partition(NamedTuple):
    """Consecutive rows, either raw (in the user's container) or encoded."""

    rows: Any
    weights: Floats | None
    index: int  # type: ignore[assignment]

    @property
    def row_count(self) -> int:
        return int(self.rows.shape[0])

    def validate_weights(self) -> Floats | None:
        """Returns the validated weights. In one partition, all of them may be zero."""
        return validate_sample_weight(self.weights, self.row_count, allows_all_zero=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_partition, tuple(self)


def _restore_partition(rows: object, weights: Floats | None, index: int) -> Partition:
    """Aligns the arrays for the core. Out-of-band pickle buffers may start at any address."""
    return Partition(_align_arrays(rows), _align_arrays(weights), index)


def _align_arrays(rows: Any) -> Any:
    if isinstance(rows, Columns):
        return Columns(list(map(_align_arrays, rows.columns)), rows.row_count)
    if sparse.issparse(rows) and rows.format == "csr":
        arrays = tuple(map(_align_arrays, (rows.data, rows.indices, rows.indptr)))
        return sparse.csr_array(arrays, rows.shape)
    return rows.copy("K") if isinstance(rows, np.ndarray) and not rows.flags.aligned else rows


def prefetch_items(items: Iterator[T]) -> Generator[T, None, None]:
    """Yields `items`, which must not include None, while another thread fetches the next one."""
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(next, items, None)
        while (item := future.result()) is not None:
            future = executor.submit(next, items, None)
            yield item


class Partitions(ABC):
    """Applies functions to every :class:`Partition` of an input."""

    #: The job for work in the calling process.
    job: Job
    #: Whether `map_labels` and `map_distances` return before their result is computed. Each task
    #: then issues its own warning, and the caller's `diagnostics` stay unchanged.
    has_lazy_results = False

    @abstractmethod
    def map(self, function: Callable[[Partition, Job], Partition]) -> "Partitions":
        """Returns partitions that apply `function` each time they are read."""

    @abstractmethod
    def fold(self, function: Callable[[Partition, Job], T], merge: Callable[[T, T], T]) -> T:
        """Merges the results of `function` in partition order."""

    @abstractmethod
    def map_labels(self, function: RowFunction, diagnostics: Diagnostics) -> Any:
        """Returns the label that `function` computes for each raw row."""

    def map_distances(
        self, function: RowFunction, column_count: int, diagnostics: Diagnostics
    ) -> Any:
        """Returns the `column_count` distances that `function` computes for each raw row."""
        return self.map_labels(function, diagnostics)

    def for_encoder(self, encoder: Encoder, *, reads_zero_weight: bool = False) -> "Partitions":
        """Returns the same rows, possibly without the columns that `encoder` does not read."""
        return self

    def prune_columns(self, is_read: Callable[[int], bool]) -> "Partitions":
        """Returns the same rows, possibly with nulls in each column whose index fails `is_read`."""
        return self

    def persist(self, byte_count: int) -> "Partitions":
        """Returns the same partitions, computed only once if `byte_count` bytes can be cached."""
        return self

    def coalesce(self) -> "Partitions":
        """Returns the same rows as one partition, if that needs no copy."""
        return self

    def require_order(self, consequence: str, remedy: str) -> None:  # noqa: B027
        """Raises a ValueError if the row order can differ between passes."""
