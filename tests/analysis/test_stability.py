import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import pdist
from sklearn.datasets import make_blobs
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from kentroid import KMeans, KMedoids, KModes, KPrototypes, stability
from kentroid._analysis.stability import match_clusters

X_BLOBS, TRUE_LABELS = make_blobs(240, centers=[[9, 1, 1], [1, 9, 1], [1, 1, 9]], random_state=0)
X_CATEGORICAL = pd.DataFrame({name: np.array(["x", "y", "z"])[TRUE_LABELS] for name in "pq"})
X_MIXED = pd.DataFrame(X_BLOBS, columns=["a", "b", "c"]).join(X_CATEGORICAL)
X_UNIMODAL = np.random.default_rng(0).normal(size=(600, 3))


@pytest.mark.parametrize(
    ("estimator", "X"),
    [
        (KMeans(3, random_state=0), X_BLOBS),
        (KMedoids(3, random_state=0), X_BLOBS),
        (KMedoids(3, metric="precomputed", random_state=0), pdist(X_BLOBS)),
        (KMedoids(3, metric="gower", random_state=0), X_MIXED),
        (KModes(3, random_state=0), X_CATEGORICAL),
        (KPrototypes(3, random_state=0), pl.from_pandas(X_MIXED)),
        (KPrototypes(3, prototype="frequencies", feature_weights="auto", random_state=0), X_MIXED),
        (make_pipeline(StandardScaler(), KMeans(3, random_state=0)), X_BLOBS),
    ],
)
def test_separated_clusters_are_stable(estimator, X):
    result = stability(estimator.fit(X), X, n_resamples=5, random_state=0)
    assert list(result.clusters["size"]) == [80] * 3
    assert min(result.clusters["stability"]) > 0.99
    assert result.rows.mean() > 0.99


def test_stability_is_per_cluster_and_per_row():
    X = np.r_[X_UNIMODAL, X_UNIMODAL[:100] / 2 + 30]
    model = KMeans(4, random_state=0).fit(X)
    result = stability(model, X, random_state=0)
    scores = np.asarray(result.clusters["stability"])
    assert scores[model.labels_[-1]] == 1
    assert np.delete(scores, model.labels_[-1]).max() < 0.8
    assert result.rows[600:].min() == 1 > 0.85 > result.rows[:600].mean()


def test_overlaps_are_jaccard_indices():
    labels, other_labels = np.random.default_rng(0).integers(4, size=(2, 200), dtype=np.int32)
    sets = [
        [set(np.flatnonzero(labeling == label)) for label in range(4)]
        for labeling in (labels, other_labels)
    ]
    expected = [max(len(a & b) / len(a | b) for b in sets[1]) for a in sets[0]]
    np.testing.assert_allclose(match_clusters(labels, other_labels, None, 4).overlaps, expected)


@pytest.mark.parametrize(
    "estimator",
    [KMeans(3, init=X_UNIMODAL[:3]), KPrototypes(3, feature_weights="auto", random_state=0)],
)
def test_explicit_init_and_learned_weights_do_not_inflate_stability(estimator):
    result = stability(estimator.fit(X_UNIMODAL), X_UNIMODAL, n_resamples=12, random_state=0)
    assert result.clusters["stability"].mean() < 0.75


def test_small_cluster_is_retained_by_downsampling():
    X = np.r_[np.random.default_rng(0).normal(size=(40_000, 3)), X_UNIMODAL[:12] + 500]
    result = stability(KMeans(2, random_state=0).fit(X), X, n_resamples=8, random_state=0)
    assert min(result.clusters["stability"]) == 1


def test_zero_weight_rows_are_ignored():
    X, weights = np.r_[X_BLOBS, X_UNIMODAL + 100], np.r_[np.ones(240), np.zeros(600)]
    model = KMeans(3, random_state=0).fit(X, sample_weight=weights)
    result = stability(model, X, n_resamples=5, sample_weight=weights, random_state=0)
    assert min(result.clusters["stability"]) == 1


def test_result_is_identical_across_thread_counts_and_preserves_model():
    models = [KMeans(4, random_state=0, n_jobs=n_jobs).fit(X_UNIMODAL) for n_jobs in (1, 3)]
    before = pickle.dumps(models[0])
    single_threaded, multithreaded = (
        stability(model, X_UNIMODAL, n_resamples=6, random_state=1) for model in models
    )
    np.testing.assert_array_equal(single_threaded.rows, multithreaded.rows)
    assert repr(single_threaded) == repr(multithreaded)
    assert pickle.dumps(models[0]) == before


@pytest.mark.parametrize(
    ("name", "value"), [("n_resamples", 0), ("random_state", "a"), ("verbose", "yes")]
)
def test_invalid_argument_error_names_parameter(name, value):
    with pytest.raises(ValueError, match=name):
        stability(KMeans(3).fit(X_BLOBS), X_BLOBS, **{name: value})
