"""Builders of sqlglot expression trees. sqlglot quotes all text for the dialect."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from sqlglot import exp

#: sqlglot's nodes have no base class that is common to all supported versions.
Sql: TypeAlias = Any
#: SQLite's functions accept at most 127 arguments.
_MAX_ARGUMENT_COUNT = 100


def build_float(value: float) -> Sql:
    """Returns a literal with an exponent, which no engine parses as an integer."""
    text = repr(abs(float(value)))
    literal = exp.Literal(this=text if "e" in text else text + "e0", is_string=False)
    return exp.Paren(this=exp.Neg(this=literal)) if value < 0 else literal


def build_call(name: str, *arguments: Sql) -> Sql:
    """Calls a function verbatim. sqlglot's typed nodes would expand their handling of NULL."""
    return exp.Anonymous(this=name, expressions=list(arguments))


def subtract(left: Sql, right: Sql) -> Sql:
    return exp.Paren(this=exp.Sub(this=left, expression=right))


def multiply(left: Sql, right: Sql) -> Sql:
    return exp.Mul(this=left, expression=right)


def divide(left: Sql, right: Sql) -> Sql:
    return exp.Paren(this=exp.Div(this=left, expression=right, typed=True))


def build_sum(terms: Sequence[Sql]) -> Sql:
    """Returns a sum as a balanced tree, since engines limit the depth of an expression."""
    if len(terms) <= 1:
        return terms[0] if terms else build_float(0)
    middle = len(terms) // 2
    left, right = build_sum(terms[:middle]), build_sum(terms[middle:])
    return exp.Paren(this=exp.Add(this=left, expression=right))


def build_extremum(name: str, terms: Sequence[Sql], dialect: str) -> Sql:
    """Returns the ``LEAST`` or the ``GREATEST`` of `terms`, according to `name`."""
    if len(terms) == 1:
        return terms[0]
    if len(terms) > _MAX_ARGUMENT_COUNT:
        terms = [
            build_extremum(name, terms[start : start + _MAX_ARGUMENT_COUNT], dialect)
            for start in range(0, len(terms), _MAX_ARGUMENT_COUNT)
        ]
    function = {"LEAST": "MIN", "GREATEST": "MAX"}[name] if dialect == "sqlite" else name
    return build_call(function, *terms)


def build_case(branches: Sequence[tuple[Sql, Sql]], default: Sql, operand: Sql = None) -> Sql:
    """Returns a searched ``CASE``, or a simple one that compares `operand` with each branch."""
    if not branches:
        return default
    ifs = [exp.If(this=when, true=then) for when, then in branches]
    return exp.Case(this=operand, ifs=ifs, default=default)


def build_is_null(value: Sql) -> Sql:
    return exp.Is(this=value, expression=exp.Null())
