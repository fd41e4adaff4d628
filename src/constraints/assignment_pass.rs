//! The pass that assigns each row to its minimum cost + dual, and lists the near-optimal moves.

use super::move_candidates::{MoveCandidate, OutgoingEdges};
use super::{CenterCosts, FlowProblem};
use crate::error::Result;
use crate::kernels::duals::visit_min_cost_clusters;
use crate::runtime::Runtime;

/// A pass lists up to this many moves per row, or `MOVES_PER_CLUSTER` per cluster if that is more.
const MOVES_PER_ROW: usize = 2;
const MOVES_PER_CLUSTER: usize = 64;
/// Values of cost + dual within this relative tolerance are tied.
const TIE_TOLERANCE: f64 = 4.0 * f64::EPSILON;

/// The result of the pass.
pub struct AssignmentPass {
    /// The outgoing edges of each cluster.
    pub outgoing: Vec<OutgoingEdges>,
    /// The cost of all units, excluding duals.
    pub cost: f64,
    /// The number of near-optimal moves divided by the capacity. Above 1, none was stored.
    pub load_factor: f64,
}

/// The result of one task.
#[derive(Default)]
struct TaskResult {
    moves: Vec<MoveCandidate>,
    move_count: usize,
    cost: f64,
}

impl AssignmentPass {
    /// Relabels the rows, and lists the moves that would raise cost + dual by at most `margin`.
    ///
    /// On a tie a row keeps its label, so that tied rows stay distributed across their clusters.
    pub fn assign_rows(
        runtime: &Runtime,
        costs: &dyn CenterCosts,
        flow_problem: &FlowProblem,
        duals: &[f64],
        margin: f64,
        labels: &mut [u32],
    ) -> Result<Self> {
        let cluster_count = costs.cluster_count();
        let padded = &costs.pad_duals(duals);
        let moves_per_row =
            MOVES_PER_ROW.max(MOVES_PER_CLUSTER * cluster_count / costs.row_count());
        let capacity = moves_per_row * costs.rows_per_task().min(costs.row_count());
        let runtime = &costs.select_runtime(runtime, costs.row_count());
        let tasks = costs.split_tasks().zip(labels.chunks_mut(costs.rows_per_task()));
        let parts = runtime.map_with_scratch(tasks, |scratch, (task, labels)| {
            let mut result = TaskResult::default();
            costs.scan_blocks(runtime, task.clone(), scratch, |rows, values| {
                let labels = &mut labels[rows[0] - task.start..];
                let amounts = &flow_problem.amounts[rows[0]..];
                let mut cost = 0.0;
                visit_min_cost_clusters(
                    runtime.simd,
                    values,
                    padded,
                    margin,
                    |index, min_adjusted_cost, near_clusters| {
                        let values = &values[index * padded.len()..][..cluster_count];
                        if let [only] = *near_clusters {
                            labels[index] = only;
                            cost += amounts[index] as f64 * values[only as usize];
                            return;
                        }
                        let adjusted_cost = |to: u32| values[to as usize] + padded[to as usize];
                        let keeps_label = near_clusters.contains(&labels[index])
                            && adjusted_cost(labels[index]) - min_adjusted_cost
                                <= TIE_TOLERANCE
                                    * (min_adjusted_cost.abs()
                                        + padded[labels[index] as usize].abs());
                        if !keeps_label || amounts[index] == 0 {
                            let first = near_clusters
                                .iter()
                                .find(|&&to| adjusted_cost(to) == min_adjusted_cost);
                            labels[index] = *first.unwrap_or(&0);
                        }
                        let own_cost = values[labels[index] as usize];
                        cost += amounts[index] as f64 * own_cost;
                        result.move_count +=
                            if amounts[index] > 0 { near_clusters.len() - 1 } else { 0 };
                        if amounts[index] > 0 && result.move_count <= capacity {
                            let row = rows[index] as u32;
                            let others = near_clusters.iter().filter(|&&to| to != labels[index]);
                            let to_move = |&to: &u32| MoveCandidate {
                                cost_delta: values[to as usize] - own_cost,
                                row,
                                to,
                            };
                            result.moves.extend(others.map(to_move));
                        }
                    },
                );
                result.cost += cost;
            })?;
            Ok(result)
        })?;
        let max_move_count = parts.iter().map(|part| part.move_count).max().unwrap_or(0);
        let is_complete = max_move_count <= capacity;
        let mut by_cluster = vec![Vec::new(); cluster_count];
        for candidate in parts.iter().filter(|_| is_complete).flat_map(|part| &part.moves) {
            by_cluster[labels[candidate.row as usize] as usize].push(*candidate);
        }
        let margin = if is_complete { margin } else { 0.0 };
        let outgoing = runtime.map(by_cluster.into_iter().zip(duals), |(outgoing, dual)| {
            Ok(OutgoingEdges::new(outgoing, dual + margin))
        })?;
        let cost = parts.iter().map(|part| part.cost).sum();
        Ok(Self { outgoing, cost, load_factor: max_move_count as f64 / capacity as f64 })
    }
}
