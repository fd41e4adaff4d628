//! A full distance matrix, with each pair of one set of rows computed only once.

use super::passes::{BLOCK_ROWS, PairSelection, compute_pairwise, write_pairs};
use super::{Dissimilarity, PANEL_WIDTH};
use crate::error::Result;
use crate::kernels::Real;
use crate::runtime::Runtime;

/// From this work per distance, recomputing is slower than copying across the diagonal.
pub const MIN_SYMMETRY_WORK: usize = 128;

/// Writes the distance from every query to every reference. `is_same_rows` enables mirroring.
pub fn compute_all_pairs<T: Real, O: Real>(
    runtime: &Runtime,
    dissimilarity: &dyn Dissimilarity<T>,
    is_same_rows: bool,
    out: &mut [O],
) -> Result<()> {
    let rows: Vec<usize> = (0..dissimilarity.shape().1).collect();
    if !is_same_rows
        || !dissimilarity.is_symmetric()
        || dissimilarity.work_per_distance() < MIN_SYMMETRY_WORK
    {
        return compute_pairwise(runtime, dissimilarity, None, &rows, out);
    }
    write_pairs(
        runtime,
        dissimilarity,
        PairSelection { queries: None, references: &rows, upper_triangle_only: true },
        out,
    )?;
    mirror_upper_triangle(runtime, out, 0, rows.len())
}

/// Fills the blocks below the diagonal. `rows` has `column_count` columns and starts at
/// `first_row`.
fn mirror_upper_triangle<O: Real>(
    runtime: &Runtime,
    rows: &mut [O],
    first_row: usize,
    column_count: usize,
) -> Result<()> {
    let row_count = rows.len() / column_count.max(1);
    if row_count <= BLOCK_ROWS {
        return Ok(());
    }
    let half = (row_count / 2).next_multiple_of(BLOCK_ROWS);
    let (upper, lower) = rows.split_at_mut(half * column_count);
    runtime.map(
        (first_row + half..).step_by(PANEL_WIDTH).zip(lower.chunks_mut(PANEL_WIDTH * column_count)),
        |(top, strip)| {
            // Copies square blocks, so that each cache line that is read is fully used.
            for (left, source_rows) in
                (first_row..).step_by(PANEL_WIDTH).zip(upper.chunks(PANEL_WIDTH * column_count))
            {
                for (row, out) in (top..).zip(strip.chunks_exact_mut(column_count)) {
                    let pairs = out[left..].iter_mut().zip(source_rows.chunks_exact(column_count));
                    pairs.for_each(|(value, source_row)| *value = source_row[row]);
                }
            }
            Ok(())
        },
    )?;
    let halves = [(upper, first_row), (lower, first_row + half)];
    runtime
        .map(halves, |(rows, first_row)| {
            mirror_upper_triangle(runtime, rows, first_row, column_count)
        })
        .map(drop)
}
