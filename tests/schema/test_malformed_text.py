"""Malformed numbers and dates either parse or raise a ValueError that names the column."""

import os

import numpy as np
import pandas as pd
import pytest

from kentroid import KPrototypes

#: Set KENTROID_MUTATIONS for a longer run.
MUTATION_COUNT = int(os.environ.get("KENTROID_MUTATIONS", 300))
DAYS = pd.date_range("2023-01-25 13:05", periods=14, freq="9D")
AMOUNTS = 1000.25 * np.arange(-4, 10)
COLUMNS = [
    *(
        list(DAYS.strftime(template))
        for template in ("%F", "%d/%m/%Y", "%b %d, %Y %I:%M %p", "%FT%TZ")
    ),
    *(
        [template.format(amount) for amount in AMOUNTS]
        for template in ("{:,.2f}", "{} kg", "${:.1e}", "{}%")
    ),
]
FRAGMENTS = [
    *"0123456789-+.,:/ ()%eETZ'\0\n\t",
    "\ud800",
    "\uff19",
    "²",
    "−",
    "€",
    "9" * 400,
    "NaN",
    "inf",
]


def mutate_text(text, rng):
    start = rng.integers(len(text) + 1)
    end = start + rng.integers(3)
    return text[:start] + FRAGMENTS[rng.integers(len(FRAGMENTS))] * rng.integers(3) + text[end:]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_mutated_column_parses_consistently_or_raises_with_name():
    rng = np.random.default_rng(0)
    error_count = 0
    for _ in range(MUTATION_COUNT):
        values = list(COLUMNS[rng.integers(len(COLUMNS))])
        for row in rng.integers(len(values), size=rng.choice([1, 2, 14])):
            values[row] = mutate_text(values[row], rng)
        X = pd.DataFrame({"odd": pd.Series(values, dtype=object), "x": np.arange(14.0) % 5})
        model = KPrototypes(2, categorical=[[], None][rng.integers(2)], random_state=0)
        try:
            model.fit(X)
        except ValueError as error:
            assert "'odd'" in str(error), values  # noqa: PT017 (the error is optional)
            error_count += 1
        else:
            assert model.predict(X).tolist() == model.labels_.tolist(), values
            assert np.isfinite(model.inertia_), values
    assert MUTATION_COUNT / 10 < error_count < MUTATION_COUNT * 0.95
