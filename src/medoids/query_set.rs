//! The weighted rows whose cost a search minimizes.

use std::ops::Range;

use crate::data::Weights;
use crate::distance::{Dissimilarity, PANEL_WIDTH, QueryBlocks, Tile};
use crate::error::Result;
use crate::kernels::{MAX_LANES, Real};
use crate::runtime::{Random, Runtime};
use crate::sampling::{Coreset, RowCosts, kmeans_pp};

/// All rows of positive weight, or a weighted sample of them.
pub struct QuerySet<'a, T> {
    pub blocks: QueryBlocks<'a, T>,
    /// Their indices in the dissimilarity, ascending.
    pub rows: Vec<usize>,
    /// Their weights, scaled so that the maximum is near 1.
    pub weights: Weights<'static>,
    /// The same weights in the precision of the tiles.
    pub tile_weights: Vec<T>,
}

impl<'a, T: Real> QuerySet<'a, T> {
    pub fn new(
        runtime: &Runtime,
        dissimilarity: &'a dyn Dissimilarity<T>,
        coreset: Coreset,
    ) -> Result<Self> {
        Ok(Self::from_blocks(QueryBlocks::new(runtime, dissimilarity, &coreset.rows)?, coreset))
    }

    /// Packs blocks on demand, for queries that are too numerous to keep a packed copy of.
    pub fn new_lazy(dissimilarity: &'a dyn Dissimilarity<T>, coreset: Coreset) -> Self {
        Self::from_blocks(QueryBlocks::new_lazy(dissimilarity, &coreset.rows[..]), coreset)
    }

    /// Every row of positive weight, packed on demand.
    pub fn from_all_rows(
        runtime: &Runtime,
        dissimilarity: &'a dyn Dissimilarity<T>,
        weights: &Weights,
    ) -> Result<Self> {
        if weights.uniform_weight() != Some(1.0) {
            return Ok(Self::new_lazy(dissimilarity, Coreset::from_weights(weights)));
        }
        let row_count = weights.row_count();
        let rows = runtime.build_vec(row_count, |row| row)?;
        Ok(Self {
            blocks: QueryBlocks::new_lazy(dissimilarity, runtime.copy_slice(&rows)?),
            rows,
            weights: Weights::uniform(row_count),
            tile_weights: runtime.fill_vec(row_count, T::from_f64(1.0))?,
        })
    }

    fn from_blocks(blocks: QueryBlocks<'a, T>, coreset: Coreset) -> Self {
        let Coreset { rows, weights } = coreset;
        // Scaling by a power of two keeps integer weights and distances exact.
        let scale =
            (-weights.iter().fold(0.0, |max, weight| weight.max(max)).log2().round()).exp2();
        let tile_weights: Vec<T> =
            weights.iter().map(|weight| T::from_f64(weight * scale)).collect();
        let weights = Weights::from_vec(tile_weights.iter().map(|&weight| weight.into()).collect());
        Self { blocks, rows, weights, tile_weights }
    }

    pub fn dissimilarity(&self) -> &'a dyn Dissimilarity<T> {
        self.blocks.dissimilarity
    }

    /// Maps `indices` within this set to row indices in the dissimilarity.
    pub fn select_rows(&self, indices: impl IntoIterator<Item = usize>) -> Vec<usize> {
        indices.into_iter().map(|index| self.rows[index]).collect()
    }

    /// Selects `seed_count` seeds by k-medoids++.
    pub fn select_seeds(
        &self,
        runtime: &Runtime,
        seed_count: usize,
        random: &mut Random,
    ) -> Result<Vec<usize>> {
        Ok(self.select_rows(kmeans_pp(runtime, self, &self.weights, seed_count, random)?))
    }
}

impl<T: Real> RowCosts for QuerySet<'_, T> {
    fn row_work(&self) -> usize {
        // Even for a few seeds and a cheap distance, a full tile is computed or loaded.
        self.dissimilarity().work_per_distance().max(2 * PANEL_WIDTH)
    }

    fn compute_row_costs(
        &self,
        runtime: &Runtime,
        seeds: &[usize],
        rows: Range<usize>,
        out: &mut [f32],
    ) -> Result<()> {
        let stride = rows.len().next_multiple_of(MAX_LANES);
        let mut tile = Tile::default();
        for (seeds, out) in seeds.chunks(PANEL_WIDTH).zip(out.chunks_mut(PANEL_WIDTH * stride)) {
            let panel = self
                .dissimilarity()
                .pack_panel(runtime.simd, &self.select_rows(seeds.iter().copied()))?;
            self.blocks.scan_panel(runtime, rows.clone(), &panel, &mut tile, |block, tile| {
                for (lane, out) in out.chunks_exact_mut(stride).enumerate() {
                    for (out, distances) in out[block.start - rows.start..]
                        .iter_mut()
                        .zip(tile.chunks_exact(PANEL_WIDTH))
                    {
                        *out = distances[lane].into() as f32;
                    }
                }
            })?;
        }
        Ok(())
    }
}
