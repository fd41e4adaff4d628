//! Metrics on numeric rows, each defined as a change of coordinates followed by a fold.

use std::f64::consts::{FRAC_PI_2, TAU};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, require};
use crate::kernels::InstructionSet;
use crate::kernels::rows::normalize_row;

/// The Earth's mean radius in kilometers.
const EARTH_RADIUS_KM: f64 = 6371.0088;

/// A metric on numeric rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Metric {
    /// √Σ(a − b)².
    Euclidean,
    /// Σ(a − b)².
    SquaredEuclidean,
    /// Σ|a − b|.
    Manhattan,
    /// max |a − b|.
    Chebyshev,
    /// (Σ|a − b|ᵖ)^(1/p).
    Minkowski(f64),
    /// 1 − cosine. A zero row is at distance 1 from every non-zero row.
    Cosine,
    /// 1 − Pearson's r. A constant row is at distance 1 from every non-constant row.
    Correlation,
    /// Among the columns where either row is non-zero, the fraction where exactly one is.
    Jaccard,
    /// The angle between (latitude, longitude) pairs in radians.
    Haversine,
    /// The fraction of columns that differ. Feature weights are not supported.
    Hamming,
    /// The distance in kilometers between points on Earth, given as latitude and longitude in
    /// degrees.
    GreatCircle {
        /// Whether the longitude is the first of the two columns.
        longitude_first: bool,
    },
}

impl Metric {
    /// Parses a canonical metric `name`. Only the Minkowski metric uses `p`.
    pub fn from_name(name: &str, p: f64) -> Result<Self> {
        require!(p > 0.0, "The minkowski metric requires p > 0; got p={p}.");
        Ok(match (name, p) {
            ("euclidean", _) | ("minkowski", 2.0) => Self::Euclidean,
            ("manhattan", _) | ("minkowski", 1.0) => Self::Manhattan,
            ("chebyshev", _) | ("minkowski", f64::INFINITY) => Self::Chebyshev,
            ("minkowski", _) => Self::Minkowski(p),
            ("sqeuclidean", _) => Self::SquaredEuclidean,
            ("cosine", _) => Self::Cosine,
            ("correlation", _) => Self::Correlation,
            ("hamming", _) => Self::Hamming,
            ("jaccard", _) => Self::Jaccard,
            ("haversine", _) => Self::Haversine,
            ("great_circle", _) => Self::GreatCircle { longitude_first: false },
            ("great_circle_longitude_first", _) => Self::GreatCircle { longitude_first: true },
            _ => return Err(Error::Invalid(format!("Unknown metric {name:?}."))),
        })
    }

    /// Checks that queries, references and `weights` have the same column count, and converts
    /// `weights` to scale factors.
    pub(crate) fn compute_column_factors(
        self,
        query_column_count: usize,
        reference_column_count: usize,
        weights: Option<&[f64]>,
    ) -> Result<Option<Vec<f64>>> {
        require!(
            reference_column_count == query_column_count,
            "X has {query_column_count} columns, but the reference rows have {reference_column_count}."
        );
        require!(
            weights.is_none_or(|weights| weights.len() == query_column_count),
            "feature_weights has {} values, but X has {query_column_count} columns.",
            weights.map_or(0, <[f64]>::len)
        );
        require!(
            self != Self::Hamming || weights.is_none(),
            "The hamming metric does not support feature_weights. Use Gower's distance instead."
        );
        Ok(weights.map(|weights| {
            weights.iter().map(|&weight| self.compute_column_factor(weight)).collect()
        }))
    }

    /// The scale factor that makes a column count `weight` times.
    fn compute_column_factor(self, weight: f64) -> f64 {
        match self {
            Self::Manhattan | Self::Jaccard => weight,
            Self::Chebyshev => f64::from(weight > 0.0),
            Self::Minkowski(p) => weight.powf(p.recip()),
            _ => weight.sqrt(),
        }
    }

    /// Whether the distance is a squared length, up to a factor.
    pub(crate) fn is_squared(self) -> bool {
        matches!(self, Self::SquaredEuclidean | Self::Cosine | Self::Correlation)
    }

    /// The contribution of a `difference` of embedded values to the metric's sum or maximum.
    #[inline(always)]
    pub(super) fn compute_term(self, difference: f64) -> f64 {
        match self {
            Self::Manhattan | Self::Chebyshev | Self::Jaccard => difference.abs(),
            Self::Hamming => f64::from(difference != 0.0),
            Self::Minkowski(p) => difference.abs().powf(p),
            _ => difference * difference,
        }
    }

    /// Rejects a row whose coordinates are out of range for the metric.
    pub(super) fn check_row(self, row: &[f64]) -> Result<()> {
        // The tolerance accepts a pole that was rounded to `f32`.
        let exceeds = |value: f64, limit: f64| value.abs() > limit * (1.0 + 1e-6);
        match (self, row) {
            (Self::Haversine, &[latitude, longitude])
                if exceeds(latitude, FRAC_PI_2) || exceeds(longitude, TAU) =>
            {
                let cause = match exceeds(latitude, TAU)
                    || exceeds(longitude, TAU)
                    || exceeds(longitude, FRAC_PI_2)
                {
                    true => "The values appear to be degrees: convert them with np.radians.",
                    false => "Either longitude comes first, or these are degrees.",
                };
                Err(Error::Invalid(format!(
                    "The haversine metric takes latitude and then longitude, in radians, but X has \
                     the row ({latitude}, {longitude}). {cause}"
                )))
            }
            (Self::GreatCircle { longitude_first }, &[first, second])
                if exceeds(self.to_lat_lon(row)[0], FRAC_PI_2)
                    || exceeds(self.to_lat_lon(row)[1], TAU) =>
            {
                let order = ["latitude and then longitude", "longitude and then latitude"];
                Err(Error::Invalid(format!(
                    "The great_circle metric reads X as {}, in degrees, but ({first}, {second}) \
                     is out of range. If the columns are in the opposite order, name them lat \
                     and lon.",
                    order[usize::from(longitude_first)]
                )))
            }
            _ => Ok(()),
        }
    }

    /// Whether rows are projected onto a sphere before they are compared.
    pub(crate) fn is_angular(self) -> bool {
        matches!(self, Self::Cosine | Self::Correlation) || self.radius().is_some()
    }

    /// The radius of the sphere, if rows are geographic coordinates.
    pub(super) fn radius(self) -> Option<f64> {
        match self {
            Self::Haversine => Some(1.0),
            Self::GreatCircle { .. } => Some(EARTH_RADIUS_KM),
            _ => None,
        }
    }

    /// The latitude and longitude of `row`, in radians.
    pub(super) fn to_lat_lon(self, row: &[f64]) -> [f64; 2] {
        match self {
            Self::GreatCircle { longitude_first: true } => [row[1], row[0]].map(f64::to_radians),
            Self::GreatCircle { .. } => [row[0], row[1]].map(f64::to_radians),
            _ => [row[0], row[1]],
        }
    }

    /// Writes the coordinates in which `row` is compared. Angular metrics add one coordinate.
    pub(crate) fn embed_row(
        self,
        simd: InstructionSet,
        row: &[f64],
        factors: Option<&[f64]>,
        out: &mut [f64],
    ) {
        let factor = |column: usize| factors.map_or(1.0, |factors| factors[column]);
        let entries = out.iter_mut().zip(row).enumerate();
        match self {
            Self::Haversine | Self::GreatCircle { .. } => {
                let [(sin_lat, cos_lat), (sin_lon, cos_lon)] =
                    self.to_lat_lon(row).map(f64::sin_cos);
                return out.copy_from_slice(&[cos_lat * cos_lon, cos_lat * sin_lon, sin_lat]);
            }
            Self::Jaccard => entries.for_each(|(column, (out, &value))| {
                *out = f64::from(value != 0.0) * factor(column)
            }),
            Self::Correlation => {
                // Subtracting one of the row's values makes a constant row exactly zero.
                let base = row[(0..row.len()).find(|&column| factor(column) > 0.0).unwrap_or(0)];
                let weights = (0..row.len()).map(|column| factor(column).powi(2));
                let sum: f64 =
                    weights.clone().zip(row).map(|(weight, value)| weight * (value - base)).sum();
                let mean = sum / weights.sum::<f64>();
                entries.for_each(|(column, (out, value))| {
                    *out = (value - base - mean) * factor(column)
                });
            }
            _ => entries.for_each(|(column, (out, value))| *out = value * factor(column)),
        }
        if self.is_angular() {
            // A zero row becomes a unit vector on the extra axis, orthogonal to all non-zero rows.
            out[row.len()] = f64::from(!normalize_row(simd, &mut out[..row.len()]));
        }
    }
}
