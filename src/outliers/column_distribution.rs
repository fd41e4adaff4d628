//! The outlier score of a value under the marginal distribution of its column.

use super::robust_z_score::{RobustZScore, TAIL_FRACTION, sort_non_nan};

/// The minimum number of values from which a column's distribution is estimated.
pub const MIN_VALUE_COUNT: usize = 20;
/// The score that is added for a missing-value sentinel, such as −1 in a column of ages.
const SENTINEL_SCORE: f64 = 12.0;
/// A column has at most `MAX_SENTINEL_COUNT` distinct sentinels, all at least `MIN_SENTINEL`.
const MAX_SENTINEL_COUNT: usize = 3;
const MIN_SENTINEL: f64 = -9999.0;
/// A rare category scores `RARE_CATEGORY_BASE_SCORE + RARITY_SCORE_SLOPE * rarity`, where `rarity`
/// is the log of the frequency ratio between the other categories and it.
const RARE_CATEGORY_BASE_SCORE: f64 = 2.0;
const RARITY_SCORE_SLOPE: f64 = 1.5;
/// Many rare categories are valid, so their score is capped below that of numeric outliers.
const MAX_CATEGORY_SCORE: f64 = 5.5;

/// The distribution of one column, estimated from a sample.
pub enum ColumnDistribution {
    Numeric(NumericDistribution),
    /// The score of each code.
    Categorical(Vec<f64>),
    /// The column is unused, or has fewer than `MIN_VALUE_COUNT` values.
    Unknown,
}

pub struct NumericDistribution {
    pub z_score: RobustZScore,
    /// Whether the fraction of negative values is below `TAIL_FRACTION`.
    pub is_nonnegative: bool,
    /// Whether the negative values, if any, are at most `MAX_SENTINEL_COUNT` distinct integers.
    has_sentinels: bool,
}

impl ColumnDistribution {
    pub fn from_numbers(values: impl Iterator<Item = f64>) -> Self {
        let sorted = sort_non_nan(values);
        if sorted.len() < MIN_VALUE_COUNT {
            return Self::Unknown;
        }
        let mut negatives = sorted[..sorted.partition_point(|&value| value < 0.0)].to_vec();
        let is_nonnegative = (negatives.len() as f64) < TAIL_FRACTION * sorted.len() as f64;
        negatives.dedup();
        // Consecutive negative integers (−2, −1) are ordinary values, not sentinels.
        let has_sentinels = is_nonnegative
            && negatives.len() <= MAX_SENTINEL_COUNT
            && negatives.iter().copied().all(is_sentinel)
            && !negatives.ends_with(&[-2.0, -1.0]);
        Self::Numeric(NumericDistribution {
            z_score: RobustZScore::from_sorted(&sorted, 0.0),
            is_nonnegative,
            has_sentinels,
        })
    }

    /// A category is an outlier if it is much rarer than all of two or more frequent categories.
    pub fn from_codes(codes: impl Iterator<Item = f64>) -> Self {
        let codes = sort_non_nan(codes);
        let Some(&max_code) = codes.last() else { return Self::Unknown };
        let mut categories: Vec<&[f64]> = codes.chunk_by(|a, b| a == b).collect();
        categories.sort_by_key(|category| std::cmp::Reverse(category.len()));
        let mut scores = vec![f64::NAN; max_code as usize + 1];
        let mut remaining_count = codes.len();
        let mut rarity: f64 = 0.0;
        for (rank, category) in categories.iter().enumerate() {
            if rank >= 2 && (remaining_count as f64) < TAIL_FRACTION * codes.len() as f64 {
                rarity =
                    rarity.max((categories[rank - 1].len() as f64 / category.len() as f64).ln());
            }
            scores[category[0] as usize] = compute_category_score(rarity);
            remaining_count -= category.len();
        }
        // A category that is absent from the sample is rarer than all sampled categories.
        let unseen_score = compute_category_score(
            rarity.max((categories[categories.len() - 1].len() as f64).ln()),
        );
        scores.push(f64::NAN);
        scores.iter_mut().filter(|score| score.is_nan()).for_each(|score| *score = unseen_score);
        Self::Categorical(scores)
    }

    /// Returns the score of `value`: negative for a low number, and 0 for a missing value.
    #[inline]
    pub fn compute_score(&self, value: f64) -> f64 {
        match self {
            Self::Numeric(distribution) if distribution.has_sentinels && is_sentinel(value) => {
                distribution.z_score.compute_score(value) - SENTINEL_SCORE
            }
            Self::Numeric(distribution) => distribution.z_score.compute_score(value),
            Self::Categorical(scores) if !value.is_nan() => {
                scores[(value as usize).min(scores.len() - 1)]
            }
            _ => 0.0,
        }
    }
}

fn is_sentinel(value: f64) -> bool {
    (MIN_SENTINEL..0.0).contains(&value) && value.fract() == 0.0
}

fn compute_category_score(rarity: f64) -> f64 {
    if rarity > 0.0 {
        (RARE_CATEGORY_BASE_SCORE + RARITY_SCORE_SLOPE * rarity).min(MAX_CATEGORY_SCORE)
    } else {
        0.0
    }
}
