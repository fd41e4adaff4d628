//! Quantizes short rows directly into a panel.
//!
//! A short row fills only part of a vector. Transposing the rows first uses every lane.

use fearless_simd::{Level as InstructionSet, dispatch, prelude::*};

use super::panel::QuantizedPanel;
use super::quantize::{Quantizer, ROUNDING_BIAS, compute_factors, compute_scales_and_norms};
use super::{MAX_LANES, load, store};
use crate::data::Floats;

/// Maximum number of columns per row.
pub const MAX_COLUMNS: usize = 32;

/// Quantizes the rows of `block` into `panel`, starting at `slot`, a multiple of the lane count.
///
/// Returns false if a value is NaN or too large. Unused lanes of the last vector are unspecified.
pub fn quantize_block(
    simd: InstructionSet,
    quantizer: &Quantizer,
    block: &Floats,
    scratch: &mut Vec<f32>,
    panel: &mut QuantizedPanel,
    slot: usize,
) -> bool {
    scratch.resize(block.value_count() + (MAX_COLUMNS + 1) * MAX_LANES, 0.0);
    dispatch!(simd, simd => {
        let is_valid = quantizer.shift_block(block, scratch);
        let column_count = quantizer.origin().len();
        quantize_block_simd(simd, scratch, block.value_count() / column_count, column_count, panel, slot);
        is_valid
    })
}

#[inline(always)]
fn quantize_block_simd<S: Simd>(
    simd: S,
    values: &[f32],
    row_count: usize,
    column_count: usize,
    panel: &mut QuantizedPanel,
    slot: usize,
) {
    let lane_count = S::f32s::LEN;
    let zero = S::f32s::splat(simd, 0.0);
    let mut by_column = [zero; MAX_COLUMNS + 1];
    for first in (0..row_count).step_by(lane_count) {
        for column in (0..column_count).step_by(lane_count) {
            transpose_block(
                simd,
                &values[first * column_count + column..],
                column_count,
                &mut by_column[column..],
            );
        }
        // A word holds two values, so an odd last column is paired with zeros.
        by_column[column_count] = zero;
        let pairs = &by_column.as_chunks::<2>().0[..panel.words_per_row];
        let mut even_sum = zero;
        let mut odd_sum = zero;
        for &[even, odd] in pairs {
            even_sum = even.mul_add(even, even_sum);
            odd_sum = odd.mul_add(odd, odd_sum);
        }
        let norm = even_sum + odd_sum;
        let slot = slot + first;
        let factor = compute_factors::<S>(norm);
        let mut squares = S::i32s::splat(simd, 0);
        for (&[even, odd], out) in
            pairs.iter().zip(panel.words[slot * pairs.len()..].chunks_exact_mut(lane_count))
        {
            let low: S::i32s = even.mul_add(factor, ROUNDING_BIAS).bitcast();
            let high: S::i32s = odd.mul_add(factor, ROUNDING_BIAS).bitcast();
            let word: S::i32s = low & 0xFFFF | high << 16;
            squares += word.bitcast::<S::i16s>().pairwise_dot_product(word.bitcast::<S::i16s>());
            store(word, out);
        }
        let (scale, norm) = compute_scales_and_norms::<S>(norm, factor, squares);
        store(scale * -2.0, &mut panel.factors[slot..]);
        store(norm, &mut panel.norms[slot..]);
    }
}

/// Transposes a square block, whose rows are `stride` apart, into one vector per column.
#[inline(always)]
fn transpose_block<S: Simd>(simd: S, values: &[f32], stride: usize, out: &mut [S::f32s]) {
    let lane_count = S::f32s::LEN;
    let mut vectors = [S::f32s::splat(simd, 0.0); MAX_LANES];
    for row in 0..lane_count {
        vectors[row] = load(simd, &values[row * stride..]);
    }
    // Each round moves one bit of a value's column index into its vector index.
    for _ in 0..lane_count.ilog2() {
        let previous = vectors;
        for pair in 0..lane_count / 2 {
            (vectors[pair], vectors[pair + lane_count / 2]) =
                previous[2 * pair].deinterleave(previous[2 * pair + 1]);
        }
    }
    out[..lane_count].copy_from_slice(&vectors[..lane_count]);
}
