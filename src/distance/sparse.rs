//! Distances between sparse rows. Only the columns that both rows store are visited.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{
    Dissimilarity, Metric, PANEL_WIDTH, PackedRows, TermVisitor, is_in_f32_range, require_precision,
};
use crate::data::{Sparse, SparseRow, normalize_sparse};
use crate::error::{Result, require};
use crate::kernels::{InstructionSet, Real, run_vectorized};

/// A result below this fraction of the rows' norms has lost precision, and is summed directly.
const CANCELLATION_THRESHOLD: f64 = 1e-4;

/// A metric that ignores shared zeros, on sparse queries and references with sorted columns.
pub struct SparseDistance<'a> {
    queries: Sparse<'a>,
    references: Sparse<'a>,
    metric: Metric,
    factors: Option<Vec<f64>>,
}

struct PackedSparse {
    rows: Vec<SparseRow>,
    /// Each row's distance from the zero vector, before any root is taken.
    norms: Vec<f64>,
}

struct SparsePanel {
    references: PackedSparse,
    /// The references' values in each column that at least one of them stores.
    lanes: Vec<[f64; PANEL_WIDTH]>,
    slots: FxHashMap<usize, usize>,
}

impl<'a> SparseDistance<'a> {
    /// A column of weight 2 is equivalent to two identical columns.
    pub fn new(
        queries: Sparse<'a>,
        references: Sparse<'a>,
        metric: Metric,
        feature_weights: Option<&[f64]>,
    ) -> Result<Self> {
        use Metric::{Cosine, Euclidean, Jaccard, Manhattan, SquaredEuclidean};
        let is_supported =
            matches!(metric, Euclidean | SquaredEuclidean | Manhattan | Cosine | Jaccard);
        require!(
            is_supported,
            "For sparse X, metric must be euclidean, sqeuclidean, manhattan, cosine or jaccard; \
             got {metric:?}."
        );
        let factors = metric.compute_column_factors(
            queries.column_count(),
            references.column_count(),
            feature_weights,
        )?;
        Ok(Self { queries, references, metric, factors })
    }

    fn pack_rows(&self, matrix: &Sparse, rows: &[usize]) -> PackedSparse {
        let read_row = |&row: &usize| {
            let mut entries = SparseRow::new();
            matrix.read_row(row, &mut entries);
            if self.metric == Metric::Jaccard {
                entries.iter_mut().for_each(|(_, value)| *value = 1.0);
            }
            if let Some(factors) = &self.factors {
                entries.iter_mut().for_each(|(column, value)| *value *= factors[*column]);
                entries.retain(|&(_, value)| value != 0.0);
            }
            if self.metric == Metric::Cosine {
                normalize_sparse(&mut entries);
                // As for dense rows, a zero row becomes a unit vector on an extra axis.
                entries.extend(entries.is_empty().then_some((matrix.column_count(), 1.0)));
            }
            entries
        };
        let rows: Vec<SparseRow> = rows.iter().map(read_row).collect();
        let compute_norm = |row: &SparseRow| {
            row.iter().fold(0.0, |sum, &(_, value)| sum + self.metric.compute_term(value))
        };
        PackedSparse { norms: rows.iter().map(compute_norm).collect(), rows }
    }

    fn sum_terms_directly(&self, a: &SparseRow, b: &SparseRow) -> f64 {
        let mut others = b.iter().peekable();
        let mut sum = 0.0;
        for &(column, value) in a {
            while let Some(&(_, other)) = others.next_if(|other| other.0 < column) {
                sum += self.metric.compute_term(other);
            }
            sum += self.metric.compute_term(
                value - others.next_if(|other| other.0 == column).map_or(0.0, |other| other.1),
            );
        }
        others.fold(sum, |sum, &(_, other)| sum + self.metric.compute_term(other))
    }
}

impl<T: Real> Dissimilarity<T> for SparseDistance<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.queries.row_count(), self.references.row_count())
    }

    fn work_per_distance(&self) -> usize {
        64 + 8 * self.queries.values().value_count() / self.queries.row_count().max(1)
    }

    fn is_symmetric(&self) -> bool {
        true
    }

    fn pack_block(&self, _: InstructionSet, rows: &[usize]) -> Result<PackedRows> {
        Ok(PackedRows::new(rows, self.pack_rows(&self.queries, rows)))
    }

    fn pack_panel(&self, _: InstructionSet, rows: &[usize]) -> Result<PackedRows> {
        let references = self.pack_rows(&self.references, rows);
        let mut lanes = Vec::new();
        let mut slots = FxHashMap::default();
        for (lane, row) in references.rows.iter().enumerate() {
            for &(column, value) in row {
                let slot = *slots.entry(column).or_insert(lanes.len());
                lanes.resize(slots.len(), [0.0; PANEL_WIDTH]);
                lanes[slot][lane] = value;
            }
        }
        Ok(PackedRows::new(rows, SparsePanel { references, lanes, slots }))
    }

    fn visit_column_terms(
        &self,
        _: InstructionSet,
        queries: Range<usize>,
        references: &[u32],
        visit: TermVisitor,
    ) -> Result<()> {
        let centers =
            self.pack_rows(&self.references, &Vec::from_iter(0..self.references.row_count())).rows;
        for (mut entries, &reference) in
            self.pack_rows(&self.queries, &Vec::from_iter(queries)).rows.into_iter().zip(references)
        {
            let center = &centers[reference as usize];
            entries.retain(|&(column, _)| column < self.queries.column_count());
            for (column, value) in &mut entries {
                let other = center
                    .binary_search_by_key(column, |entry| entry.0)
                    .map_or(0.0, |index| center[index].1);
                *value = self.metric.compute_term(*value - other).copysign(*value - other);
            }
            visit(&entries);
        }
        Ok(())
    }

    fn fill_tile(
        &self,
        simd: InstructionSet,
        block: &PackedRows,
        panel: &PackedRows,
        tile: &mut [T],
    ) -> Result<()> {
        let queries: &PackedSparse = block.downcast_data();
        let SparsePanel { references, lanes, slots } = panel.downcast_data();
        let mut norms = [0.0; PANEL_WIDTH];
        norms[..references.norms.len()].copy_from_slice(&references.norms);
        run_vectorized(
            simd,
            #[inline(always)]
            || {
                for ((row, norm), out) in queries
                    .rows
                    .iter()
                    .zip(&queries.norms)
                    .zip(tile.as_chunks_mut::<PANEL_WIDTH>().0)
                {
                    let mut sums = norms.map(|other| norm + other);
                    for (column, value) in row {
                        let Some(&slot) = slots.get(column) else { continue };
                        let pairs = sums.iter_mut().zip(&lanes[slot]);
                        if matches!(self.metric, Metric::Manhattan | Metric::Jaccard) {
                            pairs.for_each(|(sum, other)| {
                                *sum += (value - other).abs() - (value.abs() + other.abs())
                            });
                        } else {
                            pairs.for_each(|(sum, other)| *sum -= 2.0 * value * other);
                        }
                    }
                    for ((sum, other), other_norm) in
                        sums.iter_mut().zip(&references.rows).zip(norms)
                    {
                        if *sum < CANCELLATION_THRESHOLD * (norm + other_norm) {
                            *sum = self.sum_terms_directly(row, other);
                        }
                    }
                    for ((out, sum), other_norm) in out.iter_mut().zip(sums).zip(norms) {
                        *out = T::from_f64(match self.metric {
                            Metric::Euclidean => sum.sqrt(),
                            Metric::Cosine => sum / 2.0,
                            // `sum` is the weight of the symmetric difference of the two rows.
                            Metric::Jaccard if sum > 0.0 => 2.0 * sum / (norm + other_norm + sum),
                            _ => sum,
                        });
                    }
                }
            },
        );
        let max_norm =
            queries.norms.iter().chain(&references.norms).fold(0.0, |max, norm| norm.max(max));
        require_precision::<T>(is_in_f32_range(max_norm))
    }
}
