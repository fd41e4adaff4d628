//! The cost of any interval of sorted points.
//!
//! Prefix sums compute it in constant time. A segment tree is slower, but accurate for any weights.

use super::Point;

/// The `(weight, weighted sum)` of each prefix. Small weights after much larger ones lose
/// precision.
pub struct PrefixSums(Vec<(f64, f64)>);

impl PrefixSums {
    pub fn new(points: &[Point], origin: f64) -> Self {
        let running = points.iter().scan((0.0, 0.0), |(weight, sum), point| {
            (*weight, *sum) =
                (*weight + point.weight, *sum + point.weight * (point.value - origin));
            Some((*weight, *sum))
        });
        let mut prefixes = Vec::with_capacity(points.len() + 1);
        prefixes.push((0.0, 0.0));
        prefixes.extend(running);
        Self(prefixes)
    }

    /// The cost of an interval minus its sum of squares, whose total is equal for all partitions.
    #[inline(always)]
    pub fn compute_cost_from_sums(weight: f64, sum: f64) -> f64 {
        -sum * (sum / weight.max(f64::MIN_POSITIVE))
    }

    #[inline(always)]
    pub fn compute_cost(&self, start: usize, end: usize) -> f64 {
        Self::compute_cost_from_sums(
            self.0[end].0 - self.0[start].0,
            self.0[end].1 - self.0[start].1,
        )
    }
}

/// Summaries of intervals of 1, 2, 4 and more points. Node `i` merges nodes `2i` and `2i + 1`.
///
/// Costs are only added, so there is no cancellation, but a query takes O(log n) time.
pub struct SegmentTree(Vec<IntervalSummary>);

impl SegmentTree {
    pub fn new(points: &[Point]) -> Self {
        let leaves = points.iter().map(|&Point { value, weight }| IntervalSummary {
            anchor: value,
            offset: 0.0,
            weight,
            cost: 0.0,
        });
        let mut nodes: Vec<_> = leaves.clone().chain(leaves).collect();
        for node in (1..points.len()).rev() {
            nodes[node] = merge_summaries(nodes[2 * node], nodes[2 * node + 1]);
        }
        Self(nodes)
    }

    pub fn compute_cost(&self, start: usize, end: usize) -> f64 {
        let leaf_count = self.0.len() / 2;
        let mut summary = self.0[leaf_count + start];
        let mut low = leaf_count + start + 1;
        let mut high = leaf_count + end;
        while low < high {
            if low % 2 == 1 {
                summary = merge_summaries(summary, self.0[low]);
            }
            if high % 2 == 1 {
                summary = merge_summaries(summary, self.0[high - 1]);
            }
            low = low.div_ceil(2);
            high /= 2;
        }
        summary.cost
    }
}

/// The mean, weight and cost of some points.
#[derive(Clone, Copy)]
struct IntervalSummary {
    /// The mean is `anchor + offset`. `anchor` is a high-weight point's value, so `offset` is
    /// small.
    anchor: f64,
    offset: f64,
    weight: f64,
    cost: f64,
}

/// Chan's pairwise variance update, anchored at the side of larger weight, whose mean shifts least.
fn merge_summaries(a: IntervalSummary, b: IntervalSummary) -> IntervalSummary {
    let (larger, smaller) = if a.weight >= b.weight { (a, b) } else { (b, a) };
    let mean_difference = (smaller.anchor - larger.anchor) + (smaller.offset - larger.offset);
    let weight = a.weight + b.weight;
    IntervalSummary {
        anchor: larger.anchor,
        offset: larger.offset + mean_difference * (smaller.weight / weight),
        weight,
        cost: a.cost
            + b.cost
            + mean_difference * mean_difference * (smaller.weight * (larger.weight / weight)),
    }
}
