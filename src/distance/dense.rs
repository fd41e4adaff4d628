//! Distances between dense numeric rows.

use std::f64::consts::TAU;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use once_cell::race::OnceBox;

use super::{
    BLOCK_ROWS, Dissimilarity, MAX_F32_MAGNITUDE, Metric, PANEL_WIDTH, PackedRows, TermVisitor,
    is_consecutive, is_in_f32_range, require_precision, transpose_to_lanes,
};
use crate::data::{Dense, MIN_DIFFERENCE, check_max_difference};
use crate::error::{Error, Result, require};
use crate::kernels::rows::{compute_squared_distance, compute_squared_norm};
use crate::kernels::spread::{
    are_all_in_range, estimate_center_and_scale, find_max_deviation, select_sample_rows,
};
use crate::kernels::tiles::{
    self, AbsoluteDifferences, Jaccard, MaxDifference, Minkowski, Products, SquaredDifferences,
};
use crate::kernels::{Aligned, InstructionSet, MAX_LANES, Real, run_vectorized};
use crate::runtime::split_range;

/// From this column count, dot products are faster than differences despite their overhead.
const MIN_DOT_PRODUCT_COLUMNS: usize = 24;
/// With fewer references, preparing a row for dot products costs more than it saves.
const MIN_DOT_PRODUCT_REFERENCES: usize = 24;
/// Number of values converted per batch, sized for the L1 cache.
const CONVERSION_BUFFER_LEN: usize = 2048;
/// Smallest distance that `f32` resolves, as a fraction of the data's scale.
const F32_RESOLUTION: f64 = 1e-3;
/// The same as a fraction of the maximum deviation, since outliers may form their own cluster.
const F32_OUTLIER_RESOLUTION: f64 = 2e-5;

/// A [`Metric`] on dense queries and references.
pub struct DenseDistance<'a> {
    queries: Dense<'a>,
    references: Dense<'a>,
    metric: Metric,
    factors: Option<Vec<f64>>,
    /// A robust center of the references only, so that distances do not depend on the query batch.
    origin: Vec<f64>,
    /// The typical distance of a reference from `origin`.
    scale: f64,
    /// The maximum deviation from `origin` of any value rounded during packing, as `f64` bits.
    max_deviation: AtomicU64,
}

/// Rows in the metric's coordinates.
struct PackedVectors<T> {
    /// Used for differences. Relative to the origin, unless `T` represents them exactly.
    values: Vec<T>,
    /// Used for dot products, and computed on first use.
    centered: OnceBox<Centered<T>>,
}

struct Centered<T> {
    /// Relative to the origin. Empty if the packed values already are.
    values: Vec<T>,
    norms: Vec<T>,
}

struct VectorPanel<T> {
    rows: PackedVectors<T>,
    lanes: Aligned<T>,
    uses_dot_products: bool,
}

impl<'a> DenseDistance<'a> {
    /// A column of weight 2 is equivalent to two identical columns.
    pub fn new(
        simd: InstructionSet,
        queries: Dense<'a>,
        references: Dense<'a>,
        metric: Metric,
        feature_weights: Option<&[f64]>,
    ) -> Result<Self> {
        let column_count = queries.column_count();
        let factors = metric.compute_column_factors(
            column_count,
            references.column_count(),
            feature_weights,
        )?;
        let is_geographic = column_count == 2 && feature_weights.is_none();
        require!(
            metric != Metric::Haversine || is_geographic,
            "The haversine metric requires 2 columns (latitude and longitude in radians) and no \
             feature_weights; got {column_count} columns{}.",
            if feature_weights.is_some() { " and feature_weights" } else { "" }
        );
        require!(
            metric.radius().is_none() || is_geographic,
            "The great_circle metric requires 2 columns (latitude and longitude) and no \
             feature_weights; got {column_count} columns{}.",
            if feature_weights.is_some() { " and feature_weights" } else { "" }
        );

        let mut distance = Self {
            queries,
            references,
            metric,
            factors,
            origin: Vec::new(),
            scale: 0.0,
            max_deviation: AtomicU64::new(0),
        };
        let sample_rows = select_sample_rows(distance.references.row_count());
        let values = distance
            .embed_rows(simd, &distance.references, &sample_rows, &mut Vec::new())?
            .to_vec();
        (distance.origin, distance.scale) =
            estimate_center_and_scale(simd, &values, distance.dimension());
        if distance.scale > 0.0 && distance.scale <= MIN_DIFFERENCE {
            distance.check_max_deviation(simd)?;
        }
        Ok(distance)
    }

    /// Fails only if the deviation of every row from `origin` would underflow when squared.
    fn check_max_deviation(&self, simd: InstructionSet) -> Result<()> {
        let mut max_deviation = 0.0_f64;
        let mut buffer = Vec::new();
        for matrix in [&self.references, &self.queries] {
            for rows in split_range(matrix.row_count(), BLOCK_ROWS) {
                let values = self.embed_rows(simd, matrix, &Vec::from_iter(rows), &mut buffer)?;
                max_deviation = max_deviation.max(find_max_deviation(simd, values, &self.origin));
                if max_deviation > MIN_DIFFERENCE {
                    return Ok(());
                }
            }
        }
        check_max_difference(max_deviation)
    }

    fn dimension(&self) -> usize {
        self.queries.column_count() + usize::from(self.metric.is_angular())
    }

    fn is_embedded(&self) -> bool {
        self.factors.is_some() || self.metric.is_angular() || self.metric == Metric::Jaccard
    }

    /// The fold for metrics that are a sum of squares in their coordinates.
    fn select_squares_fold(&self) -> Option<SquaredDifferences> {
        match self.metric {
            Metric::Euclidean | Metric::Haversine | Metric::GreatCircle { .. } => {
                Some(SquaredDifferences { root: true })
            }
            Metric::SquaredEuclidean | Metric::Cosine | Metric::Correlation => {
                Some(SquaredDifferences { root: false })
            }
            _ => None,
        }
    }

    fn should_use_dot_products(&self) -> bool {
        self.select_squares_fold().is_some()
            && self.dimension() >= MIN_DOT_PRODUCT_COLUMNS
            && self.references.row_count() >= MIN_DOT_PRODUCT_REFERENCES
    }

    fn embed_rows<'b>(
        &self,
        simd: InstructionSet,
        matrix: &Dense,
        rows: &[usize],
        buffer: &'b mut Vec<f64>,
    ) -> Result<&'b [f64]> {
        let column_count = matrix.column_count();
        let dimension = self.dimension();
        buffer.resize(
            rows.len() * (column_count + if self.is_embedded() { dimension } else { 0 }),
            0.0,
        );
        let (raw, embedded) = buffer.split_at_mut(rows.len() * column_count);
        run_vectorized(
            simd,
            #[inline(always)]
            || match rows {
                [first, ..] if is_consecutive(rows) => {
                    matrix.read_range(*first..first + rows.len(), raw);
                }
                _ => matrix.read_rows(rows.iter().copied(), raw),
            },
        );
        if !are_all_in_range(simd, raw) {
            return Err(Error::NotFinite);
        }
        if !self.is_embedded() {
            return Ok(raw);
        }
        for (row, out) in raw.chunks_exact(column_count).zip(embedded.chunks_exact_mut(dimension)) {
            self.metric.check_row(row)?;
            self.metric.embed_row(simd, row, self.factors.as_deref(), out);
        }
        Ok(embedded)
    }

    /// Whether `T` represents the values exactly. If not, they are stored relative to the origin.
    fn is_lossless<T>(&self) -> bool {
        let is_f32 = self.queries.is_float32() && self.references.is_float32();
        size_of::<T>() == size_of::<f64>()
            || self.metric == Metric::Jaccard
            || is_f32 && !self.is_embedded()
    }

    fn pack_rows<T: Real>(
        &self,
        simd: InstructionSet,
        matrix: &Dense,
        rows: &[usize],
    ) -> Result<PackedVectors<T>> {
        require_precision::<T>(
            is_in_f32_range(self.scale)
                && !matches!(self.metric, Metric::Minkowski(_) | Metric::Hamming),
        )?;
        let dimension = self.dimension();
        let is_lossless = self.is_lossless::<T>();
        let mut buffer = Vec::new();
        let mut packed = vec![T::default(); rows.len() * dimension];
        let mut is_in_range = true;
        let batch_rows = (CONVERSION_BUFFER_LEN / dimension).max(MAX_LANES);
        for (rows, out) in rows.chunks(batch_rows).zip(packed.chunks_mut(batch_rows * dimension)) {
            let values = self.embed_rows(simd, matrix, rows, &mut buffer)?;
            run_vectorized(
                simd,
                #[inline(always)]
                || {
                    let mut is_batch_in_range = true;
                    for value in values {
                        is_batch_in_range &= value.abs() < MAX_F32_MAGNITUDE;
                    }
                    is_in_range &= is_batch_in_range;
                    if is_lossless {
                        out.iter_mut()
                            .zip(values)
                            .for_each(|(out, &value)| *out = T::from_f64(value));
                    } else {
                        subtract_origin(values, &self.origin, out);
                    }
                },
            );
        }
        require_precision::<T>(is_in_range)?;
        if !is_lossless {
            let bits = packed.iter().map(|&value: &T| value.into().abs().to_bits());
            self.max_deviation.fetch_max(
                run_vectorized(
                    simd,
                    #[inline(always)]
                    || bits.fold(0, u64::max),
                ),
                Relaxed,
            );
        }
        Ok(PackedVectors { values: packed, centered: OnceBox::new() })
    }

    /// The values of `rows` relative to the origin, and the squared norm of each centered row.
    fn get_centered<'b, T: Real>(
        &self,
        simd: InstructionSet,
        rows: &'b PackedVectors<T>,
    ) -> [&'b [T]; 2] {
        let is_lossless = self.is_lossless::<T>();
        let Centered { values, norms } = rows.centered.get_or_init(|| {
            let mut values = vec![T::default(); if is_lossless { rows.values.len() } else { 0 }];
            run_vectorized(
                simd,
                #[inline(always)]
                || subtract_origin(&rows.values[..values.len()], &self.origin, &mut values),
            );
            let shifted = if is_lossless { &values } else { &rows.values };
            let norms =
                shifted.chunks_exact(self.dimension()).map(|row| compute_squared_norm(simd, row));
            Box::new(Centered { norms: norms.collect(), values })
        });
        [if is_lossless { values } else { &rows.values }, norms]
    }

    /// Whether some of `rows` are so close that dot products would lose their distance to rounding.
    fn has_close_pairs<T: Real>(&self, simd: InstructionSet, rows: &PackedVectors<T>) -> bool {
        let [values, norms] = self.get_centered(simd, rows);
        let row = |index: usize| &values[index * self.dimension()..][..self.dimension()];
        (0..norms.len() / 2).zip(norms.len() / 2..).any(|(a, b)| {
            compute_squared_distance(simd, row(a), row(b))
                < tiles::get_cancellation_threshold::<T>() * (norms[a] + norms[b])
        })
    }

    fn build_panel<T: Real>(
        &self,
        simd: InstructionSet,
        rows: PackedVectors<T>,
        uses_dot_products: bool,
    ) -> VectorPanel<T> {
        let values =
            if uses_dot_products { self.get_centered(simd, &rows)[0] } else { &rows.values };
        VectorPanel { lanes: transpose_to_lanes(values, self.dimension()), rows, uses_dot_products }
    }
}

/// Writes each row of `values` relative to `origin`.
#[inline(always)]
fn subtract_origin<C: Copy + Into<f64>, T: Real>(values: &[C], origin: &[f64], out: &mut [T]) {
    let dimension = origin.len();
    for first in (0..values.len()).step_by(dimension) {
        let row = &values[first..][..dimension];
        let out = &mut out[first..][..dimension];
        for column in 0..dimension {
            out[column] = T::from_f64(row[column].into() - origin[column]);
        }
    }
}

impl<T: Real> Dissimilarity<T> for DenseDistance<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.queries.row_count(), self.references.row_count())
    }

    fn work_per_distance(&self) -> usize {
        match self.metric {
            Metric::Minkowski(_) | Metric::Haversine | Metric::GreatCircle { .. } => {
                64 * self.dimension()
            }
            _ => 16 + self.dimension(),
        }
    }

    fn is_symmetric(&self) -> bool {
        true
    }

    fn pack_block(&self, simd: InstructionSet, rows: &[usize]) -> Result<PackedRows> {
        Ok(PackedRows::new(rows, self.pack_rows::<T>(simd, &self.queries, rows)?))
    }

    fn pack_panel(&self, simd: InstructionSet, rows: &[usize]) -> Result<PackedRows> {
        let packed = self.pack_rows::<T>(simd, &self.references, rows)?;
        Ok(PackedRows::new(rows, self.build_panel(simd, packed, self.should_use_dot_products())))
    }

    fn pack_ranking_panel(&self, simd: InstructionSet, rows: &[usize]) -> Result<PackedRows> {
        let packed = self.pack_rows::<T>(simd, &self.references, rows)?;
        // Close references indicate many close queries, whose distances would be computed twice.
        let uses_dot_products =
            self.should_use_dot_products() && !self.has_close_pairs(simd, &packed);
        Ok(PackedRows::new(rows, self.build_panel(simd, packed, uses_dot_products)))
    }

    fn fill_tile(
        &self,
        simd: InstructionSet,
        block: &PackedRows,
        panel: &PackedRows,
        tile: &mut [T],
    ) -> Result<()> {
        let queries: &PackedVectors<T> = block.downcast_data();
        let references: &VectorPanel<T> = panel.downcast_data();
        let rows = &queries.values;
        let lanes =
            tiles::PanelView { values: &references.lanes, used_lane_count: panel.indices.len() };
        match (self.select_squares_fold(), self.metric) {
            (Some(squares), _) if references.uses_dot_products => {
                let [centered, norms] = self.get_centered(simd, queries);
                tiles::fill_tile(simd, Products, centered, lanes, tile);
                let dimension = self.dimension();
                let reference_values = &references.rows.values;
                tiles::convert_dots_to_distances(
                    simd,
                    norms,
                    self.get_centered(simd, &references.rows)[1],
                    squares,
                    tile,
                    |row, lane| {
                        compute_squared_distance(
                            simd,
                            &rows[row * dimension..][..dimension],
                            &reference_values[lane * dimension..][..dimension],
                        )
                    },
                );
            }
            (Some(squares), _) => tiles::fill_tile(simd, squares, rows, lanes, tile),
            (_, Metric::Chebyshev) => tiles::fill_tile(simd, MaxDifference, rows, lanes, tile),
            (_, Metric::Hamming) => tiles::fill_tile(simd, tiles::Mismatches, rows, lanes, tile),
            (_, Metric::Jaccard) => tiles::fill_tile(simd, Jaccard, rows, lanes, tile),
            (_, Metric::Minkowski(p)) => tiles::fill_tile(simd, Minkowski(p), rows, lanes, tile),
            _ => tiles::fill_tile(simd, AbsoluteDifferences, rows, lanes, tile),
        }
        let tile = &mut tile[..block.indices.len() * PANEL_WIDTH];
        match self.metric {
            Metric::Haversine | Metric::GreatCircle { .. } => {
                let diameter = 2.0 * self.metric.radius().unwrap_or(1.0);
                let chords = tile
                    .chunks_exact_mut(PANEL_WIDTH)
                    .flat_map(|row| &mut row[..panel.indices.len()]);
                chords.for_each(|chord| {
                    *chord = T::from_f64(diameter * ((*chord).into() / 2.0).min(1.0).asin())
                });
            }
            Metric::Cosine | Metric::Correlation => {
                run_vectorized(
                    simd,
                    #[inline(always)]
                    || tile.iter_mut().for_each(|square| *square *= T::from_f64(0.5)),
                );
            }
            _ => {}
        }
        Ok(())
    }

    fn visit_column_terms(
        &self,
        simd: InstructionSet,
        queries: Range<usize>,
        references: &[u32],
        visit: TermVisitor,
    ) -> Result<()> {
        let mut query_buffer = Vec::new();
        let mut reference_buffer = Vec::new();
        let mut terms = Vec::new();
        for (query, &reference) in queries.zip(references) {
            terms.clear();
            let (row, center) = if let Some(radius) = self.metric.radius() {
                // The embedding mixes both columns, so north and east displacements are used
                // instead.
                let [mut row, mut center] = [[0.0; 2]; 2];
                self.queries.read_row(query, &mut row);
                self.references.read_row(reference as usize, &mut center);
                let [row, center] = [row, center].map(|values| self.metric.to_lat_lon(&values));
                let east = ((row[1] - center[1]) / TAU + 0.5).rem_euclid(1.0) - 0.5;
                query_buffer =
                    vec![radius * (row[0] - center[0]), radius * east * TAU * center[0].cos()];
                if self.metric == (Metric::GreatCircle { longitude_first: true }) {
                    query_buffer.reverse();
                }
                (&query_buffer[..], &[0.0; 2][..])
            } else {
                (
                    self.embed_rows(simd, &self.queries, &[query], &mut query_buffer)?,
                    self.embed_rows(
                        simd,
                        &self.references,
                        &[reference as usize],
                        &mut reference_buffer,
                    )?,
                )
            };
            let differences =
                row.iter().zip(center).map(|(a, b)| a - b).take(self.queries.column_count());
            terms.extend(
                differences
                    .map(|difference| self.metric.compute_term(difference).copysign(difference))
                    .enumerate(),
            );
            visit(&terms);
        }
        Ok(())
    }

    fn check_precision(&self, typical_distance: f64) -> Result<()> {
        let length =
            if matches!(self.select_squares_fold(), Some(SquaredDifferences { root: false })) {
                typical_distance.sqrt()
            } else {
                typical_distance / self.metric.radius().unwrap_or(1.0)
            };
        let max_deviation = f64::from_bits(self.max_deviation.load(Relaxed));
        let min_resolved =
            (F32_RESOLUTION * self.scale).max(F32_OUTLIER_RESOLUTION * max_deviation);
        require_precision::<T>(self.is_lossless::<T>() || length >= min_resolved)
    }
}
