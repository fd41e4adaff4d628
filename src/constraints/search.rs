//! The search for centers under size limits or with fixed centers.
//!
//! Several starts descend on a small sample, and the best advance to larger samples. Between
//! descents, a *perturbation* relocates a center of low utility to a row of high cost.

use super::packing::compute_regret;
use super::{CenterCosts, ConstrainedAssigner, Duals, FlowProblem, SizeLimits, assign_cheapest};
use crate::data::{SortByFloatKey, Weights};
use crate::error::{Error, Result};
use crate::runtime::{Random, Runtime};
use crate::sampling::{Coreset, ImportanceDistribution};
use crate::strategy::{ConstrainedRound, ConstrainedSearch};

/// A perturbation visits the centers by increasing utility, and removes each with this probability.
const REMOVAL_PROBABILITY: f64 = 0.4;
/// After a perturbation, the descent first stops at this multiple of the usual tolerance.
const COARSE_TOLERANCE_FACTOR: f64 = 10.0;
/// It continues only if its relative gap to the incumbent is within this many coarse tolerances.
const MAX_GAP_IN_TOLERANCES: f64 = 5.0;

/// Weighted rows, and one type of center.
pub trait ConstrainedProblem: Sync + Sized {
    /// An ordered list of centers.
    type Centers: Clone + Send + Sync;

    /// The rows' weights.
    fn weights(&self) -> &Weights<'_>;

    /// The same problem on a sample of the rows.
    fn with_sample(&self, runtime: &Runtime, sample: Coreset) -> Result<Self>;

    /// The fixed centers, followed by at least as many seeds as start `start_index` needs.
    fn create_seeds(
        &self,
        runtime: &Runtime,
        start_index: usize,
        random: &mut Random,
    ) -> Result<Self::Centers>;

    /// The number of `centers`.
    fn count_centers(centers: &Self::Centers) -> usize;

    /// The centers at `indices`.
    fn select_centers(centers: &Self::Centers, indices: &[usize]) -> Self::Centers;

    /// Appends a center at or near `row`. Returns false if no candidate is available.
    fn add_center(
        &self,
        runtime: &Runtime,
        centers: &mut Self::Centers,
        row: usize,
        random: &mut Random,
    ) -> Result<bool>;

    /// Runs `operation` on the costs of the rows at `centers`.
    fn with_costs<T>(
        &self,
        runtime: &Runtime,
        centers: &Self::Centers,
        operation: impl FnOnce(&dyn CenterCosts) -> Result<T>,
    ) -> Result<T>;

    /// Alternates assignment and center updates. Without `assigner`, rows go to the nearest center.
    fn run_descent(
        &self,
        runtime: &Runtime,
        centers: Self::Centers,
        assigner: Option<&mut ConstrainedAssigner>,
        stop_criterion: StopCriterion,
    ) -> Result<ConstrainedSolution<Self::Centers>>;
}

/// The stopping criterion of a descent.
#[derive(Clone, Copy)]
pub struct StopCriterion {
    /// The descent stops when an iteration lowers the cost by at most this fraction.
    pub tolerance: f64,
    /// Whether this is the final descent, to which the caller's own tolerance applies.
    pub is_last: bool,
}

/// Centers, and the assignment of rows to them.
#[derive(Clone)]
pub struct ConstrainedSolution<C> {
    /// The centers.
    pub centers: C,
    /// The cluster of each row.
    pub labels: Vec<u32>,
    /// The weighted cost, which is infinite if `labels` violates the limits.
    pub cost: f64,
    /// The dual of each cluster.
    pub duals: Duals,
    /// The number of iterations of the descent.
    pub iteration_count: usize,
}

/// The configuration of a constrained search.
pub struct ConstrainedSolver<'a> {
    /// The number of clusters.
    pub cluster_count: usize,
    /// The number of fixed centers, which come first.
    pub fixed_count: usize,
    /// The validated size limits.
    pub limits: Option<&'a SizeLimits>,
    /// The starts and the rounds.
    pub plan: &'a ConstrainedSearch,
}

/// The rows and settings of one round.
struct RoundContext<'a, P> {
    solver: &'a ConstrainedSolver<'a>,
    problem: &'a P,
    flow_problem: Option<FlowProblem>,
    /// Whether each row must be assigned to a single cluster.
    forbids_splitting: bool,
    stop_criterion: StopCriterion,
}

/// The scores that select which center a perturbation relocates, and to which row.
struct RelocationScores {
    /// The movable centers, by increasing utility.
    removal_order: Vec<usize>,
    /// Each row's weighted cost + dual, relative to the minimum dual.
    row_costs: Vec<f64>,
}

impl ConstrainedSolver<'_> {
    /// Returns the best solution found for all rows of `problem`.
    pub fn run_search<P: ConstrainedProblem>(
        &self,
        runtime: &Runtime,
        problem: &P,
        random: &mut Random,
    ) -> Result<ConstrainedSolution<P::Centers>> {
        let weights = problem.weights();
        let rounds = &self.plan.rounds;
        let importance = self.compute_importance(runtime, problem, random)?;
        let mut survivors: Vec<Option<ConstrainedSolution<P::Centers>>> =
            vec![None; self.plan.start_count];
        for (round_index, round) in rounds.iter().enumerate() {
            let progress = |round_count: usize| round_count as f64 / rounds.len() as f64;
            let runtime = &runtime.with_stage(progress(round_index), progress(round_index + 1));
            let is_last = round_index + 1 == rounds.len();
            let coreset =
                (round.row_count < weights.row_count() && !is_last).then(|| match &importance {
                    Some(importance) => Coreset::sample_by_importance(
                        runtime,
                        weights,
                        importance,
                        round.row_count,
                        random,
                    ),
                    None => Ok(Coreset::sample_uniform(weights, round.row_count, random)),
                });
            let coreset =
                coreset.transpose()?.filter(|coreset| coreset.rows.len() >= self.cluster_count);
            let sample =
                coreset.map(|coreset| problem.with_sample(runtime, coreset)).transpose()?;
            let flow_problem = self.limits.map(|limits| match &sample {
                Some(sample) => FlowProblem::new_approximate(limits, sample.weights()),
                None => FlowProblem::new(limits, weights),
            });
            let has_exact_limits =
                sample.is_none() && self.limits.is_some_and(|limits| !limits.is_approximate);
            let context = RoundContext {
                solver: self,
                problem: sample.as_ref().unwrap_or(problem),
                flow_problem,
                forbids_splitting: has_exact_limits && (is_last || round.uses_packing),
                stop_criterion: StopCriterion { tolerance: round.tolerance, is_last },
            };
            survivors = context.run_round(runtime, round, survivors, random)?;
        }
        let best = survivors.swap_remove(0).expect("each round keeps at least one start");
        match self.limits {
            Some(limits) if best.cost == f64::INFINITY => Err(limits.to_search_error(weights)),
            _ => Ok(best),
        }
    }

    /// If clusters may be tiny, samples favor the distant rows that such clusters consist of.
    fn compute_importance<P: ConstrainedProblem>(
        &self,
        runtime: &Runtime,
        problem: &P,
        random: &mut Random,
    ) -> Result<Option<ImportanceDistribution>> {
        if !self.plan.uses_importance_sampling {
            return Ok(None);
        }
        let centers = problem.create_seeds(runtime, 0, random)?;
        problem.with_costs(runtime, &centers, |costs| {
            let (labels, assigned_costs) =
                assign_cheapest(runtime, costs, &vec![0.0; costs.cluster_count()])?;
            ImportanceDistribution::new(
                runtime,
                problem.weights(),
                costs.cluster_count(),
                &labels,
                assigned_costs,
            )
            .map(Some)
        })
    }
}

impl<P: ConstrainedProblem> RoundContext<'_, P> {
    /// Improves each of `starts`, seeding those that are `None`, and returns the best ones.
    fn run_round(
        &self,
        runtime: &Runtime,
        round: &ConstrainedRound,
        starts: Vec<Option<ConstrainedSolution<P::Centers>>>,
        random: &mut Random,
    ) -> Result<Vec<Option<ConstrainedSolution<P::Centers>>>> {
        let forks = random.fork_many(starts.len());
        let starts = starts.into_iter().zip(forks).enumerate();
        let mut runs = runtime.map(starts, |(start_index, (start, mut random))| {
            let mut best = match start {
                Some(start) => {
                    self.run_descent(runtime, start.centers, start.duals, f64::INFINITY)?
                }
                None => {
                    let centers = self.initialize_centers(runtime, start_index, &mut random)?;
                    self.run_descent(runtime, centers, self.create_zero_duals(), f64::INFINITY)?
                }
            };
            let mut cached_scores = None;
            for _ in 0..round.perturbation_count {
                if best.cost == 0.0 || best.cost == f64::INFINITY {
                    break;
                }
                let scores = cached_scores
                    .take()
                    .map_or_else(|| self.compute_relocation_scores(runtime, &best), Ok)?;
                let (centers, duals) =
                    self.perturb_centers(runtime, &best, &scores, &mut random)?;
                let trial = self.run_descent(runtime, centers, duals, best.cost)?;
                if trial.cost < best.cost {
                    best = trial;
                } else {
                    cached_scores = Some(scores);
                }
            }
            if !self.stop_criterion.is_last {
                best.labels = Vec::new();
            }
            Ok(best)
        })?;
        runs.sort_by_float_key(|item| item.cost);
        // Starts whose costs agree within the tolerance have most likely found the same clusters.
        runs.dedup_by(|next, kept| next.cost <= kept.cost * (1.0 + round.tolerance / 2.0));
        if runs.is_empty() {
            return Err(Error::Invalid("n_init must be at least 1; got 0.".into()));
        }
        let sampling_error = (self.problem.weights().row_count() as f64).sqrt().recip();
        let max_cost = runs[0].cost * (1.0 + sampling_error);
        runs.retain(|run| run.cost <= max_cost);
        Ok(runs.into_iter().take(round.survivor_count.max(1)).map(Some).collect())
    }

    fn create_zero_duals(&self) -> Duals {
        Duals::from_estimate(vec![0.0; self.solver.cluster_count])
    }

    /// Descends from `centers`, and stops early if it is unlikely to reach `incumbent_cost`.
    fn run_descent(
        &self,
        runtime: &Runtime,
        mut centers: P::Centers,
        duals: Duals,
        incumbent_cost: f64,
    ) -> Result<ConstrainedSolution<P::Centers>> {
        let Self { problem, stop_criterion, .. } = *self;
        let mut assigner = self
            .flow_problem
            .as_ref()
            .map(|flow_problem| ConstrainedAssigner::new(flow_problem, duals));
        if incumbent_cost < f64::INFINITY {
            let tolerance = COARSE_TOLERANCE_FACTOR * stop_criterion.tolerance;
            let coarse = problem.run_descent(
                runtime,
                centers,
                assigner.as_mut(),
                StopCriterion { tolerance, ..stop_criterion },
            )?;
            if coarse.cost > incumbent_cost * (1.0 + MAX_GAP_IN_TOLERANCES * tolerance) {
                return Ok(coarse);
            }
            centers = coarse.centers;
        }
        let mut result =
            problem.run_descent(runtime, centers, assigner.as_mut(), stop_criterion)?;
        let Some(assigner) = &mut assigner else { return Ok(result) };
        if self.forbids_splitting && !assigner.is_exact() && result.cost < incumbent_cost {
            assigner.disable_splitting();
            result =
                problem.run_descent(runtime, result.centers, Some(assigner), stop_criterion)?;
        }
        if stop_criterion.is_last {
            problem.with_costs(runtime, &result.centers, |costs| {
                assigner.finalize_duals(runtime, costs)
            })?;
            result.labels.clone_from(&assigner.labels);
            result.duals = assigner.duals.clone();
        }
        Ok(result)
    }

    /// The initial centers of a start. Surplus seeds with the lowest utility are dropped.
    fn initialize_centers(
        &self,
        runtime: &Runtime,
        start_index: usize,
        random: &mut Random,
    ) -> Result<P::Centers> {
        let ConstrainedSolver { cluster_count, fixed_count, limits, plan } = *self.solver;
        let mut centers = self.problem.create_seeds(runtime, start_index, random)?;
        while P::count_centers(&centers) > cluster_count {
            let center_count = P::count_centers(&centers);
            let utilities = self.compute_utilities(runtime, &centers, &vec![0.0; center_count])?;
            let mut kept = Vec::from_iter(0..center_count);
            // Two centers in one group have low utility only while both remain, so few are dropped.
            let dropped_count = (center_count - cluster_count).div_ceil(8);
            kept[fixed_count..].sort_by_float_key(|&item| -utilities[item]);
            centers = P::select_centers(&centers, &kept[..center_count - dropped_count]);
        }
        let Some(limits) = limits.filter(|limits| limits.is_heterogeneous() && plan.permutes_seeds)
        else {
            return Ok(centers);
        };
        // Centers are matched to limits by rank: the largest cluster gets the largest limits.
        let weights = self.problem.weights();
        let labels = self.problem.with_costs(runtime, &centers, |costs| {
            Ok(assign_cheapest(runtime, costs, &vec![0.0; cluster_count])?.0)
        })?;
        let sizes = weights.sum_by_label(runtime, &labels, cluster_count)?;
        let capacity =
            |cluster: usize| limits.min[cluster] + limits.max[cluster].min(weights.total());
        let mut by_size = Vec::from_iter(fixed_count..cluster_count);
        let mut by_capacity = by_size.clone();
        by_size.sort_by_float_key(|&item| sizes[item]);
        by_capacity.sort_by_float_key(|&item| capacity(item));
        let mut order = Vec::from_iter(0..cluster_count);
        by_capacity
            .into_iter()
            .zip(by_size)
            .for_each(|(cluster_index, center)| order[cluster_index] = center);
        Ok(P::select_centers(&centers, &order))
    }

    /// Each center's utility given `duals`: the weighted sum of regret + dual over its rows.
    fn compute_utilities(
        &self,
        runtime: &Runtime,
        centers: &P::Centers,
        duals: &[f64],
    ) -> Result<Vec<f64>> {
        let rows = self.problem.with_costs(runtime, centers, |costs| {
            costs.map_rows(runtime, |_, costs| {
                let adjusted_cost = |cluster: usize| costs[cluster] + duals[cluster];
                let own_cluster =
                    (0..costs.len()).min_by(|&a, &b| adjusted_cost(a).total_cmp(&adjusted_cost(b)));
                own_cluster.map_or((0, 0.0), |own_cluster| {
                    (own_cluster, compute_regret(costs, duals, own_cluster) + duals[own_cluster])
                })
            })
        })?;
        let mut utilities = vec![0.0; duals.len()];
        for ((own_cluster, utility), weight) in rows.into_iter().zip(self.problem.weights().iter())
        {
            utilities[own_cluster] += if weight > 0.0 { weight * utility } else { 0.0 };
        }
        Ok(utilities)
    }

    fn compute_relocation_scores(
        &self,
        runtime: &Runtime,
        best: &ConstrainedSolution<P::Centers>,
    ) -> Result<RelocationScores> {
        let ConstrainedSolver { cluster_count, fixed_count, .. } = *self.solver;
        let duals = &best.duals.values;
        let utilities = self.compute_utilities(runtime, &best.centers, duals)?;
        let mut removal_order = Vec::from_iter(fixed_count..cluster_count);
        removal_order.sort_by_float_key(|&item| utilities[item]);
        let min_dual = duals.iter().fold(f64::INFINITY, |min_dual, dual| dual.min(min_dual));
        let weights = self.problem.weights();
        let row_costs = self.problem.with_costs(runtime, &best.centers, |costs| {
            costs.map_rows(runtime, |row, costs| {
                let own_cluster = best.labels[row] as usize;
                weights.get(row) * (costs[own_cluster] + duals[own_cluster] - min_dual)
            })
        })?;
        Ok(RelocationScores { removal_order, row_costs })
    }

    /// A perturbation of the centers of `best`, and an estimate of their duals.
    fn perturb_centers(
        &self,
        runtime: &Runtime,
        best: &ConstrainedSolution<P::Centers>,
        scores: &RelocationScores,
        random: &mut Random,
    ) -> Result<(P::Centers, Duals)> {
        let ConstrainedSolver { cluster_count, fixed_count, limits, plan } = *self.solver;
        let mut order = Vec::from_iter(0..cluster_count);
        let mut duals = best.duals.values.clone();
        let free_count = cluster_count - fixed_count;
        if limits.is_some_and(SizeLimits::is_heterogeneous)
            && free_count > 1
            && random.next_index(2) == 0
        {
            let first = random.next_index(free_count);
            let second = (first + 1 + random.next_index(free_count - 1)) % free_count;
            order.swap(fixed_count + first, fixed_count + second);
            return Ok((P::select_centers(&best.centers, &order), self.create_zero_duals()));
        }
        let mut removal_order = scores.removal_order.clone();
        let mut centers = best.centers.clone();
        let mut center_count = cluster_count;
        for _ in 0..(1 + random.next_index(plan.perturbation_depth)).min(free_count) {
            let Some(row) = random.sample_weighted(scores.row_costs.iter().copied()) else { break };
            if self.problem.add_center(runtime, &mut centers, row, random)? {
                let rank = (0..).find(|_| random.next_f64() < REMOVAL_PROBABILITY).unwrap_or(0)
                    % removal_order.len();
                let removed = removal_order.remove(rank);
                order[removed] = center_count;
                duals[removed] = best.duals.values[best.labels[row] as usize];
                center_count += 1;
            }
        }
        Ok((P::select_centers(&centers, &order), best.duals.with_values(duals)))
    }
}
