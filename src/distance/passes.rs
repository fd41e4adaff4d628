//! Full passes over a dissimilarity.

use std::ops::Range;
use std::slice::from_ref;

use super::{Dissimilarity, PANEL_WIDTH, PackedRows};
use crate::error::Result;
use crate::kernels::swaps::add_by_group;
use crate::kernels::{Aligned, Real, allocate_aligned};
use crate::runtime::{Runtime, split_range};

/// Number of queries per block, sized so that their tile fits in the L1 cache.
pub const BLOCK_ROWS: usize = 128;
/// Number of references packed at a time in a pass over all pairs.
const REFERENCES_PER_STRIP: usize = 256 * PANEL_WIDTH;
/// Number of arithmetic operations below which a pass is faster on one thread.
const MIN_PARALLEL_WORK: usize = 1 << 19;

/// Queries, in blocks of [`BLOCK_ROWS`].
pub struct QueryBlocks<'a, T> {
    /// The dissimilarity that packs the blocks and fills their tiles.
    pub dissimilarity: &'a dyn Dissimilarity<T>,
    rows: Vec<usize>,
    /// Empty if blocks are packed on demand.
    blocks: Vec<PackedRows>,
}

/// A buffer for one block's tile.
pub struct Tile<T>(Aligned<T>);

impl<T: Real> Default for Tile<T> {
    fn default() -> Self {
        Self(allocate_aligned(T::default(), BLOCK_ROWS * PANEL_WIDTH))
    }
}

impl<T: Real> Tile<T> {
    /// Computes the distances from `block` to `panel`.
    pub fn compute_distances(
        &mut self,
        runtime: &Runtime,
        dissimilarity: &dyn Dissimilarity<T>,
        block: &PackedRows,
        panel: &PackedRows,
    ) -> Result<&[T]> {
        runtime.check_interrupt_after(
            block.indices.len() * PANEL_WIDTH * dissimilarity.work_per_distance(),
        )?;
        let tile = &mut self.0[..block.indices.len() * PANEL_WIDTH];
        dissimilarity.fill_tile(runtime.simd, block, panel, tile)?;
        Ok(tile)
    }
}

impl<'a, T: Real> QueryBlocks<'a, T> {
    /// Packs the queries at `rows` once, for repeated passes.
    pub fn new(
        runtime: &Runtime,
        dissimilarity: &'a dyn Dissimilarity<T>,
        rows: &[usize],
    ) -> Result<Self> {
        let runtime = runtime.with_parallelism(
            rows.len() * PANEL_WIDTH * dissimilarity.work_per_distance() >= MIN_PARALLEL_WORK,
        );
        let blocks = runtime
            .map(rows.chunks(BLOCK_ROWS), |rows| dissimilarity.pack_block(runtime.simd, rows))?;
        Ok(Self { dissimilarity, rows: rows.to_vec(), blocks })
    }

    /// Packs the queries at `rows` on demand and keeps no copy. Suitable for one or two passes.
    pub fn new_lazy(dissimilarity: &'a dyn Dissimilarity<T>, rows: impl Into<Vec<usize>>) -> Self {
        Self { dissimilarity, rows: rows.into(), blocks: Vec::new() }
    }

    /// The number of queries.
    pub fn row_count(&self) -> usize {
        self.rows.len()
    }

    /// Restricts `runtime` to one thread if a pass over `reference_count` references is too small.
    pub fn select_runtime<'r>(&self, runtime: &Runtime<'r>, reference_count: usize) -> Runtime<'r> {
        runtime.with_parallelism(
            self.row_count()
                * reference_count.next_multiple_of(PANEL_WIDTH)
                * self.dissimilarity.work_per_distance()
                >= MIN_PARALLEL_WORK,
        )
    }

    /// Calls `visit` with each block of `rows` and its tile against `panel`.
    ///
    /// `rows` must start at a multiple of [`BLOCK_ROWS`].
    pub fn scan_panel(
        &self,
        runtime: &Runtime,
        rows: Range<usize>,
        panel: &PackedRows,
        tile: &mut Tile<T>,
        mut visit: impl FnMut(Range<usize>, &[T]),
    ) -> Result<()> {
        self.scan_panels(runtime, rows, from_ref(panel), tile, |_, rows, tile| visit(rows, tile))
    }

    /// Like [`Self::scan_panel`], for each of `panels`. `visit` also receives the panel index.
    pub fn scan_panels(
        &self,
        runtime: &Runtime,
        rows: Range<usize>,
        panels: &[PackedRows],
        tile: &mut Tile<T>,
        mut visit: impl FnMut(usize, Range<usize>, &[T]),
    ) -> Result<()> {
        runtime.check_interrupt()?;
        for first in rows.step_by(BLOCK_ROWS) {
            let rows = first..self.row_count().min(first + BLOCK_ROWS);
            let packed = self.blocks.get(first / BLOCK_ROWS);
            let block = match packed {
                Some(block) => block,
                None => &self.dissimilarity.pack_block(runtime.simd, &self.rows[rows.clone()])?,
            };
            for (index, panel) in panels.iter().enumerate() {
                visit(
                    index,
                    rows.clone(),
                    tile.compute_distances(runtime, self.dissimilarity, block, panel)?,
                );
            }
        }
        Ok(())
    }

    /// Sums the weighted distances to each of `references` by group, and maps them with `finalize`.
    ///
    /// `group_and_weight` gives a query's `(group, weight)`. `finalize` receives the index into
    /// `references` and a function from group to sum.
    pub fn sum_by_group<R: Send>(
        &self,
        runtime: &Runtime,
        references: &[usize],
        group_count: usize,
        group_and_weight: impl Fn(usize) -> (usize, f64) + Sync,
        finalize: impl Fn(usize, &dyn Fn(usize) -> f64) -> R + Sync,
    ) -> Result<Vec<R>> {
        let results = self.select_runtime(runtime, references.len()).map_with_scratch(
            split_range(references.len(), PANEL_WIDTH),
            |tile, part| {
                let panel = self
                    .dissimilarity
                    .pack_ranking_panel(runtime.simd, &references[part.clone()])?;
                let mut sums = vec![[0.0; PANEL_WIDTH]; group_count];
                self.scan_panel(runtime, 0..self.row_count(), &panel, tile, |rows, tile| {
                    add_by_group(runtime.simd, tile, rows.map(&group_and_weight), &mut sums);
                })?;
                Ok(part
                    .enumerate()
                    .map(|(lane, reference)| finalize(reference, &|group| sums[group][lane]))
                    .collect::<Vec<R>>())
            },
        )?;
        Ok(results.into_iter().flatten().collect())
    }
}

/// The pairs of rows whose distances a pass computes.
#[derive(Clone, Copy)]
pub(super) struct PairSelection<'a> {
    /// The query indices, or `None` for all queries.
    pub queries: Option<&'a [usize]>,
    pub references: &'a [usize],
    /// Whether only the upper triangle is needed, so that panels before each block are skipped.
    pub upper_triangle_only: bool,
}

/// Calls `visit` with each query's slice of `out`, a panel's start index and their distances.
fn stream_distances<T: Real, O: Send>(
    runtime: &Runtime,
    dissimilarity: &dyn Dissimilarity<T>,
    pairs: PairSelection,
    out: &mut [O],
    outputs_per_query: usize,
    visit: impl Fn(&mut [O], usize, &[T]) + Sync,
) -> Result<()> {
    let PairSelection { queries, references, upper_triangle_only } = pairs;
    let work = out.len() / outputs_per_query
        * references.len().next_multiple_of(PANEL_WIDTH)
        * dissimilarity.work_per_distance();
    let runtime = &runtime.with_parallelism(work >= MIN_PARALLEL_WORK);
    for strip in split_range(references.len(), REFERENCES_PER_STRIP) {
        let panels = runtime.map(references[strip.clone()].chunks(PANEL_WIDTH), |rows| {
            dissimilarity.pack_panel(runtime.simd, rows)
        })?;
        runtime.map_with_scratch(
            out.chunks_mut(BLOCK_ROWS * outputs_per_query).enumerate(),
            |tile: &mut Tile<T>, (index, out)| {
                let min_reference = if upper_triangle_only { index * BLOCK_ROWS } else { 0 };
                if min_reference >= strip.end {
                    return Ok(());
                }
                let rows = (index * BLOCK_ROWS..).take(out.len() / outputs_per_query);
                let rows: Vec<usize> =
                    rows.map(|row| queries.map_or(row, |queries| queries[row])).collect();
                let block = dissimilarity.pack_block(runtime.simd, &rows)?;
                for (first, panel) in strip
                    .clone()
                    .step_by(PANEL_WIDTH)
                    .zip(&panels)
                    .filter(|panel| panel.0 >= min_reference)
                {
                    let distances = tile
                        .compute_distances(runtime, dissimilarity, &block, panel)?
                        .chunks_exact(PANEL_WIDTH);
                    for (out, distances) in out.chunks_exact_mut(outputs_per_query).zip(distances) {
                        visit(out, first, &distances[..panel.indices.len()]);
                    }
                }
                Ok(())
            },
        )?;
    }
    Ok(())
}

/// Writes the distances from `queries` (all if `None`) to `references`, in query-major order.
pub fn compute_pairwise<T: Real, O: Real>(
    runtime: &Runtime,
    dissimilarity: &dyn Dissimilarity<T>,
    queries: Option<&[usize]>,
    references: &[usize],
    out: &mut [O],
) -> Result<()> {
    write_pairs(
        runtime,
        dissimilarity,
        PairSelection { queries, references, upper_triangle_only: false },
        out,
    )
}

/// Writes the distances of `pairs`, in query-major order.
pub(super) fn write_pairs<T: Real, O: Real>(
    runtime: &Runtime,
    dissimilarity: &dyn Dissimilarity<T>,
    pairs: PairSelection,
    out: &mut [O],
) -> Result<()> {
    stream_distances(
        runtime,
        dissimilarity,
        pairs,
        out,
        pairs.references.len().max(1),
        |out, first, distances| {
            out[first..]
                .iter_mut()
                .zip(distances)
                .for_each(|(out, &distance)| *out = O::from_f64(distance.into()));
        },
    )
}

/// For each query, the index into `references` of the nearest (lowest on a tie) and its distance.
pub fn find_nearest<T: Real>(
    runtime: &Runtime,
    dissimilarity: &dyn Dissimilarity<T>,
    references: &[usize],
) -> Result<(Vec<u32>, Vec<f64>)> {
    let mut nearest = runtime.fill_vec(dissimilarity.shape().0, (0, T::from_f64(f64::INFINITY)))?;
    let pairs = PairSelection { queries: None, references, upper_triangle_only: false };
    stream_distances(
        runtime,
        dissimilarity,
        pairs,
        &mut nearest,
        1,
        |nearest, first, distances| {
            let select_closer = |best: (u32, T), next: (u32, &T)| {
                std::hint::select_unpredictable(*next.1 < best.1, (next.0, *next.1), best)
            };
            nearest[0] = (first as u32..).zip(distances).fold(nearest[0], select_closer);
        },
    )?;
    let labels = runtime.build_vec(nearest.len(), |query| nearest[query].0)?;
    Ok((labels, runtime.build_vec(nearest.len(), |query| nearest[query].1.into())?))
}
