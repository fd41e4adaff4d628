//! The minimum-cost assignment within the limits, by successive shortest paths between clusters.
//!
//! Every row is always at its minimum cost + dual, which proves that the assignment is optimal for
//! its current loads. Rows move along a shortest path from a cluster with an excess to one with a
//! deficit, and duals rise to preserve the invariant (Ahuja, Magnanti and Orlin, 1993). With a warm
//! start from the duals of similar centers, few rows have to move.

use std::collections::BTreeMap;

use super::allocation::{Allocation, RowPart};
use super::assignment_pass::AssignmentPass;
use super::costs::Scratch;
use super::move_candidates::EdgeScan;
use super::shortest_paths::{FlowNetwork, PathFinder, PathOutcome};
use super::{CenterCosts, FlowProblem};
use crate::error::{Error, Result};
use crate::runtime::Runtime;

/// The next pass lists moves up to this multiple of the largest dual increase.
const MARGIN_FACTOR: f64 = 1.5;
/// The factor after a cold start, in which duals rise much more than in later solves.
const INITIAL_MARGIN_FACTOR: f64 = 0.25;
/// The next pass aims to fill at most this fraction of its capacity for moves.
const MAX_LOAD_FACTOR: f64 = 0.7;
/// The margin is at least this fraction of the mean cost.
const MIN_MARGIN_FRACTION: f64 = 1e-4;
/// Number of rounds in which duals are moved away from ties.
const CENTERING_ROUNDS: usize = 64;

/// The dual variables, with which one assignment warm-starts the next.
#[derive(Clone)]
pub struct Duals {
    /// One per cluster. The dual is 0 if the cluster's limits are not binding.
    pub values: Vec<f64>,
    /// The expected increase of the duals, or 0 if unknown.
    margin: f64,
}

impl Duals {
    /// Duals that may be far from optimal.
    pub fn from_estimate(values: Vec<f64>) -> Self {
        Self { values, margin: 0.0 }
    }

    /// Replaces the duals by mostly unchanged `values`, and keeps the margin.
    pub fn with_values(&self, values: Vec<f64>) -> Self {
        Self { values, ..*self }
    }
}

/// The result of an assignment, other than its labels.
pub struct FlowSolution {
    /// The weighted cost, with splitting allowed.
    pub cost: f64,
    /// The split rows. Unless there are ties, there are fewer of them than clusters.
    pub split_rows: BTreeMap<u32, Vec<RowPart>>,
}

/// A transportation problem from rows to centers.
#[derive(Clone, Copy)]
pub struct TransportProblem<'a> {
    pub costs: &'a dyn CenterCosts,
    pub flow_problem: &'a FlowProblem,
}

impl TransportProblem<'_> {
    /// Finds the minimum-cost assignment and its `duals`. With `should_center_duals`, the duals
    /// avoid ties where possible.
    pub fn solve_flow(
        self,
        runtime: &Runtime,
        duals: &mut Duals,
        labels: &mut [u32],
        should_center_duals: bool,
    ) -> Result<FlowSolution> {
        let Self { costs, flow_problem } = self;
        let pass = AssignmentPass::assign_rows(
            runtime,
            costs,
            flow_problem,
            &duals.values,
            duals.margin,
            labels,
        )?;
        let loads = flow_problem.compute_loads(labels);
        let sink_flows = (0..loads.len()).map(|cluster| match duals.values[cluster] {
            dual if dual > 0.0 => flow_problem.max_loads[cluster].min(flow_problem.total),
            dual if dual < 0.0 => flow_problem.min_loads[cluster],
            _ => loads[cluster]
                .clamp(flow_problem.min_loads[cluster], flow_problem.max_loads[cluster]),
        });
        let sink_flows: Vec<i64> = sink_flows.collect();
        let Some(sum) = sink_flows.iter().try_fold(0_i64, |sum, &flow| sum.checked_add(flow))
        else {
            // Overflow needs a poor estimate: positive duals on many clusters that could hold all
            // rows.
            *duals = Duals::from_estimate(vec![0.0; loads.len()]);
            return self.solve_flow(runtime, duals, labels, should_center_duals);
        };
        let excess = loads.iter().zip(&sink_flows).map(|(load, sink_flows)| load - sink_flows);
        let mut solver = FlowSolver {
            network: FlowNetwork {
                flow_problem,
                outgoing: pass.outgoing,
                duals: [&duals.values[..], &[0.0]].concat(),
                excess: excess.chain([sum - flow_problem.total]).collect(),
                sink_flows,
            },
            allocation: Allocation::new(labels, &flow_problem.amounts),
            path_finder: PathFinder::new(loads.len() + 1),
            scratch: Scratch::default(),
            cost: pass.cost,
            costs,
        };
        solver.balance_excess(runtime)?;
        let FlowSolver { mut network, allocation, cost, .. } = solver;
        let increases =
            network.duals.iter().zip(&duals.values).map(|(current, previous)| current - previous);
        let max_increase = increases.fold(0.0, f64::max);
        let margin = match duals.margin > 0.0 {
            true => (MARGIN_FACTOR * max_increase)
                .min(duals.margin * MAX_LOAD_FACTOR / pass.load_factor),
            false => INITIAL_MARGIN_FACTOR * max_increase,
        };
        if should_center_duals {
            center_duals(&mut network);
        }
        let min_margin = MIN_MARGIN_FRACTION * cost / flow_problem.total.max(1) as f64;
        *duals = Duals { values: normalize_duals(&network), margin: margin.max(min_margin) };
        Ok(FlowSolution {
            cost: cost.max(0.0) * flow_problem.unit_weight,
            split_rows: allocation.round_to_labels(),
        })
    }
}

struct FlowSolver<'a> {
    costs: &'a dyn CenterCosts,
    network: FlowNetwork<'a>,
    allocation: Allocation<'a>,
    path_finder: PathFinder,
    scratch: Scratch,
    /// The cost of all units.
    cost: f64,
}

/// One step of a path.
struct PathStep {
    from: usize,
    to: usize,
    cost_delta: f64,
}

impl FlowSolver<'_> {
    /// Moves rows until no node has an excess. Round-robin order makes the duals rise evenly.
    fn balance_excess(&mut self, runtime: &Runtime) -> Result<()> {
        let mut sources: Vec<usize> = (0..=self.network.sink()).collect();
        loop {
            sources.retain(|&node| self.network.excess[node] > 0);
            if sources.is_empty() {
                return Ok(());
            }
            runtime.check_interrupt_after(self.costs.row_count() * self.costs.cluster_count())?;
            for &source in &sources {
                match self.path_finder.find_path(&mut self.network, source) {
                    PathOutcome::Deficit(target) => self.augment_path(runtime, source, target)?,
                    PathOutcome::DualBoundReached(cluster) => {
                        self.rescan_cluster(runtime, cluster, true)?
                    }
                    PathOutcome::Unreachable => return Err(Error::NotFinite),
                }
            }
        }
    }

    fn rescan_cluster(
        &mut self,
        runtime: &Runtime,
        cluster: usize,
        should_expand: bool,
    ) -> Result<()> {
        runtime.check_interrupt()?;
        let FlowNetwork { outgoing, duals, .. } = &mut self.network;
        let rows = &self.allocation.list_members(cluster);
        let scan = EdgeScan { costs: self.costs, duals, cluster, rows };
        outgoing[cluster] = scan.rebuild_edges(runtime, &outgoing[cluster], should_expand)?;
        Ok(())
    }

    /// Moves rows along the path that was just found, while its reduced cost stays zero.
    fn augment_path(&mut self, runtime: &Runtime, source: usize, target: usize) -> Result<()> {
        let sink = self.network.sink();
        let mut steps = Vec::new();
        let mut to = target;
        while to != source {
            let from = self.path_finder.parents[to];
            let mut cost_delta = 0.0;
            if from != sink && to != sink {
                let edge = self.network.outgoing[from].get_edge_mut(to);
                if edge.row.is_none() {
                    return self.rescan_cluster(runtime, from, false);
                }
                cost_delta = edge.cost_delta;
            }
            steps.push(PathStep { from, to, cost_delta });
            to = from;
        }
        steps.reverse();
        let mut arrivals = Vec::new();
        loop {
            let mut amount = self.network.excess[source].min(-self.network.excess[target]);
            let mut arriving = None;
            for step in &steps {
                let (capacity, row) = self.get_step_capacity(step);
                // A row in transit carries its own units, regardless of its amount in this cluster.
                if row.is_none() || row != arriving {
                    amount = amount.min(capacity);
                }
                arriving = row;
            }
            if amount == 0 {
                break;
            }
            self.network.excess[source] -= amount;
            self.network.excess[target] += amount;
            steps.iter().for_each(|step| arrivals.extend(self.push_flow(step, amount)));
        }
        let FlowNetwork { outgoing, duals, .. } = &mut self.network;
        let mut arrival_clusters = arrivals.iter().map(|&(_, cluster)| cluster);
        let rows = arrivals.iter().map(|&(row, _)| row as usize);
        self.costs.scan_rows(runtime, rows, &mut self.scratch, |row, costs| {
            let own_cluster = arrival_clusters.next().expect("every arrival has a cluster");
            outgoing[own_cluster].add_row_moves(own_cluster, row as u32, costs, duals);
        })?;
        for PathStep { from, .. } in steps.into_iter().filter(|step| step.from != sink) {
            let has_left = |row| self.allocation.get_amount(row, from) == 0;
            outgoing[from].edges.iter_mut().for_each(|edge| edge.discard_stale_moves(has_left));
        }
        Ok(())
    }

    /// The units that one row can send along `step` at its cost delta, and that row.
    fn get_step_capacity(
        &mut self,
        &PathStep { from, to, cost_delta }: &PathStep,
    ) -> (i64, Option<u32>) {
        let FlowNetwork { flow_problem, outgoing, sink_flows, .. } = &mut self.network;
        if from == outgoing.len() {
            return (sink_flows[to] - flow_problem.min_loads[to], None);
        }
        if to == outgoing.len() {
            return (flow_problem.max_loads[from] - sink_flows[from], None);
        }
        let edge = outgoing[from].get_edge_mut(to);
        edge.discard_stale_moves(|row| self.allocation.get_amount(row, from) == 0);
        let row = edge.row.filter(|_| edge.cost_delta <= cost_delta);
        (row.map_or(0, |row| self.allocation.get_amount(row, from)), row)
    }

    /// Sends `amount` along `step`. Returns the row and its target cluster, if it is new there.
    fn push_flow(
        &mut self,
        &PathStep { from, to, cost_delta }: &PathStep,
        amount: i64,
    ) -> Option<(u32, usize)> {
        let FlowNetwork { outgoing, sink_flows, .. } = &mut self.network;
        if from == outgoing.len() {
            sink_flows[to] -= amount;
            return None;
        }
        if to == outgoing.len() {
            sink_flows[from] += amount;
            return None;
        }
        let row = outgoing[from].get_edge_mut(to).row?;
        self.cost += cost_delta * amount as f64;
        self.allocation.move_units(row, from, RowPart { cluster: to, amount }).then_some((row, to))
    }
}

/// The duals relative to the sink's. If all clusters are at the same limit, one dual is set to 0.
fn normalize_duals(network: &FlowNetwork) -> Vec<f64> {
    let FlowNetwork { flow_problem, duals, sink_flows, .. } = network;
    let (&sink_dual, duals) = duals.split_last().expect("the last node is the sink");
    let base = match sink_flows {
        _ if *sink_flows == flow_problem.max_loads => duals.iter().copied().reduce(f64::min),
        _ if *sink_flows == flow_problem.min_loads => duals.iter().copied().reduce(f64::max),
        _ => None,
    };
    // Rounding must not leave a non-zero dual on a limit that is not binding.
    let relative = |cluster: usize| {
        let low = if sink_flows[cluster] == flow_problem.min_loads[cluster] {
            f64::NEG_INFINITY
        } else {
            0.0
        };
        let high = if sink_flows[cluster] == flow_problem.max_loads[cluster] {
            f64::INFINITY
        } else {
            0.0
        };
        (duals[cluster] - base.unwrap_or(sink_dual)).clamp(low, high)
    };
    (0..duals.len()).map(relative).collect()
}

/// Moves each dual toward the midpoint of the range in which the assignment stays optimal.
///
/// Shortest paths leave rows at exact ties, which the duals alone would label arbitrarily.
fn center_duals(network: &mut FlowNetwork) {
    let sink = network.sink();
    let start = network.duals.clone();
    let headrooms =
        network.outgoing.iter().zip(&start).map(|(outgoing, dual)| outgoing.dual_bound - dual);
    // Within this distance of `start`, no unlisted move can become relevant.
    let max_shift = headrooms.fold(f64::MAX, f64::min) / 2.0;
    for _ in 0..if max_shift > 0.0 { CENTERING_ROUNDS } else { 0 } {
        let shift = network.duals.iter().zip(&start).map(|(dual, start)| dual - start);
        let (mut slack_up, mut slack_down): (Vec<f64>, Vec<f64>) =
            shift.map(|shift| (max_shift - shift, max_shift + shift)).unzip();
        for (from, slack_up) in slack_up.iter_mut().enumerate() {
            network.visit_edges(from, |to, slack| {
                *slack_up = slack_up.min(slack);
                slack_down[to] = slack_down[to].min(slack);
            });
        }
        // Both endpoints of an edge move at once, so each uses less than half of its slack.
        for (cluster, dual) in network.duals[..sink].iter_mut().enumerate() {
            *dual += (slack_up[cluster] - slack_down[cluster]) / 3.0;
        }
    }
}
