//! The `clusters` of a model file.

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::make_format_error;
use super::objective::ObjectiveRecord;
use super::values::{decode_floats, encode_floats};
use crate::data::DenseMatrix;
use crate::error::{Result, require};
use crate::model::{
    CategoryFrequencies, MedoidSequences, Model, NO_INDEX, Objective, SequenceValues,
};
use crate::schema::Schema;

/// A longer center of plain numbers is stored as Base64.
const MAX_LISTED_VALUES: usize = 64;

#[derive(Serialize, Deserialize)]
pub struct ClusterRecord {
    size: f64,
    /// A file must have it. Otherwise `null` gives a placeholder, which the host language replaces.
    #[serde(default)]
    center: Json,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    offset: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    medoid_index: Option<usize>,
    /// A column index, a category index and a frequency, in ascending order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    frequencies: Vec<(u32, u32, f64)>,
}

pub fn encode(model: &Model, schema: &Schema) -> Vec<ClusterRecord> {
    let to_record = |cluster| ClusterRecord {
        size: model.sizes()[cluster],
        center: encode_center(model, schema, cluster),
        offset: model.offsets().get(cluster).copied(),
        medoid_index: model.medoids().get(cluster).copied().filter(|&index| index != NO_INDEX),
        frequencies: Vec::new(),
    };
    let mut records = Vec::from_iter((0..model.cluster_count()).map(to_record));
    for &([cluster, column, code], frequency) in model.frequencies().entries() {
        records[cluster as usize].frequencies.push((column, code - 1, frequency));
    }
    records
}

fn encode_center(model: &Model, schema: &Schema, cluster: usize) -> Json {
    let encode_numbers = |numbers: &[f64], is_float32| match numbers.len() > MAX_LISTED_VALUES {
        true => Json::String(encode_floats(numbers, is_float32)),
        false => json!(numbers),
    };
    let center = &model.centers()[cluster];
    if let Some(MedoidSequences { values, spans }) = model.sequences.as_deref() {
        let span = spans[cluster][0]..spans[cluster][1];
        return match values {
            SequenceValues::Series { numbers, is_float32, .. } => {
                encode_numbers(&numbers[span], *is_float32)
            }
            SequenceValues::Strings(symbols) => {
                // JSON text cannot hold the lone surrogates that a Python string may have.
                let text: Option<String> =
                    symbols[span.clone()].iter().map(|&it| char::from_u32(it)).collect();
                text.map_or_else(|| json!(symbols[span]), Json::String)
            }
        };
    }
    if schema.features.is_empty() {
        return encode_numbers(
            center,
            matches!(**model.objective(), Objective::Means { is_float32: true, .. }),
        );
    }
    let values = center.iter().zip(&schema.features);
    Json::from_iter(values.map(|(&value, feature)| match feature.as_categorical() {
        Some(_) => json!((value >= 1.0).then(|| value as u32 - 1)),
        None => json!(value),
    }))
}

pub fn decode(
    records: &[ClusterRecord],
    objective_record: &ObjectiveRecord,
    objective: Objective,
    schema: &Schema,
) -> Result<Model> {
    let &ObjectiveRecord { ref metric, is_float32, channel_count, window, .. } = objective_record;
    let channel_count = channel_count.unwrap_or(1).max(1);
    let (mut values, mut spans) = (Vec::new(), Vec::new());
    for record in records {
        let start = values.len();
        match &record.center {
            Json::Null if objective == Objective::Supplied => {
                values.resize(start + channel_count, 0.0)
            }
            Json::Null => {
                let placeholder = if schema.features.is_empty() { 0.0 } else { f64::NAN };
                values.resize(start + schema.header.column_count, placeholder);
            }
            Json::String(text) if metric == "levenshtein" => {
                values.extend(text.chars().map(|character| f64::from(u32::from(character))));
            }
            Json::String(text) => values.extend(decode_floats(text, is_float32)?),
            Json::Array(listed) if listed.iter().all(|it| it.is_number() || it.is_null()) => {
                values.extend(listed.iter().map(|value| value.as_f64().unwrap_or(f64::NAN)));
            }
            other => return Err(make_format_error(format!("{other} is not a center"))),
        }
        spans.push([start, values.len()]);
    }
    let has_medoids = objective.has_medoids();
    let mut model = if objective == Objective::Supplied {
        let model = Model::new(objective.into(), DenseMatrix::zeros(records.len(), 0))?;
        let values = match metric.as_str() {
            "levenshtein" => {
                Some(SequenceValues::Strings(values.iter().map(|&it| it as u32).collect()))
            }
            "dtw" => {
                Some(SequenceValues::Series { numbers: values, is_float32, channel_count, window })
            }
            _ => None,
        };
        match values {
            Some(values) => model.with_sequences(MedoidSequences { values, spans })?,
            None => model,
        }
    } else {
        let column_count = schema.header.column_count;
        require!(
            spans.iter().all(|[start, end]| end - start == column_count),
            "a center does not have column_count={column_count} values"
        );
        let mut centers = DenseMatrix::new(records.len(), column_count, values);
        for (value, feature) in
            centers.rows_mut().flat_map(|it| it.iter_mut().zip(&schema.features))
        {
            if let Some(categorical) = feature.as_categorical() {
                require!(
                    value.is_nan() || (0.0..=categorical.weights.len() as f64).contains(value),
                    "a center has the category index {value}"
                );
                *value += 1.0;
            }
        }
        Model::new(objective.into(), centers)?
    };
    if has_medoids {
        model = model
            .with_medoids(records.iter().map(|it| it.medoid_index.unwrap_or(NO_INDEX)).collect())?;
    }
    let mut frequencies = Vec::new();
    for (cluster, record) in (0..).zip(records) {
        let to_entry = |&(column, index, frequency): &(u32, u32, f64)| {
            ([cluster, column, index.wrapping_add(1)], frequency)
        };
        frequencies.extend(record.frequencies.iter().map(to_entry));
    }
    model
        .with_frequencies(CategoryFrequencies(frequencies))?
        .with_sizes(records.iter().map(|record| record.size).collect())?
        .with_offsets(records.iter().filter_map(|record| record.offset).collect())
}
