//! Finds the exact nearest center of each row in one chunk.
//!
//! Bounds from the last pass prune most (row, group) pairs, and a coarse bound prunes more. The
//! remaining pairs are evaluated on quantized values. A row is *ambiguous* if its two smallest keys
//! differ by less than their error, and its distances are then recomputed in `f64`.

use super::drift::Drifts;
use crate::centers::Move;
use crate::centers::dense::center_groups::CenterGroups;
use crate::centers::dense::coarse_bound::CoarseBound;
use crate::kernels::quantize::QuantizedRows;
use crate::kernels::screen::{self, TwoSmallest};
use crate::kernels::{InstructionSet, MAX_LANES, bounds, run_vectorized};

/// Rows per batch, sized so that their keys and bounds stay in the L1 cache.
const BATCH_SIZE: usize = 256;
/// Ambiguous rows resolved at once, which limits the memory for their candidates.
const EXACT_BATCH_SIZE: usize = 32;

/// A chunk's bounds, padded to a multiple of the SIMD width.
#[derive(Default)]
pub struct ChunkBounds {
    /// Bounds on the distance to each row's own center. The padding is NaN, so it is never active.
    upper: Vec<f32>,
    /// Group-major bounds on the distance to each group's centers, excluding the row's own center.
    lower: Vec<f32>,
}

/// The best center found so far for one row.
#[derive(Clone, Copy, Default)]
struct NearestCandidate {
    center: u32,
    key: f32,
    /// The smallest key of any other center.
    second: f32,
    /// Centers with keys up to this may be nearer.
    key_limit: f32,
    /// A lower bound on the distance to `center`. It becomes its group's bound if it is replaced.
    lower: f32,
    /// The group that was searched first.
    first_group: u32,
}

/// The keys and [`DistanceBounds`] of a batch, with one array per field so that loops vectorize.
///
/// [`DistanceBounds`]: crate::centers::dense::error_bounds::DistanceBounds
#[repr(align(64))]
struct Batch {
    scales: [f32; BATCH_SIZE],
    norms: [f32; BATCH_SIZE],
    first: [f32; BATCH_SIZE],
    second: [f32; BATCH_SIZE],
    first_lower: [f32; BATCH_SIZE],
    second_lower: [f32; BATCH_SIZE],
    upper: [f32; BATCH_SIZE],
    key_limit: [f32; BATCH_SIZE],
}

impl Default for Batch {
    fn default() -> Self {
        let zeros = [0.0; BATCH_SIZE];
        Self {
            scales: zeros,
            norms: zeros,
            first: zeros,
            second: zeros,
            first_lower: zeros,
            second_lower: zeros,
            upper: zeros,
            key_limit: zeros,
        }
    }
}

/// Buffers reused across chunks.
#[derive(Default)]
pub struct YinyangScratch {
    /// The rows that the bounds could not skip.
    active: Vec<u32>,
    selected: Vec<u32>,
    by_first_group: Vec<Vec<u32>>,
    best_candidates: Vec<NearestCandidate>,
    batch: Batch,
}

/// One chunk's search.
pub struct ChunkSearch<'a> {
    pub simd: InstructionSet,
    pub groups: &'a CenterGroups,
    pub rows: &'a QuantizedRows,
    /// The coarse bound of this pass, if any, and the coarse representation of the rows.
    pub coarse: Option<(CoarseBound<'a>, &'a QuantizedRows)>,
    pub bounds: &'a mut ChunkBounds,
}

impl ChunkSearch<'_> {
    /// Relabels the chunk, and calls `on_move` for each change.
    ///
    /// If `drifts` is `None`, there are no bounds yet and all rows are evaluated. `exact_nearest`
    /// selects a row's nearest center from candidates in ascending order.
    pub fn assign_rows(
        &mut self,
        drifts: Option<&Drifts>,
        labels: &mut [u32],
        scratch: &mut YinyangScratch,
        mut exact_nearest: impl FnMut(usize, &[u32]) -> u32,
        mut on_move: impl FnMut(Move),
    ) {
        let YinyangScratch { active, selected, by_first_group, best_candidates, batch } = scratch;
        let group_count = self.groups.group_count();
        let padded_len = labels.len().next_multiple_of(MAX_LANES);
        let ChunkBounds { upper, lower } = self.bounds;
        if let Some(Drifts { by_center, by_group }) = drifts {
            bounds::loosen_bounds(self.simd, upper, lower, labels, by_center, by_group, active);
        } else {
            *upper = vec![f32::NAN; padded_len];
            *lower = vec![f32::MIN; group_count * padded_len];
            active.clear();
            active.extend(0..labels.len() as u32);
        }
        best_candidates
            .resize(best_candidates.len().max(labels.len()), NearestCandidate::default());

        // Search a row's own group first: that tightens the upper bound that prunes the others.
        if group_count == 1 || drifts.is_none() && self.coarse.is_none() {
            self.search_first_group(0, active, best_candidates, batch);
        } else {
            by_first_group.resize(group_count, Vec::new());
            if drifts.is_none() {
                (0..group_count).for_each(|group| self.apply_coarse_bound(group, active, batch));
                self.select_first_groups(selected);
            }
            for &row in active.iter() {
                let first_group = match drifts {
                    Some(_) => self.groups.group_by_center[labels[row as usize] as usize] as usize,
                    None => selected[row as usize] as usize,
                };
                by_first_group[first_group].push(row);
            }
            for (group, rows) in by_first_group.iter_mut().enumerate() {
                self.search_first_group(group, rows, best_candidates, batch);
                rows.clear();
            }
        }
        for group in (0..group_count).filter(|_| group_count > 1) {
            let ChunkBounds { upper, lower } = &*self.bounds;
            bounds::find_at_most_pairwise(
                self.simd,
                &lower[group * padded_len..][..padded_len],
                upper,
                selected,
            );
            selected.retain(|&row| best_candidates[row as usize].first_group != group as u32);
            if drifts.is_some() && self.coarse.is_some() {
                self.apply_coarse_bound(group, selected, batch);
                let ChunkBounds { upper, lower } = &*self.bounds;
                selected
                    .retain(|&row| lower[group * padded_len + row as usize] <= upper[row as usize]);
            }
            self.search_next_group(group, selected, best_candidates, batch);
        }

        selected.clear();
        selected.extend(active.iter().filter(|&&row| {
            best_candidates[row as usize].second <= best_candidates[row as usize].key_limit
        }));
        for rows in selected.chunks(EXACT_BATCH_SIZE) {
            self.resolve_ambiguous_rows(rows, best_candidates, &mut exact_nearest);
        }
        for &row in active.iter() {
            let label = &mut labels[row as usize];
            let center = best_candidates[row as usize].center;
            if *label != center {
                on_move(Move { row, from: std::mem::replace(label, center) });
            }
        }
    }

    /// Raises the lower bounds of `rows` for `group` to the coarse distances.
    fn apply_coarse_bound(&mut self, group: usize, rows: &[u32], batch: &mut Batch) {
        let Some(((bound, coarse), centers)) = self.coarse.zip(self.groups.coarse.as_ref()) else {
            return;
        };
        let simd = self.simd;
        let error_model = centers.error_model;
        // The error model takes the scales and norms of the 16-bit rows.
        let rounded = if matches!(bound, CoarseBound::Bytes) { self.rows } else { coarse };
        let lower = &mut self.bounds.lower[group * self.bounds.upper.len()..];
        for rows in rows.chunks(BATCH_SIZE) {
            let slots = self.groups.slot_range(group);
            bound.compute_min_distances(
                simd,
                coarse,
                rows,
                &centers.panel,
                slots,
                &mut batch.first,
            );
            batch.gather_rows(rounded, rows);
            run_vectorized(
                simd,
                #[inline(always)]
                || {
                    for i in 0..rows.len().next_multiple_of(MAX_LANES).min(BATCH_SIZE) {
                        let key = batch.first[i];
                        let bounds =
                            error_model.compute_bounds(batch.scales[i], batch.norms[i], key, key);
                        batch.first_lower[i] = bounds.first_lower;
                    }
                },
            );
            for (&row, &bound) in rows.iter().zip(&batch.first_lower) {
                let lower = &mut lower[row as usize];
                *lower = if bound > *lower { bound } else { *lower };
            }
        }
    }

    /// Replaces `groups` with the group on which each row has the lowest bound.
    fn select_first_groups(&self, groups: &mut Vec<u32>) {
        let ChunkBounds { upper, lower } = &*self.bounds;
        let mut min_bounds = vec![f32::INFINITY; upper.len()];
        groups.clear();
        groups.resize(upper.len(), 0);
        run_vectorized(
            self.simd,
            #[inline(always)]
            || {
                for (group, bounds) in (0..).zip(lower.chunks_exact(upper.len())) {
                    for ((min_bound, best), &bound) in
                        min_bounds.iter_mut().zip(&mut *groups).zip(bounds)
                    {
                        *best = if bound < *min_bound { group } else { *best };
                        *min_bound = if bound < *min_bound { bound } else { *min_bound };
                    }
                }
            },
        );
    }

    /// Searches the first `group` of `rows`, which initializes their `best_candidates`.
    fn search_first_group(
        &mut self,
        group: usize,
        rows: &[u32],
        best_candidates: &mut [NearestCandidate],
        batch: &mut Batch,
    ) {
        for rows in rows.chunks(BATCH_SIZE) {
            self.compute_batch_bounds(group, rows, batch);
            let ChunkBounds { upper, lower } = self.bounds;
            let lower = &mut lower[group * upper.len()..][..upper.len()];
            for (i, &row) in (0..BATCH_SIZE).zip(rows) {
                let row = row as usize;
                best_candidates[row] = batch.get_candidate(i, self.groups, group, group as u32);
                upper[row] = batch.upper[i];
                lower[row] = batch.second_lower[i];
            }
        }
    }

    /// Searches an additional `group`, whose nearest center may replace a row's best candidate.
    fn search_next_group(
        &mut self,
        group: usize,
        rows: &[u32],
        best_candidates: &mut [NearestCandidate],
        batch: &mut Batch,
    ) {
        for rows in rows.chunks(BATCH_SIZE) {
            self.compute_batch_bounds(group, rows, batch);
            let ChunkBounds { upper, lower } = self.bounds;
            let padded_len = upper.len();
            for (i, &row) in (0..BATCH_SIZE).zip(rows) {
                let row = row as usize;
                let key = batch.first[i];
                let best = &mut best_candidates[row];
                if key < best.key {
                    lower[self.groups.group_by_center[best.center as usize] as usize
                        * padded_len
                        + row] = best.lower;
                    let second = best.key.min(batch.second[i]);
                    *best = NearestCandidate {
                        second,
                        ..batch.get_candidate(i, self.groups, group, best.first_group)
                    };
                    upper[row] = batch.upper[i];
                    lower[group * padded_len + row] = batch.second_lower[i];
                } else {
                    best.second = if key < best.second { key } else { best.second };
                    lower[group * padded_len + row] = batch.first_lower[i];
                }
            }
        }
    }

    /// Fills `batch` for `rows` against one group.
    fn compute_batch_bounds(&self, group: usize, rows: &[u32], batch: &mut Batch) {
        let Self { simd, groups, rows: quantized, .. } = *self;
        let centers = &groups.quantized;
        let out = TwoSmallest { first: &mut batch.first, second: &mut batch.second };
        let slots = groups.slot_range(group);
        screen::find_two_smallest(simd, quantized, rows, &centers.panel, slots, groups.mask, out);
        batch.gather_rows(quantized, rows);
        let error_model = centers.error_model;
        run_vectorized(
            simd,
            #[inline(always)]
            || {
                for vector in 0..rows.len().min(BATCH_SIZE).div_ceil(MAX_LANES) {
                    for lane in 0..MAX_LANES {
                        let i = vector * MAX_LANES + lane;
                        let bounds = error_model.compute_bounds(
                            batch.scales[i],
                            batch.norms[i],
                            batch.first[i],
                            batch.second[i],
                        );
                        batch.first_lower[i] = bounds.first_lower;
                        batch.second_lower[i] = bounds.second_lower;
                        batch.upper[i] = bounds.upper;
                        batch.key_limit[i] = bounds.key_limit;
                    }
                }
            },
        );
    }

    /// Calls `exact_nearest` on the centers whose keys are within the row's `key_limit`.
    fn resolve_ambiguous_rows(
        &mut self,
        rows: &[u32],
        best_candidates: &mut [NearestCandidate],
        exact_nearest: &mut impl FnMut(usize, &[u32]) -> u32,
    ) {
        let groups = self.groups;
        let ChunkBounds { upper, lower } = &mut *self.bounds;
        let padded_len = upper.len();
        for &row in rows {
            // The best candidate may be replaced, so its group's lower bound must include it.
            let best = best_candidates[row as usize];
            lower[groups.group_by_center[best.center as usize] as usize * padded_len
                + row as usize] = best.lower;
        }
        let mut candidates: Vec<(u32, u32)> = Vec::new();
        let mut selected = Vec::new();
        let mut quantized_rows = Vec::new();
        let mut keys = Vec::new();
        for (group, lower) in lower.chunks_exact(padded_len).enumerate() {
            selected.clear();
            selected.extend(
                rows.iter().copied().filter(|&row| lower[row as usize] <= upper[row as usize]),
            );
            quantized_rows.clear();
            quantized_rows.extend(selected.iter().map(|&row| self.rows.row(row as usize)));
            let slots = groups.slot_range(group);
            keys.resize(selected.len() * slots.len(), 0.0);
            screen::compute_distances(
                self.simd,
                &quantized_rows,
                &groups.quantized.panel,
                slots.clone(),
                &mut keys,
                slots.len(),
            );
            for (&row, keys) in selected.iter().zip(keys.chunks_exact(slots.len())) {
                let limit = best_candidates[row as usize].key_limit;
                let within_limit = keys
                    .iter()
                    .zip(&groups.center_by_slot[slots.start..])
                    .filter(|&(&key, _)| key <= limit);
                candidates.extend(within_limit.map(|(_, &center)| (row, center)));
            }
        }
        candidates.sort_unstable();
        for candidates in candidates.chunk_by(|a, b| a.0 == b.0) {
            selected.clear();
            selected.extend(candidates.iter().map(|&(_, center)| center));
            let row = candidates[0].0 as usize;
            best_candidates[row].center = exact_nearest(row, &selected);
        }
    }
}

impl Batch {
    /// Copies the scales and norms of `rows` at `row_indices`.
    fn gather_rows(&mut self, rows: &QuantizedRows, row_indices: &[u32]) {
        for (i, &row) in (0..BATCH_SIZE).zip(row_indices) {
            self.scales[i] = rows.scales[row as usize];
            self.norms[i] = rows.norms[row as usize];
        }
    }

    #[inline(always)]
    fn get_candidate(
        &self,
        i: usize,
        groups: &CenterGroups,
        group: usize,
        first_group: u32,
    ) -> NearestCandidate {
        let key = self.first[i];
        let second = self.second[i];
        let key_limit = self.key_limit[i];
        let lower = self.first_lower[i];
        NearestCandidate {
            center: groups.decode_center(group, key),
            key,
            second,
            key_limit,
            lower,
            first_group,
        }
    }
}
