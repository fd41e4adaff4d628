"""One call from a raw table to named segments."""

import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from .._analysis.choose_k import Choice, choose_k_for_rows
from .._analysis.cluster_analysis import ClusterAnalysis
from .._analysis.describe import summarize_columns
from .._analysis.encoded_rows import EncodedRows, LazyInput
from .._analysis.inputs import (
    LazySample,
    TableSchema,
    build_table_like,
    get_column,
    get_index,
    is_lazy,
)
from .._analysis.outliers import build_outliers_table, score_outliers
from .._analysis.profile import TableProfile
from .._analysis.representatives import build_representatives_table, find_representatives
from .._analysis.stability import compute_stability
from .._analysis.text_profiles import TextProfile
from .._diagnostics import Diagnostics
from .._estimators.kmodes import KPrototypes
from .._job import show_progress
from .._params import (
    RandomState,
    check_integer,
    check_seed,
    draw_seed,
    is_integer,
    reject_parameter,
    resolve_categorical,
)
from .data import ReportData, ReportSample, list_outliers
from .names import generate_segment_names
from .notes import ColumnUsage, write_fit_notes, write_total_notes
from .page import build_sections, render_document, render_fragment
from .text import render_text

#: The limits on the default range of k.
_MAX_SEGMENTS, _MIN_ROWS_PER_SEGMENT = 10, 10
_REPRESENTATIVE_COUNT = 3


@dataclass(frozen=True, repr=False, eq=False)
class Segmentation:
    """The result of :func:`segment`. It renders in a notebook, and prints as a short table.

    Attributes
    ----------
    model : KPrototypes
        Fitted. Its ``predict`` assigns new rows.
    labels : array of shape (n_samples,)
        Each row's segment, or −1 if all of its values are missing. These are the model's
        ``labels_``, so they are lazy for Dask, and None for a scan whose order of rows varies.
        A pickle omits lazy labels.
    names : list of str
        A name for each segment, so that ``names[label]`` is that of a row.
    summary : table
        A row for each segment: its ``cluster`` number, ``name``, ``size``, ``share`` and
        ``stability``, and then X's columns as :func:`describe` gives them.
    natural : bool
        Whether the rows hold separated groups, as opposed to being unimodal.
    notes : list of str
        The columns that were ignored or parsed, and any caveats.
    representatives : table
        The three most typical rows of each segment, as :func:`representatives` gives them.
    outliers : table
        A score for each row, as :func:`outliers` gives it.
    choice : Choice
        The score of each number of segments that was tried.
    sample : table or None
        For a lazy X, the rows that ``representatives`` and ``outliers`` refer to.
    """

    model: KPrototypes
    labels: Any
    names: list[str]
    summary: Any
    natural: bool
    notes: list[str]
    representatives: Any
    outliers: Any
    choice: Choice[KPrototypes]
    sample: Any
    _text: str
    _sections: list[Element]

    def to_html(
        self,
        path: str | PathLike[str] | None = None,
        *,
        title: str = "Segments",
        names: Iterable[str] | Mapping[int, str] | None = None,
    ) -> str:
        """Make one self-contained page, and write it to ``path`` if that is given.

        ``names`` are your own for the segments: one for each, or a dict from some cluster numbers.
        The page quotes the typical and the unusual rows of X, without their identifiers.
        """
        page = render_document(str(title), self._sections, self._resolve_names(names))
        if path is not None:
            Path(path).write_text(page, "utf-8", "xmlcharrefreplace")
        return page

    def _resolve_names(self, names: Any) -> list[str]:
        defaults = dict(enumerate(self.names))
        if names is None:
            return self.names
        if isinstance(names, Mapping) and names.keys() <= defaults.keys():
            return list(map(str, (defaults | dict(names)).values()))
        is_sequence = isinstance(names, Iterable) and not isinstance(names, str | Mapping)
        if not is_sequence or len(names := list(map(str, names))) != len(defaults):
            expected = f"{len(defaults)} names, or a dict with keys from 0 to {len(defaults) - 1}"
            reject_parameter("to_html", "names", names, expected)
        return list(names)

    def __getstate__(self) -> dict[str, Any]:
        # As in the model's pickle, lazy labels are omitted: their Dask graph names private code.
        return vars(self) | {"labels": None if is_lazy(self.labels) else self.labels}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Format 2 held lazy labels, whose graph can no longer run.
        vars(self).update(state, labels=None if is_lazy(state["labels"]) else state["labels"])

    def _repr_html_(self) -> str:
        return render_fragment("Segments", self._sections, self.names)

    def __repr__(self) -> str:
        return self._text


def segment(
    X: Any,
    k: int | Iterable[int] | None = None,
    *,
    exclude: Iterable[Hashable] = (),
    categorical: Any = None,
    random_state: RandomState = 0,
    verbose: int = 0,
) -> Segmentation:
    """Cluster a raw table into named segments, with the evidence for them.

    It fits ``KPrototypes(prototype="frequencies", feature_weights="auto")`` by :func:`choose_k`,
    and computes the results of :func:`stability`, :func:`describe`, :func:`representatives` and
    :func:`outliers`. Their warnings are in the result's ``notes``.

    Parameters
    ----------
    X : dataframe, array, list of rows, scan or Dask collection
        Of a scan or a Dask collection, the model, the labels and the sizes cover all rows. The rest
        uses up to 100,000 random rows, and ``notes`` says so.
    k : int or iterable of int, optional
        The number of segments, or the numbers to choose from. The default is 2 to 10.
    exclude : column names, default=()
        Columns to profile but not to cluster on, such as an outcome.
    categorical : column names, optional
        As in :class:`KPrototypes`.
    random_state : int, RandomState, Generator or None, default=0
    verbose : int, default=0
        1 shows a progress bar for the choice of k, and then one for the rest.

    Returns
    -------
    Segmentation

    Examples
    --------
    >>> from kentroid import segment
    >>> ages = [20 + 40 * (row % 2) + row % 7 for row in range(60)]
    >>> rows = [{"age": age, "home": "own" if age > 40 else "rent"} for age in ages]
    >>> sorted(segment(rows, 2).names)
    ['high age', 'low age']
    """
    check_seed("segment", random_state)
    if not isinstance(verbose, bool):
        check_integer("segment", "verbose", verbose, "a bool or an int from 0", lambda n: n >= 0)
    schema = TableSchema.from_input(X, "segment")
    excluded = _parse_exclude(exclude, schema)
    included = [index for index in range(schema.column_count) if index not in excluded]
    if excluded and categorical is not None:
        # Indices and masks refer to all columns of X, but the model gets only the included ones.
        indices = resolve_categorical(categorical, schema.names, schema.column_count) or []
        categorical = [new_index for new_index, index in enumerate(included) if index in indices]
    estimator = KPrototypes(
        1,
        prototype="frequencies",
        feature_weights="auto",
        categorical=categorical,
        random_state=random_state if is_integer(random_state) else draw_seed(random_state) % 2**32,
    )
    # The notes replace the warnings, in wording for a reader of the page.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        if is_lazy(X):
            lazy_input = LazyInput.read(estimator, X, None, included if excluded else None)
            rows, sample, in_memory = lazy_input.rows, lazy_input.sample, lazy_input.sample.X
        else:
            lazy_input, sample, in_memory = None, None, X
            rows = EncodedRows.encode(estimator, schema.select_columns(X, included))
        counts = _parse_k(k, rows.row_count)
        choice = choose_k_for_rows(estimator, X, rows, lazy_input, counts, verbose=verbose)
        analysis = ClusterAnalysis.from_training_rows(choice.best_estimator, in_memory, rows)
        excluded_names = [
            str(name) for index, name in enumerate(schema.names or ()) if index in excluded
        ]
        with show_progress(verbose, "segment") as progress:
            return _build_segmentation(
                analysis,
                choice,
                counts,
                excluded_names,
                sample,
                progress or (lambda fraction: None),
            )


def _parse_k(k: Any, row_count: int) -> list[int]:
    if row_count < 2:
        raise ValueError("X has one row, and segment needs at least two.")
    if k is None:
        return list(range(2, max(2, min(_MAX_SEGMENTS, row_count // _MIN_ROWS_PER_SEGMENT)) + 1))
    counts = list(k) if isinstance(k, Iterable) else [k]
    if not counts or not all(is_integer(count) and 2 <= count <= row_count for count in counts):
        reject_parameter(
            "segment", "k", k, f"None, or one or more ints from 2 to the {row_count} rows of X"
        )
    return sorted(set(map(int, counts)))


def _parse_exclude(exclude: Any, schema: TableSchema) -> set[int]:
    names = [exclude] if isinstance(exclude, str) or not isinstance(exclude, Iterable) else exclude
    indices = set()
    for name in () if exclude is None else names:
        if (index := schema.find_column(name)) is None:
            actual = f"the columns {list(schema.names)[:50]}" if schema.names else "no column names"
            raise ValueError(f"exclude names the column {name!r}, but X has {actual}.")
        indices.add(index)
    if indices and len(indices) == schema.column_count:
        raise ValueError("exclude names every column of X, which leaves none to cluster on.")
    return indices


def _build_segmentation(
    analysis: ClusterAnalysis,
    choice: Choice[KPrototypes],
    cluster_counts: list[int],
    excluded_names: list[str],
    lazy_sample: LazySample | None,
    report_progress: Callable[[float], None],
) -> Segmentation:
    model, usage = choice.best_estimator, ColumnUsage.from_analysis(analysis)
    stability = compute_stability(analysis, draw_seed(model.random_state))
    report_progress(0.5)
    columns = analysis.read_columns(Diagnostics(), skip=usage.ignored_names, full_inference=True)
    shown_columns = [column for column in columns if not column.is_identifier]
    table_profile = TableProfile.from_columns(analysis, shown_columns)
    representatives = find_representatives(analysis, _REPRESENTATIVE_COUNT)
    report_progress(0.7)
    outlier_scores = score_outliers(analysis)
    report_progress(0.95)

    row_count, sizes = len(analysis.labels), table_profile.sizes[: analysis.cluster_count]
    if lazy_sample is not None and (training := analysis.training_summary):
        row_count, sizes = lazy_sample.total_row_count, training.sizes.round().astype(int)
    notes = usage.write_notes(excluded_names, columns)
    notes += write_total_notes([each for each in columns if each.name in usage.feature_names])
    notes += write_fit_notes(choice, cluster_counts, sizes.tolist(), row_count)
    index = get_index(analysis.X)
    if lazy_sample is not None and not lazy_sample.is_complete:
        index = lazy_sample.indices if index is None else index
        notes.append(
            f"The sizes count all {row_count:,} rows. The profiles, the stability, and the typical "
            f"and unusual rows are those of {len(analysis.labels):,} random rows."
        )
    profiles = [each for each in table_profile.columns if not isinstance(each, TextProfile)]
    feature_profiles = [each for each in profiles if each.name in usage.feature_names]
    sample = ReportSample.draw(analysis)
    report = ReportData(
        table_profile=table_profile,
        sample=sample,
        profiles=profiles,
        feature_names=usage.feature_names,
        names=generate_segment_names(feature_profiles, sample),
        stability=get_column(stability.clusters, "stability"),
        natural=choice.natural,
        cluster_counts=cluster_counts,
        representatives=representatives,
        outliers=list_outliers(analysis, outlier_scores),
        index=index,
        notes=notes,
        row_count=row_count,
        sizes=sizes,
    )
    return Segmentation(
        model=model,
        labels=getattr(model, "labels_", None),
        names=report.names,
        summary=build_table_like(analysis.X, _build_summary(report)),
        natural=choice.natural,
        notes=notes,
        representatives=build_representatives_table(analysis, representatives),
        outliers=build_outliers_table(analysis, outlier_scores),
        choice=choice,
        sample=None if lazy_sample is None else analysis.X,
        _text=render_text(report),
        _sections=list(build_sections(report)),
    )


def _build_summary(report: ReportData) -> dict[str, Any]:
    count = len(report.names)
    table = {
        "cluster": np.arange(count),
        "name": report.names,
        "size": report.sizes,
        "share": report.fractions,
        "stability": report.stability,
    }
    summaries = summarize_columns(report.table_profile.ranked_columns, [*table])
    return table | {name: values[:count] for name, values in summaries.items()}
