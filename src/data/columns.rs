//! A table as its caller holds it: numbers and category codes, before any scaling.

use super::{Codes, MISSING, Values, check_row_count};
use crate::error::{Result, require};

/// The values of one column.
#[derive(Clone)]
pub enum Column<'a> {
    /// Numbers, with NaN for a missing value.
    Numbers(Values<'a>),
    /// Category codes. Categories start at 1, and 0 is a missing value.
    Codes(Codes<'a>),
    /// A column that was not read, because the model does not use it.
    Unread,
}

impl Column<'_> {
    /// The codes, if they are stored as bytes.
    pub(crate) fn byte_codes(&self) -> Option<&[u8]> {
        if let Self::Codes(Codes::Bytes(codes)) = self { Some(codes) } else { None }
    }

    /// The number or the code in `row`, or NaN if the value is missing.
    pub(crate) fn get(&self, row: usize) -> f64 {
        match self {
            Self::Numbers(values) => values.get(row),
            Self::Codes(codes) if codes.get(row) != MISSING => codes.get(row).into(),
            _ => f64::NAN,
        }
    }
}

/// Columns of equal length.
#[derive(Clone)]
pub struct Columns<'a> {
    row_count: usize,
    columns: Vec<Column<'a>>,
}

impl<'a> Columns<'a> {
    /// Checks that every column has `row_count` values.
    pub fn new(row_count: usize, columns: Vec<Column<'a>>) -> Result<Self> {
        check_row_count(row_count)?;
        let has_equal_lengths = columns.iter().all(|column| match column {
            Column::Numbers(values) => values.value_count() == row_count,
            Column::Codes(codes) => codes.value_count() == row_count,
            Column::Unread => true,
        });
        require!(
            has_equal_lengths,
            "The columns of X differ in length: each must have {row_count} values."
        );
        Ok(Self { row_count, columns })
    }

    /// The number of rows.
    pub fn row_count(&self) -> usize {
        self.row_count
    }

    pub(crate) fn into_columns(self) -> Vec<Column<'a>> {
        self.columns
    }

    /// The columns, in order.
    pub fn columns(&self) -> &[Column<'a>] {
        &self.columns
    }
}
