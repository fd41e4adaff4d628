//! Outlier scores against the z-scores of known distributions, and on injected outliers.

use std::f64::consts::TAU;

use kentroid::internals::Direction;
use kentroid::internals::outliers::OutlierValue;
use kentroid::internals::runtime::Random;
use kentroid::{DenseMatrix, Launch, Metric, Objective, Rows};

use crate::support::*;

/// Generates standard normal values by the Box-Muller transform.
fn generate_normal(row_count: usize, column_count: usize, seed: u64) -> DenseMatrix<f64> {
    let mut random = Random::new(seed);
    build_matrix(row_count, column_count, |_, _| {
        (-2.0 * (1.0 - random.next_f64()).ln()).sqrt() * (TAU * random.next_f64()).cos()
    })
}

fn find_outliers_in_rows(
    rows: &Rows,
    column_weights: Option<Vec<f64>>,
    thread_count: usize,
) -> Vec<Option<OutlierValue>> {
    let objective = Objective::Metric { metric: Metric::Euclidean, column_weights };
    objective.find_outlier_values(&Launch::with_threads(thread_count), rows).unwrap()
}

fn view_rows(data: &DenseMatrix<f64>) -> Rows<'_> {
    Rows::dense(data.values(), data.column_count()).unwrap()
}

fn find_outliers(data: &DenseMatrix<f64>) -> Vec<Option<OutlierValue>> {
    find_outliers_in_rows(&view_rows(data), None, 1)
}

fn get_score(outlier: &Option<OutlierValue>) -> f64 {
    outlier.map_or(0.0, |outlier| outlier.score)
}

/// Returns the row, column and direction of the highest score.
fn find_top_outlier(outliers: &[Option<OutlierValue>]) -> (usize, usize, Direction) {
    let row = argmin(outliers.iter().map(|outlier| -get_score(outlier)));
    let outlier = outliers[row].unwrap();
    (row, outlier.column, outlier.direction)
}

#[test]
fn scores_match_z_scores_of_normal_and_log_normal_columns() {
    let z_scores = generate_normal(16_000, 1, 0);
    let transforms: [fn(f64) -> f64; 2] = [|z| 1e6 + 40.0 * z, |z| (0.5 * z).exp()];
    for (index, transform) in transforms.into_iter().enumerate() {
        let outliers = find_outliers(&map_values(&z_scores, transform));
        for (outlier, &z_score) in outliers.iter().zip(z_scores.values()) {
            if z_score.abs() < 1.5 {
                assert_eq!(*outlier, None, "transform {index}, z-score {z_score}");
            } else if (1.7..3.0).contains(&z_score) {
                assert_eq!(outlier.unwrap().direction, Direction::High);
                let score = get_score(outlier);
                assert!((score - z_score).abs() < 0.3, "transform {index}: {score}, {z_score}");
            }
        }
    }
}

#[test]
fn injected_value_is_reported_unless_its_column_has_zero_weight() {
    for (value, direction) in [(30.0, Direction::High), (-30.0, Direction::Low)] {
        let mut data = generate_normal(2000, 4, 1);
        data[123][2] = value;
        assert_eq!(find_top_outlier(&find_outliers(&data)), (123, 2, direction));
        let outliers = find_outliers_in_rows(&view_rows(&data), Some(vec![1.0, 1.0, 0.0, 1.0]), 1);
        assert!(outliers.iter().flatten().all(|outlier| outlier.column != 2));
    }
}

#[test]
fn group_of_outliers_does_not_mask_itself() {
    let mut data = generate_normal(2000, 1, 2);
    (0..80).for_each(|row| data[row][0] += 50.0);
    let scores = Vec::from_iter(find_outliers(&data).iter().map(get_score));
    assert!(scores[..80].iter().all(|&score| score > 10.0));
    assert!(scores[80..].iter().all(|&score| score < 5.0));
}

#[test]
fn inconsistent_pair_of_typical_values_is_reported() {
    let noise = generate_normal(4000, 3, 3);
    let mut data = build_matrix(4000, 3, |row, column| match column {
        1 => noise[row][0] + 0.05 * noise[row][1],
        _ => noise[row][column],
    });
    data[77].copy_from_slice(&[1.0, -1.0, 0.0]);
    let (row, column, direction) = find_top_outlier(&find_outliers(&data));
    assert_eq!(row, 77);
    assert!(matches!((column, direction), (0, Direction::High) | (1, Direction::Low)));
}

#[test]
fn constant_columns_have_no_outliers() {
    for row_count in [1, 2, 500] {
        assert_eq!(find_outliers(&build_matrix(row_count, 2, |_, _| 7.0)), vec![None; row_count]);
    }
}

#[test]
fn sparse_rows_match_dense_rows() {
    // More than 128 columns select the sparse path.
    for column_count in [10, 150] {
        let mut data = map_values(&generate_normal(600, column_count, 4), |value| value.max(0.0));
        data[5][7] = 100.0;
        let csr = Csr::from_dense(&data);
        let actual = find_outliers_in_rows(&Rows::Sparse(csr.view()), None, 1);
        assert_eq!(find_top_outlier(&actual), (5, 7, Direction::High));
        assert_eq!(actual, find_outliers(&data));
    }
}

#[test]
fn sampled_scores_are_bit_identical_for_any_thread_count() {
    let data = generate_normal(40_000, 3, 5);
    assert!(find_outliers_in_rows(&view_rows(&data), None, 5) == find_outliers(&data));
}
