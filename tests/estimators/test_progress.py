import re

import numpy as np
import pytest
from sklearn.datasets import make_blobs

from kentroid import (
    KMeans,
    KMedoids,
    KModes,
    KPrototypes,
    choose_k,
    silhouette_samples,
    silhouette_score,
)

X_BLOBS, TRUE_LABELS = make_blobs(300, centers=[[9, 1], [1, 9], [-9, -9]], random_state=0)
X = X_BLOBS.round()


def assert_single_completed_bar(capsys, title):
    stdout, stderr = capsys.readouterr()
    updates = re.findall(r"(\w+): +(\d+)%", stderr)
    percents = [int(percent) for _, percent in updates]
    assert stdout == ""
    assert {name for name, _ in updates} == {title}
    assert percents == sorted(percents)
    assert percents[-1] == 100


@pytest.mark.parametrize("estimator_class", [KMeans, KMedoids, KModes, KPrototypes])
def test_verbose_fit_shows_bar_and_gives_same_centers(estimator_class, capsys):
    silent_model = estimator_class(3, random_state=0).fit(X)
    assert capsys.readouterr() == ("", "")
    verbose_model = estimator_class(3, random_state=0, verbose=1).fit(X)
    assert_single_completed_bar(capsys, estimator_class.__name__)
    np.testing.assert_array_equal(verbose_model.cluster_centers_, silent_model.cluster_centers_)


@pytest.mark.parametrize(("estimator_verbose", "function_verbose"), [(0, 1), (1, 0), (1, True)])
def test_choose_k_shows_one_bar_for_all_fits(estimator_verbose, function_verbose, capsys):
    choose_k(
        KMeans(random_state=0, verbose=estimator_verbose), X, range(2, 6), verbose=function_verbose
    )
    assert_single_completed_bar(capsys, "choose_k")


@pytest.mark.parametrize("function", [silhouette_score, silhouette_samples])
def test_verbose_silhouette_shows_bar(function, capsys):
    function(X, TRUE_LABELS, verbose=1)
    assert_single_completed_bar(capsys, "silhouette")


def test_functions_are_silent_by_default(capsys):
    choose_k(KMeans(random_state=0), X, range(2, 6))
    silhouette_score(X, TRUE_LABELS)
    assert capsys.readouterr() == ("", "")


def test_failed_fit_does_not_report_completion(capsys):
    with pytest.raises(ValueError, match="n_clusters"):
        KMeans(400, verbose=1).fit(X)
    assert "100%" not in capsys.readouterr().err
