//! One value of a column, and the equality that defines a category.

use std::borrow::Cow;
use std::fmt::{self, Display, Formatter};
use std::hash::{Hash, Hasher};

use jiff::SignedDuration;
use jiff::civil::DateTime;
use serde::{Deserialize, Serialize};

use super::Object;

/// The length of a day.
pub const NANOSECONDS_PER_DAY: i128 = 86_400_000_000_000;
/// A decimal of at most this many digits is equal to the nearest `f64`, which determines it.
const FLOAT_DIGITS: u32 = 15;

/// What a count of nanoseconds or seconds measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TimeKind {
    /// A date and time without a time zone, counted from 1970-01-01.
    DateTime,
    /// A date and time with a time zone, counted from 1970-01-01 UTC.
    Instant,
    /// A length of time.
    Duration,
}

/// The type of a value, or the common type of several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum ValueKind {
    /// Every value is missing.
    #[default]
    Missing,
    /// Booleans.
    Boolean,
    /// Integers, floats and decimals, possibly with booleans.
    Number,
    /// Times of one kind.
    Time(TimeKind),
    /// Times of several kinds, or times and numbers.
    MixedTime,
    /// Text, bytes or objects, possibly with values of any other kind.
    Text,
}

impl ValueKind {
    /// Returns the common kind of `self` and `other`.
    pub(crate) fn merge(self, other: Self) -> Self {
        match (self, other) {
            (Self::Missing, kind) | (kind, Self::Missing) => kind,
            _ if self == other => self,
            (Self::Text, _) | (_, Self::Text) => Self::Text,
            (Self::Boolean | Self::Number, Self::Boolean | Self::Number) => Self::Number,
            _ => Self::MixedTime,
        }
    }

    /// The plural noun for error messages.
    pub(crate) fn to_noun(self) -> &'static str {
        match self {
            Self::Missing | Self::Boolean | Self::Number => "numbers",
            Self::Time(TimeKind::DateTime) => "dates",
            Self::Time(TimeKind::Instant) => "dates with a time zone",
            Self::Time(TimeKind::Duration) => "durations",
            Self::MixedTime => "several kinds of time",
            Self::Text => "text",
        }
    }
}

/// A value of a raw column, a category, or the name of a column.
///
/// Numbers of any type are equal if their values are, with `true` as 1. A date equals its midnight.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Value<'a> {
    /// A missing value.
    #[default]
    Missing,
    /// A boolean.
    Boolean(bool),
    /// An integer.
    Integer(i128),
    /// A float other than NaN. `Value::from` converts NaN to `Missing`.
    Float(f64),
    /// An unscaled integer and a scale: the integer ÷ 10^scale.
    Decimal(i128, i8),
    /// Text.
    Text(Cow<'a, str>),
    /// Bytes.
    Bytes(Cow<'a, [u8]>),
    /// Days since 1970-01-01.
    Date(i64),
    /// Nanoseconds.
    Time(TimeKind, i128),
    /// An object of the host language.
    Object(Object),
    /// A category that a stored model omits. It is matched by its hash, if it has one.
    Redacted(Option<u64>),
}

/// The canonical form in which values are compared and hashed.
#[derive(PartialEq, Eq, Hash)]
enum Key<'a> {
    Missing,
    Integer(i128),
    Float(u64),
    Decimal(i128, i8),
    Text(&'a str),
    Bytes(&'a [u8]),
    Time(TimeKind, i128),
    Object(&'a Object),
    Redacted(Option<u64>),
}

impl Value<'_> {
    /// Copies any borrowed text or bytes.
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Missing => Value::Missing,
            Self::Boolean(value) => Value::Boolean(value),
            Self::Integer(value) => Value::Integer(value),
            Self::Float(value) => Value::Float(value),
            Self::Decimal(unscaled, scale) => Value::Decimal(unscaled, scale),
            Self::Text(text) => Value::Text(text.into_owned().into()),
            Self::Bytes(bytes) => Value::Bytes(bytes.into_owned().into()),
            Self::Date(days) => Value::Date(days),
            Self::Time(kind, nanoseconds) => Value::Time(kind, nanoseconds),
            Self::Object(object) => Value::Object(object),
            Self::Redacted(hash) => Value::Redacted(hash),
        }
    }

    /// The same value, borrowed.
    pub(crate) fn view(&self) -> Value<'_> {
        match self {
            Self::Text(text) => Value::Text(Cow::Borrowed(text)),
            Self::Bytes(bytes) => Value::Bytes(Cow::Borrowed(bytes)),
            other => other.clone(),
        }
    }

    /// The value itself, or the built-in value that an object is equal to.
    pub(crate) fn resolve_alias(&self) -> &Self {
        if let Self::Object(object) = self { object.alias().unwrap_or(self) } else { self }
    }

    /// Whether the value is missing.
    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Missing)
    }

    /// The type of the value.
    pub(crate) fn kind(&self) -> ValueKind {
        match self.resolve_alias() {
            Self::Missing | Self::Redacted(_) => ValueKind::Missing,
            Self::Boolean(_) => ValueKind::Boolean,
            Self::Integer(_) | Self::Float(_) | Self::Decimal(..) => ValueKind::Number,
            Self::Date(_) => ValueKind::Time(TimeKind::DateTime),
            Self::Time(kind, _) => ValueKind::Time(*kind),
            Self::Object(object) if object.number().is_some() => ValueKind::Number,
            Self::Text(_) | Self::Bytes(_) | Self::Object(_) => ValueKind::Text,
        }
    }

    /// The number, the seconds of a time, or NaN for a missing value. Text is not parsed.
    pub(crate) fn to_number(&self) -> Option<f64> {
        Some(match *self.resolve_alias() {
            Self::Missing | Self::Redacted(_) => f64::NAN,
            Self::Boolean(value) => value.into(),
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
            Self::Decimal(unscaled, scale) => convert_decimal(unscaled, scale),
            Self::Date(days) => days as f64 * 86_400.0,
            // Microseconds fit the 53 bits of a float, so this quotient is rounded only once.
            Self::Time(_, nanoseconds) if nanoseconds % 1000 == 0 => {
                (nanoseconds / 1000) as f64 / 1e6
            }
            Self::Time(_, nanoseconds) => nanoseconds as f64 / 1e9,
            Self::Object(ref object) => return object.number(),
            Self::Text(_) | Self::Bytes(_) => return None,
        })
    }

    /// The value as an integer, if it equals one.
    pub(crate) fn to_integer(&self) -> Option<i128> {
        if let Key::Integer(integer) = self.to_key() { Some(integer) } else { None }
    }

    /// The text, if the value is text.
    pub(crate) fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self.resolve_alias() { Some(text) } else { None }
    }

    /// The value as unquoted text, which is empty for a missing value. Bytes are read as UTF-8.
    pub(crate) fn to_text(&self) -> Cow<'_, str> {
        match self.resolve_alias() {
            Self::Missing | Self::Redacted(_) => "".into(),
            Self::Text(text) => Cow::Borrowed(text),
            Self::Bytes(bytes) => String::from_utf8_lossy(bytes),
            other => other.to_string().into(),
        }
    }

    /// Orders two texts, or two numbers or times of one kind.
    pub(crate) fn compare(&self, other: &Value) -> Option<std::cmp::Ordering> {
        match self.as_text().zip(other.as_text()) {
            Some((text, other_text)) => Some(text.cmp(other_text)),
            None if self.kind() == other.kind() => {
                self.to_number()?.partial_cmp(&other.to_number()?)
            }
            None => None,
        }
    }

    fn to_key(&self) -> Key<'_> {
        match *self.resolve_alias() {
            Self::Missing => Key::Missing,
            Self::Boolean(value) => Key::Integer(value.into()),
            Self::Integer(value) => Key::Integer(value),
            Self::Float(value) => make_float_key(value),
            Self::Decimal(unscaled, scale) => make_decimal_key(unscaled, scale),
            Self::Text(ref text) => Key::Text(text),
            Self::Bytes(ref bytes) => Key::Bytes(bytes),
            Self::Date(days) => {
                Key::Time(TimeKind::DateTime, i128::from(days) * NANOSECONDS_PER_DAY)
            }
            Self::Time(kind, nanoseconds) => Key::Time(kind, nanoseconds),
            Self::Object(ref object) => Key::Object(object),
            Self::Redacted(hash) => Key::Redacted(hash),
        }
    }
}

fn make_float_key(value: f64) -> Key<'static> {
    let is_integer = value == value.trunc() && value.abs() < i128::MAX as f64;
    if is_integer { Key::Integer(value as i128) } else { Key::Float(value.to_bits()) }
}

fn make_decimal_key(mut unscaled: i128, mut scale: i8) -> Key<'static> {
    while scale > 0 && unscaled % 10 == 0 {
        (unscaled, scale) = (unscaled / 10, scale - 1);
    }
    match scale {
        0 => Key::Integer(unscaled),
        _ if unscaled.unsigned_abs() < 10_u128.pow(FLOAT_DIGITS) => {
            make_float_key(convert_decimal(unscaled, scale))
        }
        _ => Key::Decimal(unscaled, scale),
    }
}

/// Returns the float that is nearest to `unscaled` ÷ 10^`scale`.
pub(super) fn convert_decimal(unscaled: i128, scale: i8) -> f64 {
    // In this range both operands are exact, so the quotient is correctly rounded.
    if unscaled.unsigned_abs() < 1 << 53 && (0..=18).contains(&scale) {
        return unscaled as i64 as f64 / 10_i64.pow(scale as u32) as f64;
    }
    format!("{unscaled}e{}", -i32::from(scale)).parse().unwrap_or(f64::NAN)
}

impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.to_key() == other.to_key()
    }
}

impl Eq for Value<'_> {}

impl Hash for Value<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.to_key().hash(state);
    }
}

impl From<f64> for Value<'_> {
    fn from(value: f64) -> Self {
        if value.is_nan() { Self::Missing } else { Self::Float(value) }
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

/// Formats the value for messages, with text in quotes.
impl Display for Value<'_> {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        match *self {
            Self::Missing | Self::Redacted(_) => formatter.pad("None"),
            Self::Boolean(value) => formatter.pad(if value { "True" } else { "False" }),
            Self::Integer(value) => formatter.pad(&value.to_string()),
            Self::Float(value) => formatter.pad(&format_python_float(value)),
            Self::Decimal(unscaled, scale) => {
                formatter.pad(&format_python_float(convert_decimal(unscaled, scale)))
            }
            Self::Text(_) | Self::Bytes(_) => {
                let mut quoted = String::from('\'');
                for character in self.to_text().chars() {
                    match character.is_control() {
                        true => quoted.extend(character.escape_debug()),
                        false => quoted.push(character),
                    }
                }
                formatter.pad(&(quoted + "'"))
            }
            Self::Date(days) => {
                let text = format_datetime(i128::from(days) * NANOSECONDS_PER_DAY);
                formatter.pad(text.trim_end_matches("T00:00:00"))
            }
            Self::Time(TimeKind::DateTime, nanoseconds) => {
                formatter.pad(&format_datetime(nanoseconds))
            }
            Self::Time(TimeKind::Instant, nanoseconds) => {
                formatter.pad(&(format_datetime(nanoseconds) + "Z"))
            }
            Self::Time(TimeKind::Duration, nanoseconds) => {
                formatter.pad(&format!("{} seconds", nanoseconds as f64 / 1e9))
            }
            Self::Object(ref object) => formatter.pad(&object.host().format_ascii()),
        }
    }
}

fn format_datetime(nanoseconds: i128) -> String {
    let epoch = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
    SignedDuration::try_from_nanos_i128(nanoseconds)
        .and_then(|duration| epoch.checked_add(duration).ok())
        .map_or_else(|| format!("{nanoseconds} ns after 1970"), |datetime| datetime.to_string())
}

/// Formats `value` as Python's `repr` does: the exponent has a sign and at least two digits.
pub fn format_python_float(value: f64) -> String {
    let text = format!("{value:?}");
    match text.split_once('e').and_then(|(digits, power)| Some((digits, power.parse().ok()?))) {
        Some::<(_, i32)>((digits, power)) => format!("{digits}e{power:+03}"),
        None => text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_different_types_are_equal() {
        for value in [Value::Boolean(true), Value::Float(1.0), Value::Decimal(100, 2)] {
            assert_eq!(value, Value::Integer(1));
        }
        assert_eq!(Value::Decimal(10, 2), Value::Float(0.1));
        assert_eq!(Value::Float(-0.0), Value::Integer(0));
        assert_ne!(Value::from("1"), Value::Integer(1));
        assert_ne!(Value::Integer((1 << 60) + 1), Value::Float((1_u64 << 60) as f64));
        assert_ne!(Value::Decimal(10_i128.pow(20) + 1, 2), Value::Decimal(10_i128.pow(20) + 2, 2));
    }

    #[test]
    fn date_equals_its_midnight_without_a_zone() {
        assert_eq!(Value::Date(2), Value::Time(TimeKind::DateTime, 2 * NANOSECONDS_PER_DAY));
        assert_ne!(Value::Date(2), Value::Time(TimeKind::Instant, 2 * NANOSECONDS_PER_DAY));
    }

    #[test]
    fn floats_are_formatted_as_in_python() {
        let actual = [0.1, 1e-4, 1e-5, 1.5e-7, 1e15, 1e16, -2.5e300].map(format_python_float);
        let expected =
            ["0.1", "0.0001", "1e-05", "1.5e-07", "1000000000000000.0", "1e+16", "-2.5e+300"];
        assert_eq!(actual, expected);
    }
}
