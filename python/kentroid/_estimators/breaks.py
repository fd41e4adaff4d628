"""The boundaries of the classes that k-means finds in one column."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._adapters.rows import to_dense
from .._core import Floats, Job, Labels, Rows
from .._model import Model
from .._sources.partitions import Partition
from .._sources.source import Source, encode_partition
from .encoded import Encoded


def compute_breaks(model: Model, labels: Labels | None, data: Encoded | Source) -> Floats:
    """The minimum value, and then the maximum of each class in ascending order."""
    if isinstance(data, Source):
        merge: Callable[[Floats, Floats], Floats] = np.maximum
        maxima = data.partitions.fold(partial(_compute_partition_maxima, model), merge)
    else:
        assert labels is not None
        maxima = _compute_maxima(data.rows, labels, data.weights, model.cluster_count)
    minimum = -maxima[-1]
    # A class without rows has no width.
    return np.sort(np.maximum(np.append(maxima[:-1], minimum), minimum))


def _compute_maxima(rows: Rows, labels: Labels, weights: Floats | None, count: int) -> Floats:
    """The maximum of each of `count` clusters, and then that of all negated values."""
    values = to_dense(rows)[:, 0].astype(float, copy=False)
    if weights is not None:
        values, labels = values[weights > 0], labels[weights > 0]
    maxima = np.full(count + 1, -np.inf)
    np.maximum.at(maxima, labels, values)
    maxima[-1] = -values.min(initial=np.inf)
    return maxima


def _compute_partition_maxima(model: Model, partition: Partition, job: Job) -> Floats:
    if partition.row_count == 0:
        return np.full(model.cluster_count + 1, -np.inf)
    rows, weights, _ = encode_partition(model.encoder, partition, job)
    return _compute_maxima(rows, model.predict(rows, job), weights, model.cluster_count)
