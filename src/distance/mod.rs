//! Dissimilarities. Each fills tiles of distances, so higher layers are independent of the metric.
//!
//! A distance goes from a *query* (a row) to a *reference* (a center or a candidate center). A
//! *block* is a set of packed queries, a *panel* is up to [`PANEL_WIDTH`] packed references, and a
//! *tile* holds the distances from one block to one panel.

mod bit_matrix;
mod callable;
mod costs;
mod dense;
mod dtw;
mod fixed;
mod levenshtein;
mod matrix;
mod metric;
mod panel_cache;
mod passes;
mod sequences;
mod sets;
mod sparse;
mod stored;
mod symmetric;
mod table;

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

pub use bit_matrix::BitMatrix;
pub use callable::Callable;
pub use costs::ReferenceCosts;
pub use dense::DenseDistance;
pub use fixed::{Capped, Concatenated};
pub use matrix::{DistanceMatrix, RawDistanceMatrix, Storage};
pub use metric::Metric;
pub use panel_cache::{CachedPanels, PanelCache};
#[cfg(feature = "internals")]
pub use passes::compute_pairwise;
pub use passes::{BLOCK_ROWS, QueryBlocks, Tile, find_nearest};
pub use sequences::Sequences;
pub use sets::{SetDistance, Sets};
pub use sparse::SparseDistance;
pub use stored::StoredDistances;
pub use symmetric::{MIN_SYMMETRY_WORK, compute_all_pairs};
pub use table::{GowerTerms, TableDistance};

use crate::error::{Error, Result};
pub use crate::kernels::tiles::PANEL_WIDTH;
use crate::kernels::{Aligned, InstructionSet, allocate_aligned};

/// Rows in the layout that their dissimilarity computes on.
#[derive(Clone)]
pub struct PackedRows {
    /// The row indices.
    pub indices: Vec<usize>,
    data: Arc<dyn Any + Send + Sync>,
}

impl PackedRows {
    fn new(rows: &[usize], data: impl Any + Send + Sync) -> Self {
        Self { indices: rows.to_vec(), data: Arc::new(data) }
    }

    fn downcast_data<C: Any>(&self) -> &C {
        self.data.downcast_ref().expect("the rows were packed by the same dissimilarity")
    }
}

/// The cost of assigning a *query* row to a *reference* row, in precision `T`.
///
/// In `f32`, any method may fail with [`Error::NeedsFloat64`].
pub trait Dissimilarity<T>: Sync {
    /// The number of queries and of references.
    fn shape(&self) -> (usize, usize);

    /// The approximate number of arithmetic operations per distance.
    fn work_per_distance(&self) -> usize;

    /// Whether d(a, b) = d(b, a) when queries and references are the same rows.
    fn is_symmetric(&self) -> bool {
        false
    }

    /// Packs any number of queries.
    fn pack_block(&self, _simd: InstructionSet, rows: &[usize]) -> Result<PackedRows> {
        Ok(PackedRows::new(rows, ()))
    }

    /// Packs up to [`PANEL_WIDTH`] references.
    fn pack_panel(&self, _simd: InstructionSet, rows: &[usize]) -> Result<PackedRows> {
        Ok(PackedRows::new(rows, ()))
    }

    /// Like [`Self::pack_panel`], for candidates that are only ranked against each other. It may
    /// select a faster kernel for these `rows`, so the last bits of their distances may differ.
    fn pack_ranking_panel(&self, simd: InstructionSet, rows: &[usize]) -> Result<PackedRows> {
        self.pack_panel(simd, rows)
    }

    /// Writes [`PANEL_WIDTH`] values per query. Lanes beyond the panel's references are
    /// unspecified.
    fn fill_tile(
        &self,
        simd: InstructionSet,
        block: &PackedRows,
        panel: &PackedRows,
        tile: &mut [T],
    ) -> Result<()>;

    /// Fails if precision `T` cannot resolve distances as small as `typical_distance`.
    fn check_precision(&self, _typical_distance: f64) -> Result<()> {
        Ok(())
    }

    /// Calls `visit` with the per-column terms of the distance from each of `queries` to the
    /// corresponding element of `references`.
    fn visit_column_terms(
        &self,
        _simd: InstructionSet,
        queries: Range<usize>,
        _references: &[u32],
        visit: TermVisitor,
    ) -> Result<()> {
        queries.for_each(|_| visit(&[]));
        Ok(())
    }
}

/// Receives the `(column, amount)` terms of one distance. An amount is negative where the query's
/// value is less than the reference's, and NaN where either is missing.
pub type TermVisitor<'a> = &'a mut dyn FnMut(&[(usize, f64)]);

/// A dissimilarity in both precisions.
pub trait DynDissimilarity: Dissimilarity<f32> + Dissimilarity<f64> {
    /// The number of queries and of references.
    fn dyn_shape(&self) -> (usize, usize) {
        Dissimilarity::<f64>::shape(self)
    }

    /// Identifies the implementation, since each has its own packed layout.
    fn type_name(&self) -> &'static str {
        std::any::type_name::<Self>()
    }

    /// See [`Dissimilarity::visit_column_terms`].
    fn visit_terms(
        &self,
        simd: InstructionSet,
        queries: Range<usize>,
        references: &[u32],
        visit: TermVisitor,
    ) -> Result<()> {
        Dissimilarity::<f64>::visit_column_terms(self, simd, queries, references, visit)
    }
}

impl<D: Dissimilarity<f32> + Dissimilarity<f64>> DynDissimilarity for D {}

/// Returns `f32_result`, or calls `run_f64` if the data requires `f64` precision.
pub fn fall_back_to_f64<R>(
    f32_result: Result<R>,
    run_f64: impl FnOnce() -> Result<R>,
) -> Result<R> {
    match f32_result {
        Err(Error::NeedsFloat64) => run_f64(),
        result => result,
    }
}

/// Arithmetic operations per task when one tile is expensive enough to split across threads.
const WORK_PER_TILE_TASK: usize = 1 << 21;

/// Magnitudes between this and its reciprocal can be squared and summed safely in `f32`.
const MAX_F32_MAGNITUDE: f64 = 1e14;

/// Fails with [`Error::NeedsFloat64`] if `T` is `f32` and `is_f32_sufficient` is false.
fn require_precision<T>(is_f32_sufficient: bool) -> Result<()> {
    if is_f32_sufficient || size_of::<T>() == size_of::<f64>() {
        Ok(())
    } else {
        Err(Error::NeedsFloat64)
    }
}

fn is_in_f32_range(magnitude: f64) -> bool {
    magnitude == 0.0 || (MAX_F32_MAGNITUDE.recip()..MAX_F32_MAGNITUDE).contains(&magnitude)
}

/// Whether the non-empty `rows` increase in steps of 1.
#[inline(always)]
fn is_consecutive(rows: &[usize]) -> bool {
    rows.iter().zip(rows[0]..).all(|(&row, next)| row == next)
}

/// Transposes rows of `column_count` values, so that each column is [`PANEL_WIDTH`] contiguous
/// lanes.
fn transpose_to_lanes<T: Copy + Default>(values: &[T], column_count: usize) -> Aligned<T> {
    let mut lanes = allocate_aligned(T::default(), column_count * PANEL_WIDTH);
    for (lane, row) in values.chunks_exact(column_count).enumerate() {
        for (column, &value) in lanes.as_chunks_mut::<PANEL_WIDTH>().0.iter_mut().zip(row) {
            column[lane] = value;
        }
    }
    lanes
}
