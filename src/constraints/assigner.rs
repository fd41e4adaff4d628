//! The constrained assignment step, which an iteration applies to successive sets of centers.

use std::borrow::Cow;

use super::packing::{Packing, PackingBudget};
use super::transport::{Duals, FlowSolution, TransportProblem};
use super::{CenterCosts, FlowProblem, PinnedRow, compute_assigned_costs};
use crate::error::Result;
use crate::runtime::Runtime;

/// A split row above this multiple of the mean amount is pinned and the flow is solved again,
/// because the packing's few movable rows could not compensate for it.
const HEAVY_ROW_FACTOR: i64 = 2;
const MAX_FLOW_SOLVES: usize = 12;
/// The second budget is tried only if the first finds no feasible packing.
const PACKING_BUDGETS: [PackingBudget; 2] = [
    PackingBudget {
        rows_per_cluster: 24,
        choices_per_row: 6,
        max_rounds: 200,
        evaluations_per_cluster: 1 << 19,
    },
    PackingBudget {
        rows_per_cluster: 64,
        choices_per_row: 24,
        max_rounds: 800,
        evaluations_per_cluster: 1 << 23,
    },
];
/// Duals above this multiple of the mean cost are stale: they stem from much earlier centers.
const STALE_DUAL_FACTOR: f64 = 1e6;

/// Assigns rows to clusters within the size limits.
pub struct ConstrainedAssigner<'a> {
    flow_problem: &'a FlowProblem,
    /// The duals of the last assignment.
    pub duals: Duals,
    /// The cluster of each row.
    pub labels: Vec<u32>,
    /// The weighted cost of `labels`. Infinite until there is an assignment.
    pub cost: f64,
    /// Whether a row may be split. It is then labelled by its largest part.
    allows_splitting: bool,
    pins: Vec<PinnedRow>,
}

impl<'a> ConstrainedAssigner<'a> {
    /// Creates an assigner that allows splitting and has no assignment yet.
    pub fn new(flow_problem: &'a FlowProblem, duals: Duals) -> Self {
        let labels = vec![u32::MAX; flow_problem.amounts.len()];
        Self {
            flow_problem,
            duals,
            labels,
            cost: f64::INFINITY,
            allows_splitting: true,
            pins: Vec::new(),
        }
    }

    /// Whether no row is ever split, so that every assignment is optimal.
    pub fn is_exact(&self) -> bool {
        self.flow_problem.has_unit_amounts
    }

    /// Disallows splitting in all later assignments.
    pub fn disable_splitting(&mut self) {
        self.allows_splitting = false;
        self.cost = f64::INFINITY;
    }

    /// Assigns the rows given `costs`, and applies `pins` as far as the limits allow.
    ///
    /// Returns the relative decrease in cost.
    pub fn assign_rows(
        &mut self,
        runtime: &Runtime,
        costs: &dyn CenterCosts,
        pins: Vec<PinnedRow>,
    ) -> Result<f64> {
        let previous_cost = self.cost;
        self.pins = pins;
        if self.allows_splitting {
            self.cost = self.solve_flow(runtime, costs, &self.apply_pins(), false)?.cost;
        } else {
            let previous_labels = self.labels.clone();
            let is_packed = self.pack_rows(runtime, costs)?;
            self.cost = if is_packed {
                self.compute_cost(runtime, costs, &self.labels)?
            } else {
                f64::INFINITY
            };
            if previous_cost.is_finite() {
                let previous_labels_cost = self.compute_cost(runtime, costs, &previous_labels)?;
                if previous_labels_cost <= self.cost {
                    let previous_rows = previous_labels.into_iter().zip(&self.flow_problem.amounts);
                    let rows = self.labels.iter_mut().zip(previous_rows);
                    // Zero-weight rows keep the labels given by the new duals.
                    rows.filter(|(_, old)| *old.1 > 0).for_each(|(label, old)| *label = old.0);
                    self.cost = previous_labels_cost;
                }
            }
        }
        Ok(if self.cost < previous_cost { 1.0 - self.cost / previous_cost } else { 0.0 })
    }

    /// Verifies an exact assignment with one more pass, and moves its duals away from ties.
    pub fn finalize_duals(&mut self, runtime: &Runtime, costs: &dyn CenterCosts) -> Result<()> {
        if !self.is_exact() {
            return Ok(());
        }
        let mean_cost =
            self.cost / (self.flow_problem.total as f64 * self.flow_problem.unit_weight);
        let pinned = &self.apply_pins();
        if self.duals.values.iter().any(|dual| dual.abs() > STALE_DUAL_FACTOR * mean_cost) {
            self.duals = Duals::from_estimate(vec![0.0; costs.cluster_count()]);
            self.solve_flow(runtime, costs, pinned, false)?;
        }
        self.solve_flow(runtime, costs, pinned, true).map(drop)
    }

    fn apply_pins(&self) -> PinnedProblem<'a> {
        let mut pinned =
            PinnedProblem { remaining: Cow::Borrowed(self.flow_problem), pins: Vec::new() };
        self.pins.iter().for_each(|&pin| _ = pinned.try_pin(pin));
        pinned
    }

    fn solve_flow(
        &mut self,
        runtime: &Runtime,
        costs: &dyn CenterCosts,
        pinned: &PinnedProblem,
        should_center_duals: bool,
    ) -> Result<FlowSolution> {
        let transport = TransportProblem { costs, flow_problem: &pinned.remaining };
        let mut flow = transport.solve_flow(
            runtime,
            &mut self.duals,
            &mut self.labels,
            should_center_duals,
        )?;
        pinned.pins.iter().for_each(|pin| self.labels[pin.row] = pin.cluster as u32);
        let rows = pinned.pins.iter().map(|pin| pin.row);
        costs.scan_rows(runtime, rows, &mut Default::default(), |row, costs| {
            let weight = self.flow_problem.amounts[row] as f64 * self.flow_problem.unit_weight;
            flow.cost += weight * costs[self.labels[row] as usize];
        })?;
        Ok(flow)
    }

    /// Assigns rows without splitting. Returns false if no feasible assignment is found.
    fn pack_rows(&mut self, runtime: &Runtime, costs: &dyn CenterCosts) -> Result<bool> {
        let amounts = &self.flow_problem.amounts;
        let weighted_row_count = amounts.iter().filter(|&&amount| amount > 0).count() as i64;
        let heavy_threshold = HEAVY_ROW_FACTOR * (self.flow_problem.total / weighted_row_count);
        let mut pinned = self.apply_pins();
        for _ in 0..MAX_FLOW_SOLVES {
            let flow = self.solve_flow(runtime, costs, &pinned, false)?;
            let mut split = Vec::from_iter(flow.split_rows);
            split.retain(|&(row, _)| amounts[row as usize] > heavy_threshold);
            split.sort_by_key(|&(row, _)| -amounts[row as usize]);
            let pin_count = pinned.pins.len();
            for (row, parts) in split {
                let pin = |cluster| PinnedRow { row: row as usize, cluster };
                _ = parts.iter().any(|part| pinned.try_pin(pin(part.cluster)));
            }
            if pinned.pins.len() == pin_count {
                break;
            }
        }
        let remaining = self.apply_pins().remaining;
        // The pins are dropped if they make every packing infeasible.
        let attempts = [
            (&*remaining, PACKING_BUDGETS[0]),
            (&*remaining, PACKING_BUDGETS[1]),
            (self.flow_problem, PACKING_BUDGETS[1]),
        ];
        for (flow_problem, budget) in &attempts[..if self.pins.is_empty() { 2 } else { 3 }] {
            let duals = &self.duals.values;
            let packing = Packing::new(runtime, costs, flow_problem, duals, &self.labels, *budget)?;
            if packing.run_search(runtime, &mut self.labels)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn compute_cost(
        &self,
        runtime: &Runtime,
        costs: &dyn CenterCosts,
        labels: &[u32],
    ) -> Result<f64> {
        let terms = compute_assigned_costs(runtime, costs, labels)?
            .into_iter()
            .zip(&self.flow_problem.amounts);
        Ok(terms.map(|(cost, &amount)| cost * amount as f64).sum::<f64>()
            * self.flow_problem.unit_weight)
    }
}

/// The pinned rows, and the flow problem of the remaining rows.
struct PinnedProblem<'a> {
    pins: Vec<PinnedRow>,
    remaining: Cow<'a, FlowProblem>,
}

impl PinnedProblem<'_> {
    fn try_pin(&mut self, pin: PinnedRow) -> bool {
        let is_feasible = self.remaining.to_mut().pin_row(pin);
        self.pins.extend(is_feasible.then_some(pin));
        is_feasible
    }
}
