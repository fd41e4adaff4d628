"""Precomputed matrices, callable metrics and coordinates: valid use and error messages."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist, pdist

from kentroid import KMedoids, choose_k, pairwise_distances, silhouette_score

POINTS = np.random.default_rng(0).normal(size=(40, 3)) + 8 * np.eye(3)[np.arange(40) % 2]
TRUE_LABELS = np.arange(40) % 2
parametrize_calls = pytest.mark.parametrize(
    "call",
    [
        lambda X, metric: KMedoids(2, metric=metric).fit(X),
        lambda X, metric: silhouette_score(X, np.arange(len(X)) % 2, metric=metric),
    ],
    ids=["fit", "silhouette"],
)
COORDINATES_DEGREES = np.array([[47.6, -122.3], [39.7, -105.0], [41.9, -87.6], [25.8, -80.2]])


@parametrize_calls
@pytest.mark.parametrize(
    ("X", "message"),
    [
        (COORDINATES_DEGREES, "degrees"),
        (np.radians(COORDINATES_DEGREES)[:, ::-1], "longitude comes first"),
        (
            pd.DataFrame(np.radians(COORDINATES_DEGREES) / 2, columns=["pickup_lng", "pickup_lat"]),
            "Swap",
        ),
    ],
)
def test_haversine_rejects_degrees_and_swapped_columns(call, X, message):
    with pytest.raises(ValueError, match=message):
        call(X, "haversine")


def test_haversine_validates_new_rows_and_accepts_poles():
    model = KMedoids(2, metric="haversine").fit(np.radians(COORDINATES_DEGREES))
    with pytest.raises(ValueError, match="degrees"):
        model.predict(COORDINATES_DEGREES)
    poles = np.radians([[90, 0], [-90, 360]]).astype(np.float32)
    assert pairwise_distances(poles, metric="haversine")[0, 1] == pytest.approx(np.pi, rel=1e-3)


@parametrize_calls
@pytest.mark.parametrize(
    "similarities",
    [np.exp(-cdist(POINTS, POINTS)), np.corrcoef(POINTS), 50 - cdist(POINTS, POINTS)],
    ids=["kernel", "correlation", "reversed"],
)
def test_similarity_matrix_raises(call, similarities):
    with pytest.raises(ValueError, match="similarities"):
        call(similarities, "precomputed")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_negative_rounding_error_is_accepted(dtype):
    normalized = (POINTS / np.linalg.norm(POINTS, axis=1, keepdims=True)).astype(dtype)
    D = 1 - normalized @ normalized.T
    assert D.min() < 0
    model = KMedoids(2, metric="precomputed", random_state=0).fit(D)
    assert_array_equal(model.predict(D), model.labels_)
    expected = silhouette_score(POINTS, TRUE_LABELS, metric="cosine")
    assert silhouette_score(D, TRUE_LABELS, metric="precomputed") == pytest.approx(
        expected, rel=1e-4
    )


def make_disconnected_distances():
    D = cdist(POINTS, POINTS)
    D[TRUE_LABELS[:, None] != TRUE_LABELS] = np.inf
    return D


@pytest.mark.parametrize("method", ["pam", "fasterpam", "alternate", "sampled"])
def test_infinite_distance_forbids_assignment(method):
    D = make_disconnected_distances()
    model = KMedoids(2, metric="precomputed", method=method, random_state=0).fit(D)
    optimum = sum(D[label == TRUE_LABELS][:, label == TRUE_LABELS].sum(0).min() for label in (0, 1))
    assert model.inertia_ == pytest.approx(optimum)
    with pytest.warns(UserWarning, match="infinite distance"):
        assert model.predict(np.full((1, 40), np.inf)).tolist() == [-1]


def test_fit_with_unassignable_rows_raises():
    with pytest.raises(ValueError, match="infinite distance"):
        KMedoids(1, metric="precomputed").fit(make_disconnected_distances())


@pytest.mark.parametrize(
    ("X", "dtype", "shape"),
    [
        (np.arange(12).reshape(6, 2) + 2**60, np.int64, (2,)),
        (np.eye(6, dtype=bool), np.bool_, (6,)),
        (np.arange(72, dtype=np.uint8).reshape(6, 3, 4), np.uint8, (3, 4)),
        ([np.full((5, 2), float(value)) for value in range(6)], np.float64, (5, 2)),
    ],
)
def test_callable_metric_receives_original_dtype_and_shape(X, dtype, shape):
    item_types = set()

    def count_mismatches(a, b):
        item_types.update((item.dtype.type, item.shape) for item in (a, b))
        return float(np.sum(a != b))

    model = KMedoids(2, metric=count_mismatches, random_state=0).fit(X)
    assert_array_equal(model.predict(X), model.labels_)
    assert item_types == {(dtype, shape)}


@pytest.mark.parametrize(
    "search",
    [
        lambda model, X: model.fit(X),
        lambda model, X: model.set_params(method="pam").fit(X),
        lambda model, X: model.set_params(method="sampled", effort="thorough").fit(X),
        lambda model, X: choose_k(model, X, range(2, 5)),
    ],
)
def test_callable_metric_is_evaluated_once_per_pair(search):
    call_counts = Counter()

    def compute_length_difference(a, b):
        call_counts[a, b] += 1
        return abs(len(a) - len(b))

    search(
        KMedoids(3, metric=compute_length_difference, random_state=0),
        ["x" * length for length in range(1, 41)],
    )
    assert max(call_counts.values()) == 1


@pytest.mark.parametrize("weights", [None, np.arange(12.0)])
def test_sparse_jaccard_matches_dense(weights):
    X = np.random.default_rng(0).integers(-1, 2, (30, 12)) * (np.arange(30) > 1)[:, None]
    options = {"metric": "jaccard", "feature_weights": weights}
    actual = pairwise_distances(sparse.csr_array(X), **options)
    assert_allclose(actual[np.triu_indices(30, 1)], pdist(X != 0, "jaccard", w=weights), atol=1e-12)
    costs = [
        KMedoids(3, method="pam", **options).fit(data).inertia_ for data in (X, sparse.csr_array(X))
    ]
    assert costs[0] == pytest.approx(costs[1])


def test_changing_metric_after_fit_has_no_effect():
    model = KMedoids(2, metric="manhattan", random_state=0).fit(POINTS)
    before = model.transform(POINTS)
    assert_array_equal(model.set_params(metric="cosine").transform(POINTS), before)
