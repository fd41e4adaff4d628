//! The optimal partition of sorted points into k intervals, by Lagrangian relaxation.
//!
//! The interval cost satisfies the quadrangle inequality. So the minimum cost is convex in the
//! interval count, and there is a penalty per interval at which exactly k intervals are optimal.
//! For a given penalty, one dynamic program finds the optimum in O(n log n) time and O(n) memory,
//! independent of k.

use std::collections::VecDeque;

use super::costs::{PrefixSums, SegmentTree};
use super::{Point, merge_points, split_intervals};
use crate::error::Result;
use crate::runtime::Runtime;

/// The initial penalty estimate comes from a problem with this many times fewer points.
const COARSENING_FACTOR: usize = 8;
/// With fewer coarse points per cluster, the penalty estimate is too inaccurate.
const MIN_COARSE_POINTS_PER_CLUSTER: usize = 4;
/// Above this ratio between weights, prefix sums lose too much precision.
const MAX_WEIGHT_RATIO: f64 = 1e7;
/// Steps of the dynamic program between two cancellation checks.
const STEPS_PER_CHECK: usize = 1 << 12;

/// A partition: interval `i` is `cuts[i]..cuts[i + 1]`.
struct Partition {
    cuts: Vec<usize>,
    cost: f64,
}

impl Partition {
    fn new(points: &[Point], cuts: Vec<usize>) -> Self {
        let cost = split_intervals(points, &cuts).map(|interval| {
            let mean = merge_points(interval).value;
            interval.iter().map(|point| point.weight * (point.value - mean).powi(2)).sum::<f64>()
        });
        Self { cost: cost.sum(), cuts }
    }

    fn interval_count(&self) -> usize {
        self.cuts.len() - 1
    }
}

/// Returns the optimal cuts and their penalty. An accurate `penalty_estimate` saves iterations.
pub fn find_optimal_cuts(
    runtime: &Runtime,
    points: &[Point],
    cluster_count: usize,
    mut penalty_estimate: Option<f64>,
) -> Result<(Vec<usize>, f64)> {
    let mut upper = Partition { cuts: (0..=points.len()).collect(), cost: 0.0 };
    if points.len() <= cluster_count {
        return Ok((upper.cuts, 0.0));
    }
    let mut lower = Partition::new(points, vec![0, points.len()]);
    if penalty_estimate.is_none()
        && points.len() > COARSENING_FACTOR * MIN_COARSE_POINTS_PER_CLUSTER * cluster_count
        && cluster_count > 1
    {
        let coarse: Vec<Point> = points.chunks(COARSENING_FACTOR).map(merge_points).collect();
        penalty_estimate = Some(find_optimal_cuts(runtime, &coarse, cluster_count, None)?.1);
    }
    let mut penalty = 0.0;
    while lower.interval_count() != cluster_count {
        // At this penalty `lower` and `upper` tie, so any better partition has a count in between.
        let chord_slope =
            (lower.cost - upper.cost) / (upper.interval_count() - lower.interval_count()) as f64;
        let current_estimate = penalty_estimate.take();
        penalty = current_estimate.unwrap_or(chord_slope);
        let partition = Partition::new(points, find_penalized_cuts(runtime, points, penalty)?);
        if partition.interval_count() <= lower.interval_count()
            || partition.interval_count() >= upper.interval_count()
        {
            if current_estimate.is_none() {
                return Ok((splice_partitions(&lower.cuts, &upper.cuts, cluster_count), penalty));
            }
            continue;
        }
        // For smooth data, the penalty that gives k intervals is proportional to 1/k³.
        penalty_estimate =
            Some(penalty * (partition.interval_count() as f64 / cluster_count as f64).powi(3));
        let end = if partition.interval_count() <= cluster_count { &mut lower } else { &mut upper };
        *end = partition;
    }
    Ok((lower.cuts, penalty))
}

/// Joins a prefix of one tied optimum to a suffix of the other, giving `cluster_count` intervals.
fn splice_partitions(lower: &[usize], upper: &[usize], cluster_count: usize) -> Vec<usize> {
    // If an interval of `upper` lies inside one of `lower`, swapping their ends preserves the cost.
    let extra_count = cluster_count - (lower.len() - 1);
    let interval = (0..lower.len() - 1)
        .find(|&interval| upper[interval + extra_count + 1] <= lower[interval + 1])
        .unwrap_or(lower.len() - 2);
    [&upper[..=interval + extra_count], &lower[interval + 1..]].concat()
}

/// Returns the cuts that minimize cost + `penalty` × interval count.
fn find_penalized_cuts(runtime: &Runtime, points: &[Point], penalty: f64) -> Result<Vec<usize>> {
    // No interval spans two adjacent points whose merge costs more than `penalty`. Each segment
    // between such pairs uses its own origin, so that distant segments do not reduce its precision.
    let is_connected = |a: &Point, b: &Point| {
        (b.value - a.value).powi(2) <= penalty * (a.weight.recip() + b.weight.recip())
    };
    let mut cuts = vec![0];
    for segment in points.chunk_by(is_connected) {
        let start = cuts[cuts.len() - 1];
        let optima = if has_extreme_weight_ratio(segment) {
            let tree = SegmentTree::new(segment);
            solve_prefixes(runtime, segment.len(), penalty, |start, end| {
                tree.compute_cost(start, end)
            })?
        } else {
            solve_prefixes_with_sums(runtime, segment, segment[segment.len() / 2].value, penalty)?
        };
        let previous = |&end: &usize| Some(optima.starts[end] as usize).filter(|&start| start > 0);
        let ends: Vec<usize> = std::iter::successors(Some(segment.len()), previous).collect();
        cuts.extend(ends.into_iter().rev().map(|end| start + end));
    }
    Ok(cuts)
}

/// Whether the weights differ too much for prefix sums.
fn has_extreme_weight_ratio(points: &[Point]) -> bool {
    let min_weight = points.iter().fold(f64::INFINITY, |minimum, point| point.weight.min(minimum));
    points.iter().any(|point| point.weight > MAX_WEIGHT_RATIO * min_weight)
}

/// The best penalized partition of each prefix of the points, indexed by its length.
pub struct PrefixOptima {
    /// The cost, including the penalties.
    pub costs: Vec<f64>,
    /// The start index of the last interval.
    starts: Vec<u32>,
}

/// [`solve_prefixes`] with costs from prefix sums about `origin`.
pub fn solve_prefixes_with_sums(
    runtime: &Runtime,
    points: &[Point],
    origin: f64,
    penalty: f64,
) -> Result<PrefixOptima> {
    let prefixes = PrefixSums::new(points, origin);
    solve_prefixes(runtime, points.len(), penalty, |start, end| prefixes.compute_cost(start, end))
}

/// Solves the least-weight subsequence problem with a queue of the non-dominated start indices.
fn solve_prefixes(
    runtime: &Runtime,
    last: usize,
    penalty: f64,
    cost: impl Fn(usize, usize) -> f64,
) -> Result<PrefixOptima> {
    let mut min_costs = vec![0.0; last + 1];
    let mut starts = vec![0_u32; last + 1];
    // Each entry is a start index, and the first end index at which it dominates earlier starts.
    let mut queue = VecDeque::from([(0, 1)]);
    for end in 1..=last {
        if end % STEPS_PER_CHECK == 0 {
            runtime.check_interrupt()?;
        }
        while queue.get(1).is_some_and(|&(_, from)| from <= end) {
            queue.pop_front();
        }
        let start = queue[0].0;
        min_costs[end] = min_costs[start] + cost(start, end) + penalty;
        starts[end] = start as u32;
        let is_better = |earlier: usize, index: usize| {
            min_costs[end] + cost(end, index) < min_costs[earlier] + cost(earlier, index)
        };
        let mut crossover = end + 1;
        while let Some(&(earlier, from)) = queue.back().filter(|_| end < last) {
            let from = from.max(end + 1);
            if !is_better(earlier, from) {
                crossover = search_exponential(from, last, |index| is_better(earlier, index));
                break;
            }
            queue.pop_back();
        }
        if crossover <= last {
            queue.push_back((end, crossover));
        }
    }
    Ok(PrefixOptima { costs: min_costs, starts })
}

/// Returns the first index after `low` that satisfies `predicate`, or `last + 1` if none does.
///
/// `predicate` must be monotonic up to `last`.
#[inline(always)]
fn search_exponential(mut low: usize, last: usize, predicate: impl Fn(usize) -> bool) -> usize {
    if !predicate(last) {
        return last + 1;
    }
    let mut step = 1;
    while low + step < last && !predicate(low + step) {
        low += step;
        step *= 2;
    }
    let mut high = last.min(low + step);
    while high - low > 1 {
        let midpoint = low.midpoint(high);
        *(if predicate(midpoint) { &mut high } else { &mut low }) = midpoint;
    }
    high
}
