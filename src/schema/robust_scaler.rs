//! Robust scaling: a transform and a scale that are estimated from a column's inlier range.

use serde::{Deserialize, Serialize};

use super::Histogram;
use crate::data::{MIN_DIFFERENCE, RobustTransform, apply_root};

/// Weight fraction that is winsorized in each tail before the scale is estimated. A group of twice
/// this fraction does affect the scale.
const TAIL_FRACTION: f64 = 0.025;
/// The extreme value at each end is also winsorized if its weight fraction is below this, which
/// protects small tables from a single erroneous value.
const MAX_EXTREME_VALUE_FRACTION: f64 = 0.04;
/// A column is skewed if `p90 - median` exceeds this multiple of `median - p10`.
const MIN_SKEW_RATIO: f64 = 2.5;
/// Values within this multiple of `scale` from the mean are never soft-clipped.
const MIN_INLIER_RADIUS: f64 = 2.0;
/// Soft-clipped values lie at most this multiple of `scale` outside the inlier range.
const SOFT_CLIP_MARGIN: f64 = 0.5;
/// Weight fractions that differ by less than this are treated as equal.
const FRACTION_TOLERANCE: f64 = 1e-9;

/// The robust scaling of one numeric column.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RobustScaler {
    /// The transform of each value.
    pub transform: RobustTransform,
    /// The divisor of the transformed values.
    pub scale: f64,
    /// The inverse transform of the mean of the transformed values.
    pub mean: f64,
    /// The variance of the transformed and scaled values.
    pub variance: f64,
}

/// Values in ascending order, with weight fractions that sum to 1.
struct Distribution(Vec<[f64; 2]>);

impl RobustScaler {
    /// Estimates the scaler from `histogram`, or returns `None` if the column is constant.
    pub fn from_histogram(histogram: &Histogram) -> Option<Self> {
        let mut distribution = Distribution::new(histogram.to_midpoints())?;
        let linear_below =
            distribution.is_skewed().then(|| distribution.find_min_positive()).flatten();
        distribution.0.iter_mut().for_each(|[value, _]| *value = apply_root(*value, linear_below));
        let [lower, upper] = distribution.compute_inlier_range();
        // If most values are equal the standard deviation is tiny, and every other value would be
        // an outlier, so the scale has a lower bound.
        let min_scale = distribution.compute_median_deviation()? / MIN_INLIER_RADIUS;
        let (location, variance) =
            distribution.compute_moments(|value| value.clamp(lower, upper), min_scale);
        let scale = min_scale * variance.sqrt().max(1.0);
        let transform = RobustTransform {
            linear_below: None,
            lower: lower.min(location - MIN_INLIER_RADIUS * scale),
            upper: upper.max(location + MIN_INLIER_RADIUS * scale),
            margin: SOFT_CLIP_MARGIN * scale,
        };
        let (mean, variance) = distribution.compute_moments(|value| transform.apply(value), scale);
        let transform = RobustTransform { linear_below, ..transform };
        let is_usable = scale >= MIN_DIFFERENCE && scale.is_finite();
        is_usable.then(|| Self { transform, scale, mean: transform.invert(mean), variance })
    }
}

impl Distribution {
    fn new(mut points: Vec<[f64; 2]>) -> Option<Self> {
        let total: f64 = points.iter().map(|[_, weight]| weight).sum();
        points.iter_mut().for_each(|[_, weight]| *weight /= total);
        (total > 0.0).then_some(Self(points))
    }

    /// Returns the lowest value whose cumulative weight exceeds `fraction`.
    fn compute_quantile(&self, fraction: f64) -> f64 {
        find_quantile(self.0.iter(), fraction)
    }

    /// Returns the minimum and the maximum of the values that are in neither tail.
    fn compute_inlier_range(&self) -> [f64; 2] {
        let tail = |[_, fraction]: [f64; 2]| {
            if fraction < MAX_EXTREME_VALUE_FRACTION - FRACTION_TOLERANCE {
                TAIL_FRACTION.max(fraction)
            } else {
                TAIL_FRACTION
            }
        };
        let lower = find_quantile(self.0.iter(), tail(self.0[0]));
        [lower, find_quantile(self.0.iter().rev(), tail(self.0[self.0.len() - 1])).max(lower)]
    }

    /// Whether the column is non-negative with a long upper tail, like incomes or counts.
    fn is_skewed(&self) -> bool {
        let [low, median, high] = [0.1, 0.5, 0.9].map(|fraction| self.compute_quantile(fraction));
        // With few rows, or many rows at the maximum, p90 equals the maximum and there is no tail.
        let has_tail = high < self.0[self.0.len() - 1][0];
        has_tail
            && self.compute_inlier_range()[0] >= 0.0
            && high - median > MIN_SKEW_RATIO * (median - low)
    }

    fn find_min_positive(&self) -> Option<f64> {
        self.0.iter().map(|&[value, _]| value).find(|&value| value >= MIN_DIFFERENCE)
    }

    /// Returns the median absolute deviation of the values that differ from the median.
    fn compute_median_deviation(&self) -> Option<f64> {
        let median = self.compute_quantile(0.5);
        let others = self.0.iter().filter(|&&[value, _]| value != median);
        let mut deviations: Vec<_> =
            others.map(|&[value, fraction]| [(value - median).abs(), fraction]).collect();
        deviations.sort_by(|a, b| a[0].total_cmp(&b[0]));
        Some(Self::new(deviations)?.compute_quantile(0.5))
    }

    /// Returns the mean of the values after `map`, and their variance divided by `unit` squared.
    fn compute_moments(&self, map: impl Fn(f64) -> f64, unit: f64) -> (f64, f64) {
        let origin = map(self.compute_quantile(0.5));
        let offsets = self.0.iter().map(|&[value, fraction]| (map(value) - origin, fraction));
        let mean: f64 = offsets.clone().map(|(offset, fraction)| fraction * offset).sum();
        let variance =
            offsets.map(|(offset, fraction)| fraction * ((offset - mean) / unit).powi(2)).sum();
        (origin + mean, variance)
    }
}

/// Returns the value of the first of `points` whose cumulative weight exceeds `fraction`.
fn find_quantile<'a>(mut points: impl Iterator<Item = &'a [f64; 2]>, fraction: f64) -> f64 {
    let mut sum = 0.0;
    let point = points.find(|[_, point_fraction]| {
        sum += point_fraction;
        sum > fraction + FRACTION_TOLERANCE
    });
    point.map_or(f64::NAN, |&[value, _]| value)
}
