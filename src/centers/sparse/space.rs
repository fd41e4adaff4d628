//! k-means on a sparse matrix. The centers are dense, but the rows are never made dense.

use std::ops::Range;
use std::sync::OnceLock;

use super::center_cache::SparseCenterCache;
use super::exact::ExactCenters;
use super::hamerly::{Float32Rows, HamerlyBounds};
use super::postings::{Postings, compute_squared_norm};
use crate::centers::accumulator::LocalMove;
use crate::centers::means::{CenterProjection, Geometry, compute_scale_factor};
use crate::centers::space::hash_values;
use crate::centers::{
    CenterMut, Centers, ClusterAccumulator, ClusterStatistics, Move, SecondNearest, Space,
};
use crate::data::{
    DenseMatrix, Sparse, SparseRow, Weights, check_max_difference, normalize_sparse,
};
use crate::error::Result;
use crate::kernels::MAX_LANES;
use crate::runtime::{Runtime, split_range};
use crate::sampling::{Coreset, RowCosts, SEEDING_BLOCK_ROWS};

/// Rows in one task.
pub(super) const CHUNK_ROWS: usize = 512;
/// Minimum stored entries in a sample per center value. With fewer, most columns are noise.
const ENTRIES_PER_CENTER_VALUE: usize = 4;

/// Sparse rows under squared Euclidean or cosine distance.
pub struct SparseSpace<'a> {
    pub(super) matrix: Sparse<'a>,
    row_indices: Option<Vec<usize>>,
    weights: Weights<'a>,
    pub(super) projection: CenterProjection,
    /// A power of two that scales the largest value to about 1, so that squares fit in `f32`.
    pub(super) scale_factor: f64,
    /// For seeding: one per block of [`SEEDING_BLOCK_ROWS`] rows, filled on first use.
    postings: Vec<OnceLock<Postings>>,
    /// One for each chunk of rows, filled on first use.
    pub(super) float32_chunks: Vec<OnceLock<Float32Rows>>,
    /// The centers passed to `with_fixed_centers`, and their cache.
    fixed_centers: Option<(&'a DenseMatrix<f64>, &'a SparseCenterCache)>,
}

impl<'a> SparseSpace<'a> {
    /// The space of `matrix`'s rows.
    pub fn new(matrix: Sparse<'a>, weights: Weights<'a>, geometry: Geometry) -> Result<Self> {
        let projection = CenterProjection { geometry, is_float32: matrix.values().is_float32() };
        let max_magnitude = match geometry {
            Geometry::Euclidean => matrix.max_magnitude(),
            Geometry::Cosine => 1.0,
        };
        check_max_difference(max_magnitude)?;
        Ok(Self {
            float32_chunks: create_lazy_chunks(matrix.row_count(), CHUNK_ROWS),
            postings: create_lazy_chunks(matrix.row_count(), SEEDING_BLOCK_ROWS),
            matrix,
            row_indices: None,
            weights,
            projection,
            scale_factor: compute_scale_factor(max_magnitude),
            fixed_centers: None,
        })
    }

    /// Creates a space for one pass over unweighted rows with fixed `centers`.
    ///
    /// Data that depends only on `centers` is stored in `cache`, which must never be used with
    /// other centers. A pass uses `cache` only if it receives the same matrix by address.
    pub fn with_fixed_centers(
        matrix: Sparse<'a>,
        geometry: Geometry,
        centers: &'a DenseMatrix<f64>,
        cache: &'a SparseCenterCache,
    ) -> Result<Self> {
        Ok(Self {
            float32_chunks: create_lazy_chunks(matrix.row_count(), CHUNK_ROWS),
            postings: create_lazy_chunks(matrix.row_count(), SEEDING_BLOCK_ROWS),
            weights: Weights::uniform(matrix.row_count()),
            projection: CenterProjection { geometry, is_float32: matrix.values().is_float32() },
            matrix,
            row_indices: None,
            scale_factor: cache.get_scale_factor(centers)?,
            fixed_centers: Some((centers, cache)),
        })
    }

    /// Returns the cache if `centers` is the matrix passed to `with_fixed_centers`.
    pub(super) fn get_center_cache(
        &self,
        centers: &DenseMatrix<f64>,
    ) -> Option<&'a SparseCenterCache> {
        self.fixed_centers
            .filter(|&(fixed_centers, _)| std::ptr::eq(fixed_centers, centers))
            .map(|(_, cache)| cache)
    }

    /// Whether one pass reads enough center values to amortize transposing the centers.
    pub(super) fn should_transpose(&self) -> bool {
        self.weights.row_count() * self.row_work() >= self.matrix.column_count()
    }

    pub(super) fn source_row(&self, row: usize) -> usize {
        self.row_indices.as_ref().map_or(row, |row_indices| row_indices[row])
    }

    pub(super) fn read_row(&self, row: usize, entries: &mut SparseRow) {
        self.matrix.read_row(self.source_row(row), entries);
        if self.projection.geometry == Geometry::Cosine {
            normalize_sparse(entries);
        }
    }

    /// Returns the postings of the block that starts at `first_row`.
    fn get_postings(&self, first_row: usize) -> &Postings {
        let row_count = SEEDING_BLOCK_ROWS.min(self.weights.row_count() - first_row);
        let build_postings =
            || Postings::new(row_count, |row, entries| self.read_row(first_row + row, entries));
        self.postings[first_row / SEEDING_BLOCK_ROWS].get_or_init(build_postings)
    }

    fn compute_mean(&self, accumulator: &ClusterAccumulator, cluster: usize) -> Vec<f64> {
        let weight = accumulator.weights[cluster] * self.scale_factor;
        accumulator.sums[cluster].iter().map(|sum| sum / weight).collect()
    }

    pub(super) fn compute_cost(
        &self,
        exact: &ExactCenters,
        entries: &SparseRow,
        center: usize,
    ) -> f64 {
        match self.projection.geometry {
            Geometry::Cosine if entries.is_empty() => 1.0,
            _ => self.projection.distance_to_cost(exact.compute_squared_distance(entries, center)),
        }
    }
}

/// Creates one uninitialized entry per `chunk_size` of `row_count` rows.
fn create_lazy_chunks<T>(row_count: usize, chunk_size: usize) -> Vec<OnceLock<T>> {
    split_range(row_count, chunk_size).map(|_| OnceLock::new()).collect()
}

impl RowCosts for SparseSpace<'_> {
    fn row_work(&self) -> usize {
        1 + self.matrix.values().value_count() / self.matrix.row_count().max(1)
    }

    fn compute_row_costs(
        &self,
        _: &Runtime,
        seeds: &[usize],
        rows: Range<usize>,
        out: &mut [f32],
    ) -> Result<()> {
        let mut entries = SparseRow::new();
        let mut dot_products = Vec::new();
        let stride = rows.len().next_multiple_of(MAX_LANES);
        for (&seed, out) in seeds.iter().zip(out.chunks_exact_mut(stride)) {
            self.read_row(seed, &mut entries);
            let seed_norm = compute_squared_norm(&entries);
            let parts =
                rows.clone().step_by(SEEDING_BLOCK_ROWS).zip(out.chunks_mut(SEEDING_BLOCK_ROWS));
            for (first_row, out) in parts {
                let postings = self.get_postings(first_row);
                postings.compute_dot_products(&entries, &mut dot_products);
                for ((out, dot), norm) in out.iter_mut().zip(&dot_products).zip(&postings.norms) {
                    *out = ((norm + seed_norm - 2.0 * dot).max(0.0)
                        * self.scale_factor
                        * self.scale_factor) as f32;
                }
            }
        }
        Ok(())
    }
}

impl Space for SparseSpace<'_> {
    type Bounds = HamerlyBounds;

    fn weights(&self) -> &Weights<'_> {
        &self.weights
    }

    fn select_sample(&self, _: &Runtime, Coreset { mut rows, weights }: Coreset) -> Result<Self> {
        if let Some(row_indices) = &self.row_indices {
            rows.iter_mut().for_each(|row| *row = row_indices[*row]);
        }
        let matrix = self.matrix.clone();
        let weights = Weights::from_vec(weights);
        Ok(Self {
            float32_chunks: create_lazy_chunks(rows.len(), CHUNK_ROWS),
            postings: create_lazy_chunks(rows.len(), SEEDING_BLOCK_ROWS),
            matrix,
            row_indices: Some(rows),
            weights,
            ..*self
        })
    }

    fn min_sample_size(&self, cluster_count: usize) -> usize {
        (ENTRIES_PER_CENTER_VALUE * cluster_count).saturating_mul(self.matrix.column_count())
            / self.row_work()
    }

    fn hash_row(&self, _: &Runtime, row: usize) -> u64 {
        let mut entries = SparseRow::new();
        self.read_row(row, &mut entries);
        hash_values(entries.into_iter().flat_map(|(column, value)| [column as f64, value]))
    }

    fn create_centers(&self, runtime: &Runtime, rows: &[usize]) -> Centers {
        let mut numbers = DenseMatrix::zeros(rows.len(), self.matrix.column_count());
        let mut entries = SparseRow::new();
        for (center, &row) in numbers.rows_mut().zip(rows) {
            self.read_row(row, &mut entries);
            entries.iter().for_each(|&(column, value)| center[column] = value);
            self.project_center(runtime, center);
        }
        numbers.into()
    }

    fn project_center(&self, runtime: &Runtime, numbers: &mut [f64]) {
        self.projection.project_center(runtime.simd, numbers);
    }

    fn assign_labels(
        &self,
        runtime: &Runtime,
        centers: &Centers,
        labels: &mut [u32],
        bounds: Option<&mut HamerlyBounds>,
    ) -> Result<Vec<Vec<Move>>> {
        self.assign_rows(runtime, &centers.numbers, labels, bounds)
    }

    fn compute_costs(
        &self,
        runtime: &Runtime,
        centers: &Centers,
        labels: &[u32],
    ) -> Result<Vec<f64>> {
        let local_cache = SparseCenterCache::default();
        let cache = self.get_center_cache(&centers.numbers).unwrap_or(&local_cache);
        let exact = cache.get_exact_centers(runtime, &centers.numbers)?;
        let mut costs = runtime.fill_vec(labels.len(), 0.0)?;
        runtime.map_with_scratch(
            split_range(labels.len(), CHUNK_ROWS).zip(costs.chunks_mut(CHUNK_ROWS)),
            |entries, (rows, costs)| {
                for (row, cost) in rows.zip(costs) {
                    self.read_row(row, entries);
                    *cost = self.compute_cost(&exact, entries, labels[row] as usize);
                }
                Ok(())
            },
        )?;
        Ok(costs)
    }

    fn find_second_nearest(
        &self,
        runtime: &Runtime,
        centers: &Centers,
        labels: &[u32],
    ) -> Result<Vec<SecondNearest>> {
        self.search_second_nearest(runtime, centers, labels)
    }

    fn create_accumulator(&self, cluster_count: usize) -> ClusterAccumulator {
        ClusterAccumulator::zeros(cluster_count, self.matrix.column_count())
    }

    fn accumulate_moves(
        &self,
        runtime: &Runtime,
        moves: &[Move],
        labels: &[u32],
        accumulator: &mut ClusterAccumulator,
    ) -> Result<()> {
        let column_count = self.matrix.column_count();
        // A scattered update takes several times as long as one value of a dense row.
        accumulator.accumulate_by_cluster(
            runtime,
            moves,
            labels,
            4 * self.row_work(),
            |moves, sums| {
                let mut entries = SparseRow::new();
                for &LocalMove { row, from, to } in moves {
                    self.read_row(row as usize, &mut entries);
                    let weight = self.weights.get(row as usize) * self.scale_factor;
                    for (cluster, weight) in [(to, weight), (from, -weight)] {
                        if let Some(sums) =
                            sums.chunks_exact_mut(column_count).nth(cluster as usize)
                        {
                            entries
                                .iter()
                                .for_each(|&(column, value)| sums[column] += weight * value);
                        }
                    }
                }
            },
        )
    }

    fn update_center(
        &self,
        runtime: &Runtime,
        accumulator: &ClusterAccumulator,
        cluster: usize,
        center: CenterMut,
    ) -> f64 {
        self.projection.update_center(
            runtime.simd,
            self.compute_mean(accumulator, cluster),
            center.numbers,
        )
    }

    fn compute_statistics(
        &self,
        _: &Runtime,
        accumulator: &ClusterAccumulator,
    ) -> ClusterStatistics {
        ClusterStatistics::from_means(accumulator, |cluster| {
            self.compute_mean(accumulator, cluster)
        })
    }

    fn compute_variance(&self, _: &Runtime, accumulator: &ClusterAccumulator) -> Result<f64> {
        let rows = split_range(self.weights.row_count(), CHUNK_ROWS)
            .flat_map(|rows| &self.get_float32_rows(rows).rows);
        let squares = rows
            .zip(self.weights.iter())
            .map(|(&(_, norm), weight)| f64::from(norm) * weight)
            .sum();
        Ok(crate::centers::means::compute_variance(accumulator, squares)
            / self.scale_factor.powi(2))
    }
}
