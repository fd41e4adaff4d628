//! What a caller should be told about a table. The core returns these, and never warns.

use std::borrow::Cow;

use super::category_index::UnseenValues;
use super::{Categorical, Feature, FeatureType, Schema, SchemaOptions, Usage};
use crate::data::{Column, Columns};
use crate::table::{Value, ValueKind};

/// Fewer unseen values are no sign that a column has changed.
const MIN_UNSEEN_COUNT: f64 = 10.0;
/// With more distinct numbers, of which some are fractions, a column is a measurement.
const MAX_GRADE_COUNT: usize = 20;
const MAX_UNNAMED_GRADE_COUNT: usize = 100;
/// Integers are a measurement only with more distinct values, and one for every other row.
const MAX_CODE_COUNT: f64 = 50.0;
/// With fewer rows, the last value may be the sum of the others by chance.
const MIN_SUMMED_ROWS: usize = 10;

/// A statement about how a column is read.
#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    /// What was done, or what was detected.
    pub text: Cow<'static, str>,
    /// How to override it. A note without a remedy does not need a warning.
    pub remedy: &'static str,
}

/// A possible problem with one column.
#[derive(Clone, Debug, PartialEq)]
pub enum Diagnostic {
    /// A fit read the column in a way that the user may not expect.
    Inferred {
        /// The name of the column.
        name: Value<'static>,
        /// How it was read.
        note: Note,
    },
    /// Most values of the column are categories that the fit never saw.
    UnseenCategories {
        /// The name of the column.
        name: Value<'static>,
        /// The fraction of its values that are unseen.
        fraction: f64,
        /// One of them.
        example: Value<'static>,
    },
}

impl Note {
    pub(super) fn new(text: impl Into<Cow<'static, str>>, remedy: &'static str) -> Self {
        Self { text: text.into(), remedy }
    }
}

impl Diagnostic {
    /// The name of the column.
    pub fn name(&self) -> &Value<'static> {
        let (Self::Inferred { name, .. } | Self::UnseenCategories { name, .. }) = self;
        name
    }

    /// What was detected, and what to do about it.
    pub fn to_note(&self) -> Note {
        match self {
            Self::Inferred { note, .. } => note.clone(),
            Self::UnseenCategories { name, fraction, example } => Note::new(
                format!(
                    "Column {name} has categories that the fit never saw in {:.0}% of its values, \
                     such as {example:.60}. They bring a row no nearer to any center.",
                    100.0 * fraction
                ),
                "Check that the column is written as it was in the fit.",
            ),
        }
    }

    pub(super) fn from_unseen(
        name: &Value,
        feature: &Feature,
        unseen: UnseenValues,
    ) -> Option<Self> {
        let UnseenValues { row_count, present_count, example } = unseen;
        // New categories are about as frequent as those of one row were in the fit (Good, 1953).
        let compute_expected_fraction = |categorical: &Categorical| {
            let pairs = categorical.values().iter().zip(&categorical.row_counts);
            let counts = pairs.filter(|(value, _)| !value.is_missing()).map(|(_, &count)| count);
            counts.clone().filter(|&count| count == 1.0).count() as f64
                / counts.sum::<f64>().max(1.0)
        };
        let fraction = row_count / present_count;
        let is_unexpected = row_count >= MIN_UNSEEN_COUNT
            && fraction > 0.5 + feature.as_categorical().map_or(0.0, compute_expected_fraction);
        is_unexpected.then(|| Self::UnseenCategories {
            name: name.clone().into_owned(),
            fraction,
            example,
        })
    }
}

impl Schema {
    /// Returns the note that the table of columns shows for a column.
    pub(crate) fn get_note(&self, column_index: usize) -> Option<Note> {
        if self.possible_identifiers.contains(&column_index) {
            let remedy = "It counts like any other column, and may decide the result: drop it.";
            return Some(Note::new("looks like an identifier", remedy));
        }
        self.features.get(column_index)?.feature_type.to_note()
    }

    /// Lists what a fit with `options` reports. `columns` are all its rows, if they are in memory.
    pub fn list_diagnostics(
        &self,
        options: &SchemaOptions,
        columns: Option<&Columns>,
    ) -> Vec<Diagnostic> {
        let mut diagnostics = Vec::new();
        let column_count = if self.possible_identifiers.is_empty() {
            self.features.len()
        } else {
            self.header.column_count
        };
        for index in 0..column_count {
            let feature = self.features.get(index).filter(|feature| feature.weight > 0.0);
            let inspects_values = options.inspects_values(&self.header, index);
            let is_reported = self.possible_identifiers.contains(&index)
                || inspects_values
                    && (feature.is_some()
                        || self.features.get(index).is_some_and(Feature::is_excluded));
            let categorical = feature.and_then(Feature::as_categorical);
            let column = columns.and_then(|it| Some((it.columns().get(index)?, it.row_count())));
            let notes = [
                feature
                    .zip(column)
                    .filter(|_| inspects_values)
                    .and_then(|(it, column)| detect_total_row(it, column)),
                is_reported
                    .then(|| self.get_note(index))
                    .flatten()
                    .filter(|it| !it.remedy.is_empty()),
                categorical
                    .filter(|_| self.usage == Usage::Modes)
                    .and_then(|it| detect_measurements(it, inspects_values)),
                categorical.filter(|it| it.has_contradictory_orders).map(|_| {
                    let text =
                        "read as unordered, since its chunks order the categories differently";
                    Note::new(text, "Give all chunks one type.")
                }),
            ];
            let name = self.header.get_name(index).into_owned();
            diagnostics.extend(
                notes
                    .into_iter()
                    .flatten()
                    .map(|note| Diagnostic::Inferred { name: name.clone(), note }),
            );
        }
        diagnostics
    }
}

/// Detects a last row that is the sum of all others, as in a spreadsheet.
fn detect_total_row(feature: &Feature, (column, row_count): (&Column, usize)) -> Option<Note> {
    let total = feature.distribution.statistics.high;
    if !matches!(feature.feature_type, FeatureType::Numeric(_))
        || row_count < MIN_SUMMED_ROWS
        || total <= 0.0
        || column.get(row_count - 1) != total
    {
        return None;
    }
    let others = (0..row_count - 1).map(|index| column.get(index)).filter(|it| !it.is_nan());
    // With two equal values among zeros, the last is the sum by chance.
    let is_total = (others.clone().sum::<f64>() - total).abs() <= 1e-6 * total
        && 2 * others.filter(|&value| value > 0.0).count() >= MIN_SUMMED_ROWS;
    is_total.then(|| {
        Note::new("the last row is the sum of all others", "If it is a row of totals, drop it.")
    })
}

fn detect_measurements(categorical: &Categorical, is_named: bool) -> Option<Note> {
    let mut values = categorical.values().iter().filter(|it| it.kind() != ValueKind::Missing);
    let (count, row_count) =
        (categorical.values().len(), categorical.row_counts.iter().sum::<f64>());
    let max_grade_count = if is_named { MAX_GRADE_COUNT } else { MAX_UNNAMED_GRADE_COUNT };
    let is_measurement = !categorical.has_categorical_type
        && values.clone().all(|value| value.kind() == ValueKind::Number)
        && (count > max_grade_count && values.any(|value| value.to_integer().is_none())
            || is_named && count as f64 > MAX_CODE_COUNT.max(row_count / 2.0));
    let text = "measurements, of which only equal ones count as alike";
    is_measurement.then(|| Note::new(text, "Bin such a column, or use KPrototypes."))
}
