//! The four estimators. Each builds an [`Objective`] for its rows and calls [`fit`].

use crate::centers::Geometry;
use crate::centers::table::PrototypeKind;
use crate::data::Weights;
use crate::distance::Metric;
use crate::error::{Result, require};
use crate::fit::{Fit, fit};
use crate::model::TableOptions;
use crate::model::{Gower, Objective, Rows, Scale, TableMetric, make_row_kind_error};
use crate::params::Params;
use crate::runtime::Launch;
use crate::schema::{ColumnOptions, ColumnStatistics, Diagnostic, SchemaBuilder, SchemaOptions};
use crate::source::Block;
use crate::table::RawTable;

/// k-means on dense or sparse numbers.
#[derive(Clone)]
pub struct KMeans {
    /// The parameters of the fit.
    pub params: Params,
    /// The squared distance, or 1 − cosine.
    pub geometry: Geometry,
}

impl KMeans {
    /// Euclidean k-means with the default parameters.
    pub fn new(cluster_count: usize) -> Self {
        Self { params: Params::new(cluster_count), geometry: Geometry::Euclidean }
    }

    /// Clusters the rows of `block`.
    pub fn fit(&self, launch: &Launch, mut block: &Block) -> Result<Fit> {
        let objective =
            Objective::Means { geometry: self.geometry, is_float32: block.rows.is_float32() };
        fit(launch, &mut block, objective.into(), &self.params)
    }
}

/// k-medoids, whose centers are rows of the input.
///
/// Numeric rows are compared by `metric`, and tables by Gower's distance. Supplied distances are
/// used unchanged.
#[derive(Clone)]
pub struct KMedoids {
    /// The parameters of the fit.
    pub params: Params,
    /// The metric on numeric rows.
    pub metric: Metric,
    /// A column of weight 2 counts as two equal columns.
    pub column_weights: Option<Vec<f64>>,
}

impl KMedoids {
    /// Euclidean k-medoids with the default parameters.
    pub fn new(cluster_count: usize) -> Self {
        Self { params: Params::new(cluster_count), metric: Metric::Euclidean, column_weights: None }
    }

    /// Clusters the rows of `block`.
    pub fn fit(&self, launch: &Launch, mut block: &Block) -> Result<Fit> {
        let objective = match &block.rows {
            Rows::DistanceMatrix(_) | Rows::DistanceFunction(_) | Rows::Sequences(_) => {
                Objective::Supplied
            }
            Rows::Table(_) => {
                let column_statistics =
                    compute_column_statistics(launch, &block.rows, &block.weights)?;
                Objective::Gower(Gower::new(TableMetric::new(
                    column_statistics,
                    self.column_weights.as_deref(),
                    Scale::Range,
                    PrototypeKind::Modes,
                    Some(1.0),
                )?))
            }
            _ => Objective::Metric {
                metric: self.metric,
                column_weights: self.column_weights.clone(),
            },
        };
        fit(launch, &mut block, objective.into(), &self.params)
    }
}

/// k-modes on a categorical table. The cost of a row is its number of mismatching values.
#[derive(Clone)]
pub struct KModes {
    /// The parameters of the fit.
    pub params: Params,
    /// A column of weight 2 counts as two equal columns.
    pub column_weights: Option<Vec<f64>>,
    /// Whether a center contains modes or category frequencies.
    pub prototype: PrototypeKind,
}

impl KModes {
    /// k-modes with the default parameters.
    pub fn new(cluster_count: usize) -> Self {
        Self {
            params: Params::new(cluster_count),
            column_weights: None,
            prototype: PrototypeKind::Modes,
        }
    }

    /// Clusters the rows of `block`.
    pub fn fit(&self, launch: &Launch, mut block: &Block) -> Result<Fit> {
        let column_statistics = compute_column_statistics(launch, &block.rows, &block.weights)?;
        let is_categorical = column_statistics
            .iter()
            .all(|statistics| matches!(statistics, ColumnStatistics::Categorical(_)));
        require!(
            is_categorical,
            "k-modes requires categorical columns, but column {} is not categorical.",
            column_statistics
                .iter()
                .take_while(|column| matches!(column, ColumnStatistics::Categorical(_)))
                .count()
        );
        let table_metric = TableMetric::new(
            column_statistics,
            self.column_weights.as_deref(),
            Scale::None,
            self.prototype,
            Some(1.0),
        )?;
        fit(launch, &mut block, Objective::Prototypes(table_metric).into(), &self.params)
    }
}

/// k-prototypes on a table of numeric and categorical columns.
#[derive(Clone)]
pub struct KPrototypes {
    /// The parameters of the fit.
    pub params: Params,
    /// A column of weight 2 counts as two equal columns.
    pub column_weights: Option<Vec<f64>>,
    /// Whether a center contains modes or category frequencies.
    pub prototype: PrototypeKind,
    /// The divisor of numeric columns.
    pub scale: Scale,
    /// The cost of a mismatch, or `None` for the default that [`TableMetric::new`] describes.
    pub gamma: Option<f64>,
}

impl KPrototypes {
    /// k-prototypes with the default parameters.
    pub fn new(cluster_count: usize) -> Self {
        Self {
            params: Params::new(cluster_count),
            column_weights: None,
            prototype: PrototypeKind::Modes,
            scale: Scale::Robust,
            gamma: None,
        }
    }

    /// Clusters the rows of `block`.
    pub fn fit(&self, launch: &Launch, mut block: &Block) -> Result<Fit> {
        let column_statistics = compute_column_statistics(launch, &block.rows, &block.weights)?;
        let table_metric = TableMetric::new(
            column_statistics,
            self.column_weights.as_deref(),
            self.scale,
            self.prototype,
            self.gamma,
        )?;
        fit(launch, &mut block, Objective::Prototypes(table_metric).into(), &self.params)
    }

    /// Infers the type of each column of `table`, and clusters its rows.
    pub fn fit_table(
        &self,
        launch: &Launch,
        table: &RawTable,
        sample_weight: Option<&[f64]>,
    ) -> Result<(Fit, Vec<Diagnostic>)> {
        let to_options = |&weight| ColumnOptions { declared_type: None, weight: Some(weight) };
        let schema = SchemaOptions {
            columns: self.column_weights.iter().flatten().map(to_options).collect(),
            keeps_histograms: self.scale == Scale::Robust,
            ..SchemaOptions::default()
        };
        let options = TableOptions {
            schema,
            scale: self.scale,
            prototype: self.prototype,
            gamma: self.gamma,
        };
        let weights = Weights::new(table.row_count, sample_weight)?;
        let builder = SchemaBuilder::new(options.schema.clone(), table);
        let (schema, columns) = builder.fit_encode(launch, table, &weights)?;
        let diagnostics = schema.list_diagnostics(&options.schema, Some(&columns));
        let block = Block::new(Rows::Table(columns), sample_weight)?;
        let objective = Objective::from_schema(&schema, &options)?;
        let fit = fit(launch, &mut &block, objective.into(), &self.params)?;
        Ok((fit.finish_block(launch, schema.downsample().into(), &block)?, diagnostics))
    }
}

fn compute_column_statistics(
    launch: &Launch,
    rows: &Rows,
    weights: &Weights,
) -> Result<Vec<ColumnStatistics>> {
    let Rows::Table(table) = rows else { return Err(make_row_kind_error()) };
    launch.run(|runtime| {
        runtime
            .map(table.columns(), |column| ColumnStatistics::from_column(runtime, column, weights))
    })
}
