//! Successive halving: many starts on small samples, and the best few on larger ones.
//!
//! The starts are distributed over several independent samples, so that one unrepresentative sample
//! cannot bias all of them. The best start of each sample becomes a candidate, and the candidates
//! are compared on increasingly large samples. A candidate is eliminated if it duplicates a better
//! one, or if its cost exceeds the best by more than the sampling noise. The last round is the
//! slowest, so a short trial selects a single candidate for it. With few rows, the starts run on
//! all rows and there are no later rounds.

use super::local_search::{Candidate, LocalSearch};
use super::sampler::{Sampler, draw_seeding_sample};
use crate::centers::{Centers, FitPlan, Init, Space};
use crate::data::SortByFloatKey;
use crate::error::{Error, Result};
use crate::runtime::{Random, Runtime};
use crate::strategy::{CenterSampling, CenterSearch, Round};

/// Starts run in batches of this size, which bounds the memory for their labels.
const STARTS_PER_BATCH: usize = 64;
/// Two candidates are duplicates if they disagree on at most this fraction of the mean cluster
/// size.
const MAX_DUPLICATE_MISMATCH: f64 = 0.25;

/// The inputs of a successive halving search.
pub struct SuccessiveHalving<'a, S> {
    pub space: &'a S,
    pub plan: &'a FitPlan<'a, S>,
    pub sampling: &'a CenterSampling,
    pub search: &'a CenterSearch,
}

impl<S: Space> SuccessiveHalving<'_, S> {
    /// The centers from which to run Lloyd's iteration on all rows.
    pub fn search_centers(&self, runtime: &Runtime, random: &mut Random) -> Result<Centers> {
        let Self { space, plan, sampling, search } = *self;
        let row_count = space.weights().row_count();
        if search.first_round.row_count >= row_count {
            let sample =
                draw_seeding_sample(&runtime.with_stage(0.0, 0.0), space, plan, sampling, random)?;
            let seeding = sample.as_ref().unwrap_or(space);
            let best = self.run_starts(runtime, seeding, space, 0..search.start_count, random)?;
            return Ok(self.sort_by_first_row(best));
        }
        let sampler = Sampler::new(&runtime.with_stage(0.0, 0.05), space, sampling, random)?;
        let mut candidates =
            self.run_first_round(&runtime.with_stage(0.05, 0.4), &sampler, random)?;
        let mut remaining_progress = 0.6;
        for round in &search.later_rounds {
            let sample = (round.row_count < row_count)
                .then(|| sampler.draw_sample(runtime, round.row_count, random));
            let sample = sample.transpose()?;
            let runtime =
                &runtime.with_stage(1.0 - remaining_progress, 1.0 - remaining_progress / 2.0);
            remaining_progress /= 2.0;
            let sample = sample.as_ref().unwrap_or(space);
            candidates = self.run_later_round(runtime, sample, round, candidates, random)?;
            if candidates.len() == 1 && round.row_count >= search.sufficient_row_count {
                break;
            }
        }
        Ok(self.sort_by_first_row(candidates.swap_remove(0)))
    }

    /// Returns the centers in order of their clusters' first occurrence in the labels.
    ///
    /// Several starts often reach the same partition, and rounding then determines the best one.
    /// Sorting makes the cluster indices independent of that. Explicit centers keep their order,
    /// and so do modes, whose frequent ties are broken by index.
    fn sort_by_first_row(&self, best: Candidate) -> Centers {
        if matches!(self.plan.init, Init::Explicit(_)) || !self.space.has_numeric_centers() {
            return best.centers;
        }
        let mut seen = vec![false; best.centers.count()];
        let clusters = best.labels.iter().map(|&label| label as usize).chain(0..seen.len());
        let cluster_order =
            clusters.filter(|&cluster| !std::mem::replace(&mut seen[cluster], true));
        best.centers.select_rows(&cluster_order.collect::<Vec<_>>())
    }

    fn create_local_search(&self, max_failed_steps: usize, exact_moves: bool) -> LocalSearch<'_> {
        let max_iterations = self.plan.max_iterations.min(self.search.max_iterations);
        LocalSearch {
            search: self.search,
            max_iterations,
            max_failed_steps,
            exact_moves,
            breathing_threshold: None,
        }
    }

    /// Returns the best of the starts in `start_indices`, seeded on `seeding` and run on `sample`.
    fn run_starts(
        &self,
        runtime: &Runtime,
        seeding: &S,
        sample: &S,
        start_indices: impl Iterator<Item = usize>,
        random: &mut Random,
    ) -> Result<Candidate> {
        let first = &self.search.first_round;
        let local_search = self.create_local_search(first.max_failed_steps, first.exact_moves);
        let starts: Vec<_> =
            start_indices.map(|start_index| (start_index, random.fork())).collect();
        let mut best: Option<Candidate> = None;
        for starts in starts.chunks(STARTS_PER_BATCH) {
            let runs = runtime.map(starts.iter().cloned(), |(start_index, mut random)| {
                let seeds = self.plan.init_centers(
                    &runtime.with_stage(0.0, 0.2),
                    seeding,
                    start_index,
                    &mut random,
                )?;
                local_search.improve_centers(
                    &runtime.with_stage(0.2, 1.0),
                    sample,
                    seeds,
                    None,
                    &mut random,
                )
            })?;
            best = best.into_iter().chain(runs).min_by(|a, b| a.cost.total_cmp(&b.cost));
        }
        best.ok_or_else(|| Error::Invalid("n_init must be at least 1; got 0.".into()))
    }

    /// Distributes the starts over independent samples, and returns the best start of each.
    fn run_first_round(
        &self,
        runtime: &Runtime,
        sampler: &Sampler<S>,
        random: &mut Random,
    ) -> Result<Vec<Candidate>> {
        let CenterSearch { start_count, first_round: first, .. } = *self.search;
        let sample_count = start_count.min(first.survivor_count).max(1);
        runtime.map(
            random.fork_many(sample_count).into_iter().enumerate(),
            |(index, mut random)| {
                let sample = sampler.draw_sample(runtime, first.row_count, &mut random)?;
                let start_indices = (index..start_count).step_by(sample_count);
                self.run_starts(runtime, &sample, &sample, start_indices, &mut random)
            },
        )
    }

    /// Improves the `candidates` on `sample`, and returns the survivors by ascending cost.
    fn run_later_round(
        &self,
        runtime: &Runtime,
        sample: &S,
        round: &Round,
        mut candidates: Vec<Candidate>,
        random: &mut Random,
    ) -> Result<Vec<Candidate>> {
        let max_failed_steps = if candidates.len() > 1 {
            round.max_failed_steps
        } else {
            round.single_max_failed_steps
        };
        if round.trial_iterations > 0 && candidates.len() > round.survivor_count {
            let mut trial = self.create_local_search(0, false);
            trial.max_iterations = trial.max_iterations.min(round.trial_iterations);
            candidates = improve_candidates(
                &runtime.with_stage(0.0, 0.0),
                trial,
                sample,
                candidates,
                random,
            )?;
            candidates.truncate(round.survivor_count.max(1));
        }
        let local_search = self.create_local_search(max_failed_steps, round.exact_moves);
        let runs = improve_candidates(runtime, local_search, sample, candidates, random)?;
        let noise = (sample.weights().row_count() as f64).sqrt().recip();
        let max_cost = runs[0].cost * (1.0 + noise);
        let mut survivors: Vec<Candidate> = Vec::new();
        for run in runs {
            let is_duplicate = |other: &Candidate| {
                is_duplicate_partition(&other.labels, &run.labels, self.plan.cluster_count)
            };
            let has_capacity = survivors.len() < round.survivor_count;
            if survivors.is_empty()
                || has_capacity && run.cost <= max_cost && !survivors.iter().any(is_duplicate)
            {
                survivors.push(run);
            }
        }
        Ok(survivors)
    }
}

/// Runs `search` from each of the `candidates` on `sample`. Returns them by ascending cost.
fn improve_candidates<S: Space>(
    runtime: &Runtime,
    search: LocalSearch,
    sample: &S,
    candidates: Vec<Candidate>,
    random: &mut Random,
) -> Result<Vec<Candidate>> {
    let forks = random.fork_many(candidates.len());
    let mut runs = runtime.map(candidates.into_iter().zip(forks), |(candidate, mut random)| {
        search.improve_centers(
            runtime,
            sample,
            candidate.centers,
            Some(candidate.cost),
            &mut random,
        )
    })?;
    runs.sort_by_float_key(|item| item.cost);
    Ok(runs)
}

/// Whether two labelings of the same rows are nearly the same partition.
fn is_duplicate_partition(labels: &[u32], other_labels: &[u32], cluster_count: usize) -> bool {
    // A Boyer–Moore majority vote finds each cluster's most frequent value in `other_labels`.
    let mut votes = vec![(0, 0); cluster_count];
    for (&label, &other_label) in labels.iter().zip(other_labels) {
        let (majority_label, vote_count) = &mut votes[label as usize];
        *majority_label = if *vote_count == 0 { other_label } else { *majority_label };
        *vote_count += if *majority_label == other_label { 1 } else { -1 };
    }
    let disagreements = labels
        .iter()
        .zip(other_labels)
        .filter(|&(&label, &other_label)| votes[label as usize].0 != other_label);
    (disagreements.count() * cluster_count) as f64 <= MAX_DUPLICATE_MISMATCH * labels.len() as f64
}
