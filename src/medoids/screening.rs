//! Selects the few rows whose swaps are worth evaluating on all queries.
//!
//! A cluster member mainly affects that cluster's *neighbors*: the queries whose nearest or
//! second-nearest medoid is the cluster's, about 2 ÷ k of all queries. The cost of other queries
//! can only decrease, so the cost delta on the neighbors is an upper bound.

use super::fasterpam::add_to_totals;
use super::state::MedoidState;
use crate::data::Weights;
use crate::distance::{BLOCK_ROWS, PANEL_WIDTH, QueryBlocks, Tile};
use crate::error::Result;
use crate::kernels::Real;
use crate::kernels::swaps::{Nearest, add_swap_terms};
use crate::runtime::{Random, Runtime, split_range};
use crate::sampling::Coreset;

/// Each round divides the candidate count and multiplies the sample size by this factor.
const HALVING_RATIO: usize = 4;
/// Number of neighbors per task.
const ROWS_PER_TASK: usize = 4 * BLOCK_ROWS;

/// The cost increase from removing each medoid without replacement.
struct RemovalLosses {
    by_medoid: Vec<f64>,
    min_loss: f64,
}

/// The query indices of one cluster.
#[derive(Clone, Default)]
struct ClusterQueries {
    candidates: Vec<usize>,
    /// Candidates that skip the sampled rounds, which could miss the small group around them.
    priority_candidates: Vec<usize>,
    neighbors: Vec<usize>,
}

impl<T: Real> MedoidState<'_, T> {
    /// Selects `shortlist_len` members of each cluster by successive halving on its neighbors.
    ///
    /// `priority_queries` are evaluated only in the last round.
    pub fn screen_candidates(
        &self,
        runtime: &Runtime,
        priority_queries: &[usize],
        shortlist_len: usize,
        initial_sample_size: usize,
        random: &mut Random,
    ) -> Result<Vec<usize>> {
        let mut clusters = vec![ClusterQueries::default(); self.medoids.len()];
        let mut by_medoid = vec![0.0; self.medoids.len()];
        let mut priority_queries = priority_queries.iter().peekable();
        for (query, nearest) in self.nearest.iter().enumerate() {
            let [label, second] = nearest.medoids.map(|cluster_index| cluster_index as usize);
            by_medoid[label] += self.queries.weights.get(query) * compute_margin(nearest);
            clusters[label].neighbors.push(query);
            if second != label {
                clusters[second].neighbors.push(query);
            }
            if priority_queries.next_if_eq(&&query).is_some() {
                clusters[label].priority_candidates.push(query);
            } else if nearest.distances[0] > T::default() {
                clusters[label].candidates.push(query);
            }
        }
        let min_loss = by_medoid.iter().copied().fold(f64::INFINITY, f64::min);
        let removals = RemovalLosses { by_medoid, min_loss };
        let tasks = clusters.into_iter().enumerate().zip(random.fork_many(self.medoids.len()));
        let shortlists = runtime.map(tasks, |((cluster_index, cluster), mut random)| {
            let ClusterQueries { mut candidates, priority_candidates, neighbors } = cluster;
            let weights = Weights::from_vec(
                neighbors.iter().map(|&query| self.queries.weights.get(query)).collect(),
            );
            let mut sample_size = initial_sample_size;
            while candidates.len() > PANEL_WIDTH.max(2 * shortlist_len)
                && 2 * sample_size < neighbors.len()
            {
                let mut sample = Coreset::sample_uniform(&weights, sample_size, &mut random);
                sample.rows.iter_mut().for_each(|row| *row = neighbors[*row]);
                let ranked =
                    self.rank_candidates(runtime, cluster_index, &removals, &sample, &candidates)?;
                // The count is rounded so that kept and priority candidates together fill full
                // panels.
                let kept_count = (candidates.len() / HALVING_RATIO).max(2 * shortlist_len)
                    + priority_candidates.len();
                let kept_count =
                    kept_count.next_multiple_of(PANEL_WIDTH) - priority_candidates.len();
                candidates = ranked.iter().take(kept_count).map(|&(_, query)| query).collect();
                sample_size *= HALVING_RATIO;
            }
            candidates.extend(priority_candidates);
            let all_neighbors = Coreset { weights: weights.iter().collect(), rows: neighbors };
            let mut ranked = self.rank_candidates(
                runtime,
                cluster_index,
                &removals,
                &all_neighbors,
                &candidates,
            )?;
            // Duplicate rows would otherwise fill the shortlist.
            ranked.dedup_by_key(|&mut (cost_delta, query)| {
                (cost_delta, self.nearest[query].distances)
            });
            ranked.truncate(shortlist_len);
            Ok(self.queries.select_rows(ranked.into_iter().map(|(_, query)| query)))
        })?;
        Ok(shortlists.concat())
    }

    /// Sorts `candidates` by the cost delta of their best swaps, ascending. Deltas are estimated on
    /// a `sample` of the neighbors of the medoid at `cluster_index`.
    fn rank_candidates(
        &self,
        runtime: &Runtime,
        cluster_index: usize,
        removals: &RemovalLosses,
        sample: &Coreset,
        candidates: &[usize],
    ) -> Result<Vec<(f64, usize)>> {
        let queries = self.queries;
        // The sample is assigned to only a few medoids. For each, track the removal loss of its
        // queries outside the sample.
        let mut cluster_indices = vec![cluster_index];
        let mut unsampled_losses = vec![0.0];
        let mut nearest = Vec::with_capacity(sample.rows.len());
        for (&query, weight) in sample.rows.iter().zip(&sample.weights) {
            let label = self.nearest[query].medoids[0] as usize;
            let local_index =
                cluster_indices.iter().position(|&index| index == label).unwrap_or_else(|| {
                    cluster_indices.push(label);
                    unsampled_losses.push(removals.by_medoid[label]);
                    cluster_indices.len() - 1
                });
            if local_index > 0 {
                unsampled_losses[local_index] -= weight * compute_margin(&self.nearest[query]);
            }
            nearest.push(Nearest { medoids: [local_index as u32; 2], ..self.nearest[query] });
        }
        let weights: Vec<T> = sample.weights.iter().map(|&weight| T::from_f64(weight)).collect();
        let rows = queries.select_rows(sample.rows.iter().copied());
        let blocks = match candidates.len() <= PANEL_WIDTH {
            true => QueryBlocks::new_lazy(queries.dissimilarity(), &rows[..]),
            false => QueryBlocks::new(runtime, queries.dissimilarity(), &rows)?,
        };
        let runtime = &blocks.select_runtime(runtime, candidates.len());
        let parts = runtime.map(candidates.chunks(PANEL_WIDTH), |part| {
            let references = queries.select_rows(part.iter().copied());
            let panel = queries.dissimilarity().pack_ranking_panel(runtime.simd, &references)?;
            let partial_sums = runtime.map_with_scratch(
                split_range(rows.len(), ROWS_PER_TASK),
                |tile: &mut Tile<T>, chunk| {
                    let mut gains = [T::default(); PANEL_WIDTH];
                    let mut losses = vec![gains; cluster_indices.len()];
                    blocks.scan_panel(runtime, chunk, &panel, tile, |rows, tile| {
                        let terms = tile
                            .as_chunks()
                            .0
                            .iter()
                            .zip(&nearest[rows.clone()])
                            .zip(&weights[rows]);
                        let terms = terms.map(|((tile, nearest), &weight)| (tile, nearest, weight));
                        add_swap_terms(runtime.simd, terms, &mut gains, &mut losses);
                    })?;
                    losses.push(gains);
                    Ok(losses)
                },
            )?;
            let mut totals: Vec<_> =
                unsampled_losses.iter().map(|loss| [loss.max(0.0); PANEL_WIDTH]).collect();
            totals.push([0.0; PANEL_WIDTH]);
            partial_sums.iter().for_each(|sums| add_to_totals(&mut totals, sums));
            let (losses, gains) = totals.split_at(cluster_indices.len());
            let cost_delta = |lane: usize| {
                gains[0][lane]
                    + losses
                        .iter()
                        .fold(removals.min_loss, |min_loss, loss| min_loss.min(loss[lane]))
            };
            Ok((0..).zip(part).map(|(lane, &query)| (cost_delta(lane), query)).collect::<Vec<_>>())
        })?;
        let mut cost_deltas = parts.concat();
        cost_deltas.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        Ok(cost_deltas)
    }
}

/// The increase in a query's distance if its nearest medoid is removed.
fn compute_margin<T: Real>(nearest: &Nearest<T>) -> f64 {
    nearest.distances[1].into() - nearest.distances[0].into()
}
