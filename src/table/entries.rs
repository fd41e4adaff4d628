//! The values of a column, each listed once unless factorizing the column would not pay.

use serde::{Deserialize, Serialize};

use super::{Factorization, RawColumn, Value};
use crate::data::{MISSING, Weights};
use crate::error::Result;
use crate::runtime::{Runtime, split_range};

/// Values that one task parses.
const VALUES_PER_TASK: usize = 1 << 12;

/// All parsed entries, or the index of the first that is invalid.
type Parsed<T> = std::result::Result<Vec<T>, usize>;

/// The rows that have one value.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ValueCount {
    pub row_count: f64,
    pub weight: f64,
    /// The first row of positive weight, or else the first row.
    pub first_row_index: usize,
}

impl ValueCount {
    /// Adds the rows of `other`.
    pub fn merge(&mut self, other: Self) {
        self.first_row_index = self.to_sort_key().min(other.to_sort_key()).1;
        self.row_count += other.row_count;
        self.weight += other.weight;
    }

    /// Sorts by first appearance among the rows of positive weight. Other values come last.
    pub fn to_sort_key(self) -> (bool, usize) {
        (self.weight == 0.0, self.first_row_index)
    }
}

/// The distinct values of a column, or all of its rows.
pub struct Entries<'a, 'data> {
    column: &'a RawColumn<'data>,
    factorization: Option<&'a Factorization>,
}

impl<'a, 'data> Entries<'a, 'data> {
    pub fn new(runtime: &Runtime, column: &'a RawColumn<'data>) -> Result<Self> {
        let factorize = || column.get_factorization(runtime);
        Ok(Self {
            column,
            factorization: (!column.is_mostly_distinct()).then(factorize).transpose()?,
        })
    }

    pub fn get_value(&self, index: usize) -> Value<'a> {
        self.column.get_value(self.factorization.map_or(index, |it| it.first_rows[index]))
    }

    /// Applies `parse` to every entry, or returns the index of the first for which it fails.
    ///
    /// Neighboring entries share a `State`.
    pub fn parse_all<State: Default, T: Send>(
        &self,
        runtime: &Runtime,
        parse: impl Fn(&mut State, &Value) -> Option<T> + Sync,
    ) -> Result<Parsed<T>> {
        let count = self.factorization.map_or(self.column.row_count(), |it| it.first_rows.len());
        let parts = runtime.map(split_range(count, VALUES_PER_TASK), |indices| {
            let mut state = State::default();
            let parse_entry = |index| parse(&mut state, &self.get_value(index)).ok_or(index);
            Ok(indices.map(parse_entry).collect::<Parsed<T>>())
        })?;
        let mut parsed = Vec::with_capacity(count);
        Ok(parts.into_iter().try_for_each(|part| part.map(|it| parsed.extend(it))).map(|()| parsed))
    }

    /// Converts a number for each entry into one for each row, with NaN for a missing value.
    pub fn expand(&self, runtime: &Runtime, mut numbers: Vec<f64>) -> Result<Vec<f64>> {
        let Some(Factorization { codes, .. }) = self.factorization else { return Ok(numbers) };
        numbers.insert(0, f64::NAN);
        runtime.build_vec(self.column.row_count(), |index| numbers[codes.get(index) as usize])
    }
}

impl RawColumn<'_> {
    /// Returns the code and the count of each distinct value, missing included, in sorted order.
    pub(crate) fn count_values(
        &self,
        runtime: &Runtime,
        weights: &Weights,
    ) -> Result<Vec<(u32, ValueCount)>> {
        let Factorization { codes, first_rows } = self.get_factorization(runtime)?;
        let row_counts = self.get_row_counts(runtime)?;
        let sums = match weights.uniform_weight() {
            Some(weight) => row_counts.iter().map(|count| count * weight).collect(),
            None => self.sum_weights(runtime, weights)?,
        };
        let is_missing = |&row_index: &usize| codes.get(row_index) == MISSING;
        let first_missing = (row_counts[0] > 0.0).then(|| (0..self.row_count()).find(is_missing));
        let mut first_rows = [&[first_missing.flatten().unwrap_or(0)], &first_rows[..]].concat();
        if first_rows.iter().any(|&row_index| weights.get(row_index) == 0.0) {
            for row_index in (0..self.row_count()).rev().filter(|&index| weights.get(index) > 0.0) {
                first_rows[codes.get(row_index) as usize] = row_index;
            }
        }
        let to_count = |code: usize| {
            let (row_count, weight) = (row_counts[code], sums[code]);
            (code as u32, ValueCount { row_count, weight, first_row_index: first_rows[code] })
        };
        let mut counts = Vec::from_iter(
            (0..sums.len()).map(to_count).filter(|(_, count)| count.row_count > 0.0),
        );
        counts.sort_unstable_by_key(|(_, count)| count.to_sort_key());
        Ok(counts)
    }
}
