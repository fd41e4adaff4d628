import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from kentroid import KMeans

VALUES = np.random.default_rng(0).lognormal(size=(600, 1))


@pytest.mark.parametrize("k", [1, 2, 5])
def test_breaks_match_jenkspy(k):
    jenkspy = pytest.importorskip("jenkspy")
    model = KMeans(k).fit(VALUES)
    assert_array_equal(model.breaks_, jenkspy.jenks_breaks(VALUES[:, 0], k))
    assert_array_equal(np.searchsorted(model.breaks_[1:], VALUES[:, 0]), model.labels_)
    assert_array_equal(pickle.loads(pickle.dumps(model)).breaks_, model.breaks_)


def test_breaks_are_sorted_for_any_center_order():
    model = KMeans(3, init=[[50], [2], [11]]).fit([[1], [2], [3], [10], [12], [50]])
    assert model.breaks_.tolist() == [1, 3, 12, 50]


def test_zero_weight_rows_do_not_define_breaks():
    model = KMeans(2).fit([[-9], [1], [2], [10], [12], [99]], sample_weight=[0, 1, 1, 1, 1, 0])
    assert model.breaks_.tolist() == [1, 2, 12]


def test_empty_cluster_has_zero_width_interval():
    with pytest.warns(ConvergenceWarning):
        assert KMeans(3).fit([[1], [1], [5], [5]]).breaks_.tolist() == [1, 1, 1, 5]


def test_dask_breaks_match_labels():
    model = KMeans(4, random_state=0).fit(da.from_array(VALUES, (100, 1)))
    labels = np.asarray(model.labels_)
    cluster_maxima = sorted(VALUES[labels == cluster].max() for cluster in range(4))
    assert model.breaks_.tolist() == [VALUES.min(), *cluster_maxima]


def test_breaks_are_removed_when_centers_change():
    assert not hasattr(KMeans(2).fit(VALUES).fit(np.c_[VALUES, VALUES]), "breaks_")
    assert not hasattr(KMeans(2).fit(VALUES).partial_fit(VALUES + 1), "breaks_")
