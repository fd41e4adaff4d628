import pickle
import re
from html.parser import HTMLParser

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plotnine.data import penguins
from sklearn.metrics import adjusted_rand_score

from kentroid import describe, segment

RNG, TRUE_LABELS = np.random.default_rng(0), np.repeat([0, 1, 2], [450, 300, 150])
CUSTOMERS = pd.DataFrame(
    {
        "email": [f"person{row}@example.org" for row in range(900)],
        "spend": RNG.normal(np.take([30, 70, 140], TRUE_LABELS), 5).round(2),
        "visits": RNG.normal(np.take([20, 8, 14], TRUE_LABELS), 1).round(1),
        "plan": np.take(["monthly", "yearly", "business"], TRUE_LABELS),
        "region": RNG.choice(["north", "south", None], 900),
        "churned": RNG.random(900) < np.take([0.5, 0.1, 0.1], TRUE_LABELS),
    }
)
CUSTOMERS.loc[17, "spend"] = 999_999


class ParsedPage(HTMLParser):
    """Collects the tags, attribute names and visible text of an HTML page."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(re.sub("<style>.*?</style>", "", html, count=1, flags=re.DOTALL))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        self.text += data + "|"


@pytest.fixture(scope="module")
def segmentation():
    return segment(CUSTOMERS, exclude=["churned"])


def test_true_segments_are_recovered_and_named(segmentation):
    assert adjusted_rand_score(TRUE_LABELS, segmentation.labels) > 0.99
    assert segmentation.natural is True
    assert_array_equal(segmentation.model.predict(CUSTOMERS), segmentation.labels)
    assert len(set(segmentation.names)) == 3
    assert re.fullmatch("low spend|plan: monthly", segmentation.names[segmentation.labels[0]])


def test_summary_matches_public_functions(segmentation):
    description = describe(segmentation.model, CUSTOMERS)
    shared_columns = ["cluster", "size", "share", "spend_median", "plan", "churned"]
    pd.testing.assert_frame_equal(segmentation.summary[shared_columns], description[shared_columns])
    assert segmentation.summary["name"].tolist() == segmentation.names
    assert (segmentation.summary["stability"] > 0.95).all()
    assert segmentation.outliers["score"].idxmax() == 17
    assert len(segmentation.representatives) == 9


def test_excluded_column_does_not_change_labels(segmentation):
    other = segment(CUSTOMERS.assign(churned=RNG.normal(size=900)), exclude="churned")
    assert_array_equal(other.labels, segmentation.labels)


def test_notes_list_excluded_columns(segmentation):
    assert "Left out as an identifier: email." in segmentation.notes
    assert any("churned" in note for note in segmentation.notes)


def test_html_report_is_complete_and_self_contained(segmentation, tmp_path):
    html = segmentation.to_html(tmp_path / "page.html", title="Our customers")
    assert (tmp_path / "page.html").read_text("utf-8") == html
    page = ParsedPage(html)
    for fragment in [
        "Our customers",
        *segmentation.names,
        *segmentation.notes,
        "natural groups",
        "999,999",
    ]:
        assert fragment in page.text
    assert f"{CUSTOMERS['churned'][TRUE_LABELS == 0].mean():.0%}" in page.text
    assert not page.tags & {"script", "link", "img"}
    assert not re.search(r"https?:|url\(|@import", html)
    assert "<html" not in segmentation._repr_html_()


def test_report_contains_no_identifier_values(segmentation):
    assert "example.org" not in segmentation.to_html() + repr(segmentation)


def test_user_text_is_html_escaped():
    markup = ["<script>alert(1)</script>", '"><img src=x onerror=a>', "</style>$a$ & é☃"]
    X = pd.DataFrame(
        {markup[0]: np.take(markup, TRUE_LABELS), markup[1]: CUSTOMERS["spend"], markup[2]: 1}
    )
    X.index = [f"<u>{row}" for row in range(900)]
    page = ParsedPage(segment(X, 3).to_html(title="</title><u>"))
    assert not page.tags & {"script", "img", "u", "style"}
    assert "onerror" not in page.attributes
    assert all(text in page.text for text in [*markup, "<u>17"])


def test_repr_fits_in_100_columns():
    X = CUSTOMERS.add_prefix("a very long name for a column of the table ")
    assert max(map(len, repr(segment(X, 6)).splitlines())) <= 100


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.Table.from_pandas, lambda X: X.to_dict("records")]
)
def test_result_is_independent_of_container(segmentation, convert):
    X = convert(CUSTOMERS)
    other = segment(X, exclude=["churned"])
    assert_array_equal(other.labels, segmentation.labels)
    assert other.to_html() == segmentation.to_html()
    assert isinstance(X, list) or type(other.summary) is type(X)
    assert_allclose(nw.from_native(other.summary)["share"], segmentation.summary["share"])


def test_unimodal_data_is_reported_as_not_natural():
    X = np.random.default_rng(0).multivariate_normal(np.zeros(4), 0.6 + 0.4 * np.eye(4), 2000)
    result = segment(X, 3)
    assert result.natural is False
    assert "slices of one cloud" in ParsedPage(result.to_html()).text
    assert len(set(result.names)) == 3


def test_segment_name_describes_majority_of_rows():
    result = segment(penguins, 3)
    for cluster, name in enumerate(result.names):
        rows = penguins[result.labels == cluster]
        for condition in name.split(", "):
            if ": " in condition:
                column, categories = condition.split(": ")
                matches = (
                    rows[column].astype(str).isin(categories.removeprefix("not ").split(" or "))
                )
                assert (~matches if categories.startswith("not ") else matches).mean() >= 0.6
            else:
                *_, direction, column = condition.split()
                sign = {"high": 1, "low": -1, "medium": 0}[direction]
                assert sign * (rows[column].mean() - penguins[column].mean()) >= 0


def test_dates_durations_missing_values_and_all_missing_rows():
    days = pd.to_timedelta(TRUE_LABELS * 400 + np.arange(900) % 30, "D")
    X = pd.DataFrame({"joined": pd.Timestamp("2020") + days, "wait": days, "empty": np.nan})
    result = segment(X.reindex(range(902)), 3)
    assert result.labels[-1] == -1
    assert result.summary["size"].sum() == 900
    assert re.fullmatch(r"joined up to 2020-01-\d\d", result.names[result.labels[0]])
    text = ParsedPage(result.to_html()).text
    assert all(fragment in text for fragment in ["2 rows", "empty", " days"])
    assert not re.search(r"\bnan\b", text)


@pytest.mark.parametrize("rows", [[[1.0], [2.0]], [["a"], ["b"], ["a"]] * 20, np.ones((30, 2))])
def test_degenerate_tables(rows):
    result = segment(rows)
    assert len(result.labels) == len(rows)
    assert not re.search(r"\bnan\b", ParsedPage(result.to_html()).text + repr(result))


def test_result_is_deterministic_picklable_and_shows_progress(segmentation, capsys):
    restored = pickle.loads(pickle.dumps(segment(CUSTOMERS, exclude=["churned"], verbose=1)))
    assert restored.to_html() == segmentation.to_html()
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 1}, "'k' parameter of segment"),
        ({"k": 2.5}, "'k' parameter of segment"),
        ({"k": 901}, "900 rows"),
        ({"exclude": ["sepnd"]}, "'sepnd', but X has the columns"),
        ({"exclude": list(CUSTOMERS)}, "every column"),
        ({"random_state": "x"}, "random_state"),
    ],
)
def test_invalid_argument_error_names_parameter(arguments, message):
    with pytest.raises(ValueError, match=message):
        segment(CUSTOMERS, **arguments)


def test_excluded_column_types_are_inferred():
    days = pd.Timestamp("2020") + pd.to_timedelta(TRUE_LABELS * 400 + np.arange(900) % 30, "D")
    extra = {
        "customer_id": np.arange(900),
        "left": TRUE_LABELS // 2,
        "joined": days.strftime("%Y-%m-%d"),
    }
    result = segment(CUSTOMERS[["visits", "plan"]].assign(**extra), 3, exclude=extra)
    assert "customer_id" not in result.summary
    assert "Left out as an identifier: customer_id." in result.notes
    first_segment = result.summary.iloc[result.labels[0]]
    assert first_segment["left"] == "1 0% (all 17%)"
    assert first_segment["joined"].strftime("%Y-%m") == "2020-01"


def test_html_report_accepts_custom_names(segmentation):
    renamed = ParsedPage(segmentation.to_html(names={1: "<b>Savers</b>"})).text
    assert renamed == ParsedPage(segmentation.to_html()).text.replace(
        segmentation.names[1], "<b>Savers</b>"
    )
    assert segmentation.to_html(names=segmentation.summary["name"]) == segmentation.to_html()
    for names in (["one"], {3: "fourth"}, "abc"):
        with pytest.raises(ValueError, match="'names' parameter"):
            segmentation.to_html(names=names)


def test_totals_row_is_noted():
    X = CUSTOMERS[["spend", "visits"]][20:60]
    result = segment(pd.concat([X, X.sum().to_frame().T]), 2)
    assert "The last row is the sum of all others in spend and visits" in " ".join(result.notes)
    assert "too few rows" in repr(result)


def test_majority_segment_is_not_named_high():
    height = np.r_[np.linspace(170, 190, 188), np.linspace(90, 100, 12)]
    assert sorted(segment(pd.DataFrame({"height": height}), 2).names) == [
        "height from 171",
        "low height",
    ]


@pytest.mark.parametrize("categorical", [["code"], [1], [False, True, False]])
def test_categorical_indices_include_excluded_columns(categorical):
    X = pd.DataFrame(
        {"outcome": TRUE_LABELS % 2, "code": TRUE_LABELS, "visits": CUSTOMERS["visits"]}
    )[::9]
    result = segment(X, 3, exclude=["outcome"], categorical=categorical)
    assert result.model.is_categorical_.tolist() == [True, False]


def test_columns_with_common_prefix_have_distinct_names():
    prefix = "On the whole, and thinking of the last twelve months, how would you rate your "
    result = segment(CUSTOMERS[["spend", "visits"]][::9].add_prefix(prefix), 3)
    assert all(re.search("…(spend|visits)", name) for name in result.names)
    assert all(f"…{suffix}" in ParsedPage(result.to_html()).text for suffix in ("spend", "visits"))
