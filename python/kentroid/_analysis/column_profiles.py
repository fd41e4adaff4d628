"""How each cluster differs from all rows in one numeric or categorical column."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special

from .._core import Array, Floats
from .columns import CategoricalColumn, Grouping, NumericColumn
from .formatting import format_column_name
from .sampling import compute_quantiles

#: Frequencies are clipped to this in a standard deviation, or any rare category would stand out.
_MIN_FREQUENCY = 0.05
#: A column of higher absolute skewness is summarized by its median.
_MAX_SKEWNESS = 1.0
#: Ranks are approximated by this many quantile bins.
_RANK_BIN_COUNT = 128


@dataclass
class NumericProfile:
    """The arrays have one element per cluster."""

    name: str
    column: NumericColumn
    means: Floats
    #: None and NaN unless the column is skewed.
    medians: Floats | None
    overall_median: float
    #: The difference from all rows in standard deviations; of normal scores if skewed.
    effects: Floats

    @classmethod
    def from_column(
        cls, column: NumericColumn, grouping: Grouping, means: Floats
    ) -> "NumericProfile":
        values, weights = column.values, grouping.weights
        if not _is_skewed(column, weights):
            effects = np.nan_to_num(means - column.mean) / (np.sqrt(column.variance) or np.inf)
            return cls(column.name, column, means, None, np.nan, effects)
        medians = grouping.compute_quantiles(values, [0.5])[:, 0]
        edges = compute_quantiles(values, weights, np.arange(1, _RANK_BIN_COUNT) / _RANK_BIN_COUNT)
        effects = _compute_rank_effects(values, np.unique(edges), grouping)
        return cls(column.name, column, means, medians, np.median(edges).item(), effects)

    @property
    def locations(self) -> Floats:
        """The medians of a skewed column, unless they are all equal, and else the means."""
        if self.medians is None or np.nanmin(self.medians) == np.nanmax(self.medians):
            return self.means
        return self.medians

    @property
    def uses_medians(self) -> bool:
        return self.locations is self.medians

    @property
    def overall_location(self) -> float:
        return self.overall_median if self.uses_medians else self.column.mean

    def format_effect(self, cluster: int) -> str:
        words = ("early", "late") if self.column.is_date else ("low", "high")
        return f"{format_column_name(self.name)} {words[int(self.effects[cluster] > 0)]}"


def _is_skewed(column: NumericColumn, weights: Floats | None) -> bool:
    if not column.variance:
        return False
    scores = np.subtract(column.values, column.mean, dtype=float)
    scores /= np.sqrt(column.variance)
    scores[np.isnan(scores) if weights is None else np.isnan(scores) | (weights == 0)] = 0
    cubes = scores * scores * scores
    skewness = (cubes if weights is None else cubes * weights).sum() / column.total_weight
    # The mean of a two-valued column is a rate, which is more informative than its median.
    return abs(skewness) > _MAX_SKEWNESS and bool(
        ((column.values > column.minimum) & (column.values < column.maximum)).any()
    )


def _compute_rank_effects(column_values: Array, edges: Floats, grouping: Grouping) -> Floats:
    """Effect sizes of the ranks' normal scores, which are robust to long tails and outliers."""
    is_present = ~np.isnan(column_values)
    values = column_values[is_present]
    # A frequent value is an edge, and gets its own bin.
    edge_indices = np.searchsorted(edges, values)
    bins = 2 * edge_indices + (values == edges.take(edge_indices, mode="clip"))
    bin_count = 2 * len(edges) + 1
    weights = None if grouping.weights is None else grouping.weights[is_present]
    keys = grouping.labels[is_present].astype(np.intp) * bin_count + bins
    counts = np.bincount(keys, weights, grouping.count * bin_count).reshape(-1, bin_count)
    frequencies = counts.sum(0) / counts.sum()
    scores = special.ndtri(np.clip(np.cumsum(frequencies) - frequencies / 2, 1e-9, 1 - 1e-9))
    scores -= frequencies @ scores
    scores /= np.sqrt(frequencies @ scores**2) or np.inf
    return np.asarray(counts @ scores / np.where(counts.any(1), counts.sum(1), 1))


def compute_frequency_effects(frequencies: Floats, overall: Floats) -> Floats:
    """By how many standard deviations a cluster's `frequencies` exceed the `overall` ones."""
    clipped = np.clip(overall, _MIN_FREQUENCY, 1 - _MIN_FREQUENCY)
    return np.asarray((frequencies - overall) / np.sqrt(clipped * (1 - clipped)))


@dataclass
class CategoricalProfile:
    """Categories are indices into ``column.categories``, and −1 is none."""

    name: str
    column: CategoricalColumn
    #: A sparse matrix of clusters × categories.
    frequencies: Any
    #: Each cluster's two most frequent categories. A binary column has only True.
    top_categories: Array
    top_frequencies: Floats
    #: Each cluster's most over-represented category, its frequency, and its effect size.
    distinctive: Array
    distinctive_frequencies: Floats
    effects: Floats

    @classmethod
    def from_column(cls, column: CategoricalColumn, counts: Any) -> "CategoricalProfile":
        """`counts` is the column's result of `Grouping.aggregate`."""
        clusters, categories = counts.row, counts.col
        frequencies = counts.data / np.bincount(clusters, counts.data)[clusters]
        overall = column.counts[categories] / column.total_weight
        effects = compute_frequency_effects(frequencies, overall)
        matrix = sparse.csc_array((frequencies, (clusters, categories)), counts.shape)

        def find_top_entries(scores: Floats, count: int) -> Array:
            order = np.lexsort((-scores, clusters))
            bounds = np.searchsorted(clusters[order], np.arange(counts.shape[0] + 1))
            entries = bounds[:-1, None] + np.arange(count)
            return np.append(order, -1)[np.where(entries < bounds[1:, None], entries, -1)]

        top, distinctive = find_top_entries(frequencies, 2), find_top_entries(effects, 1)[:, 0]
        # Entry −1 is that of a cluster without values.
        categories, frequencies = np.append(categories, -1), np.append(frequencies, 0)
        top_categories, top_frequencies = categories[top], frequencies[top]
        if column.is_binary:
            # A binary column is a rate, so True is reported even where False is more frequent.
            true_index = column.categories.index(True)
            top_frequencies = (top_frequencies * (top_categories == true_index)).sum(1)[:, None]
            top_categories = np.where(top_categories[:, :1] >= 0, true_index, -1)
        return cls(
            column.name,
            column,
            matrix,
            top_categories,
            top_frequencies,
            categories[distinctive],
            frequencies[distinctive],
            np.append(effects, 0)[distinctive],
        )

    def format_category(self, index: int) -> str:
        category = self.column.categories[index]
        if isinstance(category, float):
            # One missing value converts a pandas column of integer codes to floats.
            return str(category).removesuffix(".0")
        return "missing" if category is None else str(category)

    def get_overall_frequency(self, index: int) -> float:
        return float(self.column.counts[index] / self.column.total_weight)

    def get_frequencies(self, indices: Any) -> Floats:
        """A dense matrix of clusters × the categories at `indices`."""
        return np.asarray(self.frequencies[:, list(indices)].toarray())

    def format_effect(self, cluster: int) -> str:
        category = self.format_category(self.distinctive[cluster])
        return f"{format_column_name(self.name)} = {category}"
