"""A name for each segment: the few traits that best distinguish its rows from all others."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._analysis.column_profiles import CategoricalProfile, NumericProfile
from .._analysis.formatting import format_values, is_year_range, truncate
from .._analysis.sampling import compute_quantiles
from .._core import Array, Floats
from .data import ReportSample
from .formatting import ValueProfile, format_titles

#: A trait must hold for this fraction of the segment.
_MIN_RECALL = 0.6
#: The limit on its frequency in the other rows, and the minimum difference from the segment.
_MAX_FALSE_POSITIVE_RATE, _MIN_MARGIN = 0.6, 0.15
#: What the first, second and third trait must add to the F1 score of a name.
_MIN_GAINS = (0.0, 0.01, 0.05)
#: F1 scores within this tolerance are tied. The simplest trait wins, and then the first column.
_TIE_TOLERANCE = 0.025
#: A single trait is joined by a second with this margin and less than this correlation with it.
_MIN_SECOND_MARGIN, _MAX_CORRELATION = 0.4, 0.65
#: A segment is "high" from this effect size, and "very high" with this lead over another high one.
_MIN_EFFECT, _MIN_LEAD = 0.3, 0.5
#: If the other rows are below this fraction, a segment at this distance from them gets a bound.
_MINORITY_FRACTION, _MIN_CONTRAST = 0.4, 0.4
#: A category counts as absent from a segment up to this frequency.
_MAX_ABSENT_FREQUENCY = 0.05
_MAX_CANDIDATE_COLUMNS = 24
#: A third trait is omitted if it would make the name longer than this.
_MAX_NAME_LENGTH = 64
_MAX_ORDERED_CATEGORIES, _MAX_TEXT_LENGTH = 30, 32


class _Trait(NamedTuple):
    column_name: str
    text: str
    #: A mask of the sampled rows that satisfy it.
    mask: Array
    #: Whether it is one untruncated category or one bound, rather than a set or an interval.
    is_simple: bool = True


def generate_segment_names(profiles: list[ValueProfile], sample: ReportSample) -> list[str]:
    """Distinct names, in the order of the clusters."""
    selected: list[list[_Trait]] = []
    lengths = []
    titles = format_titles(profiles, _MAX_TEXT_LENGTH)
    for cluster in range(sample.cluster_count):
        preferred = {trait.column_name for earlier in selected for trait in earlier[:1]}
        traits, length = _select_traits(profiles, titles, sample, cluster, preferred)
        selected.append(traits)
        lengths.append(length)

    def format_names() -> list[str]:
        pairs = enumerate(zip(selected, lengths, strict=True))
        return [
            _join_traits(traits[:length])
            or ("near the average" if index in sample.labels else "no rows")
            for index, (traits, length) in pairs
        ]

    for _ in _MIN_GAINS:
        # A name whose traits are a subset of another's is ambiguous, so it is extended.
        texts = [
            {trait.text for trait in traits[:length]}
            for traits, length in zip(selected, lengths, strict=True)
        ]
        lengths = [
            length + (sum(inside <= other for other in texts) > 1)
            for inside, length in zip(texts, lengths, strict=True)
        ]
    result = format_names()
    return [
        f"{name} ({index})" if result.count(name) > 1 else name for index, name in enumerate(result)
    ]


def _join_traits(traits: list[_Trait]) -> str:
    return ", ".join(trait.text for trait in traits)


def _select_traits(
    profiles: list[ValueProfile],
    titles: dict[str, str],
    sample: ReportSample,
    cluster: int,
    preferred: set[str],
) -> tuple[list[_Trait], int]:
    """A segment's traits, the best first, and how many of them its name needs.

    Ties go to the `preferred` columns, which already name other segments.
    """
    inside = sample.weights * (sample.labels == cluster)
    outside = sample.weights - inside
    ranking = np.argsort([-abs(profile.effects[cluster]) for profile in profiles], kind="stable")
    candidates = [profiles[index] for index in np.sort(ranking[:_MAX_CANDIDATE_COLUMNS])]
    if not (inside.any() and outside.any()):
        return [], 0
    traits = [
        trait
        for profile in candidates
        for trait in _generate_traits(profile, titles[profile.name], sample, cluster)
    ]
    traits = _filter_discriminative(traits, inside, outside)
    traits.sort(key=lambda trait: (not trait.is_simple, trait.column_name not in preferred))
    selected: list[_Trait] = []
    mask, score, length = np.ones(len(inside), bool), 0.0, 0
    for min_gain in _MIN_GAINS:
        remaining = [
            trait
            for trait in traits
            if all(trait.column_name != each.column_name for each in selected)
        ]
        if not remaining:
            break
        scores = np.array(
            [_compute_f1(mask & trait.mask, inside, sample.weights) for trait in remaining]
        )
        tied = np.flatnonzero(scores >= scores.max() - _TIE_TOLERANCE)
        improving = tied[scores[tied] >= score + min_gain]
        best = improving[0] if len(improving) else tied[0]
        selected.append(remaining[best])
        fits = length < 2 or len(_join_traits(selected)) <= _MAX_NAME_LENGTH
        length += length == len(selected) - 1 and len(improving) > 0 and fits
        mask, score = mask & remaining[best].mask, scores[best]
    if length == 1 and (second := _find_second_trait(traits, selected[0], inside, outside)):
        return [
            selected[0],
            second,
            *(each for each in selected[1:] if each.column_name != second.column_name),
        ], 2
    return selected, length


def _find_second_trait(
    traits: list[_Trait], first: _Trait, inside: Floats, outside: Floats
) -> _Trait | None:
    """The trait with the largest margin among those that are not redundant with `first`."""

    def compute_margin(trait: _Trait) -> float:
        return _compute_frequency(trait.mask, inside) - _compute_frequency(trait.mask, outside)

    candidates = (
        trait
        for trait in traits
        if trait.is_simple
        and trait.column_name != first.column_name
        and compute_margin(trait) >= _MIN_SECOND_MARGIN
        if np.corrcoef(trait.mask, first.mask)[0, 1] < _MAX_CORRELATION
    )
    return max(candidates, key=compute_margin, default=None)


def _filter_discriminative(traits: list[_Trait], inside: Floats, outside: Floats) -> list[_Trait]:
    """The traits that are frequent in the segment and less frequent outside it."""
    frequent = [trait for trait in traits if _compute_frequency(trait.mask, inside) >= _MIN_RECALL]
    for max_rate in (_MAX_FALSE_POSITIVE_RATE, 0.9):
        # A trait that most other rows satisfy is used only if there is no better one.
        result = [
            trait
            for trait in frequent
            if _compute_frequency(trait.mask, outside)
            <= min(max_rate, _compute_frequency(trait.mask, inside) - _MIN_MARGIN)
        ]
        if result:
            return result
    return []


def _compute_frequency(mask: Array, weights: Floats) -> float:
    return float(weights[mask].sum() / (weights.sum() or 1))


def _compute_f1(mask: Array, inside: Floats, weights: Floats) -> float:
    """The F1 score of `mask` as a predictor of membership in the segment."""
    return float(2 * inside[mask].sum() / (inside.sum() + weights[mask].sum()))


def _generate_traits(
    profile: ValueProfile, title: str, sample: ReportSample, cluster: int
) -> Iterator[_Trait]:
    if isinstance(profile, NumericProfile):
        return _generate_numeric_traits(profile, title, sample, cluster)
    return _generate_category_traits(profile, title, sample, cluster)


def _generate_numeric_traits(
    profile: NumericProfile, title: str, sample: ReportSample, cluster: int
) -> Iterator[_Trait]:
    values, effect = profile.column.values[sample.rows], profile.effects[cluster]
    inside = values[sample.labels == cluster]
    lowest, low, high, highest = compute_quantiles(inside, None, [0.05, 0.1, 0.9, 0.95])
    rest = _compute_frequency(sample.labels != cluster, sample.weights)
    if np.isnan(low):
        return
    if profile.column.is_date or (_is_year_column(profile) and low < high):
        start, end = format_values(profile.column, np.array([low, high]))
        yield _Trait(profile.name, f"{title} from {start}", values >= low)
        yield _Trait(profile.name, f"{title} up to {end}", values <= high)
        yield _Trait(
            profile.name, f"{title} {start} to {end}", (values >= low) & (values <= high), False
        )
    elif low == high:
        value = format_values(profile.column, np.array([low]))[0]
        yield _Trait(profile.name, f"{title}: {value}" if low else f"zero {title}", values == low)
    elif abs(effect) < (_MIN_CONTRAST * rest if rest < _MINORITY_FRACTION else _MIN_EFFECT):
        yield _Trait(
            profile.name, f"medium {title}", (values >= lowest) & (values <= highest), False
        )
    elif abs(effect) < _MIN_EFFECT:
        # The segment holds most rows, so it gets a bound instead of "high" or "low".
        start, end = format_values(profile.column, np.array([lowest, highest]))
        if effect > 0:
            yield _Trait(profile.name, f"{title} from {start}", values >= lowest)
        else:
            yield _Trait(profile.name, f"{title} up to {end}", values <= highest)
    else:
        outside = np.sign(effect) * profile.effects[: sample.cluster_count]
        leads = ((outside >= _MIN_EFFECT) & (outside <= abs(effect) - _MIN_LEAD)).any()
        text = f"{'very ' * bool(leads)}{'high' if effect > 0 else 'low'} {title}"
        mask = values >= low if effect > 0 else values <= high
        if (outside >= abs(effect) + _MIN_LEAD).any():
            # Another segment is "very" high or low, and must not match this trait.
            mask = (values >= lowest) & (values <= highest)
        yield _Trait(profile.name, text, mask)


def _is_year_column(profile: NumericProfile) -> bool:
    return is_year_range(profile.column) and bool(re.search("year|yr", profile.name, re.IGNORECASE))


def _abbreviate_category(category: str) -> str:
    """Drops the parenthesized suffix of a long category, and then truncates it."""
    if len(category) > _MAX_TEXT_LENGTH and category.endswith(")"):
        category = category.partition(" (")[0]
    return truncate(category, _MAX_TEXT_LENGTH)


def _generate_category_traits(
    profile: CategoricalProfile, title: str, sample: ReportSample, cluster: int
) -> Iterator[_Trait]:
    categories, column = profile.column.codes[sample.rows].astype(np.intp) - 1, profile.column

    def format_category(category: int) -> str:
        if column.is_binary:
            return "yes" if column.categories[category] else "no"
        return _abbreviate_category(profile.format_category(category)) or "(blank)"

    inside = categories[(sample.labels == cluster) & (categories >= 0)]
    counts = np.bincount(inside, minlength=len(column.categories))
    first, *rest = np.argsort(-counts, kind="stable")[:2].tolist()
    yield _Trait(
        profile.name,
        f"{title}: {format_category(first)}",
        categories == first,
        "…" not in format_category(first),
    )
    if len(column.categories) <= 2:
        return
    if not column.order or len(column.categories) > _MAX_ORDERED_CATEGORIES:
        either = f"{format_category(first)} or {format_category(rest[0])}"
        if counts[rest[0]] > 0.15 * len(inside) and len(either) <= _MAX_TEXT_LENGTH:
            yield _Trait(
                profile.name, f"{title}: {either}", np.isin(categories, [first, *rest]), False
            )
        absent = int(np.argmax(column.counts * (counts <= _MAX_ABSENT_FREQUENCY * len(inside))))
        if counts[absent] <= _MAX_ABSENT_FREQUENCY * len(inside):
            mask = (categories != absent) & (categories >= 0)
            yield _Trait(profile.name, f"{title}: not {format_category(absent)}", mask, False)
        return
    order = np.array(column.sort_categories())
    cumulative = np.cumsum(counts[order]) / max(len(inside), 1)
    start, end = np.searchsorted(cumulative, [0.12, 0.88]).clip(0, len(order) - 1)
    if start < end:
        conjunction = "or" if end == start + 1 else "to"
        text = (
            f"{title}: {format_category(order[start])} {conjunction} {format_category(order[end])}"
        )
        yield _Trait(profile.name, text, np.isin(categories, order[start : end + 1]), False)
