"""Embeds a sample of rows in a Euclidean space, for any input type and metric."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._core import Array, Floats
from .columns import NumericColumn
from .encoded_rows import EncodedRows

#: With more coordinates than this, the embedding is computed from distances instead.
_MAX_COORDINATES = 256
_LANDMARK_COUNT, _SLOW_DISTANCE_LANDMARK_COUNT = 192, 32
_MAX_PRINCIPAL_AXES = 32
#: Only this many of a column's most frequent categories get an indicator coordinate.
_MAX_CATEGORIES = 24
#: A column is discrete if it has at most this many values, or this fraction of rows at one value.
_MAX_DISCRETE_VALUES, _MIN_POINT_MASS = 12, 0.15


class Granularity(NamedTuple):
    #: The median spacing of adjacent values, or 0 if all are equal.
    step: float
    is_discrete: bool


@dataclass(frozen=True)
class Embedding:
    """Rows × coordinates. The other arrays have one element per coordinate."""

    coordinates: Floats
    #: The source column, in ascending order.
    column_indices: Array
    steps: Floats
    is_discrete: Array

    @classmethod
    def from_matrix(cls, matrix: Floats) -> "Embedding":
        granularities = [measure_granularity(column) for column in matrix.T]
        steps = np.array([each.step for each in granularities])
        is_discrete = np.array([each.is_discrete for each in granularities], bool)
        return cls(matrix, np.arange(matrix.shape[1]), steps, is_discrete).select(steps > 0)

    def select(self, mask: Array) -> "Embedding":
        """The coordinates for which `mask` is true."""
        selected = np.ascontiguousarray(self.coordinates[:, mask])
        return Embedding(
            selected, self.column_indices[mask], self.steps[mask], self.is_discrete[mask]
        )

    def compute_max_step(self, directions: Floats) -> Floats:
        """For each direction, the most that one step in one column adds to a dot product."""
        starts = np.flatnonzero(np.diff(self.column_indices, prepend=-1))
        changes = directions * self.steps
        # A change of category clears one indicator and sets another.
        up, down = (np.maximum.reduceat(each.clip(0), starts, 1) for each in (changes, -changes))
        return np.asarray((up + down).max(1))


def embed_rows(rows: EncodedRows, indices: Array, rng: np.random.Generator) -> Embedding:
    """Embeds the rows at `indices`, by their own columns if the metric allows it."""
    if rows.is_table:
        if (embedding := _embed_table(rows.take(indices), rng)) is not None:
            return embedding
    elif rows.has_norm_distance and rows.column_count <= _MAX_COORDINATES:
        return Embedding.from_matrix(rows.take(indices).to_matrix() * rows.compute_column_scales())
    return _embed_distances(rows, indices)


def measure_granularity(values: Floats) -> Granularity:
    """The resolution of a column without missing values."""
    distinct, counts = np.unique(values, return_counts=True)
    # Survey answers heap at round numbers, whose spacing is wider than that of the rest.
    frequent = distinct[counts >= max(5, 0.03 * len(values))]
    spacings = [np.median(np.diff(each)) for each in (distinct, frequent) if len(each) > 1]
    has_point_mass = counts.max() >= _MIN_POINT_MASS * len(values)
    is_discrete = len(distinct) <= _MAX_DISCRETE_VALUES or has_point_mass
    return Granularity(float(max(spacings, default=0)), bool(is_discrete))


def decompose_landmarks(squared_distances: Floats) -> tuple[Floats, Floats, Floats]:
    """Classical multidimensional scaling of a square matrix.

    Returns its column means, and the ascending eigenvalues and eigenvectors of its Gram matrix.
    """
    symmetric = (squared_distances + squared_distances.T) / 2
    means = symmetric.mean(0)
    gram = -(symmetric - means - means[:, None] + means.mean()) / 2
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    return means, eigenvalues.clip(0), eigenvectors


def _embed_table(rows: EncodedRows, rng: np.random.Generator) -> Embedding | None:
    """Standard scores and indicators, or None if there would be too many coordinates.

    The model's own scale is not used, because its soft clip creates density peaks in the tails.
    """
    columns = list(rows.features.values())
    scores = [
        _standardize(_impute(column.to_floats(), rng))
        for column in columns
        if isinstance(column, NumericColumn)
    ]
    numeric = Embedding.from_matrix(np.reshape(scores, (-1, rows.row_count)).T)
    blocks, column_indices = [numeric.coordinates], numeric.column_indices.tolist()
    for index in range(len(scores), len(columns)):
        if len(column_indices) > _MAX_COORDINATES:
            return None
        codes = _impute(columns[index].to_floats(), rng)
        distinct, counts = np.unique(codes, return_counts=True)
        if len(distinct) > 1:
            blocks.append(codes[:, None] == distinct[np.argsort(-counts)[:_MAX_CATEGORIES]])
            column_indices += [index] * blocks[-1].shape[1]
    indicators = np.ones(len(column_indices) - len(numeric.column_indices), bool)
    steps, is_discrete = np.r_[numeric.steps, indicators], np.r_[numeric.is_discrete, indicators]
    return Embedding(np.hstack(blocks), np.array(column_indices, int), steps, is_discrete)


def _impute(values: Floats, rng: np.random.Generator) -> Floats:
    """Fills missing values from random rows, since a constant would create a density peak."""
    is_missing = np.isnan(values)
    if is_missing.all():
        return np.zeros(len(values))
    result = values.copy()
    result[is_missing] = rng.choice(values[~is_missing], is_missing.sum())
    return result


def _standardize(values: Floats) -> Floats:
    """Standard scores under the winsorized mean and standard deviation."""
    winsorized = values.clip(*np.quantile(values, [0.025, 0.975]))
    scale = winsorized.std() if np.ptp(winsorized) else values.std()
    return (values - float(winsorized.mean())) / float(scale or 1)


def _embed_distances(rows: EncodedRows, indices: Array) -> Embedding:
    """Principal axes, by landmark multidimensional scaling."""
    max_landmarks = _SLOW_DISTANCE_LANDMARK_COUNT if rows.has_slow_distance else _LANDMARK_COUNT
    distances = rows.compute_distances(indices, indices[:max_landmarks])
    is_finite = np.isfinite(distances)
    distances = np.where(is_finite, distances, distances[is_finite].max(initial=0))
    distances /= distances.max() or 1
    squared = distances if rows.has_squared_distance else distances**2
    means, eigenvalues, eigenvectors = decompose_landmarks(squared[:max_landmarks])
    axes = np.flatnonzero(eigenvalues > 1e-6 * eigenvalues[-1])[-_MAX_PRINCIPAL_AXES:]
    coordinates = (means - squared) @ (eigenvectors[:, axes] / (2 * np.sqrt(eigenvalues[axes])))
    # Integer distances, such as edit distances, put the rows on a lattice of unknown orientation.
    distinct = np.unique(distances)
    is_discrete = len(distinct) ** 2 < distances.size
    step = np.diff(distinct).min(initial=1) if is_discrete else 0.0
    count = len(axes)
    return Embedding(
        coordinates, np.arange(count), np.full(count, step), np.full(count, is_discrete)
    )
