//! A table's accumulator: sums for means and counts for modes, over the non-missing values.

use std::ops::Range;
use std::sync::OnceLock;

use super::frequencies::update_column_frequencies;
use crate::centers::statistics::COUNT_TOLERANCE;
use crate::centers::{
    ClusterAccumulator, ClusterStatistics, ModeSwap, ModeTracker, Move, UNASSIGNED,
};
use crate::data::{
    Codes, DenseMatrix, MISSING, NumericColumn, NumericValue, Table, Weights, with_values,
};
use crate::kernels::bitmaps::{self, ROWS_PER_WORD};
use crate::kernels::{InstructionSet, run_vectorized};

/// Up to this mean number of counts per column, bitmaps are faster than scalar counting.
pub(super) const MAX_BITMAP_CATEGORIES: usize = 14;
/// Rows per block of bitmaps.
const BITMAP_BLOCK_ROWS: usize = 32 * ROWS_PER_WORD;
/// Adjacent rows often update the same count, so this many columns are interleaved to hide latency.
const INTERLEAVED_COLUMNS: usize = 16;

/// The offset of each column in a cluster's sums.
///
/// A numeric column has its sum and the weight of its missing values; a column of byte codes has a
/// count for each code. Wider codes are counted in [`ClusterAccumulator::sparse_counts`].
#[derive(Clone)]
pub struct AccumulatorLayout {
    pub sum_count: usize,
    offsets: Vec<usize>,
    /// Scales the standardized values to about 1.
    scale_factor: f64,
    /// One bitmap of matching rows per count and word of rows, in lazily computed blocks.
    ///
    /// Building them is amortized only over many passes, so this is empty for a single pass.
    bitmaps: Vec<OnceLock<Vec<u64>>>,
}

impl AccumulatorLayout {
    pub fn new(table: &Table, scale_factor: f64) -> Self {
        let mut sum_count = 2 * table.numbers().len();
        let offsets = table.categories().iter().map(|column| {
            let code_count = if let Codes::Bytes(_) = column.codes {
                column.category_count as usize + 2
            } else {
                0
            };
            sum_count += code_count;
            sum_count - code_count
        });
        Self { offsets: offsets.collect(), sum_count, scale_factor, bitmaps: Vec::new() }
    }

    /// Enables counting by bitmaps if `table` is within [`MAX_BITMAP_CATEGORIES`].
    pub fn with_bitmaps(self, table: &Table) -> Self {
        let uses_bitmaps = (1..=MAX_BITMAP_CATEGORIES * iter_byte_columns(table).count())
            .contains(&self.count_range().len());
        let block_count =
            if uses_bitmaps { table.row_count().div_ceil(BITMAP_BLOCK_ROWS) } else { 0 };
        Self { bitmaps: vec![OnceLock::new(); block_count], ..self }
    }

    /// Returns the factor applied to `column` in the sums. It is non-zero even for a zero-weight
    /// column, which still has a mean.
    ///
    /// It is a power of 2, so that it adds no rounding error to the means.
    fn compute_scale(&self, column: &NumericColumn) -> f64 {
        let exponent =
            f64::from_bits((column.scale * self.scale_factor).to_bits() & f64::INFINITY.to_bits());
        if exponent.is_normal() { exponent } else { 1.0 }
    }

    /// Adds `moves` to `accumulator`.
    pub fn accumulate_moves(
        &self,
        simd: InstructionSet,
        table: &Table,
        weights: &Weights,
        moves: &[Move],
        labels: &[u32],
        accumulator: &mut ClusterAccumulator,
    ) {
        let bitmap_weight = weights.uniform_weight().filter(|_| !self.bitmaps.is_empty());
        if let Some(weight) = bitmap_weight {
            self.accumulate_bitmaps(simd, table, weight, moves, labels, accumulator);
            if table.numbers().is_empty()
                && table.categories().len() == iter_byte_columns(table).count()
            {
                return;
            }
        }
        // Each move is an insertion and possibly a removal: `(row, cluster, signed weight)`.
        let mut updates: Vec<(u32, u32, f64)> = Vec::with_capacity(2 * moves.len());
        for &Move { row, from } in moves {
            let weight = weights.get(row as usize);
            updates.push((row, labels[row as usize], weight));
            if from != UNASSIGNED {
                updates.push((row, from, -weight));
            }
        }
        let sums = accumulator.sums.values_mut();
        let sum_count = self.sum_count;
        let mut values = Vec::new();
        for (column_index, column) in table.numbers().iter().enumerate() {
            values.clear();
            with_values!(&column.values, column_values => {
                values.extend(updates.iter().map(|update| column_values[update.0 as usize].to_f64()));
            });
            run_vectorized(
                simd,
                #[inline(always)]
                || column.convert_to_offsets(&mut values, self.compute_scale(column)),
            );
            for (&(_, cluster, weight), value) in updates.iter().zip(&values) {
                let index = cluster as usize * sum_count + 2 * column_index;
                match value.is_nan() {
                    true => sums[index + 1] += weight,
                    false => sums[index] += weight * value,
                }
            }
        }
        let mut bytes: Vec<(&[u8], usize)> = Vec::new();
        for (column_index, (column, &offset)) in
            table.categories().iter().zip(&self.offsets).enumerate()
        {
            match &column.codes {
                Codes::Bytes(codes) => bytes.push((codes, offset)),
                Codes::Words(codes) => {
                    for &(row, cluster, weight) in
                        updates.iter().filter(|update| codes[update.0 as usize] != MISSING)
                    {
                        let (counts, key) = (
                            &mut accumulator.sparse_counts[cluster as usize],
                            (column_index as u32, codes[row as usize]),
                        );
                        let count = counts.entry(key).or_default();
                        *count += weight;
                        if *count == 0.0 {
                            counts.remove(&key);
                        }
                    }
                }
            }
        }
        for bytes in bytes.chunks(INTERLEAVED_COLUMNS).filter(|_| bitmap_weight.is_none()) {
            for &(row, cluster, weight) in &updates {
                let counts = &mut sums[cluster as usize * sum_count..][..sum_count];
                for &(codes, offset) in bytes {
                    counts[offset + codes[row as usize] as usize] += weight;
                }
            }
        }
    }

    /// The range of the sums that holds category counts.
    fn count_range(&self) -> Range<usize> {
        self.offsets.first().map_or(self.sum_count, |&first| first)..self.sum_count
    }

    /// Returns, for each count, the bitmap of the word that contains `row`.
    fn get_bitmaps(&self, simd: InstructionSet, table: &Table, row: usize) -> &[u64] {
        let bitmap_count = self.count_range().len();
        let block = self.bitmaps[row / BITMAP_BLOCK_ROWS].get_or_init(|| {
            let start = row - row % BITMAP_BLOCK_ROWS;
            let rows = start..table.row_count().min(start + BITMAP_BLOCK_ROWS);
            let mut words = vec![0; rows.len().div_ceil(ROWS_PER_WORD) * bitmap_count];
            let mut offset = 0;
            for (codes, category_count) in iter_byte_columns(table) {
                let column_range = offset..offset + category_count + 1;
                bitmaps::write_category_bitmaps(
                    simd,
                    &codes[rows.clone()],
                    column_range,
                    &mut words,
                    bitmap_count,
                );
                offset += category_count + 2;
            }
            words
        });
        &block[row % BITMAP_BLOCK_ROWS / ROWS_PER_WORD * bitmap_count..][..bitmap_count]
    }

    /// Updates the category counts by popcount, for all rows of a word that enter or leave a
    /// cluster.
    fn accumulate_bitmaps(
        &self,
        simd: InstructionSet,
        table: &Table,
        weight: f64,
        moves: &[Move],
        labels: &[u32],
        accumulator: &mut ClusterAccumulator,
    ) {
        let (counts, cluster_count) = (self.count_range(), accumulator.row_counts.len());
        // One mask of inserted rows per cluster, followed by one mask of removed rows per cluster.
        let (mut groups, mut touched) =
            (vec![0_u64; 2 * cluster_count], [0; 2 * ROWS_PER_WORD + 1]);
        let word_index = |moved: &Move| moved.row as usize / ROWS_PER_WORD;
        run_vectorized(
            simd,
            #[inline(always)]
            || {
                for moves in moves.chunk_by(|a, b| word_index(a) == word_index(b)) {
                    let mut touched_count = 0;
                    let mut add_to_group = |group: usize, row: u32| {
                        touched[touched_count] = group;
                        touched_count += usize::from(groups[group] == 0);
                        groups[group] |= 1 << (row as usize % ROWS_PER_WORD);
                    };
                    for &Move { row, from } in moves {
                        add_to_group(labels[row as usize] as usize, row);
                        if from != UNASSIGNED {
                            add_to_group(cluster_count + from as usize, row);
                        }
                    }
                    let words = self.get_bitmaps(simd, table, moves[0].row as usize);
                    for &group in &touched[..touched_count] {
                        let (rows, is_removal) =
                            (std::mem::take(&mut groups[group]), group >= cluster_count);
                        let sums = &mut accumulator.sums
                            [group - usize::from(is_removal) * cluster_count][counts.clone()];
                        bitmaps::add_rows(
                            words,
                            rows,
                            if is_removal { -weight } else { weight },
                            sums,
                        );
                    }
                }
            },
        );
    }

    /// Sets `means` from the sums of `cluster`, and returns the squared shift in scaled units.
    pub fn update_means(
        &self,
        table: &Table,
        accumulator: &ClusterAccumulator,
        cluster: usize,
        means: &mut [f64],
    ) -> f64 {
        let (weight, mut shift) = (accumulator.weights[cluster], 0.0);
        for ((column, mean), sums) in
            table.numbers().iter().zip(means).zip(accumulator.sums[cluster].chunks_exact(2))
        {
            let present_weight = weight - sums[1];
            let offset = if present_weight > COUNT_TOLERANCE * weight {
                sums[0] / present_weight / self.compute_scale(column)
            } else {
                0.0
            };
            let previous = std::mem::replace(mean, column.offset_to_value(offset));
            shift += (column.scale_value(*mean) - column.scale_value(previous)).powi(2);
        }
        shift
    }

    /// Sets every column's `frequencies` from the counts of `cluster`. Returns the squared shift.
    pub fn update_frequencies(
        &self,
        table: &Table,
        accumulator: &ClusterAccumulator,
        cluster: usize,
        mut frequencies: &mut [f64],
    ) -> f64 {
        let columns = table.categories();
        let mut wide_counts: Vec<Vec<f64>> = vec![Vec::new(); columns.len()];
        for (&(column_index, code), &count) in &accumulator.sparse_counts[cluster] {
            let counts = &mut wide_counts[column_index as usize];
            counts.resize(columns[column_index as usize].category_count as usize + 2, 0.0);
            counts[code as usize] = count;
        }
        let mut shift = 0.0;
        for ((column, &offset), wide) in columns.iter().zip(&self.offsets).zip(&mut wide_counts) {
            let category_count = column.category_count as usize;
            let counts = match column.codes {
                Codes::Bytes(_) => &accumulator.sums[cluster][offset..],
                Codes::Words(_) => {
                    wide.resize(category_count + 2, 0.0);
                    wide
                }
            };
            let column_frequencies =
                frequencies.split_off_mut(..category_count).unwrap_or_default();
            shift += update_column_frequencies(
                column,
                &counts[1..=category_count],
                accumulator.weights[cluster],
                column_frequencies,
            );
        }
        shift
    }

    /// Converts `accumulator` to input units.
    pub fn compute_statistics(
        &self,
        table: &Table,
        accumulator: &ClusterAccumulator,
    ) -> ClusterStatistics {
        let mut means = DenseMatrix::zeros(accumulator.row_counts.len(), table.numbers().len());
        let (mut present_weights, mut category_counts) = (means.clone(), Vec::new());
        for (cluster, &weight) in accumulator.weights.iter().enumerate() {
            self.update_means(table, accumulator, cluster, &mut means[cluster]);
            let sums = &accumulator.sums[cluster];
            for (present_weight, sums) in
                present_weights[cluster].iter_mut().zip(sums.chunks_exact(2))
            {
                *present_weight = Some(weight - sums[1])
                    .filter(|&remainder| remainder > COUNT_TOLERANCE * weight)
                    .unwrap_or(0.0);
            }
            let cluster = cluster as u32;
            for ((column_index, column), &offset) in
                (0..).zip(table.categories()).zip(&self.offsets)
            {
                if let Codes::Bytes(_) = column.codes {
                    let counts = (1..=column.category_count).zip(&sums[offset + 1..]);
                    category_counts.extend(
                        counts.map(|(code, &count)| ([cluster, column_index, code], count)),
                    );
                }
            }
            let sparse_counts = accumulator.sparse_counts[cluster as usize].iter();
            category_counts.extend(
                sparse_counts
                    .map(|(&(column_index, code), &count)| ([cluster, column_index, code], count)),
            );
        }
        category_counts.retain(|&(_, count)| count > 0.0);
        category_counts.sort_unstable_by_key(|&(key, _)| key);
        ClusterStatistics {
            sizes: accumulator.weights.clone(),
            present_weights,
            means,
            category_counts,
            transforms: Vec::new(),
        }
    }

    /// Returns the swap in `modes` with the largest improvement, among the columns of byte codes.
    pub fn find_best_swap(
        &self,
        table: &Table,
        cluster: usize,
        modes: &[u32],
        all: &ClusterAccumulator,
        [own_tied, other_tied]: [&ClusterAccumulator; 2],
    ) -> Option<ModeSwap> {
        let [all, own_tied, other_tied] =
            [all, own_tied, other_tied].map(|accumulator| &accumulator.sums[cluster]);
        let mut best: Option<ModeSwap> = None;
        for (column_index, (column, &offset)) in
            table.categories().iter().zip(&self.offsets).enumerate()
        {
            let (Codes::Bytes(_), mode) = (&column.codes, modes[column_index]) else { continue };
            let loss = all[offset + mode as usize] - own_tied[offset + mode as usize];
            for code in (1..=column.category_count).filter(|&code| code != mode) {
                let improvement = column.weight
                    * (all[offset + code as usize] + other_tied[offset + code as usize] - loss);
                if improvement > best.map_or(0.0, |best| best.improvement) {
                    best = Some(ModeSwap { improvement, cluster, column: column_index, code });
                }
            }
        }
        best
    }

    /// Sets `modes` from the counts of `cluster`, and returns whether any changed.
    ///
    /// Ties go to the lowest code.
    pub fn update_modes(
        &self,
        table: &Table,
        accumulator: &ClusterAccumulator,
        cluster: usize,
        modes: &mut [u32],
    ) -> bool {
        let weight = accumulator.weights[cluster];
        let mut trackers = vec![ModeTracker::NONE; modes.len()];
        for ((column, &offset), mode) in
            table.categories().iter().zip(&self.offsets).zip(&mut trackers)
        {
            if let Codes::Bytes(_) = column.codes {
                let counts =
                    (1..=column.category_count).zip(&accumulator.sums[cluster][offset + 1..]);
                counts.for_each(|(code, &count)| mode.update_mode(code, count, weight));
            }
        }
        for (&(column, code), &count) in &accumulator.sparse_counts[cluster] {
            trackers[column as usize].update_mode(code, count, weight);
        }
        let codes = trackers
            .iter()
            .zip(table.categories())
            .map(|(mode, column)| mode.code().unwrap_or(column.mode));
        modes
            .iter_mut()
            .zip(codes)
            .fold(false, |changed, (mode, code)| changed | (std::mem::replace(mode, code) != code))
    }
}

/// Iterates over the columns of byte codes, each with its category count.
fn iter_byte_columns<'a>(table: &'a Table) -> impl Iterator<Item = (&'a [u8], usize)> {
    table.categories().iter().filter_map(|column| match &column.codes {
        Codes::Bytes(codes) => Some((&codes[..], column.category_count as usize)),
        Codes::Words(_) => None,
    })
}
