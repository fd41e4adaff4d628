//! [`CenterCosts`] for a dissimilarity: the distance from any query to a few references.

use super::{BLOCK_ROWS, Dissimilarity, PANEL_WIDTH, PackedRows};
use crate::constraints::CenterCosts;
use crate::error::Result;
use crate::kernels::allocate_aligned;
use crate::runtime::Runtime;

/// A subset of a dissimilarity's references, used as the centers for its queries.
pub struct ReferenceCosts<'a> {
    dissimilarity: &'a dyn Dissimilarity<f64>,
    panels: Vec<PackedRows>,
    reference_count: usize,
    /// The query index of each row, or `None` if the rows are all queries.
    queries: Option<&'a [usize]>,
}

impl<'a> ReferenceCosts<'a> {
    /// Packs `references` into panels.
    pub fn new(
        runtime: &Runtime,
        dissimilarity: &'a dyn Dissimilarity<f64>,
        references: &[usize],
    ) -> Result<Self> {
        let panels =
            references.chunks(PANEL_WIDTH).map(|rows| dissimilarity.pack_panel(runtime.simd, rows));
        Ok(Self {
            dissimilarity,
            panels: panels.collect::<Result<_>>()?,
            reference_count: references.len(),
            queries: None,
        })
    }

    /// Restricts the rows to `queries`.
    pub fn with_queries(self, queries: &'a [usize]) -> Self {
        Self { queries: Some(queries), ..self }
    }
}

impl CenterCosts for ReferenceCosts<'_> {
    fn row_count(&self) -> usize {
        self.queries.map_or(self.dissimilarity.shape().0, <[_]>::len)
    }

    fn cluster_count(&self) -> usize {
        self.reference_count
    }

    fn work_per_cost(&self) -> usize {
        self.dissimilarity.work_per_distance()
    }

    fn fill_costs(&self, runtime: &Runtime, rows: &[usize], out: &mut [f64]) -> Result<()> {
        let stride = self.stride();
        let mut tile = allocate_aligned(0.0, rows.len().min(BLOCK_ROWS) * PANEL_WIDTH);
        for (rows, out) in rows.chunks(BLOCK_ROWS).zip(out.chunks_mut(BLOCK_ROWS * stride)) {
            let to_query = |&row: &usize| self.queries.map_or(row, |queries| queries[row]);
            let block = self
                .dissimilarity
                .pack_block(runtime.simd, &Vec::from_iter(rows.iter().map(to_query)))?;
            let tile = &mut tile[..rows.len() * PANEL_WIDTH];
            for (first, panel) in (0..).step_by(PANEL_WIDTH).zip(&self.panels) {
                self.dissimilarity.fill_tile(runtime.simd, &block, panel, tile)?;
                let lane_count = panel.indices.len();
                for (out, tile) in out.chunks_exact_mut(stride).zip(tile.chunks_exact(PANEL_WIDTH))
                {
                    out[first..][..lane_count].copy_from_slice(&tile[..lane_count]);
                }
            }
        }
        Ok(())
    }
}
