//! The search for thousands of clusters, in which few passes compare every row with every center.
//!
//! A two-level initialization splits the rows into coarse partitions, allocates the centers to
//! them, and clusters each independently. The local search follows, restricted to neighboring
//! centers.

use std::collections::BinaryHeap;

use super::local_search::LocalSearch;
use crate::centers::clustering::{Clustering, LloydOptions};
use crate::centers::{Centers, FitPlan, FitResult, Init, Space, find_nearest_centers, fit};
use crate::error::{Error, Result};
use crate::runtime::{Random, Runtime};
use crate::sampling::{Coreset, kmeans_pp};
use crate::strategy::{CenterSearch, Effort, NeighborSearchParams, Strategy};

/// The inputs of a search among neighboring centers.
pub struct NeighborSearch<'a, S> {
    pub space: &'a S,
    /// The same rows, compared only with the nearest neighbors of their own center.
    pub neighbor_space: &'a S,
    pub plan: &'a FitPlan<'a, S>,
    pub search: &'a CenterSearch,
    pub neighbor_params: &'a NeighborSearchParams,
}

/// Initial centers and labels. A label need not be the row's nearest center.
struct Initialization {
    centers: Centers,
    labels: Vec<u32>,
}

impl<S: Space> NeighborSearch<'_, S> {
    /// Returns the best of `start_count` starts. Labels are exact, but a cluster may be empty.
    pub fn run_starts(&self, runtime: &Runtime, start_count: usize) -> Result<FitResult> {
        let random = &mut Random::new(self.plan.seed);
        let mut best: Option<FitResult> = None;
        for start_index in 0..start_count {
            let progress = |finished_count: usize| finished_count as f64 / start_count as f64;
            let result = self.run_start(
                &runtime.with_stage(progress(start_index), progress(start_index + 1)),
                start_index,
                random,
            )?;
            best = Some(best.filter(|best| best.cost <= result.cost).unwrap_or(result));
        }
        best.ok_or_else(|| Error::Invalid("n_init must be at least 1; got 0.".into()))
    }

    fn run_start(
        &self,
        runtime: &Runtime,
        start_index: usize,
        random: &mut Random,
    ) -> Result<FitResult> {
        let Self { space, neighbor_space, plan, search, neighbor_params } = *self;
        let Initialization { centers, labels } = if matches!(plan.init, Init::PlusPlus) {
            self.init_two_level(&runtime.with_stage(0.0, 0.2), random)?
        } else {
            let centers = plan.init_centers(runtime, space, start_index, random)?;
            Initialization { labels: find_nearest_centers(runtime, space, &centers)?, centers }
        };
        let clustering = Clustering::from_labels(runtime, neighbor_space, centers, labels)?;
        let cost = clustering.compute_total_cost(runtime)?;
        let max_iterations = plan.max_iterations.min(neighbor_params.search_iterations);
        let search = &CenterSearch {
            max_breathing_steps: neighbor_params.max_breathing_steps,
            breathing_depth: neighbor_params.breathing_depth,
            ..search.clone()
        };
        let local_search = LocalSearch {
            search,
            max_iterations,
            max_failed_steps: neighbor_params.max_failed_steps,
            exact_moves: neighbor_params.exact_moves,
            breathing_threshold: neighbor_params.breathing_threshold,
        };
        let candidate = local_search.improve_clustering(
            &runtime.with_stage(0.2, 0.7),
            clustering,
            Some(cost),
            random,
        )?;
        let mut result = FitResult::from_centers(runtime, space, candidate.centers)?;
        for pass in 1..neighbor_params.full_pass_count {
            runtime
                .report_progress(0.7 + 0.3 * pass as f64 / neighbor_params.full_pass_count as f64);
            let mut clustering =
                Clustering::from_labels(runtime, neighbor_space, result.centers, result.labels)?;
            let min_improvement = plan.tolerance * result.cost;
            let options = LloydOptions {
                max_iterations: plan.max_iterations.min(neighbor_params.final_iterations),
                tolerance: 0.0,
                min_improvement,
                momentum: search.momentum,
            };
            clustering.run_lloyd(&runtime.with_stage(0.0, 0.0), options)?;
            let Clustering { centers, iteration_count, .. } = clustering;
            result =
                FitResult { iteration_count, ..FitResult::from_centers(runtime, space, centers)? };
        }
        Ok(result)
    }

    fn init_two_level(&self, runtime: &Runtime, random: &mut Random) -> Result<Initialization> {
        let Self { space, plan, neighbor_params, .. } = *self;
        let weights = space.weights();
        let sample = space.select_sample(
            runtime,
            Coreset::sample_uniform(weights, neighbor_params.partition_sample_size, random),
        )?;
        let silent_runtime = &runtime.with_stage(0.0, 0.0);
        let coarse =
            self.fit_coarse(silent_runtime, &sample, neighbor_params.partition_count, random)?;
        let single_cluster = self.fit_coarse(silent_runtime, &sample, 1, random)?;
        drop(sample);
        let partition_count = coarse.centers.count();
        let (partition_labels, costs) = space.find_nearest_with_costs(runtime, &coarse.centers)?;
        let mut partitions = vec![Coreset::default(); partition_count];
        let mut partition_costs = vec![0.0; partition_count];
        for row in weights.positive_rows() {
            let partition = partition_labels[row] as usize;
            partitions[partition].rows.push(row);
            partitions[partition].weights.push(weights.get(row));
            partition_costs[partition] += weights.get(row) * costs[row];
        }
        // Fit the power law cost ∝ k^(−`decay`), which is extrapolated to larger k.
        let decay = (single_cluster.cost / coarse.cost).ln() / (partition_count as f64).ln();
        let sizes: Vec<usize> = partitions.iter().map(|partition| partition.rows.len()).collect();
        let center_counts = allocate_centers(plan.cluster_count, &partition_costs, &sizes, decay);
        let tasks = partitions.iter().zip(center_counts).zip(random.fork_many(partition_count));
        let partition_runtime =
            &runtime.with_parallelism(partition_count < runtime.target_task_count());
        let parts = runtime.map(
            tasks.filter(|((_, center_count), _)| *center_count > 0),
            |((partition, center_count), mut random)| {
                Ok((
                    partition,
                    self.split_partition(partition_runtime, partition, center_count, &mut random)?,
                ))
            },
        )?;
        let mut start = Initialization {
            centers: coarse.centers.select_rows(&[]),
            labels: vec![0; weights.row_count()],
        };
        for (partition, part) in parts {
            let first_label = start.centers.count() as u32;
            partition
                .rows
                .iter()
                .zip(part.labels)
                .for_each(|(&row, label)| start.labels[row] = first_label + label);
            start.centers.append_rows(&part.centers);
        }
        Ok(start)
    }

    /// Fits up to `cluster_count` clusters at low effort. A large count recurses into two levels.
    fn fit_coarse(
        &self,
        runtime: &Runtime,
        sample: &S,
        cluster_count: usize,
        random: &mut Random,
    ) -> Result<FitResult> {
        let plan = FitPlan {
            cluster_count: cluster_count.min(sample.weights().row_count()),
            init: Init::PlusPlus,
            start_count: None,
            max_iterations: self.neighbor_params.partition_iterations,
            tolerance: self.plan.tolerance.max(f64::MIN_POSITIVE),
            refine: true,
            strategy: Strategy { effort: Effort::Quick },
            seed: random.next_seed(),
        };
        fit(&runtime.without_inspector(), sample, &plan)
    }

    /// Divides the rows of `partition` into `cluster_count` clusters.
    fn split_partition(
        &self,
        runtime: &Runtime,
        partition: &Coreset,
        cluster_count: usize,
        random: &mut Random,
    ) -> Result<Initialization> {
        let space = self.space.select_sample(runtime, partition.clone())?;
        let drawn = Coreset::sample_uniform(
            space.weights(),
            self.neighbor_params.rows_per_seed * cluster_count,
            random,
        );
        let seeding = (2 * drawn.rows.len() < partition.rows.len())
            .then(|| space.select_sample(runtime, drawn));
        let seeding = seeding.transpose()?;
        let seeding = seeding.as_ref().unwrap_or(&space);
        let seeds = kmeans_pp(
            &runtime.with_stage(0.0, 0.0),
            seeding,
            seeding.weights(),
            cluster_count,
            random,
        )?;
        let mut clustering =
            Clustering::new(runtime, &space, seeding.create_centers(runtime, &seeds))?;
        let max_iterations = self.neighbor_params.partition_iterations;
        clustering.run_lloyd(
            runtime,
            LloydOptions {
                max_iterations,
                tolerance: 0.0,
                min_improvement: 0.0,
                momentum: self.search.momentum,
            },
        )?;
        Ok(Initialization { centers: clustering.centers, labels: clustering.labels })
    }
}

/// Greedily allocates `cluster_count` centers to the non-empty partitions by marginal gain.
///
/// The cost of partition `i` with j centers is modeled as `costs[i]` × j^(−`decay`).
fn allocate_centers(
    cluster_count: usize,
    costs: &[f64],
    sizes: &[usize],
    decay: f64,
) -> Vec<usize> {
    // One-dimensional data has a decay of 2, which is the asymptotic maximum.
    let decay = if decay > 0.0 { decay.min(2.0) } else { 0.0 };
    let mut center_counts: Vec<usize> = sizes.iter().map(|&size| size.min(1)).collect();
    let gain = |partition: usize, center_count: usize| {
        let gain = costs[partition] * (center_count as f64 + 0.5).powf(-1.0 - decay);
        (center_count < sizes[partition]).then(|| (gain.to_bits(), partition))
    };
    let mut gains: BinaryHeap<_> = (0..sizes.len())
        .filter_map(|partition| gain(partition, center_counts[partition]))
        .collect();
    for _ in center_counts.iter().sum()..cluster_count {
        let Some((_, partition)) = gains.pop() else { break };
        center_counts[partition] += 1;
        gains.extend(gain(partition, center_counts[partition]));
    }
    center_counts
}
