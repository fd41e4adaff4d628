"""Samples of scans and Dask collections, for analyses that need their rows in memory."""

from collections.abc import Callable
from dataclasses import replace
from operator import add
from typing import Any

from .._adapters.lazy import get_dask_collection
from .._diagnostics import Diagnostics
from .._metric import Metric
from .._params import RandomState
from . import open_partitions
from .partitions import Partitions
from .queries import open_query
from .reservoir import Sample as Sample
from .reservoir import fold_and_sample
from .source import Source, open_source

#: With ten equal clusters, each mean then has a standard error of 0.01 standard deviations.
SAMPLE_ROWS = 100_000


def is_lazy(X: Any) -> bool:
    return get_dask_collection(X) is not None or open_query(X) is not None


def draw_sample(X: Any, sample_weight: Any = None, seed: int = 0) -> Sample:
    """Draws up to `SAMPLE_ROWS` raw rows of a lazy X by weight, in one pass."""
    partitions = open_partitions(X, sample_weight, None)
    assert partitions is not None
    sample_size = SAMPLE_ROWS
    _, reservoir = fold_and_sample(partitions, lambda *_: 0, add, lambda _: sample_size, seed)
    return reservoir.to_sample()


def infer_and_sample(
    partitions: Partitions,
    metric: Metric,
    owner: str,
    diagnostics: Diagnostics,
    *,
    choose_sample_size: Callable[[int], int],
    random_state: RandomState,
    column_indices: list[int] | None,
) -> tuple[Source, Sample]:
    """Runs `open_source`, and samples raw rows as `draw_sample` does in the same pass."""
    sample_size = SAMPLE_ROWS
    source = open_source(
        partitions,
        metric,
        owner,
        diagnostics,
        choose_sample_size=lambda column_count: max(sample_size, choose_sample_size(column_count)),
        random_state=random_state,
        always_samples=True,
        column_indices=column_indices,
    )
    assert source.reservoir is not None
    return source, replace(source.reservoir, size=sample_size).to_sample()
