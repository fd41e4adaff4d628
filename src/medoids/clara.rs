//! k-medoids in time and memory linear in the row count, similar to CLARA.
//!
//! FasterPAM on a small sample locates the clusters. Swaps with the rows that pass screening are
//! then evaluated on a large sample. Finally, Voronoi iteration refines each medoid on all rows.

use super::plan::{MedoidPlan, SearchResult};
use super::query_set::QuerySet;
use super::starts::{fill_distinct, search_coreset, select_best_start};
use super::state::MedoidState;
use crate::data::Weights;
use crate::distance::{Dissimilarity, find_nearest};
use crate::error::Result;
use crate::kernels::Real;
use crate::runtime::{Random, Runtime};
use crate::sampling::{Coreset, ImportanceDistribution};
use crate::strategy::{MedoidSearch, SampledMedoidSearch, SwapStage};

/// Searches for medoids on samples. The reported iterations are the rounds of the last stage.
pub fn search_samples<T: Real>(
    runtime: &Runtime,
    dissimilarity: &dyn Dissimilarity<T>,
    weights: &Weights,
    plan: &MedoidPlan,
    search: &SampledMedoidSearch,
    random: &mut Random,
) -> Result<SearchResult> {
    let cluster_count = plan.cluster_count;
    let pilot = QuerySet::new(
        runtime,
        dissimilarity,
        Coreset::sample_uniform(weights, search.pilot_row_count, random),
    )?;
    let seeds = pilot.select_seeds(&runtime.with_stage(0.0, 0.05), cluster_count, random)?;
    let (labels, costs) = find_nearest(runtime, dissimilarity, &seeds)?;
    let importance = ImportanceDistribution::new(runtime, weights, cluster_count, &labels, costs)?;
    drop(labels);
    let draw_sample = |sample_size: usize, random: &mut Random| match sample_size
        < weights.row_count()
    {
        true => Coreset::sample_by_importance(runtime, weights, &importance, sample_size, random),
        false => Ok(Coreset::from_weights(weights)),
    };
    let large_sample =
        QuerySet::new(runtime, dissimilarity, draw_sample(search.large_sample_size, random)?)?;
    let result = select_best_start(runtime, &mut random.fork_many(search.start_count), |random| {
        let medoids = match plan.initial_medoids() {
            Some(medoids) => medoids.to_vec(),
            None => {
                let small_sample = draw_sample(search.small_sample_size, random)?;
                // Starts may run in parallel, so they divide the memory budget.
                let plan = MedoidPlan {
                    max_stored_bytes: plan.max_stored_bytes / search.start_count,
                    ..plan.clone()
                };
                let runtime = &runtime.with_stage(0.05, 0.2);
                search_coreset(
                    runtime,
                    dissimilarity,
                    small_sample,
                    &plan,
                    &MedoidSearch::without_refinement(1),
                    random,
                )?
                .medoids
            }
        };
        let runtime = &runtime.with_stage(0.2, 0.5);
        let mut state = MedoidState::new(
            runtime,
            &large_sample,
            fill_distinct(medoids, &large_sample.rows, cluster_count),
        )?;
        let round_count =
            run_swap_rounds(runtime, &mut state, plan, search, search.coarse_swaps, random)?;
        Ok(state.into_result(round_count))
    })?;
    let refinement_runtime = &runtime.with_stage(0.5, 0.7);
    let mut best = MedoidState::new(runtime, &large_sample, result.medoids)?;
    let mut round_count = result.iteration_count;
    if let Some(stage) = search.fine_swaps {
        round_count += run_swap_rounds(refinement_runtime, &mut best, plan, search, stage, random)?;
    }
    let stage = search.fine_swaps.unwrap_or(search.coarse_swaps);
    best.relocate_medoids(
        refinement_runtime,
        search.relocation_row_count,
        search.min_improvement,
        random,
        |state, random| {
            run_swap_rounds(refinement_runtime, state, plan, search, stage, random).map(drop)
        },
    )?;
    let result = best.into_result(round_count.min(plan.max_iterations));
    dissimilarity.check_precision(result.mean_cost)?;
    if large_sample.rows.len() == weights.count_positive_rows() {
        return Ok(result);
    }
    drop((importance, large_sample));
    let all_queries = QuerySet::from_all_rows(runtime, dissimilarity, weights)?;
    let mut state = MedoidState::new(runtime, &all_queries, result.medoids)?;
    let runtime = &runtime.with_stage(0.7, 1.0);
    let round_count =
        state.run_voronoi(runtime, plan.max_iterations, search.voronoi_tolerance, Some(random))?;
    Ok(state.into_result(round_count))
}

/// Evaluates swaps with each cluster's shortlist and with high-cost rows of any cluster, until a
/// round's relative improvement is at most `stage.tolerance`. Returns the round count.
fn run_swap_rounds<T: Real>(
    runtime: &Runtime,
    state: &mut MedoidState<T>,
    plan: &MedoidPlan,
    search: &SampledMedoidSearch,
    stage: SwapStage,
    random: &mut Random,
) -> Result<usize> {
    let queries = state.queries;
    let weights = &queries.weights;
    for round in 1..=plan.max_iterations {
        let previous_cost = state.cost;
        let importance = ImportanceDistribution::new(
            runtime,
            weights,
            plan.cluster_count,
            &state.collect_labels(),
            state.collect_costs(),
        )?;
        let high_cost_rows = Coreset::sample_by_importance(
            runtime,
            weights,
            &importance,
            search.high_cost_row_count,
            random,
        )?
        .rows;
        let priority_rows = Coreset::sample_by_importance(
            runtime,
            weights,
            &importance,
            search.seeded_row_count,
            random,
        )?
        .rows;
        let shortlist = state.screen_candidates(
            runtime,
            &priority_rows,
            stage.shortlist_size,
            search.screening_row_count,
            random,
        )?;
        state.apply_best_swaps(
            runtime,
            &[shortlist, queries.select_rows(high_cost_rows)].concat(),
        )?;
        if previous_cost - state.cost <= stage.tolerance * previous_cost {
            return Ok(round);
        }
        runtime.report_round(round);
    }
    Ok(plan.max_iterations)
}
