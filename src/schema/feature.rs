//! One column of a schema, and the dispatch to the unit that implements its type.

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::category_index::UnseenValues;
use super::summary::ColumnSummary;
use super::types::{Categorical, Excluded, Numeric, Ordinal, Time};
use super::{ColumnStatistics, Histogram, Note, NumericStatistics, RobustScaler, Usage};
use crate::data::{Column, MAX_MAGNITUDE, NumericValue, Values, Weights, with_values};
use crate::error::{Error, Result, require};
use crate::runtime::Runtime;
use crate::table::{RawColumn, Value, ValueKind};

/// How a column is read. Every type but `Categorical` and `Excluded` is encoded as numbers.
#[derive(Clone, Serialize, Deserialize)]
pub enum FeatureType {
    Numeric(Numeric),
    Time(Time),
    Ordinal(Ordinal),
    Categorical(Categorical),
    Excluded(Excluded),
}

/// The mergeable statistics of the numbers that a column is encoded as.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Distribution {
    pub statistics: NumericStatistics,
    pub histogram: Option<Histogram>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Feature {
    pub feature_type: FeatureType,
    /// The stated weight, which is 0 for an excluded column.
    pub weight: f64,
    /// The name of the NumPy type that holds the training values, in which centers are returned.
    pub type_name: String,
    pub distribution: Distribution,
}

impl Distribution {
    pub fn from_values(
        runtime: &Runtime,
        values: &Values,
        weights: &Weights,
        keeps_histogram: bool,
    ) -> Result<Self> {
        let build_histogram = || Histogram::from_values(runtime, values, weights);
        Ok(Self {
            statistics: NumericStatistics::from_values(runtime, values, weights)?,
            histogram: keeps_histogram.then(build_histogram).transpose()?,
        })
    }

    pub fn merge(&mut self, other: &Self) {
        if other.statistics.weight > 0.0 {
            self.statistics = self.statistics.merge(other.statistics);
            self.histogram = match (self.histogram.take(), &other.histogram) {
                (Some(histogram), Some(others)) => Some(histogram.merge(others)),
                _ => other.histogram.clone(),
            };
        }
    }
}

pub fn merge_type_names(first: &str, second: &str) -> String {
    if first == second { first } else { "object" }.into()
}

impl FeatureType {
    /// Parses `column` as numbers. The returned type includes any format that the values revealed.
    fn parse<'a>(
        &self,
        runtime: &Runtime,
        name: &Value,
        column: &RawColumn<'a>,
    ) -> Result<(Self, Values<'a>)> {
        let (feature_type, values) = match self {
            Self::Numeric(numeric) => numeric.parse(runtime, name, column)?,
            Self::Time(time) => time.parse(runtime, name, column)?,
            Self::Ordinal(ordinal) => (self.clone(), ordinal.encode(runtime, column)?.0),
            Self::Categorical(_) | Self::Excluded(_) => {
                return Err(Error::Internal(format!("column {name} is not numeric")));
            }
        };
        check_magnitude(name, &values).map(|()| (feature_type, values))
    }

    /// Converts an encoded value back to the units or categories of the input.
    fn decode(&self, encoded: f64, statistics: &NumericStatistics) -> Value<'_> {
        match self {
            _ if encoded.is_nan() => Value::Missing,
            Self::Numeric(_) => Value::Float(encoded),
            Self::Time(time) => time.decode(encoded, statistics.high - statistics.low),
            Self::Ordinal(ordinal) => ordinal.decode(encoded),
            Self::Categorical(categorical) => categorical.decode(encoded as u32),
            Self::Excluded(_) => Value::Missing,
        }
    }

    /// The name of the type, and the settings of its parser.
    pub fn describe(&self) -> (&'static str, Json) {
        match self {
            Self::Numeric(numeric) => ("numeric", json!(numeric)),
            Self::Time(time) => ("time", json!(time)),
            Self::Ordinal(_) => ("ordinal", json!({})),
            Self::Categorical(categorical) => ("categorical", categorical.describe()),
            Self::Excluded(excluded) => ("excluded", json!(excluded)),
        }
    }

    /// The `role` in the table of columns.
    pub fn role(&self) -> &'static str {
        match self {
            Self::Numeric(_) => "number",
            Self::Time(time) => time.role(),
            Self::Ordinal(_) => "rank",
            Self::Categorical(_) => "category",
            Self::Excluded(_) => "left out",
        }
    }

    /// How the column is read, if that is not as its storage type suggests.
    pub fn to_note(&self) -> Option<Note> {
        match self {
            Self::Numeric(numeric) => numeric.to_note(),
            Self::Time(time) => time.to_note(),
            Self::Ordinal(_) => Some(Note::new("ordered levels read as ranks", "")),
            Self::Categorical(categorical) => categorical.to_note(),
            Self::Excluded(excluded) => excluded.to_note(),
        }
    }
}

impl Feature {
    pub fn new(feature_type: FeatureType, weight: Option<f64>, type_name: &str) -> Self {
        let is_excluded = matches!(feature_type, FeatureType::Excluded(_));
        let weight = if is_excluded { 0.0 } else { weight.unwrap_or(1.0) };
        Self {
            feature_type,
            weight,
            type_name: type_name.into(),
            distribution: Distribution::default(),
        }
    }

    pub fn as_categorical(&self) -> Option<&Categorical> {
        if let FeatureType::Categorical(it) = &self.feature_type { Some(it) } else { None }
    }

    pub fn is_categorical(&self) -> bool {
        match &self.feature_type {
            FeatureType::Excluded(excluded) => excluded.is_categorical,
            other => matches!(other, FeatureType::Categorical(_)),
        }
    }

    pub fn is_excluded(&self) -> bool {
        matches!(self.feature_type, FeatureType::Excluded(_))
    }

    /// The total weight of the values that were not missing.
    pub fn present_weight(&self) -> f64 {
        let categorical_weight = self.as_categorical().map(|it| it.weights.iter().sum());
        categorical_weight.unwrap_or(self.distribution.statistics.weight)
    }

    /// Whether any row of positive weight had a value.
    pub fn has_values(&self) -> bool {
        match self.as_categorical() {
            Some(categorical) => categorical.weights.iter().any(|&weight| weight > 0.0),
            None => self.distribution.statistics.weight > 0.0,
        }
    }

    /// Whether the column contributes to costs.
    pub fn is_used(&self) -> bool {
        self.weight > 0.0 && self.has_values()
    }

    pub fn decode(&self, encoded: f64) -> Value<'_> {
        self.feature_type.decode(encoded, &self.distribution.statistics)
    }

    /// The statistics from which an objective derives its scales.
    pub fn to_statistics(&self, usage: Usage) -> ColumnStatistics {
        let Distribution { statistics, histogram } = &self.distribution;
        match self.as_categorical() {
            Some(categorical) => ColumnStatistics::Categorical(categorical.to_statistics(usage)),
            None => ColumnStatistics::Numeric(NumericStatistics {
                robust: histogram.as_ref().and_then(RobustScaler::from_histogram),
                ..*statistics
            }),
        }
    }

    /// Encodes `column`, and counts its values that are not known categories.
    pub(crate) fn encode<'a>(
        &self,
        runtime: &Runtime,
        name: &Value,
        column: &RawColumn<'a>,
    ) -> Result<(Column<'a>, Option<UnseenValues>)> {
        Ok(match &self.feature_type {
            FeatureType::Categorical(categorical) => {
                let (codes, unseen) =
                    categorical.encode(runtime, name, column, self.is_float32())?;
                (Column::Codes(codes), unseen)
            }
            FeatureType::Ordinal(ordinal) => {
                let (ranks, unseen) = ordinal.encode(runtime, column)?;
                (Column::Numbers(ranks), unseen)
            }
            other => (Column::Numbers(other.parse(runtime, name, column)?.1), None),
        })
    }

    /// Adds `column` to the categories, parser and statistics, and encodes it.
    pub(super) fn observe<'a>(
        &mut self,
        runtime: &Runtime,
        name: &Value,
        column: &RawColumn<'a>,
        weights: &Weights,
        keeps_histogram: bool,
    ) -> Result<Column<'a>> {
        let (is_float32, category_count) =
            (self.is_float32(), self.as_categorical().map(|it| it.weights.len()));
        match &mut self.feature_type {
            FeatureType::Excluded(_) => return Ok(Column::Unread),
            FeatureType::Categorical(categorical) => {
                let codes = categorical.observe(runtime, name, column, weights, is_float32)?;
                if category_count != Some(categorical.weights.len()) {
                    self.type_name = merge_type_names(&self.type_name, &column.type_name());
                }
                return Ok(Column::Codes(codes));
            }
            FeatureType::Ordinal(ordinal) => ordinal.extend_order(name, column)?,
            _ => {}
        }
        let values;
        (self.feature_type, values) = self.feature_type.parse(runtime, name, column)?;
        let distribution = Distribution::from_values(runtime, &values, weights, keeps_histogram)?;
        self.distribution.merge(&distribution);
        Ok(Column::Numbers(values))
    }

    /// Sets the statistics from `summary`. Returns false if only the rows themselves have them.
    pub(super) fn observe_summary(
        &mut self,
        runtime: &Runtime,
        name: &Value,
        summary: &ColumnSummary,
        keeps_histogram: bool,
    ) -> Result<bool> {
        let is_parsed = matches!(summary.kind, ValueKind::Text | ValueKind::MixedTime);
        let distinct_values = &summary.distinct_values;
        match &mut self.feature_type {
            FeatureType::Excluded(_) => {}
            FeatureType::Numeric(_) | FeatureType::Time(_) if !is_parsed => {
                let NumericStatistics { low, high, .. } = summary.distribution.statistics;
                check_magnitude(name, &Values::F64(vec![low, high].into()))?;
                self.distribution = summary.distribution.clone();
            }
            _ if !(summary.has_counted_all_rows && distinct_values.is_exact()) => return Ok(false),
            FeatureType::Categorical(categorical) => {
                categorical.add(name, distinct_values.to_sorted())?;
            }
            _ => {
                let entries = distinct_values.to_sorted().into_iter();
                let (values, weights): (Vec<_>, _) = entries.map(|it| (it.0, it.1.weight)).unzip();
                let (column, weights) =
                    (RawColumn::from_values(values), Weights::from_vec(weights));
                self.observe(runtime, name, &column, &weights, keeps_histogram)?;
            }
        }
        Ok(true)
    }

    /// Adds the statistics of the same feature over later rows.
    pub(super) fn merge(&mut self, later: &Self) {
        match (&mut self.feature_type, &later.feature_type) {
            (FeatureType::Categorical(own), FeatureType::Categorical(other)) => own.merge(other),
            (FeatureType::Numeric(own), FeatureType::Numeric(other)) => own.merge(other),
            (FeatureType::Time(own), FeatureType::Time(other)) => own.merge(other),
            _ => {}
        }
        self.distribution.merge(&later.distribution);
    }

    pub(super) fn is_float32(&self) -> bool {
        self.type_name == "float32"
    }
}

/// Refuses infinity, and values whose squares overflow.
pub fn check_magnitude(name: &Value, values: &Values) -> Result<()> {
    let is_too_large = !matches!(values, Values::I32(_) | Values::I64(_))
        && with_values!(values, values => {
            values.iter().fold(false, |any, value| any | (value.to_f64().abs() > MAX_MAGNITUDE))
        });
    require!(
        !is_too_large,
        "Input X contains infinity or a value too large to square. Column {name} goes beyond \
         ±{MAX_MAGNITUDE:e}."
    );
    Ok(())
}
