"""Arrays, lists and dataframes behind one interface."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence, Set
from itertools import chain, repeat
from operator import methodcaller
from typing import TYPE_CHECKING, Any, cast

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .._core import Array, Names, RawColumn
from .arrays import is_extension_number, is_narrow, stack_rows, widen_numbers
from .columns import (
    convert_arrow_column,
    convert_narwhals_column,
    convert_numpy_column,
    convert_pandas_column,
)
from .lazy import reject_dask_frame, reject_lazy_frame, reject_single_use_stream
from .sparse_frame import SparseColumn, is_sparse_type, to_sparse_column
from .vectors import read_array_vectors, read_series_vectors

if TYPE_CHECKING:
    import pandas as pd

_LIBRARY_ALIASES = {"polars": "pl", "pyarrow": "pa"}


class Table(ABC):
    """Rows and columns, which are converted only when they are read."""

    #: The conventional alias of the dataframe library that holds the values, if one does.
    library = ""

    def __init__(self, data: Any, shape: tuple[int, int], names: Names) -> None:
        self.data = data
        self.row_count, self.column_count = shape
        self.names = names

    def get_name(self, index: int) -> Hashable:
        return index if self.names is None else self.names[index]

    @abstractmethod
    def get_column(self, index: int) -> RawColumn: ...

    def select_columns(self, indices: Sequence[int]) -> "Table":
        """Returns the columns at `indices`. Only a table with names supports it."""
        raise NotImplementedError

    def align_columns(self, indices: list[int | None], names: Names) -> "Table":
        """Returns the columns at `indices`, in which None is an absent column that is not read."""
        if None in indices:
            return PartialTable(self, indices, names)
        return self.select_columns(cast(list[int], indices))

    def get_matrix(self) -> Any:
        """Returns all values as one array or sparse matrix if they are numbers, and else None."""
        return None

    def get_sparse_columns(self) -> dict[int, SparseColumn]:
        """Returns the sparse numeric columns whose fill value is zero, by index."""
        return {}

    def read_vectors(self) -> Array | None:
        """Returns the first column as a matrix, if each of its values is a vector of numbers."""
        return None

    def take_head(self, row_count: int = 8) -> "Table":
        """Returns the first rows, with the same columns and types."""
        shape = min(row_count, self.row_count), self.column_count
        return type(self)(self.data[:row_count], shape, self.names)

    def require_values(self, owner: str) -> "Table":
        shape = self.row_count, self.column_count
        if 0 in shape:
            raise ValueError(
                f"Found array with 0 {'feature' if self.row_count else 'sample'}(s) "
                f"(shape={shape}) while a minimum of 1 is required by {owner}."
            )
        return self


def has_chosen_names(names: Names) -> bool:
    """Whether `names` are not defaults: indices in pandas, or "" for a polars Series."""
    return names is not None and list(names) not in (list(range(len(names))), [""])


def has_text_names(names: Names) -> bool:
    return names is not None and all(map(isinstance, names, repeat(str)))


class PartialTable(Table):
    """Columns of another table. A column whose index is None is absent."""

    def __init__(self, table: Table, indices: list[int | None], names: Names) -> None:
        super().__init__(table, (table.row_count, len(indices)), names)
        self.indices = indices

    def get_column(self, index: int) -> RawColumn:
        if (source_index := self.indices[index]) is None:
            return RawColumn(np.full(self.row_count, np.nan))
        return cast(Table, self.data).get_column(source_index)

    def take_head(self, row_count: int = 8) -> Table:
        return PartialTable(self.data.take_head(row_count), self.indices, self.names)


class ArrayTable(Table):
    """A two-dimensional NumPy array."""

    def get_column(self, index: int) -> RawColumn:
        return convert_numpy_column(index, self.data[:, index])

    def get_matrix(self) -> Any:
        dtype = self.data.dtype
        if is_narrow(dtype):
            return self.data
        is_numeric = dtype.kind in "biuf" or is_extension_number(dtype)
        return widen_numbers(self.data) if is_numeric else None

    def read_vectors(self) -> Array | None:
        return read_array_vectors(0, self.data[:, 0])


class ItemTable(ArrayTable):
    """An input without columns: an array of items, or a condensed distance matrix."""


class SparseTable(ArrayTable):
    """A SciPy sparse matrix, which can be read only as a matrix."""

    def get_column(self, index: int) -> RawColumn:
        if self.data.dtype.kind == "c":
            raise ValueError("Complex data not supported: X holds complex numbers.")
        raise TypeError("Sparse data was passed for X, but dense data is required here.")

    def read_vectors(self) -> None:
        return None

    def take_head(self, row_count: int = 8) -> Table:
        # Some sparse formats cannot be sliced.
        return self


class StructuredTable(Table):
    """A NumPy array with named fields."""

    def get_column(self, index: int) -> RawColumn:
        name = self.get_name(index)
        return convert_numpy_column(name, self._get_field(name))

    def select_columns(self, indices: Sequence[int]) -> Table:
        names = list(map(self.get_name, indices))
        return type(self)(self.data, (self.row_count, len(names)), names)

    def read_vectors(self) -> Array | None:
        return read_array_vectors(self.get_name(0), self._get_field(self.get_name(0)))

    def _get_field(self, name: Hashable) -> Array:
        return cast(Array, self.data[name])


class DictTable(StructuredTable):
    """A list with a dict for each row. A key that a row lacks is a missing value."""

    def get_column(self, index: int) -> RawColumn:
        return RawColumn(self._get_field(self.get_name(index)))

    def _get_field(self, name: Hashable) -> Array:
        return np.fromiter(map(methodcaller("get", name), self.data), object, self.row_count)


class PandasTable(Table):
    """A pandas dataframe."""

    library = "pd"
    _cached_dtypes: list[Any] | None = None

    def get_column(self, index: int) -> RawColumn:
        return convert_pandas_column(self.get_name(index), self._get_series(index))

    def select_columns(self, indices: Sequence[int]) -> Table:
        return _open_pandas(self.data.iloc[:, indices])

    def get_matrix(self) -> Array | None:
        dtypes = set(self._dtypes)
        if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            return None
        return widen_numbers(np.asarray(self.data.to_numpy(np.result_type(*dtypes))))

    def get_sparse_columns(self) -> dict[int, SparseColumn]:
        return {
            index: column
            for index, dtype in enumerate(self._dtypes)
            if is_sparse_type(dtype) and (column := to_sparse_column(self._get_series(index).array))
        }

    def read_vectors(self) -> Array | None:
        if self._dtypes[0].kind != "O":
            return None
        name, series = self.get_name(0), self._get_series(0)
        if isinstance(series.dtype, np.dtype):
            return read_array_vectors(name, series.to_numpy())
        return read_series_vectors(name, nw.from_native(series, series_only=True))

    def take_head(self, row_count: int = 8) -> Table:
        return _open_pandas(self.data.iloc[:row_count])

    @property
    def _dtypes(self) -> list[Any]:
        """The type of each column. pandas builds a new Series for each request."""
        if self._cached_dtypes is None:
            self._cached_dtypes = self.data.dtypes.tolist()
        return self._cached_dtypes

    def _get_series(self, index: int) -> "pd.Series":
        # A lookup by name is faster, but pandas may interpret other names as masks or prefixes.
        name = self.get_name(index)
        return self.data[name] if type(name) in (str, int) else self.data.iloc[:, index]


class FrameTable(Table):
    """A narwhals frame of polars, pyarrow or any other library."""

    def __init__(self, data: Any, shape: tuple[int, int], names: Names) -> None:
        super().__init__(data, shape, names)
        self.library = _LIBRARY_ALIASES.get(data.implementation.value, "")
        self._native = data.to_native()

    def get_column(self, index: int) -> RawColumn:
        name = self.get_name(index)
        if self.library == "pl":
            return convert_arrow_column(name, self._native.to_series(index))
        if self.library == "pa":
            return convert_arrow_column(name, self._native.column(index))
        return convert_narwhals_column(name, self.data.get_column(name))

    def select_columns(self, indices: Sequence[int]) -> Table:
        frame = self.data[:, list(indices)]
        return FrameTable(frame, frame.shape, frame.columns)

    def read_vectors(self) -> Array | None:
        name = self.get_name(0)
        series = self.data.get_column(name)
        return None if series.dtype.is_numeric() else read_series_vectors(name, series)


def open_table(X: object) -> Table:
    """Wraps any input that has rows and columns. A single column of vectors becomes a matrix."""
    if isinstance(X, Table):
        return X
    table = _open_container(X)
    vectors = table.read_vectors() if table.column_count == 1 else None
    return table if vectors is None else _open_array(vectors)


def _open_container(X: Any) -> Table:
    if isinstance(X, np.ndarray):
        return _open_array(X)
    if isinstance(X, (list, tuple)):
        return _open_dicts(X) if X and isinstance(X[0], Mapping) else _open_array(stack_rows(X))
    if isinstance(X, (nw.DataFrame, nw.Series, nw.LazyFrame)):
        X = X.to_native()
    if sparse.issparse(X):
        _require_two_dimensions(X.ndim)
        return SparseTable(X, X.shape, None)
    if nw.dependencies.is_pandas_dataframe(X):
        return _open_pandas(X)
    if nw.dependencies.is_pandas_series(X):
        return _open_pandas(X.to_frame())
    reject_single_use_stream(X)
    if isinstance(X, (Mapping, Set, Iterator)):
        raise TypeError(
            f"X is a {type(X).__name__}, but must have rows and columns. Pass a dataframe, an "
            "array or a list of rows. One record goes in a list of its own."
        )
    reject_dask_frame(X)
    frame = to_eager_frame(X)
    if frame is not None:
        return FrameTable(frame, frame.shape, frame.columns)
    reject_lazy_frame(X)
    return _open_array(np.asanyarray(X))


def to_eager_frame(X: Any) -> nw.DataFrame[Any] | None:
    """Returns X as a narwhals frame, if it is an in-memory table or column."""
    if (pa := nw.dependencies.get_pyarrow()) is not None:
        X = pa.chunked_array([X]) if isinstance(X, pa.Array) else X
        X = pa.Table.from_batches([X]) if isinstance(X, pa.RecordBatch) else X
    frame = nw.from_native(X, pass_through=True, allow_series=True)
    frame = frame.to_frame() if isinstance(frame, nw.Series) else frame
    return frame if isinstance(frame, nw.DataFrame) else None


def _open_pandas(frame: "pd.DataFrame") -> Table:
    names = frame.columns
    if not names.is_unique:
        raise ValueError(f"X has two columns named {names[names.duplicated()][0]!r}.")
    return PandasTable(frame, frame.shape, names.tolist())


def _open_dicts(rows: Sequence[Mapping[Hashable, object]]) -> Table:
    is_dict = list(map(isinstance, rows, repeat(Mapping)))
    if not all(is_dict):
        index = is_dict.index(False)
        raise TypeError(f"X is a list of dicts, but row {index} is a {type(rows[index]).__name__}.")
    names = list(dict.fromkeys(chain.from_iterable(rows)))
    return DictTable(rows, (len(rows), len(names)), names)


def _open_array(array: Array) -> Table:
    if array.ndim == 1 and (names := array.dtype.names) is not None:
        return StructuredTable(array, (len(array), len(names)), list(names))
    if array.ndim == 1 and (vectors := read_array_vectors(0, array)) is not None:
        array = vectors
    _require_two_dimensions(array.ndim)
    is_masked = array.dtype.names is None and np.ma.is_masked(array)
    return ArrayTable(array if is_masked else np.asarray(array), array.shape, None)


def _require_two_dimensions(dimension_count: int) -> None:
    if dimension_count > 2:
        raise ValueError(
            f"Found array with dim {dimension_count}, but X must have rows and columns."
        )
    if dimension_count < 2:
        raise ValueError(
            f"Expected 2D array, got {'1D' if dimension_count else 'scalar'} array instead. "
            "Reshape your data: X.reshape(-1, 1) makes it one column, and X.reshape(1, -1) one row."
        )
