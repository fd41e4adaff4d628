//! Ordered categories, which are encoded as their ranks from 0.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::is_non_number;
use crate::data::Values;
use crate::error::{Result, require};
use crate::runtime::Runtime;
use crate::schema::category_index::{CategoryIndex, UnseenValues};
use crate::schema::inference::Evidence;
use crate::schema::order::{format_order, require_one_order};
use crate::schema::{FeatureType, Usage};
use crate::table::{RawColumn, Value, ValueKind};

/// With fewer categories, a difference in rank is the same as a mismatch.
const MIN_CATEGORY_COUNT: usize = 3;

/// The categories of an ordinal column, from low to high.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ordinal(Arc<CategoryIndex>);

impl Ordinal {
    pub fn new(order: Vec<Value<'static>>) -> Self {
        Self(CategoryIndex::new(order, false).into())
    }

    pub fn order(&self) -> &[Value<'static>] {
        self.0.values()
    }

    /// Infers ranks from an ordered categorical type.
    pub(in crate::schema) fn infer(evidence: &Evidence) -> Result<Option<FeatureType>> {
        if evidence.options.usage != Usage::Prototypes
            || evidence.forces_categorical()
            || evidence.has_zero_weight()
        {
            return Ok(None);
        }
        let order = evidence.resolve_order()?;
        let is_ordinal = match evidence.is_declared_numeric() {
            // Categories that are numbers or times count as those.
            true => evidence.summary.kind == ValueKind::Text && order.iter().any(is_non_number),
            false => evidence.inspects_values() && order.len() >= MIN_CATEGORY_COUNT,
        };
        Ok(is_ordinal.then(|| FeatureType::Ordinal(Self::new(order))))
    }

    /// Returns the ranks of `column`. A value that is not in the order is missing.
    pub(in crate::schema) fn encode(
        &self,
        runtime: &Runtime,
        column: &RawColumn,
    ) -> Result<(Values<'static>, Option<UnseenValues>)> {
        let mut values = column.list_distinct_values(runtime)?;
        self.0.convert_types(runtime, &mut values, false);
        let (codes, unseen) = self.0.encode(runtime, column, &values, false)?;
        let mut ranks = Vec::from_iter((0..=self.0.unseen_code()).map(|it| f64::from(it) - 1.0));
        (ranks[0], ranks[self.0.unseen_code() as usize]) = (f64::NAN, f64::NAN);
        let numbers = runtime.build_vec(column.row_count(), |it| ranks[codes.get(it) as usize])?;
        Ok((Values::F64(numbers.into()), unseen))
    }

    /// Adds the categories that the type of `column` has gained. Earlier ranks must not change.
    pub(in crate::schema) fn extend_order(
        &mut self,
        name: &Value,
        column: &RawColumn,
    ) -> Result<()> {
        if column.orders().iter().all(|order| order == self.order()) {
            return Ok(());
        }
        let order = require_one_order(name, &[&[self.order().to_vec()], column.orders()].concat())?;
        require!(
            order.starts_with(self.order()),
            "Column {name} had the ordered categories {}, and now has others below or among them. \
             Give it one type that lists all of them, from the first batch on.",
            format_order(self.order())
        );
        *self = Self::new(order);
        Ok(())
    }

    /// Returns the category whose rank is nearest to `rank`.
    pub(in crate::schema) fn decode(&self, rank: f64) -> Value<'_> {
        let nearest = self.order().get((rank + 0.5) as usize).or(self.order().last());
        nearest.map_or(Value::Missing, Value::view)
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::encode_column;
    use super::*;

    fn make_column(order: &[&'static str]) -> RawColumn<'static> {
        RawColumn::from_values(["high", "low", "other"].map(Value::from).to_vec())
            .with_categorical_type(vec![order.iter().map(|&it| Value::from(it)).collect()])
    }

    #[test]
    fn ordered_categories_are_encoded_as_ranks() {
        let (feature_type, ranks) = encode_column("grade", make_column(&["low", "middle", "high"]));
        assert_eq!(ranks, [Some(2.0), Some(0.0), None]);
        let FeatureType::Ordinal(ordinal) = feature_type else {
            panic!("expected an ordinal type")
        };
        assert_eq!(
            [0.5, 9.0].map(|rank| ordinal.decode(rank)),
            ["middle", "high"].map(Value::from)
        );
    }

    #[test]
    fn two_ordered_categories_stay_categorical() {
        assert_eq!(encode_column("grade", make_column(&["low", "high"])).0.role(), "category");
    }
}
