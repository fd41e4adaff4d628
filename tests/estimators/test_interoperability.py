"""Interoperability with other libraries, and concurrent calls from Python threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, TransformerMixin, clone, is_clusterer
from sklearn.pipeline import make_pipeline

from kentroid import KMeans, KMedoids, KModes, KPrototypes, describe, outliers


def test_kmodes_init_accepts_sorted_category_indices():
    X = np.repeat([["m", "z"], ["b", "y"], ["t", "x"]], 3, axis=0)
    model = KModes(3, init=np.array([[2, 0], [0, 1], [1, 2]])).fit(X)
    assert model.cluster_centers_.tolist() == [["t", "x"], ["b", "y"], ["m", "z"]]


def test_init_with_known_categories_is_not_read_as_indices():
    X = np.repeat([[1, 1], [2, 2], [3, 3]], 3, axis=0)
    assert KModes(2, init=[[2, 2], [1, 1]]).fit(X).labels_[:6].tolist() == [1, 1, 1, 0, 0, 0]


def test_kmodes_style_init_pair_of_numeric_and_categorical_arrays():
    X = pd.DataFrame({"size": [1, 2, 30, 31], "kind": list("ssbb")})
    model = KPrototypes(2, init=[np.array([30.0, 1.0]), np.array([0, 1])]).fit(X)
    assert model.labels_.tolist() == [1, 1, 0, 0]


class SqrtTransformer(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return np.sqrt(X)


@pytest.mark.parametrize("analyze", [describe, outliers])
@pytest.mark.parametrize("steps", [(SqrtTransformer(),), (SqrtTransformer(), "passthrough")])
def test_pipeline_with_stateless_step(analyze, steps):
    X = np.random.default_rng(0).random((30, 2))
    pipeline = make_pipeline(*steps, KMeans(2, random_state=0)).fit(X)
    assert len(analyze(pipeline, X)) == len(analyze(pipeline[-1], np.sqrt(X)))


@pytest.mark.parametrize("estimator_class", [KMeans, KMedoids, KModes, KPrototypes])
def test_yellowbrick_elbow_protocol(estimator_class):
    X = np.random.default_rng(0).integers(4, size=(40, 3))
    model = estimator_class(random_state=0)
    assert model._estimator_type == "clusterer"
    assert is_clusterer(model)
    for k in (2, 3):
        model.set_params(n_clusters=k).fit(X)
        assert_array_equal(model.labels_, clone(model).fit(X).labels_)


@pytest.mark.parametrize("estimator_class", [KMeans, KModes, KPrototypes])
def test_concurrent_partial_fit_counts_all_batches(estimator_class):
    batches = np.random.default_rng(0).integers(5, size=(24, 500, 3))
    model = estimator_class(3, random_state=0)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model.partial_fit, batches))
    assert model.census_.sizes.sum() == pytest.approx(24 * 500)
