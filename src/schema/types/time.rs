//! Dates and durations, which are encoded as seconds. Dates may be stored as text.

use serde::{Deserialize, Serialize};

use super::{MAX_GRADE_COUNT, MAX_STRAY_WORD_COUNT, PARSED_TEXT_REMEDY, SAMPLE_SIZE};
use crate::data::Values;
use crate::error::{Error, Result, require};
use crate::parse::dates::DateOrder::{self, DayFirst, MonthFirst};
use crate::parse::dates::{DateParser, ParsedDate, has_date_digits};
use crate::parse::missing::is_missing_word_or_dash;
use crate::parse::normalize::clean_text;
use crate::runtime::Runtime;
use crate::schema::inference::Evidence;
use crate::schema::{FeatureType, Note};
use crate::table::{Entries, RawColumn, TimeKind, Value, ValueKind};

/// The rounding error of a mean, as a fraction of the range of the column.
const MEAN_ROUNDING: f64 = 1.0 / (1_u64 << 44) as f64;

/// The parser of a column of dates or durations.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Time {
    pub kind: TimeKind,
    /// `None` until some text has determined it.
    pub date_order: Option<DateOrder>,
    /// Whether any value was text.
    pub has_text: bool,
    /// Whether all text was in the ISO 8601 form that databases read.
    pub is_iso: bool,
}

impl Time {
    pub fn new(kind: TimeKind) -> Self {
        Self { kind, date_order: None, has_text: false, is_iso: true }
    }

    /// Infers dates from text of which most rows, or all but a few distinct values, are dates.
    pub(in crate::schema) fn infer_from_text(evidence: &Evidence) -> Result<Option<FeatureType>> {
        if !evidence.may_parse_text() {
            return Ok(None);
        }
        let (mut date_count, mut other_count, mut row_balance) = (0, 0, 0.0);
        let mut parser = DateParser::default();
        for (value, row_count) in evidence.summary.distinct_values.draw_sample(SAMPLE_SIZE) {
            let text = value.to_text();
            let text = clean_text(&text);
            let matches = |order| parser.parse(&text, order).is_some();
            if has_date_digits(&text) && [DayFirst, MonthFirst].into_iter().any(matches) {
                (date_count, row_balance) = (date_count + 1, row_balance + row_count);
            } else if !is_missing_word_or_dash(&text) {
                (other_count, row_balance) = (other_count + 1, row_balance - row_count);
            }
        }
        if !(row_balance > 0.0
            || date_count > MAX_GRADE_COUNT && other_count <= MAX_STRAY_WORD_COUNT)
        {
            return Ok(None);
        }
        let column = evidence.build_distinct_column();
        let (time, _) = Self::new(TimeKind::DateTime).parse_text(
            evidence.runtime,
            &evidence.name(),
            &column,
        )?;
        Ok(Some(FeatureType::Time(time)))
    }

    /// The type of a column that is stored as times.
    pub(in crate::schema) fn infer(evidence: &Evidence) -> Result<Option<FeatureType>> {
        require!(
            evidence.summary.kind != ValueKind::MixedTime,
            "Column {} mixes kinds of time, such as dates with and without a time zone, or times \
             and numbers. Give it one type, or list the column in categorical=.",
            evidence.name()
        );
        let ValueKind::Time(kind) = evidence.summary.kind else { return Ok(None) };
        Ok(Some(FeatureType::Time(Self::new(kind))))
    }

    pub(in crate::schema) fn parse<'a>(
        &self,
        runtime: &Runtime,
        name: &Value,
        column: &RawColumn<'a>,
    ) -> Result<(FeatureType, Values<'a>)> {
        let (time, kind, seconds) = match column.kind() {
            ValueKind::Text if self.kind != TimeKind::Duration => {
                let (time, seconds) = self.parse_text(runtime, name, column)?;
                (time.clone(), ValueKind::Time(time.kind), Values::F64(seconds.into()))
            }
            kind => (self.clone(), kind, column.to_numbers(runtime)?),
        };
        let is_missing = |row_index| column.get_value(row_index).to_text().trim().is_empty();
        require!(
            kind == ValueKind::Time(self.kind) || (0..column.row_count()).all(is_missing),
            "Column {name} held {} when the model was fitted, and now holds {}.",
            ValueKind::Time(self.kind).to_noun(),
            kind.to_noun()
        );
        Ok((FeatureType::Time(time), seconds))
    }

    /// Parses `column` with the one order of day and month that fits all its values.
    fn parse_text(
        &self,
        runtime: &Runtime,
        name: &Value,
        column: &RawColumn,
    ) -> Result<(Self, Vec<f64>)> {
        let entries = Entries::new(runtime, column)?;
        let (date_order, dates) = self.parse_entries(runtime, name, &entries)?;
        let find_example = |predicate: fn(&ParsedDate) -> bool| {
            let index = dates.iter().position(|date| !date.seconds.is_nan() && predicate(date));
            index.map(|index| entries.get_value(index))
        };
        if let Some(example) = find_example(|date| date.has_ambiguous_century) {
            return Err(Error::Invalid(format!(
                "Column {name} holds dates such as {example}, whose century is ambiguous. Convert \
                 the column to dates, or write their years in full."
            )));
        }
        let kind = match (find_example(|date| date.has_zone), find_example(|date| !date.has_zone)) {
            (Some(zoned), Some(local)) => {
                return Err(Error::Invalid(format!(
                    "Column {name} mixes dates with and without a time zone, such as {zoned} and \
                     {local}. Give it one type, or list the column in categorical=."
                )));
            }
            (Some(_), None) => TimeKind::Instant,
            (None, Some(_)) => TimeKind::DateTime,
            (None, None) => self.kind,
        };
        let is_iso = self.is_iso && find_example(|date| !date.is_iso).is_none();
        let seconds = entries.expand(runtime, dates.iter().map(|date| date.seconds).collect())?;
        Ok((Self { kind, date_order, has_text: true, is_iso }, seconds))
    }

    fn parse_entries(
        &self,
        runtime: &Runtime,
        name: &Value,
        entries: &Entries,
    ) -> Result<(Option<DateOrder>, Vec<ParsedDate>)> {
        let parse_all =
            |order| entries.parse_all(runtime, |parser, value| parse_value(parser, value, order));
        let make_error = |index| {
            Error::Invalid(format!(
                "Column {name} is read as dates{}, but holds {:.60}. Correct that value, make it \
                 missing, or list the column in categorical=.",
                self.format_order(),
                entries.get_value(index)
            ))
        };
        if let Some(order) = self.date_order {
            return Ok((Some(order), parse_all(order)?.map_err(make_error)?));
        }
        let day_first = match parse_all(DayFirst)? {
            Ok(dates) if !dates.iter().any(|date| date.depends_on_order) => {
                return Ok((None, dates));
            }
            result => result,
        };
        match (day_first, parse_all(MonthFirst)?) {
            (Ok(dates), Ok(others)) => {
                let differs = |&it: &usize| (dates[it].seconds - others[it].seconds).abs() > 0.0;
                let Some(index) = (0..dates.len()).find(differs) else { return Ok((None, dates)) };
                Err(Error::Invalid(format!(
                    "Column {name} holds dates such as {}, which may have the day or the month \
                     first. Convert the column to dates, or write them as year-month-day.",
                    entries.get_value(index)
                )))
            }
            (Ok(dates), _) => Ok((Some(DayFirst), dates)),
            (_, Ok(dates)) => Ok((Some(MonthFirst), dates)),
            (Err(first), Err(second)) => Err(make_error(first.max(second))),
        }
    }

    /// Converts a mean of times that span `range` seconds, rounded to microseconds, to a time.
    pub(in crate::schema) fn decode(&self, seconds: f64, range: f64) -> Value<'static> {
        let integer_seconds = seconds.round();
        let fraction = seconds - integer_seconds;
        let nanoseconds = match fraction {
            _ if fraction.abs() <= MEAN_ROUNDING * range => 0.0,
            _ if self.kind == TimeKind::Duration && seconds.abs() < 1e-3 => {
                (fraction * 1e9).round()
            }
            _ => (fraction * 1e6).round_ties_even() * 1e3,
        };
        Value::Time(
            self.kind,
            (integer_seconds as i64) as i128 * 1_000_000_000 + nanoseconds as i128,
        )
    }

    pub(in crate::schema) fn merge(&mut self, other: &Self) {
        self.date_order = self.date_order.or(other.date_order);
        self.has_text |= other.has_text;
        self.is_iso &= other.is_iso;
    }

    pub(in crate::schema) fn role(&self) -> &'static str {
        if self.kind == TimeKind::Duration { "duration" } else { "date" }
    }

    pub(in crate::schema) fn to_note(&self) -> Option<Note> {
        let text = format!("text read as dates{}", self.format_order());
        self.has_text.then(|| Note::new(text, PARSED_TEXT_REMEDY))
    }

    fn format_order(&self) -> &'static str {
        match self.date_order {
            Some(DayFirst) => ", day first",
            Some(MonthFirst) => ", month first",
            None => "",
        }
    }
}

fn parse_value(parser: &mut DateParser, value: &Value, order: DateOrder) -> Option<ParsedDate> {
    let missing = ParsedDate { seconds: f64::NAN, is_iso: true, ..ParsedDate::default() };
    if let ValueKind::Time(kind @ (TimeKind::DateTime | TimeKind::Instant)) = value.kind() {
        let has_zone = kind == TimeKind::Instant;
        return Some(ParsedDate { seconds: value.to_number()?, has_zone, ..missing });
    }
    let text = value.to_text();
    let text = clean_text(&text);
    parser.parse(&text, order).or_else(|| is_missing_word_or_dash(&text).then_some(missing))
}

/// Returns the seconds of `values`, if they are all dates and have one meaning.
pub fn parse_unambiguous_dates(runtime: &Runtime, values: &[Value]) -> Option<Vec<f64>> {
    let column = RawColumn::from_values(values);
    Some(Time::new(TimeKind::DateTime).parse_text(runtime, &Value::Missing, &column).ok()?.1)
}

#[cfg(test)]
mod tests {
    use super::super::testing::{encode_texts, infer_error};
    use super::*;

    #[test]
    fn one_value_determines_the_order_of_day_and_month() {
        let (feature_type, seconds) = encode_texts("joined", &["01/02/1970", "-", "01/13/1970"]);
        let FeatureType::Time(time) = feature_type else { panic!("expected a time type") };
        assert_eq!((time.date_order, time.is_iso), (Some(MonthFirst), false));
        assert_eq!(seconds, [Some(86_400.0), None, Some(12.0 * 86_400.0)]);
    }

    #[test]
    fn ambiguous_dates_are_rejected() {
        assert!(infer_error("at", &["01/02/2024", "03/04/2024"]).contains("day or the month"));
        assert!(infer_error("at", &["25/12/55", "25/12/99"]).contains("century"));
        assert!(infer_error("at", &["2024-01-05T10:00Z", "2024-01-05"]).contains("time zone"));
    }
}
