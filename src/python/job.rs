//! Runs the core without the GIL, while the calling thread watches for Ctrl-C.

use std::sync::OnceLock;

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::error::{Error, Result};
use crate::kernels;
use crate::runtime::{self, Launch, Runtime};

pyo3::create_exception!(
    kentroid._kentroid,
    NotFiniteError,
    PyValueError,
    "A cell is NaN, infinite or too large. The caller finds out which."
);

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        let text = error.to_string();
        match error {
            Error::Invalid(_) => PyValueError::new_err(text),
            Error::NotFinite => NotFiniteError::new_err(text),
            Error::OutOfMemory(_) => PyMemoryError::new_err(text),
            Error::Caller(error) => {
                error.downcast().map_or_else(|_| PyRuntimeError::new_err(text), |error| *error)
            }
            Error::Interrupted => PyKeyboardInterrupt::new_err(()),
            Error::NeedsFloat64 | Error::Internal(_) => PyRuntimeError::new_err(text),
        }
    }
}

/// Runs Python code from inside a job. Its exception stops the job and then reaches the caller.
pub fn call_python<T>(call: impl FnOnce(Python) -> PyResult<T>) -> Result<T> {
    Python::attach(call).map_err(|error| Error::Caller(Box::new(error)))
}

/// The choices that jobs are to make, and a record of those that they made.
#[pyclass(frozen, module = "kentroid._kentroid")]
pub struct Inspector(runtime::Inspector);

#[pymethods]
impl Inspector {
    #[new]
    fn new(forced: &Bound<PyAny>) -> PyResult<Self> {
        Ok(Self(runtime::Inspector::with_forced_choices(pythonize::depythonize(forced)?)))
    }

    /// The latest choice of each name.
    fn choices<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize::pythonize(py, &self.0.choices())?)
    }
}

/// Mirrors `kentroid._core.Job`.
#[derive(FromPyObject)]
pub struct Job {
    pub threads: usize,
    instruction_set: usize,
    progress: Option<Py<PyAny>>,
    inspector: Option<Py<Inspector>>,
}

impl Job {
    /// A job on the caller's thread.
    pub const INLINE: Self =
        Self { threads: 1, instruction_set: 0, progress: None, inspector: None };

    pub fn run<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&Runtime) -> Result<T> + Send,
    ) -> PyResult<T> {
        self.launch(py, |launch| launch.run(work))
    }

    /// Runs `work` on this thread, without the GIL, with the launch that this job describes.
    pub fn launch<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&Launch) -> Result<T> + Send,
    ) -> PyResult<T> {
        let raised = OnceLock::new();
        let watch = |done: f32| {
            let look = |py: Python| {
                py.check_signals()?;
                self.progress
                    .as_ref()
                    .map_or(Ok(()), |progress| progress.call1(py, (done,)).map(drop))
            };
            Python::attach(look).map_err(|error| raised.set(error)).is_ok()
        };
        let launch = Launch {
            simd: kernels::list_instruction_sets()[self.instruction_set].1,
            on_progress: &watch,
            inspector: self.inspector.as_ref().map(|inspector| &inspector.get().0),
            ..Launch::with_threads(self.threads)
        };
        let result = py.detach(|| work(&launch));
        raised.into_inner().map_or_else(|| Ok(result?), Err)
    }
}

/// The number of cores that this process may use.
#[pyfunction]
pub fn get_available_threads() -> usize {
    crate::runtime::get_available_threads()
}

/// The instruction sets that this machine can run, best first.
#[pyfunction]
pub fn list_instruction_sets() -> Vec<&'static str> {
    kernels::list_instruction_sets().into_iter().map(|(name, _)| name).collect()
}
