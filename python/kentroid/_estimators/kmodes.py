"""k-modes and k-prototypes."""

from typing import Any

from .._core import Names
from .._metric import Metric
from .._model import Model
from .._params import RandomState, check_nonnegative, check_option
from .tables import TableClusterer


class KModes(TableClusterer):
    """k-modes: every column is a category, and a row costs its number of mismatching cells.

    Parameters
    ----------
    n_clusters : int, default=8
    prototype : {"modes", "frequencies"}, default="modes"
        Whether a centre holds each column's commonest level, or the share of every level. A cell
        then costs half the squared distance from its indicator to those shares. Frequencies find
        groups that differ in how often they give an answer, as in surveys.
    init : {"auto", "cao", "huang", "k-means++", "random"} or rows, default="auto"
        Given rows are the first centres, in order.
    n_init : "auto" or int, default="auto"
        The number of starts.
    max_iter : int, default=100
        The most iterations in one descent.
    refine : "auto" or bool, default="auto"
        Whether to search beyond the nearest local optimum. "auto" does, unless ``init`` supplies
        the centres.
    missing : {"skip", "category"}, default="skip"
        Whether a missing cell adds nothing to a cost or a centre, or is a category of its own.
    feature_weights : "auto", sequence or mapping from column name, optional
        A column of weight 2 counts as two equal columns, and one of weight 0 not at all. "auto"
        learns weights that favour the columns which the clusters explain; ``columns_`` shows them.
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
        The modes, as the input's own values. A tie goes to the level that appears first in X.
    labels_ : array of shape (n_samples,)
        −1 for a row whose every cell is missing.
    inertia_ : float
        The cost of all rows: with modes, their weighted number of mismatches.
    frequencies_ : dict
        With ``prototype="frequencies"``, each level's share in every centre, by column and level.
    offsets_ : array of shape (n_clusters,)
        With size limits, each cluster's price. ``predict`` takes the least of cost + price.
    n_iter_ : int
        The length of the last descent.
    columns_ : table
        Each column's role, scale and weight, and why it was left out or reread.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from kentroid import KModes
    >>> rows = [["red", "S"], ["red", "S"], ["red", "M"], ["blue", "L"], ["blue", None]]
    >>> sorted(KModes(2, random_state=0).fit(rows).cluster_centers_.tolist())
    [['blue', 'L'], ['red', 'S']]
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        prototype: str = "modes",
        init: Any = "auto",
        n_init: int | str = "auto",
        max_iter: int = 100,
        refine: bool | str = "auto",
        missing: str = "skip",
        feature_weights: Any = None,
        size_min: Any = None,
        size_max: Any = None,
        fixed: Any = None,
        effort: str = "normal",
        random_state: RandomState = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.prototype = prototype
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.refine = refine
        self.missing = missing
        self.feature_weights = feature_weights
        self.size_min = size_min
        self.size_max = size_max
        self.fixed = fixed
        self.effort = effort
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _resolve_categorical(self, categorical: Any, names: Names, column_count: int) -> list[int]:
        return list(range(column_count))

    def _build_metric(self) -> Metric:
        return Metric(
            "prototypes",
            feature_weights=self._stated_weights,
            prototype=self.prototype,
            is_all_categorical=True,
            missing_is_category=self.missing == "category",
        )


class KPrototypes(TableClusterer):
    """k-prototypes, for tables of numbers, dates and categories.

    A row costs its squared distance on the scaled numbers, plus ``gamma_`` for each mismatch.

    Parameters
    ----------
    n_clusters : int, default=8
    categorical : names, positions or a mask, optional
        The categorical columns; text in the others is parsed as numbers. By default they are
        those of text, categories and booleans.
    gamma : float, optional
        The cost of a mismatch. Under the robust scale the default is 0.5. Under the others it is
        the mean variance of the scaled numeric columns, divided by the mean chance that two cells
        of a categorical column differ. Either is doubled for frequencies.
    scale : {"robust", "standard", "range", None}, default="robust"
        "robust" takes a root of skewed columns, divides by the deviation of the middle 95% of the
        cells, and squeezes the tails, so that neither skew nor wild values decide the clusters.
        The others divide by the standard deviation, by the range, or not at all.
    prototype : {"modes", "frequencies"}, default="modes"
        Whether a centre holds each column's commonest level, or the share of every level. A cell
        then costs half the squared distance from its indicator to those shares. Frequencies find
        groups that differ in how often they give an answer, as in surveys.
    init : {"auto", "cao", "huang", "k-means++", "random"} or rows, default="auto"
        Given rows are the first centres, in order.
    n_init : "auto" or int, default="auto"
        The number of starts.
    max_iter : int, default=100
        The most iterations in one descent.
    tol : float, default=1e-4
        A descent ends once no mode changes, and the means' squared shifts sum to no more than
        this fraction of the scaled columns' mean variance.
    refine : "auto" or bool, default="auto"
        Whether to search beyond the nearest local optimum. "auto" does, unless ``init`` supplies
        the centres.
    missing : {"skip", "category"}, default="skip"
        Whether a missing category adds nothing to a cost or a centre, or is a level of its own.
        Missing numbers are always skipped.
    feature_weights : "auto", sequence or mapping from column name, optional
        A column of weight 2 counts as two equal columns, and one of weight 0 not at all. "auto"
        learns weights that favour the columns which the clusters explain; ``columns_`` shows them.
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
        Means and modes, in the input's own column order, units and values.
    labels_ : array of shape (n_samples,)
        −1 for a row whose every cell is missing.
    inertia_ : float
    gamma_ : float
    is_categorical_ : array of shape (n_features,)
    frequencies_ : dict
        With ``prototype="frequencies"``, each level's share in every centre, by column and level.
    offsets_ : array of shape (n_clusters,)
        With size limits, each cluster's price. ``predict`` takes the least of cost + price.
    n_iter_ : int
        The length of the last descent.
    columns_ : table
        Each column's role, scale and weight, and why it was left out or reread.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from kentroid import KPrototypes
    >>> rows = [[20, "rent"], [24, "rent"], [60, "own"], [70, "own"]]
    >>> sorted(KPrototypes(2, random_state=0).fit(rows).cluster_centers_.tolist())
    [[22.0, 'rent'], [65.0, 'own']]
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        categorical: Any = None,
        gamma: float | None = None,
        scale: str | None = "robust",
        prototype: str = "modes",
        init: Any = "auto",
        n_init: int | str = "auto",
        max_iter: int = 100,
        tol: float = 1e-4,
        refine: bool | str = "auto",
        missing: str = "skip",
        feature_weights: Any = None,
        size_min: Any = None,
        size_max: Any = None,
        fixed: Any = None,
        effort: str = "normal",
        random_state: RandomState = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.prototype = prototype
        self.categorical = categorical
        self.gamma = gamma
        self.scale = scale
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.refine = refine
        self.missing = missing
        self.feature_weights = feature_weights
        self.size_min = size_min
        self.size_max = size_max
        self.fixed = fixed
        self.effort = effort
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_params(self) -> None:
        super()._check_params()
        check_nonnegative(self._owner, "tol", self.tol)
        check_option(self._owner, "scale", self.scale, ("robust", "standard", "range", None))
        if self.gamma is not None:
            check_nonnegative(self._owner, "gamma", self.gamma)

    def _resolve_categorical(
        self, categorical: Any, names: Names, column_count: int
    ) -> list[int] | None:
        return super()._resolve_categorical(
            self.categorical if categorical is None else categorical, names, column_count
        )

    def _build_metric(self) -> Metric:
        return Metric(
            "prototypes",
            categorical=self.categorical if self._categorical is None else self._categorical,
            feature_weights=self._stated_weights,
            prototype=self.prototype,
            scale=self.scale,
            gamma=self.gamma,
            missing_is_category=self.missing == "category",
        )

    def _set_model(self, model: Model) -> None:
        super()._set_model(model)
        self.gamma_ = model.core.objective.gamma
