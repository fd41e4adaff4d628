"""Values, counts and conclusions as the reports write them."""

from typing import TypeAlias

import numpy as np

from .._analysis.column_profiles import CategoricalProfile, NumericProfile
from .._analysis.formatting import format_column_name, format_values, truncate, truncate_unique
from .._analysis.k_selector import MIN_ROWS_FOR_MODE_TEST
from .._core import Floats

ValueProfile: TypeAlias = NumericProfile | CategoricalProfile

MAX_TEXT_LENGTH = 60
#: The minimum stability of the grades "firm" and "fair" (Hennig, 2007).
FIRM_STABILITY, FAIR_STABILITY = 0.85, 0.6


def format_titles(profiles: list[ValueProfile], length: int) -> dict[str, str]:
    """The column names, truncated so that those with a common prefix stay distinct."""
    names = [profile.name for profile in profiles]
    return dict(
        zip(names, truncate_unique(list(map(format_column_name, names)), length), strict=True)
    )


def format_category(profile: CategoricalProfile, category: int) -> str:
    if profile.column.is_binary:
        return "yes" if profile.column.categories[category] else "no"
    return truncate(profile.format_category(category), MAX_TEXT_LENGTH) or "(blank)"


def format_locations(profile: NumericProfile) -> list[str]:
    """The mean or the median of each cluster, and last that of all rows."""
    return format_values(profile.column, np.append(profile.locations, profile.overall_location))


def format_row_value(profile: ValueProfile, row: int) -> str:
    """One value of the table, or an empty string if it is missing."""
    if isinstance(profile, CategoricalProfile):
        code = int(profile.column.codes[row])
        return format_category(profile, code - 1) if code else ""
    value = profile.column.values[row]
    if profile.column.is_time or np.isnan(value) or value == int(value):
        return format_values(profile.column, np.array([value], float))[0]
    return f"{value:,.2f}" if abs(value) >= 1000 else f"{value:.5g}"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(words: list[str], max_count: int = 8) -> str:
    """Joins at most `max_count` words with commas and a final "and"."""
    words = (
        words
        if len(words) <= max_count
        else [*words[: max_count - 1], f"{len(words) - max_count + 1} more"]
    )
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def grade_stability(stability: float) -> str:
    """Grades the rounded value, or 0.848 would be shown as "fair 85%"."""
    rounded = round(float(stability), 2)
    return "firm" if rounded >= FIRM_STABILITY else "fair" if rounded >= FAIR_STABILITY else "shaky"


def describe_modality(natural: bool, row_count: int) -> tuple[str, str]:
    """A heading and its explanation."""
    if natural:
        return (
            "The rows form natural groups",
            "There are gaps between groups of rows, though not always between every two segments.",
        )
    if row_count < MIN_ROWS_FOR_MODE_TEST:
        return (
            "There are too few rows to test for natural groups",
            "No clear gap was found, but in so few rows even a real one would hardly show.",
        )
    return (
        "The segments are slices of one cloud",
        "No clear gap was found. Slices can be useful, but their borders are a choice.",
    )


def describe_stability(stability: Floats) -> tuple[str, str]:
    """A heading and its explanation."""
    words = list(map(grade_stability, stability))
    firm_count, shaky_count = words.count("firm"), words.count("shaky")
    verb = "is" if firm_count < 2 else "are"
    heading = f"{firm_count or 'None'} of the {len(stability)} segments {verb} firm"
    if firm_count == len(stability):
        heading = "Every segment is firm"
    low, high = f"{stability.min():.0%}", f"{stability.max():.0%}"
    overlap = low if low == high else f"{low} to {high}"
    explanation = (
        f"When the rows are resampled, the segments come back with an overlap of {overlap}."
    )
    return heading, explanation + (" Do not rely on a shaky one." if shaky_count else "")
