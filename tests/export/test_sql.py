"""``to_sql`` queries on real databases return the same labels as ``predict``."""

import warnings

import numpy as np
import pandas as pd
import pytest
import sqlglot
from databases import open_database

from kentroid import KMeans, KMedoids, KModes, KPrototypes, load


@pytest.fixture(scope="module", params=["duckdb", "sqlite", "postgres"])
def database(request):
    with open_database(request.param) as instance:
        yield instance


def make_numeric_frame(row_count=200, column_count=4, seed=0):
    values = np.random.default_rng(seed).normal(size=(row_count, column_count))
    return pd.DataFrame(values).add_prefix("x")


def make_customers(row_count=300, seed=0):
    rng = np.random.default_rng(seed)
    grades = ["low", "middle", "high", "top"]
    X = pd.DataFrame(
        {
            "spend": np.exp(2 * rng.normal(size=row_count)) * (rng.random(row_count) < 0.8),
            "age": rng.integers(18, 90, row_count),
            "height": rng.standard_t(2, size=row_count).astype("f4"),
            "joined": pd.Timestamp("2020")
            + pd.to_timedelta(rng.integers(10**8, size=row_count), "s"),
            "seen": pd.date_range("2024-03-01", periods=row_count, freq="7h", tz="Europe/Paris"),
            "home": rng.choice(["rent", "own", "with family"], row_count),
            "grade": pd.Categorical(rng.choice(grades, row_count), grades, ordered=True),
            "member": rng.random(row_count) < 0.4,
            "flag": rng.integers(2, size=row_count),
        }
    )
    for name in ("spend", "height", "joined", "home", "grade"):
        X.loc[rng.random(row_count) < 0.1, name] = None
    return X


def assert_same_labels(database, model, X, table="rows"):
    with warnings.catch_warnings(action="ignore"):
        expected, costs = model.predict(X), model.transform(X)
    database.write_table(X, table)
    actual = np.array(database.query_labels(model, table))
    mismatches = np.flatnonzero(actual != expected)
    assert min(actual[mismatches].min(initial=0), expected[mismatches].min(initial=0)) >= 0
    # Labels may differ only where the costs are tied up to rounding.
    tied_costs = [costs[mismatches, labels[mismatches]] for labels in (actual, expected)]
    np.testing.assert_allclose(*tied_costs, rtol=1e-12)


NUMERIC_MODELS = [
    KMeans(7),
    KMeans(1),
    KMeans(7, metric="cosine"),
    *(KMedoids(7, metric=name) for name in ("sqeuclidean", "manhattan", "chebyshev", "cosine")),
    KMedoids(7, feature_weights=[1, 0, 9, 2]),
    KMedoids(7, metric="minkowski", metric_params={"p": 3}, feature_weights=[1, 0, 9, 2]),
]
MIXED_MODELS = [
    KPrototypes(6),
    KPrototypes(6, scale="range", missing="category", feature_weights={"age": 3, "seen": 0}),
    KPrototypes(6, prototype="frequencies", feature_weights="auto"),
    KMedoids(12, metric="gower", feature_weights={"home": 2}),
]


@pytest.mark.parametrize("model", NUMERIC_MODELS + MIXED_MODELS, ids=str)
def test_labels_match_predict(database, model):
    X, X_new = (make_numeric_frame(seed=seed) for seed in (0, 1))
    X_new.iloc[0] = 0
    if model in MIXED_MODELS:
        X, X_new = make_customers(), make_customers(seed=1)
        X_new.loc[:5, "home"] = "boat"
        X_new.loc[6:9, "spend"] = [-5, 1e-9, 1e12, -1e12]
    model = model.set_params(random_state=0).fit(X)
    assert_same_labels(database, model, X_new)
    labels_without_offsets = model.predict(X_new)
    model.offsets_ = np.linspace(0, 0.3, model.n_clusters)
    assert model.n_clusters == 1 or (model.predict(X_new) != labels_without_offsets).any()
    database.write_table(X_new)
    assert database.query_labels(model) == model.predict(X_new).tolist()


@pytest.mark.parametrize("prototype", ["modes", "frequencies"])
def test_ties_and_rows_with_only_missing_or_unseen_values(database, prototype):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.choice(list("uvw"), 99), "b": rng.integers(3, size=99) / 2})
    model = KModes(4, prototype=prototype, random_state=0).fit(X)
    X_new = pd.concat([X, pd.DataFrame({"a": [None, "new", "u"], "b": [np.nan, 7, 7]})])
    database.write_table(X_new)
    with pytest.warns(UserWarning, match="label -1"):
        assert database.query_labels(model) == model.predict(X_new).tolist()


@pytest.mark.parametrize("model", [KMeans(3), KMedoids(3, metric="chebyshev")], ids=str)
def test_row_rejected_by_predict_gets_null(database, model):
    X = make_numeric_frame(20)
    expected = model.fit(X).labels_.tolist()
    X.iloc[4, 2], expected[4] = np.nan, None
    database.write_table(X)
    assert database.query_labels(model) == expected


def test_quotes_backslashes_and_comment_markers_are_escaped(database):
    texts = [
        "it's",
        'a "b"',
        "back\\",
        "\\'; DROP TABLE rows; --",
        "/* c */",
        "`d`",
        "é\nè",
        "$$ :x",
    ]
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.choice(texts, 60) for name in texts})
    for model in (KModes(5, prototype="frequencies"), KMedoids(5, metric="hamming")):
        assert_same_labels(database, model.fit(X), X, 'it\'s "my" table; --')


def test_spelling_variants_match_predict(database):
    X = pd.DataFrame({"home": ["rent", "Élan vital", "Aa", "aa"] * 5})
    model = KModes(4).fit(X)
    X_new = pd.DataFrame({"home": [" RENT", "rEnt ", "ÉLAN VITAL", " aa", "Aa ", "AA"]})
    assert_same_labels(database, model, X_new)


def test_fifty_clusters_and_forty_columns(database):
    X = make_numeric_frame(150, 40).map(np.exp)
    X = X.assign(
        **{
            name: (X[name] * 2).clip(0, 5).astype(int).map("abcdef".__getitem__)
            for name in X.columns[:15]
        }
    )
    assert_same_labels(database, KPrototypes(50, prototype="frequencies").fit(X), X)


def test_many_clusters_with_unnamed_columns(database):
    X = make_numeric_frame(300, 2)
    model = KMeans(140).fit(X.to_numpy())
    database.write_table(X)
    assert database.query_labels(model) == model.labels_.tolist()


def test_query_preserves_table_columns(database):
    X = make_numeric_frame(9)
    database.write_table(X.assign(note="kept"))
    cursor = database.connection.execute(KMeans(2).fit(X).to_sql("rows", dialect=database.dialect))
    assert [column[0] for column in cursor.description] == ["position", *X, "note", "cluster"]


@pytest.mark.parametrize("timezone", [None, "Europe/Paris"])
def test_time_categories(database, timezone):
    days = pd.date_range("2024-03-29", periods=4, tz=timezone)
    X = pd.DataFrame({"day": days.repeat(5)})
    assert_same_labels(database, KModes(4).fit(X), X)


@pytest.mark.parametrize(
    ("categories", "message"), [(["a", 1.5], "several types"), ([b"a", b"b"], "no literal")]
)
def test_category_without_common_literal_type_raises(categories, message):
    model = KModes(2).fit(pd.DataFrame({"code": categories * 3}))
    with pytest.raises(ValueError, match=f"'code'.*{message}"):
        model.to_sql("rows")


def test_durations(database):
    X = pd.DataFrame({"wait": pd.to_timedelta(np.arange(30) ** 2, "h")})
    model = KPrototypes(3).fit(X)
    if database.dialect != "sqlite":
        return assert_same_labels(database, model, X)
    with pytest.raises(ValueError, match=r"'wait'.*no durations"):
        model.to_sql("rows", dialect="sqlite")


@pytest.mark.parametrize("dialect", ["spark", "bigquery", "snowflake", "mysql"])
def test_other_dialects_parse_and_preserve_literals(dialect):
    X = make_customers().assign(home=["back\\", "it's", "-- x"] * 100)
    query = KPrototypes(3).fit(X).to_sql("shop.customers", dialect=dialect)
    (tree,) = sqlglot.parse(query, dialect)
    assert set(X.home) <= {literal.this for literal in tree.find_all(sqlglot.exp.Literal)}


def test_query_omits_singleton_categories():
    X = make_customers().assign(note=[f"person {row}" if row < 9 else "none" for row in range(300)])
    assert "person" not in KPrototypes(3, random_state=0).fit(X).to_sql("rows")


@pytest.mark.parametrize("metric", ["jaccard", "correlation", lambda a, b: abs(a - b).sum()])
def test_non_separable_metric_raises(metric):
    with pytest.raises(ValueError, match="column by column"):
        KMedoids(1, metric=metric).fit(make_numeric_frame(9)).to_sql("rows")


def test_column_parsed_from_text_raises():
    X = pd.DataFrame({"mass": [f"{60 + row} kg" for row in range(30)]})
    with pytest.warns(UserWarning, match="mass"):
        model = KPrototypes(2).fit(X)
    with pytest.raises(ValueError, match=r"'mass'.*parsed"):
        model.to_sql("rows")


def fit_on_date_strings(date_format):
    days = pd.Timestamp("2018-01-05 10:00") + pd.to_timedelta(np.arange(90) % 30 * 37, "D")
    X = pd.DataFrame({"issued": days.strftime(date_format), "x": np.arange(90.0) % 7})
    with pytest.warns(UserWarning, match="issued"):
        return X, KPrototypes(3, random_state=0).fit(X)


@pytest.mark.parametrize("date_format", ["%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S+02:00"])
def test_iso_date_strings(database, date_format):
    X, model = fit_on_date_strings(date_format)
    assert_same_labels(database, model, X)


@pytest.mark.parametrize(
    "date_format",
    [
        *("%b-%Y", "%B %Y", "%Y-%m", "%d %b %Y", "%b %d, %Y", "%Y/%m/%d", "%d.%m.%Y"),
        *("%Y-%m-%d %H:%M:%S+0200", "%Y-%m-%d %H:%M:%S+02", "%Y-%m-%d %I:%M %p"),
    ],
)
def test_non_iso_date_strings_raise(date_format, tmp_path):
    X, model = fit_on_date_strings(date_format)
    model.partial_fit(X).save(tmp_path / "model.json")
    for estimator in model, load(tmp_path / "model.json"):
        with pytest.raises(ValueError, match=r"'issued'.*parsed"):
            estimator.to_sql("rows", dialect="sqlite")
