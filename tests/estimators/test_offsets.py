"""A model with ``offsets_`` assigns each row to the center that minimizes cost + offset."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from kentroid import KMeans, KMedoids, KModes, KPrototypes

RNG = np.random.default_rng(0)
X_NUMERIC = RNG.normal(size=(300, 3))
X_CATEGORICAL = RNG.choice(list("abcd"), (300, 6))
X_MIXED = pd.DataFrame(X_NUMERIC, columns=list("xyz")).assign(
    kind=X_CATEGORICAL[:, 0], size=X_CATEGORICAL[:, 1]
)
#: Each case is (estimator, X, exponent that converts ``transform`` output to cost).
CASES = {
    "means": (KMeans(37), X_NUMERIC, 2),
    "sparse": (KMeans(5), sparse.csr_array(X_NUMERIC.clip(0)), 2),
    "cosine": (KMeans(5, metric="cosine"), X_NUMERIC.clip(0), 1),
    "sparse cosine": (KMeans(5, metric="cosine"), sparse.csr_array(X_NUMERIC.clip(0)), 1),
    "modes": (KModes(5), X_CATEGORICAL, 1),
    "frequencies": (KPrototypes(5, prototype="frequencies"), X_MIXED, 1),
    "medoids": (KMedoids(37, metric="manhattan"), X_NUMERIC, 1),
    "gower": (KMedoids(5, metric="gower"), X_MIXED, 1),
    "precomputed": (KMedoids(5, metric="precomputed"), cdist(X_NUMERIC, X_NUMERIC), 1),
    "callable": (KMedoids(3, metric=math.dist), X_NUMERIC[:40], 1),
}


@pytest.mark.parametrize("name", CASES)
def test_predict_minimizes_cost_plus_offset(name):
    model, X, power = CASES[name]
    nearest_labels = model.set_params(random_state=0).fit_predict(X)
    costs = model.transform(X) ** power
    model.offsets_ = np.random.default_rng(1).normal(size=model.n_clusters) * costs.std()
    labels = (costs + model.offsets_).argmin(1)
    assert (labels != nearest_labels).any()
    for estimator in (model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(estimator.predict(X), labels)
        assert estimator.score(X) == pytest.approx(-costs[np.arange(len(labels)), labels].sum())
    assert [model.predict(X[row : row + 1])[0] for row in range(20)] == labels[:20].tolist()
    del model.offsets_
    np.testing.assert_array_equal(model.predict(X), nearest_labels)


def test_category_codes_do_not_leak_between_models():
    for X in (np.arange(300).reshape(-1, 1) % 100, [[0], [1], [0]]):
        model = KModes(2, prototype="frequencies", random_state=0).fit(X)
        model.offsets_ = np.zeros(2)
        np.testing.assert_array_equal(model.predict(X), model.labels_)


def test_offsets_persist_after_center_edit_but_not_refit():
    model = KMeans(2).fit([[0], [1], [10], [11]])
    model.offsets_ = np.array([0.0, 0.0])
    model.offsets_[1] = 50
    model.cluster_centers_ = np.array([[0.0], [10.0]])
    assert model.predict([[7], [8]]).tolist() == [0, 1]
    with pytest.raises(ValueError, match="NaN"):
        model.predict([[np.nan]])
    model.cluster_centers_ = np.array([[0.0], [10.0], [20.0]])
    with pytest.raises(ValueError, match="finite value for each of the 3 centers"):
        model.predict([[7]])
    assert not hasattr(model.fit([[0], [1], [10], [11]]), "offsets_")
