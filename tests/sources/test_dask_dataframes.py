"""Dask dataframes produced by file reads, merges, filters and shuffles."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_dask import any_scheduler, client, distributed_scheduler  # noqa: F401 (they are fixtures)

from kentroid import KMeans, KMedoids, KModes, KPrototypes
from kentroid._job import inspect_strategy

pytestmark = pytest.mark.usefixtures("any_scheduler")


def make_frame(row_count=300):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, row_count)) + 10 * (np.arange(row_count) % 2)
    return pd.DataFrame({"key": rng.permutation(row_count), "x": x, "y": y, "w": np.exp(x % 2)})


def make_parquet_frame(tmp_path):
    dd.from_pandas(make_frame(), 4).to_parquet(tmp_path)
    return dd.read_parquet(tmp_path)


def make_merged_frame(_):
    frames = [dd.from_pandas(make_frame()[names], 3) for names in (["key", "x", "w"], ["key", "y"])]
    return frames[0].merge(frames[1], on="key")


def make_filtered_frame(tmp_path):
    rows = make_parquet_frame(tmp_path)
    return rows[rows.key > 40]


def make_frame_with_empty_partitions(_):
    rows = dd.from_pandas(make_frame().sort_values("key", ignore_index=True), 4)
    return rows[rows.key > 160]


def make_indexed_frame(_):
    return dd.from_pandas(make_frame(), 3).set_index("key")


parametrize_lazy_frames = pytest.mark.parametrize(
    "make_lazy_frame",
    [
        make_parquet_frame,
        make_merged_frame,
        make_filtered_frame,
        make_frame_with_empty_partitions,
        make_indexed_frame,
    ],
)


@parametrize_lazy_frames
@pytest.mark.parametrize("route", ["in_memory", "passes"])
def test_sample_weight_stays_aligned_with_rows(make_lazy_frame, route, tmp_path):
    lazy = make_lazy_frame(tmp_path)
    rows = lazy.compute()
    init = [[0, 0], [10, 10]]
    expected = KMeans(2, init=init).fit(rows[["x", "y"]], sample_weight=rows.w)
    with inspect_strategy(source={"method": route}):
        actual = KMeans(2, init=init).fit(lazy[["x", "y"]], sample_weight=lazy.w)
    assert_allclose(actual.cluster_centers_, expected.cluster_centers_)
    assert -actual.score(lazy[["x", "y"]], sample_weight=lazy.w) == pytest.approx(expected.inertia_)


@parametrize_lazy_frames
def test_labels_series_is_aligned_with_rows(make_lazy_frame, tmp_path):
    lazy = make_lazy_frame(tmp_path)
    model = KMeans(2, random_state=0).fit(lazy[["x", "y"]])
    assert isinstance(model.labels_, dd.Series)
    rows = lazy.assign(cluster=model.labels_).compute()
    assert_array_equal(rows.cluster, model.predict(rows[["x", "y"]]))


def assert_matches_in_memory_fit(make_model, partitions):
    rows = pd.concat(partitions, ignore_index=True)
    lazy = dd.from_map(
        lambda index: partitions[index], range(len(partitions)), enforce_metadata=False
    )
    expected = make_model().fit(rows)
    actual = make_model().fit(lazy)
    assert actual.inertia_ == pytest.approx(expected.inertia_)
    assert_array_equal(actual.labels_.compute(), expected.labels_)


def test_decimal_separator_is_inferred_across_partitions():
    columns = [["1,250", "2,500", "1,125"], ["9,5", "8,25", "9,75"]]
    partitions = [pd.DataFrame({"price": values, "kind": list("aab")}) for values in columns]
    options = {"categorical": ["kind"], "scale": None, "gamma": 0.1, "random_state": 0}
    assert_matches_in_memory_fit(lambda: KPrototypes(2, **options), partitions)


def test_ordinal_ranks_with_categories_absent_from_partition():
    ordered_dtype = pd.CategoricalDtype(["low", "fair", "good", "top"], ordered=True)
    columns = [["top", "top", "good"], ["low", "fair", "low"]]
    partitions = [
        pd.DataFrame({"rank": pd.Series(values, dtype=ordered_dtype)}) for values in columns
    ]
    assert_matches_in_memory_fit(lambda: KMedoids(2, metric="gower", method="pam"), partitions)


@pytest.mark.parametrize("missing", ["skip", "category"])
def test_partition_with_all_missing_column(missing):
    columns = [[None] * 4, ["x", "x", "y", None]]
    partitions = [pd.DataFrame({"a": values, "b": list("ppqq")}) for values in columns]
    assert_matches_in_memory_fit(lambda: KModes(2, missing=missing, random_state=0), partitions)


@parametrize_lazy_frames
@pytest.mark.parametrize("estimator_class", [KMedoids, KPrototypes])
def test_coreset_uses_per_row_sample_weight(make_lazy_frame, estimator_class, tmp_path):
    lazy = make_lazy_frame(tmp_path)
    with inspect_strategy(source={"method": "coreset", "pilot_row_count": 40, "coreset_size": 100}):
        model = estimator_class(2, random_state=0).fit(lazy[["x", "y"]], sample_weight=lazy.w)
    rows = lazy.assign(cluster=model.labels_).compute()
    assert_array_equal(rows.cluster, model.predict(rows[["x", "y"]]))
    assert model.inertia_ == pytest.approx(-model.score(rows[["x", "y"]], sample_weight=rows.w))
