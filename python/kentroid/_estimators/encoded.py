"""Rows in memory that an estimator has encoded."""

from dataclasses import dataclass, replace

import numpy as np

from .._adapters.rows import Columns
from .._core import Floats, Rows
from .._encoder import Encoder
from .._model import Model

#: The most categories whose codes fit in a byte, beside those for missing and unseen values.
_MAX_BYTE_CATEGORIES = 254


@dataclass(frozen=True)
class Encoded:
    """The result of ``encode``, which ``fit`` takes instead of X."""

    encoder: Encoder
    rows: Rows
    weights: Floats | None
    #: A model of these rows with fewer clusters. The search may start from its centers.
    warm_start: Model | None = None
    #: If these rows are a sample, those that it represents. Size limits are then approximate.
    all_rows: Rows | None = None

    @property
    def row_count(self) -> int:
        return self.rows.shape[0]

    def with_sample(self, rows: Rows, weights: Floats) -> "Encoded":
        """`rows` that represent these, with `weights` of about the same total."""
        all_rows = self.rows if self.all_rows is None else self.all_rows
        return replace(self, rows=rows, weights=weights, all_rows=all_rows)

    def with_encoder(self, encoder: Encoder) -> "Encoded":
        """This table under an `encoder` with more categories, whose codes may need a wider type."""
        assert isinstance(self.rows, Columns)
        columns = [
            np.asarray(column, np.uint32) if (count or 0) > _MAX_BYTE_CATEGORIES else column
            for column, count in zip(self.rows.columns, encoder.schema.category_counts, strict=True)
        ]
        return replace(self, encoder=encoder, rows=Columns(columns, self.row_count))
