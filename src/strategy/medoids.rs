//! The plan of a search for medoids. `docs/search.md` gives the evidence.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::centers::{
    MIN_IMPROVEMENT, MIN_RELOCATION_ROWS, MIN_SINGLE_START_CLUSTERS, PILOT_SAMPLE, SampleSize,
    THOROUGH_FACTOR,
};
use super::{Effort, Strategy};

/// Up to this row count, a search of all rows is fast, or sampling would save little.
const MAX_UNSAMPLED: SampleSize = SampleSize { base: 2048, per_cluster: 32 };

/// The budget of the iterated search, in rounds × pairs of rows.
const ROUND_PAIR_BUDGET: usize = 5_000_000;
/// Further rounds give negligible improvement.
const MAX_ROUNDS: usize = 4;
/// A round has `2 + cluster_count / MEDOIDS_PER_PERTURBATION` perturbations, up to the maximum.
const MEDOIDS_PER_PERTURBATION: usize = 6;
const MAX_PERTURBATIONS: usize = 12;
/// A perturbation has up to `BASE_PERTURBATION_SWAPS + cluster_count / MEDOIDS_PER_SWAP` swaps.
const BASE_PERTURBATION_SWAPS: usize = 5;
const MEDOIDS_PER_SWAP: usize = 8;

/// The sample that is searched in full. Its time grows with the square of its size.
const SMALL_SAMPLE: SampleSize = SampleSize { base: 768, per_cluster: 6 };
/// The sample on which swaps are evaluated.
const LARGE_SAMPLE: SampleSize = SampleSize { base: 16_384, per_cluster: 128 };
/// The first sample of a cluster's neighbors. A smaller one would take less time than packing.
const SCREENING_ROWS: usize = 32;
/// Number of high-cost rows that one round screens on all their neighbors.
const SEEDED_ROWS: SampleSize = SampleSize { base: 64, per_cluster: 4 };
/// Number of high-cost rows that one round evaluates on the entire large sample.
const HIGH_COST_ROWS: usize = 32;
/// Total size of the clusters' shortlists in the coarse stage, where improving swaps are common.
const COARSE_SHORTLISTS: SampleSize = SampleSize { base: 32, per_cluster: 1 };
/// Screening covers fewer rows as the cluster count grows, so a fine shortlist has `cluster_count /
/// CLUSTERS_PER_SHORTLISTED` rows, clamped to `FINE_SHORTLIST`.
const CLUSTERS_PER_SHORTLISTED: usize = 3;
const FINE_SHORTLIST: RangeInclusive<usize> = 4..=32;
/// Maximum row pairs per round of fine swaps, unless the shortlists have their minimum size.
const MAX_FINE_PAIRS: usize = 64_000_000;
/// Coarse swaps end when a round improves by less than this fraction of the mean cluster cost. As a
/// fraction of the total cost, that is clamped to `COARSE_TOLERANCE`.
const COARSE_CLUSTER_FRACTION: f64 = 0.1;
const COARSE_TOLERANCE: RangeInclusive<f64> = 2e-3..=1e-2;
/// Later stages end when a round reduces the cost by less than this fraction. A round of Voronoi
/// iteration improves many times more than the next would.
const FINE_TOLERANCE: f64 = 2e-4;
const VORONOI_TOLERANCE: f64 = 4e-3;
/// Maximum number of starts of the sampled method.
const MAX_STARTS: usize = 4;
/// A `distance_work` above this halves the number of starts.
const MAX_FULL_START_WORK: usize = 64;

/// The inputs of the plan of a medoid search.
#[derive(Clone, Copy, Debug)]
pub struct MedoidShape {
    /// The number of rows.
    pub row_count: usize,
    /// The number of medoids.
    pub cluster_count: usize,
    /// The approximate number of operations per distance.
    pub distance_work: usize,
    /// Whether the search may continue past the method's own local optimum.
    pub refine: bool,
    /// The number of starts, if the caller chose it.
    pub start_count: Option<usize>,
}

/// A search in which every row is a candidate. Its inspector key is `"medoid_search"`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MedoidSearch {
    /// The number of starts.
    pub start_count: usize,
    /// Maximum rounds of iterated local search. With 0, each start is one run of the method.
    pub max_rounds: usize,
    /// The number of perturbations per round.
    pub perturbation_count: usize,
    /// Maximum number of swaps per perturbation.
    pub max_perturbation_swaps: usize,
    /// Whether a pair of starts ends its rounds once both have the same clusters.
    pub stop_on_agreement: bool,
    /// Whether the distances are stored if they fit in memory, even where they are cheap.
    pub store_distances: bool,
    /// The number of highest-cost rows searched for a distant group at the end. 0 disables
    /// relocation.
    pub relocation_row_count: usize,
    /// Minimum estimated relative cost reduction of a relocation.
    pub min_improvement: f64,
}

/// A search on samples. Its inspector key is `"sampled_medoid_search"`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SampledMedoidSearch {
    /// The number of starts.
    pub start_count: usize,
    /// The size of the uniform sample that is seeded to estimate each row's sensitivity.
    pub pilot_row_count: usize,
    /// The size of the sample that each start searches in full, or the total row count.
    pub small_sample_size: usize,
    /// The size of the sample on which swaps are evaluated, or the total row count.
    pub large_sample_size: usize,
    /// The swaps of each start.
    pub coarse_swaps: SwapStage,
    /// Further swaps for the best start. On a sample, the sampling error would exceed their gain.
    pub fine_swaps: Option<SwapStage>,
    /// The size of the first sample of a cluster's neighbors, which screens all its members.
    pub screening_row_count: usize,
    /// The number of rows per round that are drawn by cost and screened on all their neighbors.
    pub seeded_row_count: usize,
    /// The number of candidates per round that are drawn by cost.
    pub high_cost_row_count: usize,
    /// The number of highest-cost rows searched for a distant group. 0 disables relocation.
    pub relocation_row_count: usize,
    /// Minimum estimated relative cost reduction of a relocation.
    pub min_improvement: f64,
    /// Voronoi iteration on all rows ends when a round reduces the cost by less than this fraction.
    pub voronoi_tolerance: f64,
}

/// Rounds of swaps on the large sample.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SwapStage {
    /// The number of members per cluster that pass the screening in each round.
    pub shortlist_size: usize,
    /// The stage ends when a round reduces the cost by less than this fraction.
    pub tolerance: f64,
}

impl MedoidSearch {
    /// Plans `start_count` runs of the base method, with no refinement.
    pub fn without_refinement(start_count: usize) -> Self {
        Self {
            start_count,
            max_rounds: 0,
            perturbation_count: 0,
            max_perturbation_swaps: 0,
            stop_on_agreement: true,
            store_distances: false,
            relocation_row_count: 0,
            min_improvement: MIN_IMPROVEMENT,
        }
    }
}

impl Strategy {
    /// Whether the method `"auto"` works on samples. The effort does not change the method.
    pub fn should_sample_medoids(row_count: usize, cluster_count: usize) -> bool {
        row_count > MAX_UNSAMPLED.row_count(cluster_count)
    }

    /// Plans the medoid search among all rows.
    pub fn plan_medoid_search(self, shape: &MedoidShape) -> MedoidSearch {
        if !shape.refine || shape.cluster_count == 1 {
            return MedoidSearch::without_refinement(shape.start_count.unwrap_or(1));
        }
        // A round's work is proportional to the row pairs. A single round does not amortize storing
        // the distances.
        let budgeted_rounds = ROUND_PAIR_BUDGET / shape.row_count.saturating_mul(shape.row_count);
        let normal = if budgeted_rounds < 2 { 0 } else { budgeted_rounds.min(MAX_ROUNDS) };
        let (start_count, max_rounds) = match self.effort {
            Effort::Quick => (1, 0),
            Effort::Normal => (if normal > 0 { 2 } else { 1 }, normal),
            Effort::Thorough => (2 * THOROUGH_FACTOR, 2 * THOROUGH_FACTOR * normal.max(1)),
        };
        MedoidSearch {
            start_count: shape.start_count.unwrap_or(start_count),
            max_rounds,
            perturbation_count: (2 + shape.cluster_count / MEDOIDS_PER_PERTURBATION)
                .min(MAX_PERTURBATIONS),
            max_perturbation_swaps: BASE_PERTURBATION_SWAPS
                + shape.cluster_count / MEDOIDS_PER_SWAP,
            stop_on_agreement: self.effort != Effort::Thorough,
            store_distances: max_rounds > 0,
            relocation_row_count: MIN_RELOCATION_ROWS,
            min_improvement: MIN_IMPROVEMENT,
        }
    }

    /// Plans the medoid search on samples.
    pub fn plan_sampled_medoid_search(self, shape: &MedoidShape) -> SampledMedoidSearch {
        let cluster_count = shape.cluster_count;
        let min_starts = if cluster_count < MIN_SINGLE_START_CLUSTERS { 2 } else { 1 };
        let full_starts = (MIN_SINGLE_START_CLUSTERS / cluster_count).clamp(min_starts, MAX_STARTS);
        let normal = if shape.distance_work <= MAX_FULL_START_WORK {
            full_starts
        } else {
            full_starts.div_ceil(2)
        };
        let (start_count, scale) = match self.effort {
            Effort::Quick => (1, 0.5),
            Effort::Normal => (normal, 1.0),
            Effort::Thorough => (THOROUGH_FACTOR * normal, 2.0),
        };
        let scaled = |size: SampleSize| (size.row_count(cluster_count) as f64 * scale) as usize;
        let resolve_sample_size =
            |size| if shape.row_count > size + size / 2 { size } else { shape.row_count };
        let large_sample_size = resolve_sample_size(scaled(LARGE_SAMPLE));
        let stage = |shortlist_size: usize, tolerance: f64| SwapStage {
            shortlist_size: (shortlist_size as f64 * scale).ceil() as usize,
            tolerance: tolerance / (scale * scale),
        };
        let coarse_tolerance = (COARSE_CLUSTER_FRACTION / cluster_count as f64)
            .clamp(*COARSE_TOLERANCE.start(), *COARSE_TOLERANCE.end());
        let fine_shortlist = (cluster_count / CLUSTERS_PER_SHORTLISTED)
            .min(MAX_FINE_PAIRS / cluster_count / large_sample_size)
            .clamp(*FINE_SHORTLIST.start(), *FINE_SHORTLIST.end());
        SampledMedoidSearch {
            start_count: shape.start_count.unwrap_or(start_count),
            pilot_row_count: PILOT_SAMPLE.row_count(cluster_count),
            small_sample_size: resolve_sample_size(scaled(SMALL_SAMPLE)),
            large_sample_size,
            coarse_swaps: stage(
                COARSE_SHORTLISTS.row_count(cluster_count) / cluster_count,
                coarse_tolerance,
            ),
            fine_swaps: (large_sample_size == shape.row_count)
                .then(|| stage(fine_shortlist, FINE_TOLERANCE)),
            screening_row_count: SCREENING_ROWS,
            seeded_row_count: scaled(SEEDED_ROWS),
            high_cost_row_count: HIGH_COST_ROWS,
            relocation_row_count: if shape.refine { MIN_RELOCATION_ROWS } else { 0 },
            min_improvement: MIN_IMPROVEMENT / (scale * scale),
            voronoi_tolerance: VORONOI_TOLERANCE / (scale * scale),
        }
    }
}
