//! Levenshtein's distance between strings.

use super::{Dissimilarity, PANEL_WIDTH, PackedRows, WORK_PER_TILE_TASK};
use crate::data::Strings;
use crate::error::Result;
use crate::kernels::edit_distance::{self, Patterns, SYMBOLS_PER_WORD};
use crate::kernels::{InstructionSet, Real};
use crate::runtime::Runtime;

/// Arithmetic operations for one query symbol against one machine word of a reference.
const WORK_PER_WORD: usize = 8;

pub struct Levenshtein<'a> {
    runtime: Runtime<'a>,
    queries: &'a Strings<'a>,
    references: &'a Strings<'a>,
    work_per_distance: usize,
}

impl<'a> Levenshtein<'a> {
    pub fn new(runtime: Runtime<'a>, queries: &'a Strings, references: &'a Strings) -> Self {
        let word_count = 1 + references.mean_length() / SYMBOLS_PER_WORD;
        Self {
            runtime,
            queries,
            references,
            work_per_distance: 16 + WORK_PER_WORD * word_count * queries.mean_length(),
        }
    }
}

impl<T: Real> Dissimilarity<T> for Levenshtein<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.queries.row_count(), self.references.row_count())
    }

    fn work_per_distance(&self) -> usize {
        self.work_per_distance
    }

    fn is_symmetric(&self) -> bool {
        true
    }

    fn pack_panel(&self, _: InstructionSet, rows: &[usize]) -> Result<PackedRows> {
        let references: Vec<&[u32]> =
            rows.iter().map(|&row| self.references.get_symbols(row)).collect();
        Ok(PackedRows::new(rows, Patterns::new(&references)))
    }

    fn fill_tile(
        &self,
        simd: InstructionSet,
        block: &PackedRows,
        panel: &PackedRows,
        tile: &mut [T],
    ) -> Result<()> {
        let patterns: &Patterns = panel.downcast_data();
        let symbol_count: usize =
            block.indices.iter().map(|&row| self.queries.get_span(row).len()).sum();
        let task_count = 1 + symbol_count * patterns.word_count() * WORK_PER_WORD * PANEL_WIDTH
            / WORK_PER_TILE_TASK;
        let task_rows = block.indices.len().div_ceil(task_count).max(1);
        let parts =
            block.indices.chunks(task_rows).zip(tile.as_chunks_mut().0.chunks_mut(task_rows));
        self.runtime.map(parts, |(rows, out)| {
            edit_distance::fill_distances(
                simd,
                rows.iter().map(|&row| self.queries.get_symbols(row)),
                patterns,
                out,
            );
            Ok(())
        })?;
        Ok(())
    }
}
