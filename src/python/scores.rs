//! Scores that need no model.

use numpy::{PyArray2, PyReadonlyArray1};
use pyo3::prelude::*;

use super::arrays::{Array, convert_matrix};
use super::job::Job;
use crate::scores::{self, ProjectionAxis};

/// A histogram for each of `axes`, which are `(from, to, jitter_scale)`.
#[pyfunction]
pub fn compute_projection_histograms<'py>(
    py: Python<'py>,
    squares: Array,
    between: Array,
    axes: Vec<(usize, usize, f64)>,
    jitter: PyReadonlyArray1<f64>,
    job: Job,
) -> PyResult<Bound<'py, PyArray2<u32>>> {
    let (squares, between, jitter) =
        (squares.copy_matrix()?, between.copy_matrix()?, jitter.as_slice()?);
    let axes: Vec<_> = axes
        .into_iter()
        .map(|(from, to, jitter_scale)| ProjectionAxis { from, to, jitter_scale })
        .collect();
    let counts = job.run(py, |runtime| {
        scores::compute_projection_histograms(runtime, &squares, &between, &axes, jitter)
    })?;
    convert_matrix(py, counts)
}
