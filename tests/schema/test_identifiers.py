"""Identifier columns are excluded from the fit, and measurement columns are kept."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from containers import CONTAINERS, ROW_COUNT, fit_in_batches, get_notes, get_roles, make_columns
from numpy.testing import assert_array_equal

from kentroid import KMeans, KMedoids, KModes, KPrototypes, describe, pairwise_distances

SHUFFLED_INDICES = np.random.default_rng(1).permutation(ROW_COUNT)
UNIQUE_INTEGERS = np.random.default_rng(2).choice(10**8, ROW_COUNT, replace=False)
IDENTIFIERS = {
    "n": SHUFFLED_INDICES + 5001,
    "after_a_filter": np.delete(np.arange(ROW_COUNT + 20), np.arange(0, 200, 10)),
    "as_floats": SHUFFLED_INDICES + 1.0,
    "CustomerID": UNIQUE_INTEGERS,
    "order_no": UNIQUE_INTEGERS,
    "Unnamed: 0": np.sort(UNIQUE_INTEGERS),
    "email": [f"person{number}@example.org" for number in SHUFFLED_INDICES],
    "half_blank": [f"c-{number}" if number % 2 else "" for number in SHUFFLED_INDICES],
    "padded": [f"{number:09}" for number in UNIQUE_INTEGERS],
    "numbered_in_text": list(map(str, SHUFFLED_INDICES)),
}
MEASUREMENTS = {
    "income": UNIQUE_INTEGERS,
    "sorted_income": np.sort(UNIQUE_INTEGERS),
    "paid": UNIQUE_INTEGERS,
    "price_index": UNIQUE_INTEGERS,
    "half_steps": SHUFFLED_INDICES / 2,
    "time": 1700 + np.arange(ROW_COUNT),
    "age": SHUFFLED_INDICES,
    "store_id": SHUFFLED_INDICES % 40,
    "town": [f"town {number % (ROW_COUNT // 2)}" for number in SHUFFLED_INDICES],
}
ESTIMATORS = [KPrototypes(3, random_state=0), KMedoids(3, metric="gower", random_state=0)]


@pytest.mark.parametrize("make_container", CONTAINERS)
@pytest.mark.parametrize("name", IDENTIFIERS)
def test_identifier_column_does_not_change_result(name, make_container):
    without_identifier, with_identifier = (
        make_container(make_columns()),
        make_container(make_columns() | {name: IDENTIFIERS[name]}),
    )
    for model in ESTIMATORS:
        expected = model.fit(without_identifier).transform(without_identifier)
        with pytest.warns(
            UserWarning, match=f"'{name}': left out.*feature_weights"
        ) as recorded_warnings:
            model.fit(with_identifier)
        assert [warning.filename for warning in recorded_warnings] == [__file__]
        assert_array_equal(model.transform(with_identifier), expected)
        assert_array_equal(model.predict(without_identifier), model.labels_)
        assert get_roles(model)[name] == "left out"


@pytest.mark.parametrize("name", MEASUREMENTS)
def test_measurement_column_is_kept(name):
    model = KPrototypes(3).fit(pd.DataFrame(make_columns() | {name: MEASUREMENTS[name]}))
    assert get_roles(model)[name] != "left out"


def test_describe_excludes_row_numbers():
    X = pd.DataFrame(make_columns()).sort_values("home").assign(n=range(ROW_COUNT))
    with pytest.warns(UserWarning, match="'n'"):
        assert "n" not in describe(KPrototypes(3).fit(X), X)


def test_kmodes_excludes_identifiers():
    X = pd.DataFrame(
        {"home": make_columns()["home"], "id": UNIQUE_INTEGERS, "email": IDENTIFIERS["email"]}
    )
    with pytest.warns(UserWarning, match="'id', 'email': left out"):
        model = KModes(3, random_state=0).fit(X)
    assert model.inertia_ == 0
    assert model.is_categorical_.all()


@pytest.mark.parametrize(
    "options",
    [{"feature_weights": {"n": 1}}, {"feature_weights": [1] * 4}, {"categorical": "home"}],
)
def test_explicit_options_override_identifier_inference(options):
    X = pd.DataFrame(make_columns() | {"n": SHUFFLED_INDICES})
    assert get_roles(KPrototypes(3, **options).fit(X))["n"] == "number"


def test_identifier_is_not_inferred_without_evidence():
    X = pd.DataFrame(make_columns() | {"n": np.arange(ROW_COUNT)})
    for rows in X[:49], X[["n"]], X.to_numpy(), X.set_axis(range(4), axis=1):
        assert "left out" not in get_roles(KPrototypes(3).fit(rows)).values()


@pytest.mark.parametrize("model", [KMeans(3), KMedoids(3), KMedoids(3, metric="hamming")])
def test_non_gower_metrics_warn_and_keep_identifier(model):
    X = pd.DataFrame(make_columns() | {"n": SHUFFLED_INDICES}).drop(columns="home")
    for rows in X, dd.from_pandas(X, npartitions=7):
        with pytest.warns(UserWarning, match="'n': looks like an identifier") as recorded_warnings:
            model.fit(rows)
        assert len(recorded_warnings) == 1
        assert get_roles(model)["n"] != "left out"
        assert "identifier" in get_notes(model)["n"]


def test_gower_distances_exclude_identifiers():
    X = pd.DataFrame(make_columns())
    with pytest.warns(UserWarning, match="'n'"):
        actual = pairwise_distances(X.assign(n=SHUFFLED_INDICES), X[:5], metric="gower")
    assert_array_equal(actual, pairwise_distances(X, X[:5], metric="gower"))


@pytest.mark.parametrize("partition_count", [2, 30])
def test_partitioned_inference_matches_in_memory(partition_count):
    # Each partition has distinct towns, and too few rows to detect "n" as a row number.
    towns = [f"town {row % (ROW_COUNT // 2)}" for row in range(ROW_COUNT)]
    X = pd.DataFrame(
        make_columns() | {"n": SHUFFLED_INDICES, "email": IDENTIFIERS["email"], "town": towns}
    )
    with pytest.warns(UserWarning, match="'n', 'email': left out") as recorded_warnings:
        model = KPrototypes(3, init=X[:3]).fit(dd.from_pandas(X, npartitions=partition_count))
    assert len(recorded_warnings) == 1
    with pytest.warns(UserWarning, match="left out"):
        expected = KPrototypes(3, init=X[:3]).fit(X)
    assert get_roles(model) == get_roles(expected)
    assert model.inertia_ == pytest.approx(expected.inertia_)


@pytest.mark.parametrize("batch_size", [7, 100])
def test_partial_fit_detects_identifiers_incrementally(batch_size):
    X = pd.DataFrame(make_columns() | {"id": UNIQUE_INTEGERS, "email": IDENTIFIERS["email"]})
    with pytest.warns(UserWarning, match="'id', 'email': left out") as recorded_warnings:
        model = fit_in_batches(KPrototypes(3, random_state=0), X, batch_size)
    assert len(recorded_warnings) == 1
    assert pd.isna(model.cluster_centers_[:, 3:]).all()
    assert not model.model_.encoder.features[4].categories


def test_partial_fit_restores_column_when_values_repeat():
    X = pd.DataFrame(make_columns() | {"town": [f"town {row % 60}" for row in range(ROW_COUNT)]})
    with pytest.warns(UserWarning, match="'town'"):
        model = fit_in_batches(KPrototypes(3, random_state=0), X, 60)
    assert get_roles(model)["town"] == "category"
    assert None not in model.cluster_centers_[:, 3].tolist()


@pytest.mark.parametrize("make_container", CONTAINERS[:3])
def test_identifiers_are_inferred_in_long_columns(make_container):
    rng, row_count = np.random.default_rng(0), 40_000
    indices = rng.permutation(row_count)
    X = make_container(
        {
            "x": rng.normal(size=row_count),
            "n": indices,
            "drawn": rng.integers(row_count, size=row_count),
            "email": [f"person{index}@example.org" for index in indices],
        }
    )
    with warnings.catch_warnings(action="ignore"):
        actual = get_roles(KPrototypes(3).fit(X))
    assert [name for name, role in actual.items() if role == "left out"] == ["n", "email"]
