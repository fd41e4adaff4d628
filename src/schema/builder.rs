//! Infers a schema from a table, from partitions, or from the batches of a stream.

use serde::{Deserialize, Serialize};

use super::inference::Evidence;
use super::summary::{ColumnSummary, Scope};
use super::types::is_identifier;
use super::{Excluded, Schema, SchemaOptions, Usage};
use crate::data::{Columns, Weights};
use crate::error::{Result, require};
use crate::runtime::{Launch, Runtime};
use crate::table::{Header, RawColumn, RawTable, ValueKind, factorize_columns};

/// The field separators of a file that was read as one column.
const DELIMITERS: [char; 4] = [';', '\t', '|', ','];

/// Mergeable column statistics, and the inference of types from them.
///
/// The inferred types do not depend on the order of the rows, or on how they are partitioned.
#[derive(Clone, Serialize, Deserialize)]
pub struct SchemaBuilder {
    pub(crate) options: SchemaOptions,
    pub(crate) header: Header,
    total_weight: f64,
    stage: Stage,
}

#[derive(Clone, Serialize, Deserialize)]
enum Stage {
    /// A summary of each column, or none before the first row.
    Inferring(Vec<Option<ColumnSummary>>),
    /// The types are known, but the columns at `pending` had too many distinct values for their
    /// statistics to follow from their summaries.
    Measuring { schema: Schema, pending: Vec<usize> },
}

/// The result of a pass over all partitions.
pub enum Inference {
    /// The schema.
    Complete(Schema),
    /// An empty builder that needs one more pass over all partitions.
    Incomplete(SchemaBuilder),
}

impl SchemaBuilder {
    /// Creates a builder without rows, for tables that have the columns of `table`.
    pub fn new(options: SchemaOptions, table: &RawTable) -> Self {
        Self::from_header(options, table.header.clone())
    }

    pub(crate) fn from_header(options: SchemaOptions, header: Header) -> Self {
        Self { options, header, total_weight: 0.0, stage: Stage::Inferring(Vec::new()) }
    }

    /// Returns a builder of the rows of `table` alone, to be merged with those of other partitions.
    pub fn summarize(&self, launch: &Launch, table: &RawTable, weights: &Weights) -> Result<Self> {
        launch.run(|runtime| self.summarize_rows(runtime, table, weights, Scope::Partition))
    }

    /// Adds the rows of `later`. Their position only orders the categories.
    pub fn merge(&mut self, later: Self) -> Result<()> {
        require!(self.header == later.header, "The partitions of X differ in their columns.");
        self.total_weight += later.total_weight;
        match (&mut self.stage, later.stage) {
            (Stage::Inferring(summaries), Stage::Inferring(others)) => {
                summaries.resize(self.header.column_count, None);
                for (summary, other) in summaries.iter_mut().zip(others) {
                    match (summary.as_mut(), other) {
                        (Some(summary), Some(other)) => summary.merge(other),
                        // A matrix column without a summary was ruled out as an identifier.
                        (_, None) => {}
                        (None, other) => *summary = other,
                    }
                }
            }
            (Stage::Measuring { schema, pending }, Stage::Measuring { schema: other, .. }) => {
                pending.iter().for_each(|&it| schema.features[it].merge(&other.features[it]));
            }
            _ => require!(false, "Only builders of the same pass can be merged."),
        }
        Ok(())
    }

    /// Infers the schema of all merged rows.
    pub fn finish(&self, launch: &Launch) -> Result<Inference> {
        let summaries = match &self.stage {
            Stage::Inferring(summaries) => summaries,
            Stage::Measuring { schema, .. } => {
                let mut schema = schema.clone();
                return schema.finalize().map(|()| Inference::Complete(schema));
            }
        };
        launch.run(|runtime| {
            let mut schema =
                Schema { total_weight: self.total_weight, ..self.infer_types(runtime)? };
            let mut pending = Vec::new();
            let columns = schema.features.iter_mut().zip(summaries.iter().flatten());
            for (index, (feature, summary)) in columns.enumerate() {
                let keeps_histogram = self.options.keeps_histogram(index);
                if !feature.observe_summary(
                    runtime,
                    &self.header.get_name(index),
                    summary,
                    keeps_histogram,
                )? {
                    pending.push(index);
                }
            }
            if pending.is_empty() {
                return schema.finalize().map(|()| Inference::Complete(schema));
            }
            let empty = Self::from_header(self.options.clone(), self.header.clone());
            Ok(Inference::Incomplete(Self { stage: Stage::Measuring { schema, pending }, ..empty }))
        })
    }

    /// Infers the schema of `table`, which has all rows, and encodes it.
    pub fn fit_encode<'a>(
        &self,
        launch: &Launch,
        table: &RawTable<'a>,
        weights: &Weights,
    ) -> Result<(Schema, Columns<'a>)> {
        launch.run(|runtime| {
            let builder = self.summarize_rows(runtime, table, weights, Scope::AllRows)?;
            builder.infer_types(runtime)?.observe(runtime, &self.options, table, weights)
        })
    }

    /// Whether [`Self::summarize`] reads a column.
    pub(crate) fn reads_column(&self, column_index: usize) -> bool {
        !matches!(&self.stage, Stage::Measuring { pending, .. } if !pending.contains(&column_index))
    }

    pub(super) fn summarize_rows(
        &self,
        runtime: &Runtime,
        table: &RawTable,
        weights: &Weights,
        scope: Scope,
    ) -> Result<Self> {
        let (options, header) = (&self.options, &table.header);
        let stage = match &self.stage {
            // The types of an empty partition may be placeholders.
            stage if table.row_count == 0 => stage.clone(),
            Stage::Measuring { schema, pending } => {
                let (schema, _) =
                    schema.observe_columns(runtime, options, table, weights, pending)?;
                Stage::Measuring { schema, pending: pending.clone() }
            }
            Stage::Inferring(_) => {
                let columns = table.columns.iter().enumerate();
                let is_factorized = |&(index, column): &(usize, &RawColumn)| {
                    (options.forces_categorical(index) || column.kind() == ValueKind::Text)
                        && !column.is_mostly_distinct()
                };
                let present = columns.clone().filter_map(|(index, it)| Some((index, it.as_ref()?)));
                factorize_columns(
                    runtime,
                    &Vec::from_iter(present.filter(is_factorized).map(|it| it.1)),
                )?;
                Stage::Inferring(runtime.map(columns, |(index, column)| {
                    let summarize = |column| {
                        ColumnSummary::from_column(
                            runtime,
                            options,
                            (header, index),
                            column,
                            weights,
                            scope,
                        )
                    };
                    column.as_ref().map(summarize).transpose()
                })?)
            }
        };
        Ok(Self {
            options: options.clone(),
            header: header.clone(),
            total_weight: weights.total(),
            stage,
        })
    }

    /// The evidence of each column that has a summary.
    pub(super) fn list_evidence<'a>(&'a self, runtime: &'a Runtime<'a>) -> Vec<Evidence<'a>> {
        let Stage::Inferring(summaries) = &self.stage else { return Vec::new() };
        let (options, header) = (&self.options, &self.header);
        let mut all =
            Vec::from_iter(summaries.iter().enumerate().filter_map(|(column_index, it)| {
                let summary = it.as_ref()?;
                Some(Evidence {
                    runtime,
                    options,
                    header,
                    column_index,
                    summary,
                    allows_identifier: true,
                })
            }));
        // Identifiers are retained if no other column would be left.
        let is_usable = |evidence: &Evidence| {
            evidence.summary.has_values
                && !evidence.has_zero_weight()
                && !Excluded::applies(evidence)
        };
        if all.len() == header.column_count && !all.iter().any(is_usable) {
            all.iter_mut().for_each(|evidence| evidence.allows_identifier = false);
        }
        all
    }

    /// Returns the schema with the inferred types, and without statistics.
    pub(super) fn infer_types(&self, runtime: &Runtime) -> Result<Schema> {
        let evidence = self.list_evidence(runtime);
        let mut schema =
            Schema { usage: self.options.usage, ..Schema::from_header(self.header.clone()) };
        if self.options.reports_identifiers(&self.header) {
            let identifiers = Vec::from_iter(evidence.iter().filter(|it| is_identifier(it)));
            if identifiers.len() < self.header.column_count {
                let unweighted =
                    identifiers.iter().filter(|it| it.column_options().weight.is_none());
                schema.possible_identifiers = unweighted.map(|it| it.column_index).collect();
            }
        }
        if self.options.usage != Usage::Matrix {
            require!(
                evidence.len() == self.header.column_count,
                "Found array with 0 sample(s) while a minimum of 1 is required."
            );
            if let [only_column] = &evidence[..] {
                check_lines_are_split(only_column)?;
            }
            schema.features = runtime.map(&evidence, Evidence::infer_feature)?;
        }
        Ok(schema)
    }

    pub(crate) fn row_count(&self) -> usize {
        let Stage::Inferring(summaries) = &self.stage else { return 0 };
        summaries.iter().flatten().next().map_or(0, |summary| summary.row_count)
    }
}

/// Refuses the only column of a table if it holds the lines of a file.
fn check_lines_are_split(evidence: &Evidence) -> Result<()> {
    if !evidence.inspects_values() || evidence.options.usage == Usage::Description {
        return Ok(());
    }
    let (name, values) = (evidence.name(), evidence.summary.distinct_values.draw_sample(100));
    let name_text = name.to_text();
    for delimiter in DELIMITERS {
        // A name in prose may have one comma.
        let allowed_count = usize::from(delimiter == ',' && name_text.contains(", "));
        let lines = Vec::from_iter(values.iter().filter(|it| it.0.to_text().contains(delimiter)));
        require!(
            name_text.matches(delimiter).count() <= allowed_count
                || 2 * lines.len() <= values.len(),
            "X has the single column {name}, with values such as {}: these look like lines that \
             were never split. Read the file with {delimiter:?} as its separator. If the lines are \
             categories, rename the column.",
            lines[0].0
        );
    }
    Ok(())
}
