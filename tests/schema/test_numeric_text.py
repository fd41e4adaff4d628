"""Numeric strings are parsed or rejected, and never implicitly treated as categories."""

import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from kentroid import KModes, KPrototypes

FRAME_CONSTRUCTORS = [pd.DataFrame, pl.DataFrame, pa.table]
NUMBER_FORMATS = [
    (["12.5", " 3 ", "-.5", "1e3"], [12.5, 3, -0.5, 1000]),
    (["12,5", "3", "-0,25", "1,5E-2"], [12.5, 3, -0.25, 0.015]),
    (["0,125", "1,200"], [0.125, 1.2]),
    (["$1,200", "$15", "-$3", "$-4"], [1200, 15, -3, -4]),
    (["1,234,567.5", "1,000", "12,34,567"], [1234567.5, 1000, 1234567]),
    (["1.234,50 €", "1.000 €", "EUR 7"], [1234.5, 1000, 7]),
    (["1 234,5", "2\u00a0000", "3\u202f000,25"], [1234.5, 2000, 3000.25]),
    (["CHF 1'234.50", "Fr. 2’000"], [1234.5, 2000]),
    (["(12.5)", "3.5-", "−4", "($5)", "$  (6.00)"], [-12.5, -3.5, -4, -5, -6]),
    (["12%", "7.5 %"], [12, 7.5]),
    (["R$ 1.200,00", "kr. 5,50"], [1200, 5.5]),
    (["'12", "\u200e13", "14\t"], [12, 13, 14]),
    (["\uff11\uff0c\uff12\uff10\uff10\uff0e\uff15", "\uffe5\uff13"], [1200.5, 3]),
    (["\u0661\u0662\u066b\u0665", "\u0663"], [12.5, 3]),
]


def parse_numbers(X):
    """Return the values parsed from `X`, recovered from their distances to a center at -100."""
    model = KPrototypes(1, categorical=[], scale=None).fit(X)
    model.cluster_centers_ = np.array([[-100.0]])
    return np.sqrt(model.transform(X)[:, 0]) - 100


@pytest.mark.parametrize("make_frame", FRAME_CONSTRUCTORS)
@pytest.mark.parametrize(("texts", "expected"), NUMBER_FORMATS)
def test_number_formats(make_frame, texts, expected):
    X = make_frame({"price": texts})
    with pytest.raises(ValueError, match=r"'price'.*convert.*list the column in categorical="):
        KPrototypes(1).fit(X)
    assert_allclose(parse_numbers(X), expected)
    assert KPrototypes(1, categorical="price").fit(X).inertia_ == len(texts) - 1
    assert KModes(1).fit(X).inertia_ == len(texts) - 1


@pytest.mark.parametrize("missing_token", [None, "", "  ", "NA", "n/a", "NULL", "nan"])
def test_missing_tokens_do_not_affect_numeric_detection(missing_token):
    X = pd.DataFrame({"price": ["1,5", "2,5", *[missing_token] * 20], "age": 1})
    with pytest.raises(ValueError, match="look like numbers"):
        KPrototypes(1).fit(X)
    assert KPrototypes(1, categorical=[]).fit(X).cluster_centers_[0, 0] == 2


@pytest.mark.parametrize("placeholder", ["?", "-", "—", ".", "#DIV/0!", "#VALUE!"])
def test_placeholders_are_ignored_in_detection_and_rejected_in_parsing(placeholder):
    X = pd.DataFrame({"price": ["1.5", "2.5", *[placeholder] * 5]})
    with pytest.raises(ValueError, match="look like numbers"):
        KPrototypes(1).fit(X)
    with pytest.raises(ValueError, match="'price' is read as numbers, but holds"):
        parse_numbers(X)


@pytest.mark.parametrize("row_count", [10, 40_000])
def test_numeric_detection_threshold_is_ninety_percent(row_count):
    values = [f"{row},5" if row >= row_count // 10 else f"word{row}" for row in range(row_count)]
    with pytest.raises(ValueError, match="look like numbers"):
        KPrototypes(1).fit(pd.Series(values))
    assert KPrototypes(1).fit(pd.Series([*values, "word"])).is_categorical_.all()


@pytest.mark.parametrize(
    "text", ["A12", "18-25", "2024-01-05", "1.2.3", "10+", "(12", "--5", "10²", "1\x002", "\ud800"]
)
def test_non_numeric_text_is_categorical(text):
    assert KPrototypes(1).fit([[text], [text]]).is_categorical_.all()
    with pytest.raises(ValueError, match="is read as numbers, but holds"):
        parse_numbers([["1"], [text]])


def test_categorical_dtype_skips_numeric_detection():
    assert KPrototypes(1).fit(pd.Series(["1", "2"], dtype="category")).is_categorical_.all()


def test_strings_mixed_with_numeric_objects():
    rows = [[1.5], ["2,5"], [Decimal(3)], [4], [b"5"]]
    with pytest.raises(ValueError, match="look like numbers"):
        KPrototypes(1).fit(rows)
    assert_allclose(parse_numbers(rows), [1.5, 2.5, 3, 4, 5])


def test_ambiguous_decimal_separator_raises():
    with pytest.raises(ValueError, match=r"'1,200', which may mean 1200 or 1\.2"):
        parse_numbers([["1,200"], ["15"]])
    with pytest.raises(ValueError, match="is read as numbers, but holds"):
        parse_numbers([["1,5"], ["2.5"]])


@pytest.mark.parametrize(
    ("texts", "label"), [(["1,5", "1.200,5"], 0), (["1.5", "1,200.5"], 1), (["$1", "$1,200"], 1)]
)
def test_fitted_decimal_separator_applies_to_single_row(texts, label):
    rows = [[text] for text in texts]
    assert KPrototypes(2, categorical=[], init=rows).fit(rows).predict([["1,200"]]) == label


@pytest.mark.parametrize("text", ["inf", "1e999", "1,5e999"])
def test_infinity_in_text_raises(text):
    with pytest.raises(ValueError, match="infinity"):
        parse_numbers([["1"], [text]])


def test_formatted_amounts_are_parsed_exactly():
    values = np.random.default_rng(0).lognormal(6, 4, 5000).round(2)
    english_texts = [f"{value:,.2f}" for value in values]
    for texts in (
        english_texts,
        [text.translate(str.maketrans(",.", ".,")) for text in english_texts],
    ):
        assert_allclose(parse_numbers(pd.Series(texts)), values, atol=1e-12)


def test_csv_with_decimal_commas():
    text = "plan;fee\nbasic;9,50\nbasic;10,50\npro;1.200,00\npro;\n"
    for X in pd.read_csv(io.StringIO(text), sep=";"), pl.read_csv(text.encode(), separator=";"):
        with pytest.raises(ValueError, match="'fee'"):
            KPrototypes(2).fit(X)
        model = KPrototypes(2, categorical="plan", init=X[1:3]).fit(X)
        assert model.cluster_centers_.tolist() == [["basic", 10], ["pro", 1200]]
