//! A column of fixed-size values, in the layouts of NumPy and Arrow.

use std::borrow::Cow;

use bytemuck::{Pod, pod_read_unaligned};

use super::value::convert_decimal;
use super::{NANOSECONDS_PER_DAY, Strided, TimeKind, Value, ValueKind};
use crate::data::Values;
use crate::error::{Result, require_memory};
use crate::runtime::Runtime;

const NANOSECONDS_PER_SECOND: i64 = 1_000_000_000;

/// The type of the values in a [`FixedArray`]. Their size is that of its items.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FixedType {
    /// One byte, 0 or 1.
    Boolean,
    /// Signed integers.
    Signed,
    /// Unsigned integers.
    Unsigned,
    /// Floats of 2, 4 or 8 bytes.
    Float,
    /// Signed integers with this many decimal places.
    Decimal(i8),
    /// Signed counts of a unit of this many nanoseconds, at midnight.
    Date(i64),
    /// Signed counts of a unit of this many nanoseconds. The lowest `i64` is missing.
    Time(TimeKind, i64),
    /// UTF-32 text, padded with zeros.
    Text,
    /// Bytes, padded with zeros.
    Bytes,
}

/// Fixed-size values, with an optional mask of missing values.
pub struct FixedArray<'a> {
    fixed_type: FixedType,
    items: Strided<'a>,
    /// Empty if no value is masked.
    mask: &'a [bool],
}

impl<'a> FixedArray<'a> {
    /// Views `items` as values of `fixed_type`. `mask` is empty, or true for each missing value.
    pub fn new(fixed_type: FixedType, items: Strided<'a>, mask: &'a [bool]) -> Self {
        Self { fixed_type, items, mask }
    }

    pub(super) fn items(&self) -> Strided<'a> {
        self.items
    }

    pub(super) fn mask(&self) -> &'a [bool] {
        self.mask
    }

    pub(super) fn kind(&self) -> ValueKind {
        match self.fixed_type {
            FixedType::Boolean => ValueKind::Boolean,
            FixedType::Date(_) => ValueKind::Time(TimeKind::DateTime),
            FixedType::Time(kind, _) => ValueKind::Time(kind),
            FixedType::Text | FixedType::Bytes => ValueKind::Text,
            _ => ValueKind::Number,
        }
    }

    /// The name of the NumPy type that holds these values exactly.
    pub(super) fn type_name(&self) -> Cow<'static, str> {
        let bit_count = 8 * self.items.item_size();
        let format_time = |name: &str, unit: i64| match unit {
            1 => format!("{name}[ns]").into(),
            1_000 => format!("{name}[us]").into(),
            1_000_000 => format!("{name}[ms]").into(),
            _ => format!("{name}[s]").into(),
        };
        match self.fixed_type {
            FixedType::Boolean => "bool".into(),
            FixedType::Signed => format!("int{bit_count}").into(),
            FixedType::Unsigned => format!("uint{bit_count}").into(),
            FixedType::Float => format!("float{bit_count}").into(),
            FixedType::Date(_) => "datetime64[D]".into(),
            FixedType::Time(TimeKind::DateTime, unit) => format_time("datetime64", unit),
            FixedType::Time(TimeKind::Duration, unit) => format_time("timedelta64", unit),
            FixedType::Text => "str".into(),
            FixedType::Bytes => "bytes".into(),
            FixedType::Decimal(_) | FixedType::Time(TimeKind::Instant, _) => "object".into(),
        }
    }

    pub(super) fn get_value(&self, row_index: usize) -> Value<'a> {
        if self.mask.get(row_index) == Some(&true) {
            return Value::Missing;
        }
        let bytes = self.items.get(row_index);
        match self.fixed_type {
            FixedType::Boolean => Value::Boolean(bytes[0] != 0),
            FixedType::Signed => Value::Integer(read_signed(bytes)),
            FixedType::Unsigned => {
                Value::Integer(read_signed(bytes) & ((1 << (8 * bytes.len())) - 1))
            }
            FixedType::Float => Value::from(match bytes.len() {
                2 => half::f16::from_bits(pod_read_unaligned(bytes)).to_f64(),
                4 => f64::from(pod_read_unaligned::<f32>(bytes)),
                _ => pod_read_unaligned(bytes),
            }),
            FixedType::Decimal(scale) => Value::Decimal(read_signed(bytes), scale),
            FixedType::Date(_) | FixedType::Time(..)
                if read_signed(bytes) == i128::from(i64::MIN) =>
            {
                Value::Missing
            }
            FixedType::Date(unit) => {
                let nanoseconds = read_signed(bytes) * i128::from(unit);
                Value::Date(nanoseconds.div_euclid(NANOSECONDS_PER_DAY) as i64)
            }
            FixedType::Time(kind, unit) => Value::Time(kind, read_signed(bytes) * i128::from(unit)),
            FixedType::Text => {
                let decode = |unit: &[u8; 4]| {
                    char::from_u32(u32::from_ne_bytes(*unit)).unwrap_or(char::REPLACEMENT_CHARACTER)
                };
                let mut text: String = bytes.as_chunks().0.iter().map(decode).collect();
                text.truncate(text.trim_end_matches('\0').len());
                Value::Text(text.into())
            }
            FixedType::Bytes => {
                let length = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
                Value::Bytes(bytes[..length].into())
            }
        }
    }

    /// Returns the numbers or seconds, with NaN for missing values. It borrows them if it can.
    pub(super) fn to_numbers(&self, runtime: &Runtime) -> Result<Values<'a>> {
        let item_size = self.items.item_size();
        let borrowed = match (self.fixed_type, item_size) {
            _ if !self.mask.is_empty() => None,
            (FixedType::Float, 4) => self.items.as_slice().map(Values::F32),
            (FixedType::Float, 8) => self.items.as_slice().map(|all| Values::F64(all.into())),
            (FixedType::Signed, 4) => self.items.as_slice().map(Values::I32),
            (FixedType::Signed, 8) => self.items.as_slice().map(Values::I64),
            _ => None,
        };
        if let Some(values) = borrowed {
            return Ok(values);
        }
        require_memory(self.items.row_count().saturating_mul(size_of::<f64>()))?;
        let mut numbers = match (self.fixed_type, item_size) {
            (FixedType::Float, 8) => self.convert(runtime, |value: f64| value),
            (FixedType::Float, 4) => self.convert(runtime, |value: f32| value.into()),
            (FixedType::Signed, 8) => self.convert(runtime, |value: i64| value as f64),
            (FixedType::Boolean, _) => self.convert(runtime, |value: u8| (value != 0).into()),
            (FixedType::Unsigned, 1) => self.convert(runtime, |value: u8| value.into()),
            (FixedType::Decimal(scale), 16) => {
                self.convert(runtime, |value: i128| convert_decimal(value, scale))
            }
            (FixedType::Time(_, unit) | FixedType::Date(unit), _) => {
                // One of the two is 1, so the result is rounded only once.
                let factor = (unit / NANOSECONDS_PER_SECOND).max(1) as f64;
                let divisor = (NANOSECONDS_PER_SECOND / unit).max(1) as f64;
                runtime.build_vec(self.items.row_count(), |row_index| {
                    match read_signed(self.items.get(row_index)) as i64 {
                        i64::MIN => f64::NAN,
                        count => count as f64 * factor / divisor,
                    }
                })
            }
            (FixedType::Signed, _) => runtime.build_vec(self.items.row_count(), |row_index| {
                read_signed(self.items.get(row_index)) as i64 as f64
            }),
            _ => runtime.build_vec(self.items.row_count(), |row_index| {
                self.get_value(row_index).to_number().unwrap_or(f64::NAN)
            }),
        }?;
        for (number, &is_masked) in numbers.iter_mut().zip(self.mask) {
            *number = if is_masked { f64::NAN } else { *number };
        }
        Ok(Values::F64(numbers.into()))
    }

    fn convert<T: Pod>(
        &self,
        runtime: &Runtime,
        to_f64: impl Fn(T) -> f64 + Sync,
    ) -> Result<Vec<f64>> {
        let items = self.items;
        runtime.build_vec(items.row_count(), |index| to_f64(pod_read_unaligned(items.get(index))))
    }
}

#[inline(always)]
fn read_signed(bytes: &[u8]) -> i128 {
    match bytes.len() {
        1 => pod_read_unaligned::<i8>(bytes).into(),
        2 => pod_read_unaligned::<i16>(bytes).into(),
        4 => pod_read_unaligned::<i32>(bytes).into(),
        8 => pod_read_unaligned::<i64>(bytes).into(),
        _ => pod_read_unaligned(bytes),
    }
}
