//! Code shared by the dense and sparse k-means spaces.

use super::ClusterAccumulator;
use crate::kernels::InstructionSet;
use crate::kernels::rows::{compute_squared_distance, normalize_row};

/// The distance function of k-means.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Geometry {
    /// Squared Euclidean distance.
    Euclidean,
    /// 1 − cosine: half the squared distance between rows scaled to length 1.
    ///
    /// A row of zeros costs 1 at every center, so it joins cluster 0 and affects no center.
    Cosine,
}

/// Projects onto the valid centers: unit length under cosine, and the precision of the input.
#[derive(Clone, Copy)]
pub(crate) struct CenterProjection {
    pub geometry: Geometry,
    /// Centers of `f32` data are returned as `f32`, so labels must refer to the rounded ones.
    pub is_float32: bool,
}

impl CenterProjection {
    /// Replaces `numbers` with the nearest valid center.
    pub fn project_center(self, simd: InstructionSet, numbers: &mut [f64]) {
        if self.geometry == Geometry::Cosine && !normalize_row(simd, numbers) {
            // If the rows sum to zero, every direction has the same cost.
            numbers[0] = 1.0;
        }
        if self.is_float32 {
            numbers.iter_mut().for_each(|value| *value = f64::from(*value as f32));
        }
    }

    /// The cost of a row at `squared_distance` from its center.
    pub fn distance_to_cost(self, squared_distance: f64) -> f64 {
        if self.geometry == Geometry::Cosine { squared_distance / 2.0 } else { squared_distance }
    }

    /// Moves `center` to `mean` and returns the squared shift.
    pub fn update_center(
        self,
        simd: InstructionSet,
        mut mean: Vec<f64>,
        center: &mut [f64],
    ) -> f64 {
        self.project_center(simd, &mut mean);
        let shift = compute_squared_distance(simd, &mean, center);
        center.copy_from_slice(&mean);
        shift
    }
}

/// Returns the mean column variance, given the weighted `sum_of_squares` in accumulator units.
pub(super) fn compute_variance(accumulator: &ClusterAccumulator, sum_of_squares: f64) -> f64 {
    let weight: f64 = accumulator.weights.iter().sum();
    let mut sums = vec![0.0; accumulator.sums.column_count()];
    for cluster in accumulator.sums.values().chunks_exact(sums.len()) {
        sums.iter_mut().zip(cluster).for_each(|(sum, value)| *sum += value);
    }
    let squared_mean: f64 = sums.iter().map(|sum| (sum / weight).powi(2)).sum();
    (sum_of_squares / weight - squared_mean).max(0.0) / sums.len() as f64
}

/// Returns the two `(center, cost)` entries of lowest cost. Ties go to the earlier entry.
pub(super) fn find_two_smallest(entries: impl Iterator<Item = (u32, f64)>) -> [(u32, f64); 2] {
    entries.fold([(0, f64::INFINITY); 2], |[first, second], entry| {
        if entry.1 < first.1 {
            [entry, first]
        } else {
            [first, if entry.1 < second.1 { entry } else { second }]
        }
    })
}

/// Returns the power of two that scales `length` to approximately 1.
pub(super) fn compute_scale_factor(length: f64) -> f64 {
    if length.is_normal() {
        2.0_f64.powi(-(length.log2().round().clamp(-500.0, 500.0) as i32))
    } else {
        1.0
    }
}
