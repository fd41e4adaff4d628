//! Medoids from a candidate list: the p-median problem, solved by swaps and random perturbations.

use super::fit::has_tiny_weights;
use super::plan::{MedoidFit, MedoidPlan, SearchResult};
use super::query_set::QuerySet;
use super::starts::{fill_distinct, select_best_start};
use super::state::MedoidState;
use crate::data::{SortByFloatKey, Weights};
use crate::distance::{
    Dissimilarity, DynDissimilarity, PANEL_WIDTH, StoredDistances, fall_back_to_f64, find_nearest,
};
use crate::error::Result;
use crate::kernels::Real;
use crate::runtime::{Random, Runtime};
use crate::sampling::{Coreset, ImportanceDistribution};
use crate::strategy::{SiteSearch, SiteShape};

/// Selects `plan.cluster_count` of `candidates`, which must have at least that many distinct
/// references.
pub fn solve_p_median(
    runtime: &Runtime,
    dissimilarity: &dyn DynDissimilarity,
    weights: &Weights,
    candidates: &[usize],
    plan: &MedoidPlan,
) -> Result<MedoidFit> {
    let shape = SiteShape {
        row_count: weights.row_count(),
        candidate_count: candidates.len(),
        cluster_count: plan.cluster_count,
        has_initial_medoids: plan.initial_medoids().is_some(),
        start_count: plan.start_count,
    };
    let search = &runtime.resolve_choice("site_search", plan.strategy.plan_site_search(&shape))?;
    let problem = PMedianProblem { weights, candidates, plan, search };
    let SearchResult { medoids, iteration_count, .. } = match has_tiny_weights(weights) {
        true => problem.run_search::<f64>(runtime, dissimilarity),
        false => fall_back_to_f64(problem.run_search::<f32>(runtime, dissimilarity), || {
            problem.run_search::<f64>(runtime, dissimilarity)
        }),
    }?;
    Ok(MedoidFit { medoids, iteration_count })
}

struct PMedianProblem<'a> {
    weights: &'a Weights<'a>,
    candidates: &'a [usize],
    plan: &'a MedoidPlan,
    search: &'a SiteSearch,
}

impl PMedianProblem<'_> {
    fn run_search<T: Real>(
        &self,
        runtime: &Runtime,
        dissimilarity: &dyn Dissimilarity<T>,
    ) -> Result<SearchResult> {
        let Self { weights, candidates, plan, search } = *self;
        let random = &mut Random::new(plan.seed);
        let is_sampled = search.row_count < weights.row_count();
        let coreset = if is_sampled {
            let pilot = sample_candidates(candidates, plan.cluster_count, random);
            let (labels, costs) = find_nearest(runtime, dissimilarity, &pilot)?;
            let importance =
                ImportanceDistribution::new(runtime, weights, pilot.len(), &labels, costs)?;
            Coreset::sample_by_importance(runtime, weights, &importance, search.row_count, random)?
        } else {
            Coreset::from_weights(weights)
        };
        let (mut result, shortlist) =
            self.search_coreset(runtime, dissimilarity, coreset, random)?;
        dissimilarity.check_precision(result.mean_cost)?;
        if is_sampled {
            let all_queries = QuerySet::from_all_rows(runtime, dissimilarity, weights)?;
            let mut state = MedoidState::new(runtime, &all_queries, result.medoids)?;
            let pass_count = run_descent(runtime, &mut state, &shortlist, plan.max_iterations)?;
            result = state.into_result(pass_count);
        }
        Ok(result)
    }

    /// The best medoids for `coreset`, and the candidates with the lowest swap cost deltas.
    fn search_coreset<T: Real>(
        &self,
        runtime: &Runtime,
        dissimilarity: &dyn Dissimilarity<T>,
        Coreset { rows, weights }: Coreset,
        random: &mut Random,
    ) -> Result<(SearchResult, Vec<usize>)> {
        let Self { candidates, plan, search, .. } = *self;
        let stored = StoredDistances::with_references(
            runtime,
            dissimilarity,
            &rows,
            candidates,
            plan.max_stored_bytes,
            false,
        )?;
        // From here on, indices refer to `rows` and `candidates`.
        let candidate_indices = &Vec::from_iter(0..candidates.len());
        let coreset = Coreset { rows: (0..rows.len()).collect(), weights };
        let queries = &QuerySet::new(runtime, &stored, coreset)?;
        let run_local_search = |medoids: Vec<usize>| {
            let mut state = MedoidState::new(
                runtime,
                queries,
                fill_distinct(medoids, candidate_indices, plan.cluster_count),
            )?;
            let pass_count =
                run_descent(runtime, &mut state, candidate_indices, plan.max_iterations)?;
            Result::Ok(state.into_result(pass_count))
        };
        let find_index = |reference| candidates.iter().position(|candidate| candidate == reference);
        let mut result =
            select_best_start(runtime, &mut random.fork_many(search.start_count), |random| {
                let mut best = run_local_search(match plan.initial_medoids() {
                    Some(initial) => initial.iter().filter_map(find_index).collect(),
                    None => sample_candidates(candidate_indices, plan.cluster_count, random),
                })?;
                for perturbation in 0..search.perturbation_count {
                    let mut medoids = best.medoids.clone();
                    for _ in 0..=random.next_index(search.max_perturbation_swaps) {
                        medoids[random.next_index(plan.cluster_count)] =
                            random.next_index(candidate_indices.len());
                    }
                    let trial = run_local_search(medoids)?;
                    best = if trial.mean_cost < best.mean_cost { trial } else { best };
                    runtime.report_progress(perturbation as f64 / search.perturbation_count as f64);
                }
                Ok(best)
            })?;
        let mut swaps = MedoidState::new(runtime, queries, result.medoids.clone())?
            .evaluate_swaps(runtime, candidate_indices)?;
        swaps.sort_by_float_key(|item| item.cost_delta);
        let shortlist =
            swaps.iter().take(search.shortlist_size).map(|swap| candidates[swap.candidate]);
        result.medoids.iter_mut().for_each(|medoid| *medoid = candidates[*medoid]);
        Ok((result, shortlist.collect()))
    }
}

/// Swaps until none of `candidates` lowers the cost. Returns the pass count.
fn run_descent<T: Real>(
    runtime: &Runtime,
    state: &mut MedoidState<T>,
    candidates: &[usize],
    max_passes: usize,
) -> Result<usize> {
    for pass in 1..=max_passes {
        let mut swapped = false;
        for batch in candidates.chunks(8 * PANEL_WIDTH) {
            swapped |= state.apply_best_swaps(runtime, batch)?;
        }
        if !swapped {
            return Ok(pass);
        }
    }
    Ok(max_passes)
}

/// Samples `sample_size` of `candidates` without replacement.
pub(super) fn sample_candidates(
    candidates: &[usize],
    sample_size: usize,
    random: &mut Random,
) -> Vec<usize> {
    let mut order = candidates.to_vec();
    random.shuffle(&mut order);
    order.truncate(sample_size);
    order
}
