//! Relocates a medoid to a small, distant group, even if that single swap raises the cost.
//!
//! A swap is evaluated with all other medoids fixed. If two medoids share a cluster, the remaining
//! one would move to the cluster's center, which recovers about half of the swap's loss.

use super::state::MedoidState;
use crate::error::Result;
use crate::kernels::Real;
use crate::runtime::{Random, Runtime};
use crate::sampling::{Reassignment, find_distant_rows, find_min_loss_removal};

impl<T: Real> MedoidState<'_, T> {
    /// Relocates a medoid to one of the `candidate_count` highest-cost rows while the estimated
    /// relative improvement exceeds `min_improvement`. A relocation is accepted if the cost is
    /// lower after one round of Voronoi iteration, and `descend` then runs.
    pub fn relocate_medoids(
        &mut self,
        runtime: &Runtime,
        candidate_count: usize,
        min_improvement: f64,
        random: &mut Random,
        descend: impl Fn(&mut Self, &mut Random) -> Result<()>,
    ) -> Result<()> {
        if candidate_count == 0 || self.medoids.len() == 1 {
            return Ok(());
        }
        for _ in 0..self.medoids.len() {
            let high_cost_rows = find_distant_rows(
                runtime,
                &self.queries.weights,
                &self.collect_costs(),
                self.cost,
                candidate_count,
            )?;
            let mut candidates = self.queries.select_rows(high_cost_rows);
            candidates.retain(|row| !self.medoids.contains(row));
            let swaps = self.evaluate_swaps(runtime, &candidates)?;
            let Some(swap) = swaps.iter().min_by(|a, b| a.gain.total_cmp(&b.gain)) else { break };
            let max_loss = -swap.gain - min_improvement * self.cost;
            let removal = (max_loss > 0.0).then(|| self.find_cheapest_removal()).flatten();
            let Some((cluster_index, _)) = removal.filter(|&(_, loss)| loss < max_loss) else {
                break;
            };
            let mut medoids = self.medoids.clone();
            medoids[cluster_index] = swap.candidate;
            let mut trial = Self::new(runtime, self.queries, medoids)?;
            // The neighboring medoids move first, or a swap would undo the relocation.
            trial.run_voronoi(runtime, 1, 0.0, Some(random))?;
            if trial.cost >= self.cost {
                break;
            }
            descend(&mut trial, random)?;
            *self = trial;
        }
        Ok(())
    }

    /// The index of the medoid whose removal raises the cost least, and that increase.
    fn find_cheapest_removal(&self) -> Option<(usize, f64)> {
        let queries = self.nearest.iter().zip(&self.queries.tile_weights);
        let rows = queries.map(|(nearest, &weight)| Reassignment {
            from: nearest.medoids[0] as usize,
            to: nearest.medoids[1] as usize,
            weight: weight.into(),
            cost_delta: nearest.distances[1].into() - nearest.distances[0].into(),
        });
        let mut sizes = vec![0.0; self.medoids.len()];
        rows.clone().for_each(|row| sizes[row.from] += row.weight);
        find_min_loss_removal(rows, &sizes, true)
    }
}
