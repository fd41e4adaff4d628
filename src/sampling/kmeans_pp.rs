//! Greedy k-means++ (Arthur and Vassilvitskii, 2007) under any cost.
//!
//! Each seed is the best of several candidates, sampled in proportion to their current cost.

use std::ops::Range;

use crate::data::Weights;
use crate::error::{Error, Result};
use crate::kernels::bounds::sum_weighted_minima;
use crate::kernels::{InstructionSet, MAX_LANES};
use crate::runtime::{Random, Runtime, split_range};

/// Target number of values per task, subject to [`MAX_CHUNK_ROWS`].
const VALUES_PER_CHUNK: usize = 1 << 15;
const MAX_CHUNK_ROWS: usize = 1024;
/// Every task starts at a multiple of this many rows.
pub const SEEDING_BLOCK_ROWS: usize = 256;
/// Rows per partial cost sum, so that a draw does not scan every row.
const ROWS_PER_SEGMENT: usize = 64;
/// A pass selects one additional seed per this many existing seeds, because each new seed then has
/// little effect on the distribution.
const SEEDS_PER_BATCH_INCREMENT: usize = 24;
/// The maximum number of seeds selected in one pass over the rows.
const MAX_SEEDS_PER_PASS: usize = 6;
/// Rows × columns below which a pass is faster on one thread.
const MIN_PARALLEL_WORK: usize = 1 << 17;

/// The cost of assigning rows to other rows as centers.
pub trait RowCosts: Sync {
    /// The approximate number of values per row.
    fn row_work(&self) -> usize;

    /// Writes one slice of `out` per seed, with the cost of each of `rows` at that seed. Costs are
    /// in any fixed unit, and 0 for an equal row. `rows` starts at a multiple of
    /// [`SEEDING_BLOCK_ROWS`], and the slice length is a multiple of [`MAX_LANES`].
    fn compute_row_costs(
        &self,
        runtime: &Runtime,
        seeds: &[usize],
        rows: Range<usize>,
        out: &mut [f32],
    ) -> Result<()>;
}

/// A range of rows, padded to a multiple of the SIMD width with zero-weight rows.
struct Chunk {
    rows: Range<usize>,
    weights: Vec<f32>,
    /// The cost at the nearest seed.
    min_costs: Vec<f32>,
    /// The costs at the current candidates.
    costs: Vec<f32>,
}

/// Returns the row indices of `seed_count` seeds. They repeat only if there are too few rows.
pub fn kmeans_pp(
    runtime: &Runtime,
    source: &impl RowCosts,
    weights: &Weights,
    seed_count: usize,
    random: &mut Random,
) -> Result<Vec<usize>> {
    let row_count = weights.row_count();
    let simd = runtime.simd;
    let cost_runtime = runtime.with_parallelism(row_count * source.row_work() >= MIN_PARALLEL_WORK);
    let sum_runtime = runtime.with_parallelism(row_count * 4 >= MIN_PARALLEL_WORK);
    let max_weight = weights.iter().fold(0.0, f64::max);
    let chunk_size = VALUES_PER_CHUNK / source.row_work().max(1);
    let chunk_size = chunk_size.clamp(SEEDING_BLOCK_ROWS, MAX_CHUNK_ROWS).next_power_of_two();
    let mut chunks: Vec<_> = split_range(row_count, chunk_size)
        .map(|rows| Chunk::new(rows, weights, max_weight))
        .collect();
    let mut masses = vec![0.0; row_count.div_ceil(ROWS_PER_SEGMENT)];
    let mut seeds = Vec::with_capacity(seed_count);
    while seeds.len() < seed_count {
        runtime.report_progress(seeds.len() as f64 / seed_count as f64);
        let trial_count = if seeds.is_empty() { 1 } else { 2 + (seed_count as f64).ln() as usize };
        let batch_size = (1 + seeds.len() / SEEDS_PER_BATCH_INCREMENT)
            .min(MAX_SEEDS_PER_PASS)
            .min(seed_count - seeds.len());
        let total = masses.iter().sum();
        let candidates = (0..batch_size * trial_count).map(|_| {
            draw_row(&chunks, chunk_size, &masses, total, random)
                .or_else(|| random.sample_weighted(weights.iter()))
        });
        let candidates: Vec<usize> = (candidates.collect::<Option<_>>())
            .ok_or_else(|| Error::Invalid("sample_weight is zero for every row.".into()))?;
        cost_runtime.map(&mut chunks, |chunk| {
            chunk.costs.resize(candidates.len() * chunk.weights.len(), 0.0);
            source.compute_row_costs(runtime, &candidates, chunk.rows.clone(), &mut chunk.costs)
        })?;
        for batch_index in 0..batch_size {
            let trials = batch_index * trial_count..(batch_index + 1) * trial_count;
            let parts = sum_runtime.map(&chunks, |chunk| {
                Ok(trials
                    .clone()
                    .map(|trial| chunk.compute_cost_with_seed(simd, trial))
                    .collect::<Vec<_>>())
            })?;
            let total =
                |trial: usize| parts.iter().map(|part| part[trial - trials.start]).sum::<f64>();
            let best = trials.clone().min_by(|&a, &b| total(a).total_cmp(&total(b))).unwrap_or(0);
            // An earlier seed of this pass may have reduced the candidate's cost to zero.
            let seed = candidates[best];
            if batch_index > 0 && chunks[seed / chunk_size].min_costs[seed % chunk_size] == 0.0 {
                continue;
            }
            seeds.push(seed);
            sum_runtime.map(
                chunks.iter_mut().zip(masses.chunks_mut(chunk_size / ROWS_PER_SEGMENT)),
                |(chunk, masses)| {
                    chunk.add_seed(simd, best, masses);
                    Ok(())
                },
            )?;
        }
    }
    Ok(seeds)
}

/// Samples a row in proportion to its weighted cost. Returns `None` if all costs are zero.
fn draw_row(
    chunks: &[Chunk],
    chunk_size: usize,
    masses: &[f64],
    total: f64,
    random: &mut Random,
) -> Option<usize> {
    let segment = random.sample_weighted_with_total(masses.iter().copied(), total)?;
    let first_row = segment * ROWS_PER_SEGMENT;
    let chunk = &chunks[first_row / chunk_size];
    let rows = chunk
        .min_costs
        .iter()
        .zip(&chunk.weights)
        .skip(first_row % chunk_size)
        .take(ROWS_PER_SEGMENT);
    let row_masses = rows.map(|(cost, weight)| f64::from(cost * weight));
    Some(first_row + random.sample_weighted_with_total(row_masses, masses[segment])?)
}

impl Chunk {
    fn new(rows: Range<usize>, weights: &Weights, max_weight: f64) -> Self {
        let mut scaled: Vec<f32> =
            rows.clone().map(|row| (weights.get(row) / max_weight) as f32).collect();
        scaled.resize(rows.len().next_multiple_of(MAX_LANES), 0.0);
        // The initial cost is finite, so that weight 0 cancels it, and its sum cannot overflow.
        let min_costs = vec![f32::MAX / (2 * MAX_CHUNK_ROWS) as f32; scaled.len()];
        Self { rows, weights: scaled, min_costs, costs: Vec::new() }
    }

    /// The chunk's cost if `trial` became a seed.
    fn compute_cost_with_seed(&self, simd: InstructionSet, trial: usize) -> f64 {
        let costs = &self.costs[trial * self.weights.len()..];
        let mut total = [0.0];
        sum_weighted_minima(
            simd,
            &self.min_costs,
            costs,
            &self.weights,
            MAX_CHUNK_ROWS,
            &mut total,
        );
        total[0]
    }

    /// Adds `trial` as a seed, and recomputes the segment sums in `masses`.
    fn add_seed(&mut self, simd: InstructionSet, trial: usize, masses: &mut [f64]) {
        let costs = &self.costs[trial * self.weights.len()..];
        sum_weighted_minima(simd, &self.min_costs, costs, &self.weights, ROWS_PER_SEGMENT, masses);
        for (min_cost, &cost) in self.min_costs.iter_mut().zip(costs) {
            *min_cost = if cost < *min_cost { cost } else { *min_cost };
        }
    }
}
