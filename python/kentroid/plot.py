"""Plots of a fitted model. Each function takes ``ax=`` and returns the Axes that it drew on."""

from typing import Any

from ._analysis.cluster_analysis import ClusterAnalysis
from ._analysis.profile import TableProfile
from ._diagnostics import Diagnostics
from ._params import check_integer, check_option
from ._plotting.clusters import draw_clusters
from ._plotting.profiles import draw_profiles
from ._plotting.silhouette import draw_silhouettes
from ._plotting.style import Axes

__all__ = ["clusters", "profiles", "silhouette"]


def clusters(model: Any, X: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the rows of X by cluster, with each center marked by its number.

    One or two columns are drawn as they are, and points under ``metric="great_circle"`` as a map.
    More columns are projected on the two principal axes of the model's own distance. Fixed centers
    are squares. Of a large X, a sample that covers every cluster is drawn.
    """
    return draw_clusters(ClusterAnalysis.from_input(model, X), ax)


def profiles(
    model: Any,
    X: Any,
    *,
    ax: Axes | None = None,
    max_columns: int = 15,
    kind: str = "auto",
    about: Any = None,
    sample_weight: Any = None,
) -> Axes:
    """Draw how each cluster differs from all rows.

    ``kind="grid"`` draws the columns that differ most. A cell shows the cluster's mean or median,
    or its most over-represented category and its frequency. Its color is the difference from
    all rows, in standard deviations. ``kind="lines"`` draws each cluster's means as a line through
    the numeric columns, in their order. ``"auto"`` draws lines if the columns form a series.
    ``about`` and ``sample_weight`` are as in :func:`kentroid.describe`.
    """
    check_integer("profiles", "max_columns", max_columns)
    check_option("profiles", "kind", kind, ("auto", "grid", "lines"))
    with Diagnostics() as diagnostics:
        analysis = ClusterAnalysis.from_input(model, X, sample_weight, diagnostics)
        columns = analysis.read_columns(diagnostics, about)
    table_profile = TableProfile.from_columns(analysis, columns)
    return draw_profiles(table_profile, kind, max_columns, ax, has_about=about is not None)


def silhouette(model: Any, X: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each cluster's silhouettes in the model's own distance, widest first.

    Of a large X, a sample that covers every cluster is scored.
    """
    return draw_silhouettes(ClusterAnalysis.from_input(model, X), ax)
