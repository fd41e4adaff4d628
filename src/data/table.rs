//! Numeric and categorical columns, with missing values.

use std::borrow::Cow;

use super::{ROWS_PER_TASK, RobustTransform, apply_transform, check_row_count, invert_transform};
use crate::error::{Result, require};
use crate::runtime::{Runtime, split_range};

/// The code of a missing value. Categories start at 1, and `category_count + 1` means unseen.
pub const MISSING: u32 = 0;

/// A column's numbers, in the most common dataframe types. NaN is a missing value.
#[derive(Clone)]
pub enum Values<'a> {
    /// Single precision.
    F32(&'a [f32]),
    /// Double precision.
    F64(Cow<'a, [f64]>),
    /// 32-bit integers.
    I32(&'a [i32]),
    /// 64-bit integers.
    I64(&'a [i64]),
}

/// A type that [`Values`] can hold.
pub trait NumericValue: Copy {
    /// The nearest `f64`.
    fn to_f64(self) -> f64;
}

macro_rules! impl_numeric_value {
    ($($kind:ty),*) => {$(
        impl NumericValue for $kind {
            #[inline(always)]
            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}
impl_numeric_value!(f32, f64, i32, i64);

/// Evaluates `$body` with `$slice` bound to the inner slice of any element type.
macro_rules! with_values {
    ($values:expr, $slice:ident => $body:expr) => {
        match $values {
            $crate::data::Values::F32($slice) => $body,
            $crate::data::Values::F64($slice) => $body,
            $crate::data::Values::I32($slice) => $body,
            $crate::data::Values::I64($slice) => $body,
        }
    };
}
pub(crate) use with_values;

impl Values<'_> {
    /// The same values, borrowed.
    pub(crate) fn view(&self) -> Values<'_> {
        match self {
            Self::F64(values) => Values::F64(Cow::Borrowed(values)),
            borrowed => borrowed.clone(),
        }
    }

    /// Whether every value is NaN.
    pub(crate) fn are_all_missing(&self) -> bool {
        with_values!(self, values => values.iter().all(|value| value.to_f64().is_nan()))
    }

    /// The number of values.
    pub fn value_count(&self) -> usize {
        with_values!(self, values => values.len())
    }

    /// The number in `row`.
    #[inline(always)]
    pub fn get(&self, row: usize) -> f64 {
        with_values!(self, values => values[row].to_f64())
    }

    /// Fills `out` with the numbers from row `first` on.
    #[inline(always)]
    pub fn read_values(&self, first: usize, out: &mut [f64]) {
        with_values!(self, values => {
            for (value, out) in values[first..][..out.len()].iter().zip(out) {
                *out = value.to_f64();
            }
        });
    }
}

/// A numeric column. Distances use `(value − center) × scale`, with `transform` applied to `value`
/// and `center` first.
#[derive(Clone)]
pub struct NumericColumn<'a> {
    /// The values, in the user's units.
    pub values: Values<'a>,
    /// The column's overall mean, which also replaces missing values in a center.
    pub center: f64,
    /// Scaling and column weight in one factor.
    pub scale: f64,
    /// The transform of the robust scale, if any.
    pub transform: Option<RobustTransform>,
}

impl NumericColumn<'_> {
    /// Converts `value` to the scaled units that distances use.
    pub fn scale_value(&self, value: f64) -> f64 {
        (apply_transform(value, self.transform.as_ref()) - self.origin()) * self.scale
    }

    /// Replaces each of `values` by its transformed offset from `center`, times `factor`.
    #[inline(always)]
    pub fn convert_to_offsets(&self, values: &mut [f64], factor: f64) {
        if let Some(transform) = &self.transform {
            transform.apply_in_place(values);
        }
        let origin = self.origin();
        for value in values {
            *value = (*value - origin) * factor;
        }
    }

    /// Returns the value whose transformed offset from `center` is `offset`.
    pub fn offset_to_value(&self, offset: f64) -> f64 {
        invert_transform(self.origin() + offset, self.transform.as_ref())
    }

    #[inline(always)]
    fn origin(&self) -> f64 {
        apply_transform(self.center, self.transform.as_ref())
    }
}

/// Category codes, in the narrowest type that the category count allows.
#[derive(Clone, Debug, PartialEq)]
pub enum Codes<'a> {
    /// At most 254 categories.
    Bytes(Cow<'a, [u8]>),
    /// Any number of categories.
    Words(Cow<'a, [u32]>),
}

impl Codes<'_> {
    /// Maximum number of categories whose codes fit in a byte with the missing and unseen codes.
    pub const MAX_BYTE_CATEGORIES: usize = 254;

    /// The number of codes.
    pub fn value_count(&self) -> usize {
        match self {
            Self::Bytes(codes) => codes.len(),
            Self::Words(codes) => codes.len(),
        }
    }

    /// The code in `row`.
    #[inline(always)]
    pub fn get(&self, row: usize) -> u32 {
        match self {
            Self::Bytes(codes) => codes[row].into(),
            Self::Words(codes) => codes[row],
        }
    }

    /// Converts to the narrowest type for `category_count`, with one code for all unseen values.
    pub(crate) fn with_category_count(&self, category_count: usize) -> Codes<'_> {
        let unseen = category_count as u32 + 1;
        let clamped = (0..self.value_count()).map(|row| self.get(row).min(unseen));
        match (self, category_count <= Self::MAX_BYTE_CATEGORIES) {
            (Self::Bytes(codes), true) if u32::from(find_max_code(codes)) <= unseen => {
                Codes::Bytes(Cow::Borrowed(codes))
            }
            (Self::Words(codes), false) if find_max_code(codes) <= unseen => {
                Codes::Words(Cow::Borrowed(codes))
            }
            (_, true) => Codes::Bytes(clamped.map(|code| code as u8).collect()),
            (_, false) => Codes::Words(clamped.collect()),
        }
    }

    /// Returns `mapping[code]` for each row, in the narrowest type for `category_count`.
    pub(crate) fn remap(&self, mapping: &[u32], category_count: usize) -> Codes<'static> {
        let is_narrow = category_count <= Self::MAX_BYTE_CATEGORIES;
        let mapped = (0..self.value_count()).map(|row| mapping[self.get(row) as usize]);
        match self {
            Self::Bytes(codes)
                if is_narrow && mapping.iter().copied().eq(0..mapping.len() as u32) =>
            {
                Codes::Bytes(codes.to_vec().into())
            }
            Self::Bytes(codes) if is_narrow => {
                let mut table = [0; 256];
                table.iter_mut().zip(mapping).for_each(|(byte, &code)| *byte = code as u8);
                Codes::Bytes(codes.iter().map(|&code| table[usize::from(code)]).collect())
            }
            _ if is_narrow => Codes::Bytes(mapped.map(|code| code as u8).collect()),
            _ => Codes::Words(mapped.collect()),
        }
    }

    fn select_rows(&self, rows: &[usize]) -> Codes<'static> {
        match self {
            Self::Bytes(codes) => Codes::Bytes(rows.iter().map(|&row| codes[row]).collect()),
            Self::Words(codes) => Codes::Words(rows.iter().map(|&row| codes[row]).collect()),
        }
    }
}

fn find_max_code<T: Copy + Ord + Default>(codes: &[T]) -> T {
    codes.iter().fold(T::default(), |maximum, &code| maximum.max(code))
}

/// A categorical column.
#[derive(Clone)]
pub struct CategoricalColumn<'a> {
    /// The code of each row.
    pub codes: Codes<'a>,
    /// The number of known categories.
    pub category_count: u32,
    /// The overall mode, which replaces missing values in a center.
    pub mode: u32,
    /// The cost of one mismatch.
    pub weight: f64,
}

/// Numeric and categorical columns of equal length.
#[derive(Clone)]
pub struct Table<'a> {
    row_count: usize,
    numbers: Vec<NumericColumn<'a>>,
    categories: Vec<CategoricalColumn<'a>>,
}

impl<'a> Table<'a> {
    /// Checks that every column has `row_count` values.
    pub fn new(
        row_count: usize,
        numbers: Vec<NumericColumn<'a>>,
        categories: Vec<CategoricalColumn<'a>>,
    ) -> Result<Self> {
        check_row_count(row_count)?;
        let has_equal_lengths =
            numbers.iter().all(|column| column.values.value_count() == row_count)
                && categories.iter().all(|column| column.codes.value_count() == row_count);
        require!(
            has_equal_lengths,
            "The columns of X differ in length: each must have {row_count} values."
        );
        Ok(Self { row_count, numbers, categories })
    }

    /// The number of rows.
    pub fn row_count(&self) -> usize {
        self.row_count
    }

    /// The numeric columns.
    pub fn numbers(&self) -> &[NumericColumn<'a>] {
        &self.numbers
    }

    /// The categorical columns.
    pub fn categories(&self) -> &[CategoricalColumn<'a>] {
        &self.categories
    }

    /// Returns the rows whose values are all missing or unseen.
    pub fn find_all_missing_rows(&self, runtime: &Runtime) -> Result<Vec<usize>> {
        let parts = runtime.map(split_range(self.row_count, ROWS_PER_TASK), |part| {
            // Fast path: if the first column is complete, as is usual, no row is all missing.
            let is_complete = match (self.numbers.first(), self.categories.first()) {
                (Some(column), _) => with_values!(&column.values, values => {
                    values[part.clone()].iter().fold(true, |all, value| all & !value.to_f64().is_nan())
                }),
                (None, Some(CategoricalColumn { codes: Codes::Bytes(codes), category_count, .. })) => {
                    let known = 1..=*category_count as u8;
                    codes[part.clone()].iter().fold(true, |all, code| all & known.contains(code))
                }
                _ => false,
            };
            let rows = if is_complete { 0..0 } else { part };
            Ok(Vec::from_iter(rows.filter(|&row| self.is_all_missing(row))))
        })?;
        Ok(parts.concat())
    }

    fn is_all_missing(&self, row: usize) -> bool {
        let unknown = |column: &CategoricalColumn| {
            !(1..=column.category_count).contains(&column.codes.get(row))
        };
        self.numbers.iter().all(|column| column.values.get(row).is_nan())
            && self.categories.iter().all(unknown)
    }

    /// Copies the given `rows`.
    pub fn select_rows(&self, runtime: &Runtime, rows: &[usize]) -> Result<Table<'static>> {
        let value_count = rows.len() * (self.numbers.len() + self.categories.len());
        let runtime = &runtime.with_parallelism(value_count >= ROWS_PER_TASK);
        let numbers = runtime.map(&self.numbers, |column| {
            let values = runtime.build_vec(rows.len(), |index| column.values.get(rows[index]))?;
            Ok(NumericColumn { values: Values::F64(values.into()), ..*column })
        })?;
        let categories = runtime.map(&self.categories, |column| {
            Ok(CategoricalColumn { codes: column.codes.select_rows(rows), ..*column })
        })?;
        Ok(Table { row_count: rows.len(), numbers, categories })
    }
}
