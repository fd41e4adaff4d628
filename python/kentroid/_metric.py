"""The parameters that define how rows are read and compared, before any rows are seen."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from ._adapters.coordinates import find_coordinate_columns, is_longitude_first
from ._adapters.inputs import SEQUENCE_KINDS, InputKind, open_input
from ._adapters.matrix import read_booleans, read_matrix
from ._adapters.names import to_name_keys
from ._adapters.rows import Columns, is_float32
from ._adapters.table import ItemTable, Table, has_chosen_names
from ._core import Floats, Job, Names, RawColumn, Rows
from ._diagnostics import Diagnostics
from ._encoder import Encoder
from ._job import create_job
from ._kentroid import Objective, Schema, SchemaBuilder
from ._params import (
    MAX_COUNT,
    find_weighted_columns,
    is_integer,
    reject_parameter,
    resolve_categorical,
    resolve_feature_weights,
    validate_sample_weight,
)

#: This many rows show that most columns of a matrix are not identifiers.
_PROBE_ROW_COUNT = 64
#: Each metric, with SciPy's and scikit-learn's other spellings of it.
_SPELLINGS = {
    "euclidean": "l2 euclid eu e",
    "sqeuclidean": "sqeuclid sqe",
    "manhattan": "l1 cityblock cblock cb c",
    "cosine": "cos",
    "correlation": "co",
    "chebyshev": "infinity chebychev cheby cheb ch",
    "minkowski": "pnorm mi m p",
    "hamming": "matching hamm ha h",
    "jaccard": "jacc ja j",
    "haversine": "",
    "great_circle": "",
    "dtw": "",
    "levenshtein": "",
    "gower": "",
    "precomputed": "",
}
_NAMES = {each: name for name, others in _SPELLINGS.items() for each in (name, *others.split())}
#: What each metric takes in ``metric_params``.
_PARAMETERS = {"minkowski": {"p"}, "dtw": {"window"}}
#: The metrics whose rows are not plain numbers.
_INPUT_KINDS: dict[str, InputKind] = {
    "gower": "table",
    "hamming": "table",
    "prototypes": "table",
    "precomputed": "distances",
    "callable": "objects",
    "levenshtein": "strings",
    "dtw": "series",
}
_SPHERICAL_METRICS = ("haversine", "great_circle")


def resolve_metric_name(metric: object) -> str | None:
    """The metric that a user's spelling stands for."""
    return _NAMES.get(metric.lower()) if isinstance(metric, str) else None


@dataclass(frozen=True)
class Metric:
    """A dissimilarity. ``"prototypes"`` is the cost of k-modes and k-prototypes."""

    name: str
    params: Mapping[str, Any] = field(default_factory=dict)
    function: Callable[..., float] | None = None
    categorical: Any = None
    feature_weights: Any = None
    #: Whether it is the cost of k-means, as opposed to a distance to a medoid.
    is_means: bool = False
    #: For prototypes: whether every column is a category, and the parameters of these names.
    is_all_categorical: bool = False
    scale: str | None = None
    prototype: str = "modes"
    gamma: float | None = 1.0
    missing_is_category: bool = False
    #: For Hamming's distance, the type of an array that holds only zeros and ones.
    boolean_type: str = ""

    @classmethod
    def parse(
        cls,
        owner: str,
        metric: Any,
        params: Any,
        categorical: Any,
        feature_weights: Any,
        keywords: Mapping[str, Any] | None = None,
    ) -> "Metric":
        if not isinstance(params, Mapping | None):
            reject_parameter(owner, "metric_params", params, "a dict or None")
        params = {**(params or {}), **(keywords or {})}
        if callable(metric) and not isinstance(metric, type):
            parsed = cls("callable", params, metric, categorical, feature_weights)
        elif name := resolve_metric_name(metric):
            if feature_weights is None:
                feature_weights = params.pop("w", None)
            if set(params) - (accepted := _PARAMETERS.get(name, set())):
                expected = (
                    f"parameters that the {name} metric takes ({', '.join(accepted) or 'none'})"
                )
                reject_parameter(owner, "metric_params", params, expected)
            window = params.get("window")
            if window is not None and not (is_integer(window) and window >= 0):
                reject_parameter(
                    owner, "metric_params", params, "a window of 0 or more whole steps, or None"
                )
            if not isinstance(params.get("p", 2), Real) or not params.get("p", 2) > 0:
                reject_parameter(owner, "metric_params", params, "a p greater than 0")
            parsed = cls(name, params, None, categorical, feature_weights)
        else:
            reject_parameter(owner, "metric", metric, f"a callable or one of {list(_SPELLINGS)}")
        if categorical is not None and parsed.kind != "table":
            reject_parameter(owner, "categorical", categorical, "None unless the metric is 'gower'")
        has_columns = parsed.kind in ("matrix", "table") and parsed.name not in _SPHERICAL_METRICS
        if feature_weights is not None and not has_columns:
            reject_parameter(
                owner, "feature_weights", feature_weights, f"None with a {parsed.name} metric"
            )
        return parsed

    @property
    def kind(self) -> InputKind:
        return "matrix" if self.boolean_type else _INPUT_KINDS.get(self.name, "matrix")

    @property
    def takes_sparse(self) -> bool:
        return self.name in ("euclidean", "sqeuclidean", "manhattan", "cosine", "jaccard")

    def select_columns(self, table: Table) -> Table:
        """The columns of `table` that this metric reads."""
        if self.name != "great_circle":
            return table
        indices = find_coordinate_columns(table.names, table.column_count)
        return table if table.column_count == len(indices) else table.select_columns(indices)

    def build_options(self, names: Names, column_count: int) -> dict[str, Any]:
        """The core's ``TableOptions`` for a table with these columns."""
        columns: list[dict[str, Any]] = []
        if self.categorical is not None or self.feature_weights is not None:
            columns = [{"declared_type": None, "weight": None} for _ in range(column_count)]
        categorical = resolve_categorical(self.categorical, names, column_count)
        if categorical is not None and self.name != "hamming":
            for column in columns:
                column["declared_type"] = "numeric"
            for index in categorical:
                columns[index]["declared_type"] = "categorical"
        weights = resolve_feature_weights(self.feature_weights, names, column_count)
        if weights is not None:
            for index in find_weighted_columns(self.feature_weights, names, column_count):
                columns[index]["weight"] = float(weights[index])
        usage = "modes" if self.is_all_categorical else self.name
        schema = {
            "usage": usage if self.kind == "table" else "matrix",
            "columns": columns,
            "missing_is_category": self.missing_is_category,
            "keeps_histograms": self.scale == "robust",
        }
        scale, gamma = self.scale or "none", None if self.gamma is None else float(self.gamma)
        return {"schema": schema, "scale": scale, "prototype": self.prototype, "gamma": gamma}

    def create_builder(self, names: Names, column_count: int) -> SchemaBuilder:
        options = self.build_options(names, column_count)["schema"]
        return SchemaBuilder.from_header(options, names and to_name_keys(names), column_count)

    def summarize(
        self, builder: SchemaBuilder, table: Table, weights: Floats | None, job: Job
    ) -> SchemaBuilder:
        """Returns a builder of the rows of one partition."""
        columns: list[RawColumn | None] = [None] * table.column_count
        is_table = self.kind == "table"
        for index in (
            range(table.column_count) if is_table else self._probe_identifiers(table, None)
        ):
            if table.row_count and builder.reads_column(index):
                columns[index] = table.get_column(index)
        return builder.summarize(columns, table.row_count, weights, job)

    def fit_encode(
        self, owner: str, X: Any, sample_weight: Any, n_jobs: int | None, diagnostics: Diagnostics
    ) -> tuple[Encoder, Rows, Floats | None]:
        """Infers the schema of X. Returns its encoder, the encoded rows and the valid weights."""
        table = self.select_columns(open_input(self.kind, X).require_values(owner))
        if self._compares_booleans(table):
            metric = replace(self, boolean_type=table.data.dtype.name)
            return metric.fit_encode(owner, table, sample_weight, n_jobs, diagnostics)
        weights = validate_sample_weight(sample_weight, table.row_count)
        job = create_job(n_jobs, table.row_count * table.column_count)

        def infer_schema(columns: list[RawColumn | None]) -> tuple[Schema, Columns]:
            builder = self.create_builder(table.names, table.column_count)
            schema, encoded, findings = builder.fit_encode(columns, table.row_count, weights, job)
            diagnostics.add_all(findings)
            return schema, Columns(encoded, table.row_count)

        indices = range(table.column_count)
        if self.kind == "table":
            schema, encoded = infer_schema(list(map(table.get_column, indices)))
            return self.create_encoder(owner, schema, library=table.library), encoded, weights
        schema = Schema.from_header(table.names and to_name_keys(table.names), table.column_count)
        encoder = self.create_encoder(owner, schema, library=table.library)
        rows = encoder.encode_table(table, job)
        if candidates := set(self._probe_identifiers(table, rows)):
            schema, _ = infer_schema(
                [table.get_column(i) if i in candidates else None for i in indices]
            )
        if candidates or is_float32(rows):
            encoder = self.create_encoder(
                owner, schema, is_float32=is_float32(rows), library=table.library
            )
        if self.kind == "objects" and isinstance(table, ItemTable):
            encoder = replace(encoder, takes_items=True)
        return encoder, rows, weights

    def create_encoder(
        self, owner: str, schema: Schema, *, is_float32: bool = False, library: str = ""
    ) -> Encoder:
        window = self.params.get("window") if self.kind == "series" else None
        takes_booleans = self.name == "jaccard" or bool(self.boolean_type)
        return Encoder(
            owner,
            self.kind,
            schema,
            self._create_objective(owner, schema, is_float32),
            takes_items=self.kind in SEQUENCE_KINDS,
            keeps_sparse=self.takes_sparse,
            # Weighted columns are not compared as bits.
            keeps_booleans=takes_booleans and self.feature_weights is None,
            center_type=self.boolean_type,
            is_float32=is_float32,
            function=self.function and partial(self.function, **self.params),
            library=library,
            window=None if window is None else min(int(window), MAX_COUNT),
        )

    def _probe_identifiers(self, table: Table, rows: Rows | None) -> list[int]:
        """The columns of a matrix that are worth converting for the core's test for identifiers."""
        has_columns = self.kind in ("matrix", "series") and self.name != "great_circle"
        if not (has_columns and table.row_count and has_chosen_names(table.names)):
            return []
        if not isinstance(rows, np.ndarray):
            rows = read_matrix(table.take_head(_PROBE_ROW_COUNT), "this metric")
        if not isinstance(rows, np.ndarray):
            return []
        head = np.sort(rows[:_PROBE_ROW_COUNT], axis=0)
        distinct_counts = 1 + np.count_nonzero(head[1:] != head[:-1], axis=0)
        is_candidate = (head == np.floor(head)).all(0) & (2 * distinct_counts >= len(head))
        return list(np.flatnonzero(is_candidate).tolist())

    def _compares_booleans(self, table: Table) -> bool:
        """Whether the values can be compared as bits. Encoding them would outlast the fit."""
        is_eligible = (
            self.name == "hamming" and self.feature_weights is None and self.kind == "table"
        )
        return is_eligible and table.names is None and read_booleans(table) is not None

    def _create_objective(self, owner: str, schema: Schema, is_float32: bool) -> Objective:
        if self.is_means:
            return Objective.from_means(self.name == "cosine", is_float32)
        names, column_count = schema.names, schema.column_count
        if self.kind == "table":
            return Objective.from_schema(schema, self.build_options(names, column_count))
        if self.kind != "matrix":
            return Objective.from_supplied_distances()
        weights = resolve_feature_weights(self.feature_weights, names, column_count)
        p = float(self.params.get("p", 2))
        # Minkowski's distance reaches the largest difference × the total weight ** (1 / p).
        if p < 1 and math.log10(column_count if weights is None else weights.sum()) > 100 * p:
            reject_parameter(owner, "metric_params", self.params, "a p that does not overflow")
        name = self.name
        if name in _SPHERICAL_METRICS and names and column_count == 2 and is_longitude_first(names):
            if name == "haversine":
                raise ValueError(
                    f"The haversine metric takes latitude and then longitude, in radians, but X "
                    f"has {names[0]!r} first. Swap its two columns."
                )
            name = "great_circle_longitude_first"
        return Objective.from_metric(name, p, None if weights is None else weights.tolist())
