//! Swaps on stored distances, proposed by the swap table and verified individually.

use std::sync::OnceLock;

use super::swap_table::SwapTable;
use crate::distance::{PANEL_WIDTH, StoredDistances};
use crate::error::Result;
use crate::kernels::nearest_two::NearestTwo;
use crate::kernels::{Aligned, InstructionSet, Real, allocate_aligned};
use crate::medoids::query_set::QuerySet;
use crate::runtime::{Random, Runtime};

/// Probability that a perturbation swap adds a high-cost row. Such swaps move a medoid far, but the
/// following descent is slow.
const HIGH_COST_SWAP_PROBABILITY: f64 = 0.3;
/// Relative improvements below this are within the swap table's rounding error.
const MIN_RELATIVE_IMPROVEMENT: f64 = 1e-6;

/// The distances and weights, which all starts share.
pub struct Instance<'a, T> {
    simd: InstructionSet,
    /// Each panel's tile against all rows.
    tiles: &'a [Aligned<[T; PANEL_WIDTH]>],
    /// Padded to a multiple of the panel width, like `columns`.
    weights: Vec<T>,
    /// The distances to each row that has been evaluated as a medoid, computed on first use.
    columns: Vec<OnceLock<Aligned<T>>>,
}

/// The medoids, and each row's two nearest.
#[derive(Clone)]
struct Assignment<'a, T> {
    medoids: Vec<usize>,
    columns: Vec<&'a [T]>,
    nearest: NearestTwo<T>,
    cost: T,
    /// Rows that may not be swapped in: the medoids, and those removed by the last perturbation.
    is_tabu: Vec<bool>,
}

/// An assignment with its swap table.
#[derive(Clone)]
pub struct Solution<'a, T> {
    instance: &'a Instance<'a, T>,
    assignment: Assignment<'a, T>,
    swap_table: SwapTable<T>,
}

impl<'a, T: Real> Instance<'a, T> {
    /// Returns `None` unless the distances among `queries` are stored in memory.
    pub fn new(
        simd: InstructionSet,
        stored: &'a StoredDistances<T>,
        queries: &QuerySet<T>,
    ) -> Option<Self> {
        let tiles = stored.tiles()?;
        let mut weights = queries.tile_weights.clone();
        let columns = weights.iter().map(|_| OnceLock::new()).collect();
        weights.resize(tiles.len() * PANEL_WIDTH, T::from_f64(0.0));
        Some(Self { simd, tiles, weights, columns })
    }

    fn get_column(&self, reference: usize) -> &[T] {
        self.columns[reference].get_or_init(|| {
            let mut column = allocate_aligned(T::from_f64(0.0), self.weights.len());
            let pairs = column.iter_mut().zip(self.tiles[reference / PANEL_WIDTH].iter());
            pairs.for_each(|(value, distances)| *value = distances[reference % PANEL_WIDTH]);
            column
        })
    }
}

impl<'a, T: Real> Solution<'a, T> {
    /// Requires at least two distinct `medoids`.
    pub fn new(instance: &'a Instance<T>, medoids: Vec<usize>) -> Self {
        let columns: Vec<&[T]> = medoids.iter().map(|&row| instance.get_column(row)).collect();
        let simd = instance.simd;
        let mut nearest = NearestTwo::new(instance.weights.len());
        nearest.apply_swap(simd, &columns, 0, columns[0]);
        let cost = nearest.compute_swap_cost(simd, &instance.weights, 0, columns[0]);
        let mut is_tabu = vec![true; instance.weights.len()];
        is_tabu[..instance.columns.len()].fill(false);
        medoids.iter().for_each(|&row| is_tabu[row] = true);
        let swap_table = SwapTable::new(instance.tiles.len(), medoids.len());
        Self {
            instance,
            assignment: Assignment { medoids, columns, nearest, cost, is_tabu },
            swap_table,
        }
    }

    pub fn cost(&self) -> f64 {
        self.assignment.cost.into()
    }

    pub fn medoids(&self) -> &[usize] {
        &self.assignment.medoids
    }

    /// Whether both have the same medoids, in any order.
    pub fn has_same_medoids(&self, other: &Self) -> bool {
        self.assignment.is_tabu == other.assignment.is_tabu
    }

    /// Whether both have the same clusters and cost. Either row of a two-row cluster can be its
    /// medoid.
    pub fn has_same_clusters(&self, other: &Self) -> bool {
        let get_label =
            |solution: &Self, row| solution.assignment.nearest.get_row(row).medoids[0] as usize;
        let label_map: Vec<usize> =
            self.assignment.medoids.iter().map(|&row| get_label(other, row)).collect();
        (self.cost() - other.cost()).abs() <= MIN_RELATIVE_IMPROVEMENT * self.cost()
            && (0..self.instance.columns.len())
                .all(|row| label_map[get_label(self, row)] == get_label(other, row))
    }

    pub fn copy_from(&mut self, other: &Self) {
        self.assignment.clone_from(&other.assignment);
        self.swap_table.copy_from(&other.swap_table);
    }

    /// Perturbs a local optimum, then descends to another one or back to the same.
    pub fn perturb_and_descend(
        &mut self,
        runtime: &Runtime,
        max_swaps: usize,
        random: &mut Random,
    ) -> Result<()> {
        self.update_swap_table();
        let previous_cost = self.assignment.cost;
        let removed = self.perturb_medoids(max_swaps, random);
        // The removed rows stay tabu at first, because most perturbations would otherwise be
        // undone.
        self.run_descent(runtime, None)?;
        removed.into_iter().for_each(|row| self.assignment.is_tabu[row] = false);
        self.run_descent(runtime, Some(previous_cost))
    }

    fn update_swap_table(&mut self) {
        let Instance { simd, tiles, weights, .. } = self.instance;
        self.swap_table.update_sums(*simd, tiles, &self.assignment.nearest, weights);
    }

    fn compute_swap_cost(&self, cluster_index: usize, candidate: usize) -> T {
        let Instance { simd, weights, .. } = self.instance;
        self.assignment.nearest.compute_swap_cost(
            *simd,
            weights,
            cluster_index,
            self.instance.get_column(candidate),
        )
    }

    /// Applies a swap that results in `cost`. Returns the removed row, which is still tabu.
    fn apply_swap(&mut self, cluster_index: usize, candidate: usize, cost: T) -> usize {
        let assignment = &mut self.assignment;
        let new_column = self.instance.get_column(candidate);
        let old_column = std::mem::replace(&mut assignment.columns[cluster_index], new_column);
        assignment.nearest.apply_swap(
            self.instance.simd,
            &assignment.columns,
            cluster_index,
            old_column,
        );
        assignment.cost = cost;
        assignment.is_tabu[candidate] = true;
        std::mem::replace(&mut assignment.medoids[cluster_index], candidate)
    }

    /// The best medoid for `candidate` to replace, among those with up-to-date swap table entries.
    fn find_best_replacement(&self, candidate: usize, is_up_to_date: &[bool]) -> Option<usize> {
        let cluster_indices = 0..is_up_to_date.len();
        find_argmin(
            cluster_indices
                .map(|cluster_index| self.swap_table.get_cost_delta(cluster_index, candidate)),
            |cluster_index| is_up_to_date[cluster_index],
        )
    }

    /// Swaps until no swap improves, or the cost equals `known_cost`, that of a known local
    /// optimum.
    pub fn run_descent(&mut self, runtime: &Runtime, known_cost: Option<T>) -> Result<()> {
        let cluster_count = self.assignment.medoids.len();
        loop {
            runtime.check_interrupt_after(self.instance.weights.len().pow(2))?;
            self.update_swap_table();
            // Swaps with nearby rows are mutually exclusive, so only each cluster's best is tried.
            let mut proposals = vec![(T::from_f64(0.0), 0); cluster_count];
            let assignment = &self.assignment;
            self.swap_table.visit_improving_swaps(
                self.instance.simd,
                T::from_f64(-MIN_RELATIVE_IMPROVEMENT) * assignment.cost,
                |row, cost_delta| {
                    let proposal =
                        &mut proposals[assignment.nearest.get_row(row).medoids[0] as usize];
                    if cost_delta < proposal.0 && !assignment.is_tabu[row] {
                        *proposal = (cost_delta, row);
                    }
                },
            );
            proposals.retain(|proposal| proposal.0 < T::from_f64(0.0));
            proposals.sort_by(|a, b| a.0.into().total_cmp(&b.0.into()));
            let previous_cost = self.assignment.cost;
            let mut is_up_to_date = vec![true; cluster_count];
            for (_, candidate) in proposals {
                let Some(cluster_index) = self.find_best_replacement(candidate, &is_up_to_date)
                else {
                    break;
                };
                let cost = self.compute_swap_cost(cluster_index, candidate);
                if cost < self.assignment.cost {
                    let removed = self.apply_swap(cluster_index, candidate, cost);
                    self.assignment.is_tabu[removed] = false;
                    is_up_to_date[cluster_index] = false;
                }
            }
            if self.assignment.cost == previous_cost || Some(self.assignment.cost) == known_cost {
                return Ok(());
            }
        }
    }

    /// Forces up to `max_swaps` swaps, each the cheapest for a random medoid or for a high-cost
    /// row. Returns the removed rows.
    fn perturb_medoids(&mut self, max_swaps: usize, random: &mut Random) -> Vec<usize> {
        let cluster_count = self.assignment.medoids.len();
        let row_count = self.instance.columns.len();
        let mut removed = Vec::new();
        let mut is_up_to_date = vec![true; cluster_count];
        for _ in 0..=random.next_index(max_swaps.max(1)) {
            let Assignment { nearest, is_tabu, cost, .. } = &self.assignment;
            let swap = if random.next_f64() >= HIGH_COST_SWAP_PROBABILITY {
                let cluster_index = random.next_index(cluster_count);
                let cost_deltas =
                    (0..row_count).map(|row| self.swap_table.get_cost_delta(cluster_index, row));
                Some(cluster_index).zip(find_argmin(cost_deltas, |row| !is_tabu[row]))
            } else {
                let costs = nearest.distances().iter().zip(&self.instance.weights);
                let costs = costs.map(|(&distance, &weight)| (distance * weight).into());
                let sampled_row = random
                    .sample_weighted_with_total(costs, (*cost).into())
                    .filter(|&row| !is_tabu[row]);
                sampled_row
                    .and_then(|row| self.find_best_replacement(row, &is_up_to_date))
                    .zip(sampled_row)
            };
            if let Some((cluster_index, candidate)) =
                swap.filter(|&(cluster_index, _)| is_up_to_date[cluster_index])
            {
                is_up_to_date[cluster_index] = false;
                removed.push(self.apply_swap(
                    cluster_index,
                    candidate,
                    self.compute_swap_cost(cluster_index, candidate),
                ));
            }
        }
        removed
    }
}

/// The index of the minimum of `values`, among the indices that satisfy `is_allowed`.
#[inline(always)]
fn find_argmin<T: Real>(
    values: impl Iterator<Item = T>,
    is_allowed: impl Fn(usize) -> bool,
) -> Option<usize> {
    let mut best = (T::from_f64(f64::INFINITY), None);
    for (index, value) in values.enumerate() {
        if value < best.0 && is_allowed(index) {
            best = (value, Some(index));
        }
    }
    best.1
}
