//! Clustering with size limits and fixed centers.
//!
//! The constrained assignment depends only on [`CenterCosts`], so it supports every space and
//! dissimilarity. `docs/algorithms.md` describes the methods.

mod allocation;
mod assigner;
mod assignment_pass;
mod costs;
mod flow_problem;
mod move_candidates;
mod packing;
mod search;
mod shortest_paths;
mod transport;

pub use assigner::ConstrainedAssigner;
pub use costs::{CenterCosts, assign_cheapest, compute_assigned_costs};
pub use flow_problem::{FlowProblem, PinnedRow, SizeLimits};
pub use search::{ConstrainedProblem, ConstrainedSolution, ConstrainedSolver, StopCriterion};
pub use transport::Duals;
