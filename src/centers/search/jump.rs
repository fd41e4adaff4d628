//! The jump of J-means (Hansen and Mladenović, 2001): move a center to a row far from all centers.
//!
//! A small, distant group may get no center even if the optimum has one there: a sample may miss
//! it, k-means++ draws few candidates, and a breathing step only bisects clusters. Its rows have
//! the highest costs, so a converged clustering identifies it for any seed.

use super::local_search::ScoredClustering;
use crate::centers::clustering::Clustering;
use crate::centers::{Centers, Space};
use crate::error::Result;
use crate::runtime::{Random, Runtime};
use crate::sampling::{Coreset, Reassignment, find_distant_rows, find_min_loss_removal};
use crate::strategy::CenterSearch;

/// The number of distant rows that are evaluated as a new center.
const TRIAL_COUNT: usize = 8;
/// Rows sampled per cluster to estimate the loss from removing its center.
const LOSS_SAMPLE_SIZE: usize = 64;

/// A candidate center to add.
struct Addition {
    center: Centers,
    /// The cost reduction over the distant rows only.
    gain: f64,
}

/// A candidate center to remove.
struct Removal {
    cluster: usize,
    /// The estimated cost increase.
    loss: f64,
}

impl<S: Space> ScoredClustering<'_, S> {
    /// Returns the centers with the one of lowest removal loss moved to a distant group, or `None`
    /// if the estimated improvement is too small.
    pub fn propose_jump(
        &self,
        runtime: &Runtime,
        search: &CenterSearch,
        random: &mut Random,
    ) -> Result<Option<Centers>> {
        let distant_rows = find_distant_rows(
            runtime,
            self.clustering.space.weights(),
            &self.costs,
            self.cost,
            search.relocation_row_count,
        )?;
        let min_gain = search.min_relocation_improvement * self.cost;
        let addition = self.find_best_addition(runtime, &distant_rows, min_gain, random)?;
        let Some(Addition { center, gain }) = addition else { return Ok(None) };
        let removal = self.find_best_removal(runtime, &distant_rows)?;
        Ok(removal.filter(|removal| gain - removal.loss > min_gain).map(|removal| {
            let mut centers = self.clustering.centers.clone();
            centers.replace_rows(&[removal.cluster], &center);
            centers
        }))
    }

    /// Returns the best of several `distant_rows` as a new center, if its gain exceeds `min_gain`.
    fn find_best_addition(
        &self,
        runtime: &Runtime,
        distant_rows: &[usize],
        mut min_gain: f64,
        random: &mut Random,
    ) -> Result<Option<Addition>> {
        let Clustering { space, labels, accumulator, .. } = &self.clustering;
        let weights: Vec<f64> = distant_rows.iter().map(|&row| space.weights().get(row)).collect();
        let costs: Vec<f64> = distant_rows.iter().map(|&row| self.costs[row]).collect();
        let mut masses: Vec<f64> = weights.iter().zip(&costs).map(|(w, cost)| w * cost).collect();
        if masses.iter().sum::<f64>() <= min_gain {
            return Ok(None);
        }
        // The tails of regular clusters have costs just above the threshold for distant rows.
        // Sampling by squared cost favors the rows well above it.
        let max_cost = costs.iter().copied().fold(0.0, f64::max);
        masses.iter_mut().zip(&costs).for_each(|(mass, cost)| *mass *= cost / max_cost);
        let coreset = Coreset { rows: distant_rows.to_vec(), weights: weights.clone() };
        let sample = space.select_sample(runtime, coreset)?;
        let zeros = vec![0; distant_rows.len()];
        let mut best = None;
        for _ in 0..TRIAL_COUNT {
            let Some(drawn) = random.sample_weighted(masses.iter().copied()) else { break };
            let center = space.create_centers(runtime, &[distant_rows[drawn]]);
            let new_costs = sample.compute_costs(runtime, &center, &zeros)?;
            let moved_rows = || (0..distant_rows.len()).filter(|&i| new_costs[i] < costs[i]);
            let mut remaining_weights = accumulator.weights.clone();
            for i in moved_rows() {
                remaining_weights[labels[distant_rows[i]] as usize] -= weights[i];
                // Exclude these rows from later trials.
                masses[i] = 0.0;
            }
            let gains = moved_rows().map(|i| {
                let cluster = labels[distant_rows[i]] as usize;
                // Removing rows shifts their mean, which matters if it lies between two groups.
                let mean_shifts = space.has_numeric_centers() && remaining_weights[cluster] > 0.0;
                let factor = if mean_shifts {
                    accumulator.weights[cluster] / remaining_weights[cluster]
                } else {
                    1.0
                };
                weights[i] * (costs[i] - new_costs[i]) * factor
            });
            let gain: f64 = gains.sum();
            if gain > min_gain {
                min_gain = gain;
                best = Some(Addition { center, gain });
            }
        }
        Ok(best)
    }

    /// Returns the center whose removal increases the cost least.
    fn find_best_removal(
        &self,
        runtime: &Runtime,
        distant_rows: &[usize],
    ) -> Result<Option<Removal>> {
        let Clustering { space, centers, accumulator, .. } = &self.clustering;
        let Coreset { rows, weights } = self.sample_each_cluster(distant_rows);
        if rows.is_empty() {
            return Ok(None);
        }
        let labels: Vec<u32> = rows.iter().map(|&row| self.clustering.labels[row]).collect();
        let sample = space
            .select_sample(runtime, Coreset { rows: rows.clone(), weights: weights.clone() })?;

        // Approximate costs in space-specific units are sufficient to select the center.
        let second_nearest = sample.find_second_nearest(runtime, centers, &labels)?;
        let approximate = second_nearest.iter().enumerate().map(|(i, second)| Reassignment {
            from: labels[i] as usize,
            to: second.label as usize,
            weight: weights[i],
            cost_delta: f64::from(second.cost - second.own_cost),
        });
        let centers_are_means = space.has_numeric_centers();
        let Some((cluster, _)) =
            find_min_loss_removal(approximate, &accumulator.weights, centers_are_means)
        else {
            return Ok(None);
        };

        let others: Vec<usize> = (0..centers.count()).filter(|&other| other != cluster).collect();
        let (nearest, costs) =
            sample.find_nearest_with_costs(runtime, &centers.select_rows(&others))?;
        let members = (0..rows.len()).filter(|&i| labels[i] as usize == cluster);
        let exact = members.map(|i| Reassignment {
            from: cluster,
            to: others[nearest[i] as usize],
            weight: weights[i],
            cost_delta: costs[i] - self.costs[rows[i]],
        });
        let removal = find_min_loss_removal(exact, &accumulator.weights, centers_are_means);
        Ok(removal.map(|(cluster, loss)| Removal { cluster, loss }))
    }

    /// Samples evenly spaced rows of each cluster, reweighted to the cluster's total weight.
    ///
    /// `distant_rows` are excluded, because one of them would dominate its cluster's estimate.
    fn sample_each_cluster(&self, distant_rows: &[usize]) -> Coreset {
        let Clustering { space, labels, accumulator, .. } = &self.clustering;
        let weights = space.weights();
        let mut skip_counts = vec![0; accumulator.row_counts.len()];
        let mut sampled_weights = vec![0.0; accumulator.row_counts.len()];
        let mut rows = Vec::new();
        for (row, &label) in labels.iter().enumerate() {
            let cluster = label as usize;
            if skip_counts[cluster] > 0 {
                skip_counts[cluster] -= 1;
            } else if weights.get(row) > 0.0 && distant_rows.binary_search(&row).is_err() {
                skip_counts[cluster] = accumulator.row_counts[cluster] as usize / LOSS_SAMPLE_SIZE;
                sampled_weights[cluster] += weights.get(row);
                rows.push(row);
            }
        }
        let scaled = rows.iter().map(|&row| {
            let cluster = labels[row] as usize;
            weights.get(row) / sampled_weights[cluster] * accumulator.weights[cluster]
        });
        Coreset { weights: scaled.collect(), rows }
    }
}
