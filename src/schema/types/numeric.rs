//! Numeric columns, stored as numbers or as text.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{MAX_GRADE_COUNT, MAX_STRAY_WORD_COUNT, PARSED_TEXT_REMEDY, SAMPLE_SIZE};
use crate::data::Values;
use crate::error::{Error, Result, require};
use crate::parse::missing::{is_blank, is_missing_word, is_missing_word_or_dash};
use crate::parse::normalize::{clean_text, is_letter};
use crate::parse::numbers::DecimalSeparator::{self, Comma, Point};
use crate::parse::numbers::{has_leading_zero, is_number, parse_number, split_unit};
use crate::runtime::Runtime;
use crate::schema::distinct_values::DistinctValues;
use crate::schema::inference::Evidence;
use crate::schema::{FeatureType, Note};
use crate::table::{Entries, RawColumn, Value, ValueKind};

/// Text with fewer distinct numbers is as useful as a category.
const MIN_DISTINCT_NUMBERS: usize = 3;
/// Text is ambiguous between amounts and codes if at least this fraction of its rows is numbers.
const MIN_NUMBER_FRACTION: f64 = 0.9;

/// The parser of a numeric column.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Numeric {
    /// `None` until some text has determined it.
    pub decimal_separator: Option<DecimalSeparator>,
    /// The unit that follows the numbers, or an empty string.
    pub unit: String,
    /// Whether any text had that unit or was a word for missing.
    pub has_words: bool,
}

/// A parsed value, and what its text revealed about the column.
#[derive(Clone, Copy)]
struct ParsedNumber {
    value: f64,
    has_words: bool,
}

impl Numeric {
    /// Infers numbers from text that has one unit, or words for missing.
    pub(in crate::schema) fn infer_from_text(evidence: &Evidence) -> Result<Option<FeatureType>> {
        if !evidence.may_parse_text() || !is_mostly_amounts(&evidence.summary.distinct_values) {
            return Ok(None);
        }
        let entries = evidence.summary.distinct_values.to_sorted();
        let values = Vec::from_iter(entries.iter().map(|it| &it.0).filter(|it| !it.is_missing()));
        let texts = Vec::from_iter(values.iter().map(|it| clean_text(&it.to_text()).into_owned()));
        let units = Vec::from_iter(texts.iter().map(|text| split_unit(text).map(|it| it.1)));
        let mut unit_counts = FxHashMap::<&str, usize>::default();
        units.iter().flatten().for_each(|unit| *unit_counts.entry(unit).or_default() += 1);
        let Some((&unit, &number_count)) = unit_counts.iter().max_by_key(|it| (it.1, it.0)) else {
            return Ok(None);
        };
        let has_unit = |index: &usize| units[*index].as_deref() == Some(unit);
        let example = (0..texts.len()).find(has_unit).unwrap_or(0);
        let others = (0..texts.len()).filter(|it| !has_unit(it) && !is_missing_word(&texts[*it]));
        if let Some(other) = others.clone().next() {
            let has_mixed_units = !unit.is_empty()
                && 2 * units.iter().flatten().count() > texts.len()
                && unit_counts.len() <= MAX_STRAY_WORD_COUNT;
            let is_measurement = others.count() <= MAX_STRAY_WORD_COUNT || has_mixed_units;
            require!(
                !is_measurement || number_count <= MAX_GRADE_COUNT,
                "Column {} is text, but its values look like numbers, such as {}. It also holds \
                 {}, which is not a number of that kind. If they are numbers, correct that value \
                 or make it missing, and convert the column. If they are categories, list the \
                 column in categorical=.",
                evidence.name(),
                values[example],
                values[other]
            );
            return Ok(None);
        }
        // "3G" and "10th" are names, whereas "3 kg" and "1.6L" are amounts.
        let is_name = |text: &String| {
            text.trim_start_matches(|it: char| it.is_ascii_digit()).chars().all(is_letter)
        };
        let may_be_names = !unit.is_empty()
            && !texts.iter().any(|text| text.contains('.'))
            && (0..texts.len()).filter(has_unit).any(|index| is_name(&texts[index]));
        let min_count = if may_be_names { MAX_GRADE_COUNT + 1 } else { MIN_DISTINCT_NUMBERS };
        // Bare numbers that are text for no visible reason may be codes.
        let has_words =
            !unit.is_empty() || texts.iter().any(|text| !text.is_empty() && is_missing_word(text));
        if number_count < min_count || !has_words || texts.iter().any(|it| has_leading_zero(it)) {
            return Ok(None);
        }
        let parser = Self { decimal_separator: None, unit: unit.into(), has_words };
        let column = evidence.build_distinct_column();
        Ok(Some(parser.parse(evidence.runtime, &evidence.name(), &column)?.0))
    }

    /// The type of a column to which no other applies. Any text must be bare numbers or blanks.
    pub(in crate::schema) fn infer(evidence: &Evidence) -> Result<FeatureType> {
        let (name, column) = (evidence.name(), evidence.build_distinct_column());
        let mut values = (0..column.row_count()).map(|index| column.get_value(index));
        let is_word = |value: &Value| {
            let text = value.to_text();
            is_missing_word(&clean_text(&text)) && !is_blank(&clean_text(&text))
        };
        if let Some(word) = values.find(is_word) {
            return Err(make_parse_error(&name, &word));
        }
        Ok(Self::default().parse(evidence.runtime, &name, &column)?.0)
    }

    pub(in crate::schema) fn parse<'a>(
        &self,
        runtime: &Runtime,
        name: &Value,
        column: &RawColumn<'a>,
    ) -> Result<(FeatureType, Values<'a>)> {
        if !matches!(column.kind(), ValueKind::Text | ValueKind::MixedTime) {
            let numbers = column.to_numbers(runtime)?;
            require!(
                !matches!(column.kind(), ValueKind::Time(_)) || numbers.are_all_missing(),
                "Column {name} held numbers when the model was fitted, and now holds {}.",
                column.kind().to_noun()
            );
            return Ok((FeatureType::Numeric(self.clone()), numbers));
        }
        let entries = Entries::new(runtime, column)?;
        let (decimal_separator, parsed) = self.parse_entries(runtime, name, &entries)?;
        let has_words = self.has_words || parsed.iter().any(|number| number.has_words);
        let numbers = entries.expand(runtime, parsed.iter().map(|it| it.value).collect())?;
        let parser = Self { decimal_separator, has_words, unit: self.unit.clone() };
        Ok((FeatureType::Numeric(parser), Values::F64(numbers.into())))
    }

    /// Parses `entries` with the one decimal separator that fits them all.
    fn parse_entries(
        &self,
        runtime: &Runtime,
        name: &Value,
        entries: &Entries,
    ) -> Result<(Option<DecimalSeparator>, Vec<ParsedNumber>)> {
        let parse_all =
            |separator| entries.parse_all(runtime, |(), value| self.parse_value(value, separator));
        let make_error = |index| make_parse_error(name, &entries.get_value(index));
        if self.decimal_separator.is_some() {
            return Ok((
                self.decimal_separator,
                parse_all(self.decimal_separator)?.map_err(make_error)?,
            ));
        }
        if let Ok(parsed) = parse_all(None)? {
            let has_point =
                |index| entries.get_value(index).as_text().is_some_and(|it| it.contains('.'));
            return Ok(((0..parsed.len()).any(has_point).then_some(Point), parsed));
        }
        let (with_point, with_comma) = match (parse_all(Some(Point))?, parse_all(Some(Comma))?) {
            (Ok(with_point), Ok(with_comma)) => (with_point, with_comma),
            (Ok(parsed), _) => return Ok((Some(Point), parsed)),
            (_, Ok(parsed)) => return Ok((Some(Comma), parsed)),
            (Err(first), Err(second)) => return Err(make_error(first.max(second))),
        };
        let mut differing = (0..with_point.len())
            .filter(|&it| (with_point[it].value - with_comma[it].value).abs() > 0.0);
        let Some(first) = differing.clone().next() else { return Ok((None, with_point)) };
        // Amounts in these currencies are written with a decimal point.
        let implies_point = |index| {
            let value = entries.get_value(index);
            let text = value.to_text();
            clean_text(&text).trim_start_matches(['-', '(']).starts_with(['$', '£', '¥', '₹'])
        };
        require!(
            differing.any(implies_point),
            "Column {name} holds {}, which may mean {} or {}. Convert the column to numbers first.",
            entries.get_value(first),
            with_point[first].value,
            with_comma[first].value
        );
        Ok((Some(Point), with_point))
    }

    /// Without a `separator`, only the notation of programming languages is accepted.
    fn parse_value(
        &self,
        value: &Value,
        separator: Option<DecimalSeparator>,
    ) -> Option<ParsedNumber> {
        if !matches!(value.resolve_alias(), Value::Text(_) | Value::Bytes(_)) {
            let number = value.to_number().filter(|_| !matches!(value.kind(), ValueKind::Time(_)));
            return Some(ParsedNumber { value: number?, has_words: false });
        }
        let parse = |text: &str| {
            let literal = (separator != Some(Comma)).then(|| text.parse().ok()).flatten();
            literal.or_else(|| parse_number(text, separator?))
        };
        let text = value.to_text();
        let text = clean_text(&text);
        if let Some(value) = parse(&text).filter(|value: &f64| !value.is_nan()) {
            return Some(ParsedNumber { value, has_words: false });
        }
        if is_missing_word(&text) {
            return Some(ParsedNumber { value: f64::NAN, has_words: !text.is_empty() });
        }
        let (number, _) = split_unit(&text).filter(|it| !it.1.is_empty() && it.1 == self.unit)?;
        Some(ParsedNumber { value: parse(number)?, has_words: true })
    }

    pub(in crate::schema) fn merge(&mut self, other: &Self) {
        self.decimal_separator = self.decimal_separator.or(other.decimal_separator);
        self.has_words |= other.has_words;
    }

    pub(in crate::schema) fn to_note(&self) -> Option<Note> {
        let text = match self.unit.as_str() {
            "" => "text read as numbers, with words for missing as gaps".into(),
            unit => format!("text read as numbers, in the unit '{unit}'"),
        };
        self.has_words.then(|| Note::new(text, PARSED_TEXT_REMEDY))
    }
}

fn make_parse_error(name: &Value, value: &Value) -> Error {
    Error::Invalid(format!(
        "Column {name} is read as numbers, but holds {value:.60}. Correct that value, make it \
         missing, or list the column in categorical=."
    ))
}

/// Whether most distinct values, other than words for missing, are numbers with or without a unit.
fn is_mostly_amounts(distinct_values: &DistinctValues) -> bool {
    let mut balance = 0;
    for (value, _) in distinct_values.draw_sample(SAMPLE_SIZE) {
        let text = value.to_text();
        let text = clean_text(&text);
        if !is_missing_word_or_dash(&text) {
            balance += if split_unit(&text).is_some() { 1 } else { -1 };
        }
    }
    balance > 0
}

/// Whether `value` is neither blank nor a number with either decimal separator.
pub fn is_non_number(value: &Value) -> bool {
    let text = value.to_text();
    let text = clean_text(&text);
    !is_blank(&text) && !is_number(&text)
}

/// Whether nearly all rows that are not blank or placeholders are numbers.
pub(super) fn looks_like_numbers(distinct_values: &DistinctValues) -> bool {
    // The tolerance absorbs the rounding of the fraction.
    let max_other_fraction = 1.0 - MIN_NUMBER_FRACTION + 1e-9;
    let (number_count, other_count) =
        (distinct_values.number_count, distinct_values.non_number_count);
    number_count > 0.0 && other_count <= max_other_fraction * (number_count + other_count)
}

#[cfg(test)]
mod tests {
    use super::super::testing::{encode_texts, infer_error};
    use super::*;

    #[test]
    fn unit_and_words_for_missing_are_inferred() {
        let (feature_type, numbers) = encode_texts("mass", &["1,5 kg", "2 KGS", "?", "1.000,25kg"]);
        let FeatureType::Numeric(parser) = feature_type else { panic!("expected a numeric type") };
        assert_eq!(
            parser,
            Numeric { decimal_separator: Some(Comma), unit: "kg".into(), has_words: true }
        );
        assert_eq!(numbers, [Some(1.5), Some(2.0), None, Some(1000.25)]);
    }

    #[test]
    fn ambiguous_numbers_are_rejected() {
        assert!(
            infer_error("mass", &["1,200 kg", "3 kg", "4 kg"]).contains("may mean 1200 or 1.2")
        );
        assert!(infer_error("zip", &["1001", "1002", "1003"]).contains("look like numbers"));
    }

    #[test]
    fn names_with_digits_stay_categorical() {
        assert_eq!(encode_texts("network", &["3G", "4G", "5G"]).0.role(), "category");
    }
}
