//! Lower bounds on squared distances, from rows that are requantized to 8 bits.
//!
//! An 8-bit dot product has twice the throughput of a 16-bit one. Each row stores its rounding
//! error, whose maximum effect is added to the product, so a bound never exceeds the distance.
//!
//! Processors multiply unsigned bytes by signed ones, so centers are stored with [`OFFSET`] added.
//! AVX2 sums each half of a word in 16 bits. Intermediate sums may wrap, but the norm of each half
//! is limited so that the final sum fits.

use std::ops::Range;

use fearless_simd::{Level as InstructionSet, dispatch, prelude::*};

use super::dots::DotProduct;
use super::panel::QuantizedPanel;
use super::quantize::{QuantizedRow, QuantizedRows, ROUNDING_BIAS};
use super::screen::find_smallest_simd;
use super::{MAX_LANES, load, run_vectorized};

/// With more columns, rounding increases the norm so much that too few quantization steps remain.
pub const MAX_COLUMNS: usize = 4096;

const OFFSET: i16 = 128;
/// Maximum norm of the values in one half of all words. Its square fits in 15 bits.
const MAX_HALF_NORM: f32 = 181.0;
/// Maximum norm of a row, before or after rounding.
const MAX_NORM: f32 = 256.0;
/// Maximum magnitude in a row, so that two products with a center's values never saturate 16 bits.
const MAX_MAGNITUDE: f32 = 63.0;

/// The operand of the dot product for which rows are quantized.
#[derive(Clone, Copy, PartialEq)]
pub enum Operand {
    /// Signed bytes.
    Rows,
    /// Unsigned bytes, for a panel.
    Centers,
}

/// Whether `simd` has an 8-bit dot product instruction. Without one, 16 bits are faster.
pub fn is_native(simd: InstructionSet) -> bool {
    cfg!(target_arch = "x86_64") && super::get_lane_count(simd) >= 8
}

/// Returns the number of words in a row of `column_count` bytes.
pub fn count_row_words(column_count: usize) -> usize {
    column_count.div_ceil(MAX_LANES) * (MAX_LANES / 4) + Int8Dot::TRAILER_WORDS
}

/// Requantizes `rows` to four values per word. The norms are unchanged.
pub fn quantize_rows(
    simd: InstructionSet,
    rows: &QuantizedRows,
    operand: Operand,
) -> QuantizedRows {
    let words_per_row = count_row_words(2 * rows.words_per_row);
    let mut words = vec![0; rows.row_count() * words_per_row];
    let mut scales = Vec::with_capacity(rows.row_count());
    let mut values = vec![0.0; 4 * (words_per_row - Int8Dot::TRAILER_WORDS)];
    run_vectorized(
        simd,
        #[inline(always)]
        || {
            for (row, out) in words.chunks_exact_mut(words_per_row).enumerate() {
                let QuantizedRow { words, scale, .. } = rows.row(row);
                for (value, &wide) in values.iter_mut().zip(bytemuck::cast_slice::<_, i16>(words)) {
                    *value = f32::from(wide);
                }
                scales.push(scale / quantize_row(&values, operand, out));
            }
        },
    );
    QuantizedRows { words_per_row, words, scales, norms: rows.norms.clone() }
}

/// Writes the scaled `values` as bytes, followed by the trailer. Returns the scale factor.
#[inline(always)]
fn quantize_row(values: &[f32], operand: Operand, out: &mut [i32]) -> f32 {
    let (out, trailer) = out.split_at_mut(values.len() / 4);
    let blocks = values.as_chunks::<MAX_LANES>().0;
    // Starting from 1 gives a row of zeros a finite factor.
    let mut squares = [1.0; MAX_LANES];
    let mut max_squares = [1.0; MAX_LANES];
    for block in blocks {
        for lane in 0..MAX_LANES {
            let square = block[lane] * block[lane];
            squares[lane] += square;
            max_squares[lane] = if square > max_squares[lane] { square } else { max_squares[lane] };
        }
    }
    let [low, high] = sum_by_half(squares);
    // Rounding changes each value of a half by at most 0.5.
    let target_norm = MAX_HALF_NORM - 0.51 * (values.len() as f32 / 2.0).sqrt();
    let max_magnitude = max_squares.into_iter().fold(0.0, f32::max).sqrt();
    let factor = (target_norm / low.max(high).sqrt()).min(MAX_MAGNITUDE / max_magnitude);

    let offset = if operand == Operand::Centers { OFFSET as u8 } else { 0 };
    let mut errors = [0.0; MAX_LANES];
    let mut sums = [0.0; MAX_LANES];
    let bytes = bytemuck::cast_slice_mut::<_, u8>(out).as_chunks_mut::<MAX_LANES>().0;
    for (block, bytes) in blocks.iter().zip(bytes) {
        for lane in 0..MAX_LANES {
            let exact = block[lane] * factor;
            let shifted = exact + ROUNDING_BIAS;
            let rounded = shifted - ROUNDING_BIAS;
            bytes[lane] = (shifted.to_bits() as u8).wrapping_add(offset);
            errors[lane] += (exact - rounded) * (exact - rounded);
            sums[lane] += rounded;
        }
    }
    // By Cauchy–Schwarz, the dot product's error is at most the norm of the rounding error times
    // the other row's norm. The 2 covers the `f32` arithmetic.
    trailer[0] = (MAX_NORM * errors.iter().sum::<f32>().sqrt()) as i32 + 2;
    trailer[1] = bytemuck::cast(sum_by_half(sums).map(|sum| sum as i16));
    factor
}

/// Sums the lanes that map to the first half of a word, and those that map to the second.
#[inline(always)]
fn sum_by_half(lane_values: [f32; MAX_LANES]) -> [f32; 2] {
    let mut sums = [0.0; 2];
    for lane in 0..MAX_LANES {
        sums[lane / 2 % 2] += lane_values[lane];
    }
    sums
}

/// For each of `row_indices`, computes a lower bound on the row's squared distances to `slots`.
pub fn compute_lower_bounds(
    simd: InstructionSet,
    rows: &QuantizedRows,
    row_indices: &[u32],
    panel: &QuantizedPanel,
    slots: Range<usize>,
    out: &mut [f32],
) {
    dispatch!(simd, simd => find_smallest_simd::<_, Int8Dot>(simd, rows, row_indices, panel, slots, out));
}

/// Four 8-bit values per word. The trailer holds the rounding error bound and each half's sum.
struct Int8Dot;

impl DotProduct for Int8Dot {
    const TRAILER_WORDS: usize = 2;

    #[inline(always)]
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    fn add_products<S: Simd>(simd: S, sum: S::i32s, centers: S::i32s, row: S::i32s) -> S::i32s {
        let halves = sum.bitcast::<S::i16s>();
        #[cfg(target_arch = "x86_64")]
        match simd.level() {
            InstructionSet::Avx512(avx512) => {
                let [sum, centers, row] = [sum.as_slice(), centers.as_slice(), row.as_slice()];
                return load(simd, &x86::add_products(avx512, sum, centers, row));
            }
            InstructionSet::Avx2(avx2) => {
                let products = x86::multiply_pairs(avx2, centers.as_slice(), row.as_slice());
                return (halves + load::<S, S::i32s>(simd, &products).bitcast::<S::i16s>())
                    .bitcast();
            }
            _ => {}
        }
        let [centers, row] = [centers.bitcast::<S::i16s>(), row.bitcast()];
        (halves + (centers & 0xFF) * (row << 8 >> 8) + (centers >> 8 & 0xFF) * (row >> 8)).bitcast()
    }

    #[inline(always)]
    fn finish_products<S: Simd>(simd: S, sum: S::i32s, centers: &[i32], row: &[i32]) -> S::i32s {
        let row_sums = S::i32s::splat(simd, row[1]).bitcast::<S::i16s>();
        // Only AVX-512 has `MAX_LANES` lanes, and its sums have 32 bits.
        let dot: S::i32s = match S::i32s::LEN {
            MAX_LANES => sum - row_sums.pairwise_dot_product(OFFSET),
            _ => (sum.bitcast::<S::i16s>() - row_sums * OFFSET).pairwise_dot_product(1),
        };
        dot + load::<S, S::i32s>(simd, centers) + row[0]
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{_mm256_maddubs_epi16, _mm512_dpbusd_epi32};

    use fearless_simd::{i32x8, i32x16, kernel, prelude::*};

    kernel!(
        /// Adds the four products in each word to its sum.
        #[inline(always)]
        pub fn add_products(
            avx512: Avx512,
            sum: &[i32],
            unsigned: &[i32],
            signed: &[i32],
        ) -> [i32; 16] {
            let sum = i32x16::from_slice(avx512, sum).into();
            let unsigned = i32x16::from_slice(avx512, unsigned).into();
            let signed = i32x16::from_slice(avx512, signed).into();
            *i32x16::simd_from(avx512, _mm512_dpbusd_epi32(sum, unsigned, signed))
        }
    );

    kernel!(
        /// The sum of the two products in each half of a word.
        #[inline(always)]
        pub fn multiply_pairs(avx2: Avx2, unsigned: &[i32], signed: &[i32]) -> [i32; 8] {
            let unsigned = i32x8::from_slice(avx2, unsigned).into();
            let signed = i32x8::from_slice(avx2, signed).into();
            *i32x8::simd_from(avx2, _mm256_maddubs_epi16(unsigned, signed))
        }
    );
}
