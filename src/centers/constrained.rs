//! k-means, k-modes and k-prototypes with size limits or fixed centers.
//!
//! The size-constrained assignment replaces the nearest-center step of Lloyd's iteration.

use super::clustering::{Clustering, LloydOptions};
use super::lloyd::{self, ClusterAssignment, LloydState};
use super::space::update_labels;
use super::{Centers, ExactCostSpace, FitPlan, Init, fit};
use crate::constraints::{
    CenterCosts, ConstrainedAssigner, ConstrainedProblem, ConstrainedSolution, ConstrainedSolver,
    Duals, SizeLimits, StopCriterion,
};
use crate::data::Weights;
use crate::error::{Result, require_memory};
use crate::runtime::{Random, Runtime, split_range};
use crate::sampling::Coreset;
use crate::strategy::ConstrainedShape;

/// Peak memory of a search per row: labels, amounts, moves and move candidates.
const MAX_BYTES_PER_ROW: usize = 128;
/// Approximate number of simultaneous copies of the centers, including sums and kernel layouts.
const CENTER_COPY_COUNT: usize = 8;
/// Rows covered by one move list.
const ROWS_PER_MOVE_LIST: usize = 4096;
/// Rows are assigned to means that are extrapolated by this fraction of their last step.
const MOMENTUM: f64 = 0.8;

/// The constraints of a fit, and an optional warm start.
pub struct Constraints<'a> {
    /// The validated cluster size limits.
    pub limits: Option<&'a SizeLimits>,
    /// Centers that are never updated.
    pub fixed_centers: Option<&'a Centers>,
    /// The centers of an earlier unconstrained fit, if any.
    pub unconstrained_centers: Option<&'a Centers>,
}

impl Constraints<'_> {
    fn fixed_count(&self) -> usize {
        self.fixed_centers.map_or(0, Centers::count)
    }
}

/// Clusters the rows of `space` under `constraints`.
pub fn fit_constrained<S: ExactCostSpace>(
    runtime: &Runtime,
    space: S,
    plan: &FitPlan<S>,
    constraints: &Constraints,
) -> Result<ConstrainedSolution<Centers>> {
    let weights = space.weights();
    plan.validate_inputs(weights)?;
    let center_bytes = 8 * CENTER_COPY_COUNT * space.center_value_count();
    require_memory(
        weights.row_count() * MAX_BYTES_PER_ROW + plan.cluster_count.saturating_mul(center_bytes),
    )?;
    let explicit_start_count =
        if let Init::Explicit(sets) = &plan.init { Some(sets.len()) } else { None };
    let shape = ConstrainedShape {
        row_count: weights.row_count(),
        cluster_count: plan.cluster_count,
        free_center_count: plan.cluster_count - constraints.fixed_count(),
        cost_work: 8 + space.row_work(),
        min_sample_size: space.min_sample_size(plan.cluster_count),
        uses_medoids: false,
        allows_small_clusters: constraints
            .limits
            .is_none_or(|limits| limits.allows_tiny_clusters(weights)),
        has_initial_centers: explicit_start_count.is_some(),
        refine: plan.refine,
        start_count: explicit_start_count.or(plan.start_count),
    };
    let search = ConstrainedSolver {
        cluster_count: plan.cluster_count,
        fixed_count: constraints.fixed_count(),
        limits: constraints.limits,
        plan: &runtime
            .resolve_choice("constrained_search", plan.strategy.plan_constrained_search(&shape))?,
    };
    search.run_search(
        runtime,
        &CenterProblem { space, plan, constraints },
        &mut Random::new(plan.seed),
    )
}

struct CenterProblem<'a, S> {
    space: S,
    plan: &'a FitPlan<'a, S>,
    constraints: &'a Constraints<'a>,
}

impl<S: ExactCostSpace> ConstrainedProblem for CenterProblem<'_, S> {
    type Centers = Centers;

    fn weights(&self) -> &Weights<'_> {
        self.space.weights()
    }

    fn with_sample(&self, runtime: &Runtime, sample: Coreset) -> Result<Self> {
        Ok(Self { space: self.space.select_sample(runtime, sample)?, ..*self })
    }

    fn create_seeds(
        &self,
        runtime: &Runtime,
        start_index: usize,
        random: &mut Random,
    ) -> Result<Centers> {
        let Self { space, plan, constraints } = self;
        let fixed_count = constraints.fixed_count();
        let runtime = &runtime.with_stage(0.0, 0.0);
        let mut seeds = match (&plan.init, constraints.unconstrained_centers) {
            _ if fixed_count == plan.cluster_count => {
                space.create_centers(runtime, &[0]).select_rows(&[])
            }
            (Init::Explicit(_), _) => {
                let explicit_centers = plan.init_centers(runtime, space, start_index, random)?;
                explicit_centers.select_rows(&Vec::from_iter(fixed_count..plan.cluster_count))
            }
            (_, Some(centers)) if start_index == 0 => centers.clone(),
            _ if start_index == 0 && plan.refine => fit(runtime, space, plan)?.centers,
            _ => plan.init_centers(runtime, space, start_index, random)?,
        };
        if let Some(fixed_centers) = constraints.fixed_centers {
            let free_centers = std::mem::replace(&mut seeds, fixed_centers.clone());
            seeds.append_rows(&free_centers);
        }
        Ok(seeds)
    }

    fn count_centers(centers: &Centers) -> usize {
        centers.count()
    }

    fn select_centers(centers: &Centers, indices: &[usize]) -> Centers {
        centers.select_rows(indices)
    }

    fn add_center(
        &self,
        runtime: &Runtime,
        centers: &mut Centers,
        row: usize,
        _: &mut Random,
    ) -> Result<bool> {
        centers.append_rows(&self.space.create_centers(runtime, &[row]));
        Ok(true)
    }

    fn with_costs<T>(
        &self,
        runtime: &Runtime,
        centers: &Centers,
        callback: impl FnOnce(&dyn CenterCosts) -> Result<T>,
    ) -> Result<T> {
        callback(&self.space.create_center_costs(runtime, centers)?)
    }

    fn run_descent(
        &self,
        runtime: &Runtime,
        centers: Centers,
        rule: Option<&mut ConstrainedAssigner>,
        criterion: StopCriterion,
    ) -> Result<ConstrainedSolution<Centers>> {
        let cluster_count = centers.count();
        let mut clustering = Clustering::new(runtime, &self.space, centers)?;
        clustering.fixed_count = self.constraints.fixed_count();
        // A fractionally assigned row contributes fully to one mean, so the means may not converge.
        let converges = rule.as_ref().is_none_or(|rule| rule.is_exact());
        let create_options = |cost: f64| LloydOptions {
            max_iterations: self.plan.max_iterations,
            tolerance: if criterion.is_last { self.plan.tolerance } else { 0.0 },
            min_improvement: if converges { criterion.tolerance * cost } else { 0.0 },
            momentum: if converges && criterion.tolerance > 0.0 { MOMENTUM } else { 0.0 },
        };
        let Some(rule) = rule else {
            clustering.assign_labels(runtime)?;
            clustering
                .run_lloyd(runtime, create_options(clustering.compute_total_cost(runtime)?))?;
            clustering.repair_empty_clusters(runtime)?;
            let cost = clustering.compute_total_cost(runtime)?;
            let Clustering { centers, labels, iteration_count, .. } = clustering;
            let duals = Duals::from_estimate(vec![0.0; cluster_count]);
            return Ok(ConstrainedSolution { centers, labels, cost, duals, iteration_count });
        };
        let mut constrained = SizeConstrainedClustering {
            clustering,
            rule,
            min_improvement: criterion.tolerance,
            is_stale: true,
        };
        constrained.assign_labels(runtime)?;
        let options = create_options(constrained.rule.cost);
        let iteration_count = lloyd::run_lloyd(runtime, &mut constrained, options)?;
        lloyd::repair_empty_clusters(runtime, &mut constrained, cluster_count)?;
        let SizeConstrainedClustering {
            clustering: Clustering { centers, labels, .. }, rule, ..
        } = constrained;
        Ok(ConstrainedSolution {
            centers,
            labels,
            cost: rule.cost,
            duals: rule.duals.clone(),
            iteration_count,
        })
    }
}

/// A clustering whose assignment step respects the size limits.
struct SizeConstrainedClustering<'a, 'r, S: ExactCostSpace> {
    clustering: Clustering<'a, S>,
    rule: &'a mut ConstrainedAssigner<'r>,
    /// An assignment counts as a change only if its relative cost reduction exceeds this value.
    min_improvement: f64,
    /// Whether the centers have changed since the last assignment.
    is_stale: bool,
}

impl<S: ExactCostSpace> SizeConstrainedClustering<'_, '_, S> {
    fn assign_to_centers(&mut self, runtime: &Runtime, centers: Option<&Centers>) -> Result<bool> {
        runtime.check_interrupt()?;
        self.is_stale = centers.is_some();
        let Clustering { space, centers: current_centers, labels, .. } = &mut self.clustering;
        let costs = space.create_center_costs(runtime, centers.unwrap_or(current_centers))?;
        let improvement = self.rule.assign_rows(runtime, &costs, Vec::new())?;
        drop(costs);
        let collect_moves = |(rows, labels): (std::ops::Range<usize>, _)| {
            let mut moves = Vec::new();
            update_labels(
                runtime.simd,
                rows.start,
                &self.rule.labels[rows],
                labels,
                Some(&mut moves),
            );
            moves
        };
        let parts = split_range(labels.len(), ROWS_PER_MOVE_LIST)
            .zip(labels.chunks_mut(ROWS_PER_MOVE_LIST));
        let moves: Vec<_> = parts.map(collect_moves).collect();
        self.clustering.record_moves(runtime, &moves)?;
        Ok(improvement > self.min_improvement && moves.iter().any(|moves| !moves.is_empty()))
    }
}

impl<S: ExactCostSpace> ClusterAssignment for SizeConstrainedClustering<'_, '_, S> {
    fn assign_labels(&mut self, runtime: &Runtime) -> Result<bool> {
        if self.is_stale { self.assign_to_centers(runtime, None) } else { Ok(false) }
    }

    fn find_empty_clusters(&self) -> Vec<usize> {
        self.clustering.find_empty_clusters()
    }

    fn reseed_clusters(&mut self, runtime: &Runtime, empty_clusters: &[usize]) -> Result<()> {
        self.is_stale = true;
        self.clustering.reseed_clusters(runtime, empty_clusters)
    }
}

impl<S: ExactCostSpace> LloydState for SizeConstrainedClustering<'_, '_, S> {
    fn centers(&self) -> &Centers {
        &self.clustering.centers
    }

    fn sizes(&self) -> &[f64] {
        self.clustering.sizes()
    }

    fn compute_variance(&self, runtime: &Runtime) -> Result<f64> {
        self.clustering.compute_variance(runtime)
    }

    fn update_centers(&mut self, runtime: &Runtime) -> Result<Vec<f64>> {
        self.is_stale = true;
        self.clustering.update_centers(runtime)
    }

    fn assign_to_extrapolated(
        &mut self,
        runtime: &Runtime,
        mut extrapolated: Centers,
    ) -> Result<bool> {
        let space = self.clustering.space;
        extrapolated.numbers.rows_mut().for_each(|numbers| space.project_center(runtime, numbers));
        self.assign_to_centers(runtime, Some(&extrapolated))
    }
}
