"""Detects whether a query returns its rows in the same order in every run."""

import narwhals.stable.v2 as nw
import numpy as np

from .._core import Array
from .queries import Frame

#: The approximate number of rows of each batch that are compared.
_PROBED_ROWS = 128
#: Among the first columns, those with the most distinct values are compared.
_PROBED_COLUMNS, _CANDIDATE_COLUMNS = 6, 64


class OrderMonitor:
    """Records some values of each batch in the first run, and compares later runs with them."""

    def __init__(self, *, is_unstable: bool = False) -> None:
        #: The compared columns, in descending order of their number of distinct values.
        self.names: list[str] = []
        self.is_unstable = is_unstable
        self.completed_run_count = 0
        self._row_count = 0
        self._probes: list[dict[str, Array]] = []

    def observe_batch(self, index: int, batch: Frame) -> None:
        rows = batch.gather_every(1 + len(batch) // _PROBED_ROWS)
        if not self.names:
            names = batch.columns[:_CANDIDATE_COLUMNS]
            counts = {name: len(np.unique(_to_comparable(rows[name]))) for name in names}
            self.names = sorted(names, key=lambda name: -counts[name])[:_PROBED_COLUMNS]
        probe = {name: _to_comparable(rows[name]) for name in self.names if name in batch.columns}
        if self.completed_run_count == 0:
            self._probes.append(probe)
        elif index < len(self._probes):
            expected = self._probes[index]
            self.is_unstable |= not all(_are_close(expected[name], probe[name]) for name in probe)

    def check_row_count(self, row_count: int, *, is_complete: bool) -> None:
        """Raises if a run that has returned `row_count` rows cannot match the first run's count."""
        differs = row_count > self._row_count or (is_complete and row_count < self._row_count)
        if self.completed_run_count and differs:
            raise ValueError(
                f"X gave {self._row_count} rows when it was first read, and then "
                f"{row_count if is_complete else 'more'}. A scan is read several times, so it must "
                "return the same rows each time. Collect it, or write it to a file. For rows that "
                "can be read only once, use partial_fit."
            )
        if is_complete:
            self.completed_run_count += 1
            self._row_count = row_count


def _to_comparable(series: nw.Series) -> Array:  # type: ignore[type-arg]
    """Returns a float or an integer for each value of `series`."""
    if series.dtype.is_float():
        return np.array(series.to_numpy())
    if series.dtype in (nw.Datetime, nw.Duration):
        # Python's datetime and timedelta would lose the nanoseconds.
        return np.asarray(series.to_numpy().astype(np.int64))
    values = series.head(8) if series.dtype.is_nested() else series
    return np.array([hash(repr(value)) for value in values.to_list()])


def _are_close(expected: Array, actual: Array) -> bool:
    if expected.shape != actual.shape or expected.dtype.kind != "f":
        return np.array_equal(expected, actual)
    # The rounding error of a parallel sum depends on thread scheduling.
    tolerance = float(np.finfo(expected.dtype).eps) ** (2 / 3)
    return bool(np.allclose(expected, actual, tolerance, 0, equal_nan=True))
