//! The `features` of a model file.

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::values::{decode_all, decode_floats, encode_all, encode_floats};
use crate::data::RobustTransform;
use crate::error::{Result, require};
use crate::model::{ColumnMetric, Objective};
use crate::parse::dates::DateOrder;
use crate::parse::numbers::DecimalSeparator;
use crate::schema::{
    Categorical, CategoryIndex, Distribution, Excluded, Feature, FeatureType, Histogram, Numeric,
    NumericStatistics, Ordinal, Time, Usage,
};
use crate::table::{TimeKind, Value};

#[derive(Serialize, Deserialize)]
pub struct FeatureRecord {
    #[serde(flatten)]
    feature_type: TypeRecord,
    weight: f64,
    /// The weight that the fit started from, if it learned another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    initial_weight: Option<f64>,
    value_type: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    scaling: Option<ScalingRecord>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missing_medoid_cost: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    statistics: Option<StatisticsRecord>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum TypeRecord {
    Numeric {
        decimal_separator: Option<char>,
        unit: String,
        had_words: bool,
    },
    Datetime {
        has_time_zone: bool,
        is_day_first: Option<bool>,
        had_text: bool,
        had_only_iso_text: bool,
    },
    Duration,
    Ordinal {
        categories: Vec<Json>,
    },
    Categorical {
        categories: Vec<Json>,
        category_weights: Vec<f64>,
        /// `None` if they equal the weights.
        category_row_counts: Option<Vec<f64>>,
        order: Vec<Json>,
        missing_is_category: bool,
        merges_spellings: bool,
        converts_types: bool,
        had_categorical_type: bool,
        had_only_0_and_1: bool,
        had_several_spellings: bool,
    },
    Excluded {
        is_identifier: bool,
        is_categorical: bool,
    },
}

#[derive(Serialize, Deserialize)]
struct ScalingRecord {
    location: f64,
    scale: f64,
    transform: Option<TransformRecord>,
}

#[derive(Serialize, Deserialize)]
pub struct TransformRecord {
    root_linear_below: Option<f64>,
    lower: f64,
    upper: f64,
    margin: f64,
}

#[derive(Serialize, Deserialize)]
struct StatisticsRecord {
    weight: f64,
    mean: f64,
    variance: f64,
    minimum: f64,
    maximum: f64,
    histogram: Option<HistogramRecord>,
}

#[derive(Serialize, Deserialize)]
struct HistogramRecord {
    dropped_bits: u32,
    buckets: String,
}

impl From<RobustTransform> for TransformRecord {
    fn from(RobustTransform { linear_below, lower, upper, margin }: RobustTransform) -> Self {
        Self { root_linear_below: linear_below, lower, upper, margin }
    }
}

impl From<&TransformRecord> for RobustTransform {
    fn from(
        &TransformRecord { root_linear_below, lower, upper, margin }: &TransformRecord,
    ) -> Self {
        Self { linear_below: root_linear_below, lower, upper, margin }
    }
}

impl FeatureRecord {
    pub fn new(
        feature: &Feature,
        objective: &Objective,
        column_index: usize,
        objects: &mut Vec<Value<'static>>,
    ) -> Self {
        let metric = objective.table_metric().map(|metric| &metric.features[column_index]);
        let Distribution { statistics, histogram } = &feature.distribution;
        let has_numbers = statistics.weight > 0.0;
        let to_scaling = |metric: &ColumnMetric| ScalingRecord {
            // The redacted statistics of a column of weight 0 replace its own mean.
            location: metric.location.filter(|_| metric.weight > 0.0).unwrap_or(statistics.mean),
            scale: metric.scale,
            transform: metric.transform.map(Into::into),
        };
        let weight = metric.map_or(feature.weight, |metric| metric.weight);
        Self {
            feature_type: TypeRecord::new(&feature.feature_type, objects),
            weight,
            initial_weight: (feature.weight != weight).then_some(feature.weight),
            value_type: feature.type_name.clone(),
            scaling: metric.filter(|_| has_numbers).map(to_scaling),
            missing_medoid_cost: match objective {
                Objective::Gower(gower) => gower.get_missing_cost(column_index),
                _ => None,
            },
            statistics: has_numbers.then(|| StatisticsRecord {
                weight: statistics.weight,
                mean: statistics.mean,
                variance: statistics.variance,
                minimum: statistics.low,
                maximum: statistics.high,
                histogram: histogram.as_ref().map(|histogram| HistogramRecord {
                    dropped_bits: histogram.dropped_bits,
                    buckets: encode_floats(histogram.buckets.as_flattened(), false),
                }),
            }),
        }
    }

    pub fn to_feature(&self, objects: &[Value<'static>]) -> Result<Feature> {
        let weights = [self.initial_weight.unwrap_or(self.weight), self.weight];
        require!(
            weights.iter().all(|it| (0.0..=1e100).contains(it))
                && (weights[0] > 0.0) == (weights[1] > 0.0),
            "a feature has the initial weight and the weight {weights:?}"
        );
        let feature_type = self.feature_type.to_feature_type(objects)?;
        let mut feature = Feature::new(feature_type, Some(weights[0]), &self.value_type);
        if let Some(&StatisticsRecord { weight, mean, variance, minimum, maximum, ref histogram }) =
            self.statistics.as_ref()
        {
            let to_histogram =
                |&HistogramRecord { dropped_bits, ref buckets }: &HistogramRecord| {
                    require!(
                        dropped_bits < u64::BITS,
                        "a histogram has dropped_bits={dropped_bits}"
                    );
                    let buckets = decode_floats(buckets, false)?.as_chunks().0.to_vec();
                    Ok(Histogram { dropped_bits, buckets })
                };
            feature.distribution = Distribution {
                statistics: NumericStatistics {
                    weight,
                    mean,
                    variance,
                    low: minimum,
                    high: maximum,
                    robust: None,
                },
                histogram: histogram
                    .as_ref()
                    .map(to_histogram)
                    .transpose()
                    .map_err(|it: crate::Error| it)?,
            };
        }
        Ok(feature)
    }

    pub fn to_metric(&self, feature: &Feature, usage: Usage) -> ColumnMetric {
        let statistics = feature.to_statistics(usage);
        let scaling =
            self.scaling.as_ref().filter(|_| feature.distribution.statistics.weight > 0.0);
        ColumnMetric {
            weight: if feature.is_excluded() { 0.0 } else { self.weight },
            location: scaling.map(|it| it.location).or(statistics.compute_location()),
            scale: scaling.map_or(1.0, |it| it.scale),
            transform: scaling.and_then(|it| it.transform.as_ref()).map(Into::into),
            statistics,
        }
    }
}

impl TypeRecord {
    fn new(feature_type: &FeatureType, objects: &mut Vec<Value<'static>>) -> Self {
        match feature_type {
            FeatureType::Numeric(numeric) => Self::Numeric {
                decimal_separator: (numeric.decimal_separator)
                    .map(|it| if it == DecimalSeparator::Comma { ',' } else { '.' }),
                unit: numeric.unit.clone(),
                had_words: numeric.has_words,
            },
            FeatureType::Time(time) if time.kind == TimeKind::Duration => Self::Duration,
            FeatureType::Time(time) => Self::Datetime {
                has_time_zone: time.kind == TimeKind::Instant,
                is_day_first: time.date_order.map(|order| order == DateOrder::DayFirst),
                had_text: time.has_text,
                had_only_iso_text: time.is_iso,
            },
            FeatureType::Ordinal(it) => {
                Self::Ordinal { categories: encode_all(it.order(), objects) }
            }
            FeatureType::Categorical(it) => Self::Categorical {
                categories: encode_all(it.values(), objects),
                category_weights: it.weights.clone(),
                category_row_counts: (it.row_counts != it.weights).then(|| it.row_counts.clone()),
                order: encode_all(&it.order, objects),
                missing_is_category: it.missing_is_category,
                merges_spellings: it.index.merges_spellings,
                converts_types: it.converts_types,
                had_categorical_type: it.has_categorical_type,
                had_only_0_and_1: it.is_binary,
                had_several_spellings: it.has_merged_spellings,
            },
            &FeatureType::Excluded(Excluded { is_identifier, is_categorical }) => {
                Self::Excluded { is_identifier, is_categorical }
            }
        }
    }

    fn to_feature_type(&self, objects: &[Value<'static>]) -> Result<FeatureType> {
        Ok(match *self {
            Self::Numeric { decimal_separator, ref unit, had_words } => {
                FeatureType::Numeric(Numeric {
                    decimal_separator: decimal_separator.map(|it| {
                        if it == ',' { DecimalSeparator::Comma } else { DecimalSeparator::Point }
                    }),
                    unit: unit.clone(),
                    has_words: had_words,
                })
            }
            Self::Datetime { has_time_zone, is_day_first, had_text, had_only_iso_text } => {
                FeatureType::Time(Time {
                    kind: if has_time_zone { TimeKind::Instant } else { TimeKind::DateTime },
                    date_order: is_day_first
                        .map(|it| if it { DateOrder::DayFirst } else { DateOrder::MonthFirst }),
                    has_text: had_text,
                    is_iso: had_only_iso_text,
                })
            }
            Self::Duration => FeatureType::Time(Time::new(TimeKind::Duration)),
            Self::Ordinal { ref categories } => {
                FeatureType::Ordinal(Ordinal::new(decode_all(categories, objects)?))
            }
            Self::Categorical {
                ref categories,
                ref category_weights,
                ref category_row_counts,
                ref order,
                missing_is_category,
                merges_spellings,
                converts_types,
                had_categorical_type,
                had_only_0_and_1,
                had_several_spellings,
            } => {
                let row_counts = category_row_counts.as_ref().unwrap_or(category_weights);
                require!(
                    [category_weights.len(), row_counts.len()] == [categories.len(); 2],
                    "a feature has {} categories, but {} weights and {} row counts",
                    categories.len(),
                    category_weights.len(),
                    row_counts.len()
                );
                FeatureType::Categorical(Categorical {
                    index: CategoryIndex::new(decode_all(categories, objects)?, merges_spellings)
                        .into(),
                    weights: category_weights.clone(),
                    row_counts: row_counts.clone(),
                    order: decode_all(order, objects)?,
                    has_categorical_type: had_categorical_type,
                    is_binary: had_only_0_and_1,
                    missing_is_category,
                    has_merged_spellings: had_several_spellings,
                    converts_types,
                    has_contradictory_orders: false,
                })
            }
            Self::Excluded { is_identifier, is_categorical } => {
                FeatureType::Excluded(Excluded { is_identifier, is_categorical })
            }
        })
    }
}
