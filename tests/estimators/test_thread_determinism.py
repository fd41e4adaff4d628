"""Results are bitwise identical across thread counts when every phase runs in parallel."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import clone

from kentroid import KMeans, KMedoids, KModes, KPrototypes, _job

ROW_COUNT = 140_000


def make_numeric_data(row_count, column_count):
    rng = np.random.default_rng(0)
    return (
        rng.normal(size=(row_count, column_count))
        + rng.normal(size=(30, column_count))[np.arange(row_count) % 30]
    )


def make_category_codes():
    return np.random.default_rng(0).integers(5, size=(ROW_COUNT, 6))


def make_mixed_frame():
    return pd.DataFrame(make_numeric_data(ROW_COUNT, 2), columns=["x", "y"]).assign(
        kind=np.array(list("abcde"))[make_category_codes()[:, 0]]
    )


def make_sparse_data():
    return sparse.random(6000, 3000, density=0.01, format="csr", random_state=0)


CASES = {
    "low-dimensional": (KMeans(12), lambda: make_numeric_data(ROW_COUNT, 3)),
    "high-dimensional": (KMeans(40), lambda: make_numeric_data(6000, 130).astype("f4")),
    "cosine": (KMeans(20, metric="cosine"), lambda: make_numeric_data(6000, 40)),
    "many clusters": (KMeans(300, effort="quick"), lambda: make_numeric_data(15_000, 130)),
    "dataframe": (KMeans(5), lambda: pl.DataFrame(make_numeric_data(ROW_COUNT, 3))),
    "sparse": (KMeans(8), make_sparse_data),
    "cached 8-bit bounds": (KMeans(100), lambda: make_numeric_data(5000, 130)),
    "modes": (KModes(4), make_category_codes),
    "prototypes": (KPrototypes(4), make_mixed_frame),
    "medoids": (KMedoids(6), lambda: make_numeric_data(ROW_COUNT, 3)),
}


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_fit_is_bitwise_identical_across_thread_counts(name, is_weighted, monkeypatch):
    estimator, make_data = CASES[name]
    X = make_data()
    weights = np.random.default_rng(1).random(X.shape[0]) if is_weighted else None

    def fit_model(n_jobs):
        model = clone(estimator).set_params(random_state=0, n_jobs=n_jobs)
        model.fit(X, sample_weight=weights)
        return model.inertia_, model.cluster_centers_.tolist(), model.labels_.tobytes()

    expected = fit_model(1)
    assert fit_model(3) == expected
    # Row-independent work is split by the thread count, so 64 threads give other task boundaries.
    monkeypatch.setattr(_job, "_THREADS_PER_CORE", 64)
    assert fit_model(64) == expected


def test_wide_table_with_size_constraints():
    """Non-contiguous rows are gathered while the thread-local buffers are in use."""
    X = np.random.default_rng(0).integers(3, size=(1500, 300))

    def fit_model(n_jobs):
        return KModes(6, size_max=250, random_state=0, n_jobs=n_jobs).fit_predict(X)

    labels = fit_model(4)
    assert np.bincount(labels).tolist() == [250] * 6
    assert np.array_equal(labels, fit_model(1))


STRINGS = ["", "a", "a\0", "seven77", "seven77\0", "eight888", "eight889", "é" * 20, None]


@pytest.mark.parametrize("string_type", [pa.string(), pa.large_string()])
@pytest.mark.parametrize("convert", [lambda table: table, lambda table: table.to_pandas()])
def test_arrow_strings_match_python_strings(string_type, convert):
    values = np.array(STRINGS, object)[np.random.default_rng(0).integers(len(STRINGS), size=30_000)]
    values[25_000:25_010] = "late"
    array = pa.array(["skipped", *values], string_type)
    column = pa.chunked_array([array[1:70], array[70:70], array[70:20_001], array[20_001:]])
    other_column = np.arange(len(values)) % 2

    def fit_model(X):
        return KModes(12, random_state=0).fit(X)

    actual = fit_model(convert(pa.table({"text": column, "other": other_column})))
    expected = fit_model(
        pd.DataFrame({"text": pd.Series(values, dtype=object), "other": other_column})
    )
    assert actual.cluster_centers_.tolist() == expected.cluster_centers_.tolist()
    assert np.array_equal(actual.labels_, expected.labels_)
