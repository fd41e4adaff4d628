//! Assigns unsplit rows within the limits, by local search from a rounded flow.
//!
//! This is the generalized assignment problem, which is NP-hard. Rows near a boundary are moved and
//! exchanged under a penalty per unit of violation, and a cluster's penalty grows while it violates
//! a limit (Yagiura, Ibaraki and Glover, 2004).

use super::costs::Scratch;
use super::{CenterCosts, FlowProblem};
use crate::error::Result;
use crate::runtime::{Random, Runtime};

/// The initial penalty, as a fraction of the median per-unit loss at the second choice.
const INITIAL_PENALTY_FRACTION: f64 = 0.05;
/// A penalty grows by a random factor from 1 to 1 + this.
const PENALTY_GROWTH: f64 = 0.8;
/// After each feasible solution, a random row moves and penalties are multiplied by this factor, so
/// that the search re-enters the infeasible region. It stops at `MAX_FEASIBLE_SOLUTIONS`.
const PENALTY_DECAY: f64 = 0.1;
const MAX_FEASIBLE_SOLUTIONS: usize = 6;
/// While the assignment is infeasible, a random row moves at this interval to break cycles.
const ROUNDS_PER_PERTURBATION: usize = 24;
/// This many of each cluster's heaviest rows may also move, at any distance from a boundary.
const HEAVY_ROWS_PER_CLUSTER: usize = 4;
/// A step must lower the cost by this fraction of the summed magnitudes of its terms.
const MIN_RELATIVE_IMPROVEMENT: f64 = 1e-10;

/// The size of a search's neighborhood, and its work limits.
#[derive(Clone, Copy)]
pub struct PackingBudget {
    /// The number of movable rows per cluster.
    pub rows_per_cluster: usize,
    /// The number of clusters considered for each row.
    pub choices_per_row: usize,
    /// The maximum number of penalty updates.
    pub max_rounds: usize,
    /// The maximum number of step evaluations per cluster.
    pub evaluations_per_cluster: usize,
}

/// A cluster for a row, and the amount by which the row's cost + dual there exceeds its minimum.
#[derive(Clone, Copy)]
struct Choice {
    cluster: usize,
    loss: f64,
}

/// A movable row.
#[derive(Clone)]
struct Item {
    row: usize,
    amount: i64,
    choices: Vec<Choice>,
}

/// The move of one item into or out of the cluster being evaluated.
#[derive(Clone, Copy)]
struct ItemMove {
    item: usize,
    choice: Choice,
    /// The other cluster.
    other: usize,
    /// The change in the other cluster's load.
    amount: i64,
    loss: f64,
}

/// The state of a local search.
pub struct Packing<'a> {
    flow_problem: &'a FlowProblem,
    duals: &'a [f64],
    items: Vec<Item>,
    /// The current choice of each item.
    chosen: Vec<Choice>,
    /// For each cluster, the items that may be assigned to it, with the corresponding choice.
    candidate_items: Vec<Vec<(usize, Choice)>>,
    loads: Vec<i64>,
    penalties: Vec<f64>,
    /// The number of steps that may still be evaluated.
    remaining_evaluations: usize,
    max_rounds: usize,
}

impl<'a> Packing<'a> {
    /// Starts from `labels`. Rows with amount 0 are never moved.
    pub fn new(
        runtime: &Runtime,
        costs: &dyn CenterCosts,
        flow_problem: &'a FlowProblem,
        duals: &'a [f64],
        labels: &[u32],
        budget: PackingBudget,
    ) -> Result<Self> {
        let mut items = Vec::new();
        let rows = select_movable_rows(
            runtime,
            costs,
            flow_problem,
            duals,
            labels,
            budget.rows_per_cluster,
        )?;
        costs.scan_rows(runtime, rows, &mut Scratch::default(), |row, costs| {
            let adjusted_cost = |cluster: usize| costs[cluster] + duals[cluster];
            let own_cluster = labels[row] as usize;
            let mut others: Vec<usize> =
                (0..costs.len()).filter(|&other| other != own_cluster).collect();
            if others.len() >= budget.choices_per_row {
                others.select_nth_unstable_by(budget.choices_per_row - 1, |&a, &b| {
                    adjusted_cost(a).total_cmp(&adjusted_cost(b))
                });
                others.truncate(budget.choices_per_row - 1);
            }
            let min_cost = others.iter().fold(adjusted_cost(own_cluster), |min_cost, &other| {
                min_cost.min(adjusted_cost(other))
            });
            let amount = flow_problem.amounts[row];
            let choice = |cluster| Choice {
                cluster,
                loss: (adjusted_cost(cluster) - min_cost) * amount as f64,
            };
            let choices = [own_cluster].into_iter().chain(others).map(choice).collect();
            items.push(Item { row, amount, choices });
        })?;
        let mut candidate_items = vec![Vec::new(); duals.len()];
        for (item, Item { choices, .. }) in items.iter().enumerate() {
            choices.iter().for_each(|&choice| candidate_items[choice.cluster].push((item, choice)));
        }
        Ok(Self {
            chosen: items.iter().map(|item| item.choices[0]).collect(),
            penalties: vec![INITIAL_PENALTY_FRACTION * compute_median_loss(&items); duals.len()],
            loads: flow_problem.compute_loads(labels),
            remaining_evaluations: budget.evaluations_per_cluster * duals.len(),
            max_rounds: budget.max_rounds,
            flow_problem,
            duals,
            items,
            candidate_items,
        })
    }

    /// Sets `labels` to the cheapest feasible packing found. Returns false if none was found.
    pub fn run_search(mut self, runtime: &Runtime, labels: &mut [u32]) -> Result<bool> {
        let all_clusters = || Vec::from_iter(0..self.duals.len());
        let random = &mut Random::new(0);
        let mut best_cost = f64::INFINITY;
        let mut feasible_count = 0;
        let mut pending_clusters = all_clusters();
        for round in 1..=self.max_rounds {
            runtime.check_interrupt()?;
            self.run_descent(pending_clusters, false);
            pending_clusters = all_clusters();
            pending_clusters.retain(|&cluster| {
                self.flow_problem.compute_violation(cluster, self.loads[cluster]) > 0
            });
            if pending_clusters.is_empty() {
                self.run_descent(all_clusters(), true);
                if self.compute_cost() < best_cost {
                    best_cost = self.compute_cost();
                    let chosen = self.items.iter().zip(&self.chosen);
                    chosen.for_each(|(item, choice)| labels[item.row] = choice.cluster as u32);
                }
                feasible_count += 1;
                self.penalties.iter_mut().for_each(|penalty| *penalty *= PENALTY_DECAY);
                pending_clusters = all_clusters();
                self.perturb_assignment(&mut pending_clusters, random);
            } else {
                for &cluster in &pending_clusters {
                    self.penalties[cluster] *= 1.0 + PENALTY_GROWTH * random.next_f64();
                }
                if round % ROUNDS_PER_PERTURBATION == 0 {
                    self.perturb_assignment(&mut pending_clusters, random);
                }
            }
            if feasible_count == MAX_FEASIBLE_SOLUTIONS || self.remaining_evaluations == 0 {
                break;
            }
        }
        Ok(feasible_count > 0)
    }

    /// The cost of the items, up to a constant.
    fn compute_cost(&self) -> f64 {
        let dual_terms = self.duals.iter().zip(&self.loads).map(|(dual, &load)| dual * load as f64);
        self.chosen.iter().map(|choice| choice.loss).sum::<f64>() - dual_terms.sum::<f64>()
    }

    /// Applies the best step of each pending cluster. If `is_strict`, no violation may increase.
    fn run_descent(&mut self, mut pending_clusters: Vec<usize>, is_strict: bool) {
        while let Some(cluster) = pending_clusters.pop().filter(|_| self.remaining_evaluations > 0)
        {
            let item_moves = self.find_best_step(cluster, is_strict);
            item_moves
                .iter()
                .flatten()
                .for_each(|item_move| self.apply_choice(item_move.item, item_move.choice));
            if let Some(item_move) = item_moves.iter().flatten().next() {
                pending_clusters.retain(|&other| other != item_move.other);
                pending_clusters.extend([item_move.other, cluster]);
            }
        }
    }

    fn perturb_assignment(&mut self, pending_clusters: &mut Vec<usize>, random: &mut Random) {
        let candidate_items =
            &self.candidate_items[pending_clusters[random.next_index(pending_clusters.len())]];
        if !candidate_items.is_empty() {
            let item = candidate_items[random.next_index(candidate_items.len())].0;
            let choices = &self.items[item].choices;
            let choice = choices[random.next_index(choices.len())];
            pending_clusters.extend([self.chosen[item].cluster, choice.cluster]);
            self.apply_choice(item, choice);
        }
    }

    fn apply_choice(&mut self, item: usize, choice: Choice) {
        self.loads[self.chosen[item].cluster] -= self.items[item].amount;
        self.loads[choice.cluster] += self.items[item].amount;
        self.chosen[item] = choice;
    }

    /// The move or exchange involving `cluster` that lowers the cost most.
    fn find_best_step(&mut self, cluster: usize, is_strict: bool) -> [Option<ItemMove>; 2] {
        let mut leaving = Vec::new();
        let mut joining = Vec::new();
        for &(item, choice) in &self.candidate_items[cluster] {
            let current = self.chosen[item];
            let Item { amount, ref choices, .. } = self.items[item];
            let item_move = |choice: Choice, other, amount| ItemMove {
                item,
                choice,
                other,
                amount,
                loss: choice.loss - current.loss,
            };
            if current.cluster == cluster {
                let others = choices.iter().filter(|choice| choice.cluster != cluster);
                leaving.extend(others.map(|&choice| item_move(choice, choice.cluster, amount)));
            } else {
                joining.push(item_move(choice, current.cluster, -amount));
            }
        }
        joining.sort_by_key(|item_move| item_move.other);
        let mut best = [None; 2];
        let mut best_delta = 0.0;
        let mut evaluation_count = 0;
        let mut consider = |first: &ItemMove, second: Option<&ItemMove>| {
            let amount = first.amount + second.map_or(0, |second| second.amount);
            let terms = [
                first.loss,
                second.map_or(0.0, |second| second.loss),
                self.compute_load_cost(cluster, -amount, is_strict),
                self.compute_load_cost(first.other, amount, is_strict),
            ];
            let cost_delta: f64 = terms.iter().sum();
            if cost_delta < best_delta
                && -cost_delta
                    > MIN_RELATIVE_IMPROVEMENT * terms.iter().map(|t| t.abs()).sum::<f64>()
            {
                best_delta = cost_delta;
                best = [Some(*first), second.copied()];
            }
            evaluation_count += 1;
        };
        leaving.iter().chain(&joining).for_each(|item_move| consider(item_move, None));
        for first in &leaving {
            let partners = &joining[joining.partition_point(|second| second.other < first.other)..];
            let partners = partners.iter().take_while(|second| second.other == first.other);
            partners.for_each(|second| consider(first, Some(second)));
        }
        self.remaining_evaluations =
            self.remaining_evaluations.saturating_sub(evaluation_count + 1);
        best
    }

    /// The term to add to the losses to get the cost delta, if `cluster` gains `load_delta` units.
    ///
    /// Duals are credited only within the limits, so that violating a limit is never rewarded.
    #[inline(always)]
    fn compute_load_cost(&self, cluster: usize, load_delta: i64, is_strict: bool) -> f64 {
        let FlowProblem { min_loads, max_loads, .. } = self.flow_problem;
        let load = self.loads[cluster];
        let clamp_load = |load: i64| load.max(min_loads[cluster]).min(max_loads[cluster]);
        let violation = |load: i64| (load - clamp_load(load)).abs();
        let violation_delta = violation(load + load_delta) - violation(load);
        if is_strict && violation_delta > 0 {
            return f64::INFINITY;
        }
        self.penalties[cluster] * violation_delta as f64
            - self.duals[cluster] * (clamp_load(load + load_delta) - clamp_load(load)) as f64
    }
}

/// For each cluster, the `rows_per_cluster` rows of lowest regret, and its heaviest rows.
fn select_movable_rows(
    runtime: &Runtime,
    costs: &dyn CenterCosts,
    flow_problem: &FlowProblem,
    duals: &[f64],
    labels: &[u32],
    rows_per_cluster: usize,
) -> Result<Vec<usize>> {
    let losses = costs.map_rows(runtime, |row, costs| {
        let own_cluster = labels[row] as usize;
        compute_regret(costs, duals, own_cluster) * flow_problem.amounts[row] as f64
    })?;
    let mut members = vec![Vec::new(); duals.len()];
    let weighted_rows = (0..labels.len()).filter(|&row| flow_problem.amounts[row] > 0);
    weighted_rows.for_each(|row| members[labels[row] as usize].push(row));
    for rows in
        members.iter_mut().filter(|rows| rows.len() > rows_per_cluster + HEAVY_ROWS_PER_CLUSTER)
    {
        rows.select_nth_unstable_by(rows_per_cluster, |&a, &b| losses[a].total_cmp(&losses[b]));
        rows[rows_per_cluster..]
            .select_nth_unstable_by_key(HEAVY_ROWS_PER_CLUSTER, |&row| -flow_problem.amounts[row]);
        rows.truncate(rows_per_cluster + HEAVY_ROWS_PER_CLUSTER);
    }
    Ok(members.concat())
}

/// The increase in cost + dual if a unit with these `costs` leaves `own_cluster`.
pub fn compute_regret(costs: &[f64], duals: &[f64], own_cluster: usize) -> f64 {
    let others = costs.iter().zip(duals).enumerate().filter(|&(other, _)| other != own_cluster);
    let next = others.fold(f64::INFINITY, |min_cost, (_, (cost, dual))| min_cost.min(cost + dual));
    next - (costs[own_cluster] + duals[own_cluster])
}

/// The median per-unit loss at the second choice, among the items with a positive loss.
fn compute_median_loss(items: &[Item]) -> f64 {
    let second_choice_loss = |item: &Item| {
        let losses = item.choices.iter().map(|choice| choice.loss / item.amount as f64);
        losses.filter(|&loss| loss > 0.0).min_by(f64::total_cmp)
    };
    let mut losses: Vec<f64> = items.iter().filter_map(second_choice_loss).collect();
    losses.sort_by(f64::total_cmp);
    losses.get(losses.len() / 2).copied().unwrap_or(1.0)
}
