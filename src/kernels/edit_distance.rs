//! Levenshtein distance from one text to [`PANEL_WIDTH`] patterns, one in each SIMD lane.
//!
//! This is the bit-vector algorithm of Myers (1999). Adjacent entries of the distance table differ
//! by at most 1, so two words encode 32 entries of a column: its +1 deltas and its −1 deltas.

use fearless_simd::{Level as InstructionSet, dispatch, prelude::*};

use super::key_indexer::KeyIndexer;
use super::tiles::PANEL_WIDTH;
use super::{Aligned, Real, allocate_aligned, load, store};

/// Number of pattern symbols per word.
pub const SYMBOLS_PER_WORD: usize = u32::BITS as usize;
/// Symbols below this are looked up in an array. It covers Latin, Greek, Cyrillic and Arabic.
const DIRECT_SYMBOL_COUNT: usize = 0x700;
/// Number of vectors per panel row in the narrowest instruction set.
const MAX_VECTORS: usize = PANEL_WIDTH / 4;

/// A word for each pattern.
type Words = [u32; PANEL_WIDTH];

/// The same [`SYMBOLS_PER_WORD`] indices of each pattern.
///
/// Each segment has its own alphabet, so memory is linear in the pattern length for any script.
struct Segment {
    /// For each pattern, a bit for each index within its length.
    valid_masks: Words,
    /// Patterns in later lanes end before this segment.
    used_lane_count: usize,
    /// For each symbol, a bit for each index that holds it. Entry 0 is for all absent symbols.
    matches: Aligned<Words>,
    /// Maps a symbol to its index in `matches`.
    symbol_indexer: KeyIndexer,
}

impl Segment {
    fn new(patterns: &[&[u32]], first: usize) -> Self {
        let mut segment = Self {
            valid_masks: [0; PANEL_WIDTH],
            used_lane_count: patterns
                .iter()
                .rposition(|pattern| pattern.len() > first)
                .map_or(0, |lane| lane + 1),
            matches: allocate_aligned([0; PANEL_WIDTH], 1),
            symbol_indexer: KeyIndexer::new(DIRECT_SYMBOL_COUNT),
        };
        for (lane, pattern) in patterns.iter().enumerate() {
            for (bit, &symbol) in pattern.iter().skip(first).take(SYMBOLS_PER_WORD).enumerate() {
                let index = segment.symbol_indexer.get_or_insert(symbol as usize);
                if index == segment.matches.len() {
                    segment.matches.push([0; PANEL_WIDTH]);
                }
                segment.matches[index][lane] |= 1 << bit;
                segment.valid_masks[lane] |= 1 << bit;
            }
        }
        segment
    }

    #[inline(always)]
    fn get_matches(&self, symbol: u32) -> &Words {
        &self.matches[self.symbol_indexer.get(symbol as usize)]
    }
}

/// Up to [`PANEL_WIDTH`] strings, preprocessed for comparison with many texts.
pub struct Patterns {
    segments: Vec<Segment>,
    /// The input index of each lane's pattern.
    pattern_indices: Vec<usize>,
}

impl Patterns {
    /// Any `u32` is a symbol.
    pub fn new(patterns: &[&[u32]]) -> Self {
        let max_length = patterns.iter().fold(1, |maximum, pattern| pattern.len().max(maximum));
        let mut pattern_indices: Vec<usize> = (0..patterns.len()).collect();
        // Sort by descending length, so that later segments need fewer vectors.
        if max_length > SYMBOLS_PER_WORD {
            pattern_indices.sort_by_key(|&index| std::cmp::Reverse(patterns[index].len()));
        }
        let lane_patterns: Vec<&[u32]> =
            pattern_indices.iter().map(|&index| patterns[index]).collect();
        let segments = (0..max_length)
            .step_by(SYMBOLS_PER_WORD)
            .map(|first| Segment::new(&lane_patterns, first));
        Self { segments: segments.collect(), pattern_indices }
    }

    /// The number of words per column of the longest pattern's table.
    pub fn word_count(&self) -> usize {
        self.segments.len()
    }
}

/// Writes the distances from each of `texts` to the `patterns`.
pub fn fill_distances<'a, T: Real>(
    simd: InstructionSet,
    texts: impl Iterator<Item = &'a [u32]>,
    patterns: &Patterns,
    out: &mut [[T; PANEL_WIDTH]],
) {
    let mut carries = allocate_aligned(Carry::default(), 0);
    dispatch!(simd, simd => {
        for (text, out) in texts.zip(out) {
            // The last column starts at the text's length, and each segment adds its deltas.
            let mut distances = [text.len() as u32; PANEL_WIDTH];
            if let [segment] = &patterns.segments[..] {
                process_segment::<_, false>(simd, text, segment, &mut [], &mut distances);
            } else {
                carries.clear();
                carries.resize(text.len(), Carry::default());
                for segment in &patterns.segments {
                    process_segment::<_, true>(simd, text, segment, &mut carries, &mut distances);
                }
                let by_lane = distances;
                for (&index, distance) in patterns.pattern_indices.iter().zip(by_lane) {
                    distances[index] = distance;
                }
            }
            for lane in 0..PANEL_WIDTH {
                out[lane] = T::from_f64(f64::from(distances[lane] as i32));
            }
        }
    });
}

/// A segment's horizontal deltas: the bits that are not +1, and those that are −1. The top bits
/// carry into the next segment. The table's first row always has delta +1, so its carry is zero.
type Carry = [Words; 2];

/// Processes one segment over the whole text. With `CHAINED`, it reads and updates `carries`.
#[inline(always)]
fn process_segment<S: Simd, const CHAINED: bool>(
    simd: S,
    text: &[u32],
    segment: &Segment,
    carries: &mut [Carry],
    distances: &mut Words,
) {
    let lane_count = S::u32s::LEN;
    let zero = S::u32s::splat(simd, 0);
    let mut vertical_plus = [!zero; MAX_VECTORS];
    let mut vertical_minus = [zero; MAX_VECTORS];
    let used_lane_count = segment.used_lane_count;
    for (column, &symbol) in text.iter().enumerate() {
        let matches = segment.get_matches(symbol);
        for vector in 0..PANEL_WIDTH / lane_count {
            let offset = vector * lane_count;
            if offset >= used_lane_count {
                break;
            }
            let mut incoming = [zero; 2];
            if CHAINED {
                for kind in 0..2 {
                    let carry = load::<S, S::u32s>(simd, &carries[column][kind][offset..]);
                    incoming[kind] = carry >> (u32::BITS - 1);
                }
            }
            let [plus, minus] = [vertical_plus[vector], vertical_minus[vector]];
            let equal = load::<S, S::u32s>(simd, &matches[offset..]) | incoming[1];
            // Bits whose entry equals its diagonal predecessor.
            let diagonal_zero = (((equal & plus) + plus) ^ plus) | (equal | minus);
            let not_horizontal_plus = !minus & (diagonal_zero | plus);
            let horizontal_minus = plus & diagonal_zero;
            if CHAINED {
                store(not_horizontal_plus, &mut carries[column][0][offset..]);
                store(horizontal_minus, &mut carries[column][1][offset..]);
            }
            let not_horizontal_plus = (not_horizontal_plus + not_horizontal_plus) | incoming[0];
            let horizontal_minus = (horizontal_minus + horizontal_minus) | incoming[1];
            vertical_plus[vector] = horizontal_minus | (!diagonal_zero & not_horizontal_plus);
            vertical_minus[vector] = !not_horizontal_plus & diagonal_zero;
        }
    }
    for vector in 0..PANEL_WIDTH / lane_count {
        let offset = vector * lane_count;
        let valid_masks = load::<S, S::u32s>(simd, &segment.valid_masks[offset..]);
        let deltas = (vertical_plus[vector] & valid_masks).count_ones()
            - (vertical_minus[vector] & valid_masks).count_ones();
        store(deltas + load::<S, S::u32s>(simd, &distances[offset..]), &mut distances[offset..]);
    }
}
