//! Borrowed, validated views of the caller's data.

mod bool_matrix;
mod buffer;
mod columns;
mod dense;
mod dense_matrix;
mod members;
mod narrow;
mod ragged;
mod robust_transform;
mod sort;
mod sparse;
mod table;
mod weights;

pub use bool_matrix::BoolMatrix;
pub use buffer::{Csr, RowBuffer};
pub use columns::{Column, Columns};
pub(crate) use dense::with_floats;
pub use dense::{Dense, Floats, Order};
pub use dense_matrix::DenseMatrix;
pub use members::ClusterMembers;
pub use narrow::Narrow;
pub use ragged::{Ragged, Series, Strings};
pub use robust_transform::{RobustTransform, apply_root, apply_transform, invert_transform};
pub(crate) use sort::SortByFloatKey;
pub use sparse::{Indices, Sparse, SparseRow, normalize_sparse};
pub(crate) use table::with_values;
pub use table::{CategoricalColumn, Codes, MISSING, NumericColumn, NumericValue, Table, Values};
pub use weights::{ROWS_PER_TASK, Weights};

use crate::error::{Result, require};

/// The largest magnitude accepted. Squares of differences, summed over any table, stay finite.
pub const MAX_MAGNITUDE: f64 = 1e150;

/// The smallest difference whose square is safely above zero.
pub const MIN_DIFFERENCE: f64 = 1.0 / MAX_MAGNITUDE;

/// Row indices have 32 bits, which halves the memory of every per-row list.
fn check_row_count(row_count: usize) -> Result<()> {
    require!(row_count < u32::MAX as usize, "X has {row_count} rows; the limit is 4,294,967,294.");
    Ok(())
}

/// Rejects data whose differences, at most `max_difference`, would underflow when squared.
pub fn check_max_difference(max_difference: f64) -> Result<()> {
    require!(
        max_difference == 0.0 || max_difference > MIN_DIFFERENCE,
        "The values of X differ by less than 1e-150 (at most {max_difference:e}), too little to square. \
         Rescale X."
    );
    Ok(())
}

/// Returns an integer with the same sort order as `value`.
pub fn to_ordered_bits(value: f64) -> i64 {
    let bits = value.to_bits() as i64;
    bits ^ (bits >> 63 & i64::MAX)
}
