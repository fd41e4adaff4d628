//! Tests every dissimilarity against its formula, in both precisions.

use kentroid::RawDistanceMatrix;
use kentroid::internals::data::{Dense, DenseMatrix, MISSING, Order, Table, Values};
use kentroid::internals::distance::{
    Callable, DenseDistance, Dissimilarity, DistanceMatrix, DynDissimilarity, GowerTerms, Metric,
    QueryBlocks, SparseDistance, Storage, StoredDistances, TableDistance, compute_pairwise,
    fall_back_to_f64, find_nearest,
};
use kentroid::internals::kernels::Real;
use kentroid::internals::runtime::{Launch, Runtime};
use kentroid::{Error, Result};

use crate::support::*;
use crate::tables::generate_table;

const METRICS: [Metric; 10] = [
    Metric::Euclidean,
    Metric::SquaredEuclidean,
    Metric::Manhattan,
    Metric::Chebyshev,
    Metric::Minkowski(3.0),
    Metric::Minkowski(1.5),
    Metric::Minkowski(0.7),
    Metric::Cosine,
    Metric::Correlation,
    Metric::Jaccard,
];

fn compute_naive_distance(metric: Metric, a: &[f64], b: &[f64]) -> f64 {
    let differences = a.iter().zip(b).map(|(a, b)| (a - b).abs());
    let count = |predicate: fn(bool, bool) -> bool| {
        a.iter().zip(b).filter(|&(&a, &b)| predicate(a != 0.0, b != 0.0)).count() as f64
    };
    let centered = |row: &[f64]| -> Vec<f64> {
        let mean = row.iter().sum::<f64>() / row.len() as f64;
        row.iter().map(|value| value - mean).collect()
    };
    match metric {
        Metric::Euclidean => compute_squared_distance(a, b).sqrt(),
        Metric::SquaredEuclidean => compute_squared_distance(a, b),
        Metric::Manhattan => differences.sum(),
        Metric::Chebyshev => differences.fold(0.0, f64::max),
        Metric::Minkowski(p) => {
            differences.map(|difference| difference.powf(p)).sum::<f64>().powf(p.recip())
        }
        Metric::Cosine => match (compute_dot_product(a, a), compute_dot_product(b, b)) {
            (0.0, 0.0) => 0.0,
            (0.0, _) | (_, 0.0) => 1.0,
            (one, other) => 1.0 - compute_dot_product(a, b) / (one * other).sqrt(),
        },
        Metric::Correlation => compute_naive_distance(Metric::Cosine, &centered(a), &centered(b)),
        Metric::Jaccard => count(|a, b| a != b) / count(|a, b| a || b).max(1.0),
        Metric::Hamming => {
            differences.filter(|&difference| difference > 0.0).count() as f64 / a.len() as f64
        }
        Metric::Haversine => {
            let haversine = |column: usize| ((a[column] - b[column]) / 2.0).sin().powi(2);
            2.0 * (haversine(0) + a[0].cos() * b[0].cos() * haversine(1)).sqrt().asin()
        }
        Metric::GreatCircle { longitude_first } => {
            let order = if longitude_first { [1, 0] } else { [0, 1] };
            let [a, b] = [a, b].map(|row| order.map(|column| row[column].to_radians()));
            6371.0088 * compute_naive_distance(Metric::Haversine, &a, &b)
        }
    }
}

/// Computes the distance from each of `queries` to each of `references`, one pair at a time.
pub fn compute_naive_matrix(
    metric: Metric,
    queries: &DenseMatrix<f64>,
    references: &DenseMatrix<f64>,
) -> DenseMatrix<f64> {
    build_matrix(queries.row_count(), references.row_count(), |a, b| {
        compute_naive_distance(metric, &queries[a], &references[b])
    })
}

fn compute_all_pairs<T: Real>(
    runtime: &Runtime,
    dissimilarity: &dyn Dissimilarity<T>,
) -> Result<Vec<f64>> {
    let (query_count, reference_count) = dissimilarity.shape();
    let mut out = vec![f64::NAN; query_count * reference_count];
    compute_pairwise(runtime, dissimilarity, None, &list_indices(reference_count), &mut out)
        .map(|()| out)
}

/// Compares both precisions with `expected`. `f32` may fall back to `f64`, as for Minkowski.
pub fn check_dissimilarity(
    runtime: &Runtime,
    dissimilarity: &dyn DynDissimilarity,
    expected: &DenseMatrix<f64>,
    case: &str,
) -> Result<()> {
    let f64_distances = compute_all_pairs::<f64>(runtime, dissimilarity)?;
    assert_all_close(&f64_distances, expected.values(), 1e-11, (case, "f64"));
    let f32_distances = fall_back_to_f64(compute_all_pairs::<f32>(runtime, dissimilarity), || {
        Ok(f64_distances.clone())
    })?;
    assert_all_close(&f32_distances, expected.values(), 2e-5, (case, "f32"));
    let (labels, distances) =
        find_nearest::<f64>(runtime, dissimilarity, &list_indices(expected.column_count()))?;
    for (query, row) in f64_distances.chunks(expected.column_count()).enumerate() {
        let label = argmin(row.iter().copied());
        assert_eq!((labels[query], distances[query]), (label as u32, row[label]), "{case}");
    }
    Ok(())
}

#[test]
fn dense_metrics_match_formulas() {
    for (row_count, reference_count, column_count) in
        [(1, 1, 1), (131, 17, 1), (7, 300, 3), (45, 33, 25), (9, 5, 67)]
    {
        let data = round_to_f32(&map_values(
            &generate_uniform(row_count.max(reference_count), column_count, 1),
            |value| value.max(0.0),
        ));
        let queries = data.select_rows(&list_indices(row_count));
        let references = data.select_rows(&list_indices(reference_count));
        for metric in METRICS.into_iter().chain([Metric::Hamming]) {
            let expected = compute_naive_matrix(metric, &queries, &references);
            for_each_instruction_set(|runtime| {
                for (order, is_float32) in [(Order::RowMajor, true), (Order::ColumnMajor, false)] {
                    let pair = (
                        copy_to_dense(&queries, order, is_float32),
                        copy_to_dense(&references, order, is_float32),
                    );
                    let dissimilarity =
                        DenseDistance::new(runtime.simd, pair.0, pair.1, metric, None)?;
                    check_dissimilarity(
                        runtime,
                        &dissimilarity,
                        &expected,
                        &format!("{metric:?}, {column_count}, {order:?}"),
                    )?;
                }
                Ok(())
            });
        }
    }
}

#[test]
fn haversine_matches_formula() {
    let coordinates = generate_uniform(41, 2, 2);
    let expected = compute_naive_matrix(Metric::Haversine, &coordinates, &coordinates);
    for_each_instruction_set(|runtime| {
        let pair = (Dense::from_matrix(&coordinates), Dense::from_matrix(&coordinates));
        check_dissimilarity(
            runtime,
            &DenseDistance::new(runtime.simd, pair.0, pair.1, Metric::Haversine, None)?,
            &expected,
            "",
        )
    });
}

#[test]
fn ranking_panels_match_formula_for_near_and_far_rows() {
    // In the first panel, rows 16 apart share a blob. In the second, no two compared rows do.
    let data = round_to_f32(&generate_blobs(40, 30, 16, 1e-3, 5));
    let expected = compute_naive_matrix(Metric::Euclidean, &data, &data);
    for_each_instruction_set(|runtime| {
        let matrix = copy_to_dense(&data, Order::RowMajor, true);
        let dissimilarity =
            DenseDistance::new(runtime.simd, matrix.clone(), matrix, Metric::Euclidean, None)?;
        let rows = list_indices(40);
        let blocks = QueryBlocks::<f32>::new(runtime, &dissimilarity, &rows)?;
        let columns = blocks.sum_by_group(
            runtime,
            &rows,
            40,
            |row| (row, 1.0),
            |_, sum| rows.iter().map(|&row| sum(row)).collect::<Vec<_>>(),
        )?;
        assert_all_close(&columns.concat(), expected.values(), 2e-5, "ranking");
        Ok(())
    });
}

#[test]
fn column_weight_equals_column_repetition() {
    let data =
        map_values(&generate_uniform(35, 4, 3), |value| if value < -0.5 { 0.0 } else { value });
    let repeated = build_matrix(35, 6, |row, column| data[row][[1, 1, 2, 3, 3, 3][column]]);
    for metric in METRICS {
        let expected = compute_naive_matrix(metric, &repeated, &repeated);
        for_each_instruction_set(|runtime| {
            let pair = (Dense::from_matrix(&data), Dense::from_matrix(&data));
            let dissimilarity = DenseDistance::new(
                runtime.simd,
                pair.0,
                pair.1,
                metric,
                Some(&[0.0, 2.0, 1.0, 3.0]),
            )?;
            check_dissimilarity(runtime, &dissimilarity, &expected, &format!("{metric:?}"))
        });
    }
}

#[test]
fn close_rows_with_large_offset_keep_precision() {
    let data = map_values(&generate_blobs(70, 40, 3, 1e-4, 4), |value| 1e9 + 1e4 * value);
    let expected = compute_naive_matrix(Metric::Euclidean, &data, &data);
    for_each_instruction_set(|runtime| {
        let pair = (Dense::from_matrix(&data), Dense::from_matrix(&data));
        let dissimilarity =
            DenseDistance::new(runtime.simd, pair.0, pair.1, Metric::Euclidean, None)?;
        let actual = compute_all_pairs::<f64>(runtime, &dissimilarity)?;
        assert_all_close(&actual, expected.values(), 1e-11, "far");
        assert!(actual.iter().step_by(71).all(|&self_distance| self_distance == 0.0));
        let precision_check = Dissimilarity::<f32>::check_precision(&dissimilarity, expected[0][3]);
        assert!(matches!(precision_check, Err(Error::NeedsFloat64)));
        Ok(())
    });
}

#[test]
fn sparse_metrics_match_formulas() {
    for column_count in [1, 9, 70] {
        let data = generate_mostly_zeros(67, column_count, 5);
        let csr = Csr::from_dense(&data);
        for metric in [
            Metric::Euclidean,
            Metric::SquaredEuclidean,
            Metric::Manhattan,
            Metric::Cosine,
            Metric::Jaccard,
        ] {
            let dissimilarity = SparseDistance::new(csr.view(), csr.view(), metric, None).unwrap();
            let expected = compute_naive_matrix(metric, &data, &data);
            let case = format!("{metric:?}, {column_count}");
            for_each_instruction_set(|runtime| {
                check_dissimilarity(runtime, &dissimilarity, &expected, &case)
            });
        }
    }
}

fn compute_naive_gower(table: &Table, terms: &GowerTerms, query: usize, reference: usize) -> f64 {
    // For each column: whether each value is missing, and their weighted difference.
    let numbers = table.numbers().iter().map(|column| {
        let (a, b) = (column.values.get(query), column.values.get(reference));
        (a.is_nan(), b.is_nan(), (a - b).abs() * column.scale)
    });
    let categories = table.categories().iter().map(|column| {
        let (a, b) = (column.codes.get(query), column.codes.get(reference));
        (a == MISSING, b == MISSING, f64::from(a != b) * column.weight)
    });
    let mut sum = 0.0;
    let mut weight = 0.0;
    for (column, (is_query_missing, is_reference_missing, difference)) in
        numbers.chain(categories).enumerate()
    {
        let difference = if is_reference_missing { terms.penalties[column] } else { difference };
        if !is_query_missing && !difference.is_nan() {
            (sum, weight) = (sum + difference, weight + terms.weights[column]);
        }
    }
    if weight > 0.0 { sum / weight } else { 1.0 }
}

#[test]
fn gower_matches_formula() {
    for (numeric_count, categories) in
        [(1, &[][..]), (0, &[(3, 1.0)]), (2, &[(4, 2.0), (900, 0.3)])]
    {
        let table = generate_table(75, numeric_count, categories);
        for penalty in [f64::NAN, 0.25] {
            let columns = |numeric_value: f64| {
                let weights = categories.iter().map(|column| column.1);
                std::iter::repeat_n(numeric_value, numeric_count).chain(weights).collect()
            };
            let penalties = vec![penalty; numeric_count + categories.len()];
            let terms =
                GowerTerms { weights: columns(1.0), caps: columns(f64::INFINITY), penalties };
            let expected = build_matrix(75, 75, |query, reference| {
                compute_naive_gower(&table, &terms, query, reference)
            });
            let dissimilarity =
                TableDistance::new_gower(table.clone(), table.clone(), terms).unwrap();
            for_each_instruction_set(|runtime| {
                check_dissimilarity(runtime, &dissimilarity, &expected, &format!("{penalty}"))
            });
        }
    }
}

#[test]
fn matrices_and_callables_return_supplied_distances() {
    let full = map_values(&generate_uniform(131, 70, 6), f64::abs);
    let points = generate_uniform(37, 2, 7);
    let transposed = build_matrix(70, 131, |reference, query| full[query][reference]);
    let square = compute_naive_matrix(Metric::Euclidean, &points, &points);
    let triangle: Vec<f64> = (0..37).flat_map(|row| square[row][row + 1..].to_vec()).collect();
    for_each_instruction_set(|runtime| {
        for (values, storage, expected) in [
            (full.values(), Storage::Full(Order::RowMajor), &full),
            (transposed.values(), Storage::Full(Order::ColumnMajor), &full),
            (&triangle[..], Storage::Condensed, &square),
        ] {
            let shape = (expected.row_count(), expected.column_count());
            let raw = RawDistanceMatrix { values: Values::F64(values.into()), shape, storage };
            let matrix = DistanceMatrix::new(runtime, &raw)?;
            check_dissimilarity(runtime, &matrix, expected, &format!("{storage:?}"))?;
        }
        let distances = |queries: &[usize], references: &[usize]| {
            Ok(build_matrix(queries.len(), references.len(), |a, b| {
                full[queries[a]][references[b]]
            })
            .into_values())
        };
        check_dissimilarity(
            runtime,
            &Callable { shape: (131, 70), distances: &distances },
            &full,
            "callable",
        )
    });
}

#[test]
fn stored_distances_match_computed_distances() {
    let data = generate_uniform(300, 3, 8);
    let rows = (0..300).step_by(2).collect::<Vec<_>>();
    let expected =
        compute_naive_matrix(Metric::Manhattan, &data.select_rows(&rows), &data.select_rows(&rows));
    for_each_instruction_set(|runtime| {
        let pair = (Dense::from_matrix(&data), Dense::from_matrix(&data));
        let dissimilarity =
            DenseDistance::new(runtime.simd, pair.0, pair.1, Metric::Manhattan, None)?;
        for budget in [0, usize::MAX] {
            let cached =
                StoredDistances::<f64>::new(runtime, &dissimilarity, &rows, budget, false)?;
            assert_all_close(
                &compute_all_pairs(runtime, &cached)?,
                expected.values(),
                1e-14,
                budget,
            );
            let mut scattered = [0.0; 2];
            compute_pairwise(runtime, &cached, Some(&[140]), &[99, 4], &mut scattered)?;
            assert_all_close(&scattered, &[expected[140][99], expected[140][4]], 1e-14, budget);
        }
        Ok(())
    });
}

#[test]
fn invalid_distance_matrices_are_rejected() {
    let build_with_value = |value: f32| {
        Launch::with_threads(1).run(|runtime| {
            DistanceMatrix::new(
                runtime,
                &RawDistanceMatrix {
                    values: Values::F32(&[1.0, value, 2.0]),
                    shape: (3, 3),
                    storage: Storage::Condensed,
                },
            )
            .map(drop)
        })
    };
    assert!(matches!(build_with_value(-1.0), Err(Error::Invalid(_))));
    assert!(matches!(build_with_value(f32::NAN), Err(Error::Invalid(_))));
    assert!(matches!(build_with_value(f32::NEG_INFINITY), Err(Error::Invalid(_))));
    assert!(build_with_value(f32::INFINITY).is_ok() && build_with_value(-1e-7).is_ok());
}
