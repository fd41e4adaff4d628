//! The cost of a table's rows at every center.

use std::cell::RefCell;

use super::space::TableSpace;
use crate::centers::{Centers, ExactCostSpace};
use crate::constraints::CenterCosts;
use crate::error::Result;
use crate::kernels::columns::{self, BatchCosts, Prototypes, TILE_ROWS, Tile};
use crate::runtime::Runtime;
use crate::sampling::RowCosts;

thread_local! {
    /// Reused, because most calls have few rows and would be dominated by zeroing these buffers.
    static BUFFERS: RefCell<(Tile, BatchCosts)> = RefCell::default();
}

struct TableCosts<'a> {
    space: &'a TableSpace<'a>,
    prototypes: Prototypes,
}

impl ExactCostSpace for TableSpace<'_> {
    fn create_center_costs<'a>(
        &'a self,
        _: &Runtime,
        centers: &'a Centers,
    ) -> Result<impl CenterCosts + 'a> {
        Ok(TableCosts {
            space: self,
            prototypes: self.tiling.build_prototypes(self.table(), centers),
        })
    }
}

impl CenterCosts for TableCosts<'_> {
    fn row_count(&self) -> usize {
        self.space.table().row_count()
    }

    fn cluster_count(&self) -> usize {
        self.prototypes.prototypes.len()
    }

    fn work_per_cost(&self) -> usize {
        8 + self.space.row_work()
    }

    fn fill_costs(&self, runtime: &Runtime, rows: &[usize], out: &mut [f64]) -> Result<()> {
        let simd = runtime.simd;
        let tiling = &self.space.tiling;
        let table = self.space.table();
        let stride = self.stride();
        // Under work stealing, a waiting thread could reenter this call while `BUFFERS` is
        // borrowed.
        let runtime = &runtime.with_parallelism(false);
        BUFFERS.with_borrow_mut(|(tile, batch)| {
            // Padding lanes are also used as indices, so they must not hold another table's codes.
            tile.bytes.clear();
            tile.words.clear();
            for (rows, out) in rows.chunks(TILE_ROWS).zip(out.chunks_mut(TILE_ROWS * stride)) {
                if rows.windows(2).all(|pair| pair[1] == pair[0] + 1) {
                    tiling.load_tile(simd, table, rows[0]..rows[0] + rows.len(), tile);
                } else {
                    tiling.load_tile(simd, &table.select_rows(runtime, rows)?, 0..rows.len(), tile);
                }
                let write = &mut |center: usize, costs: &[f64; TILE_ROWS]| {
                    let outputs = out.chunks_exact_mut(stride);
                    outputs.zip(costs).for_each(|(output, &cost)| output[center] = cost);
                };
                columns::visit_costs(simd, tile, &tiling.layout, &self.prototypes, batch, write);
            }
            Ok(())
        })
    }
}
