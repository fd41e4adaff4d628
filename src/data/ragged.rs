//! Rows of different lengths.

use std::borrow::Cow;
use std::ops::Range;

use super::{Floats, check_row_count};
use crate::error::{Result, require};

/// Rows that are each a span of one shared buffer.
#[derive(Clone)]
pub struct Ragged<'a, C> {
    values: C,
    /// Each row's start index and exclusive end index.
    spans: Cow<'a, [[usize; 2]]>,
}

/// Strings, with one `u32` per symbol.
pub type Strings<'a> = Ragged<'a, &'a [u32]>;
/// Time series, each stored in time step order.
pub type Series<'a> = Ragged<'a, Floats<'a>>;

impl<'a> Strings<'a> {
    /// Each of `spans` has a string's start index and exclusive end index in `symbols`.
    pub fn from_symbols(symbols: &'a [u32], spans: &'a [[usize; 2]]) -> Result<Self> {
        Self::new(symbols, symbols.len(), spans)
    }

    /// The symbols of one string.
    #[inline]
    pub fn get_symbols(&self, row: usize) -> &'a [u32] {
        &self.values[self.get_span(row)]
    }
}

impl<'a> Series<'a> {
    /// Each of `spans` has a series' start index and exclusive end index in `numbers`.
    pub fn from_numbers(numbers: Floats<'a>, spans: &'a [[usize; 2]]) -> Result<Self> {
        let value_count = numbers.value_count();
        Self::new(numbers, value_count, spans)
    }
}

impl<'a, C: Clone> Ragged<'a, C> {
    fn new(values: C, value_count: usize, spans: &'a [[usize; 2]]) -> Result<Self> {
        check_row_count(spans.len())?;
        let is_valid = spans.iter().all(|&[start, end]| start <= end && end <= value_count);
        require!(is_valid, "Every sequence span must satisfy start <= end <= {value_count}.");
        Ok(Self { values, spans: spans.into() })
    }

    /// The number of rows.
    pub fn row_count(&self) -> usize {
        self.spans.len()
    }

    pub(crate) fn values(&self) -> &C {
        &self.values
    }

    #[inline]
    pub(crate) fn get_span(&self, row: usize) -> Range<usize> {
        self.spans[row][0]..self.spans[row][1]
    }

    /// The number of values in each row.
    pub(crate) fn lengths(&self) -> impl Iterator<Item = usize> {
        self.spans.iter().map(|[start, end]| end - start)
    }

    pub(crate) fn mean_length(&self) -> usize {
        self.lengths().sum::<usize>().div_ceil(self.row_count().max(1))
    }

    /// Returns a view of the given `rows`.
    pub(crate) fn select_rows(&self, rows: &[usize]) -> Result<Self> {
        for &row in rows {
            require!(
                row < self.row_count(),
                "Medoid index {row} is out of range for {} reference rows.",
                self.row_count()
            );
        }
        Ok(Self {
            values: self.values.clone(),
            spans: rows.iter().map(|&row| self.spans[row]).collect(),
        })
    }
}
