//! Quantized centers in groups, each of which Yinyang evaluates or prunes as a unit.

use std::ops::Range;

use super::coarse_bound::CoarseBound;
use super::error_bounds::ErrorModel;
use super::quantized::quantize_rows;
use crate::data::DenseMatrix;
use crate::error::Result;
use crate::kernels::bytes::Operand;
use crate::kernels::panel::{PanelPart, QuantizedPanel};
use crate::kernels::quantize::{QuantizedRows, Quantizer};
use crate::kernels::rows::compute_squared_distance;
use crate::kernels::screen::compute_slot_mask;
use crate::kernels::{MAX_LANES, get_lane_count};
use crate::runtime::Runtime;

/// The number of center values below which one thread is faster.
const MIN_PARALLEL_VALUES: usize = 1 << 16;

/// A panel of centers or their coarse representations, and the error model of its keys.
pub struct CenterPanel {
    pub panel: QuantizedPanel,
    pub error_model: ErrorModel,
}

/// How to divide centers into groups.
#[derive(Clone, Copy)]
pub struct Grouping {
    /// Centers per group. It is rounded up to a multiple of the SIMD width.
    pub group_size: usize,
    /// Whether to group centers by proximity, which tightens the bounds, or to keep their order.
    pub by_proximity: bool,
}

/// Centers in the slots of a panel. Consecutive slots form a group.
pub struct CenterGroups {
    pub quantized: CenterPanel,
    /// The coarse representations of the centers, if a coarse bound is in use.
    pub coarse: Option<CenterPanel>,
    /// The bits of a key that hold the slot index within its group.
    pub mask: u32,
    /// The center in each slot.
    pub center_by_slot: Vec<u32>,
    /// The group of each center.
    pub group_by_center: Vec<u32>,
    slot_by_center: Vec<usize>,
    group_size: usize,
}

impl CenterGroups {
    pub fn new(
        runtime: &Runtime,
        quantizer: &Quantizer,
        coarse: Option<CoarseBound>,
        centers: &DenseMatrix<f64>,
        grouping: Grouping,
    ) -> Result<Self> {
        let center_count = centers.row_count();
        let group_size = grouping
            .group_size
            .min(center_count)
            .max(1)
            .next_multiple_of(get_lane_count(runtime.simd));
        let mut center_by_slot: Vec<u32> = (0..center_count as u32).collect();
        if grouping.by_proximity {
            bisect_centers(runtime, centers, &mut center_by_slot, group_size)?;
        }
        let mut slot_by_center = vec![0; center_count];
        center_by_slot
            .iter()
            .enumerate()
            .for_each(|(slot, &center)| slot_by_center[center as usize] = slot);
        let column_count = centers.column_count();
        let mask = compute_slot_mask(group_size);
        let empty_panel = |word_count: usize, error_model: ErrorModel| CenterPanel {
            panel: QuantizedPanel::new(runtime.simd, center_count, word_count),
            error_model: error_model.with_mask(mask),
        };
        let mut groups = Self {
            quantized: empty_panel(column_count.div_ceil(2), ErrorModel::new(column_count)),
            coarse: coarse.map(|bound| {
                empty_panel(bound.word_count(column_count), bound.error_model(column_count))
            }),
            group_by_center: slot_by_center.iter().map(|slot| (slot / group_size) as u32).collect(),
            center_by_slot,
            mask,
            slot_by_center,
            group_size,
        };
        groups.requantize_centers(
            runtime,
            quantizer,
            coarse,
            centers,
            &(0..center_count).collect::<Vec<_>>(),
        )?;
        Ok(groups)
    }

    /// Requantizes the `moved` centers. Their slots do not change.
    pub fn requantize_centers(
        &mut self,
        runtime: &Runtime,
        quantizer: &Quantizer,
        coarse: Option<CoarseBound>,
        centers: &DenseMatrix<f64>,
        moved: &[usize],
    ) -> Result<()> {
        let mut by_part = vec![Vec::new(); self.center_by_slot.len().div_ceil(MAX_LANES)];
        moved
            .iter()
            .for_each(|&center| by_part[self.slot_by_center[center] / MAX_LANES].push(center));
        let mut coarse_parts = self.coarse.as_mut().map(|centers| centers.panel.parts_mut());
        let tasks = by_part
            .iter()
            .zip(self.quantized.panel.parts_mut())
            .map(|(moved, part)| (moved, part, coarse_parts.as_mut().and_then(Iterator::next)));
        let work = 2 * moved.len() * centers.column_count() / by_part.len();
        runtime.map_batched(tasks, work, |(moved, mut part, coarse_part)| {
            if moved.is_empty() {
                return;
            }
            let set = |part: &mut PanelPart, rows: &QuantizedRows| {
                for (row, &center) in moved.iter().enumerate() {
                    part.set_slot(self.slot_by_center[center] % MAX_LANES, rows.row(row));
                }
            };
            let quantized =
                quantize_rows(runtime.simd, quantizer, centers.select_rows(moved).values());
            set(&mut part, &quantized);
            if let Some((bound, mut part)) = coarse.zip(coarse_part) {
                set(&mut part, &bound.coarsen_rows(runtime.simd, &quantized, Operand::Centers));
            }
        })?;
        drop(coarse_parts);
        for CenterPanel { panel, error_model } in
            self.coarse.iter_mut().chain([&mut self.quantized])
        {
            *error_model = error_model.with_max_center_norm(panel.find_max_norm());
        }
        Ok(())
    }

    /// The number of groups.
    pub fn group_count(&self) -> usize {
        self.center_by_slot.len().div_ceil(self.group_size)
    }

    /// The slots of `group`.
    pub fn slot_range(&self, group: usize) -> Range<usize> {
        group * self.group_size
            ..self.quantized.panel.slot_count().min((group + 1) * self.group_size)
    }

    /// Returns the index of the center encoded in a `key` from `group`.
    #[inline(always)]
    pub fn decode_center(&self, group: usize, key: f32) -> u32 {
        self.center_by_slot[group * self.group_size + (key.to_bits() & self.mask) as usize]
    }
}

/// Reorders centers so that each block of `group_size` is spatially compact.
///
/// Finds two distant centers, splits `order` in half by relative distance to them, and recurses.
fn bisect_centers(
    runtime: &Runtime,
    centers: &DenseMatrix<f64>,
    order: &mut [u32],
    group_size: usize,
) -> Result<()> {
    if order.len() <= group_size {
        return Ok(());
    }
    let distances = |from: &[f64]| -> Vec<f64> {
        let distance =
            |&center: &u32| compute_squared_distance(runtime.simd, from, &centers[center as usize]);
        order.iter().map(distance).collect()
    };
    let farthest = |distances: &[f64]| {
        let index = (0..order.len()).max_by(|&a, &b| distances[a].total_cmp(&distances[b]));
        &centers[order[index.unwrap_or(0)] as usize]
    };
    let first_distances = distances(farthest(&distances(&centers[order[0] as usize])));
    let second_distances = distances(farthest(&first_distances));
    let differences = first_distances.iter().zip(second_distances).map(|(one, other)| one - other);
    let mut differences: Vec<(f64, u32)> = differences.zip(order.iter().copied()).collect();
    let split_index = order.len().div_ceil(group_size) / 2 * group_size;
    differences.select_nth_unstable_by(split_index, |a, b| a.0.total_cmp(&b.0));
    order.iter_mut().zip(differences).for_each(|(slot, (_, center))| *slot = center);
    let runtime =
        runtime.with_parallelism(order.len() * centers.column_count() >= MIN_PARALLEL_VALUES);
    let halves: [&mut [u32]; 2] = order.split_at_mut(split_index).into();
    runtime.map(halves, |half| bisect_centers(&runtime, centers, half, group_size)).map(drop)
}
