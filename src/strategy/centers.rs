//! The plan of a search for k-means, k-modes and k-prototypes. `docs/search.md` gives the evidence.

use serde::{Deserialize, Serialize};

use super::{Effort, Strategy};

/// A number of rows that grows with the number of clusters.
#[derive(Clone, Copy)]
pub(super) struct SampleSize {
    pub base: usize,
    pub per_cluster: usize,
}

impl SampleSize {
    pub fn row_count(self, cluster_count: usize) -> usize {
        self.base + self.per_cluster * cluster_count
    }
}

/// The uniform sample that is seeded to estimate each row's sensitivity.
pub(super) const PILOT_SAMPLE: SampleSize = SampleSize { base: 256, per_cluster: 4 };
/// More seeds than this do not improve the detection of distant rows.
const MAX_PILOT_SEEDS: usize = 256;
/// k-means++ samples from this many rows, or this many per seed. More rows do not improve it.
const SEEDING_ROWS: usize = 8192;
const ROWS_PER_SEED: usize = 16;

/// Sizes of the first and the last sample. Lloyd's iteration on all rows follows.
const FIRST_SAMPLE: SampleSize = SampleSize { base: 512, per_cluster: 24 };
const LAST_SAMPLE: SampleSize = SampleSize { base: 65_536, per_cluster: 256 };
/// Each sample has at least `row_count / divisor` rows, which is cheap relative to a full pass.
const FIRST_SAMPLE_DIVISOR: usize = 128;
const LAST_SAMPLE_DIVISOR: usize = 8;
/// Ratio of the sample sizes of consecutive rounds.
const SAMPLE_GROWTH: usize = 4;
/// Number of independent samples shared by the starts, so that no single sample decides the result.
const SAMPLE_COUNT: usize = 4;
/// In the last round, this many iterations predict which candidate converges to the lowest cost.
const TRIAL_ITERATIONS: usize = 2;
/// Below this value of rows × centers × columns, every candidate gets a full local search.
const MIN_TRIAL_WORK: usize = 1 << 21;
/// With this many rows per cluster, a sample's best centers are close to those of all rows.
const SUFFICIENT_ROWS_PER_CLUSTER: usize = 200;

/// Budget for starts × clusters. It is lower for categorical data, where mode swaps do more.
const MEANS_START_BUDGET: usize = 96;
const MODES_START_BUDGET: usize = 32;
/// From this cluster count, one start is enough, because the cost varies little between starts.
pub(super) const MIN_SINGLE_START_CLUSTERS: usize = 128;
/// A row or a center with this many values makes every start expensive.
const MIN_LONG_ROW_VALUES: usize = 256;
/// Budget for starts on narrow rows that is always available, in rows × centers × columns.
const MIN_START_WORK_BUDGET: usize = 1 << 17;

/// From this cluster count, a start is rarely optimal everywhere, so later rounds use breathing.
const MIN_BREATHING_CLUSTERS: usize = 12;
/// With more rows per cluster, a breathing step improves little on the earlier rounds.
const MAX_BREATHING_ROWS: usize = 2000;
/// With more rows, a retry after a failed breathing step takes too long for its expected gain.
const MAX_RETRY_ROWS: usize = 20_000;
/// Rows of up to this many values have many partitions of nearly equal cost, and passes are cheap.
pub(super) const MAX_NARROW_ROW_VALUES: usize = 4;
/// A breathing step moves `2 + cluster_count / CLUSTERS_PER_DEPTH` centers.
const CLUSTERS_PER_DEPTH: usize = 10;
/// Further breathing steps give negligible improvement.
const MAX_BREATHING_STEPS: usize = 30;
/// Minimum relative cost reduction that justifies a breathing step or a relocation.
pub(super) const MIN_IMPROVEMENT: f64 = 3e-4;
/// A breathing step is slower with more centers, and with rows of over `MIN_ROW_WORK` values. Above
/// this many values in all centers, `MIN_IMPROVEMENT` is scaled up, by at most
/// `MAX_IMPROVEMENT_FACTOR`.
const BASE_CENTER_VALUES: f64 = 4096.0;
const MIN_ROW_WORK: usize = 16;
const MAX_IMPROVEMENT_FACTOR: f64 = 8.0;
/// With fewer rows per cluster, a row shifts its own mean enough for Hartigan's rule to help.
const MAX_HARTIGAN_ROWS: usize = 100;
/// A sparse row shares few columns with other rows, so it shifts its mean further.
const MAX_WIDE_HARTIGAN_ROWS: usize = 1000;
/// With this many wide centers, a single start nearly always merges two groups into one cluster.
const MIN_WIDE_BREATHING_CLUSTERS: usize = 32;
/// Rows are assigned to means that are extrapolated by this fraction of their last step.
const MOMENTUM: f64 = 0.8;
/// Minimum number of highest-cost rows that are searched for a distant group.
pub(super) const MIN_RELOCATION_ROWS: usize = 32;

/// Maximum iterations per descent of a quick search on samples.
const MAX_QUICK_ITERATIONS: usize = 4;
/// A thorough search multiplies its budgets by this.
pub(super) const THOROUGH_FACTOR: usize = 4;

/// The inputs of the plan of a center search.
#[derive(Clone, Copy, Debug)]
pub struct CenterShape {
    /// The number of rows.
    pub row_count: usize,
    /// The number of clusters.
    pub cluster_count: usize,
    /// The approximate number of values per row.
    pub row_work: usize,
    /// The number of values in one cluster's statistics.
    pub values_per_center: usize,
    /// The minimum useful sample size. It is large for sparse rows, whose centers are dense.
    pub min_sample_size: usize,
    /// Whether any column is numeric.
    pub has_numeric: bool,
    /// The number of starts, if the caller chose it.
    pub start_count: Option<usize>,
}

/// How samples are drawn. Its inspector key is `"center_sampling"`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CenterSampling {
    /// The number of seeds for estimating sensitivities. With 0, samples are uniform.
    pub pilot_seed_count: usize,
    /// The number of rows from which those seeds are chosen.
    pub pilot_row_count: usize,
    /// The number of rows from which k-means++ chooses, for a start that runs on all rows.
    pub seeding_row_count: usize,
}

/// The plan of a center search. Its inspector key is `"center_search"`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CenterSearch {
    /// The number of starts.
    pub start_count: usize,
    /// The round in which the starts run.
    pub first_round: Round,
    /// The rounds of successive halving that follow it, if it ran on samples.
    pub later_rounds: Vec<Round>,
    /// The rounds end early once a single candidate is left on at least this many rows.
    pub sufficient_row_count: usize,
    /// Maximum iterations per descent. Descents on all rows are exempt if the tolerance is 0.
    pub max_iterations: usize,
    /// The number of centers that the first breathing step moves.
    pub breathing_depth: usize,
    /// Maximum breathing steps per local search.
    pub max_breathing_steps: usize,
    /// Minimum relative cost reduction of a breathing step.
    pub min_improvement: f64,
    /// Minimum relative cost reduction of a relocation.
    pub min_relocation_improvement: f64,
    /// The momentum of Lloyd's iteration during the search.
    pub momentum: f64,
    /// The number of highest-cost rows searched for a distant group at the end. 0 disables
    /// relocation.
    pub relocation_row_count: usize,
}

/// One round of local searches.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Round {
    /// The sample size, or the total row count.
    pub row_count: usize,
    /// The number of failed breathing steps that ends a local search.
    pub max_failed_steps: usize,
    /// The same limit when a single candidate is left: all starts agreed, or there was only one.
    pub single_max_failed_steps: usize,
    /// If not 0, all candidates first run this many iterations, and only the survivors continue.
    pub trial_iterations: usize,
    /// Whether Hartigan's moves, or mode swaps for categorical data, follow Lloyd's iteration.
    pub exact_moves: bool,
    /// Maximum number of candidates that continue. In the first round each has its own sample.
    pub survivor_count: usize,
}

impl CenterShape {
    /// The size of the first sample, before [`Self::min_sample_size`] is applied.
    fn default_sample_size(&self) -> usize {
        FIRST_SAMPLE.row_count(self.cluster_count).max(self.row_count / FIRST_SAMPLE_DIVISOR)
    }

    /// Whether the centers have so many values that a pass is expensive at any row count.
    fn has_wide_centers(&self) -> bool {
        self.min_sample_size > self.default_sample_size()
    }

    /// Returns `size`, or `row_count` if `size` is more than half of it.
    fn resolve_sample_size(&self, size: usize) -> usize {
        if 2 * size > self.row_count { self.row_count } else { size }
    }
}

impl Strategy {
    /// A lower-effort strategy whose result is kept if better, so more effort is never worse.
    pub fn baseline(self) -> Option<Self> {
        (self.effort == Effort::Thorough).then_some(Self { effort: Effort::Normal })
    }

    /// Plans how samples of the rows are drawn.
    pub fn plan_center_sampling(self, shape: &CenterShape) -> CenterSampling {
        // A mismatch has bounded cost, so no small set of categorical rows dominates the total.
        let pilot_seed_count =
            if shape.has_numeric { shape.cluster_count.min(MAX_PILOT_SEEDS) } else { 0 };
        let seeding_row_count = SEEDING_ROWS.max(ROWS_PER_SEED * shape.cluster_count);
        CenterSampling {
            pilot_seed_count,
            pilot_row_count: PILOT_SAMPLE.row_count(pilot_seed_count),
            seeding_row_count: if shape.row_count > 2 * seeding_row_count {
                seeding_row_count
            } else {
                shape.row_count
            },
        }
    }

    /// Plans the center search.
    pub fn plan_center_search(self, shape: &CenterShape) -> CenterSearch {
        let cluster_count = shape.cluster_count;
        let first_round = self.plan_first_round(shape);
        let value_count = cluster_count as f64 * shape.row_work.max(MIN_ROW_WORK) as f64;
        let improvement_factor =
            (value_count / BASE_CENTER_VALUES).clamp(1.0, MAX_IMPROVEMENT_FACTOR);
        let normal = CenterSearch {
            start_count: shape
                .start_count
                .unwrap_or_else(|| self.choose_start_count(shape, first_round.row_count)),
            later_rounds: self.plan_later_rounds(shape, first_round.row_count),
            first_round,
            sufficient_row_count: SUFFICIENT_ROWS_PER_CLUSTER * cluster_count,
            max_iterations: usize::MAX,
            breathing_depth: cluster_count.min(2 + cluster_count / CLUSTERS_PER_DEPTH),
            max_breathing_steps: if self.is_single_breathing_step(shape) {
                1
            } else {
                MAX_BREATHING_STEPS
            },
            min_improvement: MIN_IMPROVEMENT * improvement_factor,
            min_relocation_improvement: MIN_IMPROVEMENT,
            momentum: if shape.has_numeric { MOMENTUM } else { 0.0 },
            relocation_row_count: MIN_RELOCATION_ROWS.max(shape.row_count / FIRST_SAMPLE_DIVISOR),
        };
        match self.effort {
            // Means keep moving for many iterations after the cost has nearly converged.
            Effort::Quick if shape.has_numeric && first_round.row_count < shape.row_count => {
                CenterSearch {
                    later_rounds: match shape.start_count {
                        None => vec![Round {
                            max_failed_steps: 0,
                            single_max_failed_steps: 0,
                            ..normal.later_rounds[0]
                        }],
                        // An explicit `start_count` is still compared on samples of increasing
                        // size.
                        Some(_) => normal.later_rounds,
                    },
                    max_iterations: MAX_QUICK_ITERATIONS,
                    max_breathing_steps: 1,
                    ..normal
                }
            }
            Effort::Quick => CenterSearch { max_breathing_steps: 1, ..normal },
            Effort::Normal => normal,
            Effort::Thorough => CenterSearch {
                sufficient_row_count: shape.row_count,
                min_improvement: normal.min_improvement / THOROUGH_FACTOR as f64,
                min_relocation_improvement: normal.min_relocation_improvement
                    / THOROUGH_FACTOR as f64,
                ..normal
            },
        }
    }

    /// Chooses the number of starts on `start_row_count` rows: a budget ÷ the cost of one start.
    fn choose_start_count(self, shape: &CenterShape, start_row_count: usize) -> usize {
        let cluster_count = shape.cluster_count;
        let budget = if shape.has_numeric { MEANS_START_BUDGET } else { MODES_START_BUDGET };
        let min_starts =
            if cluster_count < MIN_SINGLE_START_CLUSTERS && shape.row_work < MIN_LONG_ROW_VALUES {
                2
            } else {
                1
            };
        // Few clusters have few local optima.
        let requested = (budget / cluster_count).clamp(min_starts, 2 * cluster_count + 2);
        let normal = if shape.has_wide_centers() {
            1
        } else if start_row_count < shape.row_count {
            // Together the starts visit about half as many rows as one pass does.
            requested.min((shape.row_count / (2 * start_row_count)).max(SAMPLE_COUNT))
        } else if shape.values_per_center >= MIN_LONG_ROW_VALUES {
            requested.min(2)
        } else if shape.has_numeric && shape.row_work <= MAX_NARROW_ROW_VALUES {
            // The number of local optima grows with the cluster pairs, so allow a start per pair.
            let start_work =
                (start_row_count * cluster_count).saturating_mul(shape.row_work.max(1));
            let budgeted_starts =
                (MIN_START_WORK_BUDGET / start_work).min(cluster_count * (cluster_count - 1) / 2);
            requested.min(SAMPLE_COUNT).max(budgeted_starts)
        } else {
            requested.min(SAMPLE_COUNT)
        };
        match self.effort {
            Effort::Quick => 1,
            Effort::Normal => normal,
            Effort::Thorough => THOROUGH_FACTOR * normal,
        }
    }

    /// Whether breathing is so slow that only the first step, which improves the most, is run.
    fn is_single_breathing_step(self, shape: &CenterShape) -> bool {
        self.effort == Effort::Normal
            && shape.has_wide_centers()
            && shape.row_count > MAX_RETRY_ROWS
            && shape.cluster_count >= MIN_WIDE_BREATHING_CLUSTERS
    }

    fn plan_first_round(self, shape: &CenterShape) -> Round {
        let row_count =
            shape.resolve_sample_size(shape.default_sample_size().max(shape.min_sample_size));
        let is_wide = shape.has_wide_centers();
        // A round on all rows has no later round to correct it, so it searches longer.
        let is_last = row_count == shape.row_count;
        let max_failed_steps = match is_last {
            true if self.is_single_breathing_step(shape) => 1,
            true => 1 + usize::from(row_count <= MAX_RETRY_ROWS) - usize::from(is_wide),
            false => 1,
        };
        let max_hartigan_rows = if is_wide { MAX_WIDE_HARTIGAN_ROWS } else { MAX_HARTIGAN_ROWS };
        let has_small_clusters = row_count < max_hartigan_rows * shape.cluster_count;
        self.apply_effort(Round {
            row_count,
            max_failed_steps,
            single_max_failed_steps: max_failed_steps,
            trial_iterations: 0,
            exact_moves: (is_wide || is_last) && (has_small_clusters || !shape.has_numeric),
            survivor_count: SAMPLE_COUNT,
        })
    }

    fn plan_later_rounds(self, shape: &CenterShape, first_row_count: usize) -> Vec<Round> {
        let cluster_count = shape.cluster_count;
        let max_sample_size =
            LAST_SAMPLE.row_count(cluster_count).max(shape.row_count / LAST_SAMPLE_DIVISOR);
        let mut rounds: Vec<Round> = Vec::new();
        let mut row_count = first_row_count;
        while row_count < shape.row_count && (row_count < max_sample_size || rounds.is_empty()) {
            row_count = shape
                .resolve_sample_size(max_sample_size.min(row_count * SAMPLE_GROWTH).max(row_count));
            let max_failed_steps = if !shape.has_numeric || shape.has_wide_centers() {
                0
            } else {
                usize::from(row_count <= MAX_BREATHING_ROWS * cluster_count)
            };
            let is_slow =
                (row_count * cluster_count).saturating_mul(shape.row_work) >= MIN_TRIAL_WORK;
            let has_trial =
                shape.has_numeric && is_slow && row_count >= max_sample_size.min(shape.row_count);
            let is_undersampled =
                rounds.is_empty() && row_count < SUFFICIENT_ROWS_PER_CLUSTER * cluster_count;
            rounds.push(self.apply_effort(Round {
                row_count,
                max_failed_steps: if is_undersampled || cluster_count >= MIN_BREATHING_CLUSTERS {
                    max_failed_steps
                } else {
                    0
                },
                single_max_failed_steps: if is_undersampled { max_failed_steps } else { 0 },
                trial_iterations: if has_trial { TRIAL_ITERATIONS } else { 0 },
                exact_moves: !shape.has_numeric,
                survivor_count: match shape.has_numeric {
                    true if has_trial => 1,
                    true => SAMPLE_COUNT.saturating_sub(rounds.len() + 1).max(2),
                    // Mode swaps make each candidate expensive, unless the clusters are few.
                    false => 1 + usize::from(cluster_count <= SAMPLE_COUNT),
                },
            }));
        }
        rounds
    }

    /// Adjusts a `round` of the normal search to this effort.
    fn apply_effort(self, round: Round) -> Round {
        match self.effort {
            Effort::Quick => Round { max_failed_steps: round.max_failed_steps.min(1), ..round },
            Effort::Normal => round,
            Effort::Thorough => Round {
                max_failed_steps: THOROUGH_FACTOR,
                single_max_failed_steps: THOROUGH_FACTOR,
                trial_iterations: 0,
                exact_moves: true,
                survivor_count: round.survivor_count.max(2),
                ..round
            },
        }
    }
}
