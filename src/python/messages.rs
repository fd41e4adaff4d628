//! Pickles the core's values for transport between processes. Stored models never hold these bytes.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyType};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::values::{convert_from_values, convert_to_values};
use crate::table::{Value, with_object_table};

/// The Python objects that a message refers to by index.
pub type Objects<'py> = Vec<Bound<'py, PyAny>>;
/// What `__reduce__` returns: a class, and the arguments of its constructor.
pub type Reduced<'py> = (Bound<'py, PyType>, (Bound<'py, PyBytes>, Objects<'py>));

pub fn encode_message<'py, T>(
    this: &Bound<'py, T>,
    value: &impl Serialize,
) -> PyResult<Reduced<'py>> {
    let (py, mut objects) = (this.py(), Vec::new());
    let message = with_object_table(&mut objects, || postcard::to_allocvec(value));
    let message = PyBytes::new(py, &message.map_err(make_message_error)?);
    let objects = convert_from_values(py, &Vec::from_iter(objects.into_iter().map(Value::Object)))?;
    Ok((this.as_any().get_type(), (message, objects)))
}

pub fn decode_message<T: DeserializeOwned>(message: &[u8], objects: Objects) -> PyResult<T> {
    let to_object = |value| if let Value::Object(object) = value { Some(object) } else { None };
    let mut objects = convert_to_values(&objects)?.into_iter().filter_map(to_object).collect();
    with_object_table(&mut objects, || postcard::from_bytes(message)).map_err(make_message_error)
}

/// Converts plain Python values, such as a dict of options.
pub fn deserialize<T: DeserializeOwned>(object: &Bound<PyAny>) -> PyResult<T> {
    Ok(pythonize::depythonize(object)?)
}

fn make_message_error(error: postcard::Error) -> PyErr {
    PyValueError::new_err(format!(
        "A message between kentroid's processes is invalid ({error}). All must run the same version."
    ))
}
