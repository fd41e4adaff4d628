"""Levenshtein distance on strings, and dynamic time warping on time series."""

import pickle
import warnings

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rapidfuzz import distance, process
from sklearn import metrics

import kentroid
from kentroid import KMedoids, pairwise_distances, plot

with warnings.catch_warnings(action="ignore"):
    from tslearn.metrics import cdist_dtw
    from tslearn.utils import to_time_series_dataset


def make_strings(count, max_length=12, alphabet="abcde", seed=0):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(max_length + 1, size=count)
    return ["".join(rng.choice(list(alphabet), length)) for length in lengths]


def make_random_walks(count, min_length=5, max_length=30, channel_count=1, seed=0):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(min_length, max_length + 1, size=count)
    return [rng.normal(size=(length, channel_count)).cumsum(0) for length in lengths]


def compute_levenshtein_reference(X, Y):
    return process.cdist(X, Y, scorer=distance.Levenshtein.distance).astype(float)


def compute_dtw_reference(X, Y, window=None):
    constraint = {"global_constraint": "sakoe_chiba", "sakoe_chiba_radius": window}
    X, Y = to_time_series_dataset(X), to_time_series_dataset(Y)
    return cdist_dtw(X, Y, **({} if window is None else constraint))


CASES = {
    "levenshtein": (make_strings, compute_levenshtein_reference),
    "dtw": (make_random_walks, compute_dtw_reference),
}
parametrize_metrics = pytest.mark.parametrize("metric", CASES)


@pytest.mark.parametrize("max_length", [0, 9, 33, 200])
@pytest.mark.parametrize("alphabet", ["ab", "aéяж語😀\0\u0301 "])
def test_levenshtein_matches_rapidfuzz(max_length, alphabet):
    X, Y = make_strings(150, max_length, alphabet), make_strings(40, max_length, alphabet, seed=1)
    assert_array_equal(
        pairwise_distances(X, metric="levenshtein"), compute_levenshtein_reference(X, X)
    )
    assert_array_equal(
        pairwise_distances(X, Y, metric="levenshtein"), compute_levenshtein_reference(X, Y)
    )


@pytest.mark.parametrize("window", [None, 0, 3, 100])
@pytest.mark.parametrize(("min_length", "channel_count"), [(30, 1), (1, 1), (20, 3)])
def test_dtw_matches_tslearn(window, min_length, channel_count):
    X, Y = (
        make_random_walks(35, min_length, 30, channel_count),
        make_random_walks(9, min_length, 30, channel_count, seed=1),
    )
    expected = compute_dtw_reference(X, Y, window)
    assert_allclose(pairwise_distances(X, Y, metric="dtw", window=window), expected, 1e-13)
    assert_allclose(pairwise_distances(Y, X, metric="dtw", window=window), expected.T, 1e-13)


STRING_CONTAINERS = {
    "tuple": tuple,
    "unicode array": np.array,
    "column of objects": lambda X: np.array(X, object)[:, None],
    "singleton lists": lambda X: [[sequence] for sequence in X],
    "bytes": lambda X: [sequence.encode() for sequence in X],
    "pandas": lambda X: pd.Series(X, index=range(len(X), 0, -1)),
    "categories": lambda X: pd.Series(X, dtype="category"),
    "index": pd.Index,
    "frame": lambda X: pd.DataFrame({"name": X}),
    "polars": pl.Series,
    "arrow": pa.array,
    "dask": lambda X: dd.from_pandas(pd.DataFrame({"name": X}), 3),
}


@pytest.mark.parametrize("container_name", STRING_CONTAINERS)
def test_string_containers(container_name):
    X = make_strings(60, alphabet="abé")
    expected = KMedoids(3, metric="levenshtein", random_state=0).fit(X)
    data = STRING_CONTAINERS[container_name](X)
    model = KMedoids(3, metric="levenshtein", random_state=0).fit(data)
    assert model.cluster_centers_.tolist() == [X[index] for index in expected.medoid_indices_]
    assert_array_equal(np.asarray(expected.predict(data)), expected.labels_)
    assert_array_equal(model.predict(X), expected.labels_)


def to_padded_matrix(X):
    return to_time_series_dataset(X)[:, :, 0]


SERIES_CONTAINERS = {
    "tslearn": to_time_series_dataset,
    "fortran": lambda X: np.asfortranarray(to_time_series_dataset(X)),
    "list of padded": lambda X: list(to_time_series_dataset(X)),
    "matrix": to_padded_matrix,
    "masked": lambda X: np.ma.masked_equal(np.nan_to_num(to_padded_matrix(X), nan=-99), -99),
    "wide frame": lambda X: pd.DataFrame(to_padded_matrix(X)).add_prefix("hour "),
    "wide polars": lambda X: pl.DataFrame(to_padded_matrix(X), nan_to_null=True),
    "lists": lambda X: [sequence.ravel().tolist() for sequence in X],
    "list of frames": lambda X: list(map(pd.DataFrame, X)),
    "objects": lambda X: np.array(X, object),
    "pandas arrays": lambda X: pd.Series([sequence.ravel() for sequence in X]),
    "polars lists": lambda X: pl.DataFrame({"load": [sequence.ravel().tolist() for sequence in X]}),
    "arrow lists": lambda X: pa.array([sequence.ravel() for sequence in X]),
    "dask": lambda X: da.from_array(to_padded_matrix(X), (15, -1)),
}


@pytest.mark.parametrize("container_name", SERIES_CONTAINERS)
def test_series_containers(container_name):
    X = make_random_walks(40)
    expected = KMedoids(3, metric="dtw", random_state=0).fit(X)
    data = SERIES_CONTAINERS[container_name](X)
    model = KMedoids(3, metric="dtw", random_state=0).fit(data)
    assert_array_equal(model.medoid_indices_, expected.medoid_indices_)
    assert_array_equal(np.asarray(expected.transform(data)), expected.transform(X))
    X_longer = make_random_walks(5, 40, 50)
    assert_array_equal(model.transform(X_longer), expected.transform(X_longer))


def test_frame_time_steps_are_matched_by_name():
    frame = pd.DataFrame(to_padded_matrix(make_random_walks(60, 9, 9))).add_prefix("hour ")
    model = KMedoids(3, metric="dtw", random_state=0).fit(frame)
    assert_array_equal(model.transform(frame.iloc[:, ::-1].assign(note="")), model.transform(frame))
    with pytest.warns(UserWarning, match="customer_id"):
        model.fit(frame.assign(customer_id=range(60)))


@parametrize_metrics
@pytest.mark.parametrize("method", ["fasterpam", "pam", "alternate", "sampled"])
def test_fit_matches_precomputed_inertia(metric, method):
    make_data, oracle = CASES[metric]
    X, X_new = make_data(60), make_data(7, seed=1)
    weights = np.random.default_rng(0).integers(4, size=60)
    options = {"method": method, "init": [3, 4, 5, 6], "random_state": 0}
    model = KMedoids(4, metric=metric, **options).fit(X, sample_weight=weights)
    precomputed_model = KMedoids(4, metric="precomputed", **options).fit(
        oracle(X, X), sample_weight=weights
    )
    assert model.inertia_ == pytest.approx(precomputed_model.inertia_)
    assert_array_equal(model.predict(X), model.labels_)
    expected = oracle(X_new, [X[index] for index in model.medoid_indices_])
    for estimator in (model, pickle.loads(pickle.dumps(model))):
        assert_allclose(estimator.transform(X_new), expected)
        assert_array_equal(estimator.predict(X_new), expected.argmin(1))
        assert estimator.score(X_new) == pytest.approx(-expected.min(1).sum())


@parametrize_metrics
def test_symmetric_distance_storage_gives_same_medoids(metric):
    X = CASES[metric][0](300, max_length=50)
    matrix = pairwise_distances(X, metric=metric)
    expected = KMedoids(6, metric="precomputed", method="pam").fit(matrix).medoid_indices_
    assert_array_equal(KMedoids(6, metric=metric, method="pam").fit(X).medoid_indices_, expected)


@parametrize_metrics
def test_saved_model_preserves_transform(metric, tmp_path):
    X = CASES[metric][0](30)
    model = KMedoids(3, metric=metric, random_state=0).fit(X)
    model.save(tmp_path / "model.json")
    assert_array_equal(kentroid.load(tmp_path / "model.json").transform(X), model.transform(X))


@parametrize_metrics
def test_fit_is_identical_across_thread_counts(metric):
    make_data = CASES[metric][0]
    for X in (make_data(3000), make_data(40, max_length=400)):
        single_threaded, multithreaded = (
            KMedoids(5, metric=metric, random_state=0, n_jobs=n_jobs).fit(X) for n_jobs in (1, 3)
        )
        assert_array_equal(single_threaded.labels_, multithreaded.labels_)
        assert (
            single_threaded.inertia_
            == multithreaded.inertia_
            == pytest.approx(single_threaded.transform(X).min(1).sum())
        )


@parametrize_metrics
def test_init_and_edited_centers_accept_sequences(metric):
    make_data, oracle = CASES[metric]
    X = make_data(50)
    sequence_init_model = KMedoids(3, metric=metric, init=X[7:10], method="alternate").fit(X)
    model = KMedoids(3, metric=metric, init=[7, 8, 9], method="alternate").fit(X)
    assert_array_equal(sequence_init_model.labels_, model.labels_)
    model.cluster_centers_[1] = X[0]
    assert_allclose(model.transform(X)[:, 1:2], oracle(X, X[:1]))


def test_model_preserves_window_and_copies_medoids():
    X = make_random_walks(30)
    model = KMedoids(2, metric="dtw", metric_params={"window": 1}, random_state=0).fit(X)
    X_new = make_random_walks(5, seed=1)
    expected = compute_dtw_reference(X_new, [X[index] for index in model.medoid_indices_], 1)
    for series in X:
        series[:] = 0
    assert_allclose(pickle.loads(pickle.dumps(model)).transform(X_new), expected)


def test_float32_is_preserved():
    X = to_time_series_dataset(make_random_walks(30, channel_count=2))
    model = KMedoids(2, metric="dtw", random_state=0).fit(X.astype("f4"))
    actual = model.transform(X.astype("f4"))
    assert actual.dtype == model.cluster_centers_.dtype == np.float32
    assert_allclose(actual, compute_dtw_reference(X, X[model.medoid_indices_]), 1e-5, 1e-5)


@pytest.mark.parametrize(("scale", "shift"), [(1, 1e9), (1e-30, 0), (1e30, 0)])
def test_dtw_labels_are_invariant_to_scale_and_shift(scale, shift):
    X = make_random_walks(60)
    expected = KMedoids(4, metric="dtw", random_state=0).fit(X)
    X_transformed = [scale * sequence + shift for sequence in X]
    assert_array_equal(
        KMedoids(4, metric="dtw", random_state=0).fit(X_transformed).labels_, expected.labels_
    )


@parametrize_metrics
def test_silhouettes_match_sklearn(metric):
    make_data, oracle = CASES[metric]
    X = make_data(50)
    model = KMedoids(3, metric=metric, random_state=0).fit(X)
    expected = metrics.silhouette_samples(oracle(X, X), model.labels_, metric="precomputed")
    for metric_argument in (metric, model):
        assert_allclose(
            kentroid.silhouette_samples(X, model.labels_, metric=metric_argument), expected, 0, 1e-5
        )


def make_three_clusters(input_format):
    """Return three clusters of 40 rows each, followed by one outlier."""
    rng = np.random.default_rng(0)
    if input_format == "strings":
        prefixes = np.repeat(["international", "refrigerator", "photosynthesis"], 40)
        return [
            prefix + suffix for prefix, suffix in zip(prefixes, make_strings(120, 3), strict=True)
        ] + ["z" * 40]
    lengths = rng.integers(20, 25 if input_format != "matrix" else 21, size=121)
    X = [
        offset + np.sin(np.arange(length) + rng.random()) + 0.1 * rng.normal(size=length)
        for offset, length in zip([*np.repeat([0, 4, 8], 40), 14], lengths, strict=True)
    ]
    return {"ragged": list, "matrix": np.array, "padded": to_time_series_dataset}[input_format](X)


@pytest.mark.parametrize("input_format", ["strings", "ragged", "matrix", "padded"])
def test_analysis_functions_accept_sequences(input_format):
    X = make_three_clusters(input_format)
    model = KMedoids(
        3, metric="levenshtein" if input_format == "strings" else "dtw", random_state=0
    ).fit(X)
    choice = kentroid.choose_k(model, X[:120], range(2, 6))
    assert (choice.best_k, choice.natural) == (3, True)
    assert len(kentroid.describe(model, X)) == 3
    assert np.argmax(kentroid.outliers(model, X)["score"]) == 120
    assert set(kentroid.representatives(model, X, 1)["distance"]) == {0}
    assert min(kentroid.stability(model, X, n_resamples=3).clusters["stability"]) > 0.9
    plot_functions = [
        plot.clusters,
        plot.silhouette,
        *[plot.profiles] * (input_format != "strings"),
    ]
    for plot_function in plot_functions:
        assert plot_function(model, X).has_data()


@pytest.mark.parametrize(
    ("metric", "X", "message"),
    [
        ("levenshtein", ["a", None], "row 1 of X is None"),
        ("levenshtein", pd.Series(["a", "b", None]), "row 2 of X is"),
        ("levenshtein", [["a", "b"], ["c", "d"]], "only strings"),
        ("levenshtein", "word", "X is a str"),
        ("levenshtein", pd.DataFrame({"a": ["x"], "b": ["y"]}), "one column"),
        ("levenshtein", [], "0 sample"),
        ("dtw", [], "0 sample"),
        ("dtw", [1.0, 2.0], "Expected 2D"),
        ("dtw", [[1, 2], [1, np.nan, 2]], "Series 1 of X has a missing value"),
        ("dtw", [[[1, 2], [3, np.nan]]], "Series 0 of X has a missing value"),
        ("dtw", np.array([[1, 2], [np.nan, np.nan]]), "Series 1 of X is all NaN"),
        ("dtw", [[1], []], "Series 1 of X is empty"),
        ("dtw", [[1], None], "Series 1 of X must be numbers"),
        ("dtw", [[1], ["a", "b"]], "Series 1 of X must hold only numbers"),
        ("dtw", np.array([[1, 2], [1, np.inf]], "f4"), "Series 1 of X goes beyond"),
        ("dtw", [np.ones((2, 5)), np.ones((2, 6))], "Series 1 of X does not have 5 channel"),
    ],
)
def test_invalid_sequences_error_names_cause(metric, X, message):
    with pytest.raises(ValueError, match=message):
        KMedoids(1, metric=metric).fit(X)


def test_invalid_parameters_and_channel_mismatch_raise():
    X = make_random_walks(5, channel_count=2)
    for params in ({"window": -1}, {"window": 0.1}, {"sakoe_chiba_radius": 2}):
        with pytest.raises(ValueError, match="window"):
            KMedoids(1, metric="dtw", metric_params=params).fit(X)
    with pytest.raises(ValueError, match="feature_weights"):
        KMedoids(1, metric="dtw", feature_weights=[1]).fit(X)
    with pytest.raises(ValueError, match="1 channel"):
        KMedoids(1, metric="dtw").fit(X).predict(make_random_walks(5))
