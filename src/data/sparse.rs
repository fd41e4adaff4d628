//! A zero-copy view of a matrix in compressed sparse row form.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{Floats, MAX_MAGNITUDE, check_row_count};
use crate::data::with_floats;
use crate::error::{Error, Result, require};
use crate::runtime::{Launch, Runtime, split_range};

/// Number of stored values per task.
const VALUES_PER_TASK: usize = 1 << 17;

/// Indices in either of SciPy's index types.
#[derive(Clone)]
pub enum Indices<'a> {
    /// 32 bits.
    I32(&'a [i32]),
    /// 64 bits.
    I64(&'a [i64]),
    /// Indices computed by this library.
    Owned(Arc<[i32]>),
}

/// Evaluates `$body` with `$slice` bound to the inner slice.
macro_rules! with_indices {
    ($indices:expr, $slice:ident => $body:expr) => {
        match $indices {
            Indices::I32($slice) => $body,
            Indices::I64($slice) => $body,
            Indices::Owned($slice) => $body,
        }
    };
}

impl Indices<'_> {
    pub(super) fn index_count(&self) -> usize {
        with_indices!(self, indices => indices.len())
    }

    fn are_all_below(&self, part: Range<usize>, bound: usize) -> bool {
        // A negative index wraps to a large `usize`, and fails the comparison.
        let extremes = with_indices!(self, indices => {
            let (low, high) = indices[part].iter().fold((0, 0), |(low, high), &index| (index.min(low), index.max(high)));
            [low as usize, high as usize]
        });
        extremes.iter().all(|&extreme| extreme < bound)
    }

    #[inline(always)]
    fn get(&self, index: usize) -> usize {
        with_indices!(self, indices => indices[index] as usize)
    }
}

/// The non-zero entries of one row, as `(column, value)`.
pub type SparseRow = Vec<(usize, f64)>;

/// A CSR matrix with no duplicate entries.
#[derive(Clone)]
pub struct Sparse<'a> {
    values: Floats<'a>,
    column_indices: Indices<'a>,
    row_offsets: Indices<'a>,
    column_count: usize,
    max_magnitude: f64,
}

impl<'a> Sparse<'a> {
    /// Checks and views SciPy's `data`, `indices` and `indptr`.
    pub fn new(
        values: Floats<'a>,
        column_indices: Indices<'a>,
        row_offsets: Indices<'a>,
        column_count: usize,
    ) -> Result<Self> {
        let check = |runtime: &Runtime| {
            Self::from_parts(runtime, values, column_indices, row_offsets, column_count)
        };
        Launch::with_threads(1).run(check)
    }

    /// Like [`Self::new`], on the threads of `runtime`.
    pub(crate) fn from_parts(
        runtime: &Runtime,
        values: Floats<'a>,
        column_indices: Indices<'a>,
        row_offsets: Indices<'a>,
        column_count: usize,
    ) -> Result<Self> {
        let value_count = values.value_count();
        let offset_count = row_offsets.index_count();
        check_row_count(offset_count.saturating_sub(1))?;
        let is_valid = offset_count > 0
            && column_indices.index_count() == value_count
            && row_offsets.get(offset_count - 1) <= value_count
            && (1..offset_count).all(|row| row_offsets.get(row - 1) <= row_offsets.get(row));
        require!(
            is_valid,
            "X is not a valid CSR matrix: indices must have {value_count} entries like data, and indptr \
             must be non-empty, non-decreasing and at most {value_count}."
        );
        let parts = runtime.map(split_range(value_count, VALUES_PER_TASK), |part| {
            require!(
                column_indices.are_all_below(part.clone(), column_count),
                "X is not a valid CSR matrix: a column index is out of range for {column_count} columns."
            );
            with_floats!(&values, slice => find_max_magnitude(&slice[part])).ok_or(Error::NotFinite)
        })?;
        let max_magnitude = parts.into_iter().fold(0.0, f64::max);
        Ok(Self { values, column_indices, row_offsets, column_count, max_magnitude })
    }

    /// The same matrix, borrowed.
    pub(crate) fn view(&self) -> Sparse<'_> {
        Sparse {
            values: self.values.view(),
            column_indices: self.column_indices.clone(),
            row_offsets: self.row_offsets.clone(),
            ..*self
        }
    }

    /// The largest magnitude of any value.
    pub fn max_magnitude(&self) -> f64 {
        self.max_magnitude
    }

    /// For each column, whether it has a stored value.
    pub(crate) fn find_used_columns(&self, runtime: &Runtime) -> Result<Vec<bool>> {
        let used = Vec::from_iter((0..self.column_count).map(|_| AtomicBool::new(false)));
        runtime.map(split_range(self.values.value_count(), VALUES_PER_TASK), |part| {
            with_indices!(&self.column_indices, indices => for &index in &indices[part] {
                // Reading before writing avoids cache line contention between threads.
                if !used[index as usize].load(Relaxed) {
                    used[index as usize].store(true, Relaxed);
                }
            });
            Ok(())
        })?;
        Ok(used.into_iter().map(AtomicBool::into_inner).collect())
    }

    /// Keeps only `columns`, which must be ascending and include every used column.
    pub fn select_columns(self, columns: &[usize]) -> Self {
        let mut renumbered = vec![0; self.column_count];
        (0..).zip(columns).for_each(|(new, &old)| renumbered[old] = new);
        let kept = with_indices!(&self.column_indices, indices => indices.iter().map(|&index| renumbered[index as usize]).collect());
        Self { column_indices: Indices::Owned(kept), column_count: columns.len(), ..self }
    }

    /// The number of rows.
    pub fn row_count(&self) -> usize {
        self.row_offsets.index_count() - 1
    }

    /// The number of columns.
    pub fn column_count(&self) -> usize {
        self.column_count
    }

    /// The stored values.
    pub fn values(&self) -> &Floats<'a> {
        &self.values
    }

    /// Whether `row` has no non-zero value.
    pub fn is_zero(&self, row: usize) -> bool {
        let span = self.row_offsets.get(row)..self.row_offsets.get(row + 1);
        with_floats!(&self.values, values => values[span].iter().all(|&value| value == 0.0))
    }

    /// Replaces `out` with the non-zero values of `row`.
    #[inline(always)]
    pub fn read_row(&self, row: usize, out: &mut SparseRow) {
        with_floats!(&self.values, values => self.gather_row(values, row, out));
    }

    #[inline(always)]
    fn gather_row<T: Copy + Into<f64>>(&self, values: &[T], row: usize, out: &mut SparseRow) {
        let span = self.row_offsets.get(row)..self.row_offsets.get(row + 1);
        out.clear();
        with_indices!(&self.column_indices, columns => {
            let entries = columns[span.clone()].iter().zip(&values[span]);
            out.extend(entries.map(|(&column, &value)| (column as usize, value.into())));
        });
        if out.iter().fold(false, |has_zero, &(_, value)| has_zero | (value == 0.0)) {
            out.retain(|&(_, value)| value != 0.0);
        }
    }
}

/// Scales `row` to norm 1 at any magnitude.
pub fn normalize_sparse(row: &mut SparseRow) {
    let max_magnitude =
        row.iter().fold(0.0, |max_magnitude, (_, value)| value.abs().max(max_magnitude));
    row.iter_mut().for_each(|(_, value)| *value /= max_magnitude);
    let factor = row.iter().map(|(_, value)| value * value).sum::<f64>().sqrt().recip();
    row.iter_mut().for_each(|(_, value)| *value *= factor);
}

/// Returns the maximum magnitude, or `None` if a value is NaN or exceeds [`MAX_MAGNITUDE`].
fn find_max_magnitude<T: Copy + Into<f64>>(values: &[T]) -> Option<f64> {
    // Per-lane maxima and sums vectorize, and a sum propagates any NaN.
    let [mut maximum, mut sums] = [[0.0_f64; 8]; 2];
    let mut accumulate = |values: &[T]| {
        for ((maximum, sum), &value) in maximum.iter_mut().zip(&mut sums).zip(values) {
            let magnitude = value.into().abs();
            (*maximum, *sum) =
                (if magnitude > *maximum { magnitude } else { *maximum }, *sum + magnitude);
        }
    };
    let (blocks, rest) = values.as_chunks::<8>();
    blocks.iter().for_each(|block| accumulate(block));
    accumulate(rest);
    Some(maximum.into_iter().fold(0.0, f64::max))
        .filter(|&maximum| maximum <= MAX_MAGNITUDE && !sums.iter().any(|sum| sum.is_nan()))
}
