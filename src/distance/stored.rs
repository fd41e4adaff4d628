//! A dissimilarity on a subset of rows, with its distances stored in memory when that is faster.

use super::{
    BLOCK_ROWS, Dissimilarity, MIN_SYMMETRY_WORK, PANEL_WIDTH, PackedRows, QueryBlocks, Tile,
    is_consecutive,
};
use crate::error::{Result, require_memory};
use crate::kernels::{Aligned, CACHE_LINE, InstructionSet, Real, run_vectorized};
use crate::runtime::Runtime;

/// A matrix up to this size fits in the L2 cache, so reading is faster than recomputing.
const MAX_L2_RESIDENT_BYTES: usize = 1 << 20;
/// From this work per distance, recomputing is slower than reading from main memory.
const MIN_STORED_WORK: usize = 64;

/// A subset of the queries and references of a dissimilarity, each renumbered from 0.
pub struct StoredDistances<'a, T> {
    dissimilarity: &'a dyn Dissimilarity<T>,
    rows: &'a [usize],
    references: &'a [usize],
    /// Each panel's tile against all queries. Empty if distances are computed on demand.
    tiles: Vec<Aligned<[T; PANEL_WIDTH]>>,
}

impl<'a, T: Real> StoredDistances<'a, T> {
    /// Stores the distances among `rows` if they fit in `max_bytes`, and either storing is faster
    /// or `force_storage` is set.
    pub fn new(
        runtime: &Runtime,
        dissimilarity: &'a dyn Dissimilarity<T>,
        rows: &'a [usize],
        max_bytes: usize,
        force_storage: bool,
    ) -> Result<Self> {
        Self::with_references(runtime, dissimilarity, rows, rows, max_bytes, force_storage)
    }

    /// Like [`Self::new`], for the distances from `rows` to separate `references`.
    pub fn with_references(
        runtime: &Runtime,
        dissimilarity: &'a dyn Dissimilarity<T>,
        rows: &'a [usize],
        references: &'a [usize],
        max_bytes: usize,
        force_storage: bool,
    ) -> Result<Self> {
        let bytes = rows.len() * references.len().next_multiple_of(PANEL_WIDTH) * size_of::<T>();
        let mut tiles = Vec::new();
        let should_store = force_storage
            || bytes <= MAX_L2_RESIDENT_BYTES
            || dissimilarity.work_per_distance() >= MIN_STORED_WORK;
        if should_store && bytes <= max_bytes && require_memory(bytes).is_ok() {
            let blocks = QueryBlocks::new(runtime, dissimilarity, rows)?;
            // Equal indices are not sufficient: candidates and rows have separate index spaces.
            let use_symmetry = std::ptr::eq(rows, references)
                && dissimilarity.is_symmetric()
                && dissimilarity.work_per_distance() >= MIN_SYMMETRY_WORK;
            tiles = blocks.select_runtime(runtime, references.len()).map_with_scratch(
                references.chunks(PANEL_WIDTH).enumerate(),
                |tile: &mut Tile<T>, (index, references)| {
                    let panel = dissimilarity.pack_panel(runtime.simd, references)?;
                    let mut stored_tile = Aligned::with_capacity(CACHE_LINE, rows.len());
                    stored_tile.resize(
                        if use_symmetry { count_mirrored_rows(index) } else { 0 },
                        [T::default(); PANEL_WIDTH],
                    );
                    blocks.scan_panel(
                        runtime,
                        stored_tile.len()..rows.len(),
                        &panel,
                        tile,
                        |_, tile| stored_tile.extend_from_slice(tile.as_chunks().0),
                    )?;
                    Ok(stored_tile)
                },
            )?;
            if use_symmetry {
                mirror_tiles(runtime, &mut tiles)?;
            }
        }
        Ok(Self { dissimilarity, rows, references, tiles })
    }

    /// Each panel's tile against all queries, if they are stored.
    pub fn tiles(&self) -> Option<&[Aligned<[T; PANEL_WIDTH]>]> {
        Some(&self.tiles[..]).filter(|tiles| !tiles.is_empty())
    }

    fn pack_subset(
        &self,
        subset: &[usize],
        indices: &[usize],
        pack: impl Fn(&[usize]) -> Result<PackedRows>,
    ) -> Result<PackedRows> {
        match self.tiles.is_empty() {
            true => pack(&indices.iter().map(|&index| subset[index]).collect::<Vec<_>>()),
            false => Ok(PackedRows::new(indices, ())),
        }
    }
}

/// The number of queries before the block that contains panel `index`. Earlier panels have already
/// computed their distances.
fn count_mirrored_rows(index: usize) -> usize {
    index * PANEL_WIDTH / BLOCK_ROWS * BLOCK_ROWS
}

/// Copies each panel's first [`count_mirrored_rows`] rows from across the diagonal.
fn mirror_tiles<T: Real>(runtime: &Runtime, tiles: &mut [Aligned<[T; PANEL_WIDTH]>]) -> Result<()> {
    let (unfilled, computed): (Vec<_>, Vec<_>) =
        (0..).zip(tiles).map(|(index, tile)| tile.split_at_mut(count_mirrored_rows(index))).unzip();
    runtime.map(unfilled.into_iter().enumerate(), |(index, unfilled)| {
        for (earlier_panel, square) in unfilled.chunks_exact_mut(PANEL_WIDTH).enumerate() {
            let transposed = &computed[earlier_panel]
                [index * PANEL_WIDTH - count_mirrored_rows(earlier_panel)..];
            for (lane, distances) in (0..PANEL_WIDTH).zip(transposed) {
                square.iter_mut().zip(distances).for_each(|(out, &distance)| out[lane] = distance);
            }
        }
        Ok(())
    })?;
    Ok(())
}

impl<T: Real> Dissimilarity<T> for StoredDistances<'_, T> {
    fn shape(&self) -> (usize, usize) {
        (self.rows.len(), self.references.len())
    }

    fn work_per_distance(&self) -> usize {
        if self.tiles.is_empty() { self.dissimilarity.work_per_distance() } else { 4 }
    }

    fn pack_block(&self, simd: InstructionSet, rows: &[usize]) -> Result<PackedRows> {
        self.pack_subset(self.rows, rows, |rows| self.dissimilarity.pack_block(simd, rows))
    }

    fn pack_panel(&self, simd: InstructionSet, rows: &[usize]) -> Result<PackedRows> {
        self.pack_subset(self.references, rows, |rows| self.dissimilarity.pack_panel(simd, rows))
    }

    fn fill_tile(
        &self,
        simd: InstructionSet,
        block: &PackedRows,
        panel: &PackedRows,
        tile: &mut [T],
    ) -> Result<()> {
        if self.tiles.is_empty() {
            return self.dissimilarity.fill_tile(simd, block, panel, tile);
        }
        let tile = tile.as_chunks_mut::<PANEL_WIDTH>().0;
        let first = panel.indices[0];
        if first.is_multiple_of(PANEL_WIDTH) && is_consecutive(&panel.indices) {
            let stored = &self.tiles[first / PANEL_WIDTH];
            run_vectorized(
                simd,
                #[inline(always)]
                || {
                    tile.iter_mut()
                        .zip(&block.indices)
                        .for_each(|(out, &query)| *out = stored[query]);
                },
            );
        } else {
            for (lane, &reference) in (0..PANEL_WIDTH).zip(&panel.indices) {
                let stored = &self.tiles[reference / PANEL_WIDTH];
                tile.iter_mut()
                    .zip(&block.indices)
                    .for_each(|(out, &query)| out[lane] = stored[query][reference % PANEL_WIDTH]);
            }
        }
        Ok(())
    }
}
