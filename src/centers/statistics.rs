//! Mergeable per-cluster statistics, in input units.
//!
//! A [`ClusterAccumulator`] is fast to update, but specific to its space. [`ClusterStatistics`] are
//! independent of the process and the scaling, so they merge across blocks and batches.

use serde::{Deserialize, Serialize};

use super::ClusterAccumulator;
use crate::data::{DenseMatrix, MISSING, RobustTransform, apply_transform, invert_transform};

/// Counts that differ by less than this fraction of the cluster weight are treated as equal.
pub const COUNT_TOLERANCE: f64 = 1e-12;

/// The weight, means and category counts of every cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClusterStatistics {
    /// The total row weight of each cluster.
    pub sizes: Vec<f64>,
    /// The weight of the non-missing values in each mean. Empty if no value can be missing.
    pub present_weights: DenseMatrix<f64>,
    /// The means. A mean of zero weight is an arbitrary finite number.
    pub means: DenseMatrix<f64>,
    /// The weight of each `[cluster, column, code]` that occurs, in ascending order.
    pub category_counts: Vec<([u32; 3], f64)>,
    /// The transform under which each column was averaged. Empty if no column has one.
    pub transforms: Vec<Option<RobustTransform>>,
}

/// Tracks the most frequent category. Ties go to the lowest code.
#[derive(Clone, Copy)]
pub struct ModeTracker {
    code: u32,
    count: f64,
}

impl ModeTracker {
    /// The initial state, with no category.
    pub const NONE: Self = Self { code: MISSING, count: 0.0 };

    /// Updates the mode with category `code`, which has `count` out of a total of `weight`.
    #[inline(always)]
    pub fn update_mode(&mut self, code: u32, count: f64, weight: f64) {
        let margin = if code < self.code { -COUNT_TOLERANCE } else { COUNT_TOLERANCE };
        if count > self.count + margin * weight {
            *self = Self { code, count };
        }
    }

    /// The code of the mode, or `None` if no category had positive weight.
    pub fn code(self) -> Option<u32> {
        (self.code != MISSING).then_some(self.code)
    }
}

impl ClusterStatistics {
    /// Creates the statistics of purely numeric data from the `mean` of each non-empty cluster.
    pub(super) fn from_means(
        accumulator: &ClusterAccumulator,
        mean: impl Fn(usize) -> Vec<f64>,
    ) -> Self {
        let mut means =
            DenseMatrix::zeros(accumulator.row_counts.len(), accumulator.sums.column_count());
        for cluster in (0..means.row_count()).filter(|&cluster| accumulator.row_counts[cluster] > 0)
        {
            means[cluster].copy_from_slice(&mean(cluster));
        }
        Self { sizes: accumulator.weights.clone(), means, ..Self::default() }
    }

    /// Merges `other` into `self`. Keeps the transforms of `other`, which may reflect more rows.
    pub fn merge_statistics(&mut self, other: &Self) {
        for cluster in 0..self.sizes.len() {
            let means = self.means[cluster].iter_mut().zip(&other.means[cluster]);
            if self.present_weights.row_count() == 0 {
                let fraction = compute_fraction(other.sizes[cluster], self.sizes[cluster]);
                means.for_each(|(mean, &other)| interpolate_mean(mean, other, fraction, None));
            } else {
                let weights =
                    self.present_weights[cluster].iter_mut().zip(&other.present_weights[cluster]);
                let transforms =
                    other.transforms.iter().map(Option::as_ref).chain(std::iter::repeat(None));
                for (((mean, &other), (weight, &added_weight)), transform) in
                    means.zip(weights).zip(transforms)
                {
                    interpolate_mean(
                        mean,
                        other,
                        compute_fraction(added_weight, *weight),
                        transform,
                    );
                    *weight += added_weight;
                }
            }
            self.sizes[cluster] += other.sizes[cluster];
        }
        self.transforms.clone_from(&other.transforms);
        // A stable sort merges two sorted runs in linear time.
        self.category_counts.extend_from_slice(&other.category_counts);
        self.category_counts.sort_by_key(|&(key, _)| key);
        self.category_counts.dedup_by(|next, kept| {
            kept.1 += if next.0 == kept.0 { next.1 } else { 0.0 };
            next.0 == kept.0
        });
    }

    /// Whether `self` equals `other` up to rounding from a different summation order.
    ///
    /// `scale` is the typical distance from a row to its mean.
    pub(crate) fn is_close_to(&self, other: &Self, mean_scale: f64) -> bool {
        let is_close =
            |a: f64, b: f64, scale: f64| (a - b).abs() <= COUNT_TOLERANCE * (a.abs() + scale);
        let all_close = |left: &[f64], other: &[f64], scale| {
            left.iter().zip(other).all(|(&a, &b)| is_close(a, b, scale))
        };
        let mut count_pairs = self.category_counts.iter().zip(&other.category_counts);
        all_close(&self.sizes, &other.sizes, 0.0)
            && all_close(self.means.values(), other.means.values(), mean_scale)
            && self.category_counts.len() == other.category_counts.len()
            && count_pairs.all(|(left, other)| left.0 == other.0 && is_close(left.1, other.1, 0.0))
    }

    /// Converts the category counts of `column` to means. A NaN `category_value` counts as missing.
    pub(crate) fn convert_counts_to_means(
        &mut self,
        column: usize,
        category_value: impl Fn(u32) -> f64,
    ) {
        for (key, count) in
            self.category_counts.extract_if(.., |(key, _)| key[1] as usize == column)
        {
            let (cluster, value) = (key[0] as usize, category_value(key[2]));
            if !value.is_nan() {
                let present_weight = &mut self.present_weights[cluster][column];
                interpolate_mean(
                    &mut self.means[cluster][column],
                    value,
                    compute_fraction(count, *present_weight),
                    None,
                );
                *present_weight += count;
            }
        }
    }

    /// Resets `column` as if all its values were missing.
    pub(crate) fn clear_column(&mut self, column: usize) {
        self.category_counts.retain(|(key, _)| key[1] as usize != column);
        for matrix in [&mut self.present_weights, &mut self.means] {
            (0..matrix.row_count()).for_each(|cluster| matrix[cluster][column] = 0.0);
        }
    }

    /// Returns the means and modes, with NaN where all of a cluster's values are missing.
    ///
    /// Empty clusters keep their `previous` centers.
    pub fn compute_centers(&self, previous: &DenseMatrix<f64>) -> DenseMatrix<f64> {
        let mut centers = self.means.clone();
        for (mean, &weight) in centers.values_mut().iter_mut().zip(self.present_weights.values()) {
            *mean = if weight > 0.0 { *mean } else { f64::NAN };
        }
        for counts in self.category_counts.chunk_by(|a, b| a.0[..2] == b.0[..2]) {
            let [cluster, column, _] = counts[0].0.map(|part| part as usize);
            let mut mode = ModeTracker::NONE;
            counts
                .iter()
                .for_each(|&(key, count)| mode.update_mode(key[2], count, self.sizes[cluster]));
            centers[cluster][column] = mode.code().map_or(f64::NAN, f64::from);
        }
        for cluster in (0..self.sizes.len()).filter(|&cluster| self.sizes[cluster] == 0.0) {
            centers[cluster].copy_from_slice(&previous[cluster]);
        }
        centers
    }
}

/// Returns `added_weight / (weight + added_weight)`, or 0 if `added_weight` is not positive.
fn compute_fraction(added_weight: f64, weight: f64) -> f64 {
    if added_weight > 0.0 { added_weight / (weight + added_weight) } else { 0.0 }
}

/// Moves `mean` toward `other` by `fraction`. Fractions 0 and 1 introduce no rounding error.
fn interpolate_mean(
    mean: &mut f64,
    other: f64,
    fraction: f64,
    transform: Option<&RobustTransform>,
) {
    if fraction == 1.0 {
        *mean = other;
    } else if fraction > 0.0 {
        let transformed = apply_transform(*mean, transform);
        *mean = invert_transform(
            transformed + fraction * (apply_transform(other, transform) - transformed),
            transform,
        );
    }
}
