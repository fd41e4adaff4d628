//! Approximate assignment: a row is compared only with the nearest neighbors of its own center.
//!
//! With thousands of centers this is a small fraction of the work, and it finds the nearest center
//! of nearly every row. A row never moves to a farther center, so the cost is still monotonic.

use super::error_bounds::ErrorModel;
use super::neighbor_lists::QuantizedCenters;
use super::quantized::quantize_rows;
use super::rows::ReadBuffers;
use super::space::DenseSpace;
use crate::centers::{Move, SecondNearest, UNASSIGNED};
use crate::data::{ClusterMembers, DenseMatrix};
use crate::error::Result;
use crate::kernels::panel::QuantizedPanel;
use crate::kernels::quantize::QuantizedRow;
use crate::kernels::screen::{self, TwoSmallest, compute_slot_mask};
use crate::kernels::{InstructionSet, MAX_LANES};
use crate::runtime::{Runtime, split_range};

/// Rows per task. If a task boundary splits a cluster, its neighbor panel is built twice.
const MIN_TASK_ROWS: usize = 256;
const MAX_TASK_ROWS: usize = 2048;
/// The maximum number of rows per kernel call.
const BATCH_SIZE: usize = 256;

/// The quantized centers of one pass, and their nearest neighbors.
pub struct NeighborGraph {
    centers: QuantizedCenters,
    /// One row per center: its own index, followed by its neighbors.
    neighbor_lists: DenseMatrix<u32>,
    /// The number of passes since the lists were first built.
    pass_count: usize,
}

/// A row, and its two nearest candidates as `(center, key)`.
type NearestTwo = (u32, [(u32, f32); 2]);

impl DenseSpace<'_> {
    /// Assigns each row to the nearest of its center's `neighbor_count` neighbors. Returns the
    /// moves.
    pub(super) fn assign_among_neighbors(
        &self,
        runtime: &Runtime,
        centers: &DenseMatrix<f64>,
        labels: &mut [u32],
        neighbor_count: usize,
        cache: &mut Option<NeighborGraph>,
    ) -> Result<Vec<Vec<Move>>> {
        let center_count = centers.row_count();
        let quantized = QuantizedCenters::new(runtime, &self.quantizer, centers)?;
        let pass_count = cache.as_ref().map_or(0, |cache| cache.pass_count + 1);
        // Center shifts decay, so the lists are rebuilt at exponentially growing intervals.
        let reused = cache.take().filter(|_| pass_count < 4 || !pass_count.is_power_of_two());
        let has_moved: Vec<bool> = (0..center_count as u32)
            .map(|index| {
                reused.as_ref().is_none_or(|cache| cache.centers.get(index) != quantized.get(index))
            })
            .collect();
        let neighbor_lists = match reused {
            Some(cache) => cache.neighbor_lists,
            None => quantized.build_neighbor_lists(runtime, self, centers, neighbor_count)?,
        };
        let graph = cache.insert(NeighborGraph { centers: quantized, neighbor_lists, pass_count });
        let members = ClusterMembers::new(runtime, labels, center_count)?;
        // If a center is unchanged, its rows can move only to neighbors that have changed.
        let is_candidate = |own: usize, other: u32| has_moved[own] || has_moved[other as usize];
        let previous_labels = &*labels;
        let changed = |(row, [(label, _), _]): NearestTwo| {
            (previous_labels[row as usize] != label).then_some((row, label))
        };
        let mut changes =
            self.search_neighbors(runtime, centers, graph, &members, is_candidate, changed)?;
        changes.push(self.assign_unlabeled_rows(runtime, centers, members.get(center_count))?);
        let mut apply = |(row, label): (u32, u32)| Move {
            row,
            from: std::mem::replace(&mut labels[row as usize], label),
        };
        Ok(changes.into_iter().map(|part| part.into_iter().map(&mut apply).collect()).collect())
    }

    /// Returns each row's nearest other center among its center's `neighbor_count` neighbors.
    pub(super) fn find_second_nearest_neighbor(
        &self,
        runtime: &Runtime,
        centers: &DenseMatrix<f64>,
        labels: &[u32],
        neighbor_count: usize,
    ) -> Result<Vec<SecondNearest>> {
        let quantized = QuantizedCenters::new(runtime, &self.quantizer, centers)?;
        let neighbor_lists =
            quantized.build_neighbor_lists(runtime, self, centers, neighbor_count)?;
        let graph = &NeighborGraph { centers: quantized, neighbor_lists, pass_count: 0 };
        let members = ClusterMembers::new(runtime, labels, centers.row_count())?;
        let to_second_nearest = |(row, [first, second]): NearestTwo| {
            Some((row, SecondNearest::from_two_nearest(labels[row as usize], first, second)))
        };
        let results = self.search_neighbors(
            runtime,
            centers,
            graph,
            &members,
            |_, _| true,
            to_second_nearest,
        )?;
        let mut second_nearest = runtime.fill_vec(labels.len(), SecondNearest::default())?;
        results.into_iter().flatten().for_each(|(row, entry)| second_nearest[row as usize] = entry);
        Ok(second_nearest)
    }

    /// Returns the nearest center of each of `rows`, which are unassigned.
    fn assign_unlabeled_rows(
        &self,
        runtime: &Runtime,
        centers: &DenseMatrix<f64>,
        rows: &[u32],
    ) -> Result<Vec<(u32, u32)>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let mut labels = vec![UNASSIGNED; rows.len()];
        let unlabeled = self.select_subset(runtime, rows.iter().map(|&row| row as usize).collect());
        unlabeled.assign_rows(runtime, centers, &mut labels, &mut [], None)?;
        Ok(rows.iter().copied().zip(labels).collect())
    }

    /// Applies `map_result` to each row's two nearest centers, among its own center and the
    /// neighbors that satisfy `is_candidate`.
    fn search_neighbors<T: Send>(
        &self,
        runtime: &Runtime,
        centers: &DenseMatrix<f64>,
        graph: &NeighborGraph,
        members: &ClusterMembers,
        is_candidate: impl Fn(usize, u32) -> bool + Sync,
        map_result: impl Fn(NearestTwo) -> Option<T> + Sync,
    ) -> Result<Vec<Vec<T>>> {
        let simd = runtime.simd;
        let cached_rows =
            self.has_row_cache().then(|| self.get_cached_chunks(runtime)).transpose()?;
        let neighbor_count = graph.neighbor_lists.column_count();
        let max_norm =
            graph.centers.0.iter().flat_map(|block| &block.norms).fold(0.0, |a, b| b.max(a));
        let error_model = ErrorModel::new(centers.column_count()).with_max_center_norm(max_norm);
        let task_size = members.assigned_count() / runtime.target_task_count();
        let tasks =
            split_range(members.assigned_count(), task_size.clamp(MIN_TASK_ROWS, MAX_TASK_ROWS));
        runtime.map_with_scratch(tasks, |scratch, member_range| {
            let (panel, buffers): &mut (Option<QuantizedPanel>, ReadBuffers) = scratch;
            let panel = panel.get_or_insert_with(|| {
                QuantizedPanel::new(simd, neighbor_count, graph.centers.0[0].words_per_row)
            });
            let mut results = Vec::new();
            let mut candidates = Vec::new();
            for (cluster, member_rows) in members.iter_range(member_range) {
                candidates.clear();
                let others = graph.neighbor_lists[cluster][1..]
                    .iter()
                    .filter(|&&other| is_candidate(cluster, other));
                candidates.extend([cluster as u32].iter().chain(others));
                if candidates.len() == 1 || member_rows.is_empty() {
                    continue;
                }
                let slot_count = panel
                    .fill_slots(simd, candidates.iter().map(|&index| graph.centers.get(index)));
                for row_indices in member_rows.chunks(BATCH_SIZE) {
                    let indices = row_indices.iter().map(|&row| row as usize);
                    let quantized;
                    let rows: Vec<_> = if let Some(chunks) = &cached_rows {
                        let chunk_size = self.chunk_size;
                        indices.map(|row| chunks[row / chunk_size].row(row % chunk_size)).collect()
                    } else {
                        quantized = quantize_rows(
                            simd,
                            &self.quantizer,
                            self.rows.read_rows(simd, indices, buffers),
                        );
                        (0..row_indices.len()).map(|row| quantized.row(row)).collect()
                    };
                    let keys = find_two_smallest_keys(simd, &rows, panel, slot_count);
                    for (index, &row_index) in row_indices.iter().enumerate() {
                        let smallest_keys = [keys[0][index], keys[1][index]];
                        let nearest_two = if smallest_keys[1]
                            > error_model.compute_resolution(rows[index].norm)
                        {
                            smallest_keys.map(|key| {
                                (
                                    candidates
                                        [(key.to_bits() & compute_slot_mask(slot_count)) as usize],
                                    key,
                                )
                            })
                        } else {
                            let all = candidates.iter().copied();
                            self.find_exact_nearest_two(
                                simd,
                                row_index as usize,
                                centers,
                                all,
                                buffers,
                            )
                            .map(|(center, squared_distance)| {
                                (center, self.distance_to_key(squared_distance))
                            })
                        };
                        results.extend(map_result((row_index, nearest_two)));
                    }
                }
            }
            Ok(results)
        })
    }
}

/// Returns the two smallest keys of each of `rows` over the first `slot_count` slots of `panel`.
fn find_two_smallest_keys(
    simd: InstructionSet,
    rows: &[QuantizedRow],
    panel: &QuantizedPanel,
    slot_count: usize,
) -> [[f32; BATCH_SIZE + MAX_LANES]; 2] {
    let mut keys = [[0.0; BATCH_SIZE + MAX_LANES]; 2];
    let [first, second] = &mut keys;
    screen::find_two_smallest_for_rows(
        simd,
        rows,
        panel,
        0..slot_count,
        compute_slot_mask(slot_count),
        TwoSmallest { first, second },
    );
    keys
}
