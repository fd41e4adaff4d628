//! A quantile sketch of one column in bounded memory.
//!
//! Values are in the same bucket if they differ only in their lowest bits. The number of dropped
//! bits is the minimum that satisfies `MAX_BUCKETS`. As in UDDSketch (Epicoco et al., 2020), the
//! result does not depend on row order or partitioning, so in-memory, Dask and streaming fits
//! agree. Only non-empty buckets are stored, so a narrow column far from 0, such as a date, keeps
//! its resolution.

use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::data::{Values, Weights};
use crate::error::Result;
use crate::runtime::{Runtime, split_range};

/// A column with at most this many distinct values is represented exactly.
const MAX_BUCKETS: usize = 2048;
/// The bucket count of the histogram that is stored in a fitted model.
const DOWNSAMPLED_BUCKETS: f64 = 80.0;
/// Rows per task. Tasks are large because each starts with `dropped_bits == 0`, which is slow.
const TASK_ROWS: usize = 1 << 18;
/// The number of values that are added between two checks of the bucket count.
const BATCH_SIZE: usize = 512;

/// The weight of a column's values, by bucket.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Histogram {
    /// The number of low bits that are dropped from each value.
    pub dropped_bits: u32,
    /// Each bucket's edge that is nearest to 0, and its weight, in ascending order.
    pub buckets: Vec<[f64; 2]>,
}

impl Histogram {
    /// Builds the histogram of the non-missing values that have positive weight.
    pub(crate) fn from_values(
        runtime: &Runtime,
        values: &Values,
        weights: &Weights,
    ) -> Result<Self> {
        let parts = split_range(values.value_count(), TASK_ROWS);
        let parts =
            runtime.map(parts, |row_range| Ok(Self::from_row_range(values, weights, row_range)))?;
        Ok(parts.into_iter().reduce(|total, part| total.merge(&part)).unwrap_or_default())
    }

    fn from_row_range(values: &Values, weights: &Weights, row_range: Range<usize>) -> Self {
        let mut histogram = Self::default();
        let mut counts = FxHashMap::<u64, f64>::default();
        counts.reserve(row_range.len().min(2 * MAX_BUCKETS + BATCH_SIZE));
        let mut batch = [0.0; BATCH_SIZE];
        for start in row_range.clone().step_by(BATCH_SIZE) {
            let batch = &mut batch[..BATCH_SIZE.min(row_range.end - start)];
            values.read_values(start, batch);
            for (row, &value) in (start..).zip(&*batch) {
                let weight = weights.get(row);
                if weight > 0.0 && !value.is_nan() {
                    // Adding 0 turns −0 into 0.
                    let key = fold_key(histogram.compute_key(value + 0.0));
                    match counts.get_mut(&key) {
                        Some(count) => *count += weight,
                        None => _ = counts.insert(key, weight),
                    }
                }
            }
            if counts.len() > 2 * MAX_BUCKETS || start + BATCH_SIZE >= row_range.end {
                let buckets =
                    counts.drain().map(|(key, weight)| [f64::from_bits(fold_key(key)), weight]);
                histogram.buckets.extend(buckets);
                histogram.compact_buckets();
            }
        }
        histogram
    }

    /// Merges the histograms of two disjoint sets of rows.
    pub fn merge(mut self, other: &Self) -> Self {
        self.dropped_bits = self.dropped_bits.max(other.dropped_bits);
        self.buckets.extend_from_slice(&other.buckets);
        self.compact_buckets();
        self
    }

    /// Reduces the histogram to evenly spaced quantiles, which suffice to merge further rows.
    pub fn downsample(&self) -> Self {
        let step = self.buckets.iter().map(|[_, weight]| weight).sum::<f64>() / DOWNSAMPLED_BUCKETS;
        let mut buckets = Vec::new();
        let mut sum = 0.0;
        let mut emitted_steps = 0.0;
        for &[edge, weight] in &self.buckets {
            sum += weight;
            let new_steps = (sum / step).round() - emitted_steps;
            buckets.extend((new_steps > 0.0).then_some([edge, new_steps * step]));
            emitted_steps += new_steps;
        }
        let is_small = self.buckets.len() <= DOWNSAMPLED_BUCKETS as usize;
        if is_small { self.clone() } else { Self { buckets, ..*self } }
    }

    /// Returns the midpoint and the weight of each bucket, in ascending order. Zero maps to zero.
    pub(super) fn to_midpoints(&self) -> Vec<[f64; 2]> {
        let half = (1_u64 << self.dropped_bits) >> 1;
        let midpoint =
            |edge: f64| if edge == 0.0 { 0.0 } else { f64::from_bits(edge.to_bits() | half) };
        self.buckets.iter().map(|&[edge, weight]| [midpoint(edge), weight]).collect()
    }

    #[inline(always)]
    fn compute_key(&self, value: f64) -> u64 {
        value.to_bits() >> self.dropped_bits << self.dropped_bits
    }

    /// Sorts the buckets, drops bits until `MAX_BUCKETS` is satisfied, and merges equal buckets.
    fn compact_buckets(&mut self) {
        self.buckets.sort_by(|a, b| a[0].total_cmp(&b[0]));
        // Adjacent buckets merge when their highest differing bit is dropped.
        let mut merges_by_bit = [0; u64::BITS as usize + 1];
        for pair in self.buckets.windows(2) {
            let differing_bits = pair[0][0].to_bits() ^ pair[1][0].to_bits();
            merges_by_bit[(u64::BITS - differing_bits.leading_zeros()) as usize] += 1;
        }
        while merges_by_bit[self.dropped_bits as usize + 1..].iter().sum::<usize>() >= MAX_BUCKETS {
            self.dropped_bits += 1;
        }
        let mut buckets = std::mem::take(&mut self.buckets);
        buckets.iter_mut().for_each(|[edge, _]| *edge = f64::from_bits(self.compute_key(*edge)));
        buckets.dedup_by(|next, previous| {
            let is_same_bucket = next[0].to_bits() == previous[0].to_bits();
            previous[1] += if is_same_bucket { next[1] } else { 0.0 };
            is_same_bucket
        });
        self.buckets = buckets;
    }
}

/// XORs the high bits of `key` into its low bits, which are zero and would hash poorly. The
/// function is its own inverse.
#[inline(always)]
fn fold_key(key: u64) -> u64 {
    key ^ key >> 40
}
