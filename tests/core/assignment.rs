//! Tests every nearest-center method against direct `f64` arithmetic.

use kentroid::Result;
use kentroid::internals::centers::Geometry;
use kentroid::internals::centers::dense::{DenseCenterCache, DenseSpace};
use kentroid::internals::centers::sparse::{SparseCenterCache, SparseSpace};
use kentroid::internals::centers::{Centers, Space, UNASSIGNED, find_nearest_centers};
use kentroid::internals::data::{Dense, DenseMatrix, Weights};
use kentroid::internals::kernels::list_instruction_sets;
use kentroid::internals::runtime::{Inspector, Launch, Random, Runtime};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::means::{build_euclidean_space, compute_exact_labels, generate_ill_conditioned_inputs};
use crate::support::*;

fn build_prediction_space<'a>(
    runtime: &Runtime,
    rows: &'a DenseMatrix<f64>,
    centers: &'a DenseMatrix<f64>,
    prepared: &'a DenseCenterCache,
) -> Result<DenseSpace<'a>> {
    DenseSpace::with_fixed_centers(
        runtime,
        Dense::from_matrix(rows),
        Geometry::Euclidean,
        centers,
        prepared,
    )
}

#[test]
fn predictions_match_exact_nearest_centers() {
    for_each_instruction_set(|runtime| {
        for (column_count, cluster_count) in
            [(1, 17), (2, 300), (3, 1), (7, 33), (17, 5), (32, 9), (33, 2), (70, 17), (3, 530)]
        {
            for (name, data) in
                generate_ill_conditioned_inputs(cluster_count + 131, column_count, 1)
            {
                let weights = Weights::uniform(data.row_count());
                let centers = data.select_rows(&list_indices(cluster_count));
                let space = DenseSpace::for_single_pass(
                    runtime,
                    Dense::from_matrix(&data),
                    weights,
                    Geometry::Euclidean,
                )?;
                let expected = compute_exact_labels(runtime, &data, &centers);
                let actual = find_nearest_centers(runtime, &space, &centers.into())?;
                assert_labels_equal(&actual, &expected, (name, column_count, cluster_count));
            }
        }
        Ok(())
    });
}

/// Generates batches of several sizes, both within the range of `data` and far outside it.
fn generate_multiscale_batches(data: &DenseMatrix<f64>) -> Vec<DenseMatrix<f64>> {
    let mut batches = vec![data.clone(), data.select_rows(&[data.row_count() - 1])];
    let noise = generate_uniform(37, data.column_count(), 4);
    for scale in [1e-140, 1e-20, 1.0, 1e5, 1e14, 1e19, 1e25, 1e140] {
        batches.push(map_values(&noise, |value| value * scale));
    }
    batches
}

#[test]
fn prepared_dense_centers_are_reusable_across_rows_and_instruction_sets() {
    for (column_count, cluster_count) in [(1, 1), (2, 2), (3, 300), (17, 5), (33, 2), (70, 40)] {
        for (name, data) in generate_ill_conditioned_inputs(cluster_count + 70, column_count, 1) {
            let centers = Centers::from(data.select_rows(&list_indices(cluster_count)));
            let prepared = DenseCenterCache::default();
            for_each_instruction_set(|runtime| {
                for (index, batch) in generate_multiscale_batches(&data).iter().enumerate() {
                    let fixed = &centers.numbers;
                    let space = build_prediction_space(runtime, batch, fixed, &prepared)?;
                    let (labels, costs) = space.find_nearest_with_costs(runtime, &centers)?;
                    let case = (name, column_count, cluster_count, index);
                    assert_labels_equal(
                        &labels,
                        &compute_exact_labels(runtime, batch, fixed),
                        case,
                    );
                    let cost = compute_squared_distance(&batch[0], &fixed[labels[0] as usize]);
                    assert_close(costs[0], cost, 1e-12, case);
                    // The cache must not be used for different centers.
                    let others = map_values(fixed, |value| -value);
                    let actual = find_nearest_centers(runtime, &space, &others.clone().into())?;
                    assert_labels_equal(
                        &actual,
                        &compute_exact_labels(runtime, batch, &others),
                        case,
                    );
                }
                Ok(())
            });
        }
    }
}

#[test]
fn prepared_sparse_centers_are_reusable_across_rows_and_instruction_sets() {
    for scale in [1e-100, 1.0, 1e100] {
        let data = map_values(&generate_mostly_zeros(90, 40, 2), |value| value * scale);
        let centers =
            Centers::from(map_values(&generate_uniform(21, 40, 3), |value| value * scale));
        let prepared = SparseCenterCache::default();
        for_each_instruction_set(|runtime| {
            for (index, batch) in generate_multiscale_batches(&data).iter().enumerate() {
                let csr = Csr::from_dense(batch);
                let fixed = &centers.numbers;
                let space = SparseSpace::with_fixed_centers(
                    csr.view(),
                    Geometry::Euclidean,
                    fixed,
                    &prepared,
                )?;
                let (labels, costs) = space.find_nearest_with_costs(runtime, &centers)?;
                let mut distances = DenseMatrix::zeros(batch.row_count(), 21);
                space.compute_distances(runtime, fixed, distances.values_mut())?;
                for row in 0..batch.row_count() {
                    let exact_cost =
                        |center: usize| compute_squared_distance(&batch[row], &fixed[center]);
                    let min_cost = exact_cost(argmin((0..21).map(exact_cost)));
                    let case = (scale, index, row);
                    assert_close(exact_cost(labels[row] as usize) / min_cost, 1.0, 1e-14, case);
                    assert_close(costs[row] / min_cost, 1.0, 1e-12, case);
                    assert_close(distances[row][20] / exact_cost(20).sqrt(), 1.0, 1e-11, case);
                }
            }
            Ok(())
        });
    }
}

fn check_bounds(
    runtime: &Runtime,
    name: &str,
    data: &DenseMatrix<f64>,
    cluster_count: usize,
) -> Result<()> {
    check_labels_while_centers_move(
        runtime,
        name,
        &build_euclidean_space(runtime, data)?,
        data,
        cluster_count,
    )
}

/// Moves some centers by steps of many sizes, and checks the labels after each move.
fn check_labels_while_centers_move(
    runtime: &Runtime,
    name: &str,
    space: &impl Space,
    data: &DenseMatrix<f64>,
    cluster_count: usize,
) -> Result<()> {
    let mut random = Random::new(5);
    let mut centers = Centers::from(data.select_rows(&list_indices(cluster_count)));
    let mut labels = vec![UNASSIGNED; data.row_count()];
    let mut bounds = Default::default();
    for (round, step) in [1e-2, 1e-9, 0.2, 1e-4, 0.0, 1.0, 1e-3, 1e-12].into_iter().enumerate() {
        let before = labels.clone();
        let moves = space.assign_labels(runtime, &centers, &mut labels, Some(&mut bounds))?;
        let case = (name, data.column_count(), cluster_count, round);
        assert_labels_equal(&labels, &compute_exact_labels(runtime, data, &centers.numbers), case);
        let reported_moves = moves.iter().flatten().map(|moved| (moved.row as usize, moved.from));
        let expected_moves =
            before.into_iter().enumerate().filter(|&(row, from)| labels[row] != from);
        assert!(reported_moves.eq(expected_moves), "{case:?}");
        for center in centers.numbers.rows_mut().skip(round % 3).step_by(3) {
            let target = &data[random.next_index(data.row_count())];
            center.iter_mut().zip(target).for_each(|(value, to)| *value += step * (to - *value));
        }
    }
    Ok(())
}

#[test]
fn bounds_never_prune_nearest_center() {
    for_each_instruction_set(|runtime| {
        for (column_count, cluster_count) in [(2, 300), (1, 33), (9, 130), (49, 70), (70, 9)] {
            for (name, data) in
                generate_ill_conditioned_inputs(cluster_count + 111, column_count, 2)
            {
                check_bounds(runtime, name, &data, cluster_count)?;
            }
        }
        Ok(())
    });
}

#[test]
fn pca_bound_never_prunes_nearest_center() {
    // High-dimensional rows near a low-rank subspace, and enough of them to fit the bound.
    let row_count = 2050;
    let column_count = 257;
    let cluster_count = 193;
    let projection = generate_uniform(column_count, 6, 7);
    let noise = generate_uniform(row_count, column_count, 8);
    let selected_inputs =
        ["ties and duplicates", "groups far apart", "outliers beyond f32", "plain"];
    for (name, latent) in generate_ill_conditioned_inputs(row_count, 6, 6)
        .into_iter()
        .filter(|input| selected_inputs.contains(&input.0))
    {
        let noise_scale = if name == "plain" { 0.1 } else { 0.0 };
        let data = build_matrix(row_count, column_count, |row, index| {
            compute_dot_product(&latent[row], &projection[index]) + noise_scale * noise[row][index]
        });
        for_each_instruction_set(|runtime| check_bounds(runtime, name, &data, cluster_count));
    }
}

/// Runs `job` on every instruction set with `route` forced, and checks that it was selected.
fn run_with_route(route: &Value, job: impl Fn(&Runtime) -> Result<()> + Sync) {
    let forced = json!({"assignment": route, "pca_bound_is_tight": true});
    for (_, simd) in list_instruction_sets() {
        let inspector = Inspector::with_forced_choices(forced.as_object().unwrap().clone());
        Launch { simd, inspector: Some(&inspector), ..Launch::with_threads(1) }.run(&job).unwrap();
        let choices = inspector.choices();
        assert_eq!(&choices["assignment"], route);
        assert_eq!(choices.contains_key("pca_bound_is_tight"), route["pca_bound"] == true);
    }
}

#[test]
fn every_route_finds_exact_nearest_centers() {
    let route = |method: &str, group_size: usize, bound: &str| {
        json!({
            "method": method,
            "group_size": group_size,
            "coarse_group_size": group_size,
            "pca_bound": bound == "pca",
            "byte_bound": bound.ends_with("bytes"),
            "caches_bytes": bound == "kept bytes",
        })
    };
    let routes = [
        route("brute_force", 32, "none"),
        route("yinyang", 1, "none"),
        route("yinyang", 48, "none"),
        route("yinyang", 100_000, "none"),
        route("yinyang", 16, "pca"),
        route("yinyang", 16, "bytes"),
        route("yinyang", 1, "bytes"),
        route("yinyang", 1, "pca"),
        route("yinyang", 1, "kept bytes"),
        route("yinyang", 48, "kept bytes"),
    ];
    for (column_count, cluster_count) in [(1, 3), (5, 130), (32, 17), (70, 50)] {
        for (name, data) in generate_ill_conditioned_inputs(cluster_count + 111, column_count, 17) {
            let centers = Centers::from(data.select_rows(&list_indices(cluster_count)));
            // All routes use the same cache.
            let prepared = DenseCenterCache::default();
            for route in &routes {
                run_with_route(route, |runtime| {
                    let fixed = &centers.numbers;
                    let space = build_prediction_space(runtime, &data, fixed, &prepared)?;
                    let actual = find_nearest_centers(runtime, &space, &centers)?;
                    let expected = compute_exact_labels(runtime, &data, fixed);
                    assert_labels_equal(&actual, &expected, (name, column_count, route));
                    check_bounds(runtime, name, &data, cluster_count)
                });
            }
        }
    }
}

#[test]
fn second_nearest_is_accurate_with_65536_centers() {
    let centers = Centers::from(generate_uniform(65_536, 2, 31));
    let data = generate_uniform(200, 2, 32);
    let (labels, runners_up) = Launch::default()
        .run(|runtime| {
            let space = build_euclidean_space(runtime, &data)?;
            let labels = find_nearest_centers(runtime, &space, &centers)?;
            let neighbor_space = space.with_neighbor_count(32).unwrap();
            neighbor_space
                .find_second_nearest(runtime, &centers, &labels)
                .map(|actual| (labels, actual))
        })
        .unwrap();
    for (row, (&label, runner_up)) in labels.iter().zip(runners_up).enumerate() {
        let cost = |center: usize| compute_squared_distance(&data[row], &centers.numbers[center]);
        let others = (0..centers.count()).filter(|&center| center != label as usize);
        let second = others.map(cost).fold(f64::INFINITY, f64::min);
        // The costs are in the space's internal unit, so their ratio is compared.
        let ratio = f64::from(runner_up.own_cost / runner_up.cost);
        assert_close(ratio, cost(label as usize) / second, 0.02, row);
        assert!(cost(runner_up.label as usize) <= 1.02 * second);
    }
}

#[test]
fn route_depends_on_input_shape() {
    let route = |data: DenseMatrix<f64>, cluster_count: usize| {
        let inspector = Inspector::default();
        let centers = data.select_rows(&list_indices(cluster_count)).into();
        Launch { inspector: Some(&inspector), ..Launch::with_threads(1) }
            .run(|runtime| {
                find_nearest_centers(runtime, &build_euclidean_space(runtime, &data)?, &centers)
            })
            .unwrap();
        let choices = inspector.choices();
        (choices["assignment"]["method"].clone(), choices.get("pca_bound_is_tight").cloned())
    };
    let brute_force = json!("brute_force");
    let yinyang = json!("yinyang");
    assert_eq!(route(generate_uniform(500, 8, 1), 10), (brute_force, None));
    assert_eq!(route(generate_uniform(500, 8, 1), 400), (yinyang.clone(), None));
    assert_eq!(route(generate_uniform(500, 100, 1), 10), (yinyang.clone(), None));
    assert_eq!(
        route(generate_blobs(2048, 64, 11, 0.1, 1), 320),
        (yinyang.clone(), Some(json!(true)))
    );
    assert_eq!(route(generate_uniform(2048, 256, 1), 192), (yinyang.clone(), Some(json!(false))));
    assert_eq!(route(generate_blobs(2048, 256, 11, 0.1, 1), 192), (yinyang, Some(json!(true))));
}

#[test]
fn sparse_bounds_never_prune_nearest_center() {
    let data = generate_mostly_zeros(700, 40, 9);
    let csr = Csr::from_dense(&data);
    for_each_instruction_set(|runtime| {
        let space = SparseSpace::new(csr.view(), Weights::uniform(700), Geometry::Euclidean)?;
        check_labels_while_centers_move(runtime, "sparse", &space, &data, 21)
    });
}

proptest! {
    #![proptest_config(make_proptest_config(40))]

    #[test]
    fn bounds_hold_for_any_shape(
        cluster_count in 1..200_usize,
        extra_row_count in 0..400_usize,
        column_count in 1..70_usize,
        kind in 0..12_usize,
    ) {
        let (name, data) = generate_ill_conditioned_inputs(cluster_count + extra_row_count, column_count, 16).swap_remove(kind);
        run_job(|runtime| check_bounds(runtime, name, &data, cluster_count));
    }
}
