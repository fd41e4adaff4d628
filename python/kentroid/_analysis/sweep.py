"""Fits of one set of encoded rows for a range of k, and their scores."""

import copy
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Generic

import numpy as np

from .baseline import generate_baseline, supports_baseline
from .encoded_rows import Clusterer, EncodedRows, Estimator, learns_feature_weights
from .sampling import sample_by_weight, sample_stratified
from .stability import Bootstrap

#: Each sample size is a base plus a number of rows per cluster.
_FIT_ROWS, _FIT_ROWS_PER_CLUSTER = 6000, 400
_SILHOUETTE_ROWS, _SILHOUETTE_ROWS_PER_CLUSTER = 1500, 100
_BASELINE_ROWS, _BASELINE_ROWS_PER_CLUSTER = 1500, 50
#: Silhouettes are exact up to this row count, and never use more rows.
_MAX_SILHOUETTE_ROWS, _MAX_SLOW_DISTANCE_SILHOUETTE_ROWS = 5000, 500
#: The bootstrap of each k.
_RESAMPLE_COUNT, _MAX_DRAWS = 8, 1000


def get_silhouette_sample_size(rows: EncodedRows, max_cluster_count: int) -> int:
    if rows.has_slow_distance:
        return _MAX_SLOW_DISTANCE_SILHOUETTE_ROWS
    if rows.row_count <= _MAX_SILHOUETTE_ROWS:
        return _MAX_SILHOUETTE_ROWS
    size = _SILHOUETTE_ROWS + _SILHOUETTE_ROWS_PER_CLUSTER * max_cluster_count
    return min(size, _MAX_SILHOUETTE_ROWS)


@dataclass(frozen=True)
class Sweep(Generic[Estimator]):
    estimator: Estimator
    rows: EncodedRows
    #: In ascending order.
    cluster_counts: list[int]
    silhouette_sample_size: int
    seed: int

    @property
    def positive_weight_count(self) -> int:
        weights = self.rows.weights
        return self.rows.row_count if weights is None else int(np.count_nonzero(weights))

    def drop_infeasible_counts(self) -> "Sweep[Estimator]":
        counts = self.cluster_counts
        if not (feasible := self.rows.filter_cluster_counts(self.estimator, counts)):
            raise ValueError(
                f"No k from {counts[0]} to {counts[-1]} satisfies the estimator's size_min, "
                f"size_max, fixed and candidates, for a total weight of "
                f"{self.rows.total_weight:.12g}."
            )
        return replace(self, cluster_counts=feasible)

    def disable_weight_learning(self) -> "Sweep[Estimator]":
        """Learned feature weights would give each k its own scale, and incomparable scores."""
        if not learns_feature_weights(self.estimator):
            return self
        return replace(self, estimator=copy.copy(self.estimator).set_params(feature_weights=None))

    def downsample(self) -> "Sweep[Estimator]":
        """This sweep on a sample with the same total weight, or itself if it has few rows."""
        rows, max_count = self.rows, self.cluster_counts[-1]
        size = max(_FIT_ROWS + _FIT_ROWS_PER_CLUSTER * max_count, self.silhouette_sample_size)
        if self.positive_weight_count <= size or rows.is_precomputed:
            return self
        rng = np.random.default_rng(self.seed)
        drawn = sample_by_weight(rows.row_count, rows.weights, size, rng)
        indices, repeats = np.unique(drawn, return_counts=True)
        if len(indices) <= max_count:
            return self
        weights = repeats.astype(float) * rows.total_weight / len(drawn)
        return replace(self, rows=rows.take(indices, weights))

    def fit_all(self) -> Iterator[Estimator]:
        """A fitted copy of the estimator for each k, warm-started from the previous one."""
        fitted = None
        for count in self.cluster_counts:
            yield (fitted := self.fit(count, fitted))

    def fit(self, cluster_count: int, warm_start: Estimator | None = None) -> Estimator:
        # A clone would copy a random generator too, and so give every fit the same seed.
        estimator = copy.copy(self.estimator)
        estimator.n_clusters = cluster_count
        return self.rows.fit(estimator, warm_start)

    def score_fit(self, fitted: Clusterer, criteria: list[str]) -> dict[str, float]:
        """The cost, the smallest cluster's fraction of the weight, and the `criteria`."""
        rows, weights, labels, cost = self.rows, self.rows.weights, fitted.labels_, fitted.inertia_
        if len(labels) != rows.row_count:
            labels, costs = rows.assign(fitted)
            cost = float(np.nansum(costs if weights is None else costs * weights))
        sizes = np.bincount(labels + 1, weights, fitted.n_clusters + 1)[1:]
        scores = {
            "cost": cost,
            **dict.fromkeys(criteria, np.nan),
            "smallest": sizes.min() / sizes.sum(),
        }
        scored_labels = labels if weights is None else np.where(weights, labels, -1)
        if not 2 <= np.count_nonzero(sizes) < np.count_nonzero(scored_labels >= 0):
            return scores
        if "silhouette" in criteria:
            size = self.silhouette_sample_size
            indices, factors = sample_stratified(scored_labels, size, self.seed)
            # Learned feature weights would bias the silhouettes upward.
            measured = rows if learns_feature_weights(fitted) else rows.with_model_distance(fitted)
            silhouettes = measured.compute_silhouettes(indices, scored_labels)
            factors = factors if weights is None else factors * weights[indices]
            scores["silhouette"] = float(np.average(silhouettes, weights=factors))
        if criteria != ["silhouette"]:
            scatter = rows.compute_scatter_scores(fitted, labels)
            scores |= {name: score for name, score in scatter.items() if name in criteria}
        return scores

    def score_stability(self, fitted: Clusterer) -> float:
        """The mean cluster stability of a result of `fit`."""
        if np.count_nonzero(fitted.labels_ >= 0) <= fitted.n_clusters:
            return 0.0
        quick = copy.copy(fitted).set_params(effort="quick")
        bootstrap = Bootstrap.from_fit(quick, self.rows, fitted.labels_, _MAX_DRAWS)
        matches = bootstrap.run_refits(_RESAMPLE_COUNT, self.seed)
        return float(np.nanmean([match.overlaps for match in matches]))

    def score_baselines(self, criterion: str) -> Iterator[float]:
        """For each k, the `criterion` on unimodal data with the same marginals and correlations."""
        rows, counts, rng = self.rows, self.cluster_counts, np.random.default_rng(self.seed)
        max_size = _BASELINE_ROWS + _BASELINE_ROWS_PER_CLUSTER * counts[-1]
        indices = sample_by_weight(rows.row_count, rows.weights, max_size, rng)
        size = len(indices)
        if not supports_baseline(rows) or size < counts[-1]:
            yield from [np.nan] * len(counts)
            return
        # Size limits require the same total weight.
        sample = rows.take(indices, np.full(size, rows.total_weight / size))
        sweep, fitted = replace(self, rows=generate_baseline(sample, rng)), None
        for count in counts:
            with warnings.catch_warnings(action="ignore"):
                fitted = sweep.fit(count, fitted)
            score = sweep.score_fit(fitted, [criterion])[criterion]
            if criterion == "calinski_harabasz" and size > count:
                # This index is proportional to the row count minus k.
                score = score * (self.positive_weight_count - count) / (size - count)
            yield score
