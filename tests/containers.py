"""A small three-cluster table, constructors for each supported container, and shared helpers."""

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

ROW_COUNT = 300
TRUE_LABELS = np.arange(ROW_COUNT) % 3


def make_columns():
    rng = np.random.default_rng(0)
    return {
        "x": (5 * TRUE_LABELS + rng.normal(size=ROW_COUNT)).round(2),
        "y": (5 * (TRUE_LABELS == 1) + rng.normal(size=ROW_COUNT)).round(2),
        "home": np.array(["rent", "own", "mortgage"])[TRUE_LABELS].tolist(),
    }


def to_records(columns):
    return pa.table(columns).to_pylist()


def to_structured_array(columns):
    return np.rec.fromarrays(list(map(np.asarray, columns.values())), names=list(columns))


CONTAINERS = [pd.DataFrame, pl.DataFrame, pa.table, to_records, to_structured_array]


def get_column_property(model, name):
    table = nw.from_native(model.columns_)
    return dict(zip(table["column"].to_list(), table[name].to_list(), strict=True))


def get_roles(model):
    return get_column_property(model, "role")


def get_notes(model):
    return get_column_property(model, "note")


def fit_in_batches(model, X, batch_size):
    for start in range(0, len(X), batch_size):
        model.partial_fit(X[start : start + batch_size])
    return model


def assert_same_fit(estimator_class, X, X_reference, k=3, **options):
    model, expected = (
        estimator_class(k, random_state=0, **options).fit(data) for data in (X, X_reference)
    )
    assert_array_equal(model.labels_, expected.labels_)
    assert model.inertia_ == pytest.approx(expected.inertia_, rel=1e-6)
    assert_array_equal(model.predict(X), expected.labels_)
    return model


def to_single_column_frame(values):
    return pd.DataFrame({"v": values})
