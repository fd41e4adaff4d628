//! Detects when the distribution of a stream has drifted since the last search.
//!
//! After drift, rows either have a higher cost or are distributed differently over the clusters. A
//! search is triggered by a fixed fraction of new cost or weight, so the number of searches is
//! logarithmic in the length of the stream.

use serde::{Deserialize, Serialize};

use crate::strategy::StreamPlan;

/// A cluster is tiny if its weight is below this fraction of the mean cluster weight.
const TINY_CLUSTER_FRACTION: f64 = 0.01;
/// Tiny clusters may be valid, so they trigger a search only after this relative stream growth.
const MIN_GROWTH: f64 = 0.25;
/// The out-of-sample cost exceeds the training cost by a fraction of about `OVERFIT_FACTOR` ÷ the
/// rows per cluster.
const OVERFIT_FACTOR: f64 = 4.0;
const MAX_OVERFIT: f64 = 0.25;

/// The result of the last search, and the drift statistics of the rows since then.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct DriftDetector {
    /// The weight of each cluster at the last search.
    pub sizes: Vec<f64>,
    /// The maximum expected cost per unit of weight in the absence of drift.
    pub expected_unit_cost: f64,
    /// The cost of all rows so far.
    pub cost: f64,
    /// The cumulative cost of recent rows above the expected cost: a one-sided CUSUM (Page, 1954).
    pub excess_cost: f64,
}

impl DriftDetector {
    /// Creates the detector after a search of `row_count` rows that resulted in `sizes` and `cost`.
    pub fn from_search(sizes: &[f64], cost: f64, row_count: usize) -> Self {
        let overfit = (OVERFIT_FACTOR * sizes.len() as f64 / row_count as f64).min(MAX_OVERFIT);
        let expected_unit_cost = (1.0 + overfit) * cost / sizes.iter().sum::<f64>();
        Self { sizes: sizes.to_vec(), expected_unit_cost, cost, excess_cost: 0.0 }
    }

    /// Records a batch with total `weight` that added `cost`.
    pub fn observe_batch(&mut self, weight: f64, cost: f64) {
        self.cost += cost;
        self.excess_cost = (self.excess_cost + cost - self.expected_unit_cost * weight).max(0.0);
    }

    /// Whether a search is needed, given the current cluster `sizes`.
    pub fn needs_search(&self, sizes: &[f64], plan: &StreamPlan) -> bool {
        let weight: f64 = sizes.iter().sum();
        let searched_weight: f64 = self.sizes.iter().sum();
        let fraction_increase = |(current, previous): (&f64, &f64)| {
            (current / weight - previous / searched_weight).max(0.0)
        };
        let moved_fraction: f64 = sizes.iter().zip(&self.sizes).map(fraction_increase).sum();
        let cluster_count = sizes.len() as f64;
        let tiny_count = sizes
            .iter()
            .filter(|&&size| size < TINY_CLUSTER_FRACTION * weight / cluster_count)
            .count();
        let growth = weight / searched_weight - 1.0;
        // Relocating a tiny cluster's center could save about the mean cluster cost on the new
        // rows.
        let underused_fraction = growth * tiny_count as f64 / cluster_count;
        self.excess_cost > plan.max_excess_fraction * self.cost
            || moved_fraction > plan.max_moved_fraction
            || growth > MIN_GROWTH && underused_fraction > plan.max_excess_fraction
    }
}
