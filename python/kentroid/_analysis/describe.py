"""A table that summarizes each cluster."""

from typing import Any

import numpy as np

from .._core import Floats
from .._diagnostics import Diagnostics
from .._estimators.kmedoids import KMedoids
from .._frames import IndexedText
from .._params import check_integer, check_option, reject_parameter
from .cluster_analysis import ClusterAnalysis
from .column_profiles import CategoricalProfile, NumericProfile
from .columns import NumericColumn
from .formatting import make_unique_name, truncate
from .inputs import LazySample, build_table_like, is_lazy
from .profile import ColumnProfile, TableProfile
from .text_profiles import TextProfile

#: ``set_apart`` names at most this many columns, each with at least this effect size.
_MAX_DISTINCTIVE_COLUMNS, MIN_EFFECT = 3, 0.2
#: A category with this frequency in a cluster is shown without the second most frequent one.
_DOMINANT_FREQUENCY = 0.6
#: pandas truncates longer text, in a terminal and in a notebook.
_MAX_TEXT_LENGTH = 49
#: Ties are detected in blocks of this many distances.
_BLOCK_SIZE = 1 << 22


def describe(
    model: Any,
    X: Any,
    *,
    about: Any = None,
    sample_weight: Any = None,
    long: bool = False,
    max_columns: int | None = None,
) -> Any:
    """Summarize each cluster of X.

    Parameters
    ----------
    model : fitted estimator, or a Pipeline that ends in one
    X : dataframe, array, list of rows, scan or Dask collection
        Columns that the model does not use are profiled too. Of a scan or a Dask collection, up
        to 100,000 random rows are read. ``size`` is then an estimate for all rows, and a column
        ``sampled`` has the rows behind each cluster's figures.
    about : dataframe, or list of texts or values, optional
        More to profile, row for row with X, such as the texts behind embeddings.
    sample_weight : array of shape (n_samples,), optional
        A row of weight 2 counts as two equal rows.
    long : bool, default=False
        Give a row for each cluster and column, with every figure as a number.
    max_columns : int, optional
        Keep only this many of the most distinctive columns. 0 gives the narrowest table.

    Returns
    -------
    table, in X's own dataframe library
        A row for each cluster: ``cluster``, ``size``, ``share``, then the columns with the most
        distinctive first, and last the columns that most ``set_apart`` the cluster. A numeric
        column has its mean, and a skewed one its median too, as ``price_median``. A categorical
        column has its top categories with their frequency in the cluster and in all rows. Free text
        has the cluster's distinctive words, and a typical text. If any rows are as near to another
        center as to their own, ``tied`` has their fraction.

        The long form has ``cluster``, ``size``, ``share``, ``column``, the most over-represented
        category or word as ``level``, its frequency or the mean as ``value``, the same ``overall``,
        their difference in standard deviations as ``effect``, and a skewed column's ``median``.
        Times are in seconds there.

    Examples
    --------
    >>> from kentroid import KPrototypes, describe
    >>> rows = [[20, "rent"], [24, "rent"], [60, "own"], [70, "own"]]
    >>> model = KPrototypes(2, init=[rows[0], rows[2]]).fit(rows)
    >>> list(describe(model, rows)["1"])
    ['rent 100% (all 50%)', 'own 100% (all 50%)']
    """
    check_option("describe", "long", long, (True, False))
    if max_columns is not None:
        expected = "None or an int in the range [0, inf)"
        check_integer("describe", "max_columns", max_columns, expected, lambda count: count >= 0)
    is_sample = False
    if is_lazy(X):
        if about is not None:
            reject_parameter(
                "describe", "about", about, "None for a lazy X, which can hold those columns"
            )
        sample = LazySample.draw(X, sample_weight)
        X, is_sample = sample.X, not sample.is_complete
        sample_weight = sample.weights if is_sample or sample_weight is not None else None
    with Diagnostics() as diagnostics:
        analysis = ClusterAnalysis.from_input(model, X, sample_weight, diagnostics)
        columns = analysis.read_columns(diagnostics, about)
    table_profile = TableProfile.from_columns(analysis, columns)
    shown = table_profile.ranked_columns[:max_columns]
    table: dict[str, Any] = {
        "cluster": table_profile.clusters,
        "size": table_profile.sizes,
        "share": table_profile.sizes / table_profile.sizes.sum(),
    }
    if is_sample:
        table["sampled"] = np.bincount(
            analysis.grouping.labels, minlength=len(table_profile.clusters)
        )
    if long:
        return build_table_like(X, _build_long_form(shown, table))
    if (tied := _compute_tied_fractions(analysis)).any():
        table["tied"] = tied
    if isinstance(analysis.estimator, KMedoids) and not analysis.rows.has_columns:
        table["medoid"] = [*_list_medoids(analysis.estimator), None][: len(table_profile.clusters)]
    table |= summarize_columns(shown, [*table, "set_apart"])
    if table_profile.columns or "medoid" not in table:
        # Last, since dataframe libraries elide the middle columns of a wide table.
        table["set_apart"] = [
            _format_distinctive_columns(table_profile, cluster)
            for cluster in range(len(table_profile.clusters))
        ]
    return build_table_like(X, table)


def summarize_columns(profiles: list[ColumnProfile], reserved_names: list[str]) -> dict[str, Any]:
    """One summary value per cluster for each column, under names other than `reserved_names`."""
    table: dict[str, Any] = {}
    names, original_names = set(reserved_names), {profile.name for profile in profiles}

    def add_column(name: str, entries: Any) -> None:
        names.add(name := make_unique_name(name, names))
        table[name] = entries

    for profile in profiles:
        if isinstance(profile, CategoricalProfile):
            add_column(profile.name, _format_top_categories(profile))
        elif isinstance(profile, TextProfile):
            add_column(profile.name, _format_words(profile))
        else:
            add_column(profile.name, _decode_values(profile.column, profile.means))
            if profile.medians is not None:
                name = make_unique_name(f"{profile.name}_median", original_names)
                add_column(name, _decode_values(profile.column, profile.medians))
    return table


def _compute_tied_fractions(analysis: ClusterAnalysis) -> Floats:
    """The fraction of each cluster's rows that are equally near to another center."""
    rows, grouping = analysis.rows, analysis.grouping
    has_means = not isinstance(analysis.estimator, KMedoids) and (
        not rows.is_table or any(isinstance(each, NumericColumn) for each in rows.features.values())
    )
    if analysis.cluster_count == 1 or has_means:
        return np.zeros(grouping.count)
    is_tied = analysis.labels >= 0
    step = 1 + _BLOCK_SIZE // (analysis.cluster_count + rows.column_count)
    for start in range(0, len(is_tied), step):
        block = np.arange(start, min(start + step, len(is_tied)))
        distances = analysis.compute_center_distances(block)
        assigned = distances[np.arange(len(block)), analysis.labels[block], None]
        is_tied[block] &= np.count_nonzero(np.isclose(distances, assigned, 1e-12, 0), axis=1) > 1
    weights = is_tied if grouping.weights is None else is_tied * grouping.weights
    tied_weights = np.bincount(grouping.labels, weights, grouping.count)
    return tied_weights / np.where(grouping.sizes, grouping.sizes, 1)


def _list_medoids(estimator: KMedoids) -> list[Any]:
    """The medoids themselves if they are strings, and else their row indices."""
    medoids = estimator.cluster_centers_
    if medoids is not None and all(isinstance(each, str) for each in medoids):
        return list(map(str, medoids))
    return list(estimator.medoid_indices_.tolist())


def _join_truncated(parts: list[str], separator: str = ", ") -> str:
    """Joins the longest prefix of `parts` within `_MAX_TEXT_LENGTH`, but at least one part."""
    while len(parts) > 1 and len(separator.join(parts)) > _MAX_TEXT_LENGTH:
        parts = parts[:-1]
    return separator.join(parts)


def _format_distinctive_columns(table_profile: TableProfile, cluster: int) -> str:
    ranked = sorted(table_profile.columns, key=lambda profile: -abs(profile.effects[cluster]))
    distinctive = (
        each
        for each in ranked[:_MAX_DISTINCTIVE_COLUMNS]
        if abs(each.effects[cluster]) >= MIN_EFFECT
    )
    return _join_truncated([profile.format_effect(cluster) for profile in distinctive])


def _decode_values(column: NumericColumn, values: Floats) -> Any:
    if not column.is_time:
        return values
    # Times that span more than an hour are rounded to seconds.
    return column.decode_times(values.round() if column.maximum - column.minimum > 3600 else values)


def _format_top_categories(profile: CategoricalProfile) -> list[str]:
    entries = []
    for categories, frequencies in zip(
        profile.top_categories, profile.top_frequencies, strict=True
    ):
        shown = categories[categories >= 0][: 1 if frequencies[0] >= _DOMINANT_FREQUENCY else None]
        parts = [
            f"{profile.format_category(category)} {frequency:.0%} "
            f"(all {profile.get_overall_frequency(category):.0%})"
            for category, frequency in zip(shown, frequencies, strict=False)
        ]
        entries.append(_join_truncated(parts))
    return entries


def _format_words(profile: TextProfile) -> list[str]:
    entries = []
    for words, examples in zip(profile.words, profile.examples, strict=True):
        quoted = [f'"{truncate(text, 80)}"' for text in examples]
        if words:
            entries.append("; ".join([", ".join(words), *quoted[:1]]))
        else:
            entries.append(_join_truncated(quoted))
    return entries


def _build_long_form(profiles: list[ColumnProfile], per_cluster: dict[str, Any]) -> dict[str, Any]:
    count = len(per_cluster["cluster"])
    words: list[str] = []
    values, overall, effects, medians = np.full((4, count, len(profiles)), np.nan)
    categories = np.full(values.shape, -1)
    for index, profile in enumerate(profiles):
        effects[:, index] = profile.effects
        distinctive = {}
        if isinstance(profile, NumericProfile):
            values[:, index], overall[:, index] = profile.means, profile.column.mean
            medians[:, index] = np.nan if profile.medians is None else profile.medians
        elif isinstance(profile, TextProfile):
            values[:, index], overall[:, index] = profile.frequencies, profile.overall_frequencies
            distinctive = {cluster: each[0] for cluster, each in enumerate(profile.words) if each}
        else:
            for cluster in np.flatnonzero(profile.distinctive >= 0).tolist():
                distinctive[cluster] = profile.format_category(profile.distinctive[cluster])
                values[cluster, index] = profile.distinctive_frequencies[cluster]
                overall[cluster, index] = profile.get_overall_frequency(
                    profile.distinctive[cluster]
                )
        categories[list(distinctive), index] = len(words) + np.arange(len(distinctive))
        words += distinctive.values()
    order = np.argsort(-np.abs(effects), kind="stable")
    entries = (np.repeat(np.arange(count), order.shape[1]), order.ravel())
    return {name: each[entries[0]] for name, each in per_cluster.items()} | {
        "column": IndexedText([profile.name for profile in profiles], entries[1]),
        "level": IndexedText(words, categories[entries]),
        "value": values[entries],
        "overall": overall[entries],
        "effect": effects[entries],
        "median": medians[entries],
    }
