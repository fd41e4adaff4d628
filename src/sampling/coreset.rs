//! Random subsets of the rows: coresets by sensitivity sampling, and simple weighted samples.

use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::data::{ROWS_PER_TASK, Weights};
use crate::error::Result;
use crate::runtime::{Random, Runtime, split_range};

/// Step size of the linear search for a sampled row.
const SEARCH_STEP_ROWS: usize = 16;
/// Rows sampled by one task.
const DRAWS_PER_TASK: usize = 4096;
/// Rows hashed between two cancellation checks.
const ROWS_PER_CHECK: usize = 256;

/// Rows in ascending order, weighted so that any cost on them estimates the cost on all rows.
#[derive(Clone, Default)]
pub struct Coreset {
    /// Row indices into the full input.
    pub rows: Vec<usize>,
    /// The weight of each of `rows`.
    pub weights: Vec<f64>,
}

/// A row's influence on the cost of any clustering, estimated from an approximate clustering.
///
/// A uniform sample would miss a small, distant group. Such a group either accounts for much of the
/// approximate cost or forms a low-weight cluster, and both increase its sensitivity.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sensitivity {
    /// The sensitivity of a zero-cost row in each cluster.
    base_sensitivities: Vec<f64>,
    /// The sensitivity added per unit of row cost.
    cost_coefficient: f64,
    /// The sum of weight × sensitivity over all rows.
    total: f64,
}

impl Sensitivity {
    /// Creates the estimate from the cluster weights `sizes` and total `cost` over all rows.
    pub fn new(sizes: &[f64], cost: f64) -> Self {
        let weight: f64 = sizes.iter().sum();
        let cluster_count = sizes.len() as f64;
        let normal_or_zero = |factor: f64| if factor.is_normal() { factor } else { 0.0 };
        let base_sensitivities: Vec<f64> = sizes
            .iter()
            .map(|size| 1.0 + normal_or_zero(0.5 * weight / (cluster_count * size)))
            .collect();
        let cost_coefficient = normal_or_zero(weight / cost);
        let base_total: f64 =
            base_sensitivities.iter().zip(sizes).map(|(base, size)| base * size).sum();
        Self { base_sensitivities, cost_coefficient, total: base_total + cost_coefficient * cost }
    }

    /// Returns the weight × sensitivity that one draw represents in a coreset of `sample_size`
    /// rows.
    pub fn compute_stride(&self, sample_size: usize) -> f64 {
        self.total / sample_size as f64
    }
}

/// The cumulative sum of weight × [`Sensitivity`] over rows, from which coresets are sampled.
pub struct ImportanceDistribution {
    cumulative_mass: Vec<f64>,
}

impl ImportanceDistribution {
    /// Creates the distribution over all rows. Each of `labels` must be below `cluster_count`.
    pub fn new(
        runtime: &Runtime,
        weights: &Weights,
        cluster_count: usize,
        labels: &[u32],
        costs: Vec<f64>,
    ) -> Result<Self> {
        let sizes = weights.sum_by_label(runtime, labels, cluster_count)?;
        let sensitivity = Sensitivity::new(&sizes, weights.compute_weighted_sum(runtime, &costs)?);
        Self::from_sensitivity(runtime, weights, &sensitivity, labels, costs)
    }

    /// Creates the distribution over a subset of the rows that `sensitivity` was estimated on.
    pub fn from_sensitivity(
        runtime: &Runtime,
        weights: &Weights,
        sensitivity: &Sensitivity,
        labels: &[u32],
        mut costs: Vec<f64>,
    ) -> Result<Self> {
        let Sensitivity { base_sensitivities, cost_coefficient, .. } = sensitivity;
        let tasks = (0..).step_by(ROWS_PER_TASK).zip(costs.chunks_mut(ROWS_PER_TASK));
        let sums = runtime.map(tasks, |(first_row, costs)| {
            Ok((first_row..).zip(costs).fold(0.0, |sum, (row, cost)| {
                let importance = (base_sensitivities[labels[row] as usize]
                    + *cost * cost_coefficient)
                    .min(f64::MAX);
                *cost = sum + weights.get(row) * importance;
                *cost
            }))
        })?;
        let starts = [0.0].into_iter().chain(compute_prefix_sums(sums));
        runtime.map(costs.chunks_mut(ROWS_PER_TASK).zip(starts).skip(1), |(ends, start)| {
            ends.iter_mut().for_each(|end| *end += start);
            Ok(())
        })?;
        Ok(Self { cumulative_mass: costs })
    }

    /// Creates a distribution proportional to `weights`.
    pub fn from_weights(weights: &Weights) -> Self {
        Self { cumulative_mass: compute_prefix_sums(weights.iter()).collect() }
    }

    /// Returns the mass of each of `sample_size` equal strata.
    fn compute_stride(&self, sample_size: usize) -> f64 {
        self.cumulative_mass.last().map_or(0.0, |total| total / sample_size as f64)
    }

    /// Draws one row from each of `strata`, which have mass `stride`.
    fn draw_rows(
        &self,
        weights: &Weights,
        stride: f64,
        strata: Range<usize>,
        random: &mut Random,
    ) -> Coreset {
        let mut coreset = Coreset::default();
        let mut row =
            self.cumulative_mass.partition_point(|&end| end <= stride * strata.start as f64);
        for stratum in strata {
            row = self.find_row(row, stride * (stratum as f64 + random.next_f64()));
            let Some(end) = self.cumulative_mass.get(row) else { break };
            let mass =
                end - row.checked_sub(1).map_or(0.0, |previous| self.cumulative_mass[previous]);
            coreset.push_row(row, stride / mass * weights.get(row));
        }
        coreset
    }

    /// Returns the first index from `row` whose cumulative sum exceeds `mass`, or the row count.
    fn find_row(&self, mut row: usize, mass: f64) -> usize {
        while self.cumulative_mass.get(row + SEARCH_STEP_ROWS).is_some_and(|&end| end <= mass) {
            row += SEARCH_STEP_ROWS;
        }
        row + self.cumulative_mass[row..]
            .iter()
            .take(SEARCH_STEP_ROWS)
            .filter(|&&end| end <= mass)
            .count()
    }
}

fn compute_prefix_sums(terms: impl IntoIterator<Item = f64>) -> impl Iterator<Item = f64> {
    terms.into_iter().scan(0.0, |sum, term| {
        *sum += term;
        Some(*sum)
    })
}

impl Coreset {
    /// Every row of positive weight.
    pub fn from_weights(weights: &Weights) -> Self {
        let rows: Vec<usize> = weights.positive_rows().collect();
        Self { weights: rows.iter().map(|&row| weights.get(row)).collect(), rows }
    }

    /// Samples up to `sample_size` rows in proportion to `weights`.
    pub fn sample_uniform(weights: &Weights, sample_size: usize, random: &mut Random) -> Self {
        let Some(weight) = weights.uniform_weight() else {
            let importance = ImportanceDistribution::from_weights(weights);
            return importance.draw_rows(
                weights,
                importance.compute_stride(sample_size),
                0..sample_size,
                random,
            );
        };
        let row_count = weights.row_count();
        let sample_size = sample_size.min(row_count);
        let mut end = 0;
        let rows = (1..=sample_size).map(|stratum| {
            let start = std::mem::replace(&mut end, stratum * row_count / sample_size);
            start + random.next_index(end - start)
        });
        Self {
            rows: rows.collect(),
            weights: vec![weight * row_count as f64 / sample_size as f64; sample_size],
        }
    }

    /// Samples up to `sample_size` rows, one from each equal-mass stratum of `importance`.
    pub fn sample_by_importance(
        runtime: &Runtime,
        weights: &Weights,
        importance: &ImportanceDistribution,
        sample_size: usize,
        random: &mut Random,
    ) -> Result<Self> {
        Self::sample_with_stride(
            runtime,
            weights,
            importance,
            importance.compute_stride(sample_size),
            random,
        )
    }

    /// Draws one row from each stratum of mass `stride`. A final partial stratum may yield none.
    ///
    /// Samples of several blocks with the same `stride` together form a coreset of all their rows.
    pub fn sample_with_stride(
        runtime: &Runtime,
        weights: &Weights,
        importance: &ImportanceDistribution,
        stride: f64,
        random: &mut Random,
    ) -> Result<Self> {
        let draw_count =
            importance.cumulative_mass.last().map_or(0, |total| (total / stride).ceil() as usize);
        let tasks = split_range(draw_count, DRAWS_PER_TASK)
            .map(|draws| (random.reserve_draws(draws.len()), draws));
        let parts = runtime.map(tasks, |(mut random, draws)| {
            Ok(importance.draw_rows(weights, stride, draws, &mut random))
        })?;
        Ok(Self::from_parts(parts))
    }

    /// Concatenates `parts`. A part's first row index must be at least the previous part's last.
    fn from_parts(parts: Vec<Self>) -> Self {
        let row_count = parts.iter().map(|part| part.rows.len()).sum();
        let mut merged =
            Self { rows: Vec::with_capacity(row_count), weights: Vec::with_capacity(row_count) };
        for part in parts.iter().filter(|part| !part.rows.is_empty()) {
            merged.push_row(part.rows[0], part.weights[0]);
            merged.rows.extend_from_slice(&part.rows[1..]);
            merged.weights.extend_from_slice(&part.weights[1..]);
        }
        merged
    }

    /// Appends `row`, or adds to its weight if it is the last row already.
    fn push_row(&mut self, row: usize, weight: f64) {
        match self.weights.last_mut().filter(|_| self.rows.last() == Some(&row)) {
            Some(last) => *last += weight,
            None => {
                self.rows.push(row);
                self.weights.push(weight);
            }
        }
    }
}

/// Samples `sample_size` rows by weight without replacement, or all rows of positive weight.
pub fn sample_rows(weights: &Weights, sample_size: usize, random: &mut Random) -> Vec<usize> {
    // Each row draws an exponential key with its weight as the rate. The smallest keys are
    // selected.
    let draw_key = |row| (-(-random.next_f64()).ln_1p() / weights.get(row), row);
    let mut keys: Vec<(f64, usize)> = weights.positive_rows().map(draw_key).collect();
    let compare_keys = |a: &(f64, usize), b: &(f64, usize)| a.0.total_cmp(&b.0);
    if sample_size < keys.len() {
        keys.select_nth_unstable_by(sample_size, compare_keys);
        keys.truncate(sample_size);
    }
    keys.sort_by(compare_keys);
    keys.into_iter().map(|(_, row)| row).collect()
}

/// Returns the first occurrence of each distinct row of positive weight, or `None` if there are
/// more than `max_row_count`.
pub fn find_distinct_rows(
    runtime: &Runtime,
    weights: &Weights,
    max_row_count: usize,
    hash_row: impl Fn(usize) -> u64,
) -> Result<Option<Vec<usize>>> {
    // Visit evenly spaced rows first, to exit early even if equal rows are adjacent.
    let row_count = weights.row_count();
    let strided_rows = (0..row_count)
        .step_by(1 + row_count / (4 * max_row_count + 4))
        .filter(|&row| weights.get(row) > 0.0);
    let mut first_row_by_hash = FxHashMap::default();
    for (step, row) in strided_rows.chain(weights.positive_rows()).enumerate() {
        if (step + 1) % ROWS_PER_CHECK == 0 {
            runtime.check_interrupt()?;
        }
        let first = first_row_by_hash.entry(hash_row(row)).or_insert(row);
        *first = row.min(*first);
        if first_row_by_hash.len() > max_row_count {
            return Ok(None);
        }
    }
    let mut rows: Vec<usize> = first_row_by_hash.into_values().collect();
    rows.sort_unstable();
    Ok(Some(rows))
}
