//! One column in any storage, read as values, as numbers or as a factorization.

use std::borrow::Cow;

use once_cell::race::OnceBox;
use rustc_hash::{FxHashMap, FxHashSet};

use super::texts::Texts;
use super::{Factorization, FixedArray, FixedType, Keys, Strided, Value, ValueKind, factorize};
use crate::centers::table::compute_category_weights;
use crate::data::{Codes, MISSING, Values, Weights};
use crate::error::Result;
use crate::runtime::Runtime;

/// The number of evenly spaced rows that decide whether factorizing a long column pays.
const PROBE_ROW_COUNT: usize = 4096;

enum Storage<'a> {
    Fixed(FixedArray<'a>),
    Texts(Texts<'a>),
    Values(Cow<'a, [Value<'a>]>),
    /// An index into the dictionary for each row. A negative index is a missing value.
    Indexed {
        indices: FixedArray<'a>,
        dictionary: Box<RawColumn<'a>>,
    },
}

/// A column of values that are not yet parsed or encoded.
pub struct RawColumn<'a> {
    storage: Storage<'a>,
    kind: ValueKind,
    is_categorical: bool,
    /// Whether fixed-size values were objects in the caller's container.
    has_object_type: bool,
    /// For an ordered categorical type, each distinct order that a chunk declares.
    orders: Vec<Vec<Value<'static>>>,
    factorization: OnceBox<Factorization>,
    row_counts: OnceBox<Vec<f64>>,
}

impl<'a> RawColumn<'a> {
    fn new(storage: Storage<'a>, kind: ValueKind) -> Self {
        let (factorization, row_counts) = (OnceBox::new(), OnceBox::new());
        Self {
            storage,
            kind,
            is_categorical: false,
            has_object_type: false,
            orders: Vec::new(),
            factorization,
            row_counts,
        }
    }

    /// Creates a column of `values`, which may have different types.
    pub fn from_values(values: impl Into<Cow<'a, [Value<'a>]>>) -> Self {
        let values = values.into();
        let kind = values.iter().map(Value::kind).fold(ValueKind::Missing, ValueKind::merge);
        Self::new(Storage::Values(values), kind)
    }

    /// Borrows a column of `numbers`, in which NaN is a missing value.
    pub fn from_numbers(numbers: &'a [f64]) -> Self {
        Self::from_array(FixedArray::new(FixedType::Float, Strided::from_slice(numbers), &[]))
    }

    pub(crate) fn from_array(array: FixedArray<'a>) -> Self {
        let kind = array.kind();
        Self::new(Storage::Fixed(array), kind)
    }

    pub(super) fn from_texts(texts: Texts<'a>) -> Self {
        Self::new(Storage::Texts(texts), ValueKind::Text)
    }

    /// Creates the column `dictionary[indices]`. A negative index is a missing value.
    pub(crate) fn from_indices(indices: FixedArray<'a>, dictionary: Self) -> Self {
        let kind = dictionary.kind;
        Self::new(Storage::Indexed { indices, dictionary: dictionary.into() }, kind)
    }

    /// Declares a categorical type. Each of `orders` lists categories from low to high.
    pub fn with_categorical_type(self, orders: Vec<Vec<Value<'static>>>) -> Self {
        Self { is_categorical: true, orders, ..self }
    }

    pub(crate) fn with_object_type(self) -> Self {
        Self { has_object_type: true, ..self }
    }

    /// The number of rows.
    pub fn row_count(&self) -> usize {
        match &self.storage {
            Storage::Fixed(array) | Storage::Indexed { indices: array, .. } => {
                array.items().row_count()
            }
            Storage::Texts(texts) => texts.row_count(),
            Storage::Values(values) => values.len(),
        }
    }

    /// The common type of the values.
    pub(crate) fn kind(&self) -> ValueKind {
        self.kind
    }

    /// Whether the column has a categorical type.
    pub(crate) fn is_categorical(&self) -> bool {
        self.is_categorical
    }

    pub(crate) fn orders(&self) -> &[Vec<Value<'static>>] {
        &self.orders
    }

    /// The name of the NumPy type that holds the values exactly.
    pub(crate) fn type_name(&self) -> Cow<'static, str> {
        match &self.storage {
            Storage::Fixed(array) if !self.has_object_type => array.type_name(),
            _ => "object".into(),
        }
    }

    pub(crate) fn get_value(&self, row_index: usize) -> Value<'_> {
        match &self.storage {
            Storage::Fixed(array) => array.get_value(row_index),
            Storage::Texts(texts) => texts
                .get(row_index)
                .map_or(Value::Missing, |bytes| Value::Text(String::from_utf8_lossy(bytes))),
            Storage::Values(values) => values[row_index].view(),
            Storage::Indexed { indices, dictionary } => match indices.get_value(row_index) {
                Value::Integer(index) if (0..dictionary.row_count() as i128).contains(&index) => {
                    dictionary.get_value(index as usize)
                }
                _ => Value::Missing,
            },
        }
    }

    /// Returns the numbers or seconds, with NaN for missing values and for text.
    pub(crate) fn to_numbers(&self, runtime: &Runtime) -> Result<Values<'a>> {
        if let Storage::Fixed(array) = &self.storage {
            return array.to_numbers(runtime);
        }
        if let Storage::Indexed { indices, dictionary } = &self.storage
            && let (Some(indices), []) = (indices.items().as_slice::<i32>(), indices.mask())
        {
            let to_number = |index| dictionary.get_value(index).to_number().unwrap_or(f64::NAN);
            let numbers = runtime.build_vec(dictionary.row_count(), to_number)?;
            let get_number =
                |it: usize| numbers.get(indices[it] as usize).copied().unwrap_or(f64::NAN);
            return Ok(Values::F64(runtime.build_vec(indices.len(), get_number)?.into()));
        }
        let to_number = |row_index| self.get_value(row_index).to_number().unwrap_or(f64::NAN);
        Ok(Values::F64(runtime.build_vec(self.row_count(), to_number)?.into()))
    }

    /// Whether the column is long and its values seldom repeat. No result depends on the answer.
    pub(crate) fn is_mostly_distinct(&self) -> bool {
        let step = self.row_count() / PROBE_ROW_COUNT;
        if step < 4 || self.factorization.get().is_some() {
            return false;
        }
        let mut distinct_values = FxHashSet::default();
        let mut repeat_count = 0;
        (0..PROBE_ROW_COUNT).all(|index| {
            let value = self.get_value(index * step);
            repeat_count += usize::from(!value.is_missing() && !distinct_values.insert(value));
            repeat_count <= PROBE_ROW_COUNT / 32
        }) && distinct_values.len() > PROBE_ROW_COUNT / 8
    }

    /// Returns a code for each row, in order of first appearance. A missing value has code 0.
    pub(crate) fn get_factorization(&self, runtime: &Runtime) -> Result<&Factorization> {
        if self.factorization.get().is_none() {
            factorize_columns(runtime, &[self])?;
        }
        self.factorization.get_or_try_init(|| {
            let mut merger = ValueMerger::default();
            let codes = (0..self.row_count()).map(|row_index| merger.get_code(self, row_index));
            Ok(Box::new(ValueMerger::finish(codes.collect(), merger.first_rows)))
        })
    }

    /// Returns the value of each code, from code 1.
    pub(crate) fn list_distinct_values(&self, runtime: &Runtime) -> Result<Vec<Value<'_>>> {
        let first_rows = &self.get_factorization(runtime)?.first_rows;
        Ok(first_rows.iter().map(|&row_index| self.get_value(row_index)).collect())
    }

    /// Returns the number of rows with each code, from code 0.
    pub(crate) fn get_row_counts(&self, runtime: &Runtime) -> Result<&[f64]> {
        let count_rows = || self.sum_weights(runtime, &Weights::uniform(self.row_count()));
        Ok(self.row_counts.get_or_try_init(|| count_rows().map(Box::new))?)
    }

    /// Returns the weight of the rows with each code, from code 0.
    pub(crate) fn sum_weights(&self, runtime: &Runtime, weights: &Weights) -> Result<Vec<f64>> {
        let Factorization { codes, first_rows } = self.get_factorization(runtime)?;
        let mut sums =
            compute_category_weights(runtime.simd, codes, first_rows.len() as u32, weights);
        sums.truncate(first_rows.len() + 1);
        Ok(sums)
    }

    fn to_keys(&self) -> Option<Keys<'_>> {
        match &self.storage {
            Storage::Fixed(array) | Storage::Indexed { indices: array, .. } => {
                Some(Keys::Fixed(array.items()))
            }
            Storage::Texts(texts) => Some(Keys::Texts(texts)),
            Storage::Values(_) => None,
        }
    }

    /// Converts a factorization of the stored bytes into one of the values.
    fn merge_equal_values(&self, by_bytes: Factorization) -> Factorization {
        let Factorization { codes, first_rows } = &by_bytes;
        let mut merger = ValueMerger::default();
        if let Storage::Fixed(array) | Storage::Indexed { indices: array, .. } = &self.storage
            && !array.mask().is_empty()
        {
            // A masked row has arbitrary bytes, so it must not count as a first appearance.
            let mut mapping = vec![None; first_rows.len() + 1];
            let get_code = |(row_index, &is_masked): (usize, &bool)| match is_masked {
                true => MISSING,
                false => *mapping[codes.get(row_index) as usize]
                    .get_or_insert_with(|| merger.get_code(self, row_index)),
            };
            let merged_codes = array.mask().iter().enumerate().map(get_code).collect();
            return ValueMerger::finish(merged_codes, merger.first_rows);
        }
        let mut mapping = vec![MISSING];
        mapping.extend(first_rows.iter().map(|&row_index| merger.get_code(self, row_index)));
        let category_count = merger.first_rows.len();
        if category_count == first_rows.len() {
            return by_bytes;
        }
        Factorization {
            codes: codes.remap(&mapping, category_count),
            first_rows: merger.first_rows,
        }
    }
}

/// Numbers the distinct values of the rows that it is given.
#[derive(Default)]
struct ValueMerger<'a> {
    codes: FxHashMap<Value<'a>, u32>,
    first_rows: Vec<usize>,
}

impl<'a> ValueMerger<'a> {
    fn get_code(&mut self, column: &'a RawColumn, row_index: usize) -> u32 {
        match column.get_value(row_index) {
            Value::Missing => MISSING,
            value => *self.codes.entry(value).or_insert_with(|| {
                self.first_rows.push(row_index);
                self.first_rows.len() as u32
            }),
        }
    }

    fn finish(codes: Vec<u32>, first_rows: Vec<usize>) -> Factorization {
        let codes = match first_rows.len() <= Codes::MAX_BYTE_CATEGORIES {
            true => Codes::Bytes(codes.into_iter().map(|code| code as u8).collect()),
            false => Codes::Words(codes.into()),
        };
        Factorization { codes, first_rows }
    }
}

/// Factorizes `columns` together, which reads a row-major array in one pass.
pub fn factorize_columns(runtime: &Runtime, columns: &[&RawColumn]) -> Result<()> {
    let pending = columns.iter().filter(|column| column.factorization.get().is_none());
    let (columns, keys): (Vec<&RawColumn>, Vec<_>) =
        pending.filter_map(|&column| Some((column, column.to_keys()?))).unzip();
    let Some(first) = columns.first() else { return Ok(()) };
    let by_bytes = factorize(runtime, &keys, first.row_count())?;
    runtime.map(columns.iter().zip(by_bytes), |(column, by_bytes)| {
        column.factorization.get_or_init(|| Box::new(column.merge_equal_values(by_bytes)));
        Ok(())
    })?;
    Ok(())
}
