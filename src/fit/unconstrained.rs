//! In-memory fits without constraints, and the plans that constrained fits share with them.

use std::sync::Arc;

use super::result::{Fit, build_fit, build_model};
use crate::centers::table::{TableSpace, init_cao_centers, init_huang_centers};
use crate::centers::{self, Centers, fit_dense, fit_sparse};
use crate::data::{DenseMatrix, Weights};
use crate::distance::{self, DistanceMatrix, DynDissimilarity};
use crate::error::{Error, Result};
use crate::medoids::{self, Method};
use crate::model::{
    Assignment, CategoryFrequencies, EffectiveWeights, Model, Objective, Rows, make_row_kind_error,
};
use crate::params::{Init, Params};
use crate::runtime::{Random, Runtime};
use crate::sampling::sample_rows;
use crate::source::Block;

/// A warm start is used only if the fit adds at most this many clusters to it.
const MAX_WARM_START_ADDED_CLUSTERS: usize = 5;

pub(super) fn fit_centers(
    runtime: &Runtime,
    rows: &Rows,
    effective_weights: &EffectiveWeights,
    objective: &Arc<Objective>,
    params: &Params,
) -> Result<Fit> {
    let weights = &effective_weights.weights;
    let initial_centers = build_initial_centers(runtime, rows, weights, objective, params)?;
    let fitted = match (&**objective, rows) {
        (&Objective::Means { geometry, .. }, Rows::Dense(matrix)) => fit_dense(
            runtime,
            matrix.view(),
            weights.view(),
            geometry,
            build_center_plan(params, initial_centers, None),
        )?,
        // The exact one-column solver needs dense input, which takes no more memory.
        (&Objective::Means { geometry, .. }, Rows::Sparse(matrix))
            if matrix.column_count() == 1 && params.refine =>
        {
            let column = crate::data::RowBuffer::Dense(
                rows.select_rows(&Vec::from_iter(0..rows.row_count())),
            );
            let Rows::Dense(column) = objective.view_rows(&column)? else {
                return Err(make_row_kind_error());
            };
            fit_dense(
                runtime,
                column,
                weights.view(),
                geometry,
                build_center_plan(params, initial_centers, None),
            )?
        }
        (&Objective::Means { geometry, .. }, Rows::Sparse(matrix)) => fit_sparse(
            runtime,
            matrix.view(),
            weights.view(),
            geometry,
            build_center_plan(params, initial_centers, None),
        )?,
        (Objective::Prototypes(table_metric), Rows::Table(columns)) => {
            let space =
                table_metric.build_space(runtime, columns, weights.view())?.with_tile_cache();
            centers::fit(
                runtime,
                &space,
                &build_center_plan(params, initial_centers, select_table_seeding(&params.init)),
            )?
        }
        _ => return Err(make_row_kind_error()),
    };
    let model = build_model(runtime, rows, weights, objective, fitted.centers, &fitted.labels)?;
    let model = model.with_sizes(fitted.sizes)?;
    let labels = Some(model.finalize_labels(
        runtime,
        rows,
        Assignment { labels: fitted.labels, costs: Vec::new() },
    )?);
    Ok(Fit {
        model,
        labels,
        cost: fitted.cost + effective_weights.fixed_cost,
        iteration_count: fitted.iteration_count,
        method: None,
    })
}

/// Returns the seeding method of `init` if it is specific to tables.
pub(super) fn select_table_seeding<'a, 't>(
    init: &Init,
) -> Option<centers::Init<'a, TableSpace<'t>>> {
    match init {
        Init::Cao => Some(centers::Init::Custom(&init_cao_centers)),
        Init::Huang => Some(centers::Init::Custom(&init_huang_centers)),
        _ => None,
    }
}

/// Returns the initial centers of each start, if `params` has them or a warm start.
pub(super) fn build_initial_centers(
    runtime: &Runtime,
    rows: &Rows,
    weights: &Weights,
    objective: &Arc<Objective>,
    params: &Params,
) -> Result<Vec<Centers>> {
    let to_space_centers = |centers: DenseMatrix<f64>, frequencies: &CategoryFrequencies| {
        Model::new(objective.clone(), centers)?
            .with_frequencies(frequencies.clone())?
            .get_space_centers()
            .cloned()
    };
    if let Init::Centers(center_sets) = &params.init {
        return center_sets
            .iter()
            .map(|centers| to_space_centers(centers.clone(), &CategoryFrequencies::default()))
            .collect();
    }
    let extension =
        if params.refine { extend_warm_start(runtime, rows, weights, params)? } else { None };
    let Some((warm_start, added_rows)) = extension else { return Ok(Vec::new()) };
    let mut centers = warm_start.centers().clone();
    centers.append(&rows.select_rows(&added_rows));
    Ok(vec![to_space_centers(centers, warm_start.frequencies())?])
}

/// `table_seeding` is the seeding method of `params`, if it is specific to this space.
pub(super) fn build_center_plan<'a, S>(
    params: &Params,
    initial_centers: Vec<Centers>,
    table_seeding: Option<centers::Init<'a, S>>,
) -> centers::FitPlan<'a, S> {
    let init = match (table_seeding, &params.init) {
        _ if !initial_centers.is_empty() => centers::Init::Explicit(initial_centers),
        (Some(table_seeding), _) => table_seeding,
        (None, Init::Random) => centers::Init::Random,
        (None, _) => centers::Init::PlusPlus,
    };
    centers::FitPlan {
        cluster_count: params.cluster_count,
        init,
        // Cao's method is deterministic, so further starts would be identical.
        start_count: if matches!(params.init, Init::Cao) { Some(1) } else { params.start_count },
        max_iterations: params.max_iterations,
        tolerance: params.tolerance,
        refine: params.refine,
        strategy: params.strategy(),
        seed: params.seed,
    }
}

/// Returns the warm start model, if it is usable, and the indices of the rows to add as centers.
fn extend_warm_start<'a>(
    runtime: &Runtime,
    rows: &Rows,
    weights: &Weights,
    params: &'a Params,
) -> Result<Option<(&'a Model, Vec<usize>)>> {
    let Some(warm_start) = params.warm_start.as_ref().filter(|_| params.start_count.is_none())
    else {
        return Ok(None);
    };
    let added_count = match params.cluster_count.checked_sub(warm_start.cluster_count()) {
        Some(0) => return Ok(Some((warm_start, Vec::new()))),
        Some(added_count @ ..=MAX_WARM_START_ADDED_CLUSTERS) => added_count,
        _ => return Ok(None),
    };
    let costs = warm_start.find_nearest(runtime, rows, true)?.costs;
    let masses = costs.iter().zip(weights.iter()).map(|(cost, weight)| cost.min(f64::MAX) * weight);
    let added_rows = sample_rows(
        &Weights::from_vec(masses.collect()),
        added_count,
        &mut Random::new(params.seed),
    );
    Ok((added_rows.len() == added_count).then_some((warm_start, added_rows)))
}

pub(super) fn fit_medoids(
    runtime: &Runtime,
    block: &Block,
    weights: &Weights,
    objective: &Arc<Objective>,
    params: &Params,
) -> Result<Fit> {
    let rows = &block.rows;
    let objective = build_medoid_objective(runtime, rows, weights, objective, params)?;
    let plan = build_medoid_plan(runtime, rows, weights, &objective, params)?;
    let method = plan.method;
    let search = |dissimilarity: &dyn DynDissimilarity| {
        medoids::fit_medoids(runtime, dissimilarity, weights, &plan)
    };
    let (fitted, assignment) = if let Rows::DistanceMatrix(raw) = rows {
        let matrix = DistanceMatrix::new(runtime, raw)?;
        matrix.require_dissimilarities()?;
        let transposed = matrix.to_symmetric_view().filter(|_| method == Method::Sampled);
        let fitted = search(&transposed.as_ref().unwrap_or(&matrix).clone().with_finite_values())?;
        // Assigning here avoids a copy of the medoids' columns.
        let (labels, costs) = distance::find_nearest::<f64>(runtime, &matrix, &fitted.medoids)?;
        (fitted, Some(Assignment { labels, costs }))
    } else {
        (search(&*objective.build_dissimilarity(runtime, rows, rows)?)?, None)
    };
    let model =
        Model::new(objective, rows.select_rows(&fitted.medoids))?.with_medoids(fitted.medoids)?;
    let assignment = assignment.map_or_else(|| model.find_nearest(runtime, rows, true), Ok)?;
    Ok(Fit {
        iteration_count: fitted.iteration_count,
        method: Some(method),
        ..build_fit(runtime, block, weights, model, assignment)?
    })
}

/// Returns `objective` for distances from a row to a medoid.
pub(super) fn build_medoid_objective(
    runtime: &Runtime,
    rows: &Rows,
    weights: &Weights,
    objective: &Arc<Objective>,
    params: &Params,
) -> Result<Arc<Objective>> {
    // Centers are dense even for sparse rows. Fail before the search if they exceed the memory.
    crate::error::require_memory(params.cluster_count.saturating_mul(8 * rows.column_count()))?;
    Ok(match (&**objective, rows) {
        (Objective::Gower(gower), Rows::Table(columns)) => {
            Arc::new(Objective::Gower(gower.with_missing_costs(runtime, columns, weights)?))
        }
        _ => objective.clone(),
    })
}

pub(super) fn build_medoid_plan(
    runtime: &Runtime,
    rows: &Rows,
    weights: &Weights,
    objective: &Objective,
    params: &Params,
) -> Result<medoids::MedoidPlan> {
    Ok(medoids::MedoidPlan {
        cluster_count: params.cluster_count,
        method: params
            .method
            .unwrap_or_else(|| Method::from_shape(rows.row_count(), params.cluster_count)),
        init: build_medoid_init(runtime, rows, weights, objective, params)?,
        start_count: params.start_count,
        max_iterations: params.max_iterations,
        max_stored_bytes: params.max_memory_bytes,
        strategy: params.strategy(),
        seed: params.seed,
    })
}

fn build_medoid_init(
    runtime: &Runtime,
    rows: &Rows,
    weights: &Weights,
    objective: &Objective,
    params: &Params,
) -> Result<medoids::Init> {
    Ok(match &params.init {
        Init::Indices(row_indices) => medoids::Init::Given(row_indices.clone()),
        Init::Centers(center_sets) => {
            medoids::Init::Given(find_nearest_rows(runtime, &center_sets[0], rows, objective)?)
        }
        Init::Build => medoids::Init::Build,
        Init::PlusPlus => medoids::Init::PlusPlus,
        Init::Random => medoids::Init::Random,
        Init::Auto if params.method == Some(Method::Pam) => medoids::Init::Auto,
        Init::Auto => extend_warm_start(runtime, rows, weights, params)?.map_or(
            medoids::Init::Auto,
            |(warm_start, added_rows)| {
                medoids::Init::Given([warm_start.medoids(), &added_rows].concat())
            },
        ),
        Init::Cao | Init::Huang => {
            return Err(Error::Invalid("init must not be 'cao' or 'huang' for k-medoids.".into()));
        }
    })
}

/// Returns the index of the row that is nearest to each of `targets`.
pub(super) fn find_nearest_rows(
    runtime: &Runtime,
    targets: &DenseMatrix<f64>,
    rows: &Rows,
    objective: &Objective,
) -> Result<Vec<usize>> {
    let targets = objective.copy_matching_layout(targets, rows)?;
    let dissimilarity = objective.build_dissimilarity(runtime, &targets, rows)?;
    let (labels, _) = distance::find_nearest::<f64>(
        runtime,
        &*dissimilarity,
        &Vec::from_iter(0..rows.row_count()),
    )?;
    Ok(labels.into_iter().map(|row| row as usize).collect())
}
