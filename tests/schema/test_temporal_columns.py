"""Dates, times and durations give the same result in every container."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from containers import assert_same_fit, to_single_column_frame

from kentroid import (
    KModes,
    KPrototypes,
    describe,
)

BERLIN = ZoneInfo("Europe/Berlin")
#: The first two distinct instants are both 02:30 local time in Berlin.
DST_TRANSITION_UTC = [datetime(2023, 10, 29, hour, 30, tzinfo=UTC) for hour in (0, 1, 1, 2)]
DST_TRANSITION_LOCAL = pd.Series(DST_TRANSITION_UTC).dt.tz_convert(BERLIN)


@pytest.mark.parametrize(
    "values",
    [
        DST_TRANSITION_LOCAL,
        DST_TRANSITION_LOCAL.astype(object),
        DST_TRANSITION_LOCAL.astype("category"),
        DST_TRANSITION_LOCAL.dt.tz_convert("dateutil/Europe/Berlin"),
        DST_TRANSITION_LOCAL.astype(pd.ArrowDtype(pa.timestamp("s", "Europe/Berlin"))),
        pd.Series([timestamp.astimezone(BERLIN) for timestamp in DST_TRANSITION_UTC], dtype=object),
        pl.Series(DST_TRANSITION_UTC).dt.convert_time_zone("Europe/Berlin"),
        pa.array(DST_TRANSITION_UTC, pa.timestamp("ms", "Europe/Berlin")),
        pa.array(DST_TRANSITION_UTC, pa.timestamp("ms", "Europe/Berlin")).dictionary_encode(),
    ],
)
@pytest.mark.filterwarnings("ignore:.*feature names")
def test_ambiguous_dst_hour(values):
    clean = [[timestamp] for timestamp in DST_TRANSITION_UTC]
    model = KModes(1).fit(values)
    assert model.cluster_centers_.item() == DST_TRANSITION_UTC[1]
    assert model.transform(clean).ravel().tolist() == [1, 0, 0, 1]
    assert KModes(1).fit(clean).transform(values).ravel().tolist() == [1, 0, 0, 1]
    center = KPrototypes(1, categorical=[], scale="standard").fit(values).cluster_centers_.item()
    assert center == DST_TRANSITION_UTC[1]


DAYS = [date(2022, 5, 1), date(2022, 6, 1), date(2022, 6, 1)]
DAY_TABLES = [
    to_single_column_frame(DAYS),
    to_single_column_frame(pd.to_datetime(DAYS)),
    to_single_column_frame(pd.Categorical(DAYS)),
    to_single_column_frame(pd.Categorical(pd.to_datetime(DAYS), ordered=True)),
    to_single_column_frame(pd.Series([*DAYS[:2], datetime(2022, 6, 1)], dtype=object)),
    pl.DataFrame({"v": DAYS}),
    pa.table({"v": pa.array(DAYS).dictionary_encode()}),
]


@pytest.mark.parametrize("X", DAY_TABLES)
def test_date_is_same_category_in_every_container(X):
    model = KModes(1).fit(X)
    for other in DAY_TABLES:
        assert model.transform(other).ravel().tolist() == [1, 0, 0]


@pytest.mark.parametrize("frequency", ["Y", "Q", "M", "W", "h"])
@pytest.mark.parametrize("dtype", [None, object, "category"])
def test_periods_use_start_time(frequency, dtype):
    periods = pd.Series([*pd.period_range("2011", periods=70, freq=frequency), pd.NaT])
    X = pd.DataFrame({"v": periods.astype(dtype or periods.dtype), "x": 1})
    options = {"categorical": []} if dtype == "category" else {}
    assert_same_fit(KPrototypes, X, X.assign(v=periods.dt.start_time), **options)
    assert KModes(1).fit(X).cluster_centers_[0, 0] == periods[0]


@pytest.mark.parametrize("row_count", [3, 50_000])
@pytest.mark.parametrize(
    "pair",
    [
        (datetime(1, 1, 2), datetime(2031, 7, 9, 8, 15, 1)),
        (datetime(1999, 3, 3, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)),
        (timedelta(seconds=7), timedelta(days=3_000_000)),
    ],
)
def test_mean_of_identical_times_is_exact(pair, row_count):
    X = pl.DataFrame({"v": [pair[0]] * row_count + [pair[1]] * (row_count + 4), "x": 1})
    assert sorted(KPrototypes(2, random_state=0).fit(X).cluster_centers_[:, 0]) == list(pair)


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
@pytest.mark.parametrize("max_duration", [timedelta(minutes=2), timedelta(days=200_000)])
def test_describe_supports_extreme_durations(make_frame, max_duration):
    durations = [timedelta(microseconds=40), max_duration]
    X = make_frame({"wait": durations * 2})
    result = describe(KPrototypes(2, init=X[:2]).fit(X), X)
    assert type(result).__module__.split(".")[0] == type(X).__module__.split(".")[0]
    short_duration, long_duration = pa.table(result)["wait"].to_pylist()
    assert short_duration < timedelta(milliseconds=1)
    assert long_duration == max_duration


@pytest.mark.parametrize("other", ["soon", "2020-01-03T00:00Z"])
def test_text_matches_date_category_whatever_else_is_in_the_batch(other):
    rows = [[date(2020, 1, day), "x"] for day in (1, 2)] * 2
    model = KModes(2, init=rows[:2]).fit(rows)
    assert model.predict([["2 Jan 2020", "x"]]).tolist() == [1]
    assert model.predict([["2 Jan 2020", "x"], [other, "x"]]).tolist() == [1, 0]
