//! Converts table centers between the input representation, with one value per input column, and
//! the representation of the table space.
//!
//! For frequency prototypes the input representation contains only each column's mode, and
//! [`CategoryFrequencies`] contains the full distribution.

use serde::{Deserialize, Serialize};

use super::TableMetric;
use super::table_metric::ColumnMetric;
use crate::centers::table::PrototypeKind;
use crate::centers::{Centers, ClusterStatistics, ModeTracker};
use crate::data::{DenseMatrix, apply_transform};

/// The nonzero frequency of each `[cluster, column, code]`, sorted by that key.
///
/// If a cluster has no entry for a column, the category in its center has frequency 1.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CategoryFrequencies(pub(crate) Vec<([u32; 3], f64)>);

impl CategoryFrequencies {
    /// The entries, as `([cluster, column, code], frequency)`.
    pub fn entries(&self) -> &[([u32; 3], f64)] {
        &self.0
    }

    /// Returns the entries for which `predicate(cluster, column)` is true.
    pub(super) fn filter_entries(&self, predicate: impl Fn(usize, usize) -> bool) -> Self {
        let retained = self.0.iter().filter(|(key, _)| predicate(key[0] as usize, key[1] as usize));
        Self(retained.copied().collect())
    }

    /// Whether the entries are valid for `cluster_count` clusters under `table_metric`.
    pub(super) fn is_compatible_with(
        &self,
        table_metric: Option<&TableMetric>,
        cluster_count: usize,
    ) -> bool {
        let is_valid = |&([cluster, column, code], frequency): &([u32; 3], f64)| {
            let feature =
                table_metric.and_then(|table_metric| table_metric.features.get(column as usize));
            feature.is_some_and(ColumnMetric::is_categorical)
                && (cluster as usize) < cluster_count
                && code > 0
                && (0.0..=1.0).contains(&frequency)
        };
        self.0.iter().all(is_valid) && self.0.is_sorted_by(|a, b| a.0 < b.0)
    }

    /// Sums the squared frequencies per cluster and column. The result is empty without entries.
    pub(super) fn sum_squares(
        &self,
        cluster_count: usize,
        column_count: usize,
    ) -> DenseMatrix<f64> {
        let mut squares =
            DenseMatrix::zeros(if self.0.is_empty() { 0 } else { cluster_count }, column_count);
        for &([cluster, column, _], frequency) in &self.0 {
            squares[cluster as usize][column as usize] += frequency * frequency;
        }
        squares
    }

    /// The entries of one cluster in one column.
    pub(super) fn get_entries(&self, cluster: usize, column: usize) -> &[([u32; 3], f64)] {
        let prefix = [cluster as u32, column as u32];
        let remaining = &self.0[self.0.partition_point(|(key, _)| key[..2] < prefix[..])..];
        &remaining[..remaining.partition_point(|(key, _)| key[..2] == prefix)]
    }
}

impl TableMetric {
    /// Converts the used columns of `centers` to the representation of the table space.
    pub(crate) fn to_space_centers(
        &self,
        centers: &DenseMatrix<f64>,
        frequencies: &CategoryFrequencies,
    ) -> Centers {
        let indices = self.select_columns(ColumnMetric::is_used);
        let row_count = centers.row_count();
        if self.prototype == PrototypeKind::Modes {
            return Centers {
                numbers: DenseMatrix::from_fn(row_count, indices.numeric.len(), |row, column| {
                    centers[row][indices.numeric[column]]
                }),
                codes: DenseMatrix::from_fn(row_count, indices.categorical.len(), |row, column| {
                    centers[row][indices.categorical[column]] as u32
                }),
            };
        }
        let mut values = Vec::new();
        for row in 0..row_count {
            values.extend(indices.numeric.iter().map(|&column| centers[row][column]));
            for &column in &indices.categorical {
                let start = values.len();
                values.resize(start + self.features[column].category_count(), 0.0);
                let mode_entry = [([0, 0, centers[row][column] as u32], 1.0)];
                let entries = Some(frequencies.get_entries(row, column))
                    .filter(|entries| !entries.is_empty());
                for &([_, _, code], frequency) in entries.unwrap_or(&mode_entry) {
                    // An unseen category has no element in the center.
                    let value = values[start..].get_mut((code as usize).wrapping_sub(1));
                    value.into_iter().for_each(|value| *value = frequency);
                }
            }
        }
        DenseMatrix::new(row_count, values.len() / row_count, values).into()
    }

    /// The inverse of [`Self::to_space_centers`]. Unused columns are NaN.
    pub(crate) fn to_input_centers(
        &self,
        centers: &Centers,
    ) -> (DenseMatrix<f64>, CategoryFrequencies) {
        let indices = self.select_columns(ColumnMetric::is_used);
        let mut input_centers = self.expand_columns(&centers.numbers, &indices.numeric, f64::NAN);
        let mut frequencies = CategoryFrequencies::default();
        for (row, center) in input_centers.rows_mut().enumerate() {
            let modes = indices.categorical.iter().zip(&centers.codes[row]);
            modes.for_each(|(&column, &code)| center[column] = code.into());
            let mut remaining = &centers.numbers[row][indices.numeric.len()..];
            for &column in &indices.categorical {
                let Some(column_frequencies) =
                    remaining.split_off(..self.features[column].category_count())
                else {
                    break;
                };
                let entries = (1..).zip(column_frequencies.iter().copied());
                let entries =
                    entries.map(|(code, frequency)| ([row as u32, column as u32, code], frequency));
                frequencies.0.extend(entries.filter(|&(_, frequency)| frequency > 0.0));
            }
        }
        self.write_modes(&frequencies, &mut input_centers);
        (input_centers, frequencies)
    }

    /// Computes the frequencies from `cluster_statistics`. Empty clusters keep their `previous`
    /// frequencies.
    pub(super) fn compute_frequencies(
        &self,
        cluster_statistics: &ClusterStatistics,
        previous: &CategoryFrequencies,
    ) -> CategoryFrequencies {
        let mut frequencies =
            previous.filter_entries(|cluster, _| cluster_statistics.sizes[cluster] == 0.0);
        let columns = cluster_statistics.category_counts.chunk_by(|a, b| a.0[..2] == b.0[..2]);
        for counts in columns.filter(|_| self.prototype == PrototypeKind::Frequencies) {
            let [cluster, column, _] = counts[0].0.map(|part| part as usize);
            if self.features[column].is_used() && cluster_statistics.sizes[cluster] > 0.0 {
                let present_weight: f64 = counts.iter().map(|(_, count)| count).sum();
                frequencies
                    .0
                    .extend(counts.iter().map(|&(key, count)| (key, count / present_weight)));
            }
        }
        frequencies.0.sort_by_key(|&(key, _)| key);
        frequencies
    }

    /// Writes the mode of each column that has `frequencies` to `centers`.
    pub(super) fn write_modes(
        &self,
        frequencies: &CategoryFrequencies,
        centers: &mut DenseMatrix<f64>,
    ) {
        for entries in frequencies.0.chunk_by(|a, b| a.0[..2] == b.0[..2]) {
            let [cluster, column, _] = entries[0].0.map(|part| part as usize);
            let mut mode = ModeTracker::NONE;
            entries.iter().for_each(|&(key, frequency)| mode.update_mode(key[2], frequency, 1.0));
            centers[cluster][column] = mode.code().map_or(f64::NAN, f64::from);
        }
    }

    /// Returns the squared distance that each center has moved, or infinity if a mode has changed.
    pub(super) fn compute_squared_shifts(&self, before: &Centers, after: &Centers) -> Vec<f64> {
        let indices = self.select_columns(ColumnMetric::is_used);
        let numbers = indices.numeric.iter().map(|&column| &self.features[column]);
        let category_features = indices.categorical.iter().flat_map(|&column| {
            std::iter::repeat_n(&self.features[column], self.features[column].category_count())
        });
        let square = |feature: &ColumnMetric, before: f64, after: f64| {
            let difference = apply_transform(after, feature.transform.as_ref())
                - apply_transform(before, feature.transform.as_ref());
            let factor = if feature.is_categorical() { self.gamma / 2.0 } else { 1.0 };
            factor * feature.weight * (difference / feature.scale).powi(2)
        };
        let shift = |center: usize| {
            if before.codes[center] != after.codes[center] {
                return f64::INFINITY;
            }
            let value_pairs = before.numbers[center].iter().zip(&after.numbers[center]);
            let feature_values = numbers.clone().chain(category_features.clone()).zip(value_pairs);
            feature_values.map(|(feature, (&before, &after))| square(feature, before, after)).sum()
        };
        (0..before.count()).map(shift).collect()
    }

    /// Returns the reduction in mismatch cost if the modes change from `before` to `after`.
    pub(super) fn compute_mode_cost_reduction(
        &self,
        before: &DenseMatrix<f64>,
        after: &DenseMatrix<f64>,
        cluster_statistics: &ClusterStatistics,
    ) -> f64 {
        let cost_reduction = |&([cluster, column, code], count): &([u32; 3], f64)| {
            let matches = |centers: &DenseMatrix<f64>| {
                f64::from(centers[cluster as usize][column as usize] == f64::from(code))
            };
            self.features[column as usize].weight * count * (matches(after) - matches(before))
        };
        match self.prototype {
            PrototypeKind::Modes => {
                self.gamma
                    * cluster_statistics.category_counts.iter().map(cost_reduction).sum::<f64>()
            }
            _ => 0.0,
        }
    }
}
