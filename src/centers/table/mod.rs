//! The space of k-modes and k-prototypes. k-modes is the case with no numeric column.

mod accumulator;
mod category_weights;
mod costs;
mod frequencies;
mod seeds;
mod space;
mod tiling;

pub use category_weights::compute_category_weights;
pub use frequencies::PrototypeKind;
pub use seeds::{init_cao_centers, init_huang_centers};
pub use space::TableSpace;
