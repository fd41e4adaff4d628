//! Cost kernels of k-modes and k-prototypes.
//!
//! Each SIMD lane holds one row, so one instruction compares up to 64 category codes with a mode.

use std::array::{from_mut, from_ref};
use std::ops::Range;

use fearless_simd::{Level as InstructionSet, dispatch, prelude::*};

use super::frequencies::{CENTER_LANES, CategoryCosts};
use super::{Aligned, CACHE_LINE, load, store};
use crate::data::MISSING;

/// Number of rows per tile: four byte vectors in the widest instruction set.
pub const TILE_ROWS: usize = 256;
/// Maximum number of columns whose mismatch count fits in one byte.
pub const MAX_RUN_LENGTH: usize = u8::MAX as usize;
/// The number of labels that fit in one byte.
const BYTE_LABEL_COUNT: usize = 256;
/// Number of centers that share each load of a tile's numbers, which may exceed the L1 cache.
const CENTER_BLOCK_SIZE: usize = 4;

/// How a table's categorical columns are weighted.
#[derive(Clone, Default)]
pub struct CategoryLayout {
    /// Runs of byte columns that share a weight.
    pub runs: Vec<(Range<usize>, f64)>,
    /// The weight of each column that needs wider codes.
    pub word_weights: Vec<f64>,
}

/// [`TILE_ROWS`] rows of a table, in column-major order.
pub struct Tile {
    /// Scaled numbers. NaN is missing.
    pub numbers: Aligned<f64>,
    /// Whether any number is missing.
    pub has_missing: bool,
    /// Byte codes.
    pub bytes: Aligned<u8>,
    /// Wider codes.
    pub words: Vec<u32>,
    /// For each run of columns, the number of non-missing values in each row.
    pub present_counts: Vec<[u8; TILE_ROWS]>,
}

impl Default for Tile {
    fn default() -> Self {
        let numbers = Aligned::new(CACHE_LINE);
        let bytes = Aligned::new(CACHE_LINE);
        Self { numbers, has_missing: false, bytes, words: Vec::new(), present_counts: Vec::new() }
    }
}

/// A center, in the layout of a [`Tile`]. It has no missing values.
#[derive(Clone, Default)]
pub struct Prototype {
    /// Scaled numbers.
    pub numbers: Vec<f64>,
    /// Byte codes.
    pub bytes: Vec<u8>,
    /// Wider codes.
    pub words: Vec<u32>,
}

/// All centers, in the kernels' layout.
#[derive(Default)]
pub struct Prototypes {
    /// The means and modes of each center.
    pub prototypes: Vec<Prototype>,
    /// The cost of each category, if the centers hold frequencies instead of modes.
    pub category_costs: Option<CategoryCosts>,
}

/// The nearest and, optionally, second nearest center of each row in a tile.
#[repr(align(64))]
pub struct NearestCenters<Cost, Label> {
    /// The costs, nearest first.
    pub costs: [[Cost; TILE_ROWS]; 2],
    /// The center indices. A tie for first resolves to the lower index; one for second, to either.
    pub labels: [[Label; TILE_ROWS]; 2],
}

impl<Cost: Copy + Default, Label: Copy + Default> Default for NearestCenters<Cost, Label> {
    #[inline(always)]
    fn default() -> Self {
        Self {
            costs: [[Cost::default(); TILE_ROWS]; 2],
            labels: [[Label::default(); TILE_ROWS]; 2],
        }
    }
}

impl<Cost: Copy + PartialOrd, Label: Copy + Default> NearestCenters<Cost, Label> {
    #[inline(always)]
    fn clear<const SECOND: bool>(&mut self, max_cost: Cost) {
        for rank in 0..=usize::from(SECOND) {
            self.costs[rank].fill(max_cost);
            self.labels[rank].fill(Label::default());
        }
    }

    #[inline(always)]
    fn update<const SECOND: bool>(
        &mut self,
        costs: &[Cost; TILE_ROWS],
        label: impl Fn(usize) -> Label,
    ) {
        use std::hint::select_unpredictable as select;
        for row in 0..TILE_ROWS {
            let cost = costs[row];
            let best = self.costs[0][row];
            let best_label = self.labels[0][row];
            let is_best = cost < best;
            let label = label(row);
            if SECOND {
                let other_cost = select(is_best, best, cost);
                let other = select(is_best, best_label, label);
                let is_second = other_cost < self.costs[1][row];
                self.costs[1][row] = select(is_second, other_cost, self.costs[1][row]);
                self.labels[1][row] = select(is_second, other, self.labels[1][row]);
            }
            self.costs[0][row] = select(is_best, cost, best);
            self.labels[0][row] = select(is_best, label, best_label);
        }
    }
}

/// Computes `tile.present_counts` from the tile's byte codes.
pub fn count_present(simd: InstructionSet, tile: &mut Tile, layout: &CategoryLayout) {
    tile.present_counts.resize(layout.runs.len(), [0; TILE_ROWS]);
    dispatch!(simd, simd => {
        for ((run, _), present_counts) in layout.runs.iter().zip(&mut tile.present_counts) {
            let run_lengths = [run.len() as u8; TILE_ROWS];
            let missing = [MISSING as u8; MAX_RUN_LENGTH];
            let columns = &tile.bytes[run.start * TILE_ROWS..run.end * TILE_ROWS];
            subtract_matches(simd, columns, &missing, &run_lengths, present_counts);
        }
    });
}

/// Calls `visit` with each center's index and the costs of the rows of `tile` at that center.
pub fn visit_costs(
    simd: InstructionSet,
    tile: &Tile,
    layout: &CategoryLayout,
    centers: &Prototypes,
    batch: &mut BatchCosts,
    visit: &mut dyn FnMut(usize, &[f64; TILE_ROWS]),
) {
    for first in (0..centers.prototypes.len()).step_by(CENTER_LANES) {
        let costs = dispatch!(simd, simd => compute_batch_costs(simd, tile, layout, centers, first, &mut batch.0));
        (first..).zip(costs).for_each(|(center, costs)| visit(center, costs));
    }
}

/// Buffer for the costs of a tile's rows at [`CENTER_LANES`] centers.
#[repr(align(64))]
pub struct BatchCosts([[f64; TILE_ROWS]; CENTER_LANES]);

impl Default for BatchCosts {
    fn default() -> Self {
        Self([[0.0; TILE_ROWS]; CENTER_LANES])
    }
}

/// Fills `nearest` with the nearest of `centers` for each row of `tile`.
pub fn find_nearest<const SECOND: bool>(
    simd: InstructionSet,
    tile: &Tile,
    layout: &CategoryLayout,
    centers: &Prototypes,
    batch: &mut BatchCosts,
    nearest: &mut NearestCenters<f64, u32>,
) {
    dispatch!(simd, simd => {
        if let Some(weight) = get_byte_cost_weight(tile, layout) {
            let mut byte_nearest = NearestCenters::default();
            let mut counts = [0; TILE_ROWS];
            let present_counts = &tile.present_counts[0];
            for (batch, centers) in centers.prototypes.chunks(BYTE_LABEL_COUNT).enumerate() {
                byte_nearest.clear::<SECOND>(u8::MAX);
                for (label, center) in centers.iter().enumerate() {
                    subtract_matches(simd, &tile.bytes, &center.bytes, present_counts, &mut counts);
                    byte_nearest.update::<SECOND>(&counts, |_| label as u8);
                }
                for rank in 0..=usize::from(SECOND) {
                    let first = (batch * BYTE_LABEL_COUNT) as u32;
                    let label = |row: usize| first + u32::from(byte_nearest.labels[rank][row]);
                    let mut costs = [0.0; TILE_ROWS];
                    for row in 0..TILE_ROWS {
                        costs[row] = weight * f64::from(byte_nearest.costs[rank][row]);
                    }
                    if batch > 0 {
                        nearest.update::<SECOND>(&costs, label);
                        continue;
                    }
                    nearest.costs[rank] = costs;
                    for row in 0..TILE_ROWS {
                        nearest.labels[rank][row] = label(row);
                    }
                }
            }
        } else {
            nearest.clear::<SECOND>(f64::INFINITY);
            for first in (0..centers.prototypes.len()).step_by(CENTER_LANES) {
                let costs = compute_batch_costs(simd, tile, layout, centers, first, &mut batch.0);
                for (center, costs) in (first as u32..).zip(costs) {
                    nearest.update::<SECOND>(costs, |_| center);
                }
            }
        }
    });
}

/// The weight of a mismatch, if costs can be compared as bytes.
fn get_byte_cost_weight(tile: &Tile, layout: &CategoryLayout) -> Option<f64> {
    let only_bytes = tile.numbers.is_empty() && tile.words.is_empty();
    match layout.runs[..] {
        [(_, weight)] if only_bytes && weight > 0.0 => Some(weight),
        _ => None,
    }
}

/// Computes the costs at up to [`CENTER_LANES`] centers, starting at index `first`.
#[inline(always)]
fn compute_batch_costs<'a, S: Simd>(
    simd: S,
    tile: &Tile,
    layout: &CategoryLayout,
    centers: &Prototypes,
    first: usize,
    buffer: &'a mut [[f64; TILE_ROWS]; CENTER_LANES],
) -> &'a [[f64; TILE_ROWS]] {
    let batch = &centers.prototypes[first..centers.prototypes.len().min(first + CENTER_LANES)];
    let out = &mut buffer[..batch.len()];
    let (groups, rest) = batch.as_chunks::<CENTER_BLOCK_SIZE>();
    let (grouped_out, rest_out) = out.as_chunks_mut::<CENTER_BLOCK_SIZE>();
    for (group, out) in groups.iter().zip(grouped_out) {
        compute_block_costs(simd, tile, layout, group, out);
    }
    for (center, out) in rest.iter().zip(rest_out) {
        compute_block_costs(simd, tile, layout, from_ref(center), from_mut(out));
    }
    if let Some(category_costs) = &centers.category_costs {
        category_costs.add_costs(simd, tile, first, out);
    }
    out
}

#[inline(always)]
fn compute_block_costs<S: Simd, const CENTERS: usize>(
    simd: S,
    tile: &Tile,
    layout: &CategoryLayout,
    centers: &[Prototype; CENTERS],
    out: &mut [[f64; TILE_ROWS]; CENTERS],
) {
    match (tile.has_missing, CENTERS * super::MAX_LANES / S::f32s::LEN) {
        (true, ..=CENTER_BLOCK_SIZE) => {
            compute_squared_distances::<S, true, CENTERS, 4>(simd, &tile.numbers, centers, out)
        }
        (false, ..=CENTER_BLOCK_SIZE) => {
            compute_squared_distances::<S, false, CENTERS, 4>(simd, &tile.numbers, centers, out)
        }
        // Narrower instruction sets have half the registers.
        (true, _) => {
            compute_squared_distances::<S, true, CENTERS, 2>(simd, &tile.numbers, centers, out)
        }
        (false, _) => {
            compute_squared_distances::<S, false, CENTERS, 2>(simd, &tile.numbers, centers, out)
        }
    }
    for (center, out) in centers.iter().zip(out) {
        add_mismatches(simd, tile, layout, center, out);
    }
}

#[inline(always)]
fn add_mismatches<S: Simd>(
    simd: S,
    tile: &Tile,
    layout: &CategoryLayout,
    center: &Prototype,
    out: &mut [f64; TILE_ROWS],
) {
    let mut counts = [0; TILE_ROWS];
    for ((run, weight), present_counts) in layout.runs.iter().zip(&tile.present_counts) {
        let columns = &tile.bytes[run.start * TILE_ROWS..run.end * TILE_ROWS];
        subtract_matches(simd, columns, &center.bytes[run.start..], present_counts, &mut counts);
        for row in 0..TILE_ROWS {
            out[row] += weight * f64::from(counts[row]);
        }
    }
    let columns = tile.words.as_chunks::<TILE_ROWS>().0;
    for ((codes, &mode), &weight) in columns.iter().zip(&center.words).zip(&layout.word_weights) {
        for row in 0..TILE_ROWS {
            out[row] += if (codes[row] != mode) & (codes[row] != MISSING) { weight } else { 0.0 };
        }
    }
}

/// Sets `out` to `initial_counts` minus the number of `columns` in which a row equals `center`.
#[inline(always)]
fn subtract_matches<S: Simd>(
    simd: S,
    columns: &[u8],
    center: &[u8],
    initial_counts: &[u8; TILE_ROWS],
    out: &mut [u8; TILE_ROWS],
) {
    const VECTORS: usize = 4;
    let lane_count = S::u8s::LEN;
    for first in (0..TILE_ROWS).step_by(VECTORS * lane_count) {
        let mut counts = [S::u8s::splat(simd, 0); VECTORS];
        for vector in 0..VECTORS {
            counts[vector] = load(simd, &initial_counts[first + vector * lane_count..]);
        }
        for (codes, &mode) in columns.as_chunks::<TILE_ROWS>().0.iter().zip(center) {
            let codes = &codes[first..][..VECTORS * lane_count];
            let mode = S::u8s::splat(simd, mode);
            for vector in 0..VECTORS {
                let equal = load::<S, S::u8s>(simd, &codes[vector * lane_count..]).simd_eq(mode);
                counts[vector] = equal.select(counts[vector] - 1, counts[vector]);
            }
        }
        for vector in 0..VECTORS {
            store(counts[vector], &mut out[first + vector * lane_count..]);
        }
    }
}

/// Squared distances on the numeric columns. With `HAS_MISSING`, missing values are skipped.
#[inline(always)]
fn compute_squared_distances<
    S: Simd,
    const HAS_MISSING: bool,
    const CENTERS: usize,
    const VECTORS: usize,
>(
    simd: S,
    columns: &[f64],
    centers: &[Prototype; CENTERS],
    out: &mut [[f64; TILE_ROWS]; CENTERS],
) {
    let lane_count = S::f64s::LEN;
    let columns = columns.as_chunks::<TILE_ROWS>().0;
    let mut means: [&[f64]; CENTERS] = [&[]; CENTERS];
    for center in 0..CENTERS {
        means[center] = &centers[center].numbers[..columns.len()];
    }
    for first in (0..TILE_ROWS).step_by(VECTORS * lane_count) {
        let mut sums = [[S::f64s::splat(simd, 0.0); VECTORS]; CENTERS];
        for column in 0..columns.len() {
            let values = &columns[column][first..][..VECTORS * lane_count];
            for vector in 0..VECTORS {
                let values: S::f64s = load(simd, &values[vector * lane_count..]);
                for center in 0..CENTERS {
                    let difference = values - means[center][column];
                    let previous_sum = sums[center][vector];
                    let sum = difference.mul_add(difference, previous_sum);
                    sums[center][vector] =
                        if HAS_MISSING { values.is_nan().select(previous_sum, sum) } else { sum };
                }
            }
        }
        for center in 0..CENTERS {
            for vector in 0..VECTORS {
                store(sums[center][vector], &mut out[center][first + vector * lane_count..]);
            }
        }
    }
}
