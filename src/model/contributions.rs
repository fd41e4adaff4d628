//! The contribution of each column to the distance from a row to a center.

use super::table_metric::{ColumnIndices, ColumnMetric};
use super::{Model, Objective, Rows};
use crate::data::{Column, DenseMatrix};
use crate::distance::BLOCK_ROWS;
use crate::error::Result;
use crate::runtime::{Launch, split_range};
use crate::schema::ColumnStatistics;

/// Rows in one task.
const TASK_ROWS: usize = 32 * BLOCK_ROWS;

/// How a value differs from the center's value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    /// It is lower.
    Low,
    /// It is higher.
    High,
    /// It is a different category of a nominal column.
    Differs,
}

/// The contribution of one value to a distance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FeatureContribution {
    /// The index of the column in the input.
    pub column: usize,
    /// The contribution, before the metric's final root or division.
    pub amount: f64,
    /// How the value differs from the center's value.
    pub direction: Direction,
    /// For a categorical column, the weight of the value's category in the fit.
    pub category_weight: f64,
}

impl Model {
    /// Applies `summarize` to each row's positive contributions at its center in `labels`.
    ///
    /// A sparse row has contributions only for its stored values, and supplied distances have none.
    /// For frequency prototypes, a value that equals its center's mode has none.
    pub fn compute_contributions<T: Send>(
        &self,
        launch: &Launch,
        rows: &Rows,
        labels: &[u32],
        summarize: impl Fn(&[FeatureContribution]) -> T + Sync,
    ) -> Result<Vec<T>> {
        self.require_labels(rows, labels)?;
        let (column_indices, numeric_count) = match &**self.objective() {
            Objective::Supplied => return Ok(labels.iter().map(|_| summarize(&[])).collect()),
            Objective::Prototypes(table_metric) => {
                flatten_indices(table_metric.select_columns(ColumnMetric::is_used))
            }
            Objective::Gower(gower) => flatten_indices(gower.select_columns()),
            _ => ((0..rows.column_count()).collect(), rows.column_count()),
        };
        let squared_frequencies =
            self.frequencies().sum_squares(self.cluster_count(), rows.column_count());
        launch.run(|runtime| {
            let dissimilarity = self.objective().build_dissimilarity(
                runtime,
                rows,
                &self.get_references(rows)?.0,
            )?;
            let parts = runtime.map(split_range(rows.row_count(), TASK_ROWS), |part| {
                let mut summaries = Vec::with_capacity(part.len());
                let mut contributions = Vec::new();
                dissimilarity.visit_terms(
                    runtime.simd,
                    part.clone(),
                    &labels[part.clone()],
                    &mut |signed_amounts| {
                        let row = part.start + summaries.len();
                        contributions.clear();
                        contributions.extend(
                            signed_amounts.iter().filter(|(_, amount)| amount.abs() > 0.0).map(
                                |&(index, amount)| {
                                    let column = column_indices[index];
                                    let ordered_direction =
                                        if amount > 0.0 { Direction::High } else { Direction::Low };
                                    let direction = if index < numeric_count {
                                        ordered_direction
                                    } else {
                                        Direction::Differs
                                    };
                                    FeatureContribution {
                                        column,
                                        amount: amount.abs()
                                            * self.compute_mismatch_factor(
                                                rows,
                                                row,
                                                labels[row],
                                                column,
                                                &squared_frequencies,
                                            ),
                                        direction,
                                        category_weight: self
                                            .get_category_weight(rows, row, column),
                                    }
                                },
                            ),
                        );
                        summaries.push(summarize(&contributions));
                    },
                )?;
                Ok(summaries)
            })?;
            Ok(parts.into_iter().flatten().collect())
        })
    }

    /// Returns a value's cost at the frequencies of `cluster`, relative to a mismatch with a mode.
    fn compute_mismatch_factor(
        &self,
        rows: &Rows,
        row: usize,
        cluster: u32,
        column: usize,
        squared_frequencies: &DenseMatrix<f64>,
    ) -> f64 {
        let frequencies = self.frequencies().get_entries(cluster as usize, column);
        let (Rows::Table(table), false) = (rows, frequencies.is_empty()) else { return 1.0 };
        let code = table.columns()[column].get(row) as u32;
        let frequency = frequencies
            .binary_search_by_key(&code, |(key, _)| key[2])
            .map_or(0.0, |index| frequencies[index].1);
        0.5 * (1.0 + squared_frequencies[cluster as usize][column]) - frequency
    }

    fn get_category_weight(&self, rows: &Rows, row: usize, column: usize) -> f64 {
        let (Some(table_metric), Rows::Table(table)) = (self.objective().table_metric(), rows)
        else {
            return 0.0;
        };
        match (&table_metric.features[column].statistics, &table.columns()[column]) {
            (ColumnStatistics::Categorical(statistics), Column::Codes(codes)) => statistics
                .counts
                .get((codes.get(row) as usize).wrapping_sub(1))
                .copied()
                .unwrap_or(0.0),
            _ => 0.0,
        }
    }
}

impl FeatureContribution {
    /// Returns the largest of `contributions`. On a tie, the rarest category is the most
    /// informative.
    pub fn find_largest(contributions: &[Self]) -> Option<Self> {
        let compare = |a: &Self, b: &Self| {
            b.amount.total_cmp(&a.amount).then(a.category_weight.total_cmp(&b.category_weight))
        };
        contributions.iter().copied().min_by(compare)
    }
}

/// Returns the numeric column indices followed by the categorical ones, and the numeric count.
fn flatten_indices(indices: ColumnIndices) -> (Vec<usize>, usize) {
    let numeric_count = indices.numeric.len();
    ([indices.numeric, indices.categorical].concat(), numeric_count)
}
