"""Partitions as a source for the core, which sends passes and receives their summaries."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate
from operator import add
from typing import Any, Self

import numpy as np

from .._adapters.inputs import ITEM_KINDS
from .._adapters.matrix import has_invalid_values
from .._adapters.rows import Items, concatenate_rows
from .._adapters.table import open_table
from .._core import Floats, Job, Labels, Rows
from .._diagnostics import Diagnostics
from .._encoder import Encoder
from .._kentroid import NotFiniteError, Pass, Summary
from .._metric import Metric
from .._model import Model
from .._params import RandomState, draw_seed, get_working_memory
from .inference import Sampling, infer_encoder
from .partitions import Partition, Partitions
from .reservoir import Reservoir
from .scan import Scan
from .scoring import predict_partitions, predict_rows


@dataclass(frozen=True)
class Source:
    """Raw partitions and their encoder. It implements the core's ``Source`` trait."""

    partitions: Partitions
    encoder: Encoder
    #: The number of rows in each partition.
    row_counts: Sequence[int]
    total_weight: float
    #: The raw rows that the first pass sampled, if any.
    reservoir: Reservoir | None

    @property
    def row_count(self) -> int:
        return sum(self.row_counts)

    @property
    def extent(self) -> tuple[int, int, float]:
        return self.row_count, self.encoder.column_count, self.total_weight

    @cached_property
    def sample(self) -> tuple[Rows, Floats, list[int]] | None:
        """The encoded rows of the reservoir, the weight that each represents, and their indices."""
        if self.reservoir is None:
            return None
        rows, weights, row_indices, _ = self.reservoir.to_sample()
        encoded = encode_partition(self.encoder, Partition(rows, None, 0), self.partitions.job)
        return encoded.rows, weights, row_indices.tolist()

    def with_encoder(self, encoder: Encoder) -> Self:
        return replace(self, encoder=encoder)

    def limit_sample(self, size: int) -> Self:
        """Returns the source with the sample that `open_source` draws for this `size`."""
        # Only a scan is sampled, since other partitions are cached or inexpensive to read again.
        if self.reservoir is None or not isinstance(self.partitions, Scan):
            return replace(self, reservoir=None)
        return replace(self, reservoir=replace(self.reservoir, size=min(size, self.reservoir.size)))

    def run_pass(self, request: Pass) -> Summary:
        """Applies `request` to every partition, and merges the summaries."""
        # Each Dask worker receives this function in every pass, and a table's encoder may be large.
        explain = (
            nullcontext if self.encoder.kind == "table" else self.encoder.explain_invalid_values
        )
        offsets = list(accumulate(self.row_counts, initial=0))
        apply_pass = partial(_apply_pass, self._bind_pass(request), explain, offsets)
        summary = self._encoded_partitions.fold(apply_pass, _merge_summaries)
        assert summary is not None
        return summary

    def gather_rows(self) -> tuple[Rows, Floats | None]:
        """Returns all encoded rows in memory, and their weights."""
        partitions = self._encoded_partitions.coalesce().fold(_list_nonempty, add)
        blocks = [partition.rows for partition in partitions]
        rows = blocks[0] if len(blocks) == 1 else concatenate_rows(blocks)
        rows = rows.with_cache(get_working_memory()) if isinstance(rows, Items) else rows
        weights = [partition.weights for partition in partitions if partition.weights is not None]
        return rows, np.concatenate(weights) if weights else None

    def check_values(self) -> None:
        """Raises an error that names the column, if any partition has an invalid value."""
        self._encoded_partitions.fold(partial(_check_values, self.encoder), add)

    def require_order(self, consequence: str, remedy: str) -> None:
        self.partitions.require_order(consequence, remedy)

    def compute_labels(self, model: Model, diagnostics: Diagnostics) -> Any:
        """Returns the labels of the fitted `model`, or None if the row order is not stable."""
        return predict_partitions(model, self.partitions, diagnostics)

    @cached_property
    def _encoded_partitions(self) -> Partitions:
        partitions = self.partitions.for_encoder(self.encoder, reads_zero_weight=True)
        encoded = partitions.map(partial(encode_partition, self.encoder))
        return encoded.persist(8 * self.row_count * self.encoder.column_count)

    def _bind_pass(self, request: Pass) -> Callable[[Partition, int, Job], Summary]:
        """Returns a function of an encoded partition, the index of its first row, and a job."""
        return lambda partition, offset, job: request.apply(
            partition.rows, partition.weights, offset, job
        )


@dataclass(frozen=True)
class _ScanSource(Source):
    """Each pass runs the query, so the labels of the last pass are retained for ``labels_``."""

    partitions: Scan
    #: The labels from the latest pass that had a model, by partition index.
    labels: dict[int, Labels] = field(default_factory=dict, init=False)

    def gather_rows(self) -> tuple[Rows, Floats | None]:
        # A sample of all rows saves a run of the query.
        if self.sample is None or len(self.sample[2]) < self.row_count:
            return super().gather_rows()
        return self.sample[0], None if self.partitions.weights is None else self.sample[1]

    def compute_labels(self, model: Model, diagnostics: Diagnostics) -> Labels | None:
        if self.labels:
            blocks = [self.labels[index] for index in range(len(self.labels))]
            labels = np.concatenate(blocks, dtype=np.int32)
        else:
            scan = self.partitions.for_encoder(model.encoder)
            labels = scan.map_rows(partial(predict_rows, model), diagnostics)
        labels = model.report_unassigned(labels, diagnostics)
        return labels if self.partitions.has_stable_order() else None

    def _bind_pass(self, request: Pass) -> Callable[[Partition, int, Job], Summary]:
        def apply_with_labels(partition: Partition, offset: int, job: Job) -> Summary:
            summary, labels = request.apply_with_labels(
                partition.rows, partition.weights, offset, self.encoder.schema, job
            )
            if labels is not None:
                # The smallest signed type minimizes the peak memory while batches are loaded.
                dtype = np.min_scalar_type(-1 - int(labels.max(initial=0)))
                self.labels[partition.index] = labels.astype(dtype)
            return summary

        return apply_with_labels


def open_source(
    partitions: Partitions,
    metric: Metric,
    owner: str,
    diagnostics: Diagnostics,
    *,
    choose_sample_size: Callable[[int], int],
    random_state: RandomState,
    always_samples: bool = False,
    column_indices: list[int] | None = None,
) -> Source:
    """Runs the first pass. For a scan, it samples ``choose_sample_size(column_count)`` rows."""
    is_scan = isinstance(partitions, Scan)
    sampling: Sampling | None = None
    if always_samples or (is_scan and metric.kind not in ITEM_KINDS):
        seed = draw_seed(random_state)
        sampling = (lambda rows: choose_sample_size(_count_columns(metric, rows))), seed
    inference = infer_encoder(partitions, metric, owner, diagnostics, sampling, column_indices)
    if isinstance(partitions, Scan):
        return _ScanSource(partitions, *inference)
    return Source(partitions, *inference)


def _count_columns(metric: Metric, rows: Any) -> int:
    return 1 if metric.kind in ITEM_KINDS else open_table(rows).column_count


def encode_partition(encoder: Encoder, partition: Partition, job: Job) -> Partition:
    """Encodes the columns that a fit reads. An empty partition is returned unchanged."""
    if partition.row_count == 0:
        return partition
    rows = encoder.encode_table(encoder.open_table(partition.rows), job, reads_zero_weight=True)
    return Partition(rows, partition.validate_weights(), partition.index)


def _apply_pass(
    apply: Callable[[Partition, int, Job], Summary],
    explain_invalid_values: Callable[[Rows], AbstractContextManager[Any]],
    offsets: list[int],
    partition: Partition,
    job: Job,
) -> Summary | None:
    if partition.row_count == 0:
        return None
    with explain_invalid_values(partition.rows):
        return apply(partition, offsets[partition.index], job)


def _merge_summaries(first: Summary | None, later: Summary | None) -> Summary | None:
    return later if first is None else first if later is None else first.merge(later)


def _check_values(encoder: Encoder, partition: Partition, job: Job) -> int:
    with encoder.explain_invalid_values(partition.rows):
        if partition.row_count and has_invalid_values(partition.rows):
            raise NotFiniteError
    return 0


def _list_nonempty(partition: Partition, job: Job) -> list[Partition]:
    return [partition] if partition.row_count else []
