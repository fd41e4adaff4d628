//! The exact k-means optimum of one column.
//!
//! In one dimension, each optimal cluster is an *interval* of consecutive sorted values, and a
//! *cut* is the end index of an interval. `pruning` eliminates most candidate cuts, and `penalized`
//! finds the optimal cuts among the rest.

mod costs;
mod penalized;
mod pruning;

use crate::centers::Centers;
use crate::data::with_floats;
use crate::data::{Dense, DenseMatrix, Weights, check_max_difference};
use crate::error::{Error, Result, require_memory};
use crate::kernels::spread::are_all_in_range;
use crate::runtime::Runtime;

/// Peak memory per value: its point, prefix sums, cuts and dynamic programming state.
const MAX_BYTES_PER_POINT: usize = 104;

/// Equal or adjacent values, merged into one weighted point.
#[derive(Clone, Copy)]
struct Point {
    value: f64,
    weight: f64,
}

/// Returns the optimal centers of a one-column `matrix` in ascending order.
///
/// If there are fewer than `cluster_count` distinct values, the last center repeats.
pub fn compute_optimal_means(
    runtime: &Runtime,
    matrix: &Dense,
    weights: &Weights,
    cluster_count: usize,
) -> Result<Centers> {
    require_memory(matrix.row_count() * MAX_BYTES_PER_POINT)?;
    let points = with_floats!(&matrix.to_floats(), values => collect_sorted_points(runtime, values, weights))?;
    if let [first, .., last] = points[..] {
        check_max_difference(last.value - first.value)?;
    }
    let (points, penalty) = pruning::prune_cuts(runtime, points, cluster_count)?;
    let mut means = compute_means(
        &points,
        &penalized::find_optimal_cuts(runtime, &points, cluster_count, penalty)?.0,
    );
    means.resize(cluster_count, means.last().copied().unwrap_or_default());
    Ok(DenseMatrix::new(cluster_count, 1, means).into())
}

/// The distinct values of positive weight, ascending.
fn collect_sorted_points<T: Copy + Into<f64>>(
    runtime: &Runtime,
    values: &[T],
    weights: &Weights,
) -> Result<Vec<Point>> {
    if !are_all_in_range(runtime.simd, values) {
        return Err(Error::NotFinite);
    }
    let values = values.iter().map(|&value| value.into());
    let mut points: Vec<Point> = if let Some(weight) = weights.uniform_weight() {
        // Integer keys sort about twice as fast as points.
        let mut keys: Vec<i64> =
            values.map(|value| convert_sort_key(value.to_bits() as i64)).collect();
        runtime.sort_by_key(&mut keys, |&key| key)?;
        keys.into_iter()
            .map(|key| Point { value: f64::from_bits(convert_sort_key(key) as u64), weight })
            .collect()
    } else {
        let points = values.zip(weights.iter()).map(|(value, weight)| Point { value, weight });
        let mut points: Vec<Point> = points.collect();
        runtime.sort_by_key(&mut points, |point| convert_sort_key(point.value.to_bits() as i64))?;
        points
    };
    points.retain(|point| point.weight > 0.0);
    points.dedup_by(|next, kept| {
        let is_equal = next.value == kept.value;
        kept.weight += if is_equal { next.weight } else { 0.0 };
        is_equal
    });
    Ok(points)
}

/// Maps float bits to an integer with the same ordering. The mapping is its own inverse.
fn convert_sort_key(bits: i64) -> i64 {
    bits ^ (bits >> 63 & i64::MAX)
}

/// One point with the weight and the mean of `points`.
fn merge_points(points: &[Point]) -> Point {
    // Summing relative to the point of maximum weight makes the mean exact if that point dominates.
    let max_by_weight =
        |best: Point, &next: &Point| if next.weight > best.weight { next } else { best };
    let origin = points.iter().fold(points[points.len() / 2], max_by_weight).value;
    let (weight, sum) = compute_moments(points, origin);
    Point { value: origin + sum / weight, weight }
}

/// The weight of `points`, and their weighted sum about `origin`.
fn compute_moments(points: &[Point], origin: f64) -> (f64, f64) {
    points.iter().fold((0.0, 0.0), |(weight, sum), point| {
        (weight + point.weight, sum + point.weight * (point.value - origin))
    })
}

/// Iterates over the intervals between ascending `cuts`.
fn split_intervals<'a>(
    points: &'a [Point],
    cuts: &'a [usize],
) -> impl Iterator<Item = &'a [Point]> {
    cuts.windows(2).map(|interval| &points[interval[0]..interval[1]])
}

fn compute_means(points: &[Point], cuts: &[usize]) -> Vec<f64> {
    split_intervals(points, cuts).map(|interval| merge_points(interval).value).collect()
}
