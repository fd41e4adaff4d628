"""The first pass over partitions, which counts their rows and infers their schema."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from .._adapters.inputs import open_input
from .._adapters.rows import is_float32
from .._adapters.table import open_table
from .._core import Job
from .._diagnostics import Diagnostics
from .._encoder import Encoder
from .._kentroid import Schema, SchemaBuilder
from .._metric import Metric
from .partitions import ZERO_WEIGHT_MESSAGE, Partition, Partitions
from .reservoir import Reservoir, fold_and_sample

#: A function from the raw rows of a partition to the sample size, and the seed.
Sampling: TypeAlias = tuple[Callable[[Any], int], int]


class Inference(NamedTuple):
    """The result of the first pass."""

    encoder: Encoder
    #: The number of rows in each partition.
    row_counts: list[int]
    total_weight: float
    reservoir: Reservoir | None


class _Summary(NamedTuple):
    """The mergeable statistics of consecutive partitions."""

    builder: SchemaBuilder
    row_counts: list[int]
    total_weight: float
    #: Whether every partition that has rows is a float32 matrix.
    is_float32: bool
    library: str

    def merge(self, later: "_Summary") -> "_Summary":
        return _Summary(
            self.builder.merge(later.builder),
            self.row_counts + later.row_counts,
            self.total_weight + later.total_weight,
            self.is_float32 and later.is_float32,
            self.library,
        )


def infer_encoder(
    partitions: Partitions,
    metric: Metric,
    owner: str,
    diagnostics: Diagnostics,
    sampling: Sampling | None = None,
    column_indices: list[int] | None = None,
) -> Inference:
    """Infers the encoder of all rows in one pass, which also draws a sample given `sampling`.

    A second pass is needed if the first only determines the types of some columns.
    Given `column_indices`, the encoder has only those columns, which it aligns by name.
    """
    summarize = partial(_summarize_partition, metric, owner, column_indices)
    if sampling is None:
        summary, reservoir = partitions.fold(partial(summarize, None), _Summary.merge), None
    else:
        summary, reservoir = fold_and_sample(
            partitions, partial(summarize, None), _Summary.merge, *sampling
        )
    if not any(summary.row_counts):
        raise ValueError(f"Found array with 0 sample(s) while {owner} requires at least 1.")
    if summary.total_weight == 0:
        raise ValueError(ZERO_WEIGHT_MESSAGE)
    schema = summary.builder.finish(partitions.job)
    while isinstance(schema, SchemaBuilder):
        # With column_indices, the indices of the builder are not those of the partitions.
        pending = partitions if column_indices else partitions.prune_columns(schema.reads_column)
        builder = pending.fold(partial(summarize, schema), _Summary.merge).builder
        schema = builder.finish(partitions.job)
    options = metric.build_options(schema.names, schema.column_count)
    diagnostics.add_all(schema.list_diagnostics(options["schema"]))
    encoder = metric.create_encoder(
        owner, schema, is_float32=summary.is_float32, library=summary.library
    )
    return Inference(encoder.downsample(), summary.row_counts, summary.total_weight, reservoir)


def _summarize_partition(
    metric: Metric,
    owner: str,
    column_indices: list[int] | None,
    builder: SchemaBuilder | None,
    partition: Partition,
    job: Job,
) -> _Summary:
    """Summarizes one partition. `builder` is None in the first pass, before the header is known."""
    rows = partition.rows
    table = open_input(metric.kind, rows) if metric.kind == "series" else open_table(rows)
    if table.column_count == 0:
        table.require_values(owner)
    table = metric.select_columns(table.select_columns(column_indices) if column_indices else table)
    header = table.names, table.column_count
    weights = partition.validate_weights()
    builder = metric.summarize(builder or metric.create_builder(*header), table, weights, job)
    has_float32_rows = metric.kind == "matrix"
    # The types of an empty partition may be placeholders.
    if has_float32_rows and table.row_count:
        encoder = metric.create_encoder(owner, Schema.from_header(*header))
        has_float32_rows = is_float32(encoder.encode_table(table.take_head(), job))
    total_weight = table.row_count if weights is None else float(weights.sum())
    return _Summary(builder, [table.row_count], total_weight, has_float32_rows, table.library)
