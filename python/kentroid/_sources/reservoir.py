"""Priority sampling of raw rows in one pass (Duffield, Lund and Thorup, 2007).

A row's priority is its weight divided by a uniform variate. The highest priorities are retained.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .._core import Array, Floats, Job
from .partitions import NO_ROWS_MESSAGE, ZERO_WEIGHT_MESSAGE, Partition, Partitions, T
from .scan import Scan


class Sample(NamedTuple):
    """Raw rows in their original order."""

    rows: Any
    #: The weight that each sampled row represents, and its index among all rows.
    weights: Floats
    row_indices: Array
    total_row_count: int


class _Chunk(NamedTuple):
    rows: Any
    weights: Floats
    row_indices: Array
    priorities: Floats

    def filter_above(self, threshold: float) -> "_Chunk":
        indices = np.flatnonzero(self.priorities > threshold)
        return _Chunk(_take_rows(self.rows, indices), *(array[indices] for array in self[1:]))


@dataclass(frozen=True)
class Reservoir:
    """The mergeable sample of consecutive partitions."""

    size: int
    seed: int
    chunks: tuple[_Chunk, ...] = ()
    #: Every row with a higher priority is in `chunks`.
    threshold: float = 0.0
    #: The number and the weight of all added rows, whether or not they were retained.
    row_count: int = 0
    total_weight: float = 0.0

    def add_partition(self, partition: Partition) -> "Reservoir":
        """Returns the sample that also covers `partition`, which follows all added rows."""
        row_count = partition.row_count
        if row_count == 0:
            return self
        weights = partition.validate_weights()
        weights = np.ones(row_count) if weights is None else weights
        variates = 1 - np.random.default_rng([self.seed, partition.index]).random(row_count)
        chunk = _Chunk(partition.rows, weights, np.arange(row_count), weights / variates)
        threshold = self._compute_threshold(chunk.priorities)
        chunks = (chunk.filter_above(threshold),)
        return self.merge(
            Reservoir(self.size, self.seed, chunks, threshold, row_count, float(weights.sum()))
        )

    def merge(self, later: "Reservoir") -> "Reservoir":
        shifted = (
            chunk._replace(row_indices=chunk.row_indices + self.row_count) for chunk in later.chunks
        )
        merged = replace(
            self,
            chunks=(*self.chunks, *shifted),
            threshold=max(self.threshold, later.threshold),
            row_count=self.row_count + later.row_count,
            total_weight=self.total_weight + later.total_weight,
        )
        is_full = sum(len(chunk.weights) for chunk in merged.chunks) > 2 * self.size
        return merged._compact_chunks() if is_full else merged

    def to_sample(self) -> Sample:
        if self.row_count == 0:
            raise ValueError(NO_ROWS_MESSAGE)
        if self.total_weight == 0:
            raise ValueError(ZERO_WEIGHT_MESSAGE)
        compacted = self._compact_chunks()
        (chunk,) = compacted.chunks
        weights = np.maximum(chunk.weights, compacted.threshold)
        # Rescaling to the known total weight reduces the variance of the estimates.
        weights *= self.total_weight / weights.sum() if compacted.threshold else 1
        return Sample(chunk.rows, weights, chunk.row_indices, self.row_count)

    def _compute_threshold(self, priorities: Floats) -> float:
        """Returns the current threshold, raised until at most `size` of `priorities` exceed it."""
        index = len(priorities) - self.size - 1
        threshold = float(np.partition(priorities, index)[index]) if index >= 0 else 0.0
        return max(self.threshold, threshold)

    def _compact_chunks(self) -> "Reservoir":
        rows, *arrays = zip(*self.chunks, strict=True)
        chunk = _Chunk(_concatenate_raw_rows(rows), *map(np.concatenate, arrays))
        threshold = self._compute_threshold(chunk.priorities)
        return replace(self, chunks=(chunk.filter_above(threshold),), threshold=threshold)


def fold_and_sample(
    partitions: Partitions,
    function: Callable[[Partition, Job], T],
    merge: Callable[[T, T], T],
    choose_size: Callable[[Any], int],
    seed: int,
) -> tuple[T, Reservoir]:
    """Runs ``partitions.fold``, and samples ``choose_size(partition.rows)`` rows in that pass."""

    def create_reservoir(partition: Partition) -> Reservoir:
        return Reservoir(choose_size(partition.rows), seed).add_partition(partition)

    if not isinstance(partitions, Scan):
        return partitions.fold(
            lambda partition, job: (function(partition, job), create_reservoir(partition)),
            lambda first, later: (merge(first[0], later[0]), first[1].merge(later[1])),
        )
    # Batches arrive in order, so each copies only its rows above the threshold of all earlier ones.
    reservoir = Reservoir(0, seed)

    def add_batch(batch: Partition) -> None:
        nonlocal reservoir
        reservoir = reservoir.add_partition(batch) if batch.index else create_reservoir(batch)

    result = replace(partitions, observer=add_batch).fold(function, merge)
    return result, reservoir


def _take_rows(rows: Any, indices: Array) -> Any:
    if isinstance(rows, np.ndarray):
        return rows[indices]
    if sparse.issparse(rows):
        return rows.tocsr()[indices]
    return nw.from_native(rows)[indices].to_native()


def _concatenate_raw_rows(blocks: tuple[Any, ...]) -> Any:
    if isinstance(blocks[0], np.ndarray):
        return np.concatenate(blocks)
    if sparse.issparse(blocks[0]):
        return sparse.vstack(blocks, "csr")
    return nw.concat(list(map(nw.from_native, blocks))).to_native()
