//! Tests the optimal one-column solver against the naive dynamic program.

use kentroid::internals::centers::one_dim::compute_optimal_means;
use kentroid::internals::data::{Dense, DenseMatrix, Weights};
use proptest::prelude::*;

use crate::support::*;

/// Returns the minimum cost of at most `cluster_count` runs of sorted values, in O(k n²).
fn compute_optimal_cost(values: &[f64], weights: &[f64], cluster_count: usize) -> f64 {
    let mut points: Vec<_> = values.iter().zip(weights).filter(|point| *point.1 > 0.0).collect();
    points.sort_by(|a, b| a.0.total_cmp(b.0));
    let mut best = vec![f64::INFINITY; points.len() + 1];
    best[0] = 0.0;
    for _ in 0..cluster_count {
        for end in (1..=points.len()).rev() {
            // Welford's update, relative to the run's last value, avoids cancellation.
            let mut total = 0.0;
            let mut mean = 0.0;
            let mut cost = 0.0;
            for start in (0..end).rev() {
                let value = points[start].0 - points[end - 1].0;
                let weight = points[start].1;
                let delta = value - mean;
                cost += delta * delta * weight * total / (total + weight);
                total += weight;
                mean += delta * weight / total;
                best[end] = best[end].min(best[start] + cost);
            }
        }
    }
    best[points.len()]
}

pub fn assert_optimal_cost(data: &DenseMatrix<f64>, weights: &[f64], cluster_count: usize) {
    let validated_weights = Weights::from_vec(weights.to_vec());
    let centers = run_job(|runtime| {
        compute_optimal_means(runtime, &Dense::from_matrix(data), &validated_weights, cluster_count)
    });
    let means = centers.numbers.values();
    assert!(means.len() == cluster_count && means.is_sorted());
    let cost = |value| means.iter().map(|mean| (value - mean) * (value - mean)).reduce(f64::min);
    let costs: Vec<f64> = data.values().iter().filter_map(cost).collect();
    let expected = compute_optimal_cost(data.values(), weights, cluster_count);
    let actual = compute_dot_product(&costs, weights);
    assert!(
        (actual - expected).abs() <= 1e-9 * expected,
        "{cluster_count} clusters with means {means:?}: actual {actual:e}, expected {expected:e}"
    );
}

#[test]
fn evenly_spaced_values_are_optimal_despite_penalty_ties() {
    let data = build_matrix(60, 1, |row, _| row as f64);
    (1..=60).for_each(|cluster_count| assert_optimal_cost(&data, &[1.0; 60], cluster_count));
}

#[test]
fn coarse_penalty_estimate_preserves_optimum() {
    for cluster_count in [3, 7] {
        assert_optimal_cost(
            &map_values(&generate_uniform(2100, 1, 1), |x| (4.0 * x).exp()),
            &generate_integer_weights(2100, 2),
            cluster_count,
        );
    }
}

#[test]
fn range_narrowing_preserves_optimum() {
    let shapes: [fn(f64) -> f64; 5] = [
        |x| x,
        |x| (1.5 * x).tan(),
        |x| (400.0 * x).round(),
        |x| (3.0 * x).round() + 0.3 * (40.0 * x).sin(),
        |x| 1e9 * x.signum() + x,
    ];
    for (seed, shape) in (0..).zip(shapes) {
        let data = map_values(&generate_uniform(900, 1, seed), shape);
        let skewed_weights = map_values(&generate_uniform(900, 1, seed + 9), |x| (12.0 * x).exp());
        for cluster_count in [2, 3, 6, 13] {
            assert_optimal_cost(&data, &[1.0; 900], cluster_count);
            assert_optimal_cost(&data, skewed_weights.values(), cluster_count);
            assert_optimal_cost(
                &data,
                map_values(&skewed_weights, |weight| weight.powi(4)).values(),
                cluster_count,
            );
        }
    }
}

#[test]
fn distant_groups_do_not_lose_precision() {
    let noise = generate_uniform(150, 1, 3);
    let data = build_matrix(150, 1, |row, _| noise[row][0] + 1e9 * (row % 3) as f64);
    [2, 3, 4, 8, 17]
        .into_iter()
        .for_each(|cluster_count| assert_optimal_cost(&data, &[1.0; 150], cluster_count));
}

proptest! {
    #![proptest_config(make_proptest_config(200))]

    #[test]
    fn solver_is_optimal_with_weights_and_duplicates(
        points in prop::collection::vec((-40..40, 0..5), 1..90),
        cluster_count in 1..34_usize,
        power in 1..4,
    ) {
        let data = build_matrix(points.len(), 1, |row, _| f64::from(points[row].0).powi(power));
        let mut weights: Vec<f64> = points.iter().map(|point| 0.3 * f64::from(point.1)).collect();
        weights[0] += 1.0;
        assert_optimal_cost(&data, &weights, cluster_count);
    }
}
