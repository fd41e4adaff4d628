//! The assignment under size limits against exhaustive search, and constrained fits.

use kentroid::internals::constraints::{
    CenterCosts, ConstrainedAssigner, Duals, FlowProblem, PinnedRow,
};
use kentroid::internals::runtime::{Random, Runtime};
use kentroid::{
    Block, CenterSet, DenseMatrix, Error, KMeans, KMedoids, Launch, Result, Rows, SizeLimits,
    Weights,
};

use crate::support::*;

/// Explicit costs, with one column per cluster.
struct CostMatrix(DenseMatrix<f64>);

impl CenterCosts for CostMatrix {
    fn row_count(&self) -> usize {
        self.0.row_count()
    }

    fn cluster_count(&self) -> usize {
        self.0.column_count()
    }

    fn work_per_cost(&self) -> usize {
        1
    }

    fn fill_costs(&self, _: &Runtime, rows: &[usize], out: &mut [f64]) -> Result<()> {
        for (&row, out) in rows.iter().zip(out.chunks_mut(self.stride())) {
            out[..self.cluster_count()].copy_from_slice(&self.0[row]);
        }
        Ok(())
    }
}

/// Generates integer costs below `bound`. A small `bound` gives many ties.
fn generate_costs(row_count: usize, cluster_count: usize, bound: usize, seed: u64) -> CostMatrix {
    let mut random = Random::new(seed);
    CostMatrix(build_matrix(row_count, cluster_count, |_, _| random.next_index(bound) as f64))
}

fn sum_sizes(labels: &[u32], weights: &[f64], cluster_count: usize) -> Vec<f64> {
    let mut sizes = vec![0.0; cluster_count];
    labels.iter().zip(weights).for_each(|(&label, weight)| sizes[label as usize] += weight);
    sizes
}

/// Generates limits that a random assignment of `weights` satisfies, some of them with equality.
fn generate_feasible_limits(weights: &[f64], cluster_count: usize, seed: u64) -> SizeLimits {
    let mut random = Random::new(!seed);
    let labels = Vec::from_iter(weights.iter().map(|_| random.next_index(cluster_count) as u32));
    let sizes = sum_sizes(&labels, weights, cluster_count);
    SizeLimits {
        min: sizes.iter().map(|size| (size - random.next_index(2) as f64).max(0.0)).collect(),
        max: sizes.iter().map(|size| (size + random.next_index(2) as f64).max(1.0)).collect(),
        is_approximate: false,
    }
}

fn satisfies_limits(limits: &SizeLimits, labels: &[u32], weights: &[f64]) -> bool {
    let sizes = sum_sizes(labels, weights, limits.min.len());
    (0..sizes.len()).all(|index| (limits.min[index]..=limits.max[index]).contains(&sizes[index]))
}

fn sum_costs(costs: &CostMatrix, labels: &[u32], weights: &[f64]) -> f64 {
    (0..labels.len()).map(|row| weights[row] * costs.0[row][labels[row] as usize]).sum()
}

/// Returns the lowest cost among all labelings that satisfy `is_feasible`.
fn search_exhaustively(
    costs: &CostMatrix,
    weights: &[f64],
    is_feasible: impl Fn(&[u32]) -> bool,
) -> f64 {
    let (base, length) = (costs.cluster_count() as u32, costs.row_count() as u32);
    (0..base.pow(length))
        .map(|code| Vec::from_iter((0..length).map(|row| code / base.pow(row) % base)))
        .filter(|labels| is_feasible(labels))
        .map(|labels| sum_costs(costs, &labels, weights))
        .fold(f64::INFINITY, f64::min)
}

/// Returns the labels, cost and duals of the assigner, which does not split rows.
fn assign_rows(
    costs: &CostMatrix,
    limits: &SizeLimits,
    weights: &[f64],
    pins: Vec<PinnedRow>,
) -> (Vec<u32>, f64, Vec<f64>) {
    let problem = FlowProblem::new(limits, &Weights::from_vec(weights.to_vec()));
    run_job(|runtime| {
        let duals = Duals::from_estimate(vec![0.0; costs.cluster_count()]);
        let mut assigner = ConstrainedAssigner::new(&problem, duals);
        if !assigner.is_exact() {
            assigner.disable_splitting();
        }
        assigner.assign_rows(runtime, costs, pins)?;
        assigner.finalize_duals(runtime, costs)?;
        Ok((assigner.labels, assigner.cost, assigner.duals.values))
    })
}

#[test]
fn unweighted_assignment_matches_exhaustive_search() {
    for seed in 0..120 {
        let (weights, cluster_count) = ([1.0; 7], 2 + seed as usize % 3);
        let costs = generate_costs(7, cluster_count, [3, 1000][seed as usize % 2], seed);
        let limits = generate_feasible_limits(&weights, cluster_count, seed);
        let is_feasible = |labels: &[u32]| satisfies_limits(&limits, labels, &weights);
        let (labels, cost, _) = assign_rows(&costs, &limits, &weights, Vec::new());
        let expected = search_exhaustively(&costs, &weights, is_feasible);
        assert!(is_feasible(&labels), "seed {seed}");
        assert_eq!([cost, sum_costs(&costs, &labels, &weights)], [expected; 2], "seed {seed}");
    }
}

#[test]
fn pinned_assignment_matches_exhaustive_search() {
    let (weights, limits) = ([1.0; 8], SizeLimits::uniform(3, 2.0, 3.0));
    for seed in 0..30 {
        let costs = generate_costs(8, 3, 1000, seed);
        let pins = Vec::from_iter((0..3).map(|row| PinnedRow { row, cluster: row }));
        let is_feasible = |labels: &[u32]| {
            labels[..3] == [0, 1, 2] && satisfies_limits(&limits, labels, &weights)
        };
        let (labels, cost, _) = assign_rows(&costs, &limits, &weights, pins);
        assert!(is_feasible(&labels), "seed {seed}");
        assert_eq!(cost, search_exhaustively(&costs, &weights, is_feasible), "seed {seed}");
    }
}

/// Packing is a heuristic for an NP-hard problem, so only its mean gap is bounded.
#[test]
fn weighted_assignment_is_feasible_and_near_exhaustive_search() {
    let (mut total_cost, mut total_optimum) = (0.0, 0.0);
    for seed in 0..40 {
        let mut random = Random::new(seed + 1000);
        let weights = Vec::from_iter((0..8).map(|_| 1.0 + random.next_index(4) as f64));
        let costs = generate_costs(8, 3, 1000, seed);
        let limits = generate_feasible_limits(&weights, 3, seed);
        let is_feasible = |labels: &[u32]| satisfies_limits(&limits, labels, &weights);
        let (labels, cost, _) = assign_rows(&costs, &limits, &weights, Vec::new());
        assert!(is_feasible(&labels), "seed {seed}");
        assert_close(cost, sum_costs(&costs, &labels, &weights), 1e-12, seed);
        total_cost += cost;
        total_optimum += search_exhaustively(&costs, &weights, is_feasible);
    }
    assert!(total_cost <= 1.05 * total_optimum, "{total_cost} exceeds {total_optimum} by over 5%");
}

/// Weak duality: any duals give a lower bound, so a bound that equals the cost proves optimality.
#[test]
fn duals_prove_large_assignment_optimal() {
    for (seed, cluster_count) in [(0, 3), (1, 17), (2, 70)] {
        let weights = vec![1.0; 3000];
        let costs = generate_costs(3000, cluster_count, 1_000_000, seed);
        let limits = generate_feasible_limits(&weights, cluster_count, seed);
        let (labels, cost, duals) = assign_rows(&costs, &limits, &weights, Vec::new());
        assert!(satisfies_limits(&limits, &labels, &weights), "seed {seed}");
        assert_close(cost, sum_costs(&costs, &labels, &weights), 1e-12, seed);
        let row_terms = (0..3000).map(|row| {
            costs.0[row].iter().zip(&duals).map(|(cost, dual)| cost + dual).fold(f64::MAX, f64::min)
        });
        let limit_terms = duals.iter().enumerate().map(|(cluster, &dual)| {
            dual * if dual > 0.0 { limits.max[cluster] } else { limits.min[cluster] }
        });
        assert_close(row_terms.sum::<f64>() - limit_terms.sum::<f64>(), cost, 1e-9, seed);
    }
}

#[test]
fn kmeans_satisfies_limits_and_keeps_fixed_center() -> Result<()> {
    let data = generate_blobs(300, 2, 3, 0.1, 1);
    let block = Block::new(Rows::dense(data.values(), 2)?, None)?;
    let limits = SizeLimits::uniform(4, 70.0, 80.0);
    let mut kmeans = KMeans::new(4);
    kmeans.params.constraints.size_limits = Some(limits.clone());
    kmeans.params.constraints.fixed = Some(CenterSet::Rows(DenseMatrix::new(1, 2, vec![0.5, 2.0])));
    let fit = kmeans.fit(&Launch::with_threads(1), &block)?;
    let (labels, centers) = (fit.labels.unwrap(), fit.model.centers());
    assert!(satisfies_limits(&limits, &labels, &[1.0; 300]));
    assert_eq!(centers[0], [0.5, 2.0]);
    let get_cost =
        |row: usize| compute_squared_distance(&data[row], &centers[labels[row] as usize]);
    assert_close(fit.cost, (0..300).map(get_cost).sum(), 1e-9, "cost");
    Ok(())
}

#[test]
fn medoids_from_candidates_match_exhaustive_search() -> Result<()> {
    for seed in 0..5 {
        let data = generate_uniform(60, 2, seed);
        let mut kmedoids = KMedoids::new(2);
        kmedoids.params.constraints.fixed = Some(CenterSet::Indices(vec![0]));
        kmedoids.params.constraints.candidates = Some(CenterSet::Indices((10..20).collect()));
        let block = Block::new(Rows::dense(data.values(), 2)?, None)?;
        let fit = kmedoids.fit(&Launch::with_threads(1), &block)?;
        let distance = |a: usize, b: usize| compute_squared_distance(&data[a], &data[b]).sqrt();
        let get_cost =
            |medoid| (0..60).map(|row| distance(row, 0).min(distance(row, medoid))).sum();
        assert_eq!(fit.model.medoids(), [0, 10 + argmin((10..20).map(get_cost))], "seed {seed}");
    }
    Ok(())
}

#[test]
fn infeasible_limits_are_rejected() -> Result<()> {
    let data = generate_uniform(10, 2, 0);
    let block = Block::new(Rows::dense(data.values(), 2)?, None)?;
    for (min, max) in [(0.0, 3.0), (4.0, 10.0), (3.0, 2.0)] {
        let mut kmeans = KMeans::new(3);
        kmeans.params.constraints.size_limits = Some(SizeLimits::uniform(3, min, max));
        let result = kmeans.fit(&Launch::with_threads(1), &block);
        assert!(matches!(result, Err(Error::Invalid(text)) if text.contains("infeasible")));
    }
    Ok(())
}
