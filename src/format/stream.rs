//! The `stream` of a model file: what `partial_fit` needs to continue.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::features::TransformRecord;
use super::values::{decode_floats, deserialize_cost, encode_floats};
use crate::centers::ClusterStatistics;
use crate::data::{Csr, DenseMatrix, RowBuffer};
use crate::error::{Result, require};
use crate::model::Model;
use crate::schema::Schema;
use crate::source::Sample;
use crate::stream::{DriftDetector, Phase, Stream};

#[derive(Serialize, Deserialize)]
pub struct StreamRecord {
    /// The row count of the last fit, while every row is retained.
    buffered_row_count: Option<usize>,
    /// The target row count of the sample, after that.
    sample_size: Option<usize>,
    row_count: usize,
    weight_at_restart: f64,
    sizes: Vec<f64>,
    means: String,
    present_weights: String,
    transforms: Vec<Option<TransformRecord>>,
    /// A cluster, a column index, a category index and a weight, in ascending order.
    category_weights: Vec<(u32, u32, u32, f64)>,
    samples: Vec<SampleRecord>,
    drift: DriftRecord,
}

#[derive(Serialize, Deserialize)]
struct SampleRecord {
    weights: String,
    values: String,
    /// The row offsets and column indices of sparse rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sparse_indices: Option<(Vec<usize>, Vec<usize>)>,
}

#[derive(Serialize, Deserialize)]
struct DriftRecord {
    sizes: Vec<f64>,
    #[serde(deserialize_with = "deserialize_cost")]
    expected_unit_cost: f64,
    #[serde(deserialize_with = "deserialize_cost")]
    cost: f64,
    #[serde(deserialize_with = "deserialize_cost")]
    excess_cost: f64,
}

impl StreamRecord {
    pub fn new(stream: &Stream, schema: &Schema) -> Result<Self> {
        let mut stream = stream.clone();
        for (index, _) in schema.features.iter().enumerate().filter(|it| it.1.weight == 0.0) {
            stream.map_sampled_values(index, |_| f64::NAN);
        }
        let to_record = |sample: &Arc<Sample>| {
            let (values, sparse_indices) = match &sample.rows {
                RowBuffer::Dense(rows) => (rows.values(), None),
                RowBuffer::Sparse(it) => {
                    (&it.values[..], Some((it.row_offsets.clone(), it.column_indices.clone())))
                }
            };
            let [weights, values] =
                [&sample.weights[..], values].map(|it| encode_floats(it, false));
            SampleRecord { weights, values, sparse_indices }
        };
        let Stream { statistics, samples, phase, drift, weight_at_restart, row_count, .. } = stream;
        let DriftDetector { sizes, expected_unit_cost, cost, excess_cost } = drift;
        let counts = statistics.category_counts.iter();
        Ok(Self {
            buffered_row_count: if let Phase::Buffering { fitted_row_count } = phase {
                Some(fitted_row_count)
            } else {
                None
            },
            sample_size: if let Phase::Sampling { size } = phase { Some(size) } else { None },
            row_count,
            weight_at_restart,
            means: encode_floats(statistics.means.values(), false),
            present_weights: encode_floats(statistics.present_weights.values(), false),
            transforms: statistics.transforms.iter().map(|it| it.map(Into::into)).collect(),
            category_weights: counts
                .map(|&([cluster, column, code], it)| (cluster, column, code - 1, it))
                .collect(),
            sizes: statistics.sizes,
            samples: samples.iter().map(to_record).collect(),
            drift: DriftRecord { sizes, expected_unit_cost, cost, excess_cost },
        })
    }

    pub fn into_stream(self, model: &Model) -> Result<Stream> {
        let column_count = model.centers().column_count();
        let decode_matrix = |text: &str, row_count: usize| {
            let values = decode_floats(text, false)?;
            require!(
                values.len() == row_count * column_count,
                "a matrix of the stream has {} values, not {row_count} × {column_count}",
                values.len()
            );
            Result::Ok(DenseMatrix::new(row_count, column_count, values))
        };
        let to_sample = |SampleRecord { weights, values, sparse_indices }| {
            let weights = decode_floats(&weights, false)?;
            let rows = match sparse_indices {
                None => RowBuffer::Dense(decode_matrix(&values, weights.len())?),
                Some((row_offsets, column_indices)) => {
                    let values = decode_floats(&values, false)?;
                    RowBuffer::Sparse(Csr { values, column_indices, row_offsets, column_count })
                }
            };
            Ok(Arc::new(Sample { rows, row_indices: vec![0; weights.len()], weights }))
        };
        let present_row_count = if self.present_weights.is_empty() { 0 } else { self.sizes.len() };
        let counts = self.category_weights.into_iter();
        let DriftRecord { sizes, expected_unit_cost, cost, excess_cost } = self.drift;
        Ok(Stream {
            statistics: ClusterStatistics {
                means: decode_matrix(&self.means, self.sizes.len())?,
                present_weights: decode_matrix(&self.present_weights, present_row_count)?,
                category_counts: counts
                    .map(|(cluster, column, index, it)| {
                        ([cluster, column, index.wrapping_add(1)], it)
                    })
                    .collect(),
                transforms: self.transforms.iter().map(|it| it.as_ref().map(Into::into)).collect(),
                sizes: self.sizes,
            },
            samples: self.samples.into_iter().map(to_sample).collect::<Result<_>>()?,
            phase: match (self.buffered_row_count, self.sample_size) {
                (Some(fitted_row_count), _) => Phase::Buffering { fitted_row_count },
                (_, Some(size)) => Phase::Sampling { size },
                _ => Phase::Averaging,
            },
            drift: DriftDetector { sizes, expected_unit_cost, cost, excess_cost },
            weight_at_restart: self.weight_at_restart,
            row_count: self.row_count,
            schema_builder: None,
        })
    }
}
