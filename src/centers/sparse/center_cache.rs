//! Center data for the sparse kernels. A fitted model caches it between calls.

use std::mem::{Discriminant, discriminant};

use super::exact::{CenterNorm, ExactCenters, compute_center_norms};
use crate::centers::means::compute_scale_factor;
use crate::data::DenseMatrix;
use crate::error::{Result, require_memory};
use crate::kernels::{CACHE_LINE, InstructionSet, MAX_LANES, Real};
use crate::runtime::{Memo, Runtime, split_range};

/// Columns transposed at once: a few cache lines of each center.
const TRANSPOSE_BLOCK_COLUMNS: usize = 64;

/// The parts of a sparse pass that depend only on the centers. Each is computed lazily.
///
/// A cache is valid for one set of centers: see
/// [`SparseSpace::with_fixed_centers`](super::SparseSpace::with_fixed_centers).
#[derive(Default)]
pub struct SparseCenterCache {
    scale_factor: Memo<(), f64>,
    /// Keyed by instruction set, which determines the summation order and thus the rounding.
    norms: Memo<Discriminant<InstructionSet>, Vec<CenterNorm>>,
    /// The transposed centers times `scale_factor`, for the nearest-center search.
    transposed_f32: Memo<(), TransposedCenters<f32>>,
    /// The transposed centers, for computing all distances.
    transposed_f64: Memo<(), TransposedCenters<f64>>,
}

impl SparseCenterCache {
    /// Returns the power of two that scales the maximum magnitude in `centers` to about 1.
    pub(super) fn get_scale_factor(&self, centers: &DenseMatrix<f64>) -> Result<f64> {
        let max_magnitude =
            || centers.values().iter().fold(0.0, |maximum, value| value.abs().max(maximum));
        self.scale_factor.get_or_try_init((), || Ok(compute_scale_factor(max_magnitude()))).copied()
    }

    pub(super) fn get_exact_centers<'c>(
        &'c self,
        runtime: &Runtime,
        centers: &'c DenseMatrix<f64>,
    ) -> Result<ExactCenters<'c>> {
        let simd = discriminant(&runtime.simd);
        let norms = self.norms.get_or_try_init(simd, || compute_center_norms(runtime, centers))?;
        Ok(ExactCenters { centers, norms })
    }

    /// `scale_factor` must be the same in every call.
    pub(super) fn get_transposed_f32(
        &self,
        runtime: &Runtime,
        centers: &DenseMatrix<f64>,
        scale_factor: f64,
    ) -> Result<&[f32]> {
        Ok(self
            .transposed_f32
            .get_or_try_init((), || transpose_centers(runtime, centers, scale_factor))?
            .values())
    }

    pub(super) fn get_transposed_f64(
        &self,
        runtime: &Runtime,
        centers: &DenseMatrix<f64>,
    ) -> Result<&[f64]> {
        Ok(self
            .transposed_f64
            .get_or_try_init((), || transpose_centers(runtime, centers, 1.0))?
            .values())
    }
}

fn transpose_centers<T: Real>(
    runtime: &Runtime,
    centers: &DenseMatrix<f64>,
    scale_factor: f64,
) -> Result<TransposedCenters<T>> {
    require_memory(
        centers.row_count().next_multiple_of(MAX_LANES) * centers.column_count() * size_of::<T>(),
    )?;
    let mut by_column = TransposedCenters::with_capacity_for(runtime, centers)?;
    by_column.write_centers(runtime, centers, scale_factor)?;
    Ok(by_column)
}

/// Column-major centers, with each column padded to a multiple of the SIMD width.
pub(super) struct TransposedCenters<T> {
    buffer: Vec<T>,
    /// The cache-line-aligned offset of the first value in `buffer`.
    start: usize,
}

impl<T: Real> TransposedCenters<T> {
    pub fn with_capacity_for(runtime: &Runtime, centers: &DenseMatrix<f64>) -> Result<Self> {
        let value_count = centers.row_count().next_multiple_of(MAX_LANES) * centers.column_count();
        let buffer =
            runtime.fill_vec(value_count + CACHE_LINE / size_of::<T>(), T::from_f64(0.0))?;
        Ok(Self { start: buffer.as_ptr().align_offset(CACHE_LINE), buffer })
    }

    pub fn values(&self) -> &[T] {
        &self.buffer[self.start..]
    }

    /// Writes the values of `centers` times `scale_factor`.
    pub fn write_centers(
        &mut self,
        runtime: &Runtime,
        centers: &DenseMatrix<f64>,
        scale_factor: f64,
    ) -> Result<()> {
        let stride = centers.row_count().next_multiple_of(MAX_LANES);
        let tasks = split_range(centers.column_count(), TRANSPOSE_BLOCK_COLUMNS)
            .zip(self.buffer[self.start..].chunks_mut(TRANSPOSE_BLOCK_COLUMNS * stride));
        runtime.map(tasks, |(columns, out)| {
            for center in 0..centers.row_count() {
                let values = out.chunks_exact_mut(stride).zip(&centers[center][columns.clone()]);
                values.for_each(|(out, value)| out[center] = T::from_f64(value * scale_factor));
            }
            Ok(())
        })?;
        Ok(())
    }
}
