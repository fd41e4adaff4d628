"""Plot coordinates for rows and centers, under the model's own distance."""

from typing import NamedTuple

import numpy as np

from .._analysis.cluster_analysis import ClusterAnalysis
from .._analysis.columns import Column
from .._analysis.embedding import decompose_landmarks
from .._analysis.formatting import format_column_name
from .._core import Array, Floats

_LANDMARK_COUNT, _SLOW_DISTANCE_LANDMARK_COUNT = 256, 32


class Coordinate(NamedTuple):
    title: str
    rows: Floats
    centers: Floats
    #: The feature, if the coordinate is a column of a table.
    column: Column | None = None


def compute_coordinates(analysis: ClusterAnalysis, indices: Array) -> list[Coordinate]:
    """For the rows at `indices`, their columns if there are at most two, and else a projection."""
    rows = analysis.rows
    used = sorted(rows.features) if rows.is_table else range(rows.column_count)
    if not (rows.is_table or rows.is_matrix) or len(used) > 2:
        return _project_rows(analysis, indices)
    sample = rows.take(indices)
    return [
        Coordinate(
            format_column_name(analysis.column_names[index]),
            sample.features[index].to_floats() if rows.is_table else sample.to_matrix()[:, index],
            analysis.centers[:, index],
            sample.features.get(index),
        )
        for index in used
    ]


def _project_rows(analysis: ClusterAnalysis, indices: Array) -> list[Coordinate]:
    """Two principal axes under any metric, by landmark multidimensional scaling."""
    rows = analysis.rows
    if rows.is_precomputed and rows.row_count != rows.column_count:
        raise ValueError(
            "Precomputed X must be the square matrix that the model was fitted on; got shape "
            f"{(rows.row_count, rows.column_count)}."
        )
    count = _SLOW_DISTANCE_LANDMARK_COUNT if rows.has_slow_distance else _LANDMARK_COUNT
    landmarks = np.random.default_rng(0).permutation(len(indices))[:count]
    power = 1 if rows.has_squared_distance else 2
    to_rows = rows.compute_distances(indices, indices[landmarks]) ** power
    to_centers = analysis.compute_center_distances(indices[landmarks]).T.astype(float) ** power
    means, eigenvalues, eigenvectors = decompose_landmarks(to_rows[landmarks])
    result = []
    for number in (1, 2):
        eigenvalue = eigenvalues[-number] if number <= len(eigenvalues) else 0
        direction = np.zeros(len(means))
        if eigenvalue > 1e-12 * eigenvalues[-1]:
            direction = -eigenvectors[:, -number] / (2 * np.sqrt(eigenvalue))
        explained = eigenvalue / (eigenvalues.sum() or 1)
        title = f"principal axis {number} ({explained:.0%} of the spread)"
        result.append(
            Coordinate(title, (to_rows - means) @ direction, (to_centers - means) @ direction)
        )
    return result
