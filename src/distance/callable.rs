//! Distances computed by a user-supplied function.

use super::{Dissimilarity, DynDissimilarity, PANEL_WIDTH, PackedRows, require_precision};
use crate::data::MAX_MAGNITUDE;
use crate::error::{Result, require};
use crate::kernels::{InstructionSet, Real};

/// Maps query indices and reference indices to their distances, in query-major order.
type DistanceFn<'a> = &'a (dyn Fn(&[usize], &[usize]) -> Result<Vec<f64>> + Sync);

/// A dissimilarity computed by a user-supplied function.
#[derive(Clone, Copy)]
pub struct Callable<'a> {
    /// The number of queries and of references.
    pub shape: (usize, usize),
    /// Maps query indices and reference indices to their distances, in query-major order.
    pub distances: DistanceFn<'a>,
}

impl Callable<'_> {
    /// Runs `operation` on this dissimilarity, restricted to `references`.
    pub(crate) fn with_references<R>(
        self,
        references: &[usize],
        operation: impl FnOnce(&dyn DynDissimilarity) -> Result<R>,
    ) -> Result<R> {
        require!(
            references.iter().all(|&reference| reference < self.shape.1),
            "Medoid index {} is out of range for {} reference rows.",
            references.iter().max().unwrap_or(&0),
            self.shape.1
        );
        let distances = |queries: &[usize], indices: &[usize]| {
            (self.distances)(
                queries,
                &indices.iter().map(|&index| references[index]).collect::<Vec<_>>(),
            )
        };
        operation(&Callable { shape: (self.shape.0, references.len()), distances: &distances })
    }
}

impl<T: Real> Dissimilarity<T> for Callable<'_> {
    fn shape(&self) -> (usize, usize) {
        self.shape
    }

    fn work_per_distance(&self) -> usize {
        1 << 16
    }

    fn fill_tile(
        &self,
        _: InstructionSet,
        block: &PackedRows,
        panel: &PackedRows,
        tile: &mut [T],
    ) -> Result<()> {
        // An `f32` pass may be repeated in `f64`, which would call the function twice per pair.
        require_precision::<T>(false)?;
        let distances = (self.distances)(&block.indices, &panel.indices)?;
        let is_valid = distances.iter().all(|distance| (0.0..=MAX_MAGNITUDE).contains(distance));
        require!(
            is_valid,
            "metric must return a distance between 0 and {MAX_MAGNITUDE:e}; got {:?}.",
            distances
                .iter()
                .find(|value| !(0.0..=MAX_MAGNITUDE).contains(*value))
                .unwrap_or(&f64::NAN)
        );
        for (out, distances) in
            tile.chunks_exact_mut(PANEL_WIDTH).zip(distances.chunks_exact(panel.indices.len()))
        {
            out.iter_mut().zip(distances).for_each(|(out, &distance)| *out = T::from_f64(distance));
        }
        Ok(())
    }
}
