"""SQL expressions that encode a database column as the numbers or codes of a model."""

from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NoReturn

import numpy as np
from sqlglot import exp

from .._encoder import Encoder
from .sql_expressions import (
    Sql,
    build_call,
    build_case,
    build_float,
    build_is_null,
    multiply,
    subtract,
)

#: The alias of the user's table.
SOURCE_ALIAS = "source"
#: In these dialects NaN equals itself. In the others it does not, or does not exist.
_ORDERED_NAN_DIALECTS = ("databricks", "duckdb", "postgres", "redshift", "snowflake", "spark")
_UNIX_EPOCH_JULIAN_DAY, _SECONDS_PER_DAY = 2440587.5, 86400
#: For each of the core's kinds of time, the SQL type to which a column is cast, if any.
_TIME_CASTS = {"DateTime": "timestamp", "Instant": "timestamptz", "Duration": None}


@dataclass(frozen=True)
class SqlColumn:
    """The column at `index` of the user's table."""

    encoder: Encoder
    index: int
    dialect: str

    def encode_number(self) -> Sql:
        """Returns the number, the seconds or the rank, or NULL if the value is missing."""
        if self.encoder.kind != "table":
            return self._cast_to_float()
        feature = self.encoder.features[self.index]
        if feature.type == "ordinal":
            ranks = {rank + 1: build_float(rank) for rank in range(len(feature.order))}
            return self._map_categories(feature.order, ranks, exp.Null())
        details = feature.details
        if feature.type == "time":
            if details["date_order"] or not details["is_iso"]:
                self._reject_column("the fit parsed its text as dates. Convert it, and fit again")
            return self._convert_to_seconds(details["kind"])
        if feature.type != "numeric":
            self._reject_column(f"its type {feature.type!r} has no SQL expression")
        if details["decimal_separator"] or details["has_words"]:
            self._reject_column("the fit parsed its text as numbers. Convert it, and fit again")
        return self._cast_to_float()

    def encode_category(self, redaction_mask: list[bool]) -> Sql:
        """Returns the code of the value. The categories in `redaction_mask` count as unseen."""
        feature = self.encoder.features[self.index]
        unseen_code = len(feature.categories) + 1
        codes = {
            code: exp.convert(code)
            for code in range(1, unseen_code)
            if not (redaction_mask and redaction_mask[code - 1])
        }
        code = self._map_categories(feature.categories, codes, exp.convert(unseen_code))
        (missing_code,) = self.encoder.schema.find_codes(self.index, [None])
        is_float = feature.type_name.startswith("float")
        is_missing = build_is_null(self._cast_to_float() if is_float else self._build_reference())
        return build_case([(is_missing, exp.convert(missing_code))], code)

    @property
    def _name(self) -> object:
        return self.encoder.names[self.index] if self.encoder.names else f"x{self.index}"

    def _build_reference(self) -> Sql:
        return exp.column(exp.to_identifier(str(self._name), quoted=True), table=SOURCE_ALIAS)

    def _cast_to_text(self) -> Sql:
        return exp.cast(self._build_reference(), "text")

    def _cast_to_float(self) -> Sql:
        """Returns the value as a double, with NULL for NaN."""
        value = exp.cast(self._build_reference(), "double")
        if self.dialect in _ORDERED_NAN_DIALECTS:
            return build_call("NULLIF", value, exp.cast(exp.Literal.string("NaN"), "double"))
        return build_case([(value.eq(value), value)], exp.Null())

    def _convert_to_seconds(self, kind: str) -> Sql:
        value = self._build_reference()
        if self.dialect == "sqlite":
            if kind == "Duration":
                self._reject_column("SQLite has no durations. Convert it to numbers, and fit again")
            days = subtract(build_call("JULIANDAY", value), build_float(_UNIX_EPOCH_JULIAN_DAY))
            seconds = multiply(days, build_float(_SECONDS_PER_DAY))
            return build_call("ROUND", seconds, exp.convert(3))
        if self.dialect == "bigquery":
            return build_call("UNIX_SECONDS", build_call("TIMESTAMP", value))
        if sql_type := _TIME_CASTS[kind]:
            value = exp.cast(value, sql_type)
        return exp.cast(exp.TimeToUnix(this=value), "double")

    def _map_categories(self, categories: list[Any], results: dict[int, Sql], default: Sql) -> Sql:
        """Returns the entry of `results` for the code of the value, or else `default`."""
        times = self.encoder.schema.list_category_times(self.index)
        values: dict[int, Any] = {}
        kinds = set()
        for code in results:
            # None is the missing category, or one that a stored model redacted.
            if (category := categories[code - 1]) is not None:
                kind, values[code] = times[code - 1] or (self._get_literal_kind(category), category)
                kinds.add(kind)
        # Integers can also be compared as text or as floats.
        kind, *other_kinds = kinds - {"integer"} or {"integer"}
        if other_kinds or ("integer" in kinds and kind not in ("text", "float", "integer")):
            self._reject_column(
                "its categories have several types. Give it one type, and fit again"
            )
        if kind == "text":
            if self.encoder.features[self.index].details.get("merges_spellings"):
                default = self._map_spelling_variants(values, results, default)
            operand = self._cast_to_text()
            literals: list[Sql] = [exp.Literal.string(str(value)) for value in values.values()]
        elif kind in ("boolean", "integer"):
            operand = self._build_reference()
            convert = bool if kind == "boolean" else int
            literals = [exp.convert(convert(value)) for value in values.values()]
        else:
            operand = self._cast_to_float() if kind == "float" else self._convert_to_seconds(kind)
            literals = list(map(build_float, values.values()))
        branches = list(zip(literals, map(results.get, values), strict=True))
        return build_case(branches, default, operand)

    def _map_spelling_variants(
        self, values: dict[int, Any], results: dict[int, Sql], default: Sql
    ) -> Sql:
        """Like `_map_categories`, for text that differs in surrounding spaces or in case."""
        texts = {code: value.strip() for code, value in values.items() if isinstance(value, str)}
        lowercase_counts = Counter(map(str.lower, texts.values()))
        exact_branches, lowercase_branches = [], []
        for code, text in texts.items():
            variants = list(dict.fromkeys([text, text.lower(), text.upper(), text.title()]))
            pairs = zip(variants, self.encoder.schema.find_codes(self.index, variants), strict=True)
            matches = [variant for variant, variant_code in pairs if variant_code == code]
            ignores_case = matches == variants and lowercase_counts[text.lower()] == 1
            if ignores_case:
                lowercase_branches.append((exp.Literal.string(text.lower()), results[code].copy()))
            # SQLite's LOWER converts only ASCII, so other text is also listed in its common cases.
            if not (ignores_case and text.isascii()):
                exact_branches += [
                    (exp.Literal.string(variant), results[code].copy()) for variant in matches
                ]
        trimmed = build_call("TRIM", self._cast_to_text())
        default = build_case(lowercase_branches, default, build_call("LOWER", trimmed.copy()))
        return build_case(exact_branches, default, trimmed)

    def _get_literal_kind(self, category: object) -> str:
        if isinstance(category, str) and "\0" not in category:
            return "text"
        if isinstance(category, bool | np.bool_):
            return "boolean"
        if isinstance(category, Real | Decimal):
            return "integer" if isinstance(category, Integral) else "float"
        self._reject_column(
            f"SQL has no literal for its category {category!r}. Convert it to text, and fit again"
        )

    def _reject_column(self, reason: str) -> NoReturn:
        raise ValueError(f"to_sql cannot read column {self._name!r}, because {reason}.")
