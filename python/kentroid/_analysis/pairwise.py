"""Distances between all pairs of rows, and the silhouettes that follow from them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from .._adapters.inputs import rename_input
from .._adapters.rows import Columns, concatenate_rows, count_values
from .._adapters.table import Table
from .._core import Array, Floats, RawColumn, Rows
from .._diagnostics import Diagnostics
from .._encoder import Encoder
from .._estimators.base import Clusterer
from .._job import check_n_jobs, create_job, show_progress
from .._metric import Metric
from .._params import RandomState, check_integer, check_seed, draw_seed
from .columns import encode_labels
from .sampling import sample_stratified

MetricLike: TypeAlias = str | Callable[..., float] | Clusterer


class _MetricOptions(NamedTuple):
    """The arguments that qualify a metric."""

    metric_params: Any
    categorical: Any
    feature_weights: Any
    keywords: dict[str, Any]


def _parse_metric(
    owner: str, metric: MetricLike, n_jobs: int | None, options: _MetricOptions
) -> Metric | Encoder:
    """An unfitted metric, or the distance of a fitted estimator."""
    check_n_jobs(owner, n_jobs)
    if not isinstance(metric, Clusterer):
        return Metric.parse(owner, metric, *options)
    arguments = options._asdict()
    arguments = arguments.pop("keywords") | arguments
    if passed := [name for name, value in arguments.items() if value is not None]:
        raise ValueError(f"A fitted estimator as metric takes none of {passed}.")
    return metric.model_.encoder


def _list_raw_columns(table: Table, are_read: list[bool]) -> list[RawColumn | None]:
    return [table.get_column(index) if is_read else None for index, is_read in enumerate(are_read)]


def _encode_rows(
    owner: str, X: Any, metric: Metric | Encoder, n_jobs: int | None, diagnostics: Diagnostics
) -> tuple[Encoder, Rows]:
    if isinstance(metric, Metric):
        return metric.fit_encode(owner, X, None, n_jobs, diagnostics)[:2]
    table = metric.open_table(X, diagnostics).require_values(owner)
    job = create_job(n_jobs, table.row_count * table.column_count)
    rows = metric.encode_table(table, job, diagnostics)
    if isinstance(rows, Columns) and any(
        count is not None and codes is not None and codes.max() > count
        for count, codes in zip(metric.schema.category_counts, rows.columns, strict=True)
    ):
        # Unseen categories share one code, but they differ from each other.
        columns = _list_raw_columns(table, metric.list_read_columns())
        metric = replace(metric, schema=metric.schema.with_categories_of(columns))
        rows = metric.encode_table(table, job)
    return metric.to_pairwise(), rows


def _encode_pair(
    owner: str, X: Any, Y: Any, metric: Metric | Encoder, n_jobs: int | None
) -> tuple[Encoder, Rows, Rows | None]:
    """Encodes X, and any Y compatibly with it. The scales of an unfitted metric cover both."""
    with Diagnostics(owner) as diagnostics:
        encoder, rows = _encode_rows(owner, X, metric, n_jobs, diagnostics)
        if Y is None or encoder.kind == "distances":
            return encoder, rows, None
        with rename_input("Y"):
            table = encoder.open_table(Y).require_values(encoder.owner)
            job = create_job(n_jobs, table.row_count * table.column_count)
            if isinstance(metric, Metric) and encoder.kind == "table":
                options = metric.build_options(encoder.names, encoder.column_count)["schema"]
                columns = _list_raw_columns(table, [not it for it in encoder.schema.is_excluded])
                schema = encoder.schema.with_rows(options, columns, table.row_count, job)
                encoder = metric.create_encoder(owner, schema)
                # The rows of Y may change the codes of categories that X only declares.
                rows = encoder.encode(X, n_jobs)
            others = encoder.encode_table(table, job, diagnostics)
    if sparse.issparse(rows) == sparse.issparse(others):
        return encoder, rows, others
    empty = np.zeros(0, np.intp)
    return encoder, concatenate_rows([rows, others[empty]]), concatenate_rows([rows[empty], others])


def pairwise_distances(
    X: Any,
    Y: Any = None,
    *,
    metric: MetricLike = "euclidean",
    metric_params: Mapping[str, Any] | None = None,
    categorical: Any = None,
    feature_weights: Any = None,
    n_jobs: int | None = None,
    **params: Any,
) -> Array:
    """The distance from each row of X to each row of Y, or of X itself.

    Parameters
    ----------
    X, Y : array, sparse matrix, list of rows or dataframe
    metric : str, callable or fitted estimator, default="euclidean"
        Any metric of :class:`KMedoids`. Gower's ranges cover X and Y together; a fitted estimator
        brings its own distance and scaling.
    metric_params, categorical, feature_weights, n_jobs
        As for :class:`KMedoids`. Further keywords are added to ``metric_params``.

    Returns
    -------
    array of shape (len(X), len(Y))
        float32 if both inputs are, and else float64.

    Examples
    --------
    >>> from kentroid import pairwise_distances
    >>> pairwise_distances([[0, "a"], [5, "a"], [10, "b"]], metric="gower")[0].tolist()
    [0.0, 0.25, 1.0]
    """
    options = _MetricOptions(metric_params, categorical, feature_weights, params)
    parsed = _parse_metric("pairwise_distances", metric, n_jobs, options)
    encoder, rows, others = _encode_pair("pairwise_distances", X, Y, parsed, n_jobs)
    work = count_values(rows) * (rows if others is None else others).shape[0] / 16
    return encoder.compute_distances(rows, others, encoder.create_job(n_jobs, work))


class _Silhouettes(NamedTuple):
    row_count: int
    #: The scored rows, the row count that each represents, and their silhouettes.
    indices: Array
    weights: Floats
    scores: Floats


def _compute_silhouettes(
    owner: str,
    X: Any,
    labels: Any,
    metric: Metric | Encoder,
    n_jobs: int | None,
    verbose: int,
    sample_size: int | None = None,
    seed: int = 0,
) -> _Silhouettes:
    # A numeric matrix needs no statistics of the other rows, so only the sample is converted.
    is_sampled = sample_size is not None and metric.kind == "matrix" and getattr(X, "ndim", 0) == 2
    is_sampled = is_sampled and isinstance(X, np.ndarray)
    encoded = None if is_sampled else _encode_pair(owner, X, None, metric, n_jobs)
    clusters = encode_labels(labels, len(X) if encoded is None else encoded[1].shape[0])
    if not 2 <= clusters.max(initial=-1) + 1 < np.count_nonzero(clusters >= 0):
        raise ValueError(
            f"Number of labels is {clusters.max(initial=-1) + 1}. Valid values are 2 to "
            "n_samples - 1 (inclusive), not counting label -1."
        )
    indices, weights = sample_stratified(clusters, sample_size, seed)
    encoder, rows, _ = encoded or _encode_pair(owner, X[indices], None, metric, n_jobs)
    scored_indices, scored_labels = (
        (indices, clusters) if encoded else (np.arange(len(indices)), clusters[indices])
    )
    with show_progress(verbose, "silhouette") as progress:
        job = encoder.create_job(n_jobs, len(indices) ** 2 * 4)._replace(progress=progress)
        scores = encoder.compute_silhouettes(
            rows, scored_indices, scored_labels, job, as_given=isinstance(metric, Metric)
        )
    return _Silhouettes(len(clusters), indices, weights, scores)


def silhouette_samples(
    X: Any,
    labels: Any,
    *,
    metric: MetricLike = "euclidean",
    metric_params: Mapping[str, Any] | None = None,
    categorical: Any = None,
    feature_weights: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    **params: Any,
) -> Floats:
    """Each row's silhouette, from −1 (misplaced) to 1 (deep inside its cluster).

    Memory grows only with the rows. A row alone in its cluster scores 0. Rows labelled −1 are
    ignored, and get NaN. Under a fitted estimator whose cost is a squared distance, such as
    KPrototypes, the root of that cost is the distance. The other parameters are those of
    :func:`pairwise_distances`, and ``verbose=1`` shows a progress bar.
    """
    options = _MetricOptions(metric_params, categorical, feature_weights, params)
    owner = "silhouette_samples"
    result = _compute_silhouettes(
        owner, X, labels, _parse_metric(owner, metric, n_jobs, options), n_jobs, verbose
    )
    scores = np.full(result.row_count, np.nan)
    scores[result.indices] = result.scores
    return scores


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: MetricLike = "euclidean",
    sample_size: int | None = None,
    random_state: RandomState = None,
    metric_params: Mapping[str, Any] | None = None,
    categorical: Any = None,
    feature_weights: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    **params: Any,
) -> float:
    """The mean of :func:`silhouette_samples` over the rows that are not labelled −1.

    With ``sample_size``, it is estimated from about that many rows. Every cluster is sampled,
    however small, and counts by its true size.

    Examples
    --------
    >>> from kentroid import silhouette_score
    >>> round(silhouette_score([[0], [1], [10], [11]], [0, 0, 1, 1]), 2)
    0.9
    """
    owner, seed = "silhouette_score", 0
    check_seed(owner, random_state)
    if sample_size is not None:
        sample_size = check_integer(owner, "sample_size", sample_size)
        seed = draw_seed(random_state)
    parsed = _parse_metric(
        owner, metric, n_jobs, _MetricOptions(metric_params, categorical, feature_weights, params)
    )
    result = _compute_silhouettes(owner, X, labels, parsed, n_jobs, verbose, sample_size, seed)
    return float(np.average(result.scores, weights=result.weights))
