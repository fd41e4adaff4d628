//! Lloyd's iteration (Lloyd, 1982): assign all rows, update all centers, and repeat.
//!
//! The loop and the repair of empty clusters are generic over two traits, so that in-memory and
//! partitioned input share one implementation.

use rustc_hash::FxHashSet;

use super::Centers;
use crate::data::Weights;
use crate::error::Result;
use crate::runtime::Runtime;
use crate::sampling::select_highest_cost_rows;

/// Candidates examined per requested row, because high-cost rows are often duplicates.
const CANDIDATES_PER_ROW: usize = 64;
/// Convergence is slow while the ratio of consecutive cost improvements exceeds this value.
const SLOW_CONVERGENCE_RATIO: f64 = 0.25;

/// Stop criteria and momentum. The iteration also stops when no label changes.
#[derive(Clone, Copy)]
pub struct LloydOptions {
    /// The maximum number of iterations.
    pub max_iterations: usize,
    /// Stop when the sum of squared center shifts is at most this fraction of the mean variance.
    pub tolerance: f64,
    /// Stop when a center update reduces the cost by less than this value.
    pub min_improvement: f64,
    /// Rows are assigned to means that are extrapolated by this fraction of their last step.
    ///
    /// This reduces the iteration count when convergence is slow. 0 gives the standard algorithm.
    pub momentum: f64,
}

/// Centers and an assignment of rows to them, independent of where the rows are stored.
pub trait ClusterAssignment {
    /// Assigns every row to its nearest center, subject to any size limits.
    ///
    /// Returns false if no label changed.
    fn assign_labels(&mut self, runtime: &Runtime) -> Result<bool>;

    /// The clusters that have no row of positive weight.
    fn find_empty_clusters(&self) -> Vec<usize>;

    /// Moves the centers of `empty_clusters` to the rows from [`find_highest_cost_rows`]. If there
    /// are too few rows, the remaining centers are unchanged.
    fn reseed_clusters(&mut self, runtime: &Runtime, empty_clusters: &[usize]) -> Result<()>;
}

/// A [`ClusterAssignment`] whose centers are computed from per-cluster sums.
pub trait LloydState: ClusterAssignment {
    /// The centers.
    fn centers(&self) -> &Centers;

    /// The total row weight of each cluster.
    fn sizes(&self) -> &[f64];

    /// The mean variance of the numeric columns, over all rows.
    fn compute_variance(&self, runtime: &Runtime) -> Result<f64>;

    /// Recomputes each center from its rows, and returns the squared shifts.
    ///
    /// As in scikit-learn, each empty cluster first receives a row from [`find_highest_cost_rows`].
    fn update_centers(&mut self, runtime: &Runtime) -> Result<Vec<f64>>;

    /// Assigns the rows to extrapolated centers for momentum. The stored centers are unchanged.
    fn assign_to_extrapolated(
        &mut self,
        runtime: &Runtime,
        _extrapolated: Centers,
    ) -> Result<bool> {
        self.assign_labels(runtime)
    }
}

/// Iterates until a criterion in `options` is met, and returns the iteration count.
///
/// Every row ends at its nearest center.
pub fn run_lloyd(
    runtime: &Runtime,
    clusters: &mut impl LloydState,
    options: LloydOptions,
) -> Result<usize> {
    let mut min_shift = 0.0;
    let mut previous_improvement = f64::INFINITY;
    let mut pending_centers = None;
    for iteration in 1..=options.max_iterations {
        if let Some(extrapolated) = pending_centers.take() {
            clusters.assign_to_extrapolated(runtime, extrapolated)?;
        } else if !clusters.assign_labels(runtime)? && iteration > 1 {
            return Ok(iteration);
        }
        if iteration == 1 && options.tolerance > 0.0 {
            min_shift = options.tolerance * clusters.compute_variance(runtime)?;
        }
        let previous = (options.momentum > 0.0 && iteration > 1)
            .then(|| clusters.centers().copy_rows(runtime))
            .transpose()?;
        let shifts = clusters.update_centers(runtime)?;
        let improvement: f64 =
            shifts.iter().zip(clusters.sizes()).map(|(shift, size)| shift * size).sum();
        if shifts.iter().sum::<f64>() <= min_shift || improvement < options.min_improvement {
            return clusters.assign_labels(runtime).map(|_| iteration);
        }
        if improvement.is_finite() && improvement > SLOW_CONVERGENCE_RATIO * previous_improvement {
            let apply_momentum = |previous| {
                extrapolate_centers(runtime, previous, clusters.centers(), options.momentum)
            };
            pending_centers = previous.map(apply_momentum).transpose()?;
        }
        previous_improvement = improvement;
        runtime.report_progress(1.0 - 0.95_f64.powi(iteration.min(999) as i32));
    }
    clusters.assign_labels(runtime).map(|_| options.max_iterations)
}

/// Returns `current + momentum * (current - previous)`.
fn extrapolate_centers(
    runtime: &Runtime,
    mut previous: Centers,
    current: &Centers,
    momentum: f64,
) -> Result<Centers> {
    let work = current.numbers.column_count() / 2;
    runtime.map_batched(previous.numbers.rows_mut().enumerate(), work, |(center, values)| {
        for (value, current) in values.iter_mut().zip(&current.numbers[center]) {
            *value = current + momentum * (current - *value);
        }
    })?;
    Ok(previous)
}

/// Reseeds empty clusters until none is empty or every row has zero cost.
pub fn repair_empty_clusters(
    runtime: &Runtime,
    clusters: &mut impl ClusterAssignment,
    cluster_count: usize,
) -> Result<()> {
    // A center that equals a row never loses it, so each round repairs at least one cluster.
    for _ in 0..cluster_count {
        let empty_clusters = clusters.find_empty_clusters();
        if empty_clusters.is_empty() {
            break;
        }
        clusters.reseed_clusters(runtime, &empty_clusters)?;
        if !clusters.assign_labels(runtime)? {
            break;
        }
    }
    Ok(())
}

/// Returns up to `max_row_count` distinct rows of positive weight and cost, by descending cost.
pub fn find_highest_cost_rows(
    runtime: &Runtime,
    weights: &Weights,
    costs: &[f64],
    max_row_count: usize,
    hash_row: impl Fn(usize) -> u64,
) -> Result<Vec<usize>> {
    let candidates =
        select_highest_cost_rows(runtime, weights, costs, 0.0, CANDIDATES_PER_ROW * max_row_count)?;
    Ok(select_distinct_by_cost(candidates, costs, max_row_count, hash_row))
}

/// Returns up to `max_row_count` distinct elements of `rows`, by descending cost.
pub fn select_distinct_by_cost(
    mut rows: Vec<usize>,
    costs: &[f64],
    max_row_count: usize,
    hash_row: impl Fn(usize) -> u64,
) -> Vec<usize> {
    rows.sort_unstable_by(|&a, &b| costs[b].total_cmp(&costs[a]).then(a.cmp(&b)));
    let mut seen = FxHashSet::default();
    rows.into_iter().filter(|&row| seen.insert(hash_row(row))).take(max_row_count).collect()
}
