//! Columns that are never read: identifiers, and columns of weight 0 with too many categories.

use serde::{Deserialize, Serialize};

use super::numeric::looks_like_numbers;
use super::{Numeric, Time};
use crate::error::Result;
use crate::parse::normalize::{clean_text, split_name};
use crate::parse::numbers::{has_leading_zero, is_digits};
use crate::schema::inference::Evidence;
use crate::schema::integer_summary::IntegerSummary;
use crate::schema::{FeatureType, Note, Usage};
use crate::table::{Value, ValueKind};

/// With fewer rows or fewer values, being distinct is no evidence.
const MIN_ROW_COUNT: usize = 50;
const MIN_VALUE_COUNT: f64 = 25.0;
/// The fraction of distinct values that counts as nearly all.
const MIN_DISTINCT_FRACTION: f64 = 0.9;
/// Row numbers fill at least this fraction of their range, and repeat at most this often.
const MIN_FILLED_FRACTION: f64 = 0.9;
const MAX_REPEATED_FRACTION: f64 = 0.05;
/// Consecutive integers in this range are years.
const YEARS: std::ops::RangeInclusive<f64> = 1500.0..=2200.0;
/// With more categories, a column of weight 0 is not described by its mode.
const MAX_DESCRIBED_CATEGORIES: f64 = 1000.0;

const KEY_WORDS: &str = "id ids idno uid uuid guid identifier pk ssn";
const KEY_NAMES: &str = "unnamed index indexlevel idx key row rowname rownames serial seqn phone";
const KEY_ENTITIES: &str = "account acct case client cust customer employee household invoice \
    item loan member obs order participant passenger patient person phone policy product record \
    respondent row serial session student subject ticket transaction user";
const KEY_SUFFIXES: &str = "id key no nr num number code";
const MEASUREMENT_WORDS: &str = "age year years yr";

/// A column that is not encoded. The model holds none of its values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Excluded {
    /// Whether it is an identifier. Otherwise it has weight 0.
    pub is_identifier: bool,
    /// Whether it would otherwise be categorical.
    pub is_categorical: bool,
}

impl Excluded {
    pub(in crate::schema) fn infer_zero_weight(evidence: &Evidence) -> Result<Option<FeatureType>> {
        let category_count = evidence.summary.distinct_values.estimate_count();
        let is_excluded = evidence.has_zero_weight()
            && has_categories(evidence)
            && (category_count > MAX_DESCRIBED_CATEGORIES || is_nearly_distinct(evidence));
        Ok(is_excluded
            .then_some(FeatureType::Excluded(Self { is_identifier: false, is_categorical: true })))
    }

    /// Under the name of a key, distinct text is an identifier even if it is dates or has a unit.
    pub(in crate::schema) fn infer_named_identifier(
        evidence: &Evidence,
    ) -> Result<Option<FeatureType>> {
        Ok(Self::from_identifier(evidence).filter(|_| has_key_name(&evidence.name())))
    }

    pub(in crate::schema) fn infer_identifier(evidence: &Evidence) -> Result<Option<FeatureType>> {
        Ok(Self::from_identifier(evidence).filter(|_| !may_be_amounts(evidence)))
    }

    /// Whether the column would be excluded as an identifier.
    pub(in crate::schema) fn applies(evidence: &Evidence) -> bool {
        let is_parsed = || {
            [Time::infer_from_text, Numeric::infer_from_text]
                .iter()
                .any(|infer| !matches!(infer(evidence), Ok(None)))
        };
        Self::from_identifier(evidence).is_some()
            && (has_key_name(&evidence.name()) || !(may_be_amounts(evidence) || is_parsed()))
    }

    fn from_identifier(evidence: &Evidence) -> Option<FeatureType> {
        let is_excluded = evidence.allows_identifier
            && evidence.inspects_values()
            && evidence.options.usage != Usage::Description
            && evidence.column_options().weight.is_none()
            && is_identifier(evidence);
        let is_categorical = has_categories(evidence) || evidence.forces_categorical();
        is_excluded.then_some(FeatureType::Excluded(Self { is_identifier: true, is_categorical }))
    }

    pub(in crate::schema) fn to_note(&self) -> Option<Note> {
        let remedy = "To use such a column, give it a weight in feature_weights.";
        self.is_identifier.then(|| Note::new("left out as an identifier", remedy))
    }
}

/// Whether the values of a column only tell its rows apart.
pub fn is_identifier(evidence: &Evidence) -> bool {
    let summary = evidence.summary;
    match &summary.integers {
        // Times tell rows apart too, but they also measure something.
        _ if matches!(summary.kind, ValueKind::Time(_) | ValueKind::MixedTime) => false,
        _ if has_categories(evidence) => is_nearly_distinct(evidence),
        Some(integers) if summary.row_count >= MIN_ROW_COUNT => {
            is_integer_identifier(integers, integers.estimate_distinct_count(), &evidence.name())
        }
        _ => false,
    }
}

fn has_categories(evidence: &Evidence) -> bool {
    evidence.summary.is_categorical || evidence.summary.kind == ValueKind::Text
}

fn is_nearly_distinct(evidence: &Evidence) -> bool {
    let values = &evidence.summary.distinct_values;
    let distinct_count = values.estimate_count();
    evidence.summary.row_count >= MIN_ROW_COUNT
        && distinct_count >= MIN_VALUE_COUNT
        && values.present_count - values.blank_count <= distinct_count / MIN_DISTINCT_FRACTION
}

/// Whether integers with this range and name are an identifier if they are distinct.
pub fn may_be_integer_identifier(integers: &IntegerSummary, name: &Value) -> bool {
    is_integer_identifier(integers, integers.present_count, name)
}

fn is_integer_identifier(integers: &IntegerSummary, distinct_count: f64, name: &Value) -> bool {
    let IntegerSummary { min, max, present_count, .. } = *integers;
    let repeated_fraction = (present_count - distinct_count) / present_count;
    if present_count < MIN_VALUE_COUNT || has_key_name(name) {
        return present_count >= MIN_VALUE_COUNT
            && distinct_count >= MIN_DISTINCT_FRACTION * present_count;
    }
    let span = max - min + 1.0;
    let is_measurement = || {
        YEARS.contains(&min) && YEARS.contains(&max)
            || split_name(&name.to_text()).iter().any(|word| is_listed(MEASUREMENT_WORDS, word))
    };
    (MIN_FILLED_FRACTION * span..=span / (1.0 - MAX_REPEATED_FRACTION)).contains(&present_count)
        && repeated_fraction <= MAX_REPEATED_FRACTION
        && !is_measurement()
}

/// Whether text that may be parsed looks like numbers, with no sign that they are keys.
fn may_be_amounts(evidence: &Evidence) -> bool {
    let values = &evidence.summary.distinct_values;
    let mut texts = values.iter().map(|(value, _)| clean_text(&value.to_text()).into_owned());
    if !evidence.may_parse_text()
        || !looks_like_numbers(values)
        || texts.clone().any(|text| has_leading_zero(&text))
    {
        return false;
    }
    let mut integers = IntegerSummary::default();
    integers.present_count = values.present_count;
    let add_integer = |text: String| {
        let integer = text.parse::<f64>().ok().filter(|_| is_digits(&text))?;
        (integers.min, integers.max) = (integers.min.min(integer), integers.max.max(integer));
        Some(())
    };
    values.has_missing()
        || texts.try_for_each(add_integer).is_none()
        || !is_integer_identifier(&integers, values.estimate_count(), &evidence.name())
}

fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// Whether `name` is like `id`, `CustomerID`, `order_no` or `Unnamed: 0`.
fn has_key_name(name: &Value) -> bool {
    let words = split_name(&name.to_text());
    let (Some(first), Some(last)) = (words.first(), words.last()) else {
        // R writes its row names under an empty heading.
        return name.as_text() == Some("");
    };
    let joined = words.concat();
    let is_entity_key =
        |suffix| joined.strip_suffix(suffix).is_some_and(|entity| is_listed(KEY_ENTITIES, entity));
    is_listed(KEY_WORDS, first)
        || is_listed(KEY_WORDS, last)
        || is_listed(KEY_NAMES, &joined)
        || KEY_SUFFIXES.split(' ').any(is_entity_key)
}

#[cfg(test)]
mod tests {
    use super::super::testing::{encode_column, encode_texts};
    use crate::table::RawColumn;

    fn get_role(name: &str, value: impl Fn(f64) -> f64, row_count: u32) -> &'static str {
        let numbers = Vec::from_iter((0..row_count).map(|index| value(index.into())));
        encode_column(name, RawColumn::from_numbers(&numbers)).0.role()
    }

    #[test]
    fn row_numbers_and_named_keys_are_identifiers() {
        assert_eq!(get_role("n", |index| 5000.0 - index, 60), "left out");
        assert_eq!(get_role("n", |index| index, 100_000), "left out");
        assert_eq!(get_role("CustomerID", |index| index * index, 60), "left out");
    }

    #[test]
    fn measurements_are_not_identifiers() {
        assert_eq!(get_role("n", |index| index, 49), "number");
        assert_eq!(get_role("age", |index| index, 60), "number");
        assert_eq!(get_role("time", |index| 1900.0 + index, 60), "number");
        assert_eq!(get_role("income", |index| index * index, 60), "number");
        assert_eq!(get_role("n", |index| index - index % 2.0, 100_000), "number");
    }

    #[test]
    fn distinct_text_beside_blanks_is_an_identifier() {
        for row_count in [100, 100_000] {
            let make_text =
                |index| if index % 2 == 0 { format!("c-{index}") } else { String::new() };
            let texts = Vec::from_iter((0..row_count).map(make_text));
            let texts = Vec::from_iter(texts.iter().map(String::as_str));
            assert_eq!(encode_texts("contact", &texts).0.role(), "left out");
        }
    }
}
