import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

from kentroid import KMeans, KMedoids, KModes, KPrototypes, representatives

TRUE_LABELS = np.arange(300) % 3
POINTS = np.random.default_rng(0).normal(size=(300, 3)) + 6 * np.eye(3)[TRUE_LABELS]
X_NUMERIC = pd.DataFrame(POINTS, np.arange(300) + 1000, ["a", "b", "c"])
X_MIXED = X_NUMERIC.assign(kind=np.array(["x", "y", "z"])[TRUE_LABELS])


def find_nearest_rows(model, X, count):
    distances, labels = model.transform(X).min(1), model.predict(X)
    order = np.lexsort((distances, labels))
    return np.concatenate([order[labels[order] == label][:count] for label in np.unique(labels)])


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize(
    ("model", "frame"),
    [
        (KMeans(3), X_NUMERIC),
        (KMedoids(3, metric="gower"), X_MIXED),
        (KModes(3), X_MIXED[["kind"]]),
        (KPrototypes(3), X_MIXED),
    ],
)
def test_nearest_rows_are_returned_with_values(model, frame, convert):
    X = convert(frame.reset_index(drop=True))
    result = representatives(model.set_params(random_state=0).fit(X), X, 4)
    assert type(result) is type(X)
    table = nw.from_native(result).to_pandas()
    assert list(table) == ["cluster", "row", "distance", *frame]
    assert_array_equal(table["row"], find_nearest_rows(model, X, 4))
    assert_array_equal(table["cluster"], np.repeat([0, 1, 2], 4))
    assert_array_equal(table[list(frame)], frame.iloc[table["row"]])
    assert_allclose(table["distance"], model.transform(X).min(1)[table["row"]], atol=1e-9)


def test_index_is_preserved_and_colliding_name_gets_suffix():
    X = X_NUMERIC.rename(columns={"a": "cluster"}).set_axis(X_NUMERIC.index // 2)
    result = representatives(KMeans(3, random_state=0).fit(X), X)
    assert_array_equal(result.index, X.index[result["row"]])
    assert_array_equal(result["cluster_"], X["cluster"].iloc[result["row"]])


@pytest.mark.parametrize("X", [POINTS, POINTS.tolist(), sparse.csr_array(POINTS), pdist(POINTS)])
def test_medoid_ranks_first(X):
    model = KMedoids(3, metric="precomputed" if np.ndim(X) == 1 else "euclidean", random_state=0)
    assert_array_equal(representatives(model.fit(X), X, 1)["row"], model.medoid_indices_)


def test_list_rows_and_documents_are_returned():
    rows = [[20, "rent"], [22, "rent"], [24, "rent"], [60, "own"]]
    result = representatives(KPrototypes(2, init=[rows[0], rows[3]]).fit(rows), rows, 1)
    assert result[["0", "1"]].to_numpy().tolist() == [[22, "rent"], [60, "own"]]
    texts = ["cat purrs", "cat naps", "cat", "dog barks", "dog digs", "dog"]
    pipeline = make_pipeline(TfidfVectorizer(), KMeans(2, random_state=0)).fit(texts)
    assert set(representatives(pipeline, texts, 1)["item"]) == {"cat", "dog"}


def test_rows_with_missing_values_are_not_preferred():
    X = X_MIXED.copy()
    X.iloc[:9, :3] = np.nan
    assert representatives(KPrototypes(3, random_state=0).fit(X), X).notna().all(axis=None)


def test_small_and_empty_clusters():
    model = KMeans(3, random_state=0).fit(X_NUMERIC)
    assert sorted(representatives(model, X_NUMERIC[:2], 5)["row"]) == [0, 1]
    with pytest.raises(ValueError, match="'n' parameter"):
        representatives(model, X_NUMERIC, 0)
