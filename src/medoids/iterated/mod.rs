//! Iterated local search: perturb by a few forced swaps, descend, and accept the result if its cost
//! is no higher.

mod solution;
mod swap_table;

pub use solution::Instance;
use solution::Solution;

use super::plan::SearchResult;
use crate::data::{SortByFloatKey, Weights};
use crate::error::Result;
use crate::kernels::Real;
use crate::runtime::{Random, Runtime};
use crate::sampling::sample_rows;
use crate::strategy::MedoidSearch;

/// One start's best solution, and a working copy.
struct Start<'a, T> {
    best: Solution<'a, T>,
    trial: Solution<'a, T>,
    random: Random,
}

/// Runs one start per element of `streams`, and returns the best. Requires `cluster_count >= 2`.
///
/// Results are compared after each round. If independent starts agree, they have probably found the
/// global optimum.
pub fn run_iterated_search<T: Real>(
    runtime: &Runtime,
    instance: &Instance<T>,
    weights: &Weights,
    cluster_count: usize,
    search: &MedoidSearch,
    streams: &[Random],
) -> Result<SearchResult> {
    let mut starts = runtime.map(streams.iter().cloned(), |mut random| {
        let mut trial = Solution::new(instance, sample_rows(weights, cluster_count, &mut random));
        trial.run_descent(runtime, None)?;
        Ok(Start { best: trial.clone(), trial, random })
    })?;
    for round in 1..=search.max_rounds {
        runtime.map(&mut starts, |start| {
            (0..search.perturbation_count)
                .try_for_each(|_| start.run_step(runtime, search.max_perturbation_swaps))
        })?;
        starts.sort_by_float_key(|item| item.best.cost());
        if search.stop_on_agreement
            && matches!(&starts[..], [first, .., last] if first.best.has_same_clusters(&last.best))
        {
            break;
        }
        runtime.report_round(round);
    }
    let best = &starts[0].best;
    let mean_cost = best.cost() / weights.total();
    Ok(SearchResult { medoids: best.medoids().to_vec(), mean_cost, iteration_count: 1 })
}

impl<T: Real> Start<'_, T> {
    fn run_step(&mut self, runtime: &Runtime, max_swaps: usize) -> Result<()> {
        let Self { best, trial, random } = self;
        trial.perturb_and_descend(runtime, max_swaps, random)?;
        if trial.cost() <= best.cost() && !trial.has_same_medoids(best) {
            best.copy_from(trial);
        } else {
            trial.copy_from(best);
        }
        Ok(())
    }
}
