//! The driver of every fit, for in-memory and partitioned rows.
//!
//! The [`Strategy`](crate::strategy::Strategy) selects a route. Rows that fit in memory are fitted
//! directly. Otherwise a coreset is fitted in memory, and passes over all rows refine the result.

mod constrained;
mod constrained_medoids;
mod coreset;
mod feature_weights;
mod in_memory;
mod refinement;
mod result;
mod training;
mod unconstrained;

use std::sync::Arc;

pub use coreset::draw_rows;
use coreset::{CoresetFit, search_coreset};
pub(crate) use in_memory::fit_block;
pub use result::Fit;
pub(crate) use result::build_fixed_model;
use result::make_gather_error;

use crate::centers::Geometry;
use crate::error::{Result, require};
use crate::medoids::Method;
use crate::model::{Model, Objective};
use crate::params::{Init, Params};
use crate::runtime::Launch;
use crate::source::Source;
use crate::strategy::{FitMethod, SourcePlan, SourceShape};

/// The progress fraction that is reported after the column weights are learned.
const WEIGHTS_PROGRESS: f64 = 0.4;
/// The fraction of the remaining progress that is reported after the coreset is fitted.
const CORESET_PROGRESS: f64 = 0.5;

/// Finds centers that minimize `objective` on the rows of `source`.
///
/// The source is called on the caller's own thread.
pub fn fit(
    launch: &Launch,
    source: &mut dyn Source,
    objective: Arc<Objective>,
    params: &Params,
) -> Result<Fit> {
    let plan = choose_route(launch, source, &objective, params)?;
    if params.learns_weights {
        require!(
            matches!(*objective, Objective::Prototypes(_)),
            "learns_weights=true requires a k-modes or k-prototypes objective."
        );
        let params = &Params { learns_weights: false, ..params.clone() };
        let learning_launch = &launch.with_stage(0.0, WEIGHTS_PROGRESS);
        let objective =
            feature_weights::learn_from_source(learning_launch, source, &objective, params)?;
        return fit(&launch.with_stage(WEIGHTS_PROGRESS, 1.0), source, objective, params);
    }
    match (plan.method, &params.init) {
        (FitMethod::InMemory, _) => {
            let mut fit = None;
            source.gather_rows(&mut |block| {
                fit_block(launch, block, &objective, params).map(|result| fit = Some(result))
            })?;
            fit.ok_or_else(make_gather_error)
        }
        (FitMethod::Passes, Init::Centers(center_sets)) if !objective.has_medoids() => {
            refinement::refine_centers(
                launch,
                source,
                Model::new(objective, center_sets[0].clone())?,
                None,
                params,
                0.0,
            )
        }
        _ => {
            let CoresetFit { coreset, model, summary } = search_coreset(
                &launch.with_stage(0.0, CORESET_PROGRESS),
                source,
                &objective,
                params,
                plan,
            )?;
            let launch = &launch.with_stage(CORESET_PROGRESS, 1.0);
            match objective.has_medoids() {
                true if params.constraints.has_any() => {
                    refinement::evaluate_medoids(launch, source, model)
                }
                true => refinement::refine_medoids(
                    launch,
                    source,
                    model,
                    &coreset,
                    params,
                    plan.min_improvement,
                ),
                false => refinement::refine_centers(
                    launch,
                    source,
                    model,
                    summary,
                    params,
                    plan.min_improvement,
                ),
            }
        }
    }
}

fn choose_route(
    launch: &Launch,
    source: &dyn Source,
    objective: &Objective,
    params: &Params,
) -> Result<SourcePlan> {
    let extent = source.extent();
    require!(
        (1..=extent.row_count).contains(&params.cluster_count),
        "n_clusters must be from 1 to the number of rows ({}); got {}.",
        extent.row_count,
        params.cluster_count
    );
    require!(params.max_iterations > 0, "max_iter must be at least 1; got 0.");
    params.constraints.validate(
        params.cluster_count,
        objective,
        extent.column_count,
        extent.is_in_memory,
    )?;
    let center_sets =
        if let Init::Centers(center_sets) = &params.init { Some(&center_sets[..]) } else { None };
    let has_valid_shape = |centers: &crate::data::DenseMatrix<f64>| {
        (centers.row_count(), centers.column_count()) == (params.cluster_count, extent.column_count)
    };
    require!(
        center_sets.is_none_or(
            |center_sets| !center_sets.is_empty() && center_sets.iter().all(has_valid_shape)
        ),
        "init must have n_clusters={} rows and {} columns; got shapes {:?}.",
        params.cluster_count,
        extent.column_count,
        Vec::from_iter(
            center_sets.into_iter().flatten().map(|init| (init.row_count(), init.column_count()))
        )
    );
    let needs_all_pairs =
        objective.has_medoids() && params.method.is_some_and(|method| method != Method::Sampled);
    let is_euclidean = matches!(objective, Objective::Means { geometry: Geometry::Euclidean, .. });
    let shape = SourceShape {
        row_count: extent.row_count,
        column_count: extent.column_count,
        cluster_count: params.cluster_count,
        is_in_memory: extent.is_in_memory || needs_all_pairs || *objective == Objective::Supplied,
        has_exact_solver: is_euclidean
            && !params.constraints.has_any()
            && extent.column_count == 1
            && params.refine,
        has_initial_centers: !objective.has_medoids()
            && !params.refine
            && !params.constraints.has_any()
            && center_sets.is_some_and(|center_sets| center_sets.len() == 1),
        is_slow: source.sample().is_some(),
        tolerance: objective.has_means().then_some(params.tolerance),
    };
    launch.with_single_thread().run(|runtime| params.strategy().plan_source(runtime, &shape))
}
