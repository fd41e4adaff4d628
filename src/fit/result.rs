//! The result of a fit, and the functions that build it.

use std::sync::Arc;

use crate::centers::Centers;
use crate::constraints::compute_assigned_costs;
use crate::data::Weights;
use crate::error::{Error, Result, require};
use crate::medoids::Method;
use crate::model::{Assignment, CategoryFrequencies, Model, Objective, Rows};
use crate::params::{CenterSet, Params};
use crate::runtime::Runtime;
use crate::source::Block;

/// A fitted model and the results on its training rows.
#[derive(Clone)]
pub struct Fit {
    /// The model.
    pub model: Model,
    /// The result of [`Model::predict`] on the training rows, if they were all in memory.
    pub labels: Option<Vec<u32>>,
    /// The weighted cost of all rows.
    pub cost: f64,
    /// The number of iterations of the last descent.
    pub iteration_count: usize,
    /// For k-medoids, the method that ran.
    pub method: Option<Method>,
}

/// Builds the model from `centers` in the space's representation, and the rows' `labels`.
pub(super) fn build_model(
    runtime: &Runtime,
    rows: &Rows,
    weights: &Weights,
    objective: &Arc<Objective>,
    centers: Centers,
    labels: &[u32],
) -> Result<Model> {
    let (mut centers, frequencies) = match objective.table_metric() {
        Some(table_metric) => table_metric.to_input_centers(&centers),
        None => (centers.numbers, CategoryFrequencies::default()),
    };
    if !objective.find_zero_weight_columns().is_empty() {
        let cluster_statistics = objective.compute_cluster_statistics(
            runtime,
            rows,
            weights,
            labels,
            centers.row_count(),
        )?;
        objective.fill_zero_weight_columns(&mut centers, &cluster_statistics);
    }
    Model::new(objective.clone(), centers)?.with_frequencies(frequencies)
}

/// Returns the fixed centers of k-means, k-modes or k-prototypes as a separate model.
pub(crate) fn build_fixed_model(
    objective: &Arc<Objective>,
    params: &Params,
) -> Result<Option<Model>> {
    match &params.constraints.fixed {
        Some(CenterSet::Rows(rows)) => Model::new(objective.clone(), rows.clone()).map(Some),
        fixed => {
            require!(
                fixed.is_none(),
                "fixed must be rows; indices are supported only by k-medoids."
            );
            Ok(None)
        }
    }
}

/// Builds the fit from `model` and `assignment`. Cluster sizes use `effective_weights`.
pub(super) fn build_fit(
    runtime: &Runtime,
    block: &Block,
    effective_weights: &Weights,
    model: Model,
    assignment: Assignment,
) -> Result<Fit> {
    let cost = assignment.compute_total_cost(runtime, &block.weights)?;
    let sizes =
        effective_weights.sum_by_label(runtime, &assignment.labels, model.cluster_count())?;
    let labels = Some(model.finalize_labels(runtime, &block.rows, assignment)?);
    Ok(Fit { model: model.with_sizes(sizes)?, labels, cost, iteration_count: 0, method: None })
}

/// Builds the fit in which the rows of `block` are assigned to the clusters in `labels`.
pub(super) fn build_fit_from_labels(
    runtime: &Runtime,
    block: &Block,
    weights: &Weights,
    model: Model,
    labels: Vec<u32>,
) -> Result<Fit> {
    let costs = model.with_center_costs(runtime, &block.rows, |center_costs| {
        compute_assigned_costs(runtime, center_costs, &labels)
    })?;
    build_fit(runtime, block, weights, model, Assignment { labels, costs })
}

pub(super) fn make_gather_error() -> Error {
    Error::Internal("Source::gather_rows did not call its callback".into())
}
