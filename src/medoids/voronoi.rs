//! Voronoi iteration: assign rows, move each medoid to its cluster's most central row, and repeat.

use super::query_set::QuerySet;
use super::state::MedoidState;
use crate::data::Weights;
use crate::distance::{PANEL_WIDTH, QueryBlocks};
use crate::error::Result;
use crate::kernels::Real;
use crate::runtime::{Random, Runtime};
use crate::sampling::Coreset;

/// Number of members on which all candidates are evaluated in the first round of halving.
const INITIAL_SAMPLE_SIZE: usize = 48;
/// Each round divides the candidate count and multiplies the sample size by this factor.
const HALVING_RATIO: usize = 5;
/// A larger sample is not packed for few candidates, since the copy could be as large as the input.
const MAX_PACKED_ROWS: usize = 1 << 15;

impl<T: Real> MedoidState<'_, T> {
    /// Iterates until a round's relative improvement is at most `tolerance`. Returns the round
    /// count.
    ///
    /// With `random`, only each cluster's most central members are evaluated, in linear time.
    pub fn run_voronoi(
        &mut self,
        runtime: &Runtime,
        max_rounds: usize,
        tolerance: f64,
        mut random: Option<&mut Random>,
    ) -> Result<usize> {
        for round in 1..=max_rounds {
            let members = self.group_members(runtime)?;
            let clusters = self.medoids.iter().enumerate();
            let clusters =
                clusters.map(|cluster| (cluster, random.as_mut().map(|random| random.fork())));
            let medoids = runtime.map(clusters, |((cluster_index, &medoid), random)| {
                let members =
                    Vec::from_iter(members.get(cluster_index).iter().map(|&index| index as usize));
                let mut candidates = match random {
                    Some(mut random) => {
                        self.select_central_rows(runtime, &members, PANEL_WIDTH - 1, &mut random)?
                    }
                    None => self.queries.select_rows(members.iter().copied()),
                };
                // The current medoid is listed first, so that it wins ties.
                candidates.insert(0, medoid);
                let coreset = Coreset::from_weights(&self.queries.select_weights(&members));
                Ok(self.queries.rank_by_cost(runtime, &members, coreset, &candidates)?[0])
            })?;
            if medoids == self.medoids {
                return Ok(round);
            }
            runtime.report_round(round);
            let previous_cost = self.cost;
            *self = Self::new(runtime, self.queries, medoids)?;
            if previous_cost - self.cost <= tolerance * previous_cost {
                return Ok(round);
            }
        }
        Ok(max_rounds)
    }

    /// The `shortlist_len` rows among `members` with the lowest estimated cost as their medoid.
    pub fn select_central_rows(
        &self,
        runtime: &Runtime,
        members: &[usize],
        shortlist_len: usize,
        random: &mut Random,
    ) -> Result<Vec<usize>> {
        let candidates = self.queries.select_rows(members.iter().copied());
        self.queries.shortlist_candidates(runtime, members, candidates, shortlist_len, random)
    }
}

impl<T: Real> QuerySet<'_, T> {
    /// The `shortlist_len` of `candidates` with the lowest estimated cost as the medoid of
    /// `members`.
    ///
    /// Uses successive halving: each round evaluates fewer candidates on more members.
    pub fn shortlist_candidates(
        &self,
        runtime: &Runtime,
        members: &[usize],
        mut candidates: Vec<usize>,
        shortlist_len: usize,
        random: &mut Random,
    ) -> Result<Vec<usize>> {
        let weights = self.select_weights(members);
        let mut sample_size = INITIAL_SAMPLE_SIZE;
        while candidates.len() > shortlist_len {
            let is_last = 2 * sample_size >= members.len();
            let coreset = if is_last {
                Coreset::from_weights(&weights)
            } else {
                Coreset::sample_uniform(&weights, sample_size, random)
            };
            candidates = self.rank_by_cost(runtime, members, coreset, &candidates)?;
            candidates.truncate(if is_last {
                shortlist_len
            } else {
                shortlist_len.max(candidates.len() / HALVING_RATIO)
            });
            sample_size *= HALVING_RATIO;
        }
        Ok(candidates)
    }

    pub fn select_weights(&self, members: &[usize]) -> Weights<'static> {
        Weights::from_vec(members.iter().map(|&member| self.weights.get(member)).collect())
    }

    /// Sorts `candidates` by their cost on `coreset`, which is sampled from `members`.
    pub fn rank_by_cost(
        &self,
        runtime: &Runtime,
        members: &[usize],
        coreset: Coreset,
        candidates: &[usize],
    ) -> Result<Vec<usize>> {
        let rows = self.select_rows(coreset.rows.iter().map(|&sample_index| members[sample_index]));
        let blocks = match candidates.len() <= PANEL_WIDTH
            || rows.len() > MAX_PACKED_ROWS.max(candidates.len())
        {
            true => QueryBlocks::new_lazy(self.dissimilarity(), rows),
            false => QueryBlocks::new(runtime, self.dissimilarity(), &rows)?,
        };
        let group_and_weight = |sample_index: usize| (0, coreset.weights[sample_index]);
        let mut costs =
            blocks.sum_by_group(runtime, candidates, 1, group_and_weight, |index, sum| {
                (sum(0), index)
            })?;
        costs.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        Ok(costs.into_iter().map(|(_, index)| candidates[index]).collect())
    }
}
