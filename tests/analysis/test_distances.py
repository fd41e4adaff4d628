"""Distances and silhouettes against SciPy and scikit-learn."""

import json
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn import metrics

import kentroid
from kentroid import _kentroid, pairwise_distances, silhouette_samples, silhouette_score

METRIC_ALIASES = {
    "euclidean": "l2 euclid eu e",
    "sqeuclidean": "sqeuclid sqe",
    "cityblock": "manhattan l1 cblock cb c",
    "cosine": "cos",
    "correlation": "co",
    "chebyshev": "infinity chebychev cheby cheb ch",
    "minkowski": "pnorm mi m p",
    "hamming": "matching hamm ha h",
    "jaccard": "jacc ja j",
}
LABELS = np.arange(300) % 4
X = np.random.default_rng(0).normal(size=(300, 5)) + LABELS[:, None] * [1, 2, 0, -1, 3]


def check_all_metrics():
    rng = np.random.default_rng(1)
    for column_count, dtype in [(3, "f8"), (19, "f4"), (70, "f8")]:
        for name in METRIC_ALIASES:
            rows = rng.normal(size=(150, column_count)).astype(dtype)
            rows = rows > 0 if name in ("hamming", "jaccard") else rows
            params = {"p": 3} if name == "minkowski" else {}
            actual = pairwise_distances(rows[:37], rows[37:], metric=name, **params)
            expected = cdist(rows[:37], rows[37:], name, **params)
            np.testing.assert_allclose(actual, expected, 1e-5, 1e-6, err_msg=name)
    coordinates = rng.uniform(-1.5, 1.5, (90, 2))
    expected = metrics.pairwise.haversine_distances(coordinates)
    np.testing.assert_allclose(
        pairwise_distances(coordinates, metric="haversine"), expected, atol=1e-9
    )
    expected = metrics.silhouette_samples(X, LABELS)
    np.testing.assert_allclose(silhouette_samples(X, LABELS), expected, atol=1e-5)


@pytest.mark.parametrize("instruction_set", _kentroid.list_instruction_sets())
def test_all_metrics_on_each_instruction_set(instruction_set):
    environment = os.environ | {"KENTROID_SIMD": instruction_set}
    process = subprocess.run([sys.executable, __file__], env=environment, capture_output=True)
    assert process.returncode == 0, process.stderr.decode()


@pytest.mark.parametrize("name", METRIC_ALIASES)
def test_metric_aliases_and_feature_weights(name):
    rows = X[:40] > 1 if name in ("hamming", "jaccard") else X[:40]
    for alias in METRIC_ALIASES[name].split():
        actual = pairwise_distances(rows, metric=alias)
        np.testing.assert_allclose(actual, cdist(rows, rows, name), atol=1e-9)
    weighted_distances = pairwise_distances(rows, metric=name, feature_weights=[2, 0, 1, 1, 3])
    repeated = rows.repeat([2, 0, 1, 1, 3], 1)
    np.testing.assert_allclose(weighted_distances, cdist(repeated, repeated, name), atol=1e-9)


@pytest.mark.parametrize("p", [0.5, 1, 2, 7, np.inf])
def test_minkowski(p):
    actual = pairwise_distances(X, metric="minkowski", metric_params={"p": p})
    np.testing.assert_allclose(actual, cdist(X, X, "minkowski", p=p))


@pytest.mark.parametrize("name", ["euclidean", "cityblock", "cosine"])
def test_sparse_and_mixed_precision(name):
    X_float32 = X.astype("f4")
    for pair in [(sparse.csr_array(X), X), (X, sparse.csc_matrix(X_float32)), (X_float32, X)]:
        actual = pairwise_distances(*pair, metric=name)
        assert actual.dtype == np.float64
        np.testing.assert_allclose(actual, cdist(X, X, name), atol=1e-5)
    assert pairwise_distances(X_float32, metric=name).dtype == np.float32


@pytest.mark.parametrize("row_count", [3, 300])
def test_float32_overflow_raises(row_count):
    with pytest.raises(ValueError, match="too large for float32"):
        pairwise_distances((X[:row_count] * 1e30).astype("f4"), metric="sqeuclidean")


def test_y_columns_are_matched_by_name():
    frame = pd.DataFrame(X, columns=list("abcde"))
    assert np.array_equal(pairwise_distances(frame, frame[list("edcba")]), pairwise_distances(X))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"Y": X[:, :2]}, "Y has"),
        ({"Y": X * np.nan}, "Y contains NaN"),
        ({"metric": "nope"}, "metric"),
        ({"metric": "haversine"}, "(?i)haversine"),
        ({"metric_params": 5}, "metric_params"),
        ({"metric_params": 0}, "metric_params"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_invalid_argument_error_names_parameter(arguments, message):
    with pytest.raises(ValueError, match=message):
        pairwise_distances(X, **arguments)


@pytest.mark.parametrize("name", [*METRIC_ALIASES])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_silhouettes_match_sklearn(name, dtype):
    rows = X > 1 if name in ("hamming", "jaccard") else X.astype(dtype)
    expected = metrics.silhouette_samples(cdist(rows, rows, name), LABELS, metric="precomputed")
    np.testing.assert_allclose(silhouette_samples(rows, LABELS, metric=name), expected, atol=1e-5)
    assert silhouette_score(rows, LABELS, metric=name) == pytest.approx(expected.mean(), abs=1e-5)


def test_silhouettes_match_r(load_dataset, get_data_path):
    expected = json.loads(get_data_path("ruspini_pam.json").read_text())["4"]
    actual = silhouette_samples(load_dataset("ruspini"), expected["labels_1based"])
    np.testing.assert_allclose(actual, expected["silhouette_per_row"], atol=1e-5)


def test_silhouettes_of_precomputed_distances():
    asymmetric = cdist(X, X) * np.random.default_rng(2).uniform(1, 2, (300, 300))
    expected = metrics.silhouette_samples(asymmetric, LABELS, metric="precomputed")
    for matrix in (asymmetric, np.asfortranarray(asymmetric)):
        actual = silhouette_samples(matrix, LABELS, metric="precomputed")
        np.testing.assert_allclose(actual, expected, atol=1e-5)
    condensed = silhouette_score(pdist(X), LABELS, metric="precomputed")
    assert condensed == pytest.approx(metrics.silhouette_score(X, LABELS), abs=1e-5)
    with pytest.raises(ValueError, match="diagonal"):
        silhouette_score(asymmetric + 1, LABELS, metric="precomputed")


def test_silhouettes_with_singleton_nonconsecutive_and_noise_labels():
    labels = LABELS * 10
    labels[0], labels[1:20] = 10**12, -1
    actual, is_labeled = silhouette_samples(X, labels), labels >= 0
    assert actual[0] == 0
    assert np.isnan(actual[~is_labeled]).all()
    expected = metrics.silhouette_samples(X[is_labeled], labels[is_labeled])
    np.testing.assert_allclose(actual[is_labeled], expected, atol=1e-5)
    assert silhouette_score(X, labels) == pytest.approx(expected.mean(), abs=1e-5)


@pytest.mark.parametrize(
    "convert", [list, pd.Series, pd.Categorical, lambda labels: labels.astype(str)]
)
def test_silhouette_accepts_any_label_container(convert):
    assert silhouette_score(X, convert(LABELS)) == silhouette_score(X, LABELS)


def test_masked_label_is_missing():
    masked = np.ma.masked_equal(LABELS, 3)
    assert silhouette_score(X, masked) == silhouette_score(X, masked.filled(-1))


@pytest.mark.parametrize("labels", [np.zeros(300), np.arange(300), LABELS[1:], np.full(300, -1)])
def test_invalid_labels_raise(labels):
    with pytest.raises(ValueError, match="labels"):
        silhouette_score(X, labels)


@pytest.mark.parametrize("seed", range(5))
def test_silhouette_sampling_retains_small_cluster(seed):
    rows, labels = np.random.default_rng(3).normal(size=(4000, 2)), np.zeros(4000, int)
    rows[:2], labels[:2] = rows[:2] + 50, 1
    sampled = silhouette_score(rows, labels, sample_size=100, random_state=seed)
    assert sampled == pytest.approx(silhouette_score(rows, labels), abs=0.01)
    assert sampled == silhouette_score(rows, labels, sample_size=100, random_state=seed)


@pytest.mark.parametrize("estimator_name", ["KMeans", "KMedoids", "KModes", "KPrototypes"])
def test_fitted_estimator_as_metric(estimator_name):
    rows = np.round(X)
    model = getattr(kentroid, estimator_name)(4, random_state=0)
    if estimator_name == "KPrototypes":
        model.set_params(categorical=[0], gamma=2, scale="standard")
    labels, scaled = model.fit_predict(rows), (rows / rows.std(0))[:, 1:]
    matrix = {
        "KModes": 5 * cdist(rows, rows, "hamming"),
        "KPrototypes": cdist(scaled, scaled, "sqeuclidean") + 2 * (rows[:, :1] != rows[:, 0]),
    }.get(estimator_name, cdist(rows, rows))
    np.testing.assert_allclose(pairwise_distances(rows, metric=model), matrix, atol=1e-9)
    distances = np.sqrt(matrix) if estimator_name == "KPrototypes" else matrix
    expected = metrics.silhouette_samples(distances, labels, metric="precomputed")
    np.testing.assert_allclose(silhouette_samples(rows, labels, metric=model), expected, atol=1e-5)


def test_fitted_sqeuclidean_model_gives_euclidean_silhouettes():
    model = kentroid.KMedoids(4, metric="sqeuclidean", random_state=0).fit(X)
    expected = metrics.silhouette_samples(X, LABELS)
    np.testing.assert_allclose(silhouette_samples(X, LABELS, metric=model), expected, atol=1e-5)


@pytest.mark.parametrize("estimator_name", ["KModes", "KPrototypes"])
def test_unseen_categories_are_mutually_distinct(estimator_name):
    model = getattr(kentroid, estimator_name)(2).fit([["a"], ["b"]])
    rows = [["a"], ["y"], ["z"]]
    assert np.array_equal(pairwise_distances(rows, metric=model), 1 - np.eye(3))
    assert pairwise_distances(rows, [["z"], ["w"]], metric=model).T.tolist() == [[1, 1, 0], [1] * 3]


if __name__ == "__main__":
    check_all_metrics()


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("row_count", [40, 700])
def test_high_dimensional_silhouettes_match_sklearn(metric, row_count):
    rng = np.random.default_rng(0)
    labels = rng.integers(5, size=row_count)
    X = rng.normal(size=(row_count, 150)) + rng.normal(size=(5, 150))[labels]
    actual = silhouette_samples(X, labels, metric=metric)
    expected = metrics.silhouette_samples(X, labels, metric=metric)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("row_count", [129, 300, 700])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "hamming"])
def test_high_dimensional_self_distances_match_scipy(row_count, metric):
    X = np.random.default_rng(row_count).integers(4, size=(row_count, 130)).astype(float)
    expected = cdist(X, X, metric.replace("manhattan", "cityblock"))
    np.testing.assert_allclose(pairwise_distances(X, metric=metric), expected, atol=1e-9)
    if metric != "hamming":
        actual = pairwise_distances(sparse.csr_array(X), metric=metric)
        np.testing.assert_allclose(actual, expected, atol=1e-9)


def test_small_x_against_large_y():
    X = np.random.default_rng(0).normal(size=(300, 30))
    actual = pairwise_distances(X[:3], X)
    assert actual.flags.c_contiguous
    np.testing.assert_allclose(actual, cdist(X[:3], X), atol=1e-12)
    with pytest.raises(ValueError, match="Input Y contains NaN"):
        pairwise_distances(X[:3], np.where(X > 3, np.nan, X))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_sparse_distances_are_exactly_symmetric(metric):
    X = np.random.default_rng(0).normal(size=(50, 100))
    actual = pairwise_distances(sparse.csr_array(X * (abs(X) > 1)), metric=metric)
    assert (actual == actual.T).all()


def test_ordinal_ranks_with_category_in_only_one_input():
    X = pd.DataFrame({"size": pd.Categorical([10, 20, 30], ordered=True)})
    Y = pd.DataFrame({"size": pd.Categorical([10, 20, 30, 40], ordered=True)})
    actual = pairwise_distances(X, Y, metric="gower")
    assert_allclose(actual, abs(np.arange(3)[:, None] - np.arange(4)) / 3)
    assert_allclose(pairwise_distances(Y, X, metric="gower"), actual.T)


def test_sampled_silhouette_converts_only_sampled_rows():
    X = np.random.default_rng(0).integers(256, size=(50_000, 200), dtype=np.uint8)
    labels = np.arange(len(X)) % 2
    tracemalloc.start()
    silhouette_score(X, labels, sample_size=200, random_state=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes
