//! A zero-copy view of a boolean matrix.

use super::{Dense, Floats, Order, check_row_count};
use crate::error::{Result, require};

/// One byte per value. Any non-zero byte is true.
#[derive(Clone, Copy)]
pub struct BoolMatrix<'a> {
    pub(crate) values: &'a [u8],
    pub(crate) row_count: usize,
    pub(crate) column_count: usize,
    pub(crate) order: Order,
}

impl<'a> BoolMatrix<'a> {
    /// Views `values` as `row_count × column_count`.
    pub fn new(
        values: &'a [u8],
        row_count: usize,
        column_count: usize,
        order: Order,
    ) -> Result<Self> {
        check_row_count(row_count)?;
        require!(column_count > 0, "X has no columns: its shape is ({row_count}, 0).");
        require!(
            values.len() == row_count * column_count,
            "X has {} values, which does not match its shape ({row_count}, {column_count}).",
            values.len()
        );
        Ok(Self { values, row_count, column_count, order })
    }

    pub(crate) fn get(&self, row: usize, column: usize) -> bool {
        0 != self.values[match self.order {
            Order::RowMajor => row * self.column_count + column,
            Order::ColumnMajor => column * self.row_count + row,
        }]
    }

    /// A copy as zeros and ones.
    pub(crate) fn to_dense(self) -> Result<Dense<'static>> {
        let values = self.values.iter().map(|&value| f32::from(value != 0)).collect();
        Dense::new(Floats::F32(values), self.row_count, self.column_count, self.order)
    }
}
