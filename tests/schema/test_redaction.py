"""A serialized model contains no row values beyond its centers, and predicts identically."""

import pickle
import struct

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from containers import ROW_COUNT, fit_in_batches, make_columns
from numpy.testing import assert_array_equal

from kentroid import KMedoids, KModes, KPrototypes

pytestmark = pytest.mark.filterwarnings("ignore:Check how")

X = pd.DataFrame(make_columns()).assign(
    email=[f"person{row}@example.org" for row in range(ROW_COUNT)],
    job=[f"secret job {row}." if row % 10 == 0 else "clerk" for row in range(ROW_COUNT)],
    illness=[f"illness {row % 20}." for row in range(ROW_COUNT)],
    salary=np.random.default_rng(0).lognormal(10, 1, ROW_COUNT),
)
FEATURE_WEIGHTS = {"illness": 0, "salary": 0}
FIT_FUNCTIONS = {
    "fit": lambda: KPrototypes(3, feature_weights=FEATURE_WEIGHTS).fit(X),
    "weighted": lambda: KPrototypes(3, feature_weights=FEATURE_WEIGHTS).fit(X, sample_weight=2.5),
    "modes": lambda: KModes(3, feature_weights=FEATURE_WEIGHTS | {"email": 0}).fit(X),
    "gower": lambda: KMedoids(3, metric="gower", feature_weights=FEATURE_WEIGHTS).fit(X),
    "dask": lambda: KPrototypes(3, feature_weights=FEATURE_WEIGHTS).fit(
        dd.from_pandas(X, npartitions=3)
    ),
    "stream": lambda: fit_in_batches(KPrototypes(3, feature_weights=FEATURE_WEIGHTS), X, 20),
}


def contains_value(serialized, value):
    if isinstance(value, str):
        return value.encode() in serialized
    return any(struct.pack(struct_format, value) in serialized for struct_format in ("<d", ">d"))


@pytest.mark.parametrize("name", FIT_FUNCTIONS)
def test_pickle_contains_personal_values_only_in_centers(name):
    model = FIT_FUNCTIONS[name]()
    serialized, center_values = pickle.dumps(model), set(model.cluster_centers_.ravel())
    private_values = {*X.email, *X.job[::10], *X.illness, *X.salary}
    assert not [
        value for value in private_values - center_values if contains_value(serialized, value)
    ]
    loaded = pickle.loads(pickle.dumps(pickle.loads(serialized)))
    assert_array_equal(loaded.transform(X), model.transform(X))
    assert loaded.cluster_centers_.tolist() == model.cluster_centers_.tolist()
    if name != "stream":
        assert_array_equal(loaded.predict(X), np.asarray(model.labels_))


@pytest.mark.parametrize("values", [["ann", "bob", "cyd"], [1001, 1002.5, 1003]])
def test_training_row_with_only_rare_category_keeps_label(values):
    rows = [[values[0]], [values[0]], [values[1]], [values[2]]]
    model = KModes(1).fit(rows)
    serialized = pickle.dumps(model)
    assert not contains_value(serialized, values[1])
    assert pickle.loads(serialized).predict(rows).tolist() == model.labels_.tolist() == [0] * 4
    with pytest.warns(UserWarning, match="label -1"):
        assert pickle.loads(serialized).predict([["dan"]]) == -1


def test_new_row_with_only_rare_category_is_unchanged_by_pickling():
    model = KPrototypes(3).fit(X[["x", "job"]])
    rows = X[["x", "job"]][10:12].assign(x=np.nan)
    for estimator in model, pickle.loads(pickle.dumps(model)):
        with pytest.warns(UserWarning, match="1 row"):
            assert estimator.predict(rows).tolist() == [-1, 0]


def test_rare_category_assigned_to_center_is_preserved():
    model = KPrototypes(3).fit(X[["x", "job"]])
    model.cluster_centers_[0, 1] = "secret job 10."
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.transform(X), model.transform(X))


def test_unpickled_stream_resumes():
    model = fit_in_batches(
        KPrototypes(3, feature_weights=FEATURE_WEIGHTS, random_state=0), X[:150], 50
    )
    loaded = pickle.loads(pickle.dumps(model))
    for estimator in model, loaded:
        fit_in_batches(estimator, X[150:], 50)
    assert_array_equal(loaded.transform(X), model.transform(X))
