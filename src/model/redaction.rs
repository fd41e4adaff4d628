//! What a stored model omits, so that it holds no more personal data than its centers do.
//!
//! A category that no center has mismatches every center, exactly as an unseen one does. The two
//! differ only in a row with no other value, whose label is [`NO_CLUSTER`] if the category is unseen.

use std::sync::Arc;

use super::{Model, NO_CLUSTER, Rows};
use crate::centers::table::PrototypeKind;
use crate::data::{Column, Values, Weights};
use crate::error::Result;
use crate::runtime::Runtime;
use crate::schema::{
    Categorical, CategoryIndex, Distribution, Feature, FeatureType, Schema, Usage,
};
use crate::table::Value;

/// The relative rounding error between two sums of the same weights.
const WEIGHT_TOLERANCE: f64 = 1e-9;

pub struct Redaction {
    /// For each column, whether each category is omitted. It is empty if none is.
    pub masks: Vec<Vec<bool>>,
    /// A used column that had a value in every row, and omits no category. Without one, a training
    /// row may have only omitted categories, so their hashes are stored to preserve its label.
    complete_column: Option<usize>,
}

impl Model {
    pub(crate) fn get_redaction(&self, schema: &Schema) -> Result<&Redaction> {
        self.prepared.redaction.get_or_try_init((), || {
            let features = schema.features.iter().enumerate();
            let masks =
                Vec::from_iter(features.map(|(index, it)| self.find_omitted(schema, index, it)));
            let is_complete = |&index: &usize| {
                let feature = &schema.features[index];
                feature.is_used()
                    && masks[index].is_empty()
                    && feature.present_weight() >= (1.0 - WEIGHT_TOLERANCE) * schema.total_weight
            };
            // Every category has a frequency in some center, so its rows must still match it.
            let has_frequencies = (self.objective.table_metric())
                .is_some_and(|metric| metric.prototype() == PrototypeKind::Frequencies);
            let complete_column = (0..masks.len()).find(is_complete).filter(|_| !has_frequencies);
            Ok(Redaction { masks, complete_column })
        })
    }

    /// Marks the categories of a single row, or of a column of weight 0, that no center has.
    fn find_omitted(&self, schema: &Schema, column_index: usize, feature: &Feature) -> Vec<bool> {
        let Some(categorical) = feature.as_categorical() else { return Vec::new() };
        let is_weighted = feature.weight > 0.0;
        // A rank is part of the cost, and comes from the column's type.
        if is_weighted && schema.usage == Usage::Gower && !categorical.order.is_empty() {
            return Vec::new();
        }
        let pairs = categorical.values().iter().zip(&categorical.row_counts);
        let mut mask = Vec::from_iter(
            pairs.map(|(value, &count)| !value.is_missing() && (count <= 1.0 || !is_weighted)),
        );
        for cluster in 0..self.cluster_count() {
            let index = (self.centers()[cluster][column_index] as usize).wrapping_sub(1);
            mask.get_mut(index).into_iter().for_each(|is_omitted| *is_omitted = false);
        }
        if mask.contains(&true) { mask } else { Vec::new() }
    }

    /// Sets [`NO_CLUSTER`] for the rows in which the stored model would know no value.
    pub(crate) fn mark_redacted_rows(&self, rows: &Rows, labels: &mut [u32]) -> Result<()> {
        let (Some(schema), Rows::Table(table)) = (&self.schema, rows) else { return Ok(()) };
        let Redaction { masks, complete_column } = self.get_redaction(schema)?;
        let used =
            Vec::from_iter((0..masks.len()).filter(|&index| schema.features[index].is_used()));
        let Some(complete) =
            complete_column.filter(|_| used.iter().any(|&it| !masks[it].is_empty()))
        else {
            return Ok(());
        };
        let is_unknown =
            |column_index: usize, row_index: usize| match &table.columns()[column_index] {
                Column::Codes(codes) => {
                    let index = (codes.get(row_index) as usize).wrapping_sub(1);
                    let category_count =
                        schema.features[column_index].as_categorical().map(|it| it.weights.len());
                    Some(index) >= category_count || masks[column_index].get(index) == Some(&true)
                }
                other => other.get(row_index).is_nan(),
            };
        for (row_index, label) in labels.iter_mut().enumerate() {
            if is_unknown(complete, row_index) && used.iter().all(|&it| is_unknown(it, row_index)) {
                *label = NO_CLUSTER;
            }
        }
        Ok(())
    }

    /// Returns the schema to store. Every category keeps its code.
    pub(crate) fn redact_schema(&self, runtime: &Runtime, schema: &Schema) -> Result<Schema> {
        let Redaction { masks, complete_column } = self.get_redaction(schema)?;
        let mut schema = schema.clone();
        for (index, feature) in schema.features.iter_mut().enumerate() {
            let is_weighted = feature.weight > 0.0;
            if let FeatureType::Categorical(categorical) = &mut feature.feature_type {
                redact_categories(
                    categorical,
                    &masks[index],
                    is_weighted && complete_column.is_none(),
                );
            } else if !is_weighted && feature.has_values() {
                // The distribution that the column would have if every row lay at its center.
                let centers =
                    (0..self.cluster_count()).map(|cluster| self.centers()[cluster][index]);
                let weights = match self.sizes.iter().any(|&size| size > 0.0) {
                    true => Weights::from_vec(self.sizes.clone()),
                    false => Weights::uniform(self.cluster_count()),
                };
                let values = Values::F64(centers.collect());
                feature.distribution =
                    Distribution::from_values(runtime, &values, &weights, false)?;
            }
        }
        Ok(schema)
    }
}

fn redact_categories(categorical: &mut Categorical, mask: &[bool], keeps_hashes: bool) {
    if mask.is_empty() {
        return;
    }
    let index = &categorical.index;
    let redact = |(value, &is_omitted): (&Value<'static>, &bool)| match value {
        _ if !is_omitted => value.clone(),
        Value::Redacted(hash) => Value::Redacted(hash.filter(|_| keeps_hashes)),
        _ => Value::Redacted(keeps_hashes.then(|| index.hash(value))),
    };
    let is_retained =
        |value: &Value| index.find_code(value).is_some_and(|it| !mask[it as usize - 1]);
    categorical.order.retain(is_retained);
    let values = index.values().iter().zip(mask).map(redact).collect();
    categorical.index = Arc::new(CategoryIndex::new(values, index.merges_spellings));
}
