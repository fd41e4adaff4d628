//! Column weights that favor the columns which the clusters explain.
//!
//! A column's weight is the inverse of its ratio of within-cluster variance to total variance, as
//! in a mixture model with one variance per column.

use super::table_metric::ColumnMetric;
use super::{Model, Rows, TableMetric, make_row_kind_error};
use crate::centers::ClusterStatistics;
use crate::data::{NumericColumn, Weights};
use crate::error::Result;
use crate::runtime::Runtime;

/// Lower bound on the unexplained variance fraction. Without it, a fully explained column would get
/// all the weight.
const MIN_UNEXPLAINED_FRACTION: f64 = 0.15;

impl Model {
    /// Returns the table metric with weights learned from the clusters of `rows`. Their mean is 1.
    pub(crate) fn learn_column_weights(
        &self,
        runtime: &Runtime,
        rows: &Rows,
        weights: &Weights,
    ) -> Result<TableMetric> {
        let (Some(table_metric), Rows::Table(columns)) = (self.objective().table_metric(), rows)
        else {
            return Err(make_row_kind_error());
        };
        let labels = self.find_nearest(runtime, rows, false)?.labels;
        let cluster_statistics = self.objective().compute_cluster_statistics(
            runtime,
            rows,
            weights,
            &labels,
            self.cluster_count(),
        )?;
        let indices = table_metric.select_columns(ColumnMetric::is_used);
        let mut sums_of_squares = compute_categorical_scatter(&cluster_statistics, table_metric);
        let numeric_scatter = runtime.map(&indices.numeric, |&column| {
            let numbers = table_metric.view_numbers(
                columns,
                column,
                table_metric.features[column].scale.recip(),
            )?;
            Ok(compute_numeric_scatter(&numbers, weights, &labels, self.cluster_count()))
        })?;
        indices
            .numeric
            .iter()
            .zip(numeric_scatter)
            .for_each(|(&column, sum_of_squares)| sums_of_squares[column] = sum_of_squares);
        let mut learned_weights: Vec<f64> =
            sums_of_squares.iter().map(SumOfSquares::compute_weight).collect();
        let used_columns = [indices.numeric, indices.categorical].concat();
        let mean = used_columns.iter().map(|&column| learned_weights[column]).sum::<f64>()
            / used_columns.len() as f64;
        used_columns.iter().for_each(|&column| learned_weights[column] /= mean);
        Ok(table_metric.with_weights(&learned_weights))
    }
}

/// A column's weighted sum of squares, about the cluster means and about the overall mean.
#[derive(Clone, Copy, Default)]
struct SumOfSquares {
    within: f64,
    total: f64,
}

impl SumOfSquares {
    fn compute_weight(&self) -> f64 {
        let unexplained = if self.total > 0.0 { self.within / self.total } else { 1.0 };
        unexplained.clamp(MIN_UNEXPLAINED_FRACTION, 1.0).recip()
    }
}

fn compute_numeric_scatter(
    column: &NumericColumn,
    weights: &Weights,
    labels: &[u32],
    cluster_count: usize,
) -> SumOfSquares {
    let mut values = vec![0.0; labels.len()];
    column.values.read_values(0, &mut values);
    column.convert_to_offsets(&mut values, column.scale);
    // Subtracting `origin` makes a constant column exactly 0, regardless of rounding in its mean.
    let origin = weights.positive_rows().map(|row| values[row]).find(|value| !value.is_nan());
    let mut sizes = vec![0.0; cluster_count];
    let mut sums = vec![0.0; cluster_count];
    let mut squares = 0.0;
    for row in weights.positive_rows().filter(|&row| !values[row].is_nan()) {
        let value = values[row] - origin.unwrap_or(0.0);
        sizes[labels[row] as usize] += weights.get(row);
        sums[labels[row] as usize] += weights.get(row) * value;
        squares += weights.get(row) * value * value;
    }
    let explained = |sum: f64, size: f64| if size > 0.0 { sum * (sum / size) } else { 0.0 };
    let explained_by_clusters: f64 =
        sums.iter().zip(&sizes).map(|(&sum, &size)| explained(sum, size)).sum();
    SumOfSquares {
        within: squares - explained_by_clusters,
        total: squares - explained(sums.iter().sum(), sizes.iter().sum()),
    }
}

/// Returns the sum of squares of each categorical column's one-hot encoding, which is its total
/// weight × its Gini impurity.
fn compute_categorical_scatter(
    cluster_statistics: &ClusterStatistics,
    table_metric: &TableMetric,
) -> Vec<SumOfSquares> {
    fn compute_gini_sum(counts: impl Iterator<Item = f64> + Clone) -> f64 {
        let size: f64 = counts.clone().sum();
        counts.filter(|&count| count > 0.0).map(|count| count * (1.0 - count / size)).sum()
    }
    let mut sums_of_squares = vec![SumOfSquares::default(); table_metric.features.len()];
    let mut overall_counts: Vec<_> = table_metric
        .features
        .iter()
        .map(|feature| vec![0.0; feature.category_count() + 2])
        .collect();
    for counts in cluster_statistics.category_counts.chunk_by(|a, b| a.0[..2] == b.0[..2]) {
        let column = counts[0].0[1] as usize;
        sums_of_squares[column].within += compute_gini_sum(counts.iter().map(|&(_, count)| count));
        counts.iter().for_each(|&(key, count)| overall_counts[column][key[2] as usize] += count);
    }
    for (column, counts) in sums_of_squares.iter_mut().zip(overall_counts) {
        column.total = compute_gini_sum(counts.into_iter());
    }
    sums_of_squares
}
