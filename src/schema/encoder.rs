//! Encodes tables with a schema.

use rustc_hash::FxHashMap;

use super::{Diagnostic, Feature, FeatureType, Schema, SchemaOptions, Usage};
use crate::data::{Column, Columns, MIN_DIFFERENCE, Weights};
use crate::error::{Error, Result, require};
use crate::runtime::Runtime;
use crate::table::{Header, RawColumn, RawTable, factorize_columns};

/// For each column of a schema, its index in a table, or `None` if it is excluded and absent.
pub type Alignment = Vec<Option<usize>>;

impl Schema {
    /// Matches the columns of a table: by name if both have names, and otherwise by index.
    ///
    /// Returns `None` if each column has its own index. The messages are those of scikit-learn.
    pub(crate) fn align(&self, header: &Header, owner: &str) -> Result<Option<Alignment>> {
        if let (Some(own_names), Some(names)) = (&self.header.names, &header.names) {
            if own_names == names {
                return Ok(None);
            }
            let indices: FxHashMap<_, _> = names.iter().zip(0..).collect();
            let alignment = Vec::from_iter(own_names.iter().map(|it| indices.get(it).copied()));
            let is_required =
                |&index: &usize| !self.features.get(index).is_some_and(Feature::is_excluded);
            let absent =
                (0..own_names.len()).filter(|&it| alignment[it].is_none()).filter(is_required);
            let listing =
                String::from_iter(absent.map(|it| format!("- {}\n", own_names[it].to_text())));
            if listing.is_empty() {
                return Ok(Some(alignment));
            }
            require!(
                self.header.has_index_names() || header.has_index_names(),
                "The feature names should match those that were passed during fit.\nFeature names \
                 seen at fit time, yet now missing:\n{listing}"
            );
        }
        require!(
            header.column_count == self.header.column_count,
            "X has {} features, but {owner} is expecting {} features as input.",
            header.column_count,
            self.header.column_count
        );
        Ok(None)
    }

    /// Whether a column is encoded. A fit also `reads_zero_weight` columns, which centers describe.
    pub(crate) fn reads_column(&self, column_index: usize, reads_zero_weight: bool) -> bool {
        self.features
            .get(column_index)
            .is_none_or(|feature| feature.is_used() || reads_zero_weight && feature.has_values())
    }

    /// Encodes `columns`, which are aligned with the features. Those that are `None` stay unread.
    pub(crate) fn encode<'a>(
        &self,
        runtime: &Runtime,
        row_count: usize,
        columns: &[Option<&RawColumn<'a>>],
    ) -> Result<(Columns<'a>, Vec<Diagnostic>)> {
        self.factorize(runtime, columns)?;
        let results = runtime.map(columns.iter().enumerate(), |(index, column)| {
            let Some(column) = column else { return Ok((Column::Unread, None)) };
            let (feature, name) = (&self.features[index], self.header.get_name(index));
            self.check_missing(runtime, index, column)?;
            let (encoded, unseen) = feature.encode(runtime, &name, column)?;
            Ok((encoded, unseen.and_then(|it| Diagnostic::from_unseen(&name, feature, it))))
        })?;
        let (encoded, diagnostics): (_, Vec<_>) = results.into_iter().unzip();
        Ok((Columns::new(row_count, encoded)?, diagnostics.into_iter().flatten().collect()))
    }

    /// Adds all columns of the aligned `table` to the statistics, and encodes it.
    pub(super) fn observe<'a>(
        &self,
        runtime: &Runtime,
        options: &SchemaOptions,
        table: &RawTable<'a>,
        weights: &Weights,
    ) -> Result<(Self, Columns<'a>)> {
        let all_indices = Vec::from_iter(0..self.features.len());
        let (mut schema, encoded) =
            self.observe_columns(runtime, options, table, weights, &all_indices)?;
        schema.total_weight += weights.total();
        schema.finalize()?;
        Ok((schema, Columns::new(table.row_count, encoded)?))
    }

    pub(super) fn observe_columns<'a>(
        &self,
        runtime: &Runtime,
        options: &SchemaOptions,
        table: &RawTable<'a>,
        weights: &Weights,
        column_indices: &[usize],
    ) -> Result<(Self, Vec<Column<'a>>)> {
        let mut columns = vec![None; self.features.len()];
        column_indices.iter().for_each(|&index| columns[index] = table.columns[index].as_ref());
        self.factorize(runtime, &columns)?;
        let mut schema = self.clone();
        let encoded = runtime.map(schema.features.iter_mut().enumerate(), |(index, feature)| {
            let Some(column) = columns[index] else { return Ok(Column::Unread) };
            self.check_missing(runtime, index, column)?;
            let name = self.header.get_name(index);
            feature.observe(runtime, &name, column, weights, options.keeps_histogram(index))
        })?;
        Ok((schema, encoded))
    }

    /// Returns a schema with codes for the unseen categories in `columns`, which get no weight.
    pub(crate) fn with_categories_of(
        &self,
        runtime: &Runtime,
        columns: &[Option<&RawColumn>],
    ) -> Result<Self> {
        let mut schema = self.clone();
        for (feature, column) in schema.features.iter_mut().zip(columns) {
            let is_float32 = feature.is_float32();
            if let (FeatureType::Categorical(it), Some(column)) =
                (&mut feature.feature_type, column)
            {
                it.add_unweighted_column(runtime, column, is_float32)?;
            }
        }
        Ok(schema)
    }

    fn factorize(&self, runtime: &Runtime, columns: &[Option<&RawColumn>]) -> Result<()> {
        let pairs = self.features.iter().zip(columns);
        let categorical =
            pairs.filter_map(|(feature, &column)| feature.as_categorical().and(column));
        factorize_columns(runtime, &Vec::from_iter(categorical))
    }

    fn check_missing(
        &self,
        runtime: &Runtime,
        column_index: usize,
        column: &RawColumn,
    ) -> Result<()> {
        let is_rejected = self.usage == Usage::Hamming && self.features[column_index].weight > 0.0;
        if is_rejected && column.get_row_counts(runtime)?[0] > 0.0 {
            return Err(self.make_missing_error(column_index, "the hamming metric"));
        }
        Ok(())
    }

    /// The error for a missing value that `owner` does not accept.
    pub(crate) fn make_missing_error(&self, column_index: usize, owner: &str) -> Error {
        Error::Invalid(format!(
            "Input X contains NaN. Column {} has missing values, which {owner} does not accept. \
             Fill or drop them, or use one of KPrototypes, KModes and KMedoids(metric='gower'), \
             which skip them.",
            self.header.get_name(column_index)
        ))
    }

    /// Checks the statistics of all rows, and gives a code to each category that Gower distance ranks.
    pub(super) fn finalize(&mut self) -> Result<()> {
        for (index, feature) in self.features.iter_mut().enumerate() {
            let statistics = feature.distribution.statistics;
            let range = statistics.high - statistics.low;
            require!(
                feature.weight == 0.0
                    || range == 0.0
                    || range >= MIN_DIFFERENCE && statistics.variance > 0.0,
                "The values in column {} differ too little to square. Rescale it.",
                self.header.get_name(index)
            );
            if let (FeatureType::Categorical(it), Usage::Gower) =
                (&mut feature.feature_type, self.usage)
            {
                it.add_unweighted(it.order.clone());
            }
        }
        Ok(())
    }
}
