//! Seeding methods for categorical data. Both select rows that differ from one another.

use super::{TableSpace, compute_category_weights};
use crate::centers::{Centers, Space};
use crate::data::MISSING;
use crate::error::Result;
use crate::runtime::{Random, Runtime};

/// Cao, Liang and Bai (2009): each seed maximizes density × distance to the nearest seed so far.
///
/// A row's density is the total weight of its category, summed over the categorical columns.
pub fn init_cao_centers(
    runtime: &Runtime,
    space: &TableSpace,
    seed_count: usize,
    _: &mut Random,
) -> Result<Centers> {
    let mut densities = vec![f64::MIN_POSITIVE.sqrt(); space.weights().row_count()];
    for column in space.table().categories() {
        runtime.check_interrupt()?;
        let mut frequencies = compute_category_weights(
            runtime.simd,
            &column.codes,
            column.category_count,
            space.weights(),
        );
        frequencies[MISSING as usize] = 0.0;
        for (row, density) in densities.iter_mut().enumerate() {
            *density += column.weight * frequencies[column.codes.get(row) as usize];
        }
    }
    select_seeds(runtime, space, seed_count, |min_costs| {
        let score = |row: usize| densities[row] * min_costs.map_or(1.0, |min_costs| min_costs[row]);
        Ok(find_first_max(space.weights().positive_rows(), score))
    })
}

/// Huang (1998): samples each category by frequency, then selects the nearest non-seed row.
pub fn init_huang_centers(
    runtime: &Runtime,
    space: &TableSpace,
    seed_count: usize,
    random: &mut Random,
) -> Result<Centers> {
    let weights = space.weights();
    let frequencies: Vec<_> = space
        .table()
        .categories()
        .iter()
        .map(|column| {
            compute_category_weights(runtime.simd, &column.codes, column.category_count, weights)
        })
        .collect();
    let mut costs = vec![0.0; weights.row_count()];
    select_seeds(runtime, space, seed_count, |min_costs| {
        // Numeric values come from a random row, so they follow the data even if it is skewed.
        let mut drawn =
            space.create_mode_centers(&[random.sample_weighted(weights.iter()).unwrap_or(0)]);
        for (code, frequencies) in drawn.codes[0].iter_mut().zip(&frequencies) {
            *code = random
                .sample_weighted(frequencies[1..].iter().copied())
                .map_or(*code, |category| category as u32 + 1);
        }
        space.compute_distances(runtime, &space.convert_centers(drawn), &mut costs)?;
        let unused = weights
            .positive_rows()
            .filter(|&row| min_costs.is_none_or(|min_costs| min_costs[row] > 0.0));
        Ok(find_first_max(unused, |row| -costs[row]))
    })
}

/// Selects `seed_count` rows with `choose`, which receives each row's cost at its nearest seed, or
/// `None` for the first seed.
fn select_seeds(
    runtime: &Runtime,
    space: &TableSpace,
    seed_count: usize,
    mut choose: impl FnMut(Option<&[f64]>) -> Result<Option<usize>>,
) -> Result<Centers> {
    let row_count = space.weights().row_count();
    let (mut seeds, mut min_costs, mut costs) =
        (Vec::new(), vec![f64::INFINITY; row_count], vec![0.0; row_count]);
    while seeds.len() < seed_count {
        let seed = choose((!seeds.is_empty()).then_some(&min_costs))?
            .or(seeds.first().copied())
            .unwrap_or(0);
        space.compute_distances(runtime, &space.create_centers(runtime, &[seed]), &mut costs)?;
        min_costs
            .iter_mut()
            .zip(&costs)
            .for_each(|(min_cost, cost)| *min_cost = cost.min(*min_cost));
        seeds.push(seed);
    }
    Ok(space.create_centers(runtime, &seeds))
}

fn find_first_max(
    rows: impl Iterator<Item = usize>,
    score: impl Fn(usize) -> f64,
) -> Option<usize> {
    rows.map(|row| (score(row), row))
        .reduce(|best, next| if next.0 > best.0 { next } else { best })
        .map(|best| best.1)
}
