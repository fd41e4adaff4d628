//! Distances between table rows: Gower's (with Hamming's as a special case) and Huang's.

use std::ops::Range;

use super::{
    Dissimilarity, MAX_F32_MAGNITUDE, PackedRows, TermVisitor, is_in_f32_range, require_precision,
    transpose_to_lanes,
};
use crate::data::{MAX_MAGNITUDE, MISSING, Table};
use crate::error::{Error, Result, require};
use crate::kernels::tiles::{self, GowerColumn};
use crate::kernels::{Aligned, InstructionSet, Real};

/// Scaled values differ by at most 1, so `f32` keeps about seven decimals. Typical distances below
/// this would have too few significant digits.
const F32_RESOLUTION: f64 = 1e-4;
/// With more categories, `f32` rounding could bring two spaced codes closer than the cap.
const MAX_F32_CATEGORIES: u32 = 1 << 22;

/// Per-column parameters that the table does not store. Numeric columns come first.
pub struct GowerTerms {
    /// Each column's contribution to the divisor. The table's scales and weights include it.
    pub weights: Vec<f64>,
    /// The maximum contribution of a weighted difference.
    pub caps: Vec<f64>,
    /// The weighted difference where a reference's value is missing. NaN excludes the column.
    pub penalties: Vec<f64>,
}

/// A distance between rows of two tables with the same columns and category codes.
pub struct TableDistance<'a> {
    queries: Table<'a>,
    references: Table<'a>,
    terms: GowerTerms,
    /// Whether differences are squared and summed, instead of averaged.
    is_huang: bool,
}

struct TablePanel<T> {
    lanes: Aligned<T>,
    columns: Vec<GowerColumn<T>>,
}

impl<'a> TableDistance<'a> {
    /// The cost of k-modes and k-prototypes, over the values that are present in both rows.
    pub fn new_huang(queries: Table<'a>, references: Table<'a>) -> Result<Self> {
        let mut caps = vec![f64::INFINITY; queries.numbers().len()];
        caps.extend(queries.categories().iter().map(|column| column.weight));
        let unused = vec![f64::NAN; caps.len()];
        let terms = GowerTerms { caps, weights: unused.clone(), penalties: unused };
        Ok(Self { is_huang: true, ..Self::new_gower(queries, references, terms)? })
    }

    /// Gower's distance. Both tables and `terms` must have the same columns.
    pub fn new_gower(queries: Table<'a>, references: Table<'a>, terms: GowerTerms) -> Result<Self> {
        let shape = |table: &Table| (table.numbers().len(), table.categories().len());
        let column_count = queries.numbers().len() + queries.categories().len();
        let is_compatible = shape(&queries) == shape(&references)
            && [&terms.weights, &terms.caps, &terms.penalties].map(Vec::len) == [column_count; 3];
        require!(
            is_compatible && column_count > 0,
            "X and the reference rows must have the same, non-zero (numeric, categorical) column \
             counts; got {:?} and {:?}, with {:?} weights, caps and penalties.",
            shape(&queries),
            shape(&references),
            [&terms.weights, &terms.caps, &terms.penalties].map(Vec::len)
        );
        Ok(Self { queries, references, terms, is_huang: false })
    }

    /// Converts `rows` to floats. Codes are spaced so that distinct codes differ by more than the
    /// cap.
    fn pack_rows<T: Real>(&self, table: &Table, rows: &[usize]) -> Result<Vec<T>> {
        let column_count = self.terms.weights.len();
        let mut packed = vec![T::default(); rows.len() * column_count];
        let mut max_magnitude = 0.0_f64;
        let mut values = Vec::with_capacity(rows.len());
        for (column_index, column) in table.numbers().iter().enumerate() {
            values.clear();
            values.extend(rows.iter().map(|&row| column.values.get(row)));
            column.convert_to_offsets(&mut values, column.scale);
            for (out, &value) in packed.chunks_exact_mut(column_count).zip(&values) {
                out[column_index] = T::from_f64(value);
                max_magnitude = max_magnitude.max(value.abs());
            }
        }
        if max_magnitude > MAX_MAGNITUDE {
            return Err(Error::NotFinite);
        }
        require_precision::<T>(max_magnitude < MAX_F32_MAGNITUDE)?;
        for (column_index, column) in (table.numbers().len()..).zip(table.categories()) {
            require_precision::<T>(
                column.category_count < MAX_F32_CATEGORIES && is_in_f32_range(column.weight),
            )?;
            let spacing = 4.0 * column.weight.max(1.0);
            for (out, &row) in packed.chunks_exact_mut(column_count).zip(rows) {
                let code = column.codes.get(row);
                out[column_index] =
                    T::from_f64(if code == MISSING { f64::NAN } else { spacing * f64::from(code) });
            }
        }
        Ok(packed)
    }
}

impl<T: Real> Dissimilarity<T> for TableDistance<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.queries.row_count(), self.references.row_count())
    }

    fn work_per_distance(&self) -> usize {
        16 + 4 * self.terms.weights.len()
    }

    fn is_symmetric(&self) -> bool {
        self.terms.penalties.iter().all(|penalty| penalty.is_nan())
    }

    fn pack_block(&self, _: InstructionSet, rows: &[usize]) -> Result<PackedRows> {
        Ok(PackedRows::new(rows, self.pack_rows::<T>(&self.queries, rows)?))
    }

    fn pack_panel(&self, _: InstructionSet, rows: &[usize]) -> Result<PackedRows> {
        let GowerTerms { weights, caps, penalties } = &self.terms;
        let columns = (0..weights.len()).map(|column| {
            let [weight, cap, penalty] =
                [weights, caps, penalties].map(|terms| T::from_f64(terms[column]));
            GowerColumn { cap, weight, penalty }
        });
        let lanes =
            transpose_to_lanes(&self.pack_rows::<T>(&self.references, rows)?, weights.len());
        Ok(PackedRows::new(rows, TablePanel { lanes, columns: columns.collect() }))
    }

    fn fill_tile(
        &self,
        simd: InstructionSet,
        block: &PackedRows,
        panel: &PackedRows,
        tile: &mut [T],
    ) -> Result<()> {
        let TablePanel::<T> { lanes, columns } = panel.downcast_data();
        let rows = block.downcast_data::<Vec<T>>();
        let lanes = tiles::PanelView { values: lanes, used_lane_count: panel.indices.len() };
        match self.is_huang {
            true => tiles::fill_tile(simd, tiles::Huang(columns), rows, lanes, tile),
            false => tiles::fill_tile(simd, tiles::Gower(columns), rows, lanes, tile),
        }
        Ok(())
    }

    fn visit_column_terms(
        &self,
        _: InstructionSet,
        queries: Range<usize>,
        references: &[u32],
        visit: TermVisitor,
    ) -> Result<()> {
        let column_count = self.terms.caps.len();
        let rows = self.pack_rows::<f64>(&self.queries, &Vec::from_iter(queries))?;
        let centers = self
            .pack_rows::<f64>(&self.references, &Vec::from_iter(0..self.references.row_count()))?;
        let mut terms = Vec::new();
        for (row, &reference) in rows.chunks_exact(column_count).zip(references) {
            let differences =
                row.iter().zip(&centers[reference as usize * column_count..]).map(|(a, b)| a - b);
            let amounts = differences.map(|difference| {
                if self.is_huang { difference * difference.abs() } else { difference }
            });
            terms.clear();
            terms.extend(
                amounts
                    .zip(&self.terms.caps)
                    .map(|(amount, &cap)| amount.clamp(-cap, cap))
                    .enumerate(),
            );
            visit(&terms);
        }
        Ok(())
    }

    fn check_precision(&self, typical_distance: f64) -> Result<()> {
        require_precision::<T>(typical_distance >= F32_RESOLUTION)
    }
}
