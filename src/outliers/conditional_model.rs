//! The outlier score of a number conditional on the rest of its row. This detects values that are
//! typical for their column, such as a small price multiplied by 10.
//!
//! A column is predicted from the one or two most informative other columns, with one median per
//! bin. Like Rousseeuw and Van den Bossche (2018), this detects cellwise outliers.

use super::column_distribution::{ColumnDistribution, MIN_VALUE_COUNT, NumericDistribution};
use super::robust_z_score::{RobustZScore, get_quantile, sort_non_nan};

/// A column has at most `MAX_PREDICTORS` predictors. Each must explain more than the fraction
/// `MIN_GAIN` of the residual variance.
const MAX_PREDICTORS: usize = 2;
const MIN_GAIN: f64 = 0.15;
/// The maximum bin count of a numeric predictor, and category count of a categorical one.
const MAX_BINS: usize = 48;
const MAX_CATEGORIES: usize = 254;
/// A bin with fewer rows gives no prediction.
const MIN_BIN_ROWS: usize = 8;
/// A column with fewer distinct values is not predicted.
const MIN_DISTINCT_VALUES: usize = 10;
/// A non-negative column is predicted on a log scale if its tail ratio exceeds this.
const MIN_LOG_TAIL_RATIO: f64 = 1.3;
/// Lower bound on the residual deviation, as a fraction of the column's own deviation. Without it,
/// rounding in the last digit of a well-predicted column would be an outlier.
const MIN_DEVIATION_FRACTION: f64 = 0.12;
/// Values with a higher marginal score are excluded from the fit.
const MAX_FITTED_SCORE: f64 = 5.0;

/// The bins of a predictor column. Bin 0 contains the missing values.
#[derive(Clone)]
enum Binning {
    Edges(Vec<f64>),
    Categories(usize),
}

impl Binning {
    fn bin_count(&self) -> usize {
        match self {
            Self::Edges(edges) => edges.len() + 2,
            Self::Categories(count) => count + 1,
        }
    }

    #[inline]
    fn find_bin(&self, value: f64) -> usize {
        match self {
            _ if value.is_nan() => 0,
            Self::Edges(edges) => 1 + edges.partition_point(|&edge| edge < value),
            Self::Categories(count) => (value as usize).min(*count),
        }
    }
}

/// The bin indices of a sampled column.
pub struct BinnedColumn {
    column: usize,
    binning: Binning,
    bins: Vec<u8>,
}

impl BinnedColumn {
    /// Returns `None` if the column cannot be a predictor.
    pub fn from_sample(
        column: usize,
        distribution: &ColumnDistribution,
        values: &[f64],
    ) -> Option<Self> {
        let binning = match distribution {
            ColumnDistribution::Numeric(_) => {
                Binning::Edges(compute_bin_edges(&sort_non_nan(values.iter().copied())))
            }
            ColumnDistribution::Categorical(codes) if codes.len() <= MAX_CATEGORIES => {
                Binning::Categories(codes.len())
            }
            _ => return None,
        };
        Some(Self {
            column,
            bins: values.iter().map(|&value| binning.find_bin(value) as u8).collect(),
            binning,
        })
    }

    /// Returns the fraction of the variance of `residuals` that the bins explain, adjusted for
    /// chance.
    fn compute_gain(&self, residuals: &[(usize, f64)]) -> f64 {
        let mut bin_sums = vec![(0.0, 0.0); self.binning.bin_count()];
        let mut squares = 0.0;
        for &(row, residual) in residuals {
            let (count, sum) = &mut bin_sums[usize::from(self.bins[row])];
            *count += 1.0;
            *sum += residual;
            squares += residual * residual;
        }
        bin_sums.retain(|&(count, _)| count > 0.0);
        let explained: f64 = bin_sums.iter().map(|(count, sum)| sum * sum / count).sum();
        explained / squares - 2.0 * bin_sums.len() as f64 / residuals.len() as f64
    }

    /// Returns the quantile at `fraction` in each bin, or NaN for bins below `MIN_BIN_ROWS`.
    fn compute_quantiles(
        &self,
        values: impl Iterator<Item = (usize, f64)>,
        fraction: f64,
    ) -> Vec<f64> {
        let mut bins = vec![Vec::new(); self.binning.bin_count()];
        values.for_each(|(row, value)| bins[usize::from(self.bins[row])].push(value));
        let bin_quantile = |bin: Vec<f64>| match bin.len() {
            ..MIN_BIN_ROWS => f64::NAN,
            _ => get_quantile(&sort_non_nan(bin.into_iter()), fraction),
        };
        bins.into_iter().map(bin_quantile).collect()
    }
}

/// Returns bin edges at quantiles that are denser in the tails, where values are sparser.
fn compute_bin_edges(sorted: &[f64]) -> Vec<f64> {
    let bin_count = (sorted.len().isqrt() / 2).clamp(2, MAX_BINS);
    let min_fraction = (2 * MIN_BIN_ROWS) as f64 / sorted.len() as f64;
    let mut edges: Vec<f64> = (1..bin_count)
        .map(|edge| (1.0 - (std::f64::consts::PI * edge as f64 / bin_count as f64).cos()) / 2.0)
        .filter(|fraction| fraction.min(1.0 - fraction) >= min_fraction)
        .map(|fraction| get_quantile(sorted, fraction))
        .collect();
    edges.dedup();
    edges
}

struct Predictor {
    column: usize,
    binning: Binning,
    /// The additive effect of each bin on the prediction.
    effects: Vec<f64>,
}

/// A model of one numeric column, conditional on the other columns.
pub struct ConditionalModel {
    pub column: usize,
    /// If the column is predicted on a log scale, the value below which that scale is linear.
    linear_below: Option<f64>,
    median: f64,
    predictors: Vec<Predictor>,
    /// The deviation of the residuals in each bin of the first predictor.
    deviations: Vec<f64>,
    /// The z-score of the residuals, each divided by its bin's deviation.
    z_score: RobustZScore,
}

impl ConditionalModel {
    /// Returns `None` if no column in `others` predicts the sampled `values` well enough.
    pub fn from_sample(
        column: usize,
        distribution: &NumericDistribution,
        values: &[f64],
        others: &[BinnedColumn],
    ) -> Option<Self> {
        let sorted = sort_non_nan(values.iter().copied());
        let runs = || sorted.chunk_by(|a, b| a == b);
        if runs().count() < MIN_DISTINCT_VALUES || runs().any(|run| 2 * run.len() > sorted.len()) {
            return None;
        }
        let positive = &sorted[sorted.partition_point(|&value| value <= 0.0)..];
        let is_skewed =
            distribution.is_nonnegative && distribution.z_score.tail_ratio() > MIN_LOG_TAIL_RATIO;
        let linear_below = is_skewed.then(|| get_quantile(positive, 0.02));
        let targets: Vec<f64> =
            sorted.iter().map(|&value| stabilize_variance(value, linear_below)).collect();
        let marginal = RobustZScore::from_sorted(&targets, 0.0);
        let min_deviation = MIN_DEVIATION_FRACTION * marginal.standard_deviation();
        let mut residuals: Vec<(usize, f64)> = (values.iter().enumerate())
            .filter(|(_, value)| !value.is_nan())
            .filter(|&(_, &value)| {
                distribution.z_score.compute_score(value).abs() < MAX_FITTED_SCORE
            })
            .map(|(row, &value)| (row, stabilize_variance(value, linear_below) - marginal.median))
            .collect();

        let mut deviation = marginal.standard_deviation();
        let mut selected: Vec<(&BinnedColumn, Vec<f64>)> = Vec::new();
        while selected.len() < MAX_PREDICTORS && deviation > min_deviation {
            let candidates = others.iter().filter(|other| other.column != column);
            let Some(best) = select_best_predictor(candidates, &residuals, deviation) else {
                break;
            };
            let effects = best.compute_quantiles(residuals.iter().copied(), 0.5);
            residuals.retain_mut(|(row, residual)| {
                *residual -= effects[usize::from(best.bins[*row])];
                !residual.is_nan()
            });
            if residuals.len() < MIN_VALUE_COUNT {
                return None;
            }
            deviation = RobustZScore::from_sorted(
                &sort_non_nan(residuals.iter().map(|entry| entry.1)),
                0.0,
            )
            .standard_deviation();
            deviation = if deviation.is_finite() { deviation } else { 0.0 };
            selected.push((best, effects));
        }
        let first_predictor = selected.first()?.0;
        // 75% of normal data lie within 1.15 standard deviations. The estimate of a small bin can
        // be too low by chance, so it has a lower bound.
        let magnitudes = residuals.iter().map(|&(row, residual)| (row, residual.abs() / 1.15));
        let min_deviation = min_deviation.max(0.7 * deviation);
        let deviations: Vec<f64> =
            (first_predictor.compute_quantiles(magnitudes, 0.75).into_iter())
                .map(
                    |bin_deviation| {
                        if bin_deviation < min_deviation { min_deviation } else { bin_deviation }
                    },
                )
                .collect();
        let scaled = (residuals.iter())
            .map(|&(row, residual)| residual / deviations[usize::from(first_predictor.bins[row])]);
        let scaled = sort_non_nan(scaled);
        let z_score =
            (scaled.len() >= MIN_VALUE_COUNT).then(|| RobustZScore::from_sorted(&scaled, 1.0))?;
        let predictors = (selected.into_iter())
            .map(|(binned, effects)| Predictor {
                column: binned.column,
                binning: binned.binning.clone(),
                effects,
            })
            .collect();
        Some(Self {
            column,
            linear_below,
            median: marginal.median,
            predictors,
            deviations,
            z_score,
        })
    }

    /// Whether `column` is one of the predictors.
    pub fn depends_on(&self, column: usize) -> bool {
        self.predictors.iter().any(|predictor| predictor.column == column)
    }

    /// Returns the score of this column's value in `row`, which is negative below the prediction.
    #[inline]
    pub fn compute_score(&self, row: &[f64]) -> f64 {
        let mut residual = stabilize_variance(row[self.column], self.linear_below) - self.median;
        let mut deviation = None;
        for predictor in &self.predictors {
            let bin = predictor.binning.find_bin(row[predictor.column]);
            residual -= predictor.effects[bin];
            deviation.get_or_insert_with(|| self.deviations[bin]);
        }
        deviation.map_or(0.0, |deviation| self.z_score.compute_score(residual / deviation))
    }
}

/// Returns the candidate with the highest gain on `residuals`, if that exceeds `MIN_GAIN`.
fn select_best_predictor<'a>(
    candidates: impl Iterator<Item = &'a BinnedColumn>,
    residuals: &[(usize, f64)],
    deviation: f64,
) -> Option<&'a BinnedColumn> {
    let mut clipped: Vec<(usize, f64)> = residuals
        .iter()
        .map(|&(row, residual)| (row, (residual / deviation).clamp(-3.0, 3.0)))
        .collect();
    let mean = clipped.iter().map(|entry| entry.1).sum::<f64>() / clipped.len() as f64;
    clipped.iter_mut().for_each(|entry| entry.1 -= mean);
    let gains = candidates.map(|candidate| (candidate.compute_gain(&clipped), candidate));
    gains.filter(|entry| entry.0 > MIN_GAIN).max_by(|a, b| a.0.total_cmp(&b.0)).map(|entry| entry.1)
}

/// Maps `value` to a scale on which large and small values have similar variance.
#[inline]
fn stabilize_variance(value: f64, linear_below: Option<f64>) -> f64 {
    // The inverse hyperbolic sine, up to a constant, in half the time that `asinh` takes.
    linear_below.map_or(value, |linear_below| {
        (value + (value * value + linear_below * linear_below).sqrt()).ln()
    })
}
