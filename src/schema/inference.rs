//! The one inference of a column's type from its summary.

use super::order::require_one_order;
use super::summary::ColumnSummary;
use super::types::{Categorical, Excluded, Numeric, Ordinal, Time};
use super::{ColumnOptions, DeclaredType, Feature, FeatureType, SchemaOptions, Usage};
use crate::error::Result;
use crate::runtime::Runtime;
use crate::table::{Header, RawColumn, Value, ValueKind};

/// Returns the type of a column, or `None` to leave it to the next rule.
type Rule = fn(&Evidence) -> Result<Option<FeatureType>>;

/// The first rule that applies decides. A column to which none applies is numeric.
const RULES: [Rule; 8] = [
    Excluded::infer_zero_weight,
    Excluded::infer_named_identifier,
    Time::infer_from_text,
    Numeric::infer_from_text,
    Excluded::infer_identifier,
    Ordinal::infer,
    Categorical::infer,
    Time::infer,
];

/// What a [`Rule`] may use.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub runtime: &'a Runtime<'a>,
    pub options: &'a SchemaOptions,
    pub header: &'a Header,
    pub column_index: usize,
    pub summary: &'a ColumnSummary,
    pub allows_identifier: bool,
}

impl Evidence<'_> {
    /// Returns a feature of the inferred type, without statistics.
    pub fn infer_feature(&self) -> Result<Feature> {
        let mut feature_type = None;
        for rule in RULES {
            feature_type = match rule(self) {
                Err(_) if self.options.usage == Usage::Description => None,
                result => result?,
            };
            if feature_type.is_some() {
                break;
            }
        }
        let feature_type = feature_type.map_or_else(|| Numeric::infer(self), Ok)?;
        Ok(Feature::new(feature_type, self.column_options().weight, &self.summary.type_name))
    }

    pub fn name(&self) -> Value<'_> {
        self.header.get_name(self.column_index)
    }

    pub fn column_options(&self) -> ColumnOptions {
        self.options.get_column(self.column_index)
    }

    pub fn has_zero_weight(&self) -> bool {
        self.column_options().weight == Some(0.0)
    }

    pub fn is_declared_numeric(&self) -> bool {
        self.column_options().declared_type == Some(DeclaredType::Numeric)
    }

    pub fn forces_categorical(&self) -> bool {
        self.options.forces_categorical(self.column_index)
    }

    /// Whether the values may override the storage type.
    pub fn inspects_values(&self) -> bool {
        self.options.inspects_values(self.header, self.column_index)
    }

    /// Whether the column is text, and does not have a categorical type.
    pub fn is_text(&self) -> bool {
        self.summary.kind == ValueKind::Text && !self.summary.is_categorical
    }

    /// Whether the column is text that may be read as another type.
    pub fn may_parse_text(&self) -> bool {
        let is_allowed =
            self.is_declared_numeric() || self.inspects_values() && !self.forces_categorical();
        self.is_text() && is_allowed && !self.has_zero_weight()
    }

    /// Returns the declared order of the categories, which is empty if there is none.
    pub fn resolve_order(&self) -> Result<Vec<Value<'static>>> {
        if self.summary.has_contradictory_orders {
            return Ok(Vec::new());
        }
        require_one_order(&self.name(), &self.summary.orders)
    }

    /// Returns the distinct values as a column, in order of first appearance.
    pub fn build_distinct_column(&self) -> RawColumn<'_> {
        let entries = self.summary.distinct_values.to_sorted();
        RawColumn::from_values(Vec::from_iter(entries.into_iter().map(|(value, _)| value)))
    }
}
