//! The `objective` of a model file.

use serde::{Deserialize, Serialize};

use super::features::FeatureRecord;
use crate::centers::Geometry;
use crate::centers::table::PrototypeKind;
use crate::distance::Metric;
use crate::error::{Result, require};
use crate::model::{Gower, Model, Objective, SequenceValues, TableMetric};
use crate::schema::{Schema, Usage};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ObjectiveRecord {
    #[serde(rename = "type")]
    algorithm: Algorithm,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub metric: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_float32: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    gamma: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    has_frequencies: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    column_weights: Option<Vec<f64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    p: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    is_longitude_first: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub channel_count: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<usize>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
enum Algorithm {
    #[default]
    #[serde(rename = "k_means")]
    Means,
    #[serde(rename = "k_medoids")]
    Medoids,
    #[serde(rename = "k_modes")]
    Modes,
    #[serde(rename = "k_prototypes")]
    Prototypes,
}

impl ObjectiveRecord {
    pub fn new(model: &Model, usage: Usage) -> Self {
        let medoids = |metric: &str| Self {
            algorithm: Algorithm::Medoids,
            metric: metric.into(),
            ..Self::default()
        };
        match (&**model.objective(), model.sequences.as_deref().map(|it| &it.values)) {
            (&Objective::Means { geometry, is_float32 }, _) => {
                let metric = if geometry == Geometry::Cosine { "cosine" } else { "euclidean" };
                Self { metric: metric.into(), is_float32, ..Self::default() }
            }
            (Objective::Prototypes(metric), _) => Self {
                algorithm: if usage == Usage::Modes {
                    Algorithm::Modes
                } else {
                    Algorithm::Prototypes
                },
                gamma: Some(metric.gamma()),
                has_frequencies: Some(metric.prototype() == PrototypeKind::Frequencies),
                ..Self::default()
            },
            (Objective::Gower(_), _) => {
                medoids(if usage == Usage::Hamming { "hamming" } else { "gower" })
            }
            (Objective::Metric { metric, column_weights }, _) => {
                let (name, p, is_longitude_first) = match *metric {
                    Metric::Euclidean => ("euclidean", None, None),
                    Metric::SquaredEuclidean => ("sqeuclidean", None, None),
                    Metric::Manhattan => ("manhattan", None, None),
                    Metric::Chebyshev => ("chebyshev", None, None),
                    Metric::Minkowski(p) => ("minkowski", Some(p), None),
                    Metric::Cosine => ("cosine", None, None),
                    Metric::Correlation => ("correlation", None, None),
                    Metric::Jaccard => ("jaccard", None, None),
                    Metric::Haversine => ("haversine", None, None),
                    Metric::Hamming => ("hamming", None, None),
                    Metric::GreatCircle { longitude_first } => {
                        ("great_circle", None, Some(longitude_first))
                    }
                };
                Self {
                    column_weights: column_weights.clone(),
                    p,
                    is_longitude_first,
                    ..medoids(name)
                }
            }
            (Objective::Supplied, None) => medoids("external"),
            (Objective::Supplied, Some(SequenceValues::Strings(_))) => medoids("levenshtein"),
            (
                Objective::Supplied,
                Some(&SequenceValues::Series { is_float32, channel_count, window, .. }),
            ) => Self { is_float32, channel_count: Some(channel_count), window, ..medoids("dtw") },
        }
    }

    pub fn to_usage(&self, has_features: bool) -> Usage {
        match (self.algorithm, self.metric.as_str()) {
            (Algorithm::Prototypes, _) => Usage::Prototypes,
            (Algorithm::Modes, _) => Usage::Modes,
            (Algorithm::Medoids, "gower") => Usage::Gower,
            (Algorithm::Medoids, "hamming") if has_features => Usage::Hamming,
            _ => Usage::Matrix,
        }
    }

    pub fn to_objective(
        &self,
        schema: &Schema,
        records: &[FeatureRecord],
        variance: f64,
    ) -> Result<Objective> {
        let pairs = records.iter().zip(&schema.features);
        let has_frequencies = self.has_frequencies == Some(true);
        let table_metric = TableMetric {
            features: pairs
                .map(|(record, feature)| record.to_metric(feature, schema.usage))
                .collect(),
            gamma: self.gamma.unwrap_or(1.0),
            variance,
            prototype: if has_frequencies {
                PrototypeKind::Frequencies
            } else {
                PrototypeKind::Modes
            },
        };
        Ok(match (schema.usage, self.algorithm, self.metric.as_str()) {
            (Usage::Prototypes | Usage::Modes, ..) => Objective::Prototypes(table_metric),
            (Usage::Gower | Usage::Hamming, ..) => {
                let missing_costs = records.iter().map(|it| it.missing_medoid_cost).collect();
                Objective::Gower(Gower { table_metric, missing_costs })
            }
            (_, Algorithm::Means, name) => {
                require!(
                    ["euclidean", "cosine"].contains(&name),
                    "k_means has the metric {name:?}"
                );
                let geometry =
                    if name == "cosine" { Geometry::Cosine } else { Geometry::Euclidean };
                Objective::Means { geometry, is_float32: self.is_float32 }
            }
            (.., "external" | "levenshtein" | "dtw") => Objective::Supplied,
            (.., name) => {
                let metric = match Metric::from_name(name, self.p.unwrap_or(2.0))? {
                    Metric::GreatCircle { .. } => Metric::GreatCircle {
                        longitude_first: self.is_longitude_first == Some(true),
                    },
                    other => other,
                };
                Objective::Metric { metric, column_weights: self.column_weights.clone() }
            }
        })
    }
}
