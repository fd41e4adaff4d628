"""Binary, ordinal, date, misspelled and unit-suffixed columns match their clean equivalents."""

import io
import unicodedata
from datetime import UTC, datetime, timedelta

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from containers import (
    CONTAINERS,
    ROW_COUNT,
    TRUE_LABELS,
    fit_in_batches,
    get_notes,
    get_roles,
    make_columns,
)
from numpy.testing import assert_allclose, assert_array_equal

from kentroid import KMedoids, KModes, KPrototypes, describe, outliers

RARE_MASK = np.arange(ROW_COUNT) % 50 == 49
GRADES = ["none", "low", "modest", "middle", "good", "high", "top"]
RANKS = 2 * TRUE_LABELS + np.random.default_rng(3).integers(3, size=ROW_COUNT)
DAYS = [
    datetime(2019, 1, 1) + timedelta(int(400 * TRUE_LABELS[row] + row)) for row in range(ROW_COUNT)
]
TIMESTAMPS = [day + timedelta(minutes=37 * row) for row, day in enumerate(DAYS)]
MASSES_KG = (60 + 10 * TRUE_LABELS + np.arange(ROW_COUNT) % 17 / 10).round(1)


def make_table(make_container=pd.DataFrame, **columns):
    return make_container(make_columns() | columns)


def fit_kprototypes(X, sample_weight=None, **options):
    return KPrototypes(3, random_state=0, **options).fit(X, sample_weight=sample_weight)


def fit_expecting_warning(X, message, fit=fit_kprototypes):
    with pytest.warns(UserWarning, match=message) as recorded_warnings:
        model = fit(X)
    assert len(recorded_warnings) == 1
    return model


def assert_equivalent_models(model, X, expected, clean):
    """Assert that `model` and `expected` give the same distances on `X` and on `clean`."""
    distances = expected.transform(clean)
    for estimator, rows in (model, X), (model, clean), (expected, X):
        assert_allclose(estimator.transform(rows), distances, rtol=1e-9)


@pytest.mark.parametrize("make_container", CONTAINERS)
@pytest.mark.parametrize("dtype", ["i1", "i8", "f4"])
def test_zero_one_column_is_boolean(make_container, dtype):
    X, clean = (
        make_table(make_container, flag=RARE_MASK.astype(dtype)),
        make_table(make_container, flag=RARE_MASK),
    )
    assert_equivalent_models(fit_kprototypes(X), X, fit_kprototypes(clean), clean)


def test_binary_inference_ignores_missing_and_zero_weight_values():
    X = make_table(flag=np.r_[np.nan, 7, RARE_MASK[2:]])
    assert get_roles(fit_kprototypes(X))["flag"] == "number"
    assert get_roles(fit_kprototypes(X, np.arange(ROW_COUNT) != 1))["flag"] == "category"


@pytest.mark.parametrize("missing", ["skip", "category"])
def test_count_column_starting_with_binary_values_is_numeric(missing):
    X = make_table(count=np.r_[np.nan, TRUE_LABELS[1:200] == 2, 3 * TRUE_LABELS[200:]])
    init = X[200:203]
    expected = fit_kprototypes(X, init=init, missing=missing)
    dask_model = fit_kprototypes(dd.from_pandas(X, npartitions=6), init=init, missing=missing)
    assert_allclose(dask_model.transform(X), expected.transform(X))
    incremental_models = [
        fit_in_batches(
            KPrototypes(3, init=X[1:4], gamma=50, missing=missing, categorical=categorical), X, 50
        )
        for categorical in (None, "home")
    ]
    assert get_roles(incremental_models[0])["count"] == "number"
    assert_allclose(incremental_models[0].transform(X), incremental_models[1].transform(X))


ORDINAL_TABLE_FACTORIES = {
    "pandas": lambda: make_table(grade=pd.Categorical.from_codes(RANKS, GRADES, True)),
    "polars": lambda: make_table(
        pl.DataFrame, grade=pl.Series(np.take(GRADES, RANKS), dtype=pl.Enum(GRADES))
    ),
    "arrow": lambda: make_table(
        pa.table, grade=pa.DictionaryArray.from_arrays(RANKS, GRADES, ordered=True)
    ),
}


@pytest.mark.parametrize("library", ORDINAL_TABLE_FACTORIES)
def test_ordered_categories_are_encoded_as_ranks(library):
    X, ranks = ORDINAL_TABLE_FACTORIES[library](), make_table(grade=RANKS)
    model, expected = fit_kprototypes(X), fit_kprototypes(ranks)
    for rows in X, make_table(grade=np.take(GRADES, RANKS)):
        assert_allclose(model.transform(rows), expected.transform(ranks))
    nearest_grades = [GRADES[round(mean)] for mean in expected.cluster_centers_[:, 3]]
    assert model.cluster_centers_[:, 3].tolist() == nearest_grades
    assert_array_equal(fit_kprototypes(X, init=model.cluster_centers_).labels_, model.labels_)
    assert fit_kprototypes(X, categorical=["home", "grade"]).is_categorical_[3]
    assert get_roles(fit_kprototypes(X, categorical="home"))["grade"] == "rank"
    assert "good" in str(list(describe(model, X)["grade"]))
    assert len(outliers(model, X)) == ROW_COUNT


def test_plot_labels_ranks_with_category_names():
    from matplotlib.figure import Figure

    from kentroid import plot

    X = ORDINAL_TABLE_FACTORIES["pandas"]()[["x", "grade"]]
    ax = plot.clusters(fit_kprototypes(X), X, ax=Figure().add_subplot())
    assert [label.get_text() for label in ax.get_yticklabels()] == GRADES


def test_ranks_with_dask_and_partial_fit():
    X = ORDINAL_TABLE_FACTORIES["pandas"]()
    expected = fit_kprototypes(X, init=X[:3]).transform(X)
    assert_allclose(
        fit_kprototypes(dd.from_pandas(X, npartitions=5), init=X[:3]).transform(X), expected
    )
    # The robust scale changes between batches, so only a linear scale gives equal means.
    options = {"init": X[:3], "scale": "standard"}
    model = fit_in_batches(KPrototypes(3, **options), X, 30)
    assert_allclose(model.transform(X), fit_kprototypes(X, **options).transform(X))
    model.partial_fit(X.assign(grade=X.grade.cat.add_categories("peak")))
    with pytest.raises(ValueError, match=r"'grade'.*lists all"):
        model.partial_fit(X.assign(grade=X.grade.cat.set_categories(["nil", *GRADES])))


DATE_FORMATS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m/%d/%y"),
    *("%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%d%b%Y", " %Y-%m-%d ", "%A, %B %d, %Y"),
]
TIMESTAMP_FORMATS = [
    "%Y-%m-%dT%H:%M:%S.%f",
    "%Y-%m-%d %H:%M",
    "%m/%d/%Y %I:%M %p",
    "%d.%m.%Y, %H:%M",
]


@pytest.mark.parametrize("template", DATE_FORMATS + TIMESTAMP_FORMATS)
def test_date_strings_are_parsed(template):
    times = DAYS if template in DATE_FORMATS else TIMESTAMPS
    X, clean = (
        make_table(joined=[timestamp.strftime(template) for timestamp in times]),
        make_table(joined=times),
    )
    model = fit_expecting_warning(X, "'joined': text read as dates.*categorical=")
    assert_equivalent_models(model, X, fit_kprototypes(clean), clean)
    assert model.predict(X[:1]) == model.labels_[0]


@pytest.mark.parametrize("make_container", CONTAINERS)
def test_date_strings_with_time_zones_and_missing_values(make_container):
    zones = [("Z", 0), ("+02:00", 2), (" -0500", -5), (" UTC", 0), ("+09", 9)] * (ROW_COUNT // 5)
    texts = [
        (timestamp + timedelta(hours=hours)).isoformat() + zone
        for timestamp, (zone, hours) in zip(TIMESTAMPS, zones, strict=True)
    ]
    X = make_table(make_container, at=["unknown", "", *texts[2:]])
    clean = make_table(
        at=[None, None, *(timestamp.replace(tzinfo=UTC) for timestamp in TIMESTAMPS[2:])]
    )
    model = fit_expecting_warning(X, "'at': text read as dates")
    assert_allclose(model.transform(X), fit_kprototypes(clean).transform(clean))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["01/02/2024", "03/04/2024"], "'01/02/2024', which may have the day or the month first"),
        (["13/02/2024", "02/14/2024"], "holds '02/14/2024'"),
        (["2024-01-05", "2024-01-06", "2024-02-30"], "holds '2024-02-30'"),
        (["2024-01-05", "2024-01-06", "soon"], "holds 'soon'"),
        (["25/12/55", "25/12/99"], "'25/12/55', whose century"),
        (["2024-01-05T10:00Z", "2024-01-05T10:00"], "with and without a time zone"),
    ],
)
def test_ambiguous_or_invalid_dates_error_names_column(values, message):
    X = make_table(when=(values * ROW_COUNT)[:ROW_COUNT])
    for rows in X, dd.from_pandas(X, npartitions=3):
        with pytest.raises(ValueError, match=f"'when'.*{message}"):
            fit_kprototypes(rows)
    assert fit_kprototypes(X, categorical=["home", "when"]).is_categorical_[3]


@pytest.mark.parametrize(
    "values",
    [
        ["1.2.3", "1.2.10", "2.1.12"],
        ["18-25", "26-35", "36-45"],
        ["5501-12", "5502-11", "6100-01"],
        ["2000-1", "2000-2", "2001-1"],
        [f"{year} Q{quarter}" for year in range(1980, 1995) for quarter in (2, 1, 4, 3)],
        ["3G", "4G", "5G"],
        ["1 year", "2 years", "3 years", "10+ years", "< 1 year"],
        ["1", "2", "3", "more"],
        ["May", "June", "July"],
    ],
)
def test_other_text_with_digits_remains_categorical(values):
    assert (
        get_roles(fit_kprototypes(make_table(code=(values * ROW_COUNT)[:ROW_COUNT])))["code"]
        == "category"
    )


def test_date_order_is_inferred_across_partitions():
    days = [day.replace(day=1 + row % 12) for row, day in enumerate(DAYS[:-1])] + [DAYS[14]]
    X, clean = (
        make_table(joined=[day.strftime("%m/%d/%Y") for day in days]),
        make_table(joined=days),
    )
    lazy = dd.from_pandas(X, npartitions=4)
    model = fit_expecting_warning(
        lazy, "month first", lambda rows: fit_kprototypes(rows, init=X[:3])
    )
    assert_allclose(model.transform(X), fit_kprototypes(clean, init=clean[:3]).transform(clean))


def test_init_accepts_date_strings():
    X = make_table(joined=TIMESTAMPS)
    model = fit_kprototypes(X)
    init = [[*center[:3], str(center[3])] for center in model.cluster_centers_]
    assert_array_equal(fit_kprototypes(X, init=init).labels_, model.labels_)


def vary_spelling(categories):
    formatters = [str, str, str, str, str.upper, " {} ".format, str.title]
    return [formatters[row % 7](category) for row, category in enumerate(categories)]


@pytest.mark.parametrize("make_container", CONTAINERS)
def test_spelling_variants_merge_into_one_category(make_container):
    categories = np.array(["café", "not-in-family", "no"])[TRUE_LABELS].tolist()
    variants = vary_spelling(categories)
    variants[21] = unicodedata.normalize("NFD", variants[21])
    variants[22] += "."
    X, clean = (
        make_table(make_container, kind=variants),
        make_table(make_container, kind=categories),
    )
    model, expected = fit_expecting_warning(X, "'kind': several spellings"), fit_kprototypes(clean)
    assert_equivalent_models(model, X, expected, clean)
    assert_array_equal(model.cluster_centers_, expected.cluster_centers_)


def test_spelling_variants_merge_across_partitions_and_batches():
    clean = make_table()
    X = clean.assign(home=[*clean.home[:150], *clean.home[150:].str.upper()])
    options = {"init": clean[:3], "scale": "standard"}
    expected = fit_kprototypes(clean, **options).transform(clean)
    for fit in (
        lambda rows: fit_kprototypes(dd.from_pandas(rows, npartitions=2), **options),
        lambda rows: fit_in_batches(KPrototypes(3, **options), rows, 50),
    ):
        assert_allclose(
            fit_expecting_warning(X, "'home': several spellings", fit).transform(X), expected
        )


def test_case_sensitive_and_declared_categories_are_not_merged():
    genes = pd.DataFrame({"gene": ["AA", "Aa", "aa", "type Aa", "type aa"]})
    declared = pd.DataFrame({"colour": ["red", "Red", "red ", "RED", "rEd"]}, dtype="category")
    for X in genes, declared:
        assert KModes(1).fit(X).inertia_ == 4


@pytest.mark.parametrize("make_container", CONTAINERS)
@pytest.mark.parametrize("template", ["{} kg", "{}kg", "{} °C", "{} m²", "{}"])
def test_numbers_with_units_and_missing_tokens(make_container, template):
    X = make_table(make_container, mass=["?", "Unknown", *map(template.format, MASSES_KG[2:])])
    clean = make_table(mass=np.r_[np.nan, np.nan, MASSES_KG[2:]])
    model = fit_expecting_warning(X, "'mass': text read as numbers")
    assert_allclose(model.transform(X), fit_kprototypes(clean).transform(clean))
    assert "numbers" in get_notes(model)["mass"]


def test_units_with_gower_dask_and_small_batches():
    X, clean = (
        make_table(mass=[f"{mass} kg".replace(".", ",") for mass in MASSES_KG]),
        make_table(mass=MASSES_KG),
    )
    gower_model = KMedoids(3, metric="gower", random_state=0)
    expected = gower_model.fit(clean).transform(clean)
    assert_allclose(fit_expecting_warning(X, "'kg'", gower_model.fit).transform(X), expected)
    expected = fit_kprototypes(clean, init=clean[:3]).transform(clean)
    lazy = dd.from_pandas(X, npartitions=3)
    assert_allclose(
        fit_expecting_warning(lazy, "'kg'", lambda X: fit_kprototypes(X, init=clean[:3])).transform(
            X
        ),
        expected,
    )
    model = fit_expecting_warning(
        X[:30], "'kg'", lambda rows: fit_in_batches(KPrototypes(1), rows, 1)
    )
    assert model.cluster_centers_[0, 3] == pytest.approx(MASSES_KG[:30].mean())


@pytest.mark.parametrize(
    ("template", "invalid_text"),
    [("{}", "heavy"), ("{}", "-"), ("{} kg", "150 lb"), ("{}k", "500")],
)
def test_numbers_mixed_with_other_text_raise(template, invalid_text):
    X = make_table(
        mass=[
            invalid_text if row % 4 == 0 else template.format(MASSES_KG[row])
            for row in range(ROW_COUNT)
        ]
    )
    with pytest.raises(ValueError, match=f"'mass'.*'{invalid_text}'"):
        fit_kprototypes(X)


@pytest.mark.parametrize("estimator_class", [KModes, KPrototypes])
@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv])
@pytest.mark.parametrize("separator", ";\t|")
def test_unsplit_csv_lines_raise(estimator_class, read_csv, separator):
    X = read_csv(io.BytesIO(make_table().to_csv(sep=separator, index=False).encode()))
    with pytest.raises(ValueError, match="never split"):
        estimator_class(3).fit(X)


def test_totals_row_warns():
    X = make_table(mass=np.r_[MASSES_KG[:-1], MASSES_KG[:-1].sum()])
    fit_expecting_warning(X, "'mass': the last row is the sum")


def test_kmodes_warns_on_continuous_columns():
    fit_expecting_warning(make_table(), "'x', 'y': measurements.*KPrototypes", KModes(3).fit)


@pytest.mark.parametrize(
    ("fit_values", "predict_values"),
    [
        ([10001, 20002, 30003], ["10001", "20002", "30003"]),
        (["01001", "20002", "30003"], [1001, 20002, 30003]),
        (["ä", "b", "c"], ["ä".encode(), b"b", b"c"]),
        ([b"a", b"b", b"c"], ["a", "b", "c"]),
        ([0.1, 0.2, 0.3], np.float32([0.1, 0.2, 0.3])),
        (np.float32([0.1, 0.2, 0.3]), [0.1, 0.2, 0.3]),
        ([True, False, True], ["true", "False", "1"]),
        (DAYS[:3], [f"{day:%Y-%m-%d}" for day in DAYS[:3]]),
    ],
)
def test_categorical_column_dtype_change_after_fit(fit_values, predict_values):
    X, changed = (
        make_table(code=pd.Series(values).take(TRUE_LABELS).to_numpy())
        for values in (fit_values, predict_values)
    )
    model = fit_kprototypes(X, categorical=["home", "code"])
    assert_array_equal(model.transform(changed), model.transform(X))
    assert_allclose(model.partial_fit(changed).transform(changed), model.transform(X))


def test_mostly_unseen_categories_warn():
    X = ORDINAL_TABLE_FACTORIES["pandas"]()
    model = fit_kprototypes(X)
    for name in "home", "grade":
        with pytest.warns(UserWarning, match=f"'{name}'.*100% of its values, such as 'other'"):
            model.predict(X.assign(**{name: "other"}))
    model.predict(X.assign(home=X.home.replace("rent", "other")))
    model.predict(X[:3].assign(home="other"))


@pytest.mark.parametrize("first_amount", [75, 4253])
def test_unit_is_detected_when_first_value_lacks_digits_zero_and_one(first_amount):
    amounts = np.arange(first_amount, first_amount + 25).repeat(4)
    X = pd.DataFrame({"mass": [f"{mass} kg" for mass in amounts]})
    with pytest.warns(UserWarning, match="unit 'kg'"):
        model = KPrototypes(1, scale="standard").fit(X)
    assert model.cluster_centers_.item() == pytest.approx(first_amount + 12)
