"""The most typical rows of each cluster."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .._core import Array
from .._params import check_integer
from .cluster_analysis import ClusterAnalysis
from .columns import NumericColumn, transpose_rows
from .formatting import make_unique_name
from .inputs import build_table_like, to_eager_frame
from .sampling import group_indices


def representatives(model: Any, X: Any, n: int = 3) -> Any:
    """Find the rows of X that are most typical of each cluster.

    Parameters
    ----------
    model : fitted estimator, or a Pipeline that ends in one
    X : dataframe, array or list of rows
    n : int, default=3
        The maximum number of rows per cluster.

    Returns
    -------
    table, in X's own dataframe library
        The rows nearest to each center, the nearest first: their ``cluster``, their index in X
        as ``row``, their ``distance`` as ``transform`` gives it, and then X's own columns. A row
        with more missing values than its cluster's median comes after the others.

    Examples
    --------
    >>> from kentroid import KMeans, representatives
    >>> rows = [[1], [2], [3], [10], [14], [12]]
    >>> representatives(KMeans(2).fit(rows), rows, 1)["row"].tolist()
    [1, 5]
    """
    count = check_integer("representatives", "n", n)
    analysis = ClusterAnalysis.from_input(model, X)
    return build_representatives_table(analysis, find_representatives(analysis, count))


def find_representatives(analysis: ClusterAnalysis, count: int) -> list[Array]:
    """For each cluster, the indices of its `count` most typical rows."""
    missing_counts = np.zeros(len(analysis.labels), np.int32)
    for each in analysis.rows.features.values():
        missing_counts += (
            np.isnan(each.values) if isinstance(each, NumericColumn) else each.codes == 0
        )
    result = []
    for members in group_indices(analysis.labels, analysis.cluster_count):
        if len(members):
            # A missing value has no cost, so incomplete rows would otherwise rank first.
            is_incomplete = missing_counts[members] > np.median(missing_counts[members])
            costs = np.where(is_incomplete, np.inf, analysis.costs[members])
            last = min(count, len(members)) - 1
            nearest = np.flatnonzero(costs <= np.partition(costs, last)[last])
            order = np.lexsort((analysis.costs[members[nearest]], is_incomplete[nearest]))
            members = members[nearest[order[:count]]]
        result.append(members)
    return result


def build_representatives_table(analysis: ClusterAnalysis, by_cluster: list[Array]) -> Any:
    X, indices = analysis.X, np.concatenate(by_cluster)
    table = {
        "cluster": analysis.labels[indices],
        "row": indices,
        "distance": analysis.distances[indices],
    }
    if analysis.rows.is_precomputed or sparse.issparse(X):
        return build_table_like(X, table)
    frame = to_eager_frame(X)
    if frame is None:
        for name, values in _take_values(analysis, indices).items():
            table[make_unique_name(name, table)] = values
        return build_table_like(X, table)
    renamed = {name: make_unique_name(name, {*table, *frame.columns}) for name in table}
    rows = frame[indices, :].rename(
        {name: renamed[name] for name in table if name in frame.columns}
    )
    backend = frame.implementation
    added = [nw.new_series(name, values, backend=backend) for name, values in table.items()]
    column_count = len(rows.columns)
    order = [*range(column_count, column_count + len(table)), *range(column_count)]
    return rows.with_columns(added)[:, order].to_native()


def _take_values(analysis: ClusterAnalysis, indices: Array) -> dict[str, Any]:
    """The values at `indices` of an X that is an array or a list, by column."""
    X, items = analysis.X, analysis.rows.items
    if not analysis.rows.has_columns and items is not None:
        items = items[indices]
        return {"item": items.tolist()} if all(isinstance(each, str) for each in items) else {}
    is_list = isinstance(X, list | tuple)
    rows = [X[index] for index in indices] if is_list else np.asanyarray(X)[indices]
    if len(rows) == 0 or isinstance(rows[0], str):
        return {"item": list(map(str, rows))}
    return transpose_rows(rows)
