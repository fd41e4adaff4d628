"""Converts strings and time series to spans of one flat array."""

from collections.abc import Sized
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NoReturn, Self

import narwhals.stable.v2 as nw
import numpy as np

from .._core import Array
from .arrays import to_object_array
from .matrix import MAX_MAGNITUDE, read_matrix
from .rows import Items, to_dense
from .table import ItemTable, Table, to_eager_frame

#: A distance of this many arithmetic operations takes about as long as a Python function call.
_MIN_SLOW_WORK = 20_000


class Ragged(NamedTuple):
    """Mirrors the core's ``Ragged``."""

    #: Code points, or the numbers of consecutive time steps.
    values: Array
    #: For each sequence, its start index and its exclusive end index in `values`.
    spans: Array
    channel_count: int = 1


@dataclass(frozen=True, kw_only=True)
class Sequences(Items):
    """Strings or series, whose distances the core computes."""

    ragged: Ragged
    #: The ragged form of `references`, if there are any.
    ragged_references: Ragged | None = None
    #: For series, the maximum offset of a warping path from the diagonal.
    window: int | None = None

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.ragged.values.dtype

    @property
    def pair_work(self) -> float:
        """The approximate number of arithmetic operations in one distance."""
        size = float(np.diff(self.ragged.spans).mean())
        if self.dtype.kind != "f":
            return 16 + size * (8 + size / 4)
        length = size / self.ragged.channel_count
        return 3 * size * (length if self.window is None else min(length, 8 + 2 * self.window))

    @property
    def is_slow(self) -> bool:
        return self.pair_work > _MIN_SLOW_WORK

    @property
    def value_count(self) -> int:
        return int(len(self.values) * self.pair_work)

    def __getitem__(self, row_indices: Array) -> Self:
        ragged = self.ragged._replace(spans=self.ragged.spans[row_indices])
        return replace(self, values=self.values[row_indices], ragged=ragged)

    def with_values(self, values: Array) -> Self:
        return replace(self, values=values, ragged=self._flatten(values))

    def with_references(self, references: Array) -> Self:
        return replace(self, references=references, ragged_references=self._flatten(references))

    def copy_values(self, row_indices: Array) -> Array:
        return deepcopy(self.values[row_indices])

    def _flatten(self, values: Array) -> Ragged:
        return _flatten_series(values) if self.dtype.kind == "f" else _flatten_strings(values)


def read_strings(table: Table) -> Sequences:
    return Sequences(table.data, ragged=_flatten_strings(table.data))


def read_series(table: Table, owner: str, window: int | None) -> Sequences:
    series = table.data if isinstance(table, ItemTable) else to_dense(read_matrix(table, owner))
    return Sequences(series, ragged=_flatten_series(series), window=window)


def list_strings(X: Any) -> Array:
    """Returns the strings of a list, an array or a single column, as an object array."""
    frame = to_eager_frame(X)
    if frame is not None and frame.shape[1] == 1:
        values = to_object_array(frame.get_column(frame.columns[0]).to_list())
    elif frame is not None or isinstance(X, str | bytes):
        _reject_container(X)
    else:
        values = to_object_array(X) if isinstance(X, list | tuple) else np.asarray(X, object)
        if values.ndim == 0 or values.shape[1:] not in ((), (1,)):
            _reject_container(X)
        values = values.ravel()
    if set(map(type, values)) <= {str}:
        return values
    return to_object_array(list(map(_to_string, values, range(len(values)))))


def _reject_container(X: Any) -> NoReturn:
    shape = f" of shape {X.shape}" if hasattr(X, "shape") else ""
    raise ValueError(
        f"The levenshtein metric takes a list of strings or one column of them, but X is a "
        f"{type(X).__name__}{shape}."
    )


def _to_string(value: object, row_index: int) -> str:
    if isinstance(value, list | tuple) and len(value) == 1:
        (value,) = value
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if not isinstance(value, str):
        raise ValueError(
            f"The levenshtein metric takes only strings, but row {row_index} of X is "
            f"{value!r:.60}. Drop missing values or fill them with '', and convert other values "
            "to text."
        )
    return str.__str__(value)


def _flatten_strings(array: Array) -> Ragged:
    strings = array.tolist()
    code_points = np.frombuffer("".join(strings).encode("utf-32-le", "surrogatepass"), "<u4")
    lengths = np.fromiter(map(len, strings), np.intp, len(strings))
    return Ragged(code_points, _build_spans(np.cumsum(lengths) - lengths, lengths))


def list_series(X: Any) -> Array | None:
    """Returns an array with the series along its first axis, or None for a table of numbers."""
    frame = to_eager_frame(X)
    if frame is not None:
        if frame.shape[1] != 1 or frame.schema.dtypes()[0] not in (nw.List, nw.Array, nw.Object):
            return None
        X = frame.get_column(frame.columns[0]).to_list()
    if isinstance(X, list | tuple) or getattr(X, "shape", None) == (np.size(X),):
        is_nested = any(isinstance(item, Sized) and not isinstance(item, str) for item in X)
        return to_object_array(list(map(_to_series, X, range(len(X))))) if is_nested else None
    return _to_floats(X, "X") if np.ndim(X) == 3 else None


def _to_series(item: Any, row_index: int) -> Array:
    series = _to_floats(item, f"Series {row_index} of X")
    if series.ndim not in (1, 2):
        raise ValueError(
            f"Series {row_index} of X must be numbers, or a row of channels for each step, not "
            f"{item!r:.60}."
        )
    return series


def _to_floats(values: Any, label: str) -> Array:
    try:
        array = np.asanyarray(values)
        if array.dtype.kind in "biufO":
            array = array.astype("f4" if array.dtype == np.float32 else "f8", copy=False)
            return np.asarray(np.ma.filled(array, np.nan))
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{label} must hold only numbers, with equally many in each step.")


def _flatten_series(series: Array) -> Ragged:
    """Concatenates `series`. The spans exclude trailing NaN, which tslearn uses as padding."""
    if series.ndim > 1:
        channel_count = series.shape[2] if series.ndim == 3 else 1
        sizes = np.full(len(series), series.shape[1] * channel_count)
        _reject_series(sizes == 0, "is empty")
        values = np.require(series, requirements=("C", "A")).ravel()
    else:
        sizes = np.fromiter(map(np.size, series), np.intp, len(series))
        _reject_series(sizes == 0, "is empty")
        channel_counts = sizes // np.fromiter(map(len, series), np.intp, len(series))
        channel_count = int(channel_counts[0])
        _reject_series(
            channel_counts != channel_count,
            f"does not have {channel_count} channel(s), as the first has. A series has a row for "
            "each step and a column for each channel",
        )
        values = np.concatenate(series.tolist(), axis=None)
    starts = np.cumsum(sizes) - sizes
    if not -MAX_MAGNITUDE <= float(values.min()) <= float(values.max()) <= MAX_MAGNITUDE:
        sizes = _compute_unpadded_sizes(values, starts, channel_count)
    return Ragged(values, _build_spans(starts, sizes), channel_count)


def _compute_unpadded_sizes(values: Array, starts: Array, channel_count: int) -> Array:
    is_too_large = np.abs(values) > np.array([MAX_MAGNITUDE])
    _reject_series(np.logical_or.reduceat(is_too_large, starts), f"goes beyond ±{MAX_MAGNITUDE:g}")
    is_present = ~np.isnan(values)
    follows_nan = np.r_[False, is_present[1:] > is_present[:-1]]
    follows_nan[starts] = False
    sizes = np.add.reduceat(is_present, starts, dtype=np.intp)
    _reject_series(sizes == 0, "is all NaN")
    _reject_series(
        np.logical_or.reduceat(follows_nan, starts) | (sizes % channel_count > 0),
        "has a missing value. NaN may only pad complete steps at the end, so fill or drop it",
    )
    return sizes


def _reject_series(is_invalid: Array, reason: str) -> None:
    """Raises for the first series that is invalid, if any is."""
    if is_invalid.any():
        raise ValueError(f"Series {is_invalid.argmax()} of X {reason}.")


def _build_spans(starts: Array, sizes: Array) -> Array:
    return np.column_stack([starts, starts + sizes]).astype(np.uintp)
