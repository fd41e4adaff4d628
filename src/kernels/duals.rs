//! The minimum of cost + dual over the clusters, with one cluster in each SIMD lane.

use fearless_simd::{Level as InstructionSet, dispatch, prelude::*};

use super::load;

/// Maximum number of `f64` lanes in any instruction set.
pub const DUAL_LANES: usize = super::MAX_LANES / 2;

/// Calls `visit` for each row of `costs` with its index, its minimum cost + dual, and the clusters
/// within `margin` of that minimum, in ascending order.
///
/// A row is as long as `duals`, which is lane-padded. The padding must be infinite.
#[inline(always)]
pub fn visit_min_cost_clusters(
    simd: InstructionSet,
    costs: &[f64],
    duals: &[f64],
    margin: f64,
    visit: impl FnMut(usize, f64, &[u32]),
) {
    dispatch!(simd, simd => visit_min_cost_clusters_simd(simd, costs, duals, margin, visit));
}

#[inline(always)]
fn visit_min_cost_clusters_simd<S: Simd>(
    simd: S,
    costs: &[f64],
    duals: &[f64],
    margin: f64,
    mut visit: impl FnMut(usize, f64, &[u32]),
) {
    let lane_count = S::f64s::LEN;
    let mut candidates = vec![0; duals.len() + 1];
    for (row, costs) in costs.chunks_exact(duals.len()).enumerate() {
        let mut minimum = S::f64s::splat(simd, f64::INFINITY);
        for (costs, duals) in costs.chunks_exact(lane_count).zip(duals.chunks_exact(lane_count)) {
            minimum =
                minimum.min(load::<S, S::f64s>(simd, costs) + load::<S, S::f64s>(simd, duals));
        }
        let minimum = minimum.reduce_min();
        let mut count = 0;
        // Combine the masks of many vectors first, since a branch on each would be mispredicted.
        for (word, (costs, duals)) in costs.chunks(64).zip(duals.chunks(64)).enumerate() {
            let mut match_mask = 0_u64;
            let vectors = costs.chunks_exact(lane_count).zip(duals.chunks_exact(lane_count));
            for (vector, (costs, duals)) in vectors.enumerate() {
                let sums = load::<S, S::f64s>(simd, costs) + load::<S, S::f64s>(simd, duals);
                match_mask |= sums.simd_le(minimum + margin).to_bitmask() << (vector * lane_count);
            }
            loop {
                candidates[count] = 64 * word as u32 + match_mask.trailing_zeros();
                count += usize::from(match_mask != 0);
                match_mask &= match_mask.wrapping_sub(1);
                if match_mask == 0 {
                    break;
                }
            }
        }
        visit(row, minimum, &candidates[..count]);
    }
}
