//! An inexpensive lower bound on the distance between high-dimensional rows.
//!
//! A row's *projection* is its coordinates along the leading principal directions, followed by the
//! length of the residual. Two projections are never farther apart than their rows. Means lie
//! almost entirely in that subspace, so the bound on a distance to a center is tight.

use super::error_bounds::ErrorModel;
use super::quantized::quantize_rows;
use crate::data::DenseMatrix;
use crate::kernels::panel::QuantizedPanel;
use crate::kernels::quantize::{
    QuantizedRow, QuantizedRows, Quantizer, TARGET_NORM, compute_relative_error,
};
use crate::kernels::rows::compute_squared_norm;
use crate::kernels::screen;
use crate::kernels::{InstructionSet, run_vectorized};
use crate::runtime::split_range;

/// The maximum length of a projection: one value per direction, and one for the residual.
const MAX_DIMENSION: usize = 32;
/// The dimension is halved if that retains at least this fraction of the explained variance.
const MIN_RETAINED_FRACTION: f64 = 0.9;
/// Rounds of subspace iteration. Approximate directions are sufficient.
const ITERATION_COUNT: usize = 2;
/// The number of rows that the directions are fitted to.
pub const SAMPLE_SIZE: usize = 256;
/// Rows projected at once.
const BLOCK_ROWS: usize = 64;

/// The leading principal directions of some rows.
pub struct PcaBound {
    directions: QuantizedPanel,
    /// The length of a projection.
    pub dimension: usize,
    /// Applies no shift or scale, because projections are computed from quantized rows.
    quantizer: Quantizer,
    /// The error of keys between projections.
    pub error_model: ErrorModel,
    /// The mean fraction of a sampled row's squared length that is explained, before halving.
    pub explained_fraction: f64,
}

impl PcaBound {
    /// Finds the directions of `sample` by subspace iteration.
    pub fn fit_directions(
        simd: InstructionSet,
        sample: &QuantizedRows,
        column_count: usize,
    ) -> Self {
        let row_values =
            |row: usize| &bytemuck::cast_slice::<_, i16>(sample.row(row).words)[..column_count];
        let mut directions = DenseMatrix::zeros(MAX_DIMENSION - 1, column_count);
        let mut loadings = vec![0.0; sample.row_count() * MAX_DIMENSION];
        (0..sample.row_count())
            .for_each(|row| loadings[row * MAX_DIMENSION + row % (MAX_DIMENSION - 1)] = 1.0);
        // Rows are normalized to length 1, so that no outlier dominates a direction.
        let unit_rows = (0..sample.row_count())
            .map(|row| QuantizedRow { scale: TARGET_NORM.recip(), ..sample.row(row) });
        let mut widened = vec![0.0; column_count];
        let mut iterate = || {
            directions.values_mut().fill(0.0);
            run_vectorized(
                simd,
                #[inline(always)]
                || {
                    for (row, loadings) in loadings.chunks_exact(MAX_DIMENSION).enumerate() {
                        for (wide, &value) in widened.iter_mut().zip(row_values(row)) {
                            *wide = f64::from(value);
                        }
                        for (direction, &loading) in directions.rows_mut().zip(loadings) {
                            for (sum, value) in direction.iter_mut().zip(&widened) {
                                *sum += f64::from(loading) * value;
                            }
                        }
                    }
                },
            );
            let bound = Self::from_directions(simd, &mut directions);
            bound.compute_coordinates(simd, unit_rows.clone(), &mut loadings);
            bound
        };
        let mut bound = iterate();
        for _ in 0..ITERATION_COUNT {
            bound = iterate();
        }
        let explained_by = |direction_count: usize| {
            let leading =
                loadings.chunks_exact(MAX_DIMENSION).flat_map(|row| &row[..direction_count]);
            leading.map(|&loading| f64::from(loading).powi(2)).sum::<f64>()
                / sample.row_count() as f64
        };
        let explained_fraction = explained_by(directions.row_count());
        let leading_half = Vec::from_iter(0..MAX_DIMENSION / 2 - 1);
        if explained_by(leading_half.len()) >= MIN_RETAINED_FRACTION * explained_fraction {
            bound = Self::from_directions(simd, &mut directions.select_rows(&leading_half));
        }
        Self { explained_fraction, ..bound }
    }

    fn from_directions(simd: InstructionSet, directions: &mut DenseMatrix<f64>) -> Self {
        orthonormalize_rows(directions);
        let column_count = directions.column_count();
        let direction_count = directions.row_count();
        let quantized = quantize_rows(
            simd,
            &Quantizer::new(&vec![0.0; column_count], 1.0, 1),
            directions.values(),
        );
        // Quantized directions are only approximately orthonormal. This factor ensures that the
        // projection never increases a vector's length.
        let shrink =
            1.0 - compute_relative_error(column_count) * (direction_count as f32).sqrt() - 1e-3;
        let mut panel = QuantizedPanel::new(simd, direction_count + 1, quantized.words_per_row);
        for slot in 0..=direction_count {
            let direction = quantized.row(slot % direction_count);
            // A panel's key is ‖x‖² − 2x·c + ‖c‖², which this turns into x·c.
            let scale = if slot < direction_count { -0.5 * shrink * direction.scale } else { 0.0 };
            panel.set_slot(slot, QuantizedRow { scale, norm: 0.0, ..direction });
        }
        // Shrinking leaves a residual of at least 4% of the length, so taking its square root
        // magnifies rounding errors only a little. The last term covers them.
        let quantization = compute_relative_error(column_count)
            + compute_relative_error(direction_count + 1)
            + 1e-4;
        Self {
            directions: panel,
            dimension: direction_count + 1,
            quantizer: Quantizer::new(&vec![0.0; direction_count + 1], 1.0, BLOCK_ROWS),
            error_model: ErrorModel::with_quantization(quantization),
            explained_fraction: 0.0,
        }
    }

    /// Writes the coordinates of each of `rows` along the directions, and then a zero.
    fn compute_coordinates<'a>(
        &self,
        simd: InstructionSet,
        rows: impl Iterator<Item = QuantizedRow<'a>>,
        out: &mut [f32],
    ) {
        let rows: Vec<_> = rows.map(|row| QuantizedRow { norm: 0.0, ..row }).collect();
        screen::compute_distances(
            simd,
            &rows,
            &self.directions,
            0..self.dimension,
            out,
            self.dimension,
        );
    }

    /// The projections of `rows`.
    pub fn project_rows(&self, simd: InstructionSet, rows: &QuantizedRows) -> QuantizedRows {
        let mut projections = QuantizedRows::new(rows.row_count(), self.dimension);
        let mut scratch = Vec::new();
        let mut coordinates = [0.0; BLOCK_ROWS * MAX_DIMENSION];
        let mut block = [0.0; BLOCK_ROWS * MAX_DIMENSION];
        for part in split_range(rows.row_count(), BLOCK_ROWS) {
            self.compute_coordinates(simd, part.clone().map(|row| rows.row(row)), &mut coordinates);
            let row_pairs = block
                .chunks_exact_mut(self.dimension)
                .zip(coordinates.chunks_exact(self.dimension));
            for ((projection, coordinates), &norm) in row_pairs.zip(&rows.norms[part.clone()]) {
                projection
                    .iter_mut()
                    .zip(coordinates)
                    .for_each(|(output, &value)| *output = value.into());
                let residual = f64::from(norm) - compute_squared_norm(simd, projection);
                projection[self.dimension - 1] = residual.max(0.0).sqrt();
            }
            self.quantizer.quantize(
                simd,
                &block[..part.len() * self.dimension].into(),
                &mut scratch,
                &mut projections,
            );
        }
        projections
    }
}

/// Gram–Schmidt. A vector that is nearly in the span of the earlier ones is set to zero.
fn orthonormalize_rows(vectors: &mut DenseMatrix<f64>) {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let mut basis: Vec<&[f64]> = Vec::new();
    for vector in vectors.rows_mut() {
        let initial_norm = dot(vector, vector);
        for basis_vector in &basis {
            let coefficient = dot(vector, basis_vector);
            vector
                .iter_mut()
                .zip(*basis_vector)
                .for_each(|(value, component)| *value -= coefficient * component);
        }
        let residual_norm = dot(vector, vector);
        let factor =
            if residual_norm > 1e-8 * initial_norm { residual_norm.sqrt().recip() } else { 0.0 };
        vector.iter_mut().for_each(|value| *value *= factor);
        basis.push(vector);
    }
}
