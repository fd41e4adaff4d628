"""Axes of longitude and latitude, in an equirectangular projection."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from .._core import Array

#: The limit on the latitude of true scale. At a pole, the aspect ratio would be infinite.
_MAX_STANDARD_PARALLEL = 80


def configure_map_axes(
    ax: Axes, longitudes: tuple[Array, Array], latitudes: tuple[Array, Array]
) -> list[tuple[Array, Array]]:
    """Makes `ax` a map. Takes and returns each coordinate of the rows and of the centers."""
    west = _find_western_edge(np.concatenate(longitudes))
    rows, centers = (west + (each.astype(float) - west) % 360 for each in longitudes)
    all_latitudes = np.concatenate(latitudes)
    standard_parallel = min(
        abs(all_latitudes.min() + all_latitudes.max()) / 2, _MAX_STANDARD_PARALLEL
    )
    ax.set_aspect(1 / np.cos(np.radians(standard_parallel)))
    ax.set(xlabel="longitude", ylabel="latitude")
    ax.xaxis.set_major_formatter(partial(_format_degrees, "WE"))
    ax.yaxis.set_major_formatter(partial(_format_degrees, "SN"))
    return [(rows, centers), latitudes]


def _find_western_edge(longitudes: Array) -> float:
    """The middle of the widest empty interval, so that points near the date line stay together."""
    ordered = np.sort((longitudes.astype(float) + 180) % 360 - 180)
    gaps = np.diff(ordered, prepend=ordered[-1] - 360)
    # A world map begins at the date line, as usual.
    widest = gaps.argmax() if gaps.max() > gaps[0] + 60 else 0
    return float(ordered[widest] - gaps[widest] / 2)


def _format_degrees(hemispheres: str, value: float, tick_index: object) -> str:
    value = round((value + 180) % 360 - 180, 6)
    return f"{abs(value):.9g}°{hemispheres[bool(value > 0)] if value % 180 else ''}"
