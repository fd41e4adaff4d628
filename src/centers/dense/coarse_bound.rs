//! Inexpensive lower bounds that prune groups of centers before their distances are computed.

use std::ops::Range;

use super::error_bounds::ErrorModel;
use super::pca_bound::PcaBound;
use crate::kernels::InstructionSet;
use crate::kernels::bytes::{self, Operand};
use crate::kernels::panel::QuantizedPanel;
use crate::kernels::quantize::QuantizedRows;
use crate::kernels::screen;

/// A compressed representation of rows that yields lower bounds on their distances.
#[derive(Clone, Copy)]
pub enum CoarseBound<'a> {
    /// Projections onto the leading principal directions.
    Pca(&'a PcaBound),
    /// Values quantized to 8 bits.
    Bytes,
}

impl CoarseBound<'_> {
    /// The number of words in the coarse representation of a row of `column_count` values.
    pub fn word_count(self, column_count: usize) -> usize {
        match self {
            Self::Pca(pca) => pca.dimension / 2,
            Self::Bytes => bytes::count_row_words(column_count),
        }
    }

    /// The error model of [`Self::compute_min_distances`] for rows of `column_count` values.
    pub fn error_model(self, column_count: usize) -> ErrorModel {
        match self {
            Self::Pca(pca) => pca.error_model,
            // The kernel already accounts for the 8-bit rounding error.
            Self::Bytes => ErrorModel::new(column_count),
        }
    }

    /// Returns the coarse representation of `rows`.
    pub fn coarsen_rows(
        self,
        simd: InstructionSet,
        rows: &QuantizedRows,
        side: Operand,
    ) -> QuantizedRows {
        match self {
            Self::Pca(pca) => pca.project_rows(simd, rows),
            Self::Bytes => bytes::quantize_rows(simd, rows, side),
        }
    }

    /// For each of `row_indices` into the coarse `rows`, writes its minimum squared distance to
    /// `slots`.
    pub fn compute_min_distances(
        self,
        simd: InstructionSet,
        rows: &QuantizedRows,
        row_indices: &[u32],
        panel: &QuantizedPanel,
        slots: Range<usize>,
        out: &mut [f32],
    ) {
        match self {
            Self::Pca(_) => screen::find_smallest(simd, rows, row_indices, panel, slots, out),
            Self::Bytes => bytes::compute_lower_bounds(simd, rows, row_indices, panel, slots, out),
        }
    }
}
