//! Set distances, from the size of the intersection of a set with each set of a panel.
//!
//! Dense sets are compared as bitmaps, word by word. Sparse sets are compared member by member.

use fearless_simd::{Level as InstructionSet, dispatch, prelude::*};

use super::key_indexer::KeyIndexer;
use super::tiles::PANEL_WIDTH;
use super::{Aligned, Real, allocate_aligned, load, store};

/// Number of columns per word.
pub const WORD_BITS: usize = u32::BITS as usize;
/// Maximum number of words whose bit counts can be summed in bytes without overflow.
const MAX_BYTE_SUM_WORDS: usize = 31;
/// Number of vectors per panel row in the narrowest instruction set.
const MAX_VECTORS: usize = PANEL_WIDTH / 4;
/// With more columns, clearing a direct lookup array takes longer than using the panel.
const MAX_DIRECT_COLUMNS: usize = 1 << 16;

/// One count per set of a panel.
pub type Counts = [u32; PANEL_WIDTH];

/// Sets a bit of `words` for each non-zero byte of `booleans`.
pub fn pack_bits(simd: InstructionSet, booleans: &[u8], words: &mut [u32]) {
    dispatch!(simd, simd => {
        let (blocks, rest) = booleans.as_chunks::<WORD_BITS>();
        for (word, booleans) in words.iter_mut().zip(blocks) {
            *word = !fearless_simd::u8x32::from_slice(simd, booleans).simd_eq(0).to_bitmask() as u32;
        }
        if let Some(last) = words.get_mut(blocks.len()) {
            *last = rest.iter().rev().fold(0, |word, &boolean| word << 1 | u32::from(boolean != 0));
        }
    });
}

/// Writes how many bits each of `rows` shares with each lane of `panel`.
pub fn count_shared_bits<'a>(
    simd: InstructionSet,
    rows: impl Iterator<Item = &'a [u32]>,
    panel: &[Counts],
    out: &mut [Counts],
) {
    dispatch!(simd, simd => {
        for (row, out) in rows.zip(out) {
            count_shared_bits_simd(simd, row, panel, out);
        }
    });
}

#[inline(always)]
fn count_shared_bits_simd<S: Simd>(simd: S, row: &[u32], panel: &[Counts], out: &mut Counts) {
    let lane_count = S::u32s::LEN;
    *out = [0; PANEL_WIDTH];
    for (words, panel) in row.chunks(MAX_BYTE_SUM_WORDS).zip(panel.chunks(MAX_BYTE_SUM_WORDS)) {
        // Most instruction sets count bits per byte, so the bytes are summed only at the end.
        let mut bytes = [S::u32s::splat(simd, 0).to_bytes(); MAX_VECTORS];
        for (&word, others) in words.iter().zip(panel) {
            for vector in 0..PANEL_WIDTH / lane_count {
                let shared = load::<S, S::u32s>(simd, &others[vector * lane_count..]) & word;
                bytes[vector] += shared.bitcast::<S::u8s>().count_ones().to_bytes();
            }
        }
        for vector in 0..PANEL_WIDTH / lane_count {
            let bytes = S::u32s::from_bytes(bytes[vector]);
            let halves = (bytes & 0x00ff_00ff) + ((bytes >> 8) & 0x00ff_00ff);
            let out = &mut out[vector * lane_count..];
            store(load::<S, S::u32s>(simd, out) + (halves & 0xffff) + (halves >> 16), out);
        }
    }
}

/// For each column, one byte per set of a panel: 1 if the set contains the column, otherwise 0.
pub struct Membership {
    column_indexer: KeyIndexer,
    indicators: Aligned<[u8; PANEL_WIDTH]>,
}

impl Membership {
    /// Indexes up to [`PANEL_WIDTH`] `sets`, whose members are in `0..column_count`.
    pub fn new<'a>(sets: impl Iterator<Item = &'a [usize]>, column_count: usize) -> Self {
        let mut column_indexer =
            KeyIndexer::new(if column_count <= MAX_DIRECT_COLUMNS { column_count } else { 0 });
        let mut indicators = allocate_aligned([0; PANEL_WIDTH], 1);
        for (lane, set) in sets.enumerate() {
            for &member in set {
                let index = column_indexer.get_or_insert(member);
                if index == indicators.len() {
                    indicators.push([0; PANEL_WIDTH]);
                }
                indicators[index][lane] = 1;
            }
        }
        Self { column_indexer, indicators }
    }
}

/// Writes how many members each of `rows` shares with each set of `panel`.
pub fn count_shared_members<'a>(
    simd: InstructionSet,
    rows: impl Iterator<Item = &'a [usize]>,
    panel: &Membership,
    out: &mut [Counts],
) {
    let indicators = &panel.indicators[..];
    dispatch!(simd, simd => {
        for (row, out) in rows.zip(out) {
            *out = [0; PANEL_WIDTH];
            for members in row.chunks(u8::MAX.into()) {
                let mut bytes = fearless_simd::u8x32::splat(simd, 0);
                for &member in members {
                    bytes += fearless_simd::u8x32::from_slice(simd, &indicators[panel.column_indexer.get(member)]);
                }
                for (out, byte) in out.iter_mut().zip(bytes.to_array()) {
                    *out += u32::from(byte);
                }
            }
        }
    });
}

/// The divisor of the size of two sets' symmetric difference.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Denominator {
    /// The size of the union: Jaccard distance. It is 0 between empty sets.
    Union,
    /// The column count: Hamming distance.
    Columns(u32),
}

/// Turns counts of `shared` members into distances, given the sizes of the rows and of the lanes.
pub fn compute_distances<T: Real>(
    simd: InstructionSet,
    denominator: Denominator,
    shared: &[Counts],
    row_sizes: &[u32],
    lane_sizes: &Counts,
    out: &mut [[T; PANEL_WIDTH]],
) {
    dispatch!(simd, _simd => {
        for ((out, shared), &size) in out.iter_mut().zip(shared).zip(row_sizes) {
            let mut distances = [T::default(); PANEL_WIDTH];
            for lane in 0..PANEL_WIDTH {
                let union = size + lane_sizes[lane] - shared[lane];
                let denominator = if let Denominator::Columns(column_count) = denominator { column_count } else { union.max(1) };
                distances[lane] = T::from_f64(f64::from((union - shared[lane]) as i32))
                    / T::from_f64(f64::from(denominator as i32));
            }
            *out = distances;
        }
    });
}
