"""The same values give the same model in every container."""

import pickle
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kentroid import KMeans, KModes, KPrototypes

VALUE_INDICES = [2, 0, 1, 1, 0, 2, 2, 3, 0, 1, 3, 2]
DAYS = [datetime(2024, month, 5) for month in (1, 2, 7, 12)]
VALUES = {
    "int": [3, 1, 40, 7],
    "float": [0.5, 1.25, -4.0, 8.0],
    "decimal": [Decimal(text) for text in ("0.10", "1.25", "-4.00", "8.00")],
    "bool": [True, False, True, False],
    "text": ["b", "", "ä", "a"],
    "date": [day.date() for day in DAYS],
    "datetime": DAYS,
    "instant": [day.replace(tzinfo=UTC) for day in DAYS],
    "duration": [timedelta(hours=hours) for hours in (1, 5, 30, -2)],
}
ARROW_DTYPES = {
    "int": [pa.int8(), pa.uint64()],
    "float": [pa.float32(), pa.float64()],
    "decimal": [pa.decimal128(6, 2)],
    "bool": [pa.bool_()],
    "text": [pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.utf8())],
    "date": [pa.date32(), pa.date64()],
    "datetime": [pa.timestamp("s"), pa.timestamp("ns")],
    "instant": [pa.timestamp("ns", "Asia/Tokyo")],
    "duration": [pa.duration("ms"), pa.duration("ns")],
}
PANDAS_DTYPES = {
    "int": ["Int64", "UInt8"],
    "float": ["Float32", "Float64", "float16", "Sparse[float]"],
    "bool": ["boolean"],
    "text": ["string[python]", "string[pyarrow]", "category"],
    "date": ["datetime64[s]"],
    "datetime": ["datetime64[ns]"],
    "instant": ["datetime64[ns, America/New_York]"],
    "duration": ["timedelta64[ns]"],
}
POLARS_DTYPES = {
    "int": [pl.Int128, pl.UInt8],
    "text": [pl.Categorical, pl.Enum(["a", "unused", "ä", "", "b"]), pl.Object],
}
NUMPY_DTYPES = {
    "int": [">i4", "u1"],
    "float": ["f2", ">f8", "g"],
    "bool": ["?"],
    "text": ["U3"],
    "date": ["M8[D]"],
    "datetime": ["M8[ns]", ">M8[s]", "M8[10s]", "M8[h]"],
    "duration": ["m8[ns]", "m8[15m]"],
}


def to_arrow(values, dtype):
    return pa.chunked_array([pa.array(chunk, dtype) for chunk in (values[:5], [], values[5:])])


def to_arrow_backed_series(values, dtype):
    return pd.Series(pd.arrays.ArrowExtensionArray(to_arrow(values, dtype)))


def to_pandas(values, dtype):
    return pd.Series(values, dtype=dtype, index=range(len(values), 0, -1))


def to_polars(values, dtype):
    return pl.Series(values, dtype=dtype)


def to_masked_array(values, dtype):
    filled = np.array([values[0] if value is None else value for value in values], dtype)
    return np.ma.array(filled, mask=[value is None for value in values])[:, None]


def to_numpy_scalars(values, dtype):
    return [[None if value is None else np.array(value, dtype)[()]] for value in values]


CONTAINER_CASES = [
    pytest.param(
        value_type, make_container, dtype, id=f"{value_type}-{make_container.__name__}-{dtype}"
    )
    for value_type in VALUES
    for make_container, dtypes in [
        (to_arrow, ARROW_DTYPES[value_type]),
        (to_arrow_backed_series, ARROW_DTYPES[value_type]),
        (to_pandas, [None, object, *PANDAS_DTYPES.get(value_type, [])]),
        (to_polars, [None, *POLARS_DTYPES.get(value_type, [])]),
        (to_masked_array, NUMPY_DTYPES.get(value_type, [])),
        (to_numpy_scalars, NUMPY_DTYPES.get(value_type, [])),
    ]
    for dtype in dtypes
]


@pytest.mark.filterwarnings("ignore:.*(only missing or unseen values|feature names)")
@pytest.mark.parametrize(("value_type", "make_container", "dtype"), CONTAINER_CASES)
def test_all_containers_match_list_input(value_type, make_container, dtype):
    for missing_values in [], [None]:
        values = [VALUES[value_type][index] for index in VALUE_INDICES]
        values[3:3] = missing_values
        rows, X = [[value] for value in values], make_container(values, dtype)
        for estimator_class in KModes, KPrototypes:
            expected, model = (estimator_class(2, init=rows[:2]).fit(data) for data in (rows, X))
            assert model.is_categorical_[0] == (
                estimator_class is KModes or value_type in ("bool", "text")
            )
            assert_array_equal(model.labels_, expected.labels_)
            assert_array_equal(model.predict(X), expected.labels_)
            assert_allclose(model.transform(rows), expected.transform(rows), atol=1e-6)
            assert_allclose(expected.transform(X), expected.transform(rows), atol=1e-6)
            assert (model.labels_[3] == -1) == bool(missing_values)
        if value_type in ("int", "float", "decimal", "bool") and missing_values:
            with pytest.raises(ValueError, match=r"Column .* missing.*KPrototypes"):
                KMeans(1).fit(X)
        elif value_type in ("int", "float", "decimal", "bool"):
            mean = np.mean(list(map(float, values)))
            assert KMeans(1).fit(X).cluster_centers_.item() == pytest.approx(mean)
        else:
            with pytest.raises(ValueError, match=r"Column .* only numbers"):
                KMeans(1).fit(X)


PEOPLE = {
    "age": [20, 24, 60, 70],
    "home": ["rent", "rent", "own", "own"],
    "car": [False, False, True, True],
}
PEOPLE_ROWS = list(zip(*PEOPLE.values(), strict=True))
NAMED_CONTAINERS = [
    pd.DataFrame,
    pl.DataFrame,
    pa.table,
    pa.record_batch,
    lambda columns: np.rec.fromarrays(list(columns.values()), names=list(columns)),
]


@pytest.mark.parametrize(
    "X",
    [
        PEOPLE_ROWS,
        np.array(PEOPLE_ROWS, object),
        *(make_container(PEOPLE) for make_container in NAMED_CONTAINERS),
    ],
)
def test_centers_preserve_column_order_units_and_types(X):
    model = KPrototypes(2, init=PEOPLE_ROWS[1:3]).fit(X)
    assert model.is_categorical_.tolist() == [False, True, True]
    assert model.cluster_centers_.tolist() == [[22, "rent", False], [65, "own", True]]
    assert list(map(type, model.cluster_centers_[0])) == [float, str, bool]


@pytest.mark.parametrize("dtype", ["U", "S", "T"])
def test_string_arrays(dtype):
    if dtype == "T" and not hasattr(np.dtypes, "StringDType"):
        pytest.skip("NumPy has strings of variable width from version 2")
    X = np.array([[str(value) for value in row] for row in PEOPLE_ROWS], dtype)
    model = KPrototypes(2, init=X[1:3], categorical=[1, 2]).fit(X)
    assert model.cluster_centers_[:, 0].tolist() == [22, 65]
    assert KModes(2, init=X[1:3]).fit_predict(X[::-1]).tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize("make_container", NAMED_CONTAINERS)
def test_columns_are_matched_by_name(make_container):
    model = KPrototypes(2, init=PEOPLE_ROWS[1:3]).fit(pd.DataFrame(PEOPLE))
    shuffled = {"extra": [np.inf] * 4} | dict(reversed(PEOPLE.items()))
    assert model.predict(make_container(shuffled)).tolist() == [0, 0, 1, 1]
    del shuffled["home"]
    with pytest.raises(ValueError, match="home"):
        model.predict(make_container(shuffled))


@pytest.mark.parametrize("estimator_class", [KMeans, KPrototypes])
@pytest.mark.parametrize("names", [[2023, 2024], ["id", 2024], [("a", 1), ("a", 2024)]])
def test_non_string_column_names(estimator_class, names):
    frame = pd.DataFrame([[0, 9], [9, 0]], columns=names)
    model = estimator_class(2, init=frame).fit(frame)
    assert model.predict(frame.iloc[:, ::-1]).tolist() == [0, 1]
    with pytest.raises(ValueError, match="2024"):
        model.predict(frame.set_axis([names[0], 1999], axis=1))


def test_masked_structured_array():
    X = np.ma.array(NAMED_CONTAINERS[-1](PEOPLE).view(np.ndarray))
    X["age"][0] = np.ma.masked
    assert KPrototypes(2, init=PEOPLE_ROWS[1:3]).fit(X).cluster_centers_[:, 0].tolist() == [24, 65]


@pytest.mark.parametrize("first_row", [[True, False], [np.nan, np.nan]])
def test_booleans_with_nan_in_list_remain_categorical(first_row):
    model = KPrototypes(1, missing="category").fit([first_row, [False, np.nan], [True, True]])
    assert model.is_categorical_.all()


@pytest.mark.parametrize(
    "missing_value", [None, np.nan, pd.NA, pd.NaT, np.datetime64("NaT"), Decimal("NaN")]
)
def test_all_missing_value_markers_are_equivalent(missing_value):
    rows = [[missing_value, "a", DAYS[0]], [2, missing_value, DAYS[0]], [4, "a", missing_value]]
    model = KPrototypes(1).fit(rows)
    assert model.cluster_centers_.tolist() == [[3, "a", DAYS[0]]]
    assert model.inertia_ == pytest.approx(2)


@pytest.mark.parametrize("estimator_class", [KMeans, KModes, KPrototypes])
@pytest.mark.parametrize("dtype", [float, object, "Float64", "category"])
def test_infinity_raises(estimator_class, dtype):
    X_valid = pd.DataFrame({"size": [1.0, 2.0], "rate": pd.Series([1.0, 2.0], dtype=dtype)})
    X_invalid = X_valid.assign(rate=pd.Series([1.0, -np.inf], dtype=dtype))
    model = estimator_class(1).fit(X_valid)
    for call in model.predict, model.transform, model.score, model.fit:
        with pytest.raises(ValueError, match=r"infinity.*'rate'"):
            call(X_invalid)


def test_categories_compare_by_equality():
    model = KModes(1).fit([["1", 0], [1, 0], [1.0, -0.0]])
    assert model.transform([[1.0, 0], ["1", 0], [Decimal(1), 0.0]]).ravel().tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    "make_container", [np.array, list, pd.DataFrame, lambda rows: [*rows, [0.5, 7]]]
)
def test_large_integer_categories_remain_distinct(make_container):
    large_value = 2**60
    X = make_container(
        [[1, large_value + 1], [2, large_value + 1], [8, large_value + 2], [9, large_value + 2]]
    )
    model = KPrototypes(2, init=X[1:3], categorical=1).fit(X)
    assert model.cluster_centers_[:, 1].tolist() == [large_value + 1, large_value + 2]


@pytest.mark.parametrize("unit", ["M8[ns]", "m8[ns]"])
def test_nanosecond_categories_remain_distinct(unit):
    frame = pd.DataFrame({"time": np.array([1, 2, 2, 5000]).astype(unit), "tag": "x"})
    model = KModes(1).fit(frame)
    for X in frame, frame.astype(object), pl.from_pandas(frame), frame.astype("category"):
        assert model.transform(X).ravel().tolist() == [1, 0, 0, 1]


@pytest.mark.parametrize("make_container", [pd.DataFrame, pl.DataFrame, pa.table])
def test_temporal_columns_use_seconds_and_centers_preserve_type(make_container):
    start = datetime(2024, 3, 1)
    span = timedelta(days=2)
    X = make_container(
        {
            "day": [start.date(), date(2024, 3, 3)],
            "at": [start.replace(tzinfo=UTC), start.replace(tzinfo=UTC) + span],
            "wait": [span, 2 * span],
        }
    )
    model = KPrototypes(1, scale=None).fit(X)
    midpoint = datetime(2024, 3, 2)
    assert model.cluster_centers_.tolist() == [[midpoint, midpoint.replace(tzinfo=UTC), 1.5 * span]]
    assert model.inertia_ == 6 * 86_400**2


def test_temporal_model_pickles_without_pandas():
    frame = pd.DataFrame(
        {value_type: VALUES[value_type] for value_type in ("datetime", "instant", "duration")}
    )
    for X in frame, frame.astype(object), frame.astype("category"):
        assert b"pandas" not in pickle.dumps(KModes(2, random_state=0).fit(X))


def test_categorical_dates_can_be_declared_numeric():
    X = pd.Series(DAYS[:2], dtype="category")
    center = KPrototypes(1, categorical=[]).fit(X).cluster_centers_.item()
    assert center == datetime(2024, 1, 20, 12)
    with pytest.raises(ValueError, match="holds dates"):
        KMeans(1).fit(X)


def test_dates_beyond_python_datetime_range():
    X = np.array([["12000-01-01"], ["12000-01-03"]], "M8[D]")
    assert KPrototypes(1).fit(X).cluster_centers_[0, 0] == np.datetime64("12000-01-02")


def test_column_type_change_after_fit_raises():
    model = KPrototypes(1).fit(pd.DataFrame({"when": DAYS}))
    for values in VALUES["int"], VALUES["instant"], VALUES["duration"], ["soon"]:
        with pytest.raises(ValueError, match="'when'"):
            model.predict(pd.DataFrame({"when": values}))


def test_unseen_categories_and_all_missing_rows():
    model = KPrototypes(2, init=PEOPLE_ROWS[1:3], gamma=3).fit(PEOPLE_ROWS)
    rows = [[66, "boat", None], [None, "boat", None], [None, None, None], [None, "own", None]]
    assert model.transform(rows)[1:].tolist() == [[3, 3], [0, 0], [3, 0]]
    with pytest.warns(UserWarning, match="2 row") as recorded_warnings:
        assert model.predict(rows).tolist() == [1, -1, -1, 1]
    assert [warning.filename for warning in recorded_warnings] == [__file__]
    assert [model.predict([row])[0] for row in rows[::3]] == [1, 1]
    assert model.score(rows[1:]) == -3


def test_tied_mode_resolves_to_first_occurrence():
    values = ["z", "a", "a", "z"]
    containers = pd.Series(values, dtype="category"), pl.Series(values, dtype=pl.Enum(["a", "z"]))
    for X in *containers, pa.table({"x": pa.DictionaryArray.from_arrays([1, 0, 0, 1], ["a", "z"])}):
        assert KModes(1).fit(X).cluster_centers_.item() == "z"


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.arange(4), "Reshape your data"),
        (["a", "b"], "Reshape your data"),
        ([[1, 2], [3]], "differ in length"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "two columns named 'a'"),
        (pd.DataFrame({"tags": [["a"], ["b"]]}), "'tags'"),
        (pl.DataFrame({"tags": [["a"], ["b"]]}), "'tags'"),
        (pl.DataFrame(PEOPLE)[:0], "0 sample"),
        ([[None], [None]], "missing"),
        ([[DAYS[0]], [VALUES["instant"][1]]], "Column 0 mixes kinds of time"),
        (np.array([[1], [3]], "m8[M]"), "Column 0 counts months"),
    ],
)
def test_invalid_table_raises(X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        KPrototypes(1).fit(X)


def test_lazy_frame_matches_eager_frame():
    lazy, eager = (
        KPrototypes(1).fit(frame_class(PEOPLE)) for frame_class in (pl.LazyFrame, pl.DataFrame)
    )
    assert lazy.inertia_ == pytest.approx(eager.inertia_)


@pytest.mark.parametrize("estimator_class", [KMeans, KPrototypes])
def test_init_with_absent_column_error_names_column(estimator_class):
    X = pd.DataFrame({"carat": [0.2, 0.3, 2.0], "depth": [60, 61, 65], "price": [3, 4, 90]})
    with pytest.raises(ValueError, match=r"init .* X has the columns \['price'\], which it lacks"):
        estimator_class(2, init=X[["carat", "depth"]][:2]).fit(X)
