//! Scores of a clustering.

mod projection_histogram;
mod silhouette;
mod square_root;

pub use projection_histogram::{ProjectionAxis, compute_projection_histograms};
pub use silhouette::compute_silhouettes;
pub use square_root::SquareRoot;
