//! Precomputed distance matrices.

use super::{
    Dissimilarity, PANEL_WIDTH, PackedRows, is_consecutive, is_in_f32_range, require_precision,
};
use crate::data::with_values;
use crate::data::{MAX_MAGNITUDE, NumericValue, Order, Values};
use crate::error::{Error, Result, require};
use crate::kernels::{InstructionSet, Real, run_vectorized};
use crate::runtime::{Random, Runtime, split_range};

/// Number of values validated per task.
const VALIDATION_TASK_LEN: usize = 1 << 18;
/// Number of values copied per task. Each may cause a cache miss.
const COPY_TASK_LEN: usize = 1 << 15;
/// Number of random pairs compared to estimate whether a matrix is symmetric.
const SYMMETRY_SAMPLE_SIZE: usize = 512;
/// Relative tolerance for such a pair, whose two values may have been rounded differently.
const SYMMETRY_TOLERANCE: f64 = 1e-5;

/// Magnitudes up to this fraction of the largest value are treated as rounding error.
const ZERO_TOLERANCE: f64 = 1e-4;
/// Number of rows and columns sampled to distinguish similarities from distances.
const DIAGONAL_SAMPLE_SIZE: usize = 64;
/// A search replaces infinity by this multiple of the largest finite distance. That dominates the
/// cost of all other rows and still leaves seven `f64` digits for them.
const INFINITY_SUBSTITUTE_FACTOR: f64 = 1e9;

/// The memory layout of a distance matrix.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storage {
    /// One row per query and one column per reference.
    Full(Order),
    /// SciPy's condensed form: the upper triangle of a symmetric matrix, in row-major order.
    Condensed,
}

/// An unvalidated distance matrix. Infinity forbids assigning that query to that reference.
#[derive(Clone)]
pub struct RawDistanceMatrix<'a> {
    /// The distances.
    pub values: Values<'a>,
    /// The number of queries and of references.
    pub shape: (usize, usize),
    /// The memory layout of `values`.
    pub storage: Storage,
}

impl RawDistanceMatrix<'_> {
    fn check_shape(&self) -> Result<()> {
        let (query_count, reference_count) = self.shape;
        let expected_len = match self.storage {
            Storage::Full(_) => query_count.checked_mul(reference_count),
            Storage::Condensed => (query_count == reference_count)
                .then(|| query_count * query_count.saturating_sub(1) / 2),
        };
        require!(
            Some(self.values.value_count()) == expected_len,
            "X has {} values, which does not match a distance matrix of shape ({query_count}, \
             {reference_count}) with storage {:?}.",
            self.values.value_count(),
            self.storage
        );
        Ok(())
    }

    #[inline(always)]
    fn read_distance<V: NumericValue>(&self, values: &[V], query: usize, reference: usize) -> f64 {
        match self.storage {
            Storage::Full(Order::RowMajor) => values[query * self.shape.1 + reference].to_f64(),
            Storage::Full(Order::ColumnMajor) => values[reference * self.shape.0 + query].to_f64(),
            Storage::Condensed if query == reference => 0.0,
            Storage::Condensed => {
                values[get_condensed_index(self.shape.0, query, reference)].to_f64()
            }
        }
    }

    fn get(&self, query: usize, reference: usize) -> f64 {
        with_values!(&self.values, values => self.read_distance(&values[..], query, reference))
    }

    /// Copies the columns of `references`. No other value is read.
    pub(crate) fn select_columns(
        &self,
        runtime: &Runtime,
        references: &[usize],
    ) -> Result<RawDistanceMatrix<'static>> {
        self.check_shape()?;
        if references.iter().any(|&reference| reference >= self.shape.1) {
            return Err(Error::Invalid(format!(
                "medoid_indices_ must contain indices below {}; got {}.",
                self.shape.1,
                references.iter().max().unwrap_or(&0)
            )));
        }
        let tolerance = self.rounding_tolerance();
        let shape = (self.shape.0, references.len());
        let column_count = shape.1.max(1);
        let task_rows = COPY_TASK_LEN.div_ceil(column_count);
        let mut copy = vec![0.0; shape.0 * shape.1];
        runtime.map(
            split_range(shape.0, task_rows).zip(copy.chunks_mut(task_rows * column_count)),
            |(queries, block)| {
                with_values!(&self.values, values => {
                    for (query, row) in queries.zip(block.chunks_mut(column_count)) {
                        for (out, &reference) in row.iter_mut().zip(references) {
                            *out = self.read_distance(&values[..], query, reference);
                        }
                    }
                });
                block
                    .iter_mut()
                    .filter(|value| (-tolerance..0.0).contains(*value))
                    .for_each(|value| *value = 0.0);
                Ok(())
            },
        )?;
        Ok(RawDistanceMatrix {
            values: Values::F64(copy.into()),
            shape,
            storage: Storage::Full(Order::RowMajor),
        })
    }

    /// How far below zero rounding in the element type can put a distance such as 1 − cosine.
    fn rounding_tolerance(&self) -> f64 {
        if matches!(self.values, Values::F32(_)) { 1e-6 } else { 1e-12 }
    }
}

/// The index of the pair (`i`, `j`), `i != j`, in a condensed matrix of `row_count` rows.
#[inline(always)]
fn get_condensed_index(row_count: usize, i: usize, j: usize) -> usize {
    let (low, high) = (i.min(j), i.max(j));
    low * (2 * row_count - low - 1) / 2 + high - low - 1
}

/// A validated distance matrix. Slightly negative values from rounding are read as zero.
#[derive(Clone)]
pub struct DistanceMatrix<'a> {
    raw: RawDistanceMatrix<'a>,
    value_range: ValueRange,
    /// The value that is read in place of infinity.
    infinity_substitute: f64,
}

impl<'a> DistanceMatrix<'a> {
    /// Validates every value in one pass.
    pub fn new(runtime: &Runtime, raw: &'a RawDistanceMatrix) -> Result<Self> {
        raw.check_shape()?;
        let parts = runtime.map(split_range(raw.values.value_count(), VALIDATION_TASK_LEN), |part| {
            Ok(with_values!(&raw.values, values => run_vectorized(runtime.simd, #[inline(always)] || ValueRange::from_values(&values[part]))))
        })?;
        let value_range = parts.into_iter().fold(ValueRange::default(), ValueRange::merge);
        require!(
            !value_range.has_nan,
            "Input X contains NaN. In a precomputed matrix, use infinity to forbid assigning a \
             row to a medoid."
        );
        if value_range.max_finite > MAX_MAGNITUDE {
            return Err(Error::NotFinite);
        }
        require!(
            value_range.max_negative_magnitude
                <= raw.rounding_tolerance().max(ZERO_TOLERANCE * value_range.max_finite),
            "Negative values in data passed to X: precomputed distances must be non-negative; got \
             {:?}. If X contains similarities, such as correlations, pass 1 - X.",
            -value_range.max_negative_magnitude
        );
        let raw = RawDistanceMatrix { values: raw.values.view(), ..*raw };
        Ok(Self { raw, value_range, infinity_substitute: f64::INFINITY })
    }

    /// Replaces infinity by a very large finite distance, so that a search can subtract distances.
    pub fn with_finite_values(self) -> Self {
        let infinity_substitute =
            INFINITY_SUBSTITUTE_FACTOR * self.value_range.max_finite.max(f64::MIN_POSITIVE.sqrt());
        if self.value_range.has_infinity { Self { infinity_substitute, ..self } } else { self }
    }

    /// Exchanges queries and references.
    pub fn into_transposed(mut self) -> Self {
        self.raw.shape = (self.raw.shape.1, self.raw.shape.0);
        self.raw.storage = match self.raw.storage {
            Storage::Full(Order::RowMajor) => Storage::Full(Order::ColumnMajor),
            Storage::Full(Order::ColumnMajor) => Storage::Full(Order::RowMajor),
            Storage::Condensed => Storage::Condensed,
        };
        self
    }

    fn get_square_size(&self) -> Result<usize> {
        let (query_count, reference_count) = self.raw.shape;
        let message = || {
            format!(
                "Precomputed X must be a square matrix, not of shape ({query_count}, {reference_count})."
            )
        };
        (query_count == reference_count)
            .then_some(query_count)
            .ok_or_else(|| Error::Invalid(message()))
    }

    /// Rejects a similarity matrix, in which nearly every diagonal value exceeds most of its row.
    pub fn require_dissimilarities(&self) -> Result<()> {
        let row_count = self.get_square_size()?;
        let sampled_rows: Vec<usize> =
            (0..row_count).step_by(row_count.div_ceil(DIAGONAL_SAMPLE_SIZE)).collect();
        let is_inverted = |&&row: &&usize| {
            let diagonal = self.raw.get(row, row);
            let lower = sampled_rows.iter().filter(|&&other| self.raw.get(row, other) < diagonal);
            diagonal.is_finite()
                && diagonal > ZERO_TOLERANCE * self.value_range.max_finite
                && 2 * lower.count() >= sampled_rows.len()
        };
        require!(
            10 * sampled_rows.iter().filter(is_inverted).count() < 9 * sampled_rows.len(),
            "Precomputed X appears to contain similarities: the diagonal exceeds most other \
             values in {} of {} sampled rows. Pass distances, such as X.max() - X.",
            sampled_rows.iter().filter(is_inverted).count(),
            sampled_rows.len()
        );
        Ok(())
    }

    /// Rejects a matrix with a non-zero diagonal, up to rounding error.
    pub fn require_zero_diagonal(&self) -> Result<()> {
        self.require_dissimilarities()?;
        let tolerance =
            self.raw.rounding_tolerance().max(ZERO_TOLERANCE * self.value_range.max_finite);
        require!(
            (0..self.get_square_size()?).all(|row| self.raw.get(row, row) <= tolerance),
            "The precomputed distance matrix contains non-zero elements on the diagonal. The \
             largest is {:?}.",
            (0..self.get_square_size()?).map(|row| self.raw.get(row, row)).fold(0.0, f64::max)
        );
        Ok(())
    }

    #[inline(always)]
    fn clamp_distance<V: NumericValue, T: Real>(&self, value: V) -> T {
        let value = if value.to_f64() > 0.0 { value.to_f64() } else { 0.0 };
        T::from_f64(if value < self.infinity_substitute { value } else { self.infinity_substitute })
    }

    /// A column-major view of a row-major matrix, if sampled pairs suggest that it is symmetric.
    ///
    /// Reading scattered references from a row-major matrix costs one cache line per value. The
    /// view may guide a search whose result is then evaluated on the original matrix.
    pub fn to_symmetric_view(&self) -> Option<Self> {
        let RawDistanceMatrix { shape: (query_count, reference_count), storage, .. } = self.raw;
        let mut random = Random::new(0);
        let mut is_random_pair_symmetric = || {
            let (a, b) = (random.next_index(query_count), random.next_index(query_count));
            let (forward, backward) = (self.raw.get(a, b), self.raw.get(b, a));
            forward == backward
                || (forward - backward).abs() <= SYMMETRY_TOLERANCE * forward.min(backward)
        };
        let is_square = storage == Storage::Full(Order::RowMajor) && query_count == reference_count;
        (is_square && (0..SYMMETRY_SAMPLE_SIZE).all(|_| is_random_pair_symmetric()))
            .then(|| self.clone().into_transposed())
    }

    #[inline(always)]
    fn gather_tile<V: NumericValue, T: Real>(
        &self,
        values: &[V],
        queries: &[usize],
        references: &[usize],
        tile: &mut [[T; PANEL_WIDTH]],
    ) {
        let (row_count, column_count) = self.raw.shape;
        match self.raw.storage {
            Storage::Full(Order::RowMajor) => {
                let is_contiguous = references.len() == PANEL_WIDTH && is_consecutive(references);
                for (out, &query) in tile.iter_mut().zip(queries) {
                    let values = &values[query * column_count..][..column_count];
                    if is_contiguous {
                        let values: [V; PANEL_WIDTH] = values[references[0]..][..PANEL_WIDTH]
                            .try_into()
                            .expect("length is WIDTH");
                        out.iter_mut()
                            .zip(values)
                            .for_each(|(out, value)| *out = self.clamp_distance(value));
                    } else {
                        out.iter_mut().zip(references).for_each(|(out, &reference)| {
                            *out = self.clamp_distance(values[reference])
                        });
                    }
                }
            }
            Storage::Full(Order::ColumnMajor) => {
                // Reads from several columns are interleaved, so that their cache misses overlap.
                const INTERLEAVED_COLUMNS: usize = 16;
                for (first, references) in (0..PANEL_WIDTH)
                    .step_by(INTERLEAVED_COLUMNS)
                    .zip(references.chunks(INTERLEAVED_COLUMNS))
                {
                    let columns: [&[V]; INTERLEAVED_COLUMNS] = std::array::from_fn(|lane| {
                        &values[references[lane.min(references.len() - 1)] * row_count..]
                            [..row_count]
                    });
                    for (out, &query) in tile.iter_mut().zip(queries) {
                        for (out, column) in out[first..].iter_mut().zip(&columns) {
                            *out = self.clamp_distance(column[query]);
                        }
                    }
                }
            }
            Storage::Condensed => {
                for (out, &query) in tile.iter_mut().zip(queries) {
                    for (out, &reference) in out.iter_mut().zip(references) {
                        *out = match query == reference {
                            true => T::from_f64(0.0),
                            false => self.clamp_distance(
                                values[get_condensed_index(row_count, query, reference)],
                            ),
                        };
                    }
                }
            }
        }
    }
}

/// The statistics of one validation pass over the values.
#[derive(Clone, Copy, Default)]
struct ValueRange {
    /// The largest finite magnitude.
    max_finite: f64,
    /// The magnitude of the minimum if it is negative, and otherwise 0.
    max_negative_magnitude: f64,
    has_infinity: bool,
    has_nan: bool,
}

impl ValueRange {
    #[inline(always)]
    fn from_values<V: NumericValue>(values: &[V]) -> Self {
        // Non-negative floats order like their bits, and an integer maximum vectorizes.
        let infinity = f64::INFINITY.to_bits() as i64;
        let mut max_finite = 0;
        let mut max_negative_magnitude = 0;
        let mut max_bits = 0;
        for value in values {
            let bits = value.to_f64().abs().to_bits() as i64;
            max_bits = max_bits.max(bits);
            max_finite = max_finite.max(if bits < infinity { bits } else { 0 });
            max_negative_magnitude =
                max_negative_magnitude.max(if value.to_f64() < 0.0 { bits } else { 0 });
        }
        let [max_finite, max_negative_magnitude] =
            [max_finite, max_negative_magnitude].map(|bits| f64::from_bits(bits as u64));
        Self {
            max_finite,
            max_negative_magnitude,
            has_infinity: max_bits == infinity,
            has_nan: max_bits > infinity,
        }
    }

    fn merge(self, other: Self) -> Self {
        Self {
            max_finite: self.max_finite.max(other.max_finite),
            max_negative_magnitude: self.max_negative_magnitude.max(other.max_negative_magnitude),
            has_infinity: self.has_infinity || other.has_infinity,
            has_nan: self.has_nan || other.has_nan,
        }
    }
}

impl<T: Real> Dissimilarity<T> for DistanceMatrix<'_> {
    fn shape(&self) -> (usize, usize) {
        self.raw.shape
    }

    fn work_per_distance(&self) -> usize {
        64
    }

    fn fill_tile(
        &self,
        simd: InstructionSet,
        block: &PackedRows,
        panel: &PackedRows,
        tile: &mut [T],
    ) -> Result<()> {
        require_precision::<T>(
            is_in_f32_range(self.value_range.max_finite) && self.infinity_substitute.is_infinite(),
        )?;
        let tile = tile.as_chunks_mut().0;
        with_values!(&self.raw.values, values => {
            run_vectorized(simd, #[inline(always)] || self.gather_tile(values, &block.indices, &panel.indices, tile));
        });
        Ok(())
    }
}
