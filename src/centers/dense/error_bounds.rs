//! Converts approximate squared distances (keys) to bounds on the true distances.
//!
//! "Why labels are exact" in `docs/algorithms.md` derives each formula here.

use crate::kernels::quantize::{TARGET_NORM, compute_relative_error};

/// The `f32` rounding error of ‖x‖² − 2x·c + ‖c‖² is at most this fraction of ‖x‖², plus
/// [`KEY_ROUNDING_ERROR`] times the result.
const CANCELLATION_ERROR: f32 = 12.0 * f32::EPSILON;
const KEY_ROUNDING_ERROR: f32 = 16.0 * f32::EPSILON;
/// The absolute error for rows whose norm is so small that they were quantized to zero.
const UNDERFLOW_ERROR: f32 = 1e-22;
/// If a center's squared norm exceeds this, keys are unreliable and all distances use `f64`.
const MAX_CENTER_NORM: f32 = 1e16;
/// The absolute error above [`MAX_CENTER_NORM`]: over every real key, under an empty slot's key.
const UNBOUNDED_ERROR: f32 = 1e35;

/// Bounds the difference between a key and the true squared distance.
#[derive(Clone, Copy)]
pub struct ErrorModel {
    /// The quantization error of a row or center, as a fraction of its length.
    quantization: f32,
    /// The error of a key, as a fraction of the key.
    relative: f32,
    /// The absolute error of a key.
    absolute: f32,
    /// An upper bound on the length of every center.
    max_center_length: f32,
}

/// The bounds implied by a row's two smallest keys in one group of centers.
#[derive(Clone, Copy, Default)]
pub struct DistanceBounds {
    /// A lower bound on the distance to every center of the group.
    pub first_lower: f32,
    /// A lower bound on the distance to every center except the one with the smallest key.
    pub second_lower: f32,
    /// An upper bound on the distance to the center with the smallest key.
    pub upper: f32,
    /// A center whose key exceeds this is provably farther than the one with the smallest key.
    pub key_limit: f32,
}

impl ErrorModel {
    /// Creates the model for rows of `column_count` values.
    pub fn new(column_count: usize) -> Self {
        Self::with_quantization(compute_relative_error(column_count))
    }

    /// Creates the model for vectors whose relative quantization error is at most `quantization`.
    pub fn with_quantization(quantization: f32) -> Self {
        Self {
            quantization,
            relative: KEY_ROUNDING_ERROR,
            absolute: UNDERFLOW_ERROR,
            max_center_length: f32::MAX,
        }
    }

    /// Adjusts the model for keys whose `mask` bits hold a center index.
    pub fn with_mask(self, mask: u32) -> Self {
        Self { relative: self.relative + (mask + 1) as f32 * f32::EPSILON, ..self }
    }

    /// Adjusts the model for quantized centers whose squared norms are at most `max_norm`.
    pub fn with_max_center_norm(self, max_norm: f32) -> Self {
        Self {
            max_center_length: max_norm.sqrt() * (1.0 + 2.0 * self.quantization),
            absolute: if max_norm > MAX_CENTER_NORM { UNBOUNDED_ERROR } else { UNDERFLOW_ERROR },
            ..self
        }
    }

    /// The bounds for a row with this `scale` and squared `norm`, given its two smallest keys.
    #[inline(always)]
    pub fn compute_bounds(self, scale: f32, norm: f32, first: f32, second: f32) -> DistanceBounds {
        // Plain comparisons vectorize to one instruction, which `f32::min` and `f32::max` do not.
        let min = |a: f32, b: f32| if a < b { a } else { b };
        let root = |square: f32| if square > 0.0 { square } else { 0.0 }.sqrt();
        let length = scale * TARGET_NORM;
        let rounding_error = CANCELLATION_ERROR * norm + self.absolute;
        let row_error = self.quantization * length;
        // By the triangle inequality, the center's length is at most `length + distance`.
        let center_error =
            |distance: f32| self.quantization * min(length + distance, self.max_center_length);
        let lower = |key: f32| {
            let distance = root(key * (1.0 - self.relative) - rounding_error);
            distance - row_error - center_error(distance)
        };
        let distance = root(first * (1.0 + self.relative) + rounding_error);
        let upper = distance + row_error + center_error(distance);
        // A center within true distance `upper` is within `radius` after both are quantized.
        let radius = upper + row_error + center_error(upper);
        // The row's error shifts both keys equally, except along the line between the centers.
        let margin = 2.0 * (rounding_error + self.relative * radius * radius)
            + 4.0
                * (radius * center_error(upper) + row_error * min(radius, self.max_center_length));
        DistanceBounds {
            first_lower: lower(first),
            second_lower: lower(second),
            upper,
            key_limit: first + margin,
        }
    }

    /// For a row of squared `norm`, returns the key below which the error may exceed a few percent.
    pub fn compute_resolution(self, norm: f32) -> f32 {
        const SAFETY_FACTOR: f32 = 30.0;
        ((SAFETY_FACTOR * self.quantization).powi(2) + SAFETY_FACTOR * CANCELLATION_ERROR) * norm
            + SAFETY_FACTOR * self.absolute
    }
}
