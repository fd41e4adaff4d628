//! Reads the batches of a table, whose schema and scales follow all rows so far.

use std::sync::Arc;

use super::Stream;
use crate::data::{Columns, Weights};
use crate::error::Result;
use crate::model::{Model, Objective, TableOptions};
use crate::runtime::Launch;
use crate::schema::{ColumnChange, Diagnostic, Schema, SchemaBuilder};
use crate::table::RawTable;

/// From this many rows on, the inferred types are final.
const MAX_REVISED_ROWS: usize = 10_000;

/// A batch, and the arguments for [`Stream::update`] that follow from it.
pub struct EncodedBatch<'a> {
    /// The stream, with its earlier rows re-encoded for `schema`.
    pub stream: Stream,
    /// The previous model, with its centers re-encoded for `schema`.
    pub model: Option<Model>,
    /// The schema of all rows so far.
    pub schema: Arc<Schema>,
    /// The objective with the scales of all rows so far.
    pub objective: Arc<Objective>,
    /// The batch.
    pub columns: Columns<'a>,
    /// The diagnostics that earlier batches did not have.
    pub diagnostics: Vec<Diagnostic>,
}

impl Stream {
    /// Encodes `batch`, which has the columns of the previous `model` if there is one.
    pub fn encode_batch<'a>(
        &self,
        launch: &Launch,
        model: Option<&Model>,
        options: &TableOptions,
        batch: &RawTable<'a>,
        weights: &Weights,
    ) -> Result<EncodedBatch<'a>> {
        let previous = model.and_then(|model| model.schema.as_deref());
        let empty = SchemaBuilder::new(options.schema.clone(), batch);
        let is_revisable = |builder: &SchemaBuilder| builder.row_count() < MAX_REVISED_ROWS;
        let mut all_rows = match previous {
            None => (batch.row_count < MAX_REVISED_ROWS).then(|| empty.clone()),
            Some(_) => self.schema_builder.as_deref().cloned(),
        };
        if let Some(all_rows) = &mut all_rows {
            all_rows.merge(empty.summarize(launch, batch, weights)?)?;
        }
        let (schema, columns, changes) = match previous {
            None => empty.fit_encode(launch, batch, weights).map(|it| (it.0, it.1, Vec::new()))?,
            Some(schema) => launch.run(|runtime| {
                schema.update(runtime, &options.schema, batch, weights, all_rows.as_ref())
            })?,
        };
        let objective = Arc::new(Objective::from_schema(&schema, options)?);
        let mut stream =
            Self { schema_builder: all_rows.filter(is_revisable).map(Arc::new), ..self.clone() };
        let model = match model {
            Some(model) if !changes.is_empty() => {
                let mut centers = model.centers().clone();
                for (column_index, change) in &changes {
                    stream.change_column(*column_index, change);
                    centers
                        .rows_mut()
                        .for_each(|it| it[*column_index] = change.apply(it[*column_index]));
                }
                let objective = objective.with_weights_from(model.objective());
                Some(model.with_objective(objective.into(), centers)?)
            }
            _ => model.cloned(),
        };
        let mut diagnostics =
            schema.list_diagnostics(&options.schema, previous.is_none().then_some(&columns));
        for reported in previous.iter().flat_map(|it| it.list_diagnostics(&options.schema, None)) {
            diagnostics.retain(|diagnostic| diagnostic.name() != reported.name());
        }
        Ok(EncodedBatch { stream, model, schema: schema.into(), objective, columns, diagnostics })
    }

    fn change_column(&mut self, column_index: usize, change: &ColumnChange) {
        self.map_sampled_values(column_index, |value| change.apply(value));
        let statistics = &mut self.statistics;
        match *change {
            ColumnChange::Excluded => statistics.clear_column(column_index),
            ColumnChange::Numbers(_) => {
                statistics.convert_counts_to_means(column_index, |code| change.apply(code.into()));
            }
            ColumnChange::Filled(code) => {
                let sizes = (0..).zip(&statistics.sizes).filter(|&(_, &size)| size > 0.0);
                let counts =
                    sizes.map(|(cluster, &size)| ([cluster, column_index as u32, code], size));
                statistics.category_counts.extend(counts);
                statistics.category_counts.sort_by_key(|&(key, _)| key);
            }
        }
    }

    /// Changes one column of the retained rows. The cluster statistics are unchanged.
    pub(crate) fn map_sampled_values(
        &mut self,
        column_index: usize,
        map_value: impl Fn(f64) -> f64,
    ) {
        for sample in &mut self.samples {
            if let crate::data::RowBuffer::Dense(rows) = &mut Arc::make_mut(sample).rows {
                let values = rows.rows_mut().filter_map(|row| row.get_mut(column_index));
                values.for_each(|value| *value = map_value(*value));
            }
        }
    }
}
