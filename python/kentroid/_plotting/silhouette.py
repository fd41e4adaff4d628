"""The silhouette plot."""

import numpy as np
from matplotlib.axes import Axes

from .._analysis.cluster_analysis import ClusterAnalysis
from .._analysis.columns import encode_labels
from .._analysis.sampling import sample_stratified
from .style import COLORS, MAX_TICKS, format_sample_size, get_or_create_axes

#: Silhouettes take quadratic time, so they are computed on a sample.
_SAMPLE_SIZE, _SLOW_DISTANCE_SAMPLE_SIZE = 10_000, 500


def draw_silhouettes(analysis: ClusterAnalysis, ax: Axes | None) -> Axes:
    rows, labels = analysis.rows, analysis.labels
    dense_labels = encode_labels(labels, len(labels))
    if dense_labels.max() < 1:
        raise ValueError(
            f"Silhouettes need at least two clusters with rows in X; got {dense_labels.max() + 1}."
        )
    size = _SLOW_DISTANCE_SAMPLE_SIZE if rows.has_slow_distance else _SAMPLE_SIZE
    indices, weights = sample_stratified(dense_labels, size, 0)
    scores = rows.compute_silhouettes(indices, dense_labels, between_rows=True)
    ax, clusters, top, ticks = (
        get_or_create_axes("silhouette", ax),
        np.unique(labels[indices]),
        0.0,
        [],
    )
    for cluster in clusters:
        cluster_scores = np.sort(scores[labels[indices] == cluster])[::-1]
        heights = top + np.arange(len(cluster_scores) + 1)
        color = COLORS[cluster % len(COLORS)]
        ax.fill_betweenx(
            heights,
            np.append(cluster_scores, cluster_scores[-1]),
            step="post",
            color=color,
            linewidth=0,
        )
        ticks.append(heights.mean())
        top = heights[-1] + 0.1 * len(indices) / len(clusters)
    step = 1 + len(clusters) // MAX_TICKS
    ax.set_yticks(ticks[::step], list(map(str, clusters[::step])))
    mean = float(np.average(scores, weights=weights))
    ax.axvline(mean, color="black", linestyle="--", linewidth=1)
    ax.set(xlabel="silhouette", ylabel="cluster", ylim=(top, -0.01 * top))
    ax.set_title(f"mean silhouette {mean:.2f}{format_sample_size(len(indices), len(labels))}")
    return ax
