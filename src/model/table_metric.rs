//! The metric on table rows: the type, scale and weight of each column.

use serde::{Deserialize, Serialize};

use crate::centers::ClusterStatistics;
use crate::centers::table::PrototypeKind;
use crate::data::{
    CategoricalColumn, Codes, Column, Columns, DenseMatrix, NumericColumn, RobustTransform, Table,
    Values,
};
use crate::error::{Error, Result, require};
use crate::runtime::Runtime;
use crate::schema::{ColumnStatistics, NumericStatistics};

/// The default cost of a mismatch with a mode under the robust scale, where numeric columns have
/// variance 1.
///
/// With a much larger value, any column of a few balanced categories would outweigh the cluster
/// structure of the numeric columns.
const ROBUST_GAMMA: f64 = 0.5;
/// Columns with a lower Gini impurity are excluded from the default gamma.
const MIN_IMPURITY: f64 = 0.1;

/// The divisor of numeric columns.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scale {
    /// The standard deviation of the inliers, after the transform of
    /// [`RobustScaler`](crate::schema::RobustScaler).
    Robust,
    /// The standard deviation.
    Standard,
    /// The range.
    Range,
    /// No scaling.
    None,
}

/// The statistics, weight and scaling of one column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnMetric {
    pub statistics: ColumnStatistics,
    /// A column of weight 2 counts as two equal columns.
    pub weight: f64,
    /// The divisor of a numeric column.
    pub scale: f64,
    /// The transform of a numeric column, applied before the division by `scale`.
    pub transform: Option<RobustTransform>,
    /// The overall mean or mode, which fills missing values in a center. It is `None` if all values
    /// are missing.
    pub location: Option<f64>,
}

impl ColumnMetric {
    /// Whether the column contributes to the cost.
    pub fn is_used(&self) -> bool {
        self.weight > 0.0 && self.location.is_some()
    }

    pub fn is_categorical(&self) -> bool {
        matches!(self.statistics, ColumnStatistics::Categorical(_))
    }

    /// The number of known categories, which is 0 for a numeric column.
    pub fn category_count(&self) -> usize {
        if let ColumnStatistics::Categorical(category_statistics) = &self.statistics {
            category_statistics.counts.len()
        } else {
            0
        }
    }

    /// Sets the scale of a numeric column, and returns the variance of the scaled values.
    fn fit_scale(&mut self, numeric_statistics: &NumericStatistics, scale: Scale) -> f64 {
        self.scale = match (scale, numeric_statistics.robust) {
            (Scale::Robust, Some(scaler)) => {
                self.transform = Some(scaler.transform);
                self.location = Some(scaler.mean);
                self.scale = scaler.scale;
                return scaler.variance;
            }
            (Scale::Robust | Scale::Standard, _) => numeric_statistics.variance.sqrt(),
            (Scale::Range, _) => numeric_statistics.high - numeric_statistics.low,
            (Scale::None, _) => 1.0,
        };
        numeric_statistics.variance / self.scale.powi(2)
    }
}

/// The columns of a table, with the scale and weight of each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableMetric {
    pub(crate) features: Vec<ColumnMetric>,
    /// The cost of one mismatch in a column of weight 1.
    pub(crate) gamma: f64,
    /// The mean variance of the scaled numeric columns.
    pub(crate) variance: f64,
    /// How a center represents a categorical column.
    pub(crate) prototype: PrototypeKind,
}

/// The input indices of the numeric and the categorical columns of a [`Table`].
#[derive(Default)]
pub struct ColumnIndices {
    pub numeric: Vec<usize>,
    pub categorical: Vec<usize>,
}

impl TableMetric {
    /// Creates the metric for columns with the given `column_statistics` and `weights`.
    ///
    /// Under the robust scale the default `gamma` is a constant. Otherwise it is the mean variance
    /// of the scaled numeric columns, divided by the mean Gini impurity of the categorical columns.
    /// Frequency prototypes explain half as much of a column as modes do, so they double the
    /// default.
    pub fn new(
        column_statistics: Vec<ColumnStatistics>,
        weights: Option<&[f64]>,
        scale: Scale,
        prototype: PrototypeKind,
        gamma: Option<f64>,
    ) -> Result<Self> {
        let is_valid = |weights: &[f64]| {
            weights.len() == column_statistics.len()
                && weights.iter().all(|weight| (0.0..=1e100).contains(weight))
        };
        require!(
            weights.is_none_or(is_valid),
            "feature_weights must have one value in [0, 1e100] for each of the {} columns; \
             got {:?}.",
            column_statistics.len(),
            weights.unwrap_or_default()
        );
        require!(
            gamma.is_none_or(|gamma| gamma >= 0.0),
            "gamma must be non-negative; got {}.",
            gamma.unwrap_or_default()
        );
        let mut features = Vec::new();
        let mut variances = Vec::new();
        let mut impurities = Vec::new();
        for (column_index, statistics) in column_statistics.into_iter().enumerate() {
            let weight = weights.map_or(1.0, |weights| weights[column_index]);
            let mut feature = ColumnMetric {
                location: statistics.compute_location(),
                statistics,
                weight,
                scale: 1.0,
                transform: None,
            };
            match feature.statistics {
                ColumnStatistics::Numeric(numeric_statistics)
                    if numeric_statistics.variance > 0.0 && weight > 0.0 =>
                {
                    variances.push((feature.fit_scale(&numeric_statistics, scale), weight));
                }
                ColumnStatistics::Categorical(ref category_statistics) if gamma.is_none() => {
                    impurities.push((category_statistics.compute_impurity(), weight));
                }
                _ => {}
            }
            features.push(feature);
        }
        let variance = average_positive_pairs(&variances);
        let default_gamma =
            variance.zip(compute_typical_impurity(impurities)).map(|(variance, impurity)| {
                let mode_gamma =
                    if scale == Scale::Robust { ROBUST_GAMMA } else { variance / impurity };
                if prototype == PrototypeKind::Frequencies { 2.0 * mode_gamma } else { mode_gamma }
            });
        Ok(Self {
            features,
            gamma: gamma.or(default_gamma).unwrap_or(1.0),
            variance: variance.unwrap_or(0.0),
            prototype,
        })
    }

    /// How a center represents a categorical column.
    pub fn prototype(&self) -> PrototypeKind {
        self.prototype
    }

    /// The weight of each column.
    pub fn weights(&self) -> Vec<f64> {
        self.features.iter().map(|feature| feature.weight).collect()
    }

    /// Replaces each positive column weight by its positive entry in `weights`. Scales and gamma
    /// are unchanged.
    pub(crate) fn with_weights(&self, weights: &[f64]) -> Self {
        let mut table_metric = self.clone();
        for (feature, &weight) in table_metric.features.iter_mut().zip(weights) {
            if feature.weight > 0.0 && weight > 0.0 {
                feature.weight = weight;
            }
        }
        table_metric
    }

    /// The cost of one mismatch in a column of weight 1.
    pub fn gamma(&self) -> f64 {
        self.gamma
    }

    pub(super) fn select_columns(
        &self,
        predicate: impl Fn(&ColumnMetric) -> bool,
    ) -> ColumnIndices {
        let (categories, numbers) = (0..self.features.len())
            .filter(|&column_index| predicate(&self.features[column_index]))
            .partition(|&column_index| self.features[column_index].is_categorical());
        ColumnIndices { numeric: numbers, categorical: categories }
    }

    /// Builds the table of the used columns, scaled for the k-prototypes cost.
    pub(crate) fn build_table<'a>(
        &self,
        runtime: &Runtime,
        columns: &'a Columns,
    ) -> Result<Table<'a>> {
        self.build_table_from_columns(runtime, columns, &self.select_columns(ColumnMetric::is_used))
    }

    pub(super) fn build_table_from_columns<'a>(
        &self,
        runtime: &Runtime,
        columns: &'a Columns,
        indices: &ColumnIndices,
    ) -> Result<Table<'a>> {
        let numbers = indices
            .numeric
            .iter()
            .map(|&column_index| self.view_scaled_numbers(columns, column_index));
        // Code validation is vectorized, so the work estimate is a fraction of the row count.
        let categories = runtime.map_batched(
            indices.categorical.iter(),
            columns.row_count() / 32,
            |&column_index| {
                self.view_categories(
                    columns,
                    column_index,
                    self.gamma * self.features[column_index].weight,
                )
            },
        )?;
        Table::new(
            columns.row_count(),
            numbers.collect::<Result<_>>()?,
            categories.into_iter().collect::<Result<_>>()?,
        )
    }

    /// Returns a numeric column, scaled for the k-prototypes cost.
    pub(super) fn view_scaled_numbers<'a>(
        &self,
        columns: &'a Columns,
        column_index: usize,
    ) -> Result<NumericColumn<'a>> {
        let feature = &self.features[column_index];
        self.view_numbers(columns, column_index, feature.weight.sqrt() / feature.scale)
    }

    pub(super) fn view_numbers<'a>(
        &self,
        columns: &'a Columns,
        column_index: usize,
        scale: f64,
    ) -> Result<NumericColumn<'a>> {
        let Column::Numbers(values) = self.get_column(columns, column_index)? else {
            return Err(make_column_type_error(column_index));
        };
        Ok(NumericColumn {
            values: values.view(),
            center: self.features[column_index].location.unwrap_or(0.0),
            scale,
            transform: self.features[column_index].transform,
        })
    }

    pub(super) fn view_categories<'a>(
        &self,
        columns: &'a Columns,
        column_index: usize,
        weight: f64,
    ) -> Result<CategoricalColumn<'a>> {
        let feature = &self.features[column_index];
        let (Column::Codes(codes), ColumnStatistics::Categorical(category_statistics)) =
            (self.get_column(columns, column_index)?, &feature.statistics)
        else {
            return Err(make_column_type_error(column_index));
        };
        let category_count = category_statistics.counts.len();
        let codes = codes.with_category_count(category_count);
        Ok(CategoricalColumn {
            codes,
            category_count: category_count as u32,
            mode: feature.location.map_or(1, |code| code as u32),
            weight,
        })
    }

    fn get_column<'a>(&self, columns: &'a Columns, column_index: usize) -> Result<&'a Column<'a>> {
        require!(
            columns.columns().len() == self.features.len(),
            "X has {} columns, but the model has {}.",
            columns.columns().len(),
            self.features.len()
        );
        Ok(&columns.columns()[column_index])
    }

    /// Converts `rows`, in which codes are stored as floats, to typed columns.
    pub(super) fn convert_to_columns(&self, rows: &DenseMatrix<f64>) -> Result<Columns<'static>> {
        require!(
            rows.column_count() == self.features.len(),
            "The rows have {} columns, but the model has {}.",
            rows.column_count(),
            self.features.len()
        );
        let columns = self.features.iter().enumerate().map(|(column_index, feature)| {
            let values = (0..rows.row_count()).map(|row| rows[row][column_index]);
            match feature.is_categorical() {
                // The cast maps NaN to 0, which is the code of a missing value.
                true => Column::Codes(Codes::Words(values.map(|code| code as u32).collect())),
                false => Column::Numbers(Values::F64(values.collect())),
            }
        });
        Columns::new(rows.row_count(), columns.collect())
    }

    /// Replaces the missing values of `center` by the overall means and modes.
    pub(super) fn fill_missing(&self, center: &mut [f64]) {
        for (value, feature) in
            center.iter_mut().zip(&self.features).filter(|(value, _)| value.is_nan())
        {
            *value = feature.location.unwrap_or(f64::NAN);
        }
    }

    /// Expands statistics of the columns in `indices` to all input columns.
    pub(super) fn expand_statistics(
        &self,
        mut cluster_statistics: ClusterStatistics,
        indices: &ColumnIndices,
    ) -> ClusterStatistics {
        cluster_statistics.present_weights =
            self.expand_columns(&cluster_statistics.present_weights, &indices.numeric, 0.0);
        cluster_statistics.transforms =
            self.features.iter().map(|feature| feature.transform).collect();
        cluster_statistics.means =
            self.expand_columns(&cluster_statistics.means, &indices.numeric, 0.0);
        cluster_statistics
            .category_counts
            .iter_mut()
            .for_each(|(key, _)| key[1] = indices.categorical[key[1] as usize] as u32);
        cluster_statistics
    }

    pub(super) fn expand_columns(
        &self,
        subset: &DenseMatrix<f64>,
        column_indices: &[usize],
        fill_value: f64,
    ) -> DenseMatrix<f64> {
        let mut expanded =
            DenseMatrix::from_fn(subset.row_count(), self.features.len(), |_, _| fill_value);
        for (row, values) in expanded.rows_mut().enumerate() {
            column_indices
                .iter()
                .zip(&subset[row])
                .for_each(|(&index, &value)| values[index] = value);
        }
        expanded
    }
}

fn make_column_type_error(column_index: usize) -> Error {
    Error::Invalid(format!(
        "The type of column {column_index} of X (numeric or categorical) differs from the model's."
    ))
}

/// Returns the weighted mean of the `(impurity, weight)` pairs, excluding nearly constant columns
/// such as rare binary indicators.
fn compute_typical_impurity(mut pairs: Vec<(f64, f64)>) -> Option<f64> {
    average_positive_pairs(&pairs)?;
    pairs.retain(|&(impurity, _)| impurity >= MIN_IMPURITY);
    // If all columns are nearly constant, use the impurity of two balanced categories.
    average_positive_pairs(&pairs).or(Some(0.5))
}

/// The weighted mean of the `(value, weight)` pairs in which both are positive, if there are any.
fn average_positive_pairs(pairs: &[(f64, f64)]) -> Option<f64> {
    let positive = pairs.iter().filter(|&&(value, weight)| value > 0.0 && weight > 0.0);
    let total: f64 = positive.clone().map(|(_, weight)| weight).sum();
    (total > 0.0).then(|| positive.map(|(value, weight)| value * (weight / total)).sum())
}
