//! The space of k-means on a sparse matrix.

mod center_cache;
mod costs;
mod exact;
mod hamerly;
mod postings;
mod space;

pub use center_cache::SparseCenterCache;
pub use space::SparseSpace;
