//! The cost delta of every swap, updated incrementally (Resende and Werneck, 2007).
//!
//! A swap changes the terms of nearby rows only, so an update is much cheaper than a full pass.

use crate::distance::PANEL_WIDTH;
use crate::kernels::nearest_two::NearestTwo;
use crate::kernels::swaps::{Nearest, add_swap_terms, visit_best_swaps};
use crate::kernels::{Aligned, InstructionSet, Real, allocate_aligned};

/// FasterPAM's sums for every candidate.
#[derive(Clone)]
pub struct SwapTable<T> {
    cluster_count: usize,
    /// For each panel of candidates, the losses of each medoid followed by the gains.
    sums: Aligned<[T; PANEL_WIDTH]>,
    /// The nearest medoids that `sums` currently reflects.
    snapshot: NearestTwo<T>,
    changed: Vec<(usize, Nearest<T>)>,
    entries: Vec<(usize, Nearest<T>, T)>,
}

impl<T: Real> SwapTable<T> {
    /// An empty table for `panel_count` panels of rows.
    pub fn new(panel_count: usize, cluster_count: usize) -> Self {
        let sums = allocate_aligned([T::default(); PANEL_WIDTH], panel_count * (cluster_count + 1));
        let snapshot = NearestTwo::new(panel_count * PANEL_WIDTH);
        Self { cluster_count, sums, snapshot, changed: Vec::new(), entries: Vec::new() }
    }

    pub fn copy_from(&mut self, other: &Self) {
        self.sums.copy_from_slice(&other.sums);
        self.snapshot.clone_from(&other.snapshot);
    }

    /// Updates the sums to match `nearest`. `tiles` holds each panel's tile against all rows.
    pub fn update_sums(
        &mut self,
        simd: InstructionSet,
        tiles: &[Aligned<[T; PANEL_WIDTH]>],
        nearest: &NearestTwo<T>,
        weights: &[T],
    ) {
        let Self { sums, snapshot, changed, entries, .. } = self;
        let row_count = tiles[0].len();
        let entry = |row: usize| (row, nearest.get_row(row), weights[row]);
        changed.clear();
        entries.clear();
        snapshot.copy_from(simd, nearest, changed);
        changed.retain(|&(row, _)| row < row_count);
        if changed.is_empty() {
            return;
        } else if 2 * changed.len() >= row_count {
            sums.fill([T::default(); PANEL_WIDTH]);
            entries.extend((0..row_count).map(entry));
        } else {
            entries.extend(changed.iter().map(|&(row, previous)| (row, previous, -weights[row])));
            entries.extend(changed.iter().map(|&(row, _)| entry(row)));
        }
        for (tile, sums) in tiles.iter().zip(sums.chunks_exact_mut(self.cluster_count + 1)) {
            let (losses, gains) = sums.split_at_mut(self.cluster_count);
            let tile = &tile[..];
            let terms =
                entries.iter().map(|(row, nearest, weight)| (&tile[*row], nearest, *weight));
            add_swap_terms(simd, terms, &mut gains[0], losses);
        }
    }

    /// The change in cost if `candidate` replaced the medoid at `cluster_index`.
    #[inline(always)]
    pub fn get_cost_delta(&self, cluster_index: usize, candidate: usize) -> T {
        let first = candidate / PANEL_WIDTH * (self.cluster_count + 1);
        let lane = candidate % PANEL_WIDTH;
        self.sums[first + cluster_index][lane] + self.sums[first + self.cluster_count][lane]
    }

    /// Calls `visit` with each candidate whose best swap has a cost delta below `max_delta`.
    pub fn visit_improving_swaps(
        &self,
        simd: InstructionSet,
        max_delta: T,
        visit: impl FnMut(usize, T),
    ) {
        visit_best_swaps(simd, self.sums.chunks_exact(self.cluster_count + 1), max_delta, visit);
    }
}
