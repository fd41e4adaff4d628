//! Updates a schema with one more batch of a stream, which may change the type of a column.

use super::summary::Scope;
use super::{Feature, FeatureType, Schema, SchemaBuilder, SchemaOptions};
use crate::data::{Column, Columns, Weights};
use crate::error::Result;
use crate::runtime::Runtime;
use crate::table::{RawColumn, RawTable, Value, ValueCount, ValueKind};

/// How the earlier rows of a stream must be re-encoded in one column.
pub enum ColumnChange {
    /// Every value becomes missing.
    Excluded,
    /// Each category becomes the number at its index.
    Numbers(Vec<f64>),
    /// Every value was missing, and now has this code.
    Filled(u32),
}

/// The index of each column that changes, with its change.
type ColumnChanges = Vec<(usize, ColumnChange)>;

impl ColumnChange {
    /// Re-encodes one value.
    pub fn apply(&self, encoded: f64) -> f64 {
        match self {
            Self::Excluded => f64::NAN,
            // The cast maps NaN to 0, which is the code of a missing value.
            Self::Numbers(it) => {
                it.get((encoded as usize).wrapping_sub(1)).copied().unwrap_or(f64::NAN)
            }
            Self::Filled(code) => (*code).into(),
        }
    }
}

impl Schema {
    /// Adds the aligned `batch`, and encodes it.
    ///
    /// `all_rows` summarizes all rows so far, including `batch`, while types may still be revised.
    /// Without it, only columns that had no values, or only 0 and 1, can change type.
    pub(crate) fn update<'a>(
        &self,
        runtime: &Runtime,
        options: &SchemaOptions,
        batch: &RawTable<'a>,
        weights: &Weights,
        all_rows: Option<&SchemaBuilder>,
    ) -> Result<(Self, Columns<'a>, ColumnChanges)> {
        let may_change = |(index, feature): (usize, &Feature)| {
            let is_number =
                batch.columns[index].as_ref().is_some_and(|it| it.kind() == ValueKind::Number);
            !feature.is_excluded() && !feature.has_values()
                || is_number && feature.as_categorical().is_some_and(|it| it.is_binary)
        };
        let mut batch_only = SchemaBuilder::new(options.clone(), batch);
        if all_rows.is_none() && self.features.iter().enumerate().any(may_change) {
            batch_only = batch_only.summarize_rows(runtime, batch, weights, Scope::AllRows)?;
        }
        let mut schema = self.clone();
        let mut changes = Vec::new();
        for mut evidence in all_rows.unwrap_or(&batch_only).list_evidence(runtime) {
            let index = evidence.column_index;
            let feature = &mut schema.features[index];
            if all_rows.is_none() && !may_change((index, feature)) {
                continue;
            }
            evidence.allows_identifier &= all_rows.is_some() || !feature.has_values();
            let inferred = match evidence.infer_feature() {
                // The column keeps its type, whose parser reports any value that does not fit.
                Err(_) if feature.has_values() => continue,
                result => result?,
            };
            let (name, keeps_histogram) = (evidence.name(), options.keeps_histogram(index));
            let change =
                feature.revise(runtime, &name, inferred, self.total_weight, keeps_histogram)?;
            changes.extend(change.map(|change| (index, change)));
        }
        for (index, feature) in
            schema.features.iter_mut().enumerate().filter(|it| !it.1.is_excluded())
        {
            feature.weight = options.get_column(index).weight.unwrap_or(1.0);
        }
        let (schema, columns) = schema.observe(runtime, options, batch, weights)?;
        Ok((schema, columns, changes))
    }
}

impl Feature {
    /// Adopts the `inferred` type, if earlier rows of `earlier_weight` can be re-encoded for it.
    fn revise(
        &mut self,
        runtime: &Runtime,
        name: &Value,
        mut inferred: Self,
        earlier_weight: f64,
        keeps_histogram: bool,
    ) -> Result<Option<ColumnChange>> {
        let change = match (&self.feature_type, &mut inferred.feature_type) {
            (FeatureType::Excluded(_), FeatureType::Excluded(_)) => None,
            (_, FeatureType::Excluded(_)) => Some(ColumnChange::Excluded),
            (_, FeatureType::Categorical(it)) if !self.has_values() && it.missing_is_category => {
                let weight = if earlier_weight.is_finite() { earlier_weight } else { 1.0 };
                let count = ValueCount { row_count: weight, weight, first_row_index: 0 };
                it.add(name, vec![(Value::Missing, count)])?;
                Some(ColumnChange::Filled(1))
            }
            _ if !self.has_values() => None,
            (FeatureType::Categorical(own), FeatureType::Numeric(_) | FeatureType::Time(_)) => {
                let column = RawColumn::from_values(own.values());
                let weights = Weights::from_vec(own.weights.clone());
                let encoded: Column =
                    inferred.observe(runtime, name, &column, &weights, keeps_histogram)?;
                Some(ColumnChange::Numbers(
                    (0..own.weights.len()).map(|it| encoded.get(it)).collect(),
                ))
            }
            _ => return Ok(None),
        };
        *self = inferred;
        Ok(change)
    }
}
