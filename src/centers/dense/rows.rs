//! Dense row access for k-means: exact in `f64` on demand, and quantized for speed.

use std::borrow::Cow;
use std::ops::Range;

use crate::centers::means::{Geometry, compute_scale_factor};
use crate::data::with_floats;
use crate::data::{Dense, DenseMatrix, Floats, MIN_DIFFERENCE, Order, Weights};
use crate::error::{Error, Result};
use crate::kernels::panel::QuantizedPanel;
use crate::kernels::quantize::{QuantizedRows, Quantizer};
use crate::kernels::rows::normalize_row;
use crate::kernels::spread::{estimate_center_and_scale, find_max_deviation, select_sample_rows};
use crate::kernels::{InstructionSet, MAX_LANES, prefetch, quantize_panel, run_vectorized};
use crate::runtime::{Runtime, split_range};

/// Values per block, sized so that the block and its scratch buffer fit in the L1 cache.
const BLOCK_VALUES: usize = 1024;
/// Values per block of a column-major matrix. Larger, because a block touches a page per column.
const COLUMN_MAJOR_BLOCK_VALUES: usize = 1 << 16;
const MAX_BLOCK_ROWS: usize = 256;
/// A sample of up to this many values is copied contiguously; a larger one is read in place.
const MAX_COPIED_VALUES: usize = 1 << 21;
/// The same limit for a column-major matrix, where each value of a row is a cache miss.
const MAX_COLUMN_MAJOR_COPIED_VALUES: usize = 6 << 20;
/// A row of this many columns spans several cache lines, so reading it in place is as fast.
const MIN_IN_PLACE_COLUMNS: usize = 96;

/// Returns the maximum number of rows of `column_count` values to quantize at once.
pub fn compute_quantizer_block_size(column_count: usize) -> usize {
    compute_block_size(BLOCK_VALUES, column_count)
}

/// Returns the row count that holds about `value_count` values, as a multiple of the SIMD width.
fn compute_block_size(value_count: usize, column_count: usize) -> usize {
    (value_count / column_count).clamp(1, MAX_BLOCK_ROWS).next_multiple_of(MAX_LANES)
}

/// Buffers for reading and quantizing.
#[derive(Default)]
pub struct ReadBuffers {
    block: Vec<f64>,
    shifted: Vec<f32>,
}

/// All or some rows of a matrix, scaled to length 1 under [`Geometry::Cosine`].
#[derive(Clone)]
pub struct DenseRows<'a> {
    matrix: Dense<'a>,
    row_indices: Option<Vec<usize>>,
    geometry: Geometry,
}

impl<'a> DenseRows<'a> {
    pub fn new(matrix: Dense<'a>, geometry: Geometry) -> Self {
        Self { matrix, row_indices: None, geometry }
    }

    pub fn row_count(&self) -> usize {
        self.row_indices.as_ref().map_or(self.matrix.row_count(), Vec::len)
    }

    pub fn column_count(&self) -> usize {
        self.matrix.column_count()
    }

    /// The number of rows to read at once.
    pub fn block_size(&self) -> usize {
        self.clamp_block_size(match self.matrix.order() {
            Order::RowMajor => BLOCK_VALUES,
            Order::ColumnMajor => COLUMN_MAJOR_BLOCK_VALUES,
        })
    }

    fn clamp_block_size(&self, value_count: usize) -> usize {
        compute_block_size(value_count, self.column_count()).min(self.row_count()).max(1)
    }

    /// Selects `rows`, and copies them if that is faster to read.
    pub fn select_sample(&self, runtime: &Runtime, rows: Vec<usize>) -> Result<Self> {
        let max_copied_values = match self.matrix.order() {
            Order::RowMajor => MAX_COPIED_VALUES,
            Order::ColumnMajor => MAX_COLUMN_MAJOR_COPIED_VALUES,
        };
        let column_count = self.column_count();
        let is_borrowed =
            |values: &Floats| with_floats!(values, values => matches!(values, Cow::Borrowed(_)));
        let reads_in_place =
            column_count >= MIN_IN_PLACE_COLUMNS && self.as_contiguous().is_some_and(is_borrowed);
        if reads_in_place || rows.len() * column_count > max_copied_values {
            return Ok(self.select_subset(rows));
        }
        let mut values = runtime.fill_vec(rows.len() * column_count, 0.0)?;
        let block_size = self.block_size();
        let blocks = rows.chunks(block_size).zip(values.chunks_mut(block_size * column_count));
        runtime.map_batched(blocks, block_size * column_count, |(rows, out)| {
            self.read_into(runtime.simd, rows.iter().copied(), out);
        })?;
        // Under cosine, the copied rows are already scaled to length 1.
        Ok(Self::new(
            DenseMatrix::new(rows.len(), column_count, values).into(),
            Geometry::Euclidean,
        ))
    }

    /// Selects `rows` without copying their values.
    pub fn select_subset(&self, rows: Vec<usize>) -> Self {
        let row_indices = match &self.row_indices {
            Some(row_indices) => rows.iter().map(|&row| row_indices[row]).collect(),
            None => rows,
        };
        Self {
            matrix: self.matrix.clone(),
            row_indices: Some(row_indices),
            geometry: self.geometry,
        }
    }

    /// The matrix's values, if each row is contiguous and needs no normalization.
    pub fn as_contiguous(&self) -> Option<&Floats<'a>> {
        let is_contiguous =
            self.geometry == Geometry::Euclidean && self.matrix.order() == Order::RowMajor;
        self.matrix.floats().filter(|_| is_contiguous)
    }

    /// Whether the matrix takes no more memory than its quantized rows would.
    pub fn has_narrow_dtype(&self) -> bool {
        self.matrix.floats().is_none()
    }

    /// The index of `row` in the underlying matrix.
    #[inline(always)]
    pub fn source_row(&self, row: usize) -> usize {
        self.row_indices.as_ref().map_or(row, |row_indices| row_indices[row])
    }

    /// Copies `rows` into a new matrix.
    pub fn copy_rows(&self, simd: InstructionSet, rows: &[usize]) -> DenseMatrix<f64> {
        let mut matrix = DenseMatrix::zeros(rows.len(), self.column_count());
        let outputs = matrix.values_mut().chunks_mut(self.block_size() * self.column_count());
        for (rows, out) in rows.chunks(self.block_size()).zip(outputs) {
            self.read_into(simd, rows.iter().copied(), out);
        }
        matrix
    }

    /// Reads arbitrary `rows` in row-major order.
    pub fn read_rows<'b>(
        &self,
        simd: InstructionSet,
        rows: impl ExactSizeIterator<Item = usize> + Clone,
        buffers: &'b mut ReadBuffers,
    ) -> &'b [f64] {
        let block = self.resize_block(rows.len(), &mut buffers.block);
        self.read_into(simd, rows, block)
    }

    fn read_into<'b>(
        &self,
        simd: InstructionSet,
        rows: impl Iterator<Item = usize> + Clone,
        block: &'b mut [f64],
    ) -> &'b [f64] {
        run_vectorized(
            simd,
            #[inline(always)]
            || match &self.row_indices {
                Some(row_indices) => self.matrix.read_rows(rows.map(|row| row_indices[row]), block),
                None => self.matrix.read_rows(rows, block),
            },
        );
        self.normalize_block(simd, block)
    }

    /// Reads consecutive `rows` in row-major order.
    pub fn read_range<'b>(
        &'b self,
        simd: InstructionSet,
        rows: Range<usize>,
        block: &'b mut Vec<f64>,
    ) -> &'b [f64] {
        if let (None, Geometry::Euclidean, Some(values)) =
            (&self.row_indices, self.geometry, self.matrix.borrow_rows(&rows))
        {
            return values;
        }
        let block = self.resize_block(rows.len(), block);
        run_vectorized(
            simd,
            #[inline(always)]
            || match &self.row_indices {
                Some(row_indices) => {
                    self.matrix.read_rows(row_indices[rows].iter().copied(), block)
                }
                None => self.matrix.read_range(rows, block),
            },
        );
        self.normalize_block(simd, block)
    }

    fn resize_block<'b>(&self, row_count: usize, block: &'b mut Vec<f64>) -> &'b mut [f64] {
        let value_count = row_count * self.column_count();
        block.resize(block.len().max(value_count), 0.0);
        &mut block[..value_count]
    }

    fn normalize_block<'b>(&self, simd: InstructionSet, block: &'b mut [f64]) -> &'b [f64] {
        if self.geometry == Geometry::Cosine {
            block
                .chunks_exact_mut(self.column_count())
                .for_each(|row| _ = normalize_row(simd, row));
        }
        block
    }

    /// Returns a quantizer that scales a typical value to about 1, and the scale of the rows.
    ///
    /// Accumulators sum in the quantizer's coordinates, so zero-weight rows must not affect it.
    pub fn fit_quantizer(&self, runtime: &Runtime, weights: &Weights) -> Result<(Quantizer, f64)> {
        let simd = runtime.simd;
        let mut row_indices = select_sample_rows(self.row_count());
        if row_indices.iter().any(|&row| weights.get(row) == 0.0) {
            let weighted_rows: Vec<usize> = weights.positive_rows().collect();
            row_indices = select_sample_rows(weighted_rows.len())
                .into_iter()
                .map(|probe| weighted_rows[probe])
                .collect();
        }
        let (origin, mut scale) = estimate_center_and_scale(
            simd,
            self.copy_rows(simd, &row_indices).values(),
            self.column_count(),
        );
        if scale <= MIN_DIFFERENCE {
            scale = self.find_nonzero_scale(runtime, &origin)?;
        }
        Ok((
            Quantizer::new(
                &origin,
                compute_scale_factor(scale),
                self.clamp_block_size(BLOCK_VALUES),
            ),
            scale,
        ))
    }

    /// Returns the maximum deviation from `origin`, stopping at the first that is safe to square.
    fn find_nonzero_scale(&self, runtime: &Runtime, origin: &[f64]) -> Result<f64> {
        let simd = runtime.simd;
        let mut scale = 0.0_f64;
        let mut buffer = Vec::new();
        for rows in split_range(self.row_count(), self.block_size()) {
            runtime.check_interrupt()?;
            let block = self.read_range(simd, rows, &mut buffer);
            scale = scale.max(find_max_deviation(simd, block, origin));
            if scale > MIN_DIFFERENCE {
                break;
            }
        }
        Ok(scale)
    }

    /// Quantizes consecutive rows.
    pub fn quantize_range(
        &self,
        simd: InstructionSet,
        quantizer: &Quantizer,
        rows: Range<usize>,
        buffers: &mut ReadBuffers,
    ) -> Result<QuantizedRows> {
        let mut quantized = QuantizedRows::new(rows.len(), self.column_count());
        self.for_each_block(simd, quantizer, rows, buffers, |block, scratch| {
            quantizer.quantize(simd, &block, scratch, &mut quantized)
        })?;
        Ok(quantized)
    }

    /// Quantizes consecutive low-dimensional rows into a panel.
    pub fn quantize_panel(
        &self,
        simd: InstructionSet,
        quantizer: &Quantizer,
        rows: Range<usize>,
        buffers: &mut ReadBuffers,
    ) -> Result<QuantizedPanel> {
        let slot_count = rows.len().next_multiple_of(2 * MAX_LANES);
        let mut panel = QuantizedPanel::new(simd, slot_count, self.column_count().div_ceil(2));
        let mut slot = 0;
        self.for_each_block(simd, quantizer, rows, buffers, |block, scratch| {
            let first_slot = slot;
            slot += block.value_count() / self.column_count();
            quantize_panel::quantize_block(simd, quantizer, &block, scratch, &mut panel, first_slot)
        })?;
        Ok(panel)
    }

    /// Passes `rows` to `quantize` in blocks, and fails if it reports an invalid value.
    fn for_each_block(
        &self,
        simd: InstructionSet,
        quantizer: &Quantizer,
        rows: Range<usize>,
        buffers: &mut ReadBuffers,
        mut quantize: impl FnMut(Floats, &mut Vec<f32>) -> bool,
    ) -> Result<()> {
        let column_count = self.column_count();
        let part_len = quantizer.max_block_rows() * self.column_count();
        for block in split_range(rows.len(), self.block_size().next_multiple_of(MAX_LANES)) {
            let block = rows.start + block.start..rows.start + block.end;
            let span = block.start * column_count..block.end * column_count;
            let is_valid = if let (Some(values), None) = (self.as_contiguous(), &self.row_indices) {
                let next = span.end..(span.end + span.len()).min(values.value_count());
                with_floats!(values, values => {
                    prefetch(&values[next]);
                    values[span].chunks(part_len).all(|part| quantize(part.into(), &mut buffers.shifted))
                })
            } else {
                if let (Some(values), Some(row_indices)) = (self.as_contiguous(), &self.row_indices)
                {
                    for &row in row_indices[block.end..].iter().take(block.len()) {
                        with_floats!(values, values => prefetch(&values[row * column_count..][..column_count]));
                    }
                }
                let block = self.read_range(simd, block, &mut buffers.block);
                block.chunks(part_len).all(|part| quantize(part.into(), &mut buffers.shifted))
            };
            if !is_valid {
                return Err(Error::NotFinite);
            }
        }
        Ok(())
    }
}
