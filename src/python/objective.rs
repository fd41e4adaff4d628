//! An [`Objective`] for Python, and what it computes without any centers.

use std::sync::Arc;

use numpy::{PyArray1, PyArray2, PyReadonlyArray1, PyReadwriteArray2};
use pyo3::prelude::*;

use super::arrays::{
    LabelArray, ReadonlyLabels, SampleWeight, convert_matrix, view_labels, view_weights,
};
use super::job::Job;
use super::messages::{Objects, Reduced, decode_message, deserialize, encode_message};
use super::rows::Rows;
use super::schema::Schema;
use crate::error::require;
use crate::model::{TableMetric, TableOptions};
use crate::{DenseMatrix, Geometry, Metric, PrototypeKind};

/// The cost of a row at a center.
#[pyclass(frozen, module = "kentroid._kentroid")]
pub struct Objective(pub Arc<crate::Objective>);

/// An array to fill with distances.
pub enum Output<'py> {
    F64(PyReadwriteArray2<'py, f64>),
    F32(PyReadwriteArray2<'py, f32>),
}

impl<'py> FromPyObject<'_, 'py> for Output<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let is_float32 = object.cast::<PyArray2<f32>>().is_ok();
        Ok(if is_float32 { Self::F32(object.extract()?) } else { Self::F64(object.extract()?) })
    }
}

impl Output<'_> {
    pub fn view(&mut self) -> PyResult<crate::DistanceOutput<'_>> {
        Ok(match self {
            Self::F64(out) => crate::DistanceOutput::F64(out.as_slice_mut()?),
            Self::F32(out) => crate::DistanceOutput::F32(out.as_slice_mut()?),
        })
    }
}

type Floats<'py> = Bound<'py, PyArray1<f64>>;
type Matrix<'py, T> = Bound<'py, PyArray2<T>>;
type StatisticsArrays<'py> =
    (Floats<'py>, Matrix<'py, f64>, Matrix<'py, f64>, Matrix<'py, u32>, Floats<'py>);

#[pymethods]
impl Objective {
    #[new]
    fn new(message: &[u8], objects: Objects) -> PyResult<Self> {
        decode_message(message, objects).map(Self)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Reduced<'py>> {
        encode_message(this, &this.get().0)
    }

    #[staticmethod]
    fn from_means(is_cosine: bool, is_float32: bool) -> Self {
        let geometry = if is_cosine { Geometry::Cosine } else { Geometry::Euclidean };
        Self(crate::Objective::Means { geometry, is_float32 }.into())
    }

    #[staticmethod]
    fn from_schema(
        schema: &Schema,
        #[pyo3(from_py_with = deserialize)] options: TableOptions,
    ) -> PyResult<Self> {
        Ok(Self(crate::Objective::from_schema(&schema.0, &options)?.into()))
    }

    #[staticmethod]
    fn from_metric(name: &str, p: f64, column_weights: Option<Vec<f64>>) -> PyResult<Self> {
        Ok(Self(
            crate::Objective::Metric { metric: Metric::from_name(name, p)?, column_weights }.into(),
        ))
    }

    #[staticmethod]
    fn from_supplied_distances() -> Self {
        Self(crate::Objective::Supplied.into())
    }

    #[getter]
    fn kind(&self) -> &'static str {
        match *self.0 {
            crate::Objective::Means { .. } => "means",
            crate::Objective::Prototypes(_) => "prototypes",
            crate::Objective::Metric { .. } => "metric",
            crate::Objective::Gower(_) => "gower",
            crate::Objective::Supplied => "supplied",
        }
    }

    #[getter]
    fn gamma(&self) -> Option<f64> {
        self.0.table_metric().map(TableMetric::gamma)
    }

    #[getter]
    fn has_frequencies(&self) -> bool {
        self.0.table_metric().is_some_and(|metric| metric.prototype() == PrototypeKind::Frequencies)
    }

    #[getter]
    fn is_squared(&self) -> bool {
        self.0.is_squared()
    }

    #[getter]
    fn is_norm(&self) -> bool {
        self.0.is_norm()
    }

    /// Under the great-circle metric, the index of the longitude column.
    #[getter]
    fn longitude_index(&self) -> Option<usize> {
        let crate::Objective::Metric { metric: Metric::GreatCircle { longitude_first }, .. } =
            *self.0
        else {
            return None;
        };
        Some(usize::from(!longitude_first))
    }

    /// The stated or learned weights, or `None` if a matrix has none.
    #[getter]
    fn column_weights(&self) -> Option<Vec<f64>> {
        match &*self.0 {
            crate::Objective::Metric { column_weights, .. } => column_weights.clone(),
            other => other.table_metric().map(TableMetric::weights),
        }
    }

    /// The divisor and the robust transform of each column of a table.
    fn list_column_scales<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let columns = self.0.table_metric().into_iter().flat_map(|metric| metric.features.iter());
        Ok(pythonize::pythonize(py, &Vec::from_iter(columns.map(|it| (it.scale, &it.transform))))?)
    }

    /// The objective between two rows, with the categories that `schema` has.
    fn to_pairwise(&self, schema: &Schema) -> Self {
        Self(self.0.to_pairwise(schema.0.list_statistics()).into())
    }

    fn compute_distances(
        &self,
        py: Python,
        rows: Rows,
        others: Option<Rows>,
        mut out: Output,
        job: Job,
    ) -> PyResult<()> {
        let (rows, out) = (rows.view(py, &job)?, out.view()?);
        let others = others.as_ref().map(|others| others.view(py, &job)).transpose()?;
        job.launch(py, |launch| self.0.compute_distances(launch, &rows, others.as_ref(), out))
    }

    fn compute_silhouettes<'py>(
        &self,
        py: Python<'py>,
        rows: Rows,
        indices: PyReadonlyArray1<usize>,
        labels: ReadonlyLabels,
        as_given: bool,
        job: Job,
    ) -> PyResult<Floats<'py>> {
        let (rows, indices, labels) =
            (rows.view(py, &job)?, indices.as_slice()?, view_labels(&labels)?);
        let scores = job.launch(py, |launch| {
            self.0.compute_silhouettes(launch, &rows, indices, labels, as_given)
        })?;
        Ok(PyArray1::from_vec(py, scores))
    }

    /// The score of each row's most extreme value, its column, and its direction. −1 is none.
    fn find_outlier_values<'py>(
        &self,
        py: Python<'py>,
        rows: Rows,
        job: Job,
    ) -> PyResult<(Floats<'py>, LabelArray<'py>, LabelArray<'py>)> {
        let rows = rows.view(py, &job)?;
        let values = job.launch(py, |launch| self.0.find_outlier_values(launch, &rows))?;
        Ok((
            PyArray1::from_iter(py, values.iter().map(|value| value.map_or(0.0, |it| it.score))),
            PyArray1::from_iter(
                py,
                values.iter().map(|value| value.map_or(-1, |it| it.column as i32)),
            ),
            PyArray1::from_iter(
                py,
                values.iter().map(|value| value.map_or(-1, |it| it.direction as i32)),
            ),
        ))
    }

    /// The fields of `kentroid._core.ClusterStatistics` for the clusters that `labels` gives.
    fn compute_cluster_statistics<'py>(
        &self,
        py: Python<'py>,
        rows: Rows,
        sample_weight: SampleWeight,
        labels: ReadonlyLabels,
        cluster_count: usize,
        job: Job,
    ) -> PyResult<StatisticsArrays<'py>> {
        let (rows, labels) = (rows.view(py, &job)?, view_labels(&labels)?);
        let weights = view_weights(rows.row_count(), &sample_weight)?;
        let are_valid = labels.len() == rows.row_count()
            && labels.iter().all(|&label| (label as usize) < cluster_count);
        require!(
            are_valid,
            "labels must name a cluster in 0..{cluster_count} for each of the {} rows of X; got {} labels.",
            rows.row_count(),
            labels.len()
        );
        let statistics = job.run(py, |runtime| {
            self.0.without_transforms().compute_cluster_statistics(
                runtime,
                &rows,
                &weights,
                labels,
                cluster_count,
            )
        })?;
        let (keys, counts): (Vec<[u32; 3]>, _) = statistics.category_counts.into_iter().unzip();
        Ok((
            PyArray1::from_vec(py, statistics.sizes),
            convert_matrix(py, statistics.present_weights)?,
            convert_matrix(py, statistics.means)?,
            convert_matrix(py, DenseMatrix::new(keys.len(), 3, keys.into_flattened()))?,
            PyArray1::from_vec(py, counts),
        ))
    }
}
