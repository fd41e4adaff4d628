//! What the caller states about a table before any row is read.

use serde::{Deserialize, Serialize};

use crate::table::Header;

/// What the encoded columns are for. It decides which types can be inferred.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Usage {
    /// k-prototypes, which takes every type.
    #[default]
    Prototypes,
    /// k-modes, for which every column is categorical.
    Modes,
    /// Gower distance, which ranks ordered categories itself.
    Gower,
    /// Hamming distance: every column is categorical, and no value may be missing.
    Hamming,
    /// A metric on a matrix of numbers.
    Matrix,
    /// A description of clusters. No column is excluded, and unparsable text is categorical.
    Description,
}

/// A type that overrides inference.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeclaredType {
    /// Numbers, times or ranks. Text is parsed.
    Numeric,
    /// Categories.
    Categorical,
}

/// The options of one column.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ColumnOptions {
    /// The type, or `None` to infer it.
    pub declared_type: Option<DeclaredType>,
    /// The weight, or `None` for 1. A column with a stated weight is never an identifier.
    pub weight: Option<f64>,
}

/// The options of a [`SchemaBuilder`](super::SchemaBuilder).
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SchemaOptions {
    /// What the encoded columns are for.
    pub usage: Usage,
    /// The options of the first columns. Other columns have the default options.
    pub columns: Vec<ColumnOptions>,
    /// Whether the missing values of a categorical column form a category.
    pub missing_is_category: bool,
    /// Whether numeric columns get the histogram that the robust scale needs.
    pub keeps_histograms: bool,
}

impl SchemaOptions {
    pub(super) fn get_column(&self, column_index: usize) -> ColumnOptions {
        self.columns.get(column_index).copied().unwrap_or_default()
    }

    pub(super) fn keeps_histogram(&self, column_index: usize) -> bool {
        self.keeps_histograms && self.get_column(column_index).weight != Some(0.0)
    }

    /// Whether a column is categorical whatever its values are.
    pub(super) fn forces_categorical(&self, column_index: usize) -> bool {
        matches!(self.usage, Usage::Modes | Usage::Hamming)
            || self.get_column(column_index).declared_type == Some(DeclaredType::Categorical)
    }

    /// Whether the values of a column may override its storage type.
    pub(super) fn inspects_values(&self, header: &Header, column_index: usize) -> bool {
        match self.usage {
            Usage::Hamming | Usage::Matrix => false,
            Usage::Description => true,
            _ => header.has_chosen_names() && self.get_column(column_index).declared_type.is_none(),
        }
    }

    /// Whether identifiers are reported but not excluded.
    pub(super) fn reports_identifiers(&self, header: &Header) -> bool {
        matches!(self.usage, Usage::Hamming | Usage::Matrix) && header.has_chosen_names()
    }
}
