//! The k-medoids driver, which selects the method, the starts and the precision.

use super::clara;
use super::plan::{Init, MedoidFit, MedoidPlan, Method, SearchResult};
use super::starts::{fill_distinct, search_coreset};
use crate::data::Weights;
use crate::distance::{Dissimilarity, DynDissimilarity, fall_back_to_f64};
use crate::error::{Result, require, require_memory};
use crate::kernels::Real;
use crate::runtime::{Random, Runtime};
use crate::sampling::Coreset;
use crate::strategy::Strategy;

/// Memory per row in a fit: its two nearest medoids, its weight and some index lists.
const BYTES_PER_ROW: usize = 112;
/// Maximum assumed length of a packed row. More work per distance indicates an expensive metric.
const MAX_PACKED_COLUMNS: usize = 1024;
/// Minimum fraction of the total weight whose products with distances are safe in `f32`.
const MIN_F32_WEIGHT_FRACTION: f64 = 1e-20;

/// Finds medoids among the rows of positive weight. Queries and references are the same rows.
pub fn fit_medoids(
    runtime: &Runtime,
    dissimilarity: &dyn DynDissimilarity,
    weights: &Weights,
    plan: &MedoidPlan,
) -> Result<MedoidFit> {
    let row_count = weights.row_count();
    require!(
        Dissimilarity::<f64>::shape(dissimilarity) == (row_count, row_count),
        "Precomputed X must be a square matrix of shape ({row_count}, {row_count}); got {:?}.",
        Dissimilarity::<f64>::shape(dissimilarity)
    );
    require!(
        (1..=row_count).contains(&plan.cluster_count),
        "n_clusters must be between 1 and the number of rows, {row_count}; got {}.",
        plan.cluster_count
    );
    require!(plan.max_iterations > 0, "max_iter must be at least 1; got 0.");
    require!(plan.start_count != Some(0), "n_init must be at least 1; got 0.");
    require!(
        weights.total().is_normal(),
        "sample_weight must have a positive, finite sum; got {:?}.",
        weights.total()
    );
    let is_valid = |initial: &[usize]| {
        initial.len() == plan.cluster_count && initial.iter().all(|&row| row < row_count)
    };
    require!(
        plan.initial_medoids().is_none_or(is_valid),
        "init must contain n_clusters={} row indices of X below {row_count}; got {:?}.",
        plan.cluster_count,
        plan.initial_medoids().unwrap_or_default()
    );
    // Other methods keep a packed copy of each row.
    let packed_columns = if plan.method == Method::Sampled {
        0
    } else {
        Dissimilarity::<f64>::work_per_distance(dissimilarity)
    };
    require_memory(
        row_count.saturating_mul(BYTES_PER_ROW + 4 * packed_columns.min(MAX_PACKED_COLUMNS)),
    )?;
    // These may include the initial medoids, and still leave enough rows to replace duplicates.
    let weighted_rows: Vec<usize> =
        weights.positive_rows().take(2 * plan.cluster_count + 1).collect();
    let mut plan = plan.clone();
    if let Init::Given(initial) = &mut plan.init {
        *initial = fill_distinct(std::mem::take(initial), &weighted_rows, plan.cluster_count);
    }
    let SearchResult { medoids, iteration_count, .. } = if weighted_rows.len() <= plan.cluster_count
    {
        let medoids = fill_distinct(
            plan.initial_medoids().unwrap_or_default().to_vec(),
            &weighted_rows,
            plan.cluster_count,
        );
        SearchResult { medoids, mean_cost: 0.0, iteration_count: 1 }
    } else if plan.method == Method::Pam || has_tiny_weights(weights) {
        // Matching R's result can depend on a near tie, and tiny weights would underflow in `f32`.
        run_search::<f64>(runtime, dissimilarity, weights, &plan)?
    } else {
        fall_back_to_f64(run_search::<f32>(runtime, dissimilarity, weights, &plan), || {
            run_search::<f64>(runtime, dissimilarity, weights, &plan)
        })?
    };
    Ok(MedoidFit { medoids, iteration_count })
}

pub(super) fn has_tiny_weights(weights: &Weights) -> bool {
    let min_weight = weights.total() * MIN_F32_WEIGHT_FRACTION;
    weights.iter().any(|weight| 0.0 < weight && weight < min_weight)
}

fn run_search<T: Real>(
    runtime: &Runtime,
    dissimilarity: &dyn Dissimilarity<T>,
    weights: &Weights,
    plan: &MedoidPlan,
) -> Result<SearchResult> {
    let shape = plan.to_shape(weights.row_count(), dissimilarity.work_per_distance());
    let run = |runtime: &Runtime, strategy: Strategy| {
        let random = &mut Random::new(plan.seed);
        if plan.method == Method::Sampled {
            let search = strategy.plan_sampled_medoid_search(&shape);
            let search = runtime.resolve_choice("sampled_medoid_search", search)?;
            clara::search_samples(runtime, dissimilarity, weights, plan, &search, random)
        } else {
            let search =
                runtime.resolve_choice("medoid_search", strategy.plan_medoid_search(&shape))?;
            search_coreset(
                runtime,
                dissimilarity,
                Coreset::from_weights(weights),
                plan,
                &search,
                random,
            )
        }
    };
    let Some(baseline) = plan.strategy.baseline().filter(|_| shape.refine) else {
        return run(runtime, plan.strategy);
    };
    let first = run(&runtime.with_stage(0.0, 0.1), baseline)?;
    let second = run(&runtime.with_stage(0.1, 1.0), plan.strategy)?;
    Ok(if second.mean_cost < first.mean_cost { second } else { first })
}
