import pickle

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from plotnine.data import diamonds
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from scipy.stats import median_abs_deviation
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from kentroid import KMeans, KMedoids, KModes, KPrototypes, outliers

TRUE_LABELS = np.arange(400) % 2
X_CLEAN = (
    np.random.default_rng(0).normal(size=(400, 3)) + np.array([[30, 9, 9], [9, 30, 9]])[TRUE_LABELS]
)
X_NUMERIC = pd.DataFrame(X_CLEAN, columns=["a", "b", "c"], copy=True)
X_NUMERIC.loc[7, "c"] = -3
X_CATEGORICAL = pd.DataFrame({name: np.array(["x", "y"])[TRUE_LABELS] for name in "pqr"})
X_CATEGORICAL.loc[7, "q"] = "$10-$20"
DAYS = pd.Timestamp("2024") + pd.to_timedelta(TRUE_LABELS * 300 + np.arange(400) % 5, "D")
X_MIXED = X_NUMERIC.assign(p=X_CATEGORICAL["p"], day=DAYS)


def get_top_outlier(result):
    table = nw.from_native(result).to_pandas()
    index = table["score"].idxmax()
    return index, table["column"][index], table["direction"][index]


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize(
    ("model", "frame", "cause"),
    [
        (KMeans(2), X_NUMERIC, ("c", "low")),
        (KMeans(2, metric="cosine"), X_NUMERIC, ("c", "low")),
        *(
            (KMedoids(2, metric=metric), X_NUMERIC, ("c", "low"))
            for metric in ("euclidean", "sqeuclidean", "manhattan", "chebyshev", "cosine")
        ),
        (KMedoids(2, metric="gower"), X_MIXED, ("c", "low")),
        (KMedoids(2, metric="hamming"), X_CATEGORICAL, ("q", "differs")),
        (KModes(2), X_CATEGORICAL, ("q", "differs")),
        (KPrototypes(2), X_MIXED, ("c", "low")),
    ],
)
def test_injected_outlier_ranks_first_with_column_and_direction(model, frame, cause, convert):
    X = convert(frame)
    result = outliers(model.set_params(random_state=0).fit(X), X)
    assert type(result) is type(X)
    assert get_top_outlier(result) == (7, *cause)
    np.testing.assert_array_equal(result["cluster"], model.labels_)
    np.testing.assert_allclose(result["distance"], model.transform(X).min(1), atol=1e-9)


def test_inlier_score_is_within_cluster_robust_z_score():
    result = outliers(KMeans(2, random_state=0).fit(X_NUMERIC), X_NUMERIC)
    expected = result.groupby("cluster")["distance"].transform(
        lambda distances: (
            (distances - distances.median()) / median_abs_deviation(distances, scale="normal")
        )
    )
    is_inlier = result["score"] < 4
    assert is_inlier.mean() > 0.99
    np.testing.assert_allclose(result["score"][is_inlier], expected[is_inlier], rtol=1e-4)
    assert (result["score"] > expected - 1e-3).all()


def test_squared_costs_give_same_scores_as_distances():
    euclidean = outliers(KMeans(2, random_state=0).fit(X_CLEAN), X_CLEAN)
    squared = outliers(KPrototypes(2, scale=None, random_state=0).fit(X_CLEAN), X_CLEAN)
    np.testing.assert_allclose(squared["score"], euclidean["score"], atol=1e-6)


@pytest.mark.parametrize("model", [KMeans(3), KMedoids(3), KPrototypes(3, scale="standard")])
def test_singleton_cluster_is_outlier(model):
    X = np.r_[X_CLEAN, [[30, 9, 5000]]]
    result = outliers(model.set_params(random_state=0).fit(X), X)
    assert result["distance"][400] == pytest.approx(0, abs=1e-6)
    assert get_top_outlier(result) == (400, "2", "high")


def test_soft_clipped_value_is_outlier():
    X = np.r_[X_CLEAN, [[30, 9, 5000]]]
    result = outliers(KPrototypes(3, random_state=0).fit(X), X)
    assert result["distance"][400] < 2 * result["distance"][:400].max()
    assert get_top_outlier(result) == (400, "2", "high")
    assert result["score"][400] > 100


def test_high_weight_singleton_is_not_outlier():
    X = np.r_[X_CLEAN, [[30, 9, 5000]]]
    model = KMeans(3, random_state=0).fit(X, sample_weight=np.r_[np.ones(400), 200])
    assert outliers(model, X)["score"][400] <= 0


@pytest.mark.parametrize("convert", [np.asarray, np.ndarray.tolist, sparse.csr_array])
@pytest.mark.parametrize("estimator_class", [KMeans, KMedoids])
def test_unnamed_columns(estimator_class, convert):
    X = convert(X_NUMERIC.to_numpy())
    assert get_top_outlier(outliers(estimator_class(2, random_state=0).fit(X), X)) == (
        7,
        "2",
        "low",
    )


@pytest.mark.parametrize("convert", [np.asarray, squareform])
def test_precomputed_metric_reports_no_column(convert):
    X = convert(pdist(np.r_[X_CLEAN, [[30, 9, 5000]]]))
    result = outliers(KMedoids(3, metric="precomputed", random_state=0).fit(X), X)
    assert result["score"].idxmax() == 400
    assert result["column"].isna().all()


def test_pipeline_preserves_column_names_and_index():
    X = X_NUMERIC.set_axis(X_NUMERIC.index + 1000)
    pipeline = make_pipeline(StandardScaler(), KMeans(2, random_state=0)).fit(X)
    assert get_top_outlier(outliers(pipeline, X)) == (1007, "c", "low")


def test_date_column_is_reported():
    model = KPrototypes(2, random_state=0).fit(X_MIXED)
    X_late = X_MIXED[:1].assign(day=pd.Timestamp("2040"))
    result = outliers(pickle.loads(pickle.dumps(model)), X_late)
    assert get_top_outlier(result) == (0, "day", "high")
    assert result["score"][0] > 10


def test_zero_weight_column_is_never_reported():
    model = KMedoids(2, feature_weights={"c": 0}, random_state=0).fit(X_NUMERIC)
    assert "c" not in set(outliers(model, X_NUMERIC)["column"])


@pytest.mark.parametrize("model", [KPrototypes(2), KMedoids(2, metric="gower")])
def test_missing_values_and_all_missing_rows(model):
    X = X_MIXED.assign(a=X_MIXED["a"].mask(X_MIXED.index % 9 == 0)).reindex(range(401))
    model.set_params(random_state=0).fit(X[:400])
    with pytest.warns(UserWarning, match="label -1"):
        result = outliers(model, X)
    assert get_top_outlier(result) == (7, "c", "low")
    assert result["cluster"][400] == -1
    assert result.loc[400, ["score", "column", "direction"]].isna().all()
    assert result["score"][:400].notna().all()


def test_after_partial_fit():
    model = KMeans(2, random_state=0).partial_fit(X_NUMERIC[:399]).partial_fit(X_NUMERIC[399:])
    assert get_top_outlier(outliers(model, X_NUMERIC)) == (7, "c", "low")


def test_identical_rows_score_zero():
    X = np.ones((20, 2))
    assert (outliers(KMeans(1).fit(X), X)["score"] == 0).all()


def test_invalid_model_raises():
    with pytest.raises(TypeError, match="model"):
        outliers(X_NUMERIC, KMeans())
    with pytest.raises(NotFittedError):
        outliers(KMeans(), X_NUMERIC)


def compute_top_precision(result, row_indices, column):
    """Return the fraction of the top-scoring rows that are in `row_indices` and report `column`."""
    top = result.nlargest(len(row_indices), "score")
    return (top.index.isin(row_indices) & (top["column"] == column)).mean()


DIAMONDS = diamonds.sample(4000, random_state=0, ignore_index=True)
DIAMONDS_NUMERIC = DIAMONDS.select_dtypes("number")
LEARNED_WEIGHTS_OPTIONS = {"prototype": "frequencies", "feature_weights": "auto"}
OUTLIER_INDICES = np.random.default_rng(0).choice(4000, 80, replace=False)


@pytest.mark.parametrize("corrupt", [lambda _: 999_999, lambda _: -1, lambda price: 10 * price])
@pytest.mark.parametrize(
    ("model", "clean"),
    [
        (KMeans(4), DIAMONDS_NUMERIC),
        (KMeans(4, metric="cosine"), DIAMONDS_NUMERIC),
        *(
            (KMedoids(4, metric=name), DIAMONDS_NUMERIC)
            for name in ("manhattan", "chebyshev", "correlation")
        ),
        (KMedoids(4, metric="gower"), DIAMONDS),
        (KMedoids(4, metric="hamming"), DIAMONDS),
        (KPrototypes(4), DIAMONDS),
        (KPrototypes(4, scale="standard"), DIAMONDS),
        (KPrototypes(4, **LEARNED_WEIGHTS_OPTIONS), DIAMONDS),
        pytest.param(
            KModes(4, **LEARNED_WEIGHTS_OPTIONS),
            DIAMONDS,
            marks=pytest.mark.filterwarnings("ignore:Check"),
        ),
    ],
)
def test_corrupted_prices_are_detected(model, clean, corrupt):
    X = clean.copy()
    X.loc[OUTLIER_INDICES, "price"] = corrupt(X.loc[OUTLIER_INDICES, "price"])
    assert (
        compute_top_precision(
            outliers(model.set_params(random_state=0).fit(X), X), OUTLIER_INDICES, "price"
        )
        >= 0.9
    )


def test_outliers_forming_own_cluster_are_detected():
    X = DIAMONDS_NUMERIC.assign(
        price=DIAMONDS_NUMERIC["price"].mask(DIAMONDS_NUMERIC.index.isin(OUTLIER_INDICES), 999_999)
    )
    result = outliers(KMeans(4, random_state=0).fit(X), X)
    assert (result["cluster"] == result["cluster"][OUTLIER_INDICES[0]]).sum() == len(
        OUTLIER_INDICES
    )
    assert compute_top_precision(result, OUTLIER_INDICES, "price") == 1
    assert set(result["direction"][OUTLIER_INDICES]) == {"high"}


def test_heavy_tailed_distances_do_not_mask_outliers():
    rng = np.random.default_rng(0)
    gain = rng.lognormal(8, 1, 4000) * (rng.random(4000) < 0.15)
    X = pd.DataFrame({"pay": rng.normal(2e5, 2e4, 4000), "gain": gain, "age": DIAMONDS["depth"]})
    X.loc[OUTLIER_INDICES, "age"] = -1
    result = outliers(KMeans(1, metric="cosine").fit(X), X)
    assert compute_top_precision(result, OUTLIER_INDICES, "age") >= 0.9


@pytest.mark.parametrize("sentinel", [-1, 99, "?"])
def test_rare_category_in_survey_is_detected(sentinel):
    answers = np.random.default_rng(0).integers(1, 6, (4000, 6)).astype(type(sentinel))
    answers[OUTLIER_INDICES, 2] = sentinel
    result = outliers(KModes(3, random_state=0).fit(answers), answers)
    assert compute_top_precision(result, OUTLIER_INDICES, "2") >= 0.9
    assert set(result["direction"][OUTLIER_INDICES]) == {"differs"}


@pytest.mark.parametrize("column_count", [20, 300])
def test_sentinel_in_sparse_input_is_detected(column_count):
    X = sparse.random(4000, column_count, 0.1, random_state=0).toarray()
    X[OUTLIER_INDICES, 5] = 9999
    model = KMeans(3, random_state=0).fit(X)
    assert compute_top_precision(outliers(model, sparse.csr_array(X)), OUTLIER_INDICES, "5") == 1


def test_callable_metric_reports_outlying_column():
    model = KMedoids(2, metric=lambda a, b: np.abs(a - b).sum(), random_state=0).fit(
        X_NUMERIC[:100]
    )
    assert get_top_outlier(outliers(model, X_NUMERIC[:100])) == (7, "c", "low")


@pytest.mark.parametrize(
    "model",
    [KPrototypes(4), KPrototypes(4, **LEARNED_WEIGHTS_OPTIONS), KMedoids(4, metric="gower")],
)
def test_known_errors_in_diamonds_are_detected(model):
    dimensions = diamonds[["x", "y", "z"]]
    is_invalid = ((dimensions == 0) | (dimensions > 20)).any(axis=1)
    top = outliers(model.set_params(random_state=0).fit(diamonds), diamonds).nlargest(100, "score")
    assert is_invalid.sum() == 23
    assert is_invalid[top.index].sum() >= 19


def test_batch_of_only_outliers_is_detected():
    model = KPrototypes(4, random_state=0).fit(DIAMONDS)
    result = outliers(model, DIAMONDS[:200].assign(price=999_999))
    assert result["score"].min() > 10
    assert set(result["column"]) == {"price"}


@pytest.mark.parametrize(
    "distribution", ["normal", "lognormal", "exponential", "poisson", "uniform"]
)
def test_clean_data_has_low_false_positive_rate(distribution):
    X = getattr(np.random.default_rng(0), distribution)(size=(5000, 5))
    assert (outliers(KPrototypes(3, random_state=0).fit(X), X)["score"] > 6).mean() < 0.002


def test_scores_are_identical_across_thread_counts():
    model = KPrototypes(4, random_state=0).fit(diamonds)
    single_threaded, multithreaded = (
        outliers(model.set_params(n_jobs=n_jobs), diamonds) for n_jobs in (1, 4)
    )
    pd.testing.assert_frame_equal(single_threaded, multithreaded, check_exact=True)
