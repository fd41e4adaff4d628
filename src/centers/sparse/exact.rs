//! Exact distances from sparse rows to dense centers.

use once_cell::race::OnceBox;

use crate::data::{DenseMatrix, SparseRow};
use crate::error::Result;
use crate::kernels::rows::compute_squared_norm;
use crate::kernels::run_vectorized;
use crate::runtime::Runtime;

/// Below this fraction of the center's squared norm, an `f64` distance has excessive cancellation.
pub const CANCELLATION_THRESHOLD: f64 = 1e-4;

/// Centers with their norms, so that an exact distance reads only the columns that the row has.
#[derive(Clone, Copy)]
pub struct ExactCenters<'c> {
    pub centers: &'c DenseMatrix<f64>,
    pub norms: &'c [CenterNorm],
}

/// The norms of one center.
pub struct CenterNorm {
    /// The squared norm.
    pub squared: f64,
    /// The number of non-zero values.
    nonzero_count: usize,
    /// The squared norm in double-double precision, computed lazily.
    compensated: OnceBox<CompensatedSum>,
}

/// The norm of each of `centers`.
pub fn compute_center_norms(
    runtime: &Runtime,
    centers: &DenseMatrix<f64>,
) -> Result<Vec<CenterNorm>> {
    runtime.map(0..centers.row_count(), |center| {
        let nonzero_count = run_vectorized(
            runtime.simd,
            #[inline(always)]
            || centers[center].iter().filter(|&&value| value != 0.0).count(),
        );
        let squared = compute_squared_norm(runtime.simd, &centers[center]);
        Ok(CenterNorm { squared, nonzero_count, compensated: OnceBox::new() })
    })
}

/// A sum and its accumulated rounding error.
#[derive(Clone, Copy, Default)]
struct CompensatedSum {
    high: f64,
    low: f64,
}

impl CompensatedSum {
    /// Knuth's two-sum.
    fn add_term(self, term: f64) -> Self {
        let high = self.high + term;
        let rounded_term = high - self.high;
        Self { high, low: self.low + ((self.high - (high - rounded_term)) + (term - rounded_term)) }
    }
}

impl ExactCenters<'_> {
    /// Sums the squared differences over the row's columns, and derives the residual from the norm.
    pub fn compute_squared_distance(&self, row: &SparseRow, center: usize) -> f64 {
        let values = &self.centers[center];
        let CenterNorm { squared: mut residual, nonzero_count: mut unvisited_count, .. } =
            self.norms[center];
        let mut partial_sum = 0.0;
        for &(column, value) in row {
            partial_sum += (value - values[column]).powi(2);
            residual -= values[column].powi(2);
            unvisited_count -= usize::from(values[column] != 0.0);
        }
        if unvisited_count == 0 {
            return partial_sum;
        }
        if partial_sum + residual < CANCELLATION_THRESHOLD * self.norms[center].squared {
            residual = self.compute_compensated_residual(row, center);
        }
        partial_sum + residual.max(0.0)
    }

    /// Returns the center's squared norm outside the columns of `row`, in compensated arithmetic.
    #[cold]
    fn compute_compensated_residual(&self, row: &SparseRow, center: usize) -> f64 {
        let values = &self.centers[center];
        let norm = *self.norms[center].compensated.get_or_init(|| {
            Box::new(
                values
                    .iter()
                    .fold(CompensatedSum::default(), |sum, value| sum.add_term(value * value)),
            )
        });
        let residual = row
            .iter()
            .fold(norm, |sum, &(column, _)| sum.add_term(-(values[column] * values[column])));
        residual.high + residual.low
    }
}
