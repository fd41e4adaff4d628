"""A query as partitions. Every pass runs it again, and reads it one batch at a time."""

from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import reduce
from itertools import compress
from math import prod
from operator import iadd
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np

from .._core import Array, Job
from .._diagnostics import Diagnostics
from .._encoder import Encoder
from .._job import create_job
from .._params import validate_sample_weight
from .order import OrderMonitor
from .partitions import NO_ROWS_MESSAGE, Partition, Partitions, RowFunction, T
from .queries import Frame, Query, open_query

#: The maximum size of a batch.
BATCH_VALUES, BATCH_ROWS = 1 << 21, 1 << 16
#: The maximum number of batches in progress. Additional threads work within each batch.
_MAX_WORKERS = 8
#: A list type has no fixed length, so that of a large embedding is assumed.
_ASSUMED_LIST_LENGTH = 1024
#: The number of columns in a run that only checks the row order.
_ORDER_CHECK_COLUMNS = 3


@dataclass(frozen=True)
class Scan(Partitions):
    query: Query
    #: The number of rows in each batch but the last.
    batch_size: int
    job: Job
    #: The columns of each partition.
    names: list[str]
    #: The name of the weight column, a weight for each row, one weight for all rows, or None.
    weights: Any
    order: OrderMonitor
    #: Those of `names` that are filled with nulls instead of being read.
    null_names: frozenset[str] = frozenset()
    #: The functions that are applied to each batch after it is read.
    transforms: tuple[Callable[[Partition, Job], Partition], ...] = ()
    #: Receives each raw batch, in order, on the calling thread.
    observer: Callable[[Partition], None] | None = None

    @classmethod
    def from_query(cls, query: Query, sample_weight: Any, n_jobs: int | None) -> Self:
        names = query.empty_frame.columns
        if isinstance(sample_weight, str):
            if sample_weight not in names:
                raise ValueError(
                    f"sample_weight names the column {sample_weight!r}, but X has the columns "
                    f"{names[:50]}."
                )
            names = [name for name in names if name != sample_weight]
        elif sample_weight is not None:
            if open_query(sample_weight) is not None:
                raise TypeError(
                    "For a scan, sample_weight must name a column of X, or be an array."
                )
            if np.ndim(sample_weight):
                sample_weight = validate_sample_weight(sample_weight, len(sample_weight))
        if not names:
            raise ValueError("Found array with 0 feature(s) while a minimum of 1 is required.")
        values_per_row = sum(map(_estimate_value_count, query.empty_frame.schema.dtypes()))
        batch_size = min(BATCH_ROWS, max(1, BATCH_VALUES // values_per_row))
        order = OrderMonitor(is_unstable=query.has_undefined_order)
        return cls(query, batch_size, create_job(n_jobs, np.inf), names, sample_weight, order)

    def for_encoder(self, encoder: Encoder, *, reads_zero_weight: bool = False) -> Self:
        if encoder.function is not None:
            # A callable metric may not be thread-safe, and may use the query's connection.
            query = self.query.isolate_from_connection()
            return replace(self, query=query, job=self.job._replace(threads=1))
        fitted_names = encoder.names or ()
        required = used = set(fitted_names)
        if encoder.kind == "table":
            required = required - set(compress(fitted_names, encoder.schema.is_excluded))
            used = set(compress(fitted_names, encoder.list_read_columns(reads_zero_weight)))
        present = [name for name in self.names if name in required]
        # If the names do not match, the encoder aligns by index or reports the missing columns.
        if not present or len(present) < len(required):
            return self
        return replace(self, names=present).prune_columns(lambda index: present[index] in used)

    def prune_columns(self, is_read: Callable[[int], bool]) -> Self:
        null_names = frozenset(name for index, name in enumerate(self.names) if not is_read(index))
        # One column is needed to count the rows.
        return self if len(null_names) == len(self.names) else replace(self, null_names=null_names)

    def map(self, function: Callable[[Partition, Job], Partition]) -> Self:
        return replace(self, transforms=(*self.transforms, function))

    def fold(self, function: Callable[[Partition, Job], T], merge: Callable[[T, T], T]) -> T:
        with closing(self._compute_results(function)) as results:
            return reduce(merge, results)

    def map_labels(self, function: RowFunction, diagnostics: Diagnostics) -> Array:
        result = self.map_rows(function, diagnostics)
        self.require_order(
            "an array of results cannot be matched to its rows",
            "use label_batches, which returns each row with its label",
        )
        return result

    def map_rows(self, function: RowFunction, diagnostics: Diagnostics) -> Array:
        """Concatenates the results of `function` in the row order of one run."""

        def map_batch(batch: Partition, job: Job) -> list[tuple[Array, Diagnostics]]:
            # A list for each batch keeps the diagnostics independent of thread scheduling.
            reported = Diagnostics()
            return [(function(batch.rows, job, reported), reported)] if batch.row_count else []

        results = self.fold(map_batch, iadd)
        if not results:
            raise ValueError(NO_ROWS_MESSAGE)
        diagnostics.extend(diagnostic for _, reported in results for diagnostic in reported)
        return np.concatenate([array for array, _ in results])

    def has_stable_order(self) -> bool:
        """Whether all runs had the same row order. After only one run, it starts a second."""
        order = self.order
        is_unverified = not (order.is_unstable or self.query.is_ordered)
        if is_unverified and order.completed_run_count == 1 and order.names:
            for _ in self._read_batches(order.names[:_ORDER_CHECK_COLUMNS]):
                pass
        return not order.is_unstable

    def require_order(self, consequence: str, remedy: str) -> None:
        if not self.has_stable_order():
            raise ValueError(
                f"X can return its rows in another order each time that it is run, so "
                f"{consequence}. Sort it by a unique key, or {remedy}."
            )

    def _compute_results(self, function: Callable[[Partition, Job], T]) -> Generator[T, None, None]:
        """Yields the result for each batch in order, while several batches are in progress."""
        worker_count = min(self.job.threads, _MAX_WORKERS)
        job = self.job._replace(threads=self.job.threads // worker_count)

        def process_batch(batch: Partition) -> T:
            for transform in self.transforms:
                batch = transform(batch, job)
            return function(batch, job)

        with closing(self._read_partitions()) as batches, ThreadPoolExecutor(worker_count) as pool:
            if worker_count == 1:
                yield from map(process_batch, batches)
            futures: deque[Future[T]] = deque()
            for batch in batches:
                futures.append(pool.submit(process_batch, batch))
                if len(futures) == worker_count:
                    yield futures.popleft().result()
            while futures:
                yield futures.popleft().result()

    def _read_partitions(self) -> Generator[Partition, None, None]:
        """Runs the query once. A result without rows yields one empty partition."""
        weights = self.weights
        names = [name for name in self.names if name not in self.null_names]
        names += [weights] if isinstance(weights, str) else []
        row_count = 0
        with closing(self._read_batches(names)) as batches:
            for index, batch in enumerate(batches):
                batch_weights = self._get_batch_weights(batch, row_count)
                row_count += len(batch)
                if self.null_names:
                    batch = batch.with_columns(**dict.fromkeys(self.null_names, nw.lit(None)))
                if names != self.names:
                    batch = batch[:, self.names]
                partition = Partition(batch.to_native(), batch_weights, index)
                if self.observer is not None:
                    self.observer(partition)
                yield partition
        if row_count == 0:
            yield Partition(self.query.empty_frame[:, self.names].to_native(), None, 0)
        if isinstance(weights, np.ndarray) and weights.ndim:
            if len(weights) != row_count:
                raise ValueError(
                    f"sample_weight has {len(weights)} values, but X has {row_count} rows."
                )
            self.require_order(
                "an array of weights cannot be matched to its rows",
                "pass the name of a column of X as sample_weight",
            )

    def _get_batch_weights(self, batch: Frame, start: int) -> Any:
        if isinstance(self.weights, str):
            return batch.get_column(self.weights).cast(nw.Float64).to_numpy()
        if np.ndim(self.weights) == 0:
            return self.weights
        if start + len(batch) > len(self.weights):
            raise ValueError(f"sample_weight has {len(self.weights)} values, but X has more rows.")
        return self.weights[start : start + len(batch)]

    def _read_batches(self, names: list[str]) -> Generator[Frame, None, None]:
        row_count = 0
        with closing(self.query.read_batches(names, self.batch_size)) as batches:
            for index, batch in enumerate(batches):
                row_count += len(batch)
                self.order.check_row_count(row_count, is_complete=False)
                if not self.query.is_ordered:
                    self.order.observe_batch(index, batch)
                yield batch
        self.order.check_row_count(row_count, is_complete=True)


def _estimate_value_count(dtype: Any) -> int:
    if isinstance(dtype, nw.Array):
        return prod(dtype.shape)
    return _ASSUMED_LIST_LENGTH if isinstance(dtype, nw.List) else 1
