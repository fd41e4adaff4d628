//! Dissimilarities for a search with fixed medoids.

use super::{Dissimilarity, DynDissimilarity, PANEL_WIDTH, PackedRows};
use crate::error::Result;
use crate::kernels::{InstructionSet, Real, allocate_aligned, run_vectorized};

/// A dissimilarity that caps each query's distance at that to its nearest fixed medoid.
///
/// Its optimal medoids are the optimal additions to the fixed ones, so any method can find them.
pub struct Capped<'a> {
    /// The underlying dissimilarity.
    pub dissimilarity: &'a dyn DynDissimilarity,
    /// The maximum distance of each query.
    pub caps: &'a [f64],
    /// The number of leading references of `dissimilarity` that are exposed.
    pub reference_count: usize,
}

impl<'a, T: Real> Dissimilarity<T> for Capped<'a>
where
    dyn DynDissimilarity + 'a: Dissimilarity<T>,
{
    fn shape(&self) -> (usize, usize) {
        (self.caps.len(), self.reference_count)
    }

    fn work_per_distance(&self) -> usize {
        Dissimilarity::<T>::work_per_distance(self.dissimilarity)
    }

    fn pack_block(&self, simd: InstructionSet, rows: &[usize]) -> Result<PackedRows> {
        Dissimilarity::<T>::pack_block(self.dissimilarity, simd, rows)
    }

    fn pack_panel(&self, simd: InstructionSet, rows: &[usize]) -> Result<PackedRows> {
        Dissimilarity::<T>::pack_panel(self.dissimilarity, simd, rows)
    }

    fn fill_tile(
        &self,
        simd: InstructionSet,
        block: &PackedRows,
        panel: &PackedRows,
        tile: &mut [T],
    ) -> Result<()> {
        self.dissimilarity.fill_tile(simd, block, panel, tile)?;
        run_vectorized(
            simd,
            #[inline(always)]
            || {
                for (distances, &row) in
                    tile.as_chunks_mut::<PANEL_WIDTH>().0.iter_mut().zip(&block.indices)
                {
                    let cap = T::from_f64(self.caps[row]);
                    distances.iter_mut().for_each(|distance| {
                        *distance = if *distance < cap { *distance } else { cap }
                    });
                }
            },
        );
        Ok(())
    }

    fn check_precision(&self, typical_distance: f64) -> Result<()> {
        Dissimilarity::<T>::check_precision(self.dissimilarity, typical_distance)
    }
}

/// Two dissimilarities with the same queries, whose references are concatenated.
pub struct Concatenated<'a>(pub [&'a dyn DynDissimilarity; 2]);

impl Concatenated<'_> {
    /// The index of the dissimilarity that contains `reference`.
    fn find_part(&self, reference: usize) -> usize {
        usize::from(reference >= self.0[0].dyn_shape().1)
    }
}

impl<'a, T: Real> Dissimilarity<T> for Concatenated<'a>
where
    dyn DynDissimilarity + 'a: Dissimilarity<T>,
{
    fn shape(&self) -> (usize, usize) {
        let [first, second] = self.0.map(DynDissimilarity::dyn_shape);
        (first.0, first.1 + second.1)
    }

    fn work_per_distance(&self) -> usize {
        Dissimilarity::<T>::work_per_distance(self.0[0])
    }

    fn pack_block(&self, simd: InstructionSet, rows: &[usize]) -> Result<PackedRows> {
        let [first, second] =
            self.0.map(|dissimilarity| Dissimilarity::<T>::pack_block(dissimilarity, simd, rows));
        Ok(PackedRows::new(rows, [first?, second?]))
    }

    fn pack_panel(&self, simd: InstructionSet, rows: &[usize]) -> Result<PackedRows> {
        let [first, second] = [0, 1].map(|part_index| {
            let part_rows = rows.iter().filter(|&&row| self.find_part(row) == part_index);
            let part_rows: Vec<usize> =
                part_rows.map(|row| row - part_index * self.0[0].dyn_shape().1).collect();
            (!part_rows.is_empty())
                .then(|| Dissimilarity::<T>::pack_panel(self.0[part_index], simd, &part_rows))
        });
        Ok(PackedRows::new(rows, [first.transpose()?, second.transpose()?]))
    }

    fn fill_tile(
        &self,
        simd: InstructionSet,
        block: &PackedRows,
        panel: &PackedRows,
        tile: &mut [T],
    ) -> Result<()> {
        let blocks: &[PackedRows; 2] = block.downcast_data();
        let mut part_tile = allocate_aligned(T::default(), block.indices.len() * PANEL_WIDTH);
        for (part_index, part_panel) in
            panel.downcast_data::<[Option<PackedRows>; 2]>().iter().enumerate()
        {
            let Some(part_panel) = part_panel else { continue };
            self.0[part_index].fill_tile(simd, &blocks[part_index], part_panel, &mut part_tile)?;
            let lanes = (0..panel.indices.len())
                .filter(|&lane| self.find_part(panel.indices[lane]) == part_index);
            for (source_lane, target_lane) in lanes.enumerate() {
                let rows =
                    tile.chunks_exact_mut(PANEL_WIDTH).zip(part_tile.chunks_exact(PANEL_WIDTH));
                rows.for_each(|(out, part_tile)| out[target_lane] = part_tile[source_lane]);
            }
        }
        Ok(())
    }
}
