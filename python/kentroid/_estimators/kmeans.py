"""k-means."""

import warnings
from copy import copy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state

from .. import _kentroid
from .._core import Array, Floats, Job, Labels, Rows
from .._diagnostics import warn_caller
from .._metric import Metric
from .._model import Model
from .._params import RandomState, check_nonnegative, check_option, draw_seed
from .._sources.source import Source
from .breaks import compute_breaks
from .centers import CenterClusterer
from .encoded import Encoded

#: Starts from a callable ``init``, as in scikit-learn.
_CALLABLE_START_COUNT = 10
#: Of rows in partitions, a callable ``init`` sees this many, plus this many for each cluster.
_SAMPLE_SIZE, _SAMPLE_SIZE_PER_CLUSTER = 2048, 32
_METRICS = {name: Metric(name, is_means=True) for name in ("euclidean", "cosine")}


class KMeans(CenterClusterer):
    """k-means on numbers, dense or sparse. It takes the place of scikit-learn's ``KMeans``.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"k-means++", "random"}, callable or rows, default="k-means++"
        Given rows are the first centres, in order. A callable is called as
        ``init(X, n_clusters, random_state=...)`` and returns such rows.
    n_init : "auto" or int, default="auto"
        The number of starts.
    max_iter : int, default=300
        The most iterations in one descent.
    tol : float, default=1e-4
        A descent ends once the centres' squared shifts sum to no more than this fraction of the
        columns' mean variance.
    refine : "auto" or bool, default="auto"
        Whether to search beyond the nearest local optimum. "auto" does, unless ``init`` supplies
        the centres. With one column, the search finds the exact optimum.
    metric : {"euclidean", "cosine"}, default="euclidean"
        Under "cosine" centres have length 1. A row of zeros then costs 1 at every centre, so it
        joins cluster 0, and it does not affect the centres.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Both name the same exact result.
    copy_x : bool, default=True
        X is never written to, whatever this says.
    size_min, size_max : number or one for each cluster, optional
        Limits on each cluster's rows or, with ``sample_weight``, on its total weight.
    fixed : rows, optional
        Centres 0, 1, ..., which do not move. They count towards ``n_clusters``.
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
    labels_ : array of shape (n_samples,)
    inertia_ : float
        The weighted sum of squared distances, or of 1 − cosine.
    offsets_ : array of shape (n_clusters,)
        With size limits, each cluster's price. ``predict`` takes the least of cost + price.
    n_iter_ : int
        The length of the last descent.
    breaks_ : array of shape (n_clusters + 1,)
        After ``fit`` on one column: its least value, and the largest of each cluster in ascending
        order. These are Jenks's natural breaks.
    columns_ : table
        Each column's role, scale and weight, and why it was left out or reread.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from kentroid import KMeans
    >>> KMeans(2).fit([[1.0], [2.0], [10.0], [12.0]]).cluster_centers_.ravel().tolist()
    [1.5, 11.0]
    """

    _INITS = ("k-means++", "random")

    breaks_: Floats

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        refine: bool | str = "auto",
        metric: str = "euclidean",
        algorithm: str = "lloyd",
        copy_x: bool = True,
        size_min: Any = None,
        size_max: Any = None,
        fixed: Any = None,
        effort: str = "normal",
        random_state: RandomState = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.refine = refine
        self.metric = metric
        self.algorithm = algorithm
        self.copy_x = copy_x
        self.size_min = size_min
        self.size_max = size_max
        self.fixed = fixed
        self.effort = effort
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def to_sklearn(self) -> cluster.KMeans:
        """scikit-learn's own fitted ``KMeans`` with these centres, for tools such as skl2onnx.

        Under cosine the centres have length 1, so it gives the same labels, but other distances.
        """
        model = self.model_
        if model.offsets:
            raise ValueError(
                "scikit-learn's KMeans has no offsets_, so it would not keep to the size limits. "
                "Use to_sql or save, or delete offsets_ to serve rows from their nearest centres."
            )
        centers = model.core.copy_centers().astype("f4" if model.encoder.is_float32 else "f8")
        estimator = cluster.KMeans(len(centers), init=centers, n_init=1, max_iter=1)
        # Only a fit sets its private attributes. Centres that coincide would cause a warning.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            estimator.fit(centers)
        estimator.set_params(max_iter=self.max_iter, tol=self.tol).cluster_centers_ = centers.copy()
        del estimator.labels_
        for name in ("feature_names_in_", "labels_", "inertia_", "n_iter_"):
            if isinstance(value := vars(self).get(name), np.ndarray | int | float):
                setattr(estimator, name, copy(value))
        return estimator

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _check_params(self) -> None:
        super()._check_params()
        self._build_metric()
        check_nonnegative(self._owner, "tol", self.tol)
        check_option(self._owner, "algorithm", self.algorithm, ("lloyd", "elkan"))
        check_option(self._owner, "copy_x", self.copy_x, (True, False))
        if self.algorithm == "elkan" and self.n_clusters == 1:
            warn_caller(
                "algorithm='elkan' doesn't make sense for a single cluster. Using 'lloyd' instead.",
                RuntimeWarning,
            )

    def _build_metric(self) -> Metric:
        check_option(self._owner, "metric", self.metric, _METRICS)
        return _METRICS[self.metric]

    @property
    def model_(self) -> Model:
        """The fitted model as an immutable value. It follows any edit of the centres."""
        if "_models" in vars(self) or "cluster_centers_" not in vars(self):
            return super().model_
        # scikit-learn's users restore a model by assigning its centers.
        centers = self.cluster_centers_
        encoder = self._build_metric().create_encoder(
            self._owner,
            _kentroid.Schema.from_header(None, np.shape(centers)[-1]),
            is_float32=getattr(centers, "dtype", None) == np.float32,
        )
        return Model.from_centers(encoder, centers)

    def _set_model(self, model: Model) -> None:
        super()._set_model(model)
        # They belong to the previous centers, and a stream lacks the rows to recompute them.
        self.__dict__.pop("breaks_", None)

    def _set_fit(self, model: Model, labels: Labels | None, data: Encoded | Source) -> None:
        super()._set_fit(model, labels, data)
        if self.n_features_in_ == 1 and self.metric == "euclidean":
            self.breaks_ = compute_breaks(model, labels, data)

    def _read_initial_centers(self, data: Encoded | Source, job: Job) -> list[Array]:
        if not callable(self.init):
            return [self._read_single_start(data.encoder, self.init)]
        random = self.random_state
        random = random if isinstance(random, np.random.Generator) else check_random_state(random)
        rows = self._draw_rows(data, job) if isinstance(data, Source) else data.rows
        if isinstance(rows, np.ndarray):
            rows = rows.view()
            rows.flags.writeable = False
        return [
            self._read_start(data.encoder, self.init(rows, self.n_clusters, random_state=random))
            for _ in range(_CALLABLE_START_COUNT if isinstance(self.n_init, str) else self.n_init)
        ]

    def _draw_rows(self, source: Source, job: Job) -> Rows:
        encoder, size = source.encoder, _SAMPLE_SIZE + _SAMPLE_SIZE_PER_CLUSTER * self.n_clusters
        seed = draw_seed(self.random_state)
        rows = _kentroid.draw_rows(source, encoder.objective, size, seed, job)
        if isinstance(rows, tuple):
            return sparse.csr_array(rows, (len(rows[2]) - 1, encoder.column_count))  # type: ignore[no-any-return]
        return rows
