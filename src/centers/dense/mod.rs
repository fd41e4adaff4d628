//! The k-means space of a dense matrix.
//!
//! Distances are first computed on rows quantized to 16 bits. `error_bounds` determines when that
//! proves which center is nearest, and the other rows are recomputed in `f64`. `docs/algorithms.md`
//! describes the methods and derives the bounds.

mod assignment;
mod brute_force;
mod center_cache;
mod center_groups;
mod coarse_bound;
mod costs;
mod error_bounds;
mod neighbor_lists;
mod neighbors;
mod pca_bound;
mod quantized;
mod rows;
mod space;
mod yinyang;

pub use center_cache::DenseCenterCache;
pub use space::DenseSpace;
