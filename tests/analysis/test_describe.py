import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from kentroid import KMeans, KMedoids, KModes, KPrototypes, describe

RNG, TRUE_LABELS = np.random.default_rng(0), np.repeat([0, 1], [120, 80])
PEOPLE = pd.DataFrame(
    {
        "age": RNG.normal(25 + 40 * TRUE_LABELS, 3),
        "visits": RNG.normal(5, 1, 200),
        "band": np.array(["$10-$20", "$20-$30"])[TRUE_LABELS],
        "joined": pd.Timestamp("2020")
        + pd.to_timedelta(TRUE_LABELS * 900 + np.arange(200) % 7, "D"),
        "left": RNG.random(200) < 0.1 + 0.6 * TRUE_LABELS,
    }
)
X_NUMERIC = PEOPLE[["age", "visits"]]
FRAME_CONVERTERS = [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas]


@pytest.mark.parametrize("convert", FRAME_CONVERTERS)
@pytest.mark.parametrize(
    ("model", "used_columns"),
    [
        (KMeans(2, random_state=0), ["age", "visits"]),
        (KMedoids(2, metric="gower", random_state=0), ["age", "band", "joined"]),
        (KModes(2, random_state=0), ["band"]),
        (KPrototypes(2, random_state=0), ["age", "band", "joined"]),
    ],
)
def test_matches_groupby_including_unused_columns(model, used_columns, convert):
    X = convert(PEOPLE)
    result = describe(model.fit(convert(PEOPLE[used_columns])), X)
    assert type(result) is type(X)
    table, grouped = nw.from_native(result).to_pandas(), PEOPLE.groupby(model.labels_)
    np.testing.assert_array_equal(table["size"], grouped.size())
    np.testing.assert_allclose(table["share"], grouped.size() / 200)
    np.testing.assert_allclose(table[["age", "visits"]], grouped[["age", "visits"]].mean())
    assert (table["joined"] - grouped["joined"].mean()).abs().max() <= pd.Timedelta("1s")
    older_cluster = table.loc[model.labels_[-1]]
    assert older_cluster["band"] == "$20-$30 100% (all 40%)"
    overall = PEOPLE["left"].mean()
    rates = [f"True {rate:.0%} (all {overall:.0%})" for rate in grouped["left"].mean()]
    assert table["left"].tolist() == rates
    assert set(older_cluster["set_apart"].split(", ")) == {
        "age high",
        "joined late",
        "band = $20-$30",
    }
    assert list(table)[-2] == "visits"


@pytest.mark.parametrize("convert", FRAME_CONVERTERS)
def test_long_format_is_numeric(convert):
    model = KMeans(2, random_state=0).fit(X_NUMERIC)
    table = nw.from_native(describe(model, convert(PEOPLE), long=True)).to_pandas()
    older_cluster = table[table["cluster"] == model.labels_[-1]].set_index("column")
    age = PEOPLE["age"]
    assert len(table) == 10
    assert older_cluster.loc["band", ["level", "value", "overall"]].tolist() == ["$20-$30", 1, 0.4]
    assert pd.isna(older_cluster.loc["age", "level"])
    effect = (age[120:].mean() - age.mean()) / age.std(ddof=0)
    assert older_cluster.loc["age", "effect"] == pytest.approx(effect)


def test_narrow_display_includes_set_apart():
    model = KPrototypes(2, random_state=0).fit(PEOPLE)
    assert "joined late" in describe(model, PEOPLE).to_string(max_cols=2)
    compact = describe(model, PEOPLE, max_columns=0)
    assert list(compact) == ["cluster", "size", "share", "set_apart"]
    assert max(map(len, compact.to_string().splitlines())) <= 80


@pytest.mark.parametrize("convert", [np.asarray, np.ndarray.tolist, sparse.csr_array])
def test_unnamed_columns(convert):
    X = convert(X_NUMERIC.to_numpy())
    model = KMeans(2, random_state=0).fit(X)
    table = describe(model, X)
    np.testing.assert_allclose(table[["0", "1"]], model.cluster_centers_)
    assert set(table["set_apart"]) == {"column 0 low", "column 0 high"}


@pytest.mark.parametrize("X", [pdist(X_NUMERIC), squareform(pdist(X_NUMERIC))])
def test_precomputed_metric_reports_medoids(X):
    model = KMedoids(2, metric="precomputed", random_state=0).fit(X)
    np.testing.assert_array_equal(describe(model, X)["medoid"], model.medoid_indices_)
    assert len(describe(model, X, long=True)) == 0


def test_pipeline_is_described_in_original_units():
    pipeline = make_pipeline(StandardScaler(), KMeans(2, random_state=0)).fit(X_NUMERIC)
    expected = X_NUMERIC.groupby(pipeline[-1].labels_)["age"].mean()
    np.testing.assert_allclose(describe(pipeline, X_NUMERIC)["age"], expected)


@pytest.mark.parametrize("convert", [list, pd.Series])
def test_documents_are_described_by_terms(convert):
    texts = convert(["cat purrs", "cat naps", "dog barks", "dog digs"] * 3)
    model = KMeans(2, metric="cosine", random_state=0)
    table = describe(make_pipeline(TfidfVectorizer(), model).fit(texts), texts)
    assert "cat high" in table["set_apart"][model.labels_[0]]


@pytest.mark.parametrize("convert", FRAME_CONVERTERS)
def test_missing_values_are_skipped_and_unlabeled_rows_counted(convert):
    frame = PEOPLE.drop(columns="left")
    frame = frame.mask(np.random.default_rng(1).random(frame.shape) < 0.1).reindex(range(203))
    with pytest.warns(UserWarning, match="label -1"):
        model = KPrototypes(2, random_state=0).fit(frame)
    with pytest.warns(UserWarning, match="label -1"):
        table = nw.from_native(describe(model, convert(frame))).to_pandas()
    assert table.iloc[-1][["cluster", "size"]].tolist() == [-1, 3]
    np.testing.assert_allclose(table["age"], frame.groupby(model.labels_)["age"].mean()[[0, 1, -1]])


def test_empty_cluster_is_listed():
    model = KPrototypes(2, random_state=0).fit(PEOPLE)
    assert sorted(describe(model, PEOPLE[:10])["size"]) == [0, 10]


def test_colliding_column_names_get_suffix():
    X = X_NUMERIC.set_axis(["size", "set_apart"], axis=1)
    assert {"size_", "set_apart_"} < set(describe(KMeans(2, random_state=0).fit(X), X))


@pytest.mark.parametrize("values", [np.inf, [[1]] * 200])
def test_invalid_unused_column_is_excluded(values):
    model = KMeans(2, random_state=0).fit(X_NUMERIC)
    with pytest.warns(UserWarning, match="'odd' is left out"):
        assert "odd" not in describe(model, X_NUMERIC.assign(odd=values))


def test_unused_class_column_separates_mushroom_clusters(load_dataset):
    model = KModes(2, random_state=0).fit(load_dataset("mushroom"))
    table = describe(model, load_dataset("mushroom", with_class=True), long=True)
    assert (table[table["column"] == "class"]["value"] > 0.8).all()


def test_invalid_argument_error_names_parameter():
    model = KMeans(2, random_state=0).fit(X_NUMERIC)
    for name, value in [("long", "yes"), ("max_columns", -1), ("model", StandardScaler())]:
        with pytest.raises(TypeError, match=name):
            describe(**{"model": model, "X": X_NUMERIC, name: value})
    with pytest.raises(ValueError, match="visits"):
        describe(model, PEOPLE[["age"]])
    with pytest.raises(NotFittedError):
        describe(KMeans(), X_NUMERIC)


def test_sample_weight_equals_repeated_rows():
    X = PEOPLE.assign(income=np.exp(PEOPLE["visits"]))
    model, weights = KPrototypes(2, random_state=0).fit(X), np.arange(200) % 4
    repeated = X.loc[X.index.repeat(weights)]
    for long in (False, True):
        actual = describe(model, X, sample_weight=weights, long=long)
        expected = describe(model, repeated, long=long)
        pd.testing.assert_frame_equal(actual, expected, check_dtype=False)


def test_skewed_column_reports_medians_despite_outliers():
    income = pd.Series(np.random.default_rng(1).lognormal(10 + 2 * TRUE_LABELS, 0.5))
    income[:2] = 1e12
    model, X = KMeans(2, random_state=0).fit(X_NUMERIC), X_NUMERIC.assign(income=income)
    table, medians = describe(model, X), income.groupby(model.labels_).median()
    np.testing.assert_allclose(table["income_median"], medians)
    assert "age_median" not in table
    assert "income high" in table["set_apart"][model.labels_[-1]]
    long_table = describe(model, X, long=True)
    np.testing.assert_allclose(long_table[long_table["column"] == "income"]["median"], medians)


@pytest.mark.parametrize("convert", FRAME_CONVERTERS)
def test_about_table_is_profiled_as_extra_columns(convert):
    model = KMeans(2, random_state=0).fit(X_NUMERIC)
    result = describe(model, X_NUMERIC, about=convert(PEOPLE.drop(columns=list(X_NUMERIC))))
    pd.testing.assert_frame_equal(result, describe(model, PEOPLE))


@pytest.mark.parametrize("convert", [list, np.array, pd.Series, pl.Series, pa.array])
def test_embeddings_are_described_by_about_texts(convert):
    topics = ["the parcel is late again", "my card was charged twice"]
    texts = [f"Ticket {row}: {topics[group]}" for row, group in enumerate(TRUE_LABELS)]
    vectors = np.random.default_rng(0).normal(size=(200, 64)) + 2 * TRUE_LABELS[:, None]
    model = KMeans(2, random_state=0).fit(vectors)
    table = describe(model, vectors, about=convert(texts))
    assert list(table) == ["cluster", "size", "share", "about", "set_apart"]
    terms, example = table["about"][model.labels_[0]].split("; ")
    assert set(terms.split(", ")) == {"parcel", "late"}
    nearest_index = model.transform(vectors)[:, model.labels_[0]].argmin()
    assert example == f'"{texts[nearest_index]}"'
    assert "card" in table["set_apart"][model.labels_[-1]]


def test_identifiers_are_excluded_from_set_apart():
    model = KMeans(2, random_state=0).fit(X_NUMERIC)
    table = describe(
        model, X_NUMERIC.assign(email=[f"user{row}@example.org" for row in range(200)])
    )
    assert not table["set_apart"].str.contains("email").any()


def test_string_medoids_are_reported():
    strings = ["aaaa", "aaab", "aaba", "zzzz", "zzzy", "zyzz"]
    model = KMedoids(2, metric=lambda a, b: sum(map(str.__ne__, a, b)), random_state=0).fit(strings)
    assert set(describe(model, strings)["medoid"]) == {"aaaa", "zzzz"}


def test_tied_row_fraction():
    X = np.random.default_rng(0).integers(3, size=(300, 4))
    model = KModes(3, random_state=0).fit(X)
    mismatches = np.sort((X[:, None] != model.cluster_centers_).sum(2))
    expected = pd.Series(mismatches[:, 0] == mismatches[:, 1]).groupby(model.labels_).mean()
    assert expected.max() > 0.2
    np.testing.assert_allclose(describe(model, X)["tied"], expected)


def test_pandas_repr_does_not_truncate_text():
    X = PEOPLE.add_prefix("the_customer_")
    with pd.option_context("display.width", 100, "display.max_columns", 8):
        text = repr(describe(KPrototypes(2, random_state=0).fit(X), X, max_columns=2))
    assert "..." not in text


def test_about_length_mismatch_raises():
    with pytest.raises(ValueError, match="each of the 200 rows of X, not 2"):
        describe(KMeans(2, random_state=0).fit(X_NUMERIC), X_NUMERIC, about=["a", "b"])


def test_date_strings_are_profiled_as_dates():
    model = KMeans(2, random_state=0).fit(X_NUMERIC)
    as_text = describe(model, X_NUMERIC, about=PEOPLE[["joined"]].astype(str))
    pd.testing.assert_frame_equal(as_text, describe(model, X_NUMERIC, about=PEOPLE[["joined"]]))
