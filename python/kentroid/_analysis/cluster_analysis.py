"""A fitted model with X encoded and assigned once: the input of every analysis, plot and report."""

import math
import warnings
from collections.abc import Container
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline

from .._adapters.names import to_name_key, to_name_keys
from .._adapters.rows import Columns, count_values
from .._core import Array, Floats, Job, Labels, Rows
from .._diagnostics import Diagnostic, Diagnostics
from .._estimators.constraints import count_rows
from .._estimators.kmeans import KMeans
from .._estimators.kmodes import KPrototypes
from .._job import create_job
from .._kentroid import Objective
from .._model import Model
from .._params import validate_sample_weight
from .columns import (
    CategoricalColumn,
    Column,
    ColumnSource,
    Grouping,
    encode_column,
    encode_column_as_in_fit,
    is_embedding,
    is_flat,
    list_about_columns,
    list_columns,
    list_sparse_columns,
    may_lack_categories,
    read_values,
    recompute_statistics,
)
from .encoded_rows import Clusterer, EncodedRows
from .inputs import TableSchema

#: The approximate number of arithmetic operations that it takes to score one value.
_SCORING_WORK = 50


class TrainingSummary(NamedTuple):
    #: The weight of each cluster in the fit.
    sizes: Floats
    mean_row_weight: float
    #: The cost per unit of weight.
    mean_cost: float


class ValueOutliers(NamedTuple):
    """For each row, its most extreme value."""

    scores: Floats
    column_indices: Labels
    #: 0 for low, 1 for high, and 2 for a different category.
    directions: Labels


@dataclass(frozen=True)
class ClusterAnalysis:
    #: The estimator or Pipeline, and X, as the user passed them.
    user_model: Any
    X: Any
    #: The last step of the Pipeline, and X after the other steps.
    estimator: Clusterer
    estimator_input: Any
    rows: EncodedRows
    labels: Labels
    costs: Floats
    #: If these are the training rows or a sample of them, the rows without learned weights.
    training_rows: EncodedRows | None = None

    @classmethod
    def from_input(
        cls, model: Any, X: Any, sample_weight: Any = None, diagnostics: Diagnostics | None = None
    ) -> "ClusterAnalysis":
        """Encodes X for a fitted estimator, or a Pipeline that ends in one, and assigns it.

        Without `diagnostics` to add to, it warns of any that it finds.
        """
        estimator, estimator_input = _unwrap_pipeline(model, X)
        with Diagnostics() if diagnostics is None else nullcontext(diagnostics) as diagnostics:
            rows = EncodedRows.encode_for_model(estimator, estimator_input, diagnostics)
            labels, costs = _assign_rows(estimator, rows)
            estimator.model_.report_unassigned(labels, diagnostics)
        rows = rows.with_weights(validate_sample_weight(sample_weight, rows.row_count))
        return cls(model, X, estimator, estimator_input, rows, labels, costs)

    @classmethod
    def from_training_rows(
        cls, estimator: Clusterer, X: Any, training_rows: EncodedRows
    ) -> "ClusterAnalysis":
        """Reuses rows that have the schema of the fit. X is their source, with any columns."""
        rows = training_rows.with_model_distance(estimator)
        return cls(estimator, X, estimator, X, rows, *_assign_rows(estimator, rows), training_rows)

    # The model

    @cached_property
    def _model(self) -> Model:
        return self.estimator.model_

    @property
    def cluster_count(self) -> int:
        return self._model.cluster_count

    @property
    def fixed_center_count(self) -> int:
        return count_rows(self.estimator.fixed)

    @property
    def centers(self) -> Array:
        """Clusters × columns, in the units of the encoded rows: numbers, ranks and codes."""
        return self._model.core.copy_centers()

    @property
    def medoid_items(self) -> Array | None:
        """The medoids as the user's own objects, if the rows are items."""
        return self._model.items

    @property
    def training_summary(self) -> TrainingSummary | None:
        """None if the centers were set or resized by the user."""
        census = self.estimator.census_
        if census is None or len(census.sizes) != self.cluster_count:
            return None
        return TrainingSummary(census.sizes, census.row_weight, census.mean_cost)

    @cached_property
    def column_names(self) -> list[str]:
        """The estimator's column names. A Pipeline provides them even if it passes on arrays."""
        model, names = self.user_model, None
        while isinstance(model, Pipeline):
            if len(model) > 1:
                try:
                    names = model[:-1].get_feature_names_out(names)
                except (AttributeError, ValueError):
                    names = None
            model = model[-1]
        encoder = self._model.encoder
        return list(map(str, encoder.column_labels if encoder.names or names is None else names))

    @property
    def has_quadratic_cost(self) -> bool:
        """Whether a row's cost grows with the square of its differences from the center."""
        return (
            isinstance(self.estimator, KMeans | KPrototypes)
            or self._model.encoder.objective.has_frequencies
            or (self.rows.has_squared_distance and self.rows.is_matrix)
        )

    @property
    def is_distance_root_of_cost(self) -> bool:
        return isinstance(self.estimator, KMeans) and not self.rows.has_squared_distance

    # The rows

    @property
    def distances(self) -> Floats:
        """Each row's distance to its center, in the units of ``transform``."""
        return np.sqrt(self.costs) if self.is_distance_root_of_cost else self.costs

    @cached_property
    def grouping(self) -> Grouping:
        """The rows by cluster. Rows with label −1, if there are any, form a last group."""
        labels, count = self.labels, self.cluster_count
        if labels.min() < 0:
            labels, count = labels % np.int32(count + 1), count + 1
        return Grouping(labels, count, self.rows.weights, self._job)

    @property
    def _job(self) -> Job:
        return self.rows.create_pass_job(self.cluster_count)

    def get_rows_without_learned_weights(self) -> EncodedRows:
        """The rows as a new fit would start from them. Unless it has them, this encodes X again."""
        if self.training_rows is not None:
            return self.training_rows
        X, encoder = self.estimator_input, self._model.encoder
        schema = TableSchema.from_input(X, encoder.owner)
        # Identifiers are dropped, because inference would miss row numbers in a sample. They are
        # kept beside fixed centers, which must have the same columns as X.
        features = [] if self.fixed_center_count else encoder.features
        dropped = {index for index, feature in enumerate(features) if feature.type == "excluded"}
        names = [name for index, name in enumerate(encoder.names or ()) if index not in dropped]
        indices = [index for index in map(schema.find_column, names) if index is not None]
        if names and len(indices) == len(names):
            X = schema.select_columns(X, indices)
        with warnings.catch_warnings(action="ignore"):
            return EncodedRows.encode(self.estimator, X, self.rows.weights)

    def compute_center_distances(self, row_indices: Array) -> Array:
        """The distance from each row at `row_indices` to each center."""
        return self._model.transform(self.rows.encoded.rows[row_indices], self._job)

    def find_largest_contributions(self, clusters: Labels) -> tuple[Labels, Labels]:
        """For each row, the column that adds most to its cost in `clusters`, and the direction.

        Directions are as in `ValueOutliers`. Both are −1 if no column contributes.
        """
        return self._model.find_largest_contributions(self.rows.encoded.rows, clusters, self._job)

    def score_values(self) -> ValueOutliers:
        """Scores each value against its column and the rest of its row, without the centers."""
        rows = self._decode_numeric_categories()
        job = create_job(self.rows.n_jobs, _SCORING_WORK * count_values(rows))
        return ValueOutliers(*self._model.encoder.objective.find_outlier_values(rows, job))

    def score_column(self, values: Floats) -> Floats:
        """The outlier score of each of `values`, as one numeric column."""
        job = create_job(self.rows.n_jobs, _SCORING_WORK * len(values))
        rows = Columns([values], len(values))
        return Objective.from_supplied_distances().find_outlier_values(rows, job)[0]

    def _decode_numeric_categories(self) -> Rows:
        """The rows, with numbers as numbers even if the model treats them as categories."""
        if self.rows.is_matrix:
            return self.rows.encoded.rows
        if not self.rows.has_columns:
            return Columns([None], self.rows.row_count)
        values: list[Array | None] = [None] * self.rows.column_count
        for index, each in self.rows.features.items():
            values[index] = each.codes if isinstance(each, CategoricalColumn) else each.values
            if isinstance(each, CategoricalColumn) and each.has_numeric_categories:
                if may_lack_categories(each):
                    values[index] = self._read_numbers(index, each.codes)
                else:
                    values[index] = np.array([None, *each.categories], float).take(each.codes)
        if not self.rows.is_table:
            values = [self._read_numbers(index, None) for index in range(len(values))]
        return Columns(values, self.rows.row_count)

    @cached_property
    def _aligned_columns(self) -> list[ColumnSource]:
        return list_columns(self._model.encoder.open_table(self.estimator_input))

    def _read_numbers(self, column_index: int, default: Array | None) -> Array | None:
        """A column of the estimator's input, or `default` if it does not hold numbers."""
        values = read_values(self._aligned_columns[column_index])
        return values.astype(float) if isinstance(values, np.ndarray) else default

    # The columns of X

    def read_columns(
        self,
        diagnostics: Diagnostics,
        about: Any = None,
        *,
        skip: Container[str] = (),
        full_inference: bool = False,
    ) -> list[Column]:
        """The non-empty columns of X and `about` in order, with the statistics of these rows.

        Columns named in `skip` are not read. With `full_inference`, columns that the model lacks
        get the types that a fit would infer.
        """
        sources = self._list_columns()
        extra = [] if about is None else list_about_columns(about, self.rows.row_count)
        if extra and is_embedding(sources):
            sources = []
        encoder, indices = self._model.encoder, {}
        if self.rows.is_table and self.estimator_input is self.X:
            indices = {key: index for index, key in enumerate(to_name_keys(encoder.column_labels))}

        def read_column(source: ColumnSource, index: int | None) -> Column | None:
            feature = None if index is None else encoder.features[index]
            if feature is not None and feature.details.get("is_identifier"):
                return None
            encoded = None if index is None else self.rows.features.get(index)
            if encoded and (self.training_rows is not None or not may_lack_categories(encoded)):
                return recompute_statistics(encoded, self.grouping)
            try:
                if full_inference and feature is None:
                    return encode_column_as_in_fit(source, self.grouping)
                return encode_column(source, feature, self.grouping)
            except (TypeError, ValueError) as error:
                # The model has already encoded its own features, so this column is optional.
                text = f"Column {source.name!r} is left out of the profile. {error}"
                diagnostics.append(Diagnostic("not profiled", source.name, text))
                return None

        columns = [
            read_column(source, indices.get(to_name_key(source.name)))
            for source in sources
            if str(source.name) not in skip
        ]
        columns += [read_column(source, None) for source in extra]
        return [column for column in columns if column is not None]

    def _list_columns(self) -> list[ColumnSource]:
        X, transformed = self.X, self.estimator_input
        if sparse.issparse(transformed) and (
            transformed is X or len(getattr(X, "shape", [0])) == 1
        ):
            # For a list of documents, the terms that the Pipeline extracts are the columns.
            return list_sparse_columns(transformed, self.column_names, self.grouping)
        if sparse.issparse(X):
            return list_sparse_columns(X, range(X.shape[1]), self.grouping)
        return list_columns(transformed if is_flat(X) else X) if self.rows.has_columns else []


def _unwrap_pipeline(model: Any, X: Any) -> tuple[Clusterer, Any]:
    """The last step of a Pipeline, and X as the other steps transform it."""
    while isinstance(model, Pipeline):
        # A slice of the pipeline would count as unfitted if its last step is stateless.
        for _, step in model.steps[:-1]:
            X = X if step is None or isinstance(step, str) else step.transform(X)
        model = model[-1]
    if not isinstance(model, Clusterer):
        raise TypeError(
            f"model must be a fitted kentroid estimator, or a Pipeline that ends in one, not a "
            f"{type(model).__name__}."
        )
    return model, X


def _assign_rows(estimator: Clusterer, rows: EncodedRows) -> tuple[Labels, Floats]:
    """Each row's label and cost.

    The training rows of a fit with size limits keep ``labels_``, which the offsets alone may not
    reproduce. They are recognized by their cost.
    """
    model, census = estimator.model_, estimator.census_
    if model.offsets and census and census.unweighted_label_cost is not None:
        labels = getattr(estimator, "labels_", np.empty(0, np.int32))
        if len(labels) == rows.row_count and labels.max() < model.cluster_count:
            costs = model.compute_costs(
                rows.encoded.rows, labels, rows.create_pass_job(model.cluster_count)
            )
            if math.isclose(costs.sum(where=labels >= 0), census.unweighted_label_cost):
                return labels.copy(), costs
    return rows.assign(estimator)
