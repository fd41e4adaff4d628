//! Generated data and settings that both Criterion suites share.

use std::time::Duration;

use criterion::Criterion;
use kentroid::internals::data::DenseMatrix;
use kentroid::internals::runtime::Random;

/// Short samples, so that a whole suite takes well under a minute.
pub fn configure_criterion() -> Criterion {
    Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_millis(800))
}

/// Generates a matrix of uniform values in `[0, 1)`.
pub fn generate_uniform(row_count: usize, column_count: usize, seed: u64) -> DenseMatrix<f64> {
    let mut random = Random::new(seed);
    DenseMatrix::new(
        row_count,
        column_count,
        (0..row_count * column_count).map(|_| random.next_f64()).collect(),
    )
}

pub fn compute_squared_distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum()
}

/// Asserts that `actual` is within a relative error of 1e-3 of `expected`.
#[track_caller]
pub fn assert_close(actual: impl Into<f64>, expected: f64) {
    let actual = actual.into();
    assert!(
        (actual - expected).abs() <= 1e-3 * expected.abs(),
        "expected {expected}, got {actual}"
    );
}
