"""Applies a fitted model to partitions."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._core import Array, Job, Labels, Rows
from .._diagnostics import Diagnostic, Diagnostics
from .._model import Model
from .partitions import Partition, Partitions
from .queries import open_query
from .scan import Scan


def predict_partitions(model: Model, partitions: Partitions, diagnostics: Diagnostics) -> Any:
    """Returns the label of each row. The result is lazy for a Dask collection."""
    partitions = partitions.for_encoder(model.encoder)
    if partitions.has_lazy_results:
        return partitions.map_labels(partial(_predict_and_report, model), diagnostics)
    labels = partitions.map_labels(partial(predict_rows, model), diagnostics)
    return model.report_unassigned(labels, diagnostics)


def transform_partitions(model: Model, partitions: Partitions, diagnostics: Diagnostics) -> Any:
    """Returns the distances to all centers. The result is lazy for a Dask collection."""
    return partitions.for_encoder(model.encoder).map_distances(
        partial(_transform_rows, model), model.cluster_count, diagnostics
    )


def score_partitions(model: Model, partitions: Partitions, diagnostics: Diagnostics) -> float:
    """Returns the weighted cost of all rows, which is not negated."""
    cost, reported = partitions.for_encoder(model.encoder).fold(
        partial(_score_partition, model),
        lambda first, later: (first[0] + later[0], first[1] + later[1]),
    )
    diagnostics.extend(reported)
    return cost


def label_batches(model: Model, X: Any, name: str, n_jobs: int | None) -> Iterator[Any]:
    """Validates the arguments, and returns the batches of X with a column `name` of labels."""
    query = open_query(X)
    if query is None:
        raise TypeError(
            f"X must be a polars LazyFrame, a DuckDB relation, or a pyarrow Dataset or Scanner, "
            f"not a {type(X).__name__}. Use predict."
        )
    if not isinstance(name, str) or name in query.empty_frame.columns:
        raise ValueError(f"name must be text that names no column of X, not {name!r}.")
    scan = Scan.from_query(query.isolate_from_connection(), None, n_jobs)
    return _append_labels(model, scan, name)


def predict_rows(model: Model, rows: Any, job: Job, diagnostics: Diagnostics) -> Labels:
    """Returns the labels of raw `rows`, without a diagnostic for label -1."""
    return model.predict(_encode_rows(model, rows, job, diagnostics), model.encoder.limit_job(job))


def _append_labels(model: Model, scan: Scan, name: str) -> Iterator[Any]:
    with closing(scan.query.read_batches(scan.names, scan.batch_size)) as batches:
        for batch in batches:
            # The caller may stop at any batch, so each one is reported before it is yielded.
            with Diagnostics(model.encoder.owner) as diagnostics:
                labels = _predict_and_report(model, batch.to_native(), scan.job, diagnostics)
            column = nw.new_series(name, labels, backend=batch.implementation)
            yield batch.with_columns(column).to_native()


def _encode_rows(model: Model, rows: Any, job: Job, diagnostics: Diagnostics) -> Rows:
    return model.encoder.encode_table(model.encoder.open_table(rows), job, diagnostics)


def _predict_and_report(model: Model, rows: Any, job: Job, diagnostics: Diagnostics) -> Labels:
    return model.report_unassigned(predict_rows(model, rows, job, diagnostics), diagnostics)


def _transform_rows(model: Model, rows: Any, job: Job, diagnostics: Diagnostics) -> Array:
    if rows.shape[0] == 0:
        # The types of an empty partition may be placeholders, so it is not encoded.
        dtypes = set(np.ravel(rows.dtypes if hasattr(rows, "dtypes") else rows.dtype))
        matrix = np.empty(0, "f4" if dtypes == {np.dtype("f4")} else "f8")
        return np.empty((0, model.cluster_count), model.get_distance_type(matrix))
    encoded = _encode_rows(model, rows, job, diagnostics)
    return model.transform(encoded, model.encoder.limit_job(job))


def _score_partition(
    model: Model, partition: Partition, job: Job
) -> tuple[float, list[Diagnostic]]:
    if partition.row_count == 0:
        return 0.0, []
    weights, diagnostics = partition.validate_weights(), Diagnostics()
    rows = _encode_rows(model, partition.rows, job, diagnostics)
    return model.score(rows, weights, model.encoder.limit_job(job)), list(diagnostics)
