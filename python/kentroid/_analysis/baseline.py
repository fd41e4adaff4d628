"""Unimodal reference data with the marginals and correlations of the given rows."""

import numpy as np
from scipy import special
from sklearn.isotonic import isotonic_regression

from .._core import Array, Floats
from .columns import NumericColumn
from .embedding import measure_granularity
from .encoded_rows import EncodedRows

#: With more columns, the correlations take longer than the fits.
_MAX_COLUMNS = 1024
#: Iterations of reciprocal averaging, which orders the categories of a column.
_SCALING_ITERATIONS = 8


def supports_baseline(rows: EncodedRows) -> bool:
    items = rows.items
    if items is not None and (items.ndim != 2 or items.dtype.kind not in "biuf"):
        return False
    return not rows.is_precomputed and rows.column_count <= _MAX_COLUMNS


def generate_baseline(rows: EncodedRows, rng: np.random.Generator) -> EncodedRows:
    """Permutes each column by a Gaussian copula (Iman and Conover, 1982).

    Numeric columns keep their range and skewness, but become unimodal.
    """
    if rows.is_table:
        columns = list(rows.features.values())
        floats = np.array([column.to_floats() for column in columns]).T
        numeric_count = sum(isinstance(column, NumericColumn) for column in columns)
        permutations = _draw_permutations(floats, numeric_count, rng).T
        values = [
            (_make_unimodal(numbers) if isinstance(column, NumericColumn) else column.codes)[order]
            for column, numbers, order in zip(columns, floats.T, permutations, strict=True)
        ]
        return rows.with_features(dict(zip(rows.features, values, strict=True)))
    matrix = rows.to_matrix() if rows.items is None else rows.items
    floats = matrix.astype(float)
    if rows.items is None:
        matrix = np.column_stack(list(map(_make_unimodal, floats.T))).astype(matrix.dtype)
    permutations = _draw_permutations(floats, matrix.shape[1], rng)
    return rows.with_matrix(np.ascontiguousarray(np.take_along_axis(matrix, permutations, 0)))


def _make_unimodal(values: Floats) -> Floats:
    """Moves the values so that their density is unimodal (Grenander's estimator)."""
    present = np.flatnonzero(~np.isnan(values))
    if len(present) < 2 or measure_granularity(values[present]).is_discrete:
        return values
    present = present[values[present].argsort()]
    ordered, window = values[present], len(present) // 10
    peak = (ordered[window:] - ordered[:-window]).argmin() + window // 2
    spacings = np.diff(ordered)
    spacings[:peak] = isotonic_regression(spacings[:peak], increasing=False) if peak else []
    spacings[peak:] = isotonic_regression(spacings[peak:])
    result = values.copy()
    result[present[1:]] = (ordered[0] + spacings.cumsum()).clip(None, ordered[-1])
    return result


def _draw_permutations(matrix: Floats, numeric_count: int, rng: np.random.Generator) -> Array:
    """For each output value, the index of its source row. Numeric columns come first."""
    ranked = _scale_categories(matrix, numeric_count, rng)
    scores = np.column_stack([_compute_normal_scores(column) for column in ranked.T])
    # Ties shrink the variance of a column's scores, and its covariances by about as much.
    shrinkages = scores.var(0).clip(1e-9)
    covariances = scores.T @ scores / len(scores)
    correlations = (covariances / shrinkages / shrinkages[:, None]).clip(-1, 1)
    np.fill_diagonal(correlations, 1)
    eigenvalues, eigenvectors = np.linalg.eigh(correlations)
    root = (eigenvectors * np.sqrt(eigenvalues.clip(0))) @ eigenvectors.T
    gaussian = rng.standard_normal(matrix.shape) @ root
    permutations = np.repeat(np.arange(len(matrix))[:, None], matrix.shape[1], 1)
    for permutation, values, draws in zip(permutations.T, ranked.T, gaussian.T, strict=True):
        present = np.flatnonzero(~np.isnan(values))
        permutation[present[draws[present].argsort()]] = present[
            values[present].argsort(kind="stable")
        ]
    return permutations


def _compute_normal_scores(values: Floats) -> Floats:
    """The mean of a normal variable over each value's interval of ranks, or 0 if it is missing."""
    scores, is_present = np.zeros(len(values)), ~np.isnan(values)
    _, codes, counts = np.unique(values[is_present], return_inverse=True, return_counts=True)
    edges = np.r_[0, counts.cumsum()] / max(1, len(codes))
    densities = np.exp(-(special.ndtri(edges) ** 2) / 2) / np.sqrt(2 * np.pi)
    scores[is_present] = (-np.diff(densities) / np.diff(edges))[codes]
    return scores


def _scale_categories(matrix: Floats, numeric_count: int, rng: np.random.Generator) -> Floats:
    """Replaces each category code by the category's mean on the table's principal axis."""
    if numeric_count == matrix.shape[1]:
        return matrix
    numbers = np.reshape(
        [_compute_normal_scores(each) for each in matrix.T[:numeric_count]], (-1, len(matrix))
    )
    codes = np.nan_to_num(matrix.T[numeric_count:]).astype(np.intp)
    axis = rng.standard_normal(len(matrix))
    for _ in range(_SCALING_ITERATIONS):
        axis = (axis - axis.mean()) / (axis.std() or 1)
        coordinates = [
            (np.bincount(each, axis) / np.bincount(each).clip(1))[each] for each in codes
        ]
        axis = np.sum(coordinates, 0) + numbers.T @ (numbers @ axis) / len(matrix)
    return np.where(
        np.isnan(matrix), np.nan, np.column_stack([matrix[:, :numeric_count], *coordinates])
    )
