//! Owned, serializable copies of rows.

use serde::{Deserialize, Serialize};

use super::{DenseMatrix, Floats, Indices, Sparse};
use crate::error::{Error, Result};

/// Copied rows. A table's rows are dense, with codes as floats and NaN for missing values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RowBuffer {
    /// Every value.
    Dense(DenseMatrix<f64>),
    /// The non-zero values.
    Sparse(Csr),
}

impl RowBuffer {
    /// The number of stored values.
    pub fn value_count(&self) -> usize {
        match self {
            Self::Dense(matrix) => matrix.values().len(),
            Self::Sparse(csr) => csr.values.len(),
        }
    }

    /// Appends the rows of `other`. If either is sparse, so is the result.
    pub fn append(&mut self, other: &Self) {
        match (&mut *self, other) {
            (Self::Dense(matrix), Self::Dense(appended)) => matrix.append(appended),
            (Self::Sparse(csr), Self::Sparse(appended)) => csr.append(appended),
            (Self::Sparse(csr), Self::Dense(appended)) => csr.append(&Csr::from_dense(appended)),
            (Self::Dense(matrix), Self::Sparse(_)) => {
                *self = Self::Sparse(Csr::from_dense(matrix));
                self.append(other);
            }
        }
    }
}

/// An owned matrix in compressed sparse row form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Csr {
    /// The stored values, in row order.
    pub values: Vec<f64>,
    /// The column index of each value.
    pub column_indices: Vec<usize>,
    /// The offset of each row's values, followed by the total value count.
    pub row_offsets: Vec<usize>,
    /// The number of columns.
    pub column_count: usize,
}

impl Csr {
    /// A matrix with no rows yet.
    pub fn new(column_count: usize) -> Self {
        Self { values: Vec::new(), column_indices: Vec::new(), row_offsets: vec![0], column_count }
    }

    /// Collects the non-zero values of `matrix`.
    pub fn from_dense(matrix: &DenseMatrix<f64>) -> Self {
        let mut csr = Self::new(matrix.column_count());
        for row in 0..matrix.row_count() {
            csr.push_row(
                matrix[row].iter().copied().enumerate().filter(|&(_, value)| value != 0.0),
            );
        }
        csr
    }

    /// Appends a row of `(column, value)` entries.
    pub fn push_row(&mut self, entries: impl Iterator<Item = (usize, f64)>) {
        for (column, value) in entries {
            self.column_indices.push(column);
            self.values.push(value);
        }
        self.row_offsets.push(self.values.len());
    }

    fn append(&mut self, other: &Self) {
        self.row_offsets
            .extend(other.row_offsets[1..].iter().map(|start| self.values.len() + start));
        self.column_indices.extend_from_slice(&other.column_indices);
        self.values.extend_from_slice(&other.values);
    }

    /// Returns a copy that algorithms can read, in `f32` if `is_float32`.
    pub fn to_matrix(&self, is_float32: bool) -> Result<Sparse<'static>> {
        let to_i32 = |indices: &[usize]| {
            let narrowed: Option<_> =
                indices.iter().map(|&index| i32::try_from(index).ok()).collect();
            narrowed.map(Indices::Owned).ok_or(Error::OutOfMemory(16 * self.values.len()))
        };
        let values = Floats::from_f64_slice(&self.values, is_float32);
        Sparse::new(
            values,
            to_i32(&self.column_indices)?,
            to_i32(&self.row_offsets)?,
            self.column_count,
        )
    }
}
