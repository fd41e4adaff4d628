//! Sums over the rows of a tile, with one candidate medoid in each lane.

use fearless_simd::{Level as InstructionSet, dispatch, prelude::*};

use super::tiles::PANEL_WIDTH;
use super::{Real, load, store};

/// A row's two nearest medoids.
#[derive(Clone, Copy, Debug)]
pub struct Nearest<T> {
    /// The medoid indices, nearest first.
    pub medoids: [u32; 2],
    /// Their distances. The second is infinite if there is only one medoid.
    pub distances: [T; 2],
}

impl<T: Real> Nearest<T> {
    /// The state with no medoids: both distances are infinite.
    pub fn empty() -> Self {
        Self { medoids: [0; 2], distances: [T::from_f64(f64::INFINITY); 2] }
    }

    /// Inserts `medoid` if it is among the two nearest. On a tie the earlier medoid ranks first.
    #[inline(always)]
    pub fn insert_medoid(&mut self, medoid: u32, distance: T) {
        if distance < self.distances[0] {
            *self = Self {
                medoids: [medoid, self.medoids[0]],
                distances: [distance, self.distances[0]],
            };
        } else if distance < self.distances[1] {
            self.medoids[1] = medoid;
            self.distances[1] = distance;
        }
    }
}

/// FasterPAM's two sums (Schubert and Rousseeuw, 2021), for [`PANEL_WIDTH`] candidates at once.
///
/// Swapping a candidate for medoid `m` changes the cost by `gains + losses[m]`: rows nearer to the
/// candidate gain whichever medoid is removed, and `m`'s other rows move to their second nearest.
/// Each item of `rows` has a row's distances to the candidates, its medoids and its weight.
pub fn add_swap_terms<'a, T: Real>(
    simd: InstructionSet,
    rows: impl Iterator<Item = (&'a [T; PANEL_WIDTH], &'a Nearest<T>, T)>,
    gains: &mut [T; PANEL_WIDTH],
    losses: &mut [[T; PANEL_WIDTH]],
) {
    dispatch!(simd, simd => add_swap_terms_simd(simd, rows, gains, losses));
}

#[inline(always)]
fn add_swap_terms_simd<'a, T: Real, S: Simd>(
    simd: S,
    rows: impl Iterator<Item = (&'a [T; PANEL_WIDTH], &'a Nearest<T>, T)>,
    gains: &mut [T; PANEL_WIDTH],
    losses: &mut [[T; PANEL_WIDTH]],
) {
    let lane_count = T::Native::<S>::LEN;
    let zero = T::Native::<S>::splat(simd, T::from_f64(0.0));
    let mut gain_sums = [zero; PANEL_WIDTH / 2];
    for (distances, nearest, weight) in rows {
        let losses = &mut losses[nearest.medoids[0] as usize];
        let [first, second] = nearest.distances;
        for vector in 0..PANEL_WIDTH / lane_count {
            let offset = vector * lane_count;
            let change = load::<S, T::Native<S>>(simd, &distances[offset..]).min(second) - first;
            gain_sums[vector] = change.min(zero).mul_add(weight, gain_sums[vector]);
            let loss_sum =
                change.max(zero).mul_add(weight, load::<S, T::Native<S>>(simd, &losses[offset..]));
            store(loss_sum, &mut losses[offset..]);
        }
    }
    for vector in 0..PANEL_WIDTH / lane_count {
        let offset = vector * lane_count;
        store(
            gain_sums[vector] + load::<S, T::Native<S>>(simd, &gains[offset..]),
            &mut gains[offset..],
        );
    }
}

/// Calls `visit` with each candidate whose best swap changes the cost by less than `threshold`.
///
/// Each of `panels` covers [`PANEL_WIDTH`] candidates: the losses of every medoid, then the gains.
pub fn visit_best_swaps<'a, T: Real>(
    simd: InstructionSet,
    panels: impl Iterator<Item = &'a [[T; PANEL_WIDTH]]>,
    threshold: T,
    visit: impl FnMut(usize, T),
) {
    dispatch!(simd, simd => visit_best_swaps_simd(simd, panels, threshold, visit));
}

#[inline(always)]
fn visit_best_swaps_simd<'a, T: Real, S: Simd>(
    simd: S,
    panels: impl Iterator<Item = &'a [[T; PANEL_WIDTH]]>,
    threshold: T,
    mut visit: impl FnMut(usize, T),
) {
    let lane_count = T::Native::<S>::LEN;
    for (panel, sums) in panels.enumerate() {
        let Some((gains, losses)) = sums.split_last() else { continue };
        let mut minimum =
            [T::Native::<S>::splat(simd, T::from_f64(f64::INFINITY)); PANEL_WIDTH / 2];
        for losses in losses {
            for vector in 0..PANEL_WIDTH / lane_count {
                minimum[vector] = minimum[vector]
                    .min(load::<S, T::Native<S>>(simd, &losses[vector * lane_count..]));
            }
        }
        for vector in 0..PANEL_WIDTH / lane_count {
            let changes =
                minimum[vector] + load::<S, T::Native<S>>(simd, &gains[vector * lane_count..]);
            let mut match_mask = changes.simd_lt(threshold).to_bitmask();
            while match_mask != 0 {
                let lane = match_mask.trailing_zeros() as usize;
                visit(panel * PANEL_WIDTH + vector * lane_count + lane, changes[lane]);
                match_mask &= match_mask - 1;
            }
        }
    }
}

/// Adds each row of `tile`, times its weight, to the sums of its group.
///
/// `groups` gives `(group, weight)` for each row.
pub fn add_by_group<T: Real>(
    simd: InstructionSet,
    tile: &[T],
    groups: impl Iterator<Item = (usize, f64)>,
    sums: &mut [[f64; PANEL_WIDTH]],
) {
    dispatch!(simd, _simd => {
        for (distances, (group, weight)) in tile.as_chunks::<PANEL_WIDTH>().0.iter().zip(groups) {
            let mut updated = sums[group];
            for lane in 0..PANEL_WIDTH {
                updated[lane] += weight * distances[lane].into();
            }
            sums[group] = updated;
        }
    });
}
