"""KModes and KPrototypes against a naive oracle and the kmodes package."""

import numpy as np
import pandas as pd
import pytest
from kmodes import kmodes, kprototypes
from numpy.testing import assert_allclose, assert_array_equal

from kentroid import KModes, KPrototypes

INITS = ["auto", "Cao", "HUANG", "k-means++", "random"]


def make_mixed_frame(row_count=150, missing_fraction=0.0, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "plan": rng.choice(["basic", "plus", "pro"], row_count),
            "age": rng.normal(40, 10, row_count),
            "city": rng.choice(list("vwxyz"), row_count),
            "spend": rng.lognormal(6, 1, row_count),
        }
    )
    is_missing = rng.random(frame.shape) < missing_fraction
    is_missing[:6] = is_missing[is_missing.all(1)] = False
    return frame.mask(is_missing)


def compute_gini_impurity(column):
    return 1 - (column.value_counts(normalize=True) ** 2).sum()


def fit_huang_reference(frame, k, scales, gamma, weights):
    """Run batch updates from the first `k` rows; return the centers and the cost matrix."""
    centers = frame[:k].to_numpy(object)
    columns = {name: frame[name].to_numpy(object) for name in frame}
    is_present = frame.notna().to_numpy().T
    for _ in range(100):
        costs = np.zeros((len(frame), k))
        for index, (name, values) in enumerate(columns.items()):
            values = values[is_present[index], None]
            if name in scales:
                costs[is_present[index]] += (
                    (values - centers[:, index]).astype(float) / scales[name]
                ) ** 2
            else:
                costs[is_present[index]] += gamma * (values != centers[:, index])
        previous_centers, labels = centers.copy(), costs.argmin(1)
        for index, (name, values) in enumerate(columns.items()):
            for cluster in range(k):
                member_weights = (weights * (labels == cluster))[is_present[index]]
                present_values = values[is_present[index]]
                if name in scales:
                    centers[cluster, index] = present_values @ member_weights / member_weights.sum()
                else:
                    categories = dict.fromkeys(present_values)
                    centers[cluster, index] = max(
                        categories, key=lambda x: member_weights[present_values == x].sum()
                    )
        if (previous_centers == centers).all():
            break
    return centers, costs


def assert_same_centers(actual, expected):
    assert actual.ravel().tolist() == pytest.approx(expected.ravel().tolist())


@pytest.mark.parametrize("scale", ["standard", "range", None])
@pytest.mark.parametrize("missing_fraction", [0, 0.15])
@pytest.mark.parametrize("weighted", [False, True])
def test_kprototypes_matches_huang_reference(scale, missing_fraction, weighted):
    frame = make_mixed_frame(missing_fraction=missing_fraction)
    weights = 1 + np.arange(len(frame)) % 3 * weighted
    repeated = frame.loc[frame.index.repeat(weights)]
    numbers = repeated[["age", "spend"]]
    scales = {"standard": numbers.std(ddof=0), "range": numbers.max() - numbers.min()}.get(
        scale, pd.Series(1.0, numbers.columns)
    )
    variance = (numbers / scales).var(ddof=0).mean()
    gamma = variance / np.mean(
        [compute_gini_impurity(repeated.plan), compute_gini_impurity(repeated.city)]
    )
    centers, costs = fit_huang_reference(frame, 4, scales, gamma, weights)
    model = KPrototypes(4, init=frame[:4], scale=scale, tol=0, refine=False)
    model.fit(frame, sample_weight=weights if weighted else None)
    assert model.gamma_ == pytest.approx(gamma)
    assert_same_centers(model.cluster_centers_, centers)
    assert_allclose(model.transform(frame), costs, atol=1e-9)
    assert_array_equal(model.labels_, costs.argmin(1))
    assert model.inertia_ == pytest.approx(costs.min(1) @ weights)
    assert model.score(frame, sample_weight=weights) == pytest.approx(-model.inertia_)


@pytest.mark.parametrize("seed", range(4))
def test_kmodes_matches_huang_reference(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.choice(list("abcd"), (120, 9)))
    frame[6:] = frame[6:].mask(rng.random((114, 9)) < 0.1)
    weights = rng.integers(1, 4, 120)
    centers, costs = fit_huang_reference(frame, 5, {}, 1, weights)
    model = KModes(5, init=frame[:5], refine=False).fit(frame, sample_weight=weights)
    assert model.cluster_centers_.tolist() == centers.tolist()
    assert_array_equal(model.transform(frame), costs)
    assert_array_equal(model.labels_, costs.argmin(1))
    assert model.inertia_ == costs.min(1) @ weights


def test_kmodes_cost_matches_kmodes_package():
    X = np.random.default_rng(0).integers(4, size=(80, 6))
    model = KModes(n_clusters=3, init="Huang", n_init=2, verbose=0, random_state=0).fit(X)
    labels, cost = kmodes.labels_cost(X, model.cluster_centroids_, kmodes.matching_dissim)
    assert model.cost_ == cost
    assert_array_equal(model.labels_, labels)
    assert model.cluster_centroids_.dtype == X.dtype


@pytest.mark.parametrize("categorical", [[0, 2], [2, 0]])
def test_centroid_layout_and_cost_match_kmodes_package(categorical):
    X = make_mixed_frame(60).to_numpy()
    reference = kprototypes.KPrototypes(3, gamma=900.0, n_init=1, random_state=0)
    reference.fit(X, categorical=categorical)
    centroids = reference.cluster_centroids_
    pair = [centroids[:, :2].astype(float), centroids[:, 2:]]
    model = KPrototypes(n_clusters=3, gamma=900.0, scale=None, init=pair)
    assert_array_equal(model.fit_predict(X, categorical=categorical), reference.labels_)
    assert_array_equal(model.predict(X, categorical=categorical), reference.labels_)
    assert model.cost_ == pytest.approx(reference.cost_)
    assert_allclose(model.cluster_centroids_[:, :2].astype(float), pair[0])
    # The two packages break ties between modes differently.
    assert model.cluster_centroids_[0, 2:].tolist() == pair[1][0].tolist()
    model.cluster_centers_[:, categorical] = pair[1]
    assert model.score(X) == pytest.approx(-reference.cost_)


@pytest.mark.parametrize("categorical", [1, np.int64(1), [-1], "b", ["b"], [False, True]])
def test_categorical_specification_formats(categorical):
    frame = pd.DataFrame({"a": [1, 2, 8, 9], "b": [5, 5, 7, 7]})
    model = KPrototypes(2, random_state=0).fit(frame, categorical=categorical)
    assert model.is_categorical_.tolist() == [False, True]
    assert sorted(model.cluster_centers_.tolist()) == [[1.5, 5], [8.5, 7]]
    with pytest.raises(ValueError, match="categorical"):
        model.predict(frame, categorical=[0])


def test_default_gamma_ignores_constant_columns():
    frame = make_mixed_frame()
    gamma = KPrototypes(1).fit(frame).gamma_
    assert KPrototypes(1).fit(frame.assign(one=0.1, same="x")).gamma_ == pytest.approx(gamma)
    assert KPrototypes(1).fit(frame.assign(plan="x", city="y")).gamma_ == 1
    assert KPrototypes(1).fit(frame.assign(age=0.1, spend=3)).gamma_ == 1


@pytest.mark.parametrize("estimator_class", [KModes, KPrototypes])
@pytest.mark.parametrize("missing", ["skip", "category"])
@pytest.mark.parametrize(
    ("zero_weight_value", "first_weighted_value"), [("a", "z"), (None, "z"), ("a", None)]
)
def test_zero_weight_row_does_not_break_ties(
    estimator_class, missing, zero_weight_value, first_weighted_value
):
    X = [
        [category, "same"]
        for category in (
            zero_weight_value,
            first_weighted_value,
            zero_weight_value,
            zero_weight_value,
            first_weighted_value,
        )
    ]
    model = estimator_class(1, missing=missing).fit(X, sample_weight=[0, 1, 1, 1, 1])
    is_skipped = first_weighted_value is None and missing == "skip"
    assert model.cluster_centers_[0, 0] == (
        zero_weight_value if is_skipped else first_weighted_value
    )


def test_zero_gamma_uses_only_numeric_columns():
    frame = make_mixed_frame()
    numbers = frame[["age", "spend"]]
    model = KPrototypes(3, gamma=0, init=frame[:3]).fit(frame)
    assert model.gamma_ == 0
    assert_array_equal(model.labels_, KPrototypes(3, init=numbers[:3]).fit_predict(numbers))


@pytest.mark.parametrize("name", ["age", "city"])
def test_feature_weights_equal_repeated_or_dropped_columns(name):
    frame = make_mixed_frame(missing_fraction=0.02)
    for weight, equivalent_frame in (
        (2, frame.assign(again=frame[name])),
        (0, frame.drop(columns=name)),
    ):
        expected = KPrototypes(3, init=equivalent_frame[:3]).fit(equivalent_frame)
        for feature_weights in (
            {name: weight},
            [weight if column == name else 1 for column in frame],
        ):
            model = KPrototypes(3, init=frame[:3], feature_weights=feature_weights).fit(frame)
            assert_array_equal(model.labels_, expected.labels_)
            assert_allclose(model.transform(frame), expected.transform(equivalent_frame))
            assert not pd.isna(model.cluster_centers_).any()


def test_missing_as_category():
    frame = make_mixed_frame(missing_fraction=0.3)
    filled = frame.fillna({"plan": "?", "city": "?"})
    model = KPrototypes(4, init=frame[:4], missing="category").fit(frame)
    expected = KPrototypes(4, init=frame[:4]).fit(filled)
    assert_allclose(model.transform(frame), expected.transform(filled))
    assert None in model.cluster_centers_


def test_centers_have_no_missing_values():
    rows = [[0, None, None], [1, None, None], [90, 4, "a"], [91, 8, "b"], [92, 9, "b"]]
    model = KPrototypes(2, init=[rows[0], rows[4]], scale=None).fit(rows)
    assert model.cluster_centers_.tolist() == [[0.5, 7, "b"], [91, 7, "b"]]


@pytest.mark.filterwarnings("ignore:Check how KModes reads")
@pytest.mark.parametrize("estimator_class", [KModes, KPrototypes])
def test_all_missing_column_is_ignored(estimator_class):
    frame = make_mixed_frame()
    padded = frame.assign(void=np.nan, nothing=None)
    model = estimator_class(3, random_state=0).fit(padded)
    assert_array_equal(model.labels_, estimator_class(3, random_state=0).fit_predict(frame))
    assert_array_equal(model.predict(frame.assign(void=3.0, nothing="x")), model.labels_)


@pytest.mark.parametrize("convert", [np.asarray, np.ndarray.tolist, pd.DataFrame])
@pytest.mark.parametrize("missing", ["skip", "category"])
def test_centers_are_accepted_as_init(convert, missing):
    frame = make_mixed_frame(missing_fraction=0.2)
    model = KPrototypes(5, tol=0, missing=missing, random_state=0).fit(frame)
    refitted = KPrototypes(5, missing=missing, init=convert(model.cluster_centers_)).fit(frame)
    assert_array_equal(refitted.labels_, model.labels_)
    assert_same_centers(refitted.cluster_centers_, model.cluster_centers_)


def test_edited_centers_affect_predict():
    model = KModes(2, init=[["a"], ["b"]]).fit([["a"], ["b"]])
    assert model.predict([["a"]]).tolist() == [0]
    model.cluster_centers_[:] = [["b"], ["a"]]
    assert model.predict([["a"]]).tolist() == [1]


@pytest.mark.parametrize("init", INITS)
@pytest.mark.parametrize("refine", [False, True])
def test_seeding_fills_every_cluster_on_heavy_tails(init, refine):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"money": rng.pareto(0.7, 200).round(), "yes": rng.random(200) < 0.1})
    for k in range(1, 21):
        model = KPrototypes(k, init=init, refine=refine, random_state=k).fit(frame)
        assert set(model.labels_) == set(range(k))
        assert_array_equal(model.predict(frame), model.labels_)


@pytest.mark.parametrize("category_count", [253, 254, 255, 256, 257, 65_537])
@pytest.mark.parametrize("missing", ["skip", "category"])
def test_high_cardinality_columns(category_count, missing):
    last_code = category_count - 1
    X = np.array([*range(category_count), last_code, last_code, np.nan])[:, None].repeat(2, 1)
    X[-1, 1] = last_code
    model = KModes(1, missing=missing).fit(X)
    assert model.cluster_centers_.tolist() == [[last_code, last_code]]
    assert model.inertia_ == 2 * last_code + (missing == "category")
    assert model.transform([[last_code, -1], [last_code % 128, last_code]]).tolist() == [[1], [1]]


def test_many_columns_and_clusters():
    X = np.random.default_rng(0).integers(30, size=(300, 290))
    model = KModes(300, init=X).fit(np.vstack([X, X]))
    assert model.labels_.tolist() == [*range(300)] * 2
    assert_array_equal(model.transform(X[:3]), (X[:3, None] != X).sum(2))
    assert len(set(KModes(270, refine=False, n_init=1, random_state=0).fit_predict(X))) == 270


@pytest.mark.parametrize("seed", range(5))
def test_soybean_small_optimum(load_dataset, seed):
    assert KModes(4, random_state=seed).fit(load_dataset("soybean_small")).cost_ == 199


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("gamma", -1),
        ("gamma", np.nan),
        ("gamma", 1e308),
        ("scale", "z"),
        ("missing", "drop"),
        ("refine", "yes"),
        ("init", "best"),
        ("init", [["pro", 1, "x"]] * 2),
        ("init", [["pro", "old", "x", 1]] * 2),
        ("init", [np.zeros((2, 1)), np.zeros((2, 3))]),
        ("categorical", ["town"]),
        ("categorical", [4]),
        ("categorical", [True, False]),
        ("categorical", np.array([[0, 2]])),
        ("feature_weights", [1, 1]),
        ("feature_weights", [0, 0, 0, 0]),
        ("feature_weights", {"age": -1}),
        ("feature_weights", {"town": 1}),
    ],
)
def test_invalid_parameter_raises_and_preserves_model(name, value):
    frame = make_mixed_frame()
    model = KPrototypes(2, random_state=0).fit(frame)
    labels = model.labels_
    with pytest.raises((ValueError, TypeError), match=name):
        model.set_params(**{name: value}).fit(frame)
    assert_array_equal(model.predict(frame), labels)
