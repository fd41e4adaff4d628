"""The choice of the number of clusters."""

import textwrap
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from html import escape
from typing import TYPE_CHECKING, Any, Generic

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from .._core import Array
from .._diagnostics import warn_caller
from .._estimators.kmeans import KMeans
from .._export.migrations import migrate_choice
from .._frames import build_frame
from .._job import show_progress
from .._params import check_integer, check_option, draw_seed, is_integer, reject_parameter
from .encoded_rows import Clusterer, EncodedRows, Estimator, LazyInput
from .formatting import format_html_table, format_text_table
from .inputs import build_table_like, is_lazy
from .k_selector import CRITERIA, KSelector, resolve_criterion
from .multimodality import count_modes
from .sweep import Sweep, get_silhouette_sample_size

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class Choice(Generic[Estimator]):
    """The result of :func:`choose_k`.

    Attributes
    ----------
    best_k : int
    best_estimator : estimator
        Fitted with ``best_k`` clusters.
    natural : bool
        Whether X holds separated groups. If not, the clusters partition unimodal data.
    candidates : list of int
        Up to three values of k to consider, starting with ``best_k``.
    criterion : str
        The score that decided.
    scores : table
        A row for each ``k``, with its ``cost``, ``silhouette``, and for KMeans
        ``calinski_harabasz`` and ``davies_bouldin``. ``smallest`` is the smallest cluster's
        fraction, and ``stability`` the clusters' mean :func:`stability`. ``baseline`` is the
        deciding score on unimodal data with the marginals and correlations of X.
    notes : list of str
        Reasons to doubt ``best_k``.
    """

    best_k: int
    best_estimator: Estimator
    natural: bool
    candidates: list[int]
    criterion: str
    scores: Any
    notes: list[str]
    _selector: KSelector

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the deciding score against k, beside its baseline and the cost."""
        # matplotlib is optional, and slow to import.
        from .._plotting.choice import draw_choice

        return draw_choice(self._selector, ax)

    def __getstate__(self) -> dict[str, Any]:
        # A dict keeps the private class out of the pickle. It includes the cached `ranking`, which
        # cannot be recomputed: the final fit overwrites the scores of `best_k`.
        return vars(self) | {"_selector": vars(self._selector)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = migrate_choice(state)
        selector = object.__new__(KSelector)
        vars(selector).update(state["_selector"])
        vars(self).update(state, _selector=selector)

    def __repr__(self) -> str:
        text = [textwrap.fill(each, 80) for each in (self._heading, *self.notes)]
        return "\n".join(
            [*text, format_text_table(self._displayed_scores, {self._selector.ranking[0]: "<"})]
        )

    def _repr_html_(self) -> str:
        annotations = dict.fromkeys(self._selector.ranking, "worth a look")
        table = format_html_table(
            self._displayed_scores, annotations | {self._selector.ranking[0]: "best"}
        )
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        return f"<div><p><strong>{self._heading}</strong></p>{notes}{table}</div>"

    @property
    def _heading(self) -> str:
        others = ", ".join(map(str, self.candidates[1:]))
        also = f" (also worth a look: {others})" if others else ""
        conclusion = (
            "X holds separated groups" if self.natural else "No separated groups were found"
        )
        return f"Best k: {self.best_k}{also}. {conclusion}."

    @property
    def _displayed_scores(self) -> dict[str, Array]:
        names = ("k", "cost", "smallest", "stability", "silhouette", self.criterion, "baseline")
        return {name: self._selector.scores[name] for name in names}


def choose_k(
    estimator: Estimator,
    X: Any,
    k: Iterable[int] = range(2, 11),
    *,
    criterion: str = "auto",
    sample_weight: Any = None,
    sample_size: int | None = None,
    verbose: int = 0,
) -> Choice[Estimator]:
    """Fit a range of k, name the best, and say whether X holds separated groups at all.

    The best k has the highest silhouette among those whose clusters are stable and not tiny. If X
    looks unimodal, a k inside the range comes before one at its edge.

    Parameters
    ----------
    estimator : KMeans, KMedoids, KModes, KPrototypes, or a Pipeline that ends in one
        Supplies every parameter but ``n_clusters``, and is not modified.
    X : dataframe, array, list of rows, scan or Dask collection
        Of a scan or a Dask collection, up to 100,000 random rows are scored, and ``notes`` says
        so. ``best_estimator`` is fitted to all rows.
    k : iterable of int, default=range(2, 11)
    criterion : {"auto", "silhouette", "calinski_harabasz", "davies_bouldin"}, default="auto"
        A score that is named decides alone, whatever the size and the stability of the clusters.
        The last two are for KMeans.
    sample_weight : array of shape (n_samples,), optional
    sample_size : int, optional
        The rows on which the silhouette is estimated. By default up to 5,000, or 500 under a
        callable metric.
    verbose : int, default=0
        1 shows a progress bar, as does the estimator's own ``verbose``.

    Returns
    -------
    Choice

    Examples
    --------
    >>> from kentroid import KMeans, choose_k
    >>> rows = [[20 * (x % 3) + x % 5 / 9, x % 3 + x % 7 / 9] for x in range(105)]
    >>> choice = choose_k(KMeans(random_state=0), rows, range(2, 7))
    >>> choice.best_k, choice.natural
    (3, True)
    """
    if isinstance(estimator, Pipeline):
        pipeline = clone(estimator)
        transformers = pipeline[:-1]
        if len(transformers) and is_lazy(X):
            raise TypeError(
                "X is lazy, but the steps of a Pipeline need their rows in memory. Pass the "
                "estimator alone, or collect a sample of X."
            )
        choice = choose_k(
            pipeline[-1],
            transformers.fit_transform(X) if len(transformers) else X,
            k,
            criterion=criterion,
            sample_weight=sample_weight,
            sample_size=sample_size,
            verbose=verbose,
        )
        # A pipeline with memory fits clones of its steps.
        pipeline.steps = [*transformers.steps, (pipeline.steps[-1][0], choice.best_estimator)]
        scores = build_table_like(X, choice._selector.scores)
        return replace(choice, best_estimator=pipeline, scores=scores)
    if not isinstance(estimator, Clusterer):
        reject_parameter(
            "choose_k", "estimator", estimator, "a KMeans, KMedoids, KModes or KPrototypes"
        )
    counts = list(k) if isinstance(k, Iterable) else []
    if not counts or not all(map(is_integer, counts)) or min(counts) < 1 or max(counts) < 2:
        reject_parameter("choose_k", "k", k, "positive integers, such as range(2, 11)")
    counts = sorted(set(map(int, counts)))
    check_option("choose_k", "criterion", criterion, ["auto", *_list_criteria(estimator)])
    if sample_size is not None:
        check_integer("choose_k", "sample_size", sample_size)
    if not isinstance(verbose, bool):
        check_integer("choose_k", "verbose", verbose, "a bool or an int from 0", lambda n: n >= 0)
    if not isinstance(estimator.init, str) and not callable(estimator.init):
        reject_parameter(
            "choose_k", "estimator", estimator, "free of explicit centers in init, which fix k"
        )

    template: Estimator = clone(estimator).set_params(n_clusters=1, verbose=0)
    with _merge_warnings():
        lazy_input = LazyInput.read(template, X, sample_weight) if is_lazy(X) else None
        rows = lazy_input.rows if lazy_input else EncodedRows.encode(template, X, sample_weight)
        if counts[-1] > rows.row_count:
            reject_parameter("choose_k", "k", k, f"at most the number of rows, {rows.row_count}")
        choice = choose_k_for_rows(
            template,
            X,
            rows,
            lazy_input,
            counts,
            criterion=criterion,
            sample_size=sample_size,
            verbose=verbose or estimator.verbose,
        )
        if warning := choice._selector.range_warning:
            warn_caller(warning)
    choice.best_estimator.set_params(verbose=estimator.verbose)
    return choice


@contextmanager
def _merge_warnings() -> Iterator[None]:
    """Issues one warning for each category, with the distinct messages of all fits."""
    with warnings.catch_warnings(record=True, action="always") as records:
        yield
    messages: dict[type[Warning], list[str]] = {}
    for record in records:
        messages.setdefault(record.category, []).append(str(record.message))
    for category, texts in messages.items():
        warn_caller("\n".join(dict.fromkeys(texts)), category)


def choose_k_for_rows(
    estimator: Estimator,
    X: Any,
    rows: EncodedRows,
    lazy_input: LazyInput | None,
    cluster_counts: list[int],
    *,
    criterion: str = "auto",
    sample_size: int | None = None,
    verbose: int = 0,
) -> Choice[Estimator]:
    """`choose_k` for validated arguments, where `rows` encode X or the sample of `lazy_input`.

    Only a lazy X is read again, to fit the best k to all of its rows.
    """
    criteria, deciding_criterion = _list_criteria(estimator), resolve_criterion(criterion)
    sample_size = sample_size or get_silhouette_sample_size(rows, cluster_counts[-1])
    seed = draw_seed(estimator.random_state)
    sweep = Sweep(estimator, rows, cluster_counts, sample_size, seed).drop_infeasible_counts()
    counts = sweep.cluster_counts
    with show_progress(verbose, "choose_k") as progress:
        report_progress = progress or (lambda fraction: None)
        unweighted = sweep.disable_weight_learning()
        search = unweighted.downsample()
        fits, records = [], []
        baselines = unweighted.score_baselines(deciding_criterion)
        for fitted, baseline in zip(search.fit_all(), baselines, strict=True):
            evidence = {"stability": search.score_stability(fitted), "baseline": baseline}
            records.append(sweep.score_fit(fitted, criteria) | evidence)
            fits.append(fitted)
            report_progress(0.8 * len(fits) / len(counts))
        scores = {"k": np.array(counts)}
        scores |= {name: np.array([record[name] for record in records]) for name in records[0]}
        mode_count = count_modes(rows, seed)
        report_progress(0.9)
        selector = KSelector(scores, criterion, mode_count, sweep.positive_weight_count)
        best_index = selector.ranking[0]
        best_k, best = counts[best_index], fits[best_index]
        if search is not sweep:
            best = sweep.fit(best_k)
            for name, score in sweep.score_fit(best, criteria).items():
                scores[name][best_index] = score
    notes = selector.notes
    if lazy_input:
        best = lazy_input.fit(clone(estimator).set_params(n_clusters=best_k))
        if rows.row_count < (total_row_count := lazy_input.sample.total_row_count):
            sampled = f"{rows.row_count:,} random rows of the {total_row_count:,} in X"
            notes.append(f"The scores are those of {sampled}.")
    return Choice(
        best_k=best_k,
        best_estimator=best,
        natural=mode_count > 1,
        candidates=[counts[index] for index in selector.ranking],
        criterion=deciding_criterion,
        scores=build_frame(scores, rows.frame_backend)
        if lazy_input
        else build_table_like(X, scores),
        notes=notes,
        _selector=selector,
    )


def _list_criteria(estimator: Clusterer) -> list[str]:
    return list(CRITERIA) if isinstance(estimator, KMeans) else ["silhouette"]
