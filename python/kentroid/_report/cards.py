"""A card for each segment, with its most distinctive columns."""

from xml.etree.ElementTree import Element

import numpy as np

from .._analysis.column_profiles import CategoricalProfile, NumericProfile
from .._analysis.describe import MIN_EFFECT
from .._analysis.formatting import format_percent
from .._analysis.sampling import compute_quantiles
from .data import ReportData
from .formatting import (
    ValueProfile,
    format_category,
    format_count,
    format_locations,
    grade_stability,
)
from .markup import get_tint_style, new_name_tag, new_tag

#: A card shows at most this many features, and this many excluded columns.
_MAX_FEATURES, _MAX_EXCLUDED_COLUMNS = 5, 2


def build_card(report: ReportData, rank: int, cluster: int) -> Element:
    grade = grade_stability(report.stability[cluster])
    ranked = sorted(report.profiles, key=lambda profile: -abs(profile.effects[cluster]))
    features = [profile for profile in ranked if profile.name in report.feature_names]
    distinctive = [
        profile for profile in features if abs(profile.effects[cluster]) >= MIN_EFFECT
    ] or features
    excluded = [
        profile
        for profile in ranked
        if profile.name not in report.feature_names
        # Among many categories, one is always slightly over-represented by chance.
        if isinstance(profile, NumericProfile)
        or len(profile.column.categories) == 2
        or profile.effects[cluster] >= MIN_EFFECT
    ]
    shown = (
        _drop_redundant_columns(distinctive, cluster)[:_MAX_FEATURES]
        + excluded[:_MAX_EXCLUDED_COLUMNS]
    )
    return new_tag(
        "article.card",
        new_name_tag("h3", cluster),
        new_tag(
            "p.size",
            new_tag("strong", format_percent(report.fractions[cluster])),
            new_tag("span", f"{format_count(report.sizes[cluster], 'row')} · cluster {cluster}"),
            new_tag(f"span.badge.{grade}", f"{grade} {report.stability[cluster]:.0%}"),
        ),
        new_tag("ul", (_build_column_item(report, profile, cluster) for profile in shown)),
        style=get_tint_style(rank),
    )


def _drop_redundant_columns(profiles: list[ValueProfile], cluster: int) -> list[ValueProfile]:
    """Drops columns that repeat an earlier one's category and frequency, such as "no internet"."""
    first: dict[object, ValueProfile] = {}
    for profile in profiles:
        key: object = profile.name
        if (
            isinstance(profile, CategoricalProfile)
            and (category := profile.distinctive[cluster]) >= 0
        ):
            key = (
                profile.format_category(category),
                profile.distinctive_frequencies[cluster],
                profile.get_overall_frequency(category),
            )
        first.setdefault(key, profile)
    return list(first.values())


def _build_column_item(report: ReportData, profile: ValueProfile, cluster: int) -> Element:
    title = report.titles[profile.name]
    if isinstance(profile, NumericProfile):
        *in_segment, overall = format_locations(profile)
        label, value, bars = (
            [title],
            in_segment[cluster],
            _build_range_bars(report, profile, cluster),
        )
    else:
        category = profile.distinctive[cluster]
        if category < 0 or (
            profile.name not in report.feature_names and len(profile.column.categories) == 2
        ):
            # A binary outcome is shown as the rate of its rarer category in every segment.
            category = profile.column.counts.argmin()
        fraction, in_all_rows = (
            profile.get_frequencies([category])[cluster, 0],
            profile.get_overall_frequency(category),
        )
        label = [f"{title}: ", format_category(profile, category)]
        value, overall = format_percent(fraction), format_percent(in_all_rows)
        bars = [_build_bar("all", 0, in_all_rows), _build_bar("own", 0, fraction)]
    return new_tag(
        "li" if profile.name in report.feature_names else "li.excluded",
        new_tag("span.label", label[0], (new_tag("b", each) for each in label[1:])),
        new_tag("span.value", new_tag("b", value or "–"), new_tag("small", f" all {overall}")),
        new_tag("span.track", bars),
    )


def _build_range_bars(report: ReportData, profile: NumericProfile, cluster: int) -> list[Element]:
    """The interquartile ranges of all rows and of the segment, between percentiles 2 and 98."""
    sample = report.sample
    values = profile.column.values[sample.rows]
    start, *in_all_rows, end = compute_quantiles(values, sample.weights, [0.02, 0.25, 0.75, 0.98])
    in_segment = compute_quantiles(values[sample.labels == cluster], None, [0.25, 0.75])
    if np.isnan(in_segment).any():
        return []
    start, end = min(start, in_segment[0]), max(end, in_segment[1])
    bounds = (np.array([in_all_rows, in_segment]) - start) / ((end - start) or 1)
    return [_build_bar("all.range", *bounds[0]), _build_bar("own.range", *bounds[1])]


def _build_bar(css_classes: str, start: float, end: float) -> Element:
    start = min(start, 0.985)
    return new_tag(f"i.{css_classes}", style=f"left:{start:.1%};width:{max(end - start, 0):.1%}")
