"""Colors, text options and axes that all plots share."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes as Axes

from .._params import reject_parameter

#: More tick labels than this overlap.
MAX_TICKS = 30
#: Disables math parsing of users' text, such as "$10-$20".
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
#: The Okabe–Ito palette, which is distinguishable under all common color vision deficiencies.
COLORS = np.array(
    ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#666666"]
)


def get_or_create_axes(
    owner: str, ax: Axes | None, size: tuple[float, float] | None = None
) -> Axes:
    if not isinstance(ax, Axes | None):
        reject_parameter(owner, "ax", ax, "a matplotlib Axes or None")
    return plt.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def format_sample_size(sample_size: int, row_count: int) -> str:
    """A suffix for the title of a plot that shows only a sample."""
    return f", {sample_size:,} of {row_count:,} rows" if sample_size < row_count else ""
