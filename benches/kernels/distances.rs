//! The kernels of distances and k-medoids.

use criterion::Criterion;
use kentroid::internals::kernels::InstructionSet;
use kentroid::internals::kernels::nearest_two::NearestTwo;
use kentroid::internals::kernels::swaps::{self, Nearest};
use kentroid::internals::kernels::tiles::{
    self, Fold, GowerColumn, PANEL_WIDTH, PanelView, SquaredDifferences,
};

use crate::support::assert_close;
use crate::{CENTERS, COLUMNS, ROWS, bench_kernel, generate_f32};

/// Times one fold. `formula` computes the expected distance from the pairs of values.
fn bench_fold(
    criterion: &mut Criterion,
    name: &str,
    fold: impl Fold<f32>,
    formula: impl Fn(&mut dyn Iterator<Item = (f64, f64)>) -> f64,
) {
    let data = generate_f32(ROWS, COLUMNS, 1);
    let panel = generate_f32(COLUMNS, PANEL_WIDTH, 2);
    let pairs = data.iter().zip(panel.iter().step_by(PANEL_WIDTH));
    let expected = formula(&mut pairs.map(|(&a, &b)| (a.into(), b.into())));
    bench_kernel(
        criterion,
        &format!("tiles/{name}"),
        vec![0.0; ROWS * PANEL_WIDTH],
        |simd, out| {
            tiles::fill_tile(
                simd,
                fold,
                &data,
                PanelView { values: &panel, used_lane_count: PANEL_WIDTH },
                out,
            )
        },
        |out| assert_close(out[0], expected),
    );
}

pub fn bench_distance_tiles(criterion: &mut Criterion) {
    let difference = |pair: (f64, f64)| (pair.0 - pair.1).abs();
    let squares = SquaredDifferences { root: false };
    bench_fold(criterion, "squares", squares, |values| {
        values.map(|pair| difference(pair).powi(2)).sum()
    });
    bench_fold(criterion, "products", tiles::Products, |values| values.map(|(a, b)| a * b).sum());
    bench_fold(criterion, "absolutes", tiles::AbsoluteDifferences, |values| {
        values.map(difference).sum()
    });
    bench_fold(criterion, "largest", tiles::MaxDifference, |values| {
        values.map(difference).fold(0.0, f64::max)
    });
    bench_fold(criterion, "powers", tiles::Minkowski(3.0), |values| {
        values.map(|pair| difference(pair).powi(3)).sum::<f64>().cbrt()
    });
    bench_fold(criterion, "jaccard", tiles::Jaccard, |values| {
        let (differing, union) = values
            .fold((0.0, 0.0), |sums, (a, b)| (sums.0 + difference((a, b)), sums.1 + a.max(b)));
        differing / union
    });
    bench_fold(criterion, "mismatches", tiles::Mismatches, |values| {
        values.filter(|(a, b)| a != b).count() as f64 / COLUMNS as f64
    });
    let terms = [GowerColumn { cap: f32::INFINITY, weight: 1.0, penalty: f32::NAN }; COLUMNS];
    bench_fold(criterion, "gower", tiles::Gower(&terms), |values| {
        values.map(difference).sum::<f64>() / COLUMNS as f64
    });
    let dots = generate_f32(ROWS, PANEL_WIDTH, 3);
    let norms = [2.0; ROWS];
    bench_kernel(
        criterion,
        "tiles/expand",
        dots.clone(),
        |simd, tile| {
            tile.copy_from_slice(&dots);
            tiles::convert_dots_to_distances(
                simd,
                &norms,
                &norms[..PANEL_WIDTH],
                squares,
                tile,
                |_, _| 0.0,
            );
        },
        |tile| assert_close(tile[0], 4.0 - 2.0 * f64::from(dots[0])),
    );
}

pub fn bench_swap_sums(criterion: &mut Criterion) {
    const MEDOIDS: usize = 8;
    let tile = generate_f32(ROWS, PANEL_WIDTH, 1);
    let first_lane = || tile.iter().step_by(PANEL_WIDTH).map(|&distance| f64::from(distance));
    let nearest_for_row =
        |row| Nearest { medoids: [(row % MEDOIDS) as u32, 0], distances: [0.3, 0.6] };
    let nearest: Vec<Nearest<f32>> = (0..ROWS).map(nearest_for_row).collect();
    bench_kernel(
        criterion,
        "swaps/add_swap_terms",
        ([0.0; PANEL_WIDTH], [[0.0; PANEL_WIDTH]; MEDOIDS]),
        |simd, (gains, losses)| {
            let rows = tile.as_chunks().0.iter().zip(&nearest);
            swaps::add_swap_terms(
                simd,
                rows.map(|(tile, nearest)| (tile, nearest, 1.0)),
                gains,
                losses,
            );
        },
        |(gains, _)| {
            assert_close(gains[0], first_lane().map(|distance| (distance - 0.3).min(0.0)).sum())
        },
    );
    let minimum = first_lane().take(ROWS - 1).fold(f64::MAX, f64::min);
    bench_kernel(
        criterion,
        "swaps/cheapest_swaps",
        [0.0; PANEL_WIDTH],
        |simd, changes| {
            let panels = [tile.as_chunks().0].into_iter();
            swaps::visit_best_swaps(simd, panels, 2.0, |lane, change| changes[lane] = change);
        },
        |changes| assert_close(changes[0], minimum + f64::from(tile[(ROWS - 1) * PANEL_WIDTH])),
    );
    let groups = || (0..ROWS).map(|row| (row % MEDOIDS, 1.0));
    bench_kernel(
        criterion,
        "swaps/add_by_group",
        [[0.0; PANEL_WIDTH]; MEDOIDS],
        |simd, sums| swaps::add_by_group(simd, &tile, groups(), sums),
        |sums| assert_close(sums[0][0], first_lane().step_by(MEDOIDS).sum()),
    );
}

pub fn bench_nearest_two(criterion: &mut Criterion) {
    let values = generate_f32(CENTERS, ROWS, 1);
    let columns: Vec<&[f32]> = values.chunks(ROWS).collect();
    let min_distance = |row: usize| {
        columns.iter().fold(f64::MAX, |min_distance, column| min_distance.min(column[row].into()))
    };
    let apply_swap = |simd, nearest_two: &mut NearestTwo<f32>| {
        nearest_two.apply_swap(simd, &columns, 0, columns[0])
    };
    bench_kernel(
        criterion,
        "nearest_two/apply_swap",
        NearestTwo::new(ROWS),
        apply_swap,
        |nearest_two| assert_close(nearest_two.distances()[0], min_distance(0)),
    );
    let mut nearest_two = NearestTwo::new(ROWS);
    apply_swap(InstructionSet::new(), &mut nearest_two);
    bench_kernel(
        criterion,
        "nearest_two/cost_with",
        0.0,
        |simd, cost| *cost = nearest_two.compute_swap_cost(simd, &[1.0; ROWS], 0, columns[0]),
        |&cost| assert_close(cost, (0..ROWS).map(min_distance).sum()),
    );
    bench_kernel(
        criterion,
        "nearest_two/copy_from",
        (NearestTwo::new(ROWS), Vec::new()),
        |simd, (copy, changed)| copy.copy_from(simd, &nearest_two, changed),
        |(_, changed)| assert_eq!(changed.len(), ROWS),
    );
}
