//! Categorical columns. Codes count from 1 in order of first appearance, which breaks ties.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::is_non_number;
use super::numeric::looks_like_numbers;
use crate::data::{Codes, MISSING, Values, Weights};
use crate::error::{Error, Result};
use crate::parse::normalize::{clean_text, normalize_spelling};
use crate::parse::numbers::is_number;
use crate::runtime::Runtime;
use crate::schema::category_index::{CategoryIndex, UnseenValues};
use crate::schema::feature::check_magnitude;
use crate::schema::inference::Evidence;
use crate::schema::order::require_one_order;
use crate::schema::{CategoryStatistics, FeatureType, Note, Usage};
use crate::table::{RawColumn, Value, ValueCount, ValueKind};

/// The categories of a column. Those without weight have the last codes.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Categorical {
    pub index: Arc<CategoryIndex>,
    /// The total weight of each category.
    pub weights: Vec<f64>,
    /// The number of rows of each category.
    pub row_counts: Vec<f64>,
    /// The categories from low to high, or none if the type declares no order.
    pub order: Vec<Value<'static>>,
    /// Whether the column has a categorical type.
    pub has_categorical_type: bool,
    /// Whether the column is categorical because its numbers are all 0 or 1.
    pub is_binary: bool,
    pub missing_is_category: bool,
    /// Whether a category had several spellings.
    pub has_merged_spellings: bool,
    /// Whether a value matches a category of another type, as `"1"` matches 1.
    pub converts_types: bool,
    /// Whether the order was dropped because the chunks of the column contradict each other.
    pub has_contradictory_orders: bool,
}

impl Categorical {
    pub(in crate::schema) fn infer(evidence: &Evidence) -> Result<Option<FeatureType>> {
        let (summary, usage) = (evidence.summary, evidence.options.usage);
        let is_binary = summary.kind == ValueKind::Number
            && summary.is_binary
            && summary.has_values
            && usage == Usage::Prototypes
            && evidence.inspects_values();
        let is_stored_as_categories =
            summary.is_categorical || matches!(summary.kind, ValueKind::Text | ValueKind::Boolean);
        if !evidence.forces_categorical() {
            if evidence.is_declared_numeric() || !(is_binary || is_stored_as_categories) {
                return Ok(None);
            }
            if evidence.is_text() && !evidence.has_zero_weight() && usage != Usage::Description {
                check_text_is_not_numbers(evidence)?;
            }
        }
        let merges_spellings = evidence.is_text() && evidence.inspects_values();
        Ok(Some(FeatureType::Categorical(Self {
            index: CategoryIndex::new(Vec::new(), merges_spellings).into(),
            order: evidence.resolve_order()?,
            has_categorical_type: summary.is_categorical,
            is_binary,
            missing_is_category: evidence.options.missing_is_category,
            converts_types: true,
            has_contradictory_orders: summary.has_contradictory_orders,
            ..Self::default()
        })))
    }

    pub fn values(&self) -> &[Value<'static>] {
        self.index.values()
    }

    /// Returns the distinct values of `column`, in the types of the known categories.
    fn list_values<'a>(
        &self,
        runtime: &Runtime,
        column: &'a RawColumn,
        is_float32: bool,
    ) -> Result<Vec<Value<'a>>> {
        let mut values = column.list_distinct_values(runtime)?;
        if self.converts_types {
            let rounds_floats = is_float32 != (column.type_name() == "float32");
            self.index.convert_types(runtime, &mut values, rounds_floats);
        }
        Ok(values)
    }

    pub(in crate::schema) fn encode(
        &self,
        runtime: &Runtime,
        name: &Value,
        column: &RawColumn,
        is_float32: bool,
    ) -> Result<(Codes<'static>, Option<UnseenValues>)> {
        let values = self.list_values(runtime, column, is_float32)?;
        values.iter().try_for_each(|value| check_finite(name, value))?;
        self.index.encode(runtime, column, &values, self.missing_is_category)
    }

    /// Adds the values of `column`, and encodes it.
    pub(in crate::schema) fn observe(
        &mut self,
        runtime: &Runtime,
        name: &Value,
        column: &RawColumn,
        weights: &Weights,
        is_float32: bool,
    ) -> Result<Codes<'static>> {
        if !self.has_contradictory_orders && column.orders().iter().any(|it| *it != self.order) {
            self.order = require_one_order(
                name,
                &[std::slice::from_ref(&self.order), column.orders()].concat(),
            )?;
        }
        let values = self.list_values(runtime, column, is_float32)?;
        let get_value =
            |code| if code == MISSING { Value::Missing } else { values[code as usize - 1].view() };
        let counts = column.count_values(runtime, weights)?;
        self.add(name, counts.into_iter().map(|(code, count)| (get_value(code), count)).collect())?;
        Ok(self.index.encode(runtime, column, &values, self.missing_is_category)?.0)
    }

    /// Adds `entries`, which are in order of first appearance among the rows of positive weight.
    pub fn add(&mut self, name: &Value, entries: Vec<(Value, ValueCount)>) -> Result<()> {
        entries.iter().try_for_each(|(value, _)| check_finite(name, value))?;
        self.add_counts(entries);
        Ok(())
    }

    fn add_counts(&mut self, entries: Vec<(Value, ValueCount)>) {
        let fixed_count = self.weights.iter().rposition(|&it| it > 0.0).map_or(0, |last| last + 1);
        // For each new category, its most frequent spelling and that spelling's row count.
        let mut new_categories: Vec<(Value, f64)> = Vec::new();
        let mut new_indices = FxHashMap::default();
        let mut weighted_indices = Vec::new();
        let known_count = self.weights.len();
        for (value, count) in entries {
            if value.is_missing() && !self.missing_is_category {
                continue;
            }
            let index =
                self.index.find_code(&value).map(|code| code as usize - 1).unwrap_or_else(|| {
                    let text = value.as_text().filter(|_| self.index.merges_spellings);
                    let key =
                        text.map_or(value.clone(), |it| Value::Text(normalize_spelling(it).into()));
                    *new_indices.entry(key).or_insert_with(|| {
                        new_categories.push((value.clone(), count.row_count));
                        self.weights.push(0.0);
                        self.row_counts.push(0.0);
                        self.weights.len() - 1
                    })
                });
            let new_category = index.checked_sub(known_count).map(|it| &mut new_categories[it]);
            let category = new_category.as_ref().map_or_else(|| &self.values()[index], |it| &it.0);
            self.has_merged_spellings |= category.as_text().is_some() && *category != value;
            if let Some(category) = new_category.filter(|it| count.row_count > it.1) {
                *category = (value, count.row_count);
            }
            if index >= fixed_count && self.weights[index] == 0.0 && count.weight > 0.0 {
                weighted_indices.push(index);
            }
            self.weights[index] += count.weight;
            self.row_counts[index] += count.row_count;
        }
        // A category gets its final code with its first weight. Cluster statistics hold those codes.
        let unweighted = (fixed_count..self.weights.len()).filter(|&it| self.weights[it] == 0.0);
        let order = Vec::from_iter((0..fixed_count).chain(weighted_indices).chain(unweighted));
        if new_categories.is_empty() && order.is_sorted() {
            return;
        }
        let get_value = |&index: &usize| match index.checked_sub(known_count) {
            Some(new_index) => std::mem::take(&mut new_categories[new_index].0).into_owned(),
            None => self.values()[index].clone(),
        };
        let values = order.iter().map(get_value).collect();
        self.index = CategoryIndex::new(values, self.index.merges_spellings).into();
        self.weights = order.iter().map(|&index| self.weights[index]).collect();
        self.row_counts = order.iter().map(|&index| self.row_counts[index]).collect();
    }

    /// Gives codes to `values`, without any weight.
    pub fn add_unweighted<'a>(&mut self, values: impl IntoIterator<Item = Value<'a>>) {
        let count = ValueCount { row_count: 0.0, weight: 0.0, first_row_index: 0 };
        let has_merged_spellings = self.has_merged_spellings;
        self.add_counts(values.into_iter().map(|value| (value, count)).collect());
        self.has_merged_spellings = has_merged_spellings;
    }

    /// Gives codes to the values of `column`, without any weight.
    pub(in crate::schema) fn add_unweighted_column(
        &mut self,
        runtime: &Runtime,
        column: &RawColumn,
        is_float32: bool,
    ) -> Result<()> {
        let has_missing = column.get_row_counts(runtime)?[0] > 0.0;
        let values = self.list_values(runtime, column, is_float32)?;
        self.add_unweighted(values.into_iter().chain(has_missing.then_some(Value::Missing)));
        Ok(())
    }

    pub(in crate::schema) fn merge(&mut self, later: &Self) {
        let to_entry = |(index, value): (usize, &Value)| {
            let (row_count, weight) = (later.row_counts[index], later.weights[index]);
            (value.clone().into_owned(), ValueCount { row_count, weight, first_row_index: index })
        };
        self.add_counts(later.values().iter().enumerate().map(to_entry).collect());
        self.has_merged_spellings |= later.has_merged_spellings;
    }

    pub(in crate::schema) fn decode(&self, code: u32) -> Value<'_> {
        match self.values().get((code as usize).wrapping_sub(1)) {
            None | Some(Value::Redacted(_)) => Value::Missing,
            Some(value) => value.view(),
        }
    }

    pub(in crate::schema) fn to_statistics(&self, usage: Usage) -> CategoryStatistics {
        let get_code = |value| self.index.find_code(value).unwrap_or(self.index.unseen_code());
        let is_ranked = usage == Usage::Gower && !self.order.is_empty();
        let order = is_ranked.then(|| self.order.iter().map(get_code).collect());
        CategoryStatistics { counts: self.weights.clone(), order }
    }

    pub(in crate::schema) fn describe(&self) -> serde_json::Value {
        serde_json::json!({
            "has_categorical_type": self.has_categorical_type,
            "is_binary": self.is_binary,
            "missing_is_category": self.missing_is_category,
            "merges_spellings": self.index.merges_spellings,
            "has_merged_spellings": self.has_merged_spellings,
            "converts_types": self.converts_types,
        })
    }

    pub(in crate::schema) fn to_note(&self) -> Option<Note> {
        if self.has_merged_spellings {
            let remedy = "To keep them apart, give the column a categorical type.";
            return Some(Note::new("several spellings read as one level", remedy));
        }
        self.is_binary.then(|| Note::new("0 and 1 read as a category", ""))
    }
}

fn check_finite(name: &Value, value: &Value) -> Result<()> {
    match *value {
        Value::Float(it) if it.is_infinite() => {
            check_magnitude(name, &Values::F64(vec![it].into()))
        }
        _ => Ok(()),
    }
}

/// Refuses text that is nearly all numbers, since it may be amounts or codes.
fn check_text_is_not_numbers(evidence: &Evidence) -> Result<()> {
    if !looks_like_numbers(&evidence.summary.distinct_values) {
        return Ok(());
    }
    let entries = evidence.summary.distinct_values.to_sorted();
    let mut values = entries.iter().map(|(value, _)| value);
    let number = values.clone().find(|value| is_number(&clean_text(&value.to_text())));
    let obstacle = values.find(|value| is_non_number(value));
    Err(Error::Invalid(format!(
        "Column {} is text, but its values look like numbers, such as {}. {}If they are numbers, \
         convert the column, or pass categorical= without it to have it parsed. If they are \
         categories, list the column in categorical=.",
        evidence.name(),
        number.unwrap_or(&Value::Missing),
        obstacle
            .map(|it| format!("It also holds {it}, which is not a number. "))
            .unwrap_or_default()
    )))
}

#[cfg(test)]
mod tests {
    use super::super::testing::{encode_column, encode_texts};
    use super::*;

    #[test]
    fn spellings_share_the_code_of_the_first_and_the_text_of_the_most_frequent() {
        let (feature_type, codes) = encode_texts("home", &["RENT", "own", "rent", "rent", "Own."]);
        let FeatureType::Categorical(categorical) = feature_type else {
            panic!("expected categories")
        };
        assert_eq!(codes, [1.0, 2.0, 1.0, 1.0, 2.0].map(Some));
        assert_eq!(categorical.values(), ["rent", "own"].map(Value::from));
        assert_eq!(categorical.weights, [3.0, 2.0]);
    }

    #[test]
    fn zeros_and_ones_are_categorical() {
        let get_role =
            |numbers: &[f64]| encode_column("flag", RawColumn::from_numbers(numbers)).0.role();
        assert_eq!(get_role(&[0.0, 1.0, f64::NAN]), "category");
        assert_eq!(get_role(&[0.0, 1.0, 2.0]), "number");
    }

    #[test]
    fn category_gets_its_code_with_its_first_weight() {
        let count = |weight| ValueCount { row_count: 1.0, weight, first_row_index: 0 };
        let mut categorical = Categorical::default();
        categorical.add_counts(vec![("q".into(), count(1.0)), ("a".into(), count(0.0))]);
        categorical.add_counts(vec![("z".into(), count(1.0)), ("a".into(), count(1.0))]);
        assert_eq!(categorical.values(), ["q", "z", "a"].map(Value::from));
    }
}
