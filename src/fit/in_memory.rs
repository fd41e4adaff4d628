//! Selects and runs the fit of rows that are all in memory.

use std::sync::Arc;

use super::constrained::fit_means;
use super::result::{Fit, build_fit};
use super::unconstrained::{fit_centers, fit_medoids};
use super::{constrained_medoids, refinement};
use crate::data::Weights;
use crate::error::{Error, Result, require};
use crate::model::{EffectiveWeights, Objective};
use crate::params::Params;
use crate::runtime::{Launch, Runtime};
use crate::source::Block;

pub(super) const NO_USABLE_ROWS_MESSAGE: &str =
    "All values of X are missing, or zero under cosine, in all rows of non-zero weight.";

/// Fits the rows of `block`, and labels them.
pub fn fit_block(
    launch: &Launch,
    block: &Block,
    objective: &Arc<Objective>,
    params: &Params,
) -> Result<Fit> {
    let effective_weights = launch
        .run(|runtime| objective.compute_effective_weights(runtime, &block.rows, &block.weights))?;
    require!(effective_weights.weights.total() > 0.0, "{}", NO_USABLE_ROWS_MESSAGE);
    if params.constraints.has_any() {
        let fit = launch.run(|runtime| {
            fit_block_constrained(runtime, block, &effective_weights, objective, params)
        })?;
        return require_all_assigned(fit, &effective_weights.weights, params);
    }
    if !objective.has_medoids() {
        return launch.run(|runtime| {
            fit_centers(runtime, &block.rows, &effective_weights, objective, params)
        });
    }
    let weights = &effective_weights.weights;
    let mut fit = launch.run(|runtime| fit_medoids(runtime, block, weights, objective, params))?;
    let has_zero_weight = |&cluster: &usize| weights.get(fit.model.medoids()[cluster]) == 0.0;
    let zero_weight_clusters: Vec<usize> =
        (0..params.cluster_count).filter(has_zero_weight).collect();
    if fit.cost > 0.0 && (!zero_weight_clusters.is_empty() || fit.model.sizes().contains(&0.0)) {
        let launch = &launch.with_stage(1.0, 1.0);
        let model = refinement::repair_clusters(
            launch,
            &mut &*block,
            fit.model.clone(),
            &zero_weight_clusters,
        )?;
        fit = launch.run(|runtime| {
            let assignment = model.find_nearest(runtime, &block.rows, true)?;
            Ok(Fit {
                iteration_count: fit.iteration_count,
                method: fit.method,
                ..build_fit(runtime, block, weights, model, assignment)?
            })
        })?;
    }
    require_all_assigned(fit, weights, params)
}

/// Returns `fit`, or an error if a row of positive weight is at an infinite distance.
fn require_all_assigned(fit: Fit, weights: &Weights, params: &Params) -> Result<Fit> {
    if !fit.labels.as_ref().is_some_and(|labels| labels.contains(&crate::NO_CLUSTER)) {
        return Ok(fit);
    }
    let limits_clause =
        if params.constraints.size_limits.is_some() { " within the size limits" } else { "" };
    match fit
        .labels
        .iter()
        .flatten()
        .zip(weights.iter())
        .position(|(&label, weight)| label == crate::NO_CLUSTER && weight > 0.0)
    {
        Some(row) => Err(Error::Invalid(format!(
            "No {} medoids were found that cover every row{limits_clause}: in the precomputed X, \
             row {row} is at an infinite distance from all of them{}. Increase n_clusters, or \
             remove such rows.",
            params.cluster_count,
            if limits_clause.is_empty() { "" } else { " that have free capacity" },
        ))),
        None => Ok(fit),
    }
}

/// Fits the rows of `block` under the constraints in `params`, and labels them.
fn fit_block_constrained(
    runtime: &Runtime,
    block: &Block,
    effective_weights: &EffectiveWeights,
    objective: &Arc<Objective>,
    params: &Params,
) -> Result<Fit> {
    let Some(limits) = &params.constraints.size_limits else {
        return dispatch_fit(runtime, block, effective_weights, objective, params);
    };
    // Under cosine an all-zero row affects no center, but it has a label and counts toward the size
    // limits.
    let weights =
        block.weights.without_rows(&objective.find_all_missing_rows(runtime, &block.rows)?);
    limits.check_feasibility(params.cluster_count, &weights)?;
    dispatch_fit(runtime, block, &EffectiveWeights { weights, fixed_cost: 0.0 }, objective, params)
}

fn dispatch_fit(
    runtime: &Runtime,
    block: &Block,
    effective_weights: &EffectiveWeights,
    objective: &Arc<Objective>,
    params: &Params,
) -> Result<Fit> {
    match objective.has_medoids() {
        true => constrained_medoids::fit_constrained_medoids(
            runtime,
            block,
            &effective_weights.weights,
            objective,
            params,
        ),
        false => fit_means(runtime, block, effective_weights, objective, params),
    }
}
