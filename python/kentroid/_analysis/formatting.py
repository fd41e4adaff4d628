"""Formatting of names, values and small tables."""

from collections.abc import Container, Mapping, Sequence
from html import escape
from os.path import commonprefix

import numpy as np

from .._core import Array, Floats
from .columns import NumericColumn

SECONDS_PER_DAY = 86_400
_TIME_UNITS = {"days": SECONDS_PER_DAY, "h": 3600, "min": 60}


def truncate(text: str, length: int) -> str:
    """`text` on one line, cut to at most `length` characters."""
    text = " ".join(text[: 4 * length].split())
    return text if len(text) <= length else text[: length - 1].rstrip() + "…"


def truncate_unique(texts: Sequence[str], length: int) -> list[str]:
    """Truncates `texts`. Those with a common prefix are elided in the middle to stay distinct."""
    collisions: dict[str, set[str]] = {}
    for text in texts:
        collisions.setdefault(truncate(text, length), set()).add(text)
    truncated = {}
    for prefix, group in collisions.items():
        if len(group) == 1:
            truncated[group.pop()] = prefix
            continue
        common = commonprefix(list(group))  # noqa: RUF071 (the texts are not paths)
        head = common[: length // 3].rstrip()
        # The suffix starts at a word boundary, if there is one nearby.
        start = max(common.rfind(" ") + 1, common.rfind("_") + 1)
        start = start if len(common) - start <= length // 4 else len(common)
        ordered = sorted(group)
        tails = (
            truncate_unique([text[start:] for text in ordered], max(length - len(head) - 1, 2))
            if start
            else ordered
        )
        truncated |= {text: f"{head}…{tail}" for text, tail in zip(ordered, tails, strict=True)}
    return [truncated[text] for text in texts]


def format_percent(fraction: float) -> str:
    """An integer percentage. Only exact values are shown as 0% and 100%."""
    return (
        "<1%"
        if 0 < fraction < 0.005
        else ">99%"
        if 0.995 <= fraction < 1 - 1e-9
        else f"{fraction:.0%}"
    )


def format_values(column: NumericColumn, values: Floats) -> list[str]:
    """Formats `values` in the unit of `column`, with enough precision to distinguish them."""
    present = values[np.isfinite(values)]
    if not present.size:
        return [""] * len(values)
    largest = np.abs(present).max()
    if column.kind == "duration":
        unit = next((name for name, size in _TIME_UNITS.items() if largest >= 2 * size), "s")
        amounts = _format_numbers(values / _TIME_UNITS.get(unit, 1), ",")
        return [text and f"{text} {unit}" for text in amounts]
    if column.is_time:
        length = 10 if column.maximum - column.minimum > 10 * SECONDS_PER_DAY else 19
        times = column.decode_times(values.round())
        return ["" if time is None else str(time).replace("T", " ")[:length] for time in times]
    return _format_numbers(values, "" if is_year_range(column) else ",")


def is_year_range(column: NumericColumn) -> bool:
    """Whether the range of the column is plausible for calendar years."""
    return (
        column.minimum >= 1000 and column.maximum < 2200 and column.maximum - column.minimum < 300
    )


def _format_numbers(values: Floats, separator: str) -> list[str]:
    present = values[np.isfinite(values)]
    largest = np.abs(present).max()
    if largest and not 0.001 <= largest < 1e12:
        return ["" if np.isnan(value) else f"{value:.3g}" for value in values]
    # Three significant digits of the median, or more if the range is narrow.
    median = np.median(np.abs(present)) or largest or 1
    resolution = min(median / 100, np.ptp(present) / 4 or np.inf)
    max_decimals = int(np.clip(-np.floor(np.log10(resolution)), 0, 6))
    is_exact = (
        np.allclose(present.round(count), present, 1e-6, 0) for count in range(max_decimals)
    )
    decimals = next((count for count, exact in enumerate(is_exact) if exact), max_decimals)
    return ["" if np.isnan(value) else f"{value:z{separator}.{decimals}f}" for value in values]


def make_unique_name(name: str, used_names: Container[str]) -> str:
    while name in used_names:
        name += "_"
    return name


def format_column_name(name: str) -> str:
    """A column's name for use in a phrase, where a bare index would read as a value."""
    return f"column {name}" if name.isdecimal() else name


def format_text_table(
    columns: Mapping[str, Array], annotations: Mapping[int, str] | None = None
) -> str:
    """Aligns numeric columns without eliding any. `annotations` are appended to their rows."""
    cells = [[name, *_format_table_column(values)] for name, values in columns.items()]
    cells = [[cell.rjust(max(map(len, column))) for cell in column] for column in cells]
    lines = ["  ".join(row) for row in zip(*cells, strict=True)]
    for row, annotation in (annotations or {}).items():
        lines[1 + row] += f"  {annotation}"
    return "\n".join(lines)


def format_html_table(
    columns: Mapping[str, Array], annotations: Mapping[int, str] | None = None
) -> str:
    """What `format_text_table` shows, as HTML."""
    head = "".join(f"<th>{escape(name)}</th>" for name in columns) + "<th></th>" * bool(annotations)
    body = ""
    for row, texts in enumerate(zip(*map(_format_table_column, columns.values()), strict=True)):
        body += "<tr>" + "".join(f"<td>{text}</td>" for text in texts)
        if annotations:
            body += f'<th style="text-align: left">{escape(annotations.get(row, ""))}</th>'
        body += "</tr>"
    return (
        f'<table style="text-align: right"><thead><tr>{head}</tr></thead>'
        f"<tbody>{body}</tbody></table>"
    )


def _format_table_column(values: Array) -> list[str]:
    """Numbers with the same decimals, enough for four digits of the largest."""
    largest = np.abs(values[np.isfinite(values)]).max(initial=0) or 1
    decimals = 0 if values.dtype.kind == "i" else max(0, 3 - max(0, int(np.log10(largest))))
    specification = f",.{decimals}f" if 0.001 <= largest < 1e9 else ".3e"
    return ["-" if np.isnan(value) else format(value, specification) for value in values]
