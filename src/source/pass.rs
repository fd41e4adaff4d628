//! The computations that a fit can request over all rows, and their evaluation on one block.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::summary::{HighestCostRows, hash_row};
use super::{Block, Sample, Summary};
use crate::centers::lloyd::find_highest_cost_rows;
use crate::data::{RowBuffer, Weights};
use crate::distance::{Dissimilarity, QueryBlocks};
use crate::error::Result;
use crate::model::{Assignment, Model, Objective};
use crate::runtime::{Launch, Random, Runtime};
use crate::sampling::{Coreset, ImportanceDistribution, Sensitivity};

/// One computation over all rows.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pass(pub(crate) Request);

#[derive(Clone, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "one value exists for each pass over all rows")]
pub enum Request {
    /// A sample drawn by weight alone, and the total weight.
    Pilot(Arc<Objective>, SamplingSpec),
    /// The cost and the cluster weights under a model, and one extra output.
    Assigned(Model, ExtraOutput),
}

/// The output of a pass in addition to the cost and the cluster weights.
#[derive(Clone, Serialize, Deserialize)]
pub enum ExtraOutput {
    None,
    /// Rows drawn by weight × sensitivity.
    Coreset(Sensitivity, SamplingSpec),
    /// The cluster statistics, with some rows reassigned to other clusters.
    Statistics {
        reassignments: Vec<Reassignment>,
    },
    /// This many highest-cost rows, excluding medoids.
    HighestCostRows(usize),
    /// The cost of each cluster's rows at each of its medoid candidates.
    CandidateCosts(Vec<RowBuffer>),
}

/// A row that is assigned to a cluster other than its nearest.
#[derive(Clone, Serialize, Deserialize)]
pub struct Reassignment {
    pub row_index: usize,
    /// The row's cost. A row at `row_index` with a different cost is a different row.
    pub cost: f64,
    pub cluster: u32,
}

/// The parameters with which every block draws its part of one sample.
#[derive(Clone, Serialize, Deserialize)]
pub struct SamplingSpec {
    /// The sampling mass that each drawn row represents.
    pub stride: f64,
    pub seed: u64,
    /// The indices of rows that are always included.
    pub required_rows: Vec<usize>,
}

impl Pass {
    /// Creates the pass that computes the cost of all rows under `model`.
    pub fn from_model(model: &Model) -> Self {
        Self::from_assignment(model, ExtraOutput::None)
    }

    pub(crate) fn from_assignment(model: &Model, extra: ExtraOutput) -> Self {
        Self(Request::Assigned(model.clone(), extra))
    }

    /// The model that rows are assigned to, if there is one.
    pub fn model(&self) -> Option<&Model> {
        if let Request::Assigned(model, _) = &self.0 { Some(model) } else { None }
    }

    /// Evaluates the pass on one block.
    pub fn apply(&self, launch: &Launch, block: &Block) -> Result<Summary> {
        self.apply_with_labels(launch, block, None)
    }

    /// As [`Self::apply`]. If the pass has a model, it also sets `labels` to its predictions.
    pub(crate) fn apply_with_labels(
        &self,
        launch: &Launch,
        block: &Block,
        labels: Option<&mut Vec<u32>>,
    ) -> Result<Summary> {
        launch.run(|runtime| match &self.0 {
            Request::Pilot(objective, sampling) => {
                let weights = objective
                    .compute_effective_weights(runtime, &block.rows, &block.weights)?
                    .weights;
                let samples = vec![sampling.sample_block(
                    runtime,
                    block,
                    &weights,
                    &ImportanceDistribution::from_weights(&weights),
                )?];
                Ok(Summary { sizes: vec![weights.total()], samples, ..Summary::default() })
            }
            Request::Assigned(model, extra) => {
                summarize_assignment(runtime, model, extra, block, labels)
            }
        })
    }
}

fn summarize_assignment(
    runtime: &Runtime,
    model: &Model,
    extra: &ExtraOutput,
    block: &Block,
    labels: Option<&mut Vec<u32>>,
) -> Result<Summary> {
    let rows = &block.rows;
    let weights =
        &model.objective().compute_effective_weights(runtime, rows, &block.weights)?.weights;
    let mut assignment = model.find_nearest(runtime, rows, true)?;
    if let Some(labels) = labels {
        let nearest = Assignment { labels: assignment.labels.clone(), costs: Vec::new() };
        *labels = model.finalize_labels(runtime, rows, nearest)?;
    }
    let mut summary = Summary {
        cost: assignment.compute_total_cost(runtime, &block.weights)?,
        sizes: weights.sum_by_label(runtime, &assignment.labels, model.cluster_count())?,
        ..Summary::default()
    };
    match extra {
        ExtraOutput::None => {}
        ExtraOutput::Coreset(sensitivity, sampling) => {
            let importance = ImportanceDistribution::from_sensitivity(
                runtime,
                weights,
                sensitivity,
                &assignment.labels,
                assignment.costs,
            )?;
            summary.samples.push(sampling.sample_block(runtime, block, weights, &importance)?);
        }
        ExtraOutput::Statistics { reassignments } => {
            for reassignment in reassignments {
                let is_same = |&row: &usize| {
                    (assignment.costs[row] - reassignment.cost).abs() <= 1e-9 * reassignment.cost
                };
                if let Some(row) = block.to_local_index(reassignment.row_index).filter(is_same) {
                    assignment.labels[row] = reassignment.cluster;
                }
            }
            summary.statistics = Some(model.objective().compute_cluster_statistics(
                runtime,
                rows,
                weights,
                &assignment.labels,
                model.cluster_count(),
            )?);
        }
        &ExtraOutput::HighestCostRows(count) => {
            summary.highest_cost_rows =
                Some(collect_highest_cost_rows(runtime, model, block, weights, assignment, count)?)
        }
        ExtraOutput::CandidateCosts(candidates) => {
            summary.candidate_costs = compute_candidate_costs(
                runtime,
                model.objective(),
                block,
                weights,
                &assignment,
                candidates,
            )?
        }
    }
    Ok(summary)
}

fn collect_highest_cost_rows(
    runtime: &Runtime,
    model: &Model,
    block: &Block,
    weights: &Weights,
    mut assignment: Assignment,
    count: usize,
) -> Result<HighestCostRows> {
    let to_centers = |rows: &[usize]| {
        let mut centers = block.rows.select_rows(rows);
        model.objective().normalize_centers(runtime.simd, &mut centers);
        centers
    };
    // With a nonzero diagonal in a distance matrix, a medoid has a positive cost itself.
    model
        .medoids()
        .iter()
        .filter_map(|&index| block.to_local_index(index))
        .for_each(|row| assignment.costs[row] = 0.0);
    let hash = |row| hash_row(to_centers(&[row]).values(), block.first_row_index + row);
    let rows = find_highest_cost_rows(runtime, weights, &assignment.costs, count, hash)?;
    Ok(HighestCostRows {
        max_count: count,
        costs: rows.iter().map(|&row| assignment.costs[row]).collect(),
        row_indices: rows.iter().map(|row| block.first_row_index + row).collect(),
        centers: to_centers(&rows),
    })
}

fn compute_candidate_costs(
    runtime: &Runtime,
    objective: &Objective,
    block: &Block,
    weights: &Weights,
    assignment: &Assignment,
    candidates: &[RowBuffer],
) -> Result<Vec<f64>> {
    let mut members = vec![Vec::new(); candidates.len()];
    weights.positive_rows().for_each(|row| members[assignment.labels[row] as usize].push(row));
    let candidate_costs =
        runtime.map(members.iter().zip(candidates), |(members, candidates)| {
            let candidates = objective.view_rows(candidates)?;
            let dissimilarity = objective.build_dissimilarity(runtime, &block.rows, &candidates)?;
            let queries =
                QueryBlocks::new_lazy(&*dissimilarity as &dyn Dissimilarity<f64>, &members[..]);
            let group_and_weight = |member: usize| (0, weights.get(members[member]));
            queries.sum_by_group(
                runtime,
                &Vec::from_iter(0..candidates.row_count()),
                1,
                group_and_weight,
                |_, sum| sum(0),
            )
        })?;
    Ok(candidate_costs.concat())
}

impl SamplingSpec {
    /// Draws rows from `block`, given their `weights` and `importance`.
    pub(crate) fn sample_block(
        &self,
        runtime: &Runtime,
        block: &Block,
        weights: &Weights,
        importance: &ImportanceDistribution,
    ) -> Result<Arc<Sample>> {
        // The seed depends on the block's first row index, so a retried task draws the same rows.
        let random = &mut Random::new(self.seed.wrapping_add(block.first_row_index as u64));
        let mut coreset =
            Coreset::sample_with_stride(runtime, weights, importance, self.stride, random)?;
        for row in
            self.required_rows.iter().filter_map(|&row_index| block.to_local_index(row_index))
        {
            if let Err(index) = coreset.rows.binary_search(&row) {
                coreset.rows.insert(index, row);
                coreset.weights.insert(index, weights.get(row));
            }
        }
        Ok(Sample::from_coreset(block, coreset).into())
    }
}

impl Block<'_> {
    /// Converts a source `row_index` to an index in this block, if the block contains it.
    fn to_local_index(&self, row_index: usize) -> Option<usize> {
        row_index.checked_sub(self.first_row_index).filter(|&row| row < self.rows.row_count())
    }
}
