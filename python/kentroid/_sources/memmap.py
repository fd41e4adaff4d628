"""A memory map as partitions. Every pass reads it one block at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from mmap import PAGESIZE
from typing import Any, Self

import numpy as np

from .._adapters.table import open_table
from .._core import Array, Floats, Job
from .._diagnostics import Diagnostics
from .._job import create_job
from .._params import validate_sample_weight
from .partitions import Partition, Partitions, RowFunction, T, prefetch_items

#: A memory map that exceeds this size is read in blocks.
STREAMED_BYTES = 1 << 28
#: The maximum size of a block. Rows are limited too, since a pass allocates arrays for each row.
BLOCK_VALUES, BLOCK_ROWS = 1 << 22, 1 << 18


@dataclass(frozen=True)
class MemmapPartitions(Partitions):
    X: Array
    weights: Floats | None
    #: The number of rows in each block but the last.
    block_size: int
    job: Job
    #: The functions that are applied to each block after it is read.
    transforms: tuple[Callable[[Partition, Job], Partition], ...] = ()

    @classmethod
    def from_array(cls, X: Array, sample_weight: Any, n_jobs: int | None) -> Self:
        block_size = min(BLOCK_ROWS, max(1, BLOCK_VALUES // open_table(X).column_count))
        weights = validate_sample_weight(sample_weight, len(X))
        return cls(np.asarray(X), weights, block_size, create_job(n_jobs, np.inf))

    def map(self, function: Callable[[Partition, Job], Partition]) -> Self:
        return replace(self, transforms=(*self.transforms, function))

    def fold(self, function: Callable[[Partition, Job], T], merge: Callable[[T, T], T]) -> T:
        return reduce(merge, (function(block, self.job) for block in self._read_blocks()))

    def coalesce(self) -> Self:
        return replace(self, block_size=len(self.X))

    def map_labels(self, function: RowFunction, diagnostics: Diagnostics) -> Array:
        output = np.empty(0)
        for block in self._read_blocks():
            result = function(block.rows, self.job, diagnostics)
            start = block.index * self.block_size
            output = output if start else np.empty((len(self.X), *result.shape[1:]), result.dtype)
            output[start : start + len(result)] = result
        return output

    def _read_blocks(self) -> Iterator[Partition]:
        starts = range(0, len(self.X), self.block_size)
        for index, rows in enumerate(prefetch_items(map(self._load_pages, starts))):
            weights = None if self.weights is None else self.weights[rows]
            block = Partition(self.X[rows], weights, index)
            for transform in self.transforms:
                block = transform(block, self.job)
            yield block

    def _load_pages(self, start: int) -> slice:
        """Reads one value in each page of the block at row `start`, and returns its row range."""
        rows = slice(start, start + self.block_size)
        steps = (max(1, PAGESIZE // max(1, abs(stride))) for stride in self.X.strides)
        self.X[rows][tuple(slice(None, None, step) for step in steps)].copy()
        return rows
