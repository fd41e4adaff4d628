//! k-means entry points, with the fast paths specific to dense and to sparse matrices.

use super::Geometry;
use super::dense::DenseSpace;
use super::one_dim::compute_optimal_means;
use super::sparse::SparseSpace;
use crate::centers::{Centers, FitPlan, FitResult, Init, Space, fit};
use crate::data::{Dense, DenseMatrix, Sparse, Weights};
use crate::error::{Result, require_memory};
use crate::runtime::Runtime;

/// All-zero columns are dropped if their fraction is at least the reciprocal of this value.
const ZERO_COLUMN_DROP_RATIO: usize = 4;

/// Clusters dense rows. With one column, the search is replaced by the exact optimum.
pub fn fit_dense<'a>(
    runtime: &Runtime,
    matrix: Dense<'a>,
    weights: Weights<'a>,
    geometry: Geometry,
    mut plan: FitPlan<DenseSpace<'a>>,
) -> Result<FitResult> {
    if matrix.column_count() == 1 && geometry == Geometry::Euclidean && plan.refine {
        plan.validate_inputs(&weights)?;
        let mut means = compute_optimal_means(runtime, &matrix, &weights, plan.cluster_count)?;
        let space =
            DenseSpace::for_single_pass(runtime, matrix.clone(), weights.clone(), geometry)?;
        means.numbers.rows_mut().for_each(|mean| space.project_center(runtime, mean));
        let result = FitResult::from_centers(runtime, &space, means)?;
        if result.non_empty_count() == plan.cluster_count || result.cost == 0.0 {
            return Ok(result);
        }
        // Rounding to `f32` emptied a cluster.
        plan = FitPlan { init: Init::Explicit(vec![result.centers]), refine: false, ..plan };
    }
    let space =
        DenseSpace::with_memory_budget(plan.cluster_count, runtime, matrix, weights, geometry)?;
    fit(runtime, &space, &plan)
}

/// Clusters sparse rows. All-zero columns, common after feature hashing, are excluded from the fit.
pub fn fit_sparse<'a>(
    runtime: &Runtime,
    matrix: Sparse<'a>,
    weights: Weights<'a>,
    geometry: Geometry,
    mut plan: FitPlan<SparseSpace<'a>>,
) -> Result<FitResult> {
    plan.validate_inputs(&weights)?;
    let column_count = matrix.column_count();
    require_memory(column_count.saturating_mul(8 * plan.cluster_count + 8))?;
    let explicit_centers = if let Init::Explicit(center_sets) = &mut plan.init {
        &mut center_sets[..]
    } else {
        &mut []
    };
    let mut is_used = matrix.find_used_columns(runtime)?;
    // Under cosine, a center whose rows sum to zero is set to the first basis vector.
    is_used[0] = true;
    for center in
        explicit_centers.iter().flat_map(|set| set.numbers.values().chunks_exact(column_count))
    {
        is_used.iter_mut().zip(center).for_each(|(is_used, &value)| *is_used |= value != 0.0);
    }
    let used_columns: Vec<usize> = (0..column_count).filter(|&column| is_used[column]).collect();
    if (column_count - used_columns.len()) * ZERO_COLUMN_DROP_RATIO < column_count {
        return fit(runtime, &SparseSpace::new(matrix, weights, geometry)?, &plan);
    }
    for Centers { numbers, .. } in explicit_centers {
        let values = numbers.values().chunks_exact(column_count);
        let values = values.flat_map(|center| used_columns.iter().map(|&column| center[column]));
        *numbers = DenseMatrix::new(numbers.row_count(), used_columns.len(), values.collect());
    }
    // The tolerance is relative to the mean variance of all columns, including the dropped ones.
    plan.tolerance *= used_columns.len() as f64 / column_count as f64;
    let result = fit(
        runtime,
        &SparseSpace::new(matrix.select_columns(&used_columns), weights, geometry)?,
        &plan,
    )?;
    let mut centers = DenseMatrix::zeros(plan.cluster_count, column_count);
    for (center, values) in
        centers.rows_mut().zip(result.centers.numbers.values().chunks(used_columns.len()))
    {
        used_columns.iter().zip(values).for_each(|(&column, &value)| center[column] = value);
    }
    Ok(FitResult { centers: centers.into(), ..result })
}
