"""Selects k from a table of scores, and writes the caveats."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core import Array, Floats

#: Each criterion, and the sign that makes higher better.
CRITERIA = {"silhouette": 1, "calinski_harabasz": 1, "davies_bouldin": -1}
#: Clusters are stable from this mean overlap on (Hennig, 2007).
_MIN_STABILITY = 0.75
#: A cluster is tiny if its size is below this multiple of the mean cluster size.
_TINY_RATIO_MULTIMODAL, _TINY_RATIO_UNIMODAL = 0.1, 0.2
#: A cluster with this fraction of the rows is never tiny.
_MAX_TINY_FRACTION = 0.05
#: Silhouettes favor a small k, so the score is reduced by this fraction if `2 * k <= mode_count`.
_MERGING_PENALTY = 0.1
#: A silhouette must exceed its unimodal baseline by this margin to count as better.
_MIN_BASELINE_MARGIN = 0.01
#: With fewer rows, the multimodality test and the baseline have little power.
MIN_ROWS_FOR_MODE_TEST = 50
_MAX_CANDIDATES = 3


@dataclass(frozen=True)
class KSelector:
    """Ranks the rows of `scores`, which has one row for each k."""

    scores: dict[str, Array]
    #: The ``criterion`` argument. Any value but "auto" decides alone.
    requested_criterion: str
    #: The number of density modes in the data.
    mode_count: int
    row_count: int

    @property
    def criterion(self) -> str:
        return resolve_criterion(self.requested_criterion)

    @cached_property
    def ranking(self) -> list[int]:
        """The indices of the candidates, best first."""
        if self.requested_criterion != "auto" or not self._is_scored.any():
            return _rank_descending(self._signed_scores, self._is_scored)[:_MAX_CANDIDATES] or [0]
        k, stabilities = self.scores["k"], self.scores["stability"]
        allowed = _intersect_unless_empty(self._is_scored, ~self._has_tiny_cluster)
        scores = self._signed_scores * np.where(2 * k <= self.mode_count, 1 - _MERGING_PENALTY, 1)
        indices = _rank_descending(scores, allowed & (stabilities >= _MIN_STABILITY))
        indices = indices or _rank_descending(stabilities, allowed)
        if self._is_like_baseline(indices[0]):
            # On unimodal data the score is monotonic in k, so an extreme k is uninformative.
            edges = k[self._is_scored][[0, -1]]
            indices.insert(0, indices.pop(int(np.isin(k[indices], edges).argmin())))
        return indices[:_MAX_CANDIDATES]

    @property
    def is_acceptable(self) -> Array:
        """For each k, whether its clusters are stable and none of them is tiny."""
        return np.asarray(
            self._is_scored & ~self._has_tiny_cluster & (self.scores["stability"] >= _MIN_STABILITY)
        )

    @property
    def range_warning(self) -> str | None:
        """A note, if a better k may lie beyond the range."""
        k, index = self.scores["k"], self.ranking[0]
        if not self._is_scored[index] or (
            self.requested_criterion == "auto" and self._is_like_baseline(index)
        ):
            return None
        if index == len(k) - 1 or (index == 0 and k[index] > 2):
            return (
                f"The best k, {k[index]}, lies at the edge of the range searched. "
                "Try a wider range."
            )
        return None

    @property
    def notes(self) -> list[str]:
        if not self._is_scored.any():
            return ["No k in the range has a score: X has too few distinct rows."]
        notes = [
            self.range_warning or self._describe_extra_modes(),
            self._describe_unimodality(),
            self._describe_rejected_best(),
        ]
        if defect := self._describe_defect(self.ranking[0]):
            notes.append(f"At k = {self.scores['k'][self.ranking[0]]}, {defect}.")
        return [note for note in notes if note]

    def _is_like_baseline(self, index: int) -> bool:
        """Whether the score at `index` is indistinguishable from that of unimodal data."""
        margin = self.scores[self.criterion][index] - self.scores["baseline"][index]
        return (
            self.mode_count == 1
            and self.row_count >= MIN_ROWS_FOR_MODE_TEST
            and not margin >= _MIN_BASELINE_MARGIN
        )

    def _describe_extra_modes(self) -> str | None:
        if self.mode_count <= self.scores["k"][-1]:
            return None
        return f"X seems to hold {self.mode_count} or more separated groups. Try a wider range."

    def _describe_unimodality(self) -> str | None:
        if self.mode_count > 1:
            return None
        if self.row_count < MIN_ROWS_FOR_MODE_TEST:
            return f"{self.row_count} rows are too few to tell groups from slices of one cloud."
        return (
            "The rows show no valley between clusters, so take these as slices of one cloud. "
            "Slices can be useful, but their borders are a matter of convenience."
        )

    def _describe_rejected_best(self) -> str | None:
        top = int(self._signed_scores.argmax())
        if top == self.ranking[0]:
            return None
        reason = self._describe_defect(top)
        if not reason and self._is_like_baseline(top):
            reason = "a single cloud also scores best at an edge of the range"
        return reason and f"k = {self.scores['k'][top]} has the best score, but {reason}."

    def _describe_defect(self, index: int) -> str | None:
        smallest, stability = (self.scores[name][index] for name in ("smallest", "stability"))
        if self._has_tiny_cluster[index]:
            return f"one cluster is tiny ({100 * smallest:.2g}% of the rows) and may be outliers"
        if stability < _MIN_STABILITY:
            return f"the clusters change from one resample to the next (stability {stability:.2f})"
        return None

    @property
    def _is_scored(self) -> Array:
        return np.asarray(~np.isnan(self.scores[self.criterion]))

    @property
    def _has_tiny_cluster(self) -> Array:
        ratio = _TINY_RATIO_MULTIMODAL if self.mode_count > 1 else _TINY_RATIO_UNIMODAL
        return np.asarray(
            self.scores["smallest"] < np.minimum(ratio / self.scores["k"], _MAX_TINY_FRACTION)
        )

    @property
    def _signed_scores(self) -> Floats:
        scores = CRITERIA[self.criterion] * self.scores[self.criterion]
        return np.where(self._is_scored, scores, -np.inf)


def resolve_criterion(requested_criterion: str) -> str:
    return "silhouette" if requested_criterion == "auto" else requested_criterion


def _intersect_unless_empty(allowed: Array, preferred: Array) -> Array:
    """The intersection of the masks, or `allowed` if that is empty."""
    both = allowed & preferred
    return both if both.any() else allowed


def _rank_descending(scores: Floats, allowed: Array) -> list[int]:
    return [int(index) for index in np.argsort(-scores, kind="stable") if allowed[index]]
