//! An inverted index, with which a seed visits only the rows that share a column with it.

use crate::data::SparseRow;

/// The entries of a block of rows, sorted by column.
pub struct Postings {
    /// The `(column, row)` of each entry, in ascending order.
    coordinates: Vec<(u32, u32)>,
    values: Vec<f64>,
    /// The squared norm of each row.
    pub norms: Vec<f64>,
}

impl Postings {
    /// Builds the index of `row_count` rows, which `read` provides.
    pub fn new(row_count: usize, read: impl Fn(usize, &mut SparseRow)) -> Self {
        let mut triplets = Vec::new();
        let mut norms = Vec::new();
        let mut entries = SparseRow::new();
        for row in 0..row_count {
            read(row, &mut entries);
            triplets.extend(
                entries.iter().map(|&(column, value)| ((column as u32, row as u32), value)),
            );
            norms.push(compute_squared_norm(&entries));
        }
        triplets
            .sort_unstable_by_key(|&((column, row), _)| u64::from(column) << 32 | u64::from(row));
        let (coordinates, values) = triplets.into_iter().unzip();
        Self { coordinates, values, norms }
    }

    /// Replaces `dot_products` with the dot product of `seed` and each row.
    pub fn compute_dot_products(&self, seed: &SparseRow, dot_products: &mut Vec<f64>) {
        dot_products.clear();
        dot_products.resize(self.norms.len(), 0.0);
        for &(column, value) in seed {
            let first_index = self.coordinates.partition_point(|&(other, _)| other < column as u32);
            let entries = self.coordinates[first_index..].iter().zip(&self.values[first_index..]);
            for (&(_, row), other) in entries.take_while(|&(&(other, _), _)| other == column as u32)
            {
                dot_products[row as usize] += value * other;
            }
        }
    }
}

pub fn compute_squared_norm(row: &SparseRow) -> f64 {
    row.iter().fold(0.0, |sum, (_, value)| sum + value * value)
}
