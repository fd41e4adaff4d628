"""The scatter plot of rows and centers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.scale import SymmetricalLogScale
from matplotlib.ticker import MaxNLocator

from .._analysis.cluster_analysis import ClusterAnalysis
from .._analysis.columns import CategoricalColumn, NumericColumn, encode_labels
from .._analysis.formatting import SECONDS_PER_DAY, truncate_unique
from .._analysis.sampling import sample_stratified
from .._core import Array
from .maps import configure_map_axes
from .projection import Coordinate, compute_coordinates
from .style import COLORS, LITERAL_TEXT, MAX_TICKS, format_sample_size, get_or_create_axes

#: More points than this only cause overplotting.
_MAX_POINTS = 30_000
#: The fraction of the rows at each end of an axis that may lie outside its limits.
_OUTLIER_FRACTION = 0.001


def draw_clusters(analysis: ClusterAnalysis, ax: Axes | None) -> Axes:
    labels = analysis.labels
    rng = np.random.default_rng(0)
    if labels.max() < 0:
        raise ValueError(f"All {len(labels)} rows of X have label -1, so there is nothing to draw.")
    indices = rng.permutation(
        sample_stratified(encode_labels(labels, len(labels)), _MAX_POINTS, 0)[0]
    )
    coordinates = compute_coordinates(analysis, indices)
    ax, count, drawn_labels = (
        get_or_create_axes("clusters", ax),
        analysis.cluster_count,
        labels[indices],
    )
    pairs = zip(coordinates, (ax.xaxis, ax.yaxis), strict=False)
    positions = [_configure_axis(coordinate, axis, rng) for coordinate, axis in pairs]
    if len(positions) == 1:
        positions.append(
            (drawn_labels + rng.uniform(-0.35, 0.35, len(drawn_labels)), np.arange(count))
        )
        ax.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        ax.set_ylabel("cluster")
    if (longitude := analysis.rows.longitude_index) is not None:
        positions = configure_map_axes(ax, positions[longitude], positions[1 - longitude])
    (x, center_x), (y, center_y) = positions
    has_numbers = any(isinstance(each, NumericColumn) for each in analysis.rows.features.values())
    if analysis.rows.is_table and not has_numbers and coordinates[0].column is None:
        # Categorical rows project to a few points, which need jitter to be visible.
        x, y = (each + rng.normal(0, np.ptp(each) / 40, len(drawn_labels)) for each in (x, y))
    size = float(np.clip(20_000 / len(drawn_labels), 3, 30))
    colors = _assign_colors(center_x, center_y)[drawn_labels]
    ax.scatter(x, y, size, colors, alpha=0.6, linewidths=0, rasterized=True)
    is_numbered = count <= 2 * MAX_TICKS
    is_fixed = np.arange(count) < analysis.fixed_center_count
    for marker, mask in (("o", ~is_fixed), ("s", is_fixed)):
        if mask.any():
            points, area = (center_x[mask], center_y[mask]), 200 if is_numbered else 12
            ax.scatter(*points, area, "white", marker=marker, edgecolors="black", zorder=3)
    style: dict[str, Any] = {"ha": "center", "va": "center_baseline", "size": 8, "color": "black"}
    for number in range(count if is_numbered else 0):
        ax.annotate(str(number), (center_x[number], center_y[number]), zorder=4, **style)
    is_hidden = np.zeros(len(drawn_labels), bool)
    if ax.get_xscale() == "linear":
        is_hidden |= _limit_axis(ax.set_xlim, x, center_x)
    if ax.get_yscale() == "linear":
        is_hidden |= _limit_axis(ax.set_ylim, y, center_y)
    title = (
        f"{count} cluster{'s' * (count > 1)}{format_sample_size(len(drawn_labels), len(labels))}"
    )
    ax.set_title(title + (f", {is_hidden.sum():,} beyond the frame" if is_hidden.any() else ""))
    return ax


def _assign_colors(x: Array, y: Array) -> Array:
    """A color for each center. When the palette is exhausted, distant centers share a color."""
    points = np.nan_to_num(np.column_stack([x, y]))
    points = points / np.where(np.ptp(points, axis=0), np.ptp(points, axis=0), 1)
    color_indices = np.arange(len(points))
    for cluster in range(len(COLORS), len(points)):
        nearest = np.full(len(COLORS), np.inf)
        np.minimum.at(
            nearest, color_indices[:cluster], np.hypot(*(points[:cluster] - points[cluster]).T)
        )
        color_indices[cluster] = nearest.argmax()
    return COLORS.take(color_indices)


def _limit_axis(set_limits: Callable[..., object], rows: Array, centers: Array) -> Array:
    """Limits an axis to the inlier range if outliers dominate it. Returns the hidden rows."""
    present = rows[~np.isnan(rows)]
    if len(present) >= 1 / _OUTLIER_FRACTION:
        inliers = np.append(
            np.quantile(present, [_OUTLIER_FRACTION, 1 - _OUTLIER_FRACTION]), centers
        )
        span = np.nanmax(inliers) - np.nanmin(inliers)
        if 0 < span < np.ptp(present) / 2:
            low, high = np.nanmin(inliers) - span / 6, np.nanmax(inliers) + span / 6
            set_limits(low, high)
            return np.asarray((rows < low) | (rows > high))
    return np.zeros(len(rows), bool)


def _configure_axis(
    coordinate: Coordinate, axis: Any, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Labels and scales `axis`, and returns the positions of the rows and centers on it."""
    column = coordinate.column
    unit = " (seconds)" if isinstance(column, NumericColumn) and column.kind == "duration" else ""
    axis.set_label_text(coordinate.title + unit, **LITERAL_TEXT)
    if isinstance(column, CategoricalColumn):
        order = column.sort_categories()
        _set_category_ticks(
            axis,
            [
                "(rare)" if index in column.redacted_indices else column.categories[index]
                for index in order
            ],
        )
        # Code 0 is a missing value, and the last code an unseen category. Neither is drawn.
        positions = np.r_[np.nan, np.argsort(order), np.nan]
        rows, centers = (
            positions[np.nan_to_num(index).astype(int)]
            for index in (coordinate.rows, coordinate.centers)
        )
        return rows + rng.uniform(-0.3, 0.3, len(rows)), centers
    if column is not None and column.ordinal_categories is not None:
        _set_category_ticks(axis, column.ordinal_categories)
        return coordinate.rows + rng.uniform(-0.3, 0.3, len(coordinate.rows)), coordinate.centers
    if column is not None and column.is_date:
        locator = AutoDateLocator()  # type: ignore[no-untyped-call]
        axis.set_major_locator(locator)
        axis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
        epoch = date2num(np.datetime64(0, "s"))  # type: ignore[no-untyped-call]
        return (
            epoch + coordinate.rows / SECONDS_PER_DAY,
            epoch + coordinate.centers / SECONDS_PER_DAY,
        )
    if column is not None and column.is_root_transformed:
        # A skewed column gets a logarithmic axis, or most rows would overlap.
        positive = coordinate.rows[coordinate.rows > 0]
        threshold = 10 ** np.floor(np.log10(np.quantile(positive, 0.02))) if positive.size else 1
        axis.axes.set(**{f"{axis.axis_name}scale": SymmetricalLogScale(axis, linthresh=threshold)})
    return coordinate.rows, coordinate.centers


def _set_category_ticks(axis: Any, categories: list[Any]) -> None:
    if len(categories) <= MAX_TICKS:
        names = truncate_unique(
            ["missing" if each is None else str(each) for each in categories], 20
        )
        is_rotated = axis.axis_name == "x" and len(names) * max(map(len, names)) > 50
        rotation = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_rotated else {}
        axis.set_ticks(range(len(names)), names, **rotation, **LITERAL_TEXT)
