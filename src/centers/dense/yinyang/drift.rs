//! Updates Yinyang's bounds between passes from the drift of the centers.

use super::chunk::ChunkBounds;
use crate::centers::dense::center_groups::CenterGroups;
use crate::centers::dense::coarse_bound::CoarseBound;
use crate::data::DenseMatrix;
use crate::error::Result;
use crate::kernels::quantize::Quantizer;
use crate::kernels::rows::compute_squared_distance;
use crate::runtime::Runtime;

/// The state kept between passes, with which the next pass skips rows.
pub struct YinyangBounds {
    pub(super) groups: CenterGroups,
    pub(super) chunks: Vec<ChunkBounds>,
    /// The centers that the bounds refer to.
    centers: DenseMatrix<f64>,
}

/// How far the centers moved since the bounds were set, in the quantizer's unit.
pub struct Drifts {
    pub by_center: Vec<f32>,
    /// The largest drift in each group.
    pub by_group: Vec<f32>,
}

impl YinyangBounds {
    /// Creates the state for the `groups` of `centers`, with `chunk_count` uninitialized chunks.
    pub(super) fn new(groups: CenterGroups, centers: DenseMatrix<f64>, chunk_count: usize) -> Self {
        let chunks = (0..chunk_count).map(|_| ChunkBounds::default()).collect();
        Self { groups, chunks, centers }
    }

    /// Replaces the centers in the groups with `centers`, and returns how far each moved.
    pub(super) fn move_centers(
        &mut self,
        runtime: &Runtime,
        quantizer: &Quantizer,
        coarse: Option<CoarseBound>,
        centers: &DenseMatrix<f64>,
    ) -> Result<Drifts> {
        let Self { groups, centers: previous, .. } = self;
        let mut drifts = Drifts {
            by_center: vec![0.0; centers.row_count()],
            by_group: vec![0.0; groups.group_count()],
        };
        let previous = previous.rows_mut().enumerate();
        let shifts =
            runtime.map_batched(previous, centers.column_count(), |(center, previous)| {
                (centers[center] != *previous).then(|| {
                    let squared =
                        compute_squared_distance(runtime.simd, &centers[center], previous);
                    previous.copy_from_slice(&centers[center]);
                    (center, squared)
                })
            })?;
        let mut moved = Vec::new();
        for (center, squared) in shifts.into_iter().flatten() {
            let drift = ((squared.sqrt() * quantizer.scale_factor) as f32).next_up();
            let group_drift = &mut drifts.by_group[groups.group_by_center[center] as usize];
            drifts.by_center[center] = drift;
            *group_drift = group_drift.max(drift);
            moved.push(center);
        }
        groups.requantize_centers(runtime, quantizer, coarse, centers, &moved)?;
        Ok(drifts)
    }
}
