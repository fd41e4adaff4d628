"""What the four estimators share: the steps of a fit, and the methods that users call."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from .. import _kentroid
from .._adapters.inputs import ITEM_KINDS
from .._adapters.rows import Items
from .._adapters.table import has_text_names
from .._core import Array, Floats, Job, Labels, Params, Progress
from .._diagnostics import Diagnostics, warn_caller
from .._export.files import FilePath
from .._export.state import restore_pickle_state, save_estimator, to_pickle_state
from .._job import check_n_jobs, create_job, show_progress
from .._metric import Metric
from .._model import Census, Model
from .._params import (
    MAX_COUNT,
    RandomState,
    check_integer,
    check_option,
    check_seed,
    draw_seed,
    get_working_memory,
    is_integer,
    reject_parameter,
    validate_sample_weight,
)
from .._sources import open_partitions
from .._sources.partitions import Partitions
from .._sources.samples import Sample, infer_and_sample, is_lazy
from .._sources.scoring import (
    label_batches,
    predict_partitions,
    score_partitions,
    transform_partitions,
)
from .._sources.source import Source, open_source
from .columns import build_centers_table, build_columns_table
from .constraints import Constraints, count_rows
from .encoded import Encoded

#: A fit does about this many times the work of one pass over its rows.
FIT_PASS_COUNT = 64
#: The work for each center: however few the rows, a search makes several starts for it.
_START_WORK = 100_000


class _AbsentLabels:
    """Explains why an estimator has no ``labels_``. The labels of a fit shadow it."""

    def __get__(self, estimator: object, owner: type) -> NoReturn:
        if estimator is None or "cluster_centers_" not in vars(estimator):
            raise AttributeError(f"{owner.__name__!r} object has no attribute 'labels_'")
        raise AttributeError(
            f"This {owner.__name__} has no labels_. Either they were not stored with it, or it was "
            "fitted to a scan that gives its rows in another order each time, so that they would "
            "match no rows. Use predict, or label_batches for such a scan."
        )


class Clusterer(
    ABC,
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    ClusterMixin,  # type: ignore[misc]
    BaseEstimator,  # type: ignore[misc]
):
    """An estimator that assigns each row to the nearest of ``n_clusters`` centres."""

    n_clusters: int
    init: Any
    n_init: int | str
    max_iter: int
    size_min: Any
    size_max: Any
    fixed: Any
    effort: str
    random_state: RandomState
    n_jobs: int | None
    verbose: int

    cluster_centers_: Array
    labels_: Labels = _AbsentLabels()  # type: ignore[assignment]
    inertia_: float
    offsets_: Floats
    n_iter_: int
    n_features_in_: int
    feature_names_in_: Array

    #: yellowbrick reads this instead of scikit-learn's tags.
    _estimator_type = "clusterer"
    #: The latest model. It is in a list because scoring must not rebind any attribute.
    _models: list[Model]

    # Fitting

    def fit(self, X: Any, y: object = None, sample_weight: Any = None) -> Self:
        """Find the clusters of X.

        Parameters
        ----------
        X : array, list of rows, dataframe, memory map, scan or Dask collection
            One row for each sample. It is never modified.
        y : ignored
        sample_weight : array of shape (n_samples,), optional
            A row of weight 2 counts as two equal rows. One of weight 0 does not affect the centres.
            For a scan, it may name a column of X.

        Returns
        -------
        self
        """
        with self._update_atomically() as estimator:
            estimator._fit(X, sample_weight)
        return self

    def _fit(self, X: Any, sample_weight: Any) -> None:
        with (
            Diagnostics(self._owner) as diagnostics,
            show_progress(self.verbose, self._owner) as progress,
        ):
            data = self._read_training_data(X, sample_weight, diagnostics)
            if data.row_count < self.n_clusters:
                raise ValueError(
                    f"n_samples={data.row_count} should be >= n_clusters={self.n_clusters}."
                )
            if schema := self._constraints.add_categories(data.encoder):
                data = data.with_encoder(
                    self._build_metric().create_encoder(
                        self._owner, schema, library=data.encoder.library
                    )
                )
            if isinstance(data, Encoded):
                model, labels = self._fit_rows(data, progress)
                labels = model.report_unassigned(labels, diagnostics)
            else:
                model = self._fit_source(data, progress)
                labels = data.compute_labels(model, diagnostics)
            self._set_fit(model, labels, data)
        fixed_count = count_rows(self.fixed)
        distinct_count = fixed_count + np.count_nonzero(model.core.sizes[fixed_count:])
        if distinct_count < self.n_clusters:
            warn_caller(
                f"Number of distinct clusters ({distinct_count}) found smaller than n_clusters "
                f"({self.n_clusters}). Possibly due to duplicate points in X.",
                ConvergenceWarning,
            )

    def _read_training_data(
        self, X: Any, sample_weight: Any, diagnostics: Diagnostics
    ) -> Encoded | Source:
        """Infers the schema of X. Rows in memory are encoded, and other rows become a source."""
        if isinstance(X, Encoded):
            weights = validate_sample_weight(sample_weight, X.row_count)
            return X if weights is None else replace(X, weights=weights)
        # A memory map can be read in place like any array, only with more memory for each row.
        is_read_in_place = isinstance(X, np.memmap) and self._constraints.need_all_rows
        if isinstance(X, Source):
            partitions: Partitions | None = X.partitions
        else:
            partitions = None if is_read_in_place else self._open_partitions(X, sample_weight)
        if partitions is None:
            return self._encode(X, sample_weight, diagnostics)
        if self._constraints.has_limits:
            raise ValueError(
                "size_min and size_max need all rows in memory at once, but X is read in pieces. "
                "Load X, or fit a sample with limits in proportion: predict then keeps the "
                "clusters near their shares."
            )
        if isinstance(X, Source):
            return X.limit_sample(self._choose_coreset_size(X.encoder.column_count))
        return open_source(
            partitions,
            self._build_partition_metric(),
            self._owner,
            diagnostics,
            choose_sample_size=self._choose_coreset_size,
            random_state=self.random_state,
        )

    def _choose_coreset_size(self, column_count: int) -> int:
        return _kentroid.choose_coreset_size(self.n_clusters, column_count, self.effort)

    def _fit_rows(self, data: Encoded, progress: Progress) -> tuple[Model, Labels]:
        encoder, job = data.encoder, self._create_fit_job(data)
        size_limits = self._constraints.build_size_limits(
            self.n_clusters,
            is_weighted=data.weights is not None,
            is_approximate=data.all_rows is not None,
        )
        params = self._build_params(data, job)._replace(size_limits=size_limits)
        with encoder.explain_invalid_values(data.rows):
            core, labels = _kentroid.fit_rows(
                data.rows,
                data.weights,
                encoder.schema.downsample(),
                encoder.objective,
                params,
                None if data.warm_start is None else data.warm_start.core,
                job._replace(progress=progress),
            )
        assert labels is not None
        return self._build_model(data, core), labels

    def _fit_source(self, source: Source, progress: Progress) -> Model:
        encoder = source.encoder
        if encoder.kind in ITEM_KINDS:
            # The core's samples hold only rows with columns, so all items have to be in memory.
            return self._fit_rows(Encoded(encoder, *source.gather_rows()), progress)[0]
        job = encoder.create_job(self.n_jobs, np.inf)
        try:
            params = self._build_params(source, job)
            core, _ = _kentroid.fit_source(
                source,
                encoder.schema.downsample(),
                encoder.objective,
                params,
                job._replace(progress=progress),
            )
        except _kentroid.NotFiniteError:
            source.check_values()
            raise
        if params.initial_indices:
            source.require_order("the positions in init stand for no rows", "give init as rows")
        return Model.from_core(encoder, core)

    @abstractmethod
    def _build_metric(self) -> Metric:
        """How the parameters say that rows are read and compared."""

    @abstractmethod
    def _build_params(self, data: Encoded | Source, job: Job) -> Params:
        """The core's parameters for a fit of `data`, without the size limits."""

    def _build_common_params(self) -> Params:
        return Params(
            cluster_count=self.n_clusters,
            init=self.init.lower() if isinstance(self.init, str) else "auto",
            start_count=None if isinstance(self.n_init, str) else int(self.n_init),
            max_iterations=min(self.max_iter, MAX_COUNT),
            effort=self.effort,
            seed=draw_seed(self.random_state),
        )

    def _create_fit_job(self, data: Encoded) -> Job:
        work = FIT_PASS_COUNT * data.encoder.estimate_pass_work(data.rows, self.n_clusters)
        return data.encoder.create_job(self.n_jobs, work + _START_WORK * self.n_clusters)

    def _build_model(self, data: Encoded, core: _kentroid.Model) -> Model:
        return Model.from_core(data.encoder, core)

    def _set_fit(self, model: Model, labels: Labels | None, data: Encoded | Source) -> None:
        """Sets all attributes after ``fit``. `labels` is None if the rows have no order."""
        self._set_model(model)
        self.__dict__.pop("_stream", None)
        self.__dict__.pop("labels_", None)
        if labels is not None:
            self.labels_ = labels

    def _set_model(self, model: Model) -> None:
        """Sets the attributes that `model` determines."""
        encoder = model.encoder
        for name in ("feature_names_in_", "is_categorical_", "offsets_"):
            self.__dict__.pop(name, None)
        self._models = [model]
        self.cluster_centers_ = model.decode_centers()
        self.n_features_in_ = encoder.column_count
        if has_text_names(encoder.names):
            self.feature_names_in_ = np.array(encoder.names, object)
        if encoder.kind == "table":
            self.is_categorical_ = np.array(encoder.schema.is_categorical)
        if model.offsets:
            self.offsets_ = np.array(model.offsets)
        if training := model.training:
            self.inertia_, self.n_iter_ = training.cost, training.iteration_count

    @contextmanager
    def _update_atomically(self) -> Iterator[Self]:
        """Yields a copy to fit, whose attributes replace this estimator's only on success."""
        self._check_params()
        if (count := count_rows(self.fixed)) > self.n_clusters:
            raise ValueError(
                f"fixed has {count} centres, but n_clusters={self.n_clusters}, which includes them."
            )
        estimator = object.__new__(type(self))
        estimator.__dict__.update(vars(self))
        yield estimator
        self.__dict__ = estimator.__dict__

    def _check_params(self) -> None:
        check_integer(self._owner, "n_clusters", self.n_clusters)
        check_integer(self._owner, "max_iter", self.max_iter)
        if not (isinstance(self.n_init, str) and self.n_init == "auto"):
            expected = "'auto' or an int in the range [1, 1000000]"
            check_integer(self._owner, "n_init", self.n_init, expected, lambda n: 1 <= n <= 10**6)
        self._constraints.validate()
        check_option(self._owner, "effort", self.effort, ("quick", "normal", "thorough"))
        check_seed(self._owner, self.random_state)
        check_n_jobs(self._owner, self.n_jobs)
        is_boolean = isinstance(self.verbose, bool | np.bool_)
        if not (is_boolean or is_integer(self.verbose)) or self.verbose < 0:
            reject_parameter(
                self._owner, "verbose", self.verbose, "a bool or an int in the range [0, inf)"
            )

    def fit_predict(self, X: Any, y: object = None, sample_weight: Any = None) -> Labels:
        """Fit, and return ``labels_``."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: object = None, sample_weight: Any = None) -> Array:
        """Fit, and return the distance from each row to each centre."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    # Reading X

    def encode(self, X: Any, sample_weight: Any = None) -> Encoded:
        """Read X once, for several fits that differ only in how they search or in ``n_clusters``.

        The estimator is left as it is. Pass the result to ``fit`` in place of X.
        """
        self._check_params()
        with Diagnostics(self._owner) as diagnostics:
            return self._encode(X, sample_weight, diagnostics)

    def encode_sample(self, X: Any, sample_weight: Any = None) -> tuple[Encoded, int]:
        """As ``encode``, but a scan or a Dask collection gives a sample. Also X's number of rows.

        The roles, scales and levels of the columns are still those of all rows.
        """
        if not is_lazy(X):
            data = self.encode(X, sample_weight)
            return data, data.row_count
        # The fit of all rows reports the diagnostics.
        data, _, sample = self._read_lazy_input(X, sample_weight, None, Diagnostics())
        return data, sample.total_row_count

    def _read_lazy_input(
        self, X: Any, sample_weight: Any, column_indices: list[int] | None, diagnostics: Diagnostics
    ) -> tuple[Encoded, Source, Sample]:
        """Runs the first pass, which ``fit`` of the source skips. The sample is also encoded."""
        self._check_params()
        partitions = self._open_partitions(X, sample_weight)
        assert partitions is not None
        source, sample = infer_and_sample(
            partitions,
            self._build_partition_metric(),
            self._owner,
            diagnostics,
            choose_sample_size=partial(
                _kentroid.choose_coreset_size, self.n_clusters, effort=self.effort
            ),
            random_state=self.random_state,
            column_indices=column_indices,
        )
        encoder, job = source.encoder, create_job(self.n_jobs, np.inf)
        rows = encoder.encode_table(encoder.open_table(sample.rows), job, reads_zero_weight=True)
        weights = None if sample_weight is None else sample.weights
        return Encoded(encoder, rows, weights), source, sample

    def possible_counts(self, data: Encoded, counts: Iterable[int]) -> list[int]:
        """Those `counts` of clusters that the size limits, fixed centres and candidates allow."""
        weight = data.row_count if data.weights is None else float(data.weights.sum())
        return self._constraints.filter_cluster_counts(counts, weight)

    def _encode(self, X: Any, sample_weight: Any, diagnostics: Diagnostics) -> Encoded:
        encoder, rows, weights = self._build_metric().fit_encode(
            self._owner, X, sample_weight, self.n_jobs, diagnostics
        )
        rows = rows.with_cache(get_working_memory()) if isinstance(rows, Items) else rows
        return Encoded(encoder, rows, weights)

    def _open_partitions(self, X: Any, sample_weight: Any) -> Partitions | None:
        if type(X) is np.ndarray:
            return None
        # Items are read all at once, and a mapped matrix of distances is searched in place.
        if isinstance(X, np.ndarray) and self._build_metric().kind in ("distances", *ITEM_KINDS):
            return None
        return open_partitions(X, sample_weight, self.n_jobs)

    def _build_partition_metric(self) -> Metric:
        metric = self._build_metric()
        if metric.kind == "distances":
            raise ValueError(
                "metric='precomputed' needs an array, not a scan or a Dask collection."
            )
        return metric

    # Scoring

    def predict(self, X: Any) -> Labels:
        """The number of each row's nearest centre, or −1 if the row has nothing to go by.

        After a fit with size limits, the nearest centre is that of least cost + ``offsets_``.

        A Dask array gives a lazy array, and a Dask dataframe a lazy Series with the same index.
        A scan gives an array in the order of its rows, and is refused if that order varies.
        """
        model = self.model_
        with Diagnostics() as diagnostics:
            if (partitions := self._open_partitions(X, None)) is not None:
                return predict_partitions(model, partitions, diagnostics)  # type: ignore[no-any-return]
            labels = model.predict(*model.encode(X, self.n_jobs, diagnostics))
            return model.report_unassigned(labels, diagnostics)

    def label_batches(self, X: Any, name: str = "cluster") -> Iterator[Any]:
        """Run a scan once, and give its rows in batches, each row with its label.

        Parameters
        ----------
        X : polars LazyFrame, DuckDB relation, or pyarrow Dataset or Scanner
            Its rows may come in any order.
        name : str, default="cluster"
            The name of the added column.

        Returns
        -------
        iterator of polars DataFrames for a LazyFrame, and else of pyarrow Tables
        """
        return label_batches(self.model_, X, name, self.n_jobs)

    def transform(self, X: Any) -> Array:
        """The distance from each row to each centre, of shape (n_samples, n_clusters).

        A Dask collection gives a lazy Dask array.
        """
        model = self.model_
        with Diagnostics() as diagnostics:
            if (partitions := self._open_partitions(X, None)) is not None:
                return transform_partitions(model, partitions, diagnostics)  # type: ignore[no-any-return]
            return model.transform(*model.encode(X, self.n_jobs, diagnostics))

    def score(self, X: Any, y: object = None, sample_weight: Any = None) -> float:
        """The cost of X at the fitted centres, negated so that higher is better."""
        model = self.model_
        with Diagnostics() as diagnostics:
            if (partitions := self._open_partitions(X, sample_weight)) is not None:
                return -score_partitions(model, partitions, diagnostics)
            rows, job = model.encode(X, self.n_jobs, diagnostics)
            return -model.score(rows, validate_sample_weight(sample_weight, rows.shape[0]), job)

    # The fitted model

    @property
    def model_(self) -> Model:
        """The fitted model as an immutable value. It follows any edit of the centres."""
        if "_models" not in vars(self) or "cluster_centers_" not in vars(self):
            raise NotFittedError(
                f"This {self._owner} instance is not fitted yet. Call 'fit' first."
            )
        check_n_jobs(self._owner, self.n_jobs)
        model = self._apply_edits(self._models[0]).with_offsets(vars(self).get("offsets_"))
        self._models[0] = model
        return model

    def _apply_edits(self, model: Model) -> Model:
        centers = self.cluster_centers_
        return model if model.has_centers(centers) else model.with_centers(centers)

    @property
    def census_(self) -> Census | None:
        """Each cluster's weight in the fit, and a row's mean cost there."""
        return self.model_.census

    @property
    def columns_(self) -> Any:
        """A table with a row for each ``column`` of X, in X's dataframe library.

        It has the column's ``role``, its ``scale`` in words, the ``divisor`` of a difference in it,
        its ``weight``, and a ``note`` on why it was left out or reread.
        """
        return build_columns_table(self._get_model_with_columns("columns_"))

    def centers_table(self) -> Any:
        """The centres as a table with X's column names and types, in X's dataframe library."""
        model = self._get_model_with_columns("centers_table")
        return build_centers_table(model, self.cluster_centers_)

    def _get_model_with_columns(self, name: str) -> Model:
        model = self.model_
        if model.encoder.kind == "distances" or model.encoder.takes_items:
            raise AttributeError(
                f"This {self._owner} has no {name}, since its X has no columns. The medoids are in "
                "medoid_indices_ and, unless the distances were precomputed, in cluster_centers_."
            )
        return model

    def save(self, path: FilePath, *, keep_sample: bool = False) -> None:
        """Write the fitted model to one JSON file, which :func:`kentroid.load` reads.

        The file holds what a pickle does, less ``labels_``, and replaces any other all at once.

        Parameters
        ----------
        path : str or path
        keep_sample : bool, default=False
            Whether to keep the rows that ``partial_fit`` has sampled. Without them, a loaded model
            carries on as after ``fit``: it moves its centres, but does not search again.
        """
        save_estimator(self, path, keep_sample)

    def to_sql(self, table: str, *, dialect: str = "duckdb") -> str:
        """A ``SELECT`` of all columns of `table`, and of each row's ``cluster``. It needs sqlglot.

        Parameters
        ----------
        table : str
            The name of a table or view that has X's columns, perhaps after a schema and a dot.
        dialect : str, default="duckdb"
            "duckdb", "sqlite", "postgres", or another that sqlglot knows.
        """
        # sqlglot is optional.
        from .._export.sql import build_sql

        return build_sql(self.model_, table, dialect)

    @property
    def _constraints(self) -> Constraints:
        return Constraints(self._owner, self.size_min, self.size_max, self.fixed)

    @property
    def _owner(self) -> str:
        return type(self).__name__

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_is_fitted__(self) -> bool:
        return "cluster_centers_" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        return to_pickle_state(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        restore_pickle_state(self, state)
