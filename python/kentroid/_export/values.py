"""Python and NumPy values as strict JSON, and back.

A value that JSON lacks becomes an object with one key, which starts with "$" and names its type.
Decoding calls only the constructors that are listed here.
"""

import math
import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from importlib import import_module
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import narwhals.stable.v2 as nw
import numpy as np

from .._core import Array

#: The types that are encoded as their `str`.
_TEXT_TYPES: dict[str, type] = {"$decimal": Decimal, "$fraction": Fraction, "$uuid": UUID}
#: Larger integers lose digits in a parser that reads every number as a double.
_MAX_EXACT_INTEGER = 2**53
_SURROGATE = re.compile("[\ud800-\udfff]")
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


class UnsupportedValueError(TypeError):
    """A value has no JSON encoding."""


def to_json(value: Any) -> Any:
    """Converts `value` to lists, dicts with text keys, text, finite numbers, booleans and None."""
    if isinstance(value, np.ndarray):
        return {"$array": _encode_array(value)}
    if isinstance(value, np.generic):
        return {"$scalar": _encode_array(np.asarray(value))}
    if isinstance(value, Enum):
        raise UnsupportedValueError(f"{value!r}, a member of an Enum")
    if isinstance(value, int) and abs(value) > _MAX_EXACT_INTEGER:
        return {"$integer": hex(value)}
    if isinstance(value, str) and _SURROGATE.search(value):
        return {"$code_points": list(map(ord, value))}
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"$float": repr(value)}
    if isinstance(value, list | range):
        return list(map(to_json, value))
    if isinstance(value, tuple | frozenset):
        return {"$tuple" if isinstance(value, tuple) else "$set": list(map(to_json, value))}
    if isinstance(value, Mapping):
        # The core sorts the keys of an object.
        if all(map(_is_json_key, value)) and list(value) == sorted(value):
            return {key: to_json(each) for key, each in value.items()}
        return {"$dict": [[to_json(key), to_json(each)] for key, each in value.items()]}
    return _encode_object(value)


def _is_json_key(key: object) -> bool:
    return type(key) is str and not key.startswith("$") and not _SURROGATE.search(key)


def _encode_object(value: Any) -> Any:
    for tag, text_type in _TEXT_TYPES.items():
        if type(value) is text_type:
            return {tag: str(value)}
    if isinstance(value, bytes):
        return {"$bytes": b64encode(value).decode()}
    if type(value).__module__.startswith("pandas"):
        return _encode_pandas_value(value)
    if isinstance(value, date | time):
        base_class = next(each for each in (datetime, date, time) if isinstance(value, each))
        return {f"${base_class.__name__}": value.isoformat()}
    if isinstance(value, timedelta):
        return {"$timedelta": [value.days, value.seconds, value.microseconds]}
    if isinstance(value, np.random.RandomState):
        return {"$random_state": to_json(value.get_state(legacy=False))}
    if isinstance(value, np.random.Generator):
        return {"$generator": to_json(value.bit_generator.state)}
    frame = nw.from_native(value, pass_through=True, eager_only=True)
    if isinstance(frame, nw.DataFrame):
        return to_json(frame.rows(named=True))
    raise UnsupportedValueError(f"{value!r:.80}, of type {type(value).__name__}")


def _encode_pandas_value(value: Any) -> Any:
    """Categories keep their type. A parameter becomes the plain value with the same meaning."""
    pandas = import_module("pandas")
    if value is pandas.NA or value is pandas.NaT:
        return None
    if isinstance(value, pandas.Interval):
        return {"$interval": to_json([value.left, value.right, value.closed])}
    if isinstance(value, pandas.Period):
        return {"$period": to_json([value.ordinal, value.freqstr])}
    if isinstance(value, pandas.Timestamp):
        return {"$timestamp": [value.isoformat(), _get_zone_name(value.tzinfo)]}
    if isinstance(value, pandas.Timedelta):
        return {"$nanoseconds": to_json(value.as_unit("ns").value)}
    if isinstance(value, pandas.DataFrame):
        return to_json(value.to_dict("records"))
    if isinstance(value, pandas.Series) and not isinstance(value.index, pandas.RangeIndex):
        return to_json(value.to_dict() if value.dtype != bool else value.tolist())
    if isinstance(value, pandas.Series | pandas.Index):
        return to_json(value.tolist())
    raise UnsupportedValueError(f"{value!r:.80}, of type {type(value).__name__}")


def _get_zone_name(zone: object) -> str | None:
    return None if isinstance(zone, timezone | None) else str(zone)


def _encode_array(array: Array) -> dict[str, Any]:
    kind, flat = array.dtype.kind, array.ravel()
    if kind not in "biufmMUSO" or (array.dtype.itemsize > 8 and kind == "f"):
        raise UnsupportedValueError(f"an array of {array.dtype}")
    values = (flat.astype(np.int64) if kind in "mM" else flat).tolist()
    is_finite_float = kind == "f" and np.isfinite(flat).all()
    return {
        # The width of text follows from the values, so a file cannot request a large one.
        "dtype": kind if kind in "US" else array.dtype.name,
        "shape": list(array.shape),
        "values": values if is_finite_float else list(map(to_json, values)),
    }


def _decode_array(parts: dict[str, Any]) -> Array:
    dtype, values = np.dtype(str(parts["dtype"])), parts["values"]
    if dtype.kind not in "biufmMUSO" or dtype.itemsize > 8:
        raise ValueError(f"an array has the type {dtype}")
    if dtype.kind in "US":
        flat = np.array(values, dtype)
    else:
        flat = np.fromiter(values, np.int64 if dtype.kind in "mM" else dtype, len(values))
    return (flat.astype(dtype) if dtype.kind in "mM" else flat).reshape(parts["shape"])


def _decode_bit_generator(state: dict[str, Any]) -> Any:
    if state["bit_generator"] not in _BIT_GENERATORS:
        raise ValueError(f"the bit generator {state['bit_generator']!r} is unknown")
    generator = getattr(np.random, state["bit_generator"])()
    generator.state = state
    return generator


def _decode_random_state(state: dict[str, Any]) -> np.random.RandomState:
    random = np.random.RandomState(_decode_bit_generator(state))
    random.set_state(state)
    return random


def _decode_timestamp(parts: list[Any]) -> Any:
    timestamp = import_module("pandas").Timestamp(parts[0])
    return timestamp if parts[1] is None else timestamp.tz_convert(ZoneInfo(parts[1]))


_DECODERS: dict[str, Callable[[Any], Any]] = {
    "$array": _decode_array,
    "$bytes": b64decode,
    "$code_points": lambda code_points: "".join(map(chr, code_points)),
    "$date": date.fromisoformat,
    "$datetime": datetime.fromisoformat,
    "$decimal": Decimal,
    "$dict": dict,
    "$float": float,
    # Fraction's own parser would compute any power of ten.
    "$fraction": lambda text: Fraction(*map(int, text.split("/"))),
    "$generator": lambda state: np.random.Generator(_decode_bit_generator(state)),
    "$integer": lambda text: int(text, 16),
    "$interval": lambda parts: import_module("pandas").Interval(*parts),
    "$nanoseconds": lambda count: import_module("pandas").Timedelta(count),
    "$period": lambda parts: import_module("pandas").Period(ordinal=parts[0], freq=parts[1]),
    "$random_state": _decode_random_state,
    "$scalar": lambda parts: _decode_array(parts)[()],
    "$set": frozenset,
    "$time": time.fromisoformat,
    "$timedelta": lambda parts: timedelta(*parts),
    "$timestamp": _decode_timestamp,
    "$tuple": tuple,
    "$uuid": UUID,
}


def from_json(value: Any) -> Any:
    """The inverse of `to_json`."""
    if isinstance(value, list):
        is_flat = {list, dict}.isdisjoint(map(type, value))
        return value if is_flat else list(map(from_json, value))
    if not isinstance(value, dict):
        return value
    members = {key: from_json(each) for key, each in value.items()}
    tag = next(iter(members), "")
    return _DECODERS[tag](members[tag]) if tag.startswith("$") else members
