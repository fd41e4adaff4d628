"""Compatibility with the scikit-learn estimator API."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from kentroid import KMeans, KMedoids, KModes, KPrototypes

ESTIMATORS = [KMeans, KMedoids, KModes, KPrototypes]
parametrize_estimators = pytest.mark.parametrize("estimator", ESTIMATORS)


def get_expected_failed_checks(model):
    reason = "Seeding draws differently from weighted and repeated rows, as in scikit-learn."
    failed_checks = {
        f"check_sample_weight_equivalence_on_{matrix_format}_data": reason
        for matrix_format in ("dense", "sparse")
    }
    if isinstance(model, KModes):
        failed_checks["check_clustering"] = "No two cells of continuous blobs are equal."
    return failed_checks


@parametrize_with_checks(
    [estimator_class(2) for estimator_class in ESTIMATORS],
    expected_failed_checks=get_expected_failed_checks,
)
@pytest.mark.filterwarnings("ignore:.*only missing or unseen values")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_estimator_checks(estimator, check):
    assert check(estimator) is None


@pytest.fixture
def frame():
    values = np.random.default_rng(0).integers(4, size=(90, 3))
    return pd.DataFrame(values, columns=list("abc"), index=range(100, 190))


@parametrize_estimators
def test_pipeline(estimator, frame):
    pipeline = make_pipeline(StandardScaler(), estimator(3, random_state=0))
    expected = estimator(3, random_state=0).fit(StandardScaler().fit_transform(frame))
    assert np.array_equal(pipeline.fit_predict(frame), expected.labels_)
    assert pipeline.score(frame) == pytest.approx(-expected.inertia_)
    assert len(pipeline.get_feature_names_out()) == 3


@parametrize_estimators
def test_grid_search_selects_lower_inertia(estimator, frame):
    search = GridSearchCV(estimator(random_state=0), {"n_clusters": [1, 6]}, cv=3).fit(frame)
    assert search.best_params_ == {"n_clusters": 6}


@parametrize_estimators
@pytest.mark.parametrize("library", [pd, pl])
def test_set_output(estimator, library, frame):
    model = estimator(2, random_state=0).set_output(transform=library.__name__)
    for output in model.fit_transform(frame), model.transform(frame):
        assert isinstance(output, library.DataFrame)
        assert list(output.columns) == [f"{estimator.__name__.lower()}{i}" for i in range(2)]
        assert library is pl or output.index.equals(frame.index)


@parametrize_estimators
def test_clone_is_unfitted_and_pickle_is_fitted(estimator, frame):
    model = estimator(3, random_state=1).fit(frame)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(frame), model.labels_)
    cloned = clone(model)
    assert cloned.get_params() == model.get_params()
    with pytest.raises(NotFittedError):
        cloned.predict(frame)
    assert np.array_equal(cloned.fit(frame).labels_, model.labels_)


@parametrize_estimators
def test_feature_names_follow_latest_fit(estimator, frame):
    model = estimator(2, random_state=0).fit(frame)
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]
    with pytest.warns(UserWarning, match="X does not have valid feature names"):
        model.predict(frame.to_numpy())
    assert not hasattr(model.fit(frame.to_numpy()), "feature_names_in_")
    with pytest.warns(UserWarning, match="fitted without feature names"):
        model.predict(frame)
