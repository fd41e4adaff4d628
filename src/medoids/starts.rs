//! Runs the starts of a search on one set of rows, and selects the best.

use super::iterated::{Instance, run_iterated_search};
use super::pam;
use super::plan::{Init, MedoidPlan, Method, SearchResult};
use super::query_set::QuerySet;
use super::state::MedoidState;
use crate::distance::{Dissimilarity, StoredDistances};
use crate::error::Result;
use crate::kernels::Real;
use crate::runtime::{Random, Runtime};
use crate::sampling::{Coreset, sample_rows};
use crate::strategy::MedoidSearch;
use rustc_hash::FxHashSet;

/// Searches for the medoids of `coreset`, with each of its rows as a candidate.
pub(super) fn search_coreset<T: Real>(
    runtime: &Runtime,
    dissimilarity: &dyn Dissimilarity<T>,
    coreset: Coreset,
    plan: &MedoidPlan,
    search: &MedoidSearch,
    random: &mut Random,
) -> Result<SearchResult> {
    let Coreset { rows, weights } = coreset;
    // Voronoi iteration reads only the distances within clusters.
    let max_bytes = if plan.method == Method::Alternate { 0 } else { plan.max_stored_bytes };
    let stored =
        StoredDistances::new(runtime, dissimilarity, &rows, max_bytes, search.store_distances)?;
    // From here on, row indices refer to the coreset.
    let reindexed = Coreset { rows: (0..rows.len()).collect(), weights };
    let queries = QuerySet::new(runtime, &stored, reindexed)?;
    let descend = |seeds: Vec<usize>, random: &mut Random| {
        let mut state = MedoidState::new(
            runtime,
            &queries,
            fill_distinct(seeds, &queries.rows, plan.cluster_count),
        )?;
        let iteration_count = match plan.method {
            Method::Pam => state.run_pam(runtime, plan.max_iterations)?,
            Method::Alternate => state.run_voronoi(runtime, plan.max_iterations, 0.0, None)?,
            _ => state.run_faster_pam(runtime, plan.max_iterations, random)?,
        };
        state.relocate_medoids(
            runtime,
            search.relocation_row_count,
            search.min_improvement,
            random,
            |state, random| state.run_faster_pam(runtime, plan.max_iterations, random).map(drop),
        )?;
        Ok(state.into_result(iteration_count))
    };
    let is_iterated = search.max_rounds > 0 && plan.cluster_count > 1;
    let instance = is_iterated.then(|| Instance::new(runtime.simd, &stored, &queries)).flatten();
    let mut streams = random.fork_many(search.start_count);
    let mut result = if let Some(instance) = instance {
        let result = select_best_start(runtime, streams.chunks(2), |pair| {
            run_iterated_search(
                runtime,
                &instance,
                &queries.weights,
                plan.cluster_count,
                search,
                pair,
            )
        })?;
        // The swap table's sums are approximate, so only FasterPAM verifies local optimality.
        descend(result.medoids, random)?
    } else {
        select_best_start(runtime, &mut streams, |random| {
            let seeds = match &plan.init {
                Init::Given(initial) => {
                    initial.iter().filter_map(|row| rows.binary_search(row).ok()).collect()
                }
                Init::Random => sample_rows(&queries.weights, plan.cluster_count, random),
                _ if plan.uses_build_init() => {
                    pam::build_medoids(runtime, &queries, plan.cluster_count)?
                }
                _ => queries.select_seeds(
                    &runtime.with_stage(0.0, 0.05),
                    plan.cluster_count,
                    random,
                )?,
            };
            descend(seeds, random)
        })?
    };
    dissimilarity.check_precision(result.mean_cost)?;
    result.medoids.iter_mut().for_each(|medoid| *medoid = rows[*medoid]);
    Ok(result)
}

/// Calls `run` on each of `starts`, and returns the result with the lowest cost.
pub(super) fn select_best_start<S: Send>(
    runtime: &Runtime,
    starts: impl IntoIterator<Item = S>,
    run: impl Fn(S) -> Result<SearchResult> + Sync,
) -> Result<SearchResult> {
    let runs = runtime.map(starts, run)?;
    let best = runs.into_iter().min_by(|a, b| a.mean_cost.total_cmp(&b.mean_cost));
    best.ok_or_else(|| crate::Error::Invalid("n_init must be at least 1; got 0.".into()))
}

/// Returns `medoid_count` medoids: `requested` in order, with duplicate or missing entries replaced
/// by unused `rows`.
///
/// Rows repeat only after all have been used.
pub fn fill_distinct(requested: Vec<usize>, rows: &[usize], medoid_count: usize) -> Vec<usize> {
    let reserved: FxHashSet<usize> = requested.iter().copied().collect();
    let mut seen = FxHashSet::default();
    let mut replacements =
        rows.iter().filter(|row| !reserved.contains(row)).chain(rows.iter().cycle()).copied();
    let kept = (0..medoid_count)
        .map(|index| requested.get(index).copied().filter(|&row| seen.insert(row)));
    kept.filter_map(|row| row.or_else(|| replacements.next())).collect()
}
