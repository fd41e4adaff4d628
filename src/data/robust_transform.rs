//! The monotone transform that limits the influence of skew and outliers on the clusters.

use serde::{Deserialize, Serialize};

use super::MAX_MAGNITUDE;

/// An optional eighth root, followed by a soft clip of the tails. It preserves order.
///
/// The root reduces skew like a logarithm, but accepts zeros and negative numbers. As three square
/// roots it also vectorizes, and is bit-identical on every machine.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RobustTransform {
    /// Enables the root. Below this magnitude, a straight line through 0 replaces it.
    pub linear_below: Option<f64>,
    /// The lower bound of the inlier range, which is not clipped, after the root.
    pub lower: f64,
    /// The upper bound of the inlier range.
    pub upper: f64,
    /// A value `excess` outside the range maps to `margin × excess ÷ (margin + excess)` outside it.
    pub margin: f64,
}

impl RobustTransform {
    /// Transforms `value`. NaN stays NaN.
    #[inline(always)]
    pub fn apply(&self, value: f64) -> f64 {
        self.soft_clip(apply_root(value, self.linear_below))
    }

    /// Transforms each of `values` in place.
    #[inline(always)]
    pub fn apply_in_place(&self, values: &mut [f64]) {
        if self.linear_below.is_some() {
            for value in &mut *values {
                *value = apply_root(*value, self.linear_below);
            }
        }
        let mut has_outliers = false;
        for &value in &*values {
            has_outliers |= (value < self.lower) | (value > self.upper);
        }
        if has_outliers {
            for value in values {
                *value = self.soft_clip(*value);
            }
        }
    }

    /// Returns the value that maps to `transformed`.
    pub fn invert(&self, transformed: f64) -> f64 {
        let clamped = self.clamp(transformed);
        let excess = transformed - clamped;
        // Transformed extreme outliers differ from the asymptote only by rounding.
        let remaining_margin =
            (self.margin - excess.abs()).max(f64::EPSILON * (self.margin + clamped.abs()));
        let root = clamped + self.margin * (excess / remaining_margin);
        let Some(threshold) = self.linear_below else {
            return root.clamp(-MAX_MAGNITUDE, MAX_MAGNITUDE);
        };
        let square = root * root;
        let power = (square * square) * (square * square);
        power.max(root.abs() / compute_slope(threshold)).min(MAX_MAGNITUDE).copysign(root)
    }

    #[inline(always)]
    fn soft_clip(&self, value: f64) -> f64 {
        let clamped = self.clamp(value);
        let excess = value - clamped;
        clamped + self.margin * (excess / (self.margin + excess.abs()))
    }

    #[inline(always)]
    fn clamp(&self, value: f64) -> f64 {
        let raised = if value < self.lower { self.lower } else { value };
        if raised > self.upper { self.upper } else { raised }
    }
}

/// Applies the root step of a [`RobustTransform`] with the given `linear_below`.
#[inline(always)]
pub fn apply_root(value: f64, linear_below: Option<f64>) -> f64 {
    let Some(threshold) = linear_below else { return value };
    let root = compute_eighth_root(value.abs());
    let line = value.abs() * compute_slope(threshold);
    (if line < root { line } else { root }).copysign(value)
}

/// Returns the slope of the line that meets the root at `threshold`.
#[inline(always)]
fn compute_slope(threshold: f64) -> f64 {
    compute_eighth_root(threshold) / threshold
}

#[inline(always)]
fn compute_eighth_root(value: f64) -> f64 {
    value.sqrt().sqrt().sqrt()
}

/// Applies `transform` to `value`, or returns `value` if there is none.
#[inline(always)]
pub fn apply_transform(value: f64, transform: Option<&RobustTransform>) -> f64 {
    transform.map_or(value, |transform| transform.apply(value))
}

/// The inverse of [`apply_transform`].
pub fn invert_transform(transformed: f64, transform: Option<&RobustTransform>) -> f64 {
    transform.map_or(transformed, |transform| transform.invert(transformed))
}
