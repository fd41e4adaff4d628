//! Huang's cost: squared differences of scaled numbers, plus weighted mismatches.

use std::ops::Range;
use std::sync::OnceLock;

use super::accumulator::AccumulatorLayout;
use super::frequencies::{PrototypeKind, count_frequencies, encode_one_hot};
use super::tiling::Tiling;
use crate::centers::accumulator::MOVES_PER_CHECK;
use crate::centers::space::{hash_values, update_labels};
use crate::centers::{
    CenterMut, Centers, ClusterAccumulator, ClusterStatistics, ModeSwap, Move, SecondNearest, Space,
};
use crate::data::{DenseMatrix, MISSING, Table, Weights};
use crate::error::Result;
use crate::kernels::columns::{self, BatchCosts, NearestCenters, TILE_ROWS, Tile};
use crate::kernels::{InstructionSet, MAX_LANES};
use crate::runtime::{Runtime, split_range};
use crate::sampling::{Coreset, RowCosts};

/// Value-to-center comparisons per task.
const TASK_WORK: usize = 1 << 20;
/// The number of tasks that take about as long as two thread wake-ups.
const MAX_SERIAL_TASKS: usize = 3;
/// The maximum size of the tiles that are cached between passes.
const MAX_CACHED_BYTES: usize = 8 << 20;

/// The rows of a table. A missing value contributes to neither costs nor centers.
pub struct TableSpace<'a> {
    table: Table<'a>,
    weights: Weights<'a>,
    pub(super) tiling: Tiling,
    layout: AccumulatorLayout,
    /// Empty if tiles are loaded on demand.
    cached_tiles: Vec<OnceLock<Tile>>,
    variance: f64,
    /// Scales a typical cost to about 1, for the conversion to `f32`.
    cost_scale: f64,
}

/// Per-thread buffers, reused across tiles.
#[derive(Default)]
struct Scratch {
    batch: BatchCosts,
    nearest: NearestCenters<f64, u32>,
}

impl<'a> TableSpace<'a> {
    /// The space of `table`, whose scaled numeric columns have this mean `variance`.
    pub fn new(table: Table<'a>, weights: Weights<'a>, variance: f64, kind: PrototypeKind) -> Self {
        let max_mismatch_cost =
            table.categories().iter().fold(0.0, |maximum, column| column.weight.max(maximum));
        let reciprocal_or_one =
            |magnitude: f64| if magnitude.is_normal() { magnitude.recip() } else { 1.0 };
        Self {
            tiling: Tiling::new(&table, kind),
            layout: AccumulatorLayout::new(&table, reciprocal_or_one(variance.sqrt())),
            table,
            weights,
            cached_tiles: Vec::new(),
            variance,
            cost_scale: reciprocal_or_one(variance + max_mismatch_cost),
        }
    }

    /// The rows.
    pub fn table(&self) -> &Table<'a> {
        &self.table
    }

    /// Writes the cost of every row at every center to `out`, in row-major order.
    pub fn compute_distances(
        &self,
        runtime: &Runtime,
        centers: &Centers,
        out: &mut [f64],
    ) -> Result<()> {
        let prototypes = self.tiling.build_prototypes(&self.table, centers);
        let center_count = centers.count();
        self.for_each_tile(
            runtime,
            center_count,
            out.chunks_mut(TILE_ROWS * center_count),
            |tile, _, out, _: &mut (), scratch| {
                let layout = &self.tiling.layout;
                let write = &mut |center, costs: &[f64; TILE_ROWS]| {
                    out.chunks_exact_mut(center_count)
                        .zip(costs)
                        .for_each(|(row, &cost)| row[center] = cost);
                };
                columns::visit_costs(
                    runtime.simd,
                    tile,
                    layout,
                    &prototypes,
                    &mut scratch.batch,
                    write,
                );
            },
        )?;
        Ok(())
    }

    /// Enables the tile and bitmap caches for repeated passes, up to [`MAX_CACHED_BYTES`].
    pub fn with_tile_cache(self) -> Self {
        let fits_cache = self.table.row_count() * self.row_bytes() <= MAX_CACHED_BYTES;
        let tiles = (0..if fits_cache { self.table.row_count().div_ceil(TILE_ROWS) } else { 0 })
            .map(|_| OnceLock::new());
        let layout = if fits_cache { self.layout.with_bitmaps(&self.table) } else { self.layout };
        Self { cached_tiles: tiles.collect(), layout, ..self }
    }

    /// Creates a center of means and modes from each of `rows`. Missing values are imputed with the
    /// column's global center or mode.
    pub(super) fn create_mode_centers(&self, rows: &[usize]) -> Centers {
        let numbers = self.table.numbers();
        let categories = self.table.categories();
        Centers {
            numbers: DenseMatrix::from_fn(rows.len(), numbers.len(), |row, column| {
                let value = numbers[column].values.get(rows[row]);
                if value.is_nan() { numbers[column].center } else { value }
            }),
            codes: DenseMatrix::from_fn(rows.len(), categories.len(), |row, column| {
                let code = categories[column].codes.get(rows[row]);
                if code == MISSING { categories[column].mode } else { code }
            }),
        }
    }

    /// Converts centers of means and modes to this space's [`PrototypeKind`].
    pub(super) fn convert_centers(&self, centers: Centers) -> Centers {
        if !self.has_frequencies() {
            return centers;
        }
        let mut values = Vec::new();
        for center in 0..centers.count() {
            values.extend_from_slice(&centers.numbers[center]);
            for (column, &code) in self.table.categories().iter().zip(&centers.codes[center]) {
                values.extend(encode_one_hot(column, code));
            }
        }
        let value_count = self.table.numbers().len() + count_frequencies(&self.table);
        DenseMatrix::new(centers.count(), value_count, values).into()
    }

    fn has_frequencies(&self) -> bool {
        self.tiling.kind == PrototypeKind::Frequencies
    }

    /// The bytes per row in a tile, or in the sums of its category costs.
    fn row_bytes(&self) -> usize {
        let category_bytes = if self.has_frequencies() { 8 } else { 1 };
        8 * self.table.numbers().len() + category_bytes * self.table.categories().len()
    }

    /// Returns the tile that starts at `first_row`, from the cache or loaded into `buffer`.
    fn get_tile<'t>(
        &'t self,
        simd: InstructionSet,
        first_row: usize,
        buffer: &'t mut Tile,
    ) -> &'t Tile {
        let load = |tile: &mut Tile| {
            self.tiling.load_tile(
                simd,
                &self.table,
                first_row..self.table.row_count().min(first_row + TILE_ROWS),
                tile,
            )
        };
        let Some(cached) = self.cached_tiles.get(first_row / TILE_ROWS) else {
            load(buffer);
            return buffer;
        };
        cached.get_or_init(|| {
            load(buffer);
            std::mem::take(buffer)
        })
    }

    /// Calls `visit` with each tile, its first row, its element of `outputs`, and its task's
    /// result.
    fn for_each_tile<T: Send, R: Default + Send>(
        &self,
        runtime: &Runtime,
        center_count: usize,
        outputs: impl Iterator<Item = T>,
        visit: impl Fn(&Tile, usize, T, &mut R, &mut Scratch) + Sync,
    ) -> Result<Vec<R>> {
        let task_rows = TILE_ROWS
            * (TASK_WORK / (TILE_ROWS * (center_count + 2) * (self.row_bytes() + 8))).max(1);
        let runtime =
            runtime.with_parallelism(self.table.row_count() > MAX_SERIAL_TASKS * task_rows);
        let mut outputs = outputs;
        let tasks = split_range(self.table.row_count(), task_rows)
            .map(|rows| (rows, Vec::from_iter(outputs.by_ref().take(task_rows / TILE_ROWS))));
        runtime.map_with_scratch(tasks, |(buffer, scratch), (rows, outputs)| {
            let mut result = R::default();
            for (first_row, out) in rows.step_by(TILE_ROWS).zip(outputs) {
                visit(
                    self.get_tile(runtime.simd, first_row, buffer),
                    first_row,
                    out,
                    &mut result,
                    scratch,
                );
            }
            Ok(result)
        })
    }

    /// Like [`Self::for_each_tile`], but passes the nearest centers instead of the tile.
    fn for_each_nearest<T: Send, R: Default + Send, const SECOND: bool>(
        &self,
        runtime: &Runtime,
        centers: &Centers,
        outputs: impl Iterator<Item = T>,
        visit: impl Fn(&NearestCenters<f64, u32>, usize, T, &mut R) + Sync,
    ) -> Result<Vec<R>> {
        let prototypes = &self.tiling.build_prototypes(&self.table, centers);
        let layout = &self.tiling.layout;
        self.for_each_tile(
            runtime,
            centers.count(),
            outputs,
            |tile, first_row, out, result, scratch| {
                let Scratch { batch, nearest } = scratch;
                columns::find_nearest::<SECOND>(
                    runtime.simd,
                    tile,
                    layout,
                    prototypes,
                    batch,
                    nearest,
                );
                visit(nearest, first_row, out, result);
            },
        )
    }

    fn to_scaled_f32(&self, cost: f64) -> f32 {
        (cost * self.cost_scale) as f32
    }
}

impl RowCosts for TableSpace<'_> {
    fn row_work(&self) -> usize {
        self.table.numbers().len() + self.table.categories().len()
    }

    fn compute_row_costs(
        &self,
        runtime: &Runtime,
        seeds: &[usize],
        rows: Range<usize>,
        out: &mut [f32],
    ) -> Result<()> {
        let prototypes =
            self.tiling.build_prototypes(&self.table, &self.create_centers(runtime, seeds));
        let stride = rows.len().next_multiple_of(MAX_LANES);
        let mut buffer = Tile::default();
        let batch = &mut BatchCosts::default();
        for part in split_range(rows.len(), TILE_ROWS) {
            let tile = self.get_tile(runtime.simd, rows.start + part.start, &mut buffer);
            let write = &mut |seed: usize, costs: &[f64; TILE_ROWS]| {
                let out = out[seed * stride..][part.clone()].iter_mut();
                out.zip(costs).for_each(|(out, &cost)| *out = self.to_scaled_f32(cost));
            };
            columns::visit_costs(
                runtime.simd,
                tile,
                &self.tiling.layout,
                &prototypes,
                batch,
                write,
            );
        }
        Ok(())
    }
}

impl Space for TableSpace<'_> {
    /// Comparing every row with every center is faster than maintaining bounds.
    type Bounds = ();

    fn weights(&self) -> &Weights<'_> {
        &self.weights
    }

    fn has_numeric_centers(&self) -> bool {
        self.has_frequencies() || !self.table.numbers().is_empty()
    }

    fn min_sample_size(&self, cluster_count: usize) -> usize {
        if self.has_frequencies() {
            cluster_count * count_frequencies(&self.table) / self.row_work().max(1) / 8
        } else {
            0
        }
    }

    fn center_value_count(&self) -> usize {
        self.layout.sum_count.max(if self.has_frequencies() {
            count_frequencies(&self.table)
        } else {
            0
        })
    }

    fn select_sample(&self, runtime: &Runtime, sample: Coreset) -> Result<Self> {
        let table = self.table.select_rows(runtime, &sample.rows)?;
        let weights = Weights::from_vec(sample.weights);
        Ok(Self::new(table, weights, self.variance, self.tiling.kind).with_tile_cache())
    }

    fn hash_row(&self, _: &Runtime, row: usize) -> u64 {
        // Rows that are equal after imputation both have zero cost at the same center.
        let Centers { numbers, codes } = self.create_mode_centers(&[row]);
        hash_values(numbers[0].iter().copied().chain(codes[0].iter().map(|&code| f64::from(code))))
    }

    fn create_centers(&self, _: &Runtime, rows: &[usize]) -> Centers {
        self.convert_centers(self.create_mode_centers(rows))
    }

    fn assign_labels(
        &self,
        runtime: &Runtime,
        centers: &Centers,
        labels: &mut [u32],
        bounds: Option<&mut ()>,
    ) -> Result<Vec<Vec<Move>>> {
        let records_moves = bounds.is_some();
        self.for_each_nearest::<_, _, false>(
            runtime,
            centers,
            labels.chunks_mut(TILE_ROWS),
            |nearest, first_row, labels, moves| {
                let new_labels = &nearest.labels[0][..labels.len()];
                update_labels(
                    runtime.simd,
                    first_row,
                    new_labels,
                    labels,
                    records_moves.then_some(moves),
                );
            },
        )
    }

    fn compute_costs(
        &self,
        runtime: &Runtime,
        centers: &Centers,
        labels: &[u32],
    ) -> Result<Vec<f64>> {
        let mut costs = runtime.fill_vec(labels.len(), 0.0)?;
        self.for_each_nearest::<_, (), false>(
            runtime,
            centers,
            costs.chunks_mut(TILE_ROWS),
            |nearest, _, costs, ()| {
                costs.copy_from_slice(&nearest.costs[0][..costs.len()]);
            },
        )?;
        Ok(costs)
    }

    fn find_nearest_with_costs(
        &self,
        runtime: &Runtime,
        centers: &Centers,
    ) -> Result<(Vec<u32>, Vec<f64>)> {
        let mut labels = runtime.fill_vec(self.table.row_count(), 0)?;
        let mut costs = runtime.fill_vec(self.table.row_count(), 0.0)?;
        let outputs = labels.chunks_mut(TILE_ROWS).zip(costs.chunks_mut(TILE_ROWS));
        self.for_each_nearest::<_, (), false>(
            runtime,
            centers,
            outputs,
            |nearest, _, (labels, costs), ()| {
                labels.copy_from_slice(&nearest.labels[0][..labels.len()]);
                costs.copy_from_slice(&nearest.costs[0][..costs.len()]);
            },
        )?;
        Ok((labels, costs))
    }

    fn find_second_nearest(
        &self,
        runtime: &Runtime,
        centers: &Centers,
        labels: &[u32],
    ) -> Result<Vec<SecondNearest>> {
        let mut second_nearest = runtime.fill_vec(labels.len(), SecondNearest::default())?;
        self.for_each_nearest::<_, (), true>(
            runtime,
            centers,
            second_nearest.chunks_mut(TILE_ROWS),
            |nearest, first_row, second_nearest, ()| {
                for (row, (second, &label)) in
                    (0..TILE_ROWS).zip(second_nearest.iter_mut().zip(&labels[first_row..]))
                {
                    let entry = |rank: usize| {
                        (nearest.labels[rank][row], self.to_scaled_f32(nearest.costs[rank][row]))
                    };
                    *second = SecondNearest::from_two_nearest(label, entry(0), entry(1));
                }
            },
        )?;
        Ok(second_nearest)
    }

    fn create_accumulator(&self, cluster_count: usize) -> ClusterAccumulator {
        ClusterAccumulator::zeros(cluster_count, self.layout.sum_count)
    }

    fn accumulate_moves(
        &self,
        runtime: &Runtime,
        moves: &[Move],
        labels: &[u32],
        accumulator: &mut ClusterAccumulator,
    ) -> Result<()> {
        moves.chunks(MOVES_PER_CHECK).try_for_each(|moves| {
            self.layout.accumulate_moves(
                runtime.simd,
                &self.table,
                &self.weights,
                moves,
                labels,
                accumulator,
            );
            runtime.check_interrupt_after(32 * moves.len() * self.row_work())
        })
    }

    fn update_center(
        &self,
        _: &Runtime,
        accumulator: &ClusterAccumulator,
        cluster: usize,
        center: CenterMut,
    ) -> f64 {
        let (means, frequencies) = center.numbers.split_at_mut(self.table.numbers().len());
        let shift = self.layout.update_means(&self.table, accumulator, cluster, means);
        if self.has_frequencies() {
            shift + self.layout.update_frequencies(&self.table, accumulator, cluster, frequencies)
        } else if self.layout.update_modes(&self.table, accumulator, cluster, center.codes) {
            f64::INFINITY
        } else {
            shift
        }
    }

    fn find_mode_swaps(
        &self,
        centers: &Centers,
        all: &ClusterAccumulator,
        tied: (&ClusterAccumulator, &ClusterAccumulator),
    ) -> Vec<ModeSwap> {
        let best = |cluster| {
            self.layout.find_best_swap(
                &self.table,
                cluster,
                &centers.codes[cluster],
                all,
                tied.into(),
            )
        };
        (0..centers.count()).filter_map(best).collect()
    }

    fn compute_statistics(
        &self,
        _: &Runtime,
        accumulator: &ClusterAccumulator,
    ) -> ClusterStatistics {
        self.layout.compute_statistics(&self.table, accumulator)
    }

    fn compute_variance(&self, _: &Runtime, _: &ClusterAccumulator) -> Result<f64> {
        Ok(self.variance)
    }
}
