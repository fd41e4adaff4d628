//! Binary matrices, packed into one bit per value.

use std::ops::Range;

use crate::data::{BoolMatrix, Dense, Order};
use crate::error::{Error, Result};
use crate::kernels::overlaps::{WORD_BITS, pack_bits};
use crate::kernels::run_vectorized;
use crate::kernels::spread::are_all_in_range;
use crate::runtime::{Runtime, split_range};

/// Number of values per task.
const VALUES_PER_TASK: usize = 1 << 17;
/// Number of values converted per batch, sized for the L1 cache.
const CONVERSION_BUFFER_LEN: usize = 2048;
/// Minimum rows per task for column-major input, so that each cache line is fully used.
const MIN_COLUMN_MAJOR_TASK_ROWS: usize = 128;

/// One bit per value. Each row starts at a word boundary.
pub struct BitMatrix {
    words: Vec<u32>,
    column_count: usize,
}

impl BitMatrix {
    /// Calls `write_rows` with each task's rows and their words. `None` if any call returns false.
    fn from_row_writer(
        runtime: &Runtime,
        shape: [usize; 2],
        min_task_rows: usize,
        write_rows: impl Fn(Range<usize>, &mut [u32]) -> Result<bool> + Sync,
    ) -> Result<Option<Self>> {
        let [row_count, column_count] = shape;
        let words_per_row = column_count.div_ceil(WORD_BITS);
        let task_rows = (VALUES_PER_TASK / column_count).max(min_task_rows);
        let mut words = vec![0; row_count * words_per_row];
        let tasks =
            split_range(row_count, task_rows).zip(words.chunks_mut(task_rows * words_per_row));
        let validity = runtime.map(tasks, |(rows, words)| write_rows(rows, words))?;
        Ok(validity.into_iter().all(|is_valid| is_valid).then_some(Self { words, column_count }))
    }

    /// Packs a boolean matrix.
    pub fn from_bool_matrix(runtime: &Runtime, matrix: &BoolMatrix) -> Result<Option<Self>> {
        let BoolMatrix { values, row_count, column_count, order } = *matrix;
        if order == Order::ColumnMajor {
            let columns: Vec<&[u8]> = values.chunks(row_count.max(1)).collect();
            return Self::from_columns(runtime, &columns, |value| Some(value != 0));
        }
        Self::from_row_writer(runtime, [row_count, column_count], 1, |rows, words| {
            for (row, words) in rows.zip(words.chunks_mut(column_count.div_ceil(WORD_BITS))) {
                pack_bits(runtime.simd, &values[row * column_count..][..column_count], words);
            }
            Ok(true)
        })
    }

    /// Packs equal-length `columns` with `to_bit`. `None` if `to_bit` rejects any value.
    pub fn from_columns(
        runtime: &Runtime,
        columns: &[&[u8]],
        to_bit: impl Fn(u8) -> Option<bool> + Sync,
    ) -> Result<Option<Self>> {
        let Some(first_column) = columns.first() else { return Ok(None) };
        let words_per_row = columns.len().div_ceil(WORD_BITS);
        Self::from_row_writer(
            runtime,
            [first_column.len(), columns.len()],
            MIN_COLUMN_MAJOR_TASK_ROWS,
            |rows, words| {
                let mut is_binary = true;
                for (word_index, columns) in columns.chunks(WORD_BITS).enumerate() {
                    let mut column_words = vec![0; rows.len()];
                    run_vectorized(
                        runtime.simd,
                        #[inline(always)]
                        || {
                            for (shift, column) in columns.iter().enumerate() {
                                let values = &column[rows.clone()];
                                is_binary &= values.iter().fold(true, |all_valid, &value| {
                                    all_valid & to_bit(value).is_some()
                                });
                                for (word, &value) in column_words.iter_mut().zip(values) {
                                    *word |= u32::from(to_bit(value) == Some(true)) << shift;
                                }
                            }
                        },
                    );
                    words
                        .chunks_mut(words_per_row)
                        .zip(column_words)
                        .for_each(|(row, word)| row[word_index] = word);
                }
                Ok(is_binary)
            },
        )
    }

    /// Sets a bit for each non-zero value. With `require_binary`, returns `None` if any value is
    /// neither 0 nor 1.
    pub fn from_dense(
        runtime: &Runtime,
        matrix: &Dense,
        require_binary: bool,
    ) -> Result<Option<Self>> {
        let column_count = matrix.column_count();
        let words_per_row = column_count.div_ceil(WORD_BITS);
        let batch_rows = match matrix.order() {
            Order::RowMajor => (CONVERSION_BUFFER_LEN / column_count).max(1),
            Order::ColumnMajor => 16,
        };
        Self::from_row_writer(
            runtime,
            [matrix.row_count(), column_count],
            batch_rows,
            |rows, words| {
                let mut values = vec![0.0; batch_rows * column_count];
                let mut booleans = vec![0; batch_rows * column_count];
                let mut is_binary = true;
                for (first_row, words) in
                    rows.step_by(batch_rows).zip(words.chunks_mut(batch_rows * words_per_row))
                {
                    let row_count = words.len() / words_per_row;
                    let values = &mut values[..row_count * column_count];
                    run_vectorized(
                        runtime.simd,
                        #[inline(always)]
                        || {
                            matrix.read_range(first_row..first_row + row_count, values);
                            for (boolean, &value) in booleans.iter_mut().zip(&*values) {
                                *boolean = u8::from(value != 0.0);
                                is_binary &= (value == 0.0) | (value == 1.0);
                            }
                        },
                    );
                    if !are_all_in_range(runtime.simd, values) {
                        return Err(Error::NotFinite);
                    }
                    for (booleans, words) in
                        booleans.chunks(column_count).zip(words.chunks_mut(words_per_row))
                    {
                        pack_bits(runtime.simd, booleans, words);
                    }
                }
                Ok(is_binary || !require_binary)
            },
        )
    }

    pub(super) fn shape(&self) -> [usize; 2] {
        [self.words.len() / self.words_per_row(), self.column_count]
    }

    /// The number of words in a row.
    pub(super) fn words_per_row(&self) -> usize {
        self.column_count.div_ceil(WORD_BITS)
    }

    #[inline(always)]
    pub(super) fn row(&self, row: usize) -> &[u32] {
        &self.words[row * self.words_per_row()..][..self.words_per_row()]
    }

    /// The number of bits that are set in `row`.
    #[inline(always)]
    pub(super) fn count_ones(&self, row: usize) -> u32 {
        let mut bit_count = 0;
        for word in self.row(row) {
            bit_count += word.count_ones();
        }
        bit_count
    }

    /// Appends the columns whose bits are set in `row`.
    #[inline(always)]
    pub(super) fn append_members(&self, row: usize, out: &mut Vec<usize>) {
        /// Members are written in fixed-size batches, so most words cause no branch misprediction.
        const BATCH_SIZE: usize = 4;
        let words = self.row(row);
        let mut end = out.len();
        out.resize(end + self.count_ones(row) as usize + BATCH_SIZE, 0);
        for word_index in (0..words.len()).step_by(2) {
            let high = words.get(word_index + 1).map_or(0, |&word| u64::from(word));
            let mut bits = high << WORD_BITS | u64::from(words[word_index]);
            let mut next = end;
            end += bits.count_ones() as usize;
            loop {
                for member in &mut out[next..next + BATCH_SIZE] {
                    *member = word_index * WORD_BITS + bits.trailing_zeros() as usize;
                    bits &= bits.wrapping_sub(1);
                }
                next += BATCH_SIZE;
                if next >= end {
                    break;
                }
            }
        }
        out.truncate(end);
    }
}
