//! Within-cluster and between-cluster scatter of k-means, and two scores derived from them.

use super::{Model, Objective, Rows, make_row_kind_error};
use crate::centers::{ClusterStatistics, Geometry};
use crate::data::{DenseMatrix, Weights};
use crate::error::{Result, require};
use crate::kernels::InstructionSet;
use crate::kernels::rows::{compute_squared_distance, compute_squared_norm};
use crate::runtime::Launch;

/// Scores that compare between-cluster scatter with within-cluster scatter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ScatterScores {
    /// The index of Caliński and Harabasz (1974). Higher is better.
    pub calinski_harabasz: f64,
    /// The index of Davies and Bouldin (1979). Lower is better.
    pub davies_bouldin: f64,
}

impl Model {
    /// Scores the clusters in `labels`. Under cosine, rows are normalized to unit length.
    pub fn compute_scatter_scores(
        &self,
        launch: &Launch,
        rows: &Rows,
        weights: &Weights,
        labels: &[u32],
    ) -> Result<ScatterScores> {
        let &Objective::Means { geometry, .. } = &**self.objective() else {
            return Err(make_row_kind_error());
        };
        self.require_labels(rows, labels)?;
        require!(
            weights.row_count() == rows.row_count(),
            "sample_weight has {} values, but X has {} rows.",
            weights.row_count(),
            rows.row_count()
        );
        launch.run(|runtime| {
            let weights =
                &self.objective().compute_effective_weights(runtime, rows, weights)?.weights;
            let cluster_statistics = self.objective().compute_cluster_statistics(
                runtime,
                rows,
                weights,
                labels,
                self.cluster_count(),
            )?;
            let exact_model = Self::new(
                Objective::Means { geometry, is_float32: false }.into(),
                cluster_statistics.compute_centers(self.centers()),
            )?;
            let mut squared_distances =
                exact_model.compute_assigned_costs(runtime, rows, labels)?;
            if geometry == Geometry::Cosine {
                squared_distances.iter_mut().for_each(|cost| *cost *= 2.0);
            }
            let (means, sizes) = (exact_model.centers(), &cluster_statistics.sizes);
            let nonempty_clusters: Vec<usize> =
                (0..self.cluster_count()).filter(|&cluster| sizes[cluster] > 0.0).collect();
            let between: f64 = compute_between_scatter(runtime.simd, means, sizes);
            let degrees_of_freedom_ratio = (weights.positive_rows().count()
                - nonempty_clusters.len()) as f64
                / (nonempty_clusters.len() as f64 - 1.0);

            let mut radii = vec![0.0; self.cluster_count()];
            for row in weights.positive_rows() {
                let cluster = labels[row] as usize;
                radii[cluster] += squared_distances[row].sqrt() * weights.get(row) / sizes[cluster];
            }
            let overlap = |a: usize, b: usize| match compute_squared_distance(
                runtime.simd,
                &means[a],
                &means[b],
            ) {
                0.0 => 0.0,
                square => (radii[a] + radii[b]) / square.sqrt(),
            };
            let max_overlaps = runtime.map(&nonempty_clusters, |&a| {
                Ok(nonempty_clusters
                    .iter()
                    .fold(0.0, |max_overlap, &b| overlap(a, b).max(max_overlap)))
            })?;
            Ok(ScatterScores {
                calinski_harabasz: between
                    / weights.compute_weighted_sum(runtime, &squared_distances)?
                    * degrees_of_freedom_ratio,
                davies_bouldin: max_overlaps.iter().sum::<f64>() / nonempty_clusters.len() as f64,
            })
        })
    }

    /// Returns the mean variance of the numeric columns, given the `cluster_statistics` and the
    /// `cost` of all rows.
    pub(crate) fn compute_mean_variance(
        &self,
        simd: InstructionSet,
        cluster_statistics: &ClusterStatistics,
        cost: f64,
    ) -> f64 {
        let (means, sizes) = (&cluster_statistics.means, &cluster_statistics.sizes);
        let within: f64 = match **self.objective() {
            Objective::Prototypes(ref table_metric) => return table_metric.variance,
            // Rows have unit length.
            Objective::Means { geometry: Geometry::Cosine, .. } => (0..means.row_count())
                .map(|cluster| sizes[cluster] * (1.0 - compute_squared_norm(simd, &means[cluster])))
                .sum(),
            // A cluster's cost is its scatter plus its size times the squared distance from its
            // center to its mean.
            _ => {
                let center_offset_cost = |cluster: usize| {
                    sizes[cluster]
                        * compute_squared_distance(simd, &means[cluster], &self.centers()[cluster])
                };
                cost - (0..means.row_count()).map(center_offset_cost).sum::<f64>()
            }
        };
        (within.max(0.0) + compute_between_scatter(simd, means, sizes))
            / sizes.iter().sum::<f64>()
            / means.column_count() as f64
    }
}

/// Returns the weighted sum of the squared distances from `means` to their overall mean.
fn compute_between_scatter(simd: InstructionSet, means: &DenseMatrix<f64>, sizes: &[f64]) -> f64 {
    let weight: f64 = sizes.iter().sum();
    let mut overall_mean = vec![0.0; means.column_count()];
    for (cluster, size) in sizes.iter().enumerate() {
        overall_mean
            .iter_mut()
            .zip(&means[cluster])
            .for_each(|(sum, mean)| *sum += size / weight * mean);
    }
    sizes
        .iter()
        .enumerate()
        .map(|(cluster, size)| {
            size * compute_squared_distance(simd, &means[cluster], &overall_mean)
        })
        .sum()
}
