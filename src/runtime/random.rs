//! Random streams that are the same on every platform.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

/// A seeded stream. Parallel tasks each take a [`Self::fork`] made beforehand.
#[derive(Clone)]
pub struct Random(Pcg64Mcg);

impl Random {
    /// The stream for `seed`.
    pub fn new(seed: u64) -> Self {
        Self(Pcg64Mcg::seed_from_u64(seed))
    }

    /// An independent stream.
    pub fn fork(&mut self) -> Self {
        Self::new(self.next_seed())
    }

    /// The seed of an independent stream.
    pub fn next_seed(&mut self) -> u64 {
        self.0.random()
    }

    /// `count` independent streams.
    pub fn fork_many(&mut self, count: usize) -> Vec<Self> {
        (0..count).map(|_| self.fork()).collect()
    }

    /// Skips the next `count` draws of [`Self::next_f64`], and returns a stream that yields them.
    pub fn reserve_draws(&mut self, count: usize) -> Self {
        let reserved = self.clone();
        self.0.advance(count as u128);
        reserved
    }

    /// Uniform in `[0, 1)`.
    pub fn next_f64(&mut self) -> f64 {
        self.0.random()
    }

    /// Uniform in `0..bound`.
    pub fn next_index(&mut self, bound: usize) -> usize {
        self.0.random_range(0..bound)
    }

    /// Puts `items` in random order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        rand::seq::SliceRandom::shuffle(items, &mut self.0);
    }

    /// Draws an index with probability proportional to `weights`; `None` if none is positive.
    pub fn sample_weighted(&mut self, weights: impl Iterator<Item = f64> + Clone) -> Option<usize> {
        let total = weights.clone().sum::<f64>();
        search_cumulative(weights, self.next_f64() * total)
    }

    /// Like [`Self::sample_weighted`], for weights whose `total` is known.
    pub fn sample_weighted_with_total(
        &mut self,
        weights: impl Iterator<Item = f64>,
        total: f64,
    ) -> Option<usize> {
        search_cumulative(weights, self.next_f64() * total)
    }
}

/// Returns the index where the cumulative sum exceeds `target`. If rounding prevents that, returns
/// the index of the last positive weight.
fn search_cumulative(weights: impl Iterator<Item = f64>, mut target: f64) -> Option<usize> {
    let mut result = None;
    for (index, weight) in weights.enumerate().filter(|&(_, weight)| weight > 0.0) {
        result = Some(index);
        target -= weight;
        if target < 0.0 {
            break;
        }
    }
    result
}
