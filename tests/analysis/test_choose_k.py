import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from sklearn import metrics
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from kentroid import KMeans, KMedoids, KModes, KPrototypes, choose_k, silhouette_score

X_BLOBS, TRUE_LABELS = make_blobs(240, centers=[[9, 1, 1], [1, 9, 1], [1, 1, 9]], random_state=0)
X_NUMERIC = pd.DataFrame(X_BLOBS, columns=["a", "b", "c"])
X_CATEGORICAL = pd.DataFrame({name: np.array(["x", "y", "z"])[TRUE_LABELS] for name in "pqrs"})
X_CATEGORICAL["noise"] = np.random.default_rng(0).choice(list("uvw"), 240)
X_MIXED = X_NUMERIC.join(X_CATEGORICAL).assign(
    day=pd.Timestamp("2024") + pd.to_timedelta(TRUE_LABELS * 90, "D")
)
CASES = [
    (KMeans(random_state=0), X_NUMERIC),
    (KMeans(metric="cosine", random_state=0), X_NUMERIC),
    (KMedoids(random_state=0), X_NUMERIC),
    (KMedoids(metric="gower", random_state=0), X_MIXED),
    (KModes(random_state=0), X_CATEGORICAL),
    (KPrototypes(random_state=0), X_MIXED),
]


@pytest.mark.parametrize(
    ("name", "true_k"),
    {"s1": 15, "s2": 15, "s3": 15, "s4": 15, "a1": 20, "unbalance": 8, "dim032": 16}.items(),
)
def test_recovers_published_k(load_dataset, name, true_k):
    result = choose_k(KMeans(random_state=0), load_dataset(name), range(2, 26))
    assert (result.best_k, result.notes) == (true_k, [])


@pytest.mark.parametrize("estimator_class", [KMeans, KMedoids])
def test_recovers_k_on_ruspini(load_dataset, estimator_class):
    assert choose_k(estimator_class(random_state=0), load_dataset("ruspini")).best_k == 4


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize(("estimator", "frame"), CASES)
def test_all_estimators_and_dataframe_libraries(estimator, frame, convert):
    X = convert(frame)
    result = choose_k(estimator, X, range(2, 6))
    best_estimator = result.best_estimator
    assert result.best_k == best_estimator.n_clusters == 3
    assert type(result.scores) is type(X)
    assert not hasattr(estimator, "labels_")
    np.testing.assert_array_equal(best_estimator.labels_, best_estimator.predict(X))
    best_scores = {name: np.asarray(result.scores[name])[1] for name in ("cost", "silhouette")}
    assert best_scores["cost"] == pytest.approx(-best_estimator.score(X))
    assert best_scores["silhouette"] == pytest.approx(
        silhouette_score(X, best_estimator.labels_, metric=best_estimator)
    )


@pytest.mark.parametrize("convert", [np.asarray, np.ndarray.tolist, sparse.csr_array])
@pytest.mark.parametrize("criterion", ["silhouette", "calinski_harabasz", "davies_bouldin"])
def test_scores_match_sklearn(convert, criterion):
    result = choose_k(KMeans(random_state=0), convert(X_BLOBS), range(2, 6), criterion=criterion)
    expected = getattr(metrics, f"{criterion}_score")(X_BLOBS, result.best_estimator.labels_)
    assert (result.best_k, result.notes) == (3, [])
    assert result.scores[criterion][1] == pytest.approx(expected)


@pytest.mark.parametrize("distances", [pdist(X_BLOBS), squareform(pdist(X_BLOBS))])
def test_precomputed_metric_has_no_baseline(distances):
    result = choose_k(KMedoids(metric="precomputed", random_state=0), distances, range(2, 6))
    assert result.best_k == 3
    assert result.scores["baseline"].isna().all()


def test_pipeline_is_returned_fitted(tmp_path):
    pipeline = make_pipeline(StandardScaler(), KMeans(random_state=0), memory=str(tmp_path))
    X = pl.from_pandas(X_NUMERIC * [1, 1000, 1])
    result = choose_k(pipeline, X, range(2, 6))
    assert isinstance(result.scores, pl.DataFrame)
    assert metrics.adjusted_rand_score(TRUE_LABELS, result.best_estimator.predict(X)) == 1
    assert not hasattr(pipeline[0], "mean_")


def test_missing_values_and_all_missing_rows():
    X = X_MIXED.mask(np.random.default_rng(0).random(X_MIXED.shape) < 0.1)
    X = X.reindex([*X.index, -1])
    with pytest.warns(UserWarning, match="label -1"):
        result = choose_k(KPrototypes(random_state=0), X, range(2, 6))
    assert (result.best_k, result.best_estimator.labels_[-1]) == (3, -1)


def test_zero_weight_rows_do_not_change_scores():
    X, weights = np.r_[X_BLOBS, X_BLOBS[:50] + 100], np.r_[np.ones(240), np.zeros(50)]
    weighted_scores = choose_k(KMeans(random_state=0), X, [2, 3, 4], sample_weight=weights).scores
    expected_scores = choose_k(KMeans(random_state=0), X_BLOBS, [2, 3, 4]).scores
    np.testing.assert_allclose(weighted_scores.iloc[1, :-1], expected_scores.iloc[1, :-1])


@pytest.mark.filterwarnings("ignore:The best k")
def test_gaussian_noise_is_not_natural():
    result = choose_k(KMeans(random_state=0), np.random.default_rng(0).normal(size=(2000, 4)))
    assert not result.natural


def test_best_k_at_range_boundary_warns():
    with pytest.warns(UserWarning, match="edge of the range") as recorded_warnings:
        result = choose_k(KMeans(random_state=0), X_BLOBS, [2, 3])
    assert "wider range" in result.notes[0]
    assert recorded_warnings[0].filename == __file__


def test_identical_rows_have_no_score():
    with pytest.warns(ConvergenceWarning):
        result = choose_k(KMeans(), np.ones((9, 2)), [2, 3])
    assert "too few distinct rows" in result.notes[0]


def test_repr_lists_every_k_within_80_columns_after_pickling():
    result = choose_k(KMeans(random_state=0), pl.from_pandas(X_NUMERIC), range(1, 16))
    lines = repr(pickle.loads(pickle.dumps(result))).splitlines()
    assert len(lines) == 17
    assert max(map(len, lines)) <= 80
    assert [line.split()[0] for line in lines if line.endswith("<")] == ["3"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("k", k) for k in (3, [], [1], [0, 2], [2.5], "23", [2, 1000])),
        ("criterion", "elbow"),
        ("criterion", "davies_bouldin"),
        ("sample_size", 0),
        ("sample_weight", [1]),
        ("verbose", "yes"),
        ("estimator", KMeans),
        ("estimator", KMeans(2, init=X_BLOBS[:2])),
    ],
)
def test_invalid_argument_error_names_parameter(name, value):
    with pytest.raises(ValueError, match=rf"'{name}'|{name}\.shape"):
        choose_k(**{"estimator": KMedoids(), "X": X_BLOBS, name: value})
