//! k-means on a dense matrix.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::center_cache::DenseCenterCache;
use super::neighbors::NeighborGraph;
use super::pca_bound::{PcaBound, SAMPLE_SIZE};
use super::quantized::{QuantizedChunk, quantize_rows};
use super::rows::{DenseRows, ReadBuffers, compute_quantizer_block_size};
use super::yinyang::YinyangBounds;
use crate::centers::accumulator::LocalMove;
use crate::centers::fit::MAX_BYTES_PER_ROW;
use crate::centers::means::{CenterProjection, Geometry};
use crate::centers::space::hash_values;
use crate::centers::{
    CenterMut, Centers, ClusterAccumulator, ClusterStatistics, Move, SecondNearest, Space,
};
use crate::data::with_floats;
use crate::data::{Dense, DenseMatrix, Weights, check_max_difference};
use crate::error::{Result, require_memory};
use crate::kernels::quantize::{MAX_SQUARED_NORM, Quantizer};
use crate::kernels::rows::{RowMove, compute_assigned_distances, move_rows};
use crate::kernels::{InstructionSet, MAX_LANES, run_vectorized};
use crate::runtime::{Runtime, split_range};
use crate::sampling::Coreset;
use crate::strategy::assignment::Assignment;

/// Values per chunk, sized to stay in the L2 cache while it is compared with each group.
const VALUES_PER_CHUNK: usize = 1 << 19;
/// Limits on the rows per chunk: large enough to fill batches, small enough to balance the load.
const MIN_CHUNK_ROWS: usize = 64;
const MAX_CHUNK_ROWS: usize = 2048;
/// Input with fewer values uses the maximum chunk size. Other input is split by thread count.
const MIN_SPLIT_VALUES: usize = 1 << 14;
/// Work, in the units of `select_runtime`, that takes about as long as two thread wake-ups.
const MIN_PARALLEL_WORK: usize = 1 << 20;
/// From this column count on, a row's arithmetic dominates its per-row overhead.
pub(super) const MIN_WIDE_ROW_COLUMNS: usize = 256;
/// Quantized rows use half the memory of `f32` input. Above both of these limits, quantization is
/// deferred until the final iterations, after the samples are freed.
const MAX_EAGER_COLUMNS: usize = 64;
const MIN_DEFERRED_VALUES: usize = 32 << 20;

/// From this many values on, input with a narrow dtype does not cache its quantized rows.
const MIN_LOW_MEMORY_VALUES: usize = 4 << 20;
/// Memory of a search per center value, over all its copies of centers and sums.
const SEARCH_BYTES_PER_VALUE: usize = 80;

/// The state that either assignment method keeps between passes.
#[derive(Default)]
pub struct DenseBounds {
    yinyang: Option<YinyangBounds>,
    neighbor_graph: Option<NeighborGraph>,
}

/// Dense rows under squared Euclidean or cosine distance.
#[derive(Clone)]
pub struct DenseSpace<'a> {
    pub(super) rows: DenseRows<'a>,
    weights: Weights<'a>,
    pub(super) projection: CenterProjection,
    pub(super) quantizer: Cow<'a, Quantizer>,
    pub(super) chunk_size: usize,
    /// One for each chunk. Empty if every pass quantizes the rows again.
    pub(super) cached_chunks: Arc<[OnceLock<QuantizedChunk>]>,
    /// Whether full passes bypass `cached_chunks`, which only seeding then fills.
    pub(super) is_low_memory: bool,
    /// If set, a row is compared only with this many centers nearest to its own.
    neighbor_count: Option<usize>,
    /// Fitted on first use, and shared with samples of this space.
    pca: Arc<OnceLock<PcaBound>>,
    /// The centers passed to `with_fixed_centers`, and their cache.
    fixed_centers: Option<(&'a DenseMatrix<f64>, &'a DenseCenterCache)>,
}

impl<'a> DenseSpace<'a> {
    /// Creates a space for one pass, such as a prediction. It caches no per-row data.
    pub fn for_single_pass(
        runtime: &Runtime,
        matrix: Dense<'a>,
        weights: Weights<'a>,
        geometry: Geometry,
    ) -> Result<Self> {
        Ok(Self::create_with_scale(runtime, matrix, weights, geometry)?.0)
    }

    /// Creates a space for one pass over unweighted rows with fixed `centers`.
    ///
    /// Data that depends only on `centers` is stored in `cache`, which must never be used with
    /// other centers. A pass uses `cache` only if it receives the same matrix by address.
    pub fn with_fixed_centers(
        runtime: &Runtime,
        matrix: Dense<'a>,
        geometry: Geometry,
        centers: &'a DenseMatrix<f64>,
        cache: &'a DenseCenterCache,
    ) -> Result<Self> {
        let quantizer = cache.quantizer.get_or_try_init((), || {
            let center_rows = DenseRows::new(Dense::from_matrix(centers), Geometry::Euclidean);
            let (fitted_quantizer, _) =
                center_rows.fit_quantizer(runtime, &Weights::uniform(centers.row_count()))?;
            // The block size must be independent of the number of centers.
            Ok(Quantizer::new(
                fitted_quantizer.origin(),
                fitted_quantizer.scale_factor,
                compute_quantizer_block_size(centers.column_count()),
            ))
        })?;
        let projection = CenterProjection { geometry, is_float32: matrix.is_float32() };
        let weights = Weights::uniform(matrix.row_count());
        let space = Self::from_parts(
            runtime,
            Cow::Borrowed(quantizer),
            DenseRows::new(matrix, geometry),
            weights,
            projection,
        );
        Ok(Self { fixed_centers: Some((centers, cache)), ..space })
    }

    /// Returns the cache if `centers` is the matrix passed to `with_fixed_centers`.
    pub(super) fn get_center_cache(
        &self,
        centers: &DenseMatrix<f64>,
    ) -> Option<&'a DenseCenterCache> {
        self.fixed_centers
            .filter(|&(fixed_centers, _)| std::ptr::eq(fixed_centers, centers))
            .map(|(_, cache)| cache)
    }

    /// Returns a space without a row cache, and the scale of its rows.
    fn create_with_scale(
        runtime: &Runtime,
        matrix: Dense<'a>,
        weights: Weights<'a>,
        geometry: Geometry,
    ) -> Result<(Self, f64)> {
        let projection = CenterProjection { geometry, is_float32: matrix.is_float32() };
        let rows = DenseRows::new(matrix, geometry);
        let (quantizer, scale) = rows.fit_quantizer(runtime, &weights)?;
        Ok((Self::from_parts(runtime, Cow::Owned(quantizer), rows, weights, projection), scale))
    }

    /// Creates a space for many passes. It caches the quantized rows at two bytes per value, unless
    /// the matrix has a narrow dtype, in which case each pass requantizes them.
    pub fn new(
        runtime: &Runtime,
        matrix: Dense<'a>,
        weights: Weights<'a>,
        geometry: Geometry,
    ) -> Result<Self> {
        Self::with_memory_budget(0, runtime, matrix, weights, geometry)
    }

    /// Like [`Self::new`], but omits the row cache if a search for `cluster_count` clusters needs
    /// that memory.
    ///
    /// The budget is that a fit uses less memory than its input.
    pub(crate) fn with_memory_budget(
        cluster_count: usize,
        runtime: &Runtime,
        matrix: Dense<'a>,
        weights: Weights<'a>,
        geometry: Geometry,
    ) -> Result<Self> {
        let cached_bytes = if matrix.floats().is_some() { 2 * matrix.column_count() } else { 0 };
        require_memory(matrix.row_count() * (cached_bytes + MAX_BYTES_PER_ROW))?;
        let (space, scale) = Self::create_with_scale(runtime, matrix, weights, geometry)?;
        let row_count = space.rows.row_count();
        let column_count = space.rows.column_count();
        let is_deferred = space.projection.is_float32
            && column_count > MAX_EAGER_COLUMNS
            && row_count * column_count >= MIN_DEFERRED_VALUES;
        let budget_bytes = if space.projection.is_float32 { 2 } else { 6 };
        let exceeds_budget = cluster_count * SEARCH_BYTES_PER_VALUE > row_count * budget_bytes;
        let is_low_memory = space.rows.has_narrow_dtype()
            && row_count * column_count >= MIN_LOW_MEMORY_VALUES
            || exceeds_budget && row_count * column_count >= MIN_DEFERRED_VALUES;
        // Quantize first, so that NaN is reported as non-finite input and not as a scale error.
        let space = Self { is_low_memory, ..space }
            .with_row_cache(runtime, is_deferred || is_low_memory)?;
        check_max_difference(scale)?;
        Ok(space)
    }

    fn from_parts(
        runtime: &Runtime,
        quantizer: Cow<'a, Quantizer>,
        rows: DenseRows<'a>,
        weights: Weights<'a>,
        projection: CenterProjection,
    ) -> Self {
        let chunk_size = (VALUES_PER_CHUNK / rows.column_count())
            .min(rows.row_count() / runtime.target_task_count())
            .clamp(MIN_CHUNK_ROWS, MAX_CHUNK_ROWS);
        let chunk_size = if rows.row_count() * rows.column_count() < MIN_SPLIT_VALUES {
            MAX_CHUNK_ROWS
        } else {
            1 << chunk_size.ilog2()
        };
        Self {
            rows,
            weights,
            projection,
            quantizer,
            chunk_size,
            cached_chunks: Arc::default(),
            is_low_memory: false,
            neighbor_count: None,
            pca: Arc::default(),
            fixed_centers: None,
        }
    }

    /// Returns an unweighted single-pass space over `rows`.
    pub(super) fn select_subset(&self, runtime: &Runtime, rows: Vec<usize>) -> Self {
        let weights = Weights::uniform(rows.len());
        Self::from_parts(
            runtime,
            self.quantizer.clone(),
            self.rows.select_subset(rows),
            weights,
            self.projection,
        )
    }

    /// Enables the cache of quantized rows, and fills it now unless `is_deferred`.
    fn with_row_cache(mut self, runtime: &Runtime, is_deferred: bool) -> Result<Self> {
        self.cached_chunks = self.chunks().map(|_| OnceLock::new()).collect();
        if !is_deferred {
            self.get_cached_chunks(runtime)?;
        }
        Ok(self)
    }

    /// Returns `runtime`, single-threaded if a pass with `center_count` centers is too small.
    pub(super) fn select_runtime<'r>(
        &self,
        runtime: &Runtime<'r>,
        center_count: usize,
    ) -> Runtime<'r> {
        let row_work = (self.rows.column_count() + 16) * (4 + center_count / MAX_LANES);
        runtime.with_parallelism(self.rows.row_count() * row_work >= MIN_PARALLEL_WORK)
    }

    pub(super) fn chunks(&self) -> impl ExactSizeIterator<Item = Range<usize>> + use<> {
        split_range(self.rows.row_count(), self.chunk_size)
    }

    /// Fills `costs`, unless it is empty, for a chunk of `rows` that have `labels`.
    pub(super) fn fill_costs(
        &self,
        simd: InstructionSet,
        centers: &DenseMatrix<f64>,
        rows: Range<usize>,
        labels: &[u32],
        costs: &mut [f64],
    ) {
        if let Some(values) = self.rows.as_contiguous() {
            let pairs = rows.map(|row| self.rows.source_row(row)).zip(labels.iter().copied());
            return with_floats!(values, values => compute_assigned_distances(simd, values, centers, pairs, costs));
        }
        let block_size = self.rows.block_size();
        let mut buffer = Vec::new();
        for (offset, costs) in (0..).step_by(block_size).zip(costs.chunks_mut(block_size)) {
            let span = rows.start + offset..rows.start + offset + costs.len();
            let block = self.rows.read_range(simd, span, &mut buffer);
            compute_assigned_distances(
                simd,
                block,
                centers,
                labels[offset..].iter().copied().enumerate(),
                costs,
            );
            if self.projection.geometry == Geometry::Cosine {
                for (cost, row) in costs.iter_mut().zip(block.chunks_exact(centers.column_count()))
                {
                    *cost =
                        if is_zero(row) { 1.0 } else { self.projection.distance_to_cost(*cost) };
                }
            }
        }
    }

    fn compute_mean(
        &self,
        simd: InstructionSet,
        accumulator: &ClusterAccumulator,
        cluster: usize,
    ) -> Vec<f64> {
        let weight = accumulator.weights[cluster] * self.quantizer.scale_factor;
        let sums = &accumulator.sums[cluster];
        let mut mean = self.quantizer.origin().to_vec();
        run_vectorized(
            simd,
            #[inline(always)]
            || mean.iter_mut().zip(sums).for_each(|(mean, sum)| *mean += sum / weight),
        );
        mean
    }

    /// Converts `squared_distance` to key units.
    pub(super) fn distance_to_key(&self, squared_distance: f64) -> f32 {
        ((squared_distance * self.quantizer.scale_factor * self.quantizer.scale_factor) as f32)
            .min(MAX_SQUARED_NORM)
    }

    /// Returns the PCA bound, or `None` if it explains too little variance to be effective.
    pub(super) fn get_pca_bound(&self, runtime: &Runtime) -> Result<Option<&PcaBound>> {
        let simd = runtime.simd;
        let bound = self.pca.get_or_init(|| {
            let sample_row = |index: usize| index * self.rows.row_count() / SAMPLE_SIZE;
            let sample =
                self.rows.copy_rows(simd, &(0..SAMPLE_SIZE).map(sample_row).collect::<Vec<_>>());
            PcaBound::fit_directions(
                simd,
                &quantize_rows(simd, &self.quantizer, sample.values()),
                sample.column_count(),
            )
        });
        Ok(Assignment::is_pca_bound_tight(runtime, bound.explained_fraction)?.then_some(bound))
    }
}

pub(super) fn is_zero(row: &[f64]) -> bool {
    row.iter().all(|&value| value == 0.0)
}

impl Space for DenseSpace<'_> {
    type Bounds = DenseBounds;

    fn weights(&self) -> &Weights<'_> {
        &self.weights
    }

    fn select_sample(&self, runtime: &Runtime, sample: Coreset) -> Result<Self> {
        let rows = self.rows.select_sample(runtime, sample.rows)?;
        let space = Self::from_parts(
            runtime,
            self.quantizer.clone(),
            rows,
            Weights::from_vec(sample.weights),
            self.projection,
        );
        Self { pca: self.pca.clone(), ..space }.with_row_cache(runtime, false)
    }

    fn with_neighbor_count(&self, neighbor_count: usize) -> Option<Self> {
        Some(Self { neighbor_count: Some(neighbor_count), ..self.clone() })
    }

    fn hash_row(&self, runtime: &Runtime, row: usize) -> u64 {
        hash_values(self.create_centers(runtime, &[row]).numbers.into_values().into_iter())
    }

    fn create_centers(&self, runtime: &Runtime, rows: &[usize]) -> Centers {
        let mut numbers = self.rows.copy_rows(runtime.simd, rows);
        numbers.rows_mut().for_each(|numbers| self.project_center(runtime, numbers));
        numbers.into()
    }

    fn project_center(&self, runtime: &Runtime, numbers: &mut [f64]) {
        self.projection.project_center(runtime.simd, numbers);
    }

    fn assign_labels(
        &self,
        runtime: &Runtime,
        Centers { numbers: centers, .. }: &Centers,
        labels: &mut [u32],
        bounds: Option<&mut DenseBounds>,
    ) -> Result<Vec<Vec<Move>>> {
        match (self.neighbor_count, bounds) {
            (Some(neighbor_count), Some(state)) => self.assign_among_neighbors(
                runtime,
                centers,
                labels,
                neighbor_count,
                &mut state.neighbor_graph,
            ),
            (_, state) => self.assign_rows(
                runtime,
                centers,
                labels,
                &mut [],
                state.map(|state| &mut state.yinyang),
            ),
        }
    }

    fn find_nearest_with_costs(
        &self,
        runtime: &Runtime,
        centers: &Centers,
    ) -> Result<(Vec<u32>, Vec<f64>)> {
        let mut labels = runtime.fill_vec(self.rows.row_count(), 0)?;
        let mut costs = runtime.fill_vec(self.rows.row_count(), 0.0)?;
        self.assign_rows(runtime, &centers.numbers, &mut labels, &mut costs, None)?;
        Ok((labels, costs))
    }

    fn compute_costs(
        &self,
        runtime: &Runtime,
        centers: &Centers,
        labels: &[u32],
    ) -> Result<Vec<f64>> {
        let mut costs = runtime.fill_vec(labels.len(), 0.0)?;
        self.select_runtime(runtime, 0).map(
            self.chunks().zip(costs.chunks_mut(self.chunk_size)),
            |(rows, costs)| {
                self.fill_costs(runtime.simd, &centers.numbers, rows.clone(), &labels[rows], costs);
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
        match self.neighbor_count {
            Some(neighbor_count) => {
                self.find_second_nearest_neighbor(runtime, &centers.numbers, labels, neighbor_count)
            }
            None => self.search_second_nearest(runtime, &centers.numbers, labels),
        }
    }

    fn create_accumulator(&self, cluster_count: usize) -> ClusterAccumulator {
        ClusterAccumulator::zeros(cluster_count, self.rows.column_count())
    }

    fn accumulate_moves(
        &self,
        runtime: &Runtime,
        moves: &[Move],
        labels: &[u32],
        accumulator: &mut ClusterAccumulator,
    ) -> Result<()> {
        let simd = runtime.simd;
        let origin = self.quantizer.origin();
        let row_move = |index: usize, &LocalMove { row, from, to }: &LocalMove| {
            let weight = self.weights.get(row as usize) * self.quantizer.scale_factor;
            RowMove { row_index: index, weight, from: from as usize, to: to as usize }
        };
        accumulator.accumulate_by_cluster(runtime, moves, labels, origin.len(), |moves, sums| {
            if let Some(values) = self.rows.as_contiguous() {
                let moves = moves
                    .iter()
                    .map(|moved| row_move(self.rows.source_row(moved.row as usize), moved));
                return with_floats!(values, values => move_rows(simd, values, origin, moves, sums));
            }
            let mut buffers = ReadBuffers::default();
            for moves in moves.chunks(self.rows.block_size()) {
                let rows = moves.iter().map(|moved| moved.row as usize);
                let block = self.rows.read_rows(simd, rows, &mut buffers);
                let moves = moves.iter().enumerate().map(|(index, moved)| row_move(index, moved));
                move_rows(simd, block, origin, moves, sums);
            }
        })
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
            self.compute_mean(runtime.simd, accumulator, cluster),
            center.numbers,
        )
    }

    fn compute_statistics(
        &self,
        runtime: &Runtime,
        accumulator: &ClusterAccumulator,
    ) -> ClusterStatistics {
        ClusterStatistics::from_means(accumulator, |cluster| {
            self.compute_mean(runtime.simd, accumulator, cluster)
        })
    }

    fn compute_variance(&self, runtime: &Runtime, accumulator: &ClusterAccumulator) -> Result<f64> {
        let squares =
            self.select_runtime(runtime, 0).map_with_scratch(self.chunks(), |buffers, rows| {
                let chunk = self.get_chunk(runtime.simd, &rows, true, buffers)?;
                // Chunk sizes depend on the thread count, so sum fixed-size segments for
                // determinism.
                let segments =
                    rows.step_by(MIN_CHUNK_ROWS).zip(chunk.rows.norms.chunks(MIN_CHUNK_ROWS));
                Ok(Vec::from_iter(segments.map(|(first_row, norms)| {
                    self.weights.compute_weighted_sum_from(first_row, norms)
                })))
            })?;
        Ok(crate::centers::means::compute_variance(accumulator, squares.iter().flatten().sum())
            / self.quantizer.scale_factor.powi(2))
    }
}
