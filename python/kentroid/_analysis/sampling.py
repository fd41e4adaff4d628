"""Row indices by cluster, random samples of rows, and weighted quantiles."""

from typing import Any

import numpy as np

from .._core import Array, Floats

#: A stratified sample keeps at least this many rows of each cluster that has them.
_MIN_ROWS_PER_CLUSTER = 10


def group_indices(labels: Array, cluster_count: int) -> list[Array]:
    """The row indices of each cluster, in ascending order. Rows with label −1 are omitted."""
    order = np.argsort(labels.astype(np.min_scalar_type(-cluster_count)), kind="stable")
    return np.split(order, np.searchsorted(labels[order], np.arange(cluster_count)))[1:]


def sample_stratified(labels: Array, size: int | None, seed: int) -> tuple[Array, Floats]:
    """About `size` row indices that cover every cluster, and the row count that each represents."""
    rows = np.flatnonzero(labels >= 0)
    if size is None or size >= len(rows):
        return rows, np.ones(len(rows))
    sizes = np.bincount(labels[rows])
    minimum = max(2, min(_MIN_ROWS_PER_CLUSTER, size // (2 * len(sizes))))
    quotas = np.round(sizes * size / len(rows)).clip(minimum, None).clip(None, sizes).astype(int)
    # A prefilter with a wide margin avoids sorting all rows.
    keys = np.random.default_rng(seed).random(len(rows))
    is_kept = keys * sizes[labels[rows]] <= (quotas + 8 * np.sqrt(quotas) + 24)[labels[rows]]
    rows = rows[is_kept][np.lexsort((keys[is_kept], labels[rows[is_kept]]))]
    ranks = np.arange(len(rows)) - np.searchsorted(labels[rows], labels[rows])
    rows = np.sort(rows[ranks < quotas[labels[rows]]])
    return rows, (sizes / np.maximum(quotas, 1))[labels[rows]]


def sample_by_weight(
    row_count: int, weights: Floats | None, size: int, rng: np.random.Generator
) -> Array:
    """Up to `size` equally weighted row indices in random order. A heavy row may be repeated."""
    if weights is None:
        return rng.choice(row_count, min(size, row_count), replace=False)
    rows = rng.permutation(np.flatnonzero(weights))
    cumulative = np.cumsum(weights[rows])
    total = cumulative[-1]
    are_counts = (weights == np.round(weights)).all()
    size = int(min(size, total if are_counts else total**2 / (weights**2).sum() + 0.5))
    targets = (np.arange(size) + 0.5) * total / size
    return rng.permutation(rows[np.searchsorted(cumulative, targets)])


def compute_quantiles(values: Array, weights: Floats | None, fractions: Any) -> Floats:
    """The quantiles of the non-missing values. A value of weight 2 counts as two values."""
    is_present = ~np.isnan(values) if weights is None else ~np.isnan(values) & (weights > 0)
    if not is_present.any():
        return np.full(len(fractions), np.nan)
    if weights is None:
        ordered = np.sort(values[is_present])
        cumulative = np.arange(1.0, len(ordered) + 1)
    else:
        order = np.flatnonzero(is_present)[np.argsort(values[is_present])]
        ordered, cumulative = values[order], np.cumsum(weights[order])
    targets = np.multiply(fractions, cumulative[-1])
    below = ordered.take(np.searchsorted(cumulative, targets, "left"), mode="clip")
    above = ordered.take(np.searchsorted(cumulative, targets, "right"), mode="clip")
    return np.asarray(below / 2 + above / 2, float)
