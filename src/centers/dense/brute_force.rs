//! Computes the distance from every row to every center, with one row per SIMD lane.
//!
//! With few low-dimensional centers this is faster than maintaining bounds.

use std::mem::discriminant;

use super::assignment::{ChunkTask, Keys, allocate_move_list};
use super::error_bounds::ErrorModel;
use super::quantized::quantize_rows;
use super::rows::ReadBuffers;
use super::space::DenseSpace;
use crate::centers::Move;
use crate::centers::space::update_labels;
use crate::data::DenseMatrix;
use crate::error::Result;
use crate::kernels::panel::QuantizedPanel;
use crate::kernels::quantize::{QuantizedRows, Quantizer};
use crate::kernels::screen::{self, compute_slot_mask};
use crate::kernels::{InstructionSet, bounds, run_vectorized};
use crate::runtime::Runtime;

/// Quantized centers in their original order.
pub(super) struct BruteForceCenters {
    centers: QuantizedRows,
    pub error_model: ErrorModel,
    /// The bits of a key that hold the center index.
    pub mask: u32,
}

/// Buffers reused across chunks.
#[derive(Default)]
struct BruteForceScratch {
    keys: Keys,
    /// The center with the smallest key, for each row.
    nearest: Vec<u32>,
    /// The rows for which that center may not be the nearest.
    ambiguous: Vec<u32>,
}

impl BruteForceCenters {
    pub fn new(simd: InstructionSet, quantizer: &Quantizer, centers: &DenseMatrix<f64>) -> Self {
        let mask = compute_slot_mask(centers.row_count());
        let quantized = quantize_rows(simd, quantizer, centers.values());
        let max_norm = quantized.norms.iter().fold(0.0, |maximum, norm| norm.max(maximum));
        let error_model =
            ErrorModel::new(centers.column_count()).with_mask(mask).with_max_center_norm(max_norm);
        Self { centers: quantized, error_model, mask }
    }

    /// Finds the two smallest keys of each of `rows`.
    pub fn compute_keys(&self, simd: InstructionSet, rows: &QuantizedPanel, keys: &mut Keys) {
        let out = keys.resize_buffers(rows.slot_count());
        screen::find_two_smallest_transposed(simd, &self.centers, rows, self.mask, out);
    }

    /// Computes `nearest` and `ambiguous`, including for the padding of `rows`.
    fn screen_rows(
        &self,
        simd: InstructionSet,
        rows: &QuantizedPanel,
        scratch: &mut BruteForceScratch,
    ) {
        let BruteForceScratch { keys, nearest, ambiguous } = scratch;
        let Self { error_model, mask, .. } = *self;
        let slot_count = rows.slot_count();
        self.compute_keys(simd, rows, keys);
        nearest.resize(slot_count, 0);
        run_vectorized(
            simd,
            #[inline(always)]
            || {
                let first = &keys.first[..slot_count];
                let second = &mut keys.second[..slot_count];
                let factors = &rows.factors[..slot_count];
                let norms = &rows.norms[..slot_count];
                for (i, nearest) in nearest.iter_mut().enumerate() {
                    let bounds = error_model.compute_bounds(
                        -0.5 * factors[i],
                        norms[i],
                        first[i],
                        second[i],
                    );
                    second[i] -= bounds.key_limit;
                    *nearest = first[i].to_bits() & mask;
                }
            },
        );
        bounds::find_at_most(simd, &keys.second, 0.0, ambiguous);
    }
}

impl DenseSpace<'_> {
    pub(super) fn assign_brute_force(
        &self,
        runtime: &Runtime,
        centers: &DenseMatrix<f64>,
        tasks: Vec<ChunkTask>,
        records_moves: bool,
    ) -> Result<Vec<Vec<Move>>> {
        let simd = runtime.simd;
        let quantize = || Ok(BruteForceCenters::new(simd, &self.quantizer, centers));
        let quantized = match self.get_center_cache(centers) {
            Some(prepared) => {
                prepared.brute_force.get_or_try_init(discriminant(&simd), quantize)?
            }
            None => &quantize()?,
        };
        self.select_runtime(runtime, centers.row_count()).map_with_scratch(
            tasks,
            |scratch, task| {
                let (scratch, buffers): &mut (BruteForceScratch, ReadBuffers) = scratch;
                let ChunkTask { rows, labels, costs } = task;
                let panel = self.get_panel(simd, &rows, buffers)?;
                quantized.screen_rows(simd, &panel, scratch);
                let nearest = &mut scratch.nearest[..labels.len()];
                for i in scratch.ambiguous.iter().map(|&i| i as usize).filter(|&i| i < rows.len()) {
                    let candidates = 0..centers.row_count() as u32;
                    nearest[i] = self.find_exact_nearest_two(
                        simd,
                        rows.start + i,
                        centers,
                        candidates,
                        buffers,
                    )[0]
                    .0;
                }
                let mut moves = allocate_move_list(records_moves, labels);
                update_labels(
                    simd,
                    rows.start,
                    nearest,
                    labels,
                    records_moves.then_some(&mut moves),
                );
                self.fill_costs(simd, centers, rows, labels, costs);
                Ok(moves)
            },
        )
    }
}
