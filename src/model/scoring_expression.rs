//! A model's cost as a per-column expression, for scoring rows in external systems.

use serde::Serialize;

use super::table_metric::ColumnMetric;
use super::{DistanceOutput, Model, Objective, Rows, TableMetric};
use crate::data::{
    Codes, Column, Columns, DenseMatrix, NumericColumn, RobustTransform, Values, apply_transform,
};
use crate::distance::Metric;
use crate::error::{Error, Result, require};
use crate::kernels::InstructionSet;
use crate::runtime::Launch;

/// The cost of a row at each center, as one term per used column.
#[derive(Clone, Debug, Serialize)]
pub struct ScoringExpression {
    /// The numeric columns.
    pub numeric_terms: Vec<NumericTerm>,
    /// The categorical columns.
    pub categorical_terms: Vec<CategoricalTerm>,
    /// How the terms are combined.
    pub reduction: Reduction,
    /// A numeric term is the absolute difference from the center's value, raised to this power.
    pub power: f64,
    /// The cost is the result of `reduction`, raised to this power.
    pub exponent: f64,
}

/// How terms are combined into a cost. A missing value has no term.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Reduction {
    /// Their sum.
    Sum,
    /// Their maximum.
    Max,
    /// Their sum, divided by the total weight of the non-missing values.
    Mean,
    /// 1 − the dot product of the normalized row and the center.
    Cosine,
}

/// A numeric column, whose value is encoded as `(transform(value) − origin) × factor`.
#[derive(Clone, Debug, Serialize)]
pub struct NumericTerm {
    /// The index of the column in the input.
    pub column: usize,
    /// The transform of the robust scale.
    pub transform: Option<RobustTransform>,
    /// The constant that is subtracted after `transform`.
    pub origin: f64,
    /// The combined scale and weight factor.
    pub factor: f64,
    /// The column weight in a [`Reduction::Mean`].
    pub weight: f64,
    /// The encoded value of each center. It is NaN if a medoid's value is missing.
    pub centers: Vec<f64>,
    /// The term if a medoid's value is missing.
    pub missing_cost: f64,
}

/// A categorical column.
#[derive(Clone, Debug, Serialize)]
pub struct CategoricalTerm {
    /// The index of the column in the input.
    pub column: usize,
    /// The column weight in a [`Reduction::Mean`].
    pub weight: f64,
    /// The term at each center, for each category and finally for an unseen category.
    pub terms: Vec<Vec<f64>>,
}

impl Model {
    /// Builds the scoring expression. Fails if the metric is not separable by column.
    pub fn build_scoring_expression(&self, launch: &Launch) -> Result<ScoringExpression> {
        match &**self.objective() {
            Objective::Prototypes(table_metric) => {
                self.build_table_expression(launch, table_metric, Reduction::Sum)
            }
            Objective::Gower(gower) => {
                self.build_table_expression(launch, &gower.table_metric, Reduction::Mean)
            }
            objective => self
                .build_metric_expression(objective.metric().ok_or_else(make_non_separable_error)?),
        }
    }

    fn build_metric_expression(&self, metric: Metric) -> Result<ScoringExpression> {
        let (reduction, power) = match metric {
            Metric::Euclidean | Metric::SquaredEuclidean => (Reduction::Sum, 2.0),
            Metric::Manhattan => (Reduction::Sum, 1.0),
            Metric::Minkowski(p) => (Reduction::Sum, p),
            Metric::Chebyshev => (Reduction::Max, 1.0),
            Metric::Cosine => (Reduction::Cosine, 1.0),
            _ => return Err(make_non_separable_error()),
        };
        let column_count = self.centers().column_count();
        let weights = match &**self.objective() {
            Objective::Metric { column_weights, .. } => column_weights.as_deref(),
            _ => None,
        };
        let factors = metric
            .compute_column_factors(column_count, column_count, weights)?
            .unwrap_or(vec![1.0; column_count]);
        let mut centers = DenseMatrix::zeros(
            self.cluster_count(),
            column_count + usize::from(metric.is_angular()),
        );
        for (center, out) in centers.rows_mut().enumerate() {
            metric.embed_row(InstructionSet::new(), &self.centers()[center], Some(&factors), out);
        }
        let build_term = |column: usize| NumericTerm {
            column,
            transform: None,
            origin: 0.0,
            factor: factors[column],
            weight: 1.0,
            centers: (0..self.cluster_count()).map(|center| centers[center][column]).collect(),
            missing_cost: f64::NAN,
        };
        let takes_root = self.objective().has_medoids() && metric != Metric::SquaredEuclidean;
        Ok(ScoringExpression {
            numeric_terms: (0..column_count)
                .filter(|&column| factors[column] > 0.0)
                .map(build_term)
                .collect(),
            categorical_terms: Vec::new(),
            reduction,
            power,
            exponent: if takes_root { power.recip() } else { 1.0 },
        })
    }

    fn build_table_expression(
        &self,
        launch: &Launch,
        table_metric: &TableMetric,
        reduction: Reduction,
    ) -> Result<ScoringExpression> {
        let indices = table_metric.select_columns(ColumnMetric::is_used);
        let centers = table_metric.convert_to_columns(self.centers())?;
        let gower =
            if let Objective::Gower(gower) = &**self.objective() { Some(gower) } else { None };
        let weight = |column: usize| table_metric.features[column].weight;
        let build_numeric_term = |&column: &usize| {
            let numbers: NumericColumn = match gower {
                Some(gower) => gower.view_numbers(&centers, column, weight(column))?,
                None => table_metric.view_scaled_numbers(&centers, column)?,
            };
            let values = (0..self.cluster_count())
                .map(|index| numbers.scale_value(numbers.values.get(index)));
            let missing_cost = gower.and_then(|gower| gower.get_missing_cost(column));
            require!(
                missing_cost.is_some() || !values.clone().any(f64::is_nan),
                "A medoid has a missing value in column {column}, which had none in the fit."
            );
            Ok(NumericTerm {
                column,
                transform: numbers.transform,
                origin: apply_transform(numbers.center, numbers.transform.as_ref()),
                factor: numbers.scale,
                weight: weight(column),
                centers: values.collect(),
                missing_cost: missing_cost
                    .map_or(f64::NAN, |missing_cost| missing_cost * weight(column)),
            })
        };
        let build_categorical_term = |&column: &usize| {
            let factor = if reduction == Reduction::Mean { weight(column) } else { 1.0 };
            let costs = self.compute_category_costs(launch, table_metric, column)?;
            let terms = costs
                .chunks(self.cluster_count())
                .map(|row| row.iter().map(|cost| cost * factor).collect());
            Ok(CategoricalTerm { column, weight: weight(column), terms: terms.collect() })
        };
        Ok(ScoringExpression {
            numeric_terms: indices.numeric.iter().map(build_numeric_term).collect::<Result<_>>()?,
            categorical_terms: indices
                .categorical
                .iter()
                .map(build_categorical_term)
                .collect::<Result<_>>()?,
            reduction,
            power: if reduction == Reduction::Mean { 1.0 } else { 2.0 },
            exponent: 1.0,
        })
    }

    /// Computes the distances of rows in which only `column` is present: one row per category, and
    /// one with an unseen category.
    fn compute_category_costs(
        &self,
        launch: &Launch,
        table_metric: &TableMetric,
        column: usize,
    ) -> Result<Vec<f64>> {
        let row_count = table_metric.features[column].category_count() + 1;
        let missing_numbers = vec![f32::NAN; row_count];
        let missing_codes = vec![0; row_count];
        let columns = table_metric.features.iter().enumerate().map(|(index, feature)| {
            match index == column {
                true => Column::Codes(Codes::Words((1..=row_count as u32).collect())),
                false if feature.is_categorical() => {
                    Column::Codes(Codes::Bytes(missing_codes[..].into()))
                }
                false => Column::Numbers(Values::F32(&missing_numbers)),
            }
        });
        let mut costs = vec![0.0; row_count * self.cluster_count()];
        let probe_rows = Rows::Table(Columns::new(row_count, columns.collect())?);
        self.transform(launch, &probe_rows, DistanceOutput::F64(&mut costs)).map(|()| costs)
    }
}

fn make_non_separable_error() -> Error {
    Error::Invalid("The model's metric cannot be evaluated column by column.".into())
}
