//! The result of a pass over some rows. Summaries of disjoint rows can be merged.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Sample;
use crate::centers::{ClusterStatistics, hash_values, lloyd};
use crate::data::DenseMatrix;

/// The result of a [`Pass`](super::Pass). Each pass sets only the fields that it computes.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Summary {
    pub(crate) cost: f64,
    /// The weight of each cluster's rows. Without a model, all rows count as one cluster.
    pub(crate) sizes: Vec<f64>,
    pub(crate) statistics: Option<ClusterStatistics>,
    /// The rows that each block drew.
    pub(crate) samples: Vec<Arc<Sample>>,
    pub(crate) highest_cost_rows: Option<HighestCostRows>,
    /// The cost of each cluster's rows at each of its candidates, concatenated in cluster order.
    pub(crate) candidate_costs: Vec<f64>,
}

/// Distinct rows of positive weight, in descending order of cost.
#[derive(Clone, Serialize, Deserialize)]
pub struct HighestCostRows {
    /// The maximum number of rows to keep.
    pub max_count: usize,
    pub costs: Vec<f64>,
    pub row_indices: Vec<usize>,
    /// The rows, converted to centers.
    pub centers: DenseMatrix<f64>,
}

impl Summary {
    /// The weighted cost of the rows at their nearest centers.
    pub fn cost(&self) -> f64 {
        self.cost
    }

    /// Merges the summary of the same pass over subsequent rows.
    pub fn merge(&mut self, next: &Self) {
        fn add_elementwise(sums: &mut [f64], terms: &[f64]) {
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
        }
        self.cost += next.cost;
        add_elementwise(&mut self.sizes, &next.sizes);
        add_elementwise(&mut self.candidate_costs, &next.candidate_costs);
        self.samples.extend_from_slice(&next.samples);
        if let Some((statistics, other)) = self.statistics.as_mut().zip(next.statistics.as_ref()) {
            statistics.merge_statistics(other);
        }
        if let Some((highest_cost_rows, other)) =
            self.highest_cost_rows.as_mut().zip(next.highest_cost_rows.as_ref())
        {
            highest_cost_rows.merge(other);
        }
    }
}

impl HighestCostRows {
    fn merge(&mut self, next: &Self) {
        self.costs.extend_from_slice(&next.costs);
        self.row_indices.extend_from_slice(&next.row_indices);
        self.centers.append(&next.centers);
        let hash = |index: usize| hash_row(&self.centers[index], self.row_indices[index]);
        let retained = lloyd::select_distinct_by_cost(
            Vec::from_iter(0..self.costs.len()),
            &self.costs,
            self.max_count,
            hash,
        );
        self.costs = retained.iter().map(|&index| self.costs[index]).collect();
        self.row_indices = retained.iter().map(|&index| self.row_indices[index]).collect();
        self.centers = self.centers.select_rows(&retained);
    }
}

/// Returns a hash that is equal for equal rows. A row without columns hashes to its `row_index`.
pub(super) fn hash_row(values: &[f64], row_index: usize) -> u64 {
    if values.is_empty() { row_index as u64 } else { hash_values(values.iter().copied()) }
}
