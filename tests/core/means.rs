//! Tests complete dense and sparse k-means fits against direct `f64` arithmetic.

use kentroid::internals::centers::Geometry;
use kentroid::internals::centers::dense::DenseSpace;
use kentroid::internals::centers::sparse::SparseSpace;
use kentroid::internals::centers::{Centers, FitPlan, Init, fit};
use kentroid::internals::data::{Dense, DenseMatrix, Order, Weights};
use kentroid::internals::kernels::rows;
use kentroid::internals::runtime::{Launch, Runtime};
use kentroid::{Block, KMeans, Rows};
use kentroid::{Error, Result};

use crate::support::*;

pub fn build_euclidean_space<'a>(
    runtime: &Runtime,
    data: &'a DenseMatrix<f64>,
) -> Result<DenseSpace<'a>> {
    DenseSpace::new(
        runtime,
        Dense::from_matrix(data),
        Weights::uniform(data.row_count()),
        Geometry::Euclidean,
    )
}

/// Computes labels by brute force. It uses the library's distance kernel, so that ties in the last
/// bit are resolved identically.
pub fn compute_exact_labels(
    runtime: &Runtime,
    data: &DenseMatrix<f64>,
    centers: &DenseMatrix<f64>,
) -> Vec<u32> {
    let distance =
        |row, center| rows::compute_squared_distance(runtime.simd, &data[row], &centers[center]);
    let label = |row| argmin((0..centers.row_count()).map(|center| distance(row, center))) as u32;
    (0..data.row_count()).map(label).collect()
}

fn normalize_rows(data: &DenseMatrix<f64>) -> DenseMatrix<f64> {
    let length = |row: usize| compute_dot_product(&data[row], &data[row]).sqrt();
    build_matrix(data.row_count(), data.column_count(), |row, column| {
        data[row][column] / length(row)
    })
}

/// Generates inputs on which rounded distances select the wrong center.
pub fn generate_ill_conditioned_inputs(
    row_count: usize,
    column_count: usize,
    seed: u64,
) -> Vec<(&'static str, DenseMatrix<f64>)> {
    let base = generate_uniform(row_count, column_count, seed);
    let tight = generate_blobs(row_count, column_count, 5, 1e-7, seed);
    let with_outliers = |scale: f64| {
        build_matrix(row_count, column_count, |row, column| {
            base[row][column] * if row % 97 == 3 { scale } else { 1.0 }
        })
    };
    let far = |row: usize, column: usize| base[row][column] + 1e9 * (row % 3) as f64;
    let scales = |row: usize, column: usize| base[row][column] * 10_f64.powi(row as i32 % 25 - 12);
    vec![
        ("ties and duplicates", map_values(&base, |value| (2.0 * value).round())),
        ("near ties", map_values(&base, |value| (2.0 * value).round() + 1e-9 * value)),
        ("tight groups", tight),
        ("far from the origin", map_values(&base, |value| value + 1e9)),
        ("groups far apart", build_matrix(row_count, column_count, far)),
        ("rows of every scale", build_matrix(row_count, column_count, scales)),
        ("outliers", with_outliers(1e6)),
        ("outliers beyond f32 squares", with_outliers(1e17)),
        ("outliers beyond f32", with_outliers(1e100)),
        ("tiny", map_values(&base, |value| value * 1e-100)),
        ("huge", map_values(&base, |value| value * 1e100)),
        ("plain", base),
    ]
}

#[test]
fn fit_returns_exact_labels_and_no_empty_cluster() {
    for (column_count, cluster_count) in [(2, 7), (5, 33), (50, 40)] {
        for (name, data) in generate_ill_conditioned_inputs(400, column_count, 3) {
            run_job(|runtime| {
                let fitted = fit(
                    runtime,
                    &build_euclidean_space(runtime, &data)?,
                    &make_search_plan(cluster_count),
                )?;
                let centers = &fitted.centers.numbers;
                let case = (name, column_count, cluster_count);
                assert_labels_equal(
                    &fitted.labels,
                    &compute_exact_labels(runtime, &data, centers),
                    case,
                );
                assert_eq!(fitted.non_empty_count(), cluster_count, "{case:?}");
                let assigned_cost = |row| {
                    compute_squared_distance(&data[row], &centers[fitted.labels[row] as usize])
                };
                assert_close(
                    fitted.cost / (0..400).map(assigned_cost).sum::<f64>(),
                    1.0,
                    1e-12,
                    case,
                );
                Ok(())
            });
        }
    }
}

/// Runs Lloyd's iteration, with `normalize` applied to the new means. No cluster may become empty.
fn run_naive_lloyd(
    data: &DenseMatrix<f64>,
    weights: &[f64],
    mut centers: DenseMatrix<f64>,
    max_iterations: usize,
    normalize: impl Fn(&DenseMatrix<f64>) -> DenseMatrix<f64>,
) -> (DenseMatrix<f64>, Vec<u32>) {
    let assign = |centers: &DenseMatrix<f64>| -> Vec<u32> {
        let distance = |row, center| compute_squared_distance(&data[row], &centers[center]);
        let label =
            |row| argmin((0..centers.row_count()).map(|center| distance(row, center))) as u32;
        (0..data.row_count()).map(label).collect()
    };
    let mut labels = assign(&centers);
    for _ in 0..max_iterations {
        let mut sums = DenseMatrix::<f64>::zeros(centers.row_count(), data.column_count());
        let mut cluster_weights = vec![0.0; centers.row_count()];
        for (row, (&label, weight)) in labels.iter().zip(weights).enumerate() {
            cluster_weights[label as usize] += weight;
            let values = sums[label as usize].iter_mut().zip(&data[row]);
            values.for_each(|(sum, value)| *sum += weight * value);
        }
        assert!(
            !cluster_weights.contains(&0.0),
            "a cluster is empty, and the oracle does not relocate"
        );
        let mean = |center: usize, column: usize| sums[center][column] / cluster_weights[center];
        centers = normalize(&build_matrix(sums.row_count(), sums.column_count(), mean));
        if std::mem::replace(&mut labels, assign(&centers)) == labels {
            break;
        }
    }
    (centers, labels)
}

#[test]
fn fit_from_initial_centers_matches_lloyd_in_every_layout() {
    for (row_count, column_count, cluster_count) in
        [(5003, 2, 300), (2501, 10, 150), (1201, 51, 70), (777, 1, 17)]
    {
        let data = round_to_f32(&generate_uniform(row_count, column_count, 4));
        let weights = generate_integer_weights(row_count, 5);
        let start = data.select_rows(&list_indices(cluster_count));
        for (order, is_float32) in [(Order::RowMajor, true), (Order::ColumnMajor, false)] {
            let normalize = if is_float32 { round_to_f32 } else { DenseMatrix::clone };
            let (centers, labels) = run_naive_lloyd(&data, &weights, start.clone(), 40, normalize);
            for_each_instruction_set(|runtime| {
                let matrix = copy_to_dense(&data, order, is_float32);
                let weights = Weights::from_vec(weights.clone());
                let space = DenseSpace::new(runtime, matrix, weights, Geometry::Euclidean)?;
                let fitted = fit(runtime, &space, &make_lloyd_plan(start.clone().into(), 40))?;
                let case = (column_count, order);
                let tolerance = if is_float32 { 1e-7 } else { 1e-12 };
                assert_labels_equal(&fitted.labels, &labels, case);
                assert_all_close(
                    fitted.centers.numbers.values(),
                    centers.values(),
                    tolerance,
                    case,
                );
                Ok(())
            });
        }
    }
}

#[test]
fn fit_is_bit_identical_for_any_memory_order() {
    let data = map_values(&generate_blobs(900, 6, 9, 0.2, 6), |value| 1e6 + 10.0 * value);
    for is_float32 in [false, true] {
        let [by_row, by_column] = [Order::RowMajor, Order::ColumnMajor].map(|order| {
            run_job(|runtime| {
                let matrix = copy_to_dense(&data, order, is_float32);
                let weights = Weights::uniform(900);
                let space = DenseSpace::new(runtime, matrix, weights, Geometry::Euclidean)?;
                fit(runtime, &space, &make_search_plan(9))
            })
        });
        assert_eq!(by_row, by_column);
        let data = if is_float32 { round_to_f32(&data) } else { data.clone() };
        let expected =
            run_job(|runtime| Ok(compute_exact_labels(runtime, &data, &by_row.centers.numbers)));
        assert_labels_equal(&by_row.labels, &expected, is_float32);
    }
}

#[test]
fn cosine_fit_matches_spherical_lloyd() {
    for (column_count, cluster_count) in [(3, 150), (37, 17)] {
        let base = generate_uniform(1500, column_count, 7);
        let lengths = [1e-120, 1.0, 1e120];
        let data =
            build_matrix(1500, column_count, |row, column| base[row][column] * lengths[row % 3]);
        let units = normalize_rows(&base);
        let start = base.select_rows(&list_indices(cluster_count));
        let (centers, labels) =
            run_naive_lloyd(&units, &[1.0; 1500], normalize_rows(&start), 30, normalize_rows);
        let cost = (0..1500)
            .map(|row| 1.0 - compute_dot_product(&units[row], &centers[labels[row] as usize]))
            .sum();
        for_each_instruction_set(|runtime| {
            let weights = Weights::uniform(1500);
            let space =
                DenseSpace::new(runtime, Dense::from_matrix(&data), weights, Geometry::Cosine)?;
            let fitted = fit(runtime, &space, &make_lloyd_plan(start.clone().into(), 30))?;
            assert_labels_equal(&fitted.labels, &labels, column_count);
            assert_all_close(
                fitted.centers.numbers.values(),
                centers.values(),
                1e-12,
                column_count,
            );
            assert_close(fitted.cost, cost, 1e-10, column_count);
            Ok(())
        });
    }
}

#[test]
fn zero_rows_get_label_zero_under_cosine() {
    for (column_count, cluster_count) in [(2, 3), (9, 17), (60, 70)] {
        let base = generate_blobs(600, column_count, 2, 0.5, 8);
        let data = build_matrix(600, column_count, |row, column| {
            base[row][column] * (row % 4).min(1) as f64
        });
        let block = Block::new(Rows::Dense(Dense::from_matrix(&data)), None).unwrap();
        let estimator = KMeans { geometry: Geometry::Cosine, ..KMeans::new(cluster_count) };
        let fit = estimator.fit(&Launch::with_threads(1), &block).unwrap();
        assert!(fit.labels.unwrap().iter().step_by(4).all(|&label| label == 0));
        assert!(fit.model.sizes().iter().all(|&scale| scale > 0.0));
        assert_eq!(fit.model.sizes().iter().sum::<f64>(), 450.0);
    }
}

#[test]
fn sparse_fit_matches_dense_fit() {
    for_each_instruction_set(|runtime| {
        for geometry in [Geometry::Euclidean, Geometry::Cosine] {
            for (column_count, cluster_count) in [(30, 1), (45, 17), (131, 33)] {
                let data = generate_mostly_zeros(1100, column_count, 9);
                let weights = generate_integer_weights(1100, 10);
                let csr = Csr::from_dense(&data);
                let weights = Weights::from_vec(weights);
                let start = Centers::from(data.select_rows(&list_indices(cluster_count)));
                let dense =
                    DenseSpace::new(runtime, Dense::from_matrix(&data), weights.clone(), geometry)?;
                let sparse = SparseSpace::new(csr.view(), weights, geometry)?;
                // Rows that have no nonzero column in common with any center tie up to rounding, so
                // the centers are made dense.
                let noise = generate_uniform(cluster_count, column_count, 11);
                let filled =
                    |row: usize, index: usize| start.numbers[row][index] + 0.01 * noise[row][index];
                let start = Centers::from(build_matrix(cluster_count, column_count, filled));
                let expected = fit(runtime, &dense, &make_lloyd_plan(start.clone(), 15))?;
                let actual = fit(runtime, &sparse, &make_lloyd_plan(start, 15))?;
                let case = (geometry, column_count);
                assert_labels_equal(&actual.labels, &expected.labels, case);
                assert_close(actual.cost, expected.cost, 1e-12, case);
                let [actual, expected] = [actual, expected].map(|fitted| fitted.centers.numbers);
                assert_all_close(actual.values(), expected.values(), 1e-12, case);
            }
        }
        Ok(())
    });
}

#[test]
fn search_recovers_separated_groups() {
    for (row_count, refine) in [(600, true), (70_000, true), (20_000, false)] {
        let data = generate_blobs(row_count, 8, 20, 0.005, 12);
        let csr = Csr::from_dense(&data);
        let weights = Weights::uniform(row_count);
        let fits = run_job(|runtime| {
            let sparse = SparseSpace::new(csr.view(), weights, Geometry::Euclidean)?;
            Ok([
                fit(
                    runtime,
                    &build_euclidean_space(runtime, &data)?,
                    &FitPlan { refine, ..make_search_plan(20) },
                )?,
                fit(runtime, &sparse, &FitPlan { refine, ..make_search_plan(20) })?,
            ])
        });
        for fitted in fits {
            assert_eq!(fitted.non_empty_count(), 20);
            assert!(
                (20..row_count).all(|row| fitted.labels[row] == fitted.labels[row % 20]),
                "{row_count}"
            );
        }
    }
}

#[test]
fn empty_cluster_centers_are_relocated() {
    let data = generate_uniform(300, 3, 13);
    for (value, max_iterations) in [(0.0, 1), (1e3, 50), (1e100, 50)] {
        let plan = make_lloyd_plan(build_matrix(9, 3, |_, _| value).into(), max_iterations);
        let fitted =
            run_job(|runtime| fit(runtime, &build_euclidean_space(runtime, &data)?, &plan));
        assert!((0..9).all(|cluster| fitted.labels.contains(&cluster)), "{value}");
    }
}

#[test]
fn fewer_distinct_rows_than_clusters_gives_zero_cost() {
    let data = generate_blobs(200, 4, 3, 0.0, 14);
    let plan = FitPlan { init: Init::Random, ..make_search_plan(5) };
    let fitted = run_job(|runtime| fit(runtime, &build_euclidean_space(runtime, &data)?, &plan));
    assert_eq!((fitted.cost, fitted.non_empty_count(), fitted.centers.count()), (0.0, 3, 5));
}

#[test]
fn non_finite_and_overflowing_values_are_rejected() {
    for (invalid_value, row) in [f64::NAN, f64::INFINITY, -1e200].into_iter().zip([0, 51, 99]) {
        let mut data = generate_uniform(100, 3, 15);
        data[row][2] = invalid_value;
        let result =
            Launch::with_threads(1).run(|runtime| build_euclidean_space(runtime, &data).map(drop));
        assert!(matches!(result, Err(Error::NotFinite)), "{invalid_value}");
    }
}
