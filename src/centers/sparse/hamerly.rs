//! The nearest centers of sparse rows.
//!
//! Hamerly's (2010) two bounds per row skip most rows. The others are compared with all centers in
//! `f32`, and again in `f64` with any centers that are within the `f32` error of the nearest.

use std::ops::Range;

use super::center_cache::{SparseCenterCache, TransposedCenters};
use super::exact::ExactCenters;
use super::space::{CHUNK_ROWS, SparseSpace};
use crate::centers::means::{Geometry, find_two_smallest};
use crate::centers::space::update_labels;
use crate::centers::{Centers, Move, SecondNearest};
use crate::data::{DenseMatrix, SparseRow};
use crate::error::Result;
use crate::kernels::panel::EMPTY_SLOT_DISTANCE;
use crate::kernels::quantize::MAX_SQUARED_NORM;
use crate::kernels::rows::{compute_sparse_keys, compute_squared_distance};
use crate::kernels::{InstructionSet, MAX_LANES, bounds};
use crate::runtime::{Runtime, split_range};

/// A chunk of rows in `f32`, multiplied by the space's `scale_factor`.
#[derive(Default)]
pub struct Float32Rows {
    entries: Vec<(u32, f32)>,
    /// Each row's range in `entries`, and its squared norm.
    pub rows: Vec<(Range<usize>, f32)>,
}

/// The state kept between passes, with which the next pass skips rows.
#[derive(Default)]
pub struct HamerlyBounds {
    /// The centers that the bounds refer to.
    centers: DenseMatrix<f64>,
    /// A buffer for the transposed centers, which is too large to allocate in every pass.
    transposed: Option<TransposedCenters<f32>>,
    chunks: Vec<HamerlyChunk>,
}

/// The bounds of one chunk of rows.
#[derive(Clone, Default)]
struct HamerlyChunk {
    /// Bounds on the distance to each row's own center. The padding is NaN, so it is never active.
    upper: Vec<f32>,
    /// Bounds on the distance to any other center.
    lower: Vec<f32>,
}

/// The centers in both precisions.
#[derive(Clone, Copy)]
struct SparseCenters<'c> {
    exact: ExactCenters<'c>,
    /// Column-major `f32` values, multiplied by the space's `scale_factor`.
    by_column: &'c [f32],
}

impl SparseSpace<'_> {
    pub(super) fn assign_rows(
        &self,
        runtime: &Runtime,
        centers: &DenseMatrix<f64>,
        labels: &mut [u32],
        bounds: Option<&mut HamerlyBounds>,
    ) -> Result<Vec<Vec<Move>>> {
        let local_cache = SparseCenterCache::default();
        let cache = self.get_center_cache(centers).unwrap_or(&local_cache);
        let exact = cache.get_exact_centers(runtime, centers)?;
        let keeps_bounds = bounds.is_some();
        if !keeps_bounds && !self.should_transpose() {
            return runtime.map_with_scratch(
                labels.iter_mut().enumerate(),
                |entries, (row, label)| {
                    self.read_row(row, entries);
                    *label = self.find_exact_nearest(&exact, entries, 0..centers.row_count());
                    Ok(Vec::new())
                },
            );
        }
        let mut local_bounds = HamerlyBounds::default();
        let bounds = bounds.unwrap_or(&mut local_bounds);
        let (drifts, by_column) = if keeps_bounds {
            let buffer = match &mut bounds.transposed {
                Some(buffer) => buffer,
                unset => unset.insert(TransposedCenters::with_capacity_for(runtime, centers)?),
            };
            buffer.write_centers(runtime, centers, self.scale_factor)?;
            (self.move_centers(runtime, &mut bounds.centers, centers)?, buffer.values())
        } else {
            (None, cache.get_transposed_f32(runtime, centers, self.scale_factor)?)
        };
        let centers = SparseCenters { exact, by_column };
        bounds.chunks.resize(labels.len().div_ceil(CHUNK_ROWS), HamerlyChunk::default());
        let tasks = split_range(labels.len(), CHUNK_ROWS).zip(labels.chunks_mut(CHUNK_ROWS));
        runtime.map(tasks.zip(&mut bounds.chunks), |((rows, labels), bounds)| {
            let simd = runtime.simd;
            let first_row = rows.start;
            let new_labels =
                self.search_chunk(simd, rows, labels, centers, bounds, drifts.as_deref());
            let mut moves = Vec::new();
            update_labels(simd, first_row, &new_labels, labels, keeps_bounds.then_some(&mut moves));
            Ok(moves)
        })
    }

    /// Each row's nearest center other than its own, in `f32`.
    pub(super) fn search_second_nearest(
        &self,
        runtime: &Runtime,
        centers: &Centers,
        labels: &[u32],
    ) -> Result<Vec<SecondNearest>> {
        let center_count = centers.count();
        let cache = SparseCenterCache::default();
        let centers = SparseCenters {
            exact: cache.get_exact_centers(runtime, &centers.numbers)?,
            by_column: cache.get_transposed_f32(runtime, &centers.numbers, self.scale_factor)?,
        };
        let second_nearest = runtime.map(split_range(labels.len(), CHUNK_ROWS), |rows| {
            let mut second_nearest = Vec::with_capacity(CHUNK_ROWS);
            let row_indices: Vec<u32> = (0..rows.len() as u32).collect();
            self.screen_rows(
                runtime.simd,
                rows.clone(),
                &row_indices,
                centers,
                |offset, keys, _, _| {
                    let keys = keys[..center_count].iter().map(|&key| f64::from(key));
                    let [first, second] = find_two_smallest((0..).zip(keys))
                        .map(|(center, key)| (center, (key as f32).min(MAX_SQUARED_NORM)));
                    second_nearest.push(SecondNearest::from_two_nearest(
                        labels[rows.start + offset],
                        first,
                        second,
                    ));
                },
            );
            Ok(second_nearest)
        })?;
        Ok(second_nearest.concat())
    }

    /// The chunk of `rows` in `f32`.
    pub(super) fn get_float32_rows(&self, rows: Range<usize>) -> &Float32Rows {
        self.float32_chunks[rows.start / CHUNK_ROWS].get_or_init(|| {
            let mut rounded = Float32Rows::default();
            let mut entries = SparseRow::new();
            for row in rows {
                self.read_row(row, &mut entries);
                let start = rounded.entries.len();
                let round =
                    |&(column, value): &_| (column as u32, (value * self.scale_factor) as f32);
                rounded.entries.extend(entries.iter().map(round));
                let norm: f64 =
                    entries.iter().map(|(_, value)| (value * self.scale_factor).powi(2)).sum();
                rounded.rows.push((start..rounded.entries.len(), norm as f32));
            }
            rounded.entries.shrink_to_fit();
            rounded
        })
    }

    /// Computes the `f32` distances from the `active` rows of a chunk to all centers.
    ///
    /// `visit` receives a row's offset, its squared distances, their minimum, and their error
    /// bound.
    fn screen_rows(
        &self,
        simd: InstructionSet,
        rows: Range<usize>,
        active: &[u32],
        SparseCenters { exact, by_column }: SparseCenters,
        mut visit: impl FnMut(usize, &mut [f32], f32, f32),
    ) {
        let mut norms: Vec<f32> = exact
            .norms
            .iter()
            .map(|norm| (norm.squared * self.scale_factor * self.scale_factor) as f32)
            .collect();
        let max_norm = norms.iter().fold(0.0, |maximum: f32, &norm| maximum.max(norm));
        norms.resize(norms.len().next_multiple_of(MAX_LANES), EMPTY_SLOT_DISTANCE);
        let rounded = self.get_float32_rows(rows);
        let mut keys = norms.clone();
        for &offset in active {
            let (span, norm) = rounded.rows[offset as usize].clone();
            let error = (span.len() + 8) as f32 * f32::EPSILON * (norm + max_norm) + 1e-30;
            let min_key = compute_sparse_keys(
                simd,
                &rounded.entries[span],
                norm,
                by_column,
                &norms,
                &mut keys,
            );
            // Where `f32` may overflow, an error of NaN sends the row to the exact comparison.
            let error = if max_norm < MAX_SQUARED_NORM && norm < MAX_SQUARED_NORM {
                error
            } else {
                f32::NAN
            };
            visit(offset as usize, &mut keys, min_key, error);
        }
    }

    /// Copies `centers` to `previous`, and returns their drifts, or `None` if `previous` was empty.
    fn move_centers(
        &self,
        runtime: &Runtime,
        previous: &mut DenseMatrix<f64>,
        centers: &DenseMatrix<f64>,
    ) -> Result<Option<Vec<f32>>> {
        if previous.row_count() == 0 {
            *previous = centers.clone_parallel(runtime)?;
            return Ok(None);
        }
        let drifts = runtime.map(previous.rows_mut().enumerate(), |(center, previous)| {
            let drift = compute_squared_distance(runtime.simd, previous, &centers[center]).sqrt();
            previous.copy_from_slice(&centers[center]);
            Ok(((drift * self.scale_factor) as f32).next_up())
        });
        drifts.map(Some)
    }

    /// The nearest centers of a chunk of `rows`, which had `labels` when their bounds were set.
    fn search_chunk(
        &self,
        simd: InstructionSet,
        rows: Range<usize>,
        labels: &[u32],
        centers: SparseCenters,
        HamerlyChunk { upper, lower }: &mut HamerlyChunk,
        drifts: Option<&[f32]>,
    ) -> Vec<u32> {
        let mut active = Vec::new();
        if let Some(drifts) = drifts {
            let max_drift = drifts.iter().fold(0.0, |maximum, drift| drift.max(maximum));
            bounds::loosen_bounds(simd, upper, lower, labels, drifts, &[max_drift], &mut active);
        } else {
            *upper = vec![f32::NAN; CHUNK_ROWS];
            *lower = vec![0.0; CHUNK_ROWS];
            active.extend(0..labels.len() as u32);
        }
        let mut new_labels = labels.to_vec();
        let mut candidates = Vec::new();
        let mut entries = SparseRow::new();
        self.screen_rows(simd, rows.clone(), &active, centers, |offset, keys, min_key, error| {
            bounds::find_at_most(simd, keys, min_key + 2.0 * error, &mut candidates);
            let row = rows.start + offset;
            let is_zero_vector = self.projection.geometry == Geometry::Cosine
                && self.matrix.is_zero(self.source_row(row));
            if let ([candidate], false) = (&candidates[..], is_zero_vector) {
                keys[*candidate as usize] = EMPTY_SLOT_DISTANCE;
                let second = bounds::find_minimum(simd, keys);
                new_labels[offset] = *candidate;
                upper[offset] = (min_key + error).sqrt().next_up();
                lower[offset] = (second - error).max(0.0).sqrt().next_down();
                return;
            }
            if is_zero_vector || candidates.is_empty() {
                candidates = (0..centers.exact.norms.len() as u32).collect();
            }
            self.read_row(row, &mut entries);
            let candidates = candidates.iter().map(|&center| center as usize);
            new_labels[offset] = self.find_exact_nearest(&centers.exact, &entries, candidates);
            // These bounds force the next pass to evaluate the row again.
            upper[offset] = MAX_SQUARED_NORM;
            lower[offset] = 0.0;
        });
        new_labels
    }

    /// Returns the nearest of `candidates` in `f64`. Ties go to the earlier candidate.
    fn find_exact_nearest(
        &self,
        exact: &ExactCenters,
        entries: &SparseRow,
        candidates: impl Iterator<Item = usize>,
    ) -> u32 {
        find_two_smallest(
            candidates.map(|center| (center as u32, self.compute_cost(exact, entries, center))),
        )[0]
        .0
    }
}
