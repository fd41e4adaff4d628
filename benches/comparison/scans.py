"""Fits of a sorted Parquet file: scanned or loaded into memory. Each runs in its own process."""

import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import kentroid

from .harness import BENCHMARKS, read_status_megabytes

#: The module and the function that open the file.
OPENERS = {
    "loaded": ("polars", "read_parquet"),
    "polars": ("polars", "scan_parquet"),
    "duckdb": ("duckdb", "read_parquet"),
    "pyarrow": ("pyarrow.dataset", "dataset"),
}
ROW_GROUP_SIZE = 125_000


def write_sorted_parquet(path, row_count):
    """Writes ten numeric and ten text columns, sorted by ten latent classes."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng = np.random.default_rng(0)
    means, modes = rng.normal(size=(10, 10)), rng.integers(8, size=(10, 10))
    categories = pa.array([f"level {number}" for number in range(8)])

    def make_row_group(start_index):
        class_index, columns = 10 * start_index // row_count, {}
        for column in range(10):
            noise = rng.integers(16, size=ROW_GROUP_SIZE, dtype=np.uint8)
            columns[f"x{column}"] = means[class_index, column] + rng.normal(size=ROW_GROUP_SIZE)
            columns[f"c{column}"] = categories.take(
                np.where(noise < 8, noise, modes[class_index, column])
            )
        return pa.table(columns)

    with pq.ParquetWriter(path, make_row_group(0).schema) as writer:
        for start_index in range(0, row_count, ROW_GROUP_SIZE):
            writer.write_table(make_row_group(start_index))


def measure_fit(reader_name, path):
    module, name = OPENERS[reader_name]
    opener = getattr(import_module(module), name)
    start = time.perf_counter()
    model = kentroid.KPrototypes(10, random_state=0).fit(opener(str(path)))
    seconds, peak_megabytes = time.perf_counter() - start, read_status_megabytes("VmHWM")
    return (
        f"{reader_name}: {seconds:.1f} s, cost {model.inertia_:.7g}, peak {peak_megabytes:.0f} MB"
    )


def measure_scans(row_count):
    with (
        tempfile.TemporaryDirectory() as directory,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        path = Path(directory, "sorted.parquet")
        write_sorted_parquet(path, row_count)
        return "; ".join(
            pool.submit(measure_fit, reader_name, path).result() for reader_name in OPENERS
        )


BENCHMARKS["scan/2Mx20,k10"] = partial(measure_scans, 2 * 10**6)
BENCHMARKS["scan/20Mx20,k10"] = partial(measure_scans, 2 * 10**7)
