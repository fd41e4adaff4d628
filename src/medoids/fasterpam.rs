//! FasterPAM (Schubert and Rousseeuw, 2021): swap a medoid for any row that lowers the cost.
//!
//! Candidates are evaluated in parallel batches against the same medoids. The improving ones are
//! then re-evaluated sequentially, in a fixed order, and committed.

use std::ops::Range;

use super::state::{DISTANCE_TASK_ROWS, MedoidState, SCAN_TASK_ROWS, SCAN_WORK_PER_ROW};
use crate::data::SortByFloatKey;
use crate::distance::{PANEL_WIDTH, PackedRows, Tile};
use crate::error::Result;
use crate::kernels::Real;
use crate::kernels::swaps::add_swap_terms;
use crate::runtime::{Random, Runtime, split_range};

/// Number of candidates evaluated before any swap is committed.
const CANDIDATES_PER_BATCH: usize = 8 * PANEL_WIDTH;
/// Number of tasks per batch, if there are enough queries.
const TASKS_PER_BATCH: usize = 128;
/// Number of queries over which an `f32` sum keeps enough precision.
const F32_ACCUMULATION_ROWS: usize = 2048;
/// A swap must lower the cost by this fraction, so that rounding cannot cause a cycle.
const MIN_RELATIVE_IMPROVEMENT: f64 = 1e-13;

/// The best swap that adds one candidate.
#[derive(Clone, Copy)]
pub struct Swap {
    pub candidate: usize,
    /// The index of the medoid that is removed.
    pub cluster_index: usize,
    /// The change in cost.
    pub cost_delta: f64,
    /// The change in cost if no medoid were removed.
    pub gain: f64,
}

impl<T: Real> MedoidState<'_, T> {
    /// The best swap for each of `candidates`.
    pub fn evaluate_swaps(&self, runtime: &Runtime, candidates: &[usize]) -> Result<Vec<Swap>> {
        let queries = self.queries;
        let chunk_count = TASKS_PER_BATCH.div_ceil(candidates.len().div_ceil(PANEL_WIDTH).max(1));
        // Each chunk has its own sums for every medoid, so it needs enough rows to amortize them.
        let chunk_rows = queries.rows.len().div_ceil(chunk_count).max(4 * self.medoids.len());
        let chunk_rows = chunk_rows.next_multiple_of(DISTANCE_TASK_ROWS);
        let runtime = &queries.blocks.select_runtime(runtime, candidates.len());
        let swaps = runtime.map(candidates.chunks(PANEL_WIDTH), |candidates| {
            let panel = queries.dissimilarity().pack_ranking_panel(runtime.simd, candidates)?;
            let row_chunks = split_range(queries.rows.len(), chunk_rows);
            let parts = runtime.map_with_scratch(row_chunks, |tile, chunk| {
                self.sum_swap_terms(runtime, chunk, &panel, tile)
            })?;
            let totals = parts.into_iter().reduce(|mut totals, part| {
                add_to_totals(&mut totals, &part);
                totals
            });
            Ok(select_best_swaps(candidates, &totals.expect("the query set is not empty")))
        })?;
        Ok(swaps.concat())
    }

    /// The number of queries accumulated in `T` before the sums are added in `f64`.
    fn accumulation_rows(&self) -> usize {
        (8 * self.medoids.len()).next_multiple_of(F32_ACCUMULATION_ROWS)
    }

    /// Each medoid's losses, then the gains, for a `panel` of candidates on a `chunk` of queries.
    fn sum_swap_terms(
        &self,
        runtime: &Runtime,
        chunk: Range<usize>,
        panel: &PackedRows,
        tile: &mut Tile<T>,
    ) -> Result<Vec<[f64; PANEL_WIDTH]>> {
        let queries = self.queries;
        let cluster_count = self.medoids.len();
        let accumulation_rows = self.accumulation_rows();
        let mut totals = vec![[0.0; PANEL_WIDTH]; cluster_count + 1];
        for first in chunk.clone().step_by(accumulation_rows) {
            let mut sums = vec![[T::default(); PANEL_WIDTH]; cluster_count + 1];
            let (gains, losses) = sums.split_last_mut().expect("the last element holds the gains");
            let rows = first..chunk.end.min(first + accumulation_rows);
            queries.blocks.scan_panel(runtime, rows, panel, tile, |rows, tile| {
                let weights = &queries.tile_weights[rows.clone()];
                let rows = tile.as_chunks().0.iter().zip(&self.nearest[rows]).zip(weights);
                let rows = rows.map(|((tile, nearest), &weight)| (tile, nearest, weight));
                add_swap_terms(runtime.simd, rows, gains, losses);
            })?;
            add_to_totals(&mut totals, &sums);
        }
        Ok(totals)
    }

    /// Swaps in, in order, each of `candidates` that still lowers the cost. False if none did.
    pub fn commit_swaps(&mut self, runtime: &Runtime, candidates: &[usize]) -> Result<bool> {
        let mut swapped = false;
        for candidates in candidates.chunks(PANEL_WIDTH) {
            for (&candidate, column) in
                candidates.iter().zip(self.compute_columns(runtime, candidates)?)
            {
                let (cluster_index, cost_delta) = self.find_best_replacement(runtime, &column)?;
                if cost_delta < -MIN_RELATIVE_IMPROVEMENT * self.cost {
                    self.replace_medoid(runtime, cluster_index, candidate, &column)?;
                    swapped = true;
                }
            }
        }
        Ok(swapped)
    }

    /// The medoid that a candidate with distances `column` should replace, and the cost delta in
    /// `f64`.
    fn find_best_replacement(&self, runtime: &Runtime, column: &[T]) -> Result<(usize, f64)> {
        let cluster_count = self.medoids.len();
        let task_rows = SCAN_TASK_ROWS.max(8 * cluster_count);
        let parts = runtime.map_batched(
            split_range(column.len(), task_rows),
            SCAN_WORK_PER_ROW * task_rows,
            |rows| {
                let mut gain = 0.0;
                let mut losses = vec![0.0; cluster_count];
                let weights = &self.queries.tile_weights[rows.clone()];
                let queries = self.nearest[rows.clone()].iter().zip(&column[rows]).zip(weights);
                for ((nearest, &distance), &weight) in queries {
                    let new_distance = if distance < nearest.distances[1] {
                        distance
                    } else {
                        nearest.distances[1]
                    };
                    let cost_delta =
                        (new_distance.into() - nearest.distances[0].into()) * weight.into();
                    let row_gain = if cost_delta < 0.0 { cost_delta } else { 0.0 };
                    gain += row_gain;
                    losses[nearest.medoids[0] as usize] += cost_delta - row_gain;
                }
                (gain, losses)
            },
        )?;
        let gain: f64 = parts.iter().map(|(gain, _)| gain).sum();
        let loss = |cluster_index: usize| {
            parts.iter().map(|(_, losses)| losses[cluster_index]).sum::<f64>()
        };
        let min_loss = (0..cluster_count).map(loss).enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
        Ok(min_loss.map_or((0, 0.0), |(cluster_index, loss)| (cluster_index, gain + loss)))
    }

    /// Swaps in the best of `candidates`, then re-evaluates the highest-ranked ones.
    ///
    /// Returns false if none of them lowers the cost.
    pub fn apply_best_swaps(&mut self, runtime: &Runtime, candidates: &[usize]) -> Result<bool> {
        let mut candidates = candidates.to_vec();
        let mut improved = false;
        loop {
            let mut swaps = self.evaluate_swaps(runtime, &candidates)?;
            swaps.retain(|swap| swap.candidate != self.medoids[swap.cluster_index]);
            swaps.sort_by_float_key(|item| item.cost_delta);
            let improving = &swaps[..swaps.partition_point(|swap| swap.cost_delta < 0.0)];
            // Swaps of the same medoid are mostly mutually exclusive, so the best is tried first.
            let mut is_claimed = vec![false; self.medoids.len()];
            let (best_per_cluster, others): (Vec<&Swap>, Vec<&Swap>) = improving
                .iter()
                .partition(|swap| !std::mem::replace(&mut is_claimed[swap.cluster_index], true));
            let to_candidates =
                |swaps: &[&Swap]| swaps.iter().map(|swap| swap.candidate).collect::<Vec<_>>();
            if !self.commit_swaps(runtime, &to_candidates(&best_per_cluster))?
                && !self.commit_swaps(runtime, &to_candidates(&others))?
            {
                return Ok(improved);
            }
            improved = true;
            swaps.truncate(
                improving.len().min(swaps.len() / 2).max(1).next_multiple_of(PANEL_WIDTH),
            );
            candidates = swaps.iter().map(|swap| swap.candidate).collect();
        }
    }

    /// Swaps until no query lowers the cost as a medoid. Returns the number of passes started.
    pub fn run_faster_pam(
        &mut self,
        runtime: &Runtime,
        max_passes: usize,
        random: &mut Random,
    ) -> Result<usize> {
        // Panels keep adjacent rows together, but are shuffled in case the rows are sorted.
        let mut panels: Vec<&[usize]> = self.queries.rows.chunks(PANEL_WIDTH).collect();
        random.shuffle(&mut panels);
        let batches: Vec<Vec<usize>> =
            panels.chunks(CANDIDATES_PER_BATCH / PANEL_WIDTH).map(<[_]>::concat).collect();
        let mut visited_count = 0_usize;
        let mut unimproved_count = 0;
        while unimproved_count < batches.len()
            && visited_count / batches.len() < max_passes
            && (self.cost > 0.0 || visited_count == 0)
        {
            unimproved_count =
                if self.apply_best_swaps(runtime, &batches[visited_count % batches.len()])? {
                    0
                } else {
                    unimproved_count + 1
                };
            visited_count += 1;
            runtime.report_progress(visited_count as f64 / (visited_count + batches.len()) as f64);
        }
        Ok(visited_count.div_ceil(batches.len()))
    }
}

/// The best swap for each of a panel's `candidates`, from each medoid's losses and then the gains.
fn select_best_swaps(candidates: &[usize], totals: &[[f64; PANEL_WIDTH]]) -> Vec<Swap> {
    let (gains, losses) = totals.split_last().expect("the last element holds the gains");
    let mut min_loss = [(f64::INFINITY, 0); PANEL_WIDTH];
    for (cluster_index, losses) in losses.iter().enumerate() {
        for (min_loss, &loss) in min_loss.iter_mut().zip(losses) {
            *min_loss = if loss < min_loss.0 { (loss, cluster_index) } else { *min_loss };
        }
    }
    let swap = |((&candidate, (loss, cluster_index)), &gain)| Swap {
        candidate,
        cluster_index,
        cost_delta: gain + loss,
        gain,
    };
    candidates.iter().zip(min_loss).zip(gains).map(swap).collect()
}

pub(super) fn add_to_totals<T: Real>(totals: &mut [[f64; PANEL_WIDTH]], sums: &[[T; PANEL_WIDTH]]) {
    totals
        .as_flattened_mut()
        .iter_mut()
        .zip(sums.as_flattened())
        .for_each(|(total, &sum)| *total += sum.into());
}
