//! k-medoids under size limits: Voronoi iteration with a constrained assignment step.

use rustc_hash::FxHashSet;

use super::p_median::sample_candidates;
use super::plan::MedoidPlan;
use super::query_set::QuerySet;
use super::starts::fill_distinct;
use crate::constraints::{
    CenterCosts, ConstrainedAssigner, ConstrainedProblem, ConstrainedSolution, ConstrainedSolver,
    PinnedRow, SizeLimits, StopCriterion,
};
use crate::data::{SortByFloatKey, Weights};
use crate::distance::{Dissimilarity, PANEL_WIDTH, QueryBlocks, ReferenceCosts};
use crate::error::{Error, Result, require_memory};
use crate::runtime::{Random, Runtime};
use crate::sampling::{Coreset, sample_rows};
use crate::strategy::ConstrainedShape;

/// Peak memory per row in a search: labels, amounts, index lists and move candidates.
const BYTES_PER_ROW: usize = 160;
/// A perturbation visits the unused candidates by increasing distance from a row, and selects each
/// with this probability.
const NEAREST_CANDIDATE_PROBABILITY: f64 = 0.5;

/// The references from which medoids are selected.
#[derive(Clone, Copy)]
pub struct ReferenceSet<'a> {
    /// The distances from the rows to all references.
    pub dissimilarity: &'a dyn Dissimilarity<f64>,
    /// The fixed medoids.
    pub fixed: &'a [usize],
    /// The only other references that may be medoids. If `None`, the rows are the candidates.
    pub candidates: Option<&'a [usize]>,
}

/// Fits medoids within `limits`, from `initial_medoids` and from random starts. `initial_medoids`
/// begins with the fixed medoids.
pub fn fit_constrained(
    runtime: &Runtime,
    references: ReferenceSet,
    weights: &Weights,
    limits: &SizeLimits,
    initial_medoids: &[usize],
    plan: &MedoidPlan,
) -> Result<ConstrainedSolution<Vec<usize>>> {
    require_memory(weights.row_count() * BYTES_PER_ROW)?;
    let has_init = plan.initial_medoids().is_some();
    let shape = ConstrainedShape {
        row_count: weights.row_count(),
        cluster_count: initial_medoids.len(),
        free_center_count: initial_medoids.len() - references.fixed.len(),
        cost_work: references.dissimilarity.work_per_distance(),
        min_sample_size: 0,
        uses_medoids: true,
        allows_small_clusters: limits.allows_tiny_clusters(weights),
        has_initial_centers: has_init,
        refine: !has_init,
        start_count: if has_init { Some(1) } else { plan.start_count },
    };
    let search = ConstrainedSolver {
        cluster_count: initial_medoids.len(),
        fixed_count: references.fixed.len(),
        limits: Some(limits),
        plan: &runtime
            .resolve_choice("constrained_search", plan.strategy.plan_constrained_search(&shape))?,
    };
    let all_rows =
        Coreset { rows: (0..weights.row_count()).collect(), weights: weights.iter().collect() };
    let problem = MedoidProblem::new(references, all_rows, initial_medoids, plan.max_iterations);
    search.run_search(runtime, &problem, &mut Random::new(plan.seed))
}

struct MedoidProblem<'a> {
    references: ReferenceSet<'a>,
    queries: QuerySet<'a, f64>,
    /// Unscaled, in the same unit as the limits.
    weights: Weights<'static>,
    initial_medoids: &'a [usize],
    max_iterations: usize,
}

impl<'a> MedoidProblem<'a> {
    fn new(
        references: ReferenceSet<'a>,
        rows: Coreset,
        initial_medoids: &'a [usize],
        max_iterations: usize,
    ) -> Self {
        let weights = Weights::from_vec(rows.weights.clone());
        let queries = QuerySet::new_lazy(references.dissimilarity, rows);
        Self { references, queries, weights, initial_medoids, max_iterations }
    }

    /// Pins each medoid that is a row to its own cluster, unless it is nearer to another medoid.
    fn pin_medoids(
        &self,
        runtime: &Runtime,
        costs: &dyn CenterCosts,
        medoids: &[usize],
    ) -> Result<Vec<PinnedRow>> {
        let pin = |(cluster, medoid)| {
            Some(PinnedRow { row: self.queries.rows.binary_search(medoid).ok()?, cluster })
        };
        let row_medoids =
            medoids.iter().enumerate().filter(|_| self.references.candidates.is_none());
        let mut pins: Vec<PinnedRow> = row_medoids.filter_map(pin).collect();
        let mut is_nearest = Vec::new();
        let rows = pins.iter().map(|pin| pin.row);
        costs.scan_rows(runtime, rows, &mut Default::default(), |_, costs| {
            let own_cost = costs[pins[is_nearest.len()].cluster];
            is_nearest.push(costs.iter().all(|&cost| own_cost <= cost));
        })?;
        let mut is_nearest = is_nearest.into_iter();
        pins.retain(|_| is_nearest.next() == Some(true));
        Ok(pins)
    }

    /// Moves each medoid whose cluster differs from `previous_labels` to its lowest-cost reference.
    fn update_medoids(
        &self,
        runtime: &Runtime,
        medoids: &mut [usize],
        labels: &[u32],
        previous_labels: &[u32],
    ) -> Result<bool> {
        let mut members = vec![Vec::new(); medoids.len()];
        let mut changed = vec![previous_labels.is_empty(); medoids.len()];
        for row in self.weights.positive_rows() {
            members[labels[row] as usize].push(row);
            if let Some(&old) = previous_labels.get(row).filter(|&&old| old != labels[row]) {
                changed[old as usize] = true;
                changed[labels[row] as usize] = true;
            }
        }
        let stale_clusters = (self.references.fixed.len()..medoids.len())
            .filter(|&cluster| changed[cluster] && !members[cluster].is_empty());
        let update_runtime = self.queries.blocks.select_runtime(runtime, PANEL_WIDTH);
        let rankings = update_runtime.map(stale_clusters, |cluster| {
            let members = &members[cluster];
            let rows = || self.queries.select_rows(members.iter().copied());
            let candidates = self.references.candidates.map_or_else(rows, Vec::from);
            let random = &mut Random::new(cluster as u64);
            let mut best = self.queries.shortlist_candidates(
                runtime,
                members,
                candidates,
                PANEL_WIDTH - 1,
                random,
            )?;
            // The current medoid is listed first, so that it wins ties.
            best.insert(0, medoids[cluster]);
            let coreset = Coreset::from_weights(&self.queries.select_weights(members));
            Ok((cluster, self.queries.rank_by_cost(runtime, members, coreset, &best)?))
        })?;
        let mut used: FxHashSet<usize> = medoids.iter().copied().collect();
        let mut moved = false;
        for (cluster, ranking) in rankings {
            used.remove(&medoids[cluster]);
            let best = ranking.into_iter().find(|&reference| used.insert(reference));
            let best = best.expect("the current medoid is in the ranking and unused");
            moved |= std::mem::replace(&mut medoids[cluster], best) != best;
        }
        Ok(moved)
    }
}

impl ConstrainedProblem for MedoidProblem<'_> {
    type Centers = Vec<usize>;

    fn weights(&self) -> &Weights<'_> {
        &self.weights
    }

    fn with_sample(&self, _: &Runtime, sample: Coreset) -> Result<Self> {
        let sample = Coreset { rows: self.queries.select_rows(sample.rows), ..sample };
        Ok(Self::new(self.references, sample, self.initial_medoids, self.max_iterations))
    }

    fn create_seeds(
        &self,
        _: &Runtime,
        start_index: usize,
        random: &mut Random,
    ) -> Result<Vec<usize>> {
        // With many medoids a random start is much worse, so even starts use `initial_medoids`.
        if start_index.is_multiple_of(2) {
            return Ok(self.initial_medoids.to_vec());
        }
        let medoid_count = self.initial_medoids.len();
        let mut seeds = match self.references.candidates {
            Some(candidates) => sample_candidates(candidates, medoid_count, random),
            None => self.queries.select_rows(sample_rows(&self.weights, medoid_count, random)),
        };
        seeds.retain(|seed| !self.references.fixed.contains(seed));
        Ok(fill_distinct(
            [self.references.fixed, &seeds].concat(),
            self.initial_medoids,
            medoid_count,
        ))
    }

    fn count_centers(medoids: &Vec<usize>) -> usize {
        medoids.len()
    }

    fn select_centers(medoids: &Vec<usize>, indices: &[usize]) -> Vec<usize> {
        indices.iter().map(|&index| medoids[index]).collect()
    }

    fn add_center(
        &self,
        runtime: &Runtime,
        medoids: &mut Vec<usize>,
        row: usize,
        random: &mut Random,
    ) -> Result<bool> {
        let row = self.queries.rows[row];
        let mut candidates = self.references.candidates.map_or(vec![row], Vec::from);
        candidates.retain(|reference| !medoids.contains(reference));
        let row_block = QueryBlocks::new(runtime, self.references.dissimilarity, &[row])?;
        let mut distances = row_block.sum_by_group(
            runtime,
            &candidates,
            1,
            |_| (0, 1.0),
            |index, sum| (sum(0), index),
        )?;
        distances.sort_by_float_key(|item| item.0);
        let chosen =
            distances.iter().cycle().find(|_| random.next_f64() < NEAREST_CANDIDATE_PROBABILITY);
        medoids.extend(chosen.map(|&(_, index)| candidates[index]));
        Ok(chosen.is_some())
    }

    fn with_costs<T>(
        &self,
        runtime: &Runtime,
        medoids: &Vec<usize>,
        operation: impl FnOnce(&dyn CenterCosts) -> Result<T>,
    ) -> Result<T> {
        operation(
            &ReferenceCosts::new(runtime, self.references.dissimilarity, medoids)?
                .with_queries(&self.queries.rows),
        )
    }

    fn run_descent(
        &self,
        runtime: &Runtime,
        mut medoids: Vec<usize>,
        assigner: Option<&mut ConstrainedAssigner>,
        stop_criterion: StopCriterion,
    ) -> Result<ConstrainedSolution<Vec<usize>>> {
        let assigner = assigner
            .ok_or_else(|| Error::Internal("constrained k-medoids requires an assigner".into()))?;
        let mut previous_labels = Vec::new();
        let mut iteration_count = 1;
        loop {
            let improvement = self.with_costs(runtime, &medoids, |costs| {
                assigner.assign_rows(runtime, costs, self.pin_medoids(runtime, costs, &medoids)?)
            })?;
            if iteration_count > self.max_iterations
                || iteration_count > 1 && improvement <= stop_criterion.tolerance
                || !self.update_medoids(
                    runtime,
                    &mut medoids,
                    &assigner.labels,
                    &previous_labels,
                )?
            {
                break;
            }
            previous_labels.clone_from(&assigner.labels);
            runtime.report_round(iteration_count);
            iteration_count += 1;
        }
        Ok(ConstrainedSolution {
            centers: medoids,
            labels: assigner.labels.clone(),
            cost: assigner.cost,
            duals: assigner.duals.clone(),
            iteration_count: iteration_count.min(self.max_iterations),
        })
    }
}
