"""The stability of each cluster, and of each row's label, under resampling."""

import copy
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from .._core import Array, Floats, Labels
from .._estimators.kmedoids import KMedoids
from .._job import show_progress
from .._params import RandomState, check_integer, check_seed, draw_seed
from .cluster_analysis import ClusterAnalysis
from .encoded_rows import Clusterer, EncodedRows, get_cluster_count, learns_feature_weights
from .formatting import format_html_table, format_text_table
from .inputs import build_table_like
from .sampling import group_indices

#: A resample draws at most `_MAX_DRAWS + _DRAWS_PER_CLUSTER * k` rows. More hardly move a center.
_MAX_DRAWS, _DRAWS_PER_CLUSTER = 5000, 200
#: The limit for k-medoids, whose time is quadratic in the rows.
_MAX_MEDOID_DRAWS = 2500


@dataclass(frozen=True, repr=False, eq=False)
class Stability:
    """The result of :func:`stability`.

    Attributes
    ----------
    clusters : table
        A row for each ``cluster``, with its ``size`` in rows and its ``stability`` from 0 to 1.
        A cluster above 0.85 is stable, and one below 0.6 is a sampling artifact.
    rows : array of shape (n_samples,)
        The fraction of the resamples in which each row keeps its cluster, or NaN for label −1.
    """

    clusters: Any
    rows: Floats
    _columns: dict[str, Array]

    def __repr__(self) -> str:
        return format_text_table(self._columns)

    def _repr_html_(self) -> str:
        return format_html_table(self._columns)


def stability(
    model: Any,
    X: Any,
    *,
    n_resamples: int = 30,
    sample_weight: Any = None,
    random_state: RandomState = None,
    verbose: int = 0,
) -> Stability:
    """Refit the model on resamples of X, and measure how well each cluster is reproduced.

    A cluster's stability is its mean Jaccard overlap with the most similar cluster of each refit
    (Hennig, 2007).

    Parameters
    ----------
    model : a fitted KMeans, KMedoids, KModes, KPrototypes, or a Pipeline that ends in one
        It is not modified.
    X : dataframe, array or list of rows
        The rows of the fit.
    n_resamples : int, default=30
    sample_weight : array of shape (n_samples,), optional
        The weights of the fit.
    random_state : int, RandomState, Generator or None
    verbose : int, default=0
        1 shows a progress bar.

    Returns
    -------
    Stability

    Examples
    --------
    >>> from kentroid import KMeans, stability
    >>> rows = [[20 * (x % 3) + x % 5 / 9, x % 7 / 9] for x in range(105)]
    >>> stability(KMeans(3, random_state=0).fit(rows), rows, random_state=0)
    cluster  size  stability
          0    35      1.000
          1    35      1.000
          2    35      1.000
    """
    n_resamples = check_integer("stability", "n_resamples", n_resamples)
    check_seed("stability", random_state)
    if not isinstance(verbose, bool):
        check_integer("stability", "verbose", verbose, "a bool or an int from 0", lambda n: n >= 0)
    analysis = ClusterAnalysis.from_input(model, X, sample_weight)
    return compute_stability(analysis, draw_seed(random_state), n_resamples, verbose)


def compute_stability(
    analysis: ClusterAnalysis,
    seed: int,
    resample_count: int = 30,
    verbose: int = 0,
) -> Stability:
    estimator, labels, cluster_count = analysis.estimator, analysis.labels, analysis.cluster_count
    # Learned feature weights would bias every refit toward the same clusters.
    if learns_feature_weights(estimator):
        rows = analysis.get_rows_without_learned_weights()
    else:
        rows = analysis.rows.with_distance_cache()
    max_draws = _MAX_MEDOID_DRAWS if isinstance(estimator, KMedoids) else _MAX_DRAWS
    bootstrap = Bootstrap.from_fit(estimator, rows, labels, max_draws)
    overlaps, retained_counts = np.zeros(cluster_count), np.zeros(len(labels))
    with show_progress(verbose, "stability") as progress:
        for completed, match in enumerate(bootstrap.run_refits(resample_count, seed), 1):
            overlaps += match.overlaps
            retained_counts += match.is_retained
            if progress:
                progress(completed / resample_count)
    columns = {
        "cluster": np.arange(cluster_count),
        "size": np.bincount(labels + 1, minlength=cluster_count + 1)[1:],
        "stability": overlaps / resample_count,
    }
    fractions = np.where(labels < 0, np.nan, retained_counts / resample_count)
    return Stability(build_table_like(analysis.X, columns), fractions, columns)


class ClusterMatch(NamedTuple):
    """How well one clustering is reproduced by another."""

    #: Each cluster's best Jaccard overlap, or NaN if it is empty.
    overlaps: Floats
    #: Whether each row keeps its cluster under the optimal one-to-one matching of the clusters.
    is_retained: Array


def match_clusters(
    labels: Labels, other_labels: Labels, weights: Floats | None, cluster_count: int
) -> ClusterMatch:
    """Compares two labelings. Rows with label −1 are ignored."""
    stride = cluster_count + 1
    pairs = (labels.astype(np.intp) + 1) * stride + other_labels + 1
    contingency = np.bincount(pairs, weights, stride**2).reshape(stride, -1)[1:, 1:]
    sizes = contingency.sum(1)
    unions = sizes[:, None] + contingency.sum(0) - contingency
    overlaps = (contingency / np.where(unions > 0, unions, 1)).max(1)
    is_matched = np.zeros((stride, stride), bool)
    is_matched[1:, 1:][linear_sum_assignment(contingency, maximize=True)] = True
    return ClusterMatch(np.where(sizes > 0, overlaps, np.nan), is_matched.take(pairs))


@dataclass(frozen=True)
class Bootstrap:
    """Refits of one estimator on rows drawn with replacement."""

    estimator: Clusterer
    rows: EncodedRows
    labels: Labels
    #: The indices of each cluster's rows of positive weight.
    members: list[Array]
    max_draws: int

    @classmethod
    def from_fit(
        cls, fitted: Clusterer, rows: EncodedRows, labels: Labels, max_draws: int
    ) -> "Bootstrap":
        """`labels` are those that `fitted` assigns to `rows`."""
        cluster_count = get_cluster_count(fitted)
        estimator = copy.copy(fitted).set_params(n_clusters=cluster_count, verbose=0)
        if not isinstance(estimator.init, str) and not callable(estimator.init):
            # Explicit initial centers would bias every refit toward the same clusters.
            estimator.init = type(fitted)().init
        weighted_labels = labels if rows.weights is None else np.where(rows.weights, labels, -1)
        members = group_indices(weighted_labels, cluster_count)
        if (row_count := sum(map(len, members))) < cluster_count:
            raise ValueError(f"X has {row_count} rows to resample, for {cluster_count} clusters.")
        return cls(estimator, rows, labels, members, max_draws)

    def run_refits(self, count: int, seed: int) -> Iterator[ClusterMatch]:
        rngs = np.random.default_rng(seed).spawn(count)
        thread_count = self.rows.create_job().threads
        # A resample may have too few distinct rows, which the user cannot act on.
        with warnings.catch_warnings(action="ignore"):
            if thread_count == 1:
                yield from map(self._run_refit, rngs)
                return
            # The fits are small, so it is faster to run them in parallel with one thread each.
            with ThreadPoolExecutor(thread_count) as pool:
                yield from pool.map(self._run_refit, rngs)

    def _run_refit(self, rng: np.random.Generator) -> ClusterMatch:
        rows, cluster_count = self.rows, self.estimator.n_clusters
        estimator = copy.copy(self.estimator)
        estimator.n_jobs, estimator.random_state = 1, draw_seed(rng)
        indices, weights = self._draw_resample(rng)
        if rows.has_stored_distances or len(indices) < cluster_count:
            all_weights = np.zeros(rows.row_count)
            all_weights[indices] = weights
            labels = rows.resample(all_weights).fit(estimator).labels_
        else:
            labels = rows.predict(rows.take(indices, weights).fit(estimator))
        return match_clusters(self.labels, labels, rows.weights, cluster_count)

    def _draw_resample(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """The distinct row indices of one resample, and their weights.

        Each cluster's total weight is that of a full resample. Large clusters are then downsampled,
        so that small clusters keep all of their draws.
        """
        sizes = np.array(list(map(len, self.members)))
        totals = rng.multinomial(sizes.sum(), sizes / sizes.sum())
        draws = np.minimum(totals, _DRAWS_PER_CLUSTER + self.max_draws * sizes // sizes.sum())
        drawn = np.concatenate(list(map(rng.choice, self.members, draws)))
        indices, inverse = np.unique(drawn, return_inverse=True)
        weights = np.bincount(inverse, np.repeat(totals / np.maximum(draws, 1), draws))
        sample_weight = self.rows.weights
        return indices, weights if sample_weight is None else weights * sample_weight[indices]
