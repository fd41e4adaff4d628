"""Queries of polars, DuckDB and pyarrow, which can be run any number of times."""

from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import IO, Any, TypeAlias

import narwhals.stable.v2 as nw

from .._adapters.lazy import get_scan_library
from .duckdb import has_undefined_order, read_record_batches
from .partitions import prefetch_items

Frame: TypeAlias = nw.DataFrame[Any]
Frames: TypeAlias = Generator[Frame, None, None]

#: A spooled result that exceeds this size moves from memory to a temporary file.
MAX_SPOOL_MEMORY_BYTES = 1 << 24


@dataclass(frozen=True)
class Query:
    #: A table with the query's columns, and no rows.
    empty_frame: Frame
    #: Runs the query, given the names of the columns to read and an approximate batch size.
    run: Callable[[list[str], int], Frames]
    #: Whether the library guarantees the same order of rows in every run.
    is_ordered: bool = False
    #: Whether the query plan shows that the order of rows can differ between runs.
    has_undefined_order: bool = False
    #: Whether another statement on the user's connection invalidates an unfinished run.
    shares_connection: bool = False
    #: Whether each run is completed, and stored, before its first batch is yielded.
    is_spooled: bool = False

    def select_columns(self, names: list[str]) -> "Query":
        return replace(self, empty_frame=self.empty_frame[:, names])

    def isolate_from_connection(self) -> "Query":
        """Returns the same query, such that user code may use its connection between batches."""
        return replace(self, is_spooled=self.shares_connection)

    def read_batches(self, names: list[str], batch_size: int) -> Frames:
        """Runs the query once. Every batch but the last has exactly `batch_size` rows."""
        with ExitStack() as stack:
            batches = stack.enter_context(closing(self.run(names, batch_size)))
            if self.is_spooled:
                file = stack.enter_context(SpooledTemporaryFile(MAX_SPOOL_MEMORY_BYTES))
                batches = stack.enter_context(closing(_spool_batches(batches, file)))
            yield from prefetch_items(_rebatch_frames(batches, batch_size))


def open_query(X: Any) -> Query | None:
    """Returns X as a query, or None if it is not a polars, DuckDB or pyarrow scan."""
    if isinstance(X, Query):
        return X
    X = X.to_native() if isinstance(X, nw.LazyFrame) else X
    match get_scan_library(X):
        case "polars":
            return Query(_to_frame(X.clear().collect()), partial(_read_polars, X))
        case "duckdb":
            return Query(
                _to_frame(X.limit(0).to_arrow_table()),
                partial(_read_duckdb, X),
                has_undefined_order=has_undefined_order(X),
                shares_connection=True,
            )
        case "pyarrow" if hasattr(X, "projected_schema"):
            empty_frame = _to_frame(X.projected_schema.empty_table())
            return Query(empty_frame, partial(_read_scanner, X), is_ordered=True)
        case "pyarrow":
            empty_frame = _to_frame(X.schema.empty_table())
            return Query(empty_frame, partial(_read_dataset, X), is_ordered=True)
    return None


def _to_frame(table: Any) -> Frame:
    frame: Frame = nw.from_native(table, eager_only=True)
    return frame


def _read_polars(lazy: Any, names: list[str], batch_size: int) -> Frames:
    import polars as pl

    # Columns are selected by index, since polars parses a name such as "^a.*$" as a pattern.
    all_names = lazy.collect_schema().names()
    projection = lazy.select(pl.nth([all_names.index(name) for name in names]))
    yield from map(_to_frame, projection.collect_batches(chunk_size=batch_size))


def _read_duckdb(relation: Any, names: list[str], batch_size: int) -> Frames:
    with closing(read_record_batches(relation, names, batch_size)) as batches:
        yield from _wrap_record_batches(batches)


def _spool_batches(batches: Frames, file: IO[bytes]) -> Frames:
    """Writes all `batches` to `file` before it returns, and returns a generator that reads them."""
    import pyarrow as pa

    with ExitStack() as stack:
        writer = None
        for batch in batches:
            table = batch.to_arrow()
            if writer is None:
                writer = stack.enter_context(pa.ipc.new_stream(file, table.schema))
            writer.write_table(table)
    file.seek(0)
    return _wrap_record_batches(() if writer is None else pa.ipc.open_stream(file))


def _read_dataset(dataset: Any, names: list[str], batch_size: int) -> Frames:
    import pyarrow.dataset as ds

    # By default Arrow reads many batches and files ahead, and buffers whole row groups. Its threads
    # ignore the readahead limits while a batch is processed, and queue up to a gigabyte.
    options = None
    if isinstance(getattr(dataset, "format", None), ds.ParquetFileFormat):
        options = ds.ParquetFragmentScanOptions(pre_buffer=False, use_buffered_stream=True)
    batches = dataset.to_batches(
        columns=names,
        batch_size=batch_size,
        use_threads=False,
        batch_readahead=1,
        fragment_readahead=1,
        fragment_scan_options=options,
    )
    yield from _wrap_record_batches(batches)


def _read_scanner(scanner: Any, names: list[str], batch_size: int) -> Frames:
    yield from _wrap_record_batches(batch.select(names) for batch in scanner.to_batches())


def _wrap_record_batches(batches: Iterable[Any]) -> Frames:
    import pyarrow as pa

    for batch in batches:
        yield _to_frame(pa.Table.from_batches([batch]))


def _rebatch_frames(batches: Frames, batch_size: int) -> Frames:
    pending: list[Frame] = []
    remaining_count = batch_size
    for batch in batches:
        while len(batch) >= remaining_count:
            yield nw.concat([*pending, batch[:remaining_count]])
            batch = batch[remaining_count:]
            pending = []
            remaining_count = batch_size
        if len(batch):
            pending.append(batch)
            remaining_count -= len(batch)
    if pending:
        yield nw.concat(pending)
