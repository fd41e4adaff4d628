"""Reads every later input as the first one was read, and compares the encoded rows."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ._adapters.arrays import to_object_array
from ._adapters.inputs import (
    SEQUENCE_KINDS,
    InputKind,
    open_input,
    open_items,
    read_distances,
    rename_input,
)
from ._adapters.items import read_items
from ._adapters.matrix import find_invalid_values, has_invalid_values, read_booleans, read_matrix
from ._adapters.names import to_name_keys
from ._adapters.rows import Columns, Distances, Items, count_values, is_float32
from ._adapters.sequences import read_series, read_strings
from ._adapters.table import Table, has_chosen_names, has_text_names
from ._core import Array, Feature, Floats, Job, Names, Rows
from ._diagnostics import Diagnostics
from ._job import create_job
from ._kentroid import NotFiniteError, Objective, Schema

#: A sparse value takes about this many times as long as a dense one.
_SPARSE_WORK_FACTOR = 8


@dataclass(frozen=True, eq=False)
class Encoder:
    """A schema and an objective, with the kind of container that their rows come in."""

    #: The estimator or function that error messages name.
    owner: str
    kind: InputKind
    schema: Schema
    objective: Objective
    #: Whether the metric takes whole items, even from a batch in which all have one length.
    takes_items: bool = False
    #: Whether the metric takes CSR rows, so that a frame of sparse columns is not made dense.
    keeps_sparse: bool = False
    #: Whether the metric takes booleans, so that they are not converted to floats.
    keeps_booleans: bool = False
    #: The NumPy type of ``cluster_centers_``, if it is not a float type.
    center_type: str = ""
    #: Whether the first rows were float32, so that the centers are too.
    is_float32: bool = False
    #: A callable metric, with its keyword arguments bound.
    function: Callable[[object, object], float] | None = None
    #: The dataframe library of the first rows: "pd", "pl", "pa" or none.
    library: str = ""
    #: For series, the maximum distance of a warping path from the diagonal.
    window: int | None = None

    @cached_property
    def names(self) -> Names:
        return self.schema.names

    @cached_property
    def column_count(self) -> int:
        return self.schema.column_count

    @property
    def column_labels(self) -> Sequence[Hashable]:
        """Each column's name, or else its index."""
        return self.names or range(self.column_count)

    @cached_property
    def features(self) -> list[Feature]:
        indices = range(self.column_count if self.kind == "table" else 0)
        return [Feature(**self.schema.get_feature(index)) for index in indices]

    def downsample(self) -> "Encoder":
        return replace(self, schema=self.schema.downsample())

    def list_read_columns(self, reads_zero_weight: bool = False) -> list[bool]:
        return self.schema.list_read_columns(reads_zero_weight)

    # From containers to rows

    def encode(self, X: Any, n_jobs: int | None, diagnostics: Diagnostics | None = None) -> Rows:
        table = self.open_table(X, diagnostics).require_values(self.owner)
        job = create_job(n_jobs, table.row_count * table.column_count)
        return self.encode_table(table, job, diagnostics)

    def open_table(self, X: Any, diagnostics: Diagnostics | None = None) -> Table:
        """Returns X with the columns of the schema, in its order."""
        is_sequence = self.kind in SEQUENCE_KINDS
        if self.takes_items and not is_sequence and isinstance(X, list | tuple | np.ndarray):
            return open_items(X)
        table = open_input(self.kind, X)
        names = None if table.names is None else to_name_keys(table.names)
        if names == self.names and table.column_count == self.column_count:
            return table
        # Series may have any length, so only names can identify the columns that are their steps.
        if is_sequence and not (has_chosen_names(names) and has_chosen_names(self.names)):
            return table
        indices = self.schema.align(names, table.column_count, self.owner)
        if indices is not None:
            return table.align_columns(indices, self.names)
        if diagnostics is not None and has_text_names(self.names) != has_text_names(names):
            diagnostics.add_message(
                "names",
                f"X has feature names, but {self.owner} was fitted without feature names"
                if has_text_names(names)
                else f"X does not have valid feature names, but {self.owner} was fitted with "
                "feature names",
            )
        return table

    def encode_table(
        self,
        table: Table,
        job: Job,
        diagnostics: Diagnostics | None = None,
        *,
        reads_zero_weight: bool = False,
    ) -> Rows:
        """Encodes a result of `open_table`."""
        if self.kind == "table":
            are_read = enumerate(self.list_read_columns(reads_zero_weight))
            columns = [table.get_column(index) if is_read else None for index, is_read in are_read]
            encoded, findings = self.schema.encode(columns, table.row_count, job)
            if findings and diagnostics is not None:
                diagnostics.add_all(findings)
            return Columns(encoded, table.row_count)
        if self.kind == "matrix":
            if self.keeps_booleans and (booleans := read_booleans(table)) is not None:
                return booleans
            return read_matrix(table, self.owner, job, keeps_sparse=self.keeps_sparse)
        if self.function is not None:
            return read_items(table, self.function)
        if self.kind == "strings":
            return read_strings(table)
        if self.kind == "series":
            return read_series(table, self.owner, self.window)
        return read_distances(table, self.owner)

    @contextmanager
    def explain_invalid_values(self, *matrices: Rows) -> Iterator[None]:
        """Names the column when the core, which validates as it reads, finds an invalid value."""
        try:
            yield
        except NotFiniteError as error:
            message = str(error)
        else:
            return
        for matrix in matrices:
            for column_index, value in find_invalid_values(matrix):
                self.schema.check_matrix_value(column_index, value, self.owner)
        raise ValueError(message)

    # From codes and numbers to the user's values

    def decode_column(self, index: int, encoded: Floats) -> Array:
        values = self.schema.decode(index, encoded.tolist())
        is_categorical, type_name = self._column_types[index]
        if not is_categorical:
            is_numeric = all(value is None or type(value) is float for value in values)
            return np.array(values, float) if is_numeric else to_object_array(values)
        kind = np.dtype(type_name).kind
        has_native_type = kind == "f" or (kind != "O" and None not in values)
        return np.array(values, type_name) if has_native_type else to_object_array(values)

    def decode(self, matrix: Floats) -> Array:
        """Returns encoded rows in the columns' common type if there is one, and else as objects."""
        columns = list(map(self.decode_column, range(self.column_count), matrix.T))
        dtypes = {each.dtype.kind if each.dtype.kind in "SU" else each.dtype for each in columns}
        # Means of integers are floats, which alone does not make the types of the columns differ.
        if len(dtypes) == 1 or (
            len(set(self.schema.type_names)) == 1 and all(map(_is_exact_as_float, columns))
        ):
            return np.column_stack(columns)
        rows = np.empty(matrix.shape, object)
        for index, column in enumerate(columns):
            # A cast to object would turn times in nanoseconds into integers.
            if column.dtype.kind in "mM":
                column = to_object_array(self.schema.decode(index, matrix[:, index].tolist()))
            rows[:, index] = column
        return rows

    @cached_property
    def _column_types(self) -> list[tuple[bool, str]]:
        return list(zip(self.schema.is_categorical, self.schema.type_names, strict=True))

    # Jobs and distances

    def create_job(self, n_jobs: int | None, work: float) -> Job:
        """The job for about `work` arithmetic operations."""
        return self.limit_job(create_job(n_jobs, work))

    def limit_job(self, job: Job) -> Job:
        """Keeps a callable metric on the calling thread, where it cannot deadlock on the GIL."""
        return job if self.function is None else job._replace(threads=1)

    def estimate_pass_work(self, rows: Rows, center_count: int) -> float:
        factor = _SPARSE_WORK_FACTOR if hasattr(rows, "nnz") else 1
        row_work = factor * count_values(rows) * (1 + center_count / 16)
        return row_work + center_count * self.column_count

    def to_pairwise(self) -> "Encoder":
        """The encoder with the distance between two rows, of which neither is a medoid."""
        return replace(self, objective=self.objective.to_pairwise(self.schema))

    def compute_distances(self, rows: Rows, others: Rows | None, job: Job) -> Array:
        """The distance from each of `rows` (X) to each of `others` (Y), or else of `rows`."""
        references = rows if others is None else others
        if isinstance(rows, Items) and isinstance(others, Items):
            rows = rows.with_references(others.values)
        if isinstance(rows, Distances):
            out = np.empty(rows.shape)
        else:
            dtype = np.float32 if is_float32(rows) and is_float32(references) else np.float64
            out = np.empty((rows.shape[0], references.shape[0]), dtype)
        with self.explain_invalid_values(rows):
            try:
                self.objective.compute_distances(rows, others, out, job)
            except NotFiniteError:
                if has_invalid_values(references) and not has_invalid_values(rows):
                    with rename_input("Y"), self.explain_invalid_values(references):
                        raise
                raise
        return out

    def compute_silhouettes(
        self, rows: Rows, indices: Array, labels: Array, job: Job, *, as_given: bool = False
    ) -> Floats:
        """The silhouettes among the rows at `indices`, given the `labels` of all rows.

        A squared distance counts by its root, unless `as_given` is set.
        """
        own_labels = labels[indices].astype(np.int32)
        with self.explain_invalid_values(rows):
            return self.objective.compute_silhouettes(
                rows, indices.astype(np.uintp), own_labels, as_given, job
            )


def _is_exact_as_float(column: Array) -> bool:
    kind = column.dtype.kind
    return kind == "f" or (kind in "iu" and bool((np.abs(column, dtype=float) < 2**53).all()))
