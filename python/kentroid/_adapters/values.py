"""Converts the single values that ``src/python/values.rs`` does not handle itself."""

import math
from collections.abc import Hashable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from numbers import Complex, Real
from typing import Any, TypeAlias

import numpy as np

from .arrays import is_extension_number

EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_ORIGINS: dict[str, Any] = {
    "datetime": EPOCH,
    "instant": EPOCH.replace(tzinfo=UTC),
    "duration": timedelta(),
}
#: An equal built-in value, or a kind of time with nanoseconds, or else NotImplemented; the object
#: to retain as a category, or None if that value suffices; and its value as a number, or None.
_Conversion: TypeAlias = tuple[object, object, float | None]


def convert_object(value: Any) -> _Conversion:
    """Describes `value` for the core, which replaces "A column" in errors with a name."""
    if type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return None, None, None
    if isinstance(value, Complex) and not isinstance(value, Real):
        raise ValueError("A column holds complex numbers. Complex data not supported.")
    if isinstance(value, np.datetime64 | np.timedelta64):
        return _convert_numpy_time(value), None, None
    if isinstance(value, date | timedelta):
        return _convert_time(value)
    if isinstance(value, np.generic) and value.dtype.kind != "V":
        return float(value) if isinstance(value, np.floating) else value.item(), None, None
    if isinstance(value, np.generic) and is_extension_number(value.dtype):
        return float(value), None, None
    try:
        hash(value)
    except TypeError as error:
        raise TypeError(
            f"A column holds a value that cannot be a category ({error}): each argument must be a "
            "string or a number, or else hashable."
        ) from None
    if value != value:
        return None, None, None
    if type(value).__name__ == "Period":
        return _convert_time(value.start_time)[0], value, None
    if isinstance(value, str | bytes):
        return str.__str__(value) if isinstance(value, str) else bytes(value), value, None
    if isinstance(value, Real | Decimal):
        return _convert_number(value)
    return NotImplemented, value, None


def _convert_number(value: Any) -> _Conversion:
    try:
        number = float(value)
    except OverflowError:
        number = math.inf if value > 0 else -math.inf
    is_integer = math.isfinite(number) and value == int(value)
    return (
        int(value) if is_integer else number if value == number else NotImplemented,
        value,
        number,
    )


def _convert_time(value: Any) -> _Conversion:
    if not isinstance(value, datetime | timedelta):
        return date(value.year, value.month, value.day), None, None
    if isinstance(value, timedelta):
        kind, offset = "duration", None
    else:
        offset = value.utcoffset()
        kind = "datetime" if offset is None else "instant"
    if offset is None and hasattr(value, "to_numpy"):
        return _convert_numpy_time(value.to_numpy()), None, None
    nanoseconds = getattr(value, "nanosecond", 0)
    # A stored model must not need pandas or a time zone database.
    builtin: Any = value.to_pydatetime(warn=False) if hasattr(value, "to_pydatetime") else value
    host = None if offset is None else builtin.replace(tzinfo=timezone(offset))
    nanoseconds += ((host or builtin) - _ORIGINS[kind]) // _MICROSECOND * 1000
    return (kind, nanoseconds), host if nanoseconds % 1000 == 0 else None, None


def _convert_numpy_time(value: Any) -> object:
    if np.isnat(value):
        return None
    is_date, (unit, _) = value.dtype.kind == "M", np.datetime_data(value.dtype)
    if not is_date and unit in ("Y", "M"):
        raise ValueError("A column counts months or years, which vary in length.")
    if type(item := value.item()) is date:
        return item
    seconds = value.astype(f"{value.dtype.kind}8[s]")
    fraction = int((value - seconds).astype("m8[ns]").astype(np.int64))
    return "datetime" if is_date else "duration", int(seconds.astype(np.int64)) * 10**9 + fraction


def create_time(kind: str, count: int) -> Hashable:
    """The time of `count` nanoseconds, or days for a "date"."""
    with suppress(OverflowError):
        if kind == "date":
            return EPOCH.date() + timedelta(count)
        if count % 1000 == 0 or kind == "instant":
            return _ORIGINS[kind] + count // 1000 * _MICROSECOND  # type: ignore[no-any-return]
    # NumPy's types have a finer resolution and a wider range.
    create: Any = np.timedelta64 if kind == "duration" else np.datetime64
    if kind == "date":
        return create(count, "D")  # type: ignore[no-any-return]
    unit, divisor = next(
        (unit, divisor)
        for unit, divisor in (("ns", 1), ("us", 10**3), ("s", 10**9))
        if abs(count // divisor) < 2**63 or unit == "s"
    )
    return create(count // divisor, unit)  # type: ignore[no-any-return]
