"""The search restricted to neighboring centers, which is used for large `n_clusters`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.preprocessing import normalize

from kentroid import KMeans
from kentroid._job import inspect_strategy

CLUSTER_COUNT = 400


@pytest.fixture(autouse=True)
def _force_neighbor_search():
    """Force the neighbor search, which these small inputs would not select."""
    with inspect_strategy(many_clusters={"is_enabled": True}):
        yield


@pytest.mark.parametrize(
    ("row_count", "cluster_count", "is_enabled"),
    [(20_000, 256, True), (20_000, 200, False), (900, 256, False)],
)
def test_input_shape_selects_neighbor_search(row_count, cluster_count, is_enabled):
    with inspect_strategy() as inspection:
        KMeans(cluster_count, effort="quick").fit(make_blobs(row_count))
    assert inspection.choices()["many_clusters"]["is_enabled"] == is_enabled


def make_blobs(row_count=6000, column_count=12, cluster_std=0.3):
    rng = np.random.default_rng(0)
    means = rng.normal(size=(CLUSTER_COUNT, column_count))
    return means[np.arange(row_count) % CLUSTER_COUNT] + cluster_std * rng.normal(
        size=(row_count, column_count)
    )


@pytest.mark.parametrize("effort", ["quick", "normal", "thorough"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_labels_and_inertia_are_exact(effort, metric):
    X = make_blobs()
    weights = np.random.default_rng(1).integers(3, size=len(X))
    model = KMeans(CLUSTER_COUNT, metric=metric, effort=effort, random_state=0).fit(
        X, None, weights
    )
    costs = cdist(X, model.cluster_centers_, "cosine" if metric == "cosine" else "sqeuclidean")
    assert_array_equal(model.labels_, costs.argmin(1))
    assert model.inertia_ == pytest.approx(weights @ costs.min(1))
    assert np.bincount(model.labels_, weights, CLUSTER_COUNT).all()


@pytest.mark.parametrize(("column_count", "cluster_std"), [(2, 0.3), (12, 0.1), (40, 1)])
def test_inertia_is_close_to_full_search(column_count, cluster_std):
    X = make_blobs(column_count=column_count, cluster_std=cluster_std)
    with inspect_strategy(many_clusters={"is_enabled": False}):
        expected = KMeans(CLUSTER_COUNT, random_state=0).fit(X).inertia_
    assert KMeans(CLUSTER_COUNT, random_state=0).fit(X).inertia_ < 1.01 * expected


def test_breathing_steps_lower_quick_fit_inertia():
    X = make_blobs(20_000, 16, 0.6)

    def compute_inertia(**overrides):
        with inspect_strategy(many_clusters={"is_enabled": True} | overrides):
            return KMeans(CLUSTER_COUNT, effort="quick", random_state=0).fit(X).inertia_

    assert compute_inertia() < 0.97 * compute_inertia(max_breathing_steps=0)


def test_fit_is_bitwise_identical_across_thread_counts():
    X = make_blobs(20_000).astype(np.float32)
    single_threaded, multithreaded = (
        KMeans(CLUSTER_COUNT, random_state=0, n_jobs=n_jobs).fit(X) for n_jobs in (1, 5)
    )
    assert_array_equal(single_threaded.cluster_centers_, multithreaded.cluster_centers_)


def test_zero_tol_converges_to_cluster_means():
    X = make_blobs()
    model = KMeans(CLUSTER_COUNT, tol=0, effort="quick", random_state=0).fit(X)
    means = [X[model.labels_ == cluster].mean(0) for cluster in range(CLUSTER_COUNT)]
    assert_allclose(model.cluster_centers_, means, atol=1e-12)


def test_tight_distant_clusters_retain_precision():
    X = make_blobs(cluster_std=0.05)
    small_offset_model = KMeans(CLUSTER_COUNT, random_state=0).fit(
        X + 50 * (np.arange(len(X)) % CLUSTER_COUNT < 100)[:, None]
    )
    large_offset_model = KMeans(CLUSTER_COUNT, random_state=0).fit(
        X + 1e7 * (np.arange(len(X)) % CLUSTER_COUNT < 100)[:, None]
    )
    assert large_offset_model.inertia_ < 1.05 * small_offset_model.inertia_


def test_duplicated_rows_leave_no_empty_cluster():
    X = np.repeat(make_blobs(CLUSTER_COUNT + 5), np.r_[3000, np.full(CLUSTER_COUNT + 4, 2)], axis=0)
    assert len(set(KMeans(CLUSTER_COUNT, random_state=0).fit_predict(X))) == CLUSTER_COUNT


@pytest.mark.parametrize("options", [{"init": "random"}, {"n_init": 2}, {"max_iter": 1}])
def test_non_default_init_and_iteration_options(options):
    X = normalize(make_blobs())
    model = KMeans(CLUSTER_COUNT, random_state=0, **options).fit(X)
    assert_array_equal(model.labels_, cdist(X, model.cluster_centers_).argmin(1))
    assert model.inertia_ < 1.3 * KMeans(CLUSTER_COUNT, random_state=0).fit(X).inertia_
