//! Detects rows that can be represented as sets, whose distances are much cheaper to compute.

use std::sync::Arc;

use super::{Objective, Rows};
use crate::distance::{BitMatrix, Metric, SetDistance, Sets};
use crate::error::Result;
use crate::kernels::overlaps::Denominator;
use crate::runtime::Runtime;

impl Objective {
    /// Returns a set dissimilarity if the distance only counts differing binary values.
    pub(super) fn build_set_dissimilarity<'a>(
        &self,
        runtime: &Runtime,
        queries: &'a Rows,
        references: &'a Rows,
    ) -> Result<Option<SetDistance<'a>>> {
        let (denominator, binary_columns) = match self {
            Self::Metric { metric: Metric::Jaccard, column_weights: None } => {
                (Denominator::Union, vec![])
            }
            Self::Metric { metric: Metric::Hamming, column_weights: None } => {
                (Denominator::Columns(queries.column_count() as u32), vec![])
            }
            Self::Gower(gower) => {
                let binary_columns = gower.find_binary_columns();
                (Denominator::Columns(binary_columns.len() as u32), binary_columns)
            }
            _ => return Ok(None),
        };
        let to_sets = |rows: &'a Rows| -> Result<Option<Sets<'a>>> {
            let bits = match rows {
                Rows::Sparse(matrix) if denominator == Denominator::Union => {
                    return Ok(Some(Sets::Sparse(matrix.view())));
                }
                Rows::Boolean(booleans) => BitMatrix::from_bool_matrix(runtime, booleans)?,
                Rows::Dense(matrix) => {
                    BitMatrix::from_dense(runtime, matrix, denominator != Denominator::Union)?
                }
                Rows::Table(table) => {
                    let bytes = binary_columns
                        .iter()
                        .map(|&index| table.columns().get(index)?.byte_codes());
                    let columns: Vec<_> = bytes.collect::<Option<_>>().unwrap_or_default();
                    // Any other code is a missing value or an unseen category.
                    BitMatrix::from_columns(runtime, &columns, |code| {
                        matches!(code, 1 | 2).then_some(code == 2)
                    })?
                }
                _ => None,
            };
            Ok(bits.map(|bits| Sets::Bits(Arc::new(bits))))
        };
        let Some(reference_sets) = to_sets(references)? else { return Ok(None) };
        let query_sets = if std::ptr::eq(queries, references) {
            Some(reference_sets.clone())
        } else {
            to_sets(queries)?
        };
        query_sets
            .map(|query_sets| SetDistance::new(query_sets, reference_sets, denominator))
            .transpose()
    }
}
