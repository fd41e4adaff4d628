"""The content of a segmentation's reports, independent of their format."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._analysis.cluster_analysis import ClusterAnalysis
from .._analysis.outliers import DIRECTIONS, OutlierScores
from .._analysis.profile import TableProfile
from .._analysis.sampling import sample_stratified
from .._core import Array, Floats
from .formatting import MAX_TEXT_LENGTH, ValueProfile, format_titles

#: Rows with a higher score are reported as outliers.
MIN_OUTLIER_SCORE = 6
_SAMPLE_SIZE = 10_000


class ReportSample(NamedTuple):
    """A stratified sample, for the statistics that need not be exact."""

    rows: Array
    labels: Array
    #: The row count that each sampled row represents.
    weights: Floats
    cluster_count: int

    @classmethod
    def draw(cls, analysis: ClusterAnalysis) -> "ReportSample":
        rows, weights = sample_stratified(analysis.labels, _SAMPLE_SIZE, 0)
        return cls(rows, analysis.labels[rows], weights, analysis.cluster_count)


class Outlier(NamedTuple):
    row: int
    score: float
    #: None if no column contributes.
    column_name: str | None
    direction: str


def list_outliers(analysis: ClusterAnalysis, result: OutlierScores) -> list[Outlier]:
    """The rows above `MIN_OUTLIER_SCORE`, by descending score."""
    rows = np.flatnonzero(result.scores > MIN_OUTLIER_SCORE)
    rows = rows[np.argsort(-result.scores[rows], kind="stable")]
    names = [*analysis.column_names, None]
    records = zip(rows.tolist(), *(each[rows].tolist() for each in result), strict=True)
    return [
        Outlier(row, score, names[column_index], DIRECTIONS[direction])
        for row, score, column_index, direction in records
    ]


@dataclass(frozen=True)
class ReportData:
    table_profile: TableProfile
    sample: ReportSample
    #: The columns that can be shown, in the order of the table.
    profiles: list[ValueProfile]
    #: The columns that the model uses.
    feature_names: set[str]
    names: list[str]
    stability: Floats
    natural: bool
    #: The values of k that were tried.
    cluster_counts: list[int]
    #: The row indices of each cluster's representatives.
    representatives: list[Array]
    outliers: list[Outlier]
    #: The label of each row, such as a pandas index, or None to show row indices.
    index: Any
    notes: list[str]
    #: The row count of X and of each segment. The profile may be that of a sample.
    row_count: int
    sizes: Array

    @cached_property
    def titles(self) -> dict[str, str]:
        return format_titles(self.profiles, MAX_TEXT_LENGTH)

    @property
    def fractions(self) -> Floats:
        return np.asarray(self.sizes / self.row_count)

    @property
    def ranked_profiles(self) -> list[ValueProfile]:
        """Those that differ most between the segments come first."""
        compute_importance = self.table_profile.compute_importance
        return sorted(self.profiles, key=lambda profile: -compute_importance(profile.effects))

    @property
    def clusters_by_size(self) -> list[int]:
        """The non-empty segments, the largest first."""
        order = np.argsort(-self.sizes, kind="stable")
        return [int(cluster) for cluster in order if self.sizes[cluster]]
