//! The square root of a squared cost, which is the distance that silhouettes are defined on.

use crate::distance::{Dissimilarity, PackedRows};
use crate::error::Result;
use crate::kernels::{InstructionSet, Real};

/// The square roots of another dissimilarity.
pub struct SquareRoot<'a, T>(pub &'a dyn Dissimilarity<T>);

impl<T: Real> Dissimilarity<T> for SquareRoot<'_, T> {
    fn shape(&self) -> (usize, usize) {
        self.0.shape()
    }

    fn work_per_distance(&self) -> usize {
        self.0.work_per_distance()
    }

    fn is_symmetric(&self) -> bool {
        self.0.is_symmetric()
    }

    fn pack_block(&self, simd: InstructionSet, rows: &[usize]) -> Result<PackedRows> {
        self.0.pack_block(simd, rows)
    }

    fn pack_panel(&self, simd: InstructionSet, rows: &[usize]) -> Result<PackedRows> {
        self.0.pack_panel(simd, rows)
    }

    fn fill_tile(
        &self,
        simd: InstructionSet,
        block: &PackedRows,
        panel: &PackedRows,
        tile: &mut [T],
    ) -> Result<()> {
        self.0.fill_tile(simd, block, panel, tile)?;
        tile.iter_mut().for_each(|square| *square = T::from_f64((*square).into().sqrt()));
        Ok(())
    }

    fn check_precision(&self, typical_distance: f64) -> Result<()> {
        self.0.check_precision(typical_distance * typical_distance)
    }
}
