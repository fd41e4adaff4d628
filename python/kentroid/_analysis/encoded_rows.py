"""Encoded rows with their weights and distance, on which any number of models can be fitted."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from .._adapters.rows import (
    CallableItems,
    Columns,
    Distances,
    Items,
    count_values,
    is_slow,
    to_dense,
)
from .._core import Array, Floats, Job, Labels, Rows
from .._diagnostics import Diagnostics
from .._encoder import Encoder
from .._estimators.base import Clusterer as Clusterer
from .._estimators.encoded import Encoded
from .._frames import find_backend
from .._kentroid import compute_projection_histograms as compute_projection_histograms
from .._model import Model
from .._params import get_working_memory
from .._sources.source import Source
from .columns import Column, build_column
from .inputs import LazySample

Estimator = TypeVar("Estimator", bound=Clusterer)


@dataclass(frozen=True)
class EncodedRows:
    encoded: Encoded
    n_jobs: int | None

    @classmethod
    def encode(cls, estimator: Clusterer, X: Any, sample_weight: Any = None) -> "EncodedRows":
        """Infers the column types of X and encodes it, as ``estimator.fit`` would."""
        return cls(estimator.encode(X, sample_weight), estimator.n_jobs)

    @classmethod
    def encode_for_model(
        cls, estimator: Clusterer, X: Any, diagnostics: Diagnostics
    ) -> "EncodedRows":
        """Encodes X as the fitted ``estimator.predict`` would."""
        encoder, n_jobs = estimator.model_.encoder, estimator.n_jobs
        return cls(Encoded(encoder, encoder.encode(X, n_jobs, diagnostics), None), n_jobs)

    @property
    def _encoder(self) -> Encoder:
        return self.encoded.encoder

    # Properties of the rows

    @property
    def row_count(self) -> int:
        return self.encoded.rows.shape[0]

    @property
    def column_count(self) -> int:
        return self._encoder.column_count

    @property
    def value_count(self) -> int:
        """The number of stored values, which is proportional to the cost of one pass."""
        return count_values(self.encoded.rows)

    @property
    def weights(self) -> Floats | None:
        return self.encoded.weights

    @property
    def total_weight(self) -> float:
        return float(self.row_count if self.weights is None else self.weights.sum())

    @property
    def is_table(self) -> bool:
        """Whether the columns have individual types, so that `features` describes them."""
        return self._encoder.kind == "table"

    @property
    def is_matrix(self) -> bool:
        """Whether the rows are a dense or sparse matrix under a built-in metric."""
        return self._encoder.kind == "matrix"

    @property
    def is_sparse(self) -> bool:
        return bool(sparse.issparse(self.encoded.rows))

    @property
    def is_precomputed(self) -> bool:
        return self._encoder.kind == "distances"

    @property
    def has_columns(self) -> bool:
        """False for precomputed distances, and for items such as strings and series."""
        return not (self.is_precomputed or self._encoder.takes_items)

    @property
    def items(self) -> Array | None:
        """The user's own objects, under a callable or a sequence metric."""
        return self.encoded.rows.values if isinstance(self.encoded.rows, Items) else None

    @property
    def has_stored_distances(self) -> bool:
        """Whether distances are precomputed or cached, so that a subset of rows would lose them."""
        return self.is_precomputed or bool(getattr(self.encoded.rows, "cache", None))

    @property
    def frame_backend(self) -> str | None:
        """The dataframe library of the input, or else any that is installed."""
        return find_backend(self._encoder.library)

    @cached_property
    def features(self) -> dict[int, Column]:
        """A table's columns of positive weight by index, numeric ones first.

        The values are those of these rows. The statistics are those of the rows of the inference.
        """
        encoder, rows = self._encoder, self.encoded.rows
        if not self.is_table or not isinstance(rows, Columns):
            return {}
        features, scales = encoder.features, encoder.objective.list_column_scales()
        indices = [index for index, feature in enumerate(features) if feature.is_used]
        return {
            index: build_column(
                str(encoder.column_labels[index]),
                features[index],
                np.asarray(rows.columns[index]),
                partial(encoder.schema.decode, index),
                scales[index][1],
            )
            for index in sorted(indices, key=lambda index: features[index].is_categorical)
        }

    def to_matrix(self) -> Array:
        """The rows as a dense matrix, if `is_matrix`."""
        return to_dense(self.encoded.rows)

    # Derived sets of rows

    def take(self, indices: Array, weights: Floats | None = None) -> "EncodedRows":
        """The rows at `indices`, as a sample for which size limits hold only approximately."""
        return self._replace_with_sample(self.encoded.rows[indices], weights)

    def resample(self, weights: Floats) -> "EncodedRows":
        """All rows with new `weights`, as a sample."""
        return self._replace_with_sample(self.encoded.rows, weights)

    def with_weights(self, weights: Floats | None) -> "EncodedRows":
        return replace(self, encoded=replace(self.encoded, weights=weights))

    def with_features(self, values: dict[int, Array]) -> "EncodedRows":
        """A table in which the features at the given indices have other values or codes."""
        rows = self.encoded.rows
        assert isinstance(rows, Columns)
        columns = [values.get(index, column) for index, column in enumerate(rows.columns)]
        return self._replace_rows(replace(rows, columns=columns))

    def with_matrix(self, matrix: Array) -> "EncodedRows":
        """The rows of a dense `matrix`, in the storage format of these rows."""
        if isinstance(rows := self.encoded.rows, Items):
            return self._replace_rows(rows.with_values(matrix)).with_distance_cache()
        return self._replace_rows(sparse.csr_array(matrix) if self.is_sparse else matrix)

    def with_distance_cache(self) -> "EncodedRows":
        """Caches the results of a callable metric, if they fit in the remaining working memory."""
        if not isinstance(rows := self.encoded.rows, Items):
            return self
        used_bytes = getattr(self.encoded.all_rows, "cache_bytes", 0)
        return self._replace_rows(rows.with_cache(get_working_memory() - used_bytes))

    def with_model_distance(self, fitted: Clusterer) -> "EncodedRows":
        """These rows under the distance of a model fitted to them, with any learned weights."""
        return replace(self, encoded=replace(self.encoded, encoder=fitted.model_.encoder))

    def _replace_rows(self, rows: Rows) -> "EncodedRows":
        return replace(self, encoded=replace(self.encoded, rows=rows))

    def _replace_with_sample(self, rows: Rows, weights: Any) -> "EncodedRows":
        return replace(self, encoded=self.encoded.with_sample(rows, weights))

    # Distances

    @property
    def has_slow_distance(self) -> bool:
        """Whether one distance is so expensive that analyses should use smaller samples."""
        return is_slow(self.encoded.rows)

    @property
    def has_squared_distance(self) -> bool:
        return self._encoder.objective.is_squared

    @property
    def has_norm_distance(self) -> bool:
        return self._encoder.objective.is_norm

    @property
    def longitude_index(self) -> int | None:
        """Under the great-circle metric, the index of the longitude column."""
        return self._encoder.objective.longitude_index

    def create_job(self, work: float = math.inf) -> Job:
        """The job for about `work` arithmetic operations. A callable metric gets one thread."""
        return self._encoder.create_job(self.n_jobs, work)

    def create_pass_job(self, center_count: int) -> Job:
        """The job that compares every row with `center_count` centers."""
        return self.create_job(self._encoder.estimate_pass_work(self.encoded.rows, center_count))

    def compute_column_scales(self) -> Floats:
        """The length of each column's unit vector, if `has_norm_distance`."""
        count = self.column_count
        lengths = self._encoder.compute_distances(
            np.eye(count), np.zeros((1, count)), self.create_job(0)
        ).ravel()
        return np.sqrt(lengths) if self.has_squared_distance else lengths

    def compute_distances(self, indices: Array, reference_indices: Array) -> Floats:
        """The distance from each row at `indices` to each row at `reference_indices`."""
        encoder, rows = self._encoder.to_pairwise(), self.encoded.rows
        job = self.create_job(len(indices) * len(reference_indices) * self.column_count)
        if isinstance(rows, Distances):
            result = Model.from_medoids(encoder, reference_indices).transform(rows, job)
            return result[indices].astype(float)
        if isinstance(rows, CallableItems):
            # Lookup by index reuses the distances that earlier fits have cached.
            cached = rows.compute_distances(indices.tolist(), reference_indices.tolist())
            return cached.reshape(len(indices), -1)
        return encoder.compute_distances(rows[indices], rows[reference_indices], job).astype(float)

    def compute_silhouettes(
        self, indices: Array, labels: Array, *, between_rows: bool = False
    ) -> Floats:
        """The silhouettes among the rows at `indices`, given the `labels` of all rows.

        `between_rows` selects the distance of `compute_distances` instead of that to a medoid.
        """
        encoder = self._encoder.to_pairwise() if between_rows else self._encoder
        job = self.create_job(len(indices) ** 2)
        return encoder.compute_silhouettes(self.encoded.rows, indices, labels, job)

    # Models

    def filter_cluster_counts(self, estimator: Clusterer, counts: list[int]) -> list[int]:
        """The `counts` that the estimator's size limits, fixed centers and candidates allow."""
        return estimator.possible_counts(self.encoded, counts)

    def fit(self, estimator: Estimator, warm_start: Clusterer | None = None) -> Estimator:
        """Fits `estimator` in place. `warm_start` is a fit of these rows with fewer clusters."""
        return estimator.fit(replace(self.encoded, warm_start=warm_start and warm_start.model_))

    def predict(self, fitted: Clusterer) -> Labels:
        """Each row's label, computed on the calling thread and without warnings."""
        return fitted.model_.predict(self.encoded.rows, self.create_job(0))

    def assign(self, fitted: Clusterer) -> tuple[Labels, Floats]:
        """Each row's label and cost."""
        model = fitted.model_
        return model.assign(self.encoded.rows, self.create_pass_job(model.cluster_count))

    def transform(self, fitted: Clusterer) -> Array:
        """The distance from each row to each center."""
        model = fitted.model_
        return model.transform(self.encoded.rows, self.create_pass_job(model.cluster_count))

    def compute_scatter_scores(self, fitted: Clusterer, labels: Labels) -> dict[str, float]:
        """The Calinski–Harabasz and Davies–Bouldin indices of a fitted KMeans."""
        job = self.create_pass_job(fitted.n_clusters)
        scores = fitted.model_.core.compute_scatter_scores(
            self.encoded.rows, self.weights, labels, job
        )
        return dict(zip(("calinski_harabasz", "davies_bouldin"), scores, strict=True))


@dataclass(frozen=True)
class LazyInput:
    """A scan or a Dask collection after one pass, which infers its schema and draws a sample."""

    source: Source
    sample: LazySample
    #: The sample, encoded with the types, scales and categories of all rows.
    rows: EncodedRows

    @classmethod
    def read(
        cls,
        estimator: Clusterer,
        X: Any,
        sample_weight: Any = None,
        column_indices: list[int] | None = None,
    ) -> "LazyInput":
        """The schema has only the columns at any `column_indices`, but the sample has them all."""
        with Diagnostics(type(estimator).__name__) as diagnostics:
            encoded, source, sample = estimator._read_lazy_input(
                X, sample_weight, column_indices, diagnostics
            )
        return cls(source, LazySample(*sample), EncodedRows(encoded, estimator.n_jobs))

    def fit(self, estimator: Estimator) -> Estimator:
        """Fits `estimator` in place to all rows, without repeating the first pass."""
        return estimator.fit(self.source)


def get_cluster_count(fitted: Clusterer) -> int:
    """The number of centers, which differs from ``n_clusters`` if the user has edited them."""
    return fitted.model_.cluster_count


def learns_feature_weights(estimator: Clusterer) -> bool:
    return isinstance(getattr(estimator, "feature_weights", None), str)
