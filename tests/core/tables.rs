//! Tests k-modes and k-prototypes against a scalar implementation of Huang's formulas.

use std::collections::HashMap;

use kentroid::PrototypeKind;
use kentroid::internals::centers::table::{
    TableSpace, compute_category_weights, init_cao_centers, init_huang_centers,
};
use kentroid::internals::centers::{Centers, FitPlan, Init, Space, find_nearest_centers, fit};
use kentroid::internals::data::{
    CategoricalColumn, Codes, MISSING, NumericColumn, Table, Values, Weights,
};
use kentroid::internals::runtime::{Launch, Random};
use kentroid::internals::{Keys, NumericStatistics, Strided, factorize};

use crate::support::*;

/// Generates a table with 10% missing values, and one categorical column per
/// `(category_count, weight)`.
///
/// Rows whose indices are equal modulo 19 tend to be similar.
pub fn generate_table(
    row_count: usize,
    numeric_count: usize,
    categories: &[(u32, f64)],
) -> Table<'static> {
    let mut random = Random::new(1);
    let numbers = (0..numeric_count).map(|column| {
        let generate_value = |row| match random.next_index(10) {
            0 => f64::NAN,
            _ => (row % 19) as f64 / 3.0 + 3.0 * random.next_f64(),
        };
        let values = Values::F64((0..row_count).map(generate_value).collect());
        NumericColumn { values, center: 4.5, scale: 0.5 / (1 + column) as f64, transform: None }
    });
    let numbers = numbers.collect();
    let categories = categories.iter().map(|&(category_count, weight)| {
        let mut draw = || 1 + random.next_index(category_count as usize) as u32;
        let typical = [(); 19].map(|()| draw());
        let codes = (0..row_count).map(|row| match random.next_index(10) {
            0 => MISSING,
            1..5 => typical[row % 19],
            _ => 1 + random.next_index(category_count as usize) as u32,
        });
        let codes = match category_count as usize <= Codes::MAX_BYTE_CATEGORIES {
            true => Codes::Bytes(codes.map(|code| code as u8).collect()),
            false => Codes::Words(codes.collect()),
        };
        CategoricalColumn { codes, category_count, mode: 1, weight }
    });
    Table::new(row_count, numbers, categories.collect()).unwrap()
}

/// One table for each path through the kernels. Weights are dyadic, so that ties are exact.
fn generate_test_tables(row_count: usize) -> Vec<(&'static str, Table<'static>)> {
    vec![
        ("bytes", generate_table(row_count, 0, &[(5, 1.0); 13])),
        ("the longest run", generate_table(row_count, 0, &[(254, 2.0); 255])),
        ("two runs of one weight", generate_table(row_count, 0, &[(3, 1.0); 260])),
        (
            "several weights",
            generate_table(row_count, 0, &[(9, 1.0), (254, 0.5), (4, 2.0), (7, 0.0), (30, 1.0)]),
        ),
        (
            "wide codes",
            generate_table(row_count, 0, &[(255, 1.0), (6, 1.0), (70_000, 1.5), (300, 1.0)]),
        ),
        ("mixed", generate_table(row_count, 3, &[(4, 1.5), (1000, 0.5), (2, 1.5)])),
        ("numbers", generate_table(row_count, 9, &[])),
    ]
}

fn compute_naive_cost(table: &Table, row: usize, centers: &Centers, center: usize) -> f64 {
    let numbers = table.numbers().iter().zip(&centers.numbers[center]);
    let squares =
        numbers.map(|(column, mean)| ((column.values.get(row) - mean) * column.scale).powi(2));
    let codes = table.categories().iter().zip(&centers.codes[center]);
    let mismatches =
        codes.filter(|&(column, &mode)| ![MISSING, mode].contains(&column.codes.get(row)));
    let terms =
        squares.filter(|square| !square.is_nan()).chain(mismatches.map(|entry| entry.0.weight));
    terms.fold(0.0, |sum, term| sum + term)
}

fn assign_labels(table: &Table, centers: &Centers) -> Vec<u32> {
    let label = |row| {
        argmin((0..centers.count()).map(|center| compute_naive_cost(table, row, centers, center)))
    };
    (0..table.row_count()).map(|row| label(row) as u32).collect()
}

fn update_centers(table: &Table, weights: &[f64], labels: &[u32], centers: &mut Centers) {
    for center in 0..centers.count() {
        let members: Vec<_> =
            (0..table.row_count()).filter(|&row| labels[row] == center as u32).collect();
        for (column, mean) in table.numbers().iter().zip(&mut centers.numbers[center]) {
            let present = members.iter().filter(|&&row| !column.values.get(row).is_nan());
            let (values, row_weights): (Vec<_>, Vec<_>) =
                present.map(|&row| (column.values.get(row), weights[row])).unzip();
            let total_cost: f64 = row_weights.iter().sum();
            *mean = if total_cost > 0.0 {
                compute_dot_product(&values, &row_weights) / total_cost
            } else {
                column.center
            };
        }
        for (column, mode) in table.categories().iter().zip(&mut centers.codes[center]) {
            let mut counts = vec![0.0; column.category_count as usize + 1];
            members.iter().for_each(|&row| counts[column.codes.get(row) as usize] += weights[row]);
            let most_frequent = 1 + argmin(counts[1..].iter().map(|count| -count));
            *mode = if counts[most_frequent] > 0.0 { most_frequent as u32 } else { column.mode };
        }
    }
}

#[test]
fn costs_labels_and_second_nearest_match_formula() {
    for (name, table) in generate_test_tables(301) {
        let space =
            TableSpace::new(table.clone(), Weights::uniform(301), 1.0, PrototypeKind::Modes);
        for cluster_count in [1, 17, 256, 300] {
            let centers =
                run_job(|runtime| Ok(space.create_centers(runtime, &list_indices(cluster_count))));
            let costs = build_matrix(301, cluster_count, |row, center| {
                compute_naive_cost(&table, row, &centers, center)
            });
            for_each_instruction_set(|runtime| {
                let mut actual = vec![f64::NAN; 301 * cluster_count];
                let case = (name, cluster_count);
                space.compute_distances(runtime, &centers, &mut actual)?;
                assert_all_close(&actual, costs.values(), 1e-13, case);
                let labels = find_nearest_centers(runtime, &space, &centers)?;
                let assigned_costs = space.compute_costs(runtime, &centers, &labels)?;
                let runners_up = if cluster_count > 1 {
                    space.find_second_nearest(runtime, &centers, &labels)?
                } else {
                    Vec::new()
                };
                for (row, actual) in actual.chunks_mut(cluster_count).enumerate() {
                    let label = argmin(actual.iter().copied());
                    assert_eq!(
                        (labels[row], assigned_costs[row]),
                        (label as u32, actual[label]),
                        "{case:?}"
                    );
                    actual[label] = f64::INFINITY;
                    if let Some(runner_up) = runners_up.get(row) {
                        let second = actual[argmin(actual.iter().copied())];
                        assert_eq!(actual[runner_up.label as usize], second, "{case:?}");
                    }
                }
                Ok(())
            });
        }
    }
}

/// Computes the cost of a row at a frequency prototype, from its one-hot encoding.
fn compute_frequency_cost(table: &Table, row: usize, center: &[f64]) -> f64 {
    let (means, mut frequencies) = center.split_at(table.numbers().len());
    let squares = table.numbers().iter().zip(means).map(|(column, &mean)| {
        (column.scale_value(column.values.get(row)) - column.scale_value(mean)).powi(2)
    });
    let mut cost: f64 = squares.filter(|square| !square.is_nan()).sum();
    for column in table.categories() {
        let code = column.codes.get(row);
        let column_frequencies =
            (1..).zip(frequencies.split_off(..column.category_count as usize).unwrap());
        let square: f64 = column_frequencies
            .map(|(category, frequency)| (f64::from(category == code) - frequency).powi(2))
            .sum();
        cost += if code == MISSING { 0.0 } else { column.weight * square / 2.0 };
    }
    cost
}

#[test]
fn frequency_cost_is_half_squared_distance_from_one_hot() {
    let columns = [(4, 1.5), (1000, 0.5), (2, 1.0), (254, 2.0)];
    for table in [generate_table(301, 0, &columns), generate_table(301, 3, &columns)] {
        let space =
            TableSpace::new(table.clone(), Weights::uniform(301), 1.0, PrototypeKind::Frequencies);
        for cluster_count in [1, 3, 8, 13] {
            let centers =
                run_job(|runtime| fit(runtime, &space, &make_search_plan(cluster_count))).centers;
            let costs = build_matrix(301, cluster_count, |row, index| {
                compute_frequency_cost(&table, row, &centers.numbers[index])
            });
            for_each_instruction_set(|runtime| {
                let mut actual = vec![f64::NAN; 301 * cluster_count];
                space.compute_distances(runtime, &centers, &mut actual)?;
                assert_all_close(&actual, costs.values(), 1e-12, cluster_count);
                let expected_labels =
                    actual.chunks(cluster_count).map(|row| argmin(row.iter().copied()) as u32);
                assert_eq!(
                    find_nearest_centers(runtime, &space, &centers)?,
                    Vec::from_iter(expected_labels)
                );
                Ok(())
            });
        }
    }
}

#[test]
fn labels_and_second_nearest_are_exact_above_256_centers() {
    // Columns of equal weight are compared as bytes, 256 centers at a time.
    let row_count = 901;
    let cluster_count = 600;
    let table = generate_table(row_count, 0, &[(5, 1.0); 13]);
    let space =
        TableSpace::new(table.clone(), Weights::uniform(row_count), 1.0, PrototypeKind::Modes);
    let centers =
        run_job(|runtime| Ok(space.create_centers(runtime, &list_indices(cluster_count))));
    let labels = assign_labels(&table, &centers);
    let runner_up = |row: usize| {
        let alternative_cost = |center| match center == labels[row] as usize {
            true => f64::INFINITY,
            false => compute_naive_cost(&table, row, &centers, center),
        };
        argmin((0..cluster_count).map(alternative_cost)) as u32
    };
    let runners_up: Vec<u32> = (0..row_count).map(runner_up).collect();
    assert!(
        [&labels, &runners_up].iter().all(|assigned| assigned.iter().any(|&center| center >= 512))
    );
    for_each_instruction_set(|runtime| {
        assert_labels_equal(&find_nearest_centers(runtime, &space, &centers)?, &labels, "nearest");
        let actual = space.find_second_nearest(runtime, &centers, &labels)?;
        for (row, (actual, &runner_up)) in actual.iter().zip(&runners_up).enumerate() {
            let cost_at = |center: u32| compute_naive_cost(&table, row, &centers, center as usize);
            assert!(
                actual.label != labels[row] && cost_at(actual.label) == cost_at(runner_up),
                "row {row}"
            );
            // Among tied second-nearest centers with an index below the label, any is valid.
            assert!(
                actual.label == runner_up || actual.label.max(runner_up) < labels[row],
                "row {row}"
            );
        }
        Ok(())
    });
}

#[test]
fn fit_from_initial_centers_matches_huang_iteration() {
    // Equal weights are counted with bitmaps, and unequal weights value by value.
    let weightings = [vec![1.0; 1037], generate_integer_weights(1037, 2)];
    for ((name, table), weights) in weightings
        .iter()
        .flat_map(|weights| generate_test_tables(1037).into_iter().zip(std::iter::repeat(weights)))
    {
        let space = TableSpace::new(
            table.clone(),
            Weights::from_vec(weights.clone()),
            1.0,
            PrototypeKind::Modes,
        );
        for cluster_count in [1, 7, 17] {
            // The initial centers are distinct, so no cluster starts empty.
            let start = run_job(|runtime| {
                init_cao_centers(runtime, &space, cluster_count, &mut Random::new(0))
            });
            let mut centers = start.clone();
            let mut labels = assign_labels(&table, &start);
            // The oracle does not relocate centers, so it stops before a step that empties a
            // cluster.
            let mut step_count = 0;
            while step_count < 8 {
                let mut updated_centers = centers.clone();
                update_centers(&table, weights, &labels, &mut updated_centers);
                let updated_labels = assign_labels(&table, &updated_centers);
                if !(0..cluster_count as u32).all(|cluster| updated_labels.contains(&cluster)) {
                    break;
                }
                (centers, labels, step_count) = (updated_centers, updated_labels, step_count + 1);
            }
            assert!(step_count > 0, "{name}, {cluster_count} clusters");
            let weighted_cost = |row: usize| {
                weights[row] * compute_naive_cost(&table, row, &centers, labels[row] as usize)
            };
            for_each_instruction_set(|runtime| {
                let fitted = fit(runtime, &space, &make_lloyd_plan(start.clone(), step_count))?;
                let case = (name, cluster_count);
                assert_labels_equal(&fitted.labels, &labels, case);
                assert_eq!(fitted.centers.codes, centers.codes, "{case:?}");
                assert_all_close(
                    fitted.centers.numbers.values(),
                    centers.numbers.values(),
                    1e-12,
                    case,
                );
                assert_close(fitted.cost, (0..1037).map(weighted_cost).sum(), 1e-12, case);
                Ok(())
            });
        }
    }
}

#[test]
fn no_seeding_produces_empty_clusters() {
    for (name, table) in generate_test_tables(300) {
        let space =
            TableSpace::new(table.clone(), Weights::uniform(300), 1.0, PrototypeKind::Modes);
        for refine in [false, true] {
            for init in [
                Init::PlusPlus,
                Init::Random,
                Init::Custom(&init_cao_centers),
                Init::Custom(&init_huang_centers),
            ] {
                let plan = FitPlan { init, refine, start_count: Some(2), ..make_search_plan(11) };
                let fitted = run_job(|runtime| fit(runtime, &space, &plan));
                assert_labels_equal(&fitted.labels, &assign_labels(&table, &fitted.centers), name);
                assert!((0..11).all(|cluster| fitted.labels.contains(&cluster)), "{name}");
            }
        }
    }
}

#[test]
fn column_statistics_skip_missing_values_and_zero_weights() {
    let weights = Weights::from_vec(vec![0.0, 1.0, 5.0, 3.0]);
    let values = Values::F32(&[100.0, 2.0, f32::NAN, 6.0]);
    let expected = NumericStatistics {
        weight: 4.0,
        mean: 5.0,
        variance: 3.0,
        low: 2.0,
        high: 6.0,
        robust: None,
    };
    assert_eq!(
        run_job(|runtime| NumericStatistics::from_values(runtime, &values, &weights)),
        expected
    );
    let codes = Codes::Bytes(vec![1, 2, 0, 2].into());
    assert_eq!(
        compute_category_weights(
            kentroid::internals::kernels::InstructionSet::new(),
            &codes,
            2,
            &weights
        ),
        [5.0, 0.0, 4.0, 0.0]
    );
}

#[test]
fn categories_are_coded_by_first_occurrence() {
    for (byte_width, category_count) in [(1, 3), (2, 254), (4, 255), (8, 700), (5, 300)] {
        let value = |row: usize| (row / 2 % category_count * 67) as u64;
        let bytes: Vec<u8> = (0..1500).flat_map(|row| value(row).to_le_bytes()).collect();
        // SAFETY: `bytes` contains 1,500 values, 8 bytes apart.
        let column = unsafe { Strided::new(bytes.as_ptr(), 8, byte_width, 1500) };
        let factors = run_job(|runtime| factorize(runtime, &[Keys::Fixed(column)], 1500)).remove(0);
        assert!(
            (0..1500).all(|row| factors.codes.get(row) as usize == 1 + row / 2 % category_count)
        );
        assert!(factors.first_rows.iter().copied().eq((0..2 * category_count).step_by(2)));
        assert_eq!(
            matches!(factors.codes, Codes::Bytes(_)),
            category_count <= Codes::MAX_BYTE_CATEGORIES
        );
    }
}

#[test]
fn late_categories_are_coded_by_first_occurrence() {
    let row_count = 70_000;
    // The codes of the last column overflow a byte only after most rows are encoded.
    let columns: [fn(usize) -> u32; 3] = [
        |row| if row % 9001 == 9000 { row } else { row % 5 } as u32,
        |row| (row / 700) as u32,
        |row| if row > 60_000 { row % 1000 } else { row % 3 } as u32,
    ];
    let values =
        Vec::from_iter((0..row_count).flat_map(|row| columns.map(|value_at| value_at(row))));
    let keys = [0, 1, 2].map(|index| {
        // SAFETY: each column has `row_count` elements of 4 bytes in `values`, 12 bytes apart.
        Keys::Fixed(unsafe { Strided::new(values[index..].as_ptr().cast(), 12, 4, row_count) })
    });
    let actual =
        Launch::with_threads(3).run(|runtime| factorize(runtime, &keys, row_count)).unwrap();
    for (value_at, factors) in columns.iter().zip(actual) {
        let mut codes_by_value = HashMap::new();
        let mut first_rows = Vec::new();
        for row in 0..row_count {
            let code = *codes_by_value.entry(value_at(row)).or_insert_with(|| {
                first_rows.push(row);
                first_rows.len() as u32
            });
            assert_eq!(factors.codes.get(row), code);
        }
        assert_eq!(factors.first_rows, first_rows);
    }
}

#[test]
fn two_refined_centers_are_optimal_under_single_mode_changes() {
    let table = generate_table(300, 0, &[(3, 1.0); 8]);
    let total_cost = |centers: &Centers| -> f64 {
        (0..300)
            .map(|row| {
                compute_naive_cost(&table, row, centers, 0)
                    .min(compute_naive_cost(&table, row, centers, 1))
            })
            .sum()
    };
    for_each_instruction_set(|runtime| {
        let space =
            TableSpace::new(table.clone(), Weights::uniform(300), 1.0, PrototypeKind::Modes)
                .with_tile_cache();
        let fitted = fit(runtime, &space, &make_search_plan(2))?;
        assert_eq!(fitted.cost, total_cost(&fitted.centers));
        for (index, code) in (0..16).flat_map(|index| (1..=3).map(move |code| (index, code))) {
            let mut changed = fitted.centers.clone();
            changed.codes.values_mut()[index] = code;
            assert!(total_cost(&changed) >= fitted.cost, "index {index} set to code {code}");
        }
        Ok(())
    });
}
