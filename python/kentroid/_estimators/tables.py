"""What k-modes and k-prototypes share: Huang's cost on an encoded table."""

from collections.abc import Hashable
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from .. import _kentroid
from .._core import Array, Floats, Job, Labels, Names
from .._encoder import Encoder
from .._params import check_option, is_integer, reject_parameter, resolve_categorical
from .._sources.source import Source
from .centers import CenterClusterer
from .columns import list_frequencies
from .encoded import Encoded


class TableClusterer(CenterClusterer):
    """An estimator of tables. It also has the names that programs for ``kmodes`` use."""

    missing: str
    prototype: str
    feature_weights: Any
    is_categorical_: Array

    _INITS = ("auto", "cao", "huang", "k-means++", "random")
    #: The ``categorical`` argument of the latest fit.
    _categorical: Any = None

    def fit(
        self, X: Any, y: object = None, sample_weight: Any = None, *, categorical: Any = None
    ) -> Self:
        """Find the clusters of X.

        Parameters
        ----------
        X : dataframe, array, list of rows, memory map, scan or Dask collection
            One row for each sample. It is never modified.
        y : ignored
        sample_weight : array of shape (n_samples,), optional
            A row of weight 2 counts as two equal rows. One of weight 0 does not affect the centres.
            For a scan, it may name a column of X.
        categorical : names, positions or a mask, optional
            For KPrototypes, takes the place of the parameter of that name in this fit.

        Returns
        -------
        self
        """
        with self._update_atomically() as estimator:
            estimator._categorical = categorical
            estimator._fit(X, sample_weight)
        return self

    def predict(self, X: Any, *, categorical: Any = None) -> Labels:
        """The number of each row's nearest centre, or −1 if its every cell is missing or unseen.

        The model knows its columns' roles; ``categorical``, if given, must agree with them.
        """
        if categorical is not None:
            encoder = self.model_.encoder
            declared = (
                self._resolve_categorical(categorical, encoder.names, encoder.column_count) or []
            )
            if sorted(declared) != np.flatnonzero(self.is_categorical_).tolist():
                reject_parameter(self._owner, "categorical", categorical, "the same as in the fit")
        return super().predict(X)

    def fit_predict(
        self, X: Any, y: object = None, sample_weight: Any = None, *, categorical: Any = None
    ) -> Labels:
        """Fit, and return ``labels_``."""
        return self.fit(X, sample_weight=sample_weight, categorical=categorical).labels_

    def fit_transform(
        self, X: Any, y: object = None, sample_weight: Any = None, *, categorical: Any = None
    ) -> Array:
        """Fit, and return the cost of each row at each centre."""
        return self.fit(X, sample_weight=sample_weight, categorical=categorical).transform(X)

    @property
    def frequencies_(self) -> dict[Hashable, dict[Any, Floats]]:
        """Under frequencies, ``frequencies_[column][level]`` has its share in each centre."""
        model = self.model_
        if not model.core.objective.has_frequencies:
            raise AttributeError("frequencies_ needs a fit with prototype='frequencies'.")
        return list_frequencies(model)

    @property
    def cost_(self) -> float:
        """``inertia_``, by its name in the ``kmodes`` package."""
        return self.inertia_

    @property
    def cluster_centroids_(self) -> Array:
        """``cluster_centers_`` as the ``kmodes`` package lays them out: numeric columns first."""
        return self.cluster_centers_[:, self._list_columns_numeric_first(self.model_.encoder)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _resolve_categorical(
        self, categorical: Any, names: Names, column_count: int
    ) -> list[int] | None:
        """The indices of the columns that are declared categorical, or None to infer them."""
        return resolve_categorical(categorical, names, column_count)

    def _check_params(self) -> None:
        super()._check_params()
        check_option(self._owner, "missing", self.missing, ("skip", "category"))
        check_option(self._owner, "prototype", self.prototype, ("modes", "frequencies"))
        if isinstance(self.feature_weights, str):
            check_option(self._owner, "feature_weights", self.feature_weights, ("auto",))
        if callable(self.init):
            reject_parameter(self._owner, "init", self.init, f"centres or one of {self._INITS}")

    @property
    def _stated_weights(self) -> Any:
        return None if isinstance(self.feature_weights, str) else self.feature_weights

    def _list_columns_numeric_first(self, encoder: Encoder) -> list[int]:
        """The column indices in the order of ``kmodes``, which follows ``categorical``."""
        is_categorical = np.array(encoder.schema.is_categorical)
        declared = self._resolve_categorical(self._categorical, encoder.names, encoder.column_count)
        categorical = declared or np.flatnonzero(is_categorical).tolist()
        return [*np.flatnonzero(~is_categorical).tolist(), *categorical]

    def _read_initial_centers(self, data: Encoded | Source, job: Job) -> list[Array]:
        encoder = data.encoder
        init = self._join_pair(encoder) if self._is_init_pair(encoder) else self.init
        return [_resolve_sorted_indices(encoder, self._read_single_start(encoder, init), init)]

    def _is_init_pair(self, encoder: Encoder) -> bool:
        """Whether ``init`` is the ``[numeric, categorical]`` pair that ``kmodes`` takes."""
        if not isinstance(self.init, list | tuple) or len(self.init) != 2:
            return False
        parts = [np.asarray(part, object) for part in self.init]
        is_rows = self.n_clusters == 2 and all(
            part.shape == (encoder.column_count,) for part in parts
        )
        return not is_rows and all(
            (part.ndim > 0 and len(part) == self.n_clusters) or part.ndim == 2 for part in parts
        )

    def _join_pair(self, encoder: Encoder) -> Array:
        parts = [np.asarray(part, object) for part in self.init]
        parts = [part[:, None] if part.ndim == 1 else part for part in parts]
        is_categorical = encoder.schema.is_categorical
        shapes = [(self.n_clusters, is_categorical.count(each)) for each in (False, True)]
        if [part.shape for part in parts] != shapes:
            expected = f"a [numeric, categorical] pair of shapes {shapes}"
            reject_parameter(self._owner, "init", self.init, expected)
        return np.hstack(parts)[:, np.argsort(self._list_columns_numeric_first(encoder))]


def _resolve_sorted_indices(encoder: Encoder, centers: Array, init: Any) -> Array:
    """The ``kmodes`` package takes indices into the sorted categories, not the categories.

    `init` is read that way if it has a category that X lacks, and holds only such indices.
    """
    pairs = enumerate(zip(encoder.schema.category_counts, encoder.list_read_columns(), strict=True))
    counts = {index: count for index, (count, is_read) in pairs if count and is_read}
    if all((centers[:, index] <= count).all() for index, count in counts.items()):
        return centers
    table, resolved = encoder.open_table(init), centers.copy()
    for index, count in counts.items():
        codes, values, _ = _kentroid.factorize_column(table.get_column(index), index)
        values = [int(it) if isinstance(it, float) and it.is_integer() else it for it in values]
        if not codes.all() or not all(is_integer(it) and 0 <= it < count for it in values):
            return centers
        try:
            order = sorted(range(count), key=encoder.features[index].categories.__getitem__)
        except TypeError:
            return centers
        resolved[:, index] = np.array(order)[values][codes - 1] + 1
    return resolved
