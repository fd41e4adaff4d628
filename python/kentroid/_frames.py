"""Tables for users, in whichever dataframe library they have."""

from importlib.util import find_spec
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from ._core import Array

_LIBRARIES = {"pd": "pandas", "pl": "polars", "pa": "pyarrow"}


class IndexedText(NamedTuple):
    """A column of text with few distinct values. Index −1 is a missing value."""

    texts: list[str]
    indices: Array


def find_backend(alias: str) -> str | None:
    """The library with this alias if it is installed, or else any other that is."""
    names = [_LIBRARIES[alias]] if alias else []
    return next(filter(find_spec, [*names, *_LIBRARIES.values()]), None)


def build_frame(columns: dict[str, Any], backend: Any) -> Any:
    """A table in the library `backend`. Without one, it is a record array."""
    if backend is None:
        return np.rec.fromarrays(list(map(_to_array, columns.values())), names=list(columns))  # type: ignore[call-overload]
    series = {name: _build_series(name, values, backend) for name, values in columns.items()}
    if all(each.implementation.is_pandas() for each in series.values()):
        # narwhals would drop the time zones as it aligns the columns.
        natives = {name: each.to_native() for name, each in series.items()}
        return nw.dependencies.get_pandas().DataFrame(natives)
    return nw.from_dict(series, backend=backend).to_native()


def _to_array(values: Any) -> Array:
    if isinstance(values, IndexedText):
        return np.array([*values.texts, None]).take(values.indices)
    return np.asarray(values)


def _unify_time_units(values: Any) -> Any:
    """Makes an array of a list that mixes NumPy's times with Python's, which Arrow cannot read."""
    types = set(map(type, values)) if isinstance(values, list) else set()
    if np.datetime64 in types:
        return np.array(values, "M8[us]")
    if np.timedelta64 not in types:
        return values
    coarse = np.array(values, "m8[us]")
    # A count of nanoseconds overflows at 292 years.
    would_overflow = np.abs(coarse) / np.timedelta64(1, "D") > 100_000
    return coarse if would_overflow.any() else np.array(values, "m8[ns]")


def _build_series(name: str, values: Any, backend: Any) -> Any:
    if not isinstance(values, IndexedText):
        return nw.new_series(name, _unify_time_units(values), backend=backend)
    texts = nw.new_series(name, [*values.texts, "", None], backend=backend)
    return nw.maybe_reset_index(texts[values.indices % len(texts)])
