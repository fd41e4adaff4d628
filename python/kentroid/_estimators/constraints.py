"""``size_min``, ``size_max``, ``fixed`` and ``candidates``: their checks, and how they are read."""

import math
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._adapters.table import open_table
from .._core import Floats, Rows, SizeLimits
from .._encoder import Encoder
from .._kentroid import Schema
from .._model import read_centers
from .._params import is_integer, reject_parameter


@dataclass(frozen=True)
class Constraints:
    """The parameters of these names, as the user gave them to the estimator `owner`."""

    owner: str
    size_min: Any
    size_max: Any
    fixed: Any
    candidates: Any = None

    @property
    def has_limits(self) -> bool:
        return self.size_min is not None or self.size_max is not None

    @property
    def center_sets(self) -> dict[str, Any]:
        """Those of ``fixed`` and ``candidates`` that list anything."""
        parameters = {"fixed": self.fixed, "candidates": self.candidates}
        return {name: rows for name, rows in parameters.items() if count_rows(rows)}

    @property
    def need_all_rows(self) -> bool:
        return self.has_limits or any(map(are_indices, self.center_sets.values()))

    def validate(self) -> None:
        """Makes the checks that need neither the rows nor the number of clusters."""
        self._parse_limit("size_min")
        self._parse_limit("size_max")
        for name, rows in (("fixed", self.fixed), ("candidates", self.candidates)):
            is_list = len(rows.shape) if hasattr(rows, "shape") else hasattr(rows, "__len__")
            if rows is not None and (isinstance(rows, str | Set) or not is_list):
                reject_parameter(
                    self.owner, name, rows, "None or rows, in the form that init takes"
                )
        if self.candidates is not None and not count_rows(self.candidates):
            reject_parameter(self.owner, "candidates", self.candidates, "None or at least one row")

    def _parse_limit(self, name: str) -> Floats:
        """One limit, or one for each cluster."""
        value, is_min = getattr(self, name), name == "size_min"
        try:
            limits = np.asarray((0 if is_min else math.inf) if value is None else value)
        except ValueError:
            limits = np.array(None)
        is_numeric = limits.dtype.kind in "iuf" and limits.ndim <= 1
        if is_min and not (is_numeric and ((limits >= 0) & (limits < math.inf)).all()):
            reject_parameter(
                self.owner, name, value, "None, a finite number from 0, or one for each cluster"
            )
        if not is_min and not (is_numeric and (limits > 0).all()):
            reject_parameter(
                self.owner, name, value, "None, a positive number, or one for each cluster"
            )
        return limits.astype(float)

    def build_size_limits(
        self, cluster_count: int, *, is_weighted: bool, is_approximate: bool
    ) -> SizeLimits | None:
        """The limits as the core takes them."""
        if not self.has_limits:
            return None
        bounds = []
        for name in ("size_min", "size_max"):
            limits, value = self._parse_limit(name), getattr(self, name)
            if limits.ndim and len(limits) != cluster_count:
                reject_parameter(
                    self.owner, name, value, f"one number, or {cluster_count}: one for each cluster"
                )
            if not is_weighted and ((limits > 0) & (limits < 1)).any():
                reject_parameter(self.owner, name, value, "a number of rows, not a share of them")
            bounds.append(np.broadcast_to(limits, cluster_count).tolist())
        return SizeLimits(bounds[0], bounds[1], is_approximate)

    def filter_cluster_counts(self, counts: Iterable[int], weight: float) -> list[int]:
        """Those `counts` of clusters that are allowed, for rows of this total `weight`."""
        minimum, maximum = self._parse_limit("size_min"), self._parse_limit("size_max")
        if minimum.ndim or maximum.ndim:
            raise ValueError("Limits for each cluster fix k. Give each limit as one number.")
        fixed, candidates = count_rows(self.fixed), count_rows(self.candidates) or math.inf
        return [
            count
            for count in counts
            if fixed <= count <= fixed + candidates and count * minimum <= weight <= count * maximum
        ]

    def add_categories(self, encoder: Encoder) -> Schema | None:
        """The schema with the categories that only fixed rows or candidates have, if any do."""
        schema = encoder.schema
        for name, rows in self.center_sets.items():
            if encoder.kind == "table" and not are_indices(rows):
                # This raises an error that names the parameter.
                read_centers(encoder, rows, name)
                table, are_read = encoder.open_table(rows), enumerate(encoder.list_read_columns())
                schema = schema.with_categories_of(
                    [table.get_column(index) if is_read else None for index, is_read in are_read]
                )
        is_same = (
            schema is encoder.schema or schema.category_counts == encoder.schema.category_counts
        )
        return None if is_same else schema


def count_rows(rows: Any) -> int:
    """The number of rows or indices in a parameter that lists them, or is None."""
    if isinstance(rows, Mapping):
        return open_table(rows).row_count
    return 0 if rows is None else int(rows.shape[0] if hasattr(rows, "shape") else len(rows))


def are_indices(rows: Any) -> bool:
    """Whether `rows` are a flat list of integers."""
    is_flat = not hasattr(rows, "shape") or len(rows.shape) == 1
    return is_flat and not isinstance(rows, str | Mapping | None) and all(map(is_integer, rows))


def read_init(encoder: Encoder, init: Any, cluster_count: int, fixed_count: int) -> Rows:
    """A row for each cluster. The first row of `init` stands for any fixed ones that it omits."""
    if not fixed_count or count_rows(init) != cluster_count - fixed_count:
        return read_centers(encoder, init, "init", cluster_count)
    return read_centers(encoder, init, "init")[
        np.arange(-fixed_count, cluster_count - fixed_count).clip(0)
    ]
