//! The cheapest moves out of each cluster: the only part of the rows × clusters costs that is
//! stored.
//!
//! A *move candidate* reassigns one row to another cluster, and its `cost_delta` is the resulting
//! change in cost, excluding duals. An *edge* holds the moves from one cluster to one other. For
//! every unlisted move, either `cost_delta` is at least its edge's `bound`, or `cost_delta` + the
//! target's dual is at least the cluster's `dual_bound`. Duals only increase, so this invariant is
//! preserved.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use super::CenterCosts;
use super::costs::Scratch;
use crate::error::Result;
use crate::runtime::Runtime;

/// Up to this cluster count, a scan creates an edge to every cluster; above it, to the nearest few.
const MAX_COMPLETE_GRAPH_CLUSTERS: usize = 128;
const INITIAL_EDGE_COUNT: usize = 24;
/// A scan lists about this many moves per row, and at least `MIN_MOVES_PER_EDGE` per edge.
const MOVES_PER_ROW: usize = 2;
const MIN_MOVES_PER_EDGE: usize = 8;
/// The capacity of an exhausted edge is multiplied by this factor.
const CAPACITY_GROWTH_FACTOR: usize = 4;
/// Number of rows per task in a scan.
const ROWS_PER_TASK: usize = 4096;

/// The move of one row. The order is reversed, so that a max-heap pops the cheapest first.
#[derive(Clone, Copy, PartialEq)]
pub struct MoveCandidate {
    pub cost_delta: f64,
    pub row: u32,
    pub to: u32,
}

impl Eq for MoveCandidate {}

impl Ord for MoveCandidate {
    fn cmp(&self, other: &Self) -> Ordering {
        other.cost_delta.total_cmp(&self.cost_delta).then(other.row.cmp(&self.row))
    }
}

impl PartialOrd for MoveCandidate {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The move candidates to one cluster.
pub struct Edge {
    pub to: u32,
    /// The row of the cheapest move, or `None` if an unlisted move may be cheaper.
    pub row: Option<u32>,
    /// A lower bound on the cost delta of all moves.
    pub cost_delta: f64,
    bound: f64,
    /// The maximum number of moves kept by the last scan.
    capacity: usize,
    moves: BinaryHeap<MoveCandidate>,
}

impl Edge {
    fn new(to: u32, moves: Vec<MoveCandidate>, bound: f64, capacity: usize) -> Self {
        let mut edge =
            Self { to, row: None, cost_delta: bound, bound, capacity, moves: moves.into() };
        edge.update_best_move();
        edge
    }

    fn update_best_move(&mut self) {
        let best = self.moves.peek().filter(|candidate| candidate.cost_delta <= self.bound);
        self.row = best.map(|candidate| candidate.row);
        self.cost_delta = best.map_or(self.bound, |candidate| candidate.cost_delta);
    }

    /// Pops the cheapest moves while their rows are no longer in the cluster.
    pub fn discard_stale_moves(&mut self, has_left: impl Fn(u32) -> bool) {
        while self.row.is_some_and(&has_left) {
            self.moves.pop();
            self.update_best_move();
        }
    }
}

/// The edges out of one cluster.
pub struct OutgoingEdges {
    /// Sorted by target cluster.
    pub edges: Vec<Edge>,
    /// The value up to which this cluster's dual can rise before a move without an edge may apply.
    pub dual_bound: f64,
}

impl OutgoingEdges {
    /// `moves` must include every move whose cost delta + target dual is below `dual_bound`.
    pub fn new(mut moves: Vec<MoveCandidate>, dual_bound: f64) -> Self {
        moves.sort_unstable_by_key(|candidate| candidate.to);
        let edges = moves.chunk_by(|a, b| a.to == b.to);
        let edges = edges.map(|moves| Edge::new(moves[0].to, moves.to_vec(), f64::INFINITY, 0));
        Self { edges: edges.collect(), dual_bound }
    }

    fn find_edge(&self, to: usize) -> std::result::Result<usize, usize> {
        self.edges.binary_search_by_key(&(to as u32), |edge| edge.to)
    }

    /// The edge to cluster `to`, which must exist.
    pub fn get_edge_mut(&mut self, to: usize) -> &mut Edge {
        let edge_index = self.find_edge(to).expect("a path uses only existing edges");
        &mut self.edges[edge_index]
    }

    /// Adds the moves of `row`, which has these `costs` and has just joined `own_cluster`.
    pub fn add_row_moves(&mut self, own_cluster: usize, row: u32, costs: &[f64], duals: &[f64]) {
        let mut edge_index = 0;
        for (to, (cost, dual)) in (0..).zip(costs.iter().zip(duals)) {
            let cost_delta = cost - costs[own_cluster];
            if cost_delta + dual >= self.dual_bound || to == own_cluster as u32 {
                continue;
            }
            edge_index += self.edges[edge_index..].iter().take_while(|edge| edge.to < to).count();
            if self.edges.get(edge_index).is_none_or(|edge| edge.to != to) {
                self.edges.insert(edge_index, Edge::new(to, Vec::new(), f64::INFINITY, 0));
            }
            let edge = &mut self.edges[edge_index];
            if cost_delta < edge.bound {
                edge.moves.push(MoveCandidate { cost_delta, row, to });
                edge.update_best_move();
            }
        }
    }
}

/// A scan over all rows of one cluster that rebuilds its outgoing edges.
pub struct EdgeScan<'a> {
    pub costs: &'a dyn CenterCosts,
    pub duals: &'a [f64],
    pub cluster: usize,
    pub rows: &'a [usize],
}

impl EdgeScan<'_> {
    /// Builds the edges that replace `old`. With `should_expand`, the edge count is doubled.
    pub fn rebuild_edges(
        &self,
        runtime: &Runtime,
        old: &OutgoingEdges,
        should_expand: bool,
    ) -> Result<OutgoingEdges> {
        let runtime = &self.costs.select_runtime(runtime, self.rows.len());
        let edge_count = INITIAL_EDGE_COUNT.max(old.edges.len() << u32::from(should_expand));
        let (targets, dual_bound) = self.select_targets(runtime, edge_count)?;
        let default_capacity =
            MIN_MOVES_PER_EDGE.max(MOVES_PER_ROW * self.rows.len() / targets.len().max(1));
        let capacity =
            |&to: &usize| match old.find_edge(to).map(|edge_index| &old.edges[edge_index]) {
                Ok(edge) if edge.row.is_none() => {
                    default_capacity.max(CAPACITY_GROWTH_FACTOR * edge.capacity)
                }
                Ok(edge) => default_capacity.max(edge.capacity),
                Err(_) => default_capacity,
            };
        let empty: Vec<BestMoves> = targets.iter().map(capacity).map(BestMoves::new).collect();
        let parts =
            runtime.map_with_scratch(self.rows.chunks(ROWS_PER_TASK), |scratch, rows| {
                let mut lists = empty.clone();
                self.costs.scan_rows(runtime, rows.iter().copied(), scratch, |row, costs| {
                    for (list, &to) in lists.iter_mut().zip(&targets) {
                        let cost_delta = costs[to] - costs[self.cluster];
                        list.push_move(MoveCandidate {
                            cost_delta,
                            row: row as u32,
                            to: to as u32,
                        });
                    }
                })?;
                Ok(lists)
            })?;
        let lists = parts.into_iter().reduce(|mut lists, other| {
            lists.iter_mut().zip(other).for_each(|(list, other)| list.merge(other));
            lists
        });
        let edges = lists.unwrap_or(empty).into_iter().zip(targets).map(|(mut list, to)| {
            list.truncate_to_capacity();
            list.moves.shrink_to_fit();
            Edge::new(to as u32, list.moves, list.bound, list.capacity)
        });
        Ok(OutgoingEdges { edges: edges.collect(), dual_bound })
    }

    /// The clusters that get an edge (at least the `edge_count` nearest), and the dual bound.
    fn select_targets(&self, runtime: &Runtime, edge_count: usize) -> Result<(Vec<usize>, f64)> {
        let cluster_count = self.costs.cluster_count();
        let mut targets: Vec<usize> = (0..cluster_count).filter(|&to| to != self.cluster).collect();
        if cluster_count <= MAX_COMPLETE_GRAPH_CLUSTERS || edge_count >= targets.len() {
            return Ok((targets, f64::INFINITY));
        }
        let mut cost_deltas = vec![f64::INFINITY; cluster_count];
        self.costs.scan_rows(
            runtime,
            self.rows.iter().copied(),
            &mut Scratch::default(),
            |_, costs| {
                let own_cost = costs[self.cluster];
                cost_deltas
                    .iter_mut()
                    .zip(costs)
                    .for_each(|(cost_delta, cost)| *cost_delta = cost_delta.min(cost - own_cost));
            },
        )?;
        let adjusted_delta = |to: usize| cost_deltas[to] + self.duals[to];
        targets.select_nth_unstable_by(edge_count, |&a, &b| {
            adjusted_delta(a).total_cmp(&adjusted_delta(b))
        });
        let dual_bound = adjusted_delta(targets[edge_count]);
        targets.truncate(edge_count);
        targets.sort_unstable();
        Ok((targets, dual_bound))
    }
}

/// The cheapest moves found so far for one edge.
#[derive(Clone)]
struct BestMoves {
    moves: Vec<MoveCandidate>,
    capacity: usize,
    /// A lower bound on the cost delta of all rejected moves.
    bound: f64,
}

impl BestMoves {
    fn new(capacity: usize) -> Self {
        Self { moves: Vec::new(), capacity, bound: f64::INFINITY }
    }

    #[inline(always)]
    fn push_move(&mut self, candidate: MoveCandidate) {
        if candidate.cost_delta < self.bound {
            self.moves.push(candidate);
            if self.moves.len() > 2 * self.capacity {
                self.truncate_to_capacity();
            }
        }
    }

    fn merge(&mut self, mut other: Self) {
        self.moves.append(&mut other.moves);
        self.bound = self.bound.min(other.bound);
        self.truncate_to_capacity();
    }

    fn truncate_to_capacity(&mut self) {
        if self.moves.len() > self.capacity {
            let (_, next, _) = self.moves.select_nth_unstable_by(self.capacity, |a, b| b.cmp(a));
            self.bound = self.bound.min(next.cost_delta);
            self.moves.truncate(self.capacity);
        }
    }
}
