//! The exact cost of dense rows at every center.

use super::rows::ReadBuffers;
use super::space::{DenseSpace, is_zero};
use crate::centers::{Centers, ExactCostSpace, Geometry};
use crate::constraints::CenterCosts;
use crate::error::{Error, Result};
use crate::kernels::duals::DUAL_LANES;
use crate::kernels::spread::are_all_in_range;
use crate::kernels::tiles::{self, PANEL_WIDTH, PanelView, SquaredDifferences};
use crate::kernels::{Aligned, allocate_aligned};
use crate::runtime::Runtime;

/// Up to this many rows, which covers most calls, the tile is on the stack to avoid an allocation.
const MAX_STACK_TILE_ROWS: usize = 4;

struct DenseCosts<'a> {
    space: &'a DenseSpace<'a>,
    cluster_count: usize,
    /// Each panel holds [`PANEL_WIDTH`] centers in column-major order.
    panels: Vec<Aligned<f64>>,
}

impl ExactCostSpace for DenseSpace<'_> {
    fn create_center_costs<'a>(
        &'a self,
        _: &Runtime,
        centers: &'a Centers,
    ) -> Result<impl CenterCosts + 'a> {
        let column_count = self.rows.column_count();
        let panel = |centers: &[f64]| {
            let mut panel = allocate_aligned(0.0, column_count * PANEL_WIDTH);
            for (lane, center) in centers.chunks_exact(column_count).enumerate() {
                panel[lane..]
                    .iter_mut()
                    .step_by(PANEL_WIDTH)
                    .zip(center)
                    .for_each(|(to, &x)| *to = x);
            }
            panel
        };
        let panels =
            centers.numbers.values().chunks(column_count * PANEL_WIDTH).map(panel).collect();
        Ok(DenseCosts { space: self, cluster_count: centers.count(), panels })
    }
}

impl CenterCosts for DenseCosts<'_> {
    fn row_count(&self) -> usize {
        self.space.rows.row_count()
    }

    fn cluster_count(&self) -> usize {
        self.cluster_count
    }

    fn work_per_cost(&self) -> usize {
        8 + self.space.rows.column_count()
    }

    fn fill_costs(&self, runtime: &Runtime, rows: &[usize], out: &mut [f64]) -> Result<()> {
        let simd = runtime.simd;
        let DenseSpace { rows: matrix, projection, .. } = self.space;
        let stride = self.stride();
        let block_size = matrix.block_size().min(rows.len());
        let mut buffers = ReadBuffers::default();
        let mut buffer = Vec::new();
        let mut stack_tile = [0.0; MAX_STACK_TILE_ROWS * PANEL_WIDTH];
        let mut heap_tile = allocate_aligned(
            0.0,
            if block_size > MAX_STACK_TILE_ROWS { block_size * PANEL_WIDTH } else { 0 },
        );
        let tile =
            if block_size > MAX_STACK_TILE_ROWS { &mut heap_tile[..] } else { &mut stack_tile[..] };
        for (rows, out) in rows.chunks(block_size).zip(out.chunks_mut(block_size * stride)) {
            let block = match rows.windows(2).all(|pair| pair[1] == pair[0] + 1) {
                true => matrix.read_range(simd, rows[0]..rows[0] + rows.len(), &mut buffer),
                false => matrix.read_rows(simd, rows.iter().copied(), &mut buffers),
            };
            if !are_all_in_range(simd, block) {
                return Err(Error::NotFinite);
            }
            for (first_center, panel) in (0..).step_by(PANEL_WIDTH).zip(&self.panels) {
                let lane_count = PANEL_WIDTH.min(self.cluster_count - first_center);
                let lanes = PanelView { values: panel, used_lane_count: lane_count };
                tiles::fill_tile(simd, SquaredDifferences { root: false }, block, lanes, tile);
                // Fixed-length copies compile to inline moves instead of a `memcpy` call.
                for lane in (0..lane_count).step_by(DUAL_LANES) {
                    for (out, tile) in
                        out.chunks_exact_mut(stride).zip(tile.as_chunks::<PANEL_WIDTH>().0)
                    {
                        out[first_center + lane..][..DUAL_LANES]
                            .copy_from_slice(&tile[lane..][..DUAL_LANES]);
                    }
                }
            }
            if projection.geometry == Geometry::Cosine {
                for (out, row) in
                    out.chunks_exact_mut(stride).zip(block.chunks(matrix.column_count()))
                {
                    let out = &mut out[..self.cluster_count];
                    out.iter_mut().for_each(|cost| *cost = projection.distance_to_cost(*cost));
                    if is_zero(row) {
                        out.fill(1.0);
                    }
                }
            }
        }
        Ok(())
    }
}
