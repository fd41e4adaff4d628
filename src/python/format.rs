//! The model file for Python, which adds its own member to the document.

use pyo3::prelude::*;
use serde_json::Value as Json;

use super::fit::Stream;
use super::messages::{Objects, deserialize};
use super::model::Model;
use super::values::{convert_from_values, convert_to_values};
use crate::format::{self, ModelFile};

/// The document, and the objects that it refers to by index.
#[pyfunction]
pub fn write_document<'py>(
    py: Python<'py>,
    model: &Model,
    stream: Option<&Stream>,
) -> PyResult<(Bound<'py, PyAny>, Objects<'py>)> {
    let file = ModelFile { model: model.0.clone(), stream: stream.map(|stream| stream.0.clone()) };
    let mut objects = Vec::new();
    let document = file.to_document(&mut objects)?;
    Ok((pythonize::pythonize(py, &document)?, convert_from_values(py, &objects)?))
}

#[pyfunction]
pub fn read_document(
    #[pyo3(from_py_with = deserialize)] document: Json,
    objects: Objects,
) -> PyResult<(Model, Option<Stream>)> {
    let file = ModelFile::from_document(document, &convert_to_values(&objects)?)?;
    Ok((Model(file.model), file.stream.map(Stream)))
}

#[pyfunction]
pub fn format_document(#[pyo3(from_py_with = deserialize)] document: Json) -> String {
    format::format_document(document)
}

#[pyfunction]
pub fn parse_document<'py>(py: Python<'py>, text: &str) -> PyResult<Bound<'py, PyAny>> {
    Ok(pythonize::pythonize(py, &format::parse_document(text)?)?)
}
