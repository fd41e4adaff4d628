"""Invariants of every estimator, on inputs large enough to use the thread pool."""

import pickle
import pickletools

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from kentroid import (
    KMeans,
    KMedoids,
    KModes,
    KPrototypes,
    pairwise_distances,
    silhouette_samples,
    silhouette_score,
)

ROW_COUNT = 12_000
TRUE_LABELS = np.arange(ROW_COUNT) % 5
#: Small integers, which are exact in every dtype and also usable as categories.
X = np.round(np.random.default_rng(0).normal(size=(ROW_COUNT, 9)) + 2 * TRUE_LABELS[:, None] + 9)
WEIGHTS = np.random.default_rng(1).integers(0, 4, ROW_COUNT)
MODELS = {
    "means": KMeans(5, random_state=0),
    "medoids": KMedoids(5, random_state=0),
    "gower": KMedoids(5, metric="gower", categorical=[0], random_state=0),
    "modes": KModes(5, random_state=0),
    "prototypes": KPrototypes(5, categorical=[0], random_state=0),
}


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param])


def get_fit_result(model):
    return model.labels_.tolist(), model.cluster_centers_.tolist(), model.inertia_, model.n_iter_


def compute_costs(model, rows):
    return model.transform(rows) ** (2 if isinstance(model, KMeans) else 1)


@pytest.mark.parametrize("max_iter", [1, 100])
def test_labels_and_inertia_are_consistent_with_centers(model, max_iter):
    model.set_params(max_iter=max_iter).fit(X, sample_weight=WEIGHTS)
    assert np.array_equal(model.labels_, model.predict(X))
    assert np.array_equal(model.labels_, compute_costs(model, X).argmin(1))
    assert model.inertia_ == pytest.approx(compute_costs(model, X).min(1) @ WEIGHTS)


def test_ties_resolve_to_lowest_cluster_index(model):
    model.cluster_centers_ = model.fit(X).cluster_centers_[[0, 0, 1, 1, 0]]
    assert set(model.predict(X)) == {0, 2}


def test_fit_is_bitwise_identical_across_thread_counts(model):
    rows = X + np.random.default_rng(2).random(X.shape) * (not isinstance(model, KModes))
    rows[:, 0] = X[:, 0]
    single_threaded, *multithreaded = (
        get_fit_result(model.set_params(n_jobs=n_jobs).fit(rows, sample_weight=WEIGHTS / 3))
        for n_jobs in (1, 2, 5)
    )
    assert multithreaded == [single_threaded, single_threaded]


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "gower"])
def test_functions_are_bitwise_identical_across_thread_counts(metric):
    rows = X[:1500] / 7
    for function, second_argument in (
        (pairwise_distances, None),
        (silhouette_samples, TRUE_LABELS[:1500]),
    ):
        outputs = {
            function(rows, second_argument, metric=metric, n_jobs=n).tobytes() for n in (1, 2, 5)
        }
        assert len(outputs) == 1


@pytest.mark.parametrize("init", ["random", X[[0] * 5], X[:5] + 1000])
def test_no_cluster_is_empty(model, init):
    rows = X[np.where(np.arange(ROW_COUNT) < 5, np.arange(ROW_COUNT), 0)]
    assert len(set(model.set_params(init=init, max_iter=1).fit_predict(rows))) == 5


def test_too_few_distinct_rows_warns(model):
    with pytest.warns(ConvergenceWarning) as recorded_warnings:
        model.fit(X[np.arange(ROW_COUNT) % 3] / 10)
    assert (len(recorded_warnings), model.inertia_, len(set(model.labels_))) == (1, 0, 3)


@pytest.mark.parametrize("row_count", [1, 40])
def test_n_clusters_equal_to_row_count(model, row_count):
    model.set_params(n_clusters=row_count).fit(X[:row_count] / 10)
    assert (model.inertia_, len(set(model.labels_))) == (0, row_count)
    with pytest.raises(ValueError, match="n_clusters"):
        model.set_params(n_clusters=row_count + 1).fit(X[:row_count])


def test_integer_weights_equal_repeated_rows(model):
    row_count = 500 if isinstance(model, KMedoids) else ROW_COUNT
    rows, weights = X[:row_count], WEIGHTS[:row_count]
    model.set_params(init=rows[weights > 0][:5])
    if isinstance(model, KMedoids):
        model.set_params(method="pam")
    repeated = clone(model).fit(rows.repeat(weights, 0))
    model.fit(rows, sample_weight=weights)
    assert np.array_equal(model.labels_.repeat(weights), repeated.labels_)
    assert model.inertia_ == pytest.approx(repeated.inertia_)


def test_zero_weight_outliers_do_not_change_centers(model):
    X_outliers = X.copy()
    X_outliers[WEIGHTS == 0, 1:-1] = 1e6
    X_outliers[WEIGHTS == 0, -1] = X[WEIGHTS == 0, -1]
    if isinstance(model, KModes):
        X_outliers[WEIGHTS == 0, 1:] = X[WEIGHTS == 0, 1:]
        X_outliers[WEIGHTS == 0, 0] = 1e6
    model.set_params(init=X[WEIGHTS > 0][:5])
    expected = clone(model).fit(X, sample_weight=WEIGHTS)
    assert model.fit(X_outliers, sample_weight=WEIGHTS).inertia_ == pytest.approx(expected.inertia_)
    model.set_params(init="random").fit(X_outliers, sample_weight=WEIGHTS)
    assert model.cluster_centers_.max() < 100


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf, 0])
def test_invalid_sample_weight_raises(model, weight):
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit(X, sample_weight=np.where(TRUE_LABELS == 0, weight, 0))


def make_layouts(rows, directory):
    unaligned = np.zeros(rows.nbytes + 1, "u1")[1:].view(float).reshape(rows.shape)
    unaligned[:] = rows
    np.save(directory / "rows.npy", rows)
    return {
        "fortran": np.asfortranarray(rows),
        "strided": rows.repeat(2, 1)[:, ::2],
        "reversed": rows[::-1, ::-1].copy()[::-1, ::-1],
        "read-only": np.broadcast_to(rows, rows.shape),
        "unaligned": unaligned,
        "mapped": np.load(directory / "rows.npy", mmap_mode="r"),
        "masked": np.ma.masked_invalid(rows),
    } | {dtype: rows.astype(dtype) for dtype in (">f8", "i8", "u1", ">i2", "f2")}


def test_fit_is_independent_of_memory_layout(model, tmp_path):
    rows = X[:3000]
    expected, distances = get_fit_result(model.fit(rows)), model.transform(rows)
    for name, array in make_layouts(rows, tmp_path).items():
        assert get_fit_result(model.fit(array)) == expected, name
        assert np.array_equal(model.transform(array), distances), name
        assert np.array_equal(array, rows), name


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "gower", "hamming"])
def test_functions_are_independent_of_memory_layout(metric, tmp_path):
    rows, labels = X[:500], TRUE_LABELS[:500]
    distances = pairwise_distances(rows, metric=metric)
    score = silhouette_score(rows, labels, metric=metric)
    for name, array in make_layouts(rows, tmp_path).items():
        assert np.array_equal(pairwise_distances(array, array, metric=metric), distances), name
        assert silhouette_score(array, labels, metric=metric) == score, name
        assert np.array_equal(array, rows), name


def test_masked_value_is_missing(model):
    masked = np.ma.masked_array(X, np.eye(*X.shape))
    if getattr(model, "metric", None) == "euclidean":
        with pytest.raises(ValueError, match="Column 0 has missing"):
            model.fit(masked)
    else:
        assert get_fit_result(model.fit(masked)) == get_fit_result(model.fit(masked.filled(np.nan)))


@pytest.mark.parametrize("estimator_class", [KMeans, KMedoids, KPrototypes])
@pytest.mark.parametrize(("dtype", "offset"), [("f4", 1e6), ("f8", 1e9)])
def test_tight_clusters_far_from_origin(estimator_class, dtype, offset):
    rows = (np.random.default_rng(3).normal(size=X.shape) + TRUE_LABELS[:, None] + offset).astype(
        dtype
    )
    model = estimator_class(
        5, random_state=0, **{"scale": None} if estimator_class is KPrototypes else {}
    ).fit(rows)
    expected = cdist(rows, model.cluster_centers_.astype(float)).argmin(1)
    assert np.array_equal(model.labels_, expected)
    assert np.array_equal(model.predict(rows), expected)
    subset = rows[:500]
    np.testing.assert_allclose(pairwise_distances(subset), cdist(subset, subset), rtol=1e-5)
    centered_score = silhouette_score(subset.astype(float) - offset, TRUE_LABELS[:500])
    assert silhouette_score(subset, TRUE_LABELS[:500]) == pytest.approx(centered_score, abs=1e-5)


@pytest.mark.parametrize("estimator_class", [KMeans, KModes, KPrototypes])
def test_sums_are_accurate_beyond_float32_precision(estimator_class):
    rows = np.ones((2**24 + 1000, 1), "f4")
    rows[-1] = 3
    model = estimator_class(
        1, **{"scale": None} if estimator_class is KPrototypes else {}, max_iter=1, init=[[1]]
    ).fit(rows)
    assert model.cluster_centers_[0, 0] == pytest.approx(1)
    assert model.inertia_ == pytest.approx(1 if estimator_class is KModes else 4, rel=1e-5)


@pytest.mark.parametrize("estimator_class", [KMeans, KMedoids])
def test_sparse_shape_beyond_two_billion_elements(estimator_class):
    shape, expected_labels = (ROW_COUNT, 200_000), np.arange(ROW_COUNT) * 2 // ROW_COUNT
    rows = sparse.csr_array(
        (np.ones(ROW_COUNT), (np.arange(ROW_COUNT), shape[1] - 1 - expected_labels)), shape
    )
    model = estimator_class(2, init=rows[[0, -1]].toarray()).fit(rows)
    assert (model.labels_.tolist(), model.inertia_) == (expected_labels.tolist(), 0)


def test_zero_row_has_unit_cosine_cost():
    for estimator_class in (KMedoids, KMeans):
        assert estimator_class(1, metric="cosine").fit([[1, 0], [0, 0], [2, 0]]).inertia_ == 1


EXTREME_SCALES = [("f4", 1e30), ("f4", 1e-30), ("f8", 1e140), ("f8", 1e200), ("f8", 1e-200)]


def call_unless_out_of_range(call):
    try:
        return call()
    except ValueError as error:
        if "too" not in str(error):
            raise
        return None


@pytest.mark.filterwarnings("ignore:Check how KModes reads")
@pytest.mark.parametrize(("dtype", "scale"), EXTREME_SCALES)
def test_extreme_values_are_rescaled_or_rejected(model, dtype, scale):
    rows = ((X[:2000] + 100 * TRUE_LABELS[:2000, None]) * scale).astype(dtype)
    if call_unless_out_of_range(lambda: model.fit(rows)) is not None:
        assert np.isfinite(model.inertia_)
        assert np.isfinite(model.transform(rows)).all()
        assert len(set(model.labels_)) == 5


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "correlation", "minkowski"])
@pytest.mark.parametrize(("dtype", "scale"), EXTREME_SCALES)
def test_functions_rescale_or_reject_extreme_values(metric, dtype, scale):
    rows, labels = X[:300], TRUE_LABELS[:300]
    X_extreme, options = (rows * scale).astype(dtype), {"metric": metric}
    options |= {"p": 3} if metric == "minkowski" else {}
    actual = call_unless_out_of_range(lambda: pairwise_distances(X_extreme, **options))
    if actual is not None:
        actual = actual.astype(float) / (1 if metric.startswith("co") else scale)
        np.testing.assert_allclose(actual, pairwise_distances(rows, **options), atol=1e-4)
        score = silhouette_score(rows, labels, **options)
        assert silhouette_score(X_extreme, labels, **options) == pytest.approx(score, abs=1e-5)


def test_invalid_parameter_error_names_parameter(model):
    before = get_fit_result(model.fit(X[:200]))
    for name, valid_value in model.get_params().items():
        for invalid_value in ("nonsense", -1.5, object(), [[]]):
            with pytest.raises((TypeError, ValueError), match=name):
                model.set_params(**{name: invalid_value}).fit(X[:200])
        model.set_params(**{name: valid_value})
    assert get_fit_result(model) == before


def test_invalid_input_preserves_fitted_model(model):
    frame = pd.DataFrame(X, columns=list("abcdefghi"))
    before, X_infinite = get_fit_result(model.fit(frame)), frame.copy()
    X_infinite.loc[ROW_COUNT - 1, "e"] = np.inf
    for call in (model.fit, model.predict, model.transform, model.score):
        with pytest.raises(ValueError, match="'e'"):
            call(X_infinite)
    for X_invalid in (X[0], X[:0], X[:, :0], X[None], X * 1j, None, "text", [[1, 2], [3]]):
        with pytest.raises((TypeError, ValueError)):
            model.fit(X_invalid)
    assert get_fit_result(model) == before
    assert model.predict(frame).tolist() == before[0]


@pytest.mark.parametrize("centers", [X[:5, :3], X[0], X[:0], X[None, :5], None, X[:5] * np.inf])
def test_invalid_assigned_centers_raise(model, centers):
    model.fit(X[:200]).cluster_centers_ = centers
    for call in (model.predict, model.transform, model.score):
        with pytest.raises((TypeError, ValueError), match="cluster_centers_"):
            call(X)


@pytest.mark.parametrize("medoids", [[], [50], [-1], [[0]], [0.5], None, [[0], [1, 2]]])
def test_invalid_assigned_medoid_indices_raise(medoids):
    matrix = cdist(X[:50], X[:50])
    model = KMedoids(3, metric="precomputed").fit(matrix)
    model.medoid_indices_ = medoids
    with pytest.raises(ValueError, match="medoid_indices_"):
        model.predict(matrix)


def test_pickle_contains_only_builtin_and_numpy_values(model):
    frame = pd.DataFrame(X[:300], columns=list("abcdefghi"))
    if getattr(model, "metric", None) != "euclidean":
        frame["a"] = pd.Categorical(frame["a"], ordered=True)
        frame["b"] = pd.to_datetime(frame["b"], unit="D", utc=True)
    serialized = pickle.dumps(model.fit(frame), protocol=3)
    global_names = {name for op, name, _ in pickletools.genops(serialized) if op.name == "GLOBAL"}
    third_party_names = [
        name for name in global_names if not name.startswith(("numpy", "builtins", "datetime"))
    ]
    assert [name.split()[1] for name in third_party_names] == [type(model).__name__]
    assert b"_format" in serialized
    assert np.array_equal(pickle.loads(serialized).transform(frame), model.transform(frame))
