//! The distinct values of a column and their counts, in bounded memory.
//!
//! Beyond [`MAX_DISTINCT_VALUES`], only values whose hash has enough leading zeros are retained
//! (Gibbons, 2001). That sample does not depend on the order of the rows or on how they were split.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

use crate::data::{MISSING, Weights};
use crate::error::Result;
use crate::parse::missing::{is_blank, is_missing_word_or_dash, is_placeholder};
use crate::parse::normalize::clean_text;
use crate::parse::numbers::is_number;
use crate::runtime::{Runtime, split_range};
use crate::table::{RawColumn, Value, ValueCount, ValueKind};

/// At this sample size, the estimate of the distinct count has an error of about 1%.
pub const MAX_DISTINCT_VALUES: usize = 1 << 14;
/// Each task fills a sample from empty, so tasks are long.
const ROWS_PER_TASK: usize = 1 << 19;

/// Mixes the bits of `key`, so that the leading bits are uniform (SplitMix64).
#[inline(always)]
pub fn mix_bits(mut key: u64) -> u64 {
    key = (key ^ key >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    key = (key ^ key >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    key ^ key >> 31
}

fn hash_value(value: &Value) -> u64 {
    mix_bits(FxBuildHasher.hash_one(value))
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct DistinctValues<'a> {
    /// A value is retained with probability 2^−`sampling_bits`.
    sampling_bits: u32,
    counts: FxHashMap<Value<'a>, ValueCount>,
    missing: Option<ValueCount>,
    /// The number of rows that are not missing, sampled or not.
    pub present_count: f64,
    /// The number of those rows whose text means missing.
    pub blank_count: f64,
    /// The number of those rows that are numbers, and of the others that are not placeholders.
    pub number_count: f64,
    pub non_number_count: f64,
}

impl<'a> DistinctValues<'a> {
    pub fn from_column(
        runtime: &Runtime,
        column: &'a RawColumn,
        weights: &Weights,
    ) -> Result<Self> {
        let mut all = Self::default();
        if !column.is_mostly_distinct() {
            for (code, count) in column.count_values(runtime, weights)? {
                let value = (code != MISSING).then(|| column.get_value(count.first_row_index));
                all.observe(value.unwrap_or_default(), count);
            }
            return Ok(all);
        }
        let parts = runtime.map(split_range(column.row_count(), ROWS_PER_TASK), |rows| {
            let mut part = Self::default();
            for index in rows {
                let count = ValueCount {
                    row_count: 1.0,
                    weight: weights.get(index),
                    first_row_index: index,
                };
                part.observe(column.get_value(index), count);
            }
            Ok(part)
        })?;
        parts.into_iter().for_each(|part| all.merge(part, 0));
        Ok(all)
    }

    pub fn into_owned(self) -> DistinctValues<'static> {
        DistinctValues {
            sampling_bits: self.sampling_bits,
            counts: self.counts.into_iter().map(|(value, it)| (value.into_owned(), it)).collect(),
            missing: self.missing,
            present_count: self.present_count,
            blank_count: self.blank_count,
            number_count: self.number_count,
            non_number_count: self.non_number_count,
        }
    }

    /// Adds `other`, whose rows follow `row_offset` earlier ones.
    pub fn merge(&mut self, other: Self, row_offset: usize) {
        self.present_count += other.present_count;
        self.blank_count += other.blank_count;
        self.number_count += other.number_count;
        self.non_number_count += other.non_number_count;
        self.subsample(other.sampling_bits);
        for (value, mut count) in
            other.counts.into_iter().chain(other.missing.map(|it| (Value::Missing, it)))
        {
            count.first_row_index += row_offset;
            self.insert(value, count);
        }
    }

    fn observe(&mut self, value: Value<'a>, count: ValueCount) {
        if !value.is_missing() {
            self.present_count += count.row_count;
        }
        match value.kind() {
            ValueKind::Missing => {}
            ValueKind::Number => self.number_count += count.row_count,
            ValueKind::Text => self.count_text(&clean_text(&value.to_text()), count.row_count),
            _ => self.non_number_count += count.row_count,
        }
        self.insert(value, count);
    }

    fn count_text(&mut self, text: &str, row_count: f64) {
        // Identifiers end in a digit more often than not, and no word for missing does.
        let may_be_missing = !text.ends_with(|last: char| last.is_ascii_digit());
        if may_be_missing && is_missing_word_or_dash(text) {
            self.blank_count += row_count;
        }
        if is_number(text) {
            self.number_count += row_count;
        } else if !(may_be_missing && (is_blank(text) || is_placeholder(text))) {
            self.non_number_count += row_count;
        }
    }

    fn insert(&mut self, value: Value<'a>, count: ValueCount) {
        if value.is_missing() {
            match &mut self.missing {
                Some(missing) => missing.merge(count),
                None => self.missing = Some(count),
            }
        } else if self.is_exact() || hash_value(&value).leading_zeros() >= self.sampling_bits {
            self.counts.entry(value).and_modify(|own| own.merge(count)).or_insert(count);
            while self.counts.len() > MAX_DISTINCT_VALUES && self.sampling_bits < u64::BITS {
                self.subsample(self.sampling_bits + 1);
            }
        }
    }

    fn subsample(&mut self, sampling_bits: u32) {
        if sampling_bits > self.sampling_bits {
            self.sampling_bits = sampling_bits;
            self.counts.retain(|value, _| hash_value(value).leading_zeros() >= sampling_bits);
        }
    }

    /// Whether every distinct value is retained.
    pub fn is_exact(&self) -> bool {
        self.sampling_bits == 0
    }

    pub fn has_missing(&self) -> bool {
        self.missing.is_some()
    }

    /// The number of distinct values other than missing, which is an estimate unless `is_exact`.
    pub fn estimate_count(&self) -> f64 {
        self.counts.len() as f64 * f64::from(self.sampling_bits).exp2()
    }

    /// The retained values other than missing, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&Value<'a>, &ValueCount)> + Clone {
        self.counts.iter()
    }

    /// Returns the retained values, missing included, in order of first appearance.
    pub fn to_sorted(&self) -> Vec<(Value<'_>, ValueCount)> {
        let present = self.counts.iter().map(|(value, &count)| (value.view(), count));
        let mut entries =
            Vec::from_iter(present.chain(self.missing.map(|it| (Value::Missing, it))));
        entries.sort_unstable_by_key(|(_, count)| count.to_sort_key());
        entries
    }

    /// Returns the `size` values of lowest hash, with their row counts.
    pub fn draw_sample(&self, size: usize) -> Vec<(&Value<'a>, f64)> {
        let mut entries =
            Vec::from_iter(self.iter().map(|(value, count)| (value, count.row_count)));
        if entries.len() > size {
            entries.select_nth_unstable_by_key(size, |(value, _)| hash_value(value));
            entries.truncate(size);
        }
        entries
    }
}
