import os
import pickle
import threading
from contextlib import contextmanager

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from kentroid import KMeans, KMedoids, KModes, KPrototypes
from kentroid._adapters.rows import Columns
from kentroid._estimators import base
from kentroid._job import inspect_strategy
from kentroid._sources import dask as dask_source
from kentroid._sources import open_partitions, source
from kentroid._sources.partitions import Partition

parametrize_estimators = pytest.mark.parametrize(
    "estimator_class", [KMeans, KMedoids, KModes, KPrototypes]
)


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with (
        LocalCluster(
            dashboard_address=None, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **options
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def distributed_scheduler(client):
    with dask.config.set(scheduler=client), client.as_current():
        yield client


@pytest.fixture(params=["local", "cluster"])
def any_scheduler(request):
    if request.param == "cluster":
        request.getfixturevalue("distributed_scheduler")


@pytest.fixture
def small_coreset():
    """Force the coreset route, with sample sizes small enough for a few thousand rows."""
    with inspect_strategy(
        source={"method": "coreset", "pilot_row_count": 512, "coreset_size": 2048}
    ):
        yield


def make_data(estimator_class, row_count=1500):
    """Return rows sorted by cluster, so that no partition is representative."""
    rng = np.random.default_rng(0)
    true_labels = np.sort(rng.integers(5, size=row_count))
    numbers = rng.normal(size=(row_count, 3)) + 2 * rng.normal(size=(5, 3))[true_labels]
    noise = rng.integers(5, size=(row_count, 4))
    codes = np.where(rng.random((row_count, 4)) < 0.7, true_labels[:, None], noise)
    numbers = pd.DataFrame(numbers, columns=list("xyz"))
    categories = pd.DataFrame(np.array(list("pqrst"))[codes], columns=list("abcd"))
    return {KModes: categories, KPrototypes: numbers.join(categories)}.get(estimator_class, numbers)


def to_dask(X, partition_count=4):
    if isinstance(X, pd.DataFrame):
        return dd.from_pandas(X, npartitions=partition_count)
    return da.from_array(X, (-(-len(X) // partition_count), -1))


def assert_same_fit(model, X, lazy, weights=None, lazy_weights=None):
    expected = type(model)(**model.get_params()).fit(X, sample_weight=weights)
    # Force the route, since small inputs are collected by default. KMedoids has no "passes" route.
    with inspect_strategy(
        source={"method": "in_memory" if isinstance(model, KMedoids) else "passes"}
    ):
        model.fit(lazy, sample_weight=weights if lazy_weights is None else lazy_weights)
    assert_array_equal(model.labels_.compute(), expected.labels_)
    assert (model.n_iter_, model.inertia_) == (expected.n_iter_, pytest.approx(expected.inertia_))
    centers = [
        pd.DataFrame(estimator.cluster_centers_).infer_objects() for estimator in (model, expected)
    ]
    pd.testing.assert_frame_equal(*centers)


def make_initialized_model(estimator_class, X, **options):
    init = X.dropna().drop_duplicates()[:4] if isinstance(X, pd.DataFrame) else X[:4]
    return estimator_class(4, init=init, random_state=0, **options)


@parametrize_estimators
@pytest.mark.usefixtures("any_scheduler")
def test_explicit_init_matches_in_memory_fit(estimator_class):
    X = make_data(estimator_class)
    assert_same_fit(make_initialized_model(estimator_class, X, max_iter=8), X, to_dask(X))


@pytest.mark.parametrize(
    "options", [{}, {"tol": 0}, {"tol": 0.05}, {"max_iter": 1}, {"metric": "cosine"}]
)
def test_column_chunked_array_uses_same_stopping_criteria(options):
    X = make_data(KMeans).to_numpy()
    assert_same_fit(make_initialized_model(KMeans, X, **options), X, da.from_array(X, (400, 2)))


@parametrize_estimators
@pytest.mark.usefixtures("any_scheduler")
def test_default_cost_is_within_one_percent(estimator_class):
    X = make_data(estimator_class, 80_000)
    lazy = to_dask(X.to_numpy() if estimator_class is KMeans else X)
    model = estimator_class(5, random_state=0).fit(lazy)
    assert model.inertia_ <= 1.01 * estimator_class(5, random_state=0).fit(X).inertia_
    labels, distances = np.asarray(model.labels_.compute()), model.transform(lazy).compute()
    assert_array_equal(labels, model.predict(X.to_numpy() if estimator_class is KMeans else X))
    costs = distances[np.arange(len(X)), labels] ** (2 if estimator_class is KMeans else 1)
    assert model.inertia_ == pytest.approx(costs.sum())
    assert model.score(lazy) == pytest.approx(-model.inertia_)
    if estimator_class is KMedoids:
        assert_array_equal(model.cluster_centers_, X.iloc[model.medoid_indices_])


@parametrize_estimators
def test_results_are_lazy_and_excluded_from_pickles(estimator_class):
    X = make_data(estimator_class, 200)
    model = estimator_class(3, random_state=0).fit(to_dask(X))
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("something was computed")):
        results = model.labels_, model.predict(to_dask(X)), model.transform(to_dask(X))
        restored = pickle.loads(pickle.dumps(model))
    assert list(map(type, results)) == [dd.Series, dd.Series, da.Array]
    assert not hasattr(restored, "labels_")
    assert_array_equal(restored.predict(X), results[1].compute())


def test_lazy_labels_warn_when_computed():
    X = make_data(KModes, 200)
    model = KModes(3, random_state=0).fit(X)
    X.iloc[7] = None
    labels = model.predict(to_dask(X))
    with pytest.warns(UserWarning, match="label -1"):
        assert labels.compute()[7] == -1


@parametrize_estimators
def test_empty_partitions_and_unknown_sizes(estimator_class):
    X = make_data(estimator_class).assign(row_index=np.arange(1500))
    lazy = (
        to_dask(X, 10)
        .query("300 <= row_index < 600 or 900 <= row_index < 1300")
        .drop(columns="row_index")
    )
    X = lazy.compute()
    assert_same_fit(make_initialized_model(estimator_class, X), X, lazy, 1 + np.arange(len(X)) % 3)


def test_array_with_unknown_chunk_sizes():
    X = make_data(KMeans).to_numpy()
    mask, weights = np.arange(1500) > 500, 1.0 + np.arange(1500) % 3
    lazy_mask = da.from_array(mask, 375)
    lazy_weights = da.from_array(weights, 375)[lazy_mask]
    model = make_initialized_model(KMeans, X[mask])
    assert_same_fit(model, X[mask], to_dask(X)[lazy_mask], weights[mask], lazy_weights)
    assert model.transform(to_dask(X)[lazy_mask]).compute().shape == (999, 4)


@pytest.mark.parametrize("estimator_class", [KMeans, KPrototypes])
@pytest.mark.parametrize(
    "convert_weights",
    [np.asarray, lambda w: da.from_array(w, 111), lambda w: dd.from_pandas(pd.Series(w), 4)],
)
def test_sample_weight_containers(estimator_class, convert_weights):
    X, weights = (
        make_data(estimator_class),
        np.random.default_rng(1).random(1500) * (np.arange(1500) > 400),
    )
    assert_same_fit(
        make_initialized_model(estimator_class, X[500:]),
        X,
        to_dask(X),
        weights,
        convert_weights(weights),
    )


def test_late_categories_and_ties_by_first_occurrence():
    X = pd.DataFrame({"tied": list("zaazmmqr"), "late": list("abcdeeee")})
    assert KModes(1).fit(to_dask(X)).cluster_centers_.tolist() == [["z", "e"]]


@pytest.mark.parametrize("estimator_class", [KModes, KPrototypes])
@pytest.mark.parametrize("partition_count", [1, 2, 3, 6])
def test_zero_weight_row_does_not_break_ties(estimator_class, partition_count):
    X = to_dask(pd.DataFrame({"tied": list("aqzaaz")}), partition_count)
    assert (
        estimator_class(1).fit(X, sample_weight=[0, 1, 1, 1, 1, 1]).cluster_centers_.item() == "z"
    )


@pytest.mark.filterwarnings("ignore:.*only missing or unseen")
@pytest.mark.parametrize(
    ("estimator_class", "options"),
    [
        (KModes, {}),
        (KModes, {"missing": "category"}),
        (KPrototypes, {}),
        (KPrototypes, {"feature_weights": {"y": 0, "b": 0}}),
        (KMedoids, {"metric": "gower"}),
    ],
)
def test_missing_values_and_all_missing_rows(estimator_class, options):
    X = make_data(KModes if estimator_class is KModes else KPrototypes)
    X = X.mask(np.random.default_rng(1).random(X.shape) < 0.1)
    X.iloc[:375, 0] = X.iloc[700:710] = None
    assert_same_fit(make_initialized_model(estimator_class, X, **options), X, to_dask(X))


@pytest.mark.usefixtures("small_coreset")
@pytest.mark.parametrize("estimator_class", [KMeans, KMedoids])
@pytest.mark.parametrize("seed", range(6))
def test_small_distant_clusters_are_recovered(estimator_class, seed):
    # With 20 outlying pairs, the pilot sample includes some and misses the others.
    X = np.random.default_rng(seed).normal(size=(20_000, 2))
    X[:40] += 1e5 * np.arange(1, 21).repeat(2)[:, None]
    labels = estimator_class(21, random_state=seed).fit(to_dask(X)).labels_.compute()
    assert sorted(np.bincount(labels)) == [2] * 20 + [19_960]


@pytest.mark.parametrize("max_iter", [1, 50])
def test_empty_clusters_are_relocated_as_in_memory(max_iter):
    X = make_data(KMeans).to_numpy().repeat(2, axis=0)
    init = np.vstack([X[0], X[0], X[0] + 1e3, X[-1]])
    assert_same_fit(KMeans(4, init=init, max_iter=max_iter), X, to_dask(X))


@parametrize_estimators
@pytest.mark.usefixtures("small_coreset")
def test_rare_rows_fill_every_cluster(estimator_class):
    X = np.zeros((20_000, 2))
    X[[5, 9000, 19_000], 0] = 1e6, 1, 1e-3
    model = estimator_class(4, random_state=0).fit(to_dask(X))
    assert len(set(model.labels_.compute())) == 4
    with pytest.warns(ConvergenceWarning, match="distinct clusters") as recorded_warnings:
        model = estimator_class(5, random_state=0).fit(to_dask(X))
    assert (len(recorded_warnings), model.inertia_) == (1, 0)


@parametrize_estimators
@pytest.mark.usefixtures("small_coreset")
def test_mostly_zero_sample_weights(estimator_class):
    X, weights = make_data(estimator_class, 20_000), np.zeros(20_000)
    weights[X.drop_duplicates().index[:3]] = 1e9, 1, 1
    model = estimator_class(3, random_state=0).fit(to_dask(X), sample_weight=weights)
    assert sorted(model.labels_.compute()[weights > 0]) == [0, 1, 2]


@pytest.mark.parametrize("estimator_class", [KMeans, KMedoids, KPrototypes])
def test_one_cluster_per_row_has_zero_inertia(estimator_class):
    assert (
        estimator_class(60, random_state=0).fit(to_dask(make_data(estimator_class, 60))).inertia_
        == 0
    )


def test_init_as_row_indices():
    X = make_data(KMedoids)
    assert_same_fit(KMedoids(3, init=[1400, 2, 700], method="alternate"), X, to_dask(X))


@pytest.mark.parametrize("estimator_class", [KMeans, KMedoids])
def test_invalid_input_raises_and_preserves_model(estimator_class):
    X = make_data(estimator_class, 100)
    model = estimator_class(3, random_state=0).fit(X)
    before = pickle.dumps(model)
    for X_invalid, weights, message in [
        (to_dask(X.assign(y=X.y.mask(X.index == 99))), None, "'y'"),
        (to_dask(X.assign(y="text")), None, "'y'"),
        (to_dask(X[:2]), None, "n_clusters"),
        (to_dask(X[:0]), None, "0 sample"),
        (da.zeros(9), None, "2D"),
        (to_dask(X), np.ones(7), "sample_weight"),
        (to_dask(X), da.zeros(100), "sample_weight"),
        (to_dask(X), -da.ones(100), "sample_weight"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(X_invalid, sample_weight=weights)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("has_memory", [True, False])
def test_partitions_are_encoded_once_if_memory_allows(monkeypatch, has_memory):
    X, encode_partition, encoded = make_data(KPrototypes), source.encode_partition, []

    def record_encoding(encoder, partition, job):
        encoded.append(partition.index)
        return encode_partition(encoder, partition, job)

    monkeypatch.setattr(source, "encode_partition", record_encoding)
    if not has_memory:
        monkeypatch.setattr(dask_source, "_get_cache_limit", lambda: 0)
    assert_same_fit(make_initialized_model(KPrototypes, X), X, to_dask(X))
    assert (sorted(encoded) == [0, 1, 2, 3]) == has_memory


def test_cache_limit_is_unbounded_only_on_distributed_scheduler(request):
    assert dask_source._get_cache_limit() < np.inf
    request.getfixturevalue("distributed_scheduler")
    assert dask_source._get_cache_limit() == np.inf


@pytest.mark.usefixtures("any_scheduler")
def test_tasks_use_one_thread_by_default():
    for n_jobs, thread_count in [(None, 1), (2, 2)]:
        partitions = open_partitions(da.zeros((8, 2), chunks=2), None, n_jobs)
        assert partitions.fold(lambda _, job: job.threads, max) == thread_count


@pytest.mark.parametrize("estimator_class", [KMeans, KMedoids])
@pytest.mark.usefixtures("any_scheduler")
def test_sparse_blocks(estimator_class):
    X = make_data(estimator_class).to_numpy()
    assert_same_fit(
        make_initialized_model(estimator_class, X, max_iter=3),
        X,
        to_dask(X).map_blocks(sparse.csr_array),
    )


def test_partitions_are_aligned_after_unpickling():
    buffers, partition = [], Partition(Columns([np.arange(9.0)], 9), np.ones(9), 0)
    payload = pickle.dumps(partition, 5, buffer_callback=buffers.append)
    unaligned = [memoryview(b"." + bytes(buffer))[1:] for buffer in buffers]
    rows, weights, _ = pickle.loads(payload, buffers=unaligned)
    assert rows.columns[0].flags.aligned
    assert weights.flags.aligned


def patch_progress_bar(monkeypatch, callback):
    monkeypatch.setattr(base, "show_progress", contextmanager(lambda *_: (yield callback)))


@parametrize_estimators
@pytest.mark.usefixtures("small_coreset")
def test_progress_is_monotonic(estimator_class, monkeypatch):
    fractions = []
    patch_progress_bar(monkeypatch, fractions.append)
    estimator_class(3, random_state=0).fit(to_dask(make_data(estimator_class, 5000)))
    assert fractions == sorted(fractions)
    assert 0 == fractions[0] < 0.5 < fractions[-1] <= 1


@pytest.mark.usefixtures("small_coreset")
def test_killed_worker_does_not_change_result(distributed_scheduler, monkeypatch):
    lazy, killed_pids = to_dask(make_data(KPrototypes, 20_000), 6), []
    expected = KPrototypes(5, random_state=0).fit(lazy)

    def kill_worker(progress):
        if progress > 0.1 and not killed_pids:
            keys_by_worker = distributed_scheduler.has_what()
            busiest_worker = max(keys_by_worker, key=lambda worker: len(keys_by_worker[worker]))
            killed_pids.append(distributed_scheduler.run(os.getpid)[busiest_worker])
            os.kill(killed_pids[0], 9)

    patch_progress_bar(monkeypatch, kill_worker)
    model = KPrototypes(5, random_state=0).fit(lazy)
    assert killed_pids
    assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
    assert (model.inertia_, model.n_iter_) == (expected.inertia_, expected.n_iter_)
    assert_allclose(model.labels_.compute(), expected.labels_.compute())


def test_unpicklable_metric_runs_on_local_scheduler():
    lock = threading.Lock()

    def compute_distance(a, b):
        with lock:
            return abs(a - b).sum()

    lazy = dd.from_pandas(pd.DataFrame({"x": [0.0, 1, 2, 30, 31, 32]}), 3)
    assert KMedoids(2, metric=compute_distance).fit(lazy).inertia_ == 4
