"""float16, bfloat16, int8 and uint8 are read in place and match their upcast copies."""

import tracemalloc

import dask.array as da
import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal

import kentroid
from kentroid import KMeans, KMedoids

#: Maps each narrow input dtype to the dtype of its results.
RESULT_DTYPES = {
    np.float16: np.float64,
    bfloat16: np.float32,
    np.int8: np.float64,
    np.uint8: np.float64,
}
parametrize_dtypes = pytest.mark.parametrize("dtype", RESULT_DTYPES)


def make_data(dtype, row_count=600, column_count=9):
    """Return clusters spanning the 8-bit range, so that an 8-bit subtraction would overflow."""
    rng = np.random.default_rng(0)
    X = rng.integers(216, size=(5, column_count))[rng.integers(5, size=row_count)]
    X += rng.integers(40, size=X.shape)
    return (X if dtype == np.uint8 else X - 128).astype(dtype)


@parametrize_dtypes
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "model",
    [KMeans(5), KMeans(5, metric="cosine"), KMedoids(5), KMedoids(5, metric="manhattan")],
    ids=str,
)
def test_results_match_upcast_copy(dtype, order, model):
    X = np.asarray(make_data(dtype), order=order)
    X_wide = X.astype(RESULT_DTYPES[dtype])
    model = model.set_params(random_state=0)
    expected = model.fit(X_wide).labels_, model.cluster_centers_, model.transform(X_wide)
    assert_array_equal(model.fit(X).labels_, expected[0])
    assert_array_equal(model.predict(X), expected[0])
    assert_allclose(model.cluster_centers_, expected[1], rtol=1e-6, strict=True)
    assert_allclose(model.transform(X), expected[2], rtol=1e-5, atol=1e-5, strict=True)
    assert model.score(X) == pytest.approx(-model.inertia_)


@parametrize_dtypes
def test_univariate_explicit_init_partial_fit_and_dask(dtype):
    X = make_data(dtype)
    X_wide = X.astype(RESULT_DTYPES[dtype])
    assert_array_equal(KMeans(3).fit(X[:, :1]).breaks_, KMeans(3).fit(X_wide[:, :1]).breaks_)
    expected = KMeans(5, init=X_wide[:5]).fit(X_wide).cluster_centers_
    for data in (X, da.from_array(X, (100, -1))):
        assert_allclose(KMeans(5, init=X[:5]).fit(data).cluster_centers_, expected, strict=True)
    incremental_models = [
        KMeans(5, random_state=0).partial_fit(data).partial_fit(data) for data in (X, X_wide)
    ]
    assert_allclose(
        incremental_models[0].cluster_centers_, incremental_models[1].cluster_centers_, rtol=1e-6
    )


@parametrize_dtypes
def test_analysis_functions_match_upcast_copy(dtype):
    X = make_data(dtype)
    X_wide = X.astype(RESULT_DTYPES[dtype])
    model = KMeans(5, random_state=0).fit(X_wide)
    calls = [
        lambda X: kentroid.pairwise_distances(X[:50], X[50:70]),
        lambda X: kentroid.silhouette_samples(X, model.labels_),
        lambda X: kentroid.outliers(model, X)["score"],
        lambda X: kentroid.choose_k(model, X, range(2, 7)).best_k,
        lambda X: kentroid.stability(model, X, n_resamples=3, random_state=0).rows,
    ]
    for call in calls:
        assert_allclose(call(X), call(X_wide), rtol=1e-4, atol=1e-5)
    assert str(kentroid.describe(model, X)) == str(kentroid.describe(model, X_wide))


@pytest.mark.parametrize("cluster_count", [4, 512])
def test_large_matrix_is_not_copied(cluster_count):
    X = make_data(np.uint8, 33_000, 128)
    model = KMeans(cluster_count, effort="quick", random_state=0)
    tracemalloc.start()
    labels = model.fit(X).labels_
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes
    assert_array_equal(model.fit(X.astype(float)).labels_, labels)


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
@pytest.mark.parametrize("row_count", [600, 33_000])
@pytest.mark.parametrize(("value", "message"), [(np.nan, "missing"), (np.inf, "infinity")])
def test_non_finite_value_error_names_column(dtype, row_count, value, message):
    X = make_data(dtype, row_count, 128)
    X[row_count // 3, 7] = value
    with pytest.raises(ValueError, match=f"(?s)(?=.*Column 7).*{message}"):
        KMeans(3).fit(X)
