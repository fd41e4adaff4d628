"""Tests whether the rows form separated groups or are unimodal.

k-means is fitted to one fold of the rows. The other rows estimate the density along the line
between each pair of centers. In unimodal data, every center has a path to the density peak on which
the density never drops significantly.
"""

import warnings
from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist

from .._core import Array, Floats, Job
from .._estimators.kmeans import KMeans
from .embedding import Embedding, embed_rows
from .encoded_rows import EncodedRows, compute_projection_histograms
from .sampling import sample_by_weight

_SAMPLE_SIZE, _SLOW_DISTANCE_SAMPLE_SIZE = 6000, 1000
#: The numbers of centers that are tried, while each center has enough held-out rows.
_CENTER_COUNTS, _MIN_ROWS_PER_CENTER = (2, 3, 4, 6, 8, 11, 15, 20, 28), 10
_FOLD_COUNT = 3
#: A minimum must be below this multiple of the peak density. The limit is lower for discrete
#: columns, because correlated rating scales have mass at both ends even in unimodal data.
_MAX_DENSITY_RATIO, _MAX_DISCRETE_DENSITY_RATIO = 0.75, 0.35
#: The significance thresholds of a density minimum, and of a descent between two centers.
_MIN_MINIMUM_Z_SCORE, _MIN_DESCENT_Z_SCORE = 2.7, 1.5
#: The modes other than the largest must hold this fraction of the rows, or they count as outliers.
_MIN_MINORITY_FRACTION = 0.04


def count_modes(rows: EncodedRows, seed: int) -> int:
    """The number of significantly separated groups, which is 1 for unimodal data."""
    rng = np.random.default_rng(seed)
    size = _SLOW_DISTANCE_SAMPLE_SIZE if rows.has_slow_distance else _SAMPLE_SIZE
    indices = sample_by_weight(rows.row_count, rows.weights, size, rng)
    job = rows.create_job(len(indices) * rows.value_count / rows.row_count * _CENTER_COUNTS[-1])
    embedding = embed_rows(rows, indices, rng)
    continuous = _drop_duplicates(embedding.select(~embedding.is_discrete))
    count = _vote_on_mode_count(continuous, _MAX_DENSITY_RATIO, rng, job)
    if count == 1 and embedding.is_discrete.any():
        return _vote_on_mode_count(embedding, _MAX_DISCRETE_DENSITY_RATIO, rng, job)
    return count


def _drop_duplicates(embedding: Embedding) -> Embedding:
    """Drops duplicate rows, which are not independent evidence, unless chance explains them."""
    matrix = embedding.coordinates
    first_rows = np.unique(matrix @ np.sqrt(2 + np.arange(matrix.shape[1])), return_index=True)[1]
    if len(first_rows) == len(matrix):
        return embedding
    fractions = (np.unique(column, return_counts=True)[1] / len(matrix) for column in matrix.T)
    expected_duplicates = len(first_rows) * np.prod([each @ each for each in fractions])
    return (
        replace(embedding, coordinates=matrix[np.sort(first_rows)])
        if expected_duplicates < 0.1
        else embedding
    )


def _vote_on_mode_count(
    embedding: Embedding, max_ratio: float, rng: np.random.Generator, job: Job
) -> int:
    """The median of the folds' mode counts."""
    if not embedding.coordinates.size:
        return 1
    folds = np.arange(len(embedding.coordinates)) % _FOLD_COUNT
    votes = [
        _count_modes_in_fold(embedding, folds == fold, max_ratio, rng, job)
        for fold in range(_FOLD_COUNT - 1)
    ]
    if votes[0] != votes[1]:
        votes.append(_count_modes_in_fold(embedding, folds == _FOLD_COUNT - 1, max_ratio, rng, job))
    return int(np.median(votes))


def _count_modes_in_fold(
    embedding: Embedding, is_training: Array, max_ratio: float, rng: np.random.Generator, job: Job
) -> int:
    """The highest mode count over all numbers of centers.

    Density is estimated on held-out rows, because in high dimensions k-means finds a density
    minimum in any training sample.
    """
    held_out, mode_count, fitted = embedding.coordinates[~is_training], 1, None
    counts = [count for count in _CENTER_COUNTS if count * _MIN_ROWS_PER_CENTER <= len(held_out)]
    if not counts:
        return mode_count
    training = EncodedRows.encode(KMeans(), embedding.coordinates[is_training])
    jitter = rng.uniform(-1, 1, len(held_out))
    for count in counts:
        model = KMeans(count, effort="quick", random_state=rng, n_jobs=job.threads)
        with warnings.catch_warnings(action="ignore"):
            fitted = training.fit(model, warm_start=fitted)
        squared_distances = np.ascontiguousarray(fitted.transform(held_out)) ** 2
        is_connected = _connect_centers(
            embedding, fitted.cluster_centers_, squared_distances, jitter, max_ratio, job
        )
        mode_count = max(
            mode_count,
            _count_sink_components(
                is_connected, np.bincount(squared_distances.argmin(1), minlength=count)
            ),
        )
    return mode_count


def _connect_centers(
    embedding: Embedding,
    centers: Floats,
    squared_distances: Floats,
    jitter: Floats,
    max_ratio: float,
    job: Job,
) -> Array:
    """For each ordered pair of centers, whether the density does not drop between them."""
    center_distances = cdist(centers, centers, "sqeuclidean")
    is_distinct = center_distances > 0
    starts, ends = np.nonzero(np.triu(is_distinct))
    # Jitter of one quantization step removes the minima that rounding causes.
    jitter_scales = (
        embedding.compute_max_step(centers[ends] - centers[starts]) / center_distances[starts, ends]
    )
    lines = list(zip(starts.tolist(), ends.tolist(), jitter_scales.tolist(), strict=True))
    counts = compute_projection_histograms(squared_distances, center_distances, lines, jitter, job)
    cumulative = np.pad(counts.cumsum(1, float), ((0, 0), (1, 0)))
    has_minimum = _score_density_minimum(cumulative, max_ratio) >= _MIN_MINIMUM_Z_SCORE
    # The centers lie a quarter and three quarters of the way along a histogram.
    first, second = np.diff(cumulative[:, :: counts.shape[1] // 8][:, 1::2], axis=1).T[::2]
    is_connected = ~is_distinct
    threshold = _MIN_DESCENT_Z_SCORE if max_ratio == _MAX_DENSITY_RATIO else np.inf
    is_connected[starts, ends] = ~has_minimum & (_score_decrease(first, second, 0.9) < threshold)
    is_connected[ends, starts] = ~has_minimum & (_score_decrease(second, first, 0.9) < threshold)
    return np.asarray(is_connected)


def _score_density_minimum(cumulative: Floats, max_ratio: float) -> Floats:
    """For each `cumulative` histogram, the z-score of a density minimum between two peaks."""
    bins, z_scores = cumulative.shape[1] - 1, []
    for width in (bins // 16, bins // 8, 3 * bins // 16):
        windows = cumulative[:, width:] - cumulative[:, :-width]
        before = np.maximum.accumulate(windows, 1)[:, : -2 * width]
        after = np.maximum.accumulate(windows[:, ::-1], 1)[:, ::-1][:, 2 * width :]
        peaks, minima = np.minimum(before, after), windows[:, width:-width]
        z_scores.append(
            (
                (minima <= max_ratio * peaks) * _score_decrease(peaks, minima, np.sqrt(max_ratio))
            ).max(1)
        )
    return np.asarray(np.max(z_scores, 0))


def _score_decrease(high: Floats, low: Floats, max_ratio: float) -> Floats:
    """By how many standard errors the count `low` lies below `max_ratio` × the count `high`."""
    # The root of a count has a variance of ¼ (Anscombe, 1948).
    difference = np.sqrt(max_ratio * (high + 3 / 8)) - np.sqrt(low + 3 / 8)
    return np.asarray(difference / np.sqrt((1 + max_ratio) / 4))


def _count_sink_components(is_connected: Array, sizes: Array) -> int:
    """The number of strongly connected components of centers that have no outgoing edge."""
    reaches = np.isfinite(shortest_path(is_connected, unweighted=True))
    is_sink = (reaches <= reaches.T).all(1)
    sinks = np.unique(reaches[is_sink].argmax(1))
    reaches_sink = reaches[:, sinks]
    fractions = (sizes * (reaches_sink.sum(1) == 1)) @ reaches_sink / sizes.sum()
    return len(sinks) if fractions.sum() - fractions.max() >= _MIN_MINORITY_FRACTION else 1
