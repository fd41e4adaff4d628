"""KMeans against worked examples, published optima and scikit-learn."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import ThreadpoolController

from kentroid import KMeans, KMedoids

PEOPLE = np.array([[167, 55], [120, 32], [113, 33], [175, 76], [108, 25]], float)
PRICES = np.array([[2], [100], [102], [110], [115]])
MATRIX_FORMATS = {"c": np.asarray, "fortran": np.asfortranarray, "csr": sparse.csr_array}


@pytest.fixture(scope="module", autouse=True)
def _limit_sklearn_threads():
    # scikit-learn's threads busy-wait, which is very slow on a loaded machine.
    with ThreadpoolController().select(internal_api=["openmp", "openblas"]).limit(limits=1):
        yield


def make_blobs(row_count=400, column_count=5, seed=0):
    rng = np.random.default_rng(seed)
    return (
        rng.normal(size=(row_count, column_count))
        + 2 * rng.normal(size=(6, column_count))[np.arange(row_count) % 6]
    )


def assert_matches_sklearn(X, weights=None, rtol=1e-9, **params):
    actual, expected = (
        estimator_class(len(params["init"]), n_init=1, **params).fit(X, sample_weight=weights)
        for estimator_class in (KMeans, cluster.KMeans)
    )
    assert_array_equal(actual.labels_, expected.labels_)
    assert actual.n_iter_ == expected.n_iter_
    assert actual.inertia_ == pytest.approx(expected.inertia_, rel=rtol)
    assert actual.score(X) == pytest.approx(expected.score(X), rel=rtol)
    assert_allclose(actual.cluster_centers_, expected.cluster_centers_, atol=10 * rtol)
    assert_allclose(actual.transform(X) ** 2, expected.transform(X) ** 2, rtol, 100 * rtol)
    assert actual.cluster_centers_.dtype == expected.cluster_centers_.dtype
    assert actual.transform(X).dtype == expected.transform(X).dtype
    assert actual.labels_.dtype == expected.labels_.dtype


def test_worked_example_height_and_weight():
    init = PEOPLE[1:3]
    distances = [[52.3, 58.3], [0, 7.1], [7.1, 0], [70.4, 75.4], [13.9, 9.4]]
    assert_allclose(KMeans(2, init=init).fit(init).transform(PEOPLE), distances, atol=0.1)
    single_step_model = KMeans(2, init=init, max_iter=1).fit(PEOPLE)
    assert_allclose(single_step_model.cluster_centers_, [[154, 54.33], [110.5, 29]], atol=0.01)
    assert KMeans(2, init=init).fit_predict(PEOPLE).tolist() == [0, 1, 1, 0, 1]


def test_worked_example_diamond_prices():
    assert KMeans(1).fit(PRICES).cluster_centers_.item() == pytest.approx(85.8)
    medoid = KMedoids(1).fit(PRICES)
    assert (medoid.cluster_centers_.item(), medoid.inertia_) == (102, 123)
    costs = KMeans(5, init=PRICES).fit_transform(PRICES).sum(0)
    assert_allclose(costs, [419, 125, 123, 131, 146])


@pytest.mark.parametrize("matrix_format", MATRIX_FORMATS)
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 1e-9), (np.float32, 1e-4)])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("column_count", "k"), [(1, 4), (5, 9), (70, 20)])
def test_matches_sklearn(matrix_format, dtype, rtol, weighted, column_count, k):
    X = make_blobs(column_count=column_count).astype(dtype)
    weights = np.random.default_rng(1).uniform(0.1, 3, len(X)) if weighted else None
    assert_matches_sklearn(MATRIX_FORMATS[matrix_format](X), weights, rtol, init=X[:k])


@pytest.mark.parametrize("matrix_format", ["c", "csr"])
@pytest.mark.parametrize("tol", [0, 1e-3, 1e-2, 0.1, 100])
@pytest.mark.parametrize("max_iter", [1, 3, 300])
def test_stopping_criteria_match_sklearn(matrix_format, tol, max_iter):
    X = make_blobs(1000, 3) + 5
    assert_matches_sklearn(
        MATRIX_FORMATS[matrix_format](X), init=X[:12], tol=tol, max_iter=max_iter
    )


@pytest.mark.parametrize("matrix_format", ["c", "csr"])
@pytest.mark.parametrize("max_iter", [1, 300])
@pytest.mark.parametrize("weighted", [False, True])
def test_empty_cluster_relocation_matches_sklearn(matrix_format, max_iter, weighted):
    X = make_blobs()
    weights = 1.0 + np.arange(len(X)) % 3 if weighted else None
    init = np.vstack([X[:2], np.full(5, 1e3), X[2:4]])
    assert_matches_sklearn(MATRIX_FORMATS[matrix_format](X), weights, init=init, max_iter=max_iter)


def test_multiple_empty_clusters_are_relocated():
    X = make_blobs()
    model = KMeans(5, init=np.full((5, 5), 50.0), max_iter=1).fit(X)
    assert set(model.labels_) == set(range(5))
    assert_array_equal(model.predict(X), model.labels_)


def test_elkan_algorithm_matches_sklearn():
    X = make_blobs()
    assert_matches_sklearn(X, init=X[:7], algorithm="elkan")


@pytest.mark.parametrize(
    "convert", [list, pd.DataFrame, lambda rows: lambda X, k, random_state: rows]
)
def test_init_containers_and_callable(convert):
    X = make_blobs()
    expected = KMeans(4, init=X[:4]).fit(X)
    assert_array_equal(KMeans(4, init=convert(X[:4])).fit_predict(X), expected.labels_)


def test_callable_init_receives_random_state():
    def sample_centers(X, n_clusters, random_state):
        return X[random_state.permutation(len(X))[:n_clusters]]

    first_model, second_model = (
        KMeans(4, init=sample_centers, random_state=3).fit(make_blobs()) for _ in range(2)
    )
    assert_array_equal(first_model.cluster_centers_, second_model.cluster_centers_)


@pytest.mark.parametrize("convert", [sparse.csc_matrix, sparse.coo_array, sparse.lil_matrix])
def test_non_csr_sparse_formats(convert):
    X = np.maximum(make_blobs(), 0)
    model = KMeans(4, init=X[:4])
    assert_array_equal(model.fit_predict(convert(X)), model.fit_predict(X))


def test_predict_with_assigned_centers():
    model = KMeans(2)
    model.cluster_centers_ = PEOPLE[:2]
    assert model.predict(PEOPLE).tolist() == [0, 1, 1, 0, 1]
    model.cluster_centers_ = PEOPLE[:2, :1]
    assert model.predict(PEOPLE[:, :1]).tolist() == [0, 1, 1, 0, 1]


@pytest.mark.parametrize("matrix_format", MATRIX_FORMATS)
def test_cosine_metric_is_spherical_kmeans(matrix_format):
    X = make_blobs()
    normalized = X / np.linalg.norm(X, axis=1, keepdims=True)
    centers = normalized[:5]
    for _ in range(60):
        sums = np.eye(5)[(normalized @ centers.T).argmax(1)].T @ normalized
        centers = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    model = KMeans(5, init=X[:5], metric="cosine", tol=0).fit(MATRIX_FORMATS[matrix_format](X))
    distances = 1 - normalized @ centers.T
    assert_allclose(model.cluster_centers_, centers, atol=1e-12)
    assert_allclose(model.transform(MATRIX_FORMATS[matrix_format](X)), distances, atol=1e-12)
    assert model.inertia_ == pytest.approx(distances.min(1).sum())


@pytest.mark.parametrize("matrix_format", MATRIX_FORMATS)
def test_cosine_zero_row_has_unit_cost_and_does_not_change_centers(matrix_format):
    X = make_blobs()
    padded = MATRIX_FORMATS[matrix_format](np.vstack([X, np.zeros(5)]))
    expected, model = (KMeans(3, init=X[:3], metric="cosine").fit(data) for data in (X, padded))
    assert_allclose(model.cluster_centers_, expected.cluster_centers_)
    assert model.inertia_ == pytest.approx(expected.inertia_ + 1)
    assert_allclose(model.transform(padded)[-1], 1)


@pytest.mark.parametrize("matrix_format", ["c", "csr"])
@pytest.mark.parametrize("k", [1, 2, 3, 5])
def test_univariate_fit_is_exact_and_sorted(k, matrix_format):
    rng = np.random.default_rng(k)
    values, weights = np.sort(rng.lognormal(size=13)), rng.integers(1, 5, 13)

    def compute_segment_cost(segment):
        return (
            weights[segment]
            @ (values[segment] - np.average(values[segment], weights=weights[segment])) ** 2
        )

    splits = combinations(range(1, 13), k - 1)
    optimum = min(sum(map(compute_segment_cost, np.split(np.arange(13), cuts))) for cuts in splits)
    order = rng.permutation(13)
    X = MATRIX_FORMATS[matrix_format](values[order, None])
    model = KMeans(k, random_state=0).fit(X, sample_weight=weights[order])
    assert model.inertia_ == pytest.approx(optimum)
    assert (np.diff(model.cluster_centers_[:, 0]) > 0).all()


@pytest.mark.parametrize("seed", range(3))
def test_default_fit_reaches_published_optima(load_dataset, seed):
    failures = {}
    for name, k, optimum, _ in load_dataset("kmeans_optima").itertuples(index=False):
        cost = KMeans(k, random_state=seed).fit(load_dataset(name)).inertia_
        if not optimum * (1 - 1e-5) <= cost <= optimum * 1.001:
            failures[name, k] = cost / optimum
    assert not failures


@pytest.mark.parametrize(
    ("params", "X", "message"),
    [
        ({"n_clusters": 6}, PEOPLE, "n_samples=5 should be >= n_clusters=6"),
        ({"n_clusters": 0}, PEOPLE, "The 'n_clusters' parameter of KMeans must be an int"),
        ({"n_clusters": 2.0}, PEOPLE, "The 'n_clusters' parameter"),
        ({"max_iter": 0}, PEOPLE, "The 'max_iter' parameter"),
        ({"n_init": "many"}, PEOPLE, "The 'n_init' parameter"),
        ({"tol": -1}, PEOPLE, "The 'tol' parameter"),
        ({"init": "best"}, PEOPLE, "The 'init' parameter"),
        ({"algorithm": "full"}, PEOPLE, "The 'algorithm' parameter"),
        ({"random_state": -1}, PEOPLE, "The 'random_state' parameter"),
        ({"init": PEOPLE[:3]}, PEOPLE, "does not match the number of clusters 2"),
        ({"init": PEOPLE[:2, :1]}, PEOPLE, "does not match the number of features of the data 2"),
        ({}, PEOPLE[:, 0], "Expected 2D array, got 1D array instead"),
        ({}, PEOPLE[:0], r"Found array with 0 sample\(s\)"),
        ({}, PEOPLE[None], "Found array with dim 3"),
        ({}, PEOPLE * [1, np.nan], "Input X contains NaN"),
        ({}, PEOPLE * [1, np.inf], "Input X contains infinity"),
        ({}, sparse.csr_array(PEOPLE * [1, np.nan]), "Input X contains NaN"),
        ({}, PEOPLE * 1j, "Complex data not supported"),
        ({}, [["a", 1], ["b", 2]], "could not convert string to float"),
    ],
)
def test_error_messages_match_sklearn(params, X, message):
    for estimator_class in cluster.KMeans, KMeans:
        with pytest.raises(ValueError, match=message):
            estimator_class(**{"n_clusters": 2} | params).fit(X)


@pytest.mark.parametrize(
    ("params", "category", "message"),
    [
        ({"n_clusters": 6}, ConvergenceWarning, r"distinct clusters \(5\) found smaller than"),
        ({"n_clusters": 2, "init": PEOPLE[:2], "n_init": 3}, RuntimeWarning, "only one init"),
        ({"n_clusters": 1, "algorithm": "elkan"}, RuntimeWarning, "for a single cluster"),
    ],
)
def test_warning_messages_match_sklearn(params, category, message):
    for estimator_class in cluster.KMeans, KMeans:
        with pytest.warns(category, match=message) as recorded_warnings:
            estimator_class(random_state=0, **params).fit(np.tile(PEOPLE, (2, 1)))
    assert [warning.filename for warning in recorded_warnings] == [__file__]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_zero_columns_do_not_change_sparse_result(metric):
    rng = np.random.default_rng(0)
    X = np.zeros((400, 300))
    X[:, 7::9] = rng.random((400, 33)) * (rng.random((400, 33)) < 0.3)
    # The first center is nonzero in a column that is zero in every row.
    init = X[:6] + np.eye(6, 300, 5) * (np.arange(6) == 0)[:, None]
    dense_model, sparse_model = (
        KMeans(6, init=init, metric=metric, tol=0.05).fit(rows) for rows in (X, sparse.csr_array(X))
    )
    assert sparse_model.n_iter_ == dense_model.n_iter_
    assert sparse_model.labels_.tolist() == dense_model.labels_.tolist()
    assert_allclose(sparse_model.cluster_centers_, dense_model.cluster_centers_, atol=1e-12)


@pytest.mark.parametrize("make_container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_small_batches_match_full_batch(make_container, metric):
    X = make_container((np.random.default_rng(1).random((200, 400)) < 0.005).astype(float))
    model = KMeans(20, metric=metric, random_state=0).fit(X)
    starts = range(0, 200, 4)
    labels = np.concatenate([model.predict(X[start : start + 4]) for start in starts])
    assert labels.tolist() == model.labels_.tolist()
    assert sum(model.score(X[start : start + 4]) for start in starts) == pytest.approx(
        -model.inertia_
    )
    distances = np.vstack([model.transform(X[start : start + 4]) for start in starts])
    assert_allclose(distances, model.transform(X), atol=1e-10)


def test_large_float32_input_is_validated_and_labeled():
    X = np.zeros((140_000, 256), np.float32)
    X[:, :2] = np.random.default_rng(0).normal(size=(len(X), 2))
    X[::2, 0] += 20
    model = KMeans(2, random_state=0).fit(X)
    assert_array_equal(model.labels_ == model.labels_[0], np.arange(len(X)) % 2 == 0)
    X[77_777, 200] = np.nan
    with pytest.raises(ValueError, match="Column 200"):
        model.fit(X)


@pytest.mark.parametrize("large_weight", [1e12, 1e18, 1e90])
def test_univariate_fit_is_exact_with_extreme_weight(large_weight):
    weights = np.r_[large_weight, np.ones(19)]
    assert KMeans(4).fit(np.arange(20.0)[:, None], sample_weight=weights).inertia_ == pytest.approx(
        50
    )


def test_univariate_labels_are_sorted_with_too_few_distinct_values():
    with pytest.warns(ConvergenceWarning):
        model = KMeans(4).fit([[2.0], [0], [1], [2]])
    assert model.labels_.tolist() == [2, 0, 1, 2]
