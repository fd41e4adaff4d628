"""Property tests on random tables and parameters. KENTROID_CASES sets the number of seeds."""

import os
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning

from kentroid import KMeans, KMedoids, KModes, KPrototypes, pairwise_distances, silhouette_samples

CASE_COUNT = int(os.environ.get("KENTROID_CASES", "200"))
METRICS = "euclidean sqeuclidean manhattan cosine correlation chebyshev minkowski hamming jaccard"


def choose_option(rng, *options):
    return options[rng.integers(len(options))]


def make_numeric_data(rng, row_count, column_count):
    dtype = choose_option(rng, "f8", "f8", "f4", "f4", "f2", "i8", "i2", "u1", ">f8", "?")
    values = rng.normal(size=(row_count, column_count)) + 4 * rng.integers(3, size=(row_count, 1))
    if rng.random() < 0.3:
        values = values[rng.integers(min(row_count, rng.integers(1, 9)), size=row_count)]
    if dtype == "f8":
        values = values * choose_option(rng, 1, 1, 1e-30, 1e30) + choose_option(rng, 0, 0, 0, 1e9)
    values = (values > 1 if dtype == "?" else np.abs(values) if dtype == "u1" else values).astype(
        dtype
    )
    return choose_option(
        rng, values, np.asfortranarray(values), values[::-1], values.repeat(2, 1)[:, ::2]
    )


def make_mixed_frame(rng, row_count, column_count):
    columns, missing_fraction = {}, choose_option(rng, 0, 0, 0.1, 0.6)
    for index in range(column_count):
        codes = rng.integers(choose_option(rng, 1, 2, 5, 300), size=row_count)
        column = choose_option(
            rng,
            lambda codes: rng.normal(size=row_count).astype(choose_option(rng, "f4", "f8")),
            lambda codes: codes,
            lambda codes: np.char.add("level ", codes.astype(str)),
            lambda codes: pd.Categorical(np.char.add("c", codes.astype(str)), ordered=True),
            lambda codes: pd.array(codes % 2 == 0, "boolean"),
            lambda codes: pd.to_datetime(codes, unit="D"),
        )(codes)
        is_present = rng.random(row_count) >= missing_fraction
        is_present[0] = True
        columns[f"x{index}"] = pd.Series(column).where(is_present)
    frame = pd.DataFrame(columns)
    return choose_option(rng, lambda: frame, lambda: frame, lambda: pl.from_pandas(frame))()


def make_random_case(rng):
    """Return a random (estimator, X, sample_weight)."""
    row_count, column_count = (
        choose_option(rng, 1, 2, 3, 7, 17, 64, 129, 400),
        choose_option(rng, 1, 2, 3, 8, 17),
    )
    common_params = {
        "n_clusters": min(row_count, choose_option(rng, 1, 2, 3, 5, 17, 33)),
        "n_init": choose_option(rng, "auto", 1, 2),
        "max_iter": choose_option(rng, 1, 2, 100),
        "n_jobs": choose_option(rng, None, 1, 3),
        "random_state": int(rng.integers(1000)),
    }
    weights = choose_option(
        rng, None, None, rng.integers(3, size=row_count), rng.lognormal(0, 3, row_count)
    )
    if weights is not None:
        weights[0] = 1
    feature_weights = choose_option(rng, None, None, [1, *rng.integers(3, size=column_count - 1)])
    estimator_class, refine = (
        choose_option(rng, KMeans, KMedoids, KMedoids, KModes, KPrototypes),
        rng.random() < 0.5,
    )
    if estimator_class is KMeans:
        X, metric = (
            make_numeric_data(rng, row_count, column_count),
            choose_option(rng, "euclidean", "euclidean", "cosine"),
        )
        X = sparse.csr_array(X.astype(float)) if rng.random() < 0.2 else X
        init = choose_option(rng, "k-means++", "random")
        return KMeans(metric=metric, init=init, refine=refine, **common_params), X, weights
    if estimator_class is not KMedoids:
        model = estimator_class(
            init=choose_option(rng, "auto", "cao", "huang", "k-means++", "random"),
            missing=choose_option(rng, "skip", "category"),
            refine=refine,
            feature_weights=feature_weights,
            **common_params,
        )
        if estimator_class is KPrototypes:
            model.set_params(
                scale=choose_option(rng, "standard", "range"), gamma=choose_option(rng, None, 0.5)
            )
        return (
            model,
            choose_option(rng, make_mixed_frame, make_mixed_frame, make_numeric_data)(
                rng, row_count, column_count
            ),
            weights,
        )
    metric = choose_option(
        rng, *METRICS.split(), "gower", "gower", "gower", "precomputed", "precomputed"
    )
    X = (make_mixed_frame if metric == "gower" else make_numeric_data)(rng, row_count, column_count)
    if metric == "precomputed":
        X, feature_weights = cdist(X.astype(float), X.astype(float)), None
        X = choose_option(rng, X, np.asfortranarray(X, "f4"), X * rng.uniform(1, 2, X.shape))
    elif metric in ("euclidean", "manhattan", "cosine") and rng.random() < 0.3:
        X = sparse.csr_array(X.astype(float))
    model = KMedoids(
        metric=metric,
        metric_params={"p": choose_option(rng, 1, 1.5, 3)} if metric == "minkowski" else None,
        method=choose_option(rng, "auto", "fasterpam", "pam", "alternate", "sampled"),
        init=choose_option(rng, "auto", "build", "k-medoids++", "random"),
        feature_weights=feature_weights,
        **common_params,
    )
    return model, X, weights


def get_cosine_zero_mask(model, X):
    """Return the mask of zero rows, which cosine k-means labels 0 and never uses as centers."""
    if not isinstance(model, KMeans) or model.metric != "cosine":
        return np.zeros(X.shape[0], bool)
    return ~(X.toarray() if sparse.issparse(X) else X).any(1)


def count_distinct_rows(model, X, weights):
    """Return a lower bound on the number of mutually distinct rows with positive weight."""
    distances = pairwise_distances(X, metric=model)
    is_distinct = np.minimum(distances, distances.T) > max(1e-6 * distances.max(), 1e-100)
    if getattr(model, "metric", "") in ("cosine", "correlation"):
        is_distinct &= distances > 1e-5
    remaining, count = (weights > 0) & (model.labels_ >= 0), 0
    while remaining.any() and count < model.n_clusters:
        first_index = remaining.argmax()
        remaining, count = remaining & is_distinct[first_index], count + 1
        remaining[first_index] = False
    return count


@pytest.mark.filterwarnings("ignore:Check how .* reads")
@pytest.mark.parametrize("seed", range(CASE_COUNT))
def test_random_fit_satisfies_invariants(seed):
    model, X, sample_weight = make_random_case(np.random.default_rng(seed))
    weights = np.ones(X.shape[0]) if sample_weight is None else sample_weight
    is_zero_row = get_cosine_zero_mask(model, X)
    if not weights[~is_zero_row].any():
        with pytest.raises(ValueError, match="non-zero value"):
            model.fit(X, sample_weight=sample_weight)
        return
    with warnings.catch_warnings(record=True) as recorded_warnings:
        warnings.simplefilter("always", ConvergenceWarning)
        warnings.filterwarnings("ignore", ".*only missing or unseen values")
        labels = model.fit(X, sample_weight=sample_weight).labels_
        assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(X), labels)
        distances = model.transform(X).astype(float)

    assert distances.shape == (len(labels), model.n_clusters)
    assert np.isfinite(distances).all()
    assert (distances >= 0).all()
    is_angular = getattr(model, "metric", "") in ("cosine", "correlation")
    costs = distances**2 if isinstance(model, KMeans) and not is_angular else distances
    assigned_costs, tolerance = (
        costs[np.arange(len(labels)), labels],
        1e-6 if is_angular else 1e-12 * costs.max(),
    )
    np.testing.assert_allclose(assigned_costs, costs.min(1), rtol=1e-4, atol=tolerance)
    assert model.inertia_ == pytest.approx(
        assigned_costs @ weights, rel=1e-4, abs=tolerance * weights.sum()
    )
    assert model.score(X, sample_weight=sample_weight) == pytest.approx(-model.inertia_, rel=1e-6)

    nonempty_count = len(set(labels[(weights > 0) & (labels >= 0)]))
    assert len(recorded_warnings) == (nonempty_count < model.n_clusters)
    assert not labels[is_zero_row].any()
    if count_distinct_rows(model, X, weights * ~is_zero_row) == model.n_clusters:
        assert nonempty_count == model.n_clusters
    if 2 <= len(set(labels) - {-1}) < np.count_nonzero(labels >= 0):
        assert (np.abs(silhouette_samples(X, labels, metric=model)[labels >= 0]) <= 1).all()
