//! Model update steps for source passes and streams.

use super::{CategoryFrequencies, Model};
use crate::centers::{Centers, ClusterStatistics};
use crate::data::DenseMatrix;
use crate::error::Result;
use crate::kernels::InstructionSet;
use crate::kernels::rows::compute_squared_distance;

impl Model {
    /// Returns the model whose centers are the means and modes of `cluster_statistics`.
    pub(crate) fn update_centers(&self, cluster_statistics: &ClusterStatistics) -> Result<Self> {
        let mut centers = cluster_statistics.compute_centers(self.centers());
        let mut frequencies = CategoryFrequencies::default();
        if let Some(table_metric) = self.objective.table_metric() {
            frequencies = table_metric.compute_frequencies(cluster_statistics, &self.frequencies);
            table_metric.write_modes(&frequencies, &mut centers);
        }
        Self::new(self.objective.clone(), centers)?
            .with_frequencies(frequencies)?
            .with_sizes(cluster_statistics.sizes.clone())
    }

    /// Replaces the centers in `cluster_indices` by `rows`. Indices beyond the row count are
    /// ignored.
    pub(crate) fn reseed_clusters(
        &self,
        cluster_indices: &[usize],
        rows: &DenseMatrix<f64>,
    ) -> Result<Self> {
        let cluster_indices = &cluster_indices[..cluster_indices.len().min(rows.row_count())];
        let mut centers = self.centers().clone();
        (0..)
            .zip(cluster_indices)
            .for_each(|(row, &cluster)| centers[cluster].copy_from_slice(&rows[row]));
        let frequencies =
            self.frequencies.filter_entries(|cluster, _| !cluster_indices.contains(&cluster));
        self.with_centers(centers)?.with_frequencies(frequencies)
    }

    /// Resets the leading centers to those of `fixed`.
    pub(crate) fn restore_fixed_centers(self, fixed: Option<&Self>) -> Result<Self> {
        let Some(fixed) = fixed else { return Ok(self) };
        self.reseed_clusters(&Vec::from_iter(0..fixed.cluster_count()), fixed.centers())
    }

    /// Returns the squared distance from each center to that of `next`, which has the same
    /// objective.
    pub(crate) fn compute_squared_shifts(
        &self,
        simd: InstructionSet,
        next: &Self,
    ) -> Result<Vec<f64>> {
        if let Some(table_metric) = self.objective.table_metric() {
            return Ok(table_metric.compute_squared_shifts(
                self.get_prototypes(table_metric)?,
                next.get_prototypes(table_metric)?,
            ));
        }
        let shift = |cluster: usize| {
            compute_squared_distance(simd, &self.centers()[cluster], &next.centers()[cluster])
        };
        Ok((0..self.cluster_count()).map(shift).collect())
    }

    /// Estimates the cost reduction from moving the centers to those of `updated`, which are the
    /// means and modes of `cluster_statistics`.
    pub(crate) fn estimate_cost_reduction(
        &self,
        simd: InstructionSet,
        updated: &Self,
        cluster_statistics: &ClusterStatistics,
    ) -> Result<f64> {
        let weighted_sum = |shifts: Vec<f64>| -> f64 {
            shifts.iter().zip(&cluster_statistics.sizes).map(|(shift, size)| shift * size).sum()
        };
        let Some(table_metric) = self.objective.table_metric() else {
            return self.compute_squared_shifts(simd, updated).map(weighted_sum);
        };
        let before = self.get_prototypes(table_metric)?;
        let numbers = updated.get_prototypes(table_metric)?.numbers.clone();
        let shifts = table_metric
            .compute_squared_shifts(before, &Centers { numbers, codes: before.codes.clone() });
        Ok(weighted_sum(shifts)
            + table_metric.compute_mode_cost_reduction(
                self.centers(),
                updated.centers(),
                cluster_statistics,
            ))
    }

    /// Returns the centers in the representation of the k-means space or the table space.
    pub(crate) fn get_space_centers(&self) -> Result<&Centers> {
        self.objective
            .table_metric()
            .map_or(Ok(&self.centers), |table_metric| self.get_prototypes(table_metric))
    }

    /// Returns the statistics of clusters whose rows all equal their centers.
    pub(crate) fn to_cluster_statistics(&self) -> ClusterStatistics {
        let mut cluster_statistics = ClusterStatistics {
            sizes: self.sizes.clone(),
            means: self.centers().clone(),
            ..ClusterStatistics::default()
        };
        let Some(table_metric) = self.objective.table_metric() else { return cluster_statistics };
        cluster_statistics.present_weights =
            DenseMatrix::zeros(self.cluster_count(), table_metric.features.len());
        for (cluster, &size) in self.sizes.iter().enumerate() {
            for (column, feature) in table_metric.features.iter().enumerate() {
                let value = &mut cluster_statistics.means[cluster][column];
                if !feature.is_used() || size == 0.0 {
                    *value = 0.0;
                } else if feature.is_categorical() {
                    let mode_entry = [([cluster as u32, column as u32, *value as u32], 1.0)];
                    let entries = Some(self.frequencies.get_entries(cluster, column))
                        .filter(|entries| !entries.is_empty());
                    let frequencies = entries.unwrap_or(&mode_entry).iter();
                    cluster_statistics
                        .category_counts
                        .extend(frequencies.map(|&(key, frequency)| (key, frequency * size)));
                } else {
                    cluster_statistics.present_weights[cluster][column] = size;
                }
            }
        }
        cluster_statistics
    }

    pub(crate) fn as_centers(&self) -> &Centers {
        &self.centers
    }
}
