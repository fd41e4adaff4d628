//! How raw columns become numbers and category codes.
//!
//! A [`SchemaBuilder`] infers the type of each column. The resulting [`Schema`] encodes tables.

mod builder;
mod category_index;
mod diagnostics;
mod distinct_values;
mod encoder;
mod feature;
mod histogram;
mod inference;
mod integer_summary;
mod matrix;
mod options;
mod order;
mod robust_scaler;
mod statistics;
mod summary;
mod types;
mod update;

use serde::{Deserialize, Serialize};

pub use builder::{Inference, SchemaBuilder};
pub use category_index::CategoryIndex;
pub use diagnostics::{Diagnostic, Note};
pub use feature::{Distribution, Feature, FeatureType};
pub use histogram::Histogram;
pub use matrix::stack_columns;
pub use options::{ColumnOptions, DeclaredType, SchemaOptions, Usage};
pub use robust_scaler::RobustScaler;
pub use statistics::{CategoryStatistics, ColumnStatistics, NumericStatistics};
pub use types::{Categorical, Excluded, Numeric, Ordinal, Time};
pub use update::ColumnChange;

use crate::table::Header;

/// The name, type, parser, categories and weight of each column. It is immutable.
#[derive(Clone, Serialize, Deserialize)]
pub struct Schema {
    pub(crate) header: Header,
    pub(crate) usage: Usage,
    /// One feature for each column, or none under [`Usage::Matrix`].
    pub(crate) features: Vec<Feature>,
    /// The weight of all rows so far. It is infinite if a migrated model did not record it.
    pub(crate) total_weight: f64,
    /// The columns that look like identifiers, under a usage that excludes no column.
    pub(crate) possible_identifiers: Vec<usize>,
}

impl Schema {
    /// Creates the schema of a matrix of numbers.
    pub(crate) fn from_header(header: Header) -> Self {
        let (features, possible_identifiers) = (Vec::new(), Vec::new());
        Self { header, usage: Usage::Matrix, features, total_weight: 0.0, possible_identifiers }
    }

    /// The statistics from which an objective derives its scales.
    pub(crate) fn list_statistics(&self) -> Vec<ColumnStatistics> {
        self.features.iter().map(|feature| feature.to_statistics(self.usage)).collect()
    }

    /// Returns the schema with only a few quantiles of each numeric column.
    pub(crate) fn downsample(&self) -> Self {
        let mut schema = self.clone();
        for feature in &mut schema.features {
            let histogram = &mut feature.distribution.histogram;
            *histogram = histogram.as_ref().map(Histogram::downsample);
        }
        schema
    }
}
