"""Input that is read in partitions: scans, Dask collections and large memory maps."""

from typing import Any

import numpy as np

from .._adapters.lazy import get_dask_collection
from . import memmap
from .partitions import Partitions
from .queries import open_query
from .scan import Scan


def open_partitions(X: Any, sample_weight: Any, n_jobs: int | None) -> Partitions | None:
    """Returns the partitions of X, or None if X is read as one in-memory input."""
    if (collection := get_dask_collection(X)) is not None:
        # Dask is optional, and slow to import.
        from .dask import DaskPartitions

        return DaskPartitions.from_collection(collection, sample_weight, n_jobs)
    if (query := open_query(X)) is not None:
        return Scan.from_query(query, sample_weight, n_jobs)
    if isinstance(X, np.memmap) and X.nbytes > memmap.STREAMED_BYTES and X.ndim <= 2:
        return memmap.MemmapPartitions.from_array(X, sample_weight, n_jobs)
    return None
