//! Distances between rows under an [`Objective`], and the silhouettes derived from them.

use super::objective::make_row_kind_error;
use super::table_metric::ColumnMetric;
use super::{Objective, Rows};
use crate::distance::{
    DenseDistance, Dissimilarity, DistanceMatrix, DynDissimilarity, Metric, SparseDistance,
    TableDistance, compute_all_pairs, fall_back_to_f64,
};
use crate::error::{Result, require, require_container_memory};
use crate::kernels::Real;
use crate::runtime::{Launch, Runtime};
use crate::scores::{SquareRoot, compute_silhouettes};

/// References take much longer to pack than queries. The two are swapped if there are at most this
/// many queries and at least [`MIN_TRANSPOSED_REFERENCES`] references.
const MAX_TRANSPOSED_QUERIES: usize = 16;
const MIN_TRANSPOSED_REFERENCES: usize = 256;

/// A row-major output buffer for distances. Its type also sets the precision of the computation.
pub enum DistanceOutput<'a> {
    /// Single precision.
    F32(&'a mut [f32]),
    /// Double precision.
    F64(&'a mut [f64]),
}

impl DistanceOutput<'_> {
    pub(super) fn require_length(&self, expected_length: usize) -> Result<()> {
        let (length, bytes) = match self {
            Self::F32(out) => (out.len(), size_of_val(*out)),
            Self::F64(out) => (out.len(), size_of_val(*out)),
        };
        // The buffer is allocated, but its pages are not yet resident.
        require_container_memory(bytes)?;
        require!(
            length == expected_length,
            "The output buffer must have length {expected_length}; got {length}."
        );
        Ok(())
    }

    /// Writes all distances of `dissimilarity`. `is_symmetric` means that its queries and
    /// references are the same rows.
    pub(super) fn write_distances(
        self,
        runtime: &Runtime,
        dissimilarity: &dyn DynDissimilarity,
        is_symmetric: bool,
    ) -> Result<()> {
        match self {
            Self::F64(out) => {
                compute_all_pairs::<f64, _>(runtime, dissimilarity, is_symmetric, out)
            }
            Self::F32(out) => fall_back_to_f64(
                compute_all_pairs::<f32, _>(runtime, dissimilarity, is_symmetric, out),
                || {
                    compute_all_pairs::<f64, _>(runtime, dissimilarity, is_symmetric, out)?;
                    require_finite(out)
                },
            ),
        }
    }

    /// Calls `write` with an `f64` buffer, and stores the result in this output.
    pub(super) fn write_via_f64(self, write: impl FnOnce(&mut [f64]) -> Result<()>) -> Result<()> {
        match self {
            Self::F64(out) => write(out),
            Self::F32(out) => {
                let mut buffer = vec![0.0; out.len()];
                write(&mut buffer)?;
                out.iter_mut()
                    .zip(buffer)
                    .for_each(|(out, distance)| *out = f32::from_f64(distance));
                require_finite(out)
            }
        }
    }
}

fn require_finite(distances: &[f32]) -> Result<()> {
    require!(
        distances.iter().all(|distance| distance.is_finite()),
        "The distances of X are too large for float32 (above {:e}). Convert X to float64.",
        f32::MAX
    );
    Ok(())
}

impl Objective {
    /// Builds the dissimilarity from `queries` to `references`. Supplied distances are read from
    /// `queries`.
    pub(crate) fn build_dissimilarity<'a>(
        &self,
        runtime: &Runtime<'a>,
        queries: &'a Rows,
        references: &'a Rows,
    ) -> Result<Box<dyn DynDissimilarity + 'a>> {
        if let Some(sets) = self.build_set_dissimilarity(runtime, queries, references)? {
            return Ok(Box::new(sets));
        }
        let weights = match self {
            Self::Metric { column_weights, .. } => column_weights.as_deref(),
            _ => None,
        };
        let metric = self.metric().ok_or_else(make_row_kind_error);
        Ok(match (self, queries, references) {
            (Self::Supplied, Rows::DistanceMatrix(raw), _) => {
                Box::new(DistanceMatrix::new(runtime, raw)?)
            }
            (Self::Supplied, Rows::DistanceFunction(function), _) => Box::new(*function),
            (Self::Supplied, Rows::Sequences(sequences), _) => {
                sequences.create_dissimilarity(runtime)?
            }
            (Self::Gower(gower), Rows::Table(queries), Rows::Table(references)) => {
                Box::new(gower.build_dissimilarity(queries, references)?)
            }
            (Self::Prototypes(table_metric), Rows::Table(queries), Rows::Table(references)) => {
                Box::new(TableDistance::new_huang(
                    table_metric.build_table(runtime, queries)?,
                    table_metric.build_table(runtime, references)?,
                )?)
            }
            (_, Rows::Dense(_) | Rows::Boolean(_), _) => Box::new(DenseDistance::new(
                runtime.simd,
                queries.to_dense()?,
                references.to_dense()?,
                metric?,
                weights,
            )?),
            (_, Rows::Sparse(queries), Rows::Sparse(references)) => {
                Box::new(SparseDistance::new(queries.view(), references.view(), metric?, weights)?)
            }
            _ => return Err(make_row_kind_error()),
        })
    }

    /// Writes the distance from each of `rows` to each of `others`, which defaults to `rows`.
    pub fn compute_distances(
        &self,
        launch: &Launch,
        rows: &Rows,
        others: Option<&Rows>,
        out: DistanceOutput,
    ) -> Result<()> {
        let references = others.unwrap_or(rows);
        launch.run(|runtime| {
            if self.metric().is_none()
                || rows.row_count() > MAX_TRANSPOSED_QUERIES
                || references.row_count() < MIN_TRANSPOSED_REFERENCES
            {
                let dissimilarity = self.build_dissimilarity(runtime, rows, references)?;
                out.require_length(rows.row_count() * dissimilarity.dyn_shape().1)?;
                return out.write_distances(runtime, &*dissimilarity, others.is_none());
            }
            out.require_length(rows.row_count() * references.row_count())?;
            let dissimilarity = self.build_dissimilarity(runtime, references, rows)?;
            match out {
                DistanceOutput::F32(out) => write_transposed(out, rows.row_count(), |out| {
                    DistanceOutput::F32(out).write_distances(runtime, &*dissimilarity, false)
                }),
                DistanceOutput::F64(out) => write_transposed(out, rows.row_count(), |out| {
                    DistanceOutput::F64(out).write_distances(runtime, &*dissimilarity, false)
                }),
            }
        })
    }

    /// Computes the silhouettes within the subset `row_indices`, given its `labels`.
    ///
    /// Squared distances are replaced by their square roots unless `skip_sqrt` is true.
    pub fn compute_silhouettes(
        &self,
        launch: &Launch,
        rows: &Rows,
        row_indices: &[usize],
        labels: &[u32],
        skip_sqrt: bool,
    ) -> Result<Vec<f64>> {
        launch.run(|runtime| {
            let dissimilarity = match rows {
                Rows::DistanceMatrix(raw) => {
                    let matrix = DistanceMatrix::new(runtime, raw)?;
                    matrix.require_zero_diagonal()?;
                    // Silhouettes sum over columns, but a row's distances are in its row.
                    Box::new(matrix.into_transposed().with_finite_values())
                }
                _ => self.build_dissimilarity(runtime, rows, rows)?,
            };
            let use_sqrt = !skip_sqrt && self.needs_sqrt();
            fall_back_to_f64(
                score_silhouettes::<f32>(runtime, &*dissimilarity, use_sqrt, row_indices, labels),
                || {
                    score_silhouettes::<f64>(
                        runtime,
                        &*dissimilarity,
                        use_sqrt,
                        row_indices,
                        labels,
                    )
                },
            )
        })
    }

    /// Whether the distance between numeric rows is a norm of their difference, or its square.
    pub fn is_norm(&self) -> bool {
        use Metric::{Chebyshev, Euclidean, Manhattan, Minkowski, SquaredEuclidean};
        matches!(
            self.metric(),
            Some(Euclidean | SquaredEuclidean | Manhattan | Chebyshev | Minkowski(_))
        )
    }

    /// Whether the objective squares numeric differences. Mismatch counts and cosine distances are
    /// conventionally used without a square root.
    fn needs_sqrt(&self) -> bool {
        match self {
            Self::Prototypes(table_metric) => {
                !table_metric.select_columns(ColumnMetric::is_used).numeric.is_empty()
            }
            _ => self.metric() == Some(Metric::SquaredEuclidean),
        }
    }
}

fn score_silhouettes<T: Real>(
    runtime: &Runtime,
    dissimilarity: &dyn Dissimilarity<T>,
    use_sqrt: bool,
    row_indices: &[usize],
    labels: &[u32],
) -> Result<Vec<f64>> {
    let sqrt_dissimilarity = SquareRoot(dissimilarity);
    compute_silhouettes(
        runtime,
        if use_sqrt { &sqrt_dissimilarity } else { dissimilarity },
        row_indices,
        labels,
    )
}

/// Fills `out`, which has `row_count` rows, with the transpose of the output of `write`.
fn write_transposed<T: Real>(
    out: &mut [T],
    row_count: usize,
    write: impl FnOnce(&mut [T]) -> Result<()>,
) -> Result<()> {
    if row_count <= 1 {
        return write(out);
    }
    let mut columns = vec![T::default(); out.len()];
    write(&mut columns)?;
    for (row, out) in out.chunks_exact_mut(columns.len() / row_count).enumerate() {
        out.iter_mut()
            .zip(columns.chunks_exact(row_count))
            .for_each(|(out, column)| *out = column[row]);
    }
    Ok(())
}
