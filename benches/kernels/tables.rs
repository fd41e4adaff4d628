//! The kernels of k-modes and k-prototypes.

use std::hint::black_box;

use criterion::Criterion;
use kentroid::internals::kernels::columns::{
    self, BatchCosts, CategoryLayout, Prototype, Prototypes, TILE_ROWS, Tile,
};
use kentroid::internals::kernels::frequencies::CategoryCosts;
use kentroid::internals::kernels::{InstructionSet, bitmaps};

use crate::support::{assert_close, compute_squared_distance, generate_uniform};
use crate::{COLUMNS, ROWS, bench_kernel};

pub fn bench_table_columns(criterion: &mut Criterion) {
    let codes = |row_count, seed| -> Vec<u8> {
        generate_uniform(row_count, COLUMNS, seed)
            .values()
            .iter()
            .map(|value| 1 + (4.0 * value) as u8)
            .collect()
    };
    for (name, numeric_count) in [("categories", 0), ("mixed", 8), ("frequencies", 8)] {
        let has_frequencies = name == "frequencies";
        let runs = if has_frequencies { Vec::new() } else { vec![(0..COLUMNS, 1.0)] };
        let layout = CategoryLayout { runs, word_weights: Vec::new() };
        let mut tile = Tile::default();
        tile.bytes.extend_from_slice(&codes(TILE_ROWS, 1));
        tile.numbers.extend_from_slice(generate_uniform(numeric_count, TILE_ROWS, 2).values());
        columns::count_present(InstructionSet::new(), &mut tile, &layout);
        let center = |seed| Prototype {
            numbers: generate_uniform(1, numeric_count, seed).into_values(),
            bytes: codes(1, seed),
            words: Vec::new(),
        };
        let prototypes: Vec<_> = (3..19).map(center).collect();
        let centers = Prototypes {
            category_costs: has_frequencies.then(|| build_mismatch_costs(&prototypes)),
            prototypes,
        };
        let first_row_cost = |center: &Prototype| {
            let numbers: Vec<f64> = tile.numbers.iter().step_by(TILE_ROWS).copied().collect();
            let values = tile.bytes.iter().step_by(TILE_ROWS).zip(&center.bytes);
            compute_squared_distance(&numbers, &center.numbers)
                + values.filter(|(a, b)| a != b).count() as f64
        };
        bench_kernel(
            criterion,
            &format!("columns/costs/{name}"),
            [0.0; 16],
            |simd, out| {
                let first_row =
                    &mut |center: usize, costs: &[f64; TILE_ROWS]| out[center] = costs[0];
                columns::visit_costs(
                    simd,
                    &tile,
                    &layout,
                    &centers,
                    &mut BatchCosts::default(),
                    first_row,
                );
            },
            |out| assert_close(out[9], first_row_cost(&centers.prototypes[9])),
        );
        bench_kernel(
            criterion,
            &format!("columns/nearest/{name}"),
            0.0,
            |simd, minimum| {
                let mut result = columns::NearestCenters::default();
                columns::find_nearest::<false>(
                    simd,
                    &tile,
                    &layout,
                    &centers,
                    &mut BatchCosts::default(),
                    &mut result,
                );
                *minimum = black_box(&result).costs[0][0];
            },
            |&minimum| {
                assert_close(
                    minimum,
                    centers.prototypes.iter().map(first_row_cost).fold(f64::MAX, f64::min),
                )
            },
        );
    }
}

/// Builds category costs that equal the mismatches with the modes of `centers`.
fn build_mismatch_costs(centers: &[Prototype]) -> CategoryCosts {
    let mut costs = CategoryCosts::zeros(centers.len(), std::iter::repeat_n(7, COLUMNS));
    for (center, prototype) in centers.iter().enumerate() {
        for (column, &mode) in prototype.bytes.iter().enumerate() {
            costs
                .column_costs_mut(center, column)
                .zip(0..)
                .for_each(|(cost, code)| *cost = f64::from(code != mode));
        }
    }
    costs
}

pub fn bench_category_counts(criterion: &mut Criterion) {
    const CATEGORIES: usize = 8;
    let codes: Vec<u8> = (0..ROWS * COLUMNS).map(|row| (row % CATEGORIES) as u8).collect();
    bench_kernel(
        criterion,
        "bitmaps/count_levels",
        [0; CATEGORIES],
        |simd, counts| bitmaps::count_categories(simd, &codes, counts),
        |counts| assert_eq!(counts[0] as usize, codes.len() / CATEGORIES),
    );
    bench_kernel(
        criterion,
        "bitmaps/mark_levels",
        vec![0; codes.len() / bitmaps::ROWS_PER_WORD * CATEGORIES],
        |simd, words| {
            bitmaps::write_category_bitmaps(simd, &codes, 0..CATEGORIES, words, CATEGORIES)
        },
        |words| assert_eq!(words[1], 0x0202_0202_0202_0202),
    );
}
