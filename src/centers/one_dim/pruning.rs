//! Prunes most candidate cuts by solving a much smaller problem that gives lower bounds.
//!
//! A value's cost at its nearest center, minus the value's square, is concave in the value. Replace
//! each block of values by two *knots* at its ends, with the same total weight and mean. By
//! Jensen's inequality, that cannot increase the cost for any centers. So if the best partition of
//! the knots that cuts in a block costs more than a known partition of the values, no optimum cuts
//! there, and the block's values can be merged into one point.

use super::costs::PrefixSums;
use super::penalized::{find_optimal_cuts, solve_prefixes_with_sums};
use super::{Point, compute_means, compute_moments, merge_points, split_intervals};
use crate::error::Result;
use crate::runtime::Runtime;

/// Smaller blocks save less time than solving for the knots takes.
const MIN_BLOCK_SIZE: usize = 4;

/// Returns a reduced set of points with the same optimal means, and a penalty estimate for it.
pub fn prune_cuts(
    runtime: &Runtime,
    points: Vec<Point>,
    cluster_count: usize,
) -> Result<(Vec<Point>, Option<f64>)> {
    // About `cluster_count`² blocks cannot be pruned. This size balances them against the knots.
    let block_size = 2 * points.len().isqrt() / cluster_count;
    if cluster_count == 1 || block_size < MIN_BLOCK_SIZE {
        return Ok((points, None));
    }
    let starts = compute_block_starts(&points, block_size);
    let knots = compute_knots(&points, &starts);
    let (cuts, penalty) = find_optimal_cuts(runtime, &knots, cluster_count, None)?;

    let origin = points[points.len() / 2].value;
    let mirror = |knot: &Point| Point { value: -knot.value, ..*knot };
    let mirrored: Vec<Point> = knots.iter().rev().map(mirror).collect();
    // The minimum cost of the knots before each index and, by symmetry, of those after it.
    let prefix_costs = solve_prefixes_with_sums(runtime, &knots, origin, penalty)?.costs;
    let suffix_costs = solve_prefixes_with_sums(runtime, &mirrored, -origin, penalty)?.costs;
    let upper_bound = compute_partition_cost(&points, &compute_means(&knots, &cuts), origin)
        + penalty * cluster_count as f64;
    let max_cost = upper_bound + estimate_rounding_error(&knots);

    let mut candidate_cuts = vec![0];
    for (knot, block) in (1..).zip(starts.windows(2)) {
        if prefix_costs[knot] + suffix_costs[knots.len() - knot] <= max_cost {
            candidate_cuts.extend(block[0] + 1..=block[1]);
        }
    }
    candidate_cuts.push(points.len());
    Ok((split_intervals(&points, &candidate_cuts).map(merge_points).collect(), Some(penalty)))
}

/// Returns the index of each block's first point, followed by the index of the last point.
///
/// The bound loosens with a block's point count × width, so low-density tails get short blocks.
fn compute_block_starts(points: &[Point], block_size: usize) -> Vec<usize> {
    let last = points.len() - 1;
    let width =
        |start: usize, point_count: usize| points[start + point_count].value - points[start].value;
    let roots = (0..last / block_size).map(|block| width(block * block_size, block_size).sqrt());
    let max_area = block_size as f64 * (roots.sum::<f64>() / (last / block_size) as f64).powi(2);
    let mut starts = vec![0];
    let mut start = 0;
    while start < last {
        let mut point_count = block_size.min(last - start);
        while point_count > 1 && point_count as f64 * width(start, point_count) > max_area {
            point_count = point_count * 2 / 3;
        }
        start += point_count;
        starts.push(start);
    }
    starts
}

/// Returns the points at `starts`, with the weights between them distributed by linear
/// interpolation.
fn compute_knots(points: &[Point], starts: &[usize]) -> Vec<Point> {
    let mut knots: Vec<Point> = starts.iter().map(|&start| points[start]).collect();
    for (knot_index, block) in split_intervals(points, starts).enumerate() {
        let (weight, sum) = compute_moments(&block[1..], knots[knot_index].value);
        let upper_weight =
            weight.min(sum / (knots[knot_index + 1].value - knots[knot_index].value));
        knots[knot_index].weight += weight - upper_weight;
        knots[knot_index + 1].weight += upper_weight;
    }
    knots
}

/// The cost of cutting `points` halfway between `centers`, without their squares about `origin`.
fn compute_partition_cost(points: &[Point], centers: &[f64], origin: f64) -> f64 {
    let cut =
        |pair: &[f64]| points.partition_point(|point| point.value < pair[0].midpoint(pair[1]));
    let cuts = [vec![0], centers.windows(2).map(cut).collect(), vec![points.len()]].concat();
    let moments = split_intervals(points, &cuts).map(|interval| compute_moments(interval, origin));
    moments.map(|(weight, sum)| PrefixSums::compute_cost_from_sums(weight, sum)).sum()
}

/// Returns an upper bound on the cost error from rounding in prefix sums over `knots`.
fn estimate_rounding_error(knots: &[Point]) -> f64 {
    let weight: f64 = knots.iter().map(|knot| knot.weight).sum();
    let range = knots[knots.len() - 1].value - knots[0].value;
    4.0 * knots.len() as f64 * f64::EPSILON * weight * range * range
}
