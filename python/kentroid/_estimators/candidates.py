"""The rows or indices that ``init``, ``fixed`` and ``candidates`` give for medoids.

The core knows items, such as strings, only by index. All that may be medoids therefore form one
list of references: the candidates or else the rows, followed by the fixed items.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _kentroid
from .._adapters.arrays import to_object_array
from .._adapters.rows import Distances, Items
from .._core import Array, Floats, Job, Labels, Params, Rows
from .._model import read_centers, to_center_matrix
from .._params import get_working_memory, reject_parameter
from .._sources.source import Source
from .constraints import Constraints, are_indices, count_rows, read_init
from .encoded import Encoded


@dataclass(frozen=True)
class MedoidCandidates:
    """Reads the parameters that choose or restrict the medoids of one fit."""

    constraints: Constraints
    data: Encoded | Source

    @property
    def rows(self) -> Rows | None:
        return self.data.rows if isinstance(self.data, Encoded) else None

    def add_references(self, rows: Items) -> Items:
        """`rows` with all items that may be medoids as their references."""
        fixed, candidates = self._read_parameter("fixed"), self._read_parameter("candidates")
        references = candidates.values if isinstance(candidates, Items) else rows.values
        if isinstance(fixed, Items):
            references = _concatenate_items(references, fixed.values)
        if references is rows.values:
            return rows
        return rows.with_references(references).with_cache(get_working_memory())

    def add_constraints(self, params: Params, job: Job) -> Params:
        """`params` with the fixed medoids and the candidates."""
        rows = self.rows
        fixed, candidates = self._read_parameter("fixed"), self._read_parameter("candidates")
        if isinstance(rows, Distances) and candidates is None and rows.shape[0] != rows.shape[1]:
            raise ValueError(
                f"Precomputed X must be a square matrix, not of shape {rows.shape}. If its columns "
                f"are sites to choose among, pass candidates=range({rows.shape[1]})."
            )
        if isinstance(rows, Items):
            count = (candidates if isinstance(candidates, Items) else rows).shape[0]
            if isinstance(fixed, Items):
                fixed = _find_fixed_indices(fixed, rows, count, job)
            candidates = list(range(count)) if isinstance(candidates, Items) else candidates
        return params._replace(
            fixed=self._to_center_set(fixed, "fixed"),
            candidates=self._to_center_set(candidates, "candidates"),
        )

    def add_initial_medoids(self, params: Params, init: Any, job: Job) -> Params:
        owner, encoder = self.constraints.owner, self.data.encoder
        count, fixed_count = params.cluster_count, count_rows(self.constraints.fixed)
        if are_indices(init):
            indices = self._validate_indices("init", init, self._candidate_count)
            if len(indices) not in (count, count - fixed_count):
                expected = f"{count} different positions below {self._candidate_count}"
                reject_parameter(owner, "init", init, expected)
            return params._replace(initial_indices=[0] * (count - len(indices)) + indices)
        if encoder.kind == "distances":
            reject_parameter(owner, "init", init, "row positions with a precomputed metric")
        initial = read_init(encoder, init, count, fixed_count)
        if isinstance(initial, Items) and isinstance(self.rows, Items):
            nearest = _find_nearest(initial, self.rows, self._candidate_count, job)[0]
            return params._replace(initial_indices=nearest.tolist())
        return params._replace(initial_centers=[to_center_matrix(encoder, initial, "init")])

    @property
    def _has_candidate_rows(self) -> bool:
        candidates = self.constraints.candidates
        return candidates is not None and not are_indices(candidates)

    @property
    def _candidate_count(self) -> int:
        """The exclusive upper bound of an index."""
        if self.data.encoder.kind == "distances":
            return self.data.encoder.column_count
        if self._has_candidate_rows:
            return count_rows(self.constraints.candidates)
        return self.data.row_count

    def _read_parameter(self, name: str) -> Rows | list[int] | None:
        owner, value = self.constraints.owner, self.constraints.center_sets.get(name)
        if value is None:
            return None
        if not are_indices(value):
            if self.data.encoder.kind == "distances":
                reject_parameter(owner, name, value, "column positions with a precomputed metric")
            return read_centers(self.data.encoder, value, name)
        if isinstance(self.data, Source):
            reject_parameter(owner, name, value, "rows, not positions, if X is read in pieces")
        # Indices refer to all rows, even if the fit has only a sample.
        all_rows = self.data.all_rows
        if all_rows is None or self._has_candidate_rows or all_rows.shape[0] == self.data.row_count:
            return self._validate_indices(name, value, self._candidate_count)
        return all_rows[np.array(self._validate_indices(name, value, all_rows.shape[0]))]

    def _validate_indices(self, name: str, value: Any, count: int) -> list[int]:
        indices = list(map(int, value))
        if len(set(indices)) != len(indices) or not all(0 <= index < count for index in indices):
            expected = f"different positions below {count}"
            reject_parameter(self.constraints.owner, name, value, expected)
        return indices

    def _to_center_set(self, rows: Rows | list[int] | None, name: str) -> Array | list[int] | None:
        if rows is None or isinstance(rows, list):
            return rows
        # A medoid must be exactly the row that cluster_centers_ can hold.
        dtype = "f4" if self.data.encoder.is_float32 else "f8"
        return to_center_matrix(self.data.encoder, rows, name).astype(dtype)


def get_references(rows: Items) -> Array:
    """The items that the indices of medoids refer to."""
    return rows.values if rows.references is None else rows.references


def _concatenate_items(first: Array, second: Array) -> Array:
    """The items of both arrays, which may differ in shape and type."""
    if first.shape[1:] == second.shape[1:] and first.dtype == second.dtype:
        return np.concatenate([first, second])
    return to_object_array([*first, *second])


def _find_nearest(queries: Items, rows: Items, count: int, job: Job) -> tuple[Labels, Floats]:
    """The nearest of the first `count` references to each of `queries`, and its distance."""
    model = _kentroid.Model.from_medoids(list(range(count)))
    return model.assign(queries.with_references(get_references(rows)), job)


def _find_fixed_indices(fixed: Items, rows: Items, count: int, job: Job) -> list[int]:
    """The index of each `fixed` item: among the first `count` references, or else after them."""
    indices: list[int] = []
    nearest, distances = _find_nearest(fixed, rows, count, job)
    for fixed_index, reference_index in enumerate(nearest.tolist()):
        is_candidate = distances[fixed_index] == 0 and reference_index not in indices
        indices.append(reference_index if is_candidate else count + fixed_index)
    return indices
