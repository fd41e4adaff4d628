"""``columns_`` and ``centers_table()`` fully specify how a model scores a row."""

import pickle
import warnings
from datetime import datetime, timedelta

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from containers import ROW_COUNT, TRUE_LABELS, get_notes, get_roles, make_columns
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from kentroid import KMeans, KMedoids, KModes, KPrototypes

GRADES = ["low", "middle", "high", "top"]
X = pd.DataFrame(make_columns()).assign(
    visits=np.arange(ROW_COUNT) % 7,
    plan=pd.Categorical(np.take(["a", "b"], TRUE_LABELS % 2)),
    grade=pd.Categorical.from_codes(TRUE_LABELS + np.arange(ROW_COUNT) % 2, GRADES, True),
    car=TRUE_LABELS == 1,
    joined=[datetime(2020, 1, 1) + timedelta(row % 40) for row in range(ROW_COUNT)],
    single=np.float32(TRUE_LABELS + 0.5),
)


def compute_reference_costs(model, power):
    """Return each row's weighted cost at the first center, and the sum of the feature weights."""
    total, center = 0, model.centers_table().iloc[0]
    for column in model.columns_.itertuples():
        values, center_value = X[column.column], center[column.column]
        if column.role == "category":
            term = float(column.scale.split()[-1]) * (values != center_value)
        elif column.role == "rank":
            exact_rank = column.note.partition("are at ")[2].split(",")[0]
            difference = values.cat.codes - float(exact_rank or GRADES.index(center_value))
            term = abs(difference / column.divisor) ** power
        elif column.role != "left out":
            difference = (
                (values - center_value).dt.total_seconds()
                if column.role == "date"
                else values - center_value
            )
            term = abs(difference / column.divisor) ** power
        total += column.weight * term
    return total, model.columns_.weight.sum()


def test_costs_are_reproducible_from_column_summary():
    weights = {"x": 2, "home": 3, "visits": 0}
    model = KPrototypes(3, scale="standard", feature_weights=weights, random_state=0).fit(X)
    assert_allclose(compute_reference_costs(model, 2)[0], model.transform(X)[:, 0], rtol=1e-4)
    model = KMedoids(3, metric="gower", feature_weights=weights, random_state=0).fit(X)
    assert_allclose(
        np.divide(*compute_reference_costs(model, 1)), model.transform(X)[:, 0], atol=1e-6
    )


def test_column_summary_records_roles_and_notes():
    corrupted = X[["x", "grade"]].assign(
        id=range(ROW_COUNT), flag=TRUE_LABELS % 2, gaps=np.nan, off=1.5
    )
    with warnings.catch_warnings(action="ignore"):
        model = KPrototypes(3, feature_weights={"off": 0}).fit(corrupted)
    for estimator in model, pickle.loads(pickle.dumps(model)):
        assert list(get_roles(estimator).values()) == [
            *("number", "rank", "left out", "category", "left out", "left out")
        ]
        assert list(get_notes(estimator).values())[2:] == [
            "left out as an identifier",
            "0 and 1 read as a category",
            "every value is missing",
            "its weight is 0",
        ]


def to_polars(frame):
    return pl.from_pandas(frame).cast({"grade": pl.Enum(GRADES)})


@pytest.mark.parametrize("make_container", [pd.DataFrame, to_polars, pa.Table.from_pandas])
@pytest.mark.parametrize("model", [KPrototypes(3), KMedoids(3, metric="gower")])
def test_centers_table_preserves_input_names_and_dtypes(make_container, model):
    rows = make_container(X)
    centers = model.fit(rows).centers_table()
    assert type(centers) is type(model.columns_) is type(rows)
    expected = dict(nw.from_native(rows).schema)
    if isinstance(model, KPrototypes):
        expected["visits"] = nw.Float64
    assert dict(nw.from_native(centers).schema) == expected
    assert model.predict(centers).tolist() == [0, 1, 2]
    assert_array_equal(clone(model).set_params(init=centers).fit(rows).labels_, model.labels_)


@pytest.mark.parametrize("model", [KMeans(2), KMedoids(2, feature_weights=[2, 0]), KModes(2)])
@pytest.mark.parametrize("names", [["a", "b"], [1, "1"], [("a", 1), ("a", 2)], [0, 1]])
def test_all_estimators_provide_columns_and_centers_table(model, names):
    rows = pd.DataFrame([[1, 2], [1, 3], [8, 9]], columns=names)
    centers = model.fit(rows).centers_table()
    assert centers.columns.tolist() == names
    assert_array_equal(centers, model.cluster_centers_)
    assert model.columns_.weight.tolist() == (getattr(model, "feature_weights", None) or [1, 1])


def test_centers_table_preserves_time_zone_awareness():
    rows = X.assign(joined=X.joined.dt.tz_localize("Europe/Paris"))
    model = KPrototypes(3).fit(rows)
    assert model.predict(model.centers_table()).tolist() == [0, 1, 2]


def test_columns_attribute_is_absent_without_features():
    assert not hasattr(KMeans(), "columns_")
    assert not hasattr(KMedoids(1, metric="precomputed").fit([[0.0]]), "columns_")
