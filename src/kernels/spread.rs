//! Estimates the location and scale of the rows from a small sample.

use super::{InstructionSet, run_vectorized};
use crate::data::MAX_MAGNITUDE;

/// Maximum sample size. The median ignores outliers, and only has to be approximately central.
const MAX_SAMPLE_ROWS: usize = 31;
/// A small batch gets a smaller sample, or the estimate would take longer than the pass itself.
const MIN_SAMPLE_ROWS: usize = 7;
const SAMPLE_STRIDE: usize = 8;
/// Number of columns whose medians are computed together, one in each lane.
const COLUMN_BLOCK_SIZE: usize = 8;

/// Returns a small sample of evenly spaced indices in `0..row_count`.
pub fn select_sample_rows(row_count: usize) -> Vec<usize> {
    let count = MAX_SAMPLE_ROWS.min(row_count).min(MIN_SAMPLE_ROWS + row_count / SAMPLE_STRIDE);
    (0..count).map(|index| index * row_count / count).collect()
}

/// Whether no value is NaN or exceeds [`MAX_MAGNITUDE`].
pub fn are_all_in_range<T: Copy + Into<f64>>(simd: InstructionSet, values: &[T]) -> bool {
    run_vectorized(
        simd,
        #[inline(always)]
        || {
            values
                .iter()
                .fold(true, |is_valid, &value| is_valid & (value.into().abs() <= MAX_MAGNITUDE))
        },
    )
}

/// Returns the maximum absolute difference between any of `values` and its column's `center`.
pub fn find_max_deviation(simd: InstructionSet, values: &[f64], center: &[f64]) -> f64 {
    run_vectorized(
        simd,
        #[inline(always)]
        || {
            // The bits of magnitudes order as the numbers do, and an integer maximum vectorizes.
            let mut maximum = 0;
            for row in values.chunks_exact(center.len()) {
                for (value, center) in row.iter().zip(center) {
                    maximum = maximum.max((value - center).abs().to_bits() as i64);
                }
            }
            f64::from_bits(maximum as u64)
        },
    )
}

/// Returns the column medians and the scale of sampled rows of `column_count` values.
///
/// The scale is the median of the rows' non-zero results of [`find_max_deviation`].
pub fn estimate_center_and_scale(
    simd: InstructionSet,
    values: &[f64],
    column_count: usize,
) -> (Vec<f64>, f64) {
    let rows = values.chunks_exact(column_count);
    let mut center = vec![0.0; column_count];
    run_vectorized(
        simd,
        #[inline(always)]
        || {
            for (first, medians) in
                (0..).step_by(COLUMN_BLOCK_SIZE).zip(center.chunks_mut(COLUMN_BLOCK_SIZE))
            {
                let mut block = [[0.0; COLUMN_BLOCK_SIZE]; MAX_SAMPLE_ROWS];
                for (lane_values, row) in block.iter_mut().zip(rows.clone()) {
                    *lane_values =
                        std::array::from_fn(|lane| row[(first + lane).min(column_count - 1)]);
                }
                medians
                    .copy_from_slice(&compute_medians(&mut block[..rows.len()])[..medians.len()]);
            }
        },
    );
    let deviations = rows.map(|row| find_max_deviation(simd, row, &center));
    let mut deviations: Vec<f64> = deviations.filter(|&deviation| deviation > 0.0).collect();
    deviations.sort_unstable_by(f64::total_cmp);
    (center, deviations.get(deviations.len() / 2).copied().unwrap_or(0.0))
}

/// The median of each lane. Each round removes the largest value left, without branching.
#[inline(always)]
fn compute_medians(rows: &mut [[f64; COLUMN_BLOCK_SIZE]]) -> [f64; COLUMN_BLOCK_SIZE] {
    let mut maxima = [0.0; COLUMN_BLOCK_SIZE];
    for end in (rows.len() / 2..rows.len()).rev() {
        maxima = rows[end];
        for row in &mut rows[..end] {
            let values = *row;
            let carried = maxima;
            for lane in 0..COLUMN_BLOCK_SIZE {
                let value = values[lane];
                let maximum = carried[lane];
                row[lane] = if value < maximum { value } else { maximum };
                maxima[lane] = if value > maximum { value } else { maximum };
            }
        }
    }
    maxima
}
