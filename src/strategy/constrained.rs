//! The plan of a search under size constraints or with fixed centers.

use serde::{Deserialize, Serialize};

use super::centers::{SampleSize, THOROUGH_FACTOR};
use super::{Effort, Strategy};

/// The first round's sample size, and the growth factors of the second and of later rounds.
const FIRST_SAMPLE: SampleSize = SampleSize { base: 384, per_cluster: 40 };
const FIRST_GROWTH: usize = 4;
const LATER_GROWTH: usize = 6;
/// With more clusters, local optima are so close in cost that the first sample gets extra rows.
const MAX_BASE_SAMPLE_CLUSTERS: usize = 16;
const ROWS_PER_EXTRA_CLUSTER: usize = 128;
const MAX_EXTRA_ROWS: usize = 1280;
/// The number of starts, and of those that continue to the second round.
const START_COUNT: usize = 12;
const SURVIVOR_COUNT: usize = 3;
/// Up to this cluster count, some start finds the best clusters. Above it, one perturbation is
/// added per `CLUSTERS_PER_PERTURBATION` clusters.
const MAX_UNPERTURBED_CLUSTERS: usize = 10;
const CLUSTERS_PER_PERTURBATION: usize = 4;
/// Lower and upper bound on the budget, in operations, for one iteration of all descents of a
/// round.
const MIN_WORK_BUDGET: usize = 1 << 22;
const MAX_WORK_BUDGET: usize = 1 << 27;
const MAX_PERTURBATIONS: usize = 24;
/// Operations per row and iteration besides its costs, and cost evaluations to choose its medoid.
const ROW_WORK: usize = 400;
const MEDOID_COSTS: usize = 32;
/// A perturbation moves up to `1 + free_center_count / CLUSTERS_PER_DEPTH` centers.
const CLUSTERS_PER_DEPTH: usize = 16;
/// With fewer rows per cluster, the best centers depend on whether weighted rows can be split.
const MAX_PACKING_ROWS: usize = 32;
/// Relative cost reduction below which a descent ends: on the first sample, and on later ones.
const FIRST_TOLERANCE: f64 = 1e-3;
const LATER_TOLERANCE: f64 = 2e-4;
/// The tolerance of the last descent. Up to `MAX_ZERO_TOLERANCE_ROWS`, it runs until no row moves.
const LAST_TOLERANCE: f64 = 3e-5;
const MAX_ZERO_TOLERANCE_ROWS: usize = 4096;
/// From this row count, the centers have converged on a large sample, so the last descent is short.
const MIN_SHORT_DESCENT_ROWS: usize = 500_000;
/// Up to this value of rows × centers, an unconstrained fit of all rows is cheap.
const MAX_UNCONSTRAINED_PAIRS: usize = 1 << 24;

/// The inputs of the plan.
#[derive(Clone, Copy, Debug)]
pub struct ConstrainedShape {
    /// The number of rows.
    pub row_count: usize,
    /// The number of clusters.
    pub cluster_count: usize,
    /// The number of centers that may move.
    pub free_center_count: usize,
    /// The approximate number of operations per cost evaluation.
    pub cost_work: usize,
    /// The minimum useful sample size.
    pub min_sample_size: usize,
    /// Whether the centers are medoids.
    pub uses_medoids: bool,
    /// Whether a cluster may be far smaller than the others.
    pub allows_small_clusters: bool,
    /// Whether the caller gave the initial centers.
    pub has_initial_centers: bool,
    /// Whether the search may continue past the local optima that its starts reach.
    pub refine: bool,
    /// The number of starts, if the caller chose it.
    pub start_count: Option<usize>,
}

/// One round of descents.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConstrainedRound {
    /// The sample size, or the total row count.
    pub row_count: usize,
    /// The number of perturbations per start.
    pub perturbation_count: usize,
    /// The number of starts that continue to the next round.
    pub survivor_count: usize,
    /// A descent ends when an iteration reduces the cost by at most this fraction.
    pub tolerance: f64,
    /// Whether weighted rows stay unsplit, if the round has all rows. The last round never splits.
    pub uses_packing: bool,
}

/// The plan. Its inspector key is `"constrained_search"`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConstrainedSearch {
    /// The number of starts.
    pub start_count: usize,
    /// The rounds. The last has all rows.
    pub rounds: Vec<ConstrainedRound>,
    /// Maximum number of centers that one perturbation moves.
    pub perturbation_depth: usize,
    /// Whether samples favor distant rows and the rows of small clusters.
    pub uses_importance_sampling: bool,
    /// Whether seeds are matched to the clusters' size constraints instead of kept in order.
    pub permutes_seeds: bool,
}

impl Strategy {
    /// Whether all rows are first fitted without constraints. If not, only a sample is.
    pub fn should_fit_unconstrained(
        row_count: usize,
        cluster_count: usize,
        allows_small_clusters: bool,
    ) -> bool {
        allows_small_clusters || row_count.saturating_mul(cluster_count) <= MAX_UNCONSTRAINED_PAIRS
    }

    /// Plans the center search under constraints.
    pub fn plan_constrained_search(self, shape: &ConstrainedShape) -> ConstrainedSearch {
        let ConstrainedShape { row_count, cluster_count, .. } = *shape;
        let should_search = shape.refine && shape.free_center_count > 0 && cluster_count > 1;
        let uses_packing = row_count <= MAX_PACKING_ROWS * cluster_count;
        let tolerance = match row_count {
            _ if !should_search || row_count <= MAX_ZERO_TOLERANCE_ROWS => 0.0,
            MIN_SHORT_DESCENT_ROWS.. if self.effort != Effort::Thorough => LATER_TOLERANCE,
            _ => LAST_TOLERANCE,
        };
        let last_round = ConstrainedRound {
            row_count,
            perturbation_count: 0,
            survivor_count: 1,
            tolerance,
            uses_packing,
        };
        let mut plan = ConstrainedSearch {
            start_count: shape.start_count.filter(|_| shape.free_center_count > 0).unwrap_or(1),
            rounds: Vec::new(),
            perturbation_depth: 1 + shape.free_center_count / CLUSTERS_PER_DEPTH,
            uses_importance_sampling: false,
            permutes_seeds: !shape.has_initial_centers,
        };
        if should_search {
            let (start_count, scale) = match self.effort {
                Effort::Quick => (START_COUNT / 4, 0),
                Effort::Normal => (START_COUNT, 1),
                Effort::Thorough => (THOROUGH_FACTOR * START_COUNT, THOROUGH_FACTOR),
            };
            let resolve_sample_size =
                |size: usize| if row_count >= size + size / 2 { size } else { row_count };
            let extra_rows =
                ROWS_PER_EXTRA_CLUSTER * cluster_count.saturating_sub(MAX_BASE_SAMPLE_CLUSTERS);
            let first_size = FIRST_SAMPLE.row_count(cluster_count) + extra_rows.min(MAX_EXTRA_ROWS);
            let first_size = resolve_sample_size(first_size.max(shape.min_sample_size));
            let max_starts =
                (scale.max(1) * MAX_WORK_BUDGET / shape.estimate_work(first_size)).max(2);
            plan.start_count = shape.start_count.unwrap_or(start_count.min(max_starts));
            plan.uses_importance_sampling = shape.allows_small_clusters && first_size < row_count;
            let requested =
                cluster_count.saturating_sub(MAX_UNPERTURBED_CLUSTERS) / CLUSTERS_PER_PERTURBATION;
            let plan_round = |size: usize, start_count: usize, requested: usize| {
                let [minimum, maximum] = [MIN_WORK_BUDGET, MAX_WORK_BUDGET]
                    .map(|work| work / shape.estimate_work(size) / start_count);
                let perturbation_count = requested.clamp(minimum, maximum).min(MAX_PERTURBATIONS);
                let perturbation_count = if scale > 1 {
                    scale * perturbation_count.max(1)
                } else {
                    scale * perturbation_count
                };
                ConstrainedRound {
                    row_count: size,
                    perturbation_count,
                    survivor_count: 1,
                    tolerance: LATER_TOLERANCE,
                    uses_packing,
                }
            };
            let survivor_count = SURVIVOR_COUNT * scale.max(1);
            let tolerance = if first_size < row_count { FIRST_TOLERANCE } else { LATER_TOLERANCE };
            let first_round = plan_round(first_size, START_COUNT, requested / FIRST_GROWTH);
            plan.rounds.push(ConstrainedRound { survivor_count, tolerance, ..first_round });
            let mut size = resolve_sample_size(first_size * FIRST_GROWTH);
            plan.rounds.push(plan_round(size, SURVIVOR_COUNT, requested));
            while 2 * LATER_GROWTH * size <= row_count {
                size *= LATER_GROWTH;
                plan.rounds.push(ConstrainedRound {
                    row_count: size,
                    tolerance: 2.0 * LAST_TOLERANCE,
                    ..last_round
                });
            }
        }
        plan.rounds.push(last_round);
        plan
    }
}

impl ConstrainedShape {
    /// Estimates the operations in one iteration on `row_count` rows.
    fn estimate_work(&self, row_count: usize) -> usize {
        let costs = self.cluster_count + if self.uses_medoids { MEDOID_COSTS } else { 0 };
        row_count.saturating_mul(ROW_WORK + costs * self.cost_work)
    }
}
