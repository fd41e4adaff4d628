"""The core's fitted model, with the encoder that reads containers for it."""

from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from . import _kentroid
from ._adapters.inputs import SEQUENCE_KINDS, open_input
from ._adapters.rows import Columns, Items, is_float32, to_dense
from ._adapters.table import ItemTable, has_text_names
from ._core import Array, Floats, Job, Labels, Rows, TrainingSummary
from ._diagnostics import Diagnostics
from ._encoder import Encoder
from ._job import INLINE_JOB
from ._params import is_integer

_UNASSIGNED_CAUSES = {
    "table": "have only missing or unseen values",
    "distances": "are at an infinite distance from every medoid",
}


class Census(NamedTuple):
    """The statistics of a fit's rows."""

    #: The weight of each cluster's rows.
    sizes: Floats
    #: The mean weight of a row.
    row_weight: float
    #: The cost per unit of weight.
    mean_cost: float
    #: With size limits, the unweighted cost of ``labels_``, which identifies the rows.
    unweighted_label_cost: float | None = None


@dataclass(frozen=True, eq=False)
class Model:
    """All that a prediction needs. It is immutable, and its methods take encoded rows."""

    encoder: Encoder
    core: _kentroid.Model
    #: For rows that are items, the medoids as the user's own objects.
    items: Array | None = None
    #: A private copy of ``cluster_centers_`` that detects edits, unless the core's floats do.
    snapshot: Array | None = None

    @classmethod
    def from_core(
        cls, encoder: Encoder, core: _kentroid.Model, items: Array | None = None
    ) -> "Model":
        schema = core.schema or encoder.schema
        encoder = replace(encoder, schema=schema, objective=core.objective)
        if encoder.kind in SEQUENCE_KINDS and core.sequences is None:
            assert items is not None
            table = ItemTable(items, (len(items), 1), None)
            core = core.with_sequences(encoder.encode_table(table, INLINE_JOB))
        snapshot = items
        if encoder.kind == "table":
            snapshot = encoder.decode(core.copy_centers())
        elif encoder.center_type:
            snapshot = core.copy_centers().astype(encoder.center_type)
        return cls(encoder, core if core.schema else core.with_schema(schema), items, snapshot)

    @classmethod
    def from_centers(cls, encoder: Encoder, centers: Any) -> "Model":
        """The model whose ``cluster_centers_`` the user has set to `centers`."""
        rows = read_centers(encoder, centers, "cluster_centers_")
        if isinstance(rows, Items):
            core = _kentroid.Model.from_medoids(list(range(rows.shape[0])))
            return cls.from_core(encoder, core, rows.copy_values(np.arange(rows.shape[0])))
        matrix = to_center_matrix(encoder, rows, "cluster_centers_")
        return cls.from_core(encoder, _kentroid.Model.from_centers(encoder.objective, matrix))

    @classmethod
    def from_medoids(cls, encoder: Encoder, medoids: Any) -> "Model":
        """For precomputed distances, the model whose ``medoid_indices_`` are `medoids`."""
        indices, count = np.asarray(medoids, object), encoder.column_count
        is_valid = indices.ndim == 1 and indices.size > 0 and all(map(is_integer, indices))
        if not is_valid or not 0 <= indices.min() <= indices.max() < count:
            raise ValueError(f"medoid_indices_ must hold positions below {count}; got {medoids!r}.")
        return cls.from_core(encoder, _kentroid.Model.from_medoids(indices.tolist()))

    @cached_property
    def cluster_count(self) -> int:
        return self.core.cluster_count

    @cached_property
    def offsets(self) -> list[float]:
        """After a fit with size limits, what `predict` adds to the cost at each center."""
        return self.core.offsets

    @property
    def training(self) -> TrainingSummary | None:
        fields = self.core.training
        return None if fields is None else TrainingSummary(*fields)

    @property
    def census(self) -> Census | None:
        training = self.training
        return None if training is None else Census(self.core.sizes, *training[3:])

    def decode_centers(self) -> Any:
        """A new ``cluster_centers_``, which is None for precomputed distances."""
        if self.snapshot is not None:
            return (
                deepcopy(self.snapshot) if self.encoder.kind == "series" else self.snapshot.copy()
            )
        if self.encoder.kind == "distances":
            return None
        return self.core.copy_centers().astype(
            "f4" if self.encoder.is_float32 else "f8", copy=False
        )

    # Edits of the fitted attributes

    def has_centers(self, centers: object) -> bool:
        """Whether `centers` are still those of this model."""
        if type(centers) is not np.ndarray:
            return False
        if (snapshot := self.snapshot) is None:
            is_matrix = centers.dtype in (np.float32, np.float64) and centers.ndim == 2
            is_borrowable = centers.size > 0 and centers.flags.forc and centers.flags.aligned
            return is_matrix and is_borrowable and self.core.has_centers(centers)
        if (snapshot.shape, snapshot.dtype) != (centers.shape, centers.dtype):
            return False
        if self.encoder.kind == "series":
            return all(map(partial(np.array_equal, equal_nan=True), snapshot, centers))
        # The bytes of an object array are addresses, which the snapshot keeps valid.
        return snapshot.tobytes() == centers.tobytes()

    def with_centers(self, centers: Any) -> "Model":
        """This model after an edit of ``cluster_centers_``. Unedited values stay exact."""
        edited = Model.from_centers(self.encoder, centers)
        if self.encoder.kind == "table" and edited.cluster_count == self.cluster_count:
            before = Model.from_centers(self.encoder, self.snapshot).core.copy_centers()
            after = edited.core.copy_centers()
            exact = np.where(before == after, self.core.copy_centers(), after)
            edited = Model.from_core(self.encoder, self.core.with_centers(exact))
        elif edited.cluster_count == self.cluster_count:
            edited = replace(edited, core=edited.core.with_medoids(self.core.medoids))
        if edited.snapshot is not None and edited.items is None and type(centers) is np.ndarray:
            edited = replace(edited, snapshot=centers.copy())
        return edited.with_training_of(self)

    def with_training_of(self, original: "Model") -> "Model":
        """This model with the training summary of `original`, and its sizes if they still apply."""
        core, training = self.core, original.training
        if self.cluster_count == original.cluster_count:
            core = core.with_sizes(original.core.sizes.tolist())
        return replace(self, core=core if training is None else core.with_training(training))

    def with_offsets(self, offsets: Any) -> "Model":
        """This model after an edit or the deletion of ``offsets_``."""
        values = [] if offsets is None else np.asarray(offsets, float).ravel().tolist()
        if values == self.offsets:
            return self
        is_valid = len(values) == self.cluster_count and np.isfinite(values).all()
        if offsets is not None and not is_valid:
            raise ValueError(
                f"offsets_ must hold a finite value for each of the {self.cluster_count} centers; "
                f"got {offsets!r}. Delete it to assign every row to its nearest center."
            )
        return replace(self, core=self.core.with_offsets(values))

    # Scoring

    def encode(self, X: Any, n_jobs: int | None, diagnostics: Diagnostics) -> tuple[Rows, Job]:
        """Encodes X, and creates the job for one pass over it."""
        rows = self.encoder.encode(X, n_jobs, diagnostics)
        work = self.encoder.estimate_pass_work(rows, self.cluster_count)
        return rows, self.encoder.create_job(n_jobs, work)

    def predict(self, rows: Rows, job: Job) -> Labels:
        """Each row's nearest center, or −1."""
        with self.encoder.explain_invalid_values(rows):
            return self._scorer.predict(self._bind_medoids(rows), job)

    def assign(self, rows: Rows, job: Job) -> tuple[Labels, Floats]:
        """Each row's label and cost."""
        with self.encoder.explain_invalid_values(rows):
            return self._scorer.assign(self._bind_medoids(rows), job)

    def compute_costs(self, rows: Rows, labels: Labels, job: Job) -> Floats:
        """Each row's cost at its center in `labels`, or at the first for label −1."""
        with self.encoder.explain_invalid_values(rows):
            return self._scorer.compute_costs(self._bind_medoids(rows), labels.clip(0), job)

    def score(self, rows: Rows, weights: Floats | None, job: Job) -> float:
        """The weighted cost of the rows at their nearest centers."""
        with self.encoder.explain_invalid_values(rows):
            return self._scorer.score(self._bind_medoids(rows), weights, job)

    def transform(self, rows: Rows, job: Job) -> Array:
        """The distance from each row to each center."""
        out = np.empty((rows.shape[0], self.cluster_count), self.get_distance_type(rows))
        with self.encoder.explain_invalid_values(rows):
            self._scorer.transform(self._bind_medoids(rows), out, job)
        return out

    def get_distance_type(self, rows: Rows) -> type[np.floating[Any]]:
        """float32 if the rows and the centers both are, and else float64."""
        return np.float32 if is_float32(rows) and self._is_float32 else np.float64

    def find_largest_contributions(
        self, rows: Rows, labels: Labels, job: Job
    ) -> tuple[Labels, Labels]:
        """For each row, the column that adds most to its distance from its center in `labels`.

        The second array says whether that value is low (0), high (1) or another category (2). Both
        have −1 where no column adds anything.
        """
        return self._scorer.find_largest_contributions(self._bind_medoids(rows), labels, job)

    def report_unassigned(self, labels: Labels, diagnostics: Diagnostics) -> Labels:
        if (cause := _UNASSIGNED_CAUSES.get(self.encoder.kind)) and labels.min(initial=0) < 0:
            indices = np.flatnonzero(labels < 0)
            diagnostics.add_message(
                "unassigned",
                f"{indices.size} row(s) of X {cause}, and get label -1. "
                f"The first is at position {indices[0]}.",
            )
        return labels

    @cached_property
    def _is_float32(self) -> bool:
        return self.encoder.is_float32 and self.core.has_float32_centers

    @cached_property
    def _scorer(self) -> _kentroid.Model:
        """Under a callable metric the references are `items`, not the training rows."""
        if self.encoder.kind != "objects":
            return self.core
        return self.core.with_medoids(list(range(self.cluster_count)))

    def _bind_medoids(self, rows: Rows) -> Rows:
        if self.encoder.kind == "objects" and isinstance(rows, Items) and self.items is not None:
            return rows.with_references(self.items)
        return rows


def read_centers(encoder: Encoder, centers: Any, name: str, count: int | None = None) -> Rows:
    """Encodes the rows in the parameter or attribute `name`, which must be `count` if it is set."""
    try:
        is_list = encoder.takes_items and isinstance(centers, list | tuple | np.ndarray)
        table = encoder.open_table(centers) if is_list else open_input(encoder.kind, centers)
        shape = table.row_count, table.column_count
        mismatch = f"The shape of the initial centers {shape} does not match"
        if table.row_count == 0 or table.row_count != (count or table.row_count):
            raise ValueError(f"{mismatch} the number of clusters {count or 'of any model'}.")
        if encoder.kind not in SEQUENCE_KINDS:
            column_count = encoder.column_count
            if table.column_count != column_count and None in (table.names, encoder.names):
                raise ValueError(f"{mismatch} the number of features of the data {column_count}.")
            if has_text_names(encoder.names) and has_text_names(table.names):
                _require_columns(encoder, set(table.names or ()))
        return encoder.encode_table(encoder.open_table(table), INLINE_JOB)
    except (TypeError, ValueError) as error:
        error_type = TypeError if isinstance(error, TypeError) else ValueError
        raise error_type(f"{name} cannot be used as centres. {error}") from None


def _require_columns(encoder: Encoder, names: set[Any]) -> None:
    """Names the columns of X that centers lack. The error of `open_table` would refer to a fit."""
    are_excluded = encoder.schema.is_excluded or [False] * encoder.column_count
    pairs = zip(encoder.column_labels, are_excluded, strict=True)
    if absent := [name for name, is_excluded in pairs if not is_excluded and name not in names]:
        raise ValueError(
            f"X has the columns {absent}, which it lacks. Add them, or drop them from X."
        )


def to_center_matrix(encoder: Encoder, rows: Rows, name: str) -> Array:
    """Centers as the core takes them: a float matrix of numbers and codes, with NaN for missing."""
    if isinstance(rows, Columns):
        unread = np.full(rows.row_count, np.nan)
        matrix = np.array([unread if each is None else each for each in rows.columns], float).T
        matrix[(matrix == 0) & np.array(encoder.schema.is_categorical)] = np.nan
        return matrix
    matrix = to_dense(rows)
    if not _kentroid.are_all_in_range(matrix):
        raise ValueError(f"{name} contains NaN, infinity or too large a value.")
    return matrix
