"""What k-means, k-modes and k-prototypes share: initial centers, and ``partial_fit``."""

import os
import threading
from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np

from .. import _kentroid
from .._adapters.names import to_name_keys
from .._adapters.rows import Columns
from .._adapters.table import PartialTable, Table, open_table
from .._core import Array, Floats, Job, Params
from .._diagnostics import Diagnostics, warn_caller
from .._encoder import Encoder
from .._job import create_job
from .._model import Model, read_centers, to_center_matrix
from .._params import check_option, reject_parameter, validate_sample_weight
from .._sources.source import Source
from .base import Clusterer
from .constraints import count_rows, read_init
from .encoded import Encoded

#: Each estimator's lock in each process. A forked child must not inherit one that is held.
_LOCKS: WeakKeyDictionary[Clusterer, dict[int, threading.Lock]] = WeakKeyDictionary()


class CenterClusterer(Clusterer):
    """An estimator whose centres are the means and modes of their clusters."""

    refine: bool | str
    tol: float
    _INITS: ClassVar[tuple[str, ...]]

    _stream: _kentroid.Stream | None = None

    def partial_fit(self, X: Any, y: object = None, sample_weight: Any = None) -> Self:
        """Update the centres with one more batch of rows.

        The first few thousand rows are kept and searched. From then on each row joins its nearest
        centre, and each centre is the mean and mode of all rows that have joined it.
        A bounded sample is searched again if far rows come to carry much of the cost, and a search
        may renumber the clusters. With ``refine=False`` there is no search after the first rows,
        and from given centres none at all.

        Scaling, gamma and the known categories follow all rows seen so far. ``labels_`` and
        ``inertia_`` describe the latest batch. An empty batch changes nothing. Calls from several
        threads take turns.

        Returns
        -------
        self
        """
        if self._constraints.has_limits:
            raise ValueError(
                "partial_fit cannot honour size_min and size_max, which need all rows at once. "
                "Use fit."
            )
        lock = _LOCKS.setdefault(self, {}).setdefault(os.getpid(), threading.Lock())
        with lock, self._update_atomically() as estimator, Diagnostics(self._owner) as diagnostics:
            table = open_table(X)
            weights = validate_sample_weight(sample_weight, table.row_count, allows_all_zero=True)
            if table.row_count > 0 and (weights is None or weights.any()):
                estimator._fit_batch(table.require_values(self._owner), weights, diagnostics)
        return self

    def _fit_batch(self, table: Table, weights: Floats | None, diagnostics: Diagnostics) -> None:
        stream, core, batch = self._encode_batch(table, weights, diagnostics)
        encoder, rows = batch.encoder, batch.rows
        job = (
            self._create_fit_job(batch)
            if stream.is_buffering
            else encoder.create_job(self.n_jobs, encoder.estimate_pass_work(rows, self.n_clusters))
        )
        if core is None and not (isinstance(self.init, str) or callable(self.init)):
            centers = self._read_initial_centers(batch, job)[0]
            core = _kentroid.Model.from_centers(
                encoder.objective, centers.astype("f4" if encoder.is_float32 else "f8")
            )
            stream = stream.resume_from(core)
        # A callable init receives the batch for as long as the stream may restart.
        if stream.is_buffering and batch.row_count >= self.n_clusters:
            params = self._build_params(batch, job)
        else:
            params = self._build_search_params(encoder)
        with encoder.explain_invalid_values(rows):
            result = stream.update(
                core, encoder.schema, encoder.objective, rows, weights, params, job
            )
        # There is nothing to fit until some row has a value.
        if result is not None:
            self._stream, (core, labels) = result
            assert labels is not None
            model = Model.from_core(encoder, core)
            self._set_model(model)
            self.labels_ = model.report_unassigned(labels, diagnostics)

    def _encode_batch(
        self, table: Table, weights: Floats | None, diagnostics: Diagnostics
    ) -> tuple[_kentroid.Stream, _kentroid.Model | None, Encoded]:
        """Encodes a batch. A table also updates the schema, and so the stream and its model."""
        model = self.model_ if self.__sklearn_is_fitted__() else None
        if model is not None and model.cluster_count != self.n_clusters:
            raise ValueError(
                f"n_clusters has changed since the last batch, from {model.cluster_count} to "
                f"{self.n_clusters}. Start again from a clone."
            )
        core = None if model is None else model.core
        stream, metric = self._stream or _kentroid.Stream(core), self._build_metric()
        if metric.kind != "table":
            if model is None:
                return stream, core, self._encode(table, weights, diagnostics)
            rows = model.encoder.encode(table, self.n_jobs, diagnostics)
            return stream, core, Encoded(model.encoder, rows, weights)
        names = table.names and to_name_keys(table.names)
        if model is not None:
            table, names = model.encoder.open_table(table, diagnostics), model.encoder.names
        indices = table.indices if isinstance(table, PartialTable) else range(table.column_count)
        stream, core, schema, objective, columns, findings = stream.encode_batch(
            core,
            metric.build_options(names, table.column_count),
            names,
            [None if each is None else table.get_column(i) for i, each in enumerate(indices)],
            table.row_count,
            weights,
            create_job(self.n_jobs, table.row_count * table.column_count),
        )
        diagnostics.add_all(findings)
        encoder = (
            Encoder(self._owner, "table", schema, objective, library=table.library)
            if model is None
            else replace(model.encoder, schema=schema, objective=objective)
        )
        return stream, core, Encoded(encoder, Columns(columns, table.row_count), weights)

    def _check_params(self) -> None:
        super()._check_params()
        check_option(self._owner, "refine", self.refine, ("auto", True, False))
        if isinstance(self.init, str):
            check_option(self._owner, "init", self.init.lower(), self._INITS)
        elif not (
            callable(self.init) or hasattr(self.init, "__len__") or hasattr(self.init, "shape")
        ):
            reject_parameter(self._owner, "init", self.init, f"centres or one of {self._INITS}")

    def _build_params(self, data: Encoded | Source, job: Job) -> Params:
        centers = [] if isinstance(self.init, str) else self._read_initial_centers(data, job)
        return self._build_search_params(data.encoder)._replace(initial_centers=centers)

    def _build_search_params(self, encoder: Encoder) -> Params:
        return self._build_common_params()._replace(
            tolerance=float(getattr(self, "tol", 0)),
            refine=isinstance(self.init, str) if self.refine == "auto" else bool(self.refine),
            learns_weights=isinstance(getattr(self, "feature_weights", None), str),
            fixed=self._read_fixed_centers(encoder),
        )

    @abstractmethod
    def _read_initial_centers(self, data: Encoded | Source, job: Job) -> list[Array]:
        """The centers of each start, if ``init`` is not a name."""

    def _read_single_start(self, encoder: Encoder, init: Any) -> Array:
        if not isinstance(self.n_init, str) and self.n_init > 1:
            warn_caller(
                "Explicit initial center position passed: performing only one init in "
                f"{self._owner} instead of n_init={self.n_init}.",
                RuntimeWarning,
            )
        return self._read_start(encoder, init)

    def _read_start(self, encoder: Encoder, init: Any) -> Array:
        fixed = self._read_fixed_centers(encoder)
        rows = read_init(encoder, init, self.n_clusters, count_rows(fixed))
        centers = to_center_matrix(encoder, rows, "init")
        return centers if fixed is None else np.vstack([fixed, centers[len(fixed) :]])

    def _read_fixed_centers(self, encoder: Encoder) -> Array | None:
        if not count_rows(self.fixed):
            return None
        return to_center_matrix(encoder, read_centers(encoder, self.fixed, "fixed"), "fixed")
