//! A small owned matrix.

use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

use crate::runtime::Runtime;

/// A row-major matrix. Indexing returns a row.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked<T>")]
pub struct DenseMatrix<T> {
    row_count: usize,
    column_count: usize,
    values: Vec<T>,
}

/// A deserialized matrix whose shape has not been validated.
#[derive(Deserialize)]
struct Unchecked<T> {
    row_count: usize,
    column_count: usize,
    values: Vec<T>,
}

impl<T> TryFrom<Unchecked<T>> for DenseMatrix<T> {
    type Error = String;

    fn try_from(
        Unchecked { row_count, column_count, values }: Unchecked<T>,
    ) -> Result<Self, Self::Error> {
        let is_valid = row_count.checked_mul(column_count) == Some(values.len());
        let value_count = values.len();
        is_valid.then_some(Self { row_count, column_count, values }).ok_or_else(|| {
            format!("a matrix of {value_count} values does not match its shape ({row_count}, {column_count})")
        })
    }
}

impl<T: Copy + Default> DenseMatrix<T> {
    /// Creates a matrix of zeros.
    pub fn zeros(row_count: usize, column_count: usize) -> Self {
        Self::new(row_count, column_count, vec![T::default(); row_count * column_count])
    }

    /// Creates the matrix of `get_value(row, column)`.
    pub fn from_fn(
        row_count: usize,
        column_count: usize,
        get_value: impl Fn(usize, usize) -> T,
    ) -> Self {
        let mut values = Vec::with_capacity(row_count * column_count);
        (0..row_count)
            .for_each(|row| values.extend((0..column_count).map(|column| get_value(row, column))));
        Self::new(row_count, column_count, values)
    }

    /// Wraps `values`, whose length must be `row_count × column_count`.
    pub fn new(row_count: usize, column_count: usize, values: Vec<T>) -> Self {
        assert_eq!(values.len(), row_count * column_count);
        Self { row_count, column_count, values }
    }

    /// The number of rows.
    pub fn row_count(&self) -> usize {
        self.row_count
    }

    /// The number of columns.
    pub fn column_count(&self) -> usize {
        self.column_count
    }

    /// All values, row by row.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// All values, row by row.
    pub fn values_mut(&mut self) -> &mut [T] {
        &mut self.values
    }

    /// All values, row by row.
    pub fn into_values(self) -> Vec<T> {
        self.values
    }

    /// Iterates over the rows, even if `column_count` is 0.
    pub fn rows_mut(&mut self) -> impl ExactSizeIterator<Item = &mut [T]> {
        let column_count = self.column_count;
        let mut rest = &mut self.values[..];
        (0..self.row_count).map(move |_| rest.split_off_mut(..column_count).unwrap_or_default())
    }

    /// Appends the rows of `other`.
    pub fn append(&mut self, other: &Self) {
        assert_eq!(self.column_count, other.column_count);
        self.values.extend_from_slice(&other.values);
        self.row_count += other.row_count;
    }

    /// Copies the given `rows` to a new matrix.
    pub fn select_rows(&self, rows: &[usize]) -> Self {
        let mut values = Vec::with_capacity(rows.len() * self.column_count);
        rows.iter().for_each(|&row| values.extend_from_slice(&self[row]));
        Self::new(rows.len(), self.column_count, values)
    }
}

impl<T: Copy + Default + Send + Sync> DenseMatrix<T> {
    /// Like [`Self::select_rows`], in parallel.
    pub(crate) fn gather_rows(&self, runtime: &Runtime, rows: &[usize]) -> crate::Result<Self> {
        self.gather_and_pad_rows(runtime, rows, rows.len())
    }

    /// Copies the matrix in parallel and appends `added_count` rows of zeros.
    pub(crate) fn with_zero_rows(
        &self,
        runtime: &Runtime,
        added_count: usize,
    ) -> crate::Result<Self> {
        self.gather_and_pad_rows(
            runtime,
            &Vec::from_iter(0..self.row_count),
            self.row_count + added_count,
        )
    }

    /// Copies the given `rows`, and pads them with zero rows to `row_count`.
    fn gather_and_pad_rows(
        &self,
        runtime: &Runtime,
        rows: &[usize],
        row_count: usize,
    ) -> crate::Result<Self> {
        let mut matrix = Self::new(
            row_count,
            self.column_count,
            runtime.fill_vec(row_count * self.column_count, T::default())?,
        );
        let copies = matrix.rows_mut().zip(rows);
        runtime.map_batched(copies, self.column_count, |(out, &row)| {
            out.copy_from_slice(&self[row])
        })?;
        Ok(matrix)
    }

    /// Copies the matrix in parallel.
    pub(crate) fn clone_parallel(&self, runtime: &Runtime) -> crate::Result<Self> {
        Ok(Self::new(self.row_count, self.column_count, runtime.copy_slice(&self.values)?))
    }
}

impl<T> Index<usize> for DenseMatrix<T> {
    type Output = [T];

    #[inline(always)]
    fn index(&self, row: usize) -> &[T] {
        &self.values[row * self.column_count..][..self.column_count]
    }
}

impl<T> IndexMut<usize> for DenseMatrix<T> {
    #[inline(always)]
    fn index_mut(&mut self, row: usize) -> &mut [T] {
        &mut self.values[row * self.column_count..][..self.column_count]
    }
}
