//! The local search of one start: Lloyd's iteration, exact moves, then breathing steps.

use crate::centers::clustering::{Clustering, LloydOptions};
use crate::centers::{Centers, Space};
use crate::error::Result;
use crate::runtime::{Random, Runtime};
use crate::strategy::CenterSearch;

/// Lloyd's iteration stops at a relative improvement of `1 / row_count`, clamped to these limits.
const MIN_TOLERANCE: f64 = 1e-5;
const MAX_TOLERANCE: f64 = 1e-3;
/// Added centers need only approximate convergence, so their tolerance is multiplied by this.
const ADD_PHASE_TOLERANCE_FACTOR: f64 = 5.0;
/// A breathing step succeeds only if it improves the cost by this multiple of the tolerance. A
/// smaller improvement may be only the remaining convergence of the previous run.
const SUCCESS_TOLERANCE_FACTOR: f64 = 3.0;

/// A clustering with each row's cost.
pub struct ScoredClustering<'a, S: Space> {
    pub clustering: Clustering<'a, S>,
    /// Each row's unweighted cost.
    pub costs: Vec<f64>,
    /// The weighted cost of all rows.
    pub cost: f64,
}

impl<'a, S: Space> ScoredClustering<'a, S> {
    /// Scores a clustering whose rows are at their nearest centers.
    pub fn new(runtime: &Runtime, mut clustering: Clustering<'a, S>) -> Result<Self> {
        clustering.clear_bounds();
        let costs = clustering.compute_costs(runtime)?;
        Ok(Self {
            cost: clustering.space.weights().compute_weighted_sum(runtime, &costs)?,
            clustering,
            costs,
        })
    }
}

/// The result of a local search on some rows.
pub struct Candidate {
    pub cost: f64,
    pub centers: Centers,
    pub labels: Vec<u32>,
}

/// The parameters of a local search.
#[derive(Clone, Copy)]
pub struct LocalSearch<'a> {
    pub search: &'a CenterSearch,
    pub max_iterations: usize,
    /// The maximum number of failed breathing steps. Each failure reduces the next step's depth.
    pub max_failed_steps: usize,
    /// Whether Hartigan's moves or mode swaps follow Lloyd's iteration.
    pub exact_moves: bool,
    /// If set, breathing runs only if the first Lloyd run reduces the cost by this fraction.
    pub breathing_threshold: Option<f64>,
}

impl LocalSearch<'_> {
    /// Runs the local search from `centers` on `space`. An approximate `cost` avoids one pass.
    pub fn improve_centers<S: Space>(
        self,
        runtime: &Runtime,
        space: &S,
        centers: Centers,
        cost: Option<f64>,
        random: &mut Random,
    ) -> Result<Candidate> {
        self.improve_clustering(runtime, Clustering::new(runtime, space, centers)?, cost, random)
    }

    /// Runs the local search from `clustering`. An approximate `cost` avoids one pass.
    pub fn improve_clustering<S: Space>(
        self,
        runtime: &Runtime,
        mut clustering: Clustering<S>,
        cost: Option<f64>,
        random: &mut Random,
    ) -> Result<Candidate> {
        let space = clustering.space;
        let CenterSearch {
            breathing_depth, max_breathing_steps, min_improvement, momentum, ..
        } = *self.search;
        let tolerance =
            (space.weights().row_count() as f64).recip().clamp(MIN_TOLERANCE, MAX_TOLERANCE);
        let create_options = |cost: f64| LloydOptions {
            max_iterations: self.max_iterations,
            tolerance: 0.0,
            min_improvement: tolerance * cost,
            momentum,
        };
        // The step count is unknown, so each step reports 20% of the remaining progress.
        let step_runtime = |step_index: usize| {
            runtime.with_stage(
                1.0 - 0.8_f64.powi(step_index as i32),
                1.0 - 0.8_f64.powi(step_index as i32 + 1),
            )
        };
        let cost = cost.map_or_else(|| estimate_cost(runtime, &mut clustering), Ok)?;
        clustering.run_lloyd(&step_runtime(0), create_options(cost))?;
        let mut best = self.apply_exact_moves(
            &step_runtime(0),
            ScoredClustering::new(runtime, clustering)?,
            create_options,
        )?;
        let success_threshold = (SUCCESS_TOLERANCE_FACTOR * tolerance).max(min_improvement);
        let is_converged =
            self.breathing_threshold.is_some_and(|fraction| best.cost > (1.0 - fraction) * cost);
        let max_breathing_steps = if is_converged { 0 } else { max_breathing_steps };
        let mut failure_count = 0;
        for step_index in 1..=max_breathing_steps {
            if failure_count >= self.max_failed_steps || best.cost == 0.0 {
                break;
            }
            let depth = (breathing_depth * (self.max_failed_steps - failure_count))
                .div_ceil(self.max_failed_steps);
            let add_options = create_options(ADD_PHASE_TOLERANCE_FACTOR * best.cost);
            let trial = best.run_breathing_step(
                &step_runtime(step_index),
                depth,
                add_options,
                create_options(best.cost),
                random,
            )?;
            let trial = self.apply_exact_moves(&step_runtime(step_index), trial, create_options)?;
            failure_count += usize::from(trial.cost > best.cost * (1.0 - success_threshold));
            if trial.cost < best.cost {
                best = trial;
            }
        }
        let ScoredClustering { cost, clustering: Clustering { centers, labels, .. }, .. } = best;
        Ok(Candidate { cost, centers, labels })
    }

    fn apply_exact_moves<'a, S: Space>(
        self,
        runtime: &Runtime,
        scored: ScoredClustering<'a, S>,
        create_options: impl Fn(f64) -> LloydOptions,
    ) -> Result<ScoredClustering<'a, S>> {
        let options = create_options(scored.cost);
        if !self.exact_moves {
            Ok(scored)
        } else if scored.clustering.space.has_numeric_centers() {
            let trial = scored.run_hartigan(runtime, options)?;
            Ok(if trial.cost < scored.cost { trial } else { scored })
        } else {
            scored.swap_modes(runtime, options)
        }
    }
}

/// Runs one iteration from the seeds, and estimates the cost at convergence.
fn estimate_cost<S: Space>(runtime: &Runtime, clustering: &mut Clustering<S>) -> Result<f64> {
    clustering.assign_labels(runtime)?;
    let cost = clustering.compute_total_cost(runtime)?;
    // On average, a row costs twice as much at another row of its cluster as at their mean.
    clustering.update_centers(runtime).map(|_| cost / 2.0)
}
