//! k-medoids with fixed medoids, candidates or size limits.
//!
//! Every possible medoid is a *reference* of one dissimilarity: first the rows or the candidates,
//! then any fixed rows that are not among those.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::constrained::{UNCONSTRAINED_PROGRESS, satisfies_limits};
use super::result::{Fit, build_fit_from_labels};
use super::unconstrained::{build_medoid_objective, build_medoid_plan, find_nearest_rows};
use crate::data::{DenseMatrix, Weights};
use crate::distance::{Capped, Concatenated, DistanceMatrix, DynDissimilarity, find_nearest};
use crate::error::{Error, Result, require};
use crate::medoids::{
    self, MedoidPlan, Method, ReferenceSet, fill_distinct, fit_constrained, solve_p_median,
};
use crate::model::{Model, NO_INDEX, Objective, Rows, make_row_kind_error};
use crate::params::{CenterSet, Init, Params};
use crate::runtime::Runtime;
use crate::source::Block;

/// Fits the rows of `block` with the effective `weights`, and labels them.
pub fn fit_constrained_medoids(
    runtime: &Runtime,
    block: &Block,
    weights: &Weights,
    objective: &Arc<Objective>,
    params: &Params,
) -> Result<Fit> {
    let rows = &block.rows;
    let constraints = &params.constraints;
    let objective = build_medoid_objective(runtime, rows, weights, objective, params)?;
    let copy_rows = |center_set: &Option<CenterSet>| match center_set {
        Some(CenterSet::Rows(_)) if rows.column_count() == 0 => Err(make_row_kind_error()),
        Some(CenterSet::Rows(matrix)) => objective.copy_matching_layout(matrix, rows).map(Some),
        _ => Ok(None),
    };
    let candidate_rows = copy_rows(&constraints.candidates)?;
    let fixed_rows = copy_rows(&constraints.fixed)?;
    let eligible_rows = candidate_rows.as_ref().unwrap_or(rows);
    let primary: Box<dyn DynDissimilarity> = match rows {
        Rows::DistanceMatrix(raw) => {
            let matrix = DistanceMatrix::new(runtime, raw)?;
            if constraints.candidates.is_none() {
                matrix.require_dissimilarities()?;
            }
            Box::new(matrix.with_finite_values())
        }
        _ => objective.build_dissimilarity(runtime, rows, eligible_rows)?,
    };
    let reference_count = primary.dyn_shape().1;
    let additional = fixed_rows
        .as_ref()
        .map(|fixed| objective.build_dissimilarity(runtime, rows, fixed))
        .transpose()?;
    let concatenated =
        additional.as_deref().map(|additional| Concatenated([&*primary, additional]));
    let dissimilarity: &dyn DynDissimilarity =
        concatenated.as_ref().map_or(&*primary, |concatenated| concatenated);
    let fixed = match &constraints.fixed {
        Some(CenterSet::Rows(matrix)) => {
            find_reference_indices(runtime, matrix, eligible_rows, &objective)?
        }
        Some(CenterSet::Indices(indices)) => validate_indices("fixed", indices, reference_count)?,
        None => Vec::new(),
    };
    let mut candidates = match &constraints.candidates {
        Some(CenterSet::Rows(_)) => Some(Vec::from_iter(0..reference_count)),
        Some(CenterSet::Indices(indices)) => {
            Some(validate_indices("candidates", indices, reference_count)?)
        }
        None => None,
    };
    candidates
        .iter_mut()
        .for_each(|indices| indices.retain(|reference| !fixed.contains(reference)));
    let references =
        ReferenceSet { dissimilarity, fixed: &fixed, candidates: candidates.as_deref() };
    let plan =
        &build_free_medoid_plan(runtime, rows, eligible_rows, references, &objective, params)?;
    let initial_progress =
        if constraints.size_limits.is_some() { UNCONSTRAINED_PROGRESS } else { 1.0 };
    let initial = match plan.initial_medoids().filter(|_| constraints.size_limits.is_some()) {
        Some(given) => medoids::MedoidFit { medoids: given.to_vec(), iteration_count: 1 },
        None => fit_free_medoids(
            &runtime.with_stage(0.0, initial_progress),
            &*primary,
            references,
            weights,
            plan,
        )?,
    };
    let zero_weight_rows = (0..rows.row_count()).filter(|&row| weights.get(row) == 0.0);
    let fallback_rows = candidates
        .clone()
        .unwrap_or_else(|| weights.positive_rows().chain(zero_weight_rows).collect());
    let mut medoids = fill_distinct(
        [fixed.clone(), initial.medoids].concat(),
        &fallback_rows,
        params.cluster_count,
    );
    let mut labels = find_nearest::<f64>(runtime, dissimilarity, &medoids)?.0;
    let mut iteration_count = initial.iteration_count;
    let mut offsets = Vec::new();
    if let Some(limits) = &constraints.size_limits {
        offsets = vec![0.0; params.cluster_count];
        if plan.initial_medoids().is_some() || !satisfies_limits(limits, weights, &labels) {
            let runtime = &runtime.with_stage(initial_progress, 1.0);
            let result = fit_constrained(runtime, references, weights, limits, &medoids, plan)?;
            medoids = result.centers;
            labels = result.labels;
            iteration_count = result.iteration_count;
            offsets = result.duals.values;
        }
    }
    let mut centers = DenseMatrix::zeros(0, rows.column_count());
    for medoid in &mut medoids {
        let additional = fixed_rows.as_ref().filter(|_| *medoid >= reference_count);
        let index = *medoid - additional.map_or(0, |_| reference_count);
        centers.append(&additional.unwrap_or(eligible_rows).select_rows(&[index]));
        *medoid = additional.map_or(*medoid, |_| NO_INDEX);
    }
    let model =
        Model::new(objective.clone(), centers)?.with_medoids(medoids)?.with_offsets(offsets)?;
    let fit = build_fit_from_labels(runtime, block, weights, model, labels)?;
    Ok(Fit { iteration_count, method: Some(plan.method), ..fit })
}

fn validate_indices(name: &str, indices: &[usize], reference_count: usize) -> Result<Vec<usize>> {
    let mut seen = FxHashSet::default();
    match indices.iter().all(|&index| index < reference_count && seen.insert(index)) {
        true => Ok(indices.to_vec()),
        false => Err(Error::Invalid(format!(
            "{name} must contain distinct indices below {reference_count}; got {indices:?}."
        ))),
    }
}

/// Returns the reference index of each `fixed` row: that of an equal row in `eligible_rows`, or
/// else an index after those rows.
fn find_reference_indices(
    runtime: &Runtime,
    fixed: &DenseMatrix<f64>,
    eligible_rows: &Rows,
    objective: &Objective,
) -> Result<Vec<usize>> {
    let nearest = find_nearest_rows(runtime, fixed, eligible_rows, objective)?;
    let nearest_values = eligible_rows.select_rows(&nearest);
    let mut used_rows = FxHashSet::default();
    let to_reference_index = |(index, &row): (usize, &usize)| {
        let mut values = fixed[index].iter().zip(&nearest_values[index]);
        let is_equal = values.all(|(a, b)| a == b || a.is_nan() && b.is_nan());
        if is_equal && used_rows.insert(row) { row } else { eligible_rows.row_count() + index }
    };
    Ok(nearest.iter().enumerate().map(to_reference_index).collect())
}

/// Builds the plan for the medoids that are not fixed.
fn build_free_medoid_plan(
    runtime: &Runtime,
    rows: &Rows,
    eligible_rows: &Rows,
    references: ReferenceSet,
    objective: &Objective,
    params: &Params,
) -> Result<MedoidPlan> {
    let fixed_count = references.fixed.len();
    let cluster_count = params.cluster_count - fixed_count;
    if let Some(candidates) = references.candidates.filter(|indices| indices.len() < cluster_count)
    {
        return Err(Error::Invalid(format!(
            "{cluster_count} medoids have to be chosen, but there are only {} candidates{}.",
            candidates.len(),
            if fixed_count > 0 { " that are not fixed" } else { "" },
        )));
    }
    let init = match &params.init {
        Init::Centers(sets) => {
            Init::Indices(find_nearest_rows(runtime, &sets[0], eligible_rows, objective)?)
        }
        init => init.clone(),
    };
    let method =
        if references.candidates.is_some() { Some(Method::FasterPam) } else { params.method };
    let free_params = &Params {
        cluster_count: cluster_count.max(1),
        init,
        method,
        warm_start: None,
        ..params.clone()
    };
    let mut plan = build_medoid_plan(
        runtime,
        rows,
        &Weights::uniform(rows.row_count()),
        objective,
        free_params,
    )?;
    plan.cluster_count = cluster_count;
    if let medoids::Init::Given(given) = &mut plan.init {
        require!(
            given.len() == params.cluster_count,
            "init must have n_clusters={} indices; got {}.",
            params.cluster_count,
            given.len()
        );
        given.drain(..fixed_count);
        let is_eligible = |reference: &usize| match references.candidates {
            Some(candidates) => candidates.contains(reference),
            None => *reference < rows.row_count() && !references.fixed.contains(reference),
        };
        given.retain(is_eligible);
        let indices = Vec::from_iter(
            (0..references.dissimilarity.shape().1).filter(is_eligible).take(2 * cluster_count),
        );
        *given = fill_distinct(std::mem::take(given), &indices, cluster_count);
    }
    Ok(plan)
}

/// Fits the medoids that are not fixed, without size limits. The references of `primary` are all
/// eligible rows.
fn fit_free_medoids(
    runtime: &Runtime,
    primary: &dyn DynDissimilarity,
    references: ReferenceSet,
    weights: &Weights,
    plan: &MedoidPlan,
) -> Result<medoids::MedoidFit> {
    if plan.cluster_count == 0 {
        return Ok(medoids::MedoidFit { medoids: Vec::new(), iteration_count: 1 });
    }
    let caps = &match references.fixed {
        [] => vec![f64::INFINITY; weights.row_count()],
        fixed => find_nearest(runtime, references.dissimilarity, fixed)?.1,
    };
    match references.candidates {
        Some(candidates) => {
            let capped =
                Capped { dissimilarity: primary, caps, reference_count: primary.dyn_shape().1 };
            solve_p_median(runtime, &capped, weights, candidates, plan)
        }
        None if references.fixed.is_empty() => {
            medoids::fit_medoids(runtime, primary, weights, plan)
        }
        None => {
            let capped =
                Capped { dissimilarity: primary, caps, reference_count: weights.row_count() };
            medoids::fit_medoids(runtime, &capped, weights, plan)
        }
    }
}
