//! Counts the categories of a column in blocks of 64 rows.
//!
//! Each category has one 64-bit word per block, with a bit set for each row in that category.

use fearless_simd::{Level as InstructionSet, dispatch, prelude::*};

use super::load;

/// Number of rows per bitmap word.
pub const ROWS_PER_WORD: usize = u64::BITS as usize;

/// Sets bit `i` of `words[code]` where `codes[i] == code`, for up to [`ROWS_PER_WORD`] codes.
#[inline(always)]
fn write_block_bitmaps<S: Simd>(simd: S, codes: &[u8], words: &mut [u64]) {
    let mut padded = [0; ROWS_PER_WORD];
    let (block, valid_mask) = match codes.first_chunk::<ROWS_PER_WORD>() {
        Some(block) => (block, u64::MAX),
        None => {
            padded[..codes.len()].copy_from_slice(codes);
            (&padded, (1 << codes.len()) - 1)
        }
    };
    for (code, word) in words.iter_mut().enumerate() {
        let mut row_mask = 0;
        for first in (0..ROWS_PER_WORD).step_by(S::u8s::LEN) {
            row_mask |=
                load::<S, S::u8s>(simd, &block[first..]).simd_eq(code as u8).to_bitmask() << first;
        }
        *word = row_mask & valid_mask;
    }
}

/// Writes the bitmaps of one column.
///
/// `words` has `words_per_block` words per [`ROWS_PER_WORD`] codes. The range `categories` of each
/// block belongs to this column.
pub fn write_category_bitmaps(
    simd: InstructionSet,
    codes: &[u8],
    categories: std::ops::Range<usize>,
    words: &mut [u64],
    words_per_block: usize,
) {
    dispatch!(simd, simd => {
        for (codes, words) in codes.chunks(ROWS_PER_WORD).zip(words.chunks_exact_mut(words_per_block)) {
            write_block_bitmaps(simd, codes, &mut words[categories.clone()]);
        }
    });
}

/// Adds the number of occurrences of each code in `codes` to `counts[code]`.
pub fn count_categories(simd: InstructionSet, codes: &[u8], counts: &mut [u64]) {
    let mut words = vec![0; counts.len()];
    dispatch!(simd, simd => {
        for codes in codes.chunks(ROWS_PER_WORD) {
            write_block_bitmaps(simd, codes, &mut words);
            for (count, word) in counts.iter_mut().zip(&words) {
                *count += u64::from(word.count_ones());
            }
        }
    });
}

/// Adds `weight` to `counts[i]` for each bit that is set in both `words[i]` and `row_mask`.
#[inline(always)]
pub fn add_rows(words: &[u64], row_mask: u64, weight: f64, counts: &mut [f64]) {
    for (count, word) in counts.iter_mut().zip(words) {
        *count += weight * f64::from((word & row_mask).count_ones() as i32);
    }
}
