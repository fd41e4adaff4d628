//! What the type of one column is inferred from. Summaries of disjoint rows merge.

use serde::{Deserialize, Serialize};

use super::distinct_values::DistinctValues;
use super::feature::{Distribution, merge_type_names};
use super::integer_summary::IntegerSummary;
use super::order::{OrderConflict, merge_orders};
use super::types::may_be_integer_identifier;
use super::{SchemaOptions, Usage};
use crate::data::{Values, Weights};
use crate::error::Result;
use crate::runtime::Runtime;
use crate::table::{Header, RawColumn, Value, ValueKind};

/// Whether a summary has all rows, and so may omit what only a merge would need.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    AllRows,
    Partition,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ColumnSummary {
    pub kind: ValueKind,
    /// Whether the column has a categorical type.
    pub is_categorical: bool,
    pub type_name: String,
    /// Each distinct order that a categorical type declares.
    pub orders: Vec<Vec<Value<'static>>>,
    /// Whether the chunks of one table declare contradictory orders.
    pub has_contradictory_orders: bool,
    pub row_count: usize,
    /// Whether any row of positive weight has a value. Otherwise the types above may be arbitrary.
    pub has_values: bool,
    /// The values of the rows that may be categories or text.
    pub distinct_values: DistinctValues<'static>,
    /// Whether `distinct_values` was given every row.
    pub has_counted_all_rows: bool,
    /// Whether all rows of positive weight have 0, 1 or no value.
    pub is_binary: bool,
    /// `None` if a value is not an integer, or identifiers are not inferred.
    pub integers: Option<IntegerSummary>,
    /// The distribution of the numbers or times, in a partition.
    pub distribution: Distribution,
}

impl ColumnSummary {
    pub fn from_column(
        runtime: &Runtime,
        options: &SchemaOptions,
        (header, column_index): (&Header, usize),
        column: &RawColumn,
        weights: &Weights,
        scope: Scope,
    ) -> Result<Self> {
        let kind = column.kind();
        let forces_categorical = options.forces_categorical(column_index);
        let inspects_values = options.inspects_values(header, column_index);
        let infers_identifiers = options.reports_identifiers(header)
            || inspects_values && options.usage != Usage::Description;
        let may_be_numeric = scope == Scope::Partition && !forces_categorical;
        let is_number = kind == ValueKind::Number && !column.is_categorical();
        let numbers = match kind {
            ValueKind::Text | ValueKind::MixedTime => None,
            _ if may_be_numeric || is_number && (inspects_values || infers_identifiers) => {
                Some(column.to_numbers(runtime)?)
            }
            _ => None,
        };
        let is_binary = match &numbers {
            Some(numbers) if is_number => is_binary(numbers, weights),
            _ => matches!(kind, ValueKind::Boolean | ValueKind::Missing),
        };
        let mut integers = match &numbers {
            Some(numbers) if is_number && infers_identifiers => {
                IntegerSummary::from_values(numbers)
            }
            _ => None,
        };
        if let (Some(integers), Some(numbers)) = (&mut integers, &numbers)
            && (scope == Scope::Partition
                || may_be_integer_identifier(integers, &header.get_name(column_index)))
        {
            integers.count_distinct(numbers);
        }
        let has_counted_all_rows = match kind {
            _ if column.is_categorical() => true,
            ValueKind::Number | ValueKind::Time(_) => {
                scope == Scope::Partition && (forces_categorical || is_binary)
            }
            _ => true,
        };
        let distinct_values = match has_counted_all_rows {
            true => DistinctValues::from_column(runtime, column, weights)?.into_owned(),
            false => DistinctValues::default(),
        };
        let distribution = match &numbers {
            Some(numbers) if may_be_numeric && options.usage != Usage::Matrix => {
                let keeps_histogram = options.keeps_histogram(column_index);
                Distribution::from_values(runtime, numbers, weights, keeps_histogram)?
            }
            _ => Distribution::default(),
        };
        let has_value = |row_index| !column.get_value(row_index).is_missing();
        let has_contradictory_orders = column.orders().len() > 1
            && merge_orders(column.orders()) == Err(OrderConflict::Contradictory);
        Ok(Self {
            kind,
            is_categorical: column.is_categorical(),
            type_name: column.type_name().into(),
            orders: column.orders().to_vec(),
            has_contradictory_orders,
            row_count: column.row_count(),
            has_values: weights.positive_rows().any(has_value),
            distinct_values,
            has_counted_all_rows,
            is_binary,
            integers,
            distribution,
        })
    }

    /// Adds the summary of later rows.
    pub fn merge(&mut self, other: Self) {
        let integers = match (self.integers.take(), other.integers) {
            (Some(integers), Some(others)) => Some(integers.merge(&others)),
            (integers, None) if !other.has_values => integers,
            (None, others) if !self.has_values => others,
            _ => None,
        };
        self.integers = integers;
        if other.has_values && !self.has_values {
            (self.kind, self.is_categorical) = (other.kind, other.is_categorical);
            (self.type_name, self.is_binary) = (other.type_name, other.is_binary);
        } else if other.has_values {
            self.kind = self.kind.merge(other.kind);
            self.is_categorical |= other.is_categorical;
            self.type_name = merge_type_names(&self.type_name, &other.type_name);
            self.is_binary &= other.is_binary;
        }
        for order in other.orders {
            if !self.orders.contains(&order) {
                self.orders.push(order);
            }
        }
        self.has_contradictory_orders |= other.has_contradictory_orders;
        self.has_values |= other.has_values;
        self.distinct_values.merge(other.distinct_values, self.row_count);
        self.has_counted_all_rows &= other.has_counted_all_rows;
        self.row_count += other.row_count;
        self.distribution.merge(&other.distribution);
    }
}

fn is_binary(numbers: &Values, weights: &Weights) -> bool {
    let is_binary = |value: f64| value == 0.0 || value == 1.0 || value.is_nan();
    (0..numbers.value_count())
        .all(|index| is_binary(numbers.get(index)) || weights.get(index) == 0.0)
}
