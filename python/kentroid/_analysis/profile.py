"""How each cluster differs from all rows, column by column."""

from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import numpy as np

from .._core import Array, Floats
from .cluster_analysis import ClusterAnalysis
from .column_profiles import CategoricalProfile, NumericProfile
from .columns import CategoricalColumn, Column, NumericColumn
from .representatives import find_representatives
from .text_profiles import TextProfile, is_free_text

#: The number of representative rows whose texts are a cluster's examples.
_EXAMPLE_COUNT = 5

ColumnProfile: TypeAlias = NumericProfile | CategoricalProfile | TextProfile


@dataclass
class TableProfile:
    analysis: ClusterAnalysis
    #: In the order of the table.
    columns: list[ColumnProfile]

    @classmethod
    def from_columns(cls, analysis: ClusterAnalysis, columns: list[Column]) -> "TableProfile":
        grouping = analysis.grouping
        find_examples = cache(lambda: find_representatives(analysis, _EXAMPLE_COUNT))
        profiles: dict[int, ColumnProfile] = {
            index: TextProfile.from_column(column, grouping, find_examples())
            for index, column in enumerate(columns)
            if isinstance(column, CategoricalColumn) and is_free_text(column)
        }
        others = {index: column for index, column in enumerate(columns) if index not in profiles}
        aggregates = grouping.aggregate(list(others.values()))
        for (index, column), aggregate in zip(others.items(), aggregates, strict=True):
            if isinstance(column, NumericColumn):
                profiles[index] = NumericProfile.from_column(column, grouping, aggregate)
            else:
                profiles[index] = CategoricalProfile.from_column(column, aggregate)
        return cls(analysis, [profiles[index] for index in range(len(columns))])

    @property
    def clusters(self) -> Array:
        """The cluster labels, with −1 last if any row has that label."""
        labels = np.arange(self.analysis.grouping.count)
        return np.where(labels < self.analysis.cluster_count, labels, -1)

    @property
    def sizes(self) -> Array:
        return self.analysis.grouping.sizes

    @property
    def ranked_columns(self) -> list[ColumnProfile]:
        """Those that differ most between the clusters come first."""
        return sorted(self.columns, key=lambda column: -self.compute_importance(column.effects))

    def compute_importance(self, effects: Floats) -> float:
        """The between-cluster sum of squares of one column's `effects`."""
        return float(np.sum(self.sizes * effects**2))
