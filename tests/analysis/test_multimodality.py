"""choose_k distinguishes separated clusters from unimodal data, and selects k for each."""

import numpy as np
import pandas as pd
import pytest

from kentroid import KMeans, KMedoids, KModes, KPrototypes, choose_k, silhouette_score

pytestmark = pytest.mark.filterwarnings("ignore:The best k")

RNG = np.random.default_rng(0)
X_UNIMODAL = RNG.multivariate_normal(np.zeros(4), 0.6 + 0.4 * np.eye(4), 900)
TRUE_LABELS = np.arange(900) % 3
X_SEPARATED = RNG.normal(size=(900, 4)) + 6 * np.eye(4)[TRUE_LABELS]
UNIMODAL_DATASETS = {
    "correlated": X_UNIMODAL,
    "skewed": np.exp(X_UNIMODAL),
    "heavy-tailed": X_UNIMODAL / np.sqrt(RNG.chisquare(2, (900, 1))),
    "uniform": RNG.random((900, 2)),
    "likert": (3 + X_UNIMODAL).round().clip(1, 5),
    "zero-inflated": np.c_[X_UNIMODAL, RNG.lognormal(size=900) * (TRUE_LABELS == 0)],
    "binary column": np.c_[X_UNIMODAL, 5 * (TRUE_LABELS == 0)],
}


def make_learned_weights_model():
    return KPrototypes(prototype="frequencies", feature_weights="auto", random_state=0)


@pytest.mark.parametrize("estimator", [KMeans(random_state=0), make_learned_weights_model()])
@pytest.mark.parametrize("name", UNIMODAL_DATASETS)
def test_unimodal_data_is_not_natural(estimator, name):
    result = choose_k(estimator, UNIMODAL_DATASETS[name], [2])
    assert not result.natural
    assert "slices of one cloud" in " ".join(result.notes)


@pytest.mark.parametrize("estimator_class", [KMeans, KMedoids, KPrototypes])
def test_separated_clusters_are_natural_for_any_k_range(estimator_class):
    assert choose_k(estimator_class(random_state=0), X_SEPARATED, [2]).natural


def test_latent_classes_are_natural_but_correlated_categories_are_not():
    assert not choose_k(KModes(random_state=0), np.digitize(X_UNIMODAL, [-0.5, 0.5]), [2]).natural
    rng = np.random.default_rng(0)
    values = np.where(
        rng.random((900, 10)) < 0.8, TRUE_LABELS[:, None], rng.integers(3, size=(900, 10))
    )
    assert choose_k(KModes(random_state=0), values, [2]).natural


@pytest.mark.parametrize("estimator_class", [KMeans, KPrototypes])
def test_penguins_are_natural(load_dataset, estimator_class):
    measurements = load_dataset("penguins").select_dtypes("float").dropna()
    assert choose_k(estimator_class(random_state=0), measurements / measurements.std(), [2]).natural


def test_unimodal_data_selects_stable_k_inside_range():
    result = choose_k(KMeans(random_state=0), X_UNIMODAL, range(2, 8))
    scores = result.scores.set_index("k")
    assert scores["silhouette"].idxmax() == 2
    assert "k = 2 has the best score, but a single cloud" in result.notes[-1]
    assert 2 < result.best_k == result.candidates[0] < 7
    assert scores["stability"][result.best_k] >= 0.75
    np.testing.assert_allclose(scores["baseline"], scores["silhouette"], atol=0.04)


def test_outlier_cluster_is_skipped_without_explicit_criterion():
    X = np.r_[X_SEPARATED, np.full((3, 4), -20.0) + np.eye(3, 4)]
    result = choose_k(KMeans(random_state=0), X, range(2, 7))
    assert result.best_k == 3
    assert "k = 4 has the best score, but one cluster is tiny" in result.notes[0]
    assert result.scores["smallest"][2] == pytest.approx(3 / 903)
    assert choose_k(KMeans(random_state=0), X, range(2, 7), criterion="silhouette").best_k == 4


def test_learned_weights_do_not_inflate_silhouette():
    result = choose_k(make_learned_weights_model(), X_UNIMODAL, [2, 3, 4])
    best_estimator, unweighted_model = (
        result.best_estimator,
        KPrototypes(2, random_state=0).fit(X_UNIMODAL),
    )
    assert best_estimator.feature_weights == "auto"
    assert np.ptp(best_estimator.columns_["weight"]) > 0
    expected = silhouette_score(X_UNIMODAL, best_estimator.labels_, metric=unweighted_model)
    assert result.scores["silhouette"][result.best_k - 2] == pytest.approx(expected)


def test_large_input_is_sampled_and_best_model_fits_all_rows():
    X = np.random.default_rng(0).normal(size=(12_000, 4)) + 6 * np.eye(4)[np.arange(12_000) % 3]
    result = choose_k(KMeans(random_state=0), X, range(2, 5))
    assert (result.best_k, len(result.best_estimator.labels_)) == (3, 12_000)
    assert result.scores["cost"][1] == result.best_estimator.inertia_


def test_html_repr_lists_every_k_and_conclusion():
    html = choose_k(KMeans(random_state=0), pd.DataFrame(X_SEPARATED), range(2, 6))._repr_html_()
    assert html.count("<tr>") == 5
    assert "Best k: 3" in html
    assert "X holds separated groups" in html
