//! Statistics of one column over all rows, from which scales and gamma are derived.

use serde::{Deserialize, Serialize};

use super::{Histogram, RobustScaler};
use crate::centers::ModeTracker;
use crate::centers::table::compute_category_weights;
use crate::data::{Column, NumericValue, ROWS_PER_TASK, Values, Weights, with_values};
use crate::error::Result;
use crate::runtime::{Runtime, split_range};

/// The statistics of one column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ColumnStatistics {
    /// A numeric column.
    Numeric(NumericStatistics),
    /// A categorical column.
    Categorical(CategoryStatistics),
}

/// The moments and the range of the non-missing values that have positive weight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NumericStatistics {
    /// The total weight of the values.
    pub weight: f64,
    /// The weighted mean.
    pub mean: f64,
    /// The weighted variance.
    pub variance: f64,
    /// The minimum.
    pub low: f64,
    /// The maximum.
    pub high: f64,
    /// The robust scaler of the column, if it was requested.
    pub robust: Option<RobustScaler>,
}

/// The weight of each category of a categorical column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CategoryStatistics {
    /// The weight of code 1, of code 2, and so on.
    pub counts: Vec<f64>,
    /// The codes in ascending category order, if the column is ordinal.
    pub order: Option<Vec<u32>>,
}

impl ColumnStatistics {
    /// Computes the statistics of `column`. Its categories are the codes from 1 to the maximum that
    /// occurs.
    pub(crate) fn from_column(
        runtime: &Runtime,
        column: &Column,
        weights: &Weights,
    ) -> Result<Self> {
        Ok(match column {
            Column::Numbers(values) => Self::Numeric(NumericStatistics {
                robust: RobustScaler::from_histogram(&Histogram::from_values(
                    runtime, values, weights,
                )?),
                ..NumericStatistics::from_values(runtime, values, weights)?
            }),
            Column::Codes(codes) => {
                let category_count =
                    (0..codes.value_count()).map(|row| codes.get(row)).max().unwrap_or(0);
                let counts = compute_category_weights(runtime.simd, codes, category_count, weights);
                Self::Categorical(CategoryStatistics {
                    counts: counts[1..=category_count as usize].to_vec(),
                    order: None,
                })
            }
            Column::Unread => Self::Numeric(NumericStatistics::default()),
        })
    }

    /// Returns the mean, or the code of the mode, or `None` if all values are missing.
    pub(crate) fn compute_location(&self) -> Option<f64> {
        match self {
            Self::Numeric(statistics) => (statistics.weight > 0.0).then_some(statistics.mean),
            Self::Categorical(statistics) => {
                let weight = statistics.total_weight();
                let mut mode = ModeTracker::NONE;
                (1..)
                    .zip(&statistics.counts)
                    .for_each(|(code, &count)| mode.update_mode(code, count, weight));
                mode.code().map(f64::from)
            }
        }
    }
}

impl NumericStatistics {
    /// Computes the statistics of a numeric column.
    #[doc(hidden)]
    pub fn from_values(runtime: &Runtime, values: &Values, weights: &Weights) -> Result<Self> {
        let parts = runtime.map(split_range(values.value_count(), ROWS_PER_TASK), |row_range| {
            Ok(with_values!(values, values => {
                let weighted_values = values[row_range.clone()].iter().zip(row_range);
                Self::from_weighted_values(weighted_values.map(|(value, row)| (value.to_f64(), weights.get(row))))
            }))
        })?;
        Ok(parts.into_iter().fold(Self::default(), Self::merge))
    }

    /// Computes the statistics of `(value, weight)` pairs.
    fn from_weighted_values(weighted_values: impl Iterator<Item = (f64, f64)> + Clone) -> Self {
        let present = weighted_values.filter(|&(value, weight)| !value.is_nan() && weight > 0.0);
        let Some((origin, _)) = present.clone().next() else { return Self::default() };
        let mut statistics = Self { low: origin, high: origin, ..Self::default() };
        let mut sum = 0.0;
        for (value, weight) in present.clone() {
            statistics.weight += weight;
            sum += weight * (value - origin);
            statistics.low = if value < statistics.low { value } else { statistics.low };
            statistics.high = if value > statistics.high { value } else { statistics.high };
        }
        let mean = origin + sum / statistics.weight;
        let inverse_weight = statistics.weight.recip();
        let variance =
            present.map(|(value, weight)| weight * inverse_weight * (value - mean).powi(2)).sum();
        Self { mean, variance, ..statistics }
    }

    /// Merges the statistics of two disjoint sets of rows (Chan, Golub and LeVeque).
    pub fn merge(self, other: Self) -> Self {
        if self.weight == 0.0 || other.weight == 0.0 {
            return if other.weight == 0.0 { self } else { other };
        }
        let weight = self.weight + other.weight;
        let other_fraction = other.weight / weight;
        let mean_difference = other.mean - self.mean;
        Self {
            weight,
            mean: self.mean + other_fraction * mean_difference,
            variance: (1.0 - other_fraction)
                * (self.variance + other_fraction * mean_difference * mean_difference)
                + other_fraction * other.variance,
            low: self.low.min(other.low),
            high: self.high.max(other.high),
            robust: self.robust.or(other.robust),
        }
    }
}

impl CategoryStatistics {
    pub(crate) fn total_weight(&self) -> f64 {
        self.counts.iter().sum()
    }

    /// Returns the Gini impurity: the probability that two random values differ.
    pub(crate) fn compute_impurity(&self) -> f64 {
        if self.counts.iter().filter(|&&count| count > 0.0).nth(1).is_none() {
            return 0.0;
        }
        let weight = self.total_weight();
        1.0 - self.counts.iter().map(|count| (count / weight).powi(2)).sum::<f64>()
    }
}
