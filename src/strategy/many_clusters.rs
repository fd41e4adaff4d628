//! The plan of the search for thousands of clusters.

use serde::{Deserialize, Serialize};

use super::centers::{MAX_NARROW_ROW_VALUES, THOROUGH_FACTOR};
use super::{CenterShape, Effort, Strategy};

/// The plan of the search among neighboring centers. Its inspector key is `"many_clusters"`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NeighborSearchParams {
    /// Whether this search replaces successive halving, in a space that supports it.
    pub is_enabled: bool,
    /// The number of partitions into which the two-level initialization divides the rows.
    pub partition_count: usize,
    /// The number of rows from which the partitions are computed.
    pub partition_sample_size: usize,
    /// Within a partition, the number of rows per seed from which k-means++ chooses.
    pub rows_per_seed: usize,
    /// The number of iterations that compute the partitions, and that subdivide each.
    pub partition_iterations: usize,
    /// The number of centers that a row is compared with, including its own.
    pub neighbor_count: usize,
    /// Maximum iterations per descent of the local search.
    pub search_iterations: usize,
    /// Maximum iterations between two full passes.
    pub final_iterations: usize,
    /// Maximum number of breathing steps.
    pub max_breathing_steps: usize,
    /// If set, breathing runs only if the first descent reduces the cost by this fraction.
    pub breathing_threshold: Option<f64>,
    /// The number of breathing steps that may fail.
    pub max_failed_steps: usize,
    /// The number of centers that the first breathing step moves.
    pub breathing_depth: usize,
    /// Whether Hartigan's moves follow each descent.
    pub exact_moves: bool,
    /// The number of passes that compare every row with every center. A descent runs between two.
    pub full_pass_count: usize,
}

/// From this cluster count, the neighbor search reaches about the same cost, and is much faster.
const MIN_CLUSTERS: usize = 1000;
/// A quick search accepts a slightly higher cost for that speed at a lower cluster count.
const MIN_QUICK_CLUSTERS: usize = 256;
/// With fewer pairs of a row and a center, a full pass is as fast as finding neighbors.
const MIN_PAIRS: usize = 1 << 25;
/// Mean number of centers per partition of the two-level initialization: one kernel group.
const CENTERS_PER_PARTITION: usize = 32;
/// With more values per row, its nearest center is often not among its own center's 32 neighbors.
const MAX_SHORT_ROW_VALUES: usize = 128;
/// With fewer rows per cluster, every breathing step still gives a large improvement.
const MAX_SMALL_CLUSTER_ROWS: usize = 32;
/// If moves between partitions reduce the cost by this fraction, the partitions have split separate
/// groups. Some groups then have two centers and others none, which only breathing corrects.
const QUICK_BREATHING_THRESHOLD: f64 = 0.07;

impl Strategy {
    /// Plans the search among neighboring centers.
    pub fn plan_neighbor_search(self, shape: &CenterShape) -> NeighborSearchParams {
        let pair_count = shape.row_count.saturating_mul(shape.cluster_count);
        let partition_count = shape.cluster_count.div_ceil(CENTERS_PER_PARTITION);
        // In low dimensions a center has few neighbors, but changes propagate slowly between them.
        let is_narrow = shape.row_work <= MAX_NARROW_ROW_VALUES;
        let is_long = shape.row_work > MAX_SHORT_ROW_VALUES;
        // A pass over long rows is slow, so fewer pairs amortize the neighbor search.
        let min_pairs = if is_long { MIN_PAIRS / 2 } else { MIN_PAIRS };
        let normal = NeighborSearchParams {
            is_enabled: shape.cluster_count >= MIN_CLUSTERS && pair_count >= min_pairs,
            partition_count,
            partition_sample_size: 1024 + 64 * partition_count,
            rows_per_seed: 8,
            partition_iterations: 3,
            neighbor_count: if is_narrow {
                16
            } else if is_long {
                64
            } else {
                32
            },
            // At equal work, deep breathing steps with short descents improve more than the
            // reverse.
            search_iterations: if is_narrow { 8 } else { 2 },
            final_iterations: 10,
            max_breathing_steps: if shape.row_count < MAX_SMALL_CLUSTER_ROWS * shape.cluster_count {
                6
            } else {
                4
            },
            breathing_threshold: None,
            max_failed_steps: 2,
            breathing_depth: shape.cluster_count / 4,
            exact_moves: true,
            full_pass_count: 2,
        };
        match self.effort {
            Effort::Quick => NeighborSearchParams {
                is_enabled: shape.cluster_count >= MIN_QUICK_CLUSTERS
                    && pair_count >= MIN_PAIRS / 8,
                neighbor_count: normal.neighbor_count.min(32),
                partition_iterations: 2,
                max_breathing_steps: 1,
                breathing_threshold: Some(QUICK_BREATHING_THRESHOLD),
                exact_moves: false,
                full_pass_count: 1,
                ..normal
            },
            Effort::Normal => normal,
            Effort::Thorough => NeighborSearchParams {
                neighbor_count: 2 * normal.neighbor_count,
                search_iterations: 2 * normal.search_iterations,
                max_breathing_steps: THOROUGH_FACTOR * normal.max_breathing_steps,
                max_failed_steps: THOROUGH_FACTOR,
                full_pass_count: 3,
                ..normal
            },
        }
    }
}
