"""A column of any table as a plain record, and the functions that read and aggregate columns."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Number
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from .._adapters.arrays import to_object_array
from .._adapters.inputs import rename_input
from .._adapters.rows import Columns
from .._adapters.table import Table, open_table
from .._core import Array, ClusterStatistics, Feature, Floats, Job, Labels, RawColumn, Rows
from .._kentroid import Objective, Schema, SchemaBuilder, factorize_column
from .sampling import compute_quantiles, group_indices

#: Of a sparse matrix, only this many columns per cluster are profiled.
_SPARSE_COLUMNS_PER_CLUSTER = 3
#: A numeric table with more columns than this is treated as an embedding.
_MAX_INTERPRETABLE_COLUMNS = 24
#: Part of the text of the diagnostic for a row of totals.
_TOTAL_NOTE = "sum of all others"


@dataclass(frozen=True)
class NumericColumn:
    name: str
    #: "number", "date" or "duration". Times are in seconds.
    kind: str
    #: NaN is a missing value.
    values: Array
    #: The weight of the non-missing values.
    total_weight: float
    mean: float
    variance: float
    minimum: float
    maximum: float
    #: Converts encoded values to those of the input.
    decode: Callable[[list[float]], list[Any]]
    is_identifier: bool = False
    #: For an ordinal feature, whose values are ranks from 0, the categories from low to high.
    ordinal_categories: list[Any] | None = None
    #: Whether the model takes a root of this feature because it is skewed.
    is_root_transformed: bool = False
    #: Whether the last value is the sum of all others, as in a spreadsheet.
    ends_with_total: bool = False

    @property
    def is_time(self) -> bool:
        return self.kind != "number"

    @property
    def is_date(self) -> bool:
        return self.kind == "date"

    def to_floats(self) -> Floats:
        return self.values.astype(float)

    def decode_times(self, seconds: Floats) -> list[Any]:
        """Python dates or durations, with None for NaN."""
        return self.decode(seconds.tolist())


@dataclass(frozen=True)
class CategoricalColumn:
    name: str
    #: 0 is a missing value, `index + 1` is ``categories[index]``, and a higher code is unseen.
    codes: Array
    #: None is the category of missing values under ``missing="category"``.
    categories: list[Any]
    #: The total weight of each category.
    counts: Floats
    #: The categories from low to high, if the column's type declares an order.
    order: list[Any] | None
    has_categorical_type: bool
    is_identifier: bool = False
    #: The indices of the categories of which a stored model keeps only a hash.
    redacted_indices: set[int] = field(default_factory=set)

    @property
    def is_text(self) -> bool:
        has_text = any(isinstance(each, str | bytes) for each in self.categories)
        return has_text and not self.has_categorical_type

    @property
    def has_numeric_categories(self) -> bool:
        """Whether the column is stored as numbers, other than booleans."""
        types = set(map(type, self.categories)) - {type(None)}
        are_numbers = bool not in types and all(issubclass(each, Number) for each in types)
        return are_numbers and not self.has_categorical_type

    @cached_property
    def total_weight(self) -> float:
        return float(self.counts.sum())

    @property
    def is_binary(self) -> bool:
        """Whether the categories are False and True, or 0 and 1."""
        return len(self.categories) == 2 and set(self.categories) == {False, True}

    def to_floats(self) -> Floats:
        """The codes, with NaN for missing values."""
        return np.where(self.codes == 0, np.nan, self.codes.astype(float))

    def sort_categories(self) -> list[int]:
        """The category indices in the declared order, or else sorted if the values compare."""
        ranks = {category: rank for rank, category in enumerate(self.order or [])}
        keys = [(each is None, ranks.get(each, 0), each) for each in self.categories]
        try:
            return sorted(range(len(keys)), key=keys.__getitem__)
        except TypeError:
            return list(range(len(keys)))


Column: TypeAlias = NumericColumn | CategoricalColumn


@dataclass(frozen=True)
class Grouping:
    """A partition of weighted rows into groups numbered from 0."""

    labels: Labels
    count: int
    weights: Floats | None
    job: Job

    @cached_property
    def sizes(self) -> Array:
        """The row count of each group, or its weight."""
        return np.bincount(self.labels, self.weights, self.count)

    @cached_property
    def row_indices(self) -> list[Array]:
        """For each group, the indices of its rows of positive weight."""
        groups = group_indices(self.labels, self.count)
        return groups if self.weights is None else [each[self.weights[each] > 0] for each in groups]

    def compute_quantiles(self, values: Array, fractions: list[float]) -> Floats:
        """A matrix of groups × `fractions`."""
        weights = self.weights
        return np.array(
            [
                compute_quantiles(
                    values[rows], None if weights is None else weights[rows], fractions
                )
                for rows in self.row_indices
            ]
        )

    def aggregate(self, columns: Sequence[Column]) -> list[Any]:
        """For a numeric column, the mean of each group, or NaN if the group has no value.

        For a categorical column, the weights as a sparse COO matrix of groups × categories.
        """
        if not columns:
            return []
        declared_types = list(map(_get_declared_type, columns))
        options = _build_options("description", declared_types)
        schema, encoded, _ = self.fit_encode(options, None, list(map(_to_raw_column, columns)))
        table_options = {"schema": options, "scale": "none", "prototype": "modes", "gamma": 1.0}
        objective = Objective.from_schema(schema, table_options)
        statistics = self.compute_statistics(objective, Columns(encoded, len(self.labels)))
        means = np.where(statistics.present_weights > 0, statistics.means, np.nan)

        def count_categories(index: int, column: CategoricalColumn) -> Any:
            is_selected = statistics.category_keys[:, 1] == index
            groups, _, codes = statistics.category_keys[is_selected].astype(np.intp).T
            indices = np.array(schema.get_feature(index)["categories"], np.intp)[codes - 1] - 1
            weights = statistics.category_weights[is_selected]
            shape = (self.count, len(column.categories))
            return sparse.coo_array((weights, (groups, indices)), shape)

        return [
            means[:, index] if isinstance(each, NumericColumn) else count_categories(index, each)
            for index, each in enumerate(columns)
        ]

    def compute_statistics(self, objective: Objective, rows: Rows) -> ClusterStatistics:
        arguments = rows, self.weights, self.labels, self.count, self.job
        return ClusterStatistics(*objective.compute_cluster_statistics(*arguments))

    def fit_encode(
        self, options: dict[str, Any], names: list[Hashable] | None, columns: list[RawColumn]
    ) -> tuple[Schema, list[Array | None], list[Any]]:
        """Infers the schema of `columns` under the weights of these rows, and encodes them."""
        builder = SchemaBuilder.from_header(options, names, len(columns))
        return builder.fit_encode(columns, len(self.labels), self.weights, self.job)


def _build_options(usage: str, declared_types: Sequence[str | None]) -> dict[str, Any]:
    columns = [{"declared_type": each, "weight": None} for each in declared_types]
    return {"usage": usage, "columns": columns}


def _get_declared_type(column: Column) -> str:
    return "numeric" if isinstance(column, NumericColumn) else "categorical"


def _to_raw_column(column: Column) -> RawColumn:
    """The encoded values or the codes of `column`, as the input of another schema."""
    if isinstance(column, NumericColumn):
        return RawColumn(column.values)
    return RawColumn(column.codes, column.codes == 0)


def build_column(
    name: str,
    feature: Feature,
    values: Array,
    decode: Callable[[list[float]], list[Any]],
    robust_transform: dict[str, Any] | None = None,
) -> Column:
    """The record of encoded `values`, with the statistics that `feature` holds."""
    if feature.is_categorical:
        return CategoricalColumn(
            name,
            values,
            feature.categories,
            np.array(feature.category_weights),
            feature.order or None,
            feature.details["has_categorical_type"],
            redacted_indices=set(np.flatnonzero(feature.is_redacted).tolist()),
        )
    return NumericColumn(
        name,
        feature.role if feature.role in ("date", "duration") else "number",
        values,
        *(feature.present_weight, feature.mean, feature.variance, feature.low, feature.high),
        decode,
        ordinal_categories=feature.order or None,
        is_root_transformed=bool(robust_transform and robust_transform["linear_below"] is not None),
    )


def _encode_raw_column(
    name: Hashable, raw: RawColumn, options: dict[str, Any], grouping: Grouping
) -> Column | None:
    """None if no row of positive weight has a value."""
    schema, (values,), diagnostics = grouping.fit_encode(options, [name], [raw])
    feature = Feature(**schema.get_feature(0))
    if values is None or not feature.has_values:
        return None
    column = build_column(str(name), feature, values, partial(schema.decode, 0))
    if isinstance(column, NumericColumn) and any(_TOTAL_NOTE in each[2] for each in diagnostics):
        return replace(column, ends_with_total=True)
    return column


def recompute_statistics(column: Column, grouping: Grouping) -> Column | None:
    """An encoded feature with the statistics of its own rows, or None if they have no value.

    An ordinal feature becomes categorical. The categories are those that occur, in that order.
    """
    if isinstance(column, NumericColumn) and (order := column.ordinal_categories):
        codes = np.nan_to_num(column.values + 1).astype(np.int32)
        column = CategoricalColumn(column.name, codes, order, np.empty(0), order, True)
    options = _build_options("description", [_get_declared_type(column)])
    result = _encode_raw_column(column.name, _to_raw_column(column), options, grouping)
    if isinstance(result, NumericColumn) and isinstance(column, NumericColumn):
        has_total = result.ends_with_total and not column.is_time
        return replace(result, kind=column.kind, decode=column.decode, ends_with_total=has_total)
    if isinstance(result, CategoricalColumn) and isinstance(column, CategoricalColumn):
        categories = [column.categories[code - 1] for code in result.categories]
        return replace(column, codes=result.codes, categories=categories, counts=result.counts)
    return None


def may_lack_categories(column: Column) -> bool:
    """Whether the rows of a feature may have categories that its model cannot name."""
    if isinstance(column, NumericColumn):
        return bool(column.ordinal_categories and np.isnan(column.values).any())
    return bool(column.redacted_indices or column.codes.max() > len(column.categories))


def is_flat(X: Any) -> bool:
    """Whether X is a list or an array of scalars."""
    if isinstance(X, np.ndarray) and X.dtype.names:
        return False
    is_sequence = isinstance(X, list | tuple | np.ndarray) and len(X) > 0
    return is_sequence and (X[0] is None or np.isscalar(X[0]))


class ColumnSource(NamedTuple):
    """A column that has not been read yet."""

    name: Hashable
    table: Table
    column_index: int

    def get_raw_column(self) -> RawColumn:
        return self.table.get_column(self.column_index)


def list_columns(X: Any) -> list[ColumnSource]:
    table = open_table(X)
    names = table.names or range(table.column_count)
    return [ColumnSource(name, table, index) for index, name in enumerate(names)]


def list_about_columns(about: Any, row_count: int) -> list[ColumnSource]:
    """The columns of the ``about`` argument, which must have `row_count` rows."""
    with rename_input("about"):
        if is_flat(about):
            about = (about if isinstance(about, np.ndarray) else to_object_array(about))[:, None]
        table = open_table(about)
        count, columns = table.row_count, list_columns(table)
    if count != row_count:
        raise ValueError(
            f"about must have a row for each of the {row_count} rows of X, not {count}."
        )
    if len(columns) == 1 and columns[0].name in (0, ""):
        return [columns[0]._replace(name="about")]
    return columns


def list_sparse_columns(X: Any, names: Sequence[Any], grouping: Grouping) -> list[ColumnSource]:
    """The columns of a sparse matrix in which some group's mean most exceeds the overall mean."""
    matrix = sparse.csr_array(X, dtype=float)
    statistics = grouping.compute_statistics(Objective.from_means(False, False), matrix)
    excess = statistics.means - np.average(statistics.means, 0, statistics.sizes)
    indices = np.unique(np.argsort(-excess)[:, :_SPARSE_COLUMNS_PER_CLUSTER]).tolist()
    sources = list_columns(matrix[:, indices].toarray())
    return [each._replace(name=names[index]) for each, index in zip(sources, indices, strict=True)]


def is_embedding(sources: list[ColumnSource]) -> bool:
    """Whether the columns of one table are numbers, and either unnamed or too many to interpret."""
    are_unnamed = [source.name for source in sources] == list(range(len(sources)))
    if not sources or not (are_unnamed or len(sources) > _MAX_INTERPRETABLE_COLUMNS):
        return False
    head = list_columns(sources[0].table.take_head())
    kinds = (factorize_column(each.get_raw_column(), each.name)[2] for each in head)
    return all(kind in ("number", "missing") for kind in kinds)


def encode_column(
    source: ColumnSource, feature: Feature | None, grouping: Grouping
) -> Column | None:
    """Infers the type of a column and encodes it. None if it is empty.

    It is categorical if the model's `feature` is, with the same order and treatment of spellings.
    """
    raw, options = source.get_raw_column(), _build_options("description", [None])
    if feature is None or not feature.has_values or feature.type not in ("categorical", "ordinal"):
        return _encode_raw_column(source.name, raw, options, grouping)
    usage = "description" if feature.details.get("merges_spellings") else "modes"
    options = _build_options(usage, ["categorical"])
    options["missing_is_category"] = feature.details.get("missing_is_category", False)
    column = _encode_raw_column(source.name, raw, options, grouping)
    if isinstance(column, CategoricalColumn) and feature.order:
        return replace(column, order=feature.order, has_categorical_type=True)
    return column


def encode_column_as_in_fit(source: ColumnSource, grouping: Grouping) -> Column | None:
    """As `encode_column`, but 0 and 1 are categories, and an identifier is marked and not read."""
    # A fit excludes an identifier only if another column is left, so the labels are added.
    options, name = _build_options("prototypes", [None, "numeric"]), str(source.name)
    columns = [source.get_raw_column(), RawColumn(grouping.labels)]
    with suppress(ValueError):
        schema, (values, _), _ = grouping.fit_encode(options, [name, f"{name}_labels"], columns)
        feature = Feature(**schema.get_feature(0))
        if values is None:
            return CategoricalColumn(name, np.empty(0, int), [], np.empty(0), None, False, True)
        if not feature.has_values:
            return None
        column = build_column(name, feature, values, partial(schema.decode, 0))
        return recompute_statistics(column, grouping) if feature.type == "ordinal" else column
    # Text that a fit would reject is still described.
    return encode_column(source, None, grouping)


def read_values(source: ColumnSource) -> Array | list[Any]:
    """An array if the column holds numbers, and otherwise a list with None for missing values."""
    raw = source.get_raw_column()
    is_direct = raw.mask is None and raw.dictionary is None
    if is_direct and isinstance(raw.values, np.ndarray) and raw.values.dtype.kind in "iuf":
        return raw.values
    codes, categories, kind = factorize_column(raw, source.name)
    if kind == "number":
        return np.array([None, *categories], float).take(codes)
    return [categories[code - 1] if code else None for code in codes.tolist()]


def transpose_rows(rows: Any) -> dict[str, Any]:
    """The values of an array or a list of rows, by column name."""
    return {str(source.name): read_values(source) for source in list_columns(rows)}


def encode_labels(labels: Any, row_count: int) -> Array:
    """Labels of any type as integers from 0, with −1 for those that are −1 or missing."""
    values = to_object_array(labels) if isinstance(labels, list | tuple) else np.asanyarray(labels)
    if values.shape != (row_count,):
        raise ValueError(f"labels has shape {values.shape}, but X has {row_count} rows.")
    codes, categories, _ = factorize_column(open_table(values[:, None]).get_column(0), "labels")
    is_cluster = np.array([False, *(category != -1 for category in categories)])
    return np.where(is_cluster, np.cumsum(is_cluster) - 1, -1)[codes]
