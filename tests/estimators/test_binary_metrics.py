"""Jaccard and Hamming distances on binary data, stored as bitsets or index sets."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import kentroid
from kentroid import KMedoids, pairwise_distances, plot

parametrize_metrics = pytest.mark.parametrize("metric", ["jaccard", "hamming"])
CONTAINERS = {
    "bool": np.asarray,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "uint8": lambda X: X.astype("u1"),
    "int64": lambda X: X.astype("i8"),
    "float32": lambda X: X.astype("f4"),
    "lists": lambda X: X.tolist(),
    "frame": lambda X: pd.DataFrame(X).add_prefix("item "),
}


def make_binary_data(row_count, column_count, density=0.3, seed=0):
    X = np.random.default_rng(seed).random((row_count, column_count)) < density
    X[:2] = False
    X[2] = True
    return X


@parametrize_metrics
@pytest.mark.parametrize("container_name", CONTAINERS)
@pytest.mark.parametrize(("column_count", "density"), [(5, 0.5), (70, 0.03), (300, 0.5)])
def test_distances_match_scipy(metric, container_name, column_count, density):
    X, Y, make_container = (
        make_binary_data(140, column_count, density),
        make_binary_data(9, column_count, seed=1),
        CONTAINERS[container_name],
    )
    assert_allclose(pairwise_distances(make_container(X), metric=metric), cdist(X, X, metric), 1e-7)
    assert_allclose(
        pairwise_distances(make_container(Y), make_container(X), metric=metric),
        cdist(Y, X, metric),
        1e-7,
    )


@pytest.mark.parametrize("spacing", [1, 1000])
def test_sparse_jaccard_matches_scipy(spacing):
    X = make_binary_data(140, 300)
    rows, columns = X.nonzero()
    counts = sparse.csr_array((1.0 + rows, (rows, spacing * columns)), (140, 300 * spacing))
    assert_allclose(pairwise_distances(counts, metric="jaccard"), cdist(X, X, "jaccard"))


@parametrize_metrics
@pytest.mark.parametrize("container_name", ["bool", "int64", "frame"])
def test_binary_model_accepts_non_binary_input(metric, container_name):
    X, make_container = make_binary_data(200, 40), CONTAINERS[container_name]
    model = KMedoids(4, metric=metric, random_state=0).fit(make_container(X))
    assert_array_equal(model.cluster_centers_, X[model.medoid_indices_])
    expected = cdist(X, X[model.medoid_indices_], metric)
    assert model.inertia_ == pytest.approx(expected.min(1).sum())
    counts = X * np.arange(1, 41)
    expected_for_counts = cdist(
        counts > 0 if metric == "jaccard" else counts, model.cluster_centers_, metric
    )
    for estimator in (model, pickle.loads(pickle.dumps(model))):
        assert_allclose(estimator.transform(make_container(X)), expected)
        if container_name != "frame":
            assert_allclose(estimator.transform(counts), expected_for_counts)
        assert_array_equal(estimator.predict(make_container(X)), model.labels_)


def test_two_category_table_distinguishes_unseen_categories():
    frame = pd.DataFrame(np.where(make_binary_data(60, 8), "yes", "no")).add_prefix("question ")
    model = KMedoids(3, metric="hamming", random_state=0).fit(frame)
    frame_with_unseen = frame.copy()
    frame_with_unseen.iloc[0, 0] = "perhaps"
    for data in (frame, frame_with_unseen, frame):
        expected = (data.to_numpy()[:, None] != model.cluster_centers_).mean(2)
        assert_allclose(model.transform(data), expected)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64"])
def test_hamming_centers_preserve_dtype_and_accept_edits(dtype):
    X = make_binary_data(60, 20).astype(dtype)
    model = KMedoids(3, metric="hamming", init=X[5:8]).fit(X)
    assert model.cluster_centers_.dtype == X.dtype
    model.cluster_centers_[0] = X[9]
    assert_allclose(model.transform(X)[:, :1], cdist(X, X[9:10], "hamming"))


def test_jaccard_centers_preserve_counts_and_nan_raises():
    X = make_binary_data(60, 20) * 3
    model = KMedoids(3, metric="jaccard", random_state=0).fit(X)
    assert_array_equal(model.cluster_centers_, X[model.medoid_indices_])
    with pytest.raises(ValueError, match="NaN"):
        model.predict(np.where(X, np.nan, 0))


@parametrize_metrics
def test_boolean_input_is_not_copied(metric):
    X = make_binary_data(1000, 2000)
    tracemalloc.start()
    KMedoids(2, metric=metric, random_state=0).fit(X).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2


@parametrize_metrics
@pytest.mark.parametrize("container_name", ["bool", "frame"])
def test_analysis_functions_accept_binary_data(metric, container_name):
    X = (
        np.repeat(make_binary_data(6, 40, 0.5)[3:], 50, axis=0)
        ^ make_binary_data(153, 40, 0.05)[3:]
    )
    X[7] = ~X[7]
    X = CONTAINERS[container_name](X)
    model = KMedoids(3, metric=metric, random_state=0).fit(X)
    assert kentroid.choose_k(model, X[8:], range(2, 5)).best_k == 3
    assert len(kentroid.describe(model, X)) == 3
    assert np.argmax(kentroid.outliers(model, X)["score"]) == 7
    assert set(kentroid.representatives(model, X, 1)["distance"]) == {0}
    assert plot.clusters(model, X).has_data()
