//! Row weights.

use std::borrow::Cow;
use std::ops::Range;

use crate::error::{Result, require};
use crate::runtime::{Runtime, split_range};

/// Rows per task for loops of one or two operations per row: enough to amortize waking a thread.
pub const ROWS_PER_TASK: usize = 1 << 16;
const LANES: usize = 8;

/// A finite, non-negative weight for each row.
#[derive(Clone)]
pub struct Weights<'a> {
    row_count: usize,
    /// The weight of every row, if there are no `values`.
    uniform_weight: f64,
    values: Option<Cow<'a, [f64]>>,
}

impl<'a> Weights<'a> {
    /// Weight 1 for every row.
    pub fn uniform(row_count: usize) -> Self {
        Self { row_count, uniform_weight: 1.0, values: None }
    }

    /// Validates the caller's weights, if any, for `row_count` rows.
    pub fn new(row_count: usize, values: Option<&'a [f64]>) -> Result<Self> {
        if let Some(values) = values {
            require!(
                values.len() == row_count,
                "sample_weight must have one value for each row of X; got {} for {row_count} rows.",
                values.len()
            );
            for (row, weight) in values.iter().enumerate() {
                require!(
                    (0.0..=f64::MAX).contains(weight),
                    "sample_weight must be finite and not negative; got {weight} at index {row}."
                );
            }
        }
        Ok(Self { row_count, uniform_weight: 1.0, values: values.map(Cow::Borrowed) })
    }

    /// Wraps weights computed by this library, without validation.
    pub fn from_vec(values: Vec<f64>) -> Self {
        let row_count = values.len();
        let uniform_weight = values.first().copied().unwrap_or(1.0);
        Self {
            row_count,
            uniform_weight,
            values: values.iter().any(|&weight| weight != uniform_weight).then(|| values.into()),
        }
    }

    /// The same weights, borrowed.
    pub(crate) fn view(&self) -> Weights<'_> {
        Weights { values: self.values.as_deref().map(Cow::Borrowed), ..*self }
    }

    /// These weights, but 0 for the `excluded` rows.
    pub(crate) fn without_rows(&self, excluded: &[usize]) -> Weights<'_> {
        if excluded.is_empty() {
            return self.view();
        }
        let mut values: Vec<f64> = self.iter().collect();
        excluded.iter().for_each(|&row| values[row] = 0.0);
        Weights::from_vec(values)
    }

    /// The weight of every row, if they are known to be equal.
    pub fn uniform_weight(&self) -> Option<f64> {
        self.values.is_none().then_some(self.uniform_weight)
    }

    /// The number of rows.
    pub fn row_count(&self) -> usize {
        self.row_count
    }

    /// The weight of `row`.
    #[inline(always)]
    pub fn get(&self, row: usize) -> f64 {
        self.values.as_ref().map_or(self.uniform_weight, |values| values[row])
    }

    /// Every weight in turn.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = f64> + Clone {
        (0..self.row_count).map(|row| self.get(row))
    }

    /// The rows of positive weight.
    pub fn positive_rows(&self) -> impl Iterator<Item = usize> {
        (0..self.row_count).filter(|&row| self.get(row) > 0.0)
    }

    /// The number of rows of positive weight.
    pub fn count_positive_rows(&self) -> usize {
        if self.uniform_weight().is_some_and(|weight| weight > 0.0) {
            self.row_count
        } else {
            self.positive_rows().count()
        }
    }

    /// The sum of the weights.
    pub fn total(&self) -> f64 {
        self.values
            .as_ref()
            .map_or(self.uniform_weight * self.row_count as f64, |values| values.iter().sum())
    }

    /// The weighted sum of one value per row.
    pub fn compute_weighted_sum(&self, runtime: &Runtime, values: &[f64]) -> Result<f64> {
        let sum =
            |rows: Range<usize>| Ok(self.compute_weighted_sum_from(rows.start, &values[rows]));
        Ok(runtime.map(split_range(values.len(), ROWS_PER_TASK), sum)?.iter().sum())
    }

    /// The weighted sum of `values`, which belong to the rows starting at `first`.
    pub fn compute_weighted_sum_from<T: Copy + Into<f64>>(
        &self,
        first: usize,
        values: &[T],
    ) -> f64 {
        match &self.values {
            Some(weights) => {
                let weights = &weights[first..][..values.len()];
                sum_terms(values.len(), |row| weights[row] * values[row].into())
            }
            None => sum_terms(values.len(), |row| self.uniform_weight * values[row].into()),
        }
    }

    /// Sums the weights of the rows with each label in `0..label_count`.
    pub fn sum_by_label(
        &self,
        runtime: &Runtime,
        labels: &[u32],
        label_count: usize,
    ) -> Result<Vec<f64>> {
        let parts = runtime.map(
            split_range(labels.len(), ROWS_PER_TASK.max(LANES * label_count)),
            |rows| {
                // Two alternating accumulators shorten the dependency chain in a run of equal
                // labels.
                let mut sums = vec![[0.0; 2]; label_count];
                rows.for_each(|row| sums[labels[row] as usize][row % 2] += self.get(row));
                Ok(sums)
            },
        )?;
        Ok((0..label_count).map(|label| parts.iter().flat_map(|sums| sums[label]).sum()).collect())
    }
}

/// Independent accumulators are pipelined by the processor, and have less rounding error.
#[inline(always)]
fn sum_terms(count: usize, term: impl Fn(usize) -> f64) -> f64 {
    let mut sums = [0.0; LANES];
    let blocked_count = count - count % LANES;
    for first in (0..blocked_count).step_by(LANES) {
        (first..).zip(&mut sums).for_each(|(row, sum)| *sum += term(row));
    }
    sums.into_iter().chain((blocked_count..count).map(term)).sum()
}
