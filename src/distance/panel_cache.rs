//! Panels of a model's centers, packed once and cached between calls.

use once_cell::race::OnceBox;

use super::{Dissimilarity, DynDissimilarity, PANEL_WIDTH, PackedRows};
use crate::error::Result;
use crate::kernels::{InstructionSet, Real};
use crate::runtime::Memo;

/// The packed panels of one reference set, keyed by dissimilarity type and float size.
#[derive(Default)]
pub struct PanelCache(Memo<(&'static str, usize), Vec<OnceBox<PackedRows>>>);

/// A dissimilarity with cached panels. Callers must request all references, in order.
pub struct CachedPanels<'a> {
    /// The underlying dissimilarity.
    pub dissimilarity: &'a dyn DynDissimilarity,
    /// The panels of its references.
    pub cache: &'a PanelCache,
}

impl<'a, T: Real> Dissimilarity<T> for CachedPanels<'a>
where
    dyn DynDissimilarity + 'a: Dissimilarity<T>,
{
    fn shape(&self) -> (usize, usize) {
        self.dissimilarity.dyn_shape()
    }

    fn work_per_distance(&self) -> usize {
        Dissimilarity::<T>::work_per_distance(self.dissimilarity)
    }

    fn pack_block(&self, simd: InstructionSet, rows: &[usize]) -> Result<PackedRows> {
        Dissimilarity::<T>::pack_block(self.dissimilarity, simd, rows)
    }

    fn pack_panel(&self, simd: InstructionSet, rows: &[usize]) -> Result<PackedRows> {
        let create_slots = || {
            Ok((0..self.dissimilarity.dyn_shape().1.div_ceil(PANEL_WIDTH))
                .map(|_| OnceBox::new())
                .collect())
        };
        let key = (self.dissimilarity.type_name(), size_of::<T>());
        let panel = &self.cache.0.get_or_try_init(key, create_slots)?[rows[0] / PANEL_WIDTH];
        let panel = panel.get_or_try_init(|| {
            Dissimilarity::<T>::pack_panel(self.dissimilarity, simd, rows).map(Box::new)
        })?;
        debug_assert_eq!(panel.indices, rows);
        Ok(panel.clone())
    }

    fn fill_tile(
        &self,
        simd: InstructionSet,
        block: &PackedRows,
        panel: &PackedRows,
        tile: &mut [T],
    ) -> Result<()> {
        self.dissimilarity.fill_tile(simd, block, panel, tile)
    }
}
