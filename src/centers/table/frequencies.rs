//! Centers that hold category frequencies instead of modes.
//!
//! A value costs half the squared distance from its one-hot vector to the frequencies, so this is
//! k-means on implicit one-hot columns. A center's `numbers` are its means, followed by the
//! frequencies of each categorical column.

use serde::{Deserialize, Serialize};

use crate::centers::Centers;
use crate::centers::statistics::COUNT_TOLERANCE;
use crate::data::{CategoricalColumn, Table};
use crate::kernels::frequencies::CategoryCosts;

/// What a center holds for a categorical column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PrototypeKind {
    /// The most frequent category. A mismatch costs 1 (Huang, 1998).
    #[default]
    Modes,
    /// Category frequencies. A value costs half their squared distance from its one-hot vector.
    Frequencies,
}

/// Returns the number of frequencies in one center.
pub fn count_frequencies(table: &Table) -> usize {
    table.categories().iter().map(|column| column.category_count as usize).sum()
}

/// Returns the one-hot vector of `code`, which is all zeros for an unseen category.
pub fn encode_one_hot(column: &CategoricalColumn, code: u32) -> impl Iterator<Item = f64> + use<> {
    (1..=column.category_count).map(move |category| f64::from(category == code))
}

/// Sets one column's `frequencies` from its category `counts`, and returns the squared shift.
///
/// If all of the cluster's values are missing, it uses the global mode. `weight` is the cluster's
/// total row weight.
pub fn update_column_frequencies(
    column: &CategoricalColumn,
    counts: &[f64],
    weight: f64,
    frequencies: &mut [f64],
) -> f64 {
    // Incremental updates can leave a rounding residue in a count that should be zero.
    let min_count = COUNT_TOLERANCE * weight;
    let present_weight: f64 = counts.iter().filter(|&&count| count > min_count).sum();
    let mut squares = 0.0;
    for ((frequency, &count), code) in frequencies.iter_mut().zip(counts).zip(1..) {
        let new_frequency = match present_weight > min_count {
            true if count > min_count => count / present_weight,
            true => 0.0,
            false => f64::from(code == column.mode),
        };
        squares += (new_frequency - std::mem::replace(frequency, new_frequency)).powi(2);
    }
    column.weight * squares / 2.0
}

/// Returns the cost of each code at each center. `order` lists the columns in tile order.
pub fn compute_category_costs(table: &Table, order: &[usize], centers: &Centers) -> CategoryCosts {
    let columns = table.categories();
    let codes = order.iter().map(|&column| columns[column].category_count as usize + 2);
    let mut costs = CategoryCosts::zeros(centers.count(), codes);
    let mut tile_indices = vec![0; order.len()];
    (0..).zip(order).for_each(|(tile_index, &column)| tile_indices[column] = tile_index);
    for center in 0..centers.count() {
        let mut remaining = &centers.numbers[center][table.numbers().len()..];
        for (column, &tile_index) in columns.iter().zip(&tile_indices) {
            let frequencies =
                remaining.split_off(..column.category_count as usize).unwrap_or_default();
            let squares: f64 = frequencies.iter().map(|frequency| frequency * frequency).sum();
            // A missing value has cost 0, and an unseen category has frequency 0.
            for (cost, frequency) in costs
                .column_costs_mut(center, tile_index)
                .skip(1)
                .zip(frequencies.iter().chain(&[0.0]))
            {
                *cost = column.weight * (0.5 * (1.0 + squares) - frequency).max(0.0);
            }
        }
    }
    costs
}
