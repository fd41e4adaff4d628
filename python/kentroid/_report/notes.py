"""How each column was used, and the report's notes."""

from typing import Any, NamedTuple

from .._analysis.choose_k import Choice
from .._analysis.cluster_analysis import ClusterAnalysis
from .._analysis.columns import Column, NumericColumn
from .._analysis.inputs import get_column
from .formatting import format_count, format_list

#: Of the model's notes on its features, only those with these prefixes are reported.
_REPORTED_NOTE_PREFIXES = ("text read", "several spellings")
_MAX_COLUMNS_PER_NOTE = 30


class ColumnUsage(NamedTuple):
    """Columns are identified by their names as strings."""

    feature_names: set[str]
    #: The model's columns that it does not use, such as identifiers.
    ignored_names: set[str]
    remarks: dict[str, str]

    @classmethod
    def from_analysis(cls, analysis: ClusterAnalysis) -> "ColumnUsage":
        usage, table = cls(set(), set(), {}), analysis.estimator.columns_
        columns = (get_column(table, name).tolist() for name in ("column", "role", "note"))
        for name, role, note in zip(*columns, strict=True):
            if role == "left out":
                usage.ignored_names.add(name)
                usage.remarks[name] = note if note.startswith(role) else f"{role}, since {note}"
                continue
            usage.feature_names.add(name)
            if note.startswith(_REPORTED_NOTE_PREFIXES):
                usage.remarks[name] = note
        return usage

    def write_notes(self, excluded_names: list[str], columns: list[Column]) -> list[str]:
        """One note per distinct remark. `columns` are those that could be read."""
        remarks = self.remarks | dict.fromkeys(excluded_names, "excluded, with nothing to profile")
        for column in columns:
            if column.is_identifier:
                remarks[column.name] = "left out as an identifier"
            elif column.name in excluded_names:
                remarks[column.name] = "profiled, but not used to form the segments"
        groups: dict[str, list[str]] = {}
        for name, remark in remarks.items():
            groups.setdefault(remark[0].upper() + remark[1:], []).append(name)
        return [
            f"{remark}: {format_list(names, _MAX_COLUMNS_PER_NOTE)}."
            for remark, names in groups.items()
        ]


def write_total_notes(features: list[Column]) -> list[str]:
    totals = [each for each in features if isinstance(each, NumericColumn) and each.ends_with_total]
    if not (names := format_list([each.name for each in totals])):
        return []
    return [f"The last row is the sum of all others in {names}. If it is a total, drop it."]


def write_fit_notes(
    choice: Choice[Any], cluster_counts: list[int], sizes: list[int], row_count: int
) -> list[str]:
    """Notes on unassigned rows, empty segments, and alternative values of k."""
    notes = []
    if unassigned_count := row_count - sum(sizes):
        notes.append(
            f"In no segment, since every cell is missing: {format_count(unassigned_count, 'row')}."
        )
    if empty_count := sizes.count(0):
        notes.append(
            f"Too few distinct rows, which leaves {format_count(empty_count, 'segment')} empty."
        )
    if choice.natural and len(cluster_counts) > 1 and choice.best_k == cluster_counts[-1]:
        notes.append(
            f"At most {cluster_counts[-1]} segments were tried, and there may be more groups."
        )
    if others := sorted(set(choice.candidates) - {choice.best_k}):
        notes.append(f"Also worth a look: {' or '.join(map(str, others))} segments.")
    return notes
