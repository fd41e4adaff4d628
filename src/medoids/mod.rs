//! k-medoids under any [`Dissimilarity`](crate::distance::Dissimilarity).

mod clara;
mod constrained;
mod fasterpam;
mod fit;
mod iterated;
mod p_median;
mod pam;
mod plan;
mod query_set;
mod relocation;
mod screening;
mod starts;
mod state;
mod voronoi;

pub use constrained::{ReferenceSet, fit_constrained};
pub use fit::fit_medoids;
pub use p_median::solve_p_median;
pub use plan::{Init, MedoidFit, MedoidPlan, Method};
pub use starts::fill_distinct;
