//! Type inference and encoding for Python.

use std::sync::Arc;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pythonize::pythonize;

use super::arrays::{SampleWeight, view_weights};
use super::columns::{EncodedColumns, RawColumns, TableBuffers};
use super::job::Job;
use super::messages::{Objects, Reduced, decode_message, deserialize, encode_message};
use super::values::{
    Names, convert_from_value, convert_from_values, convert_to_header, convert_to_values,
};
use crate::error::require;
use crate::schema::{self, Diagnostic, Feature, FeatureType, Inference, SchemaOptions};
use crate::table::{RawColumn, Value, ValueKind};

/// The fields of each `kentroid._diagnostics.Diagnostic`.
pub type Diagnostics<'py> = Vec<(&'static str, Bound<'py, PyAny>, String, &'static str)>;

pub fn convert_diagnostics(py: Python, diagnostics: Vec<Diagnostic>) -> PyResult<Diagnostics> {
    let convert = |diagnostic: Diagnostic| {
        let kind =
            if matches!(diagnostic, Diagnostic::Inferred { .. }) { "inferred" } else { "unseen" };
        let note = diagnostic.to_note();
        Ok((kind, convert_from_value(py, diagnostic.name())?, note.text.into_owned(), note.remedy))
    };
    diagnostics.into_iter().map(convert).collect()
}

/// Mergeable column statistics, from which a schema is inferred.
#[pyclass(frozen, module = "kentroid._kentroid")]
pub struct SchemaBuilder(schema::SchemaBuilder);

#[pymethods]
impl SchemaBuilder {
    #[new]
    fn new(message: &[u8], objects: Objects) -> PyResult<Self> {
        decode_message(message, objects).map(Self)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Reduced<'py>> {
        encode_message(this, &this.get().0)
    }

    #[staticmethod]
    fn from_header(
        #[pyo3(from_py_with = deserialize)] options: SchemaOptions,
        names: Names,
        column_count: usize,
    ) -> PyResult<Self> {
        Ok(Self(schema::SchemaBuilder::from_header(
            options,
            convert_to_header(names, column_count)?,
        )))
    }

    fn reads_column(&self, column_index: usize) -> bool {
        self.0.reads_column(column_index)
    }

    fn summarize(
        &self,
        py: Python,
        columns: RawColumns,
        row_count: usize,
        sample_weight: SampleWeight,
        job: Job,
    ) -> PyResult<Self> {
        let buffers = TableBuffers::new(columns, &self.0.header)?;
        let table = buffers.view_table(&self.0.header, row_count)?;
        let weights = view_weights(row_count, &sample_weight)?;
        job.launch(py, |launch| self.0.summarize(launch, &table, &weights)).map(Self)
    }

    fn merge(&self, py: Python, later: &Self) -> PyResult<Self> {
        let mut merged = self.0.clone();
        py.detach(|| merged.merge(later.0.clone()))?;
        Ok(Self(merged))
    }

    fn finish<'py>(&self, py: Python<'py>, job: Job) -> PyResult<Bound<'py, PyAny>> {
        match job.launch(py, |launch| self.0.finish(launch))? {
            Inference::Complete(schema) => Schema(schema.into()).into_bound_py_any(py),
            Inference::Incomplete(builder) => Self(builder).into_bound_py_any(py),
        }
    }

    fn fit_encode<'py>(
        &self,
        py: Python<'py>,
        columns: RawColumns<'py>,
        row_count: usize,
        sample_weight: SampleWeight,
        job: Job,
    ) -> PyResult<(Schema, EncodedColumns<'py>, Diagnostics<'py>)> {
        let buffers = TableBuffers::new(columns, &self.0.header)?;
        let table = buffers.view_table(&self.0.header, row_count)?;
        let weights = view_weights(row_count, &sample_weight)?;
        let (schema, encoded) =
            job.launch(py, |launch| self.0.fit_encode(launch, &table, &weights))?;
        let diagnostics =
            convert_diagnostics(py, schema.list_diagnostics(&self.0.options, Some(&encoded)))?;
        Ok((Schema(schema.into()), buffers.convert_encoded(py, encoded), diagnostics))
    }
}

/// The name, type, parser, categories and weight of each column.
#[pyclass(frozen, module = "kentroid._kentroid")]
pub struct Schema(pub Arc<schema::Schema>);

#[pymethods]
impl Schema {
    #[new]
    fn new(message: &[u8], objects: Objects) -> PyResult<Self> {
        decode_message(message, objects).map(Self)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Reduced<'py>> {
        encode_message(this, &this.get().0)
    }

    /// The schema of an input whose columns have no individual types.
    #[staticmethod]
    fn from_header(names: Names, column_count: usize) -> PyResult<Self> {
        Ok(Self(schema::Schema::from_header(convert_to_header(names, column_count)?).into()))
    }

    #[getter]
    fn names<'py>(&self, py: Python<'py>) -> PyResult<Names<'py>> {
        self.0.header.names.as_ref().map(|names| convert_from_values(py, names)).transpose()
    }

    #[getter]
    fn column_count(&self) -> usize {
        self.0.header.column_count
    }

    /// Whether `encode` rejects a missing value in a used column of a table.
    #[getter]
    fn rejects_missing(&self) -> bool {
        self.0.usage == schema::Usage::Hamming
    }

    #[getter]
    fn possible_identifiers(&self) -> Vec<usize> {
        self.0.possible_identifiers.clone()
    }

    #[getter]
    fn is_categorical(&self) -> Vec<bool> {
        self.0.features.iter().map(Feature::is_categorical).collect()
    }

    #[getter]
    fn is_excluded(&self) -> Vec<bool> {
        self.0.features.iter().map(Feature::is_excluded).collect()
    }

    #[getter]
    fn type_names(&self) -> Vec<&str> {
        self.0.features.iter().map(|feature| &feature.type_name[..]).collect()
    }

    /// For each column that is encoded as codes, its number of categories.
    #[getter]
    fn category_counts(&self) -> Vec<Option<usize>> {
        self.0.features.iter().map(|it| Some(it.as_categorical()?.weights.len())).collect()
    }

    /// The fields of `kentroid._core.Feature`.
    fn get_feature<'py>(
        &self,
        py: Python<'py>,
        column_index: usize,
    ) -> PyResult<Bound<'py, PyDict>> {
        let feature = self.find_feature(column_index)?;
        let no_categories = schema::Categorical::default();
        let categorical = feature.as_categorical().unwrap_or(&no_categories);
        let (type_name, details) = feature.feature_type.describe();
        let order = match &feature.feature_type {
            FeatureType::Ordinal(ordinal) => ordinal.order(),
            _ => &categorical.order,
        };
        let is_redacted = categorical.values().iter().map(|it| matches!(it, Value::Redacted(_)));
        let statistics = feature.distribution.statistics;
        let fields = PyDict::new(py);
        fields.set_item("type", type_name)?;
        fields.set_item("details", pythonize(py, &details)?)?;
        fields.set_item("role", feature.feature_type.role())?;
        fields.set_item("note", self.get_note(column_index))?;
        fields.set_item("weight", feature.weight)?;
        fields.set_item("type_name", &feature.type_name)?;
        fields.set_item("is_categorical", feature.is_categorical())?;
        fields.set_item("has_values", feature.has_values())?;
        fields.set_item("is_used", feature.is_used())?;
        fields.set_item("present_weight", feature.present_weight())?;
        fields.set_item("mean", statistics.mean)?;
        fields.set_item("variance", statistics.variance)?;
        fields.set_item("low", statistics.low)?;
        fields.set_item("high", statistics.high)?;
        fields.set_item("categories", convert_from_values(py, categorical.values())?)?;
        fields.set_item("is_redacted", Vec::from_iter(is_redacted))?;
        fields.set_item("category_weights", &categorical.weights)?;
        fields.set_item("row_counts", &categorical.row_counts)?;
        fields.set_item("order", convert_from_values(py, order)?)?;
        Ok(fields)
    }

    fn get_note(&self, column_index: usize) -> String {
        self.0.get_note(column_index).map(|note| note.text.into_owned()).unwrap_or_default()
    }

    fn list_diagnostics<'py>(
        &self,
        py: Python<'py>,
        #[pyo3(from_py_with = deserialize)] options: SchemaOptions,
    ) -> PyResult<Diagnostics<'py>> {
        convert_diagnostics(py, self.0.list_diagnostics(&options, None))
    }

    fn list_read_columns(&self, reads_zero_weight: bool) -> Vec<bool> {
        (0..self.column_count())
            .map(|index| self.0.reads_column(index, reads_zero_weight))
            .collect()
    }

    fn align(
        &self,
        names: Names,
        column_count: usize,
        owner: &str,
    ) -> PyResult<Option<Vec<Option<usize>>>> {
        Ok(self.0.align(&convert_to_header(names, column_count)?, owner)?)
    }

    fn encode<'py>(
        &self,
        py: Python<'py>,
        columns: RawColumns<'py>,
        row_count: usize,
        job: Job,
    ) -> PyResult<(EncodedColumns<'py>, Diagnostics<'py>)> {
        let buffers = TableBuffers::new(columns, &self.0.header)?;
        let columns = buffers.view_columns()?;
        let columns = Vec::from_iter(columns.iter().map(Option::as_ref));
        let (encoded, diagnostics) =
            job.run(py, |runtime| self.0.encode(runtime, row_count, &columns))?;
        Ok((buffers.convert_encoded(py, encoded), convert_diagnostics(py, diagnostics)?))
    }

    /// Converts numbers or codes back to the units or categories of a column.
    fn decode<'py>(
        &self,
        py: Python<'py>,
        column_index: usize,
        encoded: Vec<f64>,
    ) -> PyResult<Objects<'py>> {
        let feature = self.find_feature(column_index)?;
        encoded.into_iter().map(|number| convert_from_value(py, &feature.decode(number))).collect()
    }

    /// The code of each of `values` in a categorical column.
    fn find_codes(&self, py: Python, column_index: usize, values: Objects) -> PyResult<Vec<u32>> {
        let column = RawColumn::from_values(convert_to_values(&values)?);
        let (feature, name) =
            (self.find_feature(column_index)?, self.0.header.get_name(column_index));
        let (codes, _) = Job::INLINE.run(py, |runtime| feature.encode(runtime, &name, &column))?;
        Ok((0..values.len()).map(|index| codes.get(index) as u32).collect())
    }

    /// For each category of a categorical or ordinal column, its kind and seconds if it is a time.
    fn list_category_times<'py>(
        &self,
        py: Python<'py>,
        column_index: usize,
    ) -> PyResult<Bound<'py, PyAny>> {
        let categories = match &self.find_feature(column_index)?.feature_type {
            FeatureType::Categorical(categorical) => categorical.values(),
            FeatureType::Ordinal(ordinal) => ordinal.order(),
            _ => &[],
        };
        let to_time = |value: &Value| match value.kind() {
            ValueKind::Time(kind) => Some((kind, value.to_number()?)),
            _ => None,
        };
        Ok(pythonize(py, &Vec::from_iter(categories.iter().map(to_time)))?)
    }

    fn with_categories_of(&self, py: Python, columns: RawColumns) -> PyResult<Self> {
        let buffers = TableBuffers::new(columns, &self.0.header)?;
        let columns = buffers.view_columns()?;
        let columns = Vec::from_iter(columns.iter().map(Option::as_ref));
        Ok(Self(
            Job::INLINE.run(py, |runtime| self.0.with_categories_of(runtime, &columns))?.into(),
        ))
    }

    /// Returns the schema whose statistics and categories also cover the aligned `columns`.
    fn with_rows(
        &self,
        py: Python,
        #[pyo3(from_py_with = deserialize)] options: SchemaOptions,
        columns: RawColumns,
        row_count: usize,
        job: Job,
    ) -> PyResult<Self> {
        let buffers = TableBuffers::new(columns, &self.0.header)?;
        let table = buffers.view_table(&self.0.header, row_count)?;
        let weights = view_weights(row_count, &None)?;
        let (schema, ..) =
            job.run(py, |runtime| self.0.update(runtime, &options, &table, &weights, None))?;
        Ok(Self(schema.into()))
    }

    fn downsample(&self) -> Self {
        Self(self.0.downsample().into())
    }

    fn check_matrix_value(&self, column_index: usize, value: f64, owner: &str) -> PyResult<()> {
        Ok(self.0.check_matrix_value(column_index, value, owner)?)
    }
}

impl Schema {
    fn find_feature(&self, column_index: usize) -> PyResult<&Feature> {
        let count = self.0.features.len();
        require!(column_index < count, "column_index must be below {count}; got {column_index}.");
        Ok(&self.0.features[column_index])
    }
}
