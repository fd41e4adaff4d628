//! Dynamic time warping between series of any lengths.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{
    Dissimilarity, PANEL_WIDTH, PackedRows, WORK_PER_TILE_TASK, is_in_f32_range, require_precision,
};
use crate::data::{Series, with_floats};
use crate::error::{Error, Result, require};
use crate::kernels::dtw::{DtwParams, SeriesLanes, compute_dtw};
use crate::kernels::spread::are_all_in_range;
use crate::kernels::{InstructionSet, MAX_LANES, Real};
use crate::runtime::{Runtime, split_range};

/// Smallest distance that `f32` resolves, as a fraction of the largest value rounded to `f32`.
const F32_RESOLUTION: f64 = 1e-3;
/// The kernel counts anti-diagonals in floating point, so `f32` limits the series length.
const MAX_F32_STEPS: usize = 1 << 23;

pub struct Dtw<'a> {
    runtime: Runtime<'a>,
    queries: &'a Series<'a>,
    references: &'a Series<'a>,
    warping: DtwParams,
    work_per_distance: usize,
    /// The largest magnitude rounded during packing, as the bits of an `f64`.
    max_magnitude: AtomicU64,
}

/// Series sorted by length, so that those in the same SIMD vector need little padding.
struct PackedSeries<T> {
    /// The index of each series among the packed rows.
    original_indices: Vec<usize>,
    series: Vec<Vec<T>>,
    lanes: Vec<SeriesLanes<T>>,
}

impl<'a> Dtw<'a> {
    pub fn new(
        runtime: Runtime<'a>,
        queries: &'a Series,
        references: &'a Series,
        warping: DtwParams,
    ) -> Result<Self> {
        let DtwParams { channel_count: channels, window } = warping;
        let mut lengths = queries.lengths().chain(references.lengths());
        require!(
            channels > 0 && lengths.all(|length| length > 0 && length.is_multiple_of(channels)),
            "Each series must have at least one step and one value per channel in each step; \
             got a series that is empty or whose length is not a multiple of {channels} channel(s)."
        );
        let [query_steps, reference_steps] =
            [queries, references].map(|series| series.mean_length() / channels);
        let band = window
            .map_or(reference_steps, |window| 8 + 2 * window.min(reference_steps))
            .min(reference_steps);
        let work_per_distance = 32 + (2 + channels) * query_steps * band;
        Ok(Self {
            runtime,
            queries,
            references,
            warping,
            work_per_distance,
            max_magnitude: AtomicU64::new(0),
        })
    }

    fn pack_series<T: Real>(
        &self,
        simd: InstructionSet,
        collection: &Series,
        rows: &[usize],
    ) -> Result<PackedRows> {
        let channels = self.warping.channel_count;
        let is_lossless = size_of::<T>() == size_of::<f64>()
            || self.queries.values().is_float32() && self.references.values().is_float32();
        // Distances are invariant to a common shift, and subtracting one preserves `f32` precision.
        let origin = match is_lossless {
            true => vec![0.0; channels],
            false => read_series(self.references, 0, channels),
        };
        let mut original_indices: Vec<usize> = (0..rows.len()).collect();
        original_indices.sort_by_key(|&index| collection.get_span(rows[index]).len());
        let mut series: Vec<Vec<T>> = Vec::with_capacity(rows.len());
        let mut max_magnitude = 0.0_f64;
        for &index in &original_indices {
            let mut values = read_series(collection, rows[index], usize::MAX);
            if !are_all_in_range(simd, &values) {
                return Err(Error::NotFinite);
            }
            require_precision::<T>(values.len() < MAX_F32_STEPS)?;
            values
                .iter_mut()
                .zip(origin.iter().cycle())
                .for_each(|(value, origin)| *value -= origin);
            max_magnitude = values.iter().fold(max_magnitude, |max, value| max.max(value.abs()));
            series.push(values.into_iter().map(T::from_f64).collect());
        }
        require_precision::<T>(is_in_f32_range(max_magnitude))?;
        if !is_lossless {
            self.max_magnitude.fetch_max(max_magnitude.to_bits(), Relaxed);
        }
        let slices: Vec<&[T]> = series.iter().map(Vec::as_slice).collect();
        let groups = slices.chunks(SeriesLanes::<T>::get_capacity(simd));
        let lanes = groups.map(|group| SeriesLanes::new(simd, group, channels)).collect();
        Ok(PackedRows::new(rows, PackedSeries { original_indices, series, lanes }))
    }
}

/// The first `max_len` values of series `row`.
fn read_series(collection: &Series, row: usize, max_len: usize) -> Vec<f64> {
    with_floats!(collection.values(), values => {
        values[collection.get_span(row)].iter().take(max_len).map(|&value| Into::<f64>::into(value)).collect()
    })
}

impl<T: Real> Dissimilarity<T> for Dtw<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.queries.row_count(), self.references.row_count())
    }

    fn work_per_distance(&self) -> usize {
        self.work_per_distance
    }

    fn is_symmetric(&self) -> bool {
        true
    }

    fn pack_block(&self, simd: InstructionSet, rows: &[usize]) -> Result<PackedRows> {
        self.pack_series::<T>(simd, self.queries, rows)
    }

    fn pack_panel(&self, simd: InstructionSet, rows: &[usize]) -> Result<PackedRows> {
        self.pack_series::<T>(simd, self.references, rows)
    }

    fn fill_tile(
        &self,
        simd: InstructionSet,
        block: &PackedRows,
        panel: &PackedRows,
        tile: &mut [T],
    ) -> Result<()> {
        // The kernel is bitwise symmetric, so the side with more series fills the SIMD lanes.
        let mut sides: [(&PackedSeries<T>, usize); 2] =
            [(block.downcast_data(), PANEL_WIDTH), (panel.downcast_data(), 1)];
        sides.sort_by_key(|(side, _)| side.series.len());
        let [(smaller, smaller_stride), (larger, larger_stride)] = sides;
        let lane_count = SeriesLanes::<T>::get_capacity(simd);
        let series_count = smaller.series.len();
        let tasks = split_range(
            larger.lanes.len() * series_count,
            WORK_PER_TILE_TASK.div_ceil(lane_count * self.work_per_distance),
        );
        let distances_by_pair = self.runtime.map_with_scratch(tasks, |scratch, pairs| {
            let mut distances_by_pair = vec![[T::default(); MAX_LANES]; pairs.len()];
            for (pair, out) in pairs.zip(&mut distances_by_pair) {
                let (series, others) =
                    (&smaller.series[pair % series_count], &larger.lanes[pair / series_count]);
                compute_dtw(simd, self.warping, series, others, scratch, out);
            }
            Ok(distances_by_pair)
        })?;
        let mut distances_by_pair = distances_by_pair.iter().flatten();
        for group in larger.original_indices.chunks(lane_count) {
            for (index, distances) in smaller.original_indices.iter().zip(&mut distances_by_pair) {
                for (other_index, &distance) in group.iter().zip(distances) {
                    tile[index * smaller_stride + other_index * larger_stride] = distance;
                }
            }
        }
        Ok(())
    }

    fn check_precision(&self, typical_distance: f64) -> Result<()> {
        require_precision::<T>(
            typical_distance >= F32_RESOLUTION * f64::from_bits(self.max_magnitude.load(Relaxed)),
        )
    }
}
