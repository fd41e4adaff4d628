//! Tests with scales, offsets and weights at which naive arithmetic loses precision.

use kentroid::Error;
use kentroid::PrototypeKind;
use kentroid::internals::centers::Geometry;
use kentroid::internals::centers::dense::DenseSpace;
use kentroid::internals::centers::sparse::SparseSpace;
use kentroid::internals::centers::table::TableSpace;
use kentroid::internals::centers::{Space, find_nearest_centers, fit};
use kentroid::internals::data::{Dense, DenseMatrix, NumericColumn, Table, Weights};
use kentroid::internals::distance::Metric;
use kentroid::internals::medoids::{self, Init, Method};
use kentroid::internals::runtime::Launch;

use crate::distances::compute_naive_matrix;
use crate::means::{build_euclidean_space, compute_exact_labels, generate_ill_conditioned_inputs};
use crate::medoids::{assert_no_swap_improves, build_pairwise_vectors, make_medoid_plan};
use crate::support::*;
use crate::tables::generate_table;

#[test]
fn sparse_labels_are_exact_with_large_column_offset() {
    let base = generate_mostly_zeros(300, 12, 1);
    let data = build_matrix(300, 12, |row, column| {
        base[row][column] + if column == 4 { 1e9 } else { 0.0 }
    });
    let noise = generate_uniform(9, 12, 2);
    let centers = build_matrix(9, 12, |row, column| data[row][column] + 0.1 * noise[row][column]);
    let csr = Csr::from_dense(&data);
    run_job(|runtime| {
        let space = SparseSpace::new(csr.view(), Weights::uniform(300), Geometry::Euclidean)?;
        let labels = find_nearest_centers(runtime, &space, &centers.clone().into())?;
        assert_labels_equal(&labels, &compute_exact_labels(runtime, &data, &centers), "labels");
        let mut actual = vec![0.0; 300 * 9];
        space.compute_distances(runtime, &centers, &mut actual)?;
        let expected = build_matrix(300, 9, |row, index| {
            compute_squared_distance(&data[row], &centers[index]).sqrt()
        });
        assert_all_close(&actual, expected.values(), 1e-11, "distances");
        Ok(())
    });
}

#[test]
fn underflowing_squared_differences_are_rejected() {
    let data = map_values(&generate_uniform(100, 3, 3), |value| value * 1e-170);
    let result = Launch::with_threads(1)
        .run(|runtime| fit(runtime, &build_euclidean_space(runtime, &data)?, &make_search_plan(3)));
    assert!(matches!(result, Err(Error::Invalid(_))));
    let result = Launch::with_threads(1)
        .run(|runtime| build_pairwise_vectors(runtime, &data, Metric::Euclidean).map(drop));
    assert!(matches!(result, Err(Error::Invalid(_))));
}

#[test]
fn underflowing_rows_are_separated_from_unit_scale_rows() {
    // The probabilities of a confident classifier have this distribution.
    let base = generate_uniform(300, 3, 3);
    let scale = |row: usize| if row % 50 == 7 { 1.0 } else { 1e-200 };
    let data = build_matrix(300, 3, |row, column| base[row][column] * scale(row));
    run_job(|runtime| {
        let fitted = fit(runtime, &build_euclidean_space(runtime, &data)?, &make_search_plan(3))?;
        assert_labels_equal(
            &fitted.labels,
            &compute_exact_labels(runtime, &data, &fitted.centers.numbers),
            "",
        );
        assert_eq!(fitted.non_empty_count(), 3);
        let dissimilarity = build_pairwise_vectors(runtime, &data, Metric::Euclidean)?;
        let weights = Weights::uniform(300);
        let actual = medoids::fit_medoids(
            runtime,
            &dissimilarity,
            &weights,
            &make_medoid_plan(3, Method::FasterPam, Init::Auto),
        )?;
        assert_eq!(actual.medoids.iter().filter(|&&row| scale(row) == 1.0).count(), 2);
        Ok(())
    });
}

fn fit_weighted(
    data: &DenseMatrix<f64>,
    weights: Vec<f64>,
    start: &DenseMatrix<f64>,
) -> DenseMatrix<f64> {
    run_job(|runtime| {
        let weights = Weights::from_vec(weights);
        let space =
            DenseSpace::new(runtime, Dense::from_matrix(data), weights, Geometry::Euclidean)?;
        Ok(fit(runtime, &space, &make_lloyd_plan(start.clone().into(), 50))?.centers.numbers)
    })
}

#[test]
fn zero_weight_outliers_do_not_change_centers() {
    let inliers = generate_uniform(100, 3, 4);
    let mut combined = generate_uniform(100, 3, 4);
    combined.append(&map_values(&generate_uniform(400, 3, 5), |value| 1e20 * (2.0 + value)));
    let weights = [vec![1.0; 100], vec![0.0; 400]].concat();
    let start = inliers.select_rows(&list_indices(4));
    let expected = fit_weighted(&inliers, vec![1.0; 100], &start);
    assert_all_close(
        fit_weighted(&combined, weights, &start).values(),
        expected.values(),
        1e-12,
        "",
    );
}

#[test]
fn weight_scale_does_not_change_centers() {
    let base = generate_uniform(200, 3, 6);
    let expected = fit_weighted(&base, vec![1.0; 200], &base.select_rows(&list_indices(4)));
    for (weight, scale) in [(1e-300, 1.0), (1e300, 1.0), (1e-100, 1e100), (1e100, 1e-100)] {
        let data = map_values(&base, |value| value * scale);
        let actual = fit_weighted(&data, vec![weight; 200], &data.select_rows(&list_indices(4)));
        assert_all_close(
            map_values(&actual, |value| value / scale).values(),
            expected.values(),
            1e-12,
            weight,
        );
    }
}

#[test]
fn extreme_weights_produce_no_empty_cluster() {
    let data = generate_uniform(6000, 3, 7);
    let weights =
        Weights::from_vec((0..6000).map(|row| if row < 2 { 1e60 } else { 1.0 }).collect());
    run_job(|runtime| {
        let space = DenseSpace::new(
            runtime,
            Dense::from_matrix(&data),
            weights.clone(),
            Geometry::Euclidean,
        )?;
        let fitted = fit(runtime, &space, &make_search_plan(8))?;
        assert!(fitted.non_empty_count() == 8 && fitted.cost.is_finite());
        let dissimilarity = build_pairwise_vectors(runtime, &data, Metric::Euclidean)?;
        let plan = make_medoid_plan(8, Method::Sampled, Init::Auto);
        let mut actual = medoids::fit_medoids(runtime, &dissimilarity, &weights, &plan)?.medoids;
        actual.sort_unstable();
        actual.dedup();
        assert!(actual.len() == 8 && actual[..2] == [0, 1], "{actual:?}");
        Ok(())
    });
}

#[test]
fn zero_weight_column_keeps_means_and_does_not_change_labels() {
    let full = generate_table(200, 2, &[(4, 1.0)]);
    let with_numbers = |numbers| Table::new(200, numbers, full.categories().to_vec()).unwrap();
    let used_column = full.numbers()[0].clone();
    let ignored_column = full.numbers()[1].clone();
    let tables = [
        with_numbers(vec![used_column.clone(), NumericColumn { scale: 0.0, ..ignored_column }]),
        with_numbers(vec![used_column]),
    ];
    let [actual, expected] = tables.map(|table| {
        let space = TableSpace::new(table, Weights::uniform(200), 1.0, PrototypeKind::Modes);
        run_job(|runtime| {
            let start = space.create_centers(runtime, &list_indices(3));
            fit(runtime, &space, &make_lloyd_plan(start, 100))
        })
    });
    assert_labels_equal(&actual.labels, &expected.labels, "labels");
    for cluster in 0..3 {
        let members = (0..200).filter(|&row| actual.labels[row] == cluster as u32);
        let values = members.map(|row| full.numbers()[1].values.get(row));
        let values: Vec<f64> = values.filter(|value| !value.is_nan()).collect();
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        assert_close(actual.centers.numbers[cluster][1], mean, 1e-12, cluster);
    }
}

#[test]
fn medoids_are_swap_optimal_on_ill_conditioned_inputs() {
    for column_count in [2, 30] {
        for (name, data) in generate_ill_conditioned_inputs(110, column_count, 8) {
            let matrix = compute_naive_matrix(Metric::Euclidean, &data, &data);
            let actual = run_job(|runtime| {
                let dissimilarity = build_pairwise_vectors(runtime, &data, Metric::Euclidean)?;
                let plan = make_medoid_plan(7, Method::FasterPam, Init::Auto);
                medoids::fit_medoids(runtime, &dissimilarity, &Weights::uniform(110), &plan)
            });
            println!("{name}, {column_count} columns");
            assert_no_swap_improves(&matrix, &[1.0; 110], &actual.medoids);
        }
    }
}

#[test]
fn one_dim_solver_is_optimal_on_ill_conditioned_inputs() {
    for (name, data) in generate_ill_conditioned_inputs(200, 1, 9) {
        println!("{name}");
        [2, 3, 7, 40].into_iter().for_each(|cluster_count| {
            crate::one_dim::assert_optimal_cost(&data, &[1.0; 200], cluster_count)
        });
    }
}
