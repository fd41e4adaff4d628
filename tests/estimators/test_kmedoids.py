"""KMedoids against published results and brute force."""

import json

import numpy as np
import pandas as pd
import pytest
import sklearn.metrics
from scipy import sparse
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags

from kentroid import KMedoids, pairwise_distances, silhouette_samples

METHODS = ["fasterpam", "pam", "alternate", "sampled"]
X = np.random.default_rng(0).normal(size=(120, 3)) + 9 * (np.arange(120) % 4)[:, None]
D = cdist(X, X)


def fit_kmedoids(data, k=4, weights=None, **params):
    return KMedoids(k, random_state=0, **params).fit(data, sample_weight=weights)


def compute_best_swap_cost(costs, medoids):
    """Return the minimum cost over all single swaps."""
    remaining_costs = (
        costs[:, np.delete(medoids, removed)].min(1) for removed in range(len(medoids))
    )
    return min(np.minimum(costs, remaining[:, None]).sum(0).min() for remaining in remaining_costs)


def test_worked_example_diamond_prices():
    prices = np.array([[2], [100], [102], [110], [115]])
    model = fit_kmedoids(prices, 1)
    assert (model.cluster_centers_.tolist(), model.inertia_) == ([[102]], 123)
    assert pairwise_distances(prices).sum(0).tolist() == [419, 125, 123, 131, 146]


@pytest.mark.parametrize("k", [3, 4, 5])
def test_pam_medoids_match_r(k, load_dataset, get_data_path):
    expected = json.loads(get_data_path("ruspini_pam.json").read_text())[str(k)]
    model = fit_kmedoids(load_dataset("ruspini"), k, method="pam")
    medoids = np.array(expected["medoid_rows_1based"]) - 1
    assigned_medoids = medoids[np.array(expected["labels_1based"]) - 1]
    assert np.array_equal(model.medoid_indices_[model.labels_], assigned_medoids)
    assert model.inertia_ / 75 == pytest.approx(expected["mean_distance_after_swap"], rel=1e-6)


@pytest.mark.parametrize(("name", "optimum"), [("pmed1.txt", 5819), ("pmed2.txt", 4093)])
def test_p_median_optima(name, optimum, get_data_path):
    (node_count, _, k), *edges = np.loadtxt(get_data_path(name), int)
    graph = np.zeros((node_count, node_count))
    for source, target, cost in edges:
        graph[source - 1, target - 1] = graph[target - 1, source - 1] = cost
    assert fit_kmedoids(shortest_path(graph), k, metric="precomputed").inertia_ == optimum


@pytest.mark.parametrize("method", ["fasterpam", "pam"])
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine", "sqeuclidean"])
def test_result_is_swap_optimal(method, metric):
    weights = np.random.default_rng(1).uniform(0, 3, len(X))
    model = fit_kmedoids(X, 9, weights, method=method, metric=metric)
    costs = cdist(X, X, metric) * weights[:, None]
    assert compute_best_swap_cost(costs, model.medoid_indices_) >= model.inertia_ * (1 - 1e-6)


@pytest.mark.parametrize("method", [*METHODS, "auto"])
@pytest.mark.parametrize(
    "init", ["auto", "build", "k-medoids++", "random", [0, 1, 2, 3], np.arange(4), X[:4] + 0.01]
)
def test_all_methods_and_inits(method, init):
    model = fit_kmedoids(X, method=method, init=init)
    assert model.method_ == method.replace("auto", "fasterpam")
    assert np.array_equal(model.cluster_centers_, X[model.medoid_indices_])
    assert np.array_equal(model.labels_, D[:, model.medoid_indices_].argmin(1))
    assert model.inertia_ == pytest.approx(D[:, model.medoid_indices_].min(1).sum())
    if not isinstance(init, str):
        assert np.array_equal(model.labels_, np.arange(120) % 4)


@pytest.mark.parametrize("method", METHODS)
def test_single_cluster_is_exact(method):
    weights = np.arange(120) % 7
    totals = np.where(weights > 0, weights @ D, np.inf)
    assert fit_kmedoids(X, 1, weights, method=method).medoid_indices_ == [totals.argmin()]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("init", ["auto", "build", "random", [0, 1, 2, 3], X[:4]])
def test_zero_weight_row_is_never_a_medoid(method, init):
    weights = np.arange(120) >= 100
    assert weights[fit_kmedoids(X, 4, weights, method=method, init=init).medoid_indices_].all()


@pytest.mark.parametrize("method", METHODS)
def test_duplicate_rows(method):
    rows = X[:3].repeat(40, 0)
    assert fit_kmedoids(rows, 3, method=method, init=[0, 1, 2]).inertia_ == 0
    with pytest.warns(ConvergenceWarning) as recorded_warnings:
        model = fit_kmedoids(rows, 5, method=method)
    assert (len(recorded_warnings), model.inertia_, len(set(model.medoid_indices_))) == (1, 0, 5)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "i8", "i4", "i2", "u1", "u8", ">i4"])
@pytest.mark.parametrize("method", METHODS)
def test_asymmetric_matrices(order, dtype, method):
    costs = np.random.default_rng(2).integers(1, 200, (60, 60)) * (1 - np.eye(60))
    matrix = np.array(costs, dtype, order=order)
    model = fit_kmedoids(matrix, metric="precomputed", method=method)
    medoid_costs = costs[:, model.medoid_indices_]
    assert model.inertia_ == medoid_costs.min(1).sum()
    assert np.array_equal(model.labels_, medoid_costs.argmin(1))
    assert np.array_equal(model.predict(matrix[:7]), model.labels_[:7])
    assert np.array_equal(model.transform(matrix[:7]), medoid_costs[:7])
    if "pam" in method:
        assert compute_best_swap_cost(costs, model.medoid_indices_) >= model.inertia_


@pytest.mark.parametrize(
    "convert", [np.array, list, pd.Series, lambda condensed: condensed.astype("i4")]
)
def test_condensed_matrix_matches_square(convert):
    condensed = np.round(100 * pdist(X))
    model, expected = (
        fit_kmedoids(data, metric="precomputed")
        for data in (convert(condensed), squareform(condensed))
    )
    assert np.array_equal(model.medoid_indices_, expected.medoid_indices_)
    assert np.array_equal(
        model.transform(convert(condensed)), expected.transform(squareform(condensed))
    )


@pytest.mark.parametrize(
    "matrix",
    [
        D[:50],
        -D,
        np.where(D > 40, np.nan, D),
        np.where(D > 0, np.inf, D),
        np.where(D > 40, -np.inf, D),
        np.ma.masked_greater(D, 40),
        np.ma.masked_greater(pdist(X), 40),
        np.ones(11),
    ],
)
def test_invalid_precomputed_matrix_raises(matrix):
    with pytest.raises(ValueError, match=r"X|[Pp]recomputed"):
        fit_kmedoids(matrix, metric="precomputed")


@pytest.mark.parametrize(
    "params",
    [
        {"metric": "nope"},
        {"method": "nope"},
        {"init": "nope"},
        {"init": [0, 0, 1, 2]},
        {"init": [0, 1, 2, 120]},
        {"init": []},
        {"init": np.array(3)},
        {"init": {0, 1, 2, 3}},
        {"init": X[:3]},
        {"init": X[:4] * np.nan},
        {"metric_params": {"q": 1}},
        {"metric_params": {"p": 0}, "metric": "minkowski"},
        {"metric_params": {"p": 1e-3}, "metric": "minkowski"},
        {"metric": KMedoids},
        {"categorical": [0]},
        {"feature_weights": [1, 2]},
    ],
)
def test_invalid_parameter_error_names_parameter(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        fit_kmedoids(X, **params)


def test_tags_resolve_metric_aliases():
    assert get_tags(KMedoids(metric="cityblock")).input_tags.sparse
    assert get_tags(KMedoids(metric="Precomputed")).input_tags.pairwise


def test_callable_metric_on_rows():
    def compute_scaled_distance(a, b, factor):
        return factor * np.abs(a - b).sum()

    model = fit_kmedoids(X, metric=compute_scaled_distance, metric_params={"factor": 2}, n_jobs=2)
    assert model.inertia_ == pytest.approx(2 * fit_kmedoids(X, metric="manhattan").inertia_)
    assert np.array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("convert", [list, np.array, pd.Series])
def test_callable_metric_on_strings(convert):
    strings = convert(["cat", "cart", "cast", "dog", "dig", "dug"])
    model = fit_kmedoids(strings, 2, metric=lambda a, b: len(set(a) ^ set(b)), init=["cat", "dog"])
    assert model.labels_.tolist() == [0, 0, 0, 1, 1, 1]
    assert model.cluster_centers_[0] == "cat"
    assert model.predict(["dogs"]) == [1]


def test_ragged_item_label_is_independent_of_batch():
    paths = [[1], [1, 2], [1, 2, 3], [7, 8], [7, 8, 9]]
    model = fit_kmedoids(paths, 2, metric=lambda a, b: len(set(a) ^ set(b)))
    assert [model.predict([path])[0] for path in paths] == model.labels_.tolist()


def test_callable_metric_cannot_mutate_input():
    def mutate_and_measure(a, b):
        a -= b
        return np.abs(a).sum()

    rows = X[:9].copy()
    pairwise_distances(rows, metric=mutate_and_measure)
    assert np.array_equal(rows, X[:9])


def test_callable_metric_exception_propagates():
    with pytest.raises(ZeroDivisionError):
        fit_kmedoids(X, metric=lambda a, b: 1 / 0, n_jobs=2)


@pytest.mark.parametrize("value", [None, "far", "1", np.nan, np.inf, -1, [1, 2], 1j])
def test_callable_metric_invalid_return_value_raises(value):
    with pytest.raises((TypeError, ValueError), match="metric"):
        fit_kmedoids(X, metric=lambda a, b: value)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("convert", [sparse.csr_array, sparse.csr_matrix, sparse.coo_array])
def test_sparse_matches_dense(metric, convert):
    rows = np.where(np.random.default_rng(3).random(X.shape) < 0.2, 0, X)
    model, expected = (
        fit_kmedoids(data, metric=metric, method="pam") for data in (convert(rows), rows)
    )
    assert model.inertia_ == pytest.approx(expected.inertia_)
    assert np.array_equal(model.predict(rows), model.labels_)
    assert np.array_equal(expected.predict(convert(rows)), expected.labels_)


def make_mixed_table():
    """Return a frame, its missing mask, and per-column distances (NaN if a value is missing)."""
    rng = np.random.default_rng(4)
    values = rng.integers(0, [50, 900, 3, 4], (80, 4)).astype(float)
    values[1:, 1:][rng.random((79, 3)) < 0.25] = np.nan
    codes = np.nan_to_num(values, nan=-1).astype(int)
    frame = pd.DataFrame(
        {
            "age": values[:, 0],
            "day": pd.to_datetime(values[:, 1], unit="D"),
            "size": pd.Categorical.from_codes(codes[:, 2], ["S", "M", "L"], ordered=True),
            "town": pd.Categorical.from_codes(codes[:, 3], list("dcba")),
        }
    )
    terms = np.abs(values[:, None] - values) / (np.nanmax(values, 0) - np.nanmin(values, 0))
    terms[..., 3] = np.sign(terms[..., 3])
    return frame, np.isnan(values), terms


def test_gower_averages_over_jointly_present_values():
    frame, _, terms = make_mixed_table()
    np.testing.assert_allclose(pairwise_distances(frame, metric="gower"), np.nanmean(terms, 2))
    cross_distances = pairwise_distances(frame[:9], frame[9:], metric="gower")
    np.testing.assert_allclose(cross_distances, np.nanmean(terms, 2)[:9, 9:])
    assert pairwise_distances([[1, None], [None, "a"]], metric="gower")[0, 1] == 1


def test_missing_medoid_value_costs_mean_distance():
    frame, missing, terms = make_mixed_table()
    is_imputed = ~missing[:, None] & missing
    costs = np.nanmean(np.where(is_imputed, np.nanmean(terms, (0, 1)), terms), 2)
    model = fit_kmedoids(frame, 50, metric="gower")
    assert missing[model.medoid_indices_].any()
    np.testing.assert_allclose(model.transform(frame), costs[:, model.medoid_indices_], atol=1e-9)
    assert compute_best_swap_cost(costs, model.medoid_indices_) >= model.inertia_ * (1 - 1e-6)


def test_missing_value_cost_uses_sample_weight():
    frame, weights = make_mixed_table()[0], np.arange(80) % 3
    model = fit_kmedoids(frame, 4, weights, metric="gower")
    repeated = fit_kmedoids(frame.iloc[np.arange(80).repeat(weights)], metric="gower")
    model.cluster_centers_ = repeated.cluster_centers_ = np.array([[9, None, None, None]])
    np.testing.assert_allclose(model.transform(frame), repeated.transform(frame))


def test_gower_retains_ranges_and_accepts_centers_as_init():
    frame = make_mixed_table()[0]
    model = fit_kmedoids(frame, metric="gower")
    np.testing.assert_array_equal(model.transform(frame[:2]), model.transform(frame)[:2])
    refitted = fit_kmedoids(frame, metric="gower", init=model.cluster_centers_)
    assert np.array_equal(refitted.labels_, model.labels_)


def test_mostly_missing_rows_are_not_medoids(load_dataset):
    votes = load_dataset("votes")
    with pytest.warns(UserWarning, match="label -1"):
        model = fit_kmedoids(votes, 2, metric="gower")
    assert votes.iloc[model.medoid_indices_].isna().sum(axis=1).max() <= 2


@pytest.mark.parametrize("megabytes", [0, 0.01, np.inf])
def test_working_memory_does_not_change_result(megabytes):
    with sklearn.config_context(working_memory=megabytes):
        model = fit_kmedoids(X)
    assert model.inertia_ == fit_kmedoids(X).inertia_


def test_sampling_retains_small_distant_clusters():
    rows = np.random.default_rng(5).normal(size=(60_000, 4))
    rows[1000:1003] += 1e4
    rows[50_000:50_002] -= 1e4
    model = fit_kmedoids(rows, 5)
    assert model.method_ == "sampled"
    assert sorted(np.bincount(model.labels_))[:2] == [2, 3]


@pytest.mark.parametrize("seed", range(20))
def test_medoid_row_may_be_assigned_to_another_medoid(seed):
    D = np.random.default_rng(seed).integers(0, 4, (30, 30)) * (1 - np.eye(30))
    model = fit_kmedoids(D, 2, metric="precomputed")
    assert model.inertia_ == compute_best_swap_cost(D, model.medoid_indices_)


@pytest.mark.parametrize("offset", [1e4, 1e6, 1e8, 1e12])
def test_distant_minority_cluster_gets_exact_medoid(offset):
    X = np.random.default_rng(0).normal(size=(100, 2))
    X[:30] += offset
    D = cdist(X, X)
    assert fit_kmedoids(X, 2).inertia_ == pytest.approx(
        D[:30, :30].sum(0).min() + D[30:, 30:].sum(0).min()
    )
    labels = np.r_[np.arange(30) % 2, np.full(70, 2)]
    expected = sklearn.metrics.silhouette_samples(D, labels, metric="precomputed")
    np.testing.assert_allclose(silhouette_samples(X, labels), expected, atol=1e-3)


def test_tiny_sample_weights_affect_result():
    X = np.random.default_rng(0).normal(size=(40, 2))
    weights = np.r_[1e40, 1e40, np.full(38, 1e-40)]
    model = KMedoids(6, random_state=0).fit(X, sample_weight=weights)
    best_cost = compute_best_swap_cost(cdist(X, X) * weights[:, None], model.medoid_indices_)
    assert model.inertia_ / best_cost == pytest.approx(1)
