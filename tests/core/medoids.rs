//! Tests k-medoids and silhouettes against brute force on a full distance matrix.

use kentroid::internals::data::{Dense, DenseMatrix, Order, Values, Weights};
use kentroid::internals::distance::{DenseDistance, DistanceMatrix, Metric, Storage};
use kentroid::internals::medoids::{Init, MedoidPlan, Method, fit_medoids};
use kentroid::internals::runtime::Runtime;
use kentroid::internals::scores::compute_silhouettes;
use kentroid::{RawDistanceMatrix, Result};
use proptest::prelude::*;

use crate::distances::compute_naive_matrix;
use crate::support::*;

const METHODS: [Method; 4] = [Method::FasterPam, Method::Pam, Method::Alternate, Method::Sampled];

pub fn make_medoid_plan(cluster_count: usize, method: Method, init: Init) -> MedoidPlan {
    MedoidPlan {
        cluster_count,
        method,
        init,
        start_count: None,
        max_iterations: 300,
        max_stored_bytes: 1 << 28,
        strategy: Default::default(),
        seed: 1,
    }
}

pub fn build_pairwise_vectors<'a>(
    runtime: &Runtime,
    data: &'a DenseMatrix<f64>,
    metric: Metric,
) -> Result<DenseDistance<'a>> {
    DenseDistance::new(
        runtime.simd,
        Dense::from_matrix(data),
        Dense::from_matrix(data),
        metric,
        None,
    )
}

fn fit_medoid_indices(
    data: &DenseMatrix<f64>,
    metric: Metric,
    weights: &[f64],
    plan: &MedoidPlan,
) -> Vec<usize> {
    let weights = Weights::from_vec(weights.to_vec());
    run_job(|runtime| {
        fit_medoids(runtime, &build_pairwise_vectors(runtime, data, metric)?, &weights, plan)
    })
    .medoids
}

fn compute_total_cost(matrix: &DenseMatrix<f64>, weights: &[f64], medoids: &[usize]) -> f64 {
    let min_distance =
        |row: usize| medoids.iter().map(|&index| matrix[row][index]).fold(f64::INFINITY, f64::min);
    (0..matrix.row_count()).map(|row| weights[row] * min_distance(row)).sum()
}

/// Returns the lowest-cost medoids that are reachable by one swap.
fn find_best_swap(matrix: &DenseMatrix<f64>, weights: &[f64], medoids: &[usize]) -> Vec<usize> {
    let mut swaps = Vec::new();
    for row in (0..matrix.row_count()).filter(|&row| weights[row] > 0.0) {
        for index in 0..medoids.len() {
            swaps.push([&medoids[..index], &[row], &medoids[index + 1..]].concat());
        }
    }
    swaps.swap_remove(argmin(
        swaps.iter().map(|swapped| compute_total_cost(matrix, weights, swapped)),
    ))
}

#[track_caller]
pub fn assert_no_swap_improves(matrix: &DenseMatrix<f64>, weights: &[f64], medoids: &[usize]) {
    let current_cost = compute_total_cost(matrix, weights, medoids);
    let best_swap_cost =
        compute_total_cost(matrix, weights, &find_best_swap(matrix, weights, medoids));
    // The search may run in `f32`.
    assert!(
        best_swap_cost >= current_cost * (1.0 - 1e-6),
        "a swap lowers the cost from {current_cost} to {best_swap_cost}"
    );
    assert!(medoids.iter().all(|&row| weights[row] > 0.0));
}

#[test]
fn faster_pam_is_swap_optimal() {
    for (row_count, column_count, cluster_count) in
        [(301, 2, 1), (301, 30, 5), (131, 3, 17), (90, 1, 33)]
    {
        let data = generate_uniform(row_count, column_count, 1);
        let weights = generate_integer_weights(row_count, 2);
        let matrix = compute_naive_matrix(Metric::Euclidean, &data, &data);
        for (init, max_memory_bytes) in [(Init::Auto, 1 << 28), (Init::Random, 0)] {
            let plan = MedoidPlan {
                max_stored_bytes: max_memory_bytes,
                ..make_medoid_plan(cluster_count, Method::FasterPam, init)
            };
            let medoids = fit_medoid_indices(&data, Metric::Euclidean, &weights, &plan);
            assert_no_swap_improves(&matrix, &weights, &medoids);
        }
    }
}

#[test]
fn multistart_search_finds_global_optimum_for_three_medoids() {
    for seed in 0..12 {
        // Random non-metric distances have many local optima.
        let matrix = map_values(&generate_uniform(35, 35, seed), f64::abs);
        let weights = generate_integer_weights(35, seed);
        let triples =
            (0..35).flat_map(|a| (0..a).flat_map(move |b| (0..b).map(move |c| [a, b, c])));
        let min_cost = triples
            .map(|triple| compute_total_cost(&matrix, &weights, &triple))
            .fold(f64::INFINITY, f64::min);
        for_each_instruction_set(|runtime| {
            let values = Values::F64(matrix.values().into());
            let storage = Storage::Full(Order::RowMajor);
            let raw = RawDistanceMatrix { values, shape: (35, 35), storage };
            let dissimilarity = DistanceMatrix::new(runtime, &raw)?;
            let plan = MedoidPlan {
                start_count: Some(7),
                ..make_medoid_plan(3, Method::FasterPam, Init::Auto)
            };
            let fitted =
                fit_medoids(runtime, &dissimilarity, &Weights::from_vec(weights.clone()), &plan)?;
            assert_close(
                compute_total_cost(&matrix, &weights, &fitted.medoids),
                min_cost,
                1e-9,
                seed,
            );
            Ok(())
        });
    }
}

#[test]
fn asymmetric_matrix_is_indexed_by_query_then_medoid() {
    let matrix = build_matrix(77, 77, {
        let values = generate_uniform(77, 77, 3);
        move |query, reference| {
            if query == reference { 0.0 } else { values[query][reference].abs() }
        }
    });
    for_each_instruction_set(|runtime| {
        let values = Values::F64(matrix.values().into());
        let storage = Storage::Full(Order::RowMajor);
        let raw = RawDistanceMatrix { values, shape: (77, 77), storage };
        let dissimilarity = DistanceMatrix::new(runtime, &raw)?;
        let plan = make_medoid_plan(4, Method::FasterPam, Init::PlusPlus);
        let fitted = fit_medoids(runtime, &dissimilarity, &Weights::uniform(77), &plan)?;
        assert_no_swap_improves(&matrix, &[1.0; 77], &fitted.medoids);
        Ok(())
    });
}

#[test]
fn pam_matches_greedy_build_and_best_swap() {
    let data = generate_uniform(170, 3, 4);
    let weights = generate_integer_weights(170, 5);
    let matrix = compute_naive_matrix(Metric::Euclidean, &data, &data);
    for cluster_count in [1, 2, 7] {
        let mut expected = Vec::new();
        while expected.len() < cluster_count {
            let cost_with_row =
                |row| compute_total_cost(&matrix, &weights, &[&expected[..], &[row]].concat());
            expected.push(argmin((0..170).map(cost_with_row)));
        }
        loop {
            let swapped = find_best_swap(&matrix, &weights, &expected);
            if compute_total_cost(&matrix, &weights, &swapped)
                >= compute_total_cost(&matrix, &weights, &expected)
            {
                break;
            }
            expected = swapped;
        }
        let plan = make_medoid_plan(cluster_count, Method::Pam, Init::Auto);
        assert_eq!(fit_medoid_indices(&data, Metric::Euclidean, &weights, &plan), expected);
    }
}

#[test]
fn alternate_method_minimizes_cost_within_each_cluster() {
    let data = generate_uniform(400, 3, 6);
    let weights = generate_integer_weights(400, 7);
    let matrix = compute_naive_matrix(Metric::Manhattan, &data, &data);
    let plan = make_medoid_plan(6, Method::Alternate, Init::Given(list_indices(6)));
    let medoids = fit_medoid_indices(&data, Metric::Manhattan, &weights, &plan);
    let label = |row: usize| argmin(medoids.iter().map(|&medoid| matrix[row][medoid]));
    for (index, &medoid) in medoids.iter().enumerate() {
        let members: Vec<usize> = (0..400).filter(|&row| label(row) == index).collect();
        let total =
            |&index: &usize| members.iter().map(|&row| weights[row] * matrix[row][index]).sum();
        assert_close(
            total(&medoid),
            total(&members[argmin(members.iter().map(total))]),
            1e-6,
            index,
        );
    }
}

#[test]
fn sampled_method_recovers_separated_groups() {
    for row_count in [500, 40_000] {
        let data = generate_blobs(row_count, 4, 9, 0.02, 8);
        let plan = make_medoid_plan(9, Method::Sampled, Init::Auto);
        let medoids = fit_medoid_indices(&data, Metric::Euclidean, &vec![1.0; row_count], &plan);
        assert!(
            (0..9).all(|group| medoids.iter().any(|medoid| medoid % 9 == group)),
            "{row_count}"
        );
    }
}

#[test]
fn medoids_cover_all_distinct_rows_despite_duplicates() -> Result<()> {
    use kentroid::{Block, Init, KMedoids, Launch, Params, Rows};

    // The driver fills empty clusters, so this test uses the estimator.
    let data = generate_blobs(120, 2, 6, 0.0, 9);
    let block = Block::new(Rows::Dense(Dense::from_matrix(&data)), None)?;
    let given = Init::Indices(vec![0, 6, 12, 0, 1, 7]);
    let starts =
        [(6, Init::Auto), (6, Init::Build), (6, Init::Random), (6, given), (9, Init::Auto)];
    for method in METHODS {
        for (cluster_count, init) in starts.clone() {
            let params =
                Params { method: Some(method), init, seed: 1, ..Params::new(cluster_count) };
            let fit = KMedoids { params, ..KMedoids::new(cluster_count) }
                .fit(&Launch::with_threads(1), &block)?;
            let medoids = fit.model.medoids();
            assert!(
                (0..6).all(|group| medoids.iter().any(|index| index % 6 == group)),
                "{method:?}"
            );
        }
    }
    Ok(())
}

fn compute_naive_silhouette(matrix: &DenseMatrix<f64>, labels: &[u32], row: usize) -> f64 {
    let mean_to = |cluster: u32| {
        let others = (0..labels.len()).filter(|&other| other != row && labels[other] == cluster);
        let distances: Vec<f64> = others.map(|other| matrix[row][other]).collect();
        (!distances.is_empty()).then(|| distances.iter().sum::<f64>() / distances.len() as f64)
    };
    let others = (0..=*labels.iter().max().unwrap()).filter(|&cluster| cluster != labels[row]);
    let between = others.filter_map(mean_to).fold(f64::INFINITY, f64::min);
    mean_to(labels[row]).map_or(0.0, |within| (between - within) / within.max(between))
}

#[test]
fn silhouettes_match_definition() {
    for (row_count, column_count, cluster_count) in [(5, 1, 2), (131, 3, 17), (301, 30, 4)] {
        let data = generate_blobs(2 * row_count, column_count, 4, 0.4, 10);
        let rows = list_indices(2 * row_count).split_off(row_count);
        let matrix = compute_naive_matrix(
            Metric::Euclidean,
            &data.select_rows(&rows),
            &data.select_rows(&rows),
        );
        let mut labels: Vec<u32> = (0..row_count as u32).map(|row| row % cluster_count).collect();
        // One cluster is a singleton, and one label is unused.
        labels[1] = cluster_count + 1;
        let expected: Vec<_> =
            (0..row_count).map(|row| compute_naive_silhouette(&matrix, &labels, row)).collect();
        for_each_instruction_set(|runtime| {
            let dissimilarity = build_pairwise_vectors(runtime, &data, Metric::Euclidean)?;
            let f64_scores = compute_silhouettes::<f64>(runtime, &dissimilarity, &rows, &labels)?;
            assert_all_close(&f64_scores, &expected, 1e-11, row_count);
            let f32_scores = compute_silhouettes::<f32>(runtime, &dissimilarity, &rows, &labels)?;
            assert_all_close(&f32_scores, &expected, 1e-5, row_count);
            Ok(())
        });
    }
}

proptest! {
    #![proptest_config(make_proptest_config(60))]

    #[test]
    fn faster_pam_is_swap_optimal_for_any_shape(
        (cluster_count, extra_row_count, column_count) in (1..9_usize, 0..60_usize, 1..5_usize),
        metric in prop::sample::select(&[Metric::Manhattan, Metric::SquaredEuclidean][..]),
        steps in prop::sample::select(&[2.0, 1e3][..]),
    ) {
        let row_count = cluster_count + extra_row_count;
        let data = map_values(&generate_uniform(row_count, column_count, 11), |value| (steps * value).round());
        let weights: Vec<f64> = (0..row_count).map(|row| f64::from(row < cluster_count || row % 5 > 0)).collect();
        let plan = make_medoid_plan(cluster_count, Method::FasterPam, Init::Auto);
        let medoids = fit_medoid_indices(&data, metric, &weights, &plan);
        assert_no_swap_improves(&compute_naive_matrix(metric, &data, &data), &weights, &medoids);
    }
}
