//! Quantized rows or centers, transposed so that each SIMD lane holds one of them.

use fearless_simd::{Level as InstructionSet, dispatch, prelude::*};

use super::quantize::{QuantizedRow, QuantizedRows};
use super::{Aligned, MAX_LANES, allocate_aligned, load, store};

/// The squared distance to a slot that holds no center.
pub const EMPTY_SLOT_DISTANCE: f32 = 1e37;

/// Quantized centers or rows, transposed so that a vector holds the same word of several of them.
#[derive(Clone)]
pub struct QuantizedPanel {
    lane_count: usize,
    pub(super) words_per_row: usize,
    pub(super) words: Aligned<i32>,
    /// −2 × scale, the factor of the dot product in ‖x‖² − 2x·c + ‖c‖².
    pub factors: Aligned<f32>,
    /// The squared norms.
    pub norms: Aligned<f32>,
}

impl QuantizedPanel {
    /// Creates at least `slot_count` empty slots of `words_per_row` words.
    pub fn new(simd: InstructionSet, slot_count: usize, words_per_row: usize) -> Self {
        let lane_count = super::get_lane_count(simd);
        let slot_count = slot_count.next_multiple_of(lane_count);
        let factors = allocate_aligned(0.0, slot_count);
        let norms = allocate_aligned(EMPTY_SLOT_DISTANCE, slot_count);
        Self {
            lane_count,
            words_per_row,
            words: allocate_aligned(0, slot_count * words_per_row),
            factors,
            norms,
        }
    }

    /// Packs all of `rows`, padded with empty slots to a multiple of 2 × [`MAX_LANES`].
    pub fn from_rows(simd: InstructionSet, rows: &QuantizedRows) -> Self {
        let mut panel =
            Self::new(simd, rows.row_count().next_multiple_of(2 * MAX_LANES), rows.words_per_row);
        let lane_count = panel.lane_count;
        let words_per_row = rows.words_per_row;
        let groups =
            rows.words[..rows.row_count() * words_per_row].chunks(lane_count * words_per_row);
        for (vectors, group) in panel.words.chunks_exact_mut(lane_count * words_per_row).zip(groups)
        {
            for (word, vector) in vectors.chunks_exact_mut(lane_count).enumerate() {
                vector
                    .iter_mut()
                    .zip(group.chunks_exact(words_per_row))
                    .for_each(|(lane, row)| *lane = row[word]);
            }
        }
        panel
            .factors
            .iter_mut()
            .zip(&rows.scales)
            .for_each(|(factor, scale)| *factor = -2.0 * scale);
        panel.norms[..rows.row_count()].copy_from_slice(&rows.norms);
        panel
    }

    /// The number of slots, a multiple of the lane count.
    pub fn slot_count(&self) -> usize {
        self.norms.len()
    }

    /// The largest squared norm of any center.
    pub fn find_max_norm(&self) -> f32 {
        self.norms
            .iter()
            .filter(|&&norm| norm != EMPTY_SLOT_DISTANCE)
            .fold(0.0, |maximum, norm| norm.max(maximum))
    }

    /// Writes `rows` to the first slots. Returns their count, rounded up to whole vectors.
    pub fn fill_slots<'a>(
        &mut self,
        simd: InstructionSet,
        rows: impl Iterator<Item = QuantizedRow<'a>>,
    ) -> usize {
        let mut rows = rows.peekable();
        let mut slot = 0;
        while let Some(&first) = rows.peek() {
            let mut group = [first.words; MAX_LANES];
            for lane in 0..self.lane_count {
                let row = rows.next();
                group[lane] = row.map_or(first.words, |row| row.words);
                self.factors[slot + lane] = row.map_or(0.0, |row| -2.0 * row.scale);
                self.norms[slot + lane] = row.map_or(EMPTY_SLOT_DISTANCE, |row| row.norm);
            }
            let out = &mut self.words[slot * self.words_per_row..]
                [..self.lane_count * self.words_per_row];
            dispatch!(simd, simd => transpose_words(simd, &group, out));
            slot += self.lane_count;
        }
        slot
    }

    /// Writes `center` to `slot`.
    pub fn set_slot(&mut self, slot: usize, center: QuantizedRow) {
        let Self { lane_count, words_per_row, ref mut words, ref mut factors, ref mut norms } =
            *self;
        PanelPart { lane_count, words_per_row, words, factors, norms }.set_slot(slot, center);
    }

    /// Splits the slots into parts of [`MAX_LANES`], which threads can write concurrently.
    pub fn parts_mut(&mut self) -> impl ExactSizeIterator<Item = PanelPart<'_>> {
        let Self { lane_count, words_per_row, .. } = *self;
        let scalars = self.factors.chunks_mut(MAX_LANES).zip(self.norms.chunks_mut(MAX_LANES));
        let parts = self.words.chunks_mut(MAX_LANES * words_per_row).zip(scalars);
        parts.map(move |(words, (factors, norms))| PanelPart {
            lane_count,
            words_per_row,
            words,
            factors,
            norms,
        })
    }
}

/// A range of a [`QuantizedPanel`]'s slots, in whole vectors.
pub struct PanelPart<'a> {
    lane_count: usize,
    words_per_row: usize,
    words: &'a mut [i32],
    factors: &'a mut [f32],
    norms: &'a mut [f32],
}

impl PanelPart<'_> {
    /// Writes `center` to `slot`, which is relative to the start of this part.
    pub fn set_slot(&mut self, slot: usize, center: QuantizedRow) {
        let lane = slot % self.lane_count;
        let vectors =
            self.words[(slot - lane) * self.words_per_row..].chunks_exact_mut(self.lane_count);
        for (vector, &word) in vectors.zip(center.words) {
            vector[lane] = word;
        }
        self.factors[slot] = -2.0 * center.scale;
        self.norms[slot] = center.norm;
    }
}

/// Transposes one row per lane: `out` gets the first word of each row, then the second, and so on.
#[inline(always)]
fn transpose_words<S: Simd>(simd: S, rows: &[&[i32]; MAX_LANES], out: &mut [i32]) {
    let lane_count = S::i32s::LEN;
    let words_per_row = rows[0].len();
    let vectorized_len = words_per_row / lane_count * lane_count;
    for first in (0..vectorized_len).step_by(lane_count) {
        let mut vectors = [S::i32s::splat(simd, 0); MAX_LANES];
        for lane in 0..lane_count {
            vectors[lane] = load(simd, &rows[lane][first..]);
        }
        // Each perfect shuffle rotates the bits of a word's index by one.
        for _ in 0..lane_count.ilog2() {
            let previous = vectors;
            for pair in 0..lane_count / 2 {
                (vectors[2 * pair], vectors[2 * pair + 1]) =
                    previous[pair].interleave(previous[pair + lane_count / 2]);
            }
        }
        for word in 0..lane_count {
            store(vectors[word], &mut out[(first + word) * lane_count..]);
        }
    }
    for word in vectorized_len..words_per_row {
        for lane in 0..lane_count {
            out[word * lane_count + lane] = rows[lane][word];
        }
    }
}
