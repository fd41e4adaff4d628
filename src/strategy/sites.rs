//! The plan of a search for medoids among given candidates.

use serde::{Deserialize, Serialize};

use super::centers::{SampleSize, THOROUGH_FACTOR};
use super::{Effort, Strategy};

/// The sample on which swaps are evaluated.
const SAMPLE: SampleSize = SampleSize { base: 16_384, per_cluster: 256 };
/// The number of candidates that are then evaluated on all rows.
const SHORTLIST: SampleSize = SampleSize { base: 32, per_cluster: 4 };
/// The budget for descents, in pairs of a row and a candidate, and the bounds on their count.
const PAIR_BUDGET: usize = 1 << 25;
const MIN_DESCENTS: usize = 4;
const MAX_DESCENTS: usize = 128;
/// The number of starts, among which the descents are divided.
const START_COUNT: usize = 4;
/// A perturbation has up to `BASE_PERTURBATION_SWAPS + cluster_count / MEDOIDS_PER_SWAP` swaps.
const BASE_PERTURBATION_SWAPS: usize = 3;
const MEDOIDS_PER_SWAP: usize = 8;

/// The inputs of the plan.
#[derive(Clone, Copy, Debug)]
pub struct SiteShape {
    /// The number of rows.
    pub row_count: usize,
    /// The number of candidates.
    pub candidate_count: usize,
    /// The number of medoids to choose.
    pub cluster_count: usize,
    /// Whether the caller gave the initial medoids.
    pub has_initial_medoids: bool,
    /// The number of starts, if the caller chose it.
    pub start_count: Option<usize>,
}

/// The plan. Its inspector key is `"site_search"`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SiteSearch {
    /// The size of the sample that is searched, or the total row count.
    pub row_count: usize,
    /// The number of starts.
    pub start_count: usize,
    /// The number of perturbations per start.
    pub perturbation_count: usize,
    /// Maximum number of swaps per perturbation.
    pub max_perturbation_swaps: usize,
    /// The number of candidates that are evaluated on all rows after a search on a sample.
    pub shortlist_size: usize,
}

impl Strategy {
    /// Plans the search among candidates.
    pub fn plan_site_search(self, shape: &SiteShape) -> SiteSearch {
        let sample_size = SAMPLE.row_count(shape.cluster_count);
        let row_count =
            if shape.row_count > 2 * sample_size { sample_size } else { shape.row_count };
        let pair_count = row_count.saturating_mul(shape.candidate_count);
        let normal = (PAIR_BUDGET / pair_count).clamp(MIN_DESCENTS, MAX_DESCENTS);
        let (start_count, descent_count) = match self.effort {
            _ if shape.has_initial_medoids || shape.cluster_count == 1 => (1, 1),
            Effort::Quick => (1, 1),
            Effort::Normal => (START_COUNT, normal),
            Effort::Thorough => {
                (THOROUGH_FACTOR * START_COUNT, THOROUGH_FACTOR * THOROUGH_FACTOR * normal)
            }
        };
        SiteSearch {
            row_count,
            start_count: shape
                .start_count
                .filter(|_| !shape.has_initial_medoids)
                .unwrap_or(start_count),
            perturbation_count: descent_count / start_count - 1,
            max_perturbation_swaps: BASE_PERTURBATION_SWAPS
                + shape.cluster_count / MEDOIDS_PER_SWAP,
            shortlist_size: SHORTLIST.row_count(shape.cluster_count),
        }
    }
}
