"""Every container gives the same result as a plain array or frame, or raises a clear error."""

import pickle
import subprocess
import sys
import tracemalloc
from datetime import date, time, timedelta

import dask.dataframe as dd
import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
import xarray as xr
from containers import assert_same_fit, to_single_column_frame
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from kentroid import (
    KMeans,
    KMedoids,
    KModes,
    KPrototypes,
    choose_k,
    describe,
    outliers,
    pairwise_distances,
    silhouette_score,
)

POINTS = np.random.default_rng(3).integers(1, 9, size=(80, 4)).astype(np.float32)


# Sparse pandas columns


@pytest.mark.parametrize("fill_value", [np.nan, pd.NA])
@pytest.mark.parametrize(
    ("dtype", "categories"),
    [(bool, [False, True]), ("i2", [0, 7]), (float, [0.0, 2.5]), (object, ["n", "y"])],
)
def test_sparse_nan_fill_value_is_missing(dtype, categories, fill_value):
    values = [categories[0], None, categories[1], None, None, categories[0]]
    array = pd.arrays.SparseArray(np.array(values, object)).astype(
        pd.SparseDtype(dtype, fill_value)
    )
    X = pd.DataFrame({"v": array, "x": 1})
    assert X.v.isna().sum() == 3
    clean = X.assign(v=pd.Series(values, dtype=object))
    for estimator in KModes, KPrototypes:
        model = assert_same_fit(estimator, X, clean, 1)
        assert_allclose(model.transform(X), model.transform(clean))
    with pytest.raises(ValueError, match="'v'"):
        KMeans(1).fit(X)


@pytest.mark.parametrize("fill_value", [0, 4])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i1"])
def test_sparse_frame_matches_dense_frame(dtype, fill_value):
    clean = pd.DataFrame(
        np.where(POINTS > 4, POINTS - 5, fill_value).astype(dtype), columns=list("abcd")
    )
    X = clean.astype(pd.SparseDtype(dtype, fill_value))
    for frame in X, X.assign(b=clean.b):
        model = KMeans(3, init=frame[:3]).fit(frame)
        expected = KMeans(3, init=clean[:3]).fit(clean)
        assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-5)
        assert model.cluster_centers_.dtype == expected.cluster_centers_.dtype
        assert_array_equal(model.predict(frame.iloc[:, ::-1]), expected.labels_)
        assert describe(model, frame)["size"].sum() == len(outliers(model, frame)) == len(X)
    for estimator in KModes, KPrototypes:
        assert_same_fit(estimator, X, clean)
    for metric in "manhattan", "chebyshev", "jaccard", "gower", lambda a, b: abs(a - b).max():
        expected = pairwise_distances(clean, metric=metric)
        assert_allclose(pairwise_distances(X, metric=metric), expected, atol=1e-5)
        assert_allclose(pairwise_distances(clean, X, metric=metric), expected, atol=1e-5)
        assert KMedoids(3, metric=metric, random_state=0).fit(X).predict(X).max() == 2


@pytest.mark.parametrize(
    "call",
    [
        lambda X: KMeans(2, n_init=1, max_iter=2).fit(X).predict(X),
        lambda X: KMeans(2).partial_fit(X),
        lambda X: pairwise_distances(X, X[:2], metric="cosine"),
    ],
)
def test_indicator_columns_are_not_densified(call):
    row_count, column_count = 20_000, 400
    X = pd.get_dummies(np.arange(row_count) % column_count, sparse=True).assign(
        age=np.arange(row_count) % 50
    )
    tracemalloc.start()
    call(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * row_count * column_count


def test_sparse_frame_as_precomputed_distances():
    distances = pairwise_distances(POINTS.astype(float))
    X = pd.DataFrame(distances).astype(pd.SparseDtype(float, 0))
    assert_same_fit(KMedoids, X, distances, metric="precomputed")


def test_sparse_input_with_invalid_shape_raises():
    model, X = KMeans(2).fit(POINTS), sparse.csr_array(POINTS)
    with pytest.raises(TypeError, match="vstack"):
        model.predict([X[[0]], X[[1]]])
    row = sparse.coo_array(POINTS[0])
    if row.ndim == 1:
        with pytest.raises(ValueError, match="got 1D"):
            model.predict(row)


# Dictionary-encoded columns


def make_dictionary_array(indices, values, index_type="int8", ordered=False):
    return pa.DictionaryArray.from_arrays(pa.array(indices, index_type), values, ordered=ordered)


@pytest.mark.parametrize("index_type", ["int8", "uint8", "uint64"])
@pytest.mark.parametrize("make_value", [str, int, lambda day: date(2001, 1, 1) + timedelta(day)])
def test_arrow_chunks_with_different_dictionaries(index_type, make_value):
    rng, chunks = np.random.default_rng(0), []
    for start in 0, 90, 180, 60:
        # An Arrow dictionary may contain nulls and duplicate values.
        dictionary = [*map(make_value, range(start, start + 110)), None, make_value(start)]
        indices = [None, 110, 111, *rng.integers(110, size=150).tolist()]
        chunks += [
            make_dictionary_array(indices, dictionary, index_type)[start % 4 :],
            make_dictionary_array([], dictionary[:1], index_type),
        ]
    column = pa.chunked_array(chunks)
    clean = pd.DataFrame({"v": pd.Series(column.to_pylist(), dtype=object), "x": 1})
    for X in (
        pa.table({"v": column, "x": clean.x}),
        clean.assign(v=pd.arrays.ArrowExtensionArray(column)),
    ):
        assert_same_fit(KModes, X, clean)


def test_ordered_chunks_with_partial_categories():
    def make_table(*orders):
        chunks = [make_dictionary_array([0, 1], order, ordered=True) for order in orders]
        return pa.table({"size": pa.chunked_array(chunks)})

    distances = pairwise_distances(make_table(["s", "l"], ["m", "l"], ["s", "m"]), metric="gower")
    assert_allclose(distances[0], [0, 1, 0.5, 1, 0, 0.5])
    with pytest.warns(UserWarning, match="'size': read as unordered"):
        KMedoids(2, metric="gower").fit(make_table(["s", "l"], ["l", "s"]))


@pytest.mark.parametrize("row_count", [60, 100])
@pytest.mark.parametrize(
    "categories", [[2**53, 2**53 + 1], [10115, 20095], [pd.Interval(0, 1), pd.Interval(1, 2)]]
)
def test_missing_value_preserves_integer_categories(categories, row_count):
    codes = np.arange(row_count) % 2
    codes[5] = -1
    X = pd.DataFrame({"level": pd.Categorical.from_codes(codes, categories), "same": "x"})
    model = KModes(2, random_state=0).fit(X)
    actual = model.cluster_centers_[model.predict(X)[:2], 0]
    assert list(map(repr, actual)) == list(map(repr, categories))


def test_polars_strings_do_not_leak_into_global_categories():
    other = pl.Series(["kept"], dtype=pl.Categorical)
    X = pl.DataFrame({"note": [f"private {row % 70}" for row in range(300)]})
    KModes(2, random_state=0).fit(X).predict(X)
    assert not any("private" in (text or "") for text in other.dtype.categories.to_series())


@pytest.mark.parametrize("dtype", [pl.Int128, pl.UInt128])
def test_128_bit_integers(dtype):
    large_value = 2**100
    X = pl.DataFrame(
        {"n": pl.Series([large_value, large_value + 1, None, large_value + 1], dtype=dtype), "x": 1}
    )
    assert KModes(1).fit(X).cluster_centers_[0, 0] == large_value + 1
    assert KPrototypes(1).fit(X).cluster_centers_[0, 0] == pytest.approx(large_value)
    assert KMeans(1).fit(X.drop_nulls()).cluster_centers_[0, 0] == pytest.approx(large_value)


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        (pl.Time, [time(9), time(17, 30)]),
        (pl.Binary, [b"a", b"\xff"]),
        (pl.Object, [frozenset("a"), frozenset("b")]),
    ],
)
def test_polars_types_without_core_support_are_read_as_objects(dtype, values):
    column = pl.Series([values[0], None, values[1], values[1]], dtype=dtype)
    X = pl.DataFrame({"v": column, "empty": pl.Series([None] * 4, dtype=pl.Null)})
    assert KModes(1).fit(X.with_columns(x=1)).cluster_centers_[0, 0] == values[1]


def test_polars_enum_is_ordered_and_categorical_is_unordered():
    sizes = ["s", "m", "l"]
    for dtype, expected in (pl.Enum(sizes), [0, 0.5, 1]), (pl.Categorical, [0, 1, 1]):
        X = pl.DataFrame({"size": pl.Series(sizes, dtype=dtype)})
        assert_allclose(pairwise_distances(X, metric="gower")[0], expected)


def test_ordered_dictionary_of_bytes_preserves_order():
    X = pa.table({"size": make_dictionary_array([0, 1, 2], [b"s", b"m", b"l"], ordered=True)})
    assert_allclose(pairwise_distances(X, metric="gower")[0], [0, 0.5, 1])


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.from_pandas, pa.table])
def test_callable_metric_receives_local_times(make_frame):
    times = pd.to_datetime(["2024-01-01 08:00", "2024-01-01 10:00"]).tz_localize("Asia/Tokyo")
    X = make_frame(pd.DataFrame({"time": times}))
    assert pairwise_distances(X, metric=lambda a, b: abs(a[0].hour - b[0].hour))[0, 1] == 2


def test_short_slice_of_categorical_with_many_categories():
    values = pd.Categorical([None, *[(index, "a") for index in range(99)]] * 2)
    X = pd.DataFrame({"v": values, "x": 1})
    model = KModes(3, init=X[1:4], max_iter=1).fit(X)
    assert_array_equal(model.transform(X[:3]), model.transform(X)[:3])


def test_pandas_does_not_require_pyarrow():
    script = """
import sys
sys.modules["pyarrow"] = None
import pandas as pd, kentroid
X = pd.DataFrame({
    "text": pd.array(["a", None, "a"], "string"),
    "category": pd.Categorical(["b", "b", None]),
    "count": pd.array([1, None, 3], "Int64"),
    "instant": pd.date_range("2024", periods=3, tz="Asia/Tokyo"),
    "month": pd.period_range("2024", periods=3, freq="M"),
})
assert kentroid.KPrototypes(1).fit(X).cluster_centers_[0, :3].tolist() == ["a", "b", 2]
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


# Lists


@pytest.mark.parametrize("dtype", ["f4", "i8", "U3", "M8[ns]", object])
def test_list_of_masked_rows_preserves_masks(dtype):
    X = np.ma.array(POINTS.astype(int).astype(dtype), mask=np.eye(*POINTS.shape, dtype=bool))
    model = KModes(3, random_state=0).fit(X)
    for rows in list(X), [*X[:5], *X.data[5:]], [list(X[0]), *X[1:]], list(map(list, X)):
        assert_array_equal(model.transform(rows), model.transform(X))


def test_list_of_structured_array_rows():
    X = np.array([(1.0, "a"), (2.0, "a"), (8.0, "b"), (50.0, "b")], [("x", "f8"), ("c", "U1")])
    masked = np.ma.array(X, mask=[(0, 0), (0, 0), (0, 0), (1, 0)])
    for array in X, X.view(np.recarray), masked:
        assert_same_fit(KPrototypes, list(array), array, 2)


RECORDS = [
    {"rooms": 1, "town": "Ayr", "let": True},
    {"let": True, "town": "Ayr", "rooms": 2},
    {"rooms": 7, "let": False},
    {"rooms": None, "town": "Ely", "let": False, "built": date(1990, 1, 1)},
]


def test_records_match_equivalent_frame():
    frame = pd.DataFrame(RECORDS)
    for estimator in KModes, KPrototypes:
        model = assert_same_fit(estimator, RECORDS, frame, 2)
        assert model.feature_names_in_.tolist() == list(frame)
        assert_array_equal(model.predict(RECORDS[::-1]), model.labels_[::-1])
        assert list(describe(model, RECORDS)) == list(describe(model, frame))
        assert len(outliers(model, RECORDS)) == 4
    assert_allclose(*(pairwise_distances(X, metric="gower") for X in (RECORDS, frame)))
    numbers = pd.DataFrame(POINTS.astype(float), columns=list("abcd"))
    assert_same_fit(KMeans, numbers.to_dict("records"), numbers)
    with pytest.raises(ValueError, match="town"):
        model.predict([{"rooms": 1, "let": True, "built": None}])
    with pytest.raises(TypeError, match="row 1 is a NoneType"):
        model.predict([RECORDS[0], None])
    with pytest.raises(TypeError, match="in a list"):
        model.predict(RECORDS[0])


# Vectors


def make_arrow_list_converter(dtype):
    def to_arrow_table(rows):
        array = pa.array([[0.0] * 4, *rows], dtype)
        return pa.table({"v": pa.chunked_array([array[1:9], array[9:]])})

    return to_arrow_table


def to_float32_arrays(rows):
    return [row and np.array(row, np.float32) for row in rows]


VECTOR_CONTAINERS = [
    pd.Series,
    to_single_column_frame,
    lambda rows: pd.Series(to_float32_arrays(rows)),
    lambda rows: pd.Series([row and tuple(row) for row in rows]),
    lambda rows: pd.Series(rows).to_numpy(),
    lambda rows: to_single_column_frame(to_float32_arrays(rows)).to_numpy(),
    lambda rows: pd.Series(rows, dtype=pd.ArrowDtype(pa.list_(pa.float32()))),
    lambda rows: [{"v": row} for row in rows],
    lambda rows: pl.Series(rows, dtype=pl.List(pl.Float64)),
    lambda rows: pl.DataFrame({"v": pl.Series(rows, dtype=pl.Array(pl.Float32, 4))}),
    lambda rows: pl.Series(rows, dtype=pl.List(pl.Float64)).cast(pl.List(pl.Int128)),
    pa.array,
    make_arrow_list_converter(pa.list_(pa.float32(), 4)),
    make_arrow_list_converter(pa.large_list(pa.float64())),
    make_arrow_list_converter(pa.list_view(pa.float64())),
    make_arrow_list_converter(pa.fixed_shape_tensor(pa.float32(), [4])),
]


@pytest.mark.parametrize("make_container", VECTOR_CONTAINERS)
def test_vector_column_is_read_as_matrix(make_container):
    rows = POINTS.tolist()
    X = make_container(rows)
    model = KMeans(3, init=POINTS[:3]).fit(X)
    assert_array_equal(model.labels_, KMeans(3, init=POINTS[:3]).fit_predict(POINTS))
    assert_array_equal(model.predict(POINTS), model.predict(X))
    assert len(describe(model, X)) == 3
    assert len(outliers(model, X)) == len(rows)
    assert choose_k(KMeans(random_state=0), X, [2, 3]).best_k in (2, 3)
    assert_allclose(pairwise_distances(X), pairwise_distances(POINTS), atol=1e-5)

    X_missing = POINTS.copy()
    rows[0], rows[5][1] = None, None
    X_missing[0], X_missing[5, 1] = np.nan, np.nan
    model = KPrototypes(3, random_state=0).fit(POINTS)
    assert_allclose(model.transform(make_container(rows)), model.transform(X_missing), rtol=1e-5)
    with pytest.raises(ValueError, match="missing"):
        KMeans(3).fit(make_container(rows))


def test_vector_column_preserves_float32():
    structured = np.zeros(len(POINTS), [("v", "f4", 4)])
    structured["v"] = POINTS
    for X in pl.Series(POINTS), pa.array(list(POINTS)), pd.Series(list(POINTS)), structured:
        assert KMeans(2).fit(X).cluster_centers_.dtype == np.float32


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_invalid_vector_column_raises(make_frame):
    with pytest.raises(ValueError, match=r"'v' differ in length: row 1 has 2 .* row 3 has 1"):
        KMeans(1).fit(make_frame({"v": [None, [1.0, 2.0], [3.0, 4.0], [5.0]]}))
    for columns in {"v": [[1.0], [2.0]], "x": [1, 2]}, {"v": [[[1.0]], [[2.0]]]}:
        with pytest.raises(TypeError, match="'v'"):
            KMeans(1).fit(make_frame(columns))


def test_tuple_values_remain_categorical():
    assert KModes(1).fit(pd.Series([(1, 2), (3, 4), (3, 4)])).cluster_centers_.item() == (3, 4)


# Other arrays


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "uint4"])
def test_ml_dtypes_match_float32(name):
    X = POINTS.astype(getattr(ml_dtypes, name))
    for estimator in KMeans, KMedoids, KModes, KPrototypes:
        for data in X, list(X), list(map(list, X)), pd.Series(list(X)):
            assert_same_fit(estimator, data, POINTS)
    assert KMeans(3, init=X[:3]).fit(X).cluster_centers_.dtype == np.float32
    assert_allclose(pairwise_distances(X), pairwise_distances(POINTS))


@pytest.mark.parametrize("chunks", [None, 30])
def test_xarray(chunks):
    X = xr.DataArray(POINTS, dims=["row", "column"])
    X = X.chunk(row=chunks) if chunks else X
    model, expected = (KMeans(3, init=POINTS[:3]).fit(data) for data in (X, POINTS))
    assert_array_equal(model.predict(X), expected.labels_)
    assert len(describe(model, X)) == 3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("make_container", "message"),
    [
        (lambda frame: dd.from_pandas(frame, 2), "Dask.*compute"),
        (lambda frame: dd.from_pandas(frame, 2)["a"], "Dask.*compute"),
        (lambda frame: pl.from_pandas(frame).lazy(), "Collect"),
        (lambda frame: pyarrow.dataset.dataset(pa.table(frame)), "Collect"),
    ],
)
def test_in_memory_functions_reject_lazy_input(make_container, message):
    frame = pd.DataFrame(POINTS, columns=list("abcd"))
    model = KMeans(2).fit(frame)
    for call in (
        lambda X: outliers(model, X),
        lambda X: silhouette_score(X, model.labels_),
        pairwise_distances,
    ):
        with pytest.raises(TypeError, match=message):
            call(make_container(frame))


# Column labels and error messages


@pytest.mark.parametrize(
    "labels",
    [
        [1.5, np.nan],
        ["a", np.nan],
        pd.array(["a", pd.NA], "string"),
        pd.to_datetime(["2020", None]),
        pd.MultiIndex.from_tuples([("a", 1), ("a", np.nan)]),
        [True, False],
    ],
)
def test_column_labels_containing_missing_values(labels):
    X = pd.DataFrame([[0, 5], [1, 5], [9, 6]], columns=labels)
    last_column = X.columns[-1:].tolist()
    for model in (
        KMeans(2),
        KPrototypes(2, categorical=[1] if last_column[0] is False else last_column),
    ):
        loaded = pickle.loads(pickle.dumps(model.fit(X)))
        assert_array_equal(loaded.predict(X), model.labels_)
        assert_array_equal(loaded.predict(X.iloc[:, ::-1]), model.labels_)
        assert len(describe(loaded, X)) == 2


def test_integer_in_categorical_is_column_index():
    X = pd.DataFrame({2020: [1, 2], 0: [3, 4]})
    assert KPrototypes(1, categorical=[0]).fit(X).is_categorical_.tolist() == [True, False]
    with pytest.raises(ValueError, match="labelled 2020 is at position 0"):
        KPrototypes(1, categorical=[2020]).fit(X)


@pytest.mark.parametrize("model", [KMeans(1), KPrototypes(1, categorical=[]), KPrototypes(1)])
@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_parse_error_quotes_invalid_value(model, make_frame):
    with pytest.raises(ValueError, match=r"'depth'.*'4O\.5'"):
        model.fit(make_frame({"depth": [f"{row % 30}.5" for row in range(90)] + ["4O.5", "1"]}))


def test_error_quotes_non_numeric_object():
    with pytest.raises(ValueError, match=r"'v'.*\('a', 1\)"):
        KMeans(1).fit(to_single_column_frame([1.0, 2.0, ("a", 1)]))
