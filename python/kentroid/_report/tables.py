"""The page's tables: the comparison of the segments, the representatives, and the outliers."""

from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np

from .._analysis.column_profiles import (
    CategoricalProfile,
    NumericProfile,
    compute_frequency_effects,
)
from .._analysis.formatting import format_percent, truncate
from .._core import Floats
from .data import ReportData
from .formatting import (
    MAX_TEXT_LENGTH,
    ValueProfile,
    format_category,
    format_locations,
    format_row_value,
)
from .markup import Content, get_tint_style, new_name_tag, new_tag

#: The limits on the columns of the comparison and of the representatives, and on categories.
MAX_COMPARED_COLUMNS, _MAX_REPRESENTATIVE_COLUMNS, _MAX_CATEGORIES = 40, 12, 5
#: A column with no more categories than this shows them all.
_MAX_UNFILTERED_CATEGORIES = 8
#: A category below this frequency in every segment is omitted.
_MIN_FREQUENCY = 0.02
#: The limits on the listed outliers, in total and per column.
_MAX_OUTLIERS, _MAX_OUTLIERS_PER_COLUMN = 10, 3
_DIRECTIONS = {"high": "high", "low": "low", "differs": "rare"}


def _build_table(css_class: str, head: Content, *bodies: Content) -> Element:
    table = new_tag(f"table.{css_class}", new_tag("thead", new_tag("tr", head)), bodies)
    return new_tag("div.scroll", table, tabindex="0")


def build_comparison_table(report: ReportData) -> Element:
    head = [
        new_name_tag(
            "th",
            cluster,
            new_tag("small", format_percent(report.fractions[cluster])),
            style=get_tint_style(rank),
            scope="col",
        )
        for rank, cluster in enumerate(report.clusters_by_size)
    ]
    ranked = sorted(
        report.ranked_profiles, key=lambda profile: profile.name in report.feature_names
    )
    bodies = (
        new_tag("tbody", _build_comparison_rows(report, profile))
        for profile in ranked[:MAX_COMPARED_COLUMNS]
    )
    return _build_table(
        "comparison", [new_tag("td"), head, new_tag("th", "all rows", scope="col")], bodies
    )


def _build_comparison_rows(report: ReportData, profile: ValueProfile) -> Iterator[Element]:
    def build_heading(*details: str) -> Element:
        remark = "" if profile.name in report.feature_names else new_tag("em", "only profiled")
        notes = (new_tag("small", detail) for detail in details)
        return new_tag("th", report.titles[profile.name], " ", notes, " ", remark, scope="row")

    if isinstance(profile, NumericProfile):
        label = build_heading("median" if profile.uses_medians else "mean")
        yield _build_shaded_row(report, label, format_locations(profile), profile.effects)
        return
    categories = _select_categories(report, profile)
    if len(categories) > 1:
        yield new_tag(
            "tr", build_heading(), new_tag("td", colspan=str(len(report.clusters_by_size) + 1))
        )
    for category, fractions in zip(categories, profile.get_frequencies(categories).T, strict=True):
        text = format_category(profile, category)
        overall = np.array(profile.get_overall_frequency(category))
        label = (
            new_tag("th.level", text, scope="row") if len(categories) > 1 else build_heading(text)
        )
        texts = list(map(format_percent, np.append(fractions, overall)))
        yield _build_shaded_row(report, label, texts, compute_frequency_effects(fractions, overall))


def _select_categories(report: ReportData, profile: CategoricalProfile) -> list[int]:
    """The categories that differ most between the segments. Of two categories, only one."""
    column = profile.column
    frequent = np.argsort(-column.counts, kind="stable")[: 20 * _MAX_CATEGORIES]
    if len(frequent) == 2:
        texts = [format_category(profile, category).lower() for category in frequent]
        return [int(frequent[texts.index("yes") if "yes" in texts else 1])]
    # The two most frequent categories are always kept.
    is_seen = profile.get_frequencies(frequent).max(0) >= _MIN_FREQUENCY
    frequent = frequent[is_seen | (np.arange(len(frequent)) < 2)]
    effects = compute_frequency_effects(
        profile.get_frequencies(frequent), column.counts[frequent] / column.total_weight
    )
    max_count = len(frequent) if len(frequent) <= _MAX_UNFILTERED_CATEGORIES else _MAX_CATEGORIES
    selected = frequent[
        np.sort(np.argsort(-report.table_profile.sizes @ effects**2, kind="stable")[:max_count])
    ]
    # Short categories are grades or codes, which are shown sorted.
    if column.order or all(len(profile.format_category(category)) <= 2 for category in selected):
        return [category for category in column.sort_categories() if category in selected]
    return list(map(int, selected))


def _build_shaded_row(
    report: ReportData, label: Element, texts: list[str], effects: Floats
) -> Element:
    def build_cell(cluster: int) -> Element:
        color = "230,140,20" if effects[cluster] > 0 else "70,110,200"
        opacity = 0.36 * np.clip(abs(effects[cluster]) - 0.1, 0, 1.5)
        return new_tag("td", texts[cluster] or "–", style=f"background:rgba({color},{opacity:.2f})")

    return new_tag(
        "tr", label, map(build_cell, report.clusters_by_size), new_tag("td.overall", texts[-1])
    )


def _format_row_label(report: ReportData, row: int) -> str:
    return truncate(str(row if report.index is None else report.index[row]), MAX_TEXT_LENGTH)


def _get_alignment(profile: ValueProfile) -> str:
    return "number" if isinstance(profile, NumericProfile) else "text"


def build_representatives_table(report: ReportData) -> Element:
    profiles = report.ranked_profiles[:_MAX_REPRESENTATIVE_COLUMNS]
    head: Content = [
        new_tag("th", "row"),
        (new_tag(f"th.{_get_alignment(each)}", report.titles[each.name]) for each in profiles),
    ]

    def build_row(row: int) -> Element:
        cells = (
            new_tag(f"td.{_get_alignment(each)}", format_row_value(each, row)) for each in profiles
        )
        return new_tag("tr", new_tag("td.muted", _format_row_label(report, row)), cells)

    def build_body(rank: int, cluster: int) -> Element:
        name = new_name_tag("span.named", cluster, style=get_tint_style(rank))
        heading = new_tag(
            "tr", new_tag("th", name, colspan=str(len(profiles) + 1), scope="rowgroup")
        )
        return new_tag("tbody", heading, map(build_row, report.representatives[cluster]))

    return _build_table(
        "rows", head, (build_body(*each) for each in enumerate(report.clusters_by_size))
    )


def build_outliers_table(report: ReportData) -> Element:
    profiles = {profile.name: profile for profile in report.profiles}
    lines: list[Element] = []
    counts: Counter[str] = Counter()
    for row, score, name, direction in report.outliers:
        if name is None or name not in profiles or counts[name] == _MAX_OUTLIERS_PER_COLUMN:
            continue
        counts[name] += 1
        profile, cluster = profiles[name], report.table_profile.analysis.labels[row]
        if isinstance(profile, NumericProfile):
            typical_value = format_locations(profile)[cluster]
        else:
            typical_value = format_category(profile, profile.top_categories[cluster, 0])
        segment = new_name_tag(
            "span.named", cluster, style=get_tint_style(report.clusters_by_size.index(cluster))
        )
        lines.append(
            new_tag(
                "tr",
                new_tag("td.muted", _format_row_label(report, row)),
                new_tag("td", report.titles[name]),
                new_tag(
                    "td.number",
                    new_tag("b", format_row_value(profile, row)),
                    new_tag("small", _DIRECTIONS[direction]),
                ),
                new_tag("td.number", typical_value),
                new_tag("td.number", f"{score:,.0f}"),
                new_tag("td", segment),
            )
        )
        if len(lines) == _MAX_OUTLIERS:
            break
    head = [new_tag("th", "row"), new_tag("th", "column")]
    head += [new_tag("th.number", text) for text in ("value", "usual in segment", "score")]
    return _build_table("rows", [head, new_tag("th", "segment")], new_tag("tbody", lines))
