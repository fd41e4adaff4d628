"""A segmentation as it prints in a terminal."""

import textwrap

from .._analysis.formatting import format_percent, truncate
from .data import ReportData
from .formatting import describe_modality, format_count, grade_stability

_LINE_LENGTH = 100


def render_text(report: ReportData) -> str:
    segments, rows = (
        format_count(len(report.clusters_by_size), "segment"),
        format_count(report.row_count, "row"),
    )
    width = max(len("size"), len(f"{report.sizes.max():,}"))
    lines = [
        f"{segments} of {rows}. {describe_modality(report.natural, report.row_count)[0]}.",
        f"cluster  {'size':>{width}}  share   stability  name",
    ]
    for cluster in report.clusters_by_size:
        fraction, stability = format_percent(report.fractions[cluster]), report.stability[cluster]
        line = f"{cluster:7}  {report.sizes[cluster]:{width},}  {fraction:>5}  "
        line += f"{stability:.2f} {grade_stability(stability):>5}  "
        lines.append(line + truncate(report.names[cluster], _LINE_LENGTH - len(line)))
    return "\n".join([*lines, *(textwrap.fill(note, _LINE_LENGTH) for note in report.notes)])
