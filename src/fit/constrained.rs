//! In-memory fits of means and modes with size limits or fixed centers.

use std::sync::Arc;

use super::result::{Fit, build_fit_from_labels, build_fixed_model, build_model};
use super::unconstrained::{
    build_center_plan, build_initial_centers, fit_centers, select_table_seeding,
};
use crate::centers::dense::DenseSpace;
use crate::centers::sparse::SparseSpace;
use crate::centers::{self, fit_constrained};
use crate::constraints::{FlowProblem, SizeLimits};
use crate::data::Weights;
use crate::error::Result;
use crate::model::{EffectiveWeights, Model, Objective, Rows, make_row_kind_error};
use crate::params::{Constraints, Init, Params};
use crate::runtime::Runtime;
use crate::source::Block;
use crate::strategy::Strategy;

/// The progress fraction that is reported after the fit without size limits.
pub(super) const UNCONSTRAINED_PROGRESS: f64 = 0.1;

/// Whether `labels` from an unconstrained fit already satisfy `limits`.
pub(super) fn satisfies_limits(limits: &SizeLimits, weights: &Weights, labels: &[u32]) -> bool {
    FlowProblem::new(limits, weights).is_satisfied_by(labels)
}

pub(super) fn fit_means(
    runtime: &Runtime,
    block: &Block,
    effective_weights: &EffectiveWeights,
    objective: &Arc<Objective>,
    params: &Params,
) -> Result<Fit> {
    let rows = &block.rows;
    let weights = &effective_weights.weights;
    let limits = params.constraints.size_limits.as_ref();
    let fixed = build_fixed_model(objective, params)?;
    let unconstrained_params =
        &Params { constraints: Constraints::default(), warm_start: None, ..params.clone() };
    let allows_tiny = limits.is_none_or(|limits| limits.allows_tiny_clusters(weights));
    let mut unconstrained = None;
    if params.refine
        && !matches!(params.init, Init::Centers(_))
        && params.constraints.fixed_count() < params.cluster_count
        && Strategy::should_fit_unconstrained(rows.row_count(), params.cluster_count, allows_tiny)
    {
        let effective_weights =
            &objective.compute_effective_weights(runtime, rows, &block.weights)?;
        let mut fit = fit_centers(
            &runtime.with_stage(0.0, UNCONSTRAINED_PROGRESS),
            rows,
            effective_weights,
            objective,
            unconstrained_params,
        )?;
        let labels = fit.labels.as_deref().unwrap_or_default();
        if fixed.is_none() && limits.is_some_and(|limits| satisfies_limits(limits, weights, labels))
        {
            fit.model = fit.model.with_offsets(vec![0.0; params.cluster_count])?;
            return Ok(fit);
        }
        unconstrained = Some(fit.model);
    }
    let constraints = &centers::Constraints {
        limits,
        fixed_centers: fixed.as_ref().map(Model::get_space_centers).transpose()?,
        unconstrained_centers: unconstrained.as_ref().map(Model::get_space_centers).transpose()?,
    };
    let runtime = &runtime.with_stage(UNCONSTRAINED_PROGRESS, 1.0);
    let initial_centers =
        build_initial_centers(runtime, rows, weights, objective, unconstrained_params)?;
    let result = match (&**objective, rows) {
        (&Objective::Means { geometry, .. }, Rows::Dense(matrix)) => {
            let space = DenseSpace::new(runtime, matrix.view(), weights.view(), geometry)?;
            fit_constrained(
                runtime,
                space,
                &build_center_plan(unconstrained_params, initial_centers, None),
                constraints,
            )?
        }
        (&Objective::Means { geometry, .. }, Rows::Sparse(matrix)) => {
            let space = SparseSpace::new(matrix.view(), weights.view(), geometry)?;
            fit_constrained(
                runtime,
                space,
                &build_center_plan(unconstrained_params, initial_centers, None),
                constraints,
            )?
        }
        (Objective::Prototypes(table_metric), Rows::Table(columns)) => {
            let space =
                table_metric.build_space(runtime, columns, weights.view())?.with_tile_cache();
            let plan = &build_center_plan(
                unconstrained_params,
                initial_centers,
                select_table_seeding(&params.init),
            );
            fit_constrained(runtime, space, plan, constraints)?
        }
        _ => return Err(make_row_kind_error()),
    };
    let offsets = if limits.is_some() { result.duals.values } else { Vec::new() };
    let model = build_model(runtime, rows, weights, objective, result.centers, &result.labels)?;
    let model = model.with_offsets(offsets)?;
    let fit = build_fit_from_labels(runtime, block, weights, model, result.labels)?;
    Ok(Fit { iteration_count: result.iteration_count, ..fit })
}
