"""Converts the results CSV file to a summary table and a chart.

Run ``python -m benches.comparison.report docs/benchmarks.csv docs/benchmarks.png``.
"""

import statistics
import sys
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt

from .results_csv import read_results

CHART_TITLES = {
    "lloyd": "k-means, 20 iterations",
    "kmeans": "k-means, default fit",
    "predict": "k-means, predict",
    "kmodes": "k-modes",
    "kprototypes": "k-prototypes",
    "medoids": "k-medoids from rows",
    "precomputed": "k-medoids from a matrix",
    "medoids-large": "k-medoids, 100,000+ rows",
    "silhouette": "silhouette",
    "sweep-kmeans": "odd shapes: k-means",
    "sweep-predict": "odd shapes: predict",
    "sweep-transform": "odd shapes: transform",
    "sweep-medoids": "odd shapes: k-medoids",
    "sweep-modes": "odd shapes: k-modes",
    "sweep-distances": "odd shapes: distances",
}
SUMMARY_TITLES = CHART_TITLES | {
    "lloyd-avx2": "k-means, 20 iterations, held to AVX2",
    "many": "k-means, quick fit of 1,024+ clusters",
    "quick": "k-means, quick fit",
    "transform": "k-means, transform",
    "score": "k-means, score",
    "sparse": "k-means, sparse",
    "column": "k-means, one column",
    "stream": "k-means, stream",
    "sorted": "k-means, sorted stream",
    "limits": "k-means with size limits",
    "strings": "k-modes from strings",
    "pairwise": "distance matrices",
    "dtw": "k-medoids of time series",
    "levenshtein": "k-medoids of strings",
    "sets": "k-medoids of sets",
    "untuned-lloyd": "untuned: k-means, 20 iterations",
    "untuned-kmeans": "untuned: k-means, default fit",
    "untuned-quick": "untuned: k-means, quick fit",
    "untuned-many": "untuned: quick fit of 1,000+ clusters",
    "untuned-stream": "untuned: stream",
    "untuned-sorted": "untuned: sorted stream",
    "untuned-medoids": "untuned: k-medoids",
    "untuned-predict": "untuned: predict",
    "untuned-transform": "untuned: transform",
}


def get_speedups(rows):
    return [float(row["speed_up"]) for row in rows if row["speed_up"]]


def format_summary(groups):
    lines = [
        "| Work | Cells | Least speed-up | Geometric mean | Most | Highest cost ÷ best |",
        "|---|--:|--:|--:|--:|--:|",
    ]
    for group in filter(SUMMARY_TITLES.get, groups):
        ratios = get_speedups(groups[group])
        max_cost_ratio = max(
            (row["cost_ratio"] for row in groups[group]), key=lambda text: float(text or 0)
        )
        lines.append(
            f"| {SUMMARY_TITLES[group]} | {len(ratios)} | {min(ratios):.1f} "
            f"| {statistics.geometric_mean(ratios):.1f} | {max(ratios):.1f} | {max_cost_ratio} |"
        )
    return "\n".join(lines)


def draw_chart(groups, path):
    _, ax = plt.subplots(figsize=(7.5, 5), layout="constrained")
    chart_groups = [group for group in CHART_TITLES if group in groups]
    for index, group in enumerate(chart_groups):
        ratios = get_speedups(groups[group])
        ax.scatter(ratios, [index] * len(ratios), color="#0072B2", alpha=0.55, linewidths=0)
        ax.scatter(statistics.geometric_mean(ratios), index, 200, "black", marker="|")
    ax.axvline(1, color="#D55E00", linewidth=1)
    ax.set(xscale="log", xlabel="times as fast as the fastest peer (a dot for each cell)")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set_yticks(range(len(chart_groups)), [CHART_TITLES[group] for group in chart_groups])
    ax.invert_yaxis()
    ax.figure.savefig(path, dpi=110)


if __name__ == "__main__":
    groups = defaultdict(list)
    for name, row in read_results(Path(sys.argv[1])).items():
        groups[name.split("/")[0]].append(row)
    print(format_summary(groups))
    draw_chart(groups, sys.argv[2])
