"""Checks on arguments. Each error names the parameter."""

import math
from collections.abc import Callable, Collection, Hashable
from numbers import Integral, Real
from typing import Any, NoReturn, TypeAlias

import numpy as np
import sklearn
from sklearn.utils import check_random_state

from ._adapters.names import to_name_key, to_name_keys
from ._core import Floats, Names

RandomState: TypeAlias = int | np.random.RandomState | np.random.Generator | None

#: Counts are clamped to this for the core, whose integers have 64 bits.
MAX_COUNT = 2**62


class ParameterError(ValueError, TypeError):
    """An argument of the wrong type or value. Like scikit-learn's, it is both errors."""


def reject_parameter(owner: str, name: str, value: object, expected: str) -> NoReturn:
    raise ParameterError(
        f"The {name!r} parameter of {owner} must be {expected}. Got {value!r} instead."
    )


def is_integer(value: object) -> bool:
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))


def check_integer(
    owner: str,
    name: str,
    value: Any,
    expected: str = "an int in the range [1, inf)",
    accepts: Callable[[int], bool] = lambda number: number >= 1,
) -> int:
    if not is_integer(value) or not accepts(value):
        reject_parameter(owner, name, value, expected)
    return min(int(value), MAX_COUNT)


def get_working_memory() -> int:
    """The bytes that scikit-learn's ``working_memory`` setting allows for stored distances."""
    return int(min(max(sklearn.get_config()["working_memory"] * 2**20, 0), MAX_COUNT))


def check_nonnegative(owner: str, name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        reject_parameter(owner, name, value, "a float in the range [0, inf)")
    if float(value) > 1e100:
        reject_parameter(owner, name, value, "at most 1e100")
    return float(value)


def check_option(owner: str, name: str, value: object, options: Collection[object]) -> None:
    if not isinstance(value, str | bool | np.bool_ | None) or value not in options:
        reject_parameter(owner, name, value, "one of " + ", ".join(map(repr, options)))


def check_seed(owner: str, random_state: Any) -> None:
    if not isinstance(random_state, np.random.RandomState | np.random.Generator | None):
        expected = "None, an int in the range [0, 2**64), a RandomState or a Generator"
        check_integer(owner, "random_state", random_state, expected, lambda n: 0 <= n < 2**64)


def draw_seed(random_state: RandomState) -> int:
    """An integer is its own seed. A generator, or NumPy's global one, is advanced."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**63))
    if isinstance(random_state, np.random.RandomState | None):
        return int(check_random_state(random_state).randint(2**63 - 1, dtype=np.int64))
    return int(random_state)


def _validate_weights(name: str, values: Any, count: int) -> Floats:
    try:
        weights = np.ma.asarray(values, dtype=np.float64).filled(np.nan)
    except (TypeError, ValueError) as error:
        raise ParameterError(f"{name} must hold numbers: {error}") from None
    if weights.ndim == 0:
        weights = np.full(count, weights)
    if weights.shape != (count,):
        raise ValueError(f"{name}.shape == {weights.shape}, expected {(count,)}!")
    minimum, maximum = weights.min(initial=0), weights.max(initial=0)
    if minimum < 0:
        raise ValueError(f"Negative values in data passed to `{name}`.")
    if not maximum <= 1e100:
        raise ValueError(f"Input {name} contains NaN, infinity or a value beyond 1e100.")
    if 0 < maximum < 1e-100:
        raise ValueError(f"Every value of {name} is below 1e-100. Rescale them.")
    return np.require(weights, np.float64, ("C", "A", "E"))


def validate_sample_weight(
    sample_weight: Any, row_count: int, *, allows_all_zero: bool = False
) -> Floats | None:
    """The checked weights. With `allows_all_zero`, as for one batch of many, all may be zero."""
    if sample_weight is None:
        return None
    weights = _validate_weights("sample_weight", sample_weight, row_count)
    if not allows_all_zero and not weights.any():
        raise ValueError("sample_weight is zero for every row: at least one must be non-zero.")
    return weights


def _find_column_index(
    parameter: str, column: Any, names: Names, count: int, *, by_label: bool
) -> int:
    """The index of a column. An integer is an index, unless it is a label and `by_label` is set."""
    keys = to_name_keys(names or ())
    is_label = isinstance(column, Hashable) and to_name_key(column) in keys
    if is_label and (by_label or not is_integer(column)):
        return keys.index(to_name_key(column))
    if is_integer(column) and -count <= column < count:
        return int(column) % count
    if is_label:
        raise ValueError(
            f"An integer in {parameter} is a position, and X has only {count} columns. The column "
            f"labelled {column} is at position {keys.index(column)}."
        )
    description = f"{count} unnamed columns" if names is None else f"the columns {list(names)[:50]}"
    raise ValueError(f"{parameter} names the column {column!r}, but X has {description}.")


def resolve_feature_weights(feature_weights: Any, names: Names, count: int) -> Floats | None:
    """One weight for each column. Columns that a mapping leaves out weigh 1."""
    if feature_weights is None:
        return None
    if hasattr(feature_weights, "items"):
        all_weights = [1.0] * count
        for column, weight in feature_weights.items():
            all_weights[
                _find_column_index("feature_weights", column, names, count, by_label=True)
            ] = weight
        feature_weights = all_weights
    weights = _validate_weights("feature_weights", feature_weights, count)
    if not weights.any():
        raise ValueError("feature_weights is zero for every column.")
    return weights.copy()


def find_weighted_columns(feature_weights: Any, names: Names, count: int) -> frozenset[int]:
    """The columns to which the user has given a weight."""
    if hasattr(feature_weights, "items"):
        return frozenset(
            _find_column_index("feature_weights", column, names, count, by_label=True)
            for column, _ in feature_weights.items()
        )
    return frozenset(() if isinstance(feature_weights, str | None) else range(count))


def resolve_categorical(categorical: Any, names: Names, count: int) -> list[int] | None:
    """The column indices that names, indices or a mask select, in the stated order."""
    if categorical is None:
        return None
    is_list = hasattr(categorical, "__iter__") and not isinstance(categorical, str)
    columns = list(categorical) if is_list else [categorical]
    if columns and all(isinstance(column, bool | np.bool_) for column in columns):
        if len(columns) != count:
            raise ValueError(f"categorical is a mask of {len(columns)}, but X has {count} columns.")
        return [index for index, is_selected in enumerate(columns) if is_selected]
    indices = (
        _find_column_index("categorical", name, names, count, by_label=False) for name in columns
    )
    return list(dict.fromkeys(indices))
