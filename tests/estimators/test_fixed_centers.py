"""Fixed centers do not move, and medoids are selected only from `candidates`."""

import math
import pickle
from itertools import combinations, permutations

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from oracles import assert_size_constraints, solve_min_cost
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone

from kentroid import KMeans, KMedoids, KModes, KPrototypes, choose_k, stability
from kentroid._job import inspect_strategy

RNG = np.random.default_rng(0)
TRUE_CENTERS = np.array([[0.0, 0], [0, 20], [20, 0], [20, 20], [40, 10]])
X_BLOBS = np.repeat(TRUE_CENTERS, 60, 0) + RNG.normal(size=(300, 2))
FIXED_CENTERS = np.array([[21.0, 19], [1, 1]])
X_MIXED = pd.DataFrame(X_BLOBS, columns=["x", "y"]).assign(kind=np.repeat(list("abcde"), 60))


def assert_recovers_clusters(labels):
    assert labels.tolist() == np.repeat(labels[::60], 60).tolist()
    assert (labels[180], labels[0], len(set(labels))) == (0, 1, 5)


@pytest.mark.parametrize("constraints", [{}, {"size_min": 60}])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, np.float32])
@pytest.mark.parametrize("estimator_class", [KMeans, KMedoids])
def test_fixed_centers_are_kept_and_free_centers_fitted(estimator_class, convert, constraints):
    model = estimator_class(5, fixed=FIXED_CENTERS, random_state=0, **constraints).fit(
        convert(X_BLOBS)
    )
    model = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(model.cluster_centers_[:2], FIXED_CENTERS)
    assert_recovers_clusters(model.labels_)
    np.testing.assert_array_equal(model.predict(convert(X_BLOBS)), model.labels_)
    assert model.score(convert(X_BLOBS)) == pytest.approx(-model.inertia_)
    if estimator_class is KMedoids:
        assert model.medoid_indices_[:2].tolist() == [-1, -1]
        expected_centers = np.float32(X_BLOBS[model.medoid_indices_[2:]])
    else:
        expected_centers = [X_BLOBS[model.labels_ == cluster].mean(0) for cluster in (2, 3, 4)]
    np.testing.assert_allclose(model.cluster_centers_[2:], expected_centers, 1e-5)


@pytest.mark.parametrize(
    "model",
    [
        KPrototypes(),
        KPrototypes(prototype="frequencies", feature_weights="auto"),
        KMedoids(metric="gower"),
    ],
)
def test_fixed_center_preserves_unseen_category(model):
    fixed = pd.DataFrame({"kind": ["d", "a", "new"], "x": [21.0, 1, 900], "y": [19.0, 1, 900]})
    model = clone(model).set_params(n_clusters=6, fixed=fixed, random_state=0).fit(X_MIXED)
    for estimator in (model, pickle.loads(pickle.dumps(model))):
        assert (
            estimator.cluster_centers_[:3].tolist() == fixed[["x", "y", "kind"]].to_numpy().tolist()
        )
        assert_recovers_clusters(estimator.predict(X_MIXED))


def test_fixed_modes():
    X = np.repeat([list("aaa"), list("bbb"), list("ccc")], 10, 0)
    model = KModes(3, fixed=[list("ccx")], random_state=0).fit(X)
    assert model.cluster_centers_[0].tolist() == list("ccx")
    assert model.inertia_ == 10


@pytest.mark.parametrize("estimator_class", [KMeans, KMedoids])
def test_init_may_omit_fixed_centers(estimator_class):
    for init in (TRUE_CENTERS[[4, 1, 2]], TRUE_CENTERS[[3, 0, 4, 1, 2]]):
        model = estimator_class(5, fixed=FIXED_CENTERS, init=init).fit(X_BLOBS)
        assert model.labels_[::60].tolist() == [1, 3, 4, 0, 2]


@pytest.mark.parametrize("estimator_class", [KMeans, KMedoids])
def test_fixed_centers_with_dask(estimator_class):
    X = np.repeat(X_BLOBS, 10, 0)
    with inspect_strategy(
        source={"method": "coreset", "pilot_row_count": 200, "coreset_size": 500}
    ):
        model = estimator_class(5, fixed=FIXED_CENTERS, random_state=0).fit(
            da.from_array(X, (700, 2))
        )
    np.testing.assert_array_equal(model.cluster_centers_[:2], FIXED_CENTERS)
    assert_recovers_clusters(model.predict(X_BLOBS))
    assert model.score(X) == pytest.approx(-model.inertia_)


@pytest.mark.parametrize("init", ["k-means++", TRUE_CENTERS[[4, 1, 2]]])
def test_fixed_centers_with_partial_fit(init):
    model = KMeans(5, fixed=FIXED_CENTERS, init=init, random_state=0)
    for _ in range(20):
        model.partial_fit(X_BLOBS)
        np.testing.assert_array_equal(model.cluster_centers_[:2], FIXED_CENTERS)
    assert_recovers_clusters(model.labels_)


@pytest.mark.parametrize("method", ["auto", "pam", "alternate", "sampled"])
def test_fixed_medoids_by_index_or_value(method):
    for fixed in ([190, 7], X_BLOBS[[190, 7]]):
        model = KMedoids(5, fixed=fixed, method=method, n_init=5, random_state=0).fit(X_BLOBS)
        assert model.medoid_indices_[:2].tolist() == [190, 7]
        assert_recovers_clusters(model.labels_)


@pytest.mark.parametrize("seed", range(10))
def test_candidate_selection_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    costs, weights = rng.integers(1, 60, (30, 11)).astype(float), rng.random(30)
    fixed = [4] * (seed % 2)
    candidates = [candidate for candidate in range(11) if candidate != seed]
    model = KMedoids(3, metric="precomputed", fixed=fixed, candidates=candidates, random_state=0)
    model.fit(costs, sample_weight=weights)
    choices = [[*fixed, *combination] for combination in combinations(candidates, 3 - len(fixed))]
    assert model.inertia_ == pytest.approx(
        min(costs[:, combination].min(1) @ weights for combination in choices)
    )
    assert model.medoid_indices_[: len(fixed)].tolist() == fixed
    np.testing.assert_array_equal(model.predict(costs), costs[:, model.medoid_indices_].argmin(1))


@pytest.mark.parametrize("seed", range(6))
def test_constrained_candidate_selection_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    X, candidates, fixed_center = (rng.random((count, 2)) for count in (15, 6, 1))
    size_max = [[5, 5, 5], [2, 9, 5]][seed % 2]
    model = KMedoids(
        3, fixed=fixed_center, candidates=candidates, size_max=size_max, random_state=0
    ).fit(X)
    assert_size_constraints(model)
    np.testing.assert_array_equal(model.cluster_centers_[1:], candidates[model.medoid_indices_[1:]])
    choices = [
        np.vstack([fixed_center, candidates[list(combination)]])
        for combination in permutations(range(6), 2)
    ]
    optimum = min(solve_min_cost(cdist(X, centers), None, size_max) for centers in choices)
    assert model.inertia_ == pytest.approx(optimum)


@pytest.mark.parametrize("seed", range(4))
def test_constrained_medoids_match_brute_force(seed):
    X = np.random.default_rng(seed).lognormal(size=(9, 2))
    model = KMedoids(3, size_max=3, random_state=0).fit(X)
    optimum = min(
        solve_min_cost(cdist(X, X[list(combination)]), None, 3)
        for combination in combinations(range(9), 3)
    )
    assert model.inertia_ == pytest.approx(optimum)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", math.dist, "gower"])
def test_candidates_with_any_metric(metric):
    candidates = np.vstack([TRUE_CENTERS + 7, TRUE_CENTERS + 0.25])
    model = KMedoids(
        5, metric=metric, candidates=candidates, fixed=FIXED_CENTERS, random_state=0
    ).fit(X_BLOBS)
    assert model.medoid_indices_[:2].tolist() == [-1, -1]
    assert sorted(model.medoid_indices_[2:]) == [6, 7, 9]
    np.testing.assert_array_equal(model.cluster_centers_[2:], candidates[model.medoid_indices_[2:]])
    assert_recovers_clusters(model.predict(X_BLOBS))


def test_high_dimensional_candidates_equal_in_count_to_rows():
    X, candidates = np.random.default_rng(0).normal(size=(2, 300, 150))
    model = KMedoids(1, candidates=candidates).fit(X)
    totals = np.linalg.norm(X[:, None] - candidates, axis=2).sum(0)
    assert model.medoid_indices_.tolist() == [totals.argmin()]


def test_string_candidates():
    strings = ["colour", "colr", "collor", "flavour", "flavr", "flaver", "honour", "honr"]
    candidates = ["armor", "flavor", "color", "honor"]
    model = KMedoids(
        3, metric="levenshtein", candidates=candidates, fixed=["honor"], random_state=0
    )
    assert model.fit(strings).medoid_indices_[0] == 3
    assert sorted(model.cluster_centers_) == ["color", "flavor", "honor"]
    assert model.inertia_ == 8
    model.set_params(candidates=None).fit(strings)
    assert (model.medoid_indices_[0], model.cluster_centers_[0]) == (-1, "honor")


def test_sampled_search_selects_same_candidates():
    candidates = np.random.default_rng(0).uniform(-5, 45, (100, 2))
    model = KMedoids(5, candidates=candidates, random_state=0)
    with inspect_strategy(site_search={"row_count": 60}):
        sampled = clone(model).fit(X_BLOBS)
    assert sorted(sampled.medoid_indices_) == sorted(model.fit(X_BLOBS).medoid_indices_)


def test_infinite_distance_forbids_assignment():
    costs = np.array([[1, 9, 5], [1, np.inf, 5], [1, np.inf, 5], [2, 3, np.inf]])
    model = KMedoids(2, metric="precomputed", candidates=range(3), size_max=2, random_state=0)
    assert model.fit(costs).inertia_ == 13
    assert np.abs(model.offsets_).max() < 10
    with pytest.raises(ValueError, match=r"cover every row within the size limits.* infinite"):
        model.set_params(candidates=[1, 2]).fit(costs[[1, 2, 2, 3]])
    with pytest.raises(ValueError, match=r"cover every row: .* infinite"):
        model.set_params(n_clusters=1, size_max=None).fit(costs)


def test_analysis_preserves_fixed_medoids_and_candidates():
    model = KMedoids(5, fixed=[190, 7], candidates=range(0, 300, 10), random_state=0).fit(X_BLOBS)
    assert min(stability(model, X_BLOBS, n_resamples=3, random_state=0).clusters["stability"]) > 0.9
    choice = choose_k(model, X_BLOBS, range(1, 8))
    assert (choice.best_k, min(choice.scores["k"])) == (5, 2)
    assert choice.best_estimator.medoid_indices_[:2].tolist() == [190, 7]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (KMeans(1, fixed=FIXED_CENTERS), "fixed has 2 centres, but n_clusters=1"),
        (KMeans(3, fixed=[[1.0, 2, 3]]), "fixed cannot be used as centres"),
        (KMeans(3, fixed=[[1.0, np.nan]]), "fixed contains NaN"),
        (KMeans(3, fixed=2), "'fixed' parameter"),
        (KMedoids(3, fixed=[1, 1]), "different positions below 300"),
        (KMedoids(3, fixed=[300]), "different positions below 300"),
        (
            KMedoids(3, candidates=FIXED_CENTERS),
            "3 medoids have to be chosen, but there are only 2",
        ),
        (KMedoids(3, candidates=[]), "at least one row"),
        (KMedoids(2, metric="precomputed"), r"pass candidates=range\(2\)"),
        (KMedoids(2, metric="precomputed", candidates=FIXED_CENTERS), "column positions"),
    ],
)
def test_invalid_fixed_or_candidates_raise(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.abs(X_BLOBS))
