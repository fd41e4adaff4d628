import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

from kentroid import KMeans, KModes, KPrototypes

parametrize_estimators = pytest.mark.parametrize("estimator_class", [KMeans, KModes, KPrototypes])


def make_data(estimator_class, row_count=12_000):
    rng = np.random.default_rng(0)
    true_labels = rng.integers(5, size=row_count)
    numbers = rng.normal(size=(row_count, 3)) + 6 * rng.normal(size=(5, 3))[true_labels]
    codes = np.where(
        rng.random((row_count, 5)) < 0.8, true_labels[:, None], rng.integers(5, size=(row_count, 5))
    )
    numbers = pd.DataFrame(numbers, columns=list("xyz"))
    categories = pd.DataFrame(np.array(list("pqrst"))[codes], columns=list("abcde"))
    return {KMeans: numbers, KModes: categories, KPrototypes: numbers.join(categories)}[
        estimator_class
    ]


def fit_in_batches(model, X, batch_size=1000):
    for start in range(0, X.shape[0], batch_size):
        model.partial_fit(X[start : start + batch_size])
    return model


def get_sorted_centers(model):
    """Return the sorted centers, with the first column rounded."""
    return sorted(
        [round(first_value, 9), *rest] for first_value, *rest in model.cluster_centers_.tolist()
    )


@parametrize_estimators
def test_empty_batches_do_not_change_model(estimator_class):
    X, model = make_data(estimator_class, 200), estimator_class(3, random_state=0)
    assert not hasattr(model.partial_fit(X[:0]), "cluster_centers_")
    before = pickle.dumps(model.partial_fit(X))
    model.partial_fit(X[:0]).partial_fit([]).partial_fit(X, sample_weight=np.zeros(200))
    assert pickle.dumps(model) == before


@parametrize_estimators
def test_first_batches_smaller_than_n_clusters(estimator_class):
    X, model = make_data(estimator_class, 3000), estimator_class(5, random_state=0)
    fit_in_batches(model, X[:4], 1)
    assert len(model.cluster_centers_) == 5
    assert model.inertia_ == pytest.approx(0)
    fit_in_batches(model, X[4:])
    assert -model.score(X) <= 1.02 * estimator_class(5, random_state=0).fit(X).inertia_


def test_callable_init_with_small_first_batch():
    X = make_data(KMeans, 100).to_numpy()
    model = KMeans(5, init=lambda X, k, random_state: X[:k]).partial_fit(X[:2]).partial_fit(X[2:])
    assert len(set(model.labels_)) == 5


@parametrize_estimators
def test_labels_and_inertia_refer_to_latest_batch(estimator_class):
    X, model = make_data(estimator_class), estimator_class(5, random_state=0)
    for start in range(0, len(X), 2000):
        batch = X[start : start + 2000]
        assert_array_equal(model.partial_fit(batch).labels_, model.predict(batch))
        assert model.inertia_ == pytest.approx(-model.score(batch))


@pytest.mark.parametrize("early_row_count", [100, 6000])
@pytest.mark.parametrize("category_count", [1, 300])
def test_late_categories(early_row_count, category_count):
    model = KModes(2, random_state=0).partial_fit(
        [["a", "a", "x"], ["b", "b", "y"]] * early_row_count
    )
    model.partial_fit([["a", "a", f"level {number}"] for number in range(category_count)])
    model.partial_fit([["a", "a", "late"]] * (2 * early_row_count))
    assert sorted(model.cluster_centers_.tolist()) == [["a", "a", "late"], ["b", "b", "y"]]


@pytest.mark.parametrize("early_row_count", [100, 6000])
@pytest.mark.parametrize("missing_value", [None, np.nan])
@pytest.mark.parametrize("values", [("u", "v"), (3.0, 5.0)])
def test_column_all_missing_in_first_batch(early_row_count, missing_value, values):
    model = KPrototypes(2, random_state=0)
    model.partial_fit(
        pd.DataFrame(
            {
                "x": [0.0, 9.0] * early_row_count,
                "c": ["a", "b"] * early_row_count,
                "late": missing_value,
            }
        )
    )
    model.partial_fit(pd.DataFrame({"x": [0.0, 9.0], "c": ["a", "b"], "late": values}))
    assert get_sorted_centers(model) == [[0, "a", values[0]], [9, "b", values[1]]]


def test_all_missing_first_batch_leaves_model_unfitted():
    model = KModes(2).partial_fit([[None, None]])
    assert not hasattr(model, "n_features_in_")


@parametrize_estimators
def test_sample_weight_equals_repeated_rows(estimator_class):
    X = make_data(estimator_class, 900)
    weights, init = np.random.default_rng(1).integers(4, size=900), X.drop_duplicates()[:3]
    weighted, repeated = estimator_class(3, init=init), estimator_class(3, init=init)
    for batch_indices in np.split(np.arange(900), 3):
        weighted.partial_fit(X.iloc[batch_indices], sample_weight=weights[batch_indices])
        repeated.partial_fit(X.iloc[batch_indices.repeat(weights[batch_indices])])
    assert_allclose(weighted.transform(X), repeated.transform(X))


def test_scaling_uses_all_rows_seen():
    X = make_data(KPrototypes).sort_values("x")
    model = fit_in_batches(KPrototypes(3, random_state=0), X)
    assert model.gamma_ == pytest.approx(KPrototypes(1).fit(X).gamma_)


@pytest.mark.parametrize("estimator_class", [KModes, KPrototypes])
@pytest.mark.parametrize("init", ["auto", [["q"]]])
@pytest.mark.parametrize("batch_size", [2, 3, 6])
def test_zero_weight_row_does_not_break_ties(estimator_class, init, batch_size):
    X, weights = np.array(list("aqzaaz"))[:, None], np.array([0, 1, 1, 1, 1, 1])
    model = estimator_class(1, init=init)
    for start in range(0, len(X), batch_size):
        model.partial_fit(
            X[start : start + batch_size], sample_weight=weights[start : start + batch_size]
        )
    assert model.cluster_centers_.item() == "z"


def test_zero_weight_column_is_included_in_centers():
    X = pd.DataFrame({"x": [0.0, 9.0] * 3000, "c": ["a", "b"] * 3000, "y": [1.0, 2.0] * 3000})
    model = fit_in_batches(KPrototypes(2, feature_weights={"c": 0, "y": 0}, random_state=0), X)
    assert get_sorted_centers(model) == [[0, "a", 1], [9, "b", 2]]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array, np.float32])
def test_layouts_and_metrics(metric, layout):
    X = layout(make_data(KMeans).to_numpy())
    model = fit_in_batches(KMeans(5, metric=metric, random_state=0), X)
    assert model.cluster_centers_.dtype == X.dtype
    assert -model.score(X) <= 1.02 * KMeans(5, metric=metric, random_state=0).fit(X).inertia_
    if metric == "cosine":
        assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1, rtol=1e-6)


@pytest.mark.parametrize(
    ("estimator_class", "options"), [(KMeans, {}), (KPrototypes, {"scale": "standard"})]
)
def test_late_distant_rows_get_own_center(estimator_class, options):
    X = make_data(estimator_class)
    X.loc[10_000:10_004, "x"] = 1e4
    labels = fit_in_batches(estimator_class(6, random_state=0, **options), X).predict(X)
    assert np.count_nonzero(labels == labels[10_000]) == 5


def test_memory_is_bounded():
    rng, model = np.random.default_rng(0), KMeans(3, random_state=0)
    for _ in range(300):
        model.partial_fit(rng.normal(size=(2000, 2)))
    assert len(pickle.dumps(model)) < 500_000


def test_explicit_init_updates_as_running_means():
    model = KMeans(3, init=[[0.0], [10.0], [99.0]]).partial_fit([[1.0], [3.0], [12.0]])
    assert model.partial_fit([[5.0]]).cluster_centers_.ravel().tolist() == [3, 12, 99]


def test_partial_fit_after_fit_includes_earlier_rows():
    model = KMeans(2).fit([[0.0], [2.0], [10.0]]).partial_fit([[4.0]])
    assert model.cluster_centers_.ravel().tolist() == [2, 10]
    mixed_model = KPrototypes(1).fit([[0.0, "a"], [2.0, "a"]]).partial_fit([[4.0, "b"]])
    assert mixed_model.cluster_centers_.tolist() == [[2, "a"]]


def test_reused_input_buffer_does_not_change_retained_rows():
    X, buffer, model = make_data(KMeans).to_numpy(), np.empty((1000, 3)), KMeans(5, random_state=0)
    for batch in np.split(X, 12):
        buffer[:] = batch
        model.partial_fit(buffer)
    expected = fit_in_batches(KMeans(5, random_state=0), np.ascontiguousarray(X))
    assert_array_equal(model.cluster_centers_, expected.cluster_centers_)


@parametrize_estimators
@pytest.mark.parametrize("seen_row_count", [1000, 8000])
def test_failed_batch_preserves_model(estimator_class, seen_row_count):
    X = make_data(estimator_class)
    model = fit_in_batches(estimator_class(5, random_state=0), X[:seen_row_count])
    before, name = pickle.dumps(model), X.columns[0]
    with pytest.raises(ValueError, match=f"'{name}'"):
        model.partial_fit(X[:50].assign(**{name: np.inf}))
    with pytest.raises(ValueError, match=f"- {name}"):
        model.partial_fit(X.drop(columns=name))
    with pytest.raises(ValueError, match="sample_weight"):
        model.partial_fit(X[:2], sample_weight=[1, -1])
    assert pickle.dumps(model) == before


@parametrize_estimators
@pytest.mark.parametrize("seen_row_count", [2000, 8000])
def test_unpickled_stream_resumes_bitwise_identically(estimator_class, seen_row_count):
    X = make_data(estimator_class)
    model = fit_in_batches(estimator_class(5, random_state=0), X[:seen_row_count])
    restored = fit_in_batches(pickle.loads(pickle.dumps(model)), X[seen_row_count:])
    assert_array_equal(
        fit_in_batches(model, X[seen_row_count:]).cluster_centers_, restored.cluster_centers_
    )
    assert model.inertia_ == restored.inertia_


@pytest.mark.parametrize(
    ("estimator_class", "name", "cluster_count"),
    [
        (KMeans, None, 5),
        (KModes, None, 5),
        (KPrototypes, None, 5),
        (KMeans, "letter", 26),
        (KMeans, "birch1", 100),
        (KMeans, "pendigits", 10),
        (KMeans, "shuttle", 7),
        (KModes, "mushroom", 8),
        (KModes, "connect4", 8),
        (KPrototypes, "adult", 8),
        (KPrototypes, "bank_marketing", 8),
    ],
)
def test_one_shuffled_pass_is_within_two_percent(
    estimator_class, name, cluster_count, load_dataset
):
    X = (load_dataset(name) if name else make_data(estimator_class)).sample(frac=1, random_state=0)
    model = fit_in_batches(estimator_class(cluster_count, random_state=0), X, 1024)
    assert -model.score(X) / estimator_class(cluster_count, random_state=0).fit(X).inertia_ <= 1.02


def get_stream_order(order, X, labels):
    """Return the row indices of `X` in streaming order."""
    if order == "by group":
        return np.argsort(labels, kind="stable")
    if order == "by column":
        return np.argsort(X.iloc[:, 0].to_numpy(), kind="stable")
    times = np.random.default_rng(0).random(len(X))
    return np.argsort(np.where(labels == 0, 0.8 + 0.2 * times, times))


@pytest.mark.parametrize("order", ["by group", "by column", "late group"])
@pytest.mark.parametrize(
    ("estimator_class", "name", "cluster_count"),
    [
        *[
            (estimator_class, row_count, 5)
            for estimator_class in (KMeans, KModes, KPrototypes)
            for row_count in (2000, 20_000)
        ],
        *[(estimator_class, 20_000, 20) for estimator_class in (KMeans, KModes, KPrototypes)],
        (KMeans, "letter", 26),
        (KModes, "mushroom", 8),
        (KPrototypes, "bank_marketing", 8),
    ],
)
def test_one_pass_in_any_order_is_within_five_percent(
    estimator_class, name, cluster_count, order, load_dataset
):
    X = load_dataset(name) if isinstance(name, str) else make_data(estimator_class, name)
    full_model = estimator_class(cluster_count, random_state=0).fit(X)
    X_ordered = X.iloc[get_stream_order(order, X, full_model.labels_)]
    model = fit_in_batches(estimator_class(cluster_count, random_state=0), X_ordered, len(X) // 25)
    assert -model.score(X) / full_model.inertia_ <= 1.05


@pytest.mark.parametrize("cluster_count", [8, 20])
@pytest.mark.parametrize("row_count", [12_000, 20_000, 24_000, 30_000])
def test_sorted_stream_with_fixed_centers_is_within_five_percent(row_count, cluster_count):
    X = make_data(KMeans, 30_000).sort_values("x").to_numpy()[:row_count]
    model = fit_in_batches(KMeans(cluster_count, fixed=X[:2], random_state=0), X, 500)
    assert_array_equal(model.cluster_centers_[:2], X[:2])
    assert -model.score(X) <= 1.05 * clone(model).fit(X).inertia_


@pytest.mark.parametrize("row_count", [12_000, 17_000])
def test_sorted_stream_resumes_from_center_frequencies(row_count):
    X = make_data(KPrototypes, 30_000).sort_values("x")[list("abcde")][:row_count]
    model = fit_in_batches(KModes(20, prototype="frequencies", random_state=0), X, 500)
    assert -model.score(X) <= 1.05 * clone(model).fit(X).inertia_


def test_sorted_stream_learns_weights_from_all_rows():
    X = make_data(KPrototypes, 30_000).assign(noise=np.random.default_rng(1).normal(size=30_000))
    options = {"prototype": "frequencies", "feature_weights": "auto", "random_state": 0}
    labels = KPrototypes(5, **options).fit_predict(X)
    model = fit_in_batches(KPrototypes(5, **options), X.iloc[np.argsort(labels, kind="stable")])
    assert adjusted_rand_score(labels, model.predict(X)) > 0.95


def test_memory_is_bounded_under_drift():
    rng, model = np.random.default_rng(0), KMeans(3, random_state=0)
    for day in range(300):
        model.partial_fit(day + rng.normal(size=(2000, 2)))
    assert len(pickle.dumps(model)) < 500_000
    assert_allclose(np.sort(model.cluster_centers_[:, 0]), [50, 150, 250], atol=15)
