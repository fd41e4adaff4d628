//! k-means, k-modes and k-prototypes: one algorithm over several [`Space`]s.

mod accumulator;
mod clustering;
mod constrained;
pub mod dense;
mod fit;
mod kmeans;
pub mod lloyd;
mod means;
pub mod one_dim;
mod search;
mod space;
pub mod sparse;
mod statistics;
pub mod table;

pub use accumulator::ClusterAccumulator;
pub use constrained::{Constraints, fit_constrained};
pub use fit::{FitPlan, FitResult, Init, fit};
pub use kmeans::{fit_dense, fit_sparse};
pub(crate) use means::CenterProjection;
pub use means::Geometry;
pub use search::ModeSwap;
pub use space::{
    CenterMut, Centers, ExactCostSpace, Move, SecondNearest, Space, UNASSIGNED,
    find_nearest_centers, hash_values,
};
pub use statistics::{ClusterStatistics, ModeTracker};
