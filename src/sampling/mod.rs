//! Row sampling: seeds for any algorithm, and weighted samples that approximate the full input.

mod coreset;
mod jump_candidates;
mod kmeans_pp;

pub use coreset::{Coreset, ImportanceDistribution, Sensitivity, find_distinct_rows, sample_rows};
pub use jump_candidates::{
    Reassignment, find_distant_rows, find_min_loss_removal, select_highest_cost_rows,
};
pub use kmeans_pp::{RowCosts, SEEDING_BLOCK_ROWS, kmeans_pp};
