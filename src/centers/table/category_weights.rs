//! The total weight of each category in a column.

use super::accumulator::MAX_BITMAP_CATEGORIES;
use crate::data::{Codes, Weights};
use crate::kernels::{InstructionSet, bitmaps};

/// Returns the total weight of each code, including the missing (first) and unseen (last) codes.
pub fn compute_category_weights(
    simd: InstructionSet,
    codes: &Codes,
    category_count: u32,
    weights: &Weights,
) -> Vec<f64> {
    fn count_codes<T: Copy + Into<u32>>(
        codes: &[T],
        weights: &Weights,
        code_count: usize,
    ) -> Vec<f64> {
        // Interleaved histograms avoid store-to-load dependencies when a code repeats.
        let histogram_count = if code_count <= 256 { 4 } else { 1 };
        let mut counts = vec![0.0; histogram_count * code_count];
        for (row, &code) in codes.iter().enumerate() {
            counts[code.into() as usize * histogram_count + (row & (histogram_count - 1))] +=
                weights.get(row);
        }
        counts
            .chunks_exact(histogram_count)
            .map(|partial_counts| partial_counts.iter().sum())
            .collect()
    }
    match codes {
        Codes::Bytes(codes)
            if weights.uniform_weight() == Some(1.0)
                && category_count as usize <= 2 * MAX_BITMAP_CATEGORIES =>
        {
            let mut counts = vec![0; category_count as usize + 2];
            bitmaps::count_categories(simd, codes, &mut counts);
            counts.into_iter().map(|count| count as f64).collect()
        }
        Codes::Bytes(codes) => count_codes(codes, weights, category_count as usize + 2),
        Codes::Words(codes) => count_codes(codes, weights, category_count as usize + 2),
    }
}
