//! Breathing k-means (Fritzke, 2020): add centers to the clusters of highest cost, then remove the
//! centers of lowest utility.
//!
//! Unlike Lloyd's iteration, a breathing step can move a center from a region with too many centers
//! to one with too few.

use rustc_hash::FxHashMap;

use super::local_search::ScoredClustering;
use crate::centers::clustering::{Clustering, LloydOptions};
use crate::centers::{Centers, Space};
use crate::data::{ClusterMembers, SortByFloatKey};
use crate::error::Result;
use crate::runtime::{Random, Runtime};

/// A new mean is offset from its parent by this fraction of the distance to a row, which bisects
/// the cluster. In high dimensions, a mean equal to the row would be assigned no other row.
const SPLIT_OFFSET: f64 = 0.02;
/// Clusters are split in order of cost times a random factor in `1..1 + PRIORITY_NOISE`.
const PRIORITY_NOISE: f64 = 3.0;

impl<S: Space> ScoredClustering<'_, S> {
    /// Returns the clustering after one breathing step of up to `depth` centers.
    ///
    /// Lloyd's iteration uses `add_options` after the addition, and `remove_options` after the
    /// removal.
    pub fn run_breathing_step(
        &self,
        runtime: &Runtime,
        depth: usize,
        add_options: LloydOptions,
        remove_options: LloydOptions,
        random: &mut Random,
    ) -> Result<Self> {
        let cluster_count = self.clustering.centers.count();
        let added_centers = self.split_costly_clusters(runtime, depth, random);
        let mut trial = self.clustering.with_added_clusters(runtime, added_centers.count())?;
        trial.centers.replace_rows(
            &Vec::from_iter(cluster_count..cluster_count + added_centers.count()),
            &added_centers,
        );
        trial.run_lloyd(runtime, add_options)?;
        trial.retain_clusters(runtime, &select_by_utility(runtime, &trial, cluster_count)?)?;
        trial.run_lloyd(runtime, remove_options)?;
        Self::new(runtime, trial)
    }

    /// Returns one new center in each of up to `depth` high-cost clusters.
    fn split_costly_clusters(
        &self,
        runtime: &Runtime,
        depth: usize,
        random: &mut Random,
    ) -> Centers {
        let Clustering { space, centers, labels, .. } = &self.clustering;
        let rows = || {
            labels
                .iter()
                .zip(space.weights().iter().zip(&self.costs))
                .map(|(&label, (weight, cost))| (label as usize, weight * cost))
        };
        let mut cluster_costs = vec![0.0; centers.count()];
        rows().for_each(|(cluster, cost)| cluster_costs[cluster] += cost);

        // Noise reorders clusters of similar cost, so that a failed step is not repeated exactly.
        let priorities: Vec<f64> = cluster_costs
            .iter()
            .map(|cost| cost * (1.0 + PRIORITY_NOISE * random.next_f64()))
            .collect();
        let mut parents: Vec<usize> =
            (0..cluster_costs.len()).filter(|&cluster| cluster_costs[cluster] > 0.0).collect();
        parents.sort_by_float_key(|&item| -priorities[item]);
        parents.truncate(depth);

        // Draw one row of each cluster, in proportion to its cost.
        let mut remaining: Vec<f64> =
            cluster_costs.iter().map(|cost| cost * random.next_f64()).collect();
        let mut drawn = vec![0; cluster_costs.len()];
        for (row, (cluster, cost)) in rows().enumerate() {
            if remaining[cluster] >= 0.0 && cost > 0.0 {
                drawn[cluster] = row;
                remaining[cluster] -= cost;
            }
        }
        let drawn: Vec<usize> = parents.iter().map(|&parent| drawn[parent]).collect();
        let mut new_centers = space.create_centers(runtime, &drawn);
        if centers.codes.column_count() == 0 {
            for (numbers, &parent) in new_centers.numbers.rows_mut().zip(&parents) {
                for (value, mean) in numbers.iter_mut().zip(&centers.numbers[parent]) {
                    *value = mean + SPLIT_OFFSET * (*value - mean);
                }
                space.project_center(runtime, numbers);
            }
        }
        new_centers
    }
}

/// Returns the `cluster_count` clusters whose removal would increase the cost most.
fn select_by_utility<S: Space>(
    runtime: &Runtime,
    trial: &Clustering<S>,
    cluster_count: usize,
) -> Result<Vec<usize>> {
    let total_count = trial.centers.count();
    if total_count == cluster_count {
        return Ok((0..total_count).collect());
    }
    let second_nearest = trial.space.find_second_nearest(runtime, &trial.centers, &trial.labels)?;
    let weights = trial.space.weights();
    let mut utilities = vec![0.0; total_count];
    for ((&label, second), weight) in trial.labels.iter().zip(&second_nearest).zip(weights.iter()) {
        utilities[label as usize] += weight * f64::from(second.cost - second.own_cost);
    }
    let members = ClusterMembers::new(runtime, &trial.labels, total_count)?;
    let mut order = Vec::from_iter(0..total_count);
    order.sort_by_float_key(|&item| utilities[item]);
    let mut is_dropped = vec![false; total_count];
    let mut is_frozen = vec![false; total_count];
    // If too many centers are frozen, a second round also removes frozen ones, by ascending index.
    let mut candidates = order
        .into_iter()
        .map(|cluster| (cluster, true))
        .chain((0..total_count).map(|cluster| (cluster, false)));
    for _ in cluster_count..total_count {
        let is_removable = |&(cluster, skips_frozen): &(usize, bool)| {
            !(is_dropped[cluster] || skips_frozen && is_frozen[cluster])
        };
        let Some((dropped, _)) = candidates.find(is_removable) else { break };
        is_dropped[dropped] = true;
        // Two centers in one group each have low utility only while the other remains, so freeze
        // the center that receives the most weight.
        let mut received = FxHashMap::<u32, f64>::default();
        for &row in members.get(dropped) {
            let receiver = second_nearest[row as usize].label;
            *received.entry(receiver).or_default() += weights.get(row as usize);
        }
        let receiver = received.into_iter().max_by(|a, b| a.1.total_cmp(&b.1).then(a.0.cmp(&b.0)));
        if let Some((receiver, _)) = receiver {
            is_frozen[receiver as usize] = true;
        }
    }
    Ok((0..total_count).filter(|&cluster| !is_dropped[cluster]).collect())
}
