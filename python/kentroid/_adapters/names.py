"""Column names, which in pandas may be any hashable value, even a missing one."""

from collections.abc import Hashable, Iterable


def to_name_key(name: Hashable) -> Hashable:
    """Returns a key that equals itself. NaN, NaT and NA do not, and all become None."""
    if isinstance(name, str | int):
        return name
    if isinstance(name, tuple):
        return tuple(map(to_name_key, name))
    return None if type(name).__name__ == "NAType" or name != name else name


def to_name_keys(names: Iterable[Hashable]) -> list[Hashable]:
    keys = list(names)
    return keys if set(map(type, keys)) <= {str, int} else list(map(to_name_key, keys))
