//! Tests the k-means and k-medoids kernels against scalar loops, on every instruction set.
//!
//! `columns` is compared through the table space, and `tiles` through the metrics.

use kentroid::internals::data::DenseMatrix;
use kentroid::internals::kernels::bytes::Operand;
use kentroid::internals::kernels::nearest_two::NearestTwo;
use kentroid::internals::kernels::panel::{EMPTY_SLOT_DISTANCE, QuantizedPanel};
use kentroid::internals::kernels::quantize::{
    MAX_SQUARED_NORM, QuantizedRow, QuantizedRows, Quantizer, compute_relative_error,
};
use kentroid::internals::kernels::screen::{self, TwoSmallest};
use kentroid::internals::kernels::spread;
use kentroid::internals::kernels::swaps::{
    Nearest, add_by_group, add_swap_terms, visit_best_swaps,
};
use kentroid::internals::kernels::tiles::PANEL_WIDTH;
use kentroid::internals::kernels::{
    InstructionSet, MAX_LANES, Real, bitmaps, bounds, bytes, list_instruction_sets, rows,
};

use crate::support::*;

/// Column counts on both sides of every vector length and unroll factor.
const COLUMN_COUNTS: [usize; 14] = [1, 2, 3, 7, 8, 15, 16, 17, 31, 32, 33, 64, 65, 300];

/// Returns each combination of an instruction set and one of `sizes`, with a case name.
fn list_test_cases(sizes: &[usize]) -> Vec<(InstructionSet, usize, (&'static str, usize))> {
    let expand_sizes =
        |(name, simd)| sizes.iter().map(move |&norm_sum| (simd, norm_sum, (name, norm_sum)));
    list_instruction_sets().into_iter().flat_map(expand_sizes).collect()
}

fn convert_values<T: Real>(values: &[f64]) -> Vec<T> {
    values.iter().map(|&value| T::from_f64(value)).collect()
}

fn generate_positive_values(count: usize, seed: u64) -> Vec<f32> {
    convert_values(map_values(&generate_uniform(1, count, seed), f64::abs).values())
}

fn filter_indices(count: usize, predicate: impl Fn(usize) -> bool) -> Vec<u32> {
    (0..count as u32).filter(|&index| predicate(index as usize)).collect()
}

#[test]
fn squared_distances_and_norms_match_scalar() {
    for (simd, column_count, case) in list_test_cases(&COLUMN_COUNTS) {
        let data = generate_uniform(3, column_count, 1);
        let distance = compute_squared_distance(&data[0], &data[1]);
        let norm = compute_dot_product(&data[0], &data[0]);
        assert_close(
            rows::compute_squared_distance(simd, &data[0], &data[1]),
            distance,
            1e-14,
            case,
        );
        assert_close(rows::compute_squared_norm(simd, &data[0]), norm, 1e-14, case);
        let (a, b) = (convert_values::<f32>(&data[0]), convert_values::<f32>(&data[1]));
        assert_close(rows::compute_squared_distance(simd, &a, &b).into(), distance, 1e-5, case);
        assert_close(rows::compute_squared_norm(simd, &a).into(), norm, 1e-5, case);

        let centers = generate_uniform(2, column_count, 2);
        let labels = [1, 0, 1];
        let mut assigned_distances = [0.0; 3];
        rows::compute_assigned_distances(
            simd,
            data.values(),
            &centers,
            labels.iter().copied().enumerate(),
            &mut assigned_distances,
        );
        let exact_distance =
            |row: usize| compute_squared_distance(&data[row], &centers[labels[row] as usize]);
        assert_all_close(&assigned_distances, &[0, 1, 2].map(exact_distance), 1e-14, case);
    }
}

#[test]
fn moving_rows_updates_cluster_sums() {
    for (simd, column_count, case) in list_test_cases(&COLUMN_COUNTS) {
        let data = generate_uniform(2, column_count, 3);
        let origin = generate_uniform(1, column_count, 4);
        let moves = [(2.0, usize::MAX, 0), (0.5, 0, 1)];
        let mut sums = DenseMatrix::zeros(2, column_count);
        rows::move_rows(
            simd,
            data.values(),
            &origin[0],
            moves.into_iter().enumerate().map(|(index, (weight, from, to))| rows::RowMove {
                row_index: index,
                weight,
                from,
                to,
            }),
            sums.values_mut(),
        );
        let expected = build_matrix(2, column_count, |cluster, column| {
            let [added, moved] = [0, 1].map(|row| data[row][column] - origin[0][column]);
            [2.0 * added - 0.5 * moved, 0.5 * moved][cluster]
        });
        assert_all_close(sums.values(), expected.values(), 1e-14, case);
    }
}

#[test]
fn rows_of_any_magnitude_are_normalized() {
    for (simd, column_count, case) in list_test_cases(&COLUMN_COUNTS) {
        let row = generate_uniform(1, column_count, 5);
        let expected =
            map_values(&row, |value| value / compute_dot_product(&row[0], &row[0]).sqrt());
        for scale in [1e-300, 1.0, 1e300] {
            let mut scaled = map_values(&row, |value| value * scale);
            assert!(rows::normalize_row(simd, &mut scaled[0]));
            assert_all_close(&scaled[0], &expected[0], 1e-14, case);
        }
        assert!(!rows::normalize_row(simd, &mut vec![0.0; column_count]));
    }
}

#[test]
fn sparse_keys_match_scalar() {
    for (simd, count, case) in list_test_cases(&[16, 32, 48, 304]) {
        let by_column = generate_uniform(9, count, 6);
        let norms = convert_values(generate_uniform(1, count, 7).values());
        let row = [(0, 1.5), (4, -2.0), (8, 0.25)];
        let mut keys = vec![f32::NAN; count];
        let center_values = convert_values(by_column.values());
        let min_key =
            rows::compute_sparse_keys::<f32>(simd, &row, 20.0, &center_values, &norms, &mut keys);
        for (lane, &actual) in keys.iter().enumerate() {
            let terms =
                row.map(|(column, value)| f64::from(value) * by_column[column as usize][lane]);
            let expected = 20.0 + f64::from(norms[lane]) - 2.0 * terms.iter().sum::<f64>();
            assert_close(actual.into(), expected, 1e-6, case);
        }
        assert_eq!(Some(min_key), keys.into_iter().reduce(f32::min));
    }
}

#[test]
fn bound_update_returns_active_rows() {
    for (simd, count, case) in list_test_cases(&[16, 48, 304]) {
        let old_upper = generate_positive_values(count, 7);
        let old_lower = generate_positive_values(2 * count, 8);
        let mut upper = old_upper.clone();
        let mut lower = old_lower.clone();
        let mut active = vec![9];
        let drifts = [0.0, 0.1, 0.02];
        let group_drifts = [0.05, 0.0];
        let labels: Vec<u32> = (0..count as u32).map(|row| row % 3).collect();
        bounds::loosen_bounds(
            simd,
            &mut upper,
            &mut lower,
            &labels,
            &drifts,
            &group_drifts,
            &mut active,
        );
        for (row, (new, old)) in upper.iter().zip(old_upper).enumerate() {
            assert!((0.0..1e-6).contains(&(new - (old + drifts[row % 3]))), "{case:?}");
        }
        for (index, (new, old)) in lower.iter().zip(old_lower).enumerate() {
            assert!((0.0..1e-6).contains(&(old - group_drifts[index / count] - new)), "{case:?}");
        }
        let expected =
            filter_indices(count, |row| lower[row].min(lower[count + row]) <= upper[row]);
        assert_eq!(active, expected, "{case:?}");
    }
}

#[test]
fn comparisons_return_matching_indices() {
    for (simd, count, case) in list_test_cases(&[16, 48, 304]) {
        let values = generate_positive_values(count, 9);
        let mut limits = generate_positive_values(count, 10);
        let mut actual = vec![9];
        (limits[0], limits[count - 1]) = (f32::NAN, values[count - 1]);
        bounds::find_at_most_pairwise(simd, &values, &limits, &mut actual);
        assert_eq!(
            actual,
            filter_indices(count, |index| values[index] <= limits[index]),
            "{case:?}"
        );
        bounds::find_at_most(simd, &values, values[5], &mut actual);
        assert_eq!(actual, filter_indices(count, |index| values[index] <= values[5]), "{case:?}");
    }
}

#[test]
fn differing_indices_match_scalar() {
    for (simd, count, case) in list_test_cases(&COLUMN_COUNTS) {
        let [a, b] = [1, 2].map(|seed| {
            generate_integer_weights(count, seed)
                .iter()
                .map(|&value| value as u32)
                .collect::<Vec<_>>()
        });
        let mut listed = Vec::new();
        bounds::for_each_mismatch(simd, &a, &b, |indices| listed.extend_from_slice(indices));
        assert_eq!(listed, filter_indices(count, |index| a[index] != b[index]), "{case:?}");
    }
}

#[test]
fn bitmaps_mark_and_count_categories() {
    for (simd, count, case) in list_test_cases(&COLUMN_COUNTS) {
        let codes: Vec<u8> =
            generate_integer_weights(count, 3).iter().map(|&value| value as u8 - 1).collect();
        let mut words = vec![0; count.div_ceil(64) * 5];
        let mut counts = [0; 4];
        bitmaps::write_category_bitmaps(simd, &codes, 1..5, &mut words, 5);
        bitmaps::count_categories(simd, &codes, &mut counts);
        for (code, actual) in counts.into_iter().enumerate() {
            let marked = |row: usize| words[row / 64 * 5 + 1 + code] >> (row % 64) & 1 == 1;
            let rows = filter_indices(count, |row| codes[row] as usize == code);
            assert_eq!(filter_indices(count.next_multiple_of(64), marked), rows, "{case:?}");
            assert_eq!(actual, rows.len() as u64, "{case:?}");
        }
    }
}

#[test]
fn weighted_minima_match_scalar() {
    for (simd, count, case) in list_test_cases(&[16, 80, 304]) {
        let [a, b, weights] = [11, 12, 13].map(|seed| generate_positive_values(count, seed));
        let mut sums = vec![f64::NAN; count.div_ceil(64)];
        bounds::sum_weighted_minima(simd, &a, &b, &weights, 64, &mut sums);
        let mut expected = vec![0.0; sums.len()];
        (0..count).for_each(|index| {
            expected[index / 64] += f64::from(weights[index] * a[index].min(b[index]))
        });
        assert_all_close(&sums, &expected, 1e-6, case);
    }
}

/// Quantizes `data` in two blocks, so that the second is appended to existing rows.
fn quantize_in_two_blocks(simd: InstructionSet, data: &DenseMatrix<f64>) -> QuantizedRows {
    let quantizer = Quantizer::new(&vec![0.0; data.column_count()], 1.0, data.row_count());
    let mut quantized = QuantizedRows::new(data.row_count(), data.column_count());
    let mut scratch = Vec::new();
    for block in data.values().chunks(data.row_count().div_ceil(2) * data.column_count()) {
        assert!(quantizer.quantize(simd, &block.into(), &mut scratch, &mut quantized));
    }
    quantized
}

fn dequantize_row(row: QuantizedRow) -> Vec<f64> {
    let values = row.words.iter().flat_map(|&word| [word as i16, (word >> 16) as i16]);
    values.map(|value| f64::from(value) * f64::from(row.scale)).collect()
}

#[test]
fn quantization_error_is_within_bound() {
    for (simd, column_count, case) in list_test_cases(&COLUMN_COUNTS) {
        let base = generate_uniform(7, column_count, 14);
        let scales = [1.0, 1e-9, 1e100, 1e9, 0.0, 1e-40, 1.0];
        let data = build_matrix(7, column_count, |row, column| base[row][column] * scales[row]);
        let quantized = quantize_in_two_blocks(simd, &data);
        for row in [0, 1, 3, 6] {
            let values = dequantize_row(quantized.row(row));
            let length = compute_dot_product(&data[row], &data[row]).sqrt();
            let error = compute_squared_distance(&values, &data[row]).sqrt();
            assert!(error <= f64::from(compute_relative_error(column_count)) * length, "{case:?}");
            assert_close(
                f64::from(quantized.norms[row]) / compute_dot_product(&values, &values),
                1.0,
                1e-6,
                case,
            );
        }
        assert_eq!(
            [2, 4, 5].map(|row| quantized.norms[row]),
            [MAX_SQUARED_NORM, 0.0, 0.0],
            "{case:?}"
        );
        assert_eq!([2, 4, 5].map(|row| quantized.scales[row]), [0.0; 3], "{case:?}");
    }
}

#[test]
fn screening_computes_quantized_distances_and_two_nearest() {
    for (simd, count, case) in list_test_cases(&[1, 17, 33, 300]) {
        for column_count in [1, 2, 7, 65] {
            let quantized = quantize_in_two_blocks(simd, &generate_uniform(37, column_count, 15));
            let centers = quantize_in_two_blocks(simd, &generate_uniform(count, column_count, 16));
            let mut panel = QuantizedPanel::new(simd, count, quantized.words_per_row);
            (0..count).for_each(|slot| panel.set_slot(slot, centers.row(slot)));
            let slots = panel.slot_count();
            let mask = screen::compute_slot_mask(panel.slot_count());
            let row_indices: Vec<u32> = (0..37).rev().step_by(2).collect();
            let selected_rows: Vec<_> =
                row_indices.iter().map(|&row| quantized.row(row as usize)).collect();
            let mut squares = vec![f32::NAN; row_indices.len() * slots];
            screen::compute_distances(simd, &selected_rows, &panel, 0..slots, &mut squares, slots);
            let [mut min_keys, mut second_keys] = [[f32::NAN; 2 * MAX_LANES]; 2];
            let outputs = TwoSmallest { first: &mut min_keys, second: &mut second_keys };
            screen::find_two_smallest(
                simd,
                &quantized,
                &row_indices,
                &panel,
                0..slots,
                mask,
                outputs,
            );
            let mut smallest = min_keys;
            screen::find_smallest(simd, &quantized, &row_indices, &panel, 0..slots, &mut smallest);

            for (index, squares) in squares.chunks(slots).enumerate() {
                let row = dequantize_row(selected_rows[index]);
                for (slot, &square) in squares[..count].iter().enumerate() {
                    let expected =
                        compute_squared_distance(&row, &dequantize_row(centers.row(slot)));
                    assert_close(square.into(), expected, 1e-5, (case, column_count));
                }
                assert!(squares[count..].iter().all(|&square| square == EMPTY_SLOT_DISTANCE));
                assert_eq!(
                    smallest[index],
                    squares.iter().copied().fold(EMPTY_SLOT_DISTANCE, f32::min)
                );
                let key = |(square, slot): (&f32, u32)| square.to_bits() & !mask | slot;
                let mut keys: Vec<_> =
                    squares.iter().zip(0..).map(key).map(f32::from_bits).collect();
                keys.sort_by(f32::total_cmp);
                assert_eq!([min_keys[index], second_keys[index]], keys[..2], "{case:?}");
            }
        }
    }
}

#[test]
fn byte_quantization_gives_tight_lower_bound() {
    for (simd, column_count, case) in list_test_cases(&[1, 3, 16, 17, 130, 385, bytes::MAX_COLUMNS])
    {
        let noise = generate_uniform(8, column_count, 17);
        // Equal and opposite rows give the extreme sums, and a one-hot row gives the extreme byte.
        let data = build_matrix(8, column_count, |row, column| match row {
            0 => 1.0,
            1 => -1.0,
            2 => f64::from(column == 0),
            3 => f64::from(column % 4 < 2),
            4 => 0.0,
            _ => noise[row][column],
        });
        let quantized = quantize_in_two_blocks(simd, &data);
        let rows = bytes::quantize_rows(simd, &quantized, Operand::Rows);
        let centers = bytes::quantize_rows(simd, &quantized, Operand::Centers);
        let row_indices = Vec::from_iter(0..8);
        for center in 0..8 {
            let mut panel =
                QuantizedPanel::new(simd, 3 * MAX_LANES, bytes::count_row_words(column_count));
            panel.set_slot(5 * center, centers.row(center));
            let mut bounds = [f32::NAN; MAX_LANES];
            bytes::compute_lower_bounds(
                simd,
                &rows,
                &row_indices,
                &panel,
                0..panel.slot_count(),
                &mut bounds,
            );
            for (row, &bound) in bounds[..8].iter().enumerate() {
                let [a, b] = [row, center].map(|index| dequantize_row(quantized.row(index)));
                let bound_error = compute_squared_distance(&a, &b) - f64::from(bound);
                let norm_sum = compute_dot_product(&a, &a) + compute_dot_product(&b, &b);
                assert!(bound_error >= -1e-6 * norm_sum, "{case:?}: row {row}, center {center}");
                // Each quantization moves a random row by about 0.0012 √column_count of its norm.
                let is_random = row > 4 && center > 4 && column_count > 100;
                assert!(
                    !is_random || bound_error < 0.006 * (column_count as f64).sqrt() * norm_sum,
                    "{case:?}"
                );
            }
        }
    }
}

fn check_swap_terms<T: Real>(tolerance: f64) {
    for (simd, medoid_count, case) in list_test_cases(&[1, 2, 17]) {
        let distances = |column_count, seed| {
            round_to_f32(&map_values(&generate_uniform(45, column_count, seed), f64::abs))
        };
        let to_candidates = distances(PANEL_WIDTH, 17);
        let to_medoids = distances(medoid_count, 18);
        let tile = convert_values::<T>(to_candidates.values());
        let weights = generate_integer_weights(45, 19);
        let mut nearest = vec![Nearest::<T>::empty(); 45];
        for (row, nearest) in nearest.iter_mut().enumerate() {
            (0..)
                .zip(&to_medoids[row])
                .for_each(|(index, &value)| nearest.insert_medoid(index, T::from_f64(value)));
        }
        let mut gains = [T::from_f64(0.0); PANEL_WIDTH];
        let mut losses = vec![[T::from_f64(0.0); PANEL_WIDTH]; medoid_count];
        let rows = tile.as_chunks().0.iter().zip(&nearest).zip(&weights);
        let rows = rows.map(|((tile, nearest), &weight)| (tile, nearest, T::from_f64(weight)));
        add_swap_terms(simd, rows, &mut gains, &mut losses);
        let sums = [&losses[..], &[gains]].concat();
        let mut improving_swaps = Vec::new();
        let min_loss =
            |lane: usize| losses[argmin(losses.iter().map(|row| row[lane].into()))][lane];
        let changes = (0..PANEL_WIDTH).map(|lane| (lane, min_loss(lane) + gains[lane]));
        let limit = min_loss(3) + gains[3];
        visit_best_swaps(simd, [&sums[..]].into_iter(), limit, |lane, delta| {
            improving_swaps.push((lane, delta))
        });
        assert!(changes.filter(|swap| swap.1 < limit).eq(improving_swaps), "{case:?}");
        let mut sums = vec![[0.0; PANEL_WIDTH]; medoid_count];
        add_by_group(simd, &tile, (0..45).map(|row| (row % medoid_count, weights[row])), &mut sums);

        for (slot, lane) in
            (0..medoid_count * PANEL_WIDTH).map(|index| (index / PANEL_WIDTH, index % PANEL_WIDTH))
        {
            let change = |row: usize| {
                let mut after = to_medoids[row].to_vec();
                after[slot] = to_candidates[row][lane];
                let min_value = |values: &[f64]| values[argmin(values.iter().copied())];
                weights[row] * (min_value(&after) - min_value(&to_medoids[row]))
            };
            let actual = gains[lane].into() + losses[slot][lane].into();
            assert_close(actual, (0..45).map(change).sum(), tolerance, case);
            let group = (slot..45).step_by(medoid_count);
            let expected = group.map(|row| weights[row] * to_candidates[row][lane]).sum();
            assert_close(sums[slot][lane], expected, 1e-14, case);
        }
    }
}

#[test]
fn swap_terms_equal_cost_delta() {
    check_swap_terms::<f32>(1e-5);
    check_swap_terms::<f64>(1e-13);
}

fn check_nearest_two<T: Real>() {
    for (simd, medoid_count, case) in list_test_cases(&[2, 3, 17]) {
        // Integer distances tie often, and their sums are exact.
        let distance_matrix = map_values(&generate_uniform(40, 2 * PANEL_WIDTH, 20), |value| {
            (30.0 * value.abs()).round()
        });
        let values = convert_values::<T>(distance_matrix.values());
        let weights = generate_integer_weights(2 * PANEL_WIDTH, 21);
        let column = |index: usize| &values[index * 2 * PANEL_WIDTH..][..2 * PANEL_WIDTH];
        let mut medoid_indices = list_indices(medoid_count);
        let mut nearest_two = NearestTwo::new(2 * PANEL_WIDTH);
        let mut copy = NearestTwo::new(2 * PANEL_WIDTH);
        for (step, candidate) in [0].into_iter().chain(medoid_count..40).enumerate() {
            let slot = step % medoid_count;
            let predicted_cost = nearest_two.compute_swap_cost(
                simd,
                &convert_values(&weights),
                slot,
                column(candidate),
            );
            let old = std::mem::replace(&mut medoid_indices[slot], candidate);
            let columns: Vec<_> = medoid_indices.iter().map(|&index| column(index)).collect();
            nearest_two.apply_swap(simd, &columns, slot, column(old));
            let before = copy.clone();
            let mut changed = Vec::new();
            let mut cost = 0.0;
            copy.copy_from(simd, &nearest_two, &mut changed);
            for row in 0..2 * PANEL_WIDTH {
                let mut sorted: Vec<f64> =
                    medoid_indices.iter().map(|&index| distance_matrix[index][row]).collect();
                let current = copy.get_row(row);
                let previous = before.get_row(row);
                let assigned_distance = sorted[current.medoids[0] as usize];
                sorted.sort_by(f64::total_cmp);
                assert!(
                    assigned_distance == sorted[0] && current.distances.map(T::into) == sorted[..2],
                    "{case:?}"
                );
                let differs =
                    (current.medoids, current.distances) != (previous.medoids, previous.distances);
                assert_eq!(differs, changed.iter().any(|entry| entry.0 == row), "{case:?}");
                cost += weights[row] * assigned_distance;
            }
            assert!(step == 0 || predicted_cost.into() == cost, "{case:?}");
        }
    }
}

#[test]
fn nearest_two_are_updated_after_swaps() {
    check_nearest_two::<f32>();
    check_nearest_two::<f64>();
}

#[test]
fn robust_center_and_max_deviation_match_scalar() {
    for (simd, row_count, case) in list_test_cases(&[1, 2, 7, 30, 31]) {
        let data = map_values(&generate_uniform(row_count, 11, 22), |value| (9.0 * value).round());
        let (center, _) = spread::estimate_center_and_scale(simd, data.values(), 11);
        let mut max_deviation = 0.0_f64;
        for (column, &median) in center.iter().enumerate() {
            let mut values: Vec<f64> = (0..row_count).map(|row| data[row][column]).collect();
            values.sort_by(f64::total_cmp);
            assert_eq!(median, values[row_count / 2], "{case:?}");
            max_deviation =
                max_deviation.max(median - values[0]).max(values[row_count - 1] - median);
        }
        assert_eq!(
            spread::find_max_deviation(simd, data.values(), &center),
            max_deviation,
            "{case:?}"
        );
    }
}
