//! Finds the centers that are nearest to each center.

use super::error_bounds::ErrorModel;
use super::quantized::quantize_rows;
use super::space::DenseSpace;
use crate::data::DenseMatrix;
use crate::error::Result;
use crate::kernels::bounds;
use crate::kernels::panel::QuantizedPanel;
use crate::kernels::quantize::{QuantizedRow, QuantizedRows, Quantizer};
use crate::kernels::rows::compute_squared_distance;
use crate::kernels::screen;
use crate::runtime::{Runtime, split_range};

/// Centers per quantized block, and the maximum number of centers per task.
const BLOCK_SIZE: usize = 64;
/// The number of centers that the kernel processes at once.
const MIN_TASK_CENTERS: usize = 8;
/// Center values per panel, sized to stay in the L2 cache while a block is compared with it.
const MAX_PANEL_VALUES: usize = 1 << 16;

/// All centers, quantized in blocks.
pub struct QuantizedCenters(pub Vec<QuantizedRows>);

impl QuantizedCenters {
    pub fn new(
        runtime: &Runtime,
        quantizer: &Quantizer,
        centers: &DenseMatrix<f64>,
    ) -> Result<Self> {
        let blocks = centers.values().chunks(BLOCK_SIZE * centers.column_count());
        runtime.map(blocks, |values| Ok(quantize_rows(runtime.simd, quantizer, values))).map(Self)
    }

    pub fn get(&self, center: u32) -> QuantizedRow<'_> {
        self.0[center as usize / BLOCK_SIZE].row(center as usize % BLOCK_SIZE)
    }

    /// Returns one list of length `neighbor_count` per center: itself, then its nearest neighbors.
    pub fn build_neighbor_lists(
        &self,
        runtime: &Runtime,
        space: &DenseSpace,
        exact: &DenseMatrix<f64>,
        neighbor_count: usize,
    ) -> Result<DenseMatrix<u32>> {
        let simd = runtime.simd;
        let center_count = exact.row_count();
        let neighbor_count = neighbor_count.min(center_count);
        let error_model = ErrorModel::new(exact.column_count());
        let word_count = self.0[0].words_per_row;
        let panel_size = (MAX_PANEL_VALUES / (2 * word_count))
            .clamp(BLOCK_SIZE, 8 * BLOCK_SIZE)
            .next_multiple_of(BLOCK_SIZE);
        let panels = runtime.map(split_range(center_count, panel_size), |centers| {
            let mut panel = QuantizedPanel::new(simd, centers.len(), word_count);
            panel.fill_slots(simd, centers.map(|center| self.get(center as u32)));
            Ok(panel)
        })?;
        let mut lists = DenseMatrix::zeros(center_count, neighbor_count);
        let task_size = center_count
            .div_ceil(runtime.target_task_count())
            .next_multiple_of(MIN_TASK_CENTERS)
            .min(BLOCK_SIZE);
        let tasks = split_range(center_count, task_size)
            .zip(lists.values_mut().chunks_mut(task_size * neighbor_count));
        runtime.map(tasks, |(centers, lists)| {
            let rows: Vec<_> = centers.clone().map(|center| self.get(center as u32)).collect();
            let mut selectors = vec![TopKSelector::new(neighbor_count - 1); rows.len()];
            let mut distances = vec![0.0; rows.len() * panel_size];
            let mut close_slots = Vec::new();
            // Centers with close indices are often close, so this order lowers thresholds early.
            let start = centers.start / panel_size;
            for panel_index in (start..panels.len()).chain(0..start) {
                let slot_count = panels[panel_index].slot_count();
                screen::compute_distances(
                    simd,
                    &rows,
                    &panels[panel_index],
                    0..slot_count,
                    &mut distances,
                    panel_size,
                );
                let task_selectors = centers.clone().zip(&mut selectors);
                for ((center, selector), distances) in
                    task_selectors.zip(distances.chunks(panel_size))
                {
                    // Far from the origin, quantized distances cannot resolve close centers.
                    let resolution = error_model.compute_resolution(self.get(center as u32).norm);
                    bounds::find_at_most(
                        simd,
                        &distances[..slot_count],
                        selector.threshold.max(resolution),
                        &mut close_slots,
                    );
                    let candidates = close_slots
                        .iter()
                        .map(|&slot| (slot as usize, panel_index * panel_size + slot as usize));
                    for (slot, other) in
                        candidates.filter(|&(_, other)| other != center && other < center_count)
                    {
                        let distance = match distances[slot] > resolution {
                            true => distances[slot],
                            false => space.distance_to_key(compute_squared_distance(
                                simd,
                                &exact[center],
                                &exact[other],
                            )),
                        };
                        selector.push_candidate(distance, other as u32);
                    }
                }
                runtime.check_interrupt()?;
            }
            for ((center, selector), list) in
                centers.zip(selectors).zip(lists.chunks_mut(neighbor_count))
            {
                list[0] = center as u32;
                list[1..]
                    .iter_mut()
                    .zip(selector.into_sorted_centers())
                    .for_each(|(out, neighbor)| *out = neighbor);
            }
            Ok(())
        })?;
        Ok(lists)
    }
}

/// Selects the `neighbor_count` smallest squared distances, stored in each entry's high bits.
#[derive(Clone)]
struct TopKSelector {
    entries: Vec<u64>,
    neighbor_count: usize,
    /// Larger distances cannot be selected.
    threshold: f32,
}

impl TopKSelector {
    fn new(neighbor_count: usize) -> Self {
        Self {
            entries: Vec::with_capacity(3 * neighbor_count),
            neighbor_count,
            threshold: f32::INFINITY,
        }
    }

    #[inline]
    fn push_candidate(&mut self, distance: f32, center: u32) {
        if distance <= self.threshold {
            self.entries.push(u64::from(distance.max(0.0).to_bits()) << 32 | u64::from(center));
            if self.entries.len() == 3 * self.neighbor_count {
                self.truncate_entries();
            }
        }
    }

    fn truncate_entries(&mut self) {
        let (_, &mut last, _) = self.entries.select_nth_unstable(self.neighbor_count - 1);
        self.entries.truncate(self.neighbor_count);
        self.threshold = f32::from_bits((last >> 32) as u32);
    }

    fn into_sorted_centers(mut self) -> impl Iterator<Item = u32> {
        self.truncate_entries();
        self.entries.sort_unstable();
        self.entries.into_iter().map(|entry| entry as u32)
    }
}
