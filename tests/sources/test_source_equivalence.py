"""In-memory, memory-mapped and Dask input give consistent results on every route."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from kentroid import KMeans, KMedoids, KModes, KPrototypes
from kentroid._job import inspect_strategy
from kentroid._sources import memmap

BLOCK_ROWS = 70
PASSES_ROUTE = {"method": "passes"}
CORESET_ROUTE = {"method": "coreset", "pilot_row_count": 60, "coreset_size": 150}


@pytest.fixture(params=["dask", "memmap"])
def to_block_source(request, tmp_path, monkeypatch):
    """Return a function that converts an array to a source with several blocks."""
    if request.param == "dask":
        return lambda X: da.from_array(X, (BLOCK_ROWS, -1))
    monkeypatch.setattr(memmap, "STREAMED_BYTES", 0)
    monkeypatch.setattr(memmap, "BLOCK_ROWS", BLOCK_ROWS)

    def to_memmap(X):
        np.save(tmp_path / "X.npy", X)
        return np.load(tmp_path / "X.npy", mmap_mode="r")

    return to_memmap


def make_gaussian_data(row_count=400, column_count=3):
    return np.random.default_rng(0).normal(size=(row_count, column_count))


def make_blobs():
    return make_gaussian_data() + 20 * np.eye(3)[np.arange(400) % 3]


def fit_with_route(model, X, sample_weight=None, **overrides):
    """Fit `model`, and return it with the name of the selected route."""
    with inspect_strategy(source=overrides) as inspection:
        model.fit(X, sample_weight=sample_weight)
    return model, inspection.choices()["source"]["method"]


def assert_same_fit(actual, expected):
    assert_array_equal(np.asarray(actual.labels_), expected.labels_)
    assert_allclose(actual.cluster_centers_, expected.cluster_centers_, rtol=1e-6, atol=1e-9)
    assert actual.inertia_ == pytest.approx(expected.inertia_, rel=1e-6)


@pytest.mark.parametrize(
    ("model", "column_count", "route"),
    [
        (KMeans(2), 2, "coreset"),
        (KMeans(2, init=np.eye(2)), 2, "passes"),
        (KMeans(2), 1, "in_memory"),
        (KMedoids(2), 2, "coreset"),
    ],
)
def test_large_input_route_selection(model, column_count, route):
    X = da.from_array(make_gaussian_data(70_000, column_count), (35_000, -1))
    assert fit_with_route(model, X)[1] == route


def test_small_input_is_collected_and_matches_in_memory_fit(to_block_source):
    model, route = fit_with_route(KMeans(5, random_state=0), to_block_source(make_gaussian_data()))
    assert route == "in_memory"
    assert_same_fit(model, KMeans(5, random_state=0).fit(make_gaussian_data()))


@pytest.mark.parametrize("estimator_class", [KMeans, KMedoids, KPrototypes])
def test_coreset_recovers_clusters_with_exact_inertia(to_block_source, estimator_class):
    X = make_blobs()
    model, route = fit_with_route(
        estimator_class(3, random_state=0), to_block_source(X), **CORESET_ROUTE
    )
    assert route == "coreset"
    assert len(set(zip(np.asarray(model.labels_), np.arange(400) % 3, strict=True))) == 3
    assert model.inertia_ == pytest.approx(-model.score(X))


@pytest.mark.parametrize("tol", [0, 1e-3, 1e-2, 1])
@pytest.mark.parametrize("weighted", [False, True])
def test_tol_stops_at_same_iteration(to_block_source, tol, weighted):
    X = make_gaussian_data() * [1, 2, 3] + 100
    weights = np.exp(make_gaussian_data()[:, 2]) if weighted else None
    expected = KMeans(6, init=X[:6], tol=tol).fit(X, sample_weight=weights)
    actual, _ = fit_with_route(
        KMeans(6, init=X[:6], tol=tol), to_block_source(X), weights, **PASSES_ROUTE
    )
    assert_same_fit(actual, expected)
    assert actual.n_iter_ == expected.n_iter_


def test_ties_resolve_to_lowest_cluster_index(to_block_source):
    X = np.tile([[-1.0, 0], [0, 0], [1, 0]], (100, 1))
    actual, _ = fit_with_route(
        KMeans(2, init=[[1, 0], [-1, 0]]), to_block_source(X), **PASSES_ROUTE
    )
    assert actual.cluster_centers_.tolist() == [[0.5, 0], [-1, 0]]


def test_tied_mode_resolves_to_first_occurrence(to_block_source):
    X = np.repeat([[7, 1], [3, 1], [5, 2]], [100, 100, 50], axis=0)
    actual, _ = fit_with_route(KModes(2, init=[[3, 1], [5, 2]]), to_block_source(X), **PASSES_ROUTE)
    assert actual.cluster_centers_.tolist() == [[7, 1], [5, 2]]
    assert_same_fit(actual, KModes(2, init=[[3, 1], [5, 2]]).fit(X))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_empty_cluster_relocation_matches_in_memory(to_block_source, metric):
    X = make_blobs()
    init = np.vstack([X[:2], X[:1], X[:1]])
    actual, _ = fit_with_route(
        KMeans(4, init=init, metric=metric), to_block_source(X), **PASSES_ROUTE
    )
    assert_same_fit(actual, KMeans(4, init=init, metric=metric).fit(X))
    assert actual.census_.sizes.all()


@pytest.mark.parametrize("overrides", [PASSES_ROUTE, CORESET_ROUTE, {}])
def test_zero_rows_with_cosine_metric(to_block_source, overrides):
    X = make_blobs()
    X[BLOCK_ROWS : 2 * BLOCK_ROWS] = 0
    actual, _ = fit_with_route(
        KMeans(3, init=np.eye(3), metric="cosine"), to_block_source(X), **overrides
    )
    assert_same_fit(actual, KMeans(3, init=np.eye(3), metric="cosine").fit(X))
    assert_allclose(np.linalg.norm(actual.cluster_centers_, axis=1), 1)
    assert not np.asarray(actual.labels_)[BLOCK_ROWS : 2 * BLOCK_ROWS].any()


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
@pytest.mark.parametrize("estimator_class", [KMeans, KMedoids, KModes, KPrototypes])
def test_result_dtypes_match_in_memory(to_block_source, estimator_class, dtype):
    X = make_blobs().round().astype(dtype)
    expected = estimator_class(3, random_state=0).fit(X)
    blocks = to_block_source(X)
    actual, _ = fit_with_route(estimator_class(3, random_state=0), blocks, **CORESET_ROUTE)
    assert actual.cluster_centers_.dtype == expected.cluster_centers_.dtype
    assert actual.labels_.dtype == expected.labels_.dtype
    distances = actual.transform(blocks)
    assert distances.dtype == np.asarray(distances).dtype == expected.transform(X).dtype


@pytest.mark.parametrize("method", ["pam", "fasterpam", "alternate"])
def test_explicit_method_is_used(to_block_source, method):
    expected = KMedoids(4, method=method, random_state=0).fit(make_gaussian_data())
    actual, route = fit_with_route(
        KMedoids(4, method=method, random_state=0), to_block_source(make_gaussian_data())
    )
    assert (route, actual.method_) == ("in_memory", method)
    assert_array_equal(actual.medoid_indices_, expected.medoid_indices_)


def test_large_univariate_fit_is_exact(to_block_source, monkeypatch):
    monkeypatch.setattr(memmap, "BLOCK_ROWS", 20_000)
    X = np.exp(make_gaussian_data(70_000, 1))
    blocks = to_block_source(X)
    blocks = blocks if isinstance(blocks, np.memmap) else da.from_array(X, (20_000, 1))
    assert_array_equal(KMeans(7).fit(blocks).cluster_centers_, KMeans(7).fit(X).cluster_centers_)


@pytest.mark.parametrize("tol", [0, 1e-2])
def test_mixed_table_tol_matches_in_memory(to_block_source, tol):
    X = make_gaussian_data() * [1, 20, 1]
    X[:, 2] = X[:, 2].round()
    options = {"init": X[:5], "tol": tol, "categorical": [2]}
    expected = KPrototypes(5, **options).fit(X)
    actual, _ = fit_with_route(KPrototypes(5, **options), to_block_source(X), **PASSES_ROUTE)
    assert_same_fit(actual, expected)
    assert actual.n_iter_ == expected.n_iter_


def test_zero_tol_converges_after_coreset(to_block_source):
    actual, _ = fit_with_route(
        KMeans(8, tol=0, refine=False, random_state=0),
        to_block_source(make_gaussian_data()),
        **CORESET_ROUTE,
    )
    assert_same_fit(
        actual, KMeans(8, init=actual.cluster_centers_, tol=0).fit(make_gaussian_data())
    )


def test_weight_rounding_does_not_break_mode_ties(to_block_source):
    X = np.repeat([[7], [3]], [100, 300], axis=0)
    weights = np.repeat([0.3, 0.1], [100, 300])
    actual, _ = fit_with_route(KModes(1, init=[[3]]), to_block_source(X), weights, **PASSES_ROUTE)
    assert actual.cluster_centers_.tolist() == [[7]]
    assert_same_fit(actual, KModes(1).fit(X, sample_weight=weights))


def test_edited_cosine_centers_are_scale_invariant(to_block_source):
    X = make_blobs()
    model = KMeans(3, metric="cosine", random_state=0).fit(X)
    labels = model.labels_
    model.cluster_centers_ = model.cluster_centers_ * [[50], [1], [0.1]]
    for rows in (X, to_block_source(X)):
        assert_array_equal(model.predict(rows), labels)
        assert_array_equal(np.asarray(model.transform(rows)).argmin(1), labels)


def test_same_seed_gives_same_dense_and_sparse_labels():
    for seed in range(10):
        model = KMeans(3, random_state=seed)
        expected = model.fit_predict(make_blobs())
        assert_array_equal(model.fit_predict(sparse.csr_array(make_blobs())), expected)


def test_stream_buffer_size_can_be_inspected_and_overridden():
    def compute_streaming_cost(**overrides):
        model = KMeans(8, random_state=0)
        with inspect_strategy(stream=overrides) as inspection:
            for batch in np.split(make_gaussian_data(), 20):
                model.partial_fit(batch)
        return -model.score(make_gaussian_data()), inspection.choices()["stream"][
            "buffer_row_count"
        ]

    default_cost, default_buffer_size = compute_streaming_cost()
    forced_cost, forced_buffer_size = compute_streaming_cost(buffer_row_count=20)
    assert (default_buffer_size, forced_buffer_size) == (4096 + 96 * 8, 20)
    assert default_cost != forced_cost
