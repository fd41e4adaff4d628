"""The great-circle metric takes degrees, returns kilometers, and is plotted as a map."""

import pickle

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics.pairwise import haversine_distances

from kentroid import KMedoids, outliers, pairwise_distances, plot

RNG = np.random.default_rng(0)
COORDINATES = np.repeat([[60.0, 10], [52, 13], [56, -3]], 40, 0) + RNG.normal(size=(120, 2)) / 2
DISTANCES_KM = 6371.0088 * haversine_distances(np.radians(COORDINATES))
TOWNS = pd.DataFrame(
    {"name": "town", "Lng": COORDINATES[:, 1], "people": np.arange(120), "LAT": COORDINATES[:, 0]}
)


def test_quarter_circumference_distance():
    actual = pairwise_distances([[0, 0]], [[0, 90], [90, 0], [0, -270]], metric="great_circle")
    np.testing.assert_allclose(actual, 10_007.557, 1e-7)


@pytest.mark.parametrize(
    "X",
    [
        COORDINATES,
        TOWNS,
        TOWNS[["Lng", "LAT"]],
        pl.from_pandas(TOWNS),
        pd.DataFrame(COORDINATES, columns=["y", "x"]),
        pd.DataFrame(COORDINATES[:, ::-1], columns=["pickup_longitude", "pickupLat"]),
    ],
)
def test_coordinate_columns_are_detected_by_name(X):
    np.testing.assert_allclose(
        pairwise_distances(X, metric="great_circle"), DISTANCES_KM, 1e-9, 1e-9
    )
    model = pickle.loads(pickle.dumps(KMedoids(3, metric="great_circle", random_state=0).fit(X)))
    nearest_distances = DISTANCES_KM[:, model.medoid_indices_].min(1)
    expected = KMedoids(3, metric="precomputed", random_state=0).fit(DISTANCES_KM)
    assert model.inertia_ == pytest.approx(expected.inertia_)
    np.testing.assert_allclose(outliers(model, X)["distance"], nearest_distances, 1e-9, 1e-9)


def test_centers_use_input_column_order():
    for X in (TOWNS, dd.from_pandas(TOWNS, 3)):
        model = KMedoids(3, metric="great_circle", fixed=TOWNS[:1], random_state=0).fit(X)
        assert model.medoid_indices_[0] == 0
        assert list(model.centers_table()) == ["Lng", "LAT"]
        np.testing.assert_array_equal(
            model.cluster_centers_, COORDINATES[model.medoid_indices_, ::-1]
        )


def test_outlier_reports_correct_coordinate_column():
    model = KMedoids(3, metric="great_circle", random_state=0).fit(TOWNS)
    result = outliers(model, TOWNS.assign(LAT=TOWNS["LAT"] + 9 * (TOWNS.index == 5))).loc[5]
    assert (result["column"], result["direction"]) == ("LAT", "high")


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[-122.3, 47.6], [-73.9, 40.7]], "name them lat and lon"),
        ([[0, 400], [0, 0]], r"\(0, 400\) is out of range"),
        (np.zeros((4, 3)), "3 unnamed columns"),
        (pd.DataFrame(np.eye(4), columns=["lat_a", "lon_a", "lat_b", "lon_b"]), "one column of"),
        ([[np.nan, 1], [0, 0]], "NaN"),
    ],
)
def test_invalid_coordinates_raise(X, message):
    with pytest.raises(ValueError, match=message):
        KMedoids(1, metric="great_circle").fit(X)


@pytest.mark.parametrize("X", [COORDINATES, TOWNS])
def test_plot_uses_map_axes(X):
    model = KMedoids(3, metric="great_circle", random_state=0).fit(X)
    ax = plot.clusters(model, X)
    np.testing.assert_allclose(
        ax.collections[1].get_offsets(), COORDINATES[model.medoid_indices_, ::-1]
    )
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("longitude", "latitude")
    assert ax.get_aspect() == pytest.approx(1 / np.cos(np.radians(56)), 0.02)
    plt.close(ax.figure)


def test_map_is_continuous_across_antimeridian():
    X = np.column_stack([COORDINATES[:, 0], (COORDINATES[:, 1] + 355) % 360 - 180])
    ax = plot.clusters(KMedoids(3, metric="great_circle", random_state=0).fit(X), X)
    assert np.ptp(ax.get_xlim()) < 30
    assert list(map(ax.xaxis.get_major_formatter(), [175, 180, 185])) == ["175°E", "180°", "175°W"]
    plt.close(ax.figure)
