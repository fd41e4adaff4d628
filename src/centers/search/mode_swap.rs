//! Mode swaps: change one mode of a center if that lowers the cost after reassignment.
//!
//! With categorical data many rows are equidistant from two centers, but Lloyd's iteration counts
//! each in only one. The cost of such a row does not increase if its own center drops its category,
//! and decreases if the other adopts it. Counting both finds improvements after Lloyd's iteration
//! has converged.

use super::local_search::ScoredClustering;
use crate::centers::clustering::{Clustering, LloydOptions};
use crate::centers::{ClusterAccumulator, Move, Space, UNASSIGNED};
use crate::data::SortByFloatKey;
use crate::error::Result;
use crate::runtime::Runtime;

/// An upper limit. The rounds usually converge earlier.
const MAX_ROUNDS: usize = 30;
/// Swaps in neighboring centers interfere, so a round applies one swap per this many centers.
const CENTERS_PER_SWAP: usize = 6;
/// One swap enables others, so it needs only this fraction of an iteration's `min_improvement`.
const MIN_IMPROVEMENT_FRACTION: f64 = 0.5;

/// A new mode for one column of one center.
#[derive(Clone, Copy)]
pub struct ModeSwap {
    /// A lower bound on the cost reduction.
    pub improvement: f64,
    /// The cluster index.
    pub cluster: usize,
    /// The index among the categorical columns.
    pub column: usize,
    /// The new mode.
    pub code: u32,
}

impl<S: Space> ScoredClustering<'_, S> {
    /// Runs rounds of mode swaps, each followed by Lloyd's iteration.
    pub fn swap_modes(mut self, runtime: &Runtime, options: LloydOptions) -> Result<Self> {
        let mut swap_count = 1 + self.clustering.centers.count() / CENTERS_PER_SWAP;
        for _ in 0..MAX_ROUNDS {
            let mut swaps = find_best_swaps(runtime, &self.clustering)?;
            swaps.retain(|swap| {
                swap.improvement > MIN_IMPROVEMENT_FRACTION * options.min_improvement
            });
            swaps.sort_by_float_key(|item| -item.improvement);
            if swaps.is_empty() {
                break;
            }
            let mut trial = self.clustering.with_added_clusters(runtime, 0)?;
            for swap in swaps.iter().take(swap_count) {
                trial.centers.codes[swap.cluster][swap.column] = swap.code;
            }
            trial.run_lloyd(runtime, options)?;
            let trial = Self::new(runtime, trial)?;
            if trial.cost < self.cost {
                self = trial;
            } else if std::mem::replace(&mut swap_count, 1) == 1 {
                break;
            }
        }
        Ok(self)
    }
}

/// Returns the best mode swap of each center.
fn find_best_swaps<S: Space>(
    runtime: &Runtime,
    clustering: &Clustering<S>,
) -> Result<Vec<ModeSwap>> {
    let Clustering { space, centers, labels, accumulator, .. } = clustering;
    let second_nearest = space.find_second_nearest(runtime, centers, labels)?;
    // Every row is written and only tied ones are kept, which avoids an unpredictable branch.
    let mut tied = vec![Move { row: 0, from: UNASSIGNED }; labels.len()];
    let mut tied_count = 0;
    for (row, second) in second_nearest.iter().enumerate() {
        tied[tied_count].row = row as u32;
        tied_count += usize::from(second.cost <= second.own_cost);
    }
    tied.truncate(tied_count);
    let tied = [tied];
    let second_labels: Vec<u32> = second_nearest.iter().map(|second| second.label).collect();
    let accumulate_tied = |labels: &[u32]| -> Result<ClusterAccumulator> {
        let mut accumulator = space.create_accumulator(centers.count());
        accumulator.apply_moves(runtime, *space, &tied, labels).map(|()| accumulator)
    };
    Ok(space.find_mode_swaps(
        centers,
        accumulator,
        (&accumulate_tied(labels)?, &accumulate_tied(&second_labels)?),
    ))
}
