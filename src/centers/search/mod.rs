//! The search for centers that are better than the nearest local optimum.

mod breathing;
mod halving;
mod hartigan;
mod jump;
mod local_search;
mod mode_swap;
mod neighbor_search;
mod sampler;

pub(super) use halving::SuccessiveHalving;
pub(super) use local_search::ScoredClustering;
pub use mode_swap::ModeSwap;
pub(super) use neighbor_search::NeighborSearch;
pub(super) use sampler::draw_seeding_sample;
