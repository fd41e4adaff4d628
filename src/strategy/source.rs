//! Selects how a fit reads its rows.

use serde::{Deserialize, Serialize};

use super::{Effort, Strategy};
use crate::error::Result;
use crate::runtime::Runtime;

/// Maximum number of single-column rows that are collected for the exact solver.
const MAX_EXACT_ROWS: usize = 1 << 27;
/// Maximum number of values in a coreset, which must fit on one machine: 64 MB of `f64`.
const MAX_CORESET_VALUES: usize = 1 << 23;
/// Minimum relative cost reduction that justifies another pass over a slow source.
const MIN_PASS_IMPROVEMENT: f64 = 1e-3;
/// From this cluster count, restarting a stream's search is slow, and rarely better than resuming.
const MIN_SLOW_RESTART_CLUSTERS: usize = 16;

/// How a fit obtains the centers for its first pass over all rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FitMethod {
    /// All rows are fitted in memory.
    InMemory,
    /// A coreset is fitted in memory, and passes over all rows then refine its centers.
    Coreset,
    /// The centers are given, so there are only the passes.
    Passes,
}

/// The inputs that select the [`FitMethod`].
pub struct SourceShape {
    /// The number of rows.
    pub row_count: usize,
    /// The number of columns.
    pub column_count: usize,
    /// The number of clusters.
    pub cluster_count: usize,
    /// Whether the rows are already in memory, or the method has to compare all pairs of them.
    pub is_in_memory: bool,
    /// Whether the rows have an exact solver.
    pub has_exact_solver: bool,
    /// Whether Lloyd's iteration starts from one set of given centers, with no search.
    pub has_initial_centers: bool,
    /// Whether every pass has to read and encode the rows again.
    pub is_slow: bool,
    /// The tolerance of Lloyd's iteration, if the centers hold means.
    pub tolerance: Option<f64>,
}

/// The fit method and its sample sizes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SourcePlan {
    /// The fit method.
    pub method: FitMethod,
    /// The size of the uniform sample whose clustering gives the coreset's sampling probabilities.
    pub pilot_row_count: usize,
    /// The number of rows in the coreset.
    pub coreset_size: usize,
    /// Passes after a coreset end once the next would reduce the cost by less than this fraction.
    pub min_improvement: f64,
}

/// The inputs of a [`StreamPlan`].
#[derive(Clone, Copy)]
pub struct StreamShape {
    /// The number of clusters.
    pub cluster_count: usize,
    /// The mean number of stored values per row.
    pub values_per_row: usize,
    /// Whether the columns' weights are learned.
    pub learns_weights: bool,
    /// Whether some centers do not move.
    pub has_fixed: bool,
}

/// How many rows a stream retains, and when it searches them.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StreamPlan {
    /// The number of rows buffered for the first search, which is also the coreset size.
    pub buffer_row_count: usize,
    /// The retained rows are searched again once new rows add this fraction of excess cost.
    pub max_excess_fraction: f64,
    /// They are also searched again once this fraction of the weight has changed cluster.
    pub max_moved_fraction: f64,
    /// A search restarts from new seeds if the stream has grown by this factor since the last
    /// restart. Otherwise it resumes from the current centers.
    pub restart_growth: f64,
    /// The iteration count of a resumed search. It is small, since only a few clusters change.
    pub resumed_iterations: usize,
    /// New centers must reduce the retained rows' cost by this fraction, to allow for overfitting.
    pub min_improvement: f64,
}

/// How column weights are learned.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WeightingPlan {
    /// The size of the sample fitted in each round, if there are over twice as many rows.
    pub row_count: usize,
    /// Maximum number of rounds.
    pub max_rounds: usize,
    /// The rounds end once no weight has a relative change above this.
    pub tolerance: f64,
}

/// A few dozen rows per cluster locate its center approximately.
fn choose_pilot_size(cluster_count: usize) -> usize {
    2048 + 32 * cluster_count
}

impl Strategy {
    /// Chooses the coreset size. With a few hundred rows per cluster, little refinement is needed.
    pub fn choose_coreset_size(self, cluster_count: usize, column_count: usize) -> usize {
        let base_size = 65_536 + 256 * cluster_count;
        let requested = match self.effort {
            Effort::Quick => base_size / 4,
            Effort::Normal => base_size,
            Effort::Thorough => base_size * 4,
        };
        requested
            .min(MAX_CORESET_VALUES / column_count.max(1))
            .max(2 * choose_pilot_size(cluster_count))
    }

    /// Plans the learning of column weights. Its inspector key is `"weighting"`.
    pub fn plan_weighting(self, runtime: &Runtime, cluster_count: usize) -> Result<WeightingPlan> {
        // Ten thousand rows give each column's variance to within about 2%.
        let row_count = 8192 + 128 * cluster_count;
        let max_rounds = if self.effort == Effort::Quick { 3 } else { 6 };
        runtime
            .resolve_choice("weighting", WeightingPlan { row_count, max_rounds, tolerance: 0.02 })
    }

    /// Plans the fit of a source. Its inspector key is `"source"`.
    pub fn plan_source(self, runtime: &Runtime, shape: &SourceShape) -> Result<SourcePlan> {
        let pilot_row_count = choose_pilot_size(shape.cluster_count);
        let coreset_size = self.choose_coreset_size(shape.cluster_count, shape.column_count);
        let method = if shape.is_in_memory
            || shape.row_count <= coreset_size
            || shape.has_exact_solver && shape.row_count <= MAX_EXACT_ROWS
        {
            FitMethod::InMemory
        } else if shape.has_initial_centers {
            FitMethod::Passes
        } else {
            FitMethod::Coreset
        };
        let min_improvement = match self.effort {
            _ if !shape.is_slow || shape.has_initial_centers => 0.0,
            Effort::Quick | Effort::Normal => MIN_PASS_IMPROVEMENT,
            Effort::Thorough => MIN_PASS_IMPROVEMENT / 100.0,
        };
        // A tolerance below the default requests more passes, and 0 requests convergence.
        let min_improvement =
            min_improvement.min(shape.tolerance.map_or(1.0, |tolerance| 10.0 * tolerance));
        runtime.resolve_choice(
            "source",
            SourcePlan { method, pilot_row_count, coreset_size, min_improvement },
        )
    }

    /// Plans a stream. Its inspector key is `"stream"`.
    pub fn plan_stream(self, runtime: &Runtime, shape: &StreamShape) -> Result<StreamPlan> {
        let StreamShape { cluster_count, values_per_row, learns_weights, has_fixed } = *shape;
        // With about 100 rows per cluster, the first search is within a few percent in cost.
        let requested = 4096 + 96 * cluster_count;
        let buffer_row_count =
            requested.min(MAX_CORESET_VALUES / values_per_row.max(1)).max(requested / 10);
        let restart_growth = if has_fixed {
            // With fixed centers a quick search only descends, so it moves no center to new rows.
            0.0
        } else if cluster_count < MIN_SLOW_RESTART_CLUSTERS || learns_weights {
            // Only a restart learns the column weights again.
            4.0
        } else {
            16.0
        };
        // These values keep a stream's cost within about 3% of a full fit's, wherever it ends.
        let plan = StreamPlan {
            buffer_row_count,
            max_excess_fraction: 0.03,
            max_moved_fraction: 0.25,
            restart_growth,
            resumed_iterations: 4,
            min_improvement: 0.01,
        };
        runtime.resolve_choice("stream", plan)
    }
}
