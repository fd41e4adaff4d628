//! Gower's distance (Gower, 1971) on a table. With only nominal columns it is Hamming distance.

use serde::{Deserialize, Serialize};

use super::TableMetric;
use super::table_metric::{ColumnIndices, ColumnMetric};
use crate::data::{Column, Columns, NumericColumn, Table, Values, Weights};
use crate::distance::{GowerTerms, TableDistance};
use crate::error::{Result, require};
use crate::runtime::Runtime;
use crate::schema::ColumnStatistics;

/// Far from every rank, so that an unseen category of an ordinal column mismatches all others.
const UNSEEN_RANK: f64 = 1e10;

/// Gower's distance under a table metric whose scales are ranges.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gower {
    pub(crate) table_metric: TableMetric,
    /// The cost of a reference row's missing value, per column. With `None` the value is skipped.
    pub(crate) missing_costs: Vec<Option<f64>>,
}

impl Gower {
    /// Creates the distance as Gower defined it, which skips every missing value.
    pub fn new(table_metric: TableMetric) -> Self {
        Self { missing_costs: vec![None; table_metric.features.len()], table_metric }
    }

    /// Returns the distance to a medoid, whose missing value costs the mean distance in its column.
    ///
    /// If such values were skipped, mostly missing rows would be close to all rows and would be
    /// selected as medoids.
    pub(crate) fn with_missing_costs(
        &self,
        runtime: &Runtime,
        columns: &Columns,
        weights: &Weights,
    ) -> Result<Self> {
        let missing_costs = runtime.map(
            self.table_metric.features.iter().zip(columns.columns()),
            |(feature, column)| {
                if !feature.is_used()
                    || !(0..columns.row_count()).any(|row| column.get(row).is_nan())
                {
                    return Ok(None);
                }
                let values = match (&feature.statistics, compute_ranks(feature, column)) {
                    (_, Some(ranks)) => ranks,
                    (ColumnStatistics::Categorical(statistics), None) => {
                        return Ok(Some(statistics.compute_impurity()));
                    }
                    _ => (0..columns.row_count()).map(|row| column.get(row)).collect(),
                };
                Ok(Some(compute_mean_distance(runtime, values, weights)? / feature.scale))
            },
        )?;
        Ok(Self { table_metric: self.table_metric.clone(), missing_costs })
    }

    /// Returns the used columns. Ordinal columns are listed as numeric.
    pub(super) fn select_columns(&self) -> ColumnIndices {
        let mut indices = self.table_metric.select_columns(ColumnMetric::is_used);
        let is_ordered = |column_index: &mut usize| matches!(&self.table_metric.features[*column_index].statistics, ColumnStatistics::Categorical(statistics) if statistics.order.is_some());
        indices.numeric.extend(indices.categorical.extract_if(.., is_ordered));
        indices
    }

    /// Returns the used columns if all are binary categorical with equal weight, and otherwise
    /// none.
    pub(super) fn find_binary_columns(&self) -> Vec<usize> {
        let (features, indices) = (&self.table_metric.features, self.select_columns());
        let is_binary_with_equal_weight = |&column_index: &usize| {
            features[column_index].weight == features[indices.categorical[0]].weight
                && matches!(&features[column_index].statistics, ColumnStatistics::Categorical(statistics) if statistics.counts.len() <= 2)
        };
        let are_binary = indices.numeric.is_empty()
            && indices.categorical.iter().all(is_binary_with_equal_weight);
        if are_binary { indices.categorical } else { Vec::new() }
    }

    pub(super) fn build_dissimilarity<'a>(
        &self,
        queries: &'a Columns,
        references: &'a Columns,
    ) -> Result<TableDistance<'a>> {
        let (features, indices) = (&self.table_metric.features, self.select_columns());
        require!(
            indices.numeric.len() + indices.categorical.len() > 0,
            "All values of X are missing in the columns of non-zero weight ({} columns in total).",
            features.len()
        );
        let max_weight =
            features.iter().fold(0.0, |max_weight, feature| feature.weight.max(max_weight));
        let weight = |column_index: usize| features[column_index].weight / max_weight;
        let table = |columns: &'a Columns| {
            let numbers = indices.numeric.iter().map(|&column_index| {
                self.view_numbers(columns, column_index, weight(column_index))
            });
            let categories = indices.categorical.iter().map(|&column_index| {
                self.table_metric.view_categories(columns, column_index, weight(column_index))
            });
            Table::new(
                columns.row_count(),
                numbers.collect::<Result<_>>()?,
                categories.collect::<Result<_>>()?,
            )
        };
        let order = indices.numeric.iter().chain(&indices.categorical).copied();
        let cap = |column_index: usize| {
            if features[column_index].is_categorical() {
                weight(column_index)
            } else {
                f64::INFINITY
            }
        };
        let penalty = |column_index| {
            self.get_missing_cost(column_index)
                .map_or(f64::NAN, |missing_cost| missing_cost * weight(column_index))
        };
        let terms = GowerTerms {
            weights: order.clone().map(weight).collect(),
            caps: order.clone().map(cap).collect(),
            penalties: order.map(penalty).collect(),
        };
        TableDistance::new_gower(table(queries)?, table(references)?, terms)
    }

    /// Returns the cost of a medoid's missing value at column weight 1, or `None` if it is skipped.
    pub(crate) fn get_missing_cost(&self, column_index: usize) -> Option<f64> {
        self.missing_costs.get(column_index).copied().flatten()
    }

    pub(super) fn view_numbers<'a>(
        &self,
        columns: &'a Columns,
        column_index: usize,
        weight: f64,
    ) -> Result<NumericColumn<'a>> {
        let feature = &self.table_metric.features[column_index];
        if let Some(ranks) =
            columns.columns().get(column_index).and_then(|column| compute_ranks(feature, column))
        {
            return Ok(NumericColumn {
                values: Values::F64(ranks.into()),
                center: 0.0,
                scale: weight,
                transform: None,
            });
        }
        // A constant column has range 0 and does not contribute to the distance.
        let has_range = matches!(feature.statistics, ColumnStatistics::Numeric(numeric_statistics) if numeric_statistics.high > numeric_statistics.low);
        self.table_metric.view_numbers(
            columns,
            column_index,
            if has_range { weight / feature.scale } else { 0.0 },
        )
    }
}

/// For an ordinal column, returns each value's rank divided by the range of the observed ranks.
fn compute_ranks(feature: &ColumnMetric, column: &Column) -> Option<Vec<f64>> {
    let (ColumnStatistics::Categorical(statistics), Column::Codes(codes)) =
        (&feature.statistics, column)
    else {
        return None;
    };
    let mut ranks = vec![UNSEEN_RANK; statistics.counts.len() + 1];
    ranks[0] = f64::NAN;
    for (rank, &code) in statistics.order.as_ref()?.iter().enumerate() {
        *ranks.get_mut(code as usize)? = rank as f64;
    }
    let observed = ranks[1..].iter().zip(&statistics.counts).filter(|&(_, &count)| count > 0.0);
    let (low, high) = observed
        .fold((f64::INFINITY, 0.0), |(low, high), (rank, _)| (rank.min(low), rank.max(high)));
    let range = (high - low).max(1.0);
    let rank = |row| ranks.get(codes.get(row) as usize).unwrap_or(&UNSEEN_RANK) / range;
    Some((0..codes.value_count()).map(rank).collect())
}

/// The weighted mean distance between two of the `values` that are not NaN.
fn compute_mean_distance(runtime: &Runtime, values: Vec<f64>, weights: &Weights) -> Result<f64> {
    let weighted_values = values.into_iter().zip(weights.iter());
    let mut weighted_values: Vec<(f64, f64)> =
        weighted_values.filter(|&(value, weight)| !value.is_nan() && weight > 0.0).collect();
    runtime.sort_by_key(&mut weighted_values, |&(value, _)| crate::data::to_ordered_bits(value))?;
    let total: f64 = weighted_values.iter().map(|(_, weight)| weight).sum();
    let mut cumulative_fraction = 0.0;
    // Each interval between adjacent values contributes to every pair that spans it.
    let steps = weighted_values.windows(2).map(|pair| {
        cumulative_fraction += pair[0].1 / total;
        2.0 * (pair[1].0 - pair[0].0) * cumulative_fraction * (1.0 - cumulative_fraction)
    });
    Ok(steps.sum())
}
