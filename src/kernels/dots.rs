//! The innermost loop of screening: dot products between blocks of quantized rows and centers.

use fearless_simd::prelude::*;

use super::panel::QuantizedPanel;
use super::quantize::QuantizedRow;
use super::{CACHE_LINE, load, prefetch_line};

/// The dot product of a row's packed words and a center's.
pub(super) trait DotProduct {
    /// Number of metadata words at the end of a row.
    const TRAILER_WORDS: usize;

    /// Adds the products of the values in each lane's word to its `sum`.
    fn add_products<S: Simd>(simd: S, sum: S::i32s, centers: S::i32s, row: S::i32s) -> S::i32s;

    /// The dot products, given the trailers of a vector of `centers` and of the `row`.
    fn finish_products<S: Simd>(simd: S, sum: S::i32s, centers: &[i32], row: &[i32]) -> S::i32s;
}

/// Two 16-bit values per word.
pub(super) struct Int16Dot;

impl DotProduct for Int16Dot {
    const TRAILER_WORDS: usize = 0;

    #[inline(always)]
    fn add_products<S: Simd>(simd: S, sum: S::i32s, centers: S::i32s, row: S::i32s) -> S::i32s {
        add_dot_pairs(simd, sum, centers, row)
    }

    #[inline(always)]
    fn finish_products<S: Simd>(_: S, sum: S::i32s, _: &[i32], _: &[i32]) -> S::i32s {
        sum
    }
}

/// Squared distances from `ROWS` rows to `VECTORS` vectors of centers, summed in registers.
///
/// `next_rows` are prefetched, because the hardware prefetcher cannot predict scattered rows.
#[inline(always)]
pub(super) fn compute_tile<S: Simd, D: DotProduct, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    rows: &[QuantizedRow; ROWS],
    next_rows: Option<&[QuantizedRow; ROWS]>,
    panel: &QuantizedPanel,
    slot: usize,
) -> [[S::f32s; VECTORS]; ROWS] {
    const LINE_WORDS: usize = CACHE_LINE / size_of::<i32>();
    let lane_count = S::i32s::LEN;
    let words_per_row = panel.words_per_row;
    let centers = &panel.words[slot * words_per_row..][..VECTORS * lane_count * words_per_row];
    for row in rows {
        assert!(row.words.len() == words_per_row && words_per_row >= D::TRAILER_WORDS);
    }
    let data_word_count = words_per_row - D::TRAILER_WORDS;
    let mut dots = [[S::i32s::splat(simd, 0); VECTORS]; ROWS];
    let mut first = 0;
    while first < data_word_count {
        let mut end = data_word_count;
        if let Some(next_rows) = next_rows {
            end = data_word_count.min(first + LINE_WORDS);
            for row in next_rows {
                prefetch_line(row.words.as_ptr().wrapping_add(first));
            }
        }
        for word in first..end {
            let mut columns = [S::i32s::splat(simd, 0); VECTORS];
            for vector in 0..VECTORS {
                let offset = (vector * words_per_row + word) * lane_count;
                // SAFETY: `vector < VECTORS` and `word < words_per_row`, so the range ends within
                // the `VECTORS * lane_count * words_per_row` words of `centers`.
                columns[vector] =
                    load(simd, unsafe { centers.get_unchecked(offset..offset + lane_count) });
            }
            for row in 0..ROWS {
                // SAFETY: `word < words_per_row`, which is the length of every row.
                let row_word =
                    S::i32s::splat(simd, unsafe { *rows[row].words.get_unchecked(word) });
                for vector in 0..VECTORS {
                    dots[row][vector] =
                        D::add_products(simd, dots[row][vector], columns[vector], row_word);
                }
            }
        }
        first = end;
    }
    let mut squares = [[S::f32s::splat(simd, 0.0); VECTORS]; ROWS];
    for vector in 0..VECTORS {
        let factors: S::f32s = load(simd, &panel.factors[slot + vector * lane_count..]);
        let norms: S::f32s = load(simd, &panel.norms[slot + vector * lane_count..]);
        for row in 0..ROWS {
            let mut dot = dots[row][vector];
            if D::TRAILER_WORDS > 0 {
                let trailers = &centers[(vector * words_per_row + data_word_count) * lane_count..];
                dot = D::finish_products(simd, dot, trailers, &rows[row].words[data_word_count..]);
            }
            let dot = dot.to_float::<S::f32s>() * factors;
            squares[row][vector] = dot.mul_add(rows[row].scale, norms + rows[row].norm);
        }
    }
    squares
}

/// `sum + a₀b₀ + a₁b₁` in each word: one instruction on AVX-512, two elsewhere.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn add_dot_pairs<S: Simd>(simd: S, sum: S::i32s, a: S::i32s, b: S::i32s) -> S::i32s {
    #[cfg(target_arch = "x86_64")]
    if let super::InstructionSet::Avx512(avx512) = simd.level() {
        use fearless_simd::{i32x16, kernel};
        kernel!(
            #[inline(always)]
            fn fuse_multiply_add(avx512: Avx512, sum: &[i32], a: &[i32], b: &[i32]) -> [i32; 16] {
                let sum = i32x16::from_slice(avx512, sum).into();
                let a = i32x16::from_slice(avx512, a);
                let b = i32x16::from_slice(avx512, b);
                let sum = std::arch::x86_64::_mm512_dpwssd_epi32(sum, a.into(), b.into());
                *i32x16::simd_from(avx512, sum)
            }
        );
        return load(simd, &fuse_multiply_add(avx512, sum.as_slice(), a.as_slice(), b.as_slice()));
    }
    sum + a.bitcast::<S::i16s>().pairwise_dot_product(b.bitcast::<S::i16s>())
}
