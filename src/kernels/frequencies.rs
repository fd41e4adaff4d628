//! Costs of categorical values at centers that hold category frequencies.
//!
//! The cost of each category at each center is precomputed, so a value takes one load and one
//! addition. Each SIMD lane holds one center here, since lanes of rows would need a gather.

use fearless_simd::{f64x8, prelude::*};

use super::columns::{TILE_ROWS, Tile};
use super::{Aligned, allocate_aligned, load, store};

/// Number of centers per vector addition.
pub const CENTER_LANES: usize = 8;
/// Number of rows summed in independent accumulators, to hide the latency of addition.
const ROW_BLOCK_SIZE: usize = 4;

/// The cost of every code of every column at every center.
pub struct CategoryCosts {
    /// The offset of each column's codes, in [`Tile`] order, followed by the total code count.
    starts: Vec<usize>,
    /// For each [`CENTER_LANES`] centers, for each code, the cost at each of those centers.
    costs: Aligned<f64>,
}

impl CategoryCosts {
    /// Zero costs at `center_count` centers, for columns with the given `code_counts`.
    pub fn zeros(center_count: usize, code_counts: impl Iterator<Item = usize>) -> Self {
        let mut starts = vec![0];
        code_counts.for_each(|count| starts.push(starts[starts.len() - 1] + count));
        let cost_count = starts[starts.len() - 1] * center_count.next_multiple_of(CENTER_LANES);
        Self { starts, costs: allocate_aligned(0.0, cost_count) }
    }

    /// The cost of each code of one column at one center.
    pub fn column_costs_mut(
        &mut self,
        center: usize,
        column: usize,
    ) -> impl Iterator<Item = &mut f64> {
        let first = center / CENTER_LANES * self.code_count();
        let vectors = self.costs.as_chunks_mut::<CENTER_LANES>().0;
        let column_costs =
            &mut vectors[first + self.starts[column]..first + self.starts[column + 1]];
        column_costs.iter_mut().map(move |costs| &mut costs[center % CENTER_LANES])
    }

    fn code_count(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    /// Adds the costs of the rows of `tile` at center `first + i` to each `out[i]`.
    #[inline(always)]
    pub(super) fn add_costs<S: Simd>(
        &self,
        simd: S,
        tile: &Tile,
        first: usize,
        out: &mut [[f64; TILE_ROWS]],
    ) {
        let vectors = self.costs.as_chunks::<CENTER_LANES>().0;
        let costs = &vectors[first / CENTER_LANES * self.code_count()..][..self.code_count()];
        let bytes = tile.bytes.as_chunks::<TILE_ROWS>().0;
        let words = tile.words.as_chunks::<TILE_ROWS>().0;
        for row in (0..TILE_ROWS).step_by(ROW_BLOCK_SIZE) {
            let mut sums = [f64x8::splat(simd, 0.0); ROW_BLOCK_SIZE];
            add_columns(simd, bytes, &self.starts, costs, row, &mut sums);
            add_columns(simd, words, &self.starts[bytes.len()..], costs, row, &mut sums);
            let mut block = [[0.0; CENTER_LANES]; ROW_BLOCK_SIZE];
            for index in 0..ROW_BLOCK_SIZE {
                store(sums[index], &mut block[index]);
            }
            for center in 0..out.len().min(CENTER_LANES) {
                for index in 0..ROW_BLOCK_SIZE {
                    out[center][row + index] += block[index][center];
                }
            }
        }
    }
}

#[inline(always)]
fn add_columns<S: Simd, Code: Copy + Into<u32>>(
    simd: S,
    columns: &[[Code; TILE_ROWS]],
    starts: &[usize],
    costs: &[[f64; CENTER_LANES]],
    row: usize,
    sums: &mut [f64x8<S>; ROW_BLOCK_SIZE],
) {
    for (codes, &start) in columns.iter().zip(starts) {
        let costs = &costs[start..];
        for index in 0..ROW_BLOCK_SIZE {
            sums[index] += load::<S, f64x8<S>>(simd, &costs[codes[row + index].into() as usize]);
        }
    }
}
