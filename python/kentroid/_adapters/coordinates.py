"""Finds the columns of latitude and longitude by their names."""

import re
from collections.abc import Hashable

from .._core import Names

_LATITUDE_WORDS = {"lat", "latitude"}
_LONGITUDE_WORDS = {"lon", "lng", "long", "longitude"}


def _find_columns(names: Names, keywords: set[str]) -> list[int]:
    """Returns the columns whose name is a keyword or, if none is, contains one: ``pickup_lat``."""
    words = list(map(_split_words, names or ()))
    matches = [index for index, name_words in enumerate(words) if name_words & keywords]
    return [index for index in matches if len(words[index]) == 1] or matches


def _split_words(name: Hashable) -> set[str]:
    return {word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(name))}


def is_longitude_first(names: Names) -> bool:
    """Whether the `names` of two columns identify the first as the longitude."""
    matches = _find_columns(names, _LATITUDE_WORDS), _find_columns(names, _LONGITUDE_WORDS)
    return matches in (([1], [0]), ([1], []), ([], [0]))


def find_coordinate_columns(names: Names, column_count: int) -> list[int]:
    """Returns the indices of the two coordinate columns, in ascending order."""
    latitudes = _find_columns(names, _LATITUDE_WORDS)
    longitudes = _find_columns(names, _LONGITUDE_WORDS)
    if len(latitudes) == len(longitudes) == 1 and latitudes != longitudes:
        return sorted(latitudes + longitudes)
    if column_count == 2 and len(latitudes) <= 1 and len(longitudes) <= 1:
        return [0, 1]
    actual = (
        f"{column_count} unnamed columns" if names is None else f"the columns {list(names)[:50]}"
    )
    raise ValueError(
        "The great_circle metric needs one column of latitudes and one of longitudes, in degrees: "
        f"either these two alone, or with names such as lat and lon. X has {actual}."
    )
