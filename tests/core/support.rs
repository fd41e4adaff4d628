//! Data generators, naive reference arithmetic and job launchers.

use std::fmt::Debug;

use kentroid::Result;
use kentroid::internals::centers::{Centers, FitPlan, Init};
use kentroid::internals::data::{Dense, DenseMatrix, Floats, Indices, Order, Sparse};
use kentroid::internals::kernels::list_instruction_sets;
use kentroid::internals::runtime::{Launch, Random, Runtime};
use proptest::test_runner::{Config, RngSeed};

/// Runs `job` on one thread with the best instruction set.
pub fn run_job<T: Send>(job: impl FnOnce(&Runtime) -> Result<T> + Send) -> T {
    Launch::with_threads(1).run(job).unwrap()
}

/// Runs `job` once with each instruction set that the CPU supports.
pub fn for_each_instruction_set(job: impl Fn(&Runtime) -> Result<()> + Sync) {
    for (name, simd) in list_instruction_sets() {
        if let Err(error) = (Launch { simd, ..Launch::with_threads(1) }).run(&job) {
            panic!("at {name}: {error}");
        }
    }
}

/// Returns a proptest configuration with `case_count` cases and a fixed seed.
pub fn make_proptest_config(case_count: u32) -> Config {
    Config {
        cases: case_count,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        max_shrink_iters: 32,
        ..Config::default()
    }
}

/// Builds a matrix of `value_at(row, column)`, in row-major order.
pub fn build_matrix(
    row_count: usize,
    column_count: usize,
    mut value_at: impl FnMut(usize, usize) -> f64,
) -> DenseMatrix<f64> {
    DenseMatrix::new(
        row_count,
        column_count,
        (0..row_count * column_count)
            .map(|index| value_at(index / column_count, index % column_count))
            .collect(),
    )
}

/// Generates uniform values in `[-1, 1)`.
pub fn generate_uniform(row_count: usize, column_count: usize, seed: u64) -> DenseMatrix<f64> {
    let mut random = Random::new(seed);
    build_matrix(row_count, column_count, |_, _| 2.0 * random.next_f64() - 1.0)
}

/// Row `i` lies within `radius`, in each column, of center `i % group_count`.
pub fn generate_blobs(
    row_count: usize,
    column_count: usize,
    group_count: usize,
    radius: f64,
    seed: u64,
) -> DenseMatrix<f64> {
    let centers = generate_uniform(group_count, column_count, seed);
    let noise = generate_uniform(row_count, column_count, seed + 1);
    build_matrix(row_count, column_count, |row, column| {
        centers[row % group_count][column] + radius * noise[row][column]
    })
}

/// Generates uniform values, of which about 80% are zero.
pub fn generate_mostly_zeros(row_count: usize, column_count: usize, seed: u64) -> DenseMatrix<f64> {
    let mut random = Random::new(seed);
    build_matrix(row_count, column_count, |_, _| {
        if random.next_index(5) == 0 { 2.0 * random.next_f64() - 1.0 } else { 0.0 }
    })
}

/// Applies `function` to every value of `data`.
pub fn map_values(data: &DenseMatrix<f64>, function: impl Fn(f64) -> f64) -> DenseMatrix<f64> {
    build_matrix(data.row_count(), data.column_count(), |row, column| function(data[row][column]))
}

/// Rounds every value of `data` to `f32` precision.
pub fn round_to_f32(data: &DenseMatrix<f64>) -> DenseMatrix<f64> {
    map_values(data, |value| f64::from(value as f32))
}

/// Generates integer weights from 1 to 4, whose sums are exact.
pub fn generate_integer_weights(row_count: usize, seed: u64) -> Vec<f64> {
    let mut random = Random::new(seed);
    (0..row_count).map(|_| 1.0 + random.next_index(4) as f64).collect()
}

/// `0..count`.
pub fn list_indices(count: usize) -> Vec<usize> {
    (0..count).collect()
}

/// Copies `data` in `order`, as `f32` if `is_float32`.
pub fn copy_to_dense(data: &DenseMatrix<f64>, order: Order, is_float32: bool) -> Dense<'static> {
    let values = match order {
        Order::RowMajor => data.clone(),
        Order::ColumnMajor => {
            build_matrix(data.column_count(), data.row_count(), |column, row| data[row][column])
        }
    };
    let values = match is_float32 {
        true => Floats::F32(values.values().iter().map(|&value| value as f32).collect()),
        false => Floats::F64(values.into_values().into()),
    };
    Dense::new(values, data.row_count(), data.column_count(), order).unwrap()
}

/// The arrays that a [`Sparse`] borrows.
pub struct Csr {
    values: Vec<f64>,
    columns: Vec<i32>,
    starts: Vec<i64>,
    column_count: usize,
}

impl Csr {
    pub fn from_dense(data: &DenseMatrix<f64>) -> Self {
        let mut values = Vec::new();
        let mut columns = Vec::new();
        let mut starts = vec![0];
        for row in 0..data.row_count() {
            for (column, &value) in (0..).zip(&data[row]).filter(|entry| *entry.1 != 0.0) {
                values.push(value);
                columns.push(column);
            }
            starts.push(values.len() as i64);
        }
        Self { values, columns, starts, column_count: data.column_count() }
    }

    pub fn view(&self) -> Sparse<'_> {
        let columns = Indices::I32(&self.columns);
        let starts = Indices::I64(&self.starts);
        Sparse::new(self.values[..].into(), columns, starts, self.column_count).unwrap()
    }
}

/// The default search, with refinement.
pub fn make_search_plan<'a, S>(cluster_count: usize) -> FitPlan<'a, S> {
    FitPlan {
        cluster_count,
        init: Init::PlusPlus,
        start_count: None,
        max_iterations: 300,
        tolerance: 0.0,
        refine: true,
        strategy: Default::default(),
        seed: 1,
    }
}

/// Returns the plan for Lloyd's iteration from `centers`, without refinement.
pub fn make_lloyd_plan<'a, S>(centers: Centers, max_iterations: usize) -> FitPlan<'a, S> {
    let plan = make_search_plan(centers.count());
    FitPlan { init: Init::Explicit(vec![centers]), refine: false, max_iterations, ..plan }
}

pub fn compute_squared_distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum()
}

pub fn compute_dot_product(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Returns the index of the first minimum.
pub fn argmin(values: impl Iterator<Item = f64>) -> usize {
    values.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).unwrap().0
}

/// Fails unless `actual` is within `tolerance × (1 + |expected|)` of `expected`.
#[track_caller]
pub fn assert_close(actual: f64, expected: f64, tolerance: f64, case: impl Debug) {
    let is_close = (actual - expected).abs() <= tolerance * (1.0 + expected.abs());
    assert!(is_close, "{case:?}: actual {actual:e}, expected {expected:e}");
}

/// Applies [`assert_close`] elementwise.
#[track_caller]
pub fn assert_all_close(actual: &[f64], expected: &[f64], tolerance: f64, case: impl Debug) {
    assert_eq!(actual.len(), expected.len(), "{case:?}");
    for (index, (&actual, &expected)) in actual.iter().zip(expected).enumerate() {
        assert_close(actual, expected, tolerance, (&case, index));
    }
}

/// Fails at the first row whose labels differ, without printing all the others.
#[track_caller]
pub fn assert_labels_equal(actual: &[u32], expected: &[u32], case: impl Debug) {
    assert_eq!(actual.len(), expected.len(), "{case:?}");
    for (row, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert_eq!(actual, expected, "{case:?}, row {row}");
    }
}
