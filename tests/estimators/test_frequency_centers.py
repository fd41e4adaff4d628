"""Frequency centers compared with k-means on one-hot columns, and learned feature weights."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score as ari

from kentroid import KModes, KPrototypes, choose_k, outliers
from kentroid._job import inspect_strategy


def make_survey(row_count=2000, question_count=24, seed=0):
    """Return binary rows where each of three clusters has its own columns at probability 0.45."""
    rng = np.random.default_rng(seed)
    true_labels = rng.integers(3, size=row_count)
    probabilities = np.where(np.arange(question_count) % 3 == true_labels[:, None], 0.45, 0.02)
    return pd.DataFrame(rng.random(probabilities.shape) < probabilities).add_prefix(
        "q"
    ), true_labels


def make_categorical_frame(row_count=900):
    rng = np.random.default_rng(0)
    cardinalities = {"few": 3, "some": 9, "many": 300}
    return pd.DataFrame(
        {
            name: rng.integers(cardinality, size=row_count)
            for name, cardinality in cardinalities.items()
        }
    )


def make_frequency_model(*args, **options):
    return KModes(*args, prototype="frequencies", random_state=0, **options)


@pytest.mark.parametrize("init", ["auto", "cao", "huang", "random"])
def test_frequency_centers_match_kmeans_on_one_hot_columns(init):
    X = make_categorical_frame()
    weights = np.random.default_rng(0).random(len(X))
    model = make_frequency_model(9, init=init, feature_weights=[1, 4, 1]).fit(
        X, sample_weight=weights
    )
    one_hot = pd.get_dummies(X.astype("category"), dtype=float)
    one_hot *= np.where(one_hot.columns.str.startswith("some"), 2, 1) / np.sqrt(2)
    means = [np.average(one_hot, 0, weights * (model.labels_ == label)) for label in range(9)]
    reference = cluster.KMeans(9, init=np.array(means), n_init=1).fit(
        one_hot, sample_weight=weights
    )
    assert_allclose(model.transform(X), reference.transform(one_hot) ** 2, atol=1e-9)
    assert model.inertia_ == pytest.approx(reference.inertia_)
    assert_array_equal(model.predict(X), model.labels_)


def test_centers_report_mode_and_all_frequencies():
    X = make_categorical_frame().astype(float)
    X.loc[::7, "few"] = np.nan
    model = make_frequency_model(4).fit(X)
    for index, name in enumerate(X):
        frequencies = pd.crosstab(model.labels_, X[name], normalize="index")
        assert_allclose(
            pd.DataFrame(model.frequencies_[name])[frequencies.columns], frequencies, atol=1e-12
        )
        center_frequencies = [
            frequencies.loc[label, category]
            for label, category in enumerate(model.cluster_centers_[:, index])
        ]
        assert_allclose(center_frequencies, frequencies.max(axis=1))


def test_missing_value_has_zero_cost_and_unseen_category_zero_frequency():
    model = make_frequency_model(1).fit([["a", "x"], ["a", "x"], ["b", "x"], ["b", "x"]])
    assert model.transform([[None, "x"], ["a", "x"], ["c", "x"]]).tolist() == [[0], [0.25], [0.75]]


def test_recovers_clusters_with_identical_modes():
    X, true_labels = make_survey()
    assert ari(true_labels, make_frequency_model(3).fit_predict(X)) > 0.9
    assert choose_k(make_frequency_model(), X, range(2, 6)).best_k == 3


def test_editing_center_preserves_other_frequencies():
    X = make_categorical_frame()
    model = make_frequency_model(3).fit(X)
    before = model.frequencies_
    category = (model.cluster_centers_[0, 0] + 1) % 3
    model.cluster_centers_[0, 0] = category
    assert model.frequencies_["few"][category].tolist() == [1, *before["few"][category][1:]]
    assert_array_equal(model.frequencies_["some"][4], before["some"][4])


def test_pickle_omits_singleton_categories_and_preserves_transform():
    X, _ = make_survey(300)
    X["contact"] = [f"person{row}@example.org" if row < 20 else "none given" for row in X.index]
    model = make_frequency_model(3).fit(X)
    serialized = pickle.dumps(model)
    assert b"@example.org" not in serialized
    assert_array_equal(pickle.loads(serialized).transform(X), model.transform(X))


def test_dask_passes_match_in_memory_fit():
    X, _ = make_survey()
    X = X.assign(age=np.random.default_rng(0).gamma(1, size=len(X)))
    model = KPrototypes(4, prototype="frequencies", init=X[:4].assign(age=[0.1, 1, 2, 9]))
    expected, iteration_count = model.fit(X).transform(X), model.n_iter_
    with inspect_strategy(source={"method": "passes"}):
        model.fit(dd.from_pandas(X, 5))
    assert model.n_iter_ == iteration_count
    assert_allclose(model.transform(X), expected, rtol=1e-9)


@pytest.mark.parametrize("starts_with_fit", [False, True])
def test_partial_fit_counts_all_rows_and_late_categories(starts_with_fit):
    X, true_labels = make_survey(9000)
    X["wave"] = np.where(X.index > 8700, "late", "early")
    model = make_frequency_model(3)
    (model.fit if starts_with_fit else model.partial_fit)(X[:1000])
    for start in range(1000, len(X), 1000):
        model.partial_fit(X[start : start + 1000])
    assert ari(true_labels, model.predict(X)) > 0.9
    assert model.frequencies_["wave"]["late"] @ model.census_.sizes == pytest.approx(299)


def test_outliers_report_least_probable_category():
    rows = [["a", "x"]] * 60 + [["b", "x"]] * 40 + [["b", "y"]]
    X = pd.DataFrame(rows, columns=["split", "settled"])
    assert outliers(make_frequency_model(1).fit(X), X).iloc[-1]["column"] == "settled"


def make_noisy_clusters(row_count=3000):
    """Return two clusters in three informative columns, with eight numeric noise columns."""
    rng = np.random.default_rng(0)
    true_labels = rng.integers(2, size=row_count)
    X = pd.DataFrame(rng.normal(size=(row_count, 10))).add_prefix("x")
    X[["x0", "x1"]] += 3.0 * true_labels[:, None]
    X["told"] = np.where(rng.random(row_count) < 0.9, true_labels, 1 - true_labels).astype(bool)
    return X.assign(noise=rng.choice(["u", "v", "w"], row_count), constant=7.1), true_labels


@pytest.mark.parametrize("prototype", ["modes", "frequencies"])
def test_learned_weights_are_inverse_within_cluster_variance(prototype):
    X, true_labels = make_noisy_clusters()
    options = {"prototype": prototype, "scale": "standard", "gamma": 1, "random_state": 0}
    model = KPrototypes(2, feature_weights="auto", **options).fit(X)
    assert ari(true_labels, model.labels_) > 0.9

    def compute_within_variance_ratio(name):
        values = X[[name]] if name[0] == "x" else pd.get_dummies(X[name], dtype=float)
        residuals = values - values.groupby(model.labels_).transform("mean")
        return 1 if name == "constant" else residuals.var().sum() / values.var().sum()

    expected = 1 / np.maximum(0.15, list(map(compute_within_variance_ratio, X)))
    weights = model.columns_.weight.to_numpy()
    assert_allclose(weights, expected / expected.mean(), rtol=0.03)
    explicit_model = KPrototypes(2, feature_weights=weights, **options).fit(X)
    assert explicit_model.inertia_ == pytest.approx(model.inertia_)
    assert_array_equal(pickle.loads(pickle.dumps(model)).transform(X), model.transform(X))


@pytest.mark.parametrize("source", ["sample", "dask", "stream"])
def test_learned_weights_agree_across_sources(source):
    X, _ = make_noisy_clusters(12_000)
    model = KPrototypes(2, feature_weights="auto", random_state=0)
    expected = model.fit(X).columns_.weight
    model = KPrototypes(**model.get_params())
    if source == "stream":
        for start in range(0, len(X), 1000):
            model.partial_fit(X[start : start + 1000])
    else:
        route = "in_memory" if source == "sample" else "coreset"
        with inspect_strategy(weighting={"row_count": 3000}, source={"method": route}):
            model.fit(X if source == "sample" else dd.from_pandas(X, 4))
    assert_allclose(model.columns_.weight, expected, rtol=0.1)


def test_learned_weights_exclude_identifier():
    X, _ = make_noisy_clusters(500)
    with pytest.warns(UserWarning, match="customer_id"):
        model = KPrototypes(2, feature_weights="auto").fit(X.assign(customer_id=X.index))
    assert model.columns_.weight.iloc[-1] == 0


@pytest.mark.parametrize("options", [{"prototype": "means"}, {"feature_weights": "learn"}])
def test_invalid_option_raises(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        KModes(2, **options).fit(make_categorical_frame())
