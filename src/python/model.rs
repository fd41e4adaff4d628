//! A fitted [`Model`](crate::Model) for Python.

use numpy::{PyArray1, PyArray2};
use pyo3::prelude::*;

use super::arrays::{
    Array, LabelArray, ReadonlyLabels, SampleWeight, convert_labels, convert_matrix, view_labels,
    view_weights,
};
use super::job::Job;
use super::messages::{Objects, Reduced, decode_message, encode_message};
use super::objective::{Objective, Output};
use super::rows::Rows;
use super::schema::Schema;
use super::sequences::Sequences;
use crate::data::with_floats;
use crate::model::{FeatureContribution, MedoidSequences, SequenceValues};
use crate::{DenseMatrix, Method, Order, TrainingSummary};

/// The fields of `kentroid._core.TrainingSummary`.
type TrainingFields<Name> = (f64, usize, Option<Name>, f64, f64, Option<f64>);
/// The values, spans, channel count and window of the medoids.
type SequenceFields<'py> = (Bound<'py, PyAny>, Vec<[usize; 2]>, usize, Option<usize>);

/// A schema, an objective and centers.
#[pyclass(frozen, module = "kentroid._kentroid")]
pub struct Model(pub crate::Model);

#[pymethods]
impl Model {
    #[new]
    fn new(message: &[u8], objects: Objects) -> PyResult<Self> {
        decode_message(message, objects).map(Self)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Reduced<'py>> {
        encode_message(this, &this.get().0)
    }

    /// Under k-means, the type of `centers` decides whether the model computes in `f32`.
    #[staticmethod]
    fn from_centers(objective: &Objective, centers: Array) -> PyResult<Self> {
        let objective = match *objective.0 {
            crate::Objective::Means { geometry, is_float32 }
                if is_float32 != centers.is_float32() =>
            {
                crate::Objective::Means { geometry, is_float32: !is_float32 }.into()
            }
            _ => objective.0.clone(),
        };
        Ok(Self(crate::Model::new(objective, centers.copy_matrix()?)?))
    }

    /// For supplied distances, the model whose medoids are these reference rows.
    #[staticmethod]
    fn from_medoids(medoids: Vec<usize>) -> PyResult<Self> {
        let centers = DenseMatrix::zeros(medoids.len(), 0);
        Ok(Self(
            crate::Model::new(crate::Objective::Supplied.into(), centers)?.with_medoids(medoids)?,
        ))
    }

    #[getter]
    fn objective(&self) -> Objective {
        Objective(self.0.objective().clone())
    }

    #[getter]
    fn schema(&self) -> Option<Schema> {
        self.0.schema.clone().map(Schema)
    }

    #[getter]
    fn cluster_count(&self) -> usize {
        self.0.cluster_count()
    }

    /// The row index of each medoid, or −1 for one that is not a row.
    #[getter]
    fn medoids(&self) -> Vec<isize> {
        self.0.medoids().iter().map(|&index| index as isize).collect()
    }

    #[getter]
    fn sizes<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_slice(py, self.0.sizes())
    }

    #[getter]
    fn offsets(&self) -> Vec<f64> {
        self.0.offsets().to_vec()
    }

    #[getter]
    fn training(&self) -> Option<TrainingFields<&'static str>> {
        let it = self.0.training()?;
        let method = it.method.map(Method::name);
        Some((
            it.cost,
            it.iteration_count,
            method,
            it.mean_row_weight,
            it.mean_cost,
            it.unweighted_label_cost,
        ))
    }

    #[getter]
    fn sequences<'py>(&self, py: Python<'py>) -> Option<SequenceFields<'py>> {
        let MedoidSequences { values, spans } = self.0.sequences.as_deref()?;
        Some(match *values {
            SequenceValues::Strings(ref symbols) => {
                (PyArray1::from_slice(py, symbols).into_any(), spans.clone(), 1, None)
            }
            SequenceValues::Series { ref numbers, is_float32, channel_count, window } => {
                let array = match is_float32 {
                    true => PyArray1::from_iter(py, numbers.iter().map(|&it| it as f32)).into_any(),
                    false => PyArray1::from_slice(py, numbers).into_any(),
                };
                (array, spans.clone(), channel_count, window)
            }
        })
    }

    /// Whether `f32` holds the centers exactly.
    #[getter]
    fn has_float32_centers(&self) -> bool {
        self.0.centers().values().iter().all(|&value| f64::from(value as f32) == value)
    }

    fn with_schema(&self, schema: &Schema) -> PyResult<Self> {
        Ok(Self(self.0.clone().with_schema(schema.0.clone())?))
    }

    fn with_sequences(&self, medoids: Sequences) -> PyResult<Self> {
        Ok(Self(self.0.clone().with_sequences(medoids.copy_queries()?)?))
    }

    /// Categories that are unchanged keep their frequencies. The schema has to be set again.
    fn with_centers(&self, centers: Array) -> PyResult<Self> {
        Ok(Self(self.0.with_centers(centers.copy_matrix()?)?))
    }

    fn with_medoids(&self, medoids: Vec<isize>) -> PyResult<Self> {
        Ok(Self(self.0.clone().with_medoids(medoids.into_iter().map(|it| it as usize).collect())?))
    }

    fn with_offsets(&self, offsets: Vec<f64>) -> PyResult<Self> {
        Ok(Self(self.0.clone().with_offsets(offsets)?))
    }

    fn with_sizes(&self, sizes: Vec<f64>) -> PyResult<Self> {
        Ok(Self(self.0.clone().with_sizes(sizes)?))
    }

    fn with_training(&self, training: TrainingFields<String>) -> Self {
        let (cost, iteration_count, method, mean_row_weight, mean_cost, unweighted_label_cost) =
            training;
        let method = method.as_deref().and_then(Method::from_name);
        Self(self.0.clone().with_training(TrainingSummary {
            cost,
            iteration_count,
            method,
            mean_row_weight,
            mean_cost,
            unweighted_label_cost,
        }))
    }

    fn copy_centers<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray2<f64>>> {
        convert_matrix(py, self.0.centers().clone())
    }

    /// Each `[cluster, column, code]` that has a frequency, with that frequency.
    fn list_frequencies(&self) -> Vec<([u32; 3], f64)> {
        self.0.frequencies().entries().to_vec()
    }

    /// For each column, whether a stored model omits each category. It is empty if none is omitted.
    fn list_redaction_masks(&self) -> PyResult<Vec<Vec<bool>>> {
        let redaction = self.0.schema.as_ref().map(|schema| self.0.get_redaction(schema));
        Ok(redaction.transpose()?.map(|redaction| redaction.masks.clone()).unwrap_or_default())
    }

    /// The cost, column by column, as plain Python values.
    fn build_scoring_expression<'py>(
        &self,
        py: Python<'py>,
        job: Job,
    ) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize::pythonize(
            py,
            &job.launch(py, |launch| self.0.build_scoring_expression(launch))?,
        )?)
    }

    /// Whether a contiguous float matrix holds exactly this model's centers.
    fn has_centers(&self, centers: Array) -> PyResult<bool> {
        let (actual, expected) = (centers.view_dense()?, self.0.centers());
        if (actual.row_count(), actual.column_count())
            != (expected.row_count(), expected.column_count())
        {
            return Ok(false);
        }
        Ok(match actual.order() {
            Order::RowMajor => {
                with_floats!(&actual.to_floats(), values => are_equal(values, expected.values()))
            }
            Order::ColumnMajor => centers.copy_matrix()? == *expected,
        })
    }

    fn predict<'py>(&self, py: Python<'py>, rows: Rows, job: Job) -> PyResult<LabelArray<'py>> {
        let rows = rows.view(py, &job)?;
        Ok(convert_labels(py, job.launch(py, |launch| self.0.predict(launch, &rows))?))
    }

    fn assign<'py>(
        &self,
        py: Python<'py>,
        rows: Rows,
        job: Job,
    ) -> PyResult<(LabelArray<'py>, Bound<'py, PyArray1<f64>>)> {
        let rows = rows.view(py, &job)?;
        let result = job.launch(py, |launch| self.0.assign(launch, &rows))?;
        Ok((convert_labels(py, result.labels), PyArray1::from_vec(py, result.costs)))
    }

    /// Each row's cost at the center that `labels` names.
    fn compute_costs<'py>(
        &self,
        py: Python<'py>,
        rows: Rows,
        labels: ReadonlyLabels,
        job: Job,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let rows = rows.view(py, &job)?;
        let labels = view_labels(&labels)?;
        Ok(PyArray1::from_vec(
            py,
            job.launch(py, |launch| self.0.compute_costs(launch, &rows, labels))?,
        ))
    }

    fn score(
        &self,
        py: Python,
        rows: Rows,
        sample_weight: SampleWeight,
        job: Job,
    ) -> PyResult<f64> {
        let rows = rows.view(py, &job)?;
        let weights = view_weights(rows.row_count(), &sample_weight)?;
        job.launch(py, |launch| self.0.score(launch, &rows, &weights))
    }

    fn transform(&self, py: Python, rows: Rows, mut out: Output, job: Job) -> PyResult<()> {
        let (rows, out) = (rows.view(py, &job)?, out.view()?);
        job.launch(py, |launch| self.0.transform(launch, &rows, out))
    }

    /// The column of each row's largest contribution, and its direction: low, high or differs. −1 is none.
    fn find_largest_contributions<'py>(
        &self,
        py: Python<'py>,
        rows: Rows,
        labels: ReadonlyLabels,
        job: Job,
    ) -> PyResult<(LabelArray<'py>, LabelArray<'py>)> {
        let (rows, labels) = (rows.view(py, &job)?, view_labels(&labels)?);
        let find_largest = |terms: &[FeatureContribution]| {
            FeatureContribution::find_largest(terms)
                .map_or((-1, -1), |term| (term.column as i32, term.direction as i32))
        };
        let result = job.launch(py, |launch| {
            self.0.compute_contributions(launch, &rows, labels, find_largest)
        })?;
        let (columns, directions) = result.into_iter().unzip();
        Ok((PyArray1::from_vec(py, columns), PyArray1::from_vec(py, directions)))
    }

    /// The indices of Caliński–Harabasz and of Davies–Bouldin.
    fn compute_scatter_scores(
        &self,
        py: Python,
        rows: Rows,
        sample_weight: SampleWeight,
        labels: ReadonlyLabels,
        job: Job,
    ) -> PyResult<(f64, f64)> {
        let (rows, labels) = (rows.view(py, &job)?, view_labels(&labels)?);
        let weights = view_weights(rows.row_count(), &sample_weight)?;
        let scatter = job
            .launch(py, |launch| self.0.compute_scatter_scores(launch, &rows, &weights, labels))?;
        Ok((scatter.calinski_harabasz, scatter.davies_bouldin))
    }
}

/// It compares every value, with no early exit, so that the loop vectorizes.
fn are_equal<T: Copy + Into<f64>>(actual: &[T], expected: &[f64]) -> bool {
    actual.iter().zip(expected).fold(true, |equal, (&a, &b)| equal & (a.into() == b))
}
