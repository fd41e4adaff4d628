//! Dijkstra's algorithm on the graph of clusters, with edge lengths made non-negative by the duals.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::FlowProblem;
use super::move_candidates::OutgoingEdges;

/// A length below this fraction of the duals at its endpoints is treated as rounding error.
const LENGTH_TOLERANCE: f64 = 16.0 * f64::EPSILON;

/// One node per cluster, followed by the *sink*, to which each sends a flow within its limits.
pub struct FlowNetwork<'a> {
    pub flow_problem: &'a FlowProblem,
    pub outgoing: Vec<OutgoingEdges>,
    /// The dual of each cluster, followed by that of the sink.
    pub duals: Vec<f64>,
    /// The flow from each cluster to the sink.
    pub sink_flows: Vec<i64>,
    /// Each cluster's load minus its sink flow, followed by the sink's inflow minus the total.
    pub excess: Vec<i64>,
}

impl FlowNetwork<'_> {
    pub fn sink(&self) -> usize {
        self.outgoing.len()
    }

    /// Calls `visit` with the target and the reduced cost of each residual edge from `node`.
    /// Rounding can make a reduced cost slightly negative.
    #[inline(always)]
    pub fn visit_edges(&self, node: usize, mut visit: impl FnMut(usize, f64)) {
        let sink = self.sink();
        let node_dual = self.duals[node];
        if node == sink {
            let reducible =
                (0..sink).filter(|&to| self.sink_flows[to] > self.flow_problem.min_loads[to]);
            return reducible.for_each(|to| visit(to, self.duals[to] - node_dual));
        }
        if self.sink_flows[node] < self.flow_problem.max_loads[node] {
            visit(sink, self.duals[sink] - node_dual);
        }
        for edge in &self.outgoing[node].edges {
            visit(edge.to as usize, edge.cost_delta + self.duals[edge.to as usize] - node_dual);
        }
    }
}

/// The outcome of a shortest-path search.
pub enum PathOutcome {
    /// It reached a node with negative excess.
    Deficit(usize),
    /// It reached a cluster's dual bound, so that cluster must be rescanned before it continues.
    DualBoundReached(usize),
    /// No deficit is reachable.
    Unreachable,
}

/// Buffers that are reused across searches.
pub struct PathFinder {
    distances: Vec<f64>,
    /// The predecessor of each node on its path.
    pub parents: Vec<usize>,
    touched: Vec<usize>,
    /// Entries are (distance bits, sequence number, node). The bits order like the distance.
    ///
    /// Among paths of equal length, the one with the fewest edges therefore wins. Otherwise, tiny
    /// parts of split rows could move back and forth almost indefinitely (Edmonds and Karp, 1972).
    queue: BinaryHeap<Reverse<(u64, u32, u32)>>,
}

impl PathFinder {
    pub fn new(node_count: usize) -> Self {
        Self {
            distances: vec![f64::INFINITY; node_count],
            parents: vec![0; node_count],
            touched: Vec::new(),
            queue: BinaryHeap::new(),
        }
    }

    /// Finds the deficit nearest to `source`, and raises the duals so that the path to it has zero
    /// reduced cost.
    pub fn find_path(&mut self, network: &mut FlowNetwork, source: usize) -> PathOutcome {
        let mut outcome = PathOutcome::Unreachable;
        let mut target_distance = f64::INFINITY;
        let mut max_distance = f64::INFINITY;
        let mut limiting_node = source;
        self.distances[source] = 0.0;
        self.touched.push(source);
        self.queue.push(Reverse((0, 0, source as u32)));
        let mut sequence_number = 0;
        while let Some(Reverse((bits, _, node))) = self.queue.pop() {
            let node = node as usize;
            let tolerance = LENGTH_TOLERANCE * network.duals[node].abs();
            let distance = f64::from_bits(bits);
            if distance >= target_distance || distance > max_distance {
                break;
            }
            if distance > self.distances[node] {
                continue;
            }
            if let Some(outgoing) = network.outgoing.get(node) {
                let node_bound = distance + (outgoing.dual_bound - network.duals[node]).max(0.0);
                if node_bound < max_distance {
                    max_distance = node_bound;
                    limiting_node = node;
                }
            }
            network.visit_edges(
                node,
                #[inline(always)]
                |to, length| {
                    let new_distance = distance
                        + if length > tolerance + LENGTH_TOLERANCE * network.duals[to].abs() {
                            length
                        } else {
                            0.0
                        };
                    if new_distance < target_distance && new_distance < self.distances[to] {
                        if self.distances[to] == f64::INFINITY {
                            self.touched.push(to);
                        }
                        self.distances[to] = new_distance;
                        self.parents[to] = node;
                        if network.excess[to] < 0 {
                            target_distance = new_distance;
                            outcome = PathOutcome::Deficit(to);
                        } else {
                            sequence_number += 1;
                            self.queue.push(Reverse((
                                new_distance.to_bits(),
                                sequence_number,
                                to as u32,
                            )));
                        }
                    }
                },
            );
        }
        if max_distance < target_distance {
            outcome = PathOutcome::DualBoundReached(limiting_node);
        }
        let dual_increase =
            if matches!(outcome, PathOutcome::Deficit(_)) { target_distance } else { 0.0 };
        for node in self.touched.drain(..) {
            let distance = std::mem::replace(&mut self.distances[node], f64::INFINITY);
            network.duals[node] += (dual_increase - distance).max(0.0);
        }
        self.queue.clear();
        outcome
    }
}
