//! The quantized rows of a dense space, in chunks that are cached between passes.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use super::error_bounds::ErrorModel;
use super::rows::ReadBuffers;
use super::space::{DenseSpace, MIN_WIDE_ROW_COLUMNS};
use crate::error::Result;
use crate::kernels::panel::{EMPTY_SLOT_DISTANCE, QuantizedPanel};
use crate::kernels::quantize::{MAX_SQUARED_NORM, QuantizedRows, Quantizer};
use crate::kernels::rows::compute_squared_distance;
use crate::kernels::screen;
use crate::kernels::{InstructionSet, MAX_LANES, bounds, quantize_panel};
use crate::runtime::Runtime;
use crate::sampling::RowCosts;

/// A chunk of quantized rows, and lazily computed alternative representations.
#[derive(Clone, Default)]
pub(super) struct QuantizedChunk {
    pub rows: QuantizedRows,
    /// The rows transposed, for seeding and brute force.
    panel: OnceLock<QuantizedPanel>,
    /// The rows' projections, for the PCA bound.
    pub projections: OnceLock<QuantizedRows>,
    /// The rows quantized to 8 bits.
    pub bytes: OnceLock<QuantizedRows>,
}

impl QuantizedChunk {
    pub fn get_or_init_panel(&self, simd: InstructionSet) -> &QuantizedPanel {
        self.panel.get_or_init(|| QuantizedPanel::from_rows(simd, &self.rows))
    }
}

/// Quantizes the row-major `values`, which may be rows or centers.
pub(super) fn quantize_rows(
    simd: InstructionSet,
    quantizer: &Quantizer,
    values: &[f64],
) -> QuantizedRows {
    let column_count = quantizer.origin().len();
    let mut quantized = QuantizedRows::new(values.len() / column_count, column_count);
    let mut scratch = Vec::new();
    for block in values.chunks(quantizer.max_block_rows() * column_count) {
        quantizer.quantize(simd, &block.into(), &mut scratch, &mut quantized);
    }
    quantized
}

impl DenseSpace<'_> {
    /// Whether the quantized rows are cached between passes.
    pub(super) fn has_row_cache(&self) -> bool {
        !self.cached_chunks.is_empty() && !self.is_low_memory
    }

    /// Returns the chunk that contains `row`, and caches it. `cached_chunks` must be allocated.
    pub(super) fn get_cached_chunk(
        &self,
        simd: InstructionSet,
        row: usize,
        buffers: &mut ReadBuffers,
    ) -> Result<&QuantizedChunk> {
        let cached = &self.cached_chunks[row / self.chunk_size];
        if let Some(chunk) = cached.get() {
            return Ok(chunk);
        }
        let first_row = row - row % self.chunk_size;
        let rows = first_row..self.rows.row_count().min(first_row + self.chunk_size);
        let chunk = self.quantize_chunk(simd, rows, buffers)?;
        Ok(cached.get_or_init(|| chunk))
    }

    /// Returns the quantized rows of every chunk, and caches them.
    pub(super) fn get_cached_chunks(&self, runtime: &Runtime) -> Result<Vec<&QuantizedRows>> {
        let is_ready = self.cached_chunks.iter().all(|chunk| chunk.get().is_some());
        self.select_runtime(runtime, 0)
            .with_parallelism(!is_ready)
            .map_with_scratch(self.chunks(), |buffers, rows| {
                Ok(&self.get_cached_chunk(runtime.simd, rows.start, buffers)?.rows)
            })
    }

    /// Returns the chunk of `rows`. An uncached chunk is added to the cache only if `should_cache`.
    pub(super) fn get_chunk(
        &self,
        simd: InstructionSet,
        rows: &Range<usize>,
        should_cache: bool,
        buffers: &mut ReadBuffers,
    ) -> Result<Cow<'_, QuantizedChunk>> {
        match self.cached_chunks.get(rows.start / self.chunk_size) {
            Some(cached) if should_cache && !self.is_low_memory || cached.get().is_some() => {
                self.get_cached_chunk(simd, rows.start, buffers).map(Cow::Borrowed)
            }
            _ => self.quantize_chunk(simd, rows.clone(), buffers).map(Cow::Owned),
        }
    }

    /// The chunk of `rows`, transposed.
    pub(super) fn get_panel(
        &self,
        simd: InstructionSet,
        rows: &Range<usize>,
        buffers: &mut ReadBuffers,
    ) -> Result<Cow<'_, QuantizedPanel>> {
        if self.has_row_cache() {
            return Ok(Cow::Borrowed(
                self.get_cached_chunk(simd, rows.start, buffers)?.get_or_init_panel(simd),
            ));
        }
        let panel = if self.rows.column_count() <= quantize_panel::MAX_COLUMNS {
            self.rows.quantize_panel(simd, &self.quantizer, rows.clone(), buffers)?
        } else {
            QuantizedPanel::from_rows(simd, &self.quantize_chunk(simd, rows.clone(), buffers)?.rows)
        };
        Ok(Cow::Owned(panel))
    }

    fn quantize_chunk(
        &self,
        simd: InstructionSet,
        rows: Range<usize>,
        buffers: &mut ReadBuffers,
    ) -> Result<QuantizedChunk> {
        let rows = self.rows.quantize_range(simd, &self.quantizer, rows, buffers)?;
        Ok(QuantizedChunk { rows, ..QuantizedChunk::default() })
    }
}

impl RowCosts for DenseSpace<'_> {
    fn row_work(&self) -> usize {
        self.rows.column_count()
    }

    fn compute_row_costs(
        &self,
        runtime: &Runtime,
        seeds: &[usize],
        rows: Range<usize>,
        out: &mut [f32],
    ) -> Result<()> {
        let simd = runtime.simd;
        let chunk_size = self.chunk_size;
        let mut buffers = ReadBuffers::default();
        let mut quantized_row = |row: usize| {
            Ok(self.get_cached_chunk(simd, row, &mut buffers)?.rows.row(row % chunk_size))
        };
        let quantized_seeds: Vec<_> =
            seeds.iter().copied().map(&mut quantized_row).collect::<Result<_>>()?;
        let slots = rows.start..rows.end.next_multiple_of(MAX_LANES);
        if self.rows.column_count() < MIN_WIDE_ROW_COLUMNS {
            for chunk in rows.start / chunk_size..rows.end.div_ceil(chunk_size) {
                let first_row = chunk * chunk_size;
                let start = rows.start.max(first_row);
                let panel =
                    self.get_cached_chunk(simd, first_row, &mut buffers)?.get_or_init_panel(simd);
                let part = start - first_row..chunk_size.min(slots.end - first_row);
                let out = &mut out[start - rows.start..];
                screen::compute_distances(simd, &quantized_seeds, panel, part, out, slots.len());
            }
        } else {
            // A transposed copy of wide rows would use too much memory, so transpose the seeds.
            let mut panel = QuantizedPanel::new(simd, seeds.len(), quantized_seeds[0].words.len());
            quantized_seeds.iter().enumerate().for_each(|(slot, &seed)| panel.set_slot(slot, seed));
            let quantized_rows: Vec<_> = rows.clone().map(quantized_row).collect::<Result<_>>()?;
            let slot_count = panel.slot_count();
            let mut keys = vec![0.0; quantized_rows.len() * slot_count];
            screen::compute_distances(
                simd,
                &quantized_rows,
                &panel,
                0..slot_count,
                &mut keys,
                slot_count,
            );
            for (slot, costs) in out.chunks_exact_mut(slots.len()).enumerate() {
                costs.fill(EMPTY_SLOT_DISTANCE);
                for (cost, keys) in costs.iter_mut().zip(keys.chunks_exact(slot_count)) {
                    *cost = keys[slot];
                }
            }
        }

        // Costs below the quantization resolution are recomputed in `f64`.
        let error_model = ErrorModel::new(self.rows.column_count());
        let mut unresolved = Vec::new();
        for ((&seed, quantized), costs) in
            seeds.iter().zip(quantized_seeds).zip(out.chunks_exact_mut(slots.len()))
        {
            let resolution = if quantized.norm < MAX_SQUARED_NORM {
                error_model.compute_resolution(quantized.norm)
            } else {
                4.0 * MAX_SQUARED_NORM
            };
            bounds::find_at_most(simd, costs, resolution, &mut unresolved);
            if !unresolved.is_empty() {
                let seed = self.rows.copy_rows(simd, &[seed]);
                for &offset in &unresolved {
                    let row = rows.start + offset as usize;
                    let row = self.rows.read_rows(simd, row..row + 1, &mut buffers);
                    costs[offset as usize] =
                        self.distance_to_key(compute_squared_distance(simd, row, &seed[0]));
                }
            }
        }
        Ok(())
    }
}
