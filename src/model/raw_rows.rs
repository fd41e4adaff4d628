//! The parts of a model that read raw input: its schema, and the medoids of a sequence metric.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Gower, Model, Objective, Rows, Scale, TableMetric, make_row_kind_error};
use crate::centers::table::PrototypeKind;
use crate::data::{Dense, Floats, Order, Series, Strings};
use crate::distance::Sequences;
use crate::error::{Result, require};
use crate::kernels::dtw::DtwParams;
use crate::runtime::Launch;
use crate::schema::{Diagnostic, Schema, SchemaOptions, Usage, stack_columns};
use crate::table::RawTable;

/// How an error refers to a model that has no estimator class.
const OWNER: &str = "this model";

/// The options that define a table's schema and its objective.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableOptions {
    /// How columns are read.
    pub schema: SchemaOptions,
    /// The divisor of numeric columns.
    pub scale: Scale,
    /// What a center holds for a categorical column.
    pub prototype: PrototypeKind,
    /// The cost of a mismatch, or `None` for the default.
    pub gamma: Option<f64>,
}

/// The medoids under a metric on sequences.
#[derive(Clone, Serialize, Deserialize)]
pub struct MedoidSequences {
    pub values: SequenceValues,
    /// The start and the end of each medoid in `values`.
    pub spans: Vec<[usize; 2]>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum SequenceValues {
    /// Code points.
    Strings(Vec<u32>),
    /// The channels of one step after another.
    Series { numbers: Vec<f64>, is_float32: bool, channel_count: usize, window: Option<usize> },
}

impl Objective {
    /// Creates the objective for the statistics and weights in `schema`.
    pub fn from_schema(schema: &Schema, options: &TableOptions) -> Result<Self> {
        let weights = Vec::from_iter(schema.features.iter().map(|feature| feature.weight));
        let build_metric = |scale, prototype, gamma| {
            TableMetric::new(schema.list_statistics(), Some(&weights), scale, prototype, gamma)
        };
        Ok(match schema.usage {
            Usage::Gower | Usage::Hamming => Self::Gower(Gower::new(build_metric(
                Scale::Range,
                PrototypeKind::Modes,
                Some(1.0),
            )?)),
            _ => Self::Prototypes(build_metric(options.scale, options.prototype, options.gamma)?),
        })
    }
}

impl MedoidSequences {
    /// Returns the queries of `sequences`, with these medoids as their references.
    pub(super) fn attach<'a>(&'a self, sequences: &Sequences<'a>) -> Result<Sequences<'a>> {
        Ok(match (&self.values, sequences) {
            (SequenceValues::Strings(symbols), Sequences::Strings { queries, .. }) => {
                let references = Strings::from_symbols(symbols, &self.spans)?;
                Sequences::Strings { queries: queries.clone(), references }
            }
            (
                &SequenceValues::Series { ref numbers, is_float32, channel_count, window },
                Sequences::Series { queries, warping, .. },
            ) => {
                require!(
                    warping.channel_count == channel_count,
                    "Series of {} channel(s) cannot be compared with series of {channel_count}. The \
                     shape of several series is (series, steps, channels).",
                    warping.channel_count
                );
                Sequences::Series {
                    queries: queries.clone(),
                    references: Series::from_numbers(
                        Floats::from_f64_slice(numbers, is_float32),
                        &self.spans,
                    )?,
                    warping: DtwParams { channel_count, window },
                }
            }
            _ => return Err(make_row_kind_error()),
        })
    }
}

impl Model {
    /// Sets the schema, which must have the columns and categories of the objective.
    pub fn with_schema(self, schema: Arc<Schema>) -> Result<Self> {
        let column_count = self.centers().column_count();
        let has_features = self.objective.table_metric().is_some();
        require!(
            (column_count == 0 || column_count == schema.header.column_count)
                && schema.features.len() == if has_features { column_count } else { 0 },
            "The schema has {} columns, but the centers have {column_count}.",
            schema.header.column_count
        );
        Ok(Self { schema: Some(schema), prepared: Arc::default(), ..self })
    }

    pub(crate) fn with_sequences(self, sequences: MedoidSequences) -> Result<Self> {
        require!(
            sequences.spans.len() == self.cluster_count() && *self.objective == Objective::Supplied,
            "The model has {} medoids, but {} sequences.",
            self.cluster_count(),
            sequences.spans.len()
        );
        Ok(Self { sequences: Some(sequences.into()), ..self })
    }

    /// Returns the label of each row of `table`, whose columns are matched by name.
    pub fn predict_table(
        &self,
        launch: &Launch,
        table: &RawTable,
    ) -> Result<(Vec<u32>, Vec<Diagnostic>)> {
        let schema = self.schema.as_deref().ok_or_else(make_row_kind_error)?;
        let alignment = schema.align(&table.header, OWNER)?;
        let get_column = |index: usize| {
            let table_index = alignment.as_ref().map_or(Some(index), |it| it[index])?;
            table.columns[table_index].as_ref().filter(|_| schema.reads_column(index, false))
        };
        let columns = Vec::from_iter((0..schema.header.column_count).map(get_column));
        if self.sequences.is_some() {
            let column = columns.first().copied().flatten().ok_or_else(make_row_kind_error)?;
            let (mut symbols, mut spans) = (Vec::new(), Vec::new());
            for value in (0..table.row_count).map(|row_index| column.get_value(row_index)) {
                let start = symbols.len();
                symbols.extend(
                    value.as_text().ok_or_else(make_row_kind_error)?.chars().map(u32::from),
                );
                spans.push([start, symbols.len()]);
            }
            let queries = Strings::from_symbols(&symbols, &spans)?;
            let strings = Sequences::Strings { references: queries.clone(), queries };
            return Ok((self.predict(launch, &Rows::Sequences(strings))?, Vec::new()));
        }
        let (rows, diagnostics) = launch.run(|runtime| {
            if schema.usage == Usage::Matrix {
                let columns = Vec::from_iter(columns.iter().flatten().copied());
                let values = stack_columns(runtime, &schema.header, &columns, OWNER)?;
                let matrix = Dense::new(values, table.row_count, columns.len(), Order::RowMajor)?;
                return Ok((Rows::Dense(matrix), Vec::new()));
            }
            let (encoded, diagnostics) = schema.encode(runtime, table.row_count, &columns)?;
            Ok((Rows::Table(encoded), diagnostics))
        })?;
        Ok((self.predict(launch, &rows)?, diagnostics))
    }
}
