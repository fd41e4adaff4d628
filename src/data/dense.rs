//! A zero-copy view of a dense numeric matrix.

use std::borrow::Cow;
use std::ops::Range;

use super::narrow::Element;
use super::{DenseMatrix, Narrow, check_row_count};
use crate::error::{Result, require};

/// Floats of either width.
#[derive(Clone)]
pub enum Floats<'a> {
    /// Single precision.
    F32(Cow<'a, [f32]>),
    /// Double precision.
    F64(Cow<'a, [f64]>),
}

/// Evaluates `$body` with `$slice` bound to the inner slice of either float type.
macro_rules! with_floats {
    ($floats:expr, $slice:ident => $body:expr) => {
        match $floats {
            $crate::data::Floats::F32($slice) => $body,
            $crate::data::Floats::F64($slice) => $body,
        }
    };
}
pub(crate) use with_floats;

impl Floats<'_> {
    /// Copies `values`, rounded to `f32` if `is_float32`.
    pub(crate) fn from_f64_slice(values: &[f64], is_float32: bool) -> Floats<'static> {
        match is_float32 {
            true => Floats::F32(values.iter().map(|&value| value as f32).collect()),
            false => Floats::F64(values.to_vec().into()),
        }
    }

    /// The same values, borrowed.
    pub(crate) fn view(&self) -> Floats<'_> {
        with_floats!(self, values => Floats::from(&values[..]))
    }

    /// The number of values.
    pub fn value_count(&self) -> usize {
        with_floats!(self, values => values.len())
    }

    /// Whether the values are single precision.
    pub fn is_float32(&self) -> bool {
        matches!(self, Self::F32(_))
    }
}

impl<'a> From<&'a [f32]> for Floats<'a> {
    fn from(values: &'a [f32]) -> Self {
        Self::F32(values.into())
    }
}

impl<'a> From<&'a [f64]> for Floats<'a> {
    fn from(values: &'a [f64]) -> Self {
        Self::F64(values.into())
    }
}

/// The memory layout of a matrix.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    /// Rows are contiguous, as in C.
    RowMajor,
    /// Columns are contiguous, as in Fortran.
    ColumnMajor,
}

/// A matrix's values, in their original type.
#[derive(Clone)]
enum DenseStorage<'a> {
    Floats(Floats<'a>),
    Narrow(Narrow<'a>),
}

/// Evaluates `$body` with `$slice` bound to the inner slice of any element type.
macro_rules! with_stored {
    ($stored:expr, $slice:ident => $body:expr) => {
        match $stored {
            DenseStorage::Floats(floats) => with_floats!(floats, $slice => $body),
            DenseStorage::Narrow(Narrow::F16($slice)) => $body,
            DenseStorage::Narrow(Narrow::Bf16($slice)) => $body,
            DenseStorage::Narrow(Narrow::I8($slice)) => $body,
            DenseStorage::Narrow(Narrow::U8($slice)) => $body,
        }
    };
}

/// A numeric matrix. Rows are read in small `f64` blocks, so algorithms are independent of its
/// element type and order.
#[derive(Clone)]
pub struct Dense<'a> {
    values: DenseStorage<'a>,
    row_count: usize,
    column_count: usize,
    order: Order,
}

impl<'a> Dense<'a> {
    /// Views `values` as `row_count × column_count`.
    pub fn new(
        values: Floats<'a>,
        row_count: usize,
        column_count: usize,
        order: Order,
    ) -> Result<Self> {
        Self::from_storage(DenseStorage::Floats(values), row_count, column_count, order)
    }

    /// Views `values` of 8 or 16 bits as `row_count × column_count`.
    pub fn from_narrow(
        values: Narrow<'a>,
        row_count: usize,
        column_count: usize,
        order: Order,
    ) -> Result<Self> {
        Self::from_storage(DenseStorage::Narrow(values), row_count, column_count, order)
    }

    fn from_storage(
        values: DenseStorage<'a>,
        row_count: usize,
        column_count: usize,
        order: Order,
    ) -> Result<Self> {
        check_row_count(row_count)?;
        require!(column_count > 0, "X has no columns: its shape is ({row_count}, 0).");
        let count = with_stored!(&values, values => values.len());
        require!(
            count == row_count * column_count,
            "X has {count} values, which does not match its shape ({row_count}, {column_count})."
        );
        Ok(Self { values, row_count, column_count, order })
    }

    /// Views a [`DenseMatrix`].
    pub fn from_matrix(matrix: &'a DenseMatrix<f64>) -> Self {
        let row_count = matrix.row_count();
        let column_count = matrix.column_count();
        Self {
            values: DenseStorage::Floats(matrix.values().into()),
            row_count,
            column_count,
            order: Order::RowMajor,
        }
    }

    /// The same matrix, borrowed.
    pub(crate) fn view(&self) -> Dense<'_> {
        let values = match &self.values {
            DenseStorage::Floats(values) => DenseStorage::Floats(values.view()),
            DenseStorage::Narrow(values) => DenseStorage::Narrow(*values),
        };
        Dense { values, ..*self }
    }

    /// Whether all values of `row` are zero.
    pub(crate) fn is_zero(&self, row: usize) -> bool {
        let flat_index = |column: usize| match self.order {
            Order::RowMajor => row * self.column_count + column,
            Order::ColumnMajor => column * self.row_count + row,
        };
        with_stored!(&self.values, values => (0..self.column_count).all(|column| is_zero(values[flat_index(column)])))
    }

    /// The number of rows.
    pub fn row_count(&self) -> usize {
        self.row_count
    }

    /// The number of columns.
    pub fn column_count(&self) -> usize {
        self.column_count
    }

    /// The values as stored, unless they are [`Narrow`].
    pub fn floats(&self) -> Option<&Floats<'a>> {
        if let DenseStorage::Floats(values) = &self.values { Some(values) } else { None }
    }

    /// Returns the values in storage order. They are copied only if they are [`Narrow`].
    pub(crate) fn to_floats(&self) -> Floats<'_> {
        match &self.values {
            DenseStorage::Floats(values) => values.view(),
            narrow => {
                let mut wide = vec![0.0; self.row_count * self.column_count];
                with_stored!(narrow, values => Element::widen_slice(values, &mut wide));
                Floats::F64(wide.into())
            }
        }
    }

    /// Whether results for this matrix are in single precision: it holds `f32` or `bf16`.
    pub fn is_float32(&self) -> bool {
        matches!(
            self.values,
            DenseStorage::Floats(Floats::F32(_)) | DenseStorage::Narrow(Narrow::Bf16(_))
        )
    }

    /// How the values are stored.
    pub fn order(&self) -> Order {
        self.order
    }

    /// Borrows consecutive rows, if the storage is row-major `f64`.
    pub fn borrow_rows(&self, rows: &Range<usize>) -> Option<&[f64]> {
        match (&self.values, self.order) {
            (DenseStorage::Floats(Floats::F64(values)), Order::RowMajor) => {
                Some(&values[rows.start * self.column_count..rows.end * self.column_count])
            }
            _ => None,
        }
    }

    /// Copies consecutive rows into `out`, in row-major order.
    #[inline(always)]
    pub fn read_range(&self, rows: Range<usize>, out: &mut [f64]) {
        match self.order {
            Order::RowMajor => {
                let span = rows.start * self.column_count..rows.end * self.column_count;
                with_stored!(&self.values, values => Element::widen_slice(&values[span], out));
            }
            Order::ColumnMajor => self.read_rows(rows, out),
        }
    }

    /// Copies one row into `out`. Unlike [`Self::read_rows`], it is not compiled into each caller.
    pub(crate) fn read_row(&self, row: usize, out: &mut [f64]) {
        self.read_rows(row..row + 1, out);
    }

    /// Copies arbitrary rows into `out`, in row-major order.
    #[inline(always)]
    pub fn read_rows(&self, rows: impl Iterator<Item = usize> + Clone, out: &mut [f64]) {
        with_stored!(&self.values, values => self.gather_rows(values, rows, out));
    }

    #[inline(always)]
    fn gather_rows<T: Element>(
        &self,
        values: &[T],
        rows: impl Iterator<Item = usize> + Clone,
        out: &mut [f64],
    ) {
        let column_count = self.column_count;
        if self.order == Order::RowMajor {
            for (row, out) in rows.zip(out.chunks_exact_mut(column_count)) {
                T::widen_slice(&values[row * column_count..][..column_count], out);
            }
            return;
        }
        // Read a block of columns together, so that each cache line of `out` is written once.
        const COLUMN_BLOCK_SIZE: usize = 8;
        let column = |column: usize| &values[column * self.row_count..][..self.row_count];
        let blocked_count = column_count / COLUMN_BLOCK_SIZE * COLUMN_BLOCK_SIZE;
        for first in (0..blocked_count).step_by(COLUMN_BLOCK_SIZE) {
            let columns: [&[T]; COLUMN_BLOCK_SIZE] =
                std::array::from_fn(|index| column(first + index));
            for (row, out) in rows.clone().zip(out.chunks_exact_mut(column_count)) {
                for (out, values) in out[first..][..COLUMN_BLOCK_SIZE].iter_mut().zip(columns) {
                    *out = values[row].into();
                }
            }
        }
        for index in blocked_count..column_count {
            let values = column(index);
            rows.clone()
                .zip(out.chunks_exact_mut(column_count))
                .for_each(|(row, out)| out[index] = values[row].into());
        }
    }
}

impl From<DenseMatrix<f64>> for Dense<'_> {
    fn from(matrix: DenseMatrix<f64>) -> Self {
        let row_count = matrix.row_count();
        let column_count = matrix.column_count();
        let values = DenseStorage::Floats(Floats::F64(matrix.into_values().into()));
        Self { values, row_count, column_count, order: Order::RowMajor }
    }
}

fn is_zero(value: impl Into<f64>) -> bool {
    value.into() == 0.0
}
