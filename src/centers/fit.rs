//! The fit driver: seeding, restarts or a search, and Lloyd's iteration on all rows.

use super::clustering::{Clustering, LloydOptions};
use super::search::{NeighborSearch, ScoredClustering, SuccessiveHalving, draw_seeding_sample};
use super::{Centers, Space};
use crate::data::Weights;
use crate::error::{Result, require, require_memory};
use crate::runtime::{Random, Runtime};
use crate::sampling::{find_distinct_rows, kmeans_pp, sample_rows};
use crate::strategy::{CenterShape, Strategy};

/// Computes the initial centers of one start from the rows of a space.
pub type Seeder<'a, S> = &'a (dyn Fn(&Runtime, &S, usize, &mut Random) -> Result<Centers> + Sync);

/// The initialization method.
pub enum Init<'a, S> {
    /// Greedy k-means++.
    PlusPlus,
    /// Rows sampled in proportion to their weights.
    Random,
    /// A method specific to the space.
    Custom(Seeder<'a, S>),
    /// One set of centers for each start.
    Explicit(Vec<Centers>),
}

/// The parameters of a fit.
pub struct FitPlan<'a, S> {
    /// The number of clusters.
    pub cluster_count: usize,
    /// The initialization method.
    pub init: Init<'a, S>,
    /// The number of starts, or `None` to derive it from the input shape.
    pub start_count: Option<usize>,
    /// The maximum number of iterations in one run of Lloyd's iteration.
    pub max_iterations: usize,
    /// Lloyd's iteration ends when the squared shifts sum to this fraction of the mean variance.
    pub tolerance: f64,
    /// Whether to search beyond the local optima that the starts reach.
    pub refine: bool,
    /// Selects the parameters that depend on the input shape.
    pub strategy: Strategy,
    /// The seed of the random number generator.
    pub seed: u64,
}

/// The result of a fit.
#[derive(Debug, PartialEq)]
pub struct FitResult {
    /// The centers.
    pub centers: Centers,
    /// Each row's nearest center.
    pub labels: Vec<u32>,
    /// The total weighted cost of `labels` at `centers`.
    pub cost: f64,
    /// The number of iterations in the last run of Lloyd's iteration.
    pub iteration_count: usize,
    /// The total row weight of each cluster.
    pub sizes: Vec<f64>,
}

impl FitResult {
    /// Assigns the rows of `space` to their nearest `centers`, without updating the centers.
    pub(crate) fn from_centers(
        runtime: &Runtime,
        space: &impl Space,
        centers: Centers,
    ) -> Result<Self> {
        let (labels, costs) = space.find_nearest_with_costs(runtime, &centers)?;
        let weights = space.weights();
        let sizes = weights.sum_by_label(runtime, &labels, centers.count())?;
        Ok(Self {
            centers,
            labels,
            cost: weights.compute_weighted_sum(runtime, &costs)?,
            iteration_count: 1,
            sizes,
        })
    }

    /// The number of clusters with positive weight. It is below `cluster_count` only if there are
    /// too few distinct rows.
    pub fn non_empty_count(&self) -> usize {
        self.sizes.iter().filter(|&&size| size > 0.0).count()
    }
}

/// Peak memory of a fit per row: labels, moves, bounds and costs.
pub(super) const MAX_BYTES_PER_ROW: usize = 48;
/// Approximate number of simultaneous copies of the centers and their sums.
const CENTER_COPY_COUNT: usize = 6;
/// Default `start_count` without `refine` if `init` is not k-means++, as in scikit-learn.
const DEFAULT_RANDOM_START_COUNT: usize = 10;

/// Clusters the rows of `space`.
pub fn fit<S: Space>(runtime: &Runtime, space: &S, plan: &FitPlan<S>) -> Result<FitResult> {
    let weights = space.weights();
    plan.validate_inputs(weights)?;
    let center_bytes = 8 * CENTER_COPY_COUNT * space.center_value_count();
    require_memory(
        weights.row_count() * MAX_BYTES_PER_ROW + plan.cluster_count.saturating_mul(center_bytes),
    )?;
    let hash_row = |row| space.hash_row(runtime, row);
    if let Some(rows) = find_distinct_rows(runtime, space.weights(), plan.cluster_count, hash_row)?
    {
        return fit_distinct_rows(runtime, space, plan, rows);
    }
    if !plan.refine || plan.cluster_count == 1 {
        return fit_with_restarts(runtime, space, plan);
    }
    let Some(baseline) = plan.strategy.baseline() else {
        return fit_with_search(runtime, space, plan, plan.strategy);
    };
    let baseline_result = fit_with_search(&runtime.with_stage(0.0, 0.1), space, plan, baseline)?;
    let full_result = fit_with_search(&runtime.with_stage(0.1, 1.0), space, plan, plan.strategy)?;
    Ok(if full_result.cost < baseline_result.cost { full_result } else { baseline_result })
}

/// Runs successive halving, then Lloyd's iteration on all rows, then jumps to distant groups.
fn fit_with_search<S: Space>(
    runtime: &Runtime,
    space: &S,
    plan: &FitPlan<S>,
    strategy: Strategy,
) -> Result<FitResult> {
    let shape = plan.compute_shape(space);
    let sampling =
        &runtime.resolve_choice("center_sampling", strategy.plan_center_sampling(&shape))?;
    let search = &runtime.resolve_choice("center_search", strategy.plan_center_search(&shape))?;
    let neighbor_params =
        runtime.resolve_choice("many_clusters", strategy.plan_neighbor_search(&shape))?;
    if let Some(neighbor_space) = &neighbor_params
        .is_enabled
        .then(|| space.with_neighbor_count(neighbor_params.neighbor_count))
        .flatten()
    {
        let search = NeighborSearch {
            space,
            neighbor_space,
            plan,
            search,
            neighbor_params: &neighbor_params,
        };
        let result = search.run_starts(runtime, shape.start_count.unwrap_or(1))?;
        if plan.tolerance > 0.0 && result.non_empty_count() == plan.cluster_count {
            return Ok(result);
        }
        let runtime = &runtime.with_stage(1.0, 1.0);
        return Ok(run_lloyd(runtime, space, plan, result.centers, plan.max_iterations)?.into());
    }
    let random = &mut Random::new(plan.seed);
    let centers = SuccessiveHalving { space, plan, sampling, search }
        .search_centers(&runtime.with_stage(0.0, 0.85), random)?;
    let runtime = &runtime.with_stage(0.85, 1.0);
    let max_iterations = match plan.tolerance > 0.0 {
        true => plan.max_iterations.min(search.max_iterations),
        false => plan.max_iterations,
    };
    let mut best = run_lloyd(runtime, space, plan, centers, max_iterations)?;
    for _ in 0..plan.cluster_count {
        let Some(centers) = best.propose_jump(runtime, search, random)? else { break };
        let trial = run_lloyd(runtime, space, plan, centers, max_iterations)?;
        if trial.cost >= best.cost {
            break;
        }
        best = trial;
    }
    Ok(best.into())
}

/// The standard algorithm: returns the best of several runs of Lloyd's iteration.
fn fit_with_restarts<S: Space>(
    runtime: &Runtime,
    space: &S,
    plan: &FitPlan<S>,
) -> Result<FitResult> {
    let shape = plan.compute_shape(space);
    let sampling =
        &runtime.resolve_choice("center_sampling", plan.strategy.plan_center_sampling(&shape))?;
    let default_start_count =
        if matches!(plan.init, Init::PlusPlus) { 1 } else { DEFAULT_RANDOM_START_COUNT };
    let start_count =
        if plan.cluster_count == 1 { 1 } else { shape.start_count.unwrap_or(default_start_count) };
    let random = &mut Random::new(plan.seed);
    let sample = draw_seeding_sample(&runtime.with_stage(0.0, 0.0), space, plan, sampling, random)?;
    let mut best: Option<FitResult> = None;
    for start_index in 0..start_count {
        let runtime = runtime.with_stage(
            start_index as f64 / start_count as f64,
            (start_index + 1) as f64 / start_count as f64,
        );
        let seeds = plan.init_centers(
            &runtime.with_stage(0.0, 0.3),
            sample.as_ref().unwrap_or(space),
            start_index,
            random,
        )?;
        let runtime = &runtime.with_stage(0.3, 1.0);
        let result = FitResult::from(run_lloyd(runtime, space, plan, seeds, plan.max_iterations)?);
        best = Some(best.take().filter(|best| best.cost <= result.cost).unwrap_or(result));
    }
    best.ok_or_else(|| crate::Error::Invalid("n_init must be at least 1; got 0.".into()))
}

impl<S: Space> FitPlan<'_, S> {
    /// Validates `cluster_count`, `max_iterations` and the total of `weights`.
    pub(super) fn validate_inputs(&self, weights: &Weights) -> Result<()> {
        require!(
            (1..=weights.row_count()).contains(&self.cluster_count),
            "n_clusters must be from 1 to the number of rows ({}); got {}.",
            weights.row_count(),
            self.cluster_count
        );
        require!(
            self.max_iterations > 0,
            "max_iter must be at least 1; got {}.",
            self.max_iterations
        );
        require!(
            weights.total().is_normal(),
            "X must have a row with positive sample_weight and, under cosine, a non-zero value; \
             got a total weight of {:?}.",
            weights.total()
        );
        Ok(())
    }

    fn compute_shape(&self, space: &S) -> CenterShape {
        CenterShape {
            row_count: space.weights().row_count(),
            cluster_count: self.cluster_count,
            row_work: space.row_work(),
            values_per_center: space.center_value_count(),
            min_sample_size: space.min_sample_size(self.cluster_count),
            has_numeric: space.has_numeric_centers(),
            start_count: match &self.init {
                Init::Explicit(center_sets) => Some(center_sets.len()),
                _ => self.start_count,
            },
        }
    }

    /// Returns the initial centers of start `start_index`.
    pub(super) fn init_centers(
        &self,
        runtime: &Runtime,
        space: &S,
        start_index: usize,
        random: &mut Random,
    ) -> Result<Centers> {
        let weights = space.weights();
        let cluster_count = self.cluster_count;
        let rows = match &self.init {
            Init::PlusPlus => kmeans_pp(runtime, space, weights, cluster_count, random)?,
            Init::Random => sample_rows(weights, cluster_count, random)
                .into_iter()
                .cycle()
                .take(cluster_count)
                .collect(),
            Init::Custom(seeder) => return seeder(runtime, space, cluster_count, random),
            Init::Explicit(center_sets) => {
                let mut centers = center_sets[start_index].clone();
                centers
                    .numbers
                    .rows_mut()
                    .for_each(|numbers| space.project_center(runtime, numbers));
                return Ok(centers);
            }
        };
        Ok(space.create_centers(runtime, &rows))
    }
}

/// Runs Lloyd's iteration from `centers` on all rows, for at most `max_iterations`.
fn run_lloyd<'a, S: Space>(
    runtime: &Runtime,
    space: &'a S,
    plan: &FitPlan<S>,
    centers: Centers,
    max_iterations: usize,
) -> Result<ScoredClustering<'a, S>> {
    let mut clustering = Clustering::new(runtime, space, centers)?;
    let options = LloydOptions {
        max_iterations,
        tolerance: plan.tolerance,
        min_improvement: 0.0,
        momentum: 0.0,
    };
    clustering.run_lloyd(runtime, options)?;
    clustering.repair_empty_clusters(runtime)?;
    ScoredClustering::new(runtime, clustering)
}

impl<S: Space> From<ScoredClustering<'_, S>> for FitResult {
    fn from(scored: ScoredClustering<S>) -> Self {
        let Clustering { centers, labels, iteration_count, accumulator, .. } = scored.clustering;
        let mut sizes = accumulator.weights.clone();
        // Incremental updates can leave a rounding residue in the weight of an empty cluster.
        accumulator.find_empty_clusters().into_iter().for_each(|cluster| sizes[cluster] = 0.0);
        Self { centers, labels, cost: scored.cost, iteration_count, sizes }
    }
}

/// Returns the exact solution when there are at most `cluster_count` distinct `rows`.
fn fit_distinct_rows<S: Space>(
    runtime: &Runtime,
    space: &S,
    plan: &FitPlan<S>,
    mut rows: Vec<usize>,
) -> Result<FitResult> {
    let mut iteration_count = 1;
    if rows.len() == plan.cluster_count && matches!(plan.init, Init::Explicit(_)) {
        // Explicit initial centers still determine the order of the clusters.
        let seeds = plan.init_centers(runtime, space, 0, &mut Random::new(0))?;
        let result = FitResult::from(run_lloyd(runtime, space, plan, seeds, plan.max_iterations)?);
        rows.sort_by_key(|&row| result.labels[row]);
        iteration_count = result.iteration_count;
    }
    let padded_rows: Vec<usize> = rows.iter().copied().cycle().take(plan.cluster_count).collect();
    let mut result = FitResult::from_centers(runtime, space, space.create_centers(runtime, &rows))?;
    result.sizes.resize(plan.cluster_count, 0.0);
    Ok(FitResult {
        centers: space.create_centers(runtime, &padded_rows),
        iteration_count,
        ..result
    })
}
