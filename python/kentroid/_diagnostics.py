"""Diagnostics are collected as data, and become one warning when a public call returns."""

import sys
import warnings
from collections.abc import Hashable, Iterable
from typing import NamedTuple, Self

#: A warning names at most this many columns for each cause.
_MAX_NAMED_COLUMNS = 12
_INTERNAL_MODULES = ("kentroid.", "contextlib", "sklearn.utils._set_output")


class Diagnostic(NamedTuple):
    """A possible problem with the input."""

    #: "inferred" for the way a fit read a column. Otherwise `text` is a complete message.
    kind: str
    column: Hashable
    text: str
    remedy: str = ""


class Diagnostics(list[Diagnostic]):
    """The diagnostics of one call. As a context manager, it warns on exit without an error."""

    def __init__(self, owner: str = "") -> None:
        self.owner = owner

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if self and error_type is None:
            warn_caller(self.format_message())

    def add_message(self, kind: str, text: str) -> None:
        self.append(Diagnostic(kind, None, text))

    def add_all(self, diagnostics: Iterable[tuple[str, Hashable, str, str]]) -> None:
        self.extend(map(Diagnostic._make, diagnostics))

    def format_message(self) -> str:
        """Lists the inferred columns by cause, and then each other kind once for each column."""
        columns: dict[tuple[str, str], list[Hashable]] = {}
        messages: dict[tuple[str, Hashable], str] = {}
        for kind, column, text, remedy in self:
            if kind == "inferred":
                columns.setdefault((text, remedy), []).append(column)
            else:
                messages.setdefault((kind, column), f"{text} {remedy}".rstrip())
        lines = [
            f"- {_format_names(names)}: {text}. {remedy}"
            for (text, remedy), names in columns.items()
        ]
        heading = [f"Check how {self.owner} reads these columns of X:"] if lines else []
        return "\n".join([*heading, *lines, *messages.values()])


def _format_names(names: list[Hashable]) -> str:
    omitted_count = len(names) - _MAX_NAMED_COLUMNS
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return ", ".join(map(repr, names[:_MAX_NAMED_COLUMNS])) + suffix


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Attributes a warning to the first stack frame outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_INTERNAL_MODULES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
