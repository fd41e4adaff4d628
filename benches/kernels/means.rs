//! The kernels of k-means.

use std::hint::black_box;

use criterion::Criterion;
use kentroid::internals::data::DenseMatrix;
use kentroid::internals::kernels::bytes::{self, Operand};
use kentroid::internals::kernels::panel::QuantizedPanel;
use kentroid::internals::kernels::quantize::{QuantizedRows, Quantizer};
use kentroid::internals::kernels::screen::{self, TwoSmallest};
use kentroid::internals::kernels::{InstructionSet, bounds, quantize_panel, rows, spread};

use crate::support::{assert_close, compute_squared_distance, generate_uniform};
use crate::{CENTERS, COLUMNS, ROWS, bench_kernel, generate_f32};

pub fn bench_row_kernels(criterion: &mut Criterion) {
    let data = generate_uniform(ROWS, COLUMNS, 1);
    let centers = generate_uniform(CENTERS, COLUMNS, 2);
    let labels: Vec<_> = (0..ROWS).map(|row| (row % CENTERS) as u32).collect();
    let origin = [0.0; COLUMNS];
    let first = compute_squared_distance(&data[0], &centers[0]);
    bench_kernel(
        criterion,
        "rows/squared_distance",
        0.0,
        |simd, out| *out = rows::compute_squared_distance(simd, black_box(&data[0]), &centers[0]),
        |&out| assert_close(out, first),
    );
    bench_kernel(
        criterion,
        "rows/own_distances",
        [0.0; ROWS],
        |simd, out| {
            rows::compute_assigned_distances(
                simd,
                data.values(),
                &centers,
                labels.iter().copied().enumerate(),
                out,
            )
        },
        |out| assert_close(out[0], first),
    );
    let moves = || labels.iter().map(|&label| (1.0, usize::MAX, label as usize));
    bench_kernel(
        criterion,
        "rows/move_rows",
        DenseMatrix::zeros(CENTERS, COLUMNS),
        |simd, sums| {
            rows::move_rows(
                simd,
                data.values(),
                &origin,
                moves().enumerate().map(|(row_index, (weight, from, to))| rows::RowMove {
                    row_index,
                    weight,
                    from,
                    to,
                }),
                sums.values_mut(),
            )
        },
        |sums| assert_close(sums[0][0], (0..ROWS).step_by(CENTERS).map(|row| data[row][0]).sum()),
    );
    bench_kernel(
        criterion,
        "rows/normalize",
        data[0].to_vec(),
        |simd, row| _ = rows::normalize_row(simd, row),
        |row| assert_close(compute_squared_distance(row, &origin), 1.0),
    );
    let sample = &data.values()[..3 * COLUMNS];
    let mut values = [data[0][0], data[1][0], data[2][0]];
    values.sort_by(f64::total_cmp);
    bench_kernel(
        criterion,
        "spread/robust_center",
        Vec::new(),
        |simd, center| *center = spread::estimate_center_and_scale(simd, sample, COLUMNS).0,
        |center| assert_close(center[0], values[1]),
    );
    let by_column = generate_f32(ROWS, CENTERS, 3);
    let row: Vec<_> = (0..ROWS as u32).step_by(4).map(|column| (column, -0.5)).collect();
    let sum = (0..ROWS).step_by(4).map(|column| f64::from(by_column[column * CENTERS])).sum();
    bench_kernel(
        criterion,
        "rows/sparse_keys",
        [0.0; CENTERS],
        |simd, keys| {
            _ = rows::compute_sparse_keys::<f32>(simd, &row, 0.0, &by_column, &[0.0; CENTERS], keys)
        },
        |keys| assert_close(keys[0], sum),
    );
}

pub fn bench_screening(criterion: &mut Criterion) {
    let data = generate_uniform(ROWS, COLUMNS, 1);
    let centers = generate_uniform(CENTERS, COLUMNS, 2);
    let quantizer = Quantizer::new(&[0.5; COLUMNS], 1.0, ROWS);
    let mut scratch = Vec::new();
    let mut quantize = |simd, data: &DenseMatrix<f64>| {
        let mut quantized = QuantizedRows::new(data.row_count(), COLUMNS);
        quantizer.quantize(simd, &data.values().into(), &mut scratch, &mut quantized);
        quantized
    };
    bench_kernel(
        criterion,
        "quantize/quantize",
        QuantizedRows::default(),
        |simd, quantized| *quantized = quantize(simd, &data),
        |quantized| {
            assert_close(quantized.norms[0], compute_squared_distance(&data[0], quantizer.origin()))
        },
    );
    let quantized = quantize(InstructionSet::new(), &data);
    let quantized_centers = quantize(InstructionSet::new(), &centers);
    let mut panel = QuantizedPanel::new(InstructionSet::new(), CENTERS, quantized.words_per_row);
    (0..CENTERS).for_each(|slot| panel.set_slot(slot, quantized_centers.row(slot)));
    let distance = |center: usize| compute_squared_distance(&data[0], &centers[center]);
    let quantized_rows: Vec<_> = (0..ROWS).map(|row| quantized.row(row)).collect();
    bench_kernel(
        criterion,
        "screen/distances",
        vec![0.0; ROWS * CENTERS],
        |simd, out| {
            screen::compute_distances(simd, &quantized_rows, &panel, 0..CENTERS, out, CENTERS)
        },
        |out| assert_close(out[1], distance(1)),
    );
    let all: Vec<u32> = (0..ROWS as u32).collect();
    let mask = screen::compute_slot_mask(CENTERS);
    bench_kernel(
        criterion,
        "screen/two_smallest",
        [[0.0; ROWS]; 2],
        |simd, [first, second]| {
            screen::find_two_smallest(
                simd,
                &quantized,
                &all,
                &panel,
                0..CENTERS,
                mask,
                TwoSmallest { first, second },
            );
        },
        |[first, _]| assert_close(first[0], (0..CENTERS).map(distance).fold(f64::MAX, f64::min)),
    );
    let minimum = (0..CENTERS).map(distance).fold(f64::MAX, f64::min);
    bench_kernel(
        criterion,
        "screen/smallest",
        [0.0; ROWS],
        |simd, out| screen::find_smallest(simd, &quantized, &all, &panel, 0..CENTERS, out),
        |out| assert_close(out[0], minimum),
    );
    bench_kernel(
        criterion,
        "bytes/round",
        QuantizedRows::default(),
        |simd, out| *out = bytes::quantize_rows(simd, &quantized, Operand::Rows),
        |out| assert_eq!(out.norms, quantized.norms),
    );
    let rows = bytes::quantize_rows(InstructionSet::new(), &quantized, Operand::Rows);
    let byte_centers =
        bytes::quantize_rows(InstructionSet::new(), &quantized_centers, Operand::Centers);
    let mut panel = QuantizedPanel::new(InstructionSet::new(), CENTERS, rows.words_per_row);
    (0..CENTERS).for_each(|slot| panel.set_slot(slot, byte_centers.row(slot)));
    bench_kernel(
        criterion,
        "bytes/smallest",
        [0.0; ROWS],
        |simd, out| bytes::compute_lower_bounds(simd, &rows, &all, &panel, 0..CENTERS, out),
        |out| assert!((0.8 * minimum..=minimum).contains(&out[0].into())),
    );
}

pub fn bench_short_rows(criterion: &mut Criterion) {
    const SHORT: usize = 8;
    let data = generate_uniform(ROWS, SHORT, 1);
    let centers = generate_uniform(CENTERS, SHORT, 2);
    let quantizer = Quantizer::new(&[0.5; SHORT], 1.0, ROWS);
    let mut scratch = Vec::new();
    let mut quantized_centers = QuantizedRows::new(CENTERS, SHORT);
    quantizer.quantize(
        InstructionSet::new(),
        &centers.values().into(),
        &mut scratch,
        &mut quantized_centers,
    );
    let mut panel =
        QuantizedPanel::new(InstructionSet::new(), ROWS, quantized_centers.words_per_row);
    let mut quantize = |simd, panel: &mut QuantizedPanel| {
        _ = quantize_panel::quantize_block(
            simd,
            &quantizer,
            &data.values().into(),
            &mut scratch,
            panel,
            0,
        )
    };
    quantize(InstructionSet::new(), &mut panel);
    bench_kernel(criterion, "quantize_panel/quantize", panel.clone(), quantize, |panel| {
        assert_close(panel.norms[0], compute_squared_distance(&data[0], quantizer.origin()))
    });
    let distances = (0..CENTERS).map(|center| compute_squared_distance(&data[0], &centers[center]));
    bench_kernel(
        criterion,
        "screen/two_smallest_transposed",
        [[0.0; ROWS]; 2],
        |simd, [first, second]| {
            screen::find_two_smallest_transposed(
                simd,
                &quantized_centers,
                &panel,
                screen::compute_slot_mask(CENTERS),
                TwoSmallest { first, second },
            )
        },
        |[first, _]| assert_close(first[0], distances.fold(f64::MAX, f64::min)),
    );
}

pub fn bench_bounds(criterion: &mut Criterion) {
    const CHUNK: usize = 2048;
    let [a, b, weights] = [1, 2, 3].map(|seed| generate_f32(CHUNK, 1, seed));
    let expected_count = a.iter().zip(&b).filter(|(a, b)| a <= b).count();
    let labels = vec![0; CHUNK];
    bench_kernel(
        criterion,
        "bounds/loosen",
        (b.clone(), a.clone(), Vec::new()),
        |simd, (upper, lower, active)| {
            // Reset the bounds, or repeated loosening would make every row active.
            upper.copy_from_slice(&b);
            lower.copy_from_slice(&a);
            bounds::loosen_bounds(simd, upper, lower, &labels, &[0.0], &[0.0], active);
        },
        |(_, _, active)| assert_eq!(active.len(), expected_count),
    );
    bench_kernel(
        criterion,
        "bounds/at_most_pairwise",
        Vec::new(),
        |simd, indices| bounds::find_at_most_pairwise(simd, &a, &b, indices),
        |indices| assert_eq!(indices.len(), expected_count),
    );
    bench_kernel(
        criterion,
        "bounds/at_most",
        Vec::new(),
        |simd, indices| bounds::find_at_most(simd, &a, 0.01, indices),
        |indices| assert_eq!(indices.len(), a.iter().filter(|&&value| value <= 0.01).count()),
    );
    bench_kernel(
        criterion,
        "bounds/least",
        0.0,
        |simd, minimum| *minimum = bounds::find_minimum(simd, &a),
        |&minimum| assert_eq!(minimum, a.iter().copied().fold(1.0, f32::min)),
    );
    let changed: Vec<u32> = (0..CHUNK).map(|row| u32::from(row % 8 == 0)).collect();
    bench_kernel(
        criterion,
        "bounds/for_differing",
        0,
        |simd, count| {
            bounds::for_each_mismatch(simd, &labels, &changed, |rows| *count += rows.len())
        },
        |&count| assert_eq!(count, CHUNK / 8),
    );
    let total = (0..CHUNK).map(|row| f64::from(weights[row] * a[row].min(b[row]))).sum();
    bench_kernel(
        criterion,
        "bounds/weighted_minima",
        [0.0],
        |simd, sums| bounds::sum_weighted_minima(simd, &a, &b, &weights, CHUNK, sums),
        |sums| assert_close(sums[0], total),
    );
}
