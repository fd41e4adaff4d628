//! Dates as text. A date is a day format followed by a time format, both in `strptime` syntax.

use std::ops::RangeInclusive;

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;
use serde::{Deserialize, Serialize};

/// `%Y` also matches fewer than four digits.
const YEARS: RangeInclusive<i16> = 1000..=9999;
/// Without a day, text such as `5501-12` is more likely a code than a month.
const MONTH_ONLY_YEARS: RangeInclusive<i16> = 1800..=2200;
/// `%y` means 1969 to 2068, but from this year on the previous century is as likely.
const FIRST_AMBIGUOUS_YEAR: i16 = 2040;
const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// Day formats that have one meaning. A format comes before any that matches a prefix of it.
#[rustfmt::skip]
const UNAMBIGUOUS_DAYS: [&str; 27] = [
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d",
    "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%B-%Y", "%d/%b/%Y", "%d/%B/%Y", "%d %b, %Y",
    "%d %B, %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y",
    "%Y-%b-%d", "%d-%b-%y", "%d %b %y", "%a, %d %b %Y", "%A, %B %d, %Y", "%A, %d %B %Y",
    "%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%B %Y", "%b-%Y",
];
const DAY_FIRST_DAYS: [&str; 6] =
    ["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d/%m/%y", "%d.%m.%y", "%d-%m-%y"];
const MONTH_FIRST_DAYS: [&str; 6] =
    ["%m/%d/%Y", "%m.%d.%Y", "%m-%d-%Y", "%m/%d/%y", "%m.%d.%y", "%m-%d-%y"];
/// Time formats, and whether a zone may follow each.
#[rustfmt::skip]
const TIMES: [(&str, bool); 10] = [
    ("T%H:%M:%S%.f", true), ("T%H:%M", true), (" %H:%M:%S%.f", true), (" %H:%M", true),
    (", %H:%M:%S%.f", false), (", %H:%M", false),
    (" %I:%M:%S %p", false), (" %I:%M %p", false), (", %I:%M:%S %p", false), (", %I:%M %p", false),
];

/// Which of the day and the month comes first in a date such as `01/02/2024`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum DateOrder {
    /// 1 February.
    DayFirst,
    /// 2 January.
    MonthFirst,
}

/// A date, and the properties of the text that it was parsed from.
#[derive(Clone, Copy, Default)]
pub struct ParsedDate {
    /// Seconds since 1970, in UTC if the text has a zone.
    pub seconds: f64,
    pub has_zone: bool,
    pub depends_on_order: bool,
    pub has_ambiguous_century: bool,
    /// Whether the text is in the ISO 8601 form that databases read.
    pub is_iso: bool,
}

/// Tries the formats of the previous date first, since a column seldom changes format.
#[derive(Default)]
pub struct DateParser {
    day_index: usize,
    time_index: usize,
}

impl DateParser {
    /// Parses `text`, which comes from `clean_text`.
    pub fn parse(&mut self, text: &str, order: DateOrder) -> Option<ParsedDate> {
        if !text.bytes().any(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let ordered_days =
            if order == DateOrder::DayFirst { DAY_FIRST_DAYS } else { MONTH_FIRST_DAYS };
        let day_count = UNAMBIGUOUS_DAYS.len() + ordered_days.len();
        (self.day_index..day_count).chain(0..self.day_index).find_map(|day_index| {
            let ordered_index = day_index.checked_sub(UNAMBIGUOUS_DAYS.len());
            let format =
                ordered_index.map_or_else(|| UNAMBIGUOUS_DAYS[day_index], |it| ordered_days[it]);
            let (date, rest) = parse_day(text, format)?;
            let (time, offset) = self.parse_time(rest)?;
            self.day_index = day_index;
            let local_seconds = date.to_datetime(time).duration_since(EPOCH).as_secs_f64();
            Some(ParsedDate {
                seconds: local_seconds - f64::from(offset.unwrap_or(0)),
                has_zone: offset.is_some(),
                depends_on_order: ordered_index.is_some(),
                has_ambiguous_century: format.ends_with('y') && date.year() >= FIRST_AMBIGUOUS_YEAR,
                is_iso: day_index == 0 && is_iso(text),
            })
        })
    }

    /// Returns the time of day, and its offset from UTC in seconds if it has a zone.
    fn parse_time(&mut self, text: &str) -> Option<(Time, Option<i32>)> {
        if text.is_empty() {
            return Some((Time::midnight(), None));
        }
        (self.time_index..TIMES.len()).chain(0..self.time_index).find_map(|time_index| {
            let (format, allows_zone) = TIMES[time_index];
            let (parts, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
            let offset = match text.get(length..)? {
                "" => None,
                zone => Some(parse_zone(zone).filter(|_| allows_zone)?),
            };
            self.time_index = time_index;
            Some((parts.to_time().ok()?, offset))
        })
    }
}

/// Returns the day with which `text` starts, and the rest of the text.
fn parse_day<'a>(text: &'a str, format: &str) -> Option<(Date, &'a str)> {
    let (parts, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
    let year = parts.year()?;
    let years = if parts.day().is_some() { YEARS } else { MONTH_ONLY_YEARS };
    let date = Date::new(year, parts.month()?, parts.day().unwrap_or(1)).ok()?;
    years.contains(&year).then_some((date, text.get(length..)?))
}

fn parse_zone(text: &str) -> Option<i32> {
    let name = text.trim_start();
    if text == "Z" || name == "UTC" || name == "GMT" {
        return Some(0);
    }
    let parse_offset = |format| BrokenDownTime::parse(format, name).ok()?.offset();
    ["%:::z", "%z"].into_iter().find_map(parse_offset).map(|offset| offset.seconds())
}

/// Removes a prefix that matches `pattern`, in which `9` is a digit, `a` is a letter, `_` is a
/// hyphen or a space, and `~` is a hyphen or a full stop.
fn strip_pattern<'a>(text: &'a [u8], pattern: &[u8]) -> Option<&'a [u8]> {
    let (prefix, rest) = text.split_at_checked(pattern.len())?;
    let is_match = |(&byte, &symbol): (&u8, &u8)| match symbol {
        b'9' => byte.is_ascii_digit(),
        b'a' => byte.is_ascii_alphabetic(),
        b'_' => matches!(byte, b'-' | b' '),
        b'~' => matches!(byte, b'-' | b'.'),
        literal => byte == literal,
    };
    prefix.iter().zip(pattern).all(is_match).then_some(rest)
}

fn is_iso(text: &str) -> bool {
    let Some(time) = strip_pattern(text.as_bytes(), b"9999-99-99") else { return false };
    let Some(rest) = strip_pattern(time, b"T99:99").or(strip_pattern(time, b" 99:99")) else {
        return time.is_empty();
    };
    let mut zone = strip_pattern(rest, b":99.9").or(strip_pattern(rest, b":99")).unwrap_or(rest);
    while let Some(rest) = strip_pattern(zone, b"9") {
        zone = rest;
    }
    let zones: [&[u8]; 4] = [b"", b"Z", b"+99:99", b"-99:99"];
    zones.iter().any(|pattern| strip_pattern(zone, pattern) == Some(&[]))
}

/// Whether `text` has the digits of a date. A version such as `1.2.3` and a term such as `2024-1`
/// match a format, but not this test.
pub fn has_date_digits(text: &str) -> bool {
    let patterns: [&[u8]; 4] = [b"9/9/99", b"9/99/99", b"99~99~99", b"9_aaa_99"];
    (0..text.len()).map(|start| &text.as_bytes()[start..]).any(|rest| {
        strip_pattern(rest, b"9999").is_some_and(|it| !matches!(it, [b'-' | b'/', b'0'..=b'9']))
            || patterns.iter().any(|pattern| strip_pattern(rest, pattern).is_some())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Option<ParsedDate> {
        DateParser::default().parse(text, DateOrder::DayFirst)
    }

    #[test]
    fn formats_give_the_same_instant() {
        let texts = [
            "1970-01-02T14:30",
            "02/01/1970, 14:30:00",
            "2 Jan 1970 2:30 PM",
            "January 2, 1970 14:30 UTC",
            "1970-01-02 16:30:00.0+02:00",
            "02.01.70 09:30 -0500",
        ];
        for text in texts {
            assert_eq!(parse(text).map(|date| date.seconds), Some(138_600.0), "{text}");
        }
    }

    #[test]
    fn properties_of_the_text_are_reported() {
        assert!(parse("2024-03-15 10:00:01.25Z").is_some_and(|date| date.is_iso && date.has_zone));
        assert!(parse("2024-3-15").is_some_and(|date| !date.is_iso && !date.depends_on_order));
        assert!(
            parse("25/12/55").is_some_and(|it| it.has_ambiguous_century && it.depends_on_order)
        );
        assert!(parse("2024-02-30").is_none() && parse("5501-12").is_none());
        assert!(!has_date_digits("1.2.10") && !has_date_digits("2000-1"));
    }
}
