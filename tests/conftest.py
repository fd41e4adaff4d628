import os
import sys
from pathlib import Path

import pandas as pd
import pytest

#: Directory of published datasets, which are not in the repository because of their licenses.
DATA_DIRECTORY = Path(
    os.environ.get("KENTROID_DATA", Path(__file__).parents[2] / "shared" / "data")
)


@pytest.fixture(scope="session")
def get_data_path():
    """Return a function that finds a dataset file by name and skips the test if it is absent."""

    def find_path(name):
        paths = [*DATA_DIRECTORY.glob(f"*/{name}"), *DATA_DIRECTORY.glob(f"*/{name}.csv*")]
        if not paths:
            pytest.skip(f"the data set {name} is absent: set KENTROID_DATA")
        return paths[0]

    return find_path


@pytest.fixture(scope="session")
def load_dataset(get_data_path):
    """Return a function that reads a dataset and drops its class column unless `with_class`."""

    def read_dataset(name, *, with_class=False):
        frame = pd.read_csv(get_data_path(name))
        return frame if with_class else frame.drop(columns="class", errors="ignore")

    return read_dataset


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
