//! A z-score whose location and scale are robust to outliers.

/// The fraction of the values in each tail that is excluded from the scale estimate.
pub const TAIL_FRACTION: f64 = 0.055;
/// The z-score at which that tail begins in a normal distribution.
const TAIL_SCORE: f64 = 1.6;
/// The fraction of a half-normal distribution that lies within half of [`TAIL_SCORE`].
const INNER_FRACTION: f64 = 0.576;
/// The heaviest modeled tail: that of a log-normal distribution with this sigma.
const MAX_SKEWNESS: f64 = 1.0;
/// The skewness of a side is estimated only if it contains at least this fraction of the values.
const MIN_SHAPE_FRACTION: f64 = 0.25;
/// The score that a gap between sorted values adds, per unit of log distance ratio across it.
const GAP_SCORE_SLOPE: f64 = 5.0;
/// The extreme values of any tail are far apart, so a gap has full weight only if at least this
/// many values lie beyond it.
const FULL_GAP_VALUES: usize = 6;

/// A z-score that models the skew on each side of the median.
///
/// Each side is Tukey's g-distribution, matched to two quantiles (Hoaglin, 1985). A value beyond a
/// gap scores higher, because the density of an outlier-free tail decays without gaps.
pub struct RobustZScore {
    pub median: f64,
    below: Tail,
    above: Tail,
}

#[derive(Clone, Copy)]
struct TailShape {
    /// The distance from the median that scores [`TAIL_SCORE`].
    tail_start: f64,
    /// Tukey's g. At 0, the score is proportional to the distance.
    skewness: f64,
}

struct Tail {
    shape: TailShape,
    /// `(end distance, score bonus)` of each gap, ascending. The last gap below a distance applies.
    gaps: Vec<(f64, f64)>,
}

impl RobustZScore {
    /// Fits `sorted` values. The standard deviation is at least `min_deviation`.
    pub fn from_sorted(sorted: &[f64], min_deviation: f64) -> Self {
        let median = get_quantile(sorted, 0.5);
        let distances = |values: &mut dyn Iterator<Item = &f64>| -> Vec<f64> {
            values.map(|value| (value - median).abs()).collect()
        };
        let below = distances(&mut sorted.iter().filter(|&&value| value < median).rev());
        let above = distances(&mut sorted.iter().filter(|&&value| value > median));
        let step = compute_median_step(sorted);
        let lower = TailShape::from_distances(&below, sorted.len(), step);
        let upper = TailShape::from_distances(&above, sorted.len(), step);
        // A side with few values may contain only outliers, so it uses the other side's scale.
        let fallback = TailShape {
            tail_start: lower
                .or(upper)
                .map_or_else(|| compute_median_distance(&below, &above), |shape| shape.tail_start),
            skewness: MAX_SKEWNESS,
        };
        let tail = |shape: Option<TailShape>, distances: &[f64]| {
            let mut shape = shape.unwrap_or(fallback);
            shape.tail_start = shape.tail_start.max(TAIL_SCORE * min_deviation);
            Tail { shape, gaps: find_gaps(distances, shape.tail_start, step) }
        };
        Self { median, below: tail(lower, &below), above: tail(upper, &above) }
    }

    /// The standard deviation, if the values were normal.
    pub fn standard_deviation(&self) -> f64 {
        (self.below.shape.tail_start + self.above.shape.tail_start) / (2.0 * TAIL_SCORE)
    }

    /// The ratio of the upper tail's distance from the median to the lower tail's.
    pub fn tail_ratio(&self) -> f64 {
        self.above.shape.tail_start / self.below.shape.tail_start
    }

    /// Returns the score of `value`: negative below the median, and 0 between the tails.
    #[inline]
    pub fn compute_score(&self, value: f64) -> f64 {
        let distance = value - self.median;
        if distance > self.above.shape.tail_start {
            self.above.compute_score(distance)
        } else if -distance > self.below.shape.tail_start {
            -self.below.compute_score(-distance)
        } else {
            0.0
        }
    }
}

impl TailShape {
    /// Fits one side's ascending `distances`. Returns `None` if they are less than `TAIL_FRACTION`
    /// of `total_count`.
    fn from_distances(distances: &[f64], total_count: usize, step: f64) -> Option<Self> {
        let fraction = distances.len() as f64 / total_count as f64;
        if fraction < TAIL_FRACTION {
            return None;
        }
        let tail_start = get_quantile(distances, 1.0 - (TAIL_FRACTION / fraction).min(0.5));
        let inner = get_quantile(distances, INNER_FRACTION);
        let growth = ((tail_start - inner - step) / inner).max(1.0);
        let skewness = (2.0 * growth.ln() / TAIL_SCORE).min(MAX_SKEWNESS);
        Some(Self {
            tail_start,
            skewness: if fraction < MIN_SHAPE_FRACTION { MAX_SKEWNESS } else { skewness },
        })
    }
}

impl Tail {
    fn compute_score(&self, distance: f64) -> f64 {
        let TailShape { tail_start, skewness } = self.shape;
        let gap_count = self.gaps.partition_point(|&(end, _)| end <= distance);
        let bonus = self.gaps[..gap_count].last().map_or(0.0, |&(_, bonus)| bonus);
        if skewness == 0.0 {
            return bonus + TAIL_SCORE * distance / tail_start;
        }
        bonus + (distance / tail_start * (TAIL_SCORE * skewness).exp_m1()).ln_1p() / skewness
    }
}

/// Returns each gap in the ascending `distances` beyond `tail_start` whose bonus exceeds all
/// earlier ones.
fn find_gaps(distances: &[f64], tail_start: f64, step: f64) -> Vec<(f64, f64)> {
    let outer = &distances[distances.partition_point(|&distance| distance <= tail_start)..];
    let mut gaps = Vec::new();
    let mut start = tail_start;
    for (index, &end) in outer.iter().enumerate() {
        let confidence = (outer.len() - index).min(FULL_GAP_VALUES) as f64 / FULL_GAP_VALUES as f64;
        let bonus = GAP_SCORE_SLOPE * confidence * ((end - step) / start).max(1.0).ln();
        if bonus > gaps.last().map_or(0.0, |&(_, max_bonus)| max_bonus) {
            gaps.push((end, bonus));
        }
        start = end;
    }
    gaps
}

/// Returns the median step between distinct values. Such a step, as in an integer column, is not a
/// gap.
fn compute_median_step(sorted: &[f64]) -> f64 {
    let steps = sorted.windows(2).map(|pair| pair[1] - pair[0]).filter(|&step| step > 0.0);
    let steps = sort_non_nan(steps);
    if steps.is_empty() { 0.0 } else { steps[(steps.len() - 1) / 2] }
}

/// Returns the median distance of the values that differ from the median, for a nearly constant
/// column.
fn compute_median_distance(below: &[f64], above: &[f64]) -> f64 {
    let distances = sort_non_nan(below.iter().chain(above).copied());
    if distances.is_empty() { f64::INFINITY } else { get_quantile(&distances, 0.5) }
}

/// The values that are not NaN, in ascending order.
pub fn sort_non_nan(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.filter(|value| !value.is_nan()).collect();
    values.sort_unstable_by(f64::total_cmp);
    values
}

/// Returns the nearest-rank quantile of `sorted` at `fraction`.
pub fn get_quantile(sorted: &[f64], fraction: f64) -> f64 {
    sorted[((sorted.len() - 1) as f64 * fraction).round() as usize]
}
