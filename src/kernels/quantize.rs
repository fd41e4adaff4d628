//! Quantizes rows to 16-bit integers with one scale per row.
//!
//! Integer dot products are exact, have twice the throughput of `f32` and read half the bytes. A
//! row is first scaled to a fixed norm, so by Cauchy–Schwarz no dot product overflows 32 bits.

use std::ops::Add;

use fearless_simd::{Level as InstructionSet, dispatch, prelude::*};

use super::{MAX_LANES, load, store};
use crate::data::with_floats;
use crate::data::{Floats, MAX_MAGNITUDE};

/// Every row is scaled to this norm before its values are rounded.
pub const TARGET_NORM: f32 = 32_000.0;
/// Adding this leaves a small float's nearest integer in its low bits.
pub(super) const ROUNDING_BIAS: f32 = 12_582_912.0;
/// Rows with a smaller squared norm round to zero.
const MIN_SQUARED_NORM: f32 = 1e-30;
/// Rows with a larger squared norm also round to zero, and store this as their squared norm.
pub const MAX_SQUARED_NORM: f32 = 1e30;

/// Returns the maximum rounding error of a row of `column_count` values, relative to its norm.
pub fn compute_relative_error(column_count: usize) -> f32 {
    1.02 * (column_count as f32).sqrt() * (0.5 + 2.0 * TARGET_NORM * f32::EPSILON) / TARGET_NORM
}

/// Quantized rows: row `i` represents `scales[i]` times its integers.
#[derive(Clone, Default)]
pub struct QuantizedRows {
    /// Number of words per row. A word holds two values.
    pub words_per_row: usize,
    /// The rows, followed by padding so that a store of a whole vector never overruns.
    pub words: Vec<i32>,
    /// The quantization step of each row.
    pub scales: Vec<f32>,
    /// The squared norm of each rounded row.
    pub norms: Vec<f32>,
}

impl QuantizedRows {
    /// Creates an empty list with capacity for `row_count` rows of `column_count` values.
    pub fn new(row_count: usize, column_count: usize) -> Self {
        let words_per_row = column_count.div_ceil(2);
        let words = vec![0; row_count * words_per_row + MAX_LANES];
        let allocate = || Vec::with_capacity(row_count + MAX_LANES);
        Self { words_per_row, words, scales: allocate(), norms: allocate() }
    }

    /// The number of rows so far.
    pub fn row_count(&self) -> usize {
        self.norms.len()
    }

    /// One row.
    #[inline(always)]
    pub fn row(&self, row: usize) -> QuantizedRow<'_> {
        let words = &self.words[row * self.words_per_row..][..self.words_per_row];
        QuantizedRow { words, scale: self.scales[row], norm: self.norms[row] }
    }
}

/// One row of a [`QuantizedRows`].
#[derive(Clone, Copy, PartialEq)]
pub struct QuantizedRow<'a> {
    /// Two values per word.
    pub words: &'a [i32],
    /// The quantization step.
    pub scale: f32,
    /// The squared norm.
    pub norm: f32,
}

/// The coordinates in which rows are rounded: `(row − origin) × scale_factor`.
#[derive(Clone)]
pub struct Quantizer {
    column_count: usize,
    /// The origin, repeated for each row of a block, so that even short rows vectorize.
    origins: Vec<f64>,
    /// A power of two that brings typical rows well inside the range of `f32`.
    pub scale_factor: f64,
}

impl Quantizer {
    /// Creates a quantizer for blocks of up to `max_block_rows` rows.
    pub fn new(origin: &[f64], scale_factor: f64, max_block_rows: usize) -> Self {
        Self { column_count: origin.len(), origins: origin.repeat(max_block_rows), scale_factor }
    }

    /// The point that becomes zero.
    pub fn origin(&self) -> &[f64] {
        &self.origins[..self.column_count]
    }

    /// The maximum number of rows per block.
    pub fn max_block_rows(&self) -> usize {
        self.origins.len() / self.column_count
    }

    /// Appends the rows of `block` to `quantized`.
    ///
    /// Returns false if a value is NaN or exceeds [`MAX_MAGNITUDE`].
    pub fn quantize(
        &self,
        simd: InstructionSet,
        block: &Floats,
        scratch: &mut Vec<f32>,
        quantized: &mut QuantizedRows,
    ) -> bool {
        scratch.resize(block.value_count() + 2 * MAX_LANES, 0.0);
        dispatch!(simd, simd => self.quantize_simd(simd, block, scratch, quantized))
    }

    /// Writes `block` in the quantizer's coordinates.
    ///
    /// Returns false if a value is NaN or exceeds [`MAX_MAGNITUDE`].
    #[inline(always)]
    pub(super) fn shift_block(&self, block: &Floats, shifted: &mut [f32]) -> bool {
        with_floats!(block, values => self.shift_values(values, shifted))
    }

    #[inline(always)]
    fn shift_values<T: Copy + Into<f64>>(&self, block: &[T], shifted: &mut [f32]) -> bool {
        // The bit patterns of magnitudes have the same order as the values, with NaN highest.
        let mut max_bits = 0;
        for ((out, &element), origin) in shifted.iter_mut().zip(block).zip(&self.origins) {
            let value: f64 = element.into();
            max_bits = max_bits.max(value.abs().to_bits() as i64);
            *out = ((value - origin) * self.scale_factor) as f32;
        }
        max_bits <= MAX_MAGNITUDE.to_bits() as i64
    }

    #[inline(always)]
    fn quantize_simd<S: Simd>(
        &self,
        simd: S,
        block: &Floats,
        shifted: &mut [f32],
        quantized: &mut QuantizedRows,
    ) -> bool {
        let is_valid = self.shift_block(block, shifted);
        let column_count = self.column_count;
        let lane_count = S::f32s::LEN;
        let first = quantized.row_count();
        let row_count = block.value_count() / column_count;
        quantized.norms.resize(first + row_count.next_multiple_of(lane_count), 0.0);
        quantized.scales.resize(quantized.norms.len(), 0.0);
        let norms = &mut quantized.norms[first..];
        let scales = &mut quantized.scales[first..];
        let values: &mut [i16] =
            bytemuck::cast_slice_mut(&mut quantized.words[first * quantized.words_per_row..]);

        // A row is read in pairs of vectors. The last pair overruns the row, and is masked.
        let zero = S::f32s::splat(simd, 0.0);
        let rounder = S::f32s::splat(simd, ROUNDING_BIAS);
        let last = (column_count - 1) / (2 * lane_count) * (2 * lane_count);
        let tail_mask = (1_u64 << (column_count - last)) - 1;
        let low_mask = S::mask32s::from_bitmask(simd, tail_mask);
        let high_mask = S::mask32s::from_bitmask(simd, tail_mask >> lane_count);
        macro_rules! pair {
            ($row:expr, $offset:expr) => {{
                let pair = &shifted[$row * column_count + $offset..][..2 * lane_count];
                let (low, high): (S::f32s, S::f32s) =
                    (load(simd, pair), load(simd, &pair[lane_count..]));
                match $offset == last {
                    true => (low_mask.select(low, zero), high_mask.select(high, zero)),
                    false => (low, high),
                }
            }};
        }
        let mut sums = [zero; MAX_LANES];
        let mut squares = [S::i32s::splat(simd, 0); MAX_LANES];
        for first in (0..row_count).step_by(lane_count) {
            let count = lane_count.min(row_count - first);
            for row in 0..count {
                let mut low_sum = zero;
                let mut high_sum = zero;
                let mut offset = 0;
                while offset <= last {
                    let (low, high) = pair!(first + row, offset);
                    low_sum = low.mul_add(low, low_sum);
                    high_sum = high.mul_add(high, high_sum);
                    offset += 2 * lane_count;
                }
                sums[row] = low_sum + high_sum;
            }
            let norm = sum_lanes::<S, _>(&mut sums);
            let factors = compute_factors::<S>(norm);
            store(factors, &mut scales[first..]);
            for row in 0..count {
                let factor = S::f32s::splat(simd, scales[first + row]);
                let mut sum = S::i32s::splat(simd, 0);
                let mut offset = 0;
                while offset <= last {
                    let (low, high) = pair!(first + row, offset);
                    let low: S::i32s = low.mul_add(factor, rounder).bitcast();
                    let rounded = low.narrow(high.mul_add(factor, rounder).bitcast());
                    sum += rounded.pairwise_dot_product(rounded);
                    store(
                        rounded,
                        &mut values[(first + row) * 2 * quantized.words_per_row + offset..],
                    );
                    offset += 2 * lane_count;
                }
                squares[row] = sum;
            }
            let (scale, norm) =
                compute_scales_and_norms::<S>(norm, factors, sum_lanes::<S, _>(&mut squares));
            store(scale, &mut scales[first..]);
            store(norm, &mut norms[first..]);
        }
        quantized.norms.truncate(first + row_count);
        quantized.scales.truncate(first + row_count);
        is_valid
    }
}

/// Returns the factors that scale rows of squared `norm` to [`TARGET_NORM`], or 0 outside
/// `MIN_SQUARED_NORM..MAX_SQUARED_NORM`.
#[inline(always)]
pub(super) fn compute_factors<S: Simd>(norm: S::f32s) -> S::f32s {
    let [zero, target_norm] =
        [S::f32s::splat(norm.token(), 0.0), S::f32s::splat(norm.token(), TARGET_NORM)];
    (norm.simd_ge(MIN_SQUARED_NORM) & norm.simd_lt(MAX_SQUARED_NORM))
        .select(target_norm / norm.sqrt(), zero)
}

/// The scales and squared norms of quantized rows.
///
/// `norm` is their squared norm before rounding, and `squares` that of their integers.
#[inline(always)]
pub(super) fn compute_scales_and_norms<S: Simd>(
    norm: S::f32s,
    factors: S::f32s,
    squares: S::i32s,
) -> (S::f32s, S::f32s) {
    let [one, max_norm] =
        [S::f32s::splat(norm.token(), 1.0), S::f32s::splat(norm.token(), MAX_SQUARED_NORM)];
    let scales = factors.simd_gt(0.0).select(one / factors, factors);
    (
        scales,
        norm.simd_lt(MAX_SQUARED_NORM)
            .select(squares.to_float::<S::f32s>() * scales * scales, max_norm),
    )
}

/// Lane `i` of the result is the sum of the lanes of `vectors[i]`. It overwrites `vectors`.
#[inline(always)]
fn sum_lanes<S: Simd, V: SimdBase<S> + Add<Output = V>>(vectors: &mut [V; MAX_LANES]) -> V {
    for round in 1..=V::LEN.ilog2() {
        for pair in 0..V::LEN >> round {
            let (even, odd) = vectors[2 * pair].deinterleave(vectors[2 * pair + 1]);
            vectors[pair] = even + odd;
        }
    }
    vectors[0]
}
