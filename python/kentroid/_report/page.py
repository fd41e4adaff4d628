"""The HTML page of a segmentation. It has no script and no external resource."""

from collections import Counter
from collections.abc import Iterator, Sequence
from importlib.resources import files
from xml.etree.ElementTree import Element

from .._analysis.formatting import format_percent, truncate
from .._kentroid import __version__
from .cards import build_card
from .data import MIN_OUTLIER_SCORE, ReportData
from .formatting import (
    FAIR_STABILITY,
    FIRM_STABILITY,
    MAX_TEXT_LENGTH,
    describe_modality,
    describe_stability,
    format_count,
    format_list,
)
from .markup import get_tint_style, insert_names, new_tag, serialize_html
from .tables import (
    MAX_COMPARED_COLUMNS,
    build_comparison_table,
    build_outliers_table,
    build_representatives_table,
)

_HEAD = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
"""


def render_document(title: str, sections: Sequence[Element], names: Sequence[str]) -> str:
    head = _HEAD + serialize_html(new_tag("title", title))
    body = render_fragment(title, sections, names)
    return f'{head}</head><body style="margin:0">{body}</body></html>\n'


def render_fragment(title: str, sections: Sequence[Element], names: Sequence[str]) -> str:
    """The page for embedding. The ``_ignore`` classes keep MathJax from parsing "$10-$20"."""
    style = files(__package__).joinpath("page.css").read_text("utf-8")
    body = "\n".join(serialize_html(insert_names(section, names)) for section in sections)
    opening = '<div class="kentroid tex2jax_ignore mathjax_ignore">'
    return f"{opening}<style>{style}</style>{serialize_html(new_tag('h1', title))}{body}</div>"


def build_sections(report: ReportData) -> Iterator[Element]:
    """The page below its title, with placeholders for the segment names."""
    order, rows = report.clusters_by_size, format_count(report.row_count, "row")
    columns = format_count(len(report.feature_names), "column")
    yield new_tag(
        "p.lead", f"{format_count(len(order), 'segment')} of {rows}, formed from {columns}."
    )
    yield new_tag(
        "div.shares",
        (
            new_tag(
                "span",
                format_percent(report.fractions[cluster])
                if report.fractions[cluster] > 0.08
                else "",
                style=f"{get_tint_style(rank)};flex-grow:{report.sizes[cluster]}",
            )
            for rank, cluster in enumerate(order)
        ),
    )
    conclusions = [
        describe_modality(report.natural, report.row_count),
        describe_stability(report.stability[order]),
    ]
    yield new_tag(
        "div.verdicts", (new_tag("p", new_tag("b", heading), text) for heading, text in conclusions)
    )
    has_excluded = any(profile.name not in report.feature_names for profile in report.profiles)
    yield _build_section(
        "The segments",
        "Each name holds for most of a segment's rows, not for all. Coloured bars show the segment "
        "and grey bars all rows: a share for a category, and the middle half for a number. "
        "A number is given by its mean, or by its median if it is skewed."
        + " Columns below a dashed line had no say in forming the segments."
        * has_excluded,
        new_tag(
            "div.cards", (build_card(report, rank, cluster) for rank, cluster in enumerate(order))
        ),
    )
    omitted = len(report.profiles) - MAX_COMPARED_COLUMNS
    yield _build_section(
        "Side by side",
        "Orange is above all rows and blue is below. The columns that differ most come first"
        + (f", and the last {omitted:,} are not shown." if omitted > 0 else "."),
        build_comparison_table(report),
    )
    yield _build_section(
        "Typical rows",
        "The rows nearest to each segment's centre.",
        build_representatives_table(report),
    )
    if report.outliers:
        yield _build_section(
            "Unusual rows", _describe_outliers(report), build_outliers_table(report)
        )
    else:
        yield _build_section("Unusual rows", "No row stands far out from the rest.")
    yield new_tag(
        "section",
        new_tag("h2", "Notes"),
        new_tag(
            "ul.notes", (new_tag("li", note) for note in [*report.notes, *_describe_method(report)])
        ),
    )


def _build_section(heading: str, explanation: str, *content: Element) -> Element:
    return new_tag(
        "section", new_tag("h2", heading), new_tag("p.explanation", explanation), content
    )


def _describe_outliers(report: ReportData) -> str:
    count = len(report.outliers)
    fraction = count / len(report.table_profile.analysis.labels)
    causes = Counter(each.column_name for each in report.outliers).most_common()
    parts = [
        f"{truncate(name, MAX_TEXT_LENGTH)} ({rows:,})" for name, rows in causes if name is not None
    ]
    return (
        f"{format_count(count, 'row')} ({format_percent(fraction)}) "
        f"{'lies' if count == 1 else 'lie'} over {MIN_OUTLIER_SCORE} robust standard deviations out"
        + (f", because of {format_list(parts, 4)}" if parts else "")
        + ". Check the worst of each kind, below, for errors and codes for “missing”."
    )


def _describe_method(report: ReportData) -> list[str]:
    first, last = report.cluster_counts[0], report.cluster_counts[-1]
    choice = "was given" if first == last else f"was chosen from {first} to {last}"
    return [
        f"Made by kentroid {__version__} with k-prototypes, on robustly scaled columns with "
        f"learned weights. The number of segments {choice}.",
        "Stability is a segment's mean overlap (Jaccard) with its best match in fits on resampled "
        f"rows. It is firm from {FIRM_STABILITY:.0%}, fair from {FAIR_STABILITY:.0%}, and shaky "
        "below that.",
    ]
