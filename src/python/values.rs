//! Converts single values between Python and the core. `_adapters/values.py` has the rare types.

use std::any::Any;

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{
    PyBool, PyBytes, PyDate, PyDateTime, PyDelta, PyFloat, PyInt, PyString, PyTuple, PyType,
};
use pyo3::{IntoPyObjectExt, intern};

use crate::table::{Header, HostObject, NANOSECONDS_PER_DAY, Object, TimeKind, Value};

const ADAPTER_MODULE: &str = "kentroid._adapters.values";
/// The result of `date(1970, 1, 1).toordinal()`.
const EPOCH_ORDINAL: i64 = 719_163;
const TIME_KINDS: [(&str, TimeKind); 3] = [
    ("datetime", TimeKind::DateTime),
    ("instant", TimeKind::Instant),
    ("duration", TimeKind::Duration),
];

struct PythonObject {
    object: Py<PyAny>,
    hash_code: u64,
}

fn get_python_object(host: &dyn HostObject) -> &Py<PyAny> {
    let host: &dyn Any = host;
    &host.downcast_ref::<PythonObject>().expect("the bindings create every object").object
}

impl HostObject for PythonObject {
    fn hash_code(&self) -> u64 {
        self.hash_code
    }

    fn is_equal_to(&self, other: &dyn HostObject) -> bool {
        let other = get_python_object(other);
        self.object.is(other)
            || Python::attach(|py| self.object.bind(py).eq(other).unwrap_or(false))
    }

    fn format_ascii(&self) -> String {
        static ASCII: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        Python::attach(|py| {
            ASCII.import(py, "builtins", "ascii")?.call1((&self.object,))?.extract()
        })
        .unwrap_or_default()
    }
}

/// Converts the built-in types that need no Python code, or returns `None`.
pub fn convert_builtin(object: &Bound<PyAny>) -> Option<Value<'static>> {
    static DECIMAL: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    static EPOCH: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = object.py();
    Some(if let Ok(text) = object.cast_exact::<PyString>() {
        Value::Text(text.to_str().ok()?.to_owned().into())
    } else if object.is_exact_instance_of::<PyInt>() {
        Value::Integer(object.extract::<i64>().map(i128::from).or_else(|_| object.extract()).ok()?)
    } else if let Ok(float) = object.cast::<PyFloat>() {
        Value::from(float.value())
    } else if object.is_none() {
        Value::Missing
    } else if let Ok(boolean) = object.cast_exact::<PyBool>() {
        Value::Boolean(boolean.is_true())
    } else if let Ok(bytes) = object.cast_exact::<PyBytes>() {
        Value::Bytes(bytes.as_bytes().to_vec().into())
    } else if object.is_exact_instance_of::<PyDate>() {
        let ordinal: i64 = object.call_method0(intern!(py, "toordinal")).ok()?.extract().ok()?;
        Value::Date(ordinal - EPOCH_ORDINAL)
    } else if object.is_exact_instance_of::<PyDelta>() {
        Value::Time(TimeKind::Duration, count_nanoseconds(object)?)
    } else if object.is_exact_instance_of::<PyDateTime>() {
        object.getattr(intern!(py, "tzinfo")).ok().filter(|zone| zone.is_none())?;
        let epoch = EPOCH.import(py, ADAPTER_MODULE, "EPOCH").ok()?;
        Value::Time(TimeKind::DateTime, count_nanoseconds(&object.sub(epoch).ok()?)?)
    } else if object.is_exact_instance(DECIMAL.import(py, "decimal", "Decimal").ok()?) {
        let text = object.str().ok()?;
        let text = text.to_str().ok()?;
        let (integer, fraction) = text.split_once('.').unwrap_or((text, ""));
        Value::Decimal([integer, fraction].concat().parse().ok()?, fraction.len().try_into().ok()?)
    } else {
        return None;
    })
}

fn count_nanoseconds(duration: &Bound<PyAny>) -> Option<i128> {
    let py = duration.py();
    let get = |name| Some(i128::from(duration.getattr(name).ok()?.extract::<i32>().ok()?));
    let microseconds = get(intern!(py, "seconds"))? * 1_000_000 + get(intern!(py, "microseconds"))?;
    Some(get(intern!(py, "days"))? * NANOSECONDS_PER_DAY + microseconds * 1000)
}

pub fn convert_to_value(object: &Bound<PyAny>) -> PyResult<Value<'static>> {
    static CONVERT_OBJECT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    if let Some(value) = convert_builtin(object) {
        return Ok(value);
    }
    let convert_object = CONVERT_OBJECT.import(object.py(), ADAPTER_MODULE, "convert_object")?;
    let (alias, host, number): (Bound<PyAny>, Bound<PyAny>, Option<f64>) =
        convert_object.call1((object,))?.extract()?;
    let alias = match alias.cast_exact::<PyTuple>() {
        Ok(time) => {
            let (tag, nanoseconds): (String, i128) = time.extract()?;
            TIME_KINDS.iter().find(|it| it.0 == tag).map(|it| Value::Time(it.1, nanoseconds))
        }
        Err(_) => convert_builtin(&alias),
    };
    Ok(match alias {
        Some(value) if host.is_none() => value,
        _ => {
            let host = if host.is_none() { object.clone() } else { host };
            let host = PythonObject { hash_code: host.hash()? as u64, object: host.unbind() };
            Value::Object(Object::new(host, alias, number))
        }
    })
}

pub fn convert_to_values(objects: &[Bound<PyAny>]) -> PyResult<Vec<Value<'static>>> {
    objects.iter().map(convert_to_value).collect()
}

/// A redacted category becomes `None`.
pub fn convert_from_value<'py>(py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
    static CREATE_TIME: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let create_time = |tag: &str, count: i128| {
        CREATE_TIME.import(py, ADAPTER_MODULE, "create_time")?.call1((tag, count))
    };
    match value {
        Value::Missing | Value::Redacted(_) => Ok(py.None().into_bound(py)),
        Value::Boolean(boolean) => boolean.into_bound_py_any(py),
        Value::Integer(integer) => integer.into_bound_py_any(py),
        Value::Float(float) => float.into_bound_py_any(py),
        Value::Decimal(unscaled, scale) => {
            let text = format!("{unscaled}e{}", -i32::from(*scale));
            py.import("decimal")?.call_method1("Decimal", (text,))
        }
        Value::Text(text) => text.into_bound_py_any(py),
        Value::Bytes(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
        Value::Date(days) => create_time("date", (*days).into()),
        Value::Time(kind, nanoseconds) => create_time(
            TIME_KINDS.iter().find(|it| it.1 == *kind).map_or("", |it| it.0),
            *nanoseconds,
        ),
        Value::Object(object) => Ok(get_python_object(object.host()).bind(py).clone()),
    }
}

pub fn convert_from_values<'py>(
    py: Python<'py>,
    values: &[Value],
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    values.iter().map(|value| convert_from_value(py, value)).collect()
}

/// The column names of a table, if it has any.
pub type Names<'py> = Option<Vec<Bound<'py, PyAny>>>;

pub fn convert_to_header(names: Names, column_count: usize) -> PyResult<Header> {
    Ok(Header { names: names.as_deref().map(convert_to_values).transpose()?, column_count })
}
