"""Polars, DuckDB and PyArrow scans give the same results as in-memory input."""

import pickle

import dask.array as da
import dask.dataframe as dd
import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

from kentroid import KMeans, KMedoids, KModes, KPrototypes, choose_k, describe, segment
from kentroid._job import inspect_strategy
from kentroid._sources import samples, scan
from kentroid._sources.partitions import Partition
from kentroid._sources.queries import Query, open_query
from kentroid._sources.reservoir import Reservoir

SCAN_FACTORIES = {
    "polars": pl.scan_parquet,
    "duckdb": lambda path: duckdb.connect().read_parquet(str(path)),
    "dataset": ds.dataset,
    "scanner": lambda path: ds.dataset(path).scanner(batch_size=170),
}
PASSES_ROUTE = {"method": "passes"}
CORESET_ROUTE = {"method": "coreset", "coreset_size": 600}
COLUMNS = {KMeans: "xy", KMedoids: "xy", KModes: "abc", KPrototypes: "xaybc"}
parametrize_estimators = pytest.mark.parametrize("estimator_class", COLUMNS)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(scan, "BATCH_ROWS", 700)


@pytest.fixture(params=SCAN_FACTORIES)
def to_scan(request, tmp_path):
    def to_scan(frame):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.parquet"
        frame.write_parquet(path, row_group_size=max(450, len(frame) // 7))
        return SCAN_FACTORIES[request.param](path)

    return to_scan


def make_table(columns="xaybc", row_count=3000):
    """Return three clusters, sorted by cluster."""
    rng, true_labels = np.random.default_rng(0), np.arange(row_count) * 3 // row_count
    data = {
        name: rng.normal(size=row_count) + 9 * (true_labels == index)
        for index, name in enumerate("xy")
    }
    for name in "abc":
        codes = np.where(rng.random(row_count) < 0.9, true_labels, rng.integers(3, size=row_count))
        data[name] = np.array(["red", "green", "blue"])[codes]
    return pl.DataFrame(data).select(list(columns))


def make_recording_query(frame, *, shuffle=False):
    """Return a query over `frame`, and a list that records the columns requested by each run."""
    runs, query = [], open_query(frame.lazy())

    def run_query(names, batch_row_count):
        runs.append(names)
        output = frame.sample(fraction=1, shuffle=True, seed=len(runs)) if shuffle else frame
        return open_query(output.lazy()).run(names, 311 * len(runs))

    return Query(query.empty_frame, run_query), runs


@parametrize_estimators
def test_small_scan_matches_in_memory_fit(to_scan, estimator_class):
    X = make_table(COLUMNS[estimator_class])
    expected = estimator_class(3, random_state=0).fit(X)
    lazy = to_scan(X)
    actual = estimator_class(3, random_state=0).fit(lazy)
    assert type(actual.labels_) is np.ndarray
    assert actual.labels_.dtype == expected.labels_.dtype
    assert_array_equal(actual.labels_, expected.labels_)
    assert_array_equal(actual.predict(lazy), expected.labels_)
    assert_allclose(actual.transform(lazy), expected.transform(X), atol=1e-9)
    assert actual.score(lazy) == pytest.approx(-expected.inertia_)
    assert_array_equal(pickle.loads(pickle.dumps(actual)).labels_, expected.labels_)


@pytest.mark.parametrize(
    "model",
    [
        KMeans(3),
        KMeans(3, metric="cosine"),
        KMedoids(3),
        KMedoids(3, metric="gower"),
        KModes(3),
        KPrototypes(3),
        KPrototypes(3, prototype="frequencies", feature_weights="auto"),
    ],
)
@pytest.mark.parametrize("shuffle", [False, True])
def test_coreset_recovers_clusters_with_exact_inertia(model, shuffle):
    X = make_table(
        "xaybc" if getattr(model, "metric", "") == "gower" else COLUMNS[type(model)], 20_000
    )
    expected = clone(model).set_params(random_state=0).fit(X)
    with inspect_strategy(source=CORESET_ROUTE):
        actual = clone(expected).fit(make_recording_query(X, shuffle=shuffle)[0])
    assert actual.inertia_ == pytest.approx(-actual.score(X))
    assert actual.inertia_ == pytest.approx(expected.inertia_, rel=0.01)
    assert hasattr(actual, "labels_") != shuffle
    if not shuffle:
        assert_array_equal(actual.labels_, actual.predict(X))
    if isinstance(model, KMedoids) and shuffle:
        assert actual.medoid_indices_.tolist() == [-1] * 3
        assert not actual.transform(X).min(0).any()
    elif isinstance(model, KMedoids):
        assert list(map(list, X[actual.medoid_indices_].rows())) == actual.cluster_centers_.tolist()


def test_representative_sample_needs_two_passes(monkeypatch):
    monkeypatch.setattr(scan, "BATCH_ROWS", 50_000)
    X = make_table(row_count=150_000)
    query, runs = make_recording_query(X)
    actual = KPrototypes(3, random_state=0).fit(query)
    assert len(runs) == 2
    assert actual.inertia_ <= 1.001 * KPrototypes(3, random_state=0).fit(X).inertia_


def test_distant_cluster_missed_by_sample_gets_center(monkeypatch):
    monkeypatch.setattr(scan, "BATCH_ROWS", 50_000)
    X = make_table("xy", 100_000).vstack(pl.DataFrame({"x": [1e4] * 3, "y": [0.0] * 3}))
    with inspect_strategy(source=CORESET_ROUTE):
        actual = KMeans(4, random_state=0).fit(X.lazy())
    assert actual.inertia_ <= 1.002 * KMeans(4, random_state=0).fit(X).inertia_


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("estimator_class", [KMeans, KPrototypes])
def test_explicit_init_converges_as_in_memory(estimator_class, shuffle):
    X = make_table(COLUMNS[estimator_class])
    model = estimator_class(5, init=X[::600], tol=0)
    expected = clone(model).fit(X)
    with inspect_strategy(source=PASSES_ROUTE):
        actual = model.fit(make_recording_query(X, shuffle=shuffle)[0])
    assert actual.n_iter_ == expected.n_iter_
    assert_allclose(actual.transform(X), expected.transform(X))


@pytest.mark.parametrize("shuffle", [False, True])
def test_empty_clusters_are_relocated(shuffle):
    X = make_table("xy")
    model = KMeans(4, init=X[[0, 1500, 0, 0]])
    with inspect_strategy(source=PASSES_ROUTE):
        actual = clone(model).fit(make_recording_query(X, shuffle=shuffle)[0])
    assert actual.census_.sizes.all()
    assert actual.inertia_ == pytest.approx(model.fit(X).inertia_, rel=0.05 if shuffle else 1e-9)


def test_column_inference_matches_in_memory(to_scan):
    rng = np.random.default_rng(1)
    X = make_table().with_columns(
        n=pl.int_range(3000),
        day=pl.Series(np.datetime64("2024-01-01") + rng.integers(90, size=3000)),
        late=pl.when(pl.int_range(3000) > 2000).then(pl.col("a")),
        spend=pl.Series([f"{value:.2f} kg" for value in rng.lognormal(size=3000)]),
    )
    with pytest.warns(UserWarning, match="'n'"):
        expected = KPrototypes(3, random_state=0).fit(X)
    with pytest.warns(UserWarning, match="'n'"), inspect_strategy(source=CORESET_ROUTE):
        actual = KPrototypes(3, random_state=0).fit(to_scan(X))
    actual_columns, expected_columns = (
        pl.DataFrame(model.columns_) for model in (actual, expected)
    )
    assert actual_columns["role"].to_list() == expected_columns["role"].to_list()
    assert_allclose(actual_columns["divisor"].to_numpy(), expected_columns["divisor"].to_numpy())
    assert_array_equal(actual.labels_, actual.predict(X))


def test_type_inference_uses_rows_of_all_batches():
    prices = [f"{1 + index % 9},{index % 1000:03} kg" for index in range(2999)]
    X = make_table().with_columns(price=pl.Series([*prices, "9,5 kg"]))
    query, runs = make_recording_query(X)
    with pytest.warns(UserWarning, match="'price'"):
        expected = KPrototypes(3, init=X[::1000]).fit(X)
    with pytest.warns(UserWarning, match="'price'"):
        actual = clone(expected).fit(query)
    assert actual.inertia_ == pytest.approx(expected.inertia_)
    # One run infers the schema and samples all rows, and one computes the labels.
    assert len(runs) == 2


def test_text_column_with_many_distinct_numbers_matches_in_memory(monkeypatch):
    monkeypatch.setattr(scan, "BATCH_ROWS", 50_000)
    masses = np.random.default_rng(1).lognormal(size=150_000)
    X = make_table("x", 150_000).with_columns(mass=pl.Series([f"{mass:.9f} kg" for mass in masses]))
    query, runs = make_recording_query(X)
    with pytest.warns(UserWarning, match="'mass'"):
        actual, expected = (KPrototypes(3, scale="range").fit(rows) for rows in (query, X))
    assert runs[:2] == [["x", "mass"], ["mass"]]
    assert_allclose(actual.columns_["divisor"], expected.columns_["divisor"])


@pytest.mark.parametrize("method", ["predict", "transform", "score"])
def test_diagnostics_of_all_batches_give_one_warning(to_scan, method):
    X = make_table("ab")
    model = KModes(3, random_state=0).fit(X)
    X_new = X.with_columns(a=pl.lit("new"), b=pl.when(pl.int_range(3000) != 2500).then("b"))
    with pytest.warns(UserWarning, match="'a'") as records:
        getattr(model, method)(to_scan(X_new))
    (message,) = (str(record.message) for record in records)
    assert message.count("'a'") == 1
    assert ("2500" in message) == (method == "predict")


def test_encode_sample_runs_query_once(monkeypatch):
    monkeypatch.setattr(samples, "SAMPLE_ROWS", 600)
    query, runs = make_recording_query(make_table())
    encoded, total_row_count = KPrototypes(3).encode_sample(query)
    assert (encoded.rows.shape[0], total_row_count, len(runs)) == (600, 3000, 1)


def test_only_used_columns_are_read():
    X = make_table().with_columns(customer_id=pl.int_range(3000))
    query, runs = make_recording_query(X)
    with pytest.warns(UserWarning, match="customer_id"):
        model = KPrototypes(3, feature_weights={"b": 0}, random_state=0).fit(query)
    assert all("customer_id" not in names for names in runs[1:])
    query, runs = make_recording_query(X.with_columns(extra=1))
    assert_array_equal(model.predict(query), model.labels_)
    assert model.score(query) == pytest.approx(-model.inertia_)
    assert set().union(*runs) == set("xayc")


def test_special_characters_in_column_names_are_literal(to_scan):
    X = make_table("xy").rename({"x": 'a "b".c, d', "y": "^x.*$"})
    assert_array_equal(
        KMeans(3, random_state=0).fit_predict(to_scan(X)), KMeans(3, random_state=0).fit_predict(X)
    )


def test_vector_column(to_scan):
    X = make_table("xy").to_numpy().astype("f4")
    with inspect_strategy(source=CORESET_ROUTE):
        actual = KMeans(3, random_state=0).fit(to_scan(pl.DataFrame({"vector": X})))
    assert actual.cluster_centers_.dtype == np.float32
    assert_array_equal(actual.labels_, actual.predict(X))


@pytest.mark.parametrize("by_name", [False, True])
def test_sample_weight_as_array_or_column_name(to_scan, by_name):
    X, weights = make_table("xy"), np.arange(3000) % 4
    expected = KMeans(3, init=X[::1000]).fit(X, sample_weight=weights)
    lazy = to_scan(X.with_columns(w=weights) if by_name else X)
    sample_weight = "w" if by_name else weights
    with inspect_strategy(source=PASSES_ROUTE):
        actual = clone(expected).fit(lazy, sample_weight=sample_weight)
    assert_allclose(actual.cluster_centers_, expected.cluster_centers_)
    assert actual.score(lazy, sample_weight=sample_weight) == pytest.approx(-expected.inertia_)


def test_positional_results_raise_if_row_order_varies():
    X = make_table("xy")
    lazy = duckdb.connect().from_arrow(X.to_arrow()).order("random()")
    model = KMeans(3, random_state=0).fit(lazy)
    for call in (model.predict, model.transform):
        with pytest.raises(ValueError, match="another order"):
            call(lazy)
    with pytest.raises(AttributeError, match="label_batches"):
        model.fit_predict(lazy)
    for call in (model.fit, model.score):
        with pytest.raises(ValueError, match="array of weights"):
            call(lazy, sample_weight=np.arange(3000))
    with pytest.raises(ValueError, match="positions in init"):
        KMedoids(3, init=[0, 1, 2]).fit(lazy)
    labeled = pl.from_arrow(pa.concat_tables(model.label_batches(lazy)))
    assert len(labeled) == 3000
    assert_array_equal(labeled["cluster"], model.predict(labeled))


def test_sorted_aggregate_preserves_row_order():
    X = make_table("xy", 30_000).with_columns(key=pl.int_range(30_000) % 2000)
    lazy = X.lazy().group_by("key").sum().sort("key").drop("key")
    model = KMeans(3, random_state=0).fit(lazy)
    assert_array_equal(model.labels_, model.predict(lazy.collect()))


def test_label_batches_appends_labels(to_scan):
    X = make_table()
    model = KMeans(3, random_state=0).fit(X["x", "y"])
    labeled = pl.concat(map(pl.DataFrame, model.label_batches(to_scan(X), "segment")))
    assert labeled.equals(X.with_columns(segment=model.labels_))
    with pytest.raises(ValueError, match="names no column"):
        model.label_batches(to_scan(X), "x")


def test_invalid_input_errors_name_cause(to_scan):
    X = make_table("xy")
    with pytest.raises(ValueError, match="0 sample"):
        KMeans(3).fit(to_scan(X.clear()))
    with pytest.raises(ValueError, match="'y'"), inspect_strategy(source=CORESET_ROUTE):
        KMeans(3).fit(to_scan(X.vstack(pl.DataFrame({"x": [0.0], "y": [np.nan]}))))
    lazy = to_scan(X)
    with pytest.raises(ValueError, match="sample_weight"):
        KMeans(3).fit(lazy, sample_weight=np.ones(1000))
    with pytest.raises(ValueError, match="sample_weight names"):
        KMeans(3).fit(lazy, sample_weight="w")
    # A failed scan must have released its connection.
    with pytest.raises(ValueError, match="- x"):
        KMeans(3).fit(lazy).predict(to_scan(X.drop("x")))


def test_single_use_or_changing_source_raises():
    rows = make_table("xy").to_arrow()
    with pytest.raises(TypeError, match=r"only once.*partial_fit"):
        KMeans(3).fit(rows.to_reader())
    row_counts = iter([3000, 2900, 2900])
    query = open_query(make_table("xy").lazy())
    query = Query(
        query.empty_frame,
        lambda *args: open_query(make_table("xy", next(row_counts)).lazy()).run(*args),
    )
    with pytest.raises(ValueError, match="3000 rows when it was first read"):
        KMeans(3).fit(query)


def test_reservoir_sample_estimates_weighted_mean():
    values, weights = np.arange(4000.0)[:, None], np.arange(4000.0) % 7
    means = []
    for seed in range(100):
        reservoir = Reservoir(200, seed)
        for partition_index, rows in enumerate(np.split(np.arange(4000), 10)):
            reservoir = reservoir.add_partition(
                Partition(values[rows], weights[rows], partition_index)
            )
        sample = reservoir.to_sample()
        assert_array_equal(sample.rows[:, 0], sample.row_indices)
        assert len(sample.row_indices) == 200
        means.append(np.average(sample.row_indices, weights=sample.weights))
    assert np.mean(means) == pytest.approx(np.average(values[:, 0], weights=weights), rel=0.015)


@pytest.fixture(params=["polars", "duckdb", "dask"])
def to_lazy(request, monkeypatch):
    monkeypatch.setattr(samples, "SAMPLE_ROWS", 600)
    return {
        "polars": pl.DataFrame.lazy,
        "duckdb": lambda X: duckdb.connect().from_arrow(X.to_arrow()),
        "dask": lambda X: dd.from_pandas(X.to_pandas(), 4),
    }[request.param]


def test_describe_reports_sampling(to_lazy):
    X = make_table()
    model = KPrototypes(3, random_state=0).fit(X)
    actual, expected = pl.DataFrame(describe(model, to_lazy(X))), describe(model, X)
    assert actual["sampled"].sum() == 600
    assert_allclose(actual["size"], expected["size"], rtol=0.15)
    assert_allclose(actual["x"], expected["x"], atol=0.3)
    small_summary = pl.DataFrame(describe(model, to_lazy(X[::10])))
    assert small_summary.columns == describe(model, X[::10]).columns


def test_choose_k_scores_sample_and_fits_all_rows(to_lazy):
    X = make_table("xy")
    choice = choose_k(KMeans(random_state=0), to_lazy(X), range(2, 6))
    assert (choice.best_k, choice.natural) == (3, True)
    assert "600 random rows of the 3,000" in choice.notes[-1]
    assert choice.best_estimator.inertia_ == pytest.approx(KMeans(3).fit(X).inertia_)


def test_dask_array_is_sampled_for_analysis(monkeypatch):
    monkeypatch.setattr(samples, "SAMPLE_ROWS", 600)
    X = da.from_array(make_table("xy").to_numpy(), (800, 2))
    model = choose_k(KMeans(random_state=0), X, range(2, 5)).best_estimator
    assert sum(describe(model, X)["size"]) == pytest.approx(3000)


def test_segment_labels_and_counts_all_rows(to_lazy):
    X = make_table().with_columns(n=pl.int_range(3000), outcome=pl.col("x") > 4)
    result = segment(to_lazy(X), range(2, 5), exclude=["outcome"])
    labels = np.asarray(result.labels)
    assert adjusted_rand_score(labels, np.arange(3000) // 1000) > 0.9
    assert_array_equal(pl.DataFrame(result.summary)["size"], np.bincount(labels))
    assert "outcome" in pl.DataFrame(result.summary).columns
    assert len(result.sample) == len(result.outliers) == 600
    assert "600 random rows" in result.to_html()
    assert pl.DataFrame(result.model.columns_)["role"].eq("left out").arg_true().to_list() == [5]


@pytest.mark.parametrize(
    "scan", [pl.DataFrame.lazy, lambda frame: duckdb.from_arrow(frame.to_arrow())]
)
def test_variable_length_series(scan):
    X = pl.DataFrame({"s": [[0.0, 1, 0], [0.0, 0, 1, 1], [5.0, 6], [5.0, 5, 7]]})
    model = KMedoids(2, metric="dtw", random_state=0)
    assert model.fit_predict(scan(X)).tolist() == model.fit_predict(X).tolist()
