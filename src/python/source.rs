//! Partitions that only Python can reach, as a source for the core.

use numpy::PyArray1;
use pyo3::prelude::*;

use super::arrays::{LabelArray, SampleWeight, convert_labels, convert_matrix};
use super::job::{Job, call_python};
use super::messages::{Objects, Reduced, decode_message, encode_message};
use super::objective::Objective;
use super::rows::Rows;
use super::schema::Schema;
use crate::strategy::Strategy;
use crate::{Block, Error, Extent, Launch, Result, RowBuffer, Sample, Source};

/// The number of rows in a sample that a source draws itself.
#[pyfunction]
pub fn choose_coreset_size(
    cluster_count: usize,
    column_count: usize,
    effort: &Bound<PyAny>,
) -> PyResult<usize> {
    Ok(Strategy { effort: pythonize::depythonize(effort)? }
        .choose_coreset_size(cluster_count, column_count))
}

/// About `size` rows of a source: a dense matrix, or the three arrays of a sparse one.
#[pyfunction]
pub fn draw_rows<'py>(
    py: Python<'py>,
    mut source: Partitions,
    objective: &Objective,
    size: usize,
    seed: u64,
    job: Job,
) -> PyResult<Bound<'py, PyAny>> {
    let sample = job.launch(py, |launch| {
        crate::fit::draw_rows(launch, &mut source, &objective.0, size, seed, &[])
    })?;
    Ok(match sample.rows {
        RowBuffer::Dense(matrix) => convert_matrix(py, matrix)?.into_any(),
        RowBuffer::Sparse(csr) => {
            let [column_indices, row_offsets] = [csr.column_indices, csr.row_offsets]
                .map(|indices| PyArray1::from_iter(py, indices.into_iter().map(|it| it as i64)));
            (PyArray1::from_vec(py, csr.values), column_indices, row_offsets)
                .into_pyobject(py)?
                .into_any()
        }
    })
}

/// A `kentroid._sources.source.Source`, which moves passes to its blocks and summaries back.
pub struct Partitions {
    object: Py<PyAny>,
    extent: Extent,
    sample: Option<Sample>,
}

impl<'py> FromPyObject<'_, 'py> for Partitions {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (row_count, column_count, weight) = object.getattr("extent")?.extract()?;
        let sample: Option<(Rows, SampleWeight, Vec<usize>)> =
            object.getattr("sample")?.extract()?;
        let sample = sample.map(|(rows, sample_weight, row_indices)| {
            PyResult::Ok(Sample::new(
                &rows.view_block(object.py(), &Job::INLINE, &sample_weight)?,
                row_indices,
            )?)
        });
        Ok(Self {
            sample: sample.transpose()?,
            object: object.to_owned().unbind(),
            extent: Extent { row_count, column_count, weight, is_in_memory: false },
        })
    }
}

impl Source for Partitions {
    fn extent(&self) -> Extent {
        self.extent
    }

    fn sample(&self) -> Option<&Sample> {
        self.sample.as_ref()
    }

    fn run_pass(&mut self, _: &Launch, pass: &crate::Pass) -> Result<crate::Summary> {
        call_python(|py| {
            let summary = self.object.bind(py).call_method1("run_pass", (Pass(pass.clone()),))?;
            Ok(summary.cast::<Summary>()?.get().0.clone())
        })
    }

    fn gather_rows(&mut self, work: &mut (dyn FnMut(&Block) -> Result<()> + Send)) -> Result<()> {
        Python::attach(|py| {
            let wrap_error = |error| Error::Caller(Box::new(error));
            let gathered = self.object.bind(py).call_method0("gather_rows").map_err(wrap_error)?;
            let (rows, sample_weight): (Rows, _) = gathered.extract().map_err(wrap_error)?;
            let block = rows.view_block(py, &Job::INLINE, &sample_weight).map_err(wrap_error)?;
            py.detach(|| work(&block))
        })
    }
}

/// A computation over all rows, whose results merge.
#[pyclass(frozen, module = "kentroid._kentroid")]
pub struct Pass(crate::Pass);

#[pymethods]
impl Pass {
    #[new]
    fn new(message: &[u8], objects: Objects) -> PyResult<Self> {
        decode_message(message, objects).map(Self)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Reduced<'py>> {
        encode_message(this, &this.get().0)
    }

    /// The summary of the block that starts at `first_row_index`.
    fn apply(
        &self,
        py: Python,
        rows: Rows,
        sample_weight: SampleWeight,
        first_row_index: usize,
        job: Job,
    ) -> PyResult<Summary> {
        let block =
            rows.view_block(py, &job, &sample_weight)?.with_first_row_index(first_row_index);
        job.launch(py, |launch| self.0.apply(launch, &block)).map(Summary)
    }

    /// Like `apply`, and also returns the labels if the pass assigns rows to a model.
    fn apply_with_labels<'py>(
        &self,
        py: Python<'py>,
        rows: Rows,
        sample_weight: SampleWeight,
        first_row_index: usize,
        schema: &Schema,
        job: Job,
    ) -> PyResult<(Summary, Option<LabelArray<'py>>)> {
        let block =
            rows.view_block(py, &job, &sample_weight)?.with_first_row_index(first_row_index);
        let mut labels = Vec::new();
        let summary =
            job.launch(py, |launch| self.0.apply_with_labels(launch, &block, Some(&mut labels)))?;
        let Some(model) = self.0.model() else { return Ok((Summary(summary), None)) };
        model
            .clone()
            .with_schema(schema.0.clone())?
            .mark_redacted_rows(&block.rows, &mut labels)?;
        Ok((Summary(summary), Some(convert_labels(py, labels))))
    }
}

/// The result of a pass over some rows.
#[pyclass(frozen, module = "kentroid._kentroid")]
pub struct Summary(crate::Summary);

#[pymethods]
impl Summary {
    #[new]
    fn new(message: &[u8], objects: Objects) -> PyResult<Self> {
        decode_message(message, objects).map(Self)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Reduced<'py>> {
        encode_message(this, &this.get().0)
    }

    /// The summary of these rows and of `later` ones.
    fn merge(&self, py: Python, later: &Self) -> Self {
        py.detach(|| {
            let mut merged = self.0.clone();
            merged.merge(&later.0);
            Self(merged)
        })
    }
}
