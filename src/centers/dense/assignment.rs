//! Finds the nearest centers of dense rows, by the method that the strategy chooses.

use std::ops::Range;

use super::brute_force::BruteForceCenters;
use super::center_groups::{CenterGroups, Grouping};
use super::rows::ReadBuffers;
use super::space::{DenseSpace, is_zero};
use super::yinyang::YinyangBounds;
use crate::centers::means::{Geometry, find_two_smallest};
use crate::centers::{Move, SecondNearest, UNASSIGNED};
use crate::data::DenseMatrix;
use crate::error::Result;
use crate::kernels::rows::compute_squared_distance;
use crate::kernels::screen::{self, TwoSmallest};
use crate::kernels::{InstructionSet, MAX_LANES};
use crate::runtime::Runtime;
use crate::strategy::assignment::{Assignment, AssignmentMethod, AssignmentShape};

/// A chunk of rows and its output slices.
pub(super) struct ChunkTask<'a> {
    pub rows: Range<usize>,
    pub labels: &'a mut [u32],
    /// Empty if costs are not requested.
    pub costs: &'a mut [f64],
}

/// The two smallest keys of each row in a chunk.
#[derive(Default)]
pub(super) struct Keys {
    pub first: Vec<f32>,
    pub second: Vec<f32>,
}

impl Keys {
    /// Resizes the buffers to hold the keys of `row_count` rows.
    pub fn resize_buffers(&mut self, row_count: usize) -> TwoSmallest<'_> {
        let padded_len = row_count.next_multiple_of(2 * MAX_LANES);
        self.first.resize(padded_len, 0.0);
        self.second.resize(padded_len, 0.0);
        TwoSmallest { first: &mut self.first, second: &mut self.second }
    }
}

impl DenseSpace<'_> {
    /// Labels every row. Unless `costs` is empty, it is filled while each chunk is still in cache.
    pub(super) fn assign_rows(
        &self,
        runtime: &Runtime,
        centers: &DenseMatrix<f64>,
        labels: &mut [u32],
        costs: &mut [f64],
        bounds: Option<&mut Option<YinyangBounds>>,
    ) -> Result<Vec<Vec<Move>>> {
        let mut costs = costs.chunks_mut(self.chunk_size);
        let task =
            |(rows, labels)| ChunkTask { rows, labels, costs: costs.next().unwrap_or_default() };
        let tasks = self.chunks().zip(labels.chunks_mut(self.chunk_size)).map(task).collect();
        let plan = self.select_method(runtime, centers.row_count(), bounds.is_some())?;
        match plan.method {
            AssignmentMethod::BruteForce => {
                self.assign_brute_force(runtime, centers, tasks, bounds.is_some())
            }
            AssignmentMethod::Yinyang => self.assign_yinyang(runtime, plan, centers, tasks, bounds),
        }
    }

    fn select_method(
        &self,
        runtime: &Runtime,
        center_count: usize,
        keeps_bounds: bool,
    ) -> Result<Assignment> {
        let shape = AssignmentShape {
            row_count: self.rows.row_count(),
            column_count: self.rows.column_count(),
            center_count,
            caches_rows: self.has_row_cache(),
            caches_bounds: keeps_bounds,
        };
        Assignment::choose(runtime, shape)
    }

    /// Each row's nearest center other than its own.
    pub(super) fn search_second_nearest(
        &self,
        runtime: &Runtime,
        centers: &DenseMatrix<f64>,
        labels: &[u32],
    ) -> Result<Vec<SecondNearest>> {
        let simd = runtime.simd;
        let center_count = centers.row_count();
        let quantized = BruteForceCenters::new(simd, &self.quantizer, centers);
        // Bounds do not accelerate a second-nearest search, but Yinyang's kernel needs no
        // transposed rows, so it is called with all centers as one group.
        let group = match self.select_method(runtime, center_count, false)?.method {
            AssignmentMethod::BruteForce => None,
            AssignmentMethod::Yinyang => {
                let grouping = Grouping { group_size: center_count, by_proximity: false };
                Some(CenterGroups::new(runtime, &self.quantizer, None, centers, grouping)?)
            }
        };
        let error_model =
            group.as_ref().map_or(quantized.error_model, |group| group.quantized.error_model);
        let mask = group.as_ref().map_or(quantized.mask, |group| group.mask);
        let mut second_nearest = runtime.fill_vec(labels.len(), SecondNearest::default())?;
        let tasks = self.chunks().zip(second_nearest.chunks_mut(self.chunk_size));
        self.select_runtime(runtime, center_count).map_with_scratch(
            tasks,
            |scratch, (rows, second_nearest)| {
                let (keys, buffers): &mut (Keys, ReadBuffers) = scratch;
                let chunk = self.get_chunk(simd, &rows, true, buffers)?;
                if let Some(group) = &group {
                    let row_indices: Vec<u32> = (0..rows.len() as u32).collect();
                    let panel = &group.quantized.panel;
                    let out = keys.resize_buffers(row_indices.len());
                    screen::find_two_smallest(
                        simd,
                        &chunk.rows,
                        &row_indices,
                        panel,
                        group.slot_range(0),
                        mask,
                        out,
                    );
                } else {
                    quantized.compute_keys(simd, chunk.get_or_init_panel(simd), keys);
                }
                for (index, (output, row)) in second_nearest.iter_mut().zip(rows).enumerate() {
                    let [first, second] = if keys.second[index]
                        > error_model.compute_resolution(chunk.rows.norms[index])
                    {
                        [keys.first[index], keys.second[index]]
                            .map(|key| (key.to_bits() & mask, key))
                    } else {
                        self.find_exact_nearest_two(
                            simd,
                            row,
                            centers,
                            0..center_count as u32,
                            buffers,
                        )
                        .map(|(center, distance)| (center, self.distance_to_key(distance)))
                    };
                    *output = SecondNearest::from_two_nearest(labels[row], first, second);
                }
                Ok(())
            },
        )?;
        Ok(second_nearest)
    }

    /// The two nearest of `candidates` to `row` in `f64`, as `(center, squared distance)`.
    pub(super) fn find_exact_nearest_two(
        &self,
        simd: InstructionSet,
        row: usize,
        centers: &DenseMatrix<f64>,
        candidates: impl Iterator<Item = u32>,
        buffers: &mut ReadBuffers,
    ) -> [(u32, f64); 2] {
        let row = self.rows.read_rows(simd, row..row + 1, buffers);
        if self.projection.geometry == Geometry::Cosine && is_zero(row) {
            return [(0, 2.0), (1, 2.0)];
        }
        let distance = |center: u32| compute_squared_distance(simd, row, &centers[center as usize]);
        find_two_smallest(candidates.map(|center| (center, distance(center))))
    }
}

/// Allocates a chunk's move list. In the first pass every row moves, so it reserves full capacity.
pub(super) fn allocate_move_list(records_moves: bool, labels: &[u32]) -> Vec<Move> {
    Vec::with_capacity(if records_moves && labels[0] == UNASSIGNED { labels.len() } else { 0 })
}
