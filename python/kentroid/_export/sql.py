"""Translates the core's scoring expression of a model to one SQL query.

The query has stages, so that no subexpression is evaluated twice: the encoded values, their roots,
their scaled values, the cost at each center, and the label.
"""

import math
import re
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from sqlglot import Dialect, exp

from .._job import INLINE_JOB
from .._model import Model
from .sql_columns import SOURCE_ALIAS, SqlColumn
from .sql_expressions import (
    Sql,
    build_call,
    build_case,
    build_extremum,
    build_float,
    build_is_null,
    build_sum,
    divide,
    multiply,
    subtract,
)

#: The new columns of one stage, by name. Each may refer to those of the previous stage.
Stage: TypeAlias = dict[str, Sql]
#: A ``NumericTerm`` or ``CategoricalTerm`` of ``src/model/scoring_expression.rs``.
Term: TypeAlias = dict[str, Any]
#: PostgreSQL allows 1,664 columns in a query, and SQLite 2,000.
MAX_COLUMN_COUNT = 1500
#: With more clusters × columns, the text of a query has tens of megabytes.
MAX_TERM_COUNT = 100_000
#: These can exclude columns from a ``*``. For the others, the stages are a scalar subquery.
_STAR_EXCEPT_DIALECTS = ("bigquery", "clickhouse", "databricks", "duckdb", "snowflake", "spark")
_IDENTIFIER = r"""(?:[^\W\d]\w*|"[^"]+"|`[^`]+`)"""


def build_sql(model: Model, table: str, dialect: str) -> str:
    """Returns a ``SELECT`` of all columns of `table`, and of each row's ``cluster``."""
    engine = Dialect.get_or_raise(dialect)
    dialect = type(engine).__name__.lower()
    if model.encoder.kind not in ("matrix", "table"):
        raise ValueError("to_sql needs a metric that can be evaluated column by column.")
    shape = model.cluster_count, model.encoder.column_count
    if max(shape) > MAX_COLUMN_COUNT or math.prod(shape) > MAX_TERM_COUNT:
        raise ValueError(
            f"to_sql takes up to {MAX_COLUMN_COUNT:,} clusters, {MAX_COLUMN_COUNT:,} columns and "
            f"{MAX_TERM_COUNT:,} clusters × columns, but this model has "
            f"{shape[0]:,} × {shape[1]:,}."
        )
    stages = _Translator(model, dialect).build_stages()
    source = _parse_table_name(table, engine).as_(SOURCE_ALIAS)
    combine = _chain_subqueries if dialect in _STAR_EXCEPT_DIALECTS else _build_scalar_subquery
    return str(combine(source, stages).sql(engine, copy=False))


def _parse_table_name(name: str, engine: Dialect) -> Sql:
    """Parses up to three identifiers that dots separate. Any other text is one quoted name."""
    if not re.fullmatch(rf"{_IDENTIFIER}(?:\.{_IDENTIFIER}){{0,2}}", name):
        return exp.Table(this=exp.to_identifier(name, quoted=True))
    parts = []
    for part in re.findall(_IDENTIFIER, name):
        # Quoting allows keywords as names, so an unquoted name needs the engine's case folding.
        normalized = engine.normalize_identifier(exp.Identifier(this=part, quoted=False)).name
        keeps_case = engine.normalization_strategy.name not in ("LOWERCASE", "UPPERCASE")
        text = part[1:-1] if part[0] in '"`' else part if keeps_case else normalized
        parts.append(exp.to_identifier(text, quoted=True))
    return exp.Table(**dict(zip(("this", "db", "catalog"), reversed(parts), strict=False)))


def _build_select(stage: Stage, *leading_columns: Sql) -> Sql:
    aliases = [
        exp.Alias(this=value, alias=exp.to_identifier(name)) for name, value in stage.items()
    ]
    return exp.Select(expressions=[*leading_columns, *aliases])


def _chain_subqueries(source: Sql, stages: list[Stage]) -> Sql:
    """Each stage selects the table's own columns, and drops those of the previous stage."""
    query = _build_select(stages[0], exp.Star()).from_(source, copy=False)
    for previous, stage in pairwise(stages):
        table_columns = exp.Star(except_=list(map(exp.column, previous)))
        subquery = query.subquery("stage", copy=False)
        query = _build_select(stage, table_columns).from_(subquery, copy=False)
    return query


def _build_scalar_subquery(source: Sql, stages: list[Stage]) -> Sql:
    """Selects the table's own columns, and a correlated subquery that contains all stages."""
    query = _build_select(stages[0])
    for stage in stages[1:]:
        # An OFFSET prevents the optimizer from inlining a stage into each reference to it.
        subquery = query.offset(0, copy=False).subquery("stage", copy=False)
        query = _build_select(stage).from_(subquery, copy=False)
    table_columns = exp.Column(this=exp.Star(), table=exp.to_identifier(SOURCE_ALIAS))
    select = _build_select({"cluster": exp.Subquery(this=query)}, table_columns)
    return select.from_(source, copy=False)


def _format_alias(stage_name: str, index: int | str = "") -> str:
    return f"_kentroid_{stage_name}{index}"


def _build_reference(stage_name: str, index: int | str = "") -> Sql:
    return exp.Column(this=exp.Identifier(this=_format_alias(stage_name, index), quoted=False))


class _Translator:
    """Builds the stages of one model's query."""

    def __init__(self, model: Model, dialect: str) -> None:
        self.model, self.dialect = model, dialect
        self.expression = model.core.build_scoring_expression(INLINE_JOB)
        self.numeric_terms: list[Term] = self.expression["numeric_terms"]
        self.categorical_terms: list[Term] = self.expression["categorical_terms"]
        self.terms = self.numeric_terms + self.categorical_terms
        self.is_table = model.encoder.kind == "table"
        self.skips_missing = self.is_table and not model.encoder.schema.rejects_missing

    def build_stages(self) -> list[Stage]:
        clusters = range(self.model.cluster_count)
        costs = {_format_alias("cost", cluster): self._build_cost(cluster) for cluster in clusters}
        return [
            self._encode_columns(),
            self._map_numbers("value", "root", _apply_root),
            self._map_numbers("root", "z", _apply_scale),
            costs | {_format_alias("state"): self._build_state()},
            {"cluster": self._build_label()},
        ]

    def _encode_columns(self) -> Stage:
        # Like a stored model, the query omits the categories that a single row had.
        masks = self.model.core.list_redaction_masks() if self.categorical_terms else []
        stage = {}
        for term in self.terms:
            index = term["column"]
            column = SqlColumn(self.model.encoder, index, self.dialect)
            stage[_format_alias("value", index)] = (
                column.encode_category(masks[index]) if "terms" in term else column.encode_number()
            )
        return stage

    def _map_numbers(
        self, previous: str, stage_name: str, function: Callable[[Sql, Term], Sql]
    ) -> Stage:
        """Returns a stage that applies `function` to each number, and copies each code."""
        stage = {}
        for term in self.categorical_terms + self.numeric_terms:
            value = _build_reference(previous, term["column"])
            alias = _format_alias(stage_name, term["column"])
            stage[alias] = value if "terms" in term else function(value, term)
        return stage

    def _build_cost(self, cluster: int) -> Sql:
        reduction, exponent = self.expression["reduction"], self.expression["exponent"]
        terms = [self._build_numeric_term(term, cluster) for term in self.numeric_terms]
        terms += [_build_categorical_term(term, cluster) for term in self.categorical_terms]
        if reduction == "cosine":
            return self._build_cosine_cost(build_sum(terms), cluster)
        is_max = reduction == "max"
        cost = build_extremum("GREATEST", terms, self.dialect) if is_max else build_sum(terms)
        # The remaining steps are monotonic, so they can change a label only if there are offsets.
        if not self.model.offsets:
            return cost
        if reduction == "mean":
            weights = [
                build_case([(_build_is_missing(term), build_float(0))], build_float(term["weight"]))
                for term in self.terms
            ]
            cost = divide(cost, build_call("NULLIF", build_sum(weights), build_float(0)))
        if exponent != 1:
            cost = build_call("POWER", cost, build_float(exponent))
        return build_sum([cost, build_float(self.model.offsets[cluster])])

    def _build_cosine_cost(self, dot_product: Sql, cluster: int) -> Sql:
        offsets = self.model.offsets
        is_zero_center = ~np.any([term["centers"] for term in self.numeric_terms], axis=0)
        if not (offsets or is_zero_center.any()):
            return subtract(build_float(0), dot_product)
        values = [_build_reference("z", term["column"]) for term in self.numeric_terms]
        norm = build_call("SQRT", build_sum([multiply(value, value.copy()) for value in values]))
        cosine = divide(dot_product, build_call("NULLIF", norm, build_float(0)))
        cosine = build_call("COALESCE", cosine, build_float(is_zero_center[cluster]))
        return subtract(build_float(1 + (offsets[cluster] if offsets else 0)), cosine)

    def _build_numeric_term(self, term: Term, cluster: int) -> Sql:
        value, center = _build_reference("z", term["column"]), term["centers"][cluster]
        if self.expression["reduction"] == "cosine":
            return multiply(value, build_float(center))
        if math.isnan(center):
            missing_cost = build_float(term["missing_cost"])
            return build_case([(build_is_null(value), build_float(0))], missing_cost)
        difference, power = subtract(value, build_float(center)), self.expression["power"]
        if power == 2:
            other = subtract(_build_reference("z", term["column"]), build_float(center))
            cost = multiply(difference, other)
        else:
            cost = build_call("ABS", difference)
            cost = cost if power == 1 else build_call("POWER", cost, build_float(power))
        return build_call("COALESCE", cost, build_float(0)) if self.skips_missing else cost

    def _build_state(self) -> Sql:
        """Returns 1, or 0 if all used values are missing or unseen, or NULL if `predict` raises."""
        state = exp.convert(1)
        if self.is_table:
            is_known = (
                exp.Not(this=exp.Paren(this=_build_is_unknown(term))) for term in self.terms
            )
            state = build_case([(when, exp.convert(1)) for when in is_known], exp.convert(0))
        if self.skips_missing:
            return state
        return build_case([(_build_is_missing(term), exp.Null()) for term in self.terms], state)

    def _build_label(self) -> Sql:
        clusters = range(self.model.cluster_count)
        get_cost = partial(_build_reference, "cost")
        min_cost = build_extremum("LEAST", list(map(get_cost, clusters)), self.dialect)
        branches = [(get_cost(cluster), exp.convert(cluster)) for cluster in clusters]
        label = build_case(branches, exp.Null(), min_cost)
        states = [(exp.convert(1), label), (exp.convert(0), exp.convert(-1))]
        return build_case(states, exp.Null(), _build_reference("state"))


def _apply_root(value: Sql, term: Term) -> Sql:
    """Applies the signed eighth root of ``RobustTransform``, if the term has one."""
    threshold = term["transform"] and term["transform"]["linear_below"]
    if not threshold:
        return value
    magnitude = build_call("ABS", value.copy())
    root = build_call("SQRT", build_call("SQRT", build_call("SQRT", magnitude.copy())))
    linear = multiply(value.copy(), build_float(threshold**0.125 / threshold))
    signed_root = multiply(build_call("SIGN", value), root)
    return build_case([(magnitude < build_float(threshold), linear)], signed_root)


def _apply_scale(value: Sql, term: Term) -> Sql:
    """Applies the soft clip of ``RobustTransform``, if the term has one, and then the scale."""
    if transform := term["transform"]:

        def clip_softly(bound: float) -> Sql:
            excess = subtract(value.copy(), build_float(bound))
            margin = build_float(transform["margin"])
            fraction = divide(excess, build_sum([margin.copy(), build_call("ABS", excess.copy())]))
            return build_sum([build_float(bound), multiply(margin, fraction)])

        lower, upper = transform["lower"], transform["upper"]
        branches = [
            (value < build_float(lower), clip_softly(lower)),
            (value > build_float(upper), clip_softly(upper)),
        ]
        value = build_case(branches, value)
    value = subtract(value, build_float(term["origin"])) if term["origin"] else value
    return value if term["factor"] == 1 else multiply(value, build_float(term["factor"]))


def _build_categorical_term(term: Term, cluster: int) -> Sql:
    *costs, unseen_cost = (row[cluster] for row in term["terms"])
    branches = [
        (exp.convert(code), build_float(cost))
        for code, cost in enumerate([0.0, *costs])
        if cost != unseen_cost
    ]
    return build_case(branches, build_float(unseen_cost), _build_reference("z", term["column"]))


def _build_is_missing(term: Term) -> Sql:
    value = _build_reference("z", term["column"])
    return value.eq(0) if "terms" in term else build_is_null(value)


def _build_is_unknown(term: Term) -> Sql:
    """Returns whether the value is missing or an unseen category."""
    value = _build_reference("z", term["column"])
    return value.isin(0, len(term["terms"])) if "terms" in term else build_is_null(value)
