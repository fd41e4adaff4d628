//! Every choice that depends on the shape of the input.
//!
//! A choice depends only on the shape and the effort, never on elapsed time or the thread count.
//! Each passes through [`resolve_choice`](crate::runtime::Runtime::resolve_choice) under a key, so
//! that a test or a benchmark can observe and force it.

pub mod assignment;
mod centers;
mod constrained;
mod many_clusters;
mod medoids;
mod sites;
mod source;

use serde::{Deserialize, Serialize};

pub use centers::{CenterSampling, CenterSearch, CenterShape, Round};
pub use constrained::{ConstrainedRound, ConstrainedSearch, ConstrainedShape};
pub use many_clusters::NeighborSearchParams;
pub use medoids::{MedoidSearch, MedoidShape, SampledMedoidSearch, SwapStage};
pub use sites::{SiteSearch, SiteShape};
pub use source::{FitMethod, SourcePlan, SourceShape, StreamPlan, StreamShape, WeightingPlan};

/// The search budget. Labels and cost are exact for the returned centers at any effort.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    /// One short search.
    Quick,
    /// About the cost of the best of ten runs of the standard algorithm.
    #[default]
    Normal,
    /// Many times longer, for the last fraction of a percent.
    Thorough,
}

/// The policy that turns a shape into a plan of work.
#[derive(Clone, Copy, Debug, Default)]
pub struct Strategy {
    /// The search budget.
    pub effort: Effort,
}
