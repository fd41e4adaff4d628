"""The plots of a profile: a grid of columns × clusters, or a line for each cluster."""

import re
import textwrap
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from .._analysis.column_profiles import (
    CategoricalProfile,
    NumericProfile,
    compute_frequency_effects,
)
from .._analysis.columns import NumericColumn
from .._analysis.formatting import (
    format_column_name,
    format_percent,
    format_values,
    truncate_unique,
)
from .._analysis.profile import ColumnProfile, TableProfile
from .._analysis.text_profiles import TextProfile
from .._core import Array, Floats
from .style import COLORS, LITERAL_TEXT, get_or_create_axes

#: With more clusters than this, the cells are too narrow for text and lines for a legend.
_MAX_LABELED_CLUSTERS = 15
#: The font sizes of a cell in points, and a character's width and height relative to them.
_FONT_SIZES = (8, 7, 6)
_CHARACTER_WIDTH, _LINE_HEIGHT = 0.64, 1.25
#: A series has at least this many steps, with deviations within this factor of their median.
_MIN_SERIES_LENGTH, _MAX_SCALE_RATIO = 6, 10
_DASHES = ("-", "--", ":", "-.")


class _GridRow(NamedTuple):
    """One row of the grid."""

    title: str
    effects: Floats
    #: For each cluster, its distinctive category or word if any, and a formatted value.
    categories: list[str]
    texts: list[str]


def draw_profiles(
    table_profile: TableProfile, kind: str, max_columns: int, ax: Axes | None, *, has_about: bool
) -> Axes:
    if (
        not table_profile.columns
        and kind != "grid"
        and (medoids := _get_medoid_series(table_profile))
    ):
        return _draw_medoids(table_profile, medoids, ax)
    series = _select_series_columns(table_profile)
    if not (series if kind == "lines" else table_profile.columns):
        raise ValueError(f"X has no {'numeric ' * (kind == 'lines')}columns to profile.")
    if kind == "lines" or (kind == "auto" and not has_about and _is_series(table_profile, series)):
        return _draw_series(table_profile, series, ax)
    return _draw_grid(table_profile, max_columns, ax)


def _draw_grid(table_profile: TableProfile, max_columns: int, ax: Axes | None) -> Axes:
    count = len(table_profile.clusters)
    profiles = table_profile.ranked_columns[:max_columns]
    rows = [
        row
        for profile in profiles
        for row in _build_grid_rows(profile, count > _MAX_LABELED_CLUSTERS)
    ]
    rows = sorted(rows, key=lambda row: -table_profile.compute_importance(row.effects))[
        : 2 * max_columns
    ]
    has_categories = any(any(row.categories) for row in rows)
    size = (min(3.8 + 1.25 * count, 20), 1.8 + (0.55 if has_categories else 0.4) * len(rows))
    ax = get_or_create_axes("profiles", ax, size)
    effects = np.array([row.effects for row in rows])
    image = ax.imshow(effects, cmap="PuOr_r", vmin=-2, vmax=2, aspect="auto")
    label = (
        "standard deviations\nfrom all rows"
        if len(rows) < 5
        else "standard deviations from all rows"
    )
    ax.figure.colorbar(image, ax=ax, label=label, extend="both", aspect=30)
    ax.set_yticks(
        range(len(rows)), truncate_unique([row.title for row in rows], 30), **LITERAL_TEXT
    )
    width, height = _measure_cell(ax, count, len(rows))
    ax.tick_params("y", labelsize=min(10, height / _LINE_HEIGHT))
    if width >= 30:
        fractions = zip(
            table_profile.clusters, table_profile.sizes / table_profile.sizes.sum(), strict=True
        )
        ax.set_xticks(
            range(count),
            [f"{cluster}\n{format_percent(fraction)}" for cluster, fraction in fractions],
        )
        ax.set_xlabel("cluster, and its share of the rows")
    else:
        step = int(np.ceil(8 * (1 + len(str(count))) / width))
        ax.set_xticks(range(0, count, step), list(map(str, table_profile.clusters[::step])))
        ax.set_xlabel("cluster")
    width, height = _measure_cell(ax, count, len(rows))
    for row_index, row in enumerate(rows):
        _draw_category_stripes(ax, row_index, row.categories)
        for cluster, text, font_size in (
            _fit_texts(row, width, height) if count <= _MAX_LABELED_CLUSTERS else []
        ):
            color = "black" if -1.1 < row.effects[cluster] < 1.4 else "white"
            style: dict[str, Any] = LITERAL_TEXT | {
                "ha": "center",
                "va": "center",
                "color": color,
                "fontsize": font_size,
            }
            ax.text(cluster, row_index, text, in_layout=False, **style)
    return ax


def _build_grid_rows(profile: ColumnProfile, by_category: bool) -> list[_GridRow]:
    """One row for a column or, with `by_category`, one for each distinctive category."""
    title, blank = format_column_name(profile.name), [""] * len(profile.effects)
    if isinstance(profile, NumericProfile):
        title += " (median)" if profile.uses_medians else ""
        return [
            _GridRow(
                title, profile.effects, blank, format_values(profile.column, profile.locations)
            )
        ]
    if isinstance(profile, TextProfile):
        words = [each[0] if each else "" for each in profile.words]
        return [
            _GridRow(title, profile.effects, words, _format_frequencies(profile.frequencies, words))
        ]
    if by_category:
        return [
            _build_category_row(profile, category)
            for category in np.unique(profile.distinctive[profile.distinctive >= 0])
        ]
    categories = [
        profile.format_category(category) if category >= 0 else ""
        for category in profile.distinctive
    ]
    return [
        _GridRow(
            title,
            profile.effects,
            categories,
            _format_frequencies(profile.distinctive_frequencies, categories),
        )
    ]


def _build_category_row(profile: CategoricalProfile, category: int) -> _GridRow:
    fractions = profile.get_frequencies([category])[:, 0]
    effects = compute_frequency_effects(
        fractions, np.array(profile.get_overall_frequency(category))
    ) * (profile.distinctive >= 0)
    blank = [""] * len(fractions)
    return _GridRow(
        f"{format_column_name(profile.name)} = {profile.format_category(category)}",
        effects,
        blank,
        blank,
    )


def _format_frequencies(fractions: Floats, categories: list[str]) -> list[str]:
    return [
        category and format_percent(fraction)
        for fraction, category in zip(fractions, categories, strict=True)
    ]


def _measure_cell(ax: Axes, column_count: int, row_count: int) -> tuple[float, float]:
    """A cell's width and height in points, as the figure is laid out now."""
    figure: Any = ax.figure.figure
    if (engine := figure.get_layout_engine()) is not None:
        engine.execute(figure)
    width, height = ax.get_window_extent().size * 72 / figure.dpi
    return width / column_count, height / row_count


def _draw_category_stripes(ax: Axes, row_index: int, categories: list[str]) -> None:
    """Draws a stripe in each category's color, since the fill shows only the effect size."""
    distinct = list(dict.fromkeys(filter(None, categories)))
    for cluster, category in enumerate(categories):
        if category:
            color = COLORS[distinct.index(category) % len(COLORS)]
            corner = (cluster - 0.49, row_index - 0.44)
            ax.add_artist(Rectangle(corner, 0.06, 0.88, facecolor=color, edgecolor="white"))


def _fit_texts(row: _GridRow, width: float, height: float) -> list[tuple[int, str, int]]:
    """Each cell's cluster, text and font size. A row whose text cannot fit has none."""
    width *= 0.84 if any(row.categories) else 0.96
    for font_size in _FONT_SIZES:
        length = int(width / (_CHARACTER_WIDTH * font_size))
        extra_lines = int(height / (_LINE_HEIGHT * font_size)) - 1
        if extra_lines < 0 or max(map(len, row.texts)) > length:
            continue
        if any(row.categories) and length < 6 and max(map(len, row.categories)) > length:
            continue
        wrapped = [
            textwrap.wrap(category, length, break_long_words=False) for category in row.categories
        ]
        truncated = truncate_unique(row.categories, length)
        texts = []
        for lines, label, figure in zip(wrapped, truncated, row.texts, strict=True):
            fits = len(lines) <= extra_lines and all(len(line) <= length for line in lines)
            texts.append([*(lines if fits else [label]), figure][: extra_lines + 1])
        return [(cluster, "\n".join(lines), font_size) for cluster, lines in enumerate(texts)]
    return []


def _select_series_columns(table_profile: TableProfile) -> list[NumericProfile]:
    """The numeric columns that the model uses, in X's order, or all if it uses others."""
    numeric = [profile for profile in table_profile.columns if isinstance(profile, NumericProfile)]
    names, features = table_profile.analysis.column_names, table_profile.analysis.rows.features
    used = {names[index] for index, each in features.items() if isinstance(each, NumericColumn)}
    used = used if features else set(names)
    return [profile for profile in numeric if profile.name in used] or numeric


def _is_series(table_profile: TableProfile, profiles: list[NumericProfile]) -> bool:
    """Whether the columns are one quantity over time: on one scale, and numbered or smooth."""
    rows = table_profile.analysis.rows
    if len(profiles) < _MIN_SERIES_LENGTH or rows.is_sparse:
        return False
    if not all(isinstance(each, NumericColumn) for each in rows.features.values()):
        return False
    deviations = np.sqrt([profile.column.variance for profile in profiles])
    if not 0 < deviations.max() <= _MAX_SCALE_RATIO * np.median(deviations):
        return False
    if len({re.sub(r"\d+", "", profile.name) for profile in profiles}) == 1:
        return True
    means = np.nan_to_num([profile.means for profile in profiles])[:, table_profile.sizes > 0]
    # For unordered columns, the mean squared difference of neighbors is twice the variance.
    return bool(np.square(np.diff(means, axis=0)).mean() < 0.7 * means.var(0).mean())


def _draw_series(
    table_profile: TableProfile, profiles: list[NumericProfile], ax: Axes | None
) -> Axes:
    ax = get_or_create_axes("profiles", ax, (9, 4.5))
    steps, means = np.arange(len(profiles)), np.array([profile.means for profile in profiles]).T
    _draw_lines(ax, table_profile, list(means))
    grouping = table_profile.analysis.grouping
    if grouping.count <= len(COLORS):
        quartiles = [
            grouping.compute_quantiles(each.column.values, [0.25, 0.75]) for each in profiles
        ]
        for cluster, (low, high) in enumerate(np.transpose(quartiles, (1, 2, 0))):
            ax.fill_between(steps, low, high, color=COLORS[cluster], alpha=0.13, linewidth=0)
    ax.set_ylabel("mean, and the middle half of the rows" if ax.collections else "mean")
    names = truncate_unique([profile.name for profile in profiles], 16)
    step_width = _measure_cell(ax, len(profiles), 1)[0]
    step = int(np.ceil((max(map(len, names)) + 2) * 10 * _CHARACTER_WIDTH / step_width))
    ax.set_xticks(steps[::step], names[::step], **LITERAL_TEXT)
    ax.set_xlim(0, max(steps[-1], 1))
    return ax


def _get_medoid_series(table_profile: TableProfile) -> list[Array]:
    """The medoids, if the rows are series that have no columns in common."""
    items = table_profile.analysis.medoid_items
    if items is None:
        return []
    series = list(map(np.asarray, items))
    are_series = all(each.ndim in (1, 2) and each.dtype.kind in "iuf" for each in series)
    return series if are_series else []


def _draw_medoids(table_profile: TableProfile, series: list[Array], ax: Axes | None) -> Axes:
    ax = get_or_create_axes("profiles", ax, (9, 4.5))
    _draw_lines(ax, table_profile, series)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="step", ylabel="medoid")
    return ax


def _draw_lines(ax: Axes, table_profile: TableProfile, series: list[Array]) -> None:
    fractions = table_profile.sizes / table_profile.sizes.sum()
    for index, values in enumerate(series):
        cycle, color_index = divmod(index, len(COLORS))
        line, *_ = ax.plot(values, _DASHES[cycle % len(_DASHES)], color=COLORS[color_index])
        line.set_label(f"{table_profile.clusters[index]} ({format_percent(fractions[index])})")
    if len(series) <= _MAX_LABELED_CLUSTERS:
        ax.legend(title="cluster", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
