//! The model file, as `docs/format.md` specifies it.
//!
//! The structs in this module are the format. They are separate from the types in memory, so that
//! renaming one of those never changes a file.

mod checksum;
mod clusters;
mod features;
mod objective;
mod stream;
mod values;

use std::fmt::Write;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use self::checksum::compute_checksum;
use self::clusters::ClusterRecord;
use self::features::FeatureRecord;
use self::objective::ObjectiveRecord;
use self::stream::StreamRecord;
use self::values::deserialize_cost;
use crate::error::{Error, Result, require};
use crate::medoids::Method;
use crate::model::{Model, TrainingSummary};
use crate::runtime::Launch;
use crate::schema::Schema;
use crate::stream::Stream;
use crate::table::{Header, Value};

pub const FORMAT_VERSION: u64 = 3;

/// The contents of a model file.
pub struct ModelFile {
    /// The model.
    pub model: Model,
    /// The state of `partial_fit`, if it was stored.
    pub stream: Option<Stream>,
}

#[derive(Serialize, Deserialize)]
struct Document {
    format_version: u64,
    column_count: usize,
    #[serde(default)]
    column_names: Option<Vec<Json>>,
    #[serde(default)]
    features: Vec<FeatureRecord>,
    objective: ObjectiveRecord,
    clusters: Vec<ClusterRecord>,
    #[serde(default)]
    training: TrainingRecord,
    #[serde(default)]
    stream: Option<StreamRecord>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct TrainingRecord {
    total_weight: Option<f64>,
    mean_scaled_variance: f64,
    possible_identifiers: Vec<usize>,
    result: Option<ResultRecord>,
}

#[derive(Serialize, Deserialize)]
struct ResultRecord {
    #[serde(deserialize_with = "deserialize_cost")]
    cost: f64,
    iteration_count: usize,
    method: Option<String>,
    mean_row_weight: f64,
    #[serde(deserialize_with = "deserialize_cost")]
    mean_cost: f64,
    unweighted_label_cost: Option<f64>,
}

impl ModelFile {
    /// Parses the text of a model file, and verifies its checksum.
    pub fn from_json(text: &str) -> Result<Self> {
        Self::from_document(parse_document(text)?, &[])
    }

    /// Returns the text of the file. Categories that are objects of a host language are omitted.
    pub fn to_json(&self) -> Result<String> {
        Ok(format_document(self.to_document(&mut Vec::new())?))
    }

    /// `objects` are the values that the document refers to by index.
    pub(crate) fn from_document(document: Json, objects: &[Value<'static>]) -> Result<Self> {
        let document: Document = serde_json::from_value(document).map_err(make_format_error)?;
        let Document { column_count, features, training, .. } = &document;
        let names = document.column_names.as_ref().map(|it| values::decode_all(it, objects));
        let header = Header { names: names.transpose()?, column_count: *column_count };
        require!(
            header.names.as_ref().is_none_or(|names| names.len() == *column_count)
                && training.possible_identifiers.iter().all(|index| index < column_count),
            "column_count is {column_count}, which contradicts column_names or possible_identifiers"
        );
        let schema = Schema {
            header,
            usage: document.objective.to_usage(!features.is_empty()),
            features: features.iter().map(|it| it.to_feature(objects)).collect::<Result<_>>()?,
            total_weight: training.total_weight.unwrap_or(f64::INFINITY),
            possible_identifiers: training.possible_identifiers.clone(),
        };
        let objective =
            document.objective.to_objective(&schema, features, training.mean_scaled_variance)?;
        let mut model =
            clusters::decode(&document.clusters, &document.objective, objective, &schema)?;
        if let Some(result) = &training.result {
            model = model.with_training(TrainingSummary {
                cost: result.cost,
                iteration_count: result.iteration_count,
                method: result.method.as_deref().and_then(Method::from_name),
                mean_row_weight: result.mean_row_weight,
                mean_cost: result.mean_cost,
                unweighted_label_cost: result.unweighted_label_cost,
            });
        }
        let stream = document.stream.map(|stream| stream.into_stream(&model)).transpose()?;
        Ok(Self { model: model.with_schema(schema.into())?, stream })
    }

    /// Appends the objects that the document refers to by index to `objects`.
    pub(crate) fn to_document(&self, objects: &mut Vec<Value<'static>>) -> Result<Json> {
        let model = &self.model;
        let schema = match model.schema.as_deref() {
            Some(schema) => Launch::with_threads(1).run(|it| model.redact_schema(it, schema))?,
            None => Schema::from_header(Header {
                names: None,
                column_count: model.centers().column_count(),
            }),
        };
        let table_metric = model.objective().table_metric();
        require!(
            table_metric.is_none() || model.schema.is_some(),
            "A model of a table needs a schema to be saved. Fit it with fit_table."
        );
        let to_record = |training: &TrainingSummary| ResultRecord {
            cost: training.cost,
            iteration_count: training.iteration_count,
            method: training.method.map(|method| method.name().into()),
            mean_row_weight: training.mean_row_weight,
            mean_cost: training.mean_cost,
            unweighted_label_cost: training.unweighted_label_cost,
        };
        let features = schema.features.iter().enumerate();
        let document = Document {
            format_version: FORMAT_VERSION,
            column_count: schema.header.column_count,
            column_names: schema.header.names.as_ref().map(|it| values::encode_all(it, objects)),
            features: features
                .map(|(index, it)| FeatureRecord::new(it, model.objective(), index, objects))
                .collect(),
            objective: ObjectiveRecord::new(model, schema.usage),
            clusters: clusters::encode(model, &schema),
            training: TrainingRecord {
                total_weight: table_metric
                    .and(Some(schema.total_weight))
                    .filter(|it| it.is_finite()),
                mean_scaled_variance: table_metric.map_or(0.0, |metric| metric.variance),
                possible_identifiers: schema.possible_identifiers.clone(),
                result: model.training().map(to_record),
            },
            stream: self
                .stream
                .as_ref()
                .map(|stream| StreamRecord::new(stream, &schema))
                .transpose()?,
        };
        serde_json::to_value(document).map_err(make_format_error)
    }
}

/// Adds the checksum to `document`, and formats it as ASCII text.
pub fn format_document(mut document: Json) -> String {
    document["checksum"] = compute_checksum(&document).into();
    let text = document.to_string();
    if text.is_ascii() {
        return text;
    }
    let mut escaped = String::with_capacity(text.len());
    for unit in text.encode_utf16() {
        match u8::try_from(unit).ok().filter(u8::is_ascii) {
            Some(byte) => escaped.push(byte.into()),
            None => _ = write!(escaped, "\\u{unit:04x}"),
        }
    }
    escaped
}

/// Parses a file of the current format, and verifies its checksum.
pub fn parse_document(text: &str) -> Result<Json> {
    let mut document: Json = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| Error::Invalid(format!("it is cut short, or is not JSON ({error})")))?;
    let checksum = document.as_object_mut().and_then(|members| members.remove("checksum"));
    let version = document["format_version"].as_u64().unwrap_or(0);
    require!(
        version <= FORMAT_VERSION,
        "it has format {version}, from a later release of kentroid. Upgrade that"
    );
    require!(
        version == FORMAT_VERSION,
        "it is not a file that kentroid saved in format {FORMAT_VERSION}"
    );
    require!(
        checksum == Some(compute_checksum(&document).into()),
        "it was edited or damaged after it was saved"
    );
    let mut clusters = document["clusters"].as_array().into_iter().flatten();
    match clusters.position(|cluster| cluster["center"].is_null()) {
        Some(index) => Err(make_format_error(format!("cluster {index} has no center"))),
        None => Ok(document),
    }
}

fn make_format_error(error: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("it does not follow format {FORMAT_VERSION} ({error})"))
}
