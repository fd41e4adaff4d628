//! The objective: the cost of a row at a center. It also selects the algorithm that minimizes it.

use serde::{Deserialize, Serialize};

use super::table_metric::ColumnMetric;
use super::{Gower, Rows, TableMetric};
use crate::centers::dense::DenseSpace;
use crate::centers::sparse::SparseSpace;
use crate::centers::table::TableSpace;
use crate::centers::{CenterProjection, ClusterAccumulator, ClusterStatistics, Geometry, Space};
use crate::data::{
    Csr, Dense, DenseMatrix, Floats, Order, ROWS_PER_TASK, RowBuffer, Table, Weights,
};
use crate::distance::Metric;
use crate::error::{Error, Result};
use crate::kernels::InstructionSet;
use crate::kernels::rows::compute_squared_norm;
use crate::runtime::{Runtime, split_range};
use crate::schema::ColumnStatistics;

/// A center whose squared norm is within this tolerance of 1 is not normalized again, so it stays
/// bit-identical.
const UNIT_TOLERANCE: f64 = 1e-6;

/// Defines the cost of a row at a center.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Objective {
    /// The k-means objective.
    Means {
        /// The squared distance, or 1 − cosine.
        geometry: Geometry,
        /// Whether centers are rounded to `f32`.
        is_float32: bool,
    },
    /// The objective of k-prototypes (Huang, 1998), and of k-modes, which has no numeric column.
    Prototypes(TableMetric),
    /// For k-medoids, a metric on numeric rows.
    Metric {
        /// The metric.
        metric: Metric,
        /// A column of weight 2 counts as two equal columns.
        column_weights: Option<Vec<f64>>,
    },
    /// For k-medoids, Gower's distance.
    Gower(Gower),
    /// For k-medoids, distances that are supplied with the rows.
    Supplied,
}

/// The row weights that are used to update the centers.
pub struct EffectiveWeights<'a> {
    /// The caller's weights, with 0 for rows that are equidistant from all centers.
    pub weights: Weights<'a>,
    /// The k-means cost of the rows whose weight was set to 0. It does not depend on the centers.
    pub fixed_cost: f64,
}

impl Objective {
    /// Whether the centers are rows of the input.
    pub fn has_medoids(&self) -> bool {
        !matches!(self, Self::Means { .. } | Self::Prototypes(_))
    }

    /// Whether the centers contain means, so that convergence is tested with a tolerance.
    pub(crate) fn has_means(&self) -> bool {
        match self {
            Self::Prototypes(table_metric) => {
                !table_metric.select_columns(ColumnMetric::is_used).numeric.is_empty()
            }
            _ => !self.has_medoids(),
        }
    }

    /// Whether the distances are squared norms, up to a constant factor.
    pub fn is_squared(&self) -> bool {
        match self {
            Self::Prototypes(_) => true,
            Self::Gower(gower) => gower.select_columns().numeric.is_empty(),
            _ => self.metric().is_some_and(Metric::is_squared),
        }
    }

    /// The table metric, if the rows are a table.
    pub fn table_metric(&self) -> Option<&TableMetric> {
        match self {
            Self::Prototypes(table_metric) => Some(table_metric),
            Self::Gower(gower) => Some(&gower.table_metric),
            _ => None,
        }
    }

    /// Returns the objective for distances between two rows, neither of which is a medoid.
    ///
    /// Scales are unchanged. Categorical columns take their categories from `column_statistics`, so
    /// that categories unseen in the fit remain distinct.
    pub fn to_pairwise(&self, column_statistics: Vec<ColumnStatistics>) -> Self {
        let Some(mut table_metric) = self.table_metric().cloned() else { return self.clone() };
        let pairs = table_metric
            .features
            .iter_mut()
            .zip(column_statistics)
            .filter(|(feature, _)| feature.is_categorical());
        pairs.for_each(|(feature, statistics)| feature.statistics = statistics);
        if self.has_medoids() {
            Self::Gower(Gower::new(table_metric))
        } else {
            Self::Prototypes(table_metric)
        }
    }

    /// Returns this objective with the column weights of `other`, where both weights are positive.
    pub(crate) fn with_weights_from(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Prototypes(table_metric), Self::Prototypes(other)) => {
                Self::Prototypes(table_metric.with_weights(&other.weights()))
            }
            _ => self.clone(),
        }
    }

    /// Returns this objective without robust transforms, so that its cluster statistics contain
    /// arithmetic means.
    pub(crate) fn without_transforms(&self) -> Self {
        let mut objective = self.clone();
        if let Self::Prototypes(table_metric) = &mut objective {
            table_metric.features.iter_mut().for_each(|feature| feature.transform = None);
        }
        objective
    }

    /// The metric, if the rows are numeric.
    pub(super) fn metric(&self) -> Option<Metric> {
        match self {
            Self::Means { geometry: Geometry::Euclidean, .. } => Some(Metric::Euclidean),
            Self::Means { geometry: Geometry::Cosine, .. } => Some(Metric::Cosine),
            Self::Metric { metric, .. } => Some(*metric),
            _ => None,
        }
    }

    /// Returns the indices of the table rows whose used values are all missing or unseen.
    pub(crate) fn find_all_missing_rows(
        &self,
        runtime: &Runtime,
        rows: &Rows,
    ) -> Result<Vec<usize>> {
        let (Some(table_metric), Rows::Table(columns)) = (self.table_metric(), rows) else {
            return Ok(Vec::new());
        };
        table_metric.build_table(runtime, columns)?.find_all_missing_rows(runtime)
    }

    /// Sets the weight to 0 for all-missing rows, and for all-zero rows under cosine.
    pub(crate) fn compute_effective_weights<'a>(
        &self,
        runtime: &Runtime,
        rows: &Rows,
        weights: &'a Weights,
    ) -> Result<EffectiveWeights<'a>> {
        let is_cosine = matches!(self, Self::Means { geometry: Geometry::Cosine, .. });
        let zero_weight_rows = if is_cosine {
            find_zero_rows(runtime, rows)?
        } else {
            self.find_all_missing_rows(runtime, rows)?
        };
        let fixed_cost = if is_cosine {
            zero_weight_rows.iter().map(|&row| weights.get(row)).sum()
        } else {
            0.0
        };
        Ok(EffectiveWeights { weights: weights.without_rows(&zero_weight_rows), fixed_cost })
    }

    /// Applies the invariants of fitted `centers`: no missing values, unit length under cosine, and
    /// rounding to `f32` if `is_float32`.
    pub(crate) fn normalize_centers(&self, simd: InstructionSet, centers: &mut DenseMatrix<f64>) {
        for center in centers.rows_mut() {
            match *self {
                Self::Prototypes(ref table_metric) => table_metric.fill_missing(center),
                Self::Means { geometry, is_float32 } => {
                    let needs_normalization = geometry == Geometry::Cosine
                        && (compute_squared_norm(simd, center) - 1.0).abs() > UNIT_TOLERANCE;
                    let geometry = if needs_normalization { geometry } else { Geometry::Euclidean };
                    CenterProjection { geometry, is_float32 }.project_center(simd, center);
                }
                _ => {}
            }
        }
    }

    /// Returns the rows of `buffer` in the representation that this objective reads.
    pub(crate) fn view_rows<'a>(&self, buffer: &'a RowBuffer) -> Result<Rows<'a>> {
        let is_float32 = matches!(self, Self::Means { is_float32: true, .. });
        match buffer {
            RowBuffer::Sparse(csr) => csr.to_matrix(is_float32).map(Rows::Sparse),
            RowBuffer::Dense(matrix) if self.table_metric().is_none() && !is_float32 => {
                Ok(Rows::Dense(Dense::from_matrix(matrix)))
            }
            RowBuffer::Dense(matrix) => {
                self.copy_with_layout(matrix, Layout { is_sparse: false, is_float32 })
            }
        }
    }

    /// Copies `matrix` into a layout that can be compared with `rows`.
    pub(crate) fn copy_matching_layout(
        &self,
        matrix: &DenseMatrix<f64>,
        rows: &Rows,
    ) -> Result<Rows<'static>> {
        let is_float32 = rows.is_float32()
            && matrix.values().iter().all(|&value| f64::from(value as f32) == value);
        self.copy_with_layout(matrix, Layout { is_float32, ..Layout::from_rows(rows) })
    }

    /// Copies `matrix` into the representation that this objective reads.
    fn copy_with_layout(&self, matrix: &DenseMatrix<f64>, layout: Layout) -> Result<Rows<'static>> {
        if let Some(table_metric) = self.table_metric() {
            table_metric.convert_to_columns(matrix).map(Rows::Table)
        } else if layout.is_sparse {
            Csr::from_dense(matrix).to_matrix(layout.is_float32).map(Rows::Sparse)
        } else {
            let values = Floats::from_f64_slice(matrix.values(), layout.is_float32);
            Dense::new(values, matrix.row_count(), matrix.column_count(), Order::RowMajor)
                .map(Rows::Dense)
        }
    }

    /// Computes the statistics of the clusters in `labels`, including columns of weight 0.
    pub(crate) fn compute_cluster_statistics(
        &self,
        runtime: &Runtime,
        rows: &Rows,
        weights: &Weights,
        labels: &[u32],
        cluster_count: usize,
    ) -> Result<ClusterStatistics> {
        fn accumulate_statistics(
            runtime: &Runtime,
            space: impl Space,
            labels: &[u32],
            cluster_count: usize,
        ) -> Result<ClusterStatistics> {
            Ok(space.compute_statistics(
                runtime,
                &ClusterAccumulator::from_labels(runtime, &space, labels, cluster_count)?,
            ))
        }
        let weights = weights.view();
        match (self, rows) {
            (&Self::Means { geometry, .. }, Rows::Dense(matrix)) => accumulate_statistics(
                runtime,
                DenseSpace::for_single_pass(runtime, matrix.view(), weights, geometry)?,
                labels,
                cluster_count,
            ),
            (&Self::Means { geometry, .. }, Rows::Sparse(matrix)) => accumulate_statistics(
                runtime,
                SparseSpace::new(matrix.view(), weights, geometry)?,
                labels,
                cluster_count,
            ),
            (Self::Prototypes(table_metric), Rows::Table(columns)) => {
                let indices = table_metric.select_columns(|feature| feature.location.is_some());
                let space = table_metric.build_space_from_table(
                    table_metric.build_table_from_columns(runtime, columns, &indices)?,
                    weights,
                );
                Ok(table_metric.expand_statistics(
                    accumulate_statistics(runtime, space, labels, cluster_count)?,
                    &indices,
                ))
            }
            _ => Err(make_row_kind_error()),
        }
    }

    /// Sets the zero-weight columns of `centers` to the cluster means or modes. They do not affect
    /// the cost, but still describe the cluster.
    pub(crate) fn fill_zero_weight_columns(
        &self,
        centers: &mut DenseMatrix<f64>,
        cluster_statistics: &ClusterStatistics,
    ) {
        let (locations, columns) =
            (cluster_statistics.compute_centers(centers), self.find_zero_weight_columns());
        for (cluster, center) in centers.rows_mut().enumerate() {
            columns.iter().for_each(|&column| center[column] = locations[cluster][column]);
        }
    }

    /// Returns the indices of the columns that have values but weight 0.
    pub(crate) fn find_zero_weight_columns(&self) -> Vec<usize> {
        let Self::Prototypes(table_metric) = self else { return Vec::new() };
        let indices = table_metric.select_columns(|feature: &ColumnMetric| {
            feature.location.is_some() && !feature.is_used()
        });
        [indices.numeric, indices.categorical].concat()
    }
}

impl TableMetric {
    /// Builds the space in which k-prototypes clusters `columns`.
    pub(crate) fn build_space<'a>(
        &self,
        runtime: &Runtime,
        columns: &'a crate::data::Columns,
        weights: Weights<'a>,
    ) -> Result<TableSpace<'a>> {
        Ok(self.build_space_from_table(self.build_table(runtime, columns)?, weights))
    }

    fn build_space_from_table<'a>(&self, table: Table<'a>, weights: Weights<'a>) -> TableSpace<'a> {
        TableSpace::new(table, weights, self.variance, self.prototype)
    }
}

/// The storage layout of a numeric matrix.
#[derive(Clone, Copy, PartialEq)]
pub struct Layout {
    pub is_sparse: bool,
    pub is_float32: bool,
}

impl Layout {
    pub fn from_rows(rows: &Rows) -> Self {
        Self { is_sparse: matches!(rows, Rows::Sparse(_)), is_float32: rows.is_float32() }
    }
}

/// Returns the error for a [`Rows`] variant that the objective does not support.
pub fn make_row_kind_error() -> Error {
    Error::Invalid("The input type of X is not supported by the model's metric.".into())
}

fn find_zero_rows(runtime: &Runtime, rows: &Rows) -> Result<Vec<usize>> {
    let is_zero = |&row: &usize| match rows {
        Rows::Dense(matrix) => matrix.is_zero(row),
        Rows::Sparse(matrix) => matrix.is_zero(row),
        _ => false,
    };
    let parts = runtime.map(split_range(rows.row_count(), ROWS_PER_TASK), |part| {
        Ok(part.filter(is_zero).collect::<Vec<_>>())
    })?;
    Ok(parts.concat())
}
