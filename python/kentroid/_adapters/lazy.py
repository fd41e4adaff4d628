"""Inputs whose rows are not in memory."""

import sys
from collections.abc import Iterator
from typing import Any

import narwhals.stable.v2 as nw


def get_dask_collection(X: object) -> Any:
    """Returns the Dask collection that X is or wraps, and otherwise None.

    An xarray has Dask's methods whether or not its values are lazy, so its values are checked.
    """
    if not hasattr(type(X), "__dask_graph__"):
        return None
    if _is_from_dask(X):
        return X
    values = getattr(X, "data", None)
    return values if _is_from_dask(values) else None


def _is_from_dask(X: object) -> bool:
    return any(base.__module__.partition(".")[0] == "dask" for base in type(X).__mro__)


def reject_dask_frame(X: object) -> None:
    """Raises if X is a Dask dataframe or series. A Dask array converts itself."""
    if hasattr(type(X), "__dask_graph__") and _is_from_dask(X) and not hasattr(X, "chunks"):
        raise TypeError(
            "X is a Dask collection, but this call needs its rows in memory. Pass X.compute(), or "
            "a sample such as X.sample(frac=0.01).compute()."
        )


def get_scan_library(X: object) -> str | None:
    """Returns the name of X's library, if X is a query that can be run repeatedly."""
    if nw.dependencies.is_polars_lazyframe(X):
        return "polars"
    if nw.dependencies.is_duckdb_relation(X):
        return "duckdb"
    datasets = sys.modules.get("pyarrow.dataset")
    is_scan = datasets is not None and isinstance(X, datasets.Dataset | datasets.Scanner)
    return "pyarrow" if is_scan else None


def reject_single_use_stream(X: object) -> None:
    """Raises if X is a stream of batches, which reading would consume."""
    if hasattr(type(X), "read_next_batch") or (
        isinstance(X, Iterator) and hasattr(type(X), "__arrow_c_stream__")
    ):
        raise TypeError(
            f"X is a {type(X).__name__}, which can be read only once. Pass its batches one at a "
            "time to partial_fit or predict, or pass the query or Dataset that they come from."
        )


def reject_lazy_frame(X: object) -> None:
    """Raises if X is a query or a scan that has not been run."""
    is_scan = type(X).__module__.startswith("pyarrow") and not hasattr(X, "__len__")
    if is_scan or isinstance(nw.from_native(X, pass_through=True), nw.LazyFrame):
        raise TypeError(
            f"X is a lazy {type(X).__name__}, but this call needs its rows in memory. Collect it "
            "first, as you would compute a Dask frame."
        )
