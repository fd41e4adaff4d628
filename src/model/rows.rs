//! The input representations that a model accepts.

use crate::data::{
    BoolMatrix, Columns, Csr, Dense, DenseMatrix, Order, RowBuffer, Sparse, SparseRow,
};
use crate::distance::{Callable, RawDistanceMatrix, Sequences};
use crate::error::Result;

/// Input rows, borrowed from the caller.
#[derive(Clone)]
pub enum Rows<'a> {
    /// A matrix of numbers.
    Dense(Dense<'a>),
    /// A boolean matrix, for k-medoids under a numeric metric.
    Boolean(BoolMatrix<'a>),
    /// A sparse matrix of numbers.
    Sparse(Sparse<'a>),
    /// Numeric and categorical columns.
    Table(Columns<'a>),
    /// Precomputed distances from the rows to the medoid candidates.
    DistanceMatrix(RawDistanceMatrix<'a>),
    /// A function that computes the distances from the rows to the medoid candidates.
    DistanceFunction(Callable<'a>),
    /// Strings or time series, with the medoid candidates that they are compared with.
    Sequences(Sequences<'a>),
}

impl<'a> Rows<'a> {
    /// Views `values` as a row-major matrix with `column_count` columns.
    pub fn dense<T>(values: &'a [T], column_count: usize) -> Result<Self>
    where
        &'a [T]: Into<crate::data::Floats<'a>>,
    {
        Dense::new(values.into(), values.len() / column_count.max(1), column_count, Order::RowMajor)
            .map(Self::Dense)
    }

    /// The number of rows.
    pub fn row_count(&self) -> usize {
        match self {
            Self::Dense(matrix) => matrix.row_count(),
            Self::Boolean(booleans) => booleans.row_count,
            Self::Sparse(matrix) => matrix.row_count(),
            Self::Table(table) => table.row_count(),
            Self::DistanceMatrix(matrix) => matrix.shape.0,
            Self::DistanceFunction(function) => function.shape.0,
            Self::Sequences(sequences) => sequences.row_count(),
        }
    }

    /// The number of columns, which is 0 for supplied distances.
    pub fn column_count(&self) -> usize {
        match self {
            Self::Dense(matrix) => matrix.column_count(),
            Self::Boolean(booleans) => booleans.column_count,
            Self::Sparse(matrix) => matrix.column_count(),
            Self::Table(table) => table.columns().len(),
            Self::DistanceMatrix(_) | Self::DistanceFunction(_) | Self::Sequences(_) => 0,
        }
    }

    /// Whether the values are `f32`.
    pub(crate) fn is_float32(&self) -> bool {
        match self {
            Self::Dense(matrix) => matrix.is_float32(),
            Self::Sparse(matrix) => matrix.values().is_float32(),
            _ => false,
        }
    }

    /// Returns the rows as a dense float matrix.
    pub(super) fn to_dense(&self) -> Result<Dense<'_>> {
        match self {
            Self::Dense(matrix) => Ok(matrix.view()),
            Self::Boolean(booleans) => booleans.to_dense(),
            _ => Err(super::make_row_kind_error()),
        }
    }

    /// Copies the rows in `row_indices` to a dense matrix.
    pub(crate) fn select_rows(&self, row_indices: &[usize]) -> DenseMatrix<f64> {
        let mut selected = DenseMatrix::zeros(row_indices.len(), self.column_count());
        match self {
            Self::Dense(matrix) => {
                matrix.read_rows(row_indices.iter().copied(), selected.values_mut())
            }
            Self::Boolean(booleans) => {
                for (out, &row) in selected.rows_mut().zip(row_indices) {
                    (0..)
                        .zip(out)
                        .for_each(|(column, out)| *out = booleans.get(row, column).into());
                }
            }
            Self::Sparse(matrix) => {
                let mut entries = SparseRow::new();
                for (out, &row) in selected.rows_mut().zip(row_indices) {
                    matrix.read_row(row, &mut entries);
                    entries.iter().for_each(|&(column, value)| out[column] = value);
                }
            }
            Self::Table(table) => {
                for (column_index, column) in table.columns().iter().enumerate() {
                    selected
                        .rows_mut()
                        .zip(row_indices)
                        .for_each(|(out, &row)| out[column_index] = column.get(row));
                }
            }
            Self::DistanceMatrix(_) | Self::DistanceFunction(_) | Self::Sequences(_) => {}
        }
        selected
    }

    /// Copies the rows in `row_indices`. The copy is sparse if the input is.
    pub(crate) fn copy_rows(&self, row_indices: &[usize]) -> RowBuffer {
        let Self::Sparse(matrix) = self else {
            return RowBuffer::Dense(self.select_rows(row_indices));
        };
        let mut csr = Csr::new(matrix.column_count());
        let mut entries = SparseRow::new();
        for &row in row_indices {
            matrix.read_row(row, &mut entries);
            csr.push_row(entries.iter().copied());
        }
        RowBuffer::Sparse(csr)
    }
}
