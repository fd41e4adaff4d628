"""size_min and size_max hold exactly, and the assignment is optimal for the centers."""

import math
import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from oracles import assert_size_constraints, compute_costs, solve_min_cost
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone

from kentroid import (
    KMeans,
    KMedoids,
    KModes,
    KPrototypes,
    choose_k,
    describe,
    load,
    outliers,
    stability,
)
from kentroid._sources import memmap

RNG = np.random.default_rng(0)
#: Imbalanced clusters, so that the size constraints are active.
X_NUMERIC = RNG.normal(size=(200, 3)) + 4 * RNG.choice(3, (200, 1), p=[0.7, 0.2, 0.1])
X_CATEGORICAL = RNG.choice(list("abc"), (200, 4), p=[0.7, 0.2, 0.1])
X_MIXED = pd.DataFrame(np.exp(X_NUMERIC / 2), columns=list("xyz")).assign(kind=X_CATEGORICAL[:, 0])
STRINGS = ["".join(row[: 2 + index % 3]) for index, row in enumerate(X_CATEGORICAL)]
CASES = {
    "means": (KMeans(), X_NUMERIC),
    "float32": (KMeans(), X_NUMERIC.astype(np.float32)),
    "column-major": (KMeans(), np.asfortranarray(X_NUMERIC)),
    "one column": (KMeans(), X_NUMERIC[:, :1]),
    "duplicates": (KMeans(), (X_NUMERIC[:, :2] > 2).astype(float)),
    "sparse": (KMeans(), sparse.csr_array(X_NUMERIC.clip(0))),
    "cosine with zeros": (KMeans(metric="cosine"), X_NUMERIC.clip(0)),
    "sparse cosine": (KMeans(metric="cosine"), sparse.csr_array(X_NUMERIC.clip(0))),
    "no refinement": (KMeans(refine=False, init="random", n_init=2), X_NUMERIC),
    "explicit init": (KMeans(init=X_NUMERIC[:5]), X_NUMERIC),
    "quick": (KMeans(effort="quick"), X_NUMERIC),
    "modes": (KModes(), X_CATEGORICAL),
    "cao": (KModes(init="cao"), X_CATEGORICAL),
    "robust": (KPrototypes(), X_MIXED),
    "learned": (KPrototypes(prototype="frequencies", feature_weights="auto"), X_MIXED),
    "medoids": (KMedoids(), X_NUMERIC),
    "explicit medoids": (KMedoids(init=[0, 1, 2, 3, 4]), X_NUMERIC),
    "gower": (KMedoids(metric="gower"), X_MIXED),
    "hamming": (KMedoids(metric="hamming"), X_CATEGORICAL),
    "precomputed": (KMedoids(metric="precomputed"), cdist(X_NUMERIC, X_NUMERIC)),
    "callable": (KMedoids(metric=math.dist, effort="quick"), X_NUMERIC),
    "levenshtein": (KMedoids(metric="levenshtein", effort="quick"), STRINGS),
}
SIZE_CONSTRAINTS = {
    "equal": (40, 40),
    "size_min": (35, None),
    "size_max": (None, 45),
    "per cluster": ([0, 10, 20, 30, 90], [5, 40, 40, 200, 100]),
}


@pytest.mark.parametrize("constraints", SIZE_CONSTRAINTS)
@pytest.mark.parametrize("name", CASES)
def test_assignment_is_optimal_for_centers(name, constraints):
    (model, X), (size_min, size_max) = CASES[name], SIZE_CONSTRAINTS[constraints]
    model = clone(model).set_params(
        n_clusters=5, size_min=size_min, size_max=size_max, random_state=0
    )
    costs = compute_costs(model.fit(X), X)
    assigned_costs = costs[np.arange(200), model.labels_]
    assert_size_constraints(model)
    assert model.inertia_ == pytest.approx(assigned_costs.sum(), 1e-6)
    assert model.inertia_ == pytest.approx(solve_min_cost(costs, size_min, size_max), 1e-6)
    if isinstance(model, KMedoids):
        assert model.labels_[model.medoid_indices_].tolist() == list(range(5))
        assigned_costs, costs = (
            np.delete(array, model.medoid_indices_, 0) for array in (assigned_costs, costs)
        )
    labels = np.delete(model.labels_, getattr(model, "medoid_indices_", []))
    np.testing.assert_allclose(
        assigned_costs + model.offsets_[labels], (costs + model.offsets_).min(1), 1e-5, 1e-5
    )


@pytest.mark.parametrize("seed", range(24))
def test_fixed_center_assignment_matches_linear_program(seed):
    rng = np.random.default_rng(seed)
    cluster_count = int(rng.choice([2, 3, 9, 40, 140]))
    row_count = cluster_count + int(rng.integers(1, 250))
    X, centers = (rng.normal(size=(count, 2)) for count in (row_count, cluster_count))
    # Distant clusters produce large dual values, and rounding produces ties.
    X[: row_count // 3] += rng.choice([0, 30])
    X, centers = (X.round(), centers.round()) if seed % 2 else (X, centers)
    sizes = rng.multinomial(row_count - cluster_count, np.ones(cluster_count) / cluster_count) + 1
    size_min = (sizes - rng.integers(3, size=cluster_count)).clip(0) * (seed % 3 > 0)
    size_max = sizes + rng.integers(3, size=cluster_count) + row_count * (seed % 3 == 1)
    model = KMeans(cluster_count, fixed=centers, size_min=size_min, size_max=size_max).fit(X)
    assert_size_constraints(model)
    assert model.inertia_ == pytest.approx(
        solve_min_cost(cdist(X, centers, "sqeuclidean"), size_min, size_max)
    )


@pytest.mark.parametrize("model", [KMeans(), KPrototypes()])
@pytest.mark.parametrize("constraints", [(428, 429), (400, None), (None, 450)])
def test_predict_matches_labels_without_ties(model, constraints):
    X = np.random.default_rng(0).lognormal(size=(3000, 2))
    model = clone(model).set_params(n_clusters=7, size_min=constraints[0], size_max=constraints[1])
    model = pickle.loads(pickle.dumps(model.set_params(random_state=0).fit(X)))
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    assert model.score(X) == pytest.approx(-model.inertia_)


def test_saved_model_preserves_offsets(tmp_path):
    model = KPrototypes(5, size_max=np.full(5, 40), fixed=X_MIXED[:1], random_state=0).fit(X_MIXED)
    model.save(tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    np.testing.assert_array_equal(loaded.predict(X_MIXED), model.labels_)
    np.testing.assert_array_equal(loaded.fit_predict(X_MIXED), model.labels_)


def test_many_ties_reach_dual_bound():
    X = np.random.default_rng(0).choice(list("ab"), (20_000, 3), p=[0.9, 0.1])
    model = KModes(10, size_min=2000, size_max=2000, random_state=0).fit(X)
    assert_size_constraints(model)
    unique_rows, counts = np.unique(X, axis=0, return_counts=True)
    costs = np.repeat(model.transform(unique_rows), counts, 0)
    # Weak duality: this is a lower bound on the cost of any feasible assignment.
    lower_bound = (costs + model.offsets_).min(1).sum() - 2000 * model.offsets_.sum()
    assert model.inertia_ == pytest.approx(lower_bound)


def test_identical_rows_are_split_evenly():
    for model in (KMeans(4), KModes(4), KMedoids(4)):
        model.set_params(size_min=25).fit(np.ones((100, 2)))
        assert np.bincount(model.labels_).tolist() == [25] * 4
        assert model.inertia_ == 0


def test_inactive_constraints_do_not_change_result():
    for model in (KMeans(3, random_state=0), KMedoids(3, random_state=0)):
        constrained = clone(model).set_params(size_min=2, size_max=190).fit(X_NUMERIC)
        np.testing.assert_array_equal(constrained.labels_, model.fit(X_NUMERIC).labels_)
        assert constrained.offsets_.tolist() == [0, 0, 0]


def test_per_cluster_constraints_are_matched_to_cluster_sizes():
    sizes = [70, 10, 40, 20, 60]
    X = np.repeat(np.eye(5) * 20, sizes, 0) + np.random.default_rng(0).normal(size=(200, 5))
    required_sizes = [10, 60, 20, 70, 40]
    for model in (KMeans(5), KMedoids(5), KPrototypes(5)):
        labels = model.set_params(
            size_min=required_sizes, size_max=required_sizes, random_state=0
        ).fit_predict(X)
        assert labels.tolist() == np.repeat([3, 0, 4, 2, 1], sizes).tolist()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("model", [KMeans(), KModes(), KMedoids()])
def test_fit_is_bitwise_identical_across_thread_counts(model, weighted):
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(12_000, 4)).round(0 if isinstance(model, KModes) else 3)
    weights = rng.lognormal(size=len(X)) if weighted else None
    size_max = 1.02 * (weights.sum() if weighted else len(X)) / 12
    model = clone(model).set_params(
        n_clusters=12, size_max=size_max, effort="quick", random_state=0
    )
    single_threaded, multithreaded = (
        clone(model).set_params(n_jobs=n_jobs).fit(X, sample_weight=weights) for n_jobs in (1, 4)
    )
    assert_size_constraints(single_threaded, weights)
    for name in ("labels_", "cluster_centers_", "offsets_", "inertia_"):
        np.testing.assert_array_equal(getattr(single_threaded, name), getattr(multithreaded, name))


@pytest.mark.parametrize("seed", range(12))
def test_weighted_assignment_is_near_integer_optimum(seed):
    rng = np.random.default_rng(seed)
    X, centers = rng.random((30, 2)), rng.random((4, 2))
    weights = rng.lognormal(0, 0.7, 30) if seed % 2 else rng.integers(1, 20, 30)
    size_min, size_max = weights.sum() / 4 * np.array([0.95 * (seed % 3 > 0), 1.03])
    model = KMeans(4, fixed=centers, size_min=size_min, size_max=size_max).fit(
        X, sample_weight=weights
    )
    assert_size_constraints(model, weights)
    optimum = solve_min_cost(cdist(X, centers, "sqeuclidean"), size_min, size_max, weights)
    assert 0.999 * optimum <= model.inertia_ <= 1.02 * optimum


@pytest.mark.parametrize("name", ["means", "sparse", "modes", "learned", "medoids", "precomputed"])
def test_constraints_apply_to_total_sample_weight(name):
    model, X = CASES[name]
    weights = np.random.default_rng(0).integers(0, 9, 200).astype(float)
    weights[0] += -weights.sum() % 5 + 100
    size = weights.sum() / 5
    model = clone(model).set_params(n_clusters=5, size_min=size, size_max=size, effort="quick")
    model.set_params(random_state=0).fit(X, sample_weight=weights)
    assert_size_constraints(model, weights)
    assert model.inertia_ == pytest.approx(
        compute_costs(model, X)[np.arange(200), model.labels_] @ weights
    )
    np.testing.assert_array_equal(model.labels_[weights == 0], model.predict(X)[weights == 0])


def test_flow_terminates_with_tiny_fractional_assignments():
    rng = np.random.default_rng(0)
    X, weights = rng.integers(4, size=(120, 2)), rng.integers(1, 4, 120) / 7
    for cluster_count in range(3, 8):
        cluster_weight = weights.sum() / cluster_count
        model = KMeans(
            cluster_count,
            size_min=cluster_weight,
            size_max=cluster_weight,
            effort="quick",
            random_state=0,
        )
        data = model.encode(X, weights)
        sizes = model.fit(data.with_sample(data.rows, weights)).census_.sizes
        np.testing.assert_allclose(sizes, cluster_weight, atol=cluster_count * weights.max())


def test_weight_sum_tolerates_rounding_at_size_max():
    model = KMeans(2, size_max=0.3).fit([[0], [1], [2]], sample_weight=[0.1, 0.2, 0.3])
    assert model.labels_[0] == model.labels_[1] != model.labels_[2]


def test_all_missing_rows_do_not_count_toward_size():
    X = pd.concat([X_MIXED, X_MIXED[:7].mask(np.ones((7, 4), bool))])
    with pytest.warns(UserWarning, match="7 row"):
        model = KPrototypes(5, size_min=40, size_max=40, random_state=0).fit(X)
    assert np.bincount(model.labels_ + 1).tolist() == [7] + [40] * 5
    with pytest.raises(ValueError, match="requires 205 in the 5 clusters, but X has 200 rows with"):
        KPrototypes(5, size_min=41).fit(X)


@pytest.mark.parametrize(
    ("constraints", "weights", "message"),
    [
        ({"size_max": 1}, None, "X has 5 rows, but size_max allows only 2 in the 2 clusters"),
        ({"size_min": 3}, None, "size_min requires 6 in the 2 clusters, but X has 5 rows"),
        ({"size_min": [1, 3], "size_max": [5, 2]}, None, "is 3 for cluster 1, but .* only 2"),
        ({"size_max": 2.5}, None, "multiple of 1.* allow 4, and X has 5 rows"),
        ({"size_max": 7}, [1, 1, 9, 1, 1], "row 2 has weight 9 and cannot be split, but .* only 7"),
        ({"size_max": 9}, [5, 5, 5, 1, 1], "contain 2 of the 3 heaviest rows.* is at least 10"),
        ({"size_max": 5}, [2] * 5, "multiple of 2"),
        ({"size_min": 1}, [5, 0, 0, 0, 0], "a row in each of 2 clusters, .* positive weight is 1"),
        ({"size_max": 13}, [8, 6, 6, 3, 3], "No assignment was found.* weight of 26.* allow 26"),
        ({"size_max": [3, 3, 3]}, None, "one number, or 2: one for each cluster"),
        ({"size_min": 0.3}, None, "a number of rows, not a share"),
        ({"size_min": -1}, None, "'size_min' parameter"),
        ({"size_max": 0}, None, "'size_max' parameter"),
        ({"size_max": np.nan}, None, "'size_max' parameter"),
        ({"size_max": "3"}, None, "'size_max' parameter"),
    ],
)
@pytest.mark.parametrize("estimator_class", [KMeans, KMedoids])
def test_infeasible_constraints_error_reports_values(
    estimator_class, constraints, weights, message
):
    with pytest.raises(ValueError, match=message):
        estimator_class(2, **constraints).fit(X_NUMERIC[:5], sample_weight=weights)


def test_dask_and_partial_fit_raise_before_reading_rows():
    def fail_on_read(block):
        raise AssertionError("a block was read")

    X = da.from_array(X_NUMERIC, (50, 3)).map_blocks(fail_on_read, meta=X_NUMERIC[:0])
    with pytest.raises(ValueError, match="need all rows in memory"):
        KMeans(5, size_max=50).fit(X)
    with pytest.raises(ValueError, match="partial_fit cannot honour"):
        KModes(5, size_max=50).partial_fit(X_CATEGORICAL)


def test_memmap_is_fitted_in_place(tmp_path, monkeypatch):
    monkeypatch.setattr(memmap, "STREAMED_BYTES", 0)
    np.save(tmp_path / "rows.npy", X_NUMERIC)
    X = np.load(tmp_path / "rows.npy", "r")
    model = KMeans(5, size_max=40, random_state=0).fit(X)
    np.testing.assert_array_equal(model.labels_, clone(model).fit_predict(X_NUMERIC))
    np.testing.assert_array_equal(model.predict(X), model.labels_)


def test_analysis_of_training_rows_uses_fitted_labels():
    weights = np.random.default_rng(0).integers(1, 4, 200)
    for model, sample_weight in (
        (KModes(5, size_max=40, random_state=0), None),
        (KModes(5, size_max=weights.sum() / 4.9, random_state=0), weights),
    ):
        model.fit(X_CATEGORICAL, sample_weight=sample_weight)
        assert (model.predict(X_CATEGORICAL) != model.labels_).any()
        np.testing.assert_array_equal(outliers(model, X_CATEGORICAL)["cluster"], model.labels_)
        np.testing.assert_array_equal(
            outliers(model, X_CATEGORICAL[::-1])["cluster"], model.predict(X_CATEGORICAL[::-1])
        )
    model = KModes(5, size_max=40, random_state=0).fit(X_CATEGORICAL)
    assert list(describe(model, X_CATEGORICAL)["size"]) == [40] * 5


def test_stability_and_choose_k_respect_constraints():
    X = np.repeat(np.eye(4) * 20, 50, 0) + np.random.default_rng(0).normal(size=(200, 4))
    model = KMeans(4, size_min=50, size_max=50, effort="quick", random_state=0).fit(X)
    assert min(stability(model, X, n_resamples=4, random_state=0).clusters["stability"]) > 0.6
    choice = choose_k(model.set_params(size_min=30, size_max=70), X)
    assert list(choice.scores["k"]) == [3, 4, 5, 6]
    assert choice.best_k == 4
    assert_size_constraints(choice.best_estimator)
    with pytest.raises(ValueError, match="No k from 2 to 10 satisfies"):
        choose_k(KMeans(size_max=5), X)
    with pytest.raises(ValueError, match="Limits for each cluster fix k"):
        choose_k(KMeans(2, size_max=[150, 150]), X)
