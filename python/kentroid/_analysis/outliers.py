"""Rows that are unusually far from their center or have an extreme value, with the cause."""

from typing import Any, NamedTuple

import numpy as np

from .._core import Array, Floats, Labels
from .._frames import IndexedText
from .cluster_analysis import ClusterAnalysis, ValueOutliers
from .columns import NumericColumn
from .inputs import build_table_like
from .sampling import group_indices

DIRECTIONS = ["low", "high", "differs"]
#: A cluster is tiny below this multiple of the mean cluster size, or below this row count.
_TINY_SIZE_RATIO, _TINY_ROW_COUNT = 0.03, 3
#: The minimum row count from which a cluster's own distance distribution is estimated.
_MIN_CLUSTER_ROWS = 8
#: Convert the median and the mean absolute deviation of normal data to its standard deviation.
_MEDIAN_FACTOR, _MEAN_FACTOR = 1.4826, 1.2533
#: The limit on median distance ÷ scale. Without it, rows on a ring would get extreme scores.
_MAX_LOCATION_TO_SCALE = 20
#: A value is an outlier from the first score. From the second, it overrides any distance score.
_MIN_VALUE_SCORE, _DECISIVE_VALUE_SCORE = 4, 6
#: The score of a number at the boundary of the training range.
_BOUNDARY_SCORE = 3
#: A cluster with this fraction of the training rows does not consist of outliers.
_LARGE_CLUSTER_FRACTION = 0.1
#: An inlier costs at most this multiple of the mean training cost.
_MAX_INLIER_COST_RATIO = 4


def outliers(model: Any, X: Any) -> Any:
    """Say how unusual each row of X is, and why.

    Parameters
    ----------
    model : fitted estimator, or a Pipeline that ends in one
    X : dataframe, array or list of rows

    Returns
    -------
    table, in X's own dataframe library
        A row for each of X's, in order: its ``cluster``; its ``distance`` to that center, as
        ``transform`` gives it; a ``score`` in robust standard deviations; the ``column`` that
        contributes most; and its ``direction``: "high", "low" or, for a category, "differs".

        The score says how far the distance exceeds the cluster's median or, if that is more, how
        far one value lies from what its column and the rest of its row predict. Values are scored
        without the centers, so outliers are detected even if they form their own cluster. A row
        with label −1 has no score.

    Examples
    --------
    >>> from kentroid import KMeans, outliers
    >>> rows = [[x % 3, x % 4] for x in range(24)] + [[1, 30]]
    >>> result = outliers(KMeans(1).fit(rows), rows)
    >>> worst = result["score"].argmax()
    >>> int(worst), result["column"][worst], result["direction"][worst]
    (24, '1', 'high')
    """
    analysis = ClusterAnalysis.from_input(model, X)
    return build_outliers_table(analysis, score_outliers(analysis))


class OutlierScores(NamedTuple):
    """For each row, its score and cause. Rows with label −1 have NaN and −1."""

    scores: Floats
    column_indices: Array
    #: Indices into `DIRECTIONS`.
    directions: Array


def score_outliers(analysis: ClusterAnalysis) -> OutlierScores:
    scores, reference_clusters = _score_distances(analysis)
    column_indices, directions = analysis.find_largest_contributions(reference_clusters)
    scores = _rescale_tail_scores(scores, analysis)
    values = _score_values(analysis)
    is_value = values.scores >= np.clip(scores, _MIN_VALUE_SCORE, _DECISIVE_VALUE_SCORE)
    scores = np.where(is_value, np.maximum(scores, values.scores), scores)
    is_assigned = analysis.labels >= 0
    return OutlierScores(
        np.where(is_assigned, scores, np.nan),
        np.where(is_assigned, np.where(is_value, values.column_indices, column_indices), -1),
        np.where(is_assigned, np.where(is_value, values.directions, directions), -1),
    )


def build_outliers_table(analysis: ClusterAnalysis, result: OutlierScores) -> Any:
    table = {
        "cluster": analysis.labels,
        "distance": analysis.distances,
        "score": result.scores,
        "column": IndexedText(analysis.column_names, result.column_indices),
        "direction": IndexedText(DIRECTIONS, result.directions),
    }
    return build_table_like(analysis.X, table, keep_index=True)


def _score_values(analysis: ClusterAnalysis) -> ValueOutliers:
    result, categorical_indices = analysis.score_values(), []
    for index, column in analysis.rows.features.items():
        if isinstance(column, NumericColumn):
            _mark_out_of_range(result, index, column)
        else:
            categorical_indices.append(index)
    is_categorical = np.isin(result.column_indices, categorical_indices)
    result.directions[is_categorical] = DIRECTIONS.index("differs")
    result.scores[_find_underrepresented_inliers(analysis)] = 0
    return result


def _mark_out_of_range(result: ValueOutliers, column_index: int, column: NumericColumn) -> None:
    """Scores numbers outside the training range, independently of the other rows of X."""
    values, minimum, maximum = column.values, column.minimum, column.maximum
    rows = np.flatnonzero((values < minimum) | (values > maximum))
    excess = values[rows] - np.clip(values[rows].astype(float), minimum, maximum)
    scores = _BOUNDARY_SCORE + np.abs(excess) / (np.sqrt(column.variance) or np.inf)
    is_higher = scores > result.scores[rows]
    rows = rows[is_higher]
    result.scores[rows], result.column_indices[rows] = scores[is_higher], column_index
    result.directions[rows] = excess[is_higher] > 0


def _find_underrepresented_inliers(analysis: ClusterAnalysis) -> Array:
    """A mask of the inliers of clusters that are large in the fit, but small in X."""
    training, labels = analysis.training_summary, analysis.labels
    if training is None:
        return np.zeros(len(labels), bool)
    expected = training.sizes / training.sizes.sum()
    actual = np.bincount(labels[labels >= 0], None, len(expected)) / len(labels)
    is_underrepresented = (expected >= _LARGE_CLUSTER_FRACTION) & (
        actual < np.minimum(_LARGE_CLUSTER_FRACTION, expected / 2)
    )
    is_inlier = analysis.costs <= _MAX_INLIER_COST_RATIO * training.mean_cost
    return np.asarray(is_underrepresented[labels] & is_inlier)


def _rescale_tail_scores(scores: Floats, analysis: ClusterAnalysis) -> Floats:
    """Compresses a long tail of scores as for a skewed column, preserving their order."""
    tail_scores = analysis.score_column(np.where(analysis.labels >= 0, scores, np.nan))
    if not tail_scores.any():
        return scores
    # High scores that are too frequent to be outliers are mapped into an interval of width 0.5.
    frequent = _MIN_VALUE_SCORE + (1 - _MIN_VALUE_SCORE / np.maximum(scores, _MIN_VALUE_SCORE)) / 2
    return np.asarray(np.minimum(scores, np.maximum(tail_scores, frequent)))


def _score_distances(analysis: ClusterAnalysis) -> tuple[Floats, Labels]:
    """The robust z-score of each row's distance, and the cluster to which it refers."""
    labels, training = analysis.labels, analysis.training_summary
    if training is None:
        counts: Array = np.bincount(labels[labels >= 0], None, analysis.cluster_count)
        mean_cost = float(analysis.costs.mean())
    else:
        counts, mean_cost = training.sizes / training.mean_row_weight, training.mean_cost
    # Squared distances have so long a tail that inliers would score as outliers.
    power = 0.5 if analysis.has_quadratic_cost else 1
    references, distances = np.maximum(labels, 0), analysis.costs**power
    location, scale = _estimate_distributions(distances, labels, len(counts), mean_cost**power)
    is_tiny = counts < max(_TINY_ROW_COUNT, _TINY_SIZE_RATIO * counts.mean())
    rows = np.flatnonzero(is_tiny[references])
    if rows.size and not is_tiny.all():
        # The rows of tiny clusters are scored against the nearest other cluster.
        to_centers = analysis.compute_center_distances(rows)
        to_centers[:, is_tiny] = np.inf
        references[rows] = to_centers.argmin(1)
        distances[rows] = to_centers.min(1) ** (1 if analysis.is_distance_root_of_cost else power)
    return (distances - location[references]) / scale[references], references


def _estimate_distributions(
    distances: Floats, labels: Labels, cluster_count: int, default: float
) -> tuple[Floats, Floats]:
    """The location and scale of each cluster's distances. Small clusters use `default`."""
    location, scale = np.full(cluster_count, default), np.full(cluster_count, default / 2)
    for cluster, values in enumerate(map(distances.take, group_indices(labels, cluster_count))):
        if len(values) >= _MIN_CLUSTER_ROWS:
            location[cluster] = np.median(values)
            deviations = np.abs(values - location[cluster])
            # For integer mismatch counts, the median absolute deviation is often zero.
            estimate = _MEDIAN_FACTOR * np.median(deviations) or _MEAN_FACTOR * deviations.mean()
            minimum = location[cluster] / _MAX_LOCATION_TO_SCALE
            scale[cluster] = max(estimate, minimum) or scale[cluster]
    return location, np.where(scale > 0, scale, 1)
