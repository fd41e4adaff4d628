//! Each SIMD kernel on data that fits in cache, at the machine's best instruction set.

mod distances;
mod means;
mod sequences;
#[path = "../support/mod.rs"]
mod support;
mod tables;

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use kentroid::internals::kernels::InstructionSet;
use support::{configure_criterion, generate_uniform};

const ROWS: usize = 256;
const COLUMNS: usize = 64;
const CENTERS: usize = 64;

/// Runs `kernel` once on `state` and checks the result, then times it.
fn bench_kernel<S>(
    criterion: &mut Criterion,
    name: &str,
    mut state: S,
    mut kernel: impl FnMut(InstructionSet, &mut S),
    check: impl FnOnce(&S),
) {
    let simd = InstructionSet::new();
    kernel(simd, &mut state);
    check(&state);
    criterion.bench_function(name, |timer| timer.iter(|| kernel(simd, black_box(&mut state))));
}

fn generate_f32(row_count: usize, column_count: usize, seed: u64) -> Vec<f32> {
    generate_uniform(row_count, column_count, seed)
        .values()
        .iter()
        .map(|&value| value as f32)
        .collect()
}

criterion_group! {
    name = kernels;
    config = configure_criterion();
    targets = means::bench_row_kernels, means::bench_screening, means::bench_short_rows, means::bench_bounds,
        tables::bench_table_columns, tables::bench_category_counts,
        distances::bench_distance_tiles, distances::bench_swap_sums, distances::bench_nearest_two,
        sequences::bench_edit_distances, sequences::bench_dtw, sequences::bench_set_overlaps
}
criterion_main!(kernels);
