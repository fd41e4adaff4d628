//! Loops over one value per row: the bounds of Yinyang and Hamerly, and the costs of k-means++.

use fearless_simd::{Level as InstructionSet, dispatch, prelude::*};

use super::{load, store};

/// Relative margin added to each bound update to cover its rounding error.
const ROUNDING_MARGIN: f32 = 2.0 * f32::EPSILON;
/// Number of rows processed per group before the next group. The groups' bounds are a power of two
/// apart, so a smaller block would map many groups to the same cache sets.
const BLOCK_ROWS: usize = 256;

/// Loosens a chunk's bounds after a center update, and lists in `active` the rows to recompute.
///
/// `upper` has one bound per row on the distance to its assigned center, which moved by
/// `drifts[labels[row]]`. It is lane-padded. `lower` has as many bounds per group, on the distance
/// to the group's other centers, which moved by at most `group_drifts[group]`.
pub fn loosen_bounds(
    simd: InstructionSet,
    upper: &mut [f32],
    lower: &mut [f32],
    labels: &[u32],
    drifts: &[f32],
    group_drifts: &[f32],
    active: &mut Vec<u32>,
) {
    dispatch!(simd, simd => {
        let last = drifts.len().checked_sub(1).expect("drifts must not be empty");
        for (bound, &label) in upper.iter_mut().zip(labels) {
            *bound = *bound * (1.0 + ROUNDING_MARGIN) + drifts[(label as usize).min(last)];
        }
        loosen_lower_bounds(simd, upper, lower, group_drifts, active);
    });
}

#[inline(always)]
fn loosen_lower_bounds<S: Simd>(
    simd: S,
    upper: &[f32],
    lower: &mut [f32],
    group_drifts: &[f32],
    active: &mut Vec<u32>,
) {
    active.resize(upper.len(), 0);
    let mut list = IndexList::new(simd, active, 0);
    let lane_count = S::f32s::LEN;
    for (first, thresholds) in (0..).step_by(BLOCK_ROWS).zip(upper.chunks(BLOCK_ROWS)) {
        let mut minimum = [f32::INFINITY; BLOCK_ROWS];
        for (group, &drift) in group_drifts.iter().enumerate() {
            let bounds = &mut lower[group * upper.len() + first..][..thresholds.len()];
            for (bounds, minimum) in
                bounds.chunks_exact_mut(lane_count).zip(minimum.chunks_exact_mut(lane_count))
            {
                let loosened =
                    load::<S, S::f32s>(simd, bounds).mul_sub(1.0 - ROUNDING_MARGIN, drift);
                store(loosened, bounds);
                store(load::<S, S::f32s>(simd, minimum).min(loosened), minimum);
            }
        }
        for (minimum, thresholds) in
            minimum.chunks_exact(lane_count).zip(thresholds.chunks_exact(lane_count))
        {
            list.append(
                load::<S, S::f32s>(simd, minimum).simd_le(load::<S, S::f32s>(simd, thresholds)),
            );
        }
    }
    let count = list.count;
    active.truncate(count);
}

/// Lists the indices where `values[i] <= thresholds[i]`. Both slices are lane-padded.
pub fn find_at_most_pairwise(
    simd: InstructionSet,
    values: &[f32],
    thresholds: &[f32],
    indices: &mut Vec<u32>,
) {
    dispatch!(simd, simd => find_at_most_pairwise_simd(simd, values, thresholds, indices));
}

#[inline(always)]
fn find_at_most_pairwise_simd<S: Simd>(
    simd: S,
    values: &[f32],
    thresholds: &[f32],
    indices: &mut Vec<u32>,
) {
    indices.resize(values.len(), 0);
    let mut list = IndexList::new(simd, indices, 0);
    let lane_count = S::f32s::LEN;
    for (values, thresholds) in
        values.chunks_exact(lane_count).zip(thresholds.chunks_exact(lane_count))
    {
        list.append(load::<S, S::f32s>(simd, values).simd_le(load::<S, S::f32s>(simd, thresholds)));
    }
    let count = list.count;
    indices.truncate(count);
}

/// Calls `visit` with batches of the indices where `a` and `b` differ. Their lengths are equal.
pub fn for_each_mismatch(
    simd: InstructionSet,
    a: &[u32],
    b: &[u32],
    mut visit: impl FnMut(&[u32]),
) {
    const BATCH_SIZE: usize = 256;
    let mut indices = [0; BATCH_SIZE];
    for (first, (a, b)) in
        (0..).step_by(BATCH_SIZE).zip(a.chunks(BATCH_SIZE).zip(b.chunks(BATCH_SIZE)))
    {
        let count = dispatch!(simd, simd => find_mismatches(simd, a, b, first, &mut indices));
        visit(&indices[..count]);
    }
}

#[inline(always)]
fn find_mismatches<S: Simd>(
    simd: S,
    a: &[u32],
    b: &[u32],
    first: u32,
    indices: &mut [u32],
) -> usize {
    let mut list = IndexList::new(simd, indices, first);
    let lane_count = S::u32s::LEN;
    for (a, b) in a.chunks_exact(lane_count).zip(b.chunks_exact(lane_count)) {
        list.append(!load::<S, S::u32s>(simd, a).simd_eq(load::<S, S::u32s>(simd, b)));
    }
    let mut count = list.count;
    for index in a.len() / lane_count * lane_count..a.len() {
        indices[count] = first + index as u32;
        count += usize::from(a[index] != b[index]);
    }
    count
}

/// Lists the indices where `values[i] <= threshold`. `values` is lane-padded.
pub fn find_at_most(simd: InstructionSet, values: &[f32], threshold: f32, indices: &mut Vec<u32>) {
    dispatch!(simd, simd => find_at_most_simd(simd, values, threshold, indices));
}

#[inline(always)]
fn find_at_most_simd<S: Simd>(simd: S, values: &[f32], threshold: f32, indices: &mut Vec<u32>) {
    indices.clear();
    for (vector, values) in values.chunks_exact(S::f32s::LEN).enumerate() {
        let mut match_mask = load::<S, S::f32s>(simd, values).simd_le(threshold).to_bitmask();
        while match_mask != 0 {
            indices.push((vector * S::f32s::LEN) as u32 + match_mask.trailing_zeros());
            match_mask &= match_mask - 1;
        }
    }
}

/// Returns the minimum of `values`, which is lane-padded.
pub fn find_minimum(simd: InstructionSet, values: &[f32]) -> f32 {
    dispatch!(simd, simd => find_minimum_simd(simd, values))
}

#[inline(always)]
fn find_minimum_simd<S: Simd>(simd: S, values: &[f32]) -> f32 {
    let mut minimum = S::f32s::splat(simd, f32::INFINITY);
    for values in values.chunks_exact(S::f32s::LEN) {
        minimum = minimum.min(load::<S, S::f32s>(simd, values));
    }
    minimum.reduce_min()
}

/// Computes Σ weight × min(a, b) over each `segment_size` rows. The inputs are lane-padded.
pub fn sum_weighted_minima(
    simd: InstructionSet,
    a: &[f32],
    b: &[f32],
    weights: &[f32],
    segment_size: usize,
    sums: &mut [f64],
) {
    dispatch!(simd, simd => {
        let segments = a.chunks(segment_size).zip(b.chunks(segment_size)).zip(weights.chunks(segment_size));
        for (sum, ((a, b), weights)) in sums.iter_mut().zip(segments) {
            *sum = sum_segment_minima(simd, a, b, weights).into();
        }
    });
}

#[inline(always)]
fn sum_segment_minima<S: Simd>(simd: S, a: &[f32], b: &[f32], weights: &[f32]) -> f32 {
    let lane_count = S::f32s::LEN;
    let zero = S::f32s::splat(simd, 0.0);
    let mut sum = zero;
    let mut other_sum = zero;
    let pairs = a.chunks_exact(lane_count).zip(b.chunks_exact(lane_count));
    for ((a, b), weights) in pairs.zip(weights.chunks_exact(lane_count)) {
        let minimum = load::<S, S::f32s>(simd, b).min(load::<S, S::f32s>(simd, a));
        (sum, other_sum) = (other_sum, minimum.mul_add(load::<S, S::f32s>(simd, weights), sum));
    }
    (sum + other_sum).reduce_sum()
}

/// Converts consecutive masks to a list of indices, without branching.
struct IndexList<'a, S: Simd> {
    indices: &'a mut [u32],
    count: usize,
    next_indices: S::u32s,
}

impl<'a, S: Simd> IndexList<'a, S> {
    /// `indices` must have capacity for every index. Indices start at `first`.
    #[inline(always)]
    fn new(simd: S, indices: &'a mut [u32], first: u32) -> Self {
        Self { indices, count: 0, next_indices: S::u32s::from_fn(simd, |lane| lane as u32) + first }
    }

    #[inline(always)]
    fn append(&mut self, mask: S::mask32s) {
        store(self.next_indices.compress(mask), &mut self.indices[self.count..]);
        self.count += mask.to_bitmask().count_ones() as usize;
        self.next_indices += S::u32s::LEN as u32;
    }
}
