"""Dask arrays and dataframes as partitions. Dask does all the scheduling."""

import pickle
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Self

import cloudpickle
import dask
import dask.array as da
import distributed.system
import numpy as np
from dask.sizeof import sizeof

from .._adapters.rows import Columns
from .._core import Array, Job
from .._diagnostics import Diagnostics
from .._job import create_job
from .._params import validate_sample_weight
from .partitions import Partition, Partitions, RowFunction, T

#: The number of results that one task merges.
_FAN_IN = 8

# Workers use these sizes to decide what to spill to disk, and the scheduler to assign tasks.
sizeof.register(Columns, lambda rows: sizeof(rows.columns))


class _OpaqueFunction:
    """Wraps a function, so that Dask does not traverse the tuples and dataclasses in it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.token = uuid.uuid4().hex

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)

    def __dask_tokenize__(self) -> str:
        # By default Dask pickles the function for a token, even under the local scheduler.
        return self.token

    def __reduce__(self) -> tuple[Any, ...]:
        # Protocol 4 copies arrays. Dask's out-of-band buffers would be unaligned.
        return _unpickle_function, (cloudpickle.dumps(self.function, protocol=4),)


def _unpickle_function(payload: bytes) -> _OpaqueFunction:
    return _OpaqueFunction(pickle.loads(payload))


@dataclass(frozen=True, eq=False)
class DaskPartitions(Partitions):
    X: Any
    #: A delayed `Partition` for each block of X.
    tasks: list[Any]
    n_jobs: int | None
    job: Job

    has_lazy_results = True

    @classmethod
    def from_collection(cls, X: Any, sample_weight: Any, n_jobs: int | None) -> Self:
        if isinstance(X, da.Array):
            if X.ndim != 2:
                raise ValueError(
                    f"Expected 2D array, got {X.ndim}D array instead. Reshape your data: "
                    "X.reshape(-1, 1) makes it one column."
                )
            X = X.rechunk({1: -1}) if X.numblocks[1] > 1 else X
        elif not hasattr(X, "map_partitions") or not hasattr(X, "dtypes"):
            raise TypeError(f"X must be a Dask array or dataframe, not a {type(X).__name__}.")
        # Dask would optimize X and sample_weight separately, which can repartition them
        # differently, or change the row order of a shuffle.
        blocks = _list_blocks(X, optimize=not _is_dask_frame(sample_weight))
        pairs = zip(blocks, _list_weight_blocks(X, sample_weight, blocks), strict=True)
        tasks = [_delay_call(Partition, *pair, index) for index, pair in enumerate(pairs)]
        return cls(X, tasks, n_jobs, create_job(n_jobs, np.inf))

    def map(self, function: Callable[[Partition, Job], Partition]) -> Self:
        return replace(self, tasks=self._create_tasks(function))

    def persist(self, byte_count: int) -> Self:
        if byte_count > _get_cache_limit():
            return self
        return replace(self, tasks=list(dask.persist(*self.tasks)))

    def fold(self, function: Callable[[Partition, Job], T], merge: Callable[[T, T], T]) -> T:
        results = self._create_tasks(function)
        while len(results) > 1:
            groups = (results[start : start + _FAN_IN] for start in range(0, len(results), _FAN_IN))
            results = [
                _delay_call(_merge_results, _OpaqueFunction(merge), *group) for group in groups
            ]
        return results[0].compute()  # type: ignore[no-any-return]

    def map_labels(self, function: RowFunction, diagnostics: Diagnostics) -> Any:
        X, task = self.X, _OpaqueFunction(partial(_label_block, function, self.n_jobs))
        if isinstance(X, da.Array):
            return X.map_blocks(task, chunks=X.chunks[:1], drop_axis=1, meta=np.empty(0, np.int32))
        # Unlike an array, a Series stays aligned with its rows when Dask optimizes the plan.
        return X.map_partitions(task, meta=("cluster", np.int32))

    def map_distances(
        self, function: RowFunction, column_count: int, diagnostics: Diagnostics
    ) -> Any:
        X, task = self.X, _OpaqueFunction(partial(_map_block, function, self.n_jobs))
        meta = task(X._meta)
        if isinstance(X, da.Array):
            return X.map_blocks(task, chunks=(X.chunks[0], (column_count,)), meta=meta)
        return X.map_partitions(task, meta=meta)

    def _create_tasks(self, function: Callable[[Partition, Job], Any]) -> list[Any]:
        # One graph node holds the function, so that its model is sent to each worker once.
        shared = dask.delayed(_OpaqueFunction(function), pure=False, traverse=False)
        return [_delay_call(_run_task, shared, task, self.n_jobs) for task in self.tasks]


def _delay_call(function: Callable[..., Any], *args: Any) -> Any:
    return dask.delayed(function, pure=False)(*args)


def _run_task(function: Callable[[Any, Job], T], argument: Any, n_jobs: int | None) -> T:
    # Dask already runs one task for each core, so a task defaults to one thread.
    return function(argument, create_job(n_jobs or 1, np.inf))


def _merge_results(merge: Callable[[T, T], T], *results: T) -> T:
    return reduce(merge, results)


def _map_block(function: RowFunction, n_jobs: int | None, block: Any) -> Array:
    """Runs `function` in a task, which warns itself because the public call has returned."""
    with Diagnostics() as diagnostics:
        return _run_task(lambda rows, job: function(rows, job, diagnostics), block, n_jobs)


def _label_block(function: RowFunction, n_jobs: int | None, block: Any) -> Any:
    labels = _map_block(function, n_jobs, block) if block.shape[0] else np.empty(0, np.int32)
    if not hasattr(block, "iloc"):
        return labels
    import pandas as pd

    return pd.Series(labels, block.index, name="cluster")


def _get_cache_limit() -> float:
    """Returns the maximum bytes to persist. Only distributed workers can spill to disk."""
    scheduler = getattr(dask.base.get_scheduler(), "__self__", None)
    is_distributed = isinstance(scheduler, distributed.Client)
    return np.inf if is_distributed else float(distributed.system.MEMORY_LIMIT / 2)


def _is_dask_frame(collection: Any) -> bool:
    return bool(dask.is_dask_collection(collection)) and not isinstance(collection, da.Array)


def _list_blocks(collection: Any, *, optimize: bool = True) -> list[Any]:
    if isinstance(collection, da.Array):
        return list(np.ravel(collection.to_delayed()))
    return list(collection.to_delayed(optimize_graph=optimize))


def _list_weight_blocks(X: Any, sample_weight: Any, blocks: list[Any]) -> list[Any]:
    """Returns the delayed weights for each of the `blocks` of X."""
    if sample_weight is None:
        return [None] * len(blocks)
    if _is_dask_frame(sample_weight):
        weight_blocks = _list_blocks(sample_weight, optimize=False)
        if len(weight_blocks) == len(blocks):
            return weight_blocks
    if isinstance(sample_weight, da.Array) and np.isnan(sample_weight.shape[0]):
        if sample_weight.npartitions == len(blocks):
            return _list_blocks(sample_weight)
        sample_weight = sample_weight.copy().compute_chunk_sizes()
    row_counts: Any = X.chunks[0] if isinstance(X, da.Array) else (np.nan,)
    if np.isnan(row_counts).any():
        row_counts = dask.compute(*(_delay_call(len, block) for block in blocks))
    row_count = sum(row_counts)
    if not dask.is_dask_collection(sample_weight):
        weights = validate_sample_weight(sample_weight, row_count)
        sample_weight = da.from_array(weights, (row_counts,))
    elif not isinstance(sample_weight, da.Array):
        sample_weight = sample_weight.to_dask_array(lengths=True)
    if sample_weight.shape != (row_count,):
        raise ValueError(f"sample_weight.shape == {sample_weight.shape}, expected {(row_count,)}!")
    return _list_blocks(sample_weight.rechunk((row_counts,)))
