"""Models pickled in each released format still load.

Never rewrite a file in ``fixtures/pickles``. Run this module to add those of a new format.
"""

import copy
import math
import pickle
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone

from kentroid import KMeans, KMedoids, KModes, KPrototypes
from kentroid._export.migrations import FORMAT_VERSION

PICKLE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "pickles"
NUMBERS = [[1.0, 2.0], [1.5, 2.5], [2.0, 1.5], [8.0, 9.0], [9.0, 8.5], [8.5, 9.5]]
TABLE = [
    [20, "rent", date(2020, 1, 1)],
    [24, "rent", date(2020, 3, 1)],
    [None, "rent", date(2020, 2, 1)],
    [60, "own", date(2024, 1, 1)],
    [70, None, date(2024, 5, 1)],
    [65, "own", date(2024, 9, 1)],
]
CATEGORIES = [["a", "x"], ["a", "x"], ["a", "y"], ["b", "z"], ["b", "z"], [None, "z"]]
COMPLETE_CATEGORIES = [*CATEGORIES[:5], ["b", "z"]]
DIRECTIONS = np.float32([[1, 0], [2, 0.1], [3, 0.2], [0, 1], [0.1, 2], [0.2, 3]])
DISTANCES = cdist(NUMBERS, NUMBERS)
#: The estimator, the training rows and the fitting method of each case.
CASES = {
    "kmeans": (KMeans(2, random_state=0), NUMBERS, "fit"),
    "kmedoids": (KMedoids(2, metric="manhattan", random_state=0), NUMBERS, "fit"),
    "kmedoids-gower": (KMedoids(2, metric="gower", random_state=0), TABLE, "fit"),
    "kmodes": (KModes(2, random_state=0), CATEGORIES, "fit"),
    "kprototypes": (KPrototypes(2, scale="standard", random_state=0), TABLE, "fit"),
    "kprototypes-stream": (KPrototypes(2, scale="standard", random_state=0), TABLE, "partial_fit"),
    "kmeans-cosine": (KMeans(2, metric="cosine", random_state=0), DIRECTIONS, "fit"),
    "kmedoids-hamming": (KMedoids(2, metric="hamming", random_state=0), COMPLETE_CATEGORIES, "fit"),
    "kmedoids-precomputed": (KMedoids(2, metric="precomputed", random_state=0), DISTANCES, "fit"),
    "kmedoids-callable": (KMedoids(2, metric=math.dist, random_state=0), NUMBERS, "fit"),
}
#: Models that format 1 could not hold.
_LEARNED = KPrototypes(2, prototype="frequencies", feature_weights="auto", random_state=0)
FORMAT_2_CASES = {
    "kprototypes-learned": (_LEARNED, TABLE, "fit"),
    "kprototypes-learned-stream": (clone(_LEARNED), TABLE, "partial_fit"),
}
STORED_CASES = [(name, version) for name in CASES for version in range(1, FORMAT_VERSION + 1)]
STORED_CASES += [
    (name, version) for name in FORMAT_2_CASES for version in range(2, FORMAT_VERSION + 1)
]
CASES |= FORMAT_2_CASES


def make_batches(kind):
    """Returns two groups of small integers, which keep the stored samples small."""
    random = np.random.default_rng(0)
    X = random.integers(3, size=(4000, 2)) + 20.0 * random.integers(2, size=(4000, 1))
    if kind == "table":
        X = np.column_stack([X[:, 0].astype(object), np.where(X[:, 1] > 9, "high", "low")])
    return [sparse.csr_array(each) if kind == "sparse" else each for each in np.split(X, 8)]


TABLE_BATCHES = make_batches("table")
#: Streams in each phase: an estimator, its batches, and the number fitted before pickling.
STREAMS = {
    "stream-buffering": (KMeans(2, random_state=0), make_batches("sparse"), 1),
    "stream-sampling": (
        KPrototypes(2, scale="standard", random_state=0),
        [np.vstack(TABLE_BATCHES[:5]), *TABLE_BATCHES[5:]],
        2,
    ),
    "stream-averaging": (KMeans(2, init=[[0, 0], [20, 20]]), make_batches("dense"), 2),
}


@pytest.mark.parametrize(("name", "version"), STORED_CASES)
def test_released_pickle_loads_and_predicts(name, version):
    model = pickle.loads((PICKLE_DIRECTORY / f"{name}.{version}.pickle").read_bytes())
    unfitted, X, method = CASES[name]
    label = model.labels_[0]
    assert model.get_params() == unfitted.get_params()
    assert model.predict(X).tolist() == model.labels_.tolist() == [label] * 3 + [1 - label] * 3
    assert model.score(X) == pytest.approx(-model.inertia_)
    assert_array_equal(model.transform(X).argmin(1), model.labels_)
    if method == "partial_fit":
        assert model.partial_fit(X).predict(X).tolist() == [label] * 3 + [1 - label] * 3


@pytest.mark.parametrize("name", STREAMS)
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_released_stream_continues(name, version):
    model = pickle.loads((PICKLE_DIRECTORY / f"{name}.{version}.pickle").read_bytes())
    unfitted, batches, fitted_count = STREAMS[name]
    assert model.score(batches[fitted_count - 1]) == pytest.approx(-model.inertia_)
    for batch in batches[fitted_count:]:
        model.partial_fit(batch)
    X = sparse.vstack(batches) if sparse.issparse(batches[0]) else np.vstack(batches)
    # The centers are the means of all rows only if the stored statistics are complete.
    assert model.score(X) == pytest.approx(-clone(unfitted).fit(X).inertia_, rel=1e-9)
    assert sum(model.census_.sizes) == 4000


def test_later_format_is_rejected():
    state = KMeans(1).fit(NUMBERS).__getstate__() | {"_format": FORMAT_VERSION + 1}
    with pytest.raises(ValueError, match="later release"):
        KMeans().__setstate__(state)


class TaggedKMeans(KMeans):
    def __init__(self, n_clusters=2, *, tag=None):
        super().__init__(n_clusters, random_state=0)
        self.tag = tag


def round_trip(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("clone_model", [round_trip, copy.copy, copy.deepcopy])
@pytest.mark.parametrize("name", CASES)
def test_copy_has_same_attributes_and_distances(name, clone_model):
    unfitted, X, method = CASES[name]
    assert vars(clone_model(unfitted)) == vars(unfitted)
    model = getattr(clone(unfitted), method)(X)
    actual = clone_model(model)
    assert_array_equal(actual.transform(X), model.transform(X), strict=True)
    for key, expected in vars(model).items():
        if not key.startswith("_"):
            np.testing.assert_equal(getattr(actual, key), expected, err_msg=key)
    np.testing.assert_equal(actual.census_, model.census_)


def test_subclass_keeps_its_class_and_attributes():
    model = TaggedKMeans(tag="north").fit(NUMBERS)
    model._note, model.inertia_ = {1, 2}, 7.0
    actual = round_trip(model)
    assert type(actual) is TaggedKMeans
    assert (actual.tag, actual._note, actual.inertia_) == ("north", {1, 2}, 7.0)
    assert_array_equal(actual.predict(NUMBERS), model.labels_)


def test_assigned_centers_are_pickled():
    model = KMeans(2)
    model.cluster_centers_ = np.array([[9.0, 9.0], [1.0, 2.0]])
    assert round_trip(model).predict(NUMBERS).tolist() == [1, 1, 1, 0, 0, 0]


@pytest.mark.parametrize("name", ["kmeans", "kprototypes", "kmedoids-gower", "kmedoids-callable"])
def test_edited_centers_are_pickled(name):
    unfitted, X, _ = CASES[name]
    model = clone(unfitted).fit(X)
    model.cluster_centers_ = model.cluster_centers_[::-1].copy()
    assert_array_equal(round_trip(model).predict(X), 1 - model.labels_)


@pytest.mark.parametrize("name", ["kmeans", "kprototypes"])
def test_invalid_centers_are_pickled_and_still_rejected(name):
    unfitted, X, _ = CASES[name]
    model = clone(unfitted).fit(X)
    model.cluster_centers_[0, 0] = np.inf
    actual = round_trip(model)
    with pytest.raises(ValueError, match="cluster_centers_"):
        actual.predict(X)
    actual.cluster_centers_[0, 0] = X[list(model.labels_).index(0)][0]
    assert_array_equal(actual.predict(X), model.labels_)


def test_pickle_stores_large_centers_once():
    X = np.random.default_rng(0).normal(size=(50, 400))
    model = KMeans(50, init=X).fit(X)
    assert len(pickle.dumps(model.set_params(init="random"))) < 1.05 * X.nbytes


def write_pickle(name, model):
    path = PICKLE_DIRECTORY / f"{name}.{FORMAT_VERSION}.pickle"
    if not path.exists():
        path.write_bytes(pickle.dumps(model, protocol=4))


if __name__ == "__main__":
    for name, (model, X, method) in CASES.items():
        write_pickle(name, getattr(model, method)(X))
    for name, (model, batches, fitted_count) in STREAMS.items():
        for batch in batches[:fitted_count]:
            model.partial_fit(batch)
        write_pickle(name, model)
