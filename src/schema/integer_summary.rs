//! The range and the distinct count of a column of integers.

use serde::{Deserialize, Serialize};

use super::distinct_values::{MAX_DISTINCT_VALUES, mix_bits};
use crate::data::{NumericValue, Values, with_values};

/// The size of the cache of recent hashes, which filters the repeats of a few values.
const CACHE_SIZE: usize = 1 << 10;
/// Values between two checks that all are integers.
const BLOCK_SIZE: usize = 1 << 10;

#[derive(Clone, Serialize, Deserialize)]
pub struct IntegerSummary {
    pub min: f64,
    pub max: f64,
    /// The number of values that are not missing.
    pub present_count: f64,
    /// The distinct hashes with at least `sampling_bits` leading zeros.
    hashes: Vec<u64>,
    sampling_bits: u32,
}

impl Default for IntegerSummary {
    fn default() -> Self {
        let (min, max) = (f64::INFINITY, f64::NEG_INFINITY);
        Self { min, max, present_count: 0.0, hashes: Vec::new(), sampling_bits: 0 }
    }
}

impl IntegerSummary {
    /// Returns the range of `values`, or `None` if any is not an integer. It counts no values.
    pub fn from_values(values: &Values) -> Option<Self> {
        let mut summary = Self::default();
        with_values!(values, values => for block in values.chunks(BLOCK_SIZE) {
            let (mut are_integers, mut present_count) = (true, 0_u32);
            for value in block.iter().map(|value| value.to_f64()) {
                // A cast is quicker than `trunc` without SSE4. Floats beyond 2^53 are integers.
                are_integers &= value as i64 as f64 == value || value.is_nan() || value.abs() > 1e16;
                present_count += u32::from(!value.is_nan());
                summary.min = if value < summary.min { value } else { summary.min };
                summary.max = if value > summary.max { value } else { summary.max };
            }
            summary.present_count += f64::from(present_count);
            are_integers.then_some(())?;
        });
        Some(summary)
    }

    /// Adds `values` to the distinct count.
    pub fn count_distinct(&mut self, values: &Values) {
        let mut cache = [0; CACHE_SIZE];
        with_values!(values, values => for value in values.iter().map(|value| value.to_f64()) {
            // Adding 0 maps −0 to 0. The constant keeps 0 from matching an empty cache slot.
            let hash = mix_bits((value + 0.0).to_bits() ^ 1);
            let slot = &mut cache[hash as usize % CACHE_SIZE];
            if hash <= u64::MAX >> self.sampling_bits && *slot != hash && !value.is_nan() {
                *slot = hash;
                self.hashes.push(hash);
                if self.hashes.len() > 4 * MAX_DISTINCT_VALUES {
                    self.compact();
                }
            }
        });
        self.compact();
    }

    pub fn merge(mut self, other: &Self) -> Self {
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
        self.present_count += other.present_count;
        self.sampling_bits = self.sampling_bits.max(other.sampling_bits);
        self.hashes.extend_from_slice(&other.hashes);
        self.compact();
        self
    }

    pub fn estimate_distinct_count(&self) -> f64 {
        self.hashes.len() as f64 * f64::from(self.sampling_bits).exp2()
    }

    fn compact(&mut self) {
        self.hashes.sort_unstable();
        self.hashes.dedup();
        if let Some(first_dropped) = self.hashes.get(MAX_DISTINCT_VALUES) {
            self.sampling_bits = self.sampling_bits.max(first_dropped.leading_zeros() + 1);
        }
        self.hashes.retain(|hash| hash.leading_zeros() >= self.sampling_bits);
    }
}
