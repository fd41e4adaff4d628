//! Passes over all rows of a source, which refine centers and fill empty clusters.

use super::result::{Fit, build_fixed_model};
use crate::centers::lloyd::{self, ClusterAssignment, LloydOptions, LloydState};
use crate::centers::{Centers, ClusterStatistics};
use crate::data::{RowBuffer, SortByFloatKey};
use crate::distance::PANEL_WIDTH;
use crate::error::{Error, Result};
use crate::medoids::Method;
use crate::model::{Model, Rows};
use crate::params::Params;
use crate::runtime::{Launch, Runtime};
use crate::source::{ExtraOutput, HighestCostRows, Pass, Reassignment, Sample, Source, Summary};

/// Medoid passes stop when one reduces the cost by at most this fraction.
const MIN_RELATIVE_IMPROVEMENT: f64 = 1e-4;

/// A model and the summary of the last pass under it.
struct Refinement<'a> {
    launch: &'a Launch<'a>,
    source: &'a mut dyn Source,
    model: Model,
    summary: Summary,
    /// Whether the model has changed since that pass.
    is_stale: bool,
    /// The fixed centers.
    fixed: Option<Model>,
    /// The centers are not updated if that would reduce the cost by less than this fraction.
    min_improvement: f64,
}

/// Runs Lloyd's iteration from `model`, by the same rules as in memory.
///
/// `summary` contains the cluster statistics under `model`, if a pass has already computed them.
pub fn refine_centers(
    launch: &Launch,
    source: &mut dyn Source,
    model: Model,
    summary: Option<Summary>,
    params: &Params,
    min_improvement: f64,
) -> Result<Fit> {
    let stop = LloydOptions {
        max_iterations: params.max_iterations,
        tolerance: params.tolerance,
        min_improvement: 0.0,
        momentum: 0.0,
    };
    let fixed = build_fixed_model(model.objective(), params)?;
    let mut refinement =
        Refinement { fixed, min_improvement, ..Refinement::new(launch, source, model) };
    if let Some(summary) = summary {
        refinement.summary = summary;
        refinement.is_stale = false;
    }
    let iteration_count = launch
        .with_single_thread()
        .run(|runtime| lloyd::run_lloyd(runtime, &mut refinement, stop))?;
    refinement.fill_empty_clusters()?;
    if let Some(cluster_statistics) = refinement
        .summary
        .statistics
        .as_ref()
        .filter(|_| !refinement.model.objective().find_zero_weight_columns().is_empty())
    {
        let mut centers = refinement.model.centers().clone();
        refinement.model.objective().fill_zero_weight_columns(&mut centers, cluster_statistics);
        refinement.model = refinement.model.with_centers(centers)?;
    }
    refinement.into_fit(iteration_count, None)
}

/// Replaces each medoid by the row of `coreset` that minimizes its cluster's cost, until the
/// relative improvement is below the threshold.
pub fn refine_medoids(
    launch: &Launch,
    source: &mut dyn Source,
    model: Model,
    coreset: &Sample,
    params: &Params,
    min_improvement: f64,
) -> Result<Fit> {
    let rows = model.objective().view_rows(&coreset.rows)?;
    let mut refinement = Refinement::new(launch, source, model);
    let mut iteration_count = 0;
    while iteration_count < params.max_iterations {
        iteration_count += 1;
        let candidates =
            launch.run(|runtime| select_candidates(runtime, &refinement.model, coreset, &rows))?;
        let copies: Vec<RowBuffer> =
            candidates.iter().map(|row_indices| rows.copy_rows(row_indices)).collect();
        refinement.update_summary(ExtraOutput::CandidateCosts(copies))?;
        let mut candidate_costs = &refinement.summary.candidate_costs[..];
        let mut cost_reduction = 0.0;
        let mut medoids = Vec::new();
        for candidates in &candidates {
            let cluster_costs = candidate_costs.split_off(..candidates.len()).unwrap_or_default();
            let best = (0..cluster_costs.len())
                .min_by(|&a, &b| cluster_costs[a].total_cmp(&cluster_costs[b]))
                .unwrap_or(0);
            cost_reduction += cluster_costs[0] - cluster_costs[best];
            medoids.push(candidates[best]);
        }
        if cost_reduction > min_improvement * refinement.summary.cost {
            let row_indices = medoids.iter().map(|&row| coreset.row_indices[row]).collect();
            refinement.replace_model(
                refinement
                    .model
                    .with_centers(rows.select_rows(&medoids))?
                    .with_medoids(row_indices)?,
            );
        }
        if cost_reduction <= MIN_RELATIVE_IMPROVEMENT.max(min_improvement) * refinement.summary.cost
        {
            break;
        }
    }
    refinement.fill_empty_clusters()?;
    refinement.into_fit(iteration_count, Some(Method::Sampled))
}

/// Evaluates the medoids of a coreset fit on all rows, without changing them.
pub fn evaluate_medoids(launch: &Launch, source: &mut dyn Source, model: Model) -> Result<Fit> {
    let mut refinement = Refinement::new(launch, source, model);
    refinement.update_summary(ExtraOutput::None)?;
    refinement.into_fit(1, Some(Method::Sampled))
}

/// Returns one panel of candidates per cluster: its medoid, then the nearest rows of `coreset`.
fn select_candidates(
    runtime: &Runtime,
    model: &Model,
    coreset: &Sample,
    rows: &Rows,
) -> Result<Vec<Vec<usize>>> {
    let assignment = model.find_nearest(runtime, rows, true)?;
    let to_coreset_index =
        |row_index| coreset.row_indices.iter().position(|index| index == row_index);
    let medoids: Option<Vec<usize>> = model.medoids().iter().map(to_coreset_index).collect();
    let medoids =
        medoids.ok_or_else(|| Error::Internal("a medoid is not in the coreset".into()))?;
    let mut candidates: Vec<Vec<usize>> = medoids.iter().map(|&medoid| vec![medoid]).collect();
    // Duplicates of a medoid (cost 0) would displace candidates that can reduce the cost.
    let is_candidate = |&row: &usize| coreset.weights[row] > 0.0 && assignment.costs[row] > 0.0;
    let mut others: Vec<usize> = (0..rows.row_count()).filter(is_candidate).collect();
    others.sort_by_float_key(|&item| assignment.costs[item]);
    for row in others {
        let cluster_candidates = &mut candidates[assignment.labels[row] as usize];
        cluster_candidates.extend((cluster_candidates.len() < PANEL_WIDTH).then_some(row));
    }
    Ok(candidates)
}

/// Moves the centers of `zero_weight_clusters` and of empty clusters to the highest-cost rows.
pub fn repair_clusters(
    launch: &Launch,
    source: &mut dyn Source,
    model: Model,
    zero_weight_clusters: &[usize],
) -> Result<Model> {
    let mut refinement = Refinement::new(launch, source, model);
    if !zero_weight_clusters.is_empty() {
        launch
            .with_single_thread()
            .run(|runtime| refinement.reseed_clusters(runtime, zero_weight_clusters))?;
    }
    refinement.fill_empty_clusters().map(|()| refinement.model)
}

impl<'a> Refinement<'a> {
    fn new(launch: &'a Launch, source: &'a mut dyn Source, model: Model) -> Self {
        Self {
            launch,
            source,
            model,
            summary: Summary::default(),
            is_stale: true,
            fixed: None,
            min_improvement: 0.0,
        }
    }

    fn run_pass(&mut self, extra: ExtraOutput) -> Result<Summary> {
        self.source.run_pass(self.launch, &Pass::from_assignment(&self.model, extra))
    }

    fn update_summary(&mut self, extra: ExtraOutput) -> Result<()> {
        self.summary = self.run_pass(extra)?;
        self.is_stale = false;
        Ok(())
    }

    fn replace_model(&mut self, model: Model) {
        let values = model.centers().values().iter().zip(self.model.centers().values());
        self.is_stale |= values.into_iter().any(|(a, b)| a.to_bits() != b.to_bits())
            || model.frequencies() != self.model.frequencies()
            || model.medoids() != self.model.medoids();
        self.model = model;
    }

    fn find_highest_cost_rows(&mut self, count: usize) -> Result<HighestCostRows> {
        self.run_pass(ExtraOutput::HighestCostRows(count))?
            .highest_cost_rows
            .ok_or_else(make_incomplete_summary_error)
    }

    fn get_statistics(&self) -> Result<&ClusterStatistics> {
        self.summary.statistics.as_ref().ok_or_else(make_incomplete_summary_error)
    }

    /// Returns the next model, after one highest-cost row is reassigned to each `empty` cluster.
    fn update_with_relocation(&mut self, empty: &[usize]) -> Result<Model> {
        let highest_cost_rows = self.find_highest_cost_rows(empty.len())?;
        let rows = 0..highest_cost_rows.costs.len();
        let reassignments = rows.clone().map(|row| Reassignment {
            row_index: highest_cost_rows.row_indices[row],
            cost: highest_cost_rows.costs[row],
            cluster: empty[row] as u32,
        });
        let cluster_statistics = self
            .run_pass(ExtraOutput::Statistics { reassignments: reassignments.collect() })?
            .statistics
            .ok_or_else(make_incomplete_summary_error)?;
        // If the row order has changed, the pass did not find the reassigned rows.
        let unmatched_rows: Vec<usize> =
            rows.filter(|&row| cluster_statistics.sizes[empty[row]] == 0.0).collect();
        let unfilled_clusters: Vec<usize> = unmatched_rows.iter().map(|&row| empty[row]).collect();
        self.model.update_centers(&cluster_statistics)?.reseed_clusters(
            &unfilled_clusters,
            &highest_cost_rows.centers.select_rows(&unmatched_rows),
        )
    }

    fn fill_empty_clusters(&mut self) -> Result<()> {
        self.launch.with_single_thread().run(|runtime| {
            self.assign_labels(runtime)?;
            lloyd::repair_empty_clusters(runtime, self, self.model.cluster_count())
        })
    }

    fn into_fit(self, iteration_count: usize, method: Option<Method>) -> Result<Fit> {
        self.launch.report_progress(1.0)?;
        let model = self.model.with_sizes(self.summary.sizes)?;
        Ok(Fit { model, labels: None, cost: self.summary.cost, iteration_count, method })
    }
}

fn make_incomplete_summary_error() -> Error {
    Error::Internal("the summary from Source::run_pass lacks a requested field".into())
}

impl ClusterAssignment for Refinement<'_> {
    fn assign_labels(&mut self, runtime: &Runtime) -> Result<bool> {
        runtime.check_interrupt()?;
        if !self.is_stale {
            return Ok(false);
        }
        let before = self.summary.statistics.take();
        let has_medoids = self.model.objective().has_medoids();
        self.update_summary(if has_medoids {
            ExtraOutput::None
        } else {
            ExtraOutput::Statistics { reassignments: Vec::new() }
        })?;
        // Labels are not stored, but equal labels give equal cluster statistics.
        let scale = (self.summary.cost / self.summary.sizes.iter().sum::<f64>()).sqrt();
        let cluster_statistics = before.as_ref().zip(self.summary.statistics.as_ref());
        Ok(!cluster_statistics.is_some_and(|(before, after)| before.is_close_to(after, scale)))
    }

    fn find_empty_clusters(&self) -> Vec<usize> {
        let free_clusters =
            self.fixed.as_ref().map_or(0, Model::cluster_count)..self.model.cluster_count();
        free_clusters.filter(|&cluster| self.summary.sizes[cluster] == 0.0).collect()
    }

    fn reseed_clusters(&mut self, _: &Runtime, empty: &[usize]) -> Result<()> {
        let highest_cost_rows = self.find_highest_cost_rows(empty.len())?;
        let mut medoids = self.model.medoids().to_vec();
        for (&cluster, &row_index) in empty.iter().zip(&highest_cost_rows.row_indices) {
            medoids.get_mut(cluster).into_iter().for_each(|medoid| *medoid = row_index);
        }
        self.replace_model(
            self.model.reseed_clusters(empty, &highest_cost_rows.centers)?.with_medoids(medoids)?,
        );
        Ok(())
    }
}

impl LloydState for Refinement<'_> {
    fn centers(&self) -> &Centers {
        self.model.as_centers()
    }

    fn sizes(&self) -> &[f64] {
        &self.summary.sizes
    }

    fn compute_variance(&self, runtime: &Runtime) -> Result<f64> {
        Ok(self.model.compute_mean_variance(
            runtime.simd,
            self.get_statistics()?,
            self.summary.cost,
        ))
    }

    fn update_centers(&mut self, runtime: &Runtime) -> Result<Vec<f64>> {
        if self.summary.cost == 0.0 {
            // Recomputing the means would only add rounding error to centers that equal their rows.
            return Ok(vec![0.0; self.model.cluster_count()]);
        }
        let empty = self.find_empty_clusters();
        let model = match empty.is_empty() {
            true => self.model.update_centers(self.get_statistics()?)?,
            false => self.update_with_relocation(&empty)?,
        };
        let model = model.restore_fixed_centers(self.fixed.as_ref())?;
        if self.min_improvement > 0.0 && empty.is_empty() {
            let cost_reduction =
                self.model.estimate_cost_reduction(runtime.simd, &model, self.get_statistics()?)?;
            if cost_reduction < self.min_improvement * self.summary.cost {
                return Ok(vec![0.0; self.model.cluster_count()]);
            }
        }
        let shifts = self.model.compute_squared_shifts(runtime.simd, &model)?;
        self.replace_model(model);
        Ok(shifts)
    }
}
