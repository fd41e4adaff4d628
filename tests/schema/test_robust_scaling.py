"""The robust scale and its default gamma: formulas, invariances and outlier resistance."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score as ari

from kentroid import KPrototypes, pairwise_distances
from kentroid._job import inspect_strategy


def make_customers(row_count=3000, seed=0):
    """Return three clusters in one skewed and two normal columns, plus a noise category."""
    rng = np.random.default_rng(seed)
    true_labels = rng.integers(3, size=row_count)
    X = pd.DataFrame(
        {
            "spend": np.exp(2.0 * true_labels + 0.5 * rng.normal(size=row_count)),
            "age": 40 + 20 * (true_labels == 1) + 4 * rng.normal(size=row_count),
            "score": 5 * (true_labels == 2) + rng.normal(size=row_count),
            "sex": rng.choice(["F", "M"], row_count),
        }
    )
    return X, true_labels


def apply_reference_transform(model, name, values):
    """Apply the documented robust transform to `values`, using the model's fitted parameters."""
    index = list(model.feature_names_in_).index(name)
    _, transform = model.model_.encoder.objective.list_column_scales()[index]
    scale, values = model.columns_["divisor"][index], np.asarray(values, float)
    if (root_threshold := transform["linear_below"]) is not None:
        magnitude = np.abs(values)
        values = np.sign(values) * np.where(
            magnitude < root_threshold, magnitude / root_threshold**0.875, magnitude**0.125
        )
    clipped = values.clip(transform["lower"], transform["upper"])
    excess = (values - clipped) / scale
    return clipped / scale + excess / (1 + 2 * np.abs(excess))


def test_costs_and_centers_match_formula():
    X, _ = make_customers()
    X.loc[::50, "age"] = np.nan
    X.loc[7::100, "score"] = 1e6
    model = KPrototypes(3, tol=0, random_state=0).fit(X)
    centers = model.centers_table()
    costs = model.gamma_ * (X[["sex"]].to_numpy() != centers.sex.to_numpy())
    for name in ("spend", "age", "score"):
        values, means = (
            apply_reference_transform(model, name, X[name]),
            apply_reference_transform(model, name, centers[name]),
        )
        costs = costs + np.nan_to_num((values[:, None] - means) ** 2)
        assert_allclose(pd.Series(values).groupby(model.labels_).mean(), means, rtol=1e-9)
    assert_allclose(model.transform(X), costs, rtol=1e-9)
    assert_array_equal(model.labels_, costs.argmin(1))
    assert model.inertia_ == pytest.approx(costs.min(1).sum())
    assert_allclose(pairwise_distances(X[:50], centers, metric=model), costs[:50], atol=1e-5)


def test_divisor_is_std_of_winsorized_column():
    values = np.random.default_rng(0).standard_t(3, 1000)
    sorted_values = np.sort(values)
    model = KPrototypes(2, random_state=0).fit(pd.DataFrame({"x": values}))
    assert model.columns_.divisor[0] == pytest.approx(
        values.clip(sorted_values[25], sorted_values[-26]).std()
    )


@pytest.mark.parametrize("offset", [0, 1.6e9, -1e12])
def test_divisor_is_nearly_exact_with_many_distinct_values(offset):
    values = offset + np.random.default_rng(0).normal(size=50_000)
    values[::100] = 9e15
    model = KPrototypes(2, random_state=0).fit(pd.DataFrame({"x": values}))
    exact = values.clip(*np.quantile(values, [0.025, 0.975])).std()
    assert model.columns_.divisor[0] == pytest.approx(exact, rel=0.005)


@pytest.mark.parametrize("name", ["spend", "age", "score"])
@pytest.mark.parametrize("outlier_value", [999_999_999, -1e6, 1e140])
def test_outliers_do_not_form_cluster(name, outlier_value):
    X, true_labels = make_customers()
    X.loc[::60, name] = outlier_value
    model = KPrototypes(3, random_state=0).fit(X)
    assert ari(true_labels, model.labels_) > 0.93
    assert_array_equal(model.predict(X), model.labels_)


def test_single_outlier_in_small_table_does_not_form_cluster():
    X, true_labels = make_customers(30)
    X.loc[4, "age"] *= 100
    assert ari(true_labels, KPrototypes(3, random_state=0).fit_predict(X)) > 0.85


@pytest.mark.parametrize("distance", [12, 1e3, -1e7])
def test_distant_five_percent_cluster_is_recovered(distance):
    X = 100 + np.random.default_rng(0).normal(size=(4000, 4))
    is_distant = np.arange(4000) % 20 == 0
    X[is_distant, 0] += distance
    model = KPrototypes(2, random_state=0).fit(X)
    assert ari(is_distant, model.labels_) == 1
    center = model.cluster_centers_[model.labels_[0], 0]
    assert center == pytest.approx(X[is_distant, 0].mean(), abs=0.3)


def test_skewed_column_clusters_are_recovered():
    X, true_labels = make_customers()
    assert ari(true_labels, KPrototypes(3, random_state=0).fit_predict(X[["spend"]])) > 0.85


def test_tiny_input_uses_arithmetic_means():
    model = KPrototypes(2, random_state=0).fit([[9.5], [10.5], [11.5], [1000], [1400]])
    assert sorted(model.cluster_centers_.ravel()) == pytest.approx([10.5, 1200])


def test_rare_binary_columns_do_not_form_cluster():
    X, true_labels = make_customers()
    binary_columns = np.random.default_rng(1).random((len(X), 6)) < [
        0.001,
        0.01,
        0.01,
        0.03,
        0.03,
        0.05,
    ]
    rows = np.column_stack([X.iloc[:, :3], binary_columns])
    assert ari(true_labels, KPrototypes(3, random_state=0).fit_predict(rows)) > 0.95


def test_centers_round_trip_through_init_and_pickle():
    X, _ = make_customers()
    model = KPrototypes(3, tol=0, random_state=0).fit(X)
    refitted = KPrototypes(3, init=model.cluster_centers_).fit(X)
    assert_array_equal(refitted.labels_, model.labels_)
    assert_array_equal(pickle.loads(pickle.dumps(model)).transform(X), model.transform(X))


def test_fitted_model_stores_bounded_number_of_quantiles():
    X, _ = make_customers(1000)
    serialized = pickle.dumps(KPrototypes(3, random_state=0).fit(X))
    assert sum(value.tobytes() in serialized for value in X.age.to_numpy()) <= 80


def test_result_is_invariant_to_units():
    X, _ = make_customers(1500)
    X_rescaled = X.assign(spend=X.spend * 1e-7, age=X.age * 365, score=X.score - 1e4)
    expected, actual = (KPrototypes(5, random_state=0).fit(rows) for rows in (X, X_rescaled))
    assert actual.inertia_ == pytest.approx(expected.inertia_)


def test_sample_weight_equals_repeated_rows():
    X, _ = make_customers(5000)
    weights = np.random.default_rng(0).integers(4, size=len(X))
    weighted = KPrototypes(3, init=X[:3], tol=0).fit(X, sample_weight=weights)
    repeated = KPrototypes(3, init=X[:3], tol=0).fit(X.loc[X.index.repeat(weights)])
    assert_allclose(weighted.transform(X), repeated.transform(X), rtol=1e-9)


def test_sorted_partitions_match_in_memory_scale():
    X, _ = make_customers(9000)
    X.loc[::70, "spend"] = 1e9
    expected = KPrototypes(3, init=X[:3]).fit(X)
    partitions = dd.from_pandas(X.sort_values("spend", ignore_index=True), 7)
    with inspect_strategy(source={"method": "passes"}):
        dask_model = KPrototypes(3, init=X[:3]).fit(partitions)
    assert dask_model.n_iter_ == expected.n_iter_
    assert_allclose(dask_model.transform(X), expected.transform(X), rtol=1e-8)


def test_partial_fit_scale_matches_full_fit():
    X, true_labels = make_customers(12_000)
    X.loc[::80, "age"] = 999_999
    incremental_model = KPrototypes(3, random_state=0)
    for start in range(0, len(X), 500):
        incremental_model = pickle.loads(
            pickle.dumps(incremental_model.partial_fit(X[start : start + 500]))
        )
    expected = KPrototypes(3, random_state=0).fit(X)
    assert_allclose(incremental_model.columns_.divisor, expected.columns_.divisor)
    assert -incremental_model.score(X) < 1.002 * expected.inertia_
    assert ari(true_labels, incremental_model.predict(X)) > 0.93


def test_partial_fit_after_fit_updates_existing_scale():
    X, _ = make_customers()
    X_shifted = X.assign(age=X.age + 100)
    resumed = KPrototypes(3, random_state=0).fit(X).partial_fit(X_shifted)
    expected = KPrototypes(3, random_state=0).fit(pd.concat([X, X_shifted]))
    assert_allclose(resumed.columns_.divisor, expected.columns_.divisor, rtol=0.02)


@pytest.mark.parametrize("scale", ["robust", "standard", "range"])
def test_rare_categories_do_not_change_gamma(scale):
    X, _ = make_customers()
    row = np.arange(len(X))
    corrupted = X.assign(
        stray=np.where(row == 5, "UK", "US"), flag=row % 100 == 0, rare=row % 70 == 1
    )
    expected, actual = (KPrototypes(3, scale=scale).fit(rows).gamma_ for rows in (X, corrupted))
    assert actual == expected
