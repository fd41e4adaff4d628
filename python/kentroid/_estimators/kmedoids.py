"""k-medoids."""

from collections.abc import Callable, Mapping, Set
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import Tags

from .. import _kentroid
from .._adapters.rows import Items, count_values
from .._core import Array, Job, Labels, Params, Progress
from .._metric import Metric, resolve_metric_name
from .._model import Model
from .._params import RandomState, check_option, get_working_memory, reject_parameter
from .._sources.source import Source
from .base import FIT_PASS_COUNT, Clusterer
from .candidates import MedoidCandidates, get_references
from .constraints import Constraints, are_indices, count_rows
from .encoded import Encoded

_METHODS = ("auto", "fasterpam", "pam", "alternate", "sampled")
_INITS = ("auto", "build", "k-medoids++", "random")
#: The work for each value in a pass of a search, which compares a row with hundreds of others.
_SEARCH_WORK = 32


class KMedoids(Clusterer):
    """k-medoids: each centre is one of the rows, under any metric and at any size.

    Parameters
    ----------
    n_clusters : int, default=8
    metric : str or callable, default="euclidean"
        "euclidean", "sqeuclidean", "manhattan", "cosine", "correlation", "chebyshev", "minkowski",
        "hamming", "jaccard", "haversine", "great_circle" for kilometres between places in degrees,
        "gower" for mixed tables, "dtw" for time series, "levenshtein" for strings, or
        "precomputed", where ``X[i, j]`` is the cost of serving row i by medoid j.
        A callable takes two rows, or two items of a list.
    metric_params : dict, optional
        ``p`` for "minkowski", ``window`` for "dtw", or keyword arguments for a callable.
    method : {"auto", "fasterpam", "pam", "alternate", "sampled"}, default="auto"
        "fasterpam" ends where no single swap helps, and "pam" gives the medoids of R's ``pam``;
        their time grows with the square of the rows. "sampled" is linear in time and memory.
        "auto" takes "fasterpam" up to 2,048 + 32 × n_clusters rows, and "sampled" beyond.
    init : {"auto", "build", "k-medoids++", "random"}, positions or rows, default="auto"
    n_init : "auto" or int, default="auto"
        The number of starts.
    max_iter : int, default=300
        The most passes in one descent.
    categorical : names, positions or a mask, optional
        For "gower", the categorical columns. By default they are those of text, categories and
        booleans.
    feature_weights : sequence or mapping from column name, optional
        A column of weight 2 counts as two equal columns, and one of weight 0 not at all.
    size_min, size_max : number or one for each cluster, optional
        Limits on each cluster's rows or, with ``sample_weight``, on its total weight.
    fixed : positions or rows, optional
        Medoids 0, 1, ..., which do not move. They count towards ``n_clusters``, and need not be
        rows of X.
    candidates : positions or rows, optional
        The only places for the other medoids. With "precomputed" they are column positions, and X
        may then be rows × sites.
    effort : {"quick", "normal", "thorough"}, default="normal"
        How long the search goes on. Labels and cost are exact for the centres at any effort.
    random_state : int, RandomState, Generator or None
    n_jobs : int or None
        The number of threads, as in joblib. None uses every core that the process may use.
    verbose : int, default=0
        1 shows a progress bar.

    Attributes
    ----------
    cluster_centers_ : array of shape (n_clusters, n_features)
        The medoids' rows, series or strings. None for precomputed distances.
    medoid_indices_ : array of shape (n_clusters,)
        Their positions in X, or among ``candidates`` if those are rows. A fixed medoid that is not
        there has −1.
    labels_ : array of shape (n_samples,)
    inertia_ : float
        The weighted sum of distances, over all rows.
    method_ : str
        The method that ran.
    offsets_ : array of shape (n_clusters,)
        With size limits, each cluster's price. ``predict`` takes the least of cost + price.
    n_iter_ : int
        The passes in the last descent.
    columns_ : table
        Each column's role, scale and weight, and why it was left out or reread.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from kentroid import KMedoids
    >>> model = KMedoids(1).fit([[2], [100], [102], [110], [115]])
    >>> model.cluster_centers_.tolist(), model.inertia_
    ([[102.0]], 123.0)
    """

    medoid_indices_: Array
    method_: str

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str | Callable[..., float] = "euclidean",
        metric_params: Mapping[str, Any] | None = None,
        method: str = "auto",
        init: Any = "auto",
        n_init: int | str = "auto",
        max_iter: int = 300,
        categorical: Any = None,
        feature_weights: Any = None,
        size_min: Any = None,
        size_max: Any = None,
        fixed: Any = None,
        candidates: Any = None,
        effort: str = "normal",
        random_state: RandomState = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.metric_params = metric_params
        self.method = method
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.categorical = categorical
        self.feature_weights = feature_weights
        self.size_min = size_min
        self.size_max = size_max
        self.fixed = fixed
        self.candidates = candidates
        self.effort = effort
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        name = resolve_metric_name(self.metric)
        tags.input_tags.positive_only = name == "precomputed"
        # With candidates the columns are sites, which a split of the rows must leave alone.
        tags.input_tags.pairwise = name == "precomputed" and self.candidates is None
        tags.input_tags.allow_nan = name in ("gower", "dtw")
        tags.input_tags.sparse = Metric(str(name)).takes_sparse
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.medoid_indices_)

    def _check_params(self) -> None:
        super()._check_params()
        check_option(self._owner, "method", self.method, _METHODS)
        if isinstance(self.init, str):
            check_option(self._owner, "init", self.init.lower(), _INITS)
        elif isinstance(self.init, Set | Mapping) or not (
            len(self.init.shape) if hasattr(self.init, "shape") else hasattr(self.init, "__len__")
        ):
            reject_parameter(
                self._owner, "init", self.init, f"row positions, rows or one of {_INITS}"
            )

    def _build_metric(self) -> Metric:
        return Metric.parse(
            self._owner, self.metric, self.metric_params, self.categorical, self.feature_weights
        )

    @property
    def _constraints(self) -> Constraints:
        return replace(super()._constraints, candidates=self.candidates)

    def _fit_rows(self, data: Encoded, progress: Progress) -> tuple[Model, Labels]:
        if isinstance(data.rows, Items):
            rows = MedoidCandidates(self._constraints, data).add_references(data.rows)
            data = replace(data, rows=rows)
        return super()._fit_rows(data, progress)

    def _create_fit_job(self, data: Encoded) -> Job:
        work = _SEARCH_WORK * FIT_PASS_COUNT * count_values(data.rows)
        return data.encoder.create_job(self.n_jobs, work)

    def _build_params(self, data: Encoded | Source, job: Job) -> Params:
        candidates = MedoidCandidates(self._constraints, data)
        max_bytes = max(get_working_memory() - getattr(candidates.rows, "cache_bytes", 0), 0)
        params = self._build_common_params()._replace(
            method=self.method, max_memory_bytes=max_bytes
        )
        if not isinstance(self.init, str):
            params = candidates.add_initial_medoids(params, self.init, job)
        return candidates.add_constraints(params, job)

    def _build_model(self, data: Encoded, core: _kentroid.Model) -> Model:
        if not isinstance(data.rows, Items):
            return Model.from_core(data.encoder, core)
        references, indices = get_references(data.rows), np.array(core.medoids)
        items = data.rows.with_values(references).copy_values(indices)
        # The fixed items that are not rows or candidates are the last references.
        added_count = 0 if are_indices(self.fixed) else count_rows(self.fixed)
        indices[indices >= len(references) - added_count] = -1
        return Model.from_core(data.encoder, core.with_medoids(indices.tolist()), items)

    def _set_fit(self, model: Model, labels: Labels | None, data: Encoded | Source) -> None:
        if labels is None and self.candidates is None:
            # The rows have no order, and so no indices.
            model = replace(model, core=model.core.with_medoids([-1] * model.cluster_count))
        super()._set_fit(model, labels, data)

    def _set_model(self, model: Model) -> None:
        super()._set_model(model)
        self.medoid_indices_ = np.array(model.core.medoids, np.intp)
        if training := model.training:
            self.method_ = str(training.method)

    def _apply_edits(self, model: Model) -> Model:
        if model.encoder.kind != "distances":
            return super()._apply_edits(model)
        indices = self.medoid_indices_
        is_array = isinstance(indices, np.ndarray) and indices.dtype.kind == "i"
        if is_array and indices.tolist() == model.core.medoids:
            return model
        return Model.from_medoids(model.encoder, indices).with_training_of(model)
