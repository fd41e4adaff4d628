//! Hartigan's rule: move a row if that lowers the cost after both means are updated.
//!
//! A row contributes to its own mean, so moving it can lower the cost even if that mean is its
//! nearest. The effect is largest with small clusters and many columns. For categorical data, the
//! rule moves tied rows to their alternative cluster, which can change a mode.

use super::local_search::ScoredClustering;
use crate::centers::clustering::{Clustering, LloydOptions};
use crate::centers::{Move, Space};
use crate::data::SortByFloatKey;
use crate::error::Result;
use crate::runtime::{Runtime, split_range};

/// Rows whose moves are evaluated by one task.
const ROWS_PER_TASK: usize = 4096;
/// An upper limit. The rounds usually converge earlier.
const MAX_ROUNDS: usize = 5;
/// A round evaluates moves against fixed centers, so only this fraction of a cluster may change.
const MAX_MOVED_FRACTION: f64 = 0.2;

impl<S: Space> ScoredClustering<'_, S> {
    /// The clustering after a few rounds of Hartigan's moves, and then Lloyd's iteration.
    pub fn run_hartigan(&self, runtime: &Runtime, options: LloydOptions) -> Result<Self> {
        let mut trial = self.clustering.with_added_clusters(runtime, 0)?;
        for _ in 0..MAX_ROUNDS {
            if !trial.accumulator.find_empty_clusters().is_empty() {
                break;
            }
            trial.update_centers(runtime)?;
            let moves = apply_best_moves(runtime, &mut trial)?;
            if moves.is_empty() {
                break;
            }
            trial.record_moves(runtime, &[moves])?;
        }
        if trial.accumulator.find_empty_clusters().is_empty() {
            trial.update_centers(runtime)?;
        }
        trial.run_lloyd(runtime, options)?;
        Self::new(runtime, trial)
    }
}

/// Relabels the rows with the highest gains, and returns their moves.
fn apply_best_moves<S: Space>(runtime: &Runtime, trial: &mut Clustering<S>) -> Result<Vec<Move>> {
    let second_nearest = trial.space.find_second_nearest(runtime, &trial.centers, &trial.labels)?;
    let weights = trial.space.weights();
    let accumulator = &trial.accumulator;
    let gain = |row: usize| {
        let second = second_nearest[row];
        let weight = weights.get(row);
        let source_weight = accumulator.weights[trial.labels[row] as usize];
        let target_weight = accumulator.weights[second.label as usize];
        let removal_gain = f64::from(second.own_cost) * source_weight * (target_weight + weight);
        let insertion_cost = f64::from(second.cost) * target_weight * (source_weight - weight);
        (removal_gain > insertion_cost && weight > 0.0 && source_weight > weight).then(|| {
            (
                weight * (removal_gain - insertion_cost)
                    / ((target_weight + weight) * (source_weight - weight)),
                row,
            )
        })
    };
    let parts = split_range(second_nearest.len(), ROWS_PER_TASK);
    let mut gains = runtime.map(parts, |rows| Ok(Vec::from_iter(rows.filter_map(gain))))?.concat();
    gains.sort_by_float_key(|item| -item.0);
    let mut quotas: Vec<f64> =
        accumulator.row_counts.iter().map(|&size| MAX_MOVED_FRACTION * size as f64).collect();
    let mut moves = Vec::new();
    for (_, row) in gains {
        let from = trial.labels[row] as usize;
        let to = second_nearest[row].label as usize;
        if quotas[from] > 0.0 && quotas[to] > 0.0 && accumulator.row_counts[from] > 1 {
            quotas[from] -= 1.0;
            quotas[to] -= 1.0;
            trial.labels[row] = to as u32;
            moves.push(Move { row: row as u32, from: from as u32 });
        }
    }
    trial.clear_bounds();
    Ok(moves)
}
