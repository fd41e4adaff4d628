"""How the clusters differ in a column of free text."""

from dataclasses import dataclass
from itertools import repeat

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from .._core import Array, Floats
from .column_profiles import compute_frequency_effects
from .columns import CategoricalColumn, Grouping
from .formatting import format_column_name
from .sampling import sample_stratified

#: Text is free if it has more distinct values than this, and is mostly distinct or prose.
_MAX_CATEGORIES = 20
#: IndexedText are counted in about this many rows from all clusters, truncated to this length.
_SAMPLE_SIZE, _MAX_TEXT_LENGTH = 10_000, 2000
#: A cluster has at most this many distinctive words, each with at least this effect size.
_MAX_WORDS, _MIN_EFFECT = 4, 0.1
#: The significance threshold of a word. Without it, every cluster would get words by chance.
_MIN_Z_SCORE = 3
#: Only letters, which excludes serial numbers.
_WORD_PATTERN = r"\b[^\W\d_]{2,}\b"


def is_free_text(column: CategoricalColumn) -> bool:
    count = len(column.categories)
    if not column.is_text or count <= _MAX_CATEGORIES:
        return False
    sample = column.categories[:: 1 + count // 100]
    if not all(map(isinstance, sample, repeat(str | None))):
        return False
    are_sentences = np.median([len(str(text).split()) for text in sample]) >= 4
    return bool(are_sentences or 2 * count > np.count_nonzero(column.codes))


@dataclass
class TextProfile:
    """The lists and arrays have one element per cluster."""

    name: str
    #: The most over-represented words, and the texts of the most typical rows.
    words: list[list[str]]
    examples: list[list[str]]
    #: The first word's document frequency in the cluster and in all rows, and its effect size.
    frequencies: Floats
    overall_frequencies: Floats
    effects: Floats

    @classmethod
    def from_column(
        cls, column: CategoricalColumn, grouping: Grouping, representatives: list[Array]
    ) -> "TextProfile":
        def get_texts(rows: Array) -> list[str]:
            return [
                str(column.categories[code - 1] or "")
                for code in column.codes[rows].tolist()
                if code
            ]

        examples = [list(dict.fromkeys(get_texts(rows))) for rows in representatives]
        examples += [[]] * (grouping.count - len(examples))
        nans = np.full(grouping.count, np.nan)
        result = cls(
            column.name, [[]] * grouping.count, examples, nans, nans.copy(), np.zeros(len(nans))
        )
        is_counted = column.codes > 0
        is_counted = is_counted if grouping.weights is None else is_counted & (grouping.weights > 0)
        rows, weights = sample_stratified(
            np.where(is_counted, grouping.labels, -1), _SAMPLE_SIZE, 0
        )
        weights = weights if grouping.weights is None else weights * grouping.weights[rows]
        vectorizer = CountVectorizer(
            token_pattern=_WORD_PATTERN, stop_words="english", binary=True, min_df=2
        )
        try:
            occurrences = vectorizer.fit_transform(
                text[:_MAX_TEXT_LENGTH] for text in get_texts(rows)
            )
        except ValueError:
            # No word occurs twice, as among identifiers.
            return result
        labels, vocabulary = grouping.labels[rows], vectorizer.get_feature_names_out()
        overall_frequencies = occurrences.T @ weights / weights.sum()
        by_cluster = sparse.csr_array((weights, (labels, np.arange(len(rows))))) @ occurrences
        for cluster in np.unique(labels):
            is_member = labels == cluster
            frequencies = by_cluster[[cluster]].toarray()[0] / weights[is_member].sum()
            effects = compute_frequency_effects(frequencies, overall_frequencies)
            errors = np.sqrt(
                overall_frequencies
                * (1 - overall_frequencies).clip(0)
                * (1 / is_member.sum() - 1 / len(is_member))
            )
            is_distinctive = (effects >= _MIN_EFFECT) & (
                frequencies - overall_frequencies > _MIN_Z_SCORE * errors
            )
            best = np.flatnonzero(is_distinctive & (frequencies * is_member.sum() > 1.5))
            best = best[np.argsort(-effects[best], kind="stable")[:_MAX_WORDS]]
            if len(best):
                result.words[cluster] = vocabulary[best].tolist()
                result.frequencies[cluster], result.overall_frequencies[cluster] = (
                    frequencies[best[0]],
                    overall_frequencies[best[0]],
                )
                result.effects[cluster] = effects[best[0]]
        return result

    def format_effect(self, cluster: int) -> str:
        return f"{format_column_name(self.name)} has {'/'.join(self.words[cluster][:3])}"
